//! How many elements of a page have each word in their identifiers. A rare word identifies, and a frequent one does not.

use std::collections::HashMap;

use super::words::{Words, extract_words};
use crate::{Dom, Element};

const MAX_RARE_COUNT: usize = 3;
const MIN_RARE_LENGTH: usize = 4;
/// A word of this share of the elements is a namespace, such as a library's class prefix.
const NAMESPACE_SHARE: f64 = 0.25;
const MIN_NAMESPACE_COUNT: usize = 20;

#[derive(Debug, Clone, Default)]
pub(crate) struct WordFrequencies {
    counts: HashMap<String, usize>,
    element_count: usize,
}

fn list_own_words(element: Element) -> Words {
    let values = [element.attribute("id"), element.attribute("class"), element.test_id()];
    values.into_iter().flatten().flat_map(extract_words).collect()
}

impl WordFrequencies {
    pub fn from_dom(dom: &Dom) -> Self {
        let mut frequencies = Self::default();
        for words in dom.elements().map(list_own_words).filter(|words| !words.is_empty()) {
            frequencies.element_count += 1;
            for word in words {
                *frequencies.counts.entry(word).or_default() += 1;
            }
        }
        frequencies
    }

    fn get_count(&self, word: &str) -> usize {
        self.counts.get(word).copied().unwrap_or_default()
    }

    pub fn list_rare_words(&self, element: Element) -> Words {
        let mut words = list_own_words(element);
        words.retain(|word| {
            self.get_count(word) <= MAX_RARE_COUNT
                && word.len() >= MIN_RARE_LENGTH
                && word.chars().all(char::is_alphabetic)
        });
        words
    }

    pub fn remove_namespaces(&self, mut words: Words) -> Words {
        let limit = MIN_NAMESPACE_COUNT.max((NAMESPACE_SHARE * self.element_count as f64) as usize);
        words.retain(|word| self.get_count(word) < limit);
        words
    }
}
