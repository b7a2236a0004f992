//! The `e2e-ai-audio` executable, which links the native libraries that `e2e-ai` must start without.

use std::path::Path;
use std::process::{Command, ExitStatus};

use e2e_core::{Error, Result, process};

use crate::protocol::{self, ClipTranscript};

const NAME: &str = "e2e-ai-audio";
const INSTALL_HINT: &str =
    "Install e2e-ai with `--features audio`; docs/recording.md lists what that needs.";

pub fn build_command() -> Result<Command> {
    let sibling = std::env::current_exe().and_then(std::fs::canonicalize).ok();
    let sibling = sibling.map(|executable| {
        executable.with_file_name(format!("{NAME}{}", std::env::consts::EXE_SUFFIX))
    });
    match sibling.filter(|path| path.is_file()).or_else(|| which::which(NAME).ok()) {
        Some(path) => Ok(Command::new(path)),
        None => Err(Error::environment(format!("{NAME} is neither beside e2e-ai nor on the PATH"))
            .hint(INSTALL_HINT)),
    }
}

/// Builds an error from `status` and `last_line` of the output. ALSA prints its own warnings before that line.
pub fn build_exit_error(status: ExitStatus, last_line: &str) -> Error {
    #[cfg(unix)]
    if std::os::unix::process::ExitStatusExt::signal(&status) == Some(nix::libc::SIGILL) {
        return Error::environment(format!(
            "{NAME} was built with vector instructions that this processor does not support"
        ))
        .hint("Build it on this machine, with GGML_NATIVE=ON in the environment.");
    }
    match last_line.trim() {
        line if line.contains("libasound") => {
            Error::environment(format!("{NAME} needs the ALSA library"))
                .hint("Install libasound2 (Debian, Ubuntu) or alsa-lib (Fedora, Arch).")
        }
        "" => Error::environment(format!("{NAME} exited with {status}")),
        line => Error::environment(line),
    }
}

pub struct Whisper<'a> {
    pub model: &'a Path,
    pub language: Option<&'a str>,
    pub prompt: &'a str,
}

impl Whisper<'_> {
    /// The English text of each clip. `progress` receives the number of completed clips.
    pub fn transcribe_clips(
        &self,
        clips: &[&[i16]],
        temp_directory: &Path,
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Vec<String>> {
        let file = temp_directory.join("clips");
        std::fs::File::create(&file)
            .and_then(|mut out| {
                clips.iter().try_for_each(|clip| protocol::write_clip(&mut out, clip))
            })
            .map_err(|error| Error::io("write", &file, error))?;
        let mut command = build_command()?;
        command.arg("whisper").args([self.model, &file]).arg(format!("--prompt={}", self.prompt));
        command.args(self.language.map(|language| format!("--language={language}")));

        let (mut texts, mut completed_count) = (vec![None; clips.len()], 0);
        let finished = process::run(&mut command, |line| {
            if let Ok(ClipTranscript { clip, text }) = serde_json::from_str(line)
                && let Some(slot) = texts.get_mut(clip)
            {
                *slot = Some(text);
                completed_count += 1;
                progress(completed_count);
            }
        })?;
        texts
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| build_exit_error(finished.status, &finished.get_last_lines(1)))
    }
}
