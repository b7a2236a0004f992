//! Provider selection and provider failures.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use super::mock_provider::{self, KEY, Prompt, build_error};
use super::{SCENARIO, build_valid_answer, create_model_project, start_valid_provider};
use crate::support::loopback::{Request, Response, Server};

const OPENAI: &str = "scenario --key A-1";
const ANTHROPIC: &str = "scenario --key A-1 --provider anthropic";

#[test]
fn both_providers_answer_and_their_tokens_are_counted() {
    let server = start_valid_provider();
    for (command, model) in [(OPENAI, "gpt-6.2-sol"), (ANTHROPIC, "claude-sonnet-5-6")] {
        let project = create_model_project(&server);
        project.write(".env", format!("\u{feff}ANTHROPIC_API_KEY=\"{KEY}\"\r\n"));
        project
            .run_plain(command)
            .assert_success()
            .assert_output_contains("1 model call: 100 tokens in, 20 out");
        assert!(project.read(SCENARIO).contains("name: A visitor signs up"));
        assert_eq!(server.take_requests()[0].body["model"], model);
    }
}

#[test]
fn a_flag_overrides_the_environment_and_the_config_and_a_custom_prompt_is_used() {
    let server = start_valid_provider();
    let project = create_model_project(&server);
    let capture_request_body = |project: &crate::support::Project, flags: &str| {
        project.run(&format!("{OPENAI} --force{flags}"));
        server.take_requests().pop().unwrap().body
    };
    project.write(
        ".e2e-ai/agents/7.scenario-agent.md",
        "---\nmodel: gpt-4o\ntemperature: 0.2\nmax_tokens: 4096\n---\nOur own rules.",
    );
    let body = capture_request_body(&project, "");
    assert_eq!(
        (&body["model"], &body["max_completion_tokens"]),
        (&json!("gpt-6.2-sol"), &json!(4096))
    );
    assert!(body["messages"][0]["content"].as_str().unwrap().starts_with("Our own rules."));

    project.write(
        ".e2e-ai/config.ts",
        "export default { llm: { model: 'a', agentModels: { 'scenario-agent': 'b' } } };",
    );
    assert_eq!(capture_request_body(&project, "")["model"], "b");
    let project = project.with_env("AI_MODEL", "c");
    assert_eq!(capture_request_body(&project, "")["model"], "c");
    assert_eq!(capture_request_body(&project, " --model d")["model"], "d");
    project.replace_text(".e2e-ai/config.ts", "'scenario-agent'", "'senario-agent'");
    project.run(&format!("{OPENAI} --provider builtin")).assert_success();
    let project = project.with_env("AI_MODEL", "");
    project
        .run(OPENAI)
        .assert_exit_code(2)
        .assert_output_contains("Did you mean `scenario-agent`?");
}

#[test]
fn with_no_key_the_built_in_agents_run_unless_a_provider_is_requested() {
    let server = start_valid_provider();
    let project = create_model_project(&server).with_env("OPENAI_API_KEY", "");
    project
        .run(&format!("{OPENAI} --provider openai"))
        .assert_exit_code(4)
        .assert_output_contains("Set OPENAI_API_KEY");
    assert!(!project.exists(SCENARIO));
    server.take_requests();
    project
        .run(OPENAI)
        .assert_success()
        .assert_output_contains("No API key is set, so the built-in agents do the work.");
    assert!(server.take_requests().is_empty());
}

#[test]
fn the_configured_base_url_and_model_apply_only_to_the_configured_provider() {
    let (local, anthropic) = (start_valid_provider(), start_valid_provider());
    let project = create_model_project(&anthropic)
        .with_env("OPENAI_BASE_URL", "")
        .with_env("ANTHROPIC_API_KEY", KEY);
    let config = format!(
        "export default {{ llm: {{ baseUrl: '{}/v1', model: 'gpt-6-luna' }} }};",
        local.url
    );
    project.write(".e2e-ai/config.ts", config).run(OPENAI).assert_success();
    project.run(&format!("{ANTHROPIC} --force")).assert_success();
    assert_eq!(local.take_requests()[0].body["model"], "gpt-6-luna");
    assert_eq!(anthropic.take_requests()[0].body["model"], "claude-sonnet-5-6");
}

