//! Key validation.

use crate::{Error, Result};

/// Directories that the engine and its host create next to the per-key directories.
const RESERVED_KEYS: &[&str] = &[
    "agents",
    "backups",
    "cache",
    "explore",
    "lock",
    "node_modules",
    "proposals",
    "replays",
    "runs",
    "scan-cache",
];

const MAX_KEY_BYTES: usize = 100;

/// A key becomes one path segment and one command argument, so it must be safe as both.
pub fn check_key(key: &str) -> Result<()> {
    let is_valid = key.starts_with(char::is_alphanumeric)
        && !key.ends_with(['.', ' '])
        && key.chars().all(|c| {
            "-_. ".contains(c) || c.is_ascii_alphanumeric() || !(c.is_ascii() || c.is_control())
        });
    if !is_valid || key.len() > MAX_KEY_BYTES {
        return Err(Error::input(format!("{key:?} is not a valid key")).hint(format!(
            "Use up to {MAX_KEY_BYTES} letters, digits, `-`, `_` and `.`, starting with a letter or digit, as in PROJ-101."
        )));
    }
    if RESERVED_KEYS.iter().any(|reserved| reserved.eq_ignore_ascii_case(key)) {
        return Err(Error::input(format!("`{key}` is reserved and cannot be a key"))
            .hint("Pick another name."));
    }
    Ok(())
}
