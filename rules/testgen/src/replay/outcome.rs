//! Infers checks for a recording with no assertion, by following the data that it types, saves and deletes.

use std::collections::BTreeMap;

use e2e_core::text::{collapse_to_line, split_words, to_singular};
use e2e_core::vocabulary::Category;
use e2e_page::Element;
use e2e_page::locator::resolve_calls;
use e2e_scenario::Operation;
use e2e_scenario::outcome::{PageContent, Record, build_text_check, contains_value, is_message};
use e2e_scenario::wording::quote_text;
use serde::{Deserialize, Serialize};

use crate::compose::groups::{is_field, split_operations};
use crate::narration::Proof;
use crate::recording::unique::is_name;
use crate::traffic::get_path;

const MAX_CHECKED_VALUES: usize = 3;
const MAX_VALUE_CHARS: usize = 80;
const MAX_SIGN_IN_FIELDS: usize = 3;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcomes {
    /// By the index of the operation that they follow.
    pub checks: BTreeMap<usize, Vec<Proof>>,
    /// The checks that hold once the last page has been reloaded.
    pub reload_checks: Vec<Proof>,
    /// The operations whose write the app rejected. What they show is not an expected result.
    pub rejected_indices: Vec<usize>,
    /// What the flow does, such as `create the tool "Mallet"`.
    pub goals: Vec<String>,
    /// The typing operations that name a saved record, or that the app rejected.
    pub record_names: Vec<RecordName>,
    /// A write other than a sign-in has typed text.
    pub saves_typed_text: bool,
    /// The records that the flow deletes and did not create.
    pub consumed_records: Vec<String>,
    /// The records that the checks need to exist.
    pub required_records: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RecordName {
    pub index: usize,
    pub is_rejected: bool,
    /// The app accepted a second record of this name, so the name is free text.
    pub is_duplicate: bool,
}

pub(super) struct ObservedPage {
    /// The URL without its query.
    pub route: String,
    pub content: PageContent,
}

pub(super) struct ObservedWrite {
    /// Such as `PUT /api/tools/*`.
    pub endpoint: String,
    pub status: i32,
    /// The typing operations whose text is in the request.
    pub input_indices: Vec<usize>,
}

pub(super) struct ObservedRun<'r> {
    pub operations: &'r [Operation],
    /// The page after each operation. The index after the last has the reloaded page.
    pub pages: BTreeMap<usize, ObservedPage>,
    pub writes: BTreeMap<usize, ObservedWrite>,
    pub password_indices: Vec<usize>,
}

struct OutcomeTracker<'r> {
    run: &'r ObservedRun<'r>,
    outcomes: Outcomes,
    typed_values: Vec<String>,
    /// The typing operations since the last write or search.
    pending_indices: Vec<usize>,
    /// The first operation after the last write.
    start_index: usize,
    /// The values of each write, with the page before it.
    saved_values: Vec<(Vec<String>, &'r PageContent)>,
    /// Each deleted record, with the route that listed it.
    deleted_records: Vec<(Record<'r>, &'r str)>,
    /// The last operation that saved a checkbox's state.
    toggle_index: Option<usize>,
}

pub(super) fn infer_outcomes<'r>(run: &'r ObservedRun<'r>) -> Outcomes {
    let mut tracker = OutcomeTracker {
        run,
        outcomes: Outcomes::default(),
        typed_values: Vec::new(),
        pending_indices: Vec::new(),
        start_index: 0,
        saved_values: Vec::new(),
        deleted_records: Vec::new(),
        toggle_index: None,
    };
    for range in split_operations(run.operations) {
        for index in range.clone().filter(|&index| run.operations[index].is_typing()) {
            tracker.pending_indices.push(index);
            tracker.typed_values.extend(tracker.get_value(index));
        }
        let Some(last) = range.clone().rfind(|&it| !run.operations[it].is_check()) else {
            continue;
        };
        let Some(after) = run.pages.get(&last) else { continue };
        let write = run.writes.range(range.clone()).next_back().map(|it| it.1);
        let mut checks = tracker.check_step(last, write, after);
        if checks.is_empty()
            && write.is_none()
            && range.end < run.operations.len()
            && is_field(&run.operations[last])
        {
            checks.extend(range.filter_map(|index| tracker.check_field(index, &after.content)));
        }
        tracker.outcomes.checks.insert(last, checks.iter().map(Proof::from_operation).collect());
    }
    tracker.outcomes.reload_checks =
        tracker.check_reload().iter().map(Proof::from_operation).collect();
    tracker.outcomes
}

