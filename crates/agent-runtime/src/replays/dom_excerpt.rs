//! The minimal DOM excerpt that heal's matcher needs to find an element again: the element, its ancestors and
//! neighbours, and the few similar elements that could be mistaken for it.

use e2e_core::redaction::mask_credentials;
use e2e_core::text::is_listed;
use e2e_page::Element;
use e2e_page::matcher::fingerprint::ElementKind;
use e2e_page::matcher::words::Relation;
use e2e_page::matcher::{TargetElement, Usage, record};
use serde_json::{Map, Value};

use crate::page::snapshot::FrameElement;
use crate::values::is_secret_name;

const MAX_SIMILAR_ELEMENTS: usize = 4;
const MAX_SIMILAR_WITH_ROWS: usize = 2;
const MIN_SIMILARITY: f64 = 0.35;
const MAX_DESCENDANTS: usize = 12;
const MAX_ROW_TEXTS: usize = 8;
const MAX_CHARS: usize = 160;
const MAX_DATA_CHARS: usize = 40;
/// The number of ancestors whose classes the matcher reads.
const MAX_CLASS_ANCESTORS: usize = 7;
const NAMING_ATTRIBUTES: &str = "id role aria-label";
const SIGNIFICANT_ATTRIBUTES: &str = "class name type href xlink:href title alt placeholder for autocomplete onclick contenteditable \
multiple list aria-labelledby aria-controls aria-expanded aria-haspopup aria-hidden __playwright_shadow_root_";
const IGNORED_TAGS: &str = "script style path g option template noscript";
const TARGET: &str = "__playwright_target__";

struct Selection<'d> {
    target: Element<'d>,
    /// With their attributes and their own text.
    complete: Vec<Element<'d>>,
    /// With their own text.
    with_text: Vec<Element<'d>>,
    /// With their classes.
    with_classes: Vec<Element<'d>>,
}

pub fn build_excerpt(frame_element: FrameElement) -> Value {
    let target = frame_element.element;
    let mut selection =
        Selection { target, complete: Vec::new(), with_text: Vec::new(), with_classes: Vec::new() };
    selection.add_with_context(target, true);
    let target_element = TargetElement::new(target, Usage::Act);
    let is_other = |other: Element| !other.contains(target) && !target.contains(other);
    let ranking = target_element.rank_candidates(&frame_element.frame.dom, is_other);
    for (rank, candidate) in ranking.ranked.iter().enumerate() {
        let has_similar_name = target_element.fingerprint.compare_labels(candidate.fingerprint)
            >= Relation::Synonymous;
        let has_same_name = target_element.fingerprint.has_same_name(candidate.fingerprint);
        if (rank < MAX_SIMILAR_ELEMENTS && candidate.score >= MIN_SIMILARITY)
            || (has_similar_name && !has_same_name)
        {
            selection.add_with_context(candidate.element, rank < MAX_SIMILAR_WITH_ROWS);
        }
    }
    let texts: Vec<_> =
        frame_element.frame.dom.elements().take(1).flat_map(Element::texts).collect();
    for neighbour in target.list_adjacent_texts(2) {
        let owner = texts.iter().find(|(_, text)| std::ptr::eq(*text, neighbour));
        selection.with_text.extend(owner.map(|(owner, _)| *owner));
    }
    let root = frame_element.frame.dom.elements().next();
    root.and_then(|root| selection.prune_markup(&frame_element.frame.markup, root))
        .unwrap_or_default()
}

/// The frame's full markup, with the element marked as in a trace.
pub fn build_marked_markup(frame_element: FrameElement) -> Value {
    fn mark_target(node: &mut Value, element: Element, target: Element) {
        if element == target {
            node[1][TARGET] = "".into();
        }
        let children = node.as_array_mut().into_iter().flatten().filter(|child| child.is_array());
        let containers =
            children.zip(element.children()).filter(|(_, child)| child.contains(target));
        containers.for_each(|(node, child)| mark_target(node, child, target));
    }
    let mut markup = frame_element.frame.markup.clone();
    frame_element
        .frame
        .dom
        .elements()
        .take(1)
        .for_each(|root| mark_target(&mut markup, root, frame_element.element));
    markup
}

