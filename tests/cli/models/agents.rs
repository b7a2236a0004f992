//! The output of each agent when the model's answers are valid.

use serde_json::{Value, json};

use super::mock_provider::{self, KEY};
use super::{
    PASSWORD, SCENARIO, TEST, add_helpers, build_sign_up_recording, build_valid_answer,
    create_model_project, with_model,
};
use crate::support::loopback::Server;
use crate::support::{App, Project};

/// A scenario in the earlier format.
pub const PROSE: &str = r#"name: Sign up
description: A visitor joins
issueKey: A-1
precondition: The app is running
steps:
  - number: 1
    action: Open the home page
    selector: ""
    expectedResult: The "Create account" heading is visible
  - number: 2
    action: Enter "Ada" as the name and "correct-horse-9" as the password, and accept the terms
    selector: ""
    expectedResult: ""
  - number: 3
    action: Click "Sign up"
    selector: "getByRole('button', { name: 'Sign up' })"
    expectedResult: The page says "Welcome, Ada"
"#;

pub fn build_generator_answer() -> Value {
    json!({ "imports": [], "fixtures": ["signUp"], "steps": [
        { "number": 1, "code": ["await page.goto('/');", "await expect(page.getByRole('heading', { name: 'Create account' })).toBeVisible();"] },
        { "number": 2, "code": ["await signUp.identify({ name: 'Ada', password: E2E_A_1_PASSWORD });", "await page.getByRole('checkbox').check();"] },
        { "number": 3, "code": ["await signUp.submit();", "await expect(signUp.message).toContainText('Welcome, Ada');"] },
    ] })
}

fn take_prompts(server: &Server) -> String {
    server.take_requests().iter().map(|request| request.body.to_string()).collect()
}

#[test]
fn a_recording_becomes_a_test_on_the_projects_page_objects_and_no_secret_is_sent() {
    let server = mock_provider::start(|prompt| {
        // The first answer types the name into another field, which only a run can show.
        let identify = match prompt.is_repair {
            false => {
                json!({ "first": 2, "last": 2, "code": ["await signUp.useEmail('<text 2>');"] })
            }
            true => {
                json!({ "first": 2, "last": 3, "code": ["await signUp.identify({ name: \"<text 2>\", password: E2E_A_1_PASSWORD })"] })
            }
        };
        let submit = [
            "await own.submit();",
            "await expect(own.message).toContainText('Welcome, Ada Lovelace');",
        ];
        let submit = json!({ "first": 5, "last": 6, "code": submit });
        match prompt.agent() {
            "refactor" => prompt.respond(json!({
                "imports": [{ "name": "SignUp", "from": "../../pages/sign-up" }],
                "fixtures": ["signUp"],
                "setup": ["const own = new SignUp(page);"],
                "edits": [identify, submit],
            })),
            _ => prompt.respond(build_valid_answer(prompt)),
        }
    });
    let (app, project) = (App::start_recorded(), with_model(Project::new(), &server));
    add_helpers(&project);
    project.write(
        "count.cjs",
        "module.exports = () => require('node:fs').appendFileSync('runs.log', 'x');",
    );
    project.write("playwright.config.ts", "export default { globalSetup: './count.cjs', timeout: 120_000, expect: { timeout: 10_000 } };");
    project.write(
        ".e2e-ai/context.md",
        format!("We name steps by goal. Our key is {KEY}. Staging password: hunter22"),
    );
    let build = project
        .write_recording("A-1", 1, &build_sign_up_recording(&app.origin))
        .run("build qa/A-1.md")
        .assert_success();

    let test = project.read(TEST);
    for line in [
        "import { SignUp } from '../../pages/sign-up';",
        "async ({ page, signUp }) => {\n  const own = new SignUp(page);",
        "await signUp.identify({ name: 'Ada Lovelace', password: E2E_A_1_PASSWORD });",
        "await own.submit();\n    await expect(own.message).toContainText('Welcome, Ada Lovelace');",
    ] {
        assert!(test.contains(line), "{line}\n{test}\n{}", build.stderr);
    }
    assert!(project.read("qa/A-1.md").contains("**Status:** Verified"));
    assert_eq!(
        project.read("runs.log"),
        "xxx",
        "after the replay and two verification runs, the passing one is reused as the test run"
    );
    let prompts = take_prompts(&server);
    assert!(
        prompts.contains("We name steps by goal.")
            && prompts.contains("the rewritten test does not pass")
    );
    assert!(
        [PASSWORD, KEY, "hunter22", "built-in-secret"]
            .iter()
            .all(|secret| !prompts.contains(secret))
    );
}

