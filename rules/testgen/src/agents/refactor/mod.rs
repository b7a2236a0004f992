//! The refactor agent: replaces a test's inline statements with the project's fixtures and page objects.
//!
//! Each helper is expanded and compared with the statements that it replaces before anything runs.
//! Then the rewritten test must pass.

mod rewrite;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use e2e_clients::agents::{Agents, Session};
use e2e_clients::llm::{Agent, ValidationError};
use e2e_core::{ErrorKind, Result, fs};
use e2e_engine::{Action, ActionResult, Content, Job};
use e2e_playwright::report::Outcome;
use e2e_playwright::trace::Trace;
use e2e_playwright::{Invocation, Purpose, Runner, TestFile};
use e2e_runs::ReusableRuns;
use e2e_scenario::read_recorded_origin;
use serde_json::json;

use self::rewrite::{Rewrite, RewriteTarget};
use crate::agents::code::equivalence::matches_only_target;
use crate::agents::code::source::TestSource;
use crate::refine::{self, Refine};
use crate::unique_trial::UniqueTrial;

/// There is one app, so rewritten tests run one at a time.
static BROWSER_LOCK: Mutex<()> = Mutex::new(());

pub struct RefineTest {
    pub builtin: Refine,
    pub agents: Agents,
    pub shared: super::SharedState,
    /// A passing rewrite has already run once, and the app may reject the same data a second time.
    pub early_runs: Arc<ReusableRuns>,
}

impl Action for RefineTest {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let mut result = self.builtin.run(job)?;
        let Some((_, Content::Bytes(bytes))) = result.outputs.first_mut() else {
            return Ok(result);
        };
        let path = job.get_input_path(refine::INPUT).unwrap_or_default();
        let draft = fs::decode_verbatim(bytes.clone(), path)?;
        let mut session = self.agents.start_session(job);
        let rewrite = session.as_mut().map(|it| self.request_rewrite(job, it, path, &draft));
        if let Some(rewrite) = rewrite.transpose()?.flatten() {
            *bytes = rewrite.source.into_bytes();
            let helper_summary =
                format!("the project's helpers replace {} statements", rewrite.replaced_count);
            let builtin = result.summary.filter(|summary| summary.starts_with("changed"));
            result.summary =
                Some(builtin.map_or(helper_summary.clone(), |builtin| {
                    format!("{builtin}; {helper_summary}")
                }));
        } else if let Some(revised) = self.settle_unique_values(job, path, &draft)? {
            result = ActionResult { warnings: result.warnings, ..revised };
        }
        result.warnings.extend(session.into_iter().flat_map(|session| session.warnings));
        Ok(result)
    }

    fn get_recipe(&self) -> BTreeMap<String, String> {
        self.agents.extend_recipe(self.builtin.get_recipe(), &[Agent::Refactor])
    }
}

impl RefineTest {
    fn settle_unique_values(
        &self,
        job: &Job,
        test_path: &str,
        source: &str,
    ) -> Result<Option<ActionResult>> {
        let scenarios = &self.shared.untried_scenarios;
        let untried = scenarios.lock().expect("the mutex is not poisoned").remove(job.key());
        let runs_test = !job.is_named && job.planned_rules.iter().any(|rule| rule == "test");
        let Some(untried) = untried.filter(|_| runs_test) else { return Ok(None) };
        let _guard = BROWSER_LOCK.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let trial =
            UniqueTrial { job, refine: &self.builtin, reusable_runs: &self.early_runs, test_path };
        match trial.run(&untried, source) {
            // The `test` step reports it.
            Err(error) if error.kind == ErrorKind::Environment => Ok(None),
            result => result,
        }
    }

