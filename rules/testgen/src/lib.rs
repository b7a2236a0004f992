//! From a recording to a scenario, a test and a QA document.

pub mod agents;
pub mod compose;
pub mod generate;
pub mod narration;
pub mod qa;
pub mod recording;
pub mod refine;
pub mod replay;
pub mod trackers;
mod traffic;
mod unique_trial;
pub mod verify;

use std::sync::Arc;

use e2e_clients::agents::Agents;
use e2e_engine::NamedActions;
use e2e_project::Project;
use e2e_runs::ReusableRuns;

use crate::agents::{ComposeScenario, GenerateTest, RefineTest, SharedState, WriteQa};
use crate::trackers::actions::{DescribeCase, ExportCase, FetchIssue};

/// With `keeps_trace`, a recording is replayed to its end and its trace is kept.
pub fn create_actions(
    project: &Arc<Project>,
    agents: &Agents,
    shared: &SharedState,
    early_runs: Arc<ReusableRuns>,
    keeps_trace: bool,
) -> NamedActions {
    let fixture = Arc::new(refine::ProjectFixture::new(project.clone()));
    let (project, agents, shared, fixture) =
        (|| project.clone(), || agents.clone(), || shared.clone(), || fixture.clone());
    let compose = compose::Compose { project: project() };
    let builtin = refine::Refine { project: project(), fixture: fixture() };
    vec![
        ("issue", Arc::new(FetchIssue { project: project() })),
        (
            "replay",
            Arc::new(replay::Replay { project: project(), fixture: fixture(), keeps_trace }),
        ),
        (
            "scenario",
            Arc::new(ComposeScenario { builtin: compose, agents: agents(), shared: shared() }),
        ),
        (
            "generate",
            Arc::new(GenerateTest { shared: shared(), agents: agents(), fixture: fixture() }),
        ),
        (
            "refine",
            Arc::new(RefineTest { shared: shared(), builtin, agents: agents(), early_runs }),
        ),
        ("qa", Arc::new(WriteQa { agents: agents() })),
        ("zephyr-case", Arc::new(DescribeCase { project: project() })),
        ("zephyr", Arc::new(ExportCase { project: project() })),
    ]
}
