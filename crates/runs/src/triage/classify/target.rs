//! Rules about the element that the failing step needs: what it became, and where it is now.

use e2e_page::locator::resolve_calls;
use e2e_page::matcher::fingerprint::ElementKind;
use e2e_page::matcher::words::{Relation, compute_overlap, extract_words};
use e2e_page::matcher::{TargetElement, record};
use e2e_page::{Element, Locator};
use e2e_playwright::trace::{Call, Phase};

use super::attempt::{get_selector, is_action};
use super::comparison::{PageComparison, get_step_target};
use super::elements::{
    Counterpart, Similarity, collect_page_texts, count_outermost, describe_container,
    describe_element, find_closed_container, find_counterpart, get_label, get_stable_label,
    has_new_artifact, is_disabled, is_expanding_control, list_same_label,
};

use super::symptom::{Symptom, find_labeled_value};
use crate::triage::diagnosis::{Category, Diagnosis, format_excerpt};

/// A phrase of Playwright's error, and the state of the element that it reports.
const STATES: [(&str, &str); 8] = [
    ("intercepts pointer events", "is covered by another element"),
    ("outside of the viewport", "is outside the viewport"),
    ("did not change its state", "does not change its state"),
    ("element is not enabled", "is disabled"),
    ("toBeEnabled", "is disabled"),
    ("element is not editable", "is read-only"),
    ("toBeEditable", "is read-only"),
    ("element was detached", "is removed from the page during the action"),
];

/// Whether Playwright can perform `method` on `element`.
fn supports_method(element: Element, method: &str) -> bool {
    let is_editable = || element.ancestors().any(|it| it.attribute("contenteditable").is_some());
    match method {
        _ if element.tag() == "label" => true,
        "selectOption" => element.tag() == "select",
        "fill" => matches!(element.tag(), "input" | "textarea") || is_editable(),
        "check" | "uncheck" => ElementKind::from_element(element) == ElementKind::Checkable,
        "setInputFiles" => ElementKind::from_element(element) == ElementKind::File,
        _ => true,
    }
}

fn list_numbers(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_ascii_digit()).filter(|number| !number.is_empty()).collect()
}

impl<'t> PageComparison<'t> {
    fn diagnose_locator(&self, confidence: f64, cause: String, current: Element) -> Diagnosis {
        let (locator, element) = (self.get_locator(), describe_element(current));
        Diagnosis::new(Category::Frontend, confidence, cause)
            .with_fix(format!("Point {locator} at {element}, by hand or with `e2e-ai heal`."))
    }

    /// The target is on the page with at least `min_similarity`, and the step cannot use it as it did.
    pub fn diagnose_changed_target(&self, min_similarity: Similarity) -> Option<Diagnosis> {
        let (target, step) = (self.target.as_ref()?, self.failing().step?);
        match self.symptom {
            Symptom::Ambiguous => return self.diagnose_ambiguity(target),
            Symptom::MissingOption => return self.diagnose_changed_option(target, step),
            _ => {}
        }
        let counterpart = self.counterpart.filter(|it| it.similarity <= min_similarity)?;
        let (current, original) = (counterpart.element, describe_element(target.element));
        let is_known_hidden = current.is_hidden() || self.is_hidden_by_style(counterpart);
        if self.symptom.is_element_related()
            && let Some(expander) = find_closed_container(current, is_known_hidden)
            // A responsive layout marks a container as closed while a style sheet shows it.
            && find_closed_container(target.element, false).map(get_label) != Some(get_label(expander))
        {
            // The test did open it, so the control does not work.
            let was_clicked = self.describe_last_action() == describe_element(expander)
                && self
                    .previous_page
                    .and_then(|page| page.target())
                    .is_none_or(|clicked| !clicked.is_expanded());
            let cause = format!("{original} is now in {}", describe_container(expander));
            return (!was_clicked).then(|| Diagnosis::new(Category::FlowChange, 0.9, cause));
        }
        if is_known_hidden
            || (counterpart.similarity == Similarity::Positional && !self.is_expected_page)
        {
            return None;
        }
        if current.is_control() && !supports_method(current, &step.method) {
            let cause = format!(
                "{original} is now a <{}> with the role {}, which `{}` cannot use",
                current.tag(),
                current.role().unwrap_or("generic"),
                step.method
            );
            return Some(Diagnosis::new(Category::FlowChange, 0.85, cause));
        }
        let (locator, element) = (self.get_locator(), describe_element(current));
        if self.symptom != Symptom::Missing {
            // The locator finds an element, so it is at fault only if that is an element of another kind.
            let found = self.page.target()?;
            let get_kind = |it: Element<'t>| (it.tag(), it.attribute("class"));
            let is_other = !found.contains(current)
                && !current.contains(found)
                && get_kind(found) != get_kind(target.element)
                && counterpart.similarity == Similarity::SameLabel;
            let cause =
                format!("{locator} now finds {}, and not {element}", describe_element(found));
            return is_other.then(|| self.diagnose_locator(0.8, cause, current));
        }
        if get_stable_label(current) == get_stable_label(target.element) {
            let cause = format!("{locator} no longer finds {element}");
            return Some(self.diagnose_locator(0.95, cause, current));
        }
        if target.element.attribute("aria-expanded").is_some()
            && !self.is_check()
            && !is_expanding_control(current)
            && current.is_control()
            && !ElementKind::from_element(current).is_field()
        {
            let cause = format!("{original} is now {element}, which no longer expands a section");
            return Some(Diagnosis::new(Category::FlowChange, 0.6, cause));
        }
        let confidence = if counterpart.similarity == Similarity::Positional { 0.7 } else { 0.85 };
        self.is_rewording(target, counterpart, step).then(|| {
            self.diagnose_locator(confidence, format!("{original} is now {element}"), current)
        })
    }

