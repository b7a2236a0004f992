//! The stored record of each run, under `.e2e-ai/runs/ID`.
//!
//! A live run holds an OS lock on its `lock` file. An unfinished record whose lock is free belongs to a
//! process that died, and the next reader completes it from the runner's events.

#![expect(clippy::disallowed_methods, reason = "rules/clippy.toml forbids its readers in actions")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use e2e_core::{Error, Result, did_you_mean, fs};
use e2e_playwright::baseline_traces;
use e2e_playwright::launch::LiveResults;
use e2e_playwright::passwords::EnteredPasswords;
use e2e_playwright::report::{Outcome, OutcomeCounts, Report, TestError, TestResult};
use e2e_playwright::trace_copies::ignore_trace_copies;
use e2e_project::secrets::Redactor;
use e2e_project::{Project, Store};
use serde::{Deserialize, Serialize};

use crate::test_coverage::CoverageTable;

/// Names the run that ended last. It is the input of the rules that take a run record.
pub const LAST_RUN: &str = ".e2e-ai/runs/last.json";
pub(crate) const VERSION: u32 = Store::RUNS.version;
pub(crate) const LOG: &str = "run.log";
pub(crate) const EVENTS: &str = "events.jsonl";
const FILE: &str = "run.json";
const MAX_DISPLAYED_LOG_LINES: usize = 10;

/// The ref that is checked out in a worktree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WorktreeCheckout {
    #[serde(rename = "ref")]
    pub reference: String,
    pub commit: String,
    pub subject: String,
    /// The branch that a fix belongs on, when the ref is one.
    pub branch: Option<String>,
    /// The project's root inside the worktree.
    pub root: PathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// For another e2e-ai in this project to finish.
    #[default]
    Waiting,
    /// Syncing the worktree, installing, or in `preRun`.
    Preparing,
    Running,
    Done,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    pub version: u32,
    pub id: String,
    pub suite: String,
    pub phase: Phase,
    pub pid: u32,
    /// Milliseconds since 1970, as is `finished_at`.
    pub started_at: i64,
    pub finished_at: Option<i64>,
    pub outcome: Outcome,
    /// Why the run was aborted.
    #[serde(rename = "partial")]
    pub abort_reason: Option<String>,
    /// The error that prevented the run from starting.
    #[serde(rename = "fault")]
    pub startup_error: Option<String>,
    pub worktree: Option<WorktreeCheckout>,
    pub commit: Option<String>,
    /// The files that differed from `commit`, each with a hash.
    pub edits: BTreeMap<String, String>,
    pub tests: Vec<RecordedTest>,
    pub errors: Vec<TestError>,
    /// As in `1/3`.
    pub shard: Option<String>,
    /// For a shard, the options that selected the tests before sharding.
    pub selection: String,
    /// The tests that `--affected` excluded.
    #[serde(rename = "leftOut")]
    pub unaffected_tests: Vec<TestResult>,
    /// Why no test needed to run.
    #[serde(rename = "idle")]
    pub skip_reason: Option<String>,
    /// The expired quarantine entries, which fail the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quarantine_error: Option<String>,
    /// See [`Report::allows_reordering`].
    pub allows_reordering: bool,
    /// Why the traces could not be read for coverage.
    #[serde(skip)]
    pub trace_error: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RecordedTest {
    #[serde(flatten)]
    pub result: TestResult,
    /// For a failure: its `trace`, `green` (baseline trace), `screenshot` and so on, relative to the run's directory.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
}

impl RecordedTest {
    pub fn has_failed(&self) -> bool {
        matches!(self.result.outcome, Outcome::Failed | Outcome::Flaky)
    }
}

impl Record {
    pub fn get_directory(&self, project: &Project) -> PathBuf {
        Store::RUNS.get_path(project).join(&self.id)
    }

    pub fn get_triage_path(&self, project: &Project) -> PathBuf {
        self.get_directory(project).join("triage.md")
    }

