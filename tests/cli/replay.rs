//! Features that need a browser: the replay of a recording, `refine`'s verification, and non-passing verdicts.

use crate::support::{App, Project, wrap_recording};

fn start_desk_app() -> (App, Project) {
    let app = App::start("tests/fixtures/desk/server.mjs");
    let project = Project::new().with_env("BASE_URL", &app.origin);
    project.write(
        "playwright.config.ts",
        "export default { expect: { timeout: 2000 }, use: { actionTimeout: 5000 } };",
    );
    (app, project)
}

fn read_test(project: &Project, key: &str) -> String {
    project.read(&format!("e2e/tests/{key}/{key}.test.ts"))
}

#[test]
fn the_replay_finds_a_password_by_its_field_and_leaves_the_write_to_the_test() {
    let (app, project) = start_desk_app();
    let statements = "await page.goto('/');
        await page.getByRole('textbox', { name: 'Memorable word' }).fill('marmalade');
        await page.getByRole('textbox', { name: 'Topic' }).fill('err404x');
        await page.locator('.btn.primary').click();
        await expect(page.getByRole('status')).toHaveText('Ticket filed');";
    project.write_recording("A-1", 1, &wrap_recording(statements)).run("build").assert_success();
    assert_eq!(project.find_committable_files_with("marmalade"), [""; 0]);
    let test = read_test(&project, "A-1");
    assert!(
        test.contains("fill('err404x')")
            && test.contains("getByRole('button', { name: 'File' }).click()"),
        "{test}"
    );
    assert_eq!(app.get("/writes"), "1");
}

#[test]
fn checks_are_derived_from_the_replay_except_for_app_errors_and_blank_pages() {
    let (_app, project) = start_desk_app();
    let click = |role: &str, name: &str| {
        format!("await page.getByRole('{role}', {{ name: '{name}' }}).click();")
    };
    project.write_recording(
        "A-1",
        1,
        &wrap_recording(&format!(
            "await page.goto('/');\n{}\n{}",
            click("button", "File"),
            click("link", "Latest")
        )),
    );
    project.write_recording(
        "A-2",
        1,
        &wrap_recording(&format!("await page.goto('/');\n{}", click("button", "Crash"))),
    );
    project.write_recording("A-3", 1, &wrap_recording("await page.goto('/blank');"));
    project
        .run("build --skip heal,verify")
        .assert_exit_code(1)
        .assert_output_contains("the app answered POST /crash with status 500")
        .assert_output_contains("unchecked: the test asserts nothing");
    let test = read_test(&project, "A-1");
    for check in [
        "getByText('Ticket filed', { exact: true })).toBeVisible()",
        r"toHaveURL(/^\w+:\/\/[^/]+\/tickets\/[^/]+([?#]|$)/)",
        "name: 'Printer on fire', exact: true })).toBeVisible()",
    ] {
        assert!(test.contains(check), "{check} is not in:\n{test}");
    }
    assert!(!read_test(&project, "A-2").contains("went wrong"));
    assert!(project.read("qa/A-3.md").contains("**Status:** Unchecked"));
}

