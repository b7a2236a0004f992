//! A dialog is accepted only if the user accepted it, or if that is proven with no request sent.

use std::process::Command;

use serde_json::json;

use crate::support::loopback::{Response, Server};
use crate::support::{Outcome, Project, get_checkout_path, wrap_recording};

const PAGE: &str = r#"<h1>Settings</h1><p id=out role=status>Active</p><p id=spinner>Loading</p>
<script>const remove = (name) => confirm('Delete?') && fetch(`/delete/${name}`, { method: 'DELETE' })
  .then(() => { out.textContent = 'Deleted'; spinner.remove(); });</script>
<button onclick="remove('account')">Account</button> <button onclick="remove('draft')">Draft</button>
<a href="/delete/link" onclick="return confirm('Delete?')">Link</a>"#;

fn create_recording(role: &str, name: &str, checks: &str) -> String {
    wrap_recording(&format!(
        "await page.goto('/');
page.once('dialog', dialog => {{
  console.log(`Dialog message: ${{dialog.message()}}`);
  dialog.dismiss().catch(() => {{}});
}});
await page.getByRole('{role}', {{ name: '{name}' }}).click();
{checks}"
    ))
}

#[test]
fn an_unrelated_failure_sends_no_write_and_a_proven_answer_sends_one() {
    let server = Server::start(|_| Response::new(200, PAGE).with_header("content-type: text/html"));
    let project = Project::new().with_env("BASE_URL", &server.url);
    project
        .write("playwright.config.ts", "export default { workers: 4, expect: { timeout: 1000 } };");
    let unrelated = "await expect(page.getByRole('heading')).toHaveText('Preferences');";
    for (key, role, name, check) in [
        ("A-1", "button", "Account", unrelated),
        ("A-2", "link", "Link", unrelated),
        // Accepting makes this one pass, although the spinner is the app's own bug.
        ("A-3", "button", "Account", "await expect(page.getByText('Loading')).toBeHidden();"),
        ("A-4", "button", "Draft", "await expect(page.getByRole('status')).toHaveText('Deleted');"),
    ] {
        project.write_recording(key, 1, &create_recording(role, name, check));
    }
    let build = project.run("build --skip heal").assert_exit_code(1);
    let targets = server.take_requests().into_iter().map(|request| request.target);
    assert_eq!(Vec::from_iter(targets.filter(|it| it.starts_with("/delete"))), ["/delete/draft"]);
    assert_eq!(build.get_state("qa A-4"), "ran");
    build
        .assert_output_contains("A-1/codegen-20270101-000001.ts:9: the recording does not say")
        .assert_output_contains("`dialog.accept()`");
}

#[test]
fn no_dialog_is_accepted_for_the_wording_of_a_check() {
    let check = "await expect(page.getByRole('status')).toHaveText('0 deleted');";
    let project = Project::new_bare();
    project.write_recording("A-1", 1, &create_recording("button", "Delete", check));
    project
        .run_without_node("build --skip test")
        .assert_success()
        .assert_output_contains("`dialog: accept`");
    assert!(project.read("e2e/tests/A-1/A-1.test.ts").contains("dialog.dismiss()"));
}

#[test]
#[cfg(target_os = "linux")]
fn record_saves_each_answer_and_field_type_and_replays_nothing() {
    let project = Project::new();
    let script = json!([
        { "click": "admin", "wait": 2 }, { "type": "marmalade", "into": "door" }, { "type": "Library", "into": "room" },
        { "click": "purge", "wait": 2 }, { "key": "Escape" }, { "click": "purge", "wait": 2 }, { "key": "Return" },
    ]);
    let record = project.build_command(&["record", "--key", "A-1", "--no-voice"]);
    let mut tester = Command::new("node");
    tester.arg(get_checkout_path("tests/voice/tester.mjs")).arg(script.to_string());
    tester.arg(record.get_program()).args(record.get_args()).current_dir(&project.root);
    tester.env_clear().envs(record.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let session = Outcome::from_command(&mut tester).assert_success().json;
    assert_eq!(session["status"], 0, "{}", session["output"]);

    let build = project.run_without_node("build --skip test").assert_success();
    let test = project.read("e2e/tests/A-1/A-1.test.ts");
    let expected =
        ["fill(E2E_A_1_PASSWORD)", "fill('Library')", "dialog.dismiss()", "dialog.accept()"];
    let offsets = expected.map(|code| test.find(code));
    assert!(offsets[0].is_some() && offsets.is_sorted(), "{test}");
    assert_eq!(project.find_committable_files_with("marmalade"), [""; 0]);
    assert!(!build.stdout.contains("does not say"), "{}", build.stdout);
    assert_eq!(session["writeCount"], 1);
    assert!(project.exists("e2e/traces/A-1/recording.zip"));
}
