//! Relays Playwright's output with typed passwords masked.
//!
//! Only a test's trace shows which values are passwords, and it is written when the test ends. So each
//! line is buffered until the tests that were running when it was printed have ended.

#![expect(clippy::disallowed_methods, reason = "it reads the runner's own output")]

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use e2e_core::{Result, process};
use e2e_project::Project;
use e2e_project::secrets::Redactor;

use crate::launch::{Event, Launch};
use crate::passwords::EnteredPasswords;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct OutputRelay<'p> {
    project: &'p Project,
    events_file: PathBuf,
    events_offset: u64,
    /// For each running test, the number of lines that preceded its start.
    running: HashMap<String, usize>,
    buffered: VecDeque<String>,
    relayed_count: usize,
    pub passwords: EnteredPasswords,
    /// Masks the project's secrets and every value in `passwords`.
    pub redactor: Redactor,
}

impl<'p> OutputRelay<'p> {
    pub fn new(project: &'p Project, events_file: &Path, redactor: Redactor) -> Self {
        Self {
            project,
            events_file: events_file.to_owned(),
            // One run's invocations share the file.
            events_offset: events_file.metadata().map_or(0, |metadata| metadata.len()),
            running: HashMap::new(),
            buffered: VecDeque::new(),
            relayed_count: 0,
            passwords: EnteredPasswords::default(),
            redactor,
        }
    }

    /// As [`Launch::run`].
    pub fn run_command(
        &mut self,
        launch: &Launch,
        command: &mut Command,
        on_line: &dyn Fn(&str),
    ) -> Result<process::ProcessOutput> {
        let relay_line = |line: &str| {
            launch.observer.iter().for_each(|observer| observer.on_line(line));
            on_line(line);
        };
        command.env("E2E_AI_EVENTS", &self.events_file);
        let unobserved = Launch { observer: None, ..launch.clone() };
        let (known_secrets, (sender, receiver)) = (self.redactor.clone(), mpsc::channel());
        let output = std::thread::scope(|scope| {
            let child = scope.spawn(move || {
                unobserved.run(command, &known_secrets, &|line| drop(sender.send(line.to_owned())))
            });
            loop {
                let received = receiver.recv_timeout(POLL_INTERVAL);
                let has_exited = received == Err(RecvTimeoutError::Disconnected);
                // Events are read after the lines, so a line's test is known to have begun.
                let lines: Vec<String> = received.into_iter().chain(receiver.try_iter()).collect();
                self.read_events();
                self.buffered.extend(lines);
                if has_exited {
                    break child.join().expect("the supervisor does not panic");
                }
                self.flush_lines(&relay_line);
            }
        });
        self.running.clear();
        self.flush_lines(&relay_line);
        // A line may have been relayed before any test typed the password in it.
        launch.observer.iter().for_each(|observer| observer.redact_log(&self.redactor));
        output
    }

    fn read_events(&mut self) {
        let mut bytes = Vec::new();
        // The file exists from the first event on.
        let _ = File::open(&self.events_file).and_then(|mut file| {
            file.seek(SeekFrom::Start(self.events_offset))?;
            file.read_to_end(&mut bytes)
        });
        let complete_length = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |it| it + 1);
        self.events_offset += complete_length as u64;
        for event in Event::parse_lines(&bytes[..complete_length]) {
            if event.is_running {
                self.running.insert(event.id, self.relayed_count + self.buffered.len());
            } else if self.running.remove(&event.id).is_some() {
                for test in event.parse_tests(&self.project.root, &Redactor::default()) {
                    let added = self.passwords.add_test(self.project, &test);
                    self.redactor = std::mem::take(&mut self.redactor).with_secrets(added);
                }
            }
        }
    }

    fn flush_lines(&mut self, relay_line: &dyn Fn(&str)) {
        let limit = self.running.values().min().map_or(usize::MAX, |count| *count);
        while self.relayed_count < limit
            && let Some(line) = self.buffered.pop_front()
        {
            self.relayed_count += 1;
            relay_line(&self.redactor.redact_text(&line));
        }
    }
}
