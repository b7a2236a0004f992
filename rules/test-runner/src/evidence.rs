//! The `test` and `suite` rules: a verdict, with its trace, screenshot and video.

use std::collections::BTreeMap;
use std::sync::Arc;

use e2e_core::{Error, Result};
use e2e_engine::{ActionResult, Job};
use e2e_javascript::Resolver;
use e2e_playwright::batch::{explain_empty_run, split_report_by_file};
use e2e_playwright::launch::Launch;
use e2e_playwright::report::{Outcome, Report, TestResult};
use e2e_playwright::{
    Evidence, FileRun, Invocation, Priority, Purpose, Runner, StepEvidence, TestEvidence, TestFile,
    summarize_run,
};
use e2e_project::{Project, playwright_config};
use e2e_runs::ReusableRuns;
use serde_json::json;

const FORMAT_VERSION: u32 = 1;
/// The input that contains a generated test. A job without it is the suite's.
const TEST_INPUT: &str = "generate";
const ARTIFACTS: [&str; 3] = ["trace", "screenshot", "video"];

/// Which of the project's own tests the suite runs. No paths means all.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Files and directories, relative to the root. A file may end in `:line`.
    pub paths: Vec<String>,
    /// Generated tests that count as the suite's, whether or not the config lists them.
    pub generated: Vec<String>,
    /// More arguments to `playwright test`.
    pub arguments: Vec<String>,
    /// See [`Invocation::reuses_baselines`].
    pub reuses_baselines: bool,
    pub priorities: Vec<(TestResult, Priority)>,
    pub launch: Launch,
}

pub fn split_line(path: &str) -> (&str, Option<u32>) {
    let split =
        path.rsplit_once(':').and_then(|(file, line)| Some((file, Some(line.parse().ok()?))));
    split.unwrap_or((path, None))
}

pub fn is_suite_job(job: &Job) -> bool {
    job.get_input_path(TEST_INPUT).is_none()
}

pub struct RunTests {
    pub project: Arc<Project>,
    pub selection: Selection,
    pub reusable_runs: Arc<ReusableRuns>,
    /// The origin that the test at this path was recorded on.
    pub recorded_origin: fn(&Project, &str) -> Option<String>,
}

impl RunTests {
    pub fn run_batch(&self, jobs: &[Job]) -> Vec<Result<ActionResult>> {
        self.run_all(jobs).unwrap_or_else(|error| jobs.iter().map(|_| Err(error.clone())).collect())
    }

