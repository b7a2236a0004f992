//! Applies a model's edits to a test, if they do exactly what the statements that they replace do.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use e2e_javascript::{Edits, get_indent, quote_string};
use e2e_project::Project;
use e2e_scenario::statements::StatementReader;
use oxc_allocator::Allocator;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agents::code::allowlist::{CodeValidator, ExpressionKind, ValidatedStatement};
use crate::agents::code::equivalence::{LocatorMismatch, compare_effects};
use crate::agents::code::expand::{Effect, Expander};
use crate::agents::code::helpers::{Helpers, Import};
use crate::agents::code::source::{ScopeRequirements, SimpleStatement, TestSource};

/// Marks the start of each new statement until its line number is computed.
const STATEMENT_MARKER: &str = "\0";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Answer {
    imports: Vec<Import>,
    fixtures: Vec<String>,
    setup: Vec<String>,
    edits: Vec<Edit>,
}

#[derive(Deserialize, JsonSchema)]
struct Edit {
    first: usize,
    last: usize,
    code: Vec<String>,
}

pub(super) struct Rewrite {
    pub source: String,
    pub replaced_count: usize,
    /// Each mismatch, with the line range of its statement in `source`.
    pub locator_mismatches: Vec<(RangeInclusive<u32>, LocatorMismatch)>,
}

pub(super) struct RewriteTarget<'s> {
    pub project: &'s Project,
    pub helpers: &'s Helpers,
    pub path: &'s str,
    pub source: &'s str,
    pub file: &'s TestSource,
}

/// Old statements and their replacement. Either both are a single assertion, or neither contains one.
type Replacement<'s> = (&'s [SimpleStatement], Vec<ValidatedStatement>);

