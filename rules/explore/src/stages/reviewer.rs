//! `review_report.md`: whether each locator finds one element, and each test could fail.
//!
//! The crawl has counted the matches of its own tests in the live page. Any other test is replayed in a browser here.

use std::collections::BTreeMap;
use std::sync::Arc;

use e2e_clients::agents::Agents;
use e2e_clients::llm::Agent;
use e2e_core::markdown::escape_text;
use e2e_core::{Error, Result};
use e2e_engine::{Action, ActionResult, Job};
use e2e_project::Project;
use e2e_runs::triage::render::format_count;
use serde_json::json;

use super::spec::{self, Test};
use super::suggestions::Suggestions;
use super::{engineer, format_code_cell};
use crate::browser::{self, Policy, Session, Tab};
use crate::flow::CHECK_TIMEOUT_MS;
use crate::site::Site;

const LOCATOR_TIMEOUT_MS: u64 = 3000;
const MAX_DISPLAYED_PROBLEMS: usize = 10;

pub struct Reviewer {
    pub project: Arc<Project>,
    pub agents: Agents,
}

#[derive(Default)]
struct Findings {
    /// Each with its line.
    problems: Vec<(u32, String)>,
    /// Why the test could not be replayed to its end.
    unchecked: Option<(u32, String)>,
}

impl Action for Reviewer {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let site = Site::from_job(job)?;
        let mut performed = Vec::new();
        for path in job.list_glob_files("pages") {
            performed.extend(spec::read_tests(
                path.trim_end_matches("yaml").to_owned() + "ts",
                &engineer::generate_spec(path, &job.read_input_text(path)?)?,
            )?);
        }
        let mut tests = Vec::new();
        for path in job.list_glob_files("specs").into_iter().filter(|path| spec::is_spec(path)) {
            tests.extend(spec::read_tests(path.to_owned(), &job.read_input_text(path)?)?);
        }
        let is_new = |test: &&Test| !performed.iter().any(|known| known.has_same_statements(test));
        let (writing, reading): (Vec<&Test>, Vec<&Test>) =
            tests.iter().filter(is_new).partition(|test| test.writes);
        let mut replayed = Vec::new();
        let may_write = self.project.config.explore.allow_writes;
        if !reading.is_empty() || (may_write && !writing.is_empty()) {
            replayed = browser::with_tabs(&self.project, job, &site, |tabs| {
                let mut found =
                    browser::map_in_parallel(tabs, &reading, |tab, test| replay_test(tab, test));
                tabs[0].set_policy(&Policy::read_write(&site));
                found.extend(
                    writing
                        .iter()
                        .filter(|_| may_write)
                        .map(|test| replay_test(&mut tabs[0], test)),
                );
                Ok(found)
            })?;
        }
        let replayed_count = replayed.len();
        let skipped = std::iter::repeat_with(|| Findings {
            unchecked: Some((0, "it writes, which takes --allow-writes".into())),
            ..Findings::default()
        });
        let reviewed: Vec<(&Test, Findings)> = reading
            .iter()
            .chain(&writing)
            .copied()
            .zip(replayed.into_iter().chain(skipped))
            .collect();
        let location = |test: &Test, line: u32| {
            format!("{}:{}", test.file.rsplit('/').next().unwrap_or_default(), line.max(test.line))
        };
        let mut problems = Vec::new();
        for test in &tests {
            let found = reviewed
                .iter()
                .filter(|(other, _)| std::ptr::eq(*other, test))
                .flat_map(|(_, findings)| findings.problems.clone());
            problems.extend(
                test.find_weak_assertions()
                    .into_iter()
                    .chain(found)
                    .map(|(line, message)| [location(test, line), test.title.clone(), message]),
            );
        }
        let unchecked: Vec<_> = reviewed
            .iter()
            .filter_map(|(test, findings)| {
                findings.unchecked.as_ref().map(|(line, reason)| {
                    [location(test, *line), test.title.clone(), reason.clone()]
                })
            })
            .collect();

