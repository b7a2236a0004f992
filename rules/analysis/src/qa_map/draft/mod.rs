//! Drafts one feature's part of the QA map from its outline.

mod browsing;
mod endpoints;
mod tasks;

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::Digest;
use e2e_core::text::{
    capitalize_first, format_list, lowercase_first, remove_duplicates, split_words, to_singular,
    to_slug,
};
use e2e_core::vocabulary::Category::PaymentFeature;

use crate::qa_map::model::*;
use crate::qa_map::outline::{Access, ComponentSummary, FeatureKind, Outline, PageLocation, Task};
use crate::qa_map::words::format_phrase;

const SIGNED_IN: &str = "The user is signed in";

pub fn draft_feature_map(outline: &Outline) -> QaMap {
    let mut draft = Draft { outline, map: QaMap::default(), components: BTreeMap::new() };
    draft.add_browse_workflow();
    draft.add_search_workflow();
    outline.tasks.iter().for_each(|task| draft.add_task_workflow(task));
    infer_create_tasks(outline).for_each(|task| draft.add_task_workflow(&task));
    draft.add_endpoint_workflow();

    let Draft { mut map, components, .. } = draft;
    let pages = outline.screens.iter().filter_map(|screen| screen.location.route.clone());
    let workflow_names = format_list(
        remove_duplicates(map.workflows.iter().map(|workflow| lowercase_first(&workflow.name))),
        6,
    );
    map.scenarios.sort_by_key(|scenario| scenario.priority);
    map.components = components.into_values().collect();
    map.features.push(Feature {
        id: outline.id.clone(),
        name: outline.name.clone(),
        description: format!(
            "{} can {workflow_names}.",
            if outline.kind == FeatureKind::Api { "Clients" } else { "Users" }
        ),
        routes: remove_duplicates(
            pages.chain(outline.endpoints.iter().map(|endpoint| endpoint.path.clone())),
        ),
        workflow_ids: map.workflows.iter().map(|workflow| workflow.id.clone()).collect(),
        source_files: outline.source_files.clone(),
    });
    map
}

/// Infers a task from a route such as `/buckets/create`, whose form may be built from data that the scan cannot read.
fn infer_create_tasks(outline: &Outline) -> impl Iterator<Item = Task> {
    let mut keys: BTreeSet<String> = outline.tasks.iter().map(|task| task.key.clone()).collect();
    outline.screens.iter().filter_map(move |screen| {
        let mut segments = screen.location.route.as_ref()?.rsplit('/');
        segments.next().filter(|last| ["create", "new", "add"].contains(last))?;
        let mut name =
            split_words(segments.find(|segment| segment.starts_with(char::is_alphabetic))?);
        let entity = to_singular(&name.pop()?);
        let name = [vec!["create".into()], name, vec![entity]].concat();
        let has_task =
            outline.tasks.iter().any(|task| task.location.route == screen.location.route);
        (!has_task && keys.insert(name.join("-"))).then(|| Task {
            key: name.join("-"),
            name: capitalize_first(&format_phrase(&name)),
            location: screen.location.clone(),
            ..Task::default()
        })
    })
}

struct Draft<'o> {
    outline: &'o Outline,
    map: QaMap,
    components: BTreeMap<String, Component>,
}

/// A workflow step with its expected result.
#[derive(Default, Clone)]
struct Step<'o> {
    /// Unique within the workflow, and stable when other steps are added.
    key: String,
    action: String,
    result: String,
    components: &'o [ComponentSummary],
    calls: &'o [String],
    branches: Vec<Branch>,
}

impl Step<'_> {
    fn new(key: impl Into<String>, action: impl Into<String>, result: impl Into<String>) -> Self {
        Self { key: key.into(), action: action.into(), result: result.into(), ..Self::default() }
    }

    /// A step with the same key but a different `action` and `result`.
    fn create_variant(&self, action: impl Into<String>, result: impl Into<String>) -> Self {
        Self::new(self.key.clone(), action, result)
    }
}

/// A scenario before it has ids.
struct Case<'o> {
    key: String,
    name: String,
    category: Category,
    priority: Priority,
    /// Added to the workflow's preconditions. A sign-in precondition replaces those of the workflow.
    precondition: Option<String>,
    steps: Vec<Step<'o>>,
}

impl<'o> Case<'o> {
    fn new(
        key: &str,
        name: impl Into<String>,
        category: Category,
        priority: Priority,
        steps: Vec<Step<'o>>,
    ) -> Self {
        Self { key: key.into(), name: name.into(), category, priority, precondition: None, steps }
    }

    fn with_precondition(self, precondition: impl Into<String>) -> Self {
        Self { precondition: Some(precondition.into()), ..self }
    }
}

