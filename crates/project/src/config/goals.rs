//! The config's settings for goal steps.

use e2e_core::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::env::{Env, is_ci, is_enabled};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CacheMode {
    ReadWrite,
    ReadOnly,
    Off,
}

#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Goals {
    /// If unset, replays are read-only when `CI` is set, and read-write otherwise.
    pub cache: Option<CacheMode>,
    /// A stale replay fails its test, and is not repaired.
    pub strict_cache: bool,
    /// The most actions that a model may take for one goal.
    #[default(20)]
    pub max_steps: u32,
    /// For one goal, in milliseconds.
    #[default(120_000)]
    pub timeout: u64,
    /// Origins that the agent may visit besides the app, such as a sign-in service.
    pub origins: Vec<String>,
}

impl Goals {
    pub fn cache_mode(&self) -> CacheMode {
        self.cache.unwrap_or(if is_ci() { CacheMode::ReadOnly } else { CacheMode::ReadWrite })
    }

    pub(super) fn apply_env(&mut self, env: &Env) -> Result<()> {
        if let Some(name) = env.get("E2E_AI_CACHE") {
            let mode = serde_json::from_value(name.trim().to_lowercase().into()).map_err(|_| {
                Error::input(format!("E2E_AI_CACHE: `{name}` is not a mode"))
                    .hint("Use read-write, read-only or off.")
            });
            self.cache = Some(mode?);
        }
        let is_strict = env.get("E2E_AI_STRICT_CACHE").map(|value| is_enabled(&value));
        self.strict_cache = is_strict.unwrap_or(self.strict_cache);
        Ok(())
    }
}
