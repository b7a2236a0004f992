//! A snapshot of a page, and the classification of its elements.

use std::collections::BTreeSet;

use e2e_core::vocabulary::Category;
use e2e_page::{Dom, Element};
use serde::Deserialize;
use url::Url;

use crate::browser::PageResult;
use crate::{contains_any_word, pattern, safety};

const CONTROLS: [&str; 9] = [
    "link",
    "button",
    "tab",
    "menuitem",
    "menuitemradio",
    "menuitemcheckbox",
    "option",
    "switch",
    "treeitem",
];
/// A longer text that only has an error's words is prose.
const MAX_ERROR_BYTES: usize = 70;
const MAX_TEXT_CHARS: usize = 120;

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PageState {
    url: String,
    markup: String,
    test_id_attribute: String,
    pub is_stable: bool,
    pub is_loaded: bool,
    // The remaining fields cover the time since the previous snapshot.
    pub errors: Vec<String>,
    pub failures: Vec<String>,
    /// The status of each request that could change something.
    pub write_statuses: Vec<u16>,
    /// Such as `POST http://…`.
    pub blocked_requests: Vec<String>,
    /// The `readRequests` entries of the blocked POST requests that the page sent by itself, and may need.
    pub unclassified_requests: BTreeSet<String>,
    /// The number of blocked socket messages and blocked actions on a record.
    pub blocked_action_count: usize,
    pub documents: Vec<String>,
    pub dialog_count: usize,
    pub popup_count: usize,
    /// Messages that the page sent over a WebSocket.
    pub socket_message_count: usize,
}

pub struct PageSnapshot {
    pub dom: Dom,
    pub url: Url,
    pub state: PageState,
    has_main: bool,
    /// The result of [`get_signature`] for each visible element.
    pub signatures: BTreeSet<String>,
}

impl PageSnapshot {
    pub fn from_state(mut state: PageState) -> PageResult<Self> {
        let markup = std::mem::take(&mut state.markup);
        let dom = Dom::from_markup(&state.url, &markup, &state.test_id_attribute);
        let dom = dom.ok_or("the page is nested too deeply to read")?;
        let url = Url::parse(&state.url).map_err(|error| error.to_string())?;
        let has_main =
            dom.elements().any(|element| is_visible(element) && element.role() == Some("main"));
        let signatures = dom.elements().filter_map(get_signature).collect();
        Ok(Self { dom, url, state, has_main, signatures })
    }

    pub fn visible_elements(&self) -> impl Iterator<Item = Element<'_>> {
        self.dom.elements().filter(|element| is_visible(*element))
    }

    /// The visible elements outside the shared layout, excluding test data.
    pub fn content(&self) -> impl Iterator<Item = Element<'_>> {
        self.visible_elements()
            .filter(|element| !self.is_in_layout(*element) && !is_test_data(*element))
    }

    /// Whether `element` is in the layout that every page shares, such as the navigation.
    pub fn is_in_layout(&self, element: Element) -> bool {
        let is_content = |it: Element| matches!(it.role(), Some("main" | "dialog" | "alertdialog"));
        match self.has_main {
            true => !element.ancestors().any(is_content),
            false => element.ancestors().any(is_layout_region),
        }
    }

    /// The visible elements that were not visible in `before`.
    pub fn list_new_elements<'v>(
        &'v self,
        before: &'v PageSnapshot,
    ) -> impl Iterator<Item = Element<'v>> {
        self.visible_elements().filter(|element| {
            get_signature(*element).is_some_and(|signature| !before.signatures.contains(&signature))
        })
    }

    pub fn heading(&self) -> Option<Element<'_>> {
        let headings = self
            .visible_elements()
            .filter(|element| element.heading_level().is_some() && !element.name().is_empty());
        let rank = |heading: &Element| (self.is_in_layout(*heading), heading.heading_level());
        let mut headings = Vec::from_iter(headings.filter(|it| !is_notice(*it)));
        headings.sort_by_key(rank);
        // With no `main` landmark, the first of two `h1` headings is the site's name.
        let is_second = |it: &&Element| !self.has_main && rank(it) == (false, Some(1));
        headings.get(1).filter(is_second).or(headings.first()).copied()
    }

    /// The page's display name.
    pub fn title(&self) -> String {
        let titles = self.heading().map(Element::name).into_iter().chain(self.dom.title());
        titles
            .into_iter()
            .find(|title| is_stable(title))
            .unwrap_or_else(|| self.url.path().to_owned())
    }

    /// The records of the page's longest list.
    pub fn rows(&self) -> Vec<Element<'_>> {
        let rows: Vec<Element> = self
            .visible_elements()
            .filter(|element| {
                is_row(*element) && !self.is_in_layout(*element) && get_row_key(*element).is_some()
            })
            .collect();
        let groups = rows.chunk_by(|a, b| a.ancestors().nth(1) == b.ancestors().nth(1));
        groups
            .rev()
            .max_by_key(|group| (group[0].role() == Some("row"), group.len()))
            .unwrap_or_default()
            .to_vec()
    }

    /// The notices and error messages that are new since `before`, errors first.
    pub fn list_new_messages<'v>(&'v self, before: &'v PageSnapshot) -> Vec<Element<'v>> {
        let is_text = |element: &Element| {
            !element.own_text().is_empty() && !element.ancestors().any(is_clickable)
        };
        let mut found: Vec<Element> =
            self.list_new_elements(before).filter(is_text).filter(|it| is_message(*it)).collect();
        found.sort_by_key(|element| !is_error(*element));
        found
    }

    pub fn has_text(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.visible_elements().any(|element| element.own_text().to_lowercase().contains(&text))
    }
}

