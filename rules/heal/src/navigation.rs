//! Adds a wait before a URL assertion. The hook does not report those, so it is located from the test's error.

use e2e_playwright::report::TestResult;
use oxc_span::Span;

use crate::source::patch::{Change, Edit};
use crate::source::{Call, Sources};
use crate::suggestion::FailureKind;

const WAIT_MILLIS: u32 = 15_000;

/// The wait has the same condition as the assertion, so it cannot make a wrong URL pass.
pub fn build_url_wait(sources: &Sources, result: &TestResult) -> Option<Change> {
    let error = result.main_error()?;
    let file = sources.get(error.file.as_deref()?)?;
    let wait = |matcher: &Call| {
        let (subject, expected) =
            (file.get_text(matcher.subject?), file.get_text(matcher.first_argument?));
        let statement = file.find_statement(matcher.span)?;
        let prefix = file.get_text(Span::new(statement.start, matcher.receiver.start)).trim();
        let lines =
            file.get_line_number(statement)..=file.get_line_number(Span::empty(statement.end));
        let is_plain = ["", "await"].contains(&prefix)
            && file.get_text(matcher.receiver).ends_with(')')
            && !file.get_text(matcher.span).contains("timeout");
        let (page, url) = match (matcher.method.as_str(), subject.strip_suffix(".url()")) {
            _ if !is_plain || !lines.contains(&(error.line? as usize)) => return None,
            ("toHaveURL", None) => (subject, expected.to_owned()),
            ("toBe" | "toEqual", Some(page)) => (page, expected.to_owned()),
            ("toContain", Some(page)) => {
                (page, format!("({{ href }}) => href.includes({expected})"))
            }
            ("toMatch", Some(page)) if expected.starts_with('/') => (page, expected.to_owned()),
            _ => return None,
        };
        let end = if file.get_text(statement).ends_with(';') { ";" } else { "" };
        let wait = format!("await {page}.waitForURL({url}, {{ timeout: {WAIT_MILLIS} }}){end}");
        Some(Change {
            failure: FailureKind::NavigationFailure,
            reason: "the URL was checked before the page had moved on".into(),
            element: format!("the URL {expected}"),
            ..Change::new(&file, Span::empty(statement.start), Edit::Wait(wait))
        })
    };
    file.calls().iter().find_map(wait)
}
