//! The `verify` rule: runs a passing test against its recorded responses, with one fault at a time.
//!
//! Each fault runs in a copy of the test file, so that one invocation and one browser serve them all.

mod baseline;
mod faults;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use e2e_core::{Digest, Error, Result, fs};
use e2e_engine::{Action, ActionResult, Job};
use e2e_playwright::driver::bundle_entry;
use e2e_playwright::report::{Outcome, TestResult, UNEXPECTED_PASS};
use e2e_playwright::trace::Trace;
use e2e_playwright::{
    Evidence, ExternalTests, FileRun, Invocation, Purpose, Runner, TestFile, VerificationRun,
};
use e2e_project::Project;
pub use faults::{Fault, FaultKind, FaultOutcome};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use self::baseline::read_baseline;
use crate::qa::list_missing_screenshots;

pub const INPUT: &str = "verify";
const TEST_INPUT: &str = "generate";
const EVIDENCE_INPUT: &str = "test.summary";
const HOOK: &str = include_str!("../../../../npm/src/entries/verify-hook.ts");
const PLAN_VARIABLE: &str = "E2E_AI_VERIFY_PLAN";
/// A detected fault costs one timeout. It is twice the slowest call of the passing run, and at least this.
const MIN_TIMEOUT_MS: f64 = 2000.0;

/// The faults of one test.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TestVerification {
    pub file: String,
    pub title: String,
    pub faults: Vec<Fault>,
    /// Why the test has no passing run to derive faults from.
    pub error: Option<String>,
    /// The JSON file of its recorded exchanges.
    #[serde(skip)]
    exchanges_path: PathBuf,
    #[serde(skip)]
    max_call_ms: f64,
    /// The line of a step's last action, and the path for the screenshot that the control run takes there.
    #[serde(skip)]
    screenshots: Vec<(u32, String)>,
}

impl TestVerification {
    pub fn is_verified(&self) -> bool {
        self.error.is_none()
            && self.faults.iter().all(|fault| fault.outcome == FaultOutcome::Detected)
    }

    /// Each fault that needs a run. Copy 0 of the file is the control run, so the first has copy 1.
    fn list_runnable_faults(&self) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(|fault| !fault.overrides.is_empty())
    }
}

pub struct Verify {
    pub project: Arc<Project>,
    /// The files and directories of `verify-suite`. Empty means all tests.
    pub paths: Vec<String>,
}

impl Action for Verify {
    fn run_batch(&self, jobs: &[Job]) -> Vec<Result<ActionResult>> {
        match self.verify_jobs(jobs) {
            Ok(results) => results.into_iter().map(|tests| tests.map(build_result)).collect(),
            Err(error) => jobs.iter().map(|_| Err(error.clone())).collect(),
        }
    }
}

fn build_result(tests: Vec<TestVerification>) -> ActionResult {
    let faults = || tests.iter().flat_map(|test| &test.faults);
    let detected_count = faults().filter(|fault| fault.outcome == FaultOutcome::Detected).count();
    let describe = |fault: &Fault| {
        let verb = if fault.outcome == FaultOutcome::Missed { "would pass" } else { "may pass" };
        let reason = fault.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("the test {verb} if {} {}{reason}.", fault.endpoint, fault.describe_kind())
    };
    let warnings = faults().filter(|fault| fault.outcome != FaultOutcome::Detected).map(describe);
    ActionResult {
        summary: Some(match faults().count() {
            0 => "no write or query to break".into(),
            count => format!("{detected_count} of {count} faults detected"),
        }),
        warnings: warnings.chain(tests.iter().filter_map(|test| test.error.clone())).collect(),
        details: Some(json!({ "tests": tests })),
        ..ActionResult::from_bytes(json!(tests).to_string())
    }
}

impl Verify {
    fn verify_jobs(&self, jobs: &[Job]) -> Result<Vec<Result<Vec<TestVerification>>>> {
        let runner = Runner::new(&self.project)?;
        let directory = jobs[0].create_temp_directory()?;
        let mut results = Vec::from_iter(jobs.iter().map(|job| self.load_baselines(job, &runner)));
        let mut tests = Vec::from_iter(results.iter_mut().flatten().flatten());
        self.run_faults(&mut tests, &directory)?;
        Ok(results)
    }

    fn create_test_file(&self, path: &str, original_path: &str) -> TestFile {
        let fallback_url = e2e_scenario::read_recorded_origin(&self.project, original_path);
        TestFile { path: path.into(), imports: [path.to_owned()].into(), fallback_url }
    }

