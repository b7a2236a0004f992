//! The current value of each input of a node.

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::Digest;

use super::db::Step;
use super::{Db, Status, Verdict, get_status};
use crate::State;
use crate::graph::{Edge, NodeId, Origin};
use crate::manifest::{Inputs, Manifest, READ_PREFIX, RecordedInput};
use crate::spec::Kind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MissingInputKind {
    /// It comes from a capture that this machine does not have.
    Captured,
    /// It could be built, but its step is cut.
    Cut,
    /// The file does not exist, for no other reason.
    Absent,
}

/// A required file that is missing, traced back to its root cause.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct MissingInput {
    pub path: String,
    pub kind: MissingInputKind,
    pub node: Option<NodeId>,
}

impl MissingInput {
    pub(super) fn from_output(
        db: &dyn Db,
        id: NodeId,
        port: usize,
        kind: MissingInputKind,
    ) -> Self {
        let path = db.context().graph[id].get_path(port);
        Self {
            path: path.map_or_else(
                || format!("the result of {}", db.context().get_rule(id).name),
                str::to_owned,
            ),
            kind,
            node: Some(id),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Value {
    /// With a `blob`, the bytes are to be read from the store.
    Present {
        digest: Digest,
        path: Option<String>,
        blob: Option<Digest>,
    },
    Missing(MissingInput),
    /// Not built on this machine. It is built only if a consumer needs it.
    Unbuilt(NodeId),
    /// About to change.
    Pending(NodeId),
    Blocked(NodeId),
}

impl Value {
    fn from_edge(db: &dyn Db, edge: &Edge) -> Self {
        let (id, port) = match &edge.from {
            Origin::File(path) => {
                return Self::from_file(db, path, || MissingInput {
                    path: path.clone(),
                    kind: MissingInputKind::Absent,
                    node: None,
                });
            }
            Origin::Set(glob) => {
                return match db.get_file_set(glob).and_then(|set| set.digest) {
                    Some(digest) => Self::Present { digest, path: None, blob: None },
                    None => {
                        let path = db.context().spec.globs[glob].base.clone().unwrap_or_default();
                        Self::Missing(MissingInput {
                            path,
                            kind: MissingInputKind::Captured,
                            node: None,
                        })
                    }
                };
            }
            &Origin::Node(id, port) => (id, port),
        };
        let (context, producer) = (db.context(), get_status(db, id));
        let (kind, path) = (context.get_rule(id).kind, context.graph[id].get_path(port));
        let is_cut = matches!(producer.verdict, Verdict::Cut | Verdict::Done(State::Cut));
        let missing = |default_kind| {
            MissingInput::from_output(
                db,
                id,
                port,
                if is_cut { MissingInputKind::Cut } else { default_kind },
            )
        };
        match (&producer.verdict, kind, path) {
            _ if producer.blocks_consumers() => Self::Blocked(id),
            _ if !producer.is_resolved() && must_run_first(db, id) => Self::Pending(id),
            _ if !producer.is_resolved() => Self::Unbuilt(id),
            (Verdict::Absent(missing), ..) => Self::Missing(missing.clone()),
            (_, Kind::Captured, _) => {
                let missing =
                    || MissingInput::from_output(db, id, port, MissingInputKind::Captured);
                db.get_node_state(id).paths[port].as_ref().map_or_else(
                    || Self::Missing(missing()),
                    |path| Self::from_file(db, path, missing),
                )
            }
            (_, Kind::Authored | Kind::Derived, Some(path)) => {
                Self::from_file(db, path, || missing(MissingInputKind::Absent))
            }
            _ => match producer.record.as_ref().and_then(|record| record.get_output(port)) {
                Some(artifact) => Self::Present {
                    digest: artifact.digest,
                    path: path.map(str::to_owned),
                    blob: (is_cut || path.is_none()).then_some(artifact.blob),
                },
                None => Self::Missing(missing(MissingInputKind::Absent)),
            },
        }
    }

    fn from_file(db: &dyn Db, path: &str, missing: impl FnOnce() -> MissingInput) -> Self {
        match db.get_file_digest(path) {
            Some(digest) => Self::Present { digest, path: Some(path.to_owned()), blob: None },
            None => Self::Missing(missing()),
        }
    }

    pub(super) fn to_recorded_input(&self) -> RecordedInput {
        match self {
            Self::Present { digest, path, .. } => {
                RecordedInput { digest: Some(*digest), path: path.clone(), sources: Inputs::new() }
            }
            _ => RecordedInput::default(),
        }
    }
}

/// Whether an unresolved node must run before its consumers are evaluated, regardless of their receipts.
pub(super) fn must_run_first(db: &dyn Db, id: NodeId) -> bool {
    let context = db.context();
    match context.get_rule(id).kind {
        Kind::Authored | Kind::Revision => true,
        _ if context.get_rule_plan(id).rerun => true,
        // This machine has its own evidence, and that has failed or no longer applies.
        Kind::Evidence => {
            get_status(db, id).verdict == Verdict::Run && !db.get_node_state(id).history.is_empty()
        }
        Kind::Derived | Kind::Captured => false,
    }
}

/// A node's inputs, each with its value.
pub(crate) struct InputValues<'db> {
    id: NodeId,
    pub inputs: Vec<(&'db Edge, Value)>,
    gates: Vec<Value>,
}

impl<'db> InputValues<'db> {
    pub fn from_node(db: &'db dyn Db, id: NodeId) -> Self {
        let node = &db.context().graph[id];
        let gate = |&gate: &NodeId| match get_status(db, gate) {
            status if status.blocks_consumers() => Some(Value::Blocked(gate)),
            status => (!status.is_resolved()).then_some(Value::Pending(gate)),
        };
        Self {
            id,
            inputs: node.inputs.iter().map(|edge| (edge, Value::from_edge(db, edge))).collect(),
            gates: node.gates.iter().filter_map(gate).collect(),
        }
    }

    /// The first required input that is missing.
    pub(super) fn find_missing(&self) -> Option<&MissingInput> {
        self.inputs.iter().find_map(|(edge, value)| match value {
            Value::Missing(missing) if !edge.is_optional => Some(missing),
            _ => None,
        })
    }

    /// The status that prevents the node from running now, if any.
    pub(super) fn find_blocker(&self, db: &dyn Db) -> Option<Status> {
        self.find_missing()
            .map(Status::from_missing_input)
            .or_else(|| self.find_blocker_among(db, self.inputs.iter().map(|(_, value)| value)))
    }

    /// The status that prevents evaluating the node, if any. Context inputs and unbuilt results are ignored.
    pub(super) fn find_source_blocker(&self, db: &dyn Db) -> Option<Status> {
        let sources = self
            .inputs
            .iter()
            .filter(|(edge, value)| !edge.is_context && !matches!(value, Value::Unbuilt(_)));
        self.find_blocker_among(db, sources.map(|(_, value)| value))
    }

    fn find_blocker_among<'a>(
        &'a self,
        db: &dyn Db,
        values: impl Iterator<Item = &'a Value>,
    ) -> Option<Status> {
        let (mut dependencies, mut blocker) = (Vec::new(), None);
        for value in values.chain(&self.gates) {
            match *value {
                Value::Pending(id) | Value::Unbuilt(id) => dependencies.push(id),
                Value::Blocked(id) => blocker = blocker.or(Some(id)),
                Value::Present { .. } | Value::Missing(_) => {}
            }
        }
        // A pending revision may still repair the failure.
        let may_recover = self.gates.iter().any(|gate| matches!(gate, Value::Pending(_)));
        match blocker.filter(|_| !may_recover) {
            Some(id) if get_status(db, id).verdict == Verdict::Blocked => {
                Some(get_status(db, id).clone())
            }
            Some(id) => {
                let problem = if get_status(db, id).verdict == Verdict::Done(State::Stale) {
                    "is stale"
                } else {
                    "failed"
                };
                Some(Status::new(
                    Verdict::Blocked,
                    format!("{} {problem}", db.context().get_rule(id).name),
                ))
            }
            None => (!dependencies.is_empty()).then(|| Status::wait_for(db, dependencies)),
        }
    }

    /// The recipe, with as much of the context as is known.
    pub(super) fn build_recipe(&self, db: &dyn Db) -> BTreeMap<String, String> {
        let mut recipe =
            db.context().recipes[db.context().graph[self.id].rule].clone().unwrap_or_default();
        for (edge, value) in self.inputs.iter().filter(|(edge, _)| edge.is_context) {
            let label = edge.label.trim_matches(['{', '}']).to_owned();
            match value {
                Value::Present { digest, .. } => recipe.insert(label, digest.to_string()),
                Value::Missing(MissingInput { kind: MissingInputKind::Absent, .. }) => {
                    recipe.insert(label, "absent".into())
                }
                _ => None,
            };
        }
        recipe
    }

    pub(super) fn build_manifest(&self, db: &dyn Db) -> Manifest {
        let rule = db.context().get_rule(self.id);
        let inputs = self.inputs.iter().filter(|(edge, _)| !edge.is_context);
        let record_input = |edge, value: &Value| {
            if rule.kind == Kind::Authored {
                record_with_sources(db, edge, value)
            } else {
                value.to_recorded_input()
            }
        };
        let mut inputs: Inputs =
            inputs.map(|(edge, value)| (edge.label.clone(), record_input(edge, value))).collect();
        for (name, value) in &rule.values {
            inputs.insert(
                name.clone(),
                RecordedInput {
                    digest: Some(Digest::hash_bytes(value)),
                    ..RecordedInput::default()
                },
            );
        }
        Manifest { inputs, recipe: self.build_recipe(db) }
    }
}

/// The producer of an input, when its results are kept in the store.
pub(super) fn find_stored_producer(db: &dyn Db, edge: &Edge) -> Option<NodeId> {
    match edge.from {
        Origin::Node(id, _) if db.context().get_rule(id).kind.is_stored() => Some(id),
        _ => None,
    }
}

/// An input as a receipt records it.
pub(super) fn record_with_sources(db: &dyn Db, edge: &Edge, value: &Value) -> RecordedInput {
    // A failure is recorded without its sources, so that the receipt does not cover it in a clone.
    let has_failed = |id| get_status(db, id).record.as_ref().is_some_and(|record| record.failed);
    match (find_stored_producer(db, edge), value) {
        (Some(producer), Value::Present { .. }) if !has_failed(producer) => RecordedInput {
            sources: get_sources(db, producer).files.clone(),
            ..value.to_recorded_input()
        },
        _ => value.to_recorded_input(),
    }
}

/// The nearest source, authored and captured files upstream of a stored result.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Sources {
    pub files: Inputs,
    /// Labels of captures, present or not.
    pub captured: BTreeSet<String>,
    pub is_known: bool,
}

pub(super) fn get_sources(db: &dyn Db, id: NodeId) -> &Sources {
    collect_sources(db, db.get_step(id))
}

#[salsa::tracked]
fn collect_sources(db: &dyn Db, step: Step) -> Sources {
    let id = step.id(db);
    let values = InputValues::from_node(db, id);
    let mut collected =
        Sources { is_known: values.find_source_blocker(db).is_none(), ..Sources::default() };
    for (edge, value) in values.inputs.iter().filter(|(edge, _)| !edge.is_context) {
        if let Some(producer) = find_stored_producer(db, edge) {
            let upstream = get_sources(db, producer).clone();
            collected.files.extend(upstream.files);
            collected.captured.extend(upstream.captured);
            collected.is_known &= upstream.is_known;
            continue;
        }
        if matches!(edge.from, Origin::Node(producer, _) if db.context().get_rule(producer).kind == Kind::Captured)
        {
            collected.captured.insert(edge.label.clone());
        }
        if let Value::Present { .. } = value {
            collected.files.insert(edge.label.clone(), value.to_recorded_input());
        }
    }
    for (path, digest) in get_status(db, id).record.iter().flat_map(|record| &record.reads) {
        collected.files.insert(
            format!("{READ_PREFIX}{path}"),
            RecordedInput { digest: *digest, ..RecordedInput::default() },
        );
    }
    collected
}
