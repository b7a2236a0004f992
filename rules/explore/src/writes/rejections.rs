//! The tests that a form rejects invalid input.

use e2e_page::Element;
use e2e_scenario::Operation;
use e2e_scenario::wording::quote_text;

use super::submit::{self, FillMode};
use super::values::{self, TOKEN};
use super::{Writer, find_planned_form};
use crate::browser::PageResult;
use crate::crawl::sign_in;
use crate::crawl::visit::FormPlan;
use crate::flow::{Case, Flow};
use crate::view::{self, PageSnapshot};
use crate::{form, locate};

impl Writer<'_> {
    /// Submits the form, and checks that the site rejects it.
    fn expect_rejection(
        &mut self,
        flow: &mut Flow,
        before: &PageSnapshot,
        submit_action: Option<Operation>,
    ) -> PageResult<()> {
        let after = submit::click_and_confirm(
            self.tab,
            flow,
            submit_action.ok_or("the form has no button")?,
        )?;
        let mut checks = submit::build_response_checks(self.tab, before, &after);
        if let Some(field) =
            submit::find_invalid_field(&after).filter(|_| after.state.write_statuses.is_empty())
        {
            checks.push(locate::build_operation(
                "toBeFocused",
                locate::find_locator(self.tab, field)?,
            ));
        }
        let has_crashed = after.state.write_statuses.iter().any(|status| *status >= 500);
        if submit::is_rejected(before, &after)
            && !has_crashed
            && flow.add_passing_checks(self.tab, checks)
        {
            Ok(())
        } else {
            Err("the site accepts it".into())
        }
    }

    pub(super) fn build_empty_form_case(&mut self, plan: &FormPlan) -> PageResult<Case> {
        let mut flow = plan.flow.clone();
        let view = flow.replay_and_capture(self.tab)?;
        let form = find_planned_form(&view, plan)?;
        let is_blank = |field: &Element| {
            view::get_value(*field).is_empty()
                && (form::is_text(*field) || form::is_required(*field))
        };
        let required: Vec<&Element> =
            form.fields.iter().filter(|field| form::is_required(**field)).collect();
        if !form.fields.iter().any(is_blank)
            || (!required.is_empty() && !required.into_iter().any(is_blank))
        {
            return Err("nothing is missing".into());
        }
        let submit_action = submit::build_submit_action(self.tab, &form)?;
        match submit_action
            .clone()
            .and_then(|click| click.locator)
            .filter(|_| form.submit.is_some_and(|button| view::has_annotation(button, "disabled")))
        {
            Some(button) => flow.add_checks([locate::build_operation("toBeDisabled", button)]),
            None => self.expect_rejection(&mut flow, &view, submit_action)?,
        }
        let name = quote_text(&plan.name);
        Ok(flow.into_case(
            format!("refuses {name} with nothing filled in"),
            format!("{name} is refused while a required field is empty."),
        ))
    }

    pub(super) fn build_invalid_value_case(&mut self, plan: &FormPlan) -> PageResult<Case> {
        let mut flow = plan.flow.clone();
        let view = flow.replay_and_capture(self.tab)?;
        let form = find_planned_form(&view, plan)?;
        let repeated = form
            .fields
            .iter()
            .filter(|field| field.is_password())
            .nth(1)
            .map(|field| (field, "passwords that differ", "Other-${throwaway}"));
        let email = || {
            form.fields
                .iter()
                .find(|field| form::is_text(**field) && values::is_email(**field))
                .map(|field| {
                    (field, "an email address that is not one", "not-an-address-e2e${unique}")
                })
        };
        let (field, description, value) = repeated.or_else(email).ok_or("no field has a format")?;
        let submit_action = submit::build_submit_action(self.tab, &form)?;
        let get_override = |other: Element| (other == *field).then(|| value.to_owned());
        let filled = submit::fill_form(
            self.tab,
            &mut flow,
            (&view, &form),
            FillMode::Standard,
            self.values,
            &get_override,
        )?;
        self.expect_rejection(&mut flow, &filled, submit_action)?;
        let name = quote_text(&plan.name);
        Ok(flow
            .into_case(format!("refuses {description}"), format!("{name} refuses {description}.")))
    }

    /// Uses a generated username, so that no real account is locked.
    pub(super) fn build_unknown_user_case(&mut self, plan: &FormPlan) -> PageResult<Case> {
        let mut flow = plan.flow.clone();
        let view = flow.replay_and_capture(self.tab)?;
        let form = find_planned_form(&view, plan)?;
        let name = if form.fields.iter().any(|field| values::is_email(*field)) {
            values::EMAIL
        } else {
            TOKEN
        };
        let after = sign_in::submit_credentials(
            self.tab,
            &mut flow,
            &form,
            "Sign in with a made-up name and password",
            [name, "Wrong-${unique}-9"],
        )?;
        let fields = sign_in::find_form(&after).ok_or("the site lets anyone in")?.fields;
        let checks = [
            submit::build_response_checks(self.tab, &view, &after),
            locate::build_visibility_checks(self.tab, &fields),
        ]
        .concat();
        flow.add_passing_checks(self.tab, checks);
        Ok(flow.into_case("refuses a wrong password", "A wrong name or password does not get in."))
    }
}
