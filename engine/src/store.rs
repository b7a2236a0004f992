//! The cache: blobs named by their hash, and the records of the actions that made them.
//!
//! Anything here may be deleted or corrupted at any time. Reads are verified, and corruption is a miss.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use e2e_core::{Digest, Result, fs};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::manifest::Manifest;

/// Enough to switch between a few branches without running anything again.
const RECORDS_PER_NODE: usize = 6;
pub(crate) const RECORD_TABLE: &str = "records-v1";
pub(crate) const BLOB_DIRECTORY: &str = "blobs";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Artifact {
    /// The digest that consumers compare; see [`Digest::hash_content`].
    pub digest: Digest,
    pub blob: Digest,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub key: Digest,
    /// JSON, parsed only when a difference has to be explained.
    pub manifest: String,
    pub reads: Vec<(String, Option<Digest>)>,
    /// One entry for each of the rule's outputs.
    pub outputs: Vec<Option<Artifact>>,
    pub failed: bool,
    pub qualifier: Option<String>,
    pub unix_seconds: i64,
    /// The summary, warnings and details as JSON, if they are reported again while the result is fresh.
    pub annotations: Option<String>,
}

impl Record {
    pub fn parse_manifest(&self) -> Manifest {
        serde_json::from_str(&self.manifest).unwrap_or_default()
    }

    pub fn get_output(&self, port: usize) -> Option<Artifact> {
        self.outputs.get(port).copied().flatten()
    }

    pub fn format_date(&self) -> String {
        let time = jiff::Timestamp::from_second(self.unix_seconds).unwrap_or_default();
        time.strftime("%Y-%m-%d %H:%M UTC").to_string()
    }
}

/// A node's records, the latest first.
pub(crate) type History = Vec<Arc<Record>>;

#[derive(Debug, Clone)]
pub(crate) struct BlobStore {
    directory: PathBuf,
}

impl BlobStore {
    pub fn put(&self, bytes: &[u8]) -> Result<Artifact> {
        let artifact =
            Artifact { digest: Digest::hash_content(bytes), blob: Digest::hash_bytes(bytes) };
        fs::write(&self.get_path(artifact.blob), bytes)?;
        Ok(artifact)
    }

    pub fn get(&self, blob: Digest) -> Option<Vec<u8>> {
        std::fs::read(self.get_path(blob)).ok().filter(|bytes| Digest::hash_bytes(bytes) == blob)
    }

    fn get_path(&self, blob: Digest) -> PathBuf {
        self.directory.join(blob.to_string())
    }

    fn get_size(&self, blob: Digest) -> u64 {
        std::fs::metadata(self.get_path(blob)).map_or(0, |metadata| metadata.len())
    }
}

#[derive(Debug, Serialize)]
pub struct CacheEntry {
    pub node: String,
    pub key: Digest,
    pub date: String,
    pub failed: bool,
    pub bytes: u64,
}

#[derive(Debug, Default, Clone, Copy, Serialize)]
pub struct CacheSize {
    pub files: u64,
    pub bytes: u64,
}

impl CacheSize {
    pub(crate) fn from_directories(directories: &[PathBuf]) -> Self {
        let walk = |directory| ignore::WalkBuilder::new(directory).standard_filters(false).build();
        let files = directories.iter().flat_map(walk).flatten();
        let sizes =
            files.filter_map(|entry| entry.metadata().ok()).filter(|metadata| metadata.is_file());
        sizes.fold(Self::default(), |size, metadata| Self {
            files: size.files + 1,
            bytes: size.bytes + metadata.len(),
        })
    }
}

pub(crate) struct Store {
    pub blobs: BlobStore,
    table_path: PathBuf,
    histories: FxHashMap<String, History>,
    is_dirty: bool,
    has_dropped_records: bool,
}

impl Store {
    pub fn open(cache: &Path) -> Self {
        let store = Self::new_empty(cache);
        Self { histories: fs::read_table(&store.table_path), ..store }
    }

    pub fn new_empty(cache: &Path) -> Self {
        Self {
            blobs: BlobStore { directory: cache.join(BLOB_DIRECTORY) },
            histories: FxHashMap::default(),
            table_path: cache.join(RECORD_TABLE),
            is_dirty: false,
            has_dropped_records: false,
        }
    }

    pub fn get_history(&self, node: &str) -> History {
        self.histories.get(node).cloned().unwrap_or_default()
    }

    /// Makes `record` the node's latest. It replaces any earlier result for the same inputs.
    pub fn promote_record(&mut self, node: &str, record: Arc<Record>) {
        self.remove_record(node, &record);
        let history = self.histories.entry(node.to_owned()).or_default();
        history.insert(0, record);
        self.has_dropped_records |= history.len() > RECORDS_PER_NODE;
        history.truncate(RECORDS_PER_NODE);
    }

    pub fn remove_record(&mut self, node: &str, record: &Record) {
        if let Some(history) = self.histories.get_mut(node) {
            let before = history.len();
            history.retain(|other| (other.key, &other.reads) != (record.key, &record.reads));
            self.has_dropped_records |= history.len() < before;
        }
        self.is_dirty = true;
    }

    pub fn save_records(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_dirty) {
            fs::write_table(&self.table_path, &self.histories)
        } else {
            Ok(())
        }
    }

    /// Saves, and deletes the blobs of dropped records. No action may be running.
    pub fn close(&mut self) -> Result<()> {
        self.save_records()?;
        if std::mem::take(&mut self.has_dropped_records) {
            let records = self.histories.values().flatten();
            let live: FxHashSet<String> = records
                .flat_map(|record| record.outputs.iter().flatten())
                .map(|artifact| artifact.blob.to_string())
                .collect();
            for name in fs::list_entry_names(&self.blobs.directory)
                .iter()
                .filter(|name| !live.contains(*name))
            {
                fs::remove(&self.blobs.directory.join(name))?;
            }
        }
        Ok(())
    }

    /// Keeps only each node's latest record and its latest success.
    pub fn collect_garbage(&mut self) -> Result<()> {
        for history in self.histories.values_mut() {
            let success =
                history.iter().find(|record| !record.failed).filter(|_| history[0].failed).cloned();
            history.truncate(1);
            history.extend(success);
        }
        (self.is_dirty, self.has_dropped_records) = (true, true);
        self.close()
    }

    pub fn list_entries(&self) -> Vec<CacheEntry> {
        let records = self
            .histories
            .iter()
            .flat_map(|(node, history)| history.iter().map(move |record| (node, record)));
        let mut entries: Vec<CacheEntry> = records
            .map(|(node, record)| CacheEntry {
                node: node.clone(),
                key: record.key,
                date: record.format_date(),
                failed: record.failed,
                bytes: record
                    .outputs
                    .iter()
                    .flatten()
                    .map(|artifact| self.blobs.get_size(artifact.blob))
                    .sum(),
            })
            .collect();
        entries.sort_by(|a, b| a.node.cmp(&b.node));
        entries
    }
}
