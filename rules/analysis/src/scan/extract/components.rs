//! Detects React components and hooks, and extracts component props.

use oxc_ast::ast::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{DeclarationState, FactExtractor, push_unique, text};
use crate::scan::facts::{Component, DEFAULT, Hook, Ref};

/// The maximum number of type references that are resolved for props. It also terminates recursive types.
const MAX_TYPE_LOOKUPS: u32 = 64;

#[derive(Clone, Copy)]
pub(super) enum Definition<'a> {
    Function(&'a Function<'a>),
    Class(&'a Class<'a>),
    Value(&'a Expression<'a>, Option<&'a TSTypeAnnotation<'a>>),
}

/// The properties of a definition after wrappers such as `memo` are unwrapped.
#[derive(Default)]
struct DefinitionInfo<'a> {
    parameters: Option<&'a FormalParameters<'a>>,
    props_type: Option<&'a TSType<'a>>,
    prop_types: Option<&'a Expression<'a>>,
    /// A type, base class or wrapper declares it as a component.
    is_declared: bool,
    is_callable: bool,
    returns_null_or_children: bool,
}

pub(super) fn is_hook(name: &str) -> bool {
    text::starts_with_word(name, "use")
}

pub(super) fn is_props(expression: &Expression) -> bool {
    match expression {
        Expression::Identifier(name) => name.name == "props",
        Expression::StaticMemberExpression(member) => {
            member.property.name == "props"
                && matches!(member.object, Expression::ThisExpression(_))
        }
        _ => false,
    }
}

pub(super) fn collect_pattern_keys<'a>(pattern: &BindingPattern<'a>, keys: &mut Vec<&'a str>) {
    if let BindingPattern::ObjectPattern(object) = pattern {
        object
            .properties
            .iter()
            .filter_map(|property| text::get_key_name(&property.key))
            .for_each(|key| push_unique(keys, key));
    }
}

fn get_type_name<'a>(name: &TSTypeName<'a>) -> &'a str {
    match name {
        TSTypeName::IdentifierReference(name) => name.name.as_str(),
        TSTypeName::QualifiedName(name) => name.right.name.as_str(),
        TSTypeName::ThisExpression(_) => "this",
    }
}

fn returns_null_or_children(body: Option<&FunctionBody>) -> bool {
    let last = body.and_then(|body| body.statements.last());
    matches!(last, Some(Statement::ReturnStatement(statement)) if statement.argument.as_ref().is_some_and(is_null_or_children))
}

fn is_null_or_children(value: &Expression) -> bool {
    value.is_null() || text::get_last_name(value) == Some("children")
}

impl<'a> DefinitionInfo<'a> {
    fn read(&mut self, definition: Definition<'a>) {
        match definition {
            Definition::Function(function) => {
                self.is_callable = function.body.is_some();
                self.parameters = Some(&function.params);
                self.returns_null_or_children = returns_null_or_children(function.body.as_deref());
            }
            Definition::Class(class) => self.read_class(class),
            Definition::Value(value, annotation) => {
                if let Some(TSType::TSTypeReference(declared)) =
                    annotation.map(|annotation| &annotation.type_annotation)
                    && let "FC" | "VFC" | "FunctionComponent" | "NextPage" =
                        get_type_name(&declared.type_name)
                {
                    self.is_declared = true;
                    self.props_type = declared
                        .type_arguments
                        .as_ref()
                        .and_then(|arguments| arguments.params.first());
                }
                self.read_value(value);
            }
        }
    }

    fn read_class(&mut self, class: &'a Class<'a>) {
        let base = class.heritage_expression();
        let member =
            |name| {
                class.body.body.iter().find(|element| {
                    element.property_key().and_then(text::get_key_name) == Some(name)
                })
            };
        self.is_declared =
            matches!(base.and_then(text::get_last_name), Some("Component" | "PureComponent"));
        self.is_callable = self.is_declared || base.is_some() && member("render").is_some();
        self.props_type =
            class.heritage_type_arguments().and_then(|arguments| arguments.params.first());
        if let Some(ClassElement::PropertyDefinition(prop_types)) = member("propTypes") {
            self.prop_types = prop_types.value.as_ref();
        }
    }

