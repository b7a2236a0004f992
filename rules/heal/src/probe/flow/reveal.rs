//! Searches the page's menus, tabs and disclosures for an element that is no longer in view.

use std::io;

use e2e_core::vocabulary::Category;
use e2e_page::locator::locator_call::LocatorCall;
use e2e_page::matcher::fingerprint::{ElementKind, Fingerprint};
use e2e_page::matcher::words::{Words, compute_overlap, is_destructive};
use e2e_page::matcher::{Confidence, Usage, describe_element};
use e2e_page::{Dom, Element};
use serde_json::json;

use super::NewStep;
use crate::probe::step::{Progress, StepContext};
use crate::probe::step_snapshot::{StepSnapshot, is_actionable};

/// For the page, and for what one opener shows.
const MAX_OPENERS: [usize; 2] = [7, 2];
/// Includes those that turn out to be covered.
const MAX_RANKED_OPENERS: usize = 16;
/// How far above a hidden element its opener may be.
const MAX_OPENER_DISTANCE: usize = 4;

/// A trial blocks requests, but cannot undo what a button does in the page itself.
fn may_change_page(button: &Fingerprint) -> bool {
    let words = Words::from_iter(
        button.list_identifier_words().into_iter().chain(button.labels.iter().flatten().cloned()),
    );
    let categories = [Category::Add, Category::Create, Category::New, Category::CopyAction];
    !button.is_menu_label()
        && (button.icons.contains("plus") || categories.iter().any(|it| it.contains_any(&words)))
}

/// Whether `opener` controls `hidden`, from 0 to 1.
fn compute_proximity(opener: Element, hidden: Element) -> f64 {
    let references = ["aria-controls", "href", "data-target", "data-bs-target", "popovertarget"];
    let ids = Vec::from_iter(
        references
            .iter()
            .filter_map(|it| opener.attribute(it))
            .map(|id| id.trim_start_matches('#')),
    );
    let is_linked = |it: Element| {
        it.attribute("id").is_some_and(|id| ids.contains(&id))
            || (it.attribute("aria-labelledby").is_some()
                && it.attribute("aria-labelledby") == opener.attribute("id"))
    };
    let mut containers =
        hidden.ancestors().skip_while(|it| !it.is_visible()).take(MAX_OPENER_DISTANCE);
    match containers.position(|it| it.tag() != "body" && it.contains(opener)) {
        _ if hidden.ancestors().any(is_linked) => 1.0,
        distance => distance.map_or(0.0, |distance| 0.8 / (distance + 1) as f64),
    }
}

