//! Vitest: its command line, and its JSON report converted to a `Report`.

use std::path::{Path, PathBuf};
use std::process::Command;

use e2e_core::{Error, Result, fs, process};
use e2e_playwright::launch::{self, Launch};
use e2e_playwright::report::{Outcome, Report, TestError, TestResult, UNEXPECTED_PASS};
use e2e_playwright::scripts;
use e2e_project::config::TestRunner;
use e2e_project::secrets::Redactor;
use e2e_project::{Project, node};
use serde::Deserialize;

use crate::Filter;

const MAX_DISPLAYED_LINES: usize = 25;
/// Vitest's error for a test that is marked with `test.fails` and passed.
const VITEST_UNEXPECTED_PASS: &str = "Error: Expect test to fail";

pub(crate) struct Vitest<'a> {
    pub project: &'a Project,
    pub config: Option<&'a str>,
    pub launch: &'a Launch,
}

impl Vitest<'_> {
    fn find_cli(&self) -> Result<PathBuf> {
        let root = &self.project.root;
        let config = root.join(self.config.unwrap_or_default());
        let mut candidates =
            config.ancestors().map(|directory| directory.join("node_modules/vitest/vitest.mjs"));
        candidates.find(|cli| cli.is_file()).ok_or_else(|| {
            Error::environment(format!("vitest is not installed in {}", root.display()))
                .hint("Run `npm install --save-dev vitest` there.")
        })
    }

    #[expect(clippy::disallowed_methods, reason = "a Vitest run is never reused")]
    fn read_major_version(&self) -> Option<u32> {
        let manifest = std::fs::read(self.find_cli().ok()?.with_file_name("package.json")).ok()?;
        let manifest: serde_json::Value = serde_json::from_slice(&manifest).ok()?;
        manifest["version"].as_str()?.split('.').next()?.parse().ok()
    }

    fn build_command(&self, script: Option<&str>, mode: &str, filter: &Filter) -> Result<Command> {
        let root = &self.project.root;
        let mut command = match script {
            Some(script) => launch::create_script_command(script, root),
            None => {
                let mut command = Command::new(node::find_executable()?);
                command
                    .arg(self.find_cli()?)
                    .arg(mode)
                    .args(self.config.map(|path| format!("--config={path}")))
                    .current_dir(root);
                command
            }
        };
        let to_argument = |path: &String| {
            let path = fs::normalize_path(&root.join(path));
            format!("{}{}", path.display(), if path.is_dir() { "/" } else { "" })
        };
        command
            .args(filter.paths.iter().map(to_argument))
            .args(filter.build_arguments(TestRunner::Vitest));
        command.envs(self.project.build_child_env()?);
        Ok(command)
    }

    pub fn list_tests(&self, filter: &Filter) -> Result<Vec<TestResult>> {
        let (scratch, redactor) =
            (create_scratch_directory()?, Redactor::from_project(self.project)?);
        let file = scratch.path().join("tests.json");
        let mut command = self.build_command(None, "list", filter)?;
        command
            .arg(format!("--json={}", file.display()))
            .arg("--includeTaskLocation")
            .arg("--passWithNoTests");
        // From version 5, the default listing only parses each file, and so misses computed titles.
        if self.read_major_version().is_some_and(|major| major >= 5) {
            command.arg("--no-staticParse");
        }
        let process_output = self.launch.run(&mut command, &redactor, &|_| ())?;
        let listed = e2e_engine::read_temp_file(&file)?
            .and_then(|json| serde_json::from_slice::<Vec<RawListedTest>>(&json).ok());
        let listed = listed
            .or(process_output.status.success().then(Vec::new))
            .ok_or_else(|| create_no_report_error(&process_output, &redactor))?;
        let test = |raw: RawListedTest| TestResult {
            file: fs::get_relative_path(&self.project.root, &raw.file),
            line: raw.location.map_or(0, |location| location.line),
            title: raw.name.replace(" > ", " › "),
            ..TestResult::default()
        };
        Ok(listed.into_iter().map(test).collect())
    }

    /// Vitest has no flag for repeats, so each is an invocation.
    pub fn run(&self, filter: &Filter, on_line: &dyn Fn(&str)) -> Result<Report> {
        let mut all = Report::default();
        for _ in 0..filter.repeat_each.unwrap_or(1) {
            let mut report = self.run_once(filter, on_line)?;
            self.launch.quarantine.mark_tests(&mut report.tests);
            self.launch.observer.iter().try_for_each(|observer| observer.on_report(&report))?;
            all.tests.extend(report.tests);
            (all.errors, all.abort_reason) = (report.errors, report.abort_reason);
            if !all.errors.is_empty() {
                break;
            }
        }
        Ok(all)
    }

    fn run_once(&self, filter: &Filter, on_line: &dyn Fn(&str)) -> Result<Report> {
        let (scratch, redactor, root) = (
            create_scratch_directory()?,
            Redactor::from_project(self.project)?,
            &self.project.root,
        );
        let file = scratch.path().join("report.json");
        let mut command = self.build_command(self.launch.script.as_deref(), "run", filter)?;
        // The live reporter adds each test's `Annotation`, so it comes before the JSON reporter.
        command
            .arg(format!(
                "--reporter={}",
                scripts::install_scripts(self.project)?.join(scripts::LIVE_REPORTER).display()
            ))
            .args(["--watch=false", "--reporter=default", "--reporter=json"])
            .arg(format!("--outputFile.json={}", file.display()));
        let process_output = self.launch.run(&mut command, &redactor, on_line)?;
        let parsed = e2e_engine::read_temp_file(&file)?
            .and_then(|json| parse(&json, filter, root, &redactor));
        let mut report = self
            .launch
            .recover_report(parsed, &process_output, root, &redactor)
            .ok_or_else(|| create_no_report_error(&process_output, &redactor))?;
        // An unhandled error shows only in the exit code.
        if !process_output.status.success()
            && report.errors.is_empty()
            && Outcome::from_tests(&report.tests).is_passing()
        {
            let output = process_output.get_last_lines(usize::MAX);
            let output = output
                .split_once("Unhandled Error")
                .map_or(process_output.get_last_lines(MAX_DISPLAYED_LINES), |(_, rest)| {
                    rest.to_owned()
                });
            report.errors.push(TestError::from_text(
                &format!(
                    "Vitest ended with {} though no test failed\n{output}",
                    process_output.status
                ),
                root,
                &redactor,
            ));
        }
        Ok(report)
    }
}

