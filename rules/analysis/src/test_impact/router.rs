//! Finds where a file uses its imports: inside a route declaration, or elsewhere.

use std::collections::HashMap;

use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};

use crate::test_impact::load_time::{get_callee_name, list_bindings};

const ROUTE_FIELDS: [&str; 7] =
    ["path", "index", "element", "Component", "component", "lazy", "render"];

pub struct ImportUse {
    pub specifier: String,
    /// The export, or `*`.
    pub name: String,
    /// The start offset of the nearest enclosing route.
    pub route_offset: Option<u32>,
}

pub fn find_import_uses(path: &str, text: &str) -> Option<Vec<ImportUse>> {
    crate::test_impact::parse_script(path, text, |program| {
        let mut finder = UseFinder::default();
        let rest: Vec<&Statement> =
            program.body.iter().filter(|statement| !finder.try_record_binding(statement)).collect();
        rest.into_iter().for_each(|statement| finder.visit_statement(statement));
        finder.uses
    })
}

#[derive(Default)]
struct UseFinder {
    imported: HashMap<String, (String, String)>,
    route_offset: Option<u32>,
    uses: Vec<ImportUse>,
}

impl UseFinder {
    /// Records an import or `const Page = lazy(() => import(…))`. Returns false for any other statement.
    fn try_record_binding(&mut self, statement: &Statement) -> bool {
        match statement {
            Statement::ImportDeclaration(import) => {
                let source = import.source.value.as_str().unwrap_or_default();
                self.imported.extend(
                    list_bindings(import)
                        .into_iter()
                        .map(|(local, name)| (local, (source.into(), name))),
                );
                true
            }
            Statement::VariableDeclaration(variables)
                if let [variable] = &variables.declarations[..]
                    && let BindingPattern::BindingIdentifier(local) = &variable.id
                    && let Some(Expression::CallExpression(call)) = &variable.init
                    && get_callee_name(&call.callee).is_some_and(|name| {
                        name.to_lowercase().contains("lazy") || name.ends_with("oadable")
                    }) =>
            {
                let mut inner =
                    UseFinder { imported: self.imported.clone(), ..UseFinder::default() };
                inner.visit_arguments(&call.arguments);
                let [only] = &inner.uses[..] else { return false };
                self.imported
                    .insert(local.name.to_string(), (only.specifier.clone(), only.name.clone()));
                true
            }
            _ => false,
        }
    }

    fn with_route(&mut self, route_offset: Option<u32>, visit: impl FnOnce(&mut Self)) {
        let outer = self.route_offset;
        self.route_offset = route_offset.or(outer);
        visit(self);
        self.route_offset = outer;
    }
}

impl<'a> Visit<'a> for UseFinder {
    fn visit_identifier_reference(&mut self, node: &IdentifierReference<'a>) {
        if let Some((specifier, name)) = self.imported.get(node.name.as_str()).cloned() {
            self.uses.push(ImportUse { specifier, name, route_offset: self.route_offset });
        }
    }

    fn visit_import_expression(&mut self, node: &ImportExpression<'a>) {
        let source = e2e_javascript::evaluate_literal(&node.source)
            .and_then(|source| source.as_str().map(str::to_owned));
        self.uses.extend(source.map(|specifier| ImportUse {
            specifier,
            name: "*".into(),
            route_offset: self.route_offset,
        }));
    }

    fn visit_object_expression(&mut self, node: &ObjectExpression<'a>) {
        let mut fields = e2e_javascript::get_property_names(node);
        let is_route = fields.any(|name| ROUTE_FIELDS.contains(&&*name));
        // The object that `lazy` returns belongs to the enclosing route.
        let has_path =
            e2e_javascript::get_property_names(node).any(|name| name == "path" || name == "index");
        let starts_route = has_path || (is_route && self.route_offset.is_none());
        self.with_route(starts_route.then_some(node.span.start), |finder| {
            walk::walk_object_expression(finder, node)
        });
    }

    fn visit_jsx_element(&mut self, node: &JSXElement<'a>) {
        let element = &node.opening_element;
        let mut names = element
            .attributes
            .iter()
            .filter_map(|attribute| attribute.as_attribute()?.name.as_identifier());
        let is_route = element.name.to_string().ends_with("Route")
            && names.any(|attribute| ROUTE_FIELDS.contains(&attribute.name.as_str()));
        self.with_route(is_route.then_some(node.span.start), |finder| {
            walk::walk_jsx_element(finder, node)
        });
    }

    fn visit_ts_type(&mut self, _: &TSType<'a>) {}
}
