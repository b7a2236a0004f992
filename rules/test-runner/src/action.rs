//! The action of the `test` and `suite` rules: prepares a suite, passes it to its runner, and records the run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use e2e_core::{Error, Result};
use e2e_engine::{Action, ActionResult, Job};
use e2e_playwright::launch::{self, Launch, Observer};
use e2e_playwright::report::{Outcome, TestResult};
use e2e_playwright::summarize_suite;
use e2e_project::Project;
use e2e_project::config::{Suite, TestRunner};
use e2e_project::git::Git;
use e2e_project::secrets::Redactor;
use e2e_runs::test_coverage::CoverageTable;
use e2e_runs::{Phase, Record, ReusableRuns, Run};

use crate::evidence::{RunTests, Selection, is_suite_job};
use crate::request::{DEFAULT_NAME, SuiteRequest};
use crate::vitest::Vitest;
use crate::worktree::Worktree;
use crate::{Filter, ListedTest};

const MAX_DISPLAYED_LINES: usize = 15;

pub struct RunSuite {
    pub project: Arc<Project>,
    pub request: SuiteRequest,
    pub reusable_runs: Arc<ReusableRuns>,
    /// See [`RunTests::recorded_origin`].
    pub recorded_origin: fn(&Project, &str) -> Option<String>,
}

/// A suite that is ready to run.
struct PreparedSuite {
    /// Rooted where the tests run.
    project: Arc<Project>,
    suite: Suite,
    runner: TestRunner,
    launch: Launch,
    /// With `--last-failed` and `--only-changed` resolved.
    filter: Filter,
    /// Why each file is selected, if a change selects it.
    reasons: BTreeMap<String, String>,
}

impl Action for RunSuite {
    fn run_batch(&self, jobs: &[Job]) -> Vec<Result<ActionResult>> {
        self.run_recorded(jobs)
            .unwrap_or_else(|error| jobs.iter().map(|_| Err(error.clone())).collect())
    }
}

impl RunSuite {
    fn run_recorded(&self, jobs: &[Job]) -> Result<Vec<Result<ActionResult>>> {
        // A build's generated tests belong to no suite, so no suite's setup applies to them.
        let (name, suite) = match jobs.iter().any(is_suite_job) {
            true => self.request.resolve_suite(&self.project)?,
            false => (DEFAULT_NAME.into(), Suite::default()),
        };
        let run = self
            .request
            .run
            .clone()
            .map_or_else(|| Run::create_locked(&self.project, &name, Run::new_id()), Ok)?;
        let job_results = self.run_jobs(jobs, &name, suite, &run);
        let errors = job_results.iter().flatten().filter_map(|result| result.as_ref().err());
        run.record_completion(
            job_results.as_ref().err().or(errors.max_by_key(|error| error.kind)),
        )?;
        job_results
    }

