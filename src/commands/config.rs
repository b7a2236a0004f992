//! `config`: what the npm package's `loadConfig` and `getProjectRoot` read.

use e2e_core::Result;
use e2e_project::Project;
use serde_json::json;

use crate::cli::Global;
use crate::output::Output;

pub fn run(global: &Global, root_only: bool) -> Result<Output> {
    if root_only {
        let cwd = super::get_current_directory()?;
        let root = Project::find_root(&cwd).to_string_lossy();
        return Ok(Output::new(format!("{root}\n"), json!({ "root": root })));
    }
    let Project { root, config, .. } = global.open_project()?;
    let text = format!("{:#}\n", json!(config));
    Ok(Output::new(text, json!({ "root": root.to_string_lossy(), "config": config })))
}
