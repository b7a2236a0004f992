//! Visits one page: its content, its links and its read-only tests.

use std::collections::BTreeSet;

use e2e_page::Element;
use e2e_scenario::wording::quote_text;
use url::Url;

use super::{lists, openers, page_health, smoke};
use crate::address::{self, Routes};
use crate::browser::{Session, Tab};
use crate::flow::{Case, Flow};
use crate::safety::navigation::{LinkKind, PageStructure};
use crate::site::{AppErrorKind, Page, Purpose};
use crate::view::{self, PageSnapshot};
use crate::{locate, pattern};

pub struct Context<'c> {
    pub origin: &'c str,
    pub routes: &'c Routes,
    pub known: &'c BTreeSet<String>,
    /// The keys of shared components that a previous page has tested.
    pub claimed: &'c BTreeSet<String>,
    pub exclude: &'c [String],
    pub read_requests: &'c [String],
}

impl Context<'_> {
    pub fn analyze_structure<'v>(&'v self, view: &'v PageSnapshot) -> PageStructure<'v> {
        PageStructure::new(view, self.routes, self.claimed)
    }

    /// A link whose whole address is in `explore.readRequests` is navigation.
    pub fn classify_link(&self, structure: &PageStructure, link: Element, url: &Url) -> LinkKind {
        match self.read_requests.contains(&address::to_relative(url)) {
            true => LinkKind::Navigation,
            false => structure.classify_link(link, url),
        }
    }

    pub fn is_in_scope(&self, url: &Url) -> bool {
        let address = address::to_relative(url);
        url.origin().ascii_serialization() == self.origin
            && !self.exclude.iter().any(|text| address.contains(text))
    }
}

#[derive(Debug, Clone)]
pub struct Link {
    pub url: Url,
    /// The address of the page that has it.
    pub from: Option<String>,
    /// The steps from that page, up to and including the click.
    pub arrival: Option<Flow>,
    pub is_in_list: bool,
}

impl Link {
    pub fn from_url(url: Url) -> Self {
        Self { url, from: None, arrival: None, is_in_list: false }
    }

    pub fn address(&self) -> String {
        address::to_relative(&self.url)
    }
}

/// A form to test when writes are allowed.
#[derive(Debug, Clone)]
pub struct FormPlan {
    /// Ends with the form visible.
    pub flow: Flow,
    pub key: String,
    pub name: String,
    pub purpose: Purpose,
    pub shared_key: Option<String>,
}

#[derive(Debug, Default)]
pub struct Visit {
    pub page: Page,
    /// The page is broken now, so its files from the last crawl are kept.
    pub is_carried_over: bool,
    pub from: Option<String>,
    pub is_in_list: bool,
    /// Equal for two records of one kind.
    pub structure: BTreeSet<String>,
    pub snapshot: String,
    pub cases: Vec<Case>,
    pub plans: Vec<FormPlan>,
    pub links: Vec<Link>,
    pub claims: BTreeSet<String>,
    pub not_followed: BTreeSet<String>,
    /// The routes of links not proven to be navigation, each with whether its language is unknown.
    pub unproven_routes: BTreeSet<(String, bool)>,
    /// Ends with the click that signs out, which has not been made.
    pub sign_out: Option<Flow>,
}

pub enum VisitError {
    /// Such as `answers 404`.
    Broken(String),
    /// The page loads, but is not fit for a test. Such as `shows no content`.
    Unhealthy(String),
    /// A file, another site, or a page that is already visited under another address.
    NotNewPage,
}

pub fn visit_page(
    tab: &mut Tab,
    context: &Context,
    link: &Link,
    session: Session,
) -> Result<Visit, VisitError> {
    let app_errors = tab.app_errors.clone();
    let visited = try_visit(tab, context, link, session);
    // If a broken page's app errors were recorded as known, its tests would ignore them.
    visited.inspect_err(|_| tab.app_errors = app_errors)
}

fn load_page(tab: &mut Tab, address: &str, session: Session) -> Result<PageSnapshot, VisitError> {
    let to_visit_error = |reason: String| {
        VisitError::Broken(format!(
            "does not load: {}",
            reason.split(" at http").next().unwrap_or(&reason).trim_start_matches("page.goto: ")
        ))
    };
    let mut opened = tab.open(address, session).map_err(to_visit_error)?;
    // A slow earlier click may take effect only now, and a dev server compiles on the first request.
    if opened
        .error
        .as_ref()
        .is_some_and(|reason| reason.contains("interrupted by") || reason.contains("Timeout"))
    {
        opened = tab.open(address, session).map_err(to_visit_error)?;
    }
    match opened.error {
        Some(reason)
            if !opened.blocked_requests.is_empty()
                || reason.contains("Download")
                || reason.contains("ERR_ABORTED") =>
        {
            return Err(VisitError::NotNewPage);
        }
        Some(reason) => return Err(to_visit_error(reason)),
        None if opened.status < 400 && !opened.content_type.contains("html") => {
            return Err(VisitError::NotNewPage);
        }
        None => {}
    }
    let view = tab.capture_snapshot().map_err(to_visit_error)?;
    let is_missing = pattern!(r"(?i)^\W*(404\W*)?((page )?not found)?\W*$")
        .is_match(&view.heading().map_or("-a".into(), Element::name));
    match opened.status {
        401 | 403 if super::sign_in::find_form(&view).is_some() => Ok(view),
        400.. => Err(VisitError::Broken(format!("answers {}", opened.status))),
        _ if is_missing => Err(VisitError::Broken("shows that the page is not found".into())),
        _ => Ok(view),
    }
}

