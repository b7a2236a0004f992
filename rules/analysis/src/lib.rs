//! The rules that read an app's source: the scan, the QA map, and the tests that a change affects.

mod features;
pub mod qa_map;
pub mod scan;
pub mod test_impact;

use std::sync::Arc;

use e2e_clients::agents::Agents;
use e2e_engine::NamedActions;
pub use features::count_model_calls;

/// Without `with_scenarios`, the QA map has only features, workflows and components.
pub fn create_actions(agents: &Agents, with_scenarios: bool) -> NamedActions {
    let builtin = qa_map::actions::Features { with_scenarios };
    vec![
        ("facts", Arc::new(scan::actions::Facts)),
        ("scan", Arc::new(scan::actions::Scan)),
        ("outline", Arc::new(qa_map::actions::Outlines)),
        ("features", Arc::new(features::AnalyzeFeatures { builtin, agents: agents.clone() })),
        ("analyze", Arc::new(qa_map::actions::Analyze)),
    ]
}
