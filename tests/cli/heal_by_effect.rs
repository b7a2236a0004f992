//! Healing that tries candidates and searches for changes of flow.

use crate::heal::{assert_outcomes_match_titles, prepare_released_project};
use crate::support::{App, Project, get_checkout_path};

#[test]
fn flow_changes_are_proposed_as_passing_patches_and_ordinary_edits_are_healed() {
    let app = App::start("tests/apps/traps/server.mjs");
    let source =
        std::fs::read_to_string(get_checkout_path("tests/apps/traps/flows.spec.ts")).unwrap();
    let project = prepare_released_project(Project::new(), &app, &source, true);
    assert_outcomes_match_titles(&project, 23, 1);
    let writes = app.get("/sent");
    assert!(!writes.contains("wrong"), "{writes}");
    // One for the search, whose second attempt replays it, and one for the proof.
    assert_eq!(writes.matches("/api/backtrack/add").count(), 2, "{writes}");
    assert!(project.read(".e2e-ai/healing/tests/a.spec.ts.md").contains("is covered by footer"));
    assert!(!project.read("tests/a.spec.ts").contains("menuitem"));

    project.run("accept tests/a.spec.ts").assert_success();
    let accepted = project.read("tests/a.spec.ts");
    assert_eq!(accepted.matches("expect").count(), source.matches("expect").count());
    for expected in [
        "  // HEALED: button \"Duplicate\" is now behind button \"⋮\"\n  await page.getByRole('button', { name: '⋮' }).click();\n",
        "filter({ hasText: 'Ben' }).getByRole('button', { name: 'More' }).click();",
        "getByRole('option', { name: 'Dark' }).click();",
        "getByText(`Order ${id}`, { exact: true })",
        "selectOption('Dark')",
        "{ name: 'Note' }).blur();",
        "selectOption('Ana');",
        "clickButton(page, 'Ablegen')",
    ] {
        assert!(accepted.contains(expected), "{expected} is not in:\n{accepted}");
    }
}

#[test]
fn no_mutation_but_a_harmless_rename_is_healed_or_sends_another_write() {
    let app = App::start("tests/apps/mutations/sample.mjs");
    let config = "export default { testDir: 'tests', fullyParallel: true, workers: 2, expect: { timeout: 2000 }, use: { baseURL: process.env.BASE_URL, actionTimeout: 2500 } };";
    let project = Project::new().with_env("BASE_URL", &app.origin);
    project.write("playwright.config.ts", config).write("tests/a.spec.ts", app.get("/spec"));
    project.run("test").assert_success();
    app.get("/mutate");
    let healed = project.run("heal").assert_exit_code(1);
    let tests = healed.json["tests"].as_array().unwrap();
    assert_eq!(tests.len(), 12);
    for test in tests {
        let is_control = test["title"].as_str().unwrap().ends_with("control");
        assert_eq!(test["outcome"], if is_control { "healed" } else { "refused" }, "{test:#}");
    }
    assert_eq!(app.get("/unexpected-writes"), "");
}
