//! Lists the files of many globs in one parallel walk.
//!
//! Below a glob's base, hidden names, `node_modules` and paths matched by the project's `.gitignore` files are skipped.

use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use e2e_core::{Error, Result};
use globset::{Candidate, GlobBuilder, GlobSet};
use ignore::gitignore::Gitignore;
use rayon::prelude::*;

use crate::files::Stamp;
use crate::spec::Glob;

#[derive(Debug, Clone)]
pub(crate) struct ListedFile {
    pub path: String,
    pub stamp: Stamp,
}

/// The files of each glob, sorted by path, and the directories, `.gitignore` files and symlinks that determine them.
pub(crate) fn list_files(
    root: &Path,
    globs: &[&Glob],
) -> Result<(Vec<Vec<ListedFile>>, Vec<String>)> {
    let (sender, paths) = std::sync::mpsc::channel();
    let files = walk_globs(root, globs, None, &|path| _ = sender.send(path.to_owned()))?;
    Ok((files, paths.try_iter().collect()))
}

/// The entry that [`list_files`] would give for the file at `path`. Only its ancestors are read.
pub(crate) fn find_file(root: &Path, glob: &Glob, path: &str) -> Result<Option<ListedFile>> {
    Ok(walk_globs(root, &[glob], Some(path), &|_| ())?.remove(0).pop())
}

/// Each directory that [`list_files`] reads or would read, with a final slash.
pub(crate) fn list_directories(root: &Path, globs: &[&Glob]) -> Result<Vec<String>> {
    let (_, mut paths) = list_files(root, globs)?;
    paths.retain(|path| path.is_empty() || path.ends_with('/'));
    Ok(paths)
}

fn walk_globs(
    root: &Path,
    globs: &[&Glob],
    only_path: Option<&str>,
    on_path: &(dyn Fn(&str) + Sync),
) -> Result<Vec<Vec<ListedFile>>> {
    let searches = globs.par_iter().enumerate().map(|(index, glob)| Search::from_glob(index, glob));
    let mut searches: Vec<Search> =
        searches.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    searches.sort_by(|a, b| a.start.cmp(&b.start));
    let walk = Walk { root, searches: &searches, only_path, on_path };
    let mut matches = Vec::new();
    // A search that starts inside another joins that walk when it gets there.
    for search in searches.iter().filter(|search| !search.has_started.load(Relaxed)) {
        let start = search.start.as_str();
        matches.append(&mut walk.walk_from(start, &[]));
    }

    let mut listings = vec![Vec::new(); globs.len()];
    let mut links = Vec::new();
    let mut collect_matches = |matches: Vec<WalkMatch>, links: &mut Vec<(String, usize)>| {
        for entry in matches {
            match entry.stamp {
                Some(stamp) => listings[searches[entry.search].glob]
                    .push(ListedFile { path: entry.path, stamp }),
                None => links.push((entry.path, entry.search)),
            }
        }
    };
    collect_matches(matches, &mut links);
    // A directory symlink is followed only if its target does not overlap a walked path, which prevents cycles.
    let canonicalize = |path: &str| e2e_core::fs::canonicalize(root.join(path)).unwrap_or_default();
    let mut walked: Vec<Vec<PathBuf>> = vec![Vec::new(); searches.len()];
    let mut next = 0;
    while let Some((link, search)) = links.get(next).cloned() {
        next += 1;
        let (target, walked) = (canonicalize(&link), &mut walked[search]);
        if walked.is_empty() {
            walked.push(canonicalize(&searches[search].start));
        }
        if !walked.iter().any(|known| known.starts_with(&target) || target.starts_with(known)) {
            walked.push(target);
            collect_matches(walk.walk_from(&link, &[search]), &mut links);
        }
    }
    for listing in &mut listings {
        listing.sort_by(|a, b| a.path.cmp(&b.path));
        listing.dedup_by(|a, b| a.path == b.path);
    }
    Ok(listings)
}

/// One glob from one start directory. Directory paths are empty for the root, and otherwise end with a slash.
struct Search<'g> {
    glob: usize,
    start: String,
    /// The length of the directory path that patterns are relative to.
    base_length: usize,
    include: GlobSet,
    exclude: GlobSet,
    excluded_directories: GlobSet,
    hidden: &'g [String],
    has_started: AtomicBool,
}

