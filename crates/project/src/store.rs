//! The local stores of test results. Git ignores them, and `cache clear` keeps them, since no build restores them.

#![expect(clippy::disallowed_methods, reason = "it reads only the files that it writes")]

use std::path::{Path, PathBuf};

use e2e_core::{Result, fs};
use serde::Serialize;

use crate::Project;

const DIRECTORY: &str = ".e2e-ai/runs";

/// A file or a directory under `.e2e-ai/runs`.
#[derive(Debug, Clone, Copy)]
pub struct Store {
    pub name: &'static str,
    pub version: u32,
    /// With `{version}`, so that another release's store is not read. An empty one is the parent directory
    /// itself, whose files each contain their version.
    file_name: &'static str,
}

#[derive(Debug, Serialize)]
pub struct StoreUsage {
    pub name: &'static str,
    pub version: u32,
    pub path: String,
    pub files: u64,
    pub bytes: u64,
}

impl Store {
    pub const RUNS: Self = Self { name: "runs", version: 1, file_name: "" };
    pub const BASELINES: Self =
        Self { name: "baselines", version: 1, file_name: "green-v{version}" };
    pub const BASELINE_INPUTS: Self =
        Self { name: "baseline inputs", version: 1, file_name: "baseline-inputs-v{version}" };
    pub const COVERAGE: Self =
        Self { name: "coverage", version: 1, file_name: "visits-v{version}.json" };
    pub const ALL: [Self; 4] = [Self::RUNS, Self::BASELINES, Self::BASELINE_INPUTS, Self::COVERAGE];

    pub fn get_path(self, project: &Project) -> PathBuf {
        let mut path = project.root.join(DIRECTORY);
        path.extend(Path::new(&self.file_name.replace("{version}", &self.version.to_string())));
        path
    }

    /// The path, for writing. Traces contain passwords, so the directory is git-ignored first.
    pub fn prepare_path(self, project: &Project) -> Result<PathBuf> {
        let ignore_file = project.root.join(DIRECTORY).join(".gitignore");
        if fs::read(&ignore_file)?.is_none_or(|rules| rules != b"*\n") {
            fs::write(&ignore_file, "*\n")?;
        }
        Ok(self.get_path(project))
    }

    /// Excludes the stores that are nested in this one.
    pub fn measure_usage(self, project: &Project) -> StoreUsage {
        let (path, store_paths) =
            (self.get_path(project), Self::ALL.map(|it| it.get_path(project)));
        let mut walk = ignore::WalkBuilder::new(&path);
        walk.standard_filters(false).filter_entry(move |entry| {
            entry.depth() == 0
                || entry.file_name() != ".gitignore"
                    && !store_paths.iter().any(|it| it == entry.path())
        });
        let files = walk.build().flatten().filter_map(|entry| entry.metadata().ok());
        let sizes = Vec::from_iter(files.filter(|it| it.is_file()).map(|it| it.len()));
        StoreUsage {
            name: self.name,
            version: self.version,
            path: fs::get_relative_path(&project.root, &path),
            files: sizes.len() as u64,
            bytes: sizes.iter().sum(),
        }
    }
}