    /// The job's tests with their faults. They run against the app only if no trace has their responses.
    fn load_baselines(&self, job: &Job, runner: &Runner) -> Result<Vec<TestVerification>> {
        let directory = job.create_temp_directory()?;
        let load_trace =
            |number: usize, file: &str, title: &str, trace: &Path| -> Result<TestVerification> {
                let baseline = read_baseline(&Trace::open_supported(trace)?, &runner.redactor);
                let exchanges_path = directory.join(format!("exchanges-{number}.json"));
                fs::write(&exchanges_path, json!(baseline.exchanges).to_string())?;
                let (faults, max_call_ms) = (baseline.faults, baseline.max_call_ms);
                Ok(TestVerification {
                    file: file.into(),
                    title: title.into(),
                    faults,
                    error: None,
                    exchanges_path,
                    max_call_ms,
                    screenshots: Vec::new(),
                })
            };
        let paths = match job.get_input_path(TEST_INPUT) {
            Some(path) => {
                // An imported helper may have the assertions.
                e2e_javascript::Resolver::new(&job.root).collect_import_closure(
                    &[path],
                    |import| {
                        if import == path { job.read_bytes(TEST_INPUT) } else { job.read(import) }
                    },
                )?;
                let evidence = job
                    .read_bytes(EVIDENCE_INPUT)?
                    .and_then(|json| serde_json::from_slice::<Evidence>(&json).ok());
                // The evidence has the trace of one test.
                if let Some(Evidence { tests, trace: Some(trace), .. }) = &evidence
                    && let [title] = Vec::from_iter(tests.keys())[..]
                    && let Ok(test) = load_trace(0, path, title, &job.root.join(trace))
                {
                    let source = job.read_text(TEST_INPUT)?.filter(|_| !job.is_frozen);
                    let list_screenshots = |source: String| {
                        list_missing_screenshots(&self.project, job.key(), path, &source)
                    };
                    let screenshots = source.map(list_screenshots).unwrap_or_default();
                    return Ok(vec![TestVerification { screenshots, ..test }]);
                }
                // A partial or flaky run is not verified whatever its faults.
                if evidence.is_some_and(|evidence| evidence.outcome != Outcome::Passed) {
                    return Ok(Vec::new());
                }
                BTreeSet::from([path.to_owned()])
            }
            None => self.list_test_files(runner, &directory)?,
        };
        let files = Vec::from_iter(paths.iter().map(|path| self.create_test_file(path, path)));
        let template = Invocation {
            purpose: Purpose::Internal,
            output_directory: directory.join("output"),
            verification: Some(VerificationRun::default()),
            ..Invocation::default()
        };
        let mut tests = Vec::new();
        for (path, run) in paths.iter().zip(runner.run_files(&files, &template, &|_| ())) {
            let run = run?;
            let build_failure = |title: &str, error: String| TestVerification {
                file: path.clone(),
                title: title.into(),
                error: Some(format!("the test fails without a fault: {error}")),
                ..TestVerification::default()
            };
            tests.extend(run.error.iter().map(|error| build_failure("", error.format_brief())));
            for test in run.tests.iter().filter(|test| test.outcome != Outcome::Skipped) {
                tests.push(match (test.outcome, test.find_attachment("trace")) {
                    (Outcome::Passed, Some(trace)) => {
                        load_trace(tests.len(), path, &test.title, trace)?
                    }
                    _ => build_failure(&test.title, get_first_error_line(test)),
                });
            }
        }
        Ok(tests)
    }

    fn list_test_files(&self, runner: &Runner, directory: &Path) -> Result<BTreeSet<String>> {
        let root = &self.project.root;
        let (mut files, directories): (BTreeSet<String>, BTreeSet<String>) =
            self.paths.iter().cloned().partition(|path| root.join(path).is_file());
        if files.is_empty() || !directories.is_empty() {
            let filters =
                directories.iter().map(|path| e2e_playwright::build_path_filter(root, path));
            let listing = Invocation {
                purpose: Purpose::Listing,
                suite: Some(filters.collect()),
                output_directory: directory.join("listing"),
                ..Invocation::default()
            };
            let tests = runner.run(&listing, &|_| ())?.tests.into_iter();
            files.extend(tests.filter(|test| !test.is_setup).map(|test| test.file));
        }
        if files.is_empty() {
            return Err(
                Error::input("there is no test to verify").hint("Give the path of a test file.")
            );
        }
        Ok(files)
    }

