//! Builds the checks that follow an action's data: a value is listed, a record is gone, a list is filtered.

use std::collections::HashMap;

use e2e_core::text::collapse_to_line;
use e2e_javascript::quote_string;
use e2e_page::locator::volatility::is_volatile_text;
use e2e_page::locator::{LocatorOptions, find_proven_locator};
use e2e_page::matcher::fingerprint::ElementKind;
use e2e_page::{Dom, Element, Locator};
use serde_json::json;

use crate::Operation;

const MAX_KEY_CHARS: usize = 60;
/// A longer word is a token, which must not be committed.
const MAX_WORD_BYTES: usize = 32;
const ROW_ROLES: [&str; 3] = ["row", "listitem", "article"];

/// A page's DOM, with the rendered text that shows what its style sheets hide.
pub struct PageContent {
    pub dom: Dom,
    normalized_text: String,
}

/// A row, list item or card, with the text that distinguishes it from the others.
#[derive(Clone)]
pub struct Record<'d> {
    pub row: Element<'d>,
    pub key: String,
}

fn normalize_text(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect()
}

/// The byte offsets at which `text` has `value`, other than within a longer word of a spaced script.
pub fn find_whole_matches<'t>(text: &'t str, value: &'t str) -> impl Iterator<Item = usize> {
    let is_word = |c: char| c.is_alphanumeric() && c < '\u{e00}';
    text.match_indices(value).map(|(start, _)| start).filter(move |&start| {
        !(value.is_empty()
            || (value.starts_with(is_word) && text[..start].ends_with(is_word))
            || (value.ends_with(is_word) && text[start + value.len()..].starts_with(is_word)))
    })
}

pub fn contains_value(text: &str, value: &str) -> bool {
    find_whole_matches(text, value).next().is_some()
}

/// `text` with each whole match of `value` replaced.
pub fn replace_value(text: &str, value: &str, replacement: &str) -> String {
    let (mut replaced, mut end) = (String::new(), 0);
    for start in find_whole_matches(text, value) {
        replaced += &text[end..start];
        replaced += replacement;
        end = start + value.len();
    }
    replaced + &text[end..]
}

/// Whether the element is in a status, an alert or a toast.
pub fn is_message(element: Element) -> bool {
    const CLASSES: [&str; 6] = ["alert", "toast", "flash", "snackbar", "notification", "success"];
    // A live region around a table announces the table's changes.
    let mut ancestors = element.ancestors().take_while(|ancestor| ancestor.role() != Some("row"));
    ancestors.any(|ancestor| {
        let mut classes = ancestor.attribute("class").unwrap_or_default().split(' ');
        matches!(ancestor.role(), Some("status" | "alert"))
            || ancestor.attribute("aria-live").is_some()
            || classes.any(|class| CLASSES.contains(&class))
    })
}

/// Whether the element is in a landmark or a widget that has no data of the page.
pub fn is_in_layout(element: Element) -> bool {
    element.ancestors().any(|ancestor| {
        matches!(
            ancestor.role(),
            Some("navigation" | "complementary" | "contentinfo" | "menu" | "listbox" | "option")
        )
    })
}

fn get_row_role(element: Element<'_>) -> Option<&str> {
    let role = element.role().or((element.tag() == "article").then_some("article"));
    role.filter(|role| ROW_ROLES.contains(role))
}

/// An element with siblings of the same tag and class, and with no field, as in a list of cards.
fn is_card(element: Element) -> bool {
    let class = element.attribute("class");
    let mut siblings = element.ancestors().nth(1).into_iter().flat_map(Element::children);
    class.is_some()
        && matches!(element.tag(), "div" | "a" | "section")
        && siblings
            .any(|it| it != element && it.tag() == element.tag() && it.attribute("class") == class)
        && !element.descendants().any(|it| ElementKind::from_element(it) == ElementKind::TextInput)
}

impl PageContent {
    pub fn new(dom: Dom, rendered_text: &str) -> Self {
        Self { dom, normalized_text: normalize_text(rendered_text) }
    }

    pub fn has_text(&self, text: &str) -> bool {
        self.normalized_text.contains(&normalize_text(text))
    }

    fn is_content(&self, element: Element) -> bool {
        !element.is_hidden() && !is_message(element) && !is_in_layout(element)
    }

