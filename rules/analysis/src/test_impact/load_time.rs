//! The code that a module executes at load time. Changing it can break every page that imports the module.

use std::collections::{BTreeMap, BTreeSet};

use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};

/// Functions that store their arguments without calling them.
const DEFERRING_CALLS: [&str; 19] = [
    "memo",
    "forwardRef",
    "lazy",
    "dynamic",
    "loadable",
    "observer",
    "cache",
    "createContext",
    "createElement",
    "createFileRoute",
    "createLazyFileRoute",
    "createRoute",
    "createRootRoute",
    "createRootRouteWithContext",
    "createBrowserRouter",
    "createHashRouter",
    "createMemoryRouter",
    "createRoutesFromElements",
    "lazyRouteComponent",
];

#[derive(Debug, Default)]
pub struct LoadTime {
    /// The code that executes at load time, and the local declarations that it references.
    pub code: Vec<String>,
    /// The specifiers of the modules whose exports that code uses.
    pub used_specifiers: BTreeSet<String>,
    /// Pairs of a specifier and a name imported from it.
    pub imports: BTreeSet<(String, String)>,
    pub exports: BTreeSet<String>,
}

impl LoadTime {
    /// `None` when the text does not parse.
    pub fn from_source(path: &str, text: &str) -> Option<Self> {
        let text = text.trim_start_matches(e2e_core::fs::BOM).replace("\r\n", "\n");
        crate::test_impact::parse_script(path, &text, |program| {
            let mut module = ModuleAnalyzer {
                text: &text,
                result: Self::default(),
                pending_names: Vec::new(),
                declared: BTreeMap::new(),
                imported: BTreeMap::new(),
            };
            module
                .result
                .code
                .extend(program.directives.iter().map(|directive| directive.directive.to_string()));
            program.body.iter().for_each(|statement| module.read_statement(statement));
            let mut visited = BTreeSet::new();
            while let Some(name) = module.pending_names.pop() {
                module.result.used_specifiers.extend(module.imported.get(&name).cloned());
                if let Some((span, names)) =
                    module.declared.get(&name).filter(|_| visited.insert(name.clone()))
                {
                    module.result.code.push(span.source_text(&text).to_owned());
                    module.pending_names.extend(names.iter().cloned());
                }
            }
            module.result
        })
    }
}

#[derive(Default)]
struct NameCollector(Vec<String>);

impl<'a> Visit<'a> for NameCollector {
    fn visit_identifier_reference(&mut self, node: &IdentifierReference<'a>) {
        self.0.push(node.name.to_string());
    }

    fn visit_ts_type(&mut self, _: &TSType<'a>) {}
}

fn collect_names(visit: impl FnOnce(&mut NameCollector)) -> Vec<String> {
    let mut names = NameCollector::default();
    visit(&mut names);
    names.0
}

/// Pairs of a local name and the imported name.
pub fn list_bindings(import: &ImportDeclaration) -> Vec<(String, String)> {
    let binding = |specifier: &ImportDeclarationSpecifier| {
        let imported_name = match specifier {
            ImportDeclarationSpecifier::ImportSpecifier(named) => {
                named.import_kind.is_value().then(|| named.imported.name().to_string())?
            }
            ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => "default".into(),
            ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => "*".into(),
        };
        import.import_kind.is_value().then(|| (specifier.local().name.to_string(), imported_name))
    };
    import.specifiers.iter().flatten().filter_map(binding).collect()
}

pub fn get_callee_name<'a>(callee: &'a Expression) -> Option<&'a str> {
    match callee.get_inner_expression() {
        Expression::Identifier(name) => Some(name.name.as_str()),
        Expression::StaticMemberExpression(member) => Some(member.property.name.as_str()),
        Expression::CallExpression(call) => get_callee_name(&call.callee),
        _ => None,
    }
}

