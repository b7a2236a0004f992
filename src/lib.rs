//! e2e-ai as a library: a project, with its graph wired to the built-in actions.

mod actions;
pub mod doctor;
pub mod exploring;
mod live;
mod qa_status;
mod reporting;
mod requests;
mod results;
mod scanning;
pub mod shared_cache;
mod test_impact;
mod testing;

use std::path::Path;
use std::sync::Arc;

use e2e_clients::agents::Agents;
use e2e_core::{Result, fs};
use e2e_engine::{Engine, Report, Request, Spec};
use e2e_project::{GRAPH_FILE, Overrides, Project, STATE_DIRECTORY, ignores};
use e2e_recorder::RecordOptions;
pub use live::LiveDatabase;
pub use reporting::REPORT_FILE;
pub use results::Format;

const DEFAULT_GRAPH: &str = include_str!("../graph.toml");
const WORKTREE_STATE: &str = ".e2e-ai/runs/worktree";

/// One command's options for the actions, in addition to the config.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub suite: e2e_test_runner::SuiteRequest,
    pub skips_scenarios: bool,
    pub record: RecordOptions,
    /// A recording is replayed to its end, and its trace is kept.
    pub traces_recording: bool,
    /// For `transcribe-file`, relative to the root.
    pub standalone_wav: Option<String>,
    /// The files and directories that `heal` covers besides its keys. Empty means all.
    pub healed_paths: Vec<String>,
    pub repeats_undone_repairs: bool,
    /// The files and directories that the `verify` command covers. Empty means all.
    pub verified_paths: Vec<String>,
}

pub struct Workspace {
    pub project: Arc<Project>,
    pub engine: Engine,
    pub agents: Agents,
    /// Set by a long-running process, so that status queries reuse earlier ones.
    pub live: Option<Arc<LiveDatabase>>,
    testgen_state: e2e_testgen::agents::SharedState,
}

impl Workspace {
    pub fn open(cwd: &Path, overrides: &Overrides) -> Result<Self> {
        Self::new(Arc::new(Project::open(cwd, overrides)?), Options::default())
    }

    pub fn new(project: Arc<Project>, options: Options) -> Result<Self> {
        // A run in the worktree writes nothing in the checkout, so it must not hold the checkout's lock.
        let state = if options.suite.worktree.is_some() { WORKTREE_STATE } else { STATE_DIRECTORY };
        let project_graph = project.read_text(GRAPH_FILE)?;
        let mut layers = vec![("the default graph", DEFAULT_GRAPH)];
        layers.extend(project_graph.as_deref().map(|text| (GRAPH_FILE, text)));
        let spec = Spec::parse(&layers, &project.list_settings())?;
        let agents = Agents::new(project.clone())?;
        let testgen_state = Default::default();
        let actions = actions::build_registry(&project, &agents, &testgen_state, options);
        let mut engine =
            Engine::new(project.root.clone(), state, spec, |name| actions.get(name).cloned())?;
        let configured = fs::normalize_path(&project.root.join(&project.config.scanner.cache_dir));
        if state != WORKTREE_STATE && configured != project.root.join(STATE_DIRECTORY).join("cache")
        {
            // A subdirectory, because `cache clear` empties it and the configured one may contain other files.
            engine.store_directory = configured.join("e2e-ai");
        }
        engine.shared.clone_from(&project.shared);
        Ok(Self { project, engine, agents, live: None, testgen_state })
    }

    pub fn build(&self, request: &Request) -> Result<Report> {
        ignores::protect_state(&self.project)?;
        let skips_tests = request.skip.iter().any(|step| step.eq_ignore_ascii_case("test"));
        self.testgen_state.skips_tests.store(skips_tests, std::sync::atomic::Ordering::Relaxed);
        let report = self
            .engine
            .build(request)
            .and_then(|mut report| self.update_qa_statuses(request, &mut report).map(|()| report));
        let usage = self.agents.models().map(|models| models.take_usage()).unwrap_or_default();
        report.map(|report| Report {
            model_calls: report.model_calls + usage.calls,
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            ..report
        })
    }

    /// The status of each node of `request`. `with_inputs` adds its inputs and recipe.
    pub fn query_status(&self, request: &Request, with_inputs: bool) -> Result<Report> {
        let live = self.live.as_ref();
        match live.and_then(|live| {
            live.query_status(&self.engine, &self.project.root, request, with_inputs)
        }) {
            Some(report) => report,
            None if with_inputs => self.engine.explain_status(request),
            None => self.engine.compute_status(request),
        }
    }

    /// What [`Self::build`] would do, with the model calls that it would make.
    pub fn dry_run(&self, request: &Request) -> Result<Report> {
        let report = self.query_status(request, false)?;
        let stale = report.nodes.iter().filter(|node| {
            node.state == e2e_engine::State::Stale
                && (!request.frozen || node.kind == e2e_engine::Kind::Derived)
        });
        let calls = stale.map(|node| match node.rule.as_str() {
            "features" => e2e_analysis::count_model_calls(&self.project),
            _ => e2e_testgen::agents::count_model_calls(&self.project, &self.testgen_state, node),
        });
        Ok(Report { planned_model_calls: self.agents.models().map(|_| calls.sum()), ..report })
    }
}
