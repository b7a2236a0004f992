//! Registers the MCP server in the project's own settings for an assistant.

#![expect(clippy::disallowed_methods, reason = "it reads only the files that it writes")]

use e2e_core::{Digest, Error, Result, did_you_mean, fs};
use oxc_ast::ast::Expression;
use serde_json::{Value, json};

use crate::Project;
use crate::init::FileStatus;
use crate::merging::{Dialect, merge_fields};

const NAME: &str = "e2e-ai";

#[derive(Debug, Clone, Copy)]
pub struct Host {
    pub name: &'static str,
    file: &'static str,
    /// The field that contains the servers.
    field: &'static str,
    /// The host may start a server in another directory, and expands `${workspaceFolder}`.
    supports_workspace_variable: bool,
}

pub const HOSTS: [Host; 5] = [
    Host {
        name: "claude",
        file: ".mcp.json",
        field: "mcpServers",
        supports_workspace_variable: false,
    },
    Host {
        name: "cursor",
        file: ".cursor/mcp.json",
        field: "mcpServers",
        supports_workspace_variable: true,
    },
    Host {
        name: "vscode",
        file: ".vscode/mcp.json",
        field: "servers",
        supports_workspace_variable: true,
    },
    Host {
        name: "codex",
        file: ".codex/config.toml",
        field: "mcp_servers",
        supports_workspace_variable: false,
    },
    Host {
        name: "gemini",
        file: ".gemini/settings.json",
        field: "mcpServers",
        supports_workspace_variable: false,
    },
];

impl std::str::FromStr for Host {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let host = HOSTS.into_iter().find(|host| host.name.eq_ignore_ascii_case(name.trim()));
        host.ok_or_else(|| did_you_mean(name, HOSTS.map(|host| host.name)))
    }
}

impl Host {
    /// Whether the project has this host's directory or file.
    pub fn is_used_in(self, project: &Project) -> bool {
        let markers = [
            self.file.into(),
            format!(".{}", self.name),
            format!("{}.md", self.name.to_uppercase()),
        ];
        markers.iter().any(|marker| project.root.join(marker).exists())
    }

    /// An existing entry belongs to the user, and is not changed.
    pub fn register_server(self, project: &Project) -> Result<FileStatus> {
        let path = project.root.join(self.file);
        let before = fs::read_limited(&path, self.file)?
            .map(|bytes| fs::decode_verbatim(bytes, self.file))
            .transpose()?;
        let (text, entry) = (before.as_deref().unwrap_or_default(), self.build_entry(project));
        let after = if self.file.ends_with(".toml") {
            self.add_to_toml(text, &entry)
        } else {
            self.add_to_json(text, entry)
        };
        let after = after.map_err(|reason| {
            Error::input(format!("cannot add the MCP server to {}: {reason}", self.file))
                .hint("Correct the file, and run this again.")
        })?;
        let expected = before.as_deref().map(|text| Digest::hash_content(text.as_bytes()));
        after.iter().try_for_each(|text| fs::write_if_unchanged(&path, expected, text))?;
        let state = match (after, before) {
            (None, _) => "kept",
            (_, None) => "created",
            _ => "updated",
        };
        Ok(FileStatus { path: self.file.into(), state })
    }

    fn build_entry(self, project: &Project) -> Value {
        let package_depth = (project.root.ancestors())
            .position(|directory| directory.join("node_modules/e2e-ai").is_dir());
        // On Windows `npx` is a batch file, which a host that uses no shell cannot start.
        let mut entry = match package_depth {
            Some(depth) if self.supports_workspace_variable => {
                let parents = "../".repeat(depth);
                let launcher =
                    format!("${{workspaceFolder}}/{parents}node_modules/e2e-ai/bin/e2e-ai.js");
                json!({ "command": "node", "args": [launcher, "mcp"] })
            }
            // These hosts may start in any subdirectory of the project, so Node resolves the path.
            Some(_) => {
                json!({ "command": "node", "args": ["--eval", "require('e2e-ai/cli')", NAME, "mcp"] })
            }
            None => json!({ "command": NAME, "args": ["mcp"] }),
        };
        if self.supports_workspace_variable {
            entry["type"] = "stdio".into();
            entry["env"] = json!({ "E2E_AI_PROJECT_ROOT": "${workspaceFolder}" });
        }
        entry
    }

    /// These files may contain comments, so they are parsed as a JavaScript literal.
    fn add_to_json(self, text: &str, entry: Value) -> Result<Option<String>, String> {
        let (bom, text) = text.split_at(text.len() - text.trim_start_matches(fs::BOM).len());
        let source = format!("({}\n)", if text.trim().is_empty() { "{}\n" } else { text });
        let edit = |parsed: &Expression| {
            let Expression::ObjectExpression(object) = parsed.get_inner_expression() else {
                return None;
            };
            if !e2e_javascript::evaluate_literal(parsed.get_inner_expression())?[self.field][NAME]
                .is_null()
            {
                return Some(None);
            }
            let edited = merge_fields(
                &source,
                object,
                json!({ self.field: { NAME: entry } }).as_object()?,
                Dialect::Json,
            )?;
            Some(Some(format!("{bom}{}", &edited[1..edited.len() - 2])))
        };
        e2e_javascript::parse_expression(&source, edit)
            .flatten()
            .ok_or_else(|| format!("it is not a JSON object with an object in `{}`", self.field))
    }

    fn add_to_toml(self, text: &str, entry: &Value) -> Result<Option<String>, String> {
        let parse = |text: &str| {
            text.trim_start_matches(fs::BOM)
                .parse::<toml::Table>()
                .map_err(|error| error.message().to_owned())
        };
        if parse(text)?.get(self.field).is_some_and(|servers| servers.get(NAME).is_some()) {
            return Ok(None);
        }
        let separator = if text.is_empty() { "" } else { "\n" };
        // Codex's default tool timeout is one minute, and a suite takes longer.
        let table = format!(
            "{separator}[{}.{NAME}]\ncommand = {}\nargs = {}\ntool_timeout_sec = 1800\n",
            self.field, entry["command"], entry["args"]
        );
        let edited = text.to_owned()
            + &table.replace('\n', if text.contains("\r\n") { "\r\n" } else { "\n" });
        parse(&edited).map(|_| Some(edited))
    }
}
