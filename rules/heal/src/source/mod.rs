//! Locates a step's calls in the project's source files.

pub mod expectation;
pub mod guard;
pub mod patch;
pub mod template;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use e2e_core::{Result, fs};
use e2e_javascript::{Resolver, evaluate_literal, get_line_number};
use oxc_ast::AstKind;
use oxc_ast::ast::{CallExpression, Expression, Statement, TryStatement};
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};
use serde::Deserialize;

use self::template::{DynamicArgument, list_dynamic_arguments};

/// A position as a stack trace gives it.
#[derive(Debug, Clone, Deserialize)]
pub struct SourceLocation {
    pub file: PathBuf,
    pub line: u32,
    pub column: u32,
}

/// One `.method(arguments)`.
#[derive(Debug, Clone)]
pub struct Call {
    pub method: String,
    /// From the method's name to the closing parenthesis.
    pub span: Span,
    /// The expression that the method is called on.
    pub receiver: Span,
    /// For a matcher, the argument of `expect`.
    pub subject: Option<Span>,
    pub first_argument: Option<Span>,
    pub first_literal: Option<serde_json::Value>,
    /// Empty if every argument is a literal. `None` if they cannot be listed.
    pub dynamic_arguments: Option<Vec<DynamicArgument>>,
    /// Its failure is caught, so the test does not depend on it.
    pub is_optional: bool,
}

impl Call {
    pub fn is_matcher(&self) -> bool {
        self.method.starts_with("to") && self.subject.is_some()
    }
}

#[derive(Debug, Default)]
pub struct SourceFile {
    pub path: String,
    /// With its BOM and its original line endings.
    pub text: String,
    calls: Vec<Call>,
    pub strings: Vec<(Span, String)>,
    /// The statements that are direct children of a block, so that another can be inserted before them.
    statements: Vec<Span>,
    /// Each function, and whether it is `async`.
    functions: Vec<(Span, bool)>,
    /// Functions, branches and loops.
    conditional_spans: Vec<Span>,
    catch_depth: usize,
}

impl SourceFile {
    pub fn parse(path: &str, text: &str) -> Result<Self> {
        let mut file = Self { path: path.to_owned(), text: text.to_owned(), ..Self::default() };
        e2e_javascript::parse(path, text, |program| file.visit_program(program))?;
        Ok(file)
    }

    pub fn get_text(&self, span: Span) -> &str {
        span.source_text(&self.text)
    }

    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// Whether it declares tests that depend on the ones before them.
    pub fn has_serial_tests(&self) -> bool {
        self.calls.iter().any(|call| match &*call.method {
            "configure" => call.first_literal.as_ref().is_some_and(|it| it["mode"] == "serial"),
            method => method == "serial",
        })
    }

    /// Whether its tests may share state, which Playwright resets after a failure by starting a new worker.
    pub fn has_shared_state(&self) -> bool {
        self.has_serial_tests()
            || self
                .calls
                .iter()
                .any(|call| matches!(&*call.method, "beforeAll" | "afterAll" | "fail"))
    }

    pub fn get_line_number(&self, span: Span) -> usize {
        get_line_number(&self.text, span.start)
    }

    /// The call nearest to `location` that satisfies `predicate`, within the statement at `location`.
    pub fn find_call_at(
        &self,
        location: &SourceLocation,
        predicate: impl Fn(&Call) -> bool,
    ) -> Option<&Call> {
        let offset = self.find_offset(location)?;
        let statement = self.find_statement(Span::empty(offset))?;
        let calls = self
            .calls
            .iter()
            .filter(|call| statement.contains_inclusive(call.span) && predicate(call));
        calls.min_by_key(|call| call.span.start.abs_diff(offset))
    }

    pub fn find_statement_at(&self, location: &SourceLocation) -> Option<Span> {
        self.find_statement(Span::empty(self.find_offset(location)?))
    }