    fn run_jobs(
        &self,
        jobs: &[Job],
        name: &str,
        suite: Suite,
        run: &Arc<Run>,
    ) -> Result<Vec<Result<ActionResult>>> {
        let notify = |text: &str| {
            run.on_line(text);
            jobs[0].report_notice(text);
        };
        let on_line = |line: &str| jobs[0].report_progress(line);
        run.set_phase(Phase::Preparing)?;
        if let Some(shard) = &self.request.filter.shard {
            let mut record = run.lock_record();
            (record.shard, record.selection) =
                (Some(shard.clone()), self.request.describe_selection());
        }
        let timeout = self
            .request
            .timeout
            .or(suite.timeout_ms.or(self.project.config.run_timeout_ms).map(Duration::from_millis));
        let mut launch = Launch {
            script: suite.command.clone(),
            env: suite.env.clone(),
            deadline: None,
            quarantine: self.request.quarantine.clone(),
            observer: Some(run.clone()),
        };
        let mut project = Project::clone(&self.project);
        let worktree = self
            .request
            .worktree
            .as_ref()
            .map(|_| Worktree::open_locked(&self.project, &notify))
            .transpose()?;
        if let Some((worktree, reference)) = worktree.as_ref().zip(self.request.worktree.as_ref()) {
            let checkout = worktree.sync_to_ref(reference, &notify)?;
            notify(&format!(
                "Testing {} ({} {}) in {}",
                checkout.reference,
                &checkout.commit[..7],
                checkout.subject,
                checkout.root.display()
            ));
            project.root.clone_from(&checkout.root);
            run.lock_record().worktree = Some(checkout);
            worktree.install_dependencies(&project.root, |script, directory| {
                self.run_setup_script("the install", script, directory, &launch, &on_line)
            })?;
        }
        launch.deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let git = Git::new(&project.root);
        let (commit, edits) =
            (git.resolve_commit("HEAD"), git.hash_changed_files().unwrap_or_default());
        {
            let mut record = run.lock_record();
            (record.commit, record.edits) = (commit, edits);
        }
        let affected = self.request.filter.affected.as_ref();
        run.lock_record()
            .unaffected_tests
            .extend(affected.iter().flat_map(|affected| affected.unaffected.clone()));
        if affected.is_some_and(|affected| affected.selected.is_empty()) {
            return Ok(skip_run(jobs, run, "no test is affected"));
        }
        if let Some(script) = &suite.pre_run {
            self.run_setup_script("`preRun`", script, &project.root, &launch, &on_line)?;
        }
        let prepared = self.prepare_suite(project, name, suite, launch)?;
        run.set_phase(Phase::Running)?;
        let mut job_results = match prepared.runner {
            TestRunner::Playwright => self.create_playwright_action(&prepared).run_batch(jobs),
            TestRunner::Vitest => {
                let run_group = |jobs: &[Job]| match is_suite_job(&jobs[0]) {
                    true => {
                        vec![
                            prepared
                                .create_vitest()
                                .run(&prepared.filter, &on_line)
                                .map(summarize_suite)
                                .map(ActionResult::from),
                        ]
                    }
                    false => self.create_playwright_action(&prepared).run_batch(jobs),
                };
                jobs.chunk_by(|a, b| is_suite_job(a) == is_suite_job(b))
                    .flat_map(run_group)
                    .collect()
            }
        };
        let record = run.lock_record().clone();
        if let Some(error) = &record.trace_error {
            jobs[0].report_notice(&format!(
                "Coverage was not updated: {error}. Upgrade whichever of e2e-ai and Playwright is older."
            ));
        }
        let is_complete = record.errors.is_empty() && record.abort_reason.is_none();
        if !self.request.filter.is_narrow() && is_complete {
            CoverageTable::prune_removed_tests(&self.project, &record)?;
        }
        let ran: BTreeSet<String> = record.tests.iter().map(|test| test.result.id()).collect();
        if let Some((missing_test, _)) = affected.and_then(|affected| {
            affected.selected.iter().find(|(test, _)| !ran.contains(&test.id()))
        }) && is_complete
            && !ran.is_empty()
        {
            let reason =
                format!("the runner did not find “{}”, which is affected", missing_test.title);
            run.lock_record().abort_reason = Some(reason.clone());
            return Err(Error::failed(reason)
                .hint("A title must be the same in each run. Leave out --affected."));
        }
        // The tests outside this subset may not be skipped.
        let is_subset = self.request.filter.shard.is_some() || !record.unaffected_tests.is_empty();
        let results = Vec::from_iter(record.tests.iter().map(|test| test.result.clone()));
        if is_subset && is_complete && Outcome::from_tests(&results) == Outcome::Skipped {
            return Ok(skip_run(jobs, run, "each of the chosen tests is skipped"));
        }
        if ran.is_empty() && is_complete && !self.request.filter.describe().is_empty() {
            // A matrix may have more shards than the suite can fill.
            let mut unsharded = prepared;
            if unsharded.filter.shard.take().is_some()
                && job_results.iter().all(Result::is_ok)
                && !self.list_prepared_tests(&unsharded)?.is_empty()
            {
                return Ok(skip_run(jobs, run, "this shard has no tests"));
            }
            job_results
                .iter_mut()
                .filter(|result| result.is_ok())
                .for_each(|result| *result = Err(self.request.filter.create_no_match_error()));
        }
        Ok(job_results)
    }

    fn run_setup_script(
        &self,
        label: &str,
        script: &str,
        directory: &Path,
        launch: &Launch,
        on_line: &dyn Fn(&str),
    ) -> Result<()> {
        let redactor = Redactor::from_project(&self.project)?;
        launch
            .observer
            .iter()
            .for_each(|observer| observer.on_line(&redactor.redact_text(&format!("$ {script}"))));
        let process_output = launch.run(
            launch::create_shell_command(script)
                .current_dir(directory)
                .envs(self.project.build_child_env()?),
            &redactor,
            on_line,
        )?;
        if process_output.status.success() && !process_output.is_timed_out {
            return Ok(());
        }
        let failure = if process_output.is_timed_out {
            "reached the run's timeout".into()
        } else {
            format!("failed ({})", process_output.status)
        };
        let output = redactor.redact_text(&process_output.get_last_lines(MAX_DISPLAYED_LINES));
        Err(Error::environment(format!("{label} {failure}, so no test ran\n{output}").trim_end())
            .hint(
                redactor.redact_text(&format!(
                    "Check that `{script}` works in {}.",
                    directory.display()
                )),
            ))
    }

