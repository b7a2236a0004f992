//! The project's packages and compiler settings, from `package.json`, `tsconfig.json` and `jsconfig.json`.

use std::sync::Mutex;

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::scan::Disk;
use crate::scan::paths::{self, get_parent, iter_ancestors, join_path};

/// The maximum number of configs that are loaded for one config. It also terminates an `extends` cycle.
const MAX_EXTENDED_CONFIGS: u32 = 32;

pub struct Package<'a> {
    pub directory: &'a str,
    pub manifest: Value,
}

impl Package<'_> {
    /// The version range of `name` that the package declares.
    pub fn get_dependency_version(&self, name: &str) -> Option<&str> {
        let lists = ["dependencies", "devDependencies", "peerDependencies"];
        lists.iter().find_map(|list| self.manifest[list][name].as_str())
    }
}

/// How a config maps bare specifiers to paths.
#[derive(Clone, Default)]
pub struct Aliases {
    pub base_url: Option<String>,
    /// Each pattern with its targets, the most specific first.
    pub patterns: Vec<(String, Vec<String>)>,
    /// The directory of the config that defined `patterns`.
    pub patterns_directory: String,
}

#[derive(Default)]
pub struct Layout<'a> {
    packages: FxHashMap<&'a str, Package<'a>>,
    directories_by_name: FxHashMap<String, Vec<&'a str>>,
    workspace_roots: Vec<&'a str>,
    aliases: FxHashMap<&'a str, Aliases>,
    pub warnings: Mutex<Vec<String>>,
}

impl<'a> Layout<'a> {
    pub fn read(companion_files: &[&'a str], disk: &dyn Disk) -> Self {
        let mut layout = Self::default();
        let find_by_name = |name: &'static str| {
            companion_files.iter().copied().filter(move |path| paths::file_name(path) == name)
        };
        for path in find_by_name("package.json") {
            let (directory, manifest) =
                (get_parent(path), layout.read_json(path, disk).unwrap_or_default());
            if let Some(name) = manifest["name"].as_str() {
                layout.directories_by_name.entry(name.to_owned()).or_default().push(directory);
            }
            layout.workspace_roots.extend(manifest.get("workspaces").map(|_| directory));
            layout.packages.insert(directory, Package { directory, manifest });
        }
        layout.workspace_roots.extend(
            find_by_name("pnpm-workspace.yaml").chain(find_by_name("lerna.json")).map(get_parent),
        );
        for path in find_by_name("jsconfig.json").chain(find_by_name("tsconfig.json")) {
            let (mut aliases, mut budget) = (Aliases::default(), MAX_EXTENDED_CONFIGS);
            layout.apply_config(path, get_parent(path), disk, &mut budget, &mut aliases);
            aliases.patterns.sort_by_key(|(pattern, _)| {
                std::cmp::Reverse(pattern.find('*').unwrap_or(usize::MAX))
            });
            layout.aliases.insert(get_parent(path), aliases);
        }
        layout
    }

    pub fn add_warning(&self, warning: String) {
        self.warnings.lock().expect("the mutex is not poisoned").push(warning);
    }

    /// Reads JSON that may have comments and trailing commas. An invalid file produces a warning.
    pub fn read_json(&self, path: &str, disk: &dyn Disk) -> Option<Value> {
        let mut text = crate::scan::decode_source(&disk.read(path)?).into_owned();
        let parsed =
            serde_json::from_str(&text).or_else(|error| {
                match json_strip_comments::strip(&mut text) {
                    Ok(()) if text.trim().is_empty() => Ok(Value::Null),
                    Ok(()) => serde_json::from_str(&text),
                    Err(_) => Err(error),
                }
            });
        let warn = |error: &_| self.add_warning(format!("{path} was skipped: {error}"));
        parsed.inspect_err(warn).ok()
    }

