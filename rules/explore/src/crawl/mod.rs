//! The `crawl` rule: finds the site's pages, and composes the tests of each.

mod banners;
mod discovery;
mod lists;
mod openers;
mod page_health;
pub mod sign_in;
mod smoke;
mod store;
pub mod visit;
mod walk;

use std::sync::Arc;
use std::time::{Duration, Instant};

use e2e_core::{Error, Result};
use e2e_engine::{Action, ActionResult, Job};
use e2e_project::Project;
use url::Url;

use self::visit::Visit;
use self::walk::Crawler;
use crate::address::{self, Routes};
use crate::browser::{self, NavigationResult, Policy, Session, Tab};
use crate::flow::{Case, WRITES};
use crate::site::{self, PASSWORD, Site, USERNAME};
use crate::{stages, writes};

/// The part of `ast-scan.json` that the crawl reads.
#[derive(serde::Deserialize)]
struct ScanRoutes {
    routes: Vec<ScanRoute>,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScanRoute {
    path: String,
    method: Option<String>,
    #[serde(default)]
    is_dynamic: bool,
}

pub struct Crawl {
    pub project: Arc<Project>,
}

impl Action for Crawl {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let settings = &self.project.config.explore;
        let url = settings.url.as_deref().ok_or_else(|| {
            Error::input("there is no URL to explore").hint("Run `e2e-ai explore URL`.")
        })?;
        let start = address::parse_start_url(url)?;
        let previous = Site::load_file(&self.project)?.unwrap_or_default();
        let mut site = Site {
            version: site::VERSION,
            url: start.to_string(),
            origins: vec![start.origin().ascii_serialization()],
            allows_writes: settings.allow_writes,
            read_requests: settings.read_requests.clone(),
            request_filter: stages::compute_filter_digest(),
            storage_state: sign_in::find_storage_state(&self.project)?,
            ..Site::default()
        };
        let (visits, session, secrets) =
            browser::with_tabs(&self.project, job, &site.clone(), |tabs| {
                open_start_page(&mut tabs[0], &start, &mut site)?;
                let entry_point =
                    sign_in::sign_in_if_configured(&mut tabs[0], &self.project, &start, &mut site)?;
                let deadline = || Instant::now() + Duration::from_millis(settings.timeout_ms);
                let mut crawler = Crawler::new(job, settings, &previous, deadline());
                let seeds = list_seed_paths(job, &mut crawler.routes);
                let mut visits = crawler.run(tabs, &mut site, &entry_point.addresses, &seeds)?;
                sign_in::check_sign_in_required(&mut site, &previous, &visits)?;
                crawler.visit_signed_out(&mut tabs[0], &site, &mut visits);
                if site.allows_writes {
                    writes::add_write_tests(
                        job,
                        &mut tabs[0],
                        &mut site,
                        settings,
                        &mut visits,
                        &entry_point,
                        deadline(),
                    );
                    verify_after_writes(job, tabs, &mut visits);
                }
                site.read_requests.extend(tabs[0].list_detected_reads());
                site.app_errors
                    .extend(tabs.iter_mut().flat_map(|tab| std::mem::take(&mut tab.app_errors)));
                let secrets = Vec::from_iter(tabs.iter().flat_map(|tab| tab.secrets.clone()));
                Ok((visits, entry_point.session, secrets))
            })?;
        store::save_crawl(&self.project, site, &previous, visits, session, secrets)
    }
}

