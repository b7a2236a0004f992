//! The `agent` fixture, from the packed tarball, on pages that change between two releases.

mod defaults;
mod literal;
mod model;
mod scenarios;

use std::collections::BTreeMap;

use crate::support::{App, Outcome, Project};

const CONFIG: &str = "export default { testDir: 'tests', workers: 2, fullyParallel: true, timeout: 120000, use: { baseURL: process.env.BASE_URL, actionTimeout: 4000 } };";
const DONE: &str = "await expect(page.getByRole('status')).toContainText('Done');";
const SPEC: &str = "tests/goals.e2e.ts";

fn start_app_and_project(modules: &str) -> (App, Project) {
    let app = App::start("tests/apps/goals/server.mjs");
    let project = Project::with_package(modules).with_env("BASE_URL", &app.origin);
    project.write("playwright.config.ts", CONFIG);
    (app, project)
}

/// Each of `tests` is a title, whose first word names the page to open, and a body.
fn build_spec(tests: &[(&str, &str)]) -> String {
    let test = |(title, body): &(&str, &str)| {
        let page = title.split(' ').next().unwrap();
        let body = body.replace("DONE", DONE);
        format!(
            "test('{title}', async ({{ page, agent }}) => {{\n  await page.goto('/{page}');\n  {body}\n}});\n"
        )
    };
    format!(
        "import {{ test, expect, unique }} from 'e2e-ai/test';\n{}",
        String::from_iter(tests.iter().map(test))
    )
}

/// Maps each title to the outcomes of the test and its steps, as in `passed: repaired target-not-found`.
fn collect_outcomes(run: &Outcome) -> BTreeMap<String, String> {
    let to_text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    let tests = run.get_node("suite")["details"]["tests"].as_array();
    let tests = tests
        .or(run.get_node("suite")["tests"].as_array())
        .unwrap_or_else(|| panic!("{}", run.stdout));
    let outcome = |test: &serde_json::Value| {
        let steps = test["goals"].as_array().into_iter().flatten();
        let steps =
            steps.map(|step| format!("{} {}", to_text(&step["outcome"]), to_text(&step["reason"])));
        let steps = Vec::from_iter(steps.map(|step| step.trim().to_owned())).join(", ");
        (to_text(&test["title"]), format!("{}: {steps}", to_text(&test["outcome"])))
    };
    tests.iter().map(outcome).collect()
}

#[track_caller]
fn assert_outcomes(run: &Outcome, expected: &[(&str, &str)]) {
    let expected = expected.iter().map(|(title, outcome)| (title.to_string(), outcome.to_string()));
    assert_eq!(collect_outcomes(run), expected.collect(), "{}", run.stdout);
}

/// Each replay's text, by its path.
fn read_replays(project: &Project) -> BTreeMap<String, String> {
    let files = project.run_git(&[
        "ls-files",
        "--cached",
        "--others",
        "--exclude-standard",
        ".e2e-ai/replays",
    ]);
    files.lines().map(|path| (path.to_owned(), project.read(path))).collect()
}

/// The path of the replay whose test has this title.
fn find_replay_path(project: &Project, title: &str) -> Option<String> {
    let title_field = format!("\"test\": \"{title}\"");
    read_replays(project)
        .into_iter()
        .find(|(_, text)| text.contains(&title_field))
        .map(|(path, _)| path)
}

#[test]
fn a_replay_saved_in_format_version_1_still_runs() {
    let app = App::start_shop();
    let project = Project::with_package("node_modules")
        .with_env("BASE_URL", &app.origin)
        .with_env("SHOP_PASSWORD", "open-sesame-42");
    project.copy_from_checkout("tests/fixtures/format-1-replay");
    let run = project.run("test --strict-cache").assert_success();
    assert_outcomes(&run, &[("a coupon is applied", "passed: replayed")]);
}