    /// The elements that display `value`, other than in a message, a menu or a field.
    pub fn find_value(&self, value: &str) -> Vec<Element<'_>> {
        let Some(root) = self.dom.elements().next().filter(|_| self.has_text(value)) else {
            return Vec::new();
        };
        let texts = root.texts().filter(|(_, text)| contains_value(&collapse_to_line(text), value));
        let is_editor = |element: Element| {
            element.ancestors().any(|it| {
                it.attribute("contenteditable") == Some("true")
                    || it.attribute("class").is_some_and(|class| class.starts_with("CodeMirror"))
            })
        };
        texts
            .map(|(owner, _)| owner)
            .filter(|&owner| self.is_content(owner) && !is_editor(owner))
            .collect()
    }

    /// `typed_values` may be keys even if they contain a date or a number.
    pub fn list_records(&self, typed_values: &[String]) -> Vec<Record<'_>> {
        let is_header =
            |row: Element| row.tag() == "tr" && row.children().all(|cell| cell.tag() == "th");
        let list_rows = |is_row: &dyn Fn(Element) -> bool| {
            Vec::from_iter(self.dom.elements().filter(|&it| is_row(it) && self.is_content(it)))
        };
        let mut rows = list_rows(&|it| it.role() == Some("row") && !is_header(it));
        if rows.is_empty() {
            rows = list_rows(&|it| get_row_role(it).is_some() && !is_header(it));
        }
        if rows.is_empty() {
            rows = list_rows(&is_card);
        }
        let is_key = |text: &String| {
            let is_stable =
                !is_volatile_text(text) && text.split(' ').all(|word| word.len() <= MAX_WORD_BYTES);
            text.chars().count() <= MAX_KEY_CHARS
                && text.chars().filter(|c| c.is_alphabetic()).count() > 1
                && (is_stable || typed_values.contains(text))
                && self.has_text(text)
        };
        let list_keys = |row: &Element| {
            let is_caption = |owner: Element| {
                (owner.ancestors().take_while(|it| it != row))
                    .any(|it| matches!(it.role(), Some("button" | "columnheader")))
            };
            let texts = row.texts().filter(|(owner, _)| !owner.is_hidden() && !is_caption(*owner));
            e2e_core::text::remove_duplicates(
                texts.map(|(_, text)| collapse_to_line(text)).filter(is_key),
            )
        };
        let row_keys: Vec<Vec<String>> = rows.iter().map(list_keys).collect();
        let mut counts: HashMap<&String, usize> = HashMap::new();
        row_keys.iter().flatten().for_each(|key| *counts.entry(key).or_default() += 1);
        let records = rows.iter().zip(&row_keys).filter_map(|(&row, keys)| {
            Some(Record { row, key: keys.iter().find(|key| counts[key] == 1)?.clone() })
        });
        records.collect()
    }

    /// A check that the page shows `value`, in its record's row if it has one. The row that shows most of
    /// `sent_values` is preferred, then one that `before` did not have.
    pub fn build_value_check(
        &self,
        value: &str,
        sent_values: &[String],
        before: &Self,
    ) -> Option<Operation> {
        let elements = self.find_value(value);
        let records = self.list_records(sent_values);
        let containing =
            records.iter().filter(|record| elements.iter().any(|&it| record.row.contains(it)));
        let best_record = containing.min_by_key(|record| {
            let text = record.row.spaced_text();
            let missing_count = sent_values.iter().filter(|it| !contains_value(&text, it)).count();
            (missing_count, before.has_text(&record.row.text()))
        });
        let Some((record, locator)) =
            best_record.and_then(|it| Some((it, it.build_locator(".first()")?)))
        else {
            return Some(build_text_check(&self.dom, Some(*elements.first()?), value));
        };
        Some(match contains_value(&record.key, value) {
            true => Operation::new("toBeVisible", Some(locator), ()),
            false => Operation::new("toContainText", Some(locator), value),
        })
    }

    /// A check that a field holds `value`. It proves persistence only on a page that has been reloaded.
    pub fn build_field_check(&self, value: &str) -> Option<Operation> {
        let field = self.dom.elements().find(|field| {
            let actual = field.attribute("__playwright_value_").or(field.attribute("value"));
            ElementKind::from_element(*field) == ElementKind::TextInput
                && !field.is_hidden()
                && actual == Some(value)
        })?;
        let source = find_proven_locator(field, &LocatorOptions::default())?.to_source();
        Some(Operation::new("toHaveValue", Some(Locator::parse(&source).ok()?), value))
    }

    /// A check that `record`, which is from an earlier page, is absent. `None` if this page still has it.
    pub fn build_absence_check(&self, record: &Record) -> Option<Operation> {
        let Some(locator) = record.build_locator("") else {
            return (!self.has_text(&record.key))
                .then(|| build_absent_text_check(&self.dom, &record.key));
        };
        let key = normalize_text(&record.key);
        let mut rows =
            self.dom.elements().filter(|&it| get_row_role(it) == get_row_role(record.row));
        (!rows.any(|row| !row.is_hidden() && normalize_text(&row.spaced_text()).contains(&key)))
            .then(|| Operation::new("toHaveCount", Some(locator), 0))
    }
}

