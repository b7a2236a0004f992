//! Passwords with characters that need escaping must not appear in anything that e2e-ai prints, writes or sends.

use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::mcp::Session;
use crate::models::{build_valid_answer, mock_provider, with_model};
use crate::support::loopback::{Response, Server};
use crate::support::{Outcome, Project, list_files, wrap_recording};
use crate::worktree::{read_pull_requests, with_remote};

/// Appears in the recording, so e2e-ai can redact it from the start.
const RECORDED_PASSWORD: &str = r#"Zanzibar"q'\&é Quokka7"#;
/// Comes from a variable whose name does not suggest a secret. Only a trace identifies it as a password.
const ENV_PASSWORD: &str = r#"Xylophone"q'\&é Wombat7"#;

const PAGE: &str = r#"<meta charset=utf-8><h1>Door</h1><form><label>Word <input type=password></label><button>Sign in</button></form><p role=status></p>
<script>document.forms[0].onsubmit = async (event) => {
  event.preventDefault();
  const word = document.querySelector('input').value, line = document.querySelector('p');
  console.error('typed', word, 'for ada@example.test');
  const authorization = 'Basic ' + btoa(unescape(encodeURIComponent('ada:' + word)));
  const reply = await fetch(`/api${location.pathname}?word=${encodeURIComponent(word)}`, { method: 'POST', headers: { authorization }, body: JSON.stringify({ word }) });
  history.pushState(null, '', '?' + new URLSearchParams({ word }));
  line.textContent = reply.ok ? `Welcome, ${word}` : await reply.text();
  if (!reply.ok) throw new Error(`refused ${line.innerHTML}`);
}</script>"#;

const SPEC: &str = r#"import { test, expect } from 'e2e-ai/test';
const word = process.env.WORD;
for (const path of ['reworded', 'down']) test(path, async ({ page }) => {
  await page.goto(`/${path}`);
  await page.getByLabel('Word').fill(word);
  await page.getByRole('button', { name: 'Sign in' }).click();
  await expect(page.getByRole('status')).toContainText('Welcome,');
});
test('goal', async ({ page, agent }) => {
  await page.goto('/goal');
  await agent.act('fill "Word" with {word}, click "Sign in"', { secrets: { word } });
  await expect(page.getByRole('status')).toContainText('Welcome');
});"#;

static IS_RELEASED: AtomicBool = AtomicBool::new(false);

/// Once `IS_RELEASED` is set, `/` has another button, `/reworded` another greeting, and `/down` echoes the request.
fn start_site() -> Server {
    Server::start(|request| {
        let path = request.target.split('?').next().filter(|_| IS_RELEASED.load(Ordering::SeqCst));
        let page = match path {
            Some("/") => PAGE.replace("Sign in", "Log in"),
            Some("/reworded") => PAGE.replace("Welcome,", "Welcome back"),
            Some("/api/down") => {
                let echo =
                    json!([request.get_header("authorization"), request.body, request.target]);
                return Response::new(500, echo).with_header("content-type: application/json");
            }
            _ => PAGE.to_owned(),
        };
        Response::new(200, page).with_header("content-type: text/html")
    })
}

/// Returns an excerpt of `text` around `password`. Searches for its words, which only base64 changes, and its base64.
fn find_leak(text: &str, password: &str) -> Option<String> {
    let words = password.split(|it: char| !it.is_ascii_alphabetic()).filter(|it| it.len() > 5);
    let basic = STANDARD.encode(format!("ada:{password}"))[8..24].to_owned();
    let offset =
        words.map(str::to_owned).chain([basic]).find_map(|fragment| text.find(&fragment))?;
    Some(text[text.floor_char_boundary(offset.saturating_sub(80))..].chars().take(160).collect())
}

