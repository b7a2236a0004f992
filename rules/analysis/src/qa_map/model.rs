//! `qa-map.json`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const VERSION: &str = "2.0";

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QaMap {
    pub features: Vec<Feature>,
    pub workflows: Vec<Workflow>,
    pub components: Vec<Component>,
    pub scenarios: Vec<Scenario>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<serde_json::Value>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Feature {
    pub id: String,
    pub name: String,
    pub description: String,
    pub routes: Vec<String>,
    pub workflow_ids: Vec<String>,
    pub source_files: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workflow {
    pub id: String,
    pub name: String,
    pub feature_id: String,
    #[serde(rename = "type")]
    pub kind: WorkflowKind,
    pub preconditions: Vec<String>,
    pub component_ids: Vec<String>,
    pub steps: Vec<WorkflowStep>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WorkflowKind {
    Navigation,
    Crud,
    MultiStep,
    Configuration,
    SearchFilter,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowStep {
    pub id: String,
    pub order: u32,
    pub description: String,
    pub component_ids: Vec<String>,
    pub api_calls: Vec<String>,
    pub conditional_branches: Vec<Branch>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Branch {
    pub condition: String,
    pub outcome: String,
    #[serde(rename = "type")]
    pub kind: BranchKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BranchKind {
    Validation,
    Permission,
    Error,
    BusinessLogic,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    pub id: String,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ComponentKind,
    pub source_files: Vec<String>,
    pub props: Vec<String>,
    pub referenced_by_workflows: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ComponentKind {
    Form,
    Display,
    Navigation,
    Modal,
    Layout,
    Feedback,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scenario {
    pub id: String,
    pub workflow_id: String,
    pub feature_id: String,
    pub name: String,
    pub description: String,
    pub category: Category,
    pub priority: Priority,
    pub preconditions: Vec<String>,
    pub expected_outcome: String,
    pub component_ids: Vec<String>,
    pub workflow_step_ids: Vec<String>,
    pub steps: Vec<ScenarioStep>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Category {
    HappyPath,
    Permission,
    Validation,
    Error,
    EdgeCase,
    Precondition,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Priority {
    Critical,
    High,
    Medium,
    Low,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScenarioStep {
    pub order: u32,
    pub action: String,
    pub expected_result: String,
}

impl QaMap {
    /// Merges per-feature maps into one. A component that several features use is listed once.
    pub fn merge_feature_maps(feature_maps: impl IntoIterator<Item = Self>) -> Self {
        let mut map =
            Self { metadata: Some(serde_json::json!({ "version": VERSION })), ..Self::default() };
        let mut components: BTreeMap<String, Component> = BTreeMap::new();
        for feature_map in feature_maps {
            map.features.extend(feature_map.features);
            map.workflows.extend(feature_map.workflows);
            map.scenarios.extend(feature_map.scenarios);
            for component in feature_map.components {
                match components.get_mut(&component.id) {
                    Some(existing) => {
                        existing.referenced_by_workflows.extend(component.referenced_by_workflows)
                    }
                    None => _ = components.insert(component.id.clone(), component),
                }
            }
        }
        Self { components: components.into_values().collect(), ..map }
    }
}
