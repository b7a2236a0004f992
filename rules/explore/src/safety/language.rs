//! Detects the language of a page. Many sites declare none, or keep their template's `lang="en"`.

use e2e_core::text::{remove_duplicates, split_words};
use e2e_core::vocabulary::{Language, get_languages};
use e2e_page::Element;

use crate::view::PageSnapshot;

/// With fewer distinct words, the text cannot contradict the declared language.
const MIN_WORD_COUNT: usize = 6;
/// A page needs one common word for each this many distinct words, up to `MAX_REQUIRED_MATCHES`.
const WORDS_PER_MATCH: usize = 8;
const MAX_REQUIRED_MATCHES: usize = 6;

/// The primary subtag of the nearest `lang` attribute.
pub fn get_declared_code(element: Element) -> Option<String> {
    let tag = element.ancestors().find_map(|ancestor| ancestor.attribute("lang"))?;
    tag.split(['-', '_']).next().filter(|code| !code.is_empty()).map(str::to_lowercase)
}

/// `None` if the vocabulary has no full lists for the page's language.
pub fn detect_language(view: &PageSnapshot) -> Option<&'static Language> {
    let body = view.dom.elements().find(|element| element.tag() == "body")?;
    let words = body.texts().flat_map(|(_, text)| split_words(text));
    let words = remove_duplicates(words.filter(|word| word.contains(char::is_alphabetic)));
    let required_count = (words.len() / WORDS_PER_MATCH).clamp(1, MAX_REQUIRED_MATCHES);
    let count_matches = |language: &Language| language.common_terms.count_matches(&words);
    let declared_code = get_declared_code(body);
    let code = declared_code.as_deref().unwrap_or("en");
    let assumed = get_languages().iter().find(|language| language.code == code)?;
    let is_too_short = declared_code.is_some() && words.len() < MIN_WORD_COUNT;
    let best = get_languages().iter().max_by_key(|language| count_matches(language))?;
    // Short words occur in many languages, so one match does not establish another language.
    if count_matches(best) > count_matches(assumed) && count_matches(best) > required_count {
        return Some(best);
    }
    (is_too_short || count_matches(assumed) >= required_count).then_some(assumed)
}
