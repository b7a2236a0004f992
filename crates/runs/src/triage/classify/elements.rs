//! Labels and visibility of elements, and the element that corresponds to a baseline step's target.

use std::collections::HashSet;
use std::sync::LazyLock;

use e2e_core::text::{is_invisible, is_listed};
use e2e_page::matcher::fingerprint::ElementKind;
use e2e_page::matcher::words::{Relation, extract_words, is_destructive};
use e2e_page::matcher::{RankedElement, TargetElement, Usage, record};
use e2e_page::{Dom, Element};
use regex::Regex;

use crate::triage::diagnosis::format_excerpt;

/// Below this score, a candidate with another label is not reported as the target.
const MIN_SCORE: f64 = 0.3;
const MIN_STRUCTURAL_SIMILARITY: f64 = 0.5;

/// Replaces times, dates and generated ids, which differ between two passing runs.
pub fn mask_volatile_text(text: &str) -> String {
    static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[AaPp]\.?[Mm]\b\.?)?";
        let date = r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[./]\d\d?[./]\d{4}";
        let id = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{8,}";
        Regex::new(&format!("{id}|{date}|{time}")).expect("the pattern is valid")
    });
    VOLATILE.replace_all(text, "#").replace(is_invisible, "")
}

/// Whether clicking the control shows a menu, a tab panel or a disclosure.
pub fn is_expanding_control(element: Element) -> bool {
    ElementKind::from_element(element) == ElementKind::Clickable && element.is_expander()
}

pub fn is_disabled(element: Element) -> bool {
    element.attribute("disabled").is_some() || element.attribute("aria-disabled") == Some("true")
}

/// The accessible name of a control or an image, else the element's text.
pub fn get_label(element: Element) -> String {
    let text = element.text();
    let has_name = element.is_control() || (text.is_empty() && element.role().is_some());
    has_name.then(|| element.name()).filter(|name| !name.is_empty()).unwrap_or(text)
}

pub fn get_stable_label(element: Element) -> String {
    mask_volatile_text(&get_label(element))
}

/// As in `the button “Save”`, or `the div#overlay` for an element with no label.
pub fn describe_element(element: Element) -> String {
    let is_landmark = is_listed("header footer nav aside", element.tag());
    let noun = element.role().filter(|_| !is_landmark).unwrap_or(element.tag());
    let heading = || element.descendants().find(|it| it.role() == Some("heading"));
    let is_container = is_landmark || element.is_dialog();
    let label = match () {
        () if is_container && !element.name().is_empty() => element.name(),
        () if is_container => heading().map_or_else(|| element.spaced_text(), Element::text),
        () => get_label(element),
    };
    let class = element.attribute("class").and_then(|it| it.split_whitespace().next());
    match (element.attribute("id"), class) {
        _ if !label.is_empty() => format!("the {noun} “{}”", format_excerpt(&label)),
        (Some(id), _) => format!("the {}#{id}", element.tag()),
        (None, Some(class)) => format!("the {}.{class}", element.tag()),
        (None, None) => format!("an unnamed {noun}"),
    }
}

/// As in `the “More” menu`.
pub fn describe_container(expander: Element) -> String {
    let noun = match (expander.role(), expander.attribute("aria-haspopup")) {
        (Some("tab"), _) => "tab",
        (_, None) if expander.tag() == "summary" => "section",
        _ => "menu",
    };
    match get_label(expander) {
        label if label.is_empty() => format!("the {noun} of {}", describe_element(expander)),
        label => format!("the “{}” {noun}", format_excerpt(&label)),
    }
}

pub fn list_visible_controls(page: &Dom) -> impl Iterator<Item = Element<'_>> {
    page.elements().filter(|element| element.is_control() && !element.is_hidden())
}

/// The visible runs of text and the labels of the visible controls inside `root`.
pub fn collect_texts(root: Element) -> HashSet<String> {
    let runs = root.texts().filter(|(owner, _)| !owner.is_hidden());
    let runs = runs.map(|(_, text)| Vec::from_iter(text.split_whitespace()).join(" "));
    let controls = root.descendants().filter(|it| it.is_control() && !it.is_hidden());
    let texts = runs.chain(controls.map(get_label));
    texts.map(|it| mask_volatile_text(&it)).filter(|it| it.contains(char::is_alphabetic)).collect()
}

