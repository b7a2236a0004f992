//! Runs the suite, and writes `summary_report.md`. It has no timestamp, so the same results give the same bytes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use e2e_clients::agents::Agents;
use e2e_clients::llm::Agent;
use e2e_core::markdown::{escape_text, format_code_span};
use e2e_core::{Digest, Error, Result, fs};
use e2e_engine::{Action, ActionResult, Job};
use e2e_playwright::launch::Launch;
use e2e_playwright::report::{Outcome, Report, TestResult};
use e2e_playwright::{ExternalTests, FileRun, Invocation, Runner, summarize_suite};
use e2e_project::Project;
use e2e_project::config::TraceMode;
use e2e_runs::Run;
use e2e_runs::triage::Triage;
use e2e_runs::triage::render::format_count;
use serde_json::json;

use super::suggestions::Suggestions;
use super::{format_code_cell, planner, scenarios, spec};
use crate::browser;
use crate::flow::WRITES;
use crate::site::Site;

const REPORTS: [&str; 2] = ["test-results", "playwright-report"];
/// Unless it is `1`, the fixtures skip tests tagged `@writes`.
const ALLOW_WRITES_VARIABLE: &str = "E2E_AI_ALLOW_WRITES";

pub struct Reporter {
    pub project: Arc<Project>,
    pub agents: Agents,
}

impl Action for Reporter {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let (site, staged) = (Site::from_job(job)?, job.create_temp_directory()?);
        let run = Run::create_locked(&self.project, "explore", Run::new_id())?;
        let outcome = self.run_suite(job, &site, &staged, &run);
        run.record_completion(outcome.as_ref().err())?;
        let report = outcome?;
        #[expect(clippy::disallowed_methods, reason = "the run is this action's own")]
        let triage = Triage::from_record(&self.project, &run.lock_record().clone(), None)?;
        let snapshots = self.save_failure_snapshots(&report)?;
        let input = json!({
            "failures": Vec::from_iter(triage.failures.iter().map(|it| json!({ "test": it.title, "cause": it.diagnosis.cause }))),
            "faults": site.app_errors,
        });
        let suggestions =
            Suggestions::query_model(&self.agents, job, Agent::QaReporter, &site, input)?;
        let summary = self.render_summary(job, &site, &report, &triage, &snapshots, &suggestions);
        let is_same = job.read_previous_output("out")?.is_some_and(|previous| {
            Digest::hash_content(&previous) == Digest::hash_content(summary.as_bytes())
        });
        self.publish_reports(&staged, is_same && triage.outcome == Outcome::Passed)?;
        let mut result = ActionResult::from(summarize_suite(report)).with_output("out", summary);
        result.warnings.extend(suggestions.warnings);
        let hint = format!(
            "{} has the details. If a page was removed permanently, delete its spec.",
            job.get_output_path("out").unwrap_or_default()
        );
        Ok(ActionResult {
            failure: result.failure.take().map(|failure| failure.hint(hint)),
            ..result
        })
    }

    fn get_recipe(&self) -> BTreeMap<String, String> {
        self.agents.extend_recipe(BTreeMap::new(), &[Agent::QaReporter])
    }
}

