//! Plans a workflow from the graph, and executes its steps.

use e2e_core::{Error, Result, did_you_mean};
use e2e_project::is_issue_key;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Strings, flatten_strings};
use crate::mcp::call::{Call, CommandLine, Reply, check_project_path};

/// The commands that a step may be. Any other step is built by its rule's name.
const COMMANDS: [&str; 16] = [
    "record",
    "transcribe",
    "scenario",
    "generate",
    "refine",
    "test",
    "heal",
    "qa",
    "scan",
    "analyze",
    "push",
    "accept",
    "keep",
    "report",
    "run",
    "build",
];
const SCANNER_STEPS: [&str; 3] = ["scan", "analyze", "push"];
/// Each step with the word prefixes in a goal that select it. The first match wins.
const GOALS: [(&str, &[&str]); 11] = [
    ("push", &["push", "upload"]),
    ("analyze", &["analy", "map"]),
    ("scan", &["scan"]),
    ("", &["pipeline", "full", "everything", "all"]),
    ("qa", &["qa", "doc"]),
    ("heal", &["heal", "repair", "fix"]),
    ("test", &["run", "verif"]),
    ("refine", &["refin", "refactor"]),
    ("generate", &["generat"]),
    ("scenario", &["scenario"]),
    ("transcribe", &["transcri"]),
];

/// Plans the work for a goal: the stale steps in order, each with its reason and the arguments for
/// e2e_ai_execute_step. It runs nothing. Show the plan to the user, and wait for their approval.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Plan {
    /// What the user wants, such as "the full pipeline for PROJ-101", "generate the test" or "scan and analyze".
    goal: String,
    /// The issue's key or the session's name. With none here or in the goal, every key is planned.
    key: Option<String>,
    /// Start at this step, using the existing outputs of earlier steps. `record` starts a new recording.
    from: Option<String>,
    /// Steps to skip.
    skip: Option<Strings>,
    /// False records without the microphone.
    voice: Option<bool>,
    /// False does not replay a new recording with a trace.
    trace: Option<bool>,
    /// The directory to scan.
    scan_dir: Option<String>,
}

pub fn plan_workflow(call: &Call, plan: Plan) -> Result<Reply> {
    let mut project = call.global.open_project()?;
    let words: Vec<&str> =
        plan.goal.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_').collect();
    let has_prefix = |prefixes: &[&str]| {
        words.iter().any(|word| {
            !is_issue_key(word)
                && prefixes.iter().any(|prefix| word.to_lowercase().starts_with(prefix))
        })
    };
    let scan_dir = plan.scan_dir.map(check_project_path).transpose()?;
    project.config.scanner.scan_dir = scan_dir.clone().unwrap_or(project.config.scanner.scan_dir);
    project.config.voice.enabled &= plan.voice != Some(false);
    let mut workspace = e2e_ai::Workspace::new(project.into(), Default::default())?;
    workspace.live = Some(call.live.clone());

    let known = workspace.engine.list_keys();
    let goal_key =
        words.iter().find(|word| is_issue_key(word) || known.iter().any(|key| key == *word));
    let key = plan.key.as_deref().or(goal_key.copied());
    // With a key, a goal is about that key's test, even if the test uploads a file or shows a map.
    let mut goals = GOALS.iter().filter(|(step, _)| key.is_none() || !SCANNER_STEPS.contains(step));
    let goal = match goals.find(|(_, prefixes)| has_prefix(prefixes)).map_or("", |(step, _)| step) {
        "scan" if has_prefix(&["pipeline", "full"]) => "analyze",
        goal => goal,
    };
    let is_scanner = SCANNER_STEPS.contains(&goal);
    let requests_recording =
        words.iter().any(|word| ["record", "re-record"].contains(&&*word.to_lowercase()));
    let target = match goal {
        "push" => "analyze",
        "heal" => "test",
        other => other,
    };
    let mut request = workspace
        .create_request(&Vec::from_iter((!target.is_empty()).then(|| target.to_owned())), key)?;
    let skip = flatten_strings(plan.skip)
        .iter()
        .flat_map(|steps| steps.split(','))
        .map(|step| step.trim().to_lowercase())
        .collect::<Vec<_>>();
    let is_new = |key: &String| {
        !workspace.has_scenario_or_test(key)
            && e2e_recorder::recording_session::RecordingSession::find_newest(
                &workspace.project,
                key,
            )
            .is_none()
    };
    let is_recording =
        plan.from.as_ref().map_or(requests_recording || request.keys.iter().any(is_new), |step| {
            step.eq_ignore_ascii_case("record")
        });
    let is_recording = is_recording && !is_scanner && !skip.iter().any(|step| step == "record");
    if is_recording && request.keys.is_empty() {
        return Err(Error::input("a recording needs a key").hint("Pass `key`, as in PROJ-101."));
    }
    request.is_status_query = true;
    request.rerun.extend(is_recording.then(|| "record".into()));
    request.from = plan.from;
    request.skip =
        skip.iter().filter(|step| !step.is_empty() && *step != "push").cloned().collect();
    request.skip.extend((is_recording && plan.trace == Some(false)).then(|| "replay".into()));
    let report = workspace.dry_run(&request)?;
    if let Some(error) = report.nodes.iter().find_map(|node| node.error.clone()) {
        return Err(error);
    }

    let mut steps: Vec<Value> = Vec::new();
    let mut add = |step: &str,
                   key: Option<&String>,
                   description: &str,
                   reason: &str,
                   outputs: &[String]| {
        let arguments = [
            ("step", json!(step)),
            ("key", json!(key)),
            ("voice", json!(plan.voice.filter(|_| step == "record"))),
            ("trace", json!(plan.trace.filter(|_| step == "record"))),
            ("scanDir", json!(scan_dir.as_ref().filter(|_| step == "scan"))),
        ];
        let arguments: Value =
            arguments.into_iter().filter(|(_, value)| !value.is_null()).collect();
        match steps.last_mut().filter(|last| last["arguments"] == arguments) {
            Some(last) => (last["description"], last["outputs"]) = (description.into(), outputs.into()),
            None => steps.push(json!({ "order": steps.len() + 1, "step": step, "key": key, "description": description, "reason": reason, "outputs": outputs, "arguments": arguments })),
        }
    };
    for node in report.nodes.iter().filter(|node| node.state == e2e_engine::State::Stale) {
        let mut commands = workspace.engine.spec().get_group("command");
        let command = commands
            .find(|(name, rules)| SCANNER_STEPS.contains(name) && rules.contains(&node.rule));
        let step = command.map_or(node.rule.as_str(), |(name, _)| name);
        let rule_description = workspace
            .engine
            .spec()
            .rules()
            .iter()
            .find(|rule| rule.name == node.rule)
            .map_or("", |rule| &rule.description);
        add(step, node.key.as_ref(), rule_description, &node.reason, &node.outputs);
    }
    if ["push", "heal"].contains(&goal) && !skip.iter().any(|step| step == goal) {
        let description = if goal == "push" {
            "Sends the QA map to the server"
        } else {
            "Repairs what fails, and verifies each repair"
        };
        add(goal, request.keys.first(), description, "it was requested", &[]);
    }
    let proposals =
        report.nodes.iter().filter(|node| node.proposal.is_some()).flat_map(|node| &node.outputs);
    let next = match (steps.is_empty(), report.nodes.is_empty()) {
        (true, true) => {
            "There is nothing to build yet. Plan again with a key, or use run_e2e for the tests that the project has."
        }
        (true, false) => {
            "Nothing is stale. A cached result is not a current pass: to test the app as it is now, execute the step `test`."
        }
        _ => {
            "Show this plan to the user. Once they approve, execute one step at a time. If `test` fails, offer the step `heal`."
        }
    };
    Ok(Reply::from_document(json!({
        "target": if goal.is_empty() { "everything" } else { goal },
        "next": next,
        "fresh": report.nodes.iter().filter(|node| node.state == e2e_engine::State::Fresh).count(),
        "plannedModelCalls": report.planned_model_calls,
        "waitingProposals": proposals.collect::<Vec<_>>(),
        "steps": steps,
    })))
}

