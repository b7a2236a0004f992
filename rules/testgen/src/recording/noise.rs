//! Removes operations that only prepare for the next one.

use std::collections::BTreeSet;

use e2e_scenario::Operation;

const EDITING_KEYS: [&str; 10] = [
    "ArrowLeft",
    "ArrowRight",
    "ArrowUp",
    "ArrowDown",
    "Home",
    "End",
    "Backspace",
    "Delete",
    "Shift",
    "Insert",
];

/// A click before an operation on one of `editor_lines` stays, since it may activate the editor.
pub(super) fn remove_noise(
    mut operations: Vec<Operation>,
    editor_lines: &BTreeSet<u32>,
) -> Vec<Operation> {
    for index in 1..operations.len() {
        if let Some(typing) = convert_keyboard_input(&operations[index - 1], &operations[index]) {
            operations[index] = typing;
        }
    }
    // Iterate in reverse, so that each operation is compared with the next retained one.
    let mut retained: Vec<Operation> = Vec::new();
    for operation in operations.into_iter().rev() {
        let activates_editor = operation.has_verb(&["click", "dblclick"])
            && retained.last().is_some_and(|next| editor_lines.contains(&next.line));
        if operation.has_signal()
            || activates_editor
            || operation.options.is_some()
            || !is_noise(&operation, retained.last())
        {
            retained.push(operation);
        }
    }
    retained.reverse();
    retained
}

/// `keyboard.type` after a click on a field types into that field, which may be a password's.
fn convert_keyboard_input(click: &Operation, next: &Operation) -> Option<Operation> {
    let is_field = click.role() == Some("textbox") || click.locator.as_ref()?.is_by_label();
    let call = next.text().strip_prefix(&format!("await {}.keyboard.type", click.page()))?;
    let text = e2e_javascript::parse_expression(
        call.trim_end_matches(';'),
        e2e_javascript::evaluate_literal,
    )??;
    let typing = Operation::new("pressSequentially", click.locator.clone(), text.as_str()?);
    (is_field && click.has_verb(&["click"]) && next.has_verb(&["code"])).then(|| Operation {
        page: click.page.clone(),
        line: next.line,
        ..typing
    })
}

fn is_noise(operation: &Operation, next: Option<&Operation>) -> bool {
    let (verb, text) = (operation.verb.name, operation.text());
    if (verb, text) == ("goto", "about:blank")
        || (verb == "press" && ["CapsLock", "NumLock", "Dead"].contains(&text))
    {
        return true;
    }
    let Some(next) = next else { return verb == "close" };
    let is_overwritten =
        operation.has_same_element(next) && next.has_verb(&["fill", "selectOption"]);
    // A combo box opens on a click and accepts its suggestion on Tab, so neither is noise there.
    let is_combo_box = operation.role() == Some("combobox");
    match verb {
        "click" | "dblclick" => {
            is_overwritten && (!is_combo_box || next.has_verb(&["selectOption"]))
        }
        "fill" | "selectOption" => is_overwritten,
        // Before a click or a check, leaving the field may be what triggers validation.
        "press" if text == "Tab" || text == "Shift+Tab" => {
            !is_combo_box
                && !operation.has_same_element(next)
                && next.has_verb(&["fill", "selectOption", "check", "uncheck", "press"])
        }
        "press" => {
            let (modifier, key) = text.rsplit_once('+').unwrap_or(("", text));
            is_overwritten
                && (EDITING_KEYS.contains(&key)
                    || (!modifier.is_empty() && ["a", "v", "z"].contains(&key)))
        }
        // A hash router adds its first route to the URL, and codegen records that too.
        "goto" => {
            let is_same =
                next.text().strip_prefix(text).is_some_and(|it| ["", "#/", "#!/"].contains(&it));
            next.has_verb(&["goto"]) && next.page == operation.page && is_same
        }
        _ => false,
    }
}
