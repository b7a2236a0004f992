//! The app's reverse import graph, and the routes that each file belongs to.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use crate::scan::RequestKind;
use crate::scan::model::{Dependency, File, Scan};
use crate::scan::paths::{get_parent, strip_directory};
use crate::test_impact::pattern::Routes;
use crate::test_impact::{get_file_stem, implicit_imports, router};

/// Files that Next.js wraps around the pages of their directory.
const NEXT_WRAPPER_FILES: [&str; 9] = [
    "layout",
    "template",
    "loading",
    "error",
    "not-found",
    "default",
    "forbidden",
    "unauthorized",
    "global-error",
];

/// A dependency of one file on another.
#[derive(Debug, Clone, Default)]
pub struct Edge {
    pub from: String,
    /// Empty for an import that the scan did not detect.
    pub specifier: String,
    /// The imported name, if the edge passes through a barrel file.
    reexported_name: Option<String>,
    /// The importer only re-exports. Each consumer of those exports has a separate edge.
    pub is_reexport: bool,
    pub is_lazy: bool,
    /// The importer only references the file as a route's page or layout.
    pub is_routing: bool,
}

pub struct AppGraph<'s> {
    pub root: &'s Path,
    pub scan: &'s Scan,
    pub routes: Routes,
    pub importers: HashMap<String, Vec<Edge>>,
    /// The routes whose page, layout or handler each file is.
    pub owners: HashMap<String, Vec<usize>>,
    pub files: HashMap<&'s str, &'s File>,
    pub dependencies: HashMap<&'s str, Vec<&'s Dependency>>,
}

impl<'s> AppGraph<'s> {
    /// `all_files` lists every project file, of any type.
    pub fn new(root: &'s Path, scan: &'s Scan, all_files: &BTreeSet<String>) -> Self {
        let mut graph = Self {
            root,
            scan,
            routes: Routes::new(scan.routes.clone()),
            importers: HashMap::new(),
            owners: HashMap::new(),
            files: scan.files.iter().map(|file| (file.path.as_str(), file)).collect(),
            dependencies: HashMap::new(),
        };
        scan.dependencies
            .iter()
            .for_each(|edge| graph.dependencies.entry(&edge.from).or_default().push(edge));
        graph.find_owners();
        graph.add_import_edges();
        for (from, target) in implicit_imports::find_imports(root, scan, all_files) {
            // The imported names are unknown, so assume that it uses everything that `target` re-exports.
            for target in graph
                .find_reexport_sources(&target, None)
                .into_iter()
                .map(str::to_owned)
                .chain([target])
            {
                graph
                    .importers
                    .entry(target)
                    .or_default()
                    .push(Edge { from: from.clone(), ..Edge::default() });
            }
        }
        graph.mark_routing_edges();
        graph
    }

    fn find_owners(&mut self) {
        for (index, route) in self.scan.routes.iter().enumerate() {
            for file in
                [&route.file_path].into_iter().chain(&route.layout_file).chain(&route.outer_layouts)
            {
                self.owners.entry(file.clone()).or_default().push(index);
            }
        }
        for file in &self.scan.files {
            // A slot or an intercepting page renders on the routes of the directory that contains it.
            let host_directory = ["/@", "/(."]
                .iter()
                .filter_map(|marker| file.path.find(marker))
                .min()
                .map(|end| &file.path[..end]);
            let is_wrapper = NEXT_WRAPPER_FILES.contains(&get_file_stem(&file.path))
                || (host_directory.is_some() && get_file_stem(&file.path) == "page");
            if is_wrapper && format!("/{}", file.path).contains("/app/") {
                let directory = host_directory.unwrap_or(get_parent(&file.path));
                let routes = self.scan.routes.iter().enumerate().filter(|(_, route)| {
                    route.router == "next-app"
                        && route.method.is_none()
                        && strip_directory(directory, &route.file_path).is_some()
                });
                routes.for_each(|(index, _)| {
                    self.owners.entry(file.path.clone()).or_default().push(index)
                });
            }
        }
    }

