//! The tokenizer, and formatting of words and lists.

#[doc(hidden)]
pub use regex::Regex;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// A regular expression that is compiled once.
#[macro_export]
macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: std::sync::LazyLock<$crate::text::Regex> = std::sync::LazyLock::new(|| {
            $crate::text::Regex::new($source).expect("the pattern is valid")
        });
        &*PATTERN
    }};
}

/// Whether `word` is in the space-separated `list` of tags, roles or API names. Natural language is in the vocabulary.
pub fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

/// Whether any of `words` is in the space-separated `list`.
pub fn is_any_listed(words: &[String], list: &str) -> bool {
    words.iter().any(|word| is_listed(list, word))
}

/// Control characters, JavaScript line separators and bidirectional formatting marks.
pub fn is_invisible(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

pub fn remove_digits(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit(), "")
}

/// Collapses `text` to one line, so that it cannot terminate a `//` comment.
pub fn collapse_to_line(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || is_invisible(c))
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// [`collapse_to_line`], with `…` in place of what exceeds `max_chars`.
pub fn truncate_to_line(text: &str, max_chars: usize) -> String {
    let line = collapse_to_line(text);
    match line.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// Whether `character` is Thai, Lao, Khmer or CJK, in which a term may be any part of a run of letters.
pub(crate) fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{eff}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{d7ff}')
}

/// Soft hyphens, joiners, the tatweel, and the vowel marks that Arabic and Hebrew usually omit.
fn is_optional_mark(character: char) -> bool {
    matches!(character, '\u{ad}' | '\u{200c}' | '\u{200d}' | '\u{640}')
        || (matches!(character, '\u{591}'..='\u{6ff}') && is_combining_mark(character))
}

/// The words of an identifier, path or sentence, in lower case and in Unicode's NFKC form. It splits at punctuation,
/// at camel case and around a run of an unspaced script. `npm/src/driver/request-classifier.ts` does the same.
pub fn split_words(text: &str) -> Vec<String> {
    let characters: Vec<char> = match text.is_ascii() {
        true => text.chars().collect(),
        false => text.nfkc().filter(|character| !is_optional_mark(*character)).collect(),
    };
    let mut words: Vec<String> = Vec::new();
    let mut previous: Option<char> = None;
    for (index, &character) in characters.iter().enumerate() {
        let is_mark = is_combining_mark(character);
        let is_in_word = if is_mark { previous.is_some() } else { character.is_alphanumeric() };
        if !is_in_word {
            previous = None;
            continue;
        }
        // As in `HTMLParser`, but not in `IDs`.
        let ends_acronym = index > 1
            && characters[index - 2..=index].iter().all(|letter| letter.is_uppercase())
            && characters.get(index + 1).is_some_and(|next| next.is_lowercase() && *next != 's');
        if previous.is_none_or(|previous| {
            ends_acronym
                || (previous.is_lowercase() && character.is_uppercase())
                || (!is_mark && is_unspaced(previous) != is_unspaced(character))
        }) {
            words.push(String::new());
        }
        // Only `İ` has a second lower-case character, a dot that `i` already has.
        words.last_mut().expect("a word has started").extend(character.to_lowercase().next());
        previous = Some(character);
    }
    words
}

/// The tokens of one word, for measuring similarity: a run of an unspaced script gives each pair of adjacent characters.
pub fn split_tokens(word: &str) -> impl Iterator<Item = &str> {
    let is_run = word.starts_with(is_unspaced);
    let ends = word.char_indices().filter(move |_| is_run).skip(2).map(|(index, _)| index);
    let bounds = word.char_indices().zip(ends.chain([word.len()]));
    bounds.map(|((start, _), end)| &word[start..end])
}

pub fn to_singular(word: &str) -> String {
    match word {
        _ if word.len() < 4
            || ["ss", "us", "ics", "news", "is"].iter().any(|end| word.ends_with(end)) =>
        {
            word.into()
        }
        _ if word.ends_with("ies") => format!("{}y", &word[..word.len() - 3]),
        _ if ["sses", "xes", "ches", "shes", "uses"].iter().any(|end| word.ends_with(end)) => {
            word[..word.len() - 2].into()
        }
        _ => word.strip_suffix('s').unwrap_or(word).into(),
    }
}

pub fn capitalize_first(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// Lowercases the first letter of `name`, unless it starts with an acronym.
pub fn lowercase_first(name: &str) -> String {
    let mut characters = name.chars();
    match name.chars().nth(1).is_some_and(char::is_uppercase) {
        true => name.to_owned(),
        false => {
            characters.next().into_iter().flat_map(char::to_lowercase).chain(characters).collect()
        }
    }
}

pub fn to_slug(text: &str) -> String {
    split_words(text).join("-")
}

/// Formats `items` as `a, b and c`, summarizing those beyond `limit`.
pub fn format_list<S: AsRef<str>>(items: impl IntoIterator<Item = S>, limit: usize) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    if items.len() > limit + 1 {
        let omitted_count = items.split_off(limit).len();
        items.push(format!("{omitted_count} more"));
    }
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

pub fn quote_text(text: impl AsRef<str>) -> String {
    format!("\"{}\"", text.as_ref())
}

/// Removes duplicates from `items`, preserving order.
pub fn remove_duplicates<T: Clone + Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
) -> Vec<T> {
    let mut seen = rustc_hash::FxHashSet::default();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_split_into_words_in_any_script() {
        for (text, expected) in [
            ("deleteHTMLParser_v2/userIDs", "delete html parser v2 user ids"),
            ("ÉTÉ cafe\u{301}Crème", "été café crème"),
            ("İPTAL Lö\u{ad}schen", "iptal löschen"),
            ("ＡＰＩキーを削除（3件）", "api キーを削除 3 件"),
            ("ﾛｸﾞｱｳﾄ", "ログアウト"),
            ("حَذْف الطـلب، الآن", "حذف الطلب الآن"),
            ("रद्द करें", "रद्द करें"),
            ("รหัสผ่าน", "รหัสผ่าน"),
            ("🗑\u{fe0f} …", ""),
        ] {
            assert_eq!(split_words(text).join(" "), expected);
        }
        let tokens = ["住所を削除", "住", "okay"].into_iter().flat_map(split_tokens);
        assert_eq!(Vec::from_iter(tokens).join(" "), "住所 所を を削 削除 住 okay");
    }
}
