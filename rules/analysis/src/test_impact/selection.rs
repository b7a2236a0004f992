//! Selects the tests that a change can affect, each with a reason.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use e2e_core::Result;
use e2e_javascript::Resolver;
use e2e_playwright::Priority;
use e2e_playwright::report::TestResult;
use e2e_project::Project;
use e2e_project::git::Git;
use e2e_runs::test_coverage::{CoverageTable, TestCoverage};
use e2e_runs::{AffectedSelection, collect_imports};

use crate::scan::model::Scan;
use crate::test_impact::changes::{Change, ChangeAnalyzer};
use crate::test_impact::graph::AppGraph;
use crate::test_impact::pattern::MatchedRoutes;
use crate::test_impact::untraced::{self, Harness};
use crate::test_impact::walk::{Impact, ImpactWalker};

const TEST_DIRECTORIES: [&str; 8] =
    ["e2e", "test", "tests", "__tests__", "playwright", "specs", "fixtures", "support"];

/// `scan` covers the whole project, and `base` is a commit.
pub fn select_tests(
    project: &Project,
    scan: &Scan,
    coverage: &CoverageTable,
    base: &str,
    mut tests: Vec<TestResult>,
) -> Result<AffectedSelection> {
    let mut seen = HashSet::new();
    tests.retain(|test| seen.insert(test.id()));
    let (root, git) = (&project.root, Git::new(&project.root));
    let files =
        git.run_for_paths(&["ls-files", "--cached", "--others", "--exclude-standard", "-z"])?;
    let files: BTreeSet<String> = files.into_iter().collect();
    let app = AppGraph::new(root, scan, &files);

    let resolver = Resolver::new(root);
    let test_files: BTreeSet<&str> = tests.iter().map(|test| test.file.as_str()).collect();
    let imports: HashMap<&str, BTreeSet<String>> =
        test_files.iter().map(|&file| (file, collect_imports(root, &resolver, &[file]))).collect();
    let harness = Harness::from_project(project, &resolver, &files, &test_files);
    let is_test_code = |path: &&String| {
        test_files.contains(path.as_str())
            || path.split('/').any(|directory| TEST_DIRECTORIES.contains(&directory))
    };
    let test_code = imports
        .values()
        .flatten()
        .filter(is_test_code)
        .filter(|path| !harness.files.contains(*path))
        .cloned()
        .collect();

    let matched: HashMap<&String, MatchedRoutes> = coverage
        .tests
        .iter()
        .map(|(id, test_coverage)| (id, app.routes.match_coverage(test_coverage)))
        .collect();
    let visited: HashSet<usize> =
        matched.values().flat_map(|matched| matched.certain.iter().copied()).collect();
    let scripts = imports.values().flatten().chain(&harness.setup_files).collect::<BTreeSet<_>>();
    let untraced = scripts.into_iter().map(|path| {
        let is_setup = harness.setup_files.contains(path);
        (
            path,
            is_setup,
            untraced::find_reachable_routes(&app, path, is_setup, &|route| {
                visited.contains(&route)
            }),
        )
    });
    let untraced: Vec<_> = untraced.filter(|(.., routes)| !routes.is_empty()).collect();
    let walker = ImpactWalker::new(&app, &test_code, &harness.started_scripts, visited);
    let changes = ChangeAnalyzer::new(project, &app, walker)?;
    let since_base = changes.list_changes_since(base, &BTreeMap::new())?;
    let mut since_traces = HashMap::new();
    let (mut reasons, mut selection) = (Vec::new(), AffectedSelection::default());
    for test in &tests {
        let id = test.id();
        let context = TestContext {
            app: &app,
            test,
            imports: &imports[test.file.as_str()],
            untraced: &untraced,
            trace: coverage.tests.get(&id).zip(matched.get(&id)),
        };
        let since_trace = context.trace.map(|(test_coverage, _)| {
            &*since_traces.entry(&test_coverage.tree).or_insert_with(|| {
                let tree = coverage.trees.get(&test_coverage.tree)?;
                changes
                    .list_changes_since(&git.resolve_commit(tree.commit.as_ref()?)?, &tree.edits)
                    .ok()
            })
        });
        // The changes that a test has already passed with are less likely to break it.
        let latest_changes = since_trace.and_then(Option::as_ref).unwrap_or(&since_base);
        selection.priorities.extend(context.find_priority(latest_changes).map(|it| (id, it)));
        reasons.push(context.find_reason(&since_base).or_else(|| {
            match context.trace.zip(since_trace) {
                None => Some("it has no trace yet".into()),
                Some(((test_coverage, _), _)) if test_coverage.has_failed => {
                    Some("it failed when it last ran".into())
                }
                Some((_, None)) => {
                    Some("its last trace is from a commit that is missing from this clone".into())
                }
                Some((_, Some(changes))) => Some(format!(
                    "its last trace is out of date: {}",
                    context.find_reason(changes)?
                )),
            }
        }));
    }
    add_dependent_tests(project, &tests, &mut reasons);

    for (test, reason) in tests.iter().cloned().zip(reasons) {
        match reason {
            Some(reason) => selection.selected.push((test, reason)),
            None => {
                let duration_ms = coverage
                    .tests
                    .get(&test.id())
                    .map_or(0, |test_coverage| test_coverage.duration_ms);
                selection.unaffected.push(TestResult { duration_ms, ..test });
            }
        }
    }
    Ok(selection)
}

