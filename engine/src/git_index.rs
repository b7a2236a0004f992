//! Git's index has the blob id of every file that is unchanged since git wrote it. In a fresh checkout, where every
//! stamp is new, that avoids reading the files. Only stamps are matched, so an index that is misparsed, or in an
//! unsupported format, yields no matches.

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rustc_hash::FxHashMap;

use crate::files::hash_stamp;

/// Ten numbers from `stat`, a SHA-1 and the flags.
const ENTRY_HEADER_BYTES: usize = 40 + 20 + 2;
const EXTENDED_FLAG: u16 = 0x4000;
/// "Assume unchanged", more flags (such as "intent to add"), and the stage of a merge.
const UNSUPPORTED_FLAGS: u16 = 0xf000;
const REGULAR_FILE: u32 = 0o10;

/// The prefix of each clean file's blob id, by the hash of its stamp.
pub(crate) fn read_blob_ids(root: &Path) -> FxHashMap<u64, [u8; 16]> {
    let read = |path: PathBuf| {
        let index_modified =
            path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        parse_entries(&std::fs::read(path).ok()?, index_modified)
    };
    find_index_path(root).and_then(read).unwrap_or_default()
}

fn find_index_path(root: &Path) -> Option<PathBuf> {
    let git = root.ancestors().map(|directory| directory.join(".git")).find(|git| git.exists())?;
    // In a worktree or a submodule, `.git` is a file that points to the git directory.
    let linked_directory = std::fs::read_to_string(&git).ok();
    let linked_directory = linked_directory
        .and_then(|text| Some(git.parent()?.join(text.strip_prefix("gitdir:")?.trim())));
    Some(linked_directory.unwrap_or(git).join("index"))
}

fn parse_entries(index: &[u8], index_modified: Duration) -> Option<FxHashMap<u64, [u8; 16]>> {
    let read_u32 = |offset: usize| Some(u32::from_be_bytes(*index.get(offset..)?.first_chunk()?));
    let version =
        read_u32(4).filter(|version| index.starts_with(b"DIRC") && (2..=4).contains(version))?;
    let mut ids = FxHashMap::with_capacity_and_hasher(index.len() / 128, Default::default());
    let mut offset = 12;
    for _ in 0..read_u32(8)? {
        let header = index.get(offset..offset + ENTRY_HEADER_BYTES)?;
        let stat: [u32; 10] =
            std::array::from_fn(|field| read_u32(offset + 4 * field).unwrap_or_default());
        let [changed, changed_nanos, modified, modified_nanos, _, inode, mode, _, _, size] = stat;
        let flags = u16::from_be_bytes(*header.last_chunk()?);
        // A file as new as the index may have been written again within the same tick of the clock.
        let is_stable = Duration::new(modified.into(), modified_nanos) < index_modified;
        if is_stable && flags & UNSUPPORTED_FLAGS == 0 && mode >> 12 == REGULAR_FILE {
            let stamp = hash_stamp([changed, changed_nanos, modified, modified_nanos, inode, size]);
            ids.insert(stamp, *header[40..].first_chunk()?);
        }
        let mut name_offset =
            offset + ENTRY_HEADER_BYTES + if flags & EXTENDED_FLAG == 0 { 0 } else { 2 };
        if version == 4 {
            // A variable-length integer precedes the name, and the entry has no padding.
            name_offset += index.get(name_offset..)?.iter().position(|byte| byte & 0x80 == 0)? + 1;
        }
        let end = name_offset + memchr::memchr(0, index.get(name_offset..)?)? + 1;
        offset = if version == 4 { end } else { offset + (end - offset).next_multiple_of(8) };
    }
    Some(ids)
}
