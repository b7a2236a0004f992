mod cli;
mod commands;
mod mcp;
mod output;
mod progress;
mod table;

use std::process::ExitCode;

use clap::Parser;
use console::Term;
use e2e_core::{Error, STACK_BYTES};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::cli::Cli;
use crate::output::Output;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run);
    thread.ok().and_then(|thread| thread.join().ok()).unwrap_or(ExitCode::FAILURE)
}

fn run() -> ExitCode {
    match Cli::try_parse() {
        Ok(cli) => {
            if cli.global.verbose {
                enable_logging();
            }
            let json = cli.global.json;
            commands::run(cli).unwrap_or_else(Output::from).print_result(json)
        }
        Err(usage)
            if usage.use_stderr() && std::env::args_os().any(|argument| argument == "--json") =>
        {
            let text = usage.to_string();
            let problem = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
            Output::from(Error::input(problem).hint("See `e2e-ai --help`.")).print_result(true)
        }
        Err(usage) => usage.exit(),
    }
}

/// Logs this workspace's events to stderr. Those of dependencies may contain URLs and headers.
fn enable_logging() {
    let open_stderr = || {
        let stderr = Term::stderr();
        if stderr.is_term() {
            // Erases the spinner, which redraws itself below the event.
            let _ = stderr.clear_line();
        }
        stderr
    };
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().without_time().with_writer(open_stderr))
        .with(Targets::new().with_target("e2e_", LevelFilter::DEBUG))
        .init();
}
