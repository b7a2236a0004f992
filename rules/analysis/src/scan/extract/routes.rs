//! Routes that are declared in code: React Router's objects, JSX and `routes.ts`, and TanStack Router's calls.

use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};

use super::FactExtractor;
use super::markup::Element;
use super::text::{self, find_property, get_argument, get_last_name};
use crate::scan::facts::{
    DEFAULT, HTTP_VERBS, PathPart, Ref, RequestKind, RouteKind, RouteNode, RouteTree, WILDCARD,
};
use crate::scan::surface::GuardKind;

/// Deeper routes are ignored, which bounds the recursion depth of all later traversals.
const MAX_ROUTE_DEPTH: u32 = 64;
const RENDER_KEYS: [&str; 4] = ["element", "Component", "lazy", "component"];

fn create_spread_node(target: Ref) -> RouteNode {
    RouteNode { kind: RouteKind::Spread(target), ..RouteNode::default() }
}

/// Finds the first `import()` in a loader, and the export that the loader selects from it.
#[derive(Default)]
struct ImportFinder<'a> {
    source: Option<&'a str>,
    export: Option<&'a str>,
}

impl<'a> Visit<'a> for ImportFinder<'a> {
    fn visit_import_expression(&mut self, node: &ImportExpression<'a>) {
        self.source = self.source.or(text::get_string_literal(&node.source));
    }

    fn visit_object_property(&mut self, node: &ObjectProperty<'a>) {
        if let Some("default" | "Component") = text::get_key_name(&node.key) {
            self.export = self.export.or(get_last_name(&node.value));
        }
        walk::walk_object_property(self, node);
    }
}

impl<'a> FactExtractor<'a> {
    fn add_tree(&mut self, root: RouteNode<'a>, end: u32) {
        self.current.routes_read_to = end;
        self.facts.routes.push(RouteTree { owner: self.current.owner, root });
    }

    /// A list such as `[...authRoutes, ...shopRoutes]` declares no route itself, but a parent may mount it.
    pub(super) fn read_route_list(&mut self, value: &Expression<'a>) {
        if let Expression::ArrayExpression(list) = value.get_inner_expression()
            && self.current.owner.to_ascii_lowercase().contains("route")
        {
            for item in &list.elements {
                let reference = match item {
                    ArrayExpressionElement::SpreadElement(spread) => {
                        self.resolve_reference(&spread.argument)
                    }
                    item => item.as_expression().and_then(|value| self.resolve_reference(value)),
                };
                reference
                    .into_iter()
                    .for_each(|target| self.add_tree(create_spread_node(target), 0));
            }
        }
    }

    pub(super) fn read_route_object(&mut self, object: &ObjectExpression<'a>) {
        let is_candidate = || {
            text::iter_properties(object)
                .any(|(key, _)| matches!(key, "path" | "index" | "children"))
        };
        if object.span.start >= self.current.routes_read_to
            && is_candidate()
            && let Some(route) =
                self.parse_route_object(object, 0).filter(|route| self.is_route_tree(route))
        {
            self.add_tree(route, object.span.end);
        }
    }

    /// Menus also have `path` and `children`. A tree is a route tree if one of its paths renders a component.
    fn is_route_tree(&self, route: &RouteNode) -> bool {
        let has_spread_child =
            || route.children.iter().any(|child| matches!(child.kind, RouteKind::Spread(_)));
        matches!(route.kind, RouteKind::Page) && (route.path.is_some() || has_spread_child())
            || self.expects_routes() && route.path.is_some() && has_spread_child()
            || route.children.iter().any(|child| self.is_route_tree(child))
    }

    fn expects_routes(&self) -> bool {
        self.imports_router || self.current.owner.to_ascii_lowercase().contains("route")
    }

    pub(super) fn read_route_element(&mut self, element: Element<'_, 'a>) {
        if element.tag.ends_with("Route")
            && element.node.span.start >= self.current.routes_read_to
            && let Some(route) = self.parse_route_element(element, 0)
        {
            self.add_tree(route, element.node.span.end);
        }
    }

