//! Locator source without `page.`, such as `getByRole('button', { name: 'Save' })`.

mod css;
mod exact_text;
mod generator;
pub mod locator_call;
mod query;
pub mod variants;
pub mod volatility;

pub use generator::{
    Candidate, LocatorKind, LocatorOptions, ScopeKind, find_adjacent_label, find_proven_locator,
    list_candidates, list_scopes, sort_by_style,
};

use e2e_core::{Error, Result};
use e2e_javascript::{Chain, Link, Regex, quote_string};
pub use query::resolve_calls;
use serde_json::Value;

const QUERY_METHODS: [&str; 9] = [
    "locator",
    "frameLocator",
    "getByRole",
    "getByText",
    "getByLabel",
    "getByPlaceholder",
    "getByAltText",
    "getByTitle",
    "getByTestId",
];
const REFINEMENT_METHODS: [&str; 11] = [
    "filter",
    "first",
    "last",
    "nth",
    "and",
    "or",
    "contentFrame",
    "describe",
    "visible",
    "within",
    "owner",
];
const MAX_NAME_CHARS: usize = 60;

#[derive(Debug, Clone, PartialEq)]
struct Call {
    method: String,
    /// An argument that is not a literal is null.
    arguments: Vec<Value>,
    source: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Locator {
    calls: Vec<Call>,
}

impl Locator {
    /// Parses `selector` as locator source or, if it is not a call, as a CSS selector.
    pub fn parse(selector: &str) -> Result<Self> {
        let selector = selector.trim();
        let source =
            selector.strip_prefix("page.").filter(|rest| rest.contains('(')).unwrap_or(selector);
        if !source.starts_with("getBy")
            && !QUERY_METHODS.iter().any(|method| source.starts_with(&format!("{method}(")))
        {
            return Self::parse(&format!("locator({})", quote_string(selector)));
        }
        let parsed = e2e_javascript::parse_expression(source, |expression| {
            let chain = Chain::from_expression(expression)?;
            Self::from_links(&[&[chain.root], &chain.links[..]].concat(), source)
        });
        parsed.flatten().ok_or_else(|| {
            Error::input(format!("`{selector}` is not a valid locator")).hint(
                "Write it as in getByRole('button', { name: 'Save' }), or give a CSS selector.",
            )
        })
    }

    /// `None` unless the links, which are part of `source`, only find elements.
    pub fn from_links(links: &[Link], source: &str) -> Option<Self> {
        let call = |link: &Link| {
            let arguments = link.arguments.filter(|_| Self::is_method(link.name))?;
            let values = (0..arguments.len()).map(|index| {
                link.get_argument(index)
                    .and_then(e2e_javascript::evaluate_literal)
                    .unwrap_or_default()
            });
            Some(Call {
                method: link.name.to_owned(),
                arguments: values.collect(),
                source: link.span.source_text(source).to_owned(),
            })
        };
        QUERY_METHODS
            .contains(&links.first()?.name)
            .then_some(Self { calls: links.iter().map(call).collect::<Option<_>>()? })
    }

    /// Every Playwright method that builds a locator or a frame locator.
    pub fn list_methods() -> impl Iterator<Item = &'static str> {
        QUERY_METHODS.into_iter().chain(REFINEMENT_METHODS)
    }

    pub fn is_method(name: &str) -> bool {
        Self::list_methods().any(|method| method == name)
    }

    pub fn source(&self) -> String {
        join_calls(&self.calls)
    }

    /// An argument that is not a literal is null.
    pub fn to_calls(&self) -> Vec<locator_call::LocatorCall> {
        let convert = |call: &Call| locator_call::LocatorCall {
            method: call.method.clone(),
            args: call.arguments.clone(),
        };
        self.calls.iter().map(convert).collect()
    }

    /// The calls that enter a frame, and those that find the element in it.
    fn split_at_frame(&self) -> (&[Call], &[Call]) {
        let frame = self
            .calls
            .iter()
            .rposition(|call| call.method == "contentFrame" || call.method == "frameLocator");
        self.calls.split_at(frame.map_or(0, |index| index + 1))
    }

