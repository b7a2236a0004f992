//! The top level of a file: imports, exports and the declarations that own everything else.

use oxc_ast::ast::*;
use oxc_ast_visit::Visit;
use rustc_hash::FxHashSet;

use super::components::Definition;
use super::{DeclarationState, FactExtractor, text};
use crate::scan::facts::{DEFAULT, Ref, RequestKind, Symbol, WILDCARD};

/// The owner of code that is part of no declaration.
const TOP_LEVEL: &str = "(module)";

fn get_declaration<'a>(statement: &'a Statement<'a>) -> Option<&'a Declaration<'a>> {
    match statement {
        Statement::ExportDeclaration(export) => Some(&export.declaration),
        _ => statement.as_declaration(),
    }
}

fn for_each_name<'a>(declaration: &Declaration<'a>, mut callback: impl FnMut(&'a str)) {
    if let Declaration::VariableDeclaration(variables) = declaration {
        for variable in &variables.declarations {
            variable.id.all_binding_identifiers(&mut |binding| {
                callback(binding.name.as_str());
                true
            });
        }
    } else if let Some(binding) = declaration.id() {
        callback(binding.name.as_str());
    }
}

fn get_default_export_name<'a>(export: &ExportDefaultDeclaration<'a>) -> Option<&'a str> {
    let binding = match &export.declaration {
        ExportDefaultDeclarationKind::FunctionDeclaration(function) => function.id.as_ref(),
        ExportDefaultDeclarationKind::ClassDeclaration(class) => class.id.as_ref(),
        ExportDefaultDeclarationKind::TSInterfaceDeclaration(interface) => Some(&interface.id),
        _ => None,
    };
    binding.map(|binding| binding.name.as_str())
}

impl<'a> FactExtractor<'a> {
    pub(super) fn read_program(&mut self, program: &'a Program<'a>) {
        // Code may reference a name that is declared later, so all names are declared first.
        program.body.iter().for_each(|statement| self.declare_names(statement));
        program.body.iter().for_each(|statement| self.read_statement(statement));

        let mut exported = FxHashSet::default();
        self.facts.exports.retain(|name| exported.insert(*name));
        self.merge_symbols();
        self.finish_components(exported);
        if program.directives.iter().any(|directive| directive.directive == "use server") {
            self.read_server_actions();
        }
    }

    fn declare_names(&mut self, statement: &'a Statement<'a>) {
        match (statement, get_declaration(statement)) {
            (Statement::ImportDeclaration(import), _) => self.read_import(import),
            (Statement::ExportDefaultDeclaration(export), _) => {
                self.scope
                    .extend(get_default_export_name(export).map(|name| (name, Ref::Local(name))));
            }
            (
                _,
                Some(
                    type_declaration @ (Declaration::TSInterfaceDeclaration(_)
                    | Declaration::TSTypeAliasDeclaration(_)),
                ),
            ) => {
                self.types.extend(
                    type_declaration.id().map(|binding| (binding.name.as_str(), type_declaration)),
                );
            }
            (_, Some(Declaration::TSImportEqualsDeclaration(import))) => {
                if let TSModuleReference::ExternalModuleReference(module) = &import.module_reference
                {
                    let name = import.id.name.as_str();
                    let request = self.add_request(
                        module.expression.value.as_str().unwrap_or_default(),
                        RequestKind::Import,
                        vec![name],
                    );
                    self.scope.insert(name, Ref::Import(request, WILDCARD));
                }
            }
            (_, Some(declaration)) => {
                for_each_name(declaration, |name| _ = self.scope.insert(name, Ref::Local(name)));
                self.read_constants(declaration);
            }
            _ => {}
        }
    }

    pub(super) fn read_import(&mut self, import: &ImportDeclaration<'a>) {
        let source = import.source.value.as_str().unwrap_or_default();
        let kind =
            if import.import_kind.is_type() { RequestKind::Type } else { RequestKind::Import };
        let specifiers =
            import.specifiers.as_ref().map_or(&[][..], |specifiers| specifiers.as_slice());
        let index = self.add_request(source, kind, Vec::with_capacity(specifiers.len()));
        let request = &mut self.facts.requests[index as usize];
        self.imports_router |=
            source.contains("router") || source.starts_with("@remix-run/") || source == "wouter";
        for specifier in specifiers {
            let local = specifier.local().name.as_str();
            let (display_name, imported_name) = match specifier {
                ImportDeclarationSpecifier::ImportSpecifier(named) => {
                    (named.imported.name().as_str(), named.imported.name().as_str())
                }
                ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => (local, DEFAULT),
                ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => {
                    (self.arena.alloc_concat_strs_array(["* as ", local]), WILDCARD)
                }
            };
            request.specifiers.push(display_name);
            request.is_default |= imported_name == DEFAULT;
            if kind == RequestKind::Import {
                self.scope.insert(local, Ref::Import(index, imported_name));
            }
        }
    }

    pub(super) fn add_reexport_request(&mut self, export: &ExportFromDeclaration<'a>) -> u32 {
        let names =
            export.specifiers.iter().map(|specifier| specifier.local.name().as_str()).collect();
        self.add_request(
            export.source.value.as_str().unwrap_or_default(),
            RequestKind::Reexport,
            names,
        )
    }

