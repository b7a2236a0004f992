//! The feature analyzer and the scenario planner. Each model call handles one feature.

use std::collections::BTreeMap;

use e2e_clients::agents::Agents;
use e2e_clients::llm::Agent;
use e2e_clients::prose;
use e2e_core::{Digest, Result};
use e2e_engine::{Action, ActionResult, Item, Job};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::qa_map::QaMap;
use crate::qa_map::actions::Features;
use crate::qa_map::model::{
    Category, ComponentKind, Priority, Scenario, ScenarioStep, WorkflowKind,
};

/// Limits on how much of a large feature is included in a prompt. The rest keeps its drafted values.
const MAX_PROMPT_WORKFLOWS: usize = 40;
const MAX_PROMPT_ITEMS: usize = 120;
const MAX_ADDITIONS: usize = 5;

#[derive(Deserialize, JsonSchema)]
struct Analysis {
    name: String,
    description: String,
    workflows: Vec<WorkflowChange>,
    components: Vec<ComponentChange>,
}

#[derive(Deserialize, JsonSchema)]
struct WorkflowChange {
    id: String,
    name: String,
    #[serde(rename = "type")]
    kind: WorkflowKind,
}

#[derive(Deserialize, JsonSchema)]
struct ComponentChange {
    id: String,
    #[serde(rename = "type")]
    kind: ComponentKind,
}

#[derive(Deserialize, JsonSchema)]
struct Plan {
    priorities: Vec<PriorityChange>,
    additions: Vec<Addition>,
}

