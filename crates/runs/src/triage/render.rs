//! Triage as Markdown, and the lines that the terminal shares with it.

use std::fmt::Write;

use e2e_core::markdown::escape_github_text;
use e2e_playwright::report::Outcome;

use crate::triage::{Failure, Finding, TimelineEntry, Triage};

const MAX_LISTED_TESTS: usize = 50;

pub fn format_count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn format_summary(triage: &Triage) -> String {
    let counts = triage.counts.to_string();
    let partial = triage
        .abort_reason
        .as_ref()
        .map(|reason| format!(". The results are partial, because {reason}"))
        .unwrap_or_default();
    let found = match triage.failures.len() {
        0 => "No failure to explain".into(),
        failures => {
            format!(
                "{} with {}",
                format_count(failures, "failure"),
                format_count(triage.findings.len(), "cause")
            )
        }
    };
    if counts.is_empty() { found } else { format!("{found} ({counts}){partial}") }
}

pub fn format_test_name(failure: &Failure) -> String {
    let project =
        if failure.project.is_empty() { String::new() } else { format!("[{}] ", failure.project) };
    let line = if failure.line == 0 { String::new() } else { format!(":{}", failure.line) };
    let suffix = if failure.outcome == Outcome::Quarantined { " (quarantined)" } else { "" };
    format!("{project}{}{line} › {}{suffix}", failure.file, failure.title)
}

pub fn format_entry(entry: &TimelineEntry) -> String {
    format!(
        "{:>6.2}s {} {:<10} {}",
        entry.at_ms as f64 / 1000.0,
        if entry.is_problem { '✘' } else { ' ' },
        entry.kind,
        entry.text
    )
}

fn format_code_block(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}\n", text.replace(|c: char| c.is_control() && c != '\n', " "))
}

/// `sanitize` is applied to each text before it is escaped.
pub fn format_finding(
    finding: &Finding,
    failures: &[&Failure],
    sanitize: &dyn Fn(&str) -> String,
) -> String {
    let (first, inline) = (failures[0], |text: &str| escape_github_text(&sanitize(text)));
    let mut text = format!("## {}: {}\n\n", finding.category.name(), inline(&finding.cause));
    let _ = writeln!(
        text,
        "Cause `{}`, confidence {:.2}, {}:\n",
        finding.id,
        first.diagnosis.confidence,
        format_count(failures.len(), "test")
    );
    for failure in failures.iter().take(MAX_LISTED_TESTS) {
        let _ = writeln!(text, "- {} (`{}`)", inline(&format_test_name(failure)), failure.test_id);
    }
    if failures.len() > MAX_LISTED_TESTS {
        let _ = writeln!(text, "- and {} more", failures.len() - MAX_LISTED_TESTS);
    }
    text += "\n**Evidence**\n\n";
    text.extend(first.diagnosis.evidence.iter().map(|line| format!("- {}\n", inline(line))));
    let _ = writeln!(
        text,
        "\n**Suggested fix:** {}\n\n{}",
        inline(&first.diagnosis.suggested_fix),
        format_code_block(&sanitize(&first.error.format_brief()))
    );
    if !first.context.timeline.is_empty() {
        let lines: Vec<String> =
            first.context.timeline.iter().map(|line| sanitize(&format_entry(line))).collect();
        let _ = writeln!(
            text,
            "<details><summary>Timeline</summary>\n\n{}\n</details>\n",
            format_code_block(&lines.join("\n"))
        );
    }
    text
}

pub fn format_markdown(triage: &Triage) -> String {
    let mut text = format!(
        "# Triage of run {}\n\n{}.\n\n",
        triage.run,
        escape_github_text(&format_summary(triage))
    );
    for found in &triage.findings {
        let failures: Vec<&Failure> = triage.list_failures(found).collect();
        text += &format_finding(found, &failures, &str::to_owned);
        let files = failures[0]
            .files
            .iter()
            .map(|(name, path)| format!("- {}: `{path}`\n", escape_github_text(name)));
        text.extend(files.chain((!failures[0].files.is_empty()).then(|| "\n".into())));
    }
    if triage.failures.iter().any(|failure| !failure.files.is_empty()) {
        text += "Traces and screenshots are not redacted, and can hold passwords and real data.\n";
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(6), ..Default::default() })]
        #[test]
        fn page_text_cannot_escape_its_code_block_or_line(text in "[`\n<>a@ ]{0,30}") {
            let block = format_code_block(&text);
            let fence = block.lines().last().unwrap();
            prop_assert_eq!(block.matches(fence).count(), 2);
            let inline = escape_github_text(&text);
            prop_assert!(!inline.contains('\n') && !inline.contains("@a") && !inline.contains('<'));
        }
    }
}
