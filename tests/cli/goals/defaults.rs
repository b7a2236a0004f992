//! What goal steps guarantee under default settings: no false pass, no leaked password and no unintended write.

use serde_json::{Value, json};

use super::model::build_action_answer;
use super::{
    SPEC, assert_outcomes, build_spec, find_replay_path, read_replays, start_app_and_project,
};
use crate::models::mock_provider::{self, Prompt};
use crate::support::Project;
use crate::support::loopback::Server;

fn build_model_answer(query: &Prompt) -> Value {
    let input = &query.facts;
    let click = |label| build_action_answer(query, &[("click", label, None)]);
    let has_text = |text| input["screen"].as_str().unwrap().contains(text);
    match input["goal"].as_str() {
        None => json!({ "reason": "", "present": [], "absent": ["Draft"], "holds": true }),
        _ if has_text("status \"Done") => json!({ "reason": "", "status": "done", "moves": [] }),
        Some("open the door") => click("Öffnen"),
        Some("save the code") => click("保存"),
        Some("pay") if input["alreadyDone"].as_array().unwrap().is_empty() => click("\"Pay\""),
        Some("pay") if !input.to_string().contains("Retry\\\"\",\"results") => click("\"Retry\""),
        _ => json!({ "reason": "No way.", "status": "impossible", "moves": [] }),
    }
}

fn add_model(project: Project) -> (Server, Project) {
    let server = mock_provider::start(|query| query.respond(build_model_answer(query)));
    let project = crate::models::with_model(project, &server);
    (server, project)
}

const STATEMENTS: &str = r#"import { test, expect } from 'e2e-ai/test';
test.use({ actionTimeout: 100 });
// The first page loads before the `agent` fixture is set up.
test.beforeEach(({ page }, { title }) => page.goto(`/${title}`));
const getError = (step) => step.then(() => 'passed', (error) => error.message);
test('statuses', async ({ agent }) => {
  for (const [statement, expected] of [
    ['"Paid" is visible', 'It shows "Not paid"\nQuote the whole text, or write `the page contains "Paid"`.'],
    ['"Bezahlt" is visible', 'It shows "Nicht bezahlt"'],
    ['"保存" is visible', 'It shows "未保存"'],
    ['"Sent" is visible', 'It shows "Not sent"'],
    ['"Shipped" is visible', 'It shows "Not shipped"'],
    ['"Billed" is visible', 'It shows "Never billed"'],
    ['"Paid" is gone', 'the page shows "Paid", in "Not paid"'],
    ['"Framed" is gone', 'the page shows "Framed"'],
    ['the page contains "Draft"', 'does not show "Draft"'],
    ['see "not paid", see "Open", see "Status: Open", see "Zugestellt", see "配送済み", see "Framed"', 'passed'],
    ['the page contains "Paid", the page contains "保存" and "Draft" is gone', 'passed'],
  ]) expect.soft(await getError(agent.assert(statement)), statement).toContain(expected);
});
test('failed-data', async ({ page, agent }) => {
  for (const [path, expected] of [
    ['', 'GET /error-500 answered 500'],
    ['/error-500', 'GET /error-500 answered 500'],
    ['/blank', 'it is blank'],
    ['/crashed', 'its script threw'],
    ['/slow-data', 'the page shows "Draft"'],
    ['/billing', 'passed'],
  ]) {
    if (path) await page.goto(path);
    expect.soft(await getError(agent.assert('"Draft" is gone')), path).toContain(expected);
    expect.soft(await getError(agent.assert('there is no draft')) === 'passed', path).toBe(expected === 'passed');
  }
});
"#;

#[test]
fn a_statement_needs_the_whole_text_and_an_absence_needs_a_loaded_page() {
    let (_app, project) = start_app_and_project("node_modules");
    let (_server, project) = add_model(project);
    project.write(SPEC, STATEMENTS);
    let run = project.run("test").assert_success();
    assert_eq!(super::collect_outcomes(&run).len(), 2, "{}", run.stdout);
}

