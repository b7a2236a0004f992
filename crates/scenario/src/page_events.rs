//! What codegen's output omits: each field's type and each dialog's answer. `npm/src/driver/input-observer.ts`
//! logs them, and they are written into the recording.

use std::collections::HashMap;
use std::sync::LazyLock;

use e2e_javascript::{Chain, quote_string};
use e2e_project::secrets::mentions_secret;
use regex::{Captures, Regex};
use serde::Deserialize;

/// Starts a comment that gives the type of the field that the next statement types into.
pub const FIELD_TYPE_COMMENT: &str = "// Field type:";
/// Indicates that the next dialog handler has the user's answer, and not codegen's placeholder.
pub const DIALOG_ANSWER_COMMENT: &str = "// Dialog: answered as recorded";
pub const PASSWORD_TYPE: &str = "password";

/// The log of what the recorder's browser showed and sent, beside the recording at `code_path`.
pub fn get_capture_path(code_path: &str) -> Option<String> {
    let (directory, name) = code_path.rsplit_once('/')?;
    let timestamp = name.strip_prefix("codegen-")?.strip_suffix(".ts")?;
    Some(format!("{directory}/capture-{timestamp}.jsonl"))
}

/// The first line of a capture, which ties it to the exact `source` of its recording.
pub fn format_capture_header(source: &[u8]) -> String {
    let digest = e2e_core::Digest::hash_content(source);
    format!("{}\n", serde_json::json!({ "version": 1, "recording": digest }))
}

static PLACEHOLDER_HANDLER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?m)^( *)(page\d*)\.once\('dialog', dialog => \{\n.*\n.*dialog\.dismiss\(\).*\n *\}\);$",
    )
    .expect("the pattern is valid")
});

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Event {
    Gesture,
    Input(Input),
    Dialog(Dialog),
}

#[derive(Deserialize)]
struct Input {
    element: String,
    #[serde(rename = "type")]
    field_type: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dialog {
    #[serde(default)]
    message: String,
    is_accepted: Option<bool>,
    /// What was typed into a prompt.
    text: Option<String>,
}

#[derive(Default)]
pub struct PageEvents {
    /// By value, since a statement has the value and no element.
    field_types: HashMap<String, String>,
    /// The dialogs of each action that raised any. Codegen writes one handler for each such action.
    dialog_groups: Vec<Vec<Dialog>>,
}

impl PageEvents {
    pub fn parse(log: &[u8]) -> Self {
        let (mut events, mut inputs, mut group) = (Self::default(), Vec::new(), Vec::new());
        let lines = log.split(|&byte| byte == b'\n');
        for event in lines.filter_map(|line| serde_json::from_slice(line).ok()) {
            match event {
                Event::Gesture => events.dialog_groups.push(std::mem::take(&mut group)),
                Event::Input(input) => inputs.push(input),
                Event::Dialog(dialog) => group.push(dialog),
            }
        }
        events.dialog_groups.push(group);
        events.dialog_groups.retain(|group| !group.is_empty());

        // If two fields had the same value, a final value outranks a partial one, and then a password field does.
        let rank = |index: &usize| {
            let input: &Input = &inputs[*index];
            let is_final = inputs.get(index + 1).is_none_or(|next| next.element != input.element);
            (is_final, input.field_type == PASSWORD_TYPE)
        };
        let mut indices = Vec::from_iter(0..inputs.len());
        indices.sort_by_key(rank);
        for input in indices.into_iter().map(|index| &inputs[index]) {
            events.field_types.insert(input.value.clone(), input.field_type.clone());
        }
        events
    }

    /// The type of the field that contained `value`.
    pub fn get_field_type(&self, value: &str) -> Option<&str> {
        self.field_types.get(value).map(String::as_str)
    }

    /// Codegen's `source` with the field types as comments and the real answers in its dialog handlers.
    pub fn annotate_source(&self, source: &str) -> String {
        let annotate_line = |line: &str| {
            let indent = &line[..line.len() - line.trim_start().len()];
            let field_type = parse_filled_value(line).and_then(|value| self.get_field_type(&value));
            // The page reports the type, so it must not be able to end the comment.
            match field_type.filter(|name| name.chars().all(|c| c.is_ascii_lowercase() || c == '-'))
            {
                Some(name) => format!("{indent}{FIELD_TYPE_COMMENT} {name}\n{line}"),
                None => line.to_owned(),
            }
        };
        self.answer_dialogs(&String::from_iter(source.split_inclusive('\n').map(annotate_line)))
    }

