//! Classifies a transcript segment as an action or an expected outcome.

use std::sync::LazyLock;

use e2e_core::text::is_listed;
use e2e_core::vocabulary::Category;
use regex::Regex;

use crate::narration::words;

const ACTION_VERBS: &str = "click|press|hit|tap|type|enter|fill|write|put|select|choose|pick|tick|untick|uncheck|accept|open|go|\
                      navigate|visit|add|remove|delete|save|submit|search|upload|download|log|sign|apply|set|change|\
                      create|edit|close|switch|start|use|pay|place|send";
const DISCOURSE_MARKERS: &str = r"(?:(?:and|so|now|then|next|first|finally|also|here|okay|ok|alright|all right|please|um|uh|hmm|oh|oops|yes|right|well|good|great|just)\b[,.]?\s+)*";
const SUBJECT: &str = r"(?:(?:i|we|you)(?:'m|'re| am| are|'ll| will| can| should| need to| want to| have to)?\s+|let'?s\s+|let me\s+)?(?:(?:going to|gonna|just|now|also|then)\s+)*";

/// Discourse markers at the start of a segment, as in "okay, and now".
pub static LEADING_MARKERS: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(&format!("^{DISCOURSE_MARKERS}")));
/// The words that precede the verb, as in "and now I'm going to".
pub static VERB_PREFIX: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(&format!("^{DISCOURSE_MARKERS}{SUBJECT}")));
static ACTION_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(&format!(
        r"^(?:(?:when|after|once|if) (?:i |we |you )?)?(?:(?:{ACTION_VERBS}|typ|choos|sav|delet|remov|creat|chang|clos|us)(?:\w?(?:ed|ing)|d)?|chose|went|wrote)\b"
    ))
});
/// "Check the terms box" is an action, and "check the total is 90" is not.
static CHECKBOX_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(r"^check(?:ed|ing)?\b.*\b(?:check ?box|box|option|terms)\W*$")
});
static REQUEST_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"\b(?:check(?:s|ing)?(?: that| if| whether| the| it| there| for)|verif(?:y|ies|ying)|mak(?:e|ing) sure|ensure|confirm that|assert|expect(?:s|ed|ing)?|should(?:n't)?|must|has to|needs to)\b",
    )
});
static OBSERVATION_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"\b(?:see|notice|shows?|says|reads|displays?|appears?|disappears?|contains|becomes|is|are|isn't|aren't|was|were|has|equals|lists|goes|drops|rises|increases|decreases|opens|closes|loads|turns|stays|remains|looks|(?:changes|updates) to)\b",
    )
});
static PAST_TENSE_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"^(?:'ve |have )?(?:just )?(?:\w{2,}ed|chose|went|wrote)\b"));

static NON_ACTION_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"^(?:think|thought|wonder|guess|mean|know|forg[eo]t|hope|suppose|don't|do not|wait|done|finished|not|sorry|like|have|had)\b",
    )
});
static OFF_TOPIC_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(&format!(
        r"^{DISCOURSE_MARKERS}(?:(?:it|this|that|these|what|where|why|how|who|which|we|you|sorry)\W+(?:\w+ ){{0,2}}?(?:is|are|was|were|isn't)\b\D*$|let(?:'s| me) see|i (?:think|guess|see)\W*$|.*\?$)"
    ))
});
static INTRODUCTION_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(&format!(
        r"^{DISCOURSE_MARKERS}(?:(?:in )?this (?:test|scenario|recording|flow|is a test)|(?:today )?{SUBJECT}test(?:ing)?)\b"
    ))
});

pub(crate) fn compile_pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i){source}")).expect("valid")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SegmentKind {
    /// "Now I add a mug."
    Action { is_past: bool },
    /// "Check that the total is 90."
    Request,
    /// "The total is 90."
    Observation,
    /// "The email address", or "let me think".
    Unknown,
}

