//! The checks that a recording with no assertion gets, and `verify`, which proves that they can fail.

use crate::support::{App, Outcome, Project, get_checkout_path, wrap_recording};

const CREATE_TOOL: &str = "await page.goto('/');
await page.getByRole('textbox', { name: 'Name' }).fill('Mallet');
await page.getByRole('button', { name: 'Create' }).click();";

fn start_inventory() -> (App, Project) {
    let app = App::start("tests/apps/cases/server.mjs");
    app.get("/_control?case=inventory");
    let project = Project::new().with_env("BASE_URL", &app.origin);
    project.write(
        "playwright.config.ts",
        "export default { workers: 1, timeout: 15_000, expect: { timeout: 2000 } };",
    );
    (app, project)
}

#[track_caller]
fn assert_contains_all(project: &Project, path: &str, parts: &[&str]) {
    let text = project.read(path);
    for part in parts {
        assert!(text.contains(part), "{part} is not in {path}:\n{text}");
    }
}

fn count_writes(app: &App) -> usize {
    let log: serde_json::Value = serde_json::from_str(&app.get("/_control")).unwrap();
    log["writes"].as_array().unwrap().len()
}

#[test]
fn recordings_without_assertions_get_checks_that_detect_their_faults() {
    let (app, project) = start_inventory();
    let create_note = "await page.goto('/notes/new');
await page.getByRole('textbox', { name: 'Title' }).fill('Sharpen');
await page.getByRole('button', { name: 'Add' }).click();";
    let search = "await page.goto('/');\nawait page.getByRole('searchbox').fill('Rasp');";
    let create_and_delete = CREATE_TOOL.replace("Mallet", "Awl")
        + "\nawait page.getByRole('button', { name: 'Delete' }).last().click();";
    for (key, statements) in
        [("A-1", CREATE_TOOL), ("A-2", create_note), ("A-3", search), ("A-4", &create_and_delete)]
    {
        project.write_recording(key, 1, &wrap_recording(statements));
    }
    project.run("build").assert_success();
    // The replays send 5 writes, one of them rejected, and the tests send 4. `verify` sends none.
    assert_eq!(count_writes(&app), 9);
    let test_parts =
        [".fill(`Mallet${unique}`)", "expectRequestToSucceed('POST /api/tools')", "page.reload()"];
    assert_contains_all(&project, "e2e/tests/A-1/A-1.test.ts", &test_parts);
    let verified = "**Status:** Verified\n";
    assert_contains_all(
        &project,
        "qa/A-1.md",
        &[verified, r#"Create the tool "Mallet""#, "succeeds and changes nothing | Detected"],
    );
    assert_contains_all(&project, "qa/A-2.md", &[verified, r#"the page shows "Sharpen""#]);
    assert_contains_all(
        &project,
        "qa/A-3.md",
        &[verified, r#"the "Chisel" item is gone"#, "ignores its input | Detected"],
    );
    assert_contains_all(
        &project,
        "qa/A-4.md",
        &[
            r#"the "Awl" item is gone"#,
            "`DELETE /api/tools/*` fails with a server error | Detected",
        ],
    );
    project.commit_all().clone_with_crlf().run_without_node("build --frozen").assert_all_fresh();

    app.get("/_control?case=inventory&version=lost");
    project.run("test --key A-1").assert_exit_code(1);
}

/// Records the user's `script` with the real recorder, which opens at `url`.
fn record_flow(project: &Project, key: &str, url: &str, script: &str) {
    let user = get_checkout_path("tests/apps/recorder-user.cjs");
    let mut record =
        project.build_command(&["record", "--key", key, "--no-voice", "--signed-out", "--json"]);
    record.env("NODE_OPTIONS", format!("--require {}", user.display()));
    record.envs([("PWTEST_CLI_HEADLESS", "1"), ("BASE_URL", url), ("RECORDER_SCRIPT", script)]);
    Outcome::from_command(&mut record).assert_success();
}

#[test]
fn a_recording_from_the_recorder_is_not_replayed() {
    let (app, project) = start_inventory();
    let create_tool =
        "await type(page.getByLabel('Name'), 'Awl'); await click(page.getByText('Create'));";
    record_flow(&project, "A-1", &app.origin, create_tool);
    let order = "await click(page.getByText('Shipping')); await click(page.getByText('Express'));
        await hover(page.getByText('Extras')); await click(page.getByText('Gift wrap'));
        await type(page.getByLabel('Note'), 'Dear\\nAda');
        await type(page.getByLabel('Coupon'), 'SAVE10'); await click(page.getByText('Redeem'));";
    record_flow(&project, "A-2", &format!("{}/order", app.origin), order);
    assert_eq!(count_writes(&app), 2);
    project.run("build --skip verify").assert_success();
    // Each test sends its write once. Before that, the app rejects the coupon with a suffix.
    assert_eq!(count_writes(&app), 5);
    let test_parts = [".fill(`Awl${unique}`)", "'POST /api/tools'", "page.reload()"];
    assert_contains_all(&project, "e2e/tests/A-1/A-1.test.ts", &test_parts);
    let test_parts = [
        "{ name: 'Shipping' }).click()",
        "{ name: 'Extras' }).hover()",
        ".fill('SAVE10')",
        ".press('ControlOrMeta+a')",
        r".fill('Dear\nAda')",
    ];
    assert_contains_all(&project, "e2e/tests/A-2/A-2.test.ts", &test_parts);
    assert!(!project.read("e2e/tests/A-2/A-2.yaml").contains("unique"));
    assert_eq!(project.find_committable_files_with("frame-snapshot"), [""; 0]);
    project.run("build --skip verify").assert_all_fresh();
}

#[test]
fn recordings_with_the_same_sign_in_share_its_helper_and_its_variable() {
    let (app, project) = start_inventory();
    let project = project.with_env("E2E_AI_SCREENSHOTS", "on");
    let sign_in = "await page.goto('/login');
await page.getByLabel('Benutzer').fill('ada');
await page.getByLabel('Kennwort').fill('marmalade');
await page.getByRole('button', { name: 'Login' }).click();\n";
    let search = |text| format!("{sign_in}await page.getByRole('searchbox').fill('{text}');");
    for (key, statements) in
        [("A-1", sign_in.into()), ("A-2", search("Rasp")), ("A-3", search("Chisel"))]
    {
        project.write_recording(
            key,
            1,
            &wrap_recording(&statements).replace("/login", &format!("{}/login", app.origin)),
        );
    }
    project.run("build --skip verify").assert_success();
    assert_contains_all(&project, "e2e/tests/A-1/A-1.test.ts", &[".fill(E2E_ADA_PASSWORD)"]);
    let call = "await signIn(page, 'ada', E2E_ADA_PASSWORD);";
    assert_contains_all(&project, "e2e/tests/A-3/A-3.test.ts", &["from '../sign-in'", call]);
    assert_contains_all(
        &project,
        "qa/A-2.md",
        &[r#"| Sign in as "ada" |"#, r#"The account "ada" exists"#],
    );
    assert_eq!(project.find_committable_files_with("{ name: 'Login' }").len(), 4);
    assert_eq!(project.find_committable_files_with("marmalade"), [""; 0]);
    assert_eq!(e2e_project::secrets::load(&project.root).unwrap().len(), 1);

    project.run("build --key A-2").assert_success();
    let screenshots = e2e_core::fs::list_entry_names(&project.resolve_path("qa/A-2"));
    assert_eq!(screenshots.len(), 3);
    assert_contains_all(
        &project,
        "qa/A-2.md",
        &Vec::from_iter(screenshots.iter().map(String::as_str)),
    );
    let first_screenshot = format!("qa/A-2/{}", screenshots[0]);
    project.write(&first_screenshot, "mine").run("build verify --key A-2 --force").assert_success();
    assert_eq!(project.read(&first_screenshot), "mine");

    project.remove("e2e/tests/sign-in.ts");
    let helper = "export async function login(page, email, password) { await page.reload(); }";
    project.write("e2e/helpers/auth.ts", helper).run("scenario --key A-2 --force").assert_success();
    let parts = ["import { login } from '../../helpers/auth'", "await login(page, 'ada', "];
    assert_contains_all(&project, "e2e/tests/A-2/A-2.yaml", &parts);
}

#[test]
fn verify_names_the_faults_that_a_hand_written_test_misses() {
    let (app, project) = start_inventory();
    let statements = CREATE_TOOL.replace("'Mallet'", "`Awl ${Date.now()}`")
        + "\nawait expect(page.getByRole('status')).toHaveText('Saved');\nawait page.reload();\nawait expect(page.getByText('Rasp')).toBeVisible();";
    let outcome = project
        .write("tools.spec.ts", wrap_recording(&statements))
        .run("verify tools.spec.ts")
        .assert_exit_code(1);
    let faults = outcome.json["tests"][0]["faults"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(faults.map(|fault| format!("{} {}", fault["kind"], fault["outcome"]))),
        [r#""serverError" "missed""#, r#""lostWrite" "missed""#]
    );
    assert_eq!(count_writes(&app), 1);

    let post = "require('node:http').request(process.env.BASE_URL, { method: 'POST' }).end();\n";
    project.write("tools.spec.ts", wrap_recording(&(post.to_owned() + &statements)));
    let outcome = project.run("verify tools.spec.ts").assert_exit_code(1);
    assert_eq!(outcome.json["tests"][0]["faults"][0]["outcome"], "untested");
    assert_eq!(count_writes(&app), 3);
}

#[test]
fn a_recording_gets_durable_locators_and_the_hover_and_click_that_it_needs() {
    let (_app, project) = start_inventory();
    let statements = "await page.goto('/repair');
await page.locator('#help').getByRole('button').click();
await page.locator('#mui-18').fill('3');
await page.locator('#mui-19').fill('12');
await page.getByRole('button', { name: 'January 2, 2027' }).click();
await page.getByRole('textbox', { name: 'Details' }).click();
await page.getByRole('textbox', { name: 'Details' }).fill('It rattles');
await page.getByRole('button', { name: 'Send' }).click();
await expect(page.getByRole('status')).toHaveText('Sent');";
    project
        .write_recording("A-1", 1, &wrap_recording(statements))
        .run("build --skip verify")
        .assert_success();
    let test_parts = [
        "getByText('Floor', { exact: true }).locator('..').getByRole('textbox').fill('3')",
        r#"locator('input[name="room"]').fill('12')"#,
        r#"locator('[aria-current="date"]').click()"#,
        "{ name: 'Hint' }).click()",
        "{ name: 'Details' }).click()",
        "{ name: 'More' }).hover()",
    ];
    assert_contains_all(&project, "e2e/tests/A-1/A-1.test.ts", &test_parts);
    assert_contains_all(
        &project,
        "qa/A-1.md",
        &[r#"Enter "3" in the "Floor" field"#, r#"Hover over the "More" button"#],
    );
}
