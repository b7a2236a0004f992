//! The manual's commands and links.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::suites::build_spec;
use crate::support::{App, Outcome, Project, get_checkout_path};

fn read_pages() -> Vec<(PathBuf, String)> {
    let docs = get_checkout_path("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.chain([get_checkout_path("README.md")]);
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// Returns the arguments of each `e2e-ai` command in the code blocks of `page`.
fn extract_commands(page: &str) -> Vec<&str> {
    let lines = page.split("```").skip(1).step_by(2).flat_map(str::lines);
    let command_lines =
        lines.map(|line| line.trim().trim_start_matches("- run: ").trim_start_matches("npx "));
    let commands = command_lines.filter_map(|line| line.strip_prefix("e2e-ai "));
    commands.map(|command| command.split(" #").next().unwrap().trim()).collect()
}

const NEEDS_NODE: &str = "Node.js is not on the PATH";

/// The exit code and a part of the output, by the longest prefix of the command. Any other command must exit with 0.
const EXPECTED_RESULTS: &[(&str, i32, &str)] = &[
    ("analyze", 0, "1 feature"),
    ("build", 4, NEEDS_NODE),
    ("build --dry-run", 0, "test PROJ-101"),
    ("build .e2e-ai/qa-map.json", 0, "1 feature"),
    ("explore --skip", 2, "there is no URL to explore"),
    ("explore http", 4, NEEDS_NODE),
    ("heal", 4, NEEDS_NODE),
    ("merge", 1, "Merged 1 shard"),
    ("pr", 2, "no remote named origin"),
    ("push", 2, "push needs the API's URL"),
    ("record", 4, "failed record PROJ-101"),
    ("report", 0, "The report is"),
    ("run", 4, NEEDS_NODE),
    ("scan", 0, "1 file"),
    ("test", 4, NEEDS_NODE),
    ("test --background", 0, ""),
    ("test --status", 1, "1 failed"),
    ("test --stop", 0, ""),
    ("transcribe", 2, "has no narration"),
    ("triage", 0, "adds"),
];

/// A project with a generated test, a scan, a QA map and one failed run of a shard.
fn prepare_project(app: &App) -> Project {
    let project = Project::new();
    let config = "export default { suites: { main: {}, unit: { runner: 'vitest' } } };";
    project
        .write(".e2e-ai/config.ts", config)
        .write("playwright.config.ts", "export default {};")
        .write("e2e/cart.spec.ts", build_spec("test('adds', () => expect(1).toBe(2));"))
        .write("tests/cart.spec.ts", build_spec("test('removes', () => {});"))
        .write("src/cart.tsx", "export const Cart = () => <h1>Cart</h1>;");
    project.commit_all().run("test --shard 1/1").assert_exit_code(1);
    project.write_recording_fixture("PROJ-101", "form", &app.origin);
    project.run_without_node("build --skip test").assert_success();
    project.run_without_node("build .e2e-ai/qa-map.json").assert_success();
    project
}

/// Each command runs in a copy of one project, with git and without Node. Other tests run them with a browser.
#[test]
fn each_command_runs_as_it_is_written() {
    let app = App::start_recorded();
    let template = prepare_project(&app);
    let status = template.run("test --status");
    let triage = template.run("triage").assert_success();
    let placeholders = [
        ("[TARGET…]", "qa/PROJ-101.md"),
        ("TARGET", "qa/PROJ-101.md"),
        ("http://localhost:3000", &app.origin),
        ("${{ matrix.shard }}", "1"),
        ("--run ID", &format!("--run {}", status.json["run"]["id"].as_str().unwrap())),
        ("3fa85f64", triage.json["failures"][0]["testId"].as_str().unwrap()),
    ];
    let bin_directory = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(which::which("git").unwrap(), bin_directory.path().join("git"))
        .unwrap();

    let pages = read_pages();
    let documented = BTreeSet::from_iter(pages.iter().flat_map(|(_, page)| extract_commands(page)));
    assert!(documented.len() > 30, "only {} commands were found", documented.len());
    let find_mismatch = |command: &&str| {
        let line = placeholders
            .iter()
            .fold(command.to_string(), |line, (from, to)| line.replace(from, to));
        assert!(
            !line.contains("://") || line.contains(&app.origin),
            "{command} has an unknown URL"
        );
        let project = Project::new_bare();
        project.remove(".git");
        project.copy_from_checkout(template.root.to_str().unwrap());
        let script = format!("\"$0\" {}", line.split("${{").next().unwrap());
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_e2e-ai")]).env_clear();
        shell.env("PATH", bin_directory.path()).env("GITHUB_SHA", "abc123");
        let Outcome { code, stdout, stderr, .. } =
            Outcome::from_command(shell.current_dir(&project.root));

        let candidates = EXPECTED_RESULTS.iter().filter(|(prefix, ..)| command.starts_with(prefix));
        let expected = candidates.max_by_key(|(prefix, ..)| prefix.len());
        let &(_, expected_code, expected_text) = expected.unwrap_or(&("", 0, ""));
        let output = stdout + &stderr;
        (code != Some(expected_code) || !output.contains(expected_text)).then(|| {
            format!("`{command}` must exit with {expected_code} and print {expected_text:?}, but gave {code:?}:\n{output}")
        })
    };
    let mismatches: Vec<String> = documented.iter().filter_map(find_mismatch).collect();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[test]
fn each_link_resolves_to_a_file_and_its_heading() {
    let anchor = |heading: &str| {
        let filtered =
            heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "");
        filtered.trim().replace(' ', "-")
    };
    for (path, page) in read_pages() {
        let prose = page.split("```").step_by(2).flat_map(|text| text.split("](").skip(1));
        for link in
            prose.map(|rest| rest.split(')').next().unwrap()).filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let text =
                String::from_utf8_lossy(&std::fs::read(&target).unwrap_or_default()).into_owned();
            let has_heading =
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            assert!(
                target.exists() && (heading.is_empty() || has_heading),
                "{}: {link}",
                path.display()
            );
        }
    }
}

#[test]
fn a_generated_test_runs_under_plain_playwright() {
    let app = App::start_recorded();
    let project = Project::new().with_env("E2E_A_1_PASSWORD", crate::models::PASSWORD);
    let config =
        format!("export default {{ testDir: 'e2e', use: {{ baseURL: '{}' }} }};", app.origin);
    project.write("playwright.config.ts", config).write_recording(
        "A-1",
        1,
        &crate::models::build_sign_up_recording(&app.origin),
    );
    project.run("build --skip test").assert_success();
    project.run_playwright(&[]).assert_success().assert_output_contains("1 passed");
}
