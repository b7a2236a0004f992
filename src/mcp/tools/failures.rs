//! The failures of a run, and the evidence of each.

use e2e_core::{Error, Result};
use e2e_playwright::report::Outcome;
use e2e_project::Project;
use e2e_runs::triage::{Failure, Logs, Triage, render};
use e2e_runs::{Phase, Record};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::mcp::call::{Call, Reply};

const MAX_TIMELINE_ENTRIES: usize = 12;

/// The named run, or the suite's newest, or the newest of all.
pub fn find_run(project: &Project, id: Option<String>, suite: Option<String>) -> Result<Record> {
    let newest = Record::find_or_latest(project, id.as_deref())?;
    let Some(suite) = suite.filter(|suite| id.is_none() && *suite != newest.suite) else {
        return Ok(newest);
    };
    let found = Record::load_all(project).find(|run| run.suite == suite);
    found.ok_or_else(|| {
        Error::input(format!("suite `{suite}` has no recorded run")).hint("Run it with run_e2e.")
    })
}

pub fn summarize_failures(triage: &Triage) -> Vec<Value> {
    let summarize = |it: &Failure| json!({ "testId": it.test_id, "file": it.file, "line": it.line, "title": it.title, "project": it.project, "outcome": it.outcome, "error": it.error.format_brief() });
    triage.failures.iter().map(summarize).collect()
}

/// Declares a tool's arguments: the given fields, and those that select a run.
macro_rules! run_arguments {
    ($(#[$attribute:meta])* $name:ident { $($(#[$field_attribute:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$attribute])*
        #[derive(Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            $($(#[$field_attribute])* $field: $kind,)*
            /// The run's id, instead of the newest.
            #[serde(alias = "run")]
            run_id: Option<String>,
            /// The newest run of this suite.
            suite: Option<String>,
        }

        impl $name {
            fn open(&self, call: &Call) -> Result<(Project, Record)> {
                let project = call.global.open_project()?;
                let record = find_run(&project, self.run_id.clone(), self.suite.clone())?;
                if record.phase != Phase::Done {
                    return Err(Error::input(format!("run {} has not ended", record.id))
                        .hint("Poll run_status, or name another with `runId`."));
                }
                Ok((project, record))
            }
        }
    };
}

run_arguments! {
    /// The last run's counts, its failures with their stable test ids, and the tests that were skipped or not run.
    List {}
}

pub fn list_failures(call: &Call, list: List) -> Result<Reply> {
    let (project, record) = list.open(call)?;
    let triage = Triage::read(&project, &record, None)?;
    let list_with_outcome = |outcome: Outcome| {
        let tests = record
            .tests
            .iter()
            .map(|test| &test.result)
            .chain(&record.unaffected_tests)
            .filter(move |test| test.outcome == outcome);
        Value::from_iter(tests.map(|test| json!({ "testId": test.id(), "file": test.file, "line": test.line, "title": test.title })))
    };
    Ok(Reply::from_document(json!({
        "runId": record.id,
        "outcome": record.outcome,
        "partial": record.abort_reason,
        "stats": triage.counts,
        "failures": summarize_failures(&triage),
        "skipped": list_with_outcome(Outcome::Skipped),
        "notRun": list_with_outcome(Outcome::NotRun),
    })))
}

fn read_failure(project: &Project, record: &Record, id: &str) -> Result<Failure> {
    Ok(Triage::read(project, record, Some(id))?.failures.remove(0))
}

run_arguments! {
    /// One failure in full: the error, its stack, what the test printed, the evidence and the timeline.
    Detail {
        /// From list_failures or triage.
        test_id: String,
    }
}

pub fn get_failure_detail(call: &Call, detail: Detail) -> Result<Reply> {
    let (project, record) = detail.open(call)?;
    let mut failure = read_failure(&project, &record, &detail.test_id)?;
    // Requests for a page's assets would cause truncation of the end, which contains the failure.
    failure.context.timeline.retain(|entry| entry.is_problem || entry.kind == "action");
    Ok(Reply::from_document(json!({ "failure": failure })))
}

run_arguments! {
    /// The requests in one test's trace. The app's own failed requests come first, with their responses.
    Network {
        /// From list_failures or triage.
        test_id: String,
    }
}

