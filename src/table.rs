//! Formats a build's report for the terminal.

use std::collections::BTreeMap;
use std::fmt::Write;

use console::{StyledObject, style};
use e2e_core::{Error, ErrorKind};
use e2e_engine::{Kind, NodeReport, Report, State};

use crate::output::{Output, sanitize_text};

/// With more nodes than this, those that need no attention are only counted.
const MAX_LISTED_IDLE_NODES: usize = 16;

#[derive(Debug, Clone, Copy)]
pub struct View {
    pub as_json: bool,
    pub is_verbose: bool,
    /// Cut nodes are irrelevant when a single step was requested.
    pub hides_cuts: bool,
}

pub fn create_output(report: &Report, error_kind: Option<ErrorKind>, view: View) -> Output {
    let mut errors = collect_errors(report);
    if error_kind == Some(ErrorKind::Stale)
        && report.nodes.iter().any(|node| node.state == State::Stale)
    {
        let is_stale_file = |node: &&NodeReport| {
            node.state == State::Stale && matches!(node.kind, Kind::Authored | Kind::Revision)
        };
        errors.extend(report.nodes.iter().find(is_stale_file).map(|node| {
            Error::new(
                ErrorKind::Stale,
                format!(
                    "{} is stale, and this build is frozen: {}",
                    node.outputs.join(", "),
                    node.reason
                ),
            )
            .hint("Run `e2e-ai build` and commit what it writes, or pass --no-frozen.")
        }));
    }
    let warnings = report
        .nodes
        .iter()
        .flat_map(|node| node.warnings.iter().map(|warning| format!("{}: {warning}", node.name())));
    let data = if view.as_json {
        Output::new("", report)
    } else {
        Output::new(render_table(report, view), ())
    };
    Output { warnings: warnings.collect(), errors, error_kind, ..data }
}

/// Nodes that failed for the same cause, such as a missing browser, share one error.
fn collect_errors(report: &Report) -> Vec<Error> {
    let mut errors: Vec<Error> = Vec::new();
    for (node, error) in report.nodes.iter().filter_map(|node| Some((node, node.error.as_ref()?))) {
        let error = if error.kind == ErrorKind::Failed {
            error.clone().with_location(format_args!("{} failed", node.name()))
        } else {
            error.clone()
        };
        if !errors.contains(&error) {
            errors.push(error);
        }
    }
    errors.sort_by_key(|error| std::cmp::Reverse(error.kind));
    errors
}

fn render_table(report: &Report, view: View) -> String {
    let nodes =
        || report.nodes.iter().filter(|node| !(view.hides_cuts && node.state == State::Cut));
    let is_quiet = |node: &NodeReport| {
        let is_idle = matches!(node.state, State::Fresh | State::Cut) && node.millis.is_none();
        (is_idle || node.is_noop && node.error.is_none()) && !node.has_older_recipe
    };
    let lists_all = view.is_verbose || nodes().count() <= MAX_LISTED_IDLE_NODES;
    let listed: Vec<&NodeReport> = nodes().filter(|node| lists_all || !is_quiet(node)).collect();
    let width = listed
        .iter()
        .map(|node| console::measure_text_width(&node.name()))
        .max()
        .unwrap_or_default();
    let mut text: String = listed.iter().map(|node| format_row(node, width)).collect();

    let mut counts: BTreeMap<State, usize> = BTreeMap::new();
    nodes().for_each(|node| *counts.entry(node.state).or_default() += 1);
    let counts: Vec<String> =
        counts.iter().map(|(state, count)| format!("{count} {}", state.name())).collect();
    let _ = match counts[..] {
        [] => writeln!(
            text,
            "There is nothing to build yet. Record a flow with `e2e-ai record --key PROJ-101`.\n\
             A scenario of your own must be named exactly like PROJ-101/PROJ-101.yaml."
        ),
        _ => writeln!(text, "{}", counts.join(", ")),
    };
    text += &format_model_usage(report);
    for (node, path) in nodes().filter_map(|node| Some((node, node.outputs.first()?))) {
        let argument = if path.contains(' ') { format!("\"{path}\"") } else { path.clone() };
        if let Some(backup) = &node.backup {
            let _ = writeln!(text, "The previous {path} is backed up as {backup}");
        }
        if node.state == State::Proposed {
            let _ = writeln!(
                text,
                "\n{path} was edited, so it is unchanged and a proposal is pending."
            );
            for (command, effect) in [
                ("explain", "shows the difference"),
                ("accept ", "applies the proposal, with a backup"),
                ("keep   ", "keeps the file"),
            ] {
                let _ = writeln!(text, "  e2e-ai {command} {argument}  {}", style(effect).dim());
            }
        }
    }
    if nodes().any(|node| node.has_older_recipe) {
        text.push_str("`e2e-ai build --upgrade` regenerates the files with an older recipe.\n");
    }
    text
}

pub fn format_model_usage(report: &Report) -> String {
    let calls = |count: u32| format!("{count} model call{}", if count == 1 { "" } else { "s" });
    match (report.planned_model_calls, report.model_calls) {
        (Some(0), _) => "A build would make no model call.\n".into(),
        (Some(count), _) => format!(
            "A build would make up to {}, and one more for each answer that it rejects.\n",
            calls(count)
        ),
        (None, 0) => String::new(),
        (None, count) => format!(
            "{}: {} tokens in, {} out\n",
            calls(count),
            report.input_tokens,
            report.output_tokens
        ),
    }
}

pub fn format_row(node: &NodeReport, name_width: usize) -> String {
    let path =
        node.outputs.first().filter(|_| node.kind != Kind::Revision && node.state != State::Failed);
    // The path is already on the line, so a reason need not repeat it.
    let reason = path.map_or_else(
        || node.reason.clone(),
        |path| node.reason.replacen(&format!("{path} "), "it ", 1),
    );
    // The line names the key, so the directory of that key's files is omitted.
    let is_key_file =
        |word: &str| node.key.as_ref().is_some_and(|key| word.contains(&format!("/{key}/")));
    let shorten =
        |word| if is_key_file(word) { word.rsplit('/').next().unwrap_or(word) } else { word };
    let reason = reason.split(' ').map(shorten).collect::<Vec<&str>>().join(" ");
    let details: Vec<&str> = path.into_iter().chain(&node.summary).map(String::as_str).collect();
    let reason = match details[..] {
        _ if reason.is_empty() => String::new(),
        [] => reason,
        _ => format!(" ({reason})"),
    };
    let name =
        console::pad_str(&node.name(), name_width, console::Alignment::Left, None).into_owned();
    format!(
        "{:>8} {name}  {}{}\n",
        style_state(node.state),
        sanitize_text(&details.join(": ")),
        style(sanitize_text(&reason)).dim()
    )
}

fn style_state(state: State) -> StyledObject<&'static str> {
    let name = style(state.name());
    match state {
        State::Ran | State::Restored => name.green().bold(),
        State::Stale | State::Proposed => name.yellow().bold(),
        State::Failed => name.red().bold(),
        State::Fresh | State::Cut | State::Blocked => name.dim(),
    }
}
