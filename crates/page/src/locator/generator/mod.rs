//! Generates ranked locators for an element of a snapshot.

use std::cmp::Reverse;

use serde_json::Value;

use super::locator_call::{LocatorCall, format_chain};
use super::query::{Query, TextMatch, has_label, resolve_queries};
use super::volatility::{is_generated_identifier, is_icon_glyph, is_volatile_text};
use crate::Element;
use crate::dom::collapse_whitespace;
use crate::matcher::fingerprint::ElementKind;
use crate::matcher::record;

const MAX_NAME_CHARS: usize = 60;
const MAX_CLASS_COUNT: usize = 3;
const MAX_SCOPE_COUNT: usize = 8;
const MAX_LABEL_DEPTH: usize = 4;
/// Roles that normally occur once in a page. A page may gain more buttons.
const SINGULAR_ROLES: [&str; 8] =
    ["main", "banner", "contentinfo", "status", "alert", "dialog", "alertdialog", "table"];
const SCOPE_ROLES: [&str; 15] = [
    "dialog",
    "alertdialog",
    "menu",
    "listbox",
    "form",
    "search",
    "group",
    "radiogroup",
    "tabpanel",
    "region",
    "navigation",
    "complementary",
    "main",
    "banner",
    "contentinfo",
];

/// The highest score of a scoped locator.
const SCOPED_SCORE: i32 = 55;
/// Ranks a scoped locator after the same locator with no scope.
const SCOPE_PENALTY: i32 = 1;
/// Ranks a row-scoped locator first, with `prefers_row`.
const ROW_BONUS: i32 = 100;
/// Ranks a locator with a date, a counter or a generated test id after every other.
const VOLATILE_PENALTY: i32 = 300;

/// What a locator identifies its element by. The discriminant is its score.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LocatorKind {
    RoleAndName = 100,
    Label = 90,
    /// A placeholder or a title.
    Placeholder = 80,
    TestId = 70,
    Text = 60,
    /// A role that a page has once, such as `status`.
    SingularRole = 50,
    /// A handwritten `id`, `name` or `href`.
    Attribute = 40,
    /// An adjacent text: a `<dt>`, a row's first cell, or a label that is not associated with its field.
    AdjacentText = 30,
    Role = 20,
    Class = 10,
    Tag = 5,
}

impl LocatorKind {
    /// Whether the kind identifies an element, and not just its type or style.
    pub fn is_descriptive(self) -> bool {
        self as i32 >= Self::AdjacentText as i32
    }

    pub fn from_call(call: &LocatorCall) -> Self {
        let selector = call.args.first().and_then(Value::as_str).unwrap_or_default();
        match call.method.as_str() {
            "getByRole" if call.text().is_some() => Self::RoleAndName,
            "getByRole" => Self::SingularRole,
            "getByLabel" => Self::Label,
            "getByPlaceholder" | "getByTitle" => Self::Placeholder,
            "getByTestId" => Self::TestId,
            _ if call.text().is_some() => Self::Text,
            _ if selector.contains(['#', '[']) => Self::Attribute,
            _ => Self::Class,
        }
    }
}

/// The container that a locator is restricted to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScopeKind {
    /// The row or card that contains a text.
    Row,
    /// A dialog, a landmark, or an ancestor with a test id or a handwritten id.
    Region,
    Class,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct LocatorOptions<'a> {
    /// For an assertion on the element's text, which must not find the element by that text.
    pub excludes_own_text: bool,
    /// Ranks `exact: true` first. By default it follows the substring match, for when that is ambiguous.
    pub prefers_exact: bool,
    /// Ranks locators within the element's row first, even if the element is unique without it.
    pub prefers_row: bool,
    /// Texts that the test itself supplies, which are stable even if they contain a date or a number.
    pub known_texts: &'a [String],
}

