//! Applies healed locators to a scenario's YAML, keeping its comments and layout.

use e2e_core::text::collapse_to_line;
use e2e_javascript::quote_string;
use e2e_page::Locator;
use serde_json::Value;

use crate::generate::apply_swaps;
use crate::wording::quote_text;
use crate::write::format_scalar;
use crate::{Scenario, Step};

pub struct ScenarioRepair {
    before: Scenario,
    after: Scenario,
}

impl ScenarioRepair {
    /// `notes` are the swaps that the test already had, and `new_notes` those of this repair.
    /// `None` if they change no operation.
    pub fn from_swaps(before: Scenario, notes: &[Value], new_notes: &[Value]) -> Option<Self> {
        let (mut failing, mut after) = (before.clone(), before.clone());
        apply_swaps(&mut failing, notes);
        let mut healed = failing.clone();
        apply_swaps(&mut healed, new_notes);
        for (step, (failing, healed)) in
            after.steps.iter_mut().zip(failing.steps.iter().zip(&healed.steps))
        {
            let operations = step.actions.iter_mut().chain(&mut step.checks);
            let versions = failing.operations().zip(healed.operations());
            for (operation, (old, new)) in operations.zip(versions) {
                let is_check = operation.is_check();
                let (Some(old), Some(new)) = (&old.locator, &new.locator) else { continue };
                let Some(locator) = operation.locator.as_mut().filter(|_| old != new) else {
                    continue;
                };
                let prose = match is_check {
                    true => vec![&mut step.expected_result, &mut after.description],
                    false => vec![&mut step.action],
                };
                prose.into_iter().for_each(|text| rename_element(text, [&*locator, old], new));
                locator.clone_from(new);
            }
        }
        // Regeneration applies every note again, which must leave the repaired scenario as it is.
        let mut regenerated = after.clone();
        apply_swaps(&mut regenerated, &[notes, new_notes].concat());
        let is_stable = regenerated.operations().eq(healed.operations());
        (after != before && is_stable).then_some(Self { before, after })
    }

    /// Edits `yaml`, the scenario's text. `None` if a changed value is not a scalar on a line of its own.
    pub fn edit_yaml(&self, yaml: &str) -> Option<String> {
        let (mut step_count, mut step_indent, mut is_in_steps) = (0_usize, None, false);
        let edit_line = |line: &str| {
            let indent = line.len() - line.trim_start().len();
            if is_in_steps && line[indent..].starts_with('-') {
                step_count += usize::from(*step_indent.get_or_insert(indent) == indent);
            }
            is_in_steps |= line.starts_with("steps:");
            self.replace_value(line, step_count.checked_sub(1)).unwrap_or_else(|| line.to_owned())
        };
        let edited: String = yaml.split_inclusive('\n').map(edit_line).collect();
        let parsed = Scenario::parse("", edited.trim_start_matches(e2e_core::fs::BOM)).ok()?;
        (parsed.to_yaml() == self.after.to_yaml()).then_some(edited)
    }

    /// `line` with its new value, if it is a `key: value` that changed.
    fn replace_value(&self, line: &str, step_index: Option<usize>) -> Option<String> {
        let (head, rest) = line.split_once(": ")?;
        let parse_scalar = |text: &str| serde_yaml::from_str::<String>(text).ok();
        let value = parse_scalar(rest)?;
        let steps = step_index.and_then(|index| self.list_step_pairs().nth(index));
        let new_value = match (head.trim_start_matches([' ', '-']), steps) {
            ("description", _) => self.after.description.clone(),
            ("action", Some((_, after))) => after.action.clone(),
            ("expectedResult", Some((_, after))) => after.expected_result.clone(),
            (key, Some((before, after))) if !key.starts_with('#') => {
                let locator = Locator::parse(&value).ok();
                let mut operations = before.operations().zip(after.operations());
                operations.find(|(old, _)| old.locator == locator)?.1.locator.as_ref()?.source()
            }
            _ => return None,
        };
        // What follows the shortest text with the same value is a comment or the line ending.
        let ends = rest.match_indices([' ', '\r', '\n']).map(|(end, _)| end).chain([rest.len()]);
        let end =
            ends.into_iter().find(|&end| parse_scalar(&rest[..end]).as_ref() == Some(&value))?;
        let is_same =
            new_value == value || Locator::parse(&value).is_ok_and(|it| it.source() == new_value);
        (!is_same).then(|| format!("{head}: {}{}", format_scalar(&new_value, false), &rest[end..]))
    }

