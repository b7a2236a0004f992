//! The `heal` revision of a generated test, and `heal-suite` for any other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use e2e_clients::agents::Agents;
use e2e_core::{Digest, Error, Result, fs};
use e2e_engine::{Action, ActionResult, FileRewrite, Job};
use e2e_playwright::goals::GoalAnnotation;
use e2e_playwright::report::{Outcome, TestResult};
use e2e_playwright::{Runner, baseline_traces};
use e2e_project::Project;
use e2e_project::secrets::Redactor;
use e2e_runs::triage::classify_failure;
use e2e_scenario::generate::LocatorSwap;
use serde_json::{Value, json};

use crate::attempts::Attempts;
use crate::case::Case;
use crate::probe::ModelClient;
use crate::repair_history::{RepairEntry, RepairHistory};
use crate::source::Sources;
use crate::source::patch::{self, Patched};
use crate::suggestion::FailedStep;
use crate::verdict::find_external_cause;
use crate::verifier::{Scope, Verifier};
use crate::{log, proposals, scenario};

const INPUT: &str = "generate";

pub struct Heal {
    pub project: Arc<Project>,
    pub agents: Agents,
    /// The files and directories that `heal-suite` covers. None means all.
    pub paths: Vec<String>,
    /// Repeats a repair that the user reverted, or a proposal that they dropped.
    pub is_forced: bool,
}

impl Action for Heal {
    fn run_batch(&self, jobs: &[Job]) -> Vec<Result<ActionResult>> {
        let report_failure = |job: &Job, error: &Error| match job.is_named {
            true => Err(error.clone()),
            false => Ok(ActionResult {
                summary: Some(format!("not healed: {}", get_first_line(&error.message))),
                ..ActionResult::default()
            }),
        };
        match self.heal_jobs(jobs) {
            Ok(results) => results.into_iter().map(Ok).collect(),
            Err(error) => jobs.iter().map(|job| report_failure(job, &error)).collect(),
        }
    }
}

fn get_first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

impl Heal {
    fn heal_jobs(&self, jobs: &[Job]) -> Result<Vec<ActionResult>> {
        let (mut failing, mut blockers) = (BTreeSet::new(), BTreeMap::new());
        for job in jobs.iter().filter(|job| !job.is_named) {
            let failures = self.load_failures(job);
            failing.extend(failures.iter().map(TestResult::id));
            blockers.extend(self.find_blocker(&failures).map(|blocker| (job.key(), blocker)));
        }
        let unblocked = jobs.iter().filter(|job| !blockers.contains_key(job.key()));
        let is_suite = jobs.iter().any(|job| job.get_input_path(INPUT).is_none());
        let scope = Scope {
            paths: self.paths.iter().filter(|_| is_suite).cloned().collect(),
            listed: unblocked
                .filter_map(|job| job.get_input_path(INPUT))
                .map(str::to_owned)
                .collect(),
            ..Scope::default()
        };
        let (sources, mut history) = (
            Sources::new(&self.project.root),
            RepairHistory::open(&self.project.root, self.is_forced)?,
        );
        let mut cases = Vec::new();
        if is_suite || !scope.listed.is_empty() {
            let runner = Runner::new(&self.project)?;
            let verifier = Verifier { runner: &runner, job: &jobs[0], sources: &sources, is_suite };
            let session = self
                .agents
                .models()
                .and_then(|_| self.agents.start_session(&jobs[0]))
                .map(|session| Mutex::new((session, None)));
            let suggest = session.as_ref().map(|shared| {
                move |failed_step: &FailedStep| {
                    let (session, model_error) = &mut *shared.lock().expect("no holder panics");
                    crate::suggestion::request_suggestion(session, failed_step)
                        .inspect_err(|error| *model_error = Some(error.clone()))
                }
            });
            cases = Attempts {
                verifier: &verifier,
                history: &history,
                model_client: suggest.as_ref().map(|suggest| suggest as &ModelClient),
            }
            .run(&scope, failing)?;
            if let Some((_, Some(model_error))) =
                session.map(|shared| shared.into_inner().expect("no holder panics"))
            {
                return Err(model_error);
            }
        }
        let redactor = Redactor::from_project(&self.project)?
            .with_secrets(cases.iter().flat_map(Case::passwords));
        cases.iter_mut().for_each(|case| case.reject_secret_edits(&redactor));
        if !self.is_forced {
            let declined_ids = jobs[0].list_declined_changes()?;
            cases.iter_mut().for_each(|it| proposals::reject_declined_proposal(it, &declined_ids));
        }
        let repaired = || cases.iter().filter(|case| case.is_repaired());
        let patched = patch::apply_changes(repaired().flat_map(|case| &case.findings.changes))
            .map_err(Error::failed)?;
        self.record_results(&cases, &patched, &mut history, &redactor)?;
        let build_result = |job: &Job| match blockers.get(job.key()) {
            Some(blocker) => ActionResult {
                summary: Some(format!("not healed: {}", get_first_line(blocker))),
                ..ActionResult::default()
            },
            None => {
                let belongs_to_job = |case: &&Case| {
                    job.get_input_path(INPUT)
                        .map_or(!scope.listed.contains(&case.result.file), |path| {
                            path == case.result.file
                        })
                };
                let job_cases: Vec<_> = cases.iter().filter(belongs_to_job).collect();
                ActionResult {
                    proposals: proposals::list_proposed_edits(&job_cases, &cases),
                    ..build_action_result(job, &job_cases, &patched, &redactor)
                }
            }
        };
        Ok(jobs.iter().map(build_result).collect())
    }

