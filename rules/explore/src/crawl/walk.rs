//! Crawls breadth-first, one level at a time, so that the result does not depend on which tab is faster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use e2e_core::{Error, Result};
use e2e_engine::Job;
use e2e_project::config::Explore;
use url::Url;

use super::sign_in;
use super::visit::{self, Context, Link, Visit, VisitError};
use crate::address::{self, Routes};
use crate::browser::{self, Session, Tab};
use crate::flow::{Flow, SMOKE};
use crate::site::{AppError, AppErrorKind, Purpose, Site};
use crate::{locate, pattern, safety};

/// This many links in a list, with one parent path, may be records that use slugs as ids.
const MIN_FAMILY_SIZE: usize = 4;
const MAX_ATTEMPTS_PER_ROUTE: usize = 3;
/// The limit on links that are only requested to check whether they are dead.
const MAX_PROBES: usize = 60;
const MAX_PROBES_PER_ROUTE: usize = 4;

pub struct Crawler<'w> {
    job: &'w Job,
    settings: &'w Explore,
    previous: &'w Site,
    deadline: Instant,
    pub routes: Routes,
    known: BTreeSet<String>,
    claimed: BTreeSet<String>,
    /// The addresses that were opened, by route.
    tried: BTreeMap<String, Vec<String>>,
    /// Links to files, and to other records of a known page.
    skipped_links: Vec<Link>,
    is_at_page_limit: bool,
    /// The page whose failure fails the crawl.
    start_address: String,
}

impl<'w> Crawler<'w> {
    pub fn new(job: &'w Job, settings: &'w Explore, previous: &'w Site, deadline: Instant) -> Self {
        let (routes, known, claimed, tried, skipped_links, is_at_page_limit) = Default::default();
        Self {
            job,
            settings,
            previous,
            deadline,
            routes,
            known,
            claimed,
            tried,
            skipped_links,
            is_at_page_limit,
            start_address: String::new(),
        }
    }

    fn create_context<'c>(&'c self, site: &'c Site) -> Context<'c> {
        Context {
            origin: &site.origins[0],
            routes: &self.routes,
            known: &self.known,
            claimed: &self.claimed,
            exclude: &self.settings.exclude,
            read_requests: &self.settings.read_requests,
        }
    }

    pub fn run(
        &mut self,
        tabs: &mut [Tab],
        site: &mut Site,
        starts: &[String],
        seeds: &[String],
    ) -> Result<Vec<Visit>> {
        let link = |address: &String| {
            Some(Link::from_url(Url::parse(&site.origins[0]).ok()?.join(address).ok()?))
        };
        let mut links: Vec<Link> = starts.iter().filter_map(link).collect();
        // After a sign-in, that is the page which it leads to.
        self.start_address = links.last().map(Link::address).unwrap_or_default();
        let is_allowed = |link: &Link| {
            safety::classify_url(&link.url) == safety::Effect::None
                && self.create_context(site).is_in_scope(&link.url)
        };
        let mut seeds: Vec<Link> = seeds.iter().filter_map(link).filter(is_allowed).collect();
        let mut visits = Vec::new();
        for depth in 0.. {
            let mut targets = self.select_links(std::mem::take(&mut links));
            if targets.is_empty() && depth > 0 {
                // Last, since a page that is linked gets a test of that link too.
                targets = self.select_links(std::mem::take(&mut seeds));
            }
            if targets.is_empty() {
                break;
            }
            if depth > self.settings.max_depth && targets.iter().any(|link| link.from.is_some()) {
                site.limits.insert(format!(
                    "The crawl stopped {} links from the start. `explore.maxDepth` raises that.",
                    depth - 1
                ));
                continue;
            }
            let first = visits.len();
            let (immediate, deferred) = self.defer_families(targets);
            self.visit_links(tabs, site, &immediate, &mut visits)?;
            let deferred = self.merge_families(deferred, &mut visits, first);
            self.visit_links(tabs, site, &deferred, &mut visits)?;
            for visit in &mut visits[first..] {
                visit.page.depth = depth;
                links.append(&mut visit.links);
                site.not_followed.append(&mut visit.not_followed);
            }
            if self.is_at_page_limit {
                break;
            }
            // If a route's first record was a dead link, another record is tried.
            let (retries, skipped_links) =
                std::mem::take(&mut self.skipped_links).into_iter().partition(|link| {
                    !is_file(&link.url)
                        && !self.known.contains(&self.routes.normalize_url(&link.url))
                });
            self.skipped_links = skipped_links;
            links.extend::<Vec<Link>>(retries);
        }
        self.record_unproven_links(site, &visits);
        self.probe_links(tabs, site);
        Ok(visits)
    }

