//! The requests and uncaught exceptions of one test's pages.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use e2e_page::matcher::route::{Route, find_changed_field};
use e2e_page::request::{self, OutgoingRequest, SOCKET_METHOD, Signature};
use e2e_page::trace_summary::{format_page_error, format_server_error, is_app_request};
use url::Url;

use super::guard::BlockReason;
use crate::replays::format::RecordedWrite;
use crate::values::{Values, is_secret_name};
use crate::wire::{Exception, Exchange, FieldValue, NetworkUpdate};

/// A read that takes longer than this is a long poll or a stream.
pub(super) const MAX_READ_DURATION: Duration = Duration::from_secs(10);
/// The same limit, once the response has started.
pub(super) const MAX_BODY_DURATION: Duration = Duration::from_secs(2);
const MAX_FIELDS: usize = 12;
const MAX_OMITTED_FIELDS: usize = 60;
const MAX_NAME_BYTES: usize = 80;
const MAX_READS: usize = 20;
/// A beacon's response is not awaited, and its failure is not an app error.
pub(super) const BEACON: &str = "ping";
const MAX_ID_CHARS: usize = 12;
/// Unauthorized, Forbidden and Too Many Requests.
const REJECTION_STATUSES: [i32; 3] = [401, 403, 429];
/// Replaces the app's origin, which differs between machines.
const PLACEHOLDER_ORIGIN: &str = "http://app.invalid";

#[derive(Default)]
pub struct Traffic {
    pub url: String,
    pub action_number: u32,
    pub dialogs: Vec<String>,
    /// Other sites that count as first-party.
    pub backends: Vec<String>,
    /// Field values not yet added to the step's [`Values`].
    pub field_values: Vec<FieldValue>,
    pub(super) page_id: u32,
    pub(super) exchanges: BTreeMap<u32, Exchange>,
    pub(super) exceptions: Vec<Exception>,
    in_flight: Vec<(u32, u64)>,
    /// By the id of the request.
    blocks: BTreeMap<u32, BlockReason>,
}

/// Whether a request's `failure` means that the page or a navigation cancelled it.
pub(super) fn is_cancelled(failure: &str) -> bool {
    ["abort", "cancel"].iter().any(|word| failure.to_lowercase().contains(word))
}

/// Whether a field's value would be the same in another run, and is safe to commit.
fn is_stable(name: &str, value: &str) -> bool {
    let field = |value: &str| BTreeMap::from([(name.to_owned(), value.to_owned())]);
    !is_secret_name(name) && find_changed_field(&field(value), &field("\0")).is_some()
}

/// Whether a field selects the server's handler: a dispatch header, or a GraphQL operation or its hash.
fn is_dispatch_field(name: &str) -> bool {
    name.starts_with(':') || name.ends_with("#operation") || name.ends_with("sha256Hash")
}

/// Replaces each segment of `path` that may be a token by `0`.
pub(super) fn replace_tokens(path: &str) -> String {
    let is_token = |part: &str| {
        part.len() > MAX_ID_CHARS && part.contains(|character: char| character.is_ascii_digit())
    };
    Vec::from_iter(path.split('/').map(|part| if is_token(part) { "0" } else { part })).join("/")
}

impl Exchange {
    pub fn to_signature(&self) -> Signature {
        Signature::from_request(&OutgoingRequest {
            method: self.method.clone(),
            url: self.url.clone(),
            kind: self.kind.clone(),
            body: self.body.clone(),
            headers: self.headers.clone(),
            ..OutgoingRequest::default()
        })
    }
}

/// A URL without its origin, and without the tokens that it may contain.
pub fn normalize_url(url: &str, values: &Values) -> String {
    let Some(url) = Url::parse(url).ok().filter(Url::has_host) else { return "/".into() };
    let path = |path: &str| values.redact(&replace_tokens(path));
    let pairs = url.query_pairs().filter(|(_, value)| !values.is_private(value));
    let pairs = pairs.map(|(name, value)| (values.redact(&name), values.redact(&value)));
    let pairs = pairs.filter(|(name, value)| is_stable(name, value));
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let route = url.fragment().and_then(|fragment| fragment.split(['?', '&', '=']).next());
    let route = route.filter(|route| route.contains('/')).map(|route| format!("#{}", path(route)));
    let separator = if query.is_empty() { "" } else { "?" };
    format!("{}{separator}{query}{}", path(url.path()), route.unwrap_or_default())
}

/// Converts a result of [`normalize_url`] to an absolute URL, which is what heal compares.
pub fn to_absolute_url(location: &str) -> String {
    format!("{PLACEHOLDER_ORIGIN}{location}")
}