/// Runs one step of an approved plan. `record` opens a browser for the user, and returns when they close it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Execute {
    /// record, transcribe, scenario, generate, refine, test, heal, qa, scan, analyze, push, accept, keep, report, or any
    /// other step of a plan.
    step: String,
    /// The issue's key or the session's name.
    key: Option<String>,
    /// False records without the microphone.
    voice: Option<bool>,
    /// False does not replay a new recording with a trace.
    trace: Option<bool>,
    /// The directory that `scan` reads.
    scan_dir: Option<String>,
    /// Where `scan`, `analyze` or `report` writes.
    output: Option<String>,
    /// More command-line arguments, such as ["--force"].
    #[serde(default)]
    extra_args: Vec<String>,
}

pub fn execute_step(call: &Call, step: Execute) -> Result<Reply> {
    let name = step.step.trim().to_lowercase();
    let workspace = call.global.open_workspace()?;
    let rules = || workspace.engine.spec().rules().iter().map(|rule| rule.name.as_str());
    let line = match name.as_str() {
        command if COMMANDS.contains(&command) => CommandLine::new(command),
        rule if rules().any(|known| known.eq_ignore_ascii_case(rule)) => {
            CommandLine::new("build").with_operands([name.clone()])
        }
        _ => {
            return Err(Error::input(format!("there is no step `{name}`")).hint(did_you_mean(
                &name,
                COMMANDS.into_iter().chain(rules().filter(|rule| !COMMANDS.contains(rule))),
            )));
        }
    };
    let extra = step
        .output
        .into_iter()
        .map(|path| format!("--output={path}"))
        .chain(step.extra_args)
        .collect::<Vec<_>>();
    check_extra_arguments(&extra)?;
    let scan_dir = step.scan_dir.map(check_project_path).transpose()?.filter(|_| name == "scan");
    let line = line.with_option("key", step.key).with_option("scan-dir", scan_dir);
    let line = line
        .with_flag("no-voice", step.voice == Some(false))
        .with_flag("no-trace", step.trace == Some(false));
    call.run_in_child(line.with_raw_arguments(extra)).map(super::building::prioritize_nodes)
}

/// Any argument may be a path.
fn check_extra_arguments(arguments: &[String]) -> Result<()> {
    let words = arguments
        .iter()
        .flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '='));
    let mut flag = "";
    for word in words {
        match std::mem::replace(&mut flag, word) {
            _ if word == "--watch" => {
                return Err(Error::input("--watch never returns").hint("Omit --watch."));
            }
            "--grep" | "-g" | "--command" => flag = "",
            _ => drop(check_project_path(word.to_owned())?),
        }
    }
    Ok(())
}

/// A guide to the steps and the tools, and the order in which to use them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Guide {}

pub fn get_guide(_: &Call, _: Guide) -> Result<Reply> {
    Ok(Reply::from_document(json!({ "guide": include_str!("guide.md") })))
}
