//! Staleness of authored nodes, which are compared with their receipts and need no cache.

use e2e_core::Error;

use super::value::{find_stored_producer, get_sources, must_run_first, record_with_sources};
use super::{Cause, Db, InputValues, MissingInputKind, Status, Value, Verdict};
use crate::graph::{Edge, NodeId, Origin};
use crate::manifest::{
    Inputs, Manifest, READ_PREFIX, RecordedInput, diff_inputs, diff_recipes, join_reasons,
};
use crate::pattern::get_recency_key;
use crate::receipt::Receipt;
use crate::spec::Kind;

pub(super) fn compute_status(db: &dyn Db, id: NodeId) -> Status {
    let (context, node_state) = (db.context(), db.get_node_state(id));
    let (request, plan) = (&context.plan.request, context.get_rule_plan(id));
    let path = context.graph[id].get_path(0).unwrap_or_default();
    let values = InputValues::from_node(db, id);
    let Some(content) = db.get_file_digest(path) else {
        let status = create_stale_status(db, &values, format!("{path} does not exist"));
        return Status { cause: Cause::MissingOutput, ..status };
    };
    let receipt = node_state.receipt.as_deref();
    let is_edited = receipt.is_none_or(|receipt| receipt.generated != content);
    let newer = receipt.and_then(|receipt| find_newer_capture(db, &values, receipt));
    let is_forced = plan.force
        && values.find_missing().is_none()
        && (context.is_requested(id) || (plan.is_goal && receipt.is_some() && newer.is_none()));
    if is_forced {
        return create_stale_status(db, &values, "--force".into());
    }
    // The digest was read above, so salsa tracks this read too.
    if is_edited && let Some(line) = context.files.find_conflict_marker(path) {
        let error =
            Error::input(format!("{path}:{line}: this is a merge conflict marker")).hint(format!(
                "Resolve the conflict, or regenerate the file with `e2e-ai build {path} --force`."
            ));
        return Status::new(Verdict::Invalid(error), "it has an unresolved merge conflict");
    }
    if let Some(missing) = values.find_missing() {
        let reason = if receipt.is_some() {
            format!("kept, since {} is missing", missing.path)
        } else {
            HAND_WRITTEN.into()
        };
        return Status::new(Verdict::Fresh, reason);
    }
    if let Some(newer) = newer {
        return Status::new(
            Verdict::Fresh,
            format!("made from {newer}, which is newer than the local one"),
        );
    }
    if receipt.is_none() && !plan.is_named && node_state.proposal.is_none() {
        return Status::new(Verdict::Fresh, HAND_WRITTEN);
    }
    if let Some(blocker) = values.find_source_blocker(db) {
        return blocker;
    }
    if let Some(proposal) =
        node_state.proposal.as_deref().filter(|proposal| is_edited && proposal.generated != content)
    {
        let comparison = compare_inputs(db, id, &values, proposal);
        if diff_inputs(&proposal.inputs, &comparison.inputs).is_empty() && !plan.force {
            return Status::new(
                Verdict::Proposed,
                format!("{path} has edits, and a new version is pending"),
            );
        }
        // The rule may have written that evidence's verdict into the edited file, and must then retract it.
        if receipt.is_some() && !request.frozen && has_new_evidence(db, &values, proposal) {
            return create_stale_status(db, &values, "its proposal is for an earlier run".into());
        }
    }
    match receipt {
        None if plan.is_named => create_stale_status(db, &values, "it was requested".into()),
        None => Status::new(Verdict::Fresh, HAND_WRITTEN),
        Some(receipt) => check_receipt(db, id, &values, receipt, is_edited),
    }
}

fn has_new_evidence(db: &dyn Db, values: &InputValues, proposal: &Receipt) -> bool {
    values.inputs.iter().any(|(edge, value)| {
        let recorded = proposal.inputs.get(&edge.label).and_then(|input| input.digest);
        find_stored_producer(db, edge)
            .is_some_and(|id| db.context().get_rule(id).kind == Kind::Evidence)
            && recorded
                .zip(value.to_recorded_input().digest)
                .is_some_and(|(before, current)| before != current)
    })
}