    /// The title or name of the innermost frame, if it has one.
    pub fn frame_name(&self) -> Option<String> {
        let selector = self
            .split_at_frame()
            .0
            .iter()
            .rev()
            .find_map(|call| call.arguments.first()?.as_str())?;
        selector.split('"').nth(1).map(str::to_owned)
    }

    /// The same frame, with `source` finding the element in it.
    pub fn with_target(&self, source: &str) -> String {
        let frame = join_calls(self.split_at_frame().0);
        if frame.is_empty() { source.to_owned() } else { format!("{frame}.{source}") }
    }

    /// The selector, when CSS or XPath alone finds the element.
    pub fn css(&self) -> Option<String> {
        let selectors = self.split_at_frame().1.iter().map(|call| {
            match (call.method.as_str(), &call.arguments[..]) {
                ("locator", [Value::String(selector)]) => Some(selector.as_str()),
                _ => None,
            }
        });
        selectors
            .collect::<Option<Vec<_>>>()
            .filter(|parts| !parts.is_empty())
            .map(|parts| parts.join(" "))
    }

    /// Whether one `getByLabel` finds the element.
    pub fn is_by_label(&self) -> bool {
        matches!(self.split_at_frame().1, [call] if call.method == "getByLabel")
    }

    fn find_last_query(&self) -> Option<&Call> {
        self.calls.iter().rfind(|call| QUERY_METHODS.contains(&call.method.as_str()))
    }

    pub fn role(&self) -> Option<&str> {
        self.find_last_query()
            .filter(|call| call.method == "getByRole")?
            .arguments
            .first()?
            .as_str()
    }

    /// The element's visible text, if the locator contains it.
    pub fn name(&self) -> Option<String> {
        let target_calls = self.calls.iter().rev().take(
            1 + self
                .calls
                .iter()
                .rev()
                .position(|call| QUERY_METHODS.contains(&call.method.as_str()))?,
        );
        target_calls.into_iter().find_map(extract_text)
    }

    /// A phrase such as `the "Edit" button in the "Beta" row`.
    pub fn describe(&self) -> String {
        let Some(query) = self.find_last_query() else { return "the element".into() };
        let argument = query.arguments.first().and_then(Value::as_str).unwrap_or_default();
        // The generator writes these for an element that has no name of its own.
        let field_name =
            argument.split_once("[name=\"").and_then(|(_, rest)| rest.strip_suffix("\"]"));
        let is_beside_label = self.calls.iter().any(|call| call.source == "locator('..')");
        let label =
            self.split_at_frame().1.first().filter(|_| is_beside_label && self.name().is_none());
        if let Some(name) = label.and_then(extract_text).or(field_name
            .filter(|_| query.method == "locator" && !argument.starts_with("button"))
            .map(str::to_owned))
        {
            return format!("the \"{name}\" {}", self.role().map_or("field", get_role_noun));
        }
        if argument == "[aria-current=\"date\"]" {
            return "today's date".into();
        }
        let noun = match query.method.as_str() {
            "getByRole" => get_role_noun(argument),
            "getByLabel" | "getByPlaceholder" => "field",
            "getByText" => "text",
            "getByAltText" => "image",
            "locator" => get_tag_noun(argument).unwrap_or("element"),
            _ => "element",
        };
        let ordinal = match self
            .calls
            .last()
            .map(|call| (call.method.as_str(), call.arguments.first().and_then(Value::as_u64)))
        {
            Some(("first", _) | ("nth", Some(0))) => "first ".into(),
            Some(("last", _)) => "last ".into(),
            Some(("nth", Some(1))) => "second ".into(),
            Some(("nth", Some(2))) => "third ".into(),
            Some(("nth", Some(index))) => format!("no. {} ", index + 1),
            _ => String::new(),
        };
        let is_opaque =
            matches!(query.method.as_str(), "locator" | "getByTestId") && noun == "element";
        let name = self
            .name()
            .or_else(|| is_opaque.then(|| argument.to_owned()))
            .map(|name| format!("\"{name}\" "))
            .unwrap_or_default();
        let row = self
            .calls
            .iter()
            .take_while(|call| !std::ptr::eq(*call, query))
            .filter(|call| call.arguments.first().is_some_and(|role| role == "row"));
        let row = row
            .filter_map(extract_text)
            .last()
            .map(|row| format!(" in the \"{row}\" row"))
            .unwrap_or_default();
        format!("the {ordinal}{name}{noun}{row}")
    }
}

