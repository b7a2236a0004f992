//! Merges a new version of an authored file with the user's edits to the previous one.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use e2e_core::{Digest, Result, fs};
use similar::{MergeResolution, TextMerge};

use crate::receipt::{Layout, Receipt};

/// How many commits of a file are searched for its generated version.
const MAX_SEARCHED_COMMITS: &str = "--max-count=50";

pub(super) struct Merge {
    /// In a conflict it has the new version, and the lines that the user only added.
    pub text: String,
    pub conflict_count: usize,
}

/// The generated versions that edits are relative to, by digest. They are outside the cache, which may be cleared.
pub(super) struct BaseStore<'a> {
    pub root: &'a Path,
    pub layout: &'a Layout,
}

impl BaseStore<'_> {
    fn get_path(&self, digest: Digest) -> PathBuf {
        self.root.join(format!("{}/.private/bases/{digest}", self.layout.state))
    }

    pub fn save_base(&self, bytes: &[u8]) -> Result<()> {
        fs::write(&self.get_path(Digest::hash_content(bytes)), bytes)
    }

    pub fn remove_base(&self, digest: Digest) -> Result<()> {
        fs::remove(&self.get_path(digest))
    }

    /// Merges `new` into the file of `receipt`, whose digest must be `expected`. `None` if its base is unknown.
    pub fn merge_file(
        &self,
        receipt: &Receipt,
        expected: Digest,
        new: &[u8],
    ) -> Result<Option<Merge>> {
        let is_base = |bytes: &Vec<u8>| {
            [receipt.base, receipt.generated].contains(&Digest::hash_content(bytes))
        };
        let saved = fs::read(&self.get_path(receipt.base))?.filter(is_base);
        let base = saved.or_else(|| self.list_committed_versions(&receipt.output).find(is_base));
        let edited = fs::read(&self.root.join(&receipt.output))?;
        let edited = edited.filter(|bytes| Digest::hash_content(bytes) == expected);
        let texts = [base.as_deref(), edited.as_deref(), Some(new)];
        Ok(match texts.map(|bytes| std::str::from_utf8(bytes?).ok()) {
            [Some(base), Some(edited), Some(new)] => Some(merge_texts(base, edited, new)),
            _ => None,
        })
    }

    /// A clone has only what was committed.
    fn list_committed_versions(&self, path: &str) -> impl Iterator<Item = Vec<u8>> {
        let run_git = |arguments: &[&str]| {
            let mut git = Command::new("git");
            let output = git.args(arguments).current_dir(self.root).stdin(Stdio::null()).output();
            output.map(|output| output.stdout).unwrap_or_default()
        };
        let log = run_git(&["rev-list", MAX_SEARCHED_COMMITS, "HEAD", "--", path]);
        let commits = Vec::from_iter(String::from_utf8_lossy(&log).lines().map(str::to_owned));
        commits
            .into_iter()
            .map(move |commit| run_git(&["cat-file", "blob", &format!("{commit}:./{path}")]))
    }
}

/// The result has the line endings of `edited`.
fn merge_texts(base: &str, edited: &str, new: &str) -> Merge {
    let texts = [base, edited, new].map(|it| it.trim_start_matches(fs::BOM).replace("\r\n", "\n"));
    let [base_lines, edited_lines, new_lines] =
        texts.each_ref().map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let merge = TextMerge::from_lines(texts[0].as_str(), texts[1].as_str(), texts[2].as_str());
    let mut lines = Vec::<&str>::new();
    for region in merge.regions() {
        let edited_region = &edited_lines[region.ours_range()];
        if region.resolution() == MergeResolution::Ours {
            lines.extend(edited_region);
            continue;
        }
        let new_region = &new_lines[region.theirs_range()];
        lines.extend(new_region);
        if region.is_conflict() {
            let mut unmatched = base_lines[region.base_range()].iter().peekable();
            let added = edited_region.iter().filter(|line| unmatched.next_if_eq(line).is_none());
            let added = Vec::from_iter(added.filter(|line| !new_region.contains(line)).copied());
            lines.extend(if unmatched.peek().is_none() { added } else { Vec::new() });
        }
    }
    let newline = if edited.contains("\r\n") { "\r\n" } else { "\n" };
    Merge { text: lines.concat().replace('\n', newline), conflict_count: merge.conflict_count() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conflict_takes_the_new_lines_and_keeps_added_ones() {
        let to_lines = |text: &str| String::from_iter(text.chars().flat_map(|c| [c, '\n']));
        for (edited, new, expected, conflict_count) in [
            ("aXbcd", "abcY", "aXbcY", 0),
            ("bcd", "abcdY", "bcdY", 0),
            ("aYcd", "aYcd", "aYcd", 0),
            ("XbcZ", "abcY", "XbcY", 1),
            ("abcdX", "abcdY", "abcdYX", 1),
        ] {
            let merge = merge_texts(&to_lines("abcd"), &to_lines(edited), &to_lines(new));
            assert_eq!((merge.text, merge.conflict_count), (to_lines(expected), conflict_count));
        }
        assert_eq!(
            merge_texts("a\nb\nc\n", "X\r\nb\r\nc\r\n", "a\nb\nY\n").text,
            "X\r\nb\r\nY\r\n"
        );
    }
}
