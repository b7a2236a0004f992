//! Runs a project's Playwright and Vitest suites, in its checkout or in a worktree, and records each run.

mod action;
pub mod evidence;
pub mod pr;
pub mod report;
mod request;
mod select;
mod vitest;
pub mod worktree;

use std::sync::Arc;

pub use action::RunSuite;
use e2e_engine::NamedActions;
use report::actions::{ReportKind, ReportRun};
pub use request::SuiteRequest;
pub use select::{Filter, ListedTest};

pub fn create_actions(run_suite: RunSuite) -> NamedActions {
    let project = run_suite.project.clone();
    let create_report = |kind| Arc::new(ReportRun { project: project.clone(), kind });
    vec![
        ("test", Arc::new(run_suite)),
        ("junit-report", create_report(ReportKind::Junit)),
        ("html-report", create_report(ReportKind::Html)),
        ("triage", create_report(ReportKind::Triage)),
    ]
}
