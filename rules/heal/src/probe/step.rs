//! Handles one step, from the hook's report until the step is resumed or aborted.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use e2e_page::locator::locator_call::{LocatorCall, format_chain};
use e2e_page::locator::resolve_calls;
use e2e_page::matcher::route::Route;
use e2e_page::matcher::words::{Words, extract_words};
use e2e_page::matcher::{Confidence, TargetElement, Usage, describe_element, resolve_control};
use e2e_page::request::Substitution;
use e2e_page::trace_summary::{self, TraceSummary, get_file_name};
use e2e_page::{Dom, Element};
use serde_json::json;

use super::chain::{LocatorChain, Rewrite};
use super::choice::Choice;
use super::step_snapshot::{StepSnapshot, has_text, is_actionable};
use super::wire::{HookConnection, PlanPart, Resumption, Step, Wait};
use super::{Findings, Probe, Rejection};
use crate::source::expectation::Expectation;
use crate::source::patch::Change;
use crate::source::{Call, SourceFile};
use crate::suggestion::FailureKind;

const POLL_INTERVAL_MS: u64 = 400;
/// How long an idle page is polled when the step has no timeout.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// How much longer a busy page is polled.
pub(super) const BUSY_GRACE_PERIOD: Duration = Duration::from_secs(12);
/// How long a search waits for requests and timers, which may never end.
const BUSY_TIMEOUT: Duration = Duration::from_secs(3);
/// The least time that an element gets to appear before an uncertain repair is tried.
const MIN_SEARCH_DELAY: Duration = Duration::from_millis(500);
const COVER_TIMEOUT: Duration = Duration::from_millis(1500);

/// The result of one attempt to get past a broken step.
pub(super) enum Progress {
    None,
    /// An inserted step has run, so the page must be observed again.
    PageChanged,
    /// The step has been resumed or aborted.
    Finished,
}

/// Returns from the caller unless the attempt made no progress.
macro_rules! return_on_progress {
    ($attempt:expr) => {
        match $attempt? {
            Progress::None => {}
            progress => return Ok(progress),
        }
    };
}
pub(super) use return_on_progress;

pub(super) struct StepContext<'t> {
    pub probe: &'t Probe<'t>,
    pub step: &'t Step,
    pub connection: &'t mut HookConnection,
    pub baseline: Option<&'t TraceSummary>,
    pub baseline_index: Option<usize>,
    /// The step's elements in the baseline.
    pub baseline_elements: Vec<Element<'t>>,
    pub target: Option<TargetElement<'t>>,
    /// The source call that runs the step.
    pub call_site: Option<(Arc<SourceFile>, Call)>,
    pub chain: LocatorChain<'t>,
    /// The locator with `changes` applied, and its selector.
    pub plan: Vec<PlanPart>,
    pub selector: String,
    pub changes: Vec<Change>,
    pub rewrites: Vec<Rewrite>,
    /// Set once the step is known to act on a substitute.
    pub substitution: Option<Substitution>,
    pub choice: Option<Choice>,
    /// Why the latest search found nothing.
    pub search_failure: Option<Rejection>,
    /// The target was identified, but no edit of the source finds it, so another search would not help.
    pub is_unwritable: bool,
    pub inserted_step_count: usize,
    pub started: Instant,
    findings: &'t Mutex<Findings>,
}

pub(super) fn handle_step(
    probe: &Probe,
    step: &Step,
    findings: &Mutex<Findings>,
    connection: &mut HookConnection,
) -> io::Result<()> {
    let mut state = findings.lock().expect("no holder panics");
    state.guard.add_history(&step.history);
    let locations =
        step.links.iter().filter_map(|link| link.stack.first()).chain(step.stack.first());
    state
        .source_paths
        .extend(locations.map(|location| probe.sources.get_relative_path(&location.file)));
    let baseline = state.baseline.clone();
    let chain = LocatorChain::from_step(probe.sources, step, &state.input_values);
    let (plan, changes) = chain.build_plan(&[&state.changes[..], &probe.known_changes].concat());
    drop(state);
    let call_site = chain.call_site.clone();
    let mut context = StepContext {
        probe,
        step,
        connection,
        baseline: baseline.as_deref(),
        baseline_index: None,
        baseline_elements: Vec::new(),
        target: None,
        call_site,
        chain,
        plan,
        selector: step.selector.clone(),
        changes,
        rewrites: Vec::new(),
        substitution: None,
        choice: None,
        search_failure: None,
        is_unwritable: false,
        inserted_step_count: 0,
        started: Instant::now(),
        findings,
    };
    tracing::debug!(
        "{} › {} at line {:?}",
        step.test.title,
        step.method,
        step.stack.first().map(|it| it.line)
    );
    if step.is_completed {
        return context.finish_action();
    }
    context.match_baseline_step();
    let is_optional = context.call_site.as_ref().is_some_and(|(_, call)| call.is_optional);
    // Unless the test asserts that it is true, `isVisible` is only a query.
    let is_query = step.method == "isVisible"
        && context.expectation().and_then(|it| it.expected_boolean()) != Some(true);
    if step.links.is_empty()
        || is_optional
        || context.baseline_step().is_some_and(|it| it.has_failed)
    {
        context.resume_step(None, Resumption::default())
    } else if step.is_plural() || is_query {
        context.wait_for_elements()
    } else {
        context.wait_for_element()
    }
}

