//! Whisper processes 30 s at a time, and costs nearly as much for one short clip as for a full window. So clips
//! are concatenated, and the resulting words are assigned back to them.

use std::ops::Range;

use e2e_recorder::wav::SAMPLE_RATE;

const CAPACITY: usize = 29 * SAMPLE_RATE;
/// The cost reduction for a clip boundary after a full stop, in seconds of misassigned words.
const SENTENCE_END_BONUS: f32 = 0.3;

pub struct Word {
    /// With its leading space and trailing punctuation.
    pub text: String,
    pub seconds: f32,
    pub log_probability: f32,
}

/// Groups consecutive clips into the fewest windows, about equally full.
pub fn pack_clips(lengths: &[usize]) -> Vec<Range<usize>> {
    let fill = |capacity: usize| {
        let (mut windows, mut used) = (Vec::<Range<usize>>::new(), 0);
        for (clip, &length) in lengths.iter().enumerate() {
            match windows.last_mut() {
                Some(window) if used + length <= capacity => {
                    (window.end, used) = (clip + 1, used + length)
                }
                _ => {
                    windows.push(clip..clip + 1);
                    used = length;
                }
            }
        }
        windows
    };
    let min_window_count = fill(CAPACITY).len();
    (SAMPLE_RATE..=CAPACITY)
        .step_by(SAMPLE_RATE)
        .map(fill)
        .find(|windows| windows.len() == min_window_count)
        .unwrap_or_default()
}

/// The words of each clip, as ranges of `words`. Word times are approximate, so punctuation breaks near-ties.
pub fn assign_words(words: &[Word], lengths: &[usize]) -> Vec<Range<usize>> {
    let (mut ranges, mut first, mut boundary) = (Vec::new(), 0, 0.0);
    for (clip, &length) in lengths.iter().enumerate() {
        boundary += length as f32 / SAMPLE_RATE as f32;
        let cost = |split_index: usize| {
            let late: f32 = words[first..split_index]
                .iter()
                .map(|word| (word.seconds - boundary).max(0.0))
                .sum();
            let early: f32 =
                words[split_index..].iter().map(|word| (boundary - word.seconds).max(0.0)).sum();
            let gain = match words[..split_index].last().and_then(|word| word.text.chars().last()) {
                _ if split_index == first => 0.0,
                Some('.' | '?' | '!') => SENTENCE_END_BONUS,
                Some(',' | ';' | ':') => SENTENCE_END_BONUS / 2.0,
                _ => 0.0,
            };
            late + early - gain
        };
        let split_index = (first..=words.len())
            .min_by(|&a, &b| cost(a).total_cmp(&cost(b)))
            .filter(|_| clip + 1 < lengths.len());
        let split_index = split_index.unwrap_or(words.len());
        ranges.push(first..split_index);
        first = split_index;
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_are_minimal_and_balanced() {
        assert_eq!(pack_clips(&[4 * SAMPLE_RATE; 8]), [0..4, 4..8]);
        assert_eq!(pack_clips(&[25 * SAMPLE_RATE, 25 * SAMPLE_RATE, SAMPLE_RATE]), [0..1, 1..3]);
        assert!(pack_clips(&[]).is_empty());
    }

    #[test]
    fn a_word_with_a_late_timestamp_is_assigned_to_its_sentence() {
        let words = [(" Press", 0.4), (" enter.", 2.2), (" Now", 4.3), (" save.", 5.0)]
            .map(|(text, seconds)| Word { text: text.into(), seconds, log_probability: 0.0 });
        assert_eq!(assign_words(&words, &[2 * SAMPLE_RATE; 3]), [0..2, 2..2, 2..4]);
    }
}
