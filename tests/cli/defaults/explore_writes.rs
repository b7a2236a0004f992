//! A read-only `explore`, and the tests that it generates, send no write and store no credential.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::models::{mock_provider, with_model};
use crate::support::{App, Outcome, Project, get_checkout_path};

const SCRIPTS: &str = ".e2e-ai/explore/test-scripts";
const SECRETS: [&str; 7] = [
    "open-sesame-42",
    "sk_live_abcdef",
    "zk_test_uvwxyz",
    "MIIBprivateBytes",
    ": qzx",
    "0c48feedToken77",
    "91d2calendarKey",
];

fn start_app() -> App {
    App::start("tests/fixtures/explore/write-server.mjs")
}

/// Generates `fixtures.ts` and a Playwright config from a stored crawl, with no browser.
fn generate_fixtures(project: &Project) {
    project.copy_from_checkout("tests/fixtures/format-1-explore");
    project.run_without_node("explore --skip analyst,qa-reviewer,qa-reporter").assert_success();
}

#[test]
fn a_read_only_crawl_sends_no_write_in_any_language() {
    let (app, project) = (start_app(), Project::new());
    let outcome = project
        .run(&format!("explore {}/shop --skip qa-reviewer,qa-reporter", app.origin))
        .assert_success();
    assert_eq!(app.get("/_writes"), "");

    let pages = outcome.json["site"]["pages"].as_array().unwrap();
    let mut routes = Vec::from_iter(pages.iter().map(|page| page["route"].as_str().unwrap()));
    routes.sort_unstable();
    assert_eq!(
        routes.join(" "),
        "/archive /de /de/preise /et /et/abi /et/tellimus/:id /ja /ja/company /orders/:id \
         /shop /shop/buttons /shop/idle /shop/live"
    );
    let read_spec = |name: &str| project.read(&format!("{SCRIPTS}/{name}.spec.ts"));
    assert!(read_spec("shop-buttons").contains("Open until dusk"));
    assert!(!read_spec("shop-idle").contains("Expedited"));
    assert!(read_spec("archive").contains("The escape"));
    let skipped = &outcome.json["site"]["notFollowed"];
    for route in ["/orders/:id/escalate", "/trash/empty", "/w/estonian", "/w/german"] {
        assert!(skipped.as_array().unwrap().contains(&json!(route)), "{route} is not in {skipped}");
    }
}

const GUARDED_SPEC: &str = r#"import { expect, test } from './fixtures';

test('guarded requests', async ({ page }) => {
  await page.goto('/orders/1');
  await page.goto('/shop/buttons');
  for (const name of ['Tidy', 'Bye']) {
    await Promise.all([page.waitForEvent('requestfailed', (request) => request.isNavigationRequest()), page.getByText(name).click()]);
  }
  await expect(page.goto('/redirect')).rejects.toThrow();
});

test('guarded messages', async ({ page }) => {
  await page.goto('/shop/idle');
  await page.waitForFunction('socket.readyState === WebSocket.OPEN');
  await page.getByText('Ship order').click();
  await page.getByText('Expedite').click();
  await page.goto('/shop/live');
  await expect(page.getByText('Two orders are open')).toBeVisible();
});

test('guarded write', { tag: '@writes' }, async ({ page }) => {
  await page.goto('/shop/idle');
  await page.waitForFunction('socket.readyState === WebSocket.OPEN');
  await page.getByText('Expedite').click();
  await page.evaluate(() => fetch('/w/allowed', { method: 'POST' }));
});
"#;

#[test]
fn generated_fixtures_block_writes_and_skip_writing_tests_by_default() {
    let app = start_app();
    let project = Project::new().with_env("BASE_URL", &app.origin);
    generate_fixtures(&project);
    project.write(&format!("{SCRIPTS}/guarded.spec.ts"), GUARDED_SPEC);
    let outcome = project.run_playwright(&["--grep", "guarded"]);
    assert_eq!(app.get("/_writes"), "");
    outcome.assert_success().assert_output_contains("2 passed").assert_output_contains("1 skipped");

    let project = project.with_env("E2E_AI_ALLOW_WRITES", "1");
    project
        .run_playwright(&["--grep", "guarded write"])
        .assert_success()
        .assert_output_contains("1 passed");
    let writes = app.get("/_writes");
    assert!(writes.contains("SEND x3") && writes.contains("POST /w/allowed"), "{writes}");
}

