//! Locators for the quoted texts of literal steps, with the same meaning as in a goal.

use std::sync::LazyLock;

use e2e_core::text::collapse_to_line;
use e2e_javascript::quote_string;
use e2e_page::Locator;
use regex::{Captures, Regex};

use crate::literal::TextObservation;

/// White space, punctuation and icons. `\W` would also match every letter outside ASCII.
const PADDING: &str = r"[^\p{Alpha}\d]*";
/// Beside a number, a sign such as `-`, `$` or `%` changes the meaning.
const NUMBER_PADDING: (&str, &str) = (r"[\s(]*", r"[\s.,:;!*)]*");
const WORD_BOUNDARY: (&str, &str) = (r"(?<![a-z\d\xc0-\u0dff])", r"(?![a-z\d\xc0-\u0dff])");
/// Scripts from Thai on put no space between words.
const FIRST_UNSPACED_LETTER: char = '\u{e00}';
const FIRST_VISIBLE: &str = ".locator('visible=true').first()";
const WITH_CHILDREN: &str = ".filter({ has: page.locator('*') }))";

/// A regular expression literal that matches `text` whole, whatever the letter case, spacing and padding.
pub(super) fn format_whole_pattern(text: &str) -> String {
    let trimmed = text.trim().trim_end_matches(['.', ':', '!', '…']);
    let text = if trimmed.is_empty() { text } else { trimmed };
    let is_digit = |character: char| character.is_ascii_digit();
    let start = if text.starts_with(is_digit) { NUMBER_PADDING.0 } else { PADDING };
    let end = if text.ends_with(is_digit) { NUMBER_PADDING.1 } else { PADDING };
    format!("/^{start}{}{end}$/iu", escape_text(text))
}

/// A regular expression literal that finds `text` as whole words.
fn format_words_pattern(text: &str) -> String {
    let is_in_word =
        |character: char| character.is_alphanumeric() && character < FIRST_UNSPACED_LETTER;
    let start = if text.starts_with(is_in_word) { WORD_BOUNDARY.0 } else { "" };
    let end = if text.ends_with(is_in_word) { WORD_BOUNDARY.1 } else { "" };
    format!("/{start}{}{end}/iu", escape_text(text))
}

fn escape_text(text: &str) -> String {
    let characters: Vec<char> = collapse_to_line(text).chars().collect();
    let is_digit = |index: usize| characters.get(index).is_some_and(char::is_ascii_digit);
    let escape = |(index, &character): (usize, &char)| match character {
        ' ' if is_digit(index.wrapping_sub(1)) && is_digit(index + 1) => r"\s+".into(),
        ' ' => r"\s*".into(),
        // Playwright does not escape these in a Unicode pattern, where they would end its selector.
        '"' | '\'' | '`' | '>' => format!(r"\x{:02x}", character as u32),
        _ if r"\^$.*+?()[]{}|/".contains(character) => format!(r"\{character}"),
        _ => character.to_string(),
    };
    characters.iter().enumerate().map(escape).collect()
}

/// The first visible element that shows the statement's text.
pub(super) fn build_locator(observation: &TextObservation) -> Option<Locator> {
    let text = collapse_to_line(&observation.text);
    let pattern = match observation.is_partial {
        true => format_words_pattern(&text),
        false => format_whole_pattern(&text),
    };
    // A pattern matches `<li>Draft<button>Edit</button></li>` as "DraftEdit". So presence also matches a text node,
    // and absence also fails on any substring of an element with children.
    let parent_locator = match observation.is_negated {
        true => format!("getByText({}){WITH_CHILDREN}", quote_string(&text)),
        false => {
            format!("locator({}))", quote_string(&format!("text={}", serde_json::json!(text))))
        }
    };
    Locator::parse(&format!("getByText({pattern}).or(page.{parent_locator}{FIRST_VISIBLE}")).ok()
}

/// Whether [`build_locator`] made the locator for a statement of absence.
pub(super) fn is_absence_locator(locator: &Locator) -> bool {
    locator.source().strip_suffix(FIRST_VISIBLE).is_some_and(|it| it.ends_with(WITH_CHILDREN))
}

/// The regular expression literal of a locator that [`build_locator`] made for a whole text.
pub(super) fn get_whole_text_pattern(locator: &Locator) -> Option<String> {
    let source = Some(locator.source())
        .filter(|it| it.ends_with(FIRST_VISIBLE) && !is_absence_locator(locator))?;
    let (pattern, _) = source.strip_prefix("getByText(/^")?.split_once("$/iu)")?;
    Some(format!("/^{pattern}$/iu"))
}

/// `locator` with each of this module's patterns replaced by its source text, for use in descriptions.
pub fn simplify_locator(locator: &Locator) -> Option<Locator> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let join = |parts: [&str; 3]| parts.map(regex::escape).join("|");
        let start = join([PADDING, NUMBER_PADDING.0, WORD_BOUNDARY.0]);
        let end = join([PADDING, NUMBER_PADDING.1, WORD_BOUNDARY.1]);
        Regex::new(&format!(r"/\^?(?:{start})?((?:\\.|[^\\/])+?)(?:{end})?\$?/iu")).expect("valid")
    });
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\(?:(s[*+])|x([0-7][0-9a-f])|(.))").expect("valid"));
    let source = Some(locator.source()).filter(|source| source.contains("/iu"))?;
    let unescape = |escape: &Captures| match (escape.get(2), escape.get(3)) {
        (Some(hex), _) => char::from(u8::from_str_radix(hex.as_str(), 16).expect("hex")).into(),
        (_, Some(character)) => character.as_str().to_owned(),
        _ => " ".to_owned(),
    };
    let source = source.trim_end_matches(FIRST_VISIBLE);
    let to_text = |pattern: &Captures| quote_string(&ESCAPE.replace_all(&pattern[1], unescape));
    Locator::parse(&PATTERN.replace_all(source, to_text)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_locator_is_described_by_its_text() {
        for text in ["Paid", "Ann's \"mug\" >> 1 2", "5 (a/b) [c] $", "未払い", r"C:\x22\s*"] {
            for (is_negated, is_partial) in [(false, false), (false, true), (true, true)] {
                let locator =
                    build_locator(&TextObservation { text: text.into(), is_negated, is_partial })
                        .unwrap();
                assert_eq!(is_absence_locator(&locator), is_negated);
                let name = simplify_locator(&locator).and_then(|it| it.name());
                assert_eq!(name.as_deref(), Some(text.trim_end_matches('*')));
            }
        }
    }
}
