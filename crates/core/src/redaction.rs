//! Detects names that denote a secret, and masks text that matches a credential pattern.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::text::split_words;
use crate::vocabulary::Category;

/// The replacement for a secret in a prompt.
pub const MASK: &str = "••••";

/// Patterns that match a credential in any context. The one participating capture group is the secret.
const CREDENTIAL_PATTERNS: [&str; 5] = [
    r"(-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?)",
    r"(?-u:\b)((?:sk-|sk_live_|gh[pousr]_|github_pat_|glpat-|lin_api_|xox[abprs]-|ATATT|AKIA|AIza)[A-Za-z0-9_=-]{16,})",
    r"(eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)",
    r"Bearer ([A-Za-z0-9._~+/=-]{16,})",
    r"://[^/\s:@]+:([^/\s@]+)@",
];

/// A pattern for one of `labels` and its value. The one participating capture group is the value.
fn build_label_pattern(labels: &str) -> String {
    // A quote that ends a label, as in `'Password:')`, does not start a value.
    let value = r#"["'*]* ?[:=]\** *(?:"([^"\s),][^"\n]*)"|'([^'\s),][^'\n]*)'|`([^`\n]+)`|([^\s"'`&,;)*][^\s"'`&,;)]*))"#;
    format!("(?i:{labels}){value}")
}

/// Values that follow `password:` in a signature or in code that contains no secret.
const NOT_SECRET: [&str; 5] = ["string", "process.env", "Locator", "$", MASK];

/// [`split_words`] without digits, since `PW2` is a password too.
pub fn split_name(name: &str) -> Vec<String> {
    split_words(&name.replace(|character: char| character.is_ascii_digit(), " "))
}

/// Matches inside words, since names come as `NEWPASSWORD` and `Kennwortbestätigung` too.
fn has_password_stem(text: &str) -> bool {
    static STEMS: LazyLock<Vec<&str>> = LazyLock::new(|| Category::Password.list_terms());
    let text = split_words(text).join(" ");
    STEMS.iter().any(|stem| text.contains(stem))
}

pub fn is_password_name(name: &str) -> bool {
    has_password_stem(name) || Category::PasswordAbbreviation.occurs_in(&split_name(name))
}

fn is_abbreviation(word: &str) -> bool {
    Category::PasswordAbbreviation.contains(word) || Category::SecretAbbreviation.contains(word)
}

/// Whether the name of a variable, a parameter or an option marks its value as a secret.
pub fn is_secret_name(name: &str) -> bool {
    let words = split_name(name);
    let joined = words.concat();
    let has_secret_suffix = match &words[..] {
        [.., qualifier, last] if last == "key" => !Category::IdentifierKey.contains(qualifier),
        // `PWD` alone is the shell's working directory.
        [.., last] => name != "PWD" && is_abbreviation(last),
        [] => false,
    };
    has_secret_suffix
        || has_password_stem(&joined)
        || has_password_stem(name)
        || Category::SecretStem.list_terms().iter().any(|stem| joined.contains(stem))
}

/// Whether a label or a sentence mentions a password or a similar secret.
pub fn mentions_secret(text: &str) -> bool {
    let words = split_name(text);
    has_password_stem(text)
        || text.contains("••")
        || words.join(" ").contains("api key")
        || words.iter().any(|word| Category::SecretStem.contains(word) || is_abbreviation(word))
}

/// Whether the value of a field or an attribute may be a secret or identify a session, and so must not be shared.
pub fn is_private_name(name: &str) -> bool {
    mentions_secret(name) || Category::SessionField.occurs_in(name)
}

/// A password such as `admin` also occurs in URLs and names, where replacing it would reveal it.
pub fn is_distinctive(secret: &str) -> bool {
    secret.chars().count() >= 6 && !Category::CommonPassword.contains(&secret.to_lowercase())
}

pub fn mask_credentials(text: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        // These are usual as keys in code and configuration.
        let code_labels = "password|passwd|passphrase|pwd|secret|token|api[_ -]?key";
        let mut form_labels = Category::Password.list_terms();
        form_labels.retain(|label| !code_labels.contains(label));
        [
            format!("{}|{}", CREDENTIAL_PATTERNS.join("|"), build_label_pattern(code_labels)),
            build_label_pattern(&form_labels.join("|").replace(' ', "[ -]")),
        ]
        .map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
    });
    // In `Senha: Bearer abc` or `Senha: Cookie: abc`, the word after the form label marks another
    // secret. Such labels are therefore masked last, and not if their value is itself a label.
    let text = mask_captures(text, &PATTERNS[0], |_| false);
    mask_captures(&text, &PATTERNS[1], |value| {
        value.as_str().ends_with([':', '=', '('])
            || text[value.end()..].trim_start().starts_with([':', '='])
    })
}

