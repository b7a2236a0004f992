//! One tool call: how it runs a command, and its reply.

use std::io::{Read, Seek};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use base64::prelude::*;
use clap::Parser;
use e2e_ai::{LiveDatabase, Workspace};
use e2e_core::{Error, Result, fs, process};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use crate::cli::{Cli, Global};
use crate::output::Output;

/// The maximum time that a cancelled child takes to exit.
pub const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_PROGRESS_CHARS: usize = 300;
/// Models reject an image of more than 5 MB in Base64.
const MAX_IMAGE_BYTES: usize = 3 << 20;

pub struct Call {
    pub global: Global,
    pub live: Arc<LiveDatabase>,
    pub cancelled_at: Arc<OnceLock<Instant>>,
    pub progress_sender: UnboundedSender<String>,
}

/// A command line in which a value is never parsed as a flag.
#[derive(Default)]
pub struct CommandLine {
    options: Vec<String>,
    operands: Vec<String>,
}

impl CommandLine {
    pub fn new(command: &str) -> Self {
        Self { options: vec![command.into(), "--json".into()], ..Self::default() }
    }

    pub fn with_flag(mut self, name: &str, is_set: bool) -> Self {
        self.options.extend(is_set.then(|| format!("--{name}")));
        self
    }

    /// Adds `--name=value` for each of `values`.
    pub fn with_option(
        mut self,
        name: &str,
        values: impl IntoIterator<Item = impl std::fmt::Display>,
    ) -> Self {
        self.options.extend(values.into_iter().map(|value| format!("--{name}={value}")));
        self
    }

    pub fn with_raw_arguments(mut self, arguments: Vec<String>) -> Self {
        self.options.extend(arguments);
        self
    }

    pub fn with_operands(mut self, values: impl IntoIterator<Item = String>) -> Self {
        self.operands.extend(values);
        self
    }
}

impl Call {
    /// Opens a workspace whose status queries use the server's database.
    pub fn open_workspace(&self) -> Result<Workspace> {
        let mut workspace = self.global.open_workspace()?;
        workspace.live = Some(self.live.clone());
        Ok(workspace)
    }

    /// Adds the server's global flags to `line`, and returns the arguments with their parsed form.
    pub fn parse_command_line(&self, line: CommandLine) -> Result<(Vec<String>, Cli)> {
        let Global { provider, model, max_calls, no_voice, no_trace, .. } = &self.global;
        let provider = json!(provider).as_str().map(str::to_owned);
        let inherited = CommandLine::default()
            .with_option("provider", provider)
            .with_option("model", model)
            .with_option("max-calls", max_calls);
        let inherited =
            inherited.with_flag("no-voice", *no_voice).with_flag("no-trace", *no_trace).options;
        let end = (!line.operands.is_empty()).then(|| "--".to_owned());
        let arguments: Vec<String> =
            inherited.into_iter().chain(line.options).chain(end).chain(line.operands).collect();
        let parsed = Cli::try_parse_from(["e2e-ai".to_owned()].iter().chain(&arguments)).map_err(
            |usage| {
                let text = usage.to_string();
                let problem =
                    text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
                Error::input(if usage.use_stderr() { problem } else { "that only prints help" })
                    .hint("Correct the tool's arguments.")
            },
        )?;
        Ok((arguments, parsed))
    }

    /// Runs a command that starts no browser and calls no model.
    pub fn run_in_process(&self, line: CommandLine) -> Result<Reply> {
        crate::commands::run(self.parse_command_line(line)?.1).map(Reply::from)
    }

