//! What the retained runs of a suite say about each test.

use std::collections::BTreeMap;

use e2e_playwright::report::{Outcome, TestResult};
use e2e_project::Project;

use crate::Record;

/// The finished runs, newest first.
pub struct History(pub Vec<Record>);

impl History {
    /// With `suite`, only its runs.
    pub fn load_runs(project: &Project, suite: Option<&str>) -> Self {
        let is_selected =
            |run: &Record| !run.tests.is_empty() && suite.is_none_or(|it| it == run.suite);
        Self(Record::load_finished(project).filter(is_selected).collect())
    }

    /// By id, each test's worst result in the last run that executed it. One that no run has reached is `NotRun`.
    pub fn list_latest_results(&self) -> BTreeMap<String, &TestResult> {
        let mut results = BTreeMap::new();
        for run in self.0.iter().rev() {
            let mut tests = Vec::from_iter(run.tests.iter().map(|test| &test.result));
            tests.sort_by_key(|test| test.outcome);
            for test in tests {
                let latest = results.entry(test.id()).or_insert(test);
                if test.outcome != Outcome::NotRun {
                    *latest = test;
                }
            }
        }
        results
    }
}
