//! Worktrees and pull requests, on real git with a bare remote.

use serde_json::{Value, json};

use crate::suites::{build_spec, get_counts};
use crate::support::{Project, get_checkout_path};

const GH_STATE: &str = "../gh.json";
const WORKTREE: &str = "../café app.e2e-ai-wt";

/// Commits all files, pushes them to a new bare remote, and puts a mock `gh` on the PATH.
pub fn with_remote(project: Project) -> Project {
    project.run_git(&["init", "--quiet", "--bare", "../origin.git"]);
    project.run_git(&[
        "remote",
        "add",
        "origin",
        project.resolve_path("../origin.git").to_str().unwrap(),
    ]);
    project.run_git(&["config", "user.name", "Test"]);
    project.run_git(&["config", "user.email", "test@example.test"]);
    project.commit_all().run_git(&["push", "--quiet", "origin", "main"]);
    project.write(GH_STATE, json!({ "isSignedIn": true, "expiredHost": "other.example.test", "labels": [], "pulls": [] }).to_string());
    let path = format!(
        "{}:{}",
        get_checkout_path("tests/fixtures/gh").display(),
        std::env::var("PATH").unwrap()
    );
    let state = project.resolve_path(GH_STATE);
    project.with_env("PATH", &path).with_env("GH_STATE", state.to_str().unwrap())
}

pub fn read_pull_requests(project: &Project) -> Vec<Value> {
    serde_json::from_str::<Value>(&project.read(GH_STATE)).unwrap()["pulls"]
        .as_array()
        .unwrap()
        .clone()
}

/// Returns the branch, the commit, the unstaged and staged changes, and the stash.
fn capture_checkout_state(project: &Project) -> String {
    [&["status", "--porcelain=v2", "--branch", "--show-stash"][..], &["diff"]]
        .map(|command| project.run_git(command))
        .concat()
}

#[test]
fn a_ref_is_tested_and_fixed_in_a_separate_worktree() {
    let project = Project::new();
    let install = format!(
        "echo x >> ../installs; ln -sfn '{}' node_modules",
        get_checkout_path("node_modules").display()
    );
    project
        .write(".e2e-ai/config.ts", format!("export default {};", json!({ "worktree": { "installCmd": install, "copyDirs": ["state"] } })))
        .write(".gitignore", "node_modules\n.env\nstate/\n.e2e-ai/.gitignore\n")
        .write("package-lock.json", "{}")
        .write(".env", "A=1")
        .write("state/deep/profile", "p")
        .write("e2e/tests/a.spec.ts", build_spec("import * as fs from 'node:fs';\ntest('carried', () => ['.env', 'state/deep/profile'].forEach((path) => fs.statSync(path)));"));
    let project = with_remote(project);
    project.run_git(&["switch", "--quiet", "--create", "topic"]);
    project
        .write("e2e/tests/b.spec.ts", build_spec("test('slip', () => mising());"))
        .write("package-lock.json", "{ }")
        .commit_all();
    project.run_git(&["push", "--quiet", "origin", "topic"]);
    project.write("e2e/tests/a.spec.ts", "half an edit");
    let before = capture_checkout_state(&project);

    project
        .run("test --worktree nowhere")
        .assert_exit_code(2)
        .assert_output_contains("there is no branch, tag or commit `nowhere`");
    let base = project.run("test --worktree").assert_success();
    assert_eq!(
        (get_counts(&base), &base.json["run"]["worktree"]["ref"]),
        (&json!({ "passed": 1 }), &json!("origin/main"))
    );
    project.write(&format!("{WORKTREE}/notes.txt"), "mine");
    project
        .run("test --worktree current")
        .assert_exit_code(1)
        .assert_output_contains("saved as refs/e2e-ai/saved/");
    let saved = project.run_git(&["for-each-ref", "--format=%(refname)", "refs/e2e-ai/saved"]);
    assert_eq!(project.run_git(&["show", &format!("{}:notes.txt", saved.trim())]), "mine");

    project.replace_text(&format!("{WORKTREE}/e2e/tests/b.spec.ts"), "mising()", "{}");
    project.run("test --worktree current --last-failed").assert_success();
    assert_eq!(project.read("../installs"), "x\nx\n", "once for each lockfile");
    project.run("pr").assert_success();
    let pull_request = &read_pull_requests(&project)[0];
    assert_eq!(pull_request["base"], "topic");
    assert!(
        pull_request["body"].as_str().unwrap().starts_with("Each test below passed"),
        "{pull_request}"
    );
    assert_eq!(capture_checkout_state(&project), before);

    project
        .write(".e2e-ai/config.ts", "export default { worktree: { path: '../other' } };")
        .write("../other/work.txt", "mine");
    project
        .run("test --worktree")
        .assert_exit_code(2)
        .assert_output_contains("is not managed by e2e-ai");
    assert_eq!(project.read("../other/work.txt"), "mine");
}

