//! Splits audio at silences. Speech models hallucinate text for silence and mistime what follows it, so they
//! receive only the clips found here, and every time in a transcript comes from the clip boundaries.

use std::ops::Range;

use crate::wav::SAMPLE_RATE;

/// 20 ms. The lengths below are counted in these frames.
const FRAME_SAMPLES: usize = SAMPLE_RATE / 50;
/// A pause this long ends an utterance.
const UTTERANCE_GAP_FRAMES: usize = 35;
/// A pause this long may be the end of a sentence.
const SHORT_PAUSE_FRAMES: usize = 6;
const PADDING_FRAMES: usize = 10;
/// Whisper processes 30 s at a time.
const MAX_UTTERANCE_FRAMES: usize = 25 * 50;
/// The noise floor is estimated over this many frames on either side, so that it tracks changing background noise.
const NOISE_WINDOW_FRAMES: usize = 5 * 50;
/// Speech never stays at one low level for this long.
const STEADY_NOISE_FRAMES: usize = 100;
const ABOVE_FLOOR_DB: f32 = 7.0;
const BELOW_PEAK_DB: f32 = 35.0;
const INAUDIBLE_DB: f32 = -70.0;
/// The level of a paused recording or a muted microphone, which is excluded from the noise floor.
const MUTED_DB: f32 = -95.0;
/// Even "OK" has a pitch for this long. Key presses, clicks and rustling do not.
const MIN_VOICED_FRAMES: usize = 4;

#[derive(Debug, Clone, PartialEq)]
pub struct Utterance {
    /// From the first sound to the last, in frames.
    frames: Range<usize>,
    /// The short pauses inside it.
    pauses: Vec<Range<usize>>,
}

impl Utterance {
    pub fn seconds(&self) -> Range<f64> {
        to_seconds(&self.frames)
    }

    pub fn pauses(&self) -> impl Iterator<Item = Range<f64>> {
        self.pauses.iter().map(to_seconds)
    }

    /// Its samples, with a margin for soft beginnings and endings.
    pub fn get_clip<'a>(&self, samples: &'a [i16]) -> &'a [i16] {
        let start = self.frames.start.saturating_sub(PADDING_FRAMES) * FRAME_SAMPLES;
        &samples[start..samples.len().min((self.frames.end + PADDING_FRAMES) * FRAME_SAMPLES)]
    }
}

fn to_seconds(frames: &Range<usize>) -> Range<f64> {
    frames.start as f64 / 50.0..frames.end as f64 / 50.0
}

pub fn detect_utterances(samples: &[i16]) -> Vec<Utterance> {
    let levels: Vec<f32> =
        samples.as_chunks::<FRAME_SAMPLES>().0.iter().map(|frame| compute_level(frame)).collect();
    let sounds = detect_sounds(&levels);
    let mut found = Vec::new();
    // Typing next to an utterance must not move its start or merge it with the next one.
    let voiced: Vec<_> = sounds.iter().filter(|sound| is_voiced(samples, sound)).cloned().collect();
    for group in voiced.chunk_by(|a, b| b.start - a.end < UTTERANCE_GAP_FRAMES) {
        let mut frames = group[0].start..group[group.len() - 1].end;
        // A consonant such as the "s" of "stop" has no pitch and is separated by a short gap.
        let before = sounds
            .partition_point(|sound| sound.start < frames.start)
            .checked_sub(1)
            .map(|index| &sounds[index]);
        let after = sounds.get(sounds.partition_point(|sound| sound.start < frames.end));
        if let Some(sound) = before.filter(|sound| {
            frames.start - sound.end < SHORT_PAUSE_FRAMES && sound.len() < PADDING_FRAMES
        }) {
            frames.start = sound.start;
        }
        if let Some(sound) = after.filter(|sound| {
            sound.start - frames.end < SHORT_PAUSE_FRAMES && sound.len() < PADDING_FRAMES
        }) {
            frames.end = sound.end;
        }
        let pauses = group
            .windows(2)
            .map(|pair| pair[0].end..pair[1].start)
            .filter(|gap| gap.len() >= SHORT_PAUSE_FRAMES);
        split_long_utterance(Utterance { frames, pauses: pauses.collect() }, &levels, &mut found);
    }
    found
}