#[test]
fn a_password_that_the_goal_did_not_type_reaches_no_replay_annotation_or_prompt() {
    let (app, project) = start_app_and_project("node_modules");
    let (server, project) = add_model(project);
    let fill = "await page.getByLabel('Türcode').fill('wal' + 'rus'); await page.getByLabel('Karte').fill('7' + '31');";
    let literal_step = r#"await agent.act('click "Öffnen"'); DONE"#;
    let filled = format!("{fill} {literal_step}");
    let revealed = format!(
        "await page.getByText('Zeigen').click(); {fill} await agent.act('open the door'); DONE"
    );
    let hook = format!(
        "test.describe(() => {{
  test.beforeEach(async ({{ page }}) => {{ await page.goto('/door'); {fill} await page.getByText('Weiter').click(); await page.waitForURL('/door-2'); }});
  test('earlier page', async ({{ page, agent }}) => {{ {} }});\n}});",
        literal_step.replace("DONE", super::DONE)
    );
    let tests = [
        ("door filled", filled.as_str()),
        ("door revealed", &revealed),
        ("prefilled", "await agent.act('save the code'); DONE"),
    ];
    project.write(SPEC, build_spec(&tests) + &hook);
    let run = project.run("test").assert_success();
    assert_eq!(app.get("/sent").matches("code=walrus").count(), 4);
    let recorded = read_replays(&project);
    assert_eq!(recorded.len(), 4, "{recorded:?}");
    assert_eq!(project.find_committable_files_with("walrus"), [""; 0]);
    assert!(!run.stdout.contains("walrus"), "{}", run.stdout);
    let prompts =
        Vec::from_iter(server.take_requests().iter().map(|request| request.body.to_string()));
    assert!(!prompts.is_empty() && prompts.iter().all(|prompt| !prompt.contains("walrus")));
    let path = find_replay_path(&project, "door filled").unwrap();
    assert!(recorded[&path].contains(r#""fields":{"door":"north"}"#), "{}", recorded[&path]);

    // A stored replay that contains the password still replays, and is rewritten without it.
    project.replace_text(&path, r#"{"door":"north"}"#, r#"{"code":"walrus","door":"north"}"#);
    let run = project.run("test --strict-cache").assert_success();
    assert_eq!(run.json["goals"]["replayed"], 4, "{}", run.stdout);
    assert_eq!(read_replays(&project), recorded);
}

#[test]
fn a_changed_page_gets_no_wrong_or_duplicate_write() {
    let (app, project) = start_app_and_project("node_modules");
    let (_server, project) = add_model(project);
    let tests = [
        ("select", r#"await agent.act('select "Large" in "Size"'); DONE"#),
        ("german", r#"await agent.act('click "Adresse speichern"'); DONE"#),
        ("japanese", r#"await agent.act('click "住所を保存"'); DONE"#),
        ("two-step", r#"await agent.act('click "Auftrag senden", click "Ja"'); DONE"#),
        ("payment", "await agent.act('pay'); DONE"),
    ];
    project.write(SPEC, build_spec(&tests));
    project.run("test").assert_success();
    let recorded = read_replays(&project);
    app.get("/release");

    let run = project.run("test");
    let sent = app.get("/sent");
    let paths = Vec::from_iter(sent.lines().filter_map(|line| line.split(' ').next()));
    assert_eq!(
        paths,
        ["/api/jusho", "/api/options", "/api/payment", "/api/size"],
        "{}",
        run.stdout
    );
    assert_outcomes(
        &run.assert_exit_code(1)
            .assert_output_contains("it sends POST /api/discard, which it did not before"),
        &[
            ("select", "passed: missed end-mismatch"),
            ("german", "failed: handed-off end-mismatch"),
            ("japanese", "passed: repaired target-not-found"),
            ("two-step", "failed: handed-off end-mismatch"),
            ("payment", "failed: handed-off end-mismatch"),
        ],
    );
    let path = find_replay_path(&project, "german").unwrap();
    assert_eq!(project.read(&path), recorded[&path]);
}

#[test]
fn a_missing_private_member_of_playwright_is_named_in_an_esm_project() {
    let (_app, project) = start_app_and_project("node_modules");
    let hook =
        "test.beforeEach(({ page }) => { delete Object.getPrototypeOf(page)._expectScreenshot; });";
    project.write(
        SPEC,
        build_spec(&[("billing", r#"await agent.act('click "Change plan"'); DONE"#)]) + hook,
    );
    project.write("package.json", r#"{ "type": "module" }"#);
    let manifest = project.read("node_modules/@playwright/test/package.json");
    let manifest: Value = serde_json::from_str(&manifest).unwrap();
    let version = manifest["version"].as_str().unwrap();
    let expected =
        format!("needs Page._expectScreenshot, which Playwright {version} does not have");
    project.run("test").assert_exit_code(1).assert_output_contains(&expected);
}
