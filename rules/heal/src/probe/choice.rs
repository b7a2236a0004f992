//! A guess that a run makes, and the evidence that confirms or disproves it.
//!
//! Evidence is what the step itself caused: a request, a navigation, or the state that a later step needs.
//! Any other difference between the runs is noise.

use std::io;

use e2e_page::Element;
use e2e_page::effect::PageChange;
use e2e_page::matcher::fingerprint::{ElementKind, Fingerprint};
use e2e_page::matcher::route::Route;
use e2e_page::matcher::words::{Relation, Words};
use e2e_page::matcher::{Confidence, Usage, resolve_control};
use e2e_page::trace_summary::{self, TraceSummary};

use super::Findings;
use super::step::StepContext;
use super::step_snapshot::{StepSnapshot, has_text};

#[derive(Debug, Clone)]
pub struct Choice {
    /// Identifies it in the next attempt.
    pub key: String,
    pub description: String,
    /// The baseline's element, in words.
    pub target: String,
    pub confidence: Confidence,
    /// Another attempt would have something else to try at this step.
    pub has_alternative: bool,
    /// It enters data, so its effect is in a later write.
    pub is_input: bool,
    /// The baseline steps that could not pass before it.
    pub dependents: Vec<Dependent>,
    /// Its index among the executed steps.
    pub step_index: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Dependent {
    baseline_index: usize,
    /// It could not pass with its old selector, which proves nothing if that selector turns out to be stale.
    requires_same_selector: bool,
}

/// From the weakest to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// The page gained the same words, or a later step sent the same write.
    Circumstantial,
    LaterStep,
    /// It sent the baseline's request, or reached its destination.
    Request,
}

impl Choice {
    pub fn at_step(self, step_index: usize) -> Self {
        Self { step_index, ..self }
    }

    pub fn has_dependent(&self, baseline_index: usize) -> bool {
        self.dependents.iter().any(|dependent| dependent.baseline_index == baseline_index)
    }
}

/// The state that an assertion other than visibility or text may check.
fn get_state(element: Element<'_>) -> Vec<&str> {
    let names = "__playwright_checked_ __playwright_value_ disabled aria-checked aria-expanded aria-selected aria-pressed";
    let values = names.split(' ').map(|name| element.attribute(name).unwrap_or("false"));
    values.map(|value| if value.is_empty() { "true" } else { value }).collect()
}

impl StepContext<'_> {
    pub fn create_choice(
        &self,
        key: String,
        description: String,
        confidence: Confidence,
    ) -> Choice {
        let target = self.describe_target();
        Choice {
            key,
            description,
            target,
            confidence,
            has_alternative: true,
            is_input: false,
            dependents: Vec::new(),
            step_index: 0,
        }
    }

    /// Whether the page shows an element with the name of the baseline's `element`.
    pub fn shows_counterpart(&self, snapshot: &StepSnapshot, element: Element) -> bool {
        let expected = resolve_control(element, Usage::Act).fingerprint();
        let is_candidate = |it: &Element| {
            it.is_control() || (expected.kind == ElementKind::Plain && !it.own_text().is_empty())
        };
        snapshot.list_visible_elements().filter(is_candidate).any(|it| expected.has_name_of(it))
    }

    /// Whether the baseline's `later` step would pass now with its own selector, and whether that matches anything.
    pub fn evaluate_step(
        &mut self,
        snapshot: &StepSnapshot,
        later: &trace_summary::Step,
    ) -> io::Result<(bool, bool)> {
        let found = self.resolve_selector(snapshot, &later.selector)?;
        let visible = Vec::from_iter(found.iter().copied().filter(|it| it.is_visible()));
        let targets = Vec::from_iter(later.page.iter().flat_map(|page| page.targets()));
        let would_pass = match (later.assertion.as_deref(), &visible[..], &targets[..]) {
            _ if later.expects_absence => visible.is_empty(),
            (Some("to.have.count"), ..) => found.len() == targets.len(),
            (_, [], _) => false,
            (Some(kind), [element], _) if kind.contains(".text") => {
                later.expected_text.as_ref().is_none_or(|text| has_text(*element, text, false))
            }
            (Some(kind), [element], [target]) if kind != "to.be.visible" => {
                get_state(*element) == get_state(*target)
            }
            _ => true,
        };
        Ok((would_pass, !found.is_empty()))
    }

    /// The steps up to the next action that cannot pass yet and, after an input, the later ones that expect its text.
    pub fn list_dependents(&mut self, snapshot: &StepSnapshot) -> io::Result<Vec<Dependent>> {
        let (Some(baseline), Some(index)) = (self.baseline, self.baseline_index) else {
            return Ok(Vec::new());
        };
        let input_value =
            baseline.steps[index].input_value.as_ref().filter(|it| it.chars().count() > 1);
        let (mut dependents, mut is_direct) = (Vec::new(), true);
        for (baseline_index, later) in baseline.steps.iter().enumerate().skip(index + 1) {
            let texts = [Some(&later.selector), later.expected_text.as_ref()];
            // A check of the field's own value would pass on any field.
            let repeats_input = input_value
                .is_some_and(|value| texts.iter().flatten().any(|it| it.contains(value)));
            if (is_direct || repeats_input)
                && !later.has_failed
                && later.selector != self.step.selector
            {
                let target = later.page.as_ref().and_then(|page| page.target());
                let is_named = |it: &Element| !it.name().is_empty() || !it.spaced_text().is_empty();
                let is_missing =
                    target.filter(is_named).is_some_and(|it| !self.shows_counterpart(snapshot, it));
                if let (false, has_match) = self.evaluate_step(snapshot, later)? {
                    dependents.push(Dependent {
                        baseline_index,
                        requires_same_selector: !has_match && !is_missing,
                    });
                }
            }
            is_direct &= !later.is_action();
        }
        Ok(dependents)
    }
}

