//! The model loop: the model gets the page outline and the action history, and each proposed action is validated.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use e2e_clients::llm::Agent;
use e2e_core::redaction::MASK;
use e2e_core::{Error, Result};
use e2e_page::locator::locator_call::LocatorCall;
use e2e_page::matcher::fingerprint::ElementKind;
use e2e_page::matcher::route::find_changed_field;
use e2e_page::request::{SOCKET_METHOD, Signature};
use e2e_scenario::Dialog;
use e2e_scenario::literal::{self, ActionKind};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::action_sequence::{ActionSequence, PerformedAction};
use crate::page::guard::BlockReason;
use crate::page::locate::filter_visible;
use crate::page::outline::Outline;
use crate::page::snapshot::{FrameElement, PageSnapshot};
use crate::page::traffic::Traffic;
use crate::replays::format::{Action, RecordedWrite, Replay};
use crate::replays::{Miss, Stop};
use crate::session::ModelClient;
use crate::values::is_password_name;
use crate::wire::Exchange;

const WAIT_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Status {
    Act,
    Wait,
    Done,
    Impossible,
}

#[derive(Deserialize, JsonSchema)]
struct Plan {
    reason: String,
    status: Status,

    #[serde(rename = "moves")]
    actions: Vec<ProposedAction>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ProposedAction {
    action: ActionKind,
    element: Option<usize>,
    value: Option<String>,
    #[serde(default)]
    accepts_dialog: bool,
}

/// What the replay has submitted, and must not be submitted again.
#[derive(Default)]
struct CompletedWrites {
    requests: Vec<Signature>,
    /// The field inputs when the model took over.
    inputs: FieldInputs,
    /// The number of the model's first action.
    first_action_number: u32,
    /// Each element that submitted, with the field inputs at that time.
    submits: Vec<(String, FieldInputs)>,
}

/// The last input of each field.
type FieldInputs = BTreeMap<String, (String, Option<String>)>;

fn collect_inputs<'a>(actions: impl Iterator<Item = &'a Action>) -> FieldInputs {
    let is_input = |it: &&Action| {
        matches!(
            it.kind,
            ActionKind::Fill | ActionKind::Select | ActionKind::Check | ActionKind::Uncheck
        )
    };
    let entry =
        |it: &Action| (it.target_description.clone(), (format!("{:?}", it.kind), it.value.clone()));
    actions.filter(is_input).map(entry).collect()
}

impl ActionSequence<'_, '_> {
    /// `stop_reason` is why the replay or the literal instructions could not continue.
    pub fn solve_with_model(
        &mut self,
        model_client: &mut ModelClient,
        replay: Option<&Replay>,
        stop_reason: Option<&Miss>,
    ) -> Result<()> {
        let mut snapshot = self.tab.wait_until_stable(None)?;
        // The model may choose different actions than the replay, so the replay is not its baseline.
        self.tab.abort_deferred()?;
        let completed = self.collect_completed_writes(replay);
        (self.tab.guard.policy, self.tab.guard.completed_writes) =
            (None, completed.requests.clone());
        if !completed.requests.is_empty() {
            self.tab.arm_guard(false)?;
        }
        self.tab.restrict_navigation()?;
        let (mut step_count, mut is_end_stale) = (0, true);
        loop {
            let outline = Outline::from_snapshot(&snapshot);
            let input = json!({
                "goal": self.tab.values.format_for_display(&self.tab.step.goal),
                "params": self.tab.values.mask_named_values(&self.tab.values.plain),
                "varying": self.tab.values.mask_named_values(&self.tab.values.varying),
                "secrets": Vec::from_iter(self.tab.values.secrets.keys()),
                "replayStopped": stop_reason.map(|miss| format!("{}: {}", miss.reason.name(), miss.detail)),
                "alreadyDone": Vec::from_iter(self.performed.iter().map(|performed| self.describe_result(performed))),
                "stepsLeft": model_client.max_steps - step_count,
                "page": self.tab.get_normalized_url(),
                "screen": outline.text,
                "screenIsCut": outline.is_truncated,
            });
            let exposed_passwords = self.exposed_passwords.clone();
            self.tab.extend_test_timeout(model_client.elapsed + self.tab.get_remaining_time())?;
            let (status, reason, actions) = model_client.query_model(
                Agent::Goal,
                input,
                &exposed_passwords,
                None,
                |plan: Plan| {
                    let actions = self.validate_plan(&plan, &outline, &completed)?;
                    Ok((plan.status, plan.reason, actions))
                },
            )?;
            self.tab.extend_test_timeout(model_client.elapsed)?;
            match status {
                Status::Done => {
                    if is_end_stale {
                        self.record_end_state(&snapshot);
                    }
                    return Ok(());
                }
                Status::Impossible => {
                    return Err(Error::failed(format!(
                        "the model reported that the goal is impossible: {}",
                        model_client.format_quote(&reason)
                    )));
                }
                _ if step_count + actions.len().max(1) > model_client.max_steps => {
                    return Err(Error::failed(format!(
                        "the goal was not reached in {} steps",
                        model_client.max_steps
                    ))
                    .hint("Increase `maxSteps`, or split the step into smaller goals."));
                }
                _ => step_count += actions.len().max(1),
            }
            let action_count = self.performed.len();
            snapshot = match status {
                Status::Wait => self
                    .tab
                    .sleep_for(WAIT_INTERVAL)
                    .and_then(|()| self.tab.wait_until_stable(None))?,
                _ => self.execute_actions(actions, &snapshot, &completed)?,
            };
            is_end_stale = self.performed.len() == action_count
                || self.performed.last().is_some_and(|it| it.problem.is_some());
        }
    }

