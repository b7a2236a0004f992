//! Healing, on pages that change between two releases of an app.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::models::{mock_provider, with_model};
use crate::support::{App, Project, get_checkout_path, wrap_recording};

const CONFIG: &str = "export default { testDir: 'tests', timeout: 120000, expect: { timeout: 5000 }, use: { baseURL: process.env.BASE_URL, actionTimeout: 5000 } };";
const PAGE_OBJECT: &str = "export class Form {\r\n  constructor(page) {\r\n    this.save = page.getByRole(\"button\", { name: \"Save\", exact: true });\r\n  }\r\n}\r\n";
const CHECK: &str = "await expect(page.getByRole('status')).toHaveText('Done');";

fn build_spec(path: &str, step: &str) -> String {
    format!(
        "import {{ Form }} from '../form';\n{}",
        wrap_recording(&format!("  await page.goto('{path}');\n  await {step};\n  {CHECK}"))
    )
}

#[test]
fn verified_repairs_edit_the_locator_definition_and_unsafe_repairs_are_rejected() {
    let app = App::start("tests/apps/traps/server.mjs");
    let project = Project::new().with_env("BASE_URL", &app.origin);
    let second_row = "page.getByRole('button', { name: 'Delete' }).nth(1).click()";
    let unsafe_cases = [
        ("tests/c.spec.ts", build_spec("/row-gone-table-ben", second_row)),
        (
            "tests/d.spec.ts",
            build_spec(
                "/sends-another-order-pay",
                "page.getByRole('button', { name: 'Pay', exact: true }).click()",
            ),
        ),
    ];
    project.write("playwright.config.ts", CONFIG).write("form.ts", PAGE_OBJECT);
    for path in ["tests/a.spec.ts", "tests/b.spec.ts"] {
        project.write(path, build_spec("/renamed-save", "new Form(page).save.click()"));
    }
    for (path, source) in &unsafe_cases {
        project.write(path, source);
    }
    project.run("test").assert_success();
    app.get("/release");

    let healed = project.run("heal").assert_exit_code(1);
    let outcomes: Vec<_> =
        healed.json["tests"].as_array().unwrap().iter().map(|test| &test["outcome"]).collect();
    assert_eq!(outcomes, ["healed", "healed", "refused", "refused"], "{}", healed.stdout);
    let form = project.read("form.ts");
    assert_eq!(form.matches("    // HEALED: ").count(), 1, "{form}");
    assert!(
        form.contains(
            "\r\n    this.save = page.getByRole(\"button\", { name: \"Save changes\", exact: true });\r\n"
        ),
        "{form}"
    );
    assert!(unsafe_cases.iter().all(|(path, source)| project.read(path) == *source));
    assert!(!app.get("/sent").contains("delete"));
    assert!(project.read(".e2e-ai/healing/tests/c.spec.ts.md").contains("another record"));

    project.write("form.ts", PAGE_OBJECT);
    project.run("heal tests/a.spec.ts").assert_exit_code(1).assert_output_contains("undone");
    assert_eq!(project.read("form.ts"), PAGE_OBJECT);
}

#[test]
fn a_run_heals_its_test_and_regeneration_keeps_the_repair() {
    let app = App::start("tests/apps/traps/server.mjs");
    let mut project = Project::new().with_env("BASE_URL", &app.origin);
    // The name that a browser gives a duplicate download. Playwright truncates stack trace paths at the parenthesis.
    let copy = project.root.with_file_name("app (1)");
    std::fs::rename(&project.root, &copy).unwrap();
    project.root = copy;
    let steps = format!(
        "  await page.goto('{}/renamed-sign-in');\n  await page.getByRole('button', {{ name: 'Sign in' }}).click();\n  {CHECK}",
        app.origin
    );
    project.write("playwright.config.ts", CONFIG).write_recording(
        "A-1",
        1,
        &wrap_recording(&steps),
    );
    project.run("build --skip test").assert_success();
    let scenario = "e2e/tests/A-1/A-1.yaml";
    project.replace_text(scenario, "\" button\n", "\" button # my note\n");
    project.run("build --skip test").assert_success();
    project.run("test e2e/tests").assert_success();
    app.get("/release");
    project
        .run_plain("test")
        .assert_exit_code(1)
        .assert_output_contains("  e2e/tests/A-1/A-1.test.ts:11: TimeoutError");

    let test = "e2e/tests/A-1/A-1.test.ts";
    let failing_test = project.read(test);
    let run = project.run("run --key A-1").assert_success();
    assert_eq!((run.get_state("heal"), run.get_state("test")), ("ran", "ran"));
    assert!(project.read(test).contains("{ name: 'Log in' }"));
    assert!(project.read(scenario).contains("\"Log in\" button # my note\n"));
    for text in [scenario, test, "qa/A-1.md"].map(|path| project.read(path)) {
        let mut lines = text.lines().filter(|line| !line.contains("HEALED"));
        let has_old_name =
            lines.any(|it| it.contains("Sign in\" button") || it.contains("name: 'Sign in' }"));
        assert!(text.contains("Log in") && !has_old_name, "{text}");
    }
    assert_eq!(project.run("status").assert_success().list_rules_in_state("stale"), [""; 0]);

    project.write(test, failing_test);
    assert_eq!(project.run("heal --key A-1").json["tests"][0]["outcome"], "refused");
    project.remove(test);
    project.run("generate --key A-1").assert_success();
    assert!(project.read(test).contains("{ name: 'Log in' }"));
}

