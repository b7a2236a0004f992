//! What `config-reporter.ts` saves of the config that Playwright resolved.

#![expect(clippy::disallowed_methods, reason = "it reads the runner's own output")]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use e2e_core::{Result, fs};
use serde::Deserialize;

use crate::report::{Outcome, TestResult};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ResolvedConfig {
    /// Each project's name, with its setup and teardown projects.
    dependencies: Vec<(String, Vec<String>)>,
    fail_on_flaky_tests: bool,
    pub allows_reordering: bool,
    reporter_paths: Vec<PathBuf>,
}

impl ResolvedConfig {
    /// Empty if Playwright exited before it began the run.
    pub fn read(path: &Path) -> Result<Self> {
        Ok(fs::read(path)?.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default())
    }

    /// `has_filter` is true if the user selected the tests, and so may have targeted a setup project itself.
    pub fn annotate_tests(&self, tests: &mut [TestResult], has_filter: bool) {
        let selected: BTreeSet<String> = tests.iter().map(|test| test.project.clone()).collect();
        let is_setup = |test: &TestResult| {
            // A dependency may contain regular tests, which count when no dependent has any.
            let is_regular_test =
                [".spec.", ".test.", ".e2e."].iter().any(|it| test.file.contains(it));
            self.dependencies.iter().any(|(dependent, names)| {
                names.contains(&test.project)
                    && (selected.contains(dependent) || !(has_filter || is_regular_test))
            })
        };
        for test in tests {
            let entries = self.dependencies.iter().filter(|(name, _)| *name == test.project);
            test.project_dependencies = entries.flat_map(|(_, names)| names.clone()).collect();
            test.is_setup = is_setup(test);
            test.fails_run = self.fail_on_flaky_tests && test.outcome == Outcome::Flaky;
        }
    }

    /// `root`, then the reporters' output paths outside it.
    pub fn list_output_roots(&self, root: &Path) -> Vec<PathBuf> {
        let is_outside = |path: &&PathBuf| !path.starts_with(root) && !root.starts_with(path);
        let outside = self.reporter_paths.iter().filter(is_outside).cloned();
        [root.to_owned()].into_iter().chain(outside).collect()
    }
}