/// A landmark around the content, or what older markup has in its place.
fn is_layout_region(element: Element) -> bool {
    let names = ["id", "class"].into_iter().filter_map(|name| element.attribute(name));
    let mut names = names.flat_map(str::split_whitespace).filter(|_| element.tag() != "body");
    matches!(element.role(), Some("navigation" | "banner" | "contentinfo" | "complementary"))
        || names.any(|name| matches!(name, "sidebar" | "sidenav" | "navbar" | "topbar"))
}

pub fn has_annotation(element: Element, annotation: &str) -> bool {
    element.attributes().any(|(name, _)| {
        name.strip_prefix("__e2e_").and_then(|it| it.strip_suffix('_')) == Some(annotation)
    })
}

pub fn is_visible(element: Element) -> bool {
    element.attribute("__e2e_shown_").is_some()
}

pub fn is_usable(element: Element) -> bool {
    is_visible(element) && !has_annotation(element, "tiny") && !has_annotation(element, "disabled")
}

pub fn get_element_number(element: Element) -> usize {
    element.attribute("__e2e_number_").and_then(|number| number.parse().ok()).unwrap_or(usize::MAX)
}

pub fn get_href(element: Element) -> Option<Url> {
    let attribute = element.attribute("href")?;
    let is_anchor = attribute.starts_with('#') && !attribute[1..].starts_with(['/', '!']);
    let url = Url::parse(element.attribute("__e2e_href_")?).ok()?;
    (!is_anchor && url.scheme().starts_with("http")).then_some(url)
}

pub fn get_value<'d>(field: Element<'d>) -> &'d str {
    field.attribute("__e2e_value_").unwrap_or_default()
}

pub fn is_field(element: Element) -> bool {
    match element.tag() {
        "input" => !matches!(
            element.input_type().as_deref(),
            Some("hidden" | "submit" | "button" | "reset" | "image")
        ),
        "select" | "textarea" => true,
        _ => {
            element.attribute("contenteditable") == Some("true")
                || element.attribute("role") == Some("combobox")
        }
    }
}

/// A control that is not a field.
pub fn is_clickable(element: Element) -> bool {
    !is_field(element)
        && (element.tag() == "summary"
            || element.role().is_some_and(|role| CONTROLS.contains(&role)))
}

/// The words on a control, a field or a heading.
pub fn get_label(element: Element) -> String {
    let name = element.name();
    let name = if name.is_empty() && !is_field(element) { element.text() } else { name };
    let name = if name.is_empty() { element.attribute("name").unwrap_or_default() } else { &name };
    name.trim_end_matches([':', '*', ' ']).chars().take(MAX_TEXT_CHARS).collect()
}

/// Identifies a visible element consistently across snapshots.
pub fn get_signature(element: Element) -> Option<String> {
    match () {
        _ if !is_visible(element) => None,
        _ if is_clickable(element) || is_field(element) || element.heading_level().is_some() => {
            Some(format!("{} {}", element.role().unwrap_or(element.tag()), get_label(element)))
        }
        _ => Some(element.own_text()).filter(|text| !text.is_empty()),
    }
}

pub fn has_class(element: Element, list: &str) -> bool {
    // A utility class describes a style in some state, not the element's purpose.
    let classes = element.attribute("class").unwrap_or_default().split_whitespace();
    classes.filter(|class| !class.contains([':', '['])).any(|class| contains_any_word(class, list))
}

pub fn is_message(element: Element) -> bool {
    is_notice(element) || is_error(element)
}

/// Whether `element` is in a transient container, such as a toast.
pub fn is_notice(element: Element) -> bool {
    element.ancestors().take(5).any(|ancestor| {
        matches!(ancestor.role(), Some("alert" | "status"))
            || ancestor.attribute("aria-live").is_some()
            || has_class(ancestor, "message messages messagelist alert toast snackbar flash notice notification success feedback")
    })
}

pub fn is_error(element: Element) -> bool {
    element
        .ancestors()
        .take(3)
        .any(|ancestor| has_class(ancestor, "error errors errorlist errornote invalid danger"))
        || (element.tag() != "label"
            && element.own_text().len() < MAX_ERROR_BYTES
            && Category::FormError.occurs_in(&element.own_text()))
}

