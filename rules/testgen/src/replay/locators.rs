//! Replaces a recorded locator with a more durable one, which the trace proves to match the same element.

use std::collections::BTreeMap;

use e2e_page::Locator;
use e2e_page::locator::locator_call::{LocatorCall, format_chain};
use e2e_page::locator::volatility::{is_generated_identifier, is_icon_glyph, is_volatile_text};
use e2e_page::locator::{Candidate, LocatorKind, LocatorOptions, ScopeKind, list_candidates};
use e2e_page::matcher::record;
use e2e_playwright::trace::{Call, Trace};
use e2e_scenario::Operation;
use serde_json::{Value, json};

use super::OperationObservation;

const ACTIONS: [&str; 11] = [
    "click",
    "dblclick",
    "tap",
    "hover",
    "check",
    "uncheck",
    "fill",
    "type",
    "press",
    "selectOption",
    "waitForSelector",
];

/// Whether an action's locator has structural CSS, a generated id, a date, a counter or an icon glyph.
pub(super) fn is_brittle(operation: &Operation) -> bool {
    let is_handwritten_id = |css: &str| {
        css.strip_prefix('#').is_some_and(|id| {
            id.chars().all(|c| c.is_alphabetic() || "-_".contains(c))
                && !is_generated_identifier(id)
        })
    };
    let is_volatile = |call: &LocatorCall| match call.method.as_str() {
        "getByTestId" => {
            call.args.first().and_then(Value::as_str).is_some_and(is_generated_identifier)
        }
        _ => call
            .text()
            .and_then(Value::as_str)
            .is_some_and(|text| is_volatile_text(text) || text.contains(is_icon_glyph)),
    };
    let locator = operation.locator.as_ref().filter(|_| !operation.is_check());
    locator.is_some_and(|it| {
        it.css().is_some_and(|css| !is_handwritten_id(&css))
            || it.to_calls().last().is_some_and(is_volatile)
    })
}

/// Whether an action's locator ends in an index.
fn is_positional(operation: &Operation) -> bool {
    let last_call = operation.locator.as_ref().and_then(|locator| locator.to_calls().pop());
    !operation.is_check()
        && last_call.is_some_and(|call| ["first", "last", "nth"].contains(&call.method.as_str()))
}

/// Whether an action finds its link or button by role alone, which fails once its scope gains another.
fn is_unnamed_control(operation: &Operation) -> bool {
    let last_call = operation.locator.as_ref().and_then(|locator| locator.to_calls().pop());
    !operation.is_check()
        && last_call.is_some_and(|call| {
            matches!(call.role(), Some("link" | "button")) && call.args.len() == 1
        })
}

/// The recorded locator, with the name of the control that `call` acted on.
fn add_control_name(trace: &Trace, call: &Call, locator: &Locator) -> Option<String> {
    let frame = trace.find_target_frame(call).filter(|frame| frame.is_main_frame)?;
    let (target, mut calls) = (frame.target()?, locator.to_calls());
    // A style sheet may hide a part of any other name.
    let name = Some(target.name()).filter(|name| *name == target.own_text())?;
    let is_stable = !name.is_empty() && !is_volatile_text(&name) && !name.contains(is_icon_glyph);
    let is_literal = !calls.iter().flat_map(|call| &call.args).any(Value::is_null);
    calls.last_mut()?.args.push(json!({ "name": name }));
    (is_stable && is_literal && record::find_container(target).is_none())
        .then(|| format_chain(&calls))
}

/// Whether a replay may find a better locator. A `<select>`'s label may include the text of its options.
pub(super) fn is_improvable(operation: &Operation) -> bool {
    let is_css_or_label = |it: &Locator| {
        it.css().is_some() || (it.is_by_label() && operation.has_verb(&["selectOption"]))
    };
    operation.locator.as_ref().is_some_and(is_css_or_label)
        || is_brittle(operation)
        || is_positional(operation)
        || is_unnamed_control(operation)
}

/// Whether the page changed under the pointer during a captured click, as for a menu that opens on pointer down.
pub(super) fn is_retargeted(call: &Call) -> bool {
    call.params["isRetargeted"] == true
}

fn is_semantic(candidate: &Candidate) -> bool {
    candidate.score >= LocatorKind::SingularRole as i32
        && candidate.kind != LocatorKind::Text
        && candidate.scope.is_none()
}

/// A locator by role, label or test id that can replace the one that `call` used.
pub fn find_proven_locator(trace: &Trace, call: &Call) -> Option<String> {
    find_replacement(trace, call, &[], |candidate, _| is_semantic(candidate))
}

