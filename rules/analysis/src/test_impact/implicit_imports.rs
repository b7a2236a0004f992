//! Imports that the scan does not follow: computed ones, those of other languages, and those through unknown aliases.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use e2e_javascript::Resolver;
use rayon::prelude::*;
use regex::Regex;

use crate::scan::model::{Dependency, Scan};
use crate::scan::paths::{get_parent, iter_ancestors, join_path, without_extension};

const IMPORTER_EXTENSIONS: [&str; 9] =
    ["html", "mdx", "vue", "svelte", "astro", "css", "scss", "sass", "less"];

/// Pairs of an importer and a file that it may load. `files` lists every project file.
pub fn find_imports(root: &Path, scan: &Scan, files: &BTreeSet<String>) -> Vec<(String, String)> {
    let computed = scan.files.par_iter().flat_map_iter(|file| {
        let text = crate::test_impact::read_text(root, &file.path).unwrap_or_default();
        find_computed_imports(&file.path, &text, files)
            .into_iter()
            .map(|target| (file.path.clone(), target))
    });
    let mut edges: Vec<(String, String)> = computed.collect();
    edges.extend(find_aliased_imports(root, scan, files));

    let mut seen: BTreeSet<String> = scan.files.iter().map(|file| file.path.clone()).collect();
    let can_import = |path: &&String| {
        path.rsplit_once('.').is_some_and(|(_, extension)| IMPORTER_EXTENSIONS.contains(&extension))
    };
    let unscanned = scan
        .dependencies
        .iter()
        .filter_map(|edge| edge.resolved.as_ref())
        .filter(|path| crate::test_impact::is_script(path));
    let mut pending: Vec<String> =
        files.iter().filter(can_import).chain(unscanned).cloned().collect();
    let resolver = Resolver::new(root);
    while let Some(path) = pending.pop() {
        let Some(text) =
            seen.insert(path.clone()).then(|| crate::test_impact::read_text(root, &path)).flatten()
        else {
            continue;
        };
        let targets = find_textual_imports(&path, &text, &resolver, files)
            .into_iter()
            .chain(self::find_computed_imports(&path, &text, files));
        for target in targets {
            pending.extend(crate::test_impact::is_script(&target).then(|| target.clone()));
            edges.push((path.clone(), target));
        }
    }
    edges
}

/// Finds text that matches import syntax. A false match in a code sample only selects more tests.
fn find_textual_imports(
    path: &str,
    text: &str,
    resolver: &Resolver,
    files: &BTreeSet<String>,
) -> Vec<String> {
    let specifier_pattern = e2e_core::pattern!(
        r#"(?:from|import|require|@use|@forward|src=|url)[\s(]*["']([^"'\n?]+)"#
    );
    let locate = |specifier: &str| {
        let resolved_path =
            Some(join_path(get_parent(path), specifier)).filter(|path| files.contains(path));
        resolved_path.or_else(|| resolver.resolve_project_file(path, specifier))
    };
    specifier_pattern.captures_iter(text).filter_map(|captures| locate(&captures[1])).collect()
}

/// Matches files by the static prefix in `import.meta.glob`, `require.context`, `new URL(…)` and templates.
fn find_computed_imports(path: &str, text: &str, files: &BTreeSet<String>) -> Vec<String> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        let calls = r"(?:import\.meta\.glob\w*(?:<[^(]*>)?|require\.context|new (?:URL|Worker))\(\s*(\[[^\]]*\]|[^,)]*)";
        let templates =
            r#"(?:import|require)\(\s*(?:/\*[^*]*\*/\s*)*(`[^`]*\$\{|["'][^"']*["']\s*\+)"#;
        Regex::new(&format!("{calls}|{templates}")).expect("the pattern is valid")
    });
    let static_prefix_pattern = e2e_core::pattern!(r#"["'`]([./@~#][^"'`*{$?]*)"#);
    let mut targets = Vec::new();
    for call in CALL.find_iter(text).map(|call| call.as_str()) {
        for prefix in static_prefix_pattern
            .captures_iter(call)
            .filter_map(|prefix| prefix.get(1))
            .map(|prefix| prefix.as_str())
        {
            let resolved_path = join_path(get_parent(path), prefix);
            let suffix = prefix.split_once('/').map_or("", |(_, suffix)| suffix);
            let is_match = |file: &&String| match prefix.starts_with('.') {
                true => file.starts_with(&resolved_path),
                // An alias or the bundler's root, which may be any directory. A URL with such a prefix is not a file.
                false => {
                    !call.starts_with("new")
                        && (file.starts_with(suffix) || file.contains(&format!("/{suffix}")))
                }
            };
            // `new URL('.', import.meta.url)` refers to a directory, and loads nothing.
            let is_directory =
                call.starts_with("new") && prefix.ends_with(['.', '/']) && !call.contains("${");
            targets.extend(
                files
                    .iter()
                    .filter(|file| !is_directory && *file != path)
                    .filter(is_match)
                    .cloned(),
            );
        }
    }
    targets
}

/// A specifier that is neither resolved nor installed is assumed to match every file with the same path suffix.
fn find_aliased_imports(
    root: &Path,
    scan: &Scan,
    files: &BTreeSet<String>,
) -> Vec<(String, String)> {
    let mut unresolved: BTreeMap<&str, Vec<&Dependency>> = BTreeMap::new();
    for dependency in
        scan.dependencies.iter().filter(|edge| edge.resolved.is_none() && !edge.to.contains(':'))
    {
        unresolved
            .entry(dependency.to.split('?').next().unwrap_or_default())
            .or_default()
            .push(dependency);
    }
    let mut edges = Vec::new();
    for (specifier, dependencies) in unresolved {
        let package = specifier
            .split('/')
            .take(if specifier.starts_with('@') { 2 } else { 1 })
            .collect::<Vec<_>>()
            .join("/");
        let directories: Vec<_> =
            iter_ancestors(&dependencies[0].from).map(|directory| root.join(directory)).collect();
        let mut directories =
            directories.iter().map(|directory| directory.as_path()).chain(root.ancestors());
        let is_relative = specifier.starts_with('.');
        if !is_relative
            && directories.any(|directory| directory.join("node_modules").join(&package).exists())
        {
            continue;
        }
        let suffix = specifier
            .split_once('/')
            .map_or(specifier.trim_start_matches(['@', '~', '#', '$']), |(_, suffix)| suffix);
        let suffix = format!("/{}", suffix.trim_start_matches(['.', '/']));
        let is_match = |file: &&String| {
            let (file, module) = (format!("/{file}"), format!("/{}", without_extension(file)));
            file.ends_with(&suffix)
                || (crate::test_impact::is_script(&file)
                    && [&module, module.trim_end_matches("/index")]
                        .iter()
                        .any(|name| name.ends_with(&suffix)))
        };
        for file in files.iter().filter(is_match) {
            edges.extend(
                dependencies.iter().map(|dependency| (dependency.from.clone(), file.clone())),
            );
        }
    }
    edges
}
