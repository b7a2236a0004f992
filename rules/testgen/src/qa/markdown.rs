//! Writes the QA document. It contains no date or duration, so that a second passing run changes nothing.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use e2e_core::fs;
use e2e_core::markdown::{escape_text, format_code_span};
use e2e_playwright::report::Outcome;

use super::{Case, CaseStep, Document, Postcondition};
use crate::verify::{Fault, FaultOutcome};

const NOT_CHECKED: &str = "**Not checked.**";

impl Document {
    /// `path` is the document's output path; its links are relative to it.
    pub fn to_markdown(&self, path: &str) -> String {
        let format_url = |target: &str| {
            let relative = fs::get_relative_path(
                Path::new(path).parent().unwrap_or(Path::new("")),
                Path::new(target),
            );
            let encode = |c: char| {
                if " ()<>#%?|".contains(c) { format!("%{:02X}", c as u32) } else { c.into() }
            };
            relative.chars().map(encode).collect::<String>()
        };
        let link = |target: &str| format!("[{}]({})", format_code_span(target), format_url(target));
        let (verdict, basis) = self.compute_status();
        let mut page = format!("# {}: {}\n\n", escape_text(&self.key), escape_text(&self.title));
        let _ = writeln!(
            page,
            "- **Test ID:** {}\n- **Title:** {}\n{}",
            escape_text(&self.key),
            escape_text(&self.title),
            self.format_status_line()
        );
        if !self.description.trim().is_empty() {
            let _ = writeln!(page, "\n{}", escape_text(&self.description));
        }
        page += &render_section("Preconditions", &render_list(&self.preconditions));
        page += &render_section(
            "Steps",
            &self.render_cases(|case| render_steps_table(case, &format_url)),
        );
        if !self.manual_checks.is_empty() {
            page += &render_section(
                "Manual Checks",
                &format!(
                    "The automated test does not make these.\n\n{}",
                    render_list(&self.manual_checks)
                ),
            );
        }
        let postconditions = if self.postconditions.is_empty() {
            "None is checked.\n".into()
        } else {
            self.postconditions.iter().map(format_postcondition).collect::<String>()
        };
        page += &render_section("Postconditions", &postconditions);
        let fault_rows = String::from_iter(self.list_faults().map(format_fault_row));
        if !fault_rows.is_empty() {
            page += &render_section(
                "Fault Detection",
                &format!("| Simulated fault | Result |\n|---|---|\n{fault_rows}"),
            );
        }

        let scenario = self
            .scenario_path
            .iter()
            .map(|path| format!("- Scenario: {}\n", link(path)))
            .collect::<String>();
        let mapping = self.render_cases(|case| self.render_mapping_table(case));
        page += &render_section(
            "Automation Mapping",
            &format!("- Test: {}\n{scenario}\n{mapping}", link(&self.test_path)),
        );
        let trace = self.evidence.as_ref().and_then(|evidence| evidence.trace.as_ref()).map(|trace| {
            format!("\nThe trace is {}, on the machine that ran the test, beside `results.json`, which has the date. Open it with `npx playwright show-trace`.\n", format_code_span(trace))
        });
        let verdict = if verdict == "Not verified" {
            "This case is **not verified**.".into()
        } else {
            format!("**{verdict}.**")
        };
        page + &render_section(
            "Trace Evidence",
            &format!("{verdict} {basis}\n{}", trace.unwrap_or_default()),
        )
    }

    fn render_cases(&self, table: impl Fn(&Case) -> String) -> String {
        match &self.cases[..] {
            [only] => table(only),
            cases => cases
                .iter()
                .map(|case| format!("### {}\n\n{}", escape_text(&case.title), table(case)))
                .collect::<Vec<_>>()
                .join("\n"),
        }
    }

