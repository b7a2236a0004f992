//! `analyze` and `push`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::support::Project;

const MAP: &str = ".e2e-ai/qa-map.json";
const KEY: &str = "key-s3cret";

fn create_shop_project() -> Project {
    let project = Project::new_bare();
    let files = [
        (
            "src/routes.tsx",
            r#"import { Login } from "./login"; import { List, New, One } from "./invoices";
            export default [
              { path: "/login", element: <Login /> },
              { path: "/invoices", element: <RequireAuth />, children: [
                { index: true, element: <List /> }, { path: "new", element: <New /> }, { path: ":id", element: <One /> },
              ] },
            ];"#,
        ),
        (
            "src/login.tsx",
            r#"export const Login = () => <form onSubmit={() => axios.post("/api/session")}>
              <Input label="Email" type="email" required /><Input label="Password" type="password" required />
              <button>Continue</button>
            </form>;"#,
        ),
        (
            "src/api.ts",
            r#"export const useCreateInvoice = () => useMutation({ mutationFn: (body) => api.post("/invoices", body) });
            export const useDeleteInvoice = () => useMutation({ mutationFn: (id) => api.delete(`/invoices/${id}`) });
            export const schema = z.object({ customer: z.string().min(3), note: z.string().optional() });"#,
        ),
        (
            "src/invoices.tsx",
            r#"import { schema, useCreateInvoice, useDeleteInvoice } from "./api";
            export const List = () => <div className="a"><input type="search" placeholder="Find" /><th>Total</th></div>;
            export function New() {
              const create = useCreateInvoice(), form = useForm(schema);
              return <form><Input label="Customer" name="customer" /><Button type="submit">Send</Button></form>;
            }
            export function One() {
              const remove = useDeleteInvoice();
              return <Can role="owner"><button onClick={() => confirm("Delete it?") && remove()}>Delete</button></Can>;
            }"#,
        ),
    ];
    files.iter().for_each(|(path, text)| _ = project.write(path, text));
    project
}

fn read_map(project: &Project, path: &str) -> Value {
    serde_json::from_str(&project.read(path)).unwrap()
}

fn collect_field<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|entry| entry[field].as_str().unwrap()).collect()
}

#[test]
fn the_map_describes_workflows_with_the_apps_labels() {
    let project = create_shop_project();
    project.run_without_node("build .e2e-ai/qa-map.json").assert_success();
    let map = read_map(&project, MAP);
    assert_eq!(collect_field(&map["features"], "name"), ["Authentication", "Invoices"]);
    assert_eq!(
        collect_field(&map["workflows"], "name"),
        ["Sign in", "Browse invoices", "Search invoices", "Create invoice", "Delete invoice"]
    );
    let scenario = |name: &str| {
        let found =
            map["scenarios"].as_array().unwrap().iter().find(|scenario| scenario["name"] == name);
        found.unwrap_or_else(|| {
            panic!("{name} is not in {:?}", collect_field(&map["scenarios"], "name"))
        })
    };
    let create =
        ["Open the new invoice page (/invoices/new)", "Fill in \"Customer\"", "Click \"Send\""];
    assert_eq!(collect_field(&scenario("Create invoice")["steps"], "action"), create);
    assert_eq!(map["workflows"][3]["steps"][2]["apiCalls"], json!(["POST /invoices"]));
    assert_eq!(scenario("Sign in with a wrong password")["priority"], "critical");
    assert!(
        scenario("Create invoice with an invalid \"Customer\"")
            .to_string()
            .contains("fewer than 3 characters")
    );
    assert_eq!(
        scenario("A signed-out visitor cannot see invoices")["preconditions"],
        json!(["The visitor is signed out"])
    );
    assert_eq!(scenario("Delete invoice without permission")["category"], "permission");
    assert!(scenario("Delete invoice and back out").to_string().contains("Delete it?"));
}

#[test]
fn a_change_reanalyzes_only_affected_features_and_preserves_ids() {
    let project = create_shop_project();
    let count_analyzed = || {
        project.run("scan").assert_success();
        project.run("analyze").assert_success().json["analyzed"].as_u64().unwrap()
    };
    assert_eq!(count_analyzed(), 2);
    let before = read_map(&project, MAP);
    project.replace_text("src/invoices.tsx", "className=\"a\">", "className=\"b\">\n\n");
    assert_eq!(count_analyzed(), 0);
    project.replace_text("src/login.tsx", "Continue", "Go on");
    assert_eq!(
        project.run("explain .e2e-ai/qa-map.json").assert_success().get_reason("facts"),
        "src/login.tsx changed"
    );
    assert_eq!(count_analyzed(), 1);
    for list in ["features", "workflows", "components", "scenarios"] {
        assert_eq!(
            collect_field(&read_map(&project, MAP)[list], "id"),
            collect_field(&before[list], "id")
        );
    }
    project.run("status").assert_all_fresh();
}

