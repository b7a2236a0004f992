//! Writes a scenario as YAML that is easy to edit. A library would double every quote in a locator.

use std::fmt::Write;

use e2e_javascript::Regex;
use serde_json::Value;

use super::{ArgumentKind, FORMAT_VERSION, Operation, Scenario, Step};

const HEADER: &str = "# Edit freely: `e2e-ai build` regenerates the test from `do` and `checks`, and never overwrites an edit.\n";

impl Scenario {
    pub fn to_yaml(&self) -> String {
        let mut yaml = YamlWriter(format!("{HEADER}version: {FORMAT_VERSION}\n"));
        for (key, text) in [
            ("name", &self.name),
            ("description", &self.description),
            ("issueKey", &self.issue_key),
            ("precondition", &self.precondition),
        ] {
            yaml.write_text("", key, text);
        }
        let optional = [
            ("postcondition", Some(&self.postcondition)),
            ("recordedOn", self.recorded_on.as_ref()),
            ("device", self.device.as_ref()),
        ];
        for (key, text) in optional {
            text.filter(|text| !text.is_empty())
                .into_iter()
                .for_each(|text| yaml.write_text("", key, text));
        }
        if !self.options.is_empty() {
            yaml.0.push_str("use:\n");
            self.options
                .iter()
                .for_each(|(key, value)| yaml.write_value("  ", &format_scalar(key, false), value));
        }
        yaml.write_list("", "tags", &self.tags);
        yaml.write_list("", "secrets", &self.secrets);
        yaml.write_list("", "fixtures", &self.fixtures);
        if !self.preamble.is_empty() {
            yaml.write_text("", "preamble", &self.preamble);
        }
        yaml.0.push_str(if self.agent { "agent: true\n\nsteps:" } else { "\nsteps:" });
        self.steps.iter().enumerate().for_each(|(index, step)| yaml.write_step(index + 1, step));
        yaml.0
    }
}

struct YamlWriter(String);

impl YamlWriter {
    fn write_step(&mut self, number: usize, step: &Step) {
        // Operations omit a selector equal to the step's, so that it is edited only once.
        let step_selector = step
            .operations()
            .find_map(|operation| operation.locator.as_ref())
            .map(|locator| locator.source());
        let step_selector = step_selector.or(step.selector.clone()).unwrap_or_default();
        let _ = writeln!(self.0, "\n  - number: {number}");
        self.write_text("    ", "action", &step.action);
        self.write_text("    ", "selector", &step_selector);
        self.write_text("    ", "expectedResult", &step.expected_result);
        for (key, operations) in [("do", &step.actions), ("checks", &step.checks)] {
            if !operations.is_empty() {
                let _ = writeln!(self.0, "    {key}:");
                operations
                    .iter()
                    .for_each(|operation| self.write_operation(operation, &step_selector));
            }
        }
        self.write_list("    ", "manual", &step.manual);
    }

    fn write_operation(&mut self, operation: &Operation, step_selector: &str) {
        const INDENT: &str = "        ";
        let mut selector = operation
            .locator
            .as_ref()
            .map(|locator| locator.source())
            .filter(|source| source != step_selector);
        let regex = Regex::from_value(&operation.value);
        let value = match (operation.verb.argument_kind, regex) {
            (ArgumentKind::None, _) => selector.take().into(),
            (_, Some(regex)) => regex.pattern.into(),
            _ => operation.value.clone(),
        };
        let flag = |is_set: bool| Value::from(is_set.then_some(true));
        let modifiers = [
            (
                "regex",
                regex
                    .map(
                        |regex| {
                            if regex.flags.is_empty() { flag(true) } else { regex.flags.into() }
                        },
                    )
                    .into(),
            ),
            ("not", flag(operation.is_negated)),
            ("selector", selector.into()),
            ("page", operation.page.clone().into()),
            ("options", operation.options.clone().into()),
            ("dialog", operation.dialog.map(|dialog| dialog.name()).into()),
            ("opens", operation.opens.clone().into()),
            ("download", operation.download.clone().into()),
            ("sample", flag(operation.is_sample)),
        ];
        let modifiers: Vec<_> =
            modifiers.iter().filter(|(_, value): &&(_, Value)| !value.is_null()).collect();
        match value {
            Value::Null => drop(writeln!(
                self.0,
                "      - {}{}",
                operation.verb.name,
                if modifiers.is_empty() { "" } else { ":" }
            )),
            _ => self.write_value("      - ", operation.verb.name, &value),
        }
        modifiers.into_iter().for_each(|(key, value)| self.write_value(INDENT, key, value));
    }

