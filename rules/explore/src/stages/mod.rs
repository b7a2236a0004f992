//! The rules that read a crawl: requirements, plan, cases and specs, review and report.

mod analyst;
mod engineer;
mod planner;
mod reporter;
mod reviewer;
pub mod scenarios;
mod spec;
mod suggestions;
mod support;

use std::sync::Arc;

pub use analyst::preserve_user_requirements;
use e2e_clients::agents::Agents;
use e2e_core::markdown::{escape_text, format_code_span};
use e2e_core::{Result, fs};
use e2e_engine::Action;
use e2e_project::Project;
pub(crate) use support::compute_filter_digest;
pub use support::find_user_playwright_config;

use crate::Crawl;
use crate::site::Site;

/// The actions of `explore`, by the names of their rules.
pub fn create_actions(
    project: &Arc<Project>,
    agents: &Agents,
) -> [(&'static str, Arc<dyn Action>); 10] {
    let (project, agents) = (|| project.clone(), || agents.clone());
    [
        ("crawl", Arc::new(Crawl { project: project() })),
        ("analyst", Arc::new(analyst::Analyst { agents: agents() })),
        ("qa-planner", Arc::new(planner::Planner { agents: agents() })),
        ("qa-scenarios", Arc::new(scenarios::Scenarios { project: project(), agents: agents() })),
        ("qa-cases", Arc::new(engineer::Cases)),
        ("qa-engineer", Arc::new(engineer::Specs)),
        ("qa-fixtures", Arc::new(support::Fixtures)),
        ("qa-config", Arc::new(support::Config { project: project() })),
        ("qa-reviewer", Arc::new(reviewer::Reviewer { project: project(), agents: agents() })),
        ("qa-reporter", Arc::new(reporter::Reporter { project: project(), agents: agents() })),
    ]
}

/// Returns whether the file had to be written.
#[expect(clippy::disallowed_methods, reason = "it reads only the file that it writes")]
pub fn write_if_changed(project: &Project, path: &str, content: &str) -> Result<bool> {
    let is_changed = project.read_text(path).unwrap_or_default().as_deref() != Some(content);
    if is_changed {
        fs::write(&project.root.join(path), content)?;
    }
    Ok(is_changed)
}

/// Empty if there are no `rows`. The cells are Markdown already.
fn render_table(
    heading: &str,
    columns: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let rows: String =
        rows.into_iter().map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    let head = format!("| {} |\n{}|\n", columns.join(" | "), "|---".repeat(columns.len()));
    if rows.is_empty() { rows } else { format!("\n{heading}\n\n{head}{rows}") }
}

/// Empty if there are no `items`.
fn render_list(heading: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: String = items.into_iter().map(|item| format!("- {item}\n")).collect();
    if items.is_empty() { items } else { format!("\n{heading}\n\n{items}") }
}

fn format_code_cell(source: &str) -> String {
    format_code_span(source).replace('|', "\\|")
}

fn render_limitations(site: &Site) -> String {
    site.list_limitations()
        .iter()
        .map(|limitation| format!("\n> {}\n", escape_text(limitation)))
        .collect()
}

fn render_app_errors(site: &Site) -> String {
    let rows = site.group_app_errors().into_iter().map(|(app_error, pages)| {
        let pages = e2e_core::text::format_list(pages.into_iter().map(format_code_cell), 3);
        vec![app_error.kind.name().to_owned(), format_code_cell(&app_error.detail), pages]
    });
    render_table("## Faults met while exploring", &["Kind", "What", "Where"], rows)
}
