//! The microphone capture process, and the current position in its wav file.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use e2e_core::{Error, Result};

use crate::audio_process;
use crate::protocol::{Level, PAUSE, RESUME};

const START_TIMEOUT: Duration = Duration::from_secs(10);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Microphone {
    child: Child,
    levels: Receiver<(Instant, Level)>,
    stderr_reader: Option<JoinHandle<String>>,
    latest: (Instant, Level),
    pub max_peak: f32,
    pub is_paused: bool,
}

impl Microphone {
    /// Returns once the first level report arrives.
    pub fn start_capture(wav: &Path) -> Result<Self> {
        let mut command = audio_process::build_command()?;
        command
            .arg("capture")
            .arg(wav)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // Ctrl-C must not reach it. It finishes the file when its input closes, also if this process is killed.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child =
            command.spawn().map_err(|error| Error::io("run", command.get_program(), error))?;

        let (sender, levels) = mpsc::channel();
        let reports =
            BufReader::new(child.stdout.take().expect("piped")).lines().map_while(Result::ok);
        let mut reports = reports.filter_map(|line| serde_json::from_str(&line).ok());
        std::thread::spawn(move || {
            reports.try_for_each(|level| sender.send((Instant::now(), level)))
        });
        let stderr_lines =
            BufReader::new(child.stderr.take().expect("piped")).lines().map_while(Result::ok);
        let stderr_reader =
            Some(std::thread::spawn(move || stderr_lines.last().unwrap_or_default()));

        let first = levels.recv_timeout(START_TIMEOUT);
        let latest = first.unwrap_or((Instant::now(), Level::default()));
        let mut microphone =
            Self { child, levels, stderr_reader, latest, max_peak: 0.0, is_paused: false };
        match first {
            Ok(_) => Ok(microphone),
            Err(RecvTimeoutError::Timeout) => {
                Err(Error::environment("the input device produces no audio"))
            }
            Err(RecvTimeoutError::Disconnected) => Err(microphone.wait_for_error()),
        }
    }

    /// Reads the pending level reports. Fails once if the capture process has exited.
    pub fn poll_levels(&mut self) -> Result<()> {
        loop {
            match self.levels.try_recv() {
                Ok(report) => {
                    (self.latest, self.max_peak) = (report, self.max_peak.max(report.1.peak))
                }
                Err(TryRecvError::Disconnected) if self.stderr_reader.is_some() => {
                    return Err(self.wait_for_error());
                }
                Err(_) => return Ok(()),
            }
        }
    }

    fn wait_for_error(&mut self) -> Error {
        let last_line =
            self.stderr_reader.take().and_then(|reader| reader.join().ok()).unwrap_or_default();
        self.child.wait().map_or_else(
            |error| Error::environment(error.to_string()),
            |status| audio_process::build_exit_error(status, &last_line),
        )
    }

    /// The current position in the wav, in seconds. It follows the file's length, so drift and dropped samples cancel.
    pub fn get_position(&self) -> f64 {
        self.latest.1.seconds + self.latest.0.elapsed().as_secs_f64()
    }

    pub fn peak(&self) -> f32 {
        self.latest.1.peak
    }

    pub fn toggle_pause(&mut self) {
        self.is_paused = !self.is_paused;
        if let Some(input) = &mut self.child.stdin {
            // If the process has exited, `poll_levels` reports it.
            writeln!(input, "{}", if self.is_paused { PAUSE } else { RESUME }).ok();
        }
    }
}

impl Drop for Microphone {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        while self.levels.recv_timeout(STOP_TIMEOUT).is_ok() {}
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
