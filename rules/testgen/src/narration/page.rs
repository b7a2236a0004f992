//! A page's visible elements, with their text and names.

use e2e_page::locator::{LocatorOptions, find_proven_locator};
use e2e_page::{Dom, Element};
use e2e_scenario::narration::words;

/// An element with longer text is treated as a container, and is not matched.
const MAX_TEXT_CHARS: usize = 200;

pub(crate) struct Page {
    pub(super) dom: Dom,
    /// The rendered text. Unlike the DOM, it reflects what style sheets hide and where lines and cells end.
    text: String,
    /// `text` in lower case without white space. `source_offsets` maps each of its bytes to an offset in `text`.
    normalized_text: String,
    source_offsets: Vec<usize>,
}

/// A visible element.
pub(super) struct VisibleElement<'p> {
    pub element: Element<'p>,
    /// Its text, or a field's value.
    pub words: Vec<String>,
}

impl Page {
    pub fn new(dom: Dom, text: String) -> Self {
        let (mut normalized_text, mut source_offsets) = (String::new(), Vec::new());
        for (offset, character) in
            text.char_indices().filter(|(_, character)| !character.is_whitespace())
        {
            normalized_text.extend(character.to_lowercase());
            source_offsets.resize(normalized_text.len(), offset);
        }
        Self { dom, text, normalized_text, source_offsets }
    }

    pub(super) fn list_visible_elements(&self) -> Vec<VisibleElement<'_>> {
        let visible = self.dom.elements().filter(|element| {
            !element.is_hidden() && !element.is_password() && element.tag() != "option"
        });
        visible
            .filter_map(|element| {
                Some(VisibleElement { element, words: self.get_visible_words(element)? })
            })
            .collect()
    }

    fn get_visible_words(&self, element: Element) -> Option<Vec<String>> {
        if let Some(value) = get_field_value(element) {
            return Some(words::split_words(&value));
        }
        let text: String = element
            .text()
            .split_whitespace()
            .flat_map(str::chars)
            .flat_map(char::to_lowercase)
            .collect();
        if text.is_empty() {
            return (!element.name().is_empty()).then(Vec::new);
        }
        let start = self.normalized_text.find(&text)?;
        let end = self.source_offsets.get(start + text.len()).copied().unwrap_or(self.text.len());
        let is_single_element = text.len() <= MAX_TEXT_CHARS
            || element.role().is_some_and(|role| role.ends_with("dialog"));
        is_single_element.then(|| words::split_words(&self.text[self.source_offsets[start]..end]))
    }
}

/// The value of a text field, or the selected option of a `<select>`.
pub(super) fn get_field_value(element: Element) -> Option<String> {
    let get_input_value = || {
        element
            .attribute("__playwright_value_")
            .or(element.attribute("value"))
            .unwrap_or_default()
            .to_owned()
    };
    match element.tag() {
        "select" => element
            .descendants()
            .find(|option| option.attribute("__playwright_selected_") == Some("true"))
            .map(Element::text),
        "textarea" => Some(get_input_value()),
        "input" if !matches!(element.role(), Some("button" | "checkbox" | "radio")) => {
            Some(get_input_value())
        }
        _ => None,
    }
}

/// The words of each name that the markup gives the element.
pub(super) fn list_names(element: Element) -> Vec<Vec<String>> {
    let split_camel_case = |name: &str| {
        let starts_word =
            |(before, character): (char, char)| before.is_lowercase() && character.is_uppercase();
        let pairs = [' '].into_iter().chain(name.chars()).zip(name.chars());
        pairs
            .flat_map(|pair| starts_word(pair).then_some(' ').into_iter().chain([pair.1]))
            .collect::<String>()
    };
    let label = Some(element.name()).filter(|name| *name != element.text());
    let identifiers =
        [element.test_id(), element.attribute("id")].into_iter().flatten().map(split_camel_case);
    identifiers.chain(label).map(|name| words::split_words(&name)).collect()
}

fn list_siblings(element: Element<'_>) -> impl Iterator<Item = Element<'_>> {
    element.ancestors().nth(1).into_iter().flat_map(Element::children)
}

pub(super) fn find_column_header(cell: Element<'_>) -> Option<Element<'_>> {
    let column =
        list_siblings(cell).position(|sibling| sibling == cell).filter(|_| cell.tag() == "td")?;
    let first_row = cell
        .ancestors()
        .find(|ancestor| ancestor.tag() == "table")?
        .descendants()
        .find(|inner| inner.tag() == "tr")?;
    first_row
        .children()
        .nth(column)
        .filter(|header| header.tag() == "th" && !first_row.contains(cell))
}

/// A locator that does not depend on the element's text, so that wrong text fails as a text mismatch.
pub(super) fn find_text_independent_locator(element: Element) -> Option<String> {
    let options = LocatorOptions { excludes_own_text: true, ..LocatorOptions::default() };
    Some(find_proven_locator(element, &options)?.to_source())
}