    fn render_mapping_table(&self, case: &Case) -> String {
        let results = self.list_results(case);
        let row = |(index, step): (usize, &CaseStep)| {
            let locators: Vec<String> = step
                .locators
                .iter()
                .map(|locator| format_code_span(locator).replace('|', "\\|"))
                .collect();
            let assertions = if step.assertion_count == 0 {
                "none".into()
            } else {
                step.assertion_count.to_string()
            };
            format!(
                "| {} | {} | {} | {assertions} | {} |\n",
                index + 1,
                step.line,
                locators.join("<br>"),
                results[index]
            )
        };
        format!(
            "| Step | Line | Locators | Assertions | Result |\n|---|---|---|---|---|\n{}",
            case.steps.iter().enumerate().map(row).collect::<String>()
        )
    }

    fn list_results(&self, case: &Case) -> Vec<&'static str> {
        let Some(test) =
            self.evidence.as_ref().and_then(|evidence| evidence.tests.get(&case.title))
        else {
            return vec!["not run"; case.steps.len()];
        };
        // Steps with the same title are matched in order, so each list is used as a stack.
        let mut failures: HashMap<&str, Vec<bool>> = HashMap::new();
        for reported in test.steps.iter().rev() {
            failures.entry(&reported.title).or_default().push(reported.failed);
        }
        let get_result = |step: &CaseStep| {
            let same_title = failures.get_mut(step.action.as_str()).filter(|_| step.is_titled);
            match (same_title.and_then(Vec::pop), test.outcome) {
                _ if step.is_skipped => "skipped",
                (Some(true), _) => "failed",
                (None, _) if step.is_titled => "not run",
                (None, Outcome::Failed) => "unknown",
                (None, outcome) if !outcome.is_passing() => "not run",
                _ if step.assertion_count == 0 => "ran",
                _ => "passed",
            }
        };
        case.steps.iter().map(get_result).collect()
    }
}

fn render_steps_table(case: &Case, format_url: &dyn Fn(&str) -> String) -> String {
    let has_screenshots = case.steps.iter().any(|step| step.screenshot.is_some());
    let (heading, rule) = if has_screenshots { (" Screenshot |", "---|") } else { ("", "") };
    let row = |(index, step): (usize, &CaseStep)| {
        let details: String =
            step.details.iter().map(|detail| format!("<br>• {}", escape_text(detail))).collect();
        let image = step
            .screenshot
            .as_ref()
            .map(|path| format!("![Step {}]({})", index + 1, format_url(path)));
        let image_cell = if has_screenshots {
            format!(" {} |", image.unwrap_or_default())
        } else {
            String::new()
        };
        format!(
            "| {} | {}{details} | {} |{image_cell}\n",
            index + 1,
            escape_text(&step.action),
            format_expected(step)
        )
    };
    format!(
        "| Step | Action | Expected Result |{heading}\n|---|---|---|{rule}\n{}",
        case.steps.iter().enumerate().map(row).collect::<String>()
    )
}

fn format_fault_row(fault: &Fault) -> String {
    let result = match fault.outcome {
        FaultOutcome::Detected => "Detected",
        FaultOutcome::Missed => "**Not detected**",
        FaultOutcome::Untested => "**Not tested**",
    };
    let reason =
        fault.reason.as_ref().map(|it| format!(": {}", escape_text(it))).unwrap_or_default();
    let endpoint = format_code_span(&fault.endpoint).replace('|', "\\|");
    format!("| {endpoint} {} | {result}{reason} |\n", fault.describe_kind())
}

fn format_expected(step: &CaseStep) -> String {
    let note = match (&step.unchecked[..], &step.checked) {
        ([], _) => String::new(),
        (_, None) => format!("<br>{NOT_CHECKED}"),
        (clauses, Some(checked)) => {
            format!(
                "<br>**Not checked:** {}<br>**Checked:** {}",
                escape_text(&clauses.join("; ")),
                escape_text(checked)
            )
        }
    };
    escape_text(&step.expected) + &note
}

fn format_postcondition(postcondition: &Postcondition) -> String {
    let note = if postcondition.is_checked { String::new() } else { format!(" {NOT_CHECKED}") };
    format!("- {}{note}\n", escape_text(&postcondition.text))
}

fn render_section(heading: &str, body: &str) -> String {
    format!("\n## {heading}\n\n{body}")
}

fn render_list(items: &[String]) -> String {
    items.iter().map(|item| format!("- {}\n", escape_text(item))).collect()
}
