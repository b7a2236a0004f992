//! Recognizes the requests that a page sends regardless of a test's actions.

use e2e_core::vocabulary::Category;

use super::WritePolicy;
use crate::request::signature::{Signature, Tolerance};
use crate::request::{OutgoingRequest, SOCKET_METHOD, is_same_site};

impl WritePolicy {
    /// Whether `request` is a write that an action causes, and not one that the page sends anyway.
    pub(super) fn is_required(&self, request: &Signature) -> bool {
        request.is_write
            && !request.is_query()
            && !self.is_telemetry(request)
            && !self.is_initial(request)
            && !self.is_analytics_site(&request.host_url)
            && !self.background_requests.iter().any(|it| it.has_endpoint_of(request))
    }

    fn get_initial_requests(&self) -> impl Iterator<Item = &Signature> {
        let baseline = self.baseline.requests.iter();
        let baseline = baseline.filter(|(time, _)| *time < self.baseline.first_action_time);
        let history = self.history.iter().filter(|(_, is_initial)| *is_initial);
        baseline.map(|(_, request)| request).chain(history.map(|(request, _)| request))
    }

    /// Whether the page sends this request with no action at all.
    pub(super) fn is_initial(&self, signature: &Signature) -> bool {
        let tolerance = Tolerance {
            numbers_may_differ: true,
            shape_may_differ: false,
            is_original: false,
            ..self.get_tolerance()
        };
        let mut initial_requests = self.get_initial_requests();
        matches!(signature.method.as_str(), "GET" | "POST" | SOCKET_METHOD)
            && initial_requests.any(|it| it.find_difference(signature, &tolerance).is_none())
    }

    /// Whether the baseline wrote to this site on page load, and loaded neither a page nor data from it.
    fn is_analytics_site(&self, url: &str) -> bool {
        let is_of_site = |request: &Signature| is_same_site(&request.host_url, url);
        self.get_initial_requests().any(|request| request.is_write && is_of_site(request))
            && !self.has_loaded_from(url)
    }

    fn has_loaded_from(&self, url: &str) -> bool {
        self.baseline.requests.iter().any(|(_, request)| {
            is_same_site(&request.host_url, url)
                && (request.method != "POST" || request.get_operation().is_some())
                && !self.is_telemetry(request)
        })
    }

    pub(super) fn is_telemetry(&self, signature: &Signature) -> bool {
        // A word further up, as in `/preview/orders/create`, names a whole API.
        let segments = Vec::from_iter(signature.path.trim_end_matches('/').rsplit('/').take(2));
        let address = format!("{} {}", signature.host_url, segments.join(" "));
        let is_event = signature.kind == "ping" || Category::EventLog.occurs_in(&address);
        matches!(signature.method.as_str(), "POST" | "GET")
            && signature.kind != "document"
            && (Category::Telemetry.occurs_in(&address)
                || (is_event
                    && self.get_initial_requests().any(|it| it.has_endpoint_of(signature))))
    }

    /// Whether the request goes to a site that is neither the page's nor a backend of the app.
    pub(super) fn is_third_party(&self, request: &OutgoingRequest) -> bool {
        let window = self.step.baseline_window.clone().unwrap_or_default();
        let receives_write = self.baseline.requests.iter().any(|(time, write)| {
            window.contains(time) && write.is_write && is_same_site(&write.host_url, &request.url)
        });
        request.page_url.starts_with("http")
            && !is_same_site(&request.page_url, &request.url)
            && !self.has_loaded_from(&request.url)
            && (!receives_write || self.is_analytics_site(&request.url))
    }
}
