//! `init` imports other tools' settings and registers the MCP server with assistants.

use serde_json::{Value, json};

use super::collect_field;
use crate::support::Project;

#[test]
fn the_first_init_imports_the_settings_of_test_ez() {
    let project = Project::new_bare();
    let path = ".test-ez/config.json";
    project
        .write(path, r#"{ "baseBrunch": "x" }"#)
        .run("init")
        .assert_exit_code(2)
        .assert_output_contains(path);
    let settings = "\u{feff}{ // Ours.\r\n\"baseBranch\": \"trunk\", \"suites\": { \"e2e\": { \"preRun\": \"make\" } }, \"worktree\": { \"path\": null, \"copyDirs\": false } }";
    project.write(path, settings).run("init").assert_success();
    let config = &project.run("config").assert_success().json["config"];
    assert_eq!(
        [
            &config["baseBranch"],
            &config["suites"]["e2e"]["preRun"],
            &config["worktree"]["copyDirs"]
        ],
        [&json!("trunk"), &json!("make"), &json!(false)]
    );
}

#[test]
fn init_registers_the_mcp_server_and_preserves_each_hosts_config() {
    let project = Project::new_bare();
    let user_config = "\u{feff}{\r\n    // Mine.\r\n    \"servers\": {\r\n        \"other\": { \"command\": \"x\" } // Last.\r\n    }\r\n}\r\n";
    project
        .write(".vscode/mcp.json", user_config)
        .write(".codex/config.toml", "model = \"x\"")
        .run("init --mcp")
        .assert_success();
    assert!(!project.exists(".mcp.json"));
    let edited = project.read(".vscode/mcp.json");
    assert!(
        edited.starts_with("\u{feff}{\r\n    // Mine.")
            && edited.contains("\"x\" }, // Last.\r\n        \"e2e-ai\": {\r\n"),
        "{edited}"
    );
    assert!(
        project
            .read(".codex/config.toml")
            .starts_with("model = \"x\"\n[mcp_servers.e2e-ai]\ncommand = \"e2e-ai\"\n")
    );

    project.write("node_modules/e2e-ai/package.json", "{}");
    let second_init = project.run("init --mcp Claude,vscode,codex").assert_success();
    assert!(
        collect_field(&second_init.json["files"], "state").ends_with(&["created", "kept", "kept"])
    );
    let registered: Value = serde_json::from_str(&project.read(".mcp.json")).unwrap();
    assert_eq!(
        registered["mcpServers"]["e2e-ai"],
        json!({ "command": "node", "args": ["--eval", "require('e2e-ai/cli')", "e2e-ai", "mcp"] })
    );
    project
        .write(".cursor/mcp.json", "{ oops")
        .run("init --mcp cursor")
        .assert_exit_code(2)
        .assert_output_contains("cannot add the MCP server to .cursor/mcp.json");
    project.run("init --mcp emacs").assert_exit_code(2).assert_output_contains("claude, cursor");
}
