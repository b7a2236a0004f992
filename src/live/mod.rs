//! Keeps staleness databases between the queries of a `--watch` or MCP session.
//!
//! A snapshot is kept only if every path that it read was watched before the read. Each query first waits for pending
//! events. A change that leaves the graph's shape intact updates inputs, and any other drops the snapshot. The caller reopens the
//! project for each query, so a change of the config, `.env` or `graph.toml` selects another snapshot by its key.

mod watcher;

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;

use e2e_core::{Digest, Result};
use e2e_engine::{Engine, Report, Request, Snapshot};

use self::watcher::{ProjectWatcher, WatchCoverage};

/// The graph depends on the request, so each distinct request has its own snapshot.
const MAX_SNAPSHOTS: usize = 4;
/// Each changed source file costs a copy of its glob's list, so a checkout of another branch is cheaper to rescan.
const MAX_CHANGED_PATHS: usize = 32;

#[derive(Default)]
pub struct LiveDatabase {
    /// Checking a new snapshot's watches costs a system call for each file, so it runs after the query has returned.
    state: Mutex<Option<JoinHandle<State>>>,
    execution_count: AtomicUsize,
}

#[derive(Default)]
struct State {
    watcher: Option<ProjectWatcher>,
    /// By key, the most recently used first.
    snapshots: Vec<(Digest, Snapshot)>,
    /// Set once the system's limit on watches is reached.
    is_disabled: bool,
    /// Invalid snapshots, which take long to free.
    discarded: Vec<(Digest, Snapshot)>,
}

impl LiveDatabase {
    /// `None` if `root` cannot be watched.
    pub(crate) fn query_status(
        &self,
        engine: &Engine,
        root: &Path,
        request: &Request,
        with_inputs: bool,
    ) -> Option<Result<Report>> {
        let mut state_thread = self.state.lock().ok()?;
        let mut state = state_thread.take().and_then(|it| it.join().ok()).unwrap_or_default();
        if !state.is_disabled {
            state.apply_changes(engine, root);
        }
        let key = Snapshot::compute_key(engine, request, with_inputs);
        let mut current = None;
        let report = state.watcher.is_some().then(|| {
            let existing =
                state.snapshots.extract_if(.., |(other_key, _)| *other_key == key).next();
            let (counted_executions, mut snapshot) = match existing {
                Some((_, snapshot)) => (snapshot.execution_count(), snapshot),
                None => (0, Snapshot::open(engine, request, with_inputs)?),
            };
            let report = snapshot.compute_report(engine)?;
            let new_executions = snapshot.execution_count() - counted_executions;
            self.execution_count.fetch_add(new_executions, Ordering::Relaxed);
            current = Some(snapshot);
            Ok(report)
        });
        let finish_query = move || {
            state.discarded.clear();
            current.into_iter().for_each(|snapshot| state.keep_if_watched(key, snapshot));
            state
        };
        *state_thread = std::thread::Builder::new().spawn(finish_query).ok();
        report
    }

    /// How many times salsa has executed a query, over all snapshots.
    pub fn execution_count(&self) -> usize {
        self.execution_count.load(Ordering::Relaxed)
    }
}

impl Drop for LiveDatabase {
    /// Releases the watches before it returns.
    fn drop(&mut self) {
        _ = self.state.get_mut().map(|state_thread| state_thread.take().map(JoinHandle::join));
    }
}

impl State {
    fn apply_changes(&mut self, engine: &Engine, root: &Path) {
        let watcher = self.watcher.as_mut().filter(|watcher| watcher.root == root);
        let changes = watcher.and_then(ProjectWatcher::wait_for_changes);
        self.discarded.extend(self.snapshots.extract_if(.., |(_, snapshot)| {
            changes.as_ref().is_none_or(|paths| {
                paths.len() > MAX_CHANGED_PATHS
                    || !paths.iter().all(|path| snapshot.apply_change(engine, path))
            })
        }));
        if changes.is_none() {
            self.watcher = ProjectWatcher::watch_root(root);
        }
    }

    fn keep_if_watched(&mut self, key: Digest, mut snapshot: Snapshot) {
        let paths = snapshot.take_new_paths();
        match self.watcher.as_mut().map(|watcher| watcher.watch_paths(&paths)) {
            Some(WatchCoverage::Complete) => {
                self.snapshots.insert(0, (key, snapshot));
                self.snapshots.truncate(MAX_SNAPSHOTS);
            }
            Some(WatchCoverage::LimitReached) => {
                *self = Self { is_disabled: true, ..Self::default() };
            }
            Some(WatchCoverage::Incomplete) | None => {}
        }
    }
}
