//! Reads the observations of a replay, or of the recorder's own browser, from its trace.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;

use e2e_core::redaction::is_distinctive;
use e2e_core::text::collapse_to_line;
use e2e_core::{Error, Result};
use e2e_page::{Dom, Element};
use e2e_playwright::FileRun;
use e2e_playwright::trace::{Call, Phase, Trace};
use e2e_project::secrets::Redactor;
use e2e_scenario::Operation;
use e2e_scenario::outcome::{PageContent, is_in_layout, is_message};
use e2e_scenario::page_events::{PASSWORD_TYPE, PageEvents};
use serde::Deserialize;

use super::dialogs::Probe;
use super::locators::{
    apply_corrections, find_hover_locator, improve_locator, is_improvable, is_retargeted,
};
use super::outcome::{ObservedPage, ObservedRun, ObservedWrite, Outcomes, infer_outcomes};
use super::script::Script;
use super::{OperationObservation, PageState, TextObservation};
use crate::narration::{ClaimVerifier, Proof};
use crate::recording::Recording;
use crate::recording::passwords::{Classifier, Sensitivity, list_typed_texts};
use crate::recording::redaction::list_url_credentials;
use crate::traffic::{format_endpoint, list_writes};

const MAX_TEXT_OBSERVATIONS: usize = 5;
const OBSERVED_TEXT_CHARS: RangeInclusive<usize> = 3..=100;

#[derive(Deserialize)]
struct LogEntry {
    index: usize,
    url: String,
    text: Option<String>,
}

/// The page after operation `index`, which the snapshot of `call` has.
pub(super) struct PageProbe<'t> {
    pub index: usize,
    pub url: String,
    pub text: String,
    pub call: &'t Call,
}

/// One run of a recording's operations.
pub(super) struct RunLog<'t> {
    pub trace: &'t Trace,
    /// An operation's preparation precedes its own call.
    pub calls_by_operation: Vec<Vec<&'t Call>>,
    pub probes: Vec<PageProbe<'t>>,
    pub events: PageEvents,
    /// The run was not stopped at a write, so it shows the outcomes.
    pub is_whole_flow: bool,
}

pub(super) struct Failure {
    /// The index of the operation that failed.
    pub index: usize,
    pub message: String,
    pub probe: Option<Probe>,
}

pub(super) fn read_replay(
    run: &FileRun,
    script: &Script,
    recording: &Recording,
    base_redactor: &Redactor,
) -> Result<(BTreeMap<usize, OperationObservation>, Outcomes, Option<Failure>)> {
    let Some(trace) = run.worst_test().and_then(|test| test.find_attachment("trace")) else {
        let cause = run.main_error().map(|error| error.format_brief()).unwrap_or_default();
        return Err(Error::failed(format!("{} could not be replayed: {cause}", recording.path))
            .hint("Correct that, or pass `--skip replay` to use only the recording's code."));
    };
    let trace = Trace::open(trace)?;
    let calls_by_operation = group_calls(&trace, script);
    let snapshots: HashMap<&str, &Call> = (trace.calls.iter())
        .filter_map(|call| Some((call.params["arg"]["value"]["a"][0]["s"].as_str()?, call)))
        .collect();
    let log = e2e_engine::read_temp_file(&script.log)?.unwrap_or_default();
    let log = Vec::from_iter(
        serde_json::Deserializer::from_slice(&log).into_iter::<LogEntry>().flatten(),
    );
    let completed_count = log.last().map_or(0, |entry| entry.index + 1);
    let events =
        PageEvents::parse(&e2e_engine::read_temp_file(&script.event_log)?.unwrap_or_default());

    let probes = log.into_iter().filter_map(|LogEntry { index, url, text }| {
        let call = snapshots.get(format!("replay:{index}").as_str())?;
        Some(PageProbe { index, url, text: text?, call })
    });
    let is_whole_flow = !recording.operations.iter().any(Operation::is_check);
    let run_log = RunLog {
        trace: &trace,
        calls_by_operation,
        probes: probes.collect(),
        events,
        is_whole_flow,
    };
    let (observed, outcomes, redactor) = read_observations(run_log, recording, base_redactor);
    let Some(error) = run.main_error() else { return Ok((observed, outcomes, None)) };
    // As an error of the environment it is not cached, so the next build replays again.
    if let Some(status) = find_outage(&trace) {
        return Err(Error::environment(format!(
            "the app responded to the replay with HTTP status {status}"
        ))
        .hint("Build again once the app is available."));
    }
    let index = (error.line)
        .filter(|_| error.file.as_ref() == Some(&script.file.path))
        .and_then(|line| script.find_operation(line));
    let failure = Failure {
        index: index.unwrap_or(completed_count),
        message: redactor.redact_text(&get_first_line(error)),
        probe: e2e_engine::read_temp_file(&script.probe_result)?
            .and_then(|json| serde_json::from_slice(&json).ok()),
    };
    Ok((observed, outcomes, Some(failure)))
}

