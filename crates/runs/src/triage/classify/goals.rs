//! Diagnoses a failed goal step from its annotation, which records how the page differed from the replay.

use e2e_playwright::goals::{GoalOutcome, STALE_HINT};
use e2e_playwright::report::{TestError, TestResult};

use super::symptom::get_headline;
use crate::triage::diagnosis::{Category, Diagnosis};

pub fn diagnose_failed_goal(test: &TestResult, error: &TestError) -> Option<Diagnosis> {
    let first_line = error.message.lines().next()?.trim_start_matches("Error: ");
    let (annotation, problem) = test.goals.iter().rev().find_map(|annotation| {
        Some((annotation, first_line.strip_prefix(&annotation.goal)?.strip_prefix(": ")?))
    })?;
    let diagnose = |category, confidence| Diagnosis::new(category, confidence, get_headline(error));
    let assertion_prefixes = ["the page ", "it is not true", "the condition was not met"];
    Some(match (annotation.outcome, annotation.reason.as_deref().unwrap_or_default()) {
        _ if problem.starts_with("this needs a model") => {
            diagnose(Category::Infra, 0.95).with_fix("Set an API key, or commit the step's replay.")
        }
        (GoalOutcome::Stale, _) => diagnose(Category::Frontend, 0.6).with_fix(STALE_HINT),
        (GoalOutcome::Evaluated, _)
            if assertion_prefixes.iter().any(|it| problem.starts_with(it)) =>
        {
            diagnose(Category::RealBug, 0.7)
        }
        // The replay shows that the step worked before, and the matcher found no replacement element.
        (_, "target-not-found" | "target-not-actionable" | "end-mismatch") => {
            diagnose(Category::RealBug, 0.6)
                .with_fix("Fix the app. If the change is intended, reword the goal.")
        }
        (_, "target-ambiguous" | "wrong-context" | "viewport-changed") => {
            diagnose(Category::FlowChange, 0.6)
                .with_fix("If the change is intended, reword the goal.")
        }
        (_, "app-fault") => diagnose(Category::Backend, 0.7),
        _ => diagnose(Category::Unknown, 0.0).with_fix("Check the goal's text against the page."),
    })
}
