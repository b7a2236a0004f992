//! A parsed test file: the statements that a helper could replace, and the offsets for inserting declarations.

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::Result;
use e2e_core::text::is_listed;
use e2e_javascript::{Chain, Edits, get_indent, quote_string};
use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};

use super::allowlist::{ValidatedStatement, is_action};
use super::helpers::Import;

/// An awaited action on a page, or an assertion.
pub struct SimpleStatement {
    pub span: Span,
    pub is_assertion: bool,
    /// Whether the preceding statement in its block is also a `SimpleStatement`.
    pub follows_previous: bool,
    /// The index of the enclosing callback.
    pub callback: usize,
    /// The span of the typed text, unless that is a variable.
    pub input_span: Option<Span>,
}

/// The function of a test or a hook.
struct Callback {
    fixtures: Vec<String>,
    end_of_fixtures: u32,
    first_statement: u32,
}

#[derive(Default)]
pub struct TestSource {
    /// The module that `test` comes from.
    pub test_from: String,
    pub statements: Vec<SimpleStatement>,
    /// The variables that hold pages.
    pub pages: BTreeSet<String>,
    /// The variables that statements pass as arguments.
    pub values: BTreeSet<String>,
    callbacks: Vec<Callback>,
    current_callback: Option<usize>,
    /// Each imported name's module.
    imports: BTreeMap<String, String>,
    end_of_imports: u32,
    locals: BTreeSet<String>,
}

/// The imports, fixtures and declarations that a model's code needs in scope.
pub struct ScopeRequirements<'n> {
    pub imports: &'n [Import],
    pub fixtures: &'n [String],
    pub setup: &'n [ValidatedStatement],
}

impl TestSource {
    pub fn read(path: &str, source: &str) -> Result<Self> {
        let mut file = Self { pages: ["page".to_owned()].into(), ..Self::default() };
        e2e_javascript::parse(path, source, |program| file.visit_program(program))?;
        file.test_from = file.imports.get("test").cloned().unwrap_or_default();
        Ok(file)
    }

    /// Inserts only those `requirements` that each callback's new `code` references.
    pub fn insert_requirements(
        &self,
        source: &str,
        requirements: &ScopeRequirements,
        code: &BTreeMap<usize, String>,
        edits: &mut Edits,
    ) -> Result<(), String> {
        let mut imported: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        let ensure_name_unused =
            |name: &str| match self.locals.contains(name) || self.imports.contains_key(name) {
                true => Err(format!("the file already uses the name `{name}`")),
                false => Ok(()),
            };
        for (&index, code) in code {
            let (callback, mut used, mut setup) =
                (&self.callbacks[index], code.clone(), String::new());
            for line in requirements.setup.iter().rev() {
                if let Some(name) =
                    line.declares.as_deref().filter(|name| contains_identifier(&used, name))
                {
                    ensure_name_unused(name)?;
                    used += &line.source;
                    setup = format!(
                        "{}\n{}{setup}",
                        line.source,
                        get_indent(source, callback.first_statement)
                    );
                }
            }
            edits.insert(callback.first_statement, setup);
            let is_new = |name: &&String| {
                !callback.fixtures.contains(name)
                    && !is_listed("page expect", name)
                    && contains_identifier(&used, name)
            };
            for name in requirements.fixtures.iter().filter(is_new).collect::<BTreeSet<_>>() {
                ensure_name_unused(name)?;
                edits.insert(callback.end_of_fixtures, format!(", {name}"));
            }
            for Import { name, from } in
                requirements.imports.iter().filter(|import| !is_listed("test expect", &import.name))
            {
                if contains_identifier(&used, name) && self.imports.get(name) != Some(from) {
                    ensure_name_unused(name)?;
                    imported.entry(from).or_default().insert(name);
                }
            }
        }
        for (from, names) in imported {
            let names = Vec::from_iter(names).join(", ");
            edits.insert(
                self.end_of_imports,
                format!("\nimport {{ {names} }} from {};", quote_string(from)),
            );
        }
        Ok(())
    }