fn is_row(element: Element) -> bool {
    let has_similar_sibling = || {
        let siblings = element.ancestors().nth(1).into_iter().flat_map(Element::children);
        siblings
            .filter(|other| other.attribute("class") == element.attribute("class"))
            .nth(1)
            .is_some()
    };
    let is_in_menu = || {
        element.ancestors().any(|ancestor| {
            matches!(ancestor.role(), Some("navigation" | "menu" | "menubar" | "tablist"))
        })
    };
    let has_text_input =
        || element.descendants().any(|inner| matches!(inner.role(), Some("textbox" | "combobox")));
    match element.role() {
        Some("row") if element.ancestors().any(|ancestor| ancestor.tag() == "thead") => false,
        Some("row") => {
            element.children().any(|cell| matches!(cell.role(), Some("cell" | "gridcell")))
        }
        Some("listitem") => !is_in_menu() && !has_text_input() && !is_message(element),
        _ => {
            (element.tag() == "article" || has_class(element, "card item tile"))
                && has_similar_sibling()
                && !is_in_menu()
                && !has_text_input()
        }
    }
}

/// The row that contains `element`. A table row takes precedence over a list of buttons inside it.
pub fn find_row(element: Element<'_>) -> Option<Element<'_>> {
    let mut ancestor = element.ancestors();
    let in_table = ancestor.find(|ancestor| ancestor.role() == Some("row") && is_row(*ancestor));
    in_table.or_else(|| element.ancestors().take(8).find(|ancestor| is_row(*ancestor)))
}

/// The text that names a record.
pub fn get_row_key(row: Element) -> Option<String> {
    let is_name = |(owner, text): &(Element, &str)| {
        is_visible(*owner)
            && !has_annotation(*owner, "tiny")
            && text.chars().filter(|c| c.is_alphabetic()).count() > 1
            && !owner.ancestors().take(3).any(|ancestor| ancestor.role() == Some("button"))
            && safety::classify_text(text) < safety::Effect::SignsOut
            && !Category::RowCommand.matches_whole(text)
    };
    row.texts().find(is_name).map(|(_, text)| normalize_whitespace(text))
}

pub fn normalize_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether `text` contains a value that a test entered, in this run or a previous one.
pub fn has_marker(text: &str) -> bool {
    pattern!("(?i)e2eq[a-z]{6}").is_match(text)
}

pub fn is_test_data(element: Element) -> bool {
    let container = find_row(element).or(is_clickable(element).then_some(element));
    container.map_or_else(
        || has_marker(&element.own_text()),
        |container| container.texts().any(|(_, text)| has_marker(text)),
    )
}

/// Whether `text` is expected to be the same in later runs.
pub fn is_stable(text: &str) -> bool {
    let volatile_text = pattern!(concat!(
        r"(?i)[0-9]:[0-9]{2}|[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}|\b(19|20)[0-9]{2}\b|[0-9]{5}|\b[0-9a-f]{8,}\b|[0-9] ?ms\b",
        r"|\b(ago|just now|today|yesterday|tomorrow|good (morning|afternoon|evening)|(mon|tues|wednes|thurs|fri|satur|sun)day)\b",
        r"|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? [0-9]|[0-9] (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
    ));
    text.contains(char::is_alphanumeric)
        && text.chars().count() <= MAX_TEXT_CHARS
        && !text.contains("${")
        && !volatile_text.is_match(text)
        && !has_marker(text)
}

/// The longest run of words in the element's own text that has no date, count or id in it.
pub fn find_stable_phrase(element: Element) -> Option<String> {
    let runs = element
        .texts()
        .filter(|(owner, _)| *owner == element)
        .map(|(_, text)| normalize_whitespace(text));
    let breaks = pattern!(r"\S*[0-9]\S*|\S*(?i:e2eq)\S*|[.!?] ");
    let pieces = runs.flat_map(|run| {
        let is_price = pattern!(r"^[^0-9]*[$€£¥] ?[0-9][0-9.,]*[^0-9]*$").is_match(&run);
        let pieces = if is_price { vec![run.as_str()] } else { breaks.split(&run).collect() };
        Vec::from_iter(
            pieces
                .into_iter()
                .map(|piece| piece.trim_matches([' ', '"', '\'', '“', '”', ',', ':']).to_owned()),
        )
    });
    let is_date_part = |piece: &String| {
        pattern!(
            r"(?i)^\W*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*\W*$|^\W*[ap]\.?m\W*$"
        )
        .is_match(piece)
    };
    let pieces: Vec<String> = pieces
        .filter(|piece| piece.chars().count() > 2 && is_stable(piece) && !is_date_part(piece))
        .collect();
    pieces.into_iter().rev().max_by_key(String::len)
}
