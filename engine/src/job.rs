//! The interface between the engine and an action: jobs and their results.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use e2e_core::{ActionSummary, Digest, Error, Progress, Result, fs};

use crate::receipt::Layout;
use crate::store::BlobStore;
use crate::{Item, NodeReport, PackedResults, ProposedEdit, files, packed};

/// The implementation of a rule. It never checks staleness, and never writes its own outputs.
pub trait Action: Send + Sync {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        Err(packed::create_not_packed_error(&job.rule))
    }

    /// For a `foreach` rule with no `out`, runs one item. The result may depend on the item's bytes, its
    /// [`Self::get_item_key`] and the rule's other inputs, and on nothing else.
    fn run_item(&self, job: &Job, _item: Item) -> Result<ActionResult> {
        Err(packed::create_not_packed_error(&job.rule))
    }

    /// The part of `name` that the item's result depends on. A smaller part lets more results be reused after a rename.
    fn get_item_key<'a>(&self, name: &'a str) -> &'a str {
        name
    }

    /// Whether the results of its items may be uploaded to the shared cache.
    fn shares_items(&self) -> bool {
        false
    }

    /// Runs the jobs of a `batch` rule together. Returns one result for each job, in order.
    fn run_batch(&self, jobs: &[Job]) -> Vec<Result<ActionResult>> {
        jobs.iter().map(|job| self.run(job)).collect()
    }

    /// The parameters besides the inputs that affect the output, such as a model name or a prompt hash.
    fn get_recipe(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// An action that the configuration disables has no nodes to build.
    fn is_enabled(&self) -> bool {
        true
    }
}

