//! Verifies a spoken claim against the page that the replay observed.
//!
//! An assertion must match the claim exactly. "The total is 90" is not confirmed by a subtotal of 90, by 190, or by
//! a 90 elsewhere on the page. If several elements match the subject, all must agree. Ambiguity yields no proof.

use e2e_core::text::is_listed;
use e2e_core::vocabulary::Category;
use e2e_page::Element;
use e2e_page::locator::{LocatorKind, LocatorOptions, list_candidates};
use e2e_scenario::narration::claim::{Claim, Predicate, State};
use e2e_scenario::narration::words::{self, is_filler, is_number, is_similar};

use super::TranscriptSegment;
use super::assertion::Proof;
use super::page::{self, Page, VisibleElement};

/// A proof of every claim in `segment`, or `None`. `before` is the page before the segment's action.
pub(crate) fn prove_claims(
    segment: &TranscriptSegment,
    page: &Page,
    before: Option<&Page>,
) -> Option<Vec<Proof>> {
    let claims = Some(segment.parse_claims()).filter(|claims| !claims.is_empty())?;
    let proof = |claim: &Claim| match &claim.predicate {
        Predicate::Shows(value) => ElementSearch::new(page, claim).prove_value(value),
        Predicate::State(State::Hidden) => {
            let was_visible = ElementSearch::new(before?, claim).prove_state(State::Visible)?;
            let is_absent = ElementSearch::new(page, claim).find_named_elements().is_empty();
            is_absent.then(|| Proof::new("toBeHidden", was_visible.locator, ()))
        }
        Predicate::State(state) => ElementSearch::new(page, claim).prove_state(*state),
    };
    claims.iter().map(proof).collect()
}

pub(super) struct ElementSearch<'p> {
    pub page: &'p Page,
    pub elements: Vec<VisibleElement<'p>>,
    /// The subject's words that the page should have too.
    pub subject: Vec<String>,
    kinds: Vec<String>,
}

impl<'p> ElementSearch<'p> {
    fn new(page: &'p Page, claim: &Claim) -> Self {
        let (kinds, subject) =
            claim.subject.iter().cloned().partition(|word| Category::ElementKind.contains(word));
        Self { page, elements: page.list_visible_elements(), subject, kinds }
    }

    /// The number of words in `label` besides the subject's, or `None` if a subject word is missing.
    fn count_extra_words(&self, label: &[String]) -> Option<usize> {
        let is_same = label.concat() == self.subject.concat();
        let is_extra = |word: &&String| {
            !is_filler(word)
                && !Category::ElementKind.contains(word)
                && !contains_word(&self.subject, word)
        };
        let is_match = !self.subject.is_empty()
            && (is_same || self.subject.iter().all(|word| contains_word(label, word)));
        is_match.then(|| if is_same { 0 } else { label.iter().filter(is_extra).count() })
    }

