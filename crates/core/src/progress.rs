//! Progress and results that libraries report to the calling action, with no dependency on the engine.

use crate::Error;

pub trait Progress: Sync {
    /// Replaces the status line of the running action.
    fn report_progress(&self, message: &str);
    /// Shown once for each build, whichever action reports it.
    fn report_notice(&self, message: &str);
}

/// The part of an action's result that is not a file.
#[derive(Debug, Default)]
pub struct ActionSummary {
    pub failure: Option<Error>,
    pub qualifier: Option<String>,
    pub summary: Option<String>,
    pub warnings: Vec<String>,
    pub details: Option<serde_json::Value>,
    pub model_calls: u32,
}
