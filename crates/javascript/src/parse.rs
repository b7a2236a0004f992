//! Strict parsing: a syntax error is returned with its line and column.

use e2e_core::{Error, Result};
use oxc_allocator::Allocator;
use oxc_ast::ast::{Expression, Program};
use oxc_parser::{ParseOptions, Parser};
use oxc_span::{GetSpan, SourceType};

use crate::limits;

fn build_parse_options() -> ParseOptions {
    ParseOptions { allow_return_outside_function: true, ..ParseOptions::default() }
}

/// Parses a module and passes its AST to `read`. `name` selects the dialect and appears in errors.
pub fn parse<T>(name: &str, source: &str, read: impl FnOnce(&Program) -> T) -> Result<T> {
    limits::run_within_limits(source, || parse_within_limits(name, source, read)).map_err(
        |limit_error| {
            Error::input(format!("cannot read {name}: it is {limit_error}"))
                .hint("Simplify or split the file.")
        },
    )?
}

fn parse_within_limits<T>(name: &str, source: &str, read: impl FnOnce(&Program) -> T) -> Result<T> {
    let dialect = if name.ends_with("sx") { SourceType::tsx() } else { SourceType::ts() };
    let allocator = Allocator::default();
    let parsed = Parser::new(&allocator, source, dialect.with_module(true))
        .with_options(build_parse_options())
        .parse();
    let Some(diagnostic) = parsed.diagnostics.first() else { return Ok(read(&parsed.program)) };
    let offset = diagnostic.labels.first().map_or(source.len(), |label| label.offset() as usize);
    let before = source.get(..offset).unwrap_or(source);
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    Err(Error::input(format!(
        "{name}:{}:{column}: {}",
        crate::get_line_number(source, offset as u32),
        diagnostic.message
    ))
    .hint("Correct the syntax at that location."))
}

/// `None` unless the whole of `source` is one expression.
pub fn parse_expression<T>(source: &str, read: impl FnOnce(&Expression) -> T) -> Option<T> {
    let parse = || {
        let allocator = Allocator::default();
        let parser = Parser::new(&allocator, source, SourceType::ts().with_module(true))
            .with_options(build_parse_options());
        let expression = parser.parse_expression().ok()?;
        (expression.span().end as usize == source.trim_end().len()).then(|| read(&expression))
    };
    limits::run_within_limits(source, parse).ok()?
}
