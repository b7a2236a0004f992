//! What identifies a request across runs: its method, route, GraphQL operation and fields.

use std::collections::BTreeSet;

use e2e_core::text::{remove_digits, split_words};
use e2e_core::vocabulary::Category;
use serde::{Deserialize, Serialize};
use url::Url;

use super::body::{BINARY_FIELD, Fields, OPERATION_FIELD, insert_text, parse_fields};
use super::record_ids::RecordIds;
use super::{OutgoingRequest, SOCKET_METHOD, is_id_segment, is_write};

/// A field value that matches any other. It replaces a value that must not be stored.
pub const ANY_VALUE: &str = "\u{0}";
/// Headers that select the server's handler when one URL has several.
const DISPATCH_HEADERS: [&str; 5] =
    ["next-action", "soapaction", "x-amz-target", "x-http-method-override", "x-method-override"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Signature {
    pub method: String,
    /// The scheme and host, without the port. It is not compared, because a run may use another base URL.
    pub host_url: String,
    /// Percent-decoded.
    pub path: String,
    /// Playwright's resource type, or `websocket`.
    pub kind: String,
    /// Body fields by path, query parameters as `?name`, and dispatch headers as `:name`.
    pub fields: Fields,
    pub is_write: bool,
    /// `fields` is a subset of what was sent, so a field that it lacks is not a difference.
    pub is_partial: bool,
}

/// The differences between two runs that are ignored when requests are compared.
pub(super) struct Tolerance<'t> {
    /// Each input value of the baseline, with the corresponding input value of this run.
    pub input_values: &'t [(String, String)],
    pub record_ids: &'t RecordIds,
    /// Form fields that any of the form's buttons would submit.
    pub input_names: &'t BTreeSet<String>,
    /// The test has created records, which get new ids in each run.
    pub ids_may_differ: bool,
    /// Any number may differ, as a polling cursor does.
    pub numbers_may_differ: bool,
    /// No substitute is unconfirmed, so an added or removed field is due to the release.
    pub shape_may_differ: bool,
    /// The test's own step sends it from a page in the baseline's state, so a value that names no record may differ.
    pub is_original: bool,
    /// No field that receives text is in doubt, so a release may have renamed one.
    pub inputs_may_move: bool,
    /// With `shape_may_differ`, a field may be missing too.
    pub fields_may_be_missing: bool,
}

/// Whether the header with this lower-case name is part of a [`Signature`].
pub fn is_dispatch_header(name: &str) -> bool {
    DISPATCH_HEADERS.contains(&name)
}

fn format_field_name(name: &str) -> &str {
    name.trim_start_matches(['?', ':', '#'])
}

pub(super) fn is_id_field(name: &str) -> bool {
    let words = split_words(name);
    let last_word = words.iter().rfind(|word| word.parse::<usize>().is_err());
    last_word.is_some_and(|word| matches!(word.as_str(), "id" | "ids" | "pk" | "uuid" | "guid"))
}

fn is_volatile_field(name: &str) -> bool {
    matches!(name, "?_" | "?t") || Category::VolatileField.occurs_in(name)
}

/// A token, a time, a URL or a long text, which does not select what the server does.
fn is_opaque(value: &str) -> bool {
    const MAX_PLAIN_DIGITS: usize = 6;
    const MAX_PLAIN_LENGTH: usize = 24;
    const MIN_HEX_LENGTH: usize = 12;
    let digit_count = value.bytes().filter(u8::is_ascii_digit).count();
    digit_count > MAX_PLAIN_DIGITS
        || (value.len() >= MIN_HEX_LENGTH
            && value.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'.'))
        || value.contains("://")
        || (value.chars().count() > MAX_PLAIN_LENGTH && (digit_count > 0 || value.contains(' ')))
}

fn decode_path(path: &str) -> String {
    let escaped = path.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    url::form_urlencoded::parse(escaped.as_bytes()).map(|(text, _)| text).collect()
}