    pub fn find_offset(&self, location: &SourceLocation) -> Option<u32> {
        let mut lines = self.text.split_inclusive('\n');
        let start: usize =
            lines.by_ref().take(location.line.checked_sub(1)? as usize).map(str::len).sum();
        let (line, mut units) = (lines.next()?, 1);
        let column = line.char_indices().find(|(_, letter)| {
            units += letter.len_utf16();
            units > location.column as usize
        });
        Some((start + column.map_or(0, |(index, _)| index)) as u32)
    }

    /// The string literals with the value `value`, within `span`.
    pub fn find_literals(&self, value: &str, span: Span) -> impl Iterator<Item = Span> {
        let equal = self.strings.iter().filter(move |(_, text)| text == value);
        equal.map(|(literal, _)| *literal).filter(move |literal| span.contains_inclusive(*literal))
    }

    /// The statement around `inner`, if it runs `inner` unconditionally, so that another can be inserted beside it.
    pub fn find_direct_statement(&self, inner: Span) -> Option<Span> {
        let statement = self.find_statement(inner)?;
        let is_nested = self
            .conditional_spans
            .iter()
            .any(|span| statement.contains_inclusive(*span) && span.contains_inclusive(inner));
        let is_async = self.find_function(statement).is_some_and(|(_, is_async)| is_async);
        (is_async && !is_nested).then_some(statement)
    }

    /// Whether the statement around `inner` is the whole body of its function.
    pub fn is_only_statement(&self, inner: Span) -> bool {
        let function = self.find_function(inner).map(|(span, _)| span);
        let is_in_body =
            |it: &&Span| function.is_some_and(|body| body != **it && body.contains_inclusive(**it));
        self.statements.iter().filter(is_in_body).count() == 1
    }

    /// The innermost function around `inner`, and whether it is `async`.
    fn find_function(&self, inner: Span) -> Option<(Span, bool)> {
        let enclosing = self.functions.iter().filter(|(span, _)| span.contains_inclusive(inner));
        enclosing.min_by_key(|(span, _)| span.size()).copied()
    }

    /// How the code at `statement` refers to its page.
    pub fn find_page_expression(&self, statement: Span) -> Option<&'static str> {
        let has_word = |span: Span, word: &str| {
            let mut words = self.get_text(span).split(|c: char| !c.is_alphanumeric() && c != '.');
            words.any(|it| {
                it.strip_prefix(word).is_some_and(|it| it.is_empty() || it.starts_with('.'))
            })
        };
        let functions =
            self.functions.iter().filter(|(span, _)| span.contains_inclusive(statement));
        let outermost = functions.map(|(span, _)| *span).max_by_key(|span| span.size())?;
        let is_member = has_word(outermost, "this") && self.text.contains("this.page");
        match () {
            _ if has_word(outermost, "this.page") => Some("this.page"),
            _ if has_word(Span::new(outermost.start, statement.end), "page") => Some("page"),
            _ => is_member.then_some("this.page"),
        }
    }

    pub fn find_statement(&self, inner: Span) -> Option<Span> {
        let enclosing =
            self.statements.iter().filter(|statement| statement.contains_inclusive(inner));
        enclosing.min_by_key(|statement| statement.size()).copied()
    }
}

impl<'a> Visit<'a> for SourceFile {
    fn visit_statements(&mut self, statements: &oxc_allocator::Vec<'a, Statement<'a>>) {
        self.statements.extend(statements.iter().map(GetSpan::span));
        walk::walk_statements(self, statements);
    }

