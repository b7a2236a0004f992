//! Searching, sorting, filtering and paging, which change nothing.

use std::collections::BTreeSet;

use e2e_core::vocabulary::{Category, has_any_term};
use e2e_page::{Element, Locator};
use e2e_scenario::Operation;
use e2e_scenario::wording::quote_text;

use super::visit::{Context, Link, Visit};
use crate::browser::{PageResult, Tab};
use crate::flow::{Case, Flow};
use crate::form::{self, Form};
use crate::safety::navigation::{ButtonKind, LinkKind};
use crate::safety::{self, Effect};
use crate::site::Purpose;
use crate::view::{self, PageSnapshot};
use crate::{address, contains_any_word, locate};

const UNMATCHED_QUERY: &str = "zzqxjv";
const MAX_REFINEMENTS: usize = 3;

pub enum Task {
    Search {
        field: Locator,
        submit: Option<Locator>,
        shared_key: Option<String>,
    },
    /// Sorts, filters or paginates. `field` is the part of the query that a link sets.
    Refine {
        action: Box<Operation>,
        name: String,
        field: Option<(String, String)>,
    },
}

pub fn plan_tasks(
    tab: &mut Tab,
    context: &Context,
    view: &PageSnapshot,
    claims: &mut BTreeSet<String>,
) -> Vec<Task> {
    let mut tasks = Vec::new();
    let forms = Form::find_all(view);
    for form in forms.iter().filter(|form| form.purpose == Purpose::Search) {
        let Some(field) = form.fields.iter().copied().find(|field| form::is_text(*field)) else {
            continue;
        };
        let shared_key =
            view.is_in_layout(field).then(|| format!("search {}", view::get_label(field)));
        if shared_key.as_ref().is_none_or(|key| !context.claimed.contains(key)) {
            claims.extend(shared_key.clone());
            let submit = form.submit.filter(|submit| {
                form.root.tag() != "form"
                    && Category::SearchButton.occurs_in(&view::get_label(*submit))
            });
            let submit = submit.and_then(|submit| locate::find_locator(tab, submit).ok());
            tasks.extend(locate::find_locator(tab, field).map(|field| Task::Search {
                field,
                submit,
                shared_key,
            }));
        }
    }
    if view.rows().is_empty() {
        return tasks;
    }
    let (current_query, mut kinds) = (address::parse_query(&view.url), BTreeSet::new());
    let structure = context.analyze_structure(view);
    let mut refinements = Vec::new();
    for link in view.content().filter(|link| view::is_usable(*link)) {
        let Some(url) = view::get_href(link).filter(|url| {
            context.is_in_scope(url)
                && context.routes.normalize_url(url) == context.routes.normalize_url(&view.url)
        }) else {
            continue;
        };
        let Some(field) =
            address::parse_query(&url).into_iter().find(|field| !current_query.contains(field))
        else {
            continue;
        };
        let name = view::get_label(link);
        // A count in a name changes with the data, where a page's number does not.
        let has_count = name.contains(char::is_numeric) && name.contains(char::is_alphabetic);
        let is_plain = !has_count
            && view::is_stable(&name)
            && view::is_stable(&field.1)
            && !Category::ExportLink.occurs_in(&format!("{name} {}", field.0));
        let kind = (link.ancestors().any(|ancestor| ancestor.tag() == "th"), field.0.clone());
        if is_plain
            && context.classify_link(&structure, link, &url) == LinkKind::Navigation
            && kinds.insert(kind)
        {
            refinements.push((link, name, field));
        }
    }
    // A column's header sorts, and there is one of those to many filters.
    refinements.sort_by_key(|(link, _, field)| {
        (
            !link.ancestors().any(|ancestor| ancestor.tag() == "th"),
            !contains_any_word(&field.0, "p page"),
            field.0.starts_with('_'),
        )
    });
    for (link, name, field) in refinements.into_iter().take(MAX_REFINEMENTS) {
        tasks.extend(locate::build_click(tab, link).map(|action| Task::Refine {
            action: Box::new(action),
            name,
            field: Some(field),
        }));
    }
    let is_filter = |select: &Element| {
        let owner = forms.iter().find(|form| form.fields.contains(select));
        select.tag() == "select"
            && view::is_usable(*select)
            && view::find_row(*select).is_none()
            && structure.classify_button(*select) != ButtonKind::UnknownLanguage
            && owner.is_none_or(|form| {
                form.purpose == Purpose::Search
                    || form.root.tag() != "form"
                        && !has_any_term(
                            &[Category::Save, Category::Add, Category::Create],
                            &form.button_label(),
                        )
            })
    };
    for select in
        view.content().filter(is_filter).filter(|_| view.state.socket_message_count == 0).take(2)
    {
        let options = select.descendants().filter(|option| {
            option.tag() == "option" && !view::has_annotation(*option, "disabled")
        });
        let name = options
            .skip(1)
            .map(Element::spaced_text)
            .find(|name| view::is_stable(name) && safety::classify_text(name) == Effect::None);
        if let Some((name, locator)) = name.zip(locate::find_locator(tab, select).ok()) {
            tasks.push(Task::Refine {
                action: Box::new(Operation::new("selectOption", Some(locator), name.clone())),
                name,
                field: None,
            });
        }
    }
    tasks
}