fn truncate_text(text: &str) -> Value {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    mask_credentials(&text).chars().take(MAX_CHARS).collect::<String>().into()
}

impl<'d> Selection<'d> {
    fn add_subtree(&mut self, element: Element<'d>) {
        let is_significant = |inner: &Element| {
            !is_listed(IGNORED_TAGS, inner.tag())
                && inner.input_type().is_none_or(|kind| kind != "hidden")
        };
        self.complete.push(element);
        self.complete.extend(element.descendants().filter(is_significant).take(MAX_DESCENDANTS));
    }

    fn add_with_context(&mut self, element: Element<'d>, with_row: bool) {
        self.add_subtree(element);
        self.with_classes.extend(element.ancestors().take(MAX_CLASS_ANCESTORS));
        let label_ids = element.attribute("aria-labelledby").unwrap_or_default();
        let labels = element.dom().elements().filter(|other| {
            let references_element =
                other.attribute("for").is_some_and(|id| Some(id) == element.attribute("id"));
            other.attribute("id").is_some_and(|id| is_listed(label_ids, id))
                || (other.tag() == "label" && (references_element || other.contains(element)))
        });
        labels.for_each(|label| self.add_subtree(label));
        if let Some(row) = record::find_container(element).filter(|_| with_row) {
            let texts = row.texts().take(MAX_ROW_TEXTS).map(|(owner, _)| owner);
            self.with_text.extend(texts.filter(|owner| !is_listed(IGNORED_TAGS, owner.tag())));
            self.with_classes.push(row);
        }
    }

    /// `node` is the markup of `element`.
    fn prune_markup(&self, node: &Value, element: Element<'d>) -> Option<Value> {
        if !self.complete.iter().chain(&self.with_text).any(|retained| element.contains(*retained))
        {
            return None;
        }
        let is_complete = self.complete.contains(&element);
        // A field's value is user data, and does not identify the field.
        let has_text = (is_complete || self.with_text.contains(&element))
            && (!ElementKind::from_element(element).is_field()
                || ElementKind::from_element(element) == ElementKind::Checkable);
        let mut retained =
            vec![element.tag().into(), self.select_attributes(element, is_complete).into()];
        let mut children = element.children();
        for child in node.as_array()?.iter().skip(2) {
            retained.extend(match child.as_str() {
                Some(text) => (has_text && !text.trim().is_empty()).then(|| truncate_text(text)),
                None => self.prune_markup(child, children.next()?),
            });
        }
        let is_wrapper =
            matches!(element.tag(), "div" | "span") && !self.with_classes.contains(&element);
        match &retained[1..] {
            [Value::Object(attributes), only_child @ Value::Array(_)]
                if is_wrapper && attributes.is_empty() =>
            {
                Some(only_child.clone())
            }
            _ => Some(retained.into()),
        }
    }

    fn select_attributes(&self, element: Element<'d>, is_complete: bool) -> Map<String, Value> {
        let has_static_value = matches!(
            ElementKind::from_element(element),
            ElementKind::Clickable | ElementKind::Checkable
        );
        let should_retain = |(name, value): &(&str, &str)| match *name {
            _ if is_listed(NAMING_ATTRIBUTES, name) || Some(*value) == element.test_id() => true,
            "class" if matches!(element.tag(), "html" | "body") => false,
            "class" => is_complete || self.with_classes.contains(&element),
            "value" => has_static_value,
            _ if name.starts_with("data-") => {
                is_complete && value.len() <= MAX_DATA_CHARS && !is_secret_name(name)
            }
            _ => is_complete && is_listed(SIGNIFICANT_ATTRIBUTES, name),
        };
        let retained = element.attributes().filter(should_retain);
        let mut retained: Map<_, _> =
            retained.map(|(name, value)| (name.into(), truncate_text(value))).collect();
        retained.extend((element == self.target).then(|| (TARGET.into(), "".into())));
        retained
    }
}
