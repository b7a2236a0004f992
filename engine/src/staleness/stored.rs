//! Derived and evidence nodes: fresh when the store has a result for exactly these inputs.

use std::sync::Arc;

use super::{Cause, Db, InputValues, MissingInputKind, Status, Verdict};
use crate::files::EXISTS_SUFFIX;
use crate::graph::{NodeId, Origin};
use crate::manifest::{Manifest, diff_inputs, diff_recipes, join_reasons};
use crate::packed::ITEMS;
use crate::spec::Kind;
use crate::store::Record;

pub(super) fn compute_status(db: &dyn Db, id: NodeId) -> Status {
    let (context, plan) = (db.context(), db.context().get_rule_plan(id));
    let is_evidence = context.get_rule(id).kind == Kind::Evidence;
    let values = InputValues::from_node(db, id);
    if let Some(reason) = &plan.cut {
        return compute_pinned_status(db, id, &values, reason);
    }
    let has_file =
        || context.graph[id].get_path(0).is_some_and(|path| db.get_file_digest(path).is_some());
    if let Some(missing) = values
        .find_missing()
        .filter(|missing| missing.kind == MissingInputKind::Captured && !is_evidence && has_file())
    {
        return Status::new(Verdict::Fresh, format!("kept, since {} is missing", missing.path));
    }
    if let Some(blocker) = values.find_blocker(db) {
        return blocker;
    }
    let manifest = values.build_manifest(db);
    if plan.rerun
        || (plan.force && (context.is_requested(id) || context.get_rule(id).follows.is_some()))
    {
        return Status::needs_run("it was requested", manifest);
    }
    let record = match find_record(db, id, &manifest) {
        None => {
            let Some(last) = db.get_node_state(id).history.first() else {
                let status = Status::needs_run("it has not run here yet", manifest);
                return Status { cause: Cause::NoRecord, ..status };
            };
            return Status::needs_run(explain_cache_miss(db, id, last, &manifest), manifest);
        }
        Some(record) if record.failed => {
            return Status::needs_run(format!("it failed on {}", record.format_date()), manifest);
        }
        Some(record) => record,
    };
    let is_up_to_date = |port| {
        let expected = record.get_output(port).map(|artifact| artifact.digest);
        context.graph[id].get_path(port).is_none_or(|path| db.get_file_digest(path) == expected)
    };
    let verdict = if (0..context.graph[id].outputs.len()).all(is_up_to_date) {
        Verdict::Fresh
    } else if !context.get_rule(id).caches_content {
        return Status::needs_run("its file is missing or is another version", manifest);
    } else {
        Verdict::Restore
    };
    let reason = match verdict {
        _ if is_evidence => match &record.qualifier {
            Some(qualifier) => format!("{qualifier} when it last ran, on {}", record.format_date()),
            None => format!("verified earlier, on {}", record.format_date()),
        },
        Verdict::Fresh => "its inputs are unchanged".into(),
        _ => "the cache has the result for these inputs".into(),
    };
    Status { record: Some(record), ..Status::new(verdict, reason) }
}

/// A cut derived node uses its last result. Cut evidence is valid only for the inputs that it was produced from.
fn compute_pinned_status(db: &dyn Db, id: NodeId, values: &InputValues, reason: &str) -> Status {
    let record = match values.find_blocker(db) {
        None => find_record(db, id, &values.build_manifest(db)),
        Some(_) => None,
    };
    let is_pinned_to_last = db.context().get_rule(id).kind == Kind::Derived
        && db.context().get_rule(id).follows.is_none();
    let last = || db.get_node_state(id).history.first().filter(|_| is_pinned_to_last).cloned();
    Status { record: record.or_else(last), ..Status::new(Verdict::Cut, reason) }
}

fn find_record(db: &dyn Db, id: NodeId, manifest: &Manifest) -> Option<Arc<Record>> {
    let key = manifest.compute_key();
    let is_valid = |record: &&Arc<Record>| {
        record.key == key && list_changed_reads(db, record).next().is_none()
    };
    db.get_node_state(id).history.iter().find(is_valid).cloned()
}

fn list_changed_reads(db: &dyn Db, record: &Record) -> impl Iterator<Item = String> {
    let reads = record.reads.iter().map(|(path, digest)| {
        (path.trim_end_matches(EXISTS_SUFFIX), digest, db.get_file_digest(path))
    });
    reads.filter_map(|(path, before, current)| match (before, current) {
        (before, current) if *before == current => None,
        (None, _) => Some(format!("{path} is new")),
        (_, None) => Some(format!("{path} was removed")),
        _ => Some(format!("{path} changed")),
    })
}

fn explain_cache_miss(db: &dyn Db, id: NodeId, last: &Record, current: &Manifest) -> String {
    let mut recorded = last.parse_manifest();
    let mut reasons = Vec::new();
    if let Some(Origin::Set(glob)) = db.context().graph[id].inputs.first().map(|edge| &edge.from)
        && let Some(previous_items) = last
            .get_output(1)
            .and_then(|previous_items| db.context().blobs.get(previous_items.blob))
    {
        reasons =
            db.get_file_set(glob).map(|set| set.diff_files(&previous_items)).unwrap_or_default();
        recorded.inputs.insert(ITEMS.into(), current.inputs[ITEMS].clone());
    }
    reasons.extend(diff_inputs(&recorded.inputs, &current.inputs));
    reasons.extend(list_changed_reads(db, last));
    reasons.extend(diff_recipes(&recorded.recipe, &current.recipe));
    if reasons.is_empty() {
        "its recipe or the paths of its inputs changed".into()
    } else {
        join_reasons(&reasons)
    }
}
