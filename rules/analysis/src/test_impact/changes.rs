//! The files that differ from an earlier state of the repository, and the impact of each.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use e2e_core::{Error, Result, fs};
use e2e_project::config::LOCKFILES;
use e2e_project::git::Git;
use e2e_project::{Project, STATE_DIRECTORY};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::scan::paths::{file_name, get_parent, strip_directory};
use crate::test_impact::graph::AppGraph;
use crate::test_impact::load_time::LoadTime;
use crate::test_impact::walk::{Impact, ImpactWalker};

/// Output directories of e2e-ai and Playwright, which no test reads.
const OUTPUT_DIRECTORIES: [&str; 3] = ["test-results", "playwright-report", "blob-report"];
const STATE_INPUTS: [&str; 3] = ["config.", "graph.toml", "replays/"];

pub struct Change {
    /// Relative to the project's root. It may be outside the root.
    pub path: String,
    pub impact: Impact,
}

pub struct ChangeAnalyzer<'c> {
    project: &'c Project,
    app: &'c AppGraph<'c>,
    walker: ImpactWalker<'c>,
    ignored: GlobSet,
    repository: Git,
    impact_cache: RefCell<HashMap<(String, bool), Impact>>,
}

impl<'c> ChangeAnalyzer<'c> {
    pub fn new(
        project: &'c Project,
        app: &'c AppGraph<'c>,
        walker: ImpactWalker<'c>,
    ) -> Result<Self> {
        let to_config_error = |error: globset::Error| {
            Error::input(format!("`affected.ignore`: {error}")).hint("Correct it in the config.")
        };
        let mut ignored = GlobSetBuilder::new();
        for glob in &project.config.affected.ignore {
            let glob = glob.replace('\\', "/");
            let glob = glob.trim_start_matches("./").trim_end_matches('/');
            for glob in [glob, &format!("{glob}/**")] {
                ignored.add(
                    GlobBuilder::new(glob)
                        .literal_separator(true)
                        .build()
                        .map_err(to_config_error)?,
                );
            }
        }
        let (ignored, repository) =
            (ignored.build().map_err(to_config_error)?, Git::from_repository_root(&project.root)?);
        Ok(Self { project, app, walker, ignored, repository, impact_cache: RefCell::default() })
    }

    /// The changes since `commit` with the uncommitted `edits` applied, as recorded by a run.
    pub fn list_changes_since(
        &self,
        commit: &str,
        edits: &BTreeMap<String, String>,
    ) -> Result<Vec<Change>> {
        let (root, git) = (&self.project.root, Git::new(&self.project.root));
        let from_root =
            |path: String| fs::get_relative_path(root, &self.repository.directory.join(path));
        let mut paths: BTreeSet<String> =
            self.repository.list_changed_since(commit)?.into_iter().map(from_root).collect();
        paths.extend(edits.keys().cloned());
        paths.retain(|path| {
            !self.is_ignored(path)
                && edits.get(path).is_none_or(|stamp| *stamp != git.hash_file(path))
        });
        let change = |path: String| {
            let impact = self.find_global_impact_reason(&path).map_or_else(
                || self.compute_impact(&git, commit, &path),
                |reason| Impact::Everything(reason.into()),
            );
            Change { path, impact }
        };
        Ok(paths.into_iter().map(change).collect())
    }

    fn is_ignored(&self, path: &str) -> bool {
        let paths = &self.project.config.paths;
        let is_in =
            |directory: &str| directory != "." && strip_directory(directory, path).is_some();
        let is_state = strip_directory(STATE_DIRECTORY, path)
            .is_some_and(|rest| !STATE_INPUTS.iter().any(|input| rest.starts_with(input)));
        let is_scenario = is_in(&paths.tests)
            && file_name(path) == format!("{}.yaml", file_name(get_parent(path)));
        let is_document = is_scenario || (is_in(&paths.qa_output) && path.ends_with(".md"));
        // Tests may be in the state directory, as those of `explore` can be.
        let is_output = ((is_state || is_in(&paths.traces))
            && !crate::test_impact::is_script(path))
            || is_document
            || OUTPUT_DIRECTORIES.iter().any(|directory| is_in(directory));
        self.ignored.is_match(path) || (is_output && !self.app.importers.contains_key(path))
    }

    fn find_global_impact_reason(&self, path: &str) -> Option<&'static str> {
        let name = file_name(path);
        let is_style_sheet =
            [".css", ".scss", ".sass", ".less"].iter().any(|extension| name.ends_with(extension));
        let is_unimported = !self.app.importers.contains_key(path);
        match () {
            () if path.starts_with("../") => Some("it is outside the project"),
            () if LOCKFILES.iter().any(|(lockfile, ..)| name == *lockfile) => {
                Some("it is a lockfile")
            }
            () if name == "package.json" || (is_unimported && name.contains("config.")) => {
                Some("it is a config")
            }
            () if is_style_sheet && !name.contains(".module.") => {
                Some("its styles apply to any page")
            }
            () if format!("/{path}").contains("/public/") => Some("any page may load it"),
            () => None,
        }
    }

    fn compute_impact(&self, git: &Git, commit: &str, path: &str) -> Impact {
        // A test file of any runner that no other file imports.
        let is_loaded = self.app.importers.contains_key(path) || self.app.owners.contains_key(path);
        if is_test_file(path) && !is_loaded {
            return Impact::Routes(BTreeSet::new());
        }
        let Some(current) = crate::test_impact::read_text(&self.project.root, path) else {
            return Impact::Everything("it was deleted".into());
        };
        if crate::test_impact::is_script(path)
            && LoadTime::from_source(path, &current).is_none()
            && self.app.files.contains_key(path)
        {
            return Impact::Everything("it does not parse".into());
        }
        let previous = || {
            git.run_for_bytes(&["cat-file", "blob", &format!("{commit}:./{path}")])
                .unwrap_or_default()
        };
        let affects_load = !crate::test_impact::is_script(path)
            || self.has_load_time_change(path, &String::from_utf8_lossy(&previous()), &current);
        let mut impact_cache = self.impact_cache.borrow_mut();
        impact_cache
            .entry((path.to_owned(), affects_load))
            .or_insert_with(|| self.walker.compute_impact(path, affects_load))
            .clone()
    }

    fn has_load_time_change(&self, path: &str, previous: &str, current: &str) -> bool {
        let Some((previous, current)) =
            LoadTime::from_source(path, previous).zip(LoadTime::from_source(path, current))
        else {
            return true;
        };
        let is_valid_import = |(specifier, name): &(String, String)| {
            let dependency = self
                .app
                .dependencies
                .get(path)
                .into_iter()
                .flatten()
                .find(|edge| edge.to == *specifier);
            match dependency.and_then(|edge| edge.resolved.as_ref()) {
                Some(target) => {
                    name == "*"
                        || self
                            .app
                            .files
                            .get(target.as_str())
                            .is_some_and(|file| file.exports.contains(name))
                }
                None => {
                    let mut others = self
                        .app
                        .scan
                        .dependencies
                        .iter()
                        .filter(|edge| edge.from != path && edge.to == *specifier);
                    !specifier.starts_with('.') && others.any(|edge| edge.specifiers.contains(name))
                }
            }
        };
        previous.code != current.code
            || !previous.exports.is_subset(&current.exports)
            || !current.imports.difference(&previous.imports).all(is_valid_import)
    }
}

fn is_test_file(path: &str) -> bool {
    let name = file_name(path.split_once("-snapshots/").map_or(path, |(test, _)| test));
    crate::test_impact::is_script(name) && (name.contains(".test.") || name.contains(".spec."))
}
