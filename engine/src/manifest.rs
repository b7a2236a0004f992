//! A node's recorded inputs and recipe, and the comparison that produces every rerun reason.

use std::collections::BTreeMap;

use e2e_core::Digest;
use serde::{Deserialize, Serialize};

/// One input, as a node consumed it. No digest means that it was absent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RecordedInput {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// For a stored result, its source files. These let a clone with no cache check it for staleness.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[serde(rename = "through")]
    pub sources: Inputs,
}

/// By label. A file that an action chose to read has the label `./path`.
pub(crate) type Inputs = BTreeMap<String, RecordedInput>;

pub(crate) const READ_PREFIX: &str = "./";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub inputs: Inputs,
    pub recipe: BTreeMap<String, String>,
}

impl Manifest {
    /// The key of a result in the store.
    pub fn compute_key(&self) -> Digest {
        let inputs = self.inputs.iter().flat_map(|(label, input)| {
            let digest = input.digest.map_or(Vec::new(), |digest| digest.to_bytes().to_vec());
            [label.as_bytes().to_vec(), input.path.clone().unwrap_or_default().into_bytes(), digest]
        });
        let recipe = self
            .recipe
            .iter()
            .flat_map(|(name, value)| [name.clone().into_bytes(), value.clone().into_bytes()]);
        Digest::hash_parts(inputs.chain(recipe))
    }
}

/// The differences between `recorded` and `current`, one phrase each.
pub(crate) fn diff_inputs(recorded: &Inputs, current: &Inputs) -> Vec<String> {
    let labels =
        current.keys().chain(recorded.keys().filter(|label| !current.contains_key(*label)));
    let change = |label: &String| {
        let (before, now) = (recorded.get(label), current.get(label));
        let verb = match (before.and_then(|input| input.digest), now.and_then(|input| input.digest))
        {
            (before, now) if before == now => return None,
            (None, _) => "is new",
            (_, None) => "was removed",
            _ if before.zip(now).is_some_and(|(before, now)| before.path != now.path) => "is new",
            _ => "changed",
        };
        let path = now.into_iter().chain(before).find_map(|input| input.path.as_deref());
        Some(format!("{} {verb}", path.unwrap_or(label.trim_start_matches(READ_PREFIX))))
    };
    labels.filter_map(change).collect()
}

/// As [`diff_inputs`], for recipes. An entry that only one side has counts as unchanged, so that
/// a release which records more does not mark every file as outdated.
pub(crate) fn diff_recipes(
    recorded: &BTreeMap<String, String>,
    current: &BTreeMap<String, String>,
) -> Vec<String> {
    let changed = current
        .iter()
        .filter(|(name, value)| recorded.get(*name).is_some_and(|before| before != *value));
    changed.map(|(name, _)| format!("{name} changed")).collect()
}

/// Joins reasons into one line of bounded length.
pub(crate) fn join_reasons(reasons: &[String]) -> String {
    const MAX_DISPLAYED_REASONS: usize = 3;
    match reasons.len().saturating_sub(MAX_DISPLAYED_REASONS) {
        0 => reasons.join(", "),
        omitted_count => {
            format!("{} and {omitted_count} more", reasons[..MAX_DISPLAYED_REASONS].join(", "))
        }
    }
}
