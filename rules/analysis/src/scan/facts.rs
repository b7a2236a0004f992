//! The facts extracted from one file's bytes. They contain no path, so identical files share one result.

use serde::{Deserialize, Serialize};

use crate::scan::surface::Surface;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Facts<'a> {
    #[serde(rename = "lines")]
    pub line_count: u32,
    /// The error that made the other fields incomplete.
    #[serde(rename = "problem")]
    pub parse_error: Option<&'a str>,
    pub requests: Vec<Request<'a>>,
    pub exports: Vec<&'a str>,
    /// Sorted by name.
    pub symbols: Vec<Symbol<'a>>,
    pub components: Vec<Component<'a>>,
    pub hooks: Vec<Hook<'a>>,
    pub routes: Vec<RouteTree<'a>>,
    /// Strings that a route's path may reference, by dotted name: `paths.home` is `/`.
    pub constants: Vec<(&'a str, &'a str)>,
    pub surface: Option<Box<Surface<&'a str>>>,
}

impl<'a> Facts<'a> {
    pub fn find_symbol(&self, name: &str) -> Option<&Symbol<'a>> {
        self.symbols
            .binary_search_by_key(&name, |symbol| symbol.name)
            .ok()
            .map(|index| &self.symbols[index])
    }

    pub fn has_export(&self, name: &str) -> bool {
        self.exports.contains(&name)
    }
}

/// One reference from the file to another module.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request<'a> {
    pub source: &'a str,
    pub kind: RequestKind,
    pub specifiers: Vec<&'a str>,
    pub is_default: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RequestKind {
    Import,
    Type,
    Reexport,
    Dynamic,
    Require,
}

/// A top-level name, and the other top-level or imported names that its code references.
#[derive(Debug, Serialize, Deserialize)]
pub struct Symbol<'a> {
    pub name: &'a str,
    pub uses: Vec<Ref<'a>>,
    /// The symbol is an alias of `uses[0]`: a re-export, `memo(X)`, `lazy(() => import(…))`.
    pub is_alias: bool,
}

/// The symbol name for `export *`, and the import name for a whole module.
pub const WILDCARD: &str = "*";
pub const DEFAULT: &str = "default";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ref<'a> {
    Local(&'a str),
    /// An export of the module that this entry of `requests` names.
    Import(u32, &'a str),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Component<'a> {
    pub name: &'a str,
    pub props: Vec<&'a str>,
    pub is_exported: bool,
    pub has_jsx: bool,
    pub hook_calls: Vec<&'a str>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hook<'a> {
    pub name: &'a str,
    pub calls: Vec<&'a str>,
}

/// Routes declared in code, under the top-level name that holds them.
#[derive(Debug, Serialize, Deserialize)]
pub struct RouteTree<'a> {
    pub owner: &'a str,
    pub root: RouteNode<'a>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RouteNode<'a> {
    #[serde(borrow)]
    pub kind: RouteKind<'a>,
    /// `None` for a layout; an index route has an empty path.
    pub path: Option<Vec<PathPart<'a>>>,
    /// What it renders, outermost first.
    pub renders: Vec<Ref<'a>>,
    /// A wrapper that restricts access, such as `RequireAuth`.
    pub guard: Option<&'a str>,
    pub children: Vec<RouteNode<'a>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub enum RouteKind<'a> {
    /// Adds a prefix or a guard, and renders nothing itself.
    #[default]
    Group,
    Page,
    /// An entry of `routes.ts`, with its file relative to the app directory.
    Module(&'a str),
    /// `flatRoutes()`, with its directory relative to the app directory.
    Flat(&'a str),
    /// The routes that another symbol declares.
    Spread(Ref<'a>),
    /// TanStack's `createRoute`, which names its parent instead of its children.
    ChildOf(Ref<'a>),
    /// TanStack's `createRootRoute`.
    Root,
    /// TanStack's `createFileRoute`, with the HTTP methods of its server handlers.
    File {
        methods: Vec<&'a str>,
    },
    /// A React Router router. The node's path is its `basename`.
    Basename,
    /// TanStack's `createRouter`. The node's path is its `basepath`.
    Basepath,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum PathPart<'a> {
    Text(&'a str),
    /// A constant, and the members read from it, each with its leading dot.
    Constant(Ref<'a>, &'a str),
}

pub const HTTP_VERBS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
