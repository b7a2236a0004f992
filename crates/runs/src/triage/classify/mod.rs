//! Classifies one failure. A difference from the baseline run is evidence only if it is linked to the failing step.

pub(crate) mod attempt;
mod baseline;
mod comparison;
pub(crate) mod elements;
mod flow;
mod goals;
mod responses;
mod rules;
pub(crate) mod symptom;
mod target;
pub(crate) mod traffic;

use std::path::Path;

use e2e_core::{Error, Result};
use e2e_playwright::report::{Outcome, TestError, TestResult};
use e2e_playwright::trace::Trace;
use e2e_playwright::{baseline_traces, passwords};
use e2e_project::Project;
use e2e_project::secrets::Redactor;

use self::attempt::{Attempt, get_selector};
pub use self::baseline::{Baseline, TraceDigest, get_shared_entry_name};
use self::comparison::{Alignment, PageComparison};
use self::rules::Classifier;
use self::symptom::{Symptom, describe_mismatch, extract_locator};
pub use self::traffic::PassingTests;
use self::traffic::{Traffic, TrafficContext};
use crate::triage::diagnosis::{Category, Diagnosis};

/// Why a test failed, from its trace and its baseline, if there is one. Secrets are masked.
pub fn classify_failure(project: &Project, test: &TestResult) -> Result<Diagnosis> {
    let baseline = baseline_traces::find_for_test(project, &test.file, &test.title, &test.project);
    let case = FailureCase::read(test, test.failing_trace(), baseline.as_deref());
    let case = case.with_shared_baseline(project);
    let redactor = Redactor::from_project(project)?.with_secrets(case.passwords());
    let mut diagnosis = case.diagnose(&PassingTests::default());
    diagnosis.mask_secrets(|text| redactor.redact_text(text));
    Ok(diagnosis)
}

/// One failure and its traces.
pub struct FailureCase<'t> {
    pub test: &'t TestResult,
    pub trace: Option<Trace>,
    pub baseline_trace: Option<Trace>,
    /// Used if there is no `baseline_trace`.
    pub shared_baseline: Option<Baseline>,
    /// Errors from reading the traces.
    pub trace_errors: Vec<Error>,
    /// The same code passed too, on a retry or a repeat.
    pub also_passed: bool,
}

impl<'t> FailureCase<'t> {
    pub fn read(test: &'t TestResult, trace: Option<&Path>, baseline: Option<&Path>) -> Self {
        let mut trace_errors = Vec::new();
        let mut open =
            |path| Trace::open_supported(path).map_err(|error| trace_errors.push(error)).ok();
        let trace = trace.and_then(&mut open);
        let baseline_trace = baseline.filter(|_| trace.is_some()).and_then(open);
        let also_passed = test.outcome == Outcome::Flaky;
        Self { test, trace, baseline_trace, shared_baseline: None, trace_errors, also_passed }
    }

    pub fn with_shared_baseline(mut self, project: &Project) -> Self {
        if self.trace.is_some() && self.baseline_trace.is_none() {
            self.shared_baseline = Baseline::fetch_shared(project, &self.test.id());
        }
        self
    }

    pub fn has_baseline(&self) -> bool {
        self.baseline_trace.is_some() || self.shared_baseline.is_some()
    }

    /// What the failed attempt typed into password fields.
    pub fn passwords(&self) -> Vec<String> {
        let Some(trace) = &self.trace else { return Vec::new() };
        let suspected = passwords::find_suspected_input(trace, self.baseline_trace.as_ref());
        let suspected = suspected.map(|(_, text)| text.to_owned());
        suspected.chain(passwords::read_password_fields(trace)).collect()
    }

    pub fn diagnose(&self, passing_tests: &PassingTests) -> Diagnosis {
        let fallback = TestError::default();
        let error = self.test.main_error().unwrap_or(&fallback);
        let local_baseline = self.baseline_trace.as_ref().map(Baseline::from_trace);
        let failing = self.trace.as_ref().map(|trace| Attempt::from_failure(trace, error));
        let baseline =
            local_baseline.as_ref().or(self.shared_baseline.as_ref()).filter(|baseline| {
                failing.and_then(|it| it.step).is_none_or(|step| {
                    baseline.digest.has_caller(step)
                        || baseline.summary.steps.iter().any(|it| it.selector == get_selector(step))
                })
            });
        let alignment = failing.zip(baseline).map(|(it, baseline)| Alignment::new(it, baseline));
        let main_frame = failing.and_then(Attempt::get_page);
        let child_frame = alignment.as_ref().and_then(Alignment::find_child_frame);
        let page = child_frame.as_ref().or(main_frame.as_ref());
        let previous_page = failing.and_then(Attempt::get_page_before_last_action);
        let previous_page = previous_page.as_ref().filter(|_| child_frame.is_none());
        let analyze_traffic = |failing| {
            let context = TrafficContext {
                failing,
                digest: baseline.map(|baseline| &baseline.digest),
                passing_tests,
                page_url: main_frame.as_ref().map(|page| page.url.as_str()),
                is_write_missing: alignment.as_ref().is_some_and(Alignment::is_write_missing),
            };
            context.analyze_traffic()
        };
        let classifier = Classifier {
            case: self,
            error,
            symptom: Symptom::from_error(error),
            failing,
            page,
            alignment: alignment.as_ref(),
            traffic: failing.map(analyze_traffic).unwrap_or_default(),
            pages: alignment.as_ref().zip(page).and_then(|(alignment, page)| {
                PageComparison::new(alignment, error, page, previous_page)
            }),
        };
        let mut diagnosis = classifier.apply_rules().unwrap_or_else(|| {
            let cause = match extract_locator(error) {
                Some(locator) if classifier.symptom == Symptom::Missing => {
                    format!("{locator} finds nothing")
                }
                _ => describe_mismatch(error),
            };
            Diagnosis::new(Category::Unknown, 0.0, cause)
        });
        if failing.is_some() && baseline.is_none() {
            diagnosis
                .evidence
                .push("there is no passing trace of this step to compare with".into());
        }
        let Traffic { failures, page_errors, ruled_out, .. } = classifier.traffic;
        for cause in
            failures.iter().map(|it| &it.cause).chain(page_errors.iter().map(|it| &it.cause))
        {
            let line = format!("also: {cause}");
            if !diagnosis.evidence.contains(cause) && !diagnosis.evidence.contains(&line) {
                diagnosis.evidence.push(line);
            }
        }
        let trace_errors = self.trace_errors.iter().map(|trace_error| trace_error.message.clone());
        diagnosis.with_evidence(trace_errors.chain(ruled_out))
    }
}

pub fn is_test_code(path: &str) -> bool {
    const NAMES: [&str; 10] = [
        "test",
        "tests",
        "spec",
        "specs",
        "e2e",
        "__tests__",
        "__mocks__",
        "__snapshots__",
        "fixtures",
        "playwright",
    ];
    path.to_lowercase().split(['/', '.']).any(|part| NAMES.contains(&part))
}
