//! The engine's public entry point.

use std::path::PathBuf;
use std::sync::Arc;

use e2e_core::{Error, Result, fs};

use crate::command::CommandAction;
use crate::job::Listener;
use crate::lock::Lock;
use crate::plan::Plan;
use crate::receipt::Layout;
use crate::session::Session;
use crate::store::Store;
use crate::{
    Action, CacheEntry, CacheSize, Event, Kind, Report, Request, Rule, Spec, listing, rounds, walk,
};

pub struct Engine {
    pub(crate) root: PathBuf,
    pub(crate) layout: Layout,
    /// Contains blobs, records, packs and file stamps. By default it is the cache directory.
    pub store_directory: PathBuf,
    pub(crate) spec: Arc<Spec>,
    /// One for each rule. Only a capture may have none.
    pub(crate) actions: Vec<Option<Arc<dyn Action>>>,
    pub(crate) listener: Listener,
    /// For the items of packed rules whose action allows it.
    pub shared: Option<Arc<dyn e2e_core::SharedCache>>,
}

impl Engine {
    /// `state` is the directory for receipts and the cache, relative to `root`. `find_action` returns the
    /// host's action of that name.
    pub fn new(
        root: PathBuf,
        state: &str,
        spec: Spec,
        find_action: impl Fn(&str) -> Option<Arc<dyn Action>>,
    ) -> Result<Self> {
        let actions =
            spec.rules.iter().map(|rule| match (&rule.command, find_action(&rule.action)) {
                (Some(argv), _) => {
                    Ok(Some(Arc::new(CommandAction { argv: argv.clone() }) as Arc<dyn Action>))
                }
                (None, None) if rule.kind != Kind::Captured => {
                    let built_in = spec
                        .rules
                        .iter()
                        .filter(|rule| find_action(&rule.action).is_some())
                        .map(|rule| rule.name.as_str());
                    let built_in_names = built_in.collect::<Vec<_>>().join(", ");
                    Err(Error::input(format!("rule `{}` has no `command`", rule.name)).hint(
                        format!("Give it one, or override a built-in rule: {built_in_names}."),
                    ))
                }
                (None, find_action) => Ok(find_action),
            });
        let actions = actions.collect::<Result<_>>()?;
        let layout = Layout { state: state.to_owned() };
        Ok(Self {
            store_directory: root.join(layout.cache_directory()),
            root,
            layout,
            spec: Arc::new(spec),
            actions,
            listener: Arc::new(|_| ()),
            shared: None,
        })
    }

    pub fn set_listener(&mut self, listener: impl Fn(Event) + Send + Sync + 'static) {
        self.listener = Arc::new(listener);
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// Every candidate key found in the project's directories.
    pub fn list_keys(&self) -> Vec<String> {
        listing::list_candidate_keys(&self.root, &self.spec, &self.layout.receipt_directory())
    }

    /// Runs what is stale. A node's failure is in the report; an error means that the build could not continue.
    pub fn build(&self, request: &Request) -> Result<Report> {
        let _lock = self.acquire_lock()?;
        let report = rounds::build_in_rounds(self, request);
        let _ = std::fs::remove_dir_all(self.temp_directory());
        report
    }

    /// The statuses that [`Self::build`] would start from. Writes nothing.
    pub fn compute_status(&self, request: &Request) -> Result<Report> {
        Ok(self.open_session(request, false)?.into_report(false))
    }

    /// [`Self::compute_status`], with each node's inputs and recipe.
    pub fn explain_status(&self, request: &Request) -> Result<Report> {
        Ok(self.open_session(request, false)?.into_report(true))
    }

    /// Whether an on-demand `rule` is part of a build without targets: it has an output outside the cache.
    pub(crate) fn is_default_goal(&self, rule: &Rule) -> bool {
        let mut outputs = rule.patterns().map(|path| self.root.join(path));
        let is_in_cache =
            |path: &str| path.starts_with(&format!("{}/", self.layout.cache_directory()));
        rule.on_demand && !rule.patterns().any(is_in_cache) && outputs.any(|path| path.exists())
    }

    pub(crate) fn open_session(&self, request: &Request, may_write: bool) -> Result<Session<'_>> {
        let mut session = Session::open(self, request, may_write)?;
        session.fail_rejected_nodes();
        Ok(session)
    }

    pub fn cache_directory(&self) -> PathBuf {
        self.root.join(self.layout.cache_directory())
    }

    pub(crate) fn temp_directory(&self) -> PathBuf {
        self.cache_directory().join("tmp")
    }

    /// The cache directory and, if it differs, the store directory.
    fn list_cache_directories(&self) -> Vec<PathBuf> {
        let mut directories = vec![self.cache_directory(), self.store_directory.clone()];
        directories.dedup();
        directories
    }

    /// Blocks until the project's write lock is acquired. Dropping the result releases it.
    pub(crate) fn acquire_lock(&self) -> Result<impl Drop + use<>> {
        let backups = self.root.join(self.layout.backup_directory());
        let acquire = |directory: &PathBuf| {
            let on_recover = || fs::remove_abandoned_files(&self.root, &backups);
            Lock::acquire(directory, || (self.listener)(Event::Waiting), on_recover)
        };
        self.list_cache_directories().iter().map(acquire).collect::<Result<Vec<_>>>()
    }

    /// Whether a build would now have to wait, or to recover from one that was killed.
    pub fn is_locked(&self) -> bool {
        self.cache_directory().join(Lock::FILE_NAME).metadata().is_ok_and(|file| file.len() > 0)
    }

    /// The directories in which a new file could match a glob that `request` reads.
    pub fn list_glob_directories(&self, request: &Request) -> Result<Vec<String>> {
        let plan = Plan::new(&self.spec, request)?;
        let is_read = |glob: &str| {
            let mut rules = self.spec.rules.iter().zip(&plan.rules);
            rules.any(|(rule, plan)| {
                request.targets.is_empty() && self.is_default_goal(rule)
                    || plan.is_selected && rule.reads_glob(glob)
            })
        };
        let globs = self.spec.globs.iter().filter(|(name, _)| is_read(name));
        walk::list_directories(&self.root, &Vec::from_iter(globs.map(|(_, glob)| glob)))
    }

    pub fn cache_entries(&self) -> Vec<CacheEntry> {
        Store::open(&self.store_directory).list_entries()
    }

    pub fn cache_size(&self) -> CacheSize {
        CacheSize::from_directories(&self.list_cache_directories())
    }

    /// Drops every result but each node's latest, and its latest success.
    pub fn collect_garbage(&self) -> Result<()> {
        let _lock = self.acquire_lock()?;
        Store::open(&self.store_directory).collect_garbage()
    }

    /// Empties the cache. Drafts stay, because each may be the only record that a file was generated.
    pub fn clear_cache(&self) -> Result<()> {
        let _lock = self.acquire_lock()?;
        let preserved = [Lock::FILE_NAME, ".gitignore", "drafts"];
        for directory in self.list_cache_directories() {
            for name in fs::list_entry_names(&directory)
                .iter()
                .filter(|it| !preserved.contains(&it.as_str()))
            {
                let path = directory.join(name);
                match path.is_dir() {
                    true => std::fs::remove_dir_all(&path)
                        .map_err(|error| Error::io("remove", &path, error))?,
                    false => fs::remove(&path)?,
                }
            }
        }
        Ok(())
    }
}
