//! Uses Node to load a config that is outside the subset that `evaluate` supports.

#![expect(clippy::disallowed_methods, reason = "actions get the config as values")]

use std::path::Path;
use std::process::Command;

use e2e_core::{Error, Result, fs, process};
use e2e_javascript::{Resolver, collect_specifiers, is_script};
use serde_json::{Map, Value, json};

use crate::{Env, node};

const LOADER: &str = include_str!("../../../../npm/src/entries/load-config.ts");

pub(super) fn load_default_export(root: &Path, path: &str, env: &Env) -> Result<Value> {
    let node = node::find_executable()
        .map_err(|error| error.with_location(format_args!("{path} has code that needs Node")))?;
    let temp_directory = fs::create_temp_directory()?;
    let [loader, task, result] = ["load-config.mts", "task.json", "result.json"]
        .map(|name| temp_directory.path().join(name));
    fs::write(&loader, LOADER)?;
    fs::write(
        &task,
        json!({ "entry": root.join(path), "result": result, "modules": describe_modules(root, path)? })
            .to_string(),
    )?;

    let mut command = Command::new(node);
    let unset = env.file_variables().iter().filter(|(name, _)| std::env::var_os(name).is_none());
    let finished =
        process::run(command.args([loader, task]).envs(unset).current_dir(root), |_| ())?;
    let response: Value = fs::read(&result)?
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .unwrap_or_default();
    if response.is_object() && response["error"].is_null() {
        return Ok(response["config"].clone());
    }
    let message =
        response["error"].as_str().map_or_else(|| finished.get_last_lines(10), str::to_owned);
    let line = response["line"].as_u64().map(|line| format!(":{line}")).unwrap_or_default();
    Err(Error::input(format!("{path}{line}: {message}"))
        .hint("Correct the config. It threw this error when Node loaded it."))
}

/// The format and the resolved imports of each script that `entry` loads. Node by itself resolves
/// neither extensionless imports nor path aliases, and rejects ESM syntax in a CommonJS package.
fn describe_modules(root: &Path, entry: &str) -> Result<Map<String, Value>> {
    let resolver = Resolver::new(root);
    let mut modules = Map::new();
    let paths = resolver.collect_import_closure(&[entry], |path| fs::read(&root.join(path)))?;
    for path in paths.iter().filter(|path| is_script(path)) {
        let source = fs::read_text(root, path)?.unwrap_or_default();
        let parsed = e2e_javascript::parse(path, &source, |program| {
            (
                collect_specifiers(program),
                program.body.iter().any(|statement| statement.is_module_declaration()),
            )
        });
        let (specifiers, has_esm_syntax) = match parsed {
            Ok(parsed) => parsed,
            Err(error) if path == entry || path.ends_with("ts") => return Err(error),
            // CommonJS allows what a module does not, such as a top-level `return`.
            Err(_) => continue,
        };
        let format = if path.ends_with("ts") { "module-typescript" } else { "module" };
        let get_absolute_path = |path: &str| fs::normalize_path(&root.join(path));
        let imports = specifiers.into_iter().filter_map(|specifier| {
            let target = get_absolute_path(&resolver.resolve_project_file(path, &specifier)?);
            Some((specifier, json!(target)))
        });
        let module = json!({ "format": has_esm_syntax.then_some(format), "imports": imports.collect::<Map<_, _>>() });
        modules.insert(get_absolute_path(path).to_string_lossy().into_owned(), module);
    }
    Ok(modules)
}