    /// Whether both ran one suite on the same commit and edits. Outside git, only a run itself is known to.
    pub(crate) fn has_code_of(&self, other: &Self) -> bool {
        self.id == other.id
            || self.commit.is_some()
                && (&self.suite, &self.commit, &self.edits)
                    == (&other.suite, &other.commit, &other.edits)
    }

    /// Where the tests ran.
    pub fn get_test_root<'a>(&'a self, project: &'a Project) -> &'a Path {
        self.worktree.as_ref().map_or(&project.root, |checkout| &checkout.root)
    }

    /// Newest first.
    pub(crate) fn list_ids(project: &Project) -> Vec<String> {
        let directory = Store::RUNS.get_path(project);
        let mut ids = fs::list_entry_names(&directory);
        ids.retain(|id| directory.join(id).join(FILE).is_file());
        ids.sort_by(|a, b| b.cmp(a));
        ids
    }

    /// The stored runs, newest first.
    pub fn load_all(project: &Project) -> impl Iterator<Item = Self> {
        Self::list_ids(project).into_iter().filter_map(|id| Self::load_by_id(project, &id).ok())
    }

    /// The finished runs, newest first.
    pub fn load_finished(project: &Project) -> impl Iterator<Item = Self> {
        Self::load_all(project).filter(|record| record.phase == Phase::Done)
    }

    /// The named run, else the newest.
    pub fn find_or_latest(project: &Project, id: Option<&str>) -> Result<Self> {
        let ids = Self::list_ids(project);
        match (id, ids.first()) {
            (_, None) => {
                Err(Error::input("no test run is on record here, so there is no report to read")
                    .hint("Run `e2e-ai test` first."))
            }
            (None, Some(newest)) => Self::load_by_id(project, newest),
            (Some(id), _) if ids.iter().any(|existing| existing == id) => {
                Self::load_by_id(project, id)
            }
            (Some(id), _) => Err(Error::input(format!("there is no run {id}"))
                .hint(did_you_mean("", ids.iter().map(String::as_str)))),
        }
    }

    pub(crate) fn load_by_id(project: &Project, id: &str) -> Result<Self> {
        let record = Self::read_file(project, id)?;
        let path = record.get_directory(project).join("lock");
        if record.phase == Phase::Done {
            return Ok(record);
        }
        let lock = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .map_err(|error| Error::io("open", &path, error))?;
        if lock.try_lock().is_err() {
            return Ok(record);
        }
        // It may have ended between the read and the lock.
        let mut record = Self::read_file(project, id)?;
        if record.phase != Phase::Done {
            record.record_abort(project, "its process died")?;
            let last_log_time = record
                .get_directory(project)
                .join(LOG)
                .metadata()
                .and_then(|metadata| metadata.modified());
            let last_log_time =
                last_log_time.ok().and_then(|time| jiff::Timestamp::try_from(time).ok());
            record.finalize_at(
                project,
                last_log_time.map_or(record.started_at, jiff::Timestamp::as_millisecond),
            )?;
        }
        Ok(record)
    }

    fn read_file(project: &Project, id: &str) -> Result<Self> {
        let file = Store::RUNS.get_path(project).join(id).join(FILE);
        let json = fs::read(&file)?.unwrap_or_default();
        let path = fs::get_relative_path(&project.root, &file);
        let record = e2e_core::version::read_json(&json, &path, VERSION)?.map_err(|error| {
            Error::input(format!("the report {path} is damaged: {error}"))
                .hint("Run the tests again.")
        })?;
        Ok(Self { id: id.to_owned(), ..record })
    }

    pub(crate) fn write_file(&self, project: &Project) -> Result<()> {
        fs::write(&self.get_directory(project).join(FILE), serde_json::json!(self).to_string())
    }

