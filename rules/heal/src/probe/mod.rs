//! The run that finds repairs: each step waits for its element or a substitute, and the test continues.

mod chain;
pub(crate) mod choice;
mod flow;
mod lookahead;
mod mismatch;
mod plural;
mod resume;
mod rewrite;
mod search;
pub(crate) mod server;
mod step;
mod step_snapshot;
mod substitution;
mod timing;
pub(crate) mod wire;
mod wording;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};

use e2e_core::{Error, Result};
use e2e_page::Dom;
use e2e_page::matcher::Candidate;
use e2e_page::request::{ReleaseWrite, Verdict};
use e2e_page::trace_summary::TraceSummary;
use e2e_playwright::report::compute_test_id;
use e2e_playwright::{VerificationRun, baseline_traces};
use e2e_project::Project;
use e2e_scenario::generate::LocatorSwap;

use self::chain::{LocatorChain, Rewrite};
use self::choice::Choice;
use self::server::{HookHandler, serve_hook};
use self::wire::{HookConnection, PendingRequest, Step, TestName};
use crate::guard::{GuardedStep, RunGuard};
use crate::repair_history::RepairHistory;
use crate::replay::{RecordedResponse, Recording};
use crate::source::Sources;
use crate::source::patch::Change;
use crate::suggestion::{FailedStep, FailureKind, Suggestion};

pub type ModelClient<'a> = dyn Fn(&FailedStep) -> Result<Option<Suggestion>> + Sync + 'a;

/// The reason why a test is not repaired.
#[derive(Debug, Clone)]
pub struct Rejection {
    pub failure: Option<FailureKind>,
    pub reason: String,
    pub candidates: Vec<Candidate>,
}

impl Rejection {
    pub fn new(failure: impl Into<Option<FailureKind>>, reason: impl Into<String>) -> Self {
        Self { failure: failure.into(), reason: reason.into(), candidates: Vec::new() }
    }

    pub fn from_candidates(reason: impl Into<String>, candidates: Vec<Candidate>) -> Self {
        Self { candidates, ..Self::new(FailureKind::SelectorChanged, reason) }
    }
}

#[derive(Debug, Default)]
pub struct ExecutedStep {
    pub selector: String,
    pub guarded: GuardedStep,
    /// The page's URL before it ran.
    pub url: String,
    /// The selector that the file has, if this one replaces it.
    pub original_selector: Option<String>,
    rewrites: Vec<Rewrite>,
    pub swap: Option<LocatorSwap>,
}

/// The state that one attempt passes to the next.
#[derive(Debug, Clone, Default)]
pub struct PreviousAttempt {
    /// The unmodified test fails, so a step whose locator matches a different element must not act on it.
    pub is_failing: bool,
    /// The keys of the choices that were disproved, and of the searches that failed.
    pub disproved: BTreeSet<String>,
    /// The baseline index of an action after which the test failed without its write.
    pub unfinished_action: Option<usize>,
    pub recording: Recording,
    /// What the unedited steps of all tests have shown.
    pub release_writes: Vec<ReleaseWrite>,
}

/// The results of the probe run for one test.
#[derive(Default)]
pub struct Findings {
    pub baseline: Option<Arc<TraceSummary>>,
    pub previous_attempt: PreviousAttempt,
    pub guard: RunGuard,
    pub executed_steps: Vec<ExecutedStep>,
    pub changes: Vec<Change>,
    pub choices: Vec<Choice>,
    /// The keys of the menu searches that found nothing.
    pub failed_searches: Vec<String>,
    pub rejection: Option<Rejection>,
    /// Set if a step acted on a different element than in the baseline.
    pub element_mismatch: Option<String>,
    /// Another attempt with `is_failing` set may find a repair.
    pub should_retry: bool,
    /// The run could not continue past a proposed change, so only the proof run shows whether the test passes.
    pub is_cut_short: bool,
    /// The hook has marked the test as expected to fail, which inverts its reported outcome.
    pub expects_failure: bool,
    /// Another test has repaired a shared locator in another way.
    pub has_conflict: bool,
    /// The run ended in a state in which a confirmation may be waiting.
    pub may_need_confirmation: bool,
    /// The files that its steps are written in.
    pub source_paths: BTreeSet<String>,
    pub input_values: Vec<String>,
    /// Each text of the baseline run, with the text that replaced it in this run.
    input_replacements: Vec<(String, String)>,
    absence_checks: Vec<Step>,
    /// The latest action, and its page before it ran.
    last_action: Option<(Step, Option<Dom>)>,
    /// A choice that a check has made, and that the action on the same element has to prove.
    pending_choice: Option<Choice>,
    is_initialized: bool,
}

impl Findings {
    fn is_known_broken(&self) -> bool {
        self.previous_attempt.is_failing || !self.changes.is_empty()
    }

    fn add_changes(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            if !self.changes.iter().any(|known| known.is_same(&change)) {
                self.changes.push(change);
            }
        }
    }
}