#[derive(Deserialize, JsonSchema)]
struct PriorityChange {
    id: String,
    priority: Priority,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Addition {
    workflow_id: String,
    workflow_step_ids: Vec<String>,
    name: String,
    description: String,
    category: Category,
    priority: Priority,
    preconditions: Vec<String>,
    expected_outcome: String,
    steps: Vec<AddedStep>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AddedStep {
    action: String,
    expected_result: String,
}

pub struct AnalyzeFeatures {
    pub builtin: Features,
    pub agents: Agents,
}

impl Action for AnalyzeFeatures {
    fn run_item(&self, job: &Job, item: Item) -> Result<ActionResult> {
        let (mut feature_map, mut warnings) = (self.builtin.draft_map(item)?, Vec::new());
        if let Some(mut session) = self.agents.start_session(job) {
            let source_text = json!(feature_map).to_string();
            let analyzed = session.query_or_warn(
                Agent::FeatureAnalyzer,
                build_analyzer_input(&feature_map),
                |response| Ok(apply_analysis(&feature_map, response, &source_text)?),
            )?;
            feature_map = analyzed.unwrap_or(feature_map);
            if self.builtin.with_scenarios && !feature_map.workflows.is_empty() {
                let planned = session.query_or_warn(
                    Agent::ScenarioPlanner,
                    build_planner_input(&feature_map),
                    |response| Ok(apply_plan(&feature_map, response, &source_text)?),
                )?;
                feature_map = planned.unwrap_or(feature_map);
            }
            warnings
                .extend(session.warnings.iter().map(|warning| format!("{}: {warning}", item.name)));
        }
        Ok(ActionResult {
            warnings,
            ..ActionResult::from_bytes(
                serde_json::to_vec(&feature_map).expect("a map is plain data"),
            )
        })
    }

    fn get_recipe(&self) -> BTreeMap<String, String> {
        self.agents.extend_recipe(
            self.builtin.get_recipe(),
            &[Agent::FeatureAnalyzer, Agent::ScenarioPlanner],
        )
    }
}

/// An upper bound on the model calls of `features`, from the last scan, or `llm.max_calls` if there is no scan.
#[expect(clippy::disallowed_methods, reason = "a dry run is not an action")]
pub fn count_model_calls(project: &e2e_project::Project) -> u32 {
    let path = project.root.join(&project.config.paths.working_dir).join("ast-scan.json");
    let scan = std::fs::read(path).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let count = scan.map(|scan| crate::qa_map::outline::build_outlines(&scan).len() as u32);
    count.map_or(project.config.llm.max_calls, |count| 2 * count)
}

fn build_analyzer_input(feature_map: &QaMap) -> Value {
    let feature = &feature_map.features[0];
    let workflows = feature_map.workflows.iter().take(MAX_PROMPT_WORKFLOWS).map(|workflow| {
        let steps: Vec<_> = workflow.steps.iter().map(|step| &step.description).collect();
        json!({ "id": workflow.id, "name": workflow.name, "type": workflow.kind, "steps": steps })
    });
    let components = feature_map.components.iter().take(MAX_PROMPT_ITEMS);
    json!({
        "name": feature.name,
        "routes": Vec::from_iter(feature.routes.iter().take(MAX_PROMPT_ITEMS)),
        "files": Vec::from_iter(feature.source_files.iter().take(MAX_PROMPT_WORKFLOWS)),
        "workflows": Vec::from_iter(workflows),
        "components": Vec::from_iter(components.map(|component| json!({ "id": component.id, "name": component.name, "type": component.kind }))),
    })
}

fn build_planner_input(feature_map: &QaMap) -> Value {
    let included = &feature_map.workflows[..feature_map.workflows.len().min(MAX_PROMPT_WORKFLOWS)];
    let workflows = included.iter().map(|workflow| {
        let steps = workflow.steps.iter().map(|step| {
            json!({ "id": step.id, "description": step.description, "apiCalls": step.api_calls, "branches": step.conditional_branches })
        });
        json!({ "id": workflow.id, "name": workflow.name, "preconditions": workflow.preconditions, "steps": Vec::from_iter(steps) })
    });
    let scenarios = feature_map
        .scenarios
        .iter()
        .filter(|scenario| included.iter().any(|workflow| workflow.id == scenario.workflow_id));
    let scenarios = scenarios.map(|scenario| json!({ "id": scenario.id, "workflowId": scenario.workflow_id, "name": scenario.name, "priority": scenario.priority }));
    json!({ "feature": feature_map.features[0].name, "workflows": Vec::from_iter(workflows), "scenarios": Vec::from_iter(scenarios) })
}

fn format_unknown_id(kind: &str, id: &str) -> String {
    format!("the feature has no {kind} with the id `{id}`")
}

fn apply_analysis(draft: &QaMap, response: Analysis, source_text: &str) -> Result<QaMap, String> {
    let mut feature_map = draft.clone();
    feature_map.features[0].name = prose::validate_required("name", &response.name, source_text)?;
    feature_map.features[0].description =
        prose::validate_required("description", &response.description, source_text)?;
    for change in response.workflows {
        let workflow = feature_map.workflows.iter_mut().find(|workflow| workflow.id == change.id);
        let workflow = workflow.ok_or_else(|| format_unknown_id("workflow", &change.id))?;
        (workflow.name, workflow.kind) = (
            prose::validate_required("a workflow's name", &change.name, source_text)?,
            change.kind,
        );
    }
    for change in response.components {
        let component =
            feature_map.components.iter_mut().find(|component| component.id == change.id);
        component.ok_or_else(|| format_unknown_id("component", &change.id))?.kind = change.kind;
    }
    Ok(feature_map)
}

fn apply_plan(draft: &QaMap, response: Plan, source_text: &str) -> Result<QaMap, String> {
    let mut feature_map = draft.clone();
    for change in response.priorities {
        let scenario = feature_map.scenarios.iter_mut().find(|scenario| scenario.id == change.id);
        scenario.ok_or_else(|| format_unknown_id("scenario", &change.id))?.priority =
            change.priority;
    }
    for addition in response.additions.into_iter().take(MAX_ADDITIONS) {
        let scenario = build_added_scenario(draft, addition, source_text)?;
        if !feature_map
            .scenarios
            .iter()
            .any(|other| other.name.eq_ignore_ascii_case(&scenario.name))
        {
            feature_map.scenarios.push(scenario);
        }
    }
    feature_map.scenarios.sort_by_key(|scenario| scenario.priority);
    feature_map.find_validation_errors().into_iter().next().map_or(Ok(feature_map), Err)
}

fn build_added_scenario(
    draft: &QaMap,
    addition: Addition,
    source_text: &str,
) -> Result<Scenario, String> {
    let workflow = draft.workflows.iter().find(|workflow| workflow.id == addition.workflow_id);
    let workflow = workflow.ok_or_else(|| format_unknown_id("workflow", &addition.workflow_id))?;
    if let Some(id) = addition
        .workflow_step_ids
        .iter()
        .find(|id| !workflow.steps.iter().any(|step| step.id == **id))
    {
        return Err(format!("the workflow `{}` has no step with the id `{id}`", workflow.id));
    }
    if addition.steps.is_empty() {
        return Err("an added scenario has no steps".into());
    }
    let text = |field: &str, text: &str| {
        prose::validate_required(&format!("an added scenario's {field}"), text, source_text)
    };
    let steps = (1..).zip(&addition.steps).map(|(order, step)| {
        // An action may contain generated input data.
        let action = prose::validate_required(
            "an added action",
            &step.action,
            &format!("{source_text} {}", prose::extract_quotations(&step.action).join(" ")),
        )?;
        Ok(ScenarioStep {
            order,
            action,
            expected_result: text("expectedResult", &step.expected_result)?,
        })
    });
    let name = text("name", &addition.name)?;
    Ok(Scenario {
        id: format!(
            "{}-{}",
            workflow.id,
            &Digest::hash_bytes(name.to_lowercase()).to_string()[..8]
        ),
        workflow_id: workflow.id.clone(),
        feature_id: workflow.feature_id.clone(),
        name,
        description: text("description", &addition.description)?,
        category: addition.category,
        priority: addition.priority,
        preconditions: addition
            .preconditions
            .iter()
            .map(|condition| text("precondition", condition))
            .collect::<Result<_, _>>()?,
        expected_outcome: text("expectedOutcome", &addition.expected_outcome)?,
        component_ids: workflow.component_ids.clone(),
        steps: steps.collect::<Result<_, String>>()?,
        workflow_step_ids: addition.workflow_step_ids,
    })
}
