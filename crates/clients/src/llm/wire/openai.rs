//! Chat Completions, which OpenAI shares with llama.cpp, Ollama and the gateways.

use serde_json::{Value, json};

use super::{Completion, Request};
use crate::llm::{Provider, Service, Usage};

pub(super) const PATH: &str = "/chat/completions";

/// The name of the output limit. Ollama ignores the first, and OpenAI's reasoning models reject the second.
#[derive(Clone, Copy)]
pub(super) enum TokenLimitField {
    MaxCompletionTokens,
    MaxTokens,
}

impl TokenLimitField {
    pub fn for_model(service: &Service, model: &str) -> Self {
        let is_compatible_server = service.provider == Provider::OpenAi
            && !service.is_hosted()
            && Provider::from_model(model) != Some(Provider::OpenAi);
        if is_compatible_server { Self::MaxTokens } else { Self::MaxCompletionTokens }
    }

    /// An Azure deployment or a gateway's alias may serve one of OpenAI's models under any name.
    pub fn find_fallback(self, error: &Value) -> Option<Self> {
        let replacement = Self::MaxCompletionTokens;
        let is_rejected = error["code"] == "unsupported_parameter" && error["param"] == self.name()
            || error["message"].as_str().is_some_and(|text| text.contains(replacement.name()));
        (matches!(self, Self::MaxTokens) && is_rejected).then_some(replacement)
    }

    fn name(self) -> &'static str {
        match self {
            Self::MaxCompletionTokens => "max_completion_tokens",
            Self::MaxTokens => "max_tokens",
        }
    }
}

pub(super) fn build_body(request: &Request, limit_field: TokenLimitField) -> Value {
    let system = json!({ "role": "system", "content": request.system });
    let mut body = json!({
        "model": request.model,
        "messages": std::iter::once(system).chain(request.messages()).collect::<Value>(),
        limit_field.name(): request.max_tokens,
        "response_format": {
            "type": "json_schema",
            "json_schema": { "name": request.agent.name(), "strict": true, "schema": request.schema },
        },
    });
    match (Provider::from_model(request.model), request.prompt.temperature) {
        (Some(Provider::OpenAi), _) => body["store"] = false.into(),
        // The vendors' current models reject a temperature.
        (None, Some(temperature)) => body["temperature"] = temperature.into(),
        _ => {}
    }
    body
}

pub(super) fn parse_completion(response: &Value, request: &Request) -> Option<(Completion, Usage)> {
    let choice = &response["choices"][0];
    let message = choice.get("message").filter(|message| message.is_object())?;
    let refusal = message["refusal"].as_str().filter(|refusal| !refusal.is_empty());
    let count = |name: &str| response["usage"][name].as_u64().unwrap_or_default();
    let (prompt_tokens, min_tokens) = (count("prompt_tokens"), estimate_min_tokens(request));
    // Ollama truncates a prompt that exceeds its context length, and answers 200. The vendors answer 400.
    let is_prompt_truncated =
        Provider::from_model(request.model).is_none() && (1..min_tokens).contains(&prompt_tokens);
    let completion = match (refusal, choice["finish_reason"].as_str()) {
        _ if is_prompt_truncated => Completion::Unavailable(format!(
            "the server read only {prompt_tokens} tokens of a prompt of at least {min_tokens}. Raise its context length (OLLAMA_CONTEXT_LENGTH for Ollama)"
        )),
        (Some(refusal), _) => Completion::Unavailable(format!("it refused: {refusal}")),
        (_, Some("content_filter")) => {
            Completion::Unavailable("a content filter stopped it".into())
        }
        (_, Some("length")) => Completion::Truncated,
        _ => Completion::Text(message["content"].as_str().unwrap_or_default().to_owned()),
    };
    Some((
        completion,
        Usage { calls: 1, input_tokens: prompt_tokens, output_tokens: count("completion_tokens") },
    ))
}

/// A lower bound on the prompt's size. Tokenizers merge no two words, and at most one punctuation mark with a word.
fn estimate_min_tokens(request: &Request) -> u64 {
    let count_tokens = |text: &String| {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let marks = text.split(|c: char| !c.is_ascii_punctuation()).filter(|run| run.len() > 1);
        words.count() + marks.count()
    };
    let token_count: usize = request.turns.iter().chain([&request.system]).map(count_tokens).sum();
    // The margin covers vocabularies that have tokens of several words.
    token_count as u64 * 9 / 10
}
