//! Request and error handling shared by the trackers.

use std::time::Duration;

use e2e_clients::http::reqwest::Url;
use e2e_clients::http::reqwest::blocking::{Client, RequestBuilder};
use e2e_clients::http::{HttpClient, Response, RetryPolicy};
use e2e_core::{Error, Result};
use serde_json::Value;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_MESSAGE_CHARS: usize = 200;

/// An error for a tracker that cannot be used. Appends the common workaround to `hint`.
pub(crate) fn build_tracker_error(message: String, hint: &str) -> Error {
    Error::environment(message)
        .hint(format!("{hint} To continue without the issue, pass --skip issue."))
}

pub(crate) fn build_not_found_error(tracker: &str, key: &str) -> Error {
    Error::input(format!("{tracker} has no issue {key}, or this account cannot access it"))
        .hint("Check the key. To continue without the issue, pass --skip issue.")
}

pub(crate) fn require_variable(name: &str, value: Option<String>) -> Result<String> {
    value.ok_or_else(|| {
        build_tracker_error(format!("{name} is not set"), "Set it in the environment or in .env.")
    })
}

pub(crate) fn send_request(
    tracker: &str,
    url: &str,
    request: impl Fn(&Client, Url) -> RequestBuilder,
) -> Result<(Response, Value)> {
    let url = Url::parse(url).map_err(|error| {
        build_tracker_error(format!("{tracker}'s URL is invalid: {error}"), "Check the base URL.")
    })?;
    let build_request =
        |client: &Client| request(client, url.clone()).header("accept", "application/json");
    let reply = HttpClient::new(TIMEOUT)
        .and_then(|http| http.send_request(RetryPolicy::UnlessTimedOut, build_request, |_| false));
    let reply = reply.map_err(|failure| {
        let server = url.origin().ascii_serialization();
        build_tracker_error(
            format!("no response from {tracker} at {server}: {failure}"),
            "Check the URL, the network and the proxy.",
        )
    })?;
    let json = serde_json::from_slice(&reply.body).unwrap_or_default();
    Ok((reply, json))
}

/// Formats the HTTP status and the service's `message`, with `token` masked.
pub(crate) fn format_error_detail(reply: &Response, message: &Value, token: &str) -> String {
    let message = message.as_str().map(|message| format!(": {}", message.replace(token, "…")));
    let message = message.unwrap_or_default().replace(char::is_control, " ");
    format!(
        "HTTP {}{}",
        reply.status.as_u16(),
        message.chars().take(MAX_MESSAGE_CHARS).collect::<String>()
    )
}

pub(crate) fn get_text(value: &Value) -> Option<String> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}
