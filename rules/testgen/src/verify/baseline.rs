//! Reads a passing run's trace as exchanges that can be served again, with their faults.

use std::collections::BTreeMap;

use e2e_page::request::is_write;
use e2e_page::{Dom, Element};
use e2e_playwright::trace::{Call, Trace};
use e2e_project::secrets::Redactor;

use super::faults::{Exchange, Fault, FaultKind, FaultOutcome, Response, list_faults};
use crate::traffic::{
    decode_values, find_action, format_endpoint, get_typed_text, is_data_request, list_writes,
};

pub(super) struct Baseline {
    pub exchanges: Vec<Exchange>,
    pub faults: Vec<Fault>,
    /// The duration of the slowest action or assertion.
    pub max_call_ms: f64,
}

pub(super) fn read_baseline(trace: &Trace, redactor: &Redactor) -> Baseline {
    let typing_calls =
        Vec::from_iter(trace.calls.iter().filter_map(|call| Some((call, get_typed_text(call)?))));
    let typed_values = Vec::from_iter(typing_calls.iter().map(|it| it.1.to_owned()));
    let is_password = |call: &Call| {
        trace
            .find_target_frame(call)
            .as_ref()
            .and_then(Dom::target)
            .is_some_and(Element::is_password)
    };
    let writes = list_writes(trace);
    let mut exchanges = Vec::new();
    for (index, request) in trace.requests.iter().enumerate() {
        if !is_data_request(request) || request.is_mocked || request.status <= 0 {
            continue;
        }
        let request_body = trace.load_outgoing_request(request).body.unwrap_or_default();
        let write_index = writes.iter().position(|write| write.index == index);
        let inputs = match write_index {
            Some(write_index) => writes[write_index].inputs.clone(),
            None => {
                // A query follows its typing, and a later write does not save that text.
                let values = decode_values(&request.url, &request_body).to_lowercase();
                let is_saved = |call: &Call| {
                    writes.iter().flat_map(|it| &it.inputs).any(|it| it.id == call.id)
                };
                let is_parameter = |text: &str| {
                    values
                        .lines()
                        .any(|value| value.trim_matches(['*', '%', '~']) == text.to_lowercase())
                };
                let latest = typing_calls.iter().rfind(|it| it.0.start <= request.start);
                Vec::from_iter(
                    latest
                        .filter(|(call, text)| is_parameter(text) && !is_saved(call))
                        .map(|it| it.0),
                )
            }
        };
        let body = request.response_body.as_ref().and_then(|name| trace.read_resource(name));
        let mut response = Response {
            status: request.status,
            headers: request
                .response_headers
                .iter()
                .map(|(name, value)| (name.to_lowercase(), value.clone()))
                .collect(),
            body: body.unwrap_or_default(),
        };
        // The browser used its cached copy, which routing disables.
        if response.status == 304 {
            let cached = exchanges
                .iter()
                .rfind(|it: &&Exchange| it.url == request.url && it.method == request.method);
            response =
                cached.map_or(Response { status: 200, ..response }, |it| it.response.clone());
        }
        exchanges.push(Exchange {
            method: request.method.clone(),
            url: request.url.split('#').next().unwrap_or_default().to_owned(),
            request_body,
            is_write: write_index.is_some(),
            response,
            endpoint: redactor.redact_text(&format_endpoint(request, &typed_values)),
            is_sign_in: write_index == Some(0) && inputs.iter().any(|call| is_password(call)),
            inputs: inputs.into_iter().filter_map(get_typed_text).map(str::to_owned).collect(),
        });
    }
    let mut faults = list_faults(&exchanges);
    let socket_messages = trace.load_socket_messages().unwrap_or_default();
    let has_socket_write = socket_messages.iter().any(|(time, message)| {
        is_write(&message.method, &message.url, message.body.as_deref())
            && find_action(trace, *time).is_some()
    });
    if has_socket_write && faults.is_empty() {
        let fault = Fault::new(FaultKind::LostWrite, "WebSocket", BTreeMap::new());
        faults.push(
            fault.with_outcome(FaultOutcome::Untested, "WebSocket messages cannot be replayed"),
        );
    }
    let durations = trace
        .calls
        .iter()
        .filter(|call| call.has_selector())
        .filter_map(|call| Some(call.end? - call.start));
    Baseline { exchanges, faults, max_call_ms: durations.fold(0.0, f64::max) }
}
