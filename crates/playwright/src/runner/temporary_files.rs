//! The files that exist only during an invocation.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use e2e_core::{Error, Result, fs};
use tempfile::{TempDir, TempPath};

use super::{Purpose, Runner};
use crate::Installation;
use crate::launch::Launch;

pub(super) const RUN_PREFIX: &str = ".e2e-ai-run-";
/// A listing holds no lock, so its config needs a prefix that the cleanup of stale files does not match.
const LISTING_PREFIX: &str = ".e2e-ai-list-";

/// The paths of the files that one invocation exchanges with Playwright.
pub(super) struct ScratchFiles {
    pub run_options: PathBuf,
    pub report: PathBuf,
    pub resolved_config: PathBuf,
    pub browser_launch_log: PathBuf,
    pub events: PathBuf,
    _directory: TempDir,
}

impl ScratchFiles {
    pub fn new(launch: &Launch) -> Result<Self> {
        let directory = e2e_core::fs::create_temp_directory()?;
        let path = directory.path();
        Ok(Self {
            run_options: path.join("run-options.json"),
            report: path.join("report.json"),
            resolved_config: path.join("resolved-config.json"),
            browser_launch_log: path.join("browser-launch.log"),
            events: (launch.observer.as_ref())
                .map_or_else(|| path.join("events.jsonl"), |observer| observer.events_file()),
            _directory: directory,
        })
    }
}

impl Runner<'_> {
    /// A test file in the directory of `test`, so that imports resolve identically. It is deleted when dropped.
    pub fn create_sibling_file(&self, test: &str, source: &str) -> Result<(String, TempPath)> {
        let path = self.project.root.join(test);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let file = create_run_file(path.parent().unwrap_or(&path), &format!("-{name}"), source)?;
        Ok((fs::get_relative_path(&self.project.root, &file), file))
    }
}

/// Writes `source` beside the project's config, since Playwright resolves relative paths from that directory.
pub(super) fn create_config_file(
    installation: &Installation,
    purpose: Purpose,
    source: &str,
) -> Result<TempPath> {
    let suffix = if installation.has_esm_extension() { ".config.mts" } else { ".config.ts" };
    let directory = &installation.config_directory;
    match purpose {
        Purpose::Listing => create_numbered_file(directory, LISTING_PREFIX, suffix, source),
        _ => create_run_file(directory, suffix, source),
    }
}

/// The first call for `directory` removes a killed run's files. The project's lock excludes other processes.
fn create_run_file(directory: &Path, suffix: &str, content: &str) -> Result<TempPath> {
    static CLEANED_DIRECTORIES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let mut cleaned = CLEANED_DIRECTORIES.lock().expect("the mutex is not poisoned");
    if cleaned.insert(fs::normalize_path(directory)) {
        let names = fs::list_entry_names(directory);
        let mut stale = names.iter().filter(|name| name.starts_with(RUN_PREFIX));
        stale.try_for_each(|name| fs::remove(&directory.join(name)))?;
    }
    create_numbered_file(directory, RUN_PREFIX, suffix, content)
}

/// Uses the lowest free number, because Playwright's and Node's caches are keyed by path.
fn create_numbered_file(
    directory: &Path,
    prefix: &str,
    suffix: &str,
    content: &str,
) -> Result<TempPath> {
    let create_file = |number: u32| {
        let path = directory.join(format!("{prefix}{number}{suffix}"));
        let mut file = std::fs::File::create_new(&path)?;
        let path = TempPath::try_from_path(path)?;
        file.write_all(content.as_bytes()).map(|()| path)
    };
    let is_taken = |error: &std::io::Error| error.kind() == ErrorKind::AlreadyExists;
    let created = (0..).map(create_file).find(|result| !result.as_ref().is_err_and(is_taken));
    created
        .expect("the range is unbounded")
        .map_err(|error| Error::io("write a temporary file in", directory, error))
}
