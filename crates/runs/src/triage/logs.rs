//! All the requests and console messages of one test, in more detail than the timeline.

use e2e_core::{Error, Result};
use e2e_playwright::baseline_traces;
use e2e_project::Project;
use e2e_project::secrets::Redactor;
use serde::Serialize;

use crate::Record;
use crate::triage::FailureCase;
use crate::triage::classify::attempt::Attempt;
use crate::triage::classify::traffic::FirstPartySites;
use crate::triage::diagnosis::format_excerpt;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NetworkEntry {
    pub at_ms: u64,
    pub method: String,
    pub url: String,
    /// `None` when there was no response.
    pub status: Option<i32>,
    pub kind: String,
    pub duration_ms: u64,
    pub is_first_party: bool,
    pub is_failure: bool,
    /// The network error, or the start of a failed first-party request's response body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsoleEntry {
    pub at_ms: u64,
    /// `page-error` for an uncaught exception.
    pub level: String,
    pub text: String,
}

pub struct Logs {
    pub network: Vec<NetworkEntry>,
    pub console: Vec<ConsoleEntry>,
    /// The screen at the failing step, as a JPEG.
    pub screenshot: Option<Vec<u8>>,
}

impl Logs {
    /// For a test that passed, they are those of its latest pass.
    pub fn from_record(project: &Project, record: &Record, id: &str) -> Result<Self> {
        let mut tests: Vec<_> =
            record.tests.iter().filter(|test| test.result.id().starts_with(id)).collect();
        tests.sort_by_key(|test| (test.result.id(), !test.has_failed()));
        tests.dedup_by_key(|test| test.result.id());
        let [test] = tests[..] else {
            return Err(Error::input(format!(
                "`{id}` is not the id of one test of run {}",
                record.id
            ))
            .hint("`e2e-ai triage` lists the ids."));
        };
        let (result, directory) = (&test.result, record.get_directory(project));
        let baseline =
            baseline_traces::find_for_test(project, &result.file, &result.title, &result.project);
        let path = if test.has_failed() {
            test.files.get("trace").map(|path| directory.join(path))
        } else {
            baseline.clone()
        };
        let mut case = FailureCase::read(result, path.as_deref(), baseline.as_deref());
        let redactor = Redactor::from_project(project)?.with_secrets(case.passwords());
        let trace = case.trace.take().ok_or_else(|| {
            let no_trace_error = || {
                Error::input(format!("“{}” has no trace on this machine", result.title))
                    .hint("Run that test here, with `playwright.traceMode` on.")
            };
            case.trace_errors.pop().unwrap_or_else(no_trace_error)
        })?;
        let mask = |text: &str| match project.config.redact {
            true => crate::triage::sanitizer::mask_private(&redactor.redact_text(text)),
            false => redactor.redact_text(text),
        };
        let (first_party, start) = (
            FirstPartySites::from_trace(&trace),
            trace.calls.first().map_or(0.0, |call| call.start),
        );
        let network = trace.requests.iter().map(|request| {
            let (is_first_party, is_failure) =
                (first_party.contains(&request.url), !(100..400).contains(&request.status));
            let is_text =
                request.mime_type.contains("json") || request.mime_type.starts_with("text/plain");
            let body = || {
                trace.read_resource(
                    request
                        .response_body
                        .as_ref()
                        .filter(|_| is_failure && is_first_party && is_text)?,
                )
            };
            NetworkEntry {
                at_ms: (request.start - start) as u64,
                method: request.method.clone(),
                url: mask(&request.url),
                status: Some(request.status).filter(|status| *status >= 0),
                kind: request.kind.clone(),
                duration_ms: (request.end - request.start) as u64,
                is_first_party,
                is_failure,
                detail: request
                    .failure
                    .clone()
                    .or_else(|| Some(format_excerpt(&mask(&String::from_utf8_lossy(&body()?))))),
            }
        });
        let lines = trace.console.iter().map(|line| (line.time, line.level.as_str(), &line.text));
        let thrown = trace.page_errors.iter().map(|(time, text)| (*time, "page-error", text));
        let entry = |(time, level, text): (f64, &str, &String)| ConsoleEntry {
            at_ms: (time - start) as u64,
            level: level.into(),
            text: mask(text),
        };
        let mut console: Vec<ConsoleEntry> = lines.chain(thrown).map(entry).collect();
        console.sort_by_key(|entry| entry.at_ms);
        let screenshot = result.main_error().and_then(|error| {
            trace.read_screenshot_at(Attempt::from_failure(&trace, error).get_end_time())
        });
        Ok(Self { network: network.collect(), console, screenshot })
    }
}
