//! Jira, Linear and Zephyr, against mocks that enforce the services' documented request validation.

use serde_json::{Value, json};

use crate::models::{SCENARIO, build_sign_up_recording};
use crate::support::Project;
use crate::support::loopback::{Request, Response, Server};

const ISSUE: &str = ".e2e-ai/A-1/issue.json";
const XML: &str = "e2e/tests/A-1/A-1-zephyr-import.xml";
const CASE: &str = ".e2e-ai/A-1/A-1-zephyr-test-case.json";
const TOKEN: &str = "tracker-token";
/// `ada@example.test:tracker-token`.
const BASIC: &str = "Basic YWRhQGV4YW1wbGUudGVzdDp0cmFja2VyLXRva2Vu";

fn handle_jira_request(request: &Request) -> Response {
    let build_error = |status, message: &str| {
        Response::new(status, json!({ "errorMessages": [message], "errors": {} }))
    };
    let Some((version, rest)) =
        request.target.strip_prefix("/jira/rest/api/").and_then(|rest| rest.split_once('/'))
    else {
        return Response::new(404, "<html>");
    };
    let is_cloud = version == "3";
    let is_authenticated = request.get_header("authorization")
        == if is_cloud { BASIC.to_owned() } else { format!("Bearer {TOKEN}") };
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let text =
        |text: &str| json!({ "type": "paragraph", "content": [{ "type": "text", "text": text }] });
    let fields = match path {
        _ if !is_authenticated && (path == "myself" || !is_cloud) => {
            return build_error(401, "Client must be authenticated");
        }
        "myself" => return Response::new(200, "{}"),
        "issue/A-429" => return build_error(429, "Slow down").with_header("retry-after: 0"),
        "issue/A-500" => return build_error(503, "Down").with_header("retry-after: 0"),
        "issue/A-302" => return Response::new(302, "").with_header("location: /login.jsp"),
        "issue/A-9" if is_authenticated => json!({ "summary": "Accounts & <access>" }),
        "issue/A-2" if is_authenticated => json!({ "summary": "Moved", "description": null }),
        "issue/A-1" if is_authenticated && is_cloud => json!({
            "summary": "Sign up ]]> at once", "labels": ["web"], "priority": { "name": "Highest" },
            "parent": { "fields": { "summary": "Accounts & <access>", "issuetype": { "name": "Epic", "hierarchyLevel": 1 } } },
            "description": { "type": "doc", "content": [
                { "type": "paragraph", "content": [{ "type": "mention", "attrs": { "text": "@Ada" } }, { "type": "text", "text": " has password: pasted-42" }] },
                { "type": "heading", "content": [{ "type": "text", "text": "Acceptance criteria" }] },
                { "type": "bulletList", "content": [{ "type": "listItem", "content": [text("One")] }, { "type": "listItem", "content": [text("Two")] }] },
            ] },
        }),
        "issue/A-1" if is_authenticated => json!({
            "summary": "Sign up ]]> at once", "description": "@Ada has password: pasted-42", "customfield_1": "A-9", "customfield_2": "* One\r\n* Two",
        }),
        _ => {
            return build_error(
                404,
                "Issue does not exist or you do not have permission to see it.",
            );
        }
    };
    let names = query
        .contains("expand=names")
        .then(|| json!({ "customfield_1": "Epic Link", "customfield_2": "Acceptance Criteria" }));
    Response::new(
        200,
        json!({ "key": path.replace("issue/", "").replace("A-2", "B-7"), "fields": fields, "names": names }),
    )
}

