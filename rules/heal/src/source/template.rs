//! Locator calls whose arguments are computed at run time, as in ``getByText(`Order ${id}`)``.
//!
//! An edit keeps those expressions. Until it is written, each is a placeholder character in a string.

use e2e_javascript::{escape_template, evaluate_literal};
use e2e_page::locator::locator_call::LocatorCall;
use oxc_ast::ast::{CallExpression, Expression};
use oxc_span::GetSpan;
use serde_json::Value;

/// Unicode noncharacters, one for each expression.
const PLACEHOLDERS: std::ops::RangeInclusive<char> = '\u{fdd0}'..='\u{fdef}';

/// An argument, or one of its options, that is not a literal.
#[derive(Debug, Clone)]
pub struct DynamicArgument {
    /// A JSON pointer into the call's arguments.
    pointer: String,
    /// The literal parts of a template, which surround `expressions`. Empty for any other expression.
    texts: Vec<String>,
    expressions: Vec<String>,
}

/// An expression's source, with its value in one step.
#[derive(Debug, Clone, PartialEq)]
pub struct Binding {
    pub expression: String,
    pub value: Value,
}

/// `None` if the call has a spread or a computed key.
pub fn list_dynamic_arguments(call: &CallExpression, source: &str) -> Option<Vec<DynamicArgument>> {
    let mut values = Vec::new();
    for (index, argument) in call.arguments.iter().enumerate() {
        match argument.as_expression()?.get_inner_expression() {
            Expression::ObjectExpression(object) => {
                for property in &object.properties {
                    let property = property.as_property()?;
                    let key = property.key.static_name()?;
                    values.push((format!("/{index}/{}", key.as_str()?), &property.value));
                }
            }
            value => values.push((format!("/{index}"), value)),
        }
    }
    let get_source = |expression: &Expression| expression.span().source_text(source).to_owned();
    let dynamic = values.into_iter().filter(|(_, value)| evaluate_literal(value).is_none());
    dynamic
        .map(|(pointer, value)| match value {
            Expression::TemplateLiteral(template) => {
                let quasis = template.quasis.iter();
                let texts = quasis.map(|it| Some(it.value.cooked.as_ref()?.as_str()?.to_owned()));
                let expressions = template.expressions.iter().map(get_source).collect();
                Some(DynamicArgument { pointer, texts: texts.collect::<Option<_>>()?, expressions })
            }
            _ => Some(DynamicArgument {
                pointer,
                texts: vec![],
                expressions: vec![get_source(value)],
            }),
        })
        .collect()
}

/// The value of each expression in the run-time `call`. `None` if one cannot be represented, as a locator cannot.
pub fn bind_arguments(arguments: &[DynamicArgument], call: &LocatorCall) -> Option<Vec<Binding>> {
    let (actual, mut bindings) = (Value::from(call.args.clone()), Vec::new());
    for DynamicArgument { pointer, texts, expressions } in arguments {
        let value = actual.pointer(pointer).filter(|value| !value.is_null())?;
        let values = if texts.is_empty() {
            vec![value.clone()]
        } else {
            let parts = Vec::from_iter(texts.iter().map(|text| regex::escape(text)));
            let pattern = regex::Regex::new(&format!("(?s)^{}$", parts.join("(.+?)"))).ok()?;
            let captures = pattern.captures(value.as_str()?)?;
            captures.iter().skip(1).flatten().map(|found| found.as_str().into()).collect()
        };
        let pairs = expressions.iter().cloned().zip(values);
        bindings.extend(pairs.map(|(expression, value)| Binding { expression, value }));
    }
    Some(bindings)
}

fn get_placeholder(index: usize) -> String {
    PLACEHOLDERS.into_iter().nth(index).into_iter().collect()
}

/// Calls `replace` on each argument and each option.
pub fn map_arguments(
    calls: &[LocatorCall],
    mut replace: impl FnMut(&mut Value),
) -> Vec<LocatorCall> {
    let mut calls = calls.to_vec();
    for argument in calls.iter_mut().flat_map(|call| &mut call.args) {
        match argument {
            Value::Object(options) if !options.contains_key("regex") => {
                options.values_mut().for_each(&mut replace)
            }
            _ => replace(argument),
        }
    }
    calls
}

