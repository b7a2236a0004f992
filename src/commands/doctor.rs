//! `doctor`: one line for each prerequisite of a build.

use console::style;
use e2e_ai::doctor::{self, Check};
use e2e_core::{ErrorKind, Result};
use serde_json::json;

use crate::cli::Global;
use crate::output::Output;

pub fn run(global: &Global) -> Result<Output> {
    let checks = doctor::run_checks(&global.open_workspace()?.project);
    let error_kind =
        checks.iter().any(|check| check.status == "failed").then_some(ErrorKind::Environment);
    Ok(Output {
        error_kind,
        ..Output::new(
            checks.iter().map(format_check).collect::<String>(),
            json!({ "checks": checks }),
        )
    })
}

fn format_check(check: &Check) -> String {
    let status = match check.status {
        "ok" => style(check.status).green(),
        "note" => style(check.status).yellow(),
        _ => style(check.status).red().bold(),
    };
    let hint = check
        .hint
        .as_ref()
        .map(|hint| format!("{:19}{}\n", "", style(hint).dim()))
        .unwrap_or_default();
    format!("{status:>6} {:11} {}\n{hint}", check.name, check.detail)
}
