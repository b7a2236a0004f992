//! Playwright runs as the user runs it, its results keep their meaning, and typed passwords stay out of its output.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::suites::{build_spec, get_counts};
use crate::support::{Outcome, Project};

const OLD_PLAYWRIGHT: &str = "tests/fixtures/old-playwright/node_modules";
const GENERATED_TEST: &str = "e2e/tests/A-1/A-1.test.ts";

/// Writes a scenario that was recorded on a closed loopback port, and its test with the body `tests`.
fn write_generated_test(project: &Project, tests: &str) {
    let recording = "await page.goto('http://127.0.0.1:9/');\nawait expect(page.getByRole('heading')).toBeVisible();";
    project.write_recording("A-1", 1, &crate::support::wrap_recording(recording));
    project.run("build generate --skip test").assert_success();
    project.write(GENERATED_TEST, build_spec(tests));
}

#[test]
fn dotenv_does_not_override_the_projects_test_environment() {
    let project = Project::new();
    write_generated_test(
        &project,
        "const { COUPON } = process.env;
test('reads', () => expect([COUPON, process.env.ACCOUNT, process.env.E2E_A_1_PASSWORD]).toEqual(['SAVE10', 'test', 'saved']));",
    );
    let print = |name| format!("echo [$DATABASE_URL$COUPON] $STAGE > {name}.txt");
    let config = json!({
        "reset": print("reset"),
        "suites": { "main": { "preRun": print("pre-run"), "env": { "STAGE": "ci" } } },
    });
    let server = json!({ "command": format!("{}; echo ready; sleep 600", print("server")) });
    project
        .write(".e2e-ai/config.ts", format!("export default {config};"))
        .write(".e2e-ai/secrets.env", "E2E_A_1_PASSWORD=saved")
        .write(".env", "DATABASE_URL=dev\nACCOUNT=dev\nCOUPON: SAVE10\nUNRELATED=dev\nTEAM=blue")
        .write(".env.test", "DATABASE_URL=test\nACCOUNT=test")
        .write(
            "playwright.config.ts",
            format!(
                "process.loadEnvFile('.env.test');
export default {{ testDir: 'e2e', workers: 1, webServer: {{ ...{server}, wait: {{ stdout: /ready/ }} }} }};"
            ),
        )
        .write(
            "e2e/own.spec.ts",
            build_spec(
                "const agent = { act: (team) => expect(team).toBe('blue') };
test('goal', () => agent.act(process.env.TEAM));
test('database', () => expect([process.env.DATABASE_URL, process.env.UNRELATED]).toEqual(['test', undefined]));",
            ),
        );
    assert_eq!(get_counts(&project.run("test").assert_success()), &json!({ "passed": 3 }));
    let printed = ["reset.txt", "pre-run.txt", "server.txt"].map(|path| project.read(path));
    assert_eq!(printed, ["[] ci\n", "[] ci\n", "[test] ci\n"]);
}

#[test]
fn an_implicit_base_url_overrides_the_recorded_origin() {
    let project = Project::new();
    write_generated_test(
        &project,
        "test('url', ({ baseURL }) => expect(baseURL).toBe(process.env.EXPECTED_URL));",
    );
    let inherited = "http://127.0.0.1:10";
    let mut command = project.build_command(&["test"]);
    command.env("PLAYWRIGHT_TEST_BASE_URL", inherited).env("EXPECTED_URL", inherited);
    Outcome::from_command(&mut command).assert_success();

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = json!({ "command": "false", "port": port, "reuseExistingServer": true });
    let config = json!({ "projects": [{ "name": "app", "webServer": server }] });
    project.write("playwright.config.ts", format!("export default {config};"));
    project
        .with_env("EXPECTED_URL", &format!("http://localhost:{port}"))
        .run("test")
        .assert_success();
}

#[test]
fn a_generated_test_runs_in_the_project_that_playwright_matches() {
    let project = Project::new().with_env("PLAYWRIGHT_JSON_ONLY_FAILURES", "1");
    write_generated_test(
        &project,
        "test('project', () => expect(test.info().project.name).toBe('owner'));",
    );
    let config = json!({ "projects": [
        { "name": "smoke", "testMatch": "**/*.@(*.smoke|e2e).ts" },
        { "name": "owner", "testMatch": "**/!(other).test.ts", "default": false },
    ] });
    project
        .write("playwright.config.ts", format!("export default {config};"))
        .write("e2e/unrequested.test.ts", build_spec("test('fails', () => expect(1).toBe(2));"));
    for command in ["test --key A-1", "test"] {
        assert_eq!(get_counts(&project.run(command).assert_success()), &json!({ "passed": 1 }));
    }
}

#[test]
fn a_test_that_is_skipped_on_its_retry_has_failed() {
    let project = Project::with_modules(OLD_PLAYWRIGHT);
    project.write("playwright.config.ts", "export default { retries: 1 };").write(
        "a.spec.ts",
        build_spec(
            "test('total', () => { test.skip(test.info().retry > 0); expect(1).toBe(2); });",
        ),
    );
    assert_eq!(
        get_counts(&project.run("test").assert_exit_code(1).assert_output_contains("toBe")),
        &json!({ "failed": 1 })
    );
    assert!(!project.exists(".e2e-ai/runs/green-v1"));
}

