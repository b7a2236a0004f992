//! Traverses the reverse import graph from a changed file to the affected routes.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use crate::scan::paths::{file_name, get_parent};
use crate::test_impact::get_file_stem;
use crate::test_impact::graph::AppGraph;
use crate::test_impact::load_time::LoadTime;

/// Files that a framework loads by name, whether or not they are also imported.
const ENTRY_FILES: [&str; 10] = [
    "middleware",
    "proxy",
    "instrumentation",
    "instrumentation-client",
    "entry",
    "mdx-components",
    "_document",
    "_error",
    "main",
    "server",
];

#[derive(Debug, Clone)]
pub enum Impact {
    Routes(BTreeSet<usize>),
    /// All tests are affected. The reason completes a sentence that begins with the changed file.
    Everything(String),
}

pub struct ImpactWalker<'w> {
    app: &'w AppGraph<'w>,
    /// The tests and their helpers, whose imports are tracked per test.
    test_code: &'w HashSet<String>,
    /// The scripts that the runner's config starts.
    started_scripts: &'w BTreeSet<String>,
    /// The routes that appear in at least one trace.
    visited: HashSet<usize>,
    /// For each route, the files whose code requests it or navigates to it.
    callers: HashMap<usize, Vec<&'w str>>,
    load_time_cache: RefCell<HashMap<&'w str, Option<BTreeSet<String>>>>,
}

impl<'w> ImpactWalker<'w> {
    pub fn new(
        app: &'w AppGraph<'w>,
        test_code: &'w HashSet<String>,
        started_scripts: &'w BTreeSet<String>,
        visited: HashSet<usize>,
    ) -> Self {
        let mut callers: HashMap<usize, Vec<&str>> = HashMap::new();
        for (path, surface) in
            app.scan.files.iter().filter_map(|file| Some((&file.path, file.surface.as_ref()?)))
        {
            // Traces omit the server's requests to itself, and pages that code only redirects through.
            let requests =
                surface.api_calls.iter().map(|call| (call.method.as_str(), &call.url, true));
            let navigations = surface
                .links
                .iter()
                .filter(|link| link.text.is_none())
                .map(|link| ("GET", &link.to, false));
            for (method, url, is_request) in requests.chain(navigations) {
                let is_untraced = |route: &usize| match app.routes.all[*route].method {
                    Some(_) => true,
                    None => {
                        !is_request && !visited.contains(route) && !app.routes.is_catch_all(*route)
                    }
                };
                let routes = extract_url_path(url)
                    .into_iter()
                    .flat_map(|url| app.routes.find_matching_routes(method, url));
                routes
                    .filter(is_untraced)
                    .for_each(|route| callers.entry(route).or_default().push(path));
            }
        }
        Self {
            app,
            test_code,
            started_scripts,
            visited,
            callers,
            load_time_cache: RefCell::default(),
        }
    }

    /// If `affects_load`, the change may break the file at load time, and therefore every file that imports it.
    pub fn compute_impact(&self, changed: &str, affects_load: bool) -> Impact {
        let (mut routes, mut seen) = (BTreeSet::new(), HashSet::new());
        let mut queue = VecDeque::from([(changed, affects_load)]);
        let mut is_test_code = false;
        while let Some((path, affects_load)) = queue.pop_front() {
            if !seen.insert((path, affects_load)) {
                continue;
            }
            let edges = self.app.importers.get(path).map_or(&[][..], Vec::as_slice);
            let owners = self.app.owners.get(path).map_or(&[][..], Vec::as_slice);
            let is_loaded = edges.iter().any(|edge| !self.test_code.contains(&edge.from));
            is_test_code |= self.test_code.contains(path) && path == changed;
            if owners.is_empty()
                && !self.test_code.contains(path)
                && (is_entry(path) || self.started_scripts.contains(path) || !is_loaded)
            {
                match () {
                    () if path == changed => return Impact::Everything("no route owns it".into()),
                    () if !is_loaded && is_unused_component(path) => continue,
                    () if affects_load => {
                        return Impact::Everything(format!("it runs when {path} loads"));
                    }
                    () => {
                        return Impact::Everything(format!("{path} uses it, which no route owns"));
                    }
                }
            }
            for &route in owners.iter().filter(|&&route| routes.insert(route)) {
                let callers = self.callers.get(&route).map_or(&[][..], Vec::as_slice);
                let handler = &self.app.routes.all[route];
                if handler.method.is_some()
                    && path == changed
                    && !self.is_called(&handler.file_path)
                {
                    return Impact::Everything(format!(
                        "no trace or code shows who calls {}",
                        handler.path
                    ));
                }
                queue.extend(callers.iter().map(|&caller| (caller, false)));
            }
            for edge in edges {
                let is_loaded_with = affects_load && !edge.is_lazy;
                let is_run = !edge.is_reexport && self.is_used_at_load(&edge.from, &edge.specifier);
                if is_loaded_with || is_run || !(edge.is_routing || edge.is_reexport) {
                    queue.push_back((&edge.from, is_loaded_with || is_run));
                }
            }
        }
        if routes.is_empty() && !is_test_code {
            Impact::Everything("no route owns it".into())
        } else {
            Impact::Routes(routes)
        }
    }

    fn is_called(&self, handler: &str) -> bool {
        let mut routes = self.app.owners.get(handler).into_iter().flatten();
        routes.any(|route| self.visited.contains(route) || self.callers.contains_key(route))
    }

    fn is_used_at_load(&self, path: &'w str, specifier: &str) -> bool {
        if !crate::test_impact::is_script(path) || get_file_stem(path) == "routeTree" {
            return false;
        }
        let read = || {
            Some(
                LoadTime::from_source(path, &crate::test_impact::read_text(self.app.root, path)?)?
                    .used_specifiers,
            )
        };
        self.load_time_cache
            .borrow_mut()
            .entry(path)
            .or_insert_with(read)
            .as_ref()
            .is_none_or(|runs| runs.contains(specifier))
    }
}

/// The path of a `url` from source code, which may start with a computed origin. `None` if no segment is static.
pub fn extract_url_path(url: &str) -> Option<&str> {
    let url = url.split(['?', '#']).next()?;
    let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
    let path = &after_scheme[after_scheme.find('/')?..];
    (path == "/" || path.split('/').any(|segment| !segment.is_empty() && !segment.contains('{')))
        .then_some(path)
}

fn is_entry(path: &str) -> bool {
    let is_top_level = ["", "src", "app", "pages"].contains(&file_name(get_parent(path)));
    is_top_level
        && (ENTRY_FILES.contains(&get_file_stem(path))
            || (get_file_stem(path) == "index" && file_name(get_parent(path)) != "pages"))
}

/// A component that no file imports is unused. In other directories, such a file may be loaded by name.
fn is_unused_component(path: &str) -> bool {
    let is_private =
        |directory: &str| directory.starts_with('_') && format!("/{path}").contains("/app/");
    get_parent(path).split('/').any(|directory| directory == "components" || is_private(directory))
}
