//! What a build did, or would do, node by node.

use std::collections::BTreeMap;

use e2e_core::{Digest, Error, ErrorKind};
use serde::Serialize;

use crate::Kind;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Its action ran in this build.
    Ran,
    /// Its files were restored from the store.
    Restored,
    Fresh,
    /// It needs to run, and this build did not run it.
    Stale,
    /// It was pinned at whatever output it has.
    Cut,
    /// A new version is pending for a file that has manual edits.
    Proposed,
    Failed,
    /// A dependency failed or is stale.
    Blocked,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            State::Ran => "ran",
            State::Restored => "restored",
            State::Fresh => "fresh",
            State::Stale => "stale",
            State::Cut => "cut",
            State::Proposed => "proposed",
            State::Failed => "failed",
            State::Blocked => "blocked",
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub rule: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub kind: Kind,
    pub outputs: Vec<String>,
    pub state: State,
    /// Why the node is in this state; for one that ran, why it had to.
    pub reason: String,
    /// The outcome of running it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// The file that contains the proposed version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal: Option<String>,
    /// The path of the replaced version's backup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub millis: Option<u64>,
    /// Set only by `explain`, as is `recipe`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<InputReport>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub recipe: BTreeMap<String, String>,
    /// It is fresh, but `--upgrade` would regenerate it.
    #[serde(skip)]
    pub has_older_recipe: bool,
    /// A revision that runs after each generation, and changed no file.
    #[serde(skip)]
    pub is_noop: bool,
}

impl NodeReport {
    pub fn new(rule: &str, kind: Kind, state: State, reason: String) -> Self {
        Self {
            rule: rule.to_owned(),
            key: None,
            kind,
            outputs: Vec::new(),
            state,
            reason,
            summary: None,
            warnings: Vec::new(),
            error: None,
            proposal: None,
            backup: None,
            details: None,
            millis: None,
            inputs: Vec::new(),
            recipe: BTreeMap::new(),
            has_older_recipe: false,
            is_noop: false,
        }
    }

    pub fn name(&self) -> String {
        self.key.as_ref().map_or_else(|| self.rule.clone(), |key| format!("{} {key}", self.rule))
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct InputReport {
    /// The file's path, or the input's label when it has no file.
    pub name: String,
    /// The digest that the node last consumed.
    pub recorded: Option<Digest>,
    pub current: Option<Digest>,
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub nodes: Vec<NodeReport>,
    pub model_calls: u32,
    /// Filled by the host, as the next two are.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The calls that the stale nodes of a dry run would make.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned_model_calls: Option<u32>,
}

impl Report {
    /// The highest-priority error kind. With `is_stale_error`, a stale authored or revision node counts as an error.
    pub fn find_error_kind(&self, is_stale_error: bool) -> Option<ErrorKind> {
        let get_error_kind = |node: &NodeReport| match node.state {
            State::Failed => {
                Some(node.error.as_ref().map_or(ErrorKind::Failed, |error| error.kind))
            }
            State::Proposed => Some(ErrorKind::Stale),
            State::Stale
                if is_stale_error && matches!(node.kind, Kind::Authored | Kind::Revision) =>
            {
                Some(ErrorKind::Stale)
            }
            _ => None,
        };
        self.nodes.iter().filter_map(get_error_kind).max()
    }
}
