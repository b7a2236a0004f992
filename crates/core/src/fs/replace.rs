//! Atomic file writes: a crash leaves the old or the new content, and a concurrent edit is never lost.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::NamedTempFile;

use super::is_absent;
use crate::{Digest, Error, Result};

const STAGED_PREFIX: &str = ".e2e-ai-";
const STAGED_SUFFIX: &str = ".tmp";
/// A staged file with this suffix may contain the content that it displaced.
const EXCHANGED_SUFFIX: &str = ".swap";

/// Writes a sibling temporary file, then renames it. A symlink is followed and permissions are preserved.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    replace_with(path, |file| file.write_all(bytes.as_ref()))
}

/// [`write`] for files that a build cannot regenerate: the data is synced to disk before the rename.
pub fn write_durably(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    replace_with(path, |file| file.write_all(bytes.as_ref()).and_then(|()| file.sync_data()))
}

/// [`write`] for a large file given as `parts`, with `modified` as its modification time.
pub fn write_parts(path: &Path, parts: &[Vec<u8>], modified: SystemTime) -> Result<()> {
    replace_with(path, |file| {
        parts.iter().try_for_each(|part| file.write_all(part))?;
        file.set_modified(modified)?;
        // Renaming over a file makes ext4 flush the new one immediately, which a regenerable file does not need.
        if path.is_symlink() { Ok(()) } else { fs::remove_file(path).or(Ok(())) }
    })
}

/// [`write_durably`] for a file that a user may save at any moment.
///
/// `expected` is the [`Digest::hash_content`] that the caller read, or `None` if there was no file. If the file
/// differs, it keeps its content and the error is [`Error::input_changed`].
pub fn write_if_unchanged(
    path: &Path,
    expected: Option<Digest>,
    bytes: impl AsRef<[u8]>,
) -> Result<()> {
    match compare_and_swap(path, expected, bytes.as_ref()) {
        Ok(true) => Ok(()),
        Ok(false) => Err(Error::input_changed(&path.to_string_lossy())),
        Err(error) => Err(Error::io("write", path, error)),
    }
}

fn compare_and_swap(path: &Path, expected: Option<Digest>, bytes: &[u8]) -> io::Result<bool> {
    let (mut staged, target) = create_staged_file(path, EXCHANGED_SUFFIX)?;
    staged.write_all(bytes)?;
    staged.as_file().sync_data()?;
    let staged = staged.into_temp_path();
    if expected.is_none() {
        if target.is_symlink() && !target.exists() {
            fs::remove_file(&target)?;
        }
        return match staged.persist_noclobber(&target) {
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            result => result.map(|()| true).map_err(io::Error::from),
        };
    }
    match exchange_files(&staged, &target) {
        Err(error) if is_absent(&error) || error.kind() == io::ErrorKind::AlreadyExists => {
            return Ok(false);
        }
        result => result?,
    }
    // From here on the staged path may contain an edit, so an error must not delete it.
    let displaced = staged.keep()?;
    // This also gives an `open` that raced with the exchange the time to truncate the displaced file.
    let _ = target.parent().map(|directory| File::open(directory)?.sync_all());
    let read_digest = || Digest::hash_file(&displaced).map_err(io::Error::other);
    let is_unchanged = read_digest()? == expected;
    if !is_unchanged {
        exchange_files(&displaced, &target)?;
        // The file was saved again between the two exchanges.
        if let Some(digest) = read_digest()?.filter(|it| *it != Digest::hash_content(bytes)) {
            let backup = target.with_added_extension(format!("{:.8}.bak", digest.to_string()));
            return fs::rename(&displaced, backup).map(|()| false);
        }
    }
    fs::remove_file(&displaced).map(|()| is_unchanged)
}

fn exchange_files(staged: &Path, target: &Path) -> io::Result<()> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        use rustix::io::Errno;
        match renameat_with(CWD, staged, CWD, target, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
            result => return result.map_err(io::Error::from),
        }
    }
    exchange_by_renaming(staged, target)
}

