//! The `transcribe` rule converts a recording's wav to a transcript, and `annotate` inserts the segments into a
//! copy of the recording. Both files are named after the recording, and the user may edit them.

use std::collections::BTreeMap;
use std::sync::Arc;

use e2e_clients::llm::Service;
use e2e_core::{Digest, Error, Result, fs};
use e2e_engine::{Action, ActionResult, Job};
use e2e_project::{Project, ignores};

use crate::backend::{SpeechBackend, Transcription};
use crate::recording_session::{self, RecordingSession};
use crate::statements;
use crate::timeline::Timeline;
use crate::transcript::{self, TranscriptSegment};

const CODE_INPUT: &str = "record.code";

pub struct Transcribe {
    pub project: Arc<Project>,

    /// The selected provider, if any.
    pub service: Option<Service>,
    /// A wav that belongs to no recording, relative to the root.
    pub standalone_wav: Option<String>,
}

impl Action for Transcribe {
    fn get_recipe(&self) -> BTreeMap<String, String> {
        let backend = SpeechBackend::from_config(&self.project, self.service.as_ref());
        let language = self
            .project
            .config
            .voice
            .language
            .clone()
            .map(|language| ("language".into(), language));
        let wav = self.standalone_wav.clone().map(|wav| ("wav".into(), wav));
        [("model".into(), backend.name())].into_iter().chain(language).chain(wav).collect()
    }

    fn is_enabled(&self) -> bool {
        self.project.config.voice.enabled
    }

    fn run(&self, job: &Job) -> Result<ActionResult> {
        let recording = job.get_input_path(CODE_INPUT).map(RecordingSession::from_code_path);
        let Some(wav) = recording
            .as_ref()
            .map_or(self.standalone_wav.clone(), |recording| recording.find_voice(&job.root))
        else {
            return Ok(ActionResult {
                summary: Some("this recording has no voice".into()),
                ..ActionResult::default()
            });
        };
        let json = recording.map_or_else(
            || recording_session::get_transcript_path(&self.project, &wav),
            |recording| recording.resolve_transcript_path(&self.project),
        );
        let mut result = ActionResult::default();
        let json_file = job.open_editable_file(&json)?;

        let backend = SpeechBackend::from_config(&self.project, self.service.as_ref());
        let audio = job.add_dependency(&wav)?.map(|digest| digest.to_string()).unwrap_or_default();
        let source = format!(
            "{audio} {} {}",
            backend.name(),
            self.project.config.voice.language.as_deref().unwrap_or_default()
        );
        let is_outdated = match json_file.get_source() {
            _ if job.is_forced || !json_file.exists() => true,
            Some(before) if !before.starts_with(&audio) => true,
            // A change of model never overwrites the user's edits.
            Some(before) => before != source && !json_file.is_edited(),
            None => false,
        };
        if is_outdated {
            let statements = statements::parse(&job.read_text(CODE_INPUT)?.unwrap_or_default());
            let Transcription { segments, request_count, warnings } =
                backend.transcribe_wav(&self.project, job, &wav, &statements)?;
            result.model_calls = request_count;
            result.warnings.extend(warnings);
            if json.starts_with(&self.project.config.paths.transcripts) {
                ignores::protect_transcripts(&self.project)?;
            }
            result.warnings.extend(json_file.write(&transcript::to_json(&segments), source)?);
        }

        let segments = read_transcript(job, &json)?.ok_or_else(|| {
            Error::failed(format!("{json} was removed while the step was running"))
        })?;
        let table = format!("{}.md", &json[..json.len() - ".json".len()]);
        result.warnings.extend(
            job.open_editable_file(&table)?
                .write_unless_edited(&transcript::to_markdown(&segments))?,
        );
        if segments.is_empty() {
            result.warnings.push(format!("no speech was found in {wav}. If you spoke, check that the microphone is not muted."));
        }
        result.summary = Some(format_segment_count(&segments));
        result.files = vec![json.clone(), table];
        Ok(result.with_output(
            "out",
            format_file_reference(&json, transcript::to_json(&segments).as_bytes()),
        ))
    }
}

pub struct Annotate {
    pub project: Arc<Project>,
}

impl Action for Annotate {
    /// Has no output for a recording with no narration.
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let (path, bytes) = job.read_required_file(CODE_INPUT)?;
        let recording = RecordingSession::from_code_path(path);
        let segments = read_transcript(job, &recording.resolve_transcript_path(&self.project))?
            .unwrap_or_default();
        let (copy, mut result) = (recording.annotated_path(), ActionResult::default());
        let copy_file = job.open_editable_file(&copy)?;
        if !segments.is_empty() {
            let times = job.read(&recording.times_path())?.map(|bytes| {
                Timeline::parse(
                    &fs::decode_text(bytes, &recording.times_path())?,
                    &recording.times_path(),
                )
            });
            let annotated = transcript::annotate_source(
                &fs::decode_text(bytes, path)?,
                &segments,
                times.transpose()?.as_ref(),
            );
            result.warnings.extend(copy_file.write_unless_edited(&annotated)?);
        } else {
            copy_file.remove_unless_edited()?;
        }
        let is_transcribed =
            job.root.join(recording.resolve_transcript_path(&self.project)).exists();
        if let Some(wav) = recording
            .find_voice(&job.root)
            .filter(|_| !is_transcribed && self.project.config.voice.enabled)
        {
            result.warnings.push(format!("{wav} is ignored, since it has no transcript yet. Run `e2e-ai transcribe --key {}`.", job.key()));
        }
        Ok(match job.read(&copy)? {
            Some(annotated) => ActionResult { files: vec![copy.clone()], ..result }
                .with_output("out", format_file_reference(&copy, &annotated)),
            None => ActionResult { summary: Some("no narration".into()), ..result },
        })
    }
}

/// The file's path and digest, one per line. `content` can contain passwords, so it is not cached.
fn format_file_reference(path: &str, content: &[u8]) -> String {
    format!("{path}\n{}\n", Digest::hash_content(content))
}

fn read_transcript(job: &Job, json: &str) -> Result<Option<Vec<TranscriptSegment>>> {
    job.read(json)?.map(|bytes| transcript::parse(&fs::decode_text(bytes, json)?, json)).transpose()
}

fn format_segment_count(segments: &[TranscriptSegment]) -> String {
    format!("{} segment{}", segments.len(), if segments.len() == 1 { "" } else { "s" })
}