    /// The roles that the subject's kind allows, if it names any.
    fn get_allowed_roles(&self, is_quoted: bool) -> Option<&'static str> {
        self.kinds.iter().rev().find_map(|kind| match kind.as_str() {
            "button" | "link" | "tab" => Some("button link tab"),
            "heading" | "title" => Some("heading"),
            "page" | "screen" if !is_quoted => Some("heading"),
            "dialog" | "modal" | "popup" if !is_quoted => Some("dialog alertdialog"),
            "field" | "input" => Some("textbox searchbox spinbutton combobox"),
            _ => None,
        })
    }

    /// The innermost elements whose names best match the subject.
    fn find_named_elements(&self) -> Vec<&VisibleElement<'p>> {
        let roles = self.get_allowed_roles(false);
        let rank_element = |visible: &VisibleElement| {
            let is_negated = visible
                .words
                .iter()
                .any(|word| Category::PageNegation.contains(word) && !self.subject.contains(word));
            match (roles, self.subject.is_empty()) {
                (Some(roles), _) if !is_listed(roles, visible.element.role().unwrap_or("-")) => {
                    None
                }
                (Some(roles), true) => roles.starts_with("dialog").then_some(0),
                _ if is_negated && roles.is_none() => None,
                _ => page::list_names(visible.element)
                    .iter()
                    .chain([&visible.words])
                    .filter_map(|name| self.count_extra_words(name))
                    .min(),
            }
        };
        keep_innermost(keep_lowest_rank(
            self.elements.iter().filter_map(|visible| Some((rank_element(visible)?, visible))),
        ))
    }

    fn prove_state(&self, state: State) -> Option<Proof> {
        let mut named = self.find_named_elements();
        let is_control = |visible: &&VisibleElement| {
            matches!(visible.element.tag(), "button" | "input" | "select" | "textarea")
                || visible
                    .element
                    .attribute("aria-checked")
                    .or(visible.element.attribute("aria-disabled"))
                    .is_some()
        };
        if state != State::Visible {
            // A label has the same words as its control.
            let controls = self.elements.iter().filter(is_control);
            named = keep_lowest_rank(controls.filter_map(|visible| {
                Some((
                    self.count_extra_words(&words::split_words(&visible.element.name()))?,
                    visible,
                ))
            }));
        }
        if state == State::Empty && named.is_empty() {
            return self.prove_value(&["empty".to_owned()]);
        }
        let locator = |visible: &&VisibleElement| {
            let mut candidates =
                list_candidates(visible.element, &LocatorOptions::default()).into_iter();
            candidates
                .find(|it| {
                    it.kind != LocatorKind::Text
                        && it.is_descriptive()
                        && it.is_proven_unique(visible.element)
                })
                .map(|candidate| candidate.to_source())
                .or_else(|| self.find_text_locator(visible.element, &self.subject))
        };
        if state == State::Visible {
            // A message's container is often always present, so assert the message text.
            let is_text = |visible: &&&VisibleElement| {
                self.subject.iter().all(|word| contains_word(&visible.words, word))
                    && !self.subject.is_empty()
                    && visible.element.name().is_empty()
            };
            named.sort_by_key(|visible| matches!(visible.element.role(), Some("link" | "button")));
            return named.iter().find_map(|visible| match is_text(&visible) {
                true => Some(Proof::new(
                    "toBeVisible",
                    self.find_text_locator(visible.element, &self.subject)?,
                    (),
                )),
                false => {
                    let text = visible.element.text();
                    let is_named_by_text = !text.is_empty() && visible.element.name() == text;
                    let exact = is_named_by_text.then(|| visible.element.find_exact_locator(&text));
                    Some(Proof::new(
                        "toBeVisible",
                        exact.flatten().or_else(|| locator(visible))?,
                        (),
                    ))
                }
            });
        }
        let [visible] = &named[..] else { return None };
        let is_set = |names: &[&str]| {
            names.iter().any(|name| visible.element.attribute(name) == Some("true"))
        };
        let is_disabled = is_set(&["aria-disabled"])
            || visible.element.ancestors().any(|ancestor| ancestor.attribute("disabled").is_some());
        let is_checked = is_set(&["__playwright_checked_", "aria-checked"]);
        let can_be_checked =
            matches!(visible.element.role(), Some("checkbox" | "radio" | "switch"));
        let (matcher, is_satisfied) = match state {
            State::Enabled => ("toBeEnabled", !is_disabled),
            State::Disabled => ("toBeDisabled", is_disabled),
            State::Checked | State::Unchecked => {
                ("toBeChecked", can_be_checked && is_checked == (state == State::Checked))
            }
            _ => (
                "toBeEmpty",
                visible.element.tag() != "select"
                    && page::get_field_value(visible.element)?.is_empty(),
            ),
        };
        is_satisfied.then_some(Proof {
            is_negated: state == State::Unchecked,
            ..Proof::new(matcher, locator(visible)?, ())
        })
    }

    fn prove_value(&self, value: &[String]) -> Option<Proof> {
        let content: Vec<String> = value.iter().filter(|word| !is_filler(word)).cloned().collect();
        let number = content.first().filter(|word| is_number(word));
        let matches_value = |actual: &[String]| match number {
            Some(number) => {
                actual.iter().find(|word| is_number(word)) == Some(number)
                    && content.iter().all(|word| {
                        contains_word(actual, word) || Category::CountUnit.contains(word)
                    })
            }
            None => contains_phrase(actual, &content),
        };
        let labelled_values = keep_lowest_rank(self.find_labelled_values(number.is_some()));
        let is_anonymous = self.subject.iter().all(|word| Category::MessageKind.contains(word))
            && (number.is_none() || content.len() > 1);
        let mut candidates: Vec<&VisibleElement> = if !labelled_values.is_empty()
            && labelled_values.iter().all(|(_, actual)| matches_value(actual))
        {
            labelled_values.into_iter().map(|(visible, _)| visible).collect()
        } else if is_anonymous && (labelled_values.is_empty() || content.len() > 1) {
            let is_of_kind = |visible: &&VisibleElement| {
                self.get_allowed_roles(true)
                    .is_none_or(|roles| is_listed(roles, visible.element.role().unwrap_or("-")))
            };
            let is_message = |visible: &&VisibleElement| {
                self.get_allowed_roles(true).is_some()
                    || !matches!(
                        visible.element.role(),
                        Some("button" | "link" | "tab" | "textbox")
                    )
            };
            let matching = keep_innermost(
                self.elements
                    .iter()
                    .filter(is_of_kind)
                    .filter(|visible| contains_phrase(&visible.words, &content))
                    .collect(),
            );
            keep_lowest_rank(
                matching
                    .into_iter()
                    .filter(is_message)
                    .map(|visible| (visible.words.len(), visible)),
            )
        } else {
            return None;
        };
        candidates.sort_by_key(|visible| {
            (page::find_text_independent_locator(visible.element).is_none(), visible.words.len())
        });
        candidates.iter().find_map(|visible| self.build_assertion(visible, &content, is_anonymous))
    }

    /// Each element that the subject labels, with its value's words and the label's rank (lower is closer).
    fn find_labelled_values(
        &self,
        expects_number: bool,
    ) -> impl Iterator<Item = (usize, (&VisibleElement<'p>, &[String]))> {
        let has_value = move |actual: &[String]| {
            if expects_number {
                actual.iter().any(|word| is_number(word))
            } else {
                !actual.is_empty()
            }
        };
        let label = |element: Element| {
            let is_control = element.descendants().chain([element]).any(|inner| {
                matches!(inner.tag(), "a" | "button" | "input" | "select" | "textarea")
            });
            let label = self
                .elements
                .iter()
                .find(|visible| visible.element == element)
                .filter(|_| !is_control)?;
            self.count_extra_words(&label.words).filter(|_| {
                !label.words.iter().any(|word| is_number(word) && !self.subject.contains(word))
            })
        };
        // "Order total: $90 (was $100)" has its label and its value in one text.
        let inline = move |visible: &'_ VisibleElement<'p>| {
            let end = (1..=visible.words.len())
                .find(|&end| self.count_extra_words(&visible.words[..end]).is_some())?;
            let rest = &visible.words[end..];
            let label_end = if expects_number {
                end + rest.iter().position(|word| is_number(word))?
            } else {
                end
            };
            let is_link = !expects_number
                && visible.element.descendants().any(|inner| {
                    matches!(inner.role(), Some("button" | "link"))
                        && self.count_extra_words(&words::split_words(&inner.text())).is_some()
                });
            (has_value(rest) && !is_link).then_some((
                self.count_extra_words(&visible.words[..label_end])?,
                if expects_number { end } else { 0 },
            ))
        };
        let containers = keep_innermost(
            self.elements.iter().filter(|visible| inline(visible).is_some()).collect(),
        );
        self.elements.iter().filter(move |visible| has_value(&visible.words)).filter_map(
            move |visible| {
                if let Some((extra_word_count, start)) = inline(visible) {
                    let is_container =
                        containers.iter().any(|container| container.element == visible.element);
                    return is_container
                        .then(|| (2 * extra_word_count, (visible, &visible.words[start..])));
                }
                let by_name = page::list_names(visible.element)
                    .iter()
                    .filter_map(|name| self.count_extra_words(name))
                    .min();
                let by_sibling = Element::find_previous_sibling(visible.element)
                    .filter(|label| label.tag() != "td" || expects_number)
                    .and_then(label);
                // A column's cells rank below a row with the same label, such as the total under a column of totals.
                let by_column = page::find_column_header(visible.element)
                    .and_then(label)
                    .map(|extra_word_count| 2 * extra_word_count + 1);
                let extra_word_count = by_name
                    .into_iter()
                    .chain(by_sibling)
                    .map(|extra_word_count| 2 * extra_word_count)
                    .chain(by_column)
                    .min()?;
                Some((extra_word_count, (visible, &visible.words[..])))
            },
        )
    }
}

