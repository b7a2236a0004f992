//! The database that an MCP or `--watch` session keeps between queries.

use std::sync::Arc;

use e2e_ai::{LiveDatabase, Workspace};
use e2e_engine::Request;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::mcp::Session;
use crate::support::{Project, list_files, wrap_recording};

const GRAPH: &str = r#"
[rule.test]
command = ["sh", "-c", "echo {key} | tee {out.trace} {out.results} {out.screenshot} {out.video} {out.summary}"]
pool = "cpu"
batch = false
# With no Playwright, `replay` stays stale, and its consumers would only wait for it.
[rule.replay]
on_demand = true
[rule.scenario]
in = ["record.code", "annotate?"]
[rule.copy]
foreach = "notes/**/*.txt"
out = "copies/{stem}.md"
command = ["cp", "{in}", "{out}"]
[rule.title]
in = ["./title.txt"]
out = "title.md"
command = ["cp", "{in}", "{out}"]
"#;

fn build_project(key_count: usize) -> Project {
    let project = Project::new_bare();
    for index in 1..=key_count {
        let statements = format!("await page.goto('/items/{index}');");
        project.write_recording(&format!("A-{index}"), 1, &wrap_recording(&statements));
    }
    project.write(".e2e-ai/graph.toml", GRAPH).write("title.txt", "title\n");
    project.write("notes/a.txt", "a\n").write("notes/nested/b.txt", "b\n");
    project.write("src/a.ts", "export const a = 1;\n").write("src/lib/b.ts", "export {};\n");
    project.run("build").assert_success();
    project.run("scan").assert_success();
    project
}

/// The report or error of `explain` for every node. With no `live`, it comes from a new database.
fn query_status(project: &Project, live: Option<&Arc<LiveDatabase>>) -> Value {
    let report = Workspace::open(&project.root, &Default::default()).and_then(|mut workspace| {
        workspace.live = live.cloned();
        workspace.query_status(&Request { is_status_query: true, ..Request::default() }, true)
    });
    json!(report)
}

/// Asserts that `live` agrees with a new database, and returns how many queries it executed.
#[track_caller]
fn count_executions(project: &Project, live: &Arc<LiveDatabase>) -> usize {
    let initial_count = live.execution_count();
    assert_eq!(query_status(project, Some(live)), query_status(project, None));
    live.execution_count() - initial_count
}

/// The first query starts the watches, and the second is the first whose snapshot is kept.
fn warm_database(project: &Project) -> Arc<LiveDatabase> {
    let live = Arc::default();
    (0..2).for_each(|_| _ = count_executions(project, &live));
    live
}

fn append_line(project: &Project, path: &str) {
    project.write(path, project.read(path) + "\n// edited\n");
}

#[test]
#[cfg(target_os = "linux")]
fn one_edit_executes_only_the_queries_that_depend_on_it() {
    let [small, large] = [2, 6].map(|key_count| {
        let project = build_project(key_count);
        let live = warm_database(&project);
        assert_eq!(count_executions(&project, &live), 0);
        let edit_counts = ["qa/A-1.md", "e2e/tests/A-2/A-2.test.ts", "src/a.ts"].map(|path| {
            append_line(&project, path);
            count_executions(&project, &live)
        });
        project.write("src/new.ts", "export {};\n").write("README.md", "# Shop\n");
        assert_eq!(count_executions(&project, &live), 2, "a new source file");
        project.remove("src/lib/b.ts");
        assert_eq!(count_executions(&project, &live), 2, "a removed source file");
        // Many editors save by renaming a temporary file.
        project.write("qa/A-1.md~", "# Saved\n");
        let [temporary, saved] = ["qa/A-1.md~", "qa/A-1.md"].map(|it| project.resolve_path(it));
        std::fs::rename(temporary, saved).unwrap();
        assert_eq!(count_executions(&project, &live), 1, "a replaced document");
        project.write("notes/c.txt", "c\n");
        (edit_counts, count_executions(&project, &live))
    });
    // Only `qa A-1` reads the document, and only `facts` and its consumer `scan` read the source file.
    assert!(matches!(small.0, [1, 2..=12, 2]), "{small:?}");
    assert_eq!(small.0, large.0, "the cost of an edit does not depend on the number of keys");
    assert!(large.1 > small.1 && small.1 > 20, "a new node causes a rescan: {small:?} {large:?}");
}

