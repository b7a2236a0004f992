//! One function for each command. Each is a thin layer over the library.

pub mod build;
mod cache;
mod config;
pub mod coverage;
mod doctor;
pub mod explain;
pub mod explore;
pub mod flakes;
mod graph;
mod heal;
mod init;
mod record;
pub mod report;
pub mod scan;
pub mod test;
pub mod triage;
mod verify;
mod watch;

use std::sync::Arc;

use clap::CommandFactory;
use e2e_ai::{Options, Workspace};
use e2e_core::{Error, Result};
use e2e_engine::ProposalDecision;
use e2e_project::{Overrides, Project};
use serde_json::json;

use crate::cli::{Cli, Command, Global};
use crate::output::Output;
use crate::progress::Progress;
use crate::table::View;

pub fn run(Cli { command, global }: Cli) -> Result<Output> {
    match command {
        Command::Init { non_interactive, mcp } => init::run(&global, non_interactive, mcp),
        Command::Build(args) if args.watch => watch::run(&global, &args),
        Command::Build(args) => build::build(&global, &global.open_workspace()?, &args),
        Command::Run { name, cuts, mode } => build::run(&global, name, &cuts, &mode),
        Command::Record(args) => record::run_record(&global, args),
        Command::Transcribe(args) => record::run_transcribe(&global, &args),
        Command::Scenario(args) => build::run_step(&global, "scenario", "record", &args),
        Command::Generate(args) => build::run_step(&global, "generate", "scenario", &args),
        Command::Refine(args) => build::run_step(&global, "refine", "generate", &args),
        Command::Test(args) => test::run(&global, &args),
        Command::Triage(args) => triage::run_triage(&global, &args),
        Command::Flakes => flakes::list_flakes(&global),
        Command::Quarantine(args) => flakes::quarantine_test(&global, args),
        Command::Merge(args) => report::run_merge(&global, &args),
        Command::Report(args) => report::run_report(&global, &args),
        Command::Pr(args) => triage::run_pr(&global, args),
        Command::Verify { paths } => verify::run(&global, &paths),
        Command::Heal { paths, mode } => heal::run(&global, &paths, &mode),
        Command::Qa(args) => build::run_step(&global, "qa", "generate", &args),
        Command::Explore(args) => explore::run(&global, args),
        Command::Scan(args) => scan::run_scan(&global, args),
        Command::Analyze(args) => scan::run_analyze(&global, &args),
        Command::Push(args) => scan::run_push(&global, &args),
        Command::Status { targets, frozen } => build::show_status(&global, &targets, frozen),
        Command::Explain { target } => explain::run(&global, &global.open_workspace()?, target),
        Command::Graph { format } => graph::run(&global, format),
        Command::Accept { targets } => {
            build::resolve_proposals(&global, &targets, ProposalDecision::Accept)
        }
        Command::Keep { targets } => {
            build::resolve_proposals(&global, &targets, ProposalDecision::Keep)
        }
        Command::Cache(command) => cache::run(&global, &command),
        Command::Config { root } => config::run(&global, root),
        Command::Mcp => crate::mcp::serve_stdio(global),
        Command::Doctor => doctor::run(&global),
        Command::ServeGoals { protocol } => {
            let (mut input, mut output) = (std::io::stdin().lock(), std::io::stdout().lock());
            e2e_agent_runtime::serve_worker(
                protocol,
                &get_current_directory()?,
                &mut input,
                &mut output,
            )?;
            Ok(Output::default())
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "e2e-ai", &mut script);
            let script = String::from_utf8_lossy(&script);
            Ok(Output::new(script.clone(), json!({ "script": script })))
        }
    }
}

fn get_current_directory() -> Result<std::path::PathBuf> {
    std::env::current_dir().map_err(|error| Error::io("open", "the current directory", error))
}

impl Global {
    pub fn open_project(&self) -> Result<Project> {
        let mut project = Project::open(
            &get_current_directory()?,
            &Overrides {
                provider: self.provider,
                model: self.model.clone(),
                max_calls: self.max_calls,
            },
        )?;
        project.config.voice.enabled &= !self.no_voice;
        project.shared = e2e_ai::shared_cache::open(&project, crate::output::print_warning)?;
        Ok(project)
    }

    pub fn open_workspace(&self) -> Result<Workspace> {
        self.create_workspace(Arc::new(self.open_project()?), Options::default())
    }

    fn create_workspace(&self, project: Arc<Project>, options: Options) -> Result<Workspace> {
        let mut workspace = Workspace::new(project, options)?;
        let progress = Progress::new(self.verbose);
        workspace.engine.set_listener(move |event| progress.handle_event(event));
        Ok(workspace)
    }

    fn view(&self) -> View {
        View { as_json: self.json, is_verbose: self.verbose, hides_cuts: false }
    }
}
