//! The test that a page opens with its expected content, and the detection of unlabelled controls.

use std::collections::BTreeSet;

use e2e_javascript::quote_string;
use e2e_page::{Element, Locator};
use e2e_scenario::Operation;
use e2e_scenario::wording::quote_text;

use super::visit::Context;
use crate::browser::Tab;
use crate::flow::{Case, Flow, SMOKE};
use crate::form::Form;
use crate::site::AppErrorKind;
use crate::view::{self, PageSnapshot};
use crate::{address, field_secrets, form, locate};

const MAX_TEXTS: usize = 8;
const MAX_ROWS: usize = 3;
const MAX_CELLS: usize = 4;
const MAX_UNLABELLED: usize = 5;

/// Checks only the elements that `first`, a previous load, also contained.
pub fn build_case(
    tab: &mut Tab,
    context: &Context,
    entry: &Flow,
    view: &PageSnapshot,
    first: &PageSnapshot,
    claims: &mut BTreeSet<String>,
) -> Case {
    let is_stable = |element: &Element| {
        view::get_signature(*element).is_some_and(|signature| first.signatures.contains(&signature))
    };
    let content: Vec<Element> = view
        .content()
        .filter(is_stable)
        .filter(|it| !view::has_annotation(*it, "tiny") && !view::is_notice(*it))
        .collect();
    let outside_rows: Vec<Element> =
        content.iter().copied().filter(|element| view::find_row(*element).is_none()).collect();
    let mut signatures = BTreeSet::new();
    let mut parts = Vec::new();
    let mut select = |from: &[Element<'_>], limit: usize, predicate: &dyn Fn(Element) -> bool| {
        let is_named = |element: &&Element| {
            let label = view::get_label(**element);
            view::is_stable(&label)
                && (!label.contains(char::is_numeric) || Some(**element) == view.heading())
        };
        let matching = from.iter().filter(|element| predicate(**element)).filter(is_named);
        parts.extend(
            matching
                .filter(|element| signatures.insert(view::get_signature(**element)))
                .take(limit)
                .map(|element| view::get_element_number(*element)),
        );
    };
    select(&Vec::from_iter(view.heading().filter(is_stable)), 1, &|_| true);
    select(&outside_rows, 3, &|element| element.heading_level().is_some());
    select(&outside_rows, 10, &view::is_field);
    select(
        &Vec::from_iter(
            Form::find_all(view)
                .iter()
                .filter_map(|form| form.submit)
                .filter(|submit| content.contains(submit)),
        ),
        3,
        &|_| true,
    );
    select(&outside_rows, 4, &|element| matches!(element.role(), Some("button" | "tab")));
    select(&outside_rows, 6, &|element| element.role() == Some("link"));
    let menu: Vec<Element> = view
        .visible_elements()
        .filter(|element| {
            element.role() == Some("link")
                && view.is_in_layout(*element)
                && view::is_usable(*element)
        })
        .collect();
    if !context.claimed.contains("menu") && !menu.is_empty() {
        claims.insert("menu".into());
        select(
            &Vec::from_iter(
                menu.into_iter().filter(is_stable).filter(|link| !view::is_test_data(*link)),
            ),
            15,
            &|_| true,
        );
    }
    let parts: Vec<Element> = parts
        .iter()
        .filter_map(|number| {
            view.visible_elements().find(|element| view::get_element_number(*element) == *number)
        })
        .collect();

    let mut flow = entry.clone();
    if first.url == view.url {
        flow.add_checks([locate::build_url_check(address::to_url_pattern(&view.url))]);
    }
    let title = view
        .dom
        .title()
        .filter(|title| view::is_stable(title) && first.dom.title().as_ref() == Some(title));
    flow.add_checks(
        title
            .filter(|title| !title.starts_with('('))
            .map(|title| Operation::new("toHaveTitle", None, title)),
    );
    let mut has_value = false;
    for (element, locator) in parts.iter().zip(locate::find_locators(tab, &parts)) {
        let Some(locator) = locator else { continue };
        let is_filled = |it: Element| {
            form::is_text(it)
                && view::get_signature(it) == view::get_signature(*element)
                && view::get_value(it) == view::get_value(*element)
        };
        let displays_record = is_filled(*element)
            && view::is_stable(view::get_value(*element))
            && first.visible_elements().any(is_filled);
        flow.add_checks([build_element_check(*element, locator.clone())]);
        if displays_record && !std::mem::replace(&mut has_value, true) {
            let is_public = field_secrets::has_public_value(view, *element);
            let value = if is_public { view::get_value(*element) } else { "" };
            let check = Operation::new("toHaveValue", Some(locator), value);
            flow.add_checks([Operation { is_negated: !is_public, ..check }]);
        }
    }
    let is_prose = |element: &&Element| {
        let is_named_part = |ancestor: Element| {
            parts.contains(&ancestor) || ancestor.tag() == "label" || view::is_field(ancestor)
        };
        !element.ancestors().any(is_named_part)
            && (!view::is_clickable(**element)
                || element.ancestors().any(|ancestor| ancestor.tag() == "th"))
    };
    let mut phrases = BTreeSet::new();
    let texts = outside_rows
        .iter()
        .filter(is_prose)
        .filter_map(|element| Some((*element, view::find_stable_phrase(*element)?)));
    let texts = texts.filter(|(_, phrase)| phrases.insert(phrase.clone())).take(MAX_TEXTS);
    flow.add_checks(
        texts.map(|(element, phrase)| locate::build_text_check(view, element, &phrase)),
    );
    flow.add_checks(build_row_checks(tab, view, first));
    if flow.steps.last().is_some_and(|step| step.checks.is_empty()) {
        flow.add_checks([Operation {
            is_negated: true,
            ..Operation::new("toBeEmpty", Locator::parse("body").ok(), ())
        }]);
    }
    let title = quote_text(&view.title());
    flow.into_case(
        format!("shows {title}"),
        format!("{title} opens with its content and controls, and without an error."),
    )
    .with_tag(SMOKE)
}

