//! Runs in which a revision executed the exact source that it then published. `test` reuses such a run,
//! since a second one could fail on the data that the first left in the app.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use e2e_core::Digest;
use e2e_playwright::FileRun;

#[derive(Default)]
pub struct ReusableRuns(Mutex<BTreeMap<(String, Digest), (FileRun, PathBuf)>>);

impl ReusableRuns {
    /// `scratch` is a job's directory. It is deleted when the build ends, which invalidates `run`.
    pub fn insert(&self, path: &str, source: &str, mut run: FileRun, scratch: PathBuf) {
        run.tests.iter_mut().for_each(|test| path.clone_into(&mut test.file));
        let key = (path.to_owned(), Digest::hash_content(source.as_bytes()));
        self.0.lock().expect("the mutex is not poisoned").insert(key, (run, scratch));
    }

    pub fn remove(&self, path: &str, content: &[u8]) -> Option<FileRun> {
        let key = (path.to_owned(), Digest::hash_content(content));
        let (run, scratch) = self.0.lock().expect("the mutex is not poisoned").remove(&key)?;
        scratch.exists().then_some(run)
    }
}
