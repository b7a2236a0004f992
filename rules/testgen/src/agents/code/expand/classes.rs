//! Constructing page objects, and reading their members.

use std::rc::Rc;

use oxc_ast::ast::{ClassElement, MethodDefinitionKind};

use super::value::{Class, Object, Value};
use super::{Expanded, Expander};

impl<'a> Expander<'a> {
    pub(super) fn construct_object(
        &mut self,
        class: &Rc<Class<'a>>,
        object: &Rc<Object<'a>>,
        arguments: Vec<Value<'a>>,
    ) -> Expanded<()> {
        let Some(constructor) = class.find_own_method("constructor") else {
            return self.initialize_object(class, object, arguments);
        };
        let scope = class.create_method_scope(object);
        self.bind_parameters(&constructor.value.params, arguments, &scope)?;
        if class.parent.is_none() {
            self.initialize_object(class, object, Vec::new())?;
        }
        constructor
            .value
            .body
            .iter()
            .try_for_each(|body| self.run_statements(&body.statements, &scope).map(drop))
    }

    /// Evaluates `super(…)`: constructs the parent, then initializes the fields that `class` declares.
    pub(super) fn initialize_object(
        &mut self,
        class: &Rc<Class<'a>>,
        object: &Rc<Object<'a>>,
        arguments: Vec<Value<'a>>,
    ) -> Expanded<()> {
        if let Some(parent) = &class.parent {
            self.construct_object(parent, object, arguments)?;
        }
        let scope = class.scope.with_this(object);
        for element in &class.node.body.body {
            if let ClassElement::PropertyDefinition(field) = element
                && let (Some(name), Some(value)) = (field.key.name(), &field.value)
            {
                object.set_field(
                    &name.display().to_string(),
                    self.evaluate_expression(value, &scope)?,
                );
            }
        }
        Ok(())
    }

    pub(super) fn get_member(&mut self, object: Value<'a>, name: &str) -> Expanded<Value<'a>> {
        match object {
            Value::Code(code) => Ok(Value::Code(format!("{code}.{name}"))),
            Value::Fixtures => self.resolve_fixture(name),
            Value::Object(object) => {
                if let Some(field) = object.fields.borrow().get(name) {
                    return Ok(field.clone());
                }
                self.find_method(object.class.as_ref(), &object, name)
            }
            Value::Class(class) => {
                let field = class.node.body.body.iter().find_map(|element| match element {
                    ClassElement::PropertyDefinition(field)
                        if field.r#static && field.key.name()? == name =>
                    {
                        field.value.as_ref()
                    }
                    _ => None,
                });
                let method = class.find_own_method(name).filter(|method| method.r#static);
                match method {
                    Some(method) => Ok(Value::from_function(&method.value, &class.scope)),
                    None => self.evaluate_optional(field, &class.scope),
                }
            }
            _ => Err(format!("`{name}` is read from something that is not a page object")),
        }
    }

    /// Searches `class` and its ancestors for the method `name`. A getter is called.
    pub(super) fn find_method(
        &mut self,
        class: Option<&Rc<Class<'a>>>,
        object: &Rc<Object<'a>>,
        name: &str,
    ) -> Expanded<Value<'a>> {
        let mut classes = std::iter::successors(class, |class| class.parent.as_ref());
        let Some((class, method)) =
            classes.find_map(|class| Some((class, class.find_own_method(name)?)))
        else {
            return Ok(Value::Undefined);
        };
        let function = Value::from_function(&method.value, &class.create_method_scope(object));
        if method.kind == MethodDefinitionKind::Get {
            self.call_function(function, Vec::new())
        } else {
            Ok(function)
        }
    }
}
