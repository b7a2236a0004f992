//! `.e2e-ai/config.ts`: its fields and their defaults.

mod evaluate;
mod explore;
mod goals;
mod load;
mod node_loader;
mod set;
mod teams;
mod testing;

use std::collections::BTreeMap;

use e2e_core::{Error, Result};
pub use explore::{Explore, ExplorePaths};
pub use goals::{CacheMode, Goals};
pub(crate) use load::load_config;
pub use load::{FILE, find_file};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
pub use set::{set_fields, validate_fields};
use smart_default::SmartDefault;
pub use teams::{Affected, SharedCache};
pub use testing::{CopyDirs, LOCKFILES, Suite, TestRunner, Worktree, detect_suites};

use crate::{Env, Overrides};

#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Config {
    #[default(FORMAT_VERSION)]
    pub version: u32,
    #[default(InputSource::None)]
    pub input_source: InputSource,
    #[default(OutputTarget::Markdown)]
    pub output_target: OutputTarget,
    pub base_url: Option<String>,
    #[serde(deserialize_with = "deserialize_pattern")]
    pub key_pattern: Option<String>,
    #[default(".e2e-ai/context.md")]
    pub context_file: String,
    /// A shell command that resets the app's data, run before each browser run.
    pub reset: Option<String>,
    pub llm: Llm,
    pub paths: Paths,
    pub scanner: Scanner,
    pub explore: Explore,
    pub push: Push,
    pub voice: Voice,
    pub playwright: Playwright,
    pub goals: Goals,
    pub integrations: Integrations,
    pub suites: BTreeMap<String, Suite>,
    pub default_suite: Option<String>,
    /// The default count of `--repeat-each`.
    #[default(3)]
    pub repeat_each: u32,
    pub run_timeout_ms: Option<u64>,
    pub worktree: Worktree,
    /// Defaults to the remote's default branch.
    pub base_branch: Option<String>,
    /// For the pull requests that `pr` opens.
    #[default("e2e AI fix")]
    pub label: String,
    /// Triage applies the same redaction as pull requests, instead of masking only known secrets.
    pub redact: bool,
    pub affected: Affected,
    pub shared_cache: SharedCache,
}

const FORMAT_VERSION: u32 = 1;

