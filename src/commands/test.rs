//! `test`: runs a suite, lists its tests, or shows a run's status.

use std::collections::HashSet;
use std::fmt::Write;
use std::process::Command;
use std::time::Duration;

use clap::Args;
use e2e_ai::{Format, Options};
use e2e_core::{Error, ErrorKind, Result};
use e2e_playwright::durations::Durations;
use e2e_playwright::goals::GoalCounts;
use e2e_playwright::quarantine::Quarantine;
use e2e_playwright::report::TestResult;
use e2e_project::Project;
use e2e_project::config::CacheMode;
use e2e_runs::{AffectedSelection, History, Phase, Record, Run, Status, background};
use e2e_test_runner::{Filter, ListedTest, SuiteRequest};
use serde_json::json;

use super::build;
use crate::cli::{Global, Mode};
use crate::output::{Output, sanitize_text};

/// Passes the run's id to the process that `--background` starts.
const RUN_ID_FLAG: &str = "--run-id";
const MAX_LISTED_TESTS: usize = 10;

#[derive(Debug, Default, Args)]
pub struct TestArgs {
    /// Test files or directories. A file may end in :LINE
    paths: Vec<String>,
    /// One of the config's suites
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    /// A shell command: the suite's command if it ends with a test runner, and otherwise its `preRun`
    #[arg(long)]
    command: Option<String>,
    /// Only tests whose titles match this regular expression
    #[arg(short, long, value_name = "PATTERN")]
    grep: Option<String>,
    /// Only this project of the runner's config. May be repeated
    #[arg(long, value_name = "NAME")]
    project: Vec<String>,
    /// Only tests that failed in the last run, or that it did not run
    #[arg(long)]
    last_failed: bool,
    /// Only test files that changed since REF, or import one that did
    #[arg(long, value_name = "REF", num_args = 0..=1, default_missing_value = "HEAD")]
    only_changed: Option<String>,
    /// Only tests that a change since BASE can affect, including changes to the app [default: the base branch]
    #[arg(long, value_name = "BASE", conflicts_with_all = ["only_changed", "worktree", "status"])]
    affected: Option<Option<String>>,
    /// Run each test N times, or `repeatEach` times as set in the config
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat_each: Option<Option<u32>>,
    /// Stop after this many failures
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_failures: Option<u32>,
    /// One part of the suite, as in 1/3
    #[arg(long, value_parser = parse_shard)]
    shard: Option<String>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE", conflicts_with_all = ["list", "status"])]
    junit: Option<String>,
    /// Write each test's duration to .e2e-ai/durations.json, which balances shards once it is committed
    #[arg(long, conflicts_with_all = ["list", "status", "shard"])]
    save_durations: bool,
    /// End the run after this many seconds, keeping its partial results
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    /// Test a committed ref in a separate worktree: base, current or any ref
    #[arg(long, value_name = "REF", conflicts_with = "list")]
    worktree: Option<Option<String>>,
    /// Run in the checkout, overriding the config
    #[arg(long, conflicts_with = "worktree")]
    no_worktree: bool,
    /// Start the run in the background, and return immediately
    #[arg(long, conflicts_with_all = ["list", "dry_run"])]
    background: bool,
    /// Fail a goal step whose replay is stale, with exit code 2, and do not repair it
    #[arg(long, conflicts_with = "no_cache")]
    strict_cache: bool,
    /// Neither read nor write the replays of goal steps
    #[arg(long)]
    no_cache: bool,
    /// Show the tests that would run, and why
    #[arg(long)]
    list: bool,
    /// Show the status of the newest run, or of the named one
    #[arg(long, value_name = "RUN", conflicts_with_all = ["list", "background", "paths"])]
    status: Option<Option<String>>,
    /// With --status, wait for the run to end
    #[arg(long, requires = "status")]
    wait: bool,
    /// Stop the newest active run, or the named one, keeping its partial results
    #[arg(long, value_name = "RUN", conflicts_with_all = ["list", "background", "paths", "status"])]
    stop: Option<Option<String>>,
    #[arg(long, hide = true)]
    run_id: Option<String>,
    #[command(flatten)]
    mode: Mode,
}

fn parse_shard(text: &str) -> Result<String, &'static str> {
    let parts = text
        .split_once('/')
        .and_then(|(part, total)| part.parse::<u32>().ok().zip(total.parse::<u32>().ok()));
    parts
        .filter(|(part, total)| (1..=*total).contains(part))
        .map(|_| text.to_owned())
        .ok_or("expected INDEX/TOTAL, as in 1/3")
}

impl TestArgs {
    /// Runs `paths`, or the default suite, in the checkout.
    pub fn from_paths(paths: Vec<String>) -> Self {
        Self { paths, no_worktree: true, ..Self::default() }
    }

