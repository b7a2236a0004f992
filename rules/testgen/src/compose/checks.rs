//! A step's effect on the page, as text and as checks. Only content that is stable across runs is used.

use std::collections::HashSet;
use std::ops::Range;

use e2e_page::Locator;
use e2e_scenario::Operation;
use e2e_scenario::wording::quote_text;
use serde_json::json;
use url::Url;

use super::groups::is_field;
use crate::narration::Proof;
use crate::recording::Recording;
use crate::replay::{Observations, PageState, TextObservation};
use crate::traffic::is_variable_segment;

pub(super) struct ObservedRecording<'r> {
    recording: &'r Recording,
    observations: &'r Observations,
    typed_values: Vec<String>,
    typed_words: HashSet<&'r str>,
}

struct PageChange<'r> {
    last_action: &'r Operation,
    page: &'r PageState,
    has_navigated: bool,
    /// The new page's heading, if it differs from the previous page's.
    heading: Option<&'r TextObservation>,
    /// In order of preference: a message, that heading, or other new text.
    observation: Option<&'r TextObservation>,
}

impl<'r> ObservedRecording<'r> {
    pub fn new(recording: &'r Recording, observations: &'r Observations) -> Self {
        let typed_texts =
            || recording.operations.iter().filter(|it| it.is_typing()).map(Operation::text);
        Self {
            recording,
            observations,
            typed_values: observations.unique_values.clone(),
            typed_words: typed_texts().flat_map(split_at_punctuation).collect(),
        }
    }

    pub fn list_goals(&self) -> &[String] {
        &self.observations.outcomes.goals
    }

    /// The heading of the page on which the operation at `index` acts, if the replay observed it.
    pub fn find_heading(&self, index: usize) -> Option<&str> {
        let operations = &self.recording.operations;
        let mut same_tab = (0..index).rev().filter(|&previous| {
            operations[previous].opens.as_ref().or(operations[previous].page.as_ref())
                == operations[index].page.as_ref()
        });
        let page = same_tab
            .find_map(|previous| self.observations.get_page_after(previous))
            .filter(|page| !page.has_app_error)?;
        page.heading
            .as_ref()
            .map(|heading| heading.text.as_str())
            .filter(|text| self.is_stable(text))
    }

    /// Ids, counts and dates differ from run to run, and a token must not be committed. Typed digits are safe.
    fn is_stable(&self, text: &str) -> bool {
        let untyped_words =
            split_at_punctuation(text).filter(|word| !self.typed_words.contains(word));
        is_constant(text)
            || (!text.contains('•') && is_constant(&Vec::from_iter(untyped_words).join(" ")))
    }

