//! The URL prefix under which a router is mounted: React Router's `basename` and TanStack Router's `basepath`.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};

use oxc_ast::ast::ObjectProperty;
use oxc_ast_visit::{Visit, walk};

use super::declared::{evaluate_path, is_example};
use super::{find_app, join_url};
use crate::scan::Disk;
use crate::scan::extract::{self, Dialect};
use crate::scan::facts::RouteKind;
use crate::scan::model::Route;
use crate::scan::paths::join_path;
use crate::scan::tree::{SymbolKey, Tree};

/// With a leading slash and no trailing one, so the root is empty.
pub(super) fn normalize_base_path(base_path: &str) -> String {
    join_url([base_path]).trim_end_matches('/').to_owned()
}

pub(super) fn prepend_base_path(base_path: Option<&String>, routes: &mut [Route]) {
    if let Some(base_path) = base_path {
        for route in routes {
            route.path = join_url([base_path, &route.path]);
            route.base_path = normalize_base_path(base_path);
        }
    }
}

pub(super) fn warn_unknown_prefix(tree: &Tree, file: &str) {
    tree.layout.add_warning(format!(
        "{file}: the router's base path cannot be evaluated, so its routes are listed without it; use a string literal"
    ));
}

/// Each top-level name that creates a router of this kind, with the router's constant prefix.
fn find_declarations<'a>(
    tree: &Tree<'a>,
    route_files: &[usize],
    is_kind: fn(&RouteKind) -> bool,
) -> Vec<(SymbolKey<'a>, String)> {
    let files = route_files.iter().copied().filter(|&file| !is_example(tree.get_path(file)));
    let declarations = files.flat_map(|file| {
        let routers =
            tree.get_facts(file).routes.iter().filter(|declared| is_kind(&declared.root.kind));
        routers.filter_map(move |router| {
            let prefix = router.root.path.as_ref().and_then(|path| evaluate_path(tree, file, path));
            if prefix.is_none() {
                warn_unknown_prefix(tree, tree.get_path(file));
            }
            Some(((file, router.owner), prefix?))
        })
    });
    declarations.collect()
}

/// The `basename` of the nearest router that uses each top-level name, since an app may have several routers.
pub(super) fn find_basenames<'a>(
    tree: &Tree<'a>,
    route_files: &[usize],
) -> BTreeMap<SymbolKey<'a>, String> {
    let routers = find_declarations(tree, route_files, |kind| matches!(kind, RouteKind::Basename));
    let mut basenames = BTreeMap::new();
    let mut queue = VecDeque::from(routers);
    while let Some((symbol_key @ (file, name), basename)) = queue.pop_front() {
        let Entry::Vacant(entry) = basenames.entry(symbol_key) else { continue };
        let uses =
            tree.get_facts(file).find_symbol(name).into_iter().flat_map(|symbol| &symbol.uses);
        let definitions = uses.filter_map(|&used| tree.find_definition(file, used));
        queue.extend(definitions.map(|definition| (definition, basename.clone())));
        entry.insert(basename);
    }
    basenames
}

/// TanStack Router's `basepath`, by app.
pub(super) fn find_basepaths<'a>(
    tree: &Tree<'a>,
    route_files: &[usize],
) -> BTreeMap<&'a str, String> {
    let routers = find_declarations(tree, route_files, |kind| matches!(kind, RouteKind::Basepath));
    routers.into_iter().map(|((file, _), basepath)| (find_app(tree, file), basepath)).collect()
}

/// The literal `basename` in the config of a React Router framework app, or in Remix's Vite plugin options.
pub(super) fn read_configured_basename(tree: &Tree, app: &str, disk: &dyn Disk) -> Option<String> {
    /// `Some(None)` if the value is not a literal.
    struct Finder(Option<Option<String>>);

    impl<'a> Visit<'a> for Finder {
        fn visit_object_property(&mut self, node: &ObjectProperty<'a>) {
            if node.key.is_specific_static_name("basename") {
                self.0 = Some(extract::get_string_literal(&node.value).map(str::to_owned));
            }
            walk::walk_object_property(self, node);
        }
    }

    let paths = ["react-router", "vite"].into_iter().flat_map(|tool| {
        ["ts", "js", "mts", "mjs"]
            .map(|extension| join_path(app, &format!("{tool}.config.{extension}")))
    });
    paths.into_iter().find_map(|path| {
        let mut finder = Finder(None);
        extract::with_program(&disk.read(&path)?, Dialect::from_path(&path), |program| {
            finder.visit_program(program)
        });
        if finder.0 == Some(None) {
            warn_unknown_prefix(tree, &path);
        }
        finder.0?
    })
}
