//! From a file's bytes to its [`Facts`], as a pure function.

mod calls;
mod components;
mod constants;
mod forms;
mod markup;
mod module;
mod recover;
mod routes;
mod text;

use std::cell::RefCell;

use e2e_javascript::limits;
use oxc_allocator::Allocator;
use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_parser::{ParseOptions, Parser, ParserReturn};
use oxc_span::SourceType;
use rustc_hash::FxHashMap;
pub(crate) use text::get_string_literal;

use crate::scan::facts::{Facts, Ref, Request, RequestKind, WILDCARD};
use crate::scan::surface::Surface;

/// The grammar of a file. With its content, this is all that its facts depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    TypeScript,
    Tsx,
    JavaScript,
}

impl Dialect {
    pub fn from_path(path: &str) -> Self {
        let extension = path.rsplit('.').next().unwrap_or_default();
        let is = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(extension));
        match () {
            () if is(&["ts", "mts", "cts"]) => Self::TypeScript,
            () if is(&["tsx"]) => Self::Tsx,
            () => Self::JavaScript,
        }
    }

    fn source_type(self) -> SourceType {
        match self {
            Self::TypeScript => SourceType::ts(),
            Self::Tsx => SourceType::tsx(),
            Self::JavaScript => SourceType::jsx(),
        }
        .with_unambiguous(true)
    }
}

/// An arena whose capacity exceeds this is freed instead of reused.
const MAX_RETAINED_ARENA_BYTES: usize = 4 << 20;

/// The facts of a file, encoded for [`decode_facts`].
pub fn extract_facts(bytes: &[u8], dialect: Dialect) -> Vec<u8> {
    thread_local!(static ARENA: RefCell<Allocator> = RefCell::default());
    let lines =
        bytecount::count(bytes, b'\n') + usize::from(!bytes.is_empty() && !bytes.ends_with(b"\n"));
    let encode = |facts: Facts| {
        let facts = Facts { line_count: lines as u32, ..facts };
        postcard::to_vec(&facts).expect("facts are plain data")
    };
    let source = &*crate::scan::decode_source(bytes);
    let encoded = limits::run_within_limits(source, || {
        ARENA.with_borrow_mut(|arena| {
            let encoded = encode(parse_facts(arena, source, dialect));
            if arena.capacity() > MAX_RETAINED_ARENA_BYTES {
                *arena = Allocator::default()
            } else {
                arena.reset()
            }
            encoded
        })
    });
    encoded.unwrap_or_else(|limit_error| {
        encode(Facts { parse_error: Some(&limit_error.to_string()), ..Facts::default() })
    })
}

pub fn decode_facts(encoded: &[u8]) -> Facts<'_> {
    postcard::from_bytes(encoded)
        .expect("the engine verifies results, and the rule's version changes with their layout")
}

/// Passes the AST of an unscanned file to `read`, unless the file exceeds a parser limit.
pub(crate) fn with_program(bytes: &[u8], dialect: Dialect, read: impl FnOnce(&Program)) {
    let source = &*crate::scan::decode_source(bytes);
    _ = limits::run_within_limits(source, || {
        read(&parse(&Allocator::default(), source, dialect).program)
    });
}

fn parse<'a>(arena: &'a Allocator, source: &'a str, dialect: Dialect) -> ParserReturn<'a> {
    let options = ParseOptions {
        allow_return_outside_function: true,
        preserve_parens: false,
        enable_ident_hashes: false,
        ..ParseOptions::default()
    };
    let parse_as = |dialect: Dialect| {
        Parser::new(arena, source, dialect.source_type()).with_options(options).parse()
    };
    let parsed = parse_as(dialect);
    if dialect == Dialect::JavaScript && parsed.diagnostics.has_errors() {
        // Common Flow annotations are also valid TypeScript.
        let as_typescript = parse_as(Dialect::Tsx);
        if !as_typescript.diagnostics.has_errors() {
            return as_typescript;
        }
    }
    parsed
}

