//! Compares labels by meaning. Edit distance is misleading: "Sign in" is closer to "Sign up" than to "Log on".

use std::collections::BTreeSet;

use e2e_core::text::{split_tokens, split_words};
use e2e_core::vocabulary::Category::{self, *};
use e2e_core::vocabulary::replace_aliases;

pub type Words = BTreeSet<String>;

/// Lists of synonyms. Labels with different actions are different controls.
const ACTIONS: [Category; 12] = [
    SubmitAction,
    EditAction,
    SignInAction,
    SignUpAction,
    SearchAction,
    ViewAction,
    ExportAction,
    ImportAction,
    ApproveAction,
    CopyAction,
    BuyAction,
    ShareAction,
];
/// As [`ACTIONS`], for actions whose addition or removal makes a different control.
const DISTINCTIVE_ACTIONS: [Category; 13] = [
    DeleteAction,
    CancelAction,
    BackAction,
    SignOutAction,
    ArchiveAction,
    DraftAction,
    PublishAction,
    AllAction,
    NegatedAction,
    RejectAction,
    DisableAction,
    AnotherAction,
    ClearAction,
];

pub fn extract_words(text: &str) -> Words {
    replace_aliases(split_words(text)).into_iter().collect()
}

/// The words of a label, without stop words.
pub fn parse_label(text: &str) -> Words {
    let mut found = extract_words(text);
    // A lone letter is a name, as in "Plan A".
    let is_name = |word: &str| word.len() == 1 && text.ends_with(&word.to_uppercase());
    if found.iter().any(|word| !StopWord.contains(word)) {
        found.retain(|word| !StopWord.contains(word) || is_name(word));
    }
    found
}

pub fn has_any_word(words: &Words, list: &str) -> bool {
    list.split(' ').any(|listed| words.contains(listed))
}

pub fn is_padding(word: &str) -> bool {
    Padding.contains(word)
}

/// Whether a word means "delete" in any language of the vocabulary. `words` has no order, so no phrase matches.
pub fn is_destructive(words: &Words) -> bool {
    DeleteAction.contains_any(words) || Delete.contains_any(words)
}

/// The Dice coefficient.
pub fn compute_overlap(a: &Words, b: &Words) -> f64 {
    // A script with no spaces has a whole label as one word. Such a word sorts after all ASCII.
    let is_ascii = |words: &Words| words.last().is_none_or(|word| word.is_ascii());
    if is_ascii(a) || is_ascii(b) {
        return compute_dice(a, b);
    }
    let [a, b] = [a, b].map(|words| words.iter().flat_map(|word| split_tokens(word)).collect());
    compute_dice(&a, &b)
}

fn compute_dice<T: Ord>(a: &BTreeSet<T>, b: &BTreeSet<T>) -> f64 {
    2.0 * a.intersection(b).count() as f64 / (a.len() + b.len()).max(1) as f64
}

/// Ordered from least to most similar.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relation {
    Opposed,
    Reworded,
    /// One contains all the words of the other.
    Extended,
    /// They differ only in words for the same action.
    Synonymous,
    /// They differ only in padding.
    Padded,
    Same,
}

fn find_actions(words: &Words, actions: &[Category]) -> BTreeSet<Category> {
    actions.iter().copied().filter(|action| action.contains_any(words)).collect()
}

pub fn classify_relation(a: &Words, b: &Words) -> Relation {
    if a.is_empty() || b.is_empty() {
        return Relation::Reworded;
    }
    let differing: Vec<&String> = a.symmetric_difference(b).collect();
    let is_nested = a.is_subset(b) || b.is_subset(a);
    let (actions_a, actions_b) = (find_actions(a, &ACTIONS), find_actions(b, &ACTIONS));
    let has_number = |first: &Words, other: &Words| {
        first.difference(other).any(|word| word.contains(|c: char| c.is_ascii_digit()))
    };
    let is_negated = |word: &&String| {
        let mut prefixes = differing.iter().filter_map(|stem| word.strip_suffix(stem.as_str()));
        prefixes.any(|prefix| NegativePrefix.contains(prefix))
    };
    let is_action =
        |word: &str| ACTIONS.iter().chain(&DISTINCTIVE_ACTIONS).any(|action| action.contains(word));
    let shares_action = actions_a == actions_b
        && (!actions_a.is_empty() || !find_actions(a, &DISTINCTIVE_ACTIONS).is_empty());
    if differing.is_empty() {
        Relation::Same
    } else if find_actions(a, &DISTINCTIVE_ACTIONS) != find_actions(b, &DISTINCTIVE_ACTIONS)
        || (!actions_a.is_empty() && !actions_b.is_empty() && actions_a.is_disjoint(&actions_b))
        || (has_number(a, b) && has_number(b, a))
        || differing.iter().any(is_negated)
    {
        Relation::Opposed
    } else if is_nested && differing.iter().all(|word| is_padding(word)) {
        Relation::Padded
    } else if shares_action && differing.iter().all(|word| is_action(word) || is_padding(word)) {
        Relation::Synonymous
    } else if is_nested {
        Relation::Extended
    } else {
        Relation::Reworded
    }
}

/// Whether two messages have opposite meanings. Unlike in a control's label, "back" is not an action there.
pub fn is_contradiction(a: &Words, b: &Words) -> bool {
    let remove_back =
        |words: &Words| words.iter().filter(|word| *word != "back").cloned().collect();
    classify_relation(&remove_back(a), &remove_back(b)) == Relation::Opposed
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Relation::*;
    use super::*;

    #[test]
    fn labels_are_compared_by_meaning() {
        for (a, b, expected) in [
            ("Slug: *", "Slug*", Same),
            ("Log out", "Sign Out", Same),
            ("Save", "Save changes", Padded),
            ("Save", "Create", Synonymous),
            ("Delete", "Remove", Synonymous),
            ("Email", "Backup email", Extended),
            ("Plan A", "Plan", Extended),
            ("Billing email", "Shipping email", Reworded),
            ("Sign in", "Sign up", Opposed),
            ("Save", "Save as draft", Opposed),
            ("Delete", "Delete all", Opposed),
            ("Subscribe", "Unsubscribe", Opposed),
            ("Order 12", "Order 13", Opposed),
        ] {
            assert_eq!(
                classify_relation(&parse_label(a), &parse_label(b)),
                expected,
                "{a} and {b}"
            );
        }
    }

    #[test]
    fn labels_overlap_in_a_script_with_no_spaces() {
        let compare = |a, b| compute_overlap(&parse_label(a), &parse_label(b));
        assert_eq!(
            (compare("住所を保存", "住所を登録"), compare("住所を保存", "閉じる")),
            (0.5, 0.0)
        );
    }

    #[test]
    fn destructive_labels_are_recognized_in_other_languages() {
        for text in ["Adresse löschen", "住所を削除", "حذف العنوان", "Unsubscribe"]
        {
            assert!(is_destructive(&parse_label(text)), "{text}");
        }
        for text in ["Adresse übernehmen", "住所を登録", "حفظ العنوان", "Store", "Shelve"]
        {
            assert!(!is_destructive(&parse_label(text)), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn label_relation_is_symmetric(a in "((save|delete|all|un|é|7|Item) ?){0,4}", b in "((save|remove|new|un|8|Item) ?){0,4}") {
            prop_assert_eq!(classify_relation(&parse_label(&a), &parse_label(&b)), classify_relation(&parse_label(&b), &parse_label(&a)));
        }
    }
}
