//! Rules about what is between the last action and the failing step: a dialog, a page, a menu or a field.

use std::collections::HashSet;
use std::sync::LazyLock;

use e2e_core::text::{format_list, is_listed, split_words};
use e2e_page::matcher::fingerprint::ElementKind;
use e2e_page::{Dom, Element};
use e2e_playwright::report::TestError;
use regex::Regex;

use super::attempt::{is_action, is_gesture};
use super::comparison::{PageComparison, get_step_target};
use super::elements::{
    Similarity, collect_page_texts, collect_texts, describe_container, describe_element,
    find_closed_container, find_counterpart, get_label, get_stable_label, has_new_artifact,
    is_disabled, is_expanding_control, list_visible_controls,
};
use super::symptom::Symptom;
use super::traffic::normalize_route;
use crate::triage::diagnosis::{Category, Diagnosis, format_excerpt};

fn has_class_word(element: Element, list: &str) -> bool {
    let names = ["class", "id"].into_iter().filter_map(|name| element.attribute(name));
    names.flat_map(split_words).any(|word| is_listed(list, &word.to_lowercase()))
}

/// Includes the dialogs that have no role.
fn is_overlay(element: Element) -> bool {
    element.is_dialog()
        || (!is_listed("html body main", element.tag())
            && has_class_word(element, "modal dialog consent cookie cookies tour"))
}

fn is_error_message(element: Element) -> bool {
    let is_error_heading = || {
        let text = element.text().to_lowercase();
        ["error", "went wrong", "not found"].iter().any(|pattern| text.contains(pattern))
    };
    (element.attribute("role") == Some("alert") && !has_class_word(element, "success info"))
        || (!element.is_control() && has_class_word(element, "error errors errorlist errornote"))
        || (is_listed("h1 h2", element.tag()) && is_error_heading())
}

/// The element that received the click instead of the target, from the preview in Playwright's call log.
pub fn find_covering_element<'p>(page: &'p Dom, error: &TestError) -> Option<Element<'p>> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r#"<([\w-]+)((?:[^>"]|"[^"]*")*)>([^<]*)"#, r#"([\w:-]+)="([^"…]*)"#]
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let line = error.message.lines().rfind(|line| line.contains("intercepts pointer events"))?;
    // The last preview is of the subtree's root.
    let preview = PATTERNS[0].captures(line.rsplit("> from ").next()?)?;
    let text = preview[3].split(['…', '↵']).next().unwrap_or_default().trim();
    let is_match = |element: &Element| {
        element.tag() == &preview[1]
            && (line.contains("/>") || element.text().contains(text))
            && PATTERNS[1].captures_iter(&preview[2]).all(|attribute| {
                element.attribute(&attribute[1]).is_some_and(|it| it.starts_with(&attribute[2]))
            })
    };
    // An overlay follows the content that it covers.
    page.elements().filter(is_match).last()
}

