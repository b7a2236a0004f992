//! Word lists by category, read from one data file for each language in `vocabulary/`.
//!
//! A term matches whole words, except in scripts that do not separate words with spaces, where it matches any
//! substring. A category has the terms of all languages.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::sync::{LazyLock, OnceLock};

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::text::{is_unspaced, split_words};

include!(concat!(env!("OUT_DIR"), "/vocabulary.rs"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LanguageFile {
    /// The alphabet, as the content of a regex character class. Only a language with full lists has it.
    letters: Option<String>,
    #[serde(default)]
    aliases: BTreeMap<String, String>,
    terms: BTreeMap<Category, Vec<String>>,
}

static FILES: LazyLock<Vec<(&str, LanguageFile)>> = LazyLock::new(|| {
    let parse = |source| toml::from_str(source).expect("the vocabulary file is valid");
    SOURCES.iter().map(|(code, source)| (*code, parse(source))).collect()
});

/// Text, or the result of [`split_words`].
pub trait AsWords {
    fn as_words(&self) -> Cow<'_, [String]>;
}

impl AsWords for str {
    fn as_words(&self) -> Cow<'_, [String]> {
        split_words(self).into()
    }
}

impl AsWords for [String] {
    fn as_words(&self) -> Cow<'_, [String]> {
        self.into()
    }
}

impl AsWords for String {
    fn as_words(&self) -> Cow<'_, [String]> {
        self.as_str().as_words()
    }
}

impl AsWords for Vec<String> {
    fn as_words(&self) -> Cow<'_, [String]> {
        self.into()
    }
}

impl<T: AsWords + ?Sized> AsWords for &T {
    fn as_words(&self) -> Cow<'_, [String]> {
        T::as_words(self)
    }
}

/// Whether a term of one of `categories` occurs in `text`.
pub fn has_any_term(categories: &[Category], text: &(impl AsWords + ?Sized)) -> bool {
    let words = text.as_words();
    categories.iter().any(|category| category.occurs_in(&*words))
}

impl Category {
    /// Whether `term`, which is lower-case words joined by spaces, is listed.
    pub fn contains(self, term: &str) -> bool {
        get_terms(self).terms.contains(term)
    }

    /// Whether a term occurs in any one of `words`. Their order is ignored, so no phrase matches.
    pub fn contains_any<'w>(self, words: impl IntoIterator<Item = &'w String>) -> bool {
        words.into_iter().any(|word| self.occurs_in(std::slice::from_ref(word)))
    }

    pub fn occurs_in(self, text: &(impl AsWords + ?Sized)) -> bool {
        get_terms(self).occurs_in(&text.as_words())
    }

    pub fn matches_start(self, text: &(impl AsWords + ?Sized)) -> bool {
        get_terms(self).matches_start(&text.as_words())
    }

    /// Whether the whole of `text` is a term, apart from letter case and punctuation.
    pub fn matches_whole(self, text: &(impl AsWords + ?Sized)) -> bool {
        self.contains(&text.as_words().join(" "))
    }

    /// Every term, sorted, in the normalized form that is matched.
    pub fn list_terms(self) -> Vec<&'static str> {
        let mut terms = Vec::from_iter(get_terms(self).terms.iter().map(String::as_str));
        terms.sort_unstable();
        terms
    }
}

#[derive(Default)]
pub struct TermSet {
    terms: HashSet<String>,
    /// The terms in unspaced scripts.
    substrings: Vec<String>,
    max_word_count: usize,
}

impl TermSet {
    fn from_terms<'t>(terms: impl IntoIterator<Item = &'t String>) -> Self {
        let mut set = Self::default();
        for words in terms.into_iter().map(|term| split_words(term)) {
            let term = words.join(" ");
            set.max_word_count = set.max_word_count.max(words.len());
            if set.terms.insert(term.clone()) && term.contains(is_unspaced) {
                set.substrings.push(term);
            }
        }
        set
    }

    fn occurs_in(&self, words: &[String]) -> bool {
        (0..words.len()).any(|index| self.has_phrase_at_start(&words[index..]))
            || self.find_substrings(words).next().is_some()
    }

    fn matches_start(&self, words: &[String]) -> bool {
        self.has_phrase_at_start(words)
            || self.find_substrings(words).any(|term| words.join(" ").starts_with(term))
    }

    /// The number of distinct single-word terms and substring terms in `words`.
    pub fn count_matches(&self, words: &[String]) -> usize {
        let whole_words = words.iter().filter(|word| self.terms.contains(*word));
        HashSet::<&String>::from_iter(whole_words.chain(self.find_substrings(words))).len()
    }

    fn has_phrase_at_start(&self, words: &[String]) -> bool {
        (1..=self.max_word_count.min(words.len()))
            .any(|word_count| self.terms.contains(&words[..word_count].join(" ")))
    }

    fn find_substrings(&self, words: &[String]) -> impl Iterator<Item = &String> {
        let text = words.iter().any(|word| word.contains(is_unspaced)).then(|| words.join(" "));
        let is_match = move |term: &&String| text.as_ref().is_some_and(|text| text.contains(*term));
        self.substrings.iter().filter(is_match)
    }
}

