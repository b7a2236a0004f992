//! The history of local repairs, so that a repair which the user reverted is not applied again.
//!
//! It is kept out of git on purpose: `git checkout .` is how most repairs are undone.

use std::path::Path;

use e2e_core::{Result, fs, version};
use e2e_engine::PostPublishHook;
use serde::{Deserialize, Serialize};

use crate::source::patch::Change;

const VERSION: u32 = 1;
const HISTORY_FILE: &str = ".e2e-ai/healing/repairs.json";

#[derive(Default, Serialize, Deserialize)]
pub struct RepairHistory {
    version: u32,
    /// Oldest first.
    pub repairs: Vec<RepairEntry>,
    /// Maps each repaired selector to its replacement, to find a step in a baseline recorded after the repair.
    #[serde(default)]
    pub selectors: std::collections::BTreeMap<String, String>,
    /// Rejections are ignored in this run.
    #[serde(skip)]
    is_forced: bool,
}

#[derive(Serialize, Deserialize)]
pub struct RepairEntry {
    pub file: String,
    #[serde(default)]
    pub line: usize,
    pub from: String,
    pub to: String,
    #[serde(default)]
    pub reason: String,
    element: String,
    /// The occurrence counts of `from` and `to` in the healed file.
    counts: (usize, usize),
}

impl RepairEntry {
    /// `healed` is the new text of the change's file.
    pub fn new(change: &Change, healed: &str) -> Self {
        Self {
            file: change.file.clone(),
            line: change.line,
            reason: change.reason.clone(),
            from: change.from.clone(),
            to: change.to.clone(),
            element: change.element.clone(),
            counts: (healed.matches(&change.from).count(), healed.matches(&change.to).count()),
        }
    }

    fn key(&self) -> [&str; 3] {
        [&self.file, &self.from, &self.element]
    }
}

impl RepairHistory {
    #[expect(clippy::disallowed_methods, reason = "a revision is never cached")]
    pub fn open(root: &Path, is_forced: bool) -> Result<Self> {
        let json = fs::read(&root.join(HISTORY_FILE))?.unwrap_or_default();
        let stored = version::read_json(&json, HISTORY_FILE, VERSION)?;
        Ok(Self { version: VERSION, is_forced, ..stored.unwrap_or_default() })
    }

    pub fn was_rejected(&self, change: &Change) -> bool {
        let count = |part: &str| change.source.text.matches(part).count();
        let is_undone = |entry: &RepairEntry| {
            count(&entry.to) < entry.counts.1
                && (entry.from.is_empty() || count(&entry.from) > entry.counts.0)
        };
        let key: [&str; 3] = [&change.file, &change.from, &change.element];
        !self.is_forced && self.repairs.iter().any(|it| it.key() == key && is_undone(it))
    }

    /// Adds `entries` after their files are written, so that a repair lost to a kill does not count as reverted.
    pub fn build_post_publish_hook(
        root: &Path,
        entries: Vec<RepairEntry>,
    ) -> Option<PostPublishHook> {
        let (root, has_entries) = (root.to_owned(), !entries.is_empty());
        let add = move || {
            let mut history = Self::open(&root, false)?;
            for entry in entries {
                history.repairs.retain(|existing| existing.key() != entry.key());
                history.repairs.push(entry);
            }
            history.save(&root)
        };
        has_entries.then(|| PostPublishHook(Box::new(add)))
    }

    pub fn save(&self, root: &Path) -> Result<()> {
        fs::write(&root.join(HISTORY_FILE), format!("{:#}\n", serde_json::json!(self)))
    }
}