    /// The failed tests that triggered `job`.
    #[expect(clippy::disallowed_methods, reason = "a revision is never cached")]
    fn load_failures(&self, job: &Job) -> Vec<TestResult> {
        let get_path = |output: &str| job.get_trigger_path(output).map(|it| job.root.join(it));
        let results: Option<Value> = get_path("results")
            .and_then(|path| fs::read(&path).ok()?)
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut tests: Vec<TestResult> = results
            .and_then(|mut results| serde_json::from_value(results["tests"].take()).ok())
            .unwrap_or_default();
        tests.retain(|test| test.outcome == Outcome::Failed);
        if let [only] = &mut tests[..] {
            only.attachments.extend(get_path("trace").map(|path| ("trace".into(), path)));
        }
        tests
    }

    /// The reason why healing cannot fix any of `failures`, if there is one.
    fn find_blocker(&self, failures: &[TestResult]) -> Option<String> {
        let blocker = |test: &TestResult| {
            let is_element_error = test.errors.iter().any(|error| {
                ["locator", "getBy", "expect(", "page.waitFor"]
                    .iter()
                    .any(|pattern| error.message.contains(pattern))
            });
            let external_cause = classify_failure(&self.project, test)
                .ok()
                .and_then(|it| Some(find_external_cause(&it)?.reason));
            external_cause.or_else(|| {
                (!is_element_error).then(|| "the failure is not about an element".into())
            })
        };
        let blockers: Vec<String> = failures.iter().map(blocker).collect::<Option<_>>()?;
        Some(blockers.into_iter().next().unwrap_or("no test failed on a step".into()))
    }

    /// Writes the logs, and stores the new selectors and the runs that passed.
    fn record_results(
        &self,
        cases: &[Case],
        patched: &BTreeMap<String, Patched>,
        history: &mut RepairHistory,
        redactor: &Redactor,
    ) -> Result<()> {
        let root = &self.project.root;
        for file_cases in cases.chunk_by(|a, b| a.result.file == b.result.file) {
            let non_passing: Vec<&Case> =
                file_cases.iter().filter(|case| case.outcome() != "passing").collect();
            if let Some(first) = non_passing.first() {
                fs::write(
                    &root.join(log::get_log_path(&first.result.file, "md")),
                    redactor.redact_text(&log::render_markdown(&non_passing)),
                )?;
            }
        }
        let repaired = || cases.iter().filter(|case| case.is_repaired());
        for case in repaired() {
            history.selectors.extend(case.findings.executed_steps.iter().filter_map(|executed| {
                Some((executed.original_selector.clone()?, executed.selector.clone()))
            }));
        }
        if !patched.is_empty() {
            history.save(root)?;
        }
        // A test with no baseline gains one. An existing baseline is kept until a normal run passes.
        let first_passes = cases
            .iter()
            .filter(|case| case.outcome() == "passing" && case.findings.baseline.is_none());
        baseline_traces::save_passing(
            &self.project,
            repaired().chain(first_passes).map(|case| &case.result),
        )
    }
}

