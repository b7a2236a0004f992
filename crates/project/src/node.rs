//! Finding Node.

use std::path::PathBuf;

use e2e_core::{Error, Result};

pub fn find_executable() -> Result<PathBuf> {
    which::which("node").map_err(|_| {
        Error::environment("Node.js is not on the PATH")
            .hint("Install Node.js 26 or later from https://nodejs.org.")
    })
}
