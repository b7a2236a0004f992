//! The QA agent. The model never writes the verdict, the evidence or the steps themselves.

use std::collections::BTreeMap;

use e2e_clients::agents::Agents;
use e2e_clients::llm::Agent;
use e2e_clients::prose;
use e2e_core::Result;
use e2e_core::vocabulary::Category;
use e2e_engine::{Action, ActionResult, Job};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::qa::{CaseStep, Document};

const MAX_ADDED_PRECONDITIONS: usize = 5;

#[derive(Deserialize, JsonSchema)]
struct DocumentEdits {
    objective: String,
    preconditions: Vec<String>,
    results: Vec<RewordedResult>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RewordedResult {
    step: usize,
    expected_result: String,
}

pub struct WriteQa {
    pub agents: Agents,
}

impl Action for WriteQa {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let draft = Document::from_job(job)?;
        let Some(mut session) = self.agents.start_session(job) else {
            return Ok(draft.into_result(job));
        };
        let steps = (1..).zip(draft.cases.iter().flat_map(|case| &case.steps)).map(|(number, step)| {
            json!({ "step": number, "action": step.action, "expectedResult": step.expected, "reword": is_unedited(step) })
        });
        // The evidence is omitted, so that another run of the test does not change the prompt.
        let case = json!({ "title": draft.title, "preconditions": draft.preconditions, "steps": Vec::from_iter(steps) });
        let context = case.to_string();
        let document = session.query_or_warn(Agent::QaTestcase, case, |answer| {
            Ok(apply_edits(&draft, answer, &context)?)
        })?;
        Ok(ActionResult {
            warnings: session.warnings,
            ..document.unwrap_or(draft).into_result(job)
        })
    }

    fn get_recipe(&self) -> BTreeMap<String, String> {
        self.agents.extend_recipe(BTreeMap::new(), &[Agent::QaTestcase])
    }
}

/// Whether the expected result is still the built-in sentence on the step's assertions.
fn is_unedited(step: &CaseStep) -> bool {
    step.checked.as_ref() == Some(&step.expected)
}

fn apply_edits(draft: &Document, answer: DocumentEdits, context: &str) -> Result<Document, String> {
    let mut document = draft.clone();
    let validate_sentence =
        |field: &str, text: &str| match prose::has_unquoted_term(text, Category::Verdict) {
            true => Err(format!("{field} gives a verdict, which only a run can")),
            false => prose::validate_required(field, text, context),
        };
    document.description = validate_sentence("objective", &answer.objective)?;
    for precondition in answer.preconditions.iter().take(MAX_ADDED_PRECONDITIONS) {
        if !document
            .preconditions
            .iter()
            .any(|context| prose::contains_value(context, precondition))
        {
            document.preconditions.push(validate_sentence("a precondition", precondition)?);
        }
    }
    let mut steps: Vec<&mut CaseStep> =
        document.cases.iter_mut().flat_map(|case| &mut case.steps).collect();
    for RewordedResult { step: number, expected_result } in answer.results {
        let step = number.checked_sub(1).and_then(|index| steps.get_mut(index));
        let step = step.ok_or_else(|| format!("there is no step {number}"))?;
        if is_unedited(step) {
            step.expected = prose::validate_expectation(
                &format!("the expectedResult of step {number}"),
                &expected_result,
                &step.expected,
            )?;
        }
    }
    Ok(document)
}
