//! Files that an action names at run time and that the user may edit, such as a transcript beside its recording.
//!
//! Each has a receipt like an authored file's, published in the same three steps. It stays local, since its digests
//! could confirm a guessed password.

use std::collections::BTreeMap;

use e2e_core::{Digest, Result, fs, version};
use serde::Deserialize;

use crate::Job;
use crate::manifest::Manifest;
use crate::receipt::Receipt;

const SOURCE_KEY: &str = "source";

/// A file and its receipt, as they were when [`Job::open_editable_file`] read them.
pub struct EditableFile<'j> {
    job: &'j Job,
    path: String,
    content: Option<Vec<u8>>,
    receipt: Option<Receipt>,
}

impl Job {
    /// The result does not depend on the file until [`Self::read`] reads it.
    pub fn open_editable_file(&self, path: &str) -> Result<EditableFile<'_>> {
        self.migrate_ledger(path)?;
        let content = fs::read(&self.root.join(path))?;
        let digest = content.as_deref().map(Digest::hash_content);
        let [receipt_path, draft_path] = self.layout.get_local_receipt_paths(path);
        let draft = Receipt::read(&self.root, &draft_path).unwrap_or_default();
        if let Some(draft) = draft.filter(|draft| Some(draft.generated) == digest) {
            draft.write(&self.root.join(&receipt_path))?;
        }
        let receipt = Receipt::read(&self.root, &receipt_path)?;
        Ok(EditableFile { job: self, path: path.to_owned(), content, receipt })
    }

    /// Replaces a legacy `.ledger` file, which covers the files with the stem of `path`, by their receipts.
    fn migrate_ledger(&self, path: &str) -> Result<()> {
        #[derive(Default, Deserialize)]
        struct Ledger {
            files: BTreeMap<String, Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            content: Digest,
            source: String,
        }
        let ledger_path =
            format!("{}.ledger", path.rsplit_once('.').map_or(path, |(stem, _)| stem));
        let Some(json) = fs::read(&self.root.join(&ledger_path))? else { return Ok(()) };
        let ledger: Ledger = version::read_json(&json, &ledger_path, 1)?.unwrap_or_default();
        let directory = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
        for (name, Entry { content, source }) in ledger.files {
            let path = format!("{directory}{name}");
            let [receipt_path, _] = self.layout.get_local_receipt_paths(&path);
            create_receipt(&path, content, source).write(&self.root.join(receipt_path))?;
        }
        fs::remove(&self.root.join(ledger_path))
    }
}

impl EditableFile<'_> {
    pub fn exists(&self) -> bool {
        self.content.is_some()
    }

    /// The `source` of the last [`Self::write`]. `None` for a file that no action wrote on this machine.
    pub fn get_source(&self) -> Option<&str> {
        self.receipt.as_ref()?.recipe.get(SOURCE_KEY).map(String::as_str)
    }

    pub fn is_edited(&self) -> bool {
        self.exists() && self.compute_digest() != self.receipt.as_ref().map(|it| it.generated)
    }

    fn compute_digest(&self) -> Option<Digest> {
        self.content.as_deref().map(Digest::hash_content)
    }

    /// `source` identifies what `text` was generated from. Returns a warning that names the backup of a replaced edit.
    pub fn write(self, text: &str, source: String) -> Result<Option<String>> {
        let (Job { root, layout, .. }, path) = (self.job, &self.path);
        let receipt = create_receipt(path, Digest::hash_content(text.as_bytes()), source);
        let [receipt_path, draft_path] =
            layout.get_local_receipt_paths(path).map(|it| root.join(it));
        let mut backup = None;
        if self.compute_digest() != Some(receipt.generated) {
            if self.is_edited() {
                backup = layout.back_up_file(root, path)?;
            }
            receipt.write(&draft_path)?;
            fs::write_if_unchanged(&root.join(path), self.compute_digest(), text)?;
        }
        receipt.write(&receipt_path)?;
        fs::remove(&draft_path)?;
        Ok(backup.map(|it| format!("the edited {path} was replaced, and is backed up as {it}")))
    }

    /// Writes `text` unless that would replace an edit. Returns a warning if the edit prevents an update.
    pub fn write_unless_edited(self, text: &str) -> Result<Option<String>> {
        let digest = Digest::hash_content(text.as_bytes());
        if !self.is_edited() || self.compute_digest() == Some(digest) {
            return self.write(text, String::new());
        }
        Ok(self.receipt.is_some_and(|receipt| receipt.generated != digest).then(|| {
            format!("{} was edited, so it was not updated; delete it to regenerate it", self.path)
        }))
    }

    pub fn remove_unless_edited(self) -> Result<()> {
        if self.exists() && !self.is_edited() {
            fs::remove(&self.job.root.join(self.path))
        } else {
            Ok(())
        }
    }
}

fn create_receipt(path: &str, content: Digest, source: String) -> Receipt {
    let recipe = BTreeMap::from([(SOURCE_KEY.to_owned(), source)]);
    Receipt::new(path, content, Manifest { recipe, ..Manifest::default() })
}
