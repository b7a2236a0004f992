//! The tests that `--allow-writes` adds. They are composed one at a time, and each is then run once more.

mod record;
mod rejections;
mod submit;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use e2e_core::vocabulary::Category;
use e2e_engine::Job;
use e2e_page::Element;
use e2e_project::config::Explore;
use e2e_scenario::Operation;
use e2e_scenario::wording::quote_text;

use self::record::Record;
use self::submit::FillMode;
use self::values::TOKEN;
use crate::browser::{PageResult, Policy, Session, Tab};
use crate::crawl::sign_in::{self, EntryPoint};
use crate::crawl::visit::{FormPlan, Visit};
use crate::flow::{Case, Flow, SMOKE, WRITES};
use crate::form::{self, Form};
use crate::site::{Purpose, Site};
use crate::view::{self, PageSnapshot};
use crate::{field_secrets, locate};

pub fn add_write_tests(
    job: &Job,
    tab: &mut Tab,
    site: &mut Site,
    settings: &Explore,
    visits: &mut [Visit],
    entry_point: &EntryPoint,
    deadline: Instant,
) {
    tab.set_policy(&Policy::read_write(site));
    let sign_out = visits.iter().find_map(|visit| visit.sign_out.clone());
    let mut plans: Vec<(usize, FormPlan)> = (visits.iter().enumerate())
        .flat_map(|(index, visit)| visit.plans.iter().map(move |plan| (index, plan.clone())))
        .collect();
    // Creating comes before editing, since it is safer to edit a record that the test created.
    plans.retain(|(_, plan)| !matches!(plan.purpose, Purpose::Search | Purpose::Risky));
    plans.sort_by_key(|(_, plan)| plan.purpose);
    let mut writer = Writer {
        tab,
        values: &settings.values,
        pages: visits.iter().map(|visit| visit.page.url.clone()).collect(),
        edited_routes: BTreeSet::new(),
        sign_in: entry_point.flow.clone(),
        sign_out,
    };
    for (index, plan) in plans {
        if Instant::now() > deadline {
            site.limits.insert(
                "Some forms were not tried, for lack of time. `explore.timeoutMs` gives more."
                    .into(),
            );
            break;
        }
        let visit = &mut visits[index];
        job.report_progress(&format!("trying {} on {}", quote_text(&plan.name), visit.page.url));
        for case in writer.build_cases(&plan, visit) {
            match case.and_then(|mut case| case.flow.verify_steps(writer.tab).map(|_| case)) {
                Ok(case) => visit.cases.push(case.with_tag(WRITES)),
                Err(reason) => visit.page.untested.push(format!(
                    "{} has no test of its main use: {}.",
                    quote_text(&plan.name),
                    to_stable_reason(&reason)
                )),
            }
        }
    }
    tab.set_policy(&Policy::read_only(site));
}

/// A Playwright error contains times and ids, which would change the plan on each crawl.
fn to_stable_reason(reason: &str) -> &str {
    if reason.contains(['\n', '\u{1b}']) || view::has_marker(reason) {
        "a step could not be repeated"
    } else {
        reason.trim_end_matches('.')
    }
}

struct Writer<'w> {
    tab: &'w mut Tab,
    values: &'w BTreeMap<String, String>,
    /// The address of each page.
    pages: Vec<String>,
    /// The routes on which a test's own record was edited.
    edited_routes: BTreeSet<String>,
    sign_in: Option<Flow>,
    sign_out: Option<Flow>,
}

fn find_planned_form<'v>(view: &'v PageSnapshot, plan: &FormPlan) -> PageResult<Form<'v>> {
    Form::find_all(view)
        .into_iter()
        .find(|form| form.key() == plan.key)
        .ok_or_else(|| "the form is not always there".into())
}