    fn run_faults(&self, tests: &mut [&mut TestVerification], directory: &Path) -> Result<()> {
        let runnable = || {
            tests.iter().filter(|test| {
                test.list_runnable_faults().next().is_some() || !test.screenshots.is_empty()
            })
        };
        let Some(max_call_ms) = runnable().map(|test| test.max_call_ms).reduce(f64::max) else {
            return Ok(());
        };
        // No write reaches the app, so it needs no reset.
        let mut project = Project::clone(&self.project);
        project.config.reset = None;
        let mut runner = Runner::new(&project)?;
        let (plan_path, log_path) = (directory.join("plan.json"), directory.join("served.log"));
        runner.launch.env.insert(PLAN_VARIABLE.into(), plan_path.to_string_lossy().into());

        let (mut copies, mut files, mut runs) = (Vec::new(), Vec::new(), Map::new());
        for path in BTreeSet::from_iter(runnable().map(|test| test.file.clone())) {
            #[expect(
                clippy::disallowed_methods,
                reason = "it is the job's input, or the job is never cached"
            )]
            let source = project.read_text(&path)?.unwrap_or_default();
            let file_tests =
                || tests.iter().filter(|test| test.file == path && test.error.is_none());
            for number in 0..=file_tests()
                .map(|test| test.list_runnable_faults().count())
                .max()
                .unwrap_or_default()
            {
                let (copy_path, guard) = runner.create_sibling_file(&path, &source)?;
                let plans = file_tests().map(|test| {
                    let fault = number
                        .checked_sub(1)
                        .and_then(|index| test.list_runnable_faults().nth(index));
                    let overrides = fault.map_or(json!({}), |fault| json!(fault.overrides));
                    let paths = test.screenshots.iter().map(|(line, path)| (line, directory.join(Digest::hash_bytes(path).to_string())));
                    let paths = Some(BTreeMap::from_iter(paths)).filter(|it| number == 0 && !it.is_empty());
                    (
                        test.title.clone(),
                        json!({ "exchangesFile": test.exchanges_path, "overrides": overrides, "screenshotPaths": paths }),
                    )
                });
                runs.insert(get_file_name(&copy_path).into(), Value::Object(plans.collect()));
                files.push(self.create_test_file(&copy_path, &path));
                copies.push((path.clone(), number, guard));
            }
        }
        let timeout_ms = (2.0 * max_call_ms).max(MIN_TIMEOUT_MS) as u64;
        fs::write(
            &plan_path,
            json!({ "runs": runs, "logFile": log_path, "actionTimeoutMs": timeout_ms }).to_string(),
        )?;
        let template = Invocation {
            purpose: Purpose::Internal,
            output_directory: directory.join("output"),
            verification: Some(VerificationRun {
                preamble: format!(
                    "{}\nhookFaults(process.env.{PLAN_VARIABLE});",
                    bundle_entry(HOOK)
                ),
                arguments: vec!["--no-deps".into(), "--trace=off".into()],
                ..VerificationRun::default()
            }),
            // Set-up code may write to the app, and a copy of a file has no snapshots.
            external_tests: Some(ExternalTests {
                config: json!({ "expect": { "timeout": timeout_ms }, "globalSetup": "", "globalTeardown": "", "ignoreSnapshots": true, "respectGitIgnore": false }),
                arguments: Vec::new(),
            }),
            ..Invocation::default()
        };
        let file_runs = runner
            .run_files(&files, &template, &|_| ())
            .into_iter()
            .collect::<Result<Vec<FileRun>>>()?;
        let log = e2e_engine::read_temp_file(&log_path)?.unwrap_or_default();
        let served: HashSet<(String, String)> = serde_json::Deserializer::from_slice(&log)
            .into_iter::<(String, String)>()
            .flatten()
            .collect();

        for test in tests.iter_mut() {
            let find_run = |number: usize| {
                let index =
                    copies.iter().position(|copy| copy.0 == test.file && copy.1 == number)?;
                let result = file_runs[index].tests.iter().find(|it| it.title == test.title)?;
                Some((
                    result,
                    served
                        .contains(&(get_file_name(&files[index].path).into(), test.title.clone())),
                ))
            };
            let control = find_run(0).map(|it| it.0);
            let has_passed = control.is_some_and(|control| control.outcome == Outcome::Passed);
            for (_, path) in test.screenshots.iter().filter(|_| has_passed) {
                let image = directory.join(Digest::hash_bytes(path).to_string());
                if let Some(image) = e2e_engine::read_temp_file(&image)? {
                    fs::write(&self.project.root.join(path), image)?;
                }
            }
            let verdicts = (1..=test.list_runnable_faults().count())
                .map(|number| judge_fault(control, find_run(number)));
            let verdicts = Vec::from_iter(verdicts);
            for (fault, verdict) in
                test.faults.iter_mut().filter(|it| !it.overrides.is_empty()).zip(verdicts)
            {
                (fault.outcome, fault.reason) = verdict;
            }
        }
        Ok(())
    }
}

/// A failure detects a fault only if the fault was served, and the control run passed under the same timeouts.
fn judge_fault(
    control: Option<&TestResult>,
    run: Option<(&TestResult, bool)>,
) -> (FaultOutcome, Option<String>) {
    let untested = |reason: &str| (FaultOutcome::Untested, Some(reason.to_owned()));
    match (control, run) {
        (Some(control), _) if control.outcome != Outcome::Passed => {
            tracing::debug!(
                "the control run of `{}` failed: {}",
                control.title,
                get_first_error_line(control)
            );
            untested("the test does not pass on its recorded responses")
        }
        (Some(_), Some((test, is_served))) => {
            let has_passed = test.outcome == Outcome::Passed
                || test.main_error().is_some_and(|it| it.message.contains(UNEXPECTED_PASS));
            match test.outcome {
                _ if has_passed => (FaultOutcome::Missed, None),
                // An internal run reports an expected failure as skipped.
                Outcome::Skipped | Outcome::Failed if is_served => (FaultOutcome::Detected, None),
                _ => untested("the run ended before that request"),
            }
        }
        _ => untested("the test did not run on its recorded responses"),
    }
}

fn get_first_error_line(test: &TestResult) -> String {
    test.main_error()
        .and_then(|error| error.message.lines().next())
        .unwrap_or("it did not run")
        .to_owned()
}

fn get_file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