    /// Reports the skipped links to routes that no other link led to.
    fn record_unproven_links(&self, site: &mut Site, visits: &[Visit]) {
        let routes = visits.iter().flat_map(|visit| &visit.unproven_routes);
        for (route, is_unknown_language) in routes.filter(|(route, _)| !self.known.contains(route))
        {
            site.not_followed.insert(route.clone());
            if *is_unknown_language {
                site.limits.insert(
                    "Some links were not followed: their language is unknown, and they are in no menu or title. \
                     requirements.md lists them. Add the address of each that only reads to `explore.readRequests`."
                        .into(),
                );
            }
        }
    }

    /// One link for each route that is new.
    fn select_links(&mut self, mut links: Vec<Link>) -> Vec<Link> {
        links.sort_by_cached_key(|link| {
            let address = link.address();
            let was_used = self.previous.pages.iter().any(|page| page.url == address);
            let (has_query, length, _) = address::get_sort_key(&address);
            (
                !was_used,
                has_query,
                length,
                address,
                link.arrival.as_ref().map_or(usize::MAX, |flow| flow.steps.len()),
            )
        });
        let mut selected: BTreeMap<String, Link> = BTreeMap::new();
        for link in links {
            let route = self.routes.normalize_url(&link.url);
            let tried = self.tried.get(&route).map_or(&[][..], Vec::as_slice);
            if tried.contains(&link.address())
                || (tried.len() >= MAX_ATTEMPTS_PER_ROUTE && !self.known.contains(&route))
            {
                continue;
            }
            match self.known.contains(&route) || selected.contains_key(&route) || is_file(&link.url)
            {
                true => self.skipped_links.push(link),
                false => drop(selected.insert(route, link)),
            }
        }
        // The site's navigation comes first, in case the page limit is reached.
        let mut selected: Vec<Link> = selected.into_values().collect();
        selected.sort_by_key(|link| link.is_in_list);
        selected
    }

    fn get_family_route(&self, link: &Link) -> Option<String> {
        address::get_family_route(&self.routes.normalize_url(&link.url)).filter(|_| link.is_in_list)
    }

    /// Of each set of links that may be one page, two are visited first.
    fn defer_families(&mut self, targets: Vec<Link>) -> (Vec<Link>, Vec<Link>) {
        let families: Vec<_> = targets.iter().map(|link| self.get_family_route(link)).collect();
        let (mut immediate, mut deferred) = (Vec::new(), Vec::new());
        for (index, link) in targets.into_iter().enumerate() {
            let count = |slice: &[Option<String>]| {
                slice.iter().filter(|other| other.is_some() && **other == families[index]).count()
            };
            if families[index].is_none() {
                self.routes.add_static_route(&self.routes.normalize_url(&link.url));
            }
            let is_deferred = count(&families) >= MIN_FAMILY_SIZE && count(&families[..index]) >= 2;
            if is_deferred { deferred.push(link) } else { immediate.push(link) }
        }
        (immediate, deferred)
    }

