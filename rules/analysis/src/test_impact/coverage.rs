//! Route and workflow coverage, computed from each test's last trace.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;
use std::path::Path;

use e2e_runs::coverage::{Coverage, CoverageLevel, RouteCoverage, WorkflowCoverage};
use e2e_runs::test_coverage::{CoverageTable, TestCoverage};
use serde::Deserialize;

use crate::qa_map::QaMap;
use crate::qa_map::model::{Feature, Workflow};
use crate::scan::model::Route;
use crate::test_impact::pattern::{Pattern, Routes};

/// The routes of a scan. They are near its start, one per line, so the rest of a large file is not read.
pub fn read_routes(scan: &Path) -> Option<Vec<Route>> {
    #[derive(Deserialize)]
    struct ScanRoutes {
        routes: Vec<Route>,
    }
    let lines =
        std::io::BufReader::new(std::fs::File::open(scan).ok()?).lines().map_while(Result::ok);
    let mut lines = lines.skip(2);
    if lines.next().is_some_and(|line| line == r#""routes":["#) {
        let route_lines = lines.take_while(|line| !line.starts_with(']'));
        return route_lines
            .map(|line| serde_json::from_str(line.trim_end_matches(',')).ok())
            .collect();
    }
    let text = std::fs::read_to_string(scan).ok()?;
    Some(
        serde_json::from_str::<ScanRoutes>(text.trim_start_matches(e2e_core::fs::BOM)).ok()?.routes,
    )
}

pub fn compute_coverage(
    root: &Path,
    routes: Vec<Route>,
    map: &QaMap,
    visits: &CoverageTable,
) -> Coverage {
    let routes = Routes::new(routes);
    let files: BTreeSet<&String> = visits.tests.values().map(|visit| &visit.file).collect();
    let files: BTreeSet<&String> =
        files.into_iter().filter(|file| root.join(file).is_file()).collect();
    let visits: Vec<&TestCoverage> = visits
        .tests
        .values()
        .filter(|visit| files.contains(&visit.file) && !visit.is_skipped)
        .collect();
    let mut counts = vec![0; routes.all.len()];
    for visit in &visits {
        BTreeSet::from_iter(routes.match_coverage(visit).certain)
            .into_iter()
            .for_each(|route| counts[route] += 1);
    }
    let describe = |(route, tests): (&Route, usize)| RouteCoverage {
        name: match route.method.as_deref() {
            None | Some("handler") => route.path.clone(),
            Some(method) => format!("{method} {}", route.path),
        },
        file: route.file_path.clone(),
        test_count: tests,
    };
    let routes: Vec<RouteCoverage> = routes.all.iter().zip(counts).map(describe).collect();
    let observed = ObservedTraffic {
        routes: routes
            .iter()
            .filter(|route| route.test_count > 0)
            .map(|route| route.name.as_str())
            .collect(),
        requests: visits.iter().flat_map(|visit| &visit.requests).collect(),
    };
    let features: BTreeMap<&String, &Feature> =
        map.features.iter().map(|feature| (&feature.id, feature)).collect();
    let workflows = map.workflows.iter().filter_map(|workflow| {
        Some(observed.compute_workflow_coverage(workflow, features.get(&workflow.feature_id)?))
    });
    Coverage { test_count: visits.len(), workflows: workflows.collect(), routes }
}

struct ObservedTraffic<'s> {
    routes: BTreeSet<&'s str>,
    requests: BTreeSet<&'s (String, String)>,
}

impl ObservedTraffic<'_> {
    fn compute_workflow_coverage(
        &self,
        workflow: &Workflow,
        feature: &Feature,
    ) -> WorkflowCoverage {
        let is_named = |route: &&String| {
            workflow.steps.iter().any(|step| step.description.contains(&format!("({route})")))
        };
        let mut pages: Vec<&String> = feature.routes.iter().filter(is_named).collect();
        let calls = workflow
            .steps
            .iter()
            .flat_map(|step| &step.api_calls)
            .filter_map(|call| call.split_once(' '));
        let mut calls: Vec<(&str, &str)> =
            calls.filter(|(_, path)| path.starts_with('/')).collect();
        let is_api = workflow.steps.iter().all(|step| step.description.starts_with("Request "));
        calls.retain(|(method, _)| is_api || ["POST", "PUT", "PATCH", "DELETE"].contains(method));
        let is_visited = |route: &&String| self.routes.contains(route.as_str());
        // A workflow with no explicit start page may start on any page of its feature.
        if pages.is_empty() && !is_api {
            pages.extend(feature.routes.iter().find(is_visited).or(feature.routes.first()));
        }
        let is_sent = |(method, path): &&(&str, &str)| {
            // A client may prepend a base path.
            let pattern = Pattern::from_route(&format!("/*{path}"));
            let matches_method =
                |sent: &str| sent == *method || !method.chars().all(char::is_uppercase);
            self.requests.iter().any(|(sent, to)| matches_method(sent) && pattern.matches_path(to))
        };
        let unvisited =
            pages.iter().filter(|route| !is_visited(route)).map(|route| route.to_string());
        let unsent = calls
            .iter()
            .filter(|call| !is_sent(call))
            .map(|(method, path)| format!("{method} {path}"));
        let missing: Vec<String> = unvisited.chain(unsent).collect();
        let reached = match (pages.len() + calls.len(), missing.len()) {
            (0, _) => CoverageLevel::Unknown,
            (_, 0) => CoverageLevel::Covered,
            (all, missing) if missing == all => CoverageLevel::Uncovered,
            _ => CoverageLevel::Partial,
        };
        WorkflowCoverage {
            id: workflow.id.clone(),
            name: workflow.name.clone(),
            feature: feature.name.clone(),
            level: reached,
            missing,
        }
    }
}