    fn answer_dialogs(&self, source: &str) -> String {
        // A dialog while the recorder was paused has no handler, and then answers cannot be matched to handlers.
        if PLACEHOLDER_HANDLER.find_iter(source).count() != self.dialog_groups.len() {
            return source.to_owned();
        }
        let mut groups = self.dialog_groups.iter();
        let replace_handler = |found: &Captures| {
            let (indent, group) = (&found[1], groups.next().map_or(&[][..], Vec::as_slice));
            let Some(handler) = format_handler(&found[2], group) else {
                return found[0].to_owned();
            };
            let mut prompts = group.iter().filter(|dialog| dialog.text.is_some()).peekable();
            let field_type = prompts.peek().is_some().then(|| {
                let is_secret = prompts.any(|prompt| mentions_secret(&prompt.message));
                format!(
                    "{indent}{FIELD_TYPE_COMMENT} {}\n",
                    if is_secret { PASSWORD_TYPE } else { "text" }
                )
            });
            let field_type = field_type.unwrap_or_default();
            format!("{indent}{DIALOG_ANSWER_COMMENT}\n{field_type}{indent}{handler}")
        };
        PLACEHOLDER_HANDLER.replace_all(source, replace_handler).into_owned()
    }
}

fn parse_filled_value(line: &str) -> Option<String> {
    let expression = line.trim().strip_prefix("await ")?.trim_end_matches(';');
    e2e_javascript::parse_expression(expression, |expression| {
        Chain::from_expression(expression)
            .filter(|chain| chain.last().name == "fill")?
            .last()
            .get_string_argument(0)
    })?
}

/// The statement that answers `dialogs` in turn. `None` if an answer is unknown.
fn format_handler(page: &str, dialogs: &[Dialog]) -> Option<String> {
    let (dialog, remaining) = dialogs.split_first()?;
    let answer = match dialog.is_accepted? {
        true => format!(
            "dialog.accept({})",
            dialog.text.as_deref().map(quote_string).unwrap_or_default()
        ),
        false => "dialog.dismiss()".to_owned(),
    };
    // Playwright dismisses a dialog that has no handler.
    let body = match remaining.iter().any(|dialog| dialog.is_accepted == Some(true)) {
        true => format!("{{ {} return {answer}; }}", format_handler(page, remaining)?),
        false => answer,
    };
    Some(format!("{page}.once('dialog', (dialog) => {body});"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const HANDLER: &str = "  page.once('dialog', dialog => {\n    console.log(`Dialog message: ${dialog.message()}`);\n    dialog.dismiss().catch(() => {});\n  });\n";

    fn parse_events(events: &[Value]) -> PageEvents {
        PageEvents::parse(String::from_iter(events.iter().map(|it| format!("{it}\n"))).as_bytes())
    }

    #[test]
    fn a_value_of_two_fields_is_a_password_unless_it_was_only_its_prefix() {
        let inputs =
            [("user", "ada"), ("name", "ada1"), ("pw", "ad"), ("pw", "ada"), ("pw", "ada1")];
        let events = parse_events(&inputs.map(|(element, value)| {
            let field_type = if element == "pw" { "password" } else { "text" };
            json!({ "kind": "input", "element": element, "type": field_type, "value": value })
        }));
        let types = ["ad", "ada", "ada1", "other"].map(|value| events.get_field_type(value));
        assert_eq!(types, [Some("password"), Some("text"), Some("password"), None]);
    }

    #[test]
    fn each_action_gets_the_answers_to_its_dialogs() {
        let events = parse_events(&[
            json!({ "kind": "dialog", "isAccepted": true }),
            json!({ "kind": "dialog", "isAccepted": true, "message": "PIN?", "text": "it's" }),
            json!({ "kind": "gesture" }),
            json!({ "kind": "dialog", "isAccepted": false }),
        ]);
        let expected = "  // Dialog: answered as recorded
  // Field type: password
  page.once('dialog', (dialog) => { page.once('dialog', (dialog) => dialog.accept('it\\'s')); return dialog.accept(); });
  // Dialog: answered as recorded
  page.once('dialog', (dialog) => dialog.dismiss());\n";
        assert_eq!(events.annotate_source(&HANDLER.repeat(2)), expected);
        assert_eq!(events.annotate_source(HANDLER), HANDLER);
    }
}
