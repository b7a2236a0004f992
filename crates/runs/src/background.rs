//! Runs that outlive the command which started them.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use e2e_core::{Error, Result, fs, process};
use e2e_project::Project;

use crate::{Phase, Record, Run};

const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// In a run's directory. Unlike a signal, a file cannot reach another process that reuses the run's pid.
const STOP_FILE: &str = "stop";

/// Spawns `command` with the id of a new run, and returns once that run's record exists.
pub fn start_run(project: &Project, command: impl FnOnce(&str) -> Command) -> Result<Record> {
    let id = Run::new_id();
    let mut command = command(&id);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // In its own process group, it does not receive the terminal's Ctrl-C.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    e2e_core::process::log_start(&command);
    let mut child = command
        .spawn()
        .map_err(|error| Error::environment(format!("cannot start a background run: {error}")))?;
    loop {
        let has_ended = !matches!(child.try_wait(), Ok(None));
        match Record::find_or_latest(project, Some(&id)) {
            Ok(record) => {
                // A long-lived caller must not be left with a zombie.
                std::thread::spawn(move || child.wait());
                return Ok(record);
            }
            Err(_) if has_ended => {
                return Err(Error::environment("the background run exited during startup")
                    .hint("Run it without --background to see why."));
            }
            Err(_) => std::thread::sleep(POLL_INTERVAL),
        }
    }
}

/// Blocks until the run ends, and returns its record.
pub fn wait_for_run(project: &Project, mut record: Record) -> Result<Record> {
    while record.phase != Phase::Done && !process::is_interrupted() {
        std::thread::sleep(POLL_INTERVAL * 8);
        record = Record::find_or_latest(project, Some(&record.id))?;
    }
    Ok(record)
}

/// Interrupts a run as Ctrl-C does, and returns its record once it has ended.
pub fn stop_run(project: &Project, record: Record) -> Result<Record> {
    if record.phase != Phase::Done {
        fs::write(&record.get_directory(project).join(STOP_FILE), "")?;
    }
    wait_for_run(project, record)
}

/// Lets [`stop_run`] end this process while the run lasts.
pub(crate) fn listen_for_stop(project: &Project, run: &Arc<Run>) {
    let (file, run) =
        (run.lock_record().get_directory(project).join(STOP_FILE), Arc::downgrade(run));
    std::thread::spawn(move || {
        while let Some(run) = run.upgrade().filter(|run| run.lock_record().phase != Phase::Done) {
            if file.exists() {
                // The main thread is blocked on the project's lock, and cannot record the interruption.
                if run.lock_record().phase == Phase::Waiting {
                    let _ = run.record_completion(Some(&Error::interrupted()));
                }
                process::terminate_all();
            }
            drop(run);
            std::thread::sleep(POLL_INTERVAL * 8);
        }
    });
}
