//! No file that git would stage contains a password, or a digest that confirms one.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use e2e_core::Digest;
use e2e_project::secrets;

use crate::support::loopback::{Response, Server};
use crate::support::{Outcome, Project, wrap_recording};

const BUILD: &str = "build --skip test";
const TEST: &str = "e2e/tests/A-1/A-1.test.ts";
const DOOR_PAGE: &str = r#"<label>Door code <input type=password></label><label>Room <input></label>
<button onclick="fetch('/graphql', { method: 'POST', body: JSON.stringify({ query: '{ door }' }) })
  .then(() => (out.textContent = 'Door is open'))">Open</button><p id=out role=status></p>
<button class="btn lock" onclick="out.textContent = 'Door is locked'">Lock</button>"#;

fn create_door_recording(origin: &str) -> String {
    wrap_recording(&format!(
        "await page.goto('{origin}/');
await page.getByRole('textbox', {{ name: 'Door code' }}).fill('marmalade');
await page.getByRole('textbox', {{ name: 'Room' }}).fill('Library');
await page.getByRole('button', {{ name: 'Open' }}).click();
await expect(page.getByRole('status')).toHaveText('Door is open');"
    ))
}

fn create_sign_in_recording(password: &str) -> String {
    wrap_recording(&format!("await page.getByLabel('Password').fill('{password}');"))
}

#[track_caller]
fn assert_not_committable(project: &Project, secret: &str) {
    assert_eq!(project.find_committable_files_with(secret), [""; 0], "{secret}");
}

#[test]
fn a_field_value_is_not_committed_until_a_replay_determines_its_type() {
    let is_available = Arc::new(AtomicBool::new(false));
    let server = Server::start({
        let is_available = is_available.clone();
        move |_| match is_available.load(Ordering::SeqCst) {
            true => Response::new(200, DOOR_PAGE).with_header("content-type: text/html"),
            false => Response::new(503, "Unavailable"),
        }
    });
    let project = Project::new();
    // The last step follows a GraphQL query, and only the replay can find its role.
    let last_step = "await expect(page.locator('.btn.lock')).toBeVisible();\n});\n";
    let recording = create_door_recording(&server.url);
    project.write_recording(
        "A-1",
        1,
        &(recording.trim_end_matches("});\n").to_owned() + last_step),
    );
    project.write("playwright.config.ts", "export default { use: { actionTimeout: 500 } };");
    assert_ne!(project.run("build --skip heal").code, Some(0));
    assert!(project.exists(TEST));
    assert_not_committable(&project, "marmalade");

    is_available.store(true, Ordering::SeqCst);
    project.remove("playwright.config.ts");
    project.run("build").assert_success();
    assert_not_committable(&project, "marmalade");
    let test = project.read(TEST);
    for expected in ["fill(E2E_A_1_PASSWORD)", "fill('Library')", "{ name: 'Lock' }"] {
        assert!(test.contains(expected), "{expected} is not in:\n{test}");
    }
    assert_eq!(Vec::from_iter(secrets::load(&project.root).unwrap().into_values()), ["marmalade"]);
}

#[test]
fn no_value_of_unknown_type_is_committed_without_a_replay() {
    let statements = "await page.getByLabel('Zugang').fill('4711');
await expect(page.getByLabel('Zugang')).toHaveValue('4711');
await page.getByLabel('Phrase').fill('correct horse');
await expect(page.getByRole('status')).toHaveText('Saved correct horse');
await page.getByLabel('Word').fill('summer@home.now');
await page.keyboard.press('Tab');
await page.keyboard.type('otter');
// Field type: text
await page.getByLabel('Room').fill('Library');
// Field type: password
await page.getByLabel('Title').fill('walrus');";
    // Without Playwright the replay is cut, as it is when the app is down.
    for (command, exit_code) in [(BUILD, 0), ("build", 4)] {
        let project = Project::new_bare();
        project.write_recording("A-1", 1, &wrap_recording(statements));
        project.write_recording("A-2", 1, &create_door_recording("http://app.test"));
        project
            .run_without_node(command)
            .assert_exit_code(exit_code)
            .assert_output_contains("// Field type: text");
        for secret in ["marmalade", "'4711'", "\"4711\"", "horse", "summer@", "otter", "walrus"] {
            assert_not_committable(&project, secret);
        }
        assert!(project.read(TEST).contains("fill('Library')"));
        assert_eq!(secrets::load(&project.root).unwrap()["E2E_A_1_PASSWORD"], "walrus");
    }
}

#[test]
fn credentials_in_urls_and_options_become_variables() {
    let recording = wrap_recording(
        "await page.goto('http://app.test/login?user=ada&password=n%26wt');
await page.goto('https://ada:heron@other.test/');
await page.goto('http://app.test/#access_token=plover+1/a=');
await page.goto('http://app.test/reset/kestrel0123456789');
await page.request.get('/api?apiKey=osprey&page=2');
await expect(page.getByRole('main')).toMatchAriaSnapshot(`\n- link:\n  - /url: /in?token=curlew\n`);",
    );
    let options = "test.use({ extraHTTPHeaders: { Authorization: 'Bearer egret' } });\ntest(";
    let project = Project::new_bare();
    project
        .write_recording("A-1", 1, &recording.replace("test(", options))
        .run_without_node(BUILD)
        .assert_success();
    for secret in ["n%26wt", "n&wt", "heron", "plover", "kestrel", "osprey", "curlew", "egret"] {
        assert_not_committable(&project, secret);
    }
    let test = project.read(TEST);
    assert!(
        test.contains("user=ada&password=${encodeURIComponent(E2E_A_1_PASSWORD_2)}`"),
        "{test}"
    );
    let saved = secrets::load(&project.root).unwrap();
    assert_eq!(
        [&saved["E2E_A_1_PASSWORD_2"], &saved["E2E_A_1_PASSWORD_4"]],
        ["n&wt", "plover+1/a="]
    );
}

