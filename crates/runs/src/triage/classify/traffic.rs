//! Failed requests and page errors, each with its link to the failing step. Those with no link are ruled out.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::OnceLock;

use e2e_page::request::{get_site, is_id_segment, is_same_site};
use e2e_page::trace_summary::is_app_request;
use e2e_playwright::trace::{Request, Trace};
use url::Url;

use super::attempt::Attempt;
use super::baseline::{TraceDigest, compute_checksum};
use crate::triage::diagnosis::format_excerpt;

/// A request that was pending for less than this when the step failed does not count as timed out.
const MIN_WAIT_MS: f64 = 500.0;
const IN_BASELINE: &str = "it did so in the last passing run too";
const IN_PASSING_TEST: &str = "it did so in a test that passed in this run too";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RequestFailureKind {
    Unreachable,
    /// A 5xx, or a dropped connection.
    Failed,
    TimedOut,
    /// A 4xx.
    ClientError,
}

/// How an error is linked to the failing step, strongest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    /// It is the step's document, or an action of the test triggered it.
    Direct,
    /// The step's page requested it, and it succeeded in the baseline run.
    Regression,
    /// It only occurred on the step's page.
    SamePage,
}

#[derive(Debug, Clone)]
pub struct RequestFailure {
    pub link: Link,
    pub kind: RequestFailureKind,
    pub cause: String,
    pub details: Vec<String>,
}

pub struct PageError {
    pub link: Link,
    pub time: f64,
    pub cause: String,
}

#[derive(Default)]
pub struct Traffic {
    /// The likeliest cause first.
    pub failures: Vec<RequestFailure>,
    /// New uncaught exceptions from the app's own code, the likeliest cause first.
    pub page_errors: Vec<PageError>,
    /// Third-party scripts and APIs that succeeded in the baseline run, and fail now.
    pub third_party_failures: Vec<String>,
    pub ruled_out: BTreeSet<String>,
}

/// The errors in the traces of a run's passing tests, which are read on first use.
#[derive(Default)]
pub struct PassingTests {
    traces: Vec<PathBuf>,
    errors: OnceLock<HashSet<String>>,
}

impl PassingTests {
    pub fn new(traces: impl IntoIterator<Item = PathBuf>) -> Self {
        const MAX_TRACES: usize = 12;
        Self { traces: traces.into_iter().take(MAX_TRACES).collect(), errors: OnceLock::new() }
    }

    fn has_error(&self, key: &str) -> bool {
        let list_errors = |trace: Trace| {
            let first_party = FirstPartySites::from_trace(&trace);
            let failed = trace.requests.iter().filter(|it| !(100..400).contains(&it.status));
            let thrown = trace.page_errors.iter().map(|(_, message)| normalize_error(message));
            Vec::from_iter(failed.map(|it| first_party.format_error_key(it)).chain(thrown))
        };
        let traces = || self.traces.iter().filter_map(|path| Trace::open_supported(path).ok());
        self.errors.get_or_init(|| traces().flat_map(list_errors).collect()).contains(key)
    }
}

/// A URL's path, with `:id` for each part that varies between runs.
pub fn normalize_route(url: &str) -> String {
    let Ok(url) = Url::parse(url) else { return url.to_owned() };
    let hash_route = url.fragment().filter(|hash| hash.trim_start_matches('!').starts_with('/'));
    let hash_route = hash_route.and_then(|hash| hash.split('?').next());
    let path = url.path().to_owned() + &hash_route.map(|it| format!("#{it}")).unwrap_or_default();
    Vec::from_iter(path.split('/').map(|it| if is_id_segment(it) { ":id" } else { it })).join("/")
}

/// The first line of an exception's message, without the numbers that differ between runs.
pub fn normalize_error(message: &str) -> String {
    message.lines().next().unwrap_or_default().replace(|c: char| c.is_ascii_digit(), "")
}

/// Distinguishes first-party URLs from third-party ones.
pub struct FirstPartySites(Vec<String>);

impl FirstPartySites {
    pub fn from_trace(trace: &Trace) -> Self {
        let visited = trace.calls.iter().filter_map(|call| call.params["url"].as_str());
        let mut urls = Vec::from_iter(trace.base_url.as_deref().into_iter().chain(visited));
        urls.retain(|url| get_site(url).is_some());
        urls.dedup_by_key(|url| get_site(url));
        Self(urls.into_iter().map(str::to_owned).collect())
    }