    fn parse_simple_statement(
        &mut self,
        statement: &Statement,
        follows_previous: bool,
    ) -> Option<SimpleStatement> {
        let Statement::ExpressionStatement(expression) = statement else { return None };
        let chain =
            Chain::from_expression(&expression.expression).filter(|chain| chain.is_awaited)?;
        let is_assertion = chain.root.name == "expect" && chain.root.arguments.is_some();
        let subject = if is_assertion {
            Chain::from_expression(chain.root.get_argument(0)?)?
        } else {
            chain.clone()
        };
        let is_page = subject
            .root
            .name
            .strip_prefix("page")
            .is_some_and(|number| number.chars().all(char::is_numeric));
        if !is_page || !(is_assertion || is_action(chain.last().name)) {
            return None;
        }
        self.pages.insert(subject.root.name.to_owned());
        let value = chain.last().get_argument(0).and_then(Expression::get_identifier_reference);
        self.values.extend(value.map(|name| name.name.to_string()));
        let arguments = chain
            .last()
            .arguments
            .filter(|_| is_listed("fill pressSequentially toHaveValue", chain.last().name));
        let mut values = arguments.into_iter().flatten().filter_map(Argument::as_expression);
        let value = values.rfind(|value| !matches!(value, Expression::ObjectExpression(_)));
        let input_span = value.filter(|value| !value.is_identifier_reference()).map(GetSpan::span);
        Some(SimpleStatement {
            span: statement.span(),
            is_assertion,
            follows_previous,
            callback: self.current_callback?,
            input_span,
        })
    }
}

pub fn contains_identifier(code: &str, name: &str) -> bool {
    code.split(|character: char| !character.is_alphanumeric() && !"_$".contains(character))
        .any(|word| word == name)
}

impl<'a> Visit<'a> for TestSource {
    fn visit_import_declaration(&mut self, import: &ImportDeclaration<'a>) {
        let names = import.specifiers.iter().flatten().map(|name| name.local().name.to_string());
        self.imports.extend(names.map(|name| (name, import.source.value.display().to_string())));
        self.end_of_imports = import.span.end;
    }

    fn visit_binding_identifier(&mut self, name: &BindingIdentifier<'a>) {
        self.locals.insert(name.name.to_string());
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        let is_test =
            Chain::from_expression(&call.callee).is_some_and(|chain| chain.root.name == "test");
        let callback = call.arguments.last().filter(|_| is_test).and_then(|argument| {
            let Argument::ArrowFunctionExpression(arrow) = argument else { return None };
            let BindingPattern::ObjectPattern(pattern) = &arrow.params.items.first()?.pattern
            else {
                return None;
            };
            let ArrowFunctionBody::FunctionBody(body) = &arrow.body else { return None };
            let names = pattern.properties.iter().filter_map(|property| property.key.static_name());
            let callback = Callback {
                fixtures: names.map(|name| name.display().to_string()).collect(),
                end_of_fixtures: pattern.properties.last()?.span.end,
                first_statement: body.statements.first()?.span().start,
            };
            callback.fixtures.iter().any(|name| name == "page").then_some((callback, body))
        });
        let Some((callback, body)) = callback else {
            return walk::walk_call_expression(self, call);
        };
        let outer = self.current_callback.replace(self.callbacks.len());
        self.callbacks.push(callback);
        self.visit_function_body(body);
        self.current_callback = outer;
    }

    fn visit_statements(&mut self, statements: &oxc_allocator::Vec<'a, Statement<'a>>) {
        let mut follows_previous = false;
        for statement in statements {
            let simple_statement = self.parse_simple_statement(statement, follows_previous);
            follows_previous = simple_statement.is_some();
            match simple_statement {
                Some(simple_statement) => self.statements.push(simple_statement),
                None => self.visit_statement(statement),
            }
        }
    }
}
