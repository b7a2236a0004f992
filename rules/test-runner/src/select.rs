//! Selects the tests of a run, and builds the runner's arguments for them.

#![expect(clippy::disallowed_methods, reason = "it selects tests, and each selected test runs")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use e2e_core::{Error, Result};
use e2e_javascript::Resolver;
use e2e_playwright::report::TestResult;
use e2e_project::Project;
use e2e_project::config::TestRunner;
use e2e_project::git::Git;
use e2e_runs::{AffectedSelection, Record, collect_imports};
use serde::Serialize;

/// Above this size, the failed tests' whole files run again, since Windows limits a command line's length.
const MAX_PATTERN_BYTES: usize = 6_000;

#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// Files and directories, relative to the root. A file may end in `:line`.
    pub paths: Vec<String>,
    pub grep: Option<String>,
    pub projects: Vec<String>,
    pub last_failed: bool,
    /// The ref to compare with.
    pub only_changed: Option<String>,
    pub repeat_each: Option<u32>,
    pub max_failures: Option<u32>,
    /// As in `1/3`.
    pub shard: Option<String>,
    /// The `--affected` selection among the tests that match the rest of the filter.
    pub affected: Option<AffectedSelection>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedTest {
    pub test_id: String,
    pub file: String,
    pub line: u32,
    pub title: String,
    pub project: String,
    /// Why it is selected.
    pub reason: String,
}

impl ListedTest {
    pub fn new(test: TestResult, reason: String) -> Self {
        let test_id = test.id();
        let TestResult { file, line, title, project, .. } = test;
        Self { test_id, file, line, title, project, reason }
    }
}

impl Filter {
    /// Whether the filter selects within files, so that a file's result is not a verdict on the whole file.
    pub fn is_narrow(&self) -> bool {
        !self.list_flags().is_empty()
            || self.paths.iter().any(|path| crate::evidence::split_line(path).1.is_some())
    }

    fn list_flags(&self) -> Vec<String> {
        let single = [
            self.grep.as_ref().map(|pattern| format!("--grep {pattern}")),
            self.last_failed.then(|| "--last-failed".into()),
            self.only_changed.as_ref().map(|_| "--only-changed".into()),
            self.affected.as_ref().map(|_| "--affected".into()),
            self.repeat_each.map(|count| format!("--repeat-each {count}")),
            self.max_failures.map(|count| format!("--max-failures {count}")),
            self.shard.as_ref().map(|shard| format!("--shard {shard}")),
        ];
        single
            .into_iter()
            .flatten()
            .chain(self.projects.iter().map(|name| format!("--project {name}")))
            .collect()
    }

    /// The filter as command-line arguments. Empty when every test is selected.
    pub(crate) fn describe(&self) -> String {
        [self.paths.clone(), self.list_flags()].concat().join(" ")
    }

    pub(crate) fn create_no_match_error(&self) -> Error {
        let message = Some(self.describe())
            .filter(|text| !text.is_empty())
            .map(|text| format!("no test matches {text}"));
        Error::input(format!(
            "{}, so nothing is verified",
            message.as_deref().unwrap_or("the suite has no tests")
        ))
        .hint("`e2e-ai test --list` shows the tests.")
    }

    /// Everything but the paths.
    pub(crate) fn build_arguments(&self, runner: TestRunner) -> Vec<String> {
        let is_playwright = runner == TestRunner::Playwright;
        let single = [
            self.grep.as_ref().map(|pattern| {
                format!("--{}={pattern}", if is_playwright { "grep" } else { "testNamePattern" })
            }),
            self.repeat_each
                .filter(|_| is_playwright)
                .map(|count| format!("--repeat-each={count}")),
            self.max_failures.map(|count| {
                format!("--{}={count}", if is_playwright { "max-failures" } else { "bail" })
            }),
            self.shard.as_ref().map(|shard| format!("--shard={shard}")),
        ];
        single
            .into_iter()
            .flatten()
            .chain(self.projects.iter().map(|name| format!("--project={name}")))
            .collect()
    }

