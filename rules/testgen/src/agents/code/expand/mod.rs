//! Expands calls to a project's helpers into the Playwright calls that they make, without running them.
//!
//! It follows straight-line code only. A helper that branches, loops or catches could skip a step
//! in a later run, so its expansion would prove nothing.

mod classes;
mod modules;
#[cfg(test)]
mod tests;
mod value;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use e2e_core::text::is_listed;
use e2e_javascript::Resolver;
use oxc_allocator::Allocator;
use oxc_ast::ast::*;
use oxc_span::GetSpan;

use self::value::{Body, Object, Scope, Value};
use super::allowlist::{is_action, is_locator, is_navigation};

const MAX_DEPTH: usize = 100;
const MAX_STEPS: usize = 100_000;

type Expanded<T> = Result<T, String>;

/// One Playwright call, normalized so that it does not depend on quotes or variables.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Effect {
    pub target: String,
    pub method: String,
    pub arguments: String,
}

impl std::fmt::Display for Effect {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        // This is sent to the model, and a helper may type a hard-coded password.
        let is_typing =
            is_listed("fill type pressSequentially insertText toHaveValue", &self.method);
        write!(
            formatter,
            "{}.{}({})",
            self.target,
            self.method,
            if is_typing { "…" } else { &self.arguments }
        )
    }
}

pub struct Expander<'a> {
    allocator: &'a Allocator,
    root: &'a std::path::Path,
    resolver: &'a Resolver,
    modules: BTreeMap<String, Scope<'a>>,
    /// The module whose `test` the file uses.
    fixture_module: Option<Scope<'a>>,
    fixtures: BTreeMap<String, Value<'a>>,
    /// What the fixture that is being set up passed to `use`.
    provided: Option<Value<'a>>,
    test_scope: Scope<'a>,
    effects: Vec<Effect>,
    depth: usize,
    step_count: usize,
}

impl<'a> Expander<'a> {
    /// The calls that `code` makes, as statements of the test. Its declarations stay in scope.
    pub fn expand_effects(&mut self, code: &str) -> Expanded<Vec<Effect>> {
        let (program, scope) = (self.parse("answer.ts", code)?, self.test_scope.clone());
        self.run_statements(&program.body, &scope)?;
        Ok(std::mem::take(&mut self.effects))
    }