#[test]
fn local_files_are_ignored_regardless_of_the_users_gitignore() {
    let user_rules = "notes.txt\n/*/\nsecrets.env\n!/A-*/\n!/lock/\n!/cache/\n!*.env";
    for directory in [".e2e-ai", "work"] {
        let config = format!(
            "export default {{ paths: {{ workingDir: '{directory}', recordings: 'takes' }} }};"
        );
        let project = Project::new_bare();
        project.write(".e2e-ai/config.ts", config).write("work/A-1/helper.ts", "// helper");
        for directory in [".e2e-ai", "work", "takes"] {
            project.write(&format!("{directory}/.gitignore"), user_rules);
        }
        project.write(&format!("{directory}/A-2/.gitignore"), "!*.ts\n");
        for path in [&format!("{directory}/A-1"), &format!("{directory}/A-2"), "takes/A-3"] {
            project.write(
                &format!("{path}/codegen-20270101-000001.ts"),
                create_sign_in_recording("marmalade"),
            );
            project.write(&format!("{path}/sign-in-20270101-000001.json"), "marmalade");
        }
        project.write(".e2e-ai/auth.json", "marmalade").run_without_node(BUILD).assert_success();
        assert_not_committable(&project, "marmalade");
        assert_eq!(project.find_committable_files_with("// helper"), ["work/A-1/helper.ts"]);
        assert!(project.read(".e2e-ai/.gitignore").starts_with(user_rules));
        project.commit_all().run_without_node(BUILD).assert_success();
        assert_eq!(project.run_git(&["status", "--porcelain"]), "");
    }
}

#[test]
fn no_password_is_saved_to_a_secrets_file_that_git_tracks() {
    let project = Project::new_bare();
    project.write(secrets::FILE, "OTHER=1\n").commit_all();
    project.write_recording("A-1", 1, &create_sign_in_recording("marmalade"));
    project
        .run(BUILD)
        .assert_exit_code(2)
        .assert_output_contains("git rm --cached .e2e-ai/secrets.env");
    assert_not_committable(&project, "marmalade");
}

#[test]
fn a_receipt_confirms_no_guessed_password() {
    let recording = create_sign_in_recording("marmalade");
    let project = Project::new_bare();
    project.write_recording("A-1", 1, &recording).run_without_node(BUILD).assert_success();
    assert_not_committable(&project, &Digest::hash_bytes(&recording).to_string());

    let clone = project.commit_all().clone_with_crlf();
    for has_recording in [false, true] {
        if has_recording {
            clone.write_recording("A-1", 1, &recording);
        }
        assert_eq!(clone.run_without_node(BUILD).assert_success().get_state("scenario"), "fresh");
        assert_eq!(clone.run_git(&["status", "--porcelain"]), "");
    }
    // Both machines still detect an edit, with or without a cache.
    for project in [&project, &clone] {
        project.remove(".e2e-ai/cache");
        project.write_recording("A-1", 1, &create_sign_in_recording("quince"));
        assert_eq!(project.run_without_node(BUILD).assert_success().get_state("scenario"), "ran");
        assert_eq!(secrets::load(&project.root).unwrap()["E2E_A_1_PASSWORD"], "quince");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn saving_passwords_is_linear_in_the_number_of_keys() {
    let count_io_bytes = |key_count: usize| -> usize {
        let project = Project::new_bare();
        for index in 0..key_count {
            let password = format!("{index}{}", "x".repeat(4000));
            project.write_recording(&format!("A-{index}"), 1, &create_sign_in_recording(&password));
        }
        // The shell's counters include those of a child that has ended.
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("\"$0\" {BUILD} >/dev/null 2>&1 && cat /proc/$$/io")]);
        shell.arg(env!("CARGO_BIN_EXE_e2e-ai")).env_clear().env("PATH", "/usr/bin:/bin");
        let counters =
            Outcome::from_command(shell.current_dir(&project.root)).assert_success().stdout;
        assert_eq!(secrets::load(&project.root).unwrap().len(), key_count);
        let values = counters.lines().filter_map(|line| line.split_once("char: "));
        values.map(|(_, value)| value.parse::<usize>().unwrap()).sum()
    };
    let (small, large) = (count_io_bytes(10), count_io_bytes(40));
    assert!(large < 5 * small, "10 keys read and wrote {small} bytes, and 40 keys {large}");
}

#[test]
fn keys_and_url_passwords_of_the_environment_are_masked() {
    let variables = [
        ("AZURE_STORAGE_ACCOUNT_KEY", "marmalade"),
        ("STRIPE_APIKEY", "quince-jelly"),
        ("DATABASE_URL", "postgres://ada:damson-jam@db/app"),
        ("JIRA_PROJECT_KEY", "SHOPPING"),
    ];
    let project =
        variables.iter().fold(Project::new(), |it, (name, value)| it.with_env(name, value));
    let values = variables.map(|(name, _)| format!("process.env.{name}")).join(", ");
    project.write(
        "e2e/a.spec.ts",
        format!("import {{ test }} from '@playwright/test';\ntest('a', () => {{ throw new Error([{values}].join(' ')); }});"),
    );
    project.write("playwright.config.ts", "export default { testDir: 'e2e' };");
    project
        .run("test")
        .assert_exit_code(1)
        .assert_output_contains("•••• •••• postgres://ada:••••@db/app SHOPPING");
}
