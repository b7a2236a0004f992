//! What each baseline was recorded from, which decides whether a run has to record it again.

#![expect(clippy::disallowed_methods, reason = "it changes no verdict")]

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::{Duration, SystemTime};

use e2e_core::{Digest, Result, fs};
use e2e_javascript::Resolver;
use e2e_project::git::Git;
use e2e_project::{Project, Store};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::passwords::read_password_fields;
use crate::report::{Outcome, TestResult};
use crate::trace::Trace;
use crate::{Runner, baseline_traces};

/// An app can change with no commit, as a deployed one does.
const MAX_AGE: Duration = Duration::from_hours(24);

/// By test file.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct BaselineInputs(BTreeMap<String, FileBaselines>);

#[derive(Default, Serialize, Deserialize)]
struct FileBaselines {
    inputs: Inputs,
    /// By title and project, the trace's modification time, which shows if heal has replaced the trace.
    tests: BTreeMap<(String, String), SystemTime>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Inputs {
    /// The test file, the Playwright config, and the project files that they import.
    files: BTreeMap<String, Option<Digest>>,
    /// See [`hash_settings`].
    settings: Option<Digest>,
}

impl BaselineInputs {
    pub fn load_table(project: &Project) -> Self {
        fs::read_table(&Store::BASELINE_INPUTS.get_path(project))
    }

    /// The file, title and project of each test whose baseline need not be recorded again.
    pub fn list_fresh_tests(self, runner: &Runner) -> Vec<(String, String, String)> {
        let (project, settings) = (runner.project, hash_settings(runner));
        let mut digests = HashMap::new();
        let mut fresh = Vec::new();
        for (file, FileBaselines { inputs, tests }) in self.0 {
            let is_unchanged = |(path, recorded): (String, Option<Digest>)| {
                let hash_file = |path: &String| Digest::hash_file(&project.root.join(path)).ok();
                *digests.entry(path).or_insert_with_key(hash_file) == Some(recorded)
            };
            if inputs.settings != Some(settings) || !inputs.files.into_iter().all(is_unchanged) {
                continue;
            }
            for ((title, name), time) in tests {
                let trace = baseline_traces::find_for_test(project, &file, &title, &name);
                if trace.and_then(|path| get_modification_time(&path)) == Some(time)
                    && time.elapsed().is_ok_and(|age| age < MAX_AGE)
                {
                    fresh.push((file.clone(), title, name));
                }
            }
        }
        fresh
    }

    /// Call it once the passing traces of the run that began at `start` are saved.
    pub fn record_run(runner: &Runner, tests: &[TestResult], start: SystemTime) -> Result<()> {
        let project = runner.project;
        let (mut table, resolver) = (Self::load_table(project), Resolver::new(&project.root));
        let (mut settings, mut by_file) = (None, BTreeMap::<_, Vec<_>>::new());
        tests.iter().for_each(|test| by_file.entry(&test.file).or_default().push(test));
        table.0.retain(|file, _| project.root.join(file).is_file());
        for (file, tests) in by_file {
            let entry = table.0.entry(file.clone()).or_default();
            let get_key = |test: &TestResult| (test.title.clone(), test.project.clone());
            let recorded = tests.iter().filter_map(|test| {
                Some((get_key(test), find_reusable_baseline_time(project, test)?))
            });
            let recorded = Vec::from_iter(recorded);
            if !recorded.is_empty() {
                let settings = *settings.get_or_insert_with(|| hash_settings(runner));
                let inputs = read_inputs(runner, &resolver, file, settings, start);
                if entry.inputs != inputs {
                    *entry = FileBaselines { inputs, ..FileBaselines::default() };
                }
                entry.tests.extend(recorded);
            }
            // The app changed or the test is flaky, so its next attempt gets a full trace.
            for test in
                tests.iter().filter(|it| matches!(it.outcome, Outcome::Failed | Outcome::Flaky))
            {
                entry.tests.remove(&get_key(test));
            }
        }
        table.0.retain(|_, entry| !entry.tests.is_empty());
        match table.0.is_empty() {
            true => fs::remove(&Store::BASELINE_INPUTS.get_path(project)),
            false => fs::write_table(&Store::BASELINE_INPUTS.prepare_path(project)?, &table),
        }
    }
}

/// The modification time of the baseline that `test` has just recorded, if later runs may rely on it.
fn find_reusable_baseline_time(project: &Project, test: &TestResult) -> Option<SystemTime> {
    let trace = test.find_attachment("trace").filter(|_| test.outcome == Outcome::Passed)?;
    // It may print a password that differs in each run, which only that run's trace would reveal.
    if test.has_output && !read_password_fields(&Trace::open(trace).ok()?).is_empty() {
        return None;
    }
    let baseline = baseline_traces::find_for_test(project, &test.file, &test.title, &test.project)?;
    get_modification_time(&baseline)
}

/// The inputs match no later run if one of their files was edited after `start`.
fn read_inputs(
    runner: &Runner,
    resolver: &Resolver,
    file: &str,
    settings: Digest,
    start: SystemTime,
) -> Inputs {
    let root = &runner.project.root;
    let entries = Vec::from_iter([file].into_iter().chain(runner.installation.config.as_deref()));
    let mut files = BTreeMap::new();
    let closure = resolver.collect_import_closure(&entries, |path| {
        files.insert(path.to_owned(), Digest::hash_file(&root.join(path))?);
        fs::read(&root.join(path))
    });
    let is_edited = files.keys().any(|path| get_modification_time(&root.join(path)) > Some(start));
    Inputs { files, settings: (closure.is_ok() && !is_edited).then_some(settings) }
}

/// The inputs that are not files. The commit identifies the app's source.
fn hash_settings(runner: &Runner) -> Digest {
    let (project, installation) = (runner.project, &runner.installation);
    let settings = json!([
        Git::new(&project.root).resolve_commit("HEAD"),
        project.config.base_url,
        project.env.get("PLAYWRIGHT_TEST_BASE_URL"),
        runner.launch.env,
        installation.config,
        installation.version,
    ]);
    Digest::hash_bytes(settings.to_string())
}

fn get_modification_time(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}
