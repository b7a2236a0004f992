//! The protocol with the hook in a test's process, which opens one connection for each step or held request.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use e2e_core::text::is_listed;
use e2e_page::FrameSnapshot;
use e2e_page::locator::locator_call::LocatorCall;
use e2e_page::matcher::Usage;
use e2e_page::request::OutgoingRequest;
use e2e_playwright::rpc::Connection;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::source::SourceLocation;

const TEXT_READ_METHODS: &str = "textContent innerText innerHTML";
/// These return at once, with any number of elements.
const LIST_METHODS: &str = "count all allTextContents allInnerTexts";
const INSPECTION_METHODS: &str = "_expect waitFor waitForSelector inputValue getAttribute isChecked isEnabled isDisabled isEditable isVisible boundingBox evaluate";
const POINTER_METHODS: &str = "click dblclick tap hover check uncheck setChecked dragTo";

#[derive(Debug, Clone, Deserialize)]
pub struct TestName {
    pub file: PathBuf,
    pub title: String,
    pub project: String,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Link {
    #[serde(flatten)]
    pub call: LocatorCall,
    /// The callers in the project's files, innermost first.
    pub stack: Vec<SourceLocation>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub test: TestName,
    pub method: String,
    /// What is typed or selected or, for an assertion, its kind, such as `to.have.text`.
    pub argument: Option<String>,
    pub selector: String,
    pub links: Vec<Link>,
    pub stack: Vec<SourceLocation>,
    /// `page.click(selector)` and the like take the first of several elements.
    pub is_strict: bool,
    pub is_negated: bool,
    pub is_forced: bool,
    pub expected: Option<String>,
    /// The element's full text must equal `expected`.
    pub is_whole_text: bool,
    pub expected_number: Option<f64>,
    /// In milliseconds. Zero is no limit.
    pub timeout: f64,
    pub test_id_attribute: String,
    pub url: String,
    /// The requests that were sent unguarded since the last message.
    pub history: Vec<OutgoingRequest>,
    /// The action has already run. See [`Resumption::reports_completion`].
    #[serde(default)]
    pub is_completed: bool,
}

/// A request that the hook has paused, with those that were sent unguarded since the last message.
#[derive(Debug, Deserialize)]
pub struct PendingRequest {
    pub test: TestName,
    pub request: OutgoingRequest,
    pub history: Vec<OutgoingRequest>,
}

impl Step {
    pub fn assertion(&self) -> Option<&str> {
        self.argument.as_deref().filter(|_| self.method == "_expect")
    }

    pub fn usage(&self) -> Usage {
        let is_text_assertion = |kind: &str| kind.contains(".text");
        match self.method.as_str() {
            method if is_listed(TEXT_READ_METHODS, method) => Usage::ReadText,
            _ if self.assertion().is_some_and(is_text_assertion) => Usage::ReadText,
            method if is_listed(INSPECTION_METHODS, method) || is_listed(LIST_METHODS, method) => {
                Usage::Inspect
            }
            _ => Usage::Act,
        }
    }

    /// Whether it applies to zero or several elements, so there is no single target.
    pub fn is_plural(&self) -> bool {
        let is_plural = |kind: &str| {
            kind.ends_with(".array") || is_listed("to.be.hidden to.be.detached to.have.count", kind)
        };
        let is_absence = |kind: &str| is_listed("to.be.visible to.be.attached", kind);
        (self.is_negated && self.assertion().is_none_or(is_absence))
            || is_listed(LIST_METHODS, &self.method)
            || self.assertion().is_some_and(is_plural)
    }

    /// Whether it reads the current state without waiting.
    pub fn is_instant(&self) -> bool {
        [TEXT_READ_METHODS, LIST_METHODS, "isVisible"].iter().any(|it| is_listed(it, &self.method))
    }

    /// Whether it only checks that its element is there, so that the locator's text is what it asserts.
    pub fn checks_presence(&self) -> bool {
        let kind = self.assertion().unwrap_or(&self.method);
        self.is_plural()
            || is_listed("to.be.visible to.be.attached to.be.in.viewport isVisible", kind)
    }

    pub fn needs_visible(&self) -> bool {
        let ignores_visibility = self.is_forced
            || is_listed(
                "setInputFiles press focus blur type pressSequentially dispatchEvent",
                &self.method,
            );
        !ignores_visibility
            && (self.usage() == Usage::Act
                || is_listed("waitFor waitForSelector isVisible", &self.method)
                || self.assertion() == Some("to.be.visible"))
    }

    pub fn needs_enabled(&self) -> bool {
        self.needs_visible()
            && self.usage() == Usage::Act
            && !is_listed("hover scrollIntoViewIfNeeded", &self.method)
    }

    /// Whether another element above its own would make it fail.
    pub fn needs_pointer(&self) -> bool {
        !self.is_forced && is_listed(POINTER_METHODS, &self.method)
    }

    pub fn enters_text(&self) -> bool {
        is_listed("fill type pressSequentially clear", &self.method)
    }

    /// The name under which a trace records the call.
    pub fn traced_method(&self) -> &str {
        match self.method.as_str() {
            "_expect" => "expect",
            "waitFor" | "boundingBox" | "evaluate" | "selectText" | "scrollIntoViewIfNeeded" => {
                "waitForSelector"
            }
            "clear" => "fill",
            "count" | "all" => "queryCount",
            "allTextContents" | "allInnerTexts" => "evalOnSelectorAll",
            "pressSequentially" => "type",
            "dragTo" => "dragAndDrop",
            other => other,
        }
    }

