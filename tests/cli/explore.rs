//! `explore`, against small real sites.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde_json::json;

use crate::models::{mock_provider, with_model};
use crate::support::{App, Outcome, Project};

const BASE_DIRECTORY: &str = ".e2e-ai/explore";
const GENERATE_ONLY_FLAGS: &str = "--skip qa-reviewer,qa-reporter";

fn start_sites() -> App {
    App::start("tests/fixtures/explore/server.mjs")
}

fn get_output_path(path: &str) -> String {
    format!("{BASE_DIRECTORY}/{path}")
}

fn list_routes(outcome: &Outcome) -> Vec<&str> {
    let pages = outcome.json["site"]["pages"].as_array().unwrap();
    let mut routes: Vec<&str> = pages.iter().map(|page| page["route"].as_str().unwrap()).collect();
    routes.sort_unstable();
    routes
}

fn collect_modified_times(directory: &std::path::Path) -> BTreeMap<std::path::PathBuf, SystemTime> {
    let entries = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let times = entries.flat_map(|path| match path.is_dir() {
        true => collect_modified_times(&path),
        false => [(path.clone(), path.metadata().unwrap().modified().unwrap())].into(),
    });
    times.collect()
}

#[test]
fn explore_generates_a_read_only_suite_and_updates_it_when_the_site_changes() {
    let (app, project) = (start_sites(), Project::new());
    let config = "export default { testDir: 'mine' };\n";
    project.write("playwright.config.ts", config);
    project.write(
        "src/app/library/staff/page.tsx",
        "export default function Page() { return <p />; }",
    );
    project.write("package.json", r#"{ "dependencies": { "next": "15" } }"#);
    project.write(
        &get_output_path("requirements/requirements.md"),
        "\u{feff}# Ours\r\n\r\n- Members can renew a loan.\r\n",
    );
    let line = format!("explore {}/library --grep @smoke", app.origin);
    let first = project.run(&line).assert_success();
    assert_eq!(
        list_routes(&first),
        ["/library", "/library/about", "/library/books", "/library/shelves/:id", "/library/staff"]
    );
    assert_eq!(first.json["passed"], true);
    assert_eq!(project.read("playwright.config.ts"), config);
    assert!(
        project
            .read(&get_output_path("requirements/existing-requirements.md"))
            .contains("renew a loan")
    );
    for (file, texts) in [
        (
            "requirements/requirements.md",
            &["[existing]", "# Ours\n\n- Members can renew a loan.\n", "[discovered]"][..],
        ),
        (
            "test-plan/test_plan.md",
            &["| P1 | Library |", "| P3 | Shelf |", "| Members can renew a loan. | **None.**"],
        ),
        ("snapshots/library-about.yml", &["heading \"About\""]),
        ("test-cases/library-about.md", &["Switches to the \"Hours\" tab", "Open until dusk"]),
        ("test-scripts/library-books.spec.ts", &["opens \"New book\"", "Ulysses", "@regression"]),
        ("reports/review_report.md", &["**No problem found.**"]),
        (
            "reports/summary_report.md",
            &[
                "5 of 5 tests passed",
                "legacy is not defined",
                "logo.png answers 404",
                "/library/missing answers 404",
                "<input name=\"note\">",
            ],
        ),
        ("reports/test-results/results.xml", &["tests=\"5\" failures=\"0\""]),
        ("reports/playwright-report/index.html", &["Playwright"]),
    ] {
        let written = project.read(&get_output_path(file));
        texts.iter().for_each(|text| {
            assert!(written.contains(text), "{text:?} is not in {file}:\n{written}")
        });
    }

    let times = collect_modified_times(&project.resolve_path(BASE_DIRECTORY));
    project.run(&line).assert_success();
    assert_eq!(collect_modified_times(&project.resolve_path(BASE_DIRECTORY)), times);
    assert_eq!(
        project
            .run_without_node("explore --resume --grep @smoke")
            .assert_success()
            .list_rules_in_state("ran"),
        [""; 0]
    );

    let (about, shelf) = (
        get_output_path("test-scripts/library-about.spec.ts"),
        get_output_path("test-scripts/library-shelves-id.spec.ts"),
    );
    let added = "test('mine', async ({ page }) => { await page.goto('/library'); await page.getByRole('link').click(); });\n";
    project.write(&shelf, project.read(&shelf) + added);
    app.get("/_set?about=We+sell+books&broken=/library/books");
    let changed = project
        .run(&line)
        .assert_exit_code(1)
        .assert_output_contains("matches 8 elements")
        .assert_output_contains("asserts nothing that could fail");
    let rerun_nodes = changed
        .nodes()
        .iter()
        .filter(|node| node["rule"] == "qa-engineer" && node["state"] == "ran");
    assert_eq!(Vec::from_iter(rerun_nodes.map(|node| &node["outputs"][0])), [&json!(about)]);
    assert!(
        project.read(&about).contains("We sell books") && project.read(&shelf).ends_with(added)
    );
    assert_eq!(changed.json["passed"], false);
    assert!(project.read(&get_output_path("reports/summary_report.md")).contains("| backend |"));
    assert!(
        project
            .read(&get_output_path("snapshots/failure-library-books-shows-books.yml"))
            .contains("Server error")
    );

    let log = app.get("/_log");
    let is_read_only = |line: &str| {
        line.starts_with("GET ") && !line.contains("logout") && !line.contains("delete")
    };
    assert!(log.lines().all(is_read_only), "{log}");
}

#[test]
fn with_writes_a_record_is_created_edited_and_deleted() {
    let (app, project) = (start_sites(), Project::new());
    project.write("playwright.config.ts", "export default {};\n");
    let outcome = project
        .run(&format!("explore {}/library/books --allow-writes --force --grep @writes", app.origin))
        .assert_success();
    assert_eq!(outcome.get_node("qa-reporter")["summary"], "2 passed");
    let spec = project.read(&get_output_path("test-scripts/library-books.spec.ts"));
    assert!(
        spec.contains("creates, edits and deletes a record")
            && spec.contains("A title is required"),
        "{spec}"
    );
    assert!(app.get("/api/books").contains(r#"[["1","Emma"],["2","Ulysses"]]"#));
    assert!(project.read("playwright.config.ts").contains(".e2e-ai/explore/test-scripts"));
    assert_eq!(
        project.read(outcome.get_node("qa-config")["backup"].as_str().unwrap()),
        "export default {};\n"
    );
}

#[test]
fn a_cookie_notice_is_rejected_and_a_new_account_has_an_unguessable_password() {
    let (app, project) = (start_sites(), Project::new());
    let outcome =
        project.run(&format!("explore {}/club --allow-writes", app.origin)).assert_success();
    assert_eq!(outcome.get_node("qa-reporter")["summary"], "5 passed");
    assert!(
        project
            .read(&get_output_path("test-scripts/club-join.spec.ts"))
            .contains("is reached from /club")
    );
    let log = app.get("/_log");
    let sent = Vec::from_iter(log.lines().filter_map(|line| line.split_once("&password=")));
    assert!(sent.len() >= 3, "{log}");
    for (start, password) in &sent {
        let name_suffix = start.strip_prefix("consent=Reject all name=e2e").expect(&log);
        assert!(!password.contains(name_suffix) && log.matches(password).count() == 1, "{log}");
    }
}

#[test]
fn a_required_sign_in_is_reported_and_completed_with_credentials() {
    let (app, project) = (App::start_shop(), Project::new());
    let line = format!("explore {} --dir out", app.origin);
    let signed_out_run = project
        .run(&format!("{line} {GENERATE_ONLY_FLAGS}"))
        .assert_success()
        .assert_output_contains("The site asks for a sign-in");
    assert_eq!(list_routes(&signed_out_run), ["/"]);
    let project = project
        .with_env("E2E_AI_USERNAME", "ada@example.com")
        .with_env("E2E_AI_PASSWORD", "open-sesame-42");
    assert_eq!(
        list_routes(&project.run(&format!("{line} --grep Products")).assert_success()),
        ["/", "/basket", "/products"]
    );
    assert_eq!(project.find_committable_files_with("open-sesame-42"), [""; 0]);
    assert_eq!(project.find_committable_files_with("\"httpOnly\""), [""; 0]);

    let app = start_sites();
    let multi_step_run =
        project.run(&format!("explore {}/office --max-pages 2 {GENERATE_ONLY_FLAGS}", app.origin));
    assert_eq!(list_routes(&multi_step_run.assert_success()), ["/office", "/office/desk"]);
}

#[test]
fn a_single_page_app_is_explored_with_its_reads_and_its_broken_pages_get_no_test() {
    let app = App::start("tests/fixtures/explore/spa-server.mjs");
    let project = Project::new().with_env("E2E_AI_PASSWORD", "Hn5-invented-Ru9");
    project.write(
        "playwright.config.ts",
        "export default { use: { httpCredentials: { username: 'preview', password: process.env.GATE } } };",
    );
    let project = project.with_env("GATE", "Vq8-invented-Kd2");
    let outcome = project
        .run(&format!("explore {} {GENERATE_ONLY_FLAGS}", app.origin))
        .assert_success()
        .assert_output_contains("add '/api/report/*/build$' to `explore.readRequests`")
        .assert_output_contains("/offline got no new tests: it shows the error");
    assert_eq!(list_routes(&outcome), ["/", "/ signed out", "/live"]);
    assert_eq!(
        outcome.json["site"]["readRequests"],
        json!(["/api/orders/search$", "/api/v1/totals$", "/rpc$#orders.list"])
    );
    assert!(!outcome.stdout.contains("never-settles"), "{}", outcome.stdout);
    for (page, text) in [("home", "Teapot for Emma"), ("home", "overdue"), ("live", "Late content")]
    {
        let spec = project.read(&get_output_path(&format!("test-scripts/{page}.spec.ts")));
        assert!(spec.contains(text), "{spec}");
    }
    project.run_playwright(&["-c", BASE_DIRECTORY, "--grep", "Open orders"]).assert_success();
    assert_eq!(app.get("/_writes"), "");
    for secret in ["invented", "token-4471"] {
        assert_eq!(project.find_committable_files_with(secret), [""; 0]);
    }

    Project::new()
        .with_env("E2E_AI_USERNAME", "preview")
        .with_env("E2E_AI_PASSWORD", "Vq8-invented-Kd2")
        .run(&format!("explore {}/offline", app.origin))
        .assert_exit_code(4)
        .assert_output_contains("/offline: it shows the error");
}

#[test]
fn an_infinite_site_gives_a_bounded_result() {
    let (app, project) = (start_sites(), Project::new());
    project.write(
        ".e2e-ai/config.ts",
        "export default { explore: { maxDepth: 2, paths: { base: 'qa', plan: 'plan' } } };",
    );
    let outcome = project
        .run(&format!("explore {}/endless {GENERATE_ONLY_FLAGS}", app.origin))
        .assert_success()
        .assert_output_contains("never-settles");
    assert_eq!(
        list_routes(&outcome),
        [
            "/endless",
            "/endless/calendar/:id/:id",
            "/endless/maze",
            "/endless/maze/on",
            "/endless/ticker"
        ]
    );
    assert!(project.read("qa/plan/test_plan.md").contains("stopped 2 links from the start"));
}

#[test]
fn invalid_input_gives_an_actionable_error() {
    let project = Project::new();
    project
        .run_without_node("explore")
        .assert_exit_code(2)
        .assert_output_contains("there is no URL");
    project
        .run_without_node("explore ftp://127.0.0.1")
        .assert_exit_code(2)
        .assert_output_contains("is not the URL of a site");
    let origin = start_sites().origin.clone();
    project
        .run_without_node(&format!("explore {origin} --skip qa-reviwer"))
        .assert_exit_code(2)
        .assert_output_contains("Did you mean `qa-reviewer`?");
    project
        .run_without_node(&format!("explore {origin} --requirements none.md"))
        .assert_exit_code(2)
        .assert_output_contains("none.md");
    project
        .run_without_node(&format!("explore {origin} --storage-state package.json"))
        .assert_exit_code(2)
        .assert_output_contains("is not a saved sign-in");
    project
        .run(&format!("explore {origin}"))
        .assert_exit_code(4)
        .assert_output_contains("ERR_CONNECTION_REFUSED");
    assert!(!project.exists(BASE_DIRECTORY) && !project.exists("playwright.config.ts"));
}

#[test]
fn only_verified_model_suggestions_are_added() {
    let server = mock_provider::start(|prompt| {
        let is_engineer = prompt.facts["controls"].is_array();
        let tab = prompt.facts["controls"]
            .as_array()
            .into_iter()
            .flatten()
            .position(|control| control["what"] == "the \"Hours\" tab");
        prompt.respond(match is_engineer {
            true if prompt.facts["title"] == "About" => {
                json!({ "tests": [{ "name": "tells the hours", "steps": [{ "control": tab, "verb": "click", "value": "" }], "expects": "until dusk" }] })
            }
            true => json!({ "tests": [{ "name": "is made up", "steps": [], "expects": "Free cake" }] }),
            _ => json!({ "overview": "A library's own site.", "notes": [{ "page": "library-about", "text": "It gives the hours.", "priority": 3 }] }),
        })
    });
    let (app, project) = (start_sites(), with_model(Project::new(), &server));
    project.write(
        ".e2e-ai/config.ts",
        "export default { explore: { exclude: ['books', 'shelves'] } };",
    );
    project
        .run(&format!("explore {}/library {GENERATE_ONLY_FLAGS}", app.origin))
        .assert_success()
        .assert_output_contains("does not show \\\"Free cake");
    assert!(
        project
            .read(&get_output_path("test-scripts/library-about.spec.ts"))
            .contains("tells the hours")
    );
    assert!(!project.read(&get_output_path("test-scripts/library.spec.ts")).contains("Free cake"));
    assert!(
        project
            .read(&get_output_path("requirements/requirements.md"))
            .contains("It gives the hours.")
    );
}
