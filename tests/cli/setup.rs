//! `init`, the config, `doctor`, and the errors for missing or invalid input.

use crate::support::{Outcome, Project, RECORDED_ORIGIN};

const CONFIG: &str = ".e2e-ai/config.ts";

#[test]
fn init_describes_the_project_and_is_safe_to_run_twice() {
    let project = Project::new_bare();
    project.write("tsconfig.json", "{\n  // Aliases.\n  \"compilerOptions\": { \"paths\": { \"@e2e/*\": [\"./e2e/*\"] }, },\n}");
    project.write("e2e/fixtures.ts", "import { test as base } from '@playwright/test';\nexport const test = base.extend({ basket: async ({}, use) => use(1) });");
    project.write("e2e/pages.ts", "import type { Page } from '@playwright/test';\nexport class Shop { constructor(readonly page: Page) {} async buy(name: string) { await this.page.getByText(name).click(); } }");
    project.write("e2e/old.spec.ts", "import { test } from '@e2e/fixtures';\ntest('a', async ({ page }) => { await page.getByTestId('a').click(); });");
    project.run("init --non-interactive").assert_success();
    let context = project.read(".e2e-ai/context.md");
    assert_eq!(e2e_project::context::find_missing_sections(&context), [""; 0]);
    for fact in [
        "import { test } from '@e2e/fixtures';",
        "`basket`",
        "`buy(name: string)`",
        "`@e2e/*` is `./e2e/*`",
        "`getByTestId` (1)",
    ] {
        assert!(context.contains(fact), "{fact} is not in:\n{context}");
    }
    assert!(project.exists(".e2e-ai/agents/1_2.scenario-agent.md"));

    project
        .replace_text(".e2e-ai/context.md", "## Application", "## Application\n\nMine.")
        .commit_all();
    project.run("init --non-interactive").assert_success();
    assert_eq!(project.run_git(&["status", "--porcelain"]), "");

    project
        .write_recording_fixture("A-1", "form", RECORDED_ORIGIN)
        .run_without_node("build --skip test")
        .assert_success();
    assert!(project.read("e2e/tests/A-1/A-1.test.ts").starts_with(
        "import { expect } from '@playwright/test';\nimport { test } from '@e2e/fixtures';\n"
    ));
}

#[test]
fn the_common_config_needs_no_node_and_any_other_runs_through_it() {
    let project = Project::new_bare();
    project.write(".env", "\u{feff}QA_FOLDER=my cases\r\n");
    project.write(CONFIG, "\u{feff}import { defineConfig } from 'e2e-ai/config';\r\nconst top = 'ui' as const;\r\nexport default defineConfig({ keyPattern: /^A-\\d+$/, paths: { tests: `./${top}/tests/`, qaOutput: process.env.QA_FOLDER ?? 'qa' } });");
    project
        .run_without_node("graph")
        .assert_success()
        .assert_output_contains("my cases/{key}.md")
        .assert_output_contains("\"ui/tests/{key}/{key}.yaml");
    project
        .run("status --key B-1")
        .assert_exit_code(2)
        .assert_output_contains("does not match `keyPattern`");

    project.write(
        ".e2e-ai/folders.ts",
        "export const folder = (name: string): string => name.toUpperCase();",
    );
    project.write(CONFIG, "import { defineConfig, type Config } from 'e2e-ai/config';\nimport { folder } from './folders';\nexport default defineConfig({ paths: { qaOutput: folder(process.env.QA_FOLDER!) } } satisfies Config);");
    project.run("graph").assert_success().assert_output_contains("MY CASES/{key}.md");
    project
        .run_without_node("graph")
        .assert_exit_code(4)
        .assert_output_contains("has code that needs Node");
}

#[test]
fn an_invalid_config_is_an_error_with_its_line() {
    for (config, message) in [
        (
            "export default {\n  paths: {\n    test: 'x',\n  },\n};",
            "config.ts:3: there is no field `paths.test`",
        ),
        ("export default {\n  voice: { enabled: 'yes' },\n};", "config.ts:2: `voice.enabled`"),
        ("export default {\n  llm: { provider: 'other' },\n};", "config.ts:2: `llm.provider`"),
        ("export default {\n  paths: {,\n};", "config.ts:2:11"),
        ("\nexport default { baseUrl: nowhere() };", "config.ts:2: nowhere is not defined"),
        ("const config = {};", "does not export a configuration"),
    ] {
        let outcome = Project::new_bare()
            .write(CONFIG, config)
            .run("status")
            .assert_exit_code(2)
            .assert_output_contains(message);
        assert!(outcome.json["error"]["hint"].is_string());
    }
}

