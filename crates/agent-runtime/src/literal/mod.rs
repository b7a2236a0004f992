//! Executes a literal goal: each instruction must identify exactly one element of the page, or it fails.

mod search;
pub mod statement;

use std::time::Duration;

use e2e_core::Error;
use e2e_scenario::literal::{self, ActionKind, Instruction, Target};

use self::search::TargetSearch;
use crate::action_sequence::ActionSequence;
use crate::page::snapshot::{FrameElement, PageSnapshot};
use crate::replays::format::Action;
use crate::replays::{Miss, MissReason, Stop};

/// The attempt limit for an element that is re-rendered between the snapshot and the action.
const MAX_ATTEMPTS: usize = 3;

impl ActionSequence<'_, '_> {
    /// Executes `instructions` from index `first`. Waits up to `timeout` for the first one's element.
    pub fn run_instructions(
        &mut self,
        instructions: &[Instruction],
        first: usize,
        mut timeout: Duration,
    ) -> Result<(), Stop> {
        let mut stable_snapshot = None;
        for (instruction_index, instruction) in instructions.iter().enumerate().skip(first) {
            let value = instruction
                .value
                .as_deref()
                .map(|value| self.tab.values.redact_outside_placeholders(value));
            let action =
                Action::new(instruction.kind, value, instruction.dialog, Some(instruction_index));
            let has_started = self.performed.iter().any(|it| {
                it.action.instruction_index == Some(instruction_index)
                    && it.action.kind != ActionKind::Hover
            });
            stable_snapshot = Some(match &instruction.target {
                Some(target) if has_started && action.kind == ActionKind::Select => {
                    self.resume_select(action, target)?
                }
                Some(target) => {
                    let snapshot = self.reveal_target(&action, target, stable_snapshot)?;
                    self.act_on(action, target, snapshot, timeout)?
                }
                None => {
                    let snapshot =
                        stable_snapshot.map_or_else(|| self.tab.capture_snapshot(), Ok)?;
                    self.record_action(action, &snapshot, None)?
                }
            });
            timeout = self.tab.get_idle_timeout();
        }
        Ok(())
    }

    /// Whether the goal's instruction at `instruction_index` identifies `frame_element`.
    pub fn is_instruction_target(
        &self,
        instruction_index: Option<usize>,
        snapshot: &PageSnapshot,
        frame_element: FrameElement,
    ) -> bool {
        let instructions = literal::parse_instructions(&self.tab.step.goal).unwrap_or_default();
        let Some(Instruction { kind: action_kind, target: Some(target), .. }) =
            instruction_index.and_then(|instruction_index| instructions.get(instruction_index))
        else {
            return false;
        };
        let search = TargetSearch { kind: *action_kind, target, values: self.tab.values };
        search.find_target(snapshot, true).is_ok_and(|named| named.element == frame_element.element)
    }

    /// Hovers over the text of the row that `target` is in, if the row displays no such element yet.
    /// Returns the latest stable snapshot, if there is one.
    fn reveal_target(
        &mut self,
        action: &Action,
        target: &Target,
        stable_snapshot: Option<PageSnapshot>,
    ) -> Result<Option<PageSnapshot>, Stop> {
        let Some(name) = target.within.clone() else { return Ok(stable_snapshot) };
        let snapshot = stable_snapshot.map_or_else(|| self.tab.wait_until_stable(None), Ok)?;
        let values = self.tab.values;
        let find =
            |kind, target| TargetSearch { kind, target, values }.find_target(&snapshot, true);
        let row_text = Target { name, role: None, within: None };
        let is_missing =
            find(action.kind, target).is_err_and(|miss| miss.reason == MissReason::TargetNotFound);
        match find(ActionKind::Hover, &row_text) {
            Ok(frame_element) if is_missing => {
                let hover = Action::new(ActionKind::Hover, None, None, action.instruction_index);
                self.record_action(hover, &snapshot, Some(frame_element)).map(Some)
            }
            _ => Ok(Some(snapshot)),
        }
    }

    /// Finishes a `select` whose opener the replay has clicked. A second click would repeat what that sends.
    fn resume_select(&mut self, action: Action, target: &Target) -> Result<PageSnapshot, Stop> {
        let snapshot = self.tab.wait_until_stable(None)?;
        let search = TargetSearch { kind: action.kind, target, values: self.tab.values };
        match search.find_target(&snapshot, true) {
            Ok(frame_element) if frame_element.element.tag() == "select" => {
                self.record_action(action, &snapshot, Some(frame_element))
            }
            _ => self.click_option(action, snapshot),
        }
    }

    /// Clicks the value of `select` in the list that the page has rendered in `opened`.
    fn click_option(&mut self, select: Action, opened: PageSnapshot) -> Result<PageSnapshot, Stop> {
        let has_options = opened
            .list_elements()
            .any(|it| it.element.role() == Some("option") && it.element.is_visible());
        let option = Target {
            name: select.value.unwrap_or_default(),
            role: has_options.then_some("option"),
            within: None,
        };
        let click = Action::new(ActionKind::Click, None, select.dialog, select.instruction_index);
        self.act_on(click, &option, Some(opened), self.tab.get_idle_timeout())
    }

    /// `stable_snapshot` is the latest snapshot, if the page was stable when it was captured.
    fn act_on(
        &mut self,
        action: Action,
        target: &Target,
        mut stable_snapshot: Option<PageSnapshot>,
        timeout: Duration,
    ) -> Result<PageSnapshot, Stop> {
        let search = TargetSearch { kind: action.kind, target, values: self.tab.values };
        for attempt in 1.. {
            let (mut miss, mut is_first) = (None, stable_snapshot.is_none());
            let snapshot = self.tab.wait_for(timeout, |tab| {
                if std::mem::take(&mut is_first) {
                    let snapshot = tab.capture_snapshot()?;
                    if !tab.traffic.is_fetching()
                        && !snapshot.is_loading()
                        && search.find_target(&snapshot, false).is_ok()
                    {
                        return Ok(Some(snapshot));
                    }
                }
                let snapshot =
                    stable_snapshot.take().map_or_else(|| tab.wait_until_stable(None), Ok)?;
                miss = search.find_target(&snapshot, true).err();
                Ok::<_, Error>(miss.is_none().then_some(snapshot))
            })?;
            let snapshot =
                snapshot.ok_or_else(|| Stop::Miss(miss.expect("a failed search sets `miss`")))?;
            let frame_element = search.find_target(&snapshot, true).map_err(Stop::Miss)?;
            // A custom dropdown is opened first, and then its option is clicked.
            let is_custom_select =
                action.kind == ActionKind::Select && frame_element.element.tag() != "select";
            let click = Action::new(ActionKind::Click, None, None, action.instruction_index);
            let is_open = frame_element.element.role() == Some("listbox")
                || frame_element.element.attribute("aria-expanded") == Some("true");
            let result = match is_custom_select {
                true if is_open => self.tab.wait_until_stable(None).map_err(Stop::from),
                true => self.record_action(click, &snapshot, Some(frame_element)),
                false => self.record_action(action.clone(), &snapshot, Some(frame_element)),
            };
            match result {
                Err(Stop::Miss(Miss { reason: MissReason::TargetNotFound, .. }))
                    if attempt < MAX_ATTEMPTS => {}
                Ok(opened) if is_custom_select => return self.click_option(action, opened),
                result => return result,
            }
        }
        unreachable!("the last attempt returns")
    }
}