    /// Stops at an action whose element was removed, or after one that navigates: the model needs a new snapshot.
    fn execute_actions(
        &mut self,
        actions: Vec<(Action, Option<FrameElement>)>,
        snapshot: &PageSnapshot,
        completed: &CompletedWrites,
    ) -> Result<PageSnapshot> {
        let mut located: Vec<(Action, Option<Vec<LocatorCall>>)> = Vec::new();
        for (action, frame_element) in actions {
            match frame_element
                .map(|frame_element| self.tab.build_locator(frame_element))
                .transpose()?
            {
                Some(None) => break,
                locator => located.push((action, locator.flatten())),
            }
        }
        // The page may have changed during the model call.
        let mut current = self.tab.capture_snapshot()?;
        for (action, locator) in located {
            let indices = locator
                .as_ref()
                .map(|it| self.tab.resolve_indices(&filter_visible(it)))
                .transpose()?;
            let frame_element = locator.as_ref().zip(indices).map(|(locator, indices)| {
                let entry = Action { locator: locator.clone(), ..action.clone() };
                let (frame, &[element_index]) =
                    (current.find_frame(entry.get_frame_locator())?, &indices[..])
                else {
                    return None;
                };
                let element = frame.dom.elements().nth(usize::try_from(element_index).ok()?)?;
                Some(FrameElement { frame, element })
                    .filter(|frame_element| frame_element.describe() == action.target_description)
            });
            if matches!(frame_element, Some(None))
                || current.get_main_frame().dom.url != snapshot.get_main_frame().dom.url
            {
                break;
            }
            let performed = self.performed.iter().filter(|performed| performed.problem.is_none());
            self.tab.guard.has_new_input =
                collect_inputs(performed.map(|performed| &performed.action).chain([&action]))
                    != completed.inputs;
            current = match self.record_action(action, &current, frame_element.flatten()) {
                Ok(after) => after,
                Err(Stop::Miss(_)) => return self.tab.wait_until_stable(None),
                Err(Stop::Error(error)) => return Err(error),
            };
        }
        Ok(current)
    }

