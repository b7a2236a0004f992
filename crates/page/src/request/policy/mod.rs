//! Decides which requests may reach the server once a test has acted on a substitute element.

mod background;
mod decision;
mod matching;
mod release;

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::release::ReleaseWrite;
use super::record_ids::RecordIds;
use super::signature::Signature;
use super::{OutgoingRequest, Substitution};

/// What the test sent when it last passed. Times are on any one clock, such as action indexes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Baseline {
    /// Writes, documents and data requests, with their start times, in order.
    pub requests: Vec<(f64, Signature)>,
    pub first_action_time: f64,
    pub record_ids: RecordIds,
    /// False if the recording could not capture WebSocket messages.
    pub records_socket_messages: bool,
}

/// An element that is acted on in place of the one that a locator names.
#[derive(Debug, Clone, Copy)]
pub struct Substitute {
    /// Its accessible name is the one that the locator specifies, or that the baseline element had.
    pub has_expected_name: bool,
}

/// One action of the test, substituted or not.
#[derive(Debug, Clone, Default)]
pub struct PolicyStep {
    /// From this action to the next one in the baseline. `None` if the baseline lacks it.
    pub baseline_window: Option<Range<f64>>,
    pub substitute: Option<Substitute>,
    /// The test has created records by then, which get new ids in each run.
    pub ids_may_differ: bool,
}

/// Who chose the element of an action.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum StepOrigin {
    /// A stored replay, which the matcher locates.
    #[default]
    Replay,
    /// The test's own locator.
    Test,
    /// A repair of that locator.
    Repair,
    /// The same, for an action that only enters text.
    InputRepair,
    /// A step that the test lacks.
    Insertion,
    /// A search for the target, which must write nothing.
    Trial,
}

/// The step that a trial interrupts.
pub struct InterruptedStep(PolicyStep, StepOrigin);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Release,
    /// Keep it pending, and decide again at the next action.
    Defer,
    /// Respond with an empty success, and do not send it.
    Stub,
    /// Do not send it. The substitute is rejected.
    Abort,
}

/// The state of one test run.
#[derive(Debug, Default)]
pub struct WritePolicy {
    baseline: Baseline,
    /// For each baseline request, whether this run has sent it.
    is_sent: Vec<bool>,
    step: PolicyStep,
    origin: StepOrigin,
    /// The baseline time of the latest action that is not inserted.
    action_start: f64,
    /// The previous action was a substituted click, so this one may confirm it.
    follows_substitute: bool,
    /// Each write that the release sends in place of those of a baseline window.
    replacements: Vec<(Range<f64>, Signature)>,
    release_writes: Vec<ReleaseWrite>,
    rejected_write: Option<Signature>,
    input_values: Vec<(String, String)>,
    /// What this run sent unguarded, and whether that was before its first action.
    history: Vec<(Signature, bool)>,
    input_names: BTreeSet<String>,
    /// A released write may have created a record.
    has_created_record: bool,
    /// The number of actions since a substitute with another name than its locator's. `None` once a request has shown
    /// that it does what the baseline did.
    unconfirmed_action_count: Option<usize>,
    /// That substitute has shown what the next step needs.
    is_opener_confirmed: bool,
    has_unconfirmed_input: bool,
    has_unconfirmed_insertion: bool,
    /// A substitute has chosen a value, and no write has shown yet that it chose as the baseline did.
    has_unconfirmed_choice: bool,
    /// The same, for a record.
    has_unconfirmed_record: bool,
    /// The writes that reached the server in this run.
    sent_writes: Vec<Signature>,
    /// The same, in an earlier run of the test on this release.
    earlier_writes: Vec<Signature>,
    has_trial_written: bool,
    has_aborted: bool,
    background_requests: Vec<Signature>,
    /// A write that is deferred because the baseline sent it in a later step.
    premature_write: Option<String>,
    rejection: Option<String>,
}

impl WritePolicy {
    /// With no baseline, pass the default one, and steps with no `baseline_window`.
    pub fn new(baseline: Baseline) -> Self {
        Self { is_sent: vec![false; baseline.requests.len()], baseline, ..Self::default() }
    }

