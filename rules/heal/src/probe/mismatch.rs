//! Handles a locator that still matches an element, but not the one that it matched in the baseline.

use std::io;

use e2e_page::Element;
use e2e_page::matcher::fingerprint::Fingerprint;
use e2e_page::matcher::words::is_destructive;
use e2e_page::matcher::{Confidence, Usage, describe_element, resolve_control};

use super::Rejection;
use super::choice::is_same_name;
use super::search::Match;
use super::step::{Progress, StepContext};
use super::step_snapshot::StepSnapshot;

impl StepContext<'_> {
    /// Whether `best` is the target, although the locator matches `current`.
    pub fn is_other_element(&self, current: Element, best: Option<&Match>) -> bool {
        let (Some(target), Some(best)) = (&self.target, best) else { return false };
        let current = resolve_control(current, target.usage);
        let [old, found, other] =
            [&target.fingerprint, current.fingerprint(), best.element.fingerprint()];
        let has_better_identity =
            old.find_shared_identity(other).is_some() && old.find_shared_identity(found).is_none();
        let is_better = match target.usage {
            Usage::Act => {
                (has_better_identity && old.kind.is_field())
                    || !is_same_name(old, found)
                    || !target.is_same_record(found)
            }
            _ => has_better_identity || target.was_peer(current),
        };
        best.confidence == Confidence::Identified
            && !best.element.contains(current)
            && !current.contains(best.element)
            && old.find_shared_identity(found).is_none()
            && is_better
    }

    /// Handles a locator whose match, `current`, differs from the baseline's element in its name or its record.
    pub fn replace_other_element(
        &mut self,
        snapshot: &StepSnapshot,
        current: Element,
    ) -> io::Result<Progress> {
        let matches = self.list_matches(snapshot)?;
        let is_replaced = self.is_other_element(current, matches.untried.first());
        let (Some(target), Some(index)) = (&self.target, self.baseline_index) else {
            return Ok(Progress::None);
        };
        let control = resolve_control(current, Usage::Act);
        let found = control.fingerprint();
        let mut findings = self.lock_findings();
        let has_writes = findings
            .guard
            .get_window(index)
            .is_some_and(|it| findings.guard.policy.find_missing_write(&it).is_some());
        let is_known_broken = findings.is_known_broken();
        findings.should_retry |= is_replaced;
        let is_positional =
            ["nth", ":first", ":last"].iter().any(|it| self.step.selector.contains(it));
        let is_destructive = |it: &Fingerprint| it.labels.iter().any(is_destructive);
        let is_mismatch = target.fingerprint.find_shared_identity(found).is_none()
            && ((target.is_other_record(control) && is_positional && has_writes)
                || (is_destructive(found)
                    && !is_destructive(&target.fingerprint)
                    && !target.fingerprint.labels.is_empty())
                || (target.was_peer(control) && !is_same_name(&target.fingerprint, found)));
        let mismatch = format!(
            "the locator now matches {} instead of {}",
            describe_element(control, found),
            self.describe_target()
        );
        if (is_mismatch || is_replaced) && !is_known_broken && !(is_replaced && has_writes) {
            findings.element_mismatch = Some(mismatch.clone());
        }
        drop(findings);
        match () {
            _ if is_replaced && (is_known_broken || has_writes) => {
                self.try_match(snapshot, &matches.untried[0], &matches.candidates, false)
            }
            _ if is_mismatch && is_known_broken => {
                self.abort_step(Rejection::from_candidates(mismatch, matches.candidates))
            }
            _ => Ok(Progress::None),
        }
    }
}
