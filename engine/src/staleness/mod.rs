//! All staleness logic: pure salsa queries over digests, receipts, records and results.

mod authored;
mod db;
mod stored;
mod value;

use std::sync::Arc;

pub(crate) use authored::find_covering_receipt;
pub(crate) use db::{BuildContext, Database, Db, NodeState, Outcome};
use e2e_core::Error;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
pub(crate) use value::{InputValues, MissingInput, MissingInputKind, Value};

use self::db::Step;
use crate::State;
use crate::graph::NodeId;
use crate::manifest::{Manifest, diff_recipes, join_reasons};
use crate::spec::Kind;
use crate::store::Record;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Verdict {
    Fresh,
    Cut,
    Proposed,
    /// There is no output, and no input to build one from.
    Absent(MissingInput),
    /// A dependency has failed.
    Blocked,
    /// Its own files cannot be read.
    Invalid(Error),
    /// This build has processed it.
    Done(State),
    /// Cannot be evaluated, or cannot run, until these nodes are resolved.
    Wait(Vec<NodeId>),
    Run,
    /// The store has the result, but the files on disk differ from it.
    Restore,
    /// The file is fresh, but its receipt lists sources that have since changed without affecting it.
    Renew,
}

/// The reasons that a report treats specially.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    MissingOutput,
    NoRecord,
    OlderRecipe,
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Status {
    pub verdict: Verdict,
    pub cause: Cause,
    pub reason: String,
    /// The stored result that consumers read.
    pub record: Option<Arc<Record>>,
    /// What to record after `Run` or `Renew`.
    pub manifest: Option<Box<Manifest>>,
}

impl Status {
    fn new(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self { verdict, cause: Cause::Other, reason: reason.into(), record: None, manifest: None }
    }

    fn needs_run(reason: impl Into<String>, manifest: Manifest) -> Self {
        Self { manifest: Some(Box::new(manifest)), ..Self::new(Verdict::Run, reason) }
    }

    fn from_missing_input(missing: &MissingInput) -> Self {
        Self::new(Verdict::Absent(missing.clone()), format!("{} does not exist", missing.path))
    }

    fn wait_for(db: &dyn Db, nodes: Vec<NodeId>) -> Self {
        let mut names: Vec<String> =
            nodes.iter().map(|&id| db.context().get_rule(id).name.clone()).collect();
        names.sort();
        names.dedup();
        Self::new(Verdict::Wait(nodes), format!("waits for {}", join_reasons(&names)))
    }

    pub fn is_resolved(&self) -> bool {
        !matches!(self.verdict, Verdict::Wait(_) | Verdict::Run | Verdict::Restore | Verdict::Renew)
    }

    fn blocks_consumers(&self) -> bool {
        matches!(
            self.verdict,
            Verdict::Blocked | Verdict::Invalid(_) | Verdict::Done(State::Failed | State::Stale)
        )
    }
}

pub(crate) fn get_status(db: &dyn Db, id: NodeId) -> &Status {
    compute_status(db, db.get_step(id))
}

/// Computes the statuses of many keys' nodes in parallel, so that later queries are memoized.
pub(crate) fn precompute_statuses(db: &Database) {
    const KEYS_PER_THREAD: usize = 16;
    let graph = &db.context().graph;
    let mut by_key: FxHashMap<&str, Vec<NodeId>> = FxHashMap::default();
    for id in graph.ids() {
        graph[id].key.iter().for_each(|key| by_key.entry(key).or_default().push(id));
    }
    let keys = Vec::from_iter(by_key.into_values()).into_par_iter().with_min_len(KEYS_PER_THREAD);
    keys.for_each_with(db.clone(), |db, ids| ids.into_iter().for_each(|id| _ = get_status(db, id)));
}

