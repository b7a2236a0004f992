//! Passes what a release put between two steps: a confirmation, a notice or a wizard's page.

use std::cmp::Reverse;
use std::io;

use e2e_core::vocabulary::Category;
use e2e_page::matcher::fingerprint::{ElementKind, Fingerprint};
use e2e_page::matcher::words::{Relation, extract_words, is_destructive};
use e2e_page::matcher::{Confidence, Usage, resolve_control};
use e2e_page::{Dom, Element};

use crate::probe::step::{Progress, StepContext};
use crate::probe::step_snapshot::StepSnapshot;
use crate::probe::wire::Resumption;
use crate::source::patch::Change;
use crate::suggestion::FailureKind;

const MAX_TRIED_BUTTONS: usize = 3;

struct Button<'s> {
    element: Element<'s>,
    fingerprint: &'s Fingerprint,
    /// The dialog or the overlay that it is in.
    container: Option<Element<'s>>,
}

impl Button<'_> {
    fn has_word(&self, categories: &[Category]) -> bool {
        let labels = self.fingerprint.labels.iter().chain([&self.fingerprint.icons]).take(2);
        labels.into_iter().any(|label| categories.iter().any(|it| it.contains_any(label)))
    }

    fn is_dismissive(&self) -> bool {
        use Category::*;
        self.fingerprint.labels.is_empty()
            || self.has_word(&[
                CancelAction,
                BackAction,
                NegatedAction,
                RejectAction,
                DraftAction,
                DeclineButton,
                DismissBanner,
            ])
    }

    fn is_affirmative(&self) -> bool {
        let is_submit = self.element.attribute("type") == Some("submit");
        !self.is_dismissive()
            && (is_submit
                || self.has_word(&[
                    Category::SubmitAction,
                    Category::ApproveAction,
                    Category::ConfirmButton,
                    Category::Next,
                ]))
    }

    fn is_in(&self, page: Option<&Dom>, is_live: bool) -> bool {
        let elements = page.into_iter().flat_map(Dom::elements);
        let visible_elements = elements.filter(|it| {
            it.is_control() && if is_live { it.is_visible() } else { !it.is_hidden() }
        });
        let is_in_dialog = self.element.ancestors().any(Element::is_dialog);
        visible_elements
            .filter(|it| it.ancestors().any(Element::is_dialog) == is_in_dialog)
            .any(|it| self.fingerprint.has_name_of(it))
    }
}

fn list_buttons<'s>(snapshot: &'s StepSnapshot, overlay: Option<Element<'s>>) -> Vec<Button<'s>> {
    let is_button =
        |it: &Element| ElementKind::from_element(*it) == ElementKind::Clickable && it.is_enabled();
    let buttons = snapshot.list_visible_elements().filter(is_button).map(|element| {
        let container = element.ancestors().find(|it| it.is_dialog() || Some(*it) == overlay);
        Button { element, fingerprint: element.fingerprint(), container }
    });
    buttons.filter(|it| it.container.is_some() || it.fingerprint.link.is_none()).collect()
}

/// As in `dialog "Delete this item?"`.
fn describe_container(container: Element) -> String {
    let heading =
        container.descendants().find(|it| it.role() == Some("heading")).map(Element::text);
    let mut fingerprint = container.fingerprint().clone();
    let first_text = || container.texts().next().map(|(_, text)| text.trim().to_owned());
    fingerprint.name = Some(container.name())
        .filter(|it| !it.is_empty())
        .or(heading)
        .or_else(first_text)
        .unwrap_or_default();
    fingerprint.role = Some(if container.is_dialog() { "dialog" } else { "notice" }.into());
    fingerprint.describe()
}

impl<'t> StepContext<'t> {
    /// Handles the report that an action has run, which the previous attempt found to be unfinished.
    pub fn finish_action(&mut self) -> io::Result<()> {
        self.baseline_index =
            self.lock_findings().previous_attempt.unfinished_action.map(|index| index + 1);
        while self.lock_findings().guard.find_unfinished_action().is_some() {
            let snapshot = self.capture_stable_snapshot()?;
            let is_unfinished = self.lock_findings().guard.find_unfinished_action().is_some();
            if !is_unfinished
                || !matches!(self.pass_new_dialog(&snapshot, false)?, Progress::PageChanged)
            {
                break;
            }
        }
        self.connection.resume_step(&Resumption::default())
    }

