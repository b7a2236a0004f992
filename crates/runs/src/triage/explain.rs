//! Triage of a whole run: diagnoses each failure, and groups the failures by cause.

#![expect(clippy::disallowed_methods, reason = "rules/clippy.toml forbids its readers in actions")]

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use e2e_core::{Digest, Error, Result, fs};
use e2e_playwright::baseline_traces;
use e2e_playwright::report::{Outcome, OutcomeCounts, TestError, TestResult};
use e2e_project::Project;
use e2e_project::secrets::Redactor;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::triage::classify::attempt::Attempt;
use crate::triage::run_context::{ChangedFile, RunContext};
use crate::triage::{Category, Diagnosis, FailureCase, FailureContext, PassingTests};
use crate::{Phase, Record, RecordedTest};

const FORMAT_VERSION: u32 = 1;
/// In a run's directory, the failures that were explained on the machines that have their traces.
pub const EXPLAINED_FILE: &str = "explained.json";
const OUTSIDE_TESTS: &str = "(outside any test)";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Triage {
    pub version: u32,
    pub run: String,
    pub suite: String,
    pub outcome: Outcome,
    /// Why the run ended early.
    #[serde(rename = "partial")]
    pub abort_reason: Option<String>,
    pub counts: OutcomeCounts,
    /// The most severe category first, and within it the cause with most failures.
    pub findings: Vec<Finding>,
    pub failures: Vec<Failure>,
    pub changed_files: BTreeSet<ChangedFile>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub id: String,
    pub category: Category,
    pub cause: String,
    pub test_ids: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub test_id: String,
    pub file: String,
    pub line: u32,
    pub title: String,
    pub project: String,
    pub outcome: Outcome,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub error: TestError,
    /// What the test printed.
    pub output: String,
    #[serde(flatten)]
    pub context: FailureContext,
    /// The `trace`, the baseline trace (`green`) and the `screenshot`, relative to the root.
    pub files: BTreeMap<String, String>,
    /// Why a trace could not be read.
    #[serde(rename = "problems", default)]
    pub trace_errors: Vec<Error>,
}

impl Triage {
    /// With `id_prefix`, only the failure whose id matches, with its full timeline.
    pub fn from_record(
        project: &Project,
        record: &Record,
        id_prefix: Option<&str>,
    ) -> Result<Self> {
        Self::explain_run(project, record, id_prefix, true)
    }

    /// As [`Self::from_record`], and writes nothing.
    pub fn read(project: &Project, record: &Record, id_prefix: Option<&str>) -> Result<Self> {
        Self::explain_run(project, record, id_prefix, false)
    }

    pub fn explain_run(
        project: &Project,
        record: &Record,
        id_prefix: Option<&str>,
        saves_screenshots: bool,
    ) -> Result<Self> {
        if record.phase != Phase::Done {
            return Err(Error::input(format!("run {} has not ended", record.id)).hint(
                "Wait for it with `e2e-ai test --status --wait`, or name another with --run.",
            ));
        }
        if record.tests.is_empty() && record.errors.is_empty() && record.skip_reason.is_none() {
            let reason = record
                .startup_error
                .as_ref()
                .or(record.abort_reason.as_ref())
                .map_or("it found none", String::as_str);
            return Err(Error::input(format!(
                "run {} ran no test, so it has no report: {reason}",
                record.id
            ))
            .hint("Correct that, and run `e2e-ai test` again."));
        }
        let global_failures: Vec<RecordedTest> =
            record.errors.iter().enumerate().map(convert_global_error).collect();
        let mut seen_ids = HashSet::new();
        let mut failed: Vec<&RecordedTest> = global_failures
            .iter()
            .chain(&record.tests)
            .filter(|test| test.has_failed() && seen_ids.insert(test.result.id()))
            .collect();
        if let Some(id) = id_prefix {
            failed.retain(|test| test.result.id().starts_with(id));
            if failed.len() != 1 {
                return Err(Error::input(format!(
                    "`{id}` is not the id of one failure of run {}",
                    record.id
                ))
                .hint("`e2e-ai triage` lists the ids."));
            }
        }
        let explainer = Explainer {
            project,
            directory: &record.get_directory(project),
            run_context: RunContext::from_record(
                project,
                record,
                &failed.iter().map(|test| &test.result).collect::<Vec<_>>(),
            ),
            redactor: Redactor::from_project(project)?,
            passed: record
                .tests
                .iter()
                .filter(|test| test.result.outcome <= Outcome::Flaky)
                .map(|test| test.result.id())
                .collect(),
            passing_tests: PassingTests::new(list_passing_traces(project, record)),
            has_full_timeline: id_prefix.is_some(),
            saves_screenshots,
        };
        let pool = e2e_core::create_thread_pool(None)?;
        let precomputed = fs::read(&explainer.directory.join(EXPLAINED_FILE))?.unwrap_or_default();
        let precomputed: BTreeMap<String, Failure> =
            serde_json::from_slice(&precomputed).unwrap_or_default();
        let explain = |test: &&RecordedTest| {
            precomputed
                .get(&test.result.id())
                .cloned()
                .unwrap_or_else(|| explainer.explain_failure(test))
        };
        let failures: Vec<Failure> = pool.install(|| failed.par_iter().map(explain).collect());
        let results = record.tests.iter().map(|test| &test.result).chain(&record.unaffected_tests);
        Ok(Self {
            version: FORMAT_VERSION,
            run: record.id.clone(),
            suite: record.suite.clone(),
            outcome: record.outcome,
            abort_reason: record.abort_reason.clone(),
            counts: OutcomeCounts::from_tests(results),
            findings: group_failures(&failures),
            failures,
            changed_files: explainer.run_context.changed_files(),
        })
    }