pub fn collect_page_texts(page: &Dom) -> HashSet<String> {
    page.elements().next().map(collect_texts).unwrap_or_default()
}

/// The control that opens the closed menu, tab panel or disclosure around `element`.
/// Unless `is_known_hidden`, the control must declare that it is closed.
pub fn find_closed_container(element: Element<'_>, is_known_hidden: bool) -> Option<Element<'_>> {
    const MAX_SIBLING_DEPTH: usize = 5;
    let is_closed = |expander: &Element| {
        let state = expander.attribute("aria-expanded").or(expander.attribute("aria-selected"));
        is_expanding_control(*expander)
            && !expander.contains(element)
            && !expander.is_expanded()
            && (is_known_hidden || state.is_some())
    };
    let expanders = Vec::from_iter(element.dom().elements().filter(is_closed));
    element.ancestors().enumerate().find_map(|(depth, container)| {
        let controls_container = |expander: &Element| {
            let references = ["aria-controls", "aria-owns", "popovertarget", "href"];
            let mut ids = references.iter().filter_map(|name| expander.attribute(name));
            ids.any(|id| Some(id.trim_start_matches('#')) == container.attribute("id"))
                || (depth > 0
                    && expander.attribute("id").is_some()
                    && expander.attribute("id") == container.attribute("aria-labelledby"))
        };
        let parent = container.ancestors().nth(1)?;
        let previous = parent.children().take_while(|child| *child != container).last();
        // A popup follows its control. An item of a menu bar follows one too, but is not a popup.
        let is_popup = parent.tag() == "details"
            || (is_known_hidden
                && depth < MAX_SIBLING_DEPTH
                && container.tag() != "li"
                && (container.is_hidden() || (depth > 0 && !element.is_hidden())));
        let precedes_container = |expander: &Element| match parent.tag() {
            "details" => expander.ancestors().nth(1) == Some(parent),
            _ => previous.is_some_and(|it| it.contains(*expander) && it.text() == expander.text()),
        };
        let linked = expanders.iter().copied().find(controls_container);
        linked.or_else(|| expanders.iter().copied().find(|it| is_popup && precedes_container(it)))
    })
}

/// How certain it is that an element is the baseline's target, most certain first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Similarity {
    SameLabel,
    /// It has an identifying attribute or most words of the label in common.
    Related,
    /// It is a new element of the same kind in a similar position.
    Positional,
}

#[derive(Clone, Copy)]
pub struct Counterpart<'d> {
    pub element: Element<'d>,
    pub similarity: Similarity,
}

pub fn create_target(element: Element<'_>, usage: Usage) -> TargetElement<'_> {
    let mut target = TargetElement::new(element, usage);
    (target.has_effect, target.ids_may_differ) = (true, true);
    let keys = record::find_keys(target.element).into_iter();
    target.keys = keys.filter(|key| mask_volatile_text(key) == *key).map(extract_words).collect();
    target
}

/// The elements of `page` with the label and the record of `target`.
pub fn list_same_label<'p>(target: &TargetElement, page: &'p Dom) -> Vec<Element<'p>> {
    let label = get_stable_label(target.element);
    let is_match = |element: &Element| {
        (element.is_control()
            || element.tag() == target.element.tag()
            || !element.own_text().is_empty())
            && !is_listed("title script style option", element.tag())
            && get_stable_label(*element) == label
            && target.is_same_record(element.fingerprint())
    };
    page.elements().filter(|_| !label.is_empty()).filter(is_match).collect()
}

/// The number of `elements`, in document order, that are not inside the one before.
pub fn count_outermost(elements: &[Element]) -> usize {
    let mut outermost = elements.to_vec();
    outermost.dedup_by(|inner, outer| outer.contains(*inner));
    outermost.len()
}