    /// One action and its results, for the model.
    fn describe_result(&self, performed: &PerformedAction) -> Value {
        let (traffic, values) = (&self.tab.traffic, self.tab.values);
        let sent = traffic.list_recorded_writes(performed.action_number, values).into_iter();
        let mut results: Vec<String> = sent
            .map(|it| format!("sent {} {}, answered {}", it.method, it.location, it.status))
            .collect();
        let blocked =
            traffic.list_blocked().filter(|it| it.action_number == performed.action_number);
        results.extend(blocked.map(|it| match traffic.get_block(it) {
            None => "was stopped from leaving the app".to_owned(),
            Some(BlockReason::Rejected) => "was stopped from sending a wrong request".to_owned(),
            Some(_) => "was stopped from submitting the same thing again".to_owned(),
        }));
        let answer = performed.action.dialog.unwrap_or(Dialog::Dismiss).name();
        results.extend(
            performed.dialogs.iter().map(|message| {
                format!("raised the dialog {}, which got `{answer}`", json!(message))
            }),
        );
        results.extend(performed.problem.iter().map(|reason| format!("failed: {reason}")));
        json!({ "action": performed.action.describe(), "results": results })
    }

    /// A request that the recording sends more often than it has been sent by now is still allowed.
    fn collect_completed_writes(&self, replay: Option<&Replay>) -> CompletedWrites {
        let (traffic, values) = (&self.tab.traffic, self.tab.values);
        let accepted = || traffic.list_accepted_writes(self.tab.first_action_number);
        let recorded =
            || replay.iter().flat_map(|replay| &replay.actions).flat_map(|it| &it.writes);
        let completed = accepted().filter(|write| {
            let sent = Traffic::summarize_write(write, values);
            let is_same = |other: &RecordedWrite| {
                other.has_same_endpoint(&sent)
                    && find_changed_field(&other.fields, &sent.fields).is_none()
            };
            recorded().filter(|expected| is_same(expected)).count()
                <= accepted()
                    .filter(|other| is_same(&Traffic::summarize_write(other, values)))
                    .count()
        });
        let completed = Vec::from_iter(completed);
        // Analytics requests accompany any click, and do not make it a submit.
        let is_submit =
            |write: &&&Exchange| write.method == SOCKET_METHOD || traffic.is_first_party(write);
        let turns = BTreeSet::from_iter(
            completed.iter().filter(is_submit).map(|write| write.action_number),
        );
        let submit = |(index, performed): (usize, &PerformedAction)| {
            let previous = self.performed[..index].iter().map(|performed| &performed.action);
            turns
                .contains(&performed.action_number)
                .then(|| (performed.action.target_description.clone(), collect_inputs(previous)))
        };
        let performed = self.performed.iter().filter(|performed| performed.problem.is_none());
        CompletedWrites {
            requests: completed.iter().map(|write| write.to_signature()).collect(),
            inputs: collect_inputs(performed.map(|performed| &performed.action)),
            first_action_number: traffic.action_number + 1,
            submits: self.performed.iter().enumerate().filter_map(submit).collect(),
        }
    }

