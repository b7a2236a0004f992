//! The project's fixtures and page objects: their descriptions for prompts, and the names that a model may use.

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::text::is_listed;
use e2e_javascript::{Edits, Resolver};
use e2e_project::Project;
use e2e_project::conventions::{Conventions, build_relative_specifier};
use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_span::GetSpan;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::allowlist::{ExpressionKind, is_locator};

/// Size limit for helper code in one prompt. The files that share the most words with the test come first.
const MAX_PROMPT_BYTES: usize = 40_000;

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Import {
    pub name: String,
    pub from: String,
}

pub struct Helpers {
    conventions: Conventions,
    /// Keyed by path.
    outlines: BTreeMap<String, String>,
    pub members: BTreeSet<String>,
    pub resolver: Resolver,
}

impl Helpers {
    #[expect(clippy::disallowed_methods, reason = "an edited helper must not regenerate a test")]
    pub fn from_project(project: &Project) -> Self {
        let conventions = Conventions::from_project(project);
        let fixtures = conventions.fixtures.iter().map(|fixture| &fixture.path);
        let paths: BTreeSet<&String> =
            conventions.helpers.iter().map(|helper| &helper.path).chain(fixtures).collect();
        let mut members = BTreeSet::new();
        let outline = |path: &String| {
            let source = project.read_text(path).ok()??;
            let mut outliner = Outliner { members: &mut members, edits: Edits::default() };
            e2e_javascript::parse(path, &source, |program| {
                program
                    .comments
                    .iter()
                    .for_each(|comment| outliner.edits.replace(comment.span, ""));
                outliner.visit_program(program);
            })
            .ok()?;
            Some((path.clone(), e2e_core::text::collapse_to_line(&outliner.edits.apply(&source))))
        };
        let outlines = paths.into_iter().filter_map(outline).collect();
        Self { conventions, outlines, members, resolver: Resolver::new(&project.root) }
    }

    pub fn is_empty(&self) -> bool {
        self.outlines.is_empty()
    }

    /// The fixtures of the `test` that the file at `path` imports from `specifier`.
    fn find_fixtures(&self, path: &str, specifier: &str) -> (Option<&String>, &[String]) {
        let module = self.resolver.resolve_project_file(path, specifier);
        let fixture =
            self.conventions.fixtures.iter().find(|fixture| Some(&fixture.path) == module.as_ref());
        fixture.map_or((None, &[]), |fixture| (Some(&fixture.path), &fixture.names))
    }

    /// Describes the helpers available to the test at `path`. Empty when there are none.
    pub fn describe_for_prompt(&self, path: &str, test_from: &str, subject: &str) -> Vec<Value> {
        let (module, fixtures) = self.find_fixtures(path, test_from);
        let subject_words = collect_words(subject);
        let mut files: Vec<_> = self.outlines.iter().collect();
        files.sort_by_cached_key(|(file, outline)| {
            (
                Some(*file) != module,
                std::cmp::Reverse(collect_words(outline).intersection(&subject_words).count()),
            )
        });
        let mut remaining_bytes = MAX_PROMPT_BYTES;
        let describe = |(file, outline): (&String, &String)| {
            let helpers = self.conventions.helpers.iter().filter(|helper| helper.path == *file);
            let exports: serde_json::Map<_, _> =
                helpers.map(|helper| (helper.name.clone(), json!(helper.signatures))).collect();
            let mut entry = match Some(file) == module {
                true if !fixtures.is_empty() => json!({ "fixtures": fixtures }),
                false if !exports.is_empty() => {
                    json!({ "from": build_relative_specifier(path, file), "exports": exports })
                }
                _ => return None,
            };
            remaining_bytes = remaining_bytes.checked_sub(entry.to_string().len())?;
            if outline.len() <= remaining_bytes / 2 {
                remaining_bytes -= outline.len();
                entry["code"] = outline.as_str().into();
            }
            Some(entry)
        };
        files.into_iter().filter_map(describe).collect()
    }

    /// The names that `imports` and `fixtures` bring into scope. Fails if one does not exist.
    pub fn resolve_names(
        &self,
        path: &str,
        test_from: &str,
        imports: &[Import],
        fixtures: &[String],
    ) -> Result<Vec<(String, ExpressionKind)>, String> {
        let imported = imports.iter().filter(|import| !is_listed("test expect", &import.name)).map(
            |Import { name, from }| {
                let file = self
                    .resolver
                    .resolve_project_file(path, from)
                    .ok_or_else(|| format!("`{from}` is not a file of the project"))?;
                match self
                    .conventions
                    .helpers
                    .iter()
                    .any(|helper| helper.path == file && helper.name == *name)
                {
                    true => Ok((name.clone(), ExpressionKind::Import)),
                    false => Err(format!("`{from}` exports no helper named `{name}`")),
                }
            },
        );
        let available_fixtures = self.find_fixtures(path, test_from).1;
        let used = fixtures.iter().filter(|name| !is_listed("page expect", name)).map(|name| {
            match available_fixtures.contains(name) {
                true => Ok((name.clone(), ExpressionKind::Helper)),
                false => Err(format!("the project has no fixture named `{name}`")),
            }
        });
        imported.chain(used).collect()
    }
}

fn collect_words(text: &str) -> BTreeSet<String> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| word.len() > 2)
        .map(str::to_lowercase)
        .collect()
}

/// Blanks every string that is not a locator or navigation argument, since it may be a password.
struct Outliner<'o> {
    members: &'o mut BTreeSet<String>,
    edits: Edits,
}

impl<'a> Visit<'a> for Outliner<'_> {
    fn visit_import_declaration(&mut self, import: &ImportDeclaration<'a>) {
        self.edits.replace(import.span, "");
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        let method = call.callee.get_member_expr().and_then(MemberExpression::static_property_name);
        match method
            .and_then(|method| method.as_str())
            .is_some_and(|method| is_locator(method) || is_listed("goto press waitForURL", method))
        {
            true => self.visit_expression(&call.callee),
            false => walk::walk_call_expression(self, call),
        }
    }

    fn visit_expression(&mut self, expression: &Expression<'a>) {
        match expression {
            Expression::StringLiteral(_) | Expression::TemplateLiteral(_) => {
                self.edits.replace(expression.span(), "'…'")
            }
            _ => walk::walk_expression(self, expression),
        }
    }

    fn visit_property_key(&mut self, key: &PropertyKey<'a>) {
        self.members.extend(key.static_name().map(|name| name.display().to_string()));
    }

    fn visit_assignment_expression(&mut self, assignment: &AssignmentExpression<'a>) {
        let member =
            assignment.left.as_member_expression().and_then(MemberExpression::static_property_name);
        self.members.extend(member.map(|name| name.display().to_string()));
        self.visit_expression(&assignment.right);
    }
}