#[test]
fn an_invalid_key_model_or_base_url_is_reported_and_not_retried() {
    let server = start_valid_provider();
    for (command, name, value, message) in [
        (OPENAI, "OPENAI_API_KEY", "wrong-key-0002", "rejected OPENAI_API_KEY"),
        (ANTHROPIC, "ANTHROPIC_API_KEY", "wrong-key-0002", "rejected ANTHROPIC_API_KEY"),
        (OPENAI, "AI_MODEL", "gpt-4o", "has no model `gpt-4o`"),
        (ANTHROPIC, "AI_MODEL", "claude-sonnet-4-20250514", "such as claude-sonnet-5-6"),
        (OPENAI, "OPENAI_BASE_URL", &server.url, "ends in /v1"),
    ] {
        let project =
            create_model_project(&server).with_env("ANTHROPIC_API_KEY", KEY).with_env(name, value);
        let outcome = project.run(command).assert_exit_code(4).assert_output_contains(message);
        assert!(!(outcome.stdout + &outcome.stderr).contains("wrong-key"));
        assert_eq!(server.take_requests().len(), 1, "{message}");
    }
}

/// Runs `command` against a mock that always responds with `reply`, and returns the number of requests.
fn count_requests(
    command: &str,
    code: i32,
    message: &str,
    reply: impl Fn(&Prompt) -> Response + Send + Sync + 'static,
) -> usize {
    let server = mock_provider::start(reply);
    let project = create_model_project(&server).with_env("ANTHROPIC_API_KEY", KEY);
    project.run(command).assert_exit_code(code).assert_output_contains(message);
    assert_eq!(project.exists(SCENARIO), code == 0);
    server.take_requests().len()
}

