//! Masks known secrets, in any escaped form, in text that will be displayed or stored.

use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use e2e_core::Result;
use regex::Regex;

use crate::{Project, secrets};

pub const MASK: &str = "••••";
/// The base64 of a shorter secret, or a shorter prefix of a secret, occurs in other text by chance.
const MIN_DISTINCTIVE_BYTES: usize = 6;

#[derive(Clone, Default)]
pub struct Redactor {
    /// Longest first, so that a secret which contains another is masked whole.
    secrets: Vec<Arc<Secret>>,
}

struct Secret {
    value: String,
    /// Its longest run of ASCII letters and digits, which no escaping changes.
    anchor: String,
    base64: Vec<String>,
    /// Compiled when a text first contains `anchor`. `None` if the secret exceeds the regex size limit.
    escaped: OnceLock<Option<Regex>>,
}

impl Redactor {
    /// Masks the saved secrets, environment variables with a secret name, and URL credentials in the environment.
    pub fn from_project(project: &Project) -> Result<Self> {
        let process_variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let variables = process_variables.chain(project.env.file_variables().clone());
        let base_url = project.config.base_url.clone().map(|url| ("BASE_URL".to_owned(), url));
        let from_environment = variables.chain(base_url).flat_map(|(name, value)| {
            let in_url = value.contains("://").then(|| secrets::find_url_credentials(&value));
            in_url.into_iter().flatten().chain(secrets::is_secret_name(&name).then_some(value))
        });
        let from_environment =
            from_environment.filter(|value| value.len() >= MIN_DISTINCTIVE_BYTES);
        let saved = secrets::load(&project.root)?.into_values();
        Ok(Self::default().with_secrets(saved.chain(from_environment)))
    }

    /// Stops masking the values for which `is_public` returns true.
    #[must_use]
    pub fn without_secrets(mut self, is_public: impl Fn(&str) -> bool) -> Self {
        self.secrets.retain(|secret| !is_public(&secret.value));
        self
    }

    #[must_use]
    pub fn with_secrets(mut self, secrets: impl IntoIterator<Item = String>) -> Self {
        // Masking one or two characters everywhere would hide nothing and garble the text.
        let secrets = secrets.into_iter().filter(|secret| secret.chars().count() > 2);
        self.secrets.extend(secrets.map(|value| Arc::new(Secret::new(value))));
        self.secrets.sort_by(|a, b| (b.value.len(), &b.value).cmp(&(a.value.len(), &a.value)));
        self.secrets.dedup_by(|a, b| a.value == b.value);
        self
    }

    /// Each occurrence of a secret in `text`, in the escaped form that it has there.
    pub fn find_secrets(&self, text: &str) -> Vec<String> {
        self.secrets.iter().flat_map(|secret| secret.find_occurrences(text)).collect()
    }

    pub fn redact_text(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| {
            let occurrences = secret.find_occurrences(&text);
            occurrences.iter().fold(text, |text, occurrence| text.replace(occurrence, MASK))
        })
    }
}

impl Secret {
    fn new(value: String) -> Self {
        let runs = value.split(|character: char| !character.is_ascii_alphanumeric());
        Self {
            anchor: runs.max_by_key(|run| run.len()).unwrap_or_default().to_owned(),
            base64: compute_base64_fragments(&value),
            escaped: OnceLock::new(),
            value,
        }
    }