    pub(super) fn read_route_call(&mut self, call: &CallExpression<'a>, name: &str) {
        if self.imports_router
            && call.span.start >= self.current.routes_read_to
            && let Some(route) = self.parse_route_call(call, name, 0)
        {
            self.add_tree(route, call.span.end);
        }
    }

    pub(super) fn read_router_call(&mut self, call: &CallExpression<'a>) {
        for (index, name, kind) in
            [(1, "basename", RouteKind::Basename), (0, "basepath", RouteKind::Basepath)]
        {
            if let Some(value) =
                get_argument(call, index).and_then(|options| find_property(options, name))
            {
                self.add_router(kind, self.parse_route_path(value));
            }
        }
    }

    pub(super) fn read_router_element(&mut self, element: Element<'_, 'a>) {
        // The paths of a hash or memory router are not in the URL's path.
        if element.tag.ends_with("Router")
            && !element.has_tag_suffix(&["HashRouter", "MemoryRouter"])
        {
            if let Some(path) = element.get_string_attribute("basename") {
                self.add_router(RouteKind::Basename, Some(vec![PathPart::Text(path)]));
            } else if let Some(value) = element.get_expression("basename") {
                self.add_router(RouteKind::Basename, self.parse_route_path(value));
            }
        }
    }

    /// `path` is `None` if the router's prefix is not a constant.
    fn add_router(&mut self, kind: RouteKind<'a>, path: Option<Vec<PathPart<'a>>>) {
        let root = RouteNode { kind, path, ..RouteNode::default() };
        self.facts.routes.push(RouteTree { owner: self.current.owner, root });
    }

