//! Performs a step in the way that its element needs now, as when a select has become a combobox.

use std::io;

use e2e_core::text::is_listed;
use e2e_page::Element;
use e2e_page::matcher::fingerprint::ElementKind;
use e2e_page::matcher::words::parse_label;
use e2e_page::request::Substitution;
use serde_json::json;

use crate::probe::Rejection;
use crate::probe::step::{Progress, StepContext};
use crate::probe::step_snapshot::StepSnapshot;
use crate::probe::wire::Resumption;
use crate::source::patch::{Change, Edit};
use crate::suggestion::FailureKind;

const OPTION_ROLES: &str = "option menuitem menuitemradio treeitem radio";

fn list_options(select: Element<'_>) -> impl Iterator<Item = Element<'_>> {
    select.descendants().filter(|it| it.tag() == "option")
}

/// As `selectOption` finds it.
fn find_option<'d>(select: Element<'d>, argument: &str) -> Option<Element<'d>> {
    list_options(select)
        .find(|it| it.attribute("value") == Some(argument) || it.own_text() == argument)
}

impl<'t> StepContext<'t> {
    /// The option that the step selected in the baseline.
    fn find_baseline_option(&self) -> Option<Element<'t>> {
        find_option(self.target.as_ref()?.element, self.step.argument.as_ref()?)
    }

    pub fn adapt_to_widget(
        &mut self,
        snapshot: &StepSnapshot,
        element: Element,
    ) -> io::Result<Progress> {
        let is_checkable = ElementKind::from_element(element) == ElementKind::Checkable
            || element.attribute("aria-checked").is_some();
        match self.step.method.as_str() {
            "selectOption" if element.tag() == "select" => self.update_option(snapshot, element),
            "selectOption" if element.tag() != "label" => {
                self.select_custom_option(snapshot, element)
            }
            "check" | "uncheck"
                if element.is_control() && !is_checkable && self.call_site.is_some() =>
            {
                self.replace_with_click(snapshot, element)?;
                self.skip_replaced_step()
            }
            _ => Ok(Progress::None),
        }
    }

    /// Selects the same option of a native select, whose value or label has changed.
    fn update_option(&mut self, snapshot: &StepSnapshot, select: Element) -> io::Result<Progress> {
        let (Some(argument), Some(old)) = (&self.step.argument, self.find_baseline_option()) else {
            return Ok(Progress::None);
        };
        let has_label = |it: &Element| parse_label(&it.own_text()) == parse_label(&old.own_text());
        let has_value = |it: &Element| {
            old.attribute("value").is_some() && it.attribute("value") == old.attribute("value")
        };
        let is_by_label = old.own_text() == *argument;
        let new = list_options(select)
            .find(has_label)
            .or_else(|| list_options(select).find(has_value).filter(|_| is_by_label));
        let literal = self.chain.find_literal(argument, &self.step.stack);
        let (Some(new), Some((file, span, _))) =
            (new.filter(|new| find_option(select, argument) != Some(*new)), literal)
        else {
            return Ok(Progress::None);
        };
        // `{ value }` takes no label.
        let is_value_option = file.text[..span.start as usize].trim_end().ends_with("value:");
        let argument = new
            .attribute("value")
            .filter(|_| is_value_option)
            .map_or(new.own_text(), str::to_owned);
        let reason = match has_label(&new) {
            true => format!("the value of option \"{}\" changed", new.own_text()),
            false => format!("option \"{}\" is now \"{}\"", old.own_text(), new.own_text()),
        };
        let substitution = self.substitution.get_or_insert(Substitution {
            is_choice: true,
            ..Substitution::new(true, select.dom())
        });
        let values = old.attribute("value").zip(new.attribute("value"));
        substitution.renamed_value = values.map(|(old, new)| (old.to_owned(), new.to_owned()));
        let change = Change {
            reason,
            element: self.describe_target(),
            ..Change::new(&file, span, Edit::Argument(argument.clone()))
        };
        self.lock_findings().add_changes([change]);
        self.resume_step(
            Some(snapshot),
            Resumption { argument: Some(argument), ..Resumption::default() },
        )?;
        Ok(Progress::Finished)
    }

    /// Replaces the step's call by `click()`, and performs it.
    fn replace_with_click(
        &mut self,
        snapshot: &StepSnapshot,
        element: Element,
    ) -> io::Result<bool> {
        let Some((file, call)) = self.call_site.clone() else { return Ok(false) };
        let selector =
            call.first_argument.filter(|_| !self.step.is_strict).map(|it| file.get_text(it));
        let change = Change::new(
            &file,
            call.span,
            Edit::Replace(format!("click({})", selector.unwrap_or_default())),
        );
        let found = element.fingerprint().describe();
        let reason = format!("{} is now a custom control", self.describe_target());
        self.lock_findings().add_changes([Change {
            failure: FailureKind::ElementNotInteractable,
            reason,
            element: found,
            ..change
        }]);
        self.substitution.get_or_insert(Substitution {
            is_choice: true,
            ..Substitution::new(true, element.dom())
        });
        self.record_step(Some(snapshot));
        self.connection.perform_action(&self.plan, "click", json!([]))
    }

    fn skip_replaced_step(&mut self) -> io::Result<Progress> {
        self.connection.resume_step(&Resumption { is_skipped: true, ..Resumption::default() })?;
        Ok(Progress::Finished)
    }

    fn select_custom_option(
        &mut self,
        snapshot: &StepSnapshot,
        opener: Element,
    ) -> io::Result<Progress> {
        let Some(label) = self.find_baseline_option().map(Element::own_text) else {
            return Ok(Progress::None);
        };
        let is_opened = self.replace_with_click(snapshot, opener)?;
        let opened = self.capture_stable_snapshot()?;
        let is_option = |it: &Element| it.role().is_some_and(|role| is_listed(OPTION_ROLES, role));
        let has_label = |text: String| parse_label(&text) == parse_label(&label);
        let is_in_opener =
            |it: &Element| opened.single_match().is_some_and(|opener| opener.contains(*it));
        let by_role = opened
            .list_visible_elements()
            .filter(is_option)
            .find(|it| has_label(it.name()) || has_label(it.text()));
        let option = by_role.or_else(|| {
            opened
                .list_visible_elements()
                .filter(|it| has_label(it.own_text()) && !is_in_opener(it))
                .last()
        });
        let new_step = match option.filter(|_| is_opened) {
            Some(option) => self.build_new_step(&opened, option, "click")?,
            None => None,
        };
        let written = new_step.as_ref().and_then(|it| self.write_step(self.step, it, ""));
        let (Some(new_step), Some((site, code))) = (new_step, written) else {
            let reason = format!(
                "{} is no longer a select, and has no option \"{label}\"",
                self.describe_target()
            );
            return self.abort_step(Rejection::new(FailureKind::ElementNotInteractable, reason));
        };
        let reason = format!("its options are now a list, with {}", new_step.element);
        self.record_new_step(
            &new_step,
            site.insert_after(&code),
            reason,
            self.baseline_index.map(|index| index + 1),
        )?;
        self.perform_step(&new_step)?;
        self.skip_replaced_step()
    }

    /// Replaces a click on a custom option that has become a native one, and a selection that has become a radio button.
    pub fn select_native_option(&mut self, snapshot: &StepSnapshot) -> io::Result<Progress> {
        let Some(target) = &self.target else { return Ok(Progress::None) };
        let is_option = target.element.role().is_some_and(|role| is_listed(OPTION_ROLES, role))
            && self.step.method == "click";
        let label = self
            .find_baseline_option()
            .map(Element::own_text)
            .or_else(|| is_option.then(|| target.element.text()));
        let Some(label) = label else { return Ok(Progress::None) };
        let mut controls = snapshot.list_visible_elements().filter(|it| match is_option {
            true => it.tag() == "select" && find_option(*it, &label).is_some(),
            false => it.role() == Some("radio") && parse_label(&it.name()) == parse_label(&label),
        });
        let (Some(control), None) = (controls.next(), controls.next()) else {
            return Ok(Progress::None);
        };
        let Some(new_step) = self.build_new_step(
            snapshot,
            control,
            if is_option { "selectOption" } else { "check" },
        )?
        else {
            return Ok(Progress::None);
        };
        let argument = self
            .find_site(self.step, false)
            .filter(|_| is_option)
            .map(|site| site.quote_string(&label));
        let Some((site, code)) = self
            .write_step(self.step, &new_step, &argument.unwrap_or_default())
            .filter(|it| self.is_whole_statement(&it.0))
        else {
            return Ok(Progress::None);
        };
        let change =
            Change::new(&site.file, site.statement, Edit::Replace(site.format_statement(&code)));
        let reason = format!("\"{label}\" is now chosen with {}", new_step.element);
        self.record_new_step(
            &new_step,
            change,
            reason,
            self.baseline_index.map(|index| index + 1),
        )?;
        let plan = self.step.build_frame_plan(&new_step.locator);
        self.connection.perform_action(
            &plan,
            new_step.method,
            if is_option { json!([label]) } else { json!([]) },
        )?;
        self.skip_replaced_step()
    }
}
