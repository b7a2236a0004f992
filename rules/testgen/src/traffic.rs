//! Finds the data that a traced run entered, and the requests that carried it.

use std::collections::HashSet;

use e2e_page::request::{is_id_segment, is_same_site, is_write};
use e2e_page::trace_summary::is_app_request;
use e2e_playwright::trace::{Call, Request, Trace};
use e2e_scenario::outcome::contains_value;
use serde_json::Value;
use url::Url;

const LOAD_METHODS: [&str; 4] = ["goto", "reload", "goBack", "goForward"];
const TYPING_METHODS: [&str; 4] = ["fill", "type", "keyboardType", "keyboardInsertText"];
const POINTER_METHODS: [&str; 13] = [
    "click",
    "dblclick",
    "tap",
    "press",
    "check",
    "uncheck",
    "selectOption",
    "setInputFiles",
    "keyboardPress",
    "mouseClick",
    "mouseUp",
    "dragAndDrop",
    "dispatchEvent",
];

/// The main request with which an action changed data.
pub(crate) struct Write<'t> {
    /// The index in [`Trace::requests`].
    pub index: usize,
    pub request: &'t Request,
    pub action: &'t Call,
    /// The typing calls since the previous write whose text is in the request.
    pub inputs: Vec<&'t Call>,
}

pub(crate) fn is_data_request(request: &Request) -> bool {
    matches!(request.kind.as_str(), "document" | "fetch" | "xhr") && !request.is_api_request
}

pub(crate) fn get_typed_text(call: &Call) -> Option<&str> {
    let text = call.params["value"].as_str().or(call.params["text"].as_str())?.trim();
    (TYPING_METHODS.contains(&call.method.as_str()) && !text.is_empty()).then_some(text)
}

/// The user action that `time` follows. `None` if a page load is more recent.
pub(crate) fn find_action(trace: &Trace, time: f64) -> Option<&Call> {
    let calls = &trace.calls[..trace.calls.partition_point(|call| call.start <= time)];
    let methods = [&LOAD_METHODS[..], &TYPING_METHODS, &POINTER_METHODS].concat();
    let call = calls.iter().rfind(|call| methods.contains(&call.method.as_str()))?;
    let later = &trace.requests[trace.requests.partition_point(|it| it.start < call.start)..];
    let has_loaded = later
        .iter()
        .take_while(|it| it.start < time)
        .any(|it| it.kind == "document" && it.end < time);
    (!has_loaded && !LOAD_METHODS.contains(&call.method.as_str())).then_some(call)
}

/// The values in the query and the body of a request, decoded, one in each line.
pub(crate) fn decode_values(url: &str, body: &str) -> String {
    fn collect_leaves(value: &Value, leaves: &mut Vec<String>) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| collect_leaves(item, leaves)),
            Value::Object(fields) => {
                fields.values().for_each(|field| collect_leaves(field, leaves))
            }
            Value::String(text) => leaves.push(text.clone()),
            other => leaves.push(other.to_string()),
        }
    }
    let decode_form = |form: &str| {
        Vec::from_iter(url::form_urlencoded::parse(form.as_bytes()).map(|it| it.1.into_owned()))
    };
    let mut values = decode_form(url.split_once('?').map_or("", |(_, query)| query));
    match serde_json::from_str(body) {
        Ok(json) => collect_leaves(&json, &mut values),
        Err(_) if body.contains(char::is_whitespace) || !body.contains('=') => {
            values.push(body.to_owned())
        }
        Err(_) => values.extend(decode_form(body)),
    }
    values.join("\n").replace('\r', "")
}

pub(crate) fn get_path(url: &str) -> String {
    Url::parse(url).map_or_else(|_| url.to_owned(), |url| url.path().to_owned())
}

/// Whether a path segment differs between runs: an id, or a typed value or its slug.
pub(crate) fn is_variable_segment(segment: &str, typed_values: &[String]) -> bool {
    let to_slug = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let slug = to_slug(segment);
    is_id_segment(segment)
        || segment.contains(['%', '*', '@'])
        || (!slug.is_empty()
            && typed_values.iter().any(|value| {
                slug.trim_end_matches(char::is_numeric)
                    == to_slug(value).trim_end_matches(char::is_numeric)
            }))
}

/// The method and the path, with `*` for each variable segment.
pub(crate) fn format_endpoint(request: &Request, typed_values: &[String]) -> String {
    let path = get_path(&request.url);
    let segments =
        path.split('/').map(|it| if is_variable_segment(it, typed_values) { "*" } else { it });
    format!("{} {}", request.method, Vec::from_iter(segments).join("/"))
}

/// At most one write for each action: the first that carries typed text, or else the first.
pub(crate) fn list_writes(trace: &Trace) -> Vec<Write<'_>> {
    let site =
        trace.requests.iter().find(|it| it.kind == "document").map_or("", |it| it.url.as_str());
    let mut background_endpoints = HashSet::new();
    let mut writes: Vec<Write> = Vec::new();
    for (index, request) in trace.requests.iter().enumerate() {
        if !is_data_request(request)
            || request.is_mocked
            || !is_app_request(&request.url, &request.url)
        {
            continue;
        }
        let body = trace.load_outgoing_request(request).body;
        if !is_write(&request.method, &request.url, body.as_deref()) {
            continue;
        }
        let endpoint = format_endpoint(request, &[]);
        let Some(action) = find_action(trace, request.start) else {
            background_endpoints.insert(endpoint);
            continue;
        };
        let previous = writes.iter().rfind(|write| write.action.id != action.id);
        let since = previous.map_or(f64::MIN, |write| write.request.start);
        let values = decode_values(&request.url, body.as_deref().unwrap_or_default());
        // A trace omits the body of an upload.
        let is_sent =
            |text: &str| (request.has_body && body.is_none()) || contains_value(&values, text);
        let inputs = Vec::from_iter(trace.calls.iter().filter(|call| {
            (since..=request.start).contains(&call.start)
                && get_typed_text(call).is_some_and(is_sent)
        }));
        let is_third_party = request.method == "POST" && !is_same_site(site, &request.url);
        if inputs.is_empty() && (is_third_party || background_endpoints.contains(&endpoint)) {
            continue;
        }
        let write = Write { index, request, action, inputs };
        match writes.last_mut().filter(|last| last.action.id == action.id) {
            // A 401 precedes a retry with a new token.
            Some(last)
                if !write.inputs.is_empty()
                    && (last.inputs.is_empty() || last.request.status == 401) =>
            {
                *last = write
            }
            Some(_) => {}
            None => writes.push(write),
        }
    }
    writes
}