impl<'r> OutcomeTracker<'r> {
    /// The text that operation `index` types, unless it is a password.
    fn get_value(&self, index: usize) -> Option<String> {
        let value = collapse_to_line(self.run.operations[index].text().lines().next()?);
        let has_usable_length = (2..=MAX_VALUE_CHARS).contains(&value.chars().count());
        (has_usable_length && !self.run.password_indices.contains(&index)).then_some(value)
    }

    fn get_page_before(&self, index: usize) -> Option<&'r ObservedPage> {
        self.run.pages.range(..index).next_back().map(|it| it.1)
    }

    fn check_step(
        &mut self,
        index: usize,
        write: Option<&ObservedWrite>,
        after: &'r ObservedPage,
    ) -> Vec<Operation> {
        let Some(before) = self.get_page_before(index) else { return Vec::new() };
        let action = &self.run.operations[index];
        let password_index =
            self.pending_indices.iter().copied().find(|it| self.run.password_indices.contains(it));
        let is_sign_in =
            self.saved_values.is_empty() && self.pending_indices.len() <= MAX_SIGN_IN_FIELDS;
        let has_password_field =
            after.content.dom.elements().any(|it| it.is_password() && !it.is_hidden());
        let sign_in_check =
            password_index.filter(|_| is_sign_in && !is_field(action) && !has_password_field);
        let sign_in_check = sign_in_check
            .map(|it| Operation::new("toBeHidden", self.run.operations[it].locator.clone(), ()));
        let Some(write) = write else {
            let checks = match sign_in_check {
                Some(check) => vec![check],
                None if password_index.is_some() => Vec::new(),
                None => self.check_read(index, after).unwrap_or_default(),
            };
            if !checks.is_empty() || before.route != after.route && password_index.is_none() {
                self.pending_indices.clear();
            }
            return checks;
        };

        let mut checks = vec![Operation::new("toSucceed", None, write.endpoint.as_str())];
        let stays_on_sign_in = password_index.is_some()
            && is_sign_in
            && has_password_field
            && before.route == after.route;
        let line = action.line;
        if write.status >= 500 {
            self.outcomes.rejected_indices.push(index);
            self.outcomes.warnings.push(format!("line {line}: the app answered {} with status {}, so the test fails until that is fixed.", write.endpoint, write.status));
        } else if write.status >= 400
            || stays_on_sign_in
            || has_new_error(&before.content, &after.content)
        {
            checks.clear();
            self.outcomes.rejected_indices.push(index);
            self.outcomes.warnings.push(format!("line {line}: the app rejected {}, so this step has no check. If the rejection is the expected result, record an assertion for it.", write.endpoint));
            // The value that an earlier page lists is the duplicate.
            let is_listed = |value: &str| {
                self.run.pages.range(..index).any(|it| !it.1.content.find_value(value).is_empty())
            };
            let names = write
                .input_indices
                .iter()
                .filter_map(|&it| Some((it, self.get_value(it).filter(|it| is_name(it))?)));
            let name =
                names.min_by_key(|(_, value)| !is_listed(value)).filter(|_| !stays_on_sign_in);
            self.outcomes.record_names.extend(name.map(|(index, _)| RecordName {
                index,
                is_rejected: true,
                is_duplicate: false,
            }));
        } else if let Some(check) = sign_in_check {
            checks.push(check);
        } else {
            self.outcomes.saves_typed_text |= !write.input_indices.is_empty();
            let value_checks = self.check_saved_values(
                &write.input_indices,
                Some(write),
                &before.content,
                &after.content,
            );
            if value_checks.is_empty() {
                checks.extend(self.check_deletion(index, Some(write), after).unwrap_or_default());
            }
            checks.extend(value_checks);
            self.toggle_index = action.has_verb(&["check", "uncheck"]).then_some(index);
        }
        self.pending_indices.clear();
        self.start_index = index;
        checks
    }

    /// A check that the field of operation `index` has the state that the operation gave it, if `page` shows so.
    fn check_field(&self, index: usize, page: &PageContent) -> Option<Operation> {
        let operation = &self.run.operations[index];
        let mut matches = resolve_calls(&page.dom, &operation.locator.as_ref()?.to_calls())?;
        let field = matches.pop().filter(|_| matches.is_empty())?;
        let build_check = |verb, value| Operation::new(verb, operation.locator.clone(), value);
        if operation.has_verb(&["check", "uncheck"]) {
            let is_checked =
                field.attribute("__playwright_checked_").or(field.attribute("aria-checked"))
                    == Some("true");
            let check = Operation { is_negated: !is_checked, ..build_check("toBeChecked", None) };
            return (is_checked == operation.has_verb(&["check"])).then_some(check);
        }
        let selected =
            field.descendants().find(|it| it.attribute("__playwright_selected_") == Some("true"));
        let value = selected
            .map_or(field.attribute("__playwright_value_"), |option| option.attribute("value"));
        (value == Some(operation.text()) && !self.run.password_indices.contains(&index))
            .then(|| build_check("toHaveValue", value))
    }

    /// A step with no write may search, or change data that the browser stores.
    fn check_read(&mut self, index: usize, after: &'r ObservedPage) -> Option<Vec<Operation>> {
        let Some(&typing_index) = self.pending_indices.last().filter(|&&it| index - it <= 1) else {
            return self.check_deletion(index, None, after);
        };
        let (query, before) = (self.get_value(typing_index)?, self.get_page_before(typing_index)?);
        let records = after.content.list_records(&self.typed_values);
        let matching = records
            .iter()
            .find(|it| it.row.spaced_text().to_lowercase().contains(&query.to_lowercase()));
        let is_query = after.route == before.route || matching.is_some();
        let earlier_records = before.content.list_records(&self.typed_values);
        // A dialog hides every row from assistive technology, and filters none.
        let hidden =
            earlier_records.iter().filter(|it| is_query && !after.content.has_text(&it.key));
        let mut absence_checks =
            hidden.filter_map(|it| Some((it, after.content.build_absence_check(it)?)));
        let Some((hidden_record, absence_check)) = absence_checks.next() else {
            let is_new = !before.content.has_text(&query) && !is_field(&self.run.operations[index]);
            matching.filter(|_| is_new)?;
            return Some(match after.route == before.route {
                true => {
                    self.check_saved_values(&[typing_index], None, &before.content, &after.content)
                }
                false => Vec::from_iter(matching.map(Record::build_presence_check)),
            });
        };
        self.outcomes.goals.push(format!("search for {}", quote_text(&query)));
        for record in matching.into_iter().chain([hidden_record]) {
            self.require_record(record);
        }
        Some(
            matching.map(Record::build_presence_check).into_iter().chain([absence_check]).collect(),
        )
    }

    fn require_record(&mut self, record: &Record) {
        if !self.is_created(record) && !self.outcomes.required_records.contains(&record.key) {
            self.outcomes.required_records.push(record.key.clone());
        }
    }

    fn is_created(&self, record: &Record) -> bool {
        self.saved_values
            .iter()
            .flat_map(|it| &it.0)
            .any(|value| contains_value(&record.key, value))
    }

    fn check_saved_values(
        &mut self,
        input_indices: &[usize],
        write: Option<&ObservedWrite>,
        before: &'r PageContent,
        after: &'r PageContent,
    ) -> Vec<Operation> {
        let inputs =
            Vec::from_iter(input_indices.iter().filter_map(|&it| Some((it, self.get_value(it)?))));
        let values = Vec::from_iter(inputs.iter().map(|it| it.1.clone()));
        let checks = build_value_checks(after, &values, before);
        let Some(first_value) = values.first() else { return checks };
        // A new record's own page may have the name only in a field.
        let is_shown = |value: &str| {
            !after.find_value(value).is_empty()
                || (get_path(&after.dom.url) != get_path(&before.dom.url)
                    && after.build_field_check(value).is_some())
        };
        let name = inputs.iter().find(|(_, value)| is_name(value) && is_shown(value));
        if let Some((index, value)) = name.filter(|_| write.is_some()) {
            let rows =
                after.dom.elements().filter(|it| matches!(it.tag(), "tr" | "li" | "article"));
            let elements = after.find_value(value);
            let is_duplicate =
                rows.filter(|row| elements.iter().any(|&it| row.contains(it))).count() > 1;
            self.outcomes.record_names.push(RecordName {
                index: *index,
                is_rejected: false,
                is_duplicate,
            });
        }
        let endpoint = write.map_or("", |write| write.endpoint.as_str());
        let is_edit = endpoint.starts_with("PUT")
            || endpoint.starts_with("PATCH")
            || endpoint.contains('*')
            || Category::Edit.occurs_in(endpoint);
        let row_name = checks.iter().find_map(Operation::element_name);
        self.saved_values.push((values.clone(), before));
        if let Some(record) =
            after.list_records(&values).iter().find(|it| Some(&it.key) == row_name.as_ref())
        {
            self.require_record(record);
        }
        if !checks.is_empty() || name.is_some() {
            let subject = row_name.as_ref().or(name.map(|it| &it.1)).unwrap_or(first_value);
            self.outcomes.goals.push(format_goal(
                if is_edit { "edit" } else { "create" },
                endpoint,
                subject,
            ));
        }
        checks
    }

    /// Compares `after` with the latest page of the same route that lists records.
    fn check_deletion(
        &mut self,
        index: usize,
        write: Option<&ObservedWrite>,
        after: &'r ObservedPage,
    ) -> Option<Vec<Operation>> {
        let (run, typed_values) = (self.run, self.typed_values.clone());
        let endpoint = write.map_or("", |write| write.endpoint.as_str());
        let action = &run.operations[index];
        let is_delete = Category::Delete.occurs_in(endpoint)
            || Category::Delete.occurs_in(action.element_name().unwrap_or_default().as_str());
        if write.is_none() && !is_delete {
            return None;
        }
        let pages = run.pages.range(self.start_index.min(index)..index).rev().map(|it| it.1);
        let lists = pages
            .filter(|page| page.route == after.route)
            .map(|page| page.content.list_records(&typed_values));
        let mut removed = lists.map(|records| {
            Vec::from_iter(
                records.into_iter().filter(|it| after.content.build_absence_check(it).is_some()),
            )
        });
        // A dialog that asks for confirmation may hide the list from assistive technology.
        let record = removed
            .find(|records| records.len() == 1)?
            .pop()
            .filter(|it| write.is_some() || !after.content.has_text(&it.key))?;
        self.outcomes
            .record_names
            .retain(|name| name.is_duplicate || run.operations[name.index].text() != record.key);
        self.outcomes.goals.push(format_goal(
            if is_delete { "delete" } else { "remove" },
            endpoint,
            &record.key,
        ));
        if !self.is_created(&record) && write.is_some() {
            self.outcomes.consumed_records.push(record.key.clone());
        }
        let checks = self.build_deletion_checks(&record, &after.content);
        self.deleted_records.push((record, &after.route));
        checks
    }

    /// An absence proves nothing until the list has rendered, so a positive check precedes it.
    fn build_deletion_checks(
        &mut self,
        record: &Record,
        page: &PageContent,
    ) -> Option<Vec<Operation>> {
        let absence_check = page.build_absence_check(record)?;
        let remaining = page.list_records(&self.typed_values).into_iter().next();
        remaining.iter().for_each(|it| self.require_record(it));
        let by_placeholder = || {
            let is_new = |(owner, text): &(Element, &str)| {
                let is_listed = record
                    .row
                    .dom()
                    .elements()
                    .any(|it| !it.is_hidden() && it.own_text() == text.trim());
                !text.contains(char::is_numeric)
                    && !is_message(*owner)
                    && !is_listed
                    && !page.find_value(text.trim()).is_empty()
            };
            let (owner, text) = page.dom.elements().next()?.texts().find(is_new)?;
            Some(build_text_check(&page.dom, Some(owner), &collapse_to_line(text)))
        };
        let presence_check = remaining.map(|it| it.build_presence_check()).or_else(by_placeholder);
        Some(presence_check.into_iter().chain([absence_check]).collect())
    }

    /// The saved data that the last page shows must also be on the reloaded one.
    fn check_reload(&mut self) -> Vec<Operation> {
        let run = self.run;
        let end = run.operations.len();
        let (Some(reloaded), Some(last)) = (run.pages.get(&end), self.get_page_before(end)) else {
            return Vec::new();
        };
        let mut checks = Vec::new();
        for (values, before) in &self.saved_values {
            let mut value_checks = build_value_checks(&reloaded.content, values, before);
            if value_checks.is_empty() {
                value_checks.extend(
                    values
                        .iter()
                        .filter_map(|it| reloaded.content.build_field_check(it))
                        .take(MAX_CHECKED_VALUES),
                );
            }
            if value_checks.is_empty()
                && !build_value_checks(&last.content, values, before).is_empty()
            {
                self.outcomes.warnings.push(format!(
                    "{} is no longer shown after a reload, so no check covers its persistence.",
                    quote_text(&values[0])
                ));
            }
            checks.extend(value_checks);
        }
        for (record, route) in std::mem::take(&mut self.deleted_records) {
            if route == reloaded.route {
                checks.extend(
                    self.build_deletion_checks(&record, &reloaded.content).unwrap_or_default(),
                );
            }
        }
        checks
            .extend(self.toggle_index.and_then(|index| self.check_field(index, &reloaded.content)));
        let mut unique_checks = Vec::new();
        for check in checks {
            if !unique_checks.contains(&check) {
                unique_checks.push(check);
            }
        }
        unique_checks
    }
}

