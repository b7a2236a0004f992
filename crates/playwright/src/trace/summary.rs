//! Reduces a trace to each step's target element and effects.

use e2e_page::matcher::route::Route;
use e2e_page::request::is_write;
use e2e_page::trace_summary::{
    Step, TraceSummary, Write, format_page_error, format_server_error, get_file_name,
    is_app_request, is_read_method,
};

use super::{Call, Phase, Request, Trace};

pub(crate) fn is_read_only(call: &Call) -> bool {
    is_read_method(&call.method)
}

fn find_handler_exception(trace: &Trace, call: &Call) -> Option<String> {
    /// The browser reports an exception a little after the action has returned.
    const REPORT_DELAY_MS: f64 = 50.0;
    let next_document =
        trace.requests.iter().find(|it| it.kind == "document" && it.start >= call.start);
    let end = next_document.map_or(f64::MAX, |it| it.end).min(call.end? + REPORT_DELAY_MS);
    let is_first = |time: f64, message: &str| {
        !trace.page_errors.iter().any(|it| it.0 < time && it.1 == message)
    };
    let mut errors = trace.page_errors.iter().filter(|(time, _)| (call.start..end).contains(time));
    errors
        .find(|(time, message)| is_first(*time, message))
        .map(|(_, message)| format_page_error(message))
}

pub fn summarize_trace(trace: &Trace) -> TraceSummary {
    let is_action = |call: &Call| {
        (call.has_selector() && !is_read_only(call))
            || matches!(call.method.as_str(), "goto" | "reload" | "goBack")
    };
    let step = |(index, call): (usize, &Call)| {
        let selector = call.params["selector"].as_str()?.to_owned();
        let assertion = call.params["expression"].as_str().filter(|_| call.method == "expect");
        let is_negated = call.params["isNot"] == true;
        let expects_absence = match assertion.or(call.params["state"].as_str()) {
            Some("to.be.hidden" | "to.be.detached" | "hidden" | "detached") => !is_negated,
            Some("to.be.visible" | "to.be.attached") => is_negated,
            Some("to.have.count") => call.params["expectedNumber"] == 0 && !is_negated,
            _ => call.method == "isVisible" && call.result["value"] == false,
        };
        let has_matches = !expects_absence && is_read_only(call) && call.result["value"] != 0;
        let with_matches = || {
            let frames = Vec::from_iter(
                [Phase::After, Phase::Before].into_iter().flat_map(|it| trace.get_frames(call, it)),
            );
            frames
                .into_iter()
                .min_by_key(|dom| (dom.targets().next().is_none(), !dom.is_main_frame))
        };
        let page =
            trace.find_target_frame(call).or_else(|| has_matches.then(with_matches).flatten());
        let next =
            trace.calls[index + 1..].iter().position(is_action).map(|offset| index + 1 + offset);
        let is_main = page.as_ref().is_none_or(|page| page.is_main_frame);
        let frame =
            |call, phase| trace.get_frames(call, phase).find(|dom| dom.is_main_frame == is_main);
        let at_next = || {
            frame(&trace.calls[next?], Phase::Action)
                .or_else(|| frame(&trace.calls[next?], Phase::Before))
        };
        let last_snapshot = || {
            trace.calls[index..next.unwrap_or(trace.calls.len())]
                .iter()
                .rev()
                .find_map(|call| frame(call, Phase::After))
        };
        Some(Step {
            selector,
            method: call.method.clone(),
            location: call
                .stack
                .first()
                .map(|(file, line)| (get_file_name(file).to_owned(), *line)),
            input_value: call.params["value"]
                .as_str()
                .or(call.params["text"].as_str())
                .map(str::to_owned),
            has_failed: call.error.is_some(),
            duration: call.end.map_or(0.0, |end| end - call.start),
            assertion: assertion.map(str::to_owned),
            expected_text: call.params["expectedText"][0]["string"]
                .as_str()
                .filter(|_| !is_negated && assertion != Some("to.have.value"))
                .map(str::to_owned),
            expects_absence,
            exception: find_handler_exception(trace, call),
            has_matches,
            page,
            after: if is_read_only(call) { None } else { at_next().or_else(last_snapshot) },
            window: call.start..next.map_or(f64::INFINITY, |next| trace.calls[next].start),
        })
    };
    let steps: Vec<Step> = trace.calls.iter().enumerate().filter_map(step).collect();
    let is_first_party = |request: &&Request| {
        let mut pages = steps.iter().filter_map(|step| step.page.as_ref());
        pages.any(|page| is_app_request(&page.url, &request.url))
    };
    let first_party: Vec<&Request> = trace.requests.iter().filter(is_first_party).collect();
    let data = first_party
        .iter()
        .filter(|request| matches!(request.kind.as_str(), "document" | "fetch" | "xhr"));
    let (writes, reads): (Vec<&Request>, Vec<&Request>) = data.copied().partition(|request| {
        is_write(
            &request.method,
            &request.url,
            trace.load_outgoing_request(request).body.as_deref(),
        )
    });
    let failed = first_party.iter().filter(|request| request.status >= 500);
    let write = |request: &Request| Write {
        method: request.method.clone(),
        route: Route::parse(&request.url),
        status: request.status,
        start: request.start,
    };
    TraceSummary {
        writes: writes.into_iter().map(write).collect(),
        reads: reads.iter().map(|read| (read.start, Route::parse(&read.url))).collect(),
        app_errors: failed
            .map(|request| format_server_error(&request.url, request.status))
            .chain(trace.page_errors.iter().map(|(_, message)| format_page_error(message)))
            .collect(),
        baseline: Some(crate::trace::baseline::extract_baseline(trace, &steps)),
        steps,
    }
}

/// `None` for a damaged trace. One of an unknown format is an error, since every other trace will have it too.
pub fn load_summary(path: &std::path::Path) -> e2e_core::Result<Option<TraceSummary>> {
    let trace = Trace::open(path).ok();
    trace.map(|trace| trace.check_version().map(|()| summarize_trace(&trace))).transpose()
}
