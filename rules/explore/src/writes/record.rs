//! The lifecycle of a record that a test created: it is listed, edited and deleted. No other record is modified.

use e2e_core::vocabulary::Category;
use e2e_page::Element;
use e2e_scenario::Operation;

use super::submit;
use super::values::{self, TOKEN};
use crate::address::{self, Routes};
use crate::browser::{PageResult, Tab};
use crate::flow::Flow;
use crate::form::{self, Form};
use crate::locate;
use crate::safety::{self, Effect};
use crate::view::{self, PageSnapshot};

const MAX_MENUS: usize = 3;

pub struct Record {
    pub flow: Flow,
    view: PageSnapshot,
    /// As written in the test, with the placeholder.
    name: String,
    /// The page that lists it, unless the app does not persist it across a reload.
    list: Option<String>,
    /// The route of the page on which it was edited.
    pub edit_route: Option<String>,
}

impl Record {
    /// Searches for the new record in `view`, and then in `lists`.
    pub fn find_created(
        tab: &mut Tab,
        flow: &Flow,
        view: PageSnapshot,
        lists: &[String],
        is_stored: bool,
    ) -> Option<Self> {
        let mut record =
            Self { flow: flow.clone(), view, name: TOKEN.into(), list: None, edit_route: None };
        if !is_stored {
            return record.verify_listed(tab).then_some(record);
        }
        let current_address = address::to_relative(&record.view.url);
        let is_detail_page = record.is_record_page(tab) && address::has_id(&record.view.url);
        let current_address = (!is_detail_page
            && !view::has_marker(&current_address)
            && record.find_list_entry(tab).is_some())
        .then_some(current_address);
        for list in e2e_core::text::remove_duplicates(current_address.iter().chain(lists)) {
            record.flow = flow.clone();
            record.view = record.flow.navigate_to(tab, list).ok()?;
            if record.verify_listed(tab) {
                record.list = Some(list.clone());
                return Some(record);
            }
        }
        None
    }

    fn resolve_name(&self, tab: &Tab) -> String {
        self.name.replace("${unique}", tab.unique())
    }

    fn contains_name(&self, tab: &Tab, text: &str) -> bool {
        text.to_lowercase().contains(&self.resolve_name(tab))
    }

