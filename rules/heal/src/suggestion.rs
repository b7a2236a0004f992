//! The query to the self-healing agent, when the matcher is inconclusive. The model only picks among the
//! elements that it is offered: the caller still proves the repair, and writes the patch.

use e2e_clients::agents::Session;
use e2e_clients::llm::Agent;
use e2e_clients::prose;
use e2e_core::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum FailureKind {
    SelectorChanged,
    TimingIssue,
    ElementNotInteractable,
    AssertionMismatch,
    NavigationFailure,
    StateNotReady,
}

/// Elements are described in words, such as `button "Save" in form "Profile"`.
pub struct FailedStep<'b> {
    pub statement: &'b str,
    pub error: &'b str,
    /// The element in the baseline run, if there was one.
    pub before: Option<&'b str>,
    pub candidates: &'b [String],
    /// Indexes of the candidates that earlier attempts disproved.
    pub tried: &'b [usize],
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Suggestion {
    pub failure: FailureKind,
    /// An index of [`FailedStep::candidates`] that has not been tried.
    pub candidate: Option<usize>,
    /// One line, safe in a comment.
    pub reason: String,
}

/// `None` when the model gave no usable answer.
pub fn request_suggestion(
    session: &mut Session,
    failed_step: &FailedStep,
) -> Result<Option<Suggestion>> {
    let candidates = (1..)
        .zip(failed_step.candidates)
        .map(|(id, element)| json!({ "id": id, "element": element }));
    let input = json!({
        "statement": failed_step.statement,
        "error": failed_step.error,
        "before": failed_step.before,
        "candidates": Vec::from_iter(candidates),
        "tried": Vec::from_iter(failed_step.tried.iter().map(|index| index + 1)),
    });
    let input_json = input.to_string();
    session.query_or_warn(Agent::SelfHealing, input, |answer| {
        Ok(validate_suggestion(failed_step, answer, &input_json)?)
    })
}

fn validate_suggestion(
    failed_step: &FailedStep,
    answer: Suggestion,
    input_json: &str,
) -> Result<Suggestion, String> {
    let index =
        |id: usize| match id.checked_sub(1).filter(|index| *index < failed_step.candidates.len()) {
            None => Err(format!("there is no candidate {id}")),
            Some(index) if failed_step.tried.contains(&index) => {
                Err(format!("candidate {id} was already tried"))
            }
            index => Ok(index.filter(|_| answer.failure != FailureKind::AssertionMismatch)),
        };
    let candidate = answer.candidate.map_or(Ok(None), index)?;
    Ok(Suggestion {
        candidate,
        reason: prose::validate_required("reason", &answer.reason, input_json)?,
        ..answer
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_untried_candidate_is_accepted_and_none_for_an_assertion_mismatch() {
        let candidates = ["a".to_owned(), "b".to_owned()];
        let failed_step = FailedStep {
            statement: "",
            error: "",
            before: None,
            candidates: &candidates,
            tried: &[0],
        };
        let pick = |failure, id| {
            validate_suggestion(
                &failed_step,
                Suggestion { failure, candidate: Some(id), reason: "renamed".into() },
                "",
            )
            .map(|suggestion| suggestion.candidate)
        };
        assert_eq!(pick(FailureKind::SelectorChanged, 2), Ok(Some(1)));
        assert_eq!(pick(FailureKind::AssertionMismatch, 2), Ok(None));
        assert!([0, 1, 3].iter().all(|id| pick(FailureKind::SelectorChanged, *id).is_err()));
    }
}