#[test]
fn each_dialog_gets_the_answer_that_the_later_checks_need() {
    let (_app, project) = start_desk_app();
    let purge = |result: &str| {
        format!("page.once('dialog', dialog => {{\n  console.log(`Dialog message: ${{dialog.message()}}`);\n  dialog.dismiss().catch(() => {{}});\n}});
        await page.getByRole('button', {{ name: 'Purge' }}).click();\nawait expect(page.getByRole('status')).toHaveText('{result}');")
    };
    project
        .write_recording(
            "A-1",
            1,
            &wrap_recording(&format!(
                "await page.goto('/');\n{}\n{}",
                purge("Left alone"),
                purge("Purged")
            )),
        )
        .run("build")
        .assert_success();
    let test = read_test(&project, "A-1");
    assert!(
        test.find("dialog.dismiss()").unwrap() < test.find("dialog.accept()").unwrap(),
        "{test}"
    );
}

#[test]
fn refine_changes_only_what_it_can_prove_and_keeps_the_formatting() {
    let (_app, project) = start_desk_app();
    project.write("tests/fixtures.ts", "import { test as base } from '@playwright/test';\nexport const test = base.extend({});\nexport { expect } from '@playwright/test';");
    let before = r##"import {test,expect} from "@playwright/test"

// Keep me.
test("report", async ({ page }) => {
	await page.goto("/")
	await page.waitForTimeout(100)
	await page.locator("#first").click() // twins
	await page.click(".btn.slow")
	await page.waitForTimeout(1000)
	expect(await page.locator("#out").textContent()).toBe("Report ready")
	await expect(page.locator(".twin")).toHaveCount(2)
})
"##;
    let after = r##"import {test,expect} from "./fixtures"

// Keep me.
test("report", async ({ page }) => {
	await page.goto("/")
	await page.waitForTimeout(100)
	await page.locator("#first").click() // twins
	await page.getByRole("button", { name: "Report" }).click()
	await page.waitForTimeout(1000)
	expect(await page.getByRole("status").textContent()).toBe("Report ready")
	await expect(page.locator(".twin")).toHaveCount(2)
})
"##;
    project
        .write("tests/report.spec.ts", before.replace('\n', "\r\n"))
        .run("refine tests/report.spec.ts")
        .assert_success();
    assert_eq!(project.read("tests/report.spec.ts"), after.replace('\n', "\r\n"));
    assert_eq!(std::fs::read_dir(project.resolve_path("tests")).unwrap().count(), 2);
}

#[test]
fn refine_leaves_a_test_unchanged_when_its_edits_would_break_it() {
    let (_app, project) = start_desk_app();
    let source = wrap_recording(
        "await page.goto('/');\nconst start = Date.now();\nawait page.evaluate(() => setTimeout(() => (out.textContent = 'Ready'), 1500));\nawait page.waitForTimeout(4000);\nawait expect(page.getByText('Ready')).toBeVisible();\nawait page.reload();\nexpect(Date.now() - start).toBeGreaterThan(3999);",
    );
    project
        .write("slow.spec.ts", &source)
        .run("refine slow.spec.ts")
        .assert_exit_code(1)
        .assert_output_contains("slow.spec.ts is unchanged");
    assert_eq!(project.read("slow.spec.ts"), source);
}

#[test]
fn only_a_test_that_ran_and_passed_is_verified() {
    let (_app, project) = start_desk_app();
    project.replace_text("playwright.config.ts", "expect:", "retries: 1, expect:");
    let bodies = [
        ("PASS-1", "test('a', () => { expect(1).toBe(1); });"),
        ("SKIP-1", "test.skip('a', () => { expect(1).toBe(1); });"),
        ("FLAKY-1", "test('a', () => { expect(test.info().retry).toBe(1); });"),
        ("PARTIAL-1", "test('a', () => { expect(1).toBe(1); });\ntest.skip('b', () => {});"),
        (
            "ONLY-1",
            "test.only('a', () => { expect(1).toBe(1); });\ntest('b', () => { expect(1).toBe(2); });",
        ),
        (
            "STEP-1",
            "test('a', async () => { await test.step.skip('b', () => { expect(1).toBe(2); }); });",
        ),
        ("BROKEN-1", "import './missing';\ntest('a', () => {});"),
        ("EMPTY-1", ""),
    ];
    for (key, body) in bodies {
        project.write(
            &format!("e2e/tests/{key}/{key}.test.ts"),
            format!("import {{ test, expect }} from '@playwright/test';\n{body}\n"),
        );
    }
    let build = project.run("build").assert_exit_code(1);
    for (key, status) in [
        ("PASS-1", "Verified"),
        ("ONLY-1", "Partial"),
        ("STEP-1", "Partial"),
        ("FLAKY-1", "Flaky"),
        ("PARTIAL-1", "Partial"),
    ] {
        assert!(
            project.read(&format!("qa/{key}.md")).contains(&format!("**Status:** {status}")),
            "{key}"
        );
    }
    for key in ["SKIP-1", "BROKEN-1", "EMPTY-1"] {
        assert_eq!(build.get_state(&format!("test {key}")), "failed");
        assert!(!project.exists(&format!("qa/{key}.md")));
    }
    assert!(project.run("status FLAKY-1").assert_success().get_reason("test").starts_with("flaky"));
}

#[test]
fn a_hash_routers_pages_are_distinguished_despite_a_shared_site_heading() {
    let (_app, project) = start_desk_app();
    let statements = "await page.goto('/spa');
        await page.goto('/spa#/');
        await page.getByRole('link', { name: 'Open queue' }).click();
        await page.getByText('Urgent').click();
        await page.getByRole('checkbox', { name: 'Urgent' }).check();
        await page.getByRole('button', { name: 'Add' }).click();";
    project.write_recording("A-1", 1, &wrap_recording(statements)).run("build").assert_success();
    let test = read_test(&project, "A-1");
    for text in [
        "test('A-1: Open tickets: ",
        "toHaveURL('/spa#/queues/open')",
        "getByRole('heading', { name: 'Open tickets', exact: true })",
        "test.step('Check the \"Urgent\" checkbox'",
        r"toHaveURL(/#\/queues\/[^/]+([?#]|$)/)",
        "getByText('Queue added', { exact: true })",
    ] {
        assert!(test.contains(text), "{text} is not in:\n{test}");
    }
    assert_eq!(test.matches("test.step(").count(), 4, "{test}");
}
