//! What triage knows of a test's last passing run. A local trace and a shared cache entry give the same value.

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::Digest;
use e2e_page::trace_summary::{TraceSummary, get_file_name};
use e2e_playwright::trace::{Call, Trace, summarize_trace};
use e2e_project::Project;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attempt::{Attempt, get_selector};
use super::elements::mask_volatile_text;
use super::responses::{ResponseFields, summarize_responses};
use super::traffic::{FirstPartySites, normalize_error};

/// The parameters of a call that the test's source sets, besides its locator and typed text.
const AUTHORED_PARAMS: [&str; 7] =
    ["url", "key", "options", "expression", "expectedText", "expectedNumber", "isNot"];

/// A digest of text that may contain a secret. It is too short to confirm a guess.
pub(super) type Checksum = String;

pub(super) fn compute_checksum(text: &str) -> Checksum {
    Digest::hash_bytes(text).to_string()[..3].to_owned()
}

pub struct Baseline {
    pub summary: TraceSummary,
    pub digest: TraceDigest,
}

/// The facts of a passing run that a [`TraceSummary`] lacks. It has no value from any response.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TraceDigest {
    pub(super) endpoints: Vec<Endpoint>,
    pub(super) responses: Vec<ResponseFields>,
    pub(super) page_errors: BTreeSet<Checksum>,
    pub(super) dialog_count: usize,
    /// A checksum of each source file that made a call.
    sources: BTreeSet<u32>,
    file_names: BTreeSet<String>,
    pub(super) arguments: BTreeSet<Checksum>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Endpoint {
    /// As in `GET /api/items/:id`.
    pub name: String,
    /// Negative for a request with no response.
    pub statuses: BTreeSet<i32>,
    pub max_duration_ms: f64,
}

impl TraceDigest {
    /// The field of a shared cache entry that contains the digest.
    pub const FIELD: &str = "digest";

    pub fn from_trace(trace: &Trace, summary: &TraceSummary) -> Self {
        let first_party = FirstPartySites::from_trace(trace);
        let mut endpoints = BTreeMap::<String, Endpoint>::new();
        for request in &trace.requests {
            let name = first_party.format_endpoint(request);
            let endpoint =
                endpoints.entry(name.clone()).or_insert(Endpoint { name, ..Endpoint::default() });
            endpoint.statuses.insert(request.status);
            endpoint.max_duration_ms = endpoint.max_duration_ms.max(request.end - request.start);
        }
        Self {
            endpoints: endpoints.into_values().collect(),
            responses: summarize_responses(trace, &summary.steps),
            page_errors: trace
                .page_errors
                .iter()
                .map(|(_, text)| compute_checksum(&normalize_error(text)))
                .collect(),
            dialog_count: trace.dialogs.len(),
            sources: trace.sources.clone(),
            file_names: list_file_names(trace).map(str::to_owned).collect(),
            arguments: trace.calls.iter().filter_map(hash_arguments).collect(),
        }
    }

    /// Whether a source file of the baseline run has other content in `trace`.
    pub(super) fn has_edited_source(&self, trace: &Trace) -> bool {
        let new_files = BTreeSet::from_iter(
            list_file_names(trace).filter(|name| !self.file_names.contains(*name)),
        );
        !self.sources.is_empty()
            && trace.sources.difference(&self.sources).count() > new_files.len()
    }

    /// False for a call of a `beforeAll` hook that ran with another test in the baseline run.
    pub(super) fn has_caller(&self, call: &Call) -> bool {
        call.stack.first().is_none_or(|(path, _)| self.file_names.contains(get_file_name(path)))
    }

    pub(super) fn find_endpoint(&self, name: &str) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.name == name)
    }
}

fn list_file_names(trace: &Trace) -> impl Iterator<Item = &str> {
    trace.calls.iter().flat_map(|call| &call.stack).map(|(path, _)| get_file_name(path))
}

pub(super) fn hash_arguments(call: &Call) -> Option<Checksum> {
    (call.has_selector() || ["goto", "expect"].contains(&call.method.as_str())).then(|| {
        // A field's value, or a single character that is pressed, may be a password or part of one.
        let is_typed = call.params["expression"] == "to.have.value"
            || call.params["key"].as_str().is_some_and(|key| key.chars().count() == 1);
        let names = AUTHORED_PARAMS.iter().filter(|_| !is_typed);
        let values = Value::from_iter(names.map(|name| call.params[name].clone()));
        compute_checksum(&mask_volatile_text(&format!("{} {values}", call.method)))
    })
}

/// A call of the failed attempt, and the index of the baseline step that it repeats.
pub(super) type AlignedCall<'t> = (&'t Call, Option<usize>);

impl Baseline {
    pub fn from_trace(trace: &Trace) -> Self {
        let summary = summarize_trace(trace);
        Self { digest: TraceDigest::from_trace(trace, &summary), summary }
    }

    /// Parses a shared cache entry: a [`TraceSummary`] with a digest in [`TraceDigest::FIELD`].
    pub fn from_shared_entry(entry: &[u8]) -> Option<Self> {
        let mut entry: Value = serde_json::from_slice(entry).ok()?;
        let digest = serde_json::from_value(entry.get_mut(TraceDigest::FIELD)?.take()).ok()?;
        Some(Self { summary: serde_json::from_value(entry).ok()?, digest })
    }

    pub fn fetch_shared(project: &Project, test_id: &str) -> Option<Self> {
        Self::from_shared_entry(&project.shared.as_ref()?.get(&get_shared_entry_name(test_id))?)
    }

    /// Aligns each call of `failing` that has a selector.
    pub(super) fn align_calls<'t>(&self, failing: Attempt<'t>) -> Vec<AlignedCall<'t>> {
        let (steps, mut next_index) = (&self.summary.steps, 0);
        let align_call = |call: &'t Call| {
            let has_method = |index: &usize| steps[*index].method == call.method;
            let is_same =
                |index: &usize| has_method(index) && steps[*index].selector == get_selector(call);
            // A retried step repeats an earlier one, and a selector with a generated name differs in each run.
            let index = (next_index..steps.len())
                .find(is_same)
                .or_else(|| (0..next_index).rfind(is_same))
                .or_else(|| {
                    (next_index..steps.len())
                        .next()
                        .filter(has_method)
                        .filter(|_| self.digest.has_caller(call))
                });
            next_index = index.map_or(next_index, |index| next_index.max(index + 1));
            (call, index)
        };
        failing.list_calls().filter(|call| call.has_selector()).map(align_call).collect()
    }
}

/// The name of a passing test's fingerprints in the shared cache.
pub fn get_shared_entry_name(test_id: &str) -> String {
    format!("fingerprints-v1/{}/{test_id}", env!("CARGO_PKG_VERSION"))
}
