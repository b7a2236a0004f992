//! Drops a step whose element is gone, if the page is already in the state that the step produced.

use std::io;

use e2e_page::effect::PageChange;
use e2e_page::matcher::route::Route;
use e2e_page::matcher::{Usage, resolve_control};
use e2e_page::{Dom, Element};

use crate::guard::GuardedStep;
use crate::probe::ExecutedStep;
use crate::probe::step::{Progress, StepContext};
use crate::probe::step_snapshot::StepSnapshot;
use crate::probe::wire::Resumption;
use crate::source::patch::{Change, Edit};
use crate::suggestion::FailureKind;

fn has_counterpart(page: Option<&Dom>, element: Element) -> bool {
    let expected = resolve_control(element, Usage::Act).fingerprint();
    let mut visible_elements =
        page.into_iter().flat_map(Dom::elements).filter(|it| it.tag() == expected.tag);
    visible_elements.any(|it| !it.is_hidden() && expected.has_name_of(it))
}

impl StepContext<'_> {
    /// With `accepts_dismissal`, also a step that only closed something, which is weaker evidence.
    pub fn drop_step(
        &mut self,
        snapshot: &StepSnapshot,
        accepts_dismissal: bool,
    ) -> io::Result<Progress> {
        let (Some(baseline), Some(index), Some(target), Some(page)) =
            (self.baseline, self.baseline_index, &self.target, &snapshot.page)
        else {
            return Ok(Progress::None);
        };
        let (old, element) = (&baseline.steps[index], target.element);
        let findings = self.lock_findings();
        let Some(window) = findings.guard.get_window(index).filter(|_| target.usage == Usage::Act)
        else {
            return Ok(Progress::None);
        };
        let policy = &findings.guard.policy;
        let is_write_done =
            policy.has_sent_write(&window) || policy.get_premature_write().is_some();
        let owes_write = !is_write_done && policy.find_missing_write(&window).is_some();
        drop(findings);
        let change = PageChange::from_step(old);
        let destination = change.as_ref().and_then(|it| it.destination.as_ref());
        let has_arrived =
            destination.map(|it| it.is_same_page(&Route::parse(&page.url), target.ids_may_differ));
        let next = baseline.steps.get(index + 1);
        let next_target = next.and_then(|it| it.page.as_ref()?.target());
        let reveals_next = next_target.is_some_and(|it| {
            element.is_opener()
                || element.role() == Some("tab")
                || !has_counterpart(old.page.as_ref(), it)
        });
        let only_closes = !has_counterpart(old.after.as_ref(), element)
            && change.as_ref().is_some_and(|it| it.added_words.is_empty());
        let is_repeated_input = || {
            old.input_value.is_some()
                && baseline.steps[..index]
                    .iter()
                    .any(|it| it.input_value == old.input_value && it.selector != old.selector)
        };
        let is_redundant = match target.fingerprint.kind.is_field() {
            true => accepts_dismissal && is_repeated_input(),
            false if accepts_dismissal => {
                only_closes && !snapshot.list_visible_elements().any(Element::is_dialog)
            }
            false => is_write_done || has_arrived == Some(true) || reveals_next,
        };
        if owes_write || !is_redundant || (has_arrived == Some(false) && !is_write_done) {
            return Ok(Progress::None);
        }
        let is_next_ready = match next {
            Some(next) if !is_write_done => {
                self.evaluate_step(snapshot, next)?.0
                    || (next.is_action()
                        && next_target.is_some_and(|it| self.shows_counterpart(snapshot, it)))
            }
            _ => is_write_done || has_arrived == Some(true),
        };
        let site = self.find_site(self.step, false).filter(|site| self.is_whole_statement(site));
        let Some(site) = site.filter(|_| is_next_ready) else { return Ok(Progress::None) };
        let reason = format!("{} is gone, and the flow no longer needs it", self.describe_target());
        let guarded =
            GuardedStep { baseline_index: Some(index), is_action: true, ..GuardedStep::default() };
        let mut findings = self.lock_findings();
        let change = Change::new(&site.file, site.statement, Edit::Replace(String::new()));
        findings.add_changes([Change {
            failure: FailureKind::ElementNotInteractable,
            reason,
            ..change
        }]);
        if let Some(previous) = findings.executed_steps.iter_mut().rfind(|it| it.guarded.is_action)
        {
            previous.guarded.dropped_index = Some(index);
        }
        findings.guard.begin_step(self.step, &guarded);
        let guarded = GuardedStep { is_action: false, ..guarded };
        findings.executed_steps.push(ExecutedStep {
            guarded,
            url: page.url.clone(),
            ..ExecutedStep::default()
        });
        drop(findings);
        self.connection.resume_step(&Resumption { is_skipped: true, ..Resumption::default() })?;
        Ok(Progress::Finished)
    }
}
