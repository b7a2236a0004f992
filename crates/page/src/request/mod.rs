//! Classifies and compares the requests that a page sends. Pure functions, with no I/O.

mod body;
mod graphql;
mod policy;
mod record_ids;
mod signature;
mod substitution;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use e2e_core::text::split_words;
use e2e_core::vocabulary::Category;
pub use policy::{
    Baseline, PolicyStep, ReleaseWrite, StepOrigin, Substitute, Verdict, WritePolicy,
};
pub use record_ids::RecordIds;
use serde::Deserialize;
pub use signature::{ANY_VALUE, Signature, is_dispatch_header};
use url::{Host, Url};

pub use self::body::parse_fields;
pub use self::substitution::Substitution;

/// The `method` of a WebSocket message.
pub const SOCKET_METHOD: &str = "SEND";

/// A request or a WebSocket message, as `npm/src/driver/write-guard.ts` reports it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OutgoingRequest {
    pub method: String,
    pub url: String,
    /// Playwright's resource type, or `websocket`.
    pub kind: String,
    /// A binary WebSocket message is a NUL character followed by its Base64.
    pub body: Option<String>,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    /// The URL of the sender's tab, or of its service worker.
    pub page_url: String,
    pub is_subframe: bool,
    /// Sent by a timer that is periodic or older than the substituted action.
    pub is_timer_driven: bool,
    /// Sent before the test's first action.
    pub is_initial: bool,
}

fn is_read_method(method: &str) -> bool {
    const SAFE_METHODS: [&str; 7] =
        ["GET", "HEAD", "OPTIONS", "QUERY", "PROPFIND", "REPORT", "SEARCH"];
    SAFE_METHODS.iter().any(|read| read.eq_ignore_ascii_case(method))
}

/// Whether a request may change data. GraphQL queries and WebSocket heartbeats do not.
pub fn is_write(method: &str, url: &str, body: Option<&str>) -> bool {
    let body = body.unwrap_or_default();
    let url = Url::parse(url).ok();
    let get_parameter = |name: &str| {
        url.as_ref()?.query_pairs().find_map(|(key, value)| (key == name).then_some(value))
    };
    if is_read_method(method) {
        let document = get_parameter("query").and_then(|query| graphql::parse_document(&query));
        return document.is_some_and(|document| document.has_mutation)
            || get_parameter("_method").is_some_and(|method| !is_read_method(&method));
    }
    // Engine.IO posts its packets when it has no WebSocket.
    let is_message = method == SOCKET_METHOD || get_parameter("EIO").is_some();
    if is_message && body::is_heartbeat(body) {
        return false;
    }
    !((is_message || method.eq_ignore_ascii_case("POST")) && graphql::is_read(body))
}

/// Whether a path or the name of a socket event names a read, as `/orders/search` and `getOrders` do, and no change.
pub fn is_query_route(route: &str) -> bool {
    use Category::{Change, Delete, QueryRoute, QueryVerb, Revert, SignOut, WriteMessage};
    let segments =
        Vec::from_iter(route.split(['/', '.', ':']).filter(|segment| !segment.is_empty()));
    let Some((last, parents)) = segments.split_last() else { return false };
    let words = split_words(last);
    // `POST /orders/7/status` sets the status, whereas `POST /orders/7/getStatus` reads it.
    let is_record_field = parents.last().is_some_and(|parent| is_id_segment(parent));
    let names_read = QueryVerb.matches_start(&words)
        || (!is_record_field && words.last().is_some_and(|word| QueryRoute.contains(word)));
    let changes = [SignOut, Delete, Revert, Change, WriteMessage];
    names_read && !changes.iter().any(|category| category.occurs_in(route))
}

/// The registrable domain of `url`. An IP address, or a host with no public suffix, is its own site.
pub fn get_site(url: &str) -> Option<String> {
    Some(match Url::parse(url).ok()?.host()? {
        Host::Domain(domain) => {
            let domain = domain.trim_end_matches('.');
            let is_local = domain.ends_with(".localhost");
            if is_local { "localhost" } else { psl::domain_str(domain).unwrap_or(domain) }.into()
        }
        address => address.to_string(),
    })
}

/// Whether two URLs are of one site, as an app and its API are. All loopback hosts are one machine.
pub fn is_same_site(first_url: &str, second_url: &str) -> bool {
    let normalize = |url: &str| {
        let site = get_site(url)?;
        Some(if matches!(site.as_str(), "127.0.0.1" | "[::1]") { "localhost".into() } else { site })
    };
    normalize(first_url).is_some_and(|site| normalize(second_url) == Some(site))
}

/// Whether a path segment identifies a record: `42`, `ORD-42`, a UUID or a random token, but not `v2` or `oauth2`.
pub fn is_id_segment(segment: &str) -> bool {
    const MIN_HEX_LENGTH: usize = 8;
    const MIN_TOKEN_LENGTH: usize = 12;
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let digit_count = segment.bytes().filter(u8::is_ascii_digit).count();
    let is_hex = segment.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let is_token = segment.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_=".contains(&it));
    segment.rsplit(['-', '_']).next().is_some_and(is_number)
        || (is_hex && digit_count > 0 && segment.len() >= MIN_HEX_LENGTH)
        || (is_token && digit_count > 1 && segment.len() >= MIN_TOKEN_LENGTH)
}
