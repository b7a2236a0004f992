//! Derives the faults of a recorded run, each as a set of responses that replace the recorded ones.

use std::collections::BTreeMap;

use base64::Engine;
use e2e_core::vocabulary::Category;
use e2e_scenario::outcome::{contains_value, replace_value};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::traffic::{decode_values, get_path};

/// A shorter value occurs in any response by chance.
const MIN_VALUE_CHARS: usize = 2;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub(super) struct Response {
    pub status: i32,
    pub headers: Vec<(String, String)>,
    #[serde(serialize_with = "serialize_base64")]
    pub body: Vec<u8>,
}

fn serialize_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&base64::engine::general_purpose::STANDARD.encode(bytes))
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Exchange {
    pub method: String,
    pub url: String,
    pub request_body: String,
    pub is_write: bool,
    pub response: Response,
    /// Such as `PUT /api/tools/*`.
    #[serde(skip)]
    pub endpoint: String,
    /// The typed texts that the request carries.
    #[serde(skip)]
    pub inputs: Vec<String>,
    /// It carries a password, and is the first write.
    #[serde(skip)]
    pub is_sign_in: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FaultKind {
    ServerError,
    LostWrite,
    IgnoredQuery,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FaultOutcome {
    Detected,
    Missed,
    Untested,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub endpoint: String,
    pub outcome: FaultOutcome,
    /// Why the fault is untested, or was missed without a run.
    pub reason: Option<String>,
    /// By exchange index. Empty if the outcome needs no run.
    #[serde(skip)]
    pub(super) overrides: BTreeMap<usize, Response>,
}

impl Fault {
    pub(super) fn new(
        kind: FaultKind,
        endpoint: &str,
        overrides: BTreeMap<usize, Response>,
    ) -> Self {
        Self {
            kind,
            endpoint: endpoint.into(),
            outcome: FaultOutcome::Untested,
            reason: None,
            overrides,
        }
    }

    pub(super) fn with_outcome(self, outcome: FaultOutcome, reason: &str) -> Self {
        Self { outcome, reason: Some(reason.into()), ..self }
    }

    /// What follows the endpoint in a sentence.
    pub fn describe_kind(&self) -> &'static str {
        match self.kind {
            FaultKind::ServerError => "fails with a server error",
            FaultKind::LostWrite => "succeeds and changes nothing",
            FaultKind::IgnoredQuery => "ignores its input",
        }
    }
}

pub(super) fn list_faults(exchanges: &[Exchange]) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut sign_in = None;
    for (index, exchange) in exchanges.iter().enumerate() {
        let endpoint = &exchange.endpoint;
        if !exchange.is_write {
            let is_new = !faults
                .iter()
                .any(|it: &Fault| it.kind == FaultKind::IgnoredQuery && it.endpoint == *endpoint);
            faults.extend(
                (is_new && !exchange.inputs.is_empty())
                    .then(|| build_query_fault(exchanges, index)),
            );
            continue;
        }
        if exchange.response.status >= 500 {
            let fault = Fault::new(FaultKind::ServerError, endpoint, BTreeMap::new());
            faults.push(
                fault
                    .with_outcome(FaultOutcome::Missed, "the app answered so, and the test passed"),
            );
            continue;
        }
        let changes_session = exchange.is_sign_in || Category::SignOut.occurs_in(endpoint.as_str());
        let stale_reads =
            if changes_session { BTreeMap::new() } else { revert_reads(exchanges, index) };
        let error = Response {
            status: 500,
            headers: vec![("content-type".into(), "text/plain".into())],
            body: b"Internal Server Error".into(),
        };
        let overrides = stale_reads.clone().into_iter().chain([(index, error)]).collect();
        let server_error = Fault::new(FaultKind::ServerError, endpoint, overrides);
        if exchange.is_sign_in {
            sign_in = Some(server_error);
            continue;
        }
        faults.push(server_error);
        if !changes_session && exchange.response.status < 400 {
            let is_unread = stale_reads.is_empty();
            let fault = Fault::new(FaultKind::LostWrite, endpoint, stale_reads);
            faults.push(match is_unread {
                true => fault.with_outcome(
                    FaultOutcome::Missed,
                    "the test loads nothing that the request changes",
                ),
                false => fault,
            });
        }
    }
    // In any other test, signing in is a precondition.
    if faults.is_empty() { Vec::from_iter(sign_in) } else { faults }
}