    /// The element that shows the record, other than in a message.
    fn find_list_entry(&self, tab: &Tab) -> Option<Element<'_>> {
        let contains_record = |it: &Element| {
            self.contains_name(tab, &it.own_text())
                && !view::has_annotation(*it, "tiny")
                && !view::is_message(*it)
        };
        let found = self
            .view
            .visible_elements()
            .filter(contains_record)
            .filter(|it| !self.view.is_in_layout(*it));
        found.min_by_key(|it| view::find_row(*it).is_none())
    }

    fn verify_listed(&mut self, tab: &mut Tab) -> bool {
        let check = self
            .find_list_entry(tab)
            .map(|element| locate::build_visible_text_check(&self.view, element, &self.name));
        self.flow.add_passing_checks(tab, Vec::from_iter(check))
    }

    /// Whether the page as a whole is about the record.
    fn is_record_page(&self, tab: &Tab) -> bool {
        self.view.heading().is_some_and(|heading| self.contains_name(tab, &heading.name()))
            || self.find_edit_form(tab).is_some()
    }

    fn find_edit_form(&self, tab: &Tab) -> Option<(Form<'_>, Element<'_>)> {
        Form::find_all(&self.view)
            .into_iter()
            .filter(|form| form.purpose != crate::site::Purpose::Search)
            .find_map(|form| {
                let exact_matches = form.fields.iter().copied().filter(|field| {
                    form::is_text(*field) && view::get_value(*field) == self.resolve_name(tab)
                });
                let field = exact_matches.into_iter().next().or_else(|| {
                    form.fields.iter().copied().find(|field| {
                        form::is_text(*field) && self.contains_name(tab, view::get_value(*field))
                    })
                })?;
                Some((form, field))
            })
    }

    /// The record's own controls: those in its row or, on its own page, those in no row.
    fn list_controls(&self, tab: &Tab) -> Vec<Element<'_>> {
        let is_clickable = |it: &Element| view::is_clickable(*it) && view::is_usable(*it);
        if self.is_record_page(tab) {
            let is_record_control = |it: &Element| {
                view::find_row(*it).is_none_or(|row| {
                    row.role() == Some("listitem")
                        && view::get_row_key(row).is_none_or(|key| key == view::get_label(*it))
                }) && !self.view.is_in_layout(*it)
            };
            return self
                .view
                .visible_elements()
                .filter(is_clickable)
                .filter(is_record_control)
                .collect();
        }
        let row = self.find_list_entry(tab).and_then(|it| {
            view::find_row(it).or_else(|| {
                it.ancestors().take(3).find(|ancestor| {
                    ancestor.descendants().any(|inner| is_clickable(&inner))
                        && ancestor.texts().count() < 8
                })
            })
        });
        row.into_iter().flat_map(Element::descendants).filter(is_clickable).collect()
    }

    fn run_click(&mut self, tab: &mut Tab, click: Operation) -> PageResult<PageSnapshot> {
        let after = submit::click_and_confirm(tab, &mut self.flow, click)?;
        Ok(std::mem::replace(&mut self.view, after))
    }

    /// Clicks the record's control that matches `predicate`, which may be in a menu. Returns the preceding snapshot.
    fn click_control(
        &mut self,
        tab: &mut Tab,
        predicate: &dyn Fn(Element) -> bool,
    ) -> PageResult<Option<PageSnapshot>> {
        let row = self
            .find_list_entry(tab)
            .and_then(view::find_row)
            .filter(|_| !self.is_record_page(tab));
        let hides_control = |row: &Element| {
            let mut matching =
                row.descendants().filter(|it| view::is_clickable(*it) && predicate(*it));
            matching.next().is_some_and(|control| !view::is_visible(control))
                && !row.descendants().any(Element::is_declared_expander)
        };
        if let Some(locator) =
            row.filter(hides_control).and_then(|row| locate::find_locator(tab, row).ok())
        {
            let action = Some("Point at the record".into());
            self.view =
                self.flow.run_step(tab, action, vec![locate::build_operation("hover", locator)])?;
        }
        let controls = self.list_controls(tab);
        // "Delete" is about the record, and "Remove all permissions" about a part of it.
        let matching = controls.iter().filter(|it| predicate(**it));
        if let Some(control) = matching.min_by_key(|it| view::get_label(**it).split(' ').count()) {
            let click = locate::build_click(tab, *control)?;
            return self.run_click(tab, click).map(Some);
        }
        let is_menu = |it: &Element| {
            it.is_declared_expander()
                && it.attribute("aria-expanded") != Some("true")
                && it.role() != Some("tab")
        };
        let mut menus: Vec<Element> = controls.into_iter().filter(is_menu).collect();
        menus.sort_by_key(|menu| !Category::ActionMenu.occurs_in(&view::get_label(*menu)));
        menus.truncate(MAX_MENUS);
        for locator in locate::find_locators(tab, &menus).into_iter().flatten() {
            let mut flow = self.flow.clone();
            let open = flow.run_step(tab, None, vec![locate::build_operation("click", locator)])?;
            let item = open
                .list_new_elements(&self.view)
                .find(|it| view::is_clickable(*it) && predicate(*it));
            if let Some(click) = item.map(|item| locate::build_click(tab, item)).transpose()? {
                (self.flow, self.view) = (flow, open);
                return self.run_click(tab, click).map(Some);
            }
            tab.run("await page.keyboard.press('Escape');", 0)?;
            self.view = tab.capture_snapshot()?;
        }
        Ok(None)
    }

    /// Follows the record's name from the list to its own page.
    fn open_detail_page(&mut self, tab: &mut Tab) -> PageResult<()> {
        let link = self.find_list_entry(tab).and_then(|it| {
            it.ancestors().take(4).find(|ancestor| {
                view::get_href(*ancestor).is_some() || view::has_annotation(*ancestor, "pointer")
            })
        });
        let link = link
            .filter(|link| safety::get_control_effect(*link) == Effect::None)
            .ok_or("the record has no page of its own")?;
        let click = locate::build_click(tab, link)?;
        self.run_click(tab, click).map(drop)
    }

    fn return_to_list(&mut self, tab: &mut Tab) -> PageResult<()> {
        if let Some(list) = &self.list {
            self.view = self.flow.navigate_to(tab, list)?;
        }
        Ok(())
    }

    /// Runs one `stage` of the lifecycle. If it fails, the flow is rolled back to before it.
    pub fn try_stage(
        &mut self,
        tab: &mut Tab,
        stage: fn(&mut Self, &mut Tab) -> PageResult<()>,
    ) -> bool {
        let (flow, name) = (self.flow.clone(), self.name.clone());
        if stage(self, tab).is_ok() {
            return true;
        }
        let _ = self.return_to_list(tab);
        (self.flow, self.name, self.edit_route) = (flow, name, self.edit_route.take());
        false
    }

    pub fn edit_name(&mut self, tab: &mut Tab) -> PageResult<()> {
        let is_edit_control = |control: Element| {
            Category::Edit.occurs_in(&view::get_label(control))
                && !Category::Password.occurs_in(&view::get_label(control))
        };
        if self.click_control(tab, &is_edit_control)?.is_none() {
            self.open_detail_page(tab)?;
            if self.find_edit_form(tab).is_none() {
                self.click_control(tab, &is_edit_control)?;
            }
        }
        let (form, field) = self.find_edit_form(tab).ok_or("no form holds the record")?;
        let (old, renamed) = (tab.insert_placeholder(view::get_value(field)), format!("{TOKEN}x"));
        let (locator, submit_action) = (
            locate::find_locator(tab, field)?,
            submit::build_submit_action(tab, &form)?.ok_or("the form has no button")?,
        );
        let edit_route = Routes::default().normalize_url(&self.view.url);
        self.flow.add_passing_checks(
            tab,
            vec![Operation::new("toHaveValue", Some(locator.clone()), old.clone())],
        );
        let fill = Operation::new("fill", Some(locator), old.replace(values::TOKEN, &renamed));
        self.view = self.flow.run_step(tab, Some("Change the record".into()), vec![fill])?;
        let before = self.run_click(tab, submit_action)?;
        if submit::is_rejected(&before, &self.view) {
            return Err(submit::describe_rejection(&before, &self.view));
        }
        let checks = submit::build_response_checks(tab, &before, &self.view);
        self.wait_for_response(tab, checks);
        self.name = renamed;
        self.return_to_list(tab)?;
        self.edit_route = Some(edit_route);
        if self.verify_listed(tab) { Ok(()) } else { Err("the change is not shown".into()) }
    }

    /// Leaving the page immediately would abort its request.
    fn wait_for_response(&mut self, tab: &mut Tab, checks: Vec<Operation>) {
        self.flow.add_passing_checks(tab, checks);
        self.flow.await_last_write(&self.view);
    }

    pub fn delete_record(&mut self, tab: &mut Tab) -> PageResult<()> {
        let mut before = match self.click_control(tab, &safety::is_delete_control)? {
            Some(before) => before,
            None => {
                self.open_detail_page(tab)?;
                self.click_control(tab, &safety::is_delete_control)?
                    .ok_or("the record cannot be deleted")?
            }
        };
        if self.view.state.write_statuses.is_empty() && self.view.has_text(&self.resolve_name(tab))
            || self.view.visible_elements().any(Element::is_dialog)
        {
            let is_confirmation = |it: &Element| {
                let is_new = view::get_signature(*it)
                    .is_some_and(|signature| !before.signatures.contains(&signature))
                    || it.ancestors().any(Element::is_dialog)
                    || !self.view.state.documents.is_empty();
                let label = view::get_label(*it);
                it.role() == Some("button")
                    && view::is_usable(*it)
                    && is_new
                    && view::find_row(*it).is_none()
                    && !Category::DeclineButton.occurs_in(&label)
                    && (safety::is_delete_control(*it) || Category::ConfirmButton.occurs_in(&label))
            };
            let click = self
                .view
                .visible_elements()
                .find(is_confirmation)
                .map(|button| locate::build_click(tab, button));
            if let Some(click) = click.transpose()? {
                before = self.run_click(tab, click)?;
            }
        }
        let checks = submit::build_response_checks(tab, &before, &self.view);
        self.wait_for_response(tab, checks);
        self.return_to_list(tab)?;
        // An absence proves nothing until the page has rendered.
        let first =
            self.view.rows().into_iter().filter(|row| !view::is_test_data(*row)).find_map(|row| {
                Some((row, view::get_row_key(row).filter(|key| view::is_stable(key))?))
            });
        let mut checks = locate::build_visibility_checks(tab, &Vec::from_iter(self.view.heading()));
        checks.extend(
            first.map(|(row, key)| locate::build_visible_text_check(&self.view, row, &key)),
        );
        self.flow.add_passing_checks(tab, checks);
        match self
            .flow
            .add_passing_checks(tab, vec![locate::build_absent_text_check(&self.view, &self.name)])
        {
            true => Ok(()),
            false => Err("the record is still there".into()),
        }
    }
}
