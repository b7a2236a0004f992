//! Which routes and workflows the tests reach.

use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
pub struct Coverage {
    /// How many tests have a trace.
    #[serde(rename = "tests")]
    pub test_count: usize,
    pub routes: Vec<RouteCoverage>,
    pub workflows: Vec<WorkflowCoverage>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RouteCoverage {
    /// A page's path, or a handler's method and path.
    pub name: String,
    pub file: String,
    /// How many tests reach it.
    #[serde(rename = "tests")]
    pub test_count: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CoverageLevel {
    #[serde(rename = "no")]
    Uncovered,
    /// Only some of its pages are opened, or its write requests are never sent.
    #[serde(rename = "partly")]
    Partial,
    /// It names no page or request, so a trace cannot show its coverage.
    Unknown,

    #[serde(rename = "yes")]
    Covered,
}

#[derive(Debug, Clone, Serialize)]
pub struct WorkflowCoverage {
    pub id: String,
    pub name: String,
    pub feature: String,

    #[serde(rename = "reached")]
    pub level: CoverageLevel,
    /// Its pages and requests that no test reaches.
    pub missing: Vec<String>,
}
