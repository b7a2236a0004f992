//! Records narration alongside Playwright's codegen, transcribes it, and aligns it with the recorded actions.
//!
//! The microphone and Whisper need native libraries, so they run in a second executable, `e2e-ai-audio`.

mod align;
pub mod audio_process;
mod backend;
mod ggml;
mod hosted;
mod meter;
mod microphone;
mod model;
pub mod protocol;
mod record;
mod recording_loop;
pub mod recording_session;
pub mod silence;
pub mod statements;
pub mod timeline;
mod transcribe;
pub mod transcript;
pub mod wav;

use std::sync::Arc;

use e2e_clients::agents::Agents;
use e2e_engine::NamedActions;
use e2e_project::Project;
pub use record::RecordOptions;

/// `standalone_wav` is the file for `transcribe-file`, relative to the root.
pub fn create_actions(
    project: &Arc<Project>,
    agents: &Agents,
    options: RecordOptions,
    standalone_wav: Option<String>,
) -> NamedActions {
    let (project, service) = (|| project.clone(), agents.models().map(|it| it.service().clone()));
    vec![
        ("record", Arc::new(record::Record { project: project(), options })),
        (
            "transcribe",
            Arc::new(transcribe::Transcribe { project: project(), service, standalone_wav }),
        ),
        ("annotate", Arc::new(transcribe::Annotate { project: project() })),
    ]
}
