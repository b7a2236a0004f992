//! `triage` and `pr`.

use std::collections::BTreeSet;
use std::fmt::Write;

use clap::Args;
use console::style;
use e2e_core::{ErrorKind, Result, fs};
use e2e_engine::ProposalDecision;
use e2e_playwright::report::Outcome;
use e2e_project::Project;
use e2e_project::git::Git;
use e2e_runs::Record;
use e2e_runs::triage::render::{self, format_count};
use e2e_runs::triage::{Category, Finding, Triage};
use e2e_test_runner::pr;

use super::test::{self, TestArgs};
use super::{build, heal};
use crate::cli::{Global, Mode};
use crate::output::{Output, sanitize_text};

const MAX_LISTED_TESTS: usize = 5;
const MAX_EVIDENCE_LINES: usize = 6;
const MAX_TIMELINE_ENTRIES: usize = 6;

#[derive(Debug, Args)]
pub struct TriageArgs {
    /// One failure's id, or a prefix of it, to show its full details
    test_id: Option<String>,
    /// An earlier run, instead of the newest
    #[arg(long)]
    run: Option<String>,
    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

#[derive(Debug, Args)]
pub struct PrArgs {
    /// Show each pull request, and change nothing locally or on GitHub
    #[arg(long)]
    dry_run: bool,
    /// First heal the tests that failed, and run them again. Runs the tests if this commit has no run
    #[arg(long, conflicts_with_all = ["dry_run", "cause"])]
    heal: bool,
    /// Open them as drafts
    #[arg(long)]
    draft: bool,
    /// The branch to merge into, instead of the one that was tested
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// Only this cause. May be repeated
    #[arg(long, value_name = "ID")]
    cause: Vec<String>,
    /// A file of that cause's fix. May be repeated
    #[arg(long, value_name = "PATH", requires = "cause")]
    file: Vec<String>,
    /// Override the category of that cause
    #[arg(long, value_name = "NAME", requires = "cause")]
    category: Option<Category>,
}

/// Acquires no lock, so it works while another run is in progress.
pub fn run_triage(global: &Global, args: &TriageArgs) -> Result<Output> {
    let workspace = global.open_workspace()?;
    let project = &workspace.project;
    let record = Record::find_or_latest(project, args.run.as_deref())?;
    let triage = workspace.triage_run(&record, args.test_id.clone())?;
    let saved = (args.test_id.is_none())
        .then(|| fs::get_relative_path(&project.root, &record.get_triage_path(project)));
    let problems = triage.failures.iter().flat_map(|failure| &failure.trace_errors);
    let warnings = problems
        .map(|problem| format!("{problem}. {}", problem.hint.as_deref().unwrap_or_default()))
        .collect();
    let output = match () {
        () if global.json => Output::new("", &triage),
        () if args.markdown => Output::new(render::format_markdown(&triage), ()),
        () => Output::new(
            render_for_terminal(
                &triage,
                saved.as_deref(),
                global.verbose || args.test_id.is_some(),
            ),
            (),
        ),
    };
    Ok(Output { warnings, ..output })
}

fn format_heading(finding: &Finding) -> String {
    let category = match finding.category {
        Category::Backend | Category::RealBug | Category::Infra => {
            style(finding.category.name()).red()
        }
        _ => style(finding.category.name()).yellow(),
    };
    format!(
        "{} {}  {}",
        category.bold(),
        sanitize_text(&finding.cause),
        style(format!("({}, cause {})", format_count(finding.test_ids.len(), "test"), finding.id))
            .dim()
    )
}

fn render_for_terminal(triage: &Triage, saved: Option<&str>, is_verbose: bool) -> String {
    let limit = |default_limit| if is_verbose { usize::MAX } else { default_limit };
    let mut text = String::new();
    for finding in &triage.findings {
        let failures: Vec<_> = triage.list_failures(finding).collect();
        let (first, diagnosis) = (failures[0], &failures[0].diagnosis);
        let mut lines: Vec<String> = failures
            .iter()
            .take(limit(MAX_LISTED_TESTS))
            .map(|failure| format!("{}  {}", failure.test_id, render::format_test_name(failure)))
            .collect();
        lines.extend(
            (lines.len() < failures.len())
                .then(|| format!("and {} more", failures.len() - lines.len())),
        );
        lines.extend(
            diagnosis
                .evidence
                .iter()
                .skip(1)
                .take(limit(MAX_EVIDENCE_LINES))
                .map(|line| format!("· {line}")),
        );
        let timeline = &first.context.timeline;
        lines.extend(
            timeline
                .iter()
                .skip(timeline.len().saturating_sub(limit(MAX_TIMELINE_ENTRIES)))
                .map(render::format_entry),
        );
        if is_verbose {
            lines.extend(
                first
                    .error
                    .message
                    .lines()
                    .chain(first.error.stack.iter().map(String::as_str))
                    .chain(first.output.lines())
                    .map(|line| format!("| {line}")),
            );
            lines.extend(first.context.url.iter().map(|url| format!("page: {url}")));
            lines.extend((!first.context.page_test_ids.is_empty()).then(|| {
                format!(
                    "test ids: {}",
                    Vec::from_iter(first.context.page_test_ids.iter().cloned()).join(", ")
                )
            }));
            lines.extend(first.files.iter().map(|(name, path)| format!("{name}: {path}")));
        }
        lines.push(format!(
            "fix: {} (confidence {:.2})",
            diagnosis.suggested_fix, diagnosis.confidence
        ));
        let _ = writeln!(
            text,
            "{}\n  {}\n",
            format_heading(finding),
            sanitize_text(&lines.join("\n  "))
        );
    }
    let _ = writeln!(text, "{}.", render::format_summary(triage));
    if let Some(path) = saved.filter(|_| !triage.failures.is_empty()) {
        let _ =
            writeln!(text, "`e2e-ai triage ID` shows one failure in full. The report is {path}.");
    }
    text
}

/// Heals the failures of the last run, and runs the edited tests again, so that a pull request has only a proven
/// patch. Returns the ids of the repaired tests, and heal's report.
fn heal_last_run(global: &Global, project: &Project) -> Result<(BTreeSet<String>, String)> {
    let run_tests = |paths| {
        let output = test::run(global, &TestArgs::from_paths(paths))?;
        output.errors.into_iter().find(|error| error.kind != ErrorKind::Failed).map_or(Ok(()), Err)
    };
    let git = Git::new(&project.root);
    pr::require_origin(&git)?;
    let commit = git.resolve_commit("HEAD");
    let is_current = |run: &Record| run.commit == commit && run.worktree.is_none();
    if !Record::load_finished(project).next().is_some_and(|run| is_current(&run)) {
        run_tests(Vec::new())?;
    }
    let mut failures =
        Triage::read(project, &Record::find_or_latest(project, None)?, None)?.failures;
    failures.retain(|failure| {
        failure.outcome == Outcome::Failed
            && !failure.file.is_empty()
            && !matches!(
                failure.diagnosis.category,
                Category::Backend | Category::Infra | Category::Snapshot
            )
    });
    let to_paths = |files: BTreeSet<&str>| {
        Vec::from_iter(files.into_iter().map(|file| project.root.join(file).display().to_string()))
    };
    if failures.is_empty() {
        return Ok(Default::default());
    }
    let paths = to_paths(failures.iter().map(|failure| failure.file.as_str()).collect());
    let output = heal::run(global, &paths, &Mode { no_frozen: true, ..Mode::default() })?;
    if let Some(error) = output.errors.iter().find(|error| error.kind == ErrorKind::Environment) {
        return Err(error.clone());
    }
    let list_failures = |outcome: &str| {
        let tests = || output.json["tests"].as_array().into_iter().flatten();
        Vec::from_iter(failures.iter().filter(|failure| {
            tests().any(|test| {
                test["outcome"] == outcome
                    && [
                        ("file", &failure.file),
                        ("title", &failure.title),
                        ("project", &failure.project),
                    ]
                    .iter()
                    .all(|(name, value)| test[name] == **value)
            })
        }))
    };
    // The pull request is the review of a new step. Any other proposal may weaken an assertion.
    let (mut accepted, rejected): (Vec<_>, Vec<_>) =
        list_failures("proposed").into_iter().partition(|failure| {
            matches!(failure.diagnosis.category, Category::FlowChange | Category::Frontend)
        });
    accepted.retain(|failure| rejected.iter().all(|other| other.file != failure.file));
    if !accepted.is_empty() {
        let paths = to_paths(accepted.iter().map(|failure| failure.file.as_str()).collect());
        build::resolve_proposals(global, &paths, ProposalDecision::Accept)?;
    }
    let repaired = [list_failures("healed"), accepted].concat();
    if !repaired.is_empty() {
        run_tests(to_paths(repaired.iter().map(|failure| failure.file.as_str()).collect()))?;
    }
    Ok((repaired.iter().map(|failure| failure.test_id.clone()).collect(), output.text))
}

pub fn run_pr(global: &Global, args: PrArgs) -> Result<Output> {
    let project = global.open_project()?;
    let files = args.file.iter().map(|path| project.resolve_argument_path(path)).collect();
    let (healed_tests, heal_text) =
        if args.heal { heal_last_run(global, &project)? } else { Default::default() };
    let request = pr::Request {
        healed_tests,
        dry_run: args.dry_run,
        draft: args.draft,
        base: args.base,
        causes: args.cause,
        files,
        category: args.category,
    };
    let outcome = pr::open_pull_requests(&project, &request, &|line| eprintln!("{line}"))?;
    let mut text = heal_text;
    for pull in &outcome.pull_requests {
        let _ = writeln!(text, "{} {}", style(pull.state).bold(), sanitize_text(&pull.title));
        let _ = writeln!(
            text,
            "  {} → {}: {}",
            pull.branch,
            pull.base,
            sanitize_text(&pull.files.join(", "))
        );
        text.extend(pull.url.iter().map(|url| format!("  {}\n", sanitize_text(url))));
        text.extend(
            pull.body
                .lines()
                .filter(|_| args.dry_run)
                .map(|line| format!("  | {}\n", sanitize_text(line))),
        );
    }
    for flagged in &outcome.flagged {
        let _ = writeln!(
            text,
            "{}\n  no pull request: {}",
            format_heading(&flagged.cause),
            flagged.reason
        );
    }
    if text.is_empty() {
        text += "No test failed on this commit, so there is nothing to fix.\n";
    }
    let errors: Vec<_> =
        outcome.pull_requests.iter().filter_map(|pull| pull.error.clone()).collect();
    Ok(Output {
        error_kind: errors.iter().map(|error| error.kind).max(),
        errors,
        ..Output::new(text, &outcome)
    })
}