    fn create_runner(&self) -> Result<Runner<'_>> {
        Ok(Runner { launch: self.selection.launch.clone(), ..Runner::new(&self.project)? })
    }

    /// The tests that the suite would run.
    pub fn list_tests(&self) -> Result<Vec<TestResult>> {
        let mut runner = self.create_runner()?;
        runner.launch.observer = None;
        let report = runner.run(
            &Invocation {
                purpose: Purpose::Listing,
                reuses_baselines: false,
                priorities: Vec::new(),
                ..self.build_suite_invocation(&[])
            },
            &|_| (),
        )?;
        match report.errors.iter().find(|error| !error.message.contains("No tests found")) {
            Some(error) => Err(Error::input(error.format_brief())
                .hint("Correct that, so that the tests can be listed.")),
            None => Ok(report.tests),
        }
    }

    fn run_all(&self, jobs: &[Job]) -> Result<Vec<Result<ActionResult>>> {
        let runner = self.create_runner()?;
        let config_candidates = playwright_config::list_candidates(&self.project);
        let resolver = Resolver::new(&self.project.root);
        let on_line = |line: &str| jobs[0].report_progress(line);
        let generated = jobs.iter().filter_map(|job| Some((job, job.get_input_path(TEST_INPUT)?)));
        let files: Vec<TestFile> = generated
            .map(|(job, path)| self.read_test_file(job, path, &resolver, &config_candidates))
            .collect::<Result<_>>()?;

        let mut suite = None;
        let find_reusable_run = |job: &Job| {
            Some(self.reusable_runs.remove(
                job.get_input_path(TEST_INPUT)?,
                &job.read_bytes(TEST_INPUT).ok().flatten().unwrap_or_default(),
            ))
        };
        let mut runs: Vec<Option<FileRun>> = jobs.iter().filter_map(find_reusable_run).collect();
        if let Some(observer) = &runner.launch.observer {
            let tests = runs.iter().flatten().flat_map(|run: &FileRun| run.tests.clone()).collect();
            observer.on_report(&Report { tests, ..Report::default() })?;
        }
        if jobs.len() > files.len() {
            let report = runner.run(&self.build_suite_invocation(&files), &on_line)?;
            runs = split_report_by_file(&report, &files.iter().collect::<Vec<_>>());
            let is_generated = |test: &TestResult| files.iter().any(|file| file.path == test.file);
            let error = !report.errors.is_empty() || report.tests.is_empty();
            let error = error.then(|| explain_empty_run(&report));
            suite = Some(FileRun {
                tests: report.tests.into_iter().filter(|test| !is_generated(test)).collect(),
                error,
            });
        }
        let pending: Vec<TestFile> = files
            .iter()
            .zip(&runs)
            .filter(|(_, run)| run.is_none())
            .map(|(file, _)| file.clone())
            .collect();
        let template = Invocation {
            output_directory: jobs[0].create_temp_directory()?,
            ..Invocation::default()
        };
        let mut pending_runs = runner.run_files(&pending, &template, &on_line).into_iter();
        if let Some(browser) = runner.launched_system_browser.get() {
            jobs[0].report_notice(&format!(
                "Playwright's Chromium is not installed. The tests ran in the system browser {browser}."
            ));
        }
        let mut runs = runs
            .into_iter()
            .filter_map(|run| run.map(FileRun::check_environment).or_else(|| pending_runs.next()));

        let result = |job: &Job| match job.get_input_path(TEST_INPUT) {
            Some(_) => {
                let run = runs.next().expect("each file has a run")?;
                if run.outcome() == Outcome::Quarantined {
                    job.add_dependency(e2e_playwright::quarantine::FILE)?;
                }
                Ok(self.build_test_result(job, &runner, run))
            }
            None => Ok(self.build_suite_result(
                suite.clone().unwrap_or_default().check_environment()?,
                &files,
            )),
        };
        Ok(jobs.iter().map(result).collect())
    }

    /// Reads the test's imports and the config through the job, which makes them inputs of its evidence.
    fn read_test_file(
        &self,
        job: &Job,
        path: &str,
        resolver: &Resolver,
        config_candidates: &[String],
    ) -> Result<TestFile> {
        let imports = resolver.collect_import_closure(&[path], |import| {
            if import == path { job.read_bytes(TEST_INPUT) } else { job.read(import) }
        })?;
        for candidate in config_candidates {
            if job.read(candidate)?.is_some() {
                resolver.collect_import_closure(&[candidate], |import| job.read(import))?;
                break;
            }
        }
        Ok(TestFile {
            path: path.to_owned(),
            imports,
            fallback_url: (self.recorded_origin)(&self.project, path),
        })
    }

    fn build_suite_invocation(&self, generated: &[TestFile]) -> Invocation {
        let (root, paths) = (&self.project.root, &self.selection.paths);
        let generated_paths = generated.iter().map(|file| &file.path);
        let files: Vec<String> = paths
            .iter()
            .map(|path| split_line(path).0)
            .filter(|path| root.join(path).is_file())
            .chain(generated_paths.clone().chain(&self.selection.generated).map(String::as_str))
            .map(str::to_owned)
            .collect();
        let filter = |path: &String| {
            let (path, line) = split_line(path);
            e2e_playwright::build_path_filter(root, path)
                + &line.map(|line| format!(":{line}")).unwrap_or_default()
        };
        let filters = if paths.is_empty() {
            Vec::new()
        } else {
            paths.iter().chain(generated_paths).map(filter).collect()
        };
        Invocation {
            fallback_url: files.iter().find_map(|path| (self.recorded_origin)(&self.project, path)),
            files,
            generated_files: generated.iter().map(|file| file.path.clone()).collect(),
            reuses_baselines: self.selection.reuses_baselines,
            priorities: self.selection.priorities.clone(),
            suite: Some([filters, self.selection.arguments.clone()].concat()),
            output_directory: root.join(self.suite_directory()),
            ..Invocation::default()
        }
    }

    fn suite_directory(&self) -> String {
        format!("{}/_suite", self.project.config.paths.traces)
    }

    fn build_test_result(&self, job: &Job, runner: &Runner, run: FileRun) -> ActionResult {
        let attachment =
            |name| run.worst_test()?.find_attachment(name).filter(|path| path.exists());
        let mut tests = BTreeMap::new();
        // The QA document must not call a case verified whose test is expected to fail, or failed in quarantine.
        let mut verified = run.clone();
        verified.tests.iter_mut().for_each(TestResult::skip_expected_failure);
        verified.tests.iter_mut().for_each(|test| test.quarantine = None);
        let mut by_outcome: Vec<&TestResult> = verified.tests.iter().collect();
        by_outcome.sort_by_key(|test| test.outcome);
        // A test that ran in several projects gets its worst outcome.
        for test in by_outcome {
            let steps = test
                .steps
                .iter()
                .map(|step| StepEvidence { title: step.title.clone(), failed: step.failed });
            tests.insert(
                test.title.clone(),
                TestEvidence { outcome: test.outcome, steps: steps.collect() },
            );
        }
        let evidence = Evidence {
            version: FORMAT_VERSION,
            outcome: verified.outcome(),
            browser: self.project.config.playwright.browser.name().to_owned(),
            trace: attachment("trace").and(job.get_output_path("trace")).map(str::to_owned),
            tests,
        };
        let results = json!({
            "version": FORMAT_VERSION,
            "key": job.key,
            "outcome": run.outcome(),
            "finishedAt": jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            "playwright": runner.installation.version,
            "error": run.error,
            "tests": run.tests,
        });
        let hint = evidence.trace.as_ref().map(|trace| {
            format!("See what happened with `npx playwright show-trace \"{trace}\"`.")
        });
        let result = ActionResult::from(summarize_run(&run, hint))
            .with_output("results", format!("{results:#}\n"))
            .with_output("summary", json!(evidence).to_string());
        ARTIFACTS.iter().fold(result, |result, name| match attachment(name) {
            Some(path) => result.with_file(name, path.to_owned()),
            None => result,
        })
    }

    fn build_suite_result(&self, run: FileRun, generated: &[TestFile]) -> ActionResult {
        let is_covered = |path: &String| {
            path == "."
                || generated.iter().any(|file| std::path::Path::new(&file.path).starts_with(path))
        };
        let is_completed_setup = |test: &TestResult| {
            test.is_setup && !test.is_failure() && test.outcome != Outcome::NotRun
        };
        if (run.tests.is_empty()
            || (!generated.is_empty() && run.tests.iter().all(is_completed_setup)))
            && run.error.is_none()
            && self.selection.paths.iter().all(is_covered)
        {
            return ActionResult {
                summary: Some("there are no other tests".into()),
                ..ActionResult::default()
            };
        }
        summarize_run(
            &run,
            Some(format!("Traces and screenshots are in {}.", self.suite_directory())),
        )
        .into()
    }
}
