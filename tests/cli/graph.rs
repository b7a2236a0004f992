//! User-defined rules, the commands that inspect the graph, and the processes that a build starts.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Project, RECORDED_ORIGIN};

fn with_graph(graph: &str) -> Project {
    let project = Project::new_bare();
    project.write(".e2e-ai/graph.toml", graph);
    project
}

#[test]
fn a_users_rule_runs_for_each_key_and_is_cached() {
    let project = with_graph(
        "[rule.pdf]\nin = [\"qa\"]\nout = \"docs/{key}.pdf\"\ncommand = [\"cp\", \"{in}\", \"{out}\"]\n",
    );
    project
        .write_recording_fixture("A-1", "form", RECORDED_ORIGIN)
        .run("build docs/A-1.pdf --skip test")
        .assert_success();
    assert_eq!(project.read("docs/A-1.pdf"), project.read("qa/A-1.md"));
    project.remove("docs");
    assert_eq!(
        project.run_without_node("build pdf --skip test").assert_success().get_state("pdf"),
        "restored"
    );

    project.write("docs/A-1.pdf", "my notes");
    let restored = project.run("build --skip test").assert_success();
    assert_eq!(project.read(restored.get_node("pdf")["backup"].as_str().unwrap()), "my notes");

    for blob in std::fs::read_dir(project.resolve_path(".e2e-ai/cache/blobs")).unwrap() {
        std::fs::write(blob.unwrap().path(), "rot").unwrap();
    }
    project.remove("docs");
    assert_eq!(project.run("build --skip test").assert_success().get_state("pdf"), "ran");
    assert_eq!(project.read("docs/A-1.pdf"), project.read("qa/A-1.md"));
    project.run_plain("cache ls").assert_success().assert_output_contains("pdf A-1");
    project.run("cache gc").assert_success();
    assert_eq!(project.run("cache stats").assert_success().json["results"], 2, "pdf and annotate");
}

#[test]
fn foreach_makes_a_node_per_file_and_an_unchanged_output_stops_the_rebuild() {
    let project = with_graph(
        r#"
        [glob.notes]
        include = ["notes/*.txt"]
        [rule.head]
        foreach = "notes"
        out = "out/{stem}.head"
        command = ["sh", "-c", 'head -n 1 "$0" > "$1"', "{in}", "{out}"]
        [rule.all]
        in = ["head"]
        out = "out/all.txt"
        command = ["sort", "-o", "{out}", "{in}"]
        "#,
    );
    project.write("notes/a b.txt", "one\nx\n").write("notes/c.txt", "two\n");
    assert_eq!(
        project.run("build").assert_success().list_rules_in_state("ran"),
        ["head", "head", "all"]
    );
    assert_eq!(
        project
            .write("notes/a b.txt", "one\ny\n")
            .run("build out/all.txt")
            .assert_success()
            .list_rules_in_state("ran"),
        ["head"]
    );
    project.remove("notes/c.txt");
    assert_eq!(project.run("build").assert_success().get_reason("all"), "out/c.head was removed");
    assert_eq!(project.read("out/all.txt"), "one\n");
}

#[test]
fn independent_nodes_run_at_the_same_time() {
    // Each rule waits for the other to start, so neither could finish if they ran sequentially.
    let rule = |name: &str, other_name: &str| {
        format!(
            "[rule.{name}]\nout = \"{name}.txt\"\ncommand = [\"timeout\", \"60\", \"sh\", \"-c\", \"touch {name}.up; until [ -e {other_name}.up ]; do sleep 0.01; done; touch {{out}}\"]\n"
        )
    };
    assert_eq!(
        with_graph(&(rule("a", "b") + &rule("b", "a")))
            .run("build -j 2")
            .assert_success()
            .list_rules_in_state("ran"),
        ["a", "b"]
    );
}

