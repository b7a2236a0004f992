//! A read-only session that outlives one query. The host reports file changes to it.

use e2e_core::{Digest, Result, fs};

use crate::aliases::Aliases;
use crate::graph::NodeId;
use crate::session::Session;
use crate::spec::{Kind, Rule};
use crate::staleness::Database;
use crate::store::{BLOB_DIRECTORY, RECORD_TABLE, Store};
use crate::{Engine, Report, Request, pattern};

/// The staleness database of one request, with its latest report.
pub struct Snapshot {
    /// `None` after an error.
    db: Option<Database>,
    with_inputs: bool,
    /// `None` after an edit.
    report: Option<Report>,
    /// The nodes whose outcome the last report set.
    rejected_nodes: Vec<NodeId>,
    /// The files and directories whose content was loaded into something other than a file's salsa input.
    structural_paths: Vec<String>,
    /// The rules' path patterns. A new file that matches one may add a key, an input or an output.
    patterns: Vec<String>,
    /// The paths that [`Self::take_new_paths`] has yet to return.
    new_paths: Vec<String>,
}

impl Snapshot {
    /// A digest of everything that a snapshot depends on besides the files that it reads.
    pub fn compute_key(engine: &Engine, request: &Request, with_inputs: bool) -> Digest {
        let Engine { root, layout, store_directory, spec, actions, .. } = engine;
        let recipes = actions.iter().map(|action| {
            action.as_ref().filter(|action| action.is_enabled()).map(|action| action.get_recipe())
        });
        let recipes = Vec::from_iter(recipes);
        let parts = (root, layout, store_directory, spec, recipes, request, with_inputs);
        Digest::hash_bytes(format!("{parts:?}"))
    }

    /// Scans the project. With `with_inputs`, reports are those of [`Engine::explain_status`].
    pub fn open(engine: &Engine, request: &Request, with_inputs: bool) -> Result<Self> {
        let Session { db, context, aliases, .. } = Session::open(engine, request, false)?;
        let layout = &engine.layout;
        let store = fs::get_relative_path(&engine.root, &engine.store_directory);
        let mut structural_paths = aliases.list_bound_paths();
        structural_paths.extend([
            layout.receipt_directory(),
            layout.proposal_directory(),
            layout.draft_directory(),
            layout.aliases(),
            format!("{store}/{BLOB_DIRECTORY}"),
            format!("{store}/{RECORD_TABLE}"),
        ]);
        let has_entries =
            |directory: String| !fs::list_entry_names(&engine.root.join(directory)).is_empty();
        let has_drafts = has_entries(layout.draft_directory());
        let has_proposals = has_entries(layout.proposal_directory());

        let patterns = engine.spec.rules.iter().flat_map(Rule::patterns);
        let patterns = patterns.chain(engine.spec.watched_patterns());
        let mut paths = Vec::from_iter(patterns.map(pattern::normalize_path));
        // A bare key is a `foreach` rule's item, which its glob covers.
        let patterns = paths.iter().filter(|it| *it != pattern::KEY).cloned().collect();
        for id in context.graph.ids() {
            let (rule, node) = (context.get_rule(id), &context.graph[id]);
            paths.extend(node.outputs.iter().flatten().cloned());
            if rule.kind == Kind::Authored {
                let key = node.key.as_deref();
                paths.push(layout.get_receipt_path(&rule.name, key));
                paths.extend(
                    has_proposals.then(|| layout.get_proposal_receipt_path(&rule.name, key)),
                );
                // The output's content determines whether its draft is its receipt.
                if has_drafts && engine.root.join(layout.get_draft_path(&rule.name, key)).exists() {
                    structural_paths.extend(node.outputs.iter().flatten().cloned());
                }
            }
        }
        let set_files = context.sets.values().flat_map(|set| &set.files);
        paths.extend(set_files.map(|file| file.path.clone()));
        paths.extend(context.walked_paths.iter().chain(&structural_paths).cloned());
        paths.extend(db.list_loaded_paths());
        Ok(Self {
            db: Some(db),
            with_inputs,
            report: None,
            rejected_nodes: Vec::new(),
            structural_paths,
            patterns,
            new_paths: paths,
        })
    }

    /// `engine` must have the key that the snapshot was opened with. After an error, the snapshot must be dropped.
    pub fn compute_report(&mut self, engine: &Engine) -> Result<Report> {
        if let Some(report) = &self.report {
            return Ok(report.clone());
        }
        let mut db = self.db.take().expect("a snapshot is dropped after an error");
        self.rejected_nodes.iter().for_each(|&id| db.set_outcome(id, None));
        // A report reads neither the store nor the aliases.
        let (store, aliases) =
            (Store::new_empty(&engine.store_directory), Aliases::new(engine, false));
        let mut session = Session::from_database(engine, db, store, aliases)?;
        self.rejected_nodes = session.fail_rejected_nodes();
        let report = session.build_report(self.with_inputs);
        self.new_paths.extend(session.db.list_lazy_paths());
        self.db = Some(session.db);
        Ok(self.report.insert(report).clone())
    }

    /// Updates the salsa inputs of the file at `path`, which was edited, replaced, created or removed.
    /// Returns false if that is insufficient, in which case the snapshot must be dropped.
    #[must_use]
    pub fn apply_change(&mut self, engine: &Engine, path: &str) -> bool {
        let file = std::path::Path::new(path);
        let is_file_or_absent = (engine.root.join(path).symlink_metadata())
            .map_or_else(|error| fs::is_absent(&error), |metadata| metadata.is_file());
        let may_match_pattern = self.patterns.iter().any(|it| pattern::may_match(it, path));
        self.report = None;
        self.new_paths.push(path.to_owned());
        is_file_or_absent
            && !file.ends_with(".gitignore")
            && !self.structural_paths.iter().any(|structural| file.starts_with(structural))
            && (self.db.as_mut())
                .is_some_and(|db| db.reload_file(&engine.root, path, may_match_pattern) == Ok(true))
    }

    /// The root-relative paths that the snapshot has come to depend on since the last call. They may be absent, or
    /// directories. It remains valid while they, their ancestors and those directories' entries are unchanged.
    pub fn take_new_paths(&mut self) -> Vec<String> {
        std::mem::take(&mut self.new_paths)
    }

    /// How many times salsa has executed a query in this snapshot.
    pub fn execution_count(&self) -> usize {
        self.db.as_ref().map_or(0, Database::execution_count)
    }
}
