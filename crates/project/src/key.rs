//! Parses and normalizes issue keys from user input.

use std::path::PathBuf;

use e2e_core::{Error, Result, check_key, fs};
use unicode_normalization::UnicodeNormalization;

pub(crate) fn normalize_key(argument: &str, pattern: Option<&str>) -> Result<String> {
    let argument = argument.trim();
    let raw_key = match argument.contains("://") {
        true => argument
            .rsplit(['/', '?', '#', '=', '&'])
            .find(|part| is_issue_key(part) && is_after_marker(argument, part))
            .ok_or_else(|| {
                Error::input(format!("there is no issue key in {argument}"))
                    .hint("Give the key itself, as in PROJ-101.")
            })?,
        false => argument,
    };
    let key = if is_issue_key(raw_key) { raw_key.to_uppercase() } else { raw_key.nfc().collect() };
    check_key(&key)?;
    if let Some(pattern) = pattern {
        let regex =
            regex::RegexBuilder::new(pattern).case_insensitive(true).build().map_err(|_| {
                Error::input(format!(
                    "`keyPattern` is not a regular expression that e2e-ai can use: {pattern}"
                ))
                .hint(
                    "Correct it in the config. Look-around and back-references are not supported.",
                )
            })?;
        if !regex.is_match(&key) {
            return Err(Error::input(format!(
                "the key {key} does not match `keyPattern`, {pattern}"
            ))
            .hint("Check the key, or change `keyPattern` in the config."));
        }
    }
    Ok(key)
}

/// The name in `directories` that differs from `key` at most in its Unicode normalization form.
/// Linux treats the NFC and NFD forms as two names, and macOS as one.
pub(crate) fn find_existing_form(key: &str, directories: &[PathBuf]) -> Option<String> {
    if key.is_ascii() {
        return None;
    }
    let names = directories.iter().flat_map(|directory| fs::list_entry_names(directory));
    let equivalent: Vec<String> = names.filter(|name| name.nfc().eq(key.nfc())).collect();
    equivalent.iter().find(|name| *name == key).or(equivalent.first()).cloned()
}

/// Whether `text` has the format of PROJ-101.
pub fn is_issue_key(text: &str) -> bool {
    text.split_once('-').is_some_and(|(project, number)| {
        project.starts_with(|c: char| c.is_ascii_alphabetic())
            && project.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && number.parse::<u64>().is_ok()
    })
}

/// Jira's and Linear's URLs put the key after one of these.
fn is_after_marker(url: &str, key: &str) -> bool {
    ["/browse/", "/issue/", "/issues/", "selectedIssue="]
        .iter()
        .any(|marker| url.contains(&format!("{marker}{key}")))
}

#[cfg(test)]
mod tests {
    use super::normalize_key;

    #[test]
    fn keys_are_parsed_from_any_case_and_from_tracker_urls() {
        for argument in [
            " proj-101 ",
            "https://acme.atlassian.net/browse/PROJ-101?focusedCommentId=7#comment-7",
            "https://linear.app/team-1/issue/proj-101/retry-2",
        ] {
            assert_eq!(normalize_key(argument, None).as_deref(), Ok("PROJ-101"), "{argument}");
        }
        assert_eq!(normalize_key("my-session", None).as_deref(), Ok("my-session"));
    }

    #[test]
    fn a_key_is_one_unreserved_path_segment() {
        for argument in ["../x", "a/b", "", "-rf", "Lock", "agents", "a;b", "https://example.test/"]
        {
            assert!(normalize_key(argument, None).is_err(), "{argument}");
        }
        assert!(normalize_key("ABC-1", Some("^PROJ-")).is_err());
    }
}
