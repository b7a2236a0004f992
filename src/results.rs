//! Checks user-specified output paths, so that a typo cannot overwrite a source file.

use std::io::Read;

use e2e_core::{Error, Result};

use crate::Workspace;

/// Each format's signature occurs within this many bytes.
const HEAD_BYTES: u64 = 64 << 10;

#[derive(Debug, Clone, Copy)]
pub enum Format {
    Scan,
    Map,
    Junit,
    Report,
}

impl Workspace {
    /// Returns `argument` relative to the root. Fails if it is an existing file that is not in `format`.
    pub fn check_output_path(&self, argument: &str, format: Format) -> Result<String> {
        let (name, signatures): (_, &[&str]) = match format {
            Format::Scan => ("a scan", &["\"scannedAt\""]),
            Format::Map => ("a QA map", &["\"features\":[", "\"features\": ["]),
            Format::Junit => ("a JUnit file", &["<testsuite"]),
            Format::Report => ("a report", &["e2e-ai report</title>"]),
        };
        let path = self.project.resolve_argument_path(argument);
        let (file, mut head) = (self.project.root.join(&path), Vec::new());
        if file.is_file() {
            std::fs::File::open(&file)
                .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head))
                .map_err(|error| Error::io("read", &path, error))?;
        }
        let head = String::from_utf8_lossy(&head);
        if head.trim().is_empty() || signatures.iter().any(|signature| head.contains(signature)) {
            return Ok(path);
        }
        Err(Error::input(format!("{path} exists, and is not {name}"))
            .hint("Name another file, or remove that one first."))
    }
}
