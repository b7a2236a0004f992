//! Decides whether one run of a test supports its repairs.

use e2e_core::Result;
use e2e_page::Dom;
use e2e_page::matcher::Confidence;
use e2e_page::matcher::route::Route;
use e2e_page::trace_summary::TraceSummary;
use e2e_playwright::report::{Outcome, TestResult};
use e2e_playwright::trace::{Trace, load_summary};
use e2e_project::Project;
use e2e_runs::triage::{Category, Diagnosis, classify_failure};

use crate::case::Case;
use crate::guard::RunGuard;
use crate::probe::{Findings, Rejection};
use crate::source::patch::Edit;
use crate::suggestion::FailureKind;

pub fn load_trace_summary(result: &TestResult) -> Result<Option<TraceSummary>> {
    result.find_attachment("trace").map_or(Ok(None), load_summary)
}

pub fn reject_substitute(findings: &Findings, reason: String) -> Rejection {
    let latest = findings.changes.iter().rfind(|change| !change.candidates.is_empty());
    Rejection::from_candidates(
        reason,
        latest.map(|change| change.candidates.clone()).unwrap_or_default(),
    )
}

pub fn evaluate_probe(
    project: &Project,
    mut findings: Findings,
    result: TestResult,
) -> Result<Case> {
    let has_passed = result.outcome == Outcome::Passed;
    let passed_run = if has_passed && !findings.changes.is_empty() {
        load_trace_summary(&result)?
    } else {
        None
    };
    let blamed_choice = findings.find_blamed_choice(passed_run.as_ref()).cloned();
    let reject = |clause: String| {
        // The first of several guesses in a row names the element that is missing.
        let guesses =
            findings.choices.iter().rev().take_while(|it| it.confidence < Confidence::Plausible);
        let reason =
            match blamed_choice.as_ref().map(|choice| (choice, guesses.last().unwrap_or(choice))) {
                Some((choice, first)) if first.target == choice.description => {
                    format!("{} was rejected: {clause}", choice.description)
                }
                Some((choice, first)) => format!(
                    "{} was not found. {} was tried and rejected: {clause}",
                    first.target, choice.description
                ),
                None => format!("the substitute element was rejected: {clause}"),
            };
        reject_substitute(&findings, reason)
    };
    let find_rejection_reason = || {
        let rejection_reason = findings
            .choices
            .iter()
            .find_map(|choice| findings.find_rejection_reason(choice, passed_run.as_ref()));
        findings.guard.find_missing_write().or(rejection_reason).map(reject)
    };
    let rejection = match (result.outcome, &passed_run) {
        // The page's own errors and messages follow from the request that was aborted.
        _ if let Some(clause) = findings.guard.get_rejection(has_passed) => Some(reject(clause)),
        (Outcome::Passed, _) if findings.changes.is_empty() => None,
        (Outcome::Passed, None) => {
            Some(Rejection::new(None, "the run produced no trace to verify the repair with"))
        }
        (Outcome::Passed, Some(run)) => {
            find_run_failure(&findings, &result, run).or_else(find_rejection_reason)
        }
        (Outcome::Failed, _) if findings.is_cut_short && findings.rejection.is_none() => {
            find_rejection_reason()
        }
        (Outcome::Failed, _) => {
            // A failed request or an exception may be the guard's doing.
            let diagnosis = (!findings.guard.policy.has_aborted())
                .then(|| classify_failure(project, &result).ok())
                .flatten();
            diagnosis.as_ref().and_then(find_external_cause).or_else(|| {
                let missing_write = findings.guard.find_missing_write();
                let consequence = blamed_choice
                    .as_ref()
                    .map(|_| missing_write.unwrap_or("the test fails after it".into()));
                Some(
                    consequence
                        .map_or_else(|| explain_failure(diagnosis, &result, &findings), reject),
                )
            })
        }
        _ => Some(Rejection::new(
            None,
            "it did not run, because an earlier test failed. Heal again once that one passes",
        )),
    };
    findings.may_need_confirmation =
        !has_passed || passed_run.as_ref().is_some_and(ends_with_new_controls);
    accept_proven_renames(&mut findings);
    Ok(Case {
        blamed_choice: blamed_choice.filter(|_| rejection.is_some()),
        result,
        findings,
        rejection,
    })
}

/// A check may find a control under a new name without review, if an action on that control has proven the rename.
fn accept_proven_renames(findings: &mut Findings) {
    let locator_changes = findings
        .changes
        .iter_mut()
        .filter(|it| matches!(it.edit, Edit::Calls(..) | Edit::Locator(..) | Edit::Argument(_)));
    for change in locator_changes.filter(|change| change.needs_review) {
        if findings.choices.iter().any(|choice| choice.description.starts_with(&change.element)) {
            (change.needs_review, change.failure) = (false, FailureKind::SelectorChanged);
        }
    }
}

