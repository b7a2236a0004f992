//! Resolves names across a project's modules and fixtures.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use e2e_core::fs;
use e2e_core::text::is_listed;
use e2e_javascript::Resolver;
use oxc_allocator::Allocator;
use oxc_ast::ast::{self, *};
use oxc_ast_visit::{Visit, walk};
use oxc_parser::Parser;
use oxc_span::SourceType;

use super::value::{Class, Scope, Value};
use super::{Expanded, Expander, MAX_DEPTH};

impl<'a> Expander<'a> {
    /// For code in the test file at `path`, which imports `test` from the module `test_from`.
    pub fn new(
        allocator: &'a Allocator,
        root: &'a Path,
        resolver: &'a Resolver,
        path: &'a str,
        test_from: &str,
    ) -> Self {
        let empty = allocator.alloc(Parser::new(allocator, "", SourceType::ts()).parse().program);
        let mut expander = Self {
            allocator,
            root,
            resolver,
            modules: BTreeMap::new(),
            fixture_module: None,
            fixtures: BTreeMap::new(),
            provided: None,
            test_scope: Scope::new(path, empty),
            effects: Vec::new(),
            depth: 0,
            step_count: 0,
        };
        expander.fixture_module = expander.load_module(path, test_from).ok().flatten();
        expander
    }

    pub fn import_name(&mut self, name: &str, from: &str) -> Expanded<()> {
        let value = self.resolve_import(self.test_scope.path, from, name)?;
        self.test_scope
            .set_variable(name, value.ok_or_else(|| format!("`{from}` does not export `{name}`"))?);
        Ok(())
    }

    /// The fixture's page calls are included in the result of the next [`Self::expand_effects`].
    pub fn use_fixture(&mut self, name: &str) -> Expanded<()> {
        let value = self.resolve_fixture(name)?;
        self.test_scope.set_variable(name, value);
        Ok(())
    }

    pub(super) fn parse(&self, path: &str, source: &str) -> Expanded<&'a Program<'a>> {
        e2e_javascript::parse(path, source, |_| ()).map_err(|error| error.message)?;
        let dialect = if path.ends_with("sx") { SourceType::tsx() } else { SourceType::ts() };
        let parser = Parser::new(
            self.allocator,
            self.allocator.alloc_str(source),
            dialect.with_module(true),
        );
        Ok(self.allocator.alloc(parser.parse().program))
    }

