//! The `suites` and `worktree` sections of the config, and suite detection from a project's files.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::playwright_config::read_manifest;
use crate::{Project, conventions};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TestRunner {
    #[default]
    Playwright,
    Vitest,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Suite {
    /// If unset, it is inferred from `command` or `config`.
    pub runner: Option<TestRunner>,
    /// The project's shell command. If unset, e2e-ai starts the runner itself.
    pub command: Option<String>,
    pub config: Option<String>,
    pub project: Option<String>,
    pub pre_run: Option<String>,
    pub env: BTreeMap<String, String>,
    pub timeout_ms: Option<u64>,
}

#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Worktree {
    /// If unset, the CLI runs in the checkout and the MCP server in the worktree.
    pub enabled: Option<bool>,
    pub path: Option<String>,
    #[default("e2e-ai-worktree")]
    pub branch: String,
    #[serde(rename = "ref")]
    #[default("base")]
    pub reference: String,
    #[default(true)]
    pub auto_npm_ci: bool,
    pub install_cmd: Option<String>,
    pub copy_files: Vec<String>,
    #[default(CopyDirs::BuiltIn(true))]
    pub copy_dirs: CopyDirs,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of directories, or false")]
pub enum CopyDirs {
    /// Copied in addition to the built-in directories.
    Additional(Vec<String>),
    BuiltIn(bool),
}

/// Each lockfile, with its package manager and the command that installs exactly what it lists.
pub const LOCKFILES: [(&str, &str, &str); 6] = [
    ("pnpm-lock.yaml", "pnpm", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn", "yarn install --frozen-lockfile"),
    ("bun.lock", "bun", "bun install --frozen-lockfile"),
    ("bun.lockb", "bun", "bun install --frozen-lockfile"),
    ("package-lock.json", "npm", "npm ci"),
    ("npm-shrinkwrap.json", "npm", "npm ci"),
];

/// The runner that `script` invokes last, if that invocation runs tests to completion and accepts more flags.
fn detect_runner(script: &str) -> Option<TestRunner> {
    let words: Vec<&str> = script.rsplit(['&', ';', '|']).next()?.split_whitespace().collect();
    let unsupported_arguments = [
        "--ui",
        "--debug",
        "--watch",
        "watch",
        "dev",
        "bench",
        "--update-snapshots",
        "--update",
        "-u",
        "--list",
    ];
    match () {
        () if words.iter().any(|word| unsupported_arguments.contains(word)) => None,
        () if words.contains(&"vitest") => Some(TestRunner::Vitest),
        () => words
            .windows(2)
            .any(|pair| pair == ["playwright", "test"])
            .then_some(TestRunner::Playwright),
    }
}

/// Like [`detect_runner`], but also resolves package scripts.
fn resolve_command_runner(command: &str, project: &Project) -> Option<TestRunner> {
    let script = || {
        let scripts = &read_manifest(&project.root)["scripts"];
        let last = command.rsplit(['&', ';', '|']).next()?;
        last.split_whitespace().rev().find_map(|word| detect_runner(scripts[word].as_str()?))
    };
    detect_runner(command).or_else(script)
}

impl Suite {
    /// A `command` that ends with a test runner replaces the runner. Any other becomes `pre_run`.
    #[must_use]
    pub fn with_command(self, command: &str, project: &Project) -> Self {
        match resolve_command_runner(command, project) {
            None => Self { pre_run: Some(command.into()), ..self },
            runner => Self { runner, command: Some(command.into()), config: None, ..self },
        }
    }

    pub fn resolve_runner(&self, project: &Project) -> TestRunner {
        let from_command = |command: &String| resolve_command_runner(command, project);
        let from_config =
            self.config.as_ref().filter(|path| path.contains("vite")).map(|_| TestRunner::Vitest);
        self.runner
            .or(self.command.as_ref().and_then(from_command))
            .or(from_config)
            .unwrap_or_default()
    }
}

/// The project's test scripts, and each runner that it has set up.
pub fn detect_suites(project: &Project) -> BTreeMap<String, Suite> {
    let manifest = read_manifest(&project.root);
    let lockfile = project
        .root
        .ancestors()
        .find_map(|directory| LOCKFILES.iter().find(|(name, ..)| directory.join(name).is_file()));
    let manager = lockfile.map_or("npm", |(_, manager, _)| manager);
    let mut suites = BTreeMap::new();
    for (name, script) in manifest["scripts"].as_object().into_iter().flatten() {
        let is_shell_safe = name.chars().all(|c| c.is_alphanumeric() || ":-_.".contains(c));
        if let Some(runner) = script.as_str().and_then(detect_runner).filter(|_| is_shell_safe) {
            let command = Some(format!("{manager} run {name}"));
            suites
                .insert(name.clone(), Suite { runner: Some(runner), command, ..Suite::default() });
        }
    }
    let depends_on = |package: &str| {
        ["dependencies", "devDependencies"].iter().any(|list| !manifest[list][package].is_null())
    };
    if conventions::playwright_config(project).is_some() || depends_on("@playwright/test") {
        suites.insert("main".into(), Suite::default());
    }
    if depends_on("vitest") {
        suites
            .entry("unit".into())
            .or_insert(Suite { runner: Some(TestRunner::Vitest), ..Suite::default() });
    }
    suites
}
