//! Running Playwright, and reading its reports and traces.

mod baseline_inputs;
pub mod baseline_traces;
pub mod batch;
pub mod browsers;
pub mod driver;
pub mod durations;
mod evidence;
pub mod goals;
mod install;
pub mod launch;
mod output;
pub mod passwords;
pub mod quarantine;
pub mod report;
mod resolved_config;
pub mod rpc;
mod runner;
pub mod scripts;
pub mod trace;
pub mod trace_copies;

pub use batch::{FileRun, TestFile, detect_environment_error};
pub use evidence::{Evidence, StepEvidence, TestEvidence, summarize_run, summarize_suite};
pub use install::Installation;
pub use runner::{
    ExternalTests, Invocation, Priority, Purpose, Runner, VerificationRun, build_path_filter,
};
