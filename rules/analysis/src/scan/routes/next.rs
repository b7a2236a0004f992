//! Next.js: the App Router and the Pages Router.

use std::collections::{BTreeMap, BTreeSet};

use oxc_ast::ast::{Expression, ObjectProperty};
use oxc_ast_visit::{Visit, walk};

use super::base_paths::warn_unknown_prefix;
use super::{create_route, is_group, join_url};
use crate::scan::Disk;
use crate::scan::extract::{self, Dialect};
use crate::scan::facts::{DEFAULT, HTTP_VERBS};
use crate::scan::model::Route;
use crate::scan::paths::{self, get_parent, iter_ancestors, join_path};
use crate::scan::tree::Tree;

/// In a package that depends on one of these but not on `next`, `app` and `pages` are not route directories.
const OTHER_FRAMEWORKS: [&str; 10] = [
    "react-router",
    "react-router-dom",
    "@tanstack/react-router",
    "@remix-run/react",
    "react-scripts",
    "vite",
    "vue",
    "express",
    "@angular/core",
    "@playwright/test",
];

struct Config {
    base_path: String,
    has_computed_base_path: bool,
    extensions: Vec<String>,
}

impl<'a> Visit<'a> for Config {
    fn visit_object_property(&mut self, node: &ObjectProperty<'a>) {
        match (node.key.static_name().as_ref().and_then(|name| name.as_str()), &node.value) {
            (Some("basePath"), Expression::StringLiteral(path)) => {
                self.base_path = path.value.display().to_string()
            }
            // `basePath: false` is an option of a redirect.
            (Some("basePath"), value) if !value.is_literal() => self.has_computed_base_path = true,
            (Some("pageExtensions"), Expression::ArrayExpression(list)) => {
                let names = list.elements.iter().map(|item| {
                    extract::get_string_literal(item.as_expression()?).map(str::to_owned)
                });
                self.extensions =
                    names.collect::<Option<_>>().unwrap_or(std::mem::take(&mut self.extensions));
            }
            _ => walk::walk_object_property(self, node),
        }
    }
}

impl Config {
    fn read(tree: &Tree, path: Option<&str>, disk: &dyn Disk) -> Self {
        let mut config = Self {
            base_path: String::new(),
            has_computed_base_path: false,
            extensions: ["tsx", "ts", "jsx", "js"].map(String::from).into(),
        };
        if let Some((path, bytes)) = path.and_then(|path| Some((path, disk.read(path)?))) {
            extract::with_program(&bytes, Dialect::from_path(path), |program| {
                config.visit_program(program)
            });
            if config.has_computed_base_path {
                warn_unknown_prefix(tree, path);
            }
        }
        config
    }

    /// The path without its page extension, if it has one.
    fn strip_page_extension<'p>(&self, path: &'p str) -> Option<&'p str> {
        let stems = self
            .extensions
            .iter()
            .filter_map(|extension| path.strip_suffix(extension.as_str())?.strip_suffix('.'));
        stems.min_by_key(|stem| stem.len())
    }
}

/// One `app` or `pages` directory.
struct RouteDirectory<'t, 'a> {
    tree: &'t Tree<'a>,
    app: &'a str,
    path: &'a str,
    config: Config,
    /// Each file's path, and its index in the scan unless it is Markdown.
    files: Vec<(&'a str, Option<usize>)>,
}

pub(super) fn find_routes<'a>(
    tree: &Tree<'a>,
    other_routes: &[Route],
    companion_files: &[&'a str],
    disk: &dyn Disk,
) -> Vec<Route> {
    let configs: BTreeMap<&str, &str> = (companion_files.iter())
        .filter(|path| paths::file_name(path).starts_with("next.config."))
        .map(|path| (get_parent(path), *path))
        .collect();
    let is_app = |app: &str| {
        let package =
            tree.layout.get_package(app).or_else(|| tree.layout.find_enclosing_package(app));
        let has =
            |name| package.is_some_and(|package| package.get_dependency_version(name).is_some());
        let is_package_root = app.is_empty()
            || package.is_some_and(|package| package.directory == app)
            || matches!(paths::file_name(get_parent(app)), "apps" | "packages");
        let has_other_router = || {
            OTHER_FRAMEWORKS.into_iter().any(has)
                || other_routes.iter().any(|route| route.app == app)
        };
        configs.contains_key(app) || is_package_root && (has("next") || !has_other_router())
    };

    let mut is_app_cache = BTreeMap::new();
    let mut directories: BTreeMap<(&str, &str), Vec<_>> = BTreeMap::new();
    let scanned = tree.sources.iter().enumerate().map(|(index, source)| (source.path, Some(index)));
    let markdown =
        companion_files.iter().filter(|path| path.ends_with(".mdx")).map(|path| (*path, None));
    for (path, index) in
        scanned.chain(markdown).filter(|(path, _)| path.contains("app/") || path.contains("pages/"))
    {
        let candidates = iter_ancestors(path)
            .filter(|directory| matches!(paths::file_name(directory), "app" | "pages"));
        let mut candidates = candidates.map(|directory| match get_parent(directory) {
            src if paths::file_name(src) == "src" => (get_parent(src), directory),
            app => (app, directory),
        });
        if let Some(directory) =
            candidates.find(|(app, _)| *is_app_cache.entry(*app).or_insert_with(|| is_app(app)))
        {
            directories.entry(directory).or_default().push((path, index));
        }
    }

    let mut routes = Vec::new();
    for (&(app, path), files) in &directories {
        let at_root = join_path(app, paths::file_name(path));
        let is_scanned = files.iter().any(|(_, index)| index.is_some());
        if is_scanned && (path == at_root || !directories.contains_key(&(app, &at_root))) {
            let directory = RouteDirectory {
                tree,
                app,
                path,
                config: Config::read(tree, configs.get(app).copied(), disk),
                files: files.clone(),
            };
            routes.extend(if paths::file_name(path) == "app" {
                directory.find_app_routes()
            } else {
                directory.find_pages_routes()
            });
        }
    }
    routes
}

impl<'a> RouteDirectory<'_, 'a> {
    /// Each routable file with its path relative to the directory, without the extension.
    fn list_stems(&self) -> impl Iterator<Item = (&'a str, &'a str, Option<usize>)> {
        self.files.iter().filter_map(|&(path, index)| {
            Some((
                self.config.strip_page_extension(paths::strip_directory(self.path, path)?)?,
                path,
                index,
            ))
        })
    }

