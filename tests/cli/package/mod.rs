//! The npm package, from its packed tarball.

mod types;

use std::os::unix::fs::symlink;

use crate::support::package::get_tarball;
use crate::support::{Outcome, Project, get_checkout_path};

const PRINT_CONFIG_SCRIPT: &str = "loadConfig().then((config) => console.log(JSON.stringify([getProjectRoot(), config.paths.tests, config.llm.maxCalls, defineConfig(7)])));";

#[test]
fn the_installed_package_launches_the_binary_and_loads_in_both_module_systems() {
    let project = Project::new_bare();
    let install = [
        "install",
        "--offline",
        "--omit=optional",
        "--no-audit",
        "--no-fund",
        get_tarball().to_str().unwrap(),
    ];
    Outcome::from_command(&mut project.build_program_command("npm", &install)).assert_success();
    let version = format!("e2e-ai {}", env!("CARGO_PKG_VERSION"));
    assert!(project.read("node_modules/e2e-ai/package.json").contains(env!("CARGO_PKG_VERSION")));
    Outcome::from_command(
        &mut project.build_program_command("npx", &["--no", "--", "e2e-ai", "--version"]),
    )
    .assert_success()
    .assert_output_contains(&version);
    Outcome::from_command(
        &mut project.build_program_command("node_modules/.bin/e2e-ai", &["nonsense"]),
    )
    .assert_exit_code(2);
    Outcome::from_command(&mut project.build_program_command("npx", &["--no", "e2e-ai", "init"]))
        .assert_success()
        .assert_output_contains("created");
    assert_registered_mcp_servers_start(&project);
    Outcome::from_command(
        &mut project.build_program_command("npx", &["--no", "--", "e2e-ai-mcp", "--help"]),
    )
    .assert_success()
    .assert_output_contains("Model Context Protocol");

    let config = "import { defineConfig } from 'e2e-ai/config';\nexport default defineConfig({ paths: { tests: 'qa/tests' } });";
    project.write(".e2e-ai/config.ts", config);
    project.write("src/a.mjs", format!("import {{ defineConfig }} from 'e2e-ai/config';\nimport {{ loadConfig, getProjectRoot }} from 'e2e-ai';\n{PRINT_CONFIG_SCRIPT}"));
    project.write(
        "src/a.cjs",
        format!("const {{ defineConfig, loadConfig, getProjectRoot }} = require('e2e-ai');\n{PRINT_CONFIG_SCRIPT}"),
    );
    for script in ["a.mjs", "a.cjs"] {
        let printed = Outcome::from_command(
            project
                .build_program_command("node", &[script])
                .current_dir(project.resolve_path("src")),
        )
        .assert_success();
        assert_eq!(printed.json, serde_json::json!([project.root, "qa/tests", 500, 7]));
    }

    // With only the launcher on the PATH, the binary has to come from the platform's package.
    let node = e2e_project::node::find_executable().unwrap();
    let launch = || {
        let mut command = project.build_program_command(
            node.to_str().unwrap(),
            &["node_modules/.bin/e2e-ai", "--version"],
        );
        Outcome::from_command(command.env("PATH", project.resolve_path("node_modules/.bin")))
    };
    launch().assert_exit_code(4).assert_output_contains("nor on the PATH");
    let mut stage = project.build_program_command(
        "node",
        &[
            get_checkout_path("npm/platform.mjs").to_str().unwrap(),
            env!("CARGO_BIN_EXE_e2e-ai"),
            "staged",
        ],
    );
    let name = Outcome::from_command(&mut stage).assert_success().stdout;
    assert!(project.read("node_modules/e2e-ai/package.json").contains(name.trim()));
    std::fs::create_dir_all(project.resolve_path("node_modules/@e2e-ai")).unwrap();
    std::fs::rename(
        project.resolve_path("staged"),
        project.resolve_path("node_modules").join(name.trim()),
    )
    .unwrap();
    launch().assert_success().assert_output_contains(&version);
}

#[test]
fn the_types_accept_the_binarys_output_and_reject_an_invalid_config() {
    let project = Project::with_package("node_modules");
    symlink(get_checkout_path("node_modules/@types"), project.resolve_path("node_modules/@types"))
        .unwrap();
    let page = "import { useState } from 'react';\nexport const useName = () => useState('');
export default function Page() { useName(); return <form><input name=\"q\" /><button>Save</button></form>; }";
    project
        .write("package.json", r#"{ "dependencies": { "next": "15" } }"#)
        .write("src/app/page.tsx", page);
    project.run("scan").assert_success();
    project.run("analyze").assert_success();
    let source = format!(
        "import {{ defineConfig, type ASTScanResult, type PushResult, type QAMapV2Payload, type ResolvedConfig }} from 'e2e-ai';
import {{ test }} from 'e2e-ai/test';
export const scan: ASTScanResult = {};\nexport const map: QAMapV2Payload = {};\nexport const config: ResolvedConfig = {};
export const count = (result: PushResult): number => result.stats.features;
// @ts-expect-error
defineConfig({{ keyPattern: /A-\\d/, llm: {{ provider: 'other' }} }});
test('a', async ({{ agent }}) => void (await agent.extract('the total')).trim());",
        project.read(".e2e-ai/ast-scan.json"),
        project.read(".e2e-ai/qa-map.json"),
        project.run("config").assert_success().json["config"],
    );
    project.write("a.mts", &source).write("a.cts", &source);
    let compiler = get_checkout_path("node_modules/typescript/bin/tsc");
    let arguments = [
        compiler.to_str().unwrap(),
        "--noEmit",
        "--strict",
        "--module",
        "node16",
        "--types",
        "node",
        "a.mts",
        "a.cts",
    ];
    Outcome::from_command(&mut project.build_program_command("node", &arguments)).assert_success();
}

/// Starts each entry with no shell and from a subdirectory, as a host may.
fn assert_registered_mcp_servers_start(project: &Project) {
    project.run("init --mcp claude,cursor").assert_success();
    for path in [".mcp.json", ".cursor/mcp.json"] {
        let text = project.read(path).replace("${workspaceFolder}", project.root.to_str().unwrap());
        let settings: serde_json::Value = serde_json::from_str(&text).unwrap();
        let entry = &settings["mcpServers"]["e2e-ai"];
        let arguments = entry["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        let arguments: Vec<&str> = arguments.chain(["--help"]).collect();
        let mut command =
            project.build_program_command(entry["command"].as_str().unwrap(), &arguments);
        Outcome::from_command(command.current_dir(project.resolve_path(".e2e-ai")))
            .assert_success()
            .assert_output_contains("Usage: e2e-ai mcp");
    }
}

#[test]
fn the_release_workflow_builds_each_optional_dependency() {
    let read_file = |path| std::fs::read_to_string(get_checkout_path(path)).unwrap();
    let get_package_name = |target| {
        let mut node = std::process::Command::new("node");
        Outcome::from_command(
            node.arg(get_checkout_path("npm/platform.mjs")).args(["--target", target]),
        )
    };
    let workflow = read_file(".github/workflows/release.yml");
    let targets = workflow.lines().filter_map(|line| line.trim().strip_prefix("- target: "));
    let built =
        targets.map(|target| get_package_name(target).assert_success().stdout.trim().to_owned());
    let manifest: serde_json::Value = serde_json::from_str(&read_file("npm/package.json")).unwrap();
    let declared = manifest["optionalDependencies"].as_object().unwrap().keys().cloned();
    assert_eq!(Vec::from_iter(built), Vec::from_iter(declared));
    get_package_name("aarch64-pc-windows-msvc")
        .assert_exit_code(1)
        .assert_output_contains("has no package");
}