#[test]
fn an_invalid_graph_gives_an_error_that_names_its_rules() {
    let copy = "command = [\"cp\", \"{in}\", \"{out}\"]";
    for (graph, message) in [
        (
            format!("[rule.a]\nin = [\"b\"]\n{copy}\n[rule.b]\nin = [\"a\"]\n{copy}"),
            "these rules form a cycle: `a`, `b`",
        ),
        (
            format!("[rule.a]\nin = [\"scenaro\"]\n{copy}"),
            "rule `a`: its input `scenaro` is not a rule",
        ),
        (format!("[rule.a]\nin = [\"test.nope\"]\n{copy}"), "is not an output of rule `test`"),
        (
            format!("[rule.a]\nout = \"qa/{{key}}.md\"\n{copy}"),
            "rules `qa` and `a` both write qa/{key}.md",
        ),
        (format!("[rule.a]\nout = \"../a\"\n{copy}"), "outside the project"),
        ("[rule.a]\nout = \"a.txt\"".into(), "rule `a` has no `command`"),
        ("\n[rule.qa]\noutt = \"x\"".into(), ".e2e-ai/graph.toml:3: unknown field `outt`"),
    ] {
        with_graph(&graph).run("status").assert_exit_code(2).assert_output_contains(message);
    }
}

#[test]
fn a_failing_command_preserves_the_previous_output() {
    let project = with_graph(
        "[rule.a]\nin = [\"./in.txt\"]\nout = \"a.txt\"\ncommand = [\"sh\", \"make.sh\", \"{out}\"]",
    );
    project.run("build").assert_exit_code(2).assert_output_contains("a needs in.txt");
    project.write("in.txt", "").write("make.sh", "echo good > $1").run("build").assert_success();
    project
        .write("make.sh", "echo half > $1; echo it broke >&2; exit 7")
        .run("build")
        .assert_exit_code(1)
        .assert_output_contains("it broke");
    assert_eq!(project.read("a.txt"), "good\n");
    project.run_without_node("build").assert_exit_code(4).assert_output_contains("cannot run `sh`");
}

#[test]
fn a_project_overrides_single_fields() {
    let project = with_graph("\u{feff}[rule.qa]\r\nout = \"cases/{key}.md\"\r\n");
    project
        .write_recording_fixture("A-1", "form", RECORDED_ORIGIN)
        .run("build cases/A-1.md --skip test")
        .assert_success();
    assert!(project.exists("cases/A-1.md") && !project.exists("qa"));
    project.run_plain("graph").assert_success().assert_output_contains("cases/{key}.md");
    project
        .run_plain("graph --format mermaid")
        .assert_success()
        .assert_output_contains("r_test --> r_qa");
    project
        .run_plain("graph --format dot")
        .assert_success()
        .assert_output_contains("\"test\" -> \"qa\";");
    project.run_plain("completions zsh").assert_success().assert_output_contains("--frozen");
}

