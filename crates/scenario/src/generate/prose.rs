//! Code for prose-only steps: Playwright actions for literal steps, and goals for the rest.

use e2e_core::text::collapse_to_line;
use e2e_javascript::quote_string;
use e2e_page::Locator;

use super::text_match;
use crate::literal::{self, ActionKind, Instruction, Target};
use crate::{Operation, Scenario, Step};

const AGENT_IMPORT: &str = "import { test } from 'e2e-ai/test';\n";
const CLICKABLE_ROLES: [&str; 4] = ["button", "link", "tab", "menuitem"];
const CONTAINER_SELECTOR: &str =
    "tr, li, article, dialog, fieldset, form, section, nav, [role=row], [role=dialog], [role=menu]";

/// Adds the operations that need no model. With `has_model`, a step whose expected result needs one is skipped.
/// Returns the warnings.
pub fn expand_prose_steps(scenario: &mut Scenario, has_model: bool) -> Vec<String> {
    let (secrets, mut warnings, mut uses_agent) = (scenario.secrets.clone(), Vec::new(), false);
    for (number, step) in (1..).zip(&mut scenario.steps) {
        let is_prose = step.is_prose();
        let literal = build_literal_actions(step, &secrets).filter(|_| step.actions.is_empty());
        let checks = build_literal_checks(&step.expected_result).filter(|_| is_prose);
        let is_unchecked = is_prose && checks.is_none() && !step.expected_result.trim().is_empty();
        let is_for_model = is_unchecked && has_model && !scenario.agent;
        let is_goal = scenario.agent && step.actions.is_empty() && !is_only_check(step);
        match literal {
            Some(actions) if !is_for_model => step.actions = actions,
            None if is_goal => step.actions.push(build_goal("act", &step.action, &secrets)),
            _ if scenario.agent && is_prose => {}
            _ => continue,
        }
        step.checks.extend(checks.into_iter().flatten());
        if is_unchecked && scenario.agent {
            step.checks.push(build_goal("assert", &step.expected_result, &secrets));
        } else if is_unchecked {
            warnings.push(format!(
                "step {number}: nothing checks \"{}\". Add `checks`, or write it as in `\"Saved\" is visible`.",
                collapse_to_line(&step.expected_result)
            ));
        }
        uses_agent |= step.operations().any(|it| it.text().starts_with("await agent."));
    }
    if uses_agent {
        scenario.fixtures.push("agent".into());
        if !super::is_imported(&scenario.preamble, "test") {
            scenario.preamble.insert_str(0, AGENT_IMPORT);
        }
    }
    warnings
}

/// Whether the step has only checks and no action, such as "Check the page".
fn is_only_check(step: &Step) -> bool {
    let verb = step.action.split_whitespace().next().unwrap_or("check").to_lowercase();
    let has_checks = !step.checks.is_empty()
        || !step.manual.is_empty()
        || !step.expected_result.trim().is_empty();
    has_checks && ["check", "verify", "see", "look", "observe"].contains(&verb.as_str())
}

fn build_goal(method: &str, instruction: &str, secrets: &[String]) -> Operation {
    let used = secrets.iter().filter(|name| instruction.contains(&format!("{{{name}}}")));
    let used: Vec<&str> = used.map(String::as_str).collect();
    let instruction = used.iter().fold(collapse_to_line(instruction), |instruction, name| {
        instruction.replace(&format!("${{{name}}}"), &format!("{{{name}}}"))
    });
    let options = match used.is_empty() {
        true => String::new(),
        false => format!(", {{ secrets: {{ {} }} }}", used.join(", ")),
    };
    Operation::new(
        "code",
        None,
        format!("await agent.{method}({}{options});", quote_string(&instruction)),
    )
}

/// Resolves a `{name}` placeholder in `text`. `None` if the name is not in `secrets`.
fn resolve_text(text: &str, secrets: &[String]) -> Option<String> {
    let name = text.trim_start_matches('$').strip_prefix('{').and_then(|it| it.strip_suffix('}'));
    match name.filter(|name| e2e_javascript::is_identifier(name)) {
        Some(name) => secrets.iter().any(|secret| secret == name).then(|| format!("${{{name}}}")),
        None => Some(text.to_owned()),
    }
}

/// `None` unless the whole of the statement is literal.
pub fn build_literal_checks(statement: &str) -> Option<Vec<Operation>> {
    let check = |observation: literal::TextObservation| {
        resolve_text(&observation.text, &[])?;
        let verb = if observation.is_negated { "toBeHidden" } else { "toBeVisible" };
        Some(Operation::new(verb, Some(text_match::build_locator(&observation)?), ()))
    };
    literal::parse_observations(statement)?.into_iter().map(check).collect()
}

fn build_literal_actions(step: &Step, secrets: &[String]) -> Option<Vec<Operation>> {
    let instructions = literal::parse_instructions(&step.action)?;
    // In a step that has checks, `Check "Total"` is their title and not an action.
    let is_title =
        !step.is_prose() && matches!(&instructions[..], [it] if it.kind == ActionKind::Check);
    let step_locator =
        step.selector.as_deref().filter(|_| instructions.len() == 1 && step.is_prose());
    let step_locator = step_locator.and_then(|selector| Locator::parse(selector).ok());
    let action = |instruction: &Instruction| {
        let value = instruction.value.as_ref().map(|value| resolve_text(value, secrets));
        let value = value.map_or(Some(None), |value| value.map(Some))?;
        let verb = match (instruction.kind, &instruction.target) {
            (ActionKind::Press, None) => {
                let code = format!("await page.keyboard.press({});", quote_string(&value?));
                return Some(Operation {
                    dialog: instruction.dialog,
                    ..Operation::new("code", None, code)
                });
            }
            (ActionKind::Select, _) => "selectOption".into(),
            (kind, _) => format!("{kind:?}").to_lowercase(),
        };
        let locator = match &instruction.target {
            Some(target) => Some(
                step_locator.clone().or_else(|| build_target_locator(instruction.kind, target))?,
            ),
            None => None,
        };
        Some(Operation { dialog: instruction.dialog, ..Operation::new(&verb, locator, value) })
    };
    instructions.iter().map(action).collect::<Option<_>>().filter(|_| !is_title)
}

/// No page is available, so the locator matches every kind of element that `target` may refer to.
fn build_target_locator(kind: ActionKind, target: &Target) -> Option<Locator> {
    let name = text_match::format_whole_pattern(&resolve_text(&target.name, &[])?);
    let by_role = |role: &str| format!("getByRole('{role}', {{ name: {name} }})");
    let alternatives = match (kind, target.role) {
        (_, Some(role)) => vec![by_role(role)],
        (ActionKind::Fill | ActionKind::Press, _) => {
            vec![format!("getByLabel({name})"), format!("getByPlaceholder({name})")]
        }
        (ActionKind::Check | ActionKind::Uncheck, _) => vec![format!("getByLabel({name})")],
        (ActionKind::Select, _) => vec![by_role("combobox"), by_role("listbox")],
        _ => CLICKABLE_ROLES.map(by_role).into(),
    };
    let others: String =
        alternatives[1..].iter().map(|other| format!(".or(page.{other})")).collect();
    let element = format!("{}{others}", alternatives[0]);
    let source = match &target.within {
        Some(container_text) => format!(
            "locator({}).filter({{ has: page.getByText({}, {{ exact: true }}) }}).last().locator(page.{element})",
            quote_string(CONTAINER_SELECTOR),
            quote_string(&resolve_text(container_text, &[])?)
        ),
        None => element,
    };
    Locator::parse(&source).ok()
}