struct ModuleAnalyzer<'t> {
    text: &'t str,
    result: LoadTime,
    /// The names that load-time code references and that are not yet resolved.
    pending_names: Vec<String>,
    declared: BTreeMap<String, (Span, Vec<String>)>,
    imported: BTreeMap<String, String>,
}

impl ModuleAnalyzer<'_> {
    fn record_executed_code(&mut self, span: Span, visit: impl FnOnce(&mut NameCollector)) {
        self.result.code.push(span.source_text(self.text).to_owned());
        self.pending_names.extend(collect_names(visit));
    }

    fn read_statement(&mut self, statement: &Statement) {
        match statement {
            Statement::ImportDeclaration(import) if import.specifiers.is_some() => {
                for (local, imported_name) in list_bindings(import) {
                    self.imported.insert(local, import.source.value.display().to_string());
                    self.result
                        .imports
                        .insert((import.source.value.display().to_string(), imported_name));
                }
            }
            Statement::ExportDeclaration(export) => {
                let names = self.read_declaration(&export.declaration);
                self.result.exports.extend(names);
            }
            Statement::ExportNamedDeclaration(export) => {
                self.result.exports.extend(
                    export.specifiers.iter().map(|specifier| specifier.exported.name().to_string()),
                );
                self.result.code.extend(
                    export.specifiers.iter().map(|specifier| specifier.local.name().to_string()),
                );
            }
            Statement::ExportDefaultDeclaration(export) => {
                self.result.exports.insert("default".into());
                match &export.declaration {
                    ExportDefaultDeclarationKind::FunctionDeclaration(function) => {
                        drop(self.read_function(function))
                    }
                    ExportDefaultDeclarationKind::ClassDeclaration(class) => {
                        drop(self.read_class(class))
                    }
                    other => other
                        .as_expression()
                        .into_iter()
                        .for_each(|value| self.visit_expression(value)),
                }
            }
            // `Card.displayName = 'Card'` and the like.
            Statement::ExpressionStatement(inner)
                if let Expression::AssignmentExpression(assignment) = &inner.expression
                    && let AssignmentTarget::StaticMemberExpression(target) = &assignment.left
                    && let Expression::Identifier(owner) = &target.object
                    && self.declared.contains_key(owner.name.as_str()) =>
            {
                self.result.code.push(target.span.source_text(self.text).to_owned());
                self.visit_expression(&assignment.right);
            }
            Statement::EmptyStatement(_) => {}
            _ => match statement.as_declaration() {
                Some(declaration) => drop(self.read_declaration(declaration)),
                None => self.record_executed_code(statement.span(), |names| {
                    names.visit_statement(statement)
                }),
            },
        }
    }

    /// Returns the names of the values that `declaration` declares.
    fn read_declaration(&mut self, declaration: &Declaration) -> Vec<String> {
        match declaration {
            Declaration::FunctionDeclaration(function) => {
                Vec::from_iter(self.read_function(function))
            }
            Declaration::ClassDeclaration(class) => Vec::from_iter(self.read_class(class)),
            Declaration::VariableDeclaration(variables) => variables
                .declarations
                .iter()
                .flat_map(|variable| self.read_variable(variable))
                .collect(),
            Declaration::TSTypeAliasDeclaration(_) | Declaration::TSInterfaceDeclaration(_) => {
                Vec::new()
            }
            other => {
                self.record_executed_code(other.span(), |names| names.visit_declaration(other));
                Vec::new()
            }
        }
    }

    fn record_declaration(
        &mut self,
        name: &BindingIdentifier,
        span: Span,
        names: Vec<String>,
    ) -> String {
        self.declared.insert(name.name.to_string(), (span, names));
        name.name.to_string()
    }

    fn read_function(&mut self, function: &Function) -> Option<String> {
        let used = collect_names(|names| {
            names.visit_formal_parameters(&function.params);
            function.body.iter().for_each(|body| names.visit_function_body(body));
        });
        Some(self.record_declaration(function.id.as_ref()?, function.span, used))
    }

    fn read_class(&mut self, class: &Class) -> Option<String> {
        self.visit_class(class);
        Some(self.record_declaration(
            class.id.as_ref()?,
            class.span,
            collect_names(|names| names.visit_class(class)),
        ))
    }

    fn read_variable(&mut self, variable: &VariableDeclarator) -> Vec<String> {
        match &variable.id {
            BindingPattern::BindingIdentifier(_) => {
                variable.init.iter().for_each(|value| self.visit_expression(value))
            }
            _ => self.record_executed_code(variable.span, |names| {
                names.visit_variable_declarator(variable)
            }),
        }
        let used = collect_names(|names| names.visit_variable_declarator(variable));
        let bound = variable.id.get_binding_identifiers();
        bound
            .into_iter()
            .map(|name| self.record_declaration(name, variable.span, used.clone()))
            .collect()
    }
}

