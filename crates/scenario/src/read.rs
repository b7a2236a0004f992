//! Reads a scenario's YAML. Every error has a line number.

use std::fmt;
use std::sync::LazyLock;

use e2e_core::version::Header;
use e2e_core::{Error, Result, did_you_mean};
use e2e_javascript::is_identifier;
use e2e_javascript::limits::{LimitError, MAX_DEPTH};
use e2e_page::Locator;
use regex::Regex;
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::{Value, json};

use super::{ArgumentKind, FORMAT_VERSION, Operation, Scenario, Step, Verb};

const HINT: &str = "Correct that line. docs/scenarios.md describes the format.";
const MODIFIERS: [&str; 9] =
    ["selector", "page", "options", "not", "regex", "dialog", "opens", "download", "sample"];
const FIELDS: [&str; 22] = [
    "version",
    "name",
    "description",
    "issueKey",
    "tags",
    "precondition",
    "postcondition",
    "recordedOn",
    "device",
    "use",
    "secrets",
    "fixtures",
    "preamble",
    "agent",
    "steps",
    "number",
    "action",
    "selector",
    "expectedResult",
    "do",
    "checks",
    "manual",
];

impl Scenario {
    /// An operation without a locator inherits the `selector` of its step.
    pub fn parse(path: &str, text: &str) -> Result<Self> {
        check_nesting_depth(path, text)?;
        // A file with the current `FORMAT_VERSION` is not parsed twice.
        if !text.contains(&format!("\nversion: {FORMAT_VERSION}\n")) {
            serde_yaml::from_str::<Header>(text)
                .unwrap_or_default()
                .check_version(path, FORMAT_VERSION)?;
        }
        check_quoting(path, text)?;
        let mut unknown = Vec::new();
        let parsed =
            serde_ignored::deserialize(serde_yaml::Deserializer::from_str(text), |field| {
                unknown.push(field.to_string())
            });
        let mut scenario: Self = parsed.map_err(|error| {
            let message = error.to_string();
            let message = message.split(" at line ").next().unwrap_or(&message);
            Error::input(format!(
                "{path}:{}: {message}",
                error.location().map_or(1, |location| location.line())
            ))
            .hint(HINT)
        })?;
        // A misspelt `checks` would silently drop assertions. A prose scenario has none to drop.
        let is_runnable = scenario.version.is_some() || scenario.operations().next().is_some();
        if let Some(field) =
            unknown.first().filter(|_| is_runnable).and_then(|field| field.rsplit('.').next())
        {
            let line = text.lines().position(|line| {
                line.trim_start_matches([' ', '-']).starts_with(&format!("{field}:"))
            });
            return Err(Error::input(format!(
                "{path}:{}: there is no field `{field}`",
                line.unwrap_or(0) + 1
            ))
            .hint(did_you_mean(field, FIELDS)));
        }
        if scenario.steps.is_empty() {
            return Err(Error::input(format!("{path}:1: the scenario has no steps"))
                .hint("Add a `steps` list. docs/scenarios.md has an example."));
        }
        if let Some(name) =
            scenario.secrets.iter().chain(&scenario.fixtures).find(|name| !is_identifier(name))
        {
            let line = text.lines().position(|line| line.contains(name)).unwrap_or(0) + 1;
            return Err(Error::input(format!("{path}:{line}: `{name}` is not a valid name"))
                .hint("Use letters, digits and `_`."));
        }
        for (index, step) in scenario.steps.iter_mut().enumerate() {
            step.apply_default_selector().map_err(|error| {
                error.with_location(Self::format_step_location(path, text, index))
            })?;
        }
        Ok(scenario)
    }

    /// `path:line: step N`, for an error about a step as a whole.
    pub fn format_step_location(path: &str, text: &str, index: usize) -> String {
        let lines = text.lines().enumerate().skip_while(|(_, line)| !line.starts_with("steps:"));
        let mut items = lines
            .filter_map(|(number, line)| {
                Some((
                    number + 1,
                    line.find("- ").filter(|&offset| line[..offset].trim().is_empty())?,
                ))
            })
            .peekable();
        let indent = items.peek().map(|&(_, indent)| indent);
        let line = items
            .filter(|&(_, other)| Some(other) == indent)
            .nth(index)
            .map_or(1, |(number, _)| number);
        format!("{path}:{line}: step {}", index + 1)
    }
}

