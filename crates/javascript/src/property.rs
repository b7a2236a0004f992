//! Property names of an object literal. oxc represents `a: f` and `a() {}` as different node types.

use std::borrow::Cow;

use oxc_ast::ast::{ObjectExpression, ObjectPropertyKind};

/// `None` for a spread or a computed key.
pub fn get_property_name<'a>(property: &ObjectPropertyKind<'a>) -> Option<Cow<'a, str>> {
    let key = match property {
        ObjectPropertyKind::ObjectProperty(property) => &property.key,
        ObjectPropertyKind::MethodProperty(method) => &method.key,
        ObjectPropertyKind::SpreadProperty(_) => return None,
    };
    key.static_name()?.into_cow_str()
}

pub fn get_property_names<'a>(object: &ObjectExpression<'a>) -> impl Iterator<Item = Cow<'a, str>> {
    object.properties.iter().filter_map(get_property_name)
}
