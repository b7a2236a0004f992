//! Stores a baseline's fingerprints in the shared cache, so that a machine with no local baseline can heal the test.
//!
//! They are the steps, the structure and words of their pages, and the requests that they caused. Passwords,
//! headers, cookies, responses, images and token-like strings are excluded.

use std::sync::LazyLock;

use e2e_core::redaction::{mask_credentials, mask_json};
use e2e_page::request::{ANY_VALUE, Baseline};
use e2e_page::trace_summary::TraceSummary;
use e2e_playwright::report::{Outcome, TestResult};
use e2e_playwright::trace::{Trace, summarize_trace};
use e2e_project::Project;
use e2e_project::secrets::{MASK, Redactor};
use e2e_runs::triage::{TraceDigest, get_shared_entry_name};
use rayon::prelude::*;
use regex::Regex;

pub(crate) fn fetch_summary(project: &Project, test_id: &str) -> Option<TraceSummary> {
    serde_json::from_slice(&project.shared.as_ref()?.get(&get_shared_entry_name(test_id))?).ok()
}

pub fn share_fingerprints<'t>(project: &Project, tests: impl Iterator<Item = &'t TestResult>) {
    let pool = e2e_core::create_thread_pool(None);
    let (Some(cache), Ok(project_redactor), Ok(pool)) =
        (&project.shared, Redactor::from_project(project), pool)
    else {
        return;
    };
    let share = |test: &&TestResult| {
        let trace_path = e2e_playwright::baseline_traces::find_for_test(
            project,
            &test.file,
            &test.title,
            &test.project,
        )?;
        // The run has already reported a trace of an unknown format.
        let trace = Trace::open_supported(&trace_path).ok()?;
        let summary = Some(summarize_trace(&trace)).filter(|summary| !summary.steps.is_empty())?;
        let digest = TraceDigest::from_trace(&trace, &summary);
        Some(cache.put(
            &get_shared_entry_name(&test.id()),
            &serialize_redacted(summary, &digest, &project_redactor),
        ))
    };
    let passed: Vec<_> = tests.filter(|test| test.outcome == Outcome::Passed).collect();
    pool.install(|| passed.par_iter().filter_map(share).count());
}

/// Whether a field's value may select what the server does, as `delete` does, and contains no prose or address.
fn is_identifier(value: &str) -> bool {
    const MAX_LENGTH: usize = 60;
    value.len() <= MAX_LENGTH && !value.contains(|it: char| it.is_whitespace() || it == '@')
}

/// A field that is not shared keeps its name, and matches any value.
fn redact_baseline(baseline: &mut Baseline, is_shared: impl Fn(&str, &str) -> bool) {
    for (_, request) in &mut baseline.requests {
        // These contain a digest or a handler's name, which the guard compares exactly.
        let is_selector = |name: &str| name.starts_with(':') || name.ends_with("#binary");
        for (name, value) in request.fields.iter_mut().filter(|(name, _)| !is_selector(name)) {
            if !is_shared(name, value) {
                *value = ANY_VALUE.into();
            }
        }
        // A digest would confirm a guess at the body.
        request.fields.entry("#binary".into()).and_modify(|digest| *digest = MASK.into());
        request.fields.retain(|name, _| is_shared("", name));
    }
}

fn serialize_redacted(
    mut summary: TraceSummary,
    digest: &TraceDigest,
    project_redactor: &Redactor,
) -> Vec<u8> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[A-Za-z0-9_+=-]{20,}").expect("the pattern is valid"));
    let is_private = e2e_core::redaction::is_private_name;
    let mut secrets = Vec::from_iter(summary.passwords());
    for step in &mut summary.steps {
        let field = step.page.as_ref().and_then(|page| page.target());
        let is_plain =
            field.is_some_and(|field| !field.is_password()) && !is_private(&step.selector);
        secrets.extend(step.input_value.take_if(|_| !is_plain));
        step.page
            .iter_mut()
            .chain(&mut step.after)
            .for_each(|page| page.strip_private_content(is_private));
        // JSON has no infinity.
        step.window.end = step.window.end.min(f64::MAX);
    }
    let input_values: Vec<String> =
        summary.steps.iter().filter_map(|step| step.input_value.clone()).collect();
    let routes = summary
        .writes
        .iter_mut()
        .map(|write| &mut write.route)
        .chain(summary.reads.iter_mut().map(|(_, route)| route));
    routes.for_each(|route| route.query.retain(|name, _| !is_private(name)));

    let redactor = project_redactor.clone().with_secrets(secrets);
    let mask = |text: &str| {
        let is_random = |word: &str| word.bytes().filter(u8::is_ascii_digit).count() > 1;
        let mask_token = |found: &regex::Captures| {
            if is_random(&found[0]) { MASK.to_owned() } else { found[0].to_owned() }
        };
        TOKEN.replace_all(&mask_credentials(&redactor.redact_text(text)), mask_token).into_owned()
    };
    if let Some(baseline) = &mut summary.baseline {
        redact_baseline(baseline, |name, value| {
            let is_shareable = !is_private(name) && mask(value) == value;
            is_shareable && (input_values.iter().any(|text| text == value) || is_identifier(value))
        });
    }
    let mut value = serde_json::json!(summary);
    value[TraceDigest::FIELD] = serde_json::json!(digest);
    mask_json(&mut value, &mask);
    value.to_string().into_bytes()
}
