//! `report` and `merge`.

use clap::Args;
use e2e_ai::{Format, REPORT_FILE, Workspace};
use e2e_core::{Error, ErrorKind, Result, fs};
use e2e_playwright::durations::Durations;
use e2e_playwright::quarantine;
use e2e_project::ignores;
use e2e_runs::Record;
use e2e_test_runner::report::shards;
use serde_json::json;

use crate::cli::Global;
use crate::output::{Output, sanitize_text};

#[derive(Debug, Args)]
pub struct ReportArgs {
    /// The output file [default: .e2e-ai/report/index.html]
    #[arg(long, value_name = "FILE")]
    output: Option<String>,
    /// An earlier run, instead of the newest
    #[arg(long)]
    run: Option<String>,
}

#[derive(Debug, Args)]
pub struct MergeArgs {
    /// The shards' files, or directories that contain them [default: .e2e-ai/shards]
    paths: Vec<String>,
    /// The number of shard files to expect, when together they run only a part of the suite
    #[arg(long, value_name = "COUNT")]
    shards: Option<usize>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<String>,
    /// Write each test's duration to .e2e-ai/durations.json, which balances shards once it is committed
    #[arg(long)]
    save_durations: bool,
}

pub fn run_report(global: &Global, args: &ReportArgs) -> Result<Output> {
    let workspace = global.open_workspace()?;
    let project = &workspace.project;
    let argument =
        args.output.as_ref().map(|argument| workspace.check_output_path(argument, Format::Report));
    let path = argument.transpose()?.unwrap_or(REPORT_FILE.into());
    let file = fs::normalize_path(&project.root.join(&path));
    let page = workspace.render_report(args.run.as_deref())?;
    fs::write(&file, &page)?;
    let text = format!("The report is {}\n", sanitize_text(&file.to_string_lossy()));
    Ok(Output::new(text, json!({ "output": path, "bytes": page.len() })))
}

pub fn run_merge(global: &Global, args: &MergeArgs) -> Result<Output> {
    let workspace = global.open_workspace()?;
    let project = &workspace.project;
    let arguments = args.paths.iter().map(|arguments| project.resolve_argument_path(arguments));
    let paths: Vec<String> =
        arguments.chain(args.paths.is_empty().then(|| shards::DIRECTORY.into())).collect();
    args.junit.iter().try_for_each(|arguments| {
        workspace.check_output_path(arguments, Format::Junit).map(drop)
    })?;
    ignores::protect_state(project)?;
    let shards::MergedRun { record, shard_count: shards, missing } =
        shards::merge_shards(project, &paths, args.shards)?;
    if args.save_durations {
        Durations::update_file(project, record.tests.iter().map(|test| &test.result))?;
    }
    let status = record.get_status(project)?;
    let counts = status.counts.to_string();
    let mut text = format!(
        "Merged {} into run {}: {counts}\n",
        e2e_runs::triage::render::format_count(shards, "shard"),
        record.id,
    );
    text.extend(
        record
            .abort_reason
            .iter()
            .map(|reason| format!("The results are partial, because {reason}.\n")),
    );
    text += "`e2e-ai triage` and `e2e-ai report` now read it.\n";
    let mut output = Output {
        error_kind: missing
            .as_ref()
            .map(|error| error.kind)
            .or(record.has_failed().then_some(ErrorKind::Failed)),
        errors: Vec::from_iter(missing),
        ..Output::new(sanitize_text(&text), json!({ "run": status, "shards": shards }))
    };
    publish_results(&workspace, &record, args.junit.as_deref(), &mut output).map(|()| output)
}

/// Publishes `record` for CI, and adds an expired quarantine, the shard file's path and the annotations to `output`.
pub fn publish_results(
    workspace: &Workspace,
    record: &Record,
    junit: Option<&str>,
    output: &mut Output,
) -> Result<()> {
    if let Some(message) = &record.quarantine_error {
        let hint = format!(
            "Fix each test and remove it from {}, or give it a later date.",
            quarantine::FILE
        );
        output.errors.push(Error::failed(message).hint(hint));
        output.error_kind = output.error_kind.max(Some(ErrorKind::Failed));
    }
    let published = workspace.publish_results(record, junit)?;
    if let Some(path) = published.shard_file {
        output.text += &format!("This shard's results are in {path}, for `e2e-ai merge`.\n");
        output.json["shardFile"] = path.into();
    }
    output.annotations = published.annotations;
    Ok(())
}
