//! Many small results in one file.
//!
//! The file is a sequence of segments, each with a length and a checksum, so that a build appends only new entries.
//! It is written under the project's lock. Reading stops at a torn or corrupt segment, and what follows is a miss.

use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::time::SystemTime;

use e2e_core::{Digest, Result, fs};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_128;

/// A length and a checksum.
const SEGMENT_HEADER_BYTES: usize = 8 + 16;
/// A key, the result's digest and its length.
const ENTRY_HEADER_BYTES: usize = 16 + 16 + 4;
const SEGMENT_BYTES: usize = 1 << 20;
/// Above twice the size of the results in use plus this slack, the oldest unused results are evicted.
const SLACK_BYTES: usize = 4 << 20;

/// Entries to be appended to a pack.
pub(crate) struct Segment(Vec<u8>);

impl Segment {
    pub fn new() -> Self {
        Self(vec![0; SEGMENT_HEADER_BYTES])
    }

    pub fn add_entry(&mut self, key: Digest, digest: Digest, result: &[u8]) {
        self.0.extend([key.to_bytes(), digest.to_bytes()].as_flattened());
        self.0.extend((result.len() as u32).to_le_bytes());
        self.0.extend(result);
    }

    /// `None` when nothing was added.
    pub fn into_sealed(mut self) -> Option<Vec<u8>> {
        let (header, body) = self.0.split_at_mut(SEGMENT_HEADER_BYTES);
        header[..8].copy_from_slice(&(body.len() as u64).to_le_bytes());
        header[8..].copy_from_slice(&xxh3_128(body).to_le_bytes());
        (!body.is_empty()).then_some(self.0)
    }
}

#[derive(Clone)]
struct Entry {
    key: Digest,
    digest: Digest,
    buffer: usize,
    bytes: Range<usize>,
}

pub(crate) struct Pack {
    path: PathBuf,
    buffers: Vec<Vec<u8>>,
    /// Oldest first.
    entries: Vec<Entry>,
    by_key: FxHashMap<Digest, usize>,
    by_digest: FxHashMap<Digest, usize>,
    /// Whether the file contains exactly these entries, so that more can be appended.
    is_intact: bool,
}

impl Pack {
    pub fn new_empty(path: PathBuf) -> Self {
        let (by_key, by_digest) = Default::default();
        Self { path, buffers: Vec::new(), entries: Vec::new(), by_key, by_digest, is_intact: false }
    }

    pub fn open(path: PathBuf) -> Self {
        let bytes = std::fs::read(&path).unwrap_or_default();
        let segments = find_segment_bodies(&bytes);
        let is_corrupt = |body: &Range<usize>| {
            xxh3_128(&bytes[body.clone()]).to_le_bytes() != bytes[body.start - 16..body.start]
        };
        let intact =
            &segments[..segments.par_iter().position_first(is_corrupt).unwrap_or(segments.len())];
        let mut pack = Self {
            is_intact: intact.last().is_some_and(|last| last.end == bytes.len()),
            ..Self::new_empty(path)
        };
        pack.append_buffer(bytes, intact);
        pack.index_entries(0);
        pack
    }

    /// A pack with no file, of sealed segments whose integrity is known.
    pub fn from_segments(sealed: impl Iterator<Item = Vec<u8>>) -> Self {
        let mut pack = Self::new_empty(PathBuf::new());
        for segment in sealed {
            let bodies = find_segment_bodies(&segment);
            pack.append_buffer(segment, &bodies);
        }
        pack.index_entries(0);
        pack
    }

    fn append_buffer(&mut self, bytes: Vec<u8>, bodies: &[Range<usize>]) {
        for body in bodies {
            let mut offset = body.start;
            while let Some((key, rest)) = bytes[offset..body.end].split_first_chunk()
                && let Some((digest, rest)) = rest.split_first_chunk()
                && let Some((length, rest)) = rest.split_first_chunk()
                && let Some(result) = rest.get(..u32::from_le_bytes(*length) as usize)
            {
                let (key, digest, start) = (
                    Digest::from_bytes(*key),
                    Digest::from_bytes(*digest),
                    offset + ENTRY_HEADER_BYTES,
                );
                offset = start + result.len();
                self.entries.push(Entry {
                    key,
                    digest,
                    buffer: self.buffers.len(),
                    bytes: start..offset,
                });
            }
        }
        self.buffers.push(bytes);
    }

    fn index_entries(&mut self, from: usize) {
        let added = || self.entries.iter().enumerate().skip(from);
        self.by_key.extend(added().map(|(index, entry)| (entry.key, index)));
        self.by_digest.extend(added().map(|(index, entry)| (entry.digest, index)));
    }

    /// The digest of the result for `key`.
    pub fn find_digest(&self, key: Digest) -> Option<Digest> {
        self.by_key.get(&key).map(|&index| self.entries[index].digest)
    }

    /// The result for `key`, and its digest.
    pub fn find_entry(&self, key: Digest) -> Option<(Digest, &[u8])> {
        let entry = &self.entries[*self.by_key.get(&key)?];
        Some((entry.digest, self.get_bytes(entry)))
    }

    /// One of the keys whose result has `digest`.
    pub fn find_key(&self, digest: Digest) -> Option<Digest> {
        self.by_digest.get(&digest).map(|&index| self.entries[index].key)
    }

    pub fn find_result(&self, digest: Digest) -> Option<&[u8]> {
        self.by_digest.get(&digest).map(|&index| self.get_bytes(&self.entries[index]))
    }

    fn get_bytes(&self, entry: &Entry) -> &[u8] {
        &self.buffers[entry.buffer][entry.bytes.clone()]
    }

