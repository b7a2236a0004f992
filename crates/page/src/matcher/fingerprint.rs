//! The features by which an element is compared with one of another page.

use std::sync::OnceLock;

use e2e_core::text::is_listed;
use e2e_core::vocabulary::Category;

use super::frequency::WordFrequencies;
use super::record;
use super::route::Route;
use super::words::{
    Relation, Words, classify_relation, compute_overlap, extract_words, parse_label,
};
use crate::Element;
use crate::locator::find_adjacent_label;

const MAX_LABEL_CHARS: usize = 400;
const MAX_DISPLAYED_CHARS: usize = 50;
const CONTEXT_DEPTH: usize = 6;
const TEST_ID_ATTRIBUTES: &str = "data-testid data-test-id data-test data-qa data-cy";
const CLICKABLE_ROLES: &str =
    "button link tab menuitem menuitemcheckbox menuitemradio option treeitem";

/// Elements of different kinds are never substituted for each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ElementKind {
    Clickable,
    TextInput,
    Password,
    Checkable,
    Select,
    File,
    /// No control: a heading, a message, a `div` with a click handler.
    Plain,
}

impl ElementKind {
    pub fn from_element(element: Element) -> Self {
        match (element.tag(), element.role().unwrap_or_default()) {
            _ if element.input_type().is_some_and(|kind| kind == "file") => ElementKind::File,
            _ if element.is_password() => ElementKind::Password,
            ("select", _) | (_, "listbox") => ElementKind::Select,
            (_, "checkbox" | "switch" | "radio") => ElementKind::Checkable,
            (_, "textbox" | "searchbox" | "spinbutton" | "combobox" | "slider") => {
                ElementKind::TextInput
            }
            _ if element.attribute("contenteditable").is_some() => ElementKind::TextInput,
            ("a" | "summary", _) => ElementKind::Clickable,
            (_, role) if is_listed(CLICKABLE_ROLES, role) => ElementKind::Clickable,
            _ => ElementKind::Plain,
        }
    }

    pub fn is_field(self) -> bool {
        !matches!(self, ElementKind::Clickable | ElementKind::Plain)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct FingerprintCache {
    /// By node index.
    entries: Vec<OnceLock<Box<Fingerprint>>>,
    frequencies: WordFrequencies,
}

impl<'d> Element<'d> {
    /// Computed once for each element of a DOM.
    pub fn fingerprint(self) -> &'d Fingerprint {
        let cache = self.dom.fingerprints.get_or_init(|| FingerprintCache {
            entries: vec![OnceLock::new(); self.dom.nodes.len()],
            frequencies: WordFrequencies::from_dom(self.dom),
        });
        cache.entries[self.id]
            .get_or_init(|| Box::new(Fingerprint::from_element(self, &cache.frequencies)))
    }
}

#[derive(Debug, Clone)]
pub struct Fingerprint {
    pub kind: ElementKind,
    pub tag: String,
    pub role: Option<String>,
    pub name: String,
    /// The name first, then the element's text, title and placeholder.
    pub labels: Vec<Words>,
    pub id: Words,
    pub test_id: Words,
    /// What a form submits for it.
    pub field: Words,
    pub link: Option<Route>,
    pub classes: Words,
    /// The words of its identifiers that few other elements have.
    rare_words: Words,
    pub icons: Words,
    attributes: Words,
    /// The ids, classes and labels of its ancestors.
    pub context: Words,
    neighbours: Words,
    /// For a button, the names of the fields that it submits.
    pub(super) form: Words,
    /// Other elements have its id or its field name too, as the submit buttons of several forms do.
    has_repeated_name: bool,
    /// The texts of the row or card that it belongs to.
    pub record: Vec<Words>,
    pub(super) record_words: Words,
    /// From 0 at the top of the document to 1 at its end.
    position: f64,
}

impl Fingerprint {
    fn from_element(element: Element, frequencies: &WordFrequencies) -> Self {
        let kind = ElementKind::from_element(element);
        let attribute = |name| element.attribute(name).unwrap_or_default();
        let text = if kind.is_field() { String::new() } else { element.spaced_text() };
        let name = Some(element.name()).filter(|name| !name.is_empty()).unwrap_or(text.clone());
        // A field that is not associated with its label is still known by it.
        let adjacent = find_adjacent_label(element)
            .filter(|_| element.labels().next().is_none())
            .map(Element::text)
            .unwrap_or_default();
        let label_texts = [&name, &text, attribute("title"), attribute("placeholder"), &adjacent];
        let labels =
            label_texts.map(|text| parse_label(&text[..text.floor_char_boundary(MAX_LABEL_CHARS)]));
        let has_own_value = matches!(kind, ElementKind::Checkable) || element.tag() == "button";
        let value = if has_own_value { attribute("value") } else { "" };
        let icons = element
            .descendants()
            .take(8)
            .filter(|descendant| matches!(descendant.tag(), "svg" | "use" | "i" | "img"));
        let other_attributes = element.attributes().filter(|(name, _)| {
            name.starts_with("data-")
                || matches!(*name, "type" | "aria-controls" | "autocomplete" | "for" | "onclick")
        });
        let form = element
            .ancestors()
            .find(|it| it.tag() == "form")
            .filter(|_| element.role() == Some("button"));
        let has_same_name = |other: Element| {
            other != element
                && other.tag() == element.tag()
                && other.attribute("name") == element.attribute("name")
        };
        let other_test_id =
            element.attributes().find(|(name, _)| is_listed(TEST_ID_ATTRIBUTES, name));
        let record = Vec::from_iter(record::list_texts(element).into_iter().map(extract_words));
        Self {
            kind,
            tag: element.tag().to_owned(),
            role: element.role().map(str::to_owned),
            name,
            labels: labels.into_iter().filter(|label| !label.is_empty()).collect(),
            id: extract_words(attribute("id")),
            test_id: extract_words(
                element.test_id().or(other_test_id.map(|(_, value)| value)).unwrap_or_default(),
            ),
            field: extract_words(&format!("{} {value}", attribute("name"))),
            link: element
                .attribute("href")
                .and_then(|href| Route::from_link(href, &element.dom().url)),
            classes: frequencies.remove_namespaces(extract_words(attribute("class"))),
            rare_words: frequencies.list_rare_words(element),
            icons: collect_attribute_words(icons, &["class", "href", "xlink:href", "alt"]),
            attributes: other_attributes.flat_map(|(_, value)| extract_words(value)).collect(),
            context: frequencies.remove_namespaces(collect_attribute_words(
                element.ancestors().skip(1).take(CONTEXT_DEPTH),
                &["id", "class", "aria-label", "role"],
            )),
            form: collect_attribute_words(
                form.into_iter().flat_map(Element::descendants).filter(|it| *it != element),
                &["name"],
            ),
            has_repeated_name: form.is_some()
                && !attribute("name").is_empty()
                && element.dom().elements().any(has_same_name),
            neighbours: element.list_adjacent_texts(2).flat_map(parse_label).collect(),
            record_words: record.iter().flatten().cloned().collect(),
            record,
            position: element.position(),
        }
    }

