//! Reading wav files and splitting them at silences.

use std::f32::consts::TAU;
use std::path::Path;

use e2e_recorder::{silence, wav};
use hound::{SampleFormat, WavSpec, WavWriter};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// A vowel-like buzz during each span, over steady noise.
fn synthesize_audio(
    rate: u32,
    seconds: f32,
    spans: &[(f32, f32)],
    volume: f32,
    noise: f32,
) -> Vec<f32> {
    let mut state = 1_u32;
    let sample = |index| {
        let time = index as f32 / rate as f32;
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let voice =
            |harmonic: u8| (TAU * 140.0 * f32::from(harmonic) * time).sin() / f32::from(harmonic);
        let is_speaking = spans.iter().any(|&(start, end)| (start..end).contains(&time));
        let voice = if is_speaking { (1..5).map(voice).sum::<f32>() * volume } else { 0.0 };
        voice + noise * (state as f32 / u32::MAX as f32 - 0.5)
    };
    (0..(seconds * rate as f32) as usize).map(sample).collect()
}

fn quantize_samples(samples: &[f32]) -> Vec<i16> {
    samples.iter().map(|sample| (sample * 32768.0) as i16).collect()
}

fn detect_start_times(samples: &[i16]) -> Vec<f64> {
    silence::detect_utterances(samples)
        .iter()
        .map(|utterance| (utterance.seconds().start * 10.0).round() / 10.0)
        .collect()
}

/// Only the last channel carries the sound, as with a microphone on one input of an interface.
fn write_wav(path: &Path, spec: WavSpec, samples: &[f32]) {
    let mut writer = WavWriter::create(path, spec).unwrap();
    for &sample in samples {
        for channel in 1..=spec.channels {
            let sample = if channel == spec.channels { sample } else { 0.0 };
            match spec.sample_format {
                SampleFormat::Float => writer.write_sample(sample),
                SampleFormat::Int => writer.write_sample(
                    (sample * 2_f32.powi(i32::from(spec.bits_per_sample) - 1)) as i32,
                ),
            }
            .unwrap();
        }
    }
    writer.finalize().unwrap();
}

#[test]
fn every_rate_depth_and_channel_count_gives_the_same_times() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (int, float) = (SampleFormat::Int, SampleFormat::Float);
    for (sample_rate, bits_per_sample, sample_format, channels) in [
        (8000, 8, int, 1),
        (16000, 16, int, 1),
        (11025, 16, int, 6),
        (44100, 24, int, 2),
        (48000, 32, float, 2),
        (96000, 32, int, 1),
    ] {
        let spec = WavSpec { channels, sample_rate, bits_per_sample, sample_format };
        write_wav(
            file.path(),
            spec,
            &synthesize_audio(sample_rate, 3.0, &[(0.5, 1.0), (2.0, 2.6)], 0.3, 0.0),
        );
        let samples = wav::read(file.path(), "voice.wav").unwrap();
        assert_eq!(
            (samples.len(), detect_start_times(&samples)),
            (3 * wav::SAMPLE_RATE, vec![0.5, 2.0]),
            "{spec:?}"
        );
    }
}

#[test]
fn corrupt_files_get_specific_errors() {
    let complete = wav::encode_wav(&[7; 3 * wav::SAMPLE_RATE]);
    let file = tempfile::NamedTempFile::new().unwrap();
    for (bytes, expected) in [
        (&[][..], "is empty"),
        (&wav::encode_wav(&[]), "is empty"),
        (b"ID3 this is an mp3 with the wrong name", "is not a wav file"),
        (&complete[..30], "truncated"),
        (&complete[..complete.len() / 3], "is truncated: it contains 1.0 s of the 3.0 s"),
    ] {
        std::fs::write(file.path(), bytes).unwrap();
        let error = wav::read(file.path(), "voice.wav").unwrap_err();
        assert!(
            error.message.starts_with("voice.wav ") && error.message.contains(expected),
            "{error}"
        );
    }
}

#[test]
fn a_file_written_to_a_pipe_is_not_truncated() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (riff, data) in
        [(u32::MAX, u32::MAX), (0x7fff_f024, 0x7fff_f000), (0x8000_0024, 0x8000_0000)]
    {
        let mut bytes = wav::encode_wav(&[7; wav::SAMPLE_RATE]);
        bytes[4..8].copy_from_slice(&u32::to_le_bytes(riff));
        bytes[40..44].copy_from_slice(&u32::to_le_bytes(data));
        std::fs::write(file.path(), bytes).unwrap();
        assert_eq!(wav::read(file.path(), "voice.wav").unwrap().len(), wav::SAMPLE_RATE);
    }
}

#[test]
fn noise_typing_and_a_pause_are_not_speech() {
    let mut samples = synthesize_audio(16000, 20.0, &[], 0.0, 0.02);
    samples[5 * 16000..12 * 16000].fill(0.0);
    let keystroke = synthesize_audio(16000, 0.12, &[], 0.0, 1.0);
    for key in (13 * 16000..18 * 16000).step_by(2500) {
        keystroke.iter().enumerate().for_each(|(index, sample)| {
            samples[key + index] += sample * (-(index as f32) / 400.0).exp()
        });
    }
    assert_eq!(detect_start_times(&quantize_samples(&samples)), [0.0; 0]);
}

#[test]
fn long_speech_is_split_to_fit_the_model_window() {
    let spans: Vec<_> = (0..70).map(|second| (second as f32, second as f32 + 0.8)).collect();
    let samples = quantize_samples(&synthesize_audio(16000, 70.0, &spans, 0.2, 0.001));
    let clips: Vec<_> = silence::detect_utterances(&samples)
        .iter()
        .map(|utterance| utterance.get_clip(&samples).len())
        .collect();
    assert!(clips.iter().all(|&length| length < 26 * wav::SAMPLE_RATE), "{clips:?}");
    assert!(clips.iter().sum::<usize>() >= 69 * wav::SAMPLE_RATE, "{clips:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn speech_is_found_at_any_volume(lengths in prop::collection::vec((10_u8..40, 3_u8..30), 1..4), volume in 0.005_f32..0.4) {
        let mut end = 0.0;
        let spans: Vec<_> = lengths.iter().map(|&(pause, speech)| {
            let start = end + f32::from(pause) / 10.0;
            end = start + f32::from(speech) / 10.0;
            (start, end)
        }).collect();
        let found = detect_start_times(&quantize_samples(&synthesize_audio(16000, end + 1.0, &spans, volume, volume / 4.0)));
        let expected: Vec<f64> = spans.iter().map(|span| (f64::from(span.0) * 10.0).round() / 10.0).collect();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn a_corrupt_header_never_panics(changes in prop::collection::vec((4_usize..44, any::<u8>()), 1..4)) {
        let mut bytes = wav::encode_wav(&[7; 2000]);
        changes.iter().for_each(|&(index, byte)| bytes[index] = byte);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes).unwrap();
        if let Err(error) = wav::read(file.path(), "voice.wav") {
            prop_assert!(error.message.starts_with("voice.wav "));
        }
    }
}
