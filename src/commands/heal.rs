//! `heal`: repairs tests, and reports the outcome of each.

use std::fmt::Write;

use console::style;
use e2e_ai::Options;
use e2e_core::{Error, ErrorKind, Result};
use e2e_engine::{Request, Target};
use e2e_project::Project;
use e2e_test_runner::SuiteRequest;
use serde_json::{Value, json};

use super::build;
use crate::cli::{Global, Mode};
use crate::output::{Output, sanitize_text};
use crate::table;

pub fn run(global: &Global, paths: &[String], mode: &Mode) -> Result<Output> {
    if mode.is_frozen() {
        return Err(Error::new(ErrorKind::Stale, "healing edits tests, and this run is frozen")
            .hint("Pass --no-frozen."));
    }
    let workspace = global.open_workspace()?;
    let (tests, selection) = workspace.create_test_request(paths, global.key.as_deref())?;
    let is_targeted = |rule: &str| tests.targets.contains(&Target::Rule(rule.into()));
    let has_suite = is_targeted("suite");
    let steps = [("test", "heal"), ("suite", "heal-suite")]
        .into_iter()
        .filter(|(rule, _)| is_targeted(rule));
    let steps: Vec<String> = steps.map(|(_, step)| step.to_owned()).collect();
    let request = Request {
        targets: steps.iter().cloned().map(Target::Rule).collect(),
        rerun: steps,
        ..tests
    };
    let options = Options {
        healed_paths: selection.paths,
        repeats_undone_repairs: mode.force,
        ..Options::default()
    };
    let mut project = Project::clone(&workspace.project);
    if has_suite {
        project.select_suite(SuiteRequest::default().resolve_suite(&project)?.1);
    }
    let workspace = global.create_workspace(project.into(), options)?;
    if mode.dry_run {
        return build::execute_request(global, &workspace, request, mode);
    }
    e2e_core::process::INTERRUPT_ERROR_KIND.get_or_init(|| ErrorKind::Failed);
    let report = workspace.build(&request).map_err(|error| match error.kind {
        ErrorKind::Interrupted => Error::failed("healing was interrupted"),
        _ => error,
    })?;

    let published = report.nodes.iter().filter(|node| node.error.is_none());
    let tests: Vec<&Value> =
        published.filter_map(|node| node.details.as_ref()?["tests"].as_array()).flatten().collect();
    let has_outcome = |outcome: &str| tests.iter().any(|test| test["outcome"] == outcome);
    let outcome_error_kind = if has_outcome("refused") {
        Some(ErrorKind::Failed)
    } else {
        has_outcome("proposed").then_some(ErrorKind::Stale)
    };
    let mut output = table::create_output(
        &report,
        report.find_error_kind(false).max(outcome_error_kind),
        global.view(),
    );
    if tests.is_empty() && output.error_kind.is_none() {
        return Err(Error::failed("no test ran, so there is nothing to heal"));
    }
    output.text = format_results(&tests, global.verbose);
    output.json["tests"] = json!(tests);
    Ok(output)
}

fn format_results(tests: &[&Value], lists_passing: bool) -> String {
    let field = |value: &Value, name: &str| sanitize_text(value[name].as_str().unwrap_or_default());
    let mut text = String::new();
    for test in tests.iter().filter(|test| lists_passing || test["outcome"] != "passing") {
        let outcome = match field(test, "outcome").as_str() {
            label @ "refused" => style(label.to_owned()).red(),
            label @ "proposed" => style(label.to_owned()).yellow(),
            label => style(label.to_owned()).green(),
        };
        let _ = writeln!(
            text,
            "{:>8} {} › {}",
            outcome.bold(),
            field(test, "file"),
            field(test, "title")
        );
        let mut lines: Vec<String> = field(test, "reason").lines().map(str::to_owned).collect();
        for change in test["changes"].as_array().into_iter().flatten() {
            lines.push(format!(
                "{}:{}: {}",
                field(change, "file"),
                change["line"],
                field(change, "reason")
            ));
            let sides = [("-", field(change, "from")), ("+", field(change, "to"))];
            lines.extend(
                sides
                    .iter()
                    .filter(|(_, code)| !code.is_empty())
                    .map(|(sign, code)| format!("  {sign} {code}")),
            );
        }
        lines.extend(
            test["proposal"]
                .as_str()
                .map(|_| format!("If that is right: e2e-ai accept \"{}\"", field(test, "file"))),
        );
        lines.extend(
            test["log"].as_str().map(|path| style(format!("Log: {path}")).dim().to_string()),
        );
        text.extend(lines.iter().map(|line| format!("{:>8} {line}\n", "")));
    }
    let count = |outcome: &str| {
        let count = tests.iter().filter(|test| test["outcome"] == outcome).count();
        (count > 0).then(|| format!("{count} {outcome}"))
    };
    let counts: Vec<String> =
        ["passing", "healed", "proposed", "refused"].into_iter().filter_map(count).collect();
    if counts.is_empty() { text } else { format!("{text}{}\n", counts.join(", ")) }
}
