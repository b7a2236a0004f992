//! Runs Whisper on clips of speech, and translates what is not English.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use e2e_recorder::protocol::{ClipTranscript, read_clip};
use e2e_recorder::wav::SAMPLE_RATE;
use whisper_rs::{
    DtwMode, DtwModelPreset, FullParams, SamplingStrategy, WhisperContext,
    WhisperContextParameters, WhisperState,
};

use crate::Result;
use crate::window::{self, Word};

/// Each worker allocates its own buffers.
const MAX_WORKERS: usize = 2;
const MAX_THREADS: usize = 12;
/// The encoder's positions, 50 to a second. Fewer are faster; too few, and the decoder repeats itself.
const MAX_CONTEXT: usize = 1500;
const MIN_CONTEXT: usize = 768;
const CONTEXT_MARGIN: usize = 96;
/// Below this mean log probability, words are treated as a hallucination caused by noise.
const MIN_LOG_PROBABILITY: f32 = -1.2;
/// The probability needed to switch to another language. An accent alone scores lower.
const MIN_LANGUAGE_PROBABILITY: f32 = 0.5;

pub fn run(model: &Path, clips: &Path, language: Option<&str>, prompt: &str) -> Result {
    if let Some(language) = language.filter(|language| whisper_rs::get_lang_id(language).is_none())
    {
        return Err(format!(
            "Whisper does not know the language `{language}`; use a code such as `en` or `it`"
        )
        .into());
    }
    let mut input = BufReader::new(File::open(clips)?);
    let clips = std::iter::from_fn(|| read_clip(&mut input).transpose())
        .collect::<std::io::Result<Vec<_>>>()?;
    let windows = window::pack_clips(&clips.iter().map(Vec::len).collect::<Vec<_>>());
    let context = load_model(model)?;

    // Parallel windows scale better than threads within one window, which spin while they wait for each other.
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let workers = cores.min(MAX_WORKERS).min(windows.len()).max(1);
    let next = AtomicUsize::new(0);
    let work = || -> Result {
        let mut transcriber = Transcriber {
            context: &context,
            prompt,
            state: context.create_state()?,
            threads: cores / workers,
            language: language.unwrap_or("en"),
            should_detect_language: language.is_none() && context.is_multilingual(),
        };
        while let Some(window) = windows.get(next.fetch_add(1, Ordering::Relaxed)) {
            for (clip, text) in
                window.clone().zip(transcriber.transcribe_clips(&clips[window.clone()])?)
            {
                writeln!(
                    std::io::stdout(),
                    "{}",
                    serde_json::to_string(&ClipTranscript { clip, text })?
                )?;
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().map_err(|_| "Whisper crashed")?)
    })
}

fn load_model(model: &Path) -> Result<WhisperContext> {
    let load_error =
        || format!("{} is not a Whisper model that whisper.cpp can load", model.display());
    let mut header = [0; 40];
    File::open(model)
        .and_then(|mut file| file.read_exact(&mut header))
        .map_err(|_| load_error())?;
    let field = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
    let (vocabulary, encoder_layers, decoder_layers) = (field(1), field(5), field(9));
    // Word times come from the attention heads that follow the audio, which differ from model to model.
    let preset = |model_preset| DtwMode::ModelPreset { model_preset };
    let mut parameters = WhisperContextParameters::default();
    parameters.dtw_parameters.mode = match (vocabulary, encoder_layers, decoder_layers) {
        (51865, 4, 4) => preset(DtwModelPreset::Tiny),
        (51865, 6, 6) => preset(DtwModelPreset::Base),
        (51865, 12, 12) => preset(DtwModelPreset::Small),
        (51865, 24, 24) => preset(DtwModelPreset::Medium),
        (51866, 32, 32) => preset(DtwModelPreset::LargeV3),
        (51866, 32, 4) => preset(DtwModelPreset::LargeV3Turbo),
        (51864, 4, 4) => preset(DtwModelPreset::TinyEn),
        (51864, 6, 6) => preset(DtwModelPreset::BaseEn),
        (51864, 12, 12) => preset(DtwModelPreset::SmallEn),
        (51864, 24, 24) => preset(DtwModelPreset::MediumEn),
        _ => DtwMode::TopMost { n_top: 1 },
    };
    whisper_rs::install_logging_hooks();
    Ok(WhisperContext::new_with_params(model, parameters).map_err(|_| load_error())?)
}

struct Transcriber<'a> {
    context: &'a WhisperContext,
    prompt: &'a str,
    state: WhisperState,
    threads: usize,
    /// The most recently detected language.
    language: &'a str,
    should_detect_language: bool,
}

