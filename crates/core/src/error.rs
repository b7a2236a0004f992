//! The shared error type: a kind, a message and an optional hint.

use std::fmt::{self, Display};
use std::path::Path;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Ordered by priority: the greatest kind in a build is the one to fix first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// A file is stale under `--frozen`, or a proposal is pending.
    Stale,
    /// A test or a step failed.
    Failed,
    /// Invalid usage, config or input.
    Input,
    /// A program, service or disk is missing or broken.
    Environment,
    Interrupted,
}

impl ErrorKind {
    pub fn exit_code(self) -> u8 {
        match self {
            ErrorKind::Failed => 1,
            ErrorKind::Input => 2,
            ErrorKind::Stale => 3,
            ErrorKind::Environment => 4,
            ErrorKind::Interrupted => 130,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    #[serde(rename = "fault")]
    pub kind: ErrorKind,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// An input changed while the step was running, so a retry may succeed.
    #[serde(skip)]
    pub is_input_changed: bool,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, is_input_changed: false }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub fn environment(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Environment, message)
    }

    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// `input` changed while the step was running.
    pub fn input_changed(input: &str) -> Self {
        let error = Self::failed(format!("{input} changed while the step was running"));
        Self { is_input_changed: true, ..error.hint("Build again.") }
    }

    /// `verb` completes "cannot …", as in "cannot read qa/A-1.md".
    pub fn io(verb: &str, path: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::environment(format!("cannot {verb} {}: {cause}", path.as_ref().display()))
            .hint("Check the path, its permissions and the free disk space.")
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Prefixes the message with `location`.
    #[must_use]
    pub fn with_location(mut self, location: impl Display) -> Self {
        self.message = format!("{location}: {}", self.message);
        self
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// A hint that suggests the entry of `candidates` closest to `input`, or lists them when none is close.
pub fn did_you_mean<'a>(input: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_LISTED_CANDIDATES: usize = 20;
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match find_similar_name(input, candidates.iter().copied()) {
        Some(name) => format!("Did you mean `{name}`?"),
        _ if candidates.len() > MAX_LISTED_CANDIDATES => {
            format!("Use one of: {}, ….", candidates[..MAX_LISTED_CANDIDATES].join(", "))
        }
        _ => format!("Use one of: {}.", candidates.join(", ")),
    }
}

/// The candidate of which `input` is a likely misspelling.
pub fn find_similar_name<'a>(
    input: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let distance = |name: &&str| strsim::osa_distance(&input.to_lowercase(), &name.to_lowercase());
    candidates.min_by_key(distance).filter(|name| distance(name) <= input.len().div_ceil(4))
}
