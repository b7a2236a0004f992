//! Resolves import specifiers to project files.
//!
//! Scanned files are looked up in memory, with one probe for all extensions. `node_modules` is never consulted, so
//! a checkout gives the same edges before and after an install or a build.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::scan::layout::{Aliases, Layout, Package, split_package};
use crate::scan::paths::{self, get_parent, join_path, without_extension};
use crate::scan::{Disk, Source};

/// In the order that TypeScript tries them.
const EXTENSIONS: [&str; 5] = [".ts", ".tsx", ".d.ts", ".js", ".jsx"];
/// An import may use the compiled extension: `./a.js` for `a.ts`.
const COMPILED_EXTENSIONS: [(&str, &[&str]); 4] =
    [(".js", &[".ts", ".tsx"]), (".jsx", &[".tsx"]), (".mjs", &[".mts"]), (".cjs", &[".cts"])];
const ASSET_EXTENSIONS: [&str; 12] =
    ["css", "scss", "less", "json", "svg", "png", "jpg", "jpeg", "gif", "webp", "mdx", "woff2"];
const BUILD_DIRECTORIES: [&str; 9] =
    ["dist", "build", "lib", "out", "esm", "cjs", "es", "js", "types"];

#[derive(Clone, Debug)]
pub enum Target {
    Scanned(usize),
    /// A file of the project that is outside the scan, such as a style sheet.
    Other(Arc<str>),
}

pub struct Resolver<'a> {
    layout: &'a Layout<'a>,
    disk: &'a dyn Disk,
    by_path: FxHashMap<&'a str, usize>,
    /// Each source by the extensionless paths that resolve to it, with the priority of that path.
    by_stem: FxHashMap<&'a str, (usize, u32)>,
    /// Cached results of disk lookups, by path, and of manifest lookups, by directory and subpath.
    cache: Mutex<FxHashMap<String, Option<Target>>>,
}

/// The resolution context that all specifiers of one file share.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    path: &'a str,
    aliases: Option<&'a Aliases>,
    package: Option<&'a Package<'a>>,
}

/// A resolver for files in path order. Adjacent files share their config and most bare specifiers.
pub struct SequentialResolver<'a> {
    resolver: &'a Resolver<'a>,
    origin: Origin<'a>,
    bare_cache: FxHashMap<&'a str, Option<Target>>,
}

impl<'a> SequentialResolver<'a> {
    pub fn new(resolver: &'a Resolver<'a>) -> Self {
        Self { resolver, origin: resolver.find_origin(""), bare_cache: FxHashMap::default() }
    }

    pub fn set_importer(&mut self, path: &'a str) {
        if get_parent(path) != get_parent(self.origin.path) {
            let scope = |origin: Origin| {
                (
                    origin.aliases.map(std::ptr::from_ref),
                    origin.package.map(|package| package.directory.to_owned()),
                )
            };
            let origin = self.resolver.find_origin(path);
            if scope(origin) != scope(self.origin) {
                self.bare_cache.clear();
            }
            self.origin = origin;
        }
    }

    pub fn resolve_specifier(&mut self, specifier: &'a str) -> Option<Target> {
        let resolve = || self.resolver.resolve_specifier(self.origin, specifier);
        if specifier.starts_with('.') {
            resolve()
        } else {
            self.bare_cache.entry(specifier).or_insert_with(resolve).clone()
        }
    }
}

