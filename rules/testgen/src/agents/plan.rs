//! The number of model calls that a stale node would make, computed without making any.

#![expect(clippy::disallowed_methods, reason = "a dry run is not an action")]

use e2e_core::fs;
use e2e_engine::NodeReport;
use e2e_project::Project;
use e2e_scenario::Scenario;

use super::SharedState;

/// An upper bound, since an answer may be stored already. Nodes of other crates' rules count as 0.
pub fn count_model_calls(project: &Project, shared: &SharedState, node: &NodeReport) -> u32 {
    let key = node.key.as_deref().unwrap_or_default();
    match node.rule.as_str() {
        "scenario" => 1 + u32::from(is_narrated(project, key)),
        "qa" => 1,
        "generate" => has_prose(project, key).into(),
        "refine" => (!shared.get_helpers(project).is_empty()).into(),
        _ => 0,
    }
}

fn is_narrated(project: &Project, key: &str) -> bool {
    let paths = &project.config.paths;
    [&paths.working_dir, &paths.recordings].map(|base| format!("{base}/{key}")).iter().any(
        |directory| {
            fs::list_entry_names(&project.root.join(directory)).iter().any(|name| {
                match name.starts_with("codegen") && name.ends_with(".ts") {
                    true => project
                        .read_text(&format!("{directory}/{name}"))
                        .ok()
                        .flatten()
                        .is_some_and(|code| code.to_lowercase().contains("[voice")),
                    false => name.starts_with("voice") || name == "recordings",
                }
            })
        },
    )
}

fn has_prose(project: &Project, key: &str) -> bool {
    let path = format!("{}/{key}/{key}.yaml", project.config.paths.tests);
    let scenario =
        project.read_text(&path).ok().flatten().and_then(|text| Scenario::parse(&path, &text).ok());
    scenario.is_some_and(|scenario| crate::agents::generator::needs_model(&scenario))
}
