//! Playwright's JSON report, flattened to one entry for each test and project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use e2e_core::{Digest, fs};
use e2e_project::secrets::Redactor;
use serde::{Deserialize, Serialize};

use crate::goals::{self, GoalAnnotation};

/// The error of a test that is marked with `test.fail()` and passed.
pub const UNEXPECTED_PASS: &str = "Expected to fail, but passed.";
const MAX_OUTPUT_BYTES: usize = 16 << 10;

/// Ordered from best to worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    /// Passed only on a retry.
    Flaky,
    /// Some tests passed and others were skipped.
    Partial,
    /// As a test's reported outcome, it is quarantined. As a run's, only quarantined tests failed.
    Quarantined,
    /// Marked with `test.fail()`, and failed as declared.
    ExpectedFailure,
    /// Skipped on purpose.
    Skipped,
    /// The run ended before the test did.
    #[default]
    NotRun,
    Failed,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Outcome::Passed => "passed",
            Outcome::Flaky => "flaky",
            Outcome::Partial => "partial",
            Outcome::Quarantined => "quarantined",
            Outcome::ExpectedFailure => "failed as expected",
            Outcome::Skipped => "skipped",
            Outcome::NotRun => "not run",
            Outcome::Failed => "failed",
        }
    }

    /// The outcome of several tests together. No tests at all is never a pass.
    pub fn from_tests(tests: &[TestResult]) -> Self {
        let has_outcome = |outcome| tests.iter().any(|test| test.outcome == outcome);
        let main_tests = || tests.iter().filter(|test| !test.is_setup);
        if tests.iter().any(TestResult::is_failure) {
            Outcome::Failed
        } else if has_outcome(Outcome::NotRun) || main_tests().next().is_none() {
            Outcome::NotRun
        } else if main_tests().all(|test| test.outcome == Outcome::Skipped) {
            Outcome::Skipped
        } else if tests.iter().any(TestResult::is_quarantined_failure) {
            Outcome::Quarantined
        } else if has_outcome(Outcome::Skipped) {
            Outcome::Partial
        } else if has_outcome(Outcome::Flaky) {
            Outcome::Flaky
        } else if main_tests().all(|test| test.outcome == Outcome::ExpectedFailure) {
            Outcome::ExpectedFailure
        } else {
            Outcome::Passed
        }
    }

    /// Whether at least one test ran, and none fails the run or was aborted.
    pub fn is_passing(self) -> bool {
        self <= Outcome::ExpectedFailure
    }
}

/// The number of tests with each outcome. It displays as `3 passed, 1 failed`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct OutcomeCounts(pub BTreeMap<Outcome, usize>);

impl OutcomeCounts {
    pub fn from_tests<'t>(tests: impl IntoIterator<Item = &'t TestResult>) -> Self {
        let mut counts = BTreeMap::new();
        tests.into_iter().for_each(|test| *counts.entry(test.reported_outcome()).or_default() += 1);
        Self(counts)
    }
}