#[test]
fn unknown_targets_steps_and_keys_give_an_error_with_a_hint() {
    let project = Project::new_bare();
    project.write_recording_fixture("PROJ-101", "form", RECORDED_ORIGIN);
    for (command, message) in [
        ("build scenaro", "Did you mean `scenario`?"),
        ("build docs/x.pdf", "no step builds `docs/x.pdf`"),
        ("build qa/PROJ-110.md", "Did you mean `PROJ-101`?"),
        ("run --key OTHER-7", "e2e-ai record --key OTHER-7"),
        ("build --from generat", "Did you mean `generate`?"),
        ("build --key ../x", "is not a valid key"),
        ("generate", "needs a key or a file"),
        ("refine nowhere.spec.ts", "nowhere.spec.ts does not exist"),
        ("build --no-such-flag", "unexpected argument"),
    ] {
        assert_eq!(
            project.run(command).assert_exit_code(2).assert_output_contains(message).json["ok"],
            false
        );
    }
    assert!(!project.exists("e2e"));
}

#[test]
fn keys_and_paths_work_from_a_subdirectory_in_any_case() {
    let project = Project::new_bare();
    project
        .write_recording_fixture("PROJ-101", "form", RECORDED_ORIGIN)
        .write("src/deep/.keep", "");
    for target in
        ["../../qa/proj-101.md", "qa/PROJ-101.md", "https://acme.atlassian.net/browse/PROJ-101"]
    {
        let outcome = Outcome::from_command(
            project
                .build_command(&["build", target, "--skip", "test", "--json"])
                .current_dir(project.resolve_path("src/deep")),
        )
        .assert_success();
        assert_eq!(outcome.get_node("qa")["outputs"][0], "qa/PROJ-101.md");
    }
}

#[test]
fn a_missing_node_playwright_or_browser_is_one_error_and_keeps_finished_work() {
    let record =
        |project: Project| {
            project
                .write_recording_fixture("A-1", "form", RECORDED_ORIGIN)
                .write_recording_fixture("A-2", "list-ariasnapshot", RECORDED_ORIGIN);
            project
        };
    let no_browser = record(Project::new())
        .with_env("E2E_AI_CHROMIUM", "/nowhere")
        .with_env("PLAYWRIGHT_BROWSERS_PATH", "/nowhere");
    for (project, message) in [
        (record(Project::new()).with_env("PATH", ""), "Node.js is not on the PATH"),
        (record(Project::new_bare()), "@playwright/test is not installed"),
        (no_browser, "no browser is installed"),
    ] {
        let outcome =
            project.run_plain("build").assert_exit_code(4).assert_output_contains(message);
        assert_eq!(
            (outcome.stderr.matches("error:").count(), outcome.stderr.matches("hint:").count()),
            (1, 1),
            "{}",
            outcome.stderr
        );
        assert!(project.exists("e2e/tests/A-2/A-2.test.ts") && !project.exists("qa"));
        project.run("doctor").assert_exit_code(4).assert_output_contains(message);
    }
    Project::new().run("doctor").assert_success();
}

#[test]
fn node_loads_a_config_with_classes_aliases_json_and_commonjs_in_a_commonjs_project() {
    let project = Project::new_bare().with_env("NODE_OPTIONS", "--throw-deprecation");
    project
        .write("package.json", r#"{ "type": "commonjs" }"#)
        .write("tsconfig.json", r#"{ "compilerOptions": { "paths": { "@lib/*": ["./lib/*"] } } }"#)
        .write("lib/names.json", r#"{ "qa": "cases" }"#)
        .write("lib/legacy.js", "exports.name = require('./names.json').qa;")
        .write("lib/esm.js", "export { default as names } from './names.json';")
        .write("lib/paths/index.ts", "export class Paths { private readonly root: string = 'docs'; join(...parts: string[]): string { return [this.root, ...parts].join('/'); } }")
        .write(
            CONFIG,
            "import { defineConfig } from 'e2e-ai';
import { Paths } from '@lib/paths';
import { names } from '../lib/esm';
import { name } from '../lib/legacy';
export default defineConfig({ paths: { qaOutput: new Paths().join(names.qa, name) } });",
        );
    assert_eq!(
        project.run("config").assert_success().json["config"]["paths"]["qaOutput"],
        "docs/cases/cases"
    );
}

#[test]
fn a_key_names_the_same_files_in_either_unicode_normalization_form() {
    let (composed, decomposed) = ("caf\u{e9}", "cafe\u{301}");
    for (stored, argument) in [(composed, decomposed), (decomposed, composed)] {
        let project = Project::new_bare();
        project.write_recording_fixture(stored, "list-ariasnapshot", RECORDED_ORIGIN);
        project.run_without_node(&format!("build --skip test --key {argument}")).assert_success();
        assert!(project.exists(&format!("e2e/tests/{stored}/{stored}.test.ts")));
    }
}
