//! The `record` rule: creates a recording with Playwright's recorder, or imports an existing file.

#![expect(clippy::disallowed_methods, reason = "a capture is never cached")]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use e2e_core::process::ProcessOutput;
use e2e_core::{Error, Result, fs};
use e2e_engine::{Action, ActionResult, Job};
use e2e_playwright::Runner;
use e2e_project::{Project, ignores};
use e2e_scenario::page_events::{self, PageEvents};
use serde_json::{Value, json};

use crate::recording_session::RecordingSession;
use crate::{recording_loop, statements};

/// The browser's cookies and storage at the end of the last recording.
const STORAGE_STATE_FILE: &str = ".e2e-ai/auth.json";
const HOOK: &str = include_str!("../../../npm/src/entries/record-hook.ts");

#[derive(Debug, Clone, Default)]
pub struct RecordOptions {
    /// The key is a session's name, so its recordings go under `paths.recordings`.
    pub is_session: bool,
    pub import: Option<PathBuf>,
    pub is_signed_out: bool,
    /// Traces the recorder's browser.
    pub saves_trace: bool,
}

pub struct Record {
    pub project: Arc<Project>,
    pub options: RecordOptions,
}

impl Action for Record {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let (root, paths) = (&self.project.root, &self.project.config.paths);
        let [session, issue] =
            [&paths.recordings, &paths.working_dir].map(|parent| format!("{parent}/{}", job.key()));
        let is_session = root.join(&session).is_dir()
            || (self.options.is_session && !root.join(&issue).is_dir());
        let recording = if is_session {
            RecordingSession::new(root, &session, &issue)
        } else {
            RecordingSession::new(root, &issue, &session)
        };
        std::fs::create_dir_all(root.join(&recording.directory))
            .map_err(|error| Error::io("create", &recording.directory, error))?;
        ignores::protect_state(&self.project)?;
        ignores::protect_recording(&self.project, &recording.directory)?;

        let result = match &self.options.import {
            Some(file) => self.import_recording(&recording, file),
            None => self.record_in_browser(&recording, job),
        };
        let source = std::fs::read(root.join(recording.code_path())).unwrap_or_default();
        let action_count = statements::parse(&String::from_utf8_lossy(&source)).len();
        if action_count == 0 {
            // An empty recording would supersede the previous one.
            [
                recording.code_path(),
                recording.voice_path(),
                recording.times_path(),
                recording.storage_state_path(),
            ]
            .iter()
            .chain(&page_events::get_capture_path(&recording.code_path()))
            .try_for_each(|path| fs::remove(&root.join(path)))?;
            std::fs::remove_dir(root.join(&recording.directory)).ok();
            return Err(result.err().unwrap_or_else(|| {
                Error::failed("nothing was recorded")
                    .hint("Interact with the page while the recorder's red button is on.")
            }));
        }
        result.map_err(|error| Error {
            message: format!(
                "{}; the recording is saved as {}",
                error.message,
                recording.code_path()
            ),
            ..error
        })?;

        let voice = Some(recording.voice_path()).filter(|wav| root.join(wav).exists());
        let plural = if action_count == 1 { "" } else { "s" };
        Ok(ActionResult {
            summary: Some(format!(
                "{action_count} action{plural}{}",
                if voice.is_some() { ", with voice" } else { "" }
            )),
            files: [recording.code_path()].into_iter().chain(voice).collect(),
            ..ActionResult::default()
        })
    }
}

impl Record {
    fn import_recording(&self, recording: &RecordingSession, file: &Path) -> Result<()> {
        let name = file.display().to_string();
        let bytes = fs::read_limited(&self.project.cwd.join(file), &name)?.ok_or_else(|| {
            Error::input(format!("cannot read {name}: it does not exist")).hint("Check the path.")
        })?;
        let source = fs::decode_text(bytes, &name)?;
        if statements::parse(&source).is_empty() {
            return Err(Error::input(format!("{name} contains no Playwright actions"))
                .hint("Import a file that `playwright codegen` wrote for Playwright Test."));
        }
        fs::write_durably(&self.project.root.join(recording.code_path()), source)
    }