/// The YAML parser's running time is quadratic in the depth of `[…]` and `{…}`. A bracket in a scalar is text.
pub(super) fn check_nesting_depth(path: &str, text: &str) -> Result<()> {
    /// What precedes a line's value, then the tokens of a flow collection. `\w'` is an apostrophe.
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r#"^(?:\s*(?:[-?:]\s|[!&]\S*\s|---\s|[^\s"'\[{\#][^:]*:\s))*\s*"#,
            r#""(?:[^"\\]|\\.)*"|'[^']*'|\w['"]|(?:^|\s)\#.*|[\[\]{}]"#,
        ]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    if text.matches(['[', '{']).count() <= MAX_DEPTH {
        return Ok(());
    }
    let (mut depth, mut block_scalar_indent) = (0usize, None);
    for (index, mut line) in text.lines().enumerate() {
        if block_scalar_indent
            .is_some_and(|indent| line.bytes().take(indent + 1).all(|byte| byte == b' '))
        {
            continue;
        }
        if depth == 0 {
            let key_indent = line.len() - line.trim_start_matches([' ', '-']).len();
            line = &line[PATTERNS[0].find(line).map_or(0, |prefix| prefix.end())..];
            block_scalar_indent = line.starts_with(['|', '>']).then_some(key_indent);
            if !line.starts_with(['[', '{', '"', '\'']) {
                continue;
            }
        }
        for token in PATTERNS[1].find_iter(line) {
            match token.as_str() {
                "[" | "{" => depth += 1,
                "]" | "}" => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth > MAX_DEPTH {
                let message = format!("{path}:{}: it is {}", index + 1, LimitError::TooDeep);
                return Err(Error::input(message).hint(HINT));
            }
        }
    }
    Ok(())
}

/// In YAML, `toContainText: Order #12` checks only for "Order", and `toBeVisible: #error` for nothing in particular.
/// Curly quotes inserted by an editor would be part of the value, so a negated check could never fail.
fn check_quoting(path: &str, text: &str) -> Result<()> {
    let find_error = |line: &str| {
        let (key, value) = line.trim_start_matches([' ', '-']).split_once(':')?;
        let has_hash = value
            .split(" #")
            .nth(1)
            .is_some_and(|rest| rest.starts_with(|c: char| !c.is_whitespace()));
        let value = value.trim();
        match () {
            () if key != "selector" && Verb::from_name(key).is_none() => None,
            () if value.starts_with(['\'', '"', '[', '{']) => None,
            () if value.starts_with(['“', '‘']) && value.ends_with(['”', '’']) => Some((
                "these quotes are curly, so they would be part of the value",
                "Use straight quotes. If the page shows curly ones, put straight ones around them.",
            )),
            () => has_hash.then_some((
                "this `#` starts a comment, which truncates the value",
                "Put the value in quotes. For a real comment, put a space after the `#`.",
            )),
        }
    };
    match text.lines().zip(1..).find_map(|(line, number)| Some((number, find_error(line)?))) {
        Some((line, (find_error, hint))) => {
            Err(Error::input(format!("{path}:{line}: {find_error}")).hint(hint))
        }
        None => Ok(()),
    }
}

impl Step {
    fn apply_default_selector(&mut self) -> Result<()> {
        let selector = self.selector.clone().filter(|selector| !selector.trim().is_empty());
        for operation in self
            .operations_mut()
            .filter(|operation| operation.verb.needs_element && operation.locator.is_none())
        {
            let selector = selector.as_deref().ok_or_else(|| {
                Error::input(format!("`{}` has no element", operation.verb.name))
                    .hint("Give it, or its step, a `selector`.")
            })?;
            operation.locator = Some(Locator::parse(selector)?);
        }
        Ok(())
    }
}

/// Prose, which some scenarios give as a list.
pub(super) fn deserialize_lines<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<String, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::Array(items) => items.iter().map(format_scalar).collect::<Vec<_>>().join("\n"),
        other => format_scalar(&other),
    })
}

fn format_scalar(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl<'de> Deserialize<'de> for Operation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OperationVisitor)
    }
}

struct OperationVisitor;

fn parse_verb<E: de::Error>(name: &str) -> Result<&'static Verb, E> {
    let unknown = || {
        E::custom(format!(
            "`{name}` is not an action or a check. {}",
            did_you_mean(name, Verb::list_names().chain(MODIFIERS))
        ))
    };
    Verb::from_name(name).ok_or_else(unknown)
}

fn parse_variable<E: de::Error>(name: String) -> Result<Option<String>, E> {
    if is_identifier(&name) {
        Ok(Some(name))
    } else {
        Err(E::custom(format!("`{name}` is not a valid variable name")))
    }
}