/// The level in dBFS, after a high-pass filter removes DC offset and low-frequency noise.
fn compute_level(frame: &[i16]) -> f32 {
    let (mut previous, mut filtered, mut energy) = (f32::from(frame[0]), 0.0, 0.0);
    for &sample in frame {
        filtered = 0.92 * (filtered + f32::from(sample) - previous);
        previous = f32::from(sample);
        energy += filtered * filtered;
    }
    10.0 * (energy / frame.len() as f32 / (32768.0 * 32768.0) + 1e-12).log10()
}

/// The runs of frames whose level exceeds the local threshold.
fn detect_sounds(levels: &[f32]) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    let mut threshold = 0.0;
    for (index, &level) in levels.iter().enumerate() {
        if index % 25 == 0 {
            threshold = self::compute_threshold(
                &levels[index.saturating_sub(NOISE_WINDOW_FRAMES)
                    ..levels.len().min(index + NOISE_WINDOW_FRAMES)],
            );
        }
        if level > threshold {
            match runs.last_mut() {
                Some(run) if index - run.end <= 1 => run.end = index + 1,
                _ => runs.push(index..index + 1),
            }
        }
    }
    runs
}

fn compute_threshold(window: &[f32]) -> f32 {
    let mut unmuted: Vec<f32> = window.iter().copied().filter(|&level| level > MUTED_DB).collect();
    if unmuted.is_empty() {
        return INAUDIBLE_DB;
    }
    unmuted.sort_unstable_by(f32::total_cmp);
    let (floor, peak) = (unmuted[unmuted.len() / 20], unmuted[unmuted.len() * 49 / 50]);
    // A noise gate leaves nothing between words, so the quietest sound is then speech, not a steady floor.
    let is_gated = unmuted.len() < window.len()
        && unmuted.get(STEADY_NOISE_FRAMES).is_none_or(|level| level - floor > ABOVE_FLOOR_DB);
    let floor = if is_gated { MUTED_DB } else { floor };
    (floor + ABOVE_FLOOR_DB).max(peak - BELOW_PEAK_DB).max(INAUDIBLE_DB)
}

fn is_voiced(samples: &[i16], sound: &Range<usize>) -> bool {
    let windows = sound
        .clone()
        .filter_map(|frame| samples.get(frame * FRAME_SAMPLES..(frame + 2) * FRAME_SAMPLES));
    sound.len() >= MIN_VOICED_FRAMES
        && windows.filter(|window| has_pitch(window)).take(MIN_VOICED_FRAMES - 1).count()
            == MIN_VOICED_FRAMES - 1
}

/// Whether `window` is periodic at 70 to 400 Hz, as a voice is.
fn has_pitch(window: &[i16]) -> bool {
    const STEP: usize = 4;
    let downsampled: Vec<f32> = window
        .as_chunks::<STEP>()
        .0
        .iter()
        .map(|run| run.iter().map(|&s| f32::from(s)).sum())
        .collect();
    // Differentiate, because low-frequency noise has a high autocorrelation at every short lag.
    let slope: Vec<f32> = downsampled.windows(3).map(|run| run[2] - run[0]).collect();
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    (SAMPLE_RATE / STEP / 400..=SAMPLE_RATE / STEP / 70).any(|lag| {
        let (early, late) = (&slope[..slope.len() - lag], &slope[lag..]);
        dot(early, late) > 0.55 * (dot(early, early) * dot(late, late)).sqrt()
    })
}

fn split_long_utterance(mut rest: Utterance, levels: &[f32], found: &mut Vec<Utterance>) {
    while rest.frames.len() > MAX_UTTERANCE_FRAMES {
        let allowed = rest.frames.start + MAX_UTTERANCE_FRAMES / 3
            ..(rest.frames.start + MAX_UTTERANCE_FRAMES).min(rest.frames.end - 50);
        let pause = rest
            .pauses
            .iter()
            .filter(|gap| allowed.contains(&gap.start))
            .max_by_key(|gap| gap.len());
        let split = pause.cloned().unwrap_or_else(|| {
            let quietest = allowed
                .min_by(|&a, &b| levels[a].total_cmp(&levels[b]))
                .expect("the range is long");
            quietest..quietest
        });
        let pauses = rest.pauses.iter().filter(|gap| gap.end <= split.start).cloned().collect();
        found.push(Utterance { frames: rest.frames.start..split.start, pauses });
        rest.frames.start = split.end;
        rest.pauses.retain(|gap| gap.start >= split.end);
    }
    found.push(rest);
}
