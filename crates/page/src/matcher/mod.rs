//! Finds the element of the current page that corresponds to a step's target in the baseline run.
//!
//! Similarity only ranks candidates. The best is selected only if it has a match reason and no exclusion reason.

pub mod exclusion;
pub mod fingerprint;
pub(crate) mod frequency;
pub mod locator_hint;
mod options;
pub mod record;
pub mod route;
mod selection;
#[cfg(test)]
mod tests;
pub mod words;

use serde::Serialize;

use self::fingerprint::{ElementKind, Fingerprint};
pub use self::options::{Confidence, MatchOption};
use self::words::{Relation, Words, compute_overlap};
use crate::{Dom, Element};

/// The structural similarity required of a candidate with a new name and no shared identifier.
const SAME_POSITION_THRESHOLD: f64 = 0.8;
const MAX_CANDIDATES: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Act,
    /// A check of the element's text, which the check itself compares.
    ReadText,
    /// Any other check.
    Inspect,
}

/// A step's target element in the baseline run.
pub struct TargetElement<'d> {
    pub element: Element<'d>,
    pub fingerprint: Fingerprint,
    pub usage: Usage,
    /// Acting on it sent a request, navigated or changed the page, so a wrong match is detectable.
    pub has_effect: bool,
    /// The test may have created the record itself, and then its id differs in each run.
    pub ids_may_differ: bool,
    /// The texts that identify its row or card.
    pub keys: Vec<Words>,
    /// A control of another kind is a candidate too, if it has the same name or identifier.
    pub accepts_other_kinds: bool,
    /// A check's locator has the element's text, which is then part of what it asserts.
    pub is_name_asserted: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Candidate {
    pub element: String,
    pub score: f64,
    /// Why it was excluded.
    #[serde(rename = "veto")]
    pub exclusion_reason: Option<&'static str>,
}

pub struct RankedElement<'d> {
    pub element: Element<'d>,
    pub fingerprint: &'d Fingerprint,
    pub score: f64,
    pub exclusion_reason: Option<&'static str>,
}

pub struct Ranking<'d> {
    /// Best first.
    pub ranked: Vec<RankedElement<'d>>,
    /// The index of the selected candidate and its match reason, or the reason why none was selected.
    pub selection: Result<(usize, String), String>,
}

impl Ranking<'_> {
    pub fn candidates(&self) -> Vec<Candidate> {
        let candidate = |ranked: &RankedElement| Candidate {
            element: describe_element(ranked.element, ranked.fingerprint),
            score: (ranked.score * 100.0).round() / 100.0,
            exclusion_reason: ranked.exclusion_reason,
        };
        self.ranked.iter().map(candidate).collect()
    }
}

/// As in `button "Delete" in the "Beta" row`.
pub fn describe_element(element: Element, fingerprint: &Fingerprint) -> String {
    let row =
        record::find_keys(element).first().map(|key| format!(" in the \"{}\" row", key.trim()));
    fingerprint.describe() + &row.unwrap_or_default()
}