impl Record<'_> {
    /// `None` for a card, which has no role.
    fn build_locator(&self, suffix: &str) -> Option<Locator> {
        let (role, key) = (get_row_role(self.row)?, quote_string(&self.key));
        Locator::parse(&format!("getByRole('{role}').filter({{ hasText: {key} }}){suffix}")).ok()
    }

    pub fn build_presence_check(&self) -> Operation {
        match self.build_locator(".first()") {
            Some(locator) => Operation::new("toBeVisible", Some(locator), ()),
            None => build_text_check(self.row.dom(), Some(self.row), &self.key),
        }
    }
}

/// The `main` landmark if the page has one and it contains `element`, and otherwise `body`.
fn get_text_scope(dom: &Dom, element: Option<Element>) -> Option<Locator> {
    let landmarks =
        Vec::from_iter(dom.elements().filter(|it| it.role() == Some("main") && !it.is_hidden()));
    let is_inside =
        matches!(landmarks[..], [main] if element.is_none_or(|element| main.contains(element)));
    Locator::parse(if is_inside { "getByRole('main')" } else { "body" }).ok()
}

/// Matches only visible text, since a page may just hide it, and in any case, since CSS may transform it.
pub fn build_text_check(dom: &Dom, element: Option<Element>, text: &str) -> Operation {
    let options = Some(json!({ "useInnerText": true, "ignoreCase": true }));
    Operation { options, ..Operation::new("toContainText", get_text_scope(dom, element), text) }
}

pub fn build_absent_text_check(dom: &Dom, text: &str) -> Operation {
    let check = Operation::new("toContainText", get_text_scope(dom, None), text);
    Operation { is_negated: true, options: Some(json!({ "useInnerText": true })), ..check }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wording::describe_check;

    fn parse_page(html: &str) -> PageContent {
        let dom = Dom::from_test_html(html);
        let text = dom.elements().next().unwrap().text();
        PageContent::new(dom, &text)
    }

    #[test]
    fn a_value_is_checked_in_its_record_and_never_in_a_message_or_a_menu() {
        let before = parse_page("<table><tr><td>limit</td><td>750</td></tr></table>");
        for (html, value, expected) in [
            (
                "<ul><li>Chisel</li><li>Mallet</li></ul>",
                "Mallet",
                Some(r#"the "Mallet" item is visible"#),
            ),
            (
                "<table><tr><td>limit</td><td>750</td></tr><tr><td>batch</td><td>750</td></tr></table>",
                "750",
                Some(r#"the "batch" row shows "750""#),
            ),
            ("<main><h1>Mallet</h1></main>", "Mallet", Some(r#"the page shows "Mallet""#)),
            (r#"<p role="status">Mallet saved</p><nav><a>Mallet</a></nav>"#, "Mallet", None),
            ("<p>17500</p>", "750", None),
        ] {
            let check = parse_page(html).build_value_check(value, &[value.to_owned()], &before);
            assert_eq!(check.as_ref().map(describe_check).as_deref(), expected, "{html}");
        }
    }

    #[test]
    fn a_record_is_keyed_by_its_first_distinct_and_stable_text() {
        let page = parse_page(
            "<table><tr><th>Name</th></tr><tr><td>Open</td><td>May 4</td><td>Ann</td></tr>
            <tr><td>Open</td><td><button>Fix</button></td><td>Bob</td></tr></table>",
        );
        let records = page.list_records(&[]);
        assert_eq!(Vec::from_iter(records.iter().map(|it| it.key.as_str())), ["Ann", "Bob"]);
        let after =
            parse_page("<p role=\"status\">Ann deleted</p><table><tr><td>Bob</td></tr></table>");
        let checks = records.iter().filter_map(|record| after.build_absence_check(record));
        assert_eq!(
            Vec::from_iter(checks.map(|it| describe_check(&it))),
            [r#"the "Ann" row is gone"#]
        );
    }
}