/// Actions, each under the name that a graph's rules use for it.
pub type NamedActions = Vec<(&'static str, Arc<dyn Action>)>;

#[derive(Debug)]
pub enum Event<'a> {
    /// Another process holds the project's lock.
    Waiting,
    Started {
        node: &'a str,
        is_interactive: bool,
    },
    Progress {
        node: &'a str,
        message: &'a str,
    },
    /// A message to show once, whichever node reports it.
    Notice(&'a str),
    Finished(&'a NodeReport),
}

pub(crate) type Listener = Arc<dyn Fn(Event) + Send + Sync>;

#[derive(Debug, Clone)]
pub(crate) struct JobInput {
    pub label: String,
    pub is_context: bool,
    pub digest: Digest,
    pub path: Option<String>,
    /// Set when the bytes are only in the store.
    pub blob: Option<Digest>,
    pub results: Option<PackedResults>,
}

pub struct Job {
    pub root: PathBuf,
    pub rule: String,
    pub key: Option<String>,
    /// The user requested this step by name.
    pub is_named: bool,
    pub is_frozen: bool,
    /// The output has manual edits, so the result will be a proposal.
    pub is_edited: bool,
    /// The user requested this step with `--force`.
    pub is_forced: bool,
    /// Counts from 1. Only a revision with `attempts` exceeds 1.
    pub attempt: u32,
    /// Notes that earlier revisions of this file stored in its receipt.
    pub notes: Vec<serde_json::Value>,
    /// For a revision, the rules that are part of this build and not cut.
    pub planned_rules: Vec<String>,
    pub(crate) name: String,
    pub(crate) inputs: Vec<JobInput>,
    /// Each output's name and path.
    pub(crate) outputs: Vec<(String, Option<String>)>,
    /// The same, of the evidence whose failure starts this revision.
    pub(crate) trigger_outputs: Vec<(String, Option<String>)>,
    pub(crate) layout: Layout,
    pub(crate) temp_root: PathBuf,
    pub(crate) blobs: BlobStore,
    pub(crate) listener: Listener,
    pub(crate) reads: Mutex<BTreeMap<String, Option<Digest>>>,
}

impl Job {
    /// The key, or the rule's name for a node that has none.
    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or(&self.rule)
    }

    fn find_input(&self, label: &str) -> Option<&JobInput> {
        self.inputs.iter().find(|input| input.label == label)
    }

    /// The input's path, relative to the root. `None` when it is absent or has no file.
    pub fn get_input_path(&self, label: &str) -> Option<&str> {
        self.find_input(label)?.path.as_deref()
    }

    /// The input's bytes, or `None` for an optional input that is absent.
    pub fn read_bytes(&self, label: &str) -> Result<Option<Vec<u8>>> {
        self.find_input(label).map(|input| self.load_input(input)).transpose()
    }

    pub(crate) fn load_input(&self, input: &JobInput) -> Result<Vec<u8>> {
        let bytes = match (input.blob, &input.path) {
            (Some(blob), _) => self.blobs.get(blob),
            (None, Some(path)) => fs::read(&self.root.join(path))?,
            (None, None) => None,
        };
        bytes.ok_or_else(|| Error::input_changed(input.path.as_deref().unwrap_or(&input.label)))
    }

    /// The input, decoded with [`fs::decode_text`].
    pub fn read_text(&self, label: &str) -> Result<Option<String>> {
        self.read_limited(label)?
            .map(|bytes| fs::decode_text(bytes, self.get_input_path(label).unwrap_or(label)))
            .transpose()
    }

    fn read_limited(&self, label: &str) -> Result<Option<Vec<u8>>> {
        match self.find_input(label) {
            Some(JobInput { blob: None, path: Some(path), .. }) => {
                let bytes = fs::read_limited(&self.root.join(path), path)?;
                bytes.map(Some).ok_or_else(|| Error::input_changed(path))
            }
            _ => self.read_bytes(label),
        }
    }

    /// The path and exact bytes of a required input, of at most [`fs::MAX_TEXT_BYTES`].
    pub fn read_required_file(&self, label: &str) -> Result<(&str, Vec<u8>)> {
        Ok((self.get_required_path(label)?, self.read_limited(label)?.unwrap_or_default()))
    }

    pub fn get_required_path(&self, label: &str) -> Result<&str> {
        self.get_input_path(label).ok_or_else(|| {
            Error::input(format!("rule `{}` needs the input `{label}`", self.rule))
                .hint("Put it back in the rule's `in`, in the project's graph.toml.")
        })
    }

    /// The results of the first input that is a packed rule.
    pub fn get_packed_results(&self) -> Result<&PackedResults> {
        let results = self.inputs.iter().find_map(|input| input.results.as_ref());
        results.ok_or_else(|| packed::create_not_packed_error(&self.rule))
    }

    /// The files of an input that is a glob, sorted.
    pub fn list_glob_files(&self, label: &str) -> Vec<&str> {
        let is_member = |input: &&JobInput| {
            input.label.strip_prefix(label).is_some_and(|rest| rest.starts_with(':'))
        };
        self.inputs.iter().filter(is_member).filter_map(|input| input.path.as_deref()).collect()
    }

    /// [`Self::read_text`] for the input whose file is at `path`, such as one of [`Self::list_glob_files`].
    pub fn read_input_text(&self, path: &str) -> Result<String> {
        let input = self.inputs.iter().find(|input| input.path.as_deref() == Some(path));
        let text = input.map(|input| self.read_text(&input.label)).transpose()?.flatten();
        text.ok_or_else(|| Error::failed(format!("{path} is not an input of rule `{}`", self.rule)))
    }

    /// The file at the path of the output `name`, before this run replaces it. It is not an input.
    pub fn read_previous_output(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.get_output_path(name).map_or(Ok(None), |path| fs::read(&self.root.join(path)))
    }

    /// The combined digest of all inputs declared in the graph.
    pub fn hash_inputs(&self) -> Digest {
        Digest::hash_parts(
            self.inputs.iter().flat_map(|input| [input.label.clone(), input.digest.to_string()]),
        )
    }

    /// Where an output will be published, relative to the root.
    pub fn get_output_path(&self, name: &str) -> Option<&str> {
        self.outputs.iter().find(|(output, _)| output == name)?.1.as_deref()
    }

    /// Where an output of the evidence that starts this revision is, relative to the root.
    pub fn get_trigger_path(&self, name: &str) -> Option<&str> {
        self.trigger_outputs.iter().find(|(output, _)| output == name)?.1.as_deref()
    }

    /// Reads a file that the graph does not name, and makes the result depend on it, present or not.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let bytes = fs::read(&self.root.join(path))?;
        let digest = bytes.as_deref().map(Digest::hash_content);
        self.record_read(path.to_owned(), digest);
        Ok(bytes)
    }

    /// Makes the result depend on whether a file exists, and not on its content.
    pub fn is_file(&self, path: &str) -> bool {
        let digest = files::get_existence_digest(&self.root, path);
        self.record_read(format!("{path}{}", files::EXISTS_SUFFIX), digest);
        digest.is_some()
    }

    /// Like [`Job::read`], for a file too large to hold in memory. Returns its digest.
    pub fn add_dependency(&self, path: &str) -> Result<Option<Digest>> {
        let digest = Digest::hash_file(&self.root.join(path))?;
        self.record_read(path.to_owned(), digest);
        Ok(digest)
    }

    /// The first digest is kept, so that a change during the run makes the result stale.
    fn record_read(&self, path: String, digest: Option<Digest>) {
        self.reads.lock().expect("the mutex is not poisoned").entry(path).or_insert(digest);
    }

    /// Creates a temporary directory inside the cache, which is deleted when the build ends.
    pub fn create_temp_directory(&self) -> Result<PathBuf> {
        std::fs::create_dir_all(&self.temp_root)
            .and_then(|()| tempfile::Builder::new().prefix("job").tempdir_in(&self.temp_root))
            .map(tempfile::TempDir::keep)
            .map_err(|error| Error::io("create a directory in", &self.temp_root, error))
    }

    pub fn report_progress(&self, message: &str) {
        (self.listener)(Event::Progress { node: &self.name, message });
    }

    pub fn report_notice(&self, message: &str) {
        (self.listener)(Event::Notice(message));
    }

    pub(crate) fn get_relative_path<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }
}

