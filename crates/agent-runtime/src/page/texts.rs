//! The visible text of a page, and how a literal statement's text is matched against it.

use e2e_core::Result;
use serde::Deserialize;
use serde_json::json;

use super::tab::Tab;

/// How much longer than the expected text an element's text may be, in white space and punctuation.
const MAX_PADDING: usize = 200;
/// They change what a number means, so they are not punctuation around it.
const SIGNIFICANT_SIGNS: &str = "+-−<>≤≥%‰$€£¥₹₽₩";

/// Nothing in it is redacted.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PageTexts {
    pub url: String,
    /// Each rendered line.
    pub lines: Vec<String>,
    /// The whole text of each element and text node, other than the `fragments`.
    pub parts: Vec<String>,
    /// The elements and text nodes that only continue a phrase, as each half of `Not <b>paid</b>` does.
    pub fragments: Vec<String>,
    pub has_controls: bool,
    pub is_loading: bool,
    /// The document's HTTP status, or zero.
    pub status: i32,
}

fn normalize_text(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ").replace('’', "'").to_lowercase()
}

fn is_same_text(expected: &str, actual: &str) -> bool {
    let is_number = |character: Option<char>| character.is_some_and(char::is_numeric);
    let core = expected.trim_matches(|character: char| !character.is_alphanumeric());
    let has_signs = is_number(core.chars().next()) || is_number(core.chars().next_back());
    let is_punctuation = |character: char| {
        !(character.is_alphanumeric() || (has_signs && SIGNIFICANT_SIGNS.contains(character)))
    };
    match expected.trim_matches(is_punctuation) {
        "" => expected == actual,
        trimmed => trimmed == actual.trim_matches(is_punctuation),
    }
}

fn contains_words(words: &str, text: &str) -> bool {
    // Scripts from Thai on put no space between words.
    let is_in_word = |character: Option<char>| {
        character.is_some_and(|it| it.is_alphanumeric() && it < '\u{e00}')
    };
    let is_joined = |left: &str, right: &str| {
        is_in_word(left.chars().next_back()) && is_in_word(right.chars().next())
    };
    text.char_indices().any(|(index, _)| {
        let (before, rest) = text.split_at(index);
        rest.strip_prefix(words)
            .is_some_and(|after| !is_joined(before, words) && !is_joined(words, after))
    })
}

impl PageTexts {
    fn list_texts(&self) -> impl Iterator<Item = &String> {
        self.lines.iter().chain(&self.parts)
    }

    /// Whether `expected` is the whole of an element, a line or a text node.
    pub fn has_whole_text(&self, expected: &str) -> bool {
        let expected = normalize_text(expected);
        self.list_texts().any(|text| is_same_text(&expected, &normalize_text(text)))
    }

    /// Whether `expected` appears anywhere as whole words, also across lines.
    pub fn has_words(&self, expected: &str) -> bool {
        let (expected, page) = (normalize_text(expected), self.lines.join(" "));
        let mut texts = self.parts.iter().chain(&self.fragments).chain([&page]);
        texts.any(|text| contains_words(&expected, &normalize_text(text)))
    }

    /// The shortest text that has `expected` in it, preferably as whole words.
    pub fn find_similar_text(&self, expected: &str) -> Option<&str> {
        let expected = normalize_text(expected);
        let similar = self.list_texts().filter(|text| normalize_text(text).contains(&expected));
        let rank = |text: &&String| (!contains_words(&expected, &normalize_text(text)), text.len());
        similar.min_by_key(rank).map(|text| text.trim())
    }
}

impl Tab<'_, '_> {
    /// The texts of the page and of its frames in the app, for a text of `expected_length` bytes.
    /// `None` while the page navigates.
    pub fn read_texts(&mut self, expected_length: usize) -> Result<Option<PageTexts>> {
        let command = json!({
            "do": "readTexts",
            "maxPartLength": expected_length + MAX_PADDING,
            "origins": self.origins,
        });
        let documents: Vec<PageTexts> = self.send_command(command)?.unwrap_or_default();
        self.check_origin()?;
        Ok(documents.into_iter().reduce(|mut page, frame| {
            page.lines.extend(frame.lines);
            page.parts.extend(frame.parts);
            page.fragments.extend(frame.fragments);
            page.has_controls |= frame.has_controls;
            page.is_loading |= frame.is_loading;
            page
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_matches_whole_or_as_words() {
        for (expected, line, is_whole, has_words) in [
            ("Paid", " PAID. ", true, true),
            ("Paid", "✓ Paid", true, true),
            ("Saved!", "Saved", true, false),
            ("It's  paid", "It’s\u{a0}paid", true, true),
            ("Paid", "Not paid", false, true),
            ("Paid", "Unpaid", false, false),
            ("Bezahlt", "Nicht bezahlt", false, true),
            ("été", "Société", false, false),
            ("保存済み", "「保存済み」。", true, true),
            ("保存", "未保存", false, true),
            ("1 item", "11 items", false, false),
            ("5", "-5", false, true),
            ("5", "5%", false, true),
            ("$5", "($5)", true, true),
            ("$5", "€5", false, false),
            ("✓", "✓", true, true),
            ("✓", "✗", false, false),
        ] {
            let texts = PageTexts { lines: vec![line.into()], ..PageTexts::default() };
            let actual = (texts.has_whole_text(expected), texts.has_words(expected));
            assert_eq!(actual, (is_whole, has_words), "{expected:?} in {line:?}");
        }
    }
}
