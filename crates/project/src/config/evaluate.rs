//! Evaluates the common subset of a config without Node: literals, constants, `process.env`,
//! `??`, `||`, `&&`, `===`, `? :`, templates and spreads.

use std::collections::HashMap;

use oxc_ast::ast::*;
use serde_json::{Map, Value};

use crate::Env;

/// Constants can refer to each other, which could otherwise double a value on every line.
const MAX_STEPS: usize = 100_000;

/// `None` when the module does anything outside the subset. `undefined` becomes null.
pub(super) fn evaluate_default_export(program: &Program, env: &Env) -> Option<Value> {
    let mut scope = Scope { env, constants: HashMap::new(), steps: 0 };
    let mut exported = Value::Null;
    for statement in &program.body {
        match statement {
            Statement::ImportDeclaration(import)
                if import.import_kind.is_type()
                    || import.source.value.as_str().is_some_and(is_ignorable_import) => {}
            Statement::VariableDeclaration(declaration) => {
                for declarator in &declaration.declarations {
                    let value = scope.evaluate_expression(declarator.init.as_ref()?)?;
                    scope.constants.insert(declarator.id.get_identifier_name()?.to_string(), value);
                }
            }
            Statement::ExportDefaultDeclaration(export) => {
                exported = scope.evaluate_expression(export.declaration.as_expression()?)?
            }
            Statement::TSTypeAliasDeclaration(_)
            | Statement::TSInterfaceDeclaration(_)
            | Statement::EmptyStatement(_) => {}
            _ => return None,
        }
    }
    Some(exported)
}

/// `.env` is loaded already, so importing dotenv adds nothing.
fn is_ignorable_import(module: &str) -> bool {
    matches!(module, "e2e-ai" | "e2e-ai/config" | "dotenv/config")
}

struct Scope<'e> {
    env: &'e Env,
    constants: HashMap<String, Value>,
    steps: usize,
}

impl Scope<'_> {
    fn evaluate_expression(&mut self, expression: &Expression) -> Option<Value> {
        if self.steps > MAX_STEPS {
            return None;
        }
        Some(match expression.get_inner_expression() {
            Expression::Identifier(identifier) if identifier.name == "undefined" => Value::Null,
            Expression::Identifier(identifier) => {
                let value = self.constants.get(identifier.name.as_str())?;
                self.steps += value.to_string().len();
                value.clone()
            }
            Expression::CallExpression(call) if call.callee.is_specific_id("defineConfig") => {
                self.evaluate_expression(call.arguments.first()?.as_expression()?)?
            }
            Expression::ObjectExpression(object) => Value::Object(self.evaluate_object(object)?),
            Expression::ArrayExpression(array) => Value::Array(self.evaluate_array(array)?),
            Expression::TemplateLiteral(template) => {
                let mut text = String::new();
                for (index, part) in template.quasis.iter().enumerate() {
                    text.push_str(part.value.cooked?.as_str()?);
                    match template
                        .expressions
                        .get(index)
                        .map(|inner| self.evaluate_expression(inner))
                    {
                        Some(Some(Value::String(inner))) => text.push_str(&inner),
                        Some(Some(Value::Number(number))) => text.push_str(&number.to_string()),
                        Some(_) => return None,
                        None => {}
                    }
                }
                text.into()
            }
            Expression::LogicalExpression(logical) => {
                let left = self.evaluate_expression(&logical.left)?;
                let keeps_left = match logical.operator {
                    LogicalOperator::Coalesce => !left.is_null(),
                    LogicalOperator::Or => is_truthy(&left),
                    LogicalOperator::And => !is_truthy(&left),
                };
                if keeps_left { left } else { self.evaluate_expression(&logical.right)? }
            }
            Expression::ConditionalExpression(conditional) => {
                match is_truthy(&self.evaluate_expression(&conditional.test)?) {
                    true => self.evaluate_expression(&conditional.consequent)?,
                    false => self.evaluate_expression(&conditional.alternate)?,
                }
            }
            Expression::UnaryExpression(unary) if unary.operator == UnaryOperator::LogicalNot => {
                (!is_truthy(&self.evaluate_expression(&unary.argument)?)).into()
            }
            Expression::BinaryExpression(binary) => {
                let (left, right) = (
                    self.evaluate_expression(&binary.left)?,
                    self.evaluate_expression(&binary.right)?,
                );
                match binary.operator {
                    BinaryOperator::StrictEquality if right.is_string() => (left == right).into(),
                    BinaryOperator::StrictInequality if right.is_string() => (left != right).into(),
                    BinaryOperator::Multiplication => {
                        left.as_i64()?.checked_mul(right.as_i64()?)?.into()
                    }
                    _ => return None,
                }
            }
            other => match other.as_member_expression() {
                Some(member) if member.object().is_specific_member_access("process", "env") => {
                    self.env.get_raw(member.static_property_name()?.as_str()?).into()
                }
                Some(member) => self
                    .evaluate_expression(member.object())?
                    .get(member.static_property_name()?.as_str()?)?
                    .clone(),
                None => e2e_javascript::evaluate_literal(other)?,
            },
        })
    }

    fn evaluate_object(&mut self, object: &ObjectExpression) -> Option<Map<String, Value>> {
        let mut fields = Map::new();
        for property in &object.properties {
            match property {
                ObjectPropertyKind::ObjectProperty(property) => {
                    fields.insert(
                        property.key.static_name()?.as_str()?.to_owned(),
                        self.evaluate_expression(&property.value)?,
                    );
                }
                ObjectPropertyKind::MethodProperty(_) => return None,
                ObjectPropertyKind::SpreadProperty(spread) => {
                    fields.extend(self.evaluate_expression(&spread.argument)?.as_object()?.clone())
                }
            }
        }
        Some(fields)
    }

    fn evaluate_array(&mut self, array: &ArrayExpression) -> Option<Vec<Value>> {
        let mut items = Vec::new();
        for element in &array.elements {
            match element {
                ArrayExpressionElement::SpreadElement(spread) => {
                    items.extend(self.evaluate_expression(&spread.argument)?.as_array()?.clone())
                }
                other => items.push(self.evaluate_expression(other.as_expression()?)?),
            }
        }
        Some(items)
    }
}

fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(_) | Value::Object(_) => true,
    }
}