pub(super) fn contains_word(words: &[String], expected: &str) -> bool {
    words.iter().any(|word| is_similar(word, expected))
}

/// Whether `actual` contains the words of `value` consecutively, with no preceding negation.
pub(super) fn contains_phrase(actual: &[String], value: &[String]) -> bool {
    let actual: Vec<&String> = actual.iter().filter(|word| !is_filler(word)).collect();
    // An exact match, not a fuzzy one: "Save" is not "saved".
    let is_same = |start: usize| {
        (start..actual.len()).take(value.len() + 2).any(|end| {
            actual[start..=end]
                .iter()
                .flat_map(|word| word.chars())
                .eq(value.iter().flat_map(|word| word.chars()))
                && (end + 1 - start == value.len() || !value.iter().any(|word| is_number(word)))
        })
    };
    let is_negated = |start: usize| {
        actual[start.saturating_sub(2)..start]
            .iter()
            .any(|word| Category::PageNegation.contains(word))
    };
    (0..actual.len()).any(|start| is_same(start) && !is_negated(start))
}

/// The items with the lowest rank.
fn keep_lowest_rank<T>(ranked: impl Iterator<Item = (usize, T)>) -> Vec<T> {
    let ranked: Vec<_> = ranked.collect();
    let lowest = ranked.iter().map(|(rank, _)| *rank).min();
    ranked.into_iter().filter(|(rank, _)| Some(*rank) == lowest).map(|(_, item)| item).collect()
}

pub(super) fn keep_innermost<'t, 'p>(
    elements: Vec<&'t VisibleElement<'p>>,
) -> Vec<&'t VisibleElement<'p>> {
    let contains_another = |outer: &VisibleElement| {
        elements
            .iter()
            .any(|inner| inner.element != outer.element && outer.element.contains(inner.element))
    };
    elements.iter().copied().filter(|visible| !contains_another(visible)).collect()
}