    /// The element of the latest action, in the baseline.
    fn get_previous_target(&self) -> Option<&'t Fingerprint> {
        let steps = self.baseline?.steps.get(..self.baseline_index?)?;
        let element = steps.iter().rfind(|it| it.is_action())?.page.as_ref()?.target()?;
        Some(resolve_control(element, Usage::Act).fingerprint())
    }

    /// Confirms the latest action, or dismisses a dialog or a notice that is in the way.
    pub fn pass_new_dialog(
        &mut self,
        snapshot: &StepSnapshot,
        is_covered: bool,
    ) -> io::Result<Progress> {
        let findings = self.lock_findings();
        let is_unfinished = findings.guard.find_unfinished_action().is_some();
        let page_before = findings.last_action.as_ref().and_then(|it| it.1.clone());
        drop(findings);
        if self.baseline_index.is_none() || snapshot.find_new_app_error(self.baseline).is_some() {
            return Ok(Progress::None);
        }
        if let Some(message) = &snapshot.observation.dismissed_confirmation {
            return self.accept_confirmation(message);
        }
        let matched = snapshot.single_match();
        let overlay = snapshot.find_cover().filter(|_| is_covered).and_then(|cover| {
            cover
                .ancestors()
                .take_while(|it| !matched.is_some_and(|found| it.contains(found)))
                .last()
        });
        let previous = self.get_previous_target();
        let was_destructive = previous.as_ref().is_some_and(|it| {
            it.list_identifier_words()
                .iter()
                .chain(it.labels.iter().flatten())
                .any(|word| is_destructive(&[word.clone()].into()))
        });
        let has_navigated = page_before
            .as_ref()
            .zip(snapshot.page.as_ref())
            .is_none_or(|(old, new)| old.url != new.url);
        let mut ranked = Vec::new();
        for button in list_buttons(snapshot, overlay) {
            let is_new = page_before.is_some() && !button.is_in(page_before.as_ref(), true);
            let is_added = !button.is_in(self.get_baseline_page(), false);
            let is_related = previous
                .as_ref()
                .is_some_and(|it| it.compare_labels(button.fingerprint) >= Relation::Extended);
            let confirms = is_unfinished || (is_new && !has_navigated);
            let is_eligible = match button.container {
                // An error message is a finding, and no step of the flow.
                Some(container)
                    if Category::Error.contains_any(&extract_words(&container.text()))
                        && !is_unfinished =>
                {
                    false
                }
                _ if is_unfinished => (is_new || is_added) && !button.is_dismissive(),
                Some(container) if container.is_dialog() => {
                    is_added && !matched.is_some_and(|it| container.contains(it))
                }
                Some(_) => {
                    !button.fingerprint.labels.is_empty() && button.is_dismissive()
                        || button.has_word(&[Category::ApproveAction])
                }
                None => is_new && is_added && was_destructive && !button.is_dismissive(),
            };
            let is_safe = was_destructive
                || is_unfinished
                || !button.fingerprint.labels.iter().any(is_destructive);
            let is_plausible = button.container.is_some()
                || is_related
                || button.is_affirmative()
                || (is_new && is_added);
            if is_eligible && is_safe && is_plausible {
                let rank = (
                    button.container.is_some(),
                    button.is_dismissive() != confirms,
                    is_related,
                    button.is_affirmative(),
                );
                ranked.push((rank, button));
            }
        }
        // The primary button usually comes last.
        ranked.reverse();
        ranked.sort_by_key(|(rank, _)| Reverse(*rank));
        let is_only = ranked.iter().filter(|(_, button)| !button.is_dismissive()).count() == 1;
        for ((_, _, is_related, _), button) in ranked.iter().take(MAX_TRIED_BUTTONS) {
            let (container, name) =
                (button.container.map(describe_container), button.fingerprint.describe());
            let is_confirmation = !button.is_dismissive() && (is_unfinished || !has_navigated);
            let reason = match (container, previous.as_ref().filter(|_| is_confirmation)) {
                (Some(container), Some(previous)) => {
                    format!("{} now asks for confirmation in {container}", previous.describe())
                }
                (Some(container), None) => format!("{container} is now in the way"),
                (None, _) => format!("{name} now completes the previous step"),
            };
            match self.click_button(
                snapshot,
                button,
                reason,
                is_confirmation,
                *is_related || is_only,
            )? {
                Progress::None => {}
                progress => return Ok(progress),
            }
        }
        Ok(Progress::None)
    }

    /// Goes on from a page that the baseline did not have. With `repeats_previous`, only by the same button as before.
    pub fn pass_wizard_page(
        &mut self,
        snapshot: &StepSnapshot,
        repeats_previous: bool,
    ) -> io::Result<Progress> {
        let page_before = self.lock_findings().last_action.as_ref().and_then(|it| it.1.clone());
        let (Some(previous), Some(baseline_page), Some(page_before)) =
            (self.get_previous_target(), self.get_baseline_page(), page_before)
        else {
            return Ok(Progress::None);
        };
        let is_new_content = |element: Element| {
            let text = element.own_text();
            let is_absent = |page: &Dom, is_live: bool| {
                !page.elements().any(|it| it.own_text() == text && (!is_live || it.is_visible()))
            };
            !text.is_empty()
                && !element.is_control()
                && is_absent(&page_before, true)
                && is_absent(baseline_page, false)
        };
        let heading = snapshot
            .list_visible_elements()
            .filter(|it| is_new_content(*it))
            .min_by_key(|it| it.role() != Some("heading"));
        let Some(heading) =
            heading.filter(|it| !Category::Error.contains_any(&extract_words(&it.own_text())))
        else {
            return Ok(Progress::None);
        };
        let is_next = |button: &Button| match repeats_previous {
            true => !button.is_dismissive() && previous.has_same_name(button.fingerprint),
            false => button.is_affirmative() && !button.is_in(Some(baseline_page), false),
        };
        let Some(button) = list_buttons(snapshot, None).into_iter().rfind(is_next) else {
            return Ok(Progress::None);
        };
        let reason = format!(
            "a new page, \"{}\", now comes before {}",
            heading.own_text(),
            self.describe_target()
        );
        self.click_button(snapshot, &button, reason, false, false)
    }

    /// `follows_previous` writes the click after the latest action, so that a helper gains it for all of its callers.
    fn click_button(
        &mut self,
        snapshot: &StepSnapshot,
        button: &Button,
        reason: String,
        follows_previous: bool,
        is_primary: bool,
    ) -> io::Result<Progress> {
        let key = self.build_choice_key("via", button.element);
        let new_step = if self.is_disproved(&key) {
            None
        } else {
            self.build_new_step(snapshot, button.element, "click")?
        };
        let Some(mut new_step) = new_step else { return Ok(Progress::None) };
        new_step.substitution.has_expected_name = is_primary;
        let previous = self
            .lock_findings()
            .last_action
            .as_ref()
            .map(|it| it.0.clone())
            .filter(|_| follows_previous);
        let after_previous = previous
            .and_then(|it| self.write_step(&it, &new_step, ""))
            .map(|(site, code)| site.insert_after(&code));
        let before_step = || {
            self.write_step(self.step, &new_step, "").map(|(site, code)| site.insert_before(&code))
        };
        let Some(change) =
            after_previous.or_else(|| before_step().filter(|_| !self.step.is_completed))
        else {
            return Ok(Progress::None);
        };
        let step_index = self.lock_findings().executed_steps.len();
        let choice = self.create_choice(key, new_step.element.clone(), Confidence::Speculative);
        self.lock_findings().choices.push(choice.at_step(step_index));
        self.record_new_step(&new_step, change, reason, self.baseline_index)?;
        self.perform_step(&new_step).map(|_| Progress::PageChanged)
    }

    /// Playwright dismisses a native dialog that the test does not handle.
    fn accept_confirmation(&mut self, message: &str) -> io::Result<Progress> {
        let mut findings = self.lock_findings();
        let site = findings.last_action.as_ref().and_then(|it| self.find_site(&it.0, false));
        let (Some(site), Some(index)) =
            (site, findings.executed_steps.iter().rposition(|it| it.guarded.is_action))
        else {
            return Ok(Progress::None);
        };
        let code = format!(
            "{}.once({}, (dialog) => dialog.accept())",
            site.page,
            site.quote_string("dialog")
        );
        let reason = format!("the app now asks \"{message}\"");
        findings.add_changes([Change {
            failure: FailureKind::ElementNotInteractable,
            reason,
            ..site.insert_before(&code)
        }]);
        // The confirmed action is guarded like a substitute, here and in the proof.
        let guarded = &mut findings.executed_steps[index].guarded;
        guarded.substitution.get_or_insert_default().has_expected_name = true;
        let guarded = guarded.clone();
        findings.guard.begin_step(self.step, &guarded);
        drop(findings);
        Ok(if self.connection.accept_confirmation()? {
            Progress::PageChanged
        } else {
            Progress::None
        })
    }
}
