//! Runs the patched sources under the write guard. The hook changes no step, and waits for nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Mutex};

use e2e_core::Result;
use e2e_core::text::remove_digits;
use e2e_page::locator::locator_call::{LocatorCall, format_chain};
use e2e_page::matcher::Usage;
use e2e_page::request::Verdict;
use e2e_page::trace_summary::TraceSummary;
use e2e_playwright::report::{TestResult, compute_test_id};

use crate::case::Case;
use crate::guard::{GuardedStep, RunGuard};
use crate::probe::server::{HookHandler, serve_hook};
use crate::probe::wire::{HookConnection, PendingRequest, Resumption, Step, TestName};
use crate::probe::{ExecutedStep, load_baseline};
use crate::source::patch::{Change, Edit, Patched};
use crate::source::template::matches_template;
use crate::verifier::{Scope, Verifier};

#[derive(Default)]
struct TestState {
    guard: RunGuard,
    baseline: Option<Arc<TraceSummary>>,
    used_indexes: BTreeSet<usize>,
    /// How many of the steps of the test's earlier run have been repeated.
    repeated_step_count: usize,
}

struct ProofRun<'p> {
    verifier: &'p Verifier<'p>,
    cases: &'p [Case],
    tests: Mutex<BTreeMap<String, TestState>>,
}

/// Returns the results, and each test's guard by test id.
pub fn run_guarded(
    verifier: &Verifier,
    scope: &Scope,
    files: &BTreeMap<String, Patched>,
    cases: &[Case],
) -> Result<(Vec<TestResult>, BTreeMap<String, RunGuard>)> {
    let run = ProofRun { verifier, cases, tests: Mutex::default() };
    let results = serve_hook(&run, |hook| verifier.run_patched(scope, files, hook))??;
    let tests = run.tests.into_inner().expect("no holder panics");
    Ok((results, tests.into_iter().map(|(id, state)| (id, state.guard)).collect()))
}

fn remove_texts(selector: &str) -> String {
    selector.split('"').step_by(2).collect()
}

