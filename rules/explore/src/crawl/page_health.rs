//! Detects a page that has not rendered properly, whose state no test may expect.

use e2e_javascript::quote_string;
use e2e_page::Element;

use crate::pattern;
use crate::view::{self, PageSnapshot};

/// A page with no more texts than this displays little but its error or its spinner.
const MAX_SPARSE_TEXTS: usize = 4;
/// A longer text is prose about errors.
const MAX_MESSAGE_CHARS: usize = 160;

/// The end of a sentence about the page, if it is broken. A request whose entry contains one of `exclude` is not needed.
pub fn find_problem(view: &PageSnapshot, exclude: &[String]) -> Option<String> {
    let entries = view.state.unclassified_requests.iter();
    let entries = entries.filter(|entry| !exclude.iter().any(|text| entry.contains(text)));
    let entries = Vec::from_iter(entries.map(|entry| quote_string(entry))).join(", ");
    let symptom = find_symptom(view);
    if entries.is_empty() {
        let blocked =
            view.state.blocked_requests.first().and_then(|request| request.split('?').next());
        let cause = blocked.map(|request| format!(", after {request} was blocked"));
        return Some(symptom? + &cause.unwrap_or_default());
    }
    Some(format!(
        "{}sends a POST that was blocked as it loaded. If that only reads, add {entries} to `explore.readRequests`. \
         If the page does not need it, add its path to `explore.exclude`",
        symptom.map(|symptom| symptom + ", and ").unwrap_or_default(),
    ))
}

fn find_symptom(view: &PageSnapshot) -> Option<String> {
    let is_displayed = |element: &Element| !view::has_annotation(*element, "tiny");
    let content = Vec::from_iter(view.content().filter(is_displayed));
    let texts = Vec::from_iter(content.iter().copied().filter(|it| !it.own_text().is_empty()));
    let is_sparse = texts.len() <= MAX_SPARSE_TEXTS;
    // A row describes a record, such as a failed job, and not the page.
    let is_outside_rows = |element: &&Element| view::find_row(**element).is_none();

    let has_app_error = !view.state.errors.is_empty()
        || view.state.failures.iter().any(|failure| pattern!(" 5[0-9]{2}$").is_match(failure));
    let is_error_message = |element: &&Element| {
        let text = element.own_text();
        let is_alert = element
            .ancestors()
            .take(4)
            .any(|it| it.role() == Some("alert") || view::has_class(it, "error"));
        let names_failure = pattern!(concat!(
            r"(?i)something went wrong|\b(unable to|failed to|could ?n.t|could not|can.?t|cannot) (connect|load|fetch|reach)\b",
            r"|\b(server|network|application|unexpected|connection) error\W*(:|$)|\berror (loading|fetching|(has )?occurred)\b",
        ));
        text.chars().count() <= MAX_MESSAGE_CHARS
            && !view::is_clickable(**element)
            && ((is_alert && has_app_error)
                || ((is_alert || is_sparse) && names_failure.is_match(&text)))
    };
    if let Some(message) = texts.iter().filter(is_outside_rows).find(is_error_message) {
        return Some(format!("shows the error \"{}\"", message.own_text()));
    }

    let is_loading_indicator = |element: &Element| {
        let is_indeterminate = element.role() == Some("progressbar")
            && ["value", "aria-valuenow"].iter().all(|name| element.attribute(name).is_none());
        element.attribute("aria-busy") == Some("true")
            || pattern!(r"(?i)^(loading|please wait)(\W*|\b.{0,20}(\.\.\.|…))$")
                .is_match(&element.own_text())
            || (is_sparse && (is_indeterminate || view::has_class(*element, "spinner skeleton")))
    };
    if content.iter().filter(is_outside_rows).any(is_loading_indicator) {
        return Some("shows a loading indicator that does not end".into());
    }

    let is_content = |element: Element| {
        !view.is_in_layout(element)
            && (!element.own_text().is_empty()
                || view::is_field(element)
                || view::is_clickable(element)
                || matches!(element.tag(), "img" | "canvas" | "iframe" | "video"))
    };
    (!view.visible_elements().any(is_content)).then(|| "shows no content".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_page::parse_page;

    #[test]
    fn an_error_a_spinner_or_no_content_is_a_problem() {
        let prose = "<p>One</p><p>Two</p><p>Three</p><p>Four</p>";
        for (html, expected) in [
            ("<h1>Unable to connect to server</h1>".to_owned(), "shows the error"),
            (format!(r#"{prose}<p role="alert">Failed to load orders</p>"#), "shows the error"),
            (format!("{prose}<p>Loading orders…</p>"), "shows a loading"),
            (r#"<h1>注文</h1><div role="progressbar"/>"#.into(), "shows a loading"),
            (r#"<nav><a href="/a">Orders</a></nav><main><div/></main>"#.into(), "shows no content"),
            (format!("{prose}<h2>If you cannot connect</h2>"), ""),
            ("<h1>Jobs</h1><table><tr><td>Failed to fetch</td></tr></table>".into(), ""),
            ("<h1>Loading dock</h1><p>Error log</p>".into(), ""),
            (r#"<h1>Cart</h1><p role="alert">Your cart is empty</p>"#.into(), ""),
            ("<canvas/>".into(), ""),
        ] {
            let problem = find_problem(&parse_page("/", "en", &html), &[]).unwrap_or_default();
            let is_expected =
                problem.starts_with(expected) && problem.is_empty() == expected.is_empty();
            assert!(is_expected, "{html}: {problem}");
        }
    }

    #[test]
    fn an_alert_in_any_language_is_an_error_after_a_failed_request() {
        let mut view = parse_page("/", "et", r#"<h1>Tellimused</h1><p role="alert">Viga</p>"#);
        view.state.failures.push("GET /api/orders answers 503".into());
        assert_eq!(find_problem(&view, &[]).unwrap(), "shows the error \"Viga\"");
    }

    #[test]
    fn a_blocked_request_is_a_problem_unless_it_is_excluded() {
        let mut view = parse_page("/", "en", "<h1>Orders</h1>");
        view.state.unclassified_requests.insert("/api/visit$".into());
        assert!(find_problem(&view, &[]).unwrap().contains("add '/api/visit$' to"));
        assert_eq!(find_problem(&view, &["/api/visit".into()]), None);
    }
}
