//! Infers a project's test conventions from its existing tests.

use std::collections::BTreeMap;
use std::path::Path;

use e2e_core::fs;
use e2e_javascript::{Chain, Resolver};
use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};
use serde::Serialize;

use crate::Project;
pub use crate::playwright_config::find_config as playwright_config;

pub(crate) const TEST_DIRECTORIES: [&str; 8] =
    ["e2e", "test", "tests", "playwright", "fixtures", "support", "integration", "specs"];

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Conventions {
    /// Playwright tests that e2e-ai did not necessarily write.
    pub tests: Vec<String>,
    /// Modules that export an extended `test`, the most used first.
    pub fixtures: Vec<Fixture>,
    pub helpers: Vec<Helper>,
    /// How often the tests and helpers call each locator method.
    pub locator_counts: BTreeMap<String, usize>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fixture {
    pub path: String,
    pub exports_expect: bool,
    /// The fixtures that it adds.
    pub names: Vec<String>,
    /// The tsconfig alias or package name by which tests import it.
    pub alias: Option<String>,
    pub importers: usize,
}

impl Fixture {
    /// The specifier with which the file at `importer` imports this module.
    pub fn get_specifier(&self, importer: &str) -> String {
        self.alias.clone().unwrap_or_else(|| build_relative_specifier(importer, &self.path))
    }
}

pub fn build_relative_specifier(importer: &str, path: &str) -> String {
    let module = [".ts", ".tsx", ".js"]
        .iter()
        .find_map(|extension| path.strip_suffix(extension))
        .unwrap_or(path);
    let relative = fs::get_relative_path(
        Path::new(importer).parent().unwrap_or(Path::new("")),
        Path::new(module),
    );
    if relative.starts_with("../") { relative } else { format!("./{relative}") }
}

/// An exported function, or a page object with its methods.
#[derive(Debug, Clone, Serialize)]
pub struct Helper {
    pub path: String,
    pub name: String,
    /// As written: `signIn(page: Page, user: string)`.
    pub signatures: Vec<String>,
}

impl Conventions {
    pub fn from_project(project: &Project) -> Self {
        let resolver = Resolver::new(&project.root);
        let mut conventions = Self::default();
        let mut test_imports = Vec::new();
        for path in list_candidate_files(project) {
            let Ok(Some(source)) = project.read_text(&path) else { continue };
            let Ok(module) = e2e_javascript::parse(&path, &source, |program| {
                Module::read(&path, &source, program)
            }) else {
                continue;
            };
            let other_runners = ["vitest", "jest", "@jest/globals", "node:test", "bun:test"];
            let uses_playwright = source.contains("playwright")
                || source.contains("page.")
                || source.contains(".extend");
            if !uses_playwright
                || module.imports.iter().any(|import| other_runners.contains(&import.as_str()))
            {
                continue;
            }
            for (method, count) in module.locator_counts {
                *conventions.locator_counts.entry(method).or_default() += count;
            }
            if [".spec.", ".test.", ".e2e.", ".setup."].iter().any(|marker| path.contains(marker)) {
                test_imports.extend(module.test_import.and_then(|specifier| {
                    Some((resolver.resolve_project_file(&path, &specifier)?, specifier))
                }));
                conventions.tests.push(path);
            } else if module.exports.iter().any(|name| name == "test") {
                let exports_expect = module.exports.iter().any(|name| name == "expect");
                conventions.fixtures.push(Fixture {
                    path,
                    exports_expect,
                    names: module.fixture_names,
                    alias: None,
                    importers: 0,
                });
            } else {
                conventions.helpers.extend(module.helpers);
            }
        }
        for fixture in &mut conventions.fixtures {
            let specifiers = || {
                test_imports
                    .iter()
                    .filter(|(path, _)| *path == fixture.path)
                    .map(|(_, specifier)| specifier)
            };
            fixture.importers = specifiers().count();
            fixture.alias = specifiers().find(|specifier| !specifier.starts_with('.')).cloned();
        }
        conventions
            .fixtures
            .sort_by_key(|fixture| (std::cmp::Reverse(fixture.importers), fixture.path.len()));
        conventions
    }
}

/// Scripts at the root, or under a directory whose name is in `TEST_DIRECTORIES`.
pub(crate) fn list_candidate_files(project: &Project) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(&project.root);
    walk.require_git(false)
        .max_depth(Some(8))
        .filter_entry(|entry| entry.file_name() != "node_modules");
    let paths =
        walk.build().flatten().map(|entry| fs::get_relative_path(&project.root, entry.path()));
    let is_near_tests = |path: &str| {
        let is_test_directory =
            |name: &str| name.split(['-', '_', '.']).any(|word| TEST_DIRECTORIES.contains(&word));
        !path.contains('/')
            || path.starts_with(&project.config.paths.tests)
            || path.rsplit('/').skip(1).any(is_test_directory)
    };
    let is_script = |path: &str| {
        [".ts", ".js", ".mts", ".mjs"].iter().any(|extension| path.ends_with(extension))
    };
    let mut paths: Vec<String> = paths
        .filter(|path| {
            is_script(path)
                && is_near_tests(path)
                && !path.ends_with(".d.ts")
                && !path.contains(".config.")
        })
        .collect();
    paths.sort();
    paths
}