impl Tolerance<'_> {
    fn is_same_id(&self, expected: &str, actual: &str) -> bool {
        // A random id changes when the data is seeded again.
        let is_random =
            |id: &str| self.shape_may_differ && is_opaque(id) && id.contains(char::is_alphabetic);
        self.numbers_may_differ
            || ((self.ids_may_differ || (is_random(expected) && is_random(actual)))
                && !self.record_ids.are_siblings(expected, actual))
    }

    /// Compares without case or punctuation, so that a slug follows the title that was typed.
    fn is_input_replacement(&self, expected: &str, actual: &str) -> bool {
        let normalize = |text: &str| split_words(text).concat();
        let pairs = self.input_values.iter().map(|(old, new)| (normalize(old), normalize(new)));
        let pairs = Vec::from_iter(pairs.filter(|(old, _)| !old.is_empty()));
        let (expected, actual) = (normalize(expected), normalize(actual));
        let replaced = pairs.iter().fold(expected.clone(), |it, (old, new)| it.replace(old, new));
        (replaced != expected && replaced == actual) || pairs.contains(&(expected, actual))
    }

    fn is_same_segment(&self, expected: &str, actual: &str) -> bool {
        split_words(expected) == split_words(actual)
            || self.is_input_replacement(expected, actual)
            || (is_id_segment(expected)
                && is_id_segment(actual)
                && self.is_same_id(expected, actual))
    }

    /// Whether a changed value is the app's own, as a default or an internal number is.
    fn is_release_change(
        &self,
        name: &str,
        expected: &str,
        actual: &str,
        field_count: usize,
    ) -> bool {
        const MIN_DOCUMENT_FIELDS: usize = 20;
        let is_input =
            self.input_values.iter().any(|(old, _)| !old.is_empty() && expected.contains(old));
        let selects_handler = name.starts_with([':', '?']) || name.ends_with(OPERATION_FIELD);
        let is_destructive = Category::Delete.occurs_in(actual);
        let is_nested_default =
            self.shape_may_differ && field_count >= MIN_DOCUMENT_FIELDS && name.contains('.');
        !is_input
            && !selects_handler
            && !self.record_ids.are_siblings(expected, actual)
            && !is_destructive
            && (self.is_original || is_nested_default)
    }

    fn is_same_value(&self, name: &str, expected: &str, actual: &str) -> bool {
        if expected == actual
            || expected == ANY_VALUE
            || self.is_input_replacement(expected, actual)
        {
            return true;
        }
        if name.ends_with(OPERATION_FIELD) {
            return false;
        }
        // These change with each build, and are the only values that identify the handler.
        if name == BINARY_FIELD || name == ":next-action" || name.ends_with("sha256Hash") {
            return self.shape_may_differ;
        }
        let are_ids = is_id_segment(expected) && is_id_segment(actual);
        let differs_in_digits = remove_digits(expected) == remove_digits(actual);
        match () {
            _ if name.starts_with(':') => false,
            _ if is_volatile_field(name) => true,
            _ if is_opaque(expected) && is_opaque(actual) => {
                !self.record_ids.are_siblings(expected, actual)
            }
            _ if is_id_field(name) && (are_ids || differs_in_digits) => {
                self.is_same_id(expected, actual)
            }
            // A path or a time of day.
            _ => differs_in_digits && (self.numbers_may_differ || expected.contains(['/', ':'])),
        }
    }
}

impl Signature {
    pub fn from_request(request: &OutgoingRequest) -> Self {
        let url = Url::parse(&request.url).ok();
        let parameters = || url.iter().flat_map(Url::query_pairs);
        let is_socket = request.method == SOCKET_METHOD;
        let is_message = is_socket || parameters().any(|(name, _)| name == "EIO");
        let mut fields = parse_fields(request.body.as_deref().unwrap_or_default(), is_message);
        // A socket's URL identifies the connection, and not the message.
        for (name, value) in parameters().filter(|_| !is_message) {
            insert_text(&format!("?{name}"), &value, 0, &mut fields);
        }
        let headers = request.headers.iter().filter(|it| is_dispatch_header(it.0));
        fields.extend(headers.map(|(name, value)| (format!(":{name}"), value.clone())));
        let overrides = ["_method", "?_method", ":x-http-method-override", ":x-method-override"];
        let method = overrides.iter().find_map(|name| fields.remove(*name));
        let method = method.filter(|it| !it.is_empty()).unwrap_or_else(|| request.method.clone());
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
        Self {
            is_write: [&method, &request.method]
                .iter()
                .any(|method| is_write(method, &request.url, request.body.as_deref())),
            method: method.to_uppercase(),
            host_url: format!("http://{host}"),
            path: url.as_ref().map(|url| decode_path(url.path())).unwrap_or_default(),
            kind: request.kind.clone(),
            fields,
            is_partial: false,
        }
    }

