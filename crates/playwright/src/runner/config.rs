//! The temporary config that extends the project's, and the options that `runner-config.ts` reads.

use std::path::{Path, PathBuf};

use e2e_core::{Result, fs};
use e2e_javascript::quote_string;
use e2e_project::config::TraceMode;
use serde_json::{Value, json};

use super::temporary_files::ScratchFiles;
use super::{Invocation, Priority, Purpose, Runner};
use crate::baseline_inputs::BaselineInputs;
use crate::durations::Durations;
use crate::scripts::{CONFIG_EXTENDER, CONFIG_REPORTER, LIVE_REPORTER, SCHEDULE_REPORTER};

/// Without it, a broken locator costs the test's whole timeout.
const DEFAULT_ACTION_TIMEOUT_MS: u64 = 15_000;

impl Runner<'_> {
    /// The source is the same in each run, so that Playwright finds it in its cache and does not load Babel.
    pub(super) fn generate_config_source(&self, invocation: &Invocation) -> String {
        let (root, settings) = (&self.project.root, &self.project.config.playwright);
        let user_config = match self
            .installation
            .config
            .as_ref()
            .and_then(|path| Path::new(path).file_name())
        {
            Some(name) => format!(
                "import * as loaded from {};\nconst user = loaded.default ?? loaded;",
                quote_string(&format!("./{}", name.to_string_lossy()))
            ),
            None => {
                let has_filter =
                    invocation.suite.iter().flatten().any(|argument| !argument.starts_with("--"));
                let defaults = json!({
                    "testDir": if has_filter { root.clone() } else { root.join(&self.project.config.paths.tests) },
                    "timeout": settings.timeout,
                    "retries": settings.retries,
                    "use": { "browserName": settings.browser, "actionTimeout": DEFAULT_ACTION_TIMEOUT_MS },
                });
                format!("const user = {defaults};")
            }
        };
        let preamble =
            invocation.verification.as_ref().map_or("", |verification| &verification.preamble);
        let extender = json!(self.scripts.join(CONFIG_EXTENDER));
        let directory = json!(self.installation.config_directory);
        let require = format!("process.getBuiltinModule('node:module').createRequire({extender})");
        format!(
            "{preamble}\n{user_config}\nexport default {require}({extender}).extendConfig(user, {directory});\n"
        )
    }

    pub(super) fn build_run_options(
        &self,
        invocation: &Invocation,
        files: &ScratchFiles,
        test_only_variables: Vec<&str>,
    ) -> Result<Value> {
        let settings = &self.project.config.playwright;
        let resolve_path = |file: &String| fs::normalize_path(&self.project.root.join(file));
        let generated_files = match invocation.suite {
            Some(_) => &invocation.generated_files,
            None => &invocation.files,
        };
        let fresh_baselines = match invocation.reuses_baselines {
            true => BaselineInputs::load_table(self.project).list_fresh_tests(self),
            false => Vec::new(),
        };
        let fresh_baselines = fresh_baselines
            .iter()
            .map(|(file, title, project)| (resolve_path(file), title, project));
        let is_shard = invocation.suite.iter().flatten().any(|it| it.starts_with("--shard"));
        let durations = if is_shard { Durations::load_file(self.project)? } else { None };
        let mut reporters = self.list_reporters(invocation.purpose);
        let has_schedule = durations.is_some() || !invocation.priorities.is_empty();
        reporters.extend(has_schedule.then(|| self.scripts.join(SCHEDULE_REPORTER)));
        let durations = durations.as_ref().map(|durations| {
            Vec::from_iter(durations.list_entries().map(|([file, title, project], duration)| {
                ((resolve_path(file), title, project), duration)
            }))
        });
        let priorities = invocation.priorities.iter().map(|(test, priority)| {
            ((resolve_path(&test.file), &test.title, &test.project), *priority as u8)
        });
        Ok(json!({
            "files": Vec::from_iter(invocation.files.iter().map(resolve_path)),
            "withSuite": invocation.suite.is_some(),
            "browser": settings.browser,
            "baseURL": self.project.config.base_url,
            "fallbackURL": invocation.fallback_url,
            "outputDir": invocation.get_artifact_directory(),
            "reportFile": files.report,
            "capture": {
                "traceMode": settings.trace_mode,
                "hasFfmpeg": self.browsers.has_ffmpeg,
                "hasVideo": settings.video && settings.trace_mode != TraceMode::Off,
                "generatedFiles": Vec::from_iter(generated_files.iter().map(resolve_path)),
                "freshBaselines": Vec::from_iter(fresh_baselines),
            },
            "isVerification": invocation.verification.is_some(),
            "isInternal": invocation.purpose != Purpose::Evidence,
            "reporters": reporters,
            "schedule": {
                "durations": durations,
                "priorities": Vec::from_iter(priorities),
                "newTestPriority": Priority::CodeChanged as u8,
            },
            "cli": self.installation.cli,
            "selectsProjects": has_project_argument(&self.list_suite_arguments(invocation)),
            "testOnlyVariables": test_only_variables,
            "configOverrides": invocation.external_tests.as_ref().map(|tests| &tests.config),
        }))
    }

    /// Even with no observer, the live reporter ends the run if e2e-ai is killed.
    pub(super) fn list_reporters(&self, purpose: Purpose) -> Vec<PathBuf> {
        let live_reporter = (purpose != Purpose::Listing).then_some(LIVE_REPORTER);
        [CONFIG_REPORTER].into_iter().chain(live_reporter).map(|it| self.scripts.join(it)).collect()
    }
}

pub(super) fn has_project_argument(arguments: &[String]) -> bool {
    arguments.iter().any(|argument| argument.starts_with("--project"))
}
