//! `verify`: reports which faults each test detects.

use std::fmt::Write;

use console::style;
use e2e_ai::Options;
use e2e_core::{ErrorKind, Result};
use e2e_engine::{Request, Target};
use e2e_testgen::verify::{FaultOutcome, TestVerification};
use serde::Deserialize;
use serde_json::json;

use crate::cli::Global;
use crate::output::{Output, sanitize_text};
use crate::table;

const RULE: &str = "verify-suite";

pub fn run(global: &Global, paths: &[String]) -> Result<Output> {
    let workspace = global.open_workspace()?;
    let (request, selection) = workspace.create_test_request(paths, global.key.as_deref())?;
    let mut project = e2e_project::Project::clone(&workspace.project);
    project.select_suite(e2e_test_runner::SuiteRequest::default().resolve_suite(&project)?.1);
    let rules = workspace.engine.spec().rules().iter();
    let pattern =
        rules.filter(|rule| rule.name == "generate").flat_map(|rule| rule.patterns()).next();
    let generated_paths =
        request.keys.iter().filter_map(|key| Some(pattern?.replace("{key}", key)));
    let options = Options {
        verified_paths: generated_paths.chain(selection.paths).collect(),
        ..Options::default()
    };
    let request = Request {
        targets: vec![Target::Rule(RULE.into())],
        rerun: vec![RULE.into()],
        only: true,
        ..Request::default()
    };
    let report = global.create_workspace(project.into(), options)?.build(&request)?;

    let details = report.nodes.iter().filter_map(|node| node.details.as_ref());
    let tests: Vec<TestVerification> = details
        .flat_map(|it| Vec::<TestVerification>::deserialize(&it["tests"]).unwrap_or_default())
        .collect();
    let is_verified = !tests.is_empty() && tests.iter().all(TestVerification::is_verified);
    let error_kind = report.find_error_kind(false).max((!is_verified).then_some(ErrorKind::Failed));
    let mut output = table::create_output(&report, error_kind, global.view());
    if !tests.is_empty() {
        output.text = format_tests(&tests);
    }
    if global.json {
        output.json["tests"] = json!(tests);
    }
    Ok(output)
}

fn format_tests(tests: &[TestVerification]) -> String {
    let mut text = String::new();
    for test in tests {
        let _ = writeln!(
            text,
            "{}",
            style(sanitize_text(&format!("{} › {}", test.file, test.title))).bold()
        );
        if test.faults.is_empty() {
            let note = test.error.as_deref().unwrap_or("it sends no write or query to break");
            let _ = writeln!(text, "  {}", sanitize_text(note));
        }
        for fault in &test.faults {
            let outcome = match fault.outcome {
                FaultOutcome::Detected => style("detected").green(),
                FaultOutcome::Missed => style("missed").red(),
                FaultOutcome::Untested => style("untested").yellow(),
            };
            let reason =
                fault.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let _ = writeln!(
                text,
                "{outcome:>10} {} {}{reason}",
                sanitize_text(&fault.endpoint),
                fault.describe_kind()
            );
        }
    }
    text
}
