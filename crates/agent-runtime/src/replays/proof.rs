//! Checks that a repaired action had the effects that its replay recorded. The write policy has already compared the
//! requests before they were sent; this compares their responses, the route and the page's words.

use std::collections::BTreeSet;

use e2e_core::vocabulary::Category;
use e2e_page::Dom;
use e2e_page::effect::{PageChange, count_words};
use e2e_page::matcher::route::{Route, find_changed_field};
use e2e_page::matcher::words::Words;
use serde_json::json;

use super::format::{Action, RecordedWrite};
use crate::page::traffic::to_absolute_url;

const MAX_STORED_WORDS: usize = 12;

/// Records in `action` how the page changed from `before` to `after`.
pub fn record_change(action: &mut Action, before: &Dom, after: &Dom) {
    let change = PageChange::from_pages(before, after);
    // Long words are more distinctive than short ones.
    let sample = |words: Words| {
        let mut words = Vec::from_iter(words);
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        words.into_iter().take(MAX_STORED_WORDS).collect()
    };
    if change.destination.is_none() {
        (action.added_words, action.removed_words) =
            (sample(change.added_words), sample(change.removed_words));
    }
}

/// The recorded change, with its words normalized as those of a live page are.
fn restore_change(action: &Action) -> Option<PageChange> {
    let build_page = |location: &str, words: &Words| {
        let text = Vec::from_iter(words.iter().map(String::as_str)).join(" ");
        Dom::from_markup(&to_absolute_url(location), &json!(["body", {}, text]).to_string(), "")
    };
    let before = build_page(&action.page, &action.removed_words)?;
    let after =
        build_page(action.destination.as_ref().unwrap_or(&action.page), &action.added_words)?;
    Some(PageChange::from_pages(&before, &after))
}

/// Whether using a wrong element for `action` would be detected.
pub fn has_observable_effect(action: &Action) -> bool {
    !action.writes.is_empty() || restore_change(action).is_some_and(|change| !change.is_empty())
}

fn parse_route(write: &RecordedWrite) -> Route {
    Route::parse(&to_absolute_url(&write.location))
}

/// Each write, with the index of its action.
fn list_writes(actions: &[Action]) -> impl Iterator<Item = (usize, &RecordedWrite)> {
    (actions.iter().enumerate()).flat_map(|(index, it)| it.writes.iter().map(move |it| (index, it)))
}

pub struct RecordedEffects<'r> {
    pub actions: &'r [Action],
    /// The test had created records of its own before the step.
    pub ids_may_differ: bool,
}