    /// `None` for an installed package.
    #[expect(clippy::disallowed_methods, reason = "an edited helper must not regenerate a test")]
    fn load_module(&mut self, importer: &str, specifier: &str) -> Expanded<Option<Scope<'a>>> {
        let Some(path) = self.resolver.resolve_project_file(importer, specifier) else {
            return Ok(None);
        };
        if !self.modules.contains_key(&path) {
            let source = fs::read_text(self.root, &path).map_err(|error| error.message)?;
            let program = self.parse(&path, &source.unwrap_or_default())?;
            self.modules.insert(path.clone(), Scope::new(self.allocator.alloc_str(&path), program));
        }
        Ok(self.modules.get(&path).cloned())
    }

    /// A name that no module of the project declares resolves to an opaque [`Value::Code`].
    pub(super) fn resolve_identifier(
        &mut self,
        name: &str,
        scope: &Scope<'a>,
    ) -> Expanded<Value<'a>> {
        if let Some(value) = scope.get(name) {
            return Ok(value);
        }
        let declared = if is_listed("test expect", name) {
            None
        } else {
            self.resolve_declaration(name, &scope.to_module_scope())?
        };
        Ok(declared.unwrap_or_else(|| {
            if name == "undefined" { Value::Undefined } else { Value::Code(name.to_owned()) }
        }))
    }

    fn resolve_declaration(
        &mut self,
        name: &str,
        module: &Scope<'a>,
    ) -> Expanded<Option<Value<'a>>> {
        for statement in &module.program.body {
            let declaration = match statement {
                Statement::ImportDeclaration(import) => {
                    let specifier = import
                        .specifiers
                        .iter()
                        .flatten()
                        .find(|specifier| specifier.local().name == name);
                    let exported = match specifier {
                        Some(ImportDeclarationSpecifier::ImportSpecifier(named)) => {
                            named.imported.name().as_str()
                        }
                        Some(_) => "default",
                        None => continue,
                    };
                    return self.resolve_import(
                        module.path,
                        import.source.value.as_str().unwrap_or_default(),
                        exported,
                    );
                }
                Statement::ExportDeclaration(export) => Some(&export.declaration),
                other => other.as_declaration(),
            };
            let is_named = declaration.and_then(Declaration::id).is_some_and(|id| id.name == name);
            match declaration {
                Some(Declaration::FunctionDeclaration(function))
                    if is_named && function.body.is_some() =>
                {
                    return Ok(Some(Value::from_function(function, module)));
                }
                Some(Declaration::ClassDeclaration(class)) if is_named => {
                    return self.evaluate_class(class, module).map(Some);
                }
                Some(Declaration::VariableDeclaration(declared)) if declared.kind.is_const() => {
                    let mut variables = declared.declarations.iter();
                    if let Some(variable) = variables.find(|variable| {
                        variable.id.get_identifier_name().is_some_and(|id| id == name)
                    }) {
                        return self.evaluate_optional(variable.init.as_ref(), module).map(Some);
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn evaluate_class(
        &mut self,
        node: &'a ast::Class<'a>,
        module: &Scope<'a>,
    ) -> Expanded<Value<'a>> {
        let parent = match self.evaluate_optional(
            node.heritage.as_ref().map(|heritage| &heritage.expression),
            module,
        )? {
            Value::Class(parent) => Some(parent),
            Value::Undefined => None,
            _ => return Err(module.format_unsupported_error(node.span)),
        };
        Ok(Value::Class(Rc::new(Class { node, parent, scope: module.clone() })))
    }

    fn resolve_import(
        &mut self,
        importer: &str,
        specifier: &str,
        name: &str,
    ) -> Expanded<Option<Value<'a>>> {
        let Some(module) =
            self.load_module(importer, specifier)?.filter(|_| self.depth < MAX_DEPTH)
        else {
            return Ok(None);
        };
        self.depth += 1;
        let value = self.resolve_export(name, &module);
        self.depth -= 1;
        value
    }

    fn resolve_export(&mut self, name: &str, module: &Scope<'a>) -> Expanded<Option<Value<'a>>> {
        let local = |specifiers: &'a [ExportSpecifier<'a>]| {
            specifiers
                .iter()
                .find(|specifier| specifier.exported.name() == name)
                .map(|specifier| specifier.local.name())
        };
        for statement in &module.program.body {
            self.step_count += 1;
            let value = match statement {
                _ if self.step_count > super::MAX_STEPS => {
                    return Err(format!("{} imports itself", module.path));
                }
                Statement::ExportFromDeclaration(export) => match local(&export.specifiers) {
                    Some(local) => self.resolve_import(
                        module.path,
                        export.source.value.as_str().unwrap_or_default(),
                        &local,
                    )?,
                    None => None,
                },
                Statement::ExportNamedDeclaration(export) => match local(&export.specifiers) {
                    Some(local) => self.resolve_declaration(&local, module)?,
                    None => None,
                },
                Statement::ExportAllDeclaration(export) if name != "default" => self
                    .resolve_import(
                        module.path,
                        export.source.value.as_str().unwrap_or_default(),
                        name,
                    )?,
                Statement::ExportDefaultDeclaration(export) if name == "default" => {
                    Some(match &export.declaration {
                        ExportDefaultDeclarationKind::ClassDeclaration(class) => {
                            self.evaluate_class(class, module)?
                        }
                        ExportDefaultDeclarationKind::FunctionDeclaration(function) => {
                            Value::from_function(function, module)
                        }
                        other => self.evaluate_optional(other.as_expression(), module)?,
                    })
                }
                _ => None,
            };
            if value.is_some() {
                return Ok(value);
            }
        }
        self.resolve_declaration(name, module)
    }

    /// `page` stays opaque even if the project overrides it, since the draft uses it too.
    pub(super) fn resolve_fixture(&mut self, name: &str) -> Expanded<Value<'a>> {
        if let Some(value) = self.fixtures.get(name) {
            return Ok(value.clone());
        }
        let mut finder = FixtureFinder { name, definition: None };
        self.fixture_module.iter().for_each(|module| finder.visit_program(module.program));
        let opaque_value = Value::Code(name.to_owned());
        let Some((definition, module)) =
            finder.definition.filter(|_| name != "page").zip(self.fixture_module.clone())
        else {
            return Ok(opaque_value);
        };
        // An overriding fixture receives the fixture of the same name as a parameter.
        self.fixtures.insert(name.to_owned(), opaque_value);
        let definition = match definition {
            ObjectPropertyKind::ObjectProperty(field) => {
                self.evaluate_expression(&field.value, &module)?
            }
            ObjectPropertyKind::MethodProperty(method) => {
                Value::from_function(&method.value, &module)
            }
            ObjectPropertyKind::SpreadProperty(_) => Value::Undefined,
        };
        let value = match definition {
            Value::List(mut with_options) if !with_options.is_empty() => {
                with_options.swap_remove(0)
            }
            value => value,
        };
        let value = match value {
            Value::Function(..) => {
                self.call_function(value, vec![Value::Fixtures, Value::Use])?;
                self.provided.take().unwrap_or(Value::Undefined)
            }
            option => option,
        };
        self.fixtures.insert(name.to_owned(), value.clone());
        Ok(value)
    }
}

struct FixtureFinder<'n, 'a> {
    name: &'n str,
    definition: Option<&'a ObjectPropertyKind<'a>>,
}

impl<'a> Visit<'a> for FixtureFinder<'_, 'a> {
    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        walk::walk_call_expression(self, call);
        if let (Some("extend"), Some(Argument::ObjectExpression(fixtures))) =
            (call.callee_name(), self.alloc(call).arguments.first())
        {
            let is_named = |it: &_| {
                e2e_javascript::get_property_name(it).is_some_and(|name| name == self.name)
            };
            self.definition =
                fixtures.properties.iter().find(|it| is_named(it)).or(self.definition);
        }
    }
}
