use std::process::Command;

use serde_json::json;

use super::{PASSWORD, collect_field, start_site, with_pages};
use crate::suites::{build_spec, get_counts};
use crate::support::{Outcome, Project, get_checkout_path};

const TITLE: &str = "<img src=x onerror=alert(1)> & ]]> 100%, ::stop";

/// Opens the report in Chromium, as a test of the project.
const REPORT_TEST: &str = "test('report', async ({ page }) => {
  const loaded = [];
  page.on('request', (request) => loaded.push(request.url().slice(0, 5)));
  await page.goto(require('node:url').pathToFileURL('.e2e-ai/report/index.html').href);
  const failures = page.locator('#failures article');
  await expect(failures).toHaveCount(1);
  await expect(failures.locator('h3')).toContainText(/backend.*POST .api.orders.*2 tests/);
  await expect(failures.locator('summary').first()).toContainText(process.env.TITLE);
  await expect(failures.locator('.timeline').first()).toContainText('POST /api/orders → 500');
  expect(await page.locator('img').evaluateAll((all) => all.map((it) => it.naturalWidth > 0))).toEqual([true, true]);
  await expect(page.locator('#heals del')).toHaveText('Store');
  await expect(page.locator('#heals ins')).toHaveText('Save');
  await expect(page.locator('#unreached li')).toHaveText(['/admin']);
  await expect(page.locator('.features li').first()).toContainText(/no test.*admin page/);
  await expect(page.locator('#stale')).toContainText('src/app/admin/page.tsx changed');
  await expect(page.locator('#graph svg')).toContainText('analyze');
  expect(loaded.filter((scheme) => scheme !== 'data:')).toEqual(['file:']);
});";