fn join_calls(calls: &[Call]) -> String {
    calls.iter().map(|call| call.source.as_str()).collect::<Vec<_>>().join(".")
}

fn extract_text(call: &Call) -> Option<String> {
    let value = match call.method.as_str() {
        "getByRole" => call.arguments.get(1)?.get("name")?,
        "filter" | "locator" => call.arguments.last()?.get("hasText")?,
        "getByTestId" | "frameLocator" | "nth" => return None,
        _ => call.arguments.first()?,
    };
    let text = match Regex::from_value(value) {
        Some(regex) => regex.pattern.trim_matches(['^', '$']).replace('\\', ""),
        None => value.as_str()?.to_owned(),
    };
    // Labels end in the colons and stars of required fields, and icon fonts leave private-use glyphs.
    let text = e2e_core::text::collapse_to_line(&text.replace(volatility::is_icon_glyph, ""));
    let text = text.trim_end_matches([':', '*', ' ']);
    match text.char_indices().nth(MAX_NAME_CHARS) {
        Some((end, _)) => Some(format!("{}…", &text[..end])),
        None => (!text.is_empty()).then(|| text.to_owned()),
    }
}

fn get_role_noun(role: &str) -> &str {
    match role {
        "textbox" | "searchbox" | "spinbutton" => "field",
        "combobox" | "listbox" => "list",
        "radio" => "option",
        "menuitem" | "menuitemcheckbox" | "menuitemradio" => "menu item",
        "listitem" | "treeitem" => "item",
        "rowgroup" | "grid" => "table",
        "gridcell" => "cell",
        "columnheader" => "column header",
        "img" => "image",
        "main" => "page",
        "status" | "alert" => "message",
        "banner" => "header",
        "contentinfo" => "footer",
        other => other,
    }
}

fn get_tag_noun(selector: &str) -> Option<&'static str> {
    Some(match selector {
        "body" | "main" | "#main" | "#root" | "#app" | "#content" | "#__next" => "page",
        "h1" | "h2" | "h3" | "h4" => "heading",
        "table" | "tbody" => "table",
        "form" => "form",
        "textarea" | "input" => "field",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::Locator;

    #[test]
    fn describe_returns_a_readable_phrase() {
        for (source, phrase) in [
            ("getByRole('textbox', { name: 'Slug: *' })", r#"the "Slug" field"#),
            (
                "page.getByRole('row', { name: 'Beta' }).getByRole('button').nth(1)",
                r#"the second button in the "Beta" row"#,
            ),
            ("getByText('Floor').locator('..').getByRole('textbox')", r#"the "Floor" field"#),
            (r#"input[name="room"]"#, r#"the "room" field"#),
            ("locator('div').filter({ hasText: /^Total$/ })", r#"the "Total" element"#),
            ("button.primary[name='go']", r#"the "button.primary[name='go']" element"#),
        ] {
            assert_eq!(Locator::parse(source).unwrap().describe(), phrase);
        }
    }

    #[test]
    fn parse_rejects_invalid_syntax_and_non_locator_calls() {
        for source in [
            "getByRole('button'",
            "getByText('a').click()",
            "getByText('a'); run()",
            "getByNothing('a')",
        ] {
            assert!(Locator::parse(source).is_err(), "{source}");
        }
    }
}
