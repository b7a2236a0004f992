//! Serves the hook that runs in Playwright's workers.

use std::io;

use e2e_core::Result;
use e2e_page::Locator;
use e2e_page::request::Verdict;
use e2e_playwright::VerificationRun;
use e2e_playwright::driver::bundle_entry;
use e2e_playwright::rpc::{Connection, serve_connections};
use serde::Deserialize;
use serde_json::json;

use super::wire::{HookConnection, PendingRequest, Step, TestName};
use crate::replay::RecordedResponse;

const HOOK: &str = include_str!("../../../../npm/src/entries/heal-hook.ts");

pub trait HookHandler: Sync {
    /// Ends with [`HookConnection::resume_step`] or [`HookConnection::abort_step`].
    fn handle_step(&self, step: &Step, connection: &mut HookConnection) -> io::Result<()>;

    fn decide_request(&self, pending: &PendingRequest) -> Verdict;

    /// Whether [`Self::replay_request`] may still answer a request of `test`.
    fn has_recording(&self, _test: &TestName) -> bool {
        false
    }

    fn replay_request(&self, _pending: &PendingRequest) -> Option<RecordedResponse> {
        None
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum HookMessage {
    Step(Box<Step>),
    Decide(PendingRequest),
    HasRecording(TestName),
    Replay(PendingRequest),
}

/// Serves `handler` while `run`, which gets the hook, runs Playwright.
pub fn serve_hook<T>(
    handler: &impl HookHandler,
    run: impl FnOnce(VerificationRun) -> T,
) -> Result<T> {
    let serve = |mut connection: Connection| match connection.receive_message()? {
        HookMessage::Step(step) => handler.handle_step(&step, &mut HookConnection(connection)),
        HookMessage::Decide(pending) => connection.send_message(&handler.decide_request(&pending)),
        HookMessage::HasRecording(test) => connection.send_message(&handler.has_recording(&test)),
        HookMessage::Replay(pending) => connection.send_message(&handler.replay_request(&pending)),
    };
    // A broken connection means that the test has ended, which its report records.
    let log_error = |error: io::Error| tracing::debug!("the hook's connection ended: {error}");
    serve_connections(
        |connection| serve(connection).unwrap_or_else(log_error),
        |address| {
            let methods = Vec::from_iter(Locator::list_methods());
            let settings = json!({ "address": address, "locatorMethods": methods });
            let preamble =
                bundle_entry(HOOK) + "hookSteps(JSON.parse(process.env.E2E_AI_HOOK_SETTINGS!));";
            run(VerificationRun { preamble, settings, ..VerificationRun::default() })
        },
    )
}