    fn build_route(
        &self,
        router: &str,
        segments: &[&str],
        file: &str,
        layouts: &[&str],
        method: Option<&str>,
    ) -> Route {
        let path = join_url([self.config.base_path.as_str()].iter().chain(segments))
            .replace("%5F", "_")
            .replace("%5f", "_");
        Route {
            is_dynamic: path.contains('['),
            base_path: super::base_paths::normalize_base_path(&self.config.base_path),
            method: method.map(Into::into),
            ..create_route(router, self.app, path, file, layouts)
        }
    }

    fn find_app_routes(&self) -> Vec<Route> {
        let layouts: BTreeMap<&str, &str> = self
            .list_stems()
            .filter(|(stem, ..)| paths::file_name(stem) == "layout")
            .map(|(stem, path, _)| (get_parent(stem), path))
            .collect();
        let (mut routes, mut slots) = (Vec::new(), Vec::new());
        for (stem, path, index) in self.list_stems() {
            let directories = || get_parent(stem).split('/');
            // An intercepting route renders at a URL that another page owns.
            if directories().any(|directory| {
                directory.starts_with('_')
                    || directory.starts_with("(.") && !is_group_name(directory)
            }) {
                continue;
            }
            let segments: Vec<&str> = directories()
                .filter(|directory| !is_group(directory) && !directory.starts_with('@'))
                .collect();
            match (paths::file_name(stem), index) {
                ("page", _) => {
                    let mut enclosing_layouts: Vec<&str> = iter_ancestors(stem)
                        .filter_map(|directory| layouts.get(directory).copied())
                        .collect();
                    enclosing_layouts.reverse();
                    let list = if directories().any(|directory| directory.starts_with('@')) {
                        &mut slots
                    } else {
                        &mut routes
                    };
                    list.push(self.build_route(
                        "next-app",
                        &segments,
                        path,
                        &enclosing_layouts,
                        None,
                    ));
                }
                ("route", Some(file)) => {
                    let methods =
                        HTTP_VERBS.into_iter().filter(|verb| self.tree.has_export(file, verb));
                    let mut methods: Vec<&str> = methods.collect();
                    methods.extend(methods.is_empty().then_some("handler"));
                    routes.extend(methods.into_iter().map(|method| {
                        self.build_route("next-app", &segments, path, &[], Some(method))
                    }));
                }
                _ => {}
            }
        }
        let mut used_paths: BTreeSet<String> =
            routes.iter().map(|route| route.path.clone()).collect();
        routes.extend(slots.into_iter().filter(|slot| used_paths.insert(slot.path.clone())));
        routes
    }

    fn find_pages_routes(&self) -> Vec<Route> {
        let layout = Vec::from_iter(
            self.list_stems().find(|(stem, ..)| *stem == "_app").map(|(_, path, _)| path),
        );
        let pages = self
            .list_stems()
            .filter(|(stem, ..)| !matches!(*stem, "_app" | "_document" | "_error"));
        let is_page = |file: usize| {
            self.tree.get_facts(file).parse_error.is_some()
                || self.tree.get_facts(file).has_export(DEFAULT)
        };
        let routes =
            pages.filter(|(.., index)| index.is_none_or(is_page)).map(|(stem, path, _)| {
                let page = if paths::file_name(stem) == "index" { get_parent(stem) } else { stem };
                match stem.starts_with("api/") {
                    true => self.build_route("next-pages", &[page], path, &[], Some("handler")),
                    false => self.build_route("next-pages", &[page], path, &layout, None),
                }
            });
        routes.collect()
    }
}

/// `(.hidden)` is a group, where `(.)photo` and `(..)(..)` intercept.
fn is_group_name(directory: &str) -> bool {
    is_group(directory) && !directory.contains(".)")
}