impl LocatorOptions<'_> {
    fn is_volatile(&self, text: &str) -> bool {
        let known_texts = self.known_texts.iter().filter(|known| !known.is_empty());
        !known_texts.clone().any(|known| known.contains(text))
            && is_volatile_text(
                &known_texts.fold(text.to_owned(), |text, known| text.replace(known, "_")),
            )
    }

    /// The substring match and the exact match of `text`, in order of preference.
    fn list_matches(&self, text: &str) -> [TextMatch; 2] {
        [self.prefers_exact, !self.prefers_exact].map(|is_exact| TextMatch::new(text, is_exact))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Candidate {
    pub kind: LocatorKind,
    pub scope: Option<ScopeKind>,
    pub score: i32,
    /// It contains a date, a counter or a generated test id.
    pub is_volatile: bool,
    /// False if a style sheet could prevent it from matching the element.
    is_certain: bool,
    queries: Vec<Query>,
}

impl Candidate {
    fn new(kind: LocatorKind, queries: impl Into<Vec<Query>>) -> Self {
        let queries = queries.into();
        Self {
            kind,
            scope: None,
            score: kind as i32,
            is_volatile: false,
            is_certain: true,
            queries,
        }
    }

    fn with_volatility(self, is_volatile: bool) -> Self {
        Self {
            is_volatile,
            score: self.score - if is_volatile { VOLATILE_PENALTY } else { 0 },
            ..self
        }
    }

    pub fn to_calls(&self) -> Vec<LocatorCall> {
        self.queries.iter().map(Query::to_call).collect()
    }

    /// Locator source, without `page.`.
    pub fn to_source(&self) -> String {
        format_chain(&self.to_calls())
    }

    /// Whether it is stable and identifies its element by more than type or style.
    pub fn is_descriptive(&self) -> bool {
        !self.is_volatile && (self.kind.is_descriptive() || self.scope == Some(ScopeKind::Row))
    }

    /// Whether the snapshot alone proves that it matches `element` and no other.
    pub fn is_proven_unique(&self, element: Element) -> bool {
        self.is_certain && resolve_queries(element.dom(), &self.queries) == [element]
    }
}

/// Every locator for `element`, best first. Some may be ambiguous: take the first that is unique in the live
/// page, or use [`find_proven_locator`].
pub fn list_candidates(element: Element, options: &LocatorOptions) -> Vec<Candidate> {
    let mut candidates = list_unscoped_candidates(element, options);
    let mut scoped = Vec::new();
    for scope in list_scopes(element, options) {
        let is_preferred = options.prefers_row && scope.scope == Some(ScopeKind::Row);
        for target in candidates.iter().filter(|target| target.queries.len() == 1) {
            let base_score = target.kind as i32;
            let score = match scope.scope {
                _ if is_preferred && target.kind.is_descriptive() => base_score + ROW_BONUS,
                Some(ScopeKind::Class) => base_score.min(LocatorKind::Role as i32) - SCOPE_PENALTY,
                _ => (base_score - SCOPE_PENALTY).min(SCOPED_SCORE),
            };
            let candidate = Candidate {
                scope: scope.scope,
                score,
                queries: [&scope.queries[..], &target.queries].concat(),
                ..*target
            };
            scoped.push(candidate.with_volatility(target.is_volatile || scope.is_volatile));
        }
    }
    candidates.extend(scoped);
    // A page may gain more buttons, so a control is located by its role or tag only within a scope.
    let is_clickable = ElementKind::from_element(element) == ElementKind::Clickable;
    candidates.retain(|it| !is_clickable || it.scope.is_some() || it.kind != LocatorKind::Role);
    candidates.sort_by_key(|candidate| Reverse(candidate.score));
    candidates
}

/// The best descriptive locator that the snapshot proves to match only `element`.
pub fn find_proven_locator(element: Element, options: &LocatorOptions) -> Option<Candidate> {
    let mut candidates = list_candidates(element, options).into_iter();
    candidates.find(|candidate| candidate.is_descriptive() && candidate.is_proven_unique(element))
}

/// Moves the descriptive candidates that resemble the locator `existing` to the front: the same kind first,
/// then the same use of a scope and of `exact`.
pub fn sort_by_style(candidates: &mut [Candidate], existing: &[LocatorCall]) {
    let get_style = |calls: &[LocatorCall]| {
        let queries = Vec::from_iter(calls.iter().filter(|call| call.is_query()));
        let last = *queries.last()?;
        let is_exact = last.args.last().is_some_and(|options| options["exact"] == true);
        Some((LocatorKind::from_call(last), queries.len() > 1, is_exact))
    };
    let Some((kind, is_scoped, is_exact)) = get_style(existing) else { return };
    candidates.sort_by_cached_key(|candidate| {
        let style = get_style(&candidate.to_calls())
            .filter(|style| candidate.is_descriptive() && style.0 == kind);
        style.map_or((true, true, true), |style| (false, style.1 != is_scoped, style.2 != is_exact))
    });
}

/// Locators for the containers of `element`: its row, then regions from the innermost, then classes.
pub fn list_scopes(element: Element, options: &LocatorOptions) -> Vec<Candidate> {
    let row = record::find_container(element);
    let keys = record::find_keys(element).into_iter();
    let key = keys.map(collapse_whitespace).min_by_key(|key| options.is_volatile(key));
    let mut scopes =
        row.zip(key).map_or_else(Vec::new, |(row, key)| list_row_candidates(row, &key, options));
    let ancestors = || element.ancestors().skip(1).take_while(|ancestor| ancestor.tag() != "body");
    let regions = ancestors().flat_map(|ancestor| {
        let role = ancestor.role().filter(|role| SCOPE_ROLES.contains(role));
        let by_name = role.map(|_| list_name_candidates(ancestor, options)).unwrap_or_default();
        let by_name = by_name.into_iter().filter(|it| it.kind == LocatorKind::RoleAndName).take(1);
        let by_role =
            role.map(|role| Candidate::new(LocatorKind::SingularRole, [Query::from_role(role)]));
        by_name.chain(by_role).chain(list_attribute_candidates(ancestor))
    });
    let regions = regions.filter(|region| !region.is_volatile).take(MAX_SCOPE_COUNT);
    scopes.extend(regions.map(|region| Candidate { scope: Some(ScopeKind::Region), ..region }));
    let classes = ancestors().flat_map(list_class_candidates).take(MAX_SCOPE_COUNT);
    scopes.extend(classes.map(|class| Candidate { scope: Some(ScopeKind::Class), ..class }));
    scopes
}

fn list_row_candidates(row: Element, key: &str, options: &LocatorOptions) -> Vec<Candidate> {
    let by_class = || list_class_candidates(row).next()?.queries.pop();
    let query =
        row.role().map(Query::from_role).or_else(by_class).or_else(|| Query::from_css(row.tag()));
    let Some(query) = query else { return Vec::new() };
    let candidates = options.list_matches(key).map(|text| {
        let candidate = Candidate::new(LocatorKind::Text, [query.clone(), Query::HasText(text)]);
        Candidate { scope: Some(ScopeKind::Row), ..candidate }
            .with_volatility(options.is_volatile(key))
    });
    candidates.into()
}

fn list_unscoped_candidates(element: Element, options: &LocatorOptions) -> Vec<Candidate> {
    let is_field = ElementKind::from_element(element).is_field();
    let role = element.role().filter(|_| !element.is_hidden());
    let mut candidates = Vec::new();
    if is_field || !options.excludes_own_text {
        if let Some("row" | "listitem" | "article") = role {
            let mut texts = element.texts().map(|(_, text)| collapse_whitespace(text));
            let key = texts.find(|text| is_usable_name(text) && !options.is_volatile(text));
            candidates
                .extend(key.iter().flat_map(|key| list_row_candidates(element, key, options)));
        } else {
            candidates.extend(list_name_candidates(element, options));
        }
        let placeholder = element.attribute("placeholder").map(collapse_whitespace);
        let text = (!is_field).then(|| element.text());
        for (kind, text, build_query) in [
            (LocatorKind::Placeholder, placeholder, Query::Placeholder as fn(_) -> _),
            (LocatorKind::Placeholder, find_icon_title(element), Query::Title),
            (LocatorKind::Text, text, Query::Text),
        ] {
            for (text, is_whole) in text.iter().flat_map(|text| list_name_variants(text)) {
                // As the "2" of a calendar cell that is named "January 2".
                let is_date_part =
                    !text.contains(char::is_alphabetic) && options.is_volatile(&element.name());
                let matches =
                    options.list_matches(&text).into_iter().filter(|it| is_whole || !it.is_exact);
                candidates.extend(matches.map(|it| {
                    Candidate::new(kind, [build_query(it)])
                        .with_volatility(options.is_volatile(&text) || is_date_part)
                }));
            }
        }
    }
    candidates.extend(list_attribute_candidates(element));
    candidates.extend(list_adjacent_text_candidates(element, options));
    if let Some(role) = role {
        let level = element.heading_level();
        let is_singular = level == Some(1) || SINGULAR_ROLES.contains(&role);
        let kind = if is_singular { LocatorKind::SingularRole } else { LocatorKind::Role };
        candidates
            .push(Candidate::new(kind, [Query::Role { role: role.into(), name: None, level }]));
    }
    candidates.extend(list_class_candidates(element));
    candidates.extend(
        Query::from_css(element.tag()).map(|query| Candidate::new(LocatorKind::Tag, [query])),
    );
    candidates
}

/// The title of a control that has no other name. An icon font's glyph, which CSS inserts, would be its name instead.
fn find_icon_title(element: Element) -> Option<String> {
    let title = collapse_whitespace(element.attribute("title")?);
    let is_clickable = ElementKind::from_element(element) == ElementKind::Clickable;
    (is_clickable && element.text().is_empty() && !has_label(element) && element.name() == title)
        .then_some(title)
}

fn is_usable_name(text: &str) -> bool {
    !text.is_empty() && text.chars().count() <= MAX_NAME_CHARS && !text.contains(is_icon_glyph)
}

/// `name` without icon glyphs, a trailing counter or a required-field marker, then `name` itself. The flag is
/// true for the latter.
fn list_name_variants(name: &str) -> Vec<(String, bool)> {
    let part = name.split(is_icon_glyph).max_by_key(|part| part.trim().len()).unwrap_or_default();
    let without_counter =
        part.rsplit_once(['(', '（']).filter(|(_, rest)| !rest.contains(char::is_alphabetic));
    let part = without_counter.map_or(part, |(start, _)| start).trim_matches([':', '：', '*', ' ']);
    let mut variants = vec![(part.to_owned(), part == name), (name.to_owned(), true)];
    variants.dedup();
    variants.retain(|(text, _)| is_usable_name(text));
    variants
}

fn list_name_candidates(element: Element, options: &LocatorOptions) -> Vec<Candidate> {
    // Playwright's releases disagree on the roles of these input types.
    let has_reliable_role = !matches!(
        element.input_type().as_deref(),
        Some("password" | "file" | "date" | "time" | "color" | "datetime-local" | "month" | "week")
    );
    let role = element.role().filter(|_| has_reliable_role && !element.is_hidden());
    let (name, segments) = (element.name(), element.list_certain_segments());
    let mut variants = list_name_variants(&name);
    let longest_segment =
        segments.iter().filter(|it| it.contains(char::is_alphabetic)).max_by_key(|it| it.len());
    if let Some(segment) = longest_segment.filter(|segment| **segment != name) {
        variants
            .extend(list_name_variants(segment).into_iter().take(1).map(|(text, _)| (text, false)));
    }
    // A number in an element of its own is a badge.
    let name_segments = element.list_name_segments();
    let badge = (name_segments.iter().map(|(text, _)| text.trim()))
        .find(|text| name_segments.len() > 1 && text.parse::<u32>().is_ok());
    let mut candidates = Vec::new();
    for (text, is_whole) in variants {
        let is_volatile =
            options.is_volatile(&text) || badge.is_some_and(|badge| text.contains(badge));
        let is_certain = find_icon_title(element).is_none()
            && segments.iter().any(|segment| segment.contains(&text));
        for text in options.list_matches(&text).into_iter().filter(|it| is_whole || !it.is_exact) {
            let by_role = role.map(|role| {
                (
                    LocatorKind::RoleAndName,
                    Query::Role { role: role.into(), name: Some(text.clone()), level: None },
                )
            });
            let by_label = has_label(element).then_some((LocatorKind::Label, Query::Label(text)));
            candidates.extend(by_role.into_iter().chain(by_label).map(|(kind, query)| {
                Candidate { is_certain, ..Candidate::new(kind, [query]) }
                    .with_volatility(is_volatile)
            }));
        }
    }
    candidates
}

fn is_handwritten_css_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
        && !is_generated_identifier(name)
}