impl Writer<'_> {
    fn build_cases(&mut self, plan: &FormPlan, visit: &Visit) -> Vec<PageResult<Case>> {
        let mut plan = plan.clone();
        if plan.purpose == Purpose::SignIn {
            plan.flow.session = Session::SignedOut;
        }
        let (plan, mut cases) = (&plan, Vec::new());
        match plan.purpose {
            Purpose::Search | Purpose::Risky => {}
            Purpose::Password => cases.extend(self.build_empty_form_case(plan).map(Ok)),
            Purpose::SignIn => {
                cases.extend(
                    [self.build_empty_form_case(plan), self.build_unknown_user_case(plan)]
                        .into_iter()
                        .filter(Result::is_ok),
                );
                if let Some(flow) = self.sign_in.take() {
                    cases.push(Ok(flow
                        .clone()
                        .into_case("signs in", "A user with the right password gets in.")
                        .with_tag(SMOKE)));
                    cases.extend(
                        self.sign_out
                            .take()
                            .map(|sign_out_flow| self.build_sign_out_case(flow, &sign_out_flow)),
                    );
                }
            }
            Purpose::Create => {
                cases.extend(
                    [self.build_empty_form_case(plan), self.build_invalid_value_case(plan)]
                        .into_iter()
                        .filter(Result::is_ok),
                );
                cases.push(self.build_create_case(plan, visit));
            }
            Purpose::Edit if self.edited_routes.contains(&visit.page.route) => {}
            Purpose::Edit => cases.push(self.build_edit_case(plan)),
            Purpose::Action => cases.push(self.build_click_case(plan)),
        }
        cases
    }

    /// In a session of its own, so that the other tests stay signed in.
    fn build_sign_out_case(&mut self, mut flow: Flow, sign_out_flow: &Flow) -> PageResult<Case> {
        flow.replay_and_capture(self.tab)?;
        let mut last = None;
        for step in &sign_out_flow.steps {
            last =
                Some(flow.run_step(self.tab, Some(step.action.clone()), step.actions.clone())?);
        }
        if let Some(last) = last {
            let checks = locate::build_page_checks(self.tab, &last);
            flow.add_passing_checks(self.tab, checks);
            flow.await_last_write(&last);
        }
        let view = flow.navigate_to(self.tab, sign_out_flow.address())?;
        if let Some(form) = sign_in::find_form(&view) {
            flow.add_checks(locate::build_visibility_checks(self.tab, &form.fields));
        } else {
            flow.steps.pop();
        }
        Ok(flow.into_case("signs out", "A user who signs out has to sign in again."))
    }

    fn build_create_case(&mut self, plan: &FormPlan, visit: &Visit) -> PageResult<Case> {
        let (mut reason, mut tried) = (String::new(), Vec::new());
        for fill_mode in [FillMode::Standard, FillMode::All, FillMode::Required] {
            let mut flow = plan.flow.clone();
            let view = flow.replay_and_capture(self.tab)?;
            let form = find_planned_form(&view, plan)?;
            let submit_action = submit::build_submit_action(self.tab, &form)?;
            let filled = submit::fill_form(
                self.tab,
                &mut flow,
                (&view, &form),
                fill_mode,
                self.values,
                &|_| None,
            )?;
            if tried.contains(&flow.steps) {
                continue;
            }
            tried.push(flow.steps.clone());
            let (before, after) = match submit_action.filter(|_| {
                filled.state.write_statuses.is_empty()
                    || filled.signatures == view.signatures
                    || form.fields.len() > 1
            }) {
                Some(submit_action) => {
                    let after = submit::click_and_confirm(self.tab, &mut flow, submit_action)?;
                    (filled, after)
                }
                // An upload may prepare its file before it sends it.
                None if filled.state.write_statuses.is_empty() => {
                    (view, self.tab.capture_snapshot()?)
                }
                None => (view, filled),
            };
            if submit::is_rejected(&before, &after) {
                reason = submit::describe_rejection(&before, &after);
                continue;
            }
            let checks = submit::build_response_checks(self.tab, &before, &after);
            let has_response = flow.add_passing_checks(self.tab, checks);
            return self.build_lifecycle_case(plan, visit, flow, after, has_response);
        }
        Err(reason)
    }

    fn build_lifecycle_case(
        &mut self,
        plan: &FormPlan,
        visit: &Visit,
        mut flow: Flow,
        after: PageSnapshot,
        has_response: bool,
    ) -> PageResult<Case> {
        let (name, is_stored) = (quote_text(&plan.name), !after.state.write_statuses.is_empty());
        let plain = flow.clone();
        flow.await_last_write(&after);
        let has_name = flow
            .steps
            .iter()
            .flat_map(|step| &step.actions)
            .any(|action| action.text().contains(TOKEN));
        let current_list =
            (visit.page.has_list || plan.flow.steps.len() > 1).then_some(&visit.page.url);
        // The list of `/items/new` is `/items`, wherever the link to the form was.
        let path = visit.page.url.split('?').next().unwrap_or_default().trim_end_matches('/');
        let parent = path.rsplit_once('/').map(|(parent, _)| parent);
        let parent = self.pages.iter().find(|url| Some(url.trim_end_matches('/')) == parent);
        let lists: Vec<String> =
            current_list.into_iter().chain(parent).chain(&visit.from).cloned().collect();
        let Some(mut record) = has_name
            .then(|| Record::find_created(self.tab, &flow, after, &lists, is_stored))
            .flatten()
        else {
            return match has_response {
                true => Ok(plain.into_case(
                    format!("submits {name}"),
                    format!("The site answers when its {name} form is sent."),
                )),
                false => Err("the page shows no answer".into()),
            };
        };
        let verbs = [
            ("creates", true),
            ("edits", record.try_stage(self.tab, Record::edit_name)),
            ("deletes", record.try_stage(self.tab, Record::delete_record)),
        ];
        let verbs = e2e_core::text::format_list(
            verbs.iter().filter(|(_, is_done)| *is_done).map(|(verb, _)| *verb),
            3,
        );
        self.edited_routes.extend(record.edit_route);
        Ok(record.flow.into_case(
            format!("{verbs} a record with {name}"),
            format!("A user {verbs} a record, and its list shows that."),
        ))
    }

    /// For a record that no test can create, such as the settings.
    fn build_edit_case(&mut self, plan: &FormPlan) -> PageResult<Case> {
        let mut flow = plan.flow.clone();
        let view = flow.replay_and_capture(self.tab)?;
        let form = find_planned_form(&view, plan)?;
        let is_safe = |field: &&Element| {
            form::is_text(**field)
                && !values::is_identity(**field)
                && field_secrets::has_public_value(&view, **field)
                && values::generate_text(**field).contains(TOKEN)
                && (view::get_value(**field).is_empty()
                    || view::is_stable(view::get_value(**field)))
        };
        let field =
            *form.fields.iter().find(is_safe).ok_or("it has no field that is safe to change")?;
        let (locator, original) =
            (locate::find_locator(self.tab, field)?, view::get_value(field).to_owned());
        let submit_action =
            submit::build_submit_action(self.tab, &form)?.ok_or("the form has no button")?;
        let mut rejection = None;
        for (action, value) in [("Change", TOKEN), ("Put back", original.as_str())] {
            let fill = Operation::new("fill", Some(locator.clone()), value);
            let before = flow.run_step(
                self.tab,
                Some(format!("{action} {}", locator.describe())),
                vec![fill],
            )?;
            let after = submit::click_and_confirm(self.tab, &mut flow, submit_action.clone())?;
            if submit::is_rejected(&before, &after) {
                let reason = submit::describe_rejection(&before, &after);
                return Err(if value == TOKEN {
                    reason
                } else {
                    format!(
                        "{} was changed and could not be put back, since {reason}",
                        locator.describe()
                    )
                });
            }
            let mut checks = submit::build_response_checks(self.tab, &before, &after);
            checks.retain(|check| {
                check.locator.as_ref().is_none_or(|locator| !locator.source().contains("${"))
            });
            flow.add_passing_checks(self.tab, checks);
            flow.await_last_write(&after);
            if !after.state.write_statuses.is_empty() {
                for step in &plan.flow.steps {
                    flow.run_step(self.tab, Some(step.action.clone()), step.actions.clone())?;
                }
            }
            if !flow.add_passing_checks(
                self.tab,
                vec![Operation::new("toHaveValue", Some(locator.clone()), value)],
            ) {
                rejection = Some("the change is not kept".to_owned());
            }
        }
        let field = locator.describe();
        rejection.map_or_else(
            || {
                Ok(flow.into_case(
                    format!("saves a change to {field}"),
                    format!("A change to {field} is kept."),
                ))
            },
            Err,
        )
    }

    fn build_click_case(&mut self, plan: &FormPlan) -> PageResult<Case> {
        let mut flow = plan.flow.clone();
        let view = flow.replay_and_capture(self.tab)?;
        let form = find_planned_form(&view, plan)?;
        let click = submit::build_submit_action(self.tab, &form)?.ok_or("there is no button")?;
        let after = submit::click_and_confirm(self.tab, &mut flow, click)?;
        if submit::is_rejected(&view, &after) {
            return Err(submit::describe_rejection(&view, &after));
        }
        let checks = submit::build_response_checks(self.tab, &view, &after);
        let mut is_checked = flow.add_passing_checks(self.tab, checks);
        let is_basket = |link: &Element| {
            view::get_href(*link).is_some()
                && view::is_usable(*link)
                && Category::BasketLink.occurs_in(&view::get_label(*link))
        };
        let item = view::find_row(form.root)
            .and_then(view::get_row_key)
            .or(view.heading().map(Element::name))
            .filter(|key| view::is_stable(key));
        if let Some((item, basket)) = item
            .filter(|_| Category::Add.occurs_in(&plan.name))
            .zip(after.visible_elements().find(is_basket))
        {
            let mut extended_flow = flow.clone();
            extended_flow.await_last_write(&after);
            let click = locate::build_click(self.tab, basket)?;
            let basket_page = extended_flow.run_step(self.tab, None, vec![click])?;
            let listed = basket_page
                .visible_elements()
                .find(|it| it.own_text().contains(&item))
                .map(|it| locate::build_visible_text_check(&basket_page, it, &item));
            let page_checks = locate::build_page_checks(self.tab, &basket_page);
            if listed.is_some()
                && extended_flow
                    .add_passing_checks(self.tab, page_checks.into_iter().chain(listed).collect())
            {
                (flow, is_checked) = (extended_flow, true);
            }
        }
        let name = quote_text(&plan.name);
        match is_checked {
            true => Ok(flow
                .into_case(format!("presses {name}"), format!("Pressing {name} has its effect."))),
            false => Err("the page shows no answer".into()),
        }
    }
}
