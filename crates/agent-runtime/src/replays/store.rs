//! Replay storage: one file for each step, so that workers and branches never share one.

#![expect(clippy::disallowed_methods, reason = "a goal step is not an action")]

use std::path::Path;

use e2e_core::{Digest, Result, fs};
use e2e_project::{Project, STATE_DIRECTORY, ignores};
use serde_json::json;

use super::format::Replay;
use crate::values::Values;
use crate::wire::Step;

const MAX_NAME_BYTES: usize = 48;

/// The identity of a step. It excludes the model, and the values of secrets and of varying params.
pub fn compute_key(root: &Path, step: &Step, values: &Values) -> Digest {
    let file = fs::canonicalize(&step.test.file).unwrap_or_else(|_| step.test.file.clone());
    let hidden_names: Vec<&String> = step.varying.keys().chain(step.secrets.keys()).collect();
    let goal = values
        .redact_outside_placeholders(&step.goal)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let parts = [
        fs::get_relative_path(root, &file),
        step.test.title.clone(),
        step.test.project.clone(),
        goal,
    ];
    Digest::hash_bytes(json!([parts, values.plain, hidden_names]).to_string())
}

fn to_slug(text: &str) -> String {
    let words = text
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|it| !it.is_empty());
    let slug = words.collect::<Vec<_>>().join("-").to_lowercase();
    let slug = slug[..slug.len().min(MAX_NAME_BYTES)].trim_end_matches('-');
    if slug.is_empty() { "goal".into() } else { slug.into() }
}

/// Relative to the root. `occurrence_index` counts the test's earlier steps with this key.
pub fn build_path(step: &Step, key: Digest, occurrence_index: usize) -> String {
    let file = step.test.file.file_stem().unwrap_or_default().to_string_lossy();
    let id = Digest::hash_parts([key.to_string(), occurrence_index.to_string()]).to_string();
    format!(
        "{STATE_DIRECTORY}/replays/{}/{}-{}.json",
        to_slug(&file),
        to_slug(&step.test.title),
        &id[..12]
    )
}

/// The error says why the file cannot be used.
pub fn load_replay(root: &Path, path: &str) -> Result<Option<Replay>, String> {
    let text = fs::read_text(root, path).map_err(|error| error.message)?;
    text.as_deref().map(Replay::parse).transpose()
}

/// A change to a replay file, applied once a check has passed.
pub struct PendingReplay {
    pub path: String,
    /// `None` deletes the file: it performs a wrong action, and there is no replacement.
    pub replay: Option<Replay>,
}

impl PendingReplay {
    pub fn commit_to_disk(&self, project: &Project) -> Result<()> {
        let file = project.root.join(&self.path);
        let Some(text) = self.replay.as_ref().map(Replay::to_text) else {
            return fs::remove(&file);
        };
        ignores::protect_state(project)?;
        let old = project.read_text(&self.path).ok().flatten();
        if old.as_ref() == Some(&text) { Ok(()) } else { fs::write(&file, text) }
    }
}
