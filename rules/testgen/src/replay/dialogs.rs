//! Decides how to answer a dialog whose answer the recording does not state.
//!
//! Codegen writes every dialog as dismissed. Accepting one can delete data, so a failure after it is no
//! reason to. The replay accepts it with the page isolated from the app, and only a failed statement that
//! then passes proves the answer.

use e2e_scenario::{Dialog, Operation};
use serde::Deserialize;

use super::Observations;
use crate::recording::Recording;

/// The failed operation at `statement_index` passed once the dialog at `dialog_index` was accepted.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Probe {
    #[serde(rename = "dialog")]
    pub dialog_index: usize,

    #[serde(rename = "statement")]
    statement_index: usize,
    has_requests: bool,
}

impl Probe {
    /// Deleting an account also hides a spinner and shows the sign-in link. So where accepting sends a
    /// request, the statement must be a positive one, and only checks may come between the dialog and it.
    pub fn is_proof(&self, operations: &[Operation]) -> bool {
        let statement = &operations[self.statement_index];
        let is_positive = !statement.is_negated
            && statement.options.is_none()
            && !statement.has_verb(&[
                "code",
                "toBeHidden",
                "toBeEmpty",
                "toBeDisabled",
                "toHaveCount",
            ]);
        let mut between = operations.iter().take(self.statement_index).skip(self.dialog_index + 1);
        !self.has_requests || (is_positive && between.all(Operation::is_check))
    }
}

/// Applies the answers that the replay proved. Returns a warning for each that is unconfirmed.
pub(crate) fn answer_dialogs(
    recording: &mut Recording,
    observations: &Observations,
) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut next_check = None;
    for index in (0..recording.operations.len()).rev() {
        let operation = &recording.operations[index];
        if operation.is_check() {
            next_check = Some(index);
        }
        if !recording.has_unanswered_dialog(operation) {
            continue;
        }
        let has_passed =
            next_check.is_some_and(|check| observations.get_page_after(check).is_some());
        if observations.accepted_dialogs.contains(&index) {
            recording.operations[index].dialog = Some(Dialog::Accept);
        } else if !(has_passed && observations.is_complete) {
            warnings.push(format!(
                "{}:{}: the recording does not say how this action's dialog was answered, so the test dismisses it. If you accepted it, change `dialog.dismiss()` to `dialog.accept()` above that line, or set `dialog: accept` in the scenario.",
                recording.path, operation.line
            ));
        }
    }
    warnings.reverse();
    warnings
}
