//! The nodes that a request covers, and those of them that cannot be built.

use e2e_core::{Error, Result, did_you_mean, find_similar_name};
use rustc_hash::FxHashSet;

use crate::Engine;
use crate::graph::{NodeId, Origin};
use crate::spec::Kind;
use crate::staleness::{Db, MissingInput, MissingInputKind, Verdict, get_status};

pub(crate) struct Scope {
    /// The top-level targets, in dependency order.
    pub roots: Vec<NodeId>,
    /// For each node, whether it is a root or one may need it.
    members: Vec<bool>,
    /// Nodes with a missing input that this build will not produce.
    pub rejections: Vec<(NodeId, Error)>,
}

impl Scope {
    pub fn new(db: &dyn Db, engine: &Engine) -> Result<Self> {
        let (context, graph) = (db.context(), &db.context().graph);
        for path in &context.plan.paths {
            let is_source =
                context.plan.request.allows_source_targets && engine.root.join(path).exists();
            if !is_source && !graph.ids().any(|id| context.has_output(id, path)) {
                return Err(create_unknown_target_error(engine, path));
            }
        }
        let existing_keys: FxHashSet<&str> = graph
            .ids()
            .filter(|&id| has_file(db, id))
            .filter_map(|id| graph[id].key.as_deref())
            .collect();
        if let Some(unknown) =
            context.plan.keys.iter().flatten().find(|key| !existing_keys.contains(key.as_str()))
        {
            check_can_start(db, engine, unknown)?;
        }
        let is_requested =
            |key: &str| context.plan.keys.iter().flatten().any(|requested| requested == key);
        let is_root = |id: NodeId| {
            let is_keyed = context.get_rule(id).scope == crate::spec::Scope::Keyed;
            let key_applies = graph[id].key.as_deref().filter(|_| is_keyed).is_none_or(|key| {
                match context.plan.keys {
                    Some(_) => is_requested(key),
                    None => existing_keys.contains(key),
                }
            });
            (context.get_rule_plan(id).is_goal && key_applies)
                || context.plan.paths.iter().any(|path| context.has_output(id, path))
        };

        let mut members: Vec<bool> = graph.ids().map(is_root).collect();
        let mut roots: Vec<NodeId> = graph.ids().filter(|id| members[id.index()]).collect();
        let add_upstream = |members: &mut Vec<bool>| {
            for id in graph.ids().rev() {
                if members[id.index()] {
                    let upstream = graph[id].producers().chain(graph[id].gates.iter().copied());
                    upstream.for_each(|producer| members[producer.index()] = true);
                }
            }
        };
        add_upstream(&mut members);
        for id in graph.ids().filter(|&id| graph[id].revises.is_some()) {
            if [graph[id].revises, graph[id].trigger]
                .iter()
                .flatten()
                .all(|subject| members[subject.index()])
            {
                members[id.index()] = true;
                roots.push(id);
            }
        }
        add_upstream(&mut members);
        // A rule that reads every key also reaches candidate keys that have no files.
        for id in graph.ids().filter(|&id| context.get_rule(id).scope == crate::spec::Scope::Keyed)
        {
            members[id.index()] &= graph[id]
                .key
                .as_deref()
                .is_none_or(|key| existing_keys.contains(key) || is_requested(key));
        }
        roots.retain(|id| members[id.index()]);
        roots.sort();
        roots.dedup();

        let rejections = find_rejections(db, &roots, &members);
        // Cuts are checked before any action runs, so the other nodes of a rejected key do not start.
        let rejected_keys: FxHashSet<_> =
            rejections.iter().map(|&(id, _)| &graph[id].key).collect();
        roots.retain(|&id| !rejected_keys.contains(&graph[id].key));
        Ok(Self { roots, members, rejections })
    }

    pub fn contains(&self, id: NodeId) -> bool {
        self.members[id.index()]
    }

    pub fn is_root(&self, id: NodeId) -> bool {
        self.roots.binary_search(&id).is_ok()
    }
}

/// Whether the node shows that its key is in use.
fn has_file(db: &dyn Db, id: NodeId) -> bool {
    let (context, node_state) = (db.context(), db.get_node_state(id));
    let has_source = || {
        let mut inputs =
            context.graph[id].inputs.iter().filter(|edge| !edge.is_context && !edge.is_optional);
        inputs.any(|edge| matches!(&edge.from, Origin::File(path) if context.graph[id].key.as_deref().is_some_and(|key| path.contains(key)) && db.get_file_digest(path).is_some()))
    };
    let has_output = match context.get_rule(id).kind {
        Kind::Captured => node_state.paths.iter().any(Option::is_some),
        Kind::Authored => {
            context.graph[id].get_path(0).is_some_and(|path| db.get_file_digest(path).is_some())
        }
        _ => false,
    };
    has_output || node_state.load_error.is_some() || has_source()
}

