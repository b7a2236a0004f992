//! The URLs that a project serves, for each router that it uses.

mod base_paths;
mod declared;
mod flat;
mod next;
mod tanstack;

use crate::scan::Disk;
use crate::scan::model::Route;
use crate::scan::tree::Tree;

/// `route_files` are the files whose code declares routes.
pub fn find_routes<'a>(
    tree: &Tree<'a>,
    route_files: &[usize],
    companion_files: &[&'a str],
    disk: &dyn Disk,
) -> Vec<Route> {
    let mut routes = declared::find_routes(tree, route_files, disk);
    routes.extend(tanstack::find_routes(tree, route_files));
    routes.extend(flat::find_remix_routes(tree, disk));
    for route in &mut routes {
        route.is_dynamic = route.path.contains([':', '$', '*']);
    }
    let by_convention = next::find_routes(tree, &routes, companion_files, disk);
    routes.extend(by_convention);
    routes.sort_by(|a, b| (&a.app, a).cmp(&(&b.app, b)));
    routes.dedup_by(|a, b| {
        (&a.app, &a.path, &a.file_path, &a.method) == (&b.app, &b.path, &b.file_path, &b.method)
    });
    routes
}

/// A route with its layouts, outermost first.
fn create_route(router: &str, app: &str, path: String, file: &str, layouts: &[&str]) -> Route {
    let mut outer_layouts: Vec<String> = layouts.iter().map(|&layout| layout.to_owned()).collect();
    outer_layouts.dedup();
    let layout_file = outer_layouts.pop();
    Route {
        path,
        file_path: file.into(),
        layout_file,
        outer_layouts,
        app: app.into(),
        router: router.into(),
        ..Route::default()
    }
}

fn find_app<'a>(tree: &Tree<'a>, file: usize) -> &'a str {
    tree.layout.find_enclosing_package(tree.get_path(file)).map_or("", |package| package.directory)
}

fn join_url<S: AsRef<str>>(segments: impl IntoIterator<Item = S>) -> String {
    let mut url = String::new();
    for segment in segments {
        url.extend(
            segment
                .as_ref()
                .split('/')
                .filter(|part| !part.is_empty())
                .flat_map(|part| ["/", part]),
        );
    }
    if url.is_empty() { "/".into() } else { url }
}

fn is_group(segment: &str) -> bool {
    segment.starts_with('(') && segment.ends_with(')')
}

/// Returns `page` or, if the module has no default export, one route for each of its `loader` and `action`.
fn expand_resource_route(tree: &Tree, file: Option<usize>, page: Route) -> Vec<Route> {
    let resource = file.filter(|&file| !tree.has_export(file, crate::scan::facts::DEFAULT));
    let handlers = [("loader", "GET"), ("action", "POST")].into_iter();
    let handlers =
        handlers.filter(|(export, _)| resource.is_some_and(|file| tree.has_export(file, export)));
    let requests: Vec<Route> =
        handlers.map(|(_, method)| Route { method: Some(method.into()), ..page.clone() }).collect();
    if requests.is_empty() { vec![page] } else { requests }
}
