//! One step's handle to its page: the commands that it can send, its timeout and its allowed origins.

use std::time::{Duration, Instant};

use e2e_core::redaction::mask_json;
use e2e_core::{Error, Result};
use e2e_page::locator::locator_call::LocatorCall;
use e2e_project::config::Goals;
use e2e_scenario::Dialog;
use e2e_scenario::literal::ActionKind;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use url::Url;

use super::guard::Guard;
use super::texts::PageTexts;
use super::traffic::{Traffic, normalize_url};
use crate::replays::format::Action;
use crate::values::Values;
use crate::wire::{Channel, Reply, Step, convert_channel_error};

/// How long to wait for an idle page to display something.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for a page that keeps fetching.
const MAX_FETCH_WAIT: Duration = Duration::from_secs(20);
const ACTION_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The fixture ends a step that is stuck in a model call or a frozen page, this long after its timeout.
const GRACE_PERIOD: Duration = Duration::from_secs(1);
/// Close to the largest delay that a JavaScript timer supports.
const MAX_TIMEOUT: Duration = Duration::from_millis(2_000_000_000);

#[derive(Deserialize)]
pub struct FoundElement {
    pub href: Option<String>,
}

pub struct Tab<'t, 'io> {
    channel: &'t mut Channel<'io>,
    pub traffic: &'t mut Traffic,
    pub values: &'t Values,
    pub step: &'t Step,
    pub origins: Vec<String>,
    pub guard: Guard,
    /// The number of the step's first action.
    pub first_action_number: u32,
    first_request_id: u32,
    step_timeout: Duration,
    started: Instant,
}

fn parse_origin(url: &str) -> Option<String> {
    let url = Url::parse(url).ok().filter(|url| url.scheme().starts_with("http"))?;
    Some(url.origin().ascii_serialization())
}

/// Zero is no limit, as in Playwright.
fn parse_timeout(millis: f64) -> Option<Duration> {
    (millis > 0.0).then(|| Duration::from_millis(millis as u64).min(MAX_TIMEOUT))
}

impl<'t, 'io> Tab<'t, 'io> {
    pub fn open(
        channel: &'t mut Channel<'io>,
        traffic: &'t mut Traffic,
        values: &'t Values,
        step: &'t Step,
        settings: &Goals,
    ) -> Result<Self> {
        let urls = [&traffic.url].into_iter().chain(&step.base_url).chain(&settings.origins);
        let mut origins: Vec<String> = urls.filter_map(|url| parse_origin(url)).collect();
        origins.dedup();
        let step_timeout =
            parse_timeout(step.timeout.unwrap_or(settings.timeout as f64)).unwrap_or(MAX_TIMEOUT);
        let (first_action_number, started) = (traffic.action_number + 1, Instant::now());
        let first_request_id = traffic.count_requests();
        let mut tab = Self {
            channel,
            traffic,
            values,
            step,
            origins,
            guard: Guard::default(),
            first_action_number,
            first_request_id,
            step_timeout,
            started,
        };
        let (millis, message) =
            ((step_timeout + GRACE_PERIOD).as_millis(), tab.build_timeout_error().message);
        tab.run_command(json!({ "do": "setStepTimeout", "millis": millis, "message": message }))?;
        Ok(tab)
    }

    fn build_timeout_error(&self) -> Error {
        Error::failed(format!("the step timed out after {} ms", self.step_timeout.as_millis()))
            .hint("Increase `timeout`, or split the step into smaller goals.")
    }

    pub fn get_remaining_time(&self) -> Duration {
        self.step_timeout.saturating_sub(self.started.elapsed())
    }

    pub fn check_deadline(&self) -> Result<()> {
        if self.get_remaining_time().is_zero() { Err(self.build_timeout_error()) } else { Ok(()) }
    }

    /// Returns `None` when Playwright could not execute `command`.
    pub(super) fn send_command<T: DeserializeOwned>(
        &mut self,
        command: Value,
    ) -> Result<Option<T>> {
        self.channel.send_message(&command).map_err(convert_channel_error)?;
        loop {
            let reply: Reply<T> = self.channel.receive_message().map_err(convert_channel_error)?;
            let is_closed = reply.update.is_closed;
            self.traffic.apply_update(reply.update);
            self.values.add_field_values(self.traffic.field_values.drain(..));
            match reply.intercepted {
                Some(request) => {
                    let (verdict, block) = self.guard.decide_request(&request, &reply.history);
                    self.traffic.set_block(&request, block);
                    self.channel.send_message(&verdict).map_err(convert_channel_error)?;
                }
                None if is_closed => return Err(Error::failed("the page was closed")),
                None => return Ok(reply.value),
            }
        }
    }

