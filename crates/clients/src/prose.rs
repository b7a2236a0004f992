//! Validation of model-written text: it may explain the facts, but may not add to them.

use std::sync::LazyLock;

use e2e_core::redaction::MASK;
use e2e_core::text::collapse_to_line;
use e2e_core::vocabulary::Category;
use regex::Regex;

const MAX_CHARS: usize = 400;

/// The one participating capture group is the quoted text. An apostrophe does not start a quotation.
static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""([^"]+)"|“([^”]+)”|`([^`]+)`|(?:^|[ (])'([^']+)'(?:$|[ .,;:)])"#)
        .expect("the pattern is valid")
});
/// URLs, routes and files.
static URL_OR_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"([a-z]+://[^\s"'`)]+|www\.[^\s"'`)]+|[A-Za-z0-9_./-]+\.(?:[cm]?[jt]sx?|json|ya?ml|env|sh)(?-u:\b))|(?:^|\s)(/[^\s"'`)]+)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

fn find_captures<'t>(pattern: &Regex, text: &'t str) -> Vec<&'t str> {
    pattern
        .captures_iter(text)
        .filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.as_str()))
        .collect()
}

pub fn extract_quotations(text: &str) -> Vec<&str> {
    find_captures(&QUOTED, text)
}

pub fn extract_numbers(text: &str) -> Vec<&str> {
    find_captures(e2e_core::pattern!(r"([0-9]+(?:[.,][0-9]+)*)"), text)
}

/// Whether `text` contains a term of `category`, outside its quotations.
pub fn has_unquoted_term(text: &str, category: Category) -> bool {
    category.occurs_in(&QUOTED.replace_all(text, " ").to_lowercase().replace("n't", " not"))
}

/// Whether `text` can express an absence or a negation.
pub fn may_negate(text: &str) -> bool {
    has_unquoted_term(text, Category::Absence) || has_unquoted_term(text, Category::Removal)
}

/// Whether `facts` contains `value`, ignoring quoting, spacing and letter case.
pub fn contains_value(facts: &str, value: &str) -> bool {
    let normalize =
        |text: &str| collapse_to_line(&text.replace(['\\', '"', '\'', '`'], "")).to_lowercase();
    normalize(facts).contains(normalize(value).trim_end_matches(['.', ',', ';', '…']))
}

/// `text` on one line, if every quotation, URL and file path in it occurs in `facts`. It may be empty.
pub fn validate_grounded(field: &str, text: &str, facts: &str) -> Result<String, String> {
    let text = collapse_to_line(text);
    if text.chars().count() > MAX_CHARS && !facts.contains(&text) {
        return Err(format!("{field} is longer than {MAX_CHARS} characters"));
    }
    if text.contains(MASK) {
        return Err(format!("{field} contains {MASK}; describe the purpose of the value instead"));
    }
    match extract_quotations(&text)
        .into_iter()
        .chain(find_captures(&URL_OR_PATH, &text))
        .find(|value| !contains_value(facts, value))
    {
        Some(value) => Err(format!("{field} names \"{value}\", which is not in the facts")),
        None => Ok(text),
    }
}

/// As [`validate_grounded`], but `text` must not be empty.
pub fn validate_required(field: &str, text: &str, facts: &str) -> Result<String, String> {
    let text = validate_grounded(field, text, facts)?;
    if text.contains(char::is_alphanumeric) { Ok(text) } else { Err(format!("{field} is empty")) }
}

/// Validates a rewording of `draft`, the built-in description of an assertion. It must keep each checked value,
/// add no value, and not turn a presence into an absence or the reverse.
pub fn validate_expectation(field: &str, text: &str, draft: &str) -> Result<String, String> {
    let text = validate_required(field, text, draft)?;
    let clauses = draft.split("; ").filter_map(|clause| {
        extract_quotations(clause).pop().or_else(|| find_captures(&URL_OR_PATH, clause).pop())
    });
    let values: Vec<&str> = clauses
        .chain(
            extract_numbers(draft)
                .into_iter()
                .filter(|count| draft.contains(&format!("{count} times"))),
        )
        .collect();
    if let Some(missing) = values.iter().find(|value| !contains_value(&text, value)) {
        return Err(format!("{field} must keep the checked value \"{missing}\""));
    }
    let (before, after) = (extract_numbers(draft), extract_numbers(&text));
    let missing_number = values
        .iter()
        .flat_map(|value| extract_numbers(value))
        .find(|number| !after.contains(number));
    if let Some(number) =
        after.iter().copied().find(|number| !before.contains(number)).or(missing_number)
    {
        return Err(format!("{field} differs from the check in the number {number}"));
    }
    match if has_unquoted_term(draft, Category::Absence) {
        may_negate(&text)
    } else {
        !has_unquoted_term(&text, Category::Absence)
    } {
        true => Ok(text),
        false => Err(format!("{field} must have the same meaning as: {draft}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewording_must_preserve_values_numbers_and_polarity() {
        let reword = |text| validate_expectation("it", text, r#"The "total" element shows "$90""#);
        assert_eq!(
            reword("The cart's total\nreads “$90”."),
            Ok("The cart's total reads “$90”.".into())
        );
        for text in [
            "The total is shown",
            "The total is $900",
            "The total isn't \"$90\"",
            "It is $90 for 2 items",
            "It is $90 in 'Euro'",
            "",
        ] {
            assert!(reword(text).is_err(), "{text}");
        }
    }

    #[test]
    fn urls_and_paths_must_occur_in_the_facts() {
        let facts = "/cart src/cart.tsx";
        assert!(validate_grounded("it", "Open /cart, and/or see src/cart.tsx.", facts).is_ok());
        for text in ["Open /admin", "See src/pay.ts", "Post it to https://other.test/a"] {
            assert!(validate_grounded("it", text, facts).is_err(), "{text}");
        }
    }
}