fn get_terms(category: Category) -> &'static TermSet {
    static SETS: [OnceLock<TermSet>; 256] = [const { OnceLock::new() }; _];
    SETS[category as usize].get_or_init(|| {
        let lists = FILES.iter().flat_map(|(_, file)| &file.terms).filter(|(listed, _)| {
            **listed == category || (category, **listed) == (Category::Secret, Category::Password)
        });
        TermSet::from_terms(lists.flat_map(|(_, terms)| terms))
    })
}

/// Replaces each phrase of the `[aliases]` tables by its word.
pub fn replace_aliases(mut words: Vec<String>) -> Vec<String> {
    static ALIASES: LazyLock<Vec<(Vec<String>, &String)>> = LazyLock::new(|| {
        let aliases = FILES.iter().flat_map(|(_, file)| &file.aliases);
        aliases.map(|(phrase, word)| (split_words(phrase), word)).collect()
    });
    let mut index = 0;
    while let Some(rest) = words.get(index..) {
        if let Some((phrase, word)) = ALIASES.iter().find(|(phrase, _)| rest.starts_with(phrase)) {
            words.splice(index..index + phrase.len(), [word.to_string()]);
        }
        index += 1;
    }
    words
}

/// A language with full lists. In any other, the absence of a listed verb does not show that a label is safe.
pub struct Language {
    /// The ISO 639-1 code.
    pub code: &'static str,
    pub common_terms: TermSet,
    foreign_letter: Regex,
}

impl Language {
    /// Whether every letter of `text` is ASCII or in this language's alphabet.
    pub fn can_spell(&self, text: &str) -> bool {
        !self.foreign_letter.is_match(&text.to_lowercase())
    }
}

pub fn get_languages() -> &'static [Language] {
    static LANGUAGES: LazyLock<Vec<Language>> = LazyLock::new(|| {
        let build = |(code, file): &(&'static str, LanguageFile)| {
            let pattern = format!(r"[\p{{L}}--[a-z{}]]", file.letters.as_ref()?);
            Some(Language {
                code,
                common_terms: TermSet::from_terms(&file.terms[&Category::Common]),
                foreign_letter: Regex::new(&pattern).expect("`letters` is a character class"),
            })
        };
        FILES.iter().filter_map(build).collect()
    });
    &LANGUAGES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_data_file_is_embedded_and_lowercase() {
        let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/vocabulary");
        assert_eq!(std::fs::read_dir(directory).unwrap().count(), FILES.len());
        for term in FILES.iter().flat_map(|(_, file)| file.terms.values().flatten()) {
            assert_eq!(*term, term.to_lowercase());
            assert!(!split_words(term).is_empty(), "{term}");
        }
    }

    #[test]
    fn terms_match_whole_words_except_in_unspaced_scripts() {
        for (text, category, expected) in [
            ("Adresse löschen", Category::Delete, true),
            ("Adresse lo\u{308}schen", Category::Delete, true),
            ("حَذْف العنوان", Category::Delete, true),
            ("ऑर्डर रद्द करें", Category::Revert, true),
            ("新しいAPIキー", Category::Secret, true),
            ("Mot de passe", Category::Secret, true),
            ("deleted items", Category::Delete, false),
            ("detalles del pedido", Category::Delete, false),
            ("注文を削除する", Category::Delete, true),
            ("please log me out", Category::SignOut, true),
            ("log", Category::SignOut, false),
        ] {
            assert_eq!(category.occurs_in(text), expected, "{text}");
        }
    }
}