impl Reporter {
    fn run_suite(&self, job: &Job, site: &Site, staged: &Path, run: &Arc<Run>) -> Result<Report> {
        let settings = &self.project.config.explore;
        let files = Vec::from_iter(
            job.list_glob_files("specs")
                .into_iter()
                .filter(|path| spec::is_spec(path))
                .map(String::from),
        );
        if files.is_empty() {
            return Err(Error::input("there is no spec to run")
                .hint("Run `e2e-ai explore` without skipping qa-engineer."));
        }
        let mut project = browser::with_base_url(&self.project, &site.origins[0]);
        let playwright = &mut project.config.playwright;
        playwright.video = false;
        if playwright.trace_mode == TraceMode::On {
            playwright.trace_mode = TraceMode::RetainOnFailure;
        }
        let results = staged.join(REPORTS[0]);
        let config = json!({
            "reporter": [
                ["list"],
                ["json", { "outputFile": results.join("results.json") }],
                ["junit", { "outputFile": results.join("results.xml") }],
                ["html", { "outputFolder": staged.join(REPORTS[1]), "open": "never" }],
            ],
            "workers": if settings.allow_writes { json!(1) } else { json!("100%") },
            "timeout": project.config.playwright.timeout,
        });
        let write_exclusion = (!settings.allow_writes).then(|| format!("--grep-invert={WRITES}"));
        let arguments = settings
            .grep
            .iter()
            .map(|pattern| format!("--grep={pattern}"))
            .chain(write_exclusion)
            .collect();
        let invocation = Invocation {
            files,
            output_directory: results.join("artifacts"),
            external_tests: Some(ExternalTests { config, arguments }),
            ..Invocation::default()
        };
        let allows_writes = u8::from(settings.allow_writes).to_string();
        let env = BTreeMap::from([(ALLOW_WRITES_VARIABLE.to_owned(), allows_writes)]);
        let runner = Runner {
            launch: Launch { env, observer: Some(run.clone()), ..Launch::default() },
            ..Runner::new(&project)?
        };
        let report = runner.run(&invocation, &|line| job.report_progress(line))?;
        if let Some(pattern) = settings.grep.as_ref().filter(|_| {
            report.tests.is_empty()
                && report.errors.iter().all(|error| error.message.contains("No tests found"))
        }) {
            return Err(Error::input(format!("no test matches --grep {pattern}"))
                .hint("The tags are @smoke, @regression and, with --allow-writes, @writes."));
        }
        if report.tests.iter().all(|test| test.outcome != Outcome::Passed) {
            FileRun { tests: report.tests.clone(), error: report.errors.first().cloned() }
                .check_environment()?;
        }
        Ok(report)
    }

    /// Returns each failure's snapshot path by test id, and removes the snapshots of previous runs.
    fn save_failure_snapshots(&self, report: &Report) -> Result<BTreeMap<String, String>> {
        let (root, paths) = (&self.project.root, &self.project.config.explore.paths);
        for old in fs::list_entry_names(&root.join(paths.resolve_path("snapshots")))
            .iter()
            .filter(|name| name.starts_with("failure-"))
        {
            fs::remove(&root.join(paths.resolve_path(&format!("snapshots/{old}"))))?;
        }
        let redactor = e2e_project::secrets::Redactor::from_project(&self.project)?;
        let mut saved: BTreeMap<String, String> = BTreeMap::new();
        for test in report.tests.iter().filter(|test| test.outcome == Outcome::Failed) {
            let Some(snapshot) = test
                .find_attachment("aria-snapshot")
                .and_then(|path| String::from_utf8(e2e_engine::read_temp_file(path).ok()??).ok())
            else {
                continue;
            };
            let path = |name: &str| paths.resolve_path(&format!("snapshots/failure-{name}.yml"));
            let path = path(&crate::address::to_file_name(&test.title, |name| {
                saved.values().any(|used| *used == path(name))
            }));
            fs::write(&root.join(&path), redactor.redact_text(&snapshot))?;
            saved.insert(test.id(), path);
        }
        Ok(saved)
    }

    /// Playwright's reports differ on every run, so the existing ones are kept if the same tests all passed again.
    fn publish_reports(&self, staged: &Path, is_same: bool) -> Result<()> {
        let paths = &self.project.config.explore.paths;
        let directory = self.project.root.join(paths.resolve_path(&paths.reports));
        if is_same && REPORTS.iter().all(|name| directory.join(name).is_dir()) {
            return Ok(());
        }
        // They name their attachments by path.
        for name in ["results.json", "results.xml"].map(|name| staged.join(REPORTS[0]).join(name)) {
            let Some(bytes) = e2e_engine::read_temp_file(&name)? else { continue };
            fs::write(
                &name,
                String::from_utf8_lossy(&bytes)
                    .replace(&*staged.to_string_lossy(), &directory.to_string_lossy()),
            )?;
        }
        for (from, to) in REPORTS
            .map(|name| (staged.join(name), directory.join(name)))
            .into_iter()
            .filter(|(from, _)| from.exists())
        {
            let _ = std::fs::remove_dir_all(&to);
            std::fs::create_dir_all(&directory)
                .and_then(|()| std::fs::rename(&from, &to))
                .map_err(|error| Error::io("write", &to, error))?;
        }
        Ok(())
    }

