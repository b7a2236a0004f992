//! Parses a transcript segment into claims that can be checked against the page.
//!
//! Only simple statements are parsed. Any other gives no claim, and becomes a manual check.

use std::sync::LazyLock;

use e2e_core::text::is_listed;
use e2e_core::vocabulary::Category;
use regex::Regex;

use crate::narration::segment_kind::{self, SegmentKind};
use crate::narration::words;

static PREAMBLE: LazyLock<Regex> = LazyLock::new(|| {
    segment_kind::compile_pattern(
        r"^(?:(?:check|verify|confirm|ensure|assert|expect|notice|note|mak(?:e|ing) sure)(?:ing)?\b,?\s*(?:that\b|if\b|whether\b|for\b|to\b)?|see that\b)\s*",
    )
});
/// Matched after `VERB_PREFIX` has removed "I should".
static VISIBILITY_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    segment_kind::compile_pattern(
        r"^(?:see|get|(?:be |land |end up )?(?:on|at)|there(?:'s| is| are| should be| must be))\s+(.+)$",
    )
});
static LINKING_VERB_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    segment_kind::compile_pattern(
        r"(?x)^(?<subject>.+?)
          (?: \s+(?:should|must|will|has\ to|needs\ to|ought\ to|to)(?<not>n't|\ not|\ no\ longer)?\s+(?:now\ |still\ |also\ )?
              (?<base>be|show|say|read|display|equal|contain|have|list|become|appear|disappear|(?:change|go|drop|come)\ (?:up\ |down\ )?to)
            | \s+(?<verb>is|are|was|were|has\ been|shows|says|reads|displays|equals|contains|has|lists|becomes|appears?|disappears?|(?:changes|goes|drops|comes)\ (?:up\ |down\ )?to)(?<nt>n't)?
            | 's )
          \b[,:]?\s*(?:now\ |still\ |equal\ to\ |set\ to\ |exactly\ |showing\ (?<shown>\S))?(?<rest>.*)$",
    )
});
static CONJUNCTION: LazyLock<Regex> =
    LazyLock::new(|| segment_kind::compile_pattern(r",? (?:and|but) (?:that )?|[,;] "));

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Visible,
    Hidden,
    Enabled,
    Disabled,
    Checked,
    Unchecked,
    Empty,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Predicate {
    State(State),
    /// Its words, with numbers as digits.
    Shows(Vec<String>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    /// Empty for "it".
    pub subject: Vec<String>,
    pub predicate: Predicate,
}

/// Splits "I click save and the total should be 90" into the action and the outcome. Either may be missing.
pub fn split_action_and_outcome(text: &str) -> (Option<&str>, Option<&str>) {
    match SegmentKind::from_text(text) {
        SegmentKind::Action { .. } => {
            let is_outcome = |rest: &str| SegmentKind::from_text(rest).is_outcome();
            match CONJUNCTION.find_iter(text).find(|conjunction| {
                SegmentKind::from_text(&text[..conjunction.start()]) != SegmentKind::Unknown
                    && is_outcome(&text[conjunction.end()..])
            }) {
                Some(conjunction) => {
                    (Some(&text[..conjunction.start()]), Some(&text[conjunction.end()..]))
                }
                None => (Some(text), None),
            }
        }
        SegmentKind::Unknown => (None, None),
        SegmentKind::Request | SegmentKind::Observation => (None, Some(text)),
    }
}

/// Removes a prefix such as "now check that" from `outcome`.
pub fn strip_preamble(outcome: &str) -> &str {
    let rest = &outcome[segment_kind::VERB_PREFIX.find(outcome).map_or(0, |found| found.end())..];
    match PREAMBLE.find(rest) {
        Some(preamble) => &rest[preamble.end()..],
        None => {
            &outcome[segment_kind::LEADING_MARKERS.find(outcome).map_or(0, |found| found.end())..]
        }
    }
}

/// The claims of `outcome`. Empty if any part of it cannot be parsed.
pub fn parse(outcome: &str) -> Vec<Claim> {
    let outcome = outcome.replace('’', "'");
    let whole = strip_preamble(&outcome).trim_end_matches(['.', '!', '?', ' ']);
    // "And" joins two claims only when both sides are claims: "it says terms and conditions" is one.
    let split_at_conjunction = |conjunction: regex::Match| {
        Some((parse_clause(&whole[..conjunction.start()])?, parse(&whole[conjunction.end()..])))
    };
    let is_claim = |rest: &str| SegmentKind::from_text(rest).is_outcome();
    match CONJUNCTION
        .find_iter(whole)
        .filter(|conjunction| is_claim(&whole[conjunction.end()..]))
        .find_map(split_at_conjunction)
    {
        Some((_, others)) if others.is_empty() => others,
        Some((first, others)) => [vec![first], others].concat(),
        None => parse_clause(whole).into_iter().collect(),
    }
}

fn parse_clause(text: &str) -> Option<Claim> {
    let has_qualifier =
        |words: &[String]| words.iter().any(|word| Category::Qualifier.contains(word));
    let without_prefix = segment_kind::VERB_PREFIX.replace(text, "");
    let Some(captures) = LINKING_VERB_PATTERN
        .captures(text)
        .filter(|_| !VISIBILITY_PATTERN.is_match(&without_prefix) || !starts_with_pronoun(text))
    else {
        // "I should see the receipt", or the rest of "check for the receipt".
        let noun_phrase =
            VISIBILITY_PATTERN.captures(&without_prefix).map(|found| found[1].to_owned());
        let noun_phrase = noun_phrase.as_deref().unwrap_or(text);
        if LINKING_VERB_PATTERN.is_match(noun_phrase) {
            return parse_clause(noun_phrase);
        }
        let subject = words::split_words(noun_phrase);
        return (!has_qualifier(&subject)).then(|| Claim {
            subject: remove_fillers(subject),
            predicate: Predicate::State(State::Visible),
        });
    };

    let subject = words::split_words(&captures["subject"]);
    let verb = captures
        .name("base")
        .or(captures.name("verb"))
        .map_or(String::new(), |verb| verb.as_str().to_lowercase());
    let mut rest = words::split_words(&format!(
        "{}{}",
        captures.name("shown").map_or("", |letter| letter.as_str()),
        &captures["rest"]
    ));
    let mut is_negated = captures.name("not").or(captures.name("nt")).is_some();
    let is_quoting = ["say", "read"].iter().any(|quoting| verb.starts_with(quoting));
    for negation in [&["not"][..], &["no", "longer"]] {
        if !is_quoting && rest.iter().take(negation.len()).eq(negation.iter()) {
            rest.drain(..negation.len());
            is_negated = true;
        }
    }
    let is_only_position = |words: &[String]| {
        words.iter().all(|word| words::is_filler(word) || Category::Position.contains(word))
    };
    let state = match (verb.trim_end_matches('s'), rest.split_first()) {
        ("appear", _) if is_only_position(&rest) => Some(State::Visible),
        ("disappear", _) => Some(State::Hidden),
        ("appear", _) => return None,
        ("show", None) => Some(State::Visible),
        (_, Some((first, others))) if !is_quoting && is_only_position(others) => parse_state(first),
        _ => None,
    };
    let predicate = match (state, is_negated) {
        _ if has_qualifier(&subject) && subject.iter().all(|word| word != "name") => return None,
        (Some(state), false) => Predicate::State(state),
        (Some(state), true) => Predicate::State(negate_state(state)?),
        (None, true) => return None,
        (None, false) if rest.is_empty() || (!is_quoting && has_qualifier(&rest)) => return None,
        (None, false) => {
            let has_number = rest.iter().any(|word| words::is_number(word));
            rest.retain(|word| !(has_number && Category::Currency.contains(word)));
            Predicate::Shows(rest)
        }
    };
    Some(Claim { subject: remove_fillers(subject), predicate })
}

fn starts_with_pronoun(text: &str) -> bool {
    words::split_words(text)
        .iter()
        .find(|word| !is_listed("and so now then", word))
        .is_some_and(|word| is_listed("i we you there", word))
}

fn remove_fillers(mut words: Vec<String>) -> Vec<String> {
    words.retain(|word| !words::is_filler(word));
    words
}

fn parse_state(word: &str) -> Option<State> {
    Some(match word {
        "visible" | "shown" | "displayed" | "showing" | "present" | "there" | "up" => {
            State::Visible
        }
        "hidden" | "gone" | "removed" => State::Hidden,
        "enabled" | "clickable" => State::Enabled,
        "disabled" => State::Disabled,
        "checked" | "ticked" => State::Checked,
        "unchecked" | "unticked" => State::Unchecked,
        "empty" | "blank" | "cleared" => State::Empty,
        _ => return None,
    })
}

fn negate_state(state: State) -> Option<State> {
    use State::*;
    let pairs = [(Visible, Hidden), (Enabled, Disabled), (Checked, Unchecked)];
    pairs.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]).find(|&(a, _)| a == state).map(|(_, b)| b)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_claims(outcome: &str) -> String {
        let format_claim = |claim: Claim| match claim.predicate {
            Predicate::State(state) => format!("{}: {state:?}", claim.subject.join(" ")),
            Predicate::Shows(value) => format!("{} = {}", claim.subject.join(" "), value.join(" ")),
        };
        parse(outcome).into_iter().map(format_claim).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn simple_statements_are_parsed() {
        for (outcome, claims) in [
            ("Check that the total is 90.", "total = 90"),
            ("And now the total should be ninety dollars.", "total = 90"),
            ("Let's make sure the total goes down to $90.00", "total = 90"),
            ("I expect the status to be paid.", "status = paid"),
            ("It should say, \"No orders yet\".", " = no orders yet"),
            ("It says terms and conditions.", " = terms and conditions"),
            ("We should see the order confirmation.", "order confirmation: Visible"),
            ("I can see the total is 90.", "total = 90"),
            (
                "Verify the Save button is not enabled and the cart is empty.",
                "save button: Disabled; cart: Empty",
            ),
            ("The dialog should disappear.", "dialog: Hidden"),
        ] {
            assert_eq!(format_claims(outcome), claims, "{outcome}");
        }
    }

    #[test]
    fn negated_and_qualified_values_give_no_claim() {
        for outcome in [
            "Check that the total is not 90.",
            "The total shouldn't be 90.",
            "The total is less than 90.",
            "There should be no error.",
            "The total is 90 and the tax is under 10.",
        ] {
            assert_eq!(format_claims(outcome), "", "{outcome}");
        }
    }

    #[test]
    fn an_action_is_split_from_its_outcome() {
        assert_eq!(
            split_action_and_outcome("Okay, I click save and the total should be 90."),
            (Some("Okay, I click save"), Some("the total should be 90."))
        );
        assert_eq!(
            split_action_and_outcome("I add salt and pepper."),
            (Some("I add salt and pepper."), None)
        );
    }
}
