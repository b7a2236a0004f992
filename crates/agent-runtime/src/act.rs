//! The policy of `agent.act`: what is tried in which order, what counts as stale, and what is stored.

use std::time::Duration;

use e2e_core::{Error, Result};
use e2e_playwright::goals::{GoalOutcome, STALE, STALE_HINT};
use e2e_project::Project;
use e2e_project::config::CacheMode;
use e2e_scenario::literal::{self, ActionKind, Instruction};

use crate::action_sequence::ActionSequence;
use crate::replays::format::{Action, NEWER_VERSION_ERROR, Replay, StartState, VERSION};
use crate::replays::store::{self, PendingReplay};
use crate::replays::{Miss, MissReason, Stop};
use crate::session::{ModelClient, StepReport};

pub struct ActStep<'a> {
    pub project: &'a Project,
    /// The replay's path, relative to the project root.
    pub path: String,
    pub report: &'a mut StepReport,
}

impl ActStep<'_> {
    pub fn run(
        &mut self,
        sequence: &mut ActionSequence,
        model_client: &mut ModelClient,
    ) -> Result<()> {
        let settings = &self.project.config.goals;
        let (mode, is_strict) = (settings.cache_mode(), settings.strict_cache);
        let miss = |reason, detail: String| Miss { reason, detail };
        let (mut replay, mut is_replaceable) =
            (self.load_replay(mode), mode == CacheMode::ReadWrite);
        let mut stored_text = String::new();
        if let Ok(Some(replay)) = &mut replay {
            stored_text = replay.to_text();
            replay.mask_passwords(sequence.tab.values);
        }
        let replay_miss = match &replay {
            _ if mode == CacheMode::Off => miss(MissReason::CacheOff, String::new()),
            Ok(None) => miss(MissReason::NoRecording, String::new()),
            Err(reason) => {
                is_replaceable &= reason != NEWER_VERSION_ERROR;
                miss(MissReason::Unreadable, format!("{} cannot be read: {reason}", self.path))
            }
            Ok(Some(replay)) => match sequence.run_replay(replay, !is_strict) {
                Ok(()) => {
                    self.report_replayed(sequence, replay, &stored_text, is_replaceable);
                    return Ok(());
                }
                Err(Stop::Error(error)) => return Err(error),
                Err(Stop::Miss(replay_miss)) => {
                    self.diagnose_miss(sequence, replay, replay_miss)?
                }
            },
        };
        let replay = replay.ok().flatten();
        self.report.set_outcome(GoalOutcome::Missed, &replay_miss);
        if is_strict
            && !matches!(replay_miss.reason, MissReason::CacheOff | MissReason::NoRecording)
        {
            self.report.outcome = GoalOutcome::Stale;
            let message = format!(
                "{STALE} ({}): {}\nThe replay is {}.",
                replay_miss.reason.name(),
                replay_miss.detail,
                self.path
            );
            return Err(Error::input(message).hint(STALE_HINT));
        }
        let action_count = sequence.performed.len();
        self.continue_goal(sequence, model_client, replay.as_ref(), &replay_miss)?;
        sequence.tab.check_origin()?;
        // A wrong click that the model had to compensate for must not be replayed.
        let has_wrong_action =
            sequence.has_wrong_substitute && sequence.performed.len() > action_count;
        if is_replaceable {
            let new_replay = self.build_replay(sequence).filter(|_| !has_wrong_action);
            let has_update = new_replay.is_some() || has_wrong_action;
            self.report.pending =
                has_update.then(|| PendingReplay { path: self.path.clone(), replay: new_replay });
        }
        Ok(())
    }

    fn load_replay(&self, mode: CacheMode) -> Result<Option<Replay>, String> {
        if mode == CacheMode::Off {
            Ok(None)
        } else {
            store::load_replay(&self.project.root, &self.path)
        }
    }

    fn report_replayed(
        &mut self,
        sequence: &mut ActionSequence,
        replay: &Replay,
        stored_text: &str,
        is_replaceable: bool,
    ) {
        self.report.outcome = GoalOutcome::Replayed;
        let Some(first) = sequence.repairs.first() else {
            // A stored replay that contains a password is rewritten without it.
            let mut masked = replay.clone();
            masked.mask_passwords(sequence.tab.values);
            self.report.pending = (is_replaceable && masked.to_text() != stored_text)
                .then(|| PendingReplay { path: self.path.clone(), replay: Some(masked) });
            return;
        };
        let details = Vec::from_iter(sequence.repairs.iter().map(|repair| repair.detail.as_str()));
        self.report.set_outcome(
            GoalOutcome::Repaired,
            &Miss { reason: first.reason, detail: details.join("\n") },
        );
        sequence.end = Some(replay.end.clone());
        let new_replay = self.build_replay(sequence).filter(|_| is_replaceable);
        self.report.pending = new_replay
            .map(|new_replay| PendingReplay { path: self.path.clone(), replay: Some(new_replay) });
    }

    /// Finds the root cause of a miss. If it is an app error, returns that as the step's error.
    fn diagnose_miss(
        &mut self,
        sequence: &mut ActionSequence,
        replay: &Replay,
        replay_miss: Miss,
    ) -> Result<Miss> {
        // Collects the responses that have not been reported yet.
        sequence.tab.wait_for(Duration::ZERO, |_| Ok::<Option<()>, Error>(None))?;
        sequence.tab.check_origin()?;
        let app_errors = sequence.tab.traffic.collect_app_errors(sequence.tab.values);
        let app_error = app_errors.difference(&replay.app_errors).next();
        if app_error.is_some() || replay_miss.reason == MissReason::AppError {
            let miss = Miss { reason: MissReason::AppError, detail: String::new() };
            self.report.set_outcome(GoalOutcome::Missed, &miss);
            let message = match app_error {
                Some(app_error) => {
                    format!("{app_error}, so the app is at fault: {}", replay_miss.detail)
                }
                None => format!("{}, so the app is at fault", replay_miss.detail),
            };
            return Err(Error::failed(message)
                .hint(format!("If the error is expected, delete {}.", self.path)));
        }
        let resized =
            sequence.repairs.first().filter(|first| first.reason == MissReason::ViewportChanged);
        Ok(match resized {
            Some(first) => Miss {
                reason: first.reason,
                detail: format!("{}, where {}", first.detail, replay_miss.detail),
            },
            None => replay_miss,
        })
    }

    /// Continues from the current page state: with the goal's literal instructions if possible, else with the model.
    fn continue_goal(
        &mut self,
        sequence: &mut ActionSequence,
        model_client: &mut ModelClient,
        replay: Option<&Replay>,
        replay_miss: &Miss,
    ) -> Result<()> {
        let instructions = literal::parse_instructions(&sequence.tab.step.goal);
        let mut stop_reason = replay.map(|_| replay_miss.clone());
        let resumed = instructions
            .as_deref()
            .and_then(|all| Some((all, find_resume_index(sequence, all, replay, replay_miss)?)));
        if let Some((instructions, first)) = resumed {
            match resume_instructions(sequence, instructions, first, replay_miss) {
                Ok(()) => return Ok(()),
                Err(Stop::Error(error)) => return Err(error),
                // With no replay, the instructions have never succeeded, and a model would only guess at a typo.
                Err(Stop::Miss(miss)) if replay.is_none() => {
                    let app_errors = sequence.tab.traffic.collect_app_errors(sequence.tab.values);
                    let hint =
                        app_errors.first().map(|app_error| format!("Before that, {app_error}."));
                    return Err(Error {
                        hint,
                        ..Error::failed(format!("{}: {}", miss.reason.name(), miss.detail))
                    });
                }
                Err(Stop::Miss(miss))
                    if sequence.has_wrong_substitute
                        || sequence
                            .performed
                            .iter()
                            .any(|performed| performed.action.instruction_index > Some(first)) =>
                {
                    stop_reason = Some(miss)
                }
                Err(Stop::Miss(_)) => {}
            }
        }
        if model_client.models.is_none() {
            return Err(match stop_reason {
                Some(miss) => Error::failed(format!("{}: {}\nNo model is configured to continue the step.", miss.reason.name(), miss.detail))
                    .hint("If the change is intended, delete the replay or reword the goal, or set OPENAI_API_KEY or ANTHROPIC_API_KEY."),
                None => ModelClient::build_missing_error("`click \"Save\"` or `fill \"Email\" with {email}`"),
            });
        }
        if replay.is_some() && replay_miss.reason != MissReason::WrongContext {
            self.report.outcome = GoalOutcome::ModelFallback;
        }
        sequence.solve_with_model(model_client, replay, stop_reason.as_ref()).map_err(|error| {
            match stop_reason {
                Some(miss) if sequence.has_wrong_substitute && error.hint.is_none() => {
                    error.hint(format!(
                        "Before that, {}. If the change is intended, delete {}.",
                        miss.detail, self.path
                    ))
                }
                _ => error,
            }
        })
    }

    /// `None` when there is no replay that may be stored.
    fn build_replay(&mut self, sequence: &ActionSequence) -> Option<Replay> {
        let (tab, values) = (&sequence.tab, sequence.tab.values);
        let actions = remove_dismissed_attempts(sequence);
        let mut input_values = actions.iter().filter_map(|action| action.value.as_deref());
        if !sequence.exposed_passwords.is_empty()
            || input_values
                .any(|value| values.has_masked_placeholder(&values.mask_passwords(value)))
        {
            let warning =
                "it typed a password that is not among its `secrets`, so no replay is stored";
            self.report.add_detail(warning);
            return None;
        }
        let mut replay = Replay {
            version: VERSION,
            test: values.redact(&tab.step.test.title),
            project: tab.step.test.project.clone(),
            goal: values.redact_outside_placeholders(&tab.step.goal),
            params: values.plain.clone(),
            start: StartState { page: actions.first()?.page.clone(), viewport: tab.step.viewport },
            actions,
            end: sequence.end.clone()?,
            app_errors: tab.traffic.collect_app_errors(values),
        };
        replay.mask_passwords(values);
        Some(replay)
    }
}