    /// The locator matches the page, so its element appeared just as the step timed out.
    pub fn diagnose_late_target(&self) -> Option<Diagnosis> {
        let message = self.error.strip_code_frame().trim_end();
        let is_late = match self.symptom {
            Symptom::NotActionable => {
                !self.is_check() && message.lines().last()?.contains("locator resolved to")
            }
            Symptom::Missing => {
                // Evaluation over-approximates what depends on styles.
                let locator = self.locator.as_ref()?;
                let is_exact = !["getByRole", "getByLabel", "visible"]
                    .iter()
                    .any(|it| locator.source().contains(it));
                let original = self.target.as_ref()?.element.spaced_text();
                is_exact
                    && resolve_calls(self.page, &locator.to_calls())?
                        .iter()
                        .any(|it| !it.is_hidden() && it.spaced_text() == original)
            }
            _ => false,
        };
        let cause = format!("{} appeared only as the step timed out", self.describe_target());
        is_late.then(|| {
            Diagnosis::new(Category::Flaky, 0.5, cause)
                .with_fix("Check why the page was slow, or raise the step's timeout.")
        })
    }

    /// A role locator skips what a style sheet hides, so one that should match shows that.
    fn is_hidden_by_style(&self, counterpart: Counterpart) -> bool {
        let element = counterpart.element;
        let should_match = |locator: &&Locator| {
            locator.role().is_some()
                && counterpart.similarity == Similarity::SameLabel
                && resolve_calls(self.page, &locator.to_calls())
                    .is_some_and(|it| it.contains(&element))
        };
        // A style sheet also decides the spaces between a name's parts, and may add an icon's glyph.
        let has_certain_name = |locator: &Locator| {
            !locator.source().contains("exact: true")
                && element.texts().count() == 1
                && !ElementKind::from_element(element).is_field()
        };
        match self.symptom {
            Symptom::Missing => self.locator.as_ref().filter(should_match).is_some_and(|locator| {
                has_certain_name(locator)
                    || !self.is_redesigned()
                    || find_closed_container(element, true).is_some()
            }),
            Symptom::NotActionable => {
                self.page
                    .target()
                    .is_none_or(|found| found.contains(element) || element.contains(found))
                    && self.is_reported_hidden()
            }
            _ => false,
        }
    }

    fn is_reported_hidden(&self) -> bool {
        self.error.message.contains("element is not visible")
            || find_labeled_value(&self.error.message, "Received") == Some("hidden")
    }