fn mask_captures(text: &str, pattern: &Regex, is_exempt: impl Fn(regex::Match) -> bool) -> String {
    let masked = pattern.replace_all(text, |captures: &regex::Captures| {
        let (full_match, secret) = (captures.get_match(), captures.iter().skip(1).flatten().next());
        match secret.filter(|secret| !is_exempt(*secret)) {
            Some(secret)
                if !NOT_SECRET.iter().any(|safe| starts_with_word(secret.as_str(), safe)) =>
            {
                let before = &text[full_match.start()..secret.start()];
                format!("{before}{MASK}{}", &text[secret.end()..full_match.end()])
            }
            _ => full_match.as_str().to_owned(),
        }
    });
    masked.into_owned()
}

/// Stricter than [`mask_credentials`], which may also match a form label and the text after it.
pub fn contains_credential(text: &str) -> bool {
    static UNAMBIGUOUS_CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
        let in_query = r"[?&][A-Za-z_-]*(?i-u:key|token|secret|password|signature|sig)=[A-Za-z0-9%._~+/=-]{8,}";
        Regex::new(&format!("{}|{in_query}", CREDENTIAL_PATTERNS.join("|")))
            .expect("the pattern is valid")
    });
    // A template's `{name}` is a placeholder, not a secret.
    UNAMBIGUOUS_CREDENTIAL.find_iter(text).any(|matched| !matched.as_str().contains(['{', '•']))
}

pub fn mask_json(value: &mut Value, mask: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = mask(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_json(item, mask)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mask_json(field, mask)),
        _ => {}
    }
}

fn starts_with_word(text: &str, word: &str) -> bool {
    text.strip_prefix(word).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn secret_names_are_recognized() {
        let secret = "ADMIN_PASS PW db_password LOGIN_PWD pwd APIKEY accessKey user[password] PW2 motDePasse \
                      AZURE_STORAGE_ACCOUNT_KEY AZURE_STORAGE_SAS_KEY GOOGLE_SERVICE_ACCOUNT_KEY";
        for name in secret.split_whitespace() {
            assert!(is_secret_name(name), "{name}");
        }
        for name in ["PWD", "OLDPWD", "PW_TEST_X", "BYPASS", "JIRA_PROJECT_KEY", "key", "MONKEY"] {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn credentials_are_masked_by_pattern() {
        for (text, masked) in [
            ("Log in with **Password:** hunter2, then", "Log in with **Password:** ••••, then"),
            ("{ password: 'a b c' }", "{ password: '••••' }"),
            ("https://ada:pw1@host/?token=abc&x=1", "https://ada:••••@host/?token=••••&x=1"),
            ("key sk-0123456789abcdefghij.", "key ••••."),
            (
                "API key: a, api_key=b, apiKey=c, pwd=d",
                "API key: ••••, api_key=••••, apiKey=••••, pwd=••••",
            ),
            ("Passwort: geheim7, ПАРОЛЬ='a b'", "Passwort: ••••, ПАРОЛЬ='••••'"),
            ("Senha: token: abc", "Senha: token: ••••"),
            ("Senha: Bearer 0123456789abcdef", "Senha: •••• ••••"),
        ] {
            assert_eq!(mask_credentials(text), masked);
        }
        for safe in [
            "signIn(password: string)",
            "password: process.env.PW",
            "bypass: true",
            "Senha: Cookie: a",
            "the task-0123456789abcdefgh",
            "getByRole('textbox', { name: 'Password:' }).fill('a')",
            "getByLabel(\"Password: *\").fill(\"a\")",
        ] {
            assert_eq!(mask_credentials(safe), safe);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(5), ..Default::default() })]
        #[test]
        fn a_labelled_password_is_always_masked(before in "[a-z ]{0,9}", value in "[0-9][a-zé!#0-9]{8,20}", quote in "['\"`]?") {
            let masked = mask_credentials(&format!("{before}Password = {quote}{value}{quote}"));
            prop_assert!(!masked.contains(&value));
        }
    }
}