#[test]
fn a_scan_from_an_earlier_release_is_analyzed_and_an_invalid_scan_is_reported() {
    let project = Project::new_bare();
    project.run("analyze").assert_exit_code(2).assert_output_contains("e2e-ai scan");
    let old = json!({
        "version": "1.0", "language": "typescript", "hooks": [],
        "files": [{ "path": "app/team/page.tsx", "exports": ["default"] }, { "path": "app/team/list.tsx", "exports": ["List"] }],
        "routes": [{ "path": "/team", "filePath": "app/team/page.tsx", "isDynamic": false }],
        "components": [{ "name": "List", "filePath": "app/team/list.tsx", "props": ["rows"] }],
        "dependencies": [{ "from": "app/team/page.tsx", "to": "./list", "specifiers": ["List"] }],
    });
    project.write("old.json", format!("\u{feff}{old:#}").replace('\n', "\r\n"));
    project.run("analyze old.json --skip-scenarios --output map.json").assert_success();
    let map = read_map(&project, "map.json");
    assert_eq!(
        (collect_field(&map["features"], "name"), collect_field(&map["components"], "name")),
        (vec!["Team"], vec!["List"])
    );
    assert_eq!(map["scenarios"], json!([]));
    project
        .replace_text("old.json", "\"/team\"", "7")
        .run("analyze old.json")
        .assert_exit_code(2)
        .assert_output_contains("routes[0].path");
}

/// Starts a mock QA map API that rejects an invalid key and otherwise responds with `status`, or disconnects if empty.
fn start_map_api(project: Project, status: &'static str) -> (Project, mpsc::Receiver<Value>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/maps", listener.local_addr().unwrap());
    let (sender, received) = mpsc::channel();
    std::thread::spawn(move || {
        for stream in listener.incoming().map(Result::unwrap) {
            let mut reader = BufReader::new(&stream);
            let head: Vec<String> = reader
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let header = |name: &str| {
                head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default()
            };
            assert_eq!(
                (head[0].as_str(), header("content-type: ")),
                ("POST /maps HTTP/1.1", "application/json")
            );
            let body = reader.take(header("content-length: ").parse().unwrap());
            sender.send(serde_json::from_reader(body).unwrap()).unwrap();
            let (status, reply) = match header("authorization: Bearer ") {
                KEY => (
                    status,
                    json!({ "version": 4, "appId": "shop", "stats": { "autoLinkedScenarios": 2 } }),
                ),
                invalid_key => {
                    ("401 Unauthorized", json!({ "error": format!("{invalid_key} is unknown") }))
                }
            };
            if !status.is_empty() {
                let length = reply.to_string().len();
                write!(&stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{reply}").unwrap();
            }
        }
    });
    project.run("build analyze").assert_success();
    (project.with_env("E2E_AI_API_URL", &url).with_env("E2E_AI_API_KEY", KEY), received)
}

#[test]
fn push_checks_the_map_posts_it_and_prints_the_reply() {
    let (project, received) = start_map_api(create_shop_project(), "201 Created");
    project
        .run_plain("push --commit-sha abc123")
        .assert_success()
        .assert_output_contains("version: 4")
        .assert_output_contains("autoLinkedScenarios: 2");
    let mut expected = read_map(&project, MAP);
    expected["commitSha"] = "abc123".into();
    assert_eq!(received.try_recv().unwrap(), expected);

    expected["scenarios"][0]["workflowId"] = "nowhere".into();
    expected["features"][1]["id"] = expected["features"][0]["id"].clone();
    expected["workflows"][0]["name"] = " ".into();
    project.write("bad.json", expected.to_string());
    project
        .run_plain("push bad.json")
        .assert_exit_code(2)
        .assert_output_contains("two features have the id")
        .assert_output_contains("more");
    project
        .run("push gone.json")
        .assert_exit_code(2)
        .assert_output_contains("there is no file gone.json");
    assert!(received.try_recv().is_err());

    let outcome = project
        .with_env("E2E_AI_API_KEY", "key-wr0ng")
        .run("push --verbose")
        .assert_exit_code(2)
        .assert_output_contains("401");
    assert!(
        !outcome.stdout.contains("wr0ng") && !outcome.stderr.contains("wr0ng"),
        "{}",
        outcome.stderr
    );
    Project::new_bare().run("push").assert_exit_code(2).assert_output_contains("E2E_AI_API_URL");
}

#[test]
fn a_push_that_may_have_arrived_is_not_repeated() {
    for status in ["", "502 Bad Gateway"] {
        let (project, received) = start_map_api(create_shop_project(), status);
        project.run("push").assert_exit_code(4).assert_output_contains("may have arrived");
        assert_eq!(received.try_iter().count(), 1);
    }
}

#[test]
fn a_create_page_with_a_schema_driven_form_has_a_workflow() {
    let project = create_shop_project();
    project.write(
        "src/teams.tsx",
        r#"export default [{ path: "/teams/:id/groups/create", element: <SchemaForm /> }];"#,
    );
    project.run("scan").assert_success();
    project.run("analyze").assert_success();
    let map = read_map(&project, MAP);
    let names = map["workflows"].as_array().unwrap().iter().filter_map(|it| it["name"].as_str());
    let created: Vec<_> = names.filter(|name| name.starts_with("Create")).collect();
    assert_eq!(created, ["Create invoice", "Create group"]);
}