impl std::fmt::Display for OutcomeCounts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let counts = self.0.iter().map(|(outcome, count)| format!("{count} {}", outcome.name()));
        formatter.write_str(&Vec::from_iter(counts).join(", "))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Report {
    pub tests: Vec<TestResult>,
    /// Errors outside any test: in the config, a file's top level, or global set-up.
    pub errors: Vec<TestError>,
    /// Why the run was aborted. Unless test failures stopped it, `errors` then contains the reason too.
    pub abort_reason: Option<String>,
    /// The config has several workers, or is fully parallel.
    pub allows_reordering: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TestResult {
    /// Relative to the project's root.
    pub file: String,
    pub line: u32,
    /// With its `describe` titles in front.
    pub title: String,
    pub project: String,
    pub outcome: Outcome,
    pub duration_ms: u64,
    /// From the last attempt that had any.
    pub errors: Vec<TestError>,
    /// The top-level `test.step`s that the last attempt reached.
    pub steps: Vec<Step>,
    /// The `agent` fixture's steps in the last attempt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub goals: Vec<GoalAnnotation>,
    /// It belongs to a setup or teardown project, so its pass verifies nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_setup: bool,
    /// It is flaky under `failOnFlakyTests`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fails_run: bool,
    /// The expiry date and the reason of its quarantine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quarantine: Option<String>,
    #[serde(skip)]
    pub attachments: Vec<(String, PathBuf)>,
    /// The projects that set up and tear down for this test's own.
    #[serde(skip)]
    pub project_dependencies: Vec<String>,
    /// For a flaky test, the trace of the attempt that `errors` come from.
    #[serde(skip)]
    pub flaky_trace: Option<PathBuf>,
    /// For a flaky test, the screenshot of that attempt.
    #[serde(skip)]
    pub flaky_screenshot: Option<PathBuf>,
    /// The end of what that attempt printed.
    #[serde(skip)]
    pub output: String,
    /// Whether any attempt wrote to stdout or stderr.
    #[serde(skip)]
    pub has_output: bool,
}

/// The id is the same on every machine, and independent of the test's line.
pub fn compute_test_id(file: &str, title: &str, project: &str) -> String {
    Digest::hash_parts([file, title, project]).to_string()[..12].to_owned()
}

impl TestResult {
    pub fn id(&self) -> String {
        compute_test_id(&self.file, &self.title, &self.project)
    }

    /// Whether it makes the run fail.
    pub fn is_failure(&self) -> bool {
        (self.outcome == Outcome::Failed || self.fails_run) && self.quarantine.is_none()
    }

    /// Whether it would make the run fail without its quarantine.
    pub fn is_quarantined_failure(&self) -> bool {
        (self.outcome == Outcome::Failed || self.fails_run) && self.quarantine.is_some()
    }

    /// The name under which it is counted and shown.
    pub fn reported_outcome(&self) -> Outcome {
        if self.quarantine.is_some() { Outcome::Quarantined } else { self.outcome }
    }

    /// For a reader that needs proof of the app's behaviour, which an expected failure is not.
    pub fn skip_expected_failure(&mut self) {
        if self.outcome == Outcome::ExpectedFailure {
            self.outcome = Outcome::Skipped;
        }
    }

    /// The trace of the attempt that failed.
    pub fn failing_trace(&self) -> Option<&Path> {
        match self.outcome {
            Outcome::Flaky => self.flaky_trace.as_deref(),
            _ => self.find_attachment("trace"),
        }
    }

    pub fn find_attachment(&self, name: &str) -> Option<&Path> {
        self.attachments
            .iter()
            .find(|(attachment_name, _)| attachment_name == name)
            .map(|(_, path)| path.as_path())
    }

    /// The most informative error. When an action times the test out, the first error only reports the timeout.
    pub fn main_error(&self) -> Option<&TestError> {
        self.errors.iter().find(|error| error.file.is_some()).or(self.errors.first())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub title: String,
    pub failed: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TestError {
    /// With no colour codes, stack or known secret.
    pub message: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<String>,
}

impl TestError {
    /// From an error as Node prints it, with the stack below the message.
    pub fn from_text(text: &str, root: &Path, redactor: &Redactor) -> Self {
        let prefix = format!("{}{}", root.display(), std::path::MAIN_SEPARATOR);
        let text = console::strip_ansi_codes(text).replace(&format!("file://{prefix}"), "");
        let text = redactor.redact_text(&text.replace(&prefix, ""));
        let (stack, lines): (Vec<&str>, Vec<&str>) =
            text.lines().partition(|line| line.starts_with("    at "));
        Self {
            message: lines.join("\n").trim().to_owned(),
            stack: stack.iter().map(|frame| frame["    at ".len()..].to_owned()).collect(),
            ..Self::default()
        }
    }

    pub(crate) fn redact_message(&mut self, redactor: &Redactor) {
        self.message = redactor.redact_text(&self.message);
    }

    /// The message without the trailing code frame, which quotes other statements too.
    pub fn strip_code_frame(&self) -> &str {
        let is_code = |line: &str| {
            let number = line.trim_start_matches([' ', '>']).split_once(" |");
            number.is_some_and(|(number, _)| number.parse::<u32>().is_ok())
        };
        let lines = self.message.split_inclusive('\n').take_while(|line| !is_code(line));
        &self.message[..lines.map(str::len).sum()]
    }

    /// The location and the start of the message, for a terminal.
    pub fn format_brief(&self) -> String {
        const MAX_DISPLAYED_LINES: usize = 8;
        let lines = self.strip_code_frame().trim_start_matches("Error: ").lines();
        let text = lines
            .filter(|line| !line.trim().is_empty())
            .take(MAX_DISPLAYED_LINES)
            .collect::<Vec<_>>()
            .join("\n");
        self.file.as_ref().map_or_else(
            || text.clone(),
            |file| format!("{file}:{}: {text}", self.line.unwrap_or(1)),
        )
    }
}

impl Report {
    /// Playwright reports reaching `maxFailures` as an error outside any test, which would hide the failures.
    pub(crate) fn convert_early_stop(&mut self) {
        let is_stop = |error: &mut TestError| error.message.starts_with("Testing stopped early");
        if self.errors.extract_if(.., is_stop).count() > 0
            && self.errors.is_empty()
            && self.tests.iter().any(|test| test.outcome == Outcome::NotRun)
        {
            self.abort_reason = Some("the run reached its maximum number of failures".into());
        }
    }

    pub fn parse(json: &[u8], root: &Path, redactor: &Redactor) -> serde_json::Result<Self> {
        let raw: RawReport = serde_json::from_slice(json)?;
        let reader = Reader { root, test_root: &raw.config.root_dir, redactor };
        let mut report = Self {
            errors: raw.errors.iter().map(|error| reader.convert_error(error)).collect(),
            ..Self::default()
        };
        raw.suites.iter().for_each(|file| reader.collect_tests(file, &[], &mut report.tests));
        Ok(report)
    }
}

struct Reader<'a> {
    root: &'a Path,
    test_root: &'a Path,
    redactor: &'a Redactor,
}

impl Reader<'_> {
    fn resolve_path(&self, path: &Path) -> String {
        let (root, full_path) = (self.root.to_string_lossy(), path.to_string_lossy());
        // Playwright parses an error's location from its stack, and drops all up to the ` (` of a path like `app (1)`.
        let truncated_root = root.split_once(" (").map(|(_, rest)| format!("{rest}/"));
        match truncated_root.and_then(|truncated_root| full_path.rsplit_once(&truncated_root)) {
            Some((_, relative_path)) => relative_path.to_owned(),
            None => {
                fs::get_relative_path(self.root, &fs::normalize_path(&self.test_root.join(path)))
            }
        }
    }

    fn collect_tests(&self, suite: &RawSuite, titles: &[&str], tests: &mut Vec<TestResult>) {
        for (spec, test) in
            suite.specs.iter().flat_map(|spec| spec.tests.iter().map(move |test| (spec, test)))
        {
            let outcome = test.compute_outcome();
            // A skipped retry has no evidence of the failure before it.
            let is_evidence =
                |result: &&RawResult| outcome != Outcome::Failed || result.status != "skipped";
            let last = test.results.iter().rfind(is_evidence);
            let failed = test.results.iter().rev().find(|result| !result.errors.is_empty());
            let mut errors: Vec<TestError> = failed
                .iter()
                .flat_map(|it| &it.errors)
                .map(|error| self.convert_error(error))
                .collect();
            if test.expected_status == "failed"
                && matches!(outcome, Outcome::Failed | Outcome::Flaky)
                && test.results.iter().any(|result| result.status == "passed")
            {
                let (file, line) = (Some(self.resolve_path(&suite.file)), Some(spec.line));
                let message = UNEXPECTED_PASS.to_owned();
                errors = vec![TestError { message, file, line, stack: Vec::new() }];
            }
            let printed: String = failed.iter().flat_map(|result| result.list_output()).collect();
            let printed = self.redactor.redact_text(&console::strip_ansi_codes(&printed));
            let steps = last.iter().flat_map(|result| &result.steps);
            // The last trace of a flaky test becomes its baseline, which a failing trace must not.
            let has_no_baseline = outcome == Outcome::Flaky && test.expected_status == "failed";
            let attachments =
                last.iter().filter(|_| !has_no_baseline).flat_map(|result| &result.attachments);
            let find_flaky_attachment = |name: &str| {
                let attachments = &failed.filter(|_| outcome == Outcome::Flaky)?.attachments;
                attachments.iter().find(|file| file.name == name)?.path.clone()
            };
            tests.push(TestResult {
                file: self.resolve_path(&suite.file),
                line: spec.line,
                title: [titles, &[&spec.title]].concat().join(" › "),
                project: test.project_name.clone(),
                outcome,
                duration_ms: last.map_or(0, |result| result.duration as u64),
                errors,
                steps: steps
                    .map(|step| Step { title: step.title.clone(), failed: step.error.is_some() })
                    .collect(),
                goals: (test.annotations.iter())
                    .filter(|annotation| annotation.r#type == goals::ANNOTATION)
                    .filter_map(|annotation| {
                        GoalAnnotation::parse(annotation.description.as_str()?)
                    })
                    .collect(),
                attachments: attachments
                    .filter_map(|file| Some((file.name.clone(), file.path.clone()?)))
                    .collect(),
                is_setup: false,
                fails_run: false,
                quarantine: None,
                project_dependencies: Vec::new(),
                flaky_trace: find_flaky_attachment("trace"),
                flaky_screenshot: find_flaky_attachment("screenshot"),
                has_output: test.results.iter().any(|result| result.list_output().next().is_some()),
                output: printed
                    [printed.ceil_char_boundary(printed.len().saturating_sub(MAX_OUTPUT_BYTES))..]
                    .to_owned(),
            });
        }
        suite.suites.iter().for_each(|inner| {
            self.collect_tests(inner, &[titles, &[&inner.title]].concat(), tests)
        });
    }

    fn convert_error(&self, error: &RawError) -> TestError {
        let text = error.message.as_ref().or(error.value.as_ref()).map_or("", String::as_str);
        TestError {
            file: error.location.as_ref().map(|location| self.resolve_path(&location.file)),
            line: error.location.as_ref().map(|location| location.line),
            ..TestError::from_text(text, self.root, self.redactor)
        }
    }
}

#[derive(Deserialize)]
struct RawReport {
    config: RawConfig,
    suites: Vec<RawSuite>,
    errors: Vec<RawError>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawConfig {
    root_dir: PathBuf,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct RawSuite {
    title: String,
    file: PathBuf,
    specs: Vec<RawSpec>,
    suites: Vec<RawSuite>,
}

#[derive(Deserialize)]
struct RawSpec {
    title: String,
    line: u32,
    tests: Vec<RawTest>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct RawTest {
    project_name: String,
    expected_status: String,
    status: String,
    results: Vec<RawResult>,
    annotations: Vec<RawAnnotation>,
}

impl RawTest {
    fn compute_outcome(&self) -> Outcome {
        let last_status = self.results.last().map(|result| result.status.as_str());
        match (self.status.as_str(), last_status) {
            (_, Some("interrupted")) => Outcome::NotRun,
            ("expected", Some("passed")) => Outcome::Passed,
            ("expected", Some("failed")) => Outcome::ExpectedFailure,
            // Playwright also calls a test flaky that failed and was then skipped.
            ("flaky", Some(status)) if status == self.expected_status && status != "skipped" => {
                Outcome::Flaky
            }
            ("flaky" | "unexpected", _) => Outcome::Failed,
            _ if self.expected_status == "skipped" => Outcome::Skipped,
            _ => Outcome::NotRun,
        }
    }
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct RawAnnotation {
    r#type: String,
    description: serde_json::Value,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct RawResult {
    status: String,
    duration: f64,
    errors: Vec<RawError>,
    steps: Vec<RawStep>,
    attachments: Vec<RawAttachment>,
    stdout: Vec<RawChunk>,
    stderr: Vec<RawChunk>,
}

impl RawResult {
    /// What the test itself printed.
    fn list_output(&self) -> impl Iterator<Item = &str> {
        let chunks = self.stdout.iter().chain(&self.stderr).map(|chunk| chunk.text.as_str());
        chunks.filter(|text| !text.starts_with(crate::browsers::VALIDATION_NOTICE))
    }
}

#[derive(Deserialize)]
struct RawChunk {
    #[serde(default)]
    text: String,
}

#[derive(Deserialize)]
struct RawStep {
    title: String,
    error: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct RawAttachment {
    name: String,
    path: Option<PathBuf>,
}

#[derive(Deserialize)]
struct RawError {
    message: Option<String>,
    value: Option<String>,
    location: Option<RawLocation>,
}

#[derive(Deserialize)]
struct RawLocation {
    file: PathBuf,
    line: u32,
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;

    #[test]
    fn setup_tests_count_only_against_a_run() {
        let cases: [(&[Outcome], &[Outcome], Outcome); 9] = [
            (&[], &[], NotRun),
            (&[Passed], &[], NotRun),
            (&[Passed], &[Skipped], Skipped),
            (&[Flaky], &[Skipped], Skipped),
            (&[Flaky], &[Passed], Flaky),
            (&[Failed], &[NotRun], Failed),
            (&[Passed], &[ExpectedFailure], ExpectedFailure),
            (&[], &[Passed, ExpectedFailure], Passed),
            (&[], &[Skipped, ExpectedFailure], Partial),
        ];
        for (setup, main, expected) in cases {
            let tests = [(setup, true), (main, false)].into_iter().flat_map(|(list, is_setup)| {
                list.iter().map(move |&outcome| TestResult {
                    outcome,
                    is_setup,
                    ..Default::default()
                })
            });
            assert_eq!(
                Outcome::from_tests(&Vec::from_iter(tests)),
                expected,
                "{setup:?}, {main:?}"
            );
        }
    }
}