/// Unlike a repair, a diagnosis acts on nothing, so it also accepts a candidate that the matcher only ranks.
pub fn find_counterpart<'p>(target: &TargetElement, page: &'p Dom) -> Option<Counterpart<'p>> {
    let (old, mut same_label) = (&target.fingerprint, list_same_label(target, page));
    let mut baseline_same_label = list_same_label(target, target.element.dom());
    // The number of plain texts with a control's label varies with the data.
    if target.element.is_control()
        && count_outermost(&same_label) < count_outermost(&baseline_same_label)
    {
        same_label.retain(|element| element.is_control());
        baseline_same_label.retain(|element| element.is_control());
    }
    // If fewer elements have the label than before, the remaining ones are other elements.
    if count_outermost(&same_label) >= count_outermost(&baseline_same_label) {
        let score = |element: Element| {
            let is_same_kind = element.is_control() == target.element.is_control();
            f64::from(2 * u8::from(is_same_kind) + u8::from(!element.is_hidden()))
                + old.compute_similarity(element.fingerprint())
        };
        let best = same_label.into_iter().max_by(|a, b| score(*a).total_cmp(&score(*b)));
        // The label of a field, or the tooltip of an icon, has the text of a control that was renamed.
        let is_comparable = |it: &Element| {
            it.is_control()
                || !target.element.is_control()
                || rank_counterpart(target, page).is_none()
        };
        if let Some(element) = best.filter(is_comparable) {
            return Some(Counterpart { element, similarity: Similarity::SameLabel });
        }
    }
    rank_counterpart(target, page)
}

fn rank_counterpart<'p>(target: &TargetElement, page: &'p Dom) -> Option<Counterpart<'p>> {
    let (old, ranking) = (&target.fingerprint, target.rank_candidates(page, |_| true));
    let classify_candidate = |candidate: &RankedElement<'p>| {
        let (element, new) = (candidate.element, &candidate.fingerprint);
        let similarity = match old.compare_labels(new) {
            _ if !old.labels.is_empty() && old.name == new.name => Similarity::SameLabel,
            Relation::Opposed | Relation::Reworded if old.find_shared_identity(new).is_none() => {
                Similarity::Positional
            }
            _ => Similarity::Related,
        };
        Counterpart { element, similarity }
    };
    let baseline_labels = collect_page_texts(target.element.dom());
    let is_plausible = |candidate: &&RankedElement<'p>| {
        let (element, new) = (candidate.element, &candidate.fingerprint);
        let is_new = || {
            target.is_same_record(new)
                && !new.name.is_empty()
                && !baseline_labels.contains(&get_stable_label(element))
                && old.compute_structural_similarity(new) >= MIN_STRUCTURAL_SIMILARITY
                && (is_destructive(&extract_words(&old.name))
                    || !is_destructive(&extract_words(&new.name)))
        };
        // A page has many unnamed containers, and structure alone does not tell them apart.
        let is_distinct =
            element.is_control() || !new.name.is_empty() || old.find_shared_identity(new).is_some();
        candidate.score >= MIN_SCORE
            && is_distinct
            && (candidate.exclusion_reason.is_none() || is_new())
    };
    // Only its label can identify an element that is hidden: ids such as `submit` recur.
    let baseline_container = find_closed_container(target.element, false).map(get_label);
    let is_reachable = |counterpart: &Counterpart<'p>| {
        let element = counterpart.element;
        let container = find_closed_container(element, false).map(get_label);
        old.compare_labels(element.fingerprint()) >= Relation::Extended
            || (!element.is_hidden() && (container.is_none() || container == baseline_container))
    };
    let selected = ranking.selection.iter().map(|(index, _)| &ranking.ranked[*index]);
    let candidates = selected.chain(ranking.ranked.iter().filter(is_plausible));
    candidates
        .map(classify_candidate)
        .filter(is_reachable)
        .min_by_key(|it| (it.similarity, it.element.is_hidden()))
}

/// Whether `text` has what a template prints for a missing value, and `original` does not.
pub fn has_new_artifact(original: &str, text: &str) -> bool {
    const WORDS: &str = "undefined null NaN None";
    let has_artifact = |text: &str| {
        text.split(|c: char| !c.is_alphanumeric()).any(|word| is_listed(WORDS, word))
            || ["[object", "{{", "${"].iter().any(|artifact| text.contains(artifact))
    };
    has_artifact(text) && !has_artifact(original)
}