const HAND_WRITTEN: &str = "hand-written: it has no receipt";

fn check_receipt(
    db: &dyn Db,
    id: NodeId,
    values: &InputValues,
    receipt: &Receipt,
    is_edited: bool,
) -> Status {
    let comparison = compare_inputs(db, id, values, receipt);
    let changes = diff_inputs(&receipt.inputs, &comparison.inputs);
    if !changes.is_empty() {
        return create_stale_status(db, values, join_reasons(&changes));
    }
    if !comparison.unbuilt.is_empty() {
        return Status::wait_for(db, comparison.unbuilt);
    }
    let recipe_changes = diff_recipes(&receipt.recipe, &values.build_recipe(db));
    let reason = match (recipe_changes.is_empty(), is_edited) {
        (false, _) if db.context().plan.request.upgrade => {
            return create_stale_status(db, values, join_reasons(&recipe_changes));
        }
        (false, _) => format!("older recipe: {}", join_reasons(&recipe_changes)),
        (true, true) => "edited by hand; its inputs are unchanged".into(),
        (true, false) => "its inputs are unchanged".into(),
    };
    let cause = if recipe_changes.is_empty() { Cause::Other } else { Cause::OlderRecipe };
    if comparison.inputs == receipt.inputs || !db.context().may_write_receipts {
        return Status { cause, ..Status::new(Verdict::Fresh, reason) };
    }
    let manifest = Manifest { inputs: comparison.inputs, recipe: receipt.recipe.clone() };
    Status { verdict: Verdict::Renew, cause, ..Status::needs_run(reason, manifest) }
}

fn create_stale_status(db: &dyn Db, values: &InputValues, reason: String) -> Status {
    // Under --frozen the step will not run, so its inputs are not built for it.
    let blocker = match db.context().plan.request.frozen && values.find_missing().is_none() {
        true => {
            values.find_source_blocker(db).filter(|blocker| blocker.verdict == Verdict::Blocked)
        }
        false => values.find_blocker(db),
    };
    match blocker {
        Some(waiting @ Status { verdict: Verdict::Wait(_), .. }) => Status { reason, ..waiting },
        Some(blocker) => blocker,
        None => Status::needs_run(reason, values.build_manifest(db)),
    }
}

/// The capture that the receipt names, when this machine has only an earlier one.
fn find_newer_capture<'a>(
    db: &dyn Db,
    values: &InputValues,
    receipt: &'a Receipt,
) -> Option<&'a str> {
    values.inputs.iter().filter(|(edge, _)| !edge.is_optional && is_captured(db, edge)).find_map(
        |(edge, value)| {
            let recorded = receipt.inputs.get(&edge.label)?;
            recorded.path.as_deref().filter(|_| is_superseded(&value.to_recorded_input(), recorded))
        },
    )
}

fn is_captured(db: &dyn Db, edge: &Edge) -> bool {
    matches!(edge.from, Origin::Node(id, _) if db.context().get_rule(id).kind == Kind::Captured)
}

fn is_superseded(local: &RecordedInput, recorded: &RecordedInput) -> bool {
    let paths = local.path.as_deref().zip(recorded.path.as_deref());
    local.digest != recorded.digest
        && paths.is_some_and(|(local, recorded)| get_recency_key(local) < get_recency_key(recorded))
}

struct Comparison {
    /// The current inputs, keeping the receipt's entry wherever local state cannot contradict it.
    inputs: Inputs,
    /// Results that must be built before their entries are known.
    unbuilt: Vec<NodeId>,
}

