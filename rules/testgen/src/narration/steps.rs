//! Applies transcript segments to the scenario's steps.

use std::ops::Range;

use e2e_core::text::{collapse_to_line, is_listed};
use e2e_project::secrets::MASK;
use e2e_scenario::narration::claim::{self, Predicate};
use e2e_scenario::narration::segment_kind::{self, SegmentKind};
use e2e_scenario::narration::words;
use e2e_scenario::wording::{self, capitalize_first};
use e2e_scenario::{Operation, Scenario};

use super::TranscriptSegment;
use crate::recording::Recording;
use crate::replay::Observations;

const MAX_NAME_WORDS: usize = 20;

/// Splits `steps` before each narrated action and after each narrated outcome.
pub(crate) fn split_steps(recording: &Recording, steps: Vec<Range<usize>>) -> Vec<Range<usize>> {
    let operations = &recording.operations;
    let mut starts: Vec<usize> = steps.iter().map(|step| step.start).collect();
    for segment in &recording.segments {
        starts.extend(
            derive_step_name(segment, &operations[segment.operation_index])
                .map(|_| segment.operation_index),
        );
        starts.extend(derive_expected_result(segment).map(|_| segment.operation_index + 1));
    }
    starts.retain(|&start| {
        start == 0 || operations.get(start).is_some_and(|operation| !operation.is_check())
    });
    starts.push(operations.len());
    starts.sort_unstable();
    starts.dedup();
    starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

/// Returns a warning if there are manual checks.
pub(crate) fn apply_narration(
    scenario: &mut Scenario,
    operation_ranges: &[Range<usize>],
    recording: &Recording,
    observations: &Observations,
) -> Option<String> {
    let operations = &recording.operations;
    let mut by_operation: Vec<(usize, &TranscriptSegment)> =
        recording.segments.iter().enumerate().collect();
    by_operation.sort_by_key(|(_, segment)| segment.operation_index);
    for (step, range) in scenario.steps.iter_mut().zip(operation_ranges) {
        let [start, end] = [range.start, range.end].map(|bound| {
            by_operation.partition_point(|(_, segment)| segment.operation_index < bound)
        });
        let segments = || by_operation[start..end].iter().copied();
        if let Some(name) = segments().find_map(|(_, segment)| {
            derive_step_name(segment, &operations[segment.operation_index])
        }) {
            step.action = name;
        }

        let recorded: Vec<&Operation> =
            operations[range.clone()].iter().filter(|operation| operation.is_check()).collect();
        let (mut expected, mut undescribed) = (Vec::new(), recorded.clone());
        let mut proven = Vec::new();
        for (index, segment) in segments() {
            let Some(outcome) = derive_expected_result(segment) else { continue };
            let proofs = observations
                .operations
                .get(&segment.operation_index)
                .and_then(|observed| observed.proofs.get(&index));
            let checks = proofs.filter(|_| !outcome.contains(MASK)).and_then(|proofs| {
                proofs.iter().map(|proof| proof.to_operation()).collect::<Option<Vec<_>>>()
            });
            let is_asserted =
                |check: &&Operation| describes_check(segment, check, checks.is_some());
            match &checks {
                _ if recorded.iter().any(is_asserted) => {
                    undescribed.retain(|check| !is_asserted(check))
                }
                Some(checks) => {
                    proven.extend(checks.iter().map(|check| {
                        bind_to_action_page(&operations[segment.operation_index], check)
                    }))
                }
                None => step.manual.push(outcome.clone()),
            }
            expected.push(outcome);
        }
        if expected.is_empty() {
            continue;
        }
        // Spoken expectations take precedence over checks inferred from the replay.
        if recorded.is_empty() {
            let has_spoken_checks = !proven.is_empty();
            step.checks.retain(|check| {
                step.manual.is_empty() && (check.locator.is_none() || !has_spoken_checks)
            });
        }
        for check in proven {
            if !step.checks.contains(&check) {
                step.checks.push(check);
            }
        }
        expected.extend(wording::describe_checks(undescribed));
        step.expected_result = expected.join(". ");
    }
    if let Some(purpose) = recording.segments.iter().find(|segment| {
        segment_kind::is_introduction(&segment.text) && !segment.text.contains(MASK)
    }) {
        scenario.description = format!("{}.", format_sentence(&purpose.text));
    }
    let manual = scenario
        .steps
        .iter()
        .flat_map(|step| &step.manual)
        .map(|check| wording::quote_text(check))
        .collect::<Vec<_>>();
    let reason = if observations.operations.is_empty() {
        "no replay has confirmed"
    } else {
        "the replay did not confirm"
    };
    (!manual.is_empty()).then(|| {
        format!("{reason} {}, so that must be checked manually.", wording::join_items(&manual))
    })
}

fn bind_to_action_page(action: &Operation, check: &Operation) -> Operation {
    Operation { page: action.opens.clone().or(action.page.clone()), ..check.clone() }
}

fn format_sentence(text: &str) -> String {
    capitalize_first(collapse_to_line(text).trim_end_matches(['.', ',', ';', '!', ' ']))
}

fn list_operation_words(operation: &Operation) -> Vec<String> {
    let target = operation
        .element_name()
        .or_else(|| Some(operation.locator.as_ref()?.source()))
        .unwrap_or_default();
    words::split_words(&format!("{target} {}", operation.texts().join(" ")))
}

fn has_common_word(text: &str, operation: &Operation) -> bool {
    let operation_words = list_operation_words(operation);
    words::split_words(text).iter().any(|spoken_word| {
        !words::is_filler(spoken_word)
            && operation_words.iter().any(|word| words::is_similar(word, spoken_word))
    })
}

/// `segment` as an imperative step name, if it describes an action.
fn derive_step_name(segment: &TranscriptSegment, operation: &Operation) -> Option<String> {
    let text = segment.text.as_str();
    if operation.is_check() || text.contains(MASK) || segment_kind::is_introduction(text) {
        return None;
    }
    let name = match claim::split_action_and_outcome(text) {
        (Some(action), _) => segment_kind::to_imperative(action),
        // "Next, the email address."
        (None, None) if has_common_word(text, operation) => {
            match (segment_kind::to_imperative(text), operation.verb.name) {
                (phrase, _) if !phrase.to_lowercase().starts_with("the ") => {
                    Some(phrase).filter(|phrase| phrase.contains(' '))?
                }
                (phrase, "fill") => format!("enter t{}", &phrase[1..]),
                (phrase, "selectOption" | "check") => format!("choose t{}", &phrase[1..]),
                _ => return None,
            }
        }
        _ => return None,
    };
    // "Click here" is less specific than the control's name.
    let words = words::split_words(&name);
    let has_object = words
        .iter()
        .skip(1)
        .any(|word| !words::is_filler(word) && !is_listed("1 again button link field", word));
    (has_object && words.len() <= MAX_NAME_WORDS).then(|| format_sentence(&name))
}

/// `segment` as an expected result, if it describes an outcome.
fn derive_expected_result(segment: &TranscriptSegment) -> Option<String> {
    let outcome = claim::split_action_and_outcome(&segment.text)
        .1
        .filter(|_| !segment_kind::is_introduction(&segment.text))?;
    let is_irrelevant = SegmentKind::from_text(outcome) == SegmentKind::Observation
        && (segment_kind::is_off_topic(outcome) || outcome.contains(MASK));
    Some(format_sentence(claim::strip_preamble(outcome)))
        .filter(|statement| !is_irrelevant && !statement.is_empty())
}

/// Whether `segment` describes the recorded assertion `check`.
fn describes_check(segment: &TranscriptSegment, check: &Operation, is_proven: bool) -> bool {
    let operation_words = list_operation_words(check);
    let is_in_operation = |word: &String| {
        words::is_filler(word) || operation_words.iter().any(|other| words::is_similar(other, word))
    };
    let is_covered = |claim: &claim::Claim| match &claim.predicate {
        // "Shows my name" refers to a value without stating it.
        Predicate::Shows(value)
            if value.first().is_some_and(|first| is_listed("my our", first)) =>
        {
            true
        }
        Predicate::Shows(value) => {
            value.iter().all(is_in_operation)
                && (is_proven
                    || claim.subject.is_empty()
                    || claim.subject.iter().any(is_in_operation))
        }
        Predicate::State(state) => {
            *state == claim::State::Visible
                && claim.subject.iter().all(|word| {
                    is_in_operation(word) || is_listed("message text page heading button", word)
                })
        }
    };
    let claims = segment.parse_claims();
    !claims.is_empty()
        && !check.is_negated
        && has_common_word(&segment.text, check)
        && claims.iter().all(is_covered)
}