/// Opens the start page, follows its redirects, and sets `site.origins` from them.
fn open_start_page(tab: &mut Tab, start: &Url, site: &mut Site) -> Result<()> {
    tab.set_policy(&Policy { allows_any_origin: true, ..Policy::read_only(site) });
    let to_open_error = |reason: String| {
        let reason = reason
            .split("net::")
            .last()
            .and_then(|rest| rest.split(" at ").next())
            .unwrap_or_default();
        let hint = match reason.contains("CERT") {
            true => "Set `use.ignoreHTTPSErrors` in the Playwright config, if you trust the site.",
            false => "Start the site, or correct the URL.",
        };
        Error::environment(format!(
            "cannot open {start}: {}",
            reason.trim_start_matches("page.goto: ")
        ))
        .hint(hint)
    };
    let address = address::to_relative(start);
    let mut opened = tab.open(&address, Session::Shared).map_err(to_open_error)?;
    let is_challenged = |opened: &NavigationResult| {
        (opened.status == 401 && opened.has_challenge)
            || opened.error.as_ref().is_some_and(|reason| reason.contains("AUTH_CREDENTIALS"))
    };
    if is_challenged(&opened) && tab.has_variable(PASSWORD) {
        site.uses_http_authentication = true;
        tab.set_policy(&Policy { allows_any_origin: true, ..Policy::read_only(site) });
        opened = tab.open(&address, Session::Fresh).map_err(to_open_error)?;
    }
    if is_challenged(&opened) {
        let verb = if site.uses_http_authentication { "Check" } else { "Set" };
        return Err(Error::input(format!("{start} requires HTTP authentication")).hint(format!(
            "{verb} {USERNAME} and {PASSWORD}, or set `use.httpCredentials` in the Playwright config."
        )));
    }
    match opened.error {
        Some(_) if !opened.blocked_requests.is_empty() => {
            return Err(Error::input(format!(
                "{start} would sign out, delete or change something: {} was blocked",
                opened.blocked_requests[0]
            ))
            .hint("Start from another page. If that request only reads, list its path in `explore.readRequests`."));
        }
        Some(reason) => return Err(to_open_error(reason)),
        None => {}
    }
    let view = tab.capture_snapshot().map_err(to_open_error)?;
    let host = |url: &Url| url.host_str().unwrap_or_default().trim_start_matches("www.").to_owned();
    if host(&view.url) != host(start)
        || (view.url.port() != start.port() && view.url.scheme() == start.scheme())
    {
        let other_origin = view.url.origin().ascii_serialization();
        return Err(Error::input(format!("{start} redirects to {other_origin}, which is another site"))
            .hint("If that is where it signs in, give a saved sign-in with --storage-state FILE. Otherwise explore that address."));
    }
    if sign_in::find_form(&view).is_none() {
        match opened.status {
            401 | 403 => {
                return Err(Error::input(format!("{start} returns {}, so it requires a sign-in", opened.status))
                    .hint("Give a saved one with --storage-state FILE, or set `use.httpCredentials` in the Playwright config."));
            }
            400.. => return Err(to_open_error(format!("it returns {}", opened.status))),
            _ if !opened.content_type.contains("html") => {
                return Err(Error::input(format!(
                    "{start} is {}, and not a page",
                    opened.content_type
                ))
                .hint("Give the URL of a page."));
            }
            _ => {}
        }
    }
    let redirects = view.state.documents.iter().filter_map(|url| Url::parse(url).ok());
    let origins = [view.url.clone()]
        .into_iter()
        .chain(redirects)
        .map(|url| url.origin().ascii_serialization());
    site.origins = e2e_core::text::remove_duplicates(origins);
    tab.set_policy(&Policy::read_only(site));
    banners::detect_banners(tab, site, &view);
    tab.app_errors.clear();
    Ok(())
}

/// The static routes that the source declares. Those with parameters are only added to `routes`.
fn list_seed_paths(job: &Job, routes: &mut Routes) -> Vec<String> {
    let scan = job
        .read_bytes("scan")
        .ok()
        .flatten()
        .and_then(|bytes| serde_json::from_slice::<ScanRoutes>(&bytes).ok());
    let mut pages = scan.map(|scan| scan.routes).unwrap_or_default();
    pages.retain(|route| {
        route.method.is_none() && route.path.starts_with('/') && !route.path.starts_with("/api/")
    });
    pages.iter().for_each(|route| routes.declare_route(&route.path));
    pages.into_iter().filter(|route| !route.is_dynamic).map(|route| route.path).collect()
}

/// The suite will make the same writes as the crawl just did, and the read-only tests must still pass.
fn verify_after_writes(job: &Job, tabs: &mut [Tab], visits: &mut [Visit]) {
    let verified = browser::map_in_parallel(tabs, visits, |tab, visit| {
        job.report_progress(&format!("checking {} again", visit.page.url));
        let mut cases = visit.cases.clone();
        cases.retain_mut(|Case { tags, flow, .. }| {
            tags.contains(&WRITES)
                || flow.verify_steps(tab).is_ok_and(|end| flow.drop_displaced_row_checks(&end))
        });
        cases
    });
    visits.iter_mut().zip(verified).for_each(|(visit, cases)| visit.cases = cases);
}
