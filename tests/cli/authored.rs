//! Authored files belong to the user: edits, proposals, receipts, cuts, `--frozen` and kills.
//! None of this needs a browser, so `test` is skipped and Node is kept off the PATH.

use crate::support::{Outcome, Project, RECORDED_ORIGIN, wrap_recording};

const SCENARIO: &str = "e2e/tests/A-1/A-1.yaml";
const TEST: &str = "e2e/tests/A-1/A-1.test.ts";

fn build_recording(button: &str) -> String {
    wrap_recording(&format!(
        "await page.goto('{RECORDED_ORIGIN}/');\nawait page.getByRole('button', {{ name: '{button}' }}).click();\nawait expect(page.getByText('Done')).toBeVisible();"
    ))
}

fn run_build(project: &Project, flags: &str) -> Outcome {
    project.run_without_node(format!("build --skip test {flags}").trim())
}

fn create_built_project() -> Project {
    let project = Project::new_bare();
    run_build(project.write_recording("A-1", 1, &build_recording("Save")), "").assert_success();
    project
}

fn create_project_with_proposal() -> Project {
    let project = create_built_project();
    project.replace_text(SCENARIO, "Open the home page", "Open the dashboard");
    project.replace_text(SCENARIO, r#"Click the "Save" button"#, "Save the form");
    assert_eq!(run_build(&project, "").assert_success().get_state("scenario"), "fresh");
    assert!(project.read(TEST).contains("Open the dashboard"));
    let edited = project.read(SCENARIO);
    assert_eq!(
        run_build(project.write_recording("A-1", 2, &build_recording("Publish")), "")
            .assert_exit_code(3)
            .get_state("scenario"),
        "proposed"
    );
    assert_eq!(project.read(SCENARIO), edited);
    project
}

#[test]
fn a_new_recording_replaces_an_unedited_scenario() {
    let project = create_built_project();
    let rebuilt = run_build(project.write_recording("A-1", 2, &build_recording("Publish")), "")
        .assert_success();
    assert_eq!(rebuilt.get_reason("scenario"), ".e2e-ai/A-1/codegen-20270101-000002.ts is new");
    assert!(project.read(TEST).contains("Publish"));
}

#[test]
fn a_new_recording_is_merged_with_the_edits_that_it_does_not_touch() {
    let project = create_built_project();
    let assertion = "await expect(page).toHaveTitle('Shop');";
    let teammate = project.commit_all().clone_with_crlf();
    // A clone finds the generated versions in git.
    for project in [project, teammate] {
        project.replace_text(SCENARIO, "Open the home page", "Open the dashboard");
        project.replace_text(TEST, "goto('/');", &format!("goto('/'); {assertion}"));
        for (number, button) in [(2, "Publish"), (3, "Archive")] {
            project.write_recording("A-1", number, &build_recording(button));
            let build = project.run("build --skip test").assert_success();
            assert_eq!(build.get_node("generate")["summary"], "merged with your edits");
            let test = project.read(TEST);
            assert!(
                [button, assertion, "the dashboard"].iter().all(|it| test.contains(it)),
                "{test}"
            );
        }
        assert_eq!(run_build(&project, "").assert_success().list_rules_in_state("ran"), [""; 0]);
    }
}

#[test]
fn accepting_a_proposal_keeps_the_edit_in_a_backup() {
    let project = create_project_with_proposal();
    assert_eq!(run_build(&project, "").assert_exit_code(3).list_rules_in_state("ran"), [""; 0]);
    project
        .run_plain(&format!("explain {SCENARIO}"))
        .assert_success()
        .assert_output_contains("-    action: Save the form");
    let accepted = project.run(&format!("accept {SCENARIO}")).assert_success();
    project.run("cache clear").assert_success();
    assert!(
        project
            .read(accepted.get_node("scenario")["backup"].as_str().unwrap())
            .contains("Save the form")
    );
    run_build(&project, "").assert_success();
    assert!(["Publish", "Open the dashboard"].iter().all(|text| project.read(TEST).contains(text)));
    project
        .run(&format!("accept {SCENARIO}"))
        .assert_exit_code(2)
        .assert_output_contains("no proposal is pending");
}

#[test]
fn a_kept_file_is_fresh_and_still_counts_as_edited() {
    let project = create_project_with_proposal();
    project.run("keep A-1").assert_success();
    assert_eq!(run_build(&project, "").assert_success().list_rules_in_state("ran"), [""; 0]);
    run_build(project.write_recording("A-1", 3, &build_recording("Archive")), "")
        .assert_exit_code(3);
    assert!(project.read(SCENARIO).contains("Open the dashboard"));
}

#[test]
fn force_replaces_an_edit_and_keeps_a_backup() {
    let project = create_project_with_proposal();
    let forced = run_build(&project, "--force").assert_success();
    assert!(project.read(SCENARIO).contains("Publish"));
    assert!(
        project
            .read(forced.get_node("scenario")["backup"].as_str().unwrap())
            .contains("Open the dashboard")
    );
}

#[test]
fn a_file_with_no_receipt_is_a_source_until_its_step_is_named() {
    let project = create_built_project();
    project.remove(".e2e-ai/lock/A-1/generate.json");
    project.replace_text(TEST, "'Save'", "'Mine'").replace_text(SCENARIO, "Done", "Finished");
    assert_eq!(run_build(&project, "").assert_success().get_state("generate"), "fresh");
    assert_eq!(
        project.run("generate --key A-1").assert_exit_code(3).get_state("generate"),
        "proposed"
    );
    assert!(project.read(TEST).contains("'Mine'"));
}

#[test]
fn a_revision_never_marks_an_edited_file_as_generated() {
    let project = create_built_project();
    project.replace_text(TEST, "await page.goto('/');", "await page.goto('/mine');");
    project.write(
        "e2e/fixtures.ts",
        "import { test as base } from '@playwright/test';\nexport const test = base.extend({});",
    );
    assert_eq!(run_build(&project, "").assert_success().get_state("refine"), "fresh");
    project.run_without_node("refine --key A-1").assert_success();
    assert!(project.read(TEST).contains("../../fixtures"));
    run_build(project.replace_text(SCENARIO, "Done", "Finished"), "").assert_success();
    assert!(
        ["/mine", "../../fixtures", "Finished"].iter().all(|it| project.read(TEST).contains(it))
    );
}

#[test]
fn an_old_local_recording_never_overwrites_a_newer_scenario() {
    let project = create_built_project();
    run_build(project.write_recording("A-1", 5, &build_recording("Publish")), "").assert_success();
    let teammate = project.commit_all().clone_with_crlf();
    let outcome = run_build(teammate.write_recording("A-1", 1, &build_recording("Save")), "")
        .assert_success();
    assert!(outcome.get_reason("scenario").contains("newer than the local one"));
    assert_eq!(teammate.run_git(&["status", "--porcelain"]), "");
}

#[test]
fn a_changed_recipe_rewrites_nothing_until_upgrade() {
    let project = create_built_project();
    project.write(".e2e-ai/graph.toml", "[rule.generate]\nversion = 99\n");
    let outdated = run_build(&project, "").assert_success();
    assert_eq!(
        (outdated.list_rules_in_state("ran"), outdated.get_reason("generate")),
        (vec![], "older recipe: version changed")
    );
    assert_eq!(
        run_build(&project, "--upgrade").assert_success().list_rules_in_state("ran"),
        ["generate"]
    );
    assert_eq!(
        run_build(&project, "").assert_success().get_reason("generate"),
        "its inputs are unchanged"
    );
}

#[test]
fn frozen_writes_nothing_and_is_the_default_in_ci() {
    let project = create_built_project().with_env("CI", "true");
    project.replace_text(SCENARIO, "Done", "Finished").commit_all();
    let frozen = run_build(&project, "")
        .assert_exit_code(3)
        .assert_output_contains("is stale, and this build is frozen");
    assert_eq!(frozen.get_state("generate"), "stale");
    assert_eq!(project.run_git(&["status", "--porcelain"]), "");
    run_build(&project, "--no-frozen").assert_success();
    run_build(&project, "").assert_success();
}

#[test]
fn a_cut_marks_nothing_fresh() {
    let project = create_built_project();
    assert!(project.read("qa/A-1.md").contains("not verified"));
    project.write_recording("A-1", 2, &build_recording("Publish"));
    let cut = run_build(&project, "--from generate").assert_success();
    assert_eq!((cut.get_state("scenario"), cut.get_state("generate")), ("cut", "fresh"));
    let status = project.run("status").assert_success();
    assert_eq!(
        [status.get_state("scenario"), status.get_state("test"), status.get_state("qa")],
        ["stale"; 3]
    );

    run_build(&project, "--dry-run").assert_success();
    assert!(!project.read(SCENARIO).contains("Publish"));
    run_build(&project, "--skip refine").assert_success();
    assert_eq!(run_build(&project, "").assert_success().list_rules_in_state("ran"), ["refine"]);
}

#[test]
fn a_cut_that_leaves_a_required_input_missing_fails_before_anything_runs() {
    let project = Project::new_bare();
    project.write_recording("A-1", 1, &build_recording("Save"));
    for command in
        ["build qa/A-1.md --skip scenario", "run --key A-1 --from generate", "generate --key A-1"]
    {
        let outcome = project
            .run(command)
            .assert_exit_code(2)
            .assert_output_contains(&format!("generate needs {SCENARIO}"));
        assert_eq!(
            (outcome.get_state("generate"), outcome.list_rules_in_state("ran")),
            ("failed", vec![])
        );
    }
}

#[test]
fn a_kill_between_publishing_steps_loses_nothing() {
    let expected = create_built_project();
    run_build(expected.write_recording("A-1", 2, &build_recording("Publish")), "").assert_success();
    for (step, is_first_build) in
        ["record", "file", "receipt"].into_iter().flat_map(|step| [(step, true), (step, false)])
    {
        let project = if is_first_build { Project::new_bare() } else { create_built_project() };
        project.write_recording(
            "A-1",
            if is_first_build { 1 } else { 2 },
            &build_recording(if is_first_build { "Save" } else { "Archive" }),
        );
        let killed = Outcome::from_command(
            project.build_command(&["build", "--skip", "test"]).env("E2E_AI_CRASH_AFTER", step),
        );
        assert_eq!(killed.code, None, "{step}");
        // The half-published scenario must be recognized as generated, or this would be a proposal.
        run_build(project.write_recording("A-1", 3, &build_recording("Publish")), "")
            .assert_success();
        for path in [SCENARIO, TEST, "qa/A-1.md"] {
            assert_eq!(project.read(path), expected.read(path), "{step}");
        }
    }
}

#[test]
fn builds_that_start_together_run_each_step_once() {
    let project = Project::new_bare();
    project.write_recording("A-1", 1, &build_recording("Save"));
    let outcomes = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| run_build(&project, "").assert_success()))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(
        outcomes
            .iter()
            .flat_map(|outcome| outcome.list_rules_in_state("ran"))
            .filter(|rule| *rule == "scenario")
            .count(),
        1
    );
}

