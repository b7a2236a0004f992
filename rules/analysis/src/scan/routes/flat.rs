//! The flat files of React Router and Remix: `concerts.$city.tsx` serves `/concerts/:city`.

use std::collections::BTreeMap;

use super::{base_paths, create_route, expand_resource_route, find_app, is_group, join_url};
use crate::scan::Disk;
use crate::scan::model::Route;
use crate::scan::paths::{self, get_parent, join_path, without_extension};
use crate::scan::tree::Tree;

/// Remix loads `app/routes` by convention, without a route config.
pub(super) fn find_remix_routes(tree: &Tree, disk: &dyn Disk) -> Vec<Route> {
    let roots = (0..tree.sources.len())
        .filter(|&file| without_extension(tree.get_path(file)).ends_with("app/root"));
    let by_convention = roots.filter(|&root| {
        let config =
            tree.resolver.find_scanned_file(&join_path(get_parent(tree.get_path(root)), "routes"));
        tree.get_facts(root)
            .requests
            .iter()
            .any(|request| request.source.starts_with("@remix-run/"))
            && config.is_none_or(|config| tree.get_facts(config).routes.is_empty())
    });
    let find_root_routes = |root| {
        let basename = base_paths::read_configured_basename(tree, find_app(tree, root), disk);
        let directory = join_path(get_parent(tree.get_path(root)), "routes");
        let mut routes =
            find_routes(tree, &directory, find_app(tree, root), "/", &[tree.get_path(root)]);
        base_paths::prepend_base_path(basename.as_ref(), &mut routes);
        routes
    };
    by_convention.flat_map(find_root_routes).collect()
}

pub(super) fn find_routes(
    tree: &Tree,
    directory: &str,
    app: &str,
    base: &str,
    layouts: &[&str],
) -> Vec<Route> {
    let ids = tree.sources.iter().enumerate().filter_map(|(file, source)| {
        Some((derive_route_id(paths::strip_directory(directory, source.path)?)?, file))
    });
    let ids: BTreeMap<String, usize> = ids.collect();
    let mut routes = Vec::new();
    for (id, &file) in &ids {
        let segments = split_route_id(id);
        let is_pathless =
            segments.last().is_some_and(|last| last.starts_with('_') && *last != "_index");
        if is_pathless || ids.contains_key(format!("{id}._index").as_str()) {
            continue;
        }
        let parents = id.match_indices('.').filter_map(|(end, _)| ids.get(&id[..end]));
        let layouts: Vec<&str> =
            layouts.iter().copied().chain(parents.map(|&parent| tree.get_path(parent))).collect();
        let path = join_url(
            [base.to_owned()].into_iter().chain(segments.into_iter().filter_map(convert_segment)),
        );
        routes.extend(expand_resource_route(
            tree,
            Some(file),
            create_route("react-router", app, path, tree.get_path(file), &layouts),
        ));
    }
    routes
}

/// The dotted name of a route's file. `remix-flat-routes` adds `directory+/` for a prefix, and `_layout` inside it.
fn derive_route_id(path: &str) -> Option<String> {
    let stem = without_extension(path).replace("+/", ".");
    let id = match stem.split_once('/') {
        None if !stem.ends_with(".server")
            && !stem.ends_with(".client")
            && !stem.contains(".__") =>
        {
            &stem
        }
        Some((id, "route" | "index" | "_layout")) => id,
        _ => return None,
    };
    Some(match id.rsplit_once('.').filter(|_| path.contains("+/")) {
        Some((directory, "_layout")) => directory.to_owned(),
        Some((directory, "index")) => format!("{directory}._index"),
        _ => id.to_owned(),
    })
}

/// Splits at slashes, and at dots that no `[…]` escapes.
pub(super) fn split_route_id(id: &str) -> Vec<&str> {
    let mut is_escaped = false;
    let is_separator = |character| {
        is_escaped = character == '[' || is_escaped && character != ']';
        !is_escaped && matches!(character, '.' | '/')
    };
    id.split(is_separator).collect()
}

fn convert_segment(segment: &str) -> Option<String> {
    if segment.starts_with('_') {
        return None;
    }
    let segment = segment.strip_suffix('_').unwrap_or(segment);
    let (name, optional_suffix) =
        if is_group(segment) { (&segment[1..segment.len() - 1], "?") } else { (segment, "") };
    let name = match name.strip_prefix('$') {
        Some("") => "*".to_owned(),
        Some(parameter) => format!(":{parameter}"),
        None => name.to_owned(),
    };
    Some(name.replace(['[', ']'], "") + optional_suffix)
}
