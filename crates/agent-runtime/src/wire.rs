//! The protocol with the fixture. `npm/src/package/goals` implements the other side.

use std::collections::BTreeMap;
use std::io::{self, BufRead, ErrorKind, Write};
use std::path::PathBuf;

use e2e_core::Error;
use e2e_page::request::OutgoingRequest;
use e2e_playwright::rpc::Connection;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const PROTOCOL: u32 = 3;

/// The first message of a step or of a commit.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionRequest {
    pub step: Option<Step>,
    #[serde(default)]
    pub update: NetworkUpdate,
    /// The attempt in which a check of the page has passed.
    pub verified_attempt: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StepKind {
    Act,
    Assert,
    WaitFor,
    Extract,
}

#[derive(Deserialize)]
pub struct TestName {
    pub file: PathBuf,
    pub title: String,
    pub project: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Viewport {
    pub width: u32,
    pub height: u32,
}

/// A value is `None` when the test passed `undefined`.
pub type StepArguments = BTreeMap<String, Option<String>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub kind: StepKind,
    pub goal: String,
    /// Differs for each run of each test in a worker.
    pub attempt: u32,
    pub test: TestName,
    pub params: StepArguments,
    pub varying: StepArguments,
    pub secrets: StepArguments,
    pub max_steps: Option<f64>,
    pub timeout: Option<f64>,
    pub schema: Option<Value>,
    pub viewport: Option<Viewport>,
    #[serde(rename = "baseURL")]
    pub base_url: Option<String>,
    pub action_timeout: Option<f64>,
    pub test_id_attribute: String,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exchange {
    pub id: u32,
    /// How many actions the agent had begun when it was sent.
    pub action_number: u32,
    /// Zero for a request of no page, such as a service worker's.
    pub page_id: u32,
    pub is_main_document: bool,
    /// It was sent before the `agent` fixture was set up, as by a `beforeEach` hook.
    #[serde(default)]
    pub is_setup: bool,
    pub method: String,
    pub url: String,
    pub kind: String,
    pub body: Option<String>,
    /// Only set for a request that is not a GET.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    pub status: Option<i32>,
    pub failure: Option<String>,
    /// The fixture blocked it from leaving the app.
    #[serde(default)]
    pub is_blocked: bool,
}

/// An uncaught exception of a page.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exception {
    pub message: String,
    /// The first URL in its stack.
    pub script_url: Option<String>,
    pub page_id: u32,
    pub action_number: u32,
    /// How many requests had been sent by then.
    pub request_count: u32,
    pub is_setup: bool,
}

/// A current or past value of a text field, regardless of who entered it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FieldValue {
    pub value: String,
    pub is_password: bool,
}

/// The page events since the last message.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkUpdate {
    /// The id of the step's page.
    pub page_id: u32,
    pub url: String,
    pub is_closed: bool,
    pub action_number: u32,
    pub exchanges: Vec<Exchange>,
    /// The id and the age, in milliseconds, of each request that has not ended.
    pub in_flight: Vec<(u32, u64)>,
    pub exceptions: Vec<Exception>,
    pub field_values: Vec<FieldValue>,
    pub dialogs: Vec<String>,
}

#[derive(Deserialize)]
pub struct Reply<T> {
    pub value: Option<T>,
    /// Sent instead of `value`: a request that awaits a verdict. The command's reply follows later.
    pub intercepted: Option<OutgoingRequest>,
    /// The requests that were sent unguarded, and that no earlier message of the step had.
    #[serde(default)]
    pub history: Vec<OutgoingRequest>,
    pub update: NetworkUpdate,
}

#[derive(Default, Serialize)]
#[serde(tag = "do", rename = "finish", rename_all = "camelCase")]
pub struct StepResponse {
    pub value: Value,
    pub error: Option<String>,
    pub is_stale: bool,
    pub note: Option<String>,
    pub warnings: Vec<String>,
    pub awaits_check: bool,
    /// For the fixture to redact from a failed test's files.
    pub secrets: Vec<String>,
}

pub type Channel<'io> = Connection<&'io mut dyn BufRead, &'io mut dyn Write>;

/// Any error but an invalid message means that the worker has exited.
pub fn convert_channel_error(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::InvalidData | ErrorKind::FileTooLarge => {
            Error::input(format!("cannot read the fixture's message ({})", error.kind()))
                .hint("A goal is a string, and `timeout` and `maxSteps` are numbers.")
        }
        _ => Error::interrupted(),
    }
}
