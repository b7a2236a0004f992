//! Menus, tabs and dialogs, and the buttons with which a single-page app navigates.

use std::collections::BTreeSet;

use e2e_core::vocabulary::Category;
use e2e_page::{Element, Locator};
use e2e_scenario::Operation;
use e2e_scenario::wording::quote_text;

use super::visit::{Context, Link, Visit};
use crate::browser::{PageResult, Tab};
use crate::flow::{Case, Flow};
use crate::form::Form;
use crate::locate;
use crate::safety::navigation::ButtonKind;
use crate::safety::{self, Effect};
use crate::view::{self, PageSnapshot};

const MAX_PAGE_OPENERS: usize = 6;
const MAX_SHARED_OPENERS: usize = 20;
const MAX_NESTED: usize = 3;
const MAX_ON_UNSTABLE_PAGE: usize = 2;
const MAX_CHECKS: usize = 4;

pub struct Opener {
    pub click: Operation,
    name: String,
    signature: String,
    is_tab: bool,
    kind: ButtonKind,
    shared_key: Option<String>,
}

/// The controls that may reveal more content, and appear safe to click.
pub fn find_candidates<'v>(
    view: &'v PageSnapshot,
    elements: impl Iterator<Item = Element<'v>>,
) -> Vec<Element<'v>> {
    let submits: Vec<Element> =
        Form::find_all(view).iter().filter_map(|form| form.submit).collect();
    let first_row = view.rows().into_iter().find(|row| !view::is_test_data(*row));
    let is_candidate = |element: &Element| {
        let is_declared = element.is_declared_expander();
        let is_clickable = match view::get_href(*element) {
            Some(_) => false,
            None if view::is_clickable(*element) => !matches!(
                element.role(),
                Some("switch" | "option" | "menuitemcheckbox" | "menuitemradio")
            ),
            None => {
                view::has_annotation(*element, "pointer")
                    && element.heading_level().is_none()
                    && !view::is_field(*element)
                    && element.tag() != "label"
                    && !element.descendants().any(|inner| view::get_href(inner).is_some())
                    && !element.ancestors().any(view::is_clickable)
            }
        };
        is_clickable
            && view::is_usable(*element)
            && element.attribute("href").is_none_or(|href| href.starts_with(['#', 'j']) && (is_declared || href.len() < 2 || !href.starts_with('#')))
            && ["aria-expanded", "aria-selected"].iter().all(|name| element.attribute(name) != Some("true"))
            && !submits.contains(element)
            && !element.ancestors().any(|ancestor| ancestor.role() == Some("toolbar") && ancestor.ancestors().any(|it| it.tag() == "form"))
            && (view.is_in_layout(*element) || view::find_row(*element).is_none_or(|row| Some(row) == first_row || row.role() == Some("listitem") && is_declared))
            && !Category::IgnoredOpener.occurs_in(&view::get_label(*element))
            // A socket message may be a write that looks like a read, so such a page needs a declared opener.
            && (is_declared || (view.state.socket_message_count == 0 && !view::get_label(*element).is_empty()))
            && safety::get_control_effect(*element) <= if is_declared { Effect::Changes } else { Effect::None }
    };
    let mut labels = BTreeSet::new();
    let mut found: Vec<Element> = elements
        .filter(is_candidate)
        .filter(|element| labels.insert(view::get_label(*element)))
        .collect();
    found.sort_by_key(|element| (!element.is_declared_expander(), !view::is_clickable(*element)));
    found
}

fn build_openers(
    tab: &mut Tab,
    context: &Context,
    view: &PageSnapshot,
    elements: &[Element],
) -> Vec<Opener> {
    let structure = context.analyze_structure(view);
    let opener = |(element, locator): (&Element, Option<Locator>)| {
        let (locator, label) = (locator?, view::get_label(*element));
        let kind = structure.classify_button(*element);
        (kind != ButtonKind::UnknownLanguage).then(|| Opener {
            kind,
            name: if view::is_stable(&label) { quote_text(&label) } else { locator.describe() },
            click: locate::build_operation("click", locator),
            signature: view::get_signature(*element).unwrap_or_default(),
            is_tab: element.role() == Some("tab"),
            shared_key: get_shared_key(view, *element),
        })
    };
    elements.iter().zip(locate::find_locators(tab, elements)).filter_map(opener).collect()
}

fn get_shared_key(view: &PageSnapshot, element: Element) -> Option<String> {
    view.is_in_layout(element).then(|| format!("opener {}", view::get_label(element)))
}

