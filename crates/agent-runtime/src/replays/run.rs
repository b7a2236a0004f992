//! Runs a replay. No page snapshot is captured as long as everything matches the recording.

use std::time::Duration;

use e2e_core::Error;
use e2e_page::Dom;
use e2e_page::matcher::route::Route;
use e2e_page::matcher::{self, TargetElement, Usage};
use e2e_page::request::Substitution;
use e2e_scenario::literal::ActionKind;

use super::baseline::ReplayBaseline;
use super::end_state::build_any_text_locator;
use super::format::{Action, EndState, RecordedWrite, Replay};
use super::{Miss, MissReason, Stop, dom_excerpt, proof};
use crate::action_sequence::ActionSequence;
use crate::page::locate::{filter_visible, is_descriptive};
use crate::page::snapshot::{FrameElement, PageSnapshot};
use crate::page::tab::Tab;
use crate::page::traffic::{Traffic, to_absolute_url};
use crate::wire::Viewport;

/// How long to wait for an element before capturing a snapshot.
const FIND_TIMEOUT: Duration = Duration::from_millis(300);
/// Once all its instructions have run, a literal goal's end state only matters to the next replay.
const LITERAL_END_TIMEOUT: Duration = Duration::from_secs(1);

/// The form may have gained a field. Any other rejection of a recorded request does not indicate a stale replay.
const INVALID_INPUT_STATUSES: [i32; 2] = [400, 422];

fn parse_route(location: &str) -> Route {
    Route::parse(&to_absolute_url(location))
}

fn is_at_location(tab: &Tab, location: &str) -> bool {
    parse_route(&tab.get_normalized_url())
        .has_shape_of(&parse_route(&tab.values.mask_passwords(location)))
}

impl RecordedWrite {
    pub fn has_same_endpoint(&self, other: &Self) -> bool {
        self.method == other.method
            && parse_route(&self.location).has_shape_of(&parse_route(&other.location))
    }
}

/// The result of searching a snapshot for an action's element.
enum SearchResult {
    /// The locator still matches the recorded element.
    Same,
    /// The snapshot, the index of the substitute element in its frame, and the reason for the substitution.
    Substitute(PageSnapshot, usize, Miss),
}

struct ReplayRun<'r> {
    replay: &'r Replay,
    may_repair: bool,
    /// The layout may differ, so every locator is verified against a snapshot.
    has_viewport_changed: bool,
    ids_may_differ: bool,
}

impl ActionSequence<'_, '_> {
    pub fn run_replay(&mut self, replay: &Replay, may_repair: bool) -> Result<(), Stop> {
        let start = &replay.start;
        let starts_with_goto = replay.actions[0].kind == ActionKind::Goto;
        let timeout = self.tab.get_idle_timeout();
        let is_at_start = |tab: &mut Tab| {
            Ok::<_, Error>((starts_with_goto || is_at_location(tab, &start.page)).then_some(()))
        };
        if self.tab.wait_for(timeout, is_at_start)?.is_none() {
            let detail = format!(
                "it starts at {}, and the page is at {}",
                start.page,
                self.tab.get_normalized_url()
            );
            return Err(Stop::from_miss(MissReason::WrongContext, detail));
        }
        let run = ReplayRun {
            replay,
            may_repair,
            has_viewport_changed: start.viewport != self.tab.step.viewport,
            ids_may_differ: self.tab.traffic.list_writes().next().is_some()
                || !self.tab.values.varying.is_empty()
                || !parse_route(&self.tab.get_normalized_url())
                    .has_ids_of(&parse_route(&start.page)),
        };
        let (actions, ids_may_differ) = (replay.actions.clone(), run.ids_may_differ);
        self.baseline = ReplayBaseline { actions, ids_may_differ, ..ReplayBaseline::default() };
        if run.has_viewport_changed {
            let size = |viewport: Option<Viewport>| {
                viewport.map_or("no fixed size".into(), |it| format!("{}×{}", it.width, it.height))
            };
            let (recorded_size, current_size) =
                (size(start.viewport), size(self.tab.step.viewport));
            let detail =
                format!("it was recorded at {recorded_size}, and the page has {current_size}");
            if !may_repair {
                return Err(Stop::from_miss(MissReason::ViewportChanged, detail));
            }
            self.repairs.push(Miss { reason: MissReason::ViewportChanged, detail });
        }
        let is_literal =
            may_repair && replay.actions.iter().all(|action| action.instruction_index.is_some());
        let performed = replay.actions.iter().enumerate().try_for_each(|(index, action)| {
            run.replay_action(self, index)?;
            self.await_effect(action)
        });
        let timeout = self.tab.get_idle_timeout().min(if is_literal {
            LITERAL_END_TIMEOUT
        } else {
            Duration::MAX
        });
        let result = performed.and_then(|()| self.await_end(&replay.end, timeout));
        // A blocked request is the root cause of any later miss.
        match result {
            Ok(()) => self.finish_guard(),
            Err(Stop::Miss(miss)) => self.check_guard().and(Err(Stop::Miss(miss))),
            error => error,
        }
    }