impl Findings {
    /// The routes of the pages after the executed step `step_index`, up to the second action. A router may update the URL late.
    fn list_routes_after(
        &self,
        step_index: usize,
        passed_run: Option<&TraceSummary>,
    ) -> Vec<Route> {
        let later = &self.executed_steps[step_index + 1..];
        let mut actions = later.iter().enumerate().filter(|(_, it)| it.guarded.is_action);
        let end = actions.nth(1).map(|(index, _)| index + 1);
        let last_page = passed_run
            .filter(|_| end.is_none())
            .and_then(|run| run.steps.iter().rev().find_map(|it| it.after.as_ref()));
        let urls = later[..end.unwrap_or(later.len())].iter().map(|it| &it.url);
        urls.chain(last_page.map(|page| &page.url)).map(|url| Route::parse(url)).collect()
    }

    /// `passed_run` is this run's summary, if the test has passed.
    pub fn find_evidence(
        &self,
        choice: &Choice,
        passed_run: Option<&TraceSummary>,
    ) -> Option<Evidence> {
        let executed = self.executed_steps.get(choice.step_index)?;
        let later_steps = &self.executed_steps[choice.step_index + 1..];
        let passed_count = later_steps.len().saturating_sub(usize::from(passed_run.is_none()));
        if executed.guarded.is_inserted {
            let is_resolved =
                later_steps[..passed_count].iter().any(|it| it.guarded.confirms_substitute);
            return (is_resolved || passed_run.is_some()).then_some(Evidence::LaterStep);
        }
        let (baseline, index) = (self.baseline.as_deref()?, executed.guarded.baseline_index?);
        let (policy, window) = (&self.guard.policy, self.guard.get_window(index)?);
        let change = PageChange::from_step(&baseline.steps[index]);
        let destination = change.as_ref().and_then(|it| it.destination.as_ref());
        let is_destination = |route: &Route| {
            destination
                .is_some_and(|it| it.is_same_page(route, baseline.has_written_before(window.end)))
        };
        let has_arrived = !is_destination(&Route::parse(&executed.url))
            && self.list_routes_after(choice.step_index, passed_run).iter().any(is_destination);
        let has_passed_dependent = later_steps[..passed_count].iter().any(|later| {
            choice.dependents.iter().any(|dependent| {
                later.guarded.baseline_index == Some(dependent.baseline_index)
                    && !later.guarded.is_inserted
                    && !(dependent.requires_same_selector && later.original_selector.is_some())
            })
        });
        let next_action =
            (index + 1..baseline.steps.len()).find(|it| baseline.steps[*it].is_action());
        let has_next_write = next_action
            .and_then(|it| self.guard.get_window(it))
            .is_some_and(|it| policy.has_sent_write(&it));
        let input_value = baseline.steps[index].input_value.as_deref();
        let has_later_write = policy.has_sent_write(&(window.start..f64::MAX));
        let shows_same_words = || {
            let mut steps = passed_run?.steps.iter();
            let current =
                PageChange::from_step(steps.find(|it| it.selector == executed.selector)?)?;
            let is_similar =
                |old: &Words, new: &Words| 2 * old.intersection(new).count() > old.len();
            let old = change.as_ref()?;
            Some(
                is_similar(&old.added_words, &current.added_words)
                    || is_similar(&old.removed_words, &current.removed_words),
            )
        };
        match () {
            _ if policy.has_sent_request(&window) || has_arrived => Some(Evidence::Request),
            _ if input_value.is_some_and(|value| policy.has_sent_value(value)) => {
                Some(Evidence::Request)
            }
            _ if has_passed_dependent && has_next_write => Some(Evidence::Request),
            _ if has_passed_dependent => Some(Evidence::LaterStep),
            _ if has_later_write && choice.is_input && input_value.is_none() => {
                Some(Evidence::LaterStep)
            }
            _ => (has_later_write || shows_same_words() == Some(true))
                .then_some(Evidence::Circumstantial),
        }
    }

