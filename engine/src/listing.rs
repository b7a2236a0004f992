//! Discovers the keys that have at least one file.

use std::collections::BTreeSet;
use std::path::Path;

use e2e_core::{check_key, fs};

use crate::pattern;
use crate::spec::{Kind, Source, Spec};

/// Every name that might be a key. One with nothing to build expands to nodes that are not reported.
pub(crate) fn list_candidate_keys(root: &Path, spec: &Spec, lock_directory: &str) -> Vec<String> {
    let mut locations = BTreeSet::from([(lock_directory, "", "")]);
    for (id, rule) in spec.rules.iter().enumerate() {
        if matches!(rule.kind, Kind::Authored | Kind::Captured) && spec.has_consumers(id) {
            locations.extend(rule.patterns().filter_map(pattern::split_key_directory));
        }
        locations.extend(rule.inputs.iter().filter_map(|input| match &input.source {
            Source::File(path) if path != pattern::KEY => pattern::split_key_directory(path),
            _ => None,
        }));
    }
    let mut keys = Vec::new();
    for (directory, prefix, suffix) in locations {
        let names = fs::list_entry_names(&root.join(directory));
        keys.extend(
            names.iter().filter_map(|name| {
                Some(name.strip_prefix(prefix)?.strip_suffix(suffix)?.to_owned())
            }),
        );
    }
    // Shorter first, so that PROJ-9 comes before PROJ-10.
    keys.sort_unstable_by(|a, b| {
        (get_project_prefix(a), a.len(), a).cmp(&(get_project_prefix(b), b.len(), b))
    });
    keys.dedup();
    keys.retain(|key| check_key(key).is_ok());
    keys
}

fn get_project_prefix(key: &str) -> &str {
    key.trim_end_matches(|c: char| c.is_ascii_digit())
}
