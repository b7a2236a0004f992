//! The run: its failures by cause, and every test.

use base64::prelude::*;
use e2e_playwright::report::{Outcome, TestResult};
use e2e_runs::Record;
use e2e_runs::triage::render::{format_count, format_test_name};
use e2e_runs::triage::{Category, Failure, Finding, Triage};
use maud::{Html, html};

use super::{Page, render_badge, render_note};

/// The total for all screenshots. The first failure of each cause has priority.
const MAX_SCREENSHOT_BYTES: usize = 24 << 20;
const MAX_DISPLAYED_FAILURES: usize = 50;

fn render_missing_run() -> Html {
    render_note(html! { "No run is on record. " code { "e2e-ai test" } " makes one." })
}

pub fn get_status_class(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Passed => "good",
        Outcome::Flaky | Outcome::Partial | Outcome::Quarantined => "warn",
        Outcome::ExpectedFailure | Outcome::Skipped | Outcome::NotRun => "idle",
        Outcome::Failed => "bad",
    }
}

pub fn render_verdict(run: &Record) -> Html {
    if run.abort_reason.is_some() {
        render_badge("bad", "partial")
    } else {
        render_badge(get_status_class(run.outcome), run.outcome.name())
    }
}

pub fn render_metadata(run: &Record) -> Html {
    let time = jiff::Timestamp::from_millisecond(run.started_at).unwrap_or_default();
    let metadata = [
        Some(format!("Suite {}", run.suite)),
        run.shard.as_ref().map(|shard| format!("shard {shard}")),
        Some(time.strftime("%Y-%m-%d %H:%M UTC").to_string()),
        run.commit.as_ref().map(|commit| format!("commit {commit:.7}")),
        run.skip_reason.clone(),
    ];
    html! {
        (render_note(Vec::from_iter(metadata.into_iter().flatten()).join(" · ")))
        @if let Some(reason) = crate::report::describe_run_error(run) { p.alert { (reason) "." } }
    }
}

#[expect(clippy::disallowed_methods, reason = "the attachments of a finished run do not change")]
pub fn render_failures(page: &Page) -> Html {
    let Some(triage) = page.triage.filter(|triage| !triage.findings.is_empty()) else {
        return page
            .run
            .map_or_else(render_missing_run, |_| render_note("There is no failure to explain."));
    };
    let mut budget = MAX_SCREENSHOT_BYTES;
    let mut screenshot = |failure: &Failure| {
        let path = failure.files.get("screenshot")?;
        let bytes = std::fs::read(page.root.join(path))
            .inspect_err(|error| tracing::warn!(path, %error, "cannot read a screenshot"))
            .ok()?;
        budget = budget.checked_sub(bytes.len())?;
        let kind = if path.ends_with(".png") { "png" } else { "jpeg" };
        Some(html! {
            img tabindex="0" alt={ "The page when “" (failure.title) "” failed" }
                src={ "data:image/" (kind) ";base64," (BASE64_STANDARD.encode(bytes)) };
        })
    };
    let first_screenshots: Vec<_> = triage
        .findings
        .iter()
        .map(|finding| screenshot(triage.list_failures(finding).next()?))
        .collect();
    html! {
        @for (finding, mut first) in triage.findings.iter().zip(first_screenshots) {
            (render_finding(triage, finding, |index, failure| {
                if index == 0 { first.take() } else { screenshot(failure) }
            }))
        }
    }
}

fn render_finding(
    triage: &Triage,
    finding: &Finding,
    mut screenshot: impl FnMut(usize, &Failure) -> Option<Html>,
) -> Html {
    let failures: Vec<&Failure> = triage.list_failures(finding).collect();
    let diagnosis = &failures[0].diagnosis;
    let status_class =
        if matches!(finding.category, Category::Backend | Category::RealBug | Category::Infra) {
            "bad"
        } else {
            "warn"
        };
    html! {
        article.card {
            h3 {
                (render_badge(status_class, finding.category.name())) " " (finding.cause) " "
                small { (format_count(failures.len(), "test")) }
            }
            ul { @for line in diagnosis.evidence.iter().skip(1) { li { (line) } } }
            p { b { "Fix:" } " " (diagnosis.suggested_fix) }
            @for (index, failure) in failures.iter().enumerate() {
                @if index < MAX_DISPLAYED_FAILURES {
                    (render_failure(failure, index == 0, screenshot(index, failure)))
                } @else {
                    (render_note(format_test_name(failure)))
                }
            }
        }
    }
}

fn render_failure(failure: &Failure, is_open: bool, screenshot: Option<Html>) -> Html {
    let timeline = html! {
        table.timeline aria-label="Timeline" {
            @for entry in &failure.context.timeline {
                tr class=[entry.is_problem.then_some("problem")] {
                    td { (format!("{:.2} s", entry.at_ms as f64 / 1000.0)) }
                    td { (entry.kind) }
                    td { (entry.text) }
                }
            }
        }
    };
    html! {
        details open[is_open] {
            summary { (format_test_name(failure)) }
            div.failure-context {
                (screenshot.unwrap_or_default())
                div {
                    @if !failure.context.timeline.is_empty() { (timeline) }
                    pre { (failure.error.format_brief()) }
                }
            }
        }
    }
}

pub fn render_tests(run: Option<&Record>) -> Html {
    let Some(run) = run else { return render_missing_run() };
    let render_row = |test: &TestResult, detail: &str| {
        html! {
            tr {
                td { (render_badge(get_status_class(test.reported_outcome()), test.reported_outcome().name())) }
                td { (test.title) }
                td.dim { @if !test.project.is_empty() { "[" (test.project) "] " } (test.file) ":" (test.line) }
                td.dim { (detail) }
            }
        }
    };
    let mut tests: Vec<&TestResult> = run.tests.iter().map(|test| &test.result).collect();
    tests.sort_by_key(|test| std::cmp::Reverse(test.reported_outcome()));
    html! {
        details.card {
            summary { (format_count(tests.len() + run.unaffected_tests.len(), "test")) }
            table {
                @for test in tests { (render_row(test, &format!("{:.1} s", test.duration_ms as f64 / 1000.0))) }
                @for test in &run.unaffected_tests { (render_row(test, "no change reaches it")) }
            }
        }
    }
}
