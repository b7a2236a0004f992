//! One snapshot of the project: the expanded graph, loaded into the staleness database.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use e2e_core::{Digest, Error, Result, fs};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::aliases::Aliases;
use crate::directory_cache::DirectoryCache;
use crate::files::DigestCache;
use crate::graph::{self, Graph, Listings, NodeId, Origin};
use crate::packed::FileSet;
use crate::plan::Plan;
use crate::receipt::Receipt;
use crate::scope::Scope;
use crate::spec::{self, Kind, Source};
use crate::staleness::{self, BuildContext, Database, NodeState, Outcome, Status};
use crate::store::{Record, Store};
use crate::walk::{self, ListedFile};
use crate::{Engine, Event, NodeReport, PackedResults, Request, pattern};

pub(crate) struct Session<'e> {
    pub engine: &'e Engine,
    pub context: Arc<BuildContext>,
    pub db: Database,
    pub store: Store,
    pub scope: Scope,
    pub aliases: Aliases,
    /// The nodes that this session has finished.
    pub finished: FxHashMap<NodeId, NodeReport>,
    /// The results of the packed nodes that ran in this session.
    pub results: FxHashMap<NodeId, PackedResults>,
    pub model_calls: u32,
    pub has_new_evidence: bool,
}

impl<'e> Session<'e> {
    /// A session that may write must be opened under the project's lock.
    pub fn open(engine: &'e Engine, request: &Request, may_write: bool) -> Result<Self> {
        let cache = &engine.store_directory;
        let (graph_and_plan, (files, store)) = rayon::join(
            || expand_graph(engine, request),
            || (DigestCache::open(&engine.root, cache.join("stats-v2")), Store::open(cache)),
        );
        let (graph, plan, listed, mut listings, walked_paths) = graph_and_plan?;
        let walked_globs = listed.keys().map(|it| (it.clone(), listings.remove(it))).collect();
        let sets = load_file_sets(engine, &plan, listed, &files, &store)?;
        let recipes = engine.spec.rules.iter().zip(&engine.actions).zip(&plan.rules).map(
            |((rule, action), plan)| {
                let action =
                    action.as_ref().filter(|action| plan.is_selected && action.is_enabled())?;
                Some(rule.recipe.clone().into_iter().chain(action.get_recipe()).collect())
            },
        );
        let context = Arc::new(BuildContext {
            spec: engine.spec.clone(),
            recipes: recipes.collect(),
            may_write_receipts: may_write && !request.frozen,
            plan,
            graph,
            files,
            sets,
            walked_globs,
            walked_paths,
            blobs: store.blobs.clone(),
        });
        let list_names = |directory: String| {
            fs::list_entry_names(&engine.root.join(directory)).into_iter().collect::<FxHashSet<_>>()
        };
        let aliases = Aliases::new(engine, may_write);
        let loader = Loader {
            aliases: &aliases,
            engine,
            context: &context,
            store: &store,
            directories: DirectoryCache::new(&engine.root),
            drafts: list_names(engine.layout.draft_directory()),
            has_proposals: !list_names(engine.layout.proposal_directory()).is_empty(),
        };
        let (node_states, digests): (Vec<NodeState>, Vec<_>) = (0..context.graph.ids().len())
            .into_par_iter()
            .with_min_len(32)
            .map(|index| loader.load_node(NodeId::new(index)))
            .unzip();
        let db =
            Database::new(context.clone(), node_states, digests.into_iter().flatten().collect());
        Self::from_database(engine, db, store, aliases)
    }

    pub fn from_database(
        engine: &'e Engine,
        db: Database,
        store: Store,
        aliases: Aliases,
    ) -> Result<Self> {
        staleness::precompute_statuses(&db);
        let scope = Scope::new(&db, engine)?;
        Ok(Self {
            engine,
            context: db.context.clone(),
            db,
            store,
            scope,
            aliases,
            finished: FxHashMap::default(),
            results: FxHashMap::default(),
            model_calls: 0,
            has_new_evidence: false,
        })
    }

    /// Fails the nodes that the scope rejected, and returns them.
    pub fn fail_rejected_nodes(&mut self) -> Vec<NodeId> {
        let rejections = std::mem::take(&mut self.scope.rejections);
        let ids = rejections.iter().map(|&(id, _)| id).collect();
        rejections.into_iter().for_each(|(id, error)| self.fail_node(id, error));
        ids
    }

    pub fn get_status(&self, id: NodeId) -> &Status {
        staleness::get_status(&self.db, id)
    }

    /// Fixes a node's outcome for the rest of the session.
    pub fn finish_node(&mut self, id: NodeId, report: NodeReport, record: Option<Arc<Record>>) {
        (self.engine.listener)(Event::Finished(&report));
        self.set_finished(id, report, record);
    }

    /// [`Self::finish_node`], with no event.
    pub fn set_finished(&mut self, id: NodeId, report: NodeReport, record: Option<Arc<Record>>) {
        self.db.set_outcome(id, Some(Outcome { state: report.state, record }));
        self.finished.insert(id, report);
    }