impl<'de> Visitor<'de> for OperationVisitor {
    type Value = Operation;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an action or a check, such as `click` or `fill: text`")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Operation, E> {
        match parse_verb(name)?.argument_kind {
            ArgumentKind::None => Ok(Operation::new(name, None, Value::Null)),
            _ => Err(E::custom(format!("`{name}` needs a value, as in `{name}: …`"))),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Operation, A::Error> {
        let mut operation = Operation::new("code", None, Value::Null);
        let (mut has_verb, mut selector, mut regex) = (false, None, Value::Null);
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "selector" => selector = map.next_value()?,
                "page" => {
                    operation.page =
                        parse_variable(map.next_value()?)?.filter(|page| page != "page")
                }
                "options" => operation.options = Some(Value::Object(map.next_value()?)),
                "not" => operation.is_negated = map.next_value()?,
                "regex" => regex = map.next_value()?,
                "dialog" => operation.dialog = map.next_value()?,
                "opens" => operation.opens = parse_variable(map.next_value()?)?,
                "download" => operation.download = parse_variable(map.next_value()?)?,
                "sample" => operation.is_sample = map.next_value()?,
                name => {
                    let verb = parse_verb(name)?;
                    if std::mem::replace(&mut has_verb, true) {
                        return Err(de::Error::custom(format!(
                            "`{name}` must be a separate list item, starting with `- `"
                        )));
                    }
                    operation.verb = verb;
                    match verb.argument_kind {
                        ArgumentKind::None => match map.next_value::<Option<String>>()? {
                            Some(flag) if flag == "false" => {
                                return Err(de::Error::custom(
                                    "write `not: true` beside a check to negate it",
                                ));
                            }
                            inline_selector => {
                                selector = inline_selector
                                    .filter(|inline_selector| inline_selector != "true")
                                    .or(selector)
                            }
                        },
                        // Read as text, so that 007, 1.50 and +44 are preserved.
                        ArgumentKind::Text => {
                            let empty = || {
                                de::Error::custom(format!(
                                    "`{name}` has no value; for empty text, write ''"
                                ))
                            };
                            operation.value =
                                map.next_value::<Option<String>>()?.ok_or_else(empty)?.into();
                        }
                        ArgumentKind::Number => operation.value = map.next_value::<u32>()?.into(),
                        ArgumentKind::TextList => {
                            operation.value = match map.next_value()? {
                                Value::Array(items) => items.iter().map(format_scalar).collect(),
                                scalar => format_scalar(&scalar).into(),
                            };
                        }
                    }
                }
            }
        }
        if let Some(selector) = selector.filter(|selector| !selector.trim().is_empty()) {
            operation.locator = Some(Locator::parse(&selector).map_err(de::Error::custom)?);
        }
        let is_regex = !matches!(regex, Value::Null | Value::Bool(false));
        let message = match operation.verb {
            _ if !has_verb => "this has no action or check",
            _ if operation.opens.as_deref() == Some("page") => {
                "`page` is the first tab, so a new one needs another name"
            }
            verb if (operation.is_negated || is_regex) && !verb.is_matcher() => {
                "only a check takes `not` or `regex`"
            }
            verb if operation.locator.is_some() && !verb.needs_element => {
                "this applies to the whole page, so it takes no selector"
            }
            verb if verb.name == "newPage" && !is_identifier(operation.text()) => {
                "`newPage` needs a variable name, such as page1"
            }
            _ => {
                match regex {
                    Value::String(flags) => {
                        operation.value = json!({ "regex": operation.value, "flags": flags })
                    }
                    _ if is_regex => operation.value = json!({ "regex": operation.value }),
                    _ => {}
                }
                return Ok(operation);
            }
        };
        Err(de::Error::custom(message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_brackets_of_flow_collections_count_towards_the_depth() {
        let brackets = "[{".repeat(MAX_DEPTH);
        for text in [
            "a: '@'",
            "- a: \"\\\"@\"",
            "a: [it's, '@']",
            "a: type @",
            "a: [b] # @",
            "- a: |\n    @\n\n    @",
        ] {
            assert!(check_nesting_depth("a.yaml", &text.replace('@', &brackets)).is_ok(), "{text}");
        }
        let with_quoted_closers = "[']', ".repeat(MAX_DEPTH + 1);
        for text in
            ["@", "a: it's\nb: @", "- a: |\n    b\n  c: &d @", "'a': [\n@", &with_quoted_closers]
        {
            assert!(
                check_nesting_depth("a.yaml", &text.replace('@', &brackets)).is_err(),
                "{text}"
            );
        }
    }
}
