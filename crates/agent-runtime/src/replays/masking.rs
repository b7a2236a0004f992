//! Removes from a replay the passwords that the page's fields have contained.

use e2e_core::redaction::mask_json;
use e2e_page::matcher::words::extract_words;

use super::format::Replay;
use crate::page::snapshot::redact_markup;
use crate::values::Values;

impl Replay {
    /// For a replay that was recorded before a password was known. An action's `value` stays, since it is typed as is.
    pub fn mask_passwords(&mut self, values: &Values) {
        let passwords = values.list_passwords();
        if passwords.is_empty() {
            return;
        }
        let mask = |text: &str| values.mask_passwords(text);
        let password_words = extract_words(&passwords.join(" "));
        let mut texts =
            vec![&mut self.test, &mut self.goal, &mut self.start.page, &mut self.end.page];
        texts.extend(self.params.values_mut().chain(&mut self.end.visible_texts));
        texts.extend(&mut self.end.hidden_text);
        for action in &mut self.actions {
            texts.extend([&mut action.target_description, &mut action.page]);
            texts.extend(&mut action.destination);
            for write in &mut action.writes {
                texts.push(&mut write.location);
                let has_password = |_: &String, value: &mut String| {
                    values.is_password(value) || mask(value) != *value
                };
                let removed = Vec::from_iter(write.fields.extract_if(.., has_password));
                if let Some(omitted) = &mut write.omitted {
                    omitted.extend(removed.into_iter().map(|(name, _)| name));
                }
            }
            if let Some(reads) = &mut action.reads {
                *reads = reads.iter().map(|location| mask(location)).collect();
            }
            for words in [&mut action.added_words, &mut action.removed_words] {
                words.retain(|word| !password_words.contains(word));
            }
            for argument in
                action.locator.iter_mut().flat_map(|locator_call| &mut locator_call.args)
            {
                mask_json(argument, &mask);
            }
            redact_markup(&mut action.dom_excerpt, &mask);
        }
        for text in texts {
            *text = mask(text);
        }
        self.app_errors = self.app_errors.iter().map(|app_error| mask(app_error)).collect();
    }
}
