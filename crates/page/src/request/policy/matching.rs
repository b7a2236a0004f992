//! Finds the baseline requests that a request repeats.

use super::{StepOrigin, WritePolicy};
use crate::request::signature::{Signature, Tolerance};

impl WritePolicy {
    pub(super) fn get_tolerance(&self) -> Tolerance<'_> {
        Tolerance {
            input_values: &self.input_values,
            record_ids: &self.baseline.record_ids,
            ids_may_differ: self.step.ids_may_differ || self.has_created_record,
            numbers_may_differ: false,
            shape_may_differ: !self.has_unconfirmed_insertion
                && self
                    .unconfirmed_action_count
                    .is_none_or(|count| self.is_opener_confirmed && count > 1),
            is_original: self.is_unaffected(),
            inputs_may_move: !self.has_unconfirmed_input,
            fields_may_be_missing: self.origin != StepOrigin::Insertion
                && !self.has_unconfirmed_choice,
            input_names: &self.input_names,
        }
    }

    /// The indexes of the baseline requests that `signature` repeats.
    pub(super) fn find_matches(&self, signature: &Signature) -> Vec<usize> {
        let (tolerance, unmoved) = (self.get_tolerance(), self.undo_route_move(signature));
        let is_match = |expected: &Signature| {
            [signature]
                .into_iter()
                .chain(&unmoved)
                .any(|it| expected.find_difference(it, &tolerance).is_none())
        };
        (0..self.is_sent.len())
            .filter(|index| is_match(&self.baseline.requests[*index].1))
            .collect()
    }

    /// `signature` at its old path, if the page's own requests show that the release has moved the routes under it.
    fn undo_route_move(&self, signature: &Signature) -> Option<Signature> {
        let baseline = || self.baseline.requests.iter().map(|(_, request)| request);
        let history = || self.history.iter().map(|(request, _)| request);
        if baseline().any(|it| it.has_endpoint_of(signature)) {
            return None;
        }
        let mut moves = history()
            .filter(|new| new.kind != "document" && !baseline().any(|old| old.path == new.path))
            .flat_map(|new| {
                let unused = baseline().filter(|old| !history().any(|it| it.path == old.path));
                unused.filter_map(|old| old.find_moved_prefix(new))
            });
        moves.find_map(|(old, new)| {
            let unmoved =
                Signature { path: old + signature.path.strip_prefix(&new)?, ..signature.clone() };
            baseline().any(|it| it.has_endpoint_of(&unmoved)).then_some(unmoved)
        })
    }
}