fn is_same_read(first: &Exchange, second: &Exchange) -> bool {
    !first.is_write
        && first.response.status == 200
        && (&first.method, &first.url, &first.request_body)
            == (&second.method, &second.url, &second.request_body)
}

/// The reads after write `index`, as they would be if it had changed nothing.
fn revert_reads(exchanges: &[Exchange], index: usize) -> BTreeMap<usize, Response> {
    let (earlier, write) = (&exchanges[..index], &exchanges[index]);
    let since_previous_write =
        earlier.iter().rposition(|it| it.is_write).map_or(earlier, |last| &earlier[last..]);
    // A value that was there before the write would still be there.
    let is_new = |value: &&String| {
        value.chars().count() >= MIN_VALUE_CHARS
            && !earlier
                .iter()
                .any(|it| contains_value(&String::from_utf8_lossy(&it.response.body), value))
    };
    let new_values = Vec::from_iter(write.inputs.iter().filter(is_new));
    let mut redirect_target = (300..400).contains(&write.response.status);
    let mut revert = |read: &Exchange| {
        let find_earlier = |candidates: &[Exchange]| {
            candidates.iter().rfind(|it| is_same_read(it, read)).map(|it| it.response.clone())
        };
        let text = std::str::from_utf8(&read.response.body).ok()?;
        let scrambled = new_values
            .iter()
            .filter(|value| !has_duplicate_records(text, value))
            .fold(text.to_owned(), |text, value| scramble_value(&text, value));
        let scrambled = (scrambled != text)
            .then(|| Response { body: scrambled.into(), ..read.response.clone() });
        // The page after a redirect keeps its success message.
        let response = match std::mem::take(&mut redirect_target) {
            true => scrambled.or_else(|| find_earlier(earlier)),
            false => {
                find_earlier(since_previous_write).or(scrambled).or_else(|| find_earlier(earlier))
            }
        };
        response.filter(|it| it.body != read.response.body)
    };
    let later_reads = exchanges
        .iter()
        .enumerate()
        .skip(index + 1)
        .filter(|(_, it)| !it.is_write && it.response.status == 200);
    later_reads.filter_map(|(read_index, read)| Some((read_index, revert(read)?))).collect()
}

/// Whether two rows of a table or two items of a JSON list have `value`. A write added only one of them.
fn has_duplicate_records(text: &str, value: &str) -> bool {
    fn has_duplicate_items(json: &Value, value: &str) -> bool {
        match json {
            Value::Array(items) => {
                items.iter().filter(|it| contains_value(&it.to_string(), value)).count() > 1
                    || items.iter().any(|it| has_duplicate_items(it, value))
            }
            Value::Object(fields) => fields.values().any(|it| has_duplicate_items(it, value)),
            _ => false,
        }
    }
    let rows = text.split("<tr").skip(1).filter_map(|row| Some(row.split_once("</tr")?.0));
    // A value with a run's timestamp was in the app only once, however often a response repeats it.
    let is_unique = value.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() >= 6);
    !is_unique
        && (rows.filter(|row| contains_value(row, value)).count() > 1
            || serde_json::from_str(text).is_ok_and(|json| has_duplicate_items(&json, value)))
}

/// Replaces `value` and its HTML and JSON encodings with another text of the same form.
fn scramble_value(text: &str, value: &str) -> String {
    let scramble = |c: char| match c {
        '1'..='8' => char::from(c as u8 + 1),
        '9' => '1',
        _ if c.is_alphabetic() => 'x',
        _ => c,
    };
    let replacement =
        String::from_iter(value.chars().filter(|c| !"\"'<>&\\\n".contains(*c)).map(scramble));
    let json = serde_json::json!(value).to_string();
    let json = &json[1..json.len() - 1];
    let escape_unit = |unit: u16| {
        if unit < 0x80 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") }
    };
    let ascii_json = String::from_iter(json.encode_utf16().map(escape_unit));
    let html = value
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;");
    let encodings = [
        value.to_owned(),
        json.to_owned(),
        ascii_json,
        html.replace('\'', "&#39;"),
        html.replace('\'', "&#x27;"),
    ];
    encodings
        .iter()
        .fold(text.to_owned(), |text, encoded| replace_value(&text, encoded, &replacement))
}

