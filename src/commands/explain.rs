//! `explain`: a node's inputs, which of them changed, and the diff of its proposal.

use std::fmt::Write;

use console::style;
use e2e_ai::Workspace;
use e2e_core::Result;
use e2e_engine::{InputReport, NodeReport, Request, State, Target};
use e2e_project::Project;
use similar::TextDiff;

use crate::cli::Global;
use crate::output::{Output, sanitize_text};
use crate::table;

pub fn run(global: &Global, workspace: &Workspace, target: String) -> Result<Output> {
    let request = Request {
        is_status_query: true,
        ..workspace.create_request(&[target], global.key.as_deref())?
    };
    let report = workspace.query_status(&request, true)?;
    let is_target = |node: &NodeReport| match request.targets.first() {
        Some(Target::Rule(name)) => node.rule.eq_ignore_ascii_case(name),
        Some(Target::Path(path)) => {
            node.outputs.iter().any(|output| output.eq_ignore_ascii_case(path))
        }
        None => true,
    };
    let mut text = String::new();
    for node in &report.nodes {
        text += &table::format_row(node, 0);
        if is_target(node) || node.state != State::Fresh {
            text += &format_details(node, &workspace.project)?;
        }
    }
    Ok(Output {
        text,
        ..table::create_output(
            &report,
            report.nodes.iter().find_map(|node| Some(node.error.as_ref()?.kind)),
            global.view(),
        )
    })
}

fn format_details(node: &NodeReport, project: &Project) -> Result<String> {
    let mut text = String::new();
    for input in &node.inputs {
        let _ = writeln!(
            text,
            "{:9}input   {}: {}",
            "",
            sanitize_text(&input.name),
            format_change(input)
        );
    }
    for (name, value) in &node.recipe {
        let _ = writeln!(text, "{:9}{}", "", style(format!("recipe  {name} = {value:.24}")).dim());
    }
    if let Some((path, proposal)) = node.outputs.first().zip(node.proposal.as_ref()) {
        let (current, proposed) = (
            project.read_text(path)?.unwrap_or_default(),
            project.read_text(proposal)?.unwrap_or_default(),
        );
        let diff = TextDiff::from_lines(&current, &proposed)
            .unified_diff()
            .header(path, proposal)
            .to_string();
        let _ = writeln!(text, "\n{}", sanitize_text(&diff));
    }
    Ok(text)
}

fn format_change(input: &InputReport) -> String {
    let abbreviate = |digest: e2e_core::Digest| format!("{:.8}", digest.to_string());
    match (input.recorded.map(abbreviate), input.current.map(abbreviate)) {
        (Some(recorded), Some(current)) if input.recorded != input.current => {
            format!("changed from {recorded} to {current}")
        }
        (Some(digest), Some(_)) => format!("unchanged, {digest}"),
        (Some(recorded), None) => format!("was {recorded}, and is missing or not built"),
        (None, current) => format!("not used yet, {}", current.unwrap_or_default()),
    }
}
