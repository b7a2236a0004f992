//! Test impact analysis: the test selection of `--affected`, and coverage.

use e2e_analysis::scan::model::Scan;
use e2e_analysis::test_impact::coverage::{compute_coverage, read_routes};
use e2e_analysis::test_impact::select_tests;
use e2e_core::{Error, Result, fs};
use e2e_engine::{Request, Target};
use e2e_playwright::Priority;
use e2e_playwright::report::{Outcome, TestResult};
use e2e_project::git::Git;
use e2e_runs::coverage::Coverage;
use e2e_runs::test_coverage::CoverageTable;
use e2e_runs::{AffectedSelection, History, Record};
use e2e_test_runner::SuiteRequest;

use crate::Workspace;

const FULL_SCAN_RULE: &str = "project-scan";

impl Workspace {
    /// Selects the affected tests of `suite`. `base` defaults to the branch that this one will merge into.
    pub fn select_affected_tests(
        &self,
        arguments: &[String],
        key: Option<&str>,
        suite: SuiteRequest,
        base: Option<&str>,
    ) -> Result<(AffectedSelection, CoverageTable)> {
        let project = &self.project;
        let default_base =
            project.env.get("GITHUB_BASE_REF").or(project.config.base_branch.clone());
        let base = Git::new(&project.root).find_fork_point(base, default_base.as_deref())?;
        let listing = self.create_listing_action(arguments, key, suite)?;
        let (tests, scan, coverage) = std::thread::scope(|scope| {
            let tests = scope.spawn(|| listing.list_candidates());
            let (scan, mut coverage) = (self.load_full_scan(), CoverageTable::load_table(project));
            coverage.fetch_shared(project, &base);
            (tests.join().expect("a listing does not panic"), scan, coverage)
        });
        Ok((select_tests(project, &scan?, &coverage, &base, tests?)?, coverage))
    }

    /// The priority of each test that `history` or the `--affected` selection has.
    pub fn prioritize_tests(
        &self,
        suite: &SuiteRequest,
        history: &History,
    ) -> Vec<(TestResult, Priority)> {
        let latest = history.list_latest_results();
        let (tests, priorities): (Vec<&TestResult>, _) = match &suite.filter.affected {
            Some(affected) => (
                affected.selected.iter().map(|(test, _)| test).collect(),
                affected.priorities.clone(),
            ),
            None => {
                let tests = Vec::from_iter(latest.values().copied());
                let last_run = history.0.first().filter(|_| suite.worktree.is_none());
                let selection = last_run.and_then(|run| self.select_since_run(run, &tests));
                (tests, selection.unwrap_or_default().priorities)
            }
        };
        let with_priority = |test: &TestResult| {
            let id = test.id();
            let priority = match latest.get(&id) {
                _ if suite.quarantine.find_active_entry(test).is_some() => Priority::Quarantined,
                Some(result) if result.outcome == Outcome::Failed => Priority::LastFailed,
                _ => priorities.get(&id).copied().unwrap_or(Priority::Normal),
            };
            (test.clone(), priority)
        };
        tests.into_iter().map(with_priority).collect()
    }

    /// `None` if nothing changed since `run`, or if the order cannot change. A scan must not wait for another build.
    fn select_since_run(&self, run: &Record, tests: &[&TestResult]) -> Option<AffectedSelection> {
        if !run.allows_reordering || self.engine.is_locked() {
            return None;
        }
        let (project, git) = (&self.project, Git::new(&self.project.root));
        let head = git.resolve_commit("HEAD")?;
        if run.commit.as_ref() == Some(&head) && git.hash_changed_files().ok()? == run.edits {
            return None;
        }
        let tests = tests.iter().map(|&test| test.clone()).collect();
        let coverage = CoverageTable::load_table(project);
        (self.load_full_scan())
            .and_then(|scan| select_tests(project, &scan, &coverage, &head, tests))
            .inspect_err(|error| tracing::warn!(%error, "cannot order the tests by the change"))
            .ok()
    }

    fn load_full_scan(&self) -> Result<Scan> {
        self.run_full_scan()?;
        let path = self.engine.spec().get_output_path(FULL_SCAN_RULE, "");
        let bytes = fs::read(&self.project.root.join(&path))?.unwrap_or_default();
        serde_json::from_slice(&bytes).map_err(|error| Error::io("read", path, error))
    }

    pub fn run_full_scan(&self) -> Result<()> {
        let request =
            Request { targets: Target::from_rules([FULL_SCAN_RULE]), ..Request::default() };
        self.build(&request)?.nodes.into_iter().find_map(|node| node.error).map_or(Ok(()), Err)
    }

    /// Computed from the last scan and each test's last trace. `None` when no scan has found a route.
    pub fn load_coverage(&self) -> Option<Coverage> {
        let root = &self.project.root;
        let mut scans = ["scan", FULL_SCAN_RULE]
            .map(|rule| root.join(self.engine.spec().get_output_path(rule, "")));
        scans.sort_by_key(|path| {
            std::cmp::Reverse(path.metadata().and_then(|it| it.modified()).ok())
        });
        let routes =
            scans.iter().filter_map(|path| read_routes(path)).find(|routes| !routes.is_empty())?;
        let map = self
            .find_step_file("analyze", None)
            .ok()
            .and_then(|path| self.project.read_text(&path).ok()?);
        let map = map.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        Some(compute_coverage(root, routes, &map, &CoverageTable::load_table(&self.project)))
    }
}