    fn record_in_browser(&self, recording: &RecordingSession, job: &Job) -> Result<()> {
        let root = &self.project.root;
        let [code, times, voice] =
            [recording.code_path(), recording.times_path(), recording.voice_path()]
                .map(|path| root.join(path));
        let has_display = ["DISPLAY", "WAYLAND_DISPLAY", "PWTEST_CLI_HEADLESS"]
            .iter()
            .any(|name| self.project.env.get(name).is_some());
        if cfg!(target_os = "linux") && !has_display {
            return Err(Error::environment("the recorder needs a display, and there is none")
                .hint(
                    "Record on a desktop, and import the file with `e2e-ai record --import FILE`.",
                ));
        }
        let runner = Runner::new(&self.project)?;
        let config = runner
            .installation
            .config
            .as_deref()
            .map(|path| self.project.read_text(path))
            .transpose()?
            .flatten()
            .unwrap_or_default();
        let url = self
            .project
            .config
            .base_url
            .as_deref()
            .or(find_config_string(&config, "baseURL").filter(|url| url.starts_with("http")));
        // The test will start from this data too.
        runner.reset_app()?;
        let temp_directory = job.create_temp_directory()?;
        let [storage_state_path, event_log, capture_log] =
            ["state.json", "events.jsonl", "capture.jsonl"].map(|name| temp_directory.join(name));
        let mut codegen = self.build_codegen_command(&runner, recording, job)?;
        let trace = self.options.saves_trace.then(|| temp_directory.join("trace.zip"));
        let settings = json!({ "cli": runner.installation.cli, "eventLog": event_log, "captureLog": capture_log, "trace": trace });
        codegen.env("E2E_AI_RECORD", settings.to_string());
        codegen.env("NODE_OPTIONS", self.install_hook(&temp_directory)?);
        codegen.args(
            find_config_string(&config, "testIdAttribute")
                .map(|name| format!("--test-id-attribute={name}")),
        );
        codegen.arg("--output").arg(&code).arg("--save-storage").arg(&storage_state_path).args(url);

        let files = recording_loop::OutputFiles {
            code: &code,
            times: &times,
            voice: self.project.config.voice.enabled.then_some(&voice),
        };
        let finished = recording_loop::run_recording(&mut codegen, &files, &|message| {
            job.report_notice(message)
        });
        if let Some(source) = self.project.read_text(&recording.code_path())? {
            let events = PageEvents::parse(&fs::read(&event_log)?.unwrap_or_default());
            let source = events.annotate_source(&source);
            fs::write_durably(&code, &source)?;
            let capture_path = page_events::get_capture_path(&recording.code_path());
            if let Some((path, log)) = capture_path.zip(fs::read(&capture_log)?) {
                let header = page_events::format_capture_header(source.as_bytes());
                write_private(&root.join(path), [header.into_bytes(), log].concat())?;
            }
        }
        if let Some(bytes) = trace.map(|trace| fs::read(&trace)).transpose()?.flatten() {
            let path = format!("{}/{}/recording.zip", self.project.config.paths.traces, job.key());
            ignores::protect_traces(&self.project)?;
            fs::write(&root.join(&path), bytes)?;
            job.report_notice(&format!("The recording's trace is {path}."));
        }
        if let Some(state) = fs::read(&storage_state_path)?
            .filter(|state| serde_json::from_slice::<Value>(state).is_ok())
        {
            write_private(&root.join(STORAGE_STATE_FILE), state)?;
        }
        let finished = finished?;
        if finished.status.success() { Ok(()) } else { Err(build_codegen_error(&finished, url)) }
    }

    /// Writes the hook into `directory`, and returns the `NODE_OPTIONS` that load it.
    fn install_hook(&self, directory: &Path) -> Result<String> {
        // Node would load a package from which only types are imported, and `directory` may not resolve it.
        let hook = e2e_playwright::driver::bundle_entry(HOOK);
        let lines = hook.split_inclusive('\n');
        let hook = String::from_iter(lines.filter(|it| !it.ends_with("'@playwright/test';\n")));
        let path = directory.join("record-hook.mts");
        fs::write(&path, hook)?;
        let inherited = self.project.env.get("NODE_OPTIONS").unwrap_or_default();
        Ok(format!("{inherited} --require {}", json!(path)))
    }

    fn build_codegen_command(
        &self,
        runner: &Runner,
        recording: &RecordingSession,
        job: &Job,
    ) -> Result<Command> {
        let mut command = runner.create_command()?;
        command.args([
            "codegen",
            "--target",
            "playwright-test",
            "--browser",
            self.project.config.playwright.browser.name(),
        ]);

        let saved = fs::read(&self.project.root.join(STORAGE_STATE_FILE))?
            .filter(|_| !self.options.is_signed_out);
        if let Some(state) = saved.filter(|state| has_storage_entries(state)) {
            // A copy, because the recording must replay from its initial state.
            let copy = self.project.root.join(recording.storage_state_path());
            write_private(&copy, state)?;
            command
                .arg("--load-storage")
                .arg(fs::get_relative_path(&runner.installation.working_directory, &copy));
            job.report_notice("The browser starts with the cookies and local storage from the last recording. Use --signed-out to start without them.");
        }
        Ok(command)
    }
}

fn build_codegen_error(finished: &ProcessOutput, url: Option<&str>) -> Error {
    let output = finished.get_last_lines(usize::MAX);
    let is_unreachable = ["net::ERR_", "NS_ERROR_", "Could not connect"]
        .iter()
        .any(|marker| output.contains(marker));
    match url {
            Some(url) if is_unreachable => {
                Error::environment(format!("the app does not answer at {url}")).hint("Start it, or set BASE_URL to where it runs.")
            }
            _ if output.contains("Executable doesn't exist") => Error::environment("no browser is installed for Playwright")
                .hint("Run `npx playwright install --with-deps`, or install Chromium with the system's package manager."),
            _ => {
                let first_lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).take(8).collect();
                Error::environment(format!("Playwright's recorder exited with {}\n{}", finished.status, first_lines.join("\n")).trim_end())
                    .hint("Check that `npx playwright codegen` works in this project.")
            }
        }
}

/// The string that the Playwright config gives an option, directly or as its default. Codegen reads no config.
fn find_config_string<'c>(config: &'c str, name: &str) -> Option<&'c str> {
    let pattern = regex::Regex::new(&format!(
        r#"(?m)^[^/\n]*\b{name}\s*[:=][^'"`,\n]*['"`]([^'"`$\n]+)['"`]"#
    ))
    .expect("valid");
    Some(pattern.captures(config)?.get(1)?.as_str())
}

/// Writes a file that only its owner can read, because cookies are credentials.
fn write_private(path: &Path, bytes: Vec<u8>) -> Result<()> {
    fs::write(path, bytes)?;
    #[cfg(unix)]
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))
        .map_err(|error| Error::io("protect", path, error))?;
    Ok(())
}

fn has_storage_entries(state: &[u8]) -> bool {
    let state: Value = serde_json::from_slice(state).unwrap_or_default();
    ["cookies", "origins"]
        .iter()
        .any(|part| state[part].as_array().is_some_and(|items| !items.is_empty()))
}