fn create_scratch_directory() -> Result<tempfile::TempDir> {
    e2e_core::fs::create_temp_directory()
}

fn create_no_report_error(process_output: &process::ProcessOutput, redactor: &Redactor) -> Error {
    let output = TestError::from_text(
        &process_output.get_last_lines(MAX_DISPLAYED_LINES),
        Path::new("\0"),
        redactor,
    )
    .message;
    Error::input(
        format!("Vitest ended with {} and wrote no report\n{output}", process_output.status)
            .trim_end(),
    )
    .hint("Correct that. A suite's `command` must end with `vitest`, which gets more flags.")
}

fn parse(json: &[u8], filter: &Filter, root: &Path, redactor: &Redactor) -> Option<Report> {
    let error = |text: &String| {
        let error = TestError::from_text(text, root, redactor);
        let location = |frame: &String| {
            let location = frame.rsplit_once(" (").map_or(frame.as_str(), |(_, location)| location);
            let [_column, line, file] = location.rsplitn(3, ':').collect::<Vec<_>>()[..] else {
                return None;
            };
            let is_project_file = !file.contains("node_modules")
                && Path::new(file).is_relative()
                && root.join(file).is_file();
            Some((file.to_owned(), line.parse::<u32>().ok().filter(|_| is_project_file)?))
        };
        let (file, line) = error.stack.iter().find_map(location).unzip();
        TestError { file, line, ..error }
    };
    let mut report = Report::default();
    for module in serde_json::from_slice::<RawReport>(json).ok()?.test_results {
        let file = fs::get_relative_path(root, &module.name);
        let has_failed_test = module.assertion_results.iter().any(|test| test.status == "failed");
        if module.status == "failed" && (!has_failed_test || !module.message.is_empty()) {
            let message = Some(module.message)
                .filter(|text| !text.is_empty())
                .unwrap_or_else(|| "a hook failed outside the tests".into());
            report.errors.push(TestError { file: Some(file.clone()), ..error(&message) });
        }
        for test in module.assertion_results {
            let annotation = test.meta.e2e_ai;
            // Vitest reports the tests that `--testNamePattern` excludes as skipped.
            let is_excluded = annotation.map_or(test.status == "skipped", |it| it.is_excluded);
            if filter.grep.is_some() && is_excluded {
                continue;
            }
            let is_expected_to_fail = annotation.is_some_and(|it| it.is_expected_to_fail);
            let mut errors: Vec<TestError> =
                test.failure_messages.iter().flatten().map(error).collect();
            for error in errors.iter_mut().filter(|_| is_expected_to_fail) {
                if error.message == VITEST_UNEXPECTED_PASS {
                    (error.message, error.file) = (UNEXPECTED_PASS.into(), Some(file.clone()));
                }
            }
            report.tests.push(TestResult {
                file: file.clone(),
                line: test.location.map_or(0, |location| location.line),
                title: [test.ancestor_titles, vec![test.title]]
                    .concat()
                    .into_iter()
                    .filter(|title| !title.is_empty())
                    .collect::<Vec<_>>()
                    .join(" › "),
                outcome: match test.status.as_str() {
                    "passed" if errors.is_empty() && is_expected_to_fail => {
                        Outcome::ExpectedFailure
                    }
                    // A test that passed on a retry keeps its earlier errors.
                    "passed" if errors.is_empty() => Outcome::Passed,
                    "passed" => Outcome::Flaky,
                    "failed" => Outcome::Failed,
                    "skipped" | "todo" | "disabled" => Outcome::Skipped,
                    _ => Outcome::NotRun,
                },
                duration_ms: test.duration.unwrap_or_default() as u64,
                errors,
                ..TestResult::default()
            });
        }
    }
    Some(report)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawReport {
    test_results: Vec<RawModule>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct RawModule {
    name: PathBuf,
    status: String,
    message: String,
    assertion_results: Vec<RawTest>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct RawTest {
    ancestor_titles: Vec<String>,
    title: String,
    status: String,
    duration: Option<f64>,
    failure_messages: Option<Vec<String>>,
    location: Option<RawLocation>,
    meta: RawMeta,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct RawMeta {
    e2e_ai: Option<Annotation>,
}

/// What Vitest's JSON report omits. The live reporter adds it, from Vitest 3.
#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "camelCase")]
struct Annotation {
    is_excluded: bool,
    is_expected_to_fail: bool,
}

#[derive(Deserialize)]
struct RawListedTest {
    name: String,
    file: PathBuf,
    location: Option<RawLocation>,
}

#[derive(Deserialize)]
struct RawLocation {
    line: u32,
}
