//! The code for one operation.

use e2e_javascript::{escape_template, format_value, quote_string};
use serde_json::Value;

use super::samples;
use crate::Operation;

/// Writes values as code, turning each `${NAME}` of a secret into its constant.
#[derive(Clone, Copy)]
pub struct SourceRenderer<'s> {
    pub secrets: &'s [String],
}

impl SourceRenderer<'_> {
    pub fn render_string(&self, text: &str) -> String {
        match self.find_references(text).next() {
            None => quote_string(text),
            Some(name) if text.len() == name.len() + 3 => name.to_owned(),
            Some(_) => format!("`{}`", self.render_template(text).replace('\n', "\\n")),
        }
    }

    /// The secrets that `text` refers to.
    fn find_references<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        let references = text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        let names = references.map(|name| name.strip_suffix(":url").unwrap_or(name));
        names.filter(|name| self.secrets.iter().any(|secret| secret == name))
    }

    fn render_template(&self, text: &str) -> String {
        self.find_references(text).fold(escape_template(text), |body, name| {
            body.replace(&format!("\\${{{name}}}"), &format!("${{{name}}}"))
                .replace(&format!("\\${{{name}:url}}"), &format!("${{encodeURIComponent({name})}}"))
        })
    }

    pub(super) fn render_value(&self, value: &Value) -> String {
        format_value(value, &|text| self.render_string(text))
    }

    pub fn render_operation(&self, operation: &Operation) -> String {
        let page = operation.page();
        let call = match operation.verb.name {
            "code" => operation.text().trim().to_owned(),
            "toSucceed" => {
                format!("await {}({});", super::REQUEST_HELPER, quote_string(operation.text()))
            }
            "newPage" => format!("const {} = await context.newPage();", operation.text()),
            method => {
                let subject = operation.locator.as_ref().map_or_else(
                    || page.to_owned(),
                    |locator| format!("{page}.{}", locator.source()),
                );
                let subject = match (operation.verb.is_matcher(), operation.is_negated) {
                    (true, true) => format!("expect({subject}).not"),
                    (true, false) => format!("expect({subject})"),
                    (false, _) => subject,
                };
                let arguments = self
                    .render_argument(operation)
                    .into_iter()
                    .chain(operation.options.iter().map(|options| self.render_value(options)));
                format!("await {subject}.{method}({});", arguments.collect::<Vec<_>>().join(", "))
            }
        };
        let events = [("popup", &operation.opens), ("download", &operation.download)];
        let events =
            || events.iter().filter_map(|(event, variable)| Some((event, variable.as_ref()?)));
        let dialog = operation.dialog.map(|answer| {
            format!("{page}.once('dialog', (dialog) => dialog.{}());", answer.name())
        });
        let before = events().map(|(event, variable)| {
            format!("const {variable}Promise = {page}.waitForEvent('{event}');")
        });
        let after =
            events().map(|(_, variable)| format!("const {variable} = await {variable}Promise;"));
        dialog.into_iter().chain(before).chain([call]).chain(after).collect::<Vec<_>>().join("\n")
    }

    fn render_argument(&self, operation: &Operation) -> Option<String> {
        Some(match &operation.value {
            Value::Null => return None,
            Value::Array(_) if operation.is_sample => format!(
                "[{}]",
                operation
                    .texts()
                    .into_iter()
                    .map(samples::render_payload)
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
            _ if operation.is_sample => samples::render_payload(operation.text()),
            Value::String(snapshot) if operation.has_verb(&["toMatchAriaSnapshot"]) => {
                render_aria_snapshot(&self.render_template(snapshot))
            }
            value => self.render_value(value),
        })
    }
}

/// Playwright ignores the indentation that a snapshot's lines share.
fn render_aria_snapshot(body: &str) -> String {
    if !body.trim().contains('\n') {
        return format!("`{}`", body.trim());
    }
    let lines = || body.lines().filter(|line| !line.trim().is_empty());
    let common_indent = lines()
        .map(|line| line.len() - line.trim_start_matches(' ').len())
        .min()
        .unwrap_or_default();
    format!(
        "`\n{}`",
        lines().map(|line| format!("  {}\n", &line[common_indent..])).collect::<String>()
    )
}

/// `code` with a final line break, and each line indented unless that could change a string in it.
pub fn indent_code(code: &str, width: usize) -> String {
    let may_be_in_string = code.contains('`') && !code.contains("toMatchAriaSnapshot(`");
    let line = |(index, line): (usize, &str)| {
        format!(
            "{:width$}{line}\n",
            "",
            width = if line.is_empty() || (index > 0 && may_be_in_string) { 0 } else { width }
        )
    };
    code.lines().enumerate().map(line).collect()
}
