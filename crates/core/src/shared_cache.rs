//! A cache that several machines share. The host supplies the storage.

/// No method fails: an outage or a corrupt entry is a miss, which the implementation reports.
pub trait SharedCache: Send + Sync + std::fmt::Debug {
    /// The exact bytes stored under `name`.
    fn get(&self, name: &str) -> Option<Vec<u8>>;

    /// Whether the entry was stored.
    fn put(&self, name: &str, bytes: &[u8]) -> bool;

    /// The full names of the direct entries of `directory`, newest first if the storage can order them.
    fn list_entries(&self, directory: &str) -> Vec<String>;

    /// Whether `bytes` contains a secret, and so must not be uploaded.
    fn contains_secret(&self, bytes: &[u8]) -> bool;
}