fn build_action_result(
    job: &Job,
    cases: &[&Case],
    patched: &BTreeMap<String, Patched>,
    redactor: &Redactor,
) -> ActionResult {
    let changes =
        || cases.iter().filter(|case| case.is_repaired()).flat_map(|case| &case.findings.changes);
    let swaps =
        cases.iter().filter(|case| case.is_repaired()).flat_map(|it| list_locator_swaps(it));
    let notes = swaps.map(|swap| json!(swap)).collect();
    let mut action_result = ActionResult { notes, ..ActionResult::default() };
    let mut entries = Vec::new();
    for path in changes().map(|change| &change.file).collect::<BTreeSet<_>>() {
        let Patched { before, mut after } = patched[path].clone();
        if job.get_input_path(INPUT) == Some(path) {
            after = scenario::repair_scenario(job, &after, &mut action_result).unwrap_or(after);
            action_result = action_result.with_output("out", after.as_str());
        } else {
            action_result.rewrites.push(FileRewrite {
                path: path.clone(),
                expected_digest: Digest::hash_content(before.text.as_bytes()),
                bytes: after.clone().into(),
            });
        }
        let file_changes = changes().filter(|change| change.file == *path);
        entries.extend(file_changes.map(|change| RepairEntry::new(change, &after)));
    }
    action_result.post_publish = RepairHistory::build_post_publish_hook(&job.root, entries);
    // An internal run writes no replay, so a pass may hide one that `--strict-cache` would fail.
    for test in cases.iter().map(|case| &case.result).filter(|it| it.outcome == Outcome::Passed) {
        action_result.warnings.extend(test.goals.iter().filter_map(GoalAnnotation::warning).map(
            |note| {
                redactor.redact_text(&format!(
                    "{}: {note}\n`e2e-ai test` rewrites its replay.",
                    test.title
                ))
            },
        ));
    }
    let entries =
        json!({ "tests": Vec::from_iter(cases.iter().map(|case| log::build_report_entry(case))) });
    action_result.details = serde_json::from_str(&redactor.redact_text(&entries.to_string())).ok();
    let rejection = cases.iter().find_map(|case| Some((case.outcome(), case.get_reason()?)));
    action_result.summary = Some(match (changes().count(), rejection) {
        (0, None) => "it passes without changes".into(),
        (0, Some(("proposed", rejection))) => {
            format!("needs review: {}", redactor.redact_text(get_first_line(rejection)))
        }
        (0, Some((_, rejection))) => {
            format!("not healed: {}", redactor.redact_text(get_first_line(rejection)))
        }
        (1, _) => "1 repair".into(),
        (count, _) => format!("{count} repairs"),
    });
    action_result
}

/// The swaps that regeneration must reapply, except for a locator that matches different elements in different steps.
fn list_locator_swaps(case: &Case) -> Vec<LocatorSwap> {
    let executed = &case.findings.executed_steps;
    let is_consistent = |step: &&crate::probe::ExecutedStep| {
        executed
            .iter()
            .filter(|other| {
                Some(other.original_selector.as_ref().unwrap_or(&other.selector))
                    == step.original_selector.as_ref()
            })
            .all(|other| {
                other.selector == step.selector
                    || other.original_selector.is_none() && !other.guarded.is_action
            })
    };
    executed.iter().filter(is_consistent).filter_map(|executed| executed.swap.clone()).collect()
}