    fn add_import_edges(&mut self) {
        let loaded =
            || self.scan.dependencies.iter().filter(|edge| edge.kind != Some(RequestKind::Type));
        let imported: HashSet<&String> =
            loaded().filter_map(|edge| edge.resolved.as_ref()).collect();
        for dependency in loaded() {
            let Some(target) = &dependency.resolved else { continue };
            // A framework uses the exports of a route file or an entry point without an explicit import.
            let is_framework_entry =
                self.owners.contains_key(&dependency.from) || !imported.contains(&dependency.from);
            let edge = Edge {
                from: dependency.from.clone(),
                specifier: dependency.to.clone(),
                is_reexport: dependency.kind == Some(RequestKind::Reexport) && !is_framework_entry,
                is_lazy: dependency.kind == Some(RequestKind::Dynamic),
                ..Edge::default()
            };
            let is_named = matches!(dependency.kind, None | Some(RequestKind::Reexport))
                && !dependency.specifiers.is_empty();
            let names = dependency
                .specifiers
                .iter()
                .map(|name| Some(name.as_str()).filter(|name| !name.starts_with('*')));
            let names: Vec<Option<&str>> = if is_named { names.collect() } else { vec![None] };
            for name in names.into_iter().filter(|_| !edge.is_reexport) {
                // The scan records a default import under its local name.
                let mut origins = self.find_reexport_sources(target, name);
                origins.extend(self.find_reexport_sources(target, Some("default")));
                for origin in origins {
                    let edge = Edge { reexported_name: name.map(str::to_owned), ..edge.clone() };
                    self.importers.entry(origin.to_owned()).or_default().push(edge);
                }
            }
            self.importers.entry(target.clone()).or_default().push(edge);
        }
    }

    /// The files through which `path` re-exports `name`, or all files that it re-exports if `name` is `None`.
    fn find_reexport_sources(&self, path: &str, name: Option<&'s str>) -> BTreeSet<&'s str> {
        let (mut sources, mut seen) = (BTreeSet::new(), HashSet::new());
        let mut stack = vec![(path, name)];
        while let Some((path, name)) = stack.pop() {
            let Some(file) = self.files.get(path).filter(|_| seen.insert((path, name))) else {
                continue;
            };
            let dependencies = self.dependencies.get(path).into_iter().flatten().enumerate();
            for (index, dependency) in
                dependencies.filter(|(_, edge)| edge.kind == Some(RequestKind::Reexport))
            {
                let Some(target) = dependency.resolved.as_deref() else { continue };
                let is_exported = |name: &str| file.exports.iter().any(|export| export == name);
                let next = match name {
                    // The scan records no export names for an unscanned file, such as an image.
                    Some(_) if !self.files.contains_key(target) => Some(None),
                    Some(name) if is_exported(name) => {
                        let uses = file.uses.as_ref().and_then(|uses| uses.get(name));
                        let imported_name = uses
                            .into_iter()
                            .flatten()
                            .find_map(|used| used.strip_prefix(&format!("{index}:")));
                        imported_name.map(|imported_name| {
                            Some(imported_name).filter(|imported_name| *imported_name != "*")
                        })
                    }
                    Some(name) => (dependency.specifiers == ["*"]
                        && name != "default"
                        && self.may_export(target, name))
                    .then_some(Some(name)),
                    None => Some(None),
                };
                if let Some(name) = next {
                    sources.insert(target);
                    stack.push((target, name));
                }
            }
        }
        sources
    }

    /// Whether `path` may export `name`. Always true for a file with `export *`.
    pub fn may_export(&self, path: &str, name: &str) -> bool {
        let has_star_export =
            self.dependencies.get(path).into_iter().flatten().any(|edge| edge.specifiers == ["*"]);
        has_star_export
            || self
                .files
                .get(path)
                .is_none_or(|file| file.exports.iter().any(|export| export == name))
    }

    /// A router's import of a page counts as routing only if it has no more uses than the page has scanned routes.
    fn mark_routing_edges(&mut self) {
        let mut uses: HashMap<String, Option<Vec<router::ImportUse>>> = HashMap::new();
        for (path, routes) in &self.owners {
            let Some(edges) = self.importers.get_mut(path) else { continue };
            let is_layout = routes.iter().any(|&route| self.scan.routes[route].file_path != *path);
            let mut declarations = BTreeSet::new();
            for edge in edges.iter_mut().filter(|edge| !edge.is_reexport) {
                if get_file_stem(&edge.from) == "routeTree" {
                    edge.is_routing = true;
                    continue;
                }
                let parse = || {
                    router::find_import_uses(
                        &edge.from,
                        &crate::test_impact::read_text(self.root, &edge.from)?,
                    )
                };
                let uses = uses.entry(edge.from.clone()).or_insert_with(parse).iter().flatten();
                let matches_edge = |usage: &&router::ImportUse| {
                    usage.specifier == edge.specifier
                        && edge.reexported_name.as_ref().is_none_or(|name| *name == usage.name)
                };
                let offsets: Option<Vec<u32>> =
                    uses.filter(matches_edge).map(|usage| usage.route_offset).collect();
                let offsets = offsets.unwrap_or_default();
                edge.is_routing = !offsets.is_empty();
                declarations.extend(offsets.into_iter().map(|offset| (edge.from.clone(), offset)));
            }
            if !is_layout && declarations.len() > routes.len() {
                edges.iter_mut().for_each(|edge| edge.is_routing = false);
            }
        }
    }
}
