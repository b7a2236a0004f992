//! The `replay` rule: runs a recording in a browser to determine what its code does not state: which fields
//! are password fields, whether a dialog was accepted, which element a CSS selector matches, and what text appeared.
//!
//! A recording that `record` captured has those answers, and is not run.
//!
//! The test runs right after, against the same app, so a replay changes no more data than it must.

mod capture;
mod dialogs;
mod locators;
mod observe;
mod outcome;
mod script;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use dialogs::answer_dialogs;
use e2e_core::redaction::is_distinctive;
use e2e_core::{Result, fs};
use e2e_engine::{Action, ActionResult, Job};
use e2e_playwright::trace::Trace;
use e2e_playwright::{Invocation, Purpose, Runner, TestFile};
use e2e_project::{Project, ignores};
use e2e_scenario::{Dialog, Operation};
pub(crate) use locators::apply_corrections;
pub use locators::find_proven_locator;
pub use outcome::Outcomes;
pub(crate) use outcome::is_error_message;
use serde::{Deserialize, Serialize};

use self::locators::{is_brittle, is_improvable};
use self::observe::Failure;
use self::script::Script;
use crate::narration::{self, Proof};
use crate::recording::Recording;
use crate::recording::passwords::{Classifier, Sensitivity, list_typed_texts};
use crate::recording::redaction::list_url_credentials;
use crate::recording::unique::apply_suffix;
use crate::refine::ProjectFixture;

