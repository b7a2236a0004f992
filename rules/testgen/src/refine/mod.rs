//! The `refine` revision: gives any Playwright test auto-waiting, robust locators and the project's own `test`.
//!
//! Inside a build it needs no browser, since the test runs next. Run explicitly, it traces the test first
//! and keeps its edits only if the test still passes.

mod fixture;
mod locators;
mod waits;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use e2e_core::{Error, ErrorKind, Result, fs};
use e2e_engine::{Action, ActionResult, Job};
use e2e_javascript::Edits;
use e2e_playwright::trace::Trace;
use e2e_playwright::{FileRun, Invocation, Purpose, Runner, TestFile};
use e2e_project::Project;
use e2e_scenario::generate::LocatorSwap;
use e2e_scenario::read_recorded_origin;
use e2e_scenario::statements::StatementReader;
use e2e_scenario::wording::join_items;
pub use fixture::ProjectFixture;

pub const INPUT: &str = "generate";

pub struct Refine {
    pub project: Arc<Project>,
    pub fixture: Arc<ProjectFixture>,
}

/// The test under revision, and what its runs showed.
struct RefineTarget<'s> {
    path: &'s str,
    reader: StatementReader<'s>,
    traces: &'s [Trace],
    /// The offsets of the sleeps that a passing run showed to be unneeded. `None` without such a run.
    redundant_sleeps: Option<&'s BTreeSet<u32>>,
}

#[derive(Default)]
struct Changes {
    edits: Edits,
    removed_sleep_count: usize,
    swaps: Vec<LocatorSwap>,
    imports_fixture: bool,
    warnings: Vec<String>,
    /// A trace might allow more edits.
    needs_trace: bool,
}

impl Action for Refine {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let (path, bytes) = job.read_required_file(INPUT)?;
        let source = fs::decode_verbatim(bytes, path)?;
        let changes = self.plan_changes(path, &source, &[], None)?;
        if !job.is_named || (!changes.needs_trace && changes.edits.is_empty()) {
            return Ok(changes.into_result(&source));
        }
        match self.refine_with_browser(job, path, &source) {
            Err(error) if error.kind == ErrorKind::Environment => {
                let mut result = changes.into_result(&source);
                result.warnings.push(format!("the test could not be run ({error}), so its locators and sleeps are unchanged and the edits are unconfirmed"));
                Ok(result)
            }
            result => result,
        }
    }
}

impl Refine {
    /// `source` with the edits that need no run.
    pub(crate) fn apply_static_edits(&self, path: &str, source: &str) -> Result<String> {
        Ok(self.plan_changes(path, source, &[], None)?.edits.apply(source))
    }

    fn plan_changes(
        &self,
        path: &str,
        source: &str,
        traces: &[Trace],
        redundant_sleeps: Option<&BTreeSet<u32>>,
    ) -> Result<Changes> {
        let subject =
            RefineTarget { path, reader: StatementReader::new(source), traces, redundant_sleeps };
        e2e_javascript::parse(path, source, |program| {
            let mut changes = Changes::default();
            self.fixture.rewrite_import(program, &subject, &mut changes);
            locators::replace_css_locators(program, &subject, &mut changes);
            waits::remove_sleeps(program, &subject, &mut changes);
            changes
        })
    }

    fn refine_with_browser(&self, job: &Job, path: &str, source: &str) -> Result<ActionResult> {
        let runner = Runner::new(&self.project)?;
        let before = run_baseline(&runner, job, path, source)?;
        let mut changes =
            self.plan_changes(path, source, &before.traces, before.redundant_sleeps.as_ref())?;
        if changes.edits.is_empty() {
            return Ok(changes.into_result(source));
        }
        if !before.run.outcome().is_passing() {
            changes
                .warnings
                .push("the test did not pass before, so the edits are unconfirmed".into());
            return Ok(changes.into_result(source));
        }
        let after = run_test(&runner, job, path, Some(&changes.edits.clone().apply(source)))?;
        if !after.outcome().is_passing() {
            if run_test(&runner, job, path, None)?.outcome().is_passing() {
                let cause = after
                    .main_error()
                    .and_then(|error| error.message.lines().next())
                    .unwrap_or_default();
                return Err(Error::failed(format!("{path} is unchanged, because it passes unmodified but failed after refinement: {cause}"))
                    .hint("A sleep in it may wait for something that the page does not show. Replace that sleep manually."));
            }
            changes.warnings.push("the test does not pass twice in a row, so the edits are unconfirmed. A `reset` command in the config would allow it.".into());
        }
        Ok(changes.into_result(source))
    }
}

