//! Tests that are likely to fail run first.

use serde_json::json;

use super::{collect_field, start_site, with_pages};
use crate::suites::{build_spec, get_counts};
use crate::support::Project;

const LOG_TITLES: &str = "test.beforeEach(({}, { title }) => require('node:fs').appendFileSync('../order.log', title + ' '));";

fn take_order(project: &Project) -> String {
    let order = project.read("../order.log");
    project.remove("../order.log");
    order.trim_end().to_owned()
}

#[test]
fn failed_tests_run_first_then_changed_tests_then_those_of_a_changed_route() {
    let site = start_site();
    let project = with_pages(Project::new(), &["cart", "help"]).with_env("BASE_URL", &site.url);
    let write_spec = |name: &str, tests: &str| {
        project
            .write(&format!("specs/{name}.spec.ts"), build_spec(&format!("{LOG_TITLES}\n{tests}")));
    };
    write_spec("a", "test('help', ({ page }) => page.goto('/help'));");
    write_spec("b", "test('cart', ({ page }) => page.goto('/cart'));");
    write_spec("c", "test('edited', () => {});");
    write_spec(
        "d",
        "test('passes', () => {});
test.describe.serial('group', () => { test('first', () => {}); test('fails', () => expect(1).toBe(2)); });",
    );
    let config = "export default { testDir: 'specs', workers: 1, fullyParallel: true };";
    project.write("playwright.config.ts", config).commit_all().run("test").assert_exit_code(1);
    assert_eq!(take_order(&project), "help cart edited passes first fails");

    project.replace_text("src/app/cart/page.tsx", "1", "2").replace_text(
        "specs/c.spec.ts",
        "{});",
        "{ });",
    );
    let run = project.run("test").assert_exit_code(1);
    assert_eq!(take_order(&project), "first fails passes edited cart help");
    let suite = run.json["nodes"].as_array().unwrap().iter().find(|node| node["rule"] == "suite");
    assert_eq!(collect_field(&suite.unwrap()["details"]["tests"], "title")[..2], ["help", "cart"]);

    let stopped = project.run("test --max-failures 1").assert_exit_code(1);
    assert_eq!(get_counts(&stopped), &json!({ "passed": 1, "not-run": 4, "failed": 1 }));
    assert_eq!(
        (take_order(&project).as_str(), &stopped.json["run"]["partial"]),
        ("first fails", &json!(true))
    );
    stopped.assert_output_contains("toBe");

    // Playwright's split of shards follows the order, and one worker promises the order of the source.
    project.run("test specs/c.spec.ts specs/d.spec.ts --shard 1/2").assert_success();
    assert_eq!(take_order(&project), "edited passes");
    project.replace_text("playwright.config.ts", "true", "false");
    project.run("test specs/c.spec.ts specs/d.spec.ts").assert_exit_code(1);
    assert_eq!(take_order(&project), "edited passes first fails");
}
