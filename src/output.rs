//! A command's output: data for stdout, warnings and errors for stderr, and its exit code.

use std::io::Write;
use std::process::ExitCode;
use std::sync::LazyLock;

use console::style;
use e2e_core::{Error, ErrorKind};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Debug, Default)]
pub struct Output {
    /// Printed without `--json`.
    pub text: String,
    /// Printed with `--json`. An object, to which `ok` and `error` are added.
    pub json: Value,
    pub warnings: Vec<String>,
    /// The first is the one to fix first.
    pub errors: Vec<Error>,
    pub error_kind: Option<ErrorKind>,
    /// For GitHub Actions, which reads them on either stream.
    pub annotations: String,
}

impl Output {
    pub fn new(text: impl Into<String>, json: impl Serialize) -> Self {
        Self { text: text.into(), json: json!(json), ..Self::default() }
    }

    /// What `--json` prints.
    pub fn take_document(&mut self) -> Value {
        let mut document = self.json.take();
        document["ok"] = self.error_kind.is_none().into();
        if let Some(error) = self.errors.first() {
            document["error"] = json!(error);
        }
        document
    }

    pub fn print_result(mut self, as_json: bool) -> ExitCode {
        // A closed pipe, as with `head`, is not an error.
        let mut stdout = std::io::stdout().lock();
        if as_json {
            let _ = writeln!(stdout, "{:#}", self.take_document());
            let _ = write!(std::io::stderr(), "{}", self.annotations);
        } else {
            let _ = write!(stdout, "{}{}", self.text, self.annotations);
        }
        self.warnings.iter().for_each(|warning| print_warning(warning));
        let mut stderr = std::io::stderr().lock();
        for error in &self.errors {
            let _ = writeln!(
                stderr,
                "{} {}",
                style("error:").for_stderr().red().bold(),
                indent_lines(&error.message)
            );
            if let Some(hint) = &error.hint {
                let _ = writeln!(
                    stderr,
                    "  {} {}",
                    style("hint:").for_stderr().cyan().bold(),
                    indent_lines(hint)
                );
            }
        }
        self.error_kind.map_or(ExitCode::SUCCESS, |error_kind| error_kind.exit_code().into())
    }
}

impl From<Error> for Output {
    fn from(error: Error) -> Self {
        Self {
            json: json!({ "nodes": [], "modelCalls": 0 }),
            error_kind: Some(error.kind),
            errors: vec![error],
            ..Self::default()
        }
    }
}

pub fn print_warning(text: &str) {
    let label = style("warning:").for_stderr().yellow().bold();
    let _ = writeln!(std::io::stderr(), "{label} {}", indent_lines(text));
}

fn indent_lines(text: &str) -> String {
    sanitize_text(text).replace('\n', "\n  ")
}

/// Neutralizes terminal control characters and GitHub workflow commands in `text` from pages and files.
pub fn sanitize_text(text: &str) -> String {
    static IS_ON_GITHUB: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("GITHUB_ACTIONS").is_some());
    let text = text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}");
    let escape_command = |line: &str| match line.trim_start().starts_with("::") {
        true => line.replacen("::", ": :", 1),
        false => line.to_owned(),
    };
    if *IS_ON_GITHUB {
        text.replace("##[", "# #[").split_inclusive('\n').map(escape_command).collect()
    } else {
        text
    }
}