impl RecordedEffects<'_> {
    /// Compares the last `performed` action, which changed the page from `before` to `after`, with its recording.
    pub fn check_repair(
        &self,
        performed: &[Action],
        pages: Option<(Dom, Dom)>,
    ) -> Result<(), String> {
        let index = performed.len() - 1;
        let is_recorded = |new: &&RecordedWrite| {
            list_writes(self.actions).any(|old| self.is_same_write(old, new))
        };
        if let Some(write) = performed[index].writes.iter().find(|write| !is_recorded(write)) {
            let path = parse_route(write).path;
            return Err(format!("it sends {} {path}, which it did not before", write.method));
        }
        if let Some((expected, (before, after))) = restore_change(&self.actions[index]).zip(pages) {
            self.check_page(index, &expected, &before, &after)?;
        }
        self.check_writes(performed)
    }

    /// Whether the test may have created a record before the action at `index`.
    fn has_own_records(&self, index: usize) -> bool {
        self.ids_may_differ
            || list_writes(&self.actions[..index]).any(|(_, write)| {
                write.method == "POST"
                    && !Category::SessionEndpoint.contains_any(&parse_route(write).words)
            })
    }

    fn is_same_route(&self, old: &Route, new: &Route, index: usize) -> bool {
        old.has_shape_of(new)
            && old.has_query_of(new)
            && (old.has_ids_of(new) || self.has_own_records(index))
    }

    fn is_same_write(&self, (index, old): (usize, &RecordedWrite), new: &RecordedWrite) -> bool {
        old.method == new.method && self.is_same_route(&parse_route(old), &parse_route(new), index)
    }

    /// Checks that the `performed` actions sent the writes of the recorded ones.
    fn check_writes(&self, performed: &[Action]) -> Result<(), String> {
        let mut matched = BTreeSet::new();
        for (index, old) in list_writes(&self.actions[..performed.len()]) {
            let name = format!("{} {}", old.method, parse_route(old).path);
            let sent = list_writes(performed).map(|(_, write)| write).enumerate();
            let sent =
                Vec::from_iter(sent.filter(|(_, new)| self.is_same_write((index, old), new)));
            if sent.is_empty() {
                return Err(format!("it no longer sends {name}"));
            }
            // A page may poll, or query a GraphQL server, more often in one run than in another.
            let Some((_, new)) = sent.iter().find(|(position, _)| matched.insert(*position)) else {
                continue;
            };
            if new.status >= 400 && new.status != old.status {
                return Err(format!("{name} now returns status {}", new.status));
            }
            let mut expected = old.fields.clone();
            if self.has_own_records(index) {
                expected.retain(|key, _| !Category::IdField.occurs_in(key));
            }
            if let Some(field) = find_changed_field(&expected, &new.fields)
                && sent.iter().all(|(_, it)| find_changed_field(&expected, &it.fields).is_some())
            {
                return Err(format!("{name} now sends a different value for `{field}`"));
            }
        }
        Ok(())
    }

    fn check_page(
        &self,
        index: usize,
        expected: &PageChange,
        before: &Dom,
        after: &Dom,
    ) -> Result<(), String> {
        let actual = PageChange::from_pages(before, after);
        match (&expected.destination, &actual.destination) {
            (Some(old), Some(new)) if self.is_same_route(old, new, index + 1) => return Ok(()),
            (Some(old), Some(new)) => {
                return Err(format!("it navigates to {} instead of {}", new.path, old.path));
            }
            (Some(route), None) => return Err(format!("it no longer navigates to {}", route.path)),
            (None, Some(route)) => return Err(format!("it now navigates to {}", route.path)),
            (None, None) => {}
        }
        if Category::Error.contains_any(&actual.added_words)
            && !Category::Error.contains_any(&expected.added_words)
        {
            return Err("the page now shows an error".into());
        }
        // After a redesign, the added content may already be in the DOM, or may appear with other content.
        let (words_before, words_after) = (count_words(before), count_words(after));
        let missing =
            Vec::from_iter(expected.added_words.iter().filter(|it| !words_after.contains_key(*it)));
        let opens_existing_content = actual.is_empty()
            && self.actions[index].writes.is_empty()
            && before.target().is_some_and(|it| it.is_opener() || it.role() == Some("tab"));
        let has_addition =
            !expected.added_words.is_disjoint(&actual.added_words) || opens_existing_content;
        if !expected.added_words.is_empty()
            && (2 * missing.len() >= expected.added_words.len() || !has_addition)
        {
            let sample = format_sample(missing.into_iter().chain(&expected.added_words));
            return Err(format!("it no longer displays {sample}"));
        }
        let (removed, remaining): (Vec<_>, Vec<_>) = (expected.removed_words.iter())
            .filter(|word| words_before.contains_key(*word))
            .partition(|word| actual.removed_words.contains(*word));
        if remaining.len() > removed.len() {
            return Err(format!("it no longer removes {}", format_sample(remaining.into_iter())));
        }
        Ok(())
    }
}

fn format_sample<'w>(words: impl Iterator<Item = &'w String>) -> String {
    let quoted = BTreeSet::from_iter(words.take(3).map(e2e_core::text::quote_text));
    Vec::from_iter(quoted).join(", ")
}
