//! The pages, requests and duration of each test's last run: the part of a trace that may leave the machine.

#![expect(clippy::disallowed_methods, reason = "rules/clippy.toml forbids its readers in actions")]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use e2e_core::{Digest, Result, fs};
use e2e_playwright::report::{Outcome, TestResult};
use e2e_playwright::trace::Trace;
use e2e_project::git::Git;
use e2e_project::secrets::Redactor;
use e2e_project::{Project, Store};
use percent_encoding::percent_decode_str;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::Record;

/// Has the version of [`Store::COVERAGE`].
const SHARED_DIRECTORY: &str = "visits-v1";
/// How far back the shared cache is searched, and how many runs of one commit are read.
const MAX_COMMITS: usize = 20;
const MAX_RUNS: usize = 64;
/// Replaces a path segment that may be a token.
pub const MASKED_SEGMENT: &str = "*";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CoverageTable {
    /// By the test's id.
    pub tests: BTreeMap<String, TestCoverage>,
    pub trees: BTreeMap<String, Tree>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TestCoverage {
    pub file: String,
    pub title: String,
    pub project: String,
    pub duration_ms: u64,
    /// If true, the trace ends early.
    pub has_failed: bool,
    /// It was skipped before it could open anything.
    pub is_skipped: bool,
    /// Paths, with no origin or query.
    pub pages: BTreeSet<String>,
    /// Methods and paths.
    pub requests: BTreeSet<(String, String)>,
    /// Its key in [`CoverageTable::trees`].
    pub tree: String,
    /// When its run began, in milliseconds since 1970.
    pub time: i64,
}

/// The code that a test ran against, as in [`Record`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Tree {
    pub commit: Option<String>,
    pub edits: BTreeMap<String, String>,
}

