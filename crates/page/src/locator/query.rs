//! The queries that locators consist of, and their evaluation on a snapshot.
//!
//! Evaluation over-approximates: an element that a style sheet may hide still counts as a match.

use serde_json::{Value, json};

use super::css::{Selector, unquote_string};
use super::locator_call::LocatorCall;
use crate::dom::collapse_whitespace;
use crate::{Dom, Element};

#[derive(Debug, Clone)]
pub(super) struct TextMatch {
    pub text: String,
    pub is_exact: bool,
    /// Replaces `text`, in a user's locator.
    pattern: Option<regex::Regex>,
}

impl PartialEq for TextMatch {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, self.is_exact) == (&other.text, other.is_exact)
    }
}

impl TextMatch {
    pub fn new(text: &str, is_exact: bool) -> Self {
        Self { text: text.into(), is_exact, pattern: None }
    }

    fn from_value(value: &Value, is_exact: bool) -> Option<Self> {
        let Some(source) = e2e_javascript::Regex::from_value(value) else {
            return Some(Self::new(value.as_str()?, is_exact));
        };
        let pattern = regex::RegexBuilder::new(source.pattern)
            .case_insensitive(source.flags.contains('i'))
            .build();
        Some(Self { pattern: Some(pattern.ok()?), ..Self::new(source.pattern, false) })
    }

    /// Playwright's comparison, here also ignoring white space, which depends on styles.
    fn matches(&self, actual: &str) -> bool {
        if let Some(pattern) = &self.pattern {
            return pattern.is_match(actual);
        }
        let normalize = |text: &str| text.split_whitespace().collect::<String>();
        let (actual, expected) = (normalize(actual), normalize(&self.text));
        if self.is_exact {
            actual == expected
        } else {
            actual.to_lowercase().contains(&expected.to_lowercase())
        }
    }

    fn matches_name(&self, element: Element) -> bool {
        self.matches(&element.name())
            || element.list_name_segments().iter().any(|(text, _)| self.matches(text))
    }

    /// Playwright reads hidden text too.
    pub fn matches_content(&self, element: Element) -> bool {
        match element.input_type().as_deref() {
            Some("button" | "submit") => {
                self.matches(element.attribute("value").unwrap_or_default())
            }
            _ => self.matches(&element.spaced_text()),
        }
    }

