//! Parses a test's statements into operations. An unsupported statement becomes a verbatim `code` operation.

use e2e_javascript::{Chain, Link, Regex, get_indent};
use e2e_page::Locator;
use oxc_ast::ast::*;
use oxc_span::{GetSpan, Span};
use serde_json::Value;

use crate::{ArgumentKind, Dialog, Operation, Verb};

/// A function that is passed to `test`, `test.step` or the like.
#[derive(Clone, Copy)]
pub struct Callback<'t, 'a> {
    parameters: &'t FormalParameters<'a>,
    pub statements: &'t [Statement<'a>],
    pub span: Span,
}

impl<'t, 'a> Callback<'t, 'a> {
    pub fn from_expression(expression: &'t Expression<'a>) -> Option<Self> {
        let (parameters, body) = match expression.get_inner_expression() {
            Expression::ArrowFunctionExpression(arrow) => match &arrow.body {
                ArrowFunctionBody::FunctionBody(body) => (&arrow.params, body),
                _ => return None,
            },
            Expression::FunctionExpression(function) => (&function.params, function.body.as_ref()?),
            _ => return None,
        };
        Some(Self { parameters, statements: &body.statements, span: body.span })
    }

    pub fn fixtures(&self) -> Vec<String> {
        let names =
            self.parameters.items.first().map(|first| first.pattern.get_binding_identifiers());
        names.into_iter().flatten().map(|identifier| identifier.name.to_string()).collect()
    }
}

/// `test(…)`, `test.describe(…)`, `test.step(…)` or a hook.
pub struct TestCall<'t, 'a> {
    /// What follows `test`, such as `["describe", "serial"]`.
    pub path: Vec<&'t str>,
    pub title: Option<String>,
    pub callback: Callback<'t, 'a>,
}

impl<'t, 'a> TestCall<'t, 'a> {
    pub fn from_statement(statement: &'t Statement<'a>) -> Option<Self> {
        let expression = match statement {
            Statement::ExpressionStatement(line) => &line.expression,
            Statement::VariableDeclaration(variables) => {
                variables.declarations.first()?.init.as_ref()?
            }
            _ => return None,
        };
        let chain = Chain::from_expression(expression)
            .filter(|chain| chain.root.name == "test" || chain.root.name == "it")?;
        let callback = (0..3)
            .find_map(|index| Callback::from_expression(chain.last().get_argument(index)?))?;
        Some(Self {
            path: chain.links.iter().map(|link| link.name).collect(),
            title: chain.last().get_string_argument(0),
            callback,
        })
    }

    pub fn is_test(&self) -> bool {
        matches!(self.path[..], [] | ["only" | "skip" | "fixme" | "fail"])
    }

    pub fn is_describe(&self) -> bool {
        self.path.first() == Some(&"describe")
    }

    /// Matches both `test.step` and `test.step.skip`.
    pub fn from_step_or_skipped(statement: &'t Statement<'a>) -> Option<Self> {
        Self::from_statement(statement).filter(|call| call.path.first() == Some(&"step"))
    }

    pub fn from_step(statement: &'t Statement<'a>) -> Option<Self> {
        Self::from_statement(statement).filter(|call| call.path == ["step"])
    }
}

/// The name and value of `const name = value`.
pub fn parse_declaration<'t, 'a>(
    statement: &'t Statement<'a>,
) -> Option<(&'t str, &'t Expression<'a>)> {
    let Statement::VariableDeclaration(variables) = statement else { return None };
    let [variable] = &variables.declarations[..] else { return None };
    Some((variable.id.get_binding_identifier()?.name.as_str(), variable.init.as_ref()?))
}

pub struct StatementReader<'s> {
    pub source: &'s str,
    line_starts: Vec<u32>,
}

impl<'s> StatementReader<'s> {
    pub fn new(source: &'s str) -> Self {
        Self {
            source,
            line_starts: [0]
                .into_iter()
                .chain(source.match_indices('\n').map(|(offset, _)| offset as u32 + 1))
                .collect(),
        }
    }

