//! Builds the assertion for a spoken check, on an element that is known to satisfy it.

use std::sync::LazyLock;

use e2e_javascript::quote_string;
use e2e_page::{Element, Locator};
use e2e_scenario::narration::words::{self, is_number};
use e2e_scenario::{Operation, Verb};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::page::{self, VisibleElement};
use super::proof::{ElementSearch, contains_phrase, contains_word, keep_innermost};

/// An assertion, in a form that can be stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub(super) matcher: String,
    /// Empty for a check of the page.
    pub(super) locator: String,
    pub(super) value: Value,
    pub(super) is_negated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) options: Option<Value>,
}

impl Proof {
    pub(super) fn new(matcher: &str, locator: String, value: impl Into<Value>) -> Self {
        Self {
            matcher: matcher.into(),
            locator,
            value: value.into(),
            is_negated: false,
            options: None,
        }
    }

    pub(crate) fn from_operation(operation: &Operation) -> Self {
        let locator = operation.locator.as_ref().map(Locator::source).unwrap_or_default();
        let proof = Self::new(operation.verb.name, locator, operation.value.clone());
        Self { is_negated: operation.is_negated, options: operation.options.clone(), ..proof }
    }

    pub(crate) fn to_operation(&self) -> Option<Operation> {
        let check = Operation::new(
            Verb::from_name(&self.matcher)?.name,
            (!self.locator.is_empty()).then(|| Locator::parse(&self.locator)).transpose().ok()?,
            self.value.clone(),
        );
        Some(Operation { is_negated: self.is_negated, options: self.options.clone(), ..check })
    }
}

impl ElementSearch<'_> {
    pub(super) fn build_assertion(
        &self,
        visible: &VisibleElement,
        value: &[String],
        is_anonymous: bool,
    ) -> Option<Proof> {
        let element = visible.element;
        let locator = page::find_text_independent_locator(element);
        if let Some(field_value) = page::get_field_value(element) {
            return match element.tag() {
                "select" => Some(Proof::new(
                    "toHaveText",
                    format!("{}.locator('option:checked')", locator?),
                    field_value,
                )),
                _ => Some(Proof::new("toHaveValue", locator?, field_value)),
            };
        }
        let spoken_words = [value, &self.subject].concat();
        let Some(locator) = locator else {
            // A text locator for the value alone would not verify its label.
            let has_label =
                is_anonymous || self.subject.iter().all(|word| contains_word(&visible.words, word));
            return Some(Proof::new(
                "toBeVisible",
                self.find_text_locator(element, &spoken_words).filter(|_| has_label)?,
                (),
            ));
        };
        let inner = self.elements.iter().filter(|inner| {
            element.contains(inner.element)
                && contains_phrase(&inner.words, value)
                && !value.iter().any(|word| is_number(word))
        });
        match keep_innermost(inner.collect()).first().filter(|inner| inner.element != element) {
            // `toContainText('Paid')` would also pass on "Not Paid".
            Some(inner) => {
                let by_text =
                    format_text_locator(&build_expected_text(inner.element, &spoken_words)?)?;
                Some(Proof::new("toBeVisible", format!("{locator}.{by_text}.first()"), ()))
            }
            None => Some(Proof::new(
                "toHaveText",
                locator,
                build_expected_text(element, &spoken_words)?,
            )),
        }
    }

    /// A locator that finds the element by its text, if no other has the same.
    pub(super) fn find_text_locator(
        &self,
        element: Element,
        spoken_words: &[String],
    ) -> Option<String> {
        let expected = build_expected_text(element, spoken_words)?;
        let get_expected_text = |element: Element| build_expected_text(element, spoken_words);
        let is_duplicate = |other: Element| {
            !other.contains(element)
                && !element.contains(other)
                && other.tag() != "title"
                && get_expected_text(other).as_ref() == Some(&expected)
        };
        let source = format_text_locator(&expected)?;
        (!self.elements.iter().any(|other| is_duplicate(other.element))
            && !self.page.dom.elements().any(|other| {
                other.is_hidden() && other.own_text() == element.text() && other.tag() != "title"
            }))
        .then_some(source)
    }
}

fn format_text_locator(expected: &Value) -> Option<String> {
    Some(match expected["regex"].as_str() {
        Some(pattern) => format!("getByText(/{pattern}/)"),
        None => format!("getByText({}, {{ exact: true }})", quote_string(expected.as_str()?)),
    })
}

/// The element's text. Numbers not in `spoken_words`, such as an order id, may change and so become patterns.
fn build_expected_text(element: Element, spoken_words: &[String]) -> Option<Value> {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\d+(?:[.,]\d+)*").expect("valid"));
    // Playwright reads hidden text too.
    if element.descendants().any(|inner| inner.is_hidden() && !inner.own_text().is_empty()) {
        return None;
    }
    let text = Some(element.text()).filter(|text| !text.is_empty())?;
    let is_spoken = |number: &regex::Match| {
        let word = text.split(' ').find(|word| word.contains(number.as_str())).unwrap_or_default();
        [number.as_str(), word]
            .iter()
            .any(|form| words::split_words(form).iter().all(|word| spoken_words.contains(word)))
    };
    if NUMBER.find_iter(&text).all(|number| is_spoken(&number)) {
        return Some(text.into());
    }
    let escape = |text: &str| -> String {
        let escape = |character: char| {
            if character == ' ' {
                r"\s+".into()
            } else if r"\^$.*+?()[]{}|/".contains(character) {
                format!("\\{character}")
            } else {
                character.to_string()
            }
        };
        text.chars().map(escape).collect()
    };
    let (mut pattern, mut offset) = (String::new(), 0);
    for number in NUMBER.find_iter(&text).filter(|number| !is_spoken(number)) {
        pattern += &format!(r"{}[\d.,]+", escape(&text[offset..number.start()]));
        offset = number.end();
    }
    pattern += &escape(&text[offset..]);
    Some(json!({ "regex": format!(r"^\s*{pattern}\s*$") }))
}
