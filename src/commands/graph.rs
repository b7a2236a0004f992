//! `graph`: the rules and their edges, as text, Mermaid or DOT.

use std::fmt::Write;

use e2e_core::Result;
use e2e_engine::{Rule, Spec};
use serde_json::json;

use crate::cli::{Global, GraphFormat};
use crate::output::Output;

pub fn run(global: &Global, format: GraphFormat) -> Result<Output> {
    let workspace = global.open_workspace()?;
    let spec = workspace.engine.spec();
    let text = match format {
        GraphFormat::Text => spec.rules().iter().map(|rule| format_rule(spec, rule)).collect(),
        GraphFormat::Mermaid => render_mermaid(spec),
        GraphFormat::Dot => render_dot(spec),
    };
    let rules = spec.rules().iter().map(|rule| {
        json!({ "name": rule.name, "kind": rule.kind, "about": rule.description, "inputs": list_producers(spec, rule), "outputs": rule.patterns().collect::<Vec<_>>() })
    });
    let edges = spec.edges().map(|(from, to)| json!({ "from": from.name, "to": to.name }));
    Ok(Output::new(
        text.clone(),
        json!({ "rules": rules.collect::<Vec<_>>(), "edges": edges.collect::<Vec<_>>(), "text": text }),
    ))
}

fn list_producers<'s>(spec: &'s Spec, rule: &Rule) -> Vec<&'s str> {
    spec.edges()
        .filter(|(_, to)| to.name == rule.name)
        .map(|(from, _)| from.name.as_str())
        .collect()
}

fn format_kind(rule: &Rule) -> String {
    format!("{:?}", rule.kind).to_lowercase()
}

fn format_rule(spec: &Spec, rule: &Rule) -> String {
    let mut text = format!(
        "{} ({})  {}",
        console::style(&rule.name).bold(),
        format_kind(rule),
        rule.description
    )
    .trim_end()
    .to_owned()
        + "\n";
    for (label, items) in
        [("after ", list_producers(spec, rule)), ("writes", rule.patterns().collect())]
    {
        if !items.is_empty() {
            let _ = writeln!(text, "  {label}  {}", items.join(", "));
        }
    }
    text
}

fn render_mermaid(spec: &Spec) -> String {
    // A rule may be named `end` or `graph`, which Mermaid would parse as a keyword.
    let id = |rule: &Rule| format!("r_{}", rule.name.replace('-', "__"));
    let nodes = spec
        .rules()
        .iter()
        .map(|rule| format!("  {}[\"{} ({})\"]\n", id(rule), rule.name, format_kind(rule)));
    let edges = spec.edges().map(|(from, to)| format!("  {} --> {}\n", id(from), id(to)));
    format!("flowchart LR\n{}", nodes.chain(edges).collect::<String>())
}

fn render_dot(spec: &Spec) -> String {
    let nodes = spec
        .rules()
        .iter()
        .map(|rule| format!("  \"{0}\" [label=\"{0}\\n({1})\"];\n", rule.name, format_kind(rule)));
    let edges = spec.edges().map(|(from, to)| format!("  \"{}\" -> \"{}\";\n", from.name, to.name));
    format!(
        "digraph e2e_ai {{\n  rankdir=LR;\n  node [shape=box];\n{}}}\n",
        nodes.chain(edges).collect::<String>()
    )
}
