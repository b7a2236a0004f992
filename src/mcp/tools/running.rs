//! The tools that run a suite, list changed files and open pull requests.

use e2e_core::{Error, Result};
use e2e_project::git::Git;
use e2e_runs::Record;
use e2e_runs::triage::ChangedFile;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Strings, failures, flatten_strings};
use crate::mcp::call::{Call, CommandLine, Reply, check_project_paths};

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a git ref")]
enum Since {
    Enabled(bool),
    Ref(String),
}

fn with_since(line: CommandLine, flag: &str, since: Option<Since>) -> CommandLine {
    match since {
        Some(Since::Ref(name)) => line.with_option(flag, [name]),
        other => line.with_flag(flag, matches!(other, Some(Since::Enabled(true)))),
    }
}

/// Runs a Playwright or Vitest suite, or part of one, with traces. In a git repository it tests committed work in a
/// separate worktree, and names the directory in which to make fixes. Failing tests give `ok: false`.
#[derive(Deserialize, JsonSchema, Default)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Run {
    /// One of the config's suites.
    suite: Option<String>,
    /// Test files or directories. A file may end in :LINE.
    tests: Option<Strings>,
    /// A regular expression for the titles.
    grep: Option<String>,
    /// Projects of the runner's config.
    project: Option<Strings>,
    /// Only what failed in the last run, or what it did not run.
    last_failed: bool,
    /// Only test files that changed since HEAD or this ref, or that import one that did.
    only_changed: Option<Since>,
    /// Only tests that a change since the base branch or this ref can affect, including app changes. Uses no worktree.
    affected: Option<Since>,
    /// Run each test this often.
    repeat_each: Option<u32>,
    /// Return immediately. Poll run_status, and end it early with stop_run.
    background: bool,
    /// A shell command. One that ends with a test runner is run with capture flags. Any other runs before the suite.
    command: Option<String>,
    /// False runs in the user's checkout, including uncommitted edits.
    worktree: Option<bool>,
    /// The worktree's ref: base (the default), current, or a branch, tag or commit.
    #[serde(rename = "ref")]
    reference: Option<String>,
    /// End the run after this long, keeping its partial results.
    timeout_ms: Option<u64>,
}

pub fn run(call: &Call, run: Run) -> Result<Reply> {
    let project = call.global.open_project()?;
    let is_affected = !matches!(run.affected, None | Some(Since::Enabled(false)));
    let by_default = || {
        !is_affected
            && project.config.worktree.enabled != Some(false)
            && Git::new(&project.root).resolve_commit("HEAD").is_some()
    };
    let in_worktree = run.worktree.unwrap_or_else(|| run.reference.is_some() || by_default());
    if run.reference.is_some() && !in_worktree {
        return Err(Error::input("`ref` needs the worktree").hint("Omit `ref` or `worktree`."));
    }
    let line = CommandLine::new("test")
        .with_option("suite", run.suite)
        .with_option("grep", run.grep)
        .with_option("project", flatten_strings(run.project))
        .with_option("repeat-each", run.repeat_each)
        .with_option("command", run.command)
        .with_option("timeout", run.timeout_ms.map(|millis| millis.div_ceil(1000)))
        .with_option(
            "worktree",
            in_worktree.then(|| run.reference.unwrap_or(project.config.worktree.reference.clone())),
        )
        .with_flag("no-worktree", !in_worktree)
        .with_flag("last-failed", run.last_failed)
        .with_flag("background", run.background);
    let line =
        with_since(with_since(line, "only-changed", run.only_changed), "affected", run.affected);
    let mut reply =
        call.run_in_child(line.with_operands(check_project_paths(flatten_strings(run.tests))?))?;
    if let Value::Object(fields) = &mut reply.document {
        fields
            .retain(|name, _| ["ok", "error", "warnings", "run", "goals"].contains(&name.as_str()));
    }
    with_results(call, reply)
}

/// The status of the newest run, or of the named one: its phase, counts, current tests and the end of its log. For a
/// run that ended early, it gives the partial results and the tests to rerun.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Status {
    /// The run's id, instead of the newest.
    #[serde(alias = "run")]
    run_id: Option<String>,
    /// The newest run of this suite.
    suite: Option<String>,
}

pub fn get_status(call: &Call, status: Status) -> Result<Reply> {
    let project = call.global.open_project()?;
    let record = failures::find_run(&project, status.run_id, status.suite)?;
    let reply = with_results(
        call,
        call.run_in_process(CommandLine::new("test").with_option("status", [record.id]))?,
    )?;
    Ok(reply.into_verdict(true))
}

/// Ends a background run with its browsers, and gives its partial results.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Stop {
    /// The run's id, instead of the newest active run.
    run_id: Option<String>,
}

pub fn stop_run(call: &Call, stop: Stop) -> Result<Reply> {
    let line = CommandLine::new("test")
        .with_flag("stop", stop.run_id.is_none())
        .with_option("stop", stop.run_id);
    with_results(call, call.run_in_child(line)?)
}

