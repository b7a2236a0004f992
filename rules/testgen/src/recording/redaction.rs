//! Replaces a recording's secrets with references to environment variables, wherever they occur.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use e2e_core::redaction::is_distinctive;
use e2e_javascript::Edits;
use e2e_page::Locator;
use e2e_project::secrets::{
    MASK, Redactor, decode_url_value, find_url_credentials, find_url_values, is_secret_name,
};
use e2e_scenario::Operation;
use e2e_scenario::generate::SourceRenderer;
use serde_json::Value;

use super::Recording;
use super::literals::find_literals;
use super::passwords::{Sensitivity, format_variable, list_typed_texts};

/// `sensitivities` has one entry for each operation. `account` has a variable and its password, for one that is
/// not named after `key`. Returns the values by variable.
pub fn redact_recording(
    recording: &mut Recording,
    key: &str,
    sensitivities: &[Sensitivity],
    account: Option<&(String, String)>,
) -> BTreeMap<String, String> {
    let select_operations = |expected: Sensitivity| {
        let pairs = recording.operations.iter().zip(sensitivities);
        pairs.filter(move |(_, actual)| **actual == expected).map(|(operation, _)| operation)
    };
    let mut secrets = Secrets::default();
    if let Some((name, password)) = account.cloned() {
        secrets.add_value(name, Sensitivity::Password, password);
    }
    let mut passwords = Vec::new();
    visit_secret_options(&mut recording.setup.options, &mut |value| passwords.push(value.clone()));
    passwords.extend(select_operations(Sensitivity::Password).flat_map(list_typed_texts));
    passwords.extend(list_url_credentials(recording));
    secrets.add_values(key, Sensitivity::Password, passwords);
    let unverified = select_operations(Sensitivity::Unverified).flat_map(list_typed_texts);
    secrets.add_values(key, Sensitivity::Unverified, unverified.collect());
    if secrets.names.is_empty() {
        return BTreeMap::new();
    }

    let identify_input = |operation: &Operation| {
        let locator = operation.locator.as_ref()?.source();
        Some((operation.page.clone(), locator, operation.value.as_str()?.to_owned()))
    };
    let secret_inputs =
        [Sensitivity::Password, Sensitivity::Unverified].into_iter().flat_map(select_operations);
    let secret_inputs: HashSet<_> = secret_inputs.filter_map(identify_input).collect();
    for operation in &mut recording.operations {
        // The same field again, or its `toHaveValue`.
        let is_secret_input =
            identify_input(operation).is_some_and(|input| secret_inputs.contains(&input));
        secrets.redact_operation(operation, is_secret_input);
    }
    visit_secret_options(&mut recording.setup.options, &mut |value| {
        *value = secrets.format_reference(value, "").unwrap_or_default();
    });
    recording.setup.preamble = secrets.redact_code(&recording.setup.preamble);
    recording.title = recording.title.as_deref().map(|title| secrets.mask_values(title));
    recording.setup.secrets = secrets.names;
    secrets.names_by_value.into_iter().map(|(value, name)| (name, value)).collect()
}

/// The passwords and tokens in the URLs that the recording opens or expects.
pub(crate) fn list_url_credentials(recording: &Recording) -> Vec<String> {
    let in_code = |code: &str| -> Vec<String> {
        find_literals(code).iter().flat_map(|literal| find_url_credentials(&literal.text)).collect()
    };
    let in_operation = |operation: &Operation| match operation.has_verb(&["code"]) {
        true => in_code(operation.text()),
        false => find_url_credentials(operation.text()),
    };
    let credentials = recording.operations.iter().flat_map(in_operation);
    credentials.chain(in_code(&recording.setup.preamble)).collect()
}

/// Visits `httpCredentials.password`, an `Authorization` header and the like.
fn visit_secret_options(
    options: &mut serde_json::Map<String, Value>,
    visit: &mut dyn FnMut(&mut String),
) {
    for (name, value) in options {
        let is_secret = is_secret_name(name)
            || ["authorization", "cookie"].contains(&name.to_lowercase().as_str());
        match value {
            Value::String(text) if is_secret && !text.is_empty() => visit(text),
            Value::Object(fields) => visit_secret_options(fields, visit),
            _ => {}
        }
    }
}

#[derive(Default)]
struct Secrets {
    /// In order of their first use.
    names: Vec<String>,
    names_by_value: HashMap<String, String>,
    /// The distinctive passwords, which are matched in every encoding.
    passwords: Vec<String>,
    /// The lengths of the distinctive unverified values. There may be thousands, so substrings are looked up by hash.
    unverified_lengths: BTreeSet<usize>,
    redactors: HashMap<String, Redactor>,
}

impl Secrets {
    fn add_values(&mut self, key: &str, sensitivity: Sensitivity, values: Vec<String>) {
        let first_index = self.names.len();
        for value in values {
            if !self.names_by_value.contains_key(&value) {
                let name = format_variable(key, sensitivity, self.names.len() - first_index);
                self.add_value(name, sensitivity, value);
            }
        }
    }

    fn add_value(&mut self, name: String, sensitivity: Sensitivity, value: String) {
        if is_distinctive(&value) {
            self.redactors.insert(value.clone(), Redactor::default().with_secrets([value.clone()]));
            match sensitivity {
                Sensitivity::Password => self.passwords.push(value.clone()),
                _ => _ = self.unverified_lengths.insert(value.len()),
            }
        }
        self.names.push(name.clone());
        self.names_by_value.insert(value, name);
    }

