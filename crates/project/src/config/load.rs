//! Finds and reads the config. Each error has a line number.

#![expect(clippy::disallowed_methods, reason = "actions get the config as values")]

use std::path::Path;

use e2e_core::version::Header;
use e2e_core::{Error, Result, did_you_mean, fs};
use oxc_ast::ast::ObjectProperty;
use oxc_ast_visit::{Visit, walk};
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{Config, FORMAT_VERSION, evaluate, node_loader};
use crate::Env;

pub const FILE: &str = ".e2e-ai/config.ts";

/// The config file that the project has, if any.
pub fn find_file(root: &Path) -> Option<&'static str> {
    [FILE, ".e2e-ai/config.mts", ".e2e-ai/config.js", ".e2e-ai/config.mjs"]
        .into_iter()
        .find(|path| root.join(path).exists())
}

pub(crate) fn load_config(root: &Path, env: &Env) -> Result<Config> {
    let Some(path) = find_file(root) else { return Ok(Config::default()) };
    let source = fs::read_text(root, path)?.unwrap_or_default();
    let mut value = match e2e_javascript::parse(path, &source, |program| {
        evaluate::evaluate_default_export(program, env)
    })? {
        Some(value) => value,
        None => node_loader::load_default_export(root, path, env)?,
    };
    if !value.is_object() {
        return Err(Error::input(format!("{path}:1: it does not export a configuration"))
            .hint("End it with `export default defineConfig({ … });`."));
    }
    Header { version: value["version"].as_u64() }.check_version(path, FORMAT_VERSION)?;
    remove_null_fields(&mut value);
    serde_path_to_error::deserialize(value).map_err(|error| {
        let fields = error.path().iter().filter_map(|segment| match segment {
            Segment::Map { key } => Some(key.as_str()),
            _ => None,
        });
        let fields: Vec<&str> = fields.collect();
        let (location, message) = (
            format!("{path}:{}", find_field_line(path, &source, &fields)),
            error.inner().to_string(),
        );
        let message = match message.split_once("expected struct ") {
            Some((found, _)) => format!("{found}expected an object"),
            None => message,
        };
        match message.strip_prefix("unknown field ") {
            Some(names) => {
                Error::input(format!("{location}: there is no field `{}`", fields.join("."))).hint(
                    did_you_mean(fields.last().unwrap_or(&""), names.split('`').skip(3).step_by(2)),
                )
            }
            None => Error::input(format!("{location}: `{}`: {message}", fields.join(".")))
                .hint("docs/configuration.md lists each field's values."),
        }
    })
}

/// A field that is `null` or `undefined` takes its default.
pub(super) fn remove_null_fields(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(remove_null_fields);
    }
}

/// The line of the property whose enclosing properties best match `fields`.
fn find_field_line(path: &str, source: &str, fields: &[&str]) -> usize {
    struct FieldVisitor<'f> {
        fields: &'f [&'f str],
        enclosing: Vec<String>,
        best: (usize, u32),
    }

    impl<'a> Visit<'a> for FieldVisitor<'_> {
        fn visit_object_property(&mut self, property: &ObjectProperty<'a>) {
            self.enclosing.push(
                property
                    .key
                    .static_name()
                    .map(|name| name.display().to_string())
                    .unwrap_or_default(),
            );
            let matched = self
                .enclosing
                .iter()
                .rev()
                .zip(self.fields.iter().rev())
                .take_while(|(a, b)| a == *b)
                .count();
            if matched > self.best.0 {
                self.best = (matched, property.span.start);
            }
            walk::walk_object_property(self, property);
            self.enclosing.pop();
        }
    }

    let mut visitor = FieldVisitor { fields, enclosing: Vec::new(), best: (0, 0) };
    let offset = e2e_javascript::parse(path, source, |program| {
        visitor.visit_program(program);
        visitor.best.1
    });
    e2e_javascript::get_line_number(source, offset.unwrap_or_default())
}
