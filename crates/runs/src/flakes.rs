//! Each test's flake rate: how often it failed on code that it also passed on.

#![expect(
    clippy::disallowed_methods,
    reason = "it needs a `History`, which an action may not load"
)]

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use e2e_core::fs;
use e2e_core::redaction::mask_credentials;
use e2e_playwright::report::{Outcome, TestResult};
use e2e_project::Project;
use serde::Serialize;

use crate::triage::{Category, Triage};
use crate::{History, Record};

/// In a run's directory, the cause of each failure. It outlives the run's traces.
const CAUSES_FILE: &str = "causes-v1.json";

type Cause = (Category, String);

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Flake {
    pub test_id: String,
    pub file: String,
    pub title: String,
    pub project: String,
    /// The executions that failed, or passed only on a retry.
    pub failures: usize,
    /// The executions on code that the test passed on at least once.
    pub executions: usize,
    pub rate: f64,
    /// Of the most frequent cause.
    pub category: Category,
    pub cause: String,
}

impl Flake {
    pub fn format_name(&self) -> String {
        let project =
            if self.project.is_empty() { String::new() } else { format!("[{}] ", self.project) };
        format!("{project}{} › {}", self.file, self.title)
    }

    pub fn format_rate(&self) -> String {
        format!("{:.0}% ({} of {})", self.rate * 100.0, self.failures, self.executions)
    }

    pub fn format_cause(&self) -> String {
        format!("{}: {}", self.category.name(), self.cause)
    }
}

impl History {
    /// The flaky tests whose id `is_selected`, the highest rate first.
    pub fn list_flakes(&self, project: &Project, is_selected: impl Fn(&str) -> bool) -> Vec<Flake> {
        let mut causes_by_run = HashMap::new();
        self.compute_flakes(is_selected, |run, id| {
            let causes =
                causes_by_run.entry(run.id.clone()).or_insert_with(|| load_causes(project, run));
            causes.get(id).cloned().unwrap_or((Category::Unknown, "the run cannot be read".into()))
        })
    }

    fn compute_flakes(
        &self,
        is_selected: impl Fn(&str) -> bool,
        mut get_cause: impl FnMut(&Record, &str) -> Cause,
    ) -> Vec<Flake> {
        let mut executions: BTreeMap<String, Vec<(&Record, &TestResult)>> = BTreeMap::new();
        for run in &self.0 {
            let tests = run.tests.iter().map(|test| (test.result.id(), &test.result));
            for (id, test) in tests.filter(|(id, _)| is_selected(id)) {
                executions.entry(id).or_default().push((run, test));
            }
        }
        let compute_flake = |(test_id, executions): (String, Vec<(&Record, &TestResult)>)| {
            let passes_on_code_of = |run: &Record| {
                executions
                    .iter()
                    .any(|(other, it)| it.outcome <= Outcome::Flaky && run.has_code_of(other))
            };
            let (mut pass_count, mut causes) = (0, Vec::new());
            for (run, test) in &executions {
                match test.outcome {
                    Outcome::Passed => pass_count += 1,
                    Outcome::Flaky => causes.push(get_cause(run, &test_id)),
                    // A run against an app that was not started says nothing about the test.
                    Outcome::Failed if passes_on_code_of(run) => causes.extend(
                        Some(get_cause(run, &test_id)).filter(|it| it.0 != Category::Infra),
                    ),
                    _ => {}
                }
            }
            let count_equal =
                |cause: &&Cause| Reverse(causes.iter().filter(|it| it == cause).count());
            let (category, cause) = causes.iter().min_by_key(count_equal)?.clone();
            let TestResult { file, title, project, .. } = executions[0].1.clone();
            let (failures, executions) = (causes.len(), causes.len() + pass_count);
            let rate = failures as f64 / executions as f64;
            Some(Flake {
                test_id,
                file,
                title,
                project,
                failures,
                executions,
                rate,
                category,
                cause,
            })
        };
        let mut flakes = Vec::from_iter(executions.into_iter().filter_map(compute_flake));
        flakes.sort_by(|a, b| b.rate.total_cmp(&a.rate));
        flakes
    }
}

/// By test id. A run is diagnosed once.
fn load_causes(project: &Project, run: &Record) -> BTreeMap<String, Cause> {
    let path = run.get_directory(project).join(CAUSES_FILE);
    let stored = fs::read(&path).ok().flatten().and_then(|json| serde_json::from_slice(&json).ok());
    stored.unwrap_or_else(|| {
        let diagnose_run = || {
            let failures = Triage::read(project, run, None)?.failures.into_iter();
            let causes = BTreeMap::from_iter(failures.map(|it| {
                (it.test_id, (it.diagnosis.category, mask_credentials(&it.diagnosis.cause)))
            }));
            fs::write(&path, serde_json::json!(causes).to_string()).map(|()| causes)
        };
        diagnose_run()
            .inspect_err(|error| tracing::warn!(run.id, %error, "cannot diagnose a run"))
            .unwrap_or_default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RecordedTest;

    /// Each word is a run: its commit, or `-` for none, and a letter for each execution. `I` is an `infra` failure.
    fn compute_rate(runs: &str) -> Option<String> {
        let parse_run = |(index, word): (usize, &str)| {
            let parse_test = |letter| {
                let outcome = match letter {
                    'P' => Outcome::Passed,
                    'R' => Outcome::Flaky,
                    'S' => Outcome::Skipped,
                    _ => Outcome::Failed,
                };
                RecordedTest {
                    result: TestResult { outcome, ..Default::default() },
                    ..Default::default()
                }
            };
            Record {
                id: format!("{index}{word}"),
                commit: Some(word[..1].to_owned()).filter(|commit| commit != "-"),
                tests: word[1..].chars().map(parse_test).collect(),
                ..Record::default()
            }
        };
        let history = History(runs.split(' ').enumerate().map(parse_run).collect());
        let get_cause = |run: &Record, _: &str| match run.id.chars().last() {
            Some('I') => (Category::Infra, String::new()),
            Some('R') => (Category::Flaky, "late".into()),
            _ => (Category::Backend, "500".into()),
        };
        let flake = history.compute_flakes(|_| true, get_cause).pop()?;
        Some(format!("{} {}", flake.format_rate(), flake.cause))
    }

    #[test]
    fn a_failure_counts_only_on_code_that_the_test_also_passed_on() {
        for (runs, expected) in [
            ("1P 1P", None),
            ("2F 2F 1P", None),
            ("1I 1P", None),
            ("-F -P", None),
            ("1F 1P 1P 1S", Some("33% (1 of 3) 500")),
            ("3F 2P 1F 1P", Some("33% (1 of 3) 500")),
            ("-FPPP", Some("25% (1 of 4) 500")),
            ("1F 1R 2R 3P", Some("75% (3 of 4) late")),
        ] {
            assert_eq!(compute_rate(runs).as_deref(), expected, "{runs}");
        }
    }
}