    pub(super) fn run_command(&mut self, command: Value) -> Result<()> {
        self.send_command::<IgnoredAny>(command).map(drop)
    }

    /// Serializes `locator` with its placeholders expanded to the step's values.
    pub(super) fn serialize_locator(&self, locator: &[LocatorCall]) -> Value {
        let mut serialized = json!(locator);
        mask_json(&mut serialized, &|text| self.values.expand_placeholders(text));
        serialized
    }

    pub fn sleep_for(&mut self, duration: Duration) -> Result<()> {
        self.check_deadline()?;
        self.run_command(json!({ "do": "sleep", "millis": duration.as_millis() as u64 }))
    }

    /// Sets the total extension of the test's timeout for this step to `duration`.
    pub fn extend_test_timeout(&mut self, duration: Duration) -> Result<()> {
        self.run_command(
            json!({ "do": "extendTestTimeout", "millis": duration.as_millis() as u64 }),
        )
    }

    /// Blocks, until the step ends, each navigation that leaves the app.
    pub fn restrict_navigation(&mut self) -> Result<()> {
        self.run_command(json!({ "do": "restrictNavigation", "origins": self.origins }))
    }

    /// Intercepts each request for the verdict of [`Self::guard`], until the step ends.
    pub fn arm_guard(&mut self, is_substitute: bool) -> Result<()> {
        self.run_command(json!({ "do": "arm", "isSubstitute": is_substitute }))
    }

    /// Decides on the intercepted requests, and aborts those that are deferred.
    pub fn abort_deferred(&mut self) -> Result<()> {
        self.run_command(json!({ "do": "abortDeferred" }))
    }

    /// The single element that `locator` matches, if it appears within `max_wait`.
    pub fn find_element(
        &mut self,
        locator: &[LocatorCall],
        max_wait: Duration,
    ) -> Result<Option<FoundElement>> {
        let timeout = max_wait.as_millis() as u64;
        self.send_command(
            json!({ "do": "find", "plan": self.serialize_locator(locator), "timeout": timeout }),
        )
    }

    pub fn count_elements(&mut self, locator: &[LocatorCall]) -> Result<Option<usize>> {
        self.send_command(json!({ "do": "count", "plan": self.serialize_locator(locator) }))
    }

    /// The indices of the elements of `locator` in the latest snapshot, or -1 for one that was added since.
    pub fn resolve_indices(&mut self, locator: &[LocatorCall]) -> Result<Vec<i64>> {
        let indices =
            self.send_command(json!({ "do": "resolve", "plan": self.serialize_locator(locator) }))?;
        Ok(indices.unwrap_or_default())
    }

    /// Returns the reason if `action` could not be performed.
    pub fn perform_action(
        &mut self,
        action: &Action,
        captures_dialogs: bool,
    ) -> Result<Option<String>> {
        self.check_deadline()?;
        self.check_origin()?;
        let template = action.value.as_deref().unwrap_or_default();
        let mut value = self.values.expand_placeholders(template);
        if action.kind == ActionKind::Fill {
            self.values.add_step_input(&value);
        }
        if action.kind == ActionKind::Goto {
            let base = self.step.base_url.as_deref().unwrap_or(&self.traffic.url);
            let url = Url::parse(base).and_then(|base| base.join(&value)).or(Url::parse(&value));
            value = url.map_or(value, String::from);
            if !parse_origin(&value).is_some_and(|origin| self.origins.contains(&origin)) {
                return Err(self.build_origin_error(&value));
            }
        }
        let timeout = self.step.action_timeout.and_then(parse_timeout).unwrap_or(ACTION_TIMEOUT);
        let timeout = if action.kind == ActionKind::Goto { MAX_TIMEOUT } else { timeout };
        let problem: Option<String> = self.send_command(json!({
            "do": "perform",
            "verb": action.kind,
            "plan": self.serialize_locator(&action.locator),
            "value": value,
            "timeout": timeout.min(self.get_remaining_time()).as_millis().max(1) as u64,
            "isSecret": self.values.find_secret_names(template).next().is_some() || self.values.is_password(&value),
            "dialog": action.dialog.or(captures_dialogs.then_some(Dialog::Dismiss)),
        }))?;
        // The click succeeded, and only the navigation that it started is slow.
        let is_slow = |log: &String| log.trim_end().contains("waiting for scheduled navigations");
        let problem =
            problem.filter(|log| !is_slow(log) || log.contains("navigations have finished"));
        Ok(problem.map(|log| self.values.redact(&extract_cause(&log))))
    }

