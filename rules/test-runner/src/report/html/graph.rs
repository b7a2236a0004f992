//! The rules that have nodes, drawn from left to right, and why each node is in its state.

use std::collections::{BTreeMap, BTreeSet};

use e2e_engine::{NodeReport, Spec, State};
use e2e_runs::triage::render::format_count;
use maud::{Html, html};

use super::{render_badge, render_note};

const BOX_SIZE: (usize, usize) = (112, 46);
const GRID_STEP: (usize, usize) = (146, 66);

fn get_status_class(state: State) -> &'static str {
    match state {
        State::Ran | State::Restored | State::Fresh => "good",
        State::Cut => "idle",
        State::Stale | State::Proposed => "warn",
        State::Failed | State::Blocked => "bad",
    }
}

pub fn render_section(spec: &Spec, nodes: &[NodeReport]) -> Html {
    if nodes.is_empty() {
        return render_note(html! {
            "There is nothing to build yet. " code { "e2e-ai record" } " starts a flow."
        });
    }
    let render_row = |node: &NodeReport| {
        html! {
            tr {
                td { (render_badge(get_status_class(node.state), node.state.name())) }
                td { (node.name()) }
                td.dim { @if let Some(output) = node.outputs.first() { (output) } }
                td { (node.error.as_ref().map_or(&node.reason, |error| &error.message)) }
            }
        }
    };
    let (fresh, stale): (Vec<&NodeReport>, Vec<_>) =
        nodes.iter().partition(|node| node.state <= State::Fresh);
    html! {
        div.card {
            div.diagram { (render_svg(spec, nodes)) }
            table id="stale" { @for node in stale { (render_row(node)) } }
            details {
                summary { (format_count(fresh.len(), "fresh step")) }
                table { @for node in fresh { (render_row(node)) } }
            }
        }
    }
}

fn render_svg(spec: &Spec, nodes: &[NodeReport]) -> Html {
    let mut states: BTreeMap<&str, Vec<State>> = BTreeMap::new();
    nodes.iter().for_each(|node| states.entry(&node.rule).or_default().push(node.state));
    let ancestors: BTreeMap<&str, BTreeSet<&str>> =
        states.keys().map(|&rule| (rule, collect_ancestors(spec, rule))).collect();
    // The transitive reduction: only the edges that are not implied by a longer path.
    let parents = |rule: &str| {
        let visible: Vec<&str> =
            ancestors[rule].iter().copied().filter(|name| states.contains_key(name)).collect();
        Vec::from_iter(
            visible
                .iter()
                .copied()
                .filter(|name| visible.iter().all(|other| !ancestors[other].contains(name))),
        )
    };
    let mut order: Vec<&str> = spec
        .rules()
        .iter()
        .map(|rule| rule.name.as_str())
        .filter(|name| states.contains_key(name))
        .collect();
    order.sort_by_key(|rule| ancestors[rule].len());
    let mut positions: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for &rule in &order {
        let before = parents(rule).iter().filter_map(|parent| positions.get(parent).copied()).max();
        let (column, first_row) = before.map_or((0, 0), |(column, row)| (column + 1, row));
        let row = (first_row..)
            .find(|&row| !positions.values().any(|&position| position == (column, row)))
            .unwrap_or_default();
        positions.insert(rule, (column, row));
    }
    let corner =
        |rule: &str| (positions[rule].0 * GRID_STEP.0 + 1, positions[rule].1 * GRID_STEP.1 + 1);
    let format_edge = |parent: &str, rule: &str| {
        let ((x0, y0), (x1, y1)) = (corner(parent), corner(rule));
        let (x0, y0, y1) = (x0 + BOX_SIZE.0, y0 + BOX_SIZE.1 / 2, y1 + BOX_SIZE.1 / 2);
        format!("M{x0} {y0}C{0} {y0} {0} {y1} {x1} {y1}m-6 -4l6 4l-6 4", (x0 + x1) / 2)
    };
    let render_box = |rule: &str| {
        let ((x, y), all) = (corner(rule), &states[rule]);
        let worst = all.iter().copied().max().unwrap_or(State::Fresh);
        let label = match (all.iter().filter(|state| **state == worst).count(), all.len()) {
            (_, 1) => worst.name().to_owned(),
            (count, all) => format!("{count} of {all} {}", worst.name()),
        };
        html! {
            g class=(get_status_class(worst)) transform={ "translate(" (x) " " (y) ")" } {
                rect width=(BOX_SIZE.0) height=(BOX_SIZE.1) rx="8" {}
                text x=(BOX_SIZE.0 / 2) y="20" { (rule) }
                text x=(BOX_SIZE.0 / 2) y="36" { (label) }
            }
        }
    };
    let (width, height) = order
        .iter()
        .map(|rule| corner(rule))
        .fold((0, 0), |(w, h), (x, y)| (w.max(x + BOX_SIZE.0 + 1), h.max(y + BOX_SIZE.1 + 1)));
    html! {
        svg role="img" aria-label="The steps and their states" width=(width)
            viewBox={ "0 0 " (width) " " (height) } {
            @for rule in &order { @for parent in parents(rule) { path d=(format_edge(parent, rule)) {} } }
            @for rule in &order { (render_box(rule)) }
        }
    }
}

fn collect_ancestors<'s>(spec: &'s Spec, rule: &'s str) -> BTreeSet<&'s str> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![rule]);
    while let Some(rule) = pending.pop() {
        let parents =
            spec.edges().filter(|(_, to)| to.name == rule).map(|(from, _)| from.name.as_str());
        pending.extend(parents.filter(|parent| found.insert(*parent)));
    }
    found
}
