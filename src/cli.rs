//! The command-line arguments.

use std::num::NonZeroUsize;

use clap::{Args, Parser, Subcommand, ValueEnum};
use e2e_project::config::Provider;

use crate::commands::scan;

/// Turns a recording into a scenario, a Playwright test, a trace and a QA document, and keeps them current.
#[derive(Debug, Parser)]
#[command(
    name = "e2e-ai",
    version,
    after_help = "Start with `e2e-ai init`, then `e2e-ai run --key PROJ-101`."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The key or URL, such as PROJ-101
    #[arg(short, long, global = true)]
    pub key: Option<String>,
    /// openai, anthropic or builtin
    #[arg(long, global = true)]
    pub provider: Option<Provider>,
    /// The model for every agent
    #[arg(long, global = true)]
    pub model: Option<String>,
    /// Stop after this many model calls
    #[arg(long, global = true, value_name = "N")]
    pub max_calls: Option<u32>,
    /// Record without the microphone
    #[arg(long, global = true)]
    pub no_voice: bool,
    /// Do not trace or replay a new recording
    #[arg(long, global = true)]
    pub no_trace: bool,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
    /// Also list fresh steps, and show the output of child processes and the diagnostic log
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Set the project up: config, prompts, context.md and git-ignore entries
    Init {
        /// Use the defaults without prompting
        #[arg(long)]
        non_interactive: bool,
        /// Register the MCP server with claude, cursor, vscode, codex or gemini [default: those that the project uses]
        #[arg(long, value_name = "HOSTS", value_delimiter = ',', num_args = 0..)]
        mcp: Option<Vec<e2e_project::hosts::Host>>,
    },
    /// Bring files up to date, running only the steps that are stale
    Build(BuildArgs),
    /// Run the whole pipeline for a key. The test always runs
    Run {
        /// A key or session name, instead of --key
        name: Option<String>,
        #[command(flatten)]
        cuts: Cuts,
        #[command(flatten)]
        mode: Mode,
    },
    /// Record a flow in the browser, with voice narration
    Record(RecordArgs),
    /// Transcribe the narration, and attach each segment to its action
    Transcribe(StepArgs),
    /// Write the scenario from the recording
    Scenario(StepArgs),
    /// Write the test from the scenario
    Generate(StepArgs),
    /// Rewrite any Playwright test to use condition waits, stable locators and the project's fixtures
    Refine(StepArgs),
    /// Run tests with a trace. With no path or key, run them all
    Test(crate::commands::test::TestArgs),
    /// Explain each failure of the last run from its evidence
    Triage(crate::commands::triage::TriageArgs),
    /// Show each test's flake rate and usual cause, and the quarantine
    Flakes,
    /// Keep a test's failures from failing the run, until a date
    Quarantine(crate::commands::flakes::QuarantineArgs),
    /// Merge the results of `test --shard` into one run
    Merge(crate::commands::report::MergeArgs),
    /// Write one HTML file: failures by cause, heals, coverage, and stale files
    Report(crate::commands::report::ReportArgs),
    /// Open one pull request for each cause that your edits fix
    Pr(crate::commands::triage::PrArgs),
    /// Check that tests fail when their writes and queries are broken. With no path or key, every test
    Verify {
        /// Test files or directories
        paths: Vec<String>,
    },
    /// Repair broken locators and waits, and verify each repair. With no path or key, in every test
    Heal {
        /// Test files or directories
        paths: Vec<String>,
        #[command(flatten)]
        mode: Mode,
    },
    /// Write the QA document from the test and its last run
    Qa(StepArgs),
    /// Crawl a running site, and write, review and run a suite for it
    Explore(crate::commands::explore::ExploreArgs),
    /// Read the app's source: modules, components, routes, forms and API calls
    Scan(scan::ScanArgs),
    /// Draft a QA map of features, workflows and scenarios from a scan
    Analyze(scan::AnalyzeArgs),
    /// Send a QA map to a server
    Push(scan::PushArgs),
    /// Show what is stale, and why
    Status {
        /// Paths, steps or keys. None means everything
        targets: Vec<String>,
        /// Exit with 3 if a file is stale or a proposal is pending
        #[arg(long)]
        frozen: bool,
    },
    /// Show a file's inputs, and which of them have changed
    Explain {
        /// A path, a step or a key
        target: String,
    },
    /// Show the build graph
    Graph {
        #[arg(long, value_enum, default_value_t = GraphFormat::Text)]
        format: GraphFormat,
    },
    /// Replace an edited file with its proposal, keeping a backup
    Accept {
        /// A path, a step or a key
        #[arg(required_unless_present = "key")]
        targets: Vec<String>,
    },
    /// Keep an edited file, and discard its proposal
    Keep {
        /// A path, a step or a key
        #[arg(required_unless_present = "key")]
        targets: Vec<String>,
    },
    /// Inspect or trim the cache
    #[command(subcommand)]
    Cache(CacheCommand),
    /// Print the configuration, with the defaults and the environment applied
    Config {
        /// Print only the project's root
        #[arg(long)]
        root: bool,
    },
    /// Check that Node, Playwright, a browser and the app are available
    Doctor,
    /// Serve the `agent` fixture of one Playwright worker, on stdin and stdout
    #[command(hide = true)]
    ServeGoals { protocol: u32 },
    /// Serve the Model Context Protocol on stdin and stdout, for an assistant
    #[command(alias = "serve")]
    Mcp,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Args)]
