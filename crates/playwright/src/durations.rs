//! The committed test durations, from which every shard computes the same split.

#![expect(clippy::disallowed_methods, reason = "it changes no verdict")]

use std::collections::BTreeMap;

use e2e_core::{Error, Result, fs};
use e2e_project::Project;
use e2e_project::secrets::Redactor;
use serde::{Deserialize, Serialize};

use crate::report::{Outcome, TestResult};

pub const FILE: &str = ".e2e-ai/durations.json";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Durations {
    version: u32,
    /// Milliseconds by file, project and title.
    tests: BTreeMap<String, BTreeMap<String, BTreeMap<String, u64>>>,
}

impl Durations {
    pub fn load_file(project: &Project) -> Result<Option<Self>> {
        let Some(text) = project.read_text(FILE)? else { return Ok(None) };
        e2e_core::version::read_json(text.as_bytes(), FILE, VERSION)?.map(Some).map_err(|error| {
            Error::input(format!("{FILE} is invalid: {error}"))
                .hint("Delete it, and write it again with --save-durations.")
        })
    }

    /// Updates the durations of those of `tests` that passed, and drops the files that no longer exist.
    pub fn update_file<'t>(
        project: &Project,
        tests: impl Iterator<Item = &'t TestResult>,
    ) -> Result<()> {
        let mut tests_by_file = Self::load_file(project)?.unwrap_or_default().tests;
        tests_by_file.retain(|file, _| project.root.join(file).is_file());
        let redactor = Redactor::from_project(project)?;
        let is_public = |test: &TestResult| redactor.redact_text(&test.title) == test.title;
        for test in tests.filter(|test| test.outcome <= Outcome::Flaky && is_public(test)) {
            let projects = tests_by_file.entry(test.file.clone()).or_default();
            let titles = projects.entry(test.project.clone()).or_default();
            titles.insert(test.title.clone(), test.duration_ms);
        }
        let json = serde_json::json!(Self { version: VERSION, tests: tests_by_file });
        fs::write(&project.root.join(FILE), format!("{json:#}\n"))
    }

    /// Each test's file, title and project, with its milliseconds.
    pub(crate) fn list_entries(&self) -> impl Iterator<Item = ([&String; 3], u64)> {
        self.tests.iter().flat_map(|(file, projects)| {
            projects.iter().flat_map(move |(project, titles)| {
                titles.iter().map(move |(title, duration)| ([file, title, project], *duration))
            })
        })
    }
}