    pub fn contains(&self, url: &str) -> bool {
        self.0.is_empty()
            || self.0.iter().any(|it| is_same_site(it, url))
            || get_site(url).is_none()
    }

    pub fn format_endpoint(&self, request: &Request) -> String {
        let host = get_site(&request.url).filter(|_| !self.contains(&request.url));
        format!("{} {}{}", request.method, host.unwrap_or_default(), normalize_route(&request.url))
    }

    fn format_error_key(&self, request: &Request) -> String {
        format!("{} {}", self.format_endpoint(request), request.status)
    }
}

fn classify_request(request: &Request, deadline: f64) -> Option<(RequestFailureKind, String)> {
    use RequestFailureKind::*;
    const UNREACHABLE: [&str; 6] =
        ["REFUSED", "NOT_RESOLVED", "UNKNOWN_HOST", "UNREACHABLE", "DISCONNECTED", "CERT"];
    let failure = request.failure.as_deref();
    let contains_any =
        |patterns: &[&str]| patterns.iter().any(|it| failure.unwrap_or_default().contains(it));
    let is_late = request.end > deadline || (request.status < 0 && failure.is_none());
    match (failure, request.status) {
        (_, 500..) => Some((Failed, format!("answered {}", request.status))),
        (_, 400..) => Some((ClientError, format!("answered {}", request.status))),
        // An event stream and a socket are open until the page closes.
        _ if request.kind == "websocket" || request.mime_type.contains("event-stream") => None,
        _ if is_late => (deadline - request.start > MIN_WAIT_MS)
            .then(|| (TimedOut, "did not answer in time".into())),
        // Leaving a page cancels its requests.
        _ if contains_any(&["ABORTED", "cancel", "Cancel"]) => None,
        (Some(text), _) if contains_any(&UNREACHABLE) => {
            Some((Unreachable, format!("could not connect ({text})")))
        }
        (failure, _) => failure.map(|text| (Failed, format!("failed ({text})"))),
    }
}

pub fn is_data_request(request: &Request) -> bool {
    ["document", "fetch", "xhr"].contains(&request.kind.as_str())
}

/// The inputs that decide whether an error is linked to the failing step.
pub struct TrafficContext<'t> {
    pub failing: Attempt<'t>,
    pub digest: Option<&'t TraceDigest>,
    pub passing_tests: &'t PassingTests,
    /// The URL of the page at the failing step.
    pub page_url: Option<&'t str>,
    /// The last action wrote data in the baseline run, and no write of it succeeded in this run.
    pub is_write_missing: bool,
}

