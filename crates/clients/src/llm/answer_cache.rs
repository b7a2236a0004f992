//! The answer cache: one file per model answer, written as soon as it is received.

#![expect(clippy::disallowed_methods, reason = "an answer is stored under its whole request")]

use std::path::{Path, PathBuf};

use e2e_core::{Digest, Error, Result, SharedCache, fs};
use serde::{Deserialize, Serialize};

/// The format's version is in the directory's name.
const DIRECTORY: &str = "answers-v1";

/// An answer is verified on every use, so a corrupt one only causes a rejection.
#[derive(Serialize, Deserialize)]
pub(crate) struct CachedAnswer {
    pub text: String,
    pub is_repair: bool,
}

/// The locked cache entry of one query. Other callers with that query, in any process, block and then read it.
pub(crate) struct AnswerEntry<'c> {
    /// The shared cache, and this entry's name in it.
    shared: Option<(&'c dyn SharedCache, String)>,
    path: PathBuf,
    _lock: std::fs::File,
}

impl<'c> AnswerEntry<'c> {
    pub fn open(
        cache: &Path,
        shared: Option<&'c dyn SharedCache>,
        query_digest: Digest,
    ) -> Result<Self> {
        let directory = cache.join(DIRECTORY);
        let path = directory.join(format!("{query_digest}.json"));
        let lock = || {
            std::fs::create_dir_all(&directory)?;
            let file = std::fs::File::create(path.with_extension("lock"))?;
            file.lock().map(|()| file)
        };
        let lock = lock().map_err(|error| Error::io("lock", &path, error))?;
        let shared = shared.map(|shared| (shared, format!("{DIRECTORY}/{query_digest}")));
        Ok(Self { shared, path, _lock: lock })
    }

    pub fn read(&self) -> Option<CachedAnswer> {
        let fetch = || self.shared.as_ref().and_then(|(cache, name)| cache.get(name));
        let bytes =
            std::fs::read(&self.path).ok().or_else(fetch).filter(|bytes| !bytes.is_empty())?;
        // The parser's error is not logged, because it may quote the answer.
        serde_json::from_slice(&bytes)
            .inspect_err(|_| tracing::warn!(path = ?self.path, "ignoring a corrupt cached answer"))
            .ok()
    }

    pub fn write(&self, answer: &CachedAnswer) -> Result<()> {
        fs::write(&self.path, serde_json::to_vec(answer).expect("an answer is plain data"))
    }

    /// Uploads the final answer to the shared cache, so that other machines do not repeat the call.
    pub fn upload_answer(&self, final_answer: &CachedAnswer) {
        let bytes = serde_json::to_vec(final_answer).expect("an answer is plain data");
        if let Some((cache, name)) =
            self.shared.as_ref().filter(|(cache, _)| !cache.contains_secret(&bytes))
        {
            cache.put(name, &bytes);
        }
    }

    /// Writes an empty file, which prevents fetching the same answer from the shared cache again.
    pub fn clear(&self) -> Result<()> {
        fs::write(&self.path, "")
    }
}