/// A click on a button's text or icon is a click on the button.
pub fn resolve_control(element: Element<'_>, usage: Usage) -> Element<'_> {
    let control = element
        .ancestors()
        .take(4)
        .find(|ancestor| ElementKind::from_element(*ancestor) != ElementKind::Plain);
    control.filter(|_| usage == Usage::Act).unwrap_or(element)
}

fn is_related(a: Element, b: Element) -> bool {
    a.contains(b) || b.contains(a)
}

impl<'d> TargetElement<'d> {
    pub fn new(target: Element<'d>, usage: Usage) -> Self {
        let element = resolve_control(target, usage);
        Self {
            element,
            fingerprint: element.fingerprint().clone(),
            usage,
            has_effect: false,
            ids_may_differ: false,
            accepts_other_kinds: false,
            is_name_asserted: true,
            keys: record::find_keys(element).into_iter().map(words::extract_words).collect(),
        }
    }

    /// Follows a text that differs in each run, such as a unique name.
    pub fn replace_words(&mut self, old: &Words, new: &Words) {
        let texts = self
            .keys
            .iter_mut()
            .chain(&mut self.fingerprint.labels)
            .chain(&mut self.fingerprint.record)
            .chain([&mut self.fingerprint.record_words]);
        for text in texts.filter(|text| !old.is_empty() && old.is_subset(text)) {
            *text = text.difference(old).chain(new).cloned().collect();
        }
    }

    /// The elements of `page` whose kind is compatible with this element's.
    fn list_peers<'p>(&self, page: &'p Dom) -> impl Iterator<Item = Element<'p>> {
        let body = page.elements().find(|element| element.tag() == "body");
        let is_drawing = self.element.ancestors().skip(1).any(|ancestor| ancestor.tag() == "svg");
        body.into_iter().flat_map(Element::descendants).filter(move |&element| {
            let is_in_svg =
                element.ancestors().skip(1).take(3).any(|ancestor| ancestor.tag() == "svg");
            let has_attribute = |name| element.attribute(name).is_some();
            match (self.fingerprint.kind, ElementKind::from_element(element)) {
                _ if (is_in_svg && !is_drawing)
                    || matches!(element.tag(), "script" | "style" | "option") =>
                {
                    false
                }
                (ElementKind::Plain, ElementKind::Plain) => {
                    element.tag() == self.fingerprint.tag
                        || element.role().is_some()
                        || ["id", "class"].into_iter().any(has_attribute)
                        || element.test_id().is_some()
                        || !element.own_text().is_empty()
                }
                (target_kind, kind) if target_kind == kind => true,
                (ElementKind::Plain, ElementKind::Clickable) => true,
                (ElementKind::TextInput, ElementKind::Password) => {
                    self.fingerprint.compare_labels(element.fingerprint()) >= Relation::Extended
                }
                (ElementKind::Password, _) | (_, ElementKind::Password) => false,
                (ElementKind::Clickable, ElementKind::Plain)
                    if element.descendants().any(Element::is_control) =>
                {
                    false
                }
                _ if !self.accepts_other_kinds => false,
                (ElementKind::Select, ElementKind::TextInput) => element.role() == Some("combobox"),
                (_, kind) => {
                    let is_outermost = kind != ElementKind::Plain
                        || resolve_control(element, Usage::Act) == element;
                    let has_identity = (element.test_id().is_some()
                        && element.test_id() == self.element.test_id())
                        || (has_attribute("id")
                            && element.attribute("id") == self.element.attribute("id"));
                    // A field's label has its name too.
                    let may_have_name = kind != ElementKind::Plain
                        || (!self.fingerprint.kind.is_field()
                            && element.role().is_none()
                            && !element.own_text().is_empty());
                    is_outermost
                        && (has_identity
                            || (may_have_name && self.fingerprint.has_name_of(element)))
                }
            }
        })
    }

    /// Whether `found`, which the step's locator matches, has the same name and record, so no search is needed.
    pub fn is_exact_match(&self, found: &Fingerprint) -> bool {
        let is_same_name = self.fingerprint.labels.first() == found.labels.first();
        let is_other_field = found.kind.is_field()
            && !found.field.is_empty()
            && found.field != self.fingerprint.field;
        is_same_name
            && !(is_other_field && self.accepts_other_kinds)
            && (self.accepts_other_kinds || self.fingerprint.kind == found.kind)
            && self.is_same_record(found)
    }

    /// Whether `element` was in the baseline page already, beside the target.
    pub fn was_peer(&self, element: Element) -> bool {
        let found = element.fingerprint();
        let peers = self
            .list_peers(self.element.dom())
            .filter(|it| it.tag() == element.tag() && !is_related(*it, self.element));
        let score = self.fingerprint.compute_similarity(found).max(SAME_POSITION_THRESHOLD);
        peers
            .filter(|it| found.has_name_of(*it))
            .any(|it| it.fingerprint().compute_similarity(found) > score)
    }

    pub fn has_related_label(&self, element: Element) -> bool {
        self.fingerprint.compare_labels(element.fingerprint()) >= Relation::Extended
    }

    /// The words that a tab or a section for the target would be named by.
    pub fn list_context_words(&self) -> Words {
        let is_heading = |it: &Element| {
            it.position() < self.element.position()
                && (it.role() == Some("heading") || it.tag() == "legend")
        };
        let heading = self
            .element
            .dom()
            .elements()
            .filter(is_heading)
            .last()
            .map(|it| words::parse_label(&it.text()));
        self.fingerprint.labels.iter().take(1).cloned().chain(heading).flatten().collect()
    }

    /// The element that has the target's position or most of its words, and was not in the baseline.
    pub fn find_reworded<'p>(&self, page: &'p Dom) -> Option<Element<'p>> {
        let by_words = || {
            let name = self.fingerprint.labels.first()?;
            let ranking = self.rank_candidates(page, |it| {
                it.is_visible() && it.role() == self.element.role() && !it.own_text().is_empty()
            });
            let is_similar = |it: &&RankedElement| {
                it.fingerprint.labels.first().is_some_and(|it| compute_overlap(name, it) >= 0.5)
            };
            Some(
                ranking
                    .ranked
                    .iter()
                    .filter(|it| it.exclusion_reason.is_none())
                    .find(is_similar)?
                    .element,
            )
        };
        self.find_at_same_position(page).filter(|it| !self.was_peer(*it)).or_else(by_words)
    }

    /// `is_eligible` filters the candidates.
    pub fn rank_candidates<'p>(
        &self,
        page: &'p Dom,
        is_eligible: impl Fn(Element<'p>) -> bool,
    ) -> Ranking<'p> {
        let current_peers = Vec::from_iter(self.list_peers(page));
        let is_distinct = |element: &Element| match self.usage {
            Usage::Act => !is_related(*element, self.element),
            // A check that moved to a wrapper would accept more than it did.
            _ => {
                !is_related(*element, self.element)
                    || element.spaced_text() != self.element.spaced_text()
            }
        };
        let baseline_peers =
            Vec::from_iter(self.list_peers(self.element.dom()).filter(is_distinct));
        let mut ranked: Vec<RankedElement> = current_peers
            .iter()
            .filter(|element| is_eligible(**element))
            .map(|&element| RankedElement {
                element,
                fingerprint: element.fingerprint(),
                score: self.fingerprint.compute_similarity(element.fingerprint()),
                exclusion_reason: None,
            })
            .collect();
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        ranked.truncate(MAX_CANDIDATES);
        for candidate in &mut ranked {
            candidate.exclusion_reason =
                exclusion::find_exclusion_reason(self, candidate, &baseline_peers, &current_peers);
        }
        Ranking { selection: self.select_candidate(&ranked), ranked }
    }

    /// The only element of `page` at this element's structural position, regardless of its text.
    pub fn find_at_same_position<'p>(&self, page: &'p Dom) -> Option<Element<'p>> {
        let peers = self
            .list_peers(page)
            .filter(|element| element.is_visible() && element.tag() == self.fingerprint.tag);
        let mut matches = peers.filter(|element| {
            self.fingerprint.compute_structural_similarity(element.fingerprint())
                >= SAME_POSITION_THRESHOLD
        });
        matches.next().filter(|_| matches.next().is_none())
    }
}

pub fn is_submit_button(element: Element) -> bool {
    element.attribute("type").map_or(element.tag() == "button", |kind| kind == "submit")
}
