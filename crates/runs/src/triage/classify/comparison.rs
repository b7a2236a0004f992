//! The page at the failing step beside the same page in the baseline run.

use std::collections::HashSet;

use e2e_page::locator::resolve_calls;
use e2e_page::matcher::{TargetElement, Usage};
use e2e_page::trace_summary::Step;
use e2e_page::{Dom, Element, Locator};
use e2e_playwright::report::TestError;
use e2e_playwright::trace::{Call, Phase};

use super::attempt::{Attempt, get_selector, is_action, is_gesture};
use super::baseline::{AlignedCall, Baseline, hash_arguments};
use super::elements::{
    Counterpart, collect_page_texts, create_target, describe_element, find_counterpart,
    get_stable_label, list_same_label, mask_volatile_text,
};
use super::symptom::{Symptom, extract_locator, parse_locator};
use super::traffic::normalize_route;

/// A failed attempt whose calls are aligned with the baseline's steps.
pub struct Alignment<'t> {
    pub failing: Attempt<'t>,
    pub baseline: &'t Baseline,
    pub calls: Vec<AlignedCall<'t>>,
}

impl<'t> Alignment<'t> {
    pub fn new(failing: Attempt<'t>, baseline: &'t Baseline) -> Self {
        Self { failing, baseline, calls: baseline.align_calls(failing) }
    }

    pub fn find_index(&self, call: Option<&Call>) -> Option<usize> {
        let id = &call?.id;
        self.calls.iter().find(|(other, _)| other.id == *id)?.1
    }

    pub fn find_step(&self, call: Option<&Call>) -> Option<&'t Step> {
        Some(&self.baseline.summary.steps[self.find_index(call)?])
    }

    /// The baseline's page at the failing step. A step with no single target has none of its own.
    fn find_expected_page(&self) -> Option<&'t Dom> {
        let index = self.calls.iter().rev().find_map(|(_, index)| *index);
        let mut later_steps = self.baseline.summary.steps[index.map_or(0, |it| it + 1)..].iter();
        self.find_step(self.failing.step)
            .and_then(|step| step.page.as_ref())
            .or_else(|| self.find_step(self.failing.find_last_action())?.after.as_ref())
            .or_else(|| later_steps.find_map(|step| step.page.as_ref()))
    }

    /// The frame of the failing step, if it is not the main frame.
    pub fn find_child_frame(&self) -> Option<Dom> {
        let expected = self.find_expected_page().filter(|page| !page.is_main_frame)?;
        let mut frames = self.failing.trace.get_frames(self.failing.step?, Phase::After);
        frames.find(|it| {
            !it.is_main_frame && normalize_route(&it.url) == normalize_route(&expected.url)
        })
    }

    /// Whether `step` wrote data in the baseline run, and no write has succeeded since `time`.
    pub fn lacks_write(&self, step: &Step, time: f64) -> bool {
        let mut requests = self.failing.trace.requests.iter().filter(|it| it.start >= time);
        self.baseline.summary.list_step_writes(step).next().is_some()
            && !requests.any(|it| it.method != "GET" && (200..400).contains(&it.status))
    }

    pub fn is_write_missing(&self) -> bool {
        let action = self.failing.find_last_action();
        action
            .zip(self.find_step(action))
            .is_some_and(|(it, step)| self.lacks_write(step, it.start))
    }

    /// If the test's source has changed, the last call that differs from the baseline's.
    pub fn find_edited_call(&self) -> Option<&'t Call> {
        let digest = &self.baseline.digest;
        if !digest.has_edited_source(self.failing.trace) {
            return None;
        }
        let differs = |a: &str, b: &str| mask_volatile_text(a) != mask_volatile_text(b);
        let is_edited = |call: &&Call| {
            let has_new_arguments =
                hash_arguments(call).is_some_and(|checksum| !digest.arguments.contains(&checksum));
            let Some(index) = self.find_index(Some(call)) else {
                return has_new_arguments || call.has_selector();
            };
            let step = &self.baseline.summary.steps[index];
            let values = step.input_value.as_deref().zip(call.params["value"].as_str());
            let follows_removed_step = index.checked_sub(1).is_some_and(|previous| {
                is_action(&self.baseline.summary.steps[previous].method)
                    && self.calls.iter().all(|(_, index)| *index != Some(previous))
            });
            has_new_arguments
                || follows_removed_step
                || values.is_some_and(|(original, value)| differs(original, value))
                || (differs(&step.selector, get_selector(call)) && !self.is_repaired(call, step))
        };
        self.failing.list_calls().rfind(is_edited)
    }

    /// Whether a new locator finds the element that the old one found, or that element no longer exists.
    fn is_repaired(&self, call: &Call, step: &Step) -> bool {
        let check = || {
            let page = self.failing.trace.find_target_frame(call)?;
            let (target, found) = (get_step_target(step)?, page.target()?);
            let same_label = list_same_label(&target, &page);
            let is_found = |it: &Element| it.contains(found) || found.contains(*it);
            Some(same_label.is_empty() || same_label.iter().any(is_found))
        };
        check().unwrap_or(call.error.is_none())
    }
}

pub fn get_step_target(step: &Step) -> Option<TargetElement<'_>> {
    let usage = if is_action(&step.method) { Usage::Act } else { Usage::Inspect };
    Some(create_target(step.page.as_ref()?.target()?, usage))
}

