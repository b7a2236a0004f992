//! What one invocation of Playwright runs, and for what purpose.

use std::path::{Path, PathBuf};

use e2e_core::fs;
use serde_json::Value;

use crate::report::TestResult;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Purpose {
    /// A verdict for the user, with the project's reporters and retries. `capture.ts` decides what it records.
    #[default]
    Evidence,
    /// A run for e2e-ai's internal use, which records only a trace.
    Internal,
    /// Finds the tests, and runs none.
    Listing,
}

/// How likely a test is to fail. The first variant runs first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    LastFailed,
    /// The test is new, or its file or an import changed.
    CodeChanged,
    /// A route that it visits depends on a changed file.
    RouteChanged,
    Normal,
    /// Its failure decides nothing, but counts towards `maxFailures`.
    Quarantined,
}

#[derive(Debug, Clone, Default)]
pub struct Invocation {
    /// Relative to the root. These run even when the config does not list them.
    pub files: Vec<String>,
    /// Runs the config's own tests too, with these arguments to `playwright test`.
    pub suite: Option<Vec<String>>,
    /// With `suite`, those of `files` whose trace, screenshot and video are outputs of the build.
    pub generated_files: Vec<String>,
    /// A test whose baseline is fresh records a reduced trace, and keeps it only if it fails.
    pub reuses_baselines: bool,
    /// Every known test, or none to keep Playwright's order.
    pub priorities: Vec<(TestResult, Priority)>,
    /// Applies when nothing configures a base URL.
    pub fallback_url: Option<String>,
    pub purpose: Purpose,
    /// See [`Self::get_artifact_directory`].
    pub output_directory: PathBuf,
    pub verification: Option<VerificationRun>,
    pub external_tests: Option<ExternalTests>,
}

impl Invocation {
    /// The directory that Playwright empties and writes its artifacts into. Development servers ignore
    /// Playwright's default name. Elsewhere, a trace's HTML files make Vite reload the page under test.
    pub(super) fn get_artifact_directory(&self) -> PathBuf {
        const IGNORED_NAME: &str = "test-results";
        match self.output_directory.parent().is_some_and(|parent| parent.ends_with(IGNORED_NAME)) {
            true => self.output_directory.clone(),
            false => self.output_directory.join(IGNORED_NAME),
        }
    }
}

/// Tests outside the config, against a site that is already running. They inherit its `use` and its setup.
#[derive(Debug, Clone, Default)]
pub struct ExternalTests {
    /// Fields that replace the config's own, such as `reporter` and `workers`.
    pub config: Value,
    /// More arguments to `playwright test`.
    pub arguments: Vec<String>,
}

/// Makes an internal run as strict as a real run, with the project's own timeouts and snapshots.
#[derive(Debug, Clone, Default)]
pub struct VerificationRun {
    /// TypeScript that runs in each of Playwright's processes, before any test.
    pub preamble: String,
    /// What differs between runs, as `E2E_AI_HOOK_SETTINGS`. Playwright transpiles an unchanged `preamble` only once.
    pub settings: serde_json::Value,
    /// A script that Node loads before Playwright.
    pub preload: Option<PathBuf>,
    /// More arguments to `playwright test`.
    pub arguments: Vec<String>,
}

/// The argument that selects a file or a directory. Playwright reads it as a regular expression over absolute paths.
pub fn build_path_filter(root: &Path, path: &str) -> String {
    let path = fs::normalize_path(&root.join(path));
    let end = if path.is_dir() { r"[/\\]" } else { "$" };
    format!("{}{end}", regex::escape(&path.to_string_lossy()))
}
