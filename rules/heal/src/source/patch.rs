//! The changes that healing makes, and the files that result.

use std::collections::BTreeMap;
use std::sync::Arc;

use e2e_core::text::collapse_to_line;
use e2e_javascript::{Edits, get_indent, quote_string};
use e2e_page::locator::locator_call::LocatorCall;
use e2e_page::matcher::Candidate;
use e2e_page::request::Substitution;
use oxc_span::Span;
use serde::Serialize;

use super::template::{Binding, format_template};
use super::{SourceFile, guard};
use crate::suggestion::FailureKind;

#[derive(Debug, Clone, PartialEq)]
pub enum Edit {
    /// Locator calls that replace those in the span, with placeholders for the bindings.
    Calls(Vec<LocatorCall>, Vec<Binding>),
    /// The expression for a page and locator calls on it, which replace the step's whole locator where it is used.
    Locator(String, Vec<LocatorCall>),
    /// A string that replaces the literal in the span: a selector, a name or an option of a select.
    Argument(String),
    /// A string that replaces the literal that an assertion expects.
    Expected(String),
    /// A wait before the statement that starts at the span.
    Wait(String),
    /// A step before the statement that starts at the span.
    InsertBefore(String),
    /// A step after the statement that ends at the span.
    InsertAfter(String),
    /// Code that replaces the step's call or statement in the span.
    Replace(String),
}

#[derive(Debug, Clone, Serialize)]
pub struct Change {
    pub file: String,
    pub line: usize,
    #[serde(rename = "type")]
    pub failure: FailureKind,
    pub from: String,
    pub to: String,
    /// What changed in the app.
    pub reason: String,
    /// Why the element is taken to be the baseline's.
    pub evidence: String,
    /// What the new locator finds.
    pub element: String,
    pub candidates: Vec<Candidate>,
    /// The app's change may be unintended, which only the user can decide.
    #[serde(skip)]
    pub needs_review: bool,
    #[serde(skip)]
    pub source: Arc<SourceFile>,
    #[serde(skip)]
    pub span: Span,
    #[serde(skip)]
    pub edit: Edit,
    #[serde(skip)]
    pub substitution: Substitution,
}

/// Writes `text` as a string literal in the quotes of the code at `span`, or as an expression of `bindings`.
pub fn format_string(source: &SourceFile, span: Span, text: &str, bindings: &[Binding]) -> String {
    let code = [source.get_text(span), &source.text].into_iter();
    let quote = code.flat_map(str::chars).find(|character| matches!(character, '"' | '\''));
    format_template(text, bindings).unwrap_or_else(|| match quote {
        Some('"') if !text.contains(['"', '\\']) => {
            let single = quote_string(text).replace("\\'", "'");
            format!("\"{}\"", &single[1..single.len() - 1])
        }
        _ => quote_string(text),
    })
}

/// The source of `calls`, in the style of the code at `span`.
pub fn format_calls(
    source: &SourceFile,
    span: Span,
    calls: &[LocatorCall],
    bindings: &[Binding],
) -> String {
    let format = |text: &str| format_string(source, span, text, bindings);
    let sources = Vec::from_iter(calls.iter().map(|call| call.format_source(&format)));
    sources.join(".").replace("{ name: name }", "{ name }").replace("{ name: name,", "{ name,")
}

impl Change {
    pub fn new(source: &Arc<SourceFile>, span: Span, edit: Edit) -> Self {
        Self {
            file: source.path.clone(),
            line: source.get_line_number(span),
            failure: FailureKind::SelectorChanged,
            from: source.get_text(span).to_owned(),
            to: match &edit {
                Edit::Calls(calls, bindings) => format_calls(source, span, calls, bindings),
                Edit::Locator(page, calls) => {
                    format!("{page}.{}", format_calls(source, span, calls, &[]))
                }
                Edit::Argument(text) | Edit::Expected(text) => {
                    format_string(source, span, text, &[])
                }
                Edit::Wait(code)
                | Edit::InsertBefore(code)
                | Edit::InsertAfter(code)
                | Edit::Replace(code) => code.clone(),
            },
            reason: String::new(),
            evidence: String::new(),
            element: String::new(),
            candidates: Vec::new(),
            needs_review: !matches!(
                edit,
                Edit::Calls(..) | Edit::Locator(..) | Edit::Argument(_) | Edit::Wait(_)
            ),
            source: source.clone(),
            span,
            edit,
            substitution: Substitution::default(),
        }
    }

    /// Whether only one of the two can be applied.
    pub fn has_overlap(&self, other: &Self) -> bool {
        let intersects = self.span.start < other.span.end && other.span.start < self.span.end;
        self.is_same(other) || (self.file == other.file && intersects)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let are_waits = matches!((&self.edit, &other.edit), (Edit::Wait(_), Edit::Wait(_)));
        self.file == other.file && self.span == other.span && (self.to == other.to || are_waits)
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.has_overlap(other) && !self.is_same(other)
    }
}

#[derive(Debug, Clone)]
pub struct Patched {
    pub before: Arc<SourceFile>,
    pub after: String,
}

