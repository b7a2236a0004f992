//! One invocation of the project's Playwright, under its own config, which is never changed.

#![expect(clippy::disallowed_methods, reason = "it reads the runner's own output")]

mod command;
mod config;
mod invocation;
mod temporary_files;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::SystemTime;

use e2e_core::{Error, Result, fs, process};
use e2e_project::secrets::Redactor;
use e2e_project::{Project, ignores};

pub use self::invocation::{
    ExternalTests, Invocation, Priority, Purpose, VerificationRun, build_path_filter,
};
use self::temporary_files::{RUN_PREFIX, ScratchFiles};
use crate::baseline_inputs::BaselineInputs;
use crate::browsers::Browsers;
use crate::launch::{self, Launch};
use crate::output::OutputRelay;
use crate::report::{Outcome, Report, TestError, TestResult};
use crate::resolved_config::ResolvedConfig;
use crate::trace_copies::ignore_trace_copies;
use crate::{Installation, scripts};

const MAX_DISPLAYED_LINES: usize = 15;

pub struct Runner<'p> {
    pub project: &'p Project,
    pub installation: Installation,
    pub browsers: Browsers,
    pub redactor: Redactor,
    pub launch: Launch,
    /// The directory of e2e-ai's own scripts.
    pub scripts: PathBuf,
    /// The system browser's path, once Playwright has launched it as a fallback.
    pub launched_system_browser: OnceLock<String>,
}

impl<'p> Runner<'p> {
    pub fn new(project: &'p Project) -> Result<Self> {
        let installation = Installation::from_project(project)?;
        let browsers = Browsers::prepare_links(project, &installation)?;
        Ok(Self {
            project,
            installation,
            browsers,
            redactor: Redactor::from_project(project)?,
            launch: Launch { env: project.suite.env.clone(), ..Launch::default() },
            scripts: scripts::install_scripts(project)?,
            launched_system_browser: OnceLock::new(),
        })
    }

    /// `on_line` gets Playwright's output as it comes, with known secrets masked.
    pub fn run(&self, invocation: &Invocation, on_line: &dyn Fn(&str)) -> Result<Report> {
        let is_listing = invocation.purpose == Purpose::Listing;
        if !is_listing {
            self.reset_app()?;
        }
        if invocation.purpose == Purpose::Evidence {
            ignores::protect_traces(self.project)?;
        }
        let (root, start) = (&self.project.root, SystemTime::now());
        let files = ScratchFiles::new(&self.launch)?;
        let script = self.launch.script.as_deref().filter(|_| invocation.suite.is_some());
        let (mut command, _config) = self.build_command(invocation, script, &files)?;
        let launch = self.build_launch(invocation, script.is_some(), &files);
        let mut relay = OutputRelay::new(self.project, &files.events, self.redactor.clone());
        let process_output = relay.run_command(&launch, &mut command, on_line);
        let resolved = ResolvedConfig::read(&files.resolved_config)?;
        // Reporters also write after an interrupt.
        if invocation.purpose == Purpose::Evidence && self.installation.config.is_some() {
            ignore_trace_copies(&resolved.list_output_roots(root), &relay.passwords.traces, start)?;
        }
        let process_output = process_output?;
        if let Ok(browser) = std::fs::read_to_string(&files.browser_launch_log) {
            self.launched_system_browser.get_or_init(|| browser);
        }
        let sanitize = |text: &str| relay.redactor.redact_text(&console::strip_ansi_codes(text));
        let output = || sanitize(&process_output.get_last_lines(MAX_DISPLAYED_LINES));

        let parsed = fs::read(&files.report)?
            .and_then(|json| Report::parse(&json, root, &self.redactor).ok());
        let Some(mut report) =
            self.launch.recover_report(parsed, &process_output, root, &self.redactor)
        else {
            return Err(self.create_no_report_error(
                &process_output,
                &sanitize(&process_output.get_last_lines(usize::MAX)),
            ));
        };
        // Healing compares the errors of its verification runs with the page, and masks what it writes.
        if invocation.verification.is_none() {
            relay.passwords.redact_tests(&mut report.tests);
        }
        report.errors.iter_mut().for_each(|error| error.redact_message(&relay.redactor));
        let has_filter =
            script.is_some() || invocation.suite.as_ref().is_none_or(|it| !it.is_empty());
        resolved.annotate_tests(&mut report.tests, has_filter);
        report.allows_reordering = resolved.allows_reordering;
        if invocation.suite.is_some() {
            report.convert_early_stop();
        }
        if invocation.purpose == Purpose::Internal {
            report.tests.iter_mut().for_each(TestResult::skip_expected_failure);
        }
        let is_usage_error = |error: &&TestError| {
            report.tests.is_empty()
                && ["Error: Project(s) ", "SyntaxError: Invalid regular expression"]
                    .iter()
                    .any(|start| error.message.starts_with(start))
                && error.file.is_none()
        };
        if let Some(error) = report.errors.iter().find(is_usage_error) {
            return Err(Error::input(error.format_brief()).hint("Correct --project or --grep."));
        }
        // A reporter or a hook can fail the run while every test passes.
        if !process_output.status.success()
            && report.errors.is_empty()
            && Outcome::from_tests(&report.tests).is_passing()
        {
            let message = format!("Playwright ended with {}\n{}", process_output.status, output());
            report.errors.push(TestError { message, ..TestError::default() });
        }
        self.launch.quarantine.mark_tests(&mut report.tests);
        if let Some(observer) = self.launch.observer.as_ref().filter(|_| !is_listing) {
            observer.on_report(&report)?;
            BaselineInputs::record_run(self, &report.tests, start)?;
        }
        Ok(report)
    }

