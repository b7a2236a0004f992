//! The command line and the environment of an invocation.

use std::path::PathBuf;
use std::process::Command;

use e2e_core::{Result, fs};
use serde_json::json;

use super::temporary_files::{ScratchFiles, create_config_file};
use super::{Invocation, Purpose, Runner};
use crate::browsers::LAUNCH_LOG_VARIABLE;
use crate::launch::{self, Launch};

const COMPILE_CACHE_VARIABLE: &str = "NODE_COMPILE_CACHE";
const JSON_OUTPUT_VARIABLES: [&str; 2] =
    ["PLAYWRIGHT_JSON_OUTPUT_FILE", "PLAYWRIGHT_JSON_OUTPUT_NAME"];

impl Runner<'_> {
    /// `playwright`, ready for its arguments.
    pub fn create_command(&self) -> Result<Command> {
        let mut command = Command::new(&self.installation.node);
        command.arg(&self.installation.cli).current_dir(&self.installation.working_directory);
        command.envs(find_compile_cache());
        self.apply_environment(command)
    }

    fn apply_environment(&self, mut command: Command) -> Result<Command> {
        command.envs(self.project.build_child_env()?).envs(self.browsers.env.iter().cloned());
        command.envs(self.project.config.base_url.iter().map(|url| ("BASE_URL", url)));
        // The HTML reporter would otherwise serve its report after a failure, and never return.
        command.env("PLAYWRIGHT_HTML_OPEN", "never").env("PW_TEST_HTML_REPORT_OPEN", "never");
        Ok(command)
    }

    /// The command, and its temporary config if `script` does not replace it.
    pub(super) fn build_command(
        &self,
        invocation: &Invocation,
        script: Option<&str>,
        files: &ScratchFiles,
    ) -> Result<(Command, Option<tempfile::TempPath>)> {
        let specs = if invocation.external_tests.is_some() { &invocation.files[..] } else { &[] };
        let env_defaults = self.project.find_test_env_defaults(specs);
        let (mut command, config) = match script {
            Some(script) => (self.create_script_command(script, invocation)?, None),
            None => {
                let names = env_defaults.keys().map(String::as_str);
                let names = names.chain(find_compile_cache().map(|(name, _)| name)).collect();
                let options = self.build_run_options(invocation, files, names)?;
                fs::write(&files.run_options, options.to_string())?;
                let source = self.generate_config_source(invocation);
                let config = create_config_file(&self.installation, invocation.purpose, &source)?;
                let mut command = self.create_command()?;
                command.arg("test").arg("--config").arg(&config);
                command.env("E2E_AI_RUN_OPTIONS", &files.run_options);
                (command, Some(config))
            }
        };
        command
            .envs(crate::goals::build_environment(self.project, invocation.purpose))
            .env("E2E_AI_ENV_DEFAULTS", json!(env_defaults).to_string())
            .env("E2E_AI_RESOLVED_CONFIG", &files.resolved_config)
            .env(LAUNCH_LOG_VARIABLE, &files.browser_launch_log)
            .envs(
                invocation
                    .verification
                    .iter()
                    .map(|it| ("E2E_AI_HOOK_SETTINGS", it.settings.to_string())),
            )
            .args((invocation.purpose == Purpose::Listing).then_some("--list"))
            .args(self.list_suite_arguments(invocation))
            .args(
                invocation
                    .external_tests
                    .iter()
                    .flat_map(|external_tests| &external_tests.arguments),
            )
            .args(invocation.verification.iter().flat_map(|verification| &verification.arguments));
        Ok((command, config))
    }

    /// With `--project` for the selected suite's project, unless the arguments name one.
    pub(super) fn list_suite_arguments(&self, invocation: &Invocation) -> Vec<String> {
        let Some(mut arguments) = invocation.suite.clone() else { return Vec::new() };
        if !super::config::has_project_argument(&arguments) {
            arguments.extend(self.project.suite.project.iter().map(|it| format!("--project={it}")));
        }
        arguments
    }

    /// Adds the variables that must override both the inherited ones and the suite's `env`.
    pub(super) fn build_launch(
        &self,
        invocation: &Invocation,
        is_script: bool,
        files: &ScratchFiles,
    ) -> Launch {
        let mut launch = self.launch.clone();
        // Empty rather than unset, so that a config's dotenv does not set them either.
        let report = if is_script { files.report.to_string_lossy() } else { "".into() };
        launch.env.extend(JSON_OUTPUT_VARIABLES.map(|name| (name.into(), report.to_string())));
        launch.env.insert("PLAYWRIGHT_JSON_ONLY_FAILURES".into(), "0".into());
        if let Some(script) =
            invocation.verification.as_ref().and_then(|verification| verification.preload.as_ref())
        {
            let inherited = std::env::var("NODE_OPTIONS").unwrap_or_default();
            let options = launch.env.entry("NODE_OPTIONS".into()).or_insert(inherited);
            options.push_str(&format!(" --require {}", json!(script)));
        }
        launch
    }

    /// The project's own command keeps its config and options, and only gets the flags that capture the run.
    fn create_script_command(&self, script: &str, invocation: &Invocation) -> Result<Command> {
        let mut command =
            self.apply_environment(launch::create_script_command(script, &self.project.root))?;
        let trace = json!(self.project.config.playwright.trace_mode);
        let reporters = self.list_reporters(invocation.purpose);
        let reporters = Vec::from_iter(reporters.iter().map(|path| path.to_string_lossy()));
        command
            .arg(format!("--reporter=list,json,{}", reporters.join(",")))
            .args(trace.as_str().filter(|mode| *mode != "off").map(|it| format!("--trace={it}")))
            .arg(format!("--output={}", invocation.get_artifact_directory().display()));
        Ok(command)
    }
}

/// Node's default directory for compiled code, unless the user has chosen one. Without it, the runner and each
/// worker compile about 7 MB of Playwright's source again.
fn find_compile_cache() -> Option<(&'static str, PathBuf)> {
    let is_unset = std::env::var_os(COMPILE_CACHE_VARIABLE).is_none();
    is_unset.then(|| (COMPILE_CACHE_VARIABLE, std::env::temp_dir().join("node-compile-cache")))
}
