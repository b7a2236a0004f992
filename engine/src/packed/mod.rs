//! A `foreach` rule with no `out`: thousands of small nodes that the graph represents as one.
//!
//! For staleness it has one input, the digest of all items, and one output, the index of their results. When that
//! input changes, each item is looked up here by its own key, and only those with no result in the pack run.

mod pack;
mod run;
mod sync;

use std::sync::Arc;

use e2e_core::{Digest, Error, Result};
use rayon::prelude::*;

use self::pack::Pack;
pub(crate) use self::run::{PackedJob, PackedRun};
use crate::files::DigestCache;
use crate::walk::ListedFile;

/// The label of a packed rule's items, among its inputs.
pub(crate) const ITEMS: &str = "items";
/// A packed rule's outputs: each item's name with the digest of its result, and with that of its content.
pub(crate) const OUTPUTS: [&str; 2] = ["out", "seen"];
/// The number of items that one thread processes at a time.
const BATCH_SIZE: usize = 128;

/// One file of a glob, or one entry of an [`encode_item_list`].
#[derive(Debug, Clone, Copy)]
pub struct Item<'a> {
    pub name: &'a str,
    /// A larger file is truncated to [`e2e_core::fs::MAX_TEXT_BYTES`] + 1 bytes.
    pub bytes: &'a [u8],
}

/// The output of a rule that another rule's `foreach` names.
pub fn encode_item_list(items: &[(String, Vec<u8>)]) -> Vec<u8> {
    postcard::to_vec(items).expect("plain data")
}

/// Names with a digest each.
type Index<'a> = Vec<(&'a str, Digest)>;

fn encode_index<'a>(entries: impl Iterator<Item = (&'a str, Digest)>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(entries.size_hint().0 * 128);
    for (name, digest) in entries {
        bytes.extend(digest.to_bytes());
        bytes.extend((name.len() as u32).to_le_bytes());
        bytes.extend(name.as_bytes());
    }
    bytes
}

fn decode_index(mut bytes: &[u8]) -> Index<'_> {
    let next = || {
        let (digest, rest) = bytes.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let name;
        (name, bytes) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some((str::from_utf8(name).ok()?, Digest::from_bytes(*digest)))
    };
    std::iter::from_fn(next).collect()
}

/// The files of a glob, as a single input.
#[derive(Clone)]
pub(crate) struct FileSet {
    pub files: Vec<ListedFile>,
    /// False when there is no record to compare with, so that a first build reads each file once.
    is_hashed: bool,
    digests: Vec<Digest>,
    /// `None` when the glob's base does not exist.
    pub digest: Option<Digest>,
}

impl FileSet {
    pub fn new_unhashed(files: Vec<ListedFile>) -> Self {
        Self {
            files,
            is_hashed: false,
            digests: Vec::new(),
            digest: Some(Digest::hash_bytes("unread")),
        }
    }

    pub fn new_absent() -> Self {
        Self { digest: None, ..Self::new_unhashed(Vec::new()) }
    }

    pub fn hash_files(files: Vec<ListedFile>, digest_cache: &DigestCache) -> Result<Self> {
        let digests =
            files.par_iter().with_min_len(BATCH_SIZE).map_init(Vec::new, |bytes, file| {
                digest_cache.digest_listed(&file.path, file.stamp, bytes)
            });
        let digests = digests.collect::<Result<_>>()?;
        Ok(Self { files, is_hashed: true, digests, digest: None }.with_combined_digest())
    }

    pub fn contains(&self, path: &str) -> bool {
        self.files.binary_search_by(|file| file.path.as_str().cmp(path)).is_ok()
    }

    /// A copy in which `path` is `file`, with its current digest, or is absent.
    pub fn with_file(
        &self,
        path: &str,
        file: Option<ListedFile>,
        digest_cache: &DigestCache,
    ) -> Result<Self> {
        let start = self.files.partition_point(|file| file.path.as_str() < path);
        let range = start..start + usize::from(self.contains(path));
        let hash_file =
            |it: &ListedFile| digest_cache.digest_listed(path, it.stamp, &mut Vec::new());
        let digest = file.as_ref().map(hash_file).transpose()?;
        let mut set = self.clone();
        set.files.splice(range.clone(), file);
        if !self.is_hashed {
            return Ok(set);
        }
        set.digests.splice(range, digest);
        Ok(set.with_combined_digest())
    }

    fn with_combined_digest(self) -> Self {
        Self { digest: Some(Digest::hash_bytes(encode_index(self.entries()))), ..self }
    }

    fn entries(&self) -> impl Iterator<Item = (&str, Digest)> {
        self.files.iter().zip(&self.digests).map(|(file, digest)| (file.path.as_str(), *digest))
    }

    /// How the files differ from those in an earlier run's `seen` output.
    pub fn diff_files(&self, previous_index: &[u8]) -> Vec<String> {
        let mut before: rustc_hash::FxHashMap<_, _> =
            decode_index(previous_index).into_iter().collect();
        let change = |(path, digest)| match before.remove(path) {
            None => Some(format!("{path} is new")),
            Some(previous) => (previous != digest).then(|| format!("{path} changed")),
        };
        let mut changes: Vec<String> = self.entries().filter_map(change).collect();
        let mut removed: Vec<String> =
            before.keys().map(|path| format!("{path} was removed")).collect();
        removed.sort();
        changes.append(&mut removed);
        changes
    }
}

/// The results of a packed rule, as its consumers read them.
#[derive(Clone)]
pub struct PackedResults {
    pack: Arc<Pack>,
    index: Arc<Vec<u8>>,
}

impl PackedResults {
    /// `None` when any result is missing from the pack.
    pub(crate) fn open(pack_path: std::path::PathBuf, index: Vec<u8>) -> Option<Self> {
        let pack = Pack::open(pack_path);
        let is_complete =
            decode_index(&index).iter().all(|(_, digest)| pack.find_result(*digest).is_some());
        is_complete.then(|| Self { pack: Arc::new(pack), index: Arc::new(index) })
    }

    /// Each item's name and result, in the order of the items.
    pub fn list_results(&self) -> Vec<(&str, &[u8])> {
        let result =
            |digest| self.pack.find_result(digest).expect("checked when the results were opened");
        decode_index(&self.index).into_iter().map(|(name, digest)| (name, result(digest))).collect()
    }
}

impl std::fmt::Debug for PackedResults {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Results")
    }
}

pub(crate) fn create_not_packed_error(rule: &str) -> Error {
    Error::input(format!("the action of rule `{rule}` is incompatible with its `foreach`"))
        .hint("Restore the rule's `foreach` and `out` in the project's graph.toml.")
}
