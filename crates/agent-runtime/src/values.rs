//! A step's named values. Secrets and varying values are replaced by `{name}` placeholders in all page content, so
//! that nothing downstream, a model or a replay, can contain one. They are expanded only in fixture commands.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

pub use e2e_core::redaction::{is_password_name, is_secret_name};
use e2e_core::{Error, Result, did_you_mean};
use e2e_project::secrets::{MASK, Redactor};
use regex::{Captures, Regex};

use crate::wire::{FieldValue, Step};

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{([\p{L}_$][\w$]*)\}").expect("the pattern is valid"));
/// Redacting a shorter value everywhere would protect nothing, and would corrupt the page's text.
const MIN_SECRET_CHARS: usize = 3;

pub type NamedValues = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub struct Values {
    /// The same in each run, and part of the replay's key.
    pub plain: NamedValues,
    pub varying: NamedValues,
    pub secrets: NamedValues,
    value_redactor: RefCell<ValueRedactor>,
    /// It grows while the step runs.
    fields: RefCell<FieldValues>,
}

/// Past and current values of the page's text fields, compared after [`normalize_input`].
#[derive(Clone, Default)]
struct FieldValues {
    all: BTreeSet<String>,
    /// Those that this step typed, which its replay contains anyway.
    step_inputs: BTreeSet<String>,
    /// Those of password fields, other than the step's secrets.
    passwords: Vec<String>,
    /// The `passwords` by placeholder name: `masked1` and so on.
    masked: NamedValues,
    /// For the `masked` passwords alone.
    value_redactor: ValueRedactor,
}

#[derive(Clone, Default)]
struct ValueRedactor {
    /// The values to redact, longest first: the name, the value, and whether it is a secret.
    entries: Vec<(String, String, bool)>,
    redactor: Redactor,
}

/// An app may trim a field's value or change its case before it sends it.
fn normalize_input(value: &str) -> String {
    value.trim().to_lowercase()
}

impl ValueRedactor {
    fn add_value(&mut self, name: &str, value: &str, is_secret: bool) {
        self.entries.push((name.to_owned(), value.to_owned(), is_secret));
        self.entries.sort_by_key(|(_, value, _)| std::cmp::Reverse(value.len()));
        if is_secret {
            self.redactor = std::mem::take(&mut self.redactor).with_secrets([value.to_owned()]);
        }
    }

    fn redact(&self, text: &str) -> String {
        if !self.entries.iter().any(|(_, value, _)| text.contains(value)) {
            return self.redactor.redact_text(text);
        }
        let (mut redacted, mut start, mut offset) = (String::new(), 0, 0);
        while let Some(character) = text[offset..].chars().next() {
            // The id 7 must not match inside 17.
            let is_whole_word = |value: &str| {
                !text[..offset].ends_with(char::is_alphanumeric)
                    && !text[offset + value.len()..].starts_with(char::is_alphanumeric)
            };
            let found = self.entries.iter().find(|(_, value, is_secret)| {
                text[offset..].starts_with(value) && (*is_secret || is_whole_word(value))
            });
            match found {
                Some((name, value, _)) => {
                    redacted +=
                        &format!("{}{{{name}}}", self.redactor.redact_text(&text[start..offset]));
                    offset += value.len();
                    start = offset;
                }
                None => offset += character.len_utf8(),
            }
        }
        redacted + &self.redactor.redact_text(&text[start..])
    }
}

impl Values {
    /// A param is also a secret if its name indicates one, or if it contains a known secret.
    /// The `previous_values` that varied in earlier steps may still be on the page, and keep their names.
    pub fn from_step(
        step: &Step,
        previous_values: &NamedValues,
        base_redactor: &Redactor,
    ) -> Result<Self> {
        let base_redactor =
            base_redactor.clone().with_secrets(step.secrets.values().flatten().cloned());
        let mut values = Self::default();
        for (kind, arguments) in
            [&step.params, &step.varying, &step.secrets].into_iter().enumerate()
        {
            for (name, value) in arguments {
                let value = value.clone().ok_or_else(|| {
                    Error::input(format!("`{name}` is undefined"))
                        .hint("If it comes from the environment, set that variable.")
                })?;
                let is_secret =
                    kind == 2 || is_secret_name(name) || base_redactor.redact_text(&value) != value;
                let named = match kind {
                    _ if is_secret => &mut values.secrets,
                    0 => &mut values.plain,
                    _ => &mut values.varying,
                };
                named.insert(name.clone(), value);
            }
        }
        let unknown =
            PLACEHOLDER.captures_iter(&step.goal).find(|name| values.get(&name[1]).is_none());
        if let Some(name) = unknown {
            let names = [&values.plain, &values.varying, &values.secrets].into_iter().flatten();
            let names: Vec<&str> = names.map(|(name, _)| name.as_str()).collect();
            let hint = match names.is_empty() {
                true => format!("Pass it as in {{ params: {{ {}: … }} }}.", &name[1]),
                false => did_you_mean(&name[1], names),
            };
            return Err(Error::input(format!("there is no value for {}", &name[0])).hint(hint));
        }
        // A secret that is written into the goal gets a name, so that it can still be typed.
        for (number, secret) in
            (1..).zip(base_redactor.find_secrets(&PLACEHOLDER.replace_all(&step.goal, " ")))
        {
            if !values.secrets.values().any(|named| *named == secret) {
                values.secrets.insert(format!("hidden{number}"), secret);
            }
        }
        for (name, value) in previous_values {
            if values.get(name).is_none()
                && !values.varying.values().any(|existing| existing == value)
            {
                values.varying.insert(name.clone(), value.clone());
            }
        }
        Ok(values.with_redactor(base_redactor))
    }