    fn read_value(&mut self, value: &'a Expression<'a>) {
        match value.get_inner_expression() {
            Expression::ArrowFunctionExpression(arrow) => {
                self.is_callable = true;
                self.parameters = Some(&arrow.params);
                self.returns_null_or_children =
                    arrow.get_expression().is_some_and(is_null_or_children)
                        || returns_null_or_children(arrow.get_function_body());
            }
            Expression::FunctionExpression(function) => self.read(Definition::Function(function)),
            Expression::ClassExpression(class) => self.read_class(class),
            Expression::CallExpression(call) => {
                let wrapper = text::get_last_name(&call.callee).unwrap_or_default();
                if let "lazy" | "dynamic" | "loadable" | "map" | "flatMap" | "from" | "reduce" =
                    wrapper
                {
                    return;
                }
                if let "forwardRef" | "memo" | "observer" | "createClass" | "createReactClass" =
                    wrapper
                {
                    let position = usize::from(wrapper == "forwardRef");
                    let declared = call
                        .type_arguments
                        .as_ref()
                        .and_then(|arguments| arguments.params.get(position));
                    self.props_type = self.props_type.or(declared);
                    self.is_declared = true;
                }
                match text::get_argument(call, 0) {
                    Some(class) if wrapper.ends_with("Class") => {
                        self.is_callable = self.is_declared;
                        self.prop_types = text::find_property(class, "propTypes");
                    }
                    Some(inner) => self.read_value(inner),
                    None => {}
                }
            }
            Expression::Identifier(_) => self.is_callable = self.is_declared,
            _ => {}
        }
    }
}

impl<'a> FactExtractor<'a> {
    pub(super) fn classify_definition(
        &mut self,
        definition: Definition<'a>,
        unit: DeclarationState<'a>,
    ) {
        let DeclarationState { owner: name, has_jsx, hook_calls, props_read, .. } = unit;
        let mut info = DefinitionInfo::default();
        info.read(definition);
        if is_hook(name) {
            // A store created by a factory, as in `const useCart = create(…)`, is a hook too.
            if info.is_callable
                || matches!(definition, Definition::Value(Expression::CallExpression(_), _))
            {
                self.facts.hooks.push(Hook { name, calls: hook_calls });
            }
            return;
        }
        let is_capitalised = name.trim_start_matches('_').starts_with(char::is_uppercase)
            && !crate::scan::facts::HTTP_VERBS.contains(&name);
        let renders =
            has_jsx || is_capitalised && (info.returns_null_or_children || !hook_calls.is_empty());
        if !info.is_callable
            || !(info.is_declared || renders && (is_capitalised || name == DEFAULT))
        {
            return;
        }
        let mut props = Vec::new();
        let first = info.parameters.and_then(|parameters| parameters.items.first());
        first.inspect(|first| collect_pattern_keys(&first.pattern, &mut props));
        let annotated = first
            .and_then(|first| first.type_annotation.as_ref())
            .map(|annotation| &annotation.type_annotation);
        let mut lookups = MAX_TYPE_LOOKUPS;
        for declared in annotated.into_iter().chain(info.props_type) {
            self.collect_type_members(declared, &mut lookups, &mut props);
        }
        let prop_types =
            info.prop_types.and_then(text::as_object).into_iter().flat_map(text::iter_properties);
        prop_types
            .map(|(name, _)| name)
            .chain(props_read)
            .for_each(|name| push_unique(&mut props, name));
        self.facts.components.push(Component {
            name,
            props,
            is_exported: false,
            has_jsx,
            hook_calls,
        });
    }

    fn collect_type_members(
        &self,
        declared: &TSType<'a>,
        lookups: &mut u32,
        members: &mut Vec<&'a str>,
    ) {
        match declared {
            TSType::TSTypeLiteral(literal) => collect_signature_keys(&literal.members, members),
            TSType::TSIntersectionType(all) => all
                .types
                .iter()
                .for_each(|member| self.collect_type_members(member, lookups, members)),
            TSType::TSUnionType(union) => union
                .types
                .iter()
                .for_each(|member| self.collect_type_members(member, lookups, members)),
            TSType::TSParenthesizedType(inner) => {
                self.collect_type_members(&inner.type_annotation, lookups, members)
            }
            TSType::TSTypeReference(reference) => self.collect_named_type_members(
                &reference.type_name,
                reference.type_arguments.as_deref(),
                lookups,
                members,
            ),
            _ => {}
        }
    }