    /// As in `button "Save"`.
    pub fn describe(&self) -> String {
        let noun = self.role.as_deref().unwrap_or(&self.tag);
        match self.name.char_indices().nth(MAX_DISPLAYED_CHARS) {
            Some((end, _)) => format!("{noun} \"{}…\"", &self.name[..end]),
            None if self.name.is_empty() => format!("unnamed {noun}"),
            None => format!("{noun} \"{}\"", self.name),
        }
    }

    /// Whether `element` has this name. Cheaper than a comparison of fingerprints.
    pub fn has_name_of(&self, element: Element) -> bool {
        let name = Some(element.name())
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| element.spaced_text());
        self.labels.first().is_some_and(|label| {
            *label == parse_label(&name[..name.floor_char_boundary(MAX_LABEL_CHARS)])
        })
    }

    /// The words that a developer named it by.
    pub fn list_identifier_words(&self) -> Words {
        [&self.id, &self.test_id, &self.field, &self.classes, &self.icons]
            .into_iter()
            .flatten()
            .cloned()
            .collect()
    }

    /// Whether it is labelled or drawn like a button that opens more actions.
    pub fn is_menu_label(&self) -> bool {
        let is_glyph = !self.name.is_empty() && self.name.chars().all(|it| "⋮⋯…·•.☰≡".contains(it));
        is_glyph
            || self
                .labels
                .iter()
                .chain([&self.icons])
                .any(|words| Category::ActionMenu.contains_any(words))
    }