#[test]
fn a_helper_that_acts_on_another_element_is_rejected() {
    let edits = json!([{ "first": 2, "last": 2, "code": ["await signUp.useEmail('<text 2>');"] }]);
    let server = mock_provider::start(move |prompt| match prompt.is_repair {
        false => prompt
            .respond(json!({ "imports": [], "fixtures": ["signUp"], "setup": [], "edits": edits })),
        true => prompt.respond(build_valid_answer(prompt)),
    });
    let (app, project) = (App::start_recorded(), with_model(Project::new(), &server));
    add_helpers(&project);
    let test = "import { test } from './fixtures';\r\ntest('types', async ({ page }) => {\r\n  await page.goto('/');\r\n  await page.getByLabel('Full name').fill(`unlabelled-secret`);\r\n});\r\n";
    let project = project.with_env("BASE_URL", &app.origin);
    project.write("e2e/own.spec.ts", test).run("refine e2e/own.spec.ts").assert_success();
    assert_eq!(project.read("e2e/own.spec.ts"), test);
    let prompts = take_prompts(&server);
    assert!(
        prompts.contains("does not show that the helper acts on page.getByLabel('Full name')"),
        "{prompts}"
    );
    assert!(!prompts.contains("unlabelled-secret"));
}

#[test]
fn a_prose_scenario_needs_a_model_and_then_becomes_a_passing_test() {
    let server = mock_provider::start(|prompt| {
        prompt.respond(if prompt.agent() == "generator" {
            build_generator_answer()
        } else {
            build_valid_answer(prompt)
        })
    });
    let app = App::start_recorded();
    let project = with_model(Project::new(), &server).with_env("BASE_URL", &app.origin);
    add_helpers(&project);
    project.write(SCENARIO, PROSE);
    project
        .run("generate --key A-1 --provider builtin")
        .assert_exit_code(2)
        .assert_output_contains("A-1.yaml:6: step 1: \\\"Open the home page\\\" is only prose");

    project
        .run("build qa/A-1.md")
        .assert_success()
        .assert_output_contains("wrote 3 of the test's 3 steps from prose");
    assert!(project.read("qa/A-1.md").contains("**Status:** Verified"));
    assert_eq!(project.find_committable_files_with(PASSWORD), [SCENARIO]);
    assert!(!take_prompts(&server).contains(PASSWORD));
}

#[test]
fn steps_are_regrouped_and_an_unasserted_criterion_becomes_a_manual_check() {
    let server = mock_provider::start(|prompt| {
        match prompt.agent() {
        "scenario" => prompt.respond(json!({ "name": "Join", "description": "A visitor joins.", "precondition": "Ada has no account.", "steps": [
            { "actions": [1], "action": "Open the form", "expectedResult": "A guess", "criteria": [] },
            { "actions": [2, 3, 4, 5, 6], "action": "Join as \"Ada Lovelace\"", "expectedResult": "She reads \"Welcome, Ada Lovelace\"", "criteria": [1, 2] },
        ] })),
        _ => prompt.respond(build_valid_answer(prompt)),
    }
    });
    let project = create_model_project(&server);
    project.write(".e2e-ai/config.ts", "export default { inputSource: 'jira' };");
    project.write(
        ".e2e-ai/A-1/issue.json",
        json!({ "acceptanceCriteria": ["New users see \"Welcome\"", "An email is sent"] })
            .to_string(),
    );
    project.run("build --skip test").assert_success();
    let (test, document) = (project.read(TEST), project.read("qa/A-1.md"));
    assert_eq!(test.matches("test.step(").count(), 2);
    assert!(
        test.contains(
            "// Expected: She reads \"Welcome, Ada Lovelace\". New users see \"Welcome\""
        ) && !test.contains("A guess"),
        "{test}"
    );
    for text in [
        "does not make these.\n\n- Step 2: An email is sent",
        "Ada has no account.",
        "Shows that anyone can join.",
    ] {
        assert!(document.contains(text), "{text}\n{document}");
    }
}

