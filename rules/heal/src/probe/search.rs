//! Searches a stable page for the element that replaces a step's target.

use std::io;

use e2e_core::text::is_listed;
use e2e_page::Element;
use e2e_page::locator::locator_call::LocatorCall;
use e2e_page::matcher::fingerprint::ElementKind;
use e2e_page::matcher::locator_hint::LocatorHint;
use e2e_page::matcher::{
    Candidate, Confidence, MatchOption, Ranking, TargetElement, Usage, resolve_control,
};
use e2e_project::secrets::Redactor;

use super::Rejection;
use super::choice::Choice;
use super::rewrite::LocatorGoal;
use super::step::{Progress, StepContext};
use super::step_snapshot::{StepSnapshot, has_text};
use super::wire::PlanPart;
use crate::suggestion::FailedStep;

/// An element that may be the step's target.
#[derive(Clone)]
pub(super) struct Match<'s> {
    pub element: Element<'s>,
    pub confidence: Confidence,
    score: f64,
    evidence: String,
    description: String,
    key: String,
}

/// Best first.
#[derive(Default)]
pub(super) struct Matches<'s> {
    pub untried: Vec<Match<'s>>,
    disproved: Vec<Match<'s>>,
    pub candidates: Vec<Candidate>,
}

impl StepContext<'_> {
    /// Identifies the choice of `element` at this step, across attempts.
    pub fn build_choice_key(&self, purpose: &str, element: Element) -> String {
        let is_duplicate = |it: &Element| {
            it.tag() == element.tag() && it.is_visible() && it.name() == element.name()
        };
        let ordinal = element.dom().elements().filter(is_duplicate).position(|it| it == element);
        let step =
            self.baseline_index.map_or(self.step.selector.clone(), |index| index.to_string());
        let (name, depth) = (element.name(), self.inserted_step_count);
        format!("{step} {depth} {purpose} {} {name} {ordinal:?}", element.tag())
    }

    pub fn is_disproved(&self, key: &str) -> bool {
        self.lock_findings().previous_attempt.disproved.contains(key)
    }

    fn is_eligible(&self, element: Element) -> bool {
        let (step, kind) = (self.step, ElementKind::from_element(element));
        let suits_method = match step.method.as_str() {
            "fill" | "clear" => !element.tag().eq("button") && kind != ElementKind::Select,
            "selectOption" | "check" | "uncheck" | "setChecked" => element.is_control(),
            "setInputFiles" => kind == ElementKind::File,
            _ => true,
        };
        let may_be_hidden =
            step.is_forced || is_listed("setInputFiles dispatchEvent", &step.method);
        // A page may keep an `aria-hidden` copy of its content, to measure it.
        let is_copy = |target: &TargetElement| {
            target.usage != Usage::Act && element.is_hidden() && !target.element.is_hidden()
        };
        suits_method
            && (element.is_visible() || may_be_hidden)
            && !self.target.as_ref().is_some_and(is_copy)
    }

    /// Prefers the elements that the locator still matches, then those in its scope.
    fn rank_candidates<'s>(
        &mut self,
        snapshot: &'s StepSnapshot,
    ) -> io::Result<Option<(Ranking<'s>, Vec<MatchOption>)>> {
        let (Some(page), step, found) = (&snapshot.page, self.step, snapshot.matched_elements())
        else {
            return Ok(None);
        };
        let last = step.links.iter().rposition(|link| link.call.is_query()).unwrap_or_default();
        let mut scope_plan = self.chain.build_prefix_plan(&self.changes, last).0;
        scope_plan.push(PlanPart::New(LocatorCall::new("locator", "*")));
        let is_scoped = last > step.count_frame_links();
        let scope = if is_scoped { self.resolve_plan(snapshot, &scope_plan)? } else { Vec::new() };
        let Some(target) = &self.target else {
            let hint =
                step.links.last().and_then(|it| LocatorHint::from_call(&it.call, &step.method));
            let ranking = hint.filter(|_| snapshot.single_match().is_none()).map(|hint| {
                hint.rank_candidates(page, step.usage(), |element| {
                    !is_scoped || scope.contains(&element)
                })
            });
            return Ok(ranking.map(|ranking| {
                let option = ranking.selection.clone().map(|(index, evidence)| MatchOption {
                    index,
                    confidence: Confidence::Identified,
                    evidence,
                });
                (ranking, Vec::from_iter(option))
            }));
        };
        let found = Vec::from_iter(found.iter().map(|it| resolve_control(*it, target.usage)));
        for subset in [found, scope].iter().filter(|subset| subset.len() > 1) {
            let ranking =
                target.rank_candidates(page, |it| subset.contains(&it) && self.is_eligible(it));
            let options = target.list_options(&ranking);
            if options.first().is_some_and(|it| it.confidence == Confidence::Identified) {
                return Ok(Some((ranking, options)));
            }
        }
        let ranking = target.rank_candidates(page, |element| self.is_eligible(element));
        let options = target.list_options(&ranking);
        Ok(Some((ranking, options)))
    }

    /// Sets `search_failure`, for the case that none of them works.
    pub fn list_matches<'s>(&mut self, snapshot: &'s StepSnapshot) -> io::Result<Matches<'s>> {
        let Some((ranking, options)) = self.rank_candidates(snapshot)? else {
            return Ok(Matches::default());
        };
        let candidates = ranking.candidates();
        if let Err(reason) = &ranking.selection {
            self.search_failure = Some(Rejection::from_candidates(reason, candidates.clone()));
        }
        let matches = options.into_iter().map(|MatchOption { index, confidence, evidence }| {
            let element = ranking.ranked[index].element;
            let (description, key) =
                (candidates[index].element.clone(), self.build_choice_key("as", element));
            Match {
                element,
                confidence,
                score: ranking.ranked[index].score,
                evidence,
                description,
                key,
            }
        });
        let (disproved, untried) = matches.partition(|it| self.is_disproved(&it.key));
        Ok(Matches { untried, disproved, candidates })
    }

    /// Runs the step on the best element that has at least `min_confidence`.
    pub fn substitute_element(
        &mut self,
        snapshot: &StepSnapshot,
        min_confidence: Confidence,
    ) -> io::Result<Progress> {
        let is_blocked =
            |it: Element| self.step.needs_enabled() && it.is_visible() && !it.is_enabled();
        if self.is_unwritable || snapshot.single_match().is_some_and(is_blocked) {
            return Ok(Progress::None);
        }
        if self.reuse_repair(snapshot)? {
            return Ok(Progress::Finished);
        }
        let mut matches = self.list_matches(snapshot)?;
        // The locator's own match is not wrong merely because it fails the check.
        if let Some(current) = snapshot.single_match().filter(|it| it.is_visible()) {
            if !self.is_other_element(current, matches.untried.first()) {
                return Ok(Progress::None);
            }
            matches.untried.retain(|it| it.element != current);
        }
        let expected_text =
            self.expected_text().filter(|_| min_confidence == Confidence::Identified);
        matches.untried.retain(|it| {
            expected_text
                .as_ref()
                .is_none_or(|text| has_text(it.element, text, self.step.is_whole_text))
        });
        if min_confidence < Confidence::Plausible {
            self.sort_by_model(&mut matches);
        }
        for (index, found) in
            matches.untried.iter().enumerate().filter(|(_, it)| it.confidence >= min_confidence)
        {
            // A menu button that took the target's position is tried as the way to the target first.
            let was_opener = self.target.as_ref().is_some_and(|it| it.element.is_opener());
            if min_confidence == Confidence::Plausible
                && found.confidence == Confidence::Plausible
                && found.element.is_opener()
                && !was_opener
            {
                continue;
            }
            let has_alternative =
                index + 1 < matches.untried.len() || found.confidence < Confidence::Identified;
            match self.try_match(snapshot, found, &matches.candidates, has_alternative)? {
                Progress::None => {}
                progress => return Ok(progress),
            }
        }
        Ok(Progress::None)
    }

    /// Tries one guess that is likely enough to come before a search of the page's menus.
    pub fn try_likely_guess(&mut self, snapshot: &StepSnapshot) -> io::Result<Progress> {
        const MIN_SCORE: f64 = 0.3;
        let mut matches = self.list_matches(snapshot)?;
        if !matches.disproved.is_empty() || self.probe.model_client.is_some() {
            return Ok(Progress::None);
        }
        matches.untried.truncate(1);
        match matches.untried.pop().filter(|it| {
            it.confidence == Confidence::Speculative
                && it.score >= MIN_SCORE
                && !it.element.is_opener()
        }) {
            Some(guess) => self.try_match(snapshot, &guess, &matches.candidates, true),
            None => Ok(Progress::None),
        }
    }

    /// Gives the step the repair that the same locator got in an earlier step of this test.
    fn reuse_repair(&mut self, snapshot: &StepSnapshot) -> io::Result<bool> {
        let findings = self.lock_findings();
        let mut earlier = findings
            .executed_steps
            .iter()
            .filter(|it| it.original_selector.as_ref() == Some(&self.step.selector));
        let Some(rewrites) =
            earlier.rfind(|it| !it.rewrites.is_empty()).map(|it| it.rewrites.clone())
        else {
            return Ok(false);
        };
        drop(findings);
        let changes =
            rewrites.iter().map(|it| self.chain.build_change(it)).collect::<Option<Vec<_>>>();
        let Some(mut changes) =
            changes.filter(|_| self.changes.is_empty() && snapshot.single_match().is_none())
        else {
            return Ok(false);
        };
        let plan = self.chain.build_plan(&changes).0;
        let ([element], true) = (
            &self.resolve_plan(snapshot, &plan)?[..],
            self.step.usage() != Usage::Act || self.target.is_none(),
        ) else {
            return Ok(false);
        };
        changes
            .iter_mut()
            .for_each(|it| it.reason = "the same locator was repaired in another step".into());
        self.set_changes(changes, rewrites)?;
        self.resume_on_element(snapshot, *element).map(|()| true)
    }

    pub fn try_match(
        &mut self,
        snapshot: &StepSnapshot,
        found: &Match,
        candidates: &[Candidate],
        has_alternative: bool,
    ) -> io::Result<Progress> {
        let mismatch = self.lock_findings().element_mismatch.clone();
        if let Some(mismatch) = mismatch {
            return self.abort_step(Rejection::from_candidates(
                format!("in an earlier step {mismatch}"),
                candidates.to_vec(),
            ));
        }
        let is_action = self.step.usage() == Usage::Act;
        let fingerprint = found.element.fingerprint();
        let mut choice = Choice {
            has_alternative,
            is_input: fingerprint.kind.is_field(),
            ..self.create_choice(found.key.clone(), found.description.clone(), found.confidence)
        };
        if is_action && found.confidence < Confidence::Identified {
            choice.dependents = self.list_dependents(snapshot)?;
            if found.confidence < Confidence::Plausible && !self.can_confirm(&choice) {
                return Ok(Progress::None);
            }
        }
        let mut substitution = self.describe_substitute(found.element);
        substitution.has_expected_name &= found.confidence >= Confidence::Plausible;
        let (before, after) =
            (self.target.as_ref().map(|it| it.fingerprint.describe()), fingerprint.describe());
        let reason =
            match (before.filter(|before| *before != after), snapshot.matched_elements().len()) {
                (None, count @ 2..) => {
                    format!("the old locator now finds {count} elements, and not only {after}")
                }
                (Some(before), _) => format!("{before} is now {after}"),
                (None, _) => format!("the markup of {after} changed"),
            };
        let is_applied =
            self.apply_locator(snapshot, &LocatorGoal::new(found.element), |change| {
                (change.reason, change.evidence) = (reason.clone(), found.evidence.clone());
                (change.element, change.candidates) =
                    (found.description.clone(), candidates.to_vec());
                change.substitution = substitution.clone();
            })?;
        if !is_applied {
            let reason = match is_action {
                true => format!(
                    "the element is now {}, but no edit of this locator matches it uniquely",
                    found.description
                ),
                false => format!(
                    "{} resembles the original element, but a locator for it would change what is asserted",
                    found.description
                ),
            };
            self.search_failure = Some(Rejection::from_candidates(reason, candidates.to_vec()));
            self.is_unwritable = is_action && found.confidence == Confidence::Identified;
            return Ok(Progress::None);
        }
        (self.substitution, self.choice) = (Some(substitution), is_action.then_some(choice));
        if !is_action
            && self
                .expected_text()
                .is_some_and(|it| !has_text(found.element, &it, self.step.is_whole_text))
        {
            // The element is right, and its text may be late or reworded.
            return Ok(Progress::PageChanged);
        }
        self.resume_on_element(snapshot, found.element).map(|()| Progress::Finished)
    }

    /// Whether the baseline has an effect that could confirm `choice`.
    fn can_confirm(&self, choice: &Choice) -> bool {
        let findings = self.lock_findings();
        let (Some(step), Some(window)) = (
            self.baseline_step(),
            self.baseline_index.and_then(|it| findings.guard.get_window(it)),
        ) else {
            return false;
        };
        let navigates = step
            .page
            .as_ref()
            .zip(step.after.as_ref())
            .is_some_and(|(page, after)| page.url != after.url);
        let has_write = |window| findings.guard.policy.find_missing_write(&window).is_some();
        let has_later_write = has_write(window.start..f64::MAX);
        let has_dependent = !choice.dependents.is_empty()
            && (choice.confidence == Confidence::Speculative || has_later_write);
        navigates || has_write(window) || has_dependent || (choice.is_input && has_later_write)
    }

    /// Lets the model say which of the uncertain matches to try first.
    fn sort_by_model(&self, matches: &mut Matches) {
        let Some(model_client) = self.probe.model_client.filter(|_| !matches.untried.is_empty())
        else {
            return;
        };
        let redactor =
            Redactor::default().with_secrets(self.baseline.iter().flat_map(|it| it.passwords()));
        let all = matches.untried.iter().chain(&matches.disproved);
        let reason =
            self.search_failure.as_ref().map_or("the element was not found", |it| &it.reason);
        let suggestion = model_client(&FailedStep {
            // Only the locator and the method: the arguments may contain a password.
            statement: &format!("await page.{}.{}();", self.format_locator(), self.step.method),
            error: &redactor.redact_text(reason),
            before: Some(&redactor.redact_text(&self.describe_target())),
            candidates: &Vec::from_iter(all.map(|it| redactor.redact_text(&it.description))),
            tried: &Vec::from_iter(
                matches.untried.len()..matches.untried.len() + matches.disproved.len(),
            ),
        });
        if let Ok(Some(suggestion)) = suggestion
            && let Some(index) = suggestion.candidate
        {
            matches.untried[index].evidence = format!("a model judged that {}", suggestion.reason);
            matches.untried[..=index].rotate_right(1);
        }
    }
}