impl SegmentKind {
    pub fn from_text(text: &str) -> Self {
        let text = text.replace('’', "'");
        let rest = VERB_PREFIX.replace(&text, "");
        // "Save should be disabled" starts like an action.
        let prefix = words::split_words(&text[..text.len() - rest.len()]);
        let has_subject = prefix.iter().any(|word| is_listed("i we you let lets", word));
        let starts_with_control_name = !has_subject
            && REQUEST_PATTERN.find(&rest).or(OBSERVATION_PATTERN.find(&rest)).is_some_and(
                |found| {
                    let before = rest[..found.start()].to_lowercase();
                    before.split_whitespace().count() <= 3
                        && !before.contains(" and ")
                        && !before.contains(',')
                },
            );
        if (ACTION_PATTERN.is_match(&rest) && !starts_with_control_name)
            || (CHECKBOX_PATTERN.is_match(&rest) && !OBSERVATION_PATTERN.is_match(&rest))
        {
            SegmentKind::Action { is_past: PAST_TENSE_PATTERN.is_match(&rest) }
        } else if REQUEST_PATTERN.is_match(&text) {
            SegmentKind::Request
        } else if OBSERVATION_PATTERN.is_match(&text) {
            SegmentKind::Observation
        } else if has_subject && !NON_ACTION_PATTERN.is_match(&rest) {
            SegmentKind::Action { is_past: PAST_TENSE_PATTERN.is_match(&rest) }
        } else {
            SegmentKind::Unknown
        }
    }

    pub fn is_outcome(self) -> bool {
        matches!(self, SegmentKind::Request | SegmentKind::Observation)
    }
}

/// Whether `text` is an observation that refers to nothing on the page, such as "This is slow".
pub fn is_off_topic(text: &str) -> bool {
    OFF_TOPIC_PATTERN.is_match(text)
}

/// Whether `text` introduces the test, as in "This test covers coupons."
pub fn is_introduction(text: &str) -> bool {
    INTRODUCTION_PATTERN.is_match(text)
}

/// Whether `word` is a filler, an action verb or an assertion word.
pub fn is_common_word(word: &str) -> bool {
    words::is_filler(word)
        || Category::AssertionWord
            .list_terms()
            .into_iter()
            .chain(ACTION_VERBS.split('|'))
            .any(|known| words::get_stem(known) == words::get_stem(word))
}

/// Converts "Now I'm typing my name" to "type the name".
pub fn to_imperative(action: &str) -> String {
    let action = action.replace('’', "'");
    let rest = VERB_PREFIX.replace(&action, "");
    let mut tokens = rest.split_whitespace().skip_while(|word| {
        is_listed("when after once if i we you i've we've have just", &word.to_lowercase())
    });
    let first = tokens.next().unwrap_or_default();
    let verb = first.to_lowercase();
    let is_form_of = |base: &&str| {
        let doubled = format!("{base}{}", &base[base.len() - 1..]);
        let suffix =
            [*base, base.trim_end_matches('e'), &doubled].map(|stem| verb.strip_prefix(stem));
        suffix.into_iter().flatten().any(|suffix| ["ed", "ing"].contains(&suffix))
    };
    let verb = match verb.as_str() {
        "chose" => "choose",
        "went" => "go",
        "wrote" => "write",
        _ => ACTION_VERBS.split('|').find(is_form_of).unwrap_or(first),
    };
    [verb]
        .into_iter()
        .chain(tokens)
        .map(|word| if word == "my" { "the" } else { word })
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn actions_are_converted_to_imperatives() {
        assert_eq!(to_imperative("Okay, now I'm typing my name."), "type the name.");
        assert_eq!(to_imperative("I just submitted the form"), "submit the form");
        assert_eq!(to_imperative("Let's add two mugs"), "add two mugs");
    }

    #[test]
    fn segments_are_classified_by_kind() {
        let (action, past) =
            (SegmentKind::Action { is_past: false }, SegmentKind::Action { is_past: true });
        for (text, expected) in [
            ("And now I'm going to add a mug.", action),
            ("Check the terms box.", action),
            ("When I click save, the total should be 90.", action),
            ("OK, I just picked the pro plan.", past),
            ("Check that the total is 90.", SegmentKind::Request),
            ("Check the box is ticked.", SegmentKind::Request),
            ("First, Save should be disabled.", SegmentKind::Request),
            ("We should see the receipt.", SegmentKind::Request),
            ("It says thank you.", SegmentKind::Observation),
            ("The menu closes.", SegmentKind::Observation),
            ("Next, the email address.", SegmentKind::Unknown),
        ] {
            assert_eq!(SegmentKind::from_text(text), expected, "{text}");
        }
    }
}