const PARALLEL_CONFIG: &str = "export default { testDir: 'tests', fullyParallel: true, workers: 3, expect: { timeout: 4000 }, use: { baseURL: process.env.BASE_URL, actionTimeout: 4000 } };";

/// A project with one file of tests, which passed before the app's release if `has_passed`.
pub fn prepare_released_project(
    project: Project,
    app: &App,
    source: &str,
    has_passed: bool,
) -> Project {
    let project = project.with_env("BASE_URL", &app.origin);
    project.write("playwright.config.ts", PARALLEL_CONFIG).write("tests/a.spec.ts", source);
    if has_passed {
        project.run("test").assert_success();
    }
    app.get("/release");
    project
}

fn select_tests(titles: &[&str]) -> String {
    let source =
        std::fs::read_to_string(get_checkout_path("tests/apps/traps/kinds.spec.ts")).unwrap();
    let is_selected =
        |part: &&str| !part.starts_with("test(") || titles.iter().any(|title| part.contains(title));
    source.split_inclusive("\n\n").filter(is_selected).collect()
}

#[track_caller]
pub fn assert_outcomes_match_titles(project: &Project, test_count: usize, exit_code: i32) {
    let healed = project.run("heal").assert_exit_code(exit_code);
    let tests = healed.json["tests"].as_array().unwrap();
    assert_eq!(tests.len(), test_count);
    let is_mismatch = |test: &&serde_json::Value| {
        let [title, outcome, kind] =
            ["title", "outcome", "type"].map(|field| test[field].as_str().unwrap_or_default());
        !title.starts_with(&format!("{outcome} {kind}:"))
    };
    let mismatches: Vec<_> = tests.iter().filter(is_mismatch).collect();
    assert!(mismatches.is_empty(), "{:#}", json!(mismatches));
}