#[test]
fn ctrl_c_terminates_every_child_process() {
    let project = with_graph(
        "[rule.a]\nout = \"a.txt\"\ncommand = [\"sh\", \"-c\", \"sleep 600 & echo $! > started; wait\"]",
    );
    nix::unistd::mkfifo(&project.resolve_path("started"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut build = project.build_command(&["build"]).stderr(Stdio::null()).spawn().unwrap();
    let grandchild = project.read("started");
    kill(Pid::from_raw(build.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(build.wait().unwrap().code(), Some(130));
    // A killed process exits only when it is next scheduled.
    let has_ended = |_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        let mut ps = std::process::Command::new("ps");
        let state = ps.args(["-o", "state=", "-p", grandchild.trim()]).output().unwrap().stdout;
        matches!(state.first(), None | Some(b'Z'))
    };
    assert!((0..200).any(has_ended), "the grandchild is still running");
    assert!(!project.exists("a.txt"));
}

#[test]
fn watch_builds_again_after_an_edit_and_for_a_new_key() {
    let project = Project::new_bare();
    project.write_recording_fixture("A-1", "form", RECORDED_ORIGIN);
    let mut watch = project
        .build_command(&["build", "--watch", "--skip", "test"])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(watch.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut wait_until = |is_done: &dyn Fn() -> bool| {
        assert!(lines.any(|line| line.starts_with("Watching") && is_done()))
    };
    wait_until(&|| project.exists("qa/A-1.md"));
    project.replace_text("e2e/tests/A-1/A-1.yaml", "Ada Lovelace", "Grace Hopper");
    wait_until(&|| project.read("qa/A-1.md").contains("Grace Hopper"));
    project.write_recording_fixture("A-2", "list-ariasnapshot", RECORDED_ORIGIN);
    wait_until(&|| project.exists("qa/A-2.md"));
    kill(Pid::from_raw(watch.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(watch.wait().unwrap().code(), Some(130));
}

#[test]
fn a_rule_never_reads_its_own_output() {
    let project = with_graph(
        "[rule.all]\nin = ['d/*.md']\nout = 'd/all.md'\ncommand = ['sort', '-o', '{out}', '{in}']
         [rule.each]\nforeach = 'e/*.md'\nout = 'e/{stem}.copy.md'\ncommand = ['cp', '{in}', '{out}']",
    );
    project.write("d/a.md", "a\n").write("e/b.md", "b\n").run("build").assert_success();
    assert_eq!(project.run("build").assert_all_fresh().nodes().len(), 2);
}

#[test]
fn one_build_expands_the_files_that_a_rule_produces() {
    let project = with_graph(
        r#"
[glob.chapters]
include = ["chapters/*"]
[glob.copies]
include = ["copies/*"]
[rule.book]
in = ["copies"]
out = "book.txt"
command = ["sh", "-c", "cat copies/* > $0", "{out}"]
[rule.copy]
foreach = "chapters"
out = "copies/{name}"
produces = "copies"
command = ["cp", "{in}", "{out}"]
[rule.split]
in = ["./draft.txt"]
out = "split.log"
produces = "chapters"
command = ["sh", "-c", "grep -q . $0 && mkdir -p chapters && split -l 1 $0 chapters/ && touch $1", "{in}", "{out}"]
"#,
    );
    let build = |draft: &str| project.write("draft.txt", draft).run("build");
    let first = build("a\nb\n").assert_success();
    assert_eq!(first.list_rules_in_state("ran").len(), 4, "{:#}", first.json);
    assert_eq!(project.read("book.txt"), "a\nb\n");
    assert_eq!(build("a\nb\n").assert_success().list_rules_in_state("ran"), [""; 0]);
    assert_eq!(build("a\nb\nc\n").assert_success().list_rules_in_state("ran").len(), 3);
    assert_eq!(project.read("book.txt"), "a\nb\nc\n");
    assert_eq!(build("").assert_exit_code(1).get_state("book"), "blocked");

    for (graph, expected) in [
        ("[rule.qa]\nproduces = \"spec\"", "Did you mean `specs`?"),
        ("[rule.crawl]\nafter = [\"qa-cases\"]", "form a cycle"),
        ("[group.explore]\nextra = [\"none\"]", "group `explore`"),
    ] {
        with_graph(graph)
            .run_without_node("status")
            .assert_exit_code(2)
            .assert_output_contains(expected);
    }
}

#[test]
fn explore_with_force_replaces_the_config_and_no_edited_spec() {
    const SPEC_PATH: &str = ".e2e-ai/explore/test-scripts/club-join.spec.ts";
    const COMMAND: &str = "explore --skip analyst,qa-reviewer,qa-reporter";
    let project = Project::new_bare();
    project.copy_from_checkout("tests/fixtures/format-1-explore");
    project.write("playwright.config.ts", "export default {};");
    project.run_without_node(COMMAND).assert_success();
    assert_eq!(project.read("playwright.config.ts"), "export default {};");
    project.write(SPEC_PATH, "// edited");
    let forced = project.run_without_node(&format!("{COMMAND} --force")).assert_success();
    assert!(project.read("playwright.config.ts").contains("e2e-ai explore"));
    let backup = forced.get_node("qa-config")["backup"].as_str().unwrap();
    assert_eq!(
        [project.read(backup), project.read(SPEC_PATH)],
        ["export default {};", "// edited"]
    );
}
