//! The state of one test under healing.

use e2e_core::redaction::is_distinctive;
use e2e_page::trace_summary::TraceSummary;
use e2e_playwright::report::TestResult;
use e2e_playwright::trace::{Trace, summarize_trace};
use e2e_project::secrets::Redactor;

use crate::probe::choice::Choice;
use crate::probe::{Findings, Rejection};
use crate::source::patch::Change;

/// One test in one browser project. With no rejection, it passes once its changes are made.
pub struct Case {
    pub result: TestResult,
    pub findings: Findings,
    pub rejection: Option<Rejection>,
    /// The choice that the rejection disproves.
    pub blamed_choice: Option<Choice>,
}

impl Case {
    /// The changes that are applied or proposed.
    pub fn list_changes(&self) -> &[Change] {
        if self.rejection.is_none() { &self.findings.changes } else { &[] }
    }

    pub fn is_patched(&self) -> bool {
        !self.list_changes().is_empty()
    }

    pub fn is_proposed(&self) -> bool {
        self.list_changes().iter().any(|change| change.needs_review)
    }

    pub fn is_repaired(&self) -> bool {
        self.is_patched() && !self.is_proposed()
    }

    pub fn outcome(&self) -> &'static str {
        match () {
            _ if self.rejection.is_some() => "refused",
            _ if self.is_proposed() => "proposed",
            _ if self.is_patched() => "healed",
            _ => "passing",
        }
    }

    /// Why it is refused, or needs a review.
    pub fn get_reason(&self) -> Option<&str> {
        let reviewed =
            || self.list_changes().iter().find(|it| it.needs_review).map(|it| it.reason.as_str());
        self.rejection.as_ref().map(|rejection| rejection.reason.as_str()).or_else(reviewed)
    }

    pub fn open_trace(&self) -> Option<Trace> {
        Trace::open(self.result.find_attachment("trace")?).ok()
    }

    /// The password inputs of this run and of the baseline, which the page may have echoed.
    pub fn passwords(&self) -> Vec<String> {
        if self.outcome() == "passing" {
            return Vec::new();
        }
        let current = self.open_trace().as_ref().map(summarize_trace);
        current
            .iter()
            .chain(self.findings.baseline.as_deref())
            .flat_map(TraceSummary::passwords)
            .collect()
    }

    /// Rejects the case if `find_reason` objects to one of its changes.
    pub fn reject_change(&mut self, find_reason: impl Fn(&Change) -> Option<String>) {
        let rejection = self.list_changes().iter().find_map(|change| {
            Some(Rejection::new(
                change.failure,
                format!("{}:{}: {}", change.file, change.line, find_reason(change)?),
            ))
        });
        self.rejection = self.rejection.take().or(rejection);
    }

    /// An edit contains page text, and is written to a committed file.
    pub fn reject_secret_edits(&mut self, redactor: &Redactor) {
        self.reject_change(|change| {
            let mut found = [&change.to, &change.reason]
                .into_iter()
                .flat_map(|text| redactor.find_secrets(text));
            let adds_secret =
                found.any(|secret| is_distinctive(&secret) && !change.from.contains(&secret));
            adds_secret.then(|| "the page now shows a secret there".into())
        });
    }
}