/// The index at which a literal goal can resume. `None` after a model's action or a wrong one.
fn find_resume_index(
    sequence: &ActionSequence,
    instructions: &[Instruction],
    replay: Option<&Replay>,
    replay_miss: &Miss,
) -> Option<usize> {
    if sequence.has_wrong_substitute || replay_miss.reason == MissReason::TargetNotActionable {
        return None;
    }
    let Some(last) = sequence.performed.last() else { return Some(0) };
    let next = replay?.actions.get(sequence.performed.len()).map(|next| next.instruction_index);
    let instruction_index = last.action.instruction_index?;
    let may_be_opener = last.action.kind == ActionKind::Click
        && instructions
            .get(instruction_index)
            .is_some_and(|instruction| instruction.kind == ActionKind::Select)
        && sequence
            .performed
            .iter()
            .filter(|performed| performed.action.instruction_index == Some(instruction_index))
            .count()
            == 1;
    // A model's action follows, which may or may not be the click on the option.
    if may_be_opener && next == Some(None) {
        return None;
    }
    let is_incomplete = next == Some(Some(instruction_index));
    last.problem.is_none().then_some(instruction_index + usize::from(!is_incomplete))
}

fn resume_instructions(
    sequence: &mut ActionSequence,
    instructions: &[Instruction],
    first: usize,
    replay_miss: &Miss,
) -> Result<(), Stop> {
    if replay_miss.reason == MissReason::EndMismatch {
        let snapshot = sequence.tab.wait_until_stable(None)?;
        sequence.record_end_state(&snapshot);
    }
    let has_waited =
        matches!(replay_miss.reason, MissReason::TargetNotFound | MissReason::TargetAmbiguous);
    let timeout = if has_waited { Duration::ZERO } else { sequence.tab.get_idle_timeout() };
    match sequence.run_instructions(instructions, first, timeout) {
        Ok(()) => sequence.finish_guard(),
        Err(Stop::Miss(miss)) => sequence.check_guard().and(Err(Stop::Miss(miss))),
        error => error,
    }
}

/// A model discovers a dialog by triggering it, and then repeats the action to accept it.
fn remove_dismissed_attempts(sequence: &ActionSequence) -> Vec<Action> {
    let performed = sequence.performed.iter().filter(|performed| performed.problem.is_none());
    let actions = sequence.list_actions();
    let is_dismissed_attempt = |index: usize, action: &Action| {
        let is_repeated = |next: &Action| next.dialog.is_some() && next.locator == action.locator;
        action.instruction_index.is_none()
            && action.dialog.is_none()
            && actions.get(index + 1).is_some_and(is_repeated)
    };
    let retained = actions.iter().zip(performed).enumerate();
    let retained = retained.filter(|(index, (action, performed))| {
        performed.dialogs.is_empty() || !is_dismissed_attempt(*index, action)
    });
    retained.map(|(_, (action, _))| action.clone()).collect()
}
