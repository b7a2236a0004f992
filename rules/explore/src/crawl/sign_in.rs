//! Signs in with a storage state or the user's credentials, or reports that the site requires a sign-in.

use e2e_core::vocabulary::{Category, has_any_term};
use e2e_core::{Error, Result};
use e2e_page::Element;
use e2e_project::Project;
use e2e_scenario::{Operation, Step};
use serde_json::Value;
use url::Url;

use super::visit::Visit;
use crate::browser::{self, PageResult, Policy, Session, Tab};
use crate::flow::Flow;
use crate::form::{self, Form};
use crate::safety::{self, Effect};
use crate::site::{PASSWORD, Purpose, Site, USERNAME};
use crate::view::{self, PageSnapshot};
use crate::{address, locate};

pub const FILE: &str = "auth-state.json";
/// Where `record` saves its browser's state.
const RECORDER_STATE_FILE: &str = ".e2e-ai/auth.json";
const MAX_CLICKS: usize = 3;

#[derive(Default)]
pub struct EntryPoint {
    /// Where the crawl starts.
    pub addresses: Vec<String>,
    /// The sign-in with the user's credentials, including its checks.
    pub flow: Option<Flow>,
    /// The storage state that `flow` produced.
    pub session: Option<Value>,
}

/// The file with the saved sign-in, if there is one.
#[expect(clippy::disallowed_methods, reason = "a capture is never cached")]
pub fn find_storage_state(project: &Project) -> Result<Option<String>> {
    let settings = &project.config.explore;
    let find_default = || {
        [settings.paths.resolve_path(FILE), RECORDER_STATE_FILE.into()]
            .into_iter()
            .find(|path| project.root.join(path).is_file())
    };
    let Some(path) = settings.storage_state.clone().or_else(find_default) else { return Ok(None) };
    let hint = "Save one with `npx playwright codegen --save-storage FILE URL`.";
    let text = project
        .read_text(&path)?
        .ok_or_else(|| Error::input(format!("there is no saved sign-in at {path}")).hint(hint))?;
    let state: Value = serde_json::from_str(&text).unwrap_or_default();
    if !state["cookies"].is_array() && !state["origins"].is_array() {
        return Err(Error::input(format!("{path} is not a saved sign-in")).hint(hint));
    }
    Ok(Some(path))
}

pub fn find_form(view: &PageSnapshot) -> Option<Form<'_>> {
    Form::find_all(view).into_iter().find(|form| form.purpose == Purpose::SignIn)
}

fn mentions_sign_in(text: &str) -> bool {
    Category::SignIn.occurs_in(text)
}

fn find_password_form(view: &PageSnapshot) -> Option<Form<'_>> {
    Form::find_all(view)
        .into_iter()
        .find(|form| form.fields.iter().any(|field| field.is_password()))
}

/// The first step of a sign-in that asks for the password later. A newsletter's form has the same field.
fn find_username_form(view: &PageSnapshot) -> Option<Form<'_>> {
    let page_context = format!("{} {}", view.title(), address::to_relative(&view.url));
    Form::find_all(view).into_iter().find(|form| {
        let texts = Vec::from_iter(form.fields.iter().filter(|field| form::is_text(**field)));
        let button = form.button_label();
        matches!(texts[..], [only] if has_any_term(&[Category::Email, Category::Username], &form::collect_hints(*only)))
            && (mentions_sign_in(&button) || (mentions_sign_in(&page_context) && Category::Next.occurs_in(&button)))
    })
}

/// A link to the sign-in or, where there are several sign-in methods, the one with a password.
fn find_sign_in_control<'v>(view: &'v PageSnapshot, clicked: &[String]) -> Option<Element<'v>> {
    let controls = || {
        let is_choice = |it: &Element| view::is_clickable(*it) || it.role() == Some("radio");
        let usable = view.visible_elements().filter(is_choice).filter(|it| view::is_usable(*it));
        usable.filter(|it| !clicked.contains(&view::get_label(*it)))
    };
    let is_link = |it: &Element| Category::SignIn.matches_whole(&view::get_label(*it));
    let is_method = |it: &Element| {
        let label = view::get_label(*it);
        Category::PasswordMethod.occurs_in(&label) && !Category::OtherMethod.occurs_in(&label)
    };
    let is_sign_in_page =
        controls().map(view::get_label).chain([view.title()]).any(|text| mentions_sign_in(&text));
    controls().find(is_link).or_else(|| controls().find(is_method).filter(|_| is_sign_in_page))
}

/// Fills in `form` and submits it.
pub fn submit_credentials(
    tab: &mut Tab,
    flow: &mut Flow,
    form: &Form,
    action: &str,
    [name, password]: [&str; 2],
) -> PageResult<PageSnapshot> {
    let mut actions = Vec::new();
    for field in form.fields.iter().filter(|field| field.is_password() || form::is_text(**field)) {
        let is_secret = field.is_password() || form.has_only_secret_field();
        let value = if is_secret { password } else { name };
        if value == format!("${{{USERNAME}}}") && !tab.has_variable(USERNAME) {
            return Err(format!("its form asks for a username, and {USERNAME} is not set"));
        }
        actions.push(Operation::new("fill", Some(locate::find_locator(tab, *field)?), value));
    }
    actions.push(locate::build_click(tab, form.submit.ok_or("the form has no button")?)?);
    flow.run_step(tab, Some(action.into()), actions)
}

