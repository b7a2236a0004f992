//! Writes one results file for each shard, and merges the files into one run.
//!
//! A shard triages its own failures, so that its traces, which contain entered values, never leave its machine.

#![expect(clippy::disallowed_methods, reason = "saving and merging shards are not actions")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::*;
use e2e_core::{Digest, Error, Result, fs};
use e2e_playwright::report::TestResult;
use e2e_project::git::Git;
use e2e_project::{Project, STATE_DIRECTORY};
use e2e_runs::test_coverage::CoverageTable;
use e2e_runs::triage::{EXPLAINED_FILE, Failure, Triage};
use e2e_runs::{Record, RecordedTest, Run};
use serde::{Deserialize, Serialize};

pub const DIRECTORY: &str = ".e2e-ai/shards";
const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 1 << 30;
/// Each CI artifact is downloaded into its own directory.
const MAX_DEPTH: usize = 4;
const MAX_LISTED_SHARDS: usize = 20;

#[derive(Serialize, Deserialize)]
struct Shard {
    version: u32,
    record: Record,
    failures: Vec<Failure>,
    /// By test id, the extension and the bytes in Base64.
    screenshots: BTreeMap<String, (String, String)>,

    #[serde(rename = "visits")]
    coverage: CoverageTable,
    /// For a shard of a selection, the tests of the whole suite.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    suite_tests: Vec<TestResult>,
}

/// Returns the file's path, relative to the root.
pub fn save_shard(
    project: &Project,
    record: &Record,
    triage: Option<&Triage>,
    suite_tests: Vec<TestResult>,
) -> Result<String> {
    let (mut record, mut failures) =
        (record.clone(), triage.map(|it| it.failures.clone()).unwrap_or_default());
    record.errors = failures
        .drain(..record.errors.len().min(failures.len()))
        .map(|failure| failure.error)
        .collect();
    record.worktree = None;
    let mut screenshots = BTreeMap::new();
    for failure in &mut failures {
        let screenshot = std::mem::take(&mut failure.files).remove("screenshot");
        let screenshot =
            screenshot.and_then(|path| Some((fs::read(&project.root.join(&path)).ok()??, path)));
        screenshots.extend(screenshot.map(|(bytes, path)| {
            let extension = if path.ends_with(".png") { "png" } else { "jpeg" };
            (failure.test_id.clone(), (extension.to_owned(), BASE64_STANDARD.encode(bytes)))
        }));
    }
    for test in &mut record.tests {
        let failure = failures
            .iter()
            .find(|failure| failure.test_id == test.result.id())
            .filter(|_| test.has_failed());
        let errors = Vec::from_iter(failure.map(|failure| failure.error.clone()));
        let result = TestResult { errors, steps: Vec::new(), ..test.result.clone() };
        *test = RecordedTest { result, ..RecordedTest::default() };
    }
    let mut name = record.suite.replace(|c: char| !c.is_alphanumeric(), "-");
    if !record.selection.is_empty() {
        name += &format!("-{:.8}", Digest::hash_bytes(&record.selection).to_string());
    }
    let suffix = record.shard.as_deref().unwrap_or_default().replace('/', "-of-");
    let path = format!("{DIRECTORY}/{name}-{suffix}.json");
    let shard = Shard {
        version: VERSION,
        record,
        failures,
        screenshots,
        coverage: CoverageTable::load_table(project),
        suite_tests,
    };
    fs::write(&project.root.join(&path), serde_json::json!(shard).to_string()).map(|()| path)
}

fn find_shard_files(path: &Path, depth: usize) -> Vec<PathBuf> {
    let mut names = fs::list_entry_names(path);
    names.sort();
    let inner = |name: String| match path.join(&name) {
        inner if inner.is_dir() && depth < MAX_DEPTH && name != "node_modules" => {
            find_shard_files(&inner, depth + 1)
        }
        inner => Vec::from_iter(
            (name.contains("-of-") && name.to_lowercase().ends_with(".json")).then_some(inner),
        ),
    };
    if path.is_file() { vec![path.to_owned()] } else { names.into_iter().flat_map(inner).collect() }
}

/// Identifies a shard by its test selection, the shard count and its index.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ShardId {
    selection: String,
    total: u32,
    index: u32,
}

impl std::fmt::Display for ShardId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.index, self.total)?;
        match self.selection.as_str() {
            "" => Ok(()),
            selection => write!(formatter, " of `{selection}`"),
        }
    }
}

