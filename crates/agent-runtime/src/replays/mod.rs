//! Replays: their format, storage and execution, and the repair of changed elements.

pub mod baseline;
pub mod dom_excerpt;
pub mod end_state;
pub mod format;
mod masking;
pub mod proof;
mod run;
pub mod store;

use e2e_core::Error;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum MissReason {
    CacheOff,
    NoRecording,
    Unreadable,
    WrongContext,
    ViewportChanged,
    TargetNotFound,
    TargetAmbiguous,
    TargetNotActionable,
    EndMismatch,
    /// The app failed, so the replay's validity is unknown.
    #[serde(rename = "app-fault")]
    AppError,
}

impl MissReason {
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

/// Why a replay, or a literal goal, could not continue.
#[derive(Debug, Clone)]
pub struct Miss {
    pub reason: MissReason,
    pub detail: String,
}

pub enum Stop {
    Miss(Miss),
    Error(Error),
}

impl Stop {
    pub fn from_miss(reason: MissReason, detail: impl Into<String>) -> Self {
        Self::Miss(Miss { reason, detail: detail.into() })
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}