    fn validate_plan<'s>(
        &self,
        plan: &Plan,
        outline: &Outline<'s>,
        completed: &CompletedWrites,
    ) -> Result<Vec<(Action, Option<FrameElement<'s>>)>, String> {
        if (plan.status == Status::Act) == plan.actions.is_empty() {
            return Err(
                "`moves` must have at least one move when the status is `act`, and none otherwise"
                    .into(),
            );
        }
        // A page may show success before its request gets a response.
        let mut writes = self
            .tab
            .traffic
            .list_writes()
            .filter(|write| write.action_number >= completed.first_action_number);
        if plan.status == Status::Done
            && self.tab.guard.has_rejected_write()
            && writes.next().is_none()
        {
            return Err(
                "a wrong request was stopped and no other was sent, so the goal is not reached"
                    .into(),
            );
        }
        let mut checked: Vec<(Action, Option<FrameElement>)> = Vec::new();
        for proposed in &plan.actions {
            let (action, frame_element) = self.validate_action(proposed, outline)?;
            let performed = self
                .performed
                .iter()
                .filter(|performed| performed.problem.is_none())
                .map(|performed| &performed.action);
            let current = collect_inputs(performed.chain(checked.iter().map(|(action, _)| action)));
            let is_enter =
                action.kind == ActionKind::Press && action.value.as_deref() == Some("Enter");
            let is_click = matches!(action.kind, ActionKind::Click | ActionKind::Dblclick);
            let is_repeat = |(target_description, previous_inputs): &(String, FieldInputs)| {
                *previous_inputs == current
                    && (is_enter || (is_click && *target_description == action.target_description))
            };
            if completed.submits.iter().any(is_repeat) {
                return Err(format!(
                    "`{}` would submit again what has been submitted already",
                    action.describe()
                ));
            }
            checked.push((action, frame_element));
        }
        Ok(checked)
    }

    fn validate_action<'s>(
        &self,
        proposed: &ProposedAction,
        outline: &Outline<'s>,
    ) -> Result<(Action, Option<FrameElement<'s>>), String> {
        let (action_kind, values) = (proposed.action, self.tab.values);
        let frame_element =
            match proposed.element.filter(|_| action_kind != ActionKind::Goto) {
                None if matches!(action_kind, ActionKind::Goto | ActionKind::Press) => None,
                None => return Err("that action needs an `element`".into()),
                Some(element_index) => {
                    let frame_element =
                        element_index.checked_sub(1).and_then(|index| outline.elements.get(index));
                    Some(*frame_element.ok_or_else(|| {
                        format!("there is no element {element_index} on the screen")
                    })?)
                }
            };
        let value = match (action_kind, proposed.value.as_deref()) {
            (ActionKind::Press, Some(key)) => Some(
                literal::normalize_key(key)
                    .ok_or_else(|| format!("there is no key {}", json!(key)))?,
            ),
            (ActionKind::Fill | ActionKind::Select | ActionKind::Goto, Some(value)) => {
                Some(values.redact_outside_placeholders(value))
            }
            (
                ActionKind::Fill | ActionKind::Select | ActionKind::Goto | ActionKind::Press,
                None,
            ) => {
                return Err("that action needs a `value`".into());
            }
            _ => None,
        };
        let (text, kind) = (
            value.as_deref().unwrap_or_default(),
            frame_element.map(|frame_element| ElementKind::from_element(frame_element.element)),
        );
        if text.contains(MASK) {
            return Err(format!("{MASK} hides a value, and cannot be typed"));
        }
        for name in values.find_secret_names(text) {
            if action_kind != ActionKind::Fill || text != format!("{{{name}}}") {
                return Err("a secret can only be the whole value of a `fill`".into());
            }
            if is_password_name(name) && kind != Some(ElementKind::Password) {
                return Err(format!("{{{name}}} only goes into a password field"));
            }
        }
        // The test may use the same word in its goal, as when the user name is the password too.
        let test_texts = || [&self.tab.step.goal].into_iter().chain(values.plain.values());
        if values.has_masked_placeholder(text)
            && kind != Some(ElementKind::Password)
            && !test_texts().any(|test_texts| {
                values.has_masked_placeholder(&values.format_for_display(test_texts))
            })
        {
            return Err("a masked value only goes into a password field".into());
        }
        let href = frame_element.as_ref().and_then(FrameElement::href);
        let is_path =
            text.starts_with('/') && !self.tab.is_external_url(&values.expand_placeholders(text));
        let problem = match action_kind {
            ActionKind::Goto if !is_path => "`goto` takes a path of this app, such as /settings",
            _ if action_kind != ActionKind::Hover
                && href.is_some_and(|href| {
                    self.tab.is_external_url(&values.expand_placeholders(href))
                }) =>
            {
                "that link leaves the app"
            }
            _ if action_kind != ActionKind::Hover
                && frame_element
                    .is_some_and(|frame_element| !frame_element.element.is_enabled()) =>
            {
                "that element is disabled"
            }
            ActionKind::Fill
                if !matches!(kind, Some(ElementKind::TextInput | ElementKind::Password)) =>
            {
                "that element is no text field"
            }
            ActionKind::Select
                if frame_element
                    .is_some_and(|frame_element| frame_element.element.tag() != "select") =>
            {
                "that element has no `options`: click it, and then click the option"
            }
            _ => {
                let mut action = Action::new(
                    action_kind,
                    value,
                    proposed.accepts_dialog.then_some(Dialog::Accept),
                    None,
                );
                action.target_description =
                    frame_element.map(|it| it.describe()).unwrap_or_default();
                return Ok((action, frame_element));
            }
        };
        Err(problem.into())
    }
}
