//! Identifiers that replace a recording's digests in committed receipts.
//!
//! A recording holds passwords, and its digest would confirm a guessed one. Only the machine that has the
//! recording needs the digest, so it keeps the table from aliases to digests. An alias is a hash of
//! committed data and a counter, so it is reproducible and independent of the digest.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, OnceLock};

use e2e_core::{Digest, Error, Result};
use rustc_hash::FxHashMap;

use crate::Engine;
use crate::files::DigestCache;
use crate::manifest::{READ_PREFIX, RecordedInput};
use crate::receipt::Receipt;
use crate::spec::Kind;

pub(crate) struct Aliases {
    path: PathBuf,
    /// The interactive captures, which contain user input.
    private_rules: Vec<String>,
    may_write: bool,
    table: OnceLock<Mutex<Table>>,
}

#[derive(Default)]
struct Table {
    /// By alias.
    digests: FxHashMap<Digest, Digest>,
    /// The aliases in the receipts that were read, by entry and digest. A rewrite keeps them.
    aliases: FxHashMap<(Digest, Digest), Digest>,
    /// The files that were hashed to resolve an unknown alias.
    bound_paths: Vec<String>,
}

impl Aliases {
    pub fn new(engine: &Engine, may_write: bool) -> Self {
        let rules = engine.spec.rules.iter();
        let private_rules =
            rules.filter(|rule| rule.kind == Kind::Captured && rule.is_interactive());
        Self {
            path: engine.root.join(engine.layout.aliases()),
            private_rules: private_rules.map(|rule| rule.name.clone()).collect(),
            may_write,
            table: OnceLock::new(),
        }
    }

    /// The receipt as it is committed.
    pub fn encode_receipt(&self, mut receipt: Receipt) -> Result<Receipt> {
        let is_private = |label: &String| {
            self.private_rules.iter().any(|rule| label.split('.').next() == Some(rule))
        };
        for (label, input) in &mut receipt.inputs {
            if input.digest.is_none()
                || !(is_private(label) || input.sources.keys().any(is_private))
            {
                continue;
            }
            visit_digests(
                Digest::hash_bytes(&receipt.output),
                label,
                input,
                &mut |entry, digest, _| {
                    let mut table = self.lock_table();
                    if let Some(&alias) = table.aliases.get(&(entry, digest)) {
                        return Ok(alias);
                    }
                    let alias = (0..u64::MAX)
                        .map(|counter| {
                            Digest::hash_bytes(format!("{entry} {} {counter}", receipt.base))
                        })
                        .find(|alias| table.digests.get(alias).is_none_or(|bound| *bound == digest))
                        .expect("some alias is unused");
                    self.bind_alias(&mut table, alias, digest).map(|()| alias)
                },
            )?;
            receipt.aliased.push(label.clone());
        }
        Ok(receipt)
    }

    /// Undoes [`Self::encode`]. Another machine's alias is bound to the file that is at its path here.
    pub fn decode_receipt(&self, mut receipt: Receipt, files: &DigestCache) -> Result<Receipt> {
        for label in std::mem::take(&mut receipt.aliased) {
            let Some(input) = receipt.inputs.get_mut(&label) else { continue };
            visit_digests(
                Digest::hash_bytes(&receipt.output),
                &label,
                input,
                &mut |entry, alias, path| {
                    let mut digest = self.lock_table().digests.get(&alias).copied();
                    if let (None, Some(path)) = (digest, path) {
                        self.lock_table().bound_paths.push(path.to_owned());
                        digest = files.get_digest(path)?;
                        digest
                            .map(|digest| self.bind_alias(&mut self.lock_table(), alias, digest))
                            .transpose()?;
                    }
                    // An unbound alias equals no digest, and is written back as it is.
                    let digest = digest.unwrap_or(alias);
                    self.lock_table().aliases.insert((entry, digest), alias);
                    Ok(digest)
                },
            )?;
        }
        Ok(receipt)
    }

    /// The files whose content determined a decoded receipt.
    pub fn list_bound_paths(&self) -> Vec<String> {
        self.lock_table().bound_paths.clone()
    }

    fn lock_table(&self) -> MutexGuard<'_, Table> {
        // A lost table costs only the edits to a recording since its last build.
        let load = || {
            let text = std::fs::read_to_string(&self.path).unwrap_or_default();
            let digests =
                text.lines().filter_map(|line| serde_json::from_str::<(Digest, Digest)>(line).ok());
            Mutex::new(Table { digests: digests.collect(), ..Table::default() })
        };
        self.table.get_or_init(load).lock().expect("no holder panics")
    }

    fn bind_alias(&self, table: &mut Table, alias: Digest, digest: Digest) -> Result<()> {
        if table.digests.insert(alias, digest).is_some() || !self.may_write {
            return Ok(());
        }
        let append = || {
            self.path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let mut file = std::fs::File::options().create(true).append(true).open(&self.path)?;
            // The line break comes first, so that a truncated line corrupts no other.
            file.write_all(format!("\n[\"{alias}\",\"{digest}\"]").as_bytes())
        };
        append().map_err(|error| Error::io("write", &self.path, error))
    }
}

/// Replaces the digest of `input` and of each file behind it. `replace` gets an id of the entry, which
/// extends `parent`, then its digest and its file's path.
fn visit_digests(
    parent: Digest,
    label: &str,
    input: &mut RecordedInput,
    replace: &mut impl FnMut(Digest, Digest, Option<&str>) -> Result<Digest>,
) -> Result<()> {
    let path = input.path.as_deref().or(label.strip_prefix(READ_PREFIX));
    let entry = Digest::hash_parts([parent.to_string().as_str(), label, path.unwrap_or_default()]);
    input.digest = input.digest.map(|digest| replace(entry, digest, path)).transpose()?;
    input
        .sources
        .iter_mut()
        .try_for_each(|(label, input)| visit_digests(entry, label, input, replace))
}
