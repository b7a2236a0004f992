//! Steps that accept any number of elements: counts, lists, checks of absence and `isVisible()`.

use std::io;

use e2e_core::text::remove_digits;
use e2e_page::Element;
use e2e_page::matcher::Confidence;
use e2e_page::matcher::words::{compute_overlap, extract_words};

use super::Rejection;
use super::rewrite::LocatorGoal;
use super::step::{Progress, StepContext};
use super::step_snapshot::StepSnapshot;
use super::wire::{Resumption, Wait};
use crate::suggestion::FailureKind;

/// The share of words that a list item must keep.
const MIN_TEXT_OVERLAP: f64 = 0.5;
const MAX_ANCHORS: usize = 4;

#[derive(Debug, Clone, Copy)]
enum ExpectedCount {
    Exactly(usize),
    AtLeast(usize),
    NoneVisible,
}

impl ExpectedCount {
    fn is_satisfied(self, snapshot: &StepSnapshot) -> bool {
        let found = snapshot.matched_elements();
        snapshot.page.is_some()
            && match self {
                ExpectedCount::Exactly(count) => found.len() == count,
                ExpectedCount::AtLeast(count) => found.len() >= count,
                ExpectedCount::NoneVisible => !found.into_iter().any(Element::is_visible),
            }
    }

    /// The prefix of a wait call for this count, on a page that has `initial_count` matches.
    fn format_wait_prefix(self, initial_count: usize) -> String {
        match self {
            ExpectedCount::NoneVisible => "waitFor({ state: 'hidden', ".into(),
            ExpectedCount::Exactly(count) if initial_count > count || count == 0 => {
                format!("nth({count}).waitFor({{ state: 'detached', ")
            }
            ExpectedCount::Exactly(count) | ExpectedCount::AtLeast(count) => {
                format!("nth({}).waitFor({{ state: 'attached', ", count.saturating_sub(1))
            }
        }
    }
}

/// Whether `found` are the `baseline` elements, by their texts and in order.
pub(super) fn has_same_items(baseline: &[Element], found: &[Element]) -> bool {
    let list_words = |element: &Element| {
        extract_words(&remove_digits(&format!("{} {}", element.spaced_text(), element.name())))
    };
    let is_same = |(old, new): (&Element, &Element)| {
        let (old_words, new_words) = (list_words(old), list_words(new));
        match old_words.is_empty() {
            true => old.spaced_text() == new.spaced_text() && old.tag() == new.tag(),
            false => compute_overlap(&old_words, &new_words) >= MIN_TEXT_OVERLAP,
        }
    };
    baseline.len() == found.len() && baseline.iter().zip(found).all(is_same)
}