    /// The method and path, with the GraphQL operation. It has no field's value, which may be a secret.
    pub fn describe(&self) -> String {
        match self.get_operation() {
            _ if self.is_socket_message() => format!("a WebSocket message to {}", self.path),
            Some(operation) => format!("{} {} ({operation})", self.method, self.path),
            None => format!("{} {}", self.method, self.path),
        }
    }

    /// Whether `other` repeats this request, apart from tokens, times and long texts.
    pub fn is_repeated_by(&self, other: &Self) -> bool {
        let tolerance = Tolerance {
            input_values: &[],
            record_ids: &RecordIds::default(),
            input_names: &BTreeSet::new(),
            ids_may_differ: false,
            numbers_may_differ: false,
            shape_may_differ: false,
            is_original: false,
            inputs_may_move: false,
            fields_may_be_missing: false,
        };
        self.find_difference(other, &tolerance).is_none()
    }

    pub(super) fn is_socket_message(&self) -> bool {
        self.method == SOCKET_METHOD
    }

    /// Whether its route or its socket event names a read.
    pub(super) fn is_query(&self) -> bool {
        let event = ["0", "method", "event", "type", "action"]
            .iter()
            .find_map(|name| self.fields.get(*name));
        let is_message = self.is_socket_message() || self.path.contains("socket.io");
        match event.filter(|_| is_message || self.fields.contains_key("jsonrpc")) {
            Some(event) => super::is_query_route(event),
            None => {
                self.method == "POST"
                    && self.kind != "document"
                    && super::is_query_route(&self.path)
            }
        }
    }

    /// Whether its method or its URL names an action that cannot be undone, or with `includes_changes` any change.
    pub(super) fn names_action(&self, includes_changes: bool) -> bool {
        let parameters = self.fields.iter().filter(|(name, _)| name.starts_with('?'));
        let url = parameters
            .fold(self.path.clone(), |url, (name, value)| format!("{url} {name} {value}"));
        let categories = [Category::Delete, Category::Revert, Category::SignOut, Category::Change];
        self.method == "DELETE"
            || categories[..3 + usize::from(includes_changes)].iter().any(|it| it.occurs_in(&url))
    }

    /// Tokens and times do not count.
    pub(super) fn has_fields_beyond(&self, input_names: &BTreeSet<String>) -> bool {
        self.fields.keys().any(|name| !is_volatile_field(name) && !input_names.contains(name))
    }

    /// The start of this path and of `other`'s, if they differ only in segments that one of them inserts before the last.
    pub(super) fn find_moved_prefix(&self, other: &Self) -> Option<(String, String)> {
        let [first, second] =
            [self, other].map(|it| Vec::from_iter(it.path.trim_end_matches('/').split('/')));
        let pairs = first.iter().rev().zip(second.iter().rev());
        let suffix_length = pairs.take_while(|(a, b)| a == b && !a.is_empty()).count();
        let [first, second] =
            [&first, &second].map(|segments| &segments[..segments.len() - suffix_length]);
        let (shorter, longer) =
            if first.len() < second.len() { (first, second) } else { (second, first) };
        let is_insertion =
            (1..=2).contains(&(longer.len() - shorter.len())) && longer.starts_with(shorter);
        (self.method == other.method && suffix_length > 0 && is_insertion)
            .then(|| (first.join("/") + "/", second.join("/") + "/"))
    }

    pub(super) fn get_operation(&self) -> Option<&str> {
        let field = self.fields.iter().find(|(name, _)| name.ends_with(OPERATION_FIELD));
        field.map(|(_, operation)| operation.as_str())
    }

    /// Without the segments and extensions that a release adds or drops.
    fn get_segments(&self) -> Vec<&str> {
        let is_version = |it: &str| it.strip_prefix('v').is_some_and(|it| it.parse::<u8>().is_ok());
        let segments = self.path.split('/').map(|segment| {
            let mut stems =
                [".html", ".php", ".json"].into_iter().map(|it| segment.strip_suffix(it));
            stems.find_map(|stem| stem).unwrap_or(segment)
        });
        segments.filter(|it| !matches!(*it, "" | "api" | "index") && !is_version(it)).collect()
    }

