//! `build`, `status`, `explain` and `heal`.

use std::collections::BTreeMap;

use e2e_core::Result;
use e2e_engine::{Report, State};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Strings, flatten_strings};
use crate::cli::Global;
use crate::mcp::call::{Call, CommandLine, Reply, check_project_path, check_project_paths};

/// With more nodes than this, those that are fresh are only counted.
const MAX_LISTED_NODES: usize = 50;

/// Counts the nodes by state, and sorts errors and proposals first so that truncation keeps them.
pub fn prioritize_nodes(mut reply: Reply) -> Reply {
    let Some(Value::Array(nodes)) = reply.document.get_mut("nodes") else { return reply };
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    nodes.iter().for_each(|node| {
        *counts.entry(node["state"].as_str().unwrap_or_default().into()).or_default() += 1
    });
    if nodes.len() > MAX_LISTED_NODES {
        nodes.retain(|node| node["state"] != "fresh");
        nodes.sort_by_key(|node| node["error"].is_null() && node["proposal"].is_null());
    }
    reply.document["counts"] = json!(counts);
    reply
}

/// Brings files up to date, running only the stale steps. A file that the user edited gets a proposal.
#[derive(Deserialize, JsonSchema, Default)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Build {
    /// Paths, steps or keys. None means everything.
    targets: Option<Strings>,
    /// Only this key.
    key: Option<String>,
    /// Start at this step, using the existing outputs of earlier steps.
    from: Option<String>,
    /// Steps to skip.
    skip: Option<Strings>,
    /// Regenerate the targets, replacing edited files and keeping backups. Ask the user first.
    force: bool,
    /// Also regenerate what an older model or prompt wrote.
    upgrade: bool,
    /// Write no scenario, test or document, and fail if one is stale.
    frozen: bool,
    /// Only report what would run.
    dry_run: bool,
}

pub fn build(call: &Call, build: Build) -> Result<Reply> {
    let line = CommandLine::new("build")
        .with_option("key", build.key)
        .with_option("from", build.from)
        .with_option("skip", flatten_strings(build.skip));
    let line = line
        .with_flag("force", build.force)
        .with_flag("upgrade", build.upgrade)
        .with_flag("frozen", build.frozen)
        .with_flag("dry-run", build.dry_run);
    call.run_in_child(line.with_operands(check_project_paths(flatten_strings(build.targets))?))
        .map(prioritize_nodes)
}

/// What is stale and why, and which routes and workflows no test reaches. Past 50 steps, fresh ones are only counted.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// Paths, steps or keys. None means everything.
    targets: Option<Strings>,
    /// Only this key.
    key: Option<String>,
}

pub fn get_status(call: &Call, status: Status) -> Result<Reply> {
    let mut counts = BTreeMap::new();
    let filter_nodes = |report: &mut Report| {
        report.nodes.iter().for_each(|node| *counts.entry(node.state).or_insert(0) += 1);
        if report.nodes.len() > MAX_LISTED_NODES {
            report.nodes.retain(|node| node.state != State::Fresh || node.has_older_recipe);
        }
    };
    let global = Global { key: status.key, ..call.global.clone() };
    let targets = check_project_paths(flatten_strings(status.targets))?;
    let mut reply = Reply::from(crate::commands::build::show_filtered_status(
        &global,
        &call.open_workspace()?,
        &targets,
        false,
        filter_nodes,
    )?);
    reply.document["counts"] = json!(counts);
    Ok(reply)
}

/// A file's inputs, which of them have changed, and the diff of its pending proposal.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Explain {
    /// A path, a step or a key.
    target: String,
    /// Only this key.
    key: Option<String>,
}

pub fn explain_target(call: &Call, explain: Explain) -> Result<Reply> {
    let global = Global { key: explain.key, ..call.global.clone() };
    let target = check_project_path(explain.target)?;
    let output = crate::commands::explain::run(&global, &call.open_workspace()?, target)?;
    let text = console::strip_ansi_codes(&output.text).into_owned();
    let mut reply = prioritize_nodes(output.into());
    reply.document["text"] = text.into();
    Ok(reply)
}

/// Repairs broken locators and waits in the user's checkout, and verifies each repair before it writes it. It refuses
/// when the app is the cause, and only proposes a change to what a test expects.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Heal {
    /// Test files or directories. None means every test.
    #[serde(alias = "tests")]
    paths: Option<Strings>,
    /// The generated test of this key.
    key: Option<String>,
}

pub fn heal_tests(call: &Call, heal: Heal) -> Result<Reply> {
    let mut reply = call.run_in_child(
        CommandLine::new("heal")
            .with_option("key", heal.key)
            .with_operands(check_project_paths(flatten_strings(heal.paths))?),
    )?;
    reply.document.as_object_mut().map(|fields| fields.shift_remove("nodes"));
    let tests = reply.document.get_mut("tests").and_then(Value::as_array_mut);
    let has_results = tests.is_some_and(|tests| {
        tests.sort_by_key(|test| test["outcome"] == "passing");
        !tests.is_empty()
    });
    Ok(reply.into_verdict(has_results))
}
