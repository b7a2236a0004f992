//! One snapshot of the page, with the elements that a step's locator matches in it.

use std::io;
use std::time::Duration;

use e2e_page::locator::locator_call::LocatorCall;
use e2e_page::request::is_same_site;
use e2e_page::trace_summary::{TraceSummary, format_server_error};
use e2e_page::{Dom, Element};

use super::step::{BUSY_GRACE_PERIOD, StepContext};
use super::wire::{Observation, PlanPart, Step, Wait};

pub struct StepSnapshot {
    pub page: Option<Dom>,
    pub observation: Observation,
    matches: Vec<i64>,
    cover_index: Option<i64>,
}

impl StepContext<'_> {
    pub fn capture_snapshot(&mut self, wait: &Wait) -> io::Result<StepSnapshot> {
        let observation = self.connection.observe_page(&self.step.build_frame_plan(&[]), wait)?;
        self.lock_findings().guard.add_history(&observation.history);
        let resolved = self.connection.resolve_locator(&self.plan)?;
        let is_consistent = resolved.as_ref().is_some_and(|it| !it.matches.contains(&-1));
        let mut resolved = resolved.unwrap_or_default();
        if !self.step.is_strict {
            resolved.matches.truncate(1);
        }
        if !resolved.selector.is_empty() {
            self.selector = resolved.selector;
        }
        let frame = observation.snapshot.as_ref().filter(|_| is_consistent);
        let attribute = &self.step.test_id_attribute;
        let page = frame.and_then(|it| Dom::from_markup(&it.url, it.markup.get(), attribute));
        Ok(StepSnapshot {
            page,
            observation,
            matches: resolved.matches,
            cover_index: resolved.cover_index,
        })
    }

    /// Waits for the page to react to an action.
    pub fn capture_stable_snapshot(&mut self) -> io::Result<StepSnapshot> {
        let wait = Wait { until_stable: true, ..Wait::default() };
        let snapshot = self.capture_snapshot(&wait)?;
        if snapshot.page.is_some() { Ok(snapshot) } else { self.capture_snapshot(&wait) }
    }

    /// The elements of `snapshot` that `plan` matches.
    pub fn resolve_plan<'s>(
        &mut self,
        snapshot: &'s StepSnapshot,
        plan: &[PlanPart],
    ) -> io::Result<Vec<Element<'s>>> {
        let matches = self.connection.resolve_locator(plan)?.unwrap_or_default().matches;
        Ok(if matches.contains(&-1) { Vec::new() } else { snapshot.get_elements(&matches) })
    }

    /// As [`Self::resolve_plan`], for a selector of the baseline.
    pub fn resolve_selector<'s>(
        &mut self,
        snapshot: &'s StepSnapshot,
        selector: &str,
    ) -> io::Result<Vec<Element<'s>>> {
        let in_frame =
            selector.rsplit("internal:control=enter-frame >> ").next().unwrap_or(selector);
        self.resolve_plan(
            snapshot,
            &self.step.build_frame_plan(&[LocatorCall::new("locator", in_frame)]),
        )
    }
}

impl StepSnapshot {
    fn get_elements(&self, indexes: &[i64]) -> Vec<Element<'_>> {
        let indexed = self.page.iter().flat_map(Dom::elements).zip(0..);
        indexed.filter(|(_, index)| indexes.contains(index)).map(|(element, _)| element).collect()
    }

    pub fn matched_elements(&self) -> Vec<Element<'_>> {
        self.get_elements(&self.matches)
    }

    pub fn single_match(&self) -> Option<Element<'_>> {
        self.matched_elements().pop().filter(|_| self.matches.len() == 1)
    }

    /// Another element that is on top of the match.
    pub fn find_cover(&self) -> Option<Element<'_>> {
        self.get_elements(&[self.cover_index?]).pop()
    }

    pub fn list_visible_elements(&self) -> impl Iterator<Item = Element<'_>> {
        self.page.iter().flat_map(Dom::elements).filter(|element| element.is_visible())
    }

    pub fn is_same_page(&self, other: &Self) -> bool {
        let [first, second] =
            [self, other].map(|it| it.observation.snapshot.as_ref().map(|it| it.markup.get()));
        first == second
            && self.matches == other.matches
            && self.page.is_some() == other.page.is_some()
    }

    /// Whether a request or a timer may still change the page.
    pub fn is_busy(&self) -> bool {
        let is_due = |delay: &f64| Duration::from_millis(*delay as u64) <= BUSY_GRACE_PERIOD;
        let frame = self.observation.snapshot.as_ref();
        self.observation.pending_request_count > 0
            || frame.is_none_or(|frame| frame.is_loading || frame.timers.iter().any(is_due))
    }

    /// A server error since the latest action, on a route that worked in the baseline.
    pub fn find_new_app_error(&self, baseline: Option<&TraceSummary>) -> Option<String> {
        let url = &self.observation.snapshot.as_ref()?.url;
        let mut failures = self.observation.failures.iter().filter(|failure| {
            is_same_site(url, &failure.url) && (failure.status >= 500 || failure.url == *url)
        });
        let failure =
            failures.find(|it| baseline.is_none_or(|baseline| baseline.has_succeeded(&it.url)))?;
        Some(format_server_error(&failure.url, failure.status))
    }
}

/// Whether Playwright would act on the element now.
pub fn is_actionable(step: &Step, element: Element) -> bool {
    (!step.needs_visible() || element.is_visible())
        && (!step.needs_enabled() || element.is_enabled())
}

pub fn has_text(element: Element, text: &str, is_whole: bool) -> bool {
    let normalize = |text: &str| text.to_lowercase().split_whitespace().collect::<String>();
    let (actual, text) = (normalize(&element.spaced_text()), normalize(text));
    if is_whole { actual == text } else { actual.contains(&text) }
}
