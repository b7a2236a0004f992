//! Classifies a failure by its error message. A symptom alone does not determine the cause.

use std::sync::LazyLock;

use e2e_page::Locator;
use e2e_playwright::report::TestError;
use regex::Regex;

use crate::triage::diagnosis::format_excerpt;

/// The error of a generated test, and the usual wordings of a handwritten check.
static MISSING_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b";
    let pattern = format!(
        r"^Error: (?:Set \w+ in the environment|.*(?:(?i:set|missing)\b.*{name}|{name}.*(?:not set|be set|required|missing)))"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Symptom {
    /// The browser, the machine or a connection failed.
    Infrastructure,
    Snapshot,
    /// The locator matched nothing.
    Missing,
    Ambiguous,
    /// The element is there, but hidden, disabled or covered.
    NotActionable,
    /// The element does not support the action, as in `selectOption` on a button.
    WrongWidget,
    /// The `<select>` lacks the option.
    MissingOption,
    /// The test needs an environment variable that is not set.
    MissingVariable,
    WrongUrl,
    WrongValue,
    /// Code outside the browser threw.
    Thrown,
    /// A file, a module or a selector is not valid.
    Malformed,
    Timeout,
}

impl Symptom {
    pub fn from_error(error: &TestError) -> Self {
        let message = error.strip_code_frame();
        let head = message.lines().next().unwrap_or_default();
        // With a custom message, the line that names the matcher comes later.
        let matcher_line = message.lines().find(|line| line.starts_with("expect("));
        // The compared values are the app's text, and may contain any of these phrases.
        let is_value = |line: &str| ["Expected", "Received"].iter().any(|it| line.starts_with(it));
        let contains_any = |patterns: &[&str]| {
            let mut lines = message.lines().filter(|line| !is_value(line));
            lines.any(|line| patterns.iter().any(|pattern| line.contains(pattern)))
        };
        let header_contains = |patterns: &[&str]| {
            patterns.iter().any(|pattern| matcher_line.unwrap_or(head).contains(pattern))
        };
        let is_assertion = header_contains(&["expect(", "AssertionError"])
            || ["\nExpected", "\n- Expected"].iter().any(|pattern| message.contains(pattern));
        let was_found =
            contains_any(&["locator resolved to"]) && !message.contains("element(s) not found");
        let counted_none =
            contains_any(&["toHaveCount"]) && find_labeled_value(message, "Received") == Some("0");
        let is_infrastructure = header_contains(&[
            "Target crashed",
            "Page crashed",
            "ENOSPC",
            "EMFILE",
            "ENOMEM",
            "EADDRINUSE",
            "ECONNREFUSED",
            "ENOTFOUND",
            "ERR_CERT_",
            "ERR_PROXY_",
            "worker process exited unexpectedly",
        ]);
        let is_malformed = header_contains(&[
            "SyntaxError",
            "Cannot find module",
            "Cannot find package",
            "Failed to load url",
            "Transform failed",
            "Failed to resolve import",
            "while parsing",
            "is not a valid selector",
            "has unknown parameter",
            "Unknown engine",
        ]);
        if is_infrastructure && !is_assertion {
            Symptom::Infrastructure
        } else if MISSING_VARIABLE.is_match(head) && !is_assertion {
            Symptom::MissingVariable
        } else if is_malformed && !is_assertion {
            Symptom::Malformed
        } else if contains_any(&["strict mode violation"]) {
            Symptom::Ambiguous
        } else if header_contains(&[
            "Element is not a",
            "Not a checkbox",
            "Node is not an HTMLInput",
        ]) {
            Symptom::WrongWidget
        } else if contains_any(&["did not find some options"]) {
            Symptom::MissingOption
        } else if header_contains(&[
            "toHaveScreenshot",
            "toMatchSnapshot",
            "toMatchAriaSnapshot",
            "snapshot doesn't exist",
            "Screenshot comparison failed",
            "Snapshot comparison failed",
            "Snapshot `",
        ]) {
            Symptom::Snapshot
        } else if contains_any(&["toHaveURL", "waitForURL"]) {
            Symptom::WrongUrl
        } else if counted_none
            || (contains_any(&[
                "waiting for getBy",
                "waiting for locator(",
                "waiting for frameLocator(",
            ]) && !was_found)
        {
            Symptom::Missing
        } else if was_found
            && (!is_assertion || header_contains(&["toBeVisible", "toBeEnabled", "toBeEditable"]))
            && !header_contains(&["not."])
        {
            Symptom::NotActionable
        } else if is_assertion {
            Symptom::WrongValue
        } else if header_contains(&["Timeout", "timeout of", "timed out", "Timed out"]) {
            Symptom::Timeout
        } else {
            Symptom::Thrown
        }
    }

    pub fn is_element_related(self) -> bool {
        use Symptom::*;
        matches!(self, Missing | Ambiguous | NotActionable | WrongWidget | MissingOption)
    }
}

pub fn get_headline(error: &TestError) -> String {
    format_excerpt(
        error.message.lines().next().unwrap_or("the test failed").trim_start_matches("Error: "),
    )
}

/// What follows a label such as `Expected string:`.
pub fn find_labeled_value<'m>(message: &'m str, label: &str) -> Option<&'m str> {
    let line = message.lines().find(|line| line.starts_with(label))?;
    Some(line.split_once(':')?.1.trim())
}

/// The locator as written in the test.
pub fn extract_locator(error: &TestError) -> Option<&str> {
    let message = error.strip_code_frame();
    let after = |marker: &str| message.split_once(marker)?.1.lines().next();
    let violated =
        after("strict mode violation: ").and_then(|rest| rest.split(" resolved to").next());
    violated.or(find_labeled_value(message, "Locator")).or_else(|| {
        // A call log continues with the awaited state, as in `to be visible`.
        after("waiting for ").map(|line| line.rfind(')').map_or(line, |end| &line[..=end]))
    })
}

pub fn parse_locator(error: &TestError) -> Option<Locator> {
    Locator::parse(extract_locator(error).filter(|source| source.ends_with(')'))?).ok()
}

/// Both sides of a failed comparison, else the first line.
pub fn describe_mismatch(error: &TestError) -> String {
    let subject =
        find_labeled_value(&error.message, "Locator").filter(|locator| !locator.contains(":root"));
    // Text of several lines is shown as a diff.
    let missing_text = error
        .message
        .lines()
        .filter_map(|line| line.strip_prefix("- "))
        .find(|line| !line.starts_with("Expected"));
    match (
        find_labeled_value(&error.message, "Expected"),
        find_labeled_value(&error.message, "Received"),
    ) {
        (None, None) if let Some((subject, missing_text)) = subject.zip(missing_text) => {
            format!("{subject} does not show “{}”", format_excerpt(missing_text))
        }
        (Some(expected), Some(received)) => format!(
            "{} gave {}, and the test expects {}",
            subject.unwrap_or("the app"),
            format_excerpt(received),
            format_excerpt(expected)
        ),
        _ => format!(
            "{}{}",
            get_headline(error),
            subject.map(|locator| format!(" on {locator}")).unwrap_or_default()
        ),
    }
}
