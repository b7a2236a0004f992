//! Converts changes that need the user's review, such as a changed expected text, into edits for the engine to store.

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::Digest;
use e2e_engine::ProposedEdit;

use crate::case::Case;
use crate::log;
use crate::source::patch::{self, Change};

/// It omits the line, so that it is stable when other parts of the file change.
fn compute_change_id(change: &Change) -> Digest {
    Digest::hash_parts([&change.file, &change.from, &change.to])
}

/// Rejects `case` if its proposed change is one that the user dropped with `keep`.
pub fn reject_declined_proposal(case: &mut Case, declined_ids: &BTreeSet<Digest>) {
    case.reject_change(|change| {
        let is_declined = change.needs_review && declined_ids.contains(&compute_change_id(change));
        is_declined.then(|| {
            format!(
                "this change was dropped with `e2e-ai keep`: {}. Pass --force to propose it again",
                change.reason
            )
        })
    });
}

/// The edits for each test file of `job_cases`. An edit has the changes that any of `all_cases` proposes for its file,
/// on top of the repairs that the file is about to get.
pub fn list_proposed_edits(
    job_cases: &[&Case],
    all_cases: &[Case],
) -> BTreeMap<String, Vec<ProposedEdit>> {
    let build_edit = |change: &Change| {
        let path = &change.file;
        let list_changes = |is_proposed: bool| {
            let cases = all_cases.iter().filter(|case| case.is_proposed() == is_proposed);
            Vec::from_iter(cases.flat_map(Case::list_changes).filter(|it| it.file == *path))
        };
        let (repairs, proposed) = (list_changes(false), list_changes(true));
        let reviewed = all_cases.iter().flat_map(Case::list_changes).filter(|it| it.needs_review);
        ProposedEdit {
            path: path.clone(),
            before: patch::apply_to_file(&change.source, &repairs),
            after: patch::apply_to_file(&change.source, &[repairs, proposed].concat()),
            diff_path: log::get_log_path(path, "patch"),
            change_ids: reviewed.filter(|it| it.file == *path).map(compute_change_id).collect(),
        }
    };
    let mut edits_by_test: BTreeMap<String, Vec<ProposedEdit>> = BTreeMap::new();
    for case in job_cases {
        let edits = edits_by_test.entry(case.result.file.clone()).or_default();
        for change in case.list_changes().iter().filter(|_| case.is_proposed()) {
            if edits.iter().all(|edit| edit.path != change.file) {
                edits.push(build_edit(change));
            }
        }
    }
    edits_by_test
}