    /// Call it before each action.
    pub fn begin_step(&mut self, step: PolicyStep) {
        self.begin_step_from(StepOrigin::Replay, step);
    }

    pub fn begin_step_from(&mut self, origin: StepOrigin, step: PolicyStep) {
        let is_renamed = step.substitute.is_some_and(|substitute| !substitute.has_expected_name);
        let count = &mut self.unconfirmed_action_count;
        match origin {
            StepOrigin::Insertion => self.has_unconfirmed_insertion = is_renamed,
            StepOrigin::Replay | StepOrigin::Repair if is_renamed => {
                (*count, self.is_opener_confirmed) = (Some(0), false)
            }
            _ => {
                (*count, self.has_unconfirmed_input) =
                    (count.map(|it| it + 1), self.has_unconfirmed_input || is_renamed)
            }
        }
        if let Some(window) =
            step.baseline_window.as_ref().filter(|_| origin != StepOrigin::Insertion)
        {
            self.action_start = window.start;
        }
        self.follows_substitute = self.origin == StepOrigin::Repair;
        (self.step, self.origin) = (step, origin);
    }

    /// Call it before the step of `substitution` begins.
    pub fn add_substitution(&mut self, substitution: &Substitution) {
        self.add_input_names(substitution.input_names.iter().cloned());
        self.input_values.extend(substitution.renamed_value.clone());
        self.has_unconfirmed_choice |= substitution.is_choice;
        self.has_unconfirmed_record |= substitution.is_in_record;
    }

    /// Records that the latest substitute or insertion has made the next step's element appear.
    pub fn confirm_opener(&mut self) {
        self.is_opener_confirmed |= self.origin != StepOrigin::Insertion;
        self.has_unconfirmed_insertion = false;
    }

    pub fn begin_trial(&mut self) -> InterruptedStep {
        InterruptedStep(self.step.clone(), std::mem::replace(&mut self.origin, StepOrigin::Trial))
    }

    /// Returns whether the trial attempted a write.
    pub fn end_trial(&mut self, InterruptedStep(step, origin): InterruptedStep) -> bool {
        (self.step, self.origin) = (step, origin);
        std::mem::take(&mut self.has_trial_written)
    }

    /// Whether every substitute so far has the expected name, or has behaved as the baseline did.
    fn is_trusted(&self) -> bool {
        self.unconfirmed_action_count.is_none()
            && !self.has_unconfirmed_input
            && !self.has_unconfirmed_insertion
            && self.origin != StepOrigin::Trial
    }

    /// Whether no substitute can have influenced what a request contains.
    fn has_baseline_state(&self) -> bool {
        self.is_trusted() && !self.has_unconfirmed_choice && !self.has_unconfirmed_record
    }

    /// Whether the test's own step is running, on a page in the baseline's state.
    fn is_unaffected(&self) -> bool {
        self.origin == StepOrigin::Test && self.has_baseline_state()
    }

    /// Records that this run typed `value` where the baseline typed `baseline_value`. They may be equal.
    pub fn add_input_value(&mut self, baseline_value: &str, value: &str) {
        self.input_values.push((baseline_value.to_owned(), value.to_owned()));
    }

    /// Records the names of the form fields on a substitute's page. A release may have added some.
    pub fn add_input_names(&mut self, names: impl IntoIterator<Item = String>) {
        self.input_names.extend(names);
    }

    /// Records the requests that were sent while the guard was not armed.
    pub fn add_history(&mut self, requests: &[OutgoingRequest]) {
        for request in requests {
            let signature = Signature::from_request(request);
            let window_start = self.step.baseline_window.as_ref().map_or(f64::MAX, |it| it.start);
            let matches =
                if signature.is_write { self.find_matches(&signature) } else { Vec::new() };
            let unsent = matches.iter().copied().find(|it| !self.is_sent[*it]);
            // A release may have dropped the confirmation that the write once waited for.
            let is_due = |it: &usize| {
                self.origin == StepOrigin::Test || self.baseline.requests[*it].0 < window_start
            };
            if let Some(index) = unsent.filter(is_due) {
                self.is_sent[index] = true;
            } else if matches.is_empty()
                && !request.is_initial
                && self.origin == StepOrigin::Test
                && self.is_required(&signature)
            {
                self.replacements
                    .extend(self.step.baseline_window.clone().map(|it| (it, signature.clone())));
            }
            self.sent_writes.extend(signature.is_write.then(|| signature.clone()));
            self.history.push((signature, request.is_initial));
        }
    }

