//! `flakes` and `quarantine`.

use std::fmt::Write;

use clap::Args;
use console::style;
use e2e_core::{Error, Result};
use e2e_playwright::quarantine::{self, Quarantine, QuarantineEntry};
use e2e_project::secrets::Redactor;
use e2e_runs::triage::render::format_count;
use e2e_runs::{Flake, History};
use serde_json::json;

use crate::cli::Global;
use crate::output::{Output, sanitize_text};

#[derive(Debug, Args)]
pub struct QuarantineArgs {
    /// The test's id as `flakes` and `triage` print it, or a prefix of it
    test_id: String,
    /// Why its failures are tolerated, such as a link to the bug
    #[arg(long, value_name = "TEXT", value_parser = parse_reason)]
    reason: String,
    /// The last day of the quarantine, in UTC
    #[arg(long, value_name = "YYYY-MM-DD")]
    expires: jiff::civil::Date,
}

fn parse_reason(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|it| !it.is_empty()).ok_or("expected some text")
}

pub fn format_flakes(flakes: &[Flake]) -> String {
    let format_flake = |flake: &Flake| {
        format!(
            "{} {}  {}\n  usual cause: {}\n",
            style(format!("flaky {}", flake.format_rate())).yellow(),
            sanitize_text(&flake.format_name()),
            style(&flake.test_id).dim(),
            sanitize_text(&flake.format_cause())
        )
    };
    flakes.iter().map(format_flake).collect()
}

pub fn list_flakes(global: &Global) -> Result<Output> {
    let project = global.open_project()?;
    let (history, quarantine) =
        (History::load_runs(&project, None), Quarantine::load_file(&project)?);
    let flakes = history.list_flakes(&project, |_| true);
    let mut text = format_flakes(&flakes);
    for entry in &quarantine.tests {
        let line = format!("{} › {}\n  {}", entry.file, entry.title, entry.describe_terms());
        let _ = writeln!(text, "{} {}", style("quarantined").yellow(), sanitize_text(&line));
    }
    let run_count = history.0.len();
    let _ = writeln!(
        text,
        "{} in {}.",
        format_count(flakes.len(), "flaky test"),
        format_count(run_count, "run")
    );
    Ok(Output::new(
        text,
        json!({ "runs": run_count, "flakes": flakes, "quarantine": quarantine.tests }),
    ))
}

pub fn quarantine_test(global: &Global, args: QuarantineArgs) -> Result<Output> {
    let QuarantineArgs { test_id, reason, expires } = args;
    let project = global.open_project()?;
    let history = History::load_runs(&project, None);
    let mut tests = history.list_latest_results();
    tests.retain(|id, _| id.starts_with(&test_id));
    let Some(test) = tests.values().next().filter(|_| tests.len() == 1) else {
        return Err(Error::input(format!(
            "`{test_id}` is not the id of one test of the runs on record"
        ))
        .hint("`e2e-ai flakes` and `e2e-ai triage` list the ids."));
    };
    let entry = QuarantineEntry {
        file: test.file.clone(),
        title: test.title.clone(),
        project: Some(test.project.clone()).filter(|name| !name.is_empty()),
        reason,
        expires,
    };
    if entry.is_expired() {
        return Err(
            Error::input(format!("--expires {expires} is in the past")).hint("Give a later date.")
        );
    }
    let redactor = Redactor::from_project(&project)?;
    if [&entry.title, &entry.reason].iter().any(|text| redactor.redact_text(text) != **text) {
        return Err(Error::input(format!(
            "the title or the reason has a secret, and {} is committed",
            quarantine::FILE
        ))
        .hint("Remove the secret from it."));
    }
    let text = format!(
        "“{}” is quarantined {}\nCommit {}.\n",
        entry.title,
        entry.describe_terms(),
        quarantine::FILE
    );
    let output = Output::new(sanitize_text(&text), json!({ "entry": entry }));
    Quarantine::load_file(&project)?.add_entry(&project, entry).map(|()| output)
}