#[test]
fn one_keys_failure_does_not_stop_the_others() {
    let project = Project::new_bare();
    project
        .write_recording("A-1", 1, "test('a', async ({ page }) => {\n  await page.goto(;\n});")
        .write_recording("A-2", 1, &build_recording("Save"));
    let outcome = run_build(&project, "")
        .assert_exit_code(2)
        .assert_output_contains("codegen-20270101-000001.ts:2:");
    assert_eq!(
        [
            outcome.get_state("scenario A-1"),
            outcome.get_state("generate A-1"),
            outcome.get_state("qa A-2")
        ],
        ["failed", "blocked", "ran"]
    );
}

#[test]
fn files_saved_in_format_version_1_still_open() {
    let project = Project::new_bare();
    project.copy_from_checkout("tests/fixtures/format-1");
    project.run_without_node("build --frozen").assert_all_fresh();
    project.remove("e2e/tests/SHOP-101/SHOP-101.test.ts");
    project.run_without_node("generate --key SHOP-101").assert_success();
    assert!(project.read("e2e/tests/SHOP-101/SHOP-101.test.ts").contains("toHaveText('90')"));
}

#[test]
fn a_cut_replay_leaves_only_scenarios_that_need_it_stale() {
    assert_eq!(
        create_built_project().run("status").assert_success().list_rules_in_state("stale"),
        ["test", "verify", "qa"]
    );
    let project = Project::new_bare();
    run_build(
        project.write_recording(
            "A-1",
            1,
            &build_recording("Save")
                .replace("getByRole('button', { name: 'Save' })", "locator('.save')"),
        ),
        "",
    )
    .assert_success();
    assert_eq!(project.run("status").assert_success().get_reason("scenario"), "waits for replay");
    project.replace_text(SCENARIO, "Done", "Finished");
    assert_eq!(project.run("status").assert_success().get_state("scenario"), "fresh");
}
