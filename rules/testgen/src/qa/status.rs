//! The document's status, and its update in a document that a person has edited.

use std::collections::HashMap;
use std::sync::LazyLock;

use e2e_playwright::report::Outcome;
use regex::Regex;

use super::outline::COMPUTED_TITLE;
use super::{Case, Document};
use crate::verify::FaultOutcome;

const STATUS_PREFIX: &str = "- **Status:** ";
const PARTLY_VERIFIED: &str = "Verified in part";
const VERDICTS: &str = "Verified in part|Verified|Unchecked|Flaky|Partial|Not verified|Failed";
/// The verdicts that only a later run can clear.
const UNSUCCESSFUL_VERDICTS: [&str; 3] = ["Failed", "Flaky", "Partial"];

static STATUS_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let prefix = regex::escape(STATUS_PREFIX);
    Regex::new(&format!(r"(?m)^{prefix}({VERDICTS})(?: \([^)\n]*not (?:checked|detected)\))?"))
        .expect("valid")
});
static EVIDENCE_SENTENCE: LazyLock<Regex> = LazyLock::new(|| {
    let verdict = format!(r"\*\*(?:{VERDICTS})\.\*\*|This case is \*\*not verified\*\*\.");
    Regex::new(&format!(r"(?m)^(?:{verdict}) [^.\n]*\.")).expect("valid")
});

impl Document {
    /// Returns the verdict and one sentence that explains it.
    pub fn compute_status(&self) -> (&'static str, String) {
        let Some(evidence) = &self.evidence else {
            return ("Not verified", "The test has not been run as it now stands.".into());
        };
        let browser = &evidence.browser;
        let is_incomplete = |case: &Case| {
            let is_unreported =
                !case.title.contains(COMPUTED_TITLE) && !evidence.tests.contains_key(&case.title);
            is_unreported || case.steps.iter().any(|step| step.is_skipped)
        };
        match evidence.outcome {
            Outcome::Passed if self.cases.iter().any(is_incomplete) => {
                ("Partial", "Some of the tests or steps in the file did not run.".into())
            }
            Outcome::Passed if self.is_checked() => match self.describe_unchecked() {
                Some(unchecked_summary) => (
                    PARTLY_VERIFIED,
                    format!("The test passed in {browser}, but {unchecked_summary}."),
                ),
                None => ("Verified", format!("The test passed in {browser}.")),
            },
            Outcome::Passed => (
                "Unchecked",
                format!(
                    "Every action ran in {browser}, but the test asserts nothing about the result."
                ),
            ),
            Outcome::Flaky => {
                ("Flaky", format!("The test failed in {browser} and succeeded only on a retry."))
            }
            Outcome::Partial => ("Partial", "Some of the tests were skipped.".into()),
            Outcome::Failed => {
                ("Failed", format!("The test failed in {browser}, so this case is not verified."))
            }
            _ => ("Not verified", "The test was skipped or cut short.".into()),
        }
    }

    pub(super) fn format_status_line(&self) -> String {
        match (self.compute_status().0, self.describe_unchecked()) {
            (PARTLY_VERIFIED, Some(unchecked_summary)) => {
                format!("{STATUS_PREFIX}{PARTLY_VERIFIED} ({unchecked_summary})")
            }
            (verdict, _) => format!("{STATUS_PREFIX}{verdict}"),
        }
    }

    fn describe_unchecked(&self) -> Option<String> {
        let steps = || self.cases.iter().flat_map(|case| &case.steps);
        let step_count = steps().count();
        Some(match steps().filter(|step| !step.unchecked.is_empty()).count() {
            0 if !self.manual_checks.is_empty() => "the manual checks are not checked".into(),
            0 if self.postconditions.iter().any(|it| !it.is_checked) => {
                "a postcondition is not checked".into()
            }
            0 => return self.describe_undetected_faults(),
            1 => format!("1 of {step_count} expected results is not checked"),
            count => format!("{count} of {step_count} expected results are not checked"),
        })
    }

    fn describe_undetected_faults(&self) -> Option<String> {
        if self
            .verifications
            .as_ref()
            .is_none_or(|tests| tests.iter().any(|test| test.error.is_some()))
        {
            return Some("its ability to fail is not checked".into());
        }
        let fault_count = self.list_faults().count();
        match self.list_faults().filter(|fault| fault.outcome != FaultOutcome::Detected).count() {
            0 => None,
            1 => Some(format!("1 of {fault_count} simulated faults is not detected")),
            count => Some(format!("{count} of {fault_count} simulated faults are not detected")),
        }
    }

    /// `edited` with the status and step results of `generated`, if a run has failed or has cleared a failure.
    pub(super) fn update_status(&self, edited: &str, generated: &str) -> Option<String> {
        let old_verdict = parse_verdict(edited)?;
        let needs_update = self.evidence.as_ref()?.outcome != Outcome::Passed
            || UNSUCCESSFUL_VERDICTS.contains(&old_verdict);
        if !needs_update || old_verdict == self.compute_status().0 {
            return None;
        }
        let mut text = edited.to_owned();
        for pattern in [&STATUS_LINE, &EVIDENCE_SENTENCE] {
            let replacement = regex::NoExpand(pattern.find(generated)?.as_str());
            text = pattern.replace(&text, replacement).into_owned();
        }
        let (_, mapping) = generated.rsplit_once("\n## Automation Mapping\n")?;
        let results: HashMap<&str, &str> = mapping.lines().filter_map(split_result).collect();
        let update_row = |line: &str| {
            let (cells, old_result) = split_result(line.trim_end())?;
            let end = &line[cells.len() + " | ".len() + old_result.len()..];
            Some(format!("{cells} | {}{end}", results.get(cells)?))
        };
        Some(text.split_inclusive('\n').map(|it| update_row(it).unwrap_or(it.into())).collect())
    }
}

/// A row of the mapping table up to its last cell, and that cell if it is a generated result.
fn split_result(row: &str) -> Option<(&str, &str)> {
    const RESULTS: [&str; 6] = ["passed", "failed", "ran", "not run", "skipped", "unknown"];
    row.strip_suffix(" |")?.rsplit_once(" | ").filter(|(_, result)| RESULTS.contains(result))
}

fn parse_verdict(markdown: &str) -> Option<&str> {
    Some(STATUS_LINE.captures(markdown)?.get(1)?.as_str())
}

/// Whether a run that passed, or did not, contradicts the status in a document.
pub fn is_status_outdated(markdown: &str, has_passed: bool) -> bool {
    !has_passed || parse_verdict(markdown).is_some_and(|it| UNSUCCESSFUL_VERDICTS.contains(&it))
}
