//! Reads Playwright codegen's output.

mod literals;
mod noise;
pub mod passwords;
pub(crate) mod redaction;
pub(crate) mod unique;
mod uploads;

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::{Error, Result, fs};
use e2e_engine::Job;
use e2e_javascript::Chain;
use e2e_project::Project;
use e2e_scenario::page_events::{DIALOG_ANSWER_COMMENT, FIELD_TYPE_COMMENT, PASSWORD_TYPE};
use e2e_scenario::statements::{Callback, StatementReader, TestCall};
use e2e_scenario::{Dialog, Operation, Scenario};
use oxc_ast::ast::*;
use oxc_span::GetSpan;
use url::Url;

use crate::narration::{self, TranscriptSegment};

pub const INPUT: &str = "record.code";
/// The field type that `input-observer.ts` reports for a `contenteditable` element.
const EDITOR_TYPE: &str = "editor";

#[derive(Debug, Clone, Default)]
pub struct Recording {
    pub path: String,
    /// The test's title, unless it is codegen's placeholder.
    pub title: Option<String>,
    /// The file's set-up, in the fields that a scenario has for it. It has no steps.
    pub setup: Scenario,
    /// With noise removed. A replay's observations are keyed by index in this list.
    pub operations: Vec<Operation>,
    pub segments: Vec<TranscriptSegment>,
    /// By an operation's line: whether its field is a password field, where a comment gives the type.
    pub password_fields: BTreeMap<u32, bool>,
    /// The lines of the operations that type into a rich-text editor.
    pub editor_lines: BTreeSet<u32>,
    /// The lines of the operations whose dialog has the user's own answer.
    pub answered_dialogs: BTreeSet<u32>,
}

impl Recording {
    /// The job's recording, with relative URLs and resolved upload paths.
    pub fn from_job(job: &Job, project: &Project) -> Result<Self> {
        let (path, bytes) = job.read_required_file(INPUT)?;
        let source = fs::decode_text(bytes, path)?;
        let mut recording = Self::parse(path, &source)?;
        recording.segments = narration::read_segments(job, &source, &recording)?;
        recording.make_urls_relative(project.config.base_url.as_deref());
        uploads::resolve_upload_paths(&mut recording.operations, project, job.key());
        Ok(recording)
    }

    pub fn parse(path: &str, source: &str) -> Result<Self> {
        let mut recording = Self { path: path.to_owned(), ..Self::default() };
        let read = |program: &Program| {
            recording.read_top_level(&StatementReader::new(source), &program.body)
        };
        let test_count = e2e_javascript::parse(path, source, read)
            .map_err(|error| error.hint("Correct the syntax at that location, or record again."))?;
        recording.read_comments(source);
        recording.operations =
            noise::remove_noise(std::mem::take(&mut recording.operations), &recording.editor_lines);
        match test_count {
            2.. => Err(Error::input(format!(
                "{path} contains {test_count} tests, but a recording must contain exactly one"
            ))
            .hint("Move each test to a separate file with its own key.")),
            _ if recording.operations.is_empty() => {
                Err(Error::input(format!("{path}:1: the recording has no actions"))
                    .hint("Record again, with codegen's target set to Playwright Test."))
            }
            _ => Ok(recording),
        }
    }

    /// Whether the operation's `dismiss` may be codegen's placeholder.
    pub fn has_unanswered_dialog(&self, operation: &Operation) -> bool {
        operation.dialog == Some(Dialog::Dismiss)
            && !self.answered_dialogs.contains(&operation.line)
    }

    /// Each comment that `record` wrote describes the next operation.
    fn read_comments(&mut self, source: &str) {
        for (text, line) in source.lines().map(str::trim).zip(1..) {
            let index = self.operations.partition_point(|operation| operation.line < line);
            let Some(operation) = self.operations.get(index) else { break };
            if let Some(field_type) = text.strip_prefix(FIELD_TYPE_COMMENT) {
                let is_password = field_type.trim().eq_ignore_ascii_case(PASSWORD_TYPE);
                self.password_fields.entry(operation.line).or_insert(is_password);
                self.editor_lines
                    .extend((field_type.trim() == EDITOR_TYPE).then_some(operation.line));
            } else if text == DIALOG_ANSWER_COMMENT {
                self.answered_dialogs.insert(operation.line);
            }
        }
    }