/// The new text of each file, by its path. Fails if [`guard`] rejects a file.
pub fn apply_changes<'c>(
    changes: impl IntoIterator<Item = &'c Change>,
) -> Result<BTreeMap<String, Patched>, String> {
    let mut by_file: BTreeMap<&str, Vec<&Change>> = BTreeMap::new();
    for change in changes {
        by_file.entry(&change.file).or_default().push(change);
    }
    let patch = |(path, changes): (&str, Vec<&Change>)| {
        let before = changes[0].source.clone();
        let apply = |is_included: fn(&Edit) -> bool| {
            let included = changes.iter().copied().filter(|change| is_included(&change.edit));
            apply_to_file(&before, &Vec::from_iter(included))
        };
        let literals = changes.iter().filter(|change| matches!(change.edit, Edit::Argument(_)));
        let literals = Vec::from_iter(literals.flat_map(|it| [it.from.as_str(), &it.to]));
        let repaired =
            apply(|edit| matches!(edit, Edit::Calls(..) | Edit::Argument(_) | Edit::Wait(_)));
        guard::validate_patch(path, &before.text, &repaired, &literals)?;
        guard::validate_assertions(path, &repaired, &apply(|it| !matches!(it, Edit::Expected(_))))?;
        Ok((path.to_owned(), Patched { after: apply(|_| true), before }))
    };
    by_file.into_iter().map(patch).collect()
}

pub fn apply_to_file(file: &SourceFile, changes: &[&Change]) -> String {
    let (text, mut edits) = (&file.text, Edits::default());
    let find_line_start = |offset: u32| {
        let start = text[..offset as usize].rfind('\n').map_or(0, |newline| newline + 1);
        (start + if start == 0 && text.starts_with(e2e_core::fs::BOM) { 3 } else { 0 }) as u32
    };
    let mut comments = Vec::new();
    for (index, change) in changes.iter().enumerate() {
        if changes[..index].iter().any(|previous| previous.has_overlap(change)) {
            continue;
        }
        let Change { span, to, .. } = change;
        let comment = format!("// HEALED: {}\n", collapse_to_line(&change.reason));
        // A comment inside a template would be part of its text.
        let is_in_template =
            text[..find_line_start(span.start) as usize].matches('`').count() % 2 == 1;
        let is_step = matches!(change.edit, Edit::InsertAfter(_));
        let statement = file.find_statement(*span).filter(|_| is_in_template || is_step);
        let offset = statement.map_or(span.start, |statement| statement.start);
        let indent = get_indent(text, offset);
        match change.edit {
            Edit::Wait(_) | Edit::InsertBefore(_) => match find_line_start(offset) {
                start if text[start as usize..span.start as usize].trim().is_empty() => {
                    edits.insert(start, format!("{indent}{comment}{indent}{to}\n"));
                }
                _ => edits.insert(span.start, format!("{comment}{indent}{to}\n{indent}")),
            },
            Edit::InsertAfter(_) => {
                // A comment at the end of the line stays with its statement.
                let rest = text[span.start as usize..].lines().next().unwrap_or_default();
                let length = if rest.trim_start().starts_with("//") { rest.len() } else { 0 };
                edits
                    .insert(span.start + length as u32, format!("\n{indent}{comment}{indent}{to}"));
            }
            Edit::Replace(_) if to.is_empty() => {
                let rest = text[span.end as usize..].lines().next().unwrap_or_default();
                edits.replace(
                    *span,
                    if rest.trim().is_empty() { comment.trim_end() } else { &comment },
                );
            }
            _ => {
                let comment = (find_line_start(offset), format!("{indent}{comment}"));
                if !comments.contains(&comment) {
                    comments.push(comment);
                }
                edits.replace(*span, to);
            }
        }
    }
    comments.into_iter().for_each(|(offset, comment)| edits.insert(offset, comment));
    edits.apply(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::source::SourceLocation;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_text_of_a_page_becomes_code(name in "(?s)(.|['\"`\\\\\r\n\u{2028}]){0,16}") {
            let text = "\u{feff}test('é', async () => {\r\n\tawait é.getByText(\"Go\").click();\r\n});\r\n";
            let file = Arc::new(SourceFile::parse("a.ts", text).unwrap());
            let location = SourceLocation { file: "a.ts".into(), line: 2, column: 10 };
            let call = file.find_call_at(&location, |call| call.method == "getByText").unwrap();
            let edit = Edit::Calls(vec![LocatorCall::new("getByLabel", &name)], Vec::new());
            let change = Change { reason: name.clone(), ..Change::new(&file, call.span, edit) };
            let after = apply_changes([&change]).unwrap().remove("a.ts").unwrap().after;
            let start = "\u{feff}test('é', async () => {\r\n\t// HEALED: ";
            prop_assert!(after.starts_with(start));
            prop_assert_eq!(after.split("\r\n").count(), 5);
            prop_assert_eq!(&SourceFile::parse("a.ts", &after).unwrap().strings[1].1, &name);
        }
    }
}
