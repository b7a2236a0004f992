//! Heals a set of tests: runs each until its choices hold, backtracking from those that do not, and proves the result.

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::Result;
use e2e_page::request::ReleaseWrite;
use e2e_playwright::report::{Outcome, TestResult, UNEXPECTED_PASS};

use crate::case::Case;
use crate::probe::{ModelClient, PreviousAttempt, Probe, Rejection};
use crate::repair_history::RepairHistory;
use crate::replay::Recording;
use crate::source::patch::Change;
use crate::verifier::{Scope, Verifier};
use crate::{navigation, proof, verdict};

const MAX_ATTEMPTS: usize = 4;

pub struct Attempts<'a> {
    pub verifier: &'a Verifier<'a>,
    pub history: &'a RepairHistory,
    pub model_client: Option<&'a ModelClient<'a>>,
}

/// Updates `attempt` from the rejected `case`. Returns whether another attempt could go differently.
fn plan_retry(case: &Case, attempt: &mut PreviousAttempt) -> bool {
    let (findings, has_failed) = (&case.findings, case.result.outcome == Outcome::Failed);
    attempt.disproved.extend(findings.failed_searches.iter().cloned());
    let is_new_failure = (has_failed || findings.element_mismatch.is_some())
        && !std::mem::replace(&mut attempt.is_failing, true);
    // The hook does not see a wait for a URL or a response, and so not the confirmation that blocks it.
    let unfinished_action = findings.guard.find_unfinished_action().filter(|_| {
        findings.rejection.is_none()
            && findings.guard.get_rejection(false).is_none()
            && findings.may_need_confirmation
    });
    if unfinished_action.is_some() && attempt.unfinished_action != unfinished_action {
        attempt.unfinished_action = unfinished_action;
        return true;
    }
    let blamed = case.blamed_choice.as_ref();
    blamed.is_some_and(|choice| {
        attempt.disproved.insert(choice.key.clone()) && choice.has_alternative
    }) || (is_new_failure && findings.should_retry)
        || findings.has_conflict
}

/// Two tests may repair a shared locator in different ways. The later one is rejected, to retry with the other's edit.
fn reject_conflicts(cases: &mut [Case], accepted: &mut Vec<Change>) {
    for case in cases {
        let was_accepted = case.rejection.is_none();
        case.reject_change(|change| {
            let other = accepted.iter().find(|other| other.conflicts_with(change))?;
            Some(format!("it needs {}, but another test needs {}", change.to, other.to))
        });
        case.findings.has_conflict = was_accepted && case.rejection.is_some();
        accepted.extend_from_slice(case.list_changes());
    }
}

/// What the unedited steps of `cases` sent beyond their baselines, if that could explain a rejection.
fn list_release_writes(cases: &[Case]) -> Result<Vec<ReleaseWrite>> {
    let mut writes = Vec::new();
    if cases.iter().all(|case| case.findings.guard.policy.get_rejection().is_none()) {
        return Ok(writes);
    }
    for case in cases.iter().filter(|case| case.findings.baseline.is_some()) {
        let is_unedited = case.outcome() == "passing";
        let run = if is_unedited { verdict::load_trace_summary(&case.result)? } else { None };
        let requests = run.and_then(|run| run.baseline).unwrap_or_default().requests;
        let sent = Vec::from_iter(requests.into_iter().map(|(_, request)| request));
        writes.extend(case.findings.guard.policy.list_release_writes(&sent));
    }
    Ok(writes)
}

/// Undoes the hook's `expectedStatus`. An internal run reports an expected failure as skipped.
fn restore_outcome(result: &mut TestResult) {
    if let Some(error) = result.errors.first() {
        result.outcome =
            if error.message == UNEXPECTED_PASS { Outcome::Passed } else { Outcome::Failed };
    }
}