impl<'t> PageComparison<'t> {
    fn list_error_messages(&self) -> impl Iterator<Item = Element<'t>> {
        let previous_texts = self.previous_page.map(collect_page_texts).unwrap_or_default();
        self.page.elements().filter(|it| is_error_message(*it)).filter(move |element| {
            let is_new = |text: &String| {
                !self.baseline_texts.contains(text) && !previous_texts.contains(text)
            };
            collect_texts(*element).iter().any(is_new)
        })
    }

    /// An error message that appeared with the last action, and that the baseline's page did not show.
    pub fn diagnose_error_message(&self) -> Option<Diagnosis> {
        let text = self.list_error_messages().next()?.text();
        let cause = format!("the app says “{}”", format_excerpt(&text));
        Some(
            Diagnosis::new(Category::RealBug, 0.8, cause)
                .with_evidence(self.describe_route_mismatch()),
        )
    }

    /// The form did not submit, and has an empty field that the baseline run did not require.
    pub fn diagnose_required_field(&self) -> Option<Diagnosis> {
        let is_required = |field: &Element| {
            let is_set = |name: &&str| field.attribute(name) == Some("true");
            ElementKind::from_element(*field).is_field()
                && (field.attribute("required").is_some()
                    || ["aria-required", "aria-invalid"].iter().any(is_set))
        };
        let is_empty = |field: &Element| match ElementKind::from_element(*field) {
            ElementKind::Checkable => field.attribute("__playwright_checked_") != Some("true"),
            _ => field.attribute("__playwright_value_").is_none_or(str::is_empty),
        };
        let list_keys = |field: Element| {
            let attributes = ["name", "id"].map(|name| field.attribute(name).map(str::to_owned));
            attributes.into_iter().flatten().chain([get_label(field)]).filter(|it| !it.is_empty())
        };
        let is_target_disabled = self.symptom == Symptom::NotActionable
            && self.counterpart.is_some_and(|counterpart| is_disabled(counterpart.element));
        let submitter = match is_target_disabled {
            true => self.counterpart?.element,
            false => {
                let page = self.previous_page.or(self.expected_previous_page)?;
                let has_stalled = self.failing().find_last_action().is_some_and(is_gesture)
                    && self.lacks_effect()
                    && normalize_route(&page.url) == self.get_route();
                page.target().filter(|_| has_stalled)?
            }
        };
        let is_unfilled = |field: &Element| is_required(field) && is_empty(field);
        let baseline_pages = self.expected_previous_page.into_iter().chain([self.expected_page]);
        let known = HashSet::<String>::from_iter(
            baseline_pages.flat_map(Dom::elements).filter(is_unfilled).flat_map(list_keys),
        );
        let form = submitter.ancestors().find(|it| it.tag() == "form");
        let form_keys = form.map(|form| {
            HashSet::<String>::from_iter(
                form.descendants().filter(|it| it.is_control()).flat_map(list_keys),
            )
        });
        let is_in_form = |field: &Element| match &form_keys {
            Some(keys) => list_keys(*field).any(|key| keys.contains(&key)),
            None => self.texts.contains(&get_stable_label(submitter)),
        };
        let mut fields = list_visible_controls(self.page).filter(is_unfilled).filter(is_in_form);
        let field = fields.find(|field| !list_keys(*field).any(|key| known.contains(&key)))?;
        let cause = format!("{} now requires {}", self.get_route(), describe_element(field));
        Some(Diagnosis::new(Category::FlowChange, 0.85, cause))
    }

    /// Whether most of `element` is text that the baseline run did not show.
    fn has_new_content(&self, element: Element) -> bool {
        let texts = collect_texts(element);
        2 * texts.difference(&self.baseline_texts).count() >= texts.len().max(1)
    }

    /// A new dialog that the last action opened, or that blocks the step's target.
    pub fn diagnose_new_dialog(&self) -> Option<Diagnosis> {
        let (failing, action) = (self.failing(), self.describe_last_action());
        let dialogs = &failing.trace.dialogs;
        if let Some((time, message)) = dialogs.iter().rfind(|it| it.0 < failing.get_end_time())
            && dialogs.len() > self.alignment.baseline.digest.dialog_count
            && failing.is_triggered_by_last_action(*time)
            && self.lacks_effect()
        {
            let cause =
                format!("{action} now opens the browser dialog “{}”", format_excerpt(message));
            return Some(Diagnosis::new(Category::FlowChange, 0.85, cause));
        }
        let covering = find_covering_element(self.page, self.error);
        let previous_texts = self.previous_page.map(collect_page_texts);
        let has_opened = |dialog: Element| match &previous_texts {
            Some(texts) => !collect_texts(dialog).is_subset(texts),
            None => self.alignment.is_write_missing(),
        };
        let follows_gesture = failing.find_last_action().is_some_and(is_gesture);
        let has_stalled = self.lacks_effect()
            || (self.is_check()
                && self.counterpart.is_none_or(|it| it.similarity > Similarity::SameLabel));
        // A modal dialog hides the rest of the page from role locators.
        let hides_target = self.counterpart.is_some_and(|it| it.element.is_hidden());
        let expects_dialog =
            self.target.as_ref().is_some_and(|it| it.element.ancestors().any(is_overlay));
        let is_blocking = |dialog: &Element| {
            let is_modal = dialog.is_dialog();
            match covering {
                Some(covering) => is_modal || dialog.contains(covering) || is_overlay(covering),
                None if hides_target && is_modal => true,
                None if expects_dialog && self.is_expected_page => false,
                None => follows_gesture && has_stalled && has_opened(*dialog),
            }
        };
        let mut dialogs = Vec::from_iter(self.page.elements().filter(|it| {
            is_overlay(*it)
                && it.descendants().any(|it| it.is_control() && !it.is_hidden())
                && self.has_new_content(*it)
                && is_blocking(it)
                && !self.list_error_messages().any(|message| it.contains(message))
        }));
        dialogs.sort_by_key(|dialog| !dialog.is_dialog());
        let dialog = *dialogs.first()?;
        let name =
            describe_element(dialog).replacen(&format!("the {} ", dialog.tag()), "the dialog ", 1);
        let cause = match follows_gesture && has_opened(dialog) {
            true => format!("{action} now opens {name}"),
            false => format!("{name} now blocks {}", self.describe_target()),
        };
        let controls = dialog.descendants().filter(|it| it.is_control() && !it.is_hidden());
        let controls = Vec::from_iter(controls.take(4).map(describe_element)).join(", ");
        Some(
            Diagnosis::new(Category::FlowChange, 0.85, cause)
                .with_evidence([format!("it has {controls}")]),
        )
    }

    /// The step's target is gone, and the page already has what that step revealed.
    pub fn diagnose_removed_step(&self) -> Option<Diagnosis> {
        let (alignment, failing) = (self.alignment, self.failing());
        let (index, target) = (alignment.find_index(failing.step)?, self.target.as_ref()?);
        let steps = &alignment.baseline.summary.steps;
        let since = failing.find_last_action().map_or(0.0, |call| call.start);
        if self.symptom != Symptom::Missing
            || !is_action(&steps[index].method)
            || self
                .counterpart
                .is_some_and(|it| it.similarity < Similarity::Positional && !it.element.is_hidden())
            || alignment.lacks_write(&steps[index], since)
        {
            return None;
        }
        let next = steps[index + 1..].iter().find_map(get_step_target)?;
        let find_in = |page| {
            find_counterpart(&next, page)
                .filter(|it| it.similarity < Similarity::Positional && !it.element.is_hidden())
        };
        let closed = find_counterpart(&next, self.page)
            .and_then(|it| find_closed_container(it.element, it.element.is_hidden()));
        if let Some(expander) = closed.filter(|_| target.element.is_opener()) {
            let cause = format!("{} is now {}", self.describe_target(), describe_element(expander));
            let evidence =
                format!("it opens {}, which the next step uses", describe_element(next.element));
            return Some(Diagnosis::new(Category::Frontend, 0.75, cause).with_evidence([evidence]));
        }
        let found = find_in(self.page)?;
        // A trace has no styles, so an element that was in the DOM before the step may still be hidden.
        let has_closed_overlay = target.fingerprint.kind == ElementKind::Clickable
            && target.element.ancestors().any(is_overlay)
            && !found.element.ancestors().any(is_overlay);
        let was_gate = find_in(self.expected_page).is_none()
            || (is_expanding_control(target.element) && self.counterpart.is_none())
            || has_closed_overlay;
        let is_replaced = self.counterpart.is_some_and(|it| is_expanding_control(it.element));
        let cause = format!(
            "the step on {} is gone, and the page already has {}",
            self.describe_target(),
            describe_element(found.element)
        );
        (was_gate && !is_replaced).then(|| Diagnosis::new(Category::FlowChange, 0.8, cause))
    }

    /// The target is not in the DOM, and a closed menu or tab is where it was.
    pub fn diagnose_adjacent_container(&self, must_be_new: bool) -> Option<Diagnosis> {
        const MAX_DEPTH: usize = 6;
        let target = self.target.as_ref()?.element;
        if self.symptom != Symptom::Missing
            || !self.is_expected_page
            || is_expanding_control(target)
            || (self.is_check() && !must_be_new)
            || self.counterpart.is_some_and(|it| {
                it.similarity < Similarity::Positional
                    || ElementKind::from_element(it.element).is_field()
            })
        {
            return None;
        }
        // The nearest ancestor with text that both runs show identifies a position in either page.
        let find_scope = |element: Element<'t>| {
            element.ancestors().skip(1).take(MAX_DEPTH).find_map(|scope| {
                let mut texts = collect_texts(scope);
                texts.retain(|it| self.texts.contains(it) && self.baseline_texts.contains(it));
                let own =
                    scope.descendants().filter(|it| *it == element || is_expanding_control(*it));
                for control in own {
                    texts.remove(&get_stable_label(control));
                }
                (!texts.is_empty()).then_some((scope, texts))
            })
        };
        let (baseline_scope, anchors) = find_scope(target)?;
        let count_expanders =
            |scope: Element| scope.descendants().filter(|it| is_expanding_control(*it)).count();
        let known = Vec::from_iter(
            baseline_scope.descendants().filter(|it| it.is_control()).map(get_label),
        );
        let is_adjacent = |expander: &Element<'t>| {
            find_scope(*expander).is_some_and(|(scope, texts)| {
                let is_new = count_expanders(scope) > count_expanders(baseline_scope)
                    && !known.iter().any(|it| !it.is_empty() && *it == get_label(*expander));
                2 * texts.intersection(&anchors).count() > texts.len().max(anchors.len())
                    && (is_new || !must_be_new)
            })
        };
        // A menu whose items are in the DOM is known not to have the target.
        let has_rendered_items = |expander: Element<'t>| {
            let mut controls = self.page.elements().filter(|it| it.is_control());
            controls.any(|it| find_closed_container(it, false) == Some(expander))
        };
        let expander = list_visible_controls(self.page)
            .filter(|it| is_expanding_control(*it) && !it.is_expanded())
            .filter(|it| it.attribute("aria-haspopup") != Some("dialog"))
            .find(|it| is_adjacent(it) && !has_rendered_items(*it))?;
        let cause = format!(
            "{} is gone, and {} is where it was",
            self.describe_target(),
            describe_container(expander)
        );
        Some(Diagnosis::new(Category::FlowChange, if must_be_new { 0.75 } else { 0.5 }, cause))
    }

    /// On a redesigned page, a missing menu button or the missing button of a single field.
    pub fn diagnose_replaced_control(&self) -> Option<Diagnosis> {
        const MAX_DEPTH: usize = 6;
        let target = self.target.as_ref().filter(|_| {
            self.symptom == Symptom::Missing
                && self.is_expected_page
                && !self.is_check()
                && self.counterpart.is_none()
        })?;
        let name = self.describe_target();
        if target.element.is_opener() {
            let is_new = |it: &Element| {
                is_expanding_control(*it) && !self.baseline_texts.contains(&get_stable_label(*it))
            };
            let menus = Vec::from_iter(
                list_visible_controls(self.page).filter(is_new).map(describe_container),
            );
            let cause =
                format!("{name} opened a menu, and the page now has {}", format_list(&menus, 3));
            return (!menus.is_empty()).then(|| Diagnosis::new(Category::Frontend, 0.5, cause));
        }
        let count_fields = |scope: Element| {
            scope
                .descendants()
                .filter(|it| ElementKind::from_element(*it).is_field() && !it.is_hidden())
                .count()
        };
        let is_field_button = self.failing().find_last_action()?.method == "fill"
            && target.element.role() == Some("button")
            && target.element.ancestors().take(MAX_DEPTH).any(|scope| count_fields(scope) == 1);
        let cause =
            format!("{name} is gone, and {} may now submit itself", self.describe_last_action());
        is_field_button.then(|| Diagnosis::new(Category::FlowChange, 0.5, cause))
    }

    /// The last action did not lead to the page that it led to in the baseline run.
    pub fn diagnose_other_page(&self) -> Option<Diagnosis> {
        let (route, mismatch) = (self.get_route(), self.describe_route_mismatch());
        if self.symptom == Symptom::WrongUrl && mismatch.is_some() && self.has_baseline_content() {
            let expected = normalize_route(&self.expected_page.url);
            let cause = format!("the page {expected} is now at {route}");
            let category = if has_new_artifact(&expected, &route) {
                Category::RealBug
            } else {
                Category::Frontend
            };
            return Some(Diagnosis::new(category, 0.6, cause));
        }
        let has_found_target = self.symptom == Symptom::WrongValue && mismatch.is_none();
        if !self.lacks_effect() || (has_found_target && !self.alignment.is_write_missing()) {
            return None;
        }
        let previous_page = self.previous_page.or(self.expected_previous_page);
        let has_password_field = |page: &Dom| page.elements().any(Element::is_password);
        if mismatch.is_some()
            && has_password_field(self.page)
            && !previous_page.into_iter().chain([self.expected_page]).any(has_password_field)
        {
            let cause = format!("the app asks the test to sign in again, at {route}");
            return Some(
                Diagnosis::new(Category::Unknown, 0.0, cause).with_evidence(mismatch).with_fix(
                    "Check whether the saved sign-in has expired, or the app loses its session.",
                ),
            );
        }
        let previous_texts = previous_page.map(collect_page_texts).unwrap_or_default();
        let is_revealed = |element: &Element| {
            let label = get_stable_label(*element);
            !label.is_empty()
                && !previous_texts.contains(&label)
                && !self.baseline_texts.contains(&label)
        };
        let has_left = previous_page.is_none_or(|page| normalize_route(&page.url) != route);
        let can_advance = |control: &Element| {
            // The controls of a table's rows vary with its data.
            !is_disabled(*control)
                && !control.ancestors().any(|it| it.tag() == "tr")
                && (control.role() != Some("link")
                    || (has_left && mismatch.is_some())
                    || !self.is_check())
        };

        let steps = self.alignment.calls.iter().filter(|(call, _)| !self.failing().is_step(call));
        let mut earlier_pages =
            steps.filter_map(|(call, _)| self.alignment.find_step(Some(call))?.page.as_ref());
        let has_returned = has_left
            && mismatch.is_some()
            && earlier_pages.any(|page| normalize_route(&page.url) == route);
        let control = list_visible_controls(self.page)
            .filter(is_revealed)
            .filter(can_advance)
            .min_by_key(|control| control.role() == Some("link"));
        let action = self.describe_last_action();
        let Some(control) = control.filter(|_| !has_returned) else {
            return Some(Diagnosis::new(Category::RealBug, 0.7, mismatch?));
        };
        let mut headings =
            self.page.elements().filter(|it| it.role() == Some("heading") && !it.is_hidden());
        let is_in_menu =
            control.ancestors().any(|it| matches!(it.role(), Some("menu" | "listbox")));
        let step = match headings.find(is_revealed) {
            _ if is_in_menu => "opens a menu".into(),
            Some(heading) => format!("leads to “{}” at {route}", format_excerpt(&heading.text())),
            None => format!("leads to a new step at {route}"),
        };
        let cause = format!("{action} now {step}, with {}", describe_element(control));
        Some(Diagnosis::new(Category::FlowChange, 0.75, cause).with_evidence(mismatch))
    }

    /// Whether the last action did not write or reveal what it did in the baseline run.
    fn lacks_effect(&self) -> bool {
        !self.is_expected_page
            || self.alignment.is_write_missing()
            || self.has_only_revealed_target()
    }

    /// Whether the last action revealed nothing but the target, so that no other text identifies the page.
    fn has_only_revealed_target(&self) -> bool {
        let (Some(target), Some(previous)) = (&self.target, self.expected_previous_page) else {
            return false;
        };
        let (texts, previous_texts) =
            (collect_page_texts(self.expected_page), collect_page_texts(previous));
        self.counterpart.is_none()
            && texts.difference(&previous_texts).eq([&get_stable_label(target.element)])
    }
}