    /// Returns the number of tests.
    fn read_top_level(&mut self, reader: &StatementReader, statements: &[Statement]) -> usize {
        let mut test_count = 0;
        for statement in statements {
            match (TestCall::from_statement(statement), statement) {
                (Some(call), _) if call.is_test() => {
                    test_count += 1;
                    self.title = call.title.filter(|title| title != "test");
                    self.setup.fixtures = call
                        .callback
                        .fixtures()
                        .into_iter()
                        .filter(|name| name != "page")
                        .collect();
                    self.operations = reader.parse_operations(call.callback.statements);
                }
                (Some(call), _) if call.is_describe() => {
                    test_count += self.read_top_level(reader, call.callback.statements)
                }
                (_, Statement::ImportDeclaration(import)) if imports_only_playwright(import) => {}
                (_, Statement::VariableDeclaration(_))
                    if reader.get_text(statement.span()).contains("require('playwright')") => {}
                (_, Statement::ExpressionStatement(line))
                    if self.read_use(&line.expression).is_some() => {}
                (_, Statement::ExpressionStatement(line))
                    if self.read_script(reader, &line.expression).is_some() =>
                {
                    test_count += 1
                }
                _ => {
                    let separator = if self.setup.preamble.is_empty() { "" } else { "\n" };
                    self.setup.preamble +=
                        &format!("{separator}{}", reader.get_dedented_text(statement.span()));
                }
            }
        }
        test_count
    }

    fn read_use(&mut self, expression: &Expression) -> Option<()> {
        self.read_options(
            Chain::from_expression(expression)
                .filter(|chain| chain.matches_names(&["test", "use"]))?
                .last()
                .get_argument(0)?,
        )
    }

    fn read_options(&mut self, options: &Expression) -> Option<()> {
        let Expression::ObjectExpression(object) = options else { return None };
        let mut setup = self.setup.clone();
        for property in &object.properties {
            match property {
                ObjectPropertyKind::ObjectProperty(option) => {
                    setup.options.insert(
                        option.key.static_name()?.as_str()?.to_owned(),
                        e2e_javascript::evaluate_literal(&option.value)?,
                    );
                }
                ObjectPropertyKind::MethodProperty(_) => return None,
                ObjectPropertyKind::SpreadProperty(spread) => {
                    let device = spread
                        .argument
                        .as_member_expression()
                        .filter(|member| member.object().is_specific_id("devices"))?;
                    setup.device = Some(device.static_property_name()?.as_str()?.to_owned());
                }
            }
        }
        self.setup = setup;
        Some(())
    }

    /// Codegen's Library target: a function that launches a browser itself, called at once.
    fn read_script(&mut self, reader: &StatementReader, expression: &Expression) -> Option<()> {
        let Expression::CallExpression(call) = expression else { return None };
        let body = Callback::from_expression(&call.callee)?.statements;
        let start = body
            .iter()
            .position(|statement| reader.get_text(statement.span()).starts_with("const page ="))?;
        for statement in &body[..start] {
            let chain = e2e_scenario::statements::parse_declaration(statement)
                .and_then(|(_, value)| Chain::from_expression(value));
            if let Some(options) = chain
                .filter(|chain| chain.last().name == "newContext")
                .and_then(|chain| chain.last().get_argument(0))
            {
                self.read_options(options)?;
            }
        }
        self.operations = reader.parse_operations(&body[start + 1..]);
        let is_teardown = |code: &str| {
            ["await context.close(", "await browser.close(", "await context.storageState("]
                .iter()
                .any(|call| code.starts_with(call))
        };
        self.operations.retain(|operation| !is_teardown(operation.text()));
        Some(())
    }

    /// The app's origin is that of `base_url` if the recording visited it, and otherwise the first one visited.
    fn make_urls_relative(&mut self, base_url: Option<&str>) {
        let parse_absolute_url = |operation: &Operation| {
            Url::parse(operation.text()).ok().filter(|url| {
                operation.has_verb(&["goto", "toHaveURL"]) && url.scheme().starts_with("http")
            })
        };
        let origins: Vec<_> =
            self.operations.iter().filter_map(parse_absolute_url).map(|url| url.origin()).collect();
        let configured = base_url.and_then(|url| Url::parse(url).ok()).map(|url| url.origin());
        let Some(origin) =
            configured.filter(|origin| origins.contains(origin)).or(origins.first().cloned())
        else {
            return;
        };
        for operation in &mut self.operations {
            let Some(url) = parse_absolute_url(operation).filter(|url| url.origin() == origin)
            else {
                continue;
            };
            if let Some(password) = url.password() {
                let decode = |text: &str| {
                    url::form_urlencoded::parse(text.replace('+', "%2B").as_bytes())
                        .map(|(text, _)| text.into_owned())
                        .collect::<String>()
                };
                let credentials = serde_json::json!({ "username": decode(url.username()), "password": decode(password) });
                self.setup.options.insert("httpCredentials".into(), credentials);
            }
            if !url.path().starts_with("//") {
                operation.value = url[url::Position::BeforePath..].into();
            }
        }
        self.setup.recorded_on = Some(origin.ascii_serialization());
    }
}

/// The generator writes these imports itself.
fn imports_only_playwright(import: &ImportDeclaration) -> bool {
    let mut names =
        import.specifiers.iter().flatten().map(|name| name.local().name.as_str()).peekable();
    names.peek().is_some() && names.all(|name| ["test", "expect", "devices"].contains(&name))
}
