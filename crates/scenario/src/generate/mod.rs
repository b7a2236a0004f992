//! Generates Playwright code from a scenario. The output is deterministic.

mod guards;
mod prose;
mod samples;
mod scope;
mod statements;
mod text_match;

use std::collections::HashMap;

use e2e_core::text::collapse_to_line;
use e2e_core::{Error, Result};
use e2e_javascript::quote_string;
use e2e_page::Locator;
pub(crate) use guards::REQUEST_HELPER;
pub use guards::{add_guards, is_guard};
pub use prose::{build_literal_checks, expand_prose_steps};
use serde::{Deserialize, Serialize};
pub use statements::{SourceRenderer, indent_code};
pub(crate) use text_match::simplify_locator;

use crate::Scenario;

pub const PLAYWRIGHT: &str = "@playwright/test";
/// A variable whose value differs in each run.
pub const UNIQUE_VARIABLE: &str = "unique";
pub const UNIQUE_REFERENCE: &str = "${unique}";

/// `text` without the suffix that makes its values unique, as a person enters them.
pub fn remove_unique_suffix(text: &str) -> String {
    text.replace(&format!("+{UNIQUE_REFERENCE}@"), "@").replace(UNIQUE_REFERENCE, "")
}

/// A revision's note that `locator` was replaced by `replacement`, which regeneration must preserve.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LocatorSwap {
    pub locator: String,

    #[serde(rename = "becomes")]
    pub replacement: String,
}

pub fn apply_swaps(scenario: &mut Scenario, notes: &[serde_json::Value]) {
    // Notes apply in order, so a later one may replace what an earlier one wrote.
    let mut replacements: HashMap<String, Locator> = HashMap::new();
    for swap in notes.iter().rev().filter_map(|note| LocatorSwap::deserialize(note).ok()) {
        if let Ok(locator) = Locator::parse(&swap.replacement) {
            let last = replacements.get(&locator.source()).cloned().unwrap_or(locator);
            replacements.insert(swap.locator, last);
        }
    }
    let operations = scenario.steps.iter_mut().flat_map(|step| step.operations_mut());
    for locator in operations.filter_map(|operation| operation.locator.as_mut()) {
        if let Some(replacement) = replacements.get(&locator.source()) {
            locator.clone_from(replacement);
        }
    }
}

/// `format_step_location` maps a step index to the location used in errors.
pub fn render_test_file(
    scenario: &Scenario,
    key: &str,
    format_step_location: &dyn Fn(usize) -> String,
) -> Result<String> {
    let (test, uses_expect) = render_test_block(scenario, key, format_step_location)?;
    Ok(render_header(scenario, uses_expect, None) + &test)
}

/// One file with a test for each scenario. `module` exports `test` and `expect`.
/// `format_step_location` takes the scenario index and the step index.
pub fn render_suite_file(
    title: &str,
    scenarios: &[Scenario],
    module: &str,
    format_step_location: &dyn Fn(usize, usize) -> String,
) -> Result<String> {
    let mut shared = Scenario {
        preamble: format!("import {{ test, expect }} from {};", quote_string(module)),
        ..Scenario::default()
    };
    let mut tests = Vec::new();
    for (number, scenario) in scenarios.iter().enumerate() {
        if scenario.device.is_some() || !scenario.options.is_empty() {
            return Err(Error::input(
                "`device` and `use` would apply to the other tests of this file too",
            )
            .with_location(format_step_location(number, 0))
            .hint("Set them in the Playwright config, or move the scenario to a separate key."));
        }
        let new = scenario.secrets.iter().filter(|name| !shared.secrets.contains(name));
        shared.secrets.extend(new.cloned().collect::<Vec<_>>());
        if !shared.preamble.contains(scenario.preamble.trim()) {
            shared.preamble += &format!("\n{}", scenario.preamble.trim());
        }
        tests.push(
            render_test_block(scenario, title, &|index| format_step_location(number, index))?.0,
        );
    }
    Ok(render_header(&shared, true, None) + &tests.join("\n"))
}