fn read_decompressed(path: &Path) -> String {
    let mut bytes = std::fs::read(path).unwrap();
    if let Some(payload) = bytes.clone().strip_prefix(b"e2e-ai 1\n") {
        bytes.clear();
        flate2::read::DeflateDecoder::new(&payload[16..]).read_to_end(&mut bytes).unwrap();
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[test]
fn no_output_contains_a_password() {
    let (site, models) = (
        start_site(),
        mock_provider::start(|prompt| match prompt.agent() {
            "healer" => prompt.respond("no idea"),
            _ => prompt.respond(build_valid_answer(prompt)),
        }),
    );
    let project = with_model(Project::with_package("node_modules"), &models)
        .with_env("BASE_URL", &site.url)
        .with_env("WORD", ENV_PASSWORD);
    let config =
        "export default { sharedCache: { url: '../team-cache' }, playwright: { video: false } };";
    let steps = format!(
        "await page.goto('/');
await page.getByRole('textbox', {{ name: 'Word' }}).fill({});
await page.getByRole('button', {{ name: 'Sign in' }}).click();
await expect(page.getByRole('status')).toHaveText({});",
        json!(RECORDED_PASSWORD),
        json!(format!("Welcome, {RECORDED_PASSWORD}"))
    );
    project
        .write(".e2e-ai/config.ts", config)
        .write("playwright.config.ts", "export default { testDir: 'e2e', fullyParallel: true, workers: 3, expect: { timeout: 4000 }, use: { actionTimeout: 4000 } };")
        .write("e2e/door.spec.ts", SPEC)
        .write_recording("A-1", 1, &wrap_recording(&steps));

    let mut outputs = Vec::new();
    let label_output = |label: &str, it: Outcome| (label.to_owned(), it.stdout + &it.stderr);
    outputs.push(label_output("build", project.run("build --verbose").assert_success()));
    outputs.push(label_output("test", project.run("test").assert_success()));
    let project = with_remote(project);
    IS_RELEASED.store(true, Ordering::SeqCst);
    outputs.push(label_output(
        "failing test",
        project.run("test --shard 1/1 --verbose").assert_exit_code(1),
    ));

    let triage = project.run("triage").assert_success();
    let mut session = Session::start(&project, None);
    outputs
        .push(("list_failures".into(), session.call_tool("list_failures", json!({})).to_string()));
    for id in super::collect_field(&triage.json["failures"], "testId") {
        outputs.push(label_output(
            "triage ID",
            project.run_plain(&format!("triage {id}")).assert_success(),
        ));
        for tool in ["get_failure_detail", "get_network_log", "get_console_log", "triage"] {
            outputs
                .push((tool.into(), session.call_tool(tool, json!({ "testId": id })).to_string()));
        }
    }
    outputs.push(label_output(
        "triage",
        triage.assert_output_contains("typed •••• for ada@example.test"),
    ));
    project.replace_text(".e2e-ai/config.ts", "sharedCache", "redact: true, sharedCache");
    let redacted = project
        .run("triage")
        .assert_success()
        .assert_output_contains("POST /api/down answered 500");
    assert!(!redacted.stdout.contains("ada@"), "{}", redacted.stdout);
    project.write(".e2e-ai/config.ts", config);

    let healed = project.run("heal").assert_exit_code(1);
    let mut outcomes = super::collect_field(&healed.json["tests"], "outcome");
    outcomes.sort();
    assert_eq!(outcomes[..2], ["healed", "passing"], "{}", healed.stdout);
    outputs.push(label_output("heal", healed));
    for command in ["pr", "report", "triage --markdown", "status", "explain qa/A-1.md", "config"] {
        outputs.push(label_output(command, project.run_plain(command).assert_success()));
    }
    assert!(!read_pull_requests(&project).is_empty());
    let mut merge = project.build_command(&["merge", "--junit", "../junit.xml"]);
    merge
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_STEP_SUMMARY", project.resolve_path("../summary.md"));
    outputs.push(label_output("merge", Outcome::from_command(&mut merge).assert_exit_code(1)));
    outputs.extend(
        models.take_requests().into_iter().map(|it| ("prompt".into(), it.body.to_string())),
    );

    let excluded_paths = [
        "/node_modules/",
        "/.git/",
        "/origin.git/",
        "/cache/",
        "/codegen-",
        "/secrets.env",
        ".zip",
        "/traces/_suite/",
    ];
    for path in list_files(project.root.parent().unwrap()) {
        let name = path.to_string_lossy().into_owned();
        if !excluded_paths.iter().any(|part| name.contains(part)) {
            outputs.push((name, read_decompressed(&path)));
        }
    }
    for kind in [
        "prompt",
        "/team-cache/",
        "/replays/",
        "/healing/",
        "/shards/",
        "junit.xml",
        "summary.md",
        "index.html",
    ] {
        assert!(outputs.iter().any(|(name, _)| name.contains(kind)), "there is no {kind}");
    }
    let checks = outputs.iter().map(|output| (output, ENV_PASSWORD));
    let checks = checks.chain(outputs.iter().map(|output| (output, RECORDED_PASSWORD)));
    let leaks =
        checks.filter_map(|((name, text), it)| Some(format!("{name}: {}", find_leak(text, it)?)));
    assert_eq!(leaks.collect::<Vec<_>>().join("\n\n"), "");
}