fn create_branch(
    kind: BranchKind,
    condition: impl Into<String>,
    outcome: impl Into<String>,
) -> Branch {
    Branch { condition: condition.into(), outcome: outcome.into(), kind }
}

fn describe_open_action(location: &PageLocation) -> String {
    match &location.route {
        Some(route) => format!("Open the {} page ({route})", location.title),
        None => format!("Show the {} component", location.title),
    }
}

fn list_preconditions(location: &PageLocation) -> Vec<String> {
    Vec::from_iter((location.access != Access::Open).then(|| SIGNED_IN.to_owned()))
}

impl<'o> Draft<'o> {
    /// The feature's name for use in a sentence, without the app prefix or the parenthesized parent section.
    fn get_subject(&self) -> String {
        let name = self.outline.name.rsplit(": ").next().unwrap_or_default();
        lowercase_first(name.split(" (").next().unwrap_or(name))
    }

    fn is_critical(&self, name: &str) -> bool {
        self.outline.kind == FeatureKind::Authentication
            || PaymentFeature.occurs_in(&format!("{} {name}", self.get_subject()))
    }

    fn add_workflow(
        &mut self,
        key: &str,
        name: String,
        kind: WorkflowKind,
        preconditions: Vec<String>,
        steps: &[Step],
        cases: Vec<Case>,
    ) {
        // Slugs have no double hyphen, so no two features and keys give the same id.
        let id_base = format!("{}--{key}", self.outline.id.trim_start_matches("feature-"));
        let id = format!("workflow-{id_base}");
        let step_id = |step: &Step| format!("step-{id_base}--{}", step.key);
        let numbered = (1..).zip(steps).map(|(order, step)| WorkflowStep {
            id: step_id(step),
            order,
            description: step.action.clone(),
            component_ids: remove_duplicates(
                step.components.iter().map(|summary| self.register_component(summary, &id)),
            ),
            api_calls: step.calls.to_vec(),
            conditional_branches: step.branches.clone(),
        });
        let workflow_steps: Vec<WorkflowStep> = numbered.collect();
        let by_id: BTreeMap<_, _> = workflow_steps.iter().map(|step| (&step.id, step)).collect();
        for case in cases {
            let step_ids = remove_duplicates(case.steps.iter().map(step_id));
            let covered = step_ids.iter().map(|id| by_id[id]);
            let is_replaced = |existing: &&String| {
                case.category == Category::Permission
                    && case.precondition.as_ref().is_some_and(|precondition| {
                        precondition.contains("signed") || existing.contains("allowed")
                    })
            };
            let outcome = case.steps.last().map(|step| step.result.clone()).unwrap_or_default();
            self.map.scenarios.push(Scenario {
                id: format!("scenario-{id_base}--{}", case.key),
                workflow_id: id.clone(),
                feature_id: self.outline.id.clone(),
                description: format!("{}. {}.", case.name, outcome.trim_end_matches('.')),
                category: case.category,
                priority: case.priority,
                preconditions: preconditions
                    .iter()
                    .filter(|existing| !is_replaced(existing))
                    .chain(&case.precondition)
                    .cloned()
                    .collect(),
                expected_outcome: outcome,
                component_ids: remove_duplicates(
                    covered.flat_map(|step| step.component_ids.clone()),
                ),
                workflow_step_ids: step_ids,
                name: case.name,
                steps: (1..)
                    .zip(case.steps)
                    .map(|(order, step)| ScenarioStep {
                        order,
                        action: step.action,
                        expected_result: step.result,
                    })
                    .collect(),
            });
        }
        let component_ids =
            remove_duplicates(workflow_steps.iter().flat_map(|step| step.component_ids.clone()));
        let feature_id = self.outline.id.clone();
        self.map.workflows.push(Workflow {
            id,
            name,
            feature_id,
            kind,
            preconditions,
            component_ids,
            steps: workflow_steps,
        });
    }

    fn register_component(&mut self, summary: &ComponentSummary, workflow: &str) -> String {
        let id = format!(
            "component-{}-{:.8}",
            to_slug(&summary.name),
            Digest::hash_parts([&summary.file, &summary.name]).to_string()
        );
        let component = self.components.entry(id.clone()).or_insert_with(|| Component {
            id: id.clone(),
            name: summary.name.clone(),
            kind: summary.kind,
            source_files: vec![summary.file.clone()],
            props: summary.props.clone(),
            referenced_by_workflows: Vec::new(),
        });
        if !component.referenced_by_workflows.iter().any(|existing| existing == workflow) {
            component.referenced_by_workflows.push(workflow.to_owned());
        }
        id
    }
}

/// A key for `url`. The hash distinguishes URLs that have the same slug.
fn compute_url_key(url: &str) -> String {
    format!("{}-{:.6}", to_slug(url), Digest::hash_bytes(url).to_string())
        .trim_start_matches('-')
        .to_owned()
}
