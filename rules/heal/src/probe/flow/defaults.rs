//! Fills a field that had a default value in the baseline, and is now empty when its form is submitted.

use std::io;

use e2e_page::Element;
use e2e_page::matcher::is_submit_button;
use serde_json::json;

use crate::probe::step::StepContext;
use crate::probe::step_snapshot::StepSnapshot;

/// The label of a select's chosen option, or the text in an input. `None` if it has no value.
fn read_value(field: Element) -> Option<String> {
    if field.tag() != "select" {
        return field
            .attribute("__playwright_value_")
            .filter(|it| !it.is_empty())
            .map(str::to_owned);
    }
    let is_selected = |it: &Element| it.attribute("__playwright_selected_") == Some("true");
    let option = field.descendants().find(is_selected)?;
    (option.attribute("value") != Some("")).then(|| option.own_text())
}

fn list_fields(button: Element<'_>) -> impl Iterator<Item = Element<'_>> {
    let form = button.ancestors().find(|it| it.tag() == "form").filter(|form| {
        is_submit_button(button)
            && form.attribute("novalidate").is_none()
            && button.attribute("formnovalidate").is_none()
    });
    form.into_iter().flat_map(Element::descendants).filter(|it| {
        it.attribute("name").is_some()
            && !it.is_password()
            // A default date is usually the day of the run.
            && !it.input_type().is_some_and(|kind| kind.starts_with("date"))
            && (it.tag() == "select" || matches!(it.role(), Some("textbox" | "spinbutton")))
    })
}

impl StepContext<'_> {
    /// `button` is the element that the step is about to act on.
    pub fn restore_defaults(&mut self, snapshot: &StepSnapshot, button: Element) -> io::Result<()> {
        let Some(target) = self.target.as_ref().filter(|_| self.step.method == "click") else {
            return Ok(());
        };
        let inputs = Vec::from_iter(
            self.baseline
                .iter()
                .flat_map(|it| &it.steps)
                .filter_map(|it| it.input_value.as_deref()),
        );
        let find_default = |field: Element| {
            let old = list_fields(target.element)
                .find(|it| it.attribute("name") == field.attribute("name"))?;
            read_value(old).filter(|value| !inputs.contains(&value.as_str()))
        };
        let empty_fields = list_fields(button).filter(|it| {
            it.is_visible() && it.attribute("required").is_some() && read_value(*it).is_none()
        });
        let defaults = Vec::from_iter(empty_fields.filter_map(|it| Some((it, find_default(it)?))));
        defaults
            .into_iter()
            .try_for_each(|(field, value)| self.insert_input(snapshot, field, &value))
    }

    fn insert_input(
        &mut self,
        snapshot: &StepSnapshot,
        field: Element,
        value: &str,
    ) -> io::Result<()> {
        let method = if field.tag() == "select" { "selectOption" } else { "fill" };
        let new_step = self.build_new_step(snapshot, field, method)?;
        let argument = self.find_site(self.step, false).map(|site| site.quote_string(value));
        let written = new_step
            .as_ref()
            .zip(argument)
            .and_then(|(it, argument)| self.write_step(self.step, it, &argument));
        let (Some(new_step), Some((site, code))) = (new_step, written) else { return Ok(()) };
        let reason = format!("{} no longer defaults to \"{value}\"", new_step.element);
        self.record_new_step(&new_step, site.insert_before(&code), reason, self.baseline_index)?;
        let plan = self.step.build_frame_plan(&new_step.locator);
        self.connection.perform_action(&plan, method, json!([value])).map(drop)
    }
}