    fn write_list(&mut self, indent: &str, key: &str, items: &[String]) {
        if !items.is_empty() {
            let _ = writeln!(self.0, "{indent}{key}:");
            self.0.extend(
                items.iter().map(|item| format!("{indent}  - {}\n", format_scalar(item, false))),
            );
        }
    }

    fn write_value(&mut self, prefix: &str, key: &str, value: &Value) {
        match value {
            Value::String(text) => self.write_text(prefix, key, text),
            other => drop(writeln!(self.0, "{prefix}{key}: {}", format_flow(other))),
        }
    }

    fn write_text(&mut self, prefix: &str, key: &str, text: &str) {
        let is_block = text.contains('\n')
            && text.trim() == text
            && !text.chars().any(|c| c != '\n' && needs_escape(c));
        if !is_block {
            let _ = writeln!(self.0, "{prefix}{key}: {}", format_scalar(text, false));
            return;
        }
        let _ = writeln!(self.0, "{prefix}{key}: |-");
        for line in text.split('\n') {
            let _ = writeln!(
                self.0,
                "{:width$}{line}",
                "",
                width = if line.is_empty() { 0 } else { prefix.len() + 2 }
            );
        }
    }
}

fn format_flow(value: &Value) -> String {
    match value {
        Value::String(text) => format_scalar(text, true),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(format_flow).collect::<Vec<_>>().join(", "))
        }
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| {
                format!("{}: {}", format_scalar(key, true), format_flow(value))
            });
            format!("{{ {} }}", fields.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Unquoted if every YAML parser reads `text` as a string, and otherwise in the quotes that need no escapes.
pub(crate) fn format_scalar(text: &str, in_flow: bool) -> String {
    let is_keyword = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"]
        .contains(&text.to_lowercase().as_str());
    let has_escapes = text.contains(needs_escape);
    let is_plain = text.starts_with(|c: char| c.is_alphabetic() || c == '/' || c == '$')
        && !(is_keyword
            || has_escapes
            || text.ends_with([' ', ':'])
            || text.contains(": ")
            || text.contains(" #"))
        && !(in_flow && text.contains([',', '[', ']', '{', '}', ':', '?']));
    if is_plain {
        return text.to_owned();
    }
    if !has_escapes && !text.contains('\'') {
        return format!("'{text}'");
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        _ if needs_escape(c) => format!("\\u{:04x}", c as u32),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use e2e_page::Locator;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_round_trips(text in "(?s)(.|[-:#'\"\\\\ \n\t,{}\\[\\]a0]|: |\n  |null|1\\.50){0,12}") {
            let locator = Locator::parse(&format!("getByLabel({})", e2e_javascript::quote_string(&text))).ok();
            let actions = vec![Operation::new("fill", locator.clone(), text.clone()), Operation::new("selectOption", locator.clone(), vec![text.clone()])];
            let selector = locator.map(|locator| locator.source());
            let step = Step { number: Some(1), action: text.clone(), selector, expected_result: text.clone(), actions, manual: vec![text.clone()], ..Step::default() };
            let scenario = Scenario { version: Some(1), name: text, steps: vec![step], ..Scenario::default() };
            prop_assert_eq!(Scenario::parse("a.yaml", &scenario.to_yaml()), Ok(scenario));
        }
    }
}