    /// Longest first.
    fn find_occurrences(&self, text: &str) -> Vec<String> {
        let mut found: Vec<&str> = Vec::new();
        if self.anchor != self.value && text.contains(&self.anchor) {
            let compile = || {
                Regex::new(&String::from_iter(self.value.chars().map(build_escape_pattern))).ok()
            };
            let escaped = self.escaped.get_or_init(compile).iter();
            found.extend(
                escaped.flat_map(|regex| regex.find_iter(text)).map(|matched| matched.as_str()),
            );
        }
        let literal = self.base64.iter().chain([&self.value]).map(String::as_str);
        found.extend(literal.filter(|occurrence| text.contains(occurrence)));
        // Playwright and excerpts truncate long text.
        for (offset, ellipsis) in text.match_indices('…') {
            let prefixes = (MIN_DISTINCTIVE_BYTES..self.value.len().min(offset + 1)).rev();
            let mut prefixes = prefixes.filter_map(|length| self.value.get(..length));
            let prefix = prefixes.find(|prefix| text[..offset].ends_with(prefix));
            found
                .extend(prefix.map(|prefix| &text[offset - prefix.len()..offset + ellipsis.len()]));
        }
        found.sort_by_key(|occurrence| (std::cmp::Reverse(occurrence.len()), *occurrence));
        found.dedup();
        found.into_iter().map(str::to_owned).collect()
    }
}

/// A pattern for `character` in a string literal, a regular expression, Markdown, a URL or HTML, also escaped twice.
/// Each format escapes a different set of characters, so a list of fully escaped strings is not enough.
fn build_escape_pattern(character: char) -> String {
    if character.is_ascii_alphanumeric() {
        return character.into();
    }
    let (text, number) = (character.to_string(), u32::from(character));
    let percent = String::from_iter(text.bytes().map(|byte| format!("%(?:25)*{byte:02x}")));
    let units = String::from_iter(text.encode_utf16().map(|unit| format!(r"\\+u{unit:04x}")));
    let entity = format!(r"(?:&|\\+u0026)(?:amp;)*(?:[a-z]{{2,8}}|#0*{number}|#x0*{number:x});");
    let short_escape = match character {
        ' ' => r"|\+",
        '\n' => r"|\\+n",
        '\t' => r"|\\+t",
        _ => "",
    };
    let plain = regex::escape(&text);
    format!(r"(?:(?i-u:{entity}|{percent}|{units}|\\+x{number:02x}){short_escape}|\\*{plain})")
}

/// The base64 characters that depend only on `secret`, for each of its three possible byte offsets.
fn compute_base64_fragments(secret: &str) -> Vec<String> {
    let offsets = (0..3).filter(|_| secret.len() >= MIN_DISTINCTIVE_BYTES);
    let fragments = offsets.flat_map(|offset: usize| {
        let bytes = [&vec![0; offset], secret.as_bytes()].concat();
        let range = (offset * 8).div_ceil(6)..bytes.len() * 8 / 6;
        [STANDARD_NO_PAD, URL_SAFE_NO_PAD]
            .map(|engine| engine.encode(&bytes)[range.clone()].to_owned())
    });
    fragments.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_however_it_is_escaped() {
        let redactor = Redactor::default().with_secrets([r#"Zebra"a'\&é /Quokka"#.to_owned()]);
        for occurrence in [
            r#"Zebra"a'\&é /Quokka"#,
            r#"Zebra\"a'\\&é /Quokka"#,
            r#"Zebra\\\"a\u0027\\\\\u0026\u00E9 \/Quokka"#,
            r#"Zebra"a\'\\&\xe9 /Quokka"#,
            "Zebra%22a%27%5C%26%C3%A9+%2FQuokka",
            "Zebra%22a'%5c%26%c3%a9%20%2fQuokka",
            r"Zebra%22a%27\&%C3%A9%20/Quokka",
            "Zebra%2522a%2527%255C%2526%25C3%25A9%2520%252FQuokka",
            r"Zebra&quot;a&#039;\&amp;&eacute; &#x2F;Quokka",
            r#"Zebra"a'\&…"#,
        ] {
            assert_eq!(redactor.redact_text(&format!("<{occurrence}>")), "<••••>", "{occurrence}");
        }
        for user in ["ada", "adam", "adams"] {
            let header = STANDARD_NO_PAD.encode(format!(r#"{user}:Zebra"a'\&é /Quokka"#));
            assert!(redactor.redact_text(&header).replace(MASK, "").len() <= 10, "{header}");
        }
        assert_eq!(redactor.redact_text("Zebra and Quokka…"), "Zebra and Quokka…");
    }
}