    /// Adds what an `earlier` run on this release sent, which may have been before its guard was armed.
    pub fn add_earlier_run(&mut self, earlier: &Self) {
        self.history.extend(earlier.history.iter().filter(|(_, is_initial)| *is_initial).cloned());
        self.earlier_writes.clone_from(&earlier.sent_writes);
    }

    pub fn decide_request(&mut self, request: &OutgoingRequest) -> Verdict {
        let signature = Signature::from_request(request);
        let verdict = if signature.is_write {
            let verdict = self.decide_write(request, signature.clone());
            self.sent_writes.extend((verdict == Verdict::Release).then_some(signature));
            verdict
        } else {
            self.decide_read(request, signature)
        };
        self.has_aborted |= verdict == Verdict::Abort;
        verdict
    }

    /// Whether a failed request or an exception may be the guard's doing, and not the app's.
    pub fn has_aborted(&self) -> bool {
        self.has_aborted
    }

    /// Why the substitute is wrong, as a clause that starts with "it".
    pub fn get_rejection(&self) -> Option<&str> {
        self.rejection.as_deref()
    }

    /// The same, for a test that failed while a write was deferred.
    pub fn get_premature_write(&self) -> Option<&str> {
        self.premature_write.as_deref()
    }

    /// The requests that the page sent by itself, whether or not they were released.
    pub fn get_background_requests(&self) -> &[Signature] {
        &self.background_requests
    }

    /// A write of the baseline's `window`, if this run has sent none of them.
    pub fn find_missing_write(&self, window: &Range<f64>) -> Option<&Signature> {
        let is_done = self.has_sent_write(window)
            || self.replacements.iter().any(|(it, _)| window.contains(&it.start));
        let mut requests = self.list_requests(window).map(|(request, _)| request);
        requests.find(|request| !is_done && self.is_required(request))
    }

    pub fn has_sent_write(&self, window: &Range<f64>) -> bool {
        self.list_requests(window).any(|(request, is_sent)| is_sent && self.is_required(request))
    }

    /// Whether this run has repeated a write of `window`, or a read that only that window has.
    pub fn has_sent_request(&self, window: &Range<f64>) -> bool {
        let is_distinctive = |request: &Signature| {
            let mut others =
                self.baseline.requests.iter().filter(|(time, _)| !window.contains(time));
            !self.is_telemetry(request) && !others.any(|(_, other)| other.is_repeated_by(request))
        };
        self.has_sent_write(window)
            || self
                .list_requests(window)
                .any(|(request, is_sent)| is_sent && is_distinctive(request))
    }

    /// Whether this run has repeated a request that carried the baseline's input `value`.
    pub fn has_sent_value(&self, value: &str) -> bool {
        let has_value = |request: &Signature| {
            !value.is_empty() && request.fields.values().any(|it| it.contains(value))
        };
        self.list_requests(&(f64::MIN..f64::MAX))
            .any(|(request, is_sent)| is_sent && has_value(request))
    }

    /// Whether a request of `window` carried the baseline's input `value`, and this run has not sent it.
    pub fn owes_value(&self, window: &Range<f64>, value: &str) -> bool {
        let has_value = |request: &Signature| {
            !value.is_empty() && request.fields.values().any(|it| it.contains(value))
        };
        let mut sent = self.history.iter().map(|(request, _)| request);
        self.list_requests(window).any(|(request, is_sent)| !is_sent && has_value(request))
            && !sent.any(has_value)
    }

    fn list_requests(&self, window: &Range<f64>) -> impl Iterator<Item = (&Signature, bool)> {
        let requests = self.baseline.requests.iter().zip(&self.is_sent);
        requests
            .filter(|((time, _), _)| window.contains(time))
            .map(|((_, request), is_sent)| (request, *is_sent))
    }
}