/// Signs in if the user set a password.
pub fn sign_in_if_configured(
    tab: &mut Tab,
    project: &Project,
    start: &Url,
    site: &mut Site,
) -> Result<EntryPoint> {
    let start = address::to_relative(start);
    if tab.has_variable(USERNAME) && !tab.has_variable(PASSWORD) {
        return Err(Error::input(format!("{USERNAME} is set, and {PASSWORD} is not"))
            .hint("Set both, or neither."));
    }
    if !tab.has_variable(PASSWORD) || site.uses_http_authentication {
        return Ok(EntryPoint { addresses: vec![start], ..EntryPoint::default() });
    }
    let (flow, signed_in) = sign_in(tab, &start, site).map_err(|reason| {
        Error::input(format!("cannot sign in at {}: {reason}", site.url)).hint(format!(
            "Check {USERNAME} and {PASSWORD}, or give a saved sign-in with --storage-state FILE."
        ))
    })?;
    site.sign_in =
        flow.steps.iter().flat_map(Step::operations).map(browser::render_statements).collect();
    site.storage_state = Some(project.config.explore.paths.resolve_path(FILE));
    let session = tab.save_session().ok();
    tab.set_policy(&Policy::read_only(site));
    super::banners::detect_banners(tab, site, &signed_in);
    tab.app_errors.clear();
    Ok(EntryPoint {
        addresses: vec![start, address::to_relative(&signed_in.url)],
        flow: Some(flow),
        session,
    })
}

fn sign_in(tab: &mut Tab, start: &str, site: &Site) -> PageResult<(Flow, PageSnapshot)> {
    let mut flow = Flow::from_address(start, Session::SignedOut);
    let mut view = flow.replay_and_capture(tab)?;
    let values = [USERNAME, PASSWORD].map(|name| format!("${{{name}}}"));
    let values = values.each_ref().map(String::as_str);
    let (mut clicked, mut has_sent_username) = (Vec::new(), false);
    let signed_in = loop {
        let find_second_step = || find_password_form(&view).filter(|_| has_sent_username);
        if let Some(fields) = find_form(&view).or_else(find_second_step) {
            tab.set_policy(&Policy::read_write(site));
            break submit_credentials(tab, &mut flow, &fields, "Sign in", values)?;
        }
        view = if let Some(fields) = find_username_form(&view).filter(|_| !has_sent_username) {
            has_sent_username = true;
            tab.set_policy(&Policy::read_write(site));
            submit_credentials(tab, &mut flow, &fields, "Give the name", values)?
        } else {
            let control = find_sign_in_control(&view, &clicked)
                .filter(|_| clicked.len() < MAX_CLICKS && !has_sent_username)
                .ok_or("the page has no form that asks for a password, and no link to one")?;
            clicked.push(view::get_label(control));
            let click = locate::build_click(tab, control)?;
            flow.run_step(tab, None, vec![click])?
        };
    };
    if find_form(&signed_in).is_some()
        || (has_sent_username && find_password_form(&signed_in).is_some())
    {
        let message_suffix = signed_in
            .list_new_messages(&view)
            .first()
            .map(|message| format!(", and says \"{}\"", message.own_text()));
        return Err(format!("the site shows its form again{}", message_suffix.unwrap_or_default()));
    }
    let password = flow
        .steps
        .last()
        .into_iter()
        .flat_map(|step| &step.actions)
        .rfind(|action| action.is_typing());
    let hidden_check = password
        .and_then(|action| action.locator.clone())
        .map(|field| locate::build_operation("toBeHidden", field));
    flow.add_checks(
        hidden_check
            .into_iter()
            .chain([locate::build_url_check(address::to_url_pattern(&signed_in.url))]),
    );
    flow.add_checks(build_signed_in_check(tab, &view, &signed_in));
    Ok((flow, signed_in))
}

/// A single-page app may hide its form, and keep its address, before it has stored the session.
fn build_signed_in_check(
    tab: &mut Tab,
    signed_out: &PageSnapshot,
    signed_in: &PageSnapshot,
) -> Option<Operation> {
    let is_stable = |it: &Element| {
        let label = view::get_label(*it);
        view::is_clickable(*it)
            && view::is_usable(*it)
            && view::find_row(*it).is_none()
            && !view::is_notice(*it)
            && view::is_stable(&label)
            && !label.contains(char::is_numeric)
    };
    let controls = signed_in.list_new_elements(signed_out).filter(is_stable);
    let best = controls.min_by_key(|it| {
        (safety::get_control_effect(*it) != Effect::SignsOut, !signed_in.is_in_layout(*it))
    })?;
    locate::build_visibility_checks(tab, &[best]).pop()
}

/// A required sign-in only limits a first crawl. It is an error if it would replace pages that were accessible before.
pub fn check_sign_in_required(site: &mut Site, previous: &Site, visits: &[Visit]) -> Result<()> {
    let has_sign_in_form =
        |visit: &Visit| visit.page.forms.iter().any(|form| form.purpose == Purpose::SignIn);
    let is_public = |visit: &Visit| {
        let words = format!("{} {}", visit.page.route, visit.page.title);
        has_sign_in_form(visit) || Category::PublicPage.occurs_in(&words)
    };
    site.requires_sign_in =
        visits.first().is_some_and(has_sign_in_form) && visits.iter().all(is_public);
    let was_accessible = previous.url == site.url && !previous.requires_sign_in;
    let problem = match &site.storage_state {
        _ if !site.requires_sign_in => return Ok(()),
        Some(path) if path != RECORDER_STATE_FILE => {
            format!("the sign-in saved in {path} does not get past its sign-in page")
        }
        _ if was_accessible => "it now requires a sign-in".into(),
        _ => return Ok(()),
    };
    Err(Error::input(format!("cannot explore {}: {problem}", site.url))
        .hint(format!("Set {USERNAME} and {PASSWORD}, or save a new sign-in with `npx playwright codegen --save-storage FILE URL`.")))
}
