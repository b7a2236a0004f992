//! One call to a provider, and the mapping of its failures to user-facing errors.

mod anthropic;
mod openai;

use e2e_core::redaction::MASK;
use e2e_core::text::truncate_to_line;
use e2e_core::{Error, Result};
use serde_json::Value;

use crate::http::reqwest::Url;
use crate::http::reqwest::blocking::Client;
use crate::http::{HttpClient, Response, RetryPolicy};
use crate::llm::{Agent, Prompt, Provider, Service, Usage};

const MAX_MESSAGE_CHARS: usize = 300;
const BUILTIN_PROVIDER_HINT: &str = "or use --provider builtin";

pub(crate) struct Request<'a> {
    pub agent: Agent,
    pub model: &'a str,
    pub prompt: &'a Prompt,
    pub schema: &'a Value,
    /// The prompt's limit, or a higher one after a truncated answer.
    pub max_tokens: u32,
    pub system: String,
    /// Alternating user and assistant messages. The first and last are the user's.
    pub turns: Vec<String>,
}

impl Request<'_> {
    fn messages(&self) -> impl Iterator<Item = Value> {
        let turns = ["user", "assistant"].into_iter().cycle().zip(&self.turns);
        turns.map(|(role, content)| serde_json::json!({ "role": role, "content": content }))
    }
}

pub(crate) enum Completion {
    Text(String),
    Truncated,
    /// No answer, for a reason that a retry would not change.
    Unavailable(String),
}

impl Service {
    /// Returns the API key, or an error if it is missing or malformed. Makes no request.
    pub fn check_key(&self) -> Result<Option<&str>> {
        let (provider, key, variable) =
            (self.provider, self.key.as_deref(), self.provider.key_variable());
        if key.is_none() && self.is_hosted() {
            return Err(Error::environment(format!(
                "the provider is {}, and {variable} is not set",
                provider.name()
            ))
            .hint(format!("Set it in the environment or in .env, {BUILTIN_PROVIDER_HINT}.")));
        }
        if key.is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::input(format!(
                "{variable} contains a character that is not valid in an API key"
            ))
            .hint("Copy the key again, with no spaces or curly quotes."));
        }
        Ok(key)
    }

    /// The base URL with `path` added to its own path, before any query such as `?api-version=`.
    pub fn build_url(&self, path: &str) -> Result<Url> {
        let url = Url::parse(&self.base_url).ok();
        let mut url =
            url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                Error::input("the model's base URL is not an http or https address")
                    .hint(format!("Check {} and llm.baseUrl.", self.provider.url_variable()))
            })?;
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        Ok(url)
    }
}

pub(crate) fn request_completion(
    http: &HttpClient,
    service: &Service,
    request: &Request,
) -> Result<(Completion, Usage)> {
    request_with_limit_field(
        http,
        service,
        request,
        openai::TokenLimitField::for_model(service, request.model),
    )
}

fn request_with_limit_field(
    http: &HttpClient,
    service: &Service,
    request: &Request,
    limit_field: openai::TokenLimitField,
) -> Result<(Completion, Usage)> {
    let provider = service.provider;
    let key = service.check_key()?;
    let (path, body) = match provider {
        Provider::OpenAi => (openai::PATH, openai::build_body(request, limit_field)),
        Provider::Anthropic => (anthropic::PATH, anthropic::build_body(request)),
    };
    let url = service.build_url(path)?;
    let server = url.origin().ascii_serialization();
    let body = body.to_string();
    let post = |client: &Client| {
        let post =
            client.post(url.clone()).header("content-type", "application/json").body(body.clone());
        match provider {
            Provider::OpenAi => key.into_iter().fold(post, |post, key| post.bearer_auth(key)),
            Provider::Anthropic => anthropic::with_headers(post, key),
        }
    };
    let response = http.send_request(RetryPolicy::UnlessTimedOut, post, is_out_of_credit).map_err(
        |failure| match failure.timed_out && failure.may_be_delivered {
            true => Error::environment(format!(
                "{} at {server} did not answer in time",
                request.model
            ))
            .hint("Finished work is kept. Build again, or raise llm.timeout for a slow model."),
            false => Error::environment(format!("no answer from the model at {server}: {failure}"))
                .hint(format!(
                    "Check the network, the proxy and {}, {BUILTIN_PROVIDER_HINT}.",
                    provider.url_variable()
                )),
        },
    )?;
    let json = parse_response(&response);
    if let Some(limit_field) = limit_field.find_fallback(&json["error"]) {
        return request_with_limit_field(http, service, request, limit_field);
    }
    if !response.status.is_success() || json["error"].is_object() {
        return classify_error_response(service, request, &server, &response, &json)
            .map(|completion| (completion, Usage::default()));
    }
    let parsed = match provider {
        Provider::OpenAi => openai::parse_completion(&json, request),
        Provider::Anthropic => anthropic::parse_completion(&json),
    };
    parsed.ok_or_else(|| {
        let excerpt =
            truncate_to_line(&mask_key(service, &String::from_utf8_lossy(&response.body)), 80);
        Error::environment(format!("the reply from {server} is malformed: it begins `{excerpt}`"))
            .hint(format!(
                "Check that {} points to a server that implements the {} API.",
                provider.url_variable(),
                provider.name()
            ))
    })
}

