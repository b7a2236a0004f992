//! The terminal during a recording: a level meter, and the key that pauses.

use std::io::{IsTerminal, stderr, stdin};
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};
use crossterm::terminal;
use indicatif::{ProgressBar, ProgressStyle};

/// The meter runs from this many decibels below full scale.
const RANGE_DB: f32 = 60.0;

pub struct Meter {
    bar: ProgressBar,
    is_raw_mode: bool,
}

impl Meter {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{prefix} [{bar:20.green}] {wide_msg}").expect("valid");
        let bar = ProgressBar::new(RANGE_DB as u64).with_style(style.progress_chars("## "));
        let is_raw_mode =
            stdin().is_terminal() && stderr().is_terminal() && terminal::enable_raw_mode().is_ok();
        Self { bar, is_raw_mode }
    }

    pub fn render_status(&self, seconds: f64, peak: f32, is_paused: bool, action_count: usize) {
        let (state, key) = if is_paused {
            ("Paused   ", "R resumes")
        } else {
            ("Recording", "R pauses the microphone")
        };
        self.bar.set_prefix(format!(
            "{state} {:02}:{:02}",
            seconds as u64 / 60,
            seconds as u64 % 60
        ));
        self.bar.set_message(format!(
            "{action_count} action{}. {key}.",
            if action_count == 1 { "" } else { "s" }
        ));
        self.bar.set_position((RANGE_DB + 20.0 * peak.log10()).max(0.0) as u64);
    }

    /// Waits up to `timeout` for a key, and returns whether it was R.
    pub fn poll_pause_key(&mut self, timeout: Duration) -> bool {
        if !self.is_raw_mode {
            std::thread::sleep(timeout);
            return false;
        }
        match event::poll(timeout).and_then(|is_ready| is_ready.then(event::read).transpose()) {
            Ok(Some(Event::Key(key))) if key.kind == KeyEventKind::Press => {
                if key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL) {
                    // Raw mode turned the signal into a key.
                    self.disable_raw_mode();
                    #[cfg(unix)]
                    nix::sys::signal::raise(nix::sys::signal::Signal::SIGINT).ok();
                }
                return matches!(key.code, KeyCode::Char('r' | 'R'));
            }
            Ok(_) => {}
            Err(_) => self.disable_raw_mode(),
        }
        false
    }

    fn disable_raw_mode(&mut self) {
        if std::mem::take(&mut self.is_raw_mode) {
            terminal::disable_raw_mode().ok();
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        self.disable_raw_mode();
    }
}