pub struct Probe<'p> {
    pub project: &'p Project,
    pub sources: &'p Sources,
    pub history: &'p RepairHistory,
    pub model_client: Option<&'p ModelClient<'p>>,
    /// By test id.
    pub previous_attempts: &'p BTreeMap<String, PreviousAttempt>,
    /// The changes of the tests that earlier attempts repaired, so that a shared locator gets one edit.
    pub known_changes: Vec<Change>,
}

/// The findings of a run in progress, by test id.
struct ProbeRun<'p> {
    probe: &'p Probe<'p>,
    tests: Mutex<BTreeMap<String, Arc<Mutex<Findings>>>>,
    /// A baseline trace that this release cannot read.
    error: OnceLock<Error>,
}

impl ProbeRun<'_> {
    fn get_findings(&self, name: &TestName) -> Arc<Mutex<Findings>> {
        let file = self.probe.sources.get_relative_path(&name.file);
        let id = compute_test_id(&file, &name.title, &name.project);
        let findings =
            self.tests.lock().expect("no holder panics").entry(id.clone()).or_default().clone();
        let mut state = findings.lock().expect("no holder panics");
        if !std::mem::replace(&mut state.is_initialized, true) {
            let summary = load_baseline(self.probe.project, &file, &name.title, &name.project);
            state.baseline =
                summary.map_err(|error| self.error.set(error)).ok().flatten().map(Arc::new);
            state.guard = RunGuard::new(state.baseline.clone());
            state.previous_attempt =
                self.probe.previous_attempts.get(&id).cloned().unwrap_or_default();
            let release_writes = state.previous_attempt.release_writes.clone();
            state.guard.policy.add_release_writes(&release_writes);
        }
        drop(state);
        findings
    }

    fn update_findings<T>(&self, name: &TestName, update: impl FnOnce(&mut Findings) -> T) -> T {
        update(&mut self.get_findings(name).lock().expect("no holder panics"))
    }
}

impl HookHandler for ProbeRun<'_> {
    fn handle_step(&self, step: &Step, connection: &mut HookConnection) -> std::io::Result<()> {
        let findings = self.get_findings(&step.test);
        match self.error.get() {
            Some(error) => connection.abort_step(&error.message),
            None => step::handle_step(self.probe, step, &findings, connection),
        }
    }

    fn decide_request(&self, pending: &PendingRequest) -> Verdict {
        self.update_findings(&pending.test, |findings| findings.guard.decide_request(pending))
    }

    fn has_recording(&self, test: &TestName) -> bool {
        self.update_findings(test, |findings| findings.previous_attempt.recording.is_active())
    }

    fn replay_request(&self, pending: &PendingRequest) -> Option<RecordedResponse> {
        self.update_findings(&pending.test, |findings| {
            findings.previous_attempt.recording.take_response(&pending.request)
        })
    }
}

impl Probe<'_> {
    /// Serves the hook while `run`, which gets it, runs Playwright. Returns the findings by test id.
    pub fn run_with_hook<T>(
        &self,
        run: impl FnOnce(VerificationRun) -> T,
    ) -> Result<(T, BTreeMap<String, Findings>)> {
        let state = ProbeRun { probe: self, tests: Mutex::default(), error: OnceLock::new() };
        let result = serve_hook(&state, run)?;
        if let Some(error) = state.error.into_inner() {
            return Err(error);
        }
        let finish = |(id, findings): (String, Arc<Mutex<Findings>>)| {
            let mut findings = std::mem::take(&mut *findings.lock().expect("no holder panics"));
            self.repair_absence_checks(&mut findings);
            (id, findings)
        };
        let tests = state.tests.into_inner().expect("no holder panics");
        Ok((result, tests.into_iter().map(finish).collect()))
    }

    /// An absence check always passes once its locator is stale, so it gets the repair of the same locator.
    fn repair_absence_checks(&self, findings: &mut Findings) {
        for check in std::mem::take(&mut findings.absence_checks) {
            let is_same = |executed: &&ExecutedStep| {
                executed.original_selector.as_ref() == Some(&check.selector)
                    && !executed.rewrites.is_empty()
            };
            let Some(executed) = findings.executed_steps.iter().find(is_same) else { continue };
            let chain = LocatorChain::from_step(self.sources, &check, &findings.input_values);
            if !chain.build_plan(&findings.changes).1.is_empty() {
                continue;
            }
            let reason = "the same locator was repaired in another step";
            let build =
                |rewrite| Some(Change { reason: reason.into(), ..chain.build_change(rewrite)? });
            match executed.rewrites.iter().map(build).collect::<Option<Vec<_>>>() {
                Some(changes) => findings.add_changes(changes),
                None => findings.element_mismatch = Some("a check that the element is absent would keep its old locator, and always pass".into()),
            }
        }
    }
}

/// The test's last passing run. A damaged trace counts as none, and one of an unknown format is an error.
pub fn load_baseline(
    project: &Project,
    file: &str,
    title: &str,
    browser: &str,
) -> Result<Option<TraceSummary>> {
    match baseline_traces::find_for_test(project, file, title, browser) {
        Some(path) => e2e_playwright::trace::load_summary(&path),
        None => Ok(crate::shared::fetch_summary(project, &compute_test_id(file, title, browser))),
    }
}