    fn render_summary(
        &self,
        job: &Job,
        site: &Site,
        report: &Report,
        triage: &Triage,
        snapshots: &BTreeMap<String, String>,
        suggestions: &Suggestions,
    ) -> String {
        let settings = &self.project.config.explore;
        let passed = |tests: &[&TestResult]| {
            tests.iter().filter(|test| test.outcome == Outcome::Passed).count()
        };
        let mut tests: Vec<&TestResult> = report.tests.iter().collect();
        tests.sort_by_key(|test| &test.file);
        let verdict = match triage.outcome {
            Outcome::Passed => "Passed".into(),
            Outcome::Failed => "Failed".into(),
            other => format!("Not a clean pass ({})", other.name()),
        };
        let mut page = format!(
            "# Test summary\n\n**{verdict}.** {} of {} passed on {}, and exploring its {} met {}.\n{}{}",
            passed(&tests),
            format_count(tests.len(), "test"),
            format_code_span(&site.url),
            format_count(site.pages.len(), "page"),
            format_count(site.group_app_errors().len(), "fault"),
            suggestions.overview,
            super::render_limitations(site),
        );
        page.extend(settings.grep.iter().map(|pattern| {
            format!("\n> Only the tests that match {} ran.\n", format_code_span(pattern))
        }));
        if !(settings.allow_writes && site.allows_writes) {
            page += "\n> Nothing that changes data was tested.\n";
        }
        let failures = triage.failures.iter().map(|failure| {
            let (found, snapshot) = (
                &failure.diagnosis,
                snapshots.get(&failure.test_id).map(|path| format_code_cell(path)),
            );
            vec![
                escape_text(&failure.title),
                found.category.name().into(),
                escape_text(&found.cause),
                escape_text(&found.suggested_fix),
                snapshot.unwrap_or_default(),
            ]
        });
        page += &super::render_table(
            "## Failures",
            &["Test", "Kind", "Cause", "What to do", "The page at that moment"],
            failures,
        );
        page += &suggestions.render_notes("## What users would meet");
        page += &super::render_app_errors(site);
        let mut rows: Vec<Vec<String>> = (tests.chunk_by(|a, b| a.file == b.file))
            .map(|tests| {
                let name = scenarios::get_page_name(&tests[0].file);
                let found = site.pages.iter().find(|page| page.name == name);
                let priority = found.map_or("none".into(), |page| {
                    format!("P{}", planner::compute_priority(page).0)
                });
                let title = found
                    .map_or("Not found by the last crawl".into(), |page| escape_text(&page.title));
                vec![
                    title,
                    format_code_cell(name),
                    priority,
                    format!("{} of {}", passed(tests), tests.len()),
                ]
            })
            .collect();
        rows.sort_by_key(|row| row[2].clone());
        page += &super::render_table(
            "## Results by page",
            &["Page", "File", "Priority", "Passed"],
            rows,
        );
        let reports =
            |name: &str| settings.paths.resolve_path(&format!("{}/{name}", settings.paths.reports));
        let specs = Digest::hash_parts(
            job.list_glob_files("specs")
                .into_iter()
                .map(|path| job.read_input_text(path).unwrap_or_default()),
        );
        page + &super::render_list(
            "## Evidence",
            [
                format!(
                    "Playwright's report: {}",
                    format_code_span(&format!(
                        "npx playwright show-report {}",
                        reports(REPORTS[1])
                    ))
                ),
                format!("JUnit: {}", format_code_span(&reports("test-results/results.xml"))),
                format!("The suite's fingerprint: {:.12}", specs.to_string()),
            ],
        )
    }
}
