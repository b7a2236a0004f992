//! A model's additions to a document: notes on existing pages. It never writes facts or verdicts.

use std::collections::BTreeMap;

use e2e_clients::agents::Agents;
use e2e_clients::llm::Agent;
use e2e_clients::prose;
use e2e_core::Result;
use e2e_core::markdown::escape_text;
use e2e_core::vocabulary::Category;
use e2e_engine::Job;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::planner;
use crate::site::Site;

#[derive(Deserialize, JsonSchema)]
struct Answer {
    overview: String,
    notes: Vec<Note>,
}

#[derive(Deserialize, JsonSchema)]
struct Note {
    page: String,
    text: String,
    priority: Option<u8>,
}

/// Markdown, and empty with no model.
#[derive(Default)]
pub struct Suggestions {
    pub overview: String,
    /// By page.
    pub notes: BTreeMap<String, String>,
    pub priorities: BTreeMap<String, u8>,
    pub warnings: Vec<String>,
}

impl Suggestions {
    /// `input` is an object, to which the pages are added.
    pub fn query_model(
        agents: &Agents,
        job: &Job,
        agent: Agent,
        site: &Site,
        mut input: Value,
    ) -> Result<Self> {
        let Some(mut session) = agents.start_session(job) else { return Ok(Self::default()) };
        let pages = site.pages.iter().map(|page| {
            json!({
                "name": page.name,
                "title": page.title,
                "url": page.url,
                "priority": planner::compute_priority(page).0,
                "fields": Vec::from_iter(page.forms.iter().flat_map(|form| &form.fields)),
                "tests": Vec::from_iter(page.tests.iter().map(|test| &test.name)),
                "gaps": page.untested,
            })
        });
        input["pages"] = pages.collect();
        let context = input.to_string();
        let suggestions = session.query_or_warn(agent, input, |answer| {
            Ok(Self::validate_answer(answer, site, &context)?)
        })?;
        Ok(Self { warnings: session.warnings, ..suggestions.unwrap_or_default() })
    }

    fn validate_answer(answer: Answer, site: &Site, context: &str) -> Result<Self, String> {
        let validate_sentence =
            |field: &str, words: &str| match prose::has_unquoted_term(words, Category::Verdict) {
                true => Err(format!("{field} gives a verdict, which only a run can")),
                false => {
                    prose::validate_required(field, words, context).map(|words| escape_text(&words))
                }
            };
        let mut suggestions = Self {
            overview: format!("\n{}\n", validate_sentence("the overview", &answer.overview)?),
            ..Self::default()
        };
        for Note { page, text, priority } in answer.notes {
            if site.pages.iter().all(|context| context.name != page) {
                return Err(format!("there is no page named \"{page}\""));
            }
            if priority.is_some_and(|priority| !(1..=3).contains(&priority)) {
                return Err(format!("the priority of {page} is not 1, 2 or 3"));
            }
            suggestions.priorities.extend(priority.map(|priority| (page.clone(), priority)));
            let note = validate_sentence(&format!("the note on {page}"), &text)?;
            suggestions.notes.insert(page, note);
        }
        Ok(suggestions)
    }

    pub fn render_notes(&self, heading: &str) -> String {
        super::render_list(
            heading,
            self.notes.iter().map(|(page, note)| format!("{}: {note}", escape_text(page))),
        )
    }
}