    fn find_change(&self, range: &Range<usize>) -> Option<PageChange<'_>> {
        let operations = &self.recording.operations;
        let last = range.clone().rfind(|&index| {
            !operations[index].is_check() && self.observations.get_page_after(index).is_some()
        })?;
        let page = self.observations.get_page_after(last)?;
        let is_failure = |index: usize| {
            self.observations.outcomes.rejected_indices.contains(&index)
                || self.observations.get_page_after(index).is_some_and(|page| page.has_app_error)
        };
        if range.clone().any(is_failure) {
            return None;
        }
        let tab = |operation: &Operation| operation.opens.clone().or(operation.page.clone());
        let mut previous = (0..range.start)
            .rev()
            .filter(|&index| tab(&operations[index]) == tab(&operations[last]));
        let before = previous.find_map(|index| self.observations.get_page_after(index));
        let has_navigated = before.is_none_or(|before| {
            split_page_and_route(&before.url) != split_page_and_route(&page.url)
        });
        // Typing causes a message or an echo of the typed text. Any other new text is coincidental.
        let action = &operations[last];
        let is_effect = |observation: &&TextObservation| {
            !action.is_typing()
                || observation.is_message
                || observation.text.contains(action.text())
        };
        // A heading shared with the previous page is the site's name, not a result of this step.
        let previous_heading = before.and_then(|before| Some(&before.heading.as_ref()?.text));
        let heading =
            page.heading.as_ref().filter(|it| has_navigated && Some(&it.text) != previous_heading);
        // After a form is submitted, its message is more specific than the next page's heading.
        let is_submit = action.role() == Some("button") || action.has_verb(&["press"]);
        let message = page.appeared.iter().filter(|it| is_submit && it.is_message);
        let candidates = message.chain(heading).chain(page.appeared.iter().filter(is_effect));
        let observation = candidates
            .filter(|observation| self.is_stable(&observation.text))
            .min_by_key(|observation| observation.locator.is_none());
        Some(PageChange { last_action: action, page, has_navigated, heading, observation })
    }

    /// Describes the outcome of a step that has no check.
    pub fn describe_outcome(&self, range: &Range<usize>) -> Option<String> {
        let change = self.find_change(range)?;
        let heading = change.heading.filter(|heading| self.is_stable(&heading.text));
        match (change.has_navigated, heading) {
            (true, Some(heading)) => Some(format!("the {} page opens", quote_text(&heading.text))),
            (true, None) => None,
            (false, _) => {
                // When much text appears at once, no single line is the result.
                let is_significant = |observation: &&TextObservation| {
                    observation.is_message || change.page.appeared.len() <= 2
                };
                change
                    .observation
                    .filter(is_significant)
                    .map(|observation| format!("the page shows {}", quote_text(&observation.text)))
            }
        }
    }

    /// Infers checks for a recording that has no assertion.
    pub fn infer_checks(&self, range: &Range<usize>) -> Vec<Operation> {
        let checks =
            self.observations.outcomes.checks.range(range.clone()).flat_map(|(index, proofs)| {
                // A later action of the step, as in a sign-in, may submit the form and remove its fields.
                let is_valid = move |check: &Operation| {
                    index + 1 == range.end || !check.has_verb(&["toHaveValue", "toBeChecked"])
                };
                proofs.iter().filter_map(Proof::to_operation).filter(is_valid)
            });
        let (requests, data_checks): (Vec<_>, Vec<_>) =
            checks.partition(|check| check.locator.is_none());
        let page_checks =
            self.infer_page_checks(range, !requests.is_empty(), !data_checks.is_empty());
        let checks = [requests, page_checks, data_checks].concat();
        if checks.is_empty() { Vec::from_iter(self.check_next_element(range)) } else { checks }
    }

    /// The checks that the step's write succeeded, for a recording that has its own assertions.
    pub fn list_request_checks(&self, range: &Range<usize>) -> Vec<Operation> {
        let outcomes = &self.observations.outcomes;
        let checks = outcomes.checks.range(range.clone());
        let proofs =
            checks.filter(|it| !outcomes.rejected_indices.contains(it.0)).flat_map(|it| it.1);
        proofs.filter_map(Proof::to_operation).filter(|it| it.has_verb(&["toSucceed"])).collect()
    }

    /// The result of a step that only leads on is that the next step's element is there.
    fn check_next_element(&self, range: &Range<usize>) -> Option<Operation> {
        let next = self
            .recording
            .operations
            .get(range.end)
            .filter(|it| it.element_name().is_some() && !it.has_verb(&["setInputFiles"]))?;
        let observed = self.observations.operations.get(&range.end)?;
        (observed.page.is_some() && observed.preparation.is_none()).then(|| Operation {
            page: next.page.clone(),
            ..Operation::new("toBeVisible", next.locator.clone(), ())
        })
    }

    /// The URL that the step led to and, unless the step has checks of its data, a message or a heading.
    fn infer_page_checks(
        &self,
        range: &Range<usize>,
        is_write: bool,
        has_data_checks: bool,
    ) -> Vec<Operation> {
        let Some(change) = self.find_change(range) else { return Vec::new() };
        let action = change.last_action;
        // A field's hints are transient, so typing is checked only at the end of the recording.
        if is_field(action) && range.end < self.recording.operations.len() {
            return Vec::new();
        }
        let url = Url::parse(&change.page.url)
            .ok()
            .filter(|url| change.has_navigated && !action.has_verb(&["goto"]) && url.has_host());
        let visible = change
            .observation
            .filter(|_| !has_data_checks)
            // Among many new texts after a write, one that is no message may be an unrelated record.
            .filter(|&it| {
                !is_write
                    || it.is_message
                    || change.heading == Some(it)
                    || change.page.appeared.len() <= 2
            })
            .and_then(|observation| Locator::parse(observation.locator.as_ref()?).ok());
        let checks = url
            .map(|url| self.build_url_check(&url))
            .into_iter()
            .chain(visible.map(|locator| Operation::new("toBeVisible", Some(locator), ())));
        checks
            .map(|check| Operation { page: action.opens.clone().or(action.page.clone()), ..check })
            .collect()
    }

    fn build_url_check(&self, url: &Url) -> Operation {
        let is_same_origin = self
            .recording
            .setup
            .recorded_on
            .as_ref()
            .is_none_or(|origin| *origin == url.origin().ascii_serialization());
        let is_id = |segment: &str| {
            segment.contains(|c: char| c.is_ascii_digit() || c == '%')
                || is_variable_segment(segment, &self.typed_values)
        };
        let route = split_page_and_route(url.as_str()).1;
        let path = route.map_or(url.path().to_owned(), |route| format!("#{route}"));
        if is_same_origin && url.query().is_none() && url.fragment() == route && !is_id(&path) {
            let page = route.map_or("", |_| url.path());
            return Operation::new("toHaveURL", None, format!("{page}{path}"));
        }
        // Unanchored, the pattern would also match a sign-in page's `?next=/tickets/7`.
        let anchor = if route.is_some() { "" } else { r"^\w+:\/\/[^/]+" };
        let segments = path.split('/').map(|segment| {
            if is_id(segment) {
                "[^/]+".into()
            } else {
                let unescape = |text: String, symbol| text.replace(&format!("\\{symbol}"), symbol);
                ["-", "~", "&", "#"].into_iter().fold(regex::escape(segment), unescape)
            }
        });
        Operation::new(
            "toHaveURL",
            None,
            json!({ "regex": format!("{anchor}{}([?#]|$)", segments.collect::<Vec<_>>().join("\\/")) }),
        )
    }
}

fn split_at_punctuation(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
}

fn is_constant(text: &str) -> bool {
    let lowercase = text.to_lowercase();
    let is_transient = ["loading", "saving", "please wait", " ago", "just now"]
        .iter()
        .any(|word| lowercase.contains(word));
    !is_transient
        && !text.contains(|c: char| c.is_ascii_digit() || c == '•')
        && text.split(' ').all(|word| word.len() <= 24)
}

/// Splits `url` into the part before its query, and the hash router's route in its fragment.
pub(crate) fn split_page_and_route(url: &str) -> (&str, Option<&str>) {
    let (page, fragment) = url.split_once('#').unwrap_or((url, ""));
    let [page, route] = [page, fragment].map(|part| part.split('?').next().unwrap_or(part));
    (page, route.trim_start_matches('!').starts_with('/').then_some(route))
}
