//! The screenshots of a QA document's steps. A file's name identifies its step, so an existing file is never rewritten.

use std::path::Path;

use e2e_core::{Digest, Result, fs};
use e2e_project::Project;
use e2e_scenario::Scenario;

use super::outline::{self, Case};

const SWITCH_VARIABLE: &str = "E2E_AI_SCREENSHOTS";

/// The line of each step's last action, and the file name of its screenshot. Only a file of one test has them.
pub(super) fn list_screenshot_names(cases: &[Case]) -> Vec<(u32, String)> {
    let [case] = cases else { return Vec::new() };
    let steps = (1..).zip(&case.steps).map(|(number, step)| {
        let digest = Digest::hash_parts(step.locators.iter().chain([&step.action])).to_string();
        (step.last_action_line, format!("step-{number}-{digest:.8}.jpg"))
    });
    steps.collect()
}

/// The line and the path of each screenshot that the document of `key` lacks.
pub(crate) fn list_missing_screenshots(
    project: &Project,
    key: &str,
    test_path: &str,
    source: &str,
) -> Vec<(u32, String)> {
    // Code that a person wrote may change data outside the browser, so it is not run for screenshots alone.
    let is_recorded = e2e_scenario::read_recorded_origin(project, test_path).is_some();
    let is_enabled = project.env.get(SWITCH_VARIABLE).is_none_or(|value| value != "off");
    let outline = (is_recorded && is_enabled)
        .then(|| outline::read(test_path, source, &Scenario::default()).ok());
    let names = outline.flatten().map(|outline| list_screenshot_names(&outline.cases));
    let directory = format!("{}/{key}", project.config.paths.qa_output);
    let paths =
        names.into_iter().flatten().map(|(line, name)| (line, format!("{directory}/{name}")));
    paths.filter(|(line, path)| *line > 0 && !project.root.join(path).exists()).collect()
}

/// Removes the screenshots in `directory` that `document` does not show.
pub(super) fn remove_unused_screenshots(directory: &Path, document: &str) -> Result<()> {
    let pattern = regex::Regex::new(r"^step-\d+-[0-9a-f]{8}\.jpg$").expect("the pattern is valid");
    let names = fs::list_entry_names(directory).into_iter();
    let mut unused = names.filter(|name| pattern.is_match(name) && !document.contains(name));
    unused.try_for_each(|name| fs::remove(&directory.join(name)))
}