    fn to_call(&self, method: &str) -> LocatorCall {
        let options = self.is_exact.then(|| json!({ "exact": true }));
        LocatorCall {
            method: method.into(),
            args: [json!(self.text)].into_iter().chain(options).collect(),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Query {
    Role {
        role: String,
        name: Option<TextMatch>,
        level: Option<u8>,
    },
    Label(TextMatch),
    Placeholder(TextMatch),
    Title(TextMatch),
    AltText(TextMatch),
    Text(TextMatch),
    TestId(String),
    Css(Selector),
    HasText(TextMatch),
    Parent,
    /// A negative index counts from the end.
    Nth(i64),
}

impl Query {
    pub fn from_role(role: &str) -> Self {
        Self::Role { role: role.into(), name: None, level: None }
    }

    pub fn from_css(source: &str) -> Option<Self> {
        Selector::parse(source).map(Self::Css)
    }

    /// `None` if the call has a method, an option or a selector that is not supported.
    fn from_call(call: &LocatorCall) -> Option<Vec<Self>> {
        let first = call.args.first().unwrap_or(&Value::Null);
        let options =
            if call.method == "filter" { first } else { call.args.get(1).unwrap_or(&Value::Null) };
        let mut keys = options.as_object().into_iter().flat_map(|options| options.keys());
        if !keys.all(|key| ["name", "exact", "level", "hasText", "visible"].contains(&key.as_str()))
            || options["visible"] == false
            || (options.is_null() && (call.args.len() > 1 || call.method == "filter"))
        {
            return None;
        }
        let parse_text = |value| TextMatch::from_value(value, options["exact"] == true);
        let parse_option =
            |name| options.get(name).map_or(Some(None), |value| parse_text(value).map(Some));
        let parse_selector = |source: &str| match source.strip_prefix("text=") {
            Some(text) => Some(Self::Text(match unquote_string(text) {
                Some(text) => TextMatch::new(&text, true),
                None if text.starts_with('/') => return None,
                None => TextMatch::new(text, false),
            })),
            None if source == ".." => Some(Self::Parent),
            None => Self::from_css(source.strip_prefix("css=").unwrap_or(source)),
        };
        let mut queries = match call.method.as_str() {
            "getByRole" => vec![Self::Role {
                role: first.as_str()?.into(),
                name: parse_option("name")?,
                level: options["level"].as_u64().map(|level| level as u8),
            }],
            "getByLabel" => vec![Self::Label(parse_text(first)?)],
            "getByPlaceholder" => vec![Self::Placeholder(parse_text(first)?)],
            "getByTitle" => vec![Self::Title(parse_text(first)?)],
            "getByAltText" => vec![Self::AltText(parse_text(first)?)],
            "getByText" => vec![Self::Text(parse_text(first)?)],
            "getByTestId" => vec![Self::TestId(first.as_str()?.into())],
            "first" => vec![Self::Nth(0)],
            "last" => vec![Self::Nth(-1)],
            "nth" => vec![Self::Nth(first.as_i64()?)],
            "filter" | "describe" => Vec::new(),
            "locator" => {
                let parts = first
                    .as_str()?
                    .split(">>")
                    .map(str::trim)
                    .filter(|part| *part != "visible=true");
                parts.map(parse_selector).collect::<Option<_>>()?
            }
            _ => return None,
        };
        queries.extend(parse_option("hasText")?.map(Self::HasText));
        Some(queries)
    }

    pub fn to_call(&self) -> LocatorCall {
        let build_css = |selector: &str| LocatorCall::new("locator", selector);
        let build_call = |method: &str, argument: Value| LocatorCall {
            method: method.into(),
            args: vec![argument],
        };
        match self {
            Self::Role { role, name, level } => {
                let mut call = LocatorCall::new("getByRole", role);
                call.args.extend(level.map(|level| json!({ "level": level })));
                call.args.extend(name.as_ref().map(|name| match name.is_exact {
                    true => json!({ "name": name.text, "exact": true }),
                    false => json!({ "name": name.text }),
                }));
                call
            }
            Self::Label(text) => text.to_call("getByLabel"),
            Self::Placeholder(text) => text.to_call("getByPlaceholder"),
            Self::Text(text) => text.to_call("getByText"),
            Self::TestId(id) => LocatorCall::new("getByTestId", id),
            Self::Title(text) => text.to_call("getByTitle"),
            Self::AltText(text) => text.to_call("getByAltText"),
            Self::Css(selector) => build_css(&selector.source),
            Self::HasText(text) if text.is_exact => {
                build_call("filter", json!({ "has": { "chain": [text.to_call("getByText")] } }))
            }
            Self::HasText(text) => build_call("filter", json!({ "hasText": text.text })),
            Self::Parent => build_css(".."),
            Self::Nth(index) => build_call("nth", json!(index)),
        }
    }

    fn matches(&self, element: Element) -> bool {
        match self {
            Self::Role { role, name, level } => {
                element.role() == Some(role)
                    && (level.is_none() || element.heading_level() == *level)
                    && !element.is_hidden()
                    && name.as_ref().is_none_or(|name| name.matches_name(element))
            }
            Self::Label(text) => {
                has_label(element)
                    && (text.matches_name(element)
                        || element.labels().any(|label| text.matches_content(label)))
            }
            Self::Placeholder(text) => {
                element.attribute("placeholder").is_some_and(|it| text.matches(it))
            }
            Self::Text(text) => {
                text.matches_content(element)
                    && !element.children().any(|child| text.matches_content(child))
            }
            Self::TestId(id) => element.test_id() == Some(id),
            Self::Title(text) => element.attribute("title").is_some_and(|it| text.matches(it)),
            Self::AltText(text) => element.attribute("alt").is_some_and(|it| text.matches(it)),
            Self::Css(selector) => selector.matches(element),
            Self::HasText(text) if text.is_exact => {
                element.descendants().any(|it| text.matches_content(it))
            }
            Self::HasText(text) => text.matches_content(element),
            Self::Parent | Self::Nth(_) => true,
        }
    }
}

pub(super) fn has_label(element: Element) -> bool {
    element.attribute("aria-label").or(element.attribute("aria-labelledby")).is_some()
        || element.labels().next().is_some()
}

/// The elements of `dom` that a user's locator may match. `None` if one of its calls is not supported.
pub fn resolve_calls<'d>(dom: &'d Dom, calls: &[LocatorCall]) -> Option<Vec<Element<'d>>> {
    let queries = calls.iter().map(Query::from_call).collect::<Option<Vec<_>>>()?;
    Some(resolve_queries(dom, &queries.concat()))
}

/// Every element of `dom` that the chain may match, in document order.
pub(super) fn resolve_queries<'d>(dom: &'d Dom, queries: &[Query]) -> Vec<Element<'d>> {
    let Some((first, rest)) = queries.split_first() else { return Vec::new() };
    let mut matches = Vec::from_iter(dom.elements().filter(|&element| first.matches(element)));
    for query in rest {
        let previous = matches.into_iter();
        matches = match query {
            Query::Nth(index @ 0..) => previous.skip(*index as usize).take(1).collect(),
            Query::Nth(index) => previous.rev().skip(!*index as usize).take(1).collect(),
            Query::Parent => previous.filter_map(|element| element.ancestors().nth(1)).collect(),
            Query::HasText(_) => previous.filter(|&element| query.matches(element)).collect(),
            _ => previous
                .flat_map(Element::descendants)
                .filter(|&element| query.matches(element))
                .collect(),
        };
        matches.sort_by_key(|element| element.id);
        matches.dedup();
    }
    matches
}