pub struct BuildArgs {
    /// Paths, steps or keys. None means every known artifact
    pub targets: Vec<String>,
    #[command(flatten)]
    pub cuts: Cuts,
    #[command(flatten)]
    pub mode: Mode,
    /// Build again whenever an input changes
    #[arg(long, conflicts_with_all = ["dry_run", "force"])]
    pub watch: bool,
}

#[derive(Debug, Args)]
pub struct RecordArgs {
    /// A session name, instead of --key
    pub name: Option<String>,
    /// Import a file that Playwright codegen wrote, without opening the recorder
    #[arg(long, value_name = "FILE")]
    pub import: Option<std::path::PathBuf>,
    /// Start without the cookies and storage of the last recording
    #[arg(long, conflicts_with = "import")]
    pub signed_out: bool,
}

#[derive(Debug, Args)]
pub struct StepArgs {
    /// The file to work on, instead of --key
    pub path: Option<String>,
    #[command(flatten)]
    pub mode: Mode,
}

#[derive(Debug, Clone, Default, Args)]
pub struct Cuts {
    /// Start at this step, using the existing outputs of earlier steps
    #[arg(long, value_name = "STEP")]
    pub from: Option<String>,
    /// Skip these steps, using their existing outputs
    #[arg(long, value_name = "STEPS", value_delimiter = ',')]
    pub skip: Vec<String>,
}

#[derive(Debug, Clone, Default, Args)]
pub struct Mode {
    /// Regenerate the targets, replacing edited files and keeping backups
    #[arg(long)]
    pub force: bool,
    /// Also regenerate files that an older model, prompt or release wrote
    #[arg(long)]
    pub upgrade: bool,
    /// Write no scenario, test, document or receipt, and exit with 3 if one is stale. The default when CI is set
    #[arg(long, overrides_with = "no_frozen")]
    pub frozen: bool,
    /// Write even when CI is set
    #[arg(long)]
    pub no_frozen: bool,
    /// Show what would run, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// How many steps may run at once
    #[arg(short, long)]
    pub jobs: Option<NonZeroUsize>,
}

impl Mode {
    pub fn is_frozen(&self) -> bool {
        self.frozen || (e2e_project::is_ci() && !self.no_frozen)
    }
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum GraphFormat {
    Text,
    Mermaid,
    Dot,
}

#[derive(Debug, Subcommand)]
pub enum CacheCommand {
    /// List the stored results
    Ls,
    /// Show the cache's size
    Stats,
    /// Delete all but each step's latest result
    Gc,
    /// Empty the cache. Scenarios, tests, documents and recordings are kept
    Clear,
}
