//! The commands that build, or report what a build would do.

use e2e_ai::Workspace;
use e2e_core::{ErrorKind, Result};
use e2e_engine::{ProposalDecision, Report, Request};

use super::record;
use crate::cli::{BuildArgs, Cuts, Global, Mode, StepArgs};
use crate::output::Output;
use crate::table::{self, View};

pub fn build(global: &Global, workspace: &Workspace, args: &BuildArgs) -> Result<Output> {
    execute_request(global, workspace, create_request(global, workspace, args)?, &args.mode)
}

pub fn create_request(global: &Global, workspace: &Workspace, args: &BuildArgs) -> Result<Request> {
    Ok(with_cuts(workspace.create_request(&args.targets, global.key.as_deref())?, &args.cuts))
}

pub fn run(global: &Global, name: Option<String>, cuts: &Cuts, mode: &Mode) -> Result<Output> {
    let workspace = global.open_workspace()?;
    let request =
        workspace.create_request(&[], global.key.as_ref().or(name.as_ref()).map(String::as_str))?;
    let mut request = Request { rerun: vec!["test".into()], ..with_cuts(request, cuts) };
    let workspace = record::prepare_recording(global, workspace, &mut request, mode)?;
    execute_request(global, &workspace, request, mode)
}

/// A file given instead of a key is bound as the output of `subject_rule`.
pub fn run_step(
    global: &Global,
    step: &str,
    subject_rule: &str,
    args: &StepArgs,
) -> Result<Output> {
    let workspace = global.open_workspace()?;
    let request = workspace.create_step_request(
        step,
        subject_rule,
        args.path.as_deref(),
        global.key.as_deref(),
    )?;
    let request =
        if step == "scenario" { record::with_narration(&workspace, request) } else { request };
    execute_request(global, &workspace, request, &args.mode)
}

pub fn show_status(global: &Global, targets: &[String], frozen: bool) -> Result<Output> {
    show_filtered_status(global, &global.open_workspace()?, targets, frozen, |_| ())
}

/// `filter_nodes` may remove nodes before they are printed.
pub fn show_filtered_status(
    global: &Global,
    workspace: &Workspace,
    targets: &[String],
    frozen: bool,
    filter_nodes: impl FnOnce(&mut Report),
) -> Result<Output> {
    let request = Request {
        is_status_query: true,
        ..workspace.create_request(targets, global.key.as_deref())?
    };
    let mut report = workspace.query_status(&request, false)?;
    let error_kind = report
        .find_error_kind(frozen)
        .filter(|&error_kind| frozen || error_kind != ErrorKind::Stale);
    filter_nodes(&mut report);
    let mut output = table::create_output(&report, error_kind, global.view());
    if let Some(coverage) =
        (targets.is_empty() && global.key.is_none()).then(|| workspace.load_coverage()).flatten()
    {
        super::coverage::append_coverage(&mut output, &coverage, global.verbose);
    }
    Ok(output)
}

pub fn resolve_proposals(
    global: &Global,
    targets: &[String],
    decision: ProposalDecision,
) -> Result<Output> {
    let workspace = global.open_workspace()?;
    let request = workspace.create_request(targets, global.key.as_deref())?;
    let report = workspace.engine.resolve_proposals(&request, decision)?;
    Ok(table::create_output(&report, None, global.view()))
}

fn with_cuts(request: Request, cuts: &Cuts) -> Request {
    let skip = cuts.skip.iter().map(|step| step.trim().to_owned()).filter(|step| !step.is_empty());
    Request { from: cuts.from.clone(), skip: skip.collect(), ..request }
}

pub fn execute_request(
    global: &Global,
    workspace: &Workspace,
    request: Request,
    mode: &Mode,
) -> Result<Output> {
    let request = Request {
        force: mode.force,
        upgrade: mode.upgrade,
        frozen: mode.is_frozen(),
        jobs: mode.jobs.map(usize::from),
        ..request
    };
    let report =
        if mode.dry_run { workspace.dry_run(&request)? } else { workspace.build(&request)? };
    Ok(table::create_output(
        &report,
        report.find_error_kind(request.frozen),
        View { hides_cuts: request.only, ..global.view() },
    ))
}