/// Also returns the redactor that knows the run's passwords.
pub(super) fn read_observations(
    RunLog { trace, calls_by_operation, probes, events, is_whole_flow }: RunLog,
    recording: &Recording,
    base_redactor: &Redactor,
) -> (BTreeMap<usize, OperationObservation>, Outcomes, Redactor) {
    let completed_count = probes.last().map_or(0, |probe| probe.index + 1);
    let classifier = Classifier::new(recording);
    let mut observed: BTreeMap<usize, OperationObservation> = BTreeMap::new();
    let (mut secrets, mut plain_values) = (list_url_credentials(recording), HashSet::new());
    let (mut typed_values, mut password_indices) = (Vec::new(), Vec::new());
    for (index, operation) in recording.operations.iter().enumerate() {
        let mut calls =
            calls_by_operation[index].iter().copied().filter(|call| call.has_selector());
        let is_prepared = operation.has_verb(&["click", "fill"])
            || calls_by_operation[index].first().is_some_and(|call| call.method == "reveal");
        let call = if is_prepared { calls.next_back() } else { calls.next() };
        let frame =
            call.filter(|_| operation.is_typing()).and_then(|call| trace.find_target_frame(call));
        let texts = list_typed_texts(operation);
        let types = texts
            .iter()
            .map(|text| events.get_field_type(text).filter(|_| index < completed_count));
        let types = types.collect::<Option<Vec<_>>>().filter(|types| !types.is_empty());
        let in_trace = frame.as_ref().and_then(Dom::target).map(Element::is_password);
        let is_password_field = in_trace.max(types.map(|types| types.contains(&PASSWORD_TYPE)));
        match classifier.classify_operation(operation, is_password_field) {
            Sensitivity::Password => {
                password_indices.push(index);
                secrets.extend(texts);
            }
            Sensitivity::Plain => {
                typed_values.extend(texts.iter().cloned());
                plain_values.extend(texts);
            }
            Sensitivity::Unverified => {}
        }
        let locator = call
            .filter(|call| is_improvable(operation) || is_retargeted(call))
            .and_then(|call| improve_locator(trace, call, operation, &typed_values));
        let preparation =
            calls.next().filter(|_| is_prepared).and_then(|call| match call.method.as_str() {
                "hover" | "reveal" => Some(Operation::new(
                    "hover",
                    Some(find_hover_locator(trace, call, &typed_values)?),
                    (),
                )),
                _ => Some(Operation::new("click", None, ())),
            });
        let get_parameter = |name: &str| call.map(|call| &call.params[name]);
        let needs_select_all = get_parameter("needsSelectAll").is_some_and(|it| it == true);
        let select_all = needs_select_all.then(|| Operation::new("press", None, "ControlOrMeta+a"));
        let text =
            get_parameter("recordedValue").and(get_parameter("value")).and_then(|it| it.as_str());
        let text = text
            .filter(|text| operation.is_typing() && *text != operation.text())
            .map(str::to_owned);
        let preparation = select_all.or(preparation).as_ref().map(Proof::from_operation);
        observed.insert(
            index,
            OperationObservation {
                is_password_field,
                locator,
                text,
                preparation,
                ..OperationObservation::default()
            },
        );
    }

    // An earlier build with no replay has saved the plain values as secrets.
    let base_redactor = base_redactor.clone().without_secrets(|value| plain_values.contains(value));
    let redactor =
        base_redactor.with_secrets(secrets.into_iter().filter(|secret| is_distinctive(secret)));
    let mut last_text_by_page: BTreeMap<&str, String> = BTreeMap::new();
    let mut last_heading_by_page: BTreeMap<&str, String> = BTreeMap::new();
    let mut verifier = ClaimVerifier::new(recording, &redactor);
    let mut pages = BTreeMap::new();
    for entry in probes {
        let (text, probe) = (redactor.redact_text(&entry.text), entry.call);
        let Some(dom) = trace.get_main_frame(probe, Phase::After) else { continue };
        let operation = recording.operations.get(entry.index);
        if is_whole_flow && operation.is_none_or(|it| it.page.is_none() && it.opens.is_none()) {
            let (page, route) = crate::compose::split_page_and_route(&entry.url);
            let route = format!("{page}{}", route.unwrap_or_default());
            pages.insert(
                entry.index,
                ObservedPage { route, content: PageContent::new(dom.clone(), &text) },
            );
        }
        let Some(operation) = operation else { continue };
        let before = last_text_by_page
            .insert(operation.opens.as_deref().unwrap_or(operation.page()), text.clone())
            .unwrap_or_default();
        let window = calls_by_operation[entry.index].first().map_or(probe.start, |call| call.start)
            ..=probe.start;
        let normalize = |text: &str| text.to_lowercase().split_whitespace().collect::<String>();
        let title = || Some(TextObservation { text: dom.title()?, ..TextObservation::default() });
        let is_visible_heading = |heading: &Element| {
            heading.heading_level() == Some(1)
                && !heading.is_hidden()
                && normalize(&text).contains(&normalize(&heading.text()))
        };
        // If the site's name is also a top-level heading, prefer the heading that is new on this page.
        let tab = operation.opens.as_deref().unwrap_or(operation.page());
        let is_old = |heading: &Element| {
            before.split(['\n', '\t']).any(|line| normalize(line) == normalize(&heading.text()))
        };
        let heading = dom.elements().filter(is_visible_heading).min_by_key(|heading| {
            (is_old(heading), last_heading_by_page.get(tab) != Some(&heading.text()))
        });
        last_heading_by_page.extend(heading.map(|heading| (tab, heading.text())));
        let page = PageState {
            heading: heading
                .map(|heading| observe_text(heading, heading.text()))
                .or_else(title)
                .filter(|heading| OBSERVED_TEXT_CHARS.contains(&heading.text.len())),
            appeared: find_new_texts(&dom, &before, &text),
            has_app_error: has_app_error(trace, &window, &entry.url),
            url: redactor.redact_text(&entry.url),
            text,
        };
        let observation = observed.entry(entry.index).or_default();
        observation.proofs = verifier.verify_claims(entry.index, dom, &page.text);
        observation.page = Some(page);
    }
    let find_operation = |call: &Call| {
        calls_by_operation.iter().position(|calls| calls.iter().any(|it| it.id == call.id))
    };
    let writes = if is_whole_flow { list_writes(trace) } else { Vec::new() };
    // A request with no response was still pending, or was cancelled by a navigation.
    let writes = writes.iter().filter(|write| write.request.status > 0).filter_map(|write| {
        let observed_write = ObservedWrite {
            endpoint: format_endpoint(write.request, &typed_values),
            status: write.request.status,
            input_indices: write.inputs.iter().filter_map(|call| find_operation(call)).collect(),
        };
        Some((find_operation(write.action)?, observed_write))
    });
    let mut operations = recording.operations.clone();
    apply_corrections(&mut operations, &observed);
    let observed_run =
        ObservedRun { operations: &operations, pages, writes: writes.collect(), password_indices };
    let outcomes = remove_secrets(infer_outcomes(&observed_run), &redactor);
    (observed, outcomes, redactor)
}