impl StepContext<'_> {
    /// With `needs_hidden_match`, only if the target is already in the DOM.
    pub fn reveal_target(
        &mut self,
        snapshot: &StepSnapshot,
        needs_hidden_match: bool,
    ) -> io::Result<Progress> {
        let (Some(target), Some(page)) = (&self.target, &snapshot.page) else {
            return Ok(Progress::None);
        };
        let hidden = snapshot.single_match().filter(|it| !it.is_visible()).or_else(|| {
            let ranking = target.rank_candidates(page, |element| !element.is_visible());
            let best = target
                .list_options(&ranking)
                .into_iter()
                .find(|it| it.confidence == Confidence::Identified)?;
            let element = ranking.ranked[best.index].element;
            (target.fingerprint.labels.is_empty() || target.has_related_label(element))
                .then_some(element)
        });
        // After the same choices, another attempt would search the same page.
        let choices = Vec::from_iter(self.lock_findings().choices.iter().map(|it| it.key.clone()));
        let key =
            format!("{:?} {} search {choices:?}", self.baseline_index, self.inserted_step_count);
        if hidden.is_some() != needs_hidden_match || self.is_disproved(&key) {
            return Ok(Progress::None);
        }
        let known = self.list_available_targets(snapshot)?;
        let Some(path) = self.search_openers(snapshot, hidden, None, &known)? else {
            self.lock_findings().failed_searches.push(key);
            return Ok(Progress::None);
        };
        let changes = path.iter().map(|it| {
            self.write_step(self.step, it, "").map(|(site, code)| site.insert_before(&code))
        });
        let Some(changes) = changes.collect::<Option<Vec<_>>>() else { return Ok(Progress::None) };
        for (new_step, change) in path.iter().zip(changes) {
            let reason = match new_step.method {
                "hover" => format!("{} now appears on hover", self.describe_target()),
                _ => format!("{} is now behind {}", self.describe_target(), new_step.element),
            };
            self.record_new_step(new_step, change, reason, self.baseline_index)?;
        }
        Ok(Progress::PageChanged)
    }

    /// The likeliest first. After one opener, `previous` is the page before it, and only what has appeared counts.
    fn list_openers<'s>(
        &self,
        snapshot: &'s StepSnapshot,
        hidden: Option<Element>,
        previous: Option<&Dom>,
    ) -> Vec<(Element<'s>, &'static str)> {
        let Some(target) = &self.target else { return Vec::new() };
        let is_in = |page: &Dom, found: &Fingerprint, is_live: bool| {
            let controls =
                page.elements().filter(|it| it.is_control() && (!is_live || it.is_visible()));
            controls.into_iter().any(|it| {
                if found.labels.is_empty() {
                    found.compute_similarity(it.fingerprint()) > 0.85
                } else {
                    found.has_name_of(it)
                }
            })
        };
        let mut scored = Vec::new();
        for element in snapshot.list_visible_elements().filter(|it| it.is_enabled()) {
            let is_declared = element.is_expander() && !element.is_expanded();
            let kind = ElementKind::from_element(element);
            if !(kind == ElementKind::Clickable
                || (is_declared
                    && kind == ElementKind::Plain
                    && !element.descendants().any(Element::is_control)))
            {
                continue;
            }
            let found = element.fingerprint();
            let proximity = hidden.map_or(0.0, |hidden| compute_proximity(element, hidden));
            let submits = element.attribute("type") == Some("submit") || found.link.is_some();
            let is_added = !is_in(target.element.dom(), found, false);
            // A check must not find its element by looking where the baseline could have looked too.
            let is_eligible = match is_declared {
                true => is_added || proximity > 0.0 || target.usage == Usage::Act,
                false => {
                    !submits
                        && !may_change_page(found)
                        && is_added
                        && (proximity > 0.0
                            || element.text().chars().count() <= 1
                            || found.is_menu_label())
                }
            };
            let is_safe = !found.labels.iter().chain([&found.icons]).any(is_destructive)
                && !target.is_other_record(element);
            if is_eligible && is_safe && !previous.is_some_and(|page| is_in(page, found, true)) {
                let label_overlap = found
                    .labels
                    .first()
                    .map_or(0.0, |it| compute_overlap(it, &target.list_context_words()));
                let score = 2.0 * proximity
                    + target.fingerprint.compute_structural_similarity(found)
                    + label_overlap
                    + 0.4 * f64::from(is_added)
                    + 0.2 * f64::from(is_declared)
                    + 0.3 * f64::from(found.is_menu_label());
                scored.push((score, element));
            }
        }
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored.into_iter().take(MAX_RANKED_OPENERS).map(|(_, element)| (element, "click")).collect()
    }

    /// The openers that lead to a candidate other than the `known` ones. They are left open.
    fn search_openers(
        &mut self,
        snapshot: &StepSnapshot,
        hidden: Option<Element>,
        previous: Option<&Dom>,
        known: &[String],
    ) -> io::Result<Option<Vec<NewStep>>> {
        let mut openers = self.list_openers(snapshot, hidden, previous);
        let container = hidden
            .and_then(|it| it.ancestors().find(|it| it.is_visible() && !it.text().is_empty()));
        let record = self
            .target
            .as_ref()
            .zip(snapshot.page.as_ref())
            .and_then(|(target, page)| target.find_record(page));
        if let Some(hovered) =
            container.or(record).filter(|it| previous.is_none() && it.tag() != "body")
        {
            // Hovering changes nothing, so it comes before every opener but the one that names the hidden element.
            let is_linked = |(opener, _): &(Element, _)| {
                hidden.is_some_and(|it| {
                    opener.is_expander()
                        && !opener.is_expanded()
                        && compute_proximity(*opener, it) >= 0.8
                })
            };
            openers.insert(usize::from(openers.first().is_some_and(is_linked)), (hovered, "hover"));
        }
        let mut steps = Vec::new();
        for (element, method) in openers {
            if steps.len() == MAX_OPENERS[usize::from(previous.is_some())] {
                break;
            }
            let Some(new_step) = self.build_new_step(snapshot, element, method)? else { continue };
            if self.is_step_covered(&new_step)? {
                continue;
            }
            let selected_tab =
                element.ancestors().find(|it| it.role() == Some("tablist")).and_then(|list| {
                    list.descendants().find(|it| it.attribute("aria-selected") == Some("true"))
                });
            let restorer = match selected_tab {
                Some(tab) => self.build_new_step(snapshot, tab, "click")?,
                None => None,
            };
            steps.push((new_step, restorer));
        }
        for (new_step, restorer) in steps {
            let Some(opened) = self.run_trial(&new_step)? else { continue };
            if self.list_available_targets(&opened)?.iter().any(|it| !known.contains(it)) {
                return Ok(Some(vec![new_step]));
            }
            if opened.is_same_page(snapshot) {
                continue;
            }
            if previous.is_none()
                && let Some(rest) =
                    self.search_openers(&opened, None, snapshot.page.as_ref(), known)?
            {
                return Ok(Some([vec![new_step], rest].concat()));
            }
            if new_step.method == "click" && (previous.is_none() || restorer.is_some()) {
                self.close_opener(&new_step, restorer.as_ref(), &opened)?;
            }
        }
        Ok(None)
    }

    /// Performs `new_step` with every write blocked. `None` if it failed or tried to write, and so is no opener.
    fn run_trial(&mut self, new_step: &NewStep) -> io::Result<Option<StepSnapshot>> {
        let trial = self.lock_findings().guard.policy.begin_trial();
        let snapshot = match self.perform_step(new_step)? {
            true => Some(self.capture_stable_snapshot()?),
            false => None,
        };
        let has_written = self.lock_findings().guard.policy.end_trial(trial);
        Ok(snapshot.filter(|_| !has_written))
    }

    fn close_opener(
        &mut self,
        opener: &NewStep,
        restorer: Option<&NewStep>,
        opened: &StepSnapshot,
    ) -> io::Result<()> {
        if let Some(restorer) = restorer {
            return self.run_trial(restorer).map(drop);
        }
        let is_popup = |it: Element| matches!(it.role(), Some("menu" | "listbox" | "dialog"));
        // Escape would also close a dialog that the target is in.
        let is_in_dialog =
            self.target.as_ref().is_some_and(|it| it.element.ancestors().any(Element::is_dialog));
        if !is_in_dialog || opened.list_visible_elements().filter(|it| is_popup(*it)).count() > 1 {
            let root = self.step.build_frame_plan(&[LocatorCall::new("locator", ":root")]);
            self.connection.perform_action(&root, "press", json!(["Escape"]))?;
        }
        let snapshot = self.capture_stable_snapshot()?;
        let [opened_count, count] =
            [opened, &snapshot].map(|it| it.list_visible_elements().count());
        if count >= opened_count {
            self.run_trial(opener)?;
        }
        Ok(())
    }

    /// Describes the visible elements that the step could use.
    fn list_available_targets(&mut self, snapshot: &StepSnapshot) -> io::Result<Vec<String>> {
        let matched = snapshot.single_match().filter(|it| {
            it.is_visible() && is_actionable(self.step, *it) && self.matches_baseline(*it)
        });
        let failure = self.search_failure.clone();
        let matches = self.list_matches(snapshot)?;
        self.search_failure = failure;
        let has_related_label =
            |element| self.target.as_ref().is_some_and(|it| it.has_related_label(element));
        let candidates = matches.untried.into_iter().filter(|it| {
            it.confidence == Confidence::Identified
                || (it.confidence == Confidence::Plausible && has_related_label(it.element))
        });
        let elements = candidates.map(|it| it.element).chain(matched);
        Ok(elements.map(|it| describe_element(it, it.fingerprint())).collect())
    }
}
