//! Fills in a form, submits it, and checks the response.

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::vocabulary::Category;
use e2e_javascript::quote_string;
use e2e_page::{Element, Locator};
use e2e_scenario::wording::quote_text;
use e2e_scenario::{Dialog, Operation};

use super::values;
use crate::browser::{PageResult, Tab};
use crate::flow::Flow;
use crate::form::{self, Form};
use crate::locate;
use crate::view::{self, PageSnapshot};

const MAX_MESSAGES: usize = 2;

/// How much of a form to fill. Each is tried in turn until the site accepts one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FillMode {
    /// What is required, and the plain text fields.
    Standard,
    All,
    Required,
}

/// Adds the step that fills in `form`. `get_override` may replace the generated value of a field.
pub fn fill_form(
    tab: &mut Tab,
    flow: &mut Flow,
    (view, form): (&PageSnapshot, &Form),
    fill_mode: FillMode,
    configured: &BTreeMap<String, String>,
    get_override: &dyn Fn(Element) -> Option<String>,
) -> PageResult<PageSnapshot> {
    let is_any_marked = form.fields.iter().any(|field| form::is_required(*field));
    let should_fill = |field: &&Element| {
        let is_plain = form::is_text(**field)
            || field.is_password()
            || !is_any_marked && field.role() != Some("checkbox");
        let is_consent = field.role() == Some("checkbox")
            && Category::ConsentCheckbox.occurs_in(&form::collect_hints(**field));
        form::is_required(**field)
            || is_consent
            || values::find_configured_value(**field, configured).is_some()
            || match fill_mode {
                FillMode::Standard => is_plain,
                // An arbitrarily checked checkbox may make the record an administrator.
                FillMode::All => field.role() != Some("checkbox"),
                FillMode::Required => **field == form.fields[0],
            }
    };
    let fields: Vec<Element> = form.fields.iter().filter(should_fill).copied().collect();
    let (mut actions, mut pickers, mut groups) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (field, locator) in fields.iter().copied().zip(locate::find_locators(tab, &fields)) {
        let Some(locator) = locator else { continue };
        let explicit_value =
            get_override(field).or(values::find_configured_value(field, configured).cloned());
        let operation =
            |verb: &str, value: String| Operation::new(verb, Some(locator.clone()), value);
        let is_empty = view::get_value(field).is_empty();
        let group = field.attribute("name");
        let is_selected = || {
            form.fields.iter().any(|other| {
                other.attribute("name") == group
                    && other.attribute("__playwright_checked_").is_some()
            })
        };
        match (field.input_type().as_deref(), field.role()) {
            (Some("file"), _) => actions.push(Operation {
                is_sample: true,
                ..operation("setInputFiles", values::get_sample_file_name(field, &view.title()))
            }),
            (Some("checkbox" | "radio"), _) => actions.extend(
                (groups.insert(group) && !is_selected())
                    .then(|| locate::build_operation("check", locator)),
            ),
            _ if field.tag() == "select" => {
                let choice = explicit_value
                    .or_else(|| values::find_first_option(field).filter(|_| is_empty));
                actions.extend(choice.map(|choice| operation("selectOption", choice)));
            }
            _ if field.attribute("role") == Some("combobox") && is_empty => {
                pickers.push(locate::build_operation("click", locator))
            }
            _ if field.attribute("readonly").is_some() => {}
            _ if explicit_value.is_some()
                || is_empty
                || values::generate_text(field).contains(values::TOKEN) =>
            {
                actions.push(operation(
                    "fill",
                    explicit_value.unwrap_or_else(|| values::generate_text(field)),
                ));
            }
            _ => {}
        }
    }
    if actions.is_empty() && pickers.is_empty() {
        return Err("it has no field to fill in".into());
    }
    let mut filled = match actions.is_empty() {
        true => tab.capture_snapshot()?,
        false => flow.run_step(tab, Some("Fill in the form".into()), actions)?,
    };
    let waits = build_derived_value_checks(tab.unique(), view, &filled, &fields);
    flow.add_passing_checks(tab, waits);
    for click in pickers {
        let list = flow.run_step(tab, None, vec![click])?;
        let option = list
            .list_new_elements(&filled)
            .find(|it| it.role() == Some("option") && view::is_stable(&view::get_label(*it)));
        let click = option.map(|option| locate::build_click(tab, option)).transpose()?;
        filled = match click {
            Some(click) => flow.run_step(tab, None, vec![click])?,
            None => list,
        };
    }
    Ok(filled)
}

