//! Backtracking: answers a test's requests from its previous attempt, until it has passed that attempt's last write.
//!
//! The reads before that write are answered too, since the server's data has changed since.

use std::collections::VecDeque;

use base64::Engine;
use e2e_core::text::is_listed;
use e2e_page::request::{OutgoingRequest, Signature};
use e2e_playwright::trace::{Request, Trace};
use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
pub struct RecordedResponse {
    status: i32,
    headers: Vec<(String, String)>,
    /// In Base64.
    body: String,
}

#[derive(Debug, Clone, Default)]
pub struct Recording {
    exchanges: Vec<(Signature, RecordedResponse)>,
    /// The texts that the attempt entered, in order.
    input_values: VecDeque<String>,
}

impl Recording {
    pub fn from_trace(trace: &Trace, input_values: impl IntoIterator<Item = String>) -> Self {
        let is_answered = |request: &&Request| {
            request.status > 0
                && !request.is_api_request
                && is_listed("document fetch xhr", &request.kind)
        };
        let sign =
            |request| (Signature::from_request(&trace.load_outgoing_request(request)), request);
        let mut requests = Vec::from_iter(trace.requests.iter().filter(is_answered).map(sign));
        requests.truncate(requests.iter().rposition(|it| it.0.is_write).map_or(0, |it| it + 1));
        let load_response = |(signature, request): (Signature, &Request)| {
            let body = request.response_body.as_ref().and_then(|name| trace.read_resource(name));
            let body = base64::engine::general_purpose::STANDARD.encode(body.unwrap_or_default());
            let headers = request.response_headers.clone();
            (signature, RecordedResponse { status: request.status, headers, body })
        };
        let exchanges = requests.into_iter().map(load_response).collect();
        Self { exchanges, input_values: input_values.into_iter().collect() }
    }

    pub fn is_active(&self) -> bool {
        self.exchanges.iter().any(|(signature, _)| signature.is_write)
    }

    /// A test that enters another text, such as a unique name, writes another record, and so needs the server.
    pub fn add_input_value(&mut self, value: &str) {
        if self.input_values.pop_front().is_some_and(|recorded| recorded != value) {
            self.exchanges.clear();
        }
    }

    pub fn take_response(&mut self, request: &OutgoingRequest) -> Option<RecordedResponse> {
        let signature = Signature::from_request(request);
        let index = self.exchanges.iter().position(|it| it.0.is_repeated_by(&signature));
        let index = index.filter(|_| self.is_active())?;
        let (_, response) = self.exchanges.remove(index);
        if signature.is_write {
            // These reads show the state before the write.
            let mut later_indexes = (0..).map(|position| position >= index);
            self.exchanges.retain(|it| later_indexes.next() == Some(true) || it.0.is_write);
        }
        Some(response)
    }
}
