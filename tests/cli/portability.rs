//! Files as editors on Windows and macOS save them, and projects as package managers lay them out.

use std::os::unix::fs::symlink;

use crate::support::{App, Outcome, Project, get_checkout_path};

const SCENARIO: &str = "name: Café\nsteps:\n  - action: Look\n    do:\n      - goto: /\n    checks:\n      - toContainText: Déjà vu\n        selector: body\n";

fn encode_utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn each_encoding_of_notepad_gives_the_same_test() {
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| encode_utf16(text, u16::to_le_bytes),
        |text| encode_utf16(text, u16::to_be_bytes),
    ];
    let tests = encodings.map(|encode| {
        let project = Project::new_bare();
        project
            .write(".env", encode("FOLDER=qualité\n"))
            .write(
                ".e2e-ai/config.ts",
                encode("export default { paths: { tests: process.env.FOLDER } };\n"),
            )
            .write(".e2e-ai/graph.toml", encode("[rule.qa]\nout = 'cases/{key}.md'\n"))
            .write("qualité/A-1/A-1.yaml", encode(SCENARIO))
            .run_without_node("build --skip test")
            .assert_success();
        project.read("qualité/A-1/A-1.test.ts") + &project.read("cases/A-1.md")
    });
    assert!(tests[0].contains("Déjà vu") && tests.iter().all(|test| *test == tests[0]));
}

#[test]
fn curly_quotes_around_a_value_are_rejected() {
    let project = Project::new_bare();
    let build = |value: &str| {
        let scenario = SCENARIO.replace("Déjà vu", value);
        project.write("e2e/tests/A-1/A-1.yaml", scenario).run_without_node("build --skip test")
    };
    build("“Error”")
        .assert_exit_code(2)
        .assert_output_contains("A-1.yaml:7: these quotes are curly");
    build("'“Error”'").assert_success();
}

#[test]
fn a_pnpm_monorepo_builds_from_a_subdirectory_with_its_config_at_the_root_or_in_a_package() {
    let app = App::start_recorded();
    let project = Project::new_bare();
    // pnpm's layout: the package resolves only its direct dependency, through a symlink into the store.
    std::fs::create_dir_all(project.resolve_path("apps/web/node_modules/@playwright")).unwrap();
    let link = project.resolve_path("apps/web/node_modules/@playwright/test");
    symlink(get_checkout_path("node_modules/@playwright/test"), link).unwrap();
    let config = format!("export default {{ use: {{ baseURL: '{}' }} }};", app.origin);
    project
        .write("pnpm-workspace.yaml", "packages: ['apps/*']")
        .write("apps/web/package.json", r#"{ "type": "module" }"#)
        .write("apps/web/playwright.config.ts", config)
        .write("apps/web/src/deep/a.ts", "");
    let scenario = SCENARIO.replace("Déjà vu", "Full name");
    let build = |directory: &str| {
        Outcome::from_command(
            project.build_command(&["build"]).current_dir(project.resolve_path(directory)),
        )
        .assert_success()
    };
    project.write("apps/web/e2e/tests/A-1/A-1.yaml", scenario);
    build("apps/web/src/deep");
    assert!(project.read("apps/web/qa/A-1.md").contains("Verified"));

    project.remove("apps/web/.e2e-ai");
    project.remove("apps/web/e2e/tests/A-1/A-1.test.ts");
    project.write(
        ".e2e-ai/config.ts",
        "export default { paths: { tests: 'apps\\\\web\\\\e2e\\\\tests' } };",
    );
    build("apps/web/src/deep");
    assert!(project.read("qa/A-1.md").contains("Verified"));
}

#[test]
fn a_scenario_with_a_similar_file_name_is_reported() {
    for name in ["A-1.yml", "a-1.YAML", "A-1.yaml.txt"] {
        let project = Project::new_bare();
        project.write(&format!("e2e/tests/A-1/{name}"), SCENARIO);
        project
            .run_without_node("build A-1")
            .assert_exit_code(2)
            .assert_output_contains("Rename it to A-1.yaml");
    }
}
