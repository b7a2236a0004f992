//! Each test's last passing trace, the baseline for its failures. Traces contain passwords, so these stay local.

use std::path::{Path, PathBuf};

use e2e_core::{Error, Result, fs};
use e2e_project::{Project, Store};

use crate::report::{Outcome, TestResult, compute_test_id};

/// Above this size, the oldest traces are evicted.
const MAX_TOTAL_BYTES: u64 = 1 << 30;

/// The trace of the test's latest pass on this machine.
pub fn find_for_test(
    project: &Project,
    file: &str,
    title: &str,
    browser_project: &str,
) -> Option<PathBuf> {
    Some(get_trace_path(project, &compute_test_id(file, title, browser_project)))
        .filter(|path| path.is_file())
}

/// The trace of the latest pass of any test.
pub fn find_latest(project: &Project) -> Option<PathBuf> {
    let directory = Store::BASELINES.get_path(project);
    let names = fs::list_entry_names(&directory).into_iter().filter(|name| name.ends_with(".zip"));
    let paths = names.map(|name| directory.join(name));
    paths.max_by_key(|path| path.metadata().and_then(|metadata| metadata.modified()).ok())
}

fn get_trace_path(project: &Project, id: &str) -> PathBuf {
    Store::BASELINES.get_path(project).join(format!("{id}.zip"))
}

/// Saves the trace of each test that passed, on the first attempt or a retry.
pub fn save_passing<'t>(
    project: &Project,
    tests: impl IntoIterator<Item = &'t TestResult>,
) -> Result<()> {
    let directory = Store::BASELINES.prepare_path(project)?;
    let passes = tests.into_iter().filter(|test| test.outcome <= Outcome::Flaky);
    for (test, trace) in passes.filter_map(|test| Some((test, test.find_attachment("trace")?))) {
        link_artifact(trace, &get_trace_path(project, &test.id()))?;
    }
    evict_oldest(&directory, MAX_TOTAL_BYTES)
}

/// Hard-links or copies `artifact` to `destination`, unless `artifact` no longer exists. Playwright replaces
/// its files and never rewrites one, so a hard link is equivalent to a copy.
pub fn link_artifact(artifact: &Path, destination: &Path) -> Result<()> {
    let staged = destination.with_extension(format!("{}.staged", std::process::id()));
    let write_link = || {
        std::fs::create_dir_all(destination.parent().unwrap_or(destination))?;
        std::fs::hard_link(artifact, &staged)
            .or_else(|_| std::fs::copy(artifact, &staged).map(drop))?;
        std::fs::rename(&staged, destination)
    };
    match write_link() {
        Err(error) if artifact.exists() => Err(Error::io("write", destination, error)),
        // A rename onto another link to the same file leaves both.
        _ => fs::remove(&staged),
    }
}

fn evict_oldest(directory: &Path, limit: u64) -> Result<()> {
    let describe = |name: &String| {
        let metadata = directory.join(name).metadata().ok().filter(|_| name.ends_with(".zip"))?;
        Some((metadata.modified().ok()?, metadata.len(), directory.join(name)))
    };
    let mut traces: Vec<_> = fs::list_entry_names(directory).iter().filter_map(describe).collect();
    traces.sort();
    let mut total = 0;
    for (_, size, path) in traces.iter().rev() {
        total += size;
        if total > limit {
            fs::remove(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn oldest_traces_are_evicted_first() {
        let directory = tempfile::tempdir().unwrap();
        for (name, second) in [("a.zip", 3), ("b.zip", 1), ("c.zip", 2)] {
            let file = std::fs::File::create(directory.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs(second)).unwrap();
        }
        evict_oldest(directory.path(), 25).unwrap();
        let mut remaining = fs::list_entry_names(directory.path());
        remaining.sort();
        assert_eq!(remaining, ["a.zip", "c.zip"]);
    }
}
