//! The scenario agent. It names and groups the recorded operations, and cannot change one: it
//! refers to them, and to the issue's acceptance criteria, by number.

use std::collections::BTreeMap;

use e2e_clients::agents::Agents;
use e2e_clients::llm::Agent;
use e2e_clients::prose;
use e2e_core::Result;
use e2e_engine::{Action, ActionResult, Job};
use e2e_page::Locator;
use e2e_scenario::generate::SourceRenderer;
use e2e_scenario::{Operation, Scenario, Step, wording};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agents::transcript;
use crate::compose::{Compose, Draft};
use crate::replay::PageState;
use crate::trackers::Issue;

const MAX_DESCRIPTION_CHARS: usize = 12_000;
const MAX_CODE_CHARS: usize = 600;

#[derive(Deserialize, JsonSchema)]
struct ScenarioOutline {
    name: String,
    description: String,
    precondition: String,
    steps: Vec<StepGroup>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct StepGroup {
    actions: Vec<usize>,
    action: String,
    expected_result: String,
    criteria: Vec<usize>,
}

/// One operation of the draft.
struct Entry<'d> {
    operation: &'d Operation,
    /// The draft's step, when the operation is its last.
    ended_step: Option<&'d Step>,
    page_after: Option<&'d PageState>,
}

pub struct ComposeScenario {
    pub builtin: Compose,
    pub agents: Agents,
    pub shared: super::SharedState,
}

impl Action for ComposeScenario {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let (mut session, mut preconditions) = (self.agents.start_session(job), Vec::new());
        let mut draft = self.builtin.build_draft_with(job, |recording, observations| {
            if let Some(session) = &mut session {
                preconditions = transcript::interpret_transcript(session, recording, observations)?;
            }
            Ok(())
        })?;
        draft.scenario.precondition.extend(preconditions.iter().map(|text| format!(" {text}")));
        let issue = Issue::from_job(job)?;
        if let Some(issue) = issue.as_ref().filter(|issue| !issue.title.is_empty()) {
            draft.scenario.name.clone_from(&issue.title);
        }
        let Some(mut session) = session else { return Ok(self.build_result(job, draft)) };
        let entries = list_entries(&draft);
        let criteria = issue.as_ref().map_or(&[][..], |issue| &issue.acceptance_criteria);
        let mut input = describe_draft(&draft.scenario, &entries);
        let context = format!("{input} {}", draft.scenario.to_yaml());
        input["issue"] = json!(issue.as_ref().map(describe_issue));
        let scenario = session.query_or_warn(Agent::Scenario, input, |answer| {
            Ok(regroup_steps(&draft.scenario, &entries, answer, criteria, &context)?)
        })?;
        draft.scenario = scenario.unwrap_or(draft.scenario);
        draft.warnings.append(&mut session.warnings);
        Ok(self.build_result(job, draft))
    }

    fn get_recipe(&self) -> BTreeMap<String, String> {
        self.agents.extend_recipe(self.builtin.get_recipe(), &[Agent::Transcript, Agent::Scenario])
    }
}

impl ComposeScenario {
    fn build_result(&self, job: &Job, draft: Draft) -> ActionResult {
        if draft.observations.needs_unique_trial {
            let untried = crate::unique_trial::UntriedScenario {
                path: job.get_output_path("out").unwrap_or_default().to_owned(),
                digest: e2e_core::Digest::hash_content(draft.scenario.to_yaml().as_bytes()),
                unique_values: draft.observations.unique_values.clone(),
            };
            let scenarios = self.shared.untried_scenarios.lock();
            scenarios.expect("the mutex is not poisoned").insert(job.key().to_owned(), untried);
        }
        draft.into_result()
    }
}

fn describe_issue(issue: &Issue) -> Value {
    let criteria =
        (1..).zip(&issue.acceptance_criteria).map(|(id, text)| json!({ "id": id, "text": text }));
    let description: String = issue.description.chars().take(MAX_DESCRIPTION_CHARS).collect();
    json!({ "title": issue.title, "description": description, "criteria": Vec::from_iter(criteria) })
}

fn list_entries(draft: &Draft) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    for (step, ranges) in draft.scenario.steps.iter().zip(&draft.operation_ranges) {
        let count = step.operations().count();
        entries.extend(step.operations().enumerate().map(|(index, operation)| {
            Entry {
                operation,
                ended_step: (index + 1 == count).then_some(step),
                page_after: ranges
                    .clone()
                    .take(index + 1)
                    .next_back()
                    .and_then(|operation_index| draft.observations.get_page_after(operation_index)),
            }
        }));
    }
    entries
}

fn describe_draft(scenario: &Scenario, entries: &[Entry]) -> Value {
    let actions = (1..).zip(entries).map(|(id, Entry { operation, .. })| {
        // Unparsed code may contain a literal password, so only its description is sent.
        let code = match operation.has_verb(&["code"]) && !operation.is_check() {
            true => wording::describe_action(operation),
            false => SourceRenderer { secrets: &scenario.secrets }.render_operation(operation),
        };
        json!({ "id": id, "code": code.chars().take(MAX_CODE_CHARS).collect::<String>(), "isCheck": operation.is_check() })
    });
    let mut ids = 1..;
    let steps = scenario.steps.iter().map(|step| {
        let actions = Vec::from_iter(ids.by_ref().take(step.operations().count()));
        json!({ "actions": actions, "action": step.action, "expectedResult": step.expected_result })
    });
    let draft = json!({ "name": scenario.name, "precondition": scenario.precondition, "steps": Vec::from_iter(steps) });
    json!({ "actions": Vec::from_iter(actions), "draft": draft })
}