/// Answers read `index`, and the later ones with typed text, with an earlier response that had none.
fn build_query_fault(exchanges: &[Exchange], index: usize) -> Fault {
    let query = &exchanges[index];
    let get_operation = |it: &Exchange| {
        serde_json::from_str::<Value>(&it.request_body).ok().map(|body| body["query"].clone())
    };
    let is_same_endpoint = |it: &Exchange| {
        !it.is_write
            && it.method == query.method
            && get_path(&it.url) == get_path(&query.url)
            && (!it.request_body.contains("\"variables\"")
                || get_operation(it) == get_operation(query))
    };
    // The requests of a search that runs on each key have a prefix of the text.
    let has_prefix = |it: &Exchange| {
        let values = decode_values(&it.url, &it.request_body);
        values.lines().any(|value| {
            value.contains(char::is_alphabetic)
                && query.inputs.iter().any(|input| input.starts_with(value))
        })
    };
    let unfiltered = exchanges[..index]
        .iter()
        .rfind(|it| is_same_endpoint(it) && it.response.status == 200 && !has_prefix(it));
    let filtered = exchanges
        .iter()
        .enumerate()
        .skip(index)
        .filter(|(_, it)| is_same_endpoint(it) && !it.inputs.is_empty());
    let overrides = filtered.filter_map(|(index, _)| Some((index, unfiltered?.response.clone())));
    let fault = Fault::new(FaultKind::IgnoredQuery, &query.endpoint, overrides.collect());
    match unfiltered {
        Some(_) => fault,
        None => {
            fault.with_outcome(FaultOutcome::Untested, "the test never loads the unfiltered result")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is `METHOD PATH STATUS BODY INPUT`, with `-` for no input.
    fn describe_faults(lines: &[&str]) -> Vec<String> {
        let parse_exchange = |line: &&str| {
            let [method, path, status, body, input] = Vec::from_iter(line.split(' '))[..] else {
                panic!("{line}")
            };
            Exchange {
                method: method.into(),
                url: format!("http://app.invalid{path}"),
                is_write: method != "GET",
                response: Response {
                    status: status.parse().unwrap(),
                    body: body.into(),
                    ..Response::default()
                },
                endpoint: format!("{method} {}", path.split('?').next().unwrap()),
                inputs: Vec::from_iter((input != "-").then(|| input.to_owned())),
                is_sign_in: path == "/login",
                ..Exchange::default()
            }
        };
        let describe = |fault: &Fault| {
            let bodies = fault.overrides.iter().filter(|it| it.1.status != 500);
            let bodies =
                bodies.map(|(index, it)| format!(" {index}={}", String::from_utf8_lossy(&it.body)));
            format!("{:?} {:?}{}", fault.kind, fault.outcome, String::from_iter(bodies))
        };
        list_faults(&Vec::from_iter(lines.iter().map(parse_exchange)))
            .iter()
            .map(describe)
            .collect()
    }

    #[test]
    fn each_write_and_query_gets_its_faults() {
        for (lines, expected) in [
            (&["GET /a 200 [] -"][..], &[][..]),
            (&["POST /login 200 ok ada"], &["ServerError Untested"]),
            (&["POST /login 200 ok ada", "POST /a 500 no Ann"], &["ServerError Missed"]),
            (&["POST /a 201 ok Ann"], &["ServerError Untested", "LostWrite Missed"]),
            (&["POST /a 422 no Ann"], &["ServerError Untested"]),
            (
                &["GET /a 200 [Bob] -", "DELETE /a/1 204 ok -", "GET /a 200 [] -"],
                &["ServerError Untested 2=[Bob]", "LostWrite Untested 2=[Bob]"],
            ),
            (
                &["GET /a 200 none -", "POST /a 303 ok Ann", "GET /a 200 saved:Ann -"],
                &["ServerError Untested 2=saved:xxx", "LostWrite Untested 2=saved:xxx"],
            ),
            (
                &["GET /a 200 Ann -", "POST /a 303 ok Ann", "GET /a 200 Ann,Ann -"],
                &["ServerError Untested 2=Ann", "LostWrite Untested 2=Ann"],
            ),
            (
                &["GET /a 200 Ann,Bob -", "GET /a?q=A 200 Ann -", "GET /a?q=Ann 200 Ann Ann"],
                &["IgnoredQuery Untested 2=Ann,Bob"],
            ),
            (
                &["POST /a 201 ok Ann", r#"GET /a 200 [{"name":"Ann"},{"name":"Ann"}] -"#],
                &["ServerError Untested", "LostWrite Missed"],
            ),
            (&["GET /a?q=Ann 200 Ann Ann"], &["IgnoredQuery Untested"]),
        ] {
            assert_eq!(describe_faults(lines), expected, "{lines:?}");
        }
    }
}
