//! What a run records: the project's own settings, a baseline when it is stale, and the evidence of a failure.

use e2e_playwright::trace::Trace;
use serde_json::json;

use crate::suites::build_spec;
use crate::support::{Project, list_files};
use crate::triage::find_failure;

/// Vite's file watcher ignores only this last segment.
const OUTPUT_DIRECTORY: &str = "e2e/traces/_suite/test-results";

/// The paths of the last run's traces, screenshots and videos.
fn list_artifacts(project: &Project) -> Vec<String> {
    let directory = project.resolve_path(OUTPUT_DIRECTORY);
    let files = list_files(&directory).into_iter();
    let paths = files.map(|path| e2e_core::fs::get_relative_path(&directory, &path));
    paths.filter(|path| [".zip", ".png", ".webm"].iter().any(|it| path.ends_with(it))).collect()
}

fn open_trace(project: &Project, test: &str) -> Trace {
    Trace::open(&project.resolve_path(&format!("{OUTPUT_DIRECTORY}/{test}/trace.zip"))).unwrap()
}

#[test]
fn a_baseline_is_recorded_again_only_when_an_input_changes_or_the_test_fails() {
    let project = Project::new();
    let source = "import './helper';\ntest('x', () => expect(process.env.BROKEN).toBeFalsy());";
    project
        .write("playwright.config.ts", "export default { workers: 1 };")
        .write("a.spec.ts", build_spec(source))
        .write("b.spec.ts", build_spec("test('x', () => {});"))
        .write("helper.ts", "");
    let run_tests = || {
        project.run("test --save-durations").assert_success();
        list_artifacts(&project)
    };
    let both = ["a-x/trace.zip", "b-x/trace.zip"];
    assert_eq!(run_tests(), both);
    assert!(project.read(".e2e-ai/durations.json").contains("b.spec.ts"));
    let stats = project.run_without_node("cache stats").assert_success();
    let baselines = &stats.json["stores"][1];
    assert_eq!([&baselines["name"], &baselines["files"]], [&json!("baselines"), &json!(2)]);
    project.write("helper.ts", "// Edited.");
    assert_eq!(run_tests(), ["a-x/trace.zip"]);
    let broken = project.build_command(&["test"]).env("BROKEN", "1").output().unwrap();
    assert_eq!(broken.status.code(), Some(1));
    assert_eq!(run_tests(), ["a-x/trace.zip"]);
    project.commit_all();
    assert_eq!(run_tests(), both);
    project.write("playwright.config.ts", "export default { workers: 1, retries: 1 };");
    assert_eq!(run_tests(), both);
}

const BROWSER_TESTS: &str = r#"
const signIn = async (page, password, filler = '') => {
  await page.setContent(`<label>Code <input type=password></label><button onclick="this.dataset.testid = 'done'">Go</button>${filler}`);
  await page.getByLabel('Code').fill(password);
  await page.getByRole('button').click();
};
test('silent', ({ page }) => signIn(page, 'constant-secret'));
test('prints', async ({ page }) => {
  const password = `random-secret-${Date.now()}`;
  await signIn(page, password);
  console.log(`typed ${password}`);
});
test('large', async ({ page }) => {
  await signIn(page, 'other-secret', '<i></i>'.repeat(5000));
  expect(process.env.BROKEN && 'constant-secret other-secret').toBeFalsy();
});"#;

#[test]
fn a_fresh_baseline_leaves_only_the_projects_artifacts_and_the_evidence_of_failures() {
    let project = Project::new();
    let own_use = json!({ "trace": "on", "screenshot": "on", "video": "on" });
    let config = json!({ "workers": 1, "projects": [
        { "name": "", "testMatch": "a.spec.ts" },
        { "name": "own", "testMatch": "b.spec.ts", "use": own_use },
    ] });
    project
        .write("playwright.config.ts", format!("export default {config};"))
        .write("a.spec.ts", build_spec(BROWSER_TESTS))
        .write("b.spec.ts", build_spec("test('x', ({ page }) => page.setContent('<h1>Shop'));"));
    project.run("test a.spec.ts").assert_success();
    let traces = ["a-large/trace.zip", "a-prints/trace.zip", "a-silent/trace.zip"];
    assert_eq!(list_artifacts(&project), traces);
    let baseline = open_trace(&project, "a-large");
    assert_eq!(baseline.read_screenshot_at(f64::MAX), None);

    let project = project.with_env("BROKEN", "1");
    let failed = project.run("test").assert_exit_code(1);
    let expected = [
        "a-large/test-failed-1.png",
        "a-large/trace.zip",
        "a-prints/trace.zip",
        "b-x-own/test-finished-1.png",
        "b-x-own/trace.zip",
        "b-x-own/video.webm",
    ];
    assert_eq!(list_artifacts(&project), expected);
    assert!(open_trace(&project, "a-large").frame_urls().count() < baseline.frame_urls().count());
    let log = project.read(failed.json["run"]["log"].as_str().unwrap());
    assert!(log.contains("typed "), "{log}");
    let triage = project.run_without_node("triage").assert_success();
    assert_eq!(find_failure(&triage, "large")["pageTestIds"], json!(["done"]));
    assert!(!triage.stdout.contains("host requirements"), "{}", triage.stdout);
    for text in [&log, &failed.stdout, &failed.stderr, &triage.stdout] {
        assert!(!text.contains("-secret"), "{text}");
    }
}
