//! Scenario steps that have only prose.

use super::start_app_and_project;

const LITERAL: &str = r#"name: Join
steps:
  - action: Open /join
  - action: Fill "Email" with "ada@example.test", fill "Password" with "c0rrect-horse", check "Terms", select "Pro" in "Plan"
  - action: Type "Ops" into "Team", then press Enter
    expectedResult: the page contains "Done"
  - action: Go to /row-gone and click "Delete" in "Ann"
    expectedResult: The row goes
"#;

#[test]
fn literal_steps_become_playwright_actions_and_other_steps_become_goals() {
    let (app, project) = start_app_and_project("node_modules");
    project.write("e2e/tests/A-1/A-1.yaml", format!("{LITERAL}  - action: See it\n    checks:\n      - toHaveText: Done\n        selector: output\n"));
    project
        .run("build A-1 --skip verify")
        .assert_success()
        .assert_output_contains("nothing checks \\\"The row goes\\\"");
    let sent = "/api/delete/Ann\n/api/join email=ada%40example.test&pw=c0rrect-horse&plan=Pro&terms=on&team=Ops";
    assert_eq!(app.get("/sent"), sent);
    assert!(!project.read("e2e/tests/A-1/A-1.test.ts").contains("agent"));
    assert_eq!(project.find_committable_files_with("c0rrect"), ["e2e/tests/A-1/A-1.yaml"]);

    let prose = "secrets: [PW]\nsteps:\n  - action: Open /join\n  - action: Join with ${PW}\n    expectedResult: A welcome shows\n";
    project.write("e2e/tests/A-2/A-2.yaml", prose);
    project.run("generate --key A-2").assert_exit_code(2).assert_output_contains("agent: true");
    project
        .write("e2e/tests/A-2/A-2.yaml", format!("agent: true\n{prose}"))
        .run("generate --key A-2")
        .assert_success();
    let test = project.read("e2e/tests/A-2/A-2.test.ts");
    assert!(test.contains("await agent.act('Join with {PW}', { secrets: { PW } });"), "{test}");
    assert!(test.contains("await agent.assert('A welcome shows');"), "{test}");
    project.run("qa --key A-2").assert_success();
    assert!(project.read("qa/A-2.md").contains("A welcome shows"), "{}", project.read("qa/A-2.md"));
    project
        .with_env("PW", "c0rrect-horse")
        .run("test --key A-2")
        .assert_exit_code(1)
        .assert_output_contains("needs a model");
}
