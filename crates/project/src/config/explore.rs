//! The `explore` section of the config.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Explore {
    pub url: Option<String>,
    pub grep: Option<String>,
    pub skip: Vec<String>,
    pub open: bool,
    /// Allows replacing the project's Playwright config.
    pub force: bool,
    pub allow_writes: bool,
    /// The user's own requirements, relative to the root, as is `storage_state`.
    pub requirements: Option<String>,
    pub storage_state: Option<String>,
    #[default(100)]
    pub max_pages: usize,
    #[default(10)]
    pub max_depth: usize,
    /// For each pass over the site.
    #[default(600_000)]
    pub timeout_ms: u64,
    pub tabs: Option<usize>,
    /// URLs that contain one of these strings are not visited.
    pub exclude: Vec<String>,
    /// Paths that only read, although they are sent with POST.
    pub read_requests: Vec<String>,
    /// Input values, by field label or name.
    pub values: BTreeMap<String, String>,
    pub paths: ExplorePaths,
}

/// `base` is relative to the root, and the others to `base`.
#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ExplorePaths {
    #[default(".e2e-ai/explore")]
    pub base: String,
    #[default("requirements")]
    pub requirements: String,
    #[default("test-plan")]
    pub plan: String,
    #[default("test-cases")]
    pub test_cases: String,
    #[default("test-scripts")]
    pub test_scripts: String,
    #[default("reports")]
    pub reports: String,
}

impl ExplorePaths {
    /// A path under `base`, relative to the root.
    pub fn resolve_path(&self, name: &str) -> String {
        let path = std::path::Path::new(&self.base).join(name.replace('\\', "/"));
        e2e_core::fs::normalize_path(&path).to_string_lossy().replace('\\', "/")
    }
}

impl Explore {
    /// The settings that `graph.toml` can reference.
    pub(crate) fn list_settings(&self) -> [(&'static str, String); 8] {
        let paths = &self.paths;
        let default_requirements =
            || paths.resolve_path(&format!("{}/existing-requirements.md", paths.requirements));
        [
            ("explore", paths.base.clone()),
            ("exploreRequirements", paths.resolve_path(&paths.requirements)),
            (
                "exploreOwnRequirements",
                self.requirements.clone().unwrap_or_else(default_requirements),
            ),
            ("explorePlan", paths.resolve_path(&paths.plan)),
            ("exploreCases", paths.resolve_path(&paths.test_cases)),
            ("exploreScripts", paths.resolve_path(&paths.test_scripts)),
            ("exploreReports", paths.resolve_path(&paths.reports)),
            ("exploreSelection", format!("{:?} {}", self.grep, self.allow_writes)),
        ]
    }
}
