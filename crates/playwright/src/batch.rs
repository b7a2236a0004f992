//! Runs many test files in one invocation, and gives each its own result.
//!
//! Playwright runs nothing when one file fails to load, so such a file is excluded and the rest run again.

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::{Error, Result};

use crate::browsers::Browsers;
use crate::report::{Outcome, Report, TestError, TestResult};
use crate::{Invocation, Runner};

#[derive(Debug, Clone, Default)]
pub struct TestFile {
    pub path: String,
    /// The project files that it imports, so that an error in one of them can be attributed to it.
    pub imports: BTreeSet<String>,
    pub fallback_url: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct FileRun {
    pub tests: Vec<TestResult>,
    /// An error outside the file's tests, which invalidates their results.
    pub error: Option<TestError>,
}

impl FileRun {
    pub fn outcome(&self) -> Outcome {
        if self.error.is_some() { Outcome::Failed } else { Outcome::from_tests(&self.tests) }
    }

    /// The test with the worst outcome, whose artifacts are the most informative.
    pub fn worst_test(&self) -> Option<&TestResult> {
        self.tests.iter().rev().max_by_key(|test| {
            (!matches!(test.outcome, Outcome::Skipped | Outcome::ExpectedFailure), test.outcome)
        })
    }

    pub fn main_error(&self) -> Option<&TestError> {
        self.error.as_ref().or_else(|| self.worst_test()?.main_error())
    }

    /// Returns an error if the run failed without reaching the app.
    pub fn check_environment(self) -> Result<Self> {
        match self
            .main_error()
            .filter(|_| self.outcome() == Outcome::Failed)
            .and_then(detect_environment_error)
        {
            Some(environment_error) => Err(environment_error),
            None => Ok(self),
        }
    }
}

impl Runner<'_> {
    /// One result for each file, in order. `template` gives the purpose and the output directory.
    pub fn run_files(
        &self,
        files: &[TestFile],
        template: &Invocation,
        on_line: &dyn Fn(&str),
    ) -> Vec<Result<FileRun>> {
        let mut results: BTreeMap<usize, Result<FileRun>> = BTreeMap::new();
        for round in 1.. {
            let pending = || (0..files.len()).filter(|index| !results.contains_key(index));
            if results.len() == files.len() {
                break;
            }
            let fallback_url = pending().find_map(|index| files[index].fallback_url.clone());
            // A base URL applies to a whole invocation, so files recorded on different origins run separately.
            let is_configured = self.project.config.base_url.is_some();
            let shares_url = |file: &TestFile| {
                is_configured || file.fallback_url.is_none() || file.fallback_url == fallback_url
            };
            let group: Vec<usize> = pending().filter(|&index| shares_url(&files[index])).collect();
            let invocation = Invocation {
                files: group.iter().map(|&index| files[index].path.clone()).collect(),
                fallback_url: fallback_url.clone(),
                output_directory: template.output_directory.join(round.to_string()),
                ..template.clone()
            };
            match self.run(&invocation, on_line) {
                Err(error) => {
                    results.extend(group.iter().map(|&index| (index, Err(error.clone()))))
                }
                Ok(report) => {
                    let group_files: Vec<&TestFile> =
                        group.iter().map(|&index| &files[index]).collect();
                    let mut runs = split_report_by_file(&report, &group_files);
                    if runs.iter().all(Option::is_none) {
                        runs.fill(Some(FileRun {
                            tests: Vec::new(),
                            error: Some(explain_empty_run(&report)),
                        }));
                    }
                    results.extend(
                        group
                            .iter()
                            .zip(runs)
                            .filter_map(|(&index, run)| Some((index, run?.check_environment()))),
                    );
                }
            }
        }
        results.into_values().collect()
    }
}

