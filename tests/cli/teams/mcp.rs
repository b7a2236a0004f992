//! The MCP server, driven by the official TypeScript client.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{PASSWORD, collect_field, start_site, with_pages};
use crate::models::build_sign_up_recording;
use crate::suites::build_spec;
use crate::support::{App, Project, get_checkout_path};
use crate::worktree::{read_pull_requests, with_remote};

const CURRENT_REVISION: &str = "2026-07-28";

pub struct Session {
    /// The tools, the revision and the instructions.
    server_info: Value,
    client: Child,
    replies: Lines<BufReader<ChildStdout>>,
}

impl Session {
    pub fn start(project: &Project, revision: Option<&str>) -> Self {
        let binary = project.build_command(&[]);
        let mut client = Command::new("node")
            .arg(get_checkout_path("tests/fixtures/mcp/session.mjs"))
            .arg(binary.get_program())
            .args(revision)
            .env_clear()
            .envs(binary.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .current_dir(&project.root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut replies = BufReader::new(client.stdout.take().unwrap()).lines();
        Self {
            server_info: serde_json::from_str(&replies.next().unwrap().unwrap()).unwrap(),
            client,
            replies,
        }
    }

    pub fn send_request(&mut self, call: Value) -> Value {
        writeln!(self.client.stdin.as_ref().unwrap(), "{call}").unwrap();
        let reply: Value = serde_json::from_str(&self.replies.next().unwrap().unwrap()).unwrap();
        // The client reports any line that is not valid MCP, and any message for a cancelled call.
        assert_eq!(reply["problems"], json!([]));
        reply
    }

    #[track_caller]
    pub fn call_tool(&mut self, name: &str, arguments: Value) -> Value {
        let mut reply = self.send_request(json!({ "name": name, "arguments": arguments }));
        assert_eq!(reply["isError"], false, "{reply:#}");
        let text: Value =
            serde_json::from_str(reply["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(text["ok"], reply["structuredContent"]["ok"]);
        reply["structuredContent"].take()
    }

    #[track_caller]
    fn assert_tool_error(&mut self, name: &str, arguments: Value, expected_message: &str) {
        let reply = self.send_request(json!({ "name": name, "arguments": arguments }));
        assert!(
            reply["isError"] == true
                && reply["structuredContent"]["error"].to_string().contains(expected_message),
            "{reply:#}"
        );
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.client.stdin.take();
        let _ = self.client.wait();
    }
}

#[test]
fn both_protocol_revisions_list_the_tools_and_reject_invalid_calls() {
    let project = Project::new_bare();
    std::os::unix::fs::symlink(project.resolve_path(".."), project.resolve_path("link")).unwrap();
    for revision in [None, Some(CURRENT_REVISION)] {
        let mut session = Session::start(&project, revision);
        assert_eq!(session.server_info["revision"] == CURRENT_REVISION, revision.is_some());
        assert!(session.server_info["instructions"].as_str().unwrap().contains("2. Approve."));
        let tools = session.server_info["tools"].as_array().unwrap();
        let mutating_tools = tools
            .iter()
            .filter(|tool| tool["annotations"]["readOnlyHint"] == false)
            .cloned()
            .collect();
        assert_eq!(
            collect_field(&mutating_tools, "name"),
            [
                "e2e_ai_execute_step",
                "init",
                "run_e2e",
                "stop_run",
                "open_fix_pr",
                "build",
                "heal",
                "explore"
            ]
        );
        assert!(tools.iter().all(|tool| tool["description"].as_str().unwrap().len() > 30));

        session.assert_tool_error("e2e_ai_plan_workflow", json!({}), "missing field `goal`");
        session.assert_tool_error("run_e2e", json!({ "grepp": "a" }), "Did you mean `grep`?");
        session.assert_tool_error(
            "run_e2e",
            json!({ "repeatEach": "twice" }),
            "`repeatEach`: invalid type",
        );
        session.assert_tool_error("run_e2e", json!({ "repeatEach": 0 }), "--repeat-each");
        session.assert_tool_error(
            "e2e_ai_execute_step",
            json!({ "step": "genrate" }),
            "Did you mean `generate`?",
        );
        session.assert_tool_error(
            "e2e_ai_execute_step",
            json!({ "step": "scan", "output": "package.json" }),
            "exists, and is not a scan",
        );
        session.assert_tool_error(
            "e2e_ai_read_agent",
            json!({ "agentName": "nobody" }),
            "there is no agent",
        );
        session.assert_tool_error("triage", json!({}), "no test run is on record");
        for outside_arguments in [
            json!({ "output": "../scan.json" }),
            json!({ "scanDir": "link" }),
            json!({ "extraArgs": ["--output=link/scan.json"] }),
        ] {
            let mut arguments = outside_arguments;
            arguments["step"] = "scan".into();
            session.assert_tool_error("e2e_ai_execute_step", arguments, "outside the project");
        }
        session.assert_tool_error(
            "e2e_ai_scan_codebase",
            json!({ "projectRoot": ".." }),
            "outside the project",
        );
        assert!(
            session.send_request(json!({ "name": "statu" }))["thrown"]
                .as_str()
                .unwrap()
                .contains("Did you mean `status`?")
        );
    }
}

#[test]
fn init_configures_a_project_and_a_plan_lists_only_stale_steps() {
    let project = with_pages(Project::new_bare(), &["orders"]);
    project
        .write_recording("A-1", 1, &build_sign_up_recording("http://127.0.0.1:47311"))
        .write("e2e/old.spec.ts", build_spec("test('old', () => {});"))
        .commit_all();
    let mut session = Session::start(&project, Some(CURRENT_REVISION));
    let plan = |session: &mut Session, arguments| {
        session.call_tool("e2e_ai_plan_workflow", arguments)["steps"].take()
    };
    assert_eq!(session.call_tool("init", json!({}))["suggested"]["baseBranch"], "main");
    assert_eq!(
        session.call_tool("e2e_ai_scan_codebase", json!({}))["testFiles"],
        json!(["e2e/old.spec.ts"])
    );
    let example = session.call_tool("e2e_ai_get_example", json!({}))["content"].take();
    assert_eq!(
        session.call_tool("e2e_ai_validate_context", json!({ "content": example }))["valid"],
        true
    );
    assert_eq!(
        session.call_tool("e2e_ai_validate_context", json!({ "content": "## Application" }))["missingSections"]
            [0],
        "Test Infrastructure"
    );
    assert_eq!(
        session.call_tool("e2e_ai_read_agent", json!({ "agentName": "init-agent" }))["config"]["maxTokens"],
        8000
    );
    assert!(
        session.call_tool("e2e_ai_get_workflow_guide", json!({}))["guide"]
            .as_str()
            .unwrap()
            .contains("open_fix_pr")
    );
    let new_key_steps =
        plan(&mut session, json!({ "goal": "Run the full test pipeline for B-2", "voice": false }));
    assert_eq!(
        (
            collect_field(&new_key_steps, "step").contains(&"transcribe"),
            &new_key_steps[0]["arguments"]
        ),
        (false, &json!({ "step": "record", "key": "B-2", "voice": false }))
    );
    let scanner_steps = plan(&mut session, json!({ "goal": "scan and analyze the app" }));
    assert_eq!(collect_field(&scanner_steps, "step"), ["scan", "analyze"]);
    assert_eq!(
        project.run_git(&["status", "--porcelain", "--ignored"]),
        "",
        "a read-only tool wrote a file"
    );

    let goal = json!({ "goal": "everything", "key": "A-1", "skip": ["test"] });
    for step in plan(&mut session, goal.clone())
        .as_array()
        .unwrap()
        .iter()
        .chain(scanner_steps.as_array().unwrap())
    {
        session.call_tool("e2e_ai_execute_step", step["arguments"].clone());
    }
    assert_eq!(plan(&mut session, goal.clone()), json!([]));
    project.replace_text("e2e/tests/A-1/A-1.yaml", "Ada Lovelace", "Grace Hopper");
    let steps = plan(&mut session, goal);
    assert_eq!(
        (collect_field(&steps, "step")[0], collect_field(&steps, "reason")[0]),
        ("generate", "e2e/tests/A-1/A-1.yaml changed")
    );
    assert!(
        session.call_tool("explain", json!({ "target": "e2e/tests/A-1/A-1.test.ts" }))["text"]
            .as_str()
            .unwrap()
            .contains("changed from")
    );
    assert_eq!(
        session.call_tool("status", json!({}))["nodes"],
        project.run("status").assert_success().json["nodes"]
    );
    assert!(
        session.call_tool("build", json!({ "skip": "test" }))["counts"]["ran"].as_u64() > Some(0)
    );

    session.assert_tool_error("init", json!({ "set": { "baseBrunch": "x" } }), "baseBrunch");
    session.call_tool(
        "init",
        json!({ "set": { "baseBranch": "trunk", "paths": { "qaOutput": "docs/qa" } } }),
    );
    session.assert_tool_error("init", json!({ "set": { "baseUrl": "nowhere" } }), "the base URL");
    let config = project.read(".e2e-ai/config.ts");
    assert!(
        config.contains("    qaOutput: 'docs/qa',\n")
            && config.contains("  baseBranch: 'trunk',\n})")
            && config.contains("baseUrl: null"),
        "{config}"
    );

    (2..=150).for_each(|number| {
        _ = project.write_recording(
            &format!("A-{number}"),
            1,
            &build_sign_up_recording("http://127.0.0.1:47311"),
        )
    });
    let large_status = session.call_tool("status", json!({}));
    assert!(
        large_status.to_string().len() <= 40_000
            && large_status["truncated"][0]["path"] == "/nodes",
        "{}",
        large_status["truncated"]
    );
}

#[test]
fn a_failure_in_the_worktree_is_inspected_fixed_and_submitted_as_a_pull_request() {
    let site = start_site();
    let project = Project::new().with_env("BASE_URL", &site.url);
    let install = format!("ln -sfn '{}' node_modules", get_checkout_path("node_modules").display());
    let config = json!({ "playwright": { "video": false }, "worktree": { "installCmd": install } });
    let test_source = format!(
        "test('saves', async ({{ page }}) => {{
  await page.goto('/orders');
  await page.getByLabel('Secret').fill('{PASSWORD}');
  await Promise.all([page.waitForResponse('**/api/*'), page.getByTestId('save').click()]);
  await expect(page.getByText('Saved')).toBeVisible({{ timeout: 500 }});
}});\ntest.skip('later', () => {{}});"
    );
    project
        .write(".e2e-ai/config.ts", format!("export default {config};"))
        .write("package-lock.json", "{}")
        .write("e2e/tests/a.spec.ts", build_spec(&test_source))
        .write("e2e/tests/b.spec.ts", build_spec("test('slips', () => mising());"));
    let project = with_remote(project);
    let mut session = Session::start(&project, None);

    let reply = session.send_request(json!({ "name": "run_e2e" }));
    let run = &reply["structuredContent"];
    assert_eq!(
        (&reply["isError"], &run["ok"], &run["run"]["worktree"]["ref"]),
        (&json!(false), &json!(false), &json!("origin/main")),
        "{reply:#}"
    );
    let progress = Vec::from_iter(
        reply["progress"].as_array().unwrap().iter().map(|update| update["progress"].as_f64()),
    );
    assert!(
        progress.is_sorted_by(|a, b| a < b)
            && collect_field(&reply["progress"], "message")
                .iter()
                .any(|line| line.contains("saves"))
    );
    let listed = session.call_tool("list_failures", json!({}));
    assert_eq!(
        (collect_field(&listed["failures"], "title"), collect_field(&listed["skipped"], "title")),
        (vec!["saves", "slips"], vec!["later"])
    );
    let id = json!({ "testId": listed["failures"][0]["testId"] });
    let detail = session.call_tool("get_failure_detail", id.clone());
    assert!(
        detail["failure"]["category"] == "backend" && !format!("{detail}{run}").contains(PASSWORD),
        "{detail:#}"
    );
    let failed = &session.call_tool("get_network_log", id.clone())["firstPartyFailures"][0];
    assert_eq!(
        (&failed["status"], &failed["detail"]),
        (&json!(500), &json!(r#"{"error":"no stock"}"#))
    );
    assert!(
        collect_field(&session.call_tool("get_console_log", id.clone())["console"], "text")
            .contains(&"saving")
    );
    let snapshot = session.send_request(json!({ "name": "get_snapshot", "arguments": id }));
    assert_eq!(
        (&snapshot["content"][1]["type"], &snapshot["structuredContent"]["testIds"]),
        (&json!("image"), &json!(["save"]))
    );
    session.assert_tool_error(
        "get_console_log",
        json!({ "testId": "none" }),
        "is not the id of one test",
    );

    let groups = session.call_tool("triage", json!({}))["suggestedGroups"].take();
    project.replace_text(
        &format!("{}/e2e/tests/b.spec.ts", run["folder"].as_str().unwrap()),
        "mising()",
        "{}",
    );
    assert!(
        session.call_tool("get_changed_files", json!({}))["files"]
            .as_array()
            .unwrap()
            .contains(&json!({ "path": "e2e/tests/b.spec.ts", "kind": "test" }))
    );
    let opened = session.call_tool("open_fix_pr", json!({ "groups": groups }));
    assert_eq!(
        (
            collect_field(&opened["pullRequests"], "state"),
            collect_field(&opened["flagged"], "category")
        ),
        (vec!["opened"], vec!["backend"])
    );
    assert_eq!(read_pull_requests(&project).len(), 1);
}

#[test]
fn a_site_is_explored_and_heal_gives_each_tests_outcome() {
    let (app, project) = (App::start_shop(), Project::new());
    project.write("e2e/tests/a.spec.ts", build_spec("test('slips', () => mising());"));
    let mut session = Session::start(&project, Some(CURRENT_REVISION));
    let healed = session.call_tool("heal", json!({ "paths": "e2e/tests/a.spec.ts" }));
    assert_eq!(
        (&healed["ok"], collect_field(&healed["tests"], "outcome")),
        (&json!(false), vec!["refused"])
    );
    session.assert_tool_error(
        "explore",
        json!({ "url": app.origin, "storageState": "../auth.json" }),
        "outside the project",
    );
    let explored = session.call_tool(
        "explore",
        json!({ "url": app.origin, "maxPages": 1, "skip": ["qa-reviewer", "qa-reporter"] }),
    );
    assert_eq!(explored["site"]["pages"], json!(["/"]), "{explored:#}");
}

#[test]
fn cancelling_a_call_or_disconnecting_terminates_the_runner() {
    let project = Project::new();
    let hanging_test = "test('hangs', () => { require('node:fs').writeFileSync('p', `${process.pid}`); require('node:fs').renameSync('p', 'pid'); return new Promise(() => {}); });";
    project.write("e2e/tests/a.spec.ts", build_spec(hanging_test));
    let wait_until = |condition: &mut dyn FnMut() -> bool| {
        (0..1200).any(|_| {
            condition() || {
                std::thread::sleep(Duration::from_millis(50));
                false
            }
        })
    };
    let has_ended = || {
        wait_until(&mut || kill(Pid::from_raw(project.read("pid").parse().unwrap()), None).is_err())
    };

    let mut session = Session::start(&project, Some(CURRENT_REVISION));
    assert!(
        session.send_request(json!({ "name": "run_e2e", "cancelAtFile": "pid" }))["thrown"]
            .is_string()
    );
    assert!(has_ended());
    assert!(wait_until(
        &mut || session.call_tool("run_status", json!({}))["partial"]["rerunSubset"]
            == json!(["e2e/tests/a.spec.ts:2"])
    ));

    project.remove("pid");
    let started =
        session.call_tool("run_e2e", json!({ "background": true, "command": "echo first" }));
    assert!(wait_until(&mut || project.exists("pid")));
    let active_run = session.call_tool("run_status", json!({ "suite": "main" }))["run"].take();
    assert_eq!(
        (&active_run["id"], &active_run["phase"]),
        (&started["run"]["id"], &json!("running"))
    );
    session.assert_tool_error("list_failures", json!({}), "Poll run_status");
    assert_eq!(session.call_tool("stop_run", json!({}))["partial"]["reason"], "it was interrupted");
    assert!(has_ended());

    project.remove("pid");
    let mut server = project
        .build_command(&["mcp"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let client = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    for (id, method, params) in
        [(1, "initialize", client), (2, "tools/call", json!({ "name": "run_e2e" }))]
    {
        writeln!(
            server.stdin.as_ref().unwrap(),
            "{}",
            json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
        )
        .unwrap();
    }
    assert!(wait_until(&mut || project.exists("pid")));
    assert!(server.wait().unwrap().success() && has_ended());
}