impl TrafficContext<'_> {
    pub fn analyze_traffic(&self) -> Traffic {
        let (trace, deadline) = (self.failing.trace, self.failing.get_end_time());
        let (first_party, mut traffic) = (FirstPartySites::from_trace(trace), Traffic::default());
        for request in trace.requests.iter().rev().filter(|request| request.start < deadline) {
            let Some((kind, description)) = classify_request(request, deadline) else { continue };
            let name = first_party.format_endpoint(request);
            let cause = format!("{name} {description}");
            let previous_status = self.find_successful_status(&name);
            if previous_status.is_some()
                && !first_party.contains(&request.url)
                && (is_data_request(request) || request.kind == "script")
            {
                traffic.third_party_failures.push(cause.clone());
            }
            match self.find_request_link(request, kind, &first_party) {
                Ok(link) => {
                    let body = request.response_body.as_ref();
                    let body = body.filter(|_| !request.mime_type.contains("html"));
                    let body = body.and_then(|name| trace.read_resource(name)).unwrap_or_default();
                    let body = format_excerpt(&String::from_utf8_lossy(&body));
                    let details = [
                        previous_status
                            .map(|it| format!("in the last passing run it answered {it}")),
                        (!body.is_empty()).then(|| format!("its body: {body}")),
                    ];
                    let details = details.into_iter().flatten().collect();
                    traffic.failures.push(RequestFailure { link, kind, cause, details });
                }
                Err(reason) => traffic.rule_out(&cause, reason),
            }
        }
        let errors = trace.page_errors.iter().zip(&trace.page_error_urls).rev();
        for ((time, message), url) in errors.filter(|((time, _), _)| *time < deadline) {
            let cause = format!("the page threw “{}”", format_excerpt(message));
            match self.find_error_link(*time, message, first_party.contains(url)) {
                Ok(link) => traffic.page_errors.push(PageError { link, time: *time, cause }),
                Err(reason) => traffic.rule_out(&cause, reason),
            }
        }
        traffic.failures.sort_by_key(|failure| (failure.link, failure.kind));
        traffic.page_errors.sort_by_key(|error| error.link);
        traffic
    }

    fn find_successful_status(&self, endpoint: &str) -> Option<i32> {
        self.digest?.find_endpoint(endpoint)?.statuses.range(100..400).next().copied()
    }

    /// The request that loaded the page at the failing step.
    fn find_document(&self) -> Option<&Request> {
        let documents = || {
            let requests = self.failing.trace.requests.iter().rev();
            requests.filter(|it| it.kind == "document" && it.start < self.failing.get_end_time())
        };
        let route = self.page_url.map(normalize_route);
        // A router changes the URL with no request, and an error page has a URL of its own.
        documents().find(|it| Some(normalize_route(&it.url)) == route).or(documents().next())
    }

    fn is_on_current_page(&self, time: f64) -> bool {
        self.find_document().is_none_or(|document| document.start <= time)
    }

    /// The error is the reason why `request` is ruled out.
    fn find_request_link(
        &self,
        request: &Request,
        kind: RequestFailureKind,
        first_party: &FirstPartySites,
    ) -> Result<Link, &'static str> {
        let (name, deadline) = (first_party.format_endpoint(request), self.failing.get_end_time());
        let original = self.digest.and_then(|digest| digest.find_endpoint(&name));
        let is_regression = self.find_successful_status(&name).is_some();
        let is_timeout = kind == RequestFailureKind::TimedOut;
        let is_known = original.is_some_and(|original| match is_timeout {
            true => {
                original.statuses.first() < Some(&0)
                    || original.max_duration_ms > deadline - request.start
            }
            false => original.statuses.contains(&request.status),
        });
        let is_document = self.find_document().is_some_and(|it| std::ptr::eq(it, request));
        let is_triggered_write = request.method != "GET"
            && is_data_request(request)
            && (request.is_api_request || self.failing.find_trigger(request.start).is_some());
        let is_expected_write = is_regression
            || ((self.is_write_missing || self.digest.is_none())
                && self.failing.is_triggered_by_last_action(request.start));
        let has_recovered = || {
            self.failing.trace.requests.iter().any(|later| {
                (request.end..deadline).contains(&later.start)
                    && (&later.method, &later.url) == (&request.method, &request.url)
                    && (200..400).contains(&later.status)
            })
        };
        let is_script = request.kind == "script";
        Err(match () {
            () if is_known => IN_BASELINE,
            () if !first_party.contains(&request.url) => "it is a third-party request",
            () if !is_data_request(request) && !is_script => {
                "no step depends on this resource type"
            }
            () if is_document => return Ok(Link::Direct),
            () if request.is_prefetch || !is_app_request(&request.url, &request.url) => {
                "it is a background request"
            }
            () if is_triggered_write && is_expected_write => return Ok(Link::Direct),
            () if !self.is_on_current_page(request.start) => "an earlier page requested it",
            () if has_recovered() => "it succeeded when the page repeated it",
            () if self.passing_tests.has_error(&first_party.format_error_key(request)) => {
                IN_PASSING_TEST
            }
            () if is_regression => return Ok(Link::Regression),
            () if !is_timeout && (is_script || kind <= RequestFailureKind::Failed) => {
                return Ok(Link::SamePage);
            }
            () if self.digest.is_some() => "the last passing run did not need it",
            () => "it is not linked to the failing step",
        })
    }

    fn find_error_link(
        &self,
        time: f64,
        message: &str,
        is_first_party: bool,
    ) -> Result<Link, &'static str> {
        let key = normalize_error(message);
        Err(match () {
            () if self
                .digest
                .is_some_and(|digest| digest.page_errors.contains(&compute_checksum(&key))) =>
            {
                IN_BASELINE
            }
            () if !is_first_party => "in a third-party script",
            () if !self.is_on_current_page(time) => "on an earlier page",
            () if self.passing_tests.has_error(&key) => IN_PASSING_TEST,
            () if self.failing.is_triggered_by_last_action(time) => return Ok(Link::Direct),
            () => return Ok(Link::SamePage),
        })
    }
}

impl Traffic {
    fn rule_out(&mut self, cause: &str, reason: &str) {
        self.ruled_out.insert(format!("ruled out: {cause}, but {reason}"));
    }
}
