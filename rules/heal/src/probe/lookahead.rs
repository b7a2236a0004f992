//! Repairs a check on an element that a later step acts on. A check has no effect, so that action proves the repair.

use std::io;

use e2e_page::Element;
use e2e_page::effect::has_observable_effect;
use e2e_page::matcher::{Confidence, TargetElement, Usage};

use super::choice::Choice;
use super::rewrite::LocatorGoal;
use super::step::{Progress, StepContext};
use super::step_snapshot::StepSnapshot;
use super::wire::Resumption;

impl<'t> StepContext<'t> {
    /// The check's target, as the later action with the same locator needs it.
    fn find_later_target(&self) -> Option<TargetElement<'t>> {
        let (baseline, index, target) =
            (self.baseline?, self.baseline_index?, self.target.as_ref()?);
        let selector = &baseline.steps[index].selector;
        let (action_index, action) = (baseline.steps.iter().enumerate().skip(index + 1))
            .find(|(_, step)| step.is_action() && step.selector == *selector)?;
        (target.usage == Usage::Inspect).then(|| TargetElement {
            has_effect: has_observable_effect(baseline, action_index),
            accepts_other_kinds: action.input_value.is_none(),
            ids_may_differ: target.ids_may_differ,
            ..TargetElement::new(target.element, Usage::Act)
        })
    }

    pub fn substitute_for_later_action(&mut self, snapshot: &StepSnapshot) -> io::Result<Progress> {
        let (Some(target), Some(page)) = (self.find_later_target(), &snapshot.page) else {
            return Ok(Progress::None);
        };
        let ranking = target.rank_candidates(page, Element::is_visible);
        for option in target.list_options(&ranking) {
            let found = &ranking.ranked[option.index];
            let key = self.build_choice_key("as", found.element);
            if option.confidence < Confidence::Speculative || self.is_disproved(&key) {
                continue;
            }
            let description = found.fingerprint.describe();
            let goal = LocatorGoal { allows_new_text: true, ..LocatorGoal::new(found.element) };
            let is_applied = self.apply_locator(snapshot, &goal, |change| {
                change.reason = format!("{} is now {description}", target.fingerprint.describe());
                (change.element, change.needs_review) = (description.clone(), true);
            })?;
            if is_applied {
                let choice = self.create_choice(key, description, option.confidence);
                let is_input = found.fingerprint.kind.is_field();
                self.lock_findings().pending_choice = Some(Choice { is_input, ..choice });
                self.resume_step(Some(snapshot), Resumption::default())?;
                return Ok(Progress::Finished);
            }
        }
        Ok(Progress::None)
    }
}
