//! The app's routes and the QA map's workflows, with those that no test reaches first.

use std::collections::BTreeMap;

use e2e_runs::coverage::{Coverage, CoverageLevel, RouteCoverage, WorkflowCoverage};
use e2e_runs::triage::render::format_count;
use maud::{Html, html};

use super::{render_badge, render_note};

pub fn render_section(coverage: Option<&Coverage>) -> Html {
    let Some(coverage) = coverage else {
        return render_note("The scan found no route in this project.");
    };
    let (uncovered, covered): (Vec<&RouteCoverage>, Vec<_>) =
        coverage.routes.iter().partition(|route| route.test_count == 0);
    html! {
        div.card {
            h3 {
                (format_count(uncovered.len(), "route")) " with no test "
                small { "by the last traces of " (format_count(coverage.test_count, "test")) }
            }
            ul.chips id="unreached" {
                @for route in uncovered { li.warn title=(route.file) { (route.name) } }
            }
            details {
                summary { (format_count(covered.len(), "route")) " reached" }
                ul.chips {
                    @for route in covered {
                        li.good title=(route.file) {
                            (route.name) " " small { (format_count(route.test_count, "test")) }
                        }
                    }
                }
            }
        }
        (render_workflows(&coverage.workflows))
    }
}

fn render_workflows(all: &[WorkflowCoverage]) -> Html {
    if all.is_empty() {
        return render_note(html! {
            "There is no QA map. " code { "e2e-ai scan" } " and " code { "e2e-ai analyze" }
            " draft its workflows."
        });
    }
    let mut features: BTreeMap<&str, Vec<&WorkflowCoverage>> = BTreeMap::new();
    all.iter().for_each(|workflow| features.entry(&workflow.feature).or_default().push(workflow));
    let mut features = Vec::from_iter(features);
    features.iter_mut().for_each(|(_, workflows)| workflows.sort_by_key(|workflow| workflow.level));
    features.sort_by_key(|(_, workflows)| workflows[0].level);
    let render_item = |workflow: &WorkflowCoverage| {
        let (status_class, label) = match workflow.level {
            CoverageLevel::Uncovered => ("bad", "no test"),
            CoverageLevel::Partial => ("warn", "in part"),
            CoverageLevel::Unknown => ("idle", "unknown"),
            CoverageLevel::Covered => ("good", "reached"),
        };
        let missing = workflow.missing.join(", ");
        html! {
            li {
                (render_badge(status_class, label))
                span { (workflow.name) @if !missing.is_empty() { small { "Not reached: " (missing) } } }
            }
        }
    };
    html! {
        div.features {
            @for (name, workflows) in features {
                article.card { h3 { (name) } ul { @for workflow in workflows { (render_item(workflow)) } } }
            }
        }
    }
}