fn handle_linear_request(request: &Request) -> Response {
    let build_error = |status, extensions: Value| {
        Response::new(status, json!({ "errors": [{ "message": "No", "extensions": extensions }] }))
    };
    let is_query = request.method == "POST"
        && request.body["query"].as_str().is_some_and(|query| query.contains("($id: String!)"));
    match request.body["variables"]["id"].as_str() {
        _ if request.get_header("authorization") != TOKEN => {
            build_error(400, json!({ "type": "authentication error" }))
        }
        _ if !is_query => build_error(400, json!({ "type": "graphql error" })),
        Some("A-1") => Response::new(
            200,
            json!({ "data": { "issue": {
            "identifier": "A-1", "title": "Sign up ]]> at once", "labels": { "nodes": [] }, "parent": { "title": "Accounts & <access>" },
            "description": "@Ada has password: pasted-42\n\n## Acceptance criteria\n\n- [ ] One\n- [ ] Two",
        } } }),
        ),
        Some("A-429") => build_error(400, json!({ "code": "RATELIMITED" })),
        Some("A-500") => Response::new(502, "").with_header("retry-after: 0"),
        _ => build_error(200, json!({ "type": "invalid input" })),
    }
}

fn create_project(source: &str, server: &Server, keys: &[&str]) -> Project {
    let project = Project::new_bare()
        .with_env("JIRA_BASE_URL", &format!("{}/jira/", server.url))
        .with_env("JIRA_API_TOKEN", TOKEN)
        .with_env("LINEAR_API_URL", &server.url)
        .with_env("LINEAR_API_KEY", TOKEN);
    project.write(
        ".e2e-ai/config.ts",
        format!("export default {{ inputSource: '{source}', outputTarget: 'both' }};"),
    );
    keys.iter().for_each(|key| {
        _ = project.write_recording(key, 1, &build_sign_up_recording("http://127.0.0.1:47311"))
    });
    project
}

#[test]
fn each_tracker_gives_the_same_cached_issue_and_zephyr_files_are_exported() {
    for (source, email) in [("jira", "ada@example.test"), ("jira", ""), ("linear", "")] {
        let server = Server::start(if source == "jira" {
            handle_jira_request
        } else {
            handle_linear_request
        });
        let project =
            create_project(source, &server, &["A-1", "my-session"]).with_env("JIRA_EMAIL", email);
        project.run("build --skip test").assert_success();
        let issue: Value = serde_json::from_str(&project.read(ISSUE)).unwrap();
        assert_eq!(issue["acceptanceCriteria"], json!(["One", "Two"]));
        assert!(issue["description"].as_str().unwrap().starts_with("@Ada has password: ••••"));

        let xml = project.read(XML);
        let document = roxmltree::Document::parse(&xml).unwrap();
        let texts = |name| {
            document
                .descendants()
                .filter(move |node| node.has_tag_name(name))
                .filter_map(|node| node.text())
                .collect::<Vec<_>>()
        };
        assert_eq!(texts("name"), ["UI Automation - Accounts & <access> - Sign up ]]> at once"]);
        assert_eq!((texts("projectKey"), texts("key")), (vec!["A"], vec!["A-1"]));
        assert!(texts("expectedResult")[2].contains("&quot;Welcome, Ada Lovelace&quot;"));
        let case: Value = serde_json::from_str(&project.read(CASE)).unwrap();
        assert_eq!(
            (&case["issueKey"], &case["issueContext"], &case["steps"][2]["stepNumber"]),
            (&json!("A-1"), &issue, &json!(3))
        );
        assert!(
            project
                .read("e2e/tests/my-session/my-session-zephyr-import.xml")
                .contains("UI Automation - General - ")
        );

        server.take_requests();
        assert_eq!(
            project.run("build --skip test").assert_success().list_rules_in_state("ran"),
            [""; 0]
        );
        assert_eq!(
            project
                .commit_all()
                .clone_with_crlf()
                .run("build --skip test")
                .assert_success()
                .list_rules_in_state("ran"),
            [""; 0]
        );
        assert!(server.take_requests().is_empty());
        assert_eq!(
            project.run("build issue --key A-1").assert_success().list_rules_in_state("ran"),
            ["issue"]
        );
    }
}