/// Adds the failures to a reply whose `run` has ended.
fn with_results(call: &Call, mut reply: Reply) -> Result<Reply> {
    let project = call.global.open_project()?;
    let Some(id) =
        reply.document["run"]["id"].as_str().filter(|_| reply.document["run"]["phase"] == "done")
    else {
        return Ok(reply);
    };
    let record = Record::find_or_latest(&project, Some(id))?;
    let has_results = !record.tests.is_empty() || !record.errors.is_empty();
    let summaries = if has_results {
        failures::summarize_failures(&e2e_runs::triage::Triage::read(&project, &record, None)?)
    } else {
        Vec::new()
    };
    let document = &mut reply.document;
    if has_results && document["error"]["fault"] == "failed" {
        // The failures below contain the same information, with typed passwords masked.
        document["error"]["message"] =
            record.abort_reason.as_deref().unwrap_or("the tests did not pass").into();
    }
    document["folder"] = json!(record.get_test_root(&project));
    document["producedReport"] = (has_results && record.abort_reason.is_none()).into();
    if record.abort_reason.is_some() {
        document["partial"] = json!({ "reason": record.abort_reason, "counts": document["run"]["counts"], "rerunSubset": document["run"]["rerun"] });
    }
    document["failures"] = summaries.into();
    Ok(reply.into_verdict(has_results))
}

/// The files that differ from the base branch, committed or not, each tagged app, test or config. It uses the last
/// run's directory: the worktree, or the checkout.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangedFiles {
    /// A ref to compare with, instead of the base branch.
    #[serde(alias = "baseBranch")]
    base: Option<String>,
}

pub fn list_changed_files(call: &Call, changed: ChangedFiles) -> Result<Reply> {
    let project = call.global.open_project()?;
    let last = Record::load_finished(&project).next();
    let directory = last
        .as_ref()
        .map(|run| run.get_test_root(&project))
        .filter(|directory| directory.is_dir())
        .unwrap_or(&project.root);
    let git = Git::new(directory);
    let base =
        git.find_fork_point(changed.base.as_deref(), project.config.base_branch.as_deref())?;
    let files: Vec<ChangedFile> =
        git.list_changed_since(&base)?.into_iter().map(ChangedFile::from_path).collect();
    Ok(Reply::from_document(json!({ "folder": directory, "base": base, "files": files })))
}

/// Opens one pull request for each cause, from the edits in the last run's directory. Backend, infra and snapshot
/// failures are only flagged. Get the user's approval, and preview with `dryRun`.
#[derive(Deserialize, JsonSchema, Default)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct OpenFixPr {
    /// Triage's `suggestedGroups`, each with your own verdict as its `category`. None means every cause.
    groups: Vec<Group>,
    /// The branch to merge into, instead of the one that was tested.
    base_branch: Option<String>,
    /// Show each pull request, and change nothing.
    dry_run: bool,
    /// Open them as drafts.
    draft: bool,
}

/// Other fields of a suggested group are ignored, so that it can be passed unchanged.
#[derive(Deserialize, JsonSchema, Default)]
#[serde(rename_all = "camelCase", default)]
struct Group {
    /// The cause's id.
    id: Option<String>,
    /// The failures, if you group them differently.
    test_ids: Vec<String>,
    /// backend, real-bug, infra, flow-change, frontend, test-authoring, snapshot or flaky.
    category: Option<String>,
    /// The files of the fix, instead of the edited ones that the tests import.
    files: Vec<String>,
}

pub fn open_fix_pr(call: &Call, open: OpenFixPr) -> Result<Reply> {
    let line = |is_dry_run: bool| {
        CommandLine::new("pr")
            .with_option("base", &open.base_branch)
            .with_flag("draft", open.draft)
            .with_flag("dry-run", is_dry_run)
    };
    if open.groups.is_empty() {
        return call.run_in_child(line(open.dry_run));
    }
    let mut combined = call.run_in_child(line(true))?;
    if combined.is_error {
        return Ok(combined);
    }
    let entries = |reply: &mut Reply, name: &str| -> Vec<Value> {
        serde_json::from_value(reply.document[name].take()).unwrap_or_default()
    };
    let planned = entries(&mut combined, "pullRequests")
        .into_iter()
        .flat_map(|pull| pull["causes"].as_array().cloned().unwrap_or_default());
    let causes: Vec<Value> = planned.chain(entries(&mut combined, "flagged")).collect();
    let mut lines = Vec::new();
    for group in &open.groups {
        let is_in_group = |cause: &&Value| {
            group.test_ids.iter().any(|id| {
                cause["testIds"].as_array().is_some_and(|test_ids| test_ids.contains(&json!(id)))
            })
        };
        let by_tests = causes.iter().filter(is_in_group).filter_map(|cause| cause["id"].as_str());
        let ids: std::collections::BTreeSet<&str> = by_tests.chain(group.id.as_deref()).collect();
        if ids.is_empty() {
            return Err(Error::input("a group names no cause or failure of this commit's runs")
                .hint("Give it the `id` or the `testIds` of one of triage's `suggestedGroups`."));
        }
        let line = |is_dry_run| {
            Ok::<_, Error>(
                line(is_dry_run)
                    .with_option("cause", &ids)
                    .with_option("category", &group.category)
                    .with_option("file", check_project_paths(group.files.clone())?),
            )
        };
        // An invalid group is rejected before any pull request is opened.
        call.parse_command_line(line(true)?)?;
        lines.push(line(open.dry_run)?);
    }
    let (mut pulls, mut flagged) = (Vec::new(), Vec::new());
    for line in lines {
        combined = call.run_in_child(line)?;
        pulls.extend(entries(&mut combined, "pullRequests"));
        flagged.extend(entries(&mut combined, "flagged"));
        if combined.is_error {
            break;
        }
    }
    (combined.document["pullRequests"], combined.document["flagged"]) =
        (pulls.into(), flagged.into());
    Ok(combined)
}