impl Transcriber<'_> {
    /// The text of each clip.
    fn transcribe_clips(&mut self, clips: &[Vec<i16>]) -> Result<Vec<String>> {
        let samples: Vec<f32> = clips.iter().flat_map(|clip| normalize_volume(clip)).collect();
        // Given only a noise, Whisper would repeat the prompt.
        let prompt = if clips.len() > 1 { self.prompt } else { "" };
        let mut words = self.decode_words(&samples, prompt)?;
        if self.should_detect_language
            && let Some(language) = self.detect_language_change()?
        {
            self.language = language;
            words = self.decode_words(&samples, prompt)?;
        }
        let lengths: Vec<usize> = clips.iter().map(Vec::len).collect();
        let mut texts = Vec::new();
        for (clip, range) in clips.iter().zip(window::assign_words(&words, &lengths)) {
            texts.push(match get_plausible_text(&words[range], clip.len()) {
                Some(text) => text,
                // Whisper sometimes skips a clip or loops on it, and does better with that clip alone.
                None if clips.len() > 1 => {
                    self.transcribe_clips(std::slice::from_ref(clip))?.concat()
                }
                None => String::new(),
            });
        }
        Ok(texts)
    }

    fn decode_words(&mut self, samples: &[f32], prompt: &str) -> Result<Vec<Word>> {
        let positions = (samples.len() * 50 / SAMPLE_RATE + CONTEXT_MARGIN).next_multiple_of(32);
        let mut parameters = FullParams::new(SamplingStrategy::Greedy { best_of: 1 });
        parameters.set_n_threads(self.threads as i32);
        parameters.set_audio_ctx(positions.clamp(MIN_CONTEXT, MAX_CONTEXT) as i32);
        parameters.set_language(Some(self.language));
        parameters.set_translate(self.language != "en");
        parameters.set_initial_prompt(prompt);
        parameters.set_no_context(true);
        parameters.set_no_timestamps(true);
        parameters.set_single_segment(true);
        parameters.set_max_tokens((16 + samples.len() * 8 / SAMPLE_RATE) as i32);
        parameters.set_temperature_inc(0.0);
        parameters.set_print_progress(false);
        self.state.full(parameters, samples)?;

        // A token is timed by its end, and may be part of a word or of a character.
        let (mut words, mut start) = (Vec::<(Vec<u8>, f32, f32)>::new(), 0.0);
        for segment in self.state.as_iter() {
            for token in (0..segment.n_tokens()).filter_map(|index| segment.get_token(index)) {
                let data = token.token_data();
                if data.id >= self.context.token_eot() {
                    continue;
                }
                let (bytes, end) = (token.to_bytes()?, (data.t_dtw as f32 / 100.0).max(start));
                match words.last_mut() {
                    Some(word) if !bytes.starts_with(b" ") => word.0.extend(bytes),
                    _ => words.push((bytes.to_vec(), (start + end) / 2.0, data.plog)),
                }
                start = end;
            }
        }
        let word = |(bytes, seconds, log_probability): (Vec<u8>, _, _)| Word {
            text: String::from_utf8_lossy(&bytes).into_owned(),
            seconds,
            log_probability,
        };
        Ok(words.into_iter().map(word).collect())
    }

    /// Detects the language of the audio just encoded, for one token. Whisper's own detection would encode it again.
    fn detect_language_change(&mut self) -> Result<Option<&'static str>> {
        self.state.decode(&[self.context.token_sot()], 0, self.threads)?;
        let languages =
            self.context.token_lang(0) as usize..self.context.token_translate() as usize;
        let logits = &self.state.get_logits()?[languages];
        let (id, best) = logits
            .iter()
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(b.1))
            .ok_or("the model has no languages")?;
        let probability = 1.0 / logits.iter().map(|logit| (logit - best).exp()).sum::<f32>();
        let language = whisper_rs::get_lang_str(id as i32);
        Ok(language.filter(|&language| {
            language != self.language && probability > MIN_LANGUAGE_PROBABILITY
        }))
    }
}

/// Scales `clip` to the level that Whisper was trained on.
fn normalize_volume(clip: &[i16]) -> impl Iterator<Item = f32> {
    let peak = clip.iter().map(|sample| sample.unsigned_abs()).max().unwrap_or(0).max(1);
    clip.iter().map(move |&sample| f32::from(sample) / f32::from(peak) * 0.7)
}

/// The text of `words`. `None` if they are empty, have low confidence, or are too many for `samples`.
fn get_plausible_text(words: &[Word], samples: usize) -> Option<String> {
    let confidence =
        words.iter().map(|word| word.log_probability).sum::<f32>() / words.len() as f32;
    let word_count_range = 1..=2 + samples * 5 / SAMPLE_RATE;
    (word_count_range.contains(&words.len()) && confidence > MIN_LOG_PROBABILITY)
        .then(|| words.iter().map(|word| &*word.text).collect())
}
