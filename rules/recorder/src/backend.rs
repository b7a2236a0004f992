//! Transcribes a wav file to segments, locally or through OpenAI.

use e2e_clients::llm::{Provider, Service};
use e2e_core::Result;
use e2e_engine::Job;
use e2e_project::Project;

use crate::audio_process::Whisper;
use crate::model::{DEFAULT_HUB_URL, ModelStore};
use crate::statements::Statement;
use crate::transcript::{self, TranscriptSegment};
use crate::{audio_process, hosted, silence, wav};

const DEFAULT_MODEL: &str = "base";
/// Whisper treats its prompt as the preceding speech, and continues in that style and vocabulary.
const STYLE_PROMPT: &str =
    "I click a button. I type in a field. Check that the page shows the result.";
const MAX_PROMPTED_LABELS: usize = 24;
/// A shorter sound with no words in it is a click or a cough.
const MIN_SENTENCE_SECONDS: f64 = 1.0;

pub struct Transcription {
    pub segments: Vec<TranscriptSegment>,
    /// The number of requests to a hosted model.
    pub request_count: u32,
    pub warnings: Vec<String>,
}

pub enum SpeechBackend {
    Local { model: String },
    Hosted(hosted::Transcriber),
}

impl SpeechBackend {
    pub fn from_config(project: &Project, service: Option<&Service>) -> Self {
        let voice = &project.config.voice;
        // A server that needs no key is a local language model, which does not support audio.
        let can_transcribe = |service: &Service| {
            service.provider == Provider::OpenAi && (service.key.is_some() || service.is_hosted())
        };
        match service.cloned().filter(can_transcribe).filter(|_| !voice.local) {
            Some(service) => {
                let model =
                    voice.hosted_model.clone().unwrap_or_else(|| hosted::DEFAULT_MODEL.into());
                Self::Hosted(hosted::Transcriber { service, model })
            }
            None => Self::Local {
                model: project
                    .env
                    .get("E2E_AI_WHISPER_MODEL")
                    .or(voice.model.clone())
                    .unwrap_or_else(|| DEFAULT_MODEL.into()),
            },
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Local { model } => format!("Whisper {model}"),
            Self::Hosted(transcriber) => transcriber.model.clone(),
        }
    }

    pub fn transcribe_wav(
        &self,
        project: &Project,
        job: &Job,
        wav: &str,
        statements: &[Statement],
    ) -> Result<Transcription> {
        let samples = wav::read(&project.root.join(wav), wav)?;
        let utterances = silence::detect_utterances(&samples);
        let clips: Vec<&[i16]> =
            utterances.iter().map(|utterance| utterance.get_clip(&samples)).collect();
        let progress =
            |done: usize| job.report_progress(&format!("{done} of {} clips", clips.len()));
        let (texts, request_count) = match self {
            _ if clips.is_empty() => (Vec::new(), 0),
            Self::Hosted(transcriber) => {
                (transcriber.transcribe_clips(&clips, &progress)?, clips.len() as u32)
            }
            Self::Local { model } => {
                // Fail before downloading the model if the executable is missing.
                audio_process::build_command()?;
                let hub = project.env.get("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_HUB_URL.into());
                let model =
                    ModelStore { cache: project.get_user_cache_directory(), hub_url: hub, job }
                        .get(model)?;
                let whisper = Whisper {
                    model: &model,
                    language: project.config.voice.language.as_deref(),
                    prompt: &build_prompt(statements),
                };
                (whisper.transcribe_clips(&clips, &job.create_temp_directory()?, &progress)?, 0)
            }
        };
        let untranscribed =
            utterances.iter().zip(&texts).filter(|(_, text)| text.trim().is_empty());
        let untranscribed = untranscribed
            .map(|(utterance, _)| utterance.seconds())
            .filter(|seconds| seconds.end - seconds.start >= MIN_SENTENCE_SECONDS);
        let warning = |seconds: std::ops::Range<f64>| {
            format!(
                "no speech was recognized from {:.0} s to {:.0} s of {wav}. If you spoke there, add the text to the transcript.",
                seconds.start, seconds.end
            )
        };
        Ok(Transcription {
            segments: transcript::build_segments(&utterances, &texts),
            request_count,
            warnings: untranscribed.map(warning).collect(),
        })
    }
}

/// Includes the labels of the controls used, since recognizing them matters most. Typed text is excluded.
fn build_prompt(statements: &[Statement]) -> String {
    let mut labels = Vec::new();
    for label in statements.iter().flat_map(Statement::labels) {
        if labels.len() < MAX_PROMPTED_LABELS && !labels.contains(&label) {
            labels.push(label);
        }
    }
    labels.into_iter().map(|label| format!("{label}. ")).chain([STYLE_PROMPT.to_owned()]).collect()
}