fn build_element_check(element: Element, locator: Locator) -> Operation {
    let is_plain = |href: &&str| {
        href.len() > 1
            && view::is_stable(href)
            && !href.contains(['?', '"', '\\'])
            && !href.contains("://")
            && !href.contains(char::is_numeric)
    };
    if let Some(href) =
        element.attribute("href").filter(is_plain).filter(|_| view::get_href(element).is_some())
    {
        let source_with_href = format!(
            "{}.and(page.locator({}))",
            locator.source(),
            quote_string(&format!("[href=\"{href}\"]"))
        );
        return locate::build_operation(
            "toBeVisible",
            Locator::parse(&source_with_href).unwrap_or(locator),
        );
    }
    // A role locator matches only visible elements, so `toBeEnabled` also checks visibility.
    let is_operable = view::is_field(element) || element.role() == Some("button");
    let is_enabled =
        is_operable && locator.role().is_some() && !view::has_annotation(element, "disabled");
    locate::build_operation(if is_enabled { "toBeEnabled" } else { "toBeVisible" }, locator)
}

/// The first records, unless the list is one that tests add to.
fn build_row_checks(tab: &mut Tab, view: &PageSnapshot, first: &PageSnapshot) -> Vec<Operation> {
    let rows = view.rows();
    let keys = |rows: &[Element]| Vec::from_iter(rows.iter().map(|row| view::get_row_key(*row)));
    if rows.iter().any(|row| view::is_test_data(*row)) || keys(&rows) != keys(&first.rows()) {
        return Vec::new();
    }
    let rows: Vec<Element> = rows
        .into_iter()
        .filter(|row| {
            view::get_row_key(*row).is_some_and(|key| view::is_stable(&key) && !is_count(&key))
        })
        .take(MAX_ROWS)
        .collect();
    let mut checks = Vec::new();
    for (row, locator) in rows.iter().zip(locate::find_locators(tab, &rows)) {
        let key = view::get_row_key(*row).unwrap_or_default();
        let Some(locator) = locator.filter(|locator| locator.name().is_some()) else {
            checks.push(locate::build_text_check(view, *row, &key));
            continue;
        };
        checks.push(locate::build_operation("toBeVisible", locator.clone()));
        let cells = row.texts().filter(|(owner, _)| {
            view::is_visible(*owner)
                && !view::has_annotation(*owner, "tiny")
                && first.signatures.contains(&owner.own_text())
        });
        let cells = cells
            .map(|(_, text)| view::normalize_whitespace(text))
            .filter(|text| *text != key && view::is_stable(text));
        checks.extend(
            cells
                .take(MAX_CELLS)
                .map(|text| Operation::new("toContainText", Some(locator.clone()), text)),
        );
    }
    checks
}

pub fn record_unlabelled_controls(tab: &mut Tab, view: &PageSnapshot) {
    let is_unlabelled = |element: &Element| {
        let has_default_name = matches!(element.input_type().as_deref(), Some("submit" | "reset"));
        (view::is_field(*element)
            || matches!(element.role(), Some("button" | "link" | "tab" | "menuitem")))
            && !has_default_name
            && !view::has_annotation(*element, "tiny")
            && !view::is_test_data(*element)
            && element.name().is_empty()
            && (view::is_field(*element) || element.spaced_text().is_empty())
            && !element.descendants().any(|inner| {
                ["title", "aria-labelledby"].iter().any(|name| inner.attribute(name).is_some())
            })
    };
    let describe = |element: Element| {
        let attributes = ["type", "name", "href", "class"].into_iter().filter_map(|name| {
            let value = element.attribute(name).filter(|value| view::is_stable(value))?;
            Some(format!(" {name}=\"{value}\""))
        });
        format!("<{}{}>", element.tag(), attributes.take(2).collect::<String>())
    };
    let found: BTreeSet<String> =
        view.visible_elements().filter(is_unlabelled).map(describe).collect();
    for detail in found.into_iter().take(MAX_UNLABELLED) {
        tab.record_app_error(AppErrorKind::UnlabelledControl, detail, view);
    }
}

/// Such as "4 Pages" on a dashboard.
fn is_count(text: &str) -> bool {
    crate::pattern!(r"^[0-9][0-9,.]* ").is_match(text)
}
