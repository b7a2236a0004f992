//! Runs codegen and the microphone concurrently for one recording, and timestamps each action as it appears.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use e2e_core::process::{self, ProcessOutput};
use e2e_core::{Error, Result, fs};

use crate::meter::Meter;
use crate::microphone::Microphone;
use crate::timeline::Timeline;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct OutputFiles<'a> {
    /// The output file of `codegen`.
    pub code: &'a Path,
    pub times: &'a Path,
    pub voice: Option<&'a Path>,
}

/// Runs `codegen` until its browser is closed. All three files are usable at every moment.
#[expect(clippy::disallowed_methods, reason = "a capture is never cached")]
pub fn run_recording(
    codegen: &mut Command,
    files: &OutputFiles,
    notify: &dyn Fn(&str),
) -> Result<ProcessOutput> {
    let format_error = |error: Error| {
        format!("{}. {}", error.message.trim_end_matches('.'), error.hint.unwrap_or_default())
    };
    let mut microphone = None;
    if let Some(wav) = files.voice {
        match Microphone::start_capture(wav) {
            Ok(started) => microphone = Some(started),
            Err(error) => {
                fs::remove(wav)?;
                notify(
                    format!(
                        "No microphone, so this recording has no voice: {}",
                        format_error(error)
                    )
                    .trim_end(),
                );
            }
        }
    }
    notify(match microphone {
        Some(_) => {
            "Recording. Say what you do and what should happen, and close the browser to finish."
        }
        None => "Recording. Close the browser to finish.",
    });

    let started = Instant::now();
    let mut meter = microphone.is_some().then(Meter::new);
    let (mut timeline, mut previous_source) = (Timeline::default(), String::new());
    let mut write_error = None;
    let finished = std::thread::scope(|scope| {
        let running = scope.spawn(|| process::run(codegen, |_| {}));
        loop {
            let is_finished = running.is_finished();
            if let Some(Err(error)) = microphone.as_mut().map(Microphone::poll_levels) {
                meter = None;
                notify(
                    format!(
                        "The microphone failed, and the recording continues without voice: {}",
                        format_error(error)
                    )
                    .trim_end(),
                );
            }
            let now = microphone
                .as_ref()
                .map_or_else(|| started.elapsed().as_secs_f64(), Microphone::get_position);
            if let Some(source) =
                std::fs::read_to_string(files.code).ok().filter(|source| *source != previous_source)
            {
                timeline.update_from_source(&source, now);
                write_error = fs::write(files.times, timeline.to_json()).err();
                previous_source = source;
            }
            if is_finished {
                break running.join().expect("running a process does not panic");
            }
            match meter.as_mut().zip(microphone.as_mut()) {
                Some((meter, microphone)) => {
                    meter.render_status(
                        now,
                        microphone.peak(),
                        microphone.is_paused,
                        timeline.action_count(),
                    );
                    if meter.poll_pause_key(POLL_INTERVAL) {
                        microphone.toggle_pause();
                    }
                }
                None => std::thread::sleep(POLL_INTERVAL),
            }
        }
    });
    drop(meter);
    if microphone.is_some_and(|microphone| microphone.max_peak == 0.0) {
        notify(
            "The microphone captured only silence. Check that it is not muted, and that this terminal may use it.",
        );
    }
    write_error.map_or(finished, Err)
}