    fn enter_node(&mut self, node: AstKind<'a>) {
        match node {
            AstKind::Function(function) => self.functions.push((function.span, function.r#async)),
            AstKind::ArrowFunctionExpression(arrow) => {
                // A body that is an expression has no room for another statement.
                let has_block = self.get_text(arrow.span).ends_with('}');
                self.functions.push((arrow.span, arrow.r#async && has_block));
            }
            AstKind::IfStatement(_)
            | AstKind::ForStatement(_)
            | AstKind::ForOfStatement(_)
            | AstKind::WhileStatement(_)
            | AstKind::LogicalExpression(_)
            | AstKind::ConditionalExpression(_) => {}
            _ => return,
        }
        self.conditional_spans.push(node.span());
    }

    fn visit_try_statement(&mut self, statement: &TryStatement<'a>) {
        let handler = statement.handler.as_ref().map(|handler| self.get_text(handler.span));
        let catches = usize::from(handler.is_some_and(|handler| !handler.contains("throw ")));
        self.catch_depth += catches;
        self.visit_block_statement(&statement.block);
        self.catch_depth -= catches;
        statement.handler.iter().for_each(|handler| self.visit_catch_clause(handler));
        statement.finalizer.iter().for_each(|block| self.visit_block_statement(block));
    }

    fn visit_expression(&mut self, expression: &Expression<'a>) {
        if matches!(expression, Expression::StringLiteral(_) | Expression::TemplateLiteral(_))
            && let Some(serde_json::Value::String(text)) = evaluate_literal(expression)
        {
            self.strings.push((expression.span(), text));
        }
        walk::walk_expression(self, expression);
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        let Expression::StaticMemberExpression(member) = &call.callee else {
            return walk::walk_call_expression(self, call);
        };
        let mut inner = &member.object;
        while let Expression::StaticMemberExpression(modifier) = inner {
            inner = &modifier.object;
        }
        self.calls.push(Call {
            method: member.property.name.to_string(),
            span: Span::new(member.property.span.start, call.span.end),
            receiver: member.object.span(),
            subject: match inner {
                Expression::CallExpression(expect) => expect.arguments.first().map(GetSpan::span),
                _ => None,
            },
            first_argument: call.arguments.first().map(GetSpan::span),
            first_literal: call
                .arguments
                .first()
                .and_then(|first| evaluate_literal(first.as_expression()?)),
            dynamic_arguments: list_dynamic_arguments(call, &self.text),
            is_optional: self.catch_depth > 0,
        });
        let catches = usize::from(member.property.name == "catch");
        self.catch_depth += catches;
        walk::walk_call_expression(self, call);
        self.catch_depth -= catches;
    }
}

/// The project's files, each read once, so that every edit is made against the same bytes.
pub struct Sources {
    root: PathBuf,
    files: Mutex<BTreeMap<String, Option<Arc<SourceFile>>>>,
}

#[expect(
    clippy::disallowed_methods,
    reason = "each write checks the digest of the text that was read"
)]
impl Sources {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), files: Mutex::default() }
    }

    pub fn get_relative_path(&self, path: &Path) -> String {
        let real =
            e2e_core::fs::canonicalize(&self.root).ok().filter(|root| path.starts_with(root));
        fs::get_relative_path(real.as_ref().unwrap_or(&self.root), path)
    }

    /// `None` for a file that cannot be read, or is outside the project.
    pub fn get(&self, path: &str) -> Option<Arc<SourceFile>> {
        let load = || {
            let bytes =
                fs::read(&self.root.join(path)).ok()?.filter(|_| !path.starts_with("../"))?;
            SourceFile::parse(path, &fs::decode_verbatim(bytes, path).ok()?).ok().map(Arc::new)
        };
        self.files
            .lock()
            .expect("no holder panics")
            .entry(path.to_owned())
            .or_insert_with(load)
            .clone()
    }

    pub fn get_file_at(&self, location: &SourceLocation) -> Option<Arc<SourceFile>> {
        self.get(&self.get_relative_path(&location.file))
    }

    /// The file, and all that it imports from the project.
    pub fn list_import_closure(&self, path: &str) -> std::collections::BTreeSet<String> {
        let read = |import: &str| fs::read(&self.root.join(import));
        Resolver::new(&self.root)
            .collect_import_closure(&[path], read)
            .unwrap_or_else(|_| [path.to_owned()].into())
    }
}