impl Config {
    pub(crate) fn apply_overrides(&mut self, env: &Env, flags: &Overrides) -> Result<()> {
        let from_environment = env.get("AI_PROVIDER").filter(|_| flags.provider.is_none());
        let from_environment = from_environment
            .map(|name| name.parse().map_err(|error: Error| error.with_location("AI_PROVIDER")));
        let selected = flags.provider.or(from_environment.transpose()?);
        // `base_url` and the models are provider-specific, and another provider's key must not be sent to that URL.
        let configured = self.llm.provider.or(self.llm.base_url.as_ref().map(|_| Provider::OpenAi));
        if selected.zip(configured).is_some_and(|(selected, configured)| selected != configured) {
            self.llm =
                Llm { max_calls: self.llm.max_calls, timeout: self.llm.timeout, ..Llm::default() };
        }
        self.llm.provider = selected.or(configured);
        if let Some(model) = flags.model.clone().or(env.get("AI_MODEL")) {
            self.llm.model = Some(model);
            self.llm.agent_models.clear();
        }
        self.llm.max_calls = flags.max_calls.unwrap_or(self.llm.max_calls);
        self.goals.apply_env(env)?;
        self.push.api_url = env.get("E2E_AI_API_URL").or(self.push.api_url.take());
        self.push.api_key = env.get("E2E_AI_API_KEY").or(self.push.api_key.take());
        self.shared_cache.apply_env(env);
        // Vite and Vue CLI set BASE_URL to a public path such as `/`, which is not meant for us.
        let base_url = env.get("BASE_URL").filter(|url| !url.starts_with('/'));
        self.base_url = base_url
            .or(self.base_url.take())
            .map(|url| url.trim().to_owned())
            .filter(|url| !url.is_empty());
        match self.base_url.as_deref().map(url::Url::parse) {
            Some(parsed) if !parsed.as_ref().is_ok_and(|url| url.scheme().starts_with("http")) => {
                Err(Error::input("the base URL does not start with http:// or https://").hint(
                    "Correct BASE_URL, or `baseUrl` in the config, as in http://localhost:3000.",
                ))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InputSource {
    None,
    Jira,
    Linear,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OutputTarget {
    Markdown,
    Zephyr,
    Both,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    OpenAi,
    Anthropic,
    Builtin,
}

impl std::str::FromStr for Provider {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        serde_json::from_value(name.trim().to_lowercase().into()).map_err(|_| {
            Error::input(format!("`{name}` is not a provider"))
                .hint("Use openai, anthropic or builtin.")
        })
    }
}

#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Llm {
    pub provider: Option<Provider>,
    pub model: Option<String>,
    pub agent_models: BTreeMap<String, String>,
    pub base_url: Option<String>,
    /// The most calls that one run may make.
    #[default(500)]
    pub max_calls: u32,
    /// For one call, in milliseconds.
    #[default(180_000)]
    pub timeout: u64,
}

#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Paths {
    #[default("e2e/tests")]
    pub tests: String,
    #[default("e2e/scenarios")]
    pub scenarios: String,
    #[default("e2e/recordings")]
    pub recordings: String,
    #[default("e2e/transcripts")]
    pub transcripts: String,
    #[default("e2e/traces")]
    pub traces: String,
    #[default(crate::STATE_DIRECTORY.into())]
    pub working_dir: String,
    #[default("qa")]
    pub qa_output: String,
}

impl Paths {
    pub(crate) fn all_mut(&mut self) -> [&mut String; 7] {
        let Self { tests, scenarios, recordings, transcripts, traces, working_dir, qa_output } =
            self;
        [tests, scenarios, recordings, transcripts, traces, working_dir, qa_output]
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Scanner {
    pub scan_dir: String,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub cache_dir: String,
}

impl Default for Scanner {
    fn default() -> Self {
        let directories = ["node_modules", "dist", "build", ".next", "__tests__"]
            .map(|directory| format!("**/{directory}/**"));
        Self {
            scan_dir: "src".into(),
            include: ["ts", "tsx", "js", "jsx"].map(|extension| format!("**/*.{extension}")).into(),
            exclude: directories
                .into_iter()
                .chain(["**/*.test.*", "**/*.spec.*", "**/*.d.ts"].map(String::from))
                .collect(),
            cache_dir: format!("{}/cache", crate::STATE_DIRECTORY),
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Push {
    pub api_url: Option<String>,
    #[serde(skip_serializing)]
    pub api_key: Option<String>,
}

#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Voice {
    #[default(true)]
    pub enabled: bool,
    /// The local Whisper model: a size, or a path.
    pub model: Option<String>,
    /// The spoken language. Overrides detection.
    pub language: Option<String>,
    /// Transcribe on this machine even when the provider is OpenAI.
    pub local: bool,
    pub hosted_model: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Browser {
    Chromium,
    Firefox,
    Webkit,
}

impl Browser {
    pub fn name(self) -> &'static str {
        match self {
            Browser::Chromium => "chromium",
            Browser::Firefox => "firefox",
            Browser::Webkit => "webkit",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TraceMode {
    On,
    Off,
    RetainOnFailure,
    OnFirstRetry,
}

/// `timeout` and `retries` apply when the project has no Playwright config of its own.
#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Playwright {
    /// The Playwright config, when it is not at the project's root.
    pub config: Option<String>,
    /// The directory from which Playwright is started, relative to the project's root.
    pub cwd: Option<String>,
    #[default(Browser::Chromium)]
    pub browser: Browser,
    #[default(120_000)]
    pub timeout: u64,
    pub retries: u32,
    #[default(TraceMode::On)]
    pub trace_mode: TraceMode,
    #[default(true)]
    pub video: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Integrations {
    pub jira: Jira,
    pub zephyr: Zephyr,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Jira {
    pub base_url: Option<String>,
    pub cloud_id: Option<String>,
}

#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Zephyr {
    #[default("UI Automation")]
    pub title_prefix: String,
}

/// A regular expression, written as a literal or as a string.
fn deserialize_pattern<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<String>, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    match e2e_javascript::Regex::from_value(&value) {
        Some(regex) => Ok(Some(regex.pattern.to_owned())),
        None => Option::deserialize(value).map_err(serde::de::Error::custom),
    }
}
