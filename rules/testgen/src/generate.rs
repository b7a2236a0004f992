//! The `generate` rule: plain Playwright from a scenario.

use e2e_core::{Result, fs};
use e2e_engine::{Action, ActionResult, Job};
use e2e_scenario::generate::{add_guards, apply_swaps, expand_prose_steps, render_test_file};
use e2e_scenario::{Operation, Scenario};

pub const INPUT: &str = "scenario";

pub struct Generate;

impl Action for Generate {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        Self::build_result(job, Self::load_scenario(job)?)
    }
}

impl Generate {
    pub fn load_scenario(job: &Job) -> Result<Scenario> {
        let (path, bytes) = job.read_required_file(INPUT)?;
        Scenario::parse(path, &fs::decode_text(bytes, path)?)
    }

    /// `scenario` is the job's input, in which a model may have filled in steps.
    pub fn build_result(job: &Job, scenario: Scenario) -> Result<ActionResult> {
        let (path, bytes) = job.read_required_file(INPUT)?;
        let text = fs::decode_text(bytes, path)?;
        let (source, warnings) = Self::render_test(job, scenario, path, &text)?;
        Ok(ActionResult {
            warnings,
            merge_validator: Some(|text| e2e_javascript::parse("merged.ts", text, |_| ()).is_ok()),
            ..ActionResult::from_bytes(source)
        })
    }

    /// The test's source and its warnings. `path` and `text` are the scenario's, for errors.
    pub fn render_test(
        job: &Job,
        mut scenario: Scenario,
        path: &str,
        text: &str,
    ) -> Result<(String, Vec<String>)> {
        let mut warnings = expand_prose_steps(&mut scenario, false);
        apply_swaps(&mut scenario, &job.notes);
        add_guards(&mut scenario);
        let source = render_test_file(&scenario, job.key(), &|index| {
            Scenario::format_step_location(path, text, index)
        })?;
        e2e_javascript::parse("the test", &source, |_| ()).map_err(|error| {
            error
                .with_location(format_args!("{path} does not generate valid code"))
                .hint("Check its `preamble` and `code`.")
        })?;
        let is_checked = scenario.operations().any(Operation::is_check);
        warnings.extend(
            (!is_checked)
                .then(|| format!("unchecked: the test asserts nothing. Add `checks` to {path}.")),
        );
        Ok((source, warnings))
    }
}