/// The call of `test`, and whether it uses `expect`.
fn render_test_block(
    scenario: &Scenario,
    key: &str,
    format_step_location: &dyn Fn(usize) -> String,
) -> Result<(String, bool)> {
    let variables = [&scenario.secrets[..], &scenario.fixtures, &[UNIQUE_VARIABLE.into()]].concat();
    let renderer = SourceRenderer { secrets: &variables };
    let mut blocks = Vec::new();
    for (index, step) in scenario.steps.iter().enumerate() {
        if step.is_prose() {
            let message = format!(
                "\"{}\" is only prose, so a model is needed to generate its code",
                collapse_to_line(&step.action)
            );
            return Err(Error::input(message)
                .with_location(format_step_location(index))
                .hint("Give the step a `do` list or a literal instruction, or set `agent: true` (see docs/scenarios.md), or configure a model."));
        }
        let statements: Vec<String> =
            step.operations().map(|operation| renderer.render_operation(operation)).collect();
        blocks.push(scope::Block::read(statements).map_err(|error| {
            error.with_location(format_step_location(index)).hint("Correct the step's `code`.")
        })?);
    }
    if let Some((index, page)) = scope::find_unopened_page(scenario, &blocks) {
        return Err(Error::input(format!("no earlier step opens the tab `{page}`"))
            .with_location(format_step_location(index))
            .hint(format!("Put `opens: {page}` on the action that opens it.")));
    }

    let key = if scenario.issue_key.is_empty() { key } else { &scenario.issue_key };
    let title = if scenario.name.is_empty() {
        key.to_owned()
    } else {
        format!("{key}: {}", collapse_to_line(&scenario.name))
    };
    let uses = |name: &str| {
        blocks.iter().any(|block| block.references.contains(name))
            || scenario.preamble.contains(&format!("{name}("))
    };
    let mut fixtures = vec!["page"];
    fixtures.extend(
        ["context", "request", "browser"]
            .into_iter()
            .filter(|name| uses(name) && !blocks.iter().any(|block| block.has_declaration(name))),
    );
    fixtures.extend(
        scenario
            .fixtures
            .iter()
            .map(String::as_str)
            .filter(|name| !fixtures.contains(name))
            .collect::<Vec<_>>(),
    );
    let tags =
        scenario.tags.iter().map(|tag| quote_string(&format!("@{}", tag.trim_start_matches('@'))));
    let details = match &tags.collect::<Vec<_>>()[..] {
        [] => String::new(),
        tags => format!(" {{ tag: [{}] }},", tags.join(", ")),
    };
    let source = format!(
        "test({},{details} async ({{ {} }}) => {{\n",
        quote_string(&title),
        fixtures.join(", ")
    );

    let guard = |name: &String| {
        format!("  if (!{name}) throw new Error('Set {name} in the environment.');\n")
    };
    let mut sections = vec![scenario.secrets.iter().map(guard).collect::<String>()];
    let defines_unique = uses(UNIQUE_VARIABLE)
        && !fixtures.contains(&UNIQUE_VARIABLE)
        && !scenario.preamble.contains(UNIQUE_VARIABLE)
        && !blocks.iter().any(|block| block.has_declaration(UNIQUE_VARIABLE));
    sections.extend(defines_unique.then(|| format!("  {}\n", guards::UNIQUE_DEFINITION)));
    let helpers = Vec::from_iter(guards::HELPERS.iter().filter(|(name, _)| uses(name)));
    sections.extend(helpers.iter().map(|(_, source)| source.replace('\r', "")));
    for ((step, block), exports) in
        scenario.steps.iter().zip(&blocks).zip(scope::list_exports(&blocks))
    {
        let (binding, result) = exports.unwrap_or_default();
        let comments = [("Expected", &step.expected_result)]
            .into_iter()
            .chain(step.manual.iter().map(|check| ("Manual", check)));
        let comments = comments.map(|(label, text)| {
            format!("// {label}: {}", collapse_to_line(text)).trim_end().to_owned()
        });
        let lines = comments
            .chain(block.statements.iter().cloned())
            .chain(Some(result).filter(|result| !result.is_empty()));
        let body: String = lines.map(|code| indent_code(&code, 4)).collect();
        sections.push(format!(
            "  {binding}await test.step({}, async () => {{\n{body}  }});\n",
            quote_string(&collapse_to_line(&step.action))
        ));
    }
    sections.retain(|section| !section.is_empty());
    Ok((format!("{source}{}}});\n", sections.join("\n")), uses("expect") || !helpers.is_empty()))
}

fn is_imported(preamble: &str, name: &str) -> bool {
    let imports = preamble.lines().filter(|line| line.starts_with("import"));
    imports.flat_map(|line| line.split([' ', ','])).any(|word| word == name)
}

/// Everything above the test. `test_module` is where `test` comes from, when that is not Playwright.
pub fn render_header(scenario: &Scenario, uses_expect: bool, test_module: Option<&str>) -> String {
    let renderer = SourceRenderer { secrets: &scenario.secrets };
    let uses_devices = scenario.device.is_some() || scenario.preamble.contains("devices[");
    let is_imported = |name: &str| is_imported(&scenario.preamble, name);
    let names =
        [("test", test_module.is_none()), ("expect", uses_expect), ("devices", uses_devices)];
    let names: Vec<&str> = names
        .into_iter()
        .filter(|(name, is_used)| *is_used && !is_imported(name))
        .map(|(name, _)| name)
        .collect();
    let imports = [
        (names.join(", "), Some(PLAYWRIGHT)),
        ("test".into(), test_module.filter(|_| !is_imported("test"))),
    ];
    let imports =
        imports.iter().filter(|(names, _)| !names.is_empty()).filter_map(|(names, module)| {
            Some(format!("import {{ {names} }} from {};\n", quote_string((*module)?)))
        });

    let device =
        scenario.device.iter().map(|device| format!("  ...devices[{}],\n", quote_string(device)));
    let options = scenario.options.iter().map(|(name, value)| {
        let field = renderer.render_value(&serde_json::json!({ name: value }));
        format!("  {},\n", &field[2..field.len() - 2])
    });
    let options: String = device.chain(options).collect();
    let sections = [
        imports.collect(),
        scenario
            .secrets
            .iter()
            .map(|name| format!("const {name} = process.env.{name} ?? '';\n"))
            .collect(),
        if scenario.preamble.trim().is_empty() {
            String::new()
        } else {
            format!("{}\n", scenario.preamble.trim())
        },
        if options.is_empty() { options } else { format!("test.use({{\n{options}}});\n") },
    ];
    sections
        .iter()
        .filter(|section| !section.is_empty())
        .map(|section| format!("{section}\n"))
        .collect()
}
