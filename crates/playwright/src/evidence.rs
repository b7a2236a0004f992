//! A run's verdict, and its deterministic projection.

use std::collections::BTreeMap;

use e2e_core::{ActionSummary, Error};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::FileRun;
use crate::goals::{self, GoalAnnotation, GoalCounts};
use crate::report::{Outcome, OutcomeCounts, Report, TestResult};

const MAX_DISPLAYED_FAILURES: usize = 10;

/// A run's results, without the fields that vary between equivalent runs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Evidence {
    pub version: u32,
    pub outcome: Outcome,
    pub browser: String,
    /// Where the trace is, relative to the root.
    pub trace: Option<String>,
    pub tests: BTreeMap<String, TestEvidence>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TestEvidence {
    pub outcome: Outcome,
    pub steps: Vec<StepEvidence>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StepEvidence {
    pub title: String,
    pub failed: bool,
}

/// The `suite` node's result, from a runner that has no generated tests to exclude.
pub fn summarize_suite(report: Report) -> ActionSummary {
    summarize_run(&FileRun { error: report.errors.into_iter().next(), tests: report.tests }, None)
}

pub fn summarize_run(run: &FileRun, hint: Option<String>) -> ActionSummary {
    let outcome = run.outcome();
    let with_outcome = |outcome| run.tests.iter().filter(move |test| test.outcome == outcome);
    let failures = || run.tests.iter().filter(|test| test.is_failure());
    let describe = |test: &TestResult| {
        let step = test
            .steps
            .iter()
            .find(|step| step.failed)
            .map(|step| format!(" › {}", step.title))
            .unwrap_or_default();
        format!(
            "{}{step}\n{}",
            test.title,
            test.main_error().map(|error| error.format_brief()).unwrap_or_default()
        )
    };
    let message = match (&run.error, outcome) {
        (Some(error), _) => error.format_brief(),
        (None, Outcome::Skipped) => "every test was skipped, so nothing is verified".into(),
        (None, Outcome::NotRun) if run.tests.is_empty() => "no test ran".into(),
        (None, Outcome::NotRun) if with_outcome(Outcome::NotRun).next().is_none() => {
            "only setup and teardown tests ran, so nothing is verified".into()
        }
        (None, Outcome::NotRun) => "the run ended before every test had run".into(),
        (None, _) => failures()
            .take(MAX_DISPLAYED_FAILURES)
            .map(|test| match test.fails_run {
                true => format!("flaky, and `failOnFlakyTests` is set: {}", describe(test)),
                false => describe(test),
            })
            .collect::<Vec<_>>()
            .join("\n\n"),
    };
    let hint = hint.filter(|_| failures().next().is_some());
    let failure = match with_outcome(Outcome::Failed).any(goals::is_stale) {
        true => Error::input(message).hint(goals::STALE_HINT),
        false => Error { hint, ..Error::failed(message) },
    };
    let goal_counts = GoalCounts::from_tests(&run.tests);
    let summary = OutcomeCounts::from_tests(&run.tests).to_string()
        + &goal_counts.format_summary().map(|it| format!("; {it}")).unwrap_or_default();
    let goal_warnings = run.tests.iter().flat_map(|test| {
        let notes = test.goals.iter().filter_map(GoalAnnotation::warning);
        notes.map(|warning| format!("{}: {warning}", test.title))
    });
    ActionSummary {
        failure: (!outcome.is_passing()).then_some(failure),
        model_calls: goal_counts.model_calls,
        qualifier: (outcome != Outcome::Passed).then(|| outcome.name().to_owned()),
        summary: (!run.tests.is_empty()).then_some(summary),
        warnings: with_outcome(Outcome::Flaky)
            .filter(|test| !test.fails_run)
            .map(|test| format!("flaky: {}", describe(test)))
            .chain(run.tests.iter().filter(|test| test.is_quarantined_failure()).map(|test| {
                format!(
                    "failed, and is quarantined {}\n{}",
                    test.quarantine.as_deref().unwrap_or_default(),
                    describe(test)
                )
            }))
            .chain(goal_warnings)
            .collect(),
        details: Some(json!({ "outcome": outcome, "tests": run.tests })),
    }
}