    /// Rules with the same action share a pack, and so each other's results.
    pub fn get_pack_path(&self, id: NodeId) -> PathBuf {
        self.engine.store_directory.join("packs-v1").join(&self.context.get_rule(id).action)
    }

    /// The latest index of each other rule that shares the node's pack.
    pub fn load_sibling_indexes(&self, id: NodeId) -> Vec<Vec<u8>> {
        let rule = self.context.get_rule(id);
        let siblings = self.engine.spec.rules.iter().filter(|other| {
            other.is_packed && other.action == rule.action && other.name != rule.name
        });
        let indexes =
            siblings.filter_map(|it| self.store.get_history(&it.name).first()?.get_output(0));
        indexes.filter_map(|index| self.store.blobs.get(index.blob)).collect()
    }

    /// The results of a packed node, given its `index`. `None` when any is missing from the cache.
    pub fn load_results(&self, id: NodeId, index: Digest) -> Option<PackedResults> {
        self.results
            .get(&id)
            .cloned()
            .or_else(|| PackedResults::open(self.get_pack_path(id), self.store.blobs.get(index)?))
    }

    /// The final report. Freeing the database is left to another thread, which an exit need not wait for.
    pub fn into_report(mut self, with_inputs: bool) -> crate::Report {
        let report = self.build_report(with_inputs);
        let Self { db, context, store, .. } = self;
        rayon::spawn(move || drop((db, context, store)));
        report
    }

    pub fn close(&mut self) -> Result<()> {
        self.store.close()?;
        self.context.files.save_table()
    }
}

/// By glob.
type ListedFiles = BTreeMap<String, Vec<ListedFile>>;

fn expand_graph(
    engine: &Engine,
    request: &Request,
) -> Result<(Graph, Plan, ListedFiles, Listings, Vec<String>)> {
    let (spec, root) = (&*engine.spec, &engine.root);
    let mut plan = Plan::new(spec, request)?;
    if request.targets.is_empty() && request.keys.is_empty() {
        for id in (0..spec.rules.len()).filter(|&id| engine.is_default_goal(&spec.rules[id])) {
            plan.add_goal(spec, id);
        }
    }
    let is_disabled =
        |id: usize| engine.actions[id].as_ref().is_some_and(|action| !action.is_enabled());
    plan.deselect_disabled(spec, is_disabled);
    let (mut globs, mut listings, mut reads_all_keys) = (BTreeSet::new(), Listings::new(), false);
    for (rule, rule_plan) in spec.rules.iter().zip(&plan.rules).filter(|(_, plan)| plan.is_selected)
    {
        if let spec::Scope::Each(glob) = &rule.scope {
            globs.insert(glob);
        }
        // A cut rule with `cache = false` uses its existing file, and never reads its inputs.
        let is_pinned = rule_plan.cut.is_some() && !rule.caches_content;
        for input in &rule.inputs {
            match &input.source {
                Source::Glob(glob) if is_pinned => _ = listings.insert(glob.clone(), Vec::new()),
                Source::Set(_) if rule_plan.cut.is_some() => {}
                Source::Glob(glob) | Source::Set(glob) => _ = globs.insert(glob),
                &Source::Rule { rule: producer, .. } => {
                    reads_all_keys |= graph::is_fan_in(rule, &spec.rules[producer])
                }
                Source::File(_) => {}
            }
        }
    }
    let (glob_files, walked_paths) =
        walk::list_files(root, &Vec::from_iter(globs.iter().map(|glob| &spec.globs[*glob])))?;
    let listed: BTreeMap<_, _> = globs.into_iter().cloned().zip(glob_files).collect();
    for (glob, files) in
        listed.iter().filter(|(glob, _)| spec.rules.iter().any(|rule| rule.expands_glob(glob)))
    {
        listings.insert(glob.clone(), files.iter().map(|file| file.path.clone()).collect());
    }
    let mut keys = if plan.keys.as_ref().is_some_and(Vec::is_empty) && !reads_all_keys {
        Vec::new()
    } else {
        engine.list_keys()
    };
    if let Some(requested) = &mut plan.keys {
        for key in requested.iter_mut() {
            if !keys.contains(key) {
                match keys.iter().find(|known| known.eq_ignore_ascii_case(key)) {
                    Some(known) => key.clone_from(known),
                    None => keys.push(key.clone()),
                }
            }
        }
        keys.retain(|key| reads_all_keys || requested.contains(key));
    }
    Ok((Graph::from_plan(spec, &plan, &keys, &listings)?, plan, listed, listings, walked_paths))
}

