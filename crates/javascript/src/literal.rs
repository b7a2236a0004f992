//! Conversion between JavaScript literals and JSON values.

use e2e_core::text::is_invisible;
use oxc_ast::ast::{Expression, UnaryOperator};
use serde_json::{Map, Value, json};

/// A regular expression encoded as JSON: `{ "regex": "^a", "flags": "i" }`.
#[derive(Debug, Clone, Copy)]
pub struct Regex<'a> {
    pub pattern: &'a str,
    pub flags: &'a str,
}

impl<'a> Regex<'a> {
    pub fn from_value(value: &'a Value) -> Option<Self> {
        let fields = value
            .as_object()
            .filter(|fields| fields.keys().all(|key| key == "regex" || key == "flags"))?;
        Some(Self {
            pattern: fields.get("regex")?.as_str()?,
            flags: value["flags"].as_str().unwrap_or_default(),
        })
    }
}

/// The value of `expression`, if it consists only of literals.
pub fn evaluate_literal(expression: &Expression) -> Option<Value> {
    Some(match expression.get_inner_expression() {
        Expression::NullLiteral(_) => Value::Null,
        Expression::BooleanLiteral(flag) => flag.value.into(),
        Expression::NumericLiteral(number) => convert_number(number.value),
        Expression::StringLiteral(text) => text.value.as_str()?.into(),
        Expression::TemplateLiteral(template) => template.single_quasi()?.as_str()?.into(),
        Expression::RegExpLiteral(literal) if literal.regex.flags.is_empty() => {
            json!({ "regex": literal.regex.pattern.text.as_str() })
        }
        Expression::RegExpLiteral(literal) => {
            json!({ "regex": literal.regex.pattern.text.as_str(), "flags": literal.regex.flags.to_string() })
        }
        Expression::UnaryExpression(unary) if unary.operator == UnaryOperator::UnaryNegation => {
            convert_number(-evaluate_literal(&unary.argument)?.as_f64()?)
        }
        Expression::ArrayExpression(array) => Value::Array(
            array
                .elements
                .iter()
                .map(|element| evaluate_literal(element.as_expression()?))
                .collect::<Option<_>>()?,
        ),
        Expression::ObjectExpression(object) => {
            let fields = object.properties.iter().map(|property| {
                let property = property.as_property()?;
                Some((
                    property.key.static_name()?.as_str()?.to_owned(),
                    evaluate_literal(&property.value)?,
                ))
            });
            Value::Object(fields.collect::<Option<Map<_, _>>>()?)
        }
        _ => return None,
    })
}

fn convert_number(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 1e15 {
        (number as i64).into()
    } else {
        number.into()
    }
}

/// A single-quoted string literal that evaluates to `text`.
pub fn quote_string(text: &str) -> String {
    format!("'{}'", escape_string(text, '\''))
}

/// The body of a template literal that evaluates to `text`, with line breaks unescaped.
pub fn escape_template(text: &str) -> String {
    text.split('\n')
        .map(|line| escape_string(line, '`').replace("${", "\\${"))
        .collect::<Vec<_>>()
        .join("\n")
}

fn escape_string(text: &str, delimiter: char) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => escaped.push_str("\\n"),
            '\r' => escaped.push_str("\\r"),
            '\t' => escaped.push_str("\\t"),
            _ if c == '\\' || c == delimiter => escaped.extend(['\\', c]),
            _ if is_invisible(c) => escaped.push_str(&format!("\\u{:04x}", c as u32)),
            _ => escaped.push(c),
        }
    }
    escaped
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '$')
}

/// Single-line source code for `value`. `format_string` formats each string in it.
pub fn format_value(value: &Value, format_string: &dyn Fn(&str) -> String) -> String {
    if let Some(Regex { pattern, flags }) = Regex::from_value(value) {
        let regex_source = format!("/{pattern}/{flags}");
        let is_literal = crate::parse_expression(&regex_source, |parsed| {
            matches!(parsed, Expression::RegExpLiteral(_))
        });
        return if is_literal == Some(true) {
            regex_source
        } else {
            format!("new RegExp({}, {})", quote_string(pattern), quote_string(flags))
        };
    }
    match value {
        Value::String(text) => format_string(text),
        Value::Array(items) => format!(
            "[{}]",
            items
                .iter()
                .map(|item| format_value(item, format_string))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        Value::Object(fields) if !fields.is_empty() => {
            let key =
                |key: &str| if is_identifier(key) { key.to_owned() } else { quote_string(key) };
            let fields = fields.iter().map(|(name, value)| {
                format!("{}: {}", key(name), format_value(value, format_string))
            });
            format!("{{ {} }}", fields.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{parse, parse_expression};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_round_trips_through_a_literal(text in "(?s)(.|['`\\\\\r\n\u{2028}]|\\$\\{){0,24}") {
            for source in [quote_string(&text), format!("`{}`", escape_template(&text))] {
                prop_assert_eq!(parse_expression(&source, evaluate_literal).flatten(), Some(json!(text)));
            }
        }

        #[test]
        fn no_text_leaves_a_comment(text in "(?s)(.|[\r\n\u{2028}\u{2029}]x){0,24}") {
            let source = format!("// {}\n", e2e_core::text::collapse_to_line(&text));
            prop_assert_eq!(parse("a.ts", &source, |program| program.body.len()), Ok(0));
        }
    }

    #[test]
    fn a_pattern_that_would_end_its_literal_is_built_from_a_string() {
        assert_eq!(format_value(&json!({ "regex": "^a$", "flags": "i" }), &quote_string), "/^a$/i");
        assert_eq!(
            format_value(&json!({ "regex": "a/, run(), /b" }), &quote_string),
            "new RegExp('a/, run(), /b', '')"
        );
    }
}