    /// The page's URL in the form that a replay stores.
    pub fn get_normalized_url(&self) -> String {
        normalize_url(&self.traffic.url, self.values)
    }

    /// [`Self::get_normalized_url`] with no value omitted or redacted. It detects navigation, and is never stored.
    pub fn get_location(&self) -> String {
        normalize_url(&self.traffic.url, &Values::default())
    }

    /// Fails unless the page has loaded properly, which an assertion of absence requires.
    pub fn check_loaded(&self, texts: &PageTexts) -> Result<()> {
        let problem = self.traffic.find_load_problem(texts, self.first_request_id, self.values);
        problem.map_or(Ok(()), |problem| {
            let message = format!(
                "the page has not loaded properly, so absence cannot be verified: {problem}"
            );
            Err(Error::failed(message)
                .hint("If that is expected, use `expect(locator).toBeHidden()` instead."))
        })
    }

    /// Whether a URL, which may be relative to the page, is at another origin than the app's.
    pub fn is_external_url(&self, href: &str) -> bool {
        let url = Url::parse(&self.traffic.url).and_then(|page| page.join(href));
        let origin = url.ok().and_then(|url| parse_origin(url.as_str()));
        origin.is_some_and(|origin| !self.origins.contains(&origin))
    }

    pub fn build_origin_error(&self, url: &str) -> Error {
        let origin = self.values.redact(&parse_origin(url).unwrap_or_else(|| url.to_owned()));
        Error::failed(format!(
            "{origin} is outside the app, and the agent is restricted to the app's origin"
        ))
        .hint("To allow it, add that origin to `goals.origins` in .e2e-ai/config.ts.")
    }

    pub fn check_origin(&self) -> Result<()> {
        if self.is_external_url("") {
            Err(self.build_origin_error(&self.traffic.url))
        } else {
            Ok(())
        }
    }

    /// How long to wait for an idle page. It reserves time for the fallback after a miss.
    pub fn get_idle_timeout(&self) -> Duration {
        let configured = self.step.action_timeout.and_then(parse_timeout).unwrap_or(IDLE_TIMEOUT);
        configured.min(IDLE_TIMEOUT).min(self.get_remaining_time() / 2)
    }

    /// Polls `probe` until it returns a value or the page has been idle for `idle_timeout`.
    pub fn wait_for<T, E: From<Error>>(
        &mut self,
        idle_timeout: Duration,
        mut probe: impl FnMut(&mut Self) -> Result<Option<T>, E>,
    ) -> Result<Option<T>, E> {
        let (started, mut idle_since) = (Instant::now(), Instant::now());
        loop {
            let probe_started = Instant::now();
            if let Some(found) = probe(self)? {
                return Ok(Some(found));
            }
            let is_fetching = self.traffic.is_fetching() && started.elapsed() < MAX_FETCH_WAIT;
            if is_fetching || self.traffic.is_writing(self.first_action_number) {
                idle_since = Instant::now();
            } else if probe_started.saturating_duration_since(idle_since) >= idle_timeout {
                return Ok(None);
            }
            self.sleep_for(
                (started.elapsed() / 16).clamp(Duration::from_millis(1), MAX_POLL_INTERVAL),
            )?;
        }
    }
}

/// The most informative line of a Playwright error and its call log.
fn extract_cause(log: &str) -> String {
    const CAUSE_MARKERS: [&str; 4] = [
        "intercepts pointer events",
        "element is not",
        "did not find some options",
        "outside of the viewport",
    ];
    let line = log.lines().rfind(|line| CAUSE_MARKERS.iter().any(|marker| line.contains(marker)));
    let line = line.or(log.lines().next()).unwrap_or_default();
    let line = line.replace("\u{1b}[2m", "").replace("\u{1b}[22m", "");
    line.trim_start_matches([' ', '-']).to_owned()
}
