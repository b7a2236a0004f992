//! The verdict on one held request.

use std::ops::Range;

use super::{StepOrigin, Verdict, WritePolicy};
use crate::request::signature::Signature;
use crate::request::{OutgoingRequest, SOCKET_METHOD, is_id_segment};

impl WritePolicy {
    pub(super) fn decide_write(
        &mut self,
        request: &OutgoingRequest,
        signature: Signature,
    ) -> Verdict {
        let is_recorded = !signature.is_socket_message() || self.baseline.records_socket_messages;
        let window = self.step.baseline_window.clone().filter(|_| is_recorded);
        let matches = self.find_matches(&signature);
        let get_time = |index: &usize| self.baseline.requests[*index].0;
        let is_telemetry = self.is_telemetry(&signature);
        let is_initial = self.is_initial(&signature);
        let unsent = matches.iter().copied().find(|index| !self.is_sent[*index]);
        if self.rejection.is_some() && !is_initial {
            return Verdict::Abort;
        }
        let is_known_query = || {
            self.history
                .iter()
                .map(|it| &it.0)
                .chain(self.baseline.requests.iter().map(|it| &it.1))
                .any(|it| it.has_endpoint_of(&signature) && it.is_query())
        };
        let is_query = self.origin != StepOrigin::Replay
            && signature.is_query()
            && (self.is_trusted() || self.is_opener_confirmed || is_known_query());
        if self.origin == StepOrigin::Trial
            && !(is_initial || is_query || is_telemetry || request.is_timer_driven)
        {
            self.has_trial_written = true;
            return Verdict::Abort;
        }
        if let Some(window) = &window {
            let is_in_window = |index: &usize| window.contains(&get_time(index));
            // A debounced write may come later than it did in the baseline, and a retry may repeat one.
            let expected_index = matches
                .iter()
                .copied()
                .find(|index| is_in_window(index) && !self.is_sent[*index])
                .or(unsent.filter(|index| get_time(index) < window.end))
                .or_else(|| matches.iter().copied().find(is_in_window))
                .or(unsent.filter(|_| self.is_unaffected() && !self.follows_substitute));
            if let Some(index) = expected_index {
                let is_caused = is_in_window(&index) || self.origin == StepOrigin::Insertion;
                if is_caused
                    && !is_telemetry
                    && !is_initial
                    && !is_query
                    && !request.is_timer_driven
                {
                    self.unconfirmed_action_count = None;
                    (self.has_unconfirmed_input, self.has_unconfirmed_insertion) = (false, false);
                    (self.has_unconfirmed_choice, self.has_unconfirmed_record) = (false, false);
                    // A URL with an id names a record that exists, and its id must not vary next.
                    self.has_created_record |= !signature.path.split('/').any(is_id_segment);
                }
                (self.is_sent[index], self.premature_write) = (true, None);
                return Verdict::Release;
            }
        } else if self.is_trusted() {
            return Verdict::Release;
        }
        let was_sent = || {
            let tolerance = self.get_tolerance();
            self.history.iter().any(|(it, _)| it.find_difference(&signature, &tolerance).is_none())
        };
        let may_be_analytics = matches!(signature.method.as_str(), "POST" | SOCKET_METHOD)
            && signature.kind != "document"
            && self.is_third_party(request);
        let verdict = match () {
            _ if is_initial || is_query => Verdict::Release,
            _ if request.is_timer_driven && (matches.len() > 1 || was_sent()) => Verdict::Release,
            _ if let Some(window) = &window
                && ((matches.is_empty() && self.is_changed_by_release(&signature, window))
                    || (self.origin == StepOrigin::Test && self.was_sent_earlier(&signature))) =>
            {
                self.replacements
                    .extend(self.is_required(&signature).then(|| (window.clone(), signature)));
                return Verdict::Release;
            }
            _ if is_telemetry => Verdict::Stub,
            _ if let Some(window) = &window
                && self.origin != StepOrigin::Replay
                && let Some(is_replacement) = self.classify_release_write(&signature, window) =>
            {
                unsent.inspect(|index| self.is_sent[*index] = true);
                self.replacements.extend(is_replacement.then(|| (window.clone(), signature)));
                return Verdict::Release;
            }
            // A renamed element that sends a later step's write is that step's element.
            _ if unsent.is_some()
                && window.is_some()
                && (self.is_trusted()
                    || request.is_timer_driven
                    || matches!(self.origin, StepOrigin::Replay | StepOrigin::Test)) =>
            {
                let write = signature.describe();
                self.premature_write = (!request.is_timer_driven)
                    .then(|| format!("it sends {write}, which belongs to a later step"));
                return Verdict::Defer;
            }
            _ if may_be_analytics => Verdict::Stub,
            // A timer may also flush what the substitute queued, so it is not released.
            _ if request.is_timer_driven => Verdict::Defer,
            _ => return self.reject_substitute(&signature, window.is_some()),
        };
        self.background_requests.push(signature);
        verdict
    }

    /// Whether the earlier run sent `signature` more often than this run has.
    fn was_sent_earlier(&self, signature: &Signature) -> bool {
        let tolerance = self.get_tolerance();
        let count = |writes: &[Signature]| {
            writes.iter().filter(|it| it.find_difference(signature, &tolerance).is_none()).count()
        };
        count(&self.earlier_writes) > count(&self.sent_writes)
    }