pub fn get_network_log(call: &Call, network: Network) -> Result<Reply> {
    let (project, record) = network.open(call)?;
    let mut requests = Logs::from_record(&project, &record, &network.test_id)?.network;
    requests.sort_by_key(|it| {
        !it.is_failure && !["document", "fetch", "xhr"].contains(&it.kind.as_str())
    });
    let failed: Vec<_> = requests.iter().filter(|it| it.is_failure && it.is_first_party).collect();
    Ok(Reply::from_document(
        json!({ "firstPartyFailures": failed, "total": requests.len(), "requests": requests }),
    ))
}

run_arguments! {
    /// The console lines and uncaught exceptions in one test's trace.
    Console {
        /// From list_failures or triage.
        test_id: String,
    }
}

pub fn get_console_log(call: &Call, console: Console) -> Result<Reply> {
    let (project, record) = console.open(call)?;
    let entries = Logs::from_record(&project, &record, &console.test_id)?.console;
    let (page_errors, mut lines): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| entry.level == "page-error");
    lines.sort_by_key(|entry| entry.level != "error");
    Ok(Reply::from_document(json!({ "pageErrors": page_errors, "console": lines })))
}

run_arguments! {
    /// The screen at one failure's step, as an image, with the page's URL and test ids. The image is not redacted.
    Snapshot {
        /// From list_failures or triage.
        test_id: String,
    }
}

pub fn get_snapshot(call: &Call, snapshot: Snapshot) -> Result<Reply> {
    let (project, record) = snapshot.open(call)?;
    let failure = read_failure(&project, &record, &snapshot.test_id)?;
    let at_step = Logs::from_record(&project, &record, &failure.test_id)
        .ok()
        .and_then(|logs| logs.screenshot);
    let at_end = || std::fs::read(project.root.join(failure.files.get("screenshot")?)).ok();
    let mut reply = Reply::from_document(
        json!({ "testId": failure.test_id, "url": failure.context.url, "testIds": failure.context.page_test_ids, "files": failure.files }),
    );
    reply.document["hasImage"] =
        (reply.attach_image(at_step) || reply.attach_image(at_end())).into();
    Ok(reply)
}

run_arguments! {
    /// Evidence for each failure: the error, the last actions and requests, and what changed. Each has a `hint`, which
    /// is a heuristic, not a verdict: decide the category yourself. `suggestedGroups` are for open_fix_pr.
    Explain {
        /// Only this failure.
        test_id: Option<String>,
    }
}

pub fn triage_run(call: &Call, explain: Explain) -> Result<Reply> {
    let (project, record) = explain.open(call)?;
    let mut triage = Triage::read(&project, &record, explain.test_id.as_deref())?;
    for timeline in triage.failures.iter_mut().map(|failure| &mut failure.context.timeline) {
        timeline.drain(..timeline.len().saturating_sub(MAX_TIMELINE_ENTRIES));
    }
    // Interleaves the causes, so that truncation keeps a failure of each.
    let mut failures: Vec<_> = triage
        .findings
        .iter()
        .flat_map(|finding| triage.list_failures(finding).enumerate())
        .collect();
    failures.sort_by_key(|(index, _)| *index);
    let describe = |(_, it): (usize, &Failure)| {
        let diagnosis = &it.diagnosis;
        json!({
            "testId": it.test_id, "file": it.file, "line": it.line, "title": it.title, "project": it.project,
            "error": it.error.message,
            "evidence": diagnosis.evidence,
            "timeline": it.context.timeline.iter().map(render::format_entry).collect::<Vec<_>>(),
            "hint": { "category": diagnosis.category, "confidence": diagnosis.confidence, "suggestedFix": diagnosis.suggested_fix },
        })
    };
    Ok(Reply::from_document(json!({
        "runId": triage.run,
        "summary": render::format_summary(&triage),
        "folder": record.get_test_root(&project),
        "suggestedGroups": triage.findings,
        "failures": failures.into_iter().map(describe).collect::<Vec<_>>(),
        "changedFiles": triage.changed_files,
        "markdown": render::format_markdown(&triage),
    })))
}
