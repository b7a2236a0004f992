//! The row or card that an element belongs to, and the texts that distinguish it from its siblings.

use super::TargetElement;
use super::fingerprint::{ElementKind, Fingerprint};
use super::words::{Words, extract_words, has_any_word};
use crate::{Dom, Element};

const MAX_DEPTH: usize = 10;
const MAX_TEXTS: usize = 12;
/// Enough siblings to determine which texts every row has.
const MAX_SIBLINGS: usize = 20;

fn list_siblings<'d>(container: Element<'d>) -> impl Iterator<Item = Element<'d>> {
    let class = |element: Element<'d>| element.attribute("class")?.split_whitespace().next();
    let all = container.ancestors().nth(1).into_iter().flat_map(Element::children);
    all.filter(move |other| {
        *other != container && other.tag() == container.tag() && class(*other) == class(container)
    })
    .take(MAX_SIBLINGS)
}

/// The container's texts, without those of the element and of a list or a menu beside it.
fn list_other_texts<'d>(
    container: Element<'d>,
    element: Element<'d>,
) -> impl Iterator<Item = &'d str> {
    let is_element_text = move |owner: Element<'d>| {
        element.contains(owner)
            || owner.ancestors().take(3).any(|ancestor| {
                matches!(ancestor.tag(), "select" | "label") && ancestor.contains(element)
            })
    };
    let is_in_nested_list = move |owner: Element<'d>| {
        let mut ancestors = owner.ancestors().take_while(|it| !it.contains(element));
        container.tag() == "li" && ancestors.any(|it| matches!(it.role(), Some("list" | "menu")))
    };
    container
        .texts()
        .filter(move |(owner, text)| {
            !is_element_text(*owner)
                && !is_in_nested_list(*owner)
                && text.contains(char::is_alphanumeric)
        })
        .map(|(_, text)| text)
}

/// Whether `other` is a copy of `element`, as the same button in another row is.
fn is_duplicate(other: Element, element: Element) -> bool {
    other != element
        && other.tag() == element.tag()
        && other.is_visible() == element.is_visible()
        && other.spaced_text() == element.spaced_text()
        && ["aria-label", "title", "type"]
            .iter()
            .all(|name| other.attribute(name) == element.attribute(name))
        && (other.attribute("class") == element.attribute("class")
            || !element.spaced_text().is_empty())
}