fn ends_with_new_controls(run: &TraceSummary) -> bool {
    let count_controls = |page: &Option<Dom>| {
        page.iter().flat_map(Dom::elements).filter(|it| it.is_control() && !it.is_hidden()).count()
    };
    run.steps
        .iter()
        .rfind(|it| it.is_action())
        .is_some_and(|it| count_controls(&it.after) > count_controls(&it.page))
}

/// Why the passing `run` of a repaired test is no success, regardless of the elements that it chose.
pub fn find_run_failure(
    findings: &Findings,
    result: &TestResult,
    run: &TraceSummary,
) -> Option<Rejection> {
    if let Some(mismatch) = &findings.element_mismatch {
        return Some(reject_substitute(findings, mismatch.clone()));
    }
    let reason = match findings.baseline.as_deref() {
        Some(baseline) => find_failed_write(baseline, run, &findings.guard)?,
        None if let Some(app_error) = run.app_errors.first() => {
            format!("{app_error}, so the failure is an app error")
        }
        None => {
            let steps = &findings.executed_steps;
            let last_repair = steps.iter().rposition(|it| it.guarded.substitution.is_some())?;
            let is_checked = steps[last_repair..].iter().any(|it| !it.guarded.is_action)
                || ends_with_a_check(result);
            (!is_checked).then(|| "no check follows the repaired step, and there is no baseline run to compare it with".into())?
        }
    };
    Some(reject_substitute(findings, reason))
}

/// A write that an action causes, and that the server now refuses.
fn find_failed_write(
    baseline: &TraceSummary,
    run: &TraceSummary,
    guard: &RunGuard,
) -> Option<String> {
    let is_background = |route: &Route| {
        let mut requests = guard.policy.get_background_requests().iter();
        requests.any(|it| Route::parse(&format!("{}{}", it.host_url, it.path)).has_shape_of(route))
    };
    let first_action_time = baseline.baseline.as_ref().map_or(0.0, |it| it.first_action_time);
    let failed =
        run.writes.iter().filter(|new| new.status >= 400 && !is_background(&new.route)).find(
            |new| {
                let mut known = baseline
                    .writes
                    .iter()
                    .filter(|old| old.method == new.method && old.route.has_shape_of(&new.route));
                known.clone().any(|old| old.start >= first_action_time)
                    && known.all(|old| old.status != new.status)
            },
        )?;
    Some(format!(
        "the repaired test passes, but {} {} now returns status {}",
        failed.method, failed.route.path, failed.status
    ))
}

/// An assertion on the page's URL or title has no locator, so the hook does not report it.
fn ends_with_a_check(result: &TestResult) -> bool {
    result.find_attachment("trace").and_then(|path| Trace::open(path).ok()).is_some_and(|trace| {
        let last = trace.calls.iter().rfind(|call| call.has_selector() || call.method == "expect");
        last.is_some_and(|call| call.method == "expect")
    })
}

/// The cause of a failure that no edit of the test may hide: a failed dependency, the environment or a snapshot.
pub fn find_external_cause(diagnosis: &Diagnosis) -> Option<Rejection> {
    let failure = match diagnosis.category {
        Category::Backend | Category::Infra => None,
        Category::Snapshot => Some(FailureKind::AssertionMismatch),
        _ => return None,
    };
    Some(Rejection::new(failure, format!("{}: {}", diagnosis.category.name(), diagnosis.cause)))
}

fn explain_failure(
    diagnosis: Option<Diagnosis>,
    result: &TestResult,
    findings: &Findings,
) -> Rejection {
    /// Triage reports an app bug with this confidence only for an uncaught exception.
    const EXCEPTION_CONFIDENCE: f64 = 0.9;
    let diagnosis = diagnosis.filter(|it| it.category != Category::Unknown);
    if let Some(diagnosis) = diagnosis
        .as_ref()
        .filter(|it| it.category == Category::RealBug && it.confidence >= EXCEPTION_CONFIDENCE)
    {
        return Rejection::new(None, format!("{}: {}", diagnosis.category.name(), diagnosis.cause));
    }
    findings.rejection.clone().unwrap_or_else(|| {
        let error = result.main_error().map(|error| error.format_brief()).unwrap_or_default();
        let headline = error.lines().next().unwrap_or_default();
        let failure = match ["goto", "URL", "expect", "imeout"]
            .iter()
            .position(|pattern| headline.contains(pattern))
        {
            Some(0 | 1) => Some(FailureKind::NavigationFailure),
            Some(2) => Some(FailureKind::AssertionMismatch),
            Some(_) if error.contains("intercepts pointer") => {
                Some(FailureKind::ElementNotInteractable)
            }
            pattern => pattern.map(|_| FailureKind::TimingIssue),
        };
        Rejection::new(failure, diagnosis.map_or(error, |diagnosis| diagnosis.cause))
    })
}