fn list_attribute_candidates(element: Element) -> Vec<Candidate> {
    let by_test_id = element.test_id().map(|id| {
        let is_generated = is_generated_identifier(&id.replace(':', "-"));
        Candidate::new(LocatorKind::TestId, [Query::TestId(id.into())])
            .with_volatility(is_generated)
    });
    let build_query = |tag: &str, name, is_stable: fn(&str) -> bool| {
        let value =
            element.attribute(name).filter(|value| !value.is_empty() && is_stable(value))?;
        Query::from_css(&format!("{tag}[{name}={}]", Value::from(value)))
    };
    let queries = [
        element
            .attribute("id")
            .filter(|id| is_handwritten_css_name(id))
            .and_then(|id| Query::from_css(&format!("#{id}"))),
        build_query(element.tag(), "name", |name| !is_generated_identifier(name)),
        // Today's cell in a calendar.
        build_query("", "aria-current", |value| value == "date"),
        build_query(element.tag(), "href", |href| href.len() > 1 && !is_volatile_text(href)),
    ];
    let by_attribute =
        queries.into_iter().flatten().map(|query| Candidate::new(LocatorKind::Attribute, [query]));
    by_test_id.into_iter().chain(by_attribute).collect()
}

fn list_class_candidates(element: Element<'_>) -> impl Iterator<Item = Candidate> {
    let classes = element.attribute("class").unwrap_or_default().split_whitespace();
    (classes.filter(|class| is_handwritten_css_name(class)).take(MAX_CLASS_COUNT)).filter_map(
        |class| Some(Candidate::new(LocatorKind::Class, [Query::from_css(&format!(".{class}"))?])),
    )
}

