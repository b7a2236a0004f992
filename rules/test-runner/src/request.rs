//! Resolves the suite and the options that a command requests.

#![expect(clippy::disallowed_methods, reason = "it selects tests, and each selected test runs")]

use std::sync::Arc;
use std::time::Duration;

use e2e_core::{Digest, Error, Result, did_you_mean};
use e2e_playwright::Priority;
use e2e_playwright::quarantine::Quarantine;
use e2e_playwright::report::TestResult;
use e2e_project::Project;
use e2e_project::config::{Suite, detect_suites};
use e2e_runs::{Record, Run};

use crate::Filter;

pub(crate) const DEFAULT_NAME: &str = "main";

/// One command's options for a suite. The default is the whole default suite, without a worktree.
#[derive(Debug, Clone, Default)]
pub struct SuiteRequest {
    pub suite: Option<String>,
    /// See [`Suite::with_command`].
    pub command: Option<String>,
    pub filter: Filter,
    /// `base`, `current` or a ref.
    pub worktree: Option<String>,
    pub timeout: Option<Duration>,
    /// Generated tests that run as part of the suite, listed by its config or not.
    pub generated: Vec<String>,
    /// See [`e2e_playwright::Invocation::priorities`].
    pub priorities: Vec<(TestResult, Priority)>,
    /// Only `test` gives one, so `run` and `heal` still repair a quarantined test.
    pub quarantine: Quarantine,
    /// A run that has begun already, so that it is visible while it waits for the project's lock.
    pub run: Option<Arc<Run>>,
}

impl SuiteRequest {
    /// Describes the tests before sharding. Omits `--affected`, which selects within each shard.
    pub(crate) fn describe_selection(&self) -> String {
        let unsharded = Filter { shard: None, affected: None, ..self.filter.clone() };
        let command = self
            .command
            .as_ref()
            .map(|it| format!("--command {:.8}", Digest::hash_bytes(it).to_string()));
        format!("{} {}", unsharded.describe(), command.unwrap_or_default()).trim().to_owned()
    }

    /// The suite and its name.
    pub fn resolve_suite(&self, project: &Project) -> Result<(String, Suite)> {
        let config = &project.config;
        let mut suites =
            if config.suites.is_empty() { detect_suites(project) } else { config.suites.clone() };
        let last_suite = || {
            Record::load_finished(project).find(|run| !run.tests.is_empty()).map(|run| run.suite)
        };
        let name = self
            .suite
            .clone()
            .or_else(|| self.filter.last_failed.then(last_suite).flatten())
            .or(config.default_suite.clone());
        let name = name.unwrap_or_else(|| {
            let has_default = suites.contains_key(DEFAULT_NAME);
            let inferred = suites.keys().next().filter(|_| suites.len() == 1).or(suites
                .get_key_value("unit")
                .map(|(name, _)| name)
                .filter(|_| config.suites.is_empty()));
            inferred.filter(|_| !has_default).map_or(DEFAULT_NAME.into(), String::clone)
        });
        suites.entry(DEFAULT_NAME.into()).or_default();
        let suite = suites.get(&name).cloned().ok_or_else(|| {
            Error::input(format!("there is no suite `{name}`"))
                .hint(did_you_mean(&name, suites.keys().map(String::as_str)))
        })?;
        if suite.command.is_some() && suite.config.is_some() {
            return Err(Error::input(format!("suite `{name}` has both `command` and `config`"))
                .hint("Pass the config in the command."));
        }
        Ok((
            name,
            self.command.iter().fold(suite, |suite, command| suite.with_command(command, project)),
        ))
    }
}