#[test]
fn a_passing_setup_project_verifies_nothing() {
    let project = Project::new();
    let config = json!({ "projects": [
        { "name": "setup", "testMatch": "*.setup.ts" },
        { "name": "app", "dependencies": ["setup"] },
    ] });
    project
        .write("playwright.config.ts", format!("export default {config};"))
        .write("auth.setup.ts", build_spec("test('signs in', () => {});"))
        .write("a.spec.ts", build_spec("test.skip('pays', () => {});"));
    let skipped =
        project.run("test").assert_exit_code(1).assert_output_contains("every test was skipped");
    assert_eq!(skipped.json["run"]["outcome"], "skipped");
    project.run("test --project setup").assert_success();
    project.remove("a.spec.ts");
    project
        .run("test")
        .assert_exit_code(1)
        .assert_output_contains("only setup and teardown tests ran");
    project.replace_text("playwright.config.ts", "*.setup.ts", "smoke.spec.ts");
    project.replace_text(
        "playwright.config.ts",
        r#""name":"app""#,
        r#""name":"app","testMatch":"none""#,
    );
    project
        .write("smoke.spec.ts", build_spec("test('is an ordinary test', () => {});"))
        .run("test")
        .assert_success();
}

#[test]
fn an_expected_failure_passes_the_run_and_its_unexpected_pass_is_explained() {
    let project = Project::new();
    project.write("playwright.config.ts", "export default {};").write(
        "a.spec.ts",
        build_spec(
            "test('heading', () => {});\ntest.fail('rounds', () => expect(12.2999).toBe(12.3));",
        ),
    );
    let run = project.run("test").assert_success();
    assert_eq!(get_counts(&run), &json!({ "passed": 1, "expected-failure": 1 }));
    assert_eq!(run.json["run"]["outcome"], "passed");
    assert_eq!(project.run("triage").assert_success().json["failures"], json!([]));

    project.replace_text("a.spec.ts", "12.2999", "12.3");
    project
        .run("test")
        .assert_exit_code(1)
        .assert_output_contains("a.spec.ts:3: Expected to fail, but passed.");
    assert_eq!(
        project.run("triage").assert_success().json["failures"][0]["category"],
        "test-authoring"
    );
}

#[test]
fn fail_on_flaky_tests_fails_the_run_with_only_the_flaky_test() {
    let project = Project::new();
    project
        .write("playwright.config.ts", "export default { retries: 1, failOnFlakyTests: true };")
        .write(
            "a.spec.ts",
            build_spec("test('forecast', () => expect(test.info().retry).toBe(1));"),
        );
    let run = project.run("test --junit junit.xml").assert_exit_code(1);
    assert_eq!(run.json["run"]["outcome"], "failed");
    let triage = project.run("triage").assert_success();
    let failures = triage.json["failures"].as_array().unwrap();
    assert_eq!(Vec::from_iter(failures.iter().map(|it| &it["category"])), ["flaky"]);
    assert_eq!(run.json["run"]["rerun"], json!(["a.spec.ts:2"]));
    assert!(project.read("junit.xml").contains("<failure"));
}

#[test]
fn entered_passwords_appear_in_neither_the_output_nor_stageable_reports() {
    const PASSWORD: &str = "Xylophone7Wombat";
    let project = Project::new().with_env("WORD", PASSWORD);
    project
        .write(
            "copy-reporter.js",
            "const fs = require('node:fs');
module.exports = class { onTestEnd(_, { attachments }) { fs.copyFileSync(attachments.find((it) => it.name === 'trace').path, 'e2e/last [1].bin'); } };",
        )
        .write(
            "playwright.config.ts",
            "export default { testDir: 'e2e', reporter: [['list'], ['html'], ['blob'], ['./copy-reporter.js']] };",
        )
        .write(
            "e2e/a.spec.ts",
            build_spec(
                "test('signs in', async ({ page }) => {
  console.log('signing in with', process.env.WORD);
  require('node:fs').writeFileSync('e2e/snapshot.txt', 'written by the test');
  await page.setContent('<label>Door code <input type=password></label><label>Name <input></label>');
  await page.getByLabel('Name').fill('Ada Lovelace');
  await page.getByLabel('Door code').fill(process.env.WORD);
  expect(`Ada Lovelace ${await page.getByLabel('Door code').inputValue()}`).toBe('');
});",
            ),
        );
    let run = project.commit_all().run("test --verbose").assert_exit_code(1);
    assert!(project.exists("playwright-report/index.html") && project.exists("blob-report"));
    let stageable = project.run_git(&["ls-files", "--others", "--exclude-standard", ":!.e2e-ai"]);
    let log = project.read(run.json["run"]["log"].as_str().unwrap());
    let record = project.read(&run.json["run"]["log"].as_str().unwrap().replace(".log", ".json"));
    let outputs = [
        ("stdout", &run.stdout),
        ("stderr", &run.stderr),
        ("run.log", &log),
        ("run.json", &record),
    ];
    let leaks = outputs.iter().filter(|(_, text)| text.contains(PASSWORD)).map(|(name, _)| *name);
    assert_eq!((Vec::from_iter(leaks), stageable.as_str()), (vec![], "e2e/snapshot.txt\n"));
    assert!(log.contains("signing in with ••••") && log.contains("Ada Lovelace ••••"), "{log}");
}