fn parse_facts<'a>(arena: &'a Allocator, source: &'a str, dialect: Dialect) -> Facts<'a> {
    let mut parsed = parse(arena, source, dialect);
    let parse_error = parsed.diagnostics.errors().next().map(|error| {
        let offset =
            error.labels.iter().map(|label| label.offset() as usize).max().unwrap_or(source.len());
        let line = 1 + bytecount::count(&source.as_bytes()[..offset.min(source.len())], b'\n');
        arena.alloc_str(&format!("syntax error on line {line}: {}", error.message))
    });
    if parsed.fatal_error {
        let parsable = recover::keep_parsable_statements(source, |part| {
            !parse(arena, part, dialect).fatal_error
        });
        parsed = parse(arena, arena.alloc_str(&parsable), dialect);
    }
    let mut extractor = FactExtractor::new(arena, parsed.program.source_text);
    extractor.read_program(arena.alloc(parsed.program));
    let surface = (!extractor.surface.is_empty()).then(|| Box::new(extractor.surface));
    Facts { parse_error, surface, ..extractor.facts }
}

/// Traverses a program once. Each submodule adds the methods for one kind of fact.
struct FactExtractor<'a> {
    arena: &'a Allocator,
    source: &'a str,
    facts: Facts<'a>,
    surface: Surface<&'a str>,
    /// Top-level and imported values, by local name.
    scope: FxHashMap<&'a str, Ref<'a>>,
    types: FxHashMap<&'a str, &'a Declaration<'a>>,
    /// Top-level constants that hold a string, for URLs built from them.
    strings: FxHashMap<&'a str, &'a str>,
    imports_router: bool,
    current: DeclarationState<'a>,
}

/// The state accumulated for the current top-level declaration.
#[derive(Default)]
struct DeclarationState<'a> {
    owner: &'a str,
    uses: Vec<Ref<'a>>,
    has_jsx: bool,
    hook_calls: Vec<&'a str>,
    props_read: Vec<&'a str>,
    /// The method of a class or object being read.
    member: Option<&'a str>,
    /// The prefix that `useTranslations("Prefix")` gives to keys.
    text_namespace: Option<&'a str>,
    /// Routes that start before this offset belong to a tree that has already been read.
    routes_read_to: u32,
    markup: forms::FormState<'a>,
}

/// Only this many recent entries are checked for duplicates, so a generated file with thousands takes linear time.
const DEDUP_WINDOW: usize = 256;

fn push_unique<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list[list.len().saturating_sub(DEDUP_WINDOW)..].contains(&item) {
        list.push(item);
    }
}

impl<'a> FactExtractor<'a> {
    fn new(arena: &'a Allocator, source: &'a str) -> Self {
        Self {
            arena,
            source,
            facts: Facts::default(),
            surface: Surface::default(),
            scope: FxHashMap::with_capacity_and_hasher(32, Default::default()),
            types: FxHashMap::default(),
            strings: FxHashMap::default(),
            imports_router: false,
            current: DeclarationState::default(),
        }
    }

    fn add_request(&mut self, source: &'a str, kind: RequestKind, specifiers: Vec<&'a str>) -> u32 {
        self.facts.requests.push(Request { source, kind, specifiers, is_default: false });
        self.facts.requests.len() as u32 - 1
    }

    /// Records an `import()` or `require()`, once for each module.
    fn add_load_request(&mut self, argument: &Expression<'a>, kind: RequestKind) -> Option<u32> {
        Some(self.get_or_insert_request(text::get_string_literal(argument)?, kind))
    }

    fn get_or_insert_request(&mut self, source: &'a str, kind: RequestKind) -> u32 {
        let mut latest = self.facts.requests.iter().enumerate().rev().take(DEDUP_WINDOW);
        match latest.find(|(_, request)| request.kind == kind && request.source == source) {
            Some((index, _)) => index as u32,
            None => self.add_request(source, kind, Vec::new()),
        }
    }

    fn with_member(&mut self, key: &PropertyKey<'a>, read: impl FnOnce(&mut Self)) {
        let outer = self.current.member;
        self.current.member = outer.or(text::get_key_name(key));
        read(self);
        self.current.member = outer;
    }
}

