//! The main pipeline, from a real recording to a verified document.

use crate::support::{App, Project, get_checkout_path};

const SCENARIO: &str = "e2e/tests/A-1/A-1.yaml";
const TEST: &str = "e2e/tests/A-1/A-1.test.ts";

fn create_built_project(app: &App) -> Project {
    let project = Project::new();
    project
        .write_recording_fixture("A-1", "form", &app.origin)
        .run("build qa/A-1.md")
        .assert_success();
    project
}

#[test]
fn real_recordings_become_verified_documents_in_one_run_of_the_tests() {
    let (app, project) = (App::start_recorded(), Project::new());
    project.remove(".e2e-ai/config.ts");
    project.write(
        "count.cjs",
        "module.exports = () => require('node:fs').appendFileSync('runs.log', 'x');",
    );
    project.write("playwright.config.ts", "export default { testDir: 'specs', testMatch: '*.spec.ts', globalSetup: './count.cjs', expect: { timeout: 2000 } };");
    for (key, name) in
        [("A-1", "form"), ("A-2", "list-ariasnapshot"), ("A-3", "popup-iframe-download-dialog")]
    {
        project.write_recording_fixture(key, name, &app.origin);
    }
    let build = project.run("build").assert_success();
    assert_eq!(build.json["modelCalls"], 0);
    assert_eq!(
        project.read("runs.log"),
        "xx",
        "one invocation replays the recordings, one runs the tests, and `verify` runs no set-up"
    );
    for key in ["A-1", "A-2", "A-3"] {
        assert!(project.read(&format!("qa/{key}.md")).contains("**Status:** Verified"));
        assert!(!project.read(&format!("e2e/tests/{key}/{key}.test.ts")).contains("127.0.0.1"));
        for artifact in ["trace.zip", "results.json", "screenshot.png", "video.webm"] {
            assert!(project.exists(&format!("e2e/traces/{key}/{artifact}")), "{artifact}");
        }
    }
    let test = project.read(TEST);
    assert!(test.contains("getByRole('combobox', { name: 'Plan' }).selectOption('pro')"), "{test}");
    assert!(!test.contains("press("), "{test}");
    assert!(
        project
            .read("e2e/tests/A-2/A-2.yaml")
            .contains(r#"expectedResult: The page shows "Editing Beta""#)
    );
    assert!(project.read("e2e/tests/A-3/A-3.test.ts").contains("dialog.accept()"));
    assert_eq!(project.find_committable_files_with("hunter2"), [""; 0]);

    let rebuild = project.run_without_node("build").assert_all_fresh();
    assert!(rebuild.get_reason("test").starts_with("verified earlier"));
    assert!(!rebuild.stdout.contains("passed"));
}

#[test]
fn the_demo_builds_on_an_old_playwright_too() {
    let (app, project) =
        (App::start_shop(), Project::with_modules("tests/fixtures/old-playwright/node_modules"));
    let recording = std::fs::read_to_string(get_checkout_path(
        "examples/shop/.e2e-ai/SHOP-101/codegen-20270102-093000.ts",
    ))
    .unwrap();
    // Playwright 1.44 gives a password field no role.
    project.write_recording(
        "A-1",
        1,
        &recording.replace("getByRole('textbox', { name: 'Password' })", "getByLabel('Password')"),
    );
    let project = project.with_env("BASE_URL", &app.origin);
    project.run("build qa/A-1.md").assert_success();
    let test = project.read(TEST);
    assert!(test.contains("page.getByRole('link', { name: 'Basket' }).click()"), "{test}");
    assert!(test.contains("dialog.accept()"), "{test}");
    assert!(project.read("qa/A-1.md").contains("**Status:** Verified"));
}

#[test]
fn only_nodes_affected_by_an_edit_run_again() {
    let app = App::start_recorded();
    let project = create_built_project(&app);
    project.replace_text(SCENARIO, "steps:", "# Reviewed.\nsteps:");
    assert_eq!(
        project.run_without_node("build").assert_success().list_rules_in_state("ran"),
        ["generate", "qa"]
    );

    let original = project.read(SCENARIO);
    project.replace_text(SCENARIO, "Ada Lovelace", "Grace Hopper");
    let edited = project.run("build").assert_success();
    assert_eq!(edited.list_rules_in_state("ran"), ["generate", "refine", "test", "verify", "qa"]);
    assert_eq!(edited.get_reason("generate"), format!("{SCENARIO} changed"));
    assert!(project.read("qa/A-1.md").contains("Welcome, Grace Hopper (pro)"));

    project.write(SCENARIO, original);
    assert_eq!(project.run_without_node("build").assert_success().get_state("test"), "restored");
}

#[test]
fn a_trace_depends_on_imports_the_config_and_the_base_url() {
    let app = App::start_recorded();
    let project = create_built_project(&app);
    project
        .write("e2e/names.ts", "export * from './first';")
        .write("e2e/first.ts", "export const name = 'Ada';");
    project
        .replace_text(
            TEST,
            "test.use(",
            "import { name } from '../../names';\nconsole.log(name);\ntest.use(",
        )
        .run("build")
        .assert_success();
    let document = project.read("qa/A-1.md");

    project.write("e2e/first.ts", "export const name = 'Grace';");
    let rerun = project.run("build").assert_success();
    assert_eq!(
        (rerun.list_rules_in_state("ran"), rerun.get_reason("test")),
        (vec!["test", "verify"], "e2e/first.ts changed")
    );
    assert_eq!(project.read("qa/A-1.md"), document);
    project.commit_all().clone_with_crlf().run_without_node("build --frozen").assert_all_fresh();

    project.write("playwright.config.ts", "export default {};");
    assert_eq!(
        project.run("status").assert_success().get_reason("test"),
        "playwright.config.ts is new"
    );
    project.remove("playwright.config.ts");
    assert_eq!(
        project.with_env("BASE_URL", &app.origin).run("status").assert_success().get_reason("test"),
        "baseUrl changed"
    );
}

#[test]
fn a_crlf_clone_with_no_cache_recording_or_app_is_fresh() {
    let clone = create_built_project(&App::start_recorded()).commit_all().clone_with_crlf();
    assert!(clone.read(TEST).contains("\r\n") && !clone.exists(".e2e-ai/A-1"));
    for command in ["status", "build --frozen", "build qa/A-1.md"] {
        let outcome = clone.run_without_node(command).assert_all_fresh();
        assert_eq!(outcome.get_reason("test"), "verified earlier, by the receipt of qa/A-1.md");
    }
    assert_eq!(clone.run_git(&["status", "--porcelain"]), "");
}

#[test]
fn a_passing_test_fails_on_a_broken_app_until_the_app_is_fixed() {
    let app = App::start_recorded();
    let project = create_built_project(&app);
    let document = project.read("qa/A-1.md");
    app.get("/variant?v=bug");
    project
        .run("test --key a-1")
        .assert_exit_code(1)
        .assert_output_contains("A-1.test.ts:")
        .assert_output_contains("Welcome, Ada Lovelace (free)");
    assert!(project.run("status").assert_success().get_reason("test").starts_with("it failed"));
    assert!(project.read("qa/A-1.md").contains("**Status:** Failed"));
    assert_eq!(project.run("build qa/A-1.md").assert_exit_code(1).get_state("qa"), "blocked");

    app.get("/variant?v=v1");
    assert_eq!(project.run("run --key A-1").assert_success().get_state("test"), "ran");
    assert_eq!(project.read("qa/A-1.md"), document);
    drop(app);
    project
        .run("test --key A-1")
        .assert_exit_code(4)
        .assert_output_contains("the app does not answer at http://127.0.0.1:");
}
