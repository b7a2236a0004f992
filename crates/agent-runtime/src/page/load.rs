//! Whether a page has loaded properly. A page that has not may be missing any text, so it cannot prove absence.

use std::collections::BTreeMap;

use super::texts::PageTexts;
use super::traffic::{
    BEACON, MAX_BODY_DURATION, MAX_READ_DURATION, Traffic, is_cancelled, normalize_url,
};
use crate::values::Values;
use crate::wire::Exchange;

/// Request Timeout and Too Many Requests. 401, 403 and 404 are normal responses after a sign-out or a deletion.
const FAILED_STATUSES: [i32; 2] = [408, 429];
/// A request that has had this many responses during one step is a poll, and may always be pending.
const POLL_COUNT: usize = 2;

fn get_endpoint(exchange: &Exchange) -> (&str, &str) {
    (&exchange.method, exchange.url.split(['?', '#']).next().unwrap_or_default())
}

/// The end of a sentence about the request, if it failed.
fn describe_failure(exchange: &Exchange) -> Option<String> {
    let has_failed = |status: &i32| match exchange.kind.as_str() {
        "document" => *status >= 400,
        _ => *status >= 500 || FAILED_STATUSES.contains(status),
    };
    let status = exchange.status.filter(has_failed).map(|status| format!("answered {status}"));
    let failure = exchange.failure.as_ref().filter(|failure| !is_cancelled(failure));
    status.or(failure.map(|_| "got no response".to_owned()))
}

impl Traffic {
    /// The request that loaded the page's current document.
    fn find_document(&self) -> Option<&Exchange> {
        self.exchanges.values().rfind(|exchange| {
            let is_committed = match (exchange.status, &exchange.failure) {
                (_, Some(failure)) => !is_cancelled(failure),
                (Some(status), None) => status == 304 || !matches!(status, 204 | 205 | 300..400),
                (None, None) => false,
            };
            exchange.page_id == self.page_id && exchange.is_main_document && is_committed
        })
    }

    /// Why the page cannot show that a text is absent. `first_id` is the id of the step's first request.
    pub fn find_load_problem(
        &self,
        texts: &PageTexts,
        first_id: u32,
        values: &Values,
    ) -> Option<String> {
        let describe = |exchange: &Exchange, outcome: &str| {
            format!("{} {} {outcome}", exchange.method, normalize_url(&exchange.url, values))
        };
        let document = self.find_document();
        if let Some((document, failure)) = document.zip(document.and_then(describe_failure)) {
            return Some(describe(document, &failure));
        }
        if texts.status >= 400 {
            return Some(format!("its document answered {}", texts.status));
        }
        if texts.url.starts_with("chrome-error:") {
            return Some("it is the browser's error page".into());
        }
        let document_id = document.map_or(0, |document| document.id);
        let is_relevant = |exchange: &&Exchange| {
            exchange.page_id == self.page_id
                && exchange.id >= document_id
                && !matches!(exchange.kind.as_str(), "stylesheet" | BEACON)
                && self.was_sent(exchange)
                && self.is_first_party(exchange)
        };
        let requests = || self.exchanges.values().filter(is_relevant);
        // A retry that succeeded replaces the attempt that failed.
        let completed =
            requests().filter(|it| it.status.is_some() || describe_failure(it).is_some());
        let latest =
            BTreeMap::from_iter(completed.map(|exchange| (get_endpoint(exchange), exchange)));
        let failed = latest.values().find_map(|it| Some(describe(it, &describe_failure(it)?)));
        let exception = || {
            let exception = self.exceptions.iter().find(|exception| {
                exception.page_id == self.page_id
                    && exception.request_count > document_id
                    && exception.action_number == self.action_number
                    && exception.script_url.as_ref().is_none_or(|url| self.is_first_party_url(url))
            })?;
            let message = values.redact(&exception.message);
            Some(format!("its script threw \"{}\"", message.lines().next().unwrap_or_default()))
        };
        let pending = || {
            let is_poll = |request: &Exchange| {
                let responses = requests().filter(|it| it.id >= first_id && it.status.is_some());
                responses.filter(|it| get_endpoint(it) == get_endpoint(request)).count()
                    >= POLL_COUNT
            };
            let (request, _) = self.list_in_flight().find(|(request, age)| {
                let limit =
                    if request.status.is_some() { MAX_BODY_DURATION } else { MAX_READ_DURATION };
                is_relevant(request) && u128::from(*age) < limit.as_millis() && !is_poll(request)
            })?;
            Some(describe(request, "is still pending"))
        };
        let is_blank = texts.lines.is_empty() && !texts.has_controls;
        failed
            .or_else(exception)
            .or_else(pending)
            .or_else(|| texts.is_loading.then(|| "it is still loading".into()))
            .or_else(|| is_blank.then(|| "it is blank".into()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each request is its kind, its URL and its other fields. One with none of those is pending.
    fn find_problem(requests: &[(&str, &str, Value)]) -> Option<String> {
        let (mut exchanges, mut pending) = (Vec::new(), Vec::new());
        for (id, (kind, url, fields)) in requests.iter().enumerate() {
            let mut exchange = json!({
                "id": id, "actionNumber": 0, "pageId": 1, "method": "GET", "kind": kind,
                "url": url.replace('~', "https://app.test"), "isMainDocument": *kind == "document",
            });
            match fields.as_object() {
                Some(fields) => exchange.as_object_mut().unwrap().extend(fields.clone()),
                None => pending.push((id, 0)),
            }
            exchanges.push(exchange);
        }
        let update = json!({
            "url": "https://app.test/", "pageId": 1, "exchanges": exchanges, "inFlight": pending,
        });
        let mut traffic = Traffic::default();
        traffic.apply_update(serde_json::from_value(update).unwrap());
        let texts = PageTexts { lines: vec!["Posts".into()], ..PageTexts::default() };
        traffic.find_load_problem(&texts, 0, &Values::default())
    }

    #[test]
    fn only_first_party_failures_of_the_current_document_count() {
        let request = |kind, url, status: i32| (kind, url, json!({ "status": status }));
        let document = |status| request("document", "~/", status);
        let data = |status| request("fetch", "~/posts", status);
        let failure = |text: &str| ("fetch", "~/posts", json!({ "failure": text }));
        let pending = ("fetch", "~/posts", Value::Null);
        for (requests, expected) in [
            (vec![document(404)], Some("GET / answered 404")),
            (vec![document(200), data(503)], Some("GET /posts answered 503")),
            (vec![document(200), data(503), document(204)], Some("GET /posts answered 503")),
            (vec![document(200), failure("net::ERR_FAILED")], Some("GET /posts got no response")),
            (vec![document(200), data(200), pending.clone()], Some("GET /posts is still pending")),
            (vec![document(200), data(200), data(200), pending], None),
            (vec![document(200), failure("net::ERR_ABORTED")], None),
            (vec![document(200), data(503), data(200)], None),
            (vec![document(500), data(503), document(200)], None),
            (vec![document(200), data(401), request("fetch", "https://ads.test/", 500)], None),
            (vec![document(200), ("xhr", "~/a", json!({ "status": 500, "pageId": 2 }))], None),
        ] {
            assert_eq!(find_problem(&requests).as_deref(), expected, "{requests:?}");
        }
    }
}