    fn open_project(&self, global: &Global) -> Result<Project> {
        let mut project = global.open_project()?;
        let goals = &mut project.config.goals;
        goals.strict_cache |= self.strict_cache;
        goals.cache = match goals.cache {
            _ if self.no_cache => Some(CacheMode::Off),
            Some(CacheMode::Off) if !self.strict_cache => goals.cache,
            _ if self.mode.frozen => Some(CacheMode::ReadOnly),
            _ if self.mode.no_frozen => Some(CacheMode::ReadWrite),
            configured => configured.filter(|mode| *mode != CacheMode::Off),
        };
        Ok(project)
    }

    fn create_suite_request(&self, project: &Project) -> SuiteRequest {
        let config = &project.config;
        let configured = config.worktree.enabled == Some(true)
            && !self.no_worktree
            && !self.list
            && self.affected.is_none();
        SuiteRequest {
            suite: self.suite.clone(),
            command: self.command.clone(),
            filter: Filter {
                paths: Vec::new(),
                grep: self.grep.clone(),
                projects: self.project.clone(),
                last_failed: self.last_failed,
                only_changed: self.only_changed.clone(),
                repeat_each: self
                    .repeat_each
                    .map(|count| count.unwrap_or(config.repeat_each.max(1))),
                max_failures: self.max_failures,
                shard: self.shard.clone(),
                affected: None,
            },
            worktree: self
                .worktree
                .clone()
                .or(configured.then_some(None))
                .map(|name| name.unwrap_or_else(|| config.worktree.reference.clone())),
            timeout: self.timeout.map(Duration::from_secs),
            ..SuiteRequest::default()
        }
    }
}

pub fn run(global: &Global, args: &TestArgs) -> Result<Output> {
    let workspace =
        global.create_workspace(args.open_project(global)?.into(), Options::default())?;
    let project = workspace.project.clone();
    if let Some(id) = &args.status {
        let record = Record::find_or_latest(&project, id.as_deref())?;
        return format_status(
            &project,
            &if args.wait { background::wait_for_run(&project, record)? } else { record },
        );
    }
    if let Some(id) = &args.stop {
        let find_running_id =
            || Record::load_all(&project).find(|run| run.phase != Phase::Done).map(|run| run.id);
        let record =
            Record::find_or_latest(&project, id.clone().or_else(find_running_id).as_deref())?;
        let output = format_status(&project, &background::stop_run(&project, record)?)?;
        return Ok(Output { error_kind: None, ..output });
    }
    let mut suite = args.create_suite_request(&project);
    if let Some(base) = args.affected.as_ref() {
        let (selection, mut coverage) = workspace.select_affected_tests(
            &args.paths,
            global.key.as_deref(),
            suite.clone(),
            base.as_deref(),
        )?;
        if args.list {
            return Ok(format_selection(selection));
        }
        if project.shared.is_some() {
            coverage.save_table(&project)?;
        }
        suite.filter.affected = Some(selection);
    }
    if args.list {
        return Ok(format_test_list(&workspace.list_tests(
            &args.paths,
            global.key.as_deref(),
            suite,
        )?));
    }
    args.junit
        .iter()
        .try_for_each(|argument| workspace.check_output_path(argument, Format::Junit).map(drop))?;
    let request = workspace.create_suite_request(&args.paths, global.key.as_deref(), &mut suite)?;
    if args.background && args.run_id.is_none() {
        return start_background_run(&project);
    }
    if args.mode.dry_run {
        return build::execute_request(global, &workspace, request, &args.mode);
    }
    suite.quarantine = Quarantine::load_file(&project)?;
    let suite_name = suite.resolve_suite(&project)?.0;
    let run =
        Run::create_locked(&project, &suite_name, args.run_id.clone().unwrap_or_else(Run::new_id))?;
    suite.priorities =
        workspace.prioritize_tests(&suite, &History::load_runs(&project, Some(&suite_name)));
    run.lock_record().quarantine_error = suite.quarantine.describe_expired_entries();
    suite.run = Some(run.clone());
    let output = global
        .create_workspace(project.clone(), Options { suite, ..Options::default() })
        .and_then(|workspace| build::execute_request(global, &workspace, request, &args.mode));
    run.record_completion(output.as_ref().map_or_else(Some, |output| output.errors.first()))?;
    let (mut output, record) = (output.unwrap_or_else(Output::from), run.lock_record());
    workspace.share_run(&record);
    if args.save_durations {
        Durations::update_file(&project, record.tests.iter().map(|test| &test.result))?;
    }
    output.json["notRun"] = json!(list_unaffected(&record.unaffected_tests));
    let status = record.get_status(&project)?;
    output.text += &sanitize_text(&format_next_steps(&record, &status));
    let failed_tests = record.tests.iter().filter(|test| test.has_failed());
    let failed_ids = HashSet::<String>::from_iter(failed_tests.map(|test| test.result.id()));
    if !failed_ids.is_empty() {
        let flakes =
            History::load_runs(&project, None).list_flakes(&project, |id| failed_ids.contains(id));
        output.text += &super::flakes::format_flakes(&flakes[..flakes.len().min(MAX_LISTED_TESTS)]);
        output.json["flakes"] = json!(flakes);
    }
    output.json["run"] = json!(status);
    output.json["goals"] =
        json!(GoalCounts::from_tests(record.tests.iter().map(|test| &test.result)));
    super::report::publish_results(&workspace, &record, args.junit.as_deref(), &mut output)?;
    Ok(output)
}