    /// Why `choice` is not accepted, if it is not.
    pub fn find_rejection_reason(
        &self,
        choice: &Choice,
        passed_run: Option<&TraceSummary>,
    ) -> Option<String> {
        let executed =
            self.executed_steps.get(choice.step_index).filter(|it| !it.guarded.is_inserted)?;
        let (baseline, index) = (self.baseline.as_deref()?, executed.guarded.baseline_index?);
        let evidence = self.find_evidence(choice, passed_run);
        let destination =
            PageChange::from_step(&baseline.steps[index]).and_then(|it| it.destination);
        let routes = self.list_routes_after(choice.step_index, passed_run);
        let ids_may_differ = baseline.has_written_before(baseline.steps[index].window.end);
        if let Some(expected) = &destination
            && !routes.iter().any(|route| expected.is_same_page(route, ids_may_differ))
        {
            let has_moved = |route: &&Route| **route != Route::parse(&executed.url);
            let actual = routes.iter().find(has_moved);
            let is_other_record =
                actual.is_some_and(|it| it.has_shape_of(expected) && !it.has_ids_of(expected));
            // A release may rename a route, which only a step that depends on the page can show to be harmless.
            let is_excused = evidence >= Some(Evidence::LaterStep)
                || (choice.confidence == Confidence::Identified && actual.is_some());
            if is_other_record || !(is_excused || choice.is_input) {
                let actual = actual.map_or("nowhere", |route| &route.path);
                return Some(format!("it leads to {actual} instead of {}", expected.path));
            }
        }
        let step =
            passed_run.and_then(|run| run.steps.iter().find(|it| it.selector == executed.selector));
        let exception =
            step.and_then(|it| it.exception.clone()).filter(|it| !baseline.app_errors.contains(it));
        if exception.is_some() {
            return exception;
        }
        let required = match choice.confidence {
            Confidence::Identified => None,
            Confidence::Plausible
                if choice.is_input || !e2e_page::effect::has_observable_effect(baseline, index) =>
            {
                None
            }
            Confidence::Plausible => Some(Evidence::Circumstantial),
            Confidence::Speculative => Some(Evidence::LaterStep),
            Confidence::Contradicted => Some(Evidence::Request),
        };
        (evidence < required).then(|| "nothing shows that it does what the old element did".into())
    }

    /// The choice to give up after a run that was rejected: the latest one that is in doubt.
    pub fn find_blamed_choice(&self, passed_run: Option<&TraceSummary>) -> Option<&Choice> {
        let is_guard_failure =
            self.guard.get_rejection(false).or_else(|| self.guard.find_missing_write()).is_some();
        let is_unproven = |choice: &&Choice| {
            let is_unconfirmed = self.find_evidence(choice, passed_run) < Some(Evidence::LaterStep);
            (is_unconfirmed && choice.confidence < Confidence::Identified)
                || self.find_rejection_reason(choice, passed_run).is_some()
        };
        let latest = self.choices.last().filter(|it| {
            is_guard_failure && self.find_evidence(it, passed_run) < Some(Evidence::Request)
        });
        self.choices.iter().rfind(is_unproven).or(latest)
    }
}

/// Whether the two have one name, apart from padding.
pub(super) fn is_same_name(first: &Fingerprint, second: &Fingerprint) -> bool {
    first.compare_labels(second) >= Relation::Padded
}