#[salsa::tracked]
fn compute_status(db: &dyn Db, step: Step) -> Status {
    let (id, context) = (step.id(db), db.context());
    if let Some(outcome) = step.outcome(db) {
        return Status {
            record: outcome.record.clone(),
            ..Status::new(Verdict::Done(outcome.state), "")
        };
    }
    if let Some(error) = &step.node_state(db).load_error {
        return Status::new(Verdict::Invalid(error.clone()), "its files cannot be read");
    }
    match (context.get_rule(id).kind, &context.get_rule_plan(id).cut) {
        (Kind::Captured, _) => compute_capture_status(db, id),
        _ if !context.is_runnable(id) => Status::from_missing_input(&MissingInput::from_output(
            db,
            id,
            0,
            MissingInputKind::Captured,
        )),
        (Kind::Derived | Kind::Evidence, _) => stored::compute_status(db, id),
        (_, Some(reason)) => Status::new(Verdict::Cut, reason),
        (Kind::Authored, None) => authored::compute_status(db, id),
        (Kind::Revision, None) => compute_revision_status(db, id),
    }
}

fn compute_capture_status(db: &dyn Db, id: NodeId) -> Status {
    let (context, plan) = (db.context(), db.context().get_rule_plan(id));
    let exists = db.get_node_state(id).paths.iter().any(Option::is_some);
    let may_run = context.is_runnable(id) && plan.cut.is_none();
    let reason = match &plan.cut {
        _ if may_run && plan.rerun => "it was requested",
        _ if may_run && !exists && !context.get_rule(id).is_interactive() => {
            "it has not been captured yet"
        }
        _ if !exists => {
            return Status::from_missing_input(&MissingInput::from_output(
                db,
                id,
                0,
                MissingInputKind::Captured,
            ));
        }
        Some(reason) => return Status::new(Verdict::Cut, reason),
        None => return Status::new(Verdict::Fresh, "captured earlier"),
    };
    let values = InputValues::from_node(db, id);
    values.find_blocker(db).unwrap_or_else(|| Status::needs_run(reason, values.build_manifest(db)))
}

fn compute_revision_status(db: &dyn Db, id: NodeId) -> Status {
    let (context, node) = (db.context(), &db.context().graph[id]);
    let values = InputValues::from_node(db, id);
    let trigger =
        node.trigger.map(|trigger| (&context.get_rule(trigger).name, get_status(db, trigger)));
    let reason = match trigger {
        _ if context.get_rule_plan(id).rerun => Some("it was requested".to_owned()),
        Some((name, evidence)) => {
            let has_failed =
                evidence.verdict == Verdict::Done(State::Failed) && evidence.record.is_some();
            has_failed.then(|| format!("{name} failed"))
        }
        None => match values.find_source_blocker(db) {
            Some(blocker) => return blocker,
            None => node.revises.and_then(|revised| find_revision_reason(db, id, revised)),
        },
    };
    match (reason, values.find_missing()) {
        (_, Some(missing)) => Status::from_missing_input(missing),
        (Some(_), _) if node.trigger.is_some() && context.plan.request.frozen => {
            Status::new(Verdict::Cut, "off under --frozen")
        }
        (Some(reason), _) => values
            .find_blocker(db)
            .unwrap_or_else(|| Status::needs_run(reason, values.build_manifest(db))),
        (None, _) => Status::new(Verdict::Fresh, "no revision is needed"),
    }
}

/// The reason to run a revision. Unless it is requested by name, it skips a file that a user wrote or edited.
fn find_revision_reason(db: &dyn Db, id: NodeId, revised: NodeId) -> Option<String> {
    let context = db.context();
    let path = context.graph[revised].get_path(0)?;
    let receipt = db
        .get_node_state(revised)
        .receipt
        .as_ref()
        .filter(|receipt| db.get_file_digest(path) == Some(receipt.generated))?;
    let Some(recipe) = receipt.revisions.get(&context.get_rule(id).name) else {
        return Some(format!("{path} is newly generated"));
    };
    let changes = diff_recipes(recipe, &InputValues::from_node(db, id).build_recipe(db));
    (context.plan.request.upgrade && !changes.is_empty()).then(|| join_reasons(&changes))
}
