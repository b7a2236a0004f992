//! File digests. Timestamps only avoid rehashing; they never determine staleness.

use std::fs::Metadata;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use e2e_core::{Digest, Error, Result, fs};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::git_index;

/// The suffix of a tracked path of which only the existence matters.
pub(crate) const EXISTS_SUFFIX: char = '?';
/// Two writes this far apart get different times, on a file system that keeps fractions of a second.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// Entries that a build did not use are dropped once there are this many, and more than it used.
const MAX_UNUSED_ENTRIES: usize = 200_000;

/// A fingerprint of a file's `stat` metadata.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stamp {
    /// The hash of the size, timestamps and inode.
    hash: u64,
    size: u64,
    /// From this time on, a write is guaranteed to change the stamp.
    stable_at: Duration,
}

impl Stamp {
    pub fn from_metadata(metadata: &Metadata) -> Self {
        let modified = metadata.modified().map(to_unix_time).unwrap_or_default();
        // Unlike the modification time, no program can set the change time back.
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            (Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32), metadata.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = (modified, 0);

        let tick = if changed.subsec_nanos() == 0 { Duration::from_secs(2) } else { CLOCK_TICK };
        let hash = hash_stamp([
            changed.as_secs() as u32,
            changed.subsec_nanos(),
            modified.as_secs() as u32,
            modified.subsec_nanos(),
            inode as u32,
            metadata.len() as u32,
        ]);
        Self { hash, size: metadata.len(), stable_at: changed + tick }
    }

    fn is_stable(&self) -> bool {
        self.stable_at < to_unix_time(SystemTime::now())
    }
}

/// Hashes the ctime, mtime, inode and size, each truncated to 32 bits as in git's index.
pub(crate) fn hash_stamp(fields: [u32; 6]) -> u64 {
    xxh3_64(fields.map(u32::to_le_bytes).as_flattened())
}

