//! Sends a QA map to a server, once.

use std::time::Duration;

use e2e_clients::http::reqwest::header::{CONTENT_TYPE, HeaderValue};
use e2e_clients::http::{HttpClient, Response, RetryPolicy};
use e2e_core::{Error, Result};
use schemars::JsonSchema;
use serde_json::Value;
use url::Url;

use crate::qa_map::{QaMap, read_json};

const TIMEOUT: Duration = Duration::from_secs(60);
const EXCERPT_CHARS: usize = 300;
const DELIVERY_UNKNOWN_HINT: &str =
    "The map may have arrived, so it was not sent again. Check the server before you push again.";

/// The response of a QA map API. Only `version` is required.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PushResult {
    pub version: u64,
    pub schema_version: u64,
    pub app_id: String,
    pub pushed_at: String,
    pub stats: PushStats,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PushStats {
    pub features: u64,
    pub workflows: u64,
    pub components: u64,
    pub scenarios: u64,
    pub auto_linked_scenarios: u64,
}

pub struct Server {
    url: Url,
    key: String,
}

impl Server {
    pub fn new(url: Option<&str>, key: Option<&str>) -> Result<Self> {
        let require_setting =
            |value: Option<&str>, description: &str, field: &str, variable: &str| {
                let value =
                    value.map(str::trim).filter(|value| !value.is_empty()).map(str::to_owned);
                value.ok_or_else(|| {
                    Error::input(format!("push needs {description}"))
                        .hint(format!("Set {variable}, or `push.{field}` in the config."))
                })
            };
        let url = require_setting(url, "the API's URL", "apiUrl", "E2E_AI_API_URL")?;
        let key = require_setting(key, "an API key", "apiKey", "E2E_AI_API_KEY")?;
        let url = Url::parse(&url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                Error::input("the API's URL is not an http or https URL")
                    .hint("Correct E2E_AI_API_URL or `push.apiUrl`.")
            })?;
        if !key.is_ascii() || HeaderValue::from_str(&key).is_err() {
            return Err(Error::input(
                "the API key contains a character that is invalid in an HTTP header",
            )
            .hint("Copy it again into E2E_AI_API_KEY or `push.apiKey`."));
        }
        Ok(Self { url, key })
    }

    /// Checks the map, posts it with all its fields, and returns the server's reply.
    pub fn push(&self, name: &str, map: &[u8], commit_sha: Option<&str>) -> Result<Value> {
        let hint = "Correct it, or regenerate it with `e2e-ai analyze`.";
        let fields: serde_json::Map<String, Value> = read_json(map, name, "a QA map", hint)?;
        let version = fields.get("metadata").and_then(|metadata| metadata["version"].as_str());
        crate::qa_map::reject_newer_version(name, version, crate::qa_map::model::VERSION)?;
        read_json::<QaMap>(map, name, "a QA map", hint)?.check_integrity(name)?;
        let mut map = fields;
        map.extend(commit_sha.map(|sha| ("commitSha".to_owned(), sha.into())));
        let body = Value::Object(map).to_string();

        // The URL's path and query may contain secrets.
        let server = self.url.origin().ascii_serialization();
        let result = HttpClient::new(TIMEOUT).and_then(|http| {
            let post = |client: &e2e_clients::http::reqwest::blocking::Client| {
                let request = client.post(self.url.clone()).bearer_auth(&self.key);
                request.header(CONTENT_TYPE, "application/json").body(body.clone())
            };
            http.send_request(RetryPolicy::OnlyIfUndelivered, post, |_| false)
        });
        let reply = result.map_err(|failure| match failure.may_be_delivered {
            true => Error::environment(format!("{server} did not respond: {failure}"))
                .hint(DELIVERY_UNKNOWN_HINT),
            false => Error::environment(format!("cannot reach {server}: {failure}"))
                .hint("Check the URL and the network."),
        })?;
        self.read_reply(&server, &reply)
    }

    fn read_reply(&self, server: &str, reply: &Response) -> Result<Value> {
        let text = String::from_utf8_lossy(&reply.body);
        // Parse and reserialize, so that the key is redacted regardless of how the server escaped it.
        let json = serde_json::from_str::<Value>(&text).ok().map(|json| self.redact_key(json));
        if let Some(json) =
            json.clone().filter(|json| reply.status.is_success() && json.get("version").is_some())
        {
            return Ok(json);
        }
        let excerpt =
            json.map_or_else(|| text.replace(&self.key, "[key]"), |json| json.to_string());
        let excerpt: String = excerpt
            .chars()
            .map(|character| if character.is_control() { ' ' } else { character })
            .take(EXCERPT_CHARS)
            .collect();
        let message = format!(
            "{server} responded with {}{}{}",
            reply.status,
            if excerpt.is_empty() { "" } else { ": " },
            excerpt.trim()
        );
        Err(match reply.status.as_u16() {
            200..300 => Error::environment(message).hint(
                "The response is not from a QA map API. Check the URL, and whether the server received the map.",
            ),
            300..400 => Error::input(message)
                .hint("Redirects are not followed. Set the URL to the API's final address."),
            401 | 403 => Error::input(message).hint("Check E2E_AI_API_KEY or `push.apiKey`."),
            404 | 405 => Error::input(message).hint("Check E2E_AI_API_URL or `push.apiUrl`."),
            429 => Error::environment(message).hint("Push again later."),
            400..500 => {
                Error::failed(message).hint("The server rejected the map for the reason above.")
            }
            _ => Error::environment(message).hint(DELIVERY_UNKNOWN_HINT),
        })
    }

    fn redact_key(&self, value: Value) -> Value {
        let redact = |text: String| text.replace(&self.key, "[key]");
        match value {
            Value::String(text) => redact(text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.redact_key(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(name, item)| (redact(name), self.redact_key(item)))
                .collect(),
            other => other,
        }
    }
}
