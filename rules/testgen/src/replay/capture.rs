//! Matches a recording's operations with what `record` captured in its browser, which then needs no replay.

use e2e_core::Result;
use e2e_engine::Job;
use e2e_page::Locator;
use e2e_playwright::trace::{Call, Trace};
use e2e_scenario::Operation;
use e2e_scenario::page_events::{PageEvents, format_capture_header, get_capture_path};

use super::observe::{PageProbe, RunLog};
use crate::recording::{self, Recording};

/// The calls that log a page or a preparation, and are no action of the user.
const OBSERVER_METHODS: [&str; 5] =
    ["observe", "observeEarly", "observeReload", "navigate", "reveal"];

/// `None` if the recording has no capture, or was edited after it.
pub(super) fn load_capture(job: &Job) -> Result<Option<Trace>> {
    let (path, source) = job.read_required_file(recording::INPUT)?;
    let Some(capture_path) = get_capture_path(path) else { return Ok(None) };
    // It is written once with its recording, and a clone that lacks it must stay fresh.
    let log = e2e_engine::read_temp_file(&job.root.join(capture_path))?.unwrap_or_default();
    Ok(log.strip_prefix(format_capture_header(&source).as_bytes()).map(Trace::from_log))
}

fn is_action(call: &Call) -> bool {
    !OBSERVER_METHODS.contains(&call.method.as_str())
}

/// Whether `call` is the action that codegen wrote as `operation`.
fn is_call_of(call: &Call, operation: &Operation) -> bool {
    let text = operation.text();
    let is_same_action = match call.method.as_str() {
        "navigate" => {
            let url = call.params["url"].as_str().unwrap_or_default();
            return operation.has_verb(&["goto"]) && url.ends_with(text);
        }
        "expect" => operation.is_check(),
        "click" => operation.has_verb(&["click", "dblclick"]),
        "fill" => operation.is_typing() && call.params["recordedValue"] == text,
        "press" => {
            let key = call.params["key"].as_str().unwrap_or_default();
            operation.has_verb(&["press"]) && text.ends_with(key.trim())
        }
        method => operation.has_verb(&[method]),
    };
    // The call's locator starts in its frame.
    let is_same_element = || {
        let target = Locator::parse(call.params["locator"].as_str()?).ok()?;
        Some(operation.locator.as_ref()?.to_calls().ends_with(&target.to_calls()))
    };
    is_same_action && is_same_element() == Some(true)
}

/// `None` unless the capture has each action, and the page after the last one.
pub(super) fn align_capture<'t>(trace: &'t Trace, recording: &Recording) -> Option<RunLog<'t>> {
    let (calls, operations) = (&trace.calls[..], &recording.operations);
    if operations.iter().any(|operation| recording.has_unanswered_dialog(operation)) {
        return None;
    }
    let (mut calls_by_operation, mut probes) = (Vec::new(), Vec::new());
    let mut start = 0;
    for (index, operation) in operations.iter().enumerate() {
        if operation.has_verb(&["code", "newPage", "close"]) {
            calls_by_operation.push(Vec::new());
            continue;
        }
        let call_index = start + calls[start..].iter().position(|it| is_call_of(it, operation))?;
        let (call, earlier) = (&calls[call_index], &calls[start..call_index]);
        // The click on a field is dropped as noise, and a read-only field needs it.
        let is_preparation = |it: &&Call| match it.method.as_str() {
            "reveal" => it.params["selector"] == call.params["selector"],
            method => method == "click" && it.params["isReadOnly"] == true && operation.is_typing(),
        };
        calls_by_operation
            .push(earlier.iter().rfind(is_preparation).into_iter().chain([call]).collect());
        start = call_index + 1;
        match find_page_after(call, &calls[start..], operation.opens.is_some()) {
            Some(page) => probes.extend(build_probe(index, page)),
            None if operation.is_check() => probes.extend(build_probe(index, call)),
            None if index + 1 == operations.len() => return None,
            None => {}
        }
    }
    let ends_on_first_tab =
        operations.last().is_some_and(|it| it.page.is_none() && it.opens.is_none());
    let reload = calls.iter().rfind(|it| it.method == "observeReload" && ends_on_first_tab);
    probes.extend(reload.and_then(|call| build_probe(operations.len(), call)));
    Some(RunLog {
        trace,
        calls_by_operation,
        probes,
        events: PageEvents::default(),
        is_whole_flow: true,
    })
}

/// The first stable page after `action`, or else the page at the next action.
fn find_page_after<'t>(action: &Call, later: &'t [Call], opens_tab: bool) -> Option<&'t Call> {
    let end_time = action.params["lastTime"].as_f64().unwrap_or(action.start);
    let mut pages = later.iter().filter(|call| {
        call.start >= end_time
            && !["observeReload", "observeEarly"].contains(&call.method.as_str())
            && call.params["pageText"].is_string()
            && (call.params["tab"] == action.params["tab"]) != opens_tab
    });
    let Some(first) = pages.next() else {
        return later.iter().rfind(|it| it.method == "observeEarly" && it.start >= end_time);
    };
    // A dialog or a slow redirect makes the page stable more than once.
    let last_stable = pages.take_while(|it| first.method == "observe" && !is_action(it)).last();
    Some(last_stable.filter(|_| action.method != "navigate").unwrap_or(first))
}

fn build_probe(index: usize, call: &Call) -> Option<PageProbe<'_>> {
    let get_parameter = |name: &str| call.params[name].as_str().map(str::to_owned);
    Some(PageProbe { index, url: get_parameter("url")?, text: get_parameter("pageText")?, call })
}
