//! Types and helpers shared by the test selectors.

#![expect(clippy::disallowed_methods, reason = "rules/clippy.toml forbids its readers in actions")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use e2e_core::fs;
use e2e_javascript::Resolver;
use e2e_playwright::Priority;
use e2e_playwright::report::TestResult;

#[derive(Debug, Clone, Default)]
pub struct AffectedSelection {
    /// Each with its reason. Includes setup tests.
    pub selected: Vec<(TestResult, String)>,
    pub unaffected: Vec<TestResult>,
    /// By id, of the tests that a change reaches through an import or a route.
    pub priorities: BTreeMap<String, Priority>,
}

/// The files and all the project's files that they import.
pub fn collect_imports(root: &Path, resolver: &Resolver, files: &[&str]) -> BTreeSet<String> {
    resolver.collect_import_closure(files, |path| fs::read(&root.join(path))).unwrap_or_default()
}