#[test]
fn prefilled_credentials_reach_no_file_and_no_prompt() {
    let prompts = Arc::new(Mutex::new(String::new()));
    let recorded_prompts = prompts.clone();
    let server = mock_provider::start(move |prompt| {
        recorded_prompts.lock().unwrap().push_str(&prompt.facts.to_string());
        prompt.respond(match prompt.facts["controls"].is_array() {
            true => json!({ "tests": [] }),
            false => json!({ "overview": "An account page.", "notes": [] }),
        })
    });
    let (app, project) = (start_app(), with_model(Project::new(), &server));
    let failing_spec = "import { expect, test } from './fixtures';\n\
        test('fails', async ({ page }) => { await page.goto('/account'); expect(await page.title()).toBe('Other'); });\n";
    project.write(&format!("{SCRIPTS}/failing.spec.ts"), failing_spec);
    // The user's own file does not cover the reports, which contain the failed test's page.
    project.write(".e2e-ai/explore/.gitignore", "*.bak\n");
    let outcome = project
        .run(&format!("explore {}/account --skip qa-reviewer", app.origin))
        .assert_exit_code(1);
    assert_eq!(outcome.get_node("qa-reporter")["state"], "failed");
    assert!(
        project.read(".e2e-ai/explore/reports/summary_report.md").contains("1 of 2 tests passed")
    );

    let read_snapshot = |name: &str| project.read(&format!(".e2e-ai/explore/snapshots/{name}.yml"));
    let prompts = prompts.lock().unwrap().clone();
    for text in [read_snapshot("account"), read_snapshot("failure-fails"), prompts] {
        assert!(text.contains("Send the header"), "{text}");
        assert!(!SECRETS.iter().any(|secret| text.contains(secret)), "{text}");
    }
    for secret in SECRETS {
        assert_eq!(project.find_committable_files_with(secret), [""; 0], "{secret}");
    }
}

/// Prints each case of `requests.json` for which the classifier in a generated `fixtures.ts` gives another result.
const TABLE_SCRIPT: &str = r#"
import { readFileSync, writeFileSync } from 'node:fs';
const [fixtures, table] = process.argv.slice(2).map((path) => readFileSync(path, 'utf8'));
const [vocabulary, factory] = [/^const vocabulary[^]*?^\};/m, /^export function createClassifier[^]*?^\}/m].map((pattern) => fixtures.match(pattern)[0]);
writeFileSync('classifier.mts', `${vocabulary}\n${factory}\nexport default createClassifier(vocabulary);`);
const { default: classifier } = await import('./classifier.mts');
const { writes, urls, messages } = JSON.parse(table);
let checkCount = 0;
function check(testCase, actual, expected) {
  checkCount++;
  if (actual !== (expected ?? actual)) console.log(`${JSON.stringify(testCase)} gives ${actual}`), (process.exitCode = 1);
}
const resolve = (url = '/') => new URL(url, 'http://site.test').href;
for (const testCase of writes) check(testCase, classifier.isWrite(testCase.method, resolve(testCase.url), testCase.body), testCase.isWrite);
for (const testCase of messages) check(testCase, classifier.classifyMessage(resolve(testCase.url), testCase.message), testCase.kind);
for (const testCase of urls) {
  const url = resolve(testCase.url);
  check(testCase, classifier.classifyUrl(url, { isNavigation: true }), testCase.effect);
  check(testCase, classifier.classifyUrl(url, { isNavigation: false }), testCase.backgroundEffect ?? testCase.effect);
  check(testCase, classifier.isRecordAction(url), testCase.isRecordAction);
}
await import('./driver-units.mjs');
if (checkCount > 100) console.log('the table was checked');
"#;

#[test]
fn the_driver_modules_agree_with_their_tables() {
    let project = Project::new_bare();
    generate_fixtures(&project);
    project.write("check.mjs", TABLE_SCRIPT);
    for (name, source) in [
        ("driver-units.mjs", "tests/fixtures/explore/driver-units.mjs"),
        ("read-requests.mts", "npm/src/driver/read-requests.ts"),
        ("channel-interceptor.mts", "npm/src/driver/channel-interceptor.ts"),
    ] {
        project.write(name, std::fs::read_to_string(get_checkout_path(source)).unwrap());
    }
    let (fixtures, table) =
        (format!("{SCRIPTS}/fixtures.ts"), get_checkout_path("tests/fixtures/requests.json"));
    let mut command =
        project.build_program_command("node", &["check.mjs", &fixtures, table.to_str().unwrap()]);
    Outcome::from_command(&mut command)
        .assert_success()
        .assert_output_contains("the table was checked");
}