    /// Waits for the writes and the navigation of `action`, so that the next action does not race with them.
    fn await_effect(&mut self, action: &Action) -> Result<(), Stop> {
        let previous_location =
            self.performed.last().map(|performed| performed.location.clone()).unwrap_or_default();
        let (action_number, timeout, mut mismatch) =
            (self.tab.traffic.action_number, self.tab.get_idle_timeout(), String::new());
        let completed = self.tab.wait_for(timeout, |tab| {
            if tab.guard.policy.as_ref().is_some_and(|policy| policy.get_rejection().is_some()) {
                return Ok(Some(()));
            }
            let writes =
                tab.traffic.list_writes().filter(|write| write.action_number >= action_number);
            let sent: Vec<RecordedWrite> =
                writes.map(|write| Traffic::summarize_write(write, tab.values)).collect();
            for expected in action.writes.iter().filter(|expected| expected.status != 0) {
                let expected = &RecordedWrite {
                    location: tab.values.mask_passwords(&expected.location),
                    ..expected.clone()
                };
                let name = format!("{} {}", expected.method, expected.location);
                let responses =
                    || sent.iter().filter(|it| it.has_same_endpoint(expected) && it.status != 0);
                if responses().any(|it| it.status < 400 || it.status == expected.status) {
                    continue;
                }
                if let Some(rejected) = responses().next().filter(|_| !tab.traffic.is_fetching()) {
                    let detail = format!("{name} now answers {}", rejected.status);
                    let is_invalid = INVALID_INPUT_STATUSES.contains(&rejected.status);
                    let reason =
                        if is_invalid { MissReason::EndMismatch } else { MissReason::AppError };
                    return Err(Stop::from_miss(reason, detail));
                }
                mismatch = format!("no longer sends {name}");
                return Ok(None);
            }
            let unreached = action.destination.as_ref().filter(|location| {
                !is_at_location(tab, location) || tab.get_location() == previous_location
            });
            mismatch = unreached
                .map(|location| format!("no longer leads to {location}"))
                .unwrap_or_default();
            Ok(mismatch.is_empty().then_some(()))
        })?;
        self.check_guard()?;
        completed.ok_or_else(|| {
            Stop::from_miss(MissReason::EndMismatch, format!("{} {mismatch}", action.describe()))
        })
    }

    fn await_end(&mut self, end: &EndState, timeout: Duration) -> Result<(), Stop> {
        let probe = |tab: &mut Tab| {
            tab.check_origin()?;
            let has_ended = is_at_location(tab, &end.page)
                && (end.visible_texts.is_empty()
                    || tab.count_elements(&build_any_text_locator(&end.visible_texts))? == Some(1))
                && (end.hidden_text.is_none()
                    || tab.count_elements(&build_any_text_locator(end.hidden_text.as_slice()))?
                        == Some(0));
            Ok::<_, Error>(has_ended.then_some(()))
        };
        let mut has_ended = self.tab.wait_for(timeout, probe)?;
        if has_ended.is_none() {
            // Only a snapshot shows whether a page is still loading or rendering.
            self.tab.wait_until_stable(None)?;
            has_ended = probe(&mut self.tab)?;
        }
        has_ended.ok_or_else(|| {
            let detail = match (end.visible_texts.first(), &end.hidden_text) {
                _ if !is_at_location(&self.tab, &end.page) => {
                    format!(
                        "it ends at {}, but the recording ended at {}",
                        self.tab.get_normalized_url(),
                        end.page
                    )
                }
                (Some(text), _) => format!("the page does not show \"{text}\""),
                (_, text) => {
                    format!("the page still shows \"{}\"", text.clone().unwrap_or_default())
                }
            };
            Stop::from_miss(MissReason::EndMismatch, detail)
        })
    }
}

