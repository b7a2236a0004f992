//! The `e2e-ai-audio` executable. It contains the code that needs a native library, and no policy: `e2e-ai` starts it,
//! and decides what is recorded and which clips are transcribed.

mod capture;
mod whisper;
mod window;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The microphone and Whisper for e2e-ai, which runs this program itself.
#[derive(Parser)]
#[command(name = "e2e-ai-audio", version)]
enum Command {
    /// Record the default microphone until standard input closes
    Capture { wav: PathBuf },
    /// Turn a file of clips into English text
    Whisper {
        model: PathBuf,
        clips: PathBuf,
        /// The language spoken, such as `it`; detected if absent
        #[arg(long)]
        language: Option<String>,
        /// Text in the style and vocabulary to expect
        #[arg(long, default_value = "")]
        prompt: String,
    },
}

pub fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Capture { wav } => capture::run(&wav),
        Command::Whisper { model, clips, language, prompt } => {
            whisper::run(&model, &clips, language.as_deref(), &prompt)
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