impl<'g> Search<'g> {
    fn from_glob(index: usize, glob: &'g Glob) -> Result<Vec<Self>> {
        let as_directory =
            |path: &str| if path.is_empty() { String::new() } else { format!("{path}/") };
        let base = as_directory(glob.base.as_deref().unwrap_or_default());
        // A pattern may be written from the project's root too.
        let relative =
            |patterns: &'g [String]| patterns.iter().map(|it| it.strip_prefix(&base).unwrap_or(it));
        let include = compile_globs(relative(&glob.include))?;
        let exclude =
            compile_globs(relative(&glob.exclude).filter(|pattern| !pattern.ends_with("/**")))?;
        let directories = relative(&glob.exclude)
            .filter(|it| !it.contains('.') || !it.contains('*') || it.ends_with("/**"));
        let excluded_directories =
            compile_globs(directories.map(|pattern| pattern.trim_end_matches("/**")))?;
        let mut starts: Vec<String> = relative(&glob.include)
            .map(|it| base.clone() + &as_directory(get_literal_base(it)))
            .collect();
        starts.sort();
        starts.dedup();
        let search = |start| Search {
            glob: index,
            start,
            base_length: base.len(),
            include: include.clone(),
            exclude: exclude.clone(),
            excluded_directories: excluded_directories.clone(),
            hidden: &glob.hidden,
            has_started: false.into(),
        };
        Ok(starts.into_iter().map(search).collect())
    }

    fn accepts_path(&self, path: &str, name: &str, is_directory: bool) -> bool {
        if name == "node_modules"
            || name.starts_with('.') && !self.hidden.iter().any(|hidden| hidden == name)
        {
            return false;
        }
        let path = Candidate::new(&path[self.base_length..]);
        match is_directory {
            true => !self.excluded_directories.is_match_candidate(&path),
            false => {
                self.include.is_match_candidate(&path) && !self.exclude.is_match_candidate(&path)
            }
        }
    }
}

fn compile_globs<'p>(patterns: impl Iterator<Item = &'p str>) -> Result<GlobSet> {
    let globs = patterns.map(|pattern| GlobBuilder::new(pattern).literal_separator(true).build());
    globs
        .collect::<Result<Vec<_>, _>>()
        .and_then(GlobSet::new)
        .map_err(|error| Error::input(error.to_string()).hint("Correct the pattern."))
}

/// The directories before a pattern's first wildcard.
fn get_literal_base(pattern: &str) -> &str {
    let literal = pattern.split(['*', '?', '[', '{']).next().unwrap_or_default();
    literal.rsplit_once('/').map_or("", |(base, _)| base)
}

/// A file, or with no stamp, a symlink to a directory.
struct WalkMatch {
    search: usize,
    path: String,
    stamp: Option<Stamp>,
}

struct Walk<'w> {
    root: &'w Path,
    searches: &'w [Search<'w>],
    /// Restricts the walk to this file.
    only_path: Option<&'w str>,
    on_path: &'w (dyn Fn(&str) + Sync),
}

/// Each applicable `.gitignore`, outermost first, with the length of its directory path.
type Ignores<'i> = [(usize, &'i Gitignore)];