fn list_adjacent_text_candidates(element: Element, options: &LocatorOptions) -> Vec<Candidate> {
    let is_stable = |text: &String| is_usable_name(text) && !options.is_volatile(text);
    let by_term = || {
        let term = element.find_previous_sibling().filter(|it| matches!(it.tag(), "dt" | "th"))?;
        let text = Some(term.own_text()).filter(|text| *text == term.text() && is_stable(text))?;
        let selector = format!("{}:text-is({}) + {}", term.tag(), Value::from(text), element.tag());
        Some(vec![Query::from_css(&selector)?])
    };
    let by_column = || {
        let row = element.ancestors().nth(1).filter(|_| element.role() == Some("cell"))?;
        let first_cell =
            row.children().next().filter(|cell| cell.tag() == "td" && *cell != element)?;
        let key = Some(first_cell.text()).filter(is_stable)?;
        let queries = [Query::from_role("row"), Query::HasText(TextMatch::new(&key, false))];
        // With several matching rows, the index would select a cell of the first.
        (resolve_queries(element.dom(), &queries) == [row]).then_some(())?;
        let index = row.children().position(|cell| cell == element)?;
        Some([&queries[..], &[Query::from_role("cell"), Query::Nth(index as i64)]].concat())
    };
    let by_label = || {
        let label = find_adjacent_label(element).filter(|label| is_stable(&label.text()))?;
        let target = element.role().filter(|_| !element.is_password()).map(Query::from_role);
        let text = Query::Text(TextMatch::new(&label.text(), true));
        let parents =
            label.ancestors().take_while(|it| !it.contains(element)).map(|_| Query::Parent);
        Some(
            [text]
                .into_iter()
                .chain(parents)
                .chain([target.or_else(|| Query::from_css(element.tag()))?])
                .collect(),
        )
    };
    let chains = [by_term(), by_column(), by_label()].into_iter().flatten();
    chains.map(|queries| Candidate::new(LocatorKind::AdjacentText, queries)).collect()
}

/// The text before `field` in the smallest container that has such a text and no other field.
pub fn find_adjacent_label(field: Element<'_>) -> Option<Element<'_>> {
    let is_field =
        |element: Element| ElementKind::from_element(element).is_field() && !element.is_hidden();
    let is_other_field =
        |other: Element| is_field(other) && !other.contains(field) && !field.contains(other);
    let containers =
        field.ancestors().skip(1).take(if is_field(field) { MAX_LABEL_DEPTH } else { 0 });
    containers.take_while(|container| !container.descendants().any(is_other_field)).find_map(
        |container| {
            let texts = container.texts().filter(|(owner, text)| {
                owner.id < field.id
                    && !owner.contains(field)
                    && !owner.is_hidden()
                    && text.contains(char::is_alphabetic)
            });
            texts.map(|(owner, _)| owner).last()
        },
    )
}

#[cfg(test)]
mod tests;