    fn with_redactor(mut self, base_redactor: Redactor) -> Self {
        let value_redactor = self.value_redactor.get_mut();
        value_redactor.redactor = base_redactor;
        for (name, value) in self.secrets.iter().filter(|(_, it)| it.len() >= MIN_SECRET_CHARS) {
            value_redactor.add_value(name, value, true);
        }
        for (name, value) in self.varying.iter().filter(|(_, it)| !it.trim().is_empty()) {
            value_redactor.add_value(name, value, false);
        }
        self
    }

    /// From now on, a password among `values` is redacted like a secret.
    pub fn add_field_values(&self, values: impl Iterator<Item = FieldValue>) {
        let (mut fields, mut value_redactor) =
            (self.fields.borrow_mut(), self.value_redactor.borrow_mut());
        for FieldValue { value, is_password } in values {
            fields.all.insert(normalize_input(&value));
            let is_known =
                fields.passwords.iter().chain(self.secrets.values()).any(|known| *known == value);
            if !is_password || is_known || value.trim().is_empty() {
                continue;
            }
            let is_redacted = self.varying.values().any(|varying| *varying == value)
                || (value_redactor.redactor.redact_text(&value) == MASK
                    && fields.value_redactor.redactor.redact_text(&value) != MASK);
            if !is_redacted && value.len() >= MIN_SECRET_CHARS {
                let name = (1..)
                    .map(|number| format!("masked{number}"))
                    .find(|name| self.get(name).is_none() && !fields.masked.contains_key(name))
                    .expect("the range is unbounded");
                value_redactor.add_value(&name, &value, true);
                fields.value_redactor.add_value(&name, &value, true);
                fields.masked.insert(name, value.clone());
            }
            fields.passwords.push(value);
        }
    }

    pub fn add_step_input(&self, value: &str) {
        self.fields.borrow_mut().step_inputs.insert(normalize_input(value));
    }

    /// Past and current values of password fields, other than the step's secrets.
    pub fn list_passwords(&self) -> Vec<String> {
        self.fields.borrow().passwords.clone()
    }

    pub fn is_password(&self, value: &str) -> bool {
        let value = normalize_input(value);
        self.fields.borrow().passwords.iter().any(|password| normalize_input(password) == value)
    }

    /// Whether a request's field contains a secret, or the content of a text field that this step did not fill.
    pub fn is_private(&self, value: &str) -> bool {
        let (fields, normalized) = (self.fields.borrow(), normalize_input(value));
        self.is_password(value)
            || self.secrets.values().any(|secret| normalize_input(secret) == normalized)
            || (!normalized.is_empty()
                && fields.all.contains(&normalized)
                && !fields.step_inputs.contains(&normalized))
    }

    /// Whether redacted `text` has the placeholder of a password that is not among the step's secrets.
    pub fn has_masked_placeholder(&self, text: &str) -> bool {
        PLACEHOLDER
            .captures_iter(text)
            .any(|name| self.fields.borrow().masked.contains_key(&name[1]))
    }

    /// Redacts only those passwords, in a `text` that may already contain placeholders.
    pub fn mask_passwords(&self, text: &str) -> String {
        self.map_outside_placeholders(text, |text| self.fields.borrow().value_redactor.redact(text))
    }