    /// Adds one invocation's results, and saves the evidence of its failures.
    pub(crate) fn add_report(&mut self, project: &Project, report: &Report) -> Result<()> {
        baseline_traces::save_passing(project, &report.tests)?;
        CoverageTable::record_traces(project, self, &report.tests)?;
        let directory = self.get_directory(project);
        let reported_ids: BTreeSet<String> = report.tests.iter().map(TestResult::id).collect();
        self.tests.retain(|test| {
            test.result.outcome != Outcome::NotRun || !reported_ids.contains(&test.result.id())
        });
        for result in &report.tests {
            let mut test = RecordedTest {
                result: result.clone(),
                output: result.output.clone(),
                ..RecordedTest::default()
            };
            if test.has_failed() {
                let baseline = baseline_traces::find_for_test(
                    project,
                    &result.file,
                    &result.title,
                    &result.project,
                );
                let screenshots = result.attachments.iter().filter(|(_, path)| {
                    result.outcome == Outcome::Failed
                        && path.extension().is_some_and(|kind| kind == "png")
                });
                let traces = [
                    ("trace", result.failing_trace()),
                    ("green", baseline.as_deref()),
                    ("screenshot", result.flaky_screenshot.as_deref()),
                ]
                .into_iter()
                .filter_map(|(name, path)| Some((name, path?)));
                for (name, path) in
                    traces.chain(screenshots.map(|(name, path)| (name.as_str(), path.as_path())))
                {
                    let extension = path.extension().unwrap_or_default().to_string_lossy();
                    let stem =
                        name.trim_end_matches(".png").replace(|c: char| !c.is_alphanumeric(), "-");
                    let stored_path = format!("files/{}-{stem}.{extension}", self.tests.len());
                    baseline_traces::link_artifact(path, &directory.join(&stored_path))?;
                    test.files.insert(name.to_owned(), stored_path);
                }
            }
            self.tests.push(test);
        }
        self.allows_reordering |= report.allows_reordering;
        match &report.abort_reason {
            Some(reason) => self.abort_reason = Some(reason.clone()),
            None => self.errors.extend(
                report
                    .errors
                    .iter()
                    .filter(|error| !error.message.contains("No tests found"))
                    .cloned(),
            ),
        }
        Ok(())
    }

    fn read_live_results(&self, project: &Project) -> Result<LiveResults> {
        let mut live = LiveResults::read(
            &self.get_directory(project).join(EVENTS),
            self.get_test_root(project),
            &Redactor::from_project(project)?,
        );
        let existing: BTreeSet<String> = self.tests.iter().map(|test| test.result.id()).collect();
        live.tests.retain(|test| !existing.contains(&test.id()));
        Ok(live)
    }

    /// Rewrites the log in place, so that `tail -f` and the run's own handle keep following it.
    pub(crate) fn redact_log(&self, project: &Project, redactor: &Redactor) {
        let path = self.get_directory(project).join(LOG);
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let redacted = redactor.redact_text(&text);
        if redacted != text {
            // A failed log write must not fail the run.
            if let Err(error) = std::fs::write(&path, redacted) {
                tracing::warn!(?path, %error, "cannot redact the run's log");
            }
        }
    }

    pub(crate) fn record_abort(&mut self, project: &Project, reason: &str) -> Result<()> {
        let mut tests = self.read_live_results(project)?.tests;
        let mut passwords = EnteredPasswords::default();
        let entered_passwords: Vec<String> =
            tests.iter().flat_map(|test| passwords.add_test(project, test)).collect();
        passwords.redact_tests(&mut tests);
        self.redact_log(project, &Redactor::default().with_secrets(entered_passwords));
        let start = UNIX_EPOCH + Duration::from_millis(self.started_at.unsigned_abs());
        ignore_trace_copies(&[self.get_test_root(project).to_owned()], &passwords.traces, start)?;
        self.add_report(
            project,
            &Report { tests, abort_reason: Some(reason.to_owned()), ..Report::default() },
        )
    }

