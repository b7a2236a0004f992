//! The page and the timeline of a failure, for a person or an agent to inspect.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use e2e_playwright::trace::{Call, Request};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::triage::classify::attempt::Attempt;
use crate::triage::classify::traffic::FirstPartySites;
use crate::triage::diagnosis::format_excerpt;

/// How much of the timeline is kept when a whole run is explained.
const MAX_TIMELINE_ENTRIES: usize = 40;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TimelineEntry {
    /// Since the test's first step.
    pub at_ms: u64,
    /// `action`, `request`, `console` or `page-error`.
    pub kind: String,
    pub text: String,
    pub is_problem: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailureContext {
    /// The page at the failing step, and the test ids on it.
    pub url: Option<String>,
    pub page_test_ids: BTreeSet<String>,
    pub timeline: Vec<TimelineEntry>,
}

impl FailureContext {
    /// Unless `has_full_timeline`, keeps only the last entries, without loaded assets and non-error console messages.
    pub(crate) fn from_attempt(
        failing: Attempt,
        has_full_timeline: bool,
        mask: impl Fn(&str) -> String,
    ) -> Self {
        let (trace, first_party) = (failing.trace, FirstPartySites::from_trace(failing.trace));
        let is_step = |call: &&Call| {
            call.has_selector()
                || call.error.is_some()
                || !call.stack.is_empty() && call.method != "newPage"
        };
        let actions = trace
            .calls
            .iter()
            .filter(is_step)
            .map(|call| (call.start, "action", format_action(call), call.error.is_some()));
        let is_failed = |request: &Request| !(100..400).contains(&request.status);
        let requests = trace.requests.iter().filter(|request| {
            has_full_timeline
                || is_failed(request)
                || ["document", "fetch", "xhr"].contains(&request.kind.as_str())
        });
        let requests = requests.map(|request| {
            let response = match request.status {
                ..0 => request.failure.clone().unwrap_or_else(|| "no response".into()),
                status => status.to_string(),
            };
            let url = match request
                .url
                .splitn(4, '/')
                .nth(3)
                .filter(|_| first_party.contains(&request.url))
            {
                Some(path) => format!("/{path}"),
                None => request.url.clone(),
            };
            (
                request.start,
                "request",
                format!("{} {} → {response}", request.method, format_excerpt(&url)),
                is_failed(request),
            )
        });
        // The browser repeats each failed request in the console.
        let console = trace.console.iter().filter(|line| {
            has_full_timeline
                || (line.level == "error" && !line.text.starts_with("Failed to load resource"))
        });
        let console = console.map(|line| {
            (
                line.time,
                "console",
                format!("{}: {}", line.level, format_excerpt(&line.text)),
                line.level == "error",
            )
        });
        let thrown = trace
            .page_errors
            .iter()
            .map(|(time, message)| (*time, "page-error", format_excerpt(message), true));
        let mut events: Vec<_> = actions
            .chain(requests)
            .chain(console)
            .chain(thrown)
            .filter(|event| has_full_timeline || event.0 <= failing.get_end_time())
            .collect();
        events.sort_by(|a, b| a.0.total_cmp(&b.0));
        let start = events.first().map_or(0.0, |event| event.0);
        let skipped =
            if has_full_timeline { 0 } else { events.len().saturating_sub(MAX_TIMELINE_ENTRIES) };
        let entry = |(time, kind, text, is_problem): (f64, &str, String, _)| TimelineEntry {
            at_ms: (time - start) as u64,
            kind: kind.into(),
            text: mask(&text),
            is_problem,
        };
        let page = failing.get_page();
        Self {
            url: page.as_ref().map(|page| mask(&page.url)),
            page_test_ids: page
                .iter()
                .flat_map(|page| page.elements())
                .filter_map(|element| element.test_id())
                .map(&mask)
                .collect(),
            timeline: events.into_iter().skip(skipped).map(entry).collect(),
        }
    }
}

fn format_action(call: &Call) -> String {
    let param = |name: &str| call.params[name].as_str();
    static NOTATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"internal:|(")[is]\b"#).expect("the pattern is valid"));
    let selector =
        param("selector").map(|selector| NOTATION.replace_all(selector, "$1").into_owned());
    let input_text =
        param("value").or(param("key")).or(call.params["expectedText"][0]["string"].as_str());
    let check = param("expression").filter(|_| call.method == "expect");
    let parts = [
        Some(if call.method == "__waitInfo__" { "wait".into() } else { call.method.clone() }),
        selector.or(param("url").map(format_excerpt)),
        check.map(str::to_owned),
        input_text.map(|text| format!("“{}”", format_excerpt(text))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