impl ProofRun<'_> {
    fn get_test_id(&self, name: &TestName) -> String {
        compute_test_id(
            &self.verifier.sources.get_relative_path(&name.file),
            &name.title,
            &name.project,
        )
    }

    fn load_state(&self, name: &TestName, case: Option<&Case>) -> TestState {
        let (project, file) =
            (self.verifier.runner.project, self.verifier.sources.get_relative_path(&name.file));
        // The proof reads the baseline again after the run, and reports its error then.
        let load = || load_baseline(project, &file, &name.title, &name.project).ok()?.map(Arc::new);
        let baseline = case.and_then(|case| case.findings.baseline.clone()).or_else(load);
        let mut guard = RunGuard::new(baseline.clone());
        case.inspect(|case| guard.policy.add_earlier_run(&case.findings.guard.policy));
        // A test that was not retried has none of its own.
        let attempts = self.cases.iter().map(|case| &case.findings.previous_attempt);
        if let Some(attempt) = attempts.max_by_key(|it| it.release_writes.len()) {
            guard.policy.add_release_writes(&attempt.release_writes);
        }
        TestState { guard, baseline, ..TestState::default() }
    }

    /// The change that gave `step` its locator, if any. A test may get one from a page object that it imports.
    fn find_change(&self, step: &Step) -> Option<&Change> {
        let sources = self.verifier.sources;
        let stack = step.links.iter().flat_map(|link| &link.stack).chain(&step.stack);
        let mut paths =
            BTreeSet::from_iter(stack.map(|location| sources.get_relative_path(&location.file)));
        paths.extend(sources.list_import_closure(&sources.get_relative_path(&step.test.file)));
        let locator = format_chain(&step.list_calls());
        let applies = |change: &&Change| {
            let has_call = |call: &LocatorCall| {
                step.links.iter().any(|link| matches_template(call, &link.call))
            };
            paths.contains(&change.file)
                && match &change.edit {
                    Edit::Calls(calls, _) | Edit::Locator(_, calls) => {
                        calls.iter().filter(|call| call.is_query()).all(has_call)
                    }
                    Edit::Argument(text) => step.selector.contains(text) || locator.contains(text),
                    Edit::InsertBefore(code) | Edit::InsertAfter(code) => {
                        code.replace('"', "'").contains(&locator)
                    }
                    _ => false,
                }
        };
        let changes = self.cases.iter().flat_map(Case::list_changes).filter(applies);
        changes.min_by_key(|change| change.substitution.has_expected_name)
    }

    /// `executed_steps` are the steps of the test's earlier run.
    fn identify_step(
        &self,
        step: &Step,
        executed_steps: &[ExecutedStep],
        state: &mut TestState,
    ) -> GuardedStep {
        let is_action = step.usage() == Usage::Act;
        // An added wait or a polled check repeats a step, so the lookahead must not skip an action.
        let remaining = executed_steps.get(state.repeated_step_count..).unwrap_or_default();
        let remaining =
            remaining.split_inclusive(|it| it.guarded.is_action).next().unwrap_or_default();
        let find = |normalize: fn(&str) -> String| {
            remaining.iter().position(|it| {
                it.guarded.is_action == is_action
                    && normalize(&it.selector) == normalize(&step.selector)
            })
        };
        // A selector may contain a value that differs in each run.
        if let Some(offset) =
            find(remove_digits).or_else(|| find(remove_texts).filter(|_| is_action))
        {
            state.repeated_step_count += offset + 1;
            let confirms_substitute =
                remaining[..=offset].iter().any(|it| it.guarded.confirms_substitute);
            return GuardedStep { confirms_substitute, ..remaining[offset].guarded.clone() };
        }
        let method = step.traced_method();
        let baseline = state.baseline.as_ref();
        let index = baseline.and_then(|it| {
            it.find_step_index(&state.used_indexes, &step.selector, method, None, false)
        });
        let guarded = GuardedStep { baseline_index: index, is_action, ..GuardedStep::default() };
        let Some(change) = is_action.then(|| self.find_change(step)).flatten() else {
            return guarded;
        };
        let unused_index = index.filter(|index| !state.used_indexes.contains(index));
        let is_inserted = matches!(change.edit, Edit::InsertBefore(_) | Edit::InsertAfter(_));
        GuardedStep {
            baseline_index: unused_index
                .or_else(|| state.guard.find_next_index((!is_inserted).then_some(method))),
            substitution: Some(change.substitution.clone()),
            is_inserted,
            ..guarded
        }
    }
}

impl HookHandler for ProofRun<'_> {
    fn handle_step(&self, step: &Step, connection: &mut HookConnection) -> io::Result<()> {
        let id = self.get_test_id(&step.test);
        let case = self.cases.iter().find(|case| case.result.id() == id);
        let stored = self.tests.lock().expect("no holder panics").contains_key(&id);
        // Loaded outside the lock, since other workers' requests wait for it.
        let loaded = (!stored).then(|| self.load_state(&step.test, case));
        let mut tests = self.tests.lock().expect("no holder panics");
        let state = tests.entry(id).or_insert_with(|| loaded.unwrap_or_default());
        let executed_steps =
            case.filter(|it| it.is_patched()).map_or(&[][..], |it| &it.findings.executed_steps);
        state.guard.add_history(&step.history);
        let guarded = self.identify_step(step, executed_steps, state);
        state.used_indexes.extend(guarded.baseline_index.filter(|_| !guarded.is_inserted));
        state.guard.begin_step(step, &guarded);
        drop(tests);
        let is_substitute = guarded.substitution.is_some() || guarded.dropped_index.is_some();
        connection.resume_step(&Resumption {
            is_action: guarded.is_action,
            is_substitute,
            ..Resumption::default()
        })
    }

    fn decide_request(&self, pending: &PendingRequest) -> Verdict {
        let mut tests = self.tests.lock().expect("no holder panics");
        let state = tests.get_mut(&self.get_test_id(&pending.test));
        state.map_or(Verdict::Abort, |state| state.guard.decide_request(pending))
    }
}
