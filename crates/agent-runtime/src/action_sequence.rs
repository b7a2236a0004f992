//! The actions performed for one goal so far, whether from a replay, literal instructions or a model.

use e2e_core::Result;
use e2e_scenario::literal::ActionKind;

use crate::page::locate::filter_visible;
use crate::page::snapshot::{FrameElement, PageSnapshot};
use crate::page::tab::Tab;
use crate::replays::baseline::ReplayBaseline;
use crate::replays::format::{Action, EndState};
use crate::replays::{Miss, MissReason, Stop, dom_excerpt, proof};

pub struct PerformedAction {
    pub action: Action,
    pub action_number: u32,
    /// [`Tab::get_location`] before the action.
    pub location: String,
    /// The reason why the action failed.
    pub problem: Option<String>,
    pub dialogs: Vec<String>,
}

pub struct ActionSequence<'t, 'io> {
    pub tab: Tab<'t, 'io>,
    pub performed: Vec<PerformedAction>,
    pub baseline: ReplayBaseline,
    /// The repairs that the matcher has made and proven.
    pub repairs: Vec<Miss>,
    /// An action on a substitute element did not have the recorded effect.
    pub has_wrong_substitute: bool,
    /// What was typed into password fields, other than secrets.
    pub exposed_passwords: Vec<String>,
    /// The end state after the last action, if that action was observed.
    pub end: Option<EndState>,
}

impl<'t, 'io> ActionSequence<'t, 'io> {
    pub fn new(tab: Tab<'t, 'io>) -> Self {
        let (performed, baseline, repairs, exposed_passwords) = Default::default();
        Self {
            tab,
            performed,
            baseline,
            repairs,
            has_wrong_substitute: false,
            exposed_passwords,
            end: None,
        }
    }

    /// The successful actions, each with the requests that it has sent so far.
    pub fn list_actions(&self) -> Vec<Action> {
        let with_writes = |performed: &PerformedAction| Action {
            writes: self.tab.traffic.list_recorded_writes(performed.action_number, self.tab.values),
            reads: self.tab.traffic.list_reads(performed.action_number, self.tab.values),
            ..performed.action.clone()
        };
        self.performed
            .iter()
            .filter(|performed| performed.problem.is_none())
            .map(with_writes)
            .collect()
    }

    fn perform_action(&mut self, action: Action, is_observed: bool) -> Result<(), Stop> {
        let locator =
            if action.locator.is_empty() { Vec::new() } else { filter_visible(&action.locator) };
        let command = Action {
            locator,
            ..Action::new(action.kind, action.value.clone(), action.dialog, None)
        };
        self.check_guard()?;
        self.begin_guarded_action(&action);
        self.tab.traffic.dialogs.clear();
        let location = self.tab.get_location();
        let problem = self.tab.perform_action(&command, is_observed)?;
        let detail =
            problem.as_ref().map(|reason| format!("cannot {}: {reason}", action.describe()));
        self.performed.push(PerformedAction {
            action,
            action_number: self.tab.traffic.action_number,
            location,
            problem,
            dialogs: Vec::new(),
        });
        self.check_guard()?;
        detail
            .map_or(Ok(()), |detail| Err(Stop::from_miss(MissReason::TargetNotActionable, detail)))
    }

    /// Performs a recorded action unchanged.
    pub fn repeat_action(&mut self, action: &Action) -> Result<(), Stop> {
        self.end = None;
        self.perform_action(Action { page: self.tab.get_normalized_url(), ..action.clone() }, false)
    }

    /// Performs a new action on an element of the latest snapshot, and records all that a replay needs.
    /// Returns the resulting snapshot.
    pub fn record_action(
        &mut self,
        mut action: Action,
        snapshot: &PageSnapshot,
        frame_element: Option<FrameElement>,
    ) -> Result<PageSnapshot, Stop> {
        let values = self.tab.values;
        action.page = self.tab.get_normalized_url();
        let mut plaintext_input = None;
        if let Some(frame_element) = frame_element {
            action.target_description = frame_element.describe();
            let href = frame_element.href();
            let href = href
                .filter(|_| action.kind != ActionKind::Hover)
                .map(|href| values.expand_placeholders(href));
            if let Some(href) = href.filter(|href| self.tab.is_external_url(href)) {
                return Err(self.tab.build_origin_error(&href).into());
            }
            let not_found = || {
                Stop::from_miss(
                    MissReason::TargetNotFound,
                    format!("{} was not found", action.target_description),
                )
            };
            action.locator = self.tab.build_locator(frame_element)?.ok_or_else(not_found)?;
            action.dom_excerpt = dom_excerpt::build_excerpt(frame_element);
            let input = action.value.as_ref().filter(|_| action.kind == ActionKind::Fill);
            let plaintext =
                input.filter(|it| !it.is_empty() && values.find_secret_names(it).count() == 0);
            let is_varying = |input: &&String| {
                values.varying.keys().any(|name| **input == format!("{{{name}}}"))
            };
            let plaintext =
                plaintext.filter(|it| !is_varying(it)).map(|it| values.expand_placeholders(it));
            if frame_element.element.is_password() {
                self.exposed_passwords.extend(plaintext);
            } else {
                plaintext_input = plaintext.filter(|input| !values.is_password(input));
            }
        }
        self.perform_action(action, true)?;
        let after = self.tab.wait_until_stable(Some(snapshot))?;
        // The markup does not mark a password field that is revealed, or masked by a style sheet.
        self.exposed_passwords.extend(plaintext_input.filter(|input| values.is_password(input)));
        let performed = self.performed.last_mut().expect("the action was just added");
        performed.dialogs =
            self.tab.traffic.dialogs.drain(..).map(|message| values.redact(&message)).collect();
        if self
            .tab
            .traffic
            .list_blocked()
            .any(|request| request.action_number == performed.action_number)
        {
            performed.problem = Some("it was stopped".into());
        }
        let action = &mut performed.action;
        action.destination =
            (self.tab.get_location() != performed.location).then(|| self.tab.get_normalized_url());
        if let Some((before, after)) = snapshot
            .find_frame(action.get_frame_locator())
            .zip(after.find_frame(action.get_frame_locator()))
        {
            proof::record_change(action, &before.dom, &after.dom);
        }
        self.end = Some(EndState::from_snapshots(
            self.tab.get_normalized_url(),
            Some(snapshot),
            &after,
            values,
        ));
        self.check_guard().map(|()| after)
    }

    /// Records `snapshot` as the result of the last action, replacing the previously recorded result.
    pub fn record_end_state(&mut self, snapshot: &PageSnapshot) {
        let normalized_url = self.tab.get_normalized_url();
        let current = self.tab.get_location();
        if let Some(PerformedAction { action, location, .. }) =
            self.performed.iter_mut().rfind(|performed| performed.problem.is_none())
        {
            action.destination = (current != *location).then(|| normalized_url.clone());
            (action.added_words, action.removed_words) = Default::default();
        }
        self.end = Some(EndState::from_snapshots(normalized_url, None, snapshot, self.tab.values));
    }
}