    /// Merges a family into one route if those two have the same structure. Returns the links still to visit.
    fn merge_families(
        &mut self,
        deferred: Vec<Link>,
        visits: &mut Vec<Visit>,
        first: usize,
    ) -> Vec<Link> {
        for family in
            deferred.iter().filter_map(|link| self.get_family_route(link)).collect::<BTreeSet<_>>()
        {
            let is_member = |index: &usize| {
                visits[*index].is_in_list
                    && address::get_family_route(&visits[*index].page.route).as_ref()
                        == Some(&family)
            };
            if let [one, other] = (first..visits.len()).filter(is_member).collect::<Vec<_>>()[..]
                && visits[one].structure == visits[other].structure
            {
                visits.remove(other);
                visits[one].page.route.clone_from(&family);
                self.routes.declare_route(&family);
                self.known.insert(family);
            }
        }
        self.select_links(deferred)
    }

    fn visit_links(
        &mut self,
        tabs: &mut [Tab],
        site: &mut Site,
        mut targets: &[Link],
        visits: &mut Vec<Visit>,
    ) -> Result<()> {
        while !targets.is_empty() {
            let remaining = self.settings.max_pages.saturating_sub(visits.len());
            let attempt_count: usize = self.tried.values().map(Vec::len).sum();
            if remaining == 0 || attempt_count >= self.settings.max_pages * MAX_ATTEMPTS_PER_ROUTE {
                site.limits.insert(format!(
                    "The crawl stopped at {} pages. --max-pages raises that.",
                    visits.len()
                ));
                self.is_at_page_limit = true;
                break;
            }
            let (batch, rest) = targets.split_at(remaining.min(targets.len()));
            targets = rest;
            let context = self.create_context(site);
            let results = browser::map_in_parallel(tabs, batch, |tab, link| {
                self.job.report_progress(&format!("exploring {}", link.address()));
                (Instant::now() < self.deadline)
                    .then(|| visit::visit_page(tab, &context, link, Session::Shared))
            });
            for (link, result) in batch.iter().zip(results) {
                self.tried
                    .entry(self.routes.normalize_url(&link.url))
                    .or_default()
                    .push(link.address());
                match result {
                    Some(Ok(visit)) => self.add_visit(visit, visits),
                    Some(Err(VisitError::Broken(reason) | VisitError::Unhealthy(reason)))
                        if (visits.is_empty() && batch.len() == 1)
                            || (link.from.is_none() && link.address() == self.start_address) =>
                    {
                        let message = format!("cannot explore {}: it {reason}", site.url);
                        return Err(Error::environment(message)
                            .hint("Check that the page works in a browser."));
                    }
                    Some(Err(VisitError::Broken(reason))) => {
                        self.record_failure(site, link, AppErrorKind::DeadLink, &reason, visits)
                    }
                    Some(Err(VisitError::Unhealthy(reason))) => {
                        let address = link.address();
                        site.limits.insert(format!("{address} got no new tests: it {reason}."));
                        self.record_failure(site, link, AppErrorKind::BrokenPage, &reason, visits)
                    }
                    Some(Err(VisitError::NotNewPage)) => {}
                    None => drop(site.limits.insert(
                        "The crawl ran out of time. `explore.timeoutMs` gives it more.".into(),
                    )),
                }
            }
        }
        Ok(())
    }

    fn add_visit(&mut self, mut visit: Visit, visits: &mut Vec<Visit>) {
        if self.known.insert(visit.page.route.clone()) {
            let is_unclaimed = |shared: &Option<String>| {
                shared.as_ref().is_none_or(|key| !self.claimed.contains(key))
            };
            visit.cases.retain(|case| is_unclaimed(&case.shared_key));
            visit.plans.retain(|plan| is_unclaimed(&plan.shared_key));
            self.claimed.append(&mut visit.claims);
            visits.push(visit);
        }
    }

