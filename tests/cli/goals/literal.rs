//! Literal goals and their replays, with no model.

use super::{
    CONFIG, SPEC, assert_outcomes, build_spec, find_replay_path, read_replays,
    start_app_and_project,
};

const PASSWORD: &str = "c0rrect horse&";
const JOIN: &str = r#"const team = unique('Team');
  await agent.act('fill "Email" with {email}, fill "Password" with {pw}, check "Terms", select "Pro" in "Plan", fill "Team" with {team}, press Enter',
    { params: { email: 'ada@example.test', team }, secrets: { pw: process.env.PW } });
  await agent.assert('the page contains {team}', { params: { team } });"#;
const WIDGETS: &str = r#"await agent.act('select "Large" in "Size", fill "Note" with "a, b", click "Pin" in "Work", click "Finish", accept the dialog'); DONE
  await agent.assert('"one" is gone')"#;

fn build_click_goal(name: &str) -> String {
    format!("await agent.act('click {name}'); DONE")
}

#[test]
fn a_checked_step_is_recorded_and_replays_in_parallel_workers() {
    let (app, project) = start_app_and_project("node_modules");
    let project = project.with_env("PW", PASSWORD);
    let unchecked = r#"await agent.act('click "Save"'); expect(await page.title()).toBe('');"#;
    let soft = r#"test.fail(); await agent.act('click "Pay"'); await expect.soft(page).toHaveTitle('No', { timeout: 1 }); DONE"#;
    let screenshot_test =
        r#"await agent.act('click "Start"'); await expect(page).toHaveScreenshot();"#;
    let tests = [
        ("join", JOIN),
        ("widgets", WIDGETS),
        ("renamed unchecked", unchecked),
        ("reworded soft", soft),
        ("moved pictured", screenshot_test),
    ];
    project.write(SPEC, build_spec(&tests));
    assert_eq!(
        project.run("test --list").assert_success().json["tests"].as_array().unwrap().len(),
        5
    );

    // Two workers record each step at once. A first screenshot checks nothing.
    project.run("test --repeat-each 2 --grep join|widgets").assert_success();
    project
        .run("test --grep unchecked|soft|pictured")
        .assert_exit_code(1)
        .assert_output_contains("A snapshot doesn't exist");
    let recorded = read_replays(&project);
    assert_eq!(recorded.len(), 2, "{recorded:?}");
    assert!(
        find_replay_path(&project, "join").is_some()
            && find_replay_path(&project, "widgets").is_some()
    );
    for absent in ["c0rrect", "Team-", &app.origin] {
        assert!(recorded.values().all(|text| !text.contains(absent)), "{absent}: {recorded:?}");
    }
    app.get("/sent");

    let second = project.run("test --grep join|widgets|pictured").assert_success();
    assert_outcomes(
        &second,
        &[
            ("join", "passed: replayed, judged"),
            ("widgets", "passed: replayed, judged"),
            ("moved pictured", "passed: missed no-recording"),
        ],
    );
    assert_eq!(
        (&second.json["goals"]["replayed"], &second.json["modelCalls"]),
        (&2.into(), &0.into())
    );
    let sent = app.get("/sent");
    assert!(
        sent.contains("email=ada%40example.test&pw=c0rrect+horse%26&plan=Pro&terms=on&team=Team-"),
        "{sent}"
    );
    assert!(sent.contains("/api/widgets size=LWork&note=a%2C+b"), "{sent}");
    project.remove(&find_replay_path(&project, "moved pictured").unwrap());
    assert_eq!(read_replays(&project), recorded);
}

