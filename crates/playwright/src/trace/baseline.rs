//! Extracts the write guard's baseline from a passing run's trace.

use e2e_core::text::is_listed;
use e2e_page::Dom;
use e2e_page::request::{Baseline, RecordIds, Signature};
use e2e_page::trace_summary::Step;
use url::Url;

use crate::trace::{Call, Request, Trace};

/// Each one costs a read of the archive.
const MAX_PARSED_RESPONSES: usize = 50;
const PASSIVE_METHODS: &str = "newPage goto reload expect setViewportSize waitForEventInfo addCookies addInitScript setNetworkInterceptionPatterns fetch waitForTimeout";

pub fn extract_baseline(trace: &Trace, steps: &[Step]) -> Baseline {
    let to_entry = |request: &Request| {
        let outgoing = trace.load_outgoing_request(request);
        // A trace lacks a body that was a `Blob` or a stream.
        let is_partial = request.has_body && request.method != "GET" && outgoing.body.is_none();
        (request.start, Signature { is_partial, ..Signature::from_request(&outgoing) })
    };
    let page_requests = trace.requests.iter().filter(|request| {
        !request.is_api_request
            && (request.method != "GET"
                || is_listed("document fetch xhr ping other", &request.kind))
    });
    let mut requests = Vec::from_iter(page_requests.map(to_entry));
    // A page that the router rendered in one release may be a document in the next.
    for step in steps {
        let urls = step.page.iter().zip(&step.after).filter(|(page, after)| page.url != after.url);
        requests.extend(urls.map(|(_, after)| (step.window.start, create_navigation(&after.url))));
    }
    let messages = trace.load_socket_messages();
    requests.extend(messages.iter().flatten().map(|it| (it.0, Signature::from_request(&it.1))));
    requests.sort_by(|first, second| first.0.total_cmp(&second.0));
    let is_action = |call: &&Call| {
        !super::summary::is_read_only(call) && !is_listed(PASSIVE_METHODS, &call.method)
    };
    Baseline {
        requests,
        first_action_time: trace.calls.iter().find(is_action).map_or(f64::MAX, |call| call.start),
        record_ids: collect_record_ids(trace, steps),
        records_socket_messages: messages.is_some(),
    }
}

fn create_navigation(url: &str) -> Signature {
    let (method, url, kind) = ("GET".into(), url.into(), "document".into());
    Signature::from_request(&e2e_page::request::OutgoingRequest {
        method,
        url,
        kind,
        ..Default::default()
    })
}

fn collect_record_ids(trace: &Trace, steps: &[Step]) -> RecordIds {
    let mut record_ids = RecordIds::default();
    let mut parsed_response_count = 0;
    for request in &trace.requests {
        let Ok(url) = Url::parse(&request.url) else { continue };
        record_ids.add_url(&url);
        if request.mime_type.contains("json")
            && parsed_response_count < MAX_PARSED_RESPONSES
            && let Some(body) =
                request.response_body.as_ref().and_then(|name| trace.read_resource(name))
        {
            parsed_response_count += 1;
            record_ids.add_response(&url, &String::from_utf8_lossy(&body));
        }
    }
    let action_steps = steps.iter().filter(|step| step.after.is_some());
    for page in action_steps.filter_map(|step| step.page.as_ref()) {
        add_page_ids(page, &mut record_ids);
    }
    record_ids
}

fn add_page_ids(page: &Dom, record_ids: &mut RecordIds) {
    let Ok(page_url) = Url::parse(&page.url) else { return };
    for element in page.elements() {
        for (name, value) in element.attributes() {
            if is_listed("href action formaction", name) || value.starts_with('/') {
                page_url.join(value).iter().for_each(|url| record_ids.add_url(url));
            } else if name.starts_with("data-") && name.ends_with("id") {
                record_ids.add_id(name, value);
            } else if name == "value"
                && let Some(field) = element.attribute("name")
                && element.input_type().is_some_and(|kind| is_listed("hidden checkbox", &kind))
                && field.to_lowercase().ends_with("id")
            {
                record_ids.add_id(field, value);
            }
        }
    }
}
