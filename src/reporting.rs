//! The HTML report, and a run's outputs for CI.

use std::io::Write;

use e2e_core::{Error, Result, fs};
use e2e_engine::Request;
use e2e_heal::RepairHistory;
use e2e_playwright::quarantine::Quarantine;
use e2e_playwright::report::TestResult;
use e2e_project::git::Git;
use e2e_project::secrets::Redactor;
use e2e_runs::triage::{Sanitizer, Triage};
use e2e_runs::{History, Phase, Record};
use e2e_test_runner::report::actions::{FAILURE_INPUT, PROJECT_INPUT};
use e2e_test_runner::report::html::{Heal, ProjectState};
use e2e_test_runner::report::{github, shards};
use e2e_test_runner::{ListedTest, SuiteRequest};
use serde_json::json;

use crate::Workspace;

/// Git ignores its directory, since screenshots can show real data.
pub const REPORT_FILE: &str = ".e2e-ai/report/index.html";

/// The outputs of publishing a run. Paths are relative to the root.
#[derive(Default)]
pub struct Published {
    pub shard_file: Option<String>,
    /// Workflow commands, for the caller to print.
    pub annotations: String,
}

impl Workspace {
    /// Renders the report of `run`, which defaults to the newest finished run, if there is one.
    pub fn render_report(&self, run: Option<&str>) -> Result<Vec<u8>> {
        let project = &self.project;
        let run = run
            .map(|id| Record::find_or_latest(project, Some(id)))
            .transpose()?
            .or_else(|| Record::load_finished(project).next());
        if let Some(run) = run.as_ref().filter(|run| run.phase != Phase::Done) {
            return Err(Error::input(format!("run {} has not ended", run.id))
                .hint("Wait for it with `e2e-ai test --status --wait`."));
        }
        self.run_full_scan()?;
        let nodes = self
            .engine
            .compute_status(&Request { is_status_query: true, ..Request::default() })?
            .nodes;
        let flakes = History::load_runs(project, None).list_flakes(project, |_| true);
        let quarantine = Quarantine::load_file(project)?;
        let (heals, coverage) = (self.list_heals()?, self.load_coverage());
        let (coverage, spec) = (coverage.as_ref(), self.engine.spec());
        let sections = ProjectState {
            flakes: &flakes,
            quarantine: &quarantine,
            heals: &heals,
            coverage,
            spec,
            nodes: &nodes,
        }
        .render_sections();
        let input = (PROJECT_INPUT, json!(sections).to_string());
        self.run_report_rule("html-report", "html", run.as_ref(), Some(input))
    }

    /// The triage of `record`, or with `id_prefix` of one of its failures.
    pub fn triage_run(&self, record: &Record, id_prefix: Option<String>) -> Result<Triage> {
        let input = id_prefix.map(|id| (FAILURE_INPUT, id));
        serde_json::from_slice(&self.run_report_rule("triage", "json", Some(record), input)?)
            .map_err(|error| {
                Error::input(format!("the `json` output of rule `triage` is invalid: {error}"))
                    .hint("Remove the rule's `command` from the project's graph.toml.")
            })
    }

    /// The `output` of `rule` for `record`, which need not be the last run. Takes no lock.
    fn run_report_rule(
        &self,
        rule: &str,
        output: &str,
        record: Option<&Record>,
        other_input: Option<(&str, String)>,
    ) -> Result<Vec<u8>> {
        let run = record.map(|record| (e2e_runs::LAST_RUN, record.format_reference()));
        let inputs = Vec::from_iter(run.into_iter().chain(other_input));
        self.engine.run_detached(rule, &inputs)?.remove(output).ok_or_else(|| {
            Error::input(format!("rule `{rule}` needs the output `{output}`"))
                .hint("Put it back in the rule's `out`, in the project's graph.toml.")
        })
    }

    /// The pending proposals, then the repairs that are still applied, newest first.
    fn list_heals(&self) -> Result<Vec<Heal>> {
        let (root, redactor) = (&self.project.root, Redactor::from_project(&self.project)?);
        let read_text =
            |path: &str| self.project.read_text(path).ok().flatten().unwrap_or_default();
        let proposals = self.engine.list_proposed_edits()?;
        let proposed = proposals.iter().flat_map(|(path, after)| {
            Heal::from_proposal(path, &read_text(path), &after.replace("\r\n", "\n"))
        });
        let repairs = RepairHistory::open(root, false)?.repairs.into_iter().rev();
        let repairs =
            repairs.filter(|repair| read_text(&repair.file).contains(&repair.to)).map(|repair| {
                Heal {
                    file: repair.file,
                    line: repair.line,
                    before: repair.from,
                    after: repair.to,
                    reason: repair.reason,
                    is_applied: true,
                }
            });
        let redact = |heal: Heal| {
            let [before, after, reason] =
                [&heal.before, &heal.after, &heal.reason].map(|text| redactor.redact_text(text));
            Heal { before, after, reason, ..heal }
        };
        Ok(proposed.chain(repairs).map(redact).collect())
    }

    /// What `merge` compares the shards' selections with. It is empty for a suite that cannot be listed.
    fn list_whole_suite(&self, record: &Record) -> Vec<TestResult> {
        // Shards whose copies of the durations differ would split the suite differently.
        let is_balanced = self.project.root.join(e2e_playwright::durations::FILE).exists();
        if (record.selection.is_empty() && !is_balanced) || record.worktree.is_some() {
            return Vec::new();
        }
        let request = SuiteRequest { suite: Some(record.suite.clone()), ..SuiteRequest::default() };
        let tests = self.list_tests(&[], None, request).unwrap_or_default().into_iter();
        let to_result = |ListedTest { file, title, project, .. }| TestResult {
            file,
            title,
            project,
            ..TestResult::default()
        };
        tests.map(to_result).collect()
    }

    /// Writes the shard's file or, on GitHub Actions, the job's summary; and the JUnit file, if one is named.
    pub fn publish_results(&self, record: &Record, junit_file: Option<&str>) -> Result<Published> {
        let project = &self.project;
        // For a shard, `merge` reports to GitHub, since it has all failures of each cause.
        let is_on_github = project.env.get("GITHUB_ACTIONS").is_some_and(|value| value == "true")
            && record.shard.is_none();
        if let Some(argument) = junit_file {
            let xml = self.run_report_rule("junit-report", "xml", Some(record), None)?;
            fs::write(&project.cwd.join(argument), xml)?;
        }
        if !is_on_github && record.shard.is_none() {
            return Ok(Published::default());
        }
        let triage = e2e_test_runner::report::build_masked_triage(project, record)?;
        let triage = triage.as_ref();
        let shard_file = record
            .shard
            .as_ref()
            .map(|_| shards::save_shard(project, record, triage, self.list_whole_suite(record)))
            .transpose()?;
        if !is_on_github {
            return Ok(Published { shard_file, ..Published::default() });
        }
        let public = Sanitizer::new(project, record.get_test_root(project))?;
        if let Some(path) = project.env.get("GITHUB_STEP_SUMMARY") {
            let file = std::fs::File::options().create(true).append(true).open(&path);
            let summary = github::format_summary(record, triage, &public);
            file.and_then(|mut file| file.write_all(summary.as_bytes()))
                .map_err(|error| Error::io("write", &path, error))?;
        }
        let directory = Git::new(&project.root)
            .run_for_text(&["rev-parse", "--show-prefix"])
            .unwrap_or_default();
        Ok(Published {
            shard_file,
            annotations: github::format_annotations(record, triage, &directory, &public),
        })
    }
}
