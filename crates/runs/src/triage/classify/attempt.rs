//! A failed attempt: the call that failed, the action before it, and the pages at both.

use e2e_core::text::is_listed;
use e2e_page::Dom;
use e2e_playwright::report::TestError;
use e2e_playwright::trace::{Call, Phase, Trace};

use super::symptom::Symptom;

const GESTURES: &str = "click dblclick tap press check uncheck selectOption setInputFiles hover dragAndDrop keyboardPress mouseClick";
const NAVIGATIONS: &str = "goto reload goBack goForward";
const TEXT_INPUTS: &str = "fill type";

pub fn is_gesture(call: &Call) -> bool {
    is_listed(GESTURES, &call.method)
}

pub fn is_navigation(call: &Call) -> bool {
    is_listed(NAVIGATIONS, &call.method)
}

pub fn is_action(method: &str) -> bool {
    [GESTURES, NAVIGATIONS, TEXT_INPUTS].iter().any(|methods| is_listed(methods, method))
}

pub fn get_selector(call: &Call) -> &str {
    call.params["selector"].as_str().unwrap_or_default()
}

#[derive(Clone, Copy)]
pub struct Attempt<'t> {
    pub trace: &'t Trace,
    /// The call that failed. `None` if the test's own code threw.
    pub step: Option<&'t Call>,
}

impl<'t> Attempt<'t> {
    pub fn from_failure(trace: &'t Trace, error: &TestError) -> Self {
        let failed_calls =
            || trace.calls.iter().rev().filter(|call| call.error.is_some() || call.end.is_none());
        let is_at_error = |call: &&Call| {
            let name = error.file.as_deref().and_then(|file| file.rsplit('/').next());
            name.zip(error.line)
                .is_some_and(|(name, line)| call.is_called_from(name, &(line..=line)))
        };
        // A test may catch an error, so a failed call on another line counts only if the symptom matches.
        let matches_symptom =
            |call: &&Call| call.has_selector() && Symptom::from_error(error).is_element_related();
        Self {
            trace,
            step: failed_calls().find(is_at_error).or_else(|| failed_calls().find(matches_symptom)),
        }
    }

    /// When the step ended. Nothing later can have caused its failure.
    pub fn get_end_time(self) -> f64 {
        self.step.and_then(|step| step.end).unwrap_or(f64::INFINITY)
    }

    /// Up to and including the step.
    pub fn list_calls(self) -> impl DoubleEndedIterator<Item = &'t Call> {
        let calls = self.trace.calls.iter();
        calls.filter(move |call| self.step.is_none_or(|step| call.start <= step.start))
    }

    pub fn is_step(self, call: &Call) -> bool {
        self.step.is_some_and(|step| call.id == step.id)
    }

    /// The last action before the step.
    pub fn find_last_action(self) -> Option<&'t Call> {
        self.list_calls().rfind(|call| !self.is_step(call) && is_action(&call.method))
    }

    /// The action that triggered the event at `time`. `None` if a page load did.
    pub fn find_trigger(self, time: f64) -> Option<&'t Call> {
        let action =
            self.list_calls().rfind(|call| call.start <= time && is_action(&call.method))?;
        let mut loads = self.trace.requests.iter().filter(|request| request.kind == "document");
        let is_load = is_navigation(action)
            || loads.any(|load| load.status < 300 && (action.start..time).contains(&load.start));
        (!is_load).then_some(action)
    }

    /// Whether the last action triggered the event at `time`.
    pub fn is_triggered_by_last_action(self, time: f64) -> bool {
        self.find_last_action().is_some_and(|action| action.start <= time)
            && self.find_trigger(time).is_some()
    }

    /// The main frame at the step.
    pub fn get_page(self) -> Option<Dom> {
        let mut calls = self.step.into_iter().chain(self.list_calls().rev());
        calls.find_map(|call| {
            [Phase::After, Phase::Action, Phase::Before]
                .into_iter()
                .find_map(|phase| self.trace.get_main_frame(call, phase))
        })
    }

    pub fn get_page_before_last_action(self) -> Option<Dom> {
        let call = self.find_last_action()?;
        [Phase::Action, Phase::Before]
            .into_iter()
            .find_map(|phase| self.trace.get_main_frame(call, phase))
    }
}