/// Gemini wraps an error response in an array.
fn parse_response(response: &Response) -> Value {
    match serde_json::from_slice(&response.body).unwrap_or_default() {
        Value::Array(items) => items.into_iter().next().unwrap_or_default(),
        json => json,
    }
}

/// Whether `response` reports an exhausted credit balance or quota, which a retry cannot fix.
pub fn is_out_of_credit(response: &Response) -> bool {
    const CODES: [&str; 8] = [
        "insufficient_quota",
        "credit_balance_exhausted",
        "organization_spend_limit_exceeded",
        "project_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
        "enforced_spend_limit_reached",
        "contract_spend_limit_reached",
        "billing_error",
    ];
    let json = parse_response(response);
    let error = &json["error"];
    let codes = [&error["type"], &error["code"], &error["details"]["error_code"]];
    codes.iter().any(|code| code.as_str().is_some_and(|code| CODES.contains(&code)))
}

/// An error specific to this request yields [`Completion::Unavailable`]. Any other would recur on the next request.
fn classify_error_response(
    service: &Service,
    request: &Request,
    server: &str,
    response: &Response,
    json: &Value,
) -> Result<Completion> {
    let (provider, model, error) = (service.provider, request.model, &json["error"]);
    let message = error["message"].as_str().or(error.as_str()).or(json["message"].as_str());
    let message =
        message.map(|message| truncate_to_line(&mask_key(service, message), MAX_MESSAGE_CHARS));
    let detail =
        [Some(format!("HTTP {}", response.status.as_u16())), message].into_iter().flatten();
    let detail = detail.collect::<Vec<_>>().join(": ");
    let is_too_large = error["code"] == "context_length_exceeded"
        || error["type"] == "exceed_context_size_error"
        || detail.contains("prompt is too long");
    let is_over_budget =
        ["credit balance", "usage limits"].iter().any(|words| detail.contains(words));
    let (problem, hint) = match response.status.as_u16() {
        status if status == 413 || is_too_large => {
            return Ok(Completion::Unavailable(format!("the prompt is too large for the model ({detail})")));
        }
        _ if error["code"] == "content_filter" || error["code"] == "content_policy_violation" => {
            return Ok(Completion::Unavailable(format!("a content filter stopped it ({detail})")));
        }
        status if status == 402 || is_out_of_credit(response) || status == 400 && is_over_budget => (
            "has no quota left for this account".to_owned(),
            format!("Finished work is kept. Add credit or raise the spend limit and build again, {BUILTIN_PROVIDER_HINT}."),
        ),
        400 | 422 if request.max_tokens > request.prompt.max_tokens => {
            let limit = request.prompt.max_tokens;
            return Ok(Completion::Unavailable(format!(
                "it was cut off at max_tokens ({limit}), and a higher limit was rejected ({detail})"
            )));
        }
        401 if service.key.is_none() => {
            ("requires an API key".into(), format!("Set {} in the environment or in .env.", provider.key_variable()))
        }
        401 => (
            format!("rejected {}", provider.key_variable()),
            "Check the key. The environment takes precedence over .env.".into(),
        ),
        status if error["code"] == "model_not_found" || status == 404 && detail.to_lowercase().contains("model") => (
            format!("has no model `{model}` for this key"),
            format!("Name a current one, such as {}, with --model, AI_MODEL, llm.model or llm.agentModels.", provider.default_model()),
        ),
        403 => (format!("does not let this key use `{model}`"), "Check the key's permissions and region.".into()),
        300..=399 | 404 | 405 => (
            "does not serve this API at that address".into(),
            "OPENAI_BASE_URL ends in /v1, and ANTHROPIC_BASE_URL does not.".into(),
        ),
        429 => (
            "is limiting the rate of calls".into(),
            "Finished work is kept. Build again later, or with fewer calls at once (-j 1).".into(),
        ),
        200..300 | 408 | 409 | 500.. => {
            ("is failing or overloaded".into(), "Finished work is kept. Build again later.".into())
        }
        _ => (
            format!("rejected the request of {} for `{model}`", request.agent.name()),
            "The model must support JSON schemas, and the prompt file's max_tokens and temperature.".into(),
        ),
    };
    Err(Error::environment(format!("{server} {problem} ({detail})")).hint(hint))
}

fn mask_key(service: &Service, text: &str) -> String {
    // A placeholder key for a local server, such as `x`, would mask ordinary words.
    let key = service.key.as_ref().filter(|key| key.len() >= 8);
    key.map_or_else(|| text.to_owned(), |key| text.replace(key, MASK))
}