    /// Adds sealed segments. `in_use` are the keys that must not be evicted.
    pub fn add_segments(&mut self, sealed: Vec<Vec<u8>>, in_use: &[Digest]) -> Result<()> {
        if sealed.is_empty() {
            return Ok(());
        }
        let (old_buffer_count, old_entry_count) = (self.buffers.len(), self.entries.len());
        for segment in sealed {
            let bodies = find_segment_bodies(&segment);
            self.append_buffer(segment, &bodies);
        }
        self.index_entries(old_entry_count);
        let size = |entry: &Entry| ENTRY_HEADER_BYTES + entry.bytes.len();
        let used: usize = in_use
            .iter()
            .filter_map(|key| self.by_key.get(key))
            .map(|&index| size(&self.entries[index]))
            .sum();
        let is_within_bound =
            self.buffers.iter().map(Vec::len).sum::<usize>() <= 2 * used + SLACK_BYTES;
        let new = &self.buffers[old_buffer_count..];
        if is_within_bound && self.is_intact {
            let mut file = std::fs::File::options().append(true).open(&self.path);
            let appended = file
                .as_mut()
                .is_ok_and(|file| new.iter().all(|segment| file.write_all(segment).is_ok()));
            if appended {
                return Ok(());
            }
        } else if is_within_bound && old_entry_count == 0 {
            return fs::write_parts(&self.path, new, SystemTime::now());
        }
        self.compact_file(in_use, (used + SLACK_BYTES) / 2)
    }

    /// Compacts the file to the entries of `in_use`, plus the newest of the rest up to `slack_bytes`.
    fn compact_file(&self, in_use: &[Digest], mut slack_bytes: usize) -> Result<()> {
        let in_use: FxHashSet<&Digest> = in_use.iter().collect();
        let current = self
            .entries
            .iter()
            .enumerate()
            .filter(|(index, entry)| self.by_key[&entry.key] == *index);
        let (used, unused): (Vec<_>, Vec<_>) =
            current.map(|(_, entry)| entry).partition(|entry| in_use.contains(&entry.key));
        let reserve_slack = |entry: &&Entry| {
            slack_bytes
                .checked_sub(ENTRY_HEADER_BYTES + entry.bytes.len())
                .map(|remaining| slack_bytes = remaining)
                .is_some()
        };
        let newest: Vec<_> = unused.into_iter().rev().take_while(reserve_slack).collect();
        let mut segments = vec![Segment::new()];
        for entry in newest.into_iter().rev().chain(used) {
            let mut last =
                segments.pop_if(|last| last.0.len() < SEGMENT_BYTES).unwrap_or_else(Segment::new);
            last.add_entry(entry.key, entry.digest, self.get_bytes(entry));
            segments.push(last);
        }
        fs::write_parts(
            &self.path,
            &Vec::from_iter(segments.into_iter().filter_map(Segment::into_sealed)),
            SystemTime::now(),
        )
    }
}

/// The byte range of each segment's body, up to the first invalid length.
fn find_segment_bodies(bytes: &[u8]) -> Vec<Range<usize>> {
    let parse_body_range = |header: usize| {
        let length =
            usize::try_from(u64::from_le_bytes(*bytes.get(header..)?.first_chunk()?)).ok()?;
        let end =
            length.checked_add(header + SEGMENT_HEADER_BYTES).filter(|&end| end <= bytes.len())?;
        Some(header + SEGMENT_HEADER_BYTES..end)
    };
    std::iter::successors(parse_body_range(0), |body| parse_body_range(body.end)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store_result(path: &std::path::Path, result: &[u8], also_in_use: Digest) -> Digest {
        let (key, mut segment) = (Digest::hash_parts([result]), Segment::new());
        segment.add_entry(key, Digest::hash_bytes(result), result);
        Pack::open(path.to_owned())
            .add_segments(Vec::from_iter(segment.into_sealed()), &[key, also_in_use])
            .unwrap();
        key
    }

    #[test]
    fn pack_size_is_bounded_and_used_or_recent_entries_are_retained() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("pack");
        let oldest = store_result(&path, b"always in use", Digest::hash_bytes(""));
        let keys: Vec<Digest> =
            (0..40).map(|round| store_result(&path, &[round; 300_000], oldest)).collect();
        assert!(path.metadata().unwrap().len() as usize <= SLACK_BYTES + 700_000);
        let pack = Pack::open(path);
        assert_eq!(
            pack.find_result(pack.find_digest(oldest).unwrap()),
            Some(&b"always in use"[..])
        );
        assert!(
            pack.find_digest(keys[0]).is_none()
                && keys[35..].iter().all(|key| pack.find_digest(*key).is_some())
        );
    }

    #[test]
    fn corruption_at_any_byte_is_a_miss_and_the_next_write_repairs_it() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("pack");
        let first = store_result(&path, b"first", Digest::hash_bytes(""));
        let second = store_result(&path, b"second", first);
        let intact = std::fs::read(&path).unwrap();
        for offset in 0..intact.len() {
            let mut flipped = intact.clone();
            flipped[offset] ^= 0x81;
            for damaged in [&flipped[..], &intact[..offset]] {
                std::fs::write(&path, damaged).unwrap();
                assert!(Pack::open(path.clone()).find_digest(second).is_none(), "byte {offset}");
                store_result(&path, b"second", first);
                assert_eq!(
                    Pack::open(path.clone()).find_result(Digest::hash_bytes("second")),
                    Some(&b"second"[..])
                );
            }
        }
    }
}
