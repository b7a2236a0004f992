//! A trace's requests, which it stores as HAR entries.

use std::collections::BTreeMap;

use e2e_page::request::{OutgoingRequest, SOCKET_METHOD, is_dispatch_header};
use serde::Deserialize;

use super::Trace;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    pub url: String,
    /// Negative when there was no response.
    pub status: i32,
    pub mime_type: String,
    pub start: f64,
    pub end: f64,
    /// `document`, `fetch`, `script` and so on. Older traces omit it, so it is inferred from the headers.
    pub kind: String,
    /// The network error, such as `net::ERR_CONNECTION_RESET`.
    pub failure: Option<String>,
    /// The resource name of the response body, for [`super::Trace::read_resource`].
    pub response_body: Option<String>,
    /// The resource name of the request body.
    pub request_body: Option<String>,
    /// The request is speculative, such as a router's prefetch of a link.
    pub is_prefetch: bool,
    /// The path that served the request, if Next.js reports a rewrite.
    pub rewritten_path: Option<String>,
    /// The test sent it through an `APIRequestContext`, and no page did.
    pub is_api_request: bool,
    /// It has a content type, so it had a body even if the trace lacks one.
    pub has_body: bool,
    /// A route handler of the test answered it.
    pub is_mocked: bool,
    pub response_headers: Vec<(String, String)>,
    dispatch_headers: BTreeMap<String, String>,
}

/// One line of a WebSocket entry's resource.
#[derive(Deserialize)]
struct SocketFrame {
    #[serde(rename = "type")]
    direction: String,
    /// Milliseconds since the Unix epoch.
    time: f64,
    opcode: i32,
    data: String,
}

impl Trace {
    /// `request` in the form in which the write guard reports it.
    pub fn load_outgoing_request(&self, request: &Request) -> OutgoingRequest {
        let body = request.request_body.as_ref().and_then(|name| self.read_resource(name));
        OutgoingRequest {
            method: request.method.clone(),
            url: request.url.clone(),
            kind: request.kind.clone(),
            body: body.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
            headers: request.dispatch_headers.clone(),
            ..OutgoingRequest::default()
        }
    }

    /// The WebSocket messages that pages sent, with their times. `None` if this format records none.
    pub fn load_socket_messages(&self) -> Option<Vec<(f64, OutgoingRequest)>> {
        const FIRST_FORMAT_WITH_MESSAGES: u32 = 10;
        const BINARY_OPCODE: i32 = 2;
        let clock_offset = self.clock_offset?;
        let mut messages = Vec::new();
        for socket in self.requests.iter().filter(|request| request.kind == "websocket") {
            let lines = socket.response_body.as_ref().and_then(|name| self.read_resource(name));
            let lines = lines.unwrap_or_default();
            let frames = serde_json::Deserializer::from_slice(&lines).into_iter::<SocketFrame>();
            for frame in frames.map_while(Result::ok).filter(|frame| frame.direction == "send") {
                let prefix = if frame.opcode == BINARY_OPCODE { "\0" } else { "" };
                let message = OutgoingRequest {
                    method: SOCKET_METHOD.into(),
                    url: socket.url.clone(),
                    kind: socket.kind.clone(),
                    body: Some(format!("{prefix}{}", frame.data)),
                    ..OutgoingRequest::default()
                };
                messages.push((frame.time - clock_offset, message));
            }
        }
        (!messages.is_empty() || self.version >= Some(FIRST_FORMAT_WITH_MESSAGES))
            .then_some(messages)
    }
}

pub(super) fn get_resource_name(file: Option<String>, sha1: Option<String>) -> Option<String> {
    file.or(sha1.map(|name| format!("resources/{name}")))
}

#[derive(Deserialize)]
pub(super) struct RawResource {
    snapshot: Entry,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Entry {
    #[serde(rename = "_monotonicTime")]
    start: f64,
    time: Option<f64>,
    #[serde(rename = "_resourceType")]
    kind: Option<String>,
    #[serde(rename = "_apiRequestRef", alias = "_apiRequest")]
    api_request: Option<serde::de::IgnoredAny>,
    #[serde(rename = "_wasFulfilled")]
    is_mocked: bool,
    request: RawRequest,
    response: RawResponse,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct RawRequest {
    method: String,
    url: String,
    headers: Vec<Header>,
    #[serde(rename = "postData")]
    post_data: Content,
}

#[derive(Deserialize)]
struct Header {
    name: String,
    value: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct RawResponse {
    status: Option<i32>,
    headers: Vec<Header>,
    content: Content,
    #[serde(rename = "_failureText")]
    failure: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Content {
    #[serde(rename = "mimeType")]
    mime_type: String,
    #[serde(rename = "_file")]
    file: Option<String>,
    #[serde(rename = "_sha1")]
    sha1: Option<String>,
}

fn find_header<'h>(headers: &'h [Header], name: &str) -> Option<&'h str> {
    let found = headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
    found.map(|header| header.value.as_str())
}

impl RawRequest {
    fn is_prefetch(&self) -> bool {
        let has_prefetch_value =
            |name| find_header(&self.headers, name).is_some_and(|value| value.contains("prefetch"));
        find_header(&self.headers, "next-router-prefetch").is_some()
            || has_prefetch_value("purpose")
            || has_prefetch_value("sec-purpose")
    }

    fn infer_kind(&self) -> &str {
        let header = |name: &str| find_header(&self.headers, name).unwrap_or_default();
        let path = self.url.split(['?', '#']).next().unwrap_or_default();
        match (header("sec-fetch-dest"), path.rsplit('.').next().unwrap_or_default()) {
            ("empty", _) => "fetch",
            ("iframe", _) => "document",
            ("style", _) | ("", "css") => "stylesheet",
            ("", "js" | "mjs") => "script",
            ("", "png" | "jpg" | "jpeg" | "gif" | "svg" | "webp" | "ico") => "image",
            ("", "woff" | "woff2" | "ttf") => "font",
            ("", _) if !header("upgrade-insecure-requests").is_empty() => "document",
            ("", _) => "fetch",
            (destination, _) => destination,
        }
    }
}

impl RawResource {
    pub(super) fn into_request(self) -> Request {
        let Entry { start, time, kind, api_request, is_mocked, request, response } = self.snapshot;
        let headers = request.headers.iter().map(|it| (it.name.to_lowercase(), it.value.clone()));
        Request {
            is_api_request: api_request.is_some(),
            has_body: find_header(&request.headers, "content-type").is_some(),
            dispatch_headers: headers.filter(|(name, _)| is_dispatch_header(name)).collect(),
            kind: kind.unwrap_or_else(|| request.infer_kind().to_owned()),
            is_prefetch: request.is_prefetch(),
            rewritten_path: ["x-middleware-rewrite", "x-nextjs-rewritten-path", "x-nextjs-rewrite"]
                .iter()
                .find_map(|name| find_header(&response.headers, name).map(str::to_owned)),
            is_mocked,
            response_headers: response.headers.into_iter().map(|it| (it.name, it.value)).collect(),
            method: request.method,
            url: request.url,
            status: response.status.unwrap_or(-1),
            mime_type: response.content.mime_type,
            start,
            end: start + time.unwrap_or_default().max(0.0),
            failure: response.failure,
            request_body: get_resource_name(request.post_data.file, request.post_data.sha1),
            response_body: get_resource_name(response.content.file, response.content.sha1),
        }
    }
}