impl Traffic {
    pub fn apply_update(&mut self, update: NetworkUpdate) {
        (self.url, self.action_number, self.in_flight) =
            (update.url, update.action_number, update.in_flight);
        self.exchanges.extend(update.exchanges.into_iter().map(|exchange| (exchange.id, exchange)));
        self.page_id = update.page_id;
        self.exceptions.extend(update.exceptions);
        self.field_values.extend(update.field_values);
        self.dialogs.extend(update.dialogs);
    }

    pub fn count_requests(&self) -> u32 {
        self.exchanges.last_key_value().map_or(0, |(id, _)| id + 1)
    }

    pub(super) fn is_first_party_url(&self, url: &str) -> bool {
        [&self.url].into_iter().chain(&self.backends).any(|site| is_app_request(site, url))
    }

    pub fn is_first_party(&self, exchange: &Exchange) -> bool {
        self.is_first_party_url(&exchange.url)
    }

    /// Records the verdict on an intercepted request. `block` is `None` if it was released.
    pub fn set_block(&mut self, request: &OutgoingRequest, block: Option<BlockReason>) {
        let intercepted = self.exchanges.values().rfind(|exchange| {
            (&exchange.method, &exchange.url) == (&request.method, &request.url)
                && exchange.kind != "websocket"
                && exchange.status.is_none()
                && exchange.failure.is_none()
                && (exchange.body == request.body
                    || exchange.body.as_ref().is_some_and(|body| body.starts_with("--")))
        });
        match (intercepted, block) {
            (Some(intercepted), Some(block)) => drop(self.blocks.insert(intercepted.id, block)),
            (Some(intercepted), None) => drop(self.blocks.remove(&intercepted.id)),
            (None, _) => {}
        }
    }

    pub fn get_block(&self, exchange: &Exchange) -> Option<BlockReason> {
        self.blocks.get(&exchange.id).copied()
    }

    pub(super) fn was_sent(&self, exchange: &Exchange) -> bool {
        !exchange.is_blocked && self.get_block(exchange).is_none()
    }

    fn is_write(&self, exchange: &Exchange) -> bool {
        self.was_sent(exchange)
            && !exchange.is_setup
            && self.is_first_party(exchange)
            && request::is_write(&exchange.method, &exchange.url, exchange.body.as_deref())
    }

    /// The first-party HTTP writes.
    pub fn list_writes(&self) -> impl Iterator<Item = &Exchange> {
        self.exchanges.values().filter(|it| it.method != SOCKET_METHOD && self.is_write(it))
    }

    /// The writes since action `action_number` that no server rejected, also over a WebSocket or to another site.
    pub fn list_accepted_writes(&self, action_number: u32) -> impl Iterator<Item = &Exchange> {
        self.exchanges.values().filter(move |it| {
            it.action_number >= action_number
                && self.was_sent(it)
                && it.status.is_none_or(|status| status < 400)
                && request::is_write(&it.method, &it.url, it.body.as_deref())
        })
    }

    /// The requests whose action failed because they were blocked.
    pub fn list_blocked(&self) -> impl Iterator<Item = &Exchange> {
        self.exchanges.values().filter(|exchange| match self.get_block(exchange) {
            None => exchange.is_blocked,
            Some(BlockReason::Suppressed) => false,
            Some(BlockReason::Rejected) => true,
            // Analytics requests repeat with every click.
            Some(BlockReason::Repeated) => self.is_first_party(exchange),
        })
    }

    /// The documents and data that one action loaded from the app. `None` if they are too many to store.
    pub fn list_reads(&self, action_number: u32, values: &Values) -> Option<BTreeSet<String>> {
        let reads = self.exchanges.values().filter(|it| {
            let mut sites = [&self.url].into_iter().chain(&self.backends);
            it.action_number == action_number
                && it.method == "GET"
                && matches!(it.kind.as_str(), "document" | "fetch" | "xhr")
                && sites.any(|site| request::is_same_site(site, &it.url))
        });
        Some(BTreeSet::from_iter(reads.map(|read| normalize_url(&read.url, values))))
            .filter(|reads| reads.len() <= MAX_READS)
    }

    /// The writes that action `action_number` sent.
    pub fn list_recorded_writes(&self, action_number: u32, values: &Values) -> Vec<RecordedWrite> {
        self.list_writes()
            .filter(|write| write.action_number == action_number)
            .map(|it| Self::summarize_write(it, values))
            .collect()
    }

