//! Links the fields of JSON responses to the steps whose targets display their values.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use e2e_page::matcher::record;
use e2e_page::trace_summary::Step;
use e2e_playwright::trace::{Request, Trace};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attempt::{Attempt, is_action};
use super::baseline::TraceDigest;
use super::traffic::{FirstPartySites, is_data_request};

/// Each one costs a read of the archive.
const MAX_PARSED_RESPONSES: usize = 60;
const MAX_PATHS: usize = 200;
const MAX_DEPTH: usize = 12;
/// An exception within this time after a response may come from the code that reads it.
const MAX_HANDLER_DELAY_MS: f64 = 300.0;

/// The fields of one endpoint's JSON responses, as paths such as `.items[].name`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ResponseFields {
    endpoint: String,
    paths: BTreeSet<String>,
    /// The index of a step, and a path whose value its target displays.
    displayed: BTreeSet<(usize, String)>,
}

/// Calls `visit` with the path of each non-null value, and the text of each scalar.
fn visit_fields(value: &Value, path: &str, visit: &mut impl FnMut(&str, Option<&str>)) {
    match value {
        Value::Null => {}
        Value::String(text) => visit(path, Some(text.trim())),
        Value::Number(_) | Value::Bool(_) => visit(path, Some(&value.to_string())),
        _ if path.matches(['.', '[']).count() >= MAX_DEPTH => {}
        Value::Array(items) => {
            visit(path, None);
            items.iter().for_each(|item| visit_fields(item, &format!("{path}[]"), visit));
        }
        Value::Object(fields) => {
            visit(path, None);
            for (key, child) in fields {
                // Other keys are ids or data, which differ between runs and must not be shared.
                let is_name = key.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c));
                visit_fields(child, &format!("{path}.{}", if is_name { key } else { "*" }), visit);
            }
        }
    }
}

fn parse_body(trace: &Trace, request: &Request) -> Option<serde_json::Result<Value>> {
    let body = trace.read_resource(request.response_body.as_ref()?)?;
    (!body.is_empty()).then(|| serde_json::from_slice(&body))
}

fn is_success(request: &Request) -> bool {
    is_data_request(request) && (200..300).contains(&request.status)
}

/// The texts that a step needs: those that it checks, or the keys of the record that it acts on.
fn list_needed_texts(step: &Step) -> Vec<&str> {
    let Some(target) = step.page.as_ref().and_then(|page| page.targets().next()) else {
        return Vec::from_iter(step.expected_text.as_deref());
    };
    let is_data = !is_action(&step.method) || record::find_container(target).is_some();
    let own_texts = target.texts().filter(|_| is_data).map(|(_, text)| text);
    let value = target.attribute("__playwright_value_").filter(|_| !is_action(&step.method));
    own_texts.chain(value).chain(record::find_keys(target)).map(str::trim).collect()
}

pub fn summarize_responses(trace: &Trace, steps: &[Step]) -> Vec<ResponseFields> {
    let mut steps_by_text = HashMap::<&str, BTreeSet<usize>>::new();
    for (index, step) in steps.iter().enumerate() {
        let texts = list_needed_texts(step);
        let words = texts.iter().flat_map(|text| text.split_whitespace());
        // A short word, such as `1`, equals an unrelated field too often.
        for text in words.filter(|word| word.len() > 2).chain(texts.iter().copied()) {
            steps_by_text.entry(text).or_default().insert(index);
        }
    }
    steps_by_text.remove("");
    let (first_party, mut seen_bodies) = (FirstPartySites::from_trace(trace), HashSet::new());
    let requests = trace.requests.iter().rev().filter(|request| {
        is_success(request)
            && request.mime_type.contains("json")
            && first_party.contains(&request.url)
            && seen_bodies.insert((&request.url, &request.response_body))
    });
    let mut responses = BTreeMap::<String, ResponseFields>::new();
    for request in requests.take(MAX_PARSED_RESPONSES) {
        let Some(Ok(body)) = parse_body(trace, request) else { continue };
        let fields = responses.entry(first_party.format_endpoint(request)).or_default();
        visit_fields(&body, "", &mut |path, text| {
            if fields.paths.len() < MAX_PATHS {
                fields.paths.insert(path.to_owned());
            }
            let indexes = text.and_then(|text| steps_by_text.get(text)).into_iter().flatten();
            let later = indexes.filter(|index| request.start < steps[**index].window.end);
            fields.displayed.extend(later.map(|index| (*index, path.to_owned())));
        });
    }
    responses.into_iter().map(|(endpoint, fields)| ResponseFields { endpoint, ..fields }).collect()
}

