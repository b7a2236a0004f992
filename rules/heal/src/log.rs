//! The output of healing: the report's entries and the healing log.

use std::fmt::Write;

use e2e_core::markdown::escape_text;
use e2e_core::text::collapse_to_line;
use e2e_page::matcher::Candidate;
use serde_json::{Value, json};

use crate::case::Case;

const DIRECTORY: &str = ".e2e-ai/healing";
const MAX_LISTED_CANDIDATES: usize = 6;

pub fn get_log_path(file: &str, extension: &str) -> String {
    format!("{DIRECTORY}/{}.{extension}", file.replace("../", ""))
}

pub fn build_report_entry(case: &Case) -> Value {
    let changes = case.list_changes();
    let reviewed = changes.iter().find(|change| change.needs_review);
    json!({
        "file": case.result.file,
        "title": case.result.title,
        "project": case.result.project,
        "outcome": case.outcome(),
        "type": case.rejection.as_ref().map_or(reviewed.or(changes.first()).map(|change| change.failure), |rejection| rejection.failure),
        "reason": case.get_reason(),
        "changes": changes,
        "log": (case.outcome() != "passing").then(|| get_log_path(&case.result.file, "md")),
        "proposal": reviewed.map(|change| get_log_path(&change.file, "patch")),
    })
}

fn format_candidate_table(candidates: &[Candidate]) -> String {
    let row = |candidate: &Candidate| {
        format!(
            "| {} | {:.2} | {} |\n",
            escape_text(&candidate.element),
            candidate.score,
            candidate.exclusion_reason.unwrap_or_default()
        )
    };
    let rows: String = candidates.iter().take(MAX_LISTED_CANDIDATES).map(row).collect();
    if rows.is_empty() {
        rows
    } else {
        format!("\n| Candidate | Similarity | Exclusion reason |\n|---|---|---|\n{rows}")
    }
}

/// The log of one file's tests.
pub fn render_markdown(cases: &[&Case]) -> String {
    let mut text = format!("# Healing {}\n", escape_text(&cases[0].result.file));
    for case in cases {
        let _ = write!(text, "\n## {}: {}\n", escape_text(&case.result.title), case.outcome());
        if let Some(rejection) = &case.rejection {
            let failure = json!(rejection.failure)
                .as_str()
                .map(|failure| format!("{failure}: "))
                .unwrap_or_default();
            let _ = write!(
                text,
                "\n{failure}{}\n{}",
                escape_text(&rejection.reason),
                format_candidate_table(&rejection.candidates)
            );
        }
        for change in case.list_changes() {
            let (from, to) = (collapse_to_line(&change.from), collapse_to_line(&change.to));
            let failure = json!(change.failure);
            let _ = write!(
                text,
                "\n### {}:{}\n\n{}: {}\n\n    - {from}\n    + {to}\n{}",
                escape_text(&change.file),
                change.line,
                failure.as_str().unwrap_or_default(),
                escape_text(
                    [&change.reason, ": ", &change.evidence].concat().trim_end_matches([':', ' '])
                ),
                format_candidate_table(&change.candidates)
            );
        }
    }
    text
}