    /// Whether the counterpart's label is a new wording, and not a wrong value.
    fn is_rewording(&self, target: &TargetElement, counterpart: Counterpart, step: &Call) -> bool {
        let current = counterpart.element;
        let (before, after) = (get_stable_label(target.element), get_stable_label(current));
        let (old_numbers, new_numbers) = (list_numbers(&before), list_numbers(&after));
        let is_located_by_text = self.locator.as_ref().is_none_or(|locator| {
            locator.name().is_some()
                || locator.source().contains("(/")
                || locator.source().contains(": /")
        });
        let steps = &self.alignment.baseline.summary.steps;
        let mut inputs = steps.iter().filter_map(|step| step.input_value.as_deref());
        let is_negated = [(&before, &after), (&after, &before)].iter().any(|(long, short)| {
            let prefix = long.to_lowercase().strip_suffix(&short.to_lowercase()).map(str::to_owned);
            prefix.is_some_and(|it| ["un", "de", "dis"].contains(&it.as_str()))
        });
        let is_wrong_value = has_new_artifact(&before, &after)
            || is_disabled(current)
            || is_negated
            || (is_located_by_text
                && (!(old_numbers.iter().all(|number| new_numbers.contains(number))
                    || new_numbers.is_empty())
                    || inputs
                        .any(|it| it.len() > 2 && before.contains(it) && !after.contains(it))));
        let relation = target.fingerprint.compare_names(current.fingerprint());
        let overlap = compute_overlap(&extract_words(&before), &extract_words(&after));
        // A row's own link is named by its data, whereas every row repeats the label of an action.
        let is_data = target.element.role() != Some("button")
            && target.element.ancestors().any(|it| matches!(it.role(), Some("cell" | "gridcell")))
            && !ElementKind::from_element(target.element).is_field()
            && target.element.dom().elements().filter(|it| it.own_text() == before).count() == 1;
        let expected_text = step.params["expectedText"][0]["string"].as_str();
        !is_wrong_value
            && match () {
                // The action may be inside a new menu in the same position.
                () if is_expanding_control(current)
                    && !is_expanding_control(target.element)
                    && overlap == 0.0 =>
                {
                    !target.element.is_control() || counterpart.similarity == Similarity::Related
                }
                () if relation >= Relation::Padded => true,
                () if is_data && is_located_by_text => relation == Relation::Extended,
                () if !self.is_check() => {
                    current.is_control() || current.role() == target.element.role()
                }
                () if let Some(text) = expected_text => {
                    after.contains(text) || ElementKind::from_element(current).is_field()
                }
                () if target.element.is_control() => true,
                () if is_located_by_text => {
                    relation == Relation::Extended && target.element.role() == Some("heading")
                }
                () => before.is_empty() || overlap >= 0.5,
            }
    }

    fn diagnose_ambiguity(&self, target: &TargetElement) -> Option<Diagnosis> {
        let original = target.element;
        let count_copies = |page| {
            let mut copies = list_same_label(target, page);
            let get_classes = |it: Element| -> Vec<Option<String>> {
                Vec::from_iter(
                    it.ancestors().take(3).map(|it| it.attribute("class").map(Into::into)),
                )
            };
            copies.retain(|it| {
                it.tag() == original.tag() && get_classes(*it) == get_classes(original)
            });
            count_outermost(&copies)
        };
        let is_item = matches!(original.role(), Some("listitem" | "row" | "cell"))
            || record::find_container(original).is_some();
        let (element, baseline_count) = (describe_element(original), count_copies(original.dom()));
        Some(match is_item && count_copies(self.page) > baseline_count {
            true => {
                let cause = format!("{element} is now listed more than once");
                Diagnosis::new(Category::RealBug, 0.75, cause)
            }
            false => {
                self.counterpart.map(drop).or(self.is_expected_page.then_some(()))?;
                let cause = format!("{} now matches more than {element}", self.get_locator());
                self.diagnose_locator(0.85, cause, original)
            }
        })
    }

    fn diagnose_changed_option(&self, target: &TargetElement, step: &Call) -> Option<Diagnosis> {
        let list_options = |select: Element| -> Vec<(String, String)> {
            let options = select.descendants().filter(|it| it.tag() == "option");
            let get_value = |it: Element| it.attribute("value").map_or(it.text(), str::to_owned);
            options.map(|option| (get_value(option), option.text())).collect()
        };
        let argument = &step.params["options"][0];
        let argument =
            ["valueOrLabel", "value", "label"].iter().find_map(|it| argument[it].as_str())?;
        let (value, label) = list_options(target.element)
            .into_iter()
            .find(|it| it.0 == argument || it.1 == argument)?;
        let select = self.page.target().or(self.counterpart.map(|it| it.element))?;
        let (options, field) = (list_options(select), describe_element(target.element));
        let same_label = options.iter().find(|option| option.1 == label);
        let change =
            same_label.map(|(value, _)| format!("now has the value “{value}”")).or_else(|| {
                options
                    .iter()
                    .find(|option| option.0 == value)
                    .map(|it| format!("is now “{}”", it.1))
            });
        Some(match change {
            Some(change) => {
                let cause = format!("the option “{label}” of {field} {change}");
                Diagnosis::new(Category::Frontend, 0.9, cause)
            }
            None => {
                Diagnosis::new(Category::RealBug, 0.7, format!("{field} has no option “{label}”"))
            }
        })
    }