    pub fn list_failures<'t>(&'t self, finding: &'t Finding) -> impl Iterator<Item = &'t Failure> {
        self.failures.iter().filter(|failure| finding.test_ids.contains(&failure.test_id))
    }
}

/// The baseline traces that `record` saved and that no later run has replaced.
fn list_passing_traces(project: &Project, record: &Record) -> impl Iterator<Item = PathBuf> {
    let to_time = |ms: i64| UNIX_EPOCH + Duration::from_millis(ms.unsigned_abs());
    let period = to_time(record.started_at)..=to_time(record.finished_at.unwrap_or_default());
    let tests = record.tests.iter().map(|test| &test.result);
    tests
        .filter(|test| test.outcome == Outcome::Passed)
        .filter_map(|it| baseline_traces::find_for_test(project, &it.file, &it.title, &it.project))
        .filter(move |path| {
            path.metadata().and_then(|it| it.modified()).is_ok_and(|time| period.contains(&time))
        })
}

fn convert_global_error((index, error): (usize, &TestError)) -> RecordedTest {
    let result = TestResult {
        file: error.file.clone().unwrap_or_default(),
        line: error.line.unwrap_or_default(),
        title: if index == 0 {
            OUTSIDE_TESTS.into()
        } else {
            format!("{OUTSIDE_TESTS} {}", index + 1)
        },
        outcome: Outcome::Failed,
        errors: vec![error.clone()],
        ..TestResult::default()
    };
    RecordedTest { result, ..RecordedTest::default() }
}

pub fn group_failures(failures: &[Failure]) -> Vec<Finding> {
    let mut causes: BTreeMap<(Category, &str), Vec<String>> = BTreeMap::new();
    for failure in failures {
        causes
            .entry((failure.diagnosis.category, &failure.diagnosis.cause))
            .or_default()
            .push(failure.test_id.clone());
    }
    let finding = |((category, cause), test_ids): ((Category, &str), _)| Finding {
        id: Digest::hash_parts([category.name(), cause]).to_string()[..8].to_owned(),
        category,
        cause: cause.to_owned(),
        test_ids,
    };
    let mut findings: Vec<Finding> = causes.into_iter().map(finding).collect();
    findings.sort_by_key(|finding| (finding.category, std::cmp::Reverse(finding.test_ids.len())));
    findings
}

struct Explainer<'a> {
    project: &'a Project,
    directory: &'a Path,
    run_context: RunContext<'a>,
    redactor: Redactor,
    passed: HashSet<String>,
    passing_tests: PassingTests,
    has_full_timeline: bool,
    saves_screenshots: bool,
}

impl Explainer<'_> {
    fn explain_failure(&self, recorded: &RecordedTest) -> Failure {
        let (test, test_id) = (&recorded.result, recorded.result.id());
        let file = |name: &str| recorded.files.get(name).map(|path| self.directory.join(path));
        let mut case = FailureCase::read(test, file("trace").as_deref(), file("green").as_deref())
            .with_shared_baseline(self.project);
        case.also_passed = self.passed.contains(&test_id);
        let redactor = self.redactor.clone().with_secrets(case.passwords());
        let mask = |text: &str| match self.project.config.redact {
            true => crate::triage::sanitizer::mask_private(&redactor.redact_text(text)),
            false => redactor.redact_text(text),
        };
        let mut diagnosis =
            self.run_context.refine_diagnosis(&case, case.diagnose(&self.passing_tests));
        diagnosis.mask_secrets(mask);
        let error = test.main_error().cloned().unwrap_or_default();
        let failing = case.trace.as_ref().map(|trace| Attempt::from_failure(trace, &error));
        let mut files: BTreeMap<_, _> = recorded
            .files
            .iter()
            .map(|(name, path)| (name.clone(), self.directory.join(path)))
            .collect();
        // Playwright's screenshot is of the test's end, which is not the failure after a soft assertion or a retry.
        if let Some(failing) = failing.filter(|_| self.saves_screenshots) {
            let path = self.directory.join(format!("files/{test_id}-step.jpeg"));
            let is_needed = self.has_full_timeline || !files.contains_key("screenshot");
            if path.exists()
                || (is_needed
                    && failing
                        .trace
                        .read_screenshot_at(failing.get_end_time())
                        .is_some_and(|screenshot| fs::write(&path, screenshot).is_ok()))
            {
                files.insert("screenshot".into(), path);
            }
        }
        Failure {
            test_id,
            file: test.file.clone(),
            line: test.line,
            title: test.title.clone(),
            project: test.project.clone(),
            outcome: test.reported_outcome(),
            diagnosis,
            context: failing
                .map(|failing| FailureContext::from_attempt(failing, self.has_full_timeline, mask))
                .unwrap_or_default(),
            error: TestError { message: mask(&error.message), ..error },
            output: mask(&recorded.output),
            files: files
                .into_iter()
                .map(|(name, path)| (name, fs::get_relative_path(&self.project.root, &path)))
                .collect(),
            trace_errors: case.trace_errors,
        }
    }
}
