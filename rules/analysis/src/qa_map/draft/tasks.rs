//! The workflow and scenarios of one task: its happy path, and each failure case found in the code.

use e2e_core::text::{self, format_list, lowercase_first, quote_text, split_words};

use super::{Case, Draft, Step, create_branch, describe_open_action, list_preconditions};
use crate::qa_map::model::{BranchKind, Category, Priority, WorkflowKind};
use crate::qa_map::outline::{FeatureKind, Input, Task};
use crate::qa_map::words::{format_phrase, is_destructive};

/// Describes a value that violates `rule`.
fn describe_invalid_value(rule: &str) -> Option<String> {
    Some(match rule.split_once(' ').unwrap_or((rule, "")) {
        ("email", _) => "text that is not an email address".into(),
        ("url", _) => "text that is not a URL".into(),
        ("pattern", _) => "text in the wrong format".into(),
        ("minLength", limit) if limit != "1" && limit != "0" => {
            format!("fewer than {limit} characters")
        }
        ("maxLength", limit) => format!("more than {limit} characters"),
        ("min", limit) => format!("a number below {limit}"),
        ("max", limit) => format!("a number above {limit}"),
        _ => return None,
    })
}

fn format_labels<'i>(inputs: impl IntoIterator<Item = &'i Input>) -> String {
    format_list(inputs.into_iter().map(|input| quote_text(&input.label)), 12)
}

fn describe_fill_action(fields: &[Input]) -> String {
    let verbs: [(&str, &[&str]); 4] = [
        ("choose", &["select", "radio", "date"]),
        ("set", &["checkbox"]),
        ("attach", &["file"]),
        ("fill in", &[]),
    ];
    let get_verb_index = |input: &Input| {
        verbs.iter().position(|(_, kinds)| kinds.contains(&input.kind.as_str())).unwrap_or(3)
    };
    let clauses = [3, 0, 1, 2].into_iter().filter_map(|verb_index| {
        let inputs: Vec<&Input> =
            fields.iter().filter(|input| get_verb_index(input) == verb_index).collect();
        (!inputs.is_empty()).then(|| format!("{} {}", verbs[verb_index].0, format_labels(inputs)))
    });
    text::capitalize_first(&clauses.collect::<Vec<_>>().join("; "))
}

/// The expected result after `task` succeeds.
fn describe_success(task: &Task) -> String {
    let words = split_words(&task.name);
    let subject = || {
        format_phrase(
            &words[if words.get(1).is_some_and(|word| word == "or") {
                3.min(words.len())
            } else {
                1
            }..],
        )
    };
    let effect =
        match (words.first().map_or("", String::as_str), words.get(1).map_or("", String::as_str)) {
            ("sign", "in") => "The user is signed in".into(),
            ("sign", "up") => "The account is created".into(),
            ("sign", "out") => "The user is signed out".into(),
            ("create" | "add", second) if second != "or" => format!(
                "The new {} appears",
                subject().trim_start_matches("new ").trim_start_matches("a ")
            ),
            ("delete" | "remove", _) => format!("The {} is gone, also after a reload", subject()),
            ("edit" | "update" | "change" | "rename" | "save" | "create" | "add", _) => {
                "The new values are still there after a reload".into()
            }
            _ => format!("The request to {} takes effect", lowercase_first(&task.name)),
        };
    let message =
        task.success.as_ref().map(|message| format!("the message {} shows", quote_text(message)));
    let navigation = task.destination.as_ref().map(|url| format!("the app goes to {url}"));
    [effect].into_iter().chain(message).chain(navigation).collect::<Vec<_>>().join("; ")
}

fn describe_failure(task: &Task) -> String {
    let message = task
        .failure
        .as_ref()
        .map_or("An error".into(), |message| format!("The error {}", quote_text(message)));
    format!(
        "{message} appears, and {}",
        if task.fields.is_empty() { "nothing changes" } else { "what was entered is kept" }
    )
}

fn list_required_fields(task: &Task) -> Vec<&Input> {
    task.fields.iter().filter(|input| input.rules.iter().any(|rule| rule == "required")).collect()
}

