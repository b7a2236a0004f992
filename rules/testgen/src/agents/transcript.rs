//! The transcript agent. It rewrites segments in plain English and classifies them. It cannot change a number,
//! drop a requested check, or modify a segment that the replay has proven.

use e2e_clients::agents::Session;
use e2e_clients::llm::Agent;
use e2e_clients::prose;
use e2e_core::Result;
use e2e_project::secrets::MASK;
use e2e_scenario::narration::segment_kind::SegmentKind;
use e2e_scenario::wording;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::narration::TranscriptSegment;
use crate::recording::Recording;
use crate::replay::Observations;

#[derive(Deserialize, JsonSchema)]
struct TranscriptAnswer {
    #[serde(rename = "remarks")]
    segments: Vec<Interpretation>,
}

#[derive(Deserialize, JsonSchema)]
struct Interpretation {
    id: usize,
    english: String,
    kind: InterpretationKind,
    action: usize,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum InterpretationKind {
    Intent,
    Expectation,
    Precondition,
    Noise,
}

/// Rewrites the recording's segments, and returns those that are preconditions.
pub fn interpret_transcript(
    session: &mut Session,
    recording: &mut Recording,
    observations: &Observations,
) -> Result<Vec<String>> {
    let is_proven = |index: &usize| {
        observations.operations.values().any(|observed| observed.proofs.contains_key(index))
    };
    let unproven_indices: Vec<usize> = (0..recording.segments.len())
        .filter(|index| !is_proven(index) && !recording.segments[*index].text.contains(MASK))
        .collect();
    if unproven_indices.is_empty() {
        return Ok(Vec::new());
    }
    let actions = (1..).zip(&recording.operations).map(|(id, operation)| {
        let code = if operation.verb.is_matcher() {
            wording::describe_check(operation)
        } else {
            wording::describe_action(operation)
        };
        json!({ "id": id, "code": code })
    });
    let segments = || unproven_indices.iter().map(|&index| &recording.segments[index]);
    let segment_inputs = (1..).zip(segments()).map(
        |(id, segment)| json!({ "id": id, "text": segment.text, "action": segment.operation_index + 1 }),
    );
    let input =
        json!({ "actions": Vec::from_iter(actions), "remarks": Vec::from_iter(segment_inputs) });
    let context = input.to_string();
    let interpretations =
        session.query_or_warn(Agent::Transcript, input, |answer: TranscriptAnswer| {
            if !answer
                .segments
                .iter()
                .map(|interpretation| interpretation.id)
                .eq(1..=unproven_indices.len())
            {
                return Err(format!(
                    "return every remark from 1 to {} once, in order",
                    unproven_indices.len()
                )
                .into());
            }
            for (interpretation, segment) in answer.segments.iter().zip(segments()) {
                validate_interpretation(
                    interpretation,
                    segment,
                    recording.operations.len(),
                    &context,
                )
                .map_err(|reason| format!("remark {}: {reason}", interpretation.id))?;
            }
            Ok(answer.segments)
        })?;

    let mut preconditions = Vec::new();
    for (interpretation, index) in interpretations.into_iter().flatten().zip(unproven_indices) {
        let segment = &mut recording.segments[index];
        segment.operation_index = interpretation.action - 1;
        segment.text = match interpretation.kind {
            InterpretationKind::Expectation
                if SegmentKind::from_text(&interpretation.english) != SegmentKind::Request =>
            {
                format!("Check that {}", interpretation.english)
            }
            InterpretationKind::Expectation | InterpretationKind::Intent => interpretation.english,
            InterpretationKind::Precondition => {
                preconditions.push(format!(
                    "{}.",
                    e2e_core::text::collapse_to_line(&interpretation.english).trim_end_matches('.')
                ));
                String::new()
            }
            InterpretationKind::Noise => String::new(),
        };
    }
    Ok(preconditions)
}

fn validate_interpretation(
    interpretation: &Interpretation,
    segment: &TranscriptSegment,
    action_count: usize,
    context: &str,
) -> Result<(), String> {
    if !(1..=action_count).contains(&interpretation.action)
        || interpretation.action.abs_diff(segment.operation_index + 1) > 1
    {
        return Err("its action must be the given one or a neighbour".into());
    }
    if SegmentKind::from_text(&segment.text) == SegmentKind::Request
        && matches!(interpretation.kind, InterpretationKind::Noise | InterpretationKind::Intent)
    {
        return Err("it asks for a check, so it is an expectation".into());
    }
    if interpretation.kind == InterpretationKind::Noise {
        return Ok(());
    }
    let english = e2e_scenario::narration::words::split_words(&prose::validate_required(
        "english",
        &interpretation.english,
        context,
    )?);
    let mut numbers = e2e_scenario::narration::words::split_words(
        &prose::extract_numbers(&segment.text).join(" "),
    )
    .into_iter();
    numbers
        .find(|number| !english.contains(number))
        .map_or(Ok(()), |number| Err(format!("keep the number {number}")))
}