/// A key with no files is an error, unless this build is about to capture its first.
fn check_can_start(db: &dyn Db, engine: &Engine, key: &str) -> Result<()> {
    let context = db.context();
    let nodes = || context.graph.ids().filter(|&id| context.graph[id].key.as_deref() == Some(key));
    if nodes().next().is_none()
        || nodes().any(|id| {
            context.get_rule(id).kind == Kind::Captured && context.get_rule_plan(id).rerun
        })
    {
        return Ok(());
    }
    let Some(missing) = nodes()
        .filter(|&id| get_rule_hint(db, id).is_some())
        .chain(nodes())
        .find_map(|id| match &get_status(db, id).verdict {
            Verdict::Absent(missing) => Some(missing),
            _ => None,
        })
    else {
        return Ok(());
    };
    let mut authored = nodes().filter(|&id| context.get_rule(id).kind == Kind::Authored);
    if let Some(error) =
        authored.find_map(|id| find_misnamed_file(engine, context.graph[id].get_path(0)?))
    {
        return Err(error);
    }
    let known = engine.list_keys();
    let hint =
        nodes().find_map(|id| get_rule_hint(db, id)).unwrap_or_else(|| "Create that file.".into());
    let others = known.iter().map(String::as_str).filter(|known| *known != key);
    let suggestion = find_similar_name(key, others).map(|known| did_you_mean(key, [known]));
    Err(Error::input(format!(
        "there is nothing to build for {key}: {} does not exist",
        missing.path
    ))
    .hint(suggestion.into_iter().chain([hint]).collect::<Vec<_>>().join(" ")))
}

/// An error if a file appears to be a misnamed `path`, such as `a-1.yml` for `A-1.yaml`.
fn find_misnamed_file(engine: &Engine, path: &str) -> Option<Error> {
    let (directory, name) = path.rsplit_once('/')?;
    let normalize =
        |name: &str| name.to_lowercase().trim_end_matches(".txt").replace(".yml", ".yaml");
    let names = e2e_core::fs::list_entry_names(&engine.root.join(directory));
    let candidate = names
        .iter()
        .find(|candidate| *candidate != name && normalize(candidate) == normalize(name))?;
    let error = Error::input(format!("{directory}/{candidate} is not read under that name"));
    Some(error.hint(format!("Rename it to {name}.")))
}

fn get_rule_hint(db: &dyn Db, id: NodeId) -> Option<String> {
    let key = db.context().graph[id].key.as_deref().unwrap_or_default();
    db.context().get_rule(id).hint.as_ref().map(|hint| hint.replace(crate::pattern::KEY, key))
}

fn find_rejections(db: &dyn Db, roots: &[NodeId], members: &[bool]) -> Vec<(NodeId, Error)> {
    let (context, graph) = (db.context(), &db.context().graph);
    let find_missing = |id: NodeId| match &get_status(db, id).verdict {
        Verdict::Absent(missing) => Some(missing),
        _ => None,
    };
    let mut rejected_keys = FxHashSet::default();
    let mut rejections = Vec::new();
    for &root in roots {
        let Some(missing) = find_missing(root) else { continue };
        let is_explicit = context.is_requested(root)
            && (context.plan.keys.is_some() || graph[root].key.is_none());
        let is_missing_source = missing.node.is_none()
            && missing.kind == MissingInputKind::Absent
            && graph[root].key.is_none();
        if (missing.kind == MissingInputKind::Cut || is_explicit || is_missing_source)
            && rejected_keys.insert(&graph[root].key)
        {
            let mut consumers =
                missing.node.into_iter().flat_map(|cause| graph.get_consumers(cause));
            let direct = consumers
                .by_ref()
                .filter(|&id| members[id.index()] && find_missing(id) == Some(missing))
                .min();
            let node = direct.filter(|_| missing.kind == MissingInputKind::Cut).unwrap_or(root);
            rejections.push((node, create_missing_input_error(db, node, missing)));
        }
    }
    rejections
}

fn create_missing_input_error(db: &dyn Db, id: NodeId, missing: &MissingInput) -> Error {
    let hint = match missing.kind {
        MissingInputKind::Cut => {
            format!(
                "Its step is not part of this build. Run `e2e-ai build {}` first.",
                missing.path
            )
        }
        _ => missing
            .node
            .and_then(|cause| get_rule_hint(db, cause))
            .unwrap_or_else(|| "Create that file, or correct the rule's `in`.".into()),
    };
    Error::input(format!(
        "{} needs {}, which does not exist",
        db.context().get_rule(id).name,
        missing.path
    ))
    .hint(hint)
}

fn create_unknown_target_error(engine: &Engine, path: &str) -> Error {
    let rules = engine.spec.rules();
    let hint = if path.contains(['/', '.']) {
        let authored = rules
            .iter()
            .filter(|rule| rule.kind == Kind::Authored)
            .flat_map(|rule| rule.patterns());
        format!(
            "Name a step, or a file such as {}. `e2e-ai graph` lists them all.",
            authored.collect::<Vec<_>>().join(", ")
        )
    } else {
        did_you_mean(path, rules.iter().map(|rule| rule.name.as_str()))
    };
    Error::input(format!("no step builds `{path}`")).hint(hint)
}
