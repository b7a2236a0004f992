//! The verdict on each request that the fixture intercepts after a substitute element or a hand-off to a model.

use e2e_page::request::{OutgoingRequest, Signature, Verdict, WritePolicy};
use url::Url;

use super::traffic::replace_tokens;

/// Why a request did not reach the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlockReason {
    /// It is deferred, or is telemetry that got a mock response in the browser.
    Suppressed,
    /// A substitute sent it, and the recorded element did not.
    Rejected,
    /// It repeats a write of the replay.
    Repeated,
}

#[derive(Default)]
pub struct Guard {
    /// From the first substitute until a model takes over.
    pub policy: Option<WritePolicy>,
    /// The recorded action lists its reads. Otherwise only a navigation can be compared with it.
    pub compares_reads: bool,
    /// The writes that must not be sent again.
    pub completed_writes: Vec<Signature>,
    /// A field has changed since `completed_writes`, so only an identical request repeats one.
    pub has_new_input: bool,
    /// They stay blocked for a model, which may find the page in a state that the substitute caused.
    rejected: Vec<Signature>,
}

/// `request` with the tokens in its path replaced, as they are in a replay.
fn normalize_request(request: &OutgoingRequest) -> OutgoingRequest {
    let mut request = request.clone();
    if let Ok(mut url) = Url::parse(&request.url) {
        url.set_path(&replace_tokens(url.path()));
        request.url = url.into();
    }
    request
}

impl Guard {
    pub fn has_rejected_write(&self) -> bool {
        self.rejected.iter().any(|request| request.is_write)
    }

    /// `history` has the requests that were sent before the guard was enabled.
    pub fn decide_request(
        &mut self,
        request: &OutgoingRequest,
        history: &[OutgoingRequest],
    ) -> (Verdict, Option<BlockReason>) {
        let signature = Signature::from_request(request);
        if let Some(policy) = &mut self.policy {
            policy.add_history(&Vec::from_iter(history.iter().map(normalize_request)));
            let is_navigation = request.kind == "document" && !request.is_subframe;
            if !(signature.is_write || is_navigation || self.compares_reads) {
                return (Verdict::Release, None);
            }
            let is_first_rejection = policy.get_rejection().is_none();
            return match policy.decide_request(&normalize_request(request)) {
                Verdict::Release => (Verdict::Release, None),
                Verdict::Abort => {
                    let should_record = is_first_rejection || signature.is_write;
                    self.rejected.extend(should_record.then_some(signature));
                    (Verdict::Abort, Some(BlockReason::Rejected))
                }
                verdict => (verdict, Some(BlockReason::Suppressed)),
            };
        }
        let is_repeat = |completed: &Signature| match self.has_new_input {
            true => *completed == signature,
            false => completed.is_repeated_by(&signature),
        };
        if self.rejected.iter().any(|rejected| rejected.is_repeated_by(&signature)) {
            (Verdict::Abort, Some(BlockReason::Rejected))
        } else if !request.is_timer_driven && self.completed_writes.iter().any(is_repeat) {
            (Verdict::Abort, Some(BlockReason::Repeated))
        } else {
            (Verdict::Release, None)
        }
    }
}