    pub fn summarize_write(write: &Exchange, values: &Values) -> RecordedWrite {
        let Signature { method, fields: request_fields, .. } = write.to_signature();
        let location = normalize_url(&write.url, values);
        let query = Route::parse(&to_absolute_url(&location)).query;
        let (mut fields, mut omitted, mut has_all_names) = (BTreeMap::new(), BTreeSet::new(), true);
        for (name, value) in request_fields {
            let redacted = values.redact(&value);
            let is_public = !values.is_private(&value) && !values.has_masked_placeholder(&redacted);
            let is_short =
                fields.len() < MAX_FIELDS && is_stable(&name, &redacted) && is_stable("", &name);
            // A field's name may be data too.
            if name.len() > MAX_NAME_BYTES || values.redact(&name) != name {
                has_all_names = false;
            } else if name.strip_prefix('?').is_some_and(|name| query.contains_key(name)) {
                continue;
            } else if is_public && (is_short || is_dispatch_field(&name)) {
                fields.insert(name, redacted);
            } else {
                omitted.insert(name);
            }
        }
        let omitted = (has_all_names && omitted.len() <= MAX_OMITTED_FIELDS).then_some(omitted);
        let status = write.status.filter(|_| write.kind != BEACON).unwrap_or(0);
        if method != write.method {
            let mut body =
                e2e_page::request::parse_fields(write.body.as_deref().unwrap_or_default(), false);
            fields.insert("_method".into(), body.remove("_method").unwrap_or(method));
        }
        RecordedWrite { method: write.method.clone(), location, status, fields, omitted }
    }

    pub(super) fn list_in_flight(&self) -> impl Iterator<Item = (&Exchange, u64)> {
        let in_flight =
            self.in_flight.iter().filter_map(|(id, age)| Some((self.exchanges.get(id)?, *age)));
        in_flight.filter(|(exchange, _)| self.was_sent(exchange))
    }

    pub fn is_fetching(&self) -> bool {
        self.has_read_within(MAX_READ_DURATION)
    }

    /// Whether a request that started less than `max_age` ago is in flight.
    pub fn has_read_within(&self, max_age: Duration) -> bool {
        self.list_in_flight().any(|(exchange, age)| {
            Duration::from_millis(age)
                < if exchange.status.is_some() { MAX_BODY_DURATION } else { max_age }
        })
    }

    /// Whether a write sent since action `action_number` has no response yet.
    pub fn is_writing(&self, action_number: u32) -> bool {
        self.list_in_flight().any(|(it, _)| {
            it.action_number >= action_number && it.status.is_none() && self.is_write(it)
        })
    }

    /// Server errors, failed requests and exceptions, since the test began.
    pub fn collect_app_errors(&self, values: &Values) -> BTreeSet<String> {
        let first_party =
            self.exchanges.values().filter(|it| !it.is_setup && self.is_first_party(it));
        let to_app_error = |exchange: &Exchange| {
            // The same error may occur with another record's id.
            let location = normalize_url(&exchange.url, values);
            let path = location.split('?').next().unwrap_or_default().split('/');
            let path = path.map(|it| {
                if it.contains(char::is_numeric) && !it.starts_with('v') { "*" } else { it }
            });
            let path = path.collect::<Vec<_>>().join("/");
            let is_current_page = exchange.url == self.url && exchange.method == "GET";
            match (exchange.status, &exchange.failure) {
                _ if !self.was_sent(exchange) || exchange.kind == BEACON => None,
                (Some(status), _) => {
                    let is_document_error =
                        is_current_page && exchange.kind == "document" && status >= 400;
                    (status >= 500 || REJECTION_STATUSES.contains(&status) || is_document_error)
                        .then(|| format_server_error(&to_absolute_url(&path), status))
                }
                (None, Some(failure)) if !is_cancelled(failure) => {
                    Some(format!("{path} gave no answer"))
                }
                _ => None,
            }
        };
        // A page may throw because its request was blocked.
        let follows_block = |exception: &Exception| {
            self.list_blocked().any(|it| {
                it.action_number == exception.action_number && it.id < exception.request_count
            })
        };
        let thrown = self.exceptions.iter().filter(|it| !it.is_setup && !follows_block(it));
        let thrown = thrown.map(|exception| format_page_error(&values.redact(&exception.message)));
        first_party.filter_map(to_app_error).chain(thrown).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_normalized_url_has_no_origin_or_token() {
        for (url, expected) in [
            (
                "https://a.test:1/reset/9f8e7d6c5b4a39281706?token=x&tab=2&password=p",
                "/reset/0?tab=2",
            ),
            ("https://a.test/#/orders/7?access_token=x", "/#/orders/7"),
            ("https://a.test/#access_token=a/b", "/"),
            ("about:blank", "/"),
        ] {
            assert_eq!(normalize_url(url, &Values::default()), expected);
        }
    }
}