fn list_unaffected(tests: &[TestResult]) -> Vec<ListedTest> {
    tests.iter().map(|test| ListedTest::new(test.clone(), "no change reaches it".into())).collect()
}

fn format_selection(selection: AffectedSelection) -> Output {
    let mut output = format_test_list(&Vec::from_iter(
        selection.selected.into_iter().map(|(test, reason)| ListedTest::new(test, reason)),
    ));
    output.json["notRun"] = json!(list_unaffected(&selection.unaffected));
    output.text += &format_unaffected(&selection.unaffected);
    output
}

fn format_unaffected(tests: &[TestResult]) -> String {
    let seconds = tests.iter().map(|test| test.duration_ms).sum::<u64>().div_ceil(1000);
    match tests.len() {
        0 => String::new(),
        1 => format!("1 test not run: no change reaches it. It last took {seconds} s.\n"),
        count => {
            format!("{count} tests not run: no change reaches them. They last took {seconds} s.\n")
        }
    }
}

fn format_test_list(tests: &[ListedTest]) -> Output {
    let mut text = String::new();
    for test in tests {
        let project =
            if test.project.is_empty() { String::new() } else { format!("[{}] ", test.project) };
        let _ = writeln!(
            text,
            "{project}{}:{} › {}  {}",
            sanitize_text(&test.file),
            test.line,
            sanitize_text(&test.title),
            console::style(sanitize_text(&test.reason)).dim()
        );
    }
    let _ = writeln!(text, "{}", e2e_runs::triage::render::format_count(tests.len(), "test"));
    Output::new(text, json!({ "tests": tests }))
}

fn start_background_run(project: &Project) -> Result<Output> {
    let program =
        std::env::current_exe().map_err(|error| Error::io("find", "this program", error))?;
    let record = background::start_run(project, |id| {
        let mut arguments: Vec<_> = std::env::args_os().skip(1).collect();
        let end = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
        arguments.insert(end, format!("{RUN_ID_FLAG}={id}").into());
        let mut command = Command::new(program);
        command.args(arguments);
        command
    })?;
    let status = record.get_status(project)?;
    let text = format!(
        "Run {} started in the background.\n  e2e-ai test --status\n  e2e-ai test --stop\n  tail -f {}\n",
        status.id, status.log
    );
    Ok(Output::new(text, json!({ "run": status })))
}

fn format_status(project: &Project, record: &Record) -> Result<Output> {
    let status = record.get_status(project)?;
    let state = match (status.outcome, status.phase) {
        (Some(_), _) if status.partial => "partial",
        (Some(outcome), _) => outcome.name(),
        (None, Phase::Waiting) => "waiting for another e2e-ai",
        (None, Phase::Preparing) => "preparing",
        (None, _) => "running",
    };
    let mut text = format!(
        "Run {} of suite {}: {state}, {} s\n",
        status.id,
        status.suite,
        status.elapsed_ms / 1000
    );
    let counts = status.counts.to_string();
    text.extend((!counts.is_empty()).then(|| counts + "\n"));
    text.extend(status.running.iter().map(|title| format!("now: {title}\n")));
    text.extend(status.log_tail.iter().map(|line| format!("  | {line}\n")));
    text += &format_next_steps(record, &status);
    let error_kind =
        (record.phase == Phase::Done && record.has_failed()).then_some(ErrorKind::Failed);
    Ok(Output { error_kind, ..Output::new(sanitize_text(&text), json!({ "run": status })) })
}

fn format_next_steps(record: &Record, status: &Status) -> String {
    let mut text = format_unaffected(&record.unaffected_tests);
    if let Some(reason) = &record.abort_reason {
        let _ = writeln!(
            text,
            "The results are partial, because {reason}. `e2e-ai test --last-failed` runs the remaining tests:"
        );
        text.extend(
            status.rerun.iter().take(MAX_LISTED_TESTS).map(|location| format!("  {location}\n")),
        );
        text.extend(
            (status.rerun.len() > MAX_LISTED_TESTS)
                .then(|| format!("  and {} more\n", status.rerun.len() - MAX_LISTED_TESTS)),
        );
    }
    if record.tests.iter().any(|test| test.has_failed()) {
        let _ = writeln!(text, "`e2e-ai triage` explains the failures. The log is {}.", status.log);
    }
    text
}
