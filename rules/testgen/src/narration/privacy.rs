//! Keeps spoken passwords out of the scenario.
//!
//! A speech model may transcribe a password in any spelling, so searching for it is not enough. In a segment that
//! may contain one, only words known to be safe are retained.

use std::collections::HashSet;

use e2e_core::vocabulary::Category;
use e2e_project::secrets::{MASK, mentions_secret};
use e2e_scenario::narration::segment_kind::is_common_word;
use e2e_scenario::narration::words;
use e2e_scenario::wording;

use crate::recording::Recording;
use crate::replay::Observations;

const MAX_CONTINUATION_GAP_SECONDS: f64 = 2.0;
/// The minimum similarity, from 0 to 1, at which a word sequence counts as a mistranscribed password.
const MIN_SIMILARITY: f64 = 0.7;

/// Truncates each segment where a password may begin. `secrets` are the values that were typed.
pub(crate) fn redact_spoken_secrets<'s>(
    recording: &mut Recording,
    observations: &Observations,
    secrets: impl Iterator<Item = &'s String>,
) {
    let secrets: Vec<String> =
        secrets.map(|secret| concat_words(secret)).filter(|secret| !secret.is_empty()).collect();
    let labels = recording.operations.iter().filter_map(|operation| operation.element_name());
    let pages = observations
        .operations
        .values()
        .filter_map(|observed| Some(observed.page.as_ref()?.text.clone()));
    let public: HashSet<String> =
        labels.chain(pages).flat_map(|text| words::split_words(&text)).collect();
    let is_safe = |word: &String| {
        !words::is_number(word)
            && (is_common_word(word)
                || Category::SafeNearSecret.contains(word)
                || public.contains(word))
    };

    let mut last_mention_end: Option<f64> = None;
    for segment in &mut recording.segments {
        let spoken: Vec<&str> = segment.text.split_whitespace().collect();
        let is_on_secret =
            wording::get_secret_name(&recording.operations[segment.operation_index]).is_some();
        let mention = (0..spoken.len()).find(|&index| {
            mentions_secret(&spoken[index..spoken.len().min(index + 2)].concat())
                || mentions_secret(spoken[index])
        });
        // "Now the password." "It is hunter two."
        let continues = last_mention_end
            .is_some_and(|end| segment.seconds.start - end <= MAX_CONTINUATION_GAP_SECONDS);
        let may_contain_secret = is_on_secret || mention.is_some() || continues;
        last_mention_end = mention.map(|_| segment.seconds.end);

        let unknown = spoken
            .iter()
            .position(|word| may_contain_secret && !words::split_words(word).iter().all(is_safe));
        let recognised = (0..spoken.len()).find(|&index| {
            secrets.iter().any(|secret| starts_with_secret(&spoken[index..], secret))
        });
        if let Some(truncation_index) = unknown.into_iter().chain(recognised).min() {
            segment.text = [&spoken[..truncation_index], &[MASK]].concat().join(" ");
        }
    }
}

fn concat_words(text: &str) -> String {
    words::split_words(text).concat()
}

fn starts_with_secret(spoken: &[&str], secret: &str) -> bool {
    let is_similar = |transcribed: &str| {
        secret.len() >= 6 && strsim::normalized_levenshtein(transcribed, secret) >= MIN_SIMILARITY
    };
    // A password that is spelled out has one word per character.
    let prefixes =
        (1..=spoken.len().min(secret.len())).map(|count| concat_words(&spoken[..count].join(" ")));
    prefixes.into_iter().any(|transcribed| {
        transcribed != "password" && (transcribed == secret || is_similar(&transcribed))
    })
}