#[derive(Default)]
struct Module {
    imports: Vec<String>,
    test_import: Option<String>,
    exports: Vec<String>,
    fixture_names: Vec<String>,
    helpers: Vec<Helper>,
    locator_counts: BTreeMap<String, usize>,
}

impl Module {
    fn read(path: &str, source: &str, program: &Program) -> Self {
        let mut module =
            Self { imports: e2e_javascript::collect_specifiers(program), ..Self::default() };
        module.visit_program(program);
        for statement in &program.body {
            match statement {
                Statement::ImportDeclaration(import)
                    if import
                        .specifiers
                        .iter()
                        .flatten()
                        .any(|name| name.local().name == "test") =>
                {
                    module.test_import = Some(import.source.value.display().to_string());
                }
                Statement::ExportNamedDeclaration(export) => module.add_exports(&export.specifiers),
                Statement::ExportFromDeclaration(export) => module.add_exports(&export.specifiers),
                Statement::ExportAllDeclaration(export)
                    if export.source.value == "@playwright/test" =>
                {
                    module.exports.push("expect".into())
                }
                Statement::ExportDeclaration(export) => {
                    module.add_declaration(path, source, &export.declaration)
                }
                _ => {}
            }
        }
        module
    }

    fn add_exports(&mut self, specifiers: &[ExportSpecifier]) {
        self.exports
            .extend(specifiers.iter().map(|specifier| specifier.exported.name().to_string()));
    }

    fn add_declaration(&mut self, path: &str, source: &str, declaration: &Declaration) {
        let signature = |name: &str, parameters: Span| {
            e2e_core::text::collapse_to_line(&format!("{name}{}", parameters.source_text(source)))
        };
        let mut add = |name: &str, signatures: Vec<String>| {
            self.exports.push(name.to_owned());
            if !signatures.is_empty() {
                self.helpers.push(Helper {
                    path: path.to_owned(),
                    name: name.to_owned(),
                    signatures,
                });
            }
        };
        let name = declaration.id().map_or("", |id| id.name.as_str());
        match declaration {
            Declaration::FunctionDeclaration(function) => {
                add(name, vec![signature(name, function.params.span())])
            }
            Declaration::ClassDeclaration(class) => {
                let methods = class.body.body.iter().filter_map(|element| match element {
                    ClassElement::MethodDefinition(method)
                        if matches!(method.accessibility, None | Some(TSAccessibility::Public)) =>
                    {
                        let callee = if method.kind.is_constructor() {
                            format!("new {name}")
                        } else {
                            method.key.static_name()?.as_str()?.to_owned()
                        };
                        Some(signature(&callee, method.value.params.span()))
                    }
                    _ => None,
                });
                add(name, methods.collect());
            }
            Declaration::VariableDeclaration(variables) => {
                for variable in &variables.declarations {
                    let Some(name) = variable.id.get_identifier_name() else { continue };
                    match variable.init.as_ref().map(Expression::get_inner_expression) {
                        Some(Expression::ArrowFunctionExpression(arrow)) => {
                            add(&name, vec![signature(&name, arrow.params.span())])
                        }
                        _ => add(&name, Vec::new()),
                    }
                }
            }
            _ => {}
        }
    }
}

impl<'a> Visit<'a> for Module {
    fn visit_expression(&mut self, expression: &Expression<'a>) {
        if let (Expression::CallExpression(_), Some(chain)) =
            (expression, Chain::from_expression(expression))
        {
            let call = chain.last();
            if call.name.starts_with("getBy") || call.name == "locator" {
                *self.locator_counts.entry(call.name.to_owned()).or_default() += 1;
            } else if let ("extend", Some(Expression::ObjectExpression(fixtures))) =
                (call.name, call.get_argument(0))
            {
                let names =
                    fixtures.properties.iter().filter_map(e2e_javascript::get_property_name);
                self.fixture_names.extend(names.map(|name| name.into_owned()));
            }
        }
        walk::walk_expression(self, expression);
    }
}
