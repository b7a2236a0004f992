//! Goals that need a model, against a scripted mock that also returns forbidden actions.

use serde_json::{Value, json};

use super::{
    SPEC, assert_outcomes, build_spec, find_replay_path, read_replays, start_app_and_project,
};
use crate::models::mock_provider::{self, Prompt};
use crate::support::Project;
use crate::support::loopback::Server;

const PASSWORD: &str = "c0rrect-horse";

/// Each move is an action, words on its element's line, and a value.
pub(super) fn build_action_answer(
    prompt: &Prompt,
    actions: &[(&str, &str, Option<&str>)],
) -> Value {
    let screen = prompt.facts["screen"].as_str().unwrap();
    let find_element_number = |label: &str| {
        let line = screen.lines().find(|line| !label.is_empty() && line.contains(label))?;
        line.trim_start().strip_prefix('[')?.split(']').next()?.parse::<usize>().ok()
    };
    let actions = actions.iter().map(|(action, label, value)| {
        json!({ "action": action, "element": find_element_number(label), "value": value, "acceptsDialog": false })
    });
    json!({ "reason": "", "status": "act", "moves": Vec::from_iter(actions) })
}

fn choose_actions(prompt: &Prompt) -> Value {
    let (facts, is_repair) = (&prompt.facts, prompt.is_repair);
    let (screen, completed_count) =
        (facts["screen"].as_str().unwrap(), facts["alreadyDone"].as_array().unwrap().len());
    let click = |label| build_action_answer(prompt, &[("click", label, None)]);
    match (facts["goal"].as_str().unwrap(), completed_count) {
        _ if screen.contains("status \"Done") => {
            json!({ "reason": "", "status": "done", "moves": [] })
        }
        ("upgrade to Pro", _) => build_action_answer(
            prompt,
            &[("select", "combobox", Some("Pro")), ("click", "Change plan", None)],
        ),
        ("join", _) => build_action_answer(
            prompt,
            &[("fill", "Password", Some("{password}")), ("press", "Team", Some("enter"))],
        ),
        ("order", _) if is_repair => click("Confirm"),
        ("order", _) => click("button \"Order\""),
        ("go", _) if screen.contains("Close this") => click("Close this"),
        ("go", _) => click("\"Go\""),
        ("stay", 0) if is_repair => click("Leave"),
        ("stay", 0) => click("Other site"),
        ("stay", 1) if is_repair => build_action_answer(prompt, &[("hover", "Stay", None)]),
        ("stay", 1) => build_action_answer(prompt, &[("goto", "", Some("//127.0.0.1:1/"))]),
        ("stay", _) if is_repair => click("Stay"),
        ("stay", _) => build_action_answer(prompt, &[("fill", "textbox", Some("{password}"))]),
        _ => build_action_answer(prompt, &[("hover", "Change plan", None)]),
    }
}

fn build_answer(prompt: &Prompt) -> Value {
    let facts = &prompt.facts;
    let verdict = |is_true: bool, quote: &str| json!({ "reason": "So it says.", "present": [quote], "absent": [], "holds": is_true });
    match (facts["statement"].as_str(), facts["request"].as_str()) {
        (Some("it is done"), _) => {
            verdict(facts["screen"].as_str().unwrap().contains("Done"), "Done")
        }
        (Some(_), _) => verdict(true, "Refund sent"),
        (_, Some(_)) => {
            let plan = if prompt.is_repair { "Pro" } else { "Gold" };
            json!({ "present": [], "json": json!({ "plan": plan }).to_string() })
        }
        _ => choose_actions(prompt),
    }
}

fn with_model(project: Project) -> (Server, Project) {
    let server = mock_provider::start(|prompt| prompt.respond(build_answer(prompt)));
    let project = crate::models::with_model(project, &server);
    (server, project.with_env("PW", PASSWORD))
}

#[test]
fn a_goal_is_solved_once_and_a_failed_replay_falls_back_to_the_model_without_resubmitting() {
    let (app, project) = start_app_and_project("node_modules");
    let (server, project) = with_model(project);
    let upgrade = "await agent.act('upgrade to {plan}', { params: { plan: 'Pro' } }); await agent.assert('it is done');
  const schema = { type: 'object', properties: { plan: { type: 'string' } }, required: ['plan'] };
  expect(await agent.extract('the plan', { schema })).toEqual({ plan: 'Pro' });";
    let tests = [
        ("billing", upgrade),
        (
            "join",
            "await agent.act('join', { secrets: { password: process.env.PW } }); await agent.waitFor('it is done');",
        ),
        ("order", "await agent.act('order'); DONE"),
        ("covered", "await agent.act('go'); DONE"),
    ];
    project.write(SPEC, build_spec(&tests));
    let first = project.run("test").assert_success();
    let requests = server.take_requests();
    assert_eq!(
        (&first.json["modelCalls"], read_replays(&project).len()),
        (&requests.len().into(), 4)
    );
    assert!(requests.iter().all(|request| !request.body.to_string().contains(PASSWORD)));
    assert!(
        app.get("/sent").contains(PASSWORD)
            && project.find_committable_files_with(PASSWORD).is_empty()
    );

    app.get("/release");
    let second = project.run("test").assert_success();
    assert_outcomes(
        &second,
        &[
            ("billing", "passed: replayed, judged, judged"),
            ("join", "passed: replayed, judged"),
            ("order", "passed: handed-off end-mismatch"),
            ("covered", "passed: handed-off target-not-actionable"),
        ],
    );
    let sent = app.get("/sent");
    assert_eq!(
        (sent.matches("/api/order").count(), sent.matches("/api/confirm").count()),
        (1, 1),
        "{sent}"
    );
    let request_bodies =
        Vec::from_iter(server.take_requests().iter().map(|request| request.body.to_string()));
    assert!(request_bodies.iter().any(|body| body.contains("sent POST /api/order, answered 200")));
    assert!(request_bodies.iter().any(|body| body.contains("would submit again")));
    assert!(
        request_bodies.iter().all(|body| !body.contains("it is done") && !body.contains("/join"))
    );

    // The model is not part of the cache key.
    let third = project.run("test --grep order|covered --model gpt-6-luna").assert_success();
    assert_eq!(
        (&third.json["goals"]["replayed"], &third.json["modelCalls"]),
        (&2.into(), &0.into())
    );
}

#[test]
fn a_model_is_restricted_to_the_app_the_screen_content_and_its_budget() {
    let (app, project) = start_app_and_project("node_modules");
    let (_server, project) = with_model(project);
    let off_site_test = r#"await expect(agent.act('click "Other site"')).rejects.toThrow('outside the app');
  await agent.act('stay', { secrets: { password: process.env.PW } }); DONE"#;
    let budgets = "await expect(agent.act('dither', { maxSteps: 2 })).rejects.toThrow('not reached in 2 steps');
  await expect(agent.act('dither', { maxSteps: 1000, timeout: 500 })).rejects.toThrow('timed out after');
  await expect(agent.assert('it is done')).rejects.toThrow('it is not true');
  await expect(agent.assert('a refund was sent')).rejects.toThrow('the screen does not have \"Refund sent\"'); await expect(page).toHaveURL(/billing/);";
    project.write(SPEC, build_spec(&[("lure", off_site_test), ("billing", budgets)]));
    project.run("test").assert_success();
    assert_eq!(app.get("/sent"), "/api/stay comment=");
    assert!(find_replay_path(&project, "billing").is_none());
    // A blocked click must not be stored in the replay.
    assert!(
        !project
            .read(&find_replay_path(&project, "lure").unwrap())
            .contains(r#""on": "button \"Leave\"""#)
    );
}