/// For file systems with no atomic exchange. No step overwrites a file, and `target` is absent briefly.
fn exchange_by_renaming(staged: &Path, target: &Path) -> io::Result<()> {
    let displaced = staged.with_added_extension(&EXCHANGED_SUFFIX[1..]);
    fs::rename(target, &displaced)?;
    let mut source = tempfile::TempPath::try_from_path(staged)?;
    source.disable_cleanup(true);
    match source.persist_noclobber(target) {
        Ok(()) => fs::rename(&displaced, staged),
        Err(failure) if target.exists() => fs::rename(&displaced, staged).and(Err(failure.error)),
        Err(failure) => fs::rename(&displaced, target).and(Err(failure.error)),
    }
}

fn replace_with(
    path: &Path,
    write_content: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<()> {
    let replace = || {
        let (mut staged, target) = create_staged_file(path, STAGED_SUFFIX)?;
        write_content(staged.as_file_mut())?;
        staged.persist(target)?;
        Ok(())
    };
    replace().map_err(|error: io::Error| Error::io("write", path, error))
}

/// Creates an empty temporary file next to the resolved destination of `path`, and returns both.
fn create_staged_file(path: &Path, suffix: &str) -> io::Result<(NamedTempFile, PathBuf)> {
    let existing = fs::metadata(path).ok();
    let is_linked = existing.is_some() && path.is_symlink();
    let target = if is_linked { fs::canonicalize(path)? } else { path.to_owned() };
    let directory = target.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(directory)?;
    let staged = tempfile::Builder::new()
        .prefix(&format!("{STAGED_PREFIX}{}-", std::process::id()))
        .suffix(suffix)
        .make_in(directory, |path| File::create_new(path))?;
    if let Some(existing) = existing {
        staged.as_file().set_permissions(existing.permissions())?;
    }
    Ok((staged, target))
}

/// Removes staged files that killed processes left outside ignored paths. A file that may contain an edit is moved
/// to `backup_directory`.
pub fn remove_abandoned_files(root: &Path, backup_directory: &Path) {
    let walk = ignore::WalkBuilder::new(root)
        .hidden(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != "node_modules")
        .build();
    for entry in walk.flatten() {
        let name = entry.file_name().to_string_lossy();
        let owner = name.strip_prefix(STAGED_PREFIX).and_then(|rest| rest.split_once('-'));
        let owner = owner.and_then(|(process_id, _)| process_id.parse().ok());
        if owner.is_none_or(crate::process::is_running) {
            continue;
        }
        let result = if name.ends_with(STAGED_SUFFIX) {
            fs::remove_file(entry.path())
        } else if name.ends_with(EXCHANGED_SUFFIX) {
            let backup = backup_directory.join(format!("{}.bak", &name[1..]));
            fs::create_dir_all(backup_directory).and(fs::rename(entry.path(), backup))
        } else {
            continue;
        };
        if let Err(error) = result {
            tracing::warn!(path = ?entry.path(), %error, "cannot clean up an orphaned temporary file");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::list_entry_names;

    #[test]
    fn a_file_is_replaced_only_if_it_has_the_expected_content() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("a.txt");
        let get_digest = |text: &str| Some(Digest::hash_content(text.as_bytes()));
        assert!(write_if_unchanged(&path, get_digest("one"), "two").unwrap_err().is_input_changed);
        write_if_unchanged(&path, None, "one").unwrap();
        for expected in [None, get_digest("other")] {
            assert!(write_if_unchanged(&path, expected, "two").unwrap_err().is_input_changed);
            assert_eq!(fs::read_to_string(&path).unwrap(), "one");
        }
        write_if_unchanged(&path, get_digest("one"), "two").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "two");
        assert_eq!(list_entry_names(directory.path()), ["a.txt"]);
    }

    #[test]
    fn renaming_exchanges_two_files() {
        let directory = tempfile::tempdir().unwrap();
        let [staged, target] = ["staged", "target"].map(|name| directory.path().join(name));
        fs::write(&staged, "new").and(fs::write(&target, "old")).unwrap();
        exchange_by_renaming(&staged, &target).unwrap();
        assert_eq!([staged, target].map(|path| fs::read_to_string(path).unwrap()), ["old", "new"]);
        assert_eq!(list_entry_names(directory.path()).len(), 2);
    }
}
