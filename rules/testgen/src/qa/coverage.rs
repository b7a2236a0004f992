//! Finds the parts of an expected result that no assertion checks. Ambiguous parts count as unchecked.

use std::collections::HashSet;

use e2e_core::vocabulary::Category;
use e2e_scenario::narration::words;
use e2e_scenario::{Operation, wording};

const CLAUSE_SEPARATORS: [&str; 3] = [". ", "; ", " and "];

/// The words that a list of assertions contains.
pub(super) struct AssertionCoverage {
    /// The words in order, with a space around each.
    text: String,
    stems: HashSet<String>,
}

impl AssertionCoverage {
    pub fn from_checks<'o>(checks: impl Iterator<Item = &'o Operation>) -> Self {
        let describe = |check: &Operation| {
            let css = check.locator.as_ref().and_then(|locator| locator.css()).unwrap_or_default();
            let role = check.role().unwrap_or_default();
            words::split_words(&format!(
                "{} {} {css} {role}",
                wording::describe_check(check),
                check.text()
            ))
        };
        let all_words: Vec<String> = checks.flat_map(describe).collect();
        let stems = all_words.iter().map(|word| words::get_stem(word).to_owned()).collect();
        Self { text: format!(" {} ", all_words.join(" ")), stems }
    }

    /// The clauses of `expected` that are among the `manual` checks, or that the assertions do not cover.
    pub fn find_unchecked(&self, expected: &str, manual: &[&str]) -> Vec<String> {
        if self.stems.is_empty() {
            return vec![expected.to_owned()];
        }
        let manual = manual.iter().copied().filter(|it| !it.is_empty() && expected.contains(it));
        let rest = manual.clone().fold(expected.to_owned(), |rest, it| rest.replacen(it, "", 1));
        let uncovered =
            split_clauses(&rest).into_iter().filter(|clause| !self.covers_clause(clause));
        manual.chain(uncovered).map(str::to_owned).collect()
    }

    /// Whether the assertions have each quoted text and number of the clause, and one of its content words.
    fn covers_clause(&self, clause: &str) -> bool {
        // Scripts without spaces have no words to compare.
        let has_phrase = |phrase: &str| match phrase.chars().any(|character| character >= '\u{e00}')
        {
            true => self.text.contains(phrase),
            false => phrase.is_empty() || self.text.contains(&format!(" {phrase} ")),
        };
        let mut quotations = clause.split(['"', '“', '”']).skip(1).step_by(2);
        let mut content = words::split_words(clause);
        content
            .retain(|word| !words::is_filler(word) && !Category::GenericExpectation.contains(word));
        let is_asserted = |word: &String| self.stems.contains(words::get_stem(word));
        quotations.all(|quotation| has_phrase(&words::split_words(quotation).join(" ")))
            && content.iter().filter(|word| words::is_number(word)).all(is_asserted)
            && (content.is_empty() || content.iter().any(|it| is_asserted(it) || has_phrase(it)))
    }
}

/// Splits at the separators that are outside quotations.
fn split_clauses(text: &str) -> Vec<&str> {
    let (mut clauses, mut start, mut is_quoted) = (Vec::new(), 0, false);
    for (index, character) in text.char_indices() {
        is_quoted ^= matches!(character, '"' | '“' | '”');
        let separator = CLAUSE_SEPARATORS.iter().find(|it| text[index..].starts_with(**it));
        if let Some(separator) = separator.filter(|_| !is_quoted && index >= start) {
            clauses.push(&text[start..index]);
            start = index + separator.len();
        }
    }
    clauses.push(&text[start..]);
    clauses
}

#[cfg(test)]
mod tests {
    use e2e_page::Locator;

    use super::*;

    #[test]
    fn a_clause_is_checked_only_if_an_assertion_has_its_values() {
        let locator = Locator::parse("getByTestId('total')").ok();
        let coverage = AssertionCoverage::from_checks(
            [Operation::new("toHaveText", locator, "$90.00")].iter(),
        );
        for (expected, manual, unchecked) in [
            ("The total is ninety dollars", &[][..], &[][..]),
            ("The totals drop by a tenth.", &[], &[]),
            ("The total is 190", &[], &["The total is 190"]),
            ("The total reads \"Paid and sent\"", &[], &["The total reads \"Paid and sent\""]),
            ("The total is 90 and an email is sent", &[], &["an email is sent"]),
            ("The total is red. The total is 90", &["The total is red"], &["The total is red"]),
        ] {
            assert_eq!(coverage.find_unchecked(expected, manual), unchecked, "{expected}");
        }
    }
}
