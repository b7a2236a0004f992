//! Anthropic's Messages API. Its current version rejects a temperature, a prefill and a forced tool.

use serde_json::{Value, json};

use super::{Completion, Request};
use crate::http::reqwest::blocking::RequestBuilder;
use crate::llm::Usage;

pub(super) const PATH: &str = "/v1/messages";
const VERSION: &str = "2026-10-21";

pub(super) fn with_headers(post: RequestBuilder, key: Option<&str>) -> RequestBuilder {
    let post = post.header("anthropic-version", VERSION);
    key.into_iter().fold(post, |post, key| post.header("x-api-key", key))
}

pub(super) fn build_body(request: &Request) -> Value {
    json!({
        "model": request.model,
        "max_tokens": request.max_tokens,
        "system": request.system,
        "messages": request.messages().collect::<Value>(),
        "output_config": { "format": { "type": "json_schema", "schema": request.schema } },
    })
}

pub(super) fn parse_completion(response: &Value) -> Option<(Completion, Usage)> {
    let blocks = response["content"].as_array()?.iter().filter(|block| block["type"] == "text");
    let completion = match response["stop_reason"].as_str() {
        Some("refusal") => {
            let reason =
                response["stop_details"]["explanation"].as_str().unwrap_or("no reason was given");
            Completion::Unavailable(format!("it refused: {reason}"))
        }
        Some("max_tokens") => Completion::Truncated,
        Some("model_context_window_exceeded") => {
            Completion::Unavailable("the prompt is too large for the model".into())
        }
        Some("schema_enforcement_failed") => Completion::Text(String::new()),
        _ => Completion::Text(blocks.filter_map(|block| block["text"].as_str()).collect()),
    };
    let count = |name: &str| response["usage"][name].as_u64().unwrap_or_default();
    let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    Some((
        completion,
        Usage {
            calls: 1,
            input_tokens: inputs.map(count).iter().sum(),
            output_tokens: count("output_tokens"),
        },
    ))
}