fn list_invalid_values(task: &Task) -> Vec<(&Input, String)> {
    task.fields
        .iter()
        .flat_map(|input| {
            input.rules.iter().filter_map(move |rule| Some((input, describe_invalid_value(rule)?)))
        })
        .collect()
}

fn build_steps(task: &Task) -> Vec<Step<'_>> {
    let has_form = !task.fields.is_empty();
    let open_result = if has_form && task.opener.is_none() {
        "The form can be reached"
    } else {
        "The page loads"
    };
    let mut steps = vec![Step::new("open", describe_open_action(&task.location), open_result)];
    if task.permission.is_some() {
        steps[0].branches.push(create_branch(
            BranchKind::Permission,
            "The user lacks the permission",
            "The action is not offered",
        ));
    }
    steps.extend(task.opener.as_ref().map(|opener| {
        Step::new("start", format!("Click {}", quote_text(opener)), "The form opens")
    }));
    if has_form {
        let stages = if task.stages.len() > 1 {
            format!(", going through {}", format_list(task.stages.iter().map(quote_text), 8))
        } else {
            String::new()
        };
        let empty = list_required_fields(task)
            .into_iter()
            .map(|input| format!("{} is empty", quote_text(&input.label)));
        let invalid = list_invalid_values(task)
            .into_iter()
            .map(|(input, value)| format!("{} has {value}", quote_text(&input.label)));
        let branches = empty
            .chain(invalid)
            .map(|condition| {
                create_branch(BranchKind::Validation, condition, "The form is not sent")
            })
            .collect();
        steps.push(Step {
            components: &task.components,
            branches,
            ..Step::new(
                "fill",
                describe_fill_action(&task.fields) + &stages,
                "No field shows an error",
            )
        });
    }
    let submit_action = match &task.button {
        Some(button) => format!("Click {}", quote_text(button)),
        None if has_form => "Submit the form".into(),
        None => format!("Choose to {}", lowercase_first(&task.name)),
    };
    let last_action = match &task.confirmation {
        Some(question) => {
            steps.push(Step::new(
                "ask",
                submit_action,
                format!("A confirmation appears: {}", quote_text(question)),
            ));
            "Confirm".to_owned()
        }
        None => submit_action,
    };
    let branches = Vec::from_iter(task.calls.first().map(|call| {
        create_branch(BranchKind::Error, format!("{call} fails"), describe_failure(task))
    }));
    steps.push(Step {
        components: &task.components[..task.components.len().min(1)],
        calls: &task.calls,
        branches,
        ..Step::new("submit", last_action, describe_success(task))
    });
    steps
}

