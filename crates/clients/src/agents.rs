//! The configured model as actions use it: its recipe entries, and queries whose answers are verified.

#![expect(clippy::disallowed_methods, reason = "the graph declares the context file")]

use std::collections::BTreeMap;
use std::sync::Arc;

use e2e_core::{Digest, Progress, Result};
use e2e_project::Project;
use e2e_project::secrets::Redactor;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::llm::{Agent, Answer, Models, Service, ValidationError};

/// The maximum number of characters of `context.md` in a prompt.
const MAX_CONTEXT_CHARS: usize = 24_000;

/// State shared by the agents of one run.
#[derive(Clone)]
pub struct Agents {
    pub project: Arc<Project>,
    models: Option<Arc<Models>>,
}

/// One job's use of the model.
pub struct Session<'s> {
    job: &'s dyn Progress,
    pub project: &'s Project,
    pub models: &'s Models,
    /// One for each answer that was rejected.
    pub warnings: Vec<String>,
}

impl Agents {
    pub fn new(project: Arc<Project>) -> Result<Self> {
        let llm = &project.config.llm;
        let service = Service::from_settings(llm, |name| project.env.get(name))?;
        let models = service.map(|service| Arc::new(Models::new(service, &project)));
        Ok(Self { project, models })
    }

    /// `None` when only the built-in agents are used.
    pub fn models(&self) -> Option<&Models> {
        self.models.as_deref()
    }

    pub fn start_session<'s>(&'s self, job: &'s dyn Progress) -> Option<Session<'s>> {
        if self.models.is_none() && self.project.config.llm.provider.is_none() {
            job.report_notice("No API key is set, so the built-in agents do the work.");
        }
        Some(Session { job, project: &self.project, models: self.models()?, warnings: Vec::new() })
    }

    /// Adds the models and prompts of `agents` to a built-in action's recipe.
    pub fn extend_recipe(
        &self,
        mut recipe: BTreeMap<String, String>,
        agents: &[Agent],
    ) -> BTreeMap<String, String> {
        let Some(models) = self.models() else {
            recipe.insert("model".into(), "builtin".into());
            return recipe;
        };
        let mut names: Vec<&str> =
            agents.iter().map(|&agent| models.resolve_model(agent)).collect();
        names.dedup();
        // An invalid prompt file is reported by the step that needs it.
        let bodies = agents
            .iter()
            .filter_map(|&agent| models.load_prompt(agent).ok())
            .map(|prompt| &prompt.body);
        recipe.insert("model".into(), names.join(", "));
        recipe.insert("prompt".into(), Digest::hash_parts(bodies).to_string());
        recipe
    }
}

impl Session<'_> {
    /// The result of `verify` on the answer. On rejection, adds a warning and returns `None`: use the built-in result.
    pub fn query_or_warn<A: DeserializeOwned + JsonSchema, T>(
        &mut self,
        agent: Agent,
        facts: Value,
        verify: impl FnMut(A) -> Result<T, ValidationError>,
    ) -> Result<Option<T>> {
        Ok(match self.query_model(agent, facts, verify)? {
            Answer::Accepted(value) => Some(value),
            Answer::Rejected(reason) => {
                self.warnings.push(format!("{reason}. Using the built-in result."));
                None
            }
        })
    }

    pub fn query_model<A: DeserializeOwned + JsonSchema, T>(
        &self,
        agent: Agent,
        facts: Value,
        verify: impl FnMut(A) -> Result<T, ValidationError>,
    ) -> Result<Answer<T>> {
        self.job.report_progress(&format!("asking {}", self.models.resolve_model(agent)));
        // Read now, since this job may have just saved a password.
        let redactor = Redactor::from_project(self.project)?;
        self.models.query_model(agent, facts, &|text| redactor.redact_text(text), verify)
    }

    pub fn read_conventions(&self) -> Result<String> {
        let text = self.project.read_text(&self.project.config.context_file)?;
        Ok(text.unwrap_or_default().chars().take(MAX_CONTEXT_CHARS).collect())
    }
}
