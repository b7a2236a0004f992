//! Text decoding, cache tables and path utilities.

mod replace;

use std::fs;
use std::io::{self, Read};
use std::path::Path;

/// Unlike `std`'s, it returns no `\\?\` path on Windows, which Node and git do not match.
pub use dunce::canonicalize;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::replace::{
    remove_abandoned_files, write, write_durably, write_if_unchanged, write_parts,
};
use crate::{Digest, Error, Result};

pub const BOM: &str = "\u{feff}";

/// The maximum size of a recording, scenario, test or configuration file.
pub const MAX_TEXT_BYTES: usize = 8 << 20;

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// The file's bytes, or `None` when there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(Error::io("read", path, error)),
    }
}

/// As [`read`], for a file of at most [`MAX_TEXT_BYTES`]. No more than that is read. `name` appears in errors.
pub fn read_limited(path: &Path, name: &str) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let read = fs::File::open(path).and_then(|file| {
        let limit = MAX_TEXT_BYTES as u64 + 1;
        bytes.reserve(file.metadata()?.len().min(limit) as usize + 1);
        file.take(limit).read_to_end(&mut bytes)
    });
    match read {
        Ok(_) => check_size(&bytes, name).map(|()| Some(bytes)),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(Error::io("read", path, error)),
    }
}

/// Decodes UTF-8 without normalization, for edits that must preserve the file's BOM and line endings.
pub fn decode_verbatim(bytes: Vec<u8>, name: &str) -> Result<String> {
    check_size(&bytes, name)?;
    String::from_utf8(bytes).map_err(|_| create_encoding_error(name))
}

/// Decodes to text with no BOM and LF line endings. A BOM may indicate UTF-16, which Windows PowerShell writes.
pub fn decode_text(bytes: Vec<u8>, name: &str) -> Result<String> {
    check_size(&bytes, name)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n")),
        _ => Err(create_encoding_error(name)),
    }
}

fn check_size(bytes: &[u8], name: &str) -> Result<()> {
    if bytes.len() <= MAX_TEXT_BYTES {
        return Ok(());
    }
    Err(Error::input(format!("{name} is larger than the limit of {} MiB", MAX_TEXT_BYTES >> 20))
        .hint("Split it into smaller files."))
}

fn create_encoding_error(name: &str) -> Error {
    Error::input(format!("{name} is not UTF-8 text")).hint("Save it with the UTF-8 encoding.")
}

/// The [`decode_text`] result of `root/path`, or `None` when there is no such file.
pub fn read_text(root: &Path, path: &str) -> Result<Option<String>> {
    read_limited(&root.join(path), path)?.map(|bytes| decode_text(bytes, path)).transpose()
}

/// Removes a file. A missing file is not an error.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if !is_absent(&error) => Err(Error::io("remove", path, error)),
        _ => Ok(()),
    }
}

/// The entry names of `directory`, unordered. Empty if it does not exist.
pub fn list_entry_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// Reads a cache table. One that is missing or fails its checksum is empty.
pub fn read_table<T: DeserializeOwned + Default>(path: &Path) -> T {
    let Ok(bytes) = fs::read(path) else { return T::default() };
    let decode_verified = || {
        let (checksum, body) = bytes.split_first_chunk()?;
        (Digest::hash_bytes(body).to_bytes() == *checksum)
            .then(|| postcard::from_bytes(body).ok())?
    };
    decode_verified().unwrap_or_else(|| {
        tracing::warn!(?path, "ignoring a corrupt or incompatible cache table");
        T::default()
    })
}

pub fn write_table(path: &Path, table: &impl Serialize) -> Result<()> {
    let body = postcard::to_vec(table).map_err(|error| Error::io("encode", path, error))?;
    write(path, [&Digest::hash_bytes(&body).to_bytes()[..], &body].concat())
}

/// A directory under the system's temporary one, which is removed when the result is dropped.
pub fn create_temp_directory() -> Result<tempfile::TempDir> {
    tempfile::tempdir()
        .map_err(|error| Error::io("create a directory in", std::env::temp_dir(), error))
}

/// `path` relative to the directory `base`, with forward slashes. Both are absolute, or both relative.
pub fn get_relative_path(base: &Path, path: &Path) -> String {
    let common_count = base.components().zip(path.components()).take_while(|(a, b)| a == b).count();
    let parent_segments = base.components().skip(common_count).map(|_| "..".into());
    let child_segments =
        path.components().skip(common_count).map(|part| part.as_os_str().to_string_lossy());
    parent_segments.chain(child_segments).collect::<Vec<_>>().join("/")
}

/// Resolves each `..` lexically, whether or not the directories exist.
pub fn normalize_path(path: &Path) -> std::path::PathBuf {
    let mut normalized = std::path::PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::ParentDir => drop(normalized.pop()),
            _ => normalized.push(part),
        }
    }
    normalized
}
