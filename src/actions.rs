//! The built-in actions, by the names that `graph.toml` uses.

use std::collections::HashMap;
use std::sync::Arc;

use e2e_clients::agents::Agents;
use e2e_engine::Action;
use e2e_project::Project;
use e2e_runs::ReusableRuns;

use crate::Options;

/// Every command calls this, so an action must do no work before it is run.
pub(crate) fn build_registry(
    project: &Arc<Project>,
    agents: &Agents,
    shared: &e2e_testgen::agents::SharedState,
    options: Options,
) -> HashMap<&'static str, Arc<dyn Action>> {
    let reusable_runs = Arc::new(ReusableRuns::default());
    let run_suite = e2e_test_runner::RunSuite {
        project: project.clone(),
        request: options.suite,
        reusable_runs: reusable_runs.clone(),
        recorded_origin: e2e_scenario::read_recorded_origin,
    };
    let verify =
        e2e_testgen::verify::Verify { project: project.clone(), paths: options.verified_paths };
    let heal = e2e_heal::Heal {
        project: project.clone(),
        agents: agents.clone(),
        paths: options.healed_paths,
        is_forced: options.repeats_undone_repairs,
    };
    let actions_by_crate = [
        e2e_recorder::create_actions(project, agents, options.record, options.standalone_wav),
        e2e_testgen::create_actions(
            project,
            agents,
            shared,
            reusable_runs,
            options.traces_recording,
        ),
        e2e_test_runner::create_actions(run_suite),
        e2e_heal::create_actions(heal),
        vec![("verify", Arc::new(verify))],
        e2e_analysis::create_actions(agents, !options.skips_scenarios),
        e2e_explore::stages::create_actions(project, agents).into(),
    ];
    actions_by_crate.into_iter().flatten().collect()
}