pub fn find_container(element: Element<'_>) -> Option<Element<'_>> {
    let kind = ElementKind::from_element(element);
    let text = std::cell::LazyCell::new(|| element.spaced_text());
    element.ancestors().skip(1).take(MAX_DEPTH).find(|&ancestor| {
        let is_row = ancestor.role() == Some("row") || ancestor.tag() == "article";
        let has_record_class = || {
            has_any_word(
                &extract_words(ancestor.attribute("class").unwrap_or_default()),
                "card tile record entry",
            )
        };
        let has_duplicate = || {
            let is_copy = |other: Element| {
                other.tag() == element.tag()
                    && other.attribute("class") == element.attribute("class")
                    && other.spaced_text() == *text
            };
            list_siblings(ancestor).any(|sibling| sibling.descendants().any(is_copy))
        };
        // A form's fields are duplicates too, and the text next to each is only its label.
        let is_record = is_row
            || (kind == ElementKind::Checkable && ancestor.tag() == "li")
            || (!kind.is_field()
                && (has_record_class() || is_list_row(ancestor, element) || has_duplicate()));
        is_record && list_other_texts(ancestor, element).next().is_some()
    })
}

/// A list item with text outside its controls. One with nothing but controls is part of a menu.
fn is_list_row(item: Element, element: Element) -> bool {
    let is_in_control = |owner: Element| {
        owner
            .ancestors()
            .take_while(|ancestor| *ancestor != item)
            .any(|ancestor| ElementKind::from_element(ancestor) == ElementKind::Clickable)
    };
    item.role() == Some("listitem")
        && item.texts().any(|(owner, _)| !element.contains(owner) && !is_in_control(owner))
}

pub fn list_texts(element: Element<'_>) -> Vec<&str> {
    find_container(element).map_or_else(Vec::new, |container| {
        list_other_texts(container, element).take(MAX_TEXTS).collect()
    })
}

/// The texts that identify the record: its first text that no sibling has, and the second if it has no digits.
pub fn find_keys(element: Element<'_>) -> Vec<&str> {
    let Some(container) = find_container(element) else { return Vec::new() };
    let shared: Vec<Words> = list_siblings(container)
        .flat_map(Element::texts)
        .map(|(_, text)| extract_words(text))
        .collect();
    let is_caption = |text: &str| {
        container.texts().any(|(owner, unique_texts)| {
            unique_texts == text
                && owner.ancestors().take(3).any(|ancestor| ancestor.role() == Some("button"))
        })
    };
    let mut unique_texts: Vec<&str> = list_other_texts(container, element)
        .take(MAX_TEXTS)
        .filter(|text| !shared.contains(&extract_words(text)))
        .collect();
    if unique_texts.iter().any(|text| !is_caption(text)) {
        unique_texts.retain(|text| !is_caption(text));
    }
    let Some(first) = unique_texts.iter().position(|text| text.contains(char::is_alphabetic))
    else {
        return unique_texts.into_iter().take(1).collect();
    };
    let second = unique_texts
        .get(first + 1)
        .filter(|text| !shared.is_empty() && !text.contains(|c: char| c.is_ascii_digit()));
    [Some(&unique_texts[first]), second].into_iter().flatten().copied().collect()
}

impl TargetElement<'_> {
    pub fn is_same_record(&self, found: &Fingerprint) -> bool {
        let has_key = |key: &Words| {
            found.record.contains(key) || found.labels.iter().any(|label| key.is_subset(label))
        };
        // A control may move from its row to a toolbar, and its link then identifies the record.
        let is_moved_link =
            found.record.is_empty() && found.link.is_some() && found.link == self.fingerprint.link;
        is_moved_link || self.keys.iter().all(has_key)
    }

    /// Whether `element` is in the target's row or card, even if a redesign changed how that is marked up.
    pub(super) fn is_in_record(&self, element: Element, fingerprint: &Fingerprint) -> bool {
        const MAX_DEPTH: usize = 8;
        let has_keys = |container: &Element| {
            let texts = Vec::from_iter(container.texts().map(|(_, text)| extract_words(text)));
            self.keys.iter().all(|key| texts.contains(key))
        };
        let is_only_one =
            |container: Element| !container.descendants().any(|it| is_duplicate(it, element));
        // A menu is rendered outside the row that opened it.
        let is_in_popup = fingerprint.record.is_empty()
            && element.ancestors().any(|it| it.role() == Some("menu"));
        self.is_same_record(fingerprint)
            || is_in_popup
            || (element.ancestors().take(MAX_DEPTH).find(has_keys).is_some_and(is_only_one)
                && !self.has_sibling_key(element))
    }

    /// Whether `element`'s row had another row's text in the baseline.
    fn has_sibling_key(&self, element: Element) -> bool {
        let (Some(container), Some(&key)) =
            (find_container(self.element), find_keys(element).first())
        else {
            return false;
        };
        let rows = container.ancestors().nth(1).into_iter().flat_map(Element::children);
        rows.filter(|row| *row != container)
            .flat_map(Element::texts)
            .any(|(_, text)| text.trim() == key.trim())
    }

    /// Whether `element` belongs to a row or a card that is not the target's.
    pub fn is_other_record(&self, element: Element) -> bool {
        let is_repeated = |element: Element| {
            element
                .dom()
                .elements()
                .any(|it| is_duplicate(it, element) && find_container(it).is_some())
        };
        if self.keys.is_empty() {
            return self.fingerprint.record.is_empty()
                && !find_keys(element).is_empty()
                && is_repeated(element)
                && !element
                    .dom()
                    .elements()
                    .any(|it| is_duplicate(it, element) && list_texts(it) == list_texts(element));
        }
        !self.is_in_record(element, element.fingerprint())
            && (is_repeated(self.element) || is_repeated(element) || self.has_sibling_key(element))
    }

    /// The target's row or card in `page`.
    pub fn find_record<'p>(&self, page: &'p Dom) -> Option<Element<'p>> {
        let key = self.keys.first()?;
        let mut texts = page.elements().take(1).flat_map(Element::texts);
        Some(texts.find(|(owner, text)| owner.is_visible() && extract_words(text) == *key)?.0)
    }
}
