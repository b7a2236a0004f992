//! `build --watch`: rebuilds whenever an input of the build changes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use e2e_ai::{LiveDatabase, Workspace};
use e2e_core::{Digest, Error, ErrorKind, Result, fs, process};
use e2e_project::{GRAPH_FILE, STATE_DIRECTORY, config};
use notify::{RecursiveMode, Watcher};

use super::build;
use crate::cli::{BuildArgs, Global};
use crate::output::Output;

/// Editors save in several steps, and a checkout touches many files.
const DEBOUNCE: Duration = Duration::from_millis(80);

pub fn run(global: &Global, args: &BuildArgs) -> Result<Output> {
    let to_watch_error = |error| {
        Error::environment(format!("cannot watch for changes: {error}"))
            .hint("Raise the system's limit on watched files.")
    };
    let (sender, events) = mpsc::channel();
    let on_event = move |event: notify::Result<notify::Event>| {
        if !event.is_ok_and(|event| event.kind.is_access()) {
            let _ = sender.send(());
        }
    };
    let mut watcher = notify::recommended_watcher(on_event).map_err(to_watch_error)?;
    let root = global.open_project()?.root;
    process::watch_for_interrupts();
    let (mut built_fingerprint, mut watched) = (None, BTreeSet::new());
    let mut live = Some(Arc::default());
    'watch: loop {
        let current = InputSnapshot::capture_inputs(global, args, &root, live.clone());
        // A directory that does not exist yet is watched once its parent reports its creation.
        for directory in &current.directories {
            match watcher.watch(directory, RecursiveMode::NonRecursive) {
                Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => {
                    // Dropping the database releases its own watches.
                    live.take().ok_or_else(|| to_watch_error(error))?;
                    std::thread::sleep(DEBOUNCE);
                    continue 'watch;
                }
                _ => {}
            }
        }
        // A file created in a new directory before that was watched sent no event.
        if !current.directories.is_subset(&watched) {
            watched = current.directories;
            continue;
        }
        if built_fingerprint == Some(current.fingerprint) {
            wait_for_change(&events)?;
            continue;
        }
        let output =
            global.open_workspace().and_then(|workspace| build::build(global, &workspace, args));
        if process::is_interrupted() {
            return Err(Error::interrupted());
        }
        let output = output.unwrap_or_else(Output::from);
        let after = InputSnapshot::capture_inputs(global, args, &root, live.clone());
        // An edit made during the build must start another, and a failure alone must not.
        let has_input_changed = output.errors.iter().any(|error| error.is_input_changed);
        let has_failed = output.error_kind.is_some_and(|error_kind| error_kind != ErrorKind::Stale);
        built_fingerprint = (!has_input_changed
            && (has_failed || !after.is_stale || current.fingerprint == after.fingerprint))
            .then_some(after.fingerprint);
        _ = output.print_result(global.json);
        eprintln!("Watching for changes. Press Ctrl-C to stop.");
    }
}

fn wait_for_change(events: &Receiver<()>) -> Result<()> {
    while events.recv_timeout(DEBOUNCE).is_err() {
        if process::is_interrupted() {
            return Err(Error::interrupted());
        }
    }
    (0..25).take_while(|_| events.recv_timeout(DEBOUNCE).is_ok()).for_each(drop);
    Ok(())
}

/// The state of every input of the build, and the directories that contain them.
struct InputSnapshot {
    fingerprint: Digest,
    is_stale: bool,
    directories: BTreeSet<PathBuf>,
}

impl InputSnapshot {
    fn capture_inputs(
        global: &Global,
        args: &BuildArgs,
        root: &Path,
        live: Option<Arc<LiveDatabase>>,
    ) -> Self {
        let settings = [config::find_file(root).unwrap_or(config::FILE), GRAPH_FILE, ".env"];
        let mut parts: Vec<Vec<u8>> = settings
            .iter()
            .map(|path| fs::read(&root.join(path)).ok().flatten().unwrap_or_default())
            .collect();
        let mut snapshot = Self {
            fingerprint: Digest::hash_bytes([]),
            is_stale: false,
            directories: [root.to_owned(), root.join(STATE_DIRECTORY)].into(),
        };
        let state = global.open_workspace().and_then(|mut workspace| {
            workspace.live = live;
            snapshot.add_graph(&workspace, global, args)
        });
        parts.push(format!("{state:?}").into_bytes());
        Self { fingerprint: Digest::hash_parts(parts), ..snapshot }
    }

    fn add_graph(
        &mut self,
        workspace: &Workspace,
        global: &Global,
        args: &BuildArgs,
    ) -> Result<String> {
        let root = &workspace.project.root;
        let mut add = |path: &str| {
            self.directories
                .extend(Path::new(path).ancestors().skip(1).map(|directory| root.join(directory)))
        };
        for key in workspace.engine.list_keys().iter().map(String::as_str).chain(["{key}"]) {
            workspace
                .engine
                .spec()
                .watched_patterns()
                .for_each(|pattern| add(&pattern.replace("{key}", key)));
        }
        let request = build::create_request(global, workspace, args)?;
        for directory in workspace.engine.list_glob_directories(&request)? {
            add(&format!("{directory}*"));
        }
        let report = workspace.query_status(&request, true)?;
        report.nodes.iter().flat_map(|node| &node.inputs).for_each(|input| add(&input.name));
        self.is_stale = report.nodes.iter().any(|node| node.state == e2e_engine::State::Stale);
        Ok(format!(
            "{:?}",
            report
                .nodes
                .iter()
                .map(|node| (&node.outputs, node.state, &node.inputs))
                .collect::<Vec<_>>()
        ))
    }
}
