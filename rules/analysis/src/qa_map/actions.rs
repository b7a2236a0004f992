//! The `outline`, `features` and `analyze` rules.

use std::collections::BTreeMap;

use e2e_core::Result;
use e2e_engine::{Action, ActionResult, Item, Job, encode_item_list};
use serde::Serialize;

use crate::qa_map::{QaMap, draft_feature_map, outline, read_json};
use crate::scan::model::{self, Scan};

const RESCAN_HINT: &str = "Regenerate it with `e2e-ai scan`.";
const REBUILD_HINT: &str = "Run `e2e-ai cache clear`, and analyze again.";

fn serialize_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("plain data")
}

/// Emits each feature's outline as a separate item for the `features` rule.
pub struct Outlines;

impl Action for Outlines {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let (path, bytes) =
            (job.get_required_path("scan")?, job.read_bytes("scan")?.unwrap_or_default());
        let scan: Scan = read_json(&bytes, path, "a scan", RESCAN_HINT).or_else(|error| {
            let header: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
            crate::qa_map::reject_newer_version(path, header["version"].as_str(), model::VERSION)
                .and(Err(error))
        })?;
        drop(bytes);
        crate::qa_map::reject_newer_version(path, Some(&scan.version), model::VERSION)?;
        let items: Vec<_> = outline::build_outlines(&scan)
            .iter()
            .map(|outline| (outline.id.clone(), serialize_json(outline)))
            .collect();
        Ok(ActionResult::from_bytes(encode_item_list(&items)))
    }
}

/// Drafts one feature's part of the map, as JSON.
pub struct Features {
    pub with_scenarios: bool,
}

impl Features {
    pub fn draft_map(&self, item: Item) -> Result<QaMap> {
        let mut feature_map =
            draft_feature_map(&read_json(item.bytes, item.name, "an outline", REBUILD_HINT)?);
        feature_map.scenarios.retain(|_| self.with_scenarios);
        Ok(feature_map)
    }
}

impl Action for Features {
    fn run_item(&self, _: &Job, item: Item) -> Result<ActionResult> {
        Ok(ActionResult::from_bytes(serialize_json(&self.draft_map(item)?)))
    }

    fn get_recipe(&self) -> BTreeMap<String, String> {
        [("scenarios".into(), self.with_scenarios.to_string())].into()
    }
}

/// Merges the per-feature maps and validates the result.
pub struct Analyze;

impl Action for Analyze {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let feature_maps = job
            .get_packed_results()?
            .list_results()
            .into_iter()
            .map(|(id, feature_map)| read_json(feature_map, id, "a QA map", REBUILD_HINT));
        let map = QaMap::merge_feature_maps(feature_maps.collect::<Result<Vec<_>>>()?);
        map.check_integrity("the analyzer's result")?;
        let (summary, details) = crate::scan::summarize_counts(&[
            ("features", map.features.len()),
            ("workflows", map.workflows.len()),
            ("components", map.components.len()),
            ("scenarios", map.scenarios.len()),
        ]);
        Ok(ActionResult {
            summary,
            details,
            warnings: Vec::from_iter(
                map.features
                    .is_empty()
                    .then(|| "the scan has no routes or components, so the map is empty".into()),
            ),
            has_persistent_summary: true,
            ..ActionResult::from_bytes(
                serde_json::to_string_pretty(&map).expect("plain data") + "\n",
            )
        })
    }
}