fn build_value_checks(
    page: &PageContent,
    values: &[String],
    before: &PageContent,
) -> Vec<Operation> {
    let checks = values.iter().filter_map(|value| page.build_value_check(value, values, before));
    checks.take(MAX_CHECKED_VALUES).collect()
}

/// Whether the element is visible, has text, and is styled as an error.
pub(crate) fn is_error_message(element: Element) -> bool {
    let class = element.attribute("class").unwrap_or_default().to_lowercase();
    // Utility classes such as `aria-invalid:border-red` apply only in that state.
    let has_error_class = class.split(' ').any(|it| {
        !it.contains(':')
            && (it.contains("error") || it.contains("invalid") || it == "alert-danger")
    });
    has_error_class && !element.is_hidden() && !element.text().is_empty()
}

/// Whether `after` has an invalid field or an error message that `before` lacks.
fn has_new_error(before: &PageContent, after: &PageContent) -> bool {
    let is_invalid =
        |field: Element| field.attribute("aria-invalid") == Some("true") && !field.is_hidden();
    let is_error = |element: Element| {
        is_error_message(element)
            && after.has_text(&element.text())
            && !before.has_text(&element.text())
    };
    let has_form =
        after.dom.elements().any(|it| matches!(it.tag(), "input" | "textarea") && !it.is_hidden());
    let has_invalid_field = |page: &PageContent| page.dom.elements().any(is_invalid);
    (has_invalid_field(after) && !has_invalid_field(before))
        || (has_form && after.dom.elements().any(is_error))
}

/// Such as `edit the variable "batch_size"`, with the noun from the path of `endpoint`.
fn format_goal(verb: &str, endpoint: &str, name: &str) -> String {
    let is_verb = |segment: &str| {
        [
            Category::Add,
            Category::Create,
            Category::New,
            Category::Edit,
            Category::Update,
            Category::Save,
            Category::Delete,
        ]
        .iter()
        .any(|it| it.occurs_in(segment))
    };
    let mut segments = endpoint.split('/').skip(1).filter(|it| !it.is_empty()).collect::<Vec<_>>();
    let segment_count = segments.len();
    while segments.pop_if(|it| *it == "*" || is_verb(it)).is_some() {}
    let noun = segments.last().filter(|it| it.ends_with('s') || segments.len() < segment_count);
    match noun.map(|it| split_words(it).join(" ")) {
        Some(noun) => format!("{verb} the {} {}", to_singular(&noun), quote_text(name)),
        None => format!("{verb} {}", quote_text(name)),
    }
}