#[test]
fn an_edit_through_a_link_or_outside_the_root_is_detected() {
    let project = build_project(1);
    project.write("../outside/a.ts", "export {};\n");
    let outside_file = project.resolve_path("../outside/a.ts");
    let assert_edit_detected = || {
        let live = warm_database(&project);
        project.run("scan").assert_success();
        (0..2).for_each(|_| _ = count_executions(&project, &live));
        append_line(&project, "../outside/a.ts");
        assert!(query_status(&project, Some(&live)).to_string().contains(".ts changed"));
    };
    std::os::unix::fs::symlink(&outside_file, project.resolve_path("src/link.ts")).unwrap();
    assert_edit_detected();
    project.remove("src/link.ts");
    std::fs::hard_link(&outside_file, project.resolve_path("src/link.ts")).unwrap();
    assert_edit_detected();
    project.remove("src/link.ts");
    std::os::unix::fs::symlink("../../outside", project.resolve_path("src/link")).unwrap();
    assert_edit_detected();
    project.write(".e2e-ai/config.ts", "export default { scanner: { scanDir: '../outside' } };");
    assert_edit_detected();
}

#[test]
fn after_random_changes_a_live_session_agrees_with_a_new_process() {
    const NEW_FILES: [(&str, &str); 13] = [
        ("src/d.ts", "export {};\n"),
        ("src/d.test.ts", "export {};\n"),
        ("src/package.json", "{}\n"),
        ("notes/d.txt", "d\n"),
        ("src/deep/er/c.ts", "export {};\n"),
        ("src/.gitignore", "lib\n"),
        ("notes/more/c.txt", "c\n"),
        ("title.txt", "another title\n"),
        ("e2e/tests/A-7/A-7.test.ts", "// by a user\n"),
        (".e2e-ai/A-1/codegen-20270101-000002.ts", "await page.goto('/new');\n"),
        (".e2e-ai/context.md", "# Context\n"),
        (".e2e-ai/config.ts", "export default { paths: { qaOutput: 'documents' } };\n"),
        (".env", "BASE_URL=http://127.0.0.1:47311\n"),
    ];
    let project = build_project(2);
    let mut session = Session::start(&project, None);
    let live = warm_database(&project);
    let changes = proptest::collection::vec((0..12, any::<Index>(), select(&NEW_FILES)), 40);
    let changes = changes.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    for (step, (operation, index, (new_path, new_content))) in changes.into_iter().enumerate() {
        let mut files = list_files(&project.root);
        files.retain(|file| {
            let is_excluded = |path| file.starts_with(project.resolve_path(path));
            ![".git", ".e2e-ai/cache/blobs", ".e2e-ai/graph.toml"].into_iter().any(is_excluded)
        });
        let file = index.get(&files);
        let directory = file.parent().unwrap();
        let renamed_path = |path: &std::path::Path| path.with_file_name(format!("A-{step}0"));
        match operation {
            0..=4 => std::fs::write(file, [std::fs::read(file).unwrap(), b" \n".into()].concat())
                .unwrap(),
            5 | 6 => _ = project.write(new_path, new_content),
            7 => std::fs::remove_file(file).unwrap(),
            8 => std::fs::rename(file, renamed_path(file)).unwrap(),
            // The directory is replaced, so its watch no longer belongs to its path.
            9 if directory != project.root && !directory.ends_with(".e2e-ai") => {
                let content = std::fs::read(file).unwrap();
                std::fs::rename(directory, renamed_path(directory)).unwrap();
                std::fs::create_dir(directory).unwrap();
                std::fs::write(file, content).unwrap();
            }
            _ => _ = project.run("build"),
        }
        let expected = project.run("status").json;
        // The second query reuses the snapshot, or creates the one that the next change must invalidate.
        for _ in 0..2 {
            count_executions(&project, &live);
            let reply = session.send_request(json!({ "name": "status", "arguments": {} }));
            for field in ["ok", "nodes", "error"] {
                assert_eq!(
                    reply["structuredContent"][field], expected[field],
                    "step {step}: operation {operation} on {file:?}"
                );
            }
        }
    }
}