struct TestContext<'s> {
    app: &'s AppGraph<'s>,
    test: &'s TestResult,
    imports: &'s BTreeSet<String>,
    /// For all tests: each file, whether it is global setup, and the routes that it may reach untraced.
    untraced: &'s [(&'s String, bool, BTreeSet<usize>)],
    trace: Option<(&'s TestCoverage, &'s MatchedRoutes<'s>)>,
}

impl TestContext<'_> {
    /// The most direct reason why `changes` affect the test.
    fn find_reason(&self, changes: &[Change]) -> Option<String> {
        let all = || changes.iter();
        (all().find_map(|change| self.find_import_reason(&change.path)))
            .or_else(|| all().find_map(|change| self.find_route_reason(change)))
            .or_else(|| all().find_map(|change| self.find_fallback_reason(change)))
            .or_else(|| all().find_map(|change| self.find_untraced_reason(change)))
    }

    fn find_priority(&self, changes: &[Change]) -> Option<Priority> {
        let find_change_priority = |change: &Change| match self.find_import_reason(&change.path) {
            Some(_) => Some(Priority::CodeChanged),
            None => self.find_route_reason(change).map(|_| Priority::RouteChanged),
        };
        let has_failed = self.trace.is_some_and(|(test_coverage, _)| test_coverage.has_failed);
        let priorities = changes.iter().filter_map(find_change_priority);
        priorities.chain(has_failed.then_some(Priority::LastFailed)).min()
    }

    fn find_import_reason(&self, path: &str) -> Option<String> {
        match path.strip_prefix(&self.test.file) {
            Some("") => Some("its file changed".into()),
            Some(rest) if rest.starts_with("-snapshots/") => {
                Some(format!("its snapshot {path} changed"))
            }
            _ => self.imports.contains(path).then(|| format!("it imports {path}, which changed")),
        }
    }

    fn find_route_reason(&self, Change { path, impact }: &Change) -> Option<String> {
        let (Impact::Routes(routes), Some((_, matched))) = (impact, self.trace) else {
            return None;
        };
        let route =
            &self.app.routes.all[*matched.possible.keys().find(|route| routes.contains(route))?];
        let verb = if route.method.is_some() { "requests" } else { "visits" };
        Some(format!("it {verb} {}, which depends on {path}", route.path))
    }

    fn find_untraced_reason(&self, Change { path, impact }: &Change) -> Option<String> {
        let Impact::Routes(routes) = impact else { return None };
        let untraced = self.untraced.iter();
        untraced.filter(|(file, is_setup, _)| *is_setup || self.imports.contains(*file)).find_map(
            |(file, _, reached)| {
                let route = &self.app.routes.all[*reached.intersection(routes).next()?].path;
                Some(format!("{file} may reach {route} untraced, and that depends on {path}"))
            },
        )
    }

    fn find_fallback_reason(&self, Change { path, impact }: &Change) -> Option<String> {
        match (impact, self.trace) {
            (Impact::Everything(reason), _) => Some(format!("{path} changed, and {reason}")),
            (Impact::Routes(routes), Some((test_coverage, matched)))
                if !routes.is_empty() && !test_coverage.is_skipped =>
            {
                match matched.unmatched_page {
                    Some(page) => Some(format!(
                        "{path} changed, and it visits {page}, whose route is unknown"
                    )),
                    None => matched
                        .possible
                        .is_empty()
                        .then(|| format!("{path} changed, and its trace shows no route")),
                }
            }
            _ => None,
        }
    }
}

/// Adds the tests that a selected test depends on, or that a selected test can break.
fn add_dependent_tests(project: &Project, tests: &[TestResult], reasons: &mut [Option<String>]) {
    let shared_state_pattern = e2e_core::pattern!(
        r#"(?m)\.serial\b|["'`]serial["'`]|\b(?:before|after)All\b|^(?:let|var) "#
    );
    let list_selected = |reasons: &[Option<String>]| -> Vec<&TestResult> {
        tests
            .iter()
            .zip(reasons)
            .filter(|(_, reason)| reason.is_some())
            .map(|(test, _)| test)
            .collect()
    };
    let mut propagate = |rule: &dyn Fn(&[&TestResult], &TestResult) -> Option<String>| loop {
        let selected = list_selected(reasons);
        for (test, reason) in
            tests.iter().zip(reasons.iter_mut()).filter(|(_, reason)| reason.is_none())
        {
            *reason = rule(&selected, test);
        }
        if list_selected(reasons).len() == selected.len() {
            break;
        }
    };
    let files: BTreeSet<&String> = tests.iter().map(|test| &test.file).collect();
    let shares_state = |file: &&String| {
        crate::test_impact::read_text(&project.root, file)
            .is_none_or(|text| shared_state_pattern.is_match(&text))
    };
    let stateful_files: BTreeSet<&String> = files.into_iter().filter(shares_state).collect();
    propagate(&|selected, test| {
        let setup_test =
            selected.iter().find(|other| test.project_dependencies.contains(&other.project));
        let find_same_file_test = || {
            selected.iter().find(|other| {
                stateful_files.contains(&test.file)
                    && (&other.file, &other.project) == (&test.file, &test.project)
            })
        };
        (setup_test.map(|other| {
            format!("it needs project {}, where “{}” is affected", other.project, other.title)
        }))
        .or_else(|| {
            Some(format!(
                "it shares state with “{}”, which is affected",
                find_same_file_test()?.title
            ))
        })
    });
    propagate(&|selected, test| {
        let dependent =
            selected.iter().find(|other| other.project_dependencies.contains(&test.project))?;
        Some(format!("project {} needs it", dependent.project))
    });
}
