//! Detects credentials in URLs.

use std::ops::Range;
use std::sync::LazyLock;

use e2e_core::redaction::{is_secret_name, split_name};
use e2e_core::vocabulary::Category;
use regex::Regex;

const MIN_TOKEN_LENGTH: usize = 16;

/// A user's password, a parameter's value or a token in the path, in its URL-encoded form.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UrlValue {
    pub range: Range<usize>,
    pub is_credential: bool,
}

/// The values in the absolute and relative URLs of `text`, by start. One may contain another.
pub fn find_url_values(text: &str) -> Vec<UrlValue> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r#"://([^/?#: \n"`]*)(?::([^/?# \n"`]+))?@"#,
            r"(?:[?&#;]|%3F|%26)([A-Za-z0-9_.\-\[\]]+)(=|%3D)",
            r"(?:/[A-Za-z0-9_.~=-]+)+",
        ]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    if !text.contains(['/', '=']) {
        return Vec::new();
    }
    let [userinfo, parameter, path] = &*PATTERNS;
    let mut values = Vec::new();
    for found in userinfo.captures_iter(text) {
        let secret = found.get(2).or(found.get(1).filter(|user| is_token(user.as_str())));
        values.extend(secret.map(|secret| UrlValue { range: secret.range(), is_credential: true }));
    }
    for found in parameter.captures_iter(text) {
        let start = found.get_match().end();
        let value = text[start..].split(['&', '#', '"', '`', ' ', '\n']).next().unwrap_or_default();
        let value =
            value.split_once("%26").filter(|_| &found[2] != "=").map_or(value, |parts| parts.0);
        let is_credential = is_credential_parameter(&found[1], value);
        values.push(UrlValue { range: start..start + value.len(), is_credential });
    }
    for found in path.find_iter(text) {
        let (mut start, mut is_token_route) = (found.start(), false);
        for segment in found.as_str().split('/') {
            if is_jwt(segment) || (is_token_route && is_token(segment)) {
                values.push(UrlValue { range: start..start + segment.len(), is_credential: true });
            }
            is_token_route |=
                Category::TokenRoute.list_terms().iter().any(|stem| segment.contains(stem));
            start += segment.len() + 1;
        }
    }
    let is_literal = |value: &str| !(value.is_empty() || value.contains(['{', '•']));
    values.retain(|value| is_literal(&text[value.range.clone()]));
    values.sort_by_key(|value| value.range.start);
    values
}

/// The credentials in the URLs of `text`, decoded by [`decode_url_value`].
pub fn find_url_credentials(text: &str) -> Vec<String> {
    let credentials = find_url_values(text).into_iter().filter(|value| value.is_credential);
    let encoded_values = credentials.map(|value| &text[value.range]);
    encoded_values.map(|encoded| decode_url_value(encoded).unwrap_or(encoded.into())).collect()
}

/// The text that `encodeURIComponent` turns into `encoded`, if there is one.
pub fn decode_url_value(encoded: &str) -> Option<String> {
    let is_encoded = encoded.chars().all(|c| c.is_ascii_alphanumeric() || "%-_.!~*'()".contains(c));
    let (decoded, _) = url::form_urlencoded::parse(encoded.as_bytes()).next()?;
    (is_encoded && !decoded.contains(char::REPLACEMENT_CHARACTER)).then(|| decoded.into_owned())
}

fn is_credential_parameter(name: &str, value: &str) -> bool {
    let words = split_name(name);
    let is_ambiguous = words.last().is_some_and(|word| Category::TokenParameter.contains(word));
    let is_flag = ["0", "1", "true", "false"].contains(&value);
    is_jwt(value) || (is_ambiguous && is_token(value)) || (is_secret_name(name) && !is_flag)
}

fn is_token(text: &str) -> bool {
    text.len() >= MIN_TOKEN_LENGTH && text.contains(|c: char| c.is_ascii_digit())
}

fn is_jwt(text: &str) -> bool {
    text.starts_with("eyJ") && text.matches('.').count() >= 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_credentials_are_found() {
        for (url, expected) in [
            ("postgres://ada:p%40ss@db/app", &["p@ss"][..]),
            ("https://0123456789abcdef@host/", &["0123456789abcdef"]),
            ("/login?user=ada&password=a%26b&next=/", &["a&b"]),
            ("/#access_token=a+b/c=&state=1", &["a+b/c="]),
            ("/in?next=%2Fx%3Ftoken%3Dabc%26tab%3D2", &["abc"]),
            ("/cb?code=4f9a0c1d2e3b4a5968&code=SAVE10", &["4f9a0c1d2e3b4a5968"]),
            ("/reset/MQ/c4f9a0-1d2e3b4a5968/", &["c4f9a0-1d2e3b4a5968"]),
            ("http://host:3000?to=ada@example.test&reset_password=true&key=A-1", &[]),
            ("/orders/4f9a0c1d2e3b4a5968?pw=${NAME:url}", &[]),
        ] {
            assert_eq!(find_url_credentials(url), expected, "{url}");
        }
    }
}