/// A run of the test before any edit.
struct Baseline {
    run: FileRun,
    traces: Vec<Trace>,
    redundant_sleeps: Option<BTreeSet<u32>>,
}

/// Runs the test with a probe before each sleep. If that fails, the test itself is run, since a copy under
/// another name may fail for that reason alone.
fn run_baseline(runner: &Runner, job: &Job, path: &str, source: &str) -> Result<Baseline> {
    let (reader, log) =
        (StatementReader::new(source), job.create_temp_directory()?.join("sleeps.log"));
    let sleeps =
        e2e_javascript::parse(path, source, |program| waits::find_sleeps(program, &reader))?;
    let open_traces = |run: &FileRun| -> Result<Vec<Trace>> {
        run.tests.iter().filter_map(|test| test.find_attachment("trace")).map(Trace::open).collect()
    };
    let probed = waits::insert_probes(source, &sleeps, &log);
    let probed_run = probed.map(|source| run_test(runner, job, path, Some(&source))).transpose()?;
    let Some(run) = probed_run.filter(|run| run.outcome().is_passing()) else {
        let run = run_test(runner, job, path, None)?;
        return Ok(Baseline { traces: open_traces(&run)?, run, redundant_sleeps: None });
    };
    let (mut traces, probe_lines) = (open_traces(&run)?, waits::list_probe_lines(&sleeps, &reader));
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_probe =
        |(file, line): &(String, u32)| file.ends_with(name) && probe_lines.contains(line);
    for trace in &mut traces {
        trace.calls.retain(|call| !call.stack.first().is_some_and(is_probe));
    }
    let log = e2e_engine::read_temp_file(&log)?.unwrap_or_default();
    let redundant_sleeps = Some(waits::parse_probe_log(&String::from_utf8_lossy(&log)));
    Ok(Baseline { run, traces, redundant_sleeps })
}

/// Runs the test at `path`, or the source `candidate` instead, without modifying the file.
pub fn run_test(
    runner: &Runner,
    job: &Job,
    path: &str,
    candidate: Option<&str>,
) -> Result<FileRun> {
    let sibling = candidate.map(|source| runner.create_sibling_file(path, source)).transpose()?;
    let run_path = sibling.as_ref().map_or(path, |(path, _)| path).to_owned();
    let file = TestFile {
        imports: [run_path.clone()].into(),
        path: run_path,
        fallback_url: read_recorded_origin(runner.project, path),
    };
    let template = Invocation {
        purpose: Purpose::Internal,
        output_directory: job.create_temp_directory()?,
        ..Invocation::default()
    };
    runner.run_files(&[file], &template, &|_| ()).remove(0)
}

impl Changes {
    fn into_result(self, source: &str) -> ActionResult {
        let count = |count: usize, noun: &str| {
            (count > 0).then(|| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }))
        };
        let parts = [
            count(self.removed_sleep_count, "wait"),
            count(self.swaps.len(), "locator"),
            self.imports_fixture.then(|| "the import of `test`".into()),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        // The same CSS can mean different elements on different pages; such a swap cannot be replayed.
        let mut replacements: HashMap<&str, BTreeSet<&str>> = HashMap::new();
        for swap in &self.swaps {
            replacements.entry(&swap.locator).or_default().insert(&swap.replacement);
        }
        let is_consistent = |swap: &&LocatorSwap| replacements[swap.locator.as_str()].len() == 1;
        ActionResult {
            summary: Some(if parts.is_empty() {
                "nothing to change".into()
            } else {
                format!("changed {}", join_items(&parts))
            }),
            notes: self
                .swaps
                .iter()
                .filter(is_consistent)
                .map(|swap| serde_json::json!(swap))
                .collect(),
            warnings: self.warnings,
            ..ActionResult::from_bytes(self.edits.apply(source))
        }
    }
}