pub fn run_tasks(
    tab: &mut Tab,
    context: &Context,
    entry: &Flow,
    view: &PageSnapshot,
    mut is_at_entry: bool,
    tasks: Vec<Task>,
    visit: &mut Visit,
) {
    for task in tasks {
        if !std::mem::take(&mut is_at_entry) && entry.replay_and_capture(tab).is_err() {
            return;
        }
        let case = match task {
            Task::Search { field, submit, shared_key } => {
                let searcher = Searcher { field, submit };
                searcher
                    .build_case(tab, context, entry.clone(), view, visit)
                    .map(|case| Case { shared_key, ..case })
            }
            Task::Refine { action, name, field } => {
                build_refinement_case(tab, entry.clone(), view, *action, &name, field)
            }
        };
        visit.cases.extend(case);
    }
}

/// The names of the records that no test created.
fn list_record_keys(view: &PageSnapshot) -> Vec<String> {
    let rows = view.rows().into_iter().filter(|row| !view::is_test_data(*row));
    rows.filter_map(view::get_row_key)
        .filter(|key| view::is_stable(key) && !key.starts_with(char::is_numeric))
        .collect()
}

/// Checks that one record was filtered out, and that one remains.
fn build_filter_checks(
    before: &PageSnapshot,
    after: &PageSnapshot,
    retained_key: Option<&String>,
) -> Vec<Operation> {
    let removed = list_record_keys(before).into_iter().find(|key| !after.has_text(key));
    let rows = after.rows();
    let row = rows.into_iter().find(|row| {
        !view::is_test_data(*row)
            && view::get_row_key(*row).is_some_and(|key| {
                view::is_stable(&key)
                    && retained_key.is_none_or(|retained_key| *retained_key == key)
            })
    });
    let retained_check = row.and_then(|row| {
        let list = Locator::parse("tbody").ok().filter(|_| {
            row.tag() == "tr" && after.dom.elements().filter(|it| it.tag() == "tbody").count() == 1
        });
        let text_check = locate::build_visible_text_check(after, row, &view::get_row_key(row)?);
        Some(Operation { locator: list.or(text_check.locator.clone()), ..text_check })
    });
    removed
        .map(|key| locate::build_absent_text_check(after, &key))
        .into_iter()
        .chain(retained_check)
        .collect()
}

struct Searcher {
    field: Locator,
    submit: Option<Locator>,
}

impl Searcher {
    fn submit_query(&self, tab: &mut Tab, flow: &mut Flow, term: &str) -> PageResult<PageSnapshot> {
        let field = || Some(self.field.clone());
        let submit = self.submit.clone().map_or_else(
            || Operation::new("press", field(), "Enter"),
            |button| locate::build_operation("click", button),
        );
        flow.run_step(
            tab,
            Some(format!("Search for {}", quote_text(term))),
            vec![Operation::new("fill", field(), term), submit],
        )
    }