    /// Runs a command in a child process, which is terminated with its descendants if the call is cancelled.
    pub fn run_in_child(&self, line: CommandLine) -> Result<Reply> {
        let (arguments, _) = self.parse_command_line(line)?;
        let to_io_error = |error| Error::io("start", "e2e-ai", error);
        let mut stdout = tempfile::tempfile().map_err(to_io_error)?;
        let mut command = std::process::Command::new(std::env::current_exe().map_err(to_io_error)?);
        let mut warnings = Vec::new();
        let on_line = |line: &str| {
            warnings.extend(line.strip_prefix("warning: ").map(str::to_owned));
            let _ =
                self.progress_sender.send(line.trim().chars().take(MAX_PROGRESS_CHARS).collect());
        };
        let cancelled_at = || self.cancelled_at.get().copied();
        let finished = process::run_cancellable(
            command.args(arguments).env("NO_COLOR", "1"),
            stdout.try_clone().map_err(to_io_error)?,
            &cancelled_at,
            on_line,
        )?;
        let mut printed = String::new();
        stdout.rewind().and_then(|()| stdout.read_to_string(&mut printed)).map_err(to_io_error)?;
        let document = serde_json::from_str(&printed).ok().filter(Value::is_object);
        let document = document.ok_or_else(|| {
            Error::environment(format!(
                "e2e-ai ended with {}\n{}",
                finished.status,
                finished.get_last_lines(10)
            ))
        })?;
        Ok(Reply { is_error: document["ok"] != true, document, image: None }
            .with_warnings(warnings))
    }
}

/// Returns `argument` if that path is in the project, also after resolving symlinks.
/// The server's working directory is the project's root.
pub fn check_project_path(argument: String) -> Result<String> {
    let root =
        e2e_core::fs::canonicalize(".").map_err(|error| Error::io("open", "the project", error))?;
    let is_in_project = |path: &Path| {
        let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok());
        existing
            .and_then(|part| e2e_core::fs::canonicalize(part).ok())
            .is_some_and(|real| real.starts_with(&root))
    };
    // The OS resolves a symlink before `..`, whereas e2e-ai normalizes `..` first.
    let path = root.join(argument.replace('\\', "/"));
    if is_in_project(&path) && is_in_project(&fs::normalize_path(&path)) {
        return Ok(argument);
    }
    Err(Error::input(format!("{argument} is outside the project"))
        .hint(format!("Give a path inside {}.", root.display())))
}

pub fn check_project_paths(arguments: impl IntoIterator<Item = String>) -> Result<Vec<String>> {
    arguments.into_iter().map(check_project_path).collect()
}

pub struct Reply {
    /// An object.
    pub document: Value,
    pub is_error: bool,
    image: Option<ContentBlock>,
}

impl Reply {
    pub fn from_document(mut document: Value) -> Self {
        document["ok"] = true.into();
        Self { document, is_error: false, image: None }
    }

    fn with_warnings(mut self, warnings: Vec<String>) -> Self {
        if !warnings.is_empty() {
            self.document["warnings"] = warnings.into();
        }
        self
    }

    /// Returns whether `image` was attached.
    pub fn attach_image(&mut self, image: Option<Vec<u8>>) -> bool {
        let bytes = image.filter(|bytes| bytes.len() <= MAX_IMAGE_BYTES);
        let kind =
            |bytes: &[u8]| if bytes.starts_with(b"\x89PNG") { "image/png" } else { "image/jpeg" };
        self.image =
            bytes.map(|bytes| ContentBlock::image(BASE64_STANDARD.encode(&bytes), kind(&bytes)));
        self.image.is_some()
    }

    /// For a tool that reports test failures: with `has_results`, those are not an error of the tool.
    pub fn into_verdict(mut self, has_results: bool) -> Self {
        let error_kind = self.document["error"]["fault"].as_str();
        self.is_error &= !(has_results && matches!(error_kind, None | Some("failed" | "stale")));
        self
    }

    pub fn into_result(self) -> CallToolResult {
        let document = super::truncation::truncate_result(self.document);
        let mut result = if self.is_error {
            CallToolResult::structured_error(document)
        } else {
            CallToolResult::structured(document)
        };
        result.content.extend(self.image);
        result
    }
}

impl From<Output> for Reply {
    fn from(mut output: Output) -> Self {
        Self {
            document: output.take_document(),
            is_error: output.error_kind.is_some(),
            image: None,
        }
        .with_warnings(output.warnings)
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Self { document: json!({ "ok": false, "error": error }), is_error: true, image: None }
    }
}
