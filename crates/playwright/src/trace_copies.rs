//! Git-ignores the copies that reporters make of a run's traces, which hold typed passwords.
//!
//! Copies are found by inspecting new files, so `html`, `blob` and third-party reporters are all covered.

#![expect(clippy::disallowed_methods, reason = "it reads the runner's own output")]

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use e2e_core::{Digest, Result, fs};
use ignore::WalkBuilder;

const COMMENT: &str = "# Playwright traces can hold typed passwords.\n";

/// Ignores each file under `roots` that was written since `start` and is, or contains, one of `traces`.
pub fn ignore_trace_copies(
    roots: &[PathBuf],
    traces: &BTreeSet<PathBuf>,
    start: SystemTime,
) -> Result<()> {
    let sizes: BTreeSet<u64> =
        traces.iter().filter_map(|trace| Some(trace.metadata().ok()?.len())).collect();
    for root in roots.iter().filter(|_| !sizes.is_empty()) {
        let files = list_unignored_files(root);
        let (new_files, old_files): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|(_, metadata)| get_change_time(metadata) >= Some(start));
        let old_directories: BTreeSet<&Path> =
            old_files.iter().flat_map(|(path, _)| path.ancestors()).collect();
        let mut ignored_directories = BTreeSet::new();
        for (path, metadata) in &new_files {
            if !contains_trace(path, metadata, &sizes) {
                continue;
            }
            // The reporter's other files, such as `index.html`, quote the typed values too.
            let directories = path.ancestors().skip(1).take_while(|directory| {
                directory.starts_with(root)
                    && *directory != roots[0]
                    && !old_directories.contains(directory)
            });
            match directories.last() {
                Some(directory) => ignored_directories.extend([directory]),
                None => ignore_file(path)?,
            }
        }
        ignored_directories.into_iter().try_for_each(|directory| append_rule(directory, "*"))?;
    }
    Ok(())
}

fn list_unignored_files(root: &Path) -> Vec<(PathBuf, Metadata)> {
    let mut walk = WalkBuilder::new(root);
    // Within a repository, the ignore files above it do not apply.
    let is_in_repository = root.ancestors().any(|directory| directory.join(".git").exists());
    walk.hidden(false).ignore(false).require_git(is_in_repository);
    walk.filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != "node_modules");
    let entries = walk.build().flatten();
    let files = entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.into_path())));
    files
        .filter(|(metadata, _)| metadata.is_file())
        .map(|(metadata, path)| (path, metadata))
        .collect()
}

/// A copy may keep its source's modification time.
fn get_change_time(metadata: &Metadata) -> Option<SystemTime> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let seconds = metadata.ctime().try_into().ok()?;
        let elapsed = std::time::Duration::new(seconds, metadata.ctime_nsec().try_into().ok()?);
        SystemTime::UNIX_EPOCH.checked_add(elapsed)
    }
    #[cfg(not(unix))]
    metadata.created().ok().max(metadata.modified().ok())
}

/// Whether `path` is a zip file with the size of a trace, or an archive of such a file.
fn contains_trace(path: &Path, metadata: &Metadata, sizes: &BTreeSet<u64>) -> bool {
    let Some(mut archive) = File::open(path).ok().and_then(|file| zip::ZipArchive::new(file).ok())
    else {
        return false;
    };
    sizes.contains(&metadata.len())
        || (0..archive.len())
            .any(|index| archive.by_index_raw(index).is_ok_and(|it| sizes.contains(&it.size())))
}

fn ignore_file(path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let escaped = ['\\', '*', '?', '[', ' ']
        .iter()
        .fold(name.into_owned(), |name, special| name.replace(*special, &format!("\\{special}")));
    append_rule(path.parent().unwrap_or(path), &format!("/{escaped}"))
}

fn append_rule(directory: &Path, rule: &str) -> Result<()> {
    let path = directory.join(".gitignore");
    let existing = fs::read(&path)?;
    let expected = existing.as_deref().map(Digest::hash_content);
    let mut content = existing.unwrap_or_else(|| format!("{COMMENT}/.gitignore\n").into());
    if !content.ends_with(b"\n") {
        content.push(b'\n');
    }
    content.extend(format!("{rule}\n").bytes());
    fs::write_if_unchanged(&path, expected, content)
}
