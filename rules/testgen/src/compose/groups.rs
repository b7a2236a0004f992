//! Groups operations into steps, and names each.

use std::ops::Range;

use e2e_scenario::wording::{self, capitalize_first, join_items, quote_text};
use e2e_scenario::{Operation, Step};

const MAX_NAMED_FIELDS: usize = 5;

/// Consecutive ranges that cover `operations`. In each, the checks come last.
pub fn split_operations(operations: &[Operation]) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    let mut group = Group::default();
    for (index, operation) in operations.iter().enumerate() {
        match ranges.last_mut() {
            Some(range) if belongs_to_group(&group, &operations[range.clone()], operation) => {
                range.end += 1
            }
            _ => {
                ranges.push(index..index + 1);
                group = Group::default();
            }
        }
        group.has_field |= is_field(operation);
        if !is_setup_code(operation) {
            group.last_action = Some(operation);
        }
    }
    ranges
}

/// The state of the current range in [`split_operations`], cached to avoid rescanning its operations.
#[derive(Default)]
struct Group<'o> {
    /// The last operation that is not setup code.
    last_action: Option<&'o Operation>,
    has_field: bool,
}

/// A step with its name, and with no expected result yet.
pub fn build_step(operations: &[Operation]) -> Step {
    let (checks, actions): (Vec<Operation>, Vec<Operation>) =
        operations.iter().cloned().partition(Operation::is_check);
    Step { action: capitalize_first(&build_title(&actions)), actions, checks, ..Step::default() }
}

pub(crate) fn is_field(operation: &Operation) -> bool {
    operation.is_typing() || operation.has_verb(&["selectOption", "check", "uncheck", "clear"])
}

fn is_key(operation: &Operation, key: &str) -> bool {
    operation.has_verb(&["press"]) && operation.text() == key
}

/// Whether the operation is code that only waits or prepares, and is not a user action.
pub fn is_setup_code(operation: &Operation) -> bool {
    operation.has_verb(&["code"])
        && (!operation.text().contains("await ")
            || operation.text().contains(".waitFor")
            || operation.text().contains("Promise;"))
}

fn belongs_to_group(group: &Group, members: &[Operation], next: &Operation) -> bool {
    if next.is_check() {
        return true;
    }
    if members.last().is_some_and(Operation::is_check) {
        return false;
    }
    let Some(last) = group.last_action.filter(|_| !is_setup_code(next)) else {
        return true;
    };
    let get_context = |operation: &Operation| {
        (operation.page.clone(), operation.locator.as_ref().map(|locator| locator.with_target("")))
    };
    let is_filling_in = !last.has_signal()
        && (is_field(last)
            || (last.has_verb(&["press"]) && !is_key(last, "Enter") && group.has_field));
    match last.verb.name {
        "newPage" => next.has_verb(&["goto"]),
        _ if get_context(last) != get_context(next) => false,
        "hover" => true,
        _ if is_label_of(last, next) => true,
        "click" if last.role() == Some("combobox") => {
            next.role() == Some("option") || last.has_same_element(next)
        }
        _ if is_filling_in => {
            is_field(next)
                || next.has_verb(&["press"])
                || next.role() == Some("option")
                || is_sign_in(members, next)
        }
        _ => last.has_verb(&["press"]) && next.has_verb(&["press"]) && !is_key(last, "Enter"),
    }
}

/// Codegen records a click on a label, and then the checkbox that it toggled.
fn is_label_of(click: &Operation, toggle: &Operation) -> bool {
    let by_text = click.locator.as_ref().is_some_and(|it| it.source().contains("getByText("));
    (click.has_verb(&["click"])
        && by_text
        && !click.has_signal()
        && toggle.has_verb(&["check", "uncheck"]))
        && toggle.element_name().is_none_or(|name| Some(name) == click.element_name())
}

fn is_sign_in(fields: &[Operation], submit: &Operation) -> bool {
    let name = submit.element_name().unwrap_or_default().to_lowercase().replace([' ', '-'], "");
    submit.has_verb(&["click"])
        && ["signin", "login", "logon"].iter().any(|verb| name.starts_with(verb))
        && fields.iter().any(|field| wording::get_secret_name(field).is_some())
}

fn build_title(actions: &[Operation]) -> String {
    let mut visible: Vec<&Operation> =
        actions.iter().filter(|action| !is_setup_code(action) && !is_key(action, "Tab")).collect();
    if visible.is_empty() {
        visible = actions.iter().collect();
    }
    // Of a label and its checkbox, keep the one that has a name.
    if let Some(index) = visible.windows(2).position(|pair| is_label_of(pair[0], pair[1])) {
        visible.remove(index + usize::from(visible[index + 1].element_name().is_none()));
    }
    let Some((last, preceding)) = visible.split_last() else { return "check the page".into() };
    let fields: Vec<&Operation> =
        visible.iter().copied().filter(|action| is_field(action)).collect();
    let is_search = |field: &Operation| {
        field.role() == Some("searchbox")
            || field.element_name().is_some_and(|name| name.to_lowercase().contains("search"))
    };
    match (preceding, &fields[..]) {
        ([], _) => wording::describe_action(last),
        _ if is_sign_in(actions, last) => match fields
            .iter()
            .find(|field| field.is_typing() && wording::get_secret_name(field).is_none())
        {
            Some(user) => format!("sign in as {}", quote_text(user.text())),
            None => "sign in".into(),
        },
        ([first, ..], [] | [_]) if last.role() == Some("option") => {
            format!(
                "choose {} in {}",
                quote_text(&last.element_name().unwrap_or_default()),
                wording::describe_element(first)
            )
        }
        ([_], [field]) if is_key(last, "Enter") && is_search(field) => {
            format!("search for {}", quote_text(field.text()))
        }
        (_, [_, _, ..]) => {
            let mut names: Vec<String> = fields
                .iter()
                .filter_map(|field| field.element_name())
                .map(|name| quote_text(&name))
                .collect();
            names.dedup();
            let field_summary = if (2..=MAX_NAMED_FIELDS).contains(&names.len()) {
                join_items(&names)
            } else {
                "the form".into()
            };
            format!(
                "fill in {field_summary}{}",
                if is_key(last, "Enter") { ", then press Enter" } else { "" }
            )
        }
        _ => visible
            .iter()
            .map(|action| wording::describe_action(action))
            .collect::<Vec<_>>()
            .join(", then "),
    }
}
