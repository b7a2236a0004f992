//! Sets fields of an object literal in a user's file, keeping its comments and layout.

use e2e_javascript::{Edits, format_value, get_indent, is_identifier, quote_string};
use oxc_ast::ast::*;
use oxc_span::GetSpan;
use serde_json::{Map, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Script,
    Json,
}

/// `None` when an object would have to replace one that the file computes, whose other fields would be lost.
pub fn merge_fields(
    source: &str,
    object: &ObjectExpression,
    fields: &Map<String, Value>,
    dialect: Dialect,
) -> Option<String> {
    let mut edits = Edits::default();
    collect_edits(source, object, fields, dialect, &mut edits)?;
    Some(edits.apply(source))
}

fn collect_edits(
    source: &str,
    object: &ObjectExpression,
    fields: &Map<String, Value>,
    dialect: Dialect,
    edits: &mut Edits,
) -> Option<()> {
    let outer = get_indent(source, object.span.start);
    let existing = object.properties.last().map(|last| get_indent(source, last.span().start));
    let indent = existing
        .filter(|existing| *existing != outer)
        .map_or_else(|| format!("{outer}  "), str::to_owned);
    let format_value = |value: &Value| match dialect {
        Dialect::Script => format_value(value, &quote_string),
        Dialect::Json => format!("{value:#}").replace('\n', &format!("\n{indent}")),
    };
    let mut added = Vec::new();
    for (name, value) in fields {
        let is_named = |property: &&ObjectProperty| {
            property.key.static_name().is_some_and(|existing| existing == name.as_str())
        };
        let after_spread =
            object.properties.iter().rev().take_while(|property| !property.is_spread());
        match (after_spread.filter_map(|property| property.as_property()).find(is_named), value) {
            (Some(property), Value::Object(inner)) if !property.value.is_null() => {
                match property.value.get_inner_expression() {
                    Expression::ObjectExpression(object) => {
                        collect_edits(source, object, inner, dialect, edits)?
                    }
                    _ => return None,
                }
            }
            (Some(property), _) if property.shorthand => {
                edits.replace(property.span, format!("{name}: {}", format_value(value)))
            }
            (Some(property), _) => edits.replace(property.value.span(), format_value(value)),
            (None, Value::Object(_))
                if object.properties.iter().any(|property| property.is_spread()) =>
            {
                return None;
            }
            (None, _) => {
                let key = if dialect == Dialect::Script && is_identifier(name) {
                    name.clone()
                } else {
                    format_value(&name.as_str().into())
                };
                added.push(format!("\n{indent}{key}: {}", format_value(value)));
            }
        }
    }
    if added.is_empty() {
        return Some(());
    }
    let close = object.span.end - 1;
    let last = object.properties.last().map(|last| last.span().end);
    let has_comma = last.is_some_and(|end| source[end as usize..].trim_start().starts_with(','));
    last.filter(|_| !has_comma).into_iter().for_each(|end| edits.insert(end, ","));
    // After any comment that ends the last line.
    let end = source[..close as usize].trim_end().len() as u32;
    let comma = if dialect == Dialect::Script || has_comma { "," } else { "" };
    edits.replace(oxc_span::Span::new(end, close), format!("{}{comma}\n{outer}", added.join(",")));
    Some(())
}
