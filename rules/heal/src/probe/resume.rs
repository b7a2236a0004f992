//! How a step ends: it is recorded and resumed, or it is rejected.

use std::io;

use e2e_page::Element;
use e2e_page::locator::locator_call::format_chain;
use e2e_page::matcher::{Confidence, Usage, resolve_control};
use e2e_scenario::generate::LocatorSwap;

use super::choice::Choice;
use super::step::{Progress, StepContext};
use super::step_snapshot::{StepSnapshot, is_actionable};
use super::wire::Resumption;
use super::{ExecutedStep, Rejection};
use crate::guard::GuardedStep;
use crate::suggestion::FailureKind;

/// Long enough for Playwright to query once and report its own error.
const FINAL_ATTEMPT_TIMEOUT_MS: u64 = 400;

impl StepContext<'_> {
    /// Records the step, and tells the guard that it begins. `snapshot` is set if the step has found its element.
    pub fn record_step(&mut self, snapshot: Option<&StepSnapshot>) {
        let is_action = self.step.usage() == Usage::Act;
        let is_edited = !self.changes.is_empty();
        if is_action && self.substitution.is_none() {
            let inherited = self.changes.iter().map(|change| &change.substitution);
            self.substitution = inherited.min_by_key(|it| it.has_expected_name).cloned();
        }
        let mut findings = self.lock_findings();
        let follows_insertion = self.inserted_step_count > 0;
        let is_dependent = findings
            .choices
            .last()
            .zip(self.baseline_index)
            .is_some_and(|(choice, index)| choice.has_dependent(index));
        let executed = ExecutedStep {
            selector: self.selector.clone(),
            guarded: GuardedStep {
                baseline_index: self.baseline_index,
                is_action,
                substitution: self.substitution.clone().filter(|_| is_action),
                confirms_substitute: snapshot.is_some() && (is_dependent || follows_insertion),
                ..GuardedStep::default()
            },
            url: snapshot
                .and_then(|it| it.page.as_ref())
                .map_or(&self.step.url, |it| &it.url)
                .clone(),
            original_selector: is_edited.then(|| self.step.selector.clone()),
            rewrites: self.rewrites.clone(),
            swap: is_edited.then(|| LocatorSwap {
                locator: self.format_locator(),
                replacement: format_chain(&self.chain.list_plan_calls(&self.plan)),
            }),
        };
        findings.guard.begin_step(self.step, &executed.guarded);
        let step_index = findings.executed_steps.len();
        findings.choices.extend(self.choice.take().map(|choice| choice.at_step(step_index)));
        findings.executed_steps.push(executed);
        findings.add_changes(self.changes.clone());
        if is_action {
            findings.last_action =
                Some((self.step.clone(), snapshot.and_then(|it| it.page.clone())));
        }
        if let Some(value) = self.step.argument.as_ref().filter(|_| self.step.enters_text()) {
            findings.previous_attempt.recording.add_input_value(value);
            findings.input_values.push(value.clone());
        }
    }

    pub fn resume_step(
        &mut self,
        snapshot: Option<&StepSnapshot>,
        resumption: Resumption,
    ) -> io::Result<()> {
        self.record_step(snapshot);
        let is_action = self.step.usage() == Usage::Act;
        let unfinished_action = self.lock_findings().previous_attempt.unfinished_action;
        self.connection.resume_step(&Resumption {
            plan: (!self.changes.is_empty()).then(|| self.plan.clone()),
            is_action,
            is_substitute: is_action && self.substitution.is_some(),
            reports_completion: self.baseline_index.is_some()
                && self.baseline_index == unfinished_action,
            ..resumption
        })
    }

    /// Runs the step on `element`, with another gesture or argument if the element needs one.
    pub fn resume_on_element(
        &mut self,
        snapshot: &StepSnapshot,
        element: Element,
    ) -> io::Result<()> {
        self.restore_defaults(snapshot, element)?;
        if self.substitution.is_none() && !self.changes.is_empty() && self.target.is_some() {
            self.substitution =
                Some(self.describe_substitute(resolve_control(element, self.step.usage())));
        }
        // An earlier check has found the element under a new name, which this action can prove.
        if self.choice.is_none()
            && self.step.usage() == Usage::Act
            && self.changes.iter().any(|it| it.needs_review)
        {
            let description = element.fingerprint().describe();
            let pending =
                self.lock_findings().pending_choice.take_if(|it| it.description == description);
            let choice = pending.unwrap_or_else(|| {
                let key = self.build_choice_key("as", element);
                let choice = self.create_choice(key, description, Confidence::Plausible);
                Choice { has_alternative: false, ..choice }
            });
            if let Some(substitution) = &mut self.substitution {
                substitution.has_expected_name &= choice.confidence >= Confidence::Plausible;
            }
            self.choice = Some(Choice { dependents: self.list_dependents(snapshot)?, ..choice });
        }
        match self.adapt_to_widget(snapshot, element)? {
            Progress::Finished => Ok(()),
            _ => self.resume_step(Some(snapshot), Resumption::default()),
        }
    }

    /// Lets Playwright fail the step at once, with its own error.
    pub fn resume_failing(&mut self) -> io::Result<()> {
        self.expect_failure()?;
        self.resume_step(
            None,
            Resumption { timeout_ms: Some(FINAL_ATTEMPT_TIMEOUT_MS), ..Resumption::default() },
        )
    }

    pub fn abort_step(&mut self, rejection: Rejection) -> io::Result<Progress> {
        let rejection = self.prefix_location(rejection);
        let reason = rejection.reason.clone();
        self.lock_findings().rejection = Some(rejection);
        self.expect_failure()?;
        self.connection.abort_step(&reason).map(|()| Progress::Finished)
    }

    /// Saves the start of a new worker, which takes longer than a short test.
    pub fn expect_failure(&mut self) -> io::Result<()> {
        let sources = self.probe.sources;
        if sources
            .get(&sources.get_relative_path(&self.step.test.file))
            .is_none_or(|it| it.has_shared_state())
        {
            return Ok(());
        }
        self.lock_findings().expects_failure = true;
        self.connection.expect_failure()
    }

    fn prefix_location(&self, rejection: Rejection) -> Rejection {
        let location = self.step.stack.first().map(|location| {
            format!("{}:{}: ", self.probe.sources.get_relative_path(&location.file), location.line)
        });
        Rejection { reason: location.unwrap_or_default() + &rejection.reason, ..rejection }
    }

    pub fn handle_unresolved(
        &mut self,
        snapshot: &StepSnapshot,
        is_covered: bool,
    ) -> io::Result<()> {
        let rejection = match snapshot.find_new_app_error(self.baseline) {
            Some(app_error) => {
                Some(Rejection::new(None, format!("{app_error}, so the failure is an app error")))
            }
            None => {
                self.search_failure =
                    self.search_failure.take().filter(|_| snapshot.single_match().is_none());
                if let Progress::Finished = self.propose_wording(snapshot)? {
                    return Ok(());
                }
                self.search_failure.take().or_else(|| self.describe_failure(snapshot, is_covered))
            }
        };
        let rejection = rejection.map(|rejection| self.prefix_location(rejection));
        // After a soft assertion, the first failure is the cause of the later ones.
        let mut findings = self.lock_findings();
        findings.rejection = findings.rejection.take().or(rejection);
        drop(findings);
        self.resume_failing()
    }

    fn describe_failure(&self, snapshot: &StepSnapshot, is_covered: bool) -> Option<Rejection> {
        let target = self.describe_target();
        let reason = match snapshot.single_match() {
            Some(_) if let Some(cover) = snapshot.find_cover().filter(|_| is_covered) => {
                let is_region = |it: &Element| it.role().is_some() && !it.is_control();
                let region = cover
                    .ancestors()
                    .take_while(|it| {
                        !snapshot.matched_elements().iter().any(|found| it.contains(*found))
                    })
                    .find(is_region);
                let region = region.unwrap_or(cover);
                format!("{target} is covered by {}", region.fingerprint().describe())
            }
            Some(element) if is_actionable(self.step, element) => return None,
            Some(element) if element.is_visible() => format!("{target} stays disabled"),
            Some(_) => format!("{target} stays hidden"),
            None => {
                let (locator, count) = (self.format_locator(), snapshot.matched_elements().len());
                let reason = format!(
                    "{locator} matches {count} elements, and no element could be identified as its target"
                );
                return Some(Rejection::new(FailureKind::SelectorChanged, reason));
            }
        };
        Some(Rejection::new(FailureKind::ElementNotInteractable, reason))
    }
}
