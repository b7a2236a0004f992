//! Commits a field by leaving it or with Enter, when typing alone no longer has an effect or its button is gone.

use std::io;

use e2e_page::matcher::{Confidence, Usage, is_submit_button};
use serde_json::json;

use crate::probe::step::{Progress, StepContext};
use crate::probe::step_snapshot::StepSnapshot;
use crate::probe::wire::{Resumption, Step};
use crate::source::patch::{Change, Edit};

/// The latest action, which entered text.
struct Input {
    step: Step,
    selector: String,
    baseline_index: usize,
}

impl StepContext<'_> {
    fn find_latest_input(&self) -> Option<Input> {
        let findings = self.lock_findings();
        let step = findings.last_action.as_ref().map(|it| &it.0).filter(|it| it.enters_text())?;
        let executed = findings.executed_steps.iter().rfind(|it| it.guarded.is_action)?;
        let baseline_index =
            executed.guarded.baseline_index.filter(|_| !executed.guarded.is_inserted)?;
        Some(Input { step: step.clone(), selector: executed.selector.clone(), baseline_index })
    }

    /// Inserts `blur()` after the latest input, if the check then passes.
    pub fn commit_with_blur(&mut self, snapshot: &StepSnapshot) -> io::Result<Progress> {
        let check = self.baseline_step().filter(|it| !it.is_action());
        let (Some(input), Some(check)) = (self.find_latest_input(), check) else {
            return Ok(Progress::None);
        };
        let [field] = self.resolve_selector(snapshot, &input.selector)?[..] else {
            return Ok(Progress::None);
        };
        let new_step = self.build_new_step(snapshot, field, "blur")?;
        let written = new_step.as_ref().and_then(|it| self.write_step(&input.step, it, ""));
        let (Some(new_step), Some((site, code))) = (new_step, written) else {
            return Ok(Progress::None);
        };
        let reason = format!("{} now takes effect when it loses focus", new_step.element);
        let change_count = self.lock_findings().changes.len();
        self.record_new_step(&new_step, site.insert_after(&code), reason, self.baseline_index)?;
        self.perform_step(&new_step)?;
        let blurred = self.capture_stable_snapshot()?;
        if self.evaluate_step(&blurred, check)?.0 {
            return Ok(Progress::PageChanged);
        }
        let mut findings = self.lock_findings();
        findings.changes.truncate(change_count);
        findings.executed_steps.pop();
        self.inserted_step_count -= 1;
        Ok(Progress::None)
    }

    pub fn submit_with_enter(&mut self, snapshot: &StepSnapshot) -> io::Result<Progress> {
        let (Some(baseline), Some(index), Some(input)) =
            (self.baseline, self.baseline_index, self.find_latest_input())
        else {
            return Ok(Progress::None);
        };
        let Input { step: input, selector, baseline_index: input_index } = input;
        let replaces_step = self.step.usage() == Usage::Act;
        // The step, or else the typing, must be what sent the text in the baseline.
        let window =
            self.lock_findings().guard.get_window(if replaces_step { index } else { input_index });
        let value = baseline.steps[input_index].input_value.as_deref().unwrap_or_default();
        let is_owed =
            window.is_some_and(|it| self.lock_findings().guard.policy.owes_value(&it, value));
        let [field] = self.resolve_selector(snapshot, &selector)?[..] else {
            return Ok(Progress::None);
        };
        // Enter would click the form's first submit button, which is a candidate of its own.
        let form = field.ancestors().find(|it| it.tag() == "form");
        if form.is_some_and(|form| form.descendants().any(is_submit_button)) {
            return Ok(Progress::None);
        }
        let key = self.build_choice_key("enter", field);
        if !is_owed || self.is_disproved(&key) || (replaces_step && self.step.method != "click") {
            return Ok(Progress::None);
        }
        let Some(new_step) = self.build_new_step(snapshot, field, "press")? else {
            return Ok(Progress::None);
        };
        let anchor = if replaces_step { self.step } else { &input };
        let argument = self
            .find_site(anchor, false)
            .map(|site| site.quote_string("Enter"))
            .unwrap_or_default();
        let Some((site, code)) = self.write_step(anchor, &new_step, &argument) else {
            return Ok(Progress::None);
        };
        let (change, reason) = match replaces_step {
            true if !self.is_whole_statement(&site) => return Ok(Progress::None),
            true => {
                let change = Change::new(
                    &site.file,
                    site.statement,
                    Edit::Replace(site.format_statement(&code)),
                );
                (
                    change,
                    format!(
                        "{} is gone, and Enter submits {}",
                        self.describe_target(),
                        new_step.element
                    ),
                )
            }
            false => (site.insert_after(&code), format!("{} now needs Enter", new_step.element)),
        };
        let step_index = self.lock_findings().executed_steps.len();
        let choice =
            self.create_choice(key, "Enter".into(), Confidence::Speculative).at_step(step_index);
        self.lock_findings().choices.push(choice);
        if replaces_step {
            self.lock_findings().guard.skip_action(index);
        }
        self.record_new_step(&new_step, change, reason, Some(index + usize::from(replaces_step)))?;
        self.connection.perform_action(
            &self.step.build_frame_plan(&new_step.locator),
            "press",
            json!(["Enter"]),
        )?;
        if !replaces_step {
            return Ok(Progress::PageChanged);
        }
        self.connection.resume_step(&Resumption { is_skipped: true, ..Resumption::default() })?;
        Ok(Progress::Finished)
    }
}
