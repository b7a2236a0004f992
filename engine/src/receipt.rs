//! Receipts: the committed record of what an authored file was generated from.
//!
//! A receipt is first written as a draft in the cache, then its file is replaced, then the receipt
//! is written to the lock directory. After a crash, a draft whose file was published becomes its receipt.

use std::collections::BTreeMap;
use std::path::Path;

use e2e_core::{Digest, Error, Result, fs};
use serde::{Deserialize, Serialize};

use crate::manifest::Inputs;

const FORMAT_VERSION: u32 = 1;

/// The fields are in alphabetical order, which is their order in the file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// The inputs whose digests are aliases. Empty in memory, where they are resolved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliased: Vec<String>,
    /// What the rule wrote, before any revision.
    pub base: Digest,
    /// The digest of the file as generated, without manual edits.
    pub generated: Digest,
    pub inputs: Inputs,
    /// Notes from revisions, passed to the rule when it runs again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<serde_json::Value>,
    pub output: String,
    pub recipe: BTreeMap<String, String>,
    /// The revisions that have processed this generation, with their recipes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub revisions: BTreeMap<String, BTreeMap<String, String>>,
    pub version: u32,
}

impl Receipt {
    pub fn new(output: &str, content: Digest, manifest: crate::manifest::Manifest) -> Self {
        Self {
            aliased: Vec::new(),
            base: content,
            generated: content,
            inputs: manifest.inputs,
            notes: Vec::new(),
            output: output.to_owned(),
            recipe: manifest.recipe,
            revisions: BTreeMap::new(),
            version: FORMAT_VERSION,
        }
    }

    pub fn read(root: &Path, path: &str) -> Result<Option<Self>> {
        let Some(bytes) = fs::read(&root.join(path))? else { return Ok(None) };
        let parsed = e2e_core::version::read_json(&bytes, path, FORMAT_VERSION)?;
        parsed.map(Some).map_err(|error| {
            Error::input(format!("{path} is not a valid receipt: {error}"))
                .hint("After a merge conflict, take the same side as for the file it describes. Or delete it, and that file counts as hand-written.")
        })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        fs::write(path, serde_json::to_string_pretty(self).expect("a receipt is plain data") + "\n")
    }
}

/// Where the engine keeps its files, relative to the project's root.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub state: String,
}

impl Layout {
    pub fn cache_directory(&self) -> String {
        format!("{}/cache", self.state)
    }

    pub fn receipt_directory(&self) -> String {
        format!("{}/lock", self.state)
    }

    /// Outside the cache, so that clearing the cache hides no edit to a recording.
    pub fn aliases(&self) -> String {
        format!("{}/.private/aliases", self.state)
    }

    pub fn draft_directory(&self) -> String {
        format!("{}/cache/drafts", self.state)
    }

    pub fn proposal_directory(&self) -> String {
        format!("{}/proposals", self.state)
    }

    /// No key starts with a dot, so no node's proposal has this path.
    pub fn edit_store(&self) -> String {
        format!("{}/.edits.json", self.proposal_directory())
    }

    pub fn legacy_edit_store(&self) -> String {
        format!("{}/healing/proposals.json", self.state)
    }

    pub fn backup_directory(&self) -> String {
        format!("{}/backups", self.state)
    }

    /// Copies a file that is about to be replaced, and returns the copy's path.
    pub fn back_up_file(&self, root: &Path, path: &str) -> Result<Option<String>> {
        let Some(bytes) = fs::read(&root.join(path))? else { return Ok(None) };
        let timestamp = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let relative_path = crate::pattern::normalize_path(&path.replace("../", ""));
        // The suffix keeps test runners from collecting a backed-up test.
        let backup = format!(
            "{}/{}.{timestamp}-{:.8}.bak",
            self.backup_directory(),
            relative_path.trim_start_matches('/'),
            Digest::hash_bytes(&bytes).to_string()
        );
        fs::write_durably(&root.join(&backup), bytes)?;
        Ok(Some(backup))
    }

    /// The receipt and the draft of the [`crate::EditableFile`] at `path`.
    pub fn get_local_receipt_paths(&self, path: &str) -> [String; 2] {
        let stem = format!("{}/.private/receipts/{}", self.state, Digest::hash_bytes(path));
        [format!("{stem}.json"), format!("{stem}.draft")]
    }

    pub fn get_receipt_path(&self, rule: &str, key: Option<&str>) -> String {
        format!("{}/{}.json", self.receipt_directory(), format_node_path(rule, key))
    }

    pub fn get_draft_path(&self, rule: &str, key: Option<&str>) -> String {
        format!("{}/{}", self.draft_directory(), Digest::hash_bytes(format_node_path(rule, key)))
    }

    pub fn get_proposal_receipt_path(&self, rule: &str, key: Option<&str>) -> String {
        format!("{}/{}.json", self.proposal_directory(), format_node_path(rule, key))
    }

    /// The suffix keeps test runners from collecting a proposed test.
    pub fn get_proposal_path(&self, rule: &str, key: Option<&str>) -> String {
        format!("{}/{}.proposed", self.proposal_directory(), format_node_path(rule, key))
    }
}

fn format_node_path(rule: &str, key: Option<&str>) -> String {
    key.map_or_else(|| rule.to_owned(), |key| format!("{key}/{rule}"))
}
