//! A mock of OpenAI and Anthropic that enforces their documented request validation.

use serde_json::{Value, json};

use crate::support::loopback::{Request, Response, Server};

pub const KEY: &str = "stand-in-key-0001";
const OPENAI_MODELS: [&str; 2] = ["gpt-6.2-sol", "gpt-6-luna"];
const ANTHROPIC_MODELS: [&str; 2] = ["claude-sonnet-5-6", "claude-haiku-5-5"];

/// A request that passed the provider's validation.
pub struct Prompt {
    pub is_anthropic: bool,
    pub facts: Value,
    pub is_repair: bool,
    schema: Value,
}

impl Prompt {
    /// The name of the agent, inferred from the response schema.
    pub fn agent(&self) -> &'static str {
        let agents = [
            ("remarks", "transcript"),
            ("precondition", "scenario"),
            ("edits", "refactor"),
            ("imports", "generator"),
            ("objective", "qa"),
            ("components", "analyzer"),
            ("additions", "planner"),
            ("candidate", "healer"),
        ];
        agents
            .into_iter()
            .find(|(field, _)| self.schema["properties"][field].is_object())
            .unwrap()
            .1
    }

    pub fn respond(&self, answer: impl ToString) -> Response {
        self.respond_with_stop_reason(
            &answer.to_string(),
            if self.is_anthropic { "end_turn" } else { "stop" },
        )
    }

    pub fn respond_with_stop_reason(&self, text: &str, reason: &str) -> Response {
        let reply = match self.is_anthropic {
            true => json!({
                "type": "message",
                "content": [{ "type": "thinking", "thinking": "{}" }, { "type": "text", "text": text }],
                "stop_reason": reason,
                "usage": { "input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 20 },
            }),
            false => json!({
                "choices": [{
                    "message": { "content": text, "refusal": (reason == "refusal").then_some("No.") },
                    "finish_reason": reason.replace("refusal", "stop"),
                }],
                "usage": { "prompt_tokens": 100, "completion_tokens": 20 },
            }),
        };
        Response::new(200, reply)
    }
}

pub fn build_error(status: u16, kind: &str, code: &str, message: &str) -> Response {
    Response::new(status, json!({ "error": { "type": kind, "code": code, "message": message } }))
}

pub fn start(handler: impl Fn(&Prompt) -> Response + Send + Sync + 'static) -> Server {
    Server::start(move |request| {
        let checked = match (request.method.as_str(), request.target.as_str()) {
            _ if request.get_header("content-type") != "application/json" => {
                Err(build_invalid_request_error("not JSON"))
            }
            ("POST", "/v1/chat/completions") => parse_openai_request(request),
            ("POST", "/v1/messages") => parse_anthropic_request(request),
            _ => Err(build_error(404, "not_found_error", "", "Not found")),
        };
        checked.map_or_else(|rejection| rejection, |prompt| handler(&prompt))
    })
}

fn build_invalid_request_error(message: &str) -> Response {
    build_error(400, "invalid_request_error", "", message)
}

fn require_condition(condition: bool, rule: &str) -> Result<(), Response> {
    if condition { Ok(()) } else { Err(build_invalid_request_error(rule)) }
}

fn check_allowed_fields(object: &Value, allowed: &str) -> Result<(), Response> {
    let mut names = object.as_object().into_iter().flatten().map(|(name, _)| name);
    names.try_for_each(|name| {
        require_condition(
            allowed.split(' ').any(|known| known == name),
            &format!("unsupported: {name}"),
        )
    })
}