#[test]
fn each_failure_kind_is_repaired_proposed_or_rejected_in_an_es_module() {
    let app = App::start("tests/apps/traps/server.mjs");
    let project = Project::new();
    project.write("package.json", r#"{ "type": "module" }"#);
    let project = prepare_released_project(project, &app, &select_tests(&[""]), true);
    assert_outcomes_match_titles(&project, 17, 1);
    assert!(project.read("tests/a.spec.ts").contains("'Your order was placed'"));

    project.run("accept tests/a.spec.ts").assert_success();
    let accepted = project.read("tests/a.spec.ts");
    for text in
        ["'Your order was placed today'", "'Welcome home'", "SAVE = 'role=button", "'Total 90'"]
    {
        assert!(accepted.contains(text), "{text} is not in:\n{accepted}");
    }
    project.run("accept tests/a.spec.ts").assert_exit_code(2).assert_output_contains("no proposal");
}

#[test]
fn waits_are_added_without_a_baseline_on_an_old_playwright() {
    let app = App::start("tests/apps/traps/server.mjs");
    let project = Project::with_modules("tests/fixtures/old-playwright/node_modules");
    let source = select_tests(&["a slow button", "too early", "in a frame"]);
    assert_outcomes_match_titles(&prepare_released_project(project, &app, &source, false), 6, 0);
}

#[test]
fn a_models_choice_is_accepted_only_if_it_has_the_baseline_effect() {
    let app = App::start("tests/apps/traps/server.mjs");
    let source = wrap_recording(&format!(
        "  await page.goto('/unsure');\n  await page.getByRole('button', {{ name: 'Keep' }}).click();\n  {CHECK}"
    ));
    let server = mock_provider::start(|prompt| {
        let is_first = prompt.facts["tried"] == json!([]);
        let name = if is_first { "Stash" } else { "Store" };
        let mut candidates = prompt.facts["candidates"].as_array().unwrap().iter();
        let chosen =
            candidates.find(|candidate| candidate["element"].as_str().unwrap().contains(name));
        prompt.respond(json!({
            "failure": "SELECTOR_CHANGED", "candidate": chosen.unwrap()["id"], "reason": "it was renamed",
        }))
    });
    let project =
        with_model(prepare_released_project(Project::new(), &app, &source, true), &server);
    assert_eq!(project.run("heal").assert_success().json["modelCalls"], 2);
    assert!(project.read("tests/a.spec.ts").contains("{ name: 'Store' }"));
}

#[test]
fn an_interrupted_heal_leaves_the_file_unchanged() {
    let app = App::start("tests/apps/traps/server.mjs");
    let source = select_tests(&["in a frame"]);
    let project = prepare_released_project(Project::new(), &app, &source, false);
    // The second reset precedes the verification run, so a repair has been found by then.
    let reset = "if [ -e once ]; then echo > proving; sleep 600; fi; touch once";
    project.write(".e2e-ai/config.ts", format!("export default {{ reset: '{reset}' }};"));
    nix::unistd::mkfifo(&project.resolve_path("proving"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut heal = project.build_command(&["heal"]).stderr(Stdio::null()).spawn().unwrap();
    project.read("proving");
    kill(Pid::from_raw(heal.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(heal.wait().unwrap().code(), Some(1));
    assert_eq!(project.read("tests/a.spec.ts"), source);
}

/// `E2E_AI_TRIALS` adds kills at random times.
#[test]
fn a_heal_that_was_killed_is_finished_by_the_next() {
    let app = App::start("tests/apps/traps/server.mjs");
    let project = Project::new();
    project.write("form.ts", PAGE_OBJECT);
    let source = build_spec("/renamed-save", "new Form(page).save.click()");
    let project = prepare_released_project(project, &app, &source, true);
    let recover = || {
        let killed = project.read("form.ts");
        project.run("heal").assert_success();
        let healed = project.read("form.ts");
        assert!(healed.contains("Save changes") && [PAGE_OBJECT, &healed].contains(&&*killed));
        project.write("form.ts", PAGE_OBJECT).remove(".e2e-ai/healing/repairs.json");
    };
    let started = std::time::Instant::now();
    let crashed = crate::support::Outcome::from_command(
        project.build_command(&["heal"]).env("E2E_AI_CRASH_AFTER", "backup"),
    );
    let heal_duration = started.elapsed();
    assert_eq!(crashed.code, None);
    recover();
    crate::support::trials::run_trials(0, 0.0..1.1, |fraction| {
        let mut heal = project.build_command(&["heal"]);
        let mut heal = heal.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(heal_duration.mul_f64(fraction));
        heal.kill().and_then(|()| heal.wait()).unwrap();
        recover();
    });
}

#[test]
fn a_proposal_dropped_with_keep_does_not_return_but_a_different_one_does() {
    const SPEC: &str = "import { test, expect } from '@playwright/test';
test('order', async ({ page }) => {
  await page.setContent(`<p role=status>Your order was placed${process.env.ORDER ?? ''}</p>`);
  await expect(page.getByRole('status')).toHaveText('Your order was placed', { timeout: 500 });
});
test('reply', async ({ page }) => {
  await page.setContent(`<p role=status>Your reply was sent${process.env.REPLY ?? ''}</p>`);
  await expect(page.getByRole('status')).toHaveText('Your reply was sent', { timeout: 500 });
});
";
    const PATCH_PATH: &str = ".e2e-ai/healing/tests/a.spec.ts.patch";
    let project = Project::new();
    project.write("playwright.config.ts", "export default {};").write("tests/a.spec.ts", SPEC);
    project.run("test").assert_success();
    let project = project.with_env("ORDER", " today").with_env("REPLY", " today");
    project.run("heal").assert_exit_code(3);
    project.run("keep tests/a.spec.ts").assert_success();
    assert!(!project.exists(PATCH_PATH));

    let project = project.with_env("REPLY", " by email");
    let healed = project.run("heal").assert_exit_code(1);
    assert_eq!(
        [0, 1].map(|index| &healed.json["tests"][index]["outcome"]),
        ["refused", "proposed"]
    );
    assert!(project.read(PATCH_PATH).contains("by email"));
    project.run("accept heal").assert_success();
    let accepted = project.read("tests/a.spec.ts");
    assert!(accepted.contains("sent by email'") && !accepted.contains("today"), "{accepted}");
}
