//! Starts and monitors the process of any test runner.

#![expect(clippy::disallowed_methods, reason = "it reads the runner's own output")]

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use e2e_core::{Result, process};
use e2e_project::secrets::Redactor;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::quarantine::Quarantine;
use crate::report::{Report, TestError, TestResult};

/// Receives a run's output and reports, with known secrets masked.
pub trait Observer: Send + Sync + std::fmt::Debug {
    /// The file to which the runner appends each test's state. See [`LiveResults`].
    fn events_file(&self) -> PathBuf;
    fn on_line(&self, line: &str);
    /// Masks more secrets in the lines that it already has.
    fn redact_log(&self, redactor: &Redactor);
    /// Called while the report's attachments still exist.
    fn on_report(&self, report: &Report) -> Result<()>;
}

#[derive(Debug, Clone, Default)]
pub struct Launch {
    /// The project's own shell command, which replaces the runner's command and receives the capture flags.
    pub script: Option<String>,
    pub env: BTreeMap<String, String>,
    pub deadline: Option<Instant>,
    pub quarantine: Quarantine,
    pub observer: Option<Arc<dyn Observer>>,
}

impl Launch {
    pub fn run(
        &self,
        command: &mut Command,
        redactor: &Redactor,
        on_line: &dyn Fn(&str),
    ) -> Result<process::ProcessOutput> {
        command.envs(&self.env).env("E2E_AI_OWNER", std::process::id().to_string());
        command.envs(self.observer.iter().map(|it| ("E2E_AI_EVENTS", it.events_file())));
        process::run_until(command, self.deadline, |line| {
            let line = redactor.redact_text(&console::strip_ansi_codes(line));
            if line.starts_with(crate::browsers::VALIDATION_NOTICE) {
                return;
            }
            self.observer.iter().for_each(|observer| observer.on_line(&line));
            on_line(&line);
        })
    }

    /// Returns `report` or, if the run was aborted, the results collected until then.
    pub fn recover_report(
        &self,
        report: Option<Report>,
        output: &process::ProcessOutput,
        root: &Path,
        redactor: &Redactor,
    ) -> Option<Report> {
        if report.is_some() && !output.is_timed_out {
            return report;
        }
        let live = self
            .observer
            .iter()
            .flat_map(|observer| LiveResults::read(&observer.events_file(), root, redactor).tests);
        let tests: Vec<TestResult> = report.map_or_else(|| live.collect(), |report| report.tests);
        let reason = match output.is_timed_out {
            true => "the run reached its timeout".to_owned(),
            false if tests.is_empty() => return None,
            false => format!("the runner ended with {} before it wrote a report", output.status),
        };
        let error = TestError {
            message: format!("{reason}, so its results are partial"),
            ..TestError::default()
        };
        Some(Report { tests, errors: vec![error], abort_reason: Some(reason), ..Report::default() })
    }
}

/// A command that runs the user's `script` in the system shell.
pub fn create_shell_command(script: &str) -> Command {
    let mut command = Command::new(if cfg!(windows) { "cmd" } else { "sh" });
    #[cfg(not(windows))]
    command.args(["-c", script]);
    // `cmd` does not follow the C runtime's quoting. The `@` keeps it from stripping a leading quote.
    #[cfg(windows)]
    std::os::windows::process::CommandExt::raw_arg(&mut command, format!("/D /S /C @{script}"));
    command
}

/// As [`create_shell_command`], but further arguments go to the script's last program, each as one word.
pub fn create_script_command(script: &str, root: &Path) -> Command {
    let script = script.trim();
    let last_command: Vec<&str> =
        script.rsplit(['&', ';', '|']).next().unwrap_or(script).split_whitespace().collect();
    // npm consumes the flags that precede `--`.
    let separator =
        if last_command.contains(&"npm") && !last_command.contains(&"--") { " --" } else { "" };
    let mut command = create_shell_command(&format!(
        "{script}{separator}{}",
        if cfg!(windows) { "" } else { " \"$@\"" }
    ));
    command.args(cfg!(unix).then_some("sh")).current_dir(root);
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let programs = root
        .ancestors()
        .map(|directory| directory.join("node_modules/.bin"))
        .filter(|directory| directory.is_dir());
    command.envs(
        std::env::join_paths(programs.chain(std::env::split_paths(&inherited)))
            .map(|path| ("PATH", path)),
    );
    command
}

/// One line of the events file: a test's state, as a report with that one test.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Event<'a> {
    pub id: String,
    pub is_running: bool,
    #[serde(borrow)]
    report: &'a RawValue,
}

impl<'a> Event<'a> {
    /// Skips a line that is partially written.
    pub fn parse_lines(bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
    }

    pub fn parse_tests(&self, root: &Path, redactor: &Redactor) -> Vec<TestResult> {
        Report::parse(self.report.get().as_bytes(), root, redactor).unwrap_or_default().tests
    }
}

/// The results of a run in progress.
#[derive(Debug, Default)]
pub struct LiveResults {
    pub tests: Vec<TestResult>,
    /// The titles of the tests that have begun and not ended.
    pub running: Vec<String>,
}

impl LiveResults {
    pub fn read(events_file: &Path, root: &Path, redactor: &Redactor) -> Self {
        let bytes = std::fs::read(events_file).unwrap_or_default();
        let (mut latest, mut indices) = (Vec::<Event>::new(), HashMap::new());
        for event in Event::parse_lines(&bytes) {
            match indices.get(&event.id) {
                Some(&index) => latest[index] = event,
                None => {
                    indices.insert(event.id.clone(), latest.len());
                    latest.push(event);
                }
            }
        }
        let mut live = Self::default();
        for event in latest {
            let tests = event.parse_tests(root, redactor);
            live.running
                .extend(tests.iter().filter(|_| event.is_running).map(|test| test.title.clone()));
            live.tests.extend(tests);
        }
        live
    }
}
