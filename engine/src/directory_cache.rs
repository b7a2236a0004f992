//! Directory listings cached for one session. Each is read once, and one that its parent does not list is not opened.

use std::path::Path;
use std::sync::{Arc, Mutex};

use e2e_core::fs;
use rustc_hash::FxHashMap;

struct Listing {
    /// Each name in lower case and in its original case, sorted.
    names: Vec<(String, String)>,
    /// False for a directory that may be entered but not listed.
    is_complete: bool,
}

pub(crate) struct DirectoryCache<'r> {
    root: &'r Path,
    listings: Mutex<FxHashMap<String, Arc<Listing>>>,
}

impl<'r> DirectoryCache<'r> {
    pub fn new(root: &'r Path) -> Self {
        Self { root, listings: Mutex::default() }
    }

    /// The names in `directory` that match `prefix` and `suffix`, case-insensitively.
    pub fn find_names(&self, directory: &str, prefix: &str, suffix: &str) -> Vec<String> {
        let (prefix, suffix) = (prefix.to_lowercase(), suffix.to_lowercase());
        let listing = self.get_listing(directory);
        let matching = listing.names.iter().filter(|(lower, _)| {
            lower.strip_prefix(&prefix).is_some_and(|rest| rest.ends_with(&suffix))
        });
        matching.map(|(_, name)| name.clone()).collect()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.may_exist(path) && self.root.join(path).exists()
    }

    fn may_exist(&self, path: &str) -> bool {
        // A file system may normalize other names, and does not list `..`.
        let is_listed_verbatim = |name: &str| name.is_ascii() && !name.ends_with('.');
        match path.rsplit_once('/') {
            Some((parent, name)) if !parent.is_empty() && is_listed_verbatim(name) => {
                let (listing, name) = (self.get_listing(parent), name.to_lowercase());
                !listing.is_complete
                    || listing.names.binary_search_by(|(lower, _)| lower.cmp(&name)).is_ok()
            }
            _ => true,
        }
    }

    fn get_listing(&self, directory: &str) -> Arc<Listing> {
        let listings = || self.listings.lock().expect("the mutex is not poisoned");
        if let Some(listing) = listings().get(directory) {
            return listing.clone();
        }
        let read = self.may_exist(directory).then(|| std::fs::read_dir(self.root.join(directory)));
        let is_complete = !matches!(&read, Some(Err(error)) if !fs::is_absent(error));
        let entries = read.into_iter().flatten().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> = names.map(|name| (name.to_lowercase(), name)).collect();
        names.sort_unstable();
        listings()
            .entry(directory.to_owned())
            .or_insert(Arc::new(Listing { names, is_complete }))
            .clone()
    }
}