    #[expect(clippy::disallowed_methods, reason = "a run with `--last-failed` is never reused")]
    fn prepare_suite(
        &self,
        mut project: Project,
        name: &str,
        suite: Suite,
        launch: Launch,
    ) -> Result<PreparedSuite> {
        let runner = suite.resolve_runner(&project);
        if runner == TestRunner::Playwright && suite.config.is_some() {
            project.config.playwright.config.clone_from(&suite.config);
        }
        let mut filter = self.request.filter.clone();
        if filter.projects.is_empty() {
            filter.projects.extend(suite.project.clone());
        }
        if filter.last_failed {
            let has_results = |run: &Record| run.startup_error.is_none() && run.suite == name;
            let last = Record::load_finished(&self.project).find(has_results);
            filter.retain_failed(&last.ok_or_else(|| {
                Error::input(format!("suite `{name}` has no run on record"))
                    .hint("Leave out --last-failed.")
            })?)?;
        }
        filter.retain_affected();
        let mut prepared = PreparedSuite {
            project: Arc::new(project),
            suite,
            runner,
            launch,
            filter,
            reasons: BTreeMap::new(),
        };
        if let Some(reference) = &self.request.filter.only_changed {
            let shard = prepared.filter.shard.take();
            let tests = self.list_prepared_tests(&prepared)?;
            prepared.reasons =
                prepared.filter.retain_changed(&prepared.project, reference, &tests)?;
            prepared.filter.shard = shard;
        }
        Ok(prepared)
    }

    fn create_playwright_action(&self, prepared: &PreparedSuite) -> RunTests {
        let mut launch = prepared.launch.clone();
        launch.script.take_if(|_| prepared.runner != TestRunner::Playwright);
        let selection = Selection {
            paths: prepared.filter.paths.clone(),
            generated: self
                .request
                .generated
                .iter()
                .filter(|path| prepared.project.root.join(path).is_file())
                .cloned()
                .collect(),
            arguments: prepared.filter.build_arguments(TestRunner::Playwright),
            // An affected test has to update its coverage, and a worktree has no baselines of its own.
            reuses_baselines: prepared.filter.affected.is_none() && self.request.worktree.is_none(),
            priorities: self.request.priorities.clone(),
            launch,
        };
        RunTests {
            project: prepared.project.clone(),
            selection,
            reusable_runs: self.reusable_runs.clone(),
            recorded_origin: self.recorded_origin,
        }
    }

    fn list_prepared_tests(&self, prepared: &PreparedSuite) -> Result<Vec<TestResult>> {
        match prepared.runner {
            TestRunner::Playwright => self.create_playwright_action(prepared).list_tests(),
            TestRunner::Vitest => prepared.create_vitest().list_tests(&prepared.filter),
        }
    }

    fn prepare_without_worktree(&self) -> Result<(String, PreparedSuite)> {
        let (name, suite) = self.request.resolve_suite(&self.project)?;
        let launch =
            Launch { script: suite.command.clone(), env: suite.env.clone(), ..Launch::default() };
        let prepared = self.prepare_suite(Project::clone(&self.project), &name, suite, launch)?;
        Ok((name, prepared))
    }

    /// The tests that `--affected` selects from. Only a shard may have none.
    pub fn list_candidates(&self) -> Result<Vec<TestResult>> {
        let (_, mut prepared) = self.prepare_without_worktree()?;
        prepared.filter.repeat_each = None;
        let tests = self.list_prepared_tests(&prepared)?;
        if tests.is_empty()
            && (prepared.filter.shard.take().is_none()
                || self.list_prepared_tests(&prepared)?.is_empty())
        {
            return Err(self.request.filter.create_no_match_error());
        }
        Ok(tests)
    }

    /// The tests that the request would run without a worktree. Takes no lock, and records nothing.
    pub fn list_tests(&self) -> Result<Vec<ListedTest>> {
        let (name, prepared) = self.prepare_without_worktree()?;
        let default_reason = match self.request.filter.describe() {
            _ if self.request.filter.last_failed => "it did not pass in the last run".into(),
            description if description.is_empty() => format!("it is in suite {name}"),
            description => format!("it matches {description}"),
        };
        let to_listed_test = |test: TestResult| {
            let reason = prepared.reasons.get(&test.file).unwrap_or(&default_reason).clone();
            ListedTest::new(test, reason)
        };
        let tests: Vec<ListedTest> =
            self.list_prepared_tests(&prepared)?.into_iter().map(to_listed_test).collect();
        if tests.is_empty() { Err(self.request.filter.create_no_match_error()) } else { Ok(tests) }
    }
}

/// Records that no test needed to run, which is neither a failure nor a pass.
fn skip_run(jobs: &[Job], run: &Run, reason: &str) -> Vec<Result<ActionResult>> {
    run.lock_record().skip_reason = Some(reason.to_owned());
    let result = |_| {
        Ok(ActionResult {
            summary: Some(format!("not run: {reason}")),
            qualifier: Some("not run".into()),
            ..ActionResult::default()
        })
    };
    jobs.iter().map(result).collect()
}

impl PreparedSuite {
    fn create_vitest(&self) -> Vitest<'_> {
        Vitest {
            project: &self.project,
            config: self.suite.config.as_deref(),
            launch: &self.launch,
        }
    }
}
