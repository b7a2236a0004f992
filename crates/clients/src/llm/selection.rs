//! Provider and model selection. The default model names are defined only here.

use e2e_core::Result;
use e2e_project::config::{self, Llm};

use crate::llm::Agent;

/// Defaults of earlier releases, which `init` left in projects' prompt files. All are retired.
const RETIRED_DEFAULTS: [&str; 3] = ["gpt-4o", "gpt-4o-mini", "claude-sonnet-4-20250514"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    /// OpenAI, and every server that implements its chat API.
    OpenAi,
    Anthropic,
}

impl Provider {
    pub fn default_model(self) -> &'static str {
        match self {
            Provider::OpenAi => "gpt-6.2-sol",
            Provider::Anthropic => "claude-sonnet-5-6",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Provider::OpenAi => "openai",
            Provider::Anthropic => "anthropic",
        }
    }

    pub fn key_variable(self) -> &'static str {
        match self {
            Provider::OpenAi => "OPENAI_API_KEY",
            Provider::Anthropic => "ANTHROPIC_API_KEY",
        }
    }

    pub(crate) fn url_variable(self) -> &'static str {
        match self {
            Provider::OpenAi => "OPENAI_BASE_URL",
            Provider::Anthropic => "ANTHROPIC_BASE_URL",
        }
    }

    fn hosted_url(self) -> &'static str {
        match self {
            Provider::OpenAi => "https://api.openai.com/v1",
            Provider::Anthropic => "https://api.anthropic.com",
        }
    }

    /// `prompt_model` has the lowest precedence, and applies only if this provider can serve it.
    pub(crate) fn resolve_model<'a>(
        self,
        settings: &'a Llm,
        agent: Agent,
        prompt_model: Option<&'a str>,
    ) -> &'a str {
        let is_for_agent =
            |name: &&String| Agent::from_name(name).is_ok_and(|parsed| parsed == agent);
        let agent_entry = settings.agent_models.iter().find(|(name, _)| is_for_agent(name));
        let prompt_model = prompt_model.filter(|model| {
            !RETIRED_DEFAULTS.contains(model)
                && Provider::from_model(model).is_none_or(|vendor| vendor == self)
        });
        let configured =
            agent_entry.map(|(_, model)| model).or(settings.model.as_ref()).map(String::as_str);
        configured.or(prompt_model).unwrap_or(self.default_model())
    }

    /// Infers the provider from the name `model`, which may have a gateway's `vendor/` prefix.
    pub(crate) fn from_model(model: &str) -> Option<Self> {
        let name = model.rsplit('/').next().unwrap_or(model);
        let is_numbered = |prefix| {
            name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_numeric))
        };
        match () {
            () if name.contains("claude") => Some(Provider::Anthropic),
            () if is_numbered("gpt-") || is_numbered("o") => Some(Provider::OpenAi),
            () => None,
        }
    }
}

/// Has no `Debug`, because it contains the API key.
#[derive(Clone)]
pub struct Service {
    pub provider: Provider,
    /// With no slash at the end.
    pub base_url: String,
    pub key: Option<String>,
}

impl Service {
    /// `None` means the built-in agents. A missing key is not an error yet, since a build may make no calls.
    pub fn from_settings(
        settings: &Llm,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>> {
        let variable = |name: &str| {
            variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        for name in settings.agent_models.keys() {
            Agent::from_name(name).map_err(|error| error.with_location("llm.agentModels"))?;
        }
        let url = |provider: Provider| {
            variable(provider.url_variable()).or_else(|| settings.base_url.clone())
        };
        let provider = match settings.provider {
            Some(config::Provider::Builtin) => return Ok(None),
            Some(config::Provider::OpenAi) => Provider::OpenAi,
            Some(config::Provider::Anthropic) => Provider::Anthropic,
            None => {
                let model = settings.model.as_deref();
                let candidates = model.and_then(Provider::from_model).into_iter();
                let provider_with_key = candidates
                    .chain([Provider::OpenAi, Provider::Anthropic])
                    .find(|provider| variable(provider.key_variable()).is_some());
                let is_local = model.is_some() && url(Provider::OpenAi).is_some();
                match provider_with_key.or(is_local.then_some(Provider::OpenAi)) {
                    Some(provider) => provider,
                    None => return Ok(None),
                }
            }
        };
        let base_url = url(provider).unwrap_or_else(|| provider.hosted_url().to_owned());
        Ok(Some(Self {
            provider,
            base_url: base_url.trim_end_matches('/').to_owned(),
            key: variable(provider.key_variable()),
        }))
    }

    pub fn is_hosted(&self) -> bool {
        self.base_url == self.provider.hosted_url()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select_provider(settings: &Llm, set_variables: &[&str]) -> Option<Provider> {
        let variable =
            |name: &str| Some(if set_variables.contains(&name) { "x" } else { " " }.to_owned());
        Service::from_settings(settings, variable).unwrap().map(|service| service.provider)
    }

    #[test]
    fn api_key_selects_the_provider_and_the_model_breaks_a_tie() {
        let both = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"];
        let with_model = |model: &str| Llm { model: Some(model.into()), ..Llm::default() };
        assert_eq!(select_provider(&Llm::default(), &[]), None);
        assert_eq!(select_provider(&Llm::default(), &both[1..]), Some(Provider::Anthropic));
        assert_eq!(select_provider(&Llm::default(), &both), Some(Provider::OpenAi));
        assert_eq!(
            select_provider(&with_model("claude-opus-5-6"), &both),
            Some(Provider::Anthropic)
        );
        assert_eq!(
            select_provider(&with_model("qwen3"), &["OPENAI_BASE_URL"]),
            Some(Provider::OpenAi)
        );
        assert_eq!(
            select_provider(
                &Llm { provider: Some(config::Provider::Builtin), ..Llm::default() },
                &both
            ),
            None
        );
    }

    #[test]
    fn model_precedence_is_agent_then_config_then_prompt_file() {
        let mut settings = Llm::default();
        let model = |settings: &Llm, prompt_model| {
            Provider::OpenAi.resolve_model(settings, Agent::Scenario, Some(prompt_model)).to_owned()
        };
        assert_eq!(model(&settings, "gpt-4o"), Provider::OpenAi.default_model());
        assert_eq!(model(&settings, "claude-opus-5-6"), Provider::OpenAi.default_model());
        assert_eq!(model(&settings, "gpt-6-luna"), "gpt-6-luna");
        settings.model = Some("config".into());
        assert_eq!(model(&settings, "gpt-6-luna"), "config");
        settings.agent_models.insert("scenario-agent".into(), "agent".into());
        assert_eq!(model(&settings, "gpt-6-luna"), "agent");
    }
}