    fn parse_route_object(
        &mut self,
        object: &ObjectExpression<'a>,
        depth: u32,
    ) -> Option<RouteNode<'a>> {
        let mut route = RouteNode::default();
        for (key, value) in text::iter_properties(object) {
            match key {
                "path" => route.path = Some(self.parse_route_path(value)?),
                "index" if matches!(value, Expression::BooleanLiteral(flag) if flag.value) => {
                    _ = route.path.get_or_insert_default()
                }
                "children" | "routes" => self.collect_routes(value, depth + 1, &mut route.children),
                "component" if !self.expects_routes() => {}
                "loader" | "action" if self.expects_routes() => route.kind = RouteKind::Page,
                _ if RENDER_KEYS.contains(&key) => self.read_rendered(value, &mut route),
                _ => {}
            }
        }
        for (key, method) in text::iter_methods(object) {
            if RENDER_KEYS.contains(&key) {
                route.kind = RouteKind::Page;
                let Some(body) = &method.body else { continue };
                let mut finder = ImportFinder::default();
                finder.visit_function_body(body);
                if let Some(target) = self.resolve_import_target(finder) {
                    route.renders.push(target);
                } else if let Some(value) = text::get_return_value(body) {
                    self.read_rendered(value, &mut route);
                }
            } else if matches!(key, "loader" | "action") && self.expects_routes() {
                route.kind = RouteKind::Page;
            }
        }
        (route.path.is_some() || !route.children.is_empty()).then_some(route)
    }

    fn parse_route_element(
        &mut self,
        element: Element<'_, 'a>,
        depth: u32,
    ) -> Option<RouteNode<'a>> {
        let is_guard = GuardKind::from_name(element.tag).is_some();
        let mut route =
            RouteNode { guard: is_guard.then_some(element.tag), ..RouteNode::default() };
        route.path = match (element.get_string_attribute("path"), element.get_expression("path")) {
            (Some(path), _) => Some(vec![PathPart::Text(path)]),
            (_, Some(path)) => Some(self.parse_route_path(path)?),
            _ if element.has_attribute("index") => Some(Vec::new()),
            _ if element.tag == "Route" => None,
            _ => return None,
        };
        for value in
            RENDER_KEYS.iter().chain(&["render"]).filter_map(|name| element.get_expression(name))
        {
            self.read_rendered(value, &mut route);
        }
        self.collect_child_routes(&element.node.children, depth + 1, &mut route.children);
        if route.children.is_empty() && route.renders.is_empty() {
            // Version 5 renders a route's children.
            self.read_rendered_children(&element.node.children, &mut route);
        }
        if element.has_attribute("loader") || element.has_attribute("action") {
            route.kind = RouteKind::Page;
        }
        Some(route)
    }

    fn collect_child_routes(
        &mut self,
        children: &[JSXChild<'a>],
        depth: u32,
        routes: &mut Vec<RouteNode<'a>>,
    ) {
        for child in children.iter().filter(|_| depth < MAX_ROUTE_DEPTH) {
            match child {
                JSXChild::Element(node) => self.collect_jsx_routes(node, depth, routes),
                JSXChild::Fragment(fragment) => {
                    self.collect_child_routes(&fragment.children, depth + 1, routes)
                }
                JSXChild::ExpressionContainer(container) => {
                    container
                        .expression
                        .as_expression()
                        .inspect(|inner| self.collect_routes(inner, depth, routes));
                }
                _ => {}
            }
        }
    }

    fn collect_jsx_routes(
        &mut self,
        node: &JSXElement<'a>,
        depth: u32,
        routes: &mut Vec<RouteNode<'a>>,
    ) {
        let element = self.create_element(node);
        match element
            .tag
            .ends_with("Route")
            .then(|| self.parse_route_element(element, depth))
            .flatten()
        {
            Some(route) => routes.push(route),
            None => self.collect_child_routes(&node.children, depth + 1, routes),
        }
    }

    /// Appends to `routes` the routes in `value`, which is any expression that is valid as a route list.
    fn collect_routes(
        &mut self,
        value: &Expression<'a>,
        depth: u32,
        routes: &mut Vec<RouteNode<'a>>,
    ) {
        if depth >= MAX_ROUTE_DEPTH {
            return;
        }
        match value.get_inner_expression() {
            Expression::ArrayExpression(list) => {
                for item in &list.elements {
                    match item {
                        ArrayExpressionElement::SpreadElement(spread) => {
                            self.collect_routes(&spread.argument, depth + 1, routes)
                        }
                        item => {
                            _ = item
                                .as_expression()
                                .inspect(|item| self.collect_routes(item, depth + 1, routes))
                        }
                    }
                }
            }
            Expression::ObjectExpression(object) => {
                routes.extend(self.parse_route_object(object, depth))
            }
            Expression::JSXElement(node) => self.collect_jsx_routes(node, depth, routes),
            Expression::JSXFragment(fragment) => {
                self.collect_child_routes(&fragment.children, depth + 1, routes)
            }
            Expression::AwaitExpression(awaited) => {
                self.collect_routes(&awaited.argument, depth + 1, routes)
            }
            Expression::LogicalExpression(logical) => {
                self.collect_routes(&logical.right, depth + 1, routes)
            }
            Expression::ConditionalExpression(conditional) => {
                self.collect_routes(&conditional.consequent, depth + 1, routes);
                self.collect_routes(&conditional.alternate, depth + 1, routes);
            }
            Expression::CallExpression(call) => {
                match self.parse_route_call(
                    call,
                    get_last_name(&call.callee).unwrap_or_default(),
                    depth,
                ) {
                    Some(route) => routes.push(route),
                    None => {
                        // A helper that builds, merges or filters routes: collect them from its arguments and receiver.
                        let source = call
                            .callee
                            .as_member_expression()
                            .map_or(&call.callee, |member| member.object());
                        let arguments = call.arguments.iter().filter_map(Argument::as_expression);
                        arguments
                            .chain([source])
                            .for_each(|list| self.collect_routes(list, depth + 1, routes));
                    }
                }
            }
            other => routes.extend(self.resolve_reference(other).map(create_spread_node)),
        }
    }

    fn parse_route_call(
        &mut self,
        call: &CallExpression<'a>,
        name: &str,
        depth: u32,
    ) -> Option<RouteNode<'a>> {
        let mut route = RouteNode::default();
        let file = |index| {
            get_argument(call, index).and_then(text::get_string_literal).map(RouteKind::Module)
        };
        match name {
            "route" => {
                (route.kind, route.path) =
                    (file(1)?, Some(self.parse_route_path(get_argument(call, 0)?)?))
            }
            "index" => (route.kind, route.path) = (file(0)?, Some(Vec::new())),
            "layout" => route.kind = file(0)?,
            "prefix" => route.path = Some(self.parse_route_path(get_argument(call, 0)?)?),
            "flatRoutes" => {
                let directory = get_argument(call, 0).and_then(|options| {
                    text::get_string_literal(
                        find_property(options, "rootDirectory").unwrap_or(options),
                    )
                });
                return Some(RouteNode {
                    kind: RouteKind::Flat(directory.unwrap_or("routes")),
                    ..route
                });
            }
            _ => return self.parse_tanstack_route(call),
        }
        let children =
            call.arguments.iter().skip(1).filter_map(Argument::as_expression).next_back();
        children
            .filter(|child| text::as_object(child).is_none())
            .inspect(|child| self.collect_routes(child, depth + 1, &mut route.children));
        Some(route)
    }

    fn parse_tanstack_route(&mut self, call: &CallExpression<'a>) -> Option<RouteNode<'a>> {
        let (name, id) = match call.callee.get_inner_expression() {
            Expression::CallExpression(inner) => (
                get_last_name(&inner.callee)?,
                get_argument(inner, 0).and_then(text::get_string_literal),
            ),
            callee => (get_last_name(callee)?, None),
        };
        let option = |name| find_property(get_argument(call, 0)?, name);
        let mut route = RouteNode::default();
        let kind =
            match name {
                "createFileRoute" | "createLazyFileRoute" => {
                    let handlers =
                        option("server").and_then(|server| find_property(server, "handlers"));
                    let methods = HTTP_VERBS.into_iter().filter(|verb| {
                        handlers.and_then(text::as_object).is_some_and(|object| {
                            e2e_javascript::get_property_names(object).any(|name| name == *verb)
                        })
                    });
                    route.path = id.map(|id| vec![PathPart::Text(id)]);
                    RouteKind::File { methods: methods.collect() }
                }
                "createRootRoute" | "createRootRouteWithContext" => RouteKind::Root,
                "createRoute" => {
                    route.path = option("path").and_then(|path| self.parse_route_path(path));
                    RouteKind::ChildOf(self.resolve_reference(text::get_returned_expression(
                        option("getParentRoute")?,
                    )?)?)
                }
                _ => return None,
            };
        option("component").inspect(|component| self.read_rendered(component, &mut route));
        Some(RouteNode { kind, ..route })
    }

    fn resolve_reference(&self, value: &Expression<'a>) -> Option<Ref<'a>> {
        self.resolve_name_chain(&text::get_name_chain(value)?).map(|(target, _)| target)
    }

    /// The symbol at the start of `names`, and the remaining names.
    fn resolve_name_chain<'n>(&self, names: &'n [&'a str]) -> Option<(Ref<'a>, &'n [&'a str])> {
        match (*self.scope.get(names.first()?)?, &names[1..]) {
            (Ref::Import(request, WILDCARD), [export, rest @ ..]) => {
                Some((Ref::Import(request, export), rest))
            }
            resolved => Some(resolved),
        }
    }

    fn parse_route_path(&self, value: &Expression<'a>) -> Option<Vec<PathPart<'a>>> {
        let mut parts = Vec::new();
        match value.get_inner_expression() {
            Expression::StringLiteral(text) => {
                parts.push(PathPart::Text(text.value.as_str().unwrap_or_default()))
            }
            Expression::TemplateLiteral(template) => {
                for (index, quasi) in template.quasis.iter().enumerate() {
                    parts.push(PathPart::Text(quasi.value.raw.as_str()));
                    if let Some(inner) = template.expressions.get(index) {
                        parts.extend(self.parse_route_path(inner)?);
                    }
                }
            }
            Expression::BinaryExpression(binary) => {
                parts = self.parse_route_path(&binary.left)?;
                parts.extend(self.parse_route_path(&binary.right)?);
            }
            // Version 5 accepts several paths for one page. The first absolute path is used.
            Expression::ArrayExpression(list) => {
                let paths = list.elements.iter().filter_map(|item| item.as_expression());
                let is_relative = |path: &&Expression| {
                    text::get_string_literal(path).is_some_and(|path| !path.starts_with('/'))
                };
                parts = self.parse_route_path(paths.min_by_key(is_relative)?)?;
            }
            other => {
                let names = text::get_name_chain(other)?;
                let (target, members) = self.resolve_name_chain(&names)?;
                let members: String = members.iter().flat_map(|name| [".", name]).collect();
                parts.push(PathPart::Constant(target, self.arena.alloc_str(&members)));
            }
        }
        Some(parts)
    }

    /// The module and export that a lazy loader imports.
    pub(super) fn find_lazy_target(&mut self, loader: &Expression<'a>) -> Option<Ref<'a>> {
        let mut finder = ImportFinder::default();
        finder.visit_expression(loader);
        self.resolve_import_target(finder)
    }

    fn resolve_import_target(&mut self, finder: ImportFinder<'a>) -> Option<Ref<'a>> {
        let request = self.get_or_insert_request(finder.source?, RequestKind::Dynamic);
        Some(Ref::Import(request, finder.export.unwrap_or(DEFAULT)))
    }

    fn read_rendered(&mut self, value: &Expression<'a>, route: &mut RouteNode<'a>) {
        route.kind = RouteKind::Page;
        match value.get_inner_expression() {
            Expression::JSXElement(node) => self.read_rendered_element(node, route),
            Expression::JSXFragment(fragment) => {
                self.read_rendered_children(&fragment.children, route)
            }
            Expression::ConditionalExpression(conditional) => {
                self.read_rendered(&conditional.alternate, route);
                self.read_rendered(&conditional.consequent, route);
            }
            value => match (
                self.find_lazy_target(value).or_else(|| self.resolve_reference(value)),
                value,
            ) {
                (Some(target), _) => route.renders.push(target),
                (None, Expression::CallExpression(wrapper)) => {
                    _ = get_argument(wrapper, 0).inspect(|inner| self.read_rendered(inner, route))
                }
                (None, _) => {
                    _ = text::get_returned_expression(value)
                        .inspect(|inner| self.read_rendered(inner, route))
                }
            },
        }
    }

    fn read_rendered_element(&mut self, node: &JSXElement<'a>, route: &mut RouteNode<'a>) {
        let element = self.create_element(node);
        route.kind = RouteKind::Page;
        if GuardKind::from_name(element.tag).is_some() {
            route.guard = Some(element.tag);
        }
        route.renders.extend(
            self.resolve_name_chain(&element.tag.split('.').collect::<Vec<_>>())
                .map(|(target, _)| target),
        );
        RENDER_KEYS
            .iter()
            .filter_map(|name| element.get_expression(name))
            .for_each(|inner| self.read_rendered(inner, route));
        self.read_rendered_children(&node.children, route);
    }

    fn read_rendered_children(&mut self, children: &[JSXChild<'a>], route: &mut RouteNode<'a>) {
        for child in children {
            if let JSXChild::Element(node) = child {
                self.read_rendered_element(node, route);
            }
        }
    }
}