    fn request_rewrite(
        &self,
        job: &Job,
        session: &mut Session,
        path: &str,
        draft: &str,
    ) -> Result<Option<Rewrite>> {
        let (file, helpers) =
            (TestSource::read(path, draft)?, self.shared.get_helpers(session.project));
        let subject =
            RewriteTarget { project: session.project, helpers, path, source: draft, file: &file };
        let statements = subject.describe_statements();
        let helper_descriptions =
            helpers.describe_for_prompt(path, &file.test_from, &statements.to_string());
        if helper_descriptions.is_empty()
            || !file.statements.iter().any(|statement| !statement.is_assertion)
        {
            return Ok(None);
        }
        let input = json!({ "conventions": session.read_conventions()?, "helpers": helper_descriptions, "statements": statements });
        let mut skip_reason = None;
        let rewrite = session.query_or_warn(Agent::Refactor, input, |answer| {
            let Some(rewrite) = subject.rewrite_source(answer)? else { return Ok(None) };
            skip_reason = match (!self.shared.skips_tests.load(Ordering::Relaxed))
                .then(|| self.verify_rewrite(job, path, &rewrite))
            {
                Some(Err(ValidationError::Inconclusive(error)))
                    if error.kind == ErrorKind::Environment =>
                {
                    Some(error.message)
                }
                Some(proof) => proof.map(|()| None)?,
                None => Some("`test` is skipped".to_owned()),
            };
            Ok(Some(rewrite))
        })?;
        let Some((rewrite, reason)) = rewrite.flatten().map(|rewrite| (rewrite, skip_reason))
        else {
            return Ok(None);
        };
        let is_proven = reason.is_none() || rewrite.locator_mismatches.is_empty();
        session.warnings.extend(reason.map(|reason| match is_proven {
            true => format!("the helpers make exactly the test's own calls, but the test was not run: {reason}"),
            false => format!("the project's helpers were not applied, because only a run can show that they find the same elements: {reason}. `e2e-ai refine` retries without a new model call."),
        }));
        Ok(is_proven.then_some(rewrite))
    }

    fn verify_rewrite(
        &self,
        job: &Job,
        path: &str,
        rewrite: &Rewrite,
    ) -> Result<(), ValidationError> {
        let _guard = BROWSER_LOCK.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        job.report_progress("running the rewritten test");
        let runner = Runner::new(&self.agents.project)?;
        let (run_path, _sibling) = runner.create_sibling_file(path, &rewrite.source)?;
        let file = TestFile {
            path: run_path.clone(),
            imports: [run_path.clone()].into(),
            fallback_url: read_recorded_origin(runner.project, path),
        };
        let purpose = if job.is_named { Purpose::Internal } else { Purpose::Evidence };
        let template = Invocation {
            purpose,
            output_directory: job.create_temp_directory()?,
            ..Invocation::default()
        };
        let run = runner.run_files(&[file], &template, &|_| ()).remove(0)?;
        if run.outcome() != Outcome::Passed {
            let cause = run
                .main_error()
                .and_then(|error| error.message.lines().next())
                .unwrap_or(run.outcome().name());
            return Err(format!("the rewritten test does not pass: {cause}").into());
        }
        let traces = run
            .tests
            .iter()
            .filter_map(|test| test.find_attachment("trace"))
            .filter(|_| !rewrite.locator_mismatches.is_empty());
        let traces = traces.map(Trace::open).collect::<Result<Vec<_>>>()?;
        let name = run_path.rsplit('/').next().unwrap_or_default();
        for (lines, mismatch) in &rewrite.locator_mismatches {
            let matches_target = |trace: &Trace| {
                let mut calls = trace.calls.iter().filter(|call| {
                    let is_action = call.has_selector()
                        && !["expect", "waitForSelector"].contains(&call.method.as_str());
                    is_action
                        && call
                            .stack
                            .iter()
                            .any(|(file, line)| file.ends_with(name) && lines.contains(line))
                });
                let dom = trace.find_target_frame(calls.nth(mismatch.action_index)?);
                Some(dom.is_some_and(|dom| {
                    dom.is_main_frame && matches_only_target(&mismatch.recorded_locator, &dom)
                }))
            };
            // At least one test must reach the statement, and the locator must match in all that do.
            if traces.iter().filter_map(matches_target).min() != Some(true) {
                return Err(format!(
                    "the run does not show that the helper acts on {}",
                    mismatch.recorded_locator
                )
                .into());
            }
        }
        if purpose == Purpose::Evidence {
            self.early_runs.insert(path, &rewrite.source, run, template.output_directory);
        }
        Ok(())
    }
}