    fn collect_named_type_members(
        &self,
        name: &TSTypeName<'a>,
        arguments: Option<&TSTypeParameterInstantiation<'a>>,
        lookups: &mut u32,
        members: &mut Vec<&'a str>,
    ) {
        let Some(remaining) = lookups.checked_sub(1) else { return };
        *lookups = remaining;
        let name = get_type_name(name);
        match (self.types.get(name), arguments.map_or(&[][..], |list| list.params.as_slice())) {
            (Some(Declaration::TSTypeAliasDeclaration(alias)), _) => {
                self.collect_type_members(&alias.type_annotation, lookups, members);
            }
            (Some(Declaration::TSInterfaceDeclaration(interface)), _) => {
                collect_signature_keys(&interface.body.body, members);
                for base in &interface.extends {
                    self.collect_named_type_members(
                        &base.type_name,
                        base.type_arguments.as_deref(),
                        lookups,
                        members,
                    );
                }
            }
            (_, [_, keys]) if name == "Pick" => {
                collect_literal_types(keys).into_iter().for_each(|key| push_unique(members, key))
            }
            (_, [inner, keys]) if name == "Omit" => {
                let (mut all, omitted) = (Vec::new(), collect_literal_types(keys));
                self.collect_type_members(inner, lookups, &mut all);
                all.into_iter()
                    .filter(|key| !omitted.contains(key))
                    .for_each(|key| push_unique(members, key));
            }
            (_, [inner])
                if matches!(name, "Readonly" | "Partial" | "Required" | "PropsWithChildren") =>
            {
                self.collect_type_members(inner, lookups, members);
            }
            _ => {}
        }
    }

    pub(super) fn add_prop_types(&mut self, owner: &str, value: &Expression<'a>) {
        let latest = self.facts.components.iter_mut().rev().take(super::DEDUP_WINDOW);
        if let (Some(component), Some(object)) =
            ({ latest }.find(|entry| entry.name == owner), text::as_object(value))
        {
            let names = text::iter_properties(object).map(|(name, _)| name);
            names
                .chain(text::iter_methods(object).map(|(name, _)| name))
                .for_each(|name| push_unique(&mut component.props, name));
        }
    }

    /// Resolves what depends on the whole file: which components are exported, and the props of `memo(Inner)`.
    pub(super) fn finish_components(&mut self, mut exported: FxHashSet<&'a str>) {
        let mut components = std::mem::take(&mut self.facts.components);
        if components.is_empty() {
            return;
        }
        let find_wrapped =
            |name: &str| match self.facts.find_symbol(name).filter(|symbol| symbol.is_alias)?.uses
                [0]
            {
                Ref::Local(inner) => Some(inner),
                Ref::Import(..) => None,
            };
        for name in &self.facts.exports {
            exported.extend(
                std::iter::successors(find_wrapped(name), |name| find_wrapped(name)).take(8),
            );
        }
        let positions: FxHashMap<_, _> = components
            .iter()
            .enumerate()
            .map(|(index, component)| (component.name, index))
            .collect();
        for index in 0..components.len() {
            let name = components[index].name;
            components[index].is_exported =
                exported.contains(name.split('.').next().unwrap_or(name));
            if let Some(&inner) = find_wrapped(name).and_then(|inner| positions.get(inner)) {
                let Component { props, has_jsx, hook_calls, .. } = &components[inner];
                let (props, has_jsx, hook_calls) = (props.clone(), *has_jsx, hook_calls.clone());
                components[index] = Component { props, has_jsx, hook_calls, ..components[index] };
            }
        }
        // `export default memo(Card)` is Card, not a second component.
        components.retain(|component| component.name != DEFAULT || find_wrapped(DEFAULT).is_none());
        self.facts.components = components;
    }
}

fn collect_signature_keys<'a>(signatures: &[TSSignature<'a>], keys: &mut Vec<&'a str>) {
    let names = signatures.iter().filter_map(|signature| match signature {
        TSSignature::TSPropertySignature(property) => text::get_key_name(&property.key),
        TSSignature::TSMethodSignature(method) => text::get_key_name(&method.key),
        _ => None,
    });
    names.for_each(|name| push_unique(keys, name));
}

fn collect_literal_types<'a>(keys: &TSType<'a>) -> Vec<&'a str> {
    match keys {
        TSType::TSUnionType(union) => union.types.iter().flat_map(collect_literal_types).collect(),
        TSType::TSLiteralType(literal_type) => match &literal_type.literal {
            TSLiteral::StringLiteral(key) => key.value.as_str().into_iter().collect(),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}