fn read_shard(path: &Path, name: &str) -> Result<(ShardId, Shard)> {
    let invalid = |reason: &dyn std::fmt::Display| {
        Error::input(format!("{name} is not a shard's results: {reason}")).hint(format!(
            "`e2e-ai test --shard 1/3` writes them to {DIRECTORY}. Run that shard again."
        ))
    };
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
        return Err(invalid(&"it is larger than 1 GiB"));
    }
    let bytes = fs::read(path)?.unwrap_or_default();
    let shard: Shard =
        e2e_core::version::read_json(&bytes, name, VERSION)?.map_err(|error| invalid(&error))?;
    let shard_id = shard.record.shard.as_deref().and_then(|text| text.split_once('/'));
    let shard_id = shard_id
        .and_then(|(index, total)| index.parse::<u32>().ok().zip(total.parse::<u32>().ok()));
    let (index, total) = shard_id
        .filter(|(index, total)| (1..=*total).contains(index))
        .ok_or_else(|| invalid(&"it names no shard"))?;
    Ok((ShardId { selection: shard.record.selection.clone(), total, index }, shard))
}

pub struct MergedRun {
    pub record: Record,
    pub shard_count: usize,
    /// If set, `record` is partial.
    pub missing: Option<Error>,
}

/// Records the shards in these files and directories as one run.
///
/// Without `expected_count`, the shards' selections together must cover the suite.
pub fn merge_shards(
    project: &Arc<Project>,
    paths: &[String],
    expected_count: Option<usize>,
) -> Result<MergedRun> {
    let shards = load_shards(project, paths)?;
    let splits: BTreeSet<ShardId> =
        shards.keys().map(|it| ShardId { index: 0, ..it.clone() }).collect();
    let all =
        splits.iter().flat_map(|it| (1..=it.total).map(|index| ShardId { index, ..it.clone() }));
    let absent = all.filter(|shard_id| !shards.contains_key(shard_id)).take(MAX_LISTED_SHARDS);
    let absent: Vec<String> = absent.map(|shard_id| shard_id.to_string()).collect();
    let missing = match &absent[..] {
        [] => match expected_count {
            Some(count) if count == shards.len() => None,
            Some(count) => Some(format!("--shards is {count}, but {} were found", shards.len())),
            None => describe_uncovered_tests(&shards),
        },
        [one] => Some(format!("shard {one} is missing")),
        several => Some(format!("shards {} are missing", several.join(", "))),
    };
    let first = &shards.values().next().expect("there is a shard").record;
    let run = Run::create_locked(project, &first.suite, Run::new_id())?;
    let (mut merged, count) = (run.lock_record(), shards.len());
    (merged.commit, merged.edits) = (first.commit.clone(), first.edits.clone());
    let (mut problems, mut explained, mut coverage) =
        (Vec::from_iter(missing.clone()), BTreeMap::new(), CoverageTable::load_table(project));
    let mut skip_reasons = Vec::new();
    for (shard_id, Shard { record, failures, screenshots, coverage: seen, .. }) in shards {
        problems.extend(
            record.startup_error.map(|reason| format!("shard {shard_id} could not run: {reason}")),
        );
        problems.extend(record.abort_reason.map(|reason| format!("in shard {shard_id}, {reason}")));
        merged.quarantine_error = merged.quarantine_error.take().or(record.quarantine_error);
        skip_reasons.push(record.skip_reason);
        add_tests(&mut merged.tests, record.tests);
        merged.unaffected_tests.extend(record.unaffected_tests);
        let new_errors: Vec<_> = record
            .errors
            .into_iter()
            .filter(|error| merged.errors.iter().all(|existing| existing.message != error.message))
            .collect();
        merged.errors.extend(new_errors);
        coverage.merge_table(seen);
        for mut failure in failures {
            failure.files.clear();
            if let Some((extension, text)) = screenshots.get(&failure.test_id)
                && let Ok(bytes) = BASE64_STANDARD.decode(text)
            {
                let extension = if extension == "png" { "png" } else { "jpeg" };
                let path = merged
                    .get_directory(project)
                    .join(format!("files/{}.{extension}", Digest::hash_bytes(&bytes)));
                fs::write(&path, bytes)?;
                failure
                    .files
                    .insert("screenshot".into(), fs::get_relative_path(&project.root, &path));
            }
            explained.insert(failure.test_id.clone(), failure);
        }
    }
    let mut seen = BTreeSet::new();
    merged.unaffected_tests.retain(|test| seen.insert(test.id()));
    merged.abort_reason = (!problems.is_empty()).then(|| problems.join("; "));
    // A whole suite that is skipped verifies nothing, and fails as it does with no shards.
    let can_skip = merged.tests.is_empty() || !merged.unaffected_tests.is_empty();
    merged.skip_reason = skip_reasons
        .into_iter()
        .collect::<Option<Vec<_>>>()
        .filter(|_| problems.is_empty() && can_skip)
        .and_then(|all| all.into_iter().next());
    fs::write(
        &merged.get_directory(project).join(EXPLAINED_FILE),
        serde_json::json!(explained).to_string(),
    )?;
    drop(merged);
    coverage.save_table(project)?;
    run.record_completion(None)?;
    let missing = missing.map(|what| {
        Error::input(format!("{what}, so the merged results are partial")).hint(format!(
            "Check that each shard's job ran, and uploads {DIRECTORY} even when its tests fail. To merge only a part of the suite, pass the number of shard files with --shards."
        ))
    });
    let record = run.lock_record().clone();
    Ok(MergedRun { record, shard_count: count, missing })
}

