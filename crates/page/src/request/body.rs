//! Flattens the body of a request or a WebSocket message into fields.

use std::collections::BTreeMap;

use serde_json::Value;

use super::graphql;

pub(super) type Fields = BTreeMap<String, String>;

/// The field that holds the digest of a body that is not text.
pub(super) const BINARY_FIELD: &str = "#binary";
/// The last path component of the field that holds a GraphQL document's root fields.
pub(super) const OPERATION_FIELD: &str = "#operation";
const MAX_FIELD_COUNT: usize = 2000;
const MAX_NESTING_DEPTH: usize = 32;

/// Whether a WebSocket message only keeps the connection open.
pub(super) fn is_heartbeat(message: &str) -> bool {
    let is_keyword = |text: &str| {
        ["ping", "pong", "heartbeat", "keepalive", "pusher:ping", "pusher:pong"]
            .contains(&text.to_lowercase().as_str())
    };
    let message = message.trim_end_matches('\u{1e}');
    // Engine.IO's ping, pong, probe and upgrade packets, and SignalR's ping.
    matches!(message.trim(), "" | "2" | "3" | "2probe" | "5" | r#"{"type":6}"#)
        || is_keyword(message)
        || match serde_json::from_str(message) {
            Ok(Value::Array(parts)) => parts.get(2).is_some_and(|topic| topic == "phoenix"),
            Ok(value) => ["type", "event", "action", "op", "method"]
                .iter()
                .find_map(|key| value[key].as_str())
                .is_some_and(is_keyword),
            Err(_) => false,
        }
}

/// The fields of a JSON, form or multipart body, by their paths. Other text is the one field `#text`.
pub fn parse_fields(body: &str, is_message: bool) -> Fields {
    let mut fields = Fields::new();
    // Socket.IO prefixes a packet type and a sequence number, and SignalR appends a separator.
    let payload =
        body.trim_start_matches(|character: char| is_message && character.is_ascii_digit());
    let payload = payload.trim_end_matches('\u{1e}');
    if let Ok(mut value @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(payload) {
        remove_sequence_numbers(&mut value, is_message);
        flatten_value("", &value, 0, &mut fields);
    } else if body.starts_with("--") {
        for part in body.split("; name=\"").skip(1) {
            let Some((head, rest)) = part.split_once("\r\n\r\n") else { continue };
            let value = rest.split("\r\n--").next().filter(|_| !head.contains("filename="));
            let name = head.split('"').next().unwrap_or_default();
            insert_text(name, value.unwrap_or_default(), 0, &mut fields);
        }
    } else if body.contains(|character: char| {
        character == '\u{fffd}' || (character.is_control() && !character.is_whitespace())
    }) {
        fields
            .insert(BINARY_FIELD.into(), e2e_core::Digest::hash_bytes(body.as_bytes()).to_string());
    } else if body.contains('=') && !body.contains(char::is_whitespace) {
        for (name, value) in url::form_urlencoded::parse(body.as_bytes()) {
            insert_text(&name, &value, 0, &mut fields);
        }
    } else if !body.is_empty() {
        insert_text("#text", body, 0, &mut fields);
    }
    fields
}

/// An RPC envelope numbers its messages, and that number identifies no record.
fn remove_sequence_numbers(message: &mut Value, is_message: bool) {
    match message {
        Value::Object(envelope) => {
            if ["jsonrpc", "params"].iter().any(|key| envelope.contains_key(*key))
                || (is_message
                    && envelope.get("payload").is_some_and(|inner| inner["query"].is_string()))
            {
                envelope.remove("id");
            }
            envelope.retain(|key, _| {
                !is_message || !matches!(key.as_str(), "ref" | "join_ref" | "seq" | "invocationId")
            });
        }
        // Phoenix sends `[join_ref, ref, topic, event, payload]`.
        Value::Array(parts) if is_message && parts.len() == 5 && parts[4].is_object() => {
            parts.drain(..2);
        }
        _ => {}
    }
}

fn flatten_value(path: &str, value: &Value, depth: usize, fields: &mut Fields) {
    let join = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match value {
        _ if depth > MAX_NESTING_DEPTH => {}
        Value::Object(entries) => {
            entries
                .iter()
                .for_each(|(key, entry)| flatten_value(&join(key), entry, depth + 1, fields));
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                flatten_value(&join(&index.to_string()), item, depth + 1, fields);
            }
        }
        Value::String(text) => insert_text(path, text, depth, fields),
        Value::Null => insert_text(path, "", depth, fields),
        other => insert_text(path, &other.to_string(), depth, fields),
    }
}

/// A value may be JSON or GraphQL itself. A repeated `name` keeps each of its values.
pub(super) fn insert_text(name: &str, text: &str, depth: usize, fields: &mut Fields) {
    if fields.len() >= MAX_FIELD_COUNT {
        return;
    }
    if let Ok(value @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
        return flatten_value(name, &value, depth + 1, fields);
    }
    let may_be_graphql = name.ends_with("query") || name == "#text";
    if let Some(document) = may_be_graphql.then(|| graphql::parse_document(text)).flatten() {
        let root_fields = Vec::from_iter(document.root_fields).join(",");
        fields.insert(format!("{name}.{OPERATION_FIELD}"), root_fields);
        // Arguments that are written in the document, and not passed as variables.
        let arguments = text.split('(').skip(1).filter_map(|rest| rest.split(')').next());
        let arguments =
            arguments.flat_map(|list| list.split(',')).filter(|name| !name.contains('$'));
        for (key, value) in arguments.filter_map(|argument| argument.rsplit_once(':')) {
            let key = key.rsplit([' ', '{']).next().unwrap_or_default();
            fields.insert(format!("{name}.{key}"), value.trim_matches([' ', '"', '}']).to_owned());
        }
        return;
    }
    let mut key = name.to_owned();
    for index in 1.. {
        if !fields.contains_key(&key) {
            break;
        }
        key = format!("{name}.{index}");
    }
    fields.insert(key, text.to_owned());
}