    pub(crate) fn finalize_at(&mut self, project: &Project, time: i64) -> Result<()> {
        let results: Vec<TestResult> = self.tests.iter().map(|test| test.result.clone()).collect();
        let ran: BTreeSet<String> = results.iter().map(TestResult::id).collect();
        self.unaffected_tests.retain(|test| !ran.contains(&test.id()));
        self.outcome = match Outcome::from_tests(&results) {
            _ if self.startup_error.is_some() || !self.errors.is_empty() => Outcome::Failed,
            _ if self.quarantine_error.is_some() => Outcome::Failed,
            outcome if self.abort_reason.is_some() => outcome.max(Outcome::NotRun),
            outcome => outcome,
        };
        (self.phase, self.finished_at) = (Phase::Done, Some(time));
        self.write_file(project)?;
        fs::remove(&self.get_directory(project).join(EVENTS))?;
        fs::write(&project.root.join(LAST_RUN), self.format_reference())
    }

    /// The content of [`LAST_RUN`] when this is the last run.
    pub fn format_reference(&self) -> String {
        serde_json::json!({ "version": VERSION, "id": self.id }).to_string()
    }

    /// Whether the finished run has exit code 1. One in which no test needed to run does not.
    pub fn has_failed(&self) -> bool {
        !self.outcome.is_passing()
            && (self.skip_reason.is_none() || self.quarantine_error.is_some())
    }

    /// The tests that failed or did not run.
    pub fn list_rerun_tests(&self) -> impl Iterator<Item = &TestResult> {
        self.tests
            .iter()
            .map(|test| &test.result)
            .filter(|test| test.is_failure() || test.outcome == Outcome::NotRun)
    }

    pub fn get_status(&self, project: &Project) -> Result<Status> {
        let live = if self.phase == Phase::Done {
            LiveResults::default()
        } else {
            self.read_live_results(project)?
        };
        let tests = self
            .tests
            .iter()
            .map(|test| &test.result)
            .chain(&live.tests)
            .chain(&self.unaffected_tests);
        let counts = OutcomeCounts::from_tests(tests);
        let format_location = |test: &TestResult| {
            if test.line == 0 { test.file.clone() } else { format!("{}:{}", test.file, test.line) }
        };
        let log = self.get_directory(project).join(LOG);
        let text = String::from_utf8_lossy(&fs::read(&log)?.unwrap_or_default()).into_owned();
        let mut log_tail: Vec<String> = text
            .lines()
            .rev()
            .filter(|line| !line.is_empty())
            .take(MAX_DISPLAYED_LOG_LINES)
            .map(str::to_owned)
            .collect();
        log_tail.reverse();
        Ok(Status {
            id: self.id.clone(),
            suite: self.suite.clone(),
            phase: self.phase,
            pid: self.pid,
            outcome: (self.phase == Phase::Done).then_some(self.outcome),
            elapsed_ms: self.finished_at.unwrap_or_else(get_current_millis) - self.started_at,
            counts,
            running: live.running,
            partial: self.abort_reason.is_some(),
            reason: self
                .abort_reason
                .clone()
                .or(self.startup_error.clone())
                .or(self.quarantine_error.clone())
                .or(self.skip_reason.clone()),
            unaffected_count: self.unaffected_tests.len(),
            rerun: self.list_rerun_tests().map(format_location).collect(),
            worktree: self.worktree.clone(),
            log: fs::get_relative_path(&project.root, &log),
            log_tail,
        })
    }
}

pub(crate) fn get_current_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A run's current status.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub id: String,
    pub suite: String,
    pub phase: Phase,
    pub pid: u32,
    /// `None` until the run has ended.
    pub outcome: Option<Outcome>,
    pub elapsed_ms: i64,
    pub counts: OutcomeCounts,
    pub running: Vec<String>,
    pub partial: bool,
    /// Why the run is partial, could not start, has an expired quarantine, or had nothing to do.
    pub reason: Option<String>,
    /// How many of the tests that did not run were excluded by `--affected`.
    #[serde(rename = "leftOut")]
    pub unaffected_count: usize,
    /// `file:line` of each test that failed or did not run.
    pub rerun: BTreeSet<String>,
    pub worktree: Option<WorktreeCheckout>,
    pub log: String,
    pub log_tail: Vec<String>,
}
