//! Learns from unedited steps how a release has changed its writes, so that a substitute is not blamed for it.

use std::collections::BTreeSet;
use std::ops::Range;

use e2e_core::text::split_words;
use e2e_core::vocabulary::Category;

use super::WritePolicy;
use crate::request::signature::Signature;

type Words = BTreeSet<String>;

/// What an unedited step sent, and its baseline did not.
#[derive(Debug, Clone)]
pub struct ReleaseWrite {
    write: Signature,
    /// The baseline writes of that step that it no longer sends.
    replaced: Vec<Signature>,
    /// The words by which its test names records. Another test has its own in their position.
    record_words: Words,
}

fn list_last_words(write: &Signature) -> Vec<String> {
    split_words(write.path.trim_end_matches('/').rsplit('/').next().unwrap_or_default())
}

fn is_same_call(first: &Signature, second: &Signature) -> bool {
    first.has_endpoint_of(second) && first.get_operation() == second.get_operation()
}

impl WritePolicy {
    /// Adds what other runs on this release have shown.
    pub fn add_release_writes(&mut self, writes: &[ReleaseWrite]) {
        self.release_writes.extend_from_slice(writes);
    }

    /// What this run has shown. `unreported` are more writes of its unedited steps, such as those after the last one.
    pub fn list_release_writes(&self, unreported: &[Signature]) -> Vec<ReleaseWrite> {
        let record_words = self.list_record_words();
        let list_replaced = |write: &Signature| {
            let windows = self
                .replacements
                .iter()
                .filter(|(window, it)| it == write && !self.has_sent_write(window));
            let expected =
                windows.flat_map(|(window, _)| self.list_requests(window)).map(|(old, _)| old);
            expected
                .filter(|old| self.is_required(old) && !old.has_endpoint_of(write))
                .cloned()
                .collect()
        };
        let writes = self.history.iter().map(|(write, _)| write).chain(unreported);
        writes
            .filter(|it| it.is_write && !it.is_socket_message() && self.find_matches(it).is_empty())
            .map(|it| ReleaseWrite {
                write: it.clone(),
                replaced: list_replaced(it),
                record_words: record_words.clone(),
            })
            .collect()
    }

    fn list_record_words(&self) -> Words {
        let writes = self.baseline.requests.iter().map(|(_, it)| it).filter(|it| it.is_write);
        let inputs = self.input_values.iter().flat_map(|(_, value)| split_words(value));
        writes.flat_map(list_last_words).chain(inputs).collect()
    }

    /// The entries of `known` that `write` repeats, for this test's own records.
    fn find_release_writes<'k>(
        &self,
        write: &Signature,
        known: &'k [ReleaseWrite],
    ) -> Vec<&'k ReleaseWrite> {
        let mut record_words = self.list_record_words();
        record_words.extend(
            self.history
                .iter()
                .filter(|(it, _)| it.is_write)
                .flat_map(|(it, _)| list_last_words(it)),
        );
        let words = Words::from_iter(list_last_words(write));
        let get_parent = |it: &Signature| {
            it.path.trim_end_matches('/').rsplit_once('/').map(|it| it.0.to_owned())
        };
        // The body of a POST may select what the server does.
        let is_new_endpoint = !self
            .baseline
            .requests
            .iter()
            .any(|(_, old)| old.is_write && old.has_endpoint_of(write));
        let names_deletion =
            write.fields.values().any(|value| Category::Delete.matches_start(value));
        let ignores_body = write.method != "POST" || (is_new_endpoint && !names_deletion);
        let is_repeated = |it: &&ReleaseWrite| {
            let known_words = Words::from_iter(list_last_words(&it.write));
            it.write.method == write.method
                && it.write.get_operation() == write.get_operation()
                && get_parent(&it.write) == get_parent(write)
                && (ignores_body || it.write.is_repeated_by(write))
                && !known_words.is_disjoint(&words)
                && known_words.difference(&words).all(|word| it.record_words.contains(word))
                && words.difference(&known_words).all(|word| record_words.contains(word))
        };
        known.iter().filter(|_| self.has_baseline_state()).filter(is_repeated).collect()
    }

    /// Whether other steps send `write` too. If so, whether it replaces a write of the baseline's `window`.
    pub(super) fn classify_release_write(
        &self,
        write: &Signature,
        window: &Range<f64>,
    ) -> Option<bool> {
        let known = [self.list_release_writes(&[]), self.release_writes.clone()].concat();
        let found = self.find_release_writes(write, &known);
        let replaced = Vec::from_iter(found.iter().flat_map(|it| &it.replaced).chain([write]));
        let mut expected = self.list_requests(window);
        (!found.is_empty())
            .then(|| expected.any(|(old, _)| replaced.iter().any(|it| is_same_call(old, it))))
    }

    /// Whether `writes` would have released the one that rejected the substitute.
    pub fn is_rejection_explained(&self, writes: &[ReleaseWrite]) -> bool {
        self.rejected_write.as_ref().is_some_and(|write| {
            !self.find_release_writes(write, writes).is_empty()
                && self.find_release_writes(write, &self.release_writes).is_empty()
        })
    }
}
