//! A page's scenarios as plain-English cases, and as a spec.

use e2e_core::markdown::escape_text;
use e2e_core::{Result, fs};
use e2e_engine::{Action, ActionResult, Job};
use e2e_scenario::generate::render_suite_file;
use e2e_scenario::{Operation, Scenario, wording};

use super::scenarios;
use crate::flow::hide_placeholders;
use crate::site::USERNAME;

const INPUT: &str = "qa-scenarios";
const MAX_COMMENTED_CHECKS: usize = 3;

fn read_scenarios(job: &Job) -> Result<(&str, String)> {
    let (path, bytes) = job.read_required_file(INPUT)?;
    Ok((path, fs::decode_text(bytes, path)?))
}

pub fn generate_spec(path: &str, stream: &str) -> Result<String> {
    let documents = scenarios::split_documents(stream);
    let format_location =
        |number: usize, index| Scenario::format_step_location(path, &documents[number], index);
    let mut tests = scenarios::parse(path, stream)?;
    // The comment is directly above the checks that it would list.
    for step in tests.iter_mut().flat_map(|test| &mut test.steps) {
        if let Some((end, _)) =
            step.expected_result.match_indices("; ").nth(MAX_COMMENTED_CHECKS - 1)
        {
            step.expected_result.replace_range(end.., "; and more");
        }
    }
    let source =
        render_suite_file(scenarios::get_page_name(path), &tests, "./fixtures", &format_location)?;
    e2e_javascript::parse("the spec", &source, |_| ()).map_err(|error| {
        error
            .with_location(format_args!("{path} does not give valid code"))
            .hint("Check its `preamble` and `code`.")
    })?;
    Ok(source)
}

pub struct Specs;

impl Action for Specs {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let (path, stream) = read_scenarios(job)?;
        generate_spec(path, &stream).map(ActionResult::from_bytes)
    }
}

pub struct Cases;

impl Action for Cases {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let (path, stream) = read_scenarios(job)?;
        let mut page = format!("# Test cases: {}\n", escape_text(scenarios::get_page_name(path)));
        for (number, scenario) in (1..).zip(scenarios::parse(path, &stream)?) {
            let placeholder_note = if scenario.fixtures.is_empty() {
                ""
            } else {
                "\"…\" stands for a few random letters, the same throughout."
            };
            let description =
                [&scenario.description, &scenario.precondition, placeholder_note].join(" ");
            let heading = format!(
                "## TC-{number}: {}\n\n{}\n\nTags: {}",
                escape_text(&wording::capitalize_first(&scenario.name)),
                escape_text(&description),
                escape_text(&scenario.tags.join(" "))
            );
            let rows = (1..).zip(&scenario.steps).map(|(number, step)| {
                let actions: Vec<&Operation> =
                    step.actions.iter().filter(|action| !action.has_verb(&["code"])).collect();
                let details = actions
                    .iter()
                    .filter(|_| {
                        actions.len() > 1 || actions.iter().any(|action| action.is_typing())
                    })
                    .map(|action| match wording::get_secret_name(action) {
                        Some(USERNAME) => {
                            format!(
                                "enter the user's name in {}",
                                wording::describe_element(action)
                            )
                        }
                        _ => wording::describe_action(action),
                    });
                let details: String = details
                    .map(|detail| format!("<br>• {}", escape_text(&hide_placeholders(&detail))))
                    .collect();
                let expected: Vec<String> =
                    step.expected_result.split("; ").map(escape_text).collect();
                vec![
                    format!("{number}"),
                    escape_text(&step.action) + &details,
                    expected.join("<br>"),
                ]
            });
            page += &super::render_table(&heading, &["Step", "Action", "Expected result"], rows);
        }
        Ok(ActionResult::from_bytes(page))
    }
}
