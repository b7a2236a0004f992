//! Appends a suffix to a typed value, and to every later use of it.

use e2e_javascript::Edits;
use e2e_page::Locator;
use e2e_scenario::generate::{
    SourceRenderer, UNIQUE_REFERENCE, UNIQUE_VARIABLE, remove_unique_suffix,
};
use e2e_scenario::outcome::replace_value;
use e2e_scenario::wording::{join_items, quote_text};
use e2e_scenario::{Operation, Scenario, Step};

use super::literals::find_literals;

const PRECONDITION_START: &str = "These values are not in use yet: ";

/// Whether a numeric suffix keeps the value's format, unlike in a number, a date or a time.
pub(crate) fn is_name(value: &str) -> bool {
    value.chars().filter(|c| c.is_alphabetic()).count() > 1
}

/// Gives `values`, and no others, the suffix `${unique}`, and lists them in the precondition.
pub(crate) fn set_unique_values(scenario: &mut Scenario, values: &[String]) {
    for operation in scenario.steps.iter_mut().flat_map(Step::operations_mut) {
        if operation.value.is_string() {
            operation.value = remove_unique_suffix(operation.text()).into();
        }
        if let Some(locator) = &mut operation.locator
            && let Ok(plain) = Locator::parse(&remove_unique_suffix(&locator.source()))
        {
            *locator = plain;
        }
    }
    for value in values {
        let operations = scenario.steps.iter_mut().flat_map(Step::operations_mut);
        apply_suffix(operations, value, UNIQUE_REFERENCE);
    }
    let names = join_items(&Vec::from_iter(values.iter().map(|value| quote_text(value))));
    let line = format!("{PRECONDITION_START}{names}. The automated test appends a number to each.");
    let lines = scenario.precondition.lines().filter(|it| !it.starts_with(PRECONDITION_START));
    scenario.precondition =
        Vec::from_iter(lines.chain((!values.is_empty()).then_some(line.as_str()))).join("\n");
}

/// An email address gets a subaddress, which reaches the same mailbox.
pub(crate) fn append_suffix(value: &str, suffix: &str) -> String {
    match value.split_once('@').filter(|_| !value.contains(' ')) {
        Some((user, domain)) => format!("{user}+{suffix}@{domain}"),
        None => format!("{value}{suffix}"),
    }
}

/// Replaces `value` in the texts and locators of `operations`, from the first that types it.
pub(crate) fn apply_suffix<'o>(
    operations: impl Iterator<Item = &'o mut Operation>,
    value: &str,
    suffix: &str,
) {
    let replacement = append_suffix(value, suffix);
    let renderer = SourceRenderer { secrets: &[UNIQUE_VARIABLE.to_owned()] };
    for operation in operations.skip_while(|it| !it.is_typing() || it.text() != value) {
        if operation.value.is_string()
            && !operation.has_verb(&["code", "press", "toSucceed", "toHaveURL"])
        {
            operation.value = replace_value(operation.text(), value, &replacement).into();
        }
        let Some(locator) = &mut operation.locator else { continue };
        let (source, mut edits) = (locator.source(), Edits::default());
        // A role or a selector is not the page's text.
        let is_text = |start: u32| {
            !["getByRole(", "locator(", "getByTestId("]
                .iter()
                .any(|it| source[..start as usize].ends_with(it))
        };
        for literal in find_literals(&source).into_iter().filter(|it| is_text(it.span.start)) {
            let text = replace_value(&literal.text, value, &replacement);
            if text != literal.text {
                edits.replace(literal.span, renderer.render_string(&text));
            }
        }
        *locator = Locator::parse(&edits.apply(&source)).unwrap_or_else(|_| locator.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_uses_after_the_typing_get_the_suffix() {
        let build = |verb, source, value: Option<&str>| {
            Operation::new(verb, Locator::parse(source).ok(), value)
        };
        let mut operations = [
            build("click", "getByText('row')", None),
            build("fill", "getByLabel('Name')", Some("row")),
            build("toContainText", "getByRole('row', { name: 'row 1' })", Some("rows of row")),
        ];
        apply_suffix(operations.iter_mut(), "row", "${unique}");
        let renderer = SourceRenderer { secrets: &[UNIQUE_VARIABLE.to_owned()] };
        assert_eq!(
            operations.map(|it| renderer.render_operation(&it)),
            [
                "await page.getByText('row').click();",
                "await page.getByLabel('Name').fill(`row${unique}`);",
                "await expect(page.getByRole('row', { name: `row${unique} 1` })).toContainText(`rows of row${unique}`);",
            ]
        );
        assert_eq!(append_suffix("ada@example.test", "7"), "ada+7@example.test");
    }
}
