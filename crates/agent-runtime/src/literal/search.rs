//! Finds the element of a page snapshot that an instruction identifies.

use e2e_page::Element;
use e2e_page::matcher::fingerprint::ElementKind;
use e2e_page::matcher::words::extract_words;
use e2e_page::matcher::{self, Usage, record};
use e2e_scenario::literal::{ActionKind, Target};

use crate::page::snapshot::{FrameElement, PageSnapshot};
use crate::replays::{Miss, MissReason};
use crate::values::Values;

const MAX_LISTED_ELEMENTS: usize = 6;

/// Normalizes case and whitespace, and trims surrounding punctuation and icons.
fn normalize_name(text: &str) -> String {
    let text = text.replace('’', "'").to_lowercase();
    let spaced = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_punctuation =
        |character: char| !character.is_alphanumeric() && !"+#%$€£".contains(character);
    Some(spaced.trim_matches(is_punctuation))
        .filter(|it| !it.is_empty())
        .unwrap_or(&spaced)
        .to_owned()
}

pub struct TargetSearch<'s> {
    pub kind: ActionKind,
    pub target: &'s Target,
    pub values: &'s Values,
}

impl TargetSearch<'_> {
    fn matches_text(&self, text: &str, expected: &str) -> bool {
        normalize_name(&self.values.expand_placeholders(text))
            == normalize_name(&self.values.expand_placeholders(expected))
    }

    fn is_of_kind(&self, element: Element) -> bool {
        let kind = ElementKind::from_element(element);
        match self.kind {
            _ if self.target.role.is_some() => element.role() == self.target.role,
            ActionKind::Fill => matches!(kind, ElementKind::TextInput | ElementKind::Password),
            ActionKind::Check | ActionKind::Uncheck => kind == ElementKind::Checkable,
            ActionKind::Select => {
                kind == ElementKind::Select
                    || element.role() == Some("combobox")
                    || element.attribute("aria-haspopup").is_some()
            }
            _ => kind != ElementKind::Plain,
        }
    }

    /// The elements that match the target's name most directly. Weaker matches count only if `is_stable`.
    fn find_candidates<'s>(
        &self,
        snapshot: &'s PageSnapshot,
        is_stable: bool,
    ) -> Vec<FrameElement<'s>> {
        let name = &self.target.name;
        let is_usable = |frame_element: &FrameElement| {
            frame_element.element.is_visible() && !frame_element.element.is_hidden()
        };
        let controls: Vec<FrameElement> = snapshot
            .list_elements()
            .filter(|it| self.is_of_kind(it.element) && is_usable(it))
            .collect();
        let is_pointer_action =
            matches!(self.kind, ActionKind::Click | ActionKind::Dblclick | ActionKind::Hover);
        let by_name = |element: Element| self.matches_text(&element.name(), name);
        let by_text_or_hint = |element: Element| {
            let text = (!ElementKind::from_element(element).is_field()).then(|| element.text());
            let hints = ["title", "placeholder"].into_iter().filter_map(|it| element.attribute(it));
            text.as_deref().into_iter().chain(hints).any(|actual| self.matches_text(actual, name))
        };
        // "Basket" matches "Basket (3)", and "Email" matches "Email (required)".
        let by_base_name = |element: Element| {
            let (expected, actual) = (
                extract_words(&self.values.expand_placeholders(name)),
                extract_words(&self.values.expand_placeholders(&element.name())),
            );
            let is_annotation = |word: &String| {
                ["required", "optional"].contains(&word.as_str())
                    || (word.chars().all(char::is_numeric)
                        && element.name().contains(&format!("({word})")))
            };
            !expected.is_empty()
                && expected.is_subset(&actual)
                && actual.difference(&expected).all(is_annotation)
        };
        // A caption that the markup does not associate with its field.
        let by_caption = |element: Element| {
            let adjacent_texts: Vec<&str> = element.list_adjacent_texts(1).collect();
            let caption = if ElementKind::from_element(element) == ElementKind::Checkable {
                adjacent_texts.last()
            } else {
                adjacent_texts.first()
            };
            ElementKind::from_element(element).is_field()
                && element.name().is_empty()
                && caption.is_some_and(|it| self.matches_text(it, name))
        };
        let tiers: [&dyn Fn(Element) -> bool; 5] = [
            &|element| {
                by_name(element)
                    && (!is_pointer_action
                        || ElementKind::from_element(element) == ElementKind::Clickable)
            },
            &by_name,
            &by_text_or_hint,
            &by_base_name,
            &by_caption,
        ];
        for predicate in tiers.into_iter().take(if is_stable { usize::MAX } else { 1 }) {
            let found = self.filter_by_scope(
                controls.iter().copied().filter(|it| predicate(it.element)).collect(),
            );
            if !found.is_empty() {
                return found;
            }
        }
        // A `div` with a click handler, or the label of a custom-styled checkbox.
        let may_be_plain = |element: Element| match self.kind {
            _ if self.target.role.is_some() || !is_stable => false,
            ActionKind::Check | ActionKind::Uncheck => element.tag() == "label",
            _ => {
                is_pointer_action
                    && (self.kind == ActionKind::Hover || element.role() != Some("heading"))
                    && !element.own_text().is_empty()
            }
        };
        let is_whole = |element: Element| {
            let control = matcher::resolve_control(element, Usage::Act);
            self.matches_text(&element.text(), name)
                && (control == element
                    || !is_pointer_action
                    || ElementKind::from_element(control) == ElementKind::Clickable)
        };
        let plain = snapshot
            .list_elements()
            .filter(|it| may_be_plain(it.element) && is_usable(it) && is_whole(it.element));
        self.filter_by_scope(plain.collect())
    }

    /// Keeps the elements closest to the target's row or section text, if it has one.
    fn filter_by_scope<'s>(&self, found: Vec<FrameElement<'s>>) -> Vec<FrameElement<'s>> {
        let Some(scope_text) = &self.target.within else { return found };
        let under_heading: Vec<FrameElement> = found
            .iter()
            .copied()
            .filter(|it| self.is_under_heading(it.element, scope_text))
            .collect();
        let has_scope_text = |container: Element| {
            container
                .attribute("aria-label")
                .is_some_and(|label| self.matches_text(label, scope_text))
                || container
                    .texts()
                    .any(|(owner, text)| owner.is_visible() && self.matches_text(text, scope_text))
        };
        // A row without the button must not match the button of the next row.
        let distance = |frame_element: &FrameElement| {
            let row = record::find_container(frame_element.element);
            let is_in_scope = |ancestor: &Element| {
                ancestor.tag() != "body"
                    && row.is_none_or(|row| {
                        row.contains(*ancestor)
                            || ancestor
                                .attribute("aria-label")
                                .is_some_and(|it| self.matches_text(it, scope_text))
                    })
            };
            frame_element
                .element
                .ancestors()
                .filter(is_in_scope)
                .find(|ancestor| has_scope_text(*ancestor))
                .map(|it| it.descendants().count())
        };
        let nearest = found.iter().filter_map(distance).min();
        match nearest {
            _ if under_heading.len() == 1 => under_heading,
            Some(_) => found
                .into_iter()
                .filter(|frame_element| distance(frame_element) == nearest)
                .collect(),
            None => under_heading,
        }
    }

    /// Whether the last heading before `element` matches `scope_text`, and its parent contains `element`.
    fn is_under_heading(&self, element: Element, scope_text: &str) -> bool {
        let is_heading = |it: &Element| {
            (it.role() == Some("heading") || matches!(it.tag(), "summary" | "legend" | "caption"))
                && it.ancestors().nth(1).is_some_and(|container| container.contains(element))
                && it.is_visible()
        };
        let previous = element.dom().elements().take_while(|other| *other != element);
        previous
            .filter(is_heading)
            .last()
            .is_some_and(|it| self.matches_text(&it.text(), scope_text))
    }

    pub fn find_target<'s>(
        &self,
        snapshot: &'s PageSnapshot,
        is_stable: bool,
    ) -> Result<FrameElement<'s>, Miss> {
        let mut found = self.find_candidates(snapshot, is_stable);
        // A tab that contains a link is one control.
        let all = found.clone();
        let contains = |outer: &FrameElement, inner: &FrameElement| {
            std::ptr::eq(outer.frame, inner.frame)
                && outer.element != inner.element
                && outer.element.contains(inner.element)
        };
        found.retain(|outer| !all.iter().any(|inner| contains(outer, inner)));
        let is_in_dialog = |frame_element: &FrameElement| {
            frame_element
                .element
                .ancestors()
                .any(|ancestor| matches!(ancestor.role(), Some("dialog" | "alertdialog")))
        };
        let is_exact = |frame_element: &FrameElement| {
            frame_element.element.name() == self.values.format_for_display(&self.target.name)
        };
        let preferences: [&dyn Fn(&FrameElement) -> bool; 3] =
            [&is_in_dialog, &is_exact, &|it| it.element.is_enabled()];
        for is_preferred in preferences {
            if found.iter().any(is_preferred) {
                found.retain(is_preferred);
            }
        }
        let link = |frame_element: &FrameElement<'s>| {
            frame_element
                .element
                .attribute("href")
                .filter(|href| href.len() > 1 && !href.contains("script:"))
        };
        let within =
            self.target.within.as_ref().map(|words| format!(" in \"{words}\"")).unwrap_or_default();
        let name = self.values.format_for_display(&format!("\"{}\"{within}", self.target.name));
        match &found[..] {
            // Links with the same `href` count as one.
            [first, rest @ ..]
                if rest.iter().all(|other| link(first).is_some() && link(other) == link(first)) =>
            {
                Ok(*first)
            }
            [] => {
                let expected = extract_words(&self.values.format_for_display(&self.target.name));
                let mut others: Vec<FrameElement> = snapshot
                    .list_elements()
                    .filter(|it| self.is_of_kind(it.element) && it.element.is_visible())
                    .collect();
                others.sort_by_cached_key(|other| {
                    extract_words(&other.element.name()).is_disjoint(&expected)
                });
                let others = Vec::from_iter(
                    others.iter().take(MAX_LISTED_ELEMENTS).map(FrameElement::describe),
                )
                .join(", ");
                let others = if others.is_empty() { others } else { format!(". It has {others}") };
                Err(Miss {
                    reason: MissReason::TargetNotFound,
                    detail: format!("the page has no {name}{others}"),
                })
            }
            ambiguous => {
                let listed = Vec::from_iter(
                    ambiguous.iter().take(MAX_LISTED_ELEMENTS).map(FrameElement::describe),
                )
                .join(", ");
                let example = match ambiguous
                    .iter()
                    .all(|it| it.element.role() == ambiguous[0].element.role())
                {
                    true => format!("{name} in \"…\"`, with text from its row or heading"),
                    false => format!("the {name} button`"),
                };
                let count = ambiguous.len();
                let detail = format!(
                    "{count} elements are named {name}: {listed}. Specify one, as in `{example}"
                );
                Err(Miss { reason: MissReason::TargetAmbiguous, detail })
            }
        }
    }
}