    fn retain_files<'f>(&mut self, files: impl IntoIterator<Item = &'f String>) {
        let is_requested = |file: &&String| {
            let contains_file = |path: &String| {
                path == "." || Path::new(file).starts_with(crate::evidence::split_line(path).0)
            };
            self.paths.is_empty() || self.paths.iter().any(contains_file)
        };
        self.paths = Vec::from_iter(
            files.into_iter().filter(is_requested).cloned().collect::<BTreeSet<_>>(),
        );
    }

    pub(crate) fn retain_failed(&mut self, last: &Record) -> Result<()> {
        let tests: Vec<&TestResult> = last.list_rerun_tests().collect();
        // If the last run failed outside its tests, or died before it listed them, every test runs again.
        if !last.errors.is_empty() || last.tests.is_empty() {
            return Ok(());
        }
        self.retain_files(tests.iter().map(|test| &test.file));
        if self.paths.is_empty() {
            return Err(Error::input(format!(
                "no such test failed in the last run, {}, so there is nothing to run again",
                last.id
            ))
            .hint("Leave out --last-failed."));
        }
        self.retain_titles(&tests);
        Ok(())
    }

    /// The selection was made within the shard, so that shards which select differently omit no test.
    pub(crate) fn retain_affected(&mut self) {
        let Some(affected) =
            self.affected.take().filter(|affected| !affected.unaffected.is_empty())
        else {
            return;
        };
        let needed: BTreeSet<&String> =
            affected.selected.iter().flat_map(|(test, _)| &test.project_dependencies).collect();
        // The runner includes the setup projects automatically.
        let tests = affected
            .selected
            .iter()
            .map(|(test, _)| test)
            .filter(|test| !needed.contains(&test.project));
        let tests: Vec<&TestResult> = tests.collect();
        self.shard = None;
        if self.paths.iter().all(|path| crate::evidence::split_line(path).1.is_none()) {
            self.retain_files(tests.iter().map(|test| &test.file));
        }
        self.retain_titles(&tests);
    }

    /// Filters by title, since a fix changes line numbers.
    fn retain_titles(&mut self, tests: &[&TestResult]) {
        if self.projects.is_empty() && tests.iter().all(|test| !test.project.is_empty()) {
            self.projects = Vec::from_iter(
                tests.iter().map(|test| test.project.clone()).collect::<BTreeSet<_>>(),
            );
        }
        let leaf_title =
            |test: &&TestResult| regex::escape(test.title.rsplit(" › ").next().unwrap_or_default());
        let titles =
            Vec::from_iter(tests.iter().map(leaf_title).collect::<BTreeSet<_>>()).join("|");
        if titles.len() < MAX_PATTERN_BYTES {
            let user_pattern = self
                .grep
                .as_ref()
                .map(|pattern| format!("^(?=.*(?:{pattern})).*"))
                .unwrap_or_default();
            self.grep = Some(format!("{user_pattern}(?:^| )(?:{titles})(?: @\\S+)*$"));
        }
    }

    /// Keeps the test files that a change since `reference` reaches through imports. Returns each one's reason.
    pub(crate) fn retain_changed(
        &mut self,
        project: &Project,
        reference: &str,
        tests: &[TestResult],
    ) -> Result<BTreeMap<String, String>> {
        Git::from_repository_root(&project.root)?;
        let git = Git::new(&project.root);
        let commit = git
            .resolve_commit(reference)
            .ok_or_else(|| e2e_project::git::unknown_ref_error(reference))?;
        let changed = git.list_changed_since(
            &git.run_for_text(&["merge-base", &commit, "HEAD"]).unwrap_or(commit),
        )?;
        let resolver = Resolver::new(&project.root);
        let affects_all_tests = |path: &&String| {
            let name = path.rsplit('/').next().unwrap_or(path);
            ["playwright.config.", "vitest.config.", "vite.config."]
                .iter()
                .any(|start| name.starts_with(start))
                || Some(*path) == project.config.playwright.config.as_ref()
                || e2e_project::config::LOCKFILES.iter().any(|(lockfile, ..)| name == *lockfile)
        };
        let reason = |file: &String| {
            let imports = collect_imports(&project.root, &resolver, &[file]);
            let imported = || {
                changed
                    .iter()
                    .find(|path| imports.contains(*path))
                    .map(|path| format!("it imports {path}, which changed"))
            };
            let direct_reason = changed.contains(file).then(|| "its file changed".to_owned());
            Some((
                file.clone(),
                direct_reason.or_else(imported).or_else(|| {
                    Some(format!("{} changed", changed.iter().find(affects_all_tests)?))
                })?,
            ))
        };
        let files: BTreeSet<&String> = tests.iter().map(|test| &test.file).collect();
        let reasons: BTreeMap<String, String> = files.into_iter().filter_map(reason).collect();
        self.retain_files(reasons.keys());
        if self.paths.is_empty() {
            return Err(Error::input(format!("no test imports a file that changed since {reference}, so nothing is verified"))
                .hint("A browser test does not import the app. Leave out --only-changed to run every test."));
        }
        Ok(reasons)
    }
}
