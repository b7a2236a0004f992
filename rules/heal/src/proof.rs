//! A patch is accepted only if the patched test passes unassisted, sends the same writes, and breaks no other test.

use std::collections::BTreeSet;

use e2e_core::{Error, Result, fs};
use e2e_playwright::report::{Outcome, TestResult};

use crate::case::Case;
use crate::guard::RunGuard;
use crate::probe::{Rejection, load_baseline};
use crate::proof_run::run_guarded;
use crate::source::patch::{self, Change};
use crate::suggestion::FailureKind;
use crate::verdict::{find_run_failure, load_trace_summary, reject_substitute};
use crate::verifier::{Scope, Verifier};

/// Runs the patched cases, and sets `rejection` on each whose proof fails.
pub fn prove_repairs(verifier: &Verifier, cases: &mut [Case]) -> Result<()> {
    for case in cases.iter_mut().filter(|case| case.is_patched()) {
        case.rejection = patch::apply_changes(case.list_changes())
            .err()
            .map(|reason| Rejection::new(None, reason));
    }
    let patched =
        patch::apply_changes(cases.iter().flat_map(Case::list_changes)).map_err(Error::failed)?;
    if patched.is_empty() {
        return Ok(());
    }
    let test_files = BTreeSet::from_iter(
        cases.iter().filter(|it| it.is_patched()).map(|it| it.result.file.clone()),
    );
    let shared_files =
        BTreeSet::from_iter(patched.keys().filter(|path| !test_files.contains(*path)));
    // A runner may load a file that no test imports, and only the probe run has seen who uses it.
    let users = cases
        .iter()
        .filter(|case| case.findings.source_paths.iter().any(|path| shared_files.contains(path)));
    let importers = find_importers(verifier, &shared_files)
        .into_iter()
        .chain(users.map(|case| case.result.file.clone()));
    let scope = Scope {
        paths: test_files.iter().cloned().chain(importers).collect(),
        excluded: cases
            .iter()
            .filter(|case| case.rejection.is_some())
            .map(|case| &case.result)
            .collect(),
        ..Scope::default()
    };
    verifier.job.report_progress("proving the repairs");
    let (mut results, mut guards) = run_guarded(verifier, &scope, &patched, cases)?;

    // For each other test that the edits broke: the files that it uses, and its name.
    let mut regressions: Vec<(BTreeSet<String>, String)> = Vec::new();
    for result in &results {
        let case = cases.iter().find(|case| case.result.id() == result.id());
        if case.is_none_or(|case| case.outcome() == "passing")
            && has_regressed(verifier, result, guards.get(&result.id()), case.is_some(), cases)?
        {
            let mut files = verifier.sources.list_import_closure(&result.file);
            files.extend(case.iter().flat_map(|case| case.findings.source_paths.clone()));
            regressions.push((files, format!("\"{}\" in {}", result.title, result.file)));
        }
    }
    let mut disproved: Vec<Change> = Vec::new();
    for case in cases.iter_mut().filter(|case| case.is_patched()) {
        let result = results.extract_if(.., |result| result.id() == case.result.id()).next();
        let regression = regressions
            .iter()
            .find(|(files, _)| case.list_changes().iter().any(|it| files.contains(&it.file)));
        let guard = guards.remove(&case.result.id()).unwrap_or_default();
        let has_passed = result.as_ref().is_some_and(|result| result.outcome == Outcome::Passed);
        let guard_rejection = guard
            .get_rejection(has_passed)
            .or_else(|| guard.find_missing_write().filter(|_| has_passed));
        if guard_rejection.is_some() {
            disproved.extend_from_slice(case.list_changes());
        }
        case.rejection = match (result, regression) {
            _ if let Some(clause) = guard_rejection => Some(reject_substitute(
                &case.findings,
                format!("in the proof run, the substitute element was rejected: {clause}"),
            )),
            (_, Some((_, test))) => Some(Rejection::new(
                FailureKind::SelectorChanged,
                format!("the repair would break {test}"),
            )),
            (Some(result), _) if has_passed => {
                let run = load_trace_summary(&result)?.unwrap_or_default();
                case.result = result;
                find_run_failure(&case.findings, &case.result, &run)
            }
            (result, _) => {
                let error = result
                    .as_ref()
                    .and_then(TestResult::main_error)
                    .map_or("it did not run".into(), |it| it.format_brief());
                let hint = match verifier.runner.project.config.reset {
                    None => "\nIf it cannot run twice on the same data, set `reset` in the config.",
                    Some(_) => "",
                };
                Some(Rejection::new(
                    None,
                    format!("the patched test failed when it ran again: {error}{hint}"),
                ))
            }
        };
    }
    for case in cases {
        let reason = "another test's requests disproved this repair";
        case.reject_change(|change| {
            disproved.iter().any(|other| other.is_same(change)).then(|| reason.into())
        });
    }
    Ok(())
}

/// `has_passed` is true if the test passed in the probe run, without the edits.
fn has_regressed(
    verifier: &Verifier,
    result: &TestResult,
    guard: Option<&RunGuard>,
    has_passed: bool,
    cases: &[Case],
) -> Result<bool> {
    let passes = result.outcome == Outcome::Passed;
    if guard.is_some_and(|guard| {
        guard.get_rejection(passes).or(guard.find_missing_write().filter(|_| passes)).is_some()
    }) {
        return Ok(true);
    }
    if result.outcome != Outcome::Failed {
        return Ok(false);
    }
    let Some(current) = load_trace_summary(result)? else { return Ok(has_passed) };
    // A test may also fail because it ran twice on the same data, so only a failure of an edited step counts.
    let baseline =
        load_baseline(verifier.runner.project, &result.file, &result.title, &result.project)?;
    let is_edited = |selector: &String| {
        let mut executed = cases.iter().flat_map(|case| &case.findings.executed_steps);
        executed.any(|it| {
            (it.original_selector.is_some() || it.guarded.is_inserted) && it.selector == *selector
        }) || baseline
            .as_ref()
            .map_or(has_passed, |it| it.steps.iter().all(|step| step.selector != *selector))
    };
    let imports = verifier.sources.list_import_closure(&result.file);
    let mut changes = cases.iter().flat_map(Case::list_changes);
    let uses_proposal = has_passed
        && changes
            .any(|it| it.needs_review && it.file != result.file && imports.contains(&it.file));
    Ok(uses_proposal
        || current.steps.iter().any(|step| step.has_failed && is_edited(&step.selector)))
}

/// The test files that import any of these files.
fn find_importers(verifier: &Verifier, files: &BTreeSet<&String>) -> Vec<String> {
    if files.is_empty() {
        return Vec::new();
    }
    let directory = &verifier.runner.installation.working_directory;
    let walk = ignore::WalkBuilder::new(directory)
        .filter_entry(|entry| entry.file_name() != "node_modules")
        .build();
    let is_test =
        |path: &String| [".spec.", ".test.", ".e2e."].iter().any(|infix| path.contains(infix));
    let tests = walk
        .flatten()
        .filter(|entry| entry.path().is_file())
        .map(|entry| fs::get_relative_path(&verifier.job.root, entry.path()))
        .filter(is_test);
    tests
        .filter(|test| {
            verifier.sources.list_import_closure(test).iter().any(|import| files.contains(import))
        })
        .collect()
}