#[test]
fn each_replay_miss_has_a_reason_and_only_a_verified_repair_continues() {
    let (app, project) = start_app_and_project("node_modules");
    let tests = [
        ("renamed", build_click_goal(r#""Save""#)),
        ("doubled", build_click_goal(r#""Send""#)),
        ("reworded", build_click_goal(r#""Pay""#)),
        ("rewired", build_click_goal(r#""Apply""#)),
        ("row-gone", build_click_goal(r#""Delete" in "Ann""#)),
        ("faulty", build_click_goal(r#""Publish""#)),
        ("moved", build_click_goal(r#""Start""#)),
        (
            "billing resized",
            format!(
                "if (process.env.SMALL) await page.setViewportSize({{ width: 500, height: 500 }}); {}",
                build_click_goal(r#""Change plan""#)
            ),
        ),
        ("billing damaged", build_click_goal(r#""Change plan""#)),
    ];
    project.write(
        SPEC,
        build_spec(&Vec::from_iter(tests.iter().map(|(title, body)| (*title, body.as_str())))),
    );
    project.run("test").assert_success();
    let corrupt_path = find_replay_path(&project, "billing damaged").unwrap();
    project.write(&corrupt_path, "<<<<<<< HEAD\n{");
    let saved = find_replay_path(&project, "renamed").unwrap();
    project.write(&saved, format!("\u{feff}{}", project.read(&saved).replace('\n', "\r\n")));
    let (before, project) = (read_replays(&project), project.with_env("SMALL", "1"));
    app.get("/release");

    project.write("playwright.config.ts", CONFIG.replace("workers: 2", "workers: 2, retries: 1"));
    let strict = project
        .run("test --strict-cache --grep renamed")
        .assert_exit_code(2)
        .assert_output_contains("REPLAY_STALE (target-not-found)");
    assert_outcomes(&strict, &[("renamed", "failed: stale target-not-found")]);
    assert!(!project.read(strict.json["run"]["log"].as_str().unwrap()).contains("retry #1"));
    project.write("playwright.config.ts", CONFIG);
    let app_error_run = project
        .run("test --strict-cache --grep faulty")
        .assert_exit_code(1)
        .assert_output_contains("/api/publish answered 500");
    assert!(!app_error_run.stdout.contains("REPLAY_STALE"));
    assert_eq!((app.get("/sent").as_str(), &read_replays(&project)), ("/api/publish", &before));

    let run = project
        .run("test --grep ^(?!.*faulty)")
        .assert_exit_code(1)
        .assert_output_contains("cannot be read");
    assert_outcomes(
        &run,
        &[
            ("renamed", "passed: repaired target-not-found"),
            ("doubled", "passed: repaired target-ambiguous"),
            ("reworded", "passed: missed end-mismatch"),
            ("rewired", "failed: missed end-mismatch"),
            ("row-gone", "failed: missed target-not-found"),
            ("moved", "passed: missed wrong-context"),
            ("billing resized", "passed: repaired viewport-changed"),
            ("billing damaged", "passed: missed unreadable"),
        ],
    );
    let triage = project.run("triage").assert_success();
    let categories = triage.json["failures"].as_array().unwrap().iter().map(|it| &it["category"]);
    assert_eq!(Vec::from_iter(categories), ["real-bug", "real-bug"]);
    let sent =
        "/api/pay\n/api/plan plan=Free\n/api/plan plan=Free\n/api/save\n/api/send\n/api/start";
    assert_eq!(app.get("/sent"), sent);
    for title in ["rewired", "row-gone", "faulty"] {
        let path = find_replay_path(&project, title).unwrap();
        assert_eq!(project.read(&path), before[&path]);
    }
    let strict_rerun =
        project.run("test --strict-cache --grep ^(?!.*(faulty|rewired|row-gone))").assert_success();
    assert_eq!(strict_rerun.json["goals"]["replayed"], 6, "{}", strict_rerun.stdout);
}

#[test]
fn a_failed_tests_files_contain_no_secret() {
    let (_app, project) = start_app_and_project("node_modules");
    let project = project.with_env("PW", PASSWORD);
    let failing = format!(
        "{JOIN} await expect(page.getByRole('status')).toHaveText('Other', {{ timeout: 1 }});"
    );
    project.write("tests/a.spec.ts", build_spec(&[("join", &failing)]));
    let run = project
        .run_playwright(&["--reporter=json"])
        .assert_exit_code(1)
        .assert_output_contains("••••");
    assert!(!run.stdout.contains("c0rrect"), "{}", run.stdout);
    let context = project.read("test-results/a-join/error-context.md");
    assert!(context.contains("Done: Team-") && !context.contains("c0rrect"), "{context}");
    // The step was verified before the test failed.
    assert_eq!(read_replays(&project).len(), 1);
}

#[test]
fn an_old_plain_playwright_runs_it_with_the_projects_own_fixtures() {
    let (app, project) = start_app_and_project("tests/fixtures/old-playwright/node_modules");
    let fixtures = "import { test as base } from '@playwright/test';\nimport { agentFixtures } from 'e2e-ai/test';
export const test = base.extend({ page: async ({ page }, use) => { await page.goto('/renamed'); await use(page); } }).extend(agentFixtures);";
    let test = format!(
        "import {{ expect }} from '@playwright/test';\nimport {{ test }} from '../fixtures.js';
test('own', async ({{ page, agent }}) => {{
  await expect(agent.act('save it')).rejects.toThrow('needs a model');
  await expect(agent.act('click {{nmae}}', {{ params: {{ name: 'Save' }} }})).rejects.toThrow('Did you mean `name`?');
  {}\n}});",
        build_click_goal(r#""Save""#).replace("DONE", super::DONE)
    );
    project.write("fixtures.js", fixtures).write("tests/own.spec.js", test);
    let reporter_arguments = ["--reporter=list,e2e-ai/reporter"];
    project
        .run_playwright(&reporter_arguments)
        .assert_success()
        .assert_output_contains("goals: 0 replayed");
    let recorded = read_replays(&project);
    assert_eq!(recorded.len(), 1);

    app.get("/release");
    let project = project.with_env("CI", "true");
    project
        .run_playwright(&reporter_arguments)
        .assert_success()
        .assert_output_contains("1 repaired")
        .assert_output_contains(r#"is now button "Save changes""#);
    project
        .run("test --no-cache")
        .assert_exit_code(1)
        .assert_output_contains(r#"the page has no \"Save\""#);
    assert_eq!(read_replays(&project), recorded);
}
