//! Running a project's existing suites. These tests cover only the runner, so they open no browser.

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Outcome, Project};

const IMPORT: &str = "import { test, expect } from '@playwright/test';\n";

pub fn build_spec(tests: &str) -> String {
    format!("{IMPORT}{tests}\n")
}

fn with_suite(project: Project) -> Project {
    project
        .write("playwright.config.ts", "export default { testDir: 'specs', workers: 1, projects: [{ name: 'one' }] };")
        .write("specs/price.ts", "export const price = 2;")
        .write("specs/a.spec.ts", build_spec("import { price } from './price';\ntest('adds', () => {});\ntest('costs (net)', () => expect(price).toBe(3));"))
        .write("specs/b.spec.ts", build_spec("test('greets', () => expect(process.env.GREETING ?? 'hi').toBe('hi'));"));
    project
}

fn list_titles(outcome: &Outcome) -> Vec<&str> {
    outcome.json["tests"]
        .as_array()
        .unwrap()
        .iter()
        .map(|test| test["title"].as_str().unwrap())
        .collect()
}

pub fn get_counts(outcome: &Outcome) -> &Value {
    &outcome.json["run"]["counts"]
}

#[test]
fn filters_select_tests_and_an_empty_selection_is_an_error() {
    let project = with_suite(Project::new());
    project.run("triage").assert_exit_code(2).assert_output_contains("no test run is on record");
    project
        .commit_all()
        .run("test --suite mian")
        .assert_exit_code(2)
        .assert_output_contains("Did you mean `main`?");
    assert_eq!(
        get_counts(&project.run("test").assert_exit_code(1)),
        &json!({ "passed": 2, "failed": 1 })
    );
    project
        .run("test --grep nothing")
        .assert_exit_code(2)
        .assert_output_contains("no test matches --grep nothing");
    project.run("test --project two").assert_exit_code(2).assert_output_contains("not found");

    project.write("specs/price.ts", "export const price = 3;");
    let changed = project.run("test --list --only-changed").assert_success();
    assert_eq!(list_titles(&changed), ["adds", "costs (net)"]);
    assert_eq!(changed.json["tests"][0]["reason"], "it imports specs/price.ts, which changed");
    project.replace_text("specs/a.spec.ts", "test('adds'", "\n\ntest('adds'");
    assert_eq!(
        get_counts(&project.run("test --last-failed --repeat-each 2").assert_success()),
        &json!({ "passed": 2 })
    );
    project
        .run("test --last-failed")
        .assert_exit_code(2)
        .assert_output_contains("nothing to run again");
    assert_eq!(list_titles(&project.run("test --list --shard 2/2").assert_success()), ["greets"]);
    assert_eq!(
        list_titles(&project.run("test --list specs/a.spec.ts:5").assert_success()),
        ["adds"]
    );
    assert_eq!(project.run_without_node("build").assert_success().nodes(), [] as [Value; 0]);
}

