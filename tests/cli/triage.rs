//! Triage of real browser failures, on the current Playwright and an old one.

use std::io::Write;

use serde_json::{Value, json};

use crate::suites::build_spec;
use crate::support::{App, Outcome, Project, get_checkout_path};
use crate::worktree::{read_pull_requests, with_remote};

#[track_caller]
pub fn find_failure<'o>(triage: &'o Outcome, title: &str) -> &'o Value {
    let found = triage.json["failures"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|failure| failure["title"] == title);
    found.unwrap_or_else(|| panic!("{title} is not in:\n{}", triage.stdout))
}

/// With BROKEN set, each test hits the failure that its title names. Every page also has unrelated errors.
const TESTS: &str = r#"
for (const fault of ['down', 'down too', 'renamed', 'throws']) test(fault, async ({ page }) => {
  const is = (name) => process.env.BROKEN && fault.startsWith(name);
  await page.request.post('/', { form: { password: 'open-sesame-42' } });
  await page.route('**/telemetry', (route) => route.fulfill({ status: 500 }));
  if (is('down')) await page.route('**/api/coupon', (route) => route.fulfill({ status: 503, body: 'No database' }));
  await page.route('**/basket', async (route) => {
    let body = await (await route.fetch()).text();
    if (is('renamed')) body = body.replace('>Apply', '>Redeem');
    if (is('throws')) body = body.replace('reply.message', 'reply.note.text');
    await route.fulfill({ contentType: 'text/html', body: body + '<label>PIN <input type=password></label><script>fetch("/telemetry"); console.error("noisy"); legacy()</script>' });
  });
  await page.goto('/basket');
  await page.getByLabel('PIN').fill('hunter2-pin');
  await page.getByLabel('Coupon').fill('SAVE10');
  const apply = page.getByRole('button', { name: 'Apply' });
  await Promise.all([page.waitForResponse('**/api/coupon'), apply.click({ timeout: is('renamed') ? 2000 : 30000 })]);
  await expect(page.getByRole('status')).toHaveText('Coupon applied', { timeout: process.env.BROKEN ? 2500 : 30000 });
});"#;

fn run_and_assert_triage(project: Project) -> (Project, Outcome) {
    let app = App::start_shop();
    let project = project.with_env("BASE_URL", &app.origin);
    project.write("e2e/tests/shop.spec.ts", build_spec(TESTS)).run("test").assert_success();
    let project = project.with_env("BROKEN", "1");
    project.run("test").assert_exit_code(1);
    let triage = project.run_without_node("triage").assert_success();
    let findings = triage.json["findings"].as_array().unwrap().iter();
    let findings: Vec<Value> = findings
        .map(|finding| {
            json!([
                finding["category"],
                finding["cause"],
                finding["testIds"].as_array().unwrap().len()
            ])
        })
        .collect();
    assert_eq!(
        findings,
        [
            json!(["backend", "POST /api/coupon answered 503", 2]),
            json!([
                "real-bug",
                "the page threw “Cannot read properties of undefined (reading 'text')”",
                1
            ]),
            json!(["frontend", "the button “Apply” is now the button “Redeem”", 1]),
        ],
        "{}",
        triage.stdout
    );
    let backend_failure = find_failure(&triage, "down");
    assert!(
        backend_failure["evidence"]
            .to_string()
            .contains("GET /telemetry answered 500, but it did so in the last passing run too")
    );
    assert_eq!(backend_failure["pageTestIds"], json!(["total"]));
    let timeline = backend_failure["timeline"].to_string();
    assert!(
        ["\"action\"", "\"request\"", "error: noisy", "legacy is not defined"]
            .iter()
            .all(|text| timeline.contains(text)),
        "{timeline}"
    );
    let detail = project
        .run(&format!("triage {}", backend_failure["testId"].as_str().unwrap()))
        .assert_success();
    let screenshot = std::fs::read(
        project.resolve_path(detail.json["failures"][0]["files"]["screenshot"].as_str().unwrap()),
    )
    .unwrap();
    assert!(screenshot.starts_with(b"\x89PNG"));
    assert!(!triage.stdout.contains("hunter2") && !detail.stdout.contains("hunter2"));
    (project, triage)
}