impl RewriteTarget<'_> {
    fn get_statement_text(&self, statement: &SimpleStatement) -> &str {
        statement.span.source_text(self.source)
    }

    /// Any typed text may be a password, and the model needs none of it.
    fn list_placeholders(&self) -> impl Iterator<Item = (String, &str)> {
        let inputs = (1..)
            .zip(&self.file.statements)
            .filter_map(|(id, statement)| Some((id, statement.input_span?)));
        inputs.map(|(id, span)| (format!("<text {id}>"), span.source_text(self.source)))
    }

    pub fn describe_statements(&self) -> Value {
        let mut block = 0;
        let describe_statement = |(id, statement): (usize, &SimpleStatement)| {
            block += usize::from(!statement.follows_previous);
            let mut code = self.get_statement_text(statement).to_owned();
            if let Some(input_span) = statement.input_span {
                let offset = |position: u32| (position - statement.span.start) as usize;
                code.replace_range(
                    offset(input_span.start)..offset(input_span.end),
                    &format!("'<text {id}>'"),
                );
            }
            json!({ "id": id, "block": block, "code": code.replace('\r', "") })
        };
        (1..).zip(&self.file.statements).map(describe_statement).collect()
    }

    fn restore_input_text(&self, code: &[String]) -> Vec<String> {
        let restore = |line: &String| {
            self.list_placeholders().fold(line.clone(), |line, (placeholder, input_text)| {
                line.replace(&quote_string(&placeholder), input_text)
                    .replace(&format!("\"{placeholder}\""), input_text)
            })
        };
        code.iter().map(restore).collect()
    }

    /// `None` when the answer changes nothing.
    pub fn rewrite_source(&self, answer: Answer) -> Result<Option<Rewrite>, String> {
        self.validate_and_apply(answer).map_err(|reason| self.redact_input_text(reason))
    }

    fn validate_and_apply(&self, mut answer: Answer) -> Result<Option<Rewrite>, String> {
        if answer.edits.is_empty() {
            return Ok(None);
        }
        let file = self.file;
        let trusted = file
            .statements
            .iter()
            .map(|statement| self.get_statement_text(statement))
            .collect::<String>();
        let mut names: BTreeMap<_, _> =
            file.values.iter().map(|name| (name.clone(), ExpressionKind::Data)).collect();
        names.extend(file.pages.iter().map(|page| (page.clone(), ExpressionKind::Playwright)));
        let provided = self.helpers.resolve_names(
            self.path,
            &file.test_from,
            &answer.imports,
            &answer.fixtures,
        )?;
        names.extend(provided.clone());
        let base_url = self.project.config.base_url.as_deref();
        let mut validator = CodeValidator {
            names,
            members: &self.helpers.members,
            base_url,
            trusted_text: &trusted,
        };
        let setup = validator.validate_code(&answer.setup)?;

        let allocator = Allocator::default();
        let mut expander = Expander::new(
            &allocator,
            &self.project.root,
            &self.helpers.resolver,
            self.path,
            &file.test_from,
        );
        for (name, _) in &provided {
            match answer.imports.iter().find(|import| import.name == *name) {
                Some(import) => expander.import_name(name, &import.from)?,
                None => expander.use_fixture(name)?,
            }
        }
        if let Some(effect) = expander
            .expand_effects(&setup.iter().map(|line| line.source.as_str()).collect::<String>())?
            .first()
        {
            return Err(format!("the fixtures or the setup do {effect}, which the test does not"));
        }

        answer.edits.sort_by_key(|edit| edit.first);
        if let Some(pair) = answer.edits.windows(2).find(|pair| pair[0].last >= pair[1].first) {
            return Err(format!("two edits replace statement {}", pair[1].first));
        }
        let mut replacements = Vec::new();
        for edit in &answer.edits {
            let add_context = |reason: String| {
                format!("the edit of statements {} to {}: {reason}", edit.first, edit.last)
            };
            let lines = validator
                .validate_code(&self.restore_input_text(&edit.code))
                .map_err(add_context)?;
            replacements.extend(self.split_edit(edit, lines).map_err(add_context)?);
        }
        let requirements = ScopeRequirements {
            imports: &answer.imports,
            fixtures: &answer.fixtures,
            setup: &setup,
        };
        self.apply_replacements(&replacements, &requirements, &mut expander)
    }

    /// Splits `edit` at its assertions, so that each remains a statement of the test, under its comment.
    fn split_edit(
        &self,
        edit: &Edit,
        lines: Vec<ValidatedStatement>,
    ) -> Result<Vec<Replacement<'_>>, String> {
        let old = self.file.statements.get(edit.first.wrapping_sub(1)..edit.last);
        let old = old.filter(|old| {
            !old.is_empty() && old[1..].iter().all(|statement| statement.follows_previous)
        });
        let old = old.ok_or("those are not the ids of consecutive statements in one block")?;
        if lines.iter().any(|line| line.declares.is_some()) {
            return Err("a `const` belongs in `setup`".into());
        }
        let old: Vec<_> = old.chunk_by(|a, b| !a.is_assertion && !b.is_assertion).collect();
        let new: Vec<_> = lines
            .chunk_by(|a, b| {
                a.kind != ExpressionKind::Assertion && b.kind != ExpressionKind::Assertion
            })
            .collect();
        match old.iter().map(|run| run[0].is_assertion).eq(new.iter().map(|run| run[0].kind == ExpressionKind::Assertion)) {
            true => Ok(old.into_iter().zip(new.into_iter().map(<[ValidatedStatement]>::to_vec)).collect()),
            false => Err("every action must be kept, and every assertion must stay in the test, at the same position".into()),
        }
    }

    fn apply_replacements(
        &self,
        replacements: &[Replacement],
        requirements: &ScopeRequirements,
        expander: &mut Expander,
    ) -> Result<Option<Rewrite>, String> {
        let (mut edits, mut code) = (Edits::default(), BTreeMap::<usize, String>::new());
        let (mut inserted, mut locator_mismatches, mut replaced_count) =
            (Vec::<&ValidatedStatement>::new(), Vec::new(), 0);
        for (old, new) in replacements {
            if old
                .iter()
                .map(|statement| self.get_statement_text(statement))
                .eq(new.iter().map(|line| line.source.as_str()))
            {
                continue;
            }
            let before = old
                .iter()
                .map(|statement| expander.expand_effects(self.get_statement_text(statement)))
                .collect::<Result<Vec<_>, _>>()?;
            let after: Vec<Vec<Effect>> = new
                .iter()
                .map(|line| expander.expand_effects(&line.source))
                .collect::<Result<_, _>>()?;
            let differences = compare_effects(&before.concat(), &after)?;
            locator_mismatches.extend(differences.into_iter().map(|it| LocatorMismatch {
                statement_index: inserted.len() + it.statement_index,
                ..it
            }));

            let statements: Vec<String> =
                new.iter().map(|line| format!("{STATEMENT_MARKER}{}", line.source)).collect();
            edits.replace(
                old[0].span,
                statements.join(&format!("\n{}", get_indent(self.source, old[0].span.start))),
            );
            old[1..]
                .iter()
                .for_each(|statement| edits.remove_statement(self.source, statement.span));
            code.entry(old[0].callback).or_default().extend(statements);
            inserted.extend(new);
            replaced_count += old.len();
        }
        self.file.insert_requirements(self.source, requirements, &code, &mut edits)?;
        let marked = edits.apply(self.source);
        let reader = StatementReader::new(&marked);
        let starts: Vec<u32> = marked
            .match_indices(STATEMENT_MARKER)
            .map(|(offset, _)| reader.get_line_number(offset as u32))
            .collect();
        if starts.len() != inserted.len() {
            return Err("the code has a control character in it".into());
        }
        let get_line_range = |index: usize| {
            starts[index]..=starts[index] + inserted[index].source.matches('\n').count() as u32
        };
        let locator_mismatches = locator_mismatches
            .into_iter()
            .map(|it| (get_line_range(it.statement_index), it))
            .collect();
        let source = marked.replace(STATEMENT_MARKER, "");
        e2e_javascript::parse(self.path, &source, |_| ()).map_err(|error| error.message)?;
        Ok((replaced_count > 0).then_some(Rewrite { source, replaced_count, locator_mismatches }))
    }

    /// `reason` is sent to the model, and may quote text that the test types.
    fn redact_input_text(&self, reason: String) -> String {
        self.list_placeholders().fold(reason, |reason, (placeholder, input_text)| {
            reason.replace(input_text, &quote_string(&placeholder))
        })
    }
}
