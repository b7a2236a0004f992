//! GitHub Actions annotations and job summary. Both can be public, so they are sanitized like a pull request.

use std::fmt::Write;

use e2e_core::markdown::escape_github_text;
use e2e_playwright::report::Outcome;
use e2e_runs::Record;
use e2e_runs::triage::render::{self, format_count};
use e2e_runs::triage::{Failure, Sanitizer, Triage};

/// GitHub shows ten of each level for a step.
const MAX_ANNOTATIONS_PER_LEVEL: usize = 10;
/// It drops a summary of more than 1 MiB.
const MAX_SUMMARY_BYTES: usize = 900_000;

fn escape_data(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
        .replace(char::is_control, " ")
}

fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}

/// `directory` is the project's path in the repository, with a trailing slash. Causes are listed round-robin.
pub fn format_annotations(
    record: &Record,
    triage: Option<&Triage>,
    directory: &str,
    sanitizer: &Sanitizer,
) -> String {
    let mut lines = Vec::from_iter(crate::report::describe_run_error(record).map(|reason| {
        format!("::error title=e2e-ai::{}\n", escape_data(&sanitizer.sanitize_text(&reason)))
    }));
    let indexed_failures = triage.iter().flat_map(|it| {
        it.findings.iter().flat_map(|finding| it.list_failures(finding).enumerate())
    });
    let mut failures: Vec<(usize, &Failure)> = indexed_failures.collect();
    failures.sort_by_key(|(index, _)| *index);
    for (_, failure) in failures {
        let level = if failure.outcome == Outcome::Failed { "::error" } else { "::warning" };
        let in_project = failure
            .error
            .file
            .as_ref()
            .filter(|file| !file.starts_with("../") && !file.contains("node_modules/"));
        let location =
            match in_project.zip(failure.error.line).unwrap_or((&failure.file, failure.line)) {
                (file, _) if file.is_empty() => String::new(),
                (file, line) => {
                    format!(
                        "file={},line={},",
                        escape_property(&format!("{directory}{file}")),
                        line.max(1)
                    )
                }
            };
        let diagnosis = &failure.diagnosis;
        let title =
            sanitizer.sanitize_text(&format!("{}: {}", diagnosis.category.name(), failure.title));
        let message = sanitizer.sanitize_text(&format!(
            "{}\n{}\n\n{}",
            diagnosis.cause,
            diagnosis.suggested_fix,
            failure.error.format_brief()
        ));
        if lines.iter().filter(|line| line.starts_with(level)).count() < MAX_ANNOTATIONS_PER_LEVEL {
            lines.push(format!(
                "{level} {location}title={}::{}\n",
                escape_property(&title),
                escape_data(&message)
            ));
        }
    }
    lines.concat()
}

pub fn format_summary(record: &Record, triage: Option<&Triage>, sanitizer: &Sanitizer) -> String {
    let outcome = if record.abort_reason.is_some() { "partial" } else { record.outcome.name() };
    let mut text = format!("# Suite {}: {outcome}\n\n", escape_github_text(&record.suite));
    let line =
        triage.map(render::format_summary).or_else(|| crate::report::describe_run_error(record));
    text.extend(
        line.map(|line| format!("{}.\n\n", escape_github_text(&sanitizer.sanitize_text(&line)))),
    );
    if !record.unaffected_tests.is_empty() {
        let _ = writeln!(
            text,
            "Not run, because no change reaches them: {}.\n",
            format_count(record.unaffected_tests.len(), "test")
        );
    }
    let Some(triage) = triage else { return text };
    for (index, finding) in triage.findings.iter().enumerate() {
        let section = render::format_finding(
            finding,
            &Vec::from_iter(triage.list_failures(finding)),
            &|text| sanitizer.sanitize_text(text),
        );
        if text.len() + section.len() > MAX_SUMMARY_BYTES {
            return format!(
                "{text}Omitted because of the size limit: {}.\n",
                format_count(triage.findings.len() - index, "cause")
            );
        }
        text += &section;
    }
    text
}
