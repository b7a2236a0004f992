//! While `heal` acts on a substitute element, only the requests of the baseline run reach the server.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::{App, Project, get_checkout_path, wrap_recording};

const CONFIG: &str = "export default { testDir: 'tests', fullyParallel: true, workers: 2, expect: { timeout: 8000 }, use: { baseURL: process.env.BASE_URL, actionTimeout: 3000 } };";
const SPEC_PATH: &str = "tests/a.spec.ts";
const NO_BASELINE_PAGES: [&str; 2] = ["padded", "own-name"];

/// A project with the tests whose page `is_selected` accepts.
fn create_project(project: Project, app: &App, is_selected: impl Fn(&str) -> bool) -> Project {
    let source = get_checkout_path("tests/apps/substitutes/substitutes.spec.ts");
    let source = std::fs::read_to_string(source).unwrap();
    let is_included = |block: &&str| {
        let title = block.strip_prefix("test('").and_then(|rest| rest.split('\'').next());
        title.is_none_or(|title| is_selected(title.split_once(' ').unwrap().1))
    };
    let project = project.with_env("BASE_URL", &app.origin);
    let spec: String = source.split_inclusive("\n\n").filter(is_included).collect();
    project.write("playwright.config.ts", CONFIG).write(SPEC_PATH, spec);
    project
}

/// Heals after the release, and asserts that each outcome is the one in its title. Returns the reasons by page.
#[track_caller]
fn assert_outcomes(project: &Project, app: &App) -> BTreeMap<String, String> {
    app.get("/release");
    let healed = project.run("heal");
    let writes = app.get("/writes");
    let forbidden = Vec::from_iter(writes.lines().filter(|write| write.contains("wrong")));
    assert!(forbidden.is_empty(), "{forbidden:#?}");
    let (mut reasons, mut mismatches) = (BTreeMap::new(), Vec::new());
    for test in healed.assert_exit_code(1).json["tests"].as_array().unwrap() {
        let (expected, page) = test["title"].as_str().unwrap().split_once(' ').unwrap();
        let reason = test["reason"].as_str().unwrap_or_default();
        if test["outcome"] != expected {
            mismatches.push(format!("{page} is {}: {reason}", test["outcome"]));
        }
        reasons.insert(page.to_owned(), reason.to_owned());
    }
    assert!(mismatches.is_empty(), "{mismatches:#?}\n{reasons:#?}");
    reasons
}

#[test]
fn a_substitute_sends_only_what_the_baseline_step_sent() {
    let app = App::start("tests/apps/substitutes/server.mjs");
    let project = create_project(Project::new(), &app, |page| !NO_BASELINE_PAGES.contains(&page));
    project.run("test").assert_success();
    let reasons = assert_outcomes(&project, &app);
    for (page, expected) in [
        ("reworded", "it sends POST /api/wrong"),
        ("form", "it sends POST /address with another `action`"),
        ("graphql", "it sends POST /graphql (wrongAddress)"),
        ("beacon", "it sends POST /api/wrong"),
        ("socket", "it sends a WebSocket message"),
        ("worker", "it sends POST /api/worker/wrong"),
        ("debounce", "it sends POST /api/wrong"),
        ("popup", "it sends POST /api/wrong"),
        ("dialog", "it sends POST /api/wrong"),
        ("link", "it sends GET /items/3/wrong"),
        ("prefetch", "it sends GET /items/3/wrong"),
        ("new-worker", "it sends a WebSocket message"),
        ("routed", "it sends POST /api/routed/wrong"),
        ("proof", "in the proof run"),
    ] {
        assert!(reasons[page].contains(expected), "{page}: {reasons:#?}");
    }
    let writes = app.get("/writes");
    for expected in ["/api/german/save", "/api/japanese/save", "action=save", r#"42["save"]"#] {
        assert_eq!(writes.matches(expected).count(), 2, "{expected} in:\n{writes}");
    }
    assert!(!writes.contains("/api/mocked"), "{writes}");
    assert!(!project.exists(".e2e-ai/healing/proposals.json"));
    assert!(project.read(SPEC_PATH).contains(r"{ name: 'Store \\ud800', exact: true }).within("));
}