/// The items of each packed rule that reads a glob.
fn load_file_sets(
    engine: &Engine,
    plan: &Plan,
    mut listed: ListedFiles,
    files: &DigestCache,
    store: &Store,
) -> Result<BTreeMap<String, Arc<FileSet>>> {
    let mut is_compared: BTreeMap<&String, bool> = BTreeMap::new();
    for (rule, plan) in engine
        .spec
        .rules
        .iter()
        .zip(&plan.rules)
        .filter(|(_, plan)| plan.is_selected && plan.cut.is_none())
    {
        if let Some(Source::Set(glob)) = rule.inputs.first().map(|input| &input.source) {
            *is_compared.entry(glob).or_default() |=
                !plan.rerun && !store.get_history(&rule.name).is_empty();
        }
    }
    let set = |(glob, is_compared): (&String, bool)| {
        let listed = listed.remove(glob).unwrap_or_default();
        let set = match &engine.spec.globs[glob].base {
            Some(base) if !engine.root.join(base).is_dir() => {
                if !plan.request.targets.is_empty() && !plan.request.is_status_query {
                    let hint = engine.spec.globs[glob]
                        .hint
                        .as_deref()
                        .unwrap_or("Correct the glob's `base`.");
                    return Err(Error::input(format!("there is no directory {base}")).hint(hint));
                }
                FileSet::new_absent()
            }
            _ if is_compared => FileSet::hash_files(listed, files)?,
            _ => FileSet::new_unhashed(listed),
        };
        Ok((glob.clone(), Arc::new(set)))
    };
    is_compared.into_iter().map(set).collect()
}

type Digests = Vec<(String, Option<Digest>)>;

struct Loader<'a> {
    engine: &'a Engine,
    context: &'a BuildContext,
    store: &'a Store,
    aliases: &'a Aliases,
    directories: DirectoryCache<'a>,
    drafts: FxHashSet<String>,
    has_proposals: bool,
}

impl Loader<'_> {
    fn load_node(&self, id: NodeId) -> (NodeState, Digests) {
        let (mut node_state, mut digests) = (NodeState::default(), Digests::new());
        node_state.load_error = self.try_load_node(id, &mut node_state, &mut digests).err();
        (node_state, digests)
    }

    fn try_load_node(
        &self,
        id: NodeId,
        node_state: &mut NodeState,
        digests: &mut Digests,
    ) -> Result<()> {
        let (node, rule) = (&self.context.graph[id], self.context.get_rule(id));
        let outputs: Vec<&String> = if rule.kind == Kind::Captured {
            node_state.paths = node
                .outputs
                .iter()
                .map(|patterns| pattern::find_newest(&self.directories, patterns))
                .collect();
            node_state.paths.iter().flatten().collect()
        } else {
            node.outputs.iter().flatten().collect()
        };
        let sources = node.inputs.iter().filter(|edge| !edge.is_context).filter_map(|edge| {
            match &edge.from {
                Origin::File(path) => Some(path),
                Origin::Node(..) | Origin::Set(_) => None,
            }
        });
        if rule.kind.is_stored() {
            node_state.history = self.store.get_history(&self.context.format_name(id));
        }
        // With no record to compare them to, a stored node's files may never be queried.
        let is_compared = !rule.kind.is_stored() || !node_state.history.is_empty();
        for path in outputs.into_iter().filter(|_| is_compared).chain(sources) {
            digests.push((path.clone(), self.context.files.get_digest(path)?));
        }
        if rule.kind == Kind::Authored {
            let (layout, root, key) = (&self.engine.layout, &self.engine.root, node.key.as_deref());
            node_state.receipt = match self.recover_draft(id, digests[0].1)? {
                Some(draft) => Some(draft),
                None => Receipt::read(root, &layout.get_receipt_path(&rule.name, key))?
                    .map(|receipt| self.aliases.decode_receipt(receipt, &self.context.files))
                    .transpose()?,
            }
            .map(Box::new);
            if self.has_proposals && root.join(layout.get_proposal_path(&rule.name, key)).exists() {
                node_state.proposal =
                    Receipt::read(root, &layout.get_proposal_receipt_path(&rule.name, key))
                        .unwrap_or_default()
                        .map(Box::new);
            }
        }
        Ok(())
    }

    /// Completes a publication that a crash interrupted between writing the file and its receipt.
    fn recover_draft(&self, id: NodeId, content: Option<Digest>) -> Result<Option<Receipt>> {
        if self.drafts.is_empty() {
            return Ok(None);
        }
        let (layout, root) = (&self.engine.layout, &self.engine.root);
        let (rule, key) = (&self.context.get_rule(id).name, self.context.graph[id].key.as_deref());
        let path = layout.get_draft_path(rule, key);
        let draft = Receipt::read(root, &path)
            .unwrap_or_default()
            .filter(|draft| Some(draft.generated) == content);
        if self.context.may_write_receipts {
            if let Some(draft) = &draft {
                self.aliases
                    .encode_receipt(draft.clone())?
                    .write(&root.join(layout.get_receipt_path(rule, key)))?;
            }
            fs::remove(&root.join(path))?;
        }
        Ok(draft)
    }
}