impl<'a> Visit<'a> for ModuleAnalyzer<'_> {
    fn visit_expression(&mut self, node: &Expression<'a>) {
        use Expression::*;
        match node {
            FunctionExpression(_) | ArrowFunctionExpression(_) => {}
            // Referencing a value does not execute it, but the name must be defined.
            Identifier(name) => self.result.code.push(name.name.to_string()),
            CallExpression(call)
                if get_callee_name(&call.callee)
                    .is_some_and(|name| DEFERRING_CALLS.contains(&name)) =>
            {
                self.result.code.push(call.callee.span().source_text(self.text).to_owned());
                self.visit_arguments(&call.arguments);
            }
            ObjectExpression(_)
            | ArrayExpression(_)
            | JSXElement(_)
            | JSXFragment(_)
            | TemplateLiteral(_)
            | ClassExpression(_)
            | ParenthesizedExpression(_)
            | TSAsExpression(_)
            | TSSatisfiesExpression(_)
            | UnaryExpression(_) => walk::walk_expression(self, node),
            _ if node.is_literal() => {}
            _ => self.record_executed_code(node.span(), |names| names.visit_expression(node)),
        }
    }

    fn visit_spread_element(&mut self, node: &SpreadElement<'a>) {
        self.record_executed_code(node.span, |names| names.visit_spread_element(node));
    }

    fn visit_jsx_element_name(&mut self, node: &JSXElementName<'a>) {
        self.result.code.push(node.span().source_text(self.text).to_owned());
    }

    fn visit_method_definition(&mut self, node: &MethodDefinition<'a>) {
        self.visit_decorators(&node.decorators);
    }

    fn visit_static_block(&mut self, node: &StaticBlock<'a>) {
        self.record_executed_code(node.span, |names| names.visit_static_block(node));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODULE: &str = "import { table } from './table';
import { Icon } from './icon';
import { format } from './format';
const links = [{ icon: <Icon />, text: 'Home' }];
function columns() { return table('name'); }
const shown = columns();
export const Row = memo(() => format('row'));
Row.displayName = 'Row';
export default function Page() { return <p>{format('page')}</p>; }";

    #[test]
    fn only_code_executed_at_load_time_is_compared() {
        let before = LoadTime::from_source("a.tsx", MODULE).unwrap();
        assert_eq!(Vec::from_iter(&before.used_specifiers), ["./table"]);
        let differs = |from, to| {
            LoadTime::from_source("a.tsx", &MODULE.replace(from, to))
                .is_none_or(|now| now.code != before.code)
        };
        for (from, to) in
            [("'page'", "broken()"), ("'row'", "broken()"), ("'Home'", "'Start'"), ("\n", "\r\n")]
        {
            assert!(!differs(from, to), "{from}");
        }
        for (from, to) in [
            ("'name'", "'id'"),
            ("'Home'", "no.such"),
            ("const links", "throw 1; const links"),
            ("<Icon />", "<Gone />"),
            ("</p>", ""),
        ] {
            assert!(differs(from, to), "{from}");
        }
    }
}