#[test]
fn a_transcript_segment_is_translated_with_its_number_and_stays_a_manual_check() {
    let server = mock_provider::start(|prompt| {
        let english =
            if prompt.is_repair { "the total should be 90" } else { "the total should be 19" };
        prompt.respond(match prompt.agent() {
            "transcript" => json!({ "remarks": [{ "id": 1, "english": english, "kind": "expectation", "action": 5 }] }),
            _ => build_valid_answer(prompt),
        })
    });
    let (project, click) = (create_model_project(&server), "await page.getByRole('button'");
    let voice_comment =
        format!("// [Voice 00:05 - 00:07] \"il totale dovrebbe essere 90\"\n{click}");
    project.write_recording(
        "A-1",
        1,
        &build_sign_up_recording("http://127.0.0.1:47311").replace(click, &voice_comment),
    );
    assert_eq!(
        project.run("scenario --key A-1 --dry-run").assert_success().json["plannedModelCalls"],
        2
    );
    assert_eq!(project.run("scenario --key A-1").assert_success().json["modelCalls"], 3);
    let scenario = project.read(SCENARIO);
    assert!(scenario.contains("manual:\n      - The total should be 90"), "{scenario}");
}

#[test]
fn each_feature_is_analyzed_separately_and_only_existing_ids_are_accepted() {
    let server = mock_provider::start(|prompt| {
        let (facts, workflow) = (&prompt.facts, &prompt.facts["workflows"][0]);
        prompt.respond(match prompt.agent() {
            "analyzer" if facts["name"] == "Orders" => json!({ "name": "Purchases", "description": "See src/invented.ts", "workflows": [], "components": [] }),
            "analyzer" => json!({ "name": "People", "description": "Who has an account.", "components": [],
                "workflows": [{ "id": workflow["id"], "name": "Look people up", "type": "Search-Filter" }] }),
            _ => json!({ "priorities": [], "additions": [{
                "workflowId": if prompt.is_repair { &workflow["id"] } else { &facts["feature"] },
                "workflowStepIds": [], "name": "A slow network", "description": "It still loads.", "category": "edge-case", "priority": "low",
                "preconditions": [], "expectedOutcome": "The page loads", "steps": [{ "action": "Open it slowly", "expectedResult": "It loads" }],
            }] }),
        })
    });
    let project = with_model(Project::new_bare(), &server);
    project.write("package.json", r#"{ "dependencies": { "next": "16" } }"#);
    for name in ["Orders", "Users"] {
        project.write(
            &format!("src/app/{}/page.tsx", name.to_lowercase()),
            format!("export default function Page() {{ return <h1>{name}</h1>; }}"),
        );
    }
    project.run("scan").assert_success();
    assert_eq!(
        project.run("build analyze --dry-run").assert_success().json["plannedModelCalls"],
        4
    );
    assert_eq!(
        project.run("analyze").assert_success().assert_output_contains("src/invented.ts").json["modelCalls"],
        7
    );
    let map: Value = serde_json::from_str(&project.read(".e2e-ai/qa-map.json")).unwrap();
    assert_eq!(
        [&map["features"][0]["name"], &map["features"][1]["name"], &map["workflows"][1]["type"]],
        ["Orders", "People", "search-filter"]
    );
    assert_eq!(map.to_string().matches("A slow network").count(), 2);

    project.replace_text(
        "src/app/users/page.tsx",
        "<h1>Users</h1>",
        "<form><input name=\"q\" /><button>Invite</button></form>",
    );
    project.run("scan").assert_success();
    assert_eq!(project.run("analyze").assert_success().json["modelCalls"], 3);
}
