//! React Router's routes, joined across the files that declare them.

use std::collections::{BTreeMap, BTreeSet};

use super::{base_paths, create_route, expand_resource_route, find_app, flat, join_url};
use crate::scan::Disk;
use crate::scan::facts::{DEFAULT, PathPart, Ref, RouteKind, RouteNode};
use crate::scan::model::Route;
use crate::scan::paths::{get_parent, iter_ancestors, join_path};
use crate::scan::resolve::Target;
use crate::scan::tree::{SymbolKey, Tree};

/// Traversal stops after this many route nodes, which bounds lists that mount each other repeatedly.
const MAX_VISITS: u32 = 200_000;
const MAX_MOUNTS: usize = 16;

/// The state that a route inherits from its ancestors.
#[derive(Clone, Default)]
struct RouteContext<'a> {
    path: String,
    layouts: Vec<&'a str>,
    guard: Option<&'a str>,
    app: &'a str,
    mounts: Vec<SymbolKey<'a>>,
}

struct RouteWalker<'t, 'a> {
    tree: &'t Tree<'a>,
    lists: BTreeMap<SymbolKey<'a>, Vec<&'t RouteNode<'a>>>,
    mounted: BTreeSet<SymbolKey<'a>>,
    visit_count: u32,
    routes: Vec<Route>,
}

pub(super) fn find_routes(tree: &Tree, route_files: &[usize], disk: &dyn Disk) -> Vec<Route> {
    let mut lists: BTreeMap<SymbolKey, Vec<&RouteNode>> = BTreeMap::new();
    for &file in route_files.iter().filter(|&&file| !is_example(tree.get_path(file))) {
        for declared in &tree.get_facts(file).routes {
            if !matches!(
                declared.root.kind,
                RouteKind::File { .. }
                    | RouteKind::ChildOf(_)
                    | RouteKind::Root
                    | RouteKind::Basename
                    | RouteKind::Basepath
            ) {
                lists.entry((file, declared.owner)).or_default().push(&declared.root);
            }
        }
    }
    let symbol_keys: Vec<SymbolKey> = lists.keys().copied().collect();
    let mut walker =
        RouteWalker { tree, lists, mounted: BTreeSet::new(), visit_count: 0, routes: Vec::new() };
    // Which lists are roots (never mounted) is known only after every list has been traversed.
    let routes_by_list: Vec<Vec<Route>> =
        symbol_keys.iter().map(|&symbol_key| walker.walk_root_list(symbol_key)).collect();
    let basenames = base_paths::find_basenames(tree, route_files);
    symbol_keys
        .iter()
        .zip(routes_by_list)
        .filter(|(symbol_key, _)| !walker.mounted.contains(symbol_key))
        .flat_map(|(symbol_key, mut routes)| {
            let basename = match walker.lists[symbol_key].iter().any(|node| is_from_config(node)) {
                true => {
                    base_paths::read_configured_basename(tree, find_app(tree, symbol_key.0), disk)
                }
                false => basenames.get(symbol_key).cloned(),
            };
            base_paths::prepend_base_path(basename.as_ref(), &mut routes);
            routes
        })
        .collect()
}

/// Stories and test helpers set up routers that are not part of the app.
pub(super) fn is_example(path: &str) -> bool {
    [".stories.", ".story.", ".test.", ".spec.", "__mocks__/", "test-utils"]
        .iter()
        .any(|marker| path.contains(marker))
}

pub(super) fn evaluate_path<'a>(
    tree: &Tree<'a>,
    file: usize,
    parts: &[PathPart<'a>],
) -> Option<String> {
    let value = |part: &PathPart<'a>| match *part {
        PathPart::Text(text) => Some(text),
        PathPart::Constant(name, members) => {
            let (file, name) = tree.find_definition(file, name)?;
            let mut constants = tree.get_facts(file).constants.iter();
            constants.find_map(|(dotted, text)| {
                (dotted.strip_prefix(name) == Some(members)).then_some(*text)
            })
        }
    };
    parts.iter().map(value).collect()
}

