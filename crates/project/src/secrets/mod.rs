//! Recorded passwords. Tests read them from the environment; their values are stored in one git-ignored file.

#![expect(clippy::disallowed_methods, reason = "no key may depend on a secret")]

mod urls;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

pub use e2e_core::redaction::{is_secret_name, mentions_secret};
use e2e_core::{Digest, Error, Result, fs};

pub use self::urls::{UrlValue, decode_url_value, find_url_credentials, find_url_values};
pub use crate::redactor::{MASK, Redactor};
use crate::{env, ignores};

pub const FILE: &str = ".e2e-ai/secrets.env";
const HEADER: &str =
    "# Values that were typed into password fields. Keep this file out of version control.\n";

pub fn load(root: &Path) -> Result<BTreeMap<String, String>> {
    Ok(env::parse(&fs::read_text(root, FILE)?.unwrap_or_default()))
}

/// The saved variables whose names start with `prefix`.
pub fn load_with_prefix(root: &Path, prefix: &str) -> Result<BTreeMap<String, String>> {
    with_file(root, |file| {
        let candidates = file.variables.range(prefix.to_owned()..);
        let matches = candidates.take_while(|(name, _)| name.starts_with(prefix));
        Ok(matches.map(|(name, value)| (name.clone(), value.clone())).collect())
    })
}

/// Sets the variables in `secrets`, and preserves the rest of the file.
pub fn save(root: &Path, secrets: &BTreeMap<String, String>) -> Result<()> {
    with_file(root, |file| {
        let is_changed =
            |(name, value): &(&String, &String)| file.variables.get(*name) != Some(value);
        let changed: Vec<_> = secrets.iter().filter(is_changed).collect();
        if changed.is_empty() {
            return Ok(());
        }
        let lines = changed.iter().map(|(name, value)| format_assignment(name, value));
        let lines: String = lines.collect::<Result<_>>()?;
        file.check_untracked()?;
        file.comment_out(changed.iter().map(|(name, _)| *name), "Replaced by a newer recording")?;
        file.append_lines(&lines).map_err(|error| Error::io("write", FILE, error))?;
        file.variables
            .extend(changed.into_iter().map(|(name, value)| (name.clone(), value.clone())));
        Ok(())
    })
}

/// Unsets these variables. Their lines stay as comments.
pub fn remove<'n>(root: &Path, names: impl Iterator<Item = &'n String>) -> Result<()> {
    with_file(root, |file| file.comment_out(names, "No longer used"))
}

fn format_assignment(name: &str, value: &str) -> Result<String> {
    let mut candidates =
        ['\'', '`', '"'].into_iter().map(|quote| format!("{name}={quote}{value}{quote}\n"));
    candidates
        .find(|line| env::parse(line).get(name).is_some_and(|saved| saved == value))
        .ok_or_else(|| {
            Error::input(format!("the value of {name} cannot be written to {FILE}"))
                .hint("Record again with another password.")
        })
}

/// The cached state of the secrets file. Each key of a build saves to it, so it is parsed only once.
struct SecretsFile {
    root: PathBuf,
    fingerprint: Option<(u64, SystemTime)>,
    variables: BTreeMap<String, String>,
    /// What must be written before another line.
    separator: &'static str,
    is_untracked: bool,
}

fn with_file<T>(root: &Path, operation: impl FnOnce(&mut SecretsFile) -> Result<T>) -> Result<T> {
    static CACHE: Mutex<Option<SecretsFile>> = Mutex::new(None);
    let mut cache = CACHE.lock().expect("no holder panics");
    let cached =
        cache.take().filter(|file| file.root == root && file.fingerprint == read_fingerprint(root));
    let mut file = cached.map_or_else(|| SecretsFile::read(root), Ok)?;
    let result = operation(&mut file)?;
    *cache = Some(SecretsFile { fingerprint: read_fingerprint(root), ..file });
    Ok(result)
}

fn read_fingerprint(root: &Path) -> Option<(u64, SystemTime)> {
    let metadata = root.join(FILE).metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

impl SecretsFile {
    fn read(root: &Path) -> Result<Self> {
        let bytes = fs::read(&root.join(FILE))?;
        let is_utf8 = bytes.as_ref().is_none_or(|bytes| std::str::from_utf8(bytes).is_ok());
        let text = bytes.map(|bytes| fs::decode_text(bytes, FILE)).transpose()?;
        // Lines are appended as UTF-8, and PowerShell saves UTF-16.
        if let Some(text) = text.as_ref().filter(|_| !is_utf8) {
            fs::write_durably(&root.join(FILE), text)?;
        }
        Ok(Self {
            root: root.to_owned(),
            fingerprint: None,
            variables: env::parse(text.as_deref().unwrap_or_default()),
            separator: text.map_or(HEADER, |text| if text.ends_with('\n') { "" } else { "\n" }),
            is_untracked: false,
        })
    }

    /// No ignore rule applies to a file that git already tracks.
    fn check_untracked(&mut self) -> Result<()> {
        if !self.is_untracked && ignores::is_tracked(&self.root, FILE) {
            return Err(Error::input(format!("git tracks {FILE}, so no password is saved there"))
                .hint(format!("Run `git rm --cached {FILE}`, and change the passwords in it.")));
        }
        self.is_untracked = true;
        Ok(())
    }

    fn comment_out<'n>(
        &mut self,
        names: impl Iterator<Item = &'n String>,
        reason: &str,
    ) -> Result<()> {
        let removed: BTreeMap<_, _> =
            names.filter_map(|name| self.variables.remove_entry(name)).collect();
        if removed.is_empty() {
            return Ok(());
        }
        let rewrite = |line: &str| match line.split_once('=') {
            Some((name, _)) if removed.contains_key(name) => format!("# {reason}: {line}\n"),
            _ => format!("{line}\n"),
        };
        let text = fs::read_text(&self.root, FILE)?.unwrap_or_default();
        self.separator = "";
        let rewritten = String::from_iter(text.lines().map(rewrite));
        fs::write_if_unchanged(&self.root.join(FILE), Some(Digest::hash_bytes(&text)), rewritten)
    }

    fn append_lines(&mut self, lines: &str) -> std::io::Result<()> {
        let path = self.root.join(FILE);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let mut options = std::fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.create(true).append(true).open(path)?;
        file.write_all(format!("{}{lines}", std::mem::take(&mut self.separator)).as_bytes())?;
        file.sync_data()
    }
}