    fn format_reference(&self, value: &str, modifier: &str) -> Option<String> {
        Some(format!("${{{}{modifier}}}", self.names_by_value.get(value)?))
    }

    /// The distinctive values that `text` may contain. Longest first, so that none is replaced in part.
    fn find_candidates(&self, text: &str) -> Vec<(&String, &Redactor)> {
        let substrings = self.unverified_lengths.iter().flat_map(|length| {
            (0..text.len()).filter_map(move |start| text.get(start..start + length))
        });
        let values = substrings.chain(self.passwords.iter().map(String::as_str));
        let mut candidates: Vec<_> =
            values.filter_map(|value| self.redactors.get_key_value(value)).collect();
        candidates.sort_by_key(|&(value, _)| (std::cmp::Reverse(value.len()), value));
        candidates.dedup_by_key(|&mut (value, _)| value);
        candidates
    }

    fn redact_operation(&self, operation: &mut Operation, is_secret_input: bool) {
        if let Some(locator) = &mut operation.locator {
            let source = locator.source();
            let redacted = self.redact_code(&source);
            if redacted != source {
                *locator = Locator::parse(&redacted).unwrap_or_else(|_| locator.clone());
            }
        }
        let text = operation.text();
        if let Some(reference) = self.format_reference(text, "").filter(|_| is_secret_input) {
            operation.value = reference.into();
        } else if operation.has_verb(&["code"]) {
            operation.value = self.redact_code(text).into();
        } else if operation.has_verb(&["toMatchAriaSnapshot"]) {
            let lines = text.split('\n').map(|line| self.redact_snapshot_line(line));
            operation.value = lines.collect::<Vec<_>>().join("\n").into();
        } else if operation.value.is_string() {
            operation.value = self.redact_text(text).into();
        } else if let Some(Value::String(pattern)) = operation.value.get_mut("regex") {
            // A pattern cannot refer to a variable.
            *pattern = self.mask_values(pattern).replace(MASK, ".+");
        }
    }

    /// An aria snapshot shows a field's value. Without it, the line still matches the field.
    fn redact_snapshot_line(&self, line: &str) -> String {
        let is_secret = |value: &str| {
            let unquoted = serde_json::from_str::<String>(value)
                .unwrap_or_else(|_| value.trim_matches('\'').to_owned());
            // Codegen turns the digits of a value into a pattern, which still shows its other characters.
            let pattern = value.starts_with('/').then(|| format!("^{}$", value.trim_matches('/')));
            self.names_by_value.contains_key(&unquoted)
                || pattern.and_then(|pattern| regex::Regex::new(&pattern).ok()).is_some_and(
                    |pattern| self.names_by_value.keys().any(|secret| pattern.is_match(secret)),
                )
        };
        let value_start = line
            .match_indices(": ")
            .find(|(start, _)| line.contains("textbox") && is_secret(&line[start + 2..]));
        self.redact_text(value_start.map_or(line, |(start, _)| &line[..start]))
    }

    /// The text between references is redacted separately, so that no reference is rewritten.
    fn redact_text(&self, text: &str) -> String {
        let (mut redacted, mut end) = (String::new(), 0);
        for range in find_url_values(text).into_iter().map(|value| value.range) {
            let encoded = &text[range.clone()];
            let form_value = || decode_url_value(&encoded.replace('+', "%20"));
            let reference = (decode_url_value(encoded).or_else(form_value))
                .and_then(|value| self.format_reference(&value, ":url"))
                .or_else(|| self.format_reference(encoded, ""));
            if let Some(reference) = reference.filter(|_| range.start >= end) {
                redacted += &(self.redact_distinctive(&text[end..range.start]) + &reference);
                end = range.end;
            }
        }
        redacted + &self.redact_distinctive(&text[end..])
    }

    fn redact_distinctive(&self, text: &str) -> String {
        let candidates = self.find_candidates(text).into_iter();
        let mut matches = candidates.filter_map(|(value, redactor)| {
            Some((value, redactor.find_secrets(text).into_iter().next()?))
        });
        let Some((value, encoded)) = matches.next() else { return text.to_owned() };
        let replacement = match () {
            () if encoded == *value => self.format_reference(value, ""),
            () if encoded.contains(['%', '+']) => self.format_reference(value, ":url"),
            () => None,
        };
        let parts = text.split(&encoded).map(|part| self.redact_distinctive(part));
        parts.collect::<Vec<_>>().join(replacement.as_deref().unwrap_or(MASK))
    }

    fn mask_values(&self, text: &str) -> String {
        let candidates = self.find_candidates(text).into_iter();
        candidates.fold(text.to_owned(), |text, (_, redactor)| redactor.redact_text(&text))
    }

    fn redact_code(&self, code: &str) -> String {
        let mut edits = Edits::default();
        for literal in find_literals(code) {
            let reference = self.format_reference(&literal.text, "").filter(|_| literal.is_typed);
            let redacted = reference.unwrap_or_else(|| self.redact_text(&literal.text));
            if redacted != literal.text {
                edits.replace(
                    literal.span,
                    SourceRenderer { secrets: &self.names }.render_string(&redacted),
                );
            }
        }
        // A remaining password is in a comment or a template. Any other value may be an identifier.
        let passwords = self.passwords.iter().map(|password| &self.redactors[password]);
        passwords.fold(edits.apply(code), |code, redactor| redactor.redact_text(&code))
    }
}