/// Detects a selection with no shard file, from the suite's tests that no shard contains.
fn describe_uncovered_tests(shards: &BTreeMap<ShardId, Shard>) -> Option<String> {
    let records = || shards.values().map(|shard| &shard.record);
    // A shard that was aborted lacks tests too, and is reported as such.
    if records()
        .any(|it| it.startup_error.is_some() || it.abort_reason.is_some() || !it.errors.is_empty())
    {
        return None;
    }
    let selected = records()
        .flat_map(|it| it.tests.iter().map(|test| &test.result).chain(&it.unaffected_tests));
    let mut seen_ids: BTreeSet<String> = selected.map(TestResult::id).collect();
    let suite_tests = shards.values().flat_map(|shard| &shard.suite_tests);
    let uncovered: Vec<_> = suite_tests.filter(|test| seen_ids.insert(test.id())).collect();
    let TestResult { file, title, project, .. } = uncovered.first()?;
    let project = if project.is_empty() { String::new() } else { format!("[{project}] ") };
    let count = e2e_runs::triage::render::format_count(uncovered.len(), "test");
    Some(format!("no shard selected {count} of the suite, such as {project}{file} › {title}"))
}

/// A setup test runs in every shard, and counts once, with its worst outcome.
fn add_tests(all: &mut Vec<RecordedTest>, tests: Vec<RecordedTest>) {
    let existing: BTreeMap<String, usize> =
        all.iter().enumerate().map(|(index, test)| (test.result.id(), index)).collect();
    for test in tests {
        let test = RecordedTest { files: BTreeMap::new(), ..test };
        match existing.get(&test.result.id()) {
            Some(&index) if all[index].result.outcome < test.result.outcome => all[index] = test,
            Some(_) => {}
            None => all.push(test),
        }
    }
}

fn load_shards(project: &Project, paths: &[String]) -> Result<BTreeMap<ShardId, Shard>> {
    let mut found: BTreeMap<ShardId, (String, Shard)> = BTreeMap::new();
    for path in paths {
        let files = find_shard_files(&project.root.join(path), 0);
        if files.is_empty() {
            return Err(Error::input(format!("there are no shards' results in {path}"))
                .hint(format!("`e2e-ai test --shard 1/3` writes them to {DIRECTORY}. Copy each shard's file here.")));
        }
        for file in files {
            let name = fs::get_relative_path(&project.root, &file);
            let (shard_id, shard) = read_shard(&file, &name)?;
            for (other_id, (other_name, other)) in &found {
                let pair = [(other_id, &other.record), (&shard_id, &shard.record)];
                if let Some(conflict) = find_conflict(project, pair) {
                    return Err(Error::input(format!("{other_name} and {name} {conflict}"))
                        .hint("Merge the shards of one run, and remove the others."));
                }
            }
            found.insert(shard_id, (name, shard));
        }
    }
    Ok(found.into_iter().map(|(shard_id, (_, shard))| (shard_id, shard)).collect())
}

/// Why two shards cannot belong to the same run.
fn find_conflict(
    project: &Project,
    [(first_id, first), (second_id, second)]: [(&ShardId, &Record); 2],
) -> Option<String> {
    // An earlier shard on the same machine leaves results behind, which are neither tracked nor scripts.
    let is_code = |path: &&String| {
        let is_tracked = || {
            Git::new(&project.root)
                .run_for_text(&["ls-files", "--error-unmatch", "--", path])
                .is_ok()
        };
        !path.starts_with(STATE_DIRECTORY) && (e2e_javascript::is_script(path) || is_tracked())
    };
    let edited = first.edits.keys().chain(second.edits.keys());
    let mut edited = edited.filter(|path| first.edits.get(*path) != second.edits.get(*path));
    Some(match () {
        () if first_id.selection == second_id.selection && first_id.total != second_id.total => {
            format!("split the suite in {} and in {}", first_id.total, second_id.total)
        }
        () if first.suite != second.suite => {
            format!("are of suites {} and {}", first.suite, second.suite)
        }
        () if first.commit.as_ref().zip(second.commit.as_ref()).is_some_and(|(a, b)| a != b) => {
            "tested different commits".into()
        }
        () if first_id == second_id && first.id != second.id => {
            format!("are both shard {first_id}")
        }
        () => format!("tested different edits of {}", edited.find(is_code)?),
    })
}
