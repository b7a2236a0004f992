//! The salsa database, and the inputs that the queries read.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use e2e_core::{Digest, Error, Result};
use rustc_hash::FxHashMap;
use salsa::{Durability, Setter};

use crate::files::{DigestCache, EXISTS_SUFFIX, get_existence_digest};
use crate::graph::{Graph, NodeId};
use crate::packed::FileSet;
use crate::plan::{Plan, RulePlan};
use crate::receipt::Receipt;
use crate::spec::{Rule, Spec};
use crate::store::{BlobStore, History, Record};
use crate::{State, walk};

/// State that is immutable during one build.
pub(crate) struct BuildContext {
    pub spec: Arc<Spec>,
    pub plan: Plan,
    pub graph: Graph,
    pub files: DigestCache,
    /// By glob, as first listed. Queries must use [`Db::get_file_set`].
    pub sets: BTreeMap<String, Arc<FileSet>>,
    /// Each glob that was listed, with its paths if they determine nodes or edges of the graph.
    pub walked_globs: BTreeMap<String, Option<Vec<String>>>,
    /// The directories, `.gitignore` files and symlinks that determined the globs' files.
    pub walked_paths: Vec<String>,
    pub blobs: BlobStore,
    /// For each rule, its recipe without the context inputs. `None` when it has no action to run.
    pub recipes: Vec<Option<BTreeMap<String, String>>>,
    pub may_write_receipts: bool,
}

impl BuildContext {
    pub fn get_rule(&self, id: NodeId) -> &Rule {
        &self.spec.rules[self.graph[id].rule]
    }

    pub fn get_rule_plan(&self, id: NodeId) -> &RulePlan {
        &self.plan.rules[self.graph[id].rule]
    }

    pub fn format_name(&self, id: NodeId) -> String {
        self.graph.format_name(&self.spec, id)
    }

    pub fn is_runnable(&self, id: NodeId) -> bool {
        self.recipes[self.graph[id].rule].is_some()
    }

    /// Whether the request names the node's rule, or one of its files.
    pub fn is_requested(&self, id: NodeId) -> bool {
        self.get_rule_plan(id).is_named
            || self.plan.paths.iter().any(|path| self.has_output(id, path))
    }

    pub fn has_output(&self, id: NodeId, path: &str) -> bool {
        self.graph[id].outputs.iter().flatten().any(|output| match output.contains('*') {
            true => crate::pattern::extract_key(output, path).is_some(),
            false => output.eq_ignore_ascii_case(path),
        })
    }
}

/// A node's on-disk state, apart from the content of its files.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct NodeState {
    /// For a capture, the file selected for each output.
    pub paths: Vec<Option<String>>,
    pub receipt: Option<Box<Receipt>>,
    pub proposal: Option<Box<Receipt>>,
    pub history: History,
    pub load_error: Option<Error>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub state: State,
    pub record: Option<Arc<Record>>,
}

#[salsa::input]
pub(crate) struct Step {
    #[returns(copy)]
    pub id: NodeId,
    pub node_state: NodeState,
    pub outcome: Option<Outcome>,
}

#[salsa::input]
struct File {
    #[returns(copy)]
    digest: Option<Digest>,
}

#[salsa::input]
struct GlobFiles {
    set: Arc<FileSet>,
}

#[salsa::db]
pub(crate) trait Db: salsa::Database {
    fn context(&self) -> &BuildContext;
    fn get_step(&self, id: NodeId) -> Step;
    fn get_node_state(&self, id: NodeId) -> &NodeState;
    /// The file's digest. The read is tracked even when the file is absent.
    fn get_file_digest(&self, path: &str) -> Option<Digest>;
    fn get_file_set(&self, glob: &str) -> Option<&FileSet>;
}

#[salsa::db]
#[derive(Clone)]
pub(crate) struct Database {
    storage: salsa::Storage<Self>,
    pub context: Arc<BuildContext>,
    execution_count: Arc<AtomicUsize>,
    sets: Arc<BTreeMap<String, GlobFiles>>,
    steps: Arc<[Step]>,
    loaded_files: Arc<FxHashMap<String, File>>,
    /// Files that were not preloaded, added on first access by a query.
    other_files: Arc<Mutex<FxHashMap<String, File>>>,
}

#[salsa::db]
impl salsa::Database for Database {}

#[salsa::db]
impl Db for Database {
    fn context(&self) -> &BuildContext {
        &self.context
    }

    fn get_step(&self, id: NodeId) -> Step {
        self.steps[id.index()]
    }

    fn get_node_state(&self, id: NodeId) -> &NodeState {
        self.get_step(id).node_state(self)
    }

    fn get_file_digest(&self, path: &str) -> Option<Digest> {
        self.get_file_input(path).digest(self)
    }

    fn get_file_set(&self, glob: &str) -> Option<&FileSet> {
        Some(self.sets.get(glob)?.set(self).as_ref())
    }
}

