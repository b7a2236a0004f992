//! Carries the repairs of a generated test into its scenario, from which the QA document takes its wording.

use e2e_core::{Digest, fs};
use e2e_engine::{ActionResult, FileRewrite, Job};
use e2e_scenario::Scenario;
use e2e_scenario::repair::ScenarioRepair;

const INPUT: &str = "scenario";

/// Adds the scenario with the swaps in `result.notes` to `result`, and returns `healed_test` with its new step titles.
/// `None` if the scenario stays as it is, in which case regeneration takes the repair from the notes.
pub fn repair_scenario(job: &Job, healed_test: &str, result: &mut ActionResult) -> Option<String> {
    let (path, bytes) = job.read_required_file(INPUT).ok()?;
    let expected_digest = Digest::hash_content(&bytes);
    let scenario = Scenario::parse(path, &fs::decode_text(bytes.clone(), path).ok()?).ok()?;
    let repair = ScenarioRepair::from_swaps(scenario, &job.notes, &result.notes)?;
    let Some(yaml) = String::from_utf8(bytes).ok().and_then(|yaml| repair.edit_yaml(&yaml)) else {
        result.warnings.push(format!(
            "{path} still has the old locator: its step is not written with one `key: value` on each line"
        ));
        return None;
    };
    result.rewrites.push(FileRewrite {
        path: path.to_owned(),
        expected_digest,
        bytes: yaml.into(),
    });
    Some(repair.edit_test(healed_test))
}