    /// A page that worked at the last crawl keeps its tests, which will now fail.
    fn record_failure(
        &mut self,
        site: &mut Site,
        link: &Link,
        kind: AppErrorKind,
        reason: &str,
        visits: &mut Vec<Visit>,
    ) {
        let previous = self.previous.pages.iter().find(|page| page.url == link.address());
        if let Some(from) = link.from.as_ref().or(previous.map(|page| &page.url)) {
            let detail = format!("{} {reason}", link.address());
            site.app_errors.insert(AppError { kind, detail, page: from.clone() });
        }
        if let Some(page) = previous {
            self.add_visit(
                Visit { page: page.clone(), is_carried_over: true, ..Visit::default() },
                visits,
            );
        }
    }

    fn probe_links(&mut self, tabs: &mut [Tab], site: &mut Site) {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        let mut seen: BTreeSet<String> = self.tried.values().flatten().cloned().collect();
        let mut links = std::mem::take(&mut self.skipped_links);
        links.retain(|link| {
            let count = counts.entry(self.routes.normalize_url(&link.url)).or_default();
            let is_new = link.from.is_some()
                && link.url.query().is_none()
                && link.url.fragment().is_none()
                && seen.insert(link.address());
            *count += usize::from(is_new);
            is_new && *count <= MAX_PROBES_PER_ROUTE
        });
        links.sort_by_key(|link| !is_file(&link.url));
        links.truncate(MAX_PROBES);
        let statuses = browser::map_in_parallel(tabs, &links, |tab, link| {
            (Instant::now() < self.deadline)
                .then(|| tab.fetch_status(&link.address()).ok())
                .flatten()
        });
        for (link, status) in links.iter().zip(statuses) {
            if let Some((status @ (404 | 410 | 500..), page)) = status.zip(link.from.clone()) {
                let detail = format!("{} answers {status}", link.address());
                site.app_errors.insert(AppError { kind: AppErrorKind::DeadLink, detail, page });
            }
        }
    }

    /// Adds the page that a signed-out user is redirected to, when the crawl itself was signed in.
    pub fn visit_signed_out(
        &mut self,
        tab: &mut Tab,
        site: &Site,
        visits: &mut Vec<Visit>,
    ) -> Option<()> {
        let is_authenticated = |visit: &&Visit| {
            !visit.is_carried_over
                && visit.page.forms.iter().all(|form| form.purpose != Purpose::SignIn)
        };
        let protected_page =
            visits.iter().find(is_authenticated).filter(|_| !site.requires_sign_in)?.page.clone();
        let mut flow = Flow::from_address(&protected_page.url, Session::SignedOut);
        let view = flow.replay_and_capture(tab).ok()?;
        let fields = sign_in::find_form(&view)?.fields;
        flow.add_checks(
            [locate::build_page_checks(tab, &view), locate::build_visibility_checks(tab, &fields)]
                .concat(),
        );
        let case = flow.into_case(
            "keeps out a visitor who is not signed in",
            format!("A visitor who opens {} is asked to sign in.", protected_page.url),
        );
        let mut route = self.routes.normalize_url(&view.url);
        if route == protected_page.route {
            route += " signed out";
        }
        if !self.known.contains(&route) {
            let (known, link) = (BTreeSet::new(), Link::from_url(view.url.clone()));
            let mut visit = visit::visit_page(
                tab,
                &Context { known: &known, ..self.create_context(site) },
                &link,
                Session::SignedOut,
            )
            .ok()?;
            visit.page.route.clone_from(&route);
            self.add_visit(visit, visits);
        }
        visits.iter_mut().find(|visit| visit.page.route == route)?.cases.push(case.with_tag(SMOKE));
        Some(())
    }
}

fn is_file(url: &Url) -> bool {
    let extensions = pattern!(
        r"(?i)\.(pdf|zip|gz|tar|csv|xlsx?|docx?|pptx?|png|jpe?g|gif|svg|webp|ico|mp[34]|webm|xml|rss|json|txt|ics|exe|dmg|iso)$"
    );
    extensions.is_match(url.path())
}
