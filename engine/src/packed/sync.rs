//! Syncs a pack with the shared cache, where one request per item would cost more than computing the item.
//!
//! Results are transferred in chunks: a full one with every entry that a machine had in use, then incremental ones
//! from later builds. A machine fetches each chunk once. At `MAX_CHUNKS` it uploads a full one again, which starts a
//! new generation. Each name begins with its generation, since S3's timestamps have one-second resolution and cannot
//! order the chunks.

use std::path::{Path, PathBuf};

use e2e_core::{Digest, Result, SharedCache, fs};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::pack::{Pack, Segment};

const FULL_CHUNK_MARKER: &str = "-all-";
const MAX_CHUNKS: usize = 32;

pub(crate) struct PackSync<'c> {
    cache: &'c dyn SharedCache,
    directory: String,
    /// Lists the chunks that this machine has fetched or sent.
    log: PathBuf,
    generation: u64,
    /// The chunks of that generation. Empty when this machine has to start it.
    chunks: Vec<String>,
    /// The cache is known to contain every result that this machine computed earlier.
    is_synchronized: bool,
    pub fetched: Pack,
}

impl<'c> PackSync<'c> {
    pub fn open(
        cache: &'c dyn SharedCache,
        recipe: Digest,
        pack: &Path,
        rule: &str,
        should_reset: bool,
    ) -> Self {
        let (directory, log) =
            (format!("packs-v2/{recipe}"), pack.with_file_name(format!("{rule}.shared")));
        let mut chunks = cache.list_entries(&directory);
        let newest = chunks.iter().filter_map(|name| parse_generation(name)).max().unwrap_or(0);
        chunks.retain(|name| !should_reset && parse_generation(name) == Some(newest));
        let synced_names =
            std::fs::read_to_string(&log).ok().filter(|_| pack.exists()).unwrap_or_default();
        let is_synced = |name: &String| synced_names.lines().any(|line| line == name);
        let is_synchronized = chunks.iter().any(is_synced);
        let fetch =
            |name: &String| if is_synced(name) { Some(Vec::new()) } else { cache.get(name) };
        let contents: Vec<_> = chunks.par_iter().map(fetch).collect();
        let has_full_chunk = chunks
            .iter()
            .zip(&contents)
            .any(|(name, it)| name.contains(FULL_CHUNK_MARKER) && it.is_some());
        let generation = if has_full_chunk && chunks.len() < MAX_CHUNKS {
            newest
        } else {
            chunks.clear();
            newest.saturating_add(1)
        };
        let fetched = Pack::from_segments(contents.into_iter().flatten());
        Self { cache, directory, log, generation, chunks, is_synchronized, fetched }
    }

    /// Uploads the entries of `in_use` that the cache is missing. `new_keys` were not in the pack before.
    pub fn upload_missing(
        mut self,
        pack: &Pack,
        in_use: &[Digest],
        new_keys: &[Digest],
    ) -> Result<()> {
        let is_full = self.chunks.is_empty();
        let (mut segment, mut sent) = (Segment::new(), FxHashSet::default());
        let keys = if self.is_synchronized && !is_full { new_keys } else { in_use };
        for &key in keys.iter().filter(|&&key| is_full || self.fetched.find_digest(key).is_none()) {
            if let Some((digest, result)) = pack.find_entry(key)
                && sent.insert(key)
                && !self.cache.contains_secret(result)
            {
                segment.add_entry(key, digest, result);
            }
        }
        if let Some(chunk) = segment.into_sealed() {
            let kind = if is_full { FULL_CHUNK_MARKER } else { "-" };
            let name = format!(
                "{}/{}{kind}{}",
                self.directory,
                self.generation,
                Digest::hash_bytes(&chunk)
            );
            if !self.cache.put(&name, &chunk) {
                // The next build compares all of its entries with the cache.
                return fs::remove(&self.log);
            }
            self.chunks.push(name);
        }
        fs::write(&self.log, self.chunks.join("\n"))
    }
}

fn parse_generation(name: &str) -> Option<u64> {
    name.rsplit('/').next()?.split_once('-')?.0.parse().ok()
}