    fn apply_config(
        &self,
        path: &str,
        top_directory: &str,
        disk: &dyn Disk,
        budget: &mut u32,
        aliases: &mut Aliases,
    ) {
        let Some(remaining) = budget.checked_sub(1) else { return };
        *budget = remaining;
        let Some(config) = self.read_json(path, disk) else { return };
        for base in iter_strings(&config["extends"])
            .filter_map(|base| self.resolve_config_path(path, base, disk))
        {
            self.apply_config(&base, top_directory, disk, budget, aliases);
        }
        let options = &config["compilerOptions"];
        let from_top = |target: &str| {
            target.strip_prefix("${configDir}").map(|rest| join_path(top_directory, rest))
        };
        if let Some(base_url) = options["baseUrl"].as_str() {
            aliases.base_url =
                Some(from_top(base_url).unwrap_or_else(|| join_path(get_parent(path), base_url)));
        }
        if let Some(patterns) = options["paths"].as_object() {
            // A leading slash marks a target that starts at the project's root.
            let target = |target: &str| {
                from_top(target).map_or_else(|| target.to_owned(), |path| format!("/{path}"))
            };
            aliases.patterns = patterns
                .iter()
                .map(|(name, targets)| (name.clone(), iter_strings(targets).map(target).collect()))
                .collect();
            aliases.patterns_directory = get_parent(path).to_owned();
        }
        // Vite's template puts the app's settings in a sibling config, which this one only references.
        for reference in config["references"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|reference| reference["path"].as_str())
        {
            let reference = join_path(get_parent(path), reference);
            if aliases.patterns.is_empty()
                && get_parent(&reference) == top_directory
                && reference.ends_with(".json")
            {
                self.apply_config(&reference, top_directory, disk, budget, aliases);
            }
        }
    }

    fn resolve_config_path(&self, from: &str, base: &str, disk: &dyn Disk) -> Option<String> {
        let path = if base.starts_with('.') {
            join_path(get_parent(from), base)
        } else {
            let (package, subpath) = self.find_workspace_package(from, base)?;
            join_path(package.directory, subpath)
        };
        let candidates = [path.clone(), format!("{path}.json"), join_path(&path, "tsconfig.json")];
        candidates.into_iter().find(|path| path.ends_with(".json") && disk.is_file(path))
    }

    pub fn find_aliases(&self, path: &str) -> Option<&Aliases> {
        iter_ancestors(path).find_map(|directory| self.aliases.get(directory))
    }

    pub fn get_package(&self, directory: &str) -> Option<&Package<'a>> {
        self.packages.get(directory)
    }

    pub fn find_enclosing_package(&self, path: &str) -> Option<&Package<'a>> {
        iter_ancestors(path).find_map(|directory| self.packages.get(directory))
    }

    /// The package of this project that a bare specifier names, and the rest of the specifier.
    pub fn find_workspace_package<'s>(
        &self,
        from: &str,
        specifier: &'s str,
    ) -> Option<(&Package<'a>, &'s str)> {
        let (name, subpath) = split_package(specifier);
        let directories = self.directories_by_name.get(name)?;
        let version = self
            .find_enclosing_package(from)
            .and_then(|package| package.get_dependency_version(name))
            .unwrap_or_default();
        let is_linked = version == "*"
            || ["workspace:", "file:", "link:"].iter().any(|prefix| version.starts_with(prefix));
        let contains_path =
            |directory: &str, path| paths::strip_directory(directory, path).is_some();
        let reachable = directories.iter().filter(|directory| {
            is_linked
                || contains_path(directory, from) && version.is_empty()
                || self
                    .workspace_roots
                    .iter()
                    .any(|root| contains_path(root, from) && contains_path(root, directory))
        });
        let nearest =
            reachable.max_by_key(|directory| paths::count_common_segments(directory, from))?;
        Some((&self.packages[nearest], subpath))
    }
}

/// `@scope/name` and `sub/path` of `@scope/name/sub/path`.
pub fn split_package(specifier: &str) -> (&str, &str) {
    let slash = specifier.match_indices('/').nth(usize::from(specifier.starts_with('@')));
    slash.map_or((specifier, ""), |(index, _)| (&specifier[..index], &specifier[index + 1..]))
}

/// A string, or the strings of a list.
fn iter_strings(value: &Value) -> impl Iterator<Item = &str> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}
