//! Decides which typed values are passwords, or may be.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};

use e2e_core::vocabulary::Category;
use e2e_project::secrets::mentions_secret;
use e2e_scenario::Operation;

use super::Recording;
use super::literals::find_literals;
use super::redaction::redact_recording;
use crate::replay::Observations;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sensitivity {
    Plain,
    /// The field's type is unknown, so it may be a password field.
    Unverified,
    Password,
}

/// What the operation types, also in code that is kept verbatim.
pub(crate) fn list_typed_texts(operation: &Operation) -> Vec<String> {
    let texts = match operation.verb.name {
        "code" => {
            let literals = find_literals(operation.text()).into_iter();
            literals.filter(|literal| literal.is_typed).map(|literal| literal.text).collect()
        }
        _ => Vec::from_iter(operation.is_typing().then(|| operation.text().to_owned())),
    };
    texts.into_iter().filter(|text| !text.is_empty()).collect()
}

pub(crate) struct Classifier<'r> {
    recording: &'r Recording,
    /// The words that the recording's assertions expect on the page.
    expected_words: OnceCell<HashSet<&'r str>>,
}

impl<'r> Classifier<'r> {
    pub fn new(recording: &'r Recording) -> Self {
        Self { recording, expected_words: OnceCell::new() }
    }

    /// One entry for each operation.
    pub fn classify_all(&self, observations: &Observations) -> Vec<Sensitivity> {
        let classify = |(index, operation): (usize, &Operation)| {
            match self.classify_operation(operation, observations.is_password_field(index)) {
                // The replay stopped before it, so as not to repeat a write.
                Sensitivity::Unverified
                    if observations.is_complete && self.is_displayed(operation) =>
                {
                    Sensitivity::Plain
                }
                sensitivity => sensitivity,
            }
        };
        self.recording.operations.iter().enumerate().map(classify).collect()
    }

    /// `is_password_field` is the replay's observation, or `None` if no replay reached the operation.
    pub fn classify_operation(
        &self,
        operation: &Operation,
        is_password_field: Option<bool>,
    ) -> Sensitivity {
        let texts = list_typed_texts(operation);
        if texts.is_empty() {
            return Sensitivity::Plain;
        }
        let label = operation.locator.as_ref().map_or_else(String::new, |locator| {
            locator
                .name()
                .or_else(|| locator.css())
                .unwrap_or_else(|| locator.source())
                .to_lowercase()
        });
        let is_likely_password = |text: &String| {
            let mut words = label.split(|c: char| !c.is_alphabetic());
            operation.is_typing()
                && (words.any(|word| Category::AmbiguousSecret.contains(word))
                    || is_password_like(text))
                && !self.is_expected(text)
        };
        // No password field has another role or a line break.
        let is_plain = |text: &String| {
            operation.role().is_some_and(|role| role != "textbox")
                || text.contains('\n')
                || has_non_secret_label(operation)
                || is_account_name(text, &label)
        };
        let recorded = self.recording.password_fields.get(&operation.line).copied();
        match recorded.max(is_password_field) {
            _ if mentions_secret(&label) => Sensitivity::Password,
            Some(true) => Sensitivity::Password,
            Some(false) => Sensitivity::Plain,
            None if texts.iter().any(is_likely_password) => Sensitivity::Password,
            None if texts.iter().all(is_plain) => Sensitivity::Plain,
            None => Sensitivity::Unverified,
        }
    }

    /// Whether the field's type, which only a replay can show, decides if the value is committed.
    pub fn needs_field_type(&self, operation: &Operation) -> bool {
        self.classify_operation(operation, None) != self.classify_operation(operation, Some(false))
    }

    /// Whether the recording expects the page to show what was typed, which a masked value would not be.
    /// Some pages do display a password, so this is false for password-like text.
    pub fn is_displayed(&self, operation: &Operation) -> bool {
        let is_displayed =
            |text: &String| !text.split(' ').any(is_password_like) && self.is_expected(text);
        list_typed_texts(operation).iter().all(is_displayed)
    }

    fn is_expected(&self, text: &str) -> bool {
        let expected_words = self.expected_words.get_or_init(|| {
            let is_text_check = |check: &&Operation| {
                check.has_verb(&["toContainText", "toHaveText"]) && !check.is_negated
            };
            let checks = self.recording.operations.iter().filter(is_text_check);
            checks.flat_map(|check| split_words(check.text())).collect()
        });
        let mut words = split_words(text).peekable();
        words.peek().is_some() && words.all(|word| expected_words.contains(word))
    }
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// `P@ssw0rd.com` also looks like an email address, so the label or a reserved domain must agree.
fn is_account_name(text: &str, label: &str) -> bool {
    let is_reserved = text.contains("@example.") || text.ends_with(".test");
    is_email(text) && (is_reserved || ["mail", "user", "login"].iter().any(|it| label.contains(it)))
}

/// Whether the field's label is one that no form masks.
fn has_non_secret_label(operation: &Operation) -> bool {
    let label = operation.element_name().unwrap_or_default().to_lowercase();
    Category::UnmaskedLabel.contains(&label) || label.starts_with("search ")
}

fn is_email(text: &str) -> bool {
    let is_domain = |domain: &str| {
        domain.rsplit_once('.').is_some_and(|(_, top_level_domain)| {
            top_level_domain.len() > 1 && top_level_domain.chars().all(|c| c.is_ascii_lowercase())
        })
    };
    text.split_once('@')
        .is_some_and(|(user, domain)| !user.is_empty() && !text.contains(' ') && is_domain(domain))
}

fn is_password_like(text: &str) -> bool {
    let is_email_or_url = is_email(text) || text.starts_with('/') || text.contains("://");
    let has_digit_or_symbol = text.contains(|c: char| c.is_ascii_digit() || "!#$%&*@^".contains(c));
    text.len() >= 6
        && !text.contains(' ')
        && !is_email_or_url
        && has_digit_or_symbol
        && text.contains(char::is_lowercase)
}

/// The environment variable for a key's password, counting from 0.
pub fn format_password_variable(key: &str, index: usize) -> String {
    format_variable(key, Sensitivity::Password, index)
}

/// Unverified values are numbered separately, so that a replay renames no password's variable.
pub(crate) fn format_variable(key: &str, sensitivity: Sensitivity, index: usize) -> String {
    let prefix: String = key
        .to_uppercase()
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() {
                c.to_string()
            } else if c.is_ascii() {
                "_".into()
            } else {
                format!("{:X}", c as u32)
            }
        })
        .collect();
    let suffix = if index == 0 { String::new() } else { format!("_{}", index + 1) };
    let kind = if sensitivity == Sensitivity::Password { "PASSWORD" } else { "VALUE" };
    format!("E2E_{prefix}_{kind}{suffix}")
}

/// For code that is already committed: replaces only known passwords. `is_password_field` returns the field
/// classification for an operation index. Returns the values by variable.
pub fn redact_passwords(
    recording: &mut Recording,
    key: &str,
    is_password_field: impl Fn(usize) -> Option<bool>,
) -> BTreeMap<String, String> {
    let classifier = Classifier::new(recording);
    let classify = |(index, operation)| match classifier
        .classify_operation(operation, is_password_field(index))
    {
        Sensitivity::Password => Sensitivity::Password,
        _ => Sensitivity::Plain,
    };
    let sensitivities = Vec::from_iter(recording.operations.iter().enumerate().map(classify));
    redact_recording(recording, key, &sensitivities, None)
}
