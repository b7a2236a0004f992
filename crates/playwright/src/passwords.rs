//! The passwords that tests typed, as their traces show them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use e2e_project::Project;
use e2e_project::secrets::Redactor;

use crate::baseline_traces;
use crate::report::TestResult;
use crate::trace::{Call, Phase, Trace};

/// The passwords of one run so far.
#[derive(Default)]
pub struct EnteredPasswords {
    /// The traces that have been read.
    pub traces: BTreeSet<PathBuf>,
    /// Values that were in a password field.
    confirmed: BTreeSet<String>,
    /// By test id, what a failed test typed into a field that may be a password field.
    suspected: BTreeMap<String, Vec<String>>,
}

impl EnteredPasswords {
    /// Reads the trace of `test`, unless it has been read. Returns the values that it adds.
    pub fn add_test(&mut self, project: &Project, test: &TestResult) -> Vec<String> {
        let open = |path: &PathBuf| Trace::open(path).ok();
        let paths = test.attachments.iter().filter(|(name, _)| name == "trace").map(|(_, it)| it);
        let find_baseline =
            || baseline_traces::find_for_test(project, &test.file, &test.title, &test.project);
        let mut added = Vec::new();
        if test.find_attachment("trace").is_none() {
            // A passing test keeps no trace while its baseline is fresh.
            let baseline = find_baseline().as_ref().and_then(open);
            let confirmed = baseline.iter().flat_map(read_password_fields);
            added.extend(confirmed.filter(|it| self.confirmed.insert(it.clone())));
        }
        for path in paths.chain(&test.flaky_trace).filter(|path| self.traces.insert(path.into())) {
            let Some(trace) = open(path) else { continue };
            let mut confirmed = read_password_fields(&trace);
            if !test.errors.is_empty() {
                // An error quotes the source lines after it too, which only the baseline executed.
                let baseline = find_baseline().as_ref().and_then(open);
                confirmed.extend(baseline.iter().flat_map(read_password_fields));
                let suspected: Vec<String> = find_suspected_input(&trace, baseline.as_ref())
                    .filter(|(call, _)| call.has_selector())
                    .map(|(_, text)| text.to_owned())
                    .collect();
                added.extend(suspected.iter().cloned());
                self.suspected.entry(test.id()).or_default().extend(suspected);
            }
            added.extend(confirmed.into_iter().filter(|it| self.confirmed.insert(it.clone())));
        }
        added
    }

    /// Masks the passwords in the errors and the output of `tests`.
    pub fn redact_tests(&self, tests: &mut [TestResult]) {
        let confirmed = self.build_redactor();
        for test in tests {
            let suspected = self.suspected.get(&test.id()).into_iter().flatten().cloned();
            let redactor = confirmed.clone().with_secrets(suspected);
            test.errors.iter_mut().for_each(|error| error.redact_message(&redactor));
            test.output = redactor.redact_text(&test.output);
        }
    }

    pub(crate) fn build_redactor(&self) -> Redactor {
        Redactor::default().with_secrets(self.confirmed.iter().cloned())
    }
}

fn get_input_text(call: &Call) -> Option<&str> {
    call.params["value"].as_str().or(call.params["text"].as_str())
}

/// The values of password fields after each call that typed, and on the last page.
pub fn read_password_fields(trace: &Trace) -> Vec<String> {
    let mut passwords = Vec::new();
    for call in &trace.calls {
        let Some(text) = get_input_text(call) else { continue };
        let frame = trace.find_target_frame(call);
        if frame.is_some_and(|frame| frame.target().is_some_and(|field| field.is_password())) {
            passwords.push(text.to_owned());
        }
        for frame in trace.get_frames(call, Phase::After) {
            passwords.extend(frame.passwords());
        }
    }
    // A goal step, a paste or the app itself can fill a field with no call in the trace.
    let last_page =
        trace.calls.iter().rev().find_map(|call| trace.get_main_frame(call, Phase::After));
    passwords.extend(last_page.iter().flat_map(|page| page.passwords()));
    passwords
}

/// The typed values that neither `trace` nor `baseline` shows going into a non-password field.
pub fn find_suspected_input<'t>(
    trace: &'t Trace,
    baseline: Option<&'t Trace>,
) -> impl Iterator<Item = (&'t Call, &'t str)> {
    trace.calls.iter().filter_map(move |call| {
        let text = get_input_text(call)?;
        let selector = &call.params["selector"];
        let is_non_password_in = |trace: &Trace| {
            let same = trace.calls.iter().filter(|other| other.params["selector"] == *selector);
            let mut pages = same.flat_map(|call| trace.get_frames(call, Phase::Action));
            pages.find_map(|page| Some(!page.target()?.is_password()))
        };
        let is_non_password =
            !selector.as_str().unwrap_or_default().to_lowercase().contains("pass")
                && is_non_password_in(trace).or_else(|| is_non_password_in(baseline?))
                    == Some(true);
        (!is_non_password).then_some((call, text))
    })
}