    pub fn get_line_number(&self, offset: u32) -> u32 {
        self.line_starts.partition_point(|&start| start <= offset) as u32
    }

    pub fn get_text(&self, span: Span) -> &'s str {
        span.source_text(self.source)
    }

    /// The code without the indentation of its first line, unless that could be part of a string.
    pub fn get_dedented_text(&self, span: Span) -> String {
        let code = self.get_text(span);
        if code.contains('`') {
            code.to_owned()
        } else {
            code.replace(&format!("\n{}", get_indent(self.source, span.start)), "\n")
        }
    }

    pub fn parse_operations(&self, mut statements: &[Statement]) -> Vec<Operation> {
        let mut operations = Vec::new();
        while let Some(first) = statements.first() {
            let is_plain_step =
                |call: &TestCall| !self.get_text(call.callback.span).contains("return");
            let consumed = match (
                TestCall::from_step(first).filter(is_plain_step),
                self.parse_with_signals(statements),
            ) {
                (Some(step), _) => {
                    operations.extend(self.parse_operations(step.callback.statements));
                    1
                }
                (None, Some((operation, consumed))) => {
                    operations.push(operation);
                    consumed
                }
                (None, None) => {
                    let code = Operation::new("code", None, self.get_dedented_text(first.span()));
                    operations.extend((!matches!(first, Statement::EmptyStatement(_))).then_some(
                        Operation { line: self.get_line_number(first.span().start), ..code },
                    ));
                    1
                }
            };
            statements = &statements[consumed..];
        }
        operations
    }

    /// An operation with the lines that codegen puts around it for a dialog, a popup or a download.
    fn parse_with_signals(&self, statements: &[Statement]) -> Option<(Operation, usize)> {
        let mut lines = statements.iter();
        let (mut dialog, mut promises, mut pages) = (None, Vec::new(), Vec::new());
        let mut operation = loop {
            let statement = lines.next()?;
            if let Some((page, answer)) =
                self.parse_dialog_handler(statement).filter(|_| dialog.is_none())
            {
                dialog = Some(answer);
                pages.push(page);
            } else if let Some((promise, page, event)) = parse_event_promise(statement) {
                promises.push((promise, event));
                pages.push(page);
            } else {
                break self.parse_operation(statement)?;
            }
        };
        if pages.iter().any(|page| *page != operation.page())
            || (operation.is_check() && !pages.is_empty())
        {
            return None;
        }
        operation.dialog = dialog;
        for _ in 0..promises.len() {
            let (variable, value) = parse_declaration(lines.next()?)?;
            let awaited = Chain::from_expression(value)
                .filter(|chain| chain.is_awaited && chain.links.is_empty())?;
            let (_, event) = promises.iter().find(|(promise, _)| *promise == awaited.root.name)?;
            let slot =
                if event == "popup" { &mut operation.opens } else { &mut operation.download };
            slot.replace(variable.to_owned()).is_none().then_some(())?;
        }
        Some((operation, statements.len() - lines.len()))
    }

    fn parse_dialog_handler<'t>(&self, statement: &'t Statement) -> Option<(&'t str, Dialog)> {
        let Statement::ExpressionStatement(line) = statement else { return None };
        let chain = Chain::from_expression(&line.expression)?;
        let [once] = chain.links[..] else { return None };
        let handler = once.get_argument(1).filter(|_| {
            once.name == "once" && once.get_string_argument(0).as_deref() == Some("dialog")
        })?;
        let body: String =
            self.get_text(handler.span()).split_once("=>")?.1.split_whitespace().collect();
        let ignored = [
            "console.log(`Dialogmessage:${dialog.message()}`)",
            ".catch(()=>{})",
            "await",
            "void",
            "{",
            "}",
            ";",
        ];
        match ignored.iter().fold(body, |body, part| body.replace(part, "")).as_str() {
            "dialog.dismiss()" => Some((chain.root.name, Dialog::Dismiss)),
            "dialog.accept()" => Some((chain.root.name, Dialog::Accept)),
            _ => None,
        }
    }

    fn parse_operation(&self, statement: &Statement) -> Option<Operation> {
        let operation = match (statement, parse_declaration(statement)) {
            (Statement::ExpressionStatement(line), _) => self.parse_call(
                &Chain::from_expression(&line.expression).filter(|chain| chain.is_awaited)?,
            )?,
            (_, Some((variable, value))) => {
                Chain::from_expression(value).filter(|chain| {
                    chain.matches_names(&["context", "newPage"]) && chain.is_awaited
                })?;
                Operation::new("newPage", None, variable)
            }
            _ => return None,
        };
        Some(Operation { line: self.get_line_number(statement.span().start), ..operation })
    }

    fn parse_call(&self, chain: &Chain) -> Option<Operation> {
        if chain.root.name == crate::generate::REQUEST_HELPER {
            return Some(Operation::new("toSucceed", None, chain.root.get_string_argument(0)?));
        }
        let (method, before) = chain.links.split_last()?;
        let verb =
            Verb::from_name(if method.name == "type" { "pressSequentially" } else { method.name })?;
        let is_negated = matches!(before, [Link { name: "not", .. }]);
        let subject = match chain.root.arguments {
            Some([_]) if chain.root.name == "expect" && (before.is_empty() || is_negated) => {
                Some(Chain::from_expression(chain.root.get_argument(0)?)?)
            }
            Some(_) => return None,
            None => None,
        };
        let (page, locator_calls) = subject
            .as_ref()
            .map_or((chain.root, before), |subject| (subject.root, &subject.links[..]));
        let is_page = page.arguments.is_none()
            && page.name.trim_end_matches(|c: char| c.is_ascii_digit()) == "page";
        if !is_page
            || verb.is_matcher() != subject.is_some()
            || ["code", "newPage"].contains(&verb.name)
        {
            return None;
        }
        let mut arguments = method.literal_arguments()?.into_iter();
        let locator = match (verb.needs_element, locator_calls) {
            // `page.fill(selector, text)` has to be parsed, since the text may be a password.
            (true, []) if ["fill", "pressSequentially"].contains(&verb.name) => {
                Some(Locator::parse(arguments.next()?.as_str()?).ok()?)
            }
            (true, _) => Some(Locator::from_links(locator_calls, self.source)?),
            (false, []) => None,
            (false, _) => return None,
        };
        let value = if verb.argument_kind == ArgumentKind::None {
            Value::Null
        } else {
            arguments.next().filter(|value| is_valid_argument(verb, value))?
        };
        let options = arguments.next();
        (arguments.len() == 0 && options.as_ref().is_none_or(Value::is_object)).then(|| Operation {
            page: (page.name != "page").then(|| page.name.to_owned()),
            options,
            is_negated,
            ..Operation::new(verb.name, locator, value)
        })
    }
}

fn is_valid_argument(verb: &Verb, value: &Value) -> bool {
    match verb.argument_kind {
        ArgumentKind::Number => value.is_u64(),
        ArgumentKind::TextList if value.is_array() => {
            value.as_array().into_iter().flatten().all(Value::is_string)
        }
        _ => value.is_string() || (verb.is_matcher() && Regex::from_value(value).is_some()),
    }
}

/// The variable, page and event of `const page1Promise = page.waitForEvent('popup')`.
fn parse_event_promise<'t>(statement: &'t Statement) -> Option<(&'t str, &'t str, String)> {
    let (variable, value) = parse_declaration(statement)?;
    let chain = Chain::from_expression(value).filter(|chain| !chain.is_awaited)?;
    let [wait @ Link { name: "waitForEvent", arguments: Some([_]), .. }] = chain.links[..] else {
        return None;
    };
    Some((
        variable,
        chain.root.name,
        wait.get_string_argument(0).filter(|event| event == "popup" || event == "download")?,
    ))
}