/// Checks that wait for fields that a script derives from `filled_fields`, such as a slug, since a test is faster.
fn build_derived_value_checks(
    unique: &str,
    before: &PageSnapshot,
    after: &PageSnapshot,
    filled_fields: &[Element],
) -> Vec<Operation> {
    let wait_for = |field: Element| {
        let name = field.attribute("name").filter(|name| !name.contains(['"', '\\']))?;
        let has_same_name = |other: &Element| other.attribute("name") == Some(name);
        let old = before
            .dom
            .elements()
            .find(has_same_name)
            .filter(|_| !filled_fields.iter().any(has_same_name))?;
        let locator =
            Locator::parse(&format!("locator({})", quote_string(&format!("[name=\"{name}\"]"))));
        let check = Operation::new("toHaveValue", Some(locator.ok()?), view::get_value(old));
        Some(Operation { is_negated: true, ..check })
    };
    after
        .dom
        .elements()
        .filter(|field| view::get_value(*field).contains(unique))
        .filter_map(wait_for)
        .collect()
}

/// Runs `click`, and accepts a confirmation dialog if one opens.
pub fn click_and_confirm(
    tab: &mut Tab,
    flow: &mut Flow,
    click: Operation,
) -> PageResult<PageSnapshot> {
    let mut plain = flow.clone();
    let after = plain.run_step(tab, None, vec![click.clone()])?;
    if after.state.dialog_count == 0 {
        *flow = plain;
        return Ok(after);
    }
    flow.run_step(tab, None, vec![Operation { dialog: Some(Dialog::Accept), ..click }])
}

/// The action that submits `form`: its button, or Enter in its only field. An upload submits automatically.
pub fn build_submit_action(tab: &mut Tab, form: &Form) -> PageResult<Option<Operation>> {
    match (form.submit, &form.fields[..]) {
        (Some(button), _) => locate::build_click(tab, button).map(Some),
        (None, [field]) if form::is_text(*field) => {
            Ok(Some(Operation::new("press", Some(locate::find_locator(tab, *field)?), "Enter")))
        }
        _ => Ok(None),
    }
}

/// The field that failed the browser's constraint validation.
pub fn find_invalid_field(view: &PageSnapshot) -> Option<Element<'_>> {
    view.visible_elements().find(|field| {
        view::has_annotation(*field, "invalid") && view::has_annotation(*field, "focused")
    })
}

pub fn is_rejected(before: &PageSnapshot, after: &PageSnapshot) -> bool {
    let count_invalid = |view: &PageSnapshot| {
        view.visible_elements().filter(|it| it.attribute("aria-invalid") == Some("true")).count()
    };
    let messages = after.list_new_messages(before);
    // A success may include a hint that is styled as an error.
    let has_succeeded =
        messages.iter().any(|message| Category::Success.occurs_in(&message.own_text()));
    after.state.write_statuses.iter().any(|status| *status >= 400)
        || (after.state.write_statuses.is_empty()
            && find_invalid_field(after).is_some()
            && after.signatures == before.signatures
            && after.state.documents.is_empty())
        || count_invalid(after) > count_invalid(before)
        || (!has_succeeded && messages.first().is_some_and(|message| view::is_error(*message)))
}

pub fn describe_rejection(before: &PageSnapshot, after: &PageSnapshot) -> String {
    let messages = after.list_new_messages(before);
    let quoted_message = messages
        .iter()
        .filter_map(|message| view::find_stable_phrase(*message))
        .next()
        .map(|text| format!("it says {}", quote_text(&text)));
    let field = || {
        find_invalid_field(after)
            .map(|field| format!("{} is not valid", quote_text(&view::get_label(field))))
    };
    quoted_message.or_else(field).unwrap_or("the site refuses it".into())
}

/// Checks on the page's response: its new messages or, if there are none, any new text.
pub fn build_response_checks(
    tab: &mut Tab,
    before: &PageSnapshot,
    after: &PageSnapshot,
) -> Vec<Operation> {
    let has_navigated =
        crate::address::to_url_pattern(&before.url) != crate::address::to_url_pattern(&after.url);
    let mut checks = if has_navigated { locate::build_page_checks(tab, after) } else { Vec::new() };
    let mut messages = after.list_new_messages(before);
    if messages.is_empty() && !has_navigated {
        messages.extend(
            after
                .list_new_elements(before)
                .filter(|it| view::find_row(*it).is_none() && !view::is_field(*it)),
        );
    }
    let texts = locate::build_text_checks(after, &messages, usize::MAX).into_iter();
    checks.extend(texts.filter(|check| !before.has_text(check.text())).take(MAX_MESSAGES));
    checks
}