    fn read_statement(&mut self, statement: &'a Statement<'a>) {
        match statement {
            Statement::ImportDeclaration(_) => {}
            Statement::ExportDeclaration(export) => {
                for_each_name(&export.declaration, |name| self.facts.exports.push(name));
                self.read_declaration(&export.declaration);
            }
            Statement::ExportNamedDeclaration(export) => {
                for specifier in &export.specifiers {
                    let local = specifier.local.name().as_str();
                    self.export_as(
                        specifier.exported.name().as_str(),
                        self.scope.get(local).copied(),
                    );
                    if specifier.exported.name() == DEFAULT {
                        self.facts.exports.push(local);
                    }
                }
            }
            Statement::ExportFromDeclaration(export) => {
                let request = self.add_reexport_request(export);
                for specifier in &export.specifiers {
                    let is_value =
                        export.export_kind.is_value() && specifier.export_kind.is_value();
                    let target =
                        is_value.then(|| Ref::Import(request, specifier.local.name().as_str()));
                    self.export_as(specifier.exported.name().as_str(), target);
                }
            }
            Statement::ExportAllDeclaration(export) => {
                let name = export.exported.as_ref().map(|name| name.name().as_str());
                let display_name = name
                    .map_or(WILDCARD, |name| self.arena.alloc_concat_strs_array(["* as ", name]));
                let request = self.add_request(
                    export.source.value.as_str().unwrap_or_default(),
                    RequestKind::Reexport,
                    vec![display_name],
                );
                let uses = vec![Ref::Import(request, WILDCARD)];
                self.facts.exports.extend(name);
                self.facts.symbols.push(Symbol {
                    name: name.unwrap_or(WILDCARD),
                    uses,
                    is_alias: name.is_some(),
                });
            }
            Statement::ExportDefaultDeclaration(export) => self.read_default_export(export),
            Statement::TSExportAssignment(export) => self.export_value(DEFAULT, &export.expression),
            Statement::ExpressionStatement(inner) if self.read_assignment(&inner.expression) => {}
            _ => match statement.as_declaration() {
                Some(declaration) => self.read_declaration(declaration),
                None => self.read_top_level_item(TOP_LEVEL, None, |extractor| {
                    extractor.visit_statement(statement)
                }),
            },
        }
    }

    fn export_as(&mut self, name: &'a str, target: Option<Ref<'a>>) {
        self.facts.exports.push(name);
        if let Some(target) = target.filter(|target| *target != Ref::Local(name)) {
            self.facts.symbols.push(Symbol { name, uses: vec![target], is_alias: true });
        }
    }

    fn export_value(&mut self, name: &'a str, value: &'a Expression<'a>) {
        match value.get_inner_expression() {
            Expression::Identifier(local) => {
                self.export_as(name, self.scope.get(local.name.as_str()).copied());
                self.facts.exports.extend((name == DEFAULT).then_some(local.name.as_str()));
            }
            _ => {
                self.facts.exports.push(name);
                self.read_value(name, value, None);
            }
        }
    }

    fn read_default_export(&mut self, export: &'a ExportDefaultDeclaration<'a>) {
        let definition = match &export.declaration {
            ExportDefaultDeclarationKind::FunctionDeclaration(function) => {
                Some(Definition::Function(function))
            }
            ExportDefaultDeclarationKind::ClassDeclaration(class) => Some(Definition::Class(class)),
            ExportDefaultDeclarationKind::TSInterfaceDeclaration(_) => None,
            value => return self.export_value(DEFAULT, value.to_expression()),
        };
        let name = get_default_export_name(export);
        self.export_as(DEFAULT, name.map(Ref::Local));
        self.facts.exports.extend(name);
        self.read_top_level_item(name.unwrap_or(DEFAULT), definition, |extractor| {
            extractor.visit_export_default_declaration(export)
        });
    }

    /// Reads `module.exports = …`, `exports.name = …` and `Card.Title = …`.
    fn read_assignment(&mut self, expression: &'a Expression<'a>) -> bool {
        let Expression::AssignmentExpression(assignment) = expression else { return false };
        let AssignmentTarget::StaticMemberExpression(target) = &assignment.left else {
            return false;
        };
        let (name, value) = (target.property.name.as_str(), &assignment.right);
        match (text::get_name_chain(&target.object).as_deref(), name) {
            (Some(["module"]), "exports") => {
                // As in TypeScript, `{ a, b }` lists named exports, and any other value is the default.
                let is_name = |entry: &ObjectPropertyKind| {
                    entry.as_property().is_some_and(|property| property.shorthand)
                };
                match text::as_object(value).filter(|object| {
                    !object.properties.is_empty() && object.properties.iter().all(is_name)
                }) {
                    Some(names) => text::iter_properties(names)
                        .for_each(|(name, value)| self.export_value(name, value)),
                    None => self.export_value(DEFAULT, value),
                }
            }
            (Some(["exports"] | ["module", "exports"]), _) => self.export_value(name, value),
            (Some(&[owner]), _) if self.scope.get(owner) == Some(&Ref::Local(owner)) => {
                if name == "propTypes" {
                    self.add_prop_types(owner, value);
                } else if name.starts_with(char::is_uppercase) {
                    let member = self.arena.alloc_concat_strs_array([owner, ".", name]);
                    self.facts.symbols.push(Symbol {
                        name: owner,
                        uses: vec![Ref::Local(member)],
                        is_alias: false,
                    });
                    self.read_value(member, value, None);
                } else {
                    self.read_top_level_item(owner, None, |extractor| {
                        extractor.visit_expression(value)
                    });
                }
            }
            _ => return false,
        }
        true
    }