fn remove_secrets(mut outcomes: Outcomes, redactor: &Redactor) -> Outcomes {
    let is_public = |text: &str| redactor.redact_text(text) == text;
    for checks in outcomes.checks.values_mut().chain([&mut outcomes.reload_checks]) {
        checks.retain(|check| is_public(&serde_json::json!(check).to_string()));
    }
    for texts in [
        &mut outcomes.goals,
        &mut outcomes.consumed_records,
        &mut outcomes.required_records,
        &mut outcomes.warnings,
    ] {
        texts.iter_mut().for_each(|text| *text = redactor.redact_text(text));
    }
    outcomes
}

/// The calls that each operation made.
fn group_calls<'t>(trace: &'t Trace, script: &Script) -> Vec<Vec<&'t Call>> {
    let mut groups = vec![Vec::new(); script.lines.len()];
    for call in trace.calls.iter().filter(|call| call.is_called_from(&script.name, &(0..=u32::MAX)))
    {
        // The ranges are in ascending order.
        let is_later = |lines: &RangeInclusive<u32>| {
            call.is_called_from(&script.name, &(lines.end() + 1..=u32::MAX))
        };
        let index = script.lines.partition_point(is_later);
        if script.lines.get(index).is_some_and(|lines| call.is_called_from(&script.name, lines)) {
            groups[index].push(call);
        }
    }
    groups
}

