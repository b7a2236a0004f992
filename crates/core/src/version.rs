//! Rejects a stored file from a newer release with a version error, regardless of other schema changes.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result, fs};

/// The only part of a file that is parsed before its version is known.
#[derive(Default, Deserialize)]
pub struct Header {
    pub version: Option<u64>,
}

impl Header {
    /// `max_version` is the newest version that this release reads.
    pub fn check_version(self, name: &str, max_version: u32) -> Result<()> {
        match self.version {
            Some(version) if version > max_version.into() => Err(Error::input(format!(
                "{name} was written by a newer release: it has version {version}, and this release reads version {max_version}"
            ))
            .hint("Upgrade e2e-ai.")),
            _ => Ok(()),
        }
    }
}

/// The outer error is a newer version. The inner one is a parse error, to which each caller adds its own hint.
pub fn read_json<T: DeserializeOwned>(
    json: &[u8],
    name: &str,
    max_version: u32,
) -> Result<serde_json::Result<T>> {
    let json = json.strip_prefix(fs::BOM.as_bytes()).unwrap_or(json);
    serde_json::from_slice::<Header>(json).unwrap_or_default().check_version(name, max_version)?;
    Ok(serde_json::from_slice(json))
}