#[test]
fn shards_merge_into_one_triage_and_one_report_with_escaped_titles() {
    let site = start_site();
    let project = with_pages(Project::new(), &["orders", "admin"])
        .with_env("BASE_URL", &site.url)
        .with_env("TITLE", TITLE);
    let build_failing_spec = |title: &str| {
        build_spec(&format!(
            "test({}, async ({{ page }}) => {{
  await page.goto('/orders');
  await page.getByLabel('Secret').fill('{PASSWORD}');
  await Promise.all([page.waitForResponse('**/api/*'), page.getByRole('button', {{ name: 'Save' }}).click()]);
  console.log('{PASSWORD}');
  await expect(page.getByText('Saved')).toBeVisible({{ timeout: 500 }});
}}); // Another test types next-door-password.",
            json!(title)
        ))
    };
    project
        .write("playwright.config.ts", "export default { testDir: 'specs', workers: 1 };")
        .write("specs/a.spec.ts", build_failing_spec(TITLE))
        .write("specs/b.spec.ts", build_failing_spec("saves again"))
        .commit_all();
    project
        .run("merge")
        .assert_exit_code(2)
        .assert_output_contains("there are no shards' results in .e2e-ai/shards");
    project.run("test --shard 1/3").assert_exit_code(1);
    project.run("test --shard 2/3").assert_exit_code(1);
    project.run("merge").assert_exit_code(2).assert_output_contains("shard 3/3 is missing");
    project.run_plain("triage").assert_success().assert_output_contains("The results are partial");
    assert_eq!(project.run("test --shard 3/3").assert_success().json["run"]["outcome"], "not-run");

    // The merging machine has the shards' files and no trace.
    project.remove(".e2e-ai/runs");
    let summary = project.resolve_path("../summary.md");
    let mut merge = project.build_command(&["merge", "--junit", "../junit.xml"]);
    let merged = Outcome::from_command(
        merge.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", &summary),
    )
    .assert_exit_code(1);
    let commands: Vec<&str> = merged.stdout.lines().filter(|line| line.starts_with("::")).collect();
    assert_eq!(commands.len(), 2);
    let title = "backend%3A <img src=x onerror=alert(1)> & ]]> 100%25%2C %3A%3Astop";
    assert!(
        commands[0].starts_with(&format!(
            "::error file=specs/a.spec.ts,line=7,title={title}::POST /api/orders"
        )),
        "{}",
        commands[0]
    );
    assert!(project.read("../summary.md").contains("&lt;img src=x onerror=alert(1)&gt;"));
    let junit = project.read("../junit.xml");
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let cases: Vec<_> = junit
        .descendants()
        .filter(|node| node.has_tag_name("testcase"))
        .filter_map(|node| node.attribute("name"))
        .collect();
    assert_eq!(
        (cases, junit.root_element().attribute("failures")),
        (vec![TITLE, "saves again"], Some("2"))
    );
    let triage = project.run("triage").assert_success();
    assert_eq!(
        (
            collect_field(&triage.json["findings"], "category"),
            collect_field(&triage.json["failures"], "title").len()
        ),
        (vec!["backend"], 2)
    );

    let graph = "[rule.copy]\nin = ['junit-report', 'html-report']\nout = 'both.txt'\ncommand = ['sh', '-c', 'cat \"$@\" > \"$0\"', '{out}', '{in}']\n";
    project.write(".e2e-ai/graph.toml", graph).run("build copy").assert_success();
    let copy = project.read("both.txt");
    let html = copy.strip_prefix(&project.read("../junit.xml")).unwrap();
    assert!(html.contains("POST /api/orders") && !html.contains(PASSWORD), "{html}");
    project.run("build copy").assert_all_fresh();
    let graph = "[rule.junit-report]\ncommand = ['cp', '{in}', '{out}']\n";
    project.write(".e2e-ai/graph.toml", graph).run("merge --junit ../run.xml").assert_exit_code(1);
    assert_eq!(project.read("../run.xml"), project.read(".e2e-ai/runs/last.json"));
    project.remove(".e2e-ai/graph.toml");

    let repair = json!({ "file": "specs/a.spec.ts", "from": "name: 'Store'", "to": "name: 'Save'", "element": "", "counts": [0, 1] });
    project.write(
        ".e2e-ai/healing/repairs.json",
        json!({ "version": 1, "repairs": [repair] }).to_string(),
    );
    project.run("build analyze").assert_success();
    project.replace_text("src/app/admin/page.tsx", "1", "2");
    project
        .run("report --output package.json")
        .assert_exit_code(2)
        .assert_output_contains("is not a report");
    project.run("report").assert_success();
    for path in [
        ".e2e-ai/report/index.html",
        ".e2e-ai/shards/main-1-of-3.json",
        "../junit.xml",
        "../summary.md",
    ] {
        let text = project.read(path);
        assert!(!text.contains(PASSWORD) && !text.contains("next-door-password"), "{path}");
    }
    project.write("specs/look.spec.ts", build_spec(REPORT_TEST));
    assert_eq!(
        get_counts(&project.run("test specs/look.spec.ts").assert_success()),
        &json!({ "passed": 1 })
    );

    let other_shard = project.read(".e2e-ai/shards/main-1-of-3.json").replace("\"1/3\"", "\"1/2\"");
    project
        .write(".e2e-ai/shards/main-1-of-2.json", &other_shard)
        .run("merge")
        .assert_exit_code(2)
        .assert_output_contains("split the suite in 2 and in 3");
    project
        .write(".e2e-ai/shards/main-1-of-2.json", &other_shard[..99])
        .run("merge")
        .assert_exit_code(2)
        .assert_output_contains("is not a shard's results");
}