impl Draft<'_> {
    pub(super) fn add_task_workflow(&mut self, task: &Task) {
        let verb = split_words(&task.name).into_iter().next().unwrap_or_default();
        let is_destructive = is_destructive(&verb);
        let is_settings = self.outline.kind == FeatureKind::Settings;
        let (primary_priority, secondary_priority) = match () {
            () if self.is_critical(&task.name) && (!task.fields.is_empty() || is_destructive) => {
                (Priority::Critical, Priority::High)
            }
            () if is_destructive
                || matches!(verb.as_str(), "create" | "sign" | "invite")
                || !task.fields.is_empty() && !is_settings =>
            {
                (Priority::High, Priority::Medium)
            }
            () => (Priority::Medium, Priority::Low),
        };
        let steps = build_steps(task);
        let before =
            |key: &str| Vec::from_iter(steps.iter().take_while(|step| step.key != key).cloned());
        let step = |key: &str| steps.iter().find(|step| step.key == key);
        let submit = &steps[steps.len() - 1];
        let name = |rest: &str| format!("{} {rest}", task.name);

        let mut cases = vec![Case::new(
            "works",
            &task.name,
            Category::HappyPath,
            primary_priority,
            steps.clone(),
        )];
        if let Some(fill) = step("fill") {
            let attempt = |action: String, result: String| {
                vec![
                    fill.create_variant(action, "The rest of the form is valid"),
                    submit.create_variant(&submit.action, result),
                ]
            };
            let required = list_required_fields(task);
            if !required.is_empty() {
                let expected_result = format!(
                    "Nothing is sent, and the form asks for {}",
                    format_labels(required.iter().copied())
                );
                let steps = [
                    before("fill"),
                    attempt(format!("Leave {} empty", format_labels(required)), expected_result),
                ]
                .concat();
                cases.push(Case::new(
                    "required",
                    name("without the required fields"),
                    Category::Validation,
                    secondary_priority,
                    steps,
                ));
            }
            let invalid_values = list_invalid_values(task);
            if !invalid_values.is_empty() {
                let invalid_steps = invalid_values.iter().take(6).map(|(input, value)| {
                    let label = quote_text(&input.label);
                    fill.create_variant(
                        format!("Enter {value} in {label}, and submit"),
                        format!("{label} refuses it, and nothing is sent"),
                    )
                });
                let invalid_labels = format_list(
                    text::remove_duplicates(
                        invalid_values.iter().map(|(input, _)| quote_text(&input.label)),
                    ),
                    3,
                );
                let steps = before("fill").into_iter().chain(invalid_steps).collect();
                cases.push(Case::new(
                    "invalid",
                    name(&format!("with an invalid {invalid_labels}")),
                    Category::Validation,
                    secondary_priority,
                    steps,
                ));
            }
            if task.key == "sign-in" && task.fields.iter().any(|input| input.kind == "password") {
                let steps = [
                    before("fill"),
                    attempt(
                        "Enter a known account with a wrong password".into(),
                        "An error appears, and the user stays signed out".into(),
                    ),
                ]
                .concat();
                cases.push(Case::new(
                    "wrong-password",
                    name("with a wrong password"),
                    Category::Error,
                    Priority::Critical,
                    steps,
                ));
            }
            if task.key == "sign-up" {
                let steps = [
                    before("fill"),
                    attempt(
                        "Enter the details of an existing account".into(),
                        "No second account is created".into(),
                    ),
                ]
                .concat();
                cases.push(Case::new(
                    "taken",
                    name("with an account that exists"),
                    Category::EdgeCase,
                    Priority::High,
                    steps,
                ));
            }
        }
        if task.confirmation.is_some() {
            let steps = [
                before("submit"),
                vec![submit.create_variant(
                    "Dismiss the confirmation",
                    "Nothing is sent, and nothing changes",
                )],
            ]
            .concat();
            cases.push(Case::new(
                "dismissed",
                name("and back out"),
                Category::EdgeCase,
                secondary_priority,
                steps,
            ));
        }
        if let Some(call) = task
            .calls
            .first()
            .filter(|_| primary_priority != Priority::Medium || task.failure.is_some())
        {
            let steps = [
                before("submit"),
                vec![submit.create_variant(&submit.action, describe_failure(task))],
            ]
            .concat();
            cases.push(
                Case::new(
                    "request-fails",
                    name("when the server fails"),
                    Category::Error,
                    secondary_priority,
                    steps,
                )
                .with_precondition(format!("{call} fails")),
            );
        }
        let mut workflow_preconditions = list_preconditions(&task.location);
        if let Some(permission) = &task.permission {
            let permission =
                if permission.is_empty() { String::new() } else { format!(" ({permission})") };
            let steps = vec![steps[0].create_variant(
                &steps[0].action,
                format!("The user cannot {}", lowercase_first(&task.name)),
            )];
            let case = Case::new(
                "forbidden",
                name("without permission"),
                Category::Permission,
                Priority::High,
                steps,
            );
            cases
                .push(case.with_precondition(format!("The user lacks the permission{permission}")));
            workflow_preconditions.push(format!("The user is allowed to do this{permission}"));
        }
        let kind = match () {
            () if task.stages.len() > 1 || self.outline.kind == FeatureKind::Authentication => {
                WorkflowKind::MultiStep
            }
            () if is_settings && !is_destructive && verb != "create" => WorkflowKind::Configuration,
            () => WorkflowKind::Crud,
        };
        self.add_workflow(
            &task.key,
            task.name.clone(),
            kind,
            workflow_preconditions,
            &steps,
            cases,
        );
    }
}
