//! Changes fields of the config, and preserves the rest of the file.

#![expect(clippy::disallowed_methods, reason = "it reads only the files that it writes")]

use e2e_core::{Digest, Error, Result, fs};
use oxc_ast::ast::*;
use serde_json::{Map, Value};

use super::{Config, FILE, find_file, load};
use crate::Project;
use crate::merging::{Dialect, merge_fields};

/// Checks the names and value types of `fields` against the config's schema.
pub fn validate_fields(fields: &Map<String, Value>) -> Result<()> {
    let mut partial_config = Value::Object(fields.clone());
    load::remove_null_fields(&mut partial_config);
    serde_path_to_error::deserialize::<_, Config>(partial_config).map_err(|error| {
        Error::input(format!("invalid config value: {error}"))
            .hint("docs/configuration.md lists each field's values.")
    })?;
    Ok(())
}

/// Returns the config's path. Objects are merged, and any other value is replaced.
pub fn set_fields(project: &Project, fields: &Map<String, Value>) -> Result<&'static str> {
    validate_fields(fields)?;
    let path = find_file(&project.root).unwrap_or(FILE);
    let file = project.root.join(path);
    let before = fs::read_limited(&file, path)?;
    let expected = before.as_deref().map(Digest::hash_content);
    let before = before.unwrap_or_else(|| b"export default {\n};\n".into());
    let source = fs::decode_verbatim(before.clone(), path)?;
    let edit = |program: &Program| {
        Some(merge_fields(&source, find_exported_object(program)?, fields, Dialect::Script))
    };
    let edited = e2e_javascript::parse(path, &source, edit)?.flatten().ok_or_else(|| {
        Error::input(format!("{path} computes those fields, so they cannot be set automatically"))
            .hint("Edit the file by hand.")
    })?;
    fs::write_if_unchanged(&file, expected, &edited)?;
    let written = Some(Digest::hash_content(edited.as_bytes()));
    // A value can have the right type and still be wrong, as a URL can.
    Project::open(&project.root, &Default::default())
        .map(|_| path)
        .or_else(|error| fs::write_if_unchanged(&file, written, before).and(Err(error)))
}

fn find_exported_object<'p, 'a>(program: &'p Program<'a>) -> Option<&'p ObjectExpression<'a>> {
    let mut value = program.body.iter().find_map(|statement| match statement {
        Statement::ExportDefaultDeclaration(export) => export.declaration.as_expression(),
        _ => None,
    })?;
    let constants = program.body.iter().filter_map(|statement| match statement {
        Statement::VariableDeclaration(variables) => Some(&variables.declarations),
        _ => None,
    });
    let mut constants: Vec<&VariableDeclarator> = constants.flatten().collect();
    loop {
        value = match value.get_inner_expression() {
            Expression::ObjectExpression(object) => return Some(object),
            Expression::CallExpression(call) if call.callee.is_specific_id("defineConfig") => {
                call.arguments.first()?.as_expression()?
            }
            Expression::Identifier(name) => {
                let index = constants.iter().position(|constant| {
                    constant
                        .id
                        .get_identifier_name()
                        .is_some_and(|declared| declared.as_str() == name.name.as_str())
                })?;
                constants.swap_remove(index).init.as_ref()?
            }
            _ => return None,
        };
    }
}
