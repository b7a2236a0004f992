//! The protocol between `e2e-ai` and `e2e-ai-audio`. The latter responds with one JSON value per line.

use std::io::{self, BufRead, Write};

use serde::{Deserialize, Serialize};

/// A line on the standard input of `e2e-ai-audio capture`. Closing that input ends the recording.
pub const PAUSE: &str = "pause";
pub const RESUME: &str = "resume";

/// From `e2e-ai-audio capture`, several times a second.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Level {
    /// The length of the wav so far.
    pub seconds: f64,
    /// The loudest sample since the last report, from 0 to 1.
    pub peak: f32,
}

/// From `e2e-ai-audio whisper`, once for each clip, in any order.
#[derive(Debug, Serialize, Deserialize)]
pub struct ClipTranscript {
    pub clip: usize,
    pub text: String,
}

/// The file that `e2e-ai-audio whisper` reads is a series of these: a length, then 16 kHz samples.
pub fn write_clip(out: &mut impl Write, samples: &[i16]) -> io::Result<()> {
    out.write_all(&(samples.len() as u32).to_le_bytes())?;
    out.write_all(&samples.iter().flat_map(|sample| sample.to_le_bytes()).collect::<Vec<_>>())
}

pub fn read_clip(input: &mut impl BufRead) -> io::Result<Option<Vec<i16>>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_le_bytes(length) as usize * 2];
    input.read_exact(&mut bytes)?;
    Ok(Some(bytes.as_chunks().0.iter().map(|&sample| i16::from_le_bytes(sample)).collect()))
}
