//! Keeps recordings, traces and secrets out of git, whether or not `init` was ever run.

#![expect(clippy::disallowed_methods, reason = "it reads only the files that it writes")]

use std::path::Path;
use std::process::{Command, Stdio};

use e2e_core::{Digest, Result, fs};
use ignore::gitignore::GitignoreBuilder;

use crate::{Project, STATE_DIRECTORY};

/// The `.gitignore` of a directory that has none, and the patterns that any other must cover.
/// The patterns name only e2e-ai's own files, since the directory may contain the user's too.
struct Rules {
    template: &'static str,
    required: &'static str,
}

const STATE: Rules = Rules {
    template: "\
# Recordings, traces and the cache hold typed passwords, so every folder stays local but these.
/*/
!/agents/
!/explore/
!/lock/
!/replays/
/secrets.env
/auth*.json
",
    required: "/secrets.env /auth*.json /.private/ /backups/ /cache/ /healing/ /proposals/ \
               /report/ /runs/ /scan-cache/ /shards/",
};
const RECORDINGS: Rules = Rules {
    template: "# These files can hold typed passwords.\n",
    required: "/*/codegen-*.ts /*/annotated-[0-9]* /*/sign-in-[0-9]*.json /*/times-[0-9]*.json \
               /*/capture-[0-9]*.jsonl /*/voice*.wav /*/recordings/voice*.wav /*/voice*-transcript.* /*/issue.json",
};
const TRANSCRIPTS: Rules = Rules { required: "*-transcript.*", ..RECORDINGS };
const TRACES: Rules = Rules {
    template: "# Traces, screenshots and videos can hold typed passwords.\n.gitignore\n*.zip\n*.webm\n*.png\n*.log\nresults.json\n/_suite/\n",
    required: "/*/trace.zip /*/recording.zip /*/video.webm /*/screenshot.png /*/results.json \
               /*/*.log /_suite/",
};

/// Must be called before writing a recording, or any file in the state directory.
pub fn protect_state(project: &Project) -> Result<()> {
    apply_rules(project, STATE_DIRECTORY, &STATE)?;
    let paths = &project.config.paths;
    let mut directories = [&paths.working_dir, &paths.recordings]
        .into_iter()
        .filter(|directory| project.root.join(directory).is_dir());
    directories.try_for_each(|directory| apply_rules(project, directory, &RECORDINGS))
}

/// A `.gitignore` in a key's own directory overrides those above it, so it gets the patterns too.
pub fn protect_recording(project: &Project, directory: &str) -> Result<()> {
    if !project.root.join(directory).join(".gitignore").exists() {
        return Ok(());
    }
    let patterns = RECORDINGS.required.split(' ').map(|pattern| pattern.trim_start_matches("/*"));
    add_patterns(&project.root.join(directory), "", patterns)
}

/// To be called before a transcript is written under `paths.transcripts`.
pub fn protect_transcripts(project: &Project) -> Result<()> {
    apply_rules(project, &project.config.paths.transcripts, &TRANSCRIPTS)
}

/// To be called before a trace is written.
pub fn protect_traces(project: &Project) -> Result<()> {
    apply_rules(project, &project.config.paths.traces, &TRACES)
}

/// Whether `path` is in git's index. Without git or a repository, nothing is.
pub(crate) fn is_tracked(root: &Path, path: &str) -> bool {
    let mut git = Command::new("git");
    git.args(["ls-files", "--", path]).current_dir(root).stdin(Stdio::null());
    git.output().is_ok_and(|output| !output.stdout.is_empty())
}

fn apply_rules(project: &Project, directory: &str, rules: &Rules) -> Result<()> {
    // The template's broad patterns would hide the user's own files in the root.
    let template = if directory == "." { "" } else { rules.template };
    add_patterns(&project.root.join(directory), template, rules.required.split(' '))
}

/// Appends each pattern that the directory's `.gitignore` does not cover. A new file starts as `template`.
pub fn add_patterns<'p>(
    directory: &Path,
    template: &str,
    patterns: impl Iterator<Item = &'p str>,
) -> Result<()> {
    let path = directory.join(".gitignore");
    let existing = fs::read(&path)?;
    let mut bytes = existing.clone().unwrap_or_else(|| template.into());
    let text = String::from_utf8_lossy(&bytes).into_owned();
    // A user's negation may match any file, so only the lines after it are guaranteed to apply.
    let is_not_user_negation =
        |line: &&str| !line.starts_with('!') || STATE.template.lines().any(|known| known == *line);
    let lines: Vec<&str> =
        text.trim_start_matches(fs::BOM).lines().rev().take_while(is_not_user_negation).collect();
    let mut builder = GitignoreBuilder::new("");
    for line in lines.iter().rev() {
        // Git skips an invalid pattern too.
        builder.add_line(None, line).ok();
    }
    let matcher = builder.build().ok();
    let is_covered = |pattern: &str| {
        let sample = pattern.trim_matches('/').replace("[0-9]", "0").replace('*', "0");
        let matches = |matcher: &ignore::gitignore::Gitignore| {
            matcher.matched_path_or_any_parents(&sample, pattern.ends_with('/')).is_ignore()
        };
        lines.contains(&pattern) || matcher.as_ref().is_some_and(matches)
    };
    let missing: Vec<&str> = patterns.filter(|pattern| !is_covered(pattern)).collect();
    if !missing.is_empty() {
        let heading = "\n# e2e-ai: these files can hold typed passwords.\n";
        let heading = if existing.is_some() { heading } else { "" };
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        bytes.extend(format!("{heading}{}\n", missing.join("\n")).replace('\n', newline).bytes());
    }
    if existing.as_ref() == Some(&bytes) {
        return Ok(());
    }
    let result =
        fs::write_if_unchanged(&path, existing.as_deref().map(Digest::hash_content), &bytes);
    // No lock is held yet, so another build may have written the same lines.
    if result.is_err() && fs::read(&path)? == Some(bytes) { Ok(()) } else { result }
}

/// Appends the missing patterns to the root `.gitignore`. Returns whether it changed.
pub fn extend_root_gitignore(project: &Project) -> Result<bool> {
    let path = project.root.join(".gitignore");
    let bytes = fs::read(&path)?;
    let digest = bytes.as_deref().map(Digest::hash_content);
    let text = fs::decode_verbatim(bytes.unwrap_or_default(), ".gitignore")?;
    let traces = format!("/{}/", project.config.paths.traces);
    let is_listed = |entry: &&str| {
        text.trim_start_matches(fs::BOM)
            .lines()
            .any(|line| line.trim().trim_matches('/') == entry.trim_matches('/'))
    };
    let required = [".env", ".e2e-ai/cache/", ".e2e-ai/secrets.env", &traces, ".e2e-ai-*"];
    let missing: Vec<&str> =
        required.into_iter().filter(|entry| !is_listed(entry) && *entry != "/./").collect();
    if missing.is_empty() {
        return Ok(false);
    }
    let separator = if text.is_empty() {
        ""
    } else if text.ends_with('\n') {
        "\n"
    } else {
        "\n\n"
    };
    let addition = format!("{separator}# e2e-ai\n{}\n", missing.join("\n"));
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    fs::write_if_unchanged(&path, digest, text.clone() + &addition.replace('\n', newline))?;
    Ok(true)
}
