//! Static evaluation of names and strings.

use oxc_ast::ast::*;
use oxc_span::GetSpan;

use super::FactExtractor;
use crate::scan::surface::TRANSLATION_KEY_MARKER;

/// Longer text is a paragraph, not a label.
const MAX_LABEL_CHARS: usize = 120;
/// The maximum element depth that is searched for the text of a button or heading.
const MAX_LABEL_DEPTH: u32 = 3;

pub(crate) fn get_string_literal<'a>(expression: &Expression<'a>) -> Option<&'a str> {
    match expression.get_inner_expression() {
        Expression::StringLiteral(string) => string.value.as_str(),
        Expression::TemplateLiteral(template) => template.single_quasi()?.as_str(),
        _ => None,
    }
}

/// `c` of `c`, `a.b.c` and `a?.c`.
pub(super) fn get_last_name<'a>(expression: &Expression<'a>) -> Option<&'a str> {
    match expression.get_inner_expression() {
        Expression::Identifier(identifier) => Some(identifier.name.as_str()),
        Expression::StaticMemberExpression(member) => Some(member.property.name.as_str()),
        Expression::ChainExpression(chain) => {
            chain.expression.member_expression()?.static_property_name()?.as_str()
        }
        _ => None,
    }
}

/// The names of `a.b.c`, or `None` if it is anything but a short chain of names.
pub(super) fn get_name_chain<'a>(mut expression: &Expression<'a>) -> Option<Vec<&'a str>> {
    let mut names = Vec::new();
    while let Expression::StaticMemberExpression(member) = expression.get_inner_expression()
        && names.len() < 16
    {
        names.push(member.property.name.as_str());
        expression = &member.object;
    }
    match expression.get_inner_expression() {
        Expression::Identifier(root) => names.push(root.name.as_str()),
        Expression::ThisExpression(_) => {}
        _ => return None,
    }
    names.reverse();
    Some(names)
}

pub(super) fn get_key_name<'a>(key: &PropertyKey<'a>) -> Option<&'a str> {
    match key {
        PropertyKey::StaticIdentifier(identifier) => Some(identifier.name.as_str()),
        PropertyKey::StaticStringLiteral(string) | PropertyKey::StringLiteral(string) => {
            string.value.as_str()
        }
        _ => None,
    }
}

pub(super) fn iter_properties<'r, 'a>(
    object: &'r ObjectExpression<'a>,
) -> impl Iterator<Item = (&'a str, &'r Expression<'a>)> {
    let properties = object.properties.iter().filter_map(ObjectPropertyKind::as_property);
    properties.filter_map(|property| Some((get_key_name(&property.key)?, &property.value)))
}

pub(super) fn iter_methods<'r, 'a>(
    object: &'r ObjectExpression<'a>,
) -> impl Iterator<Item = (&'a str, &'r Function<'a>)> {
    object.properties.iter().filter_map(|property| match property {
        ObjectPropertyKind::MethodProperty(method) => {
            Some((get_key_name(&method.key)?, &*method.value))
        }
        _ => None,
    })
}

pub(super) fn as_object<'r, 'a>(
    expression: &'r Expression<'a>,
) -> Option<&'r ObjectExpression<'a>> {
    match expression.get_inner_expression() {
        Expression::ObjectExpression(object) => Some(object),
        _ => None,
    }
}

/// The value of `name`, if `expression` is an object literal that has it.
pub(super) fn find_property<'r, 'a>(
    expression: &'r Expression<'a>,
    name: &str,
) -> Option<&'r Expression<'a>> {
    iter_properties(as_object(expression)?).find_map(|(key, value)| (key == name).then_some(value))
}

pub(super) fn get_argument<'r, 'a>(
    call: &'r CallExpression<'a>,
    index: usize,
) -> Option<&'r Expression<'a>> {
    call.arguments.get(index)?.as_expression().map(Expression::get_inner_expression)
}