#[test]
fn init_detects_a_script_that_runs_with_its_suite_settings_on_an_old_playwright() {
    let project = with_suite(Project::with_modules("tests/fixtures/old-playwright/node_modules"));
    project.remove(".e2e-ai/config.ts");
    project.write("package.json", r#"{ "scripts": { "e2e": "playwright test b.spec --project one", "ui": "playwright test --ui" } }"#);
    project.run("init").assert_success();
    assert!(!project.read(".e2e-ai/config.ts").contains("'ui'"));
    project.replace_text(
        ".e2e-ai/config.ts",
        "{ command: 'npm run e2e' },",
        "{ command: 'npm run e2e', env: { GREETING: 'ho' }, preRun: 'echo deployed $GREETING' }, mute: { command: 'true' }, stuck: { preRun: 'exit 3' },",
    );
    let run = project.run("test --suite e2e").assert_exit_code(1);
    assert_eq!(get_counts(&run), &json!({ "failed": 1 }));
    let log = project.read(run.json["run"]["log"].as_str().unwrap());
    assert!(log.contains("deployed ho") && log.contains("greets"), "{log}");
    assert_eq!(
        project.run("build triage").assert_success().get_node("triage")["summary"],
        "1 failure with 1 cause (1 failed)"
    );
    project
        .run("test --suite mute")
        .assert_exit_code(2)
        .assert_output_contains("wrote no Playwright report");
    project.run("test --suite stuck").assert_exit_code(4).assert_output_contains("`preRun` failed");
    project.run("triage").assert_exit_code(2).assert_output_contains("ran no test");
}

/// Creates a project whose third test never finishes.
fn create_hanging_project() -> Project {
    let project = Project::new();
    project.write("playwright.config.ts", "export default { testDir: 'specs', workers: 1, timeout: 0 };").write(
        "specs/a.spec.ts",
        build_spec("test('passes', () => {});\ntest('fails', () => expect(1).toBe(2));\ntest('hangs', () => new Promise(() => setInterval(() => {}, 1000)));\ntest('waits', () => {});"),
    );
    project
}

fn wait_for_status(project: &Project, condition: impl Fn(&Value) -> bool) -> Outcome {
    let start = Instant::now();
    loop {
        let status = project.run("test --status");
        if condition(&status.json["run"]) {
            return status;
        }
        assert!(start.elapsed() < Duration::from_secs(180), "{}", status.stdout);
        std::thread::sleep(Duration::from_millis(200));
    }
}

#[test]
fn a_background_run_reports_its_status_and_partial_results_after_a_kill() {
    let project = create_hanging_project();
    let pid =
        project.run("test --background").assert_success().json["run"]["pid"].as_i64().unwrap();
    let running_status = wait_for_status(&project, |run| run["running"] == json!(["hangs"]));
    let early_triage = project.run("triage");
    kill(Pid::from_raw(pid as i32), Signal::SIGKILL).unwrap();
    early_triage.assert_exit_code(2).assert_output_contains("has not ended");
    assert_eq!(
        get_counts(&running_status.assert_success()),
        &json!({ "passed": 1, "not-run": 2, "failed": 1 })
    );

    let final_status = wait_for_status(&project, |run| run["phase"] == "done").assert_exit_code(1);
    assert_eq!(
        (&final_status.json["run"]["partial"], &final_status.json["run"]["reason"]),
        (&json!(true), &json!("its process died"))
    );
    assert_eq!(
        final_status.json["run"]["rerun"],
        json!(["specs/a.spec.ts:3", "specs/a.spec.ts:4", "specs/a.spec.ts:5"])
    );
    assert_eq!(project.run("triage").assert_success().json["failures"][0]["title"], "fails");
    assert_eq!(
        list_titles(&project.run("test --list --last-failed").assert_success()),
        ["fails", "hangs", "waits"]
    );
}

#[test]
fn a_run_that_reaches_its_timeout_is_partial() {
    let run = create_hanging_project()
        .run("test --grep hangs --timeout 3")
        .assert_exit_code(1)
        .assert_output_contains("the run reached its timeout");
    assert_eq!(
        (&run.json["run"]["partial"], &run.json["run"]["outcome"]),
        (&json!(true), &json!("not-run"))
    );
}

#[test]
fn a_vitest_suite_is_found_run_and_triaged() {
    let project = Project::with_modules("tests/fixtures/vitest/node_modules");
    let unit = |body: &str| format!("import {{ describe, expect, test }} from 'vitest';\n{body}\n");
    project
        .write("package.json", r#"{ "type": "module", "scripts": { "test": "vitest" }, "devDependencies": { "vitest": "*" } }"#)
        .write("vitest.config.js", "export default { cacheDir: '.e2e-ai/cache/vite', test: { isolate: false, maxWorkers: 1 } };")
        .write("src/net.js", "export const net = (gross) => gross * 0.9;")
        .write("src/name.js", "export const name = (user) => user?.name;")
        .write("src/net.test.js", unit("import { net } from './net.js';\ndescribe('net', () => { test('takes a tenth', () => expect(net(100)).toBe(90)); });"))
        .write("src/name.test.js", unit("import { name } from './name.js';\ntest('nobody', () => expect(name(null)).toBe(undefined));"))
        .write("src/sum.test.js", unit("test('sums', () => expect(1 + 1).toBe(2));"));
    assert_eq!(
        get_counts(&project.commit_all().run("test").assert_success()),
        &json!({ "passed": 3 })
    );
    assert_eq!(
        list_titles(&project.run("test --list src/net.test.js").assert_success()),
        ["net › takes a tenth"]
    );
    project
        .run("test --grep nothing")
        .assert_exit_code(2)
        .assert_output_contains("no test matches");

    project
        .replace_text("src/net.js", "0.9", "0.8")
        .replace_text("src/name.js", "?.", ".")
        .replace_text("src/sum.test.js", "toBe(2)", "toBe(3)");
    project.write("src/lost.test.js", "import './gone.js';").write(
        "src/more.test.js",
        unit("let tries = 0;\ntest('settles', { retry: 1 }, () => expect(tries++).toBe(1));\ntest('prints', () => expect('b').toMatchInlineSnapshot(`\"a\"`));"),
    );
    project.run("test --suite test").assert_exit_code(1);
    let triage = project.run("triage").assert_success();
    for (title, category) in [
        ("net › takes a tenth", "real-bug"),
        ("nobody", "real-bug"),
        ("sums", "test-authoring"),
        ("(outside any test)", "test-authoring"),
        ("settles", "flaky"),
        ("prints", "snapshot"),
    ] {
        assert_eq!(
            crate::triage::find_failure(&triage, title)["category"],
            category,
            "{title}: {}",
            triage.stdout
        );
    }
}

#[test]
fn vitest_reports_expected_failures_matching_skips_and_computed_titles() {
    let project = Project::with_modules("tests/fixtures/vitest/node_modules");
    project
        .write("package.json", r#"{ "type": "module", "scripts": { "test": "vitest" }, "devDependencies": { "vitest": "*" } }"#)
        .write("vitest.config.js", "export default { cacheDir: '.e2e-ai/cache/vite' };")
        .write(
            "src/cart.test.js",
            "import { describe, expect, test } from 'vitest';
describe('cart', () => {
  test.each([1, 2])('adds %i', () => {});
  test.skip('removes', () => {});
  test.fails('rounds', () => expect(0.1 + 0.2).toBe(0.3));
});
for (const name of ['tax']) test(`computes ${name}`, () => {});
test.skip('ships', () => {});",
        );
    let (listed, filtered) = (
        project.run("test --list").assert_success(),
        project.run("test --grep (?=cart)").assert_success(),
    );
    assert_eq!(
        (list_titles(&listed), get_counts(&filtered), &filtered.json["run"]["outcome"]),
        (
            vec!["cart › adds 1", "cart › adds 2", "cart › rounds", "computes tax"],
            &json!({ "passed": 2, "expected-failure": 1, "skipped": 1 }),
            &json!("partial")
        )
    );

    project
        .replace_text("src/cart.test.js", "0.1 + 0.2", "0.3")
        .run("test --grep rounds")
        .assert_exit_code(1);
    let triage = project.run("triage").assert_success();
    assert_eq!(crate::triage::find_failure(&triage, "cart › rounds")["category"], "test-authoring");
}
