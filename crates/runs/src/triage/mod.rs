//! Diagnoses each failed test of a run from its trace and its baseline trace.

mod classify;
mod diagnosis;
mod explain;
mod failure_context;
mod logs;
pub mod render;
mod run_context;
mod sanitizer;

pub use classify::{
    Baseline, FailureCase, PassingTests, TraceDigest, classify_failure, get_shared_entry_name,
    is_test_code,
};
pub use diagnosis::{Category, Diagnosis};
pub use explain::{EXPLAINED_FILE, Failure, Finding, Triage, group_failures};
pub use failure_context::{FailureContext, TimelineEntry};
pub use logs::{ConsoleEntry, Logs, NetworkEntry};
pub use run_context::ChangedFile;
pub use sanitizer::Sanitizer;