impl CoverageTable {
    /// A corrupt file is treated as empty, which makes every test run.
    pub fn load_table(project: &Project) -> Self {
        let bytes = std::fs::read(Store::COVERAGE.get_path(project)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn save_table(&mut self, project: &Project) -> Result<()> {
        let in_use: BTreeSet<&String> =
            self.tests.values().map(|coverage| &coverage.tree).collect();
        self.trees.retain(|name, _| in_use.contains(name));
        fs::write(&Store::COVERAGE.prepare_path(project)?, self.to_bytes())
    }

    fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("plain data")
    }

    /// If both tables have an entry for a test, the newer one is kept.
    pub fn merge_table(&mut self, other: Self) {
        self.trees.extend(other.trees);
        for (id, coverage) in other.tests {
            if self.tests.get(&id).is_none_or(|existing| existing.time < coverage.time) {
                self.tests.insert(id, coverage);
            }
        }
    }

    /// Merges the shared cache's coverage for `commit`, or for its nearest ancestor that has been tested.
    pub fn fetch_shared(&mut self, project: &Project, commit: &str) {
        let Some(cache) = &project.shared else { return };
        let limit = format!("--max-count={MAX_COMMITS}");
        let commits =
            Git::new(&project.root).run_for_text(&["rev-list", "--first-parent", &limit, commit]);
        let list_runs = |commit: &str| cache.list_entries(&format!("{SHARED_DIRECTORY}/{commit}"));
        let runs = commits.unwrap_or_default().lines().map(list_runs).find(|runs| !runs.is_empty());
        let read = |name: &String| {
            serde_json::from_slice(&cache.get(name)?)
                .inspect_err(|_| tracing::warn!(name, "ignoring an invalid shared coverage table"))
                .ok()
        };
        let tables: Vec<Self> =
            runs.unwrap_or_default().par_iter().take(MAX_RUNS).filter_map(read).collect();
        tables.into_iter().for_each(|table| self.merge_table(table));
    }

    /// Uploads the table to the shared cache, under the commit that `record` tested.
    pub fn upload_shared(project: &Project, record: &Record) {
        let Some((cache, commit)) = project.shared.as_ref().zip(record.commit.as_ref()) else {
            return;
        };
        let mut table = Self::load_table(project);
        table.tests.retain(|_, coverage| !cache.contains_secret(coverage.title.as_bytes()));
        let bytes = table.to_bytes();
        if !table.tests.is_empty() {
            cache.put(
                &format!("{SHARED_DIRECTORY}/{commit}/{}", Digest::hash_bytes(&bytes)),
                &bytes,
            );
        }
    }

    /// Reads the traces of one invocation, while they exist. A trace of an unknown format is reported in `record`.
    pub(crate) fn record_traces(
        project: &Project,
        record: &mut Record,
        tests: &[TestResult],
    ) -> Result<()> {
        let ran: Vec<&TestResult> =
            tests.iter().filter(|test| test.outcome != Outcome::NotRun).collect();
        if ran.is_empty() {
            return Ok(());
        }
        let tree = Tree { commit: record.commit.clone(), edits: record.edits.clone() };
        let tree_name = Digest::hash_bytes(serde_json::json!(tree).to_string()).to_string();
        let redactor = Redactor::from_project(project)?;
        let pool = e2e_core::create_thread_pool(None)?;
        let format_error = OnceLock::new();
        let read_coverage =
            |test: &&TestResult| TestCoverage::from_test(test, &redactor, &format_error);
        let coverages: Vec<_> = pool.install(|| ran.par_iter().map(read_coverage).collect());
        record.trace_error = record.trace_error.take().or(format_error.into_inner());

        let mut table = Self::load_table(project);
        for (test, coverage) in ran.iter().zip(coverages) {
            let existing = table.tests.remove(&test.id());
            let Some(mut coverage) = coverage else {
                // Without a trace, the entry from an earlier passing run is still the best available.
                let is_still_valid = |existing: &TestCoverage| {
                    !existing.has_failed && !existing.is_skipped && test.outcome.is_passing()
                };
                table
                    .tests
                    .extend(existing.filter(is_still_valid).map(|existing| (test.id(), existing)));
                continue;
            };
            (coverage.tree, coverage.time) = (tree_name.clone(), record.started_at);
            if let Some(existing) =
                existing.filter(|existing| existing.time == coverage.time || coverage.has_failed)
            {
                coverage.has_failed |= existing.has_failed;
                coverage.pages.extend(existing.pages);
                coverage.requests.extend(existing.requests);
            }
            table.tests.insert(test.id(), coverage);
        }
        table.trees.insert(tree_name, tree);
        table.save_table(project)
    }

    /// After whole files ran, forgets the tests that are no longer in them.
    pub fn prune_removed_tests(project: &Project, record: &Record) -> Result<()> {
        let results = || record.tests.iter().map(|test| &test.result);
        let files: BTreeSet<_> = results().map(|test| (&test.file, &test.project)).collect();
        let ids: BTreeSet<String> = results().map(TestResult::id).collect();
        let mut table = Self::load_table(project);
        let before = table.tests.len();
        table.tests.retain(|id, coverage| {
            ids.contains(id) || !files.contains(&(&coverage.file, &coverage.project))
        });
        if table.tests.len() < before { table.save_table(project) } else { Ok(()) }
    }
}

impl TestCoverage {
    fn from_test(
        test: &TestResult,
        redactor: &Redactor,
        format_error: &OnceLock<String>,
    ) -> Option<Self> {
        let mut coverage = Self {
            file: test.file.clone(),
            title: test.title.clone(),
            project: test.project.clone(),
            duration_ms: test.duration_ms,
            has_failed: test.outcome == Outcome::Failed,
            ..Self::default()
        };
        let Some(path) = test.find_attachment("trace") else {
            return (test.outcome == Outcome::Skipped)
                .then_some(Self { is_skipped: true, ..coverage });
        };
        let trace = Trace::open(path).ok()?;
        trace.check_version().map_err(|error| format_error.set(error.message)).ok()?;
        let frames: BTreeSet<(&str, bool)> = trace.frame_urls().collect();
        let frames: Vec<(Url, bool)> = frames
            .into_iter()
            .filter_map(|(url, is_main)| Some((parse_http_url(url)?, is_main)))
            .collect();
        // A third-party frame is not a page of the app.
        let is_first_party = |url: &Url| {
            frames.iter().any(|(page, is_main)| *is_main && page.origin() == url.origin())
        };
        let input_values = trace
            .calls
            .iter()
            .filter_map(|call| call.params["value"].as_str().filter(|_| call.method == "fill"));
        let input_values: BTreeSet<&str> = input_values.collect();
        let to_masked_path = |url: &Url| {
            get_masked_path(url, |segment| {
                input_values.contains(segment) || redactor.redact_text(segment) != segment
            })
        };

        let mut pages: Vec<Url> = frames.iter().map(|(url, _)| url.clone()).collect();
        pages.extend(list_followed_links(&trace));
        for request in trace.requests.iter().filter(|request| !request.is_prefetch) {
            let Some(url) = parse_http_url(&request.url) else { continue };
            let rewritten = request.rewritten_path.as_ref().and_then(|path| url.join(path).ok());
            let urls = [url].into_iter().chain(rewritten);
            match request.kind.as_str() {
                "document" if !frames.is_empty() => pages.extend(urls),
                "script" | "stylesheet" | "font" => {}
                _ => coverage
                    .requests
                    .extend(urls.map(|url| (request.method.clone(), to_masked_path(&url)))),
            }
        }
        coverage.pages =
            pages.iter().filter(|url| is_first_party(url)).map(to_masked_path).collect();
        Some(coverage)
    }
}

fn parse_http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| url.scheme().starts_with("http"))
}