fn to_unix_time(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// The hashes of a path and of its stamp, or the halves of a git blob id, and then the content's digest.
/// Rows are small so that 150,000 load at once.
type Row = ([u8; 8], [u8; 8], Digest);

struct Entry {
    stamp: u64,
    digest: Digest,
    is_used: AtomicBool,
}

pub(crate) struct DigestCache {
    root: PathBuf,
    table_path: PathBuf,
    table: FxHashMap<u64, Entry>,
    updates: Mutex<FxHashMap<u64, (u64, Digest)>>,
    blob_ids: OnceLock<FxHashMap<u64, [u8; 16]>>,
}

impl DigestCache {
    pub fn open(root: &Path, table_path: PathBuf) -> Self {
        let rows: Vec<Row> = fs::read_table(&table_path);
        let table = rows.into_iter().map(|(path, stamp, digest)| {
            let entry = Entry { stamp: u64::from_le_bytes(stamp), digest, is_used: false.into() };
            (u64::from_le_bytes(path), entry)
        });
        Self {
            root: root.to_owned(),
            table: table.collect(),
            table_path,
            updates: Mutex::default(),
            blob_ids: OnceLock::new(),
        }
    }

    /// The content digest of the file as it is now, or `None` when it is absent.
    pub fn get_digest(&self, path: &str) -> Result<Option<Digest>> {
        if let Some(path) = path.strip_suffix(EXISTS_SUFFIX) {
            return Ok(get_existence_digest(&self.root, path));
        }
        let full_path = self.root.join(path);
        let stamp = match std::fs::metadata(&full_path) {
            Ok(metadata) => Stamp::from_metadata(&metadata),
            Err(error) if fs::is_absent(&error) => return Ok(None),
            Err(error) => return Err(Error::io("read", path, error)),
        };
        if let Some(digest) = self.find_cached_digest(path, stamp) {
            return Ok(Some(digest));
        }
        let is_stable = stamp.is_stable();
        let digest = Digest::hash_file(&full_path)?;
        digest.filter(|_| is_stable).inspect(|digest| self.cache_digest(path, stamp, *digest));
        Ok(digest)
    }

    /// The 1-based line of the file's first merge conflict marker.
    pub fn find_conflict_marker(&self, path: &str) -> Option<usize> {
        let bytes = fs::read(&self.root.join(path)).ok()??;
        let is_marker =
            |line: &[u8]| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> ");
        Some(bytes.split(|&byte| byte == b'\n').position(is_marker)? + 1)
    }

    /// The digest that the file had when it last had this stamp.
    fn find_cached_digest(&self, path: &str, stamp: Stamp) -> Option<Digest> {
        let path = xxh3_64(path.as_bytes());
        self.find_saved_digest((path, stamp.hash)).or_else(|| {
            self.lock_updates()
                .get(&path)
                .filter(|(hash, _)| *hash == stamp.hash)
                .map(|(_, digest)| *digest)
        })
    }

    fn find_saved_digest(&self, (key, stamp): (u64, u64)) -> Option<Digest> {
        let entry = self.table.get(&key).filter(|entry| entry.stamp == stamp)?;
        entry.is_used.store(true, Relaxed);
        Some(entry.digest)
    }

    /// The table row for the blob that git's index lists for a file. It includes the size, because a filter can produce
    /// different files from one blob.
    fn find_blob_row(&self, stamp: Stamp) -> Option<(u64, u64)> {
        let id = u128::from_le_bytes(
            *self.blob_ids.get_or_init(|| git_index::read_blob_ids(&self.root)).get(&stamp.hash)?,
        );
        Some((id as u64, (id >> 64) as u64 ^ stamp.size))
    }

    /// The digest of a listed file. `buffer` is used only if it is in neither the table nor git's index.
    pub fn digest_listed(&self, path: &str, stamp: Stamp, buffer: &mut Vec<u8>) -> Result<Digest> {
        if let Some(digest) = self.find_saved_digest((xxh3_64(path.as_bytes()), stamp.hash)) {
            return Ok(digest);
        }
        match self
            .find_blob_row(stamp)
            .and_then(|row| self.find_saved_digest(row))
            .filter(|_| stamp.is_stable())
        {
            Some(digest) => {
                self.cache_digest(path, stamp, digest);
                Ok(digest)
            }
            None => self.read_listed(path, stamp, buffer),
        }
    }

    /// Reads a listed file into `bytes` and hashes it. At most [`fs::MAX_TEXT_BYTES`] + 1 bytes are read. A file that
    /// was removed after listing is empty.
    pub fn read_listed(&self, path: &str, stamp: Stamp, bytes: &mut Vec<u8>) -> Result<Digest> {
        let is_stable = stamp.is_stable();
        let size = stamp.size.min(fs::MAX_TEXT_BYTES as u64 + 1);
        bytes.clear();
        bytes.reserve(size as usize);
        let blob = self.find_blob_row(stamp);
        let read = std::fs::File::open(self.root.join(path)).and_then(|file| {
            // Stopping at the known size avoids the system call that would detect EOF.
            (&file).take(size).read_to_end(bytes)?;
            // A blob's row outlives this checkout, so the file must not have changed since it was listed.
            Ok(blob.filter(|_| {
                file.metadata().is_ok_and(|now| Stamp::from_metadata(&now).hash == stamp.hash)
            }))
        });
        let blob = match read {
            Err(error) if !fs::is_absent(&error) => return Err(Error::io("read", path, error)),
            read => read.unwrap_or_default(),
        };
        let digest = Digest::hash_content(bytes);
        if is_stable && bytes.len() as u64 == stamp.size {
            self.cache_digest(path, stamp, digest);
            self.lock_updates().extend(blob.map(|(key, stamp)| (key, (stamp, digest))));
        }
        Ok(digest)
    }

    /// Writes a large output and caches its digest for the next build. Its mtime is set one tick back, so that any
    /// later write changes its stamp.
    pub fn write_and_cache(&self, path: &str, parts: &[Vec<u8>]) -> Result<Digest> {
        let (full_path, modified_at) = (self.root.join(path), SystemTime::now() - CLOCK_TICK);
        let (written, digest) = rayon::join(
            || fs::write_parts(&full_path, parts, modified_at),
            || {
                Digest::from(
                    parts
                        .iter()
                        .fold(&mut blake3::Hasher::new(), |hasher, part| hasher.update(part))
                        .finalize(),
                )
            },
        );
        written?;
        if let Ok(metadata) = std::fs::metadata(&full_path)
            && metadata.modified().is_ok_and(|modified| modified == modified_at)
        {
            self.cache_digest(path, Stamp::from_metadata(&metadata), digest);
        }
        Ok(digest)
    }

    fn cache_digest(&self, path: &str, stamp: Stamp, digest: Digest) {
        self.lock_updates().insert(xxh3_64(path.as_bytes()), (stamp.hash, digest));
    }

    fn lock_updates(&self) -> std::sync::MutexGuard<'_, FxHashMap<u64, (u64, Digest)>> {
        self.updates.lock().expect("the mutex is not poisoned")
    }

    pub fn save_table(&self) -> Result<()> {
        let updates = std::mem::take(&mut *self.lock_updates());
        if updates.is_empty() {
            return Ok(());
        }
        let used_count = self.table.values().filter(|entry| entry.is_used.load(Relaxed)).count();
        let should_retain_all =
            self.table.len() - used_count < MAX_UNUSED_ENTRIES.max(used_count + updates.len());
        let retained = self.table.iter().filter(|(path, entry)| {
            !updates.contains_key(path) && (should_retain_all || entry.is_used.load(Relaxed))
        });
        let entries = retained
            .map(|(path, entry)| (*path, (entry.stamp, entry.digest)))
            .chain(updates.clone());
        let rows: Vec<Row> = entries
            .map(|(path, (stamp, digest))| (path.to_le_bytes(), stamp.to_le_bytes(), digest))
            .collect();
        fs::write_table(&self.table_path, &rows)
    }
}

/// A placeholder digest for a file whose content does not matter. `None` if the file is absent.
pub(crate) fn get_existence_digest(root: &Path, path: &str) -> Option<Digest> {
    root.join(path).is_file().then(|| Digest::hash_bytes([]))
}
