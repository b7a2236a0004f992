//! Turns the words of an identifier into the name of a task or a feature.

use e2e_core::text::{is_listed, split_words};
use e2e_core::vocabulary::Category;

/// [`split_words`] without the words that describe the implementation.
pub fn extract_domain_words(name: &str) -> Vec<String> {
    let mut words = split_words(name);
    let is_api_key = words.windows(2).any(|pair| pair[0] == "api" && pair[1].starts_with("key"));
    let all_words = words.clone();
    words.retain(|word| !Category::Implementation.contains(word) || is_api_key && word == "api");
    // In "createPage" and "DeleteViewModal" the implementation word is the subject.
    if words.iter().all(|word| is_verb(word)) && !words.is_empty() {
        words.extend(
            all_words.into_iter().find(|word| Category::ImplementationOrSubject.contains(word)),
        );
    }
    words
}

pub fn is_verb(word: &str) -> bool {
    Category::TaskVerb.contains(word)
}

pub fn is_destructive(verb: &str) -> bool {
    Category::DestructiveTask.contains(verb)
}

/// Reorders `words` as an imperative, if they contain a verb: `customer edit` gives `edit customer`.
pub fn to_imperative(mut words: Vec<String>) -> Option<Vec<String>> {
    let unambiguous =
        words.iter().position(|word| is_verb(word) && !Category::TaskVerbOrNoun.contains(word));
    let leading = words.first().filter(|first| is_verb(first)).map(|_| 0);
    let position = unambiguous
        .filter(|&index| is_listed("create edit update delete", &words[index]))
        .or(leading)
        .or(unambiguous)?;
    let mut verbs = vec![words.remove(position)];
    if is_listed("create add", &verbs[0])
        && words.get(position).is_some_and(|next| is_listed("update edit", next))
    {
        verbs.extend(["or".to_owned(), words.remove(position)]);
    }
    Some([verbs, words].concat())
}

/// Joins `words` for use inside a sentence, with acronyms in upper case.
pub fn format_phrase(words: &[String]) -> String {
    let formatted = words.iter().map(|word| {
        if Category::Acronym.contains(word) { word.to_uppercase() } else { word.clone() }
    });
    formatted.collect::<Vec<_>>().join(" ")
}
