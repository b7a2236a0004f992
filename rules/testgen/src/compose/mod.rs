//! The `scenario` rule: converts a recording and its replay observations into named steps.

mod checks;
pub mod groups;
mod prose;
mod secrets;
mod sign_in;

use std::sync::Arc;

pub(crate) use checks::split_page_and_route;
use e2e_core::Result;
use e2e_engine::{Action, ActionResult, Job};
use e2e_page::Locator;
use e2e_project::Project;
use e2e_scenario::wording::{describe_checks, get_secret_name, quote_text};
use e2e_scenario::{FORMAT_VERSION, Operation, Scenario, Step};

use crate::narration::{self, Proof};
use crate::recording::Recording;
use crate::recording::unique::set_unique_values;
use crate::replay::{self, Observations};

pub struct Compose {
    pub project: Arc<Project>,
}

/// The built-in scenario for a job, before it is written.
pub struct Draft {
    /// Contains no password. Each operation has the line that it was recorded on.
    pub scenario: Scenario,
    pub observations: Observations,
    /// For each step, the index range of its operations in the recording and in `observations`.
    pub operation_ranges: Vec<std::ops::Range<usize>>,
    pub warnings: Vec<String>,
    /// Whether a replay could change the test's behaviour or values, and not just its wording.
    pub needs_replay: bool,
}

impl Action for Compose {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        Ok(self.build_draft(job)?.into_result())
    }
}

impl Draft {
    pub fn into_result(self) -> ActionResult {
        let count = self.scenario.steps.len();
        ActionResult {
            warnings: self.warnings,
            merge_validator: Some(|text| Scenario::parse("merged.yaml", text).is_ok()),
            unused_inputs: if self.needs_replay { Vec::new() } else { vec![replay::INPUT] },
            summary: Some(format!("{count} step{}", if count == 1 { "" } else { "s" })),
            ..ActionResult::from_bytes(self.scenario.to_yaml())
        }
    }
}

impl Compose {
    /// Also saves the recording's passwords to the secrets file.
    pub fn build_draft(&self, job: &Job) -> Result<Draft> {
        self.build_draft_with(job, |_, _| Ok(()))
    }

