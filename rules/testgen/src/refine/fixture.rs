//! Imports the project's own `test` in place of Playwright's.

use std::sync::{Arc, OnceLock};

use e2e_javascript::Resolver;
use e2e_project::conventions::{Conventions, Fixture};
use e2e_project::{Project, context};
use e2e_scenario::generate::PLAYWRIGHT;
use oxc_ast::ast::{Program, Statement};
use oxc_span::GetSpan;

use super::{Changes, RefineTarget};

/// The module from which the project's tests import `test`. It is discovered lazily, once.
pub struct ProjectFixture {
    project: Arc<Project>,
    fixture: OnceLock<Option<Fixture>>,
}

impl ProjectFixture {
    pub fn new(project: Arc<Project>) -> Self {
        Self { project, fixture: OnceLock::new() }
    }

    pub fn find_fixture(&self) -> Option<&Fixture> {
        self.fixture.get_or_init(|| self.discover_fixture()).as_ref()
    }

    /// The module named in `context.md` takes precedence over the one that the tests import most.
    #[expect(clippy::disallowed_methods, reason = "`context.md` is in the recipe of `generate`")]
    fn discover_fixture(&self) -> Option<Fixture> {
        let mut fixtures = Conventions::from_project(&self.project).fixtures.into_iter();
        let configured_specifier = self
            .project
            .read_text(&self.project.config.context_file)
            .ok()
            .flatten()
            .and_then(|text| context::find_test_import(&text));
        let example = format!("{}/KEY/KEY.test.ts", self.project.config.paths.tests);
        let Some((path, specifier)) = configured_specifier.and_then(|specifier| {
            Some((
                Resolver::new(&self.project.root).resolve_project_file(&example, &specifier)?,
                specifier,
            ))
        }) else {
            return fixtures.next();
        };
        let discovered = fixtures.find(|fixture| fixture.path == path);
        let discovered = discovered.unwrap_or(Fixture {
            path,
            exports_expect: false,
            names: Vec::new(),
            alias: None,
            importers: 0,
        });
        Some(Fixture { alias: (!specifier.starts_with('.')).then_some(specifier), ..discovered })
    }

    pub(super) fn rewrite_import(
        &self,
        program: &Program,
        subject: &RefineTarget,
        changes: &mut Changes,
    ) {
        let text = |span| subject.reader.get_text(span);
        for statement in &program.body {
            let Statement::ImportDeclaration(import) = statement else { continue };
            let names: Vec<&str> =
                import.specifiers.iter().flatten().map(|name| text(name.span())).collect();
            if import.source.value != PLAYWRIGHT
                || !names.contains(&"test")
                || !text(import.span).starts_with("import {")
            {
                continue;
            }
            let Some(fixture) = self.find_fixture().filter(|fixture| fixture.path != subject.path)
            else {
                return;
            };
            let quote = &text(import.source.span)[..1];
            let specifier = fixture.get_specifier(subject.path);
            let module = if specifier.contains(['\'', '"', '\\']) {
                e2e_javascript::quote_string(&specifier)
            } else {
                format!("{quote}{specifier}{quote}")
            };
            let (moved, remaining): (Vec<&str>, Vec<&str>) = names
                .iter()
                .partition(|&&name| name == "test" || (name == "expect" && fixture.exports_expect));
            if remaining.is_empty() {
                changes.edits.replace(import.source.span, module);
            } else {
                let end = if text(import.span).ends_with(';') { ";" } else { "" };
                let line = |names: &[&str], module: &str| {
                    format!("import {{ {} }} from {module}{end}", names.join(", "))
                };
                changes.edits.replace(
                    import.span,
                    format!(
                        "{}\n{}",
                        line(&remaining, text(import.source.span)),
                        line(&moved, &module)
                    ),
                );
            }
            changes.imports_fixture = true;
        }
    }
}