/// A page that redirects at once is in no snapshot, but the link to it is.
fn list_followed_links(trace: &Trace) -> impl Iterator<Item = Url> {
    let clicks = trace
        .calls
        .iter()
        .filter(|call| ["click", "dblclick", "tap", "press"].contains(&call.method.as_str()));
    clicks.filter_map(|call| {
        let page = trace.find_target_frame(call)?;
        let href = page
            .target()?
            .ancestors()
            .find_map(|ancestor| ancestor.attribute("href").filter(|_| ancestor.tag() == "a"))?;
        parse_http_url(&page.url)?.join(href).ok()
    })
}

/// A hash router's path is in the fragment.
fn get_masked_path(url: &Url, is_private: impl Fn(&str) -> bool) -> String {
    const MIN_TOKEN_LENGTH: usize = 16;
    let routed = url
        .fragment()
        .map(|fragment| fragment.trim_start_matches('!'))
        .filter(|fragment| fragment.starts_with('/'));
    let path = routed.and_then(|fragment| fragment.split('?').next()).unwrap_or(url.path());
    let mask_segment = |segment: &str| {
        let text = percent_decode_str(segment).decode_utf8_lossy().into_owned();
        let is_token =
            text.len() >= MIN_TOKEN_LENGTH && text.contains(|c: char| c.is_ascii_digit());
        if is_token || text.contains(['@', '/', ';']) || is_private(&text) {
            MASKED_SEGMENT.to_owned()
        } else {
            text
        }
    };
    format!(
        "/{}",
        path.split('/')
            .filter(|segment| !segment.is_empty())
            .map(mask_segment)
            .collect::<Vec<_>>()
            .join("/")
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn private_path_segments_are_masked() {
        let path = |url: &str| {
            super::get_masked_path(&url.parse().unwrap(), |segment| segment == "hunter2")
        };
        assert_eq!(path("http://u:p@app.test/caf%C3%A9/7/?token=1#top"), "/café/7");
        assert_eq!(path("http://app.test/index.html#/users/7?tab=2"), "/users/7");
        assert_eq!(
            path("http://app.test/reset/9f86d081884c7d659a2f/a%40b.test/hunter2"),
            "/reset/*/*/*"
        );
    }
}