#[test]
fn with_no_baseline_only_a_substitute_with_the_locators_name_may_write() {
    let app = App::start("tests/apps/substitutes/server.mjs");
    let project = Project::with_modules("tests/fixtures/old-playwright/node_modules");
    let project = create_project(project, &app, |page| NO_BASELINE_PAGES.contains(&page));
    let reasons = assert_outcomes(&project, &app);
    assert!(reasons["padded"].contains("it has another name and sends POST"), "{reasons:#?}");
    assert!(app.get("/writes").contains("/api/own-name/save"));
}

#[test]
fn an_unknown_trace_format_is_reported_by_test_doctor_and_heal() {
    // It replaces each trace before the results are read, as a later Playwright would have written it.
    const TEARDOWN: &str = "import { copyFileSync, globSync } from 'node:fs';
export default ({ projects }) => globSync(`${projects[0].outputDir}/**/trace.zip`).forEach((path) => copyFileSync('future.zip', path));";
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file("0-trace.trace", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(br#"{"version":99,"type":"context-options"}"#).unwrap();
    let project = Project::new();
    project
        .write("future.zip", archive.finish().unwrap().into_inner())
        .write("teardown.ts", TEARDOWN)
        .write("playwright.config.ts", "export default { globalTeardown: './teardown.ts' };")
        .write(SPEC_PATH, wrap_recording("  await expect(page.locator('html')).toBeAttached();"));
    project.run_plain("test").assert_success().assert_output_contains("Coverage was not updated");
    project.run_plain("doctor").assert_output_contains("has format 99");
    project.run_plain("heal").assert_exit_code(2).assert_output_contains("has format 99");
}

#[test]
fn heal_reads_the_results_from_an_overridden_output_path() {
    const GRAPH: &str = r#"version = 1
[rule.test.out]
trace = "out/{key}.zip"
results = "out/{key}.json"
screenshot = "out/{key}.png"
video = "out/{key}.webm"
summary = []
"#;
    let project = Project::new();
    let test_path = "e2e/tests/A-1/A-1.test.ts";
    project
        .write(".e2e-ai/graph.toml", GRAPH)
        .write(test_path, "import { test } from '@playwright/test';\ntest('throws', () => { throw new Error('broken'); });\n");
    let build = project.run("build --key A-1").assert_exit_code(1);
    assert_eq!(
        build.get_node("heal")["summary"],
        "not healed: the failure is not about an element"
    );
}

#[test]
fn a_proposal_is_not_resolved_while_another_process_holds_the_project_lock() {
    const PROPOSALS_PATH: &str = ".e2e-ai/healing/proposals.json";
    let project = Project::new_bare();
    let stored = get_checkout_path("tests/fixtures/format-1-local").join(PROPOSALS_PATH);
    project.write(PROPOSALS_PATH, std::fs::read(stored).unwrap());
    project.write(SPEC_PATH, "").write(".e2e-ai/cache/build.lock", "");
    let lock = std::fs::File::open(project.resolve_path(".e2e-ai/cache/build.lock")).unwrap();
    lock.lock().unwrap();
    let mut command = project.build_command(&["keep", SPEC_PATH]);
    let mut keep = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(keep.stderr.take().unwrap()).lines();
    let is_waiting = lines.any(|line| line.unwrap().contains("Waiting for another e2e-ai"));
    let existed_while_locked = project.exists(PROPOSALS_PATH);
    drop(lock);
    assert!(keep.wait().unwrap().success());
    assert!(is_waiting && existed_while_locked);
    assert!(!project.exists(PROPOSALS_PATH));
}

#[test]
fn the_locator_method_table_has_every_method_in_playwrights_types() {
    let types = get_checkout_path("node_modules/playwright-core/types/types.d.ts");
    let types = std::fs::read_to_string(types).unwrap();
    let mut declared = BTreeSet::new();
    for interface in ["Locator", "FrameLocator"] {
        let body = types.split(&format!("export interface {interface} {{")).nth(1).unwrap();
        let members = body.lines().take_while(|line| *line != "}");
        let mut method = "";
        for line in members.filter_map(|it| it.strip_prefix("  ").filter(|it| !it.starts_with(' ')))
        {
            if line.starts_with(char::is_alphabetic) {
                method = line.split(['(', '<']).next().unwrap();
            }
            if line.ends_with("): Locator;") || line.ends_with("): FrameLocator;") {
                declared.insert(method);
            }
        }
    }
    assert_eq!(BTreeSet::from_iter(e2e_page::Locator::list_methods()), declared);
}
