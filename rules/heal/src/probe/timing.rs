//! Adds a wait before a step whose element is right, but late.

use std::io;

use e2e_javascript::quote_string;
use e2e_page::Element;
use oxc_span::Span;

use super::Rejection;
use super::step::StepContext;
use super::step_snapshot::StepSnapshot;
use super::wire::Resumption;
use crate::source::patch::{Change, Edit};
use crate::suggestion::FailureKind;

/// A wait's timeout is this multiple of the observed duration, rounded up to a multiple of five seconds.
const WAIT_MULTIPLIER: u64 = 3;

impl StepContext<'_> {
    /// `timing_failure` is set if the unmodified step would have failed by now.
    pub fn resume_when_ready(
        &mut self,
        snapshot: &StepSnapshot,
        element: Element,
        timing_failure: Option<FailureKind>,
    ) -> io::Result<()> {
        let Some(failure) = timing_failure else {
            return self.resume_on_element(snapshot, element);
        };
        let has_navigated =
            self.step.count_frame_links() == 0 && element.dom().url != self.step.url;
        let described = element.fingerprint().describe();
        let reason = match failure {
            _ if has_navigated => format!("{described} is on the next page, which is slow to open"),
            FailureKind::StateNotReady => format!("{described} is slow to get its text"),
            FailureKind::ElementNotInteractable => format!("{described} is slow to become usable"),
            _ => format!("{described} is slow to appear"),
        };
        let wait = match failure {
            FailureKind::StateNotReady => self.expected_text().map(|text| {
                format!("filter({{ hasText: {} }}).waitFor({{ ", quote_string(text.trim()))
            }),
            FailureKind::ElementNotInteractable if self.step.needs_enabled() => {
                Some("click({ trial: true, ".into())
            }
            _ if self.step.needs_visible() => Some("waitFor({ ".into()),
            _ => Some("waitFor({ state: 'attached', ".into()),
        };
        let failure = if has_navigated { FailureKind::NavigationFailure } else { failure };
        self.resume_after_wait(snapshot, wait, failure, reason, described)
    }

    /// `wait` is the prefix of a call on the step's locator, up to its `timeout` option.
    pub fn resume_after_wait(
        &mut self,
        snapshot: &StepSnapshot,
        wait: Option<String>,
        failure: FailureKind,
        reason: String,
        element: String,
    ) -> io::Result<()> {
        let timeout = (self.started.elapsed().as_secs() * WAIT_MULTIPLIER / 5 + 2) * 5000;
        let Some(wait) = wait.and_then(|wait| self.build_wait_change(&wait, timeout)) else {
            let reason = format!("{reason}, and a wait cannot be inserted before this step");
            return self.abort_step(Rejection::new(failure, reason)).map(drop);
        };
        // A check's own timeout is a requirement on the app.
        let needs_review = self.call_site.as_ref().is_some_and(|(file, call)| {
            self.step.assertion().is_some() && file.get_text(call.span).contains("timeout")
        });
        let change = Change { failure, reason, element, needs_review, ..wait };
        self.lock_findings().add_changes([change]);
        self.resume_step(Some(snapshot), Resumption::default())
    }

    fn build_wait_change(&self, wait: &str, timeout: u64) -> Option<Change> {
        let (file, call) = self.call_site.as_ref()?;
        let statement = file.find_direct_statement(call.span)?;
        let locator = match self.step.assertion() {
            Some(_) => file.get_text(call.subject?).to_owned(),
            None if self.step.is_strict => file.get_text(call.receiver).to_owned(),
            None => {
                let (page, selector) =
                    (file.get_text(call.receiver), file.get_text(call.first_argument?));
                format!("{page}.locator({selector}).first()")
            }
        };
        let end = if file.get_text(statement).ends_with(';') { ";" } else { "" };
        let wait =
            format!("await {}.{wait}timeout: {timeout} }}){end}", locator.replace("\r\n", "\n"));
        Some(Change::new(file, Span::empty(statement.start), Edit::Wait(wait)))
    }
}
