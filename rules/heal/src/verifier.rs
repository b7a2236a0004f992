//! Running the tests under healing: with the hook, or with patched sources in place of the files.

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::{Error, Result, fs};
use e2e_engine::Job;
use e2e_page::trace_summary::get_file_name;
use e2e_playwright::report::TestResult;
use e2e_playwright::{FileRun, Invocation, Purpose, Runner, TestFile, VerificationRun};
use e2e_scenario::read_recorded_origin;
use serde_json::json;

use crate::source::Sources;
use crate::source::patch::Patched;

const OVERLAY: &str = include_str!("../../../npm/src/entries/overlay.cjs");

pub struct Verifier<'t> {
    pub runner: &'t Runner<'t>,
    pub job: &'t Job,
    pub sources: &'t Sources,
    /// Run as `playwright test` would, in every project of the config.
    pub is_suite: bool,
}

/// Which tests to run.
#[derive(Default)]
pub struct Scope<'s> {
    /// Files and directories. None means the whole suite.
    pub paths: BTreeSet<String>,
    /// Files that run even when the config does not list them.
    pub listed: BTreeSet<String>,
    /// Known to fail, so they would only cost their timeouts.
    pub excluded: Vec<&'s TestResult>,
}

impl Verifier<'_> {
    pub fn run_patched(
        &self,
        scope: &Scope,
        files: &BTreeMap<String, Patched>,
        hook: VerificationRun,
    ) -> Result<Vec<TestResult>> {
        let directory = self.job.create_temp_directory()?;
        let mut overlays = Vec::new();
        for (index, (path, patched)) in files.iter().enumerate() {
            let (path, overlay_path) =
                (self.job.root.join(path), directory.join(index.to_string()));
            fs::write(&overlay_path, &patched.after)?;
            overlays.extend(
                [fs::canonicalize(&path).ok(), Some(path)]
                    .into_iter()
                    .flatten()
                    .map(|path| (path, overlay_path.clone())),
            );
        }
        fs::write(&directory.join("overlay.json"), json!(overlays).to_string())?;
        fs::write(&directory.join("overlay.cjs"), OVERLAY)?;
        let preload = Some(directory.join("overlay.cjs"));
        self.run(scope, VerificationRun { preload, ..hook })
    }

    pub fn run(&self, scope: &Scope, mut verification: VerificationRun) -> Result<Vec<TestResult>> {
        let project = self.runner.project;
        let title = |test: &&TestResult| {
            regex::escape(&format!(
                "{} {}",
                get_file_name(&test.file),
                test.title.replace(" › ", " ")
            ))
        };
        if !scope.excluded.is_empty() {
            let titles: Vec<String> = scope.excluded.iter().map(title).collect();
            verification
                .arguments
                .push(format!(r"--grep-invert=/(^|[ /\\])({})( @\S+)*$/", titles.join("|")));
        }
        let template = Invocation {
            purpose: Purpose::Internal,
            output_directory: self.job.create_temp_directory()?,
            verification: Some(verification),
            ..Invocation::default()
        };
        let on_line = |line: &str| self.job.report_progress(line);
        let files: Vec<&String> = scope
            .listed
            .iter()
            .chain(&scope.paths)
            .filter(|path| project.root.join(path).is_file())
            .collect();
        let runs = if self.is_suite {
            let paths =
                scope.paths.iter().chain(scope.listed.iter().filter(|_| !scope.paths.is_empty()));
            let invocation = Invocation {
                files: files.iter().map(|path| path.to_string()).collect(),
                suite: Some(
                    paths
                        .map(|path| e2e_playwright::build_path_filter(&project.root, path))
                        .collect(),
                ),
                fallback_url: files.iter().find_map(|path| read_recorded_origin(project, path)),
                ..template
            };
            let report = self.runner.run(&invocation, &on_line)?;
            vec![
                FileRun { tests: report.tests, error: report.errors.into_iter().next() }
                    .check_environment(),
            ]
        } else {
            let file = |path: &&String| TestFile {
                path: path.to_string(),
                imports: self.sources.list_import_closure(path),
                fallback_url: read_recorded_origin(project, path),
            };
            self.runner.run_files(&files.iter().map(file).collect::<Vec<_>>(), &template, &on_line)
        };
        let mut tests = Vec::new();
        for run in runs {
            let run = run?;
            if let Some(error) = run.error {
                return Err(Error::failed(error.format_brief()));
            }
            tests.extend(run.tests);
        }
        Ok(tests)
    }
}
