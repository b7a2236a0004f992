//! `scan`, `analyze` and `push`.

use std::num::NonZeroUsize;
use std::sync::Arc;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use e2e_ai::Options;
use e2e_core::Result;
use e2e_engine::{Report, Request, State};
use serde_json::{Value, json};

use crate::cli::Global;
use crate::output::{Output, sanitize_text};
use crate::table;

#[derive(Debug, Args)]
pub struct ScanArgs {
    /// The directory to scan [default: scanner.scanDir, or src]
    #[arg(long, value_name = "DIR")]
    scan_dir: Option<String>,
    /// Scan the files that match, instead of scanner.include. May be repeated
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Exclude the files that match, in addition to scanner.exclude. May be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Where to write the scan [default: .e2e-ai/ast-scan.json]
    #[arg(long, value_name = "FILE")]
    output: Option<String>,
    /// Read and parse every file again
    #[arg(long)]
    no_cache: bool,
    /// How many files may be parsed at once
    #[arg(short, long)]
    jobs: Option<NonZeroUsize>,
}

#[derive(Debug, Args)]
pub struct AnalyzeArgs {
    /// The scan to analyze [default: .e2e-ai/ast-scan.json]
    scan_file: Option<String>,
    /// Find features, workflows and components only
    #[arg(long)]
    skip_scenarios: bool,
    /// Where to write the map [default: .e2e-ai/qa-map.json]
    #[arg(long, value_name = "FILE")]
    output: Option<String>,
}

#[derive(Debug, Args)]
pub struct PushArgs {
    /// The map to send [default: .e2e-ai/qa-map.json]
    map_file: Option<String>,
    /// The commit that the map describes
    #[arg(long, value_name = "SHA", value_parser = NonEmptyStringValueParser::new())]
    commit_sha: Option<String>,
}

pub fn run_scan(global: &Global, args: ScanArgs) -> Result<Output> {
    let mut project = global.open_project()?;
    let scan_dir = args.scan_dir.map(|argument| project.resolve_argument_path(&argument));
    let scanner = &mut project.config.scanner;
    scanner.scan_dir = scan_dir.unwrap_or(scanner.scan_dir.clone());
    scanner.exclude.extend(args.exclude);
    if !args.include.is_empty() {
        scanner.include = args.include;
    }
    let workspace = global.create_workspace(Arc::new(project), Options::default())?;
    let request = workspace.create_scan_request(args.output.as_deref(), args.no_cache)?;
    let report = workspace.build(&Request { jobs: args.jobs.map(usize::from), ..request })?;
    Ok(summarize_step(global, &report, "scan", ("facts", "parsed")))
}

pub fn run_analyze(global: &Global, args: &AnalyzeArgs) -> Result<Output> {
    let options = Options { skips_scenarios: args.skip_scenarios, ..Options::default() };
    let workspace = global.create_workspace(Arc::new(global.open_project()?), options)?;
    let request =
        workspace.create_analyze_request(args.scan_file.as_deref(), args.output.as_deref())?;
    Ok(summarize_step(global, &workspace.build(&request)?, "analyze", ("features", "analyzed")))
}

/// Summarizes in one line the file that `step` writes, and how many items of the rule `items` ran.
fn summarize_step(
    global: &Global,
    report: &Report,
    step: &str,
    (items, verb): (&str, &str),
) -> Output {
    let mut output = table::create_output(report, report.find_error_kind(false), global.view());
    let node = |rule: &str| report.nodes.iter().find(|node| node.rule == rule);
    let Some(result) = node(step).filter(|_| output.error_kind.is_none()) else { return output };
    let run_count =
        node(items).filter(|node| node.state == State::Ran).and_then(|node| node.details.as_ref());
    let run_count = run_count.map_or(json!(0), |details| details["ran"].clone());
    let (path, summary) =
        (result.outputs.join(", "), result.summary.as_deref().unwrap_or_default());
    if global.json {
        let counts = result.details.iter().filter_map(Value::as_object).flatten();
        counts.for_each(|(name, count)| output.json[name] = count.clone());
        (output.json[verb], output.json["output"]) = (run_count, path.into());
    } else if !global.verbose {
        output.text = sanitize_text(&format!("{path}: {summary} ({run_count} {verb})\n"))
            + &table::format_model_usage(report);
    }
    output
}

pub fn run_push(global: &Global, args: &PushArgs) -> Result<Output> {
    let reply =
        global.open_workspace()?.push_map(args.map_file.as_deref(), args.commit_sha.as_deref())?;
    let format_value =
        |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let fields =
        reply.as_object().into_iter().flatten().flat_map(|(name, value)| match value.as_object() {
            Some(stats) => stats.iter().collect(),
            None => vec![(name, value)],
        });
    let lines: String =
        fields.map(|(name, value)| format!("  {name}: {}\n", format_value(value))).collect();
    Ok(Output::new(sanitize_text(&format!("Pushed the QA map.\n{lines}")), reply))
}