    /// Updates the step titles and `Expected` comments that `source`, the generated test, took from the scenario.
    pub fn edit_test(&self, source: &str) -> String {
        let format_parts = |step: &Step| {
            let title = quote_string(&collapse_to_line(&step.action));
            let expected = collapse_to_line(&step.expected_result);
            [format!("test.step({title},"), format!("// Expected: {expected}")]
        };
        let (mut edited, mut rest) = (String::new(), source);
        for (before, after) in self.list_step_pairs() {
            for (old, new) in format_parts(before).into_iter().zip(format_parts(after)) {
                // A step whose title the user changed is skipped.
                let Some((head, tail)) = rest.split_once(&old) else { break };
                edited.extend([head, &new]);
                rest = tail;
            }
        }
        edited + rest
    }

    fn list_step_pairs(&self) -> impl Iterator<Item = (&Step, &Step)> {
        self.before.steps.iter().zip(&self.after.steps)
    }
}

/// Replaces in `text` the description of one of `old_locators`, or else its quoted name.
fn rename_element(text: &mut String, old_locators: [&Locator; 2], new: &Locator) {
    let descriptions = old_locators.map(|old| Some((old.describe(), new.describe())));
    let names = old_locators.map(|old| Some((quote_text(&old.name()?), quote_text(&new.name()?))));
    let mut replacements = descriptions.into_iter().chain(names).flatten();
    if let Some((old, new)) = replacements.find(|(old, _)| text.contains(old.as_str())) {
        *text = text.replace(&old, &new);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const YAML: &str = "version: 1\r\nname: Saves\r\nsteps:\r\n- action: Click the \"Save\" button # mine\r\n  selector: page.getByRole('button',{name:'Save'})\r\n  expectedResult: The \"Save\" page opens\r\n  do:\r\n  - click\r\n- action: Click the \"Save\" button\r\n  do:\r\n  - click: '#other'\r\n";

    fn create_repair(swaps: &[[&str; 2]]) -> Option<ScenarioRepair> {
        let notes = Vec::from_iter(
            swaps.iter().map(|[old, new]| json!({ "locator": old, "becomes": new })),
        );
        ScenarioRepair::from_swaps(Scenario::parse("a.yaml", YAML).unwrap(), &[], &notes)
    }

    #[test]
    fn only_the_repaired_step_changes() {
        let swap = ["getByRole('button',{name:'Save'})", "getByRole('link', { name: 'Store' })"];
        let repair = create_repair(&[swap]).unwrap();
        let expected = YAML
            .replacen("\"Save\" button", "\"Store\" link", 1)
            .replace(&format!("page.{}", swap[0]), &format!("\"{}\"", swap[1]));
        assert_eq!(repair.edit_yaml(YAML), Some(expected));
        let source = "test.step('Click the \"Save\" button', f);\n".repeat(2);
        assert_eq!(
            repair.edit_test(&source),
            source.replacen("\"Save\" button", "\"Store\" link", 1)
        );
    }

    #[test]
    fn swaps_that_regeneration_would_chain_leave_the_scenario_unchanged() {
        let (save, other) = ("getByRole('button',{name:'Save'})", "locator('#other')");
        assert!(create_repair(&[[other, "locator('#third')"], [save, other]]).is_none());
    }
}