impl Progress for Job {
    fn report_progress(&self, message: &str) {
        Job::report_progress(self, message);
    }

    fn report_notice(&self, message: &str) {
        Job::report_notice(self, message);
    }
}

/// Reads a file that the running action or one of its child processes wrote, and which is therefore not an input.
pub fn read_temp_file(path: &Path) -> Result<Option<Vec<u8>>> {
    fs::read(path)
}

#[derive(Debug)]
pub enum Content {
    Bytes(Vec<u8>),
    /// A file in a [`Job::create_temp_directory`] directory, so that a large batch is not held in memory.
    File(PathBuf),
    /// Text with LF line endings, in chunks produced by several threads.
    Parts(Vec<Vec<u8>>),
}

/// New content for a user's file that is not an output of the rule, such as a helper that a test imports.
#[derive(Debug)]
pub struct FileRewrite {
    pub path: String,
    /// The [`Digest::hash_content`] that the action read. A file that has changed since is not overwritten.
    pub expected_digest: Digest,
    pub bytes: Vec<u8>,
}

/// A callback that runs only after the result's files were written.
pub struct PostPublishHook(pub Box<dyn FnOnce() -> Result<()> + Send>);

impl std::fmt::Debug for PostPublishHook {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("PostPublishHook")
    }
}

#[derive(Debug, Default)]
pub struct ActionResult {
    /// By name. The only output of a rule is `out`. A revision with none changes nothing.
    pub outputs: Vec<(String, Content)>,
    pub rewrites: Vec<FileRewrite>,
    /// By subject, which is a file that the action examined. They replace that subject's pending edits.
    pub proposals: BTreeMap<String, Vec<ProposedEdit>>,
    pub post_publish: Option<PostPublishHook>,
    /// Evidence of a failure: its outputs are published, and it is never fresh.
    pub failure: Option<Error>,
    /// A word that qualifies evidence each time it is reused, such as "flaky".
    pub qualifier: Option<String>,
    /// A short description of the step's outcome.
    pub summary: Option<String>,
    pub warnings: Vec<String>,
    /// Optional inputs that were absent and not needed. The file does not become stale when they appear.
    pub unused_inputs: Vec<&'static str>,
    /// Enables a three-way merge of an authored output with the user's edits. It must accept the merged text.
    pub merge_validator: Option<fn(&str) -> bool>,
    /// Files of a capture that the action wrote itself, to be reported as its outputs.
    pub files: Vec<String>,
    /// From a revision, for [`Job::notes`].
    pub notes: Vec<serde_json::Value>,
    /// Included in the node's entry in the JSON report.
    pub details: Option<serde_json::Value>,
    pub model_calls: u32,
    /// The summary, warnings and details describe the output, so they are reported again while it is fresh.
    pub has_persistent_summary: bool,
    #[doc(hidden)]
    pub packed: Option<packed::PackedRun>,
}

impl ActionResult {
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self::default().with_output("out", bytes)
    }

    #[must_use]
    pub fn with_output(mut self, name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.outputs.push((name.to_owned(), Content::Bytes(bytes.into())));
        self
    }

    #[must_use]
    pub fn with_file(mut self, name: &str, path: PathBuf) -> Self {
        self.outputs.push((name.to_owned(), Content::File(path)));
        self
    }

    pub(crate) fn take_output(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(index) = self.outputs.iter().position(|(output, _)| output == name) else {
            return Ok(None);
        };
        match self.outputs.swap_remove(index).1 {
            Content::Bytes(bytes) => Ok(Some(bytes)),
            Content::File(path) => fs::read(&path),
            Content::Parts(parts) => Ok(Some(parts.concat())),
        }
    }

    /// As [`Self::take_output`], but without the copy that concatenates the chunks.
    pub(crate) fn take_parts(&mut self, name: &str) -> Result<Option<Vec<Vec<u8>>>> {
        match self.outputs.iter_mut().find(|(output, _)| output == name) {
            Some((_, Content::Parts(parts))) => Ok(Some(std::mem::take(parts))),
            _ => Ok(self.take_output(name)?.map(|bytes| vec![bytes])),
        }
    }
}

impl From<ActionSummary> for ActionResult {
    fn from(source: ActionSummary) -> Self {
        let ActionSummary { failure, qualifier, summary, warnings, details, model_calls } = source;
        Self { failure, qualifier, summary, warnings, details, model_calls, ..Self::default() }
    }
}
