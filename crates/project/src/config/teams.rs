//! The config of `test --affected` and of the shared cache.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Env;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Affected {
    /// Globs of files that no test can depend on.
    pub ignore: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct SharedCache {
    /// `s3://…`, `gs://…`, `az://…`, or a directory.
    pub url: Option<String>,
    pub read_only: bool,
    /// Without credentials in the environment, request the instance's from the cloud metadata service.
    pub instance_credentials: bool,
}

impl SharedCache {
    pub(super) fn apply_env(&mut self, env: &Env) {
        let is_off =
            |value: &str| ["0", "false", "off"].contains(&value.trim().to_lowercase().as_str());
        let url = env.get("E2E_AI_SHARED_CACHE").or(self.url.take());
        self.url =
            url.map(|url| url.trim().to_owned()).filter(|url| !url.is_empty() && !is_off(url));
        let read_only = env.get("E2E_AI_SHARED_CACHE_READ_ONLY");
        self.read_only = read_only.map_or(self.read_only, |value| !is_off(&value));
    }
}