impl<'t> StepContext<'t> {
    pub fn lock_findings(&self) -> MutexGuard<'t, Findings> {
        self.findings.lock().expect("no holder panics")
    }

    pub fn baseline_step(&self) -> Option<&'t trace_summary::Step> {
        self.baseline?.steps.get(self.baseline_index?)
    }

    fn match_baseline_step(&mut self) {
        let (Some(baseline), step, mut findings) = (self.baseline, self.step, self.lock_findings())
        else {
            return;
        };
        let executed = findings.executed_steps.iter().filter(|it| !it.guarded.is_inserted);
        let used = executed.filter_map(|it| it.guarded.baseline_index).collect();
        let location =
            step.stack.first().and_then(|it| Some((get_file_name(it.file.to_str()?), it.line)));
        let is_dynamic = self.chain.is_dynamic();
        let find_index = |selector: &str| {
            baseline.find_step_index(&used, selector, step.traced_method(), location, is_dynamic)
        };
        self.baseline_index = find_index(&step.selector)
            .or_else(|| find_index(self.probe.history.selectors.get(&step.selector)?));
        let Some((index, before)) = self.baseline_index.zip(self.baseline_step()) else { return };
        let inputs = before.input_value.clone().zip(step.argument.clone());
        findings
            .input_replacements
            .extend(inputs.filter(|(old, new)| old != new && !old.is_empty()));
        let Some(page) = &before.page else { return };
        self.baseline_elements = page.targets().collect();
        if self.baseline_elements.is_empty() && before.has_matches {
            // A trace marks no element for a call that does not wait.
            let calls = &step.list_calls()[step.count_frame_links()..];
            self.baseline_elements = resolve_calls(page, calls).unwrap_or_default();
        }
        let Some(&element) = self.baseline_elements.first() else { return };
        let mut target = TargetElement::new(element, step.usage());
        target.has_effect = e2e_page::effect::has_observable_effect(baseline, index);
        target.ids_may_differ = baseline.has_written_before(before.window.start);
        target.accepts_other_kinds = !step.enters_text();
        target.is_name_asserted =
            step.checks_presence() && step.links.iter().any(|it| it.call.text().is_some());
        let selectors = (before.selector.clone(), step.selector.clone());
        for (old, new) in findings
            .input_replacements
            .iter()
            .chain([&selectors].into_iter().filter(|_| is_dynamic))
        {
            let (old, new) = (extract_words(old), extract_words(new));
            target.replace_words(
                &Words::from_iter(old.difference(&new).cloned()),
                &new.difference(&old).cloned().collect(),
            );
        }
        self.target = Some(target);
    }

    pub fn timeout(&self) -> Option<Duration> {
        (self.step.timeout > 0.0).then(|| Duration::from_millis(self.step.timeout as u64))
    }

    /// How long the step took in the baseline, which includes the wait for its element.
    fn get_baseline_duration(&self) -> Duration {
        Duration::from_millis(self.baseline_step().map_or(0, |step| step.duration as u64))
    }

    pub fn has_timed_out(&self, snapshot: &StepSnapshot) -> bool {
        let timeout =
            self.timeout().unwrap_or(DEFAULT_TIMEOUT.max(3 * self.get_baseline_duration()));
        self.started.elapsed()
            > timeout + if snapshot.is_busy() { BUSY_GRACE_PERIOD } else { Duration::ZERO }
    }

    /// The least confidence that a repair needs now. It falls as the element becomes unlikely to be merely late.
    pub fn get_required_confidence(&self, snapshot: &StepSnapshot) -> Option<Confidence> {
        let (elapsed, duration) = (self.started.elapsed(), self.get_baseline_duration());
        let page = snapshot.page.as_ref()?;
        // On the previous page, a similar element could be mistaken for a control that has not loaded yet.
        let baseline_page = self.baseline_step().and_then(|step| step.page.as_ref());
        let is_other_route = baseline_page
            .is_some_and(|it| !Route::parse(&it.url).has_shape_of(&Route::parse(&page.url)));
        let (certain_delay, uncertain_delay) = match (snapshot.is_busy(), is_other_route) {
            (true, true) => (BUSY_TIMEOUT, 3 * BUSY_TIMEOUT),
            (true, false) => (MIN_SEARCH_DELAY, BUSY_TIMEOUT),
            (false, _) => (Duration::ZERO, MIN_SEARCH_DELAY),
        };
        match () {
            _ if self.has_timed_out(snapshot) => Some(Confidence::Contradicted),
            _ if !snapshot.observation.is_stable && elapsed < BUSY_TIMEOUT => None,
            _ if elapsed > uncertain_delay.max(2 * duration) => Some(Confidence::Contradicted),
            _ => (elapsed > certain_delay.max(duration)).then_some(Confidence::Identified),
        }
    }

    pub fn expectation(&self) -> Option<Expectation<'_>> {
        let (file, call) = self.call_site.as_ref().filter(|_| self.step.is_instant())?;
        file.find_expectation(call)
    }

    /// The text that the step needs its element to have, if that is known.
    pub fn expected_text(&self) -> Option<String> {
        match self.step.assertion() {
            _ if self.step.usage() != Usage::ReadText || self.step.is_negated => None,
            Some(_) => self.step.expected.clone(),
            None if let Some(expectation) = self.expectation()
                && let Some(text) =
                    expectation.text().filter(|_| self.step.method != "innerHTML") =>
            {
                Some(text.to_owned())
            }
            None => {
                let target = self
                    .target
                    .as_ref()
                    .filter(|_| self.lock_findings().previous_attempt.is_failing);
                target.map(|target| target.element.spaced_text())
            }
        }
    }

    /// The wait before the next snapshot. It ends early when the element appears, with its text if that is known.
    pub fn build_wait(&self, snapshot: &StepSnapshot) -> Wait {
        let filter = self.expected_text().map(|text| LocatorCall {
            method: "filter".into(),
            args: vec![json!({ "hasText": text })],
        });
        let is_visible = |element: &Element| {
            element.is_visible()
                && self.expected_text().is_none_or(|text| has_text(*element, &text, false))
        };
        let is_absent =
            snapshot.page.is_some() && !snapshot.matched_elements().iter().any(is_visible);
        let until_visible =
            is_absent.then(|| self.plan.iter().cloned().chain(filter.map(PlanPart::New)).collect());
        let was_stable = snapshot.observation.is_stable;
        Wait {
            until_stable: true,
            pause_ms: if was_stable { POLL_INTERVAL_MS } else { 0 },
            until_visible,
        }
    }

    /// Aborts the step if the guard has rejected a substitute. What the page shows then follows from a blocked request.
    pub fn abort_if_rejected(&mut self) -> io::Result<bool> {
        let Some(reason) = self.lock_findings().guard.get_rejection(true) else { return Ok(false) };
        self.expect_failure()?;
        self.connection.abort_step(&reason).map(|()| true)
    }

    fn wait_for_element(&mut self) -> io::Result<()> {
        let is_read = self.step.assertion().is_none() && self.step.usage() == Usage::ReadText;
        let mut snapshot = self.capture_snapshot(&Wait::default())?;
        let (mut searched, mut has_explored, mut timing_failure) =
            (None::<StepSnapshot>, false, None);
        loop {
            if self.abort_if_rejected()? {
                return Ok(());
            }
            if snapshot.observation.is_closed {
                return self.resume_step(None, Resumption::default());
            }
            let (single, expected_text) = (snapshot.single_match(), self.expected_text());
            let is_text_missing = single
                .zip(expected_text)
                .is_some_and(|(it, text)| !has_text(it, &text, self.step.is_whole_text));
            let mut ready = single.filter(|element| {
                is_actionable(self.step, *element)
                    && !(is_text_missing && (snapshot.is_busy() || !is_read))
            });
            let is_covered = ready.is_some()
                && self.step.needs_pointer()
                && snapshot.find_cover().is_some()
                && !self.connection.can_reach(&self.plan, COVER_TIMEOUT)?;
            ready = ready.filter(|_| !is_covered);
            let confidence = self.get_required_confidence(&snapshot);
            if let Some(element) = ready {
                let is_expected = self.matches_baseline(element);
                if !is_expected
                    && confidence.is_some()
                    && !matches!(self.replace_other_element(&snapshot, element)?, Progress::None)
                {
                    return Ok(());
                }
                if is_expected || confidence.is_some() {
                    return self.resume_when_ready(
                        &snapshot,
                        element,
                        timing_failure.filter(|_| !is_text_missing),
                    );
                }
            } else {
                // A text read returns the current text without waiting.
                let is_late =
                    self.timeout().is_some_and(|timeout| self.started.elapsed() > timeout);
                if is_late || (is_read && is_text_missing) || self.step.method == "isVisible" {
                    timing_failure = Some(match single {
                        Some(_) if is_text_missing => FailureKind::StateNotReady,
                        Some(_) => FailureKind::ElementNotInteractable,
                        None => FailureKind::TimingIssue,
                    });
                }
                let is_new_page = searched.as_ref().is_none_or(|it| !snapshot.is_same_page(it));
                let explores = confidence == Some(Confidence::Contradicted) && !has_explored;
                let progress = match () {
                    _ if explores => self.recover_step(&snapshot, is_covered)?,
                    _ if confidence.is_some() && is_new_page && !is_covered => {
                        self.substitute_element(&snapshot, Confidence::Identified)?
                    }
                    _ => Progress::None,
                };
                has_explored |= explores;
                match progress {
                    Progress::Finished => return Ok(()),
                    Progress::PageChanged => {
                        (self.started, has_explored, timing_failure) =
                            (Instant::now(), false, None);
                        snapshot = self.capture_stable_snapshot()?;
                        continue;
                    }
                    Progress::None
                        if self.has_timed_out(&snapshot)
                            || (has_explored && self.cannot_resolve(&snapshot)) =>
                    {
                        return self.handle_unresolved(&snapshot, is_covered);
                    }
                    Progress::None => {}
                }
            }
            let next = self.capture_snapshot(&self.build_wait(&snapshot))?;
            let previous = std::mem::replace(&mut snapshot, next);
            searched = confidence.map(|_| previous);
        }
    }

    /// Whether waiting for the rest of the timeout cannot help.
    pub fn cannot_resolve(&self, snapshot: &StepSnapshot) -> bool {
        let is_ambiguous = snapshot.matched_elements().len() > 1 && !self.step.is_plural();
        let is_retry = !self.lock_findings().previous_attempt.disproved.is_empty();
        self.follows_guess()
            || self.is_unwritable
            || ((is_ambiguous || is_retry) && !snapshot.is_busy())
    }

    /// Whether the latest choice is a guess that nothing has confirmed, and so the likely cause of this failure.
    pub fn follows_guess(&self) -> bool {
        let findings = self.lock_findings();
        findings.choices.last().is_some_and(|choice| {
            choice.confidence < Confidence::Plausible
                && findings.find_evidence(choice, None).is_none()
        })
    }

    pub fn matches_baseline(&self, element: Element) -> bool {
        let Some(target) = &self.target else { return true };
        let is_exact = target.is_exact_match(resolve_control(element, target.usage).fingerprint());
        if target.usage != Usage::Act {
            // The value may only have been late, which matters if the test turns out to fail.
            self.lock_findings().should_retry |= !is_exact && self.step.assertion().is_none();
        }
        is_exact || target.usage != Usage::Act
    }

    pub fn format_locator(&self) -> String {
        format_chain(&self.step.list_calls())
    }

    /// As in `button "Save"`, from the baseline if there is one.
    pub fn describe_target(&self) -> String {
        let target = self.target.as_ref();
        target.map_or_else(
            || self.format_locator(),
            |it| describe_element(it.element, &it.fingerprint),
        )
    }

    /// The step's page in the baseline or, if it has none, the page after the action before it.
    pub fn get_baseline_page(&self) -> Option<&'t Dom> {
        let steps = self.baseline?.steps.iter().take(self.baseline_index? + 1);
        self.baseline_step()
            .and_then(|it| it.page.as_ref())
            .or_else(|| steps.rev().find_map(|it| it.after.as_ref()))
    }
}