    fn build_case(
        &self,
        tab: &mut Tab,
        context: &Context,
        mut flow: Flow,
        view: &PageSnapshot,
        visit: &mut Visit,
    ) -> PageResult<Case> {
        let known_key = list_record_keys(view).pop();
        let term = known_key
            .clone()
            .unwrap_or_else(|| view.title().split(' ').next().unwrap_or_default().to_owned());
        let found = self.submit_query(tab, &mut flow, &term)?;
        if found.state.blocked_requests.iter().any(|request| request.contains(context.origin))
            && found.signatures == view.signatures
        {
            visit.page.untested.push(
                "Its search is sent as a write. `explore.readRequests` lets it through.".into(),
            );
            return Err("the search was held back".into());
        }
        let in_query =
            address::parse_query(&found.url).into_iter().find(|(_, value)| *value == term);
        let mut checks = Vec::from_iter(in_query.map(|(name, _)| {
            locate::build_url_check(format!("[?&]{}=[^&]", address::escape_regex(&name)))
        }));
        if context.routes.normalize_url(&found.url) != context.routes.normalize_url(&view.url)
            && context.is_in_scope(&found.url)
        {
            checks.extend(locate::build_page_checks(tab, &found));
            visit.links.push(Link {
                from: Some(visit.page.url.clone()),
                ..Link::from_url(found.url.clone())
            });
        }
        if found.signatures != view.signatures {
            checks.extend(build_filter_checks(
                view,
                &found,
                known_key.as_ref().filter(|known_key| list_record_keys(&found).contains(known_key)),
            ));
        }
        let is_checked = flow.add_passing_checks(tab, checks);
        let mut extended_flow = flow.clone();
        if let Ok(empty) = self.submit_query(tab, &mut extended_flow, UNMATCHED_QUERY) {
            let messages = if empty.rows().is_empty() {
                Vec::from_iter(
                    empty.list_new_elements(&found).filter(|it| !view::is_clickable(*it)),
                )
            } else {
                Vec::new()
            };
            let removed = list_record_keys(&found)
                .into_iter()
                .find(|key| !empty.has_text(key))
                .map(|key| locate::build_absent_text_check(&empty, &key));
            if extended_flow.add_passing_checks(
                tab,
                removed
                    .into_iter()
                    .chain(locate::build_text_checks(&empty, &messages, 1))
                    .collect(),
            ) {
                flow = extended_flow;
            } else if !is_checked {
                return Err("nothing changed".into());
            }
        } else if !is_checked {
            return Err("nothing changed".into());
        }
        let field = self.field.describe();
        Ok(flow.into_case(
            format!("searches with {field}"),
            format!("A search with {field} finds what matches, and nothing else."),
        ))
    }
}

fn build_refinement_case(
    tab: &mut Tab,
    mut flow: Flow,
    view: &PageSnapshot,
    action: Operation,
    name: &str,
    field: Option<(String, String)>,
) -> PageResult<Case> {
    // A link has been classified. A select may set a record's status as well as filter a list.
    tab.block_record_actions(field.is_none() && address::has_id(&view.url))?;
    let after = flow.run_step(tab, None, vec![action])?;
    if after.state.blocked_action_count > 0 {
        return Err("it would change something".into());
    }
    let field = field.filter(|field| address::parse_query(&after.url).contains(field));
    // "Yes" does not say what is filtered.
    let subject = field
        .as_ref()
        .filter(|_| Category::FilterChoice.occurs_in(name))
        .map(|(field, _)| format!(" for {field}"));
    let is_paging = field.as_ref().is_some_and(|(name, _)| Category::PageParameter.occurs_in(name));
    let is_sorting =
        field.as_ref().is_some_and(|(name, _)| Category::SortParameter.occurs_in(name))
            || Category::Sort.occurs_in(name);
    let mut checks = Vec::from_iter(field.map(|(name, value)| {
        locate::build_url_check(format!(
            "[?&]{}={}",
            address::escape_regex(&name),
            address::escape_regex(&value)
        ))
    }));
    let (old, new) = (list_record_keys(view), list_record_keys(&after));
    let is_reordered = old != new && BTreeSet::from_iter(&old) == BTreeSet::from_iter(&new);
    match &new[..] {
        [first, .., last] if is_sorting || is_reordered => {
            let in_order =
                format!(r"{}[\s\S]*{}", address::escape_regex(first), address::escape_regex(last));
            let text_check = build_filter_checks(&after, &after, Some(first)).pop();
            checks.extend(text_check.map(|text_check| Operation {
                value: serde_json::json!({ "regex": in_order }),
                options: None,
                ..text_check
            }));
        }
        _ if old != new || !checks.is_empty() => {
            checks.extend(build_filter_checks(view, &after, None))
        }
        _ => {}
    }
    if !flow.add_passing_checks(tab, checks) {
        return Err("nothing changed".into());
    }
    let name = quote_text(name);
    let description = match () {
        _ if is_paging => format!("turns to page {name}"),
        _ if is_sorting || is_reordered => format!("sorts by {name}"),
        _ => format!("filters by {name}{}", subject.unwrap_or_default()),
    };
    let requirement = format!("The list {description}.");
    Ok(flow.into_case(description, requirement))
}