    /// `interpret` may reword the recording's segments, after its passwords are redacted.
    pub fn build_draft_with(
        &self,
        job: &Job,
        interpret: impl FnOnce(&mut Recording, &Observations) -> Result<()>,
    ) -> Result<Draft> {
        let mut recording = Recording::from_job(job, &self.project)?;
        let observations = Observations::from_job(job)?;
        let needs_replay = replay::affects_scenario(&recording);
        let mut warnings = replay::answer_dialogs(&mut recording, &observations);
        replay::apply_corrections(&mut recording.operations, &observations.operations);
        let sign_in = sign_in::find_sign_in(&recording, &observations);
        let passwords = secrets::extract_secrets(
            &self.project,
            job,
            &mut recording,
            &observations,
            sign_in.as_ref(),
            &mut warnings,
        )?;
        narration::redact_spoken_secrets(&mut recording, &observations, passwords.values());
        interpret(&mut recording, &observations)?;
        for upload in recording.operations.iter().filter(|operation| operation.is_sample) {
            let (names, directory) = (upload.texts().join(", "), &self.project.config.paths.tests);
            warnings.push(format!("{names} is not in the project, so a generated sample is uploaded. To use the real file, put it in {directory}/{} and name it in the scenario.", job.key()));
        }

        let mut ranges = groups::split_operations(&recording.operations);
        let shared_sign_in = sign_in.as_ref().filter(|it| it.is_precondition);
        if let Some(sign_in) = shared_sign_in {
            sign_in.merge_ranges(&mut ranges);
        }
        let mut operation_ranges = narration::split_steps(&recording, ranges);
        let mut steps: Vec<Step> = operation_ranges
            .iter()
            .map(|range| groups::build_step(&recording.operations[range.clone()]))
            .collect();
        let shared_sign_in = shared_sign_in.and_then(|sign_in| {
            let is_sign_in = |it: &std::ops::Range<usize>| {
                it.start == sign_in.range.start && it.end >= sign_in.range.end
            };
            let index = operation_ranges.iter().position(is_sign_in)?;
            (steps[index].actions.len() == sign_in.range.len()).then_some((sign_in, index))
        });
        let username = sign_in
            .as_ref()
            .map(|it| &recording.operations[it.range.start])
            .filter(|it| get_secret_name(it).is_none())
            .map(Operation::text);
        if let Some(((_, index), username)) = shared_sign_in.zip(username) {
            steps[index].action = format!("Sign in as {}", quote_text(username));
        }
        let observed_recording = checks::ObservedRecording::new(&recording, &observations);
        let has_assertions = recording.operations.iter().any(Operation::is_check);
        if has_assertions {
            for (step, range) in steps.iter_mut().zip(&operation_ranges) {
                step.checks.splice(..0, observed_recording.list_request_checks(range));
            }
        } else {
            steps
                .iter_mut()
                .zip(&operation_ranges)
                .for_each(|(step, range)| step.checks = observed_recording.infer_checks(range));
            if steps.iter().any(|step| !step.checks.is_empty()) {
                warnings.push("the recording asserts nothing, so its checks come from what the replay showed. Please review them.".into());
            }
        }
        for index in 0..steps.len() {
            steps[index].expected_result = prose::build_expected_result(
                &steps[index],
                steps.get(index + 1),
                observed_recording.describe_outcome(&operation_ranges[index]),
            );
        }
        for (step, range) in steps.iter_mut().zip(&operation_ranges) {
            step.actions = list_prepared_actions(&recording.operations, range, &observations);
        }
        let outcomes = &observations.outcomes;
        if let Some(step) = build_reload_step(&outcomes.reload_checks) {
            steps.push(step);
            operation_ranges.push(recording.operations.len()..recording.operations.len());
        }
        warnings.extend(
            outcomes
                .warnings
                .iter()
                .filter(|_| !has_assertions)
                .map(|warning| format!("{}, {warning}", recording.path)),
        );
        let consumed_records =
            outcomes.consumed_records.iter().filter(|_| self.project.config.reset.is_none());
        warnings.extend(consumed_records.map(|name| {
            format!("each run removes {}, which the flow does not create. Set `reset` in the config to a command that restores it, or record its creation too.", quote_text(name))
        }));
        let only_signs_in = sign_in
            .as_ref()
            .is_some_and(|it| recording.operations[it.range.end..].iter().all(Operation::is_check));
        let mut scenario = Scenario {
            version: Some(FORMAT_VERSION),
            name: match username.filter(|_| only_signs_in && recording.title.is_none()) {
                Some(username) => format!("Sign in as {}", quote_text(username)),
                None => prose::build_name(&recording, &observed_recording),
            },
            description: prose::build_description(&steps),
            issue_key: job.key().to_owned(),
            precondition: prose::build_precondition(&recording, &observations, username),
            steps,
            ..recording.setup.clone()
        };
        warnings.extend(narration::apply_narration(
            &mut scenario,
            &operation_ranges,
            &recording,
            &observations,
        ));
        if let Some((sign_in, index)) = shared_sign_in {
            sign_in.extract_helper(&self.project, job, &mut scenario, index)?;
        }
        if !observations.unique_values.is_empty() {
            set_unique_values(&mut scenario, &observations.unique_values);
        }
        warnings.extend(warn_about_local_storage_state(&scenario));
        Ok(Draft { scenario, observations, operation_ranges, warnings, needs_replay })
    }
}

/// The actions in `range`, each after the hover or click that the replay found it to need.
fn list_prepared_actions(
    operations: &[Operation],
    range: &std::ops::Range<usize>,
    observations: &Observations,
) -> Vec<Operation> {
    let prepare = |index: usize| {
        let preparation =
            observations.operations.get(&index)?.preparation.as_ref()?.to_operation()?;
        let target = operations[index].locator.as_ref()?;
        let locator = preparation.locator.as_ref().map_or(Some(target.clone()), |it| {
            Locator::parse(&target.with_target(&it.source())).ok()
        });
        Some(Operation {
            locator: Some(locator?),
            page: operations[index].page.clone(),
            ..preparation
        })
    };
    let indices = range.clone().filter(|&index| !operations[index].is_check());
    indices
        .flat_map(|index| prepare(index).into_iter().chain([operations[index].clone()]))
        .collect()
}

fn build_reload_step(proofs: &[Proof]) -> Option<Step> {
    let checks = Vec::from_iter(proofs.iter().filter_map(Proof::to_operation));
    let expected_result = describe_checks(&checks)?;
    Some(Step {
        expected_result,
        checks,
        ..groups::build_step(&[Operation::new("reload", None, ())])
    })
}

fn warn_about_local_storage_state(scenario: &Scenario) -> Option<String> {
    let state =
        scenario.options.get("storageState")?.as_str().filter(|path| path.contains("/sign-in-"))?;
    Some(format!(
        "the test starts signed in from {state}, which exists only on this machine. To run it elsewhere, point `storageState` in the scenario at your project's storage state file, or record it again with --signed-out."
    ))
}