    pub fn list_calls(&self) -> Vec<LocatorCall> {
        self.links.iter().map(|link| link.call.clone()).collect()
    }

    /// The number of links that lead into the frame.
    pub fn count_frame_links(&self) -> usize {
        let mut frame_ends = Vec::new();
        for (index, link) in self.links.iter().enumerate() {
            match link.call.method.as_str() {
                "frameLocator" | "contentFrame" => frame_ends.push(index + 1),
                "owner" => _ = frame_ends.pop(),
                _ => {}
            }
        }
        frame_ends.pop().unwrap_or(0)
    }

    /// The locator that `calls` are in the step's frame.
    pub fn build_frame_plan(&self, calls: &[LocatorCall]) -> Vec<PlanPart> {
        let calls = calls.iter().cloned().map(PlanPart::New);
        keep_links(0..self.count_frame_links()).into_iter().chain(calls).collect()
    }
}

/// One part of a locator to build.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum PlanPart {
    /// The index of one of the step's original links.
    Original(usize),
    New(LocatorCall),
}

pub fn keep_links(links: std::ops::Range<usize>) -> Vec<PlanPart> {
    links.map(PlanPart::Original).collect()
}

#[derive(Debug, Deserialize)]
pub struct FailedRequest {
    pub url: String,
    pub status: i32,
}

/// What the hook waits for before it observes the page.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wait {
    pub until_stable: bool,
    pub pause_ms: u64,
    /// Ends either wait early, when this locator has a visible element.
    pub until_visible: Option<Vec<PlanPart>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Observation {
    /// `None` while the frame is absent or navigating.
    pub snapshot: Option<FrameSnapshot>,
    pub is_closed: bool,
    /// The wait for a stable page ran to its end.
    pub is_stable: bool,
    pub pending_request_count: usize,
    /// The failed requests since the latest action.
    pub failures: Vec<FailedRequest>,
    /// The message of a native confirmation that was dismissed since the latest action.
    pub dismissed_confirmation: Option<String>,
    pub history: Vec<OutgoingRequest>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResolvedLocator {
    pub selector: String,
    /// Element indexes in the last observation, or -1 for an element that was added since.
    pub matches: Vec<i64>,
    /// The index of another element that is on top of the first match.
    pub cover_index: Option<i64>,
}

/// How the hook continues a step.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resumption {
    pub plan: Option<Vec<PlanPart>>,
    pub timeout_ms: Option<u64>,
    /// Replaces the step's first argument.
    pub argument: Option<String>,
    /// Replaces the text that an assertion expects.
    pub expected: Option<String>,
    pub is_action: bool,
    /// The hook arms the write guard first.
    pub is_substitute: bool,
    pub is_skipped: bool,
    /// The hook reports the step again once it has run.
    pub reports_completion: bool,
}

pub struct HookConnection(pub Connection);

impl HookConnection {
    fn send_command<T: DeserializeOwned>(&mut self, command: &Value) -> io::Result<T> {
        let started = Instant::now();
        let reply = self.0.send_request(command);
        // The arguments may be secrets.
        tracing::debug!("{} took {:?}", command["do"], started.elapsed());
        reply
    }

    pub fn observe_page(&mut self, frame: &[PlanPart], wait: &Wait) -> io::Result<Observation> {
        self.send_command(&json!({ "do": "observe", "frame": frame, "wait": wait }))
    }

    /// A locator that Playwright cannot evaluate is `None`.
    pub fn resolve_locator(&mut self, plan: &[PlanPart]) -> io::Result<Option<ResolvedLocator>> {
        self.send_command(&json!({ "do": "resolve", "plan": plan }))
    }

    /// Runs an action that the test does not have, under the write guard. Returns whether it succeeded.
    pub fn perform_action(
        &mut self,
        plan: &[PlanPart],
        method: &str,
        args: Value,
    ) -> io::Result<bool> {
        self.send_command(&json!({ "do": "perform", "plan": plan, "method": method, "args": args }))
    }

    /// Whether a pointer reaches the element, after scrolling if need be.
    pub fn can_reach(&mut self, plan: &[PlanPart], timeout: Duration) -> io::Result<bool> {
        let timeout = timeout.as_millis() as u64;
        self.send_command(&json!({ "do": "reach", "plan": plan, "timeoutMs": timeout }))
    }

    /// Repeats the latest action, and accepts its native confirmation.
    pub fn accept_confirmation(&mut self) -> io::Result<bool> {
        self.send_command(&json!({ "do": "confirm" }))
    }

    /// Marks the test as expected to fail, so that Playwright keeps its worker and its browser.
    pub fn expect_failure(&mut self) -> io::Result<()> {
        self.send_command(&json!({ "do": "expectFailure" }))
    }

    pub fn resume_step(&mut self, resumption: &Resumption) -> io::Result<()> {
        self.0.send_message(&json!({ "do": "resume", "resumption": resumption }))
    }

    pub fn abort_step(&mut self, message: &str) -> io::Result<()> {
        self.0.send_message(&json!({ "do": "abort", "message": message }))
    }
}