#[test]
fn causes_are_distinguished_from_baseline_errors_and_an_invalid_trace_is_reported() {
    let (project, triage) = run_and_assert_triage(Project::new());
    project.run_plain("triage").assert_success().assert_output_contains("4 failures with 3 causes");
    project
        .run_plain("triage --markdown")
        .assert_success()
        .assert_output_contains("## backend: POST /api/coupon answered 503");

    crate::fuzz::fuzz_traces(&project, &triage);

    let trace = |title| {
        project.resolve_path(find_failure(&triage, title)["files"]["trace"].as_str().unwrap())
    };
    let build_zip = |first_line: &str| {
        let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        archive.start_file("0-trace.trace", zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(first_line.as_bytes()).unwrap();
        archive.finish().unwrap().into_inner()
    };
    std::fs::write(trace("down"), &std::fs::read(trace("down")).unwrap()[..900]).unwrap();
    std::fs::write(trace("renamed"), build_zip(r#"{"version":99,"type":"context-options"}"#))
        .unwrap();
    let mut oversized_zip = build_zip("{}");
    let directory = oversized_zip.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    oversized_zip[directory + 24..][..4].copy_from_slice(&(3u32 << 30).to_le_bytes());
    std::fs::write(trace("throws"), oversized_zip).unwrap();
    let corrupt_triage = project
        .run("triage")
        .assert_success()
        .assert_output_contains("is truncated")
        .assert_output_contains("has format 99")
        .assert_output_contains("more than 512 MiB");
    for title in ["down", "renamed", "throws"] {
        assert_eq!(find_failure(&corrupt_triage, title)["category"], "unknown");
    }
}

#[test]
fn an_old_playwright_gives_the_same_findings() {
    let (project, triage) =
        run_and_assert_triage(Project::with_modules("tests/fixtures/old-playwright/node_modules"));
    crate::fuzz::fuzz_traces(&project, &triage);
}

#[test]
fn a_ci_clone_with_only_the_shared_cache_opens_a_pull_request_with_the_proven_patch() {
    const TEST: &str = "test.use({ actionTimeout: 2000 });
test('saves', async ({ page }) => {
  await page.goto('/renamed-save');
  await page.getByRole('button', { name: 'Save', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});";
    let (app, cache) = (App::start("tests/apps/traps/server.mjs"), tempfile::tempdir().unwrap());
    let connect = |project: Project| {
        project
            .with_env("BASE_URL", &app.origin)
            .with_env("E2E_AI_SHARED_CACHE", cache.path().to_str().unwrap())
    };
    let first = Project::new();
    first.write("e2e/tests/a.spec.ts", build_spec(TEST));
    let first = connect(first);
    first.commit_all().run("test").assert_success();

    app.get("/release");
    let clone = first.clone_with_crlf();
    std::os::unix::fs::symlink(
        get_checkout_path("node_modules"),
        clone.resolve_path("node_modules"),
    )
    .unwrap();
    clone.run_git(&["remote", "remove", "origin"]);
    let clone =
        connect(with_remote(clone)).with_env("CI", "true").with_env("GITHUB_HEAD_REF", "main");
    clone.run_git(&["switch", "--quiet", "--detach"]);
    clone.run_git(&["config", "--remove-section", "user"]);
    clone.run_git(&["config", "user.useConfigOnly", "true"]);
    let outcome = clone.run("pr --heal").assert_success();

    let pull_requests = read_pull_requests(&clone);
    let [pull_request] = &pull_requests[..] else { panic!("{}", outcome.stdout) };
    let get_field = |name: &str| pull_request[name].as_str().unwrap();
    assert!(
        get_field("title").starts_with("Fix frontend: the button “Save” is now"),
        "{pull_request}"
    );
    assert!(get_field("body").starts_with("Each test below passed"), "{pull_request}");
    let branch = format!("origin/{}", get_field("head"));
    assert_eq!(
        clone.run_git(&["diff", "--name-only", "origin/main", &branch]),
        "e2e/tests/a.spec.ts\n"
    );
    let patched = clone.run_git(&["show", &format!("{branch}:e2e/tests/a.spec.ts")]);
    assert!(
        !patched.contains("name: 'Save', exact: true }).click")
            && patched.contains("toHaveText('Done')"),
        "{patched}"
    );
}
