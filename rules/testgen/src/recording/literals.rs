//! The string literals of code that a recording keeps verbatim.

use oxc_ast::ast::{CallExpression, Expression};
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};

/// Methods whose last string argument goes into a field or a prompt.
const TYPING_METHODS: [&str; 5] = ["fill", "type", "pressSequentially", "insertText", "accept"];

pub(super) struct Literal {
    pub span: Span,
    pub text: String,
    pub is_typed: bool,
}

/// Empty for code that does not parse.
pub(super) fn find_literals(code: &str) -> Vec<Literal> {
    let mut finder = LiteralFinder::default();
    e2e_javascript::parse("code.ts", code, |program| finder.visit_program(program)).ok();
    finder.literals
}

#[derive(Default)]
struct LiteralFinder {
    literals: Vec<Literal>,
    typed_spans: Vec<Span>,
}

fn get_text(expression: &Expression) -> Option<String> {
    let is_string =
        matches!(expression, Expression::StringLiteral(_) | Expression::TemplateLiteral(_));
    is_string.then(|| e2e_javascript::evaluate_literal(expression))??.as_str().map(str::to_owned)
}

impl<'a> Visit<'a> for LiteralFinder {
    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        if let Expression::StaticMemberExpression(member) = &call.callee
            && TYPING_METHODS.contains(&member.property.name.as_str())
        {
            let mut arguments =
                call.arguments.iter().filter_map(|argument| argument.as_expression());
            let value = arguments.rfind(|it| !matches!(it, Expression::ObjectExpression(_)));
            self.typed_spans.extend(value.map(GetSpan::span));
        }
        walk::walk_call_expression(self, call);
    }

    fn visit_expression(&mut self, expression: &Expression<'a>) {
        let span = expression.span();
        match get_text(expression) {
            Some(text) => self.literals.push(Literal {
                span,
                text,
                is_typed: self.typed_spans.contains(&span),
            }),
            None => walk::walk_expression(self, expression),
        }
    }
}
