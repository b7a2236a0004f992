//! The common subset of Playwright's CSS selectors, evaluated on a snapshot.

use std::sync::LazyLock;

use regex::Regex;

use super::query::TextMatch;
use crate::Element;

#[derive(Debug, Clone, PartialEq)]
enum Part {
    /// ` `, `>` or `+`.
    Combinator(char),
    Tag(String),
    /// `operator` is the character before `=`, `=` itself, or a space if only presence is tested.
    Attribute {
        name: String,
        operator: char,
        value: String,
    },
    Text(TextMatch),
}

/// A comma-separated list of selectors.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Selector {
    pub source: String,
    alternatives: Vec<Vec<Part>>,
}

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let string = r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#;
    let patterns = [
        r"\s*(?<combinator>[>+,])\s*|(?<space>\s+)|(?<prefix>[#.]?)(?<identifier>[\w-]+)|\*|:visible",
        &format!(r"\[(?<name>[\w-]+)(?:(?<operator>[*^$~]?=)(?<value>{string}|[\w-]+))?\]"),
        &format!(r":(?<function>has-text|text-is)\((?<text>{string})\)"),
    ];
    Regex::new(&format!("^(?:{})", patterns.join("|"))).expect("the pattern is valid")
});

/// The content of a string in single or double quotes. `None` if `source` has no quotes.
pub(super) fn unquote_string(source: &str) -> Option<String> {
    let quote = source.chars().next().filter(|quote| matches!(quote, '"' | '\''))?;
    let mut characters = source[1..].strip_suffix(quote)?.chars();
    let read_character =
        || characters.next().and_then(|c| if c == '\\' { characters.next() } else { Some(c) });
    Some(std::iter::from_fn(read_character).collect())
}

impl Selector {
    /// `None` if `source` has syntax outside the subset.
    pub fn parse(source: &str) -> Option<Self> {
        let (mut alternatives, mut rest) = (vec![Vec::new()], source.trim());
        while !rest.is_empty() {
            let token = TOKEN.captures(rest)?;
            rest = &rest[token[0].len()..];
            let get_group = |name| token.name(name).map(|group| group.as_str());
            let build_attribute = |name: &str, operator, value: &str| Part::Attribute {
                name: name.into(),
                operator,
                value: unquote_string(value).unwrap_or(value.into()),
            };
            let part = match (
                get_group("combinator").or(get_group("space").and(Some(" "))),
                get_group("prefix"),
            ) {
                (Some(","), _) => {
                    alternatives.push(Vec::new());
                    continue;
                }
                (Some(combinator), _) => Part::Combinator(combinator.chars().next()?),
                (_, Some("#")) => build_attribute("id", '=', &token["identifier"]),
                (_, Some(".")) => build_attribute("class", '~', &token["identifier"]),
                (_, Some(_)) => Part::Tag(token["identifier"].to_lowercase()),
                _ if let Some(name) = get_group("name") => {
                    let operator = get_group("operator").unwrap_or(" ").chars().next()?;
                    build_attribute(name, operator, get_group("value").unwrap_or_default())
                }
                _ if let Some(function) = get_group("function") => Part::Text(TextMatch::new(
                    &unquote_string(&token["text"])?,
                    function == "text-is",
                )),
                _ => continue,
            };
            alternatives.last_mut()?.push(part);
        }
        // A leading `>` refers to the scope, which the matcher does not have.
        let is_relative = |parts: &Vec<Part>| matches!(parts.first(), Some(Part::Combinator(_)));
        (!alternatives.iter().any(is_relative))
            .then(|| Self { source: source.into(), alternatives })
    }

    pub fn matches(&self, element: Element) -> bool {
        self.alternatives.iter().any(|parts| matches_parts(parts, element))
    }
}

fn matches_parts(parts: &[Part], element: Element) -> bool {
    let Some((last, rest)) = parts.split_last() else { return true };
    let is_match = match last {
        Part::Combinator('+') => {
            return element.find_previous_sibling().is_some_and(|it| matches_parts(rest, it));
        }
        Part::Combinator(combinator) => {
            let depth = if *combinator == '>' { 1 } else { usize::MAX };
            return element.ancestors().skip(1).take(depth).any(|it| matches_parts(rest, it));
        }
        Part::Tag(tag) => element.tag() == tag,
        Part::Text(text) => text.matches_content(element),
        Part::Attribute { name, operator, value } => {
            element.attribute(name).is_some_and(|actual| match operator {
                '=' => actual == value,
                '~' => actual.split_whitespace().any(|word| word == value),
                '^' => actual.starts_with(value),
                '$' => actual.ends_with(value),
                _ => actual.contains(value),
            })
        }
    };
    is_match && matches_parts(rest, element)
}