impl StepContext<'_> {
    fn get_expected_count(&self) -> Option<ExpectedCount> {
        let (step, expectation) = (self.step, self.expectation());
        match (step.assertion().unwrap_or(&step.method), step.is_negated) {
            ("to.have.count", false) => {
                step.expected_number.map(|it| ExpectedCount::Exactly(it as usize))
            }
            ("to.be.hidden", false) | ("to.be.visible", true) => Some(ExpectedCount::NoneVisible),
            ("isVisible", _) => {
                (!expectation?.expected_boolean()?).then_some(ExpectedCount::NoneVisible)
            }
            ("count", _) => {
                let expectation = expectation?;
                let count = expectation.value?.as_f64()? as usize;
                match expectation.matcher.method.as_str() {
                    "toBeGreaterThan" => Some(ExpectedCount::AtLeast(count + 1)),
                    "toBeGreaterThanOrEqual" => Some(ExpectedCount::AtLeast(count)),
                    _ => expectation.is_equality().then_some(ExpectedCount::Exactly(count)),
                }
            }
            _ => None,
        }
    }

    pub fn wait_for_elements(&mut self) -> io::Result<()> {
        let expected_count = self.get_expected_count();
        let is_absence =
            matches!(expected_count, Some(ExpectedCount::NoneVisible | ExpectedCount::Exactly(0)))
                || self.step.is_negated;
        let mut snapshot = self.capture_snapshot(&Wait::default())?;
        let initial_count = snapshot.matched_elements().len();
        // A query that the test does not assert on may be allowed to find nothing.
        let is_required = expected_count.is_some() || self.step.assertion().is_some();
        let mut needs_match = !is_absence && !self.baseline_elements.is_empty();
        let mut findings = self.lock_findings();
        if needs_match && !is_required && !findings.is_known_broken() {
            (needs_match, findings.should_retry) =
                (false, findings.should_retry || initial_count == 0);
        }
        if !needs_match {
            findings.absence_checks.push(self.step.clone());
        }
        drop(findings);
        let (mut is_late, mut has_explored) = (false, false);
        loop {
            let is_stale = needs_match && snapshot.matched_elements().is_empty();
            let is_satisfied =
                !is_stale && expected_count.is_none_or(|it| it.is_satisfied(&snapshot));
            if self.abort_if_rejected()? {
                return Ok(());
            }
            if is_satisfied || snapshot.observation.is_closed {
                break;
            }
            is_late |= self.step.is_instant()
                || self.timeout().is_some_and(|it| self.started.elapsed() > it);
            if self.get_required_confidence(&snapshot) == Some(Confidence::Contradicted)
                && !has_explored
            {
                has_explored = true;
                // The locator has gained only hidden copies.
                let mut visible_items = snapshot.matched_elements();
                visible_items.retain(|it| it.is_visible() && !it.is_hidden());
                let is_too_wide = needs_match
                    && visible_items.len() < snapshot.matched_elements().len()
                    && has_same_items(&self.baseline_elements, &visible_items);
                if (is_stale || is_too_wide) && self.repair_list_locator(&snapshot)? {
                    return self.resume_step(Some(&snapshot), Resumption::default());
                }
                if is_required
                    && !self.follows_guess()
                    && let Progress::PageChanged = self.pass_new_dialog(&snapshot, false)?
                {
                    (self.started, has_explored, is_late) =
                        (std::time::Instant::now(), false, false);
                    snapshot = self.capture_stable_snapshot()?;
                    continue;
                }
            }
            if has_explored && !is_required {
                return self.resume_step(None, Resumption::default());
            }
            if self.has_timed_out(&snapshot) || (has_explored && self.cannot_resolve(&snapshot)) {
                if is_stale {
                    let reason = format!(
                        "{} matches nothing, and no locator finds the same items",
                        self.format_locator()
                    );
                    self.lock_findings()
                        .rejection
                        .get_or_insert(Rejection::new(FailureKind::SelectorChanged, reason));
                }
                return self.resume_failing();
            }
            snapshot = self.capture_snapshot(&self.build_wait(&snapshot))?;
        }
        let Some(expected_count) =
            expected_count.filter(|_| is_late && !snapshot.observation.is_closed)
        else {
            return self.resume_step(Some(&snapshot), Resumption::default());
        };
        let locator = self.format_locator();
        let reason = match expected_count {
            ExpectedCount::NoneVisible => format!("{locator} is slow to go away"),
            _ => format!("{locator} is slow to reach its count"),
        };
        let wait = Some(expected_count.format_wait_prefix(initial_count));
        self.resume_after_wait(&snapshot, wait, FailureKind::StateNotReady, reason, locator)
    }

    /// Finds a locator for the same items as in the baseline, starting from the first.
    fn repair_list_locator(&mut self, snapshot: &StepSnapshot) -> io::Result<bool> {
        let (Some(target), Some(page)) = (&self.target, &snapshot.page) else { return Ok(false) };
        let (items, before) = (self.baseline_elements.clone(), target.fingerprint.describe());
        let ranking = target.rank_candidates(page, |it| {
            it.is_visible() && !it.is_hidden() && has_same_items(&items[..1], &[it])
        });
        let options = target.list_options(&ranking);
        let is_identified = |index: usize| {
            options.iter().any(|it| it.index == index && it.confidence == Confidence::Identified)
        };
        // Every item of a longer list is evidence, so its first needs no identity of its own.
        let anchors = ranking
            .ranked
            .iter()
            .enumerate()
            .filter(|(index, _)| items.len() > 1 || is_identified(*index));
        for (_, anchor) in anchors.take(MAX_ANCHORS) {
            let goal = LocatorGoal { items: items.clone(), ..LocatorGoal::new(anchor.element) };
            let reason = match items.len() {
                1 => format!("the old locator no longer finds {before}"),
                count => format!(
                    "the old locator no longer finds the {count} items that start with {before}"
                ),
            };
            let element = anchor.element.fingerprint().describe();
            if self.apply_locator(snapshot, &goal, |change| {
                (change.reason, change.element) = (reason.clone(), element.clone());
                change.evidence = "it finds the same texts in the same order".into();
            })? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