    /// Whether a write that the baseline lacks is what the unedited test would send to this release.
    fn is_changed_by_release(&self, signature: &Signature, window: &Range<f64>) -> bool {
        let mut expected = self.list_requests(window).map(|(request, _)| request);
        match self.origin {
            _ if !self.is_trusted() => false,
            // With another record or value, it is the app's fault or an earlier substitute's.
            StepOrigin::Test => {
                let is_comparable = |it: &Signature| {
                    it.is_write
                        && it.has_endpoint_of(signature)
                        && (it.is_socket_message()
                            || it.get_operation() == signature.get_operation())
                };
                !self.follows_substitute
                    && !signature.names_action(false)
                    && !expected.any(is_comparable)
            }
            // A link such as "Log out" may have become a form with the same URL.
            StepOrigin::Repair | StepOrigin::Insertion => {
                let start = if self.origin == StepOrigin::Repair {
                    window.start
                } else {
                    self.action_start
                };
                let window = start..window.end;
                let mut expected = self.list_requests(&window).map(|(request, _)| request);
                let is_link = |it: &Signature| {
                    it.method == "GET" && it.kind == "document" && it.path == signature.path
                };
                signature.method == "POST"
                    && signature.kind == "document"
                    && !signature.has_fields_beyond(&self.input_names)
                    && expected.any(is_link)
            }
            _ => false,
        }
    }

    /// A GET may delete too, so a substitute may not load an unknown URL until its behaviour confirms it.
    pub(super) fn decide_read(
        &mut self,
        request: &OutgoingRequest,
        signature: Signature,
    ) -> Verdict {
        let is_prefetch = request.headers.iter().any(|(name, value)| {
            name.contains("prefetch") || (name.ends_with("purpose") && value.contains("prefetch"))
        });
        let is_file = signature.path.rsplit_once('.').is_some_and(|(_, extension)| {
            "js mjs css json map wasm svg png jpg jpeg gif webp avif ico woff woff2 ttf"
                .split(' ')
                .any(|known| known == extension)
        });
        let is_navigation = signature.kind == "document" && !request.is_subframe;
        if signature.method != "GET" || is_prefetch || is_file {
            return Verdict::Release;
        }
        let window = self.step.baseline_window.clone().unwrap_or_default();
        let list_expected = |policy: &Self, signature: &Signature| {
            let matches = policy.find_matches(signature).into_iter();
            Vec::from_iter(
                matches.filter(|index| window.contains(&policy.baseline.requests[*index].0)),
            )
        };
        // A router changes the URL with no request.
        let page = Signature::from_request(&OutgoingRequest {
            method: "GET".into(),
            url: request.page_url.clone(),
            ..OutgoingRequest::default()
        });
        let destination = if is_navigation { &signature } else { &page };
        let may_confirm = self.unconfirmed_action_count.is_some()
            && (is_navigation || self.origin == StepOrigin::Repair);
        if may_confirm
            && list_expected(self, destination)
                .iter()
                .any(|it| self.baseline.requests[*it].1.kind == "document")
        {
            self.unconfirmed_action_count = None;
        }
        if !self.find_matches(&signature).is_empty() {
            let is_caused = self.origin != StepOrigin::Trial && !request.is_timer_driven;
            list_expected(self, &signature)
                .into_iter()
                .for_each(|index| self.is_sent[index] |= is_caused);
            return Verdict::Release;
        }
        let is_other_record = is_navigation
            && self.step.substitute.is_some()
            && self.baseline.requests.iter().any(|(time, expected)| {
                window.contains(time) && expected.has_endpoint_of(&signature)
            });
        // The action after the substitute may be the confirmation of a dialog that it opened.
        let is_unconfirmed = self.unconfirmed_action_count.is_some_and(|count| count <= 1)
            || self.has_unconfirmed_insertion
            || self.origin == StepOrigin::Trial;
        // A release loads new data all the time, so only a URL that may be an action is held.
        let segments = Vec::from_iter(signature.path.trim_end_matches('/').rsplit('/').take(2));
        let is_on_record =
            matches!(segments[..], [last, parent] if is_id_segment(parent) && !is_id_segment(last));
        let is_data = !is_navigation
            && self.origin != StepOrigin::Replay
            && !signature.names_action(is_on_record);
        let is_background = request.is_timer_driven
            || self.is_initial(&signature)
            || self.history.iter().any(|(it, _)| *it == signature)
            || (!is_navigation && self.is_third_party(request));
        match () {
            _ if is_background
                || !(is_unconfirmed || is_other_record || self.rejection.is_some()) =>
            {
                Verdict::Release
            }
            _ if is_data && self.rejection.is_none() => Verdict::Release,
            _ if self.origin == StepOrigin::Trial => {
                self.has_trial_written = true;
                Verdict::Abort
            }
            _ if signature.kind == "image" || self.is_telemetry(&signature) => Verdict::Stub,
            _ => self.reject_substitute(&signature, self.step.baseline_window.is_some()),
        }
    }

    fn reject_substitute(&mut self, signature: &Signature, has_baseline: bool) -> Verdict {
        let request = signature.describe();
        let window = self.step.baseline_window.clone().unwrap_or_default();
        let similar = self.baseline.requests.iter().filter(|(time, expected)| {
            window.contains(time) && expected.has_endpoint_of(signature)
        });
        let tolerance = self.get_tolerance();
        let difference =
            similar.rev().find_map(|(_, it)| it.find_difference(signature, &tolerance));
        let difference = difference.map(|it| format!(" {it}")).unwrap_or_default();
        let reason = if has_baseline {
            format!("it sends {request}{difference}, which it did not before")
        } else {
            format!(
                "it has another name and sends {request}, with no baseline to compare that with"
            )
        };
        self.rejection.get_or_insert(reason);
        self.rejected_write.get_or_insert(signature.clone());
        Verdict::Abort
    }
}
