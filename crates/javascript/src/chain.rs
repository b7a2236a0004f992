//! Method chains such as `page.getByRole('button').click()`, flattened.

use oxc_ast::ast::{Argument, Expression};
use oxc_span::Span;
use serde_json::Value;

/// One `.name` or `.name(arguments)` of a chain.
#[derive(Debug, Clone, Copy)]
pub struct Link<'t, 'a> {
    pub name: &'t str,
    pub arguments: Option<&'t [Argument<'a>]>,
    /// From the name to the closing parenthesis.
    pub span: Span,
}

impl<'t, 'a> Link<'t, 'a> {
    pub fn get_argument(&self, index: usize) -> Option<&'t Expression<'a>> {
        self.arguments?.get(index)?.as_expression()
    }

    /// The argument values, if this is a call and [`crate::evaluate_literal`] accepts each argument.
    pub fn literal_arguments(&self) -> Option<Vec<Value>> {
        self.arguments?
            .iter()
            .map(|argument| crate::evaluate_literal(argument.as_expression()?))
            .collect()
    }

    /// The argument at `index`, if it is a string literal.
    pub fn get_string_argument(&self, index: usize) -> Option<String> {
        crate::evaluate_literal(self.get_argument(index)?)?.as_str().map(str::to_owned)
    }
}

#[derive(Debug, Clone)]
pub struct Chain<'t, 'a> {
    /// The variable, `this`, or the function called first, as in `expect(…)`.
    pub root: Link<'t, 'a>,
    pub links: Vec<Link<'t, 'a>>,
    pub is_awaited: bool,
}

impl<'t, 'a> Chain<'t, 'a> {
    pub fn from_expression(expression: &'t Expression<'a>) -> Option<Self> {
        let (mut current, is_awaited) = match expression.get_inner_expression() {
            Expression::AwaitExpression(awaited) => (&awaited.argument, true),
            other => (other, false),
        };
        let mut links = Vec::new();
        loop {
            let (callee, call) = match current.get_inner_expression() {
                Expression::CallExpression(call) => {
                    (call.callee.get_inner_expression(), Some(call))
                }
                other => (other, None),
            };
            let link = |name, span: Span| Link {
                name,
                arguments: call.map(|call| call.arguments.as_slice()),
                span: Span::new(span.start, call.map_or(span.end, |call| call.span.end)),
            };
            let root = match callee {
                Expression::StaticMemberExpression(member) => {
                    links.push(link(member.property.name.as_str(), member.property.span));
                    current = &member.object;
                    continue;
                }
                Expression::Identifier(identifier) => {
                    link(identifier.name.as_str(), identifier.span)
                }
                Expression::ThisExpression(this) => link("this", this.span),
                _ => return None,
            };
            links.reverse();
            return Some(Self { root, links, is_awaited });
        }
    }

    /// The last link, which is the root when there is no other.
    pub fn last(&self) -> &Link<'t, 'a> {
        self.links.last().unwrap_or(&self.root)
    }

    /// Whether the link names, starting with the root, equal `names`.
    pub fn matches_names(&self, names: &[&str]) -> bool {
        std::iter::once(&self.root)
            .chain(&self.links)
            .map(|link| link.name)
            .eq(names.iter().copied())
    }
}
