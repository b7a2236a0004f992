//! Run reports: HTML, JUnit, GitHub's annotations and summary, and mergeable shard files.
//!
//! Failure details come from triage, which has masked the passwords that the test entered.

pub mod actions;
pub mod github;
pub mod html;
mod junit;
pub mod shards;

use e2e_core::Result;
use e2e_core::redaction::{mask_credentials, mask_json};
use e2e_project::Project;
use e2e_runs::Record;
use e2e_runs::triage::Triage;

/// Triage with credentials masked, for export. `None` if the run executed no test.
#[expect(clippy::disallowed_methods, reason = "a finished run never changes")]
pub fn build_masked_triage(project: &Project, record: &Record) -> Result<Option<Triage>> {
    if record.tests.is_empty() && record.errors.is_empty() && record.skip_reason.is_none() {
        return Ok(None);
    }
    let mut triage = Triage::from_record(project, record, None)?;
    for failure in &mut triage.failures {
        // The source around the error may contain a password that another test types.
        failure.error.message = failure.error.strip_code_frame().trim_end().to_owned();
        let mut value = serde_json::json!(failure);
        mask_json(&mut value, &mask_credentials);
        let masked: e2e_runs::triage::Failure =
            serde_json::from_value(value).expect("only its strings have changed");
        (failure.diagnosis, failure.error, failure.output, failure.context) =
            (masked.diagnosis, masked.error, masked.output, masked.context);
    }
    triage.findings.iter_mut().for_each(|finding| finding.cause = mask_credentials(&finding.cause));
    Ok(Some(triage))
}

/// Describes what fails the run apart from its tests: a startup error, an abort or an expired quarantine.
fn describe_run_error(record: &Record) -> Option<String> {
    let partial = || {
        record
            .abort_reason
            .as_ref()
            .map(|reason| format!("The results are partial, because {reason}"))
    };
    record
        .startup_error
        .as_ref()
        .map(|error| format!("No test ran: {error}"))
        .or_else(partial)
        .or_else(|| Some(format!("The run fails, because {}", record.quarantine_error.as_ref()?)))
        .map(|text| mask_credentials(&text))
}

const UNAFFECTED_MESSAGE: &str = "not run: no change reaches it";