    fn read_declaration(&mut self, declaration: &'a Declaration<'a>) {
        let definition = match declaration {
            Declaration::VariableDeclaration(variables) => {
                return variables
                    .declarations
                    .iter()
                    .for_each(|variable| self.read_variable(variable));
            }
            Declaration::FunctionDeclaration(function) => Some(Definition::Function(function)),
            Declaration::ClassDeclaration(class) => Some(Definition::Class(class)),
            Declaration::TSInterfaceDeclaration(_) | Declaration::TSTypeAliasDeclaration(_) => {
                // A type matters only for the `import("…")` that it may contain.
                self.visit_declaration(declaration);
                self.current = DeclarationState::default();
                return;
            }
            _ => None,
        };
        let name = declaration.id().map_or(TOP_LEVEL, |binding| binding.name.as_str());
        self.read_top_level_item(name, definition, |extractor| {
            extractor.visit_declaration(declaration)
        });
    }

    fn read_variable(&mut self, variable: &'a VariableDeclarator<'a>) {
        if let (BindingPattern::BindingIdentifier(binding), Some(value)) =
            (&variable.id, &variable.init)
        {
            return self.read_value(
                binding.name.as_str(),
                value,
                variable.type_annotation.as_deref(),
            );
        }
        let mut names = Vec::new();
        variable.id.all_binding_identifiers(&mut |binding| {
            names.push(binding.name.as_str());
            true
        });
        // The names in one destructuring pattern share an owner, named `{first_name}`.
        let owner = self.arena.alloc_concat_strs_array(["{", names.first().unwrap_or(&""), "}"]);
        self.read_top_level_item(owner, None, |extractor| {
            extractor.visit_variable_declarator(variable)
        });
        self.facts.symbols.extend(names.into_iter().map(|name| Symbol {
            name,
            uses: vec![Ref::Local(owner)],
            is_alias: false,
        }));
    }

    fn read_value(
        &mut self,
        name: &'a str,
        value: &'a Expression<'a>,
        annotation: Option<&'a TSTypeAnnotation<'a>>,
    ) {
        if let Some(target) =
            self.find_alias_target(value).filter(|target| *target != Ref::Local(name))
        {
            self.facts.symbols.push(Symbol { name, uses: vec![target], is_alias: true });
        }
        self.read_top_level_item(name, Some(Definition::Value(value, annotation)), |extractor| {
            annotation.inspect(|annotation| extractor.visit_ts_type_annotation(annotation));
            extractor.read_route_list(value);
            extractor.visit_expression(value);
        });
    }

    /// The symbol that `X`, `memo(X)`, `connect(…)(X)` or `lazy(() => import(…))` is an alias of.
    fn find_alias_target(&mut self, value: &Expression<'a>) -> Option<Ref<'a>> {
        match value.get_inner_expression() {
            Expression::Identifier(name) => self.scope.get(name.name.as_str()).copied(),
            Expression::CallExpression(call) => match text::get_argument(call, 0)? {
                Expression::Identifier(name) if name.name.chars().any(char::is_lowercase) => self
                    .scope
                    .get(name.name.as_str())
                    .copied()
                    .filter(|_| name.name.starts_with(char::is_uppercase)),
                inner @ Expression::CallExpression(_) => self.find_alias_target(inner),
                loader => self.find_lazy_target(text::get_returned_expression(loader)?),
            },
            _ => None,
        }
    }

    fn read_top_level_item(
        &mut self,
        owner: &'a str,
        definition: Option<Definition<'a>>,
        read: impl FnOnce(&mut Self),
    ) {
        self.current.owner = owner;
        read(self);
        self.finish_fields();
        let mut state = std::mem::take(&mut self.current);
        state.uses.retain(|target| *target != Ref::Local(owner));
        if !state.uses.is_empty() {
            self.facts.symbols.push(Symbol {
                name: owner,
                uses: std::mem::take(&mut state.uses),
                is_alias: false,
            });
        }
        if let Some(definition) = definition {
            self.classify_definition(definition, state);
        }
    }

    /// Merges symbols with the same name, keeping an alias's target first.
    fn merge_symbols(&mut self) {
        self.facts.symbols.sort_by_key(|symbol| (symbol.name, !symbol.is_alias));
        self.facts.symbols.dedup_by(|later, first| {
            let is_same_name = later.name == first.name;
            if is_same_name {
                later.uses.drain(..).for_each(|target| super::push_unique(&mut first.uses, target));
            }
            is_same_name
        });
    }
}