#[test]
fn a_merge_needs_each_shard_of_each_selection_on_the_same_code() {
    let project = Project::new();
    project
        .write(
            "playwright.config.ts",
            "export default { projects: [{ name: 'a' }, { name: 'b' }] };",
        )
        .write("one.spec.ts", build_spec("test('one', () => {});"))
        .write("two.spec.ts", build_spec("test('two', () => test.skip());"))
        .commit_all();
    project
        .run("test --junit package.json")
        .assert_exit_code(2)
        .assert_output_contains("is not a JUnit file");
    project.run("test --project a --shard 1/2 --junit a.xml").assert_success();
    assert_eq!(
        project.run("test --project a --shard 2/2").assert_success().json["run"]["outcome"],
        "skipped"
    );
    project
        .run("merge")
        .assert_exit_code(2)
        .assert_output_contains("no shard selected 2 tests of the suite, such as [b] one.spec.ts");
    project
        .run("merge --shards 4")
        .assert_exit_code(2)
        .assert_output_contains("--shards is 4, but 2 were found");
    project.run("merge --shards 2").assert_success();
    project.run("test --project b --shard 2/2").assert_success();
    project
        .run("merge")
        .assert_exit_code(2)
        .assert_output_contains("shard 1/2 of `--project b` is missing");
    project.run("test --project b --shard 1/2").assert_success();
    assert_eq!(
        get_counts(&project.run("merge").assert_success()),
        &json!({ "passed": 2, "skipped": 2 })
    );

    project
        .replace_text("two.spec.ts", "test.skip()", "{}")
        .run("test --project b --shard 1/2")
        .assert_success();
    project
        .run("merge")
        .assert_exit_code(2)
        .assert_output_contains("tested different edits of two.spec.ts");
}

#[test]
#[ignore = "needs actionlint, which scripts/test installs from conda-forge"]
fn actionlint_accepts_the_documented_and_the_release_workflow() {
    let page = std::fs::read_to_string(get_checkout_path("docs/ci.md")).unwrap();
    let workflow =
        page.split("```yaml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let project = Project::new_bare();
    let release = std::fs::read(get_checkout_path(".github/workflows/release.yml")).unwrap();
    project
        .write(".github/workflows/e2e.yml", workflow)
        .write(".github/workflows/release.yml", release);
    Outcome::from_command(Command::new("actionlint").current_dir(&project.root)).assert_success();
}

#[test]
fn saved_durations_balance_shards_and_merge_detects_a_test_in_no_shard() {
    const DURATIONS: &str = ".e2e-ai/durations.json";
    let project = Project::new();
    let config = json!({ "workers": 1, "fullyParallel": true, "projects": [
        { "name": "setup", "testMatch": "*.setup.ts" },
        { "name": "app", "dependencies": ["setup"] },
    ] });
    let tests = "for (const title of 'abcd') test(title, () => {});
test.describe.serial('serial', () => { test('e', () => {}); test('f', () => {}); });";
    project
        .write("playwright.config.ts", format!("export default {config};"))
        .write("auth.setup.ts", build_spec("test('signs in', () => {});"))
        .write("a.spec.ts", build_spec(tests));
    // Longest-first alone gives 7 s and 5 s. `d` is new, and counts as the median.
    let titles = json!({ "a": 3000, "b": 3000, "c": 2000, "serial › e": 1000, "serial › f": 1000 });
    let durations = json!({ "version": 1, "tests": { "a.spec.ts": { "app": titles } } });
    project.write(DURATIONS, durations.to_string());
    for shard in ["1/2", "2/2"] {
        project.run(&format!("test --shard {shard}")).assert_success();
    }
    let shard_file = ".e2e-ai/shards/main-2-of-2.json";
    let mut shard: serde_json::Value = serde_json::from_str(&project.read(shard_file)).unwrap();
    assert_eq!(collect_field(&shard["record"]["tests"], "title"), ["signs in", "a", "b"]);
    let merged = project.run("merge --save-durations").assert_success();
    assert_eq!(get_counts(&merged), &json!({ "passed": 7 }));
    let saved: serde_json::Value = serde_json::from_str(&project.read(DURATIONS)).unwrap();
    assert!(saved["tests"]["a.spec.ts"]["app"]["d"].is_u64(), "{saved}");

    shard["record"]["tests"].as_array_mut().unwrap().pop();
    project
        .write(shard_file, shard.to_string())
        .run("merge")
        .assert_exit_code(2)
        .assert_output_contains(
            "no shard selected 1 test of the suite, such as [app] a.spec.ts › b",
        );
    project
        .write(DURATIONS, "<<<<<<< HEAD")
        .run("test --shard 1/2")
        .assert_exit_code(2)
        .assert_output_contains("durations.json is invalid");
}