impl<'a> Visit<'a> for FactExtractor<'a> {
    fn visit_identifier_reference(&mut self, node: &IdentifierReference<'a>) {
        if let Some(&target) = self.scope.get(node.name.as_str()) {
            push_unique(&mut self.current.uses, target);
        }
    }

    fn visit_static_member_expression(&mut self, node: &StaticMemberExpression<'a>) {
        let property = node.property.name.as_str();
        match &node.object {
            Expression::Identifier(object) => match self.scope.get(object.name.as_str()) {
                Some(&Ref::Import(request, WILDCARD)) => {
                    push_unique(&mut self.current.uses, Ref::Import(request, property))
                }
                Some(&target) => push_unique(&mut self.current.uses, target),
                None if object.name == "props" => {
                    push_unique(&mut self.current.props_read, property)
                }
                None => {}
            },
            object if components::is_props(object) => {
                push_unique(&mut self.current.props_read, property)
            }
            object => self.visit_expression(object),
        }
    }

    fn visit_variable_declarator(&mut self, node: &VariableDeclarator<'a>) {
        if node.init.as_ref().is_some_and(components::is_props) {
            components::collect_pattern_keys(&node.id, &mut self.current.props_read);
        }
        walk::walk_variable_declarator(self, node);
    }

    fn visit_call_expression(&mut self, node: &CallExpression<'a>) {
        self.read_call(node);
        walk::walk_call_expression(self, node);
    }

    fn visit_tagged_template_expression(&mut self, node: &TaggedTemplateExpression<'a>) {
        if text::get_last_name(&node.tag).is_some_and(|tag| matches!(tag, "gql" | "graphql")) {
            self.read_graphql(&node.quasi);
        }
        walk::walk_tagged_template_expression(self, node);
    }

    fn visit_import_expression(&mut self, node: &ImportExpression<'a>) {
        if let Some(request) = self.add_load_request(&node.source, RequestKind::Dynamic) {
            push_unique(&mut self.current.uses, Ref::Import(request, WILDCARD));
        }
        walk::walk_import_expression(self, node);
    }

    fn visit_ts_import_type(&mut self, node: &TSImportType<'a>) {
        self.add_request(
            node.source.value.as_str().unwrap_or_default(),
            RequestKind::Type,
            Vec::new(),
        );
        walk::walk_ts_import_type(self, node);
    }

    // Reached only inside `declare module`; the file's own imports are read by `read_program`.
    fn visit_import_declaration(&mut self, node: &ImportDeclaration<'a>) {
        self.read_import(node);
    }

    fn visit_export_all_declaration(&mut self, node: &ExportAllDeclaration<'a>) {
        self.add_request(
            node.source.value.as_str().unwrap_or_default(),
            RequestKind::Reexport,
            vec![WILDCARD],
        );
    }

    fn visit_export_from_declaration(&mut self, node: &ExportFromDeclaration<'a>) {
        self.add_reexport_request(node);
    }

    fn visit_object_expression(&mut self, node: &ObjectExpression<'a>) {
        self.read_route_object(node);
        walk::walk_object_expression(self, node);
    }

    fn visit_object_property(&mut self, node: &ObjectProperty<'a>) {
        self.read_column(&node.key, &node.value);
        if node.value.is_function() {
            self.with_member(&node.key, |extractor| walk::walk_object_property(extractor, node));
        } else {
            walk::walk_object_property(self, node);
        }
    }

    fn visit_object_method_property(&mut self, node: &ObjectMethodProperty<'a>) {
        let value = node.value.body.as_deref().and_then(text::get_return_value);
        value.inspect(|value| self.read_column(&node.key, value));
        self.with_member(&node.key, |extractor| walk::walk_object_method_property(extractor, node));
    }

    fn visit_method_definition(&mut self, node: &MethodDefinition<'a>) {
        self.with_member(&node.key, |extractor| walk::walk_method_definition(extractor, node));
    }

    fn visit_property_definition(&mut self, node: &PropertyDefinition<'a>) {
        self.with_member(&node.key, |extractor| walk::walk_property_definition(extractor, node));
    }

    fn visit_jsx_element(&mut self, node: &JSXElement<'a>) {
        self.current.has_jsx = true;
        self.read_element(node, |extractor| {
            extractor.visit_jsx_opening_element(&node.opening_element);
            extractor.visit_jsx_children(&node.children);
        });
    }

    fn visit_jsx_fragment(&mut self, node: &JSXFragment<'a>) {
        self.current.has_jsx = true;
        self.visit_jsx_children(&node.children);
    }
}
