//! File events with a barrier. It needs inotify, whose single queue orders the events of all directories.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::Duration;

use e2e_core::fs;
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

const COOKIE_TIMEOUT: Duration = Duration::from_secs(2);
/// On other file systems, such as NFS or a virtual machine's shared directory, a write may send no event.
const LOCAL_FILE_SYSTEMS: [&str; 9] =
    ["bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs"];

pub enum WatchCoverage {
    /// Every path was already watched.
    Complete,
    /// A path cannot be watched, or was not watched until now.
    Incomplete,
    LimitReached,
}

#[derive(Default)]
struct EventLog {
    /// Relative to the root.
    changed_paths: BTreeSet<String>,
    watched_directories: HashSet<PathBuf>,
    /// An event was lost, or a watch may no longer belong to its path.
    is_invalid: bool,
}

impl EventLog {
    fn record_event(&mut self, root: &Path, event: &Event) {
        self.is_invalid |= event.need_rescan() || event.paths.is_empty();
        for path in &event.paths {
            self.is_invalid |= self.watched_directories.contains(path);
            match path.strip_prefix(root).ok().and_then(Path::to_str) {
                Some(path) => _ = self.changed_paths.insert(path.to_owned()),
                None => self.is_invalid = true,
            }
        }
    }
}

pub struct ProjectWatcher {
    pub root: PathBuf,
    watcher: RecommendedWatcher,
    log: Arc<Mutex<EventLog>>,
    /// Outside the project, so that a query writes nothing there.
    cookie_directory: tempfile::TempDir,
    cookie_events: mpsc::Receiver<()>,
}

impl ProjectWatcher {
    /// `None` if file events under `root` are unavailable or unreliable.
    pub fn watch_root(root: &Path) -> Option<Self> {
        let mounts = std::fs::read_to_string("/proc/self/mounts").ok()?;
        if !cfg!(target_os = "linux") || !is_local_directory(&mounts, root) {
            return None;
        }
        let cookie_directory = tempfile::tempdir().ok()?;
        let (sender, cookie_events) = mpsc::channel();
        let log = Arc::<Mutex<EventLog>>::default();
        let (shared_log, watched_root) = (log.clone(), root.to_owned());
        let cookie_path = cookie_directory.path().join("cookie");
        let on_event = move |event: notify::Result<Event>| match event {
            Ok(event) if event.paths == [cookie_path.as_path()] => {
                if event.kind.is_remove() {
                    _ = sender.send(());
                }
            }
            Ok(event) => lock_log(&shared_log).record_event(&watched_root, &event),
            Err(_) => lock_log(&shared_log).is_invalid = true,
        };
        // A write through a memory map sends only the event for closing the file.
        let event_kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let config = Config::default().with_event_kinds(event_kinds);
        let mut watcher = RecommendedWatcher::new(on_event, config).ok()?;
        watcher.watch(cookie_directory.path(), RecursiveMode::NonRecursive).ok()?;
        Some(Self { root: root.to_owned(), watcher, log, cookie_directory, cookie_events })
    }

    /// Every path that changed since the previous call. `None` if one may have been missed, and the watcher must be replaced.
    pub fn wait_for_changes(&mut self) -> Option<BTreeSet<String>> {
        let cookie_path = self.cookie_directory.path().join("cookie");
        std::fs::write(&cookie_path, "").and_then(|()| std::fs::remove_file(&cookie_path)).ok()?;
        self.cookie_events.recv_timeout(COOKIE_TIMEOUT).ok()?;
        let mut log = lock_log(&self.log);
        (!log.is_invalid).then(|| std::mem::take(&mut log.changed_paths))
    }

    /// Watches each directory among the root-relative `paths` and their ancestors.
    pub fn watch_paths(&mut self, paths: &[String]) -> WatchCoverage {
        let mut entries = BTreeSet::from([Path::new("")]);
        for path in paths.iter().filter(|path| !path.is_empty()) {
            // An event would name such a path differently, or it is outside the root.
            let mut segments = path.strip_suffix('/').unwrap_or(path).split('/');
            if segments.any(|segment| matches!(segment, "" | "." | "..")) {
                return WatchCoverage::Incomplete;
            }
            _ = Path::new(path).ancestors().all(|ancestor| entries.insert(ancestor));
        }
        let mut coverage = WatchCoverage::Complete;
        // Parents sort first, so the creation of an absent entry sends an event.
        for entry in entries {
            let path: PathBuf = self.root.join(entry).components().collect();
            if lock_log(&self.log).watched_directories.contains(&path) {
                continue;
            }
            match path.symlink_metadata() {
                Err(error) if fs::is_absent(&error) => continue,
                Ok(metadata) if metadata.is_file() && !has_hard_links(&metadata) => continue,
                Ok(metadata) if metadata.is_dir() => coverage = WatchCoverage::Incomplete,
                // The target of a link can change with no event in the link's directory.
                _ => return WatchCoverage::Incomplete,
            }
            lock_log(&self.log).watched_directories.insert(path.clone());
            if let Err(error) = self.watcher.watch(&path, RecursiveMode::NonRecursive) {
                lock_log(&self.log).watched_directories.remove(&path);
                return match error.kind {
                    notify::ErrorKind::MaxFilesWatch => WatchCoverage::LimitReached,
                    _ => WatchCoverage::Incomplete,
                };
            }
        }
        coverage
    }
}

fn lock_log(log: &Mutex<EventLog>) -> MutexGuard<'_, EventLog> {
    log.lock().expect("the mutex is not poisoned")
}

#[cfg(unix)]
fn has_hard_links(metadata: &std::fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::nlink(metadata) > 1
}

#[cfg(not(unix))]
fn has_hard_links(_: &std::fs::Metadata) -> bool {
    true
}

/// Whether `mounts`, in the format of `/proc/self/mounts`, has only local file systems at and below `root`.
fn is_local_directory(mounts: &str, root: &Path) -> bool {
    let mounts = Vec::from_iter(mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let mount_point = PathBuf::from(fields.next()?.replace("\\040", " "));
        Some((mount_point, LOCAL_FILE_SYSTEMS.contains(&fields.next()?)))
    }));
    let enclosing = mounts.iter().filter(|(mount_point, _)| root.starts_with(mount_point));
    let mut nested = mounts.iter().filter(|(mount_point, _)| mount_point.starts_with(root));
    enclosing
        .max_by_key(|(mount_point, _)| mount_point.as_os_str().len())
        .is_some_and(|&(_, is_local)| is_local)
        && nested.all(|&(_, is_local)| is_local)
}