    fn create_no_report_error(
        &self,
        process_output: &process::ProcessOutput,
        output: &str,
    ) -> Error {
        let config = self.installation.config.as_deref().unwrap_or("its config");
        let is_noise = |line: &&str| {
            line.trim().is_empty()
                || line.trim_start().starts_with("at ")
                || line.contains(RUN_PREFIX)
        };
        let excerpt = output
            .lines()
            .filter(|line| !is_noise(line))
            .take(MAX_DISPLAYED_LINES)
            .collect::<Vec<_>>()
            .join("\n");
        if let Some(script) =
            self.launch.script.as_ref().filter(|_| process_output.status.code().is_some())
        {
            let message = format!(
                "`{script}` ended with {} and wrote no Playwright report\n{excerpt}",
                process_output.status
            );
            return Error::input(self.redactor.redact_text(message.trim_end())).hint(
                "A suite's `command` must end with `playwright test`, which gets more flags.",
            );
        }
        match process_output.status.code() {
            Some(1) => {
                Error::input(format!("Playwright could not start with {config}:\n{excerpt}"))
                    .hint("Correct that, and check it with `npx playwright test --list`.")
            }
            _ => Error::environment(
                format!(
                    "Playwright ended with {} before it wrote a report\n{excerpt}",
                    process_output.status
                )
                .trim_end(),
            )
            .hint("Run it again. If it was killed, the machine may be short of memory."),
        }
    }

    /// Runs the config's `reset`, if it has one.
    pub fn reset_app(&self) -> Result<()> {
        let Some(script) = &self.project.config.reset else { return Ok(()) };
        let mut command = launch::create_shell_command(script);
        command.current_dir(&self.project.root).envs(self.project.build_child_env()?);
        // The suite's `env` may name the database that its tests use.
        let process_output =
            process::run_until(command.envs(&self.launch.env), self.launch.deadline, |_| ())?;
        let failure = match process_output.is_timed_out {
            true => "reached the run's timeout".to_owned(),
            false if process_output.status.success() => return Ok(()),
            false => format!("failed ({})", process_output.status),
        };
        let output = self.redactor.redact_text(&process_output.get_last_lines(MAX_DISPLAYED_LINES));
        Err(Error::environment(format!("the `reset` command {failure}\n{output}").trim_end())
            .hint("Correct `reset` in the config."))
    }
}