impl<'t, 'a> RouteWalker<'t, 'a> {
    fn walk_root_list(&mut self, symbol_key: SymbolKey<'a>) -> Vec<Route> {
        let mut context = RouteContext {
            path: "/".into(),
            app: find_app(self.tree, symbol_key.0),
            ..RouteContext::default()
        };
        if self.lists[&symbol_key].iter().any(|node| is_from_config(node)) {
            let root = self
                .tree
                .resolver
                .find_scanned_file(&join_path(self.find_app_directory(symbol_key.0), "root"));
            context.layouts.extend(root.map(|root| self.tree.get_path(root)));
        }
        self.walk_list(symbol_key, &context);
        std::mem::take(&mut self.routes)
    }

    /// The directory that contains `routes.ts`, which its module paths are relative to.
    fn find_app_directory(&self, file: usize) -> &'a str {
        let path = self.tree.get_path(file);
        let has = |directory, name| {
            self.tree.resolver.find_scanned_file(&join_path(directory, name)).is_some()
        };
        let find_directory_with = |name| {
            iter_ancestors(path).find(|directory| has(directory, name) && has(directory, "routes"))
        };
        find_directory_with("root")
            .or_else(|| find_directory_with("routes"))
            .unwrap_or(get_parent(path))
    }

    fn walk_list(&mut self, symbol_key: SymbolKey<'a>, context: &RouteContext<'a>) {
        let mut context = context.clone();
        context.mounts.push(symbol_key);
        for node in self.lists[&symbol_key].clone() {
            self.walk_node(symbol_key, node, &context);
        }
    }

    /// Traverses the routes that `symbol_key` declares. Returns whether it was mounted.
    fn mount_routes(&mut self, symbol_key: SymbolKey<'a>, context: &RouteContext<'a>) -> bool {
        let can_mount = self.lists.contains_key(&symbol_key)
            && !context.mounts.contains(&symbol_key)
            && context.mounts.len() < MAX_MOUNTS;
        if can_mount {
            self.mounted.insert(symbol_key);
            self.walk_list(symbol_key, context);
        }
        can_mount
    }

    fn walk_node(
        &mut self,
        owner: SymbolKey<'a>,
        node: &RouteNode<'a>,
        context: &RouteContext<'a>,
    ) {
        self.visit_count += 1;
        let (tree, file) = (self.tree, owner.0);
        let node_path = match &node.path {
            _ if self.visit_count > MAX_VISITS => return,
            Some(parts) => match evaluate_path(tree, file, parts) {
                Some(path) => Some(path),
                None => return,
            },
            None => None,
        };
        let mut inner = RouteContext { guard: node.guard.or(context.guard), ..context.clone() };
        if let Some(path) = &node_path {
            // A child may repeat its parents' path in full.
            let is_full = path.starts_with('/')
                && format!("{path}/").starts_with(&format!("{}/", context.path));
            inner.path = if is_full { join_url([path]) } else { join_url([&context.path, path]) };
        }
        let rendered = match node.kind {
            RouteKind::Spread(list) => {
                tree.find_definition(file, list)
                    .map(|symbol_key| self.mount_routes(symbol_key, context));
                return;
            }
            RouteKind::Flat(directory) => {
                let directory = join_path(self.find_app_directory(file), directory);
                return self.routes.extend(flat::find_routes(
                    tree,
                    &directory,
                    context.app,
                    &context.path,
                    &context.layouts,
                ));
            }
            RouteKind::Module(module) => Some(self.resolve_module(file, module)),
            RouteKind::Page => Some(self.find_rendered_component(owner, node)),
            _ => None,
        };
        let rendered_symbol = rendered.as_ref().and_then(|rendered| rendered.symbol_key);
        let is_separate_symbol = rendered_symbol.is_some_and(|symbol_key| symbol_key != owner);
        inner.layouts.extend(
            rendered_symbol.filter(|_| is_separate_symbol).map(|(file, _)| tree.get_path(file)),
        );

        let start = self.routes.len();
        let full_path = inner.path.clone();
        if node_path.as_ref().is_some_and(|path| path.ends_with('*')) {
            // A component under a splat may contain nested `<Routes>`.
            inner.path = join_url([full_path.trim_end_matches('*')]);
            if rendered_symbol
                .is_some_and(|symbol_key| self.mount_descendant_routes(symbol_key, &inner))
            {
                return;
            }
        }
        node.children.iter().for_each(|child| self.walk_node(owner, child, &inner));
        let has_index = self.routes[start..].iter().any(|child| child.path == full_path);
        if let Some(rendered) = rendered.filter(|_| node_path.is_some() && !has_index) {
            let page = Route {
                component: rendered
                    .symbol_key
                    .map(|(_, name)| name)
                    .filter(|name| *name != DEFAULT)
                    .map(Into::into),
                guard: inner.guard.map(Into::into),
                ..create_route(
                    "react-router",
                    context.app,
                    full_path,
                    &rendered.path,
                    &context.layouts,
                )
            };
            let module = rendered.symbol_key.filter(|_| matches!(node.kind, RouteKind::Module(_)));
            self.routes.extend(expand_resource_route(tree, module.map(|(file, _)| file), page));
        }
    }

    /// Mounts the routes of a component, or of a list that it passes to `useRoutes`.
    fn mount_descendant_routes(
        &mut self,
        component: SymbolKey<'a>,
        context: &RouteContext<'a>,
    ) -> bool {
        let uses = self
            .tree
            .get_facts(component.0)
            .find_symbol(component.1)
            .into_iter()
            .flat_map(|symbol| &symbol.uses);
        let used: Vec<SymbolKey> =
            uses.filter_map(|name| self.tree.find_definition(component.0, *name)).collect();
        self.mount_routes(component, context)
            || used.into_iter().any(|symbol_key| self.mount_routes(symbol_key, context))
    }

    fn resolve_module(&self, file: usize, module: &str) -> RenderedComponent<'a> {
        let candidates = [self.find_app_directory(file), get_parent(self.tree.get_path(file))]
            .map(|directory| join_path(directory, module));
        match candidates.iter().find_map(|path| self.tree.resolver.find_scanned_file(path)) {
            Some(module_file) => RenderedComponent {
                path: self.tree.get_path(module_file).into(),
                symbol_key: Some((module_file, DEFAULT)),
            },
            None => RenderedComponent { path: candidates[0].clone(), symbol_key: None },
        }
    }

    /// The innermost component of the project that a route renders. With none, it is the declaration itself.
    fn find_rendered_component(
        &self,
        (file, _): SymbolKey<'a>,
        node: &RouteNode<'a>,
    ) -> RenderedComponent<'a> {
        let tree = self.tree;
        let to_component = |symbol_key: SymbolKey<'a>| RenderedComponent {
            path: tree.get_path(symbol_key.0).into(),
            symbol_key: Some(symbol_key),
        };
        let component = node.renders.iter().rev().find_map(|&name| {
            tree.find_definition(file, name).map(to_component).or_else(|| {
                let Ref::Import(request, _) = name else { return None };
                Some(match tree.resolve_request(file, request)? {
                    Target::Scanned(module) => to_component((module, DEFAULT)),
                    Target::Other(path) => {
                        RenderedComponent { path: path.to_string(), symbol_key: None }
                    }
                })
            })
        });
        component.unwrap_or_else(|| RenderedComponent {
            path: tree.get_path(file).into(),
            symbol_key: None,
        })
    }
}

struct RenderedComponent<'a> {
    path: String,
    symbol_key: Option<SymbolKey<'a>>,
}

fn is_from_config(node: &RouteNode) -> bool {
    matches!(node.kind, RouteKind::Module(_) | RouteKind::Flat(_))
        || node.children.iter().any(is_from_config)
}