/// The HTTP status of a response that indicates that the app is unavailable.
fn find_outage(trace: &Trace) -> Option<i32> {
    let parse_origin = |url: &str| Some(url::Url::parse(url).ok()?.origin());
    let origin = parse_origin(&trace.requests.iter().find(|it| it.kind == "document")?.url);
    let is_outage = |request: &&e2e_playwright::trace::Request| {
        let is_page = request.method == "GET" && request.kind == "document";
        ((502..=504).contains(&request.status) || (is_page && request.status >= 500))
            && parse_origin(&request.url) == origin
    };
    trace.requests.iter().find(is_outage).map(|request| request.status)
}

fn get_first_line(error: &e2e_playwright::report::TestError) -> String {
    error.message.lines().next().unwrap_or_default().trim_start_matches("Error: ").to_owned()
}

fn has_app_error(trace: &Trace, window: &RangeInclusive<f64>, page_url: &str) -> bool {
    let is_error_response = |request: &e2e_playwright::trace::Request| {
        request.status >= 500
            || (request.status >= 400 && (request.method != "GET" || request.url == page_url))
    };
    trace.page_errors.iter().any(|(time, _)| window.contains(time))
        || trace
            .requests
            .iter()
            .any(|request| window.contains(&request.start) && is_error_response(request))
}

fn observe_text(element: Element, text: String) -> TextObservation {
    TextObservation {
        locator: element.find_exact_locator(&text),
        is_message: is_message(element),
        text,
    }
}

/// Lines of the visible text that are new, each with its element.
fn find_new_texts(dom: &Dom, before: &str, after: &str) -> Vec<TextObservation> {
    let previous_lines: HashSet<String> =
        before.split(['\n', '\t']).map(collapse_to_line).collect();
    let lines: HashSet<String> = after
        .split(['\n', '\t'])
        .map(collapse_to_line)
        .filter(|line| !previous_lines.contains(line))
        .collect();
    rank_texts(dom.elements().filter(|element| lines.contains(&element.own_text())))
}

fn rank_texts<'d>(elements: impl Iterator<Item = Element<'d>>) -> Vec<TextObservation> {
    let is_readable = |element: &Element| {
        OBSERVED_TEXT_CHARS.contains(&element.own_text().len())
            && !element.is_hidden()
            && element.tag() != "option"
            && !is_in_layout(*element)
    };
    let mut elements: Vec<Element> = elements.filter(is_readable).collect();
    elements.sort_by_key(|&element| (!is_message(element), element.heading_level().is_none()));
    elements
        .into_iter()
        .take(MAX_TEXT_OBSERVATIONS)
        .map(|element| observe_text(element, element.own_text()))
        .collect()
}