/// The responses of a failed attempt, compared with the baseline's fields.
pub struct ResponseComparison<'t> {
    pub failing: Attempt<'t>,
    pub digest: &'t TraceDigest,
    /// The index of the failing step in the baseline.
    pub step_index: Option<usize>,
}

impl<'t> ResponseComparison<'t> {
    fn list_requests(&self, fields: &ResponseFields) -> Vec<&'t Request> {
        let first_party = FirstPartySites::from_trace(self.failing.trace);
        let requests = self.failing.trace.requests.iter().rev().filter(|request| {
            is_success(request)
                && request.end < self.failing.get_end_time()
                && first_party.format_endpoint(request) == fields.endpoint
        });
        requests.take(MAX_PARSED_RESPONSES).collect()
    }

    /// The scalar values at each path of the endpoint's responses.
    fn collect_values(&self, fields: &ResponseFields) -> HashMap<String, Vec<String>> {
        let mut values = HashMap::<String, Vec<String>>::new();
        let requests = self.list_requests(fields).into_iter();
        for body in requests.filter_map(|request| parse_body(self.failing.trace, request)?.ok()) {
            visit_fields(&body, "", &mut |path, text| {
                values.entry(path.to_owned()).or_default().extend(text.map(str::to_owned));
            });
        }
        values
    }

    /// Each endpoint with the paths whose values the failing step's target displayed.
    fn list_needed_fields(&self) -> impl Iterator<Item = (&'t ResponseFields, Vec<&'t str>)> {
        self.digest.responses.iter().filter_map(|fields| {
            let needed = fields.displayed.iter().filter(|it| Some(it.0) == self.step_index);
            let paths = Vec::from_iter(needed.map(|(_, path)| path.as_str()));
            (!paths.is_empty()).then_some((fields, paths))
        })
    }

    fn describe_lost_field<'p>(
        &self,
        fields: &ResponseFields,
        paths: impl IntoIterator<Item = &'p str>,
    ) -> Option<String> {
        let values = self.collect_values(fields);
        let path = paths.into_iter().find(|it| !values.is_empty() && !values.contains_key(*it))?;
        let format_path = |path: &str| match path.trim_start_matches('.') {
            "" => "its response".to_owned(),
            path => format!("`{path}`"),
        };
        let mut lists = path.match_indices("[]").map(|(end, _)| (&path[..end], &path[..end + 2]));
        let empty_list =
            lists.find(|(list, item)| values.contains_key(*list) && !values.contains_key(*item));
        Some(match empty_list {
            Some((list, _)) => {
                format!("{} sends no items in {}", fields.endpoint, format_path(list))
            }
            None => format!("{} no longer sends {}", fields.endpoint, format_path(path)),
        })
    }

    /// A field that the failing step's target displayed, and that its endpoint no longer sends.
    pub fn find_lost_field(&self) -> Option<String> {
        self.list_needed_fields()
            .find_map(|(fields, paths)| self.describe_lost_field(fields, paths))
    }

    /// A response that the last action requested or the step displayed, and that is no longer JSON.
    pub fn find_invalid_json(&self) -> Option<String> {
        let is_invalid = |fields: &&ResponseFields| {
            self.list_requests(fields).first().is_some_and(|request| {
                (self.failing.is_triggered_by_last_action(request.start)
                    || fields.displayed.iter().any(|it| Some(it.0) == self.step_index))
                    && parse_body(self.failing.trace, request).is_some_and(|body| body.is_err())
            })
        };
        let fields = self.digest.responses.iter().find(is_invalid)?;
        Some(format!("{} no longer answers with valid JSON", fields.endpoint))
    }

    /// A field that is missing from a response which arrived just before `time`.
    pub fn find_lost_field_before(&self, time: f64) -> Option<String> {
        let is_recent =
            |request: &&Request| request.start < time && time < request.end + MAX_HANDLER_DELAY_MS;
        self.digest
            .responses
            .iter()
            .filter(|fields| self.list_requests(fields).iter().any(is_recent))
            .find_map(|it| self.describe_lost_field(it, it.paths.iter().map(String::as_str)))
    }

    /// The field that the failing step's target displays, if its value is now `received`.
    pub fn find_value_source(&self, received: &str) -> Option<String> {
        self.list_needed_fields().find_map(|(fields, paths)| {
            let values = self.collect_values(fields);
            let has_value = |path: &&str| {
                values.get(*path).is_some_and(|it| it.iter().any(|it| it == received))
            };
            let path = paths.into_iter().find(has_value)?.trim_start_matches('.');
            Some(format!("{} sent that value in `{path}`", fields.endpoint))
        })
    }
}