    /// An earlier step that passed on another element than in the baseline run, or found none.
    pub fn diagnose_earlier_step(&self) -> Option<Diagnosis> {
        let failing = self.failing();
        let mut calls = self.alignment.calls.iter().filter(|(call, _)| {
            !failing.is_step(call) && (is_action(&call.method) || call.method == "isVisible")
        });
        calls.find_map(|(call, index)| {
            let step = &self.alignment.baseline.summary.steps[(*index)?];
            let target = get_step_target(step).filter(|_| step.selector == get_selector(call))?;
            let page = failing.trace.find_target_frame(call).or_else(|| {
                failing
                    .trace
                    .get_main_frame(call, Phase::After)
                    .filter(|_| !is_action(&call.method))
            })?;
            let label = step.page.as_ref()?.target().map(get_stable_label);
            if page.target().map(get_stable_label) == label {
                return None;
            }
            let Counterpart { element, similarity } = find_counterpart(&target, &page)?;
            let is_missed = match page.target() {
                Some(found) => {
                    similarity == Similarity::SameLabel
                        && !found.contains(element)
                        && !element.contains(found)
                }
                None => similarity <= Similarity::Related,
            };
            let found = page.target().map_or("nothing".into(), describe_element);
            let line = call.stack.first().map(|(_, line)| format!(" at line {line}"));
            let cause = format!(
                "the `{}`{} now finds {found}, and not {}",
                call.method,
                line.unwrap_or_default(),
                describe_element(element)
            );
            (is_missed && !element.is_hidden())
                .then(|| Diagnosis::new(Category::Frontend, 0.75, cause))
        })
    }

    /// For a target that no request, exception or change of the flow explains.
    pub fn diagnose_unusable_target(&self) -> Option<Diagnosis> {
        let (target, route) = (self.describe_target(), self.get_route());
        let current = self.counterpart.map(|counterpart| counterpart.element);
        let has_same_label =
            self.counterpart.is_some_and(|it| it.similarity == Similarity::SameLabel);
        let is_hidden = match self.symptom {
            Symptom::NotActionable => self.is_reported_hidden(),
            symptom => symptom == Symptom::Missing && has_same_label,
        };
        let (category, confidence, cause) = match (self.symptom, current) {
            _ if is_hidden && self.is_expected_page && self.is_redesigned() && !self.is_check() => {
                (
                    Category::FlowChange,
                    0.5,
                    format!("{target} is hidden in the new layout of {route}"),
                )
            }
            _ if is_hidden => (Category::RealBug, 0.7, format!("{target} is hidden")),

            (Symptom::NotActionable, _) if self.error.message.contains("element is not stable") => {
                (Category::Unknown, 0.0, format!("{target} does not stop moving"))
            }
            (Symptom::NotActionable, _) => {
                let mut states =
                    STATES.iter().filter(|(text, _)| self.error.message.contains(text));
                (Category::RealBug, 0.7, format!("{target} {}", states.next()?.1))
            }

            (Symptom::Missing, Some(current)) if self.is_expected_page && !current.is_hidden() => {
                let label = format_excerpt(&get_label(current));
                (Category::RealBug, 0.75, format!("{target} now reads “{label}”"))
            }
            (Symptom::Missing, _) if self.target.is_none() && self.has_baseline_content() => {
                let cause = format!("{target} finds nothing, and {route} has its former content");
                (Category::Frontend, 0.6, cause)
            }
            (Symptom::Missing, _)
                if self.is_expected_page && self.is_redesigned() && !self.is_check() =>
            {
                let cause = format!("{target} is not on {route}, whose markup has changed");
                (Category::Unknown, 0.0, cause)
            }
            (Symptom::Missing, _) => {
                (Category::RealBug, 0.6, format!("{target} does not appear on {route}"))
            }
            _ => return None,
        };
        Some(Diagnosis::new(category, confidence, cause))
    }

    /// Whether the page lacks no text that the baseline's page had, apart from what a redesign rewords.
    pub fn has_baseline_content(&self) -> bool {
        let expected = collect_page_texts(self.expected_page);
        let tolerance = if self.is_redesigned() { expected.len() / 5 } else { 0 };
        self.is_expected_page && expected.difference(&self.texts).count() <= tolerance
    }
}