pub struct PageComparison<'t> {
    pub alignment: &'t Alignment<'t>,
    pub error: &'t TestError,
    pub symptom: Symptom,
    pub locator: Option<Locator>,
    pub page: &'t Dom,
    /// The page before the last action. A reduced trace of a large page has none.
    pub previous_page: Option<&'t Dom>,
    pub expected_page: &'t Dom,
    pub expected_previous_page: Option<&'t Dom>,
    pub texts: HashSet<String>,
    /// The texts of the baseline's pages from the last action to the failing step.
    pub baseline_texts: HashSet<String>,
    /// The step's target in the baseline run.
    pub target: Option<TargetElement<'t>>,
    pub counterpart: Option<Counterpart<'t>>,
    /// The page shows what the last action revealed in the baseline run.
    pub is_expected_page: bool,
}

impl<'t> PageComparison<'t> {
    pub fn new(
        alignment: &'t Alignment<'t>,
        error: &'t TestError,
        page: &'t Dom,
        previous_page: Option<&'t Dom>,
    ) -> Option<Self> {
        /// The fraction of the revealed texts that the expected page must have, on the same and on another route.
        const MIN_SHARED_TEXTS: [f64; 2] = [0.25, 0.5];
        let (failing, expected_page) = (alignment.failing, alignment.find_expected_page()?);
        let action = failing.find_last_action();
        let expected_previous_page = alignment.find_step(action).and_then(|it| it.page.as_ref());
        let locator = parse_locator(error);
        // A trace marks no target of a plural check, or of the first check after a navigation.
        let resolve_target = || {
            let step = alignment.find_step(failing.step)?;
            let elements = resolve_calls(expected_page, &locator.as_ref()?.to_calls())?;
            let element = elements.into_iter().find(|element| !element.is_hidden())?;
            (step.selector == get_selector(failing.step?) && element.tag() != "html")
                .then(|| create_target(element, Usage::Inspect))
        };
        let target =
            alignment.find_step(failing.step).and_then(get_step_target).or_else(resolve_target);
        let (texts, expected_texts) = (collect_page_texts(page), collect_page_texts(expected_page));
        let previous_texts = expected_previous_page.map(collect_page_texts).unwrap_or_default();
        let label = target.as_ref().map(|target| get_stable_label(target.element));
        let revealed = Vec::from_iter(
            expected_texts.difference(&previous_texts).filter(|text| Some(*text) != label.as_ref()),
        );
        let shared_count = revealed.iter().filter(|text| texts.contains(**text)).count();
        let is_same_route = normalize_route(&page.url) == normalize_route(&expected_page.url);
        let min_count = MIN_SHARED_TEXTS[usize::from(!is_same_route)] * revealed.len() as f64;
        let is_expected_page = match is_same_route {
            true => !action.is_some_and(is_gesture) || shared_count as f64 >= min_count,
            false => shared_count > 0 && shared_count as f64 >= min_count,
        };
        let mut baseline_texts = &expected_texts | &previous_texts;
        // A check that passed since the last action shows that its page is no new step.
        let last_check = alignment.calls.iter().rfind(|(call, _)| {
            !failing.is_step(call) && action.is_some_and(|it| it.start < call.start)
        });
        let checked_page =
            alignment.find_step(last_check.map(|it| it.0)).and_then(|it| it.page.as_ref());
        baseline_texts.extend(checked_page.into_iter().flat_map(collect_page_texts));
        let counterpart = target.as_ref().filter(|_| is_same_route || is_expected_page);
        Some(Self {
            alignment,
            error,
            symptom: Symptom::from_error(error),
            locator,
            page,
            previous_page,
            expected_page,
            expected_previous_page,
            texts,
            baseline_texts,
            counterpart: counterpart.and_then(|target| find_counterpart(target, page)),
            target,
            is_expected_page,
        })
    }

    pub fn failing(&self) -> Attempt<'t> {
        self.alignment.failing
    }

    pub fn get_locator(&self) -> &str {
        extract_locator(self.error).unwrap_or("the locator")
    }

    pub fn get_route(&self) -> String {
        normalize_route(&self.page.url)
    }

    pub fn is_check(&self) -> bool {
        self.failing().step.is_none_or(|step| !is_action(&step.method))
    }

    pub fn describe_target(&self) -> String {
        let target = self.target.as_ref().filter(|it| !get_stable_label(it.element).is_empty());
        target.map_or_else(|| self.get_locator().to_owned(), |it| describe_element(it.element))
    }

    /// The last action's element, or the action itself if it has none.
    pub fn describe_last_action(&self) -> String {
        let page = self.previous_page.or(self.expected_previous_page);
        match (page.and_then(Dom::target), self.failing().find_last_action()) {
            (Some(element), _) => describe_element(create_target(element, Usage::Act).element),
            (None, Some(call)) => format!("`{}`", call.method),
            (None, None) => "the test".into(),
        }
    }

    pub fn describe_route_mismatch(&self) -> Option<String> {
        let (route, expected) = (self.get_route(), normalize_route(&self.expected_page.url));
        (route != expected)
            .then(|| format!("the test is on {route}, and when it passed it was on {expected}"))
    }

    /// Whether much of the page's markup is new, so that a missing element may only be unrecognizable.
    pub fn is_redesigned(&self) -> bool {
        const MIN_NEW_COUNT: usize = 5;
        let collect_kinds = |page: &'t Dom| -> HashSet<_> {
            page.elements().map(|element| (element.tag(), element.attribute("class"))).collect()
        };
        let kinds = collect_kinds(self.page);
        let new_count = kinds.difference(&collect_kinds(self.expected_page)).count();
        new_count >= MIN_NEW_COUNT.max(kinds.len() / 10)
    }
}
