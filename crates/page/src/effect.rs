//! The effect of a step on its page.

use std::collections::BTreeMap;

use crate::matcher::route::Route;
use crate::matcher::words::{Words, extract_words};
use crate::trace_summary::{Step, TraceSummary};
use crate::{Dom, Element};

/// Counts the words on `page`, excluding numbers, which differ between runs.
pub fn count_words(page: &Dom) -> BTreeMap<String, usize> {
    let texts = page.elements().take(1).flat_map(|root| root.texts());
    let mut counts = BTreeMap::new();
    for word in texts
        .flat_map(|(_, text)| extract_words(text))
        .filter(|word| word.chars().all(char::is_alphabetic))
    {
        *counts.entry(word).or_default() += 1;
    }
    counts
}

/// The changes that a step caused on its page.
pub struct PageChange {
    pub added_words: Words,
    pub removed_words: Words,
    /// The new route, if the step navigated.
    pub destination: Option<Route>,
}

impl PageChange {
    pub fn is_empty(&self) -> bool {
        self.destination.is_none() && self.added_words.is_empty() && self.removed_words.is_empty()
    }

    pub fn from_step(step: &Step) -> Option<Self> {
        Some(Self::from_pages(step.page.as_ref()?, step.after.as_ref()?))
    }

    pub fn from_pages(before: &Dom, after: &Dom) -> Self {
        let (old, new) = (count_words(before), count_words(after));
        let find_added = |from: &BTreeMap<String, usize>, to: &BTreeMap<String, usize>| {
            to.iter()
                .filter(|(word, count)| from.get(*word).unwrap_or(&0) < *count)
                .map(|(word, _)| word.clone())
                .collect()
        };
        let destination =
            Some(Route::parse(&after.url)).filter(|route| *route != Route::parse(&before.url));
        Self {
            added_words: find_added(&old, &new),
            removed_words: find_added(&new, &old),
            destination,
        }
    }
}

/// Whether step `index` had an observable effect that a different control would not have.
pub fn has_observable_effect(baseline: &TraceSummary, index: usize) -> bool {
    let step = &baseline.steps[index];
    // A CSS-only menu does not change the DOM, but the next step depends on it being open.
    let opens_next = || {
        let opener = step.page.as_ref().and_then(Dom::target);
        opener.is_some_and(|opener| opener.ancestors().take(3).any(Element::is_opener))
            && index + 1 < baseline.steps.len()
    };
    baseline.list_step_writes(step).next().is_some()
        || PageChange::from_step(step).is_some_and(|change| !change.is_empty())
        || opens_next()
}
