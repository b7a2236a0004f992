//! The texts by which a replay detects that it has reached its end state.

use e2e_page::Element;
use e2e_page::locator::locator_call::LocatorCall;
use e2e_project::secrets::MASK;
use serde_json::json;

use super::format::EndState;
use crate::page::locate::{build_call, filter_visible};
use crate::page::snapshot::PageSnapshot;
use crate::values::Values;

const MAX_END_TEXTS: usize = 3;
const MAX_WORDS: usize = 8;
const MIN_LETTERS: usize = 3;

/// Messages first, then headings.
fn get_priority(owner: Element) -> usize {
    let has_role = |roles: &[&str]| {
        owner
            .ancestors()
            .take(4)
            .any(|ancestor| ancestor.role().is_some_and(|role| roles.contains(&role)))
    };
    if has_role(&["status", "alert"]) { 0 } else { 2 - usize::from(has_role(&["heading"])) }
}

/// The longest run of words with no digit or secret in it, since those differ in the next run.
fn extract_stable_text(text: &str, values: &Values) -> Option<String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let is_volatile = |word: &&str| {
        word.contains(char::is_numeric)
            || word.contains(MASK)
            || values.find_secret_names(word).count() > 0
    };
    let run = words.split(is_volatile).max_by_key(|run| run.concat().len())?;
    let part = run[..run.len().min(MAX_WORDS)].join(" ");
    (part.chars().filter(|character| character.is_alphabetic()).count() >= MIN_LETTERS)
        .then_some(part)
}

/// The texts that are in `snapshot` and not in `other`, each with its priority.
fn find_new_texts(
    snapshot: &PageSnapshot,
    other: Option<&PageSnapshot>,
    values: &Values,
) -> Vec<(usize, String)> {
    let other_text = other.iter().flat_map(|other| other.get_main_frame().list_visible_texts());
    let other_text =
        other_text.flat_map(|(_, text)| text.split_whitespace()).collect::<Vec<_>>().join(" ");
    let other_text = other_text.to_lowercase();
    let parts =
        snapshot.get_main_frame().list_visible_texts().filter(|(owner, _)| owner.tag() != "option");
    let parts = parts.filter_map(|(owner, text)| {
        Some((get_priority(owner), extract_stable_text(text, values)?))
    });
    let mut found: Vec<_> =
        parts.filter(|(_, part)| !other_text.contains(&part.to_lowercase())).collect();
    found.sort_by_key(|(priority, _)| *priority);
    found.dedup();
    found
}

impl EndState {
    /// `before` is the page before the last action, if it was captured.
    pub fn from_snapshots(
        page: String,
        before: Option<&PageSnapshot>,
        current: &PageSnapshot,
        values: &Values,
    ) -> Self {
        let added = find_new_texts(current, before, values).into_iter();
        let added =
            added.filter(|(priority, _)| before.is_some() || *priority < 2).take(MAX_END_TEXTS);
        let visible_texts: Vec<String> = added.map(|(_, text)| text).collect();
        let removed = before
            .filter(|_| visible_texts.is_empty())
            .map(|before| find_new_texts(before, Some(current), values));
        Self {
            page,
            visible_texts,
            hidden_text: removed.into_iter().flatten().next().map(|(_, text)| text),
        }
    }
}

/// The first visible element with any of the texts.
pub fn build_any_text_locator(texts: &[String]) -> Vec<LocatorCall> {
    let calls = texts.iter().map(|text| LocatorCall::new("getByText", text)).enumerate();
    let joined = calls.map(|(index, locator_call)| match index {
        0 => locator_call,
        _ => build_call("or", json!({ "chain": [locator_call] })),
    });
    [filter_visible(&Vec::from_iter(joined)), vec![build_call("nth", 0.into())]].concat()
}