pub const INPUT: &str = "replay";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Observations {
    /// Keyed by index in [`Recording::operations`].
    pub operations: BTreeMap<usize, OperationObservation>,
    /// Operations whose dialog must be accepted for the recording's later steps to work.
    pub accepted_dialogs: BTreeSet<usize>,
    /// No statement failed. The replay may still have stopped at a write.
    pub is_complete: bool,
    /// Empty for a replayed recording that has assertions.
    pub outcomes: Outcomes,
    /// The typed values that need a suffix which differs in each run.
    pub unique_values: Vec<String>,
    /// The flow saves typed text, and no run has shown that `unique_values` let it do so again.
    pub needs_unique_trial: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OperationObservation {
    pub is_password_field: Option<bool>,
    /// A more robust locator for the same element.
    pub locator: Option<String>,
    /// The whole text of the editor that the operation fills, if codegen wrote another.
    pub text: Option<String>,
    /// The hover or click that the element needs first, which the recording lacks.
    pub preparation: Option<Proof>,
    /// The page afterwards. Absent when the replay ended during the operation.
    pub page: Option<PageState>,
    /// Assertions for the spoken checks that the page confirmed, by index in [`Recording::segments`].
    pub proofs: BTreeMap<usize, Vec<Proof>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PageState {
    pub url: String,
    /// The main heading, or else the title.
    pub heading: Option<TextObservation>,
    /// All visible text, with passwords masked.
    pub text: String,
    /// Visible text that was not there before the operation, messages first.
    pub appeared: Vec<TextObservation>,
    /// The app threw an exception or returned an error response, so the page content may not be reproducible.
    #[serde(rename = "has_fault")]
    pub has_app_error: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TextObservation {
    pub text: String,
    /// Matches the element and no other.
    pub locator: Option<String>,
    /// It is in a status, an alert or a live region.
    #[serde(default)]
    pub is_message: bool,
}

impl Observations {
    /// Empty when the job has no replay.
    pub fn from_job(job: &Job) -> Result<Self> {
        Ok(job
            .read_bytes(INPUT)?
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default())
    }

    pub fn get_page_after(&self, index: usize) -> Option<&PageState> {
        self.operations.get(&index)?.page.as_ref()
    }

    pub fn is_password_field(&self, index: usize) -> Option<bool> {
        self.operations.get(&index)?.is_password_field
    }
}

pub struct Replay {
    pub project: Arc<Project>,
    pub fixture: Arc<ProjectFixture>,
    /// Replays even a recording that does not need it, and saves the trace for the user.
    pub keeps_trace: bool,
}

/// The state of one recording across replay rounds.
struct ReplayState {
    recording: Recording,
    observations: Observations,
    warnings: Vec<String>,
    needs_run: bool,
    /// The observations are from the recorder's own browser.
    is_captured: bool,
    /// The path at which to save the trace.
    trace_path: Option<String>,
    unique_trial: Option<UniqueTrial>,
}

/// A replay with a suffix on `values`, and the results to restore if the app does not accept them.
struct UniqueTrial {
    values: Vec<String>,
    suffix: String,
    observations: Observations,
    warnings: Vec<String>,
}

impl Action for Replay {
    fn run_batch(&self, jobs: &[Job]) -> Vec<Result<ActionResult>> {
        let start = |job| {
            let recording = Recording::from_job(job, &self.project)?;
            let mut state = ReplayState {
                trace_path: self.keeps_trace.then(|| {
                    format!("{}/{}/recording.zip", self.project.config.paths.traces, job.key())
                }),
                needs_run: self.keeps_trace || needs_replay(&recording),
                recording,
                observations: Observations::default(),
                warnings: Vec::new(),
                unique_trial: None,
                is_captured: false,
            };
            if let Some(trace) = capture::load_capture(job)?.filter(|_| !self.keeps_trace) {
                self.apply_capture(&trace, &mut state)?;
            }
            Ok(state)
        };
        let mut states: Vec<Result<ReplayState>> = jobs.iter().map(start).collect();
        loop {
            let mut pending: Vec<_> = states
                .iter_mut()
                .filter(|state| state.as_ref().is_ok_and(|state| state.needs_run))
                .collect();
            if pending.is_empty() {
                break;
            }
            if let Err(error) = self.run_round(&jobs[0], &mut pending) {
                pending.into_iter().for_each(|state| *state = Err(error.clone()));
            }
        }
        let build_result = |state: ReplayState| ActionResult {
            summary: (state.is_captured || state.observations.operations.is_empty())
                .then(|| "no replay needed".into()),
            warnings: state.warnings,
            files: Vec::from_iter(state.trace_path),
            ..ActionResult::from_bytes(serde_json::json!(state.observations).to_string())
        };
        states.into_iter().map(|state| state.map(build_result)).collect()
    }
}

impl Replay {
    /// Leaves `state` as it is if the capture does not cover the recording.
    fn apply_capture(&self, trace: &Trace, state: &mut ReplayState) -> Result<()> {
        let Some(run_log) = capture::align_capture(trace, &state.recording) else { return Ok(()) };
        let redactor = Runner::new(&self.project)?.redactor;
        let (operations, mut outcomes, _) =
            observe::read_observations(run_log, &state.recording, &redactor);
        // The user saw that rejection, and recorded it.
        outcomes.record_names.retain(|name| !name.is_rejected);
        state.observations =
            Observations { operations, outcomes, is_complete: true, ..Observations::default() };
        (state.needs_run, state.is_captured) = (false, true);
        if self.project.config.reset.is_none() {
            state.choose_unique_values();
        }
        Ok(())
    }

    /// Runs every `pending` recording once, in one invocation.
    fn run_round(&self, job: &Job, pending: &mut [&mut Result<ReplayState>]) -> Result<()> {
        let mut runner = Runner::new(&self.project)?;
        let base_redactor = runner.redactor.clone();
        // No secret of a new recording is saved yet, and an error may quote one.
        let recordings = pending.iter().filter_map(|state| Some(&state.as_ref().ok()?.recording));
        runner.redactor =
            base_redactor.clone().with_secrets(recordings.flat_map(list_certain_secrets));
        let directory = job.create_temp_directory()?;
        script::prepare_directory(&directory, &runner)?;
        let states = pending.iter().filter_map(|state| state.as_ref().ok()).enumerate();
        let scripts = states.map(|(index, state)| {
            Script::write(
                &directory.join(format!("replay-{index}.spec.ts")),
                &state.recording,
                self,
            )
        });
        let scripts: Vec<Script> = scripts.collect::<Result<_>>()?;
        let files: Vec<TestFile> = scripts.iter().map(|script| script.file.clone()).collect();
        let template = Invocation {
            purpose: Purpose::Internal,
            output_directory: directory.join("output"),
            ..Invocation::default()
        };
        let runs = runner.run_files(&files, &template, &|_| ());
        for ((slot, script), run) in pending.iter_mut().zip(&scripts).zip(runs) {
            let Ok(state) = slot else { continue };
            if let (Some(path), Ok(run)) = (&state.trace_path, &run)
                && let Some(trace) = run.worst_test().and_then(|test| test.find_attachment("trace"))
            {
                ignores::protect_traces(&self.project)?;
                fs::write(
                    &self.project.root.join(path),
                    e2e_engine::read_temp_file(trace)?.unwrap_or_default(),
                )?;
            }
            match run.and_then(|run| {
                observe::read_replay(&run, script, &state.recording, &base_redactor)
            }) {
                Ok((operations, outcomes, failure)) => {
                    state.observations.operations = operations;
                    state.observations.outcomes = outcomes;
                    state.observations.is_complete = failure.is_none();
                    state.needs_run = failure.is_some_and(|failure| state.handle_failure(&failure));
                    if let Some(trial) = state.unique_trial.take() {
                        state.finish_unique_trial(trial);
                    } else if !state.needs_run && self.project.config.reset.is_none() {
                        state.choose_unique_values();
                    }
                }
                Err(error) => **slot = Err(error),
            }
        }
        Ok(())
    }
}

impl ReplayState {
    /// A saved name is in the app when the test runs, so the app may reject it, and a check would find the old record.
    fn choose_unique_values(&mut self) {
        let (operations, names) =
            (&mut self.recording.operations, &self.observations.outcomes.record_names);
        let values = names.iter().map(|name| operations[name.index].text().to_owned());
        let values = e2e_core::text::remove_duplicates(
            values.filter(|it| !it.contains('\n') && it.trim() == it),
        );
        // The checks of a rejected write are unknown until a replay gets past it.
        if self.observations.is_complete && names.iter().all(|name| !name.is_rejected) {
            self.observations.needs_unique_trial = self.observations.outcomes.saves_typed_text;
            self.observations.unique_values = values;
        } else if !values.is_empty() {
            let suffix = (100_000 + jiff::Timestamp::now().as_millisecond() % 900_000).to_string();
            values.iter().for_each(|value| apply_suffix(operations.iter_mut(), value, &suffix));
            let (observations, warnings) =
                (self.observations.clone(), std::mem::take(&mut self.warnings));
            self.unique_trial = Some(UniqueTrial { values, suffix, observations, warnings });
            self.needs_run = true;
        }
    }

    fn finish_unique_trial(&mut self, trial: UniqueTrial) {
        self.needs_run = false;
        let (current, original) = (&self.observations, &trial.observations);
        let count_checks = |it: &Observations| it.outcomes.checks.values().flatten().count();
        let is_accepted = current.is_complete
            && current.outcomes.rejected_indices.is_empty()
            && count_checks(current) >= count_checks(original);
        let json =
            serde_json::json!(current).to_string().replace(&format!("+{}@", trial.suffix), "@");
        match serde_json::from_str(&json.replace(&trial.suffix, "")) {
            Ok(observations) if is_accepted => {
                self.observations = Observations { unique_values: trial.values, ..observations }
            }
            _ => (self.observations, self.warnings) = (trial.observations, trial.warnings),
        }
    }

    /// Applies the dialog answer that `failure` proves, if any. Returns whether another run is needed.
    fn handle_failure(&mut self, failure: &Failure) -> bool {
        let operations = &mut self.recording.operations;
        let Some(probe) = failure.probe.filter(|probe| probe.is_proof(operations)) else {
            let line = operations.get(failure.index).map_or(1, |operation| operation.line);
            self.warnings.push(format!(
                "{}:{line}: the recording did not replay past here: {}",
                self.recording.path, failure.message
            ));
            return false;
        };
        operations[probe.dialog_index].dialog = Some(Dialog::Accept);
        self.observations.accepted_dialogs.insert(probe.dialog_index);
        self.observations.is_complete = true;
        // Observations made after the wrong answer are invalid.
        self.observations
            .operations
            .range_mut(probe.dialog_index..)
            .for_each(|(_, observed)| (observed.page, observed.proofs) = Default::default());
        let is_unanswered = |operation| self.recording.has_unanswered_dialog(operation);
        let mut unchecked = self.recording.operations[..probe.dialog_index]
            .iter()
            .rev()
            .take_while(|operation| !operation.is_check());
        unchecked.any(is_unanswered)
            || find_last_required_index(&self.recording).is_some_and(|index| index > failure.index)
    }
}

fn list_certain_secrets(recording: &Recording) -> Vec<String> {
    let classifier = Classifier::new(recording);
    let is_password = |operation: &&Operation| {
        classifier.classify_operation(operation, Some(false)) == Sensitivity::Password
    };
    let passwords = recording.operations.iter().filter(is_password).flat_map(list_typed_texts);
    passwords
        .chain(list_url_credentials(recording))
        .filter(|secret| is_distinctive(secret))
        .collect()
}

fn needs_replay(recording: &Recording) -> bool {
    // Codegen omits the hover that a clicked element may need.
    let is_uncertain =
        |operation: &Operation| is_improvable(operation) || operation.has_verb(&["click"]);
    affects_scenario(recording) || recording.operations.iter().any(is_uncertain)
}

/// Whether a replay could change the test's behaviour or values.
pub(crate) fn affects_scenario(recording: &Recording) -> bool {
    let classifier = Classifier::new(recording);
    find_last_required_index(recording).is_some()
        || recording.operations.iter().any(|operation| classifier.needs_field_type(operation))
}

/// The index of the last operation that the replay must reach, even if that modifies data.
fn find_last_required_index(recording: &Recording) -> Option<usize> {
    let operations = &recording.operations;
    if !operations.iter().any(Operation::is_check) {
        return Some(operations.len());
    }
    let classifier = Classifier::new(recording);
    let may_be_password = |operation: &Operation| {
        classifier.needs_field_type(operation) && !classifier.is_displayed(operation)
    };
    let dialog =
        operations.iter().rposition(|operation| recording.has_unanswered_dialog(operation));
    let check_after_dialog = dialog
        .and_then(|dialog| (dialog..operations.len()).find(|&index| operations[index].is_check()));
    operations
        .iter()
        .rposition(|operation| may_be_password(operation) || is_brittle(operation))
        .max(check_after_dialog)
        .max(narration::list_checked_operations(recording).max().map(|index| index + 1))
}