/// What a function returns from its last statement.
pub(super) fn get_returned_expression<'r, 'a>(
    function: &'r Expression<'a>,
) -> Option<&'r Expression<'a>> {
    let body = match function.get_inner_expression() {
        Expression::ArrowFunctionExpression(arrow) if arrow.is_expression() => {
            return arrow.get_expression();
        }
        Expression::ArrowFunctionExpression(arrow) => arrow.get_function_body()?,
        Expression::FunctionExpression(function) => function.body.as_deref()?,
        _ => return None,
    };
    get_return_value(body)
}

pub(super) fn get_return_value<'r, 'a>(body: &'r FunctionBody<'a>) -> Option<&'r Expression<'a>> {
    match body.statements.last()? {
        Statement::ReturnStatement(statement) => statement.argument.as_ref(),
        _ => None,
    }
}

/// Whether `name` is `word` and then another word: `useCart` for `use`.
pub(super) fn starts_with_word(name: &str, word: &str) -> bool {
    name.strip_prefix(word)
        .is_some_and(|rest| rest.starts_with(|next: char| next.is_uppercase() || next.is_numeric()))
}

impl<'a> FactExtractor<'a> {
    pub(super) fn get_source_text(&self, node: &impl GetSpan) -> &'a str {
        node.span().source_text(self.source)
    }

    /// A string with `{name}` for each part that is known only at run time. A conditional yields its last branch,
    /// which is the idle state in `saving ? "Saving" : "Save"`.
    pub(super) fn evaluate_string(&self, expression: &Expression<'a>) -> Option<&'a str> {
        match expression.get_inner_expression() {
            Expression::StringLiteral(string) => string.value.as_str(),
            Expression::Identifier(identifier) => {
                self.strings.get(identifier.name.as_str()).copied()
            }
            Expression::ConditionalExpression(conditional) => self
                .evaluate_string(&conditional.alternate)
                .filter(|text| !text.is_empty())
                .or_else(|| self.evaluate_string(&conditional.consequent)),
            Expression::LogicalExpression(logical) => self.evaluate_string(&logical.right),
            joined @ (Expression::TemplateLiteral(_) | Expression::BinaryExpression(_)) => {
                let mut text = String::new();
                self.append_concatenation(joined, &mut text).then(|| self.arena.alloc_str(&text))
            }
            _ => None,
        }
    }

    /// Appends the parts of a concatenation, and returns whether any of them is literal.
    fn append_concatenation(&self, expression: &Expression<'a>, text: &mut String) -> bool {
        match expression.get_inner_expression() {
            Expression::BinaryExpression(binary) if binary.operator == BinaryOperator::Addition => {
                self.append_concatenation(&binary.left, text)
                    | self.append_concatenation(&binary.right, text)
            }
            Expression::TemplateLiteral(template) => {
                for (index, quasi) in template.quasis.iter().enumerate() {
                    text.push_str(
                        quasi
                            .value
                            .cooked
                            .and_then(|cooked| cooked.as_str())
                            .unwrap_or(&quasi.value.raw),
                    );
                    if let Some(inner) = template.expressions.get(index) {
                        self.append_concatenation(inner, text);
                    }
                }
                true
            }
            other => {
                let name = get_last_name(other);
                let constant =
                    get_string_literal(other).or_else(|| self.strings.get(name?).copied());
                match constant {
                    Some(constant) => text.push_str(constant),
                    None => text.extend(["{", name.unwrap_or("…"), "}"]),
                }
                constant.is_some()
            }
        }
    }

    /// User-visible text: a string, a translation key or the content of an element.
    pub(super) fn extract_label(&self, expression: &Expression<'a>) -> Option<&'a str> {
        let mut text = String::new();
        self.append_text(expression, MAX_LABEL_DEPTH, &mut text);
        self.normalize_label(&text)
    }

    pub(super) fn extract_content(&self, children: &[JSXChild<'a>]) -> Option<&'a str> {
        let mut text = String::new();
        self.append_children_text(children, MAX_LABEL_DEPTH, &mut text);
        self.normalize_label(&text)
    }

    fn append_text(&self, expression: &Expression<'a>, depth: u32, text: &mut String) {
        match expression.get_inner_expression() {
            Expression::JSXElement(element) => self.append_element_text(element, depth, text),
            Expression::JSXFragment(fragment) => {
                self.append_children_text(&fragment.children, depth, text)
            }
            Expression::ConditionalExpression(conditional) => {
                let start = text.len();
                self.append_text(&conditional.alternate, depth, text);
                if text[start..].trim().is_empty() {
                    self.append_text(&conditional.consequent, depth, text);
                }
            }
            Expression::LogicalExpression(logical) if logical.operator == LogicalOperator::And => {}
            Expression::LogicalExpression(logical) => self.append_text(&logical.right, depth, text),
            Expression::CallExpression(call) => {
                if let Some("t" | "translate" | "$t" | "__" | "formatMessage") =
                    get_last_name(&call.callee)
                    && let Some(first) = get_argument(call, 0)
                    && let Some(key) = [
                        find_property(first, "defaultMessage"),
                        find_property(first, "id"),
                        Some(first),
                    ]
                    .into_iter()
                    .find_map(|key| get_string_literal(key?))
                {
                    self.push_key(key, text);
                }
            }
            Expression::TaggedTemplateExpression(tagged) => {
                text.extend(tagged.quasi.single_quasi().and_then(|quasi| quasi.as_str()))
            }
            other => match self.evaluate_string(other) {
                Some(pattern) => text.push_str(pattern),
                None => {
                    text.extend(get_last_name(other).into_iter().flat_map(|name| ["{", name, "}"]))
                }
            },
        }
    }

    fn append_element_text(&self, element: &JSXElement<'a>, depth: u32, text: &mut String) {
        let attribute = |name: &str| {
            let mut all = element
                .opening_element
                .attributes
                .iter()
                .filter_map(JSXAttributeItem::as_attribute);
            Some(
                all.find(|attribute| attribute.is_identifier(name))?
                    .value
                    .as_ref()?
                    .as_string_literal()?
                    .value
                    .as_str(),
            )
        };
        let key = match self.get_source_text(&element.opening_element.name) {
            "Trans" => attribute("i18nKey"),
            "FormattedMessage" => attribute("defaultMessage").or_else(|| attribute("id")),
            _ => None,
        };
        match key.flatten() {
            Some(key) => self.push_key(key, text),
            None if depth > 0 => self.append_children_text(&element.children, depth - 1, text),
            None => {}
        }
    }

    fn append_children_text(&self, children: &[JSXChild<'a>], depth: u32, text: &mut String) {
        for child in children {
            match child {
                JSXChild::Text(jsx_text) if jsx_text.value.trim_ascii().is_empty() => {
                    text.push(' ')
                }
                JSXChild::Text(jsx_text) => {
                    text.push_str(&html_escape::decode_html_entities(jsx_text.value.as_str()))
                }
                JSXChild::Element(element) => self.append_element_text(element, depth, text),
                JSXChild::Fragment(fragment) => {
                    self.append_children_text(&fragment.children, depth, text)
                }
                JSXChild::ExpressionContainer(container) => {
                    container
                        .expression
                        .as_expression()
                        .inspect(|inner| self.append_text(inner, depth, text));
                }
                JSXChild::Spread(_) => {}
            }
        }
    }

    fn push_key(&self, key: &str, text: &mut String) {
        text.push(TRANSLATION_KEY_MARKER);
        text.extend(self.current.text_namespace.into_iter().flat_map(|namespace| [namespace, "."]));
        text.push_str(key);
        text.push(TRANSLATION_KEY_MARKER);
    }

    /// Collapses whitespace, and rejects text without a literal word. A translation key replaces the whole text.
    pub(super) fn normalize_label(&self, text: &str) -> Option<&'a str> {
        if let Some((_, rest)) = text.split_once(TRANSLATION_KEY_MARKER) {
            let key = rest.split(TRANSLATION_KEY_MARKER).next().filter(|key| !key.is_empty())?;
            return Some(self.arena.alloc_str(&format!("{TRANSLATION_KEY_MARKER}{key}")));
        }
        let mut outside_braces = text.split('}').filter_map(|part| part.split('{').next());
        if !outside_braces.any(|part| part.contains(char::is_alphabetic)) {
            return None;
        }
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        (text.chars().count() <= MAX_LABEL_CHARS).then(|| self.arena.alloc_str(&text))
    }
}
