//! Checks match exactly, `refine` preserves their semantics, and a QA document reports only what was checked.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{App, Project, wrap_recording};

const SCENARIO: &str = "e2e/tests/A-1/A-1.yaml";
const DOCUMENT: &str = "qa/A-1.md";

fn start_invoices(modules: &str) -> (App, Project) {
    let app = App::start("tests/apps/cases/server.mjs");
    app.get("/_control?case=invoices");
    let project = Project::with_modules(modules).with_env("BASE_URL", &app.origin);
    project.write("playwright.config.ts", "export default { expect: { timeout: 1500 } };");
    (app, project)
}

/// Runs one scenario for each `(action, expected result, state)` in one Playwright invocation.
fn assert_literal_results(modules: &str, cases: &[(&str, &str, &str)]) -> App {
    let (app, project) = start_invoices(modules);
    for (index, (action, expected_result, _)) in cases.iter().enumerate() {
        let step = serde_json::json!({ "action": action, "expectedResult": expected_result });
        project.write(&format!("e2e/tests/A-{index}/A-{index}.yaml"), format!("steps: [{step}]"));
    }
    project.run("build generate").assert_success();
    let outcome = project.run("build test --skip heal");
    for (index, case) in cases.iter().enumerate() {
        let node = outcome.get_node(&format!("test A-{index}"));
        assert_eq!(node["state"], case.2, "{case:?}\n{}", node["error"]);
    }
    app
}

const TRUE_CASE: (&str, &str, &str) = (
    r#"Go to /paid, click "保存""#,
    r#""Saved" is visible, "Paid" is visible, "Shipped" is visible, "Order sent" is visible, "Draft" is gone, the page contains "Ann's \"team\" >> 5""#,
    "ran",
);

