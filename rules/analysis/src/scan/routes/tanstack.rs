//! TanStack Router, from files and from code.

use std::collections::BTreeMap;

use super::{base_paths, create_route, find_app, flat, is_group, join_url};
use crate::scan::facts::{PathPart, RouteKind, RouteNode};
use crate::scan::model::Route;
use crate::scan::paths::{self, iter_ancestors, join_path, without_extension};
use crate::scan::tree::{SymbolKey, Tree};

const ROUTER: &str = "tanstack";
const MAX_PARENTS: usize = 64;

pub(super) fn find_routes(tree: &Tree, route_files: &[usize]) -> Vec<Route> {
    let nodes = route_files.iter().flat_map(|&file| {
        tree.get_facts(file)
            .routes
            .iter()
            .map(move |declared| ((file, declared.owner), &declared.root))
    });
    let nodes: Vec<_> = nodes
        .filter(|(_, node)| matches!(node.kind, RouteKind::File { .. } | RouteKind::ChildOf(_)))
        .collect();
    let mut routes = find_file_routes(tree, &nodes);
    routes.extend(find_code_routes(tree, &nodes));
    let basepaths = base_paths::find_basepaths(tree, route_files);
    for app_routes in routes.chunk_by_mut(|a, b| a.app == b.app) {
        base_paths::prepend_base_path(basepaths.get(app_routes[0].app.as_str()), app_routes);
    }
    routes
}

/// The id that the router's generator writes into a file, or would write.
fn derive_file_id(path: &str, node: &RouteNode) -> Option<String> {
    let relative_path = iter_ancestors(path)
        .filter(|directory| paths::file_name(directory) == "routes")
        .last()
        .and_then(|directory| paths::strip_directory(directory, path));
    if relative_path
        .is_some_and(|relative_path| relative_path.split('/').any(|name| name.starts_with('-')))
    {
        return None;
    }
    if let Some([PathPart::Text(id)]) = node.path.as_deref() {
        return Some((*id).to_owned());
    }
    let mut segments =
        flat::split_route_id(without_extension(relative_path?).trim_end_matches(".lazy"));
    let is_index = segments.pop_if(|last| matches!(*last, "index" | "route")) == Some("index");
    let id = join_url(segments).replace(['[', ']'], "");
    Some(if is_index && id != "/" { id + "/" } else { id })
}

fn find_file_routes<'a>(tree: &Tree<'a>, nodes: &[(SymbolKey<'a>, &RouteNode<'a>)]) -> Vec<Route> {
    let mut by_id: BTreeMap<(&str, String), (usize, &RouteNode)> = BTreeMap::new();
    for &((file, _), node) in
        nodes.iter().filter(|(_, node)| matches!(node.kind, RouteKind::File { .. }))
    {
        let Some(id) = derive_file_id(tree.get_path(file), node) else { continue };
        // If a route also has a lazy file, the file with the component is the page.
        let existing = by_id.entry((find_app(tree, file), id)).or_insert((file, node));
        if existing.1.renders.is_empty() && !node.renders.is_empty() {
            *existing = (file, node);
        }
    }
    let mut routes = Vec::new();
    for ((app, id), &(file, node)) in &by_id {
        let (path, find) = (tree.get_path(file), |id: String| {
            by_id.get(&(*app, id)).map(|(file, _)| tree.get_path(*file))
        });
        // The id omits the brackets that escape an underscore, but the file name still has them.
        let escaped = flat::split_route_id(path)
            .into_iter()
            .filter(|name| name.starts_with("[_") || name.ends_with("_]"));
        let escaped: Vec<String> = escaped.map(|name| name.replace(['[', ']'], "")).collect();
        let is_literal = |segment: &str| escaped.iter().any(|name| name == segment);
        let is_pathless =
            |segment: &&str| segment.starts_with('_') && !is_literal(segment) || is_group(segment);
        if is_pathless(&paths::file_name(id)) || find(format!("{id}/")).is_some() {
            continue;
        }
        let root = iter_ancestors(path)
            .find_map(|directory| tree.resolver.find_scanned_file(&join_path(directory, "__root")));
        let parents = id.match_indices('/').filter_map(|(end, _)| find(id[..end].to_owned()));
        let layouts: Vec<&str> =
            root.map(|root| tree.get_path(root)).into_iter().chain(parents).collect();
        let segments = id.split('/').filter(|segment| !is_pathless(segment)).map(|segment| {
            segment.strip_suffix('_').filter(|_| !is_literal(segment)).unwrap_or(segment)
        });
        let page = Route {
            component: Some("Route".into()),
            ..create_route(ROUTER, app, join_url(segments), path, &layouts)
        };
        let RouteKind::File { methods } = &node.kind else { continue };
        routes.extend(methods.iter().map(|&verb| Route {
            method: Some(verb.into()),
            ..create_route(ROUTER, app, page.path.clone(), path, &[])
        }));
        routes.extend((methods.is_empty() || !node.renders.is_empty()).then_some(page));
    }
    routes
}

fn find_code_routes<'a>(tree: &Tree<'a>, nodes: &[(SymbolKey<'a>, &RouteNode<'a>)]) -> Vec<Route> {
    let by_symbol: BTreeMap<_, _> = nodes.iter().copied().collect();
    let find_parent = |symbol_key: &SymbolKey<'a>| match by_symbol.get(symbol_key)?.kind {
        RouteKind::ChildOf(parent) => tree.find_definition(symbol_key.0, parent),
        _ => None,
    };
    let get_path = |symbol_key: &SymbolKey<'a>| {
        super::declared::evaluate_path(
            tree,
            symbol_key.0,
            by_symbol.get(symbol_key)?.path.as_ref()?,
        )
    };
    let find_component = |symbol_key: &SymbolKey<'a>| {
        let renders =
            by_symbol.get(symbol_key).into_iter().flat_map(|node| node.renders.iter().rev());
        renders
            .filter_map(|target| tree.find_definition(symbol_key.0, *target))
            .next()
            .unwrap_or(*symbol_key)
    };
    let with_index: Vec<_> = by_symbol
        .keys()
        .filter(|key| get_path(key).as_deref() == Some("/"))
        .filter_map(find_parent)
        .collect();
    let pages = by_symbol.keys().filter(|key| {
        find_parent(key).is_some() && get_path(key).is_some() && !with_index.contains(key)
    });
    let routes = pages.map(|symbol_key| {
        let mut ancestry: Vec<SymbolKey> =
            std::iter::successors(Some(*symbol_key), find_parent).take(MAX_PARENTS).collect();
        ancestry.reverse();
        let layouts: Vec<&str> = ancestry[..ancestry.len() - 1]
            .iter()
            .map(|key| tree.get_path(find_component(key).0))
            .collect();
        let (path, (file, name)) =
            (join_url(ancestry.iter().filter_map(get_path)), find_component(symbol_key));
        Route {
            component: Some(name.into()),
            ..create_route(
                ROUTER,
                find_app(tree, symbol_key.0),
                path,
                tree.get_path(file),
                &layouts,
            )
        }
    });
    routes.collect()
}