impl Attempts<'_> {
    /// `failing` are the ids of the tests that are known to fail.
    pub fn run(&self, scope: &Scope, failing: BTreeSet<String>) -> Result<Vec<Case>> {
        let known_failure = PreviousAttempt { is_failing: true, ..PreviousAttempt::default() };
        let mut attempts =
            BTreeMap::from_iter(failing.into_iter().map(|id| (id, known_failure.clone())));
        let mut accepted = Vec::new();
        let mut latest = self.run_probe(scope, &attempts, &mut accepted)?;
        let mut finished = Vec::new();
        // A retry starts from the state that the first run left, so the first rejection is the most informative.
        let mut first_rejections: BTreeMap<String, Rejection> = BTreeMap::new();
        let release_writes = list_release_writes(&latest)?;
        for attempt_count in 1.. {
            let mut retried = Vec::new();
            for mut case in latest {
                let id = case.result.id();
                let attempt = attempts.entry(id.clone()).or_default();
                attempt.release_writes.clone_from(&release_writes);
                let is_explained =
                    case.findings.guard.policy.is_rejection_explained(&release_writes);
                let is_retried = case.rejection.is_some()
                    && attempt_count < MAX_ATTEMPTS
                    && (is_explained || plan_retry(&case, attempt));
                if let Some(rejection) = case.rejection.as_mut().filter(|_| !is_explained) {
                    *rejection = first_rejections.entry(id).or_insert(rejection.clone()).clone();
                }
                // After a reset, the server no longer has the writes.
                if is_retried
                    && self.verifier.runner.project.config.reset.is_none()
                    && let Some(trace) = case.open_trace()
                {
                    attempt.recording =
                        Recording::from_trace(&trace, case.findings.input_values.clone());
                }
                if is_retried { &mut retried } else { &mut finished }.push(case);
            }
            if retried.is_empty() {
                break;
            }
            let is_serial = |case: &Case| {
                self.verifier.sources.get(&case.result.file).is_some_and(|it| it.has_serial_tests())
            };
            let excluded =
                finished.iter().filter(|case| case.rejection.is_some() || !is_serial(case));
            let scope = Scope {
                paths: retried.iter().map(|case| case.result.file.clone()).collect(),
                excluded: excluded.map(|case| &case.result).collect(),
                ..Scope::default()
            };
            self.verifier.job.report_progress("trying other candidates");
            latest = self.run_probe(&scope, &attempts, &mut accepted)?;
            let ids = BTreeSet::from_iter(retried.iter().map(|case| case.result.id()));
            latest.retain(|case| ids.contains(&case.result.id()));
            finished.extend(
                retried
                    .into_iter()
                    .filter(|old| !latest.iter().any(|new| new.result.id() == old.result.id())),
            );
        }
        let mut cases = finished;
        let cleared_rejections =
            Vec::from_iter(cases.iter_mut().map(|case| self.add_url_wait(case)));
        for case in &mut cases {
            let reason =
                "this repair was applied before and undone. Use `--force` to apply it again";
            case.reject_change(|change| self.history.was_rejected(change).then(|| reason.into()));
        }
        proof::prove_repairs(self.verifier, &mut cases)?;
        for (case, original_rejection) in cases.iter_mut().zip(cleared_rejections) {
            case.rejection =
                case.rejection.take().map(|rejection| original_rejection.unwrap_or(rejection));
        }
        cases.sort_by_key(|case| (case.result.file.clone(), case.result.line));
        Ok(cases)
    }

    /// Adds a wait to a `case` that failed on a URL assertion. Returns the rejection that it cleared.
    fn add_url_wait(&self, case: &mut Case) -> Option<Rejection> {
        case.rejection.as_ref()?.failure?;
        let wait = navigation::build_url_wait(self.verifier.sources, &case.result)?;
        if case.findings.guard.get_rejection(false).is_some()
            || case.findings.rejection.is_some()
            || case.blamed_choice.is_some()
        {
            return None;
        }
        case.findings.changes.push(wait);
        case.rejection.take()
    }

    /// `accepted` has the changes of the tests that earlier attempts repaired, and gains this attempt's.
    fn run_probe(
        &self,
        scope: &Scope,
        attempts: &BTreeMap<String, PreviousAttempt>,
        accepted: &mut Vec<Change>,
    ) -> Result<Vec<Case>> {
        let project = self.verifier.runner.project;
        let probe = Probe {
            project,
            sources: self.verifier.sources,
            history: self.history,
            model_client: self.model_client,
            previous_attempts: attempts,
            known_changes: accepted.clone(),
        };
        let (results, mut findings) = probe.run_with_hook(|hook| self.verifier.run(scope, hook))?;
        let mut results = results?;
        let is_marked =
            |it: &&mut TestResult| findings.get(&it.id()).is_some_and(|it| it.expects_failure);
        results.iter_mut().filter(is_marked).for_each(restore_outcome);
        let results = results.into_iter().filter(|result| result.outcome != Outcome::Skipped);
        let cases = results.map(|result| {
            verdict::evaluate_probe(
                project,
                findings.remove(&result.id()).unwrap_or_default(),
                result,
            )
        });
        let mut cases = cases.collect::<Result<Vec<_>>>()?;
        reject_conflicts(&mut cases, accepted);
        Ok(cases)
    }
}