#[test]
fn step_commands_fetch_the_issue_and_write_the_export() {
    let server = Server::start(handle_jira_request);
    let project = create_project("jira", &server, &["A-1", "A-2"]);
    project.run("scenario --key A-2").assert_success().assert_output_contains("A-2 is now B-7");
    for step in ["scenario", "generate"] {
        project.run(&format!("{step} --key a-1")).assert_success();
    }
    project.remove(XML);
    project.run("qa --key A-1").assert_success();
    assert!(project.exists(XML) && project.exists(CASE) && project.exists("qa/A-1.md"));
}

#[test]
fn each_tracker_failure_is_reported_and_skip_omits_the_fetch() {
    for (source, key, variable, value, code, message) in [
        ("jira", "A-404", "", "", 2, "Jira has no issue A-404"),
        ("jira", "A-404", "JIRA_EMAIL", "ada@example.test", 2, "Jira has no issue A-404"),
        ("jira", "A-1", "JIRA_EMAIL", "bob@example.test", 4, "Jira rejected the credentials"),
        ("jira", "A-1", "JIRA_API_TOKEN", "wrong", 4, "Jira rejected the credentials"),
        ("jira", "A-1", "JIRA_API_TOKEN", "", 4, "JIRA_API_TOKEN is not set"),
        ("jira", "A-429", "", "", 4, "limiting the rate"),
        ("jira", "A-500", "", "", 4, "Jira is failing"),
        ("jira", "A-302", "", "", 4, "something other than an issue"),
        ("linear", "A-404", "", "", 2, "Linear has no issue A-404"),
        ("linear", "A-1", "LINEAR_API_KEY", "wrong", 4, "Linear rejected LINEAR_API_KEY"),
        ("linear", "A-1", "LINEAR_API_KEY", "", 4, "LINEAR_API_KEY is not set"),
        ("linear", "A-429", "", "", 4, "limiting the rate"),
        ("linear", "A-500", "", "", 4, "Linear is failing"),
    ] {
        let server = Server::start(if source == "jira" {
            handle_jira_request
        } else {
            handle_linear_request
        });
        let project = create_project(source, &server, &[key])
            .with_env(if variable.is_empty() { "UNUSED" } else { variable }, value);
        project
            .run("build --skip test")
            .assert_exit_code(code)
            .assert_output_contains(message)
            .assert_output_contains("--skip issue");
        assert!(!project.exists(&SCENARIO.replace("A-1", key)));
        project.run("build --skip test,issue").assert_success();
    }
}

#[test]
fn criteria_are_parsed_from_each_trackers_markup() {
    let text = |text: &str| json!({ "type": "text", "text": text });
    let item = |content: Value| json!({ "type": "blockTaskItem", "content": [{ "type": "paragraph", "content": content }] });
    let strikethrough =
        json!({ "type": "text", "text": "Withdrawn", "marks": [{ "type": "strike" }] });
    let date = json!({ "type": "date", "attrs": { "timestamp": "1798761600000" } });
    let list = json!({ "type": "taskList", "content": [
        item(json!([text("Opens on "), date])), item(json!([strikethrough])), item(json!([text("Closes")])),
    ] });
    let adf = json!({ "type": "doc", "content": [{ "type": "expand", "attrs": { "title": "Acceptance criteria" }, "content": [list] }] });
    let wiki = "h2. AC\n# Opens on 2027-01-01\n# -Withdrawn-\n## Closes";
    let markdown = "# AC\n- Opens on 2027-01-01\n- ~~Withdrawn~~\n- Closes\n\n# Notes\n- Ask Ada";
    let responses = [
        ("jira", json!({ "fields": { "description": adf } })),
        ("jira", json!({ "fields": { "description": wiki } })),
        ("linear", json!({ "data": { "issue": { "description": markdown } } })),
    ];
    let criteria = responses.map(|(source, response)| {
        let server = Server::start(move |_| Response::new(200, &response));
        let project = create_project(source, &server, &["A-1"]);
        project.run("build issue --key A-1").assert_success();
        serde_json::from_str::<Value>(&project.read(ISSUE)).unwrap()["acceptanceCriteria"].take()
    });
    assert_eq!(criteria.to_vec(), vec![json!(["Opens on 2027-01-01", "Closes"]); 3]);
}