fn parse_openai_request(request: &Request) -> Result<Prompt, Response> {
    let (body, authorization) = (&request.body, request.get_header("authorization"));
    if authorization != format!("Bearer {KEY}") {
        return Err(build_error(
            401,
            "invalid_request_error",
            "invalid_api_key",
            &format!("Incorrect API key provided: {authorization}"),
        ));
    }
    if !OPENAI_MODELS.iter().any(|model| body["model"] == *model) {
        return Err(build_error(
            404,
            "invalid_request_error",
            "model_not_found",
            "The model does not exist",
        ));
    }
    check_allowed_fields(
        body,
        "model messages max_completion_tokens response_format store reasoning_effort",
    )?;
    let format = &body["response_format"]["json_schema"];
    let is_name = |name: &str| {
        name.len() <= 64 && name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it))
    };
    require_condition(
        body["response_format"]["type"] == "json_schema" && format["strict"] == true,
        "not strict",
    )?;
    require_condition(format["name"].as_str().is_some_and(is_name), "invalid schema name")?;
    require_condition(body["messages"][0]["role"] == "system", "no system message")?;
    parse_prompt(false, &body["messages"].as_array().unwrap()[1..], &format["schema"])
}

fn parse_anthropic_request(request: &Request) -> Result<Prompt, Response> {
    let body = &request.body;
    if request.get_header("x-api-key") != KEY {
        return Err(build_error(401, "authentication_error", "", "invalid x-api-key"));
    }
    require_condition(
        request.get_header("anthropic-version") == "2026-10-21",
        "anthropic-version",
    )?;
    if !ANTHROPIC_MODELS.iter().any(|model| body["model"] == *model) {
        return Err(build_error(404, "not_found_error", "", &format!("model: {}", body["model"])));
    }
    check_allowed_fields(body, "model max_tokens system messages output_config")?;
    require_condition(
        body["max_tokens"].as_u64().is_some_and(|limit| limit <= 21_000),
        "max_tokens",
    )?;
    require_condition(
        body["output_config"]["format"]["type"] == "json_schema",
        "output_config.format",
    )?;
    parse_prompt(
        true,
        body["messages"].as_array().unwrap(),
        &body["output_config"]["format"]["schema"],
    )
}

fn parse_prompt(is_anthropic: bool, turns: &[Value], schema: &Value) -> Result<Prompt, Response> {
    let is_turn = |(turn, role): (&Value, &str)| {
        turn["role"] == role && turn["content"].as_str().is_some_and(|text| !text.trim().is_empty())
    };
    require_condition(
        turns.iter().zip(["user", "assistant"].into_iter().cycle()).all(is_turn),
        "roles must alternate",
    )?;
    require_condition(turns.len() % 2 == 1, "prefill is not supported")?;
    require_condition(schema["type"] == "object", "the root must be an object")?;
    require_condition(count_unions(schema, 1)? <= 16, "too many unions")?;
    let facts = serde_json::from_str(turns[0]["content"].as_str().unwrap()).unwrap();
    Ok(Prompt { is_anthropic, facts, is_repair: turns.len() > 1, schema: schema.clone() })
}

/// Checks a schema against the rules of both services, and counts its unions.
fn count_unions(schema: &Value, depth: usize) -> Result<usize, Response> {
    check_allowed_fields(
        schema,
        "type properties required additionalProperties items enum anyOf description",
    )?;
    require_condition(
        depth <= 10 && (!schema["type"].is_null() || schema["anyOf"].is_array()),
        "too deep, or untyped",
    )?;
    let properties = schema["properties"].as_object().into_iter().flatten();
    if schema["type"] == "object" {
        let names: Value = properties.clone().map(|(name, _)| name.as_str()).collect();
        require_condition(
            schema["required"] == names && schema["additionalProperties"] == false,
            "not a closed object",
        )?;
    }
    let inner = properties
        .map(|(_, inner)| inner)
        .chain(schema.get("items"))
        .chain(schema["anyOf"].as_array().into_iter().flatten());
    let union_count = usize::from(schema["type"].is_array() || schema["anyOf"].is_array());
    Ok(union_count + inner.map(|inner| count_unions(inner, depth + 1)).sum::<Result<usize, _>>()?)
}