        let locators: usize = tests
            .iter()
            .flat_map(|test| &test.statements)
            .map(|statement| statement.locators.len())
            .sum();
        let verdict = match (problems.len(), unchecked.len()) {
            _ if tests.is_empty() => "There is no test to review".into(),
            (0, 0) => "No problem found".into(),
            (0, tests) => {
                format!(
                    "No problem found, but {} not followed to the end",
                    format_count(tests, "test")
                )
            }
            (problems, _) => format!("{} found", format_count(problems, "problem")),
        };
        let suggestions =
            Suggestions::query_model(&self.agents, job, Agent::QaReviewer, &site, json!({}))?;
        let mut report = format!(
            "# Review\n\n**{verdict}.** The suite has {} and {}. Each locator must match exactly one element in the live page, and each test must assert something that could fail.\n\n\
             - {} as the crawl wrote them. It counted their matches in the page as it went.\n- {} edited, added or left from an earlier crawl, and followed in a browser for this review.\n{}",
            format_count(tests.len(), "test"),
            format_count(locators, "locator"),
            tests.len() - reviewed.len(),
            replayed_count,
            suggestions.overview,
        );
        let rows = |items: &[[String; 3]]| {
            Vec::from_iter(items.iter().map(|[location, title, message]| {
                vec![format_code_cell(location), escape_text(title), escape_text(message)]
            }))
        };
        report +=
            &super::render_table("## Problems", &["Where", "Test", "Problem"], rows(&problems));
        report += &super::render_table(
            "## Not followed to the end",
            &["Where", "Test", "Why"],
            rows(&unchecked),
        );
        let files = tests.chunk_by(|a, b| a.file == b.file).map(|tests| {
            let statements = || tests.iter().flat_map(|test| &test.statements);
            let counts = [
                tests.len(),
                statements().map(|it| it.locators.len()).sum(),
                statements().filter(|it| it.asserts).count(),
            ];
            [format_code_cell(tests[0].file.rsplit('/').next().unwrap_or_default())]
                .into_iter()
                .chain(counts.map(|it| it.to_string()))
                .collect()
        });
        report +=
            &super::render_table("## Files", &["File", "Tests", "Locators", "Assertions"], files);
        report += &suggestions.render_notes("## A model's remarks");
        let displayed: Vec<String> = problems
            .iter()
            .take(MAX_DISPLAYED_PROBLEMS)
            .map(|[location, _, message]| format!("{location}: {message}"))
            .collect();
        let failure = (!problems.is_empty()).then(|| {
            Error::failed(displayed.join("\n")).hint(format!(
                "Correct the specs. {} has the details.",
                job.get_output_path("report").unwrap_or_default()
            ))
        });
        let result = ActionResult {
            failure,
            summary: Some(verdict.to_lowercase()),
            warnings: suggestions.warnings,
            has_persistent_summary: true,
            ..ActionResult::default()
        };
        Ok(result.with_output("report", report))
    }

    fn get_recipe(&self) -> BTreeMap<String, String> {
        self.agents.extend_recipe(BTreeMap::new(), &[Agent::QaReviewer])
    }
}

fn replay_test(tab: &mut Tab, test: &Test) -> Findings {
    let mut findings = Findings::default();
    let _ = tab
        .open("about:blank", if test.is_signed_out { Session::SignedOut } else { Session::Fresh });
    for statement in &test.statements {
        let mut is_valid = true;
        for locator in statement.locators.iter().filter(|_| !statement.is_plural) {
            let problem = match tab.count_matches(locator, LOCATOR_TIMEOUT_MS) {
                Ok(1) | Err(_) => continue,
                Ok(0) => format!("{locator} matches no element"),
                Ok(matches) => format!("{locator} matches {matches} elements"),
            };
            findings.problems.push((statement.line, problem));
            is_valid = false;
        }
        // The suite's run decides whether a check passes. Here a check only waits for the page.
        let outcome =
            if is_valid { tab.run(&statement.code, CHECK_TIMEOUT_MS) } else { Err(String::new()) };
        match outcome {
            Err(reason) if !statement.asserts => {
                let reason =
                    reason.lines().next().unwrap_or("an element that it acts on is not found once");
                findings.unchecked = Some((statement.line, reason.to_owned()));
                break;
            }
            _ => {}
        }
    }
    findings
}