fn compare_inputs(db: &dyn Db, id: NodeId, values: &InputValues, receipt: &Receipt) -> Comparison {
    let mut comparison = Comparison { inputs: Inputs::new(), unbuilt: Vec::new() };
    let absent_input = RecordedInput::default();
    for (edge, value) in values.inputs.iter().filter(|(edge, _)| !edge.is_context) {
        let recorded = receipt.inputs.get(&edge.label);
        let before = recorded.unwrap_or(&absent_input);
        let producer = find_stored_producer(db, edge);
        let is_evidence =
            producer.is_some_and(|producer| db.context().get_rule(producer).kind == Kind::Evidence);
        let is_covered =
            || producer.is_some_and(|producer| are_sources_unchanged(db, producer, before));
        // A follower only refines its consumer, which does not justify a conflict with a manual edit.
        let is_follower =
            producer.is_some_and(|producer| db.context().get_rule(producer).follows.is_some());
        let is_edited = || db.get_file_digest(&receipt.output) != Some(receipt.generated);
        let is_entry_valid = match value {
            _ if is_follower && before.digest.is_none() && (recorded.is_none() || is_edited()) => {
                true
            }
            // Evidence that was cut is valid only for the files that it was produced from.
            Value::Missing(missing) if is_evidence && missing.kind == MissingInputKind::Cut => {
                is_covered()
            }
            Value::Missing(missing) => missing.kind != MissingInputKind::Absent,
            // A derived result that differs although its sources do not is a change of recipe.
            Value::Present { .. } if producer.is_some() => !is_evidence && is_covered(),
            Value::Present { .. } => {
                is_captured(db, edge) && is_superseded(&value.to_recorded_input(), before)
            }
            &(Value::Unbuilt(node) | Value::Pending(node) | Value::Blocked(node)) => {
                if !(is_covered() || is_captured(db, edge)) {
                    comparison.unbuilt.push(node);
                }
                true
            }
        };
        let input = if is_entry_valid {
            recorded.cloned()
        } else {
            Some(record_with_sources(db, edge, value))
        };
        comparison.inputs.extend(input.map(|input| (edge.label.clone(), input)));
    }
    if !db.context().get_rule(id).values.is_empty() {
        let mut current = values.build_manifest(db).inputs;
        comparison.inputs.extend(
            db.context()
                .get_rule(id)
                .values
                .iter()
                .filter_map(|(name, _)| current.remove_entry(name)),
        );
    }
    comparison
}

/// Whether the source files of a stored result still match those in `recorded`.
fn are_sources_unchanged(db: &dyn Db, producer: NodeId, recorded: &RecordedInput) -> bool {
    let comparison = get_sources(db, producer);
    let is_unchanged = |(label, before): (&String, &RecordedInput)| match (
        label.strip_prefix(READ_PREFIX),
        comparison.files.get(label),
    ) {
        (_, Some(input)) => {
            let is_captured = comparison.captured.contains(label);
            // A new capture with the same bytes may still have other files beside it.
            let is_same = input.digest == before.digest
                && (!is_captured
                    || input.path.as_deref().map(get_recency_key)
                        <= before.path.as_deref().map(get_recency_key));
            is_same || (is_captured && is_superseded(input, before))
        }
        (Some(path), None) => db.get_file_digest(path) == before.digest,
        (None, None) => comparison.captured.contains(label),
    };
    let has_new_source = comparison.files.keys().any(|label| !recorded.sources.contains_key(label));
    recorded.digest.is_some()
        && comparison.is_known
        && !has_new_source
        && recorded.sources.iter().all(is_unchanged)
}

/// The authored file whose receipt shows that an unbuilt node need not run.
pub(crate) fn find_covering_receipt(db: &dyn Db, id: NodeId) -> Option<&str> {
    let graph = &db.context().graph;
    if must_run_first(db, id) {
        return None;
    }
    graph.get_consumers(id).find_map(|consumer| {
        let receipt = db.get_node_state(consumer).receipt.as_ref()?;
        let edges =
            graph[consumer].inputs.iter().filter(|edge| find_stored_producer(db, edge) == Some(id));
        let mut entries = edges.filter_map(|edge| receipt.inputs.get(&edge.label));
        entries
            .any(|recorded| are_sources_unchanged(db, id, recorded))
            .then_some(receipt.output.as_str())
    })
}