    /// `named` with passwords masked, for a prompt.
    pub fn mask_named_values(&self, named: &NamedValues) -> NamedValues {
        let mask = |value: &str| match self.mask_passwords(value) {
            masked if self.is_password(&masked) => MASK.to_owned(),
            masked => masked,
        };
        named.iter().map(|(name, value)| (name.clone(), mask(value))).collect()
    }

    fn get(&self, name: &str) -> Option<&String> {
        self.secrets.get(name).or(self.varying.get(name)).or(self.plain.get(name))
    }

    pub fn redact(&self, text: &str) -> String {
        self.value_redactor.borrow().redact(text)
    }

    pub fn expand_placeholders(&self, text: &str) -> String {
        let fields = self.fields.borrow();
        substitute_placeholders(text, |name| self.get(name).or(fields.masked.get(name)))
    }

    /// `text` with the plain params expanded, and secrets and varying values redacted.
    pub fn format_for_display(&self, text: &str) -> String {
        self.redact_outside_placeholders(&substitute_placeholders(text, |name| {
            self.plain.get(name)
        }))
    }

    /// [`Self::redact`] for a `text` that may already contain placeholders.
    pub fn redact_outside_placeholders(&self, text: &str) -> String {
        self.map_outside_placeholders(text, |text| self.redact(text))
    }

    fn map_outside_placeholders(&self, text: &str, redact: impl Fn(&str) -> String) -> String {
        let (mut redacted, mut start) = (String::new(), 0);
        let is_known =
            |name: &Captures| self.get(&name[1]).is_some() || self.has_masked_placeholder(&name[0]);
        for name in PLACEHOLDER.captures_iter(text).filter(is_known) {
            let placeholder = name.get_match();
            redacted += &(redact(&text[start..placeholder.start()]) + placeholder.as_str());
            start = placeholder.end();
        }
        redacted + &redact(&text[start..])
    }

    pub fn find_secret_names<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        let names = PLACEHOLDER.captures_iter(text).filter_map(|name| Some(name.get(1)?.as_str()));
        names.filter(|name| self.secrets.contains_key(*name))
    }
}

/// In one pass, so that a value which looks like a placeholder is not expanded.
fn substitute_placeholders<'v>(text: &str, lookup: impl Fn(&str) -> Option<&'v String>) -> String {
    let substitute = |name: &Captures| lookup(&name[1]).map_or(&name[0], String::as_str).to_owned();
    PLACEHOLDER.replace_all(text, substitute).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn build_values(secret: &str, id: &str) -> Values {
        let named = |name: &str, value: &str| NamedValues::from([(name.into(), value.into())]);
        let (secrets, varying) = (named("password", secret), named("id", id));
        Values { secrets, varying, ..Values::default() }.with_redactor(Redactor::default())
    }

    #[test]
    fn varying_values_match_whole_words_and_secrets_match_encoded_forms() {
        let values = build_values("pass word", "7");
        assert_eq!(values.redact("17 of 7: xpass word"), "17 of {id}: x{password}");
        assert_eq!(values.redact("?p=pass+word"), "?p=••••");
        assert_eq!(
            self::build_values("pass", "7").redact_outside_placeholders("{password} pass"),
            "{password} {password}"
        );
    }

    #[test]
    fn password_field_values_are_redacted_and_other_inputs_are_private() {
        let values = build_values("own-secret", "7");
        let fields =
            [("Tür 42", true), ("9", true), ("own-secret", true), ("Ada", false), ("Ops", false)];
        values.add_field_values(
            fields
                .into_iter()
                .map(|(value, is_password)| FieldValue { value: value.into(), is_password }),
        );
        values.add_step_input("Ops");
        let redacted = values.redact("Ada: Tür 42, T%C3%BCr+42, own-secret");
        assert_eq!(redacted, "Ada: {masked1}, ••••, {password}");
        assert_eq!(values.expand_placeholders("{masked1}"), "Tür 42");
        assert_eq!(values.mask_passwords("7 {masked1} Tür 42"), "7 {masked1} {masked1}");
        let are_private =
            ["TÜR 42 ", "9", "ada", "Ops", "save", ""].map(|it| values.is_private(it));
        assert_eq!(are_private, [true, true, true, false, false, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(8), ..Default::default() })]

        #[test]
        fn redaction_removes_the_secret_and_round_trips(secret in "[Xé9!]{3,6}", id in "[19]{1,2}", padding in "[Xé19! ]{0,6}") {
            let (values, text) = (build_values(&secret, &id), format!("{padding}{secret}{padding} {id}"));
            let redacted = values.redact(&text);
            prop_assert!(!redacted.contains(&secret));
            prop_assert_eq!(values.expand_placeholders(&redacted), text);
        }
    }
}