impl ReplayRun<'_> {
    fn replay_action(&self, sequence: &mut ActionSequence, index: usize) -> Result<(), Stop> {
        let action = &self.replay.actions[index];
        if action.locator.is_empty() {
            return sequence.repeat_action(action);
        }
        let (timeout, mut miss) = (sequence.tab.get_idle_timeout(), None);
        let is_trusted = !self.has_viewport_changed && is_descriptive(&action.locator);
        let search_result = sequence.tab.wait_for(timeout, |tab| {
            let found = tab.find_element(&filter_visible(&action.locator), FIND_TIMEOUT)?;
            if let Some(href) = found
                .as_ref()
                .and_then(|found| found.href.as_ref())
                .filter(|it| tab.is_external_url(it))
            {
                return Err(tab.build_origin_error(href));
            }
            if found.is_some() && is_trusted {
                return Ok(Some(SearchResult::Same));
            }
            let snapshot = if found.is_some() {
                tab.capture_snapshot()?
            } else {
                tab.wait_until_stable(None)?
            };
            Ok(self.find_target(tab, snapshot, index)?.map_err(|reason| miss = Some(reason)).ok())
        })?;
        match search_result {
            Some(SearchResult::Same) => sequence.repeat_action(action),
            Some(SearchResult::Substitute(snapshot, element_index, reason)) => {
                self.repair_action(sequence, index, snapshot, element_index, reason)
            }
            None => Err(Stop::Miss(miss.expect("a failed search sets `miss`"))),
        }
    }

    fn find_target(
        &self,
        tab: &mut Tab,
        snapshot: PageSnapshot,
        index: usize,
    ) -> Result<Result<SearchResult, Miss>, Error> {
        let action = &self.replay.actions[index];
        let indices = tab.resolve_indices(&filter_visible(&action.locator))?;
        let (reason, not_found_detail) = match indices.len() {
            0 | 1 => {
                (MissReason::TargetNotFound, format!("{} was not found", action.target_description))
            }
            count => (
                MissReason::TargetAmbiguous,
                format!("{count} elements match {}", action.target_description),
            ),
        };
        let miss = |detail: String| Miss { reason, detail };
        if indices.len() == 1 && !self.has_viewport_changed && is_descriptive(&action.locator) {
            return Ok(Ok(SearchResult::Same));
        }
        let recorded_dom = Dom::from_markup(
            &to_absolute_url(&action.page),
            &action.dom_excerpt.to_string(),
            &tab.step.test_id_attribute,
        );
        let (Some(frame), Some(target)) = (
            snapshot.find_frame(action.get_frame_locator()),
            recorded_dom.as_ref().and_then(Dom::target),
        ) else {
            return Ok(Err(miss(not_found_detail)));
        };
        let mut target_element = TargetElement::new(target, Usage::Act);
        target_element.ids_may_differ = self.ids_may_differ;
        target_element.has_effect = proof::has_observable_effect(&self.replay.actions[index])
            || (target.is_opener() && index + 1 < self.replay.actions.len());
        let indexed = frame
            .dom
            .elements()
            .zip(0..)
            .filter(|(_, element_index)| indices.contains(element_index));
        let found: Vec<_> =
            indexed.map(|(element, _)| matcher::resolve_control(element, Usage::Act)).collect();
        if indices.len() == 1
            && found.iter().any(|control| target_element.is_exact_match(control.fingerprint()))
        {
            return Ok(Ok(SearchResult::Same));
        }
        let has_new_app_error =
            !tab.traffic.collect_app_errors(tab.values).is_subset(&self.replay.app_errors);
        // The content of a page that is still loading may be transient.
        if !self.may_repair || has_new_app_error || snapshot.is_loading() {
            return Ok(Err(miss(not_found_detail)));
        }
        let ranking = target_element.rank_candidates(&frame.dom, |it| {
            it.is_visible() && (found.len() < 2 || found.contains(&it))
        });
        let (chosen, match_reason) = match &ranking.selection {
            Ok((chosen, match_reason)) => (&ranking.ranked[*chosen], match_reason),
            Err(reason) if found.len() > 1 => {
                return Ok(Err(miss(format!("{not_found_detail}: {reason}"))));
            }
            Err(reason) => return Ok(Err(miss(reason.clone()))),
        };
        let detail = match matcher::describe_element(chosen.element, chosen.fingerprint) {
            description if description == action.target_description => {
                format!("{description} now needs a different locator: {match_reason}")
            }
            description => {
                format!("{} is now {description}: {match_reason}", action.target_description)
            }
        };
        let element_index = frame.get_element_index(chosen.element);
        Ok(Ok(SearchResult::Substitute(snapshot, element_index, miss(detail))))
    }

    fn repair_action(
        &self,
        sequence: &mut ActionSequence,
        index: usize,
        snapshot: PageSnapshot,
        element_index: usize,
        miss_cause: Miss,
    ) -> Result<(), Stop> {
        let action = &self.replay.actions[index];
        let frame = snapshot
            .find_frame(action.get_frame_locator())
            .expect("the substitute was found in this frame");
        let frame_element =
            frame.dom.elements().nth(element_index).map(|element| FrameElement { frame, element });
        let attribute = &sequence.tab.step.test_id_attribute;
        let before = frame_element.and_then(|frame_element| {
            Dom::from_markup(
                &frame.dom.url,
                &dom_excerpt::build_marked_markup(frame_element).to_string(),
                attribute,
            )
        });
        let new_action =
            Action::new(action.kind, action.value.clone(), action.dialog, action.instruction_index);
        // An element that the goal's instruction identifies is not a heuristic match, whatever its current effect.
        let is_heuristic = !frame_element.is_some_and(|frame_element| {
            sequence.is_instruction_target(action.instruction_index, &snapshot, frame_element)
        });
        if let Some(frame_element) = frame_element.filter(|_| is_heuristic) {
            let recorded_dom = Dom::from_markup("", &action.dom_excerpt.to_string(), attribute);
            let recorded_name =
                recorded_dom.as_ref().and_then(Dom::target).map(|target| target.name());
            let has_same_name = recorded_name
                .is_some_and(|name| !name.is_empty() && name == frame_element.element.name());
            sequence.guard_substitute(
                Substitution::new(has_same_name, &frame.dom),
                &miss_cause.detail,
            )?;
        }
        let mut after = sequence.record_action(new_action, &snapshot, frame_element)?;
        // The action's write may be delayed by a timer that fires after the snapshot.
        if !action.writes.is_empty()
            && sequence.list_actions().last().is_some_and(|it| it.writes.is_empty())
        {
            sequence.has_wrong_substitute = is_heuristic;
            sequence.await_effect(action).map_err(|stop| match stop {
                Stop::Miss(miss) => Stop::from_miss(
                    miss.reason,
                    format!("{}, but {}", miss_cause.detail, miss.detail),
                ),
                error => error,
            })?;
            after = sequence.tab.wait_until_stable(Some(&snapshot))?;
        }
        let after = after.find_frame(action.get_frame_locator()).map(|frame| frame.dom.clone());
        let recorded = proof::RecordedEffects {
            actions: &self.replay.actions,
            ids_may_differ: self.ids_may_differ,
        };
        let proven = recorded.check_repair(&sequence.list_actions(), before.zip(after));
        sequence.has_wrong_substitute = is_heuristic && proven.is_err();
        proven.map_err(|mismatch| {
            Stop::from_miss(
                MissReason::EndMismatch,
                format!("{}, but {mismatch}", miss_cause.detail),
            )
        })?;
        sequence.repairs.push(miss_cause);
        Ok(())
    }
}
