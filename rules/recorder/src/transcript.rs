//! A transcript and its three forms: JSON, a Markdown table, and comments in a copy of the recording.

use std::fmt::Write;
use std::sync::LazyLock;

use e2e_core::vocabulary::Category;
use e2e_core::{Error, Result};
pub use e2e_scenario::narration::segment::TranscriptSegment;
use e2e_scenario::narration::words;
use regex::Regex;
use serde::Deserialize;

use crate::silence::Utterance;
use crate::timeline::Timeline;
use crate::{align, statements};

/// Whisper's names for what is not speech, such as `[BLANK_AUDIO]` or `(keyboard clicking)`.
static NON_SPEECH_TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*|[♪♫]|>>").expect("valid"));

/// One segment for each sentence of each utterance. Speech models give no usable times, so pauses supply them.
pub fn build_segments(utterances: &[Utterance], texts: &[String]) -> Vec<TranscriptSegment> {
    let mut segments: Vec<TranscriptSegment> = Vec::new();
    for (utterance, text) in utterances.iter().zip(texts) {
        let text = NON_SPEECH_TAG.replace_all(text, " ");
        let normalized = words::split_words(&text).join(" ");
        if normalized.is_empty() || Category::Hallucination.contains(&normalized) {
            continue;
        }
        let (time_range, sentences) = (utterance.seconds(), split_sentences(&text));
        let total_length = sentences.iter().map(String::len).sum::<usize>() as f64;
        let (mut start, mut consumed_length) = (time_range.start, 0);
        for text in sentences {
            consumed_length += text.len();
            let estimate = (time_range.start
                + (time_range.end - time_range.start) * consumed_length as f64 / total_length)
                .max(start);
            // A sentence ends at a pause: the nearest, with a preference for long ones.
            let cost = |gap: &std::ops::Range<f64>| {
                (gap.start.midpoint(gap.end) - estimate).abs() - 2.0 * (gap.end - gap.start)
            };
            let gaps = utterance.pauses().filter(|gap| {
                gap.start > start && cost(gap) < 0.8 && (consumed_length as f64) < total_length
            });
            let pause =
                gaps.min_by(|a, b| cost(a).total_cmp(&cost(b))).unwrap_or(estimate..estimate);
            let round = |seconds: f64| (seconds * 100.0).round() / 100.0;
            segments.push(TranscriptSegment { start: round(start), end: round(pause.start), text });
            start = pause.end;
        }
    }
    join_hesitations(segments)
}

fn split_sentences(text: &str) -> Vec<String> {
    let is_sentence_end = |word: &&str| {
        word.ends_with(['.', '?', '!'])
            && !word.ends_with("..")
            && !(word.ends_with('.') && Category::Abbreviation.matches_whole(word))
    };
    let words: Vec<&str> = text.split_whitespace().collect();
    let mut sentences: Vec<String> =
        words.split_inclusive(is_sentence_end).map(|sentence| sentence.join(" ")).collect();
    sentences.dedup();
    sentences
}

/// "Check that the total is … 90" is one segment, however the pause made the model punctuate it.
fn join_hesitations(segments: Vec<TranscriptSegment>) -> Vec<TranscriptSegment> {
    const MAX_HESITATION_SECONDS: f64 = 3.0;
    let mut joined: Vec<TranscriptSegment> = Vec::new();
    for segment in segments {
        let is_unfinished = |previous: &&mut TranscriptSegment| {
            let tokens = words::split_words(&previous.text);
            segment.start - previous.end < MAX_HESITATION_SECONDS
                && !previous.text.ends_with(['?', '!'])
                && (tokens.len() == 1
                    || !previous.text.ends_with('.')
                    || previous.text.ends_with("..")
                    || words::split_words(&segment.text).len() <= 2)
                && tokens.last().is_some_and(|last| Category::NonFinalWord.contains(last))
        };
        match joined.last_mut().filter(is_unfinished) {
            Some(previous) => {
                previous.text =
                    format!("{} {}", previous.text.trim_end_matches(['.', '…']), segment.text);
                previous.end = segment.end;
            }
            None => joined.push(segment),
        }
    }
    joined
}

/// Reads a list of `{start, end, text}`, bare or as the `segments` of a Whisper response.
pub fn parse(text: &str, name: &str) -> Result<Vec<TranscriptSegment>> {
    #[derive(Deserialize)]
    struct WhisperResponse {
        segments: Vec<TranscriptSegment>,
    }
    let parsed = match text.trim_start().starts_with('{') {
        true => serde_json::from_str::<WhisperResponse>(text).map(|response| response.segments),
        false => serde_json::from_str(text),
    };
    let mut segments = parsed.map_err(|error| {
        Error::input(format!("{name} is not a list of {{start, end, text}}: {error}"))
            .hint("Correct it, or delete it to transcribe the narration again.")
    })?;
    segments.retain(|segment| !segment.to_single_line().is_empty());
    segments.sort_by(|a, b| a.start.total_cmp(&b.start));
    Ok(segments)
}

pub fn to_json(segments: &[TranscriptSegment]) -> String {
    serde_json::to_string_pretty(segments).expect("plain data") + "\n"
}

pub fn to_markdown(segments: &[TranscriptSegment]) -> String {
    let mut table = String::from("# Transcript\n\n| Time | Text |\n|---|---|\n");
    for segment in segments {
        let escape = |character: char| {
            ["\\".repeat(usize::from("\\|`*_[]<>&~".contains(character))), character.into()]
        };
        let text: String = segment.to_single_line().chars().flat_map(escape).collect();
        writeln!(table, "| {} | {text} |", segment.format_time_range()).expect("writes to memory");
    }
    table
}

/// The recording, with each segment as a comment above its action.
///
/// Existing voice comments in `source` belong to the user. They are preserved, and replace the segments
/// with the same text or the same times.
pub fn annotate_source(
    source: &str,
    segments: &[TranscriptSegment],
    timeline: Option<&Timeline>,
) -> String {
    let statements = statements::parse(source);
    let times = timeline.and_then(|timeline| timeline.get_times(&statements));
    let statement_indices = align::align_segments(segments, &statements, times.as_deref());
    let existing: Vec<TranscriptSegment> =
        source.lines().filter_map(TranscriptSegment::from_comment).collect();
    let is_present = |segment: &TranscriptSegment| {
        existing.iter().any(|comment| {
            comment.format_time_range() == segment.format_time_range()
                || comment.to_single_line() == segment.to_single_line()
        })
    };

    let mut pending = segments
        .iter()
        .zip(statement_indices)
        .filter(|(segment, _)| !is_present(segment))
        .peekable();
    let mut annotated = String::new();
    for (number, line) in source.lines().enumerate() {
        while let Some((segment, _)) =
            pending.next_if(|&(_, statement)| statements[statement].line == number)
        {
            let indent = &line[..line.len() - line.trim_start().len()];
            writeln!(
                annotated,
                "{indent}// [Voice {}] \"{}\"",
                segment.format_time_range(),
                segment.to_single_line()
            )
            .expect("writes to memory");
        }
        annotated.extend([line, "\n"]);
    }
    annotated
}
