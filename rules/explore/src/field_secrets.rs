//! Credentials that a site puts into its own fields and links, such as a saved password or an API key.

use e2e_core::vocabulary::Category;
use e2e_page::Element;

use crate::view::{self, PageSnapshot};
use crate::{form, pattern};

/// A shorter value, or a plain word, also occurs in unrelated text.
const MIN_DISTINCTIVE_CHARS: usize = 8;
/// A longer run of letters is a generated key rather than a word.
const MAX_WORD_CHARS: usize = 15;

fn is_secret_field(field: Element) -> bool {
    field.is_password() || Category::Secret.occurs_in(&form::collect_hints(field))
}

fn is_plain_word(text: &str) -> bool {
    // CJK text has no spaces, and keys are ASCII.
    !text.is_ascii()
        || text.len() < MIN_DISTINCTIVE_CHARS
        || (text.len() <= MAX_WORD_CHARS && pattern!("^[A-Za-z][a-z]*[.,!?]?$").is_match(text))
}

/// Whether a test may quote the value of `field`: it consists of plain words, or the page also displays it as text.
pub fn has_public_value(view: &PageSnapshot, field: Element) -> bool {
    let value = view::get_value(field);
    !is_secret_field(field) && (value.split_whitespace().all(is_plain_word) || view.has_text(value))
}

/// The values of secret fields, and of secret parameters in links, that are distinctive enough to mask wherever else they occur.
pub fn list_secrets(view: &PageSnapshot) -> impl Iterator<Item = String> {
    let fields = view.dom.elements().filter(|field| field.role() == Some("textbox"));
    let queries = view.dom.elements().filter_map(|link| link.attribute("href")?.split_once('?'));
    let parameters = queries
        .flat_map(|(_, query)| query.split(['&', '#']))
        .filter_map(|pair| pair.split_once('='));
    let tokens = parameters
        .filter(|(name, value)| !is_plain_word(value) && Category::Secret.occurs_in(name));
    let values = fields.filter_map(|field| {
        let value = field.attribute("__playwright_value_")?;
        let is_secret = !is_plain_word(value)
            && value.contains(char::is_alphanumeric)
            && !view::has_marker(value)
            && (field.is_password() || !value.contains(' '))
            && is_secret_field(field);
        is_secret.then_some(value)
    });
    values.chain(tokens.map(|(_, value)| value)).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_page::parse_page;

    #[test]
    fn a_value_is_public_masked_everywhere_or_only_unquoted() {
        for (attributes, value, is_public, is_masked) in [
            (r#"aria-label="Company""#, "Acme Industries", true, false),
            (r#"aria-label="Slug""#, "spring-sale", true, false),
            (r#"aria-label="Võti""#, "sk_live_abcdef", false, false),
            (r#"aria-label="API key""#, "sk_live_abcdef", false, true),
            (r#"aria-label="Passwort""#, "admin", false, false),
            (r#"type="password""#, "open-sesame-42", false, true),
            (r#"type="password""#, "password", false, false),
            (r#"type="password""#, "********", false, false),
        ] {
            let html = format!(r#"<p>spring-sale</p><input {attributes} value="{value}"/>"#);
            let view = parse_page("/", "en", &html);
            let field = view.visible_elements().find(|field| field.tag() == "input").unwrap();
            assert_eq!(has_public_value(&view, field), is_public, "{html}");
            assert_eq!(list_secrets(&view).any(|secret| secret == value), is_masked, "{html}");
        }
    }
}