#[test]
fn permanent_errors_are_not_retried() {
    let build_spend_limit_error = |code: &str| {
        Response::new(
            429,
            json!({ "error": { "type": "rate_limit_error", "details": { "error_code": code } } }),
        )
    };
    let quota_codes = [
        "credit_balance_exhausted",
        "organization_spend_limit_exceeded",
        "project_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
    ];
    let quotas =
        quota_codes.map(|code| (OPENAI, "no quota left", build_error(429, "requests", code, "")));
    for (command, message, reply) in quotas.into_iter().chain([
        (OPENAI, "no quota left", build_error(429, "insufficient_quota", "", "")),
        (ANTHROPIC, "no quota left", build_spend_limit_error("enforced_spend_limit_reached")),
        (ANTHROPIC, "no quota left", build_spend_limit_error("contract_spend_limit_reached")),
        (ANTHROPIC, "no quota left", build_error(402, "billing_error", "", "")),
        (
            ANTHROPIC,
            "no quota left",
            build_error(
                400,
                "invalid_request_error",
                "",
                "You have reached your specified API usage limits.",
            ),
        ),
        (ANTHROPIC, "does not let this key", build_error(403, "permission_error", "", "")),
        (
            OPENAI,
            "rejected the request of scenario-agent",
            build_error(400, "invalid_request_error", "", "Bad"),
        ),
        (
            OPENAI,
            "is failing",
            build_error(500, "server_error", "", "").with_header("x-should-retry: false"),
        ),
        (
            OPENAI,
            "limiting the rate",
            build_error(429, "requests", "rate_limit_exceeded", "")
                .with_header("retry-after: 3600"),
        ),
        (OPENAI, "is malformed", Response::new(200, "<html>Sign in to the proxy")),
        (ANTHROPIC, "is malformed", Response::new(200, r#"{"content": [{"type"#)),
    ]) {
        assert_eq!(count_requests(command, 4, message, move |_| reply.clone()), 1, "{message}");
    }
}

#[test]
fn transient_errors_get_three_attempts() {
    for (command, status) in
        [(OPENAI, 408), (OPENAI, 409), (OPENAI, 429), (OPENAI, 503), (ANTHROPIC, 529)]
    {
        let reply = build_error(status, "", "", "").with_header("retry-after-ms: 1");
        assert_eq!(
            count_requests(command, 4, &format!("HTTP {status}"), move |_| reply.clone()),
            3
        );
    }
}

#[test]
fn a_dropped_connection_and_a_rate_limit_are_retried_after_a_delay() {
    let count = AtomicUsize::new(0);
    let server = mock_provider::start(move |prompt| match count.fetch_add(1, Ordering::SeqCst) {
        0 => Response::Drop,
        1 => build_error(429, "requests", "rate_limit_exceeded", "").with_header("retry-after: 2"),
        _ => prompt.respond(build_valid_answer(prompt)),
    });
    assert_eq!(create_model_project(&server).run(OPENAI).assert_success().json["modelCalls"], 1);
    let requests = server.take_requests();
    assert!(requests[2].received_at - requests[1].received_at >= Duration::from_secs(2));
}

#[test]
fn a_hung_call_times_out_and_is_not_retried() {
    let server = mock_provider::start(|_| Response::Hang);
    let project = create_model_project(&server);
    project.write(".e2e-ai/config.ts", "export default { llm: { timeout: 2000 } };");
    project.run(OPENAI).assert_exit_code(4).assert_output_contains("did not answer in time");
    assert!(server.take_requests().len() <= 1);
}

#[test]
fn an_unusable_answer_falls_back_to_the_built_in_result_with_a_warning() {
    for (command, stop, message, calls) in [
        (OPENAI, "refusal", "it refused: No.", 1),
        (OPENAI, "content_filter", "content filter", 1),
        (OPENAI, "length", "cut off at max_tokens", 2),
        (OPENAI, "stop", "it is not JSON", 2),
        (ANTHROPIC, "refusal", "it refused", 1),
        (ANTHROPIC, "max_tokens", "cut off at max_tokens", 2),
        (ANTHROPIC, "model_context_window_exceeded", "too large", 1),
        (ANTHROPIC, "schema_enforcement_failed", "it is not JSON", 2),
        (ANTHROPIC, "a_new_reason", "it is not JSON", 2),
    ] {
        assert_eq!(
            count_requests(command, 0, message, move |prompt| prompt
                .respond_with_stop_reason("{\"name\":", stop)),
            calls,
            "{stop}"
        );
    }
    assert_eq!(
        count_requests(ANTHROPIC, 0, "too large", |_| build_error(
            413,
            "request_too_large",
            "",
            ""
        )),
        1
    );
    assert_eq!(
        count_requests(OPENAI, 0, "too large", |_| build_error(
            400,
            "",
            "context_length_exceeded",
            ""
        )),
        1
    );
}

/// Runs `scenario` against an OpenAI-compatible server, and returns the outcome and the requests.
fn run_on_compatible_server(
    handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> (crate::support::Outcome, Vec<Request>) {
    let server = Server::start(handler);
    let project = create_model_project(&server).with_env("AI_MODEL", "qwen3");
    (project.run(OPENAI), server.take_requests())
}

fn build_completion(finish_reason: &str, prompt_tokens: usize) -> Response {
    let choice = json!({ "message": { "content": "{}" }, "finish_reason": finish_reason });
    Response::new(200, json!({ "choices": [choice], "usage": { "prompt_tokens": prompt_tokens } }))
}

fn get_field(requests: &[Request], name: &str) -> serde_json::Value {
    requests.iter().map(|request| request.body[name].clone()).collect()
}

#[test]
fn a_compatible_server_gets_max_tokens_unless_it_rejects_the_field() {
    let (outcome, requests) =
        run_on_compatible_server(|request| match request.body.get("max_tokens") {
            Some(_) => Response::new(
                400,
                json!({ "error": { "code": "unsupported_parameter", "param": "max_tokens" } }),
            ),
            None => build_completion("content_filter", 0),
        });
    outcome.assert_success();
    assert_eq!(get_field(&requests, "max_tokens"), json!([8000, null]));
    assert_eq!(get_field(&requests, "max_completion_tokens"), json!([null, 8000]));
}

#[test]
fn an_answer_to_a_truncated_prompt_is_not_used() {
    // Six bytes for each token is a more compact encoding than any real tokenizer gives for JSON.
    for (bytes_per_token, is_truncated) in [(16, true), (6, false)] {
        let (outcome, _) = run_on_compatible_server(move |request| {
            build_completion("stop", request.body["messages"].to_string().len() / bytes_per_token)
        });
        let output = outcome.assert_success().stderr;
        assert_eq!(output.contains("Raise its context length"), is_truncated, "{output}");
    }
}

#[test]
fn a_truncated_answer_is_requested_again_with_twice_the_limit() {
    let server = mock_provider::start(|prompt| prompt.respond_with_stop_reason("{", "length"));
    create_model_project(&server).run(OPENAI).assert_success();
    assert_eq!(get_field(&server.take_requests(), "max_completion_tokens"), json!([8000, 16000]));

    let (outcome, _) =
        run_on_compatible_server(|request| match request.body["max_tokens"].as_u64() {
            Some(..=8192) => build_completion("length", 0),
            _ => build_error(400, "invalid_request_error", "", "The limit is 8192"),
        });
    outcome.assert_success().assert_output_contains("a higher limit was rejected");
}

#[test]
fn geminis_error_array_is_read() {
    let body = json!([{ "error": { "code": 400, "message": "API key not valid" } }]);
    assert_eq!(
        count_requests(OPENAI, 4, "API key not valid", move |_| Response::new(400, &body)),
        1
    );
}

#[test]
fn azures_content_filter_falls_back_to_the_built_in_result() {
    assert_eq!(
        count_requests(OPENAI, 0, "content filter", |_| build_error(400, "", "content_filter", "")),
        1
    );
}

#[test]
fn a_base_urls_query_follows_the_path() {
    let server = Server::start(|_| build_completion("content_filter", 0));
    let base_url = format!("{}/openai/v1/?api-version=preview", server.url);
    create_model_project(&server)
        .with_env("OPENAI_BASE_URL", &base_url)
        .run(OPENAI)
        .assert_success();
    assert_eq!(server.take_requests()[0].target, "/openai/v1/chat/completions?api-version=preview");
}