impl<'a> Resolver<'a> {
    pub fn new(sources: &'a [Source<'a>], layout: &'a Layout<'a>, disk: &'a dyn Disk) -> Self {
        let mut by_stem =
            FxHashMap::with_capacity_and_hasher(sources.len() * 5 / 4, Default::default());
        for (index, source) in sources.iter().enumerate() {
            let stem = without_extension(source.path);
            let rank = EXTENSIONS
                .iter()
                .position(|extension| *extension == &source.path[stem.len()..])
                .unwrap_or(EXTENSIONS.len());
            let as_directory = (paths::file_name(stem) == "index")
                .then(|| (get_parent(stem), rank + EXTENSIONS.len() + 1));
            for (name, rank) in [(stem, rank)].into_iter().chain(as_directory) {
                let entry = (rank, index as u32);
                by_stem
                    .entry(name)
                    .and_modify(|best: &mut (usize, u32)| *best = entry.min(*best))
                    .or_insert(entry);
            }
        }
        let by_path =
            sources.iter().enumerate().map(|(index, source)| (source.path, index)).collect();
        Self { by_path, layout, disk, by_stem, cache: Mutex::default() }
    }

    pub fn find_origin(&self, path: &'a str) -> Origin<'a> {
        Origin {
            path,
            aliases: self.layout.find_aliases(path),
            package: self.layout.find_enclosing_package(path),
        }
    }

    pub fn resolve_specifier(&self, from: Origin, specifier: &str) -> Option<Target> {
        let specifier = specifier
            .split(['?'])
            .next()
            .filter(|base| !base.is_empty() && !base.starts_with('/'))?;
        if specifier.starts_with('.') {
            let path = join_path(get_parent(from.path), specifier);
            let is_directory = specifier.ends_with(['/', '.']);
            let file = if is_directory {
                self.resolve_file(&join_path(&path, "index"))
            } else {
                self.resolve_file(&path)
            };
            return file
                .or_else(|| self.resolve_package_entry(self.layout.get_package(&path)?, ""));
        }
        if let Some(target) =
            from.aliases.and_then(|aliases| self.resolve_alias(from, aliases, specifier))
        {
            return Some(target);
        }
        if let Some(rest) = specifier.strip_prefix("@/").or_else(|| specifier.strip_prefix("~/")) {
            // With no `paths`, this alias is set in a bundler's config, and by convention it means `src`.
            let directory = from.package.map_or("", |package| package.directory);
            let is_unmapped = from.aliases.is_none_or(|aliases| aliases.patterns.is_empty());
            return is_unmapped
                .then(|| self.find_scanned_file(&join_path(&join_path(directory, "src"), rest)))?
                .map(Target::Scanned);
        }
        if specifier.starts_with('#') {
            let package = from.package?;
            return resolve_subpath_map(&package.manifest["imports"], specifier)
                .iter()
                .find_map(|target| self.resolve_package_file(package, target));
        }
        let (package, subpath) = self.layout.find_workspace_package(from.path, specifier)?;
        self.get_or_compute(&format!("{}\0{subpath}", package.directory), || {
            self.resolve_package_entry(package, subpath)
        })
    }

    fn resolve_alias(&self, from: Origin, aliases: &Aliases, specifier: &str) -> Option<Target> {
        let base = aliases.base_url.as_deref();
        if let Some((star, targets)) = aliases
            .patterns
            .iter()
            .find_map(|(pattern, all)| Some((match_wildcard(pattern, specifier)?, all)))
        {
            return targets.iter().find_map(|target| {
                let directory = if target.starts_with('/') {
                    ""
                } else {
                    base.unwrap_or(&aliases.patterns_directory)
                };
                self.resolve_file(&join_path(directory, &target.replacen('*', star, 1)))
            });
        }
        let path = join_path(base?, specifier);
        self.find_scanned_file(&path).map(Target::Scanned).or_else(|| {
            // Most bare specifiers name a dependency, and need no disk lookup.
            let name = split_package(specifier).0;
            let is_dependency =
                from.package.is_some_and(|package| package.get_dependency_version(name).is_some());
            (!is_dependency && !specifier.contains(':')).then(|| self.resolve_file(&path))?
        })
    }

    fn resolve_package_entry(&self, package: &Package, subpath: &str) -> Option<Target> {
        let manifest = &package.manifest;
        let mut candidates = resolve_subpath_map(
            &manifest["exports"],
            &if subpath.is_empty() { ".".into() } else { format!("./{subpath}") },
        );
        if subpath.is_empty() {
            let fields = ["source", "types", "typings", "module", "main"];
            candidates.extend(
                fields.iter().filter_map(|field| manifest[field].as_str().map(str::to_owned)),
            );
        }
        let default_path = if subpath.is_empty() { "index" } else { subpath };
        candidates.extend([default_path.to_owned(), format!("src/{default_path}")]);
        candidates.iter().find_map(|candidate| self.resolve_package_file(package, candidate))
    }

    /// Resolves a `path` from a manifest. A path in a build directory resolves to the corresponding source file.
    fn resolve_package_file(&self, package: &Package, path: &str) -> Option<Target> {
        let path = join_path("", path);
        let source_path: Vec<&str> =
            path.split('/').skip_while(|directory| BUILD_DIRECTORIES.contains(directory)).collect();
        let source_path = source_path.join("/");
        if source_path.len() < path.len()
            && self.find_scanned_file(&join_path(package.directory, &path)).is_none()
        {
            let stem = without_extension(&source_path).trim_end_matches(".d");
            let source = ["src", ""].iter().find_map(|directory| {
                self.resolve_file(&join_path(&join_path(package.directory, directory), stem))
            });
            if source.is_some() || path.starts_with("dist/") || path.starts_with("build/") {
                return source;
            }
        }
        self.resolve_file(&join_path(package.directory, &path))
    }

    pub fn find_scanned_file(&self, path: &str) -> Option<usize> {
        let find_exact = |path: &str| self.by_path.get(path).copied();
        let by_stem = self.by_stem.get(path).map(|&(_, index)| index as usize);
        by_stem
            .or_else(|| list_source_paths(path).find_map(|path| find_exact(&path)))
            .or_else(|| find_exact(path))
    }

    fn resolve_file(&self, path: &str) -> Option<Target> {
        self.find_scanned_file(path)
            .map(Target::Scanned)
            .or_else(|| self.get_or_compute(path, || self.find_on_disk(path)))
    }

    fn find_on_disk(&self, path: &str) -> Option<Target> {
        if path.starts_with("../") || path.split('/').any(|directory| directory == "node_modules") {
            return None;
        }
        let extension = paths::file_name(path).rsplit_once('.').map(|(_, extension)| extension);
        let mut candidates: Vec<String> =
            list_source_paths(path).chain(extension.map(|_| path.to_owned())).collect();
        if !extension.is_some_and(|extension| ASSET_EXTENSIONS.contains(&extension)) {
            candidates.extend(
                ["", "/index"]
                    .iter()
                    .flat_map(|index| EXTENSIONS.map(|end| format!("{path}{index}{end}"))),
            );
        }
        candidates
            .into_iter()
            .find(|path| self.disk.is_file(path))
            .map(|path| Target::Other(path.into()))
    }

    fn get_or_compute(
        &self,
        key: &str,
        compute: impl FnOnce() -> Option<Target>,
    ) -> Option<Target> {
        let lock_cache = || self.cache.lock().expect("the mutex is not poisoned");
        if let Some(cached) = lock_cache().get(key) {
            return cached.clone();
        }
        let target = compute();
        lock_cache().insert(key.to_owned(), target.clone());
        target
    }
}