/// Each file's share of a report. `None` for a file that the run did not get to.
pub fn split_report_by_file(report: &Report, files: &[&TestFile]) -> Vec<Option<FileRun>> {
    let is_from = |error: &TestError, file: &TestFile| {
        error.file.as_ref().is_some_and(|path| file.imports.contains(path))
            || error.message.contains(&file.path)
    };
    let global_error =
        report.errors.iter().find(|error| !files.iter().any(|file| is_from(error, file)));
    let mut by_file: BTreeMap<&str, Vec<TestResult>> = BTreeMap::new();
    report.tests.iter().for_each(|test| by_file.entry(&test.file).or_default().push(test.clone()));
    let extract_file_run = |file: &&TestFile| {
        let mut tests = by_file.get(file.path.as_str()).cloned().unwrap_or_default();
        // The file was requested, so its tests count even if another project depends on theirs.
        tests.iter_mut().for_each(|test| test.is_setup = false);
        let has_run = tests.iter().any(|test| test.outcome != Outcome::NotRun);
        let error = report
            .errors
            .iter()
            .find(|error| is_from(error, file))
            .or(global_error.filter(|_| has_run));
        (has_run || error.is_some()).then(|| FileRun { tests, error: error.cloned() })
    };
    files.iter().map(extract_file_run).collect()
}

pub fn explain_empty_run(report: &Report) -> TestError {
    let failed_setup = report
        .tests
        .iter()
        .filter(|test| test.outcome == Outcome::Failed)
        .find_map(TestResult::main_error);
    let error = report
        .errors
        .first()
        .or(failed_setup)
        .filter(|error| !error.message.contains("No tests found"));
    error
        .cloned()
        .unwrap_or_else(|| TestError { message: "no test ran".into(), ..TestError::default() })
}

/// The environment or configuration error, if `error` shows that the test never reached the app.
pub fn detect_environment_error(error: &TestError) -> Option<Error> {
    const CONNECTION_ERRORS: [&str; 9] = [
        "net::ERR_CONNECTION_REFUSED",
        "net::ERR_NAME_NOT_RESOLVED",
        "net::ERR_ADDRESS_UNREACHABLE",
        "net::ERR_INTERNET_DISCONNECTED",
        "NS_ERROR_CONNECTION_REFUSED",
        "NS_ERROR_UNKNOWN_HOST",
        "Could not connect to",
        "connect ECONNREFUSED",
        "getaddrinfo ENOTFOUND",
    ];
    let first_line = error.message.lines().next().unwrap_or_default().trim_start_matches("Error: ");
    if first_line.contains(".launch") && error.message.contains("Executable doesn't exist") {
        return Some(Browsers::create_missing_error());
    }
    if first_line.starts_with("browserType.launch") {
        return Some(Error {
            message: format!("the browser did not start: {first_line}"),
            ..Browsers::create_missing_error()
        });
    }
    if ["config.webServer", "].webServer"].iter().any(|label| first_line.contains(label))
        || first_line.contains("is already used, make sure that nothing is running")
    {
        return Some(
            Error::environment(format!("the app did not start: {first_line}"))
                .hint("Check `webServer` in the Playwright config."),
        );
    }
    if first_line.contains("Cannot navigate to invalid URL") {
        return Some(
            Error::input("the test has a relative URL, and no base URL is set")
                .hint("Set BASE_URL, or `baseUrl` in .e2e-ai/config.ts."),
        );
    }
    // An assertion that only expects such a text is not a connection error.
    let is_request = first_line
        .split(": ")
        .next()
        .is_some_and(|call| call.ends_with(".goto") || call.starts_with("apiRequestContext"));
    CONNECTION_ERRORS.iter().find(|pattern| is_request && first_line.contains(**pattern)).map(
        |_| {
            let url = error
                .message
                .split([' ', '"', '\n'])
                .find_map(|word| url::Url::parse(word).ok().filter(url::Url::has_host));
            let origin =
                url.map_or_else(|| "the base URL".into(), |url| url.origin().ascii_serialization());
            Error::environment(format!("the app does not answer at {origin}"))
                .hint("Start it, or set BASE_URL to where it runs.")
        },
    )
}