    fn list_label_pairs<'f>(
        &'f self,
        other: &'f Self,
    ) -> impl Iterator<Item = (&'f Words, &'f Words)> {
        self.labels
            .iter()
            .flat_map(|label| other.labels.iter().map(move |other_label| (label, other_label)))
    }

    /// Cheaper than [`Self::compare_names`].
    pub fn has_same_name(&self, other: &Self) -> bool {
        !self.labels.is_empty() && self.labels.first() == other.labels.first()
    }

    /// The relation between the first labels only.
    pub fn compare_names(&self, other: &Self) -> Relation {
        self.list_label_pairs(other)
            .next()
            .map_or(Relation::Reworded, |(a, b)| classify_relation(a, b))
    }

    /// The closest relation between any two labels, or `Opposed` if the names are opposed.
    pub fn compare_labels(&self, other: &Self) -> Relation {
        match self.compare_names(other) {
            Relation::Opposed => Relation::Opposed,
            name_relation => self
                .list_label_pairs(other)
                .map(|(a, b)| classify_relation(a, b))
                .fold(name_relation, Ord::max),
        }
    }

    /// The name of an identifying attribute that has the same value in both.
    pub fn find_shared_identity(&self, other: &Self) -> Option<&'static str> {
        // A number in an id depends on the row or the render, so it may move to another element.
        let is_same = |a: &Words, b: &Words| {
            !a.is_empty() && a == b && a.iter().all(|word| word.chars().all(char::is_alphabetic))
        };
        let is_unique = !(self.has_repeated_name || other.has_repeated_name)
            || compute_overlap(&self.form, &other.form) >= 0.5;
        let is_same_link = self.link.as_ref().zip(other.link.as_ref()).is_some_and(|(a, b)| a == b);
        [
            (is_same(&self.test_id, &other.test_id), "test id"),
            (is_unique && is_same(&self.id, &other.id), "id"),
            (is_unique && !self.field.is_empty() && self.field == other.field, "form field"),
            (is_same_link, "link"),
        ]
        .into_iter()
        .find_map(|(is_shared, attribute)| is_shared.then_some(attribute))
    }

    /// Whether an identifier of each has a word that is rare on its page, as one that gains a prefix keeps.
    pub fn shares_rare_word(&self, other: &Self) -> bool {
        !self.rare_words.is_disjoint(&other.rare_words)
    }

    /// From 0 to 1, over all features.
    pub fn compute_similarity(&self, other: &Self) -> f64 {
        let closest =
            self.list_label_pairs(other).map(|(a, b)| compute_overlap(a, b)).fold(0.0, f64::max);
        let names = self.list_label_pairs(other).next().map_or(0.0, |(a, b)| compute_overlap(a, b));
        let is_nested = self.list_label_pairs(other).any(|(a, b)| a.is_subset(b) || b.is_subset(a));
        // An icon button may gain a label that repeats its class or its test id, or lose one.
        let is_named_by = |labelled: &Self, other: &Self| {
            let has_word = |label: &Words| {
                label
                    .iter()
                    .any(|word| word.len() > 2 && other.list_identifier_words().contains(word))
            };
            other.labels.is_empty()
                && labelled.kind == ElementKind::Clickable
                && labelled.labels.first().is_some_and(has_word)
        };
        let floor = match () {
            _ if is_nested => 0.4 + 0.4 * closest,
            _ => 0.6 * f64::from(is_named_by(self, other) || is_named_by(other, self)),
        };
        let label_score = (0.7 * closest + 0.3 * names).max(floor);
        let weight = match (self.labels.is_empty(), other.labels.is_empty()) {
            (true, true) => 0.0,
            (true, false) => 1.0,
            _ => 4.0,
        };
        let (sum, total) = self.score_structure(other);
        (sum + weight * label_score) / (total + weight)
    }

    /// From 0 to 1, over all features except the labels.
    pub fn compute_structural_similarity(&self, other: &Self) -> f64 {
        let (sum, total) = self.score_structure(other);
        sum / total
    }

    /// The weighted sum of similarities, and the sum of the weights.
    fn score_structure(&self, other: &Self) -> (f64, f64) {
        // A redesign may have added or removed a feature that only one side has, so its weight is lower.
        let score_feature = |weight: f64, a: &Words, b: &Words| match (a.is_empty(), b.is_empty()) {
            (true, true) => (0.0, 0.0),
            (false, false) => (weight, compute_overlap(a, b)),
            _ => (weight / 4.0, 0.0),
        };
        let link = match (&self.link, &other.link) {
            (Some(a), Some(b)) if a == b => (2.5, 1.0),
            (Some(a), Some(b)) => (2.5, 0.7 * compute_overlap(&a.words, &b.words)),
            (None, None) => (0.0, 0.0),
            _ => (0.5, 0.0),
        };
        let features = [
            (0.7, f64::from(self.role == other.role)),
            (0.5, f64::from(self.tag == other.tag)),
            (0.3, 1.0 - (self.position - other.position).abs()),
            link,
            (if self.shares_rare_word(other) { 1.5 } else { 0.0 }, 1.0),
            score_feature(2.5, &self.test_id, &other.test_id),
            score_feature(2.5, &self.field, &other.field),
            score_feature(3.0, &self.form, &other.form),
            score_feature(2.0, &self.id, &other.id),
            score_feature(1.5, &self.record_words, &other.record_words),
            score_feature(1.2, &self.classes, &other.classes),
            score_feature(1.0, &self.context, &other.context),
            score_feature(1.0, &self.neighbours, &other.neighbours),
            score_feature(0.7, &self.icons, &other.icons),
            score_feature(0.7, &self.attributes, &other.attributes),
        ];
        features.iter().fold((0.0, 0.0), |(sum, total), (weight, similarity)| {
            (sum + weight * similarity, total + weight)
        })
    }
}

/// The words in the attributes `names` of `elements`.
pub fn collect_attribute_words<'d>(
    elements: impl Iterator<Item = Element<'d>>,
    names: &[&str],
) -> Words {
    let values =
        elements.flat_map(|element| names.iter().filter_map(move |name| element.attribute(name)));
    extract_words(&values.collect::<Vec<_>>().join(" "))
}