impl<'d> Element<'d> {
    /// The element before this one under the same parent, such as the `<dt>` of a `<dd>`.
    pub fn find_previous_sibling(self) -> Option<Element<'d>> {
        self.ancestors().nth(1)?.children().take_while(|&sibling| sibling != self).last()
    }

    /// The name segments that no style sheet can hide, with white space collapsed.
    pub(super) fn list_certain_segments(self) -> Vec<String> {
        let segments = self.list_name_segments();
        let certain = segments.iter().filter(|(_, is_certain)| *is_certain || segments.len() == 1);
        certain.map(|(text, _)| collapse_whitespace(text)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Locator;

    #[test]
    fn a_locator_resolves_to_its_elements_or_is_unsupported() {
        let dom = Dom::from_test_html(
            r#"<ul id="list"><li id="a" class="row on">Ann <a id="b" href="/u/1" title="Open">Edit</a></li>
            <li id="c" class="row">Bob <b id="d"><a id="e" href="/u/2">Edit all</a></b></li></ul>"#,
        );
        for (source, expected) in [
            ("getByRole('link', { name: 'edit' })", Some("b e")),
            ("getByRole('link', { name: /ALL$/i })", Some("e")),
            ("getByText('Edit', { exact: true })", Some("b")),
            ("getByTitle('open')", Some("b")),
            ("getByRole('listitem').filter({ hasText: 'Bob' }).getByRole('link')", Some("e")),
            ("locator('.row', { hasText: 'Ann' })", Some("a")),
            ("locator('a').last()", Some("e")),
            ("#list li > a:visible", Some("b")),
            ("li.row.on, a[href$='/2']", Some("a e")),
            ("li + li >> text=edit", Some("e")),
            (r#"li:has-text("Bob") [href]"#, Some("e")),
            ("li:nth-child(2)", None),
            ("//li", None),
            ("getByRole('link', { pressed: true })", None),
            ("locator('li').filter({ has: page.getByText('Ann') })", None),
        ] {
            let elements = resolve_calls(&dom, &Locator::parse(source).unwrap().to_calls());
            let ids = elements.map(|all| {
                Vec::from_iter(all.iter().filter_map(|it| it.attribute("id"))).join(" ")
            });
            assert_eq!(ids.as_deref(), expected, "{source}");
        }
    }
}