/// Returns whether the tab ends in the state that `view` captured.
pub fn explore_openers(
    tab: &mut Tab,
    context: &Context,
    entry: &Flow,
    view: &PageSnapshot,
    visit: &mut Visit,
) -> bool {
    let (mut shared, mut page_specific): (Vec<Element>, Vec<Element>) =
        find_candidates(view, view.visible_elements())
            .into_iter()
            .partition(|element| view.is_in_layout(*element));
    shared.retain(|element| {
        get_shared_key(view, *element).is_some_and(|key| !context.claimed.contains(&key))
    });
    shared.truncate(MAX_SHARED_OPENERS);
    page_specific.truncate(MAX_PAGE_OPENERS);
    let mut elements = [shared, page_specific].concat();
    if !view.state.is_stable {
        elements.truncate(MAX_ON_UNSTABLE_PAGE);
    }
    visit.claims.extend(elements.iter().filter_map(|element| get_shared_key(view, *element)));
    let mut is_at_entry = true;
    for opener in build_openers(tab, context, view, &elements) {
        if !is_at_entry && entry.replay_and_capture(tab).is_err() {
            return false;
        }
        is_at_entry = match click_opener(tab, context, entry, view, &opener, visit) {
            Ok(Some((flow, after))) => {
                let inner = find_candidates(
                    &after,
                    after.list_new_elements(view).filter(|element| element.is_declared_expander()),
                );
                let nested =
                    build_openers(tab, context, &after, &inner[..inner.len().min(MAX_NESTED)]);
                for (index, inner) in nested.iter().enumerate() {
                    let found = (visit.links.len(), visit.page.forms.len());
                    if index == 0 || flow.replay_and_capture(tab).is_ok() {
                        let _ = click_opener(tab, context, &flow, &after, inner, visit);
                    }
                    // Each costs a page load, and if one reveals no link or form, its siblings seldom do.
                    if found == (visit.links.len(), visit.page.forms.len()) {
                        break;
                    }
                }
                nested.is_empty()
                    && (after.signatures == view.signatures
                        || close_opener(tab, &opener, &after, view))
            }
            Ok(None) | Err(_) => false,
        };
    }
    is_at_entry
}

/// Returns the flow and the resulting snapshot, unless the click left the page.
fn click_opener(
    tab: &mut Tab,
    context: &Context,
    from: &Flow,
    before: &PageSnapshot,
    opener: &Opener,
    visit: &mut Visit,
) -> PageResult<Option<(Flow, PageSnapshot)>> {
    let mut flow = from.clone();
    let is_possible_action = opener.kind == ButtonKind::PossibleAction;
    tab.block_record_actions(is_possible_action)?;
    let after = flow.run_step(tab, None, vec![opener.click.clone()])?;
    // The page's current state is its reaction to a blocked write.
    if is_possible_action && after.state.blocked_action_count > 0 {
        return Ok(None);
    }
    if context.routes.normalize_url(&after.url) != context.routes.normalize_url(&before.url) {
        if context.is_in_scope(&after.url) && safety::classify_url(&after.url) == Effect::None {
            visit.links.push(Link {
                from: Some(visit.page.url.clone()),
                arrival: Some(flow),
                ..Link::from_url(after.url)
            });
        }
        return Ok(None);
    }
    let tried_to_write = after.state.blocked_action_count > 0
        || after.state.blocked_requests.iter().any(|request| request.contains(context.origin));
    let is_stable = |element: &Element| {
        !view::is_test_data(*element) && !view::has_annotation(*element, "tiny")
    };
    let revealed: Vec<Element> = after.list_new_elements(before).filter(is_stable).collect();
    if after.state.dialog_count + after.state.popup_count > 0
        || (tried_to_write && revealed.iter().all(|element| view::is_message(*element)))
    {
        return Ok(None);
    }
    let is_named = |element: &&Element| {
        (view::is_clickable(**element)
            || view::is_field(**element)
            || element.heading_level().is_some())
            && view::is_stable(&view::get_label(**element))
    };
    let named: Vec<Element> = revealed.iter().filter(is_named).take(MAX_CHECKS).copied().collect();
    let mut checks = locate::build_visibility_checks(tab, &named);
    if checks.len() < 2 && before.state.is_stable {
        let plain: Vec<Element> =
            revealed.iter().filter(|element| !named.contains(element)).copied().collect();
        checks.extend(
            locate::build_text_checks(&after, &plain, 2)
                .into_iter()
                .filter(|check| !before.has_text(check.text())),
        );
    }
    visit.add_links_and_forms(tab, context, &flow, &after, Some(before));
    let mut tested = flow.clone();
    if tested.add_passing_checks(tab, checks) {
        let name = &opener.name;
        let case = match opener.is_tab {
            true => tested.into_case(
                format!("switches to the {name} tab"),
                format!("The {name} tab shows its own content."),
            ),
            false => tested.into_case(
                format!("opens {name}"),
                format!("Pressing {name} shows what belongs to it."),
            ),
        };
        visit.cases.push(Case { shared_key: opener.shared_key.clone(), ..case });
    }
    Ok(Some((flow, after)))
}

/// Undoing a click is much faster than reloading the page.
fn close_opener(
    tab: &mut Tab,
    opener: &Opener,
    after: &PageSnapshot,
    before: &PageSnapshot,
) -> bool {
    let is_modal = after
        .visible_elements()
        .any(|element| matches!(element.role(), Some("dialog" | "alertdialog" | "menu")));
    let undone = match is_modal {
        _ if opener.is_tab
            || after.url != before.url
            || !after.signatures.contains(&opener.signature) =>
        {
            return false;
        }
        true => tab.run("await page.keyboard.press('Escape');", 0),
        false => tab.run_operation(
            &Operation {
                options: Some(serde_json::json!({ "timeout": 1000, "force": true })),
                ..opener.click.clone()
            },
            0,
        ),
    };
    undone
        .and_then(|()| tab.capture_snapshot())
        .is_ok_and(|current| current.signatures == before.signatures && current.url == before.url)
}