/// `calls` with placeholders for the values of `bindings`, and whether every binding occurs in them.
pub fn insert_placeholders(
    calls: &[LocatorCall],
    bindings: &[Binding],
) -> (Vec<LocatorCall>, bool) {
    let (mut calls, mut is_complete) = (calls.to_vec(), true);
    for (index, binding) in bindings.iter().enumerate() {
        let mut is_used = bindings[..index].contains(binding);
        calls = map_arguments(&calls, |argument| {
            let find_word = |(text, part): (&str, &str)| {
                let is_boundary = |side: Option<char>| !side.is_some_and(char::is_alphanumeric);
                let mut starts = text.match_indices(part).map(|(start, _)| start);
                let start = starts.find(|start| {
                    is_boundary(text[..*start].chars().next_back())
                        && is_boundary(text[start + part.len()..].chars().next())
                })?;
                Some(
                    [&text[..start], &get_placeholder(index), &text[start + part.len()..]].concat(),
                )
            };
            let texts = argument.as_str().zip(binding.value.as_str().filter(|it| !it.is_empty()));
            let whole = (*argument == binding.value).then(|| get_placeholder(index));
            if let Some(text) = whole.or_else(|| texts.and_then(find_word)) {
                (*argument, is_used) = (text.into(), true);
            }
        });
        is_complete &= is_used;
    }
    (calls, is_complete)
}

/// The inverse of [`insert_placeholders`], with the values of any step.
pub fn fill_placeholders(calls: &[LocatorCall], bindings: &[Binding]) -> Vec<LocatorCall> {
    map_arguments(calls, |argument| {
        for (index, binding) in bindings.iter().enumerate() {
            let placeholder = get_placeholder(index);
            if *argument == placeholder {
                *argument = binding.value.clone();
            } else if let Some((text, value)) = argument.as_str().zip(binding.value.as_str()) {
                *argument = text.replace(&placeholder, value).into();
            }
        }
    })
}

/// Whether some values of the placeholders in `template` give `call`, judging by its other arguments.
pub fn matches_template(template: &LocatorCall, call: &LocatorCall) -> bool {
    let list_arguments = |call: &LocatorCall| {
        let mut arguments = Vec::new();
        map_arguments(std::slice::from_ref(call), |argument| arguments.push(argument.clone()));
        arguments
    };
    let is_placeholder = |value: &Value| {
        value.as_str().is_some_and(|text| text.contains(|it| PLACEHOLDERS.contains(&it)))
    };
    let (expected, actual) = (list_arguments(template), list_arguments(call));
    template.method == call.method
        && expected.len() == actual.len()
        && expected.iter().zip(&actual).all(|(a, b)| a == b || is_placeholder(a))
}

/// The source of `text`, or `None` if it has no placeholder.
pub fn format_template(text: &str, bindings: &[Binding]) -> Option<String> {
    let used = bindings.iter().enumerate().map(|(index, it)| (get_placeholder(index), it));
    let used = Vec::from_iter(used.filter(|(placeholder, _)| text.contains(placeholder)));
    if used.first()?.0 == text {
        return Some(used[0].1.expression.clone());
    }
    let body = used.iter().fold(escape_template(text), |body, (placeholder, binding)| {
        body.replace(placeholder, &format!("${{{}}}", binding.expression))
    });
    Some(format!("`{body}`"))
}

#[cfg(test)]
mod tests {
    use e2e_javascript::quote_string;
    use serde_json::json;

    use super::*;
    use crate::source::SourceFile;

    #[test]
    fn an_edit_keeps_the_expressions_of_the_call() {
        let parse_call = |value: Value| LocatorCall {
            method: value[0].as_str().unwrap().into(),
            args: value.as_array().unwrap()[1..].into(),
        };
        for (source, old, new, expected) in [
            (
                "getByText(`Order ${id}`)",
                json!(["getByText", "Order 7"]),
                json!(["getByText", "Order 7", { "exact": true }]),
                Some("getByText(`Order ${id}`, { exact: true })"),
            ),
            (
                "locator(`[data-tab=\"${tab.name}\"]`)",
                json!(["locator", "[data-tab=\"Billing\"]"]),
                json!(["getByRole", "tab", { "name": "Billing" }]),
                Some("getByRole('tab', { name: tab.name })"),
            ),
            (
                "getByRole('button', { name })",
                json!(["getByRole", "button", { "name": { "regex": "save", "flags": "i" } }]),
                json!(["getByRole", "link", { "name": { "regex": "save", "flags": "i" } }]),
                Some("getByRole('link', { name: name })"),
            ),
            ("getByText(name)", json!(["getByText", "Save"]), json!(["getByText", "Saved"]), None),
        ] {
            let file = SourceFile::parse("a.ts", &format!("page.{source}")).unwrap();
            let arguments = file.calls()[0].dynamic_arguments.as_ref().unwrap();
            let bindings = bind_arguments(arguments, &parse_call(old)).unwrap();
            let new = [parse_call(new)];
            let (calls, is_complete) = insert_placeholders(&new, &bindings);
            assert_eq!(fill_placeholders(&calls, &bindings), new);
            let format =
                |text: &str| format_template(text, &bindings).unwrap_or(quote_string(text));
            assert_eq!(is_complete.then(|| calls[0].format_source(&format)).as_deref(), expected);
        }
    }
}