impl Walk<'_> {
    fn walk_from(&self, directory: &str, active: &[usize]) -> Vec<WalkMatch> {
        let ends = directory.match_indices('/').map(|(slash, _)| slash + 1);
        let ancestor_ends = [0]
            .into_iter()
            .chain(ends)
            .filter(|&end| end < directory.len() && !directory.starts_with(['/', '.']));
        let ignores: Vec<_> =
            ancestor_ends.map(|end| (end, self.read_gitignore(&directory[..end]))).collect();
        self.walk_directory(
            directory,
            active,
            &Vec::from_iter(ignores.iter().map(|(end, rules)| (*end, rules))),
        )
    }

    fn read_gitignore(&self, directory: &str) -> Gitignore {
        (self.on_path)(&format!("{directory}.gitignore"));
        let mut builder = ignore::gitignore::GitignoreBuilder::new(".");
        // Lines that are not valid patterns match nothing, as in git.
        builder.add(self.root.join(directory).join(".gitignore"));
        builder.build().unwrap_or_else(|_| Gitignore::empty())
    }

    fn walk_directory(
        &self,
        directory: &str,
        active: &[usize],
        ignores: &Ignores,
    ) -> Vec<WalkMatch> {
        (self.on_path)(directory);
        let starting = (0..self.searches.len()).filter(|&index| {
            self.searches[index].start == directory
                && !self.searches[index].has_started.swap(true, Relaxed)
        });
        let active: Vec<usize> = active.iter().copied().chain(starting).collect();
        let entries = std::fs::read_dir(self.root.join(directory)).into_iter().flatten().flatten();
        let mut entries: Vec<(String, DirEntry)> =
            entries.filter_map(|entry| resolve_entry_path(directory, entry)).collect();
        // In the order of whole paths, so that the final sort has nothing to do.
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let local_rules = entries
            .iter()
            .any(|(path, _)| &path[directory.len()..] == ".gitignore")
            .then(|| self.read_gitignore(directory));
        let ignores: Vec<_> = ignores
            .iter()
            .copied()
            .chain(local_rules.as_ref().map(|rules| (directory.len(), rules)))
            .collect();

        if let Some(only_path) = self.only_path {
            entries.retain(|(path, _)| {
                path == only_path || path.ends_with('/') && only_path.starts_with(path)
            });
        }
        let mut matches = Vec::new();
        let mut subdirectories = Vec::new();
        for (path, entry) in entries {
            let (trimmed_path, is_directory) = (path.trim_end_matches('/'), path.ends_with('/'));
            let accepts = |index: &usize| {
                self.searches[*index].accepts_path(
                    trimmed_path,
                    &trimmed_path[directory.len()..],
                    is_directory,
                )
            };
            let matching_searches: Vec<usize> = active.iter().copied().filter(accepts).collect();
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            // A dangling symlink may become a directory with no change to this one.
            if is_link && !entry.path().exists() {
                (self.on_path)(trimmed_path);
            }
            if matching_searches.is_empty() || is_ignored(&ignores, trimmed_path, is_directory) {
                continue;
            }
            if is_directory && !is_link {
                subdirectories.push((matches.len(), path, matching_searches));
                continue;
            }
            if is_link {
                (self.on_path)(trimmed_path);
            }
            let metadata = if is_link { std::fs::metadata(entry.path()) } else { entry.metadata() };
            let stamp = metadata
                .ok()
                .filter(|metadata| metadata.is_file())
                .map(|metadata| Stamp::from_metadata(&metadata));
            if stamp.is_some() || is_directory {
                let paths = std::iter::repeat_n(path, matching_searches.len());
                matches.extend(
                    matching_searches.into_iter().zip(paths).map(|(search, path)| WalkMatch {
                        search,
                        path,
                        stamp,
                    }),
                );
            }
        }
        if subdirectories.is_empty() {
            return matches;
        }
        let nested_matches: Vec<_> = subdirectories
            .par_iter()
            .map(|(index, path, matching_searches)| {
                (*index, self.walk_directory(path, matching_searches, &ignores))
            })
            .collect();
        let mut merged = Vec::with_capacity(
            matches.len() + nested_matches.iter().map(|(_, matches)| matches.len()).sum::<usize>(),
        );
        let (mut local_matches, mut consumed_count) = (matches.into_iter(), 0);
        for (index, mut matches) in nested_matches {
            merged.extend(local_matches.by_ref().take(index - consumed_count));
            merged.append(&mut matches);
            consumed_count = index;
        }
        merged.extend(local_matches);
        merged
    }
}

/// The entry with its path, which ends with a slash if it is a directory or a symlink to one.
fn resolve_entry_path(directory: &str, entry: DirEntry) -> Option<(String, DirEntry)> {
    let kind = entry.file_type().ok()?;
    let is_directory = kind.is_dir() || kind.is_symlink() && entry.path().is_dir();
    Some((
        [directory, entry.file_name().to_str()?, if is_directory { "/" } else { "" }].concat(),
        entry,
    ))
}

fn is_ignored(ignores: &Ignores, path: &str, is_directory: bool) -> bool {
    let mut verdicts = ignores
        .iter()
        .rev()
        .map(|(directory, rules)| rules.matched(&path[*directory..], is_directory));
    verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
}
