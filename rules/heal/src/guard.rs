//! Tracks one run of a test against its baseline, so that the write policy knows which step is running.

use std::ops::Range;
use std::sync::Arc;

use e2e_page::request::{
    OutgoingRequest, PolicyStep, StepOrigin, Substitute, Substitution, Verdict, WritePolicy,
};
use e2e_page::trace_summary::TraceSummary;

use crate::probe::wire::{PendingRequest, Step};

/// What the guard needs to know of a step. The proof run reuses it from the probe run.
#[derive(Debug, Clone, Default)]
pub struct GuardedStep {
    /// The baseline step that it repeats or, if it is inserted, precedes.
    pub baseline_index: Option<usize>,
    pub is_action: bool,
    /// Set for an action on a substitute element, and for an inserted action.
    pub substitution: Option<Substitution>,
    pub is_inserted: bool,
    /// A later baseline action that is dropped, whose requests this action sends.
    pub dropped_index: Option<usize>,
    /// Its element appeared because of the latest substitute.
    pub confirms_substitute: bool,
}

#[derive(Default)]
pub struct RunGuard {
    summary: Option<Arc<TraceSummary>>,
    pub policy: WritePolicy,
    /// The baseline's index of the latest action.
    action_index: Option<usize>,
    /// The baseline window of each substituted action, and of the action after it, which may confirm a dialog.
    checked_windows: Vec<Range<f64>>,
    follows_substitute: bool,
}

impl RunGuard {
    pub fn new(summary: Option<Arc<TraceSummary>>) -> Self {
        let summary = summary.filter(|summary| summary.baseline.is_some());
        let baseline = summary.as_ref().and_then(|summary| summary.baseline.clone());
        Self { policy: WritePolicy::new(baseline.unwrap_or_default()), summary, ..Self::default() }
    }

    /// The first baseline step after the latest action, with this method if one is given.
    pub fn find_next_index(&self, method: Option<&str>) -> Option<usize> {
        let steps = &self.summary.as_ref()?.steps;
        let start = self.action_index.map_or(0, |index| index + 1);
        (start..steps.len())
            .find(|index| method.is_none_or(|method| steps[*index].method == method))
    }

    /// From the baseline action `index` to the next one on an element. Keys and navigations in between belong to it.
    pub fn get_window(&self, index: usize) -> Option<Range<f64>> {
        let steps = &self.summary.as_ref()?.steps;
        let next_action = steps.get(index + 1..)?.iter().find(|step| step.is_action());
        Some(steps[index].window.start..next_action.map_or(f64::MAX, |it| it.window.start))
    }

    /// Call it before each step runs.
    pub fn begin_step(&mut self, step: &Step, guarded: &GuardedStep) {
        let summary = self.summary.clone();
        let steps = summary.as_ref().map_or(&[][..], |summary| &summary.steps);
        let mut index = guarded.baseline_index.filter(|index| *index < steps.len());
        if guarded.confirms_substitute {
            self.policy.confirm_opener();
        }
        let mut baseline_window;
        if guarded.is_inserted {
            // It may send only what the steps before it left unsent.
            let time = index.map(|index| steps[index].window.start);
            baseline_window = time.or(summary.as_ref().map(|_| f64::MAX)).map(|time| time..time);
            self.checked_windows.extend(self.action_index.map(|it| steps[it].window.clone()));
        } else {
            if !guarded.is_action {
                // A check shows that the test is past the actions that the hook does not see.
                index =
                    index.and_then(|index| steps[..index].iter().rposition(|it| it.is_action()));
                if index <= self.action_index {
                    return;
                }
            } else if let Some(index) = index
                && let Some((baseline_value, value)) =
                    steps[index].input_value.as_ref().zip(step.argument.as_ref())
            {
                self.policy.add_input_value(baseline_value, value);
            }
            baseline_window = index.and_then(|index| self.get_window(index));
            let dropped_window = guarded.dropped_index.and_then(|index| self.get_window(index));
            if let Some((window, dropped)) = baseline_window.as_mut().zip(dropped_window.clone()) {
                window.end = dropped.end;
            }
            if guarded.substitution.is_some() || self.follows_substitute {
                self.checked_windows.extend(index.map(|index| steps[index].window.clone()));
            }
            self.checked_windows.extend(dropped_window);
            self.action_index = index.or(self.action_index);
        }
        self.follows_substitute =
            guarded.substitution.as_ref().is_some_and(|it| !it.has_expected_name);
        let start = baseline_window.as_ref().map(|window| window.start);
        let substitution = guarded.substitution.as_ref();
        let origin = match substitution {
            _ if guarded.is_inserted => StepOrigin::Insertion,
            Some(substitution) if substitution.enters_text => StepOrigin::InputRepair,
            Some(_) => StepOrigin::Repair,
            None => StepOrigin::Test,
        };
        substitution.inspect(|it| self.policy.add_substitution(it));
        self.policy.begin_step_from(
            origin,
            PolicyStep {
                ids_may_differ: summary
                    .iter()
                    .zip(start)
                    .any(|(it, time)| it.has_written_before(time)),
                substitute: substitution
                    .map(|it| Substitute { has_expected_name: it.has_expected_name }),
                baseline_window,
            },
        );
    }

    /// Records that an inserted step stands for the baseline action `index`, and so has to send its writes.
    pub fn skip_action(&mut self, index: usize) {
        self.action_index = Some(index);
    }

    pub fn add_history(&mut self, requests: &[OutgoingRequest]) {
        self.policy.add_history(requests);
    }

    pub fn decide_request(&mut self, pending: &PendingRequest) -> Verdict {
        self.policy.add_history(&pending.history);
        self.policy.decide_request(&pending.request)
    }

    /// The reason why a blocked request rejects the substitute, if one does.
    pub fn get_rejection(&self, has_passed: bool) -> Option<String> {
        let premature_write = self.policy.get_premature_write().filter(|_| !has_passed);
        let reason = self.policy.get_rejection().or(premature_write)?;
        Some(format!("{reason}. The request was not sent"))
    }

    /// A baseline write that a substituted action should have caused.
    pub fn find_missing_write(&self) -> Option<String> {
        let write =
            self.checked_windows.iter().find_map(|it| self.policy.find_missing_write(it))?;
        Some(format!("it does not send {}", write.describe()))
    }

    /// The baseline index of the latest action, if this run has not sent what that action wrote in the baseline.
    pub fn find_unfinished_action(&self) -> Option<usize> {
        let window = &self.summary.as_ref()?.steps[self.action_index?].window;
        self.policy.find_missing_write(window).and(self.action_index)
    }
}
