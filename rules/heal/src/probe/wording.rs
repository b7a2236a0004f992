//! Proposes the new text for a check whose element was reworded. A different value is never proposed.

use std::io;

use e2e_core::vocabulary::Category;
use e2e_page::Element;
use e2e_page::matcher::words::{compute_overlap, is_contradiction, parse_label};
use e2e_page::matcher::{TargetElement, Usage};

use super::Rejection;
use super::rewrite::LocatorGoal;
use super::step::{Progress, StepContext};
use super::step_snapshot::{StepSnapshot, has_text};
use super::wire::Resumption;
use crate::source::patch::{Change, Edit};
use crate::suggestion::FailureKind;

const MAX_QUOTED_CHARS: usize = 300;
const SENTENCE_WORDS: usize = 4;

/// A fully replaced name or state is a wrong value, while a changed sentence is a rewording.
fn is_rewording(expected: &str, received: &str) -> bool {
    let (old, new) = (parse_label(expected), parse_label(received));
    let list_figures = |text: &str| {
        let figures = text.split(|c: char| !c.is_ascii_digit() && !"$€£¥%".contains(c));
        Vec::from_iter(figures.filter(|figure| !figure.is_empty()).map(str::to_owned))
    };
    let is_wording = old.intersection(&new).any(|word| word.contains(char::is_alphabetic))
        || old.len().min(new.len()) >= SENTENCE_WORDS;
    list_figures(expected) == list_figures(received)
        && is_wording
        && Category::Error.contains_any(&old) == Category::Error.contains_any(&new)
        && !is_contradiction(&old, &new)
        && received.chars().count() <= MAX_QUOTED_CHARS
}

impl StepContext<'_> {
    /// Sets `search_failure` if the element has a different value.
    pub fn propose_wording(&mut self, snapshot: &StepSnapshot) -> io::Result<Progress> {
        match (snapshot.single_match(), self.expected_text()) {
            _ if self.step.usage() == Usage::Act => Ok(Progress::None),
            (Some(element), Some(expected)) => {
                self.propose_expected_text(snapshot, element, &expected)
            }
            _ if snapshot.matched_elements().is_empty() => self.propose_locator_text(snapshot),
            _ => Ok(Progress::None),
        }
    }

    fn reject_value(&mut self, expected: &str, received: &str) {
        let received = &received[..received.floor_char_boundary(MAX_QUOTED_CHARS)];
        let reason = format!("the test expects \"{expected}\", but the page shows \"{received}\"");
        self.search_failure = Some(Rejection::new(FailureKind::AssertionMismatch, reason));
    }

    /// A text that the test entered is data, so the page may not reword it.
    fn loses_input(&self, expected: &str, received: &str) -> bool {
        let findings = self.lock_findings();
        let mut values = findings.input_values.iter();
        values
            .any(|value| !value.is_empty() && expected.contains(value) && !received.contains(value))
    }

    fn propose_expected_text(
        &mut self,
        snapshot: &StepSnapshot,
        element: Element,
        expected: &str,
    ) -> io::Result<Progress> {
        if has_text(element, expected, self.step.is_whole_text) {
            return Ok(Progress::None);
        }
        let parts = element.descendants().filter(|it| !self.step.is_whole_text && it.is_visible());
        let score = |text: &String| compute_overlap(&parse_label(text), &parse_label(expected));
        let texts = parts.chain([element]).map(Element::text);
        let received = texts.max_by(|a, b| score(a).total_cmp(&score(b))).unwrap_or_default();
        self.reject_value(expected, &received);
        let in_matcher = self.call_site.as_ref().and_then(|(file, call)| {
            let matcher = self.expectation().map_or(call.span, |it| it.matcher.span);
            Some((file.clone(), file.find_literals(expected, matcher).next()?))
        });
        let in_caller =
            || self.chain.find_literal(expected, &self.step.stack).map(|it| (it.0, it.1));
        let is_allowed =
            is_rewording(expected, &received) && !self.loses_input(expected, &received);
        let Some((file, span)) = in_matcher.or_else(in_caller).filter(|_| is_allowed) else {
            return Ok(Progress::None);
        };
        let mut findings = self.lock_findings();
        findings.add_changes([Change {
            failure: FailureKind::AssertionMismatch,
            reason: format!("\"{expected}\" is now worded \"{received}\""),
            ..Change::new(&file, span, Edit::Expected(received.clone()))
        }]);
        findings.is_cut_short |= self.step.assertion().is_none();
        drop(findings);
        self.resume_step(
            Some(snapshot),
            Resumption { expected: Some(received), ..Resumption::default() },
        )?;
        Ok(Progress::Finished)
    }

    fn propose_locator_text(&mut self, snapshot: &StepSnapshot) -> io::Result<Progress> {
        let (Some(target), Some(page)) = (&self.target, &snapshot.page) else {
            return Ok(Progress::None);
        };
        // A control may get any new name, so it is matched as if the step acted on it.
        let as_control = target.element.is_control().then(|| {
            let control = TargetElement {
                has_effect: true,
                ..TargetElement::new(target.element, Usage::Act)
            };
            let ranking = control.rank_candidates(page, Element::is_visible);
            Some(ranking.ranked[ranking.selection.ok()?.0].element)
        });
        let control = as_control.flatten();
        let Some(element) = control.or_else(|| target.find_reworded(page)) else {
            return Ok(Progress::None);
        };
        let (old, new) = (target.fingerprint.clone(), element.fingerprint());
        let locator_text = self.step.links.last().and_then(|link| link.call.text()?.as_str());
        let (expected, received) = (&old.name, &new.name);
        if expected == received {
            return Ok(Progress::None);
        }
        self.reject_value(locator_text.unwrap_or(expected), received);
        if self.loses_input(expected, received)
            || !(control.is_some() || is_rewording(expected, received))
        {
            return Ok(Progress::None);
        }
        let goal = LocatorGoal { allows_new_text: true, ..LocatorGoal::new(element) };
        let is_applied = self.apply_locator(snapshot, &goal, |change| {
            change.failure = FailureKind::AssertionMismatch;
            change.reason = format!("{} is now {}", old.describe(), new.describe());
            (change.element, change.needs_review) = (new.describe(), true);
        })?;
        match self.expected_text() {
            _ if !is_applied => return Ok(Progress::None),
            Some(expected) if !has_text(element, &expected, self.step.is_whole_text) => {
                return self.propose_expected_text(snapshot, element, &expected);
            }
            _ => self.resume_step(Some(snapshot), Resumption::default())?,
        }
        Ok(Progress::Finished)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_change_of_words_is_a_rewording() {
        for (expected, received, is_rewording) in [
            ("Your reply was sent", "Your reply has been sent", true),
            ("Total: 90", "Total 90", true),
            ("Total 90", "Total 91", false),
            ("Total $90", "Total €90", false),
            ("Paid", "Overdue", false),
            ("Order saved", "Order not saved", false),
            ("Your order was saved", "Your order has an error", false),
        ] {
            assert_eq!(super::is_rewording(expected, received), is_rewording, "{received}");
        }
    }
}
