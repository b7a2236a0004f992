//! The values and scopes of code that is being expanded.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use e2e_javascript::{format_value, get_line_number, quote_string};
use oxc_ast::ast::{
    self, ClassElement, Expression, FormalParameters, Function, MethodDefinition, Program,
    Statement,
};
use oxc_span::Span;

use super::Expanded;

#[derive(Clone)]
pub(super) enum Value<'a> {
    Undefined,
    Data(serde_json::Value),
    /// The source of a value that exists only at run time, such as a page or a locator.
    Code(String),
    List(Vec<Value<'a>>),
    Object(Rc<Object<'a>>),
    Class(Rc<Class<'a>>),
    Function(&'a FormalParameters<'a>, Body<'a>, Scope<'a>),
    /// The first parameter of a fixture.
    Fixtures,
    /// The second parameter of a fixture.
    Use,
}

#[derive(Clone, Copy)]
pub(super) enum Body<'a> {
    Block(&'a [Statement<'a>]),
    Expression(&'a Expression<'a>),
}

impl<'a> Value<'a> {
    pub fn from_function(function: &'a Function<'a>, scope: &Scope<'a>) -> Self {
        let body = function.body.as_ref().map_or(&[][..], |body| &body.statements);
        Value::Function(&function.params, Body::Block(body), scope.clone())
    }

    /// The value as interpolated into a template literal.
    pub fn to_template_text(&self) -> Option<String> {
        match self {
            Value::Data(serde_json::Value::String(text)) => Some(text.clone()),
            Value::Data(serde_json::Value::Number(number)) => Some(number.to_string()),
            Value::Code(code) => Some(format!("${{{code}}}")),
            _ => None,
        }
    }

    pub fn to_source(&self) -> Expanded<String> {
        match self {
            Value::Undefined => Ok("undefined".into()),
            Value::Data(value) => Ok(format_value(value, &quote_string)),
            Value::Code(code) => Ok(code.clone()),
            Value::List(items) => Ok(format!(
                "[{}]",
                items.iter().map(Self::to_source).collect::<Expanded<Vec<_>>>()?.join(", ")
            )),
            Value::Object(object) if object.class.is_none() => {
                // Borrowed mutably to detect a circular reference.
                let fields = object
                    .fields
                    .try_borrow_mut()
                    .map_err(|_| "an object has a circular reference")?;
                let fields = fields.iter().filter(|(_, value)| !matches!(value, Value::Undefined));
                let fields =
                    fields.map(|(name, value)| Ok(format!("{name}: {}", value.to_source()?)));
                Ok(format!("{{ {} }}", fields.collect::<Expanded<Vec<_>>>()?.join(", ")))
            }
            _ => Err("it passes a function or a page object to Playwright".into()),
        }
    }
}

#[derive(Default)]
pub(super) struct Object<'a> {
    pub class: Option<Rc<Class<'a>>>,
    pub fields: RefCell<BTreeMap<String, Value<'a>>>,
}

impl<'a> Object<'a> {
    pub fn set_field(&self, name: &str, value: Value<'a>) {
        self.fields.borrow_mut().insert(name.to_owned(), value);
    }
}

pub(super) struct Class<'a> {
    pub node: &'a ast::Class<'a>,
    pub parent: Option<Rc<Class<'a>>>,
    pub scope: Scope<'a>,
}

impl<'a> Class<'a> {
    pub fn create_method_scope(self: &Rc<Self>, object: &Rc<Object<'a>>) -> Scope<'a> {
        let scope = self.scope.with_this(object);
        scope.set_variable("class", Value::Class(self.clone()));
        scope
    }

    pub fn find_own_method(&self, name: &str) -> Option<&'a MethodDefinition<'a>> {
        self.node.body.body.iter().find_map(|element| match element {
            ClassElement::MethodDefinition(method)
                if method.value.body.is_some() && method.key.name()? == name =>
            {
                Some(&**method)
            }
            _ => None,
        })
    }
}

#[derive(Clone)]
pub(super) struct Scope<'a> {
    pub path: &'a str,
    pub program: &'a Program<'a>,
    /// The innermost is last.
    frames: Vec<Rc<Object<'a>>>,
}

impl<'a> Scope<'a> {
    pub fn new(path: &'a str, program: &'a Program<'a>) -> Self {
        Self { path, program, frames: vec![Rc::default()] }
    }

    pub fn to_module_scope(&self) -> Self {
        Self { frames: self.frames[..1].to_vec(), ..*self }
    }

    pub fn create_child(&self) -> Self {
        Self { frames: [&self.frames[..], &[Rc::default()]].concat(), ..*self }
    }

    pub fn with_this(&self, object: &Rc<Object<'a>>) -> Self {
        let scope = self.create_child();
        scope.set_variable("this", Value::Object(object.clone()));
        scope
    }

    /// The class and the object of the method that this scope is in.
    pub fn get_method_owner(&self) -> Option<(Rc<Class<'a>>, Rc<Object<'a>>)> {
        match (self.get("class")?, self.get("this")?) {
            (Value::Class(class), Value::Object(object)) => Some((class, object)),
            _ => None,
        }
    }

    pub fn get(&self, name: &str) -> Option<Value<'a>> {
        self.frames.iter().rev().find_map(|frame| frame.fields.borrow().get(name).cloned())
    }

    pub fn set_variable(&self, name: &str, value: Value<'a>) {
        self.frames[self.frames.len() - 1].set_field(name, value);
    }

    pub fn format_location(&self, span: Span) -> String {
        match self.program.source_text {
            "" => self.path.to_owned(),
            source => format!("{}:{}", self.path, get_line_number(source, span.start)),
        }
    }

    pub fn format_unsupported_error(&self, span: Span) -> String {
        format!(
            "{} is not straight-line code, so what it does cannot be proven",
            self.format_location(span)
        )
    }
}
