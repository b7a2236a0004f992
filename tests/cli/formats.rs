//! Formats of local files and of files passed between CI jobs. `authored` and `goals` test the committed formats.

use proptest::prelude::any;
use proptest::sample::select;

use crate::fuzz::assert_no_crash;
use crate::support::Project;
use crate::support::loopback::{Response, Server};
use crate::support::trials::{JsonMutation, mutate_json, run_trials};

const BUILD: &str = "build A-1 --skip test";
const RECORDING_DIRECTORY: &str = ".e2e-ai/A-1";

fn create_version_1_project(server: &Server) -> Project {
    let project = Project::new_bare();
    project.copy_from_checkout("tests/fixtures/format-1-local");
    let urls = ["JIRA_BASE_URL", "E2E_AI_API_URL"];
    let project = urls.iter().fold(project, |project, name| project.with_env(name, &server.url));
    project.with_env("JIRA_API_TOKEN", "unused").with_env("E2E_AI_API_KEY", "unused")
}

fn start_map_server() -> Server {
    Server::start(|_| Response::new(200, r#"{ "version": 1 }"#))
}

#[test]
fn files_saved_in_format_version_1_still_open() {
    let server = start_map_server();
    let project = create_version_1_project(&server);
    // Only the `.ledger` file marks the annotated copy as unedited, so that it is regenerated from the transcript.
    project.replace_text(
        &format!("{RECORDING_DIRECTORY}/voice-20270101-000001-transcript.json"),
        "finish",
        "wrap",
    );
    project.run_without_node(BUILD).assert_success();
    assert!(!project.exists(&format!("{RECORDING_DIRECTORY}/annotated-20270101-000001.ledger")));
    let document = project.read("cases/A-1.md");
    assert!(
        document.contains("Saving a draft") && document.contains("| 3 | Wrap up"),
        "{document}"
    );

    project.run_without_node("push").assert_success();
    assert_eq!(server.take_requests()[0].body["features"][0]["name"], "Orders");
    project.run_without_node("analyze .e2e-ai/ast-scan.json --output map.json").assert_success();
    assert!(project.read("map.json").contains("/orders"));
    project
        .run_without_node("triage")
        .assert_success()
        .assert_output_contains("Your order was placed today");
    project
        .run_without_node("merge")
        .assert_exit_code(1)
        .assert_output_contains("tests/a.spec.ts:9");
    project.run_without_node("report").assert_success();
    assert!(project.read(".e2e-ai/report/index.html").contains("Log in"));
    project.run_without_node("accept tests/a.spec.ts").assert_success();
    assert!(project.read("tests/a.spec.ts").contains("placed today"));
    assert!(project.exists(".e2e-ai/backups/tests"));
}

#[test]
fn a_crawl_saved_in_format_version_1_still_gives_its_specs() {
    let project = Project::new_bare();
    project.copy_from_checkout("tests/fixtures/format-1-explore");
    project.run_without_node("explore --skip analyst,qa-reviewer,qa-reporter").assert_success();
    let script = |name: &str| project.read(&format!(".e2e-ai/explore/test-scripts/{name}"));
    assert!(script("club-join.spec.ts").contains("is reached from /club"));
    assert!(script("fixtures.ts").contains("Reject all"));
}

#[test]
fn a_newer_format_version_is_rejected_before_schema_validation() {
    const JSON: &str = r#"{ "version": 2, "key": [], "actions": 0, "repairs": 0 }"#;
    let server = start_map_server();
    for (path, text, command) in [
        (".e2e-ai/config.ts", "export default { version: 2, paths: 0 };", "status"),
        (".e2e-ai/graph.toml", "version = 2\n[step.qa]\n", "status"),
        (".e2e-ai/lock/A-1/qa.json", JSON, "status"),
        ("e2e/tests/A-1/A-1.yaml", "version: 2\nsteps: {}\n", BUILD),
        (".e2e-ai/A-1/issue.json", JSON, BUILD),
        (".e2e-ai/A-1/times-20270101-000001.json", JSON, BUILD),
        (".e2e-ai/A-1/annotated-20270101-000001.ledger", JSON, BUILD),
        (".e2e-ai/runs/20270104-161407583-32038/run.json", JSON, "triage"),
        (".e2e-ai/shards/main-1-of-1.json", JSON, "merge"),
        (".e2e-ai/healing/repairs.json", JSON, "report"),
        (".e2e-ai/healing/proposals.json", JSON, "accept tests/a.spec.ts"),
        (".e2e-ai/explore/site.json", r#"{ "version": 2, "pages": 0 }"#, "explore --resume"),
        (".e2e-ai/qa-map.json", r#"{ "metadata": { "version": "3.0" } }"#, "push"),
        (".e2e-ai/ast-scan.json", r#"{ "version": "2.0" }"#, "analyze .e2e-ai/ast-scan.json"),
    ] {
        let project = create_version_1_project(&server);
        let expected_message = format!("{path} was written by a newer release");
        project
            .write(path, text)
            .run_without_node(command)
            .assert_output_contains(&expected_message)
            .assert_exit_code(2);
        assert_eq!(project.read(path), text);
    }
}

#[test]
fn a_corrupt_file_gives_a_result_or_an_error() {
    const READERS: &[(&str, &str)] = &[
        ("A-1/issue.json", BUILD),
        ("A-1/times-20270101-000001.json", BUILD),
        ("A-1/voice-20270101-000001-transcript.json", BUILD),
        ("runs/20270104-161407583-32038/run.json", "report"),
        ("runs/last.json", "triage"),
        ("shards/main-1-of-1.json", "merge --junit junit.xml"),
        ("healing/repairs.json", "report"),
        ("qa-map.json", "report"),
        ("ast-scan.json", "analyze .e2e-ai/ast-scan.json"),
    ];
    let server = start_map_server();
    let mutations = proptest::collection::vec(any::<JsonMutation>(), 1..4);
    run_trials(20, (select(READERS), mutations), |((name, command), mutations)| {
        let (project, path) = (create_version_1_project(&server), format!(".e2e-ai/{name}"));
        let mut json = serde_json::from_str(&project.read(&path)).unwrap();
        mutations.iter().for_each(|mutation| mutate_json(&mut json, mutation));
        let outcome = project.write(&path, json.to_string()).run_without_node(command);
        assert_no_crash(&outcome, &format!("{path}: {json}"));
    });
}