    fn run_statements(
        &mut self,
        statements: &'a [Statement<'a>],
        scope: &Scope<'a>,
    ) -> Expanded<Value<'a>> {
        for statement in statements {
            match statement {
                Statement::ExpressionStatement(statement) => {
                    let initial_effect_count = self.effects.len();
                    self.evaluate_expression(&statement.expression, scope)?;
                    if self.effects.len() > initial_effect_count
                        && !matches!(statement.expression, Expression::AwaitExpression(_))
                    {
                        return Err(format!(
                            "{} does not await {}",
                            scope.format_location(statement.span),
                            self.effects[initial_effect_count]
                        ));
                    }
                }
                Statement::VariableDeclaration(declared) => {
                    for variable in &declared.declarations {
                        let value = self.evaluate_optional(variable.init.as_ref(), scope)?;
                        self.bind_pattern(&variable.id, value, scope)?;
                    }
                }
                Statement::ReturnStatement(returned) => {
                    return self.evaluate_optional(returned.argument.as_ref(), scope);
                }
                Statement::EmptyStatement(_) => {}
                other => return Err(scope.format_unsupported_error(other.span())),
            }
        }
        Ok(Value::Undefined)
    }

    fn bind_pattern(
        &mut self,
        pattern: &'a BindingPattern<'a>,
        value: Value<'a>,
        scope: &Scope<'a>,
    ) -> Expanded<()> {
        match pattern {
            BindingPattern::BindingIdentifier(name) => scope.set_variable(&name.name, value),
            BindingPattern::AssignmentPattern(defaulted) => {
                let value = self.apply_default(value, Some(&defaulted.right), scope)?;
                self.bind_pattern(&defaulted.left, value, scope)?;
            }
            BindingPattern::ObjectPattern(object) if object.rest.is_none() => {
                for property in &object.properties {
                    let name = property
                        .key
                        .static_name()
                        .ok_or_else(|| scope.format_unsupported_error(property.span))?;
                    let field =
                        self.get_member(value.clone(), name.as_str().unwrap_or_default())?;
                    self.bind_pattern(&property.value, field, scope)?;
                }
            }
            other => return Err(scope.format_unsupported_error(other.span())),
        }
        Ok(())
    }

    fn apply_default(
        &mut self,
        value: Value<'a>,
        default: Option<&'a Expression<'a>>,
        scope: &Scope<'a>,
    ) -> Expanded<Value<'a>> {
        if matches!(value, Value::Undefined) {
            self.evaluate_optional(default, scope)
        } else {
            Ok(value)
        }
    }

    fn evaluate_optional(
        &mut self,
        expression: Option<&'a Expression<'a>>,
        scope: &Scope<'a>,
    ) -> Expanded<Value<'a>> {
        expression
            .map_or(Ok(Value::Undefined), |expression| self.evaluate_expression(expression, scope))
    }

    fn evaluate_expression(
        &mut self,
        expression: &'a Expression<'a>,
        scope: &Scope<'a>,
    ) -> Expanded<Value<'a>> {
        (self.depth, self.step_count) = (self.depth + 1, self.step_count + 1);
        if self.depth > MAX_DEPTH || self.step_count > MAX_STEPS {
            return Err(format!("{} calls itself", scope.format_location(expression.span())));
        }
        let value = self.evaluate_inner(expression.get_inner_expression(), scope);
        self.depth -= 1;
        value
    }

    fn evaluate_inner(
        &mut self,
        expression: &'a Expression<'a>,
        scope: &Scope<'a>,
    ) -> Expanded<Value<'a>> {
        let unsupported = || scope.format_unsupported_error(expression.span());
        Ok(match expression {
            Expression::Identifier(name) => self.resolve_identifier(&name.name, scope)?,
            Expression::ThisExpression(_) => scope.get("this").ok_or_else(unsupported)?,
            Expression::AwaitExpression(awaited) => {
                self.evaluate_expression(&awaited.argument, scope)?
            }
            Expression::StaticMemberExpression(member) if member.object.is_super() => {
                let (class, object) = scope.get_method_owner().ok_or_else(unsupported)?;
                self.find_method(class.parent.as_ref(), &object, &member.property.name)?
            }
            Expression::StaticMemberExpression(member) => {
                let object = self.evaluate_expression(&member.object, scope)?;
                self.get_member(object, &member.property.name)?
            }
            Expression::PrivateFieldExpression(member) => {
                let object = self.evaluate_expression(&member.object, scope)?;
                self.get_member(object, &member.field.name)?
            }
            Expression::AssignmentExpression(assignment) if assignment.operator.is_assign() => {
                let (object, name) = match assignment.left.as_member_expression() {
                    Some(MemberExpression::StaticMemberExpression(member)) => {
                        (&member.object, member.property.name)
                    }
                    Some(MemberExpression::PrivateFieldExpression(member)) => {
                        (&member.object, member.field.name)
                    }
                    _ => return Err(unsupported()),
                };
                let Value::Object(object) = self.evaluate_expression(object, scope)? else {
                    return Err(unsupported());
                };
                let value = self.evaluate_expression(&assignment.right, scope)?;
                object.set_field(&name, value.clone());
                value
            }
            Expression::CallExpression(call) => self.evaluate_call(call, scope)?,
            Expression::NewExpression(new) => {
                let (callee, arguments) = (
                    self.evaluate_expression(&new.callee, scope)?,
                    self.evaluate_arguments(&new.arguments, scope)?,
                );
                let Value::Class(class) = callee else { return Err(unsupported()) };
                let object =
                    Rc::new(Object { class: Some(class.clone()), fields: RefCell::default() });
                self.construct_object(&class, &object, arguments)?;
                Value::Object(object)
            }
            Expression::ArrowFunctionExpression(arrow) => {
                let body = match &arrow.body {
                    ArrowFunctionBody::FunctionBody(body) => Body::Block(&body.statements),
                    other => Body::Expression(other.as_expression().ok_or_else(unsupported)?),
                };
                Value::Function(&arrow.params, body, scope.clone())
            }
            Expression::FunctionExpression(function) => Value::from_function(function, scope),
            Expression::ObjectExpression(literal) => {
                let object = Rc::new(Object::default());
                for property in &literal.properties {
                    let name =
                        e2e_javascript::get_property_name(property).ok_or_else(unsupported)?;
                    let value = match property {
                        ObjectPropertyKind::ObjectProperty(field) => {
                            self.evaluate_expression(&field.value, scope)?
                        }
                        ObjectPropertyKind::MethodProperty(method)
                            if !method.kind.is_accessor() =>
                        {
                            Value::from_function(&method.value, &scope.with_this(&object))
                        }
                        _ => return Err(unsupported()),
                    };
                    object.set_field(&name, value);
                }
                Value::Object(object)
            }
            Expression::ArrayExpression(array) => {
                let item = |item: &'a ArrayExpressionElement<'a>| {
                    self.evaluate_expression(item.as_expression().ok_or_else(unsupported)?, scope)
                };
                Value::List(array.elements.iter().map(item).collect::<Expanded<_>>()?)
            }
            Expression::TemplateLiteral(template) => {
                let mut text = String::new();
                for (index, quasi) in template.quasis.iter().enumerate() {
                    text +=
                        quasi.value.cooked.and_then(|cooked| cooked.as_str()).unwrap_or_default();
                    if let Some(part) = template.expressions.get(index) {
                        text += &self
                            .evaluate_expression(part, scope)?
                            .to_template_text()
                            .ok_or_else(unsupported)?;
                    }
                }
                Value::Data(text.into())
            }
            Expression::BinaryExpression(sum) if sum.operator == BinaryOperator::Addition => {
                match (
                    self.evaluate_expression(&sum.left, scope)?,
                    self.evaluate_expression(&sum.right, scope)?,
                ) {
                    (Value::Data(serde_json::Value::String(left)), right) => Value::Data(
                        (left + &right.to_template_text().ok_or_else(unsupported)?).into(),
                    ),
                    _ => return Err(unsupported()),
                }
            }
            Expression::LogicalExpression(coalesce) if coalesce.operator.is_coalesce() => {
                match self.evaluate_expression(&coalesce.left, scope)? {
                    Value::Undefined => self.evaluate_expression(&coalesce.right, scope)?,
                    Value::Code(left) => Value::Code(format!(
                        "{left} ?? {}",
                        self.evaluate_expression(&coalesce.right, scope)?.to_source()?
                    )),
                    defined => defined,
                }
            }
            other => Value::Data(e2e_javascript::evaluate_literal(other).ok_or_else(unsupported)?),
        })
    }

    fn evaluate_arguments(
        &mut self,
        arguments: &'a [Argument<'a>],
        scope: &Scope<'a>,
    ) -> Expanded<Vec<Value<'a>>> {
        let value = |argument: &'a Argument<'a>| {
            self.evaluate_expression(
                argument
                    .as_expression()
                    .ok_or_else(|| scope.format_unsupported_error(argument.span()))?,
                scope,
            )
        };
        arguments.iter().map(value).collect()
    }

    fn evaluate_call(
        &mut self,
        call: &'a CallExpression<'a>,
        scope: &Scope<'a>,
    ) -> Expanded<Value<'a>> {
        if call.callee.is_super() {
            let arguments = self.evaluate_arguments(&call.arguments, scope)?;
            let (class, object) = scope
                .get_method_owner()
                .ok_or_else(|| scope.format_unsupported_error(call.span))?;
            return self.initialize_object(&class, &object, arguments).map(|()| Value::Undefined);
        }
        let callee = self.evaluate_expression(&call.callee, scope)?;
        let mut arguments = self.evaluate_arguments(&call.arguments, scope)?;
        match callee {
            Value::Code(name) if name == "test.step" && arguments.len() > 1 => {
                self.call_function(arguments.swap_remove(1), Vec::new())
            }
            Value::Code(name) if name.starts_with("console.") => Ok(Value::Undefined),
            callee => self.call_function(callee, arguments),
        }
    }

    fn call_function(
        &mut self,
        callee: Value<'a>,
        mut arguments: Vec<Value<'a>>,
    ) -> Expanded<Value<'a>> {
        match callee {
            Value::Function(parameters, body, outer) => {
                let scope = outer.create_child();
                self.bind_parameters(parameters, arguments, &scope)?;
                match body {
                    Body::Block(statements) => self.run_statements(statements, &scope),
                    Body::Expression(expression) => self.evaluate_expression(expression, &scope),
                }
            }
            Value::Use => {
                self.provided = arguments.pop();
                Ok(Value::Undefined)
            }
            Value::Code(name) => {
                while matches!(arguments.last(), Some(Value::Undefined)) {
                    arguments.pop();
                }
                let mut arguments =
                    arguments.iter().map(Value::to_source).collect::<Expanded<Vec<_>>>()?;
                let (target, method) = name.rsplit_once('.').unwrap_or(("", &name));
                let (result, mut target) =
                    (format!("{name}({})", arguments.join(", ")), target.to_owned());
                // `page.click(selector)` is the legacy form of `page.locator(selector).click()`.
                if target == "page"
                    && is_action(method)
                    && !is_navigation(method)
                    && !arguments.is_empty()
                {
                    target = format!("page.locator({})", arguments.remove(0));
                }
                if name != "expect" && !is_locator(method) {
                    self.effects.push(Effect {
                        target,
                        method: method.to_owned(),
                        arguments: arguments.join(", "),
                    });
                }
                Ok(Value::Code(result))
            }
            _ => Err("it calls a function that the helper does not define".into()),
        }
    }

    fn bind_parameters(
        &mut self,
        parameters: &'a FormalParameters<'a>,
        arguments: Vec<Value<'a>>,
        scope: &Scope<'a>,
    ) -> Expanded<()> {
        if let Some(rest) = &parameters.rest {
            return Err(scope.format_unsupported_error(rest.span));
        }
        let arguments = arguments.into_iter().chain(std::iter::repeat(Value::Undefined));
        for (parameter, argument) in parameters.items.iter().zip(arguments) {
            let value = self.apply_default(argument, parameter.initializer.as_deref(), scope)?;
            let field =
                parameter.pattern.get_identifier_name().filter(|_| parameter.has_modifier());
            if let (Some(field), Some(Value::Object(this))) = (field, scope.get("this")) {
                this.set_field(&field, value.clone());
            }
            self.bind_pattern(&parameter.pattern, value, scope)?;
        }
        Ok(())
    }
}