    /// Whether both have one method and route, for any record.
    pub(super) fn has_endpoint_of(&self, other: &Self) -> bool {
        let normalize = |signature: &Self| {
            let segments = signature.get_segments().into_iter();
            Vec::from_iter(segments.map(|it| (!is_id_segment(it)).then(|| split_words(it))))
        };
        self.method == other.method
            && (self.is_socket_message() || normalize(self) == normalize(other))
    }

    /// How `actual` differs from this baseline request. `None` if it is the same request.
    pub(super) fn find_difference(&self, actual: &Self, tolerance: &Tolerance) -> Option<String> {
        let (expected_path, actual_path) = (self.get_segments(), actual.get_segments());
        let is_same_path = expected_path.len() == actual_path.len()
            && expected_path.iter().zip(actual_path).all(|(a, b)| tolerance.is_same_segment(a, b));
        if self.method != actual.method || !(is_same_path || self.is_socket_message()) {
            return Some("for another record".into());
        }
        // An upload's content does not select the handler.
        let is_compared = |name: &str| name != BINARY_FIELD || self.is_socket_message();
        let changed = self.fields.iter().find(|(name, expected)| {
            let value = actual.fields.get(*name).filter(|_| is_compared(name));
            value.is_some_and(|value| {
                !tolerance.is_same_value(name, expected, value)
                    && !tolerance.is_release_change(name, expected, value, self.fields.len())
            })
        });
        if let Some((name, _)) = changed {
            return Some(format!("with another `{}`", format_field_name(name)));
        }
        let find_extra_fields = |signature: &'_ Self, other: &Self| -> Vec<(String, String)> {
            let extra =
                signature.fields.iter().filter(|(name, _)| !other.fields.contains_key(*name));
            let extra = extra.filter(|(name, _)| !is_volatile_field(name));
            extra.map(|(name, value)| (name.clone(), value.clone())).collect()
        };
        let is_unset = |value: &str| matches!(value, "" | "0" | "false" | ANY_VALUE);
        // An input value may move to a field with a new name.
        let has_moved = |old: &str, new: &str| {
            tolerance.inputs_may_move
                && tolerance.input_values.iter().any(|pair| pair.0 == old && pair.1 == new)
        };
        let removed_fields = find_extra_fields(self, actual);
        let removed = removed_fields.iter().find(|(_, old)| {
            !is_unset(old) && !actual.fields.values().any(|new| has_moved(old, new))
        });
        let added = find_extra_fields(actual, self).into_iter().find(|(name, new)| {
            // A form's submit button or a flag in a URL may have a name and any value.
            let may_be_flag =
                actual.kind == "document" || (new.is_empty() && name.starts_with('?'));
            !self.is_partial
                && (!is_unset(new) || may_be_flag)
                && !tolerance.input_names.contains(name.trim_start_matches('?'))
                && !removed_fields.iter().any(|(_, old)| has_moved(old, new))
        });
        let has_swapped_parameter = added.as_ref().is_some_and(|(name, _)| name.starts_with('?'))
            && removed_fields.iter().any(|(name, _)| name.starts_with('?'));
        if tolerance.shape_may_differ && !has_swapped_parameter {
            let is_lost_input = |old: &str| {
                let is_sent = |new: &String| {
                    tolerance.inputs_may_move
                        && actual.fields.values().any(|value| value.contains(new))
                };
                let mut inputs = tolerance
                    .input_values
                    .iter()
                    .filter(|pair| !old.is_empty() && pair.0 == old)
                    .peekable();
                inputs.peek().is_some()
                    && !inputs.any(|pair| is_sent(&pair.1))
                    && !actual.is_partial
            };
            let lost = removed_fields.iter().find(|(_, old)| is_lost_input(old));
            let lost = lost.or(removed.filter(|_| !tolerance.fields_may_be_missing));
            return lost.map(|(name, _)| format!("without `{}`", format_field_name(name)));
        }
        let added = added.map(|(name, _)| format!("with `{}`", format_field_name(&name)));
        added.or_else(|| removed.map(|(name, _)| format!("without `{}`", format_field_name(name))))
    }
}
