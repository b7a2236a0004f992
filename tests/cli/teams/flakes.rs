//! Flake rates and the quarantine. The tests open no browser.

use serde_json::json;

use crate::suites::{build_spec, get_counts};
use crate::support::Project;

const QUARANTINE: &str = ".e2e-ai/quarantine.json";

#[test]
fn a_flaky_test_has_a_rate_and_fails_no_run_until_its_quarantine_expires() {
    let project = Project::new();
    let tests = "const isBroken = require('node:fs').existsSync('../broken');
test('pays', () => expect(isBroken).toBe(false));
test('greets', () => {});";
    project
        .write("playwright.config.ts", "export default { testDir: 'specs', workers: 1 };")
        .write("specs/a.spec.ts", build_spec(tests))
        .commit_all();
    project.run("test --repeat-each 3").assert_success();
    project.write("../broken", "");
    project
        .run_plain("test")
        .assert_exit_code(1)
        .assert_output_contains("flaky 25% (1 of 4) specs/a.spec.ts › pays");
    let flakes = project.run("flakes").assert_success().json["flakes"].take();
    let failure = project.run("triage").json["failures"][0].take();
    assert_eq!(flakes.as_array().unwrap().len(), 1);
    assert_eq!(
        (&flakes[0]["testId"], &flakes[0]["cause"]),
        (&failure["testId"], &failure["cause"])
    );

    let command =
        format!("quarantine {} --reason <slow> --expires", failure["testId"].as_str().unwrap());
    project
        .run(&format!("{command} 2020-01-01"))
        .assert_exit_code(2)
        .assert_output_contains("is in the past");
    project.run(&format!("{command} 2999-01-01")).assert_success();
    assert_eq!(project.find_committable_files_with("<slow>"), [QUARANTINE]);
    let run = project.run("test --junit ../junit.xml").assert_success();
    assert_eq!(
        (get_counts(&run), &run.json["run"]["outcome"]),
        (&json!({ "passed": 1, "quarantined": 1 }), &json!("quarantined"))
    );
    assert!(
        project
            .read("../junit.xml")
            .contains(r#"<skipped message="quarantined until 2999-01-01: &lt;slow&gt;""#)
    );
    project.run_plain("triage").assert_success().assert_output_contains("pays (quarantined)");
    project.run("report").assert_success();
    let report = project.read(".e2e-ai/report/index.html");
    assert!(report.contains("25% (1 of 4)") && report.contains("until 2999-01-01: &lt;slow&gt;"));

    project.remove("../broken");
    project.replace_text(QUARANTINE, "2999", "2020");
    let expired = project.run("test --shard 1/1").assert_exit_code(1);
    assert_eq!(get_counts(&expired), &json!({ "passed": 2 }));
    expired.assert_output_contains(
        "the quarantine of specs/a.spec.ts › pays expired after 2020-01-01",
    );
    project.run("merge").assert_exit_code(1).assert_output_contains("expired after 2020-01-01");
    project.replace_text(QUARANTINE, "2020-01-01", "soon");
    project.run("test").assert_exit_code(2).assert_output_contains("quarantine.json is invalid");
}