/// The replacement for the locator of a recorded operation, which `call` performed.
pub(super) fn improve_locator(
    trace: &Trace,
    call: &Call,
    operation: &Operation,
    typed_values: &[String],
) -> Option<String> {
    let (is_brittle, is_positional) =
        (is_brittle(operation) || is_retargeted(call), is_positional(operation));
    find_replacement(trace, call, typed_values, |candidate, is_in_record| {
        let has_typed_value = || {
            typed_values
                .iter()
                .any(|value| value.len() > 2 && candidate.to_source().contains(value))
        };
        // The replay may rename or delete the record that a position selects, unless the flow creates it.
        let names_record = candidate.scope == Some(ScopeKind::Row)
            || (is_in_record
                && (is_positional
                    || !is_semantic(candidate) && candidate.kind != LocatorKind::Attribute));
        let is_better =
            is_semantic(candidate) || ((is_brittle || is_positional) && candidate.is_descriptive());
        is_better
            && (!names_record || has_typed_value())
            && !(is_in_record && candidate.to_source().contains("[href="))
    })
    .or_else(|| {
        add_control_name(
            trace,
            call,
            operation.locator.as_ref().filter(|_| is_unnamed_control(operation))?,
        )
    })
}

/// `accepts` also gets whether the element is in a row or a card.
fn find_replacement(
    trace: &Trace,
    call: &Call,
    known_texts: &[String],
    accepts: impl Fn(&Candidate, bool) -> bool,
) -> Option<String> {
    let is_positive = call.params["isNot"] != true
        && call.params["state"].as_str().is_none_or(|state| state == "visible");
    // A check of absence or number would change its meaning, and pass for the wrong reason.
    let excludes_own_text = match (call.method.as_str(), call.params["expression"].as_str()) {
        _ if call.error.is_some() || !is_positive => return None,
        ("expect", Some("to.have.text")) | ("textContent" | "innerText", _) => true,
        (
            "expect",
            Some(
                "to.be.visible" | "to.have.value" | "to.be.checked" | "to.be.enabled"
                | "to.be.disabled",
            ),
        ) => false,
        (method, _) if ACTIONS.contains(&method) => false,
        _ => return None,
    };
    let frame = trace.find_target_frame(call)?;
    // A role locator skips hidden elements, and a hidden one may still have text to check.
    let target = frame.target().filter(|target| !excludes_own_text || !target.text().is_empty())?;
    let is_in_record = record::find_container(target).is_some();
    let candidates = list_candidates(
        target,
        &LocatorOptions { excludes_own_text, known_texts, ..Default::default() },
    );
    Some(
        candidates
            .iter()
            .find(|it| accepts(it, is_in_record) && it.is_proven_unique(target))?
            .to_source(),
    )
}

/// A locator for the element that `call` hovered over or, if it has none, for the first part of it that does.
pub(super) fn find_hover_locator(
    trace: &Trace,
    call: &Call,
    known_texts: &[String],
) -> Option<Locator> {
    let frame = trace.find_target_frame(call)?;
    let target = frame.target()?;
    let options = LocatorOptions { known_texts, ..Default::default() };
    let mut parts =
        [target].into_iter().chain(target.descendants().take(10)).filter(|it| !it.is_hidden());
    // The text of a container includes the items that are still hidden.
    let candidate = parts.find_map(|part| {
        e2e_page::locator::find_proven_locator(part, &options).filter(|it| {
            it.kind != LocatorKind::Text
                || it.scope == Some(ScopeKind::Row)
                || part.children().next().is_none()
        })
    })?;
    Locator::parse(&candidate.to_source()).ok()
}

/// The source of `locator` that also matches hidden elements. `None` if an argument is not a literal.
pub(super) fn format_including_hidden(locator: &Locator) -> Option<String> {
    let mut calls = locator.to_calls();
    if calls.iter().flat_map(|call| &call.args).any(Value::is_null) {
        return None;
    }
    for call in calls.iter_mut().filter(|call| call.role().is_some()) {
        call.args.resize(2, json!({}));
        call.args[1].as_object_mut()?.insert("includeHidden".into(), true.into());
    }
    Some(format_chain(&calls))
}

/// Gives `operations` the locators and the texts that were observed.
pub(crate) fn apply_corrections(
    operations: &mut [Operation],
    observations: &BTreeMap<usize, OperationObservation>,
) {
    for (index, observed) in observations {
        if let Some((operation, text)) = operations.get_mut(*index).zip(observed.text.as_deref()) {
            operation.value = text.into();
        }
        let recorded = operations.get_mut(*index).and_then(|operation| operation.locator.as_mut());
        if let Some((recorded, proven)) = recorded.zip(observed.locator.as_ref()) {
            *recorded =
                Locator::parse(&recorded.with_target(proven)).unwrap_or_else(|_| recorded.clone());
        }
    }
}
