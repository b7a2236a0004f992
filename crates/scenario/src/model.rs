//! The scenario model: each step's description, and the operations from which its code is generated.

#![expect(
    clippy::disallowed_methods,
    reason = "the recorded origin is only the fallback URL of a run"
)]

use std::path::Path;

use e2e_project::Project;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::operation::Operation;

pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a scenario with `name` and `steps`")]
pub struct Scenario {
    /// Absent in scenarios that contain only prose.
    pub version: Option<u32>,
    pub name: String,
    pub description: String,
    pub issue_key: String,
    /// Playwright's tags, such as `@smoke`.
    pub tags: Vec<String>,
    #[serde(deserialize_with = "crate::read::deserialize_lines")]
    pub precondition: String,
    #[serde(deserialize_with = "crate::read::deserialize_lines")]
    pub postcondition: String,
    /// The origin to run against when nothing configures a base URL.
    pub recorded_on: Option<String>,
    /// A name from Playwright's `devices`.
    pub device: Option<String>,
    /// Options for `test.use`.
    #[serde(rename = "use")]
    pub options: Map<String, Value>,
    /// Environment variables, which values name as `${NAME}`.
    pub secrets: Vec<String>,
    /// Fixtures that `code` uses, besides `page`.
    pub fixtures: Vec<String>,
    /// Code for the top of the file.
    pub preamble: String,
    /// Steps that are only prose become goals for the `agent` fixture.
    pub agent: bool,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a step with `action` and `do`")]
pub struct Step {
    pub number: Option<u32>,
    pub action: String,
    /// The default selector for the step's operations.
    pub selector: Option<String>,
    #[serde(deserialize_with = "crate::read::deserialize_lines")]
    pub expected_result: String,
    #[serde(rename = "do")]
    pub actions: Vec<Operation>,
    pub checks: Vec<Operation>,
    /// Checks that only a person can make.
    pub manual: Vec<String>,
}

impl Scenario {
    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.steps.iter().flat_map(Step::operations)
    }
}

impl Step {
    /// Whether a model is needed to generate the step's code.
    pub fn is_prose(&self) -> bool {
        self.operations().next().is_none() && self.manual.is_empty()
    }

    /// In the order in which they run.
    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.actions.iter().chain(&self.checks)
    }

    pub fn operations_mut(&mut self) -> impl Iterator<Item = &mut Operation> {
        self.actions.iter_mut().chain(&mut self.checks)
    }
}

/// The `recordedOn` of the scenario beside a generated test.
pub fn read_recorded_origin(project: &Project, test: &str) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Header {
        recorded_on: Option<String>,
    }
    let directory = Path::new(test).parent()?;
    let text = project
        .read_text(&format!("{}/{}.yaml", directory.display(), directory.file_name()?.display()))
        .ok()??;
    crate::read::check_nesting_depth(test, &text).ok()?;
    serde_yaml::from_str::<Header>(&text).ok()?.recorded_on
}