impl Database {
    /// `node_states` are in node order. `digests` avoid later disk reads.
    pub fn new(
        context: Arc<BuildContext>,
        node_states: Vec<NodeState>,
        digests: Vec<(String, Option<Digest>)>,
    ) -> Self {
        let execution_count = Arc::new(AtomicUsize::new(0));
        let counter = execution_count.clone();
        let on_event = move |event: salsa::Event| {
            if matches!(event.kind, salsa::EventKind::WillExecute { .. }) {
                counter.fetch_add(1, Ordering::Relaxed);
            }
        };
        let mut db = Self {
            storage: salsa::Storage::new(Some(Box::new(on_event))),
            execution_count,
            sets: Arc::default(),
            context,
            steps: Arc::default(),
            loaded_files: Arc::default(),
            other_files: Arc::default(),
        };
        db.steps = db
            .context
            .graph
            .ids()
            .zip(node_states)
            .map(|(id, node_state)| Step::new(&db, id, node_state, None))
            .collect();
        db.loaded_files = Arc::new(
            digests.into_iter().map(|(path, digest)| (path, db.new_file(digest))).collect(),
        );
        let sets = db.context.sets.iter();
        db.sets = Arc::new(
            sets.map(|(glob, set)| (glob.clone(), GlobFiles::new(&db, set.clone()))).collect(),
        );
        db
    }

    pub fn execution_count(&self) -> usize {
        self.execution_count.load(Ordering::Relaxed)
    }

    pub fn list_loaded_paths(&self) -> Vec<String> {
        list_paths(&self.loaded_files)
    }

    pub fn list_lazy_paths(&self) -> Vec<String> {
        list_paths(&self.other_files.lock().expect("the mutex is not poisoned"))
    }

    /// Updates each input that depends on the file at `path`, which was edited, created or removed. Returns false if
    /// that is insufficient. With `must_be_known`, so is a change to a file that no input had before.
    pub fn reload_file(&mut self, root: &Path, path: &str, must_be_known: bool) -> Result<bool> {
        let context = self.context.clone();
        let other_files = self.other_files.clone();
        let find_input = |path: &str| {
            let other_files = other_files.lock().expect("the mutex is not poisoned");
            self.loaded_files.get(path).or(other_files.get(path)).copied()
        };
        let (file, existence) = (find_input(path), find_input(&format!("{path}{EXISTS_SUFFIX}")));
        if existence.is_some_and(|it| it.digest(self) != get_existence_digest(root, path)) {
            return Ok(false);
        }
        if let Some(file) = file {
            match (file.digest(self), context.files.get_digest(path)?) {
                // An equal digest may hide an intermediate version, in which a query found a conflict marker.
                (Some(before), Some(digest)) if before != digest => {
                    file.set_digest(self).to(Some(digest));
                }
                _ => return Ok(false),
            }
        }
        let mut is_known = file.is_some();
        for (glob, expanded_paths) in &context.walked_globs {
            let listed = walk::find_file(root, &context.spec.globs[glob], path)?;
            let is_listed = listed.is_some();
            let was_listed =
                |paths: &Vec<String>| paths.binary_search_by(|it| it.as_str().cmp(path));
            if expanded_paths.as_ref().is_some_and(|it| was_listed(it).is_ok() != is_listed) {
                return Ok(false);
            }
            let Some(&input) = self.sets.get(glob) else { continue };
            let set = input.set(self).clone();
            is_known |= is_listed && set.contains(path);
            if is_listed || set.contains(path) {
                input.set_set(self).to(Arc::new(set.with_file(path, listed, &context.files)?));
            }
        }
        Ok(is_known || !must_be_known)
    }

    fn get_file_input(&self, path: &str) -> File {
        let lock_other_files = || self.other_files.lock().expect("the mutex is not poisoned");
        let existing =
            self.loaded_files.get(path).copied().or_else(|| lock_other_files().get(path).copied());
        existing.unwrap_or_else(|| {
            let digest = self.context.files.get_digest(path).unwrap_or_default();
            *lock_other_files().entry(path.to_owned()).or_insert_with(|| self.new_file(digest))
        })
    }

    /// Files change far more rarely than results arrive, which salsa can use to skip checks.
    fn new_file(&self, digest: Option<Digest>) -> File {
        File::builder(digest).durability(Durability::MEDIUM).new(self)
    }

    pub fn set_file(&mut self, path: &str, digest: Option<Digest>) {
        if self.get_file_digest(path) != digest {
            self.get_file_input(path).set_digest(self).to(digest);
        }
    }

    pub fn set_outcome(&mut self, id: NodeId, outcome: Option<Outcome>) {
        self.get_step(id).set_outcome(self).to(outcome);
    }

    pub fn update_node_state(&mut self, id: NodeId, update: impl FnOnce(&mut NodeState)) {
        let mut node_state = self.get_node_state(id).clone();
        update(&mut node_state);
        self.get_step(id).set_node_state(self).to(node_state);
    }
}

fn list_paths(files: &FxHashMap<String, File>) -> Vec<String> {
    files.keys().map(|path| path.trim_end_matches(EXISTS_SUFFIX).to_owned()).collect()
}
