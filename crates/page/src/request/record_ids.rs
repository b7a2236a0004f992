//! The record ids that occurred in a baseline run, grouped by collection.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use url::Url;

use super::body::parse_fields;
use super::is_id_segment;
use super::signature::is_id_field;

const MAX_IDS_PER_COLLECTION: usize = 1000;

/// It distinguishes the id of a record that the test creates in each run from the id of another record.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RecordIds(BTreeMap<String, BTreeSet<String>>);

impl RecordIds {
    /// Ignores a `value` that is not an id.
    pub fn add_id(&mut self, collection: &str, value: &str) {
        if is_id_segment(value) {
            let ids = self.0.entry(collection.to_owned()).or_default();
            ids.extend((ids.len() < MAX_IDS_PER_COLLECTION).then(|| value.to_owned()));
        }
    }

    pub fn add_url(&mut self, url: &Url) {
        let segments: Vec<&str> = url.path().split('/').collect();
        segments.windows(2).for_each(|pair| self.add_id(pair[0], pair[1]));
        for (name, value) in url.query_pairs().filter(|(name, _)| is_id_field(name)) {
            self.add_id(&format!("{}?{name}", url.path()), &value);
        }
    }

    /// Adds the `id` fields of a JSON response from `url`.
    pub fn add_response(&mut self, url: &Url, body: &str) {
        let resource =
            url.path().rsplit('/').find(|segment| !segment.is_empty() && !is_id_segment(segment));
        for (path, value) in
            parse_fields(body, false).iter().filter(|(field, _)| is_id_field(field))
        {
            let mut names = path.rsplit('.').filter(|name| name.parse::<usize>().is_err());
            let is_own_id = names.next().is_some_and(|name| matches!(name, "id" | "_id" | "uuid"));
            let parent = names.find(|name| !matches!(*name, "data" | "results" | "node" | "edges"));
            if let (true, Some(collection)) = (is_own_id, parent.or(resource)) {
                self.add_id(collection, value);
            }
        }
    }

    /// Whether both ids occurred in the baseline as different records of one collection.
    pub(super) fn are_siblings(&self, first_id: &str, second_id: &str) -> bool {
        self.0.values().any(|ids| ids.contains(first_id) && ids.contains(second_id))
    }
}