#[test]
fn playwright_starts_in_the_root_with_a_config_in_a_subdirectory() {
    let project = Project::new();
    project.write("e2e/playwright.config.ts", "export default {};").write("e2e/data.json", "7").write(
        "e2e/a.spec.ts",
        build_spec("test('reads', () => expect(require('node:fs').readFileSync('e2e/data.json', 'utf8')).toBe('7'));"),
    );
    project.run("test").assert_success();
}

#[test]
fn heal_uses_the_default_suites_config_project_and_env() {
    let project = Project::new();
    let suite =
        json!({ "config": "ci/suite.config.ts", "project": "one", "env": { "STAGE": "ci" } });
    project
        .write(
            ".e2e-ai/config.ts",
            format!("export default {};", json!({ "suites": { "main": suite } })),
        )
        .write("playwright.config.ts", "export default { testDir: 'other' };")
        .write(
            "ci/suite.config.ts",
            "export default { projects: [{ name: 'one' }, { name: 'two' }] };",
        )
        .write(
            "ci/a.spec.ts",
            build_spec("test('stage', () => expect(process.env.STAGE).toBe('ci'));"),
        );
    let healed = project.run("heal").assert_success();
    let tests = healed.json["tests"].as_array().unwrap();
    assert_eq!(Vec::from_iter(tests.iter().map(|test| &test["outcome"])), ["passing"]);
}

#[test]
fn init_and_doctor_find_a_config_with_a_nonstandard_name() {
    let project = Project::new();
    project.remove(".e2e-ai/config.ts");
    let deployed = "module.exports = { use: { baseURL: 'https://shop.invalid' } };";
    project.write("e2e/playwright.production.config.js", deployed);
    project
        .run("doctor")
        .assert_output_contains("defaults, not with e2e/playwright.production.config.js");
    project.write("e2e/playwright-local.config.js", "module.exports = {};");
    project.run("doctor").assert_output_contains("with e2e/playwright-local.config.js");
    project.run("init").assert_success();
    assert!(project.read(".e2e-ai/config.ts").contains("config: 'e2e/playwright-local.config.js'"));
}

#[test]
fn the_fallback_browser_is_reported_only_when_it_is_launched_from_its_own_path() {
    const NOTICE: &str = "Chromium is not installed";
    let project = Project::new();
    let browser = project.resolve_path("it's a browser/chrome");
    // Like Chrome on macOS, it finds its files relative to the path that started it.
    project.write("it's a browser/chrome", "#!/bin/sh\ntouch \"$(dirname \"$0\")/started\"\n");
    std::fs::set_permissions(&browser, PermissionsExt::from_mode(0o755)).unwrap();
    let registry = project.resolve_path("no-browsers");
    let project = project
        .with_env("E2E_AI_CHROMIUM", browser.to_str().unwrap())
        .with_env("PLAYWRIGHT_BROWSERS_PATH", registry.to_str().unwrap());
    project.write("playwright.config.ts", "export default {};");
    project.write("a.spec.ts", build_spec("test('no browser', () => {});"));
    let stderr = project.run_plain("test").assert_success().stderr;
    assert!(!stderr.contains(NOTICE), "{stderr}");

    project.write("a.spec.ts", build_spec("test('browser', ({ page }) => {});"));
    project.run_plain("test").assert_exit_code(4).assert_output_contains(NOTICE);
    assert!(project.exists("it's a browser/started"));
}

#[test]
fn the_run_timeout_ends_reset() {
    let project = Project::new();
    project
        .write(".e2e-ai/config.ts", "export default { reset: 'sleep 20' };")
        .write("e2e/tests/a.spec.ts", build_spec("test('passes', () => {});"));
    project
        .run("test --timeout 1")
        .assert_exit_code(4)
        .assert_output_contains("`reset` command reached the run's timeout");
}

#[test]
fn playwright_1_52_is_rejected_in_an_esm_project() {
    let project = Project::new_bare();
    for name in ["@playwright/test", "playwright", "playwright-core"] {
        project.write(&format!("node_modules/{name}/package.json"), r#"{ "version": "1.52.0" }"#);
    }
    project.run("doctor").assert_output_contains("1.52.0 with e2e-ai's defaults");
    project.write("package.json", r#"{ "type": "module" }"#);
    project
        .run("test")
        .assert_exit_code(4)
        .assert_output_contains("Playwright 1.52.0 hangs at startup");
}
