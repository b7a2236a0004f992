//! `requirements.md`: the user's requirements verbatim, then those that the crawl discovered.

use std::collections::BTreeMap;

use e2e_clients::agents::Agents;
use e2e_clients::llm::Agent;
use e2e_core::markdown::{escape_text, format_code_span};
use e2e_core::text::format_list;
use e2e_core::{Error, Result};
use e2e_engine::{Action, ActionResult, Job};
use e2e_project::Project;
use e2e_runs::triage::render::format_count;
use serde_json::json;

use super::suggestions::Suggestions;
use crate::site::{Page, Purpose, Site};

pub const EXISTING: &str = "## Part A: Existing requirements";
pub const DISCOVERED: &str = "## Part B: Newly discovered requirements";
const USER_REQUIREMENTS_INPUT: &str = "{exploreOwnRequirements}";

pub struct Analyst {
    pub agents: Agents,
}

impl Action for Analyst {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let site = Site::from_job(job)?;
        let mut user_requirements = String::new();
        for path in e2e_core::text::remove_duplicates(
            job.get_input_path(USER_REQUIREMENTS_INPUT)
                .into_iter()
                .chain(job.list_glob_files("own-requirements")),
        ) {
            let document = job.read_input_text(path)?;
            let name = escape_text(path.rsplit('/').next().unwrap_or(path));
            user_requirements +=
                &format!("\n### [existing] {name}\n\n{}\n", document.trim_matches('\n'));
        }
        let suggestions =
            Suggestions::query_model(&self.agents, job, Agent::Analyst, &site, json!({}))?;
        let mut page = format!(
            "# Requirements\n\nFrom {} of {}.\n{}",
            format_count(site.pages.len(), "page"),
            format_code_span(&site.url),
            suggestions.overview
        );
        page += &super::render_limitations(&site);
        if !user_requirements.is_empty() {
            page += &format!("\n{EXISTING}\n{user_requirements}");
        }
        page += &format!("\n{DISCOVERED}\n");
        for crawled_page in &site.pages {
            let purpose = suggestions
                .notes
                .get(&crawled_page.name)
                .map(|note| format!("\n\n{note}"))
                .unwrap_or_default();
            let heading = format!(
                "### {} ({}){purpose}",
                escape_text(&crawled_page.title),
                format_code_span(&crawled_page.route)
            );
            page += &super::render_list(
                &heading,
                list_requirements(crawled_page)
                    .iter()
                    .map(|line| format!("[discovered] {}", escape_text(line))),
            );
        }
        page += &super::render_app_errors(&site);
        page += &super::render_list(
            "## Links that were not followed\n\nEach may sign out, delete or change something.",
            site.not_followed.iter().map(|route| format_code_span(route)),
        );
        Ok(ActionResult { warnings: suggestions.warnings, ..ActionResult::from_bytes(page) })
    }

    fn get_recipe(&self) -> BTreeMap<String, String> {
        self.agents.extend_recipe(BTreeMap::new(), &[Agent::Analyst])
    }
}

fn list_requirements(page: &Page) -> Vec<String> {
    let quoted = |names: &[String]| format_list(names.iter().map(|name| format!("\"{name}\"")), 12);
    let forms = page
        .forms
        .iter()
        .filter(|form| form.purpose != Purpose::Search && !form.button.is_empty())
        .map(|form| {
            let required_suffix = if form.required.is_empty() {
                String::new()
            } else {
                format!(" It requires {}.", quoted(&form.required))
            };
            match form.fields.is_empty() {
                true => format!("A user can press \"{}\".", form.button),
                false => format!(
                    "A user can fill in {} and press \"{}\".{required_suffix}",
                    quoted(&form.fields),
                    form.button
                ),
            }
        });
    e2e_core::text::remove_duplicates(
        page.tests.iter().map(|test| test.requirement.clone()).chain(forms),
    )
}

/// Renames a user's `requirements.md` that is at the merged file's path. Returns its new path.
#[expect(clippy::disallowed_methods, reason = "it runs before the build")]
pub fn preserve_user_requirements(project: &Project) -> Result<Option<String>> {
    let paths = &project.config.explore.paths;
    let path = |name: &str| paths.resolve_path(&format!("{}/{name}.md", paths.requirements));
    let from = path("requirements");
    if project
        .read_text(&from)?
        .is_none_or(|text| text.contains(DISCOVERED) || text.contains("[discovered]"))
    {
        return Ok(None);
    }
    let names = (1..).map(|number| {
        path(&format!(
            "existing-requirements{}",
            if number == 1 { String::new() } else { format!("-{number}") }
        ))
    });
    let to = names.into_iter().find(|to| !project.root.join(to).exists()).unwrap_or_default();
    std::fs::rename(project.root.join(&from), project.root.join(&to))
        .map_err(|error| Error::io("move", &from, error))?;
    Ok(Some(to))
}
