//! Generates the scenario's name, description, precondition and expected results.

use e2e_scenario::wording::{self, capitalize_first, join_items};
use e2e_scenario::{Operation, Step};

use super::checks::ObservedRecording;
use super::groups::is_field;
use crate::recording::Recording;
use crate::replay::{Observations, Outcomes};

const MAX_NAMED_ACTIONS: usize = 3;

/// `observed` is the step's outcome in the replay.
pub(super) fn build_expected_result(
    step: &Step,
    next: Option<&Step>,
    observed: Option<String>,
) -> String {
    wording::describe_checks(&step.checks)
        .unwrap_or_else(|| capitalize_first(&describe_unchecked_result(step, next, observed)))
}

fn describe_unchecked_result(step: &Step, next: Option<&Step>, observed: Option<String>) -> String {
    let has_action = |predicate: fn(&Operation) -> bool| step.actions.iter().any(predicate);
    let next_element = next
        .and_then(|next| next.operations().next())
        .filter(|operation| operation.element_name().is_some());
    match (observed, step.actions.last()) {
        _ if has_action(|action| action.download.is_some()) => "a file downloads".into(),
        (Some(observed), _) if has_action(|action| action.opens.is_some()) => {
            format!("{observed} in a new tab")
        }
        (None, _) if has_action(|action| action.opens.is_some()) => "a new tab opens".into(),
        (Some(observed), _) => observed,
        _ if has_action(|action| action.dialog.is_some()) => {
            "a dialog appears, and closes on the answer".into()
        }
        (_, Some(last)) if last.has_verb(&["goto", "reload", "goBack", "goForward"]) => {
            "the page loads".into()
        }
        (_, Some(last)) if last.has_verb(&["setInputFiles"]) => "the file is attached".into(),
        (_, Some(last)) if last.has_verb(&["check"]) && step.actions[0].has_verb(&["click"]) => {
            "it is selected".into()
        }
        (_, Some(last)) if is_field(last) && step.actions.len() > 1 => {
            "each field takes its value".into()
        }
        (_, Some(last)) if last.has_verb(&["check"]) => {
            format!("{} is selected", wording::describe_element(last))
        }
        (_, Some(last)) if is_field(last) => "the field takes the value".into(),
        _ => next_element.map_or_else(
            || "the action completes".into(),
            |next| format!("{} is available", wording::describe_element(next)),
        ),
    }
}

/// The recording's title, or else the page on which it ends and what is clicked there.
pub(super) fn build_name(recording: &Recording, observed_recording: &ObservedRecording) -> String {
    if let Some(title) = &recording.title {
        return capitalize_first(title);
    }
    let goals = observed_recording.list_goals();
    if (1..=MAX_NAMED_ACTIONS).contains(&goals.len()) {
        return capitalize_first(&join_items(goals));
    }
    let operations = &recording.operations;
    let clicks =
        operations.iter().enumerate().filter(|(_, operation)| operation.has_verb(&["click"]));
    let clicks: Vec<(usize, String)> =
        clicks.filter_map(|(index, click)| Some((index, click.element_name()?))).collect();
    let heading = observed_recording
        .find_heading(clicks.last().map_or(operations.len() - 1, |(index, _)| *index));
    let on_last_page = clicks
        .iter()
        .rev()
        .take(MAX_NAMED_ACTIONS)
        .take_while(|(index, _)| observed_recording.find_heading(*index) == heading);
    let mut clicked: Vec<String> = on_last_page.map(|(_, name)| name.clone()).collect();
    clicked.reverse();
    clicked.dedup();
    let from_path = || {
        let path = operations
            .iter()
            .rfind(|operation| operation.has_verb(&["goto"]))?
            .text()
            .split(['?', '#'])
            .next()?;
        Some(capitalize_first(
            &path
                .rsplit('/')
                .find(|segment| segment.contains(char::is_alphabetic))?
                .replace(['-', '_'], " "),
        ))
    };
    let click_summary = join_items(&clicked);
    match heading.map(str::to_owned).or_else(from_path) {
        Some(page_name) if page_name.to_lowercase().contains(&click_summary.to_lowercase()) => {
            page_name
        }
        Some(page_name) => format!("{page_name}: {click_summary}"),
        None if click_summary.is_empty() => "Recorded flow".into(),
        None => click_summary,
    }
}

pub(super) fn build_description(steps: &[Step]) -> String {
    let last_checked = steps.iter().rfind(|step| !step.checks.is_empty());
    match last_checked.and_then(|step| step.checks.iter().rfind(|check| !check.has_verb(&["code"])))
    {
        Some(check) => {
            format!(
                "Follows the recorded flow, and checks that {}.",
                wording::describe_check(check)
            )
        }
        None => "Follows the recorded flow.".into(),
    }
}

/// `username` is the account with which the flow signs in.
pub(super) fn build_precondition(
    recording: &Recording,
    observations: &Observations,
    username: Option<&str>,
) -> String {
    let address = recording.setup.recorded_on.as_ref().map(|origin| format!(" at {origin}"));
    let mut sentences = vec![format!(
        "The application is running{}, with the data that it had when the flow was recorded.",
        address.unwrap_or_default()
    )];
    sentences.extend(username.map(|it| format!("The account {} exists.", wording::quote_text(it))));
    let signs_in = recording.operations.iter().any(|it| wording::get_secret_name(it).is_some());
    if recording.setup.options.contains_key("storageState") && !signs_in {
        sentences.push("The user is signed in.".into());
    }
    let format_names = |names: &[String]| {
        join_items(&Vec::from_iter(names.iter().map(|it| wording::quote_text(it))))
    };
    let Outcomes { required_records, consumed_records, .. } = &observations.outcomes;
    let lines = [
        (required_records, "These records exist: ", "."),
        (consumed_records, "These records exist, and must be restored after each run: ", "."),
    ];
    let lines = lines
        .iter()
        .filter(|it| !it.0.is_empty())
        .map(|(names, start, end)| format!("\n{start}{}{end}", format_names(names)));
    sentences.join(" ") + &String::from_iter(lines)
}