fn list_source_paths(path: &str) -> impl Iterator<Item = String> {
    let sources = COMPILED_EXTENSIONS
        .iter()
        .filter_map(|(compiled, sources)| Some((path.strip_suffix(compiled)?, *sources)));
    sources.flat_map(|(stem, sources)| {
        sources.iter().map(move |extension| format!("{stem}{extension}"))
    })
}

/// The part of `specifier` that the `*` of `pattern` matches.
fn match_wildcard<'s>(pattern: &str, specifier: &'s str) -> Option<&'s str> {
    match pattern.split_once('*') {
        Some((before, after)) => specifier.strip_prefix(before)?.strip_suffix(after),
        None => (pattern == specifier).then_some(""),
    }
}

/// The paths that a manifest's `exports` or `imports` gives for `key`, under any condition.
fn resolve_subpath_map(map: &Value, key: &str) -> Vec<String> {
    fn collect_paths(value: &Value, star: &str, paths: &mut Vec<String>) {
        match value {
            Value::String(path) => paths.push(path.replace('*', star)),
            Value::Array(all) => all.iter().for_each(|inner| collect_paths(inner, star, paths)),
            Value::Object(conditions) => {
                conditions.values().for_each(|inner| collect_paths(inner, star, paths))
            }
            _ => {}
        }
    }
    let mut paths = Vec::new();
    match map.as_object().filter(|map| map.keys().any(|key| key.starts_with(['.', '#']))) {
        Some(patterns) => {
            let matches = patterns
                .iter()
                .filter_map(|(pattern, value)| Some((match_wildcard(pattern, key)?, value)));
            matches
                .min_by_key(|(star, _)| star.len())
                .inspect(|(star, value)| collect_paths(value, star, &mut paths));
        }
        None if key == "." => collect_paths(map, "", &mut paths),
        None => {}
    }
    paths
}
