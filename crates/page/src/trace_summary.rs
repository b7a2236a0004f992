//! A summary of one test run: the target element and the effects of each step.

use std::collections::BTreeSet;

use e2e_core::text::remove_digits;
use e2e_core::vocabulary::Category;
use serde::{Deserialize, Serialize};

use crate::Dom;
use crate::matcher::route::Route;
use crate::matcher::words::has_any_word;
use crate::request::{Baseline, is_same_site};

/// Long-polling transports, which a page uses whatever is clicked.
const SOCKET_WORDS: &str = "sockjs socket";

/// A request that may change data.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Write {
    pub method: String,
    pub route: Route,
    pub status: i32,
    pub start: f64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub selector: String,
    pub method: String,
    /// The file's name and the line.
    pub location: Option<(String, u32)>,
    pub input_value: Option<String>,
    pub has_failed: bool,
    /// The frame with the element marked in it, if the step had one element.
    pub page: Option<Dom>,
    /// That frame when the next action began, or its last snapshot.
    pub after: Option<Dom>,
    /// From the step's start to the next action's.
    pub window: std::ops::Range<f64>,
    /// In milliseconds, with the wait for its element.
    pub duration: f64,
    /// The kind of an assertion, such as `to.have.text`.
    pub assertion: Option<String>,
    pub expected_text: Option<String>,
    /// It passes when its locator finds nothing.
    pub expects_absence: bool,
    /// It is a query such as `isVisible`, and found an element that `page` does not mark.
    pub has_matches: bool,
    /// An exception that the page first threw while it handled this action.
    pub exception: Option<String>,
}

/// Calls without side effects, so later events are still attributed to the previous step.
pub fn is_read_method(method: &str) -> bool {
    const METHODS: &str = "expect waitForSelector textContent innerText innerHTML inputValue getAttribute isChecked isEnabled \
isDisabled isEditable isVisible isHidden queryCount querySelector querySelectorAll evalOnSelectorAll ariaSnapshot";
    e2e_core::text::is_listed(METHODS, method)
}

impl Step {
    pub fn is_action(&self) -> bool {
        !is_read_method(&self.method)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TraceSummary {
    pub steps: Vec<Step>,
    pub writes: Vec<Write>,
    /// Documents and data that were fetched, with their times.
    pub reads: Vec<(f64, Route)>,
    /// Server errors and uncaught exceptions.
    pub app_errors: BTreeSet<String>,
    /// What the write guard compares with. An older shared fingerprint has none.
    #[serde(default)]
    pub baseline: Option<Baseline>,
}

pub fn get_file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

pub fn format_server_error(url: &str, status: i32) -> String {
    format!("{} answered {status}", Route::parse(url).path)
}

pub fn format_page_error(message: &str) -> String {
    format!("the page threw \"{}\"", message.lines().next().unwrap_or_default())
}

/// Whether `request` is on the same site as `page`, and is neither telemetry nor long polling.
pub fn is_app_request(page: &str, request: &str) -> bool {
    let words = Route::parse(request).words;
    is_same_site(page, request)
        && !Category::Telemetry.contains_any(&words)
        && !has_any_word(&words, SOCKET_WORDS)
}

impl TraceSummary {
    /// The index of the step that a call repeats: the next one with `selector` or, since a selector may contain
    /// a run-specific value, the next one at `location`.
    pub fn find_step_index(
        &self,
        used: &BTreeSet<usize>,
        selector: &str,
        method: &str,
        location: Option<(&str, u32)>,
        is_dynamic: bool,
    ) -> Option<usize> {
        let steps = || self.steps.iter().enumerate();
        let unused = || steps().filter(|(index, _)| !used.contains(index));
        let is_from_line = |step: &Step| {
            step.location.as_ref().map(|(file, line)| (file.as_str(), *line)) == location
                && step.method == method
        };
        // Only the values may differ: a line that was edited to find something else is a new step.
        let found = unused()
            .find(|(_, step)| step.selector == selector && step.method == method)
            .or_else(|| unused().find(|(_, step)| step.selector == selector))
            .or_else(|| steps().rfind(|(_, step)| step.selector == selector))
            .or_else(|| {
                unused().find(|(_, step)| {
                    is_from_line(step) && remove_digits(&step.selector) == remove_digits(selector)
                })
            })
            .or_else(|| {
                unused().find(|(index, step)| {
                    is_dynamic && is_from_line(step) && used.last() < Some(index)
                })
            });
        found.map(|(index, _)| index)
    }

    /// Whether the run requested the route of `url`, and the server never failed on it.
    pub fn has_succeeded(&self, url: &str) -> bool {
        let route = Route::parse(url);
        let mut routes = self
            .reads
            .iter()
            .map(|read| &read.1)
            .chain(self.writes.iter().map(|write| &write.route));
        routes.any(|it| it.has_shape_of(&route))
            && !self.app_errors.iter().any(|it| it.starts_with(&format!("{} ", route.path)))
    }

    /// The values that were typed into password fields, or that those fields contained.
    pub fn passwords(&self) -> impl Iterator<Item = String> {
        self.steps.iter().flat_map(|step| {
            let field = step.page.as_ref().and_then(Dom::target);
            let input_value =
                step.input_value.clone().filter(|_| field.is_some_and(|it| it.is_password()));
            step.page.iter().chain(&step.after).flat_map(Dom::passwords).chain(input_value)
        })
    }

    pub fn list_step_writes(&self, step: &Step) -> impl Iterator<Item = &Write> {
        self.writes.iter().filter(|write| step.window.contains(&write.start))
    }

    /// Whether the test sent a write before `time`, and so may be using a record that it created.
    pub fn has_written_before(&self, time: f64) -> bool {
        let is_sign_in = |write: &Write| Category::SessionEndpoint.contains_any(&write.route.words);
        self.writes
            .iter()
            .any(|write| write.start < time && write.method == "POST" && !is_sign_in(write))
    }
}