#[test]
fn each_cause_gets_one_redacted_pull_request_and_some_get_none() {
    let project = Project::new();
    project
        .write("e2e/tests/help.ts", "export const help = () => oops();")
        .write("e2e/tests/a.spec.ts", build_spec("import { help } from './help';\ntest('one', () => help());\ntest('two', () => help());"))
        .write("e2e/tests/b.spec.ts", build_spec("test('mail', () => { throw new ReferenceError(`ada@example.test ${process.env.SHOP_TOKEN} Cookie: id=crumb`); });"))
        .write("e2e/tests/c.spec.ts", build_spec("test('looks', () => expect('new').toMatchSnapshot('c.txt'));"))
        .write("playwright.config.ts", "export default { workers: 1, snapshotPathTemplate: '{arg}{ext}' };")
        .write("c.txt", "old");
    let project = with_remote(project).with_env("SHOP_TOKEN", "t0ps3cr3t");
    project.write("private.txt", "not pushed").commit_all().run("test").assert_exit_code(1);
    project
        .replace_text("e2e/tests/help.ts", "oops()", "{}")
        .write("e2e/tests/b.spec.ts", build_spec("test('mail', () => {});"));
    project
        .replace_text("e2e/tests/c.spec.ts", "'new'", "'old'")
        .write("unrelated.txt", "mine")
        .run_git(&["add", "unrelated.txt"]);
    let capture_state = || {
        [
            capture_checkout_state(&project),
            project.run_git(&["count-objects"]),
            project.run_git(&["ls-remote", "origin"]),
            project.read(GH_STATE),
        ]
    };
    let before = capture_state();

    let planned = project.run("pr --dry-run").assert_success();
    assert_eq!(planned.json["pullRequests"].as_array().unwrap().len(), 2);
    assert_eq!(planned.json["flagged"][0]["category"], "snapshot");
    assert_eq!(capture_state(), before);

    project
        .replace_text(GH_STATE, "true", "false")
        .run("pr")
        .assert_exit_code(4)
        .assert_output_contains("not signed in");
    project.replace_text(GH_STATE, "false", "true").run("pr").assert_success();
    let opened = read_pull_requests(&project);
    let files = |pull_request: &Value| {
        project.run_git(&[
            "diff",
            "--name-only",
            "origin/main",
            &format!("origin/{}", pull_request["head"].as_str().unwrap()),
        ])
    };
    assert_eq!(
        opened.iter().map(files).collect::<Vec<_>>(),
        ["e2e/tests/help.ts\n", "e2e/tests/b.spec.ts\n"]
    );
    assert_eq!(opened[0]["label"], json!(["e2e AI fix"]));
    let published = json!(opened).to_string();
    assert!(
        published.contains("Not verified")
            && !["ada@", "example.test ", "t0ps3cr3t", "crumb"]
                .iter()
                .any(|text| published.contains(text)),
        "{published}"
    );
    assert_eq!(project.run("pr").assert_success().json["pullRequests"][1]["state"], "exists");
    assert_eq!(
        (read_pull_requests(&project).len(), capture_checkout_state(&project)),
        (2, before[0].clone())
    );

    project.commit_all().run_git(&["switch", "--quiet", "--create", "side", "origin/main"]);
    project.write("side.txt", "").commit_all().run_git(&[
        "merge",
        "--quiet",
        "--no-commit",
        "main",
    ]);
    project.run("pr").assert_exit_code(2).assert_output_contains("a merge is in progress");
    project.run_git(&["merge", "--abort"]);
    project.run_git(&[
        "-c",
        "sequence.editor=echo break >",
        "rebase",
        "--quiet",
        "--interactive",
        "HEAD~1",
    ]);
    project.run("pr").assert_exit_code(2).assert_output_contains("a rebase is in progress");
    project.run_git(&["rebase", "--abort"]);
    project.run_git(&["switch", "--quiet", "--detach"]);
    project.run("pr --dry-run").assert_exit_code(2).assert_output_contains("HEAD is detached");
}