#[test]
fn a_literal_check_needs_the_whole_text_and_a_loaded_page() {
    let app = assert_literal_results(
        "node_modules",
        &[
            TRUE_CASE,
            ("Go to /unpaid", r#""Paid" is visible"#, "failed"),
            ("Go to /negative", r#""5" is visible"#, "failed"),
            ("Go to /draft", r#""Draft" is gone"#, "failed"),
            ("Go to /error", r#""Draft" is gone"#, "failed"),
            ("Go to /blank", r#""Draft" is gone"#, "failed"),
            ("Go to /crashed-list", r#""Draft" is gone"#, "failed"),
            ("Go to /failed-list", r#""Draft" is gone"#, "failed"),
        ],
    );
    assert!(app.get("/_control").contains(r#""writes":["POST /save {}"]"#));
}

#[test]
fn literal_checks_pass_on_an_old_playwright() {
    assert_literal_results("tests/fixtures/old-playwright/node_modules", &[TRUE_CASE]);
}

#[test]
fn refine_keeps_a_sleep_before_a_check_that_was_already_true() {
    let (_app, project) = start_invoices("node_modules");
    let source = wrap_recording(
        "await page.goto('/editor');
await page.waitForTimeout(10);
await expect(page.getByText('Draft')).toBeVisible();
await page.getByRole('button').evaluate((button) => setTimeout(() => button.click(), 1500));
await page.waitForTimeout(2001);
await expect(page.getByText('Saved')).toBeVisible();
await page.reload();
await page.waitForTimeout(20);
await page.getByRole('button').click();
await expect(page.getByText('Draft')).toBeVisible();",
    );
    project
        .write("draft.spec.ts", &source)
        .run_without_node("refine draft.spec.ts")
        .assert_success();
    assert_eq!(project.read("draft.spec.ts"), source, "no sleep is removed without a run");

    project
        .run("refine draft.spec.ts")
        .assert_success()
        .assert_output_contains("draft.spec.ts:5: this sleep was not removed");
    let expected = source
        .replace("await page.waitForTimeout(2001);\n", "")
        .replace("'Saved')).toBeVisible()", "'Saved')).toBeVisible({ timeout: 7001 })");
    assert_eq!(project.read("draft.spec.ts"), expected);
}

/// A test that needs no browser, and fails while the file `broken` exists.
fn build_switchable_project() -> Project {
    let project = Project::new();
    let test = "import { existsSync } from 'node:fs';
import { test, expect } from '@playwright/test';
test('works', async () => {
  await test.step('Look for the file', async () => {
    expect(existsSync('broken')).toBe(false);
  });
});";
    project.write("e2e/tests/A-1/A-1.test.ts", test).write(".gitignore", "node_modules\nbroken\n");
    project.run("build").assert_success();
    project
}

#[test]
fn a_failed_run_removes_the_verified_status_from_the_document() {
    let project = build_switchable_project();
    let verified = project.read(DOCUMENT);
    assert!(verified.contains("**Status:** Verified\n"), "{verified}");
    project.write("broken", "").run("test --key A-1 --frozen").assert_exit_code(1);
    assert_eq!(project.read(DOCUMENT), verified);
    project.run("run --key A-1 --skip heal").assert_exit_code(1);
    assert!(project.read(DOCUMENT).contains("**Status:** Failed\n"));
    let clone = project.commit_all().clone_with_crlf();
    assert_eq!(clone.run_without_node("status").assert_success().get_state("test"), "stale");

    project.remove("broken");
    project.run("test --key A-1").assert_success();
    assert_eq!(project.read(DOCUMENT), verified);
    project.commit_all().clone_with_crlf().run_without_node("build --frozen").assert_all_fresh();
}

#[test]
fn an_edited_document_keeps_its_edits_and_follows_the_status() {
    let project = build_switchable_project();
    let edited =
        project.replace_text(DOCUMENT, "## Steps", "Ask Ann first.\n\n## Steps").read(DOCUMENT);
    project.write("broken", "").run("test --key A-1").assert_exit_code(1);
    let failed = project.read(DOCUMENT);
    assert!(failed.contains("Ask Ann first.") && failed.contains("**Status:** Failed"), "{failed}");
    assert!(!failed.contains("Verified") && !failed.contains("passed"), "{failed}");

    project.remove("broken");
    project.run("build").assert_success();
    assert_eq!(project.read(DOCUMENT), edited);
    project.run_without_node("build --frozen").assert_all_fresh();
}

#[test]
fn an_expected_result_without_an_assertion_is_marked() {
    let (app, project) = start_invoices("node_modules");
    let scenario = r#"steps:
  - action: Go to /editor
    expectedResult: An email is sent
  - action: Go to /status
    expectedResult: '"Paid" is visible'
  - action: Reload
    expectedResult: The heading says "Paid" and the card is charged
    do: [reload]
    checks:
      - toHaveText: Paid
        selector: getByRole('heading')
"#;
    project.write(SCENARIO, scenario);
    project
        .write_recording("A-2", 1, &wrap_recording("await page.goto('/status');"))
        .run("build")
        .assert_success();
    let document = project.read(DOCUMENT);
    for expected in [
        "**Status:** Verified in part (2 of 3 expected results are not checked)\n",
        "| An email is sent<br>**Not checked.** |",
        r#"| "Paid" is visible |"#,
        "<br>**Not checked:** the card is charged<br>",
    ] {
        assert!(document.contains(expected), "{expected} is not in:\n{document}");
    }

    // The check that the replay derived is exact too.
    app.get("/_control?case=invoices&version=new");
    project.run("test --key A-2").assert_exit_code(1);
}

#[test]
fn a_conflict_marker_in_an_authored_file_is_an_error() {
    let project = Project::new_bare();
    project
        .write_recording("A-1", 1, &wrap_recording("await page.goto('/');"))
        .run("build --skip test")
        .assert_success();
    for path in [DOCUMENT, "e2e/tests/A-1/A-1.test.ts", SCENARIO] {
        let original = project.read(path);
        project.write(path, format!("<<<<<<< HEAD\n{original}=======\n>>>>>>> other\n"));
        for command in ["build --skip test --frozen", "status"] {
            project
                .run(command)
                .assert_exit_code(2)
                .assert_output_contains(&format!("{path}:1: this is a merge conflict"));
        }
        project.run(&format!("build {path} --force --skip test")).assert_success();
        assert_eq!(project.read(path), original);
    }
}

fn create_long_recording(statement_count: usize) -> Project {
    let format_statement = |index: usize| match index % 4 {
        0 => format!("const title{index} = await page.title();"),
        1 => format!("await expect(page.getByRole('status')).toHaveText('Row {index}');"),
        _ => format!("await page.getByRole('button', {{ name: 'Row {index}' }}).click();"),
    };
    let statements = Vec::from_iter((0..statement_count).map(format_statement));
    let project = Project::new_bare();
    project.write_recording("A-1", 1, &wrap_recording(&statements.join("\n")));
    project
}

/// The user CPU time of a build, which other load does not change.
fn measure_cpu_seconds(project: &Project) -> f64 {
    let build = project.build_command(&[]);
    let mut shell = Command::new("bash");
    shell.env_clear().envs(build.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.args(["-c", r#"TIMEFORMAT=%U; time "$0" build --skip test"#]).arg(build.get_program());
    let output = shell.current_dir(&project.root).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{stderr}");
    stderr.lines().last().unwrap().parse().unwrap()
}

#[test]
fn the_cost_of_a_recording_is_linear() {
    let [small, large] =
        [500, 4000].map(|count| measure_cpu_seconds(&create_long_recording(count)));
    assert!(large < 20.0 * small, "8 times the statements took {large} s against {small} s");
}

#[test]
fn a_signal_ends_a_build_without_waiting_for_its_action() {
    let project = create_long_recording(16_000);
    let mut command = project.build_command(&["build", "--skip", "test", "--json"]);
    let mut build = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(build.stderr.take().unwrap()).lines();
    progress.find(|line| line.as_ref().unwrap().contains("running generate")).unwrap().unwrap();
    kill(Pid::from_raw(build.id() as i32), Signal::SIGTERM).unwrap();
    let output = build.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    // The fallback, a forced exit two seconds after the signal, prints nothing.
    assert!(String::from_utf8_lossy(&output.stdout).contains("interrupted"));
    assert!(!project.exists(DOCUMENT));
}