fn try_visit(
    tab: &mut Tab,
    context: &Context,
    link: &Link,
    session: Session,
) -> Result<Visit, VisitError> {
    let get_route = |view: &PageSnapshot| context.routes.normalize_url(&view.url);
    let app_errors = tab.app_errors.clone();
    let arrive = |tab: &mut Tab| {
        let flow = link.arrival.as_ref()?;
        let view = flow.replay_actions(tab).and_then(|()| tab.capture_snapshot()).ok()?;
        let mut flow = flow.clone();
        flow.add_checks(locate::build_page_checks(tab, &view));
        Some((flow, view))
    };
    let mut arrived = arrive(tab);
    // Reads that use POST are only recognized in a page that is opened directly.
    if arrived.as_ref().is_some_and(|(_, view)| {
        view.state.blocked_requests.iter().any(|it| it.starts_with("POST "))
    }) {
        let _ = load_page(tab, &link.address(), session);
        tab.app_errors.clone_from(&app_errors);
        arrived = arrive(tab);
    }
    // The next snapshot reports this page's app errors again, and attributes them to it.
    let navigation_errors = std::mem::replace(&mut tab.app_errors, app_errors);
    let mut entry = Flow::from_address(&link.address(), session);
    let loaded = load_page(tab, &link.address(), session);
    // A single-page app may render a page only after client-side navigation.
    let client_side_arrival = arrived.as_ref().filter(|(_, first)| {
        let is_different = match &loaded {
            Ok(view) => get_route(view) != get_route(first) || view.title() != first.title(),
            Err(error) => matches!(error, VisitError::Broken(reason) if reason == "answers 404"),
        };
        is_different && first.state.documents.len() == 1 && first.url == link.url
    });
    let view = match client_side_arrival.and(link.arrival.as_ref()) {
        Some(arrival) => {
            tab.app_errors.retain(|app_error| app_error.page != link.address());
            entry = arrival.clone();
            entry.replay_and_capture(tab).map_err(VisitError::Broken)?
        }
        None => loaded?,
    };
    let new_errors = navigation_errors
        .into_iter()
        .filter(|app_error| tab.app_errors.iter().all(|known| known.detail != app_error.detail));
    tab.app_errors.extend(new_errors.collect::<Vec<_>>());
    let route = get_route(&view);
    if context.known.contains(&route) || !context.is_in_scope(&view.url) {
        return Err(VisitError::NotNewPage);
    }
    let arrived = arrived.filter(|(_, first)| get_route(first) == route);
    let (arrival, first, view) = match arrived {
        Some((flow, first)) => (Some(flow), first, view),
        None if !view.state.is_loaded => {
            (None, view, tab.capture_snapshot().map_err(VisitError::Broken)?)
        }
        None => (None, view, entry.replay_and_capture(tab).map_err(VisitError::Broken)?),
    };
    // `view` is the later snapshot, so a slow first load is not a problem.
    if let Some(problem) = page_health::find_problem(&view, context.exclude) {
        return Err(VisitError::Unhealthy(tab.redact(&problem)));
    }
    let is_healthy = page_health::find_problem(&first, context.exclude).is_none();
    let arrival = arrival.filter(|_| is_healthy);
    if !view.state.is_loaded {
        entry.stop_waiting_for_load();
    }
    if !view.state.is_stable && !first.state.is_stable {
        tab.record_app_error(
            AppErrorKind::UnstablePage,
            "it keeps loading or changing".into(),
            &view,
        );
    }
    let page = Page {
        route,
        url: link.address(),
        title: view.title(),
        has_list: !view.rows().is_empty(),
        ..Page::default()
    };
    let mut visit = Visit {
        page,
        from: link.from.clone(),
        is_in_list: link.is_in_list,
        structure: describe_structure(&view),
        snapshot: tab.capture_aria_snapshot().unwrap_or_default(),
        ..Visit::default()
    };
    visit.cases.push(smoke::build_case(tab, context, &entry, &view, &first, &mut visit.claims));
    if let Some((mut flow, from)) =
        arrival.zip(link.from.as_ref()).filter(|_| entry.steps.len() == 1)
    {
        // A heading that differs between loads cannot be checked.
        if first.title() != view.title() {
            flow.steps.last_mut().into_iter().for_each(|step| step.checks.truncate(1));
        }
        let requirement =
            format!("A user can get to {} from {from}.", quote_text(&visit.page.title));
        visit.cases.push(flow.into_case(format!("is reached from {from}"), requirement));
    }
    smoke::record_unlabelled_controls(tab, &view);
    visit.add_links_and_forms(tab, context, &entry, &view, None);
    let tasks = lists::plan_tasks(tab, context, &view, &mut visit.claims);
    let is_at_entry = openers::explore_openers(tab, context, &entry, &view, &mut visit);
    lists::run_tasks(tab, context, &entry, &view, is_at_entry, tasks, &mut visit);
    Ok(visit)
}

fn describe_structure(view: &PageSnapshot) -> BTreeSet<String> {
    let title = view.title();
    let part = |element: Element| match element.role() {
        Some("button" | "columnheader" | "tab") => {
            Some(view::get_label(element).replace(&title, ""))
        }
        Some("heading")
            if element.heading_level() == Some(2)
                && Some(element) != view.heading()
                && view::find_row(element).is_none() =>
        {
            Some(view::get_label(element))
        }
        _ if view::is_field(element) => Some(view::get_label(element)),
        _ => matches!(element.tag(), "h1" | "table" | "form" | "article" | "img")
            .then(|| element.tag().to_owned()),
    };
    view.content().filter_map(part).collect()
}
