//! The helpers that a generated test defines, and the guards that make its checks stricter than their locators.
//!
//! Everything is absent from an error page, so a check of absence comes with a check that the page has loaded.
//! No locator distinguishes `Status: <b>Paid</b>` from `Not <b>paid</b>`, so `"Paid" is visible` gets a second check.

use super::text_match::{get_whole_text_pattern, is_absence_locator};
use crate::{Operation, Scenario};

/// The helper that a `toSucceed` check calls.
pub(crate) const REQUEST_HELPER: &str = "expectRequestToSucceed";
/// Each helper's name and its definition, which goes at the top of a test that calls it.
pub(super) const HELPERS: [(&str, &str); 3] = [
    ("expectPageLoaded", include_str!("helpers/page-loaded.ts.txt")),
    ("expectWholePhrase", include_str!("helpers/whole-phrase.ts.txt")),
    (REQUEST_HELPER, include_str!("helpers/request-succeeded.ts.txt")),
];
pub(super) const UNIQUE_DEFINITION: &str = "const unique = String(Date.now()).slice(-6);";
/// A tab's own response precedes any listener on it, so its status is read from the browser.
const TAB_GUARD_MESSAGE: &str = "'the HTTP status of the tab'";

/// Whether the operation is a generated guard or part of a helper, and so is omitted from step descriptions.
pub fn is_guard(operation: &Operation) -> bool {
    let markers = [
        "expectPageLoaded",
        "loadErrors",
        "unloadedUrls",
        "expectWholePhrase",
        "receivedResponses",
    ];
    let mut markers = markers.into_iter().chain([UNIQUE_DEFINITION, TAB_GUARD_MESSAGE]);
    operation.has_verb(&["code"]) && markers.any(|marker| operation.text().contains(marker))
}

fn is_absence_check(operation: &Operation) -> bool {
    match operation.verb.name {
        "toBeHidden" => !operation.is_negated,
        "toHaveCount" => !operation.is_negated && operation.value == 0,
        "toBeVisible" | "toContainText" | "toHaveText" => operation.is_negated,
        _ => false,
    }
}

/// Guards `"X" is visible`, `"X" is gone`, and the checks of absence in a step that asserts nothing else.
pub fn add_guards(scenario: &mut Scenario) {
    for step in &mut scenario.steps {
        let has_positive_check = step.operations().any(|it| it.is_check() && !is_absence_check(it));
        let needs_guard = |operation: &Operation| {
            is_absence_check(operation)
                && (!has_positive_check
                    || operation.locator.as_ref().is_some_and(is_absence_locator))
        };
        for operations in [&mut step.actions, &mut step.checks] {
            let is_same_run =
                |a: &Operation, b: &Operation| needs_guard(a) == needs_guard(b) && a.page == b.page;
            let mut guarded = Vec::new();
            for run in operations.chunk_by(is_same_run) {
                // Before, so that the page has its data. After, since an error page may be what removed the text.
                let guard = needs_guard(&run[0]).then(|| build_load_guard(&run[0]));
                guarded.extend(guard.clone());
                for operation in run {
                    guarded.extend(
                        [operation.clone()].into_iter().chain(build_phrase_guard(operation)),
                    );
                }
                guarded.extend(guard);
            }
            *operations = guarded;
        }
        // An earlier step's response must not satisfy this step's check.
        if !step.actions.is_empty() && step.checks.iter().any(|it| it.has_verb(&["toSucceed"])) {
            step.actions.insert(0, Operation::new("code", None, "receivedResponses.length = 0;"));
        }
    }
}

/// It takes the text and no locator, so a repair of the check's locator leaves it valid.
fn build_phrase_guard(check: &Operation) -> Option<Operation> {
    let is_presence_check =
        check.has_verb(&["toBeVisible"]) && !check.is_negated && check.page.is_none();
    let pattern = get_whole_text_pattern(check.locator.as_ref().filter(|_| is_presence_check)?)?;
    Some(Operation::new("code", None, format!("await expectWholePhrase({pattern});")))
}

fn build_load_guard(check: &Operation) -> Operation {
    let code = check.page.as_ref().map_or("await expectPageLoaded();".to_owned(), |tab| {
        format!(
            "await expect.poll(() => {tab}.evaluate(() => document.body.innerText.trim() \
             ? performance.getEntriesByType('navigation')[0].toJSON().responseStatus ?? 200 : NaN), \
             {TAB_GUARD_MESSAGE}).toBeLessThan(400);"
        )
    });
    Operation::new("code", None, code)
}