fn regroup_steps(
    draft: &Scenario,
    entries: &[Entry],
    answer: ScenarioOutline,
    criteria: &[String],
    context: &str,
) -> Result<Scenario, String> {
    if !answer.steps.iter().flat_map(|group| group.actions.iter().copied()).eq(1..=entries.len()) {
        return Err(format!(
            "the steps must list every action id from 1 to {} once, in order",
            entries.len()
        ));
    }
    let (mut steps, mut rest) = (Vec::new(), entries);
    for (number, group) in (1..).zip(&answer.steps) {
        let group_entries;
        (group_entries, rest) = rest.split_at(group.actions.len());
        steps.push(
            build_step(group_entries, group, criteria, context)
                .map_err(|reason| format!("step {number}: {reason}"))?,
        );
    }
    let added = prose::validate_grounded("precondition", &answer.precondition, context)?;
    let precondition = match prose::contains_value(&added, &draft.precondition) {
        true => added,
        false if prose::contains_value(&draft.precondition, &added) => draft.precondition.clone(),
        false => format!("{} {added}", draft.precondition),
    };
    Ok(Scenario {
        name: prose::validate_required("name", &answer.name, context)?,
        description: prose::validate_required("description", &answer.description, context)?,
        precondition,
        steps,
        ..draft.clone()
    })
}

fn build_step(
    entries: &[Entry],
    group: &StepGroup,
    criteria: &[String],
    context: &str,
) -> Result<Step, String> {
    let last = entries.last().ok_or("it has no actions")?;
    if !entries.is_sorted_by_key(|entry| entry.operation.is_check()) {
        return Err("an action after a check must start a new step".into());
    }
    let (checks, actions): (Vec<_>, Vec<_>) =
        entries.iter().map(|entry| entry.operation.clone()).partition(Operation::is_check);
    let expected_result = match (wording::describe_checks(&checks), last.ended_step) {
        (Some(checked), Some(drafted))
            if group.expected_result == drafted.expected_result && checks == drafted.checks =>
        {
            Some(drafted.expected_result.clone()).filter(|text| !text.is_empty()).unwrap_or(checked)
        }
        (Some(checked), _) => {
            prose::validate_expectation("expectedResult", &group.expected_result, &checked)?
        }
        // Without a check, a model's expected result would be unverified.
        (None, Some(drafted)) => drafted.expected_result.clone(),
        (None, None) => "The action completes".into(),
    };
    let manual = entries
        .iter()
        .filter_map(|entry| entry.ended_step)
        .flat_map(|step| step.manual.clone())
        .collect();
    let mut step = Step {
        action: prose::validate_required("action", &group.action, context)?,
        expected_result,
        actions,
        checks,
        manual,
        ..Step::default()
    };
    for id in group.criteria.iter().collect::<std::collections::BTreeSet<_>>() {
        let criterion = criteria
            .get(id.wrapping_sub(1))
            .ok_or_else(|| format!("the issue has no criterion {id}"))?;
        add_criterion(&mut step, criterion, last.page_after);
    }
    Ok(step)
}

/// Whether `text` contains `phrase` with no adjacent word: "Paid" is in "Status: Paid", and not in "Not paid".
fn has_phrase(text: &str, phrase: &str) -> bool {
    let [text, phrase] =
        [text, phrase].map(|it| e2e_core::text::collapse_to_line(it).to_lowercase());
    text.match_indices(&phrase).any(|(start, _)| {
        !text[..start].trim_end().ends_with(char::is_alphanumeric)
            && !text[start + phrase.len()..].trim_start().starts_with(char::is_alphanumeric)
    })
}

/// A criterion becomes an expected result when the step checks each text that it quotes, or the
/// replay observed that text appear. Otherwise it becomes a manual check in the QA document.
fn add_criterion(step: &mut Step, criterion: &str, page: Option<&PageState>) {
    let asserted = wording::describe_checks(
        step.checks.iter().filter(|check| !check.is_negated && !check.has_verb(&["toBeHidden"])),
    );
    let (asserted, texts) = (asserted.unwrap_or_default(), prose::extract_quotations(criterion));
    let build_observed_check = |text: &&str| {
        let observation =
            page.filter(|page| !page.has_app_error)?.appeared.iter().find(|observation| {
                observation.text.contains(text) && has_phrase(&observation.text, text)
            })?;
        let check = Operation::new(
            "toContainText",
            Some(Locator::parse(observation.locator.as_ref()?).ok()?),
            *text,
        );
        Some(Operation { page: step.operations().last()?.page.clone(), ..check })
    };
    let checks: Option<Vec<Operation>> = texts
        .iter()
        .filter(|text| !has_phrase(&asserted, text))
        .map(build_observed_check)
        .collect();
    match checks.filter(|_| !texts.is_empty() && !prose::may_negate(criterion)) {
        Some(checks) => {
            let prefix = if step.checks.is_empty() {
                String::new()
            } else {
                format!("{}. ", step.expected_result.trim_end_matches('.'))
            };
            step.expected_result = format!("{prefix}{criterion}");
            step.checks.extend(checks);
        }
        None => step.manual.push(criterion.to_owned()),
    }
}
