//! A run in progress.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use e2e_core::{Error, ErrorKind, Result};
use e2e_playwright::launch::Observer;
use e2e_playwright::report::Report;
use e2e_project::secrets::Redactor;
use e2e_project::{Project, Store};

use crate::record::{self, EVENTS, LOG, Phase, Record};

/// How many runs are retained, and how many of those keep their traces.
const MAX_RETAINED_RUNS: usize = 30;
const MAX_RUNS_WITH_FILES: usize = 10;

#[derive(Debug)]
pub struct Run {
    project: Arc<Project>,
    record: Mutex<Record>,
    log: File,
    _lock: File,
}

impl Run {
    /// Ids sort by time.
    pub fn new_id() -> String {
        format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%3f"), std::process::id())
    }

    pub fn create_locked(project: &Arc<Project>, suite: &str, id: String) -> Result<Arc<Self>> {
        e2e_core::check_key(&id)?;
        prune_runs(project);
        let started_at = record::get_current_millis();
        let record = Record {
            version: record::VERSION,
            id,
            suite: suite.to_owned(),
            pid: std::process::id(),
            started_at,
            ..Record::default()
        };
        let directory = record.get_directory(project);
        Store::RUNS.prepare_path(project)?;
        let create = || {
            std::fs::create_dir_all(&directory)?;
            let open = |name| File::options().create(true).append(true).open(directory.join(name));
            let lock = open("lock")?;
            lock.lock()?;
            Ok::<_, std::io::Error>((open(LOG)?, lock))
        };
        let (log, _lock) = create().map_err(|error| Error::io("create", &directory, error))?;
        record.write_file(project)?;
        let run =
            Arc::new(Self { project: project.clone(), record: Mutex::new(record), log, _lock });
        crate::background::listen_for_stop(project, &run);
        Ok(run)
    }

    pub fn lock_record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().expect("the mutex is not poisoned")
    }

    pub fn set_phase(&self, phase: Phase) -> Result<()> {
        let mut record = self.lock_record();
        record.phase = phase;
        record.write_file(&self.project)
    }

    /// Does nothing to a run that has ended.
    pub fn record_completion(&self, error: Option<&Error>) -> Result<()> {
        let mut record = self.lock_record();
        if record.phase == Phase::Done {
            return Ok(());
        }
        match error {
            Some(error) if error.kind == ErrorKind::Interrupted => {
                record.record_abort(&self.project, "it was interrupted")?
            }
            Some(error)
                if record.tests.is_empty()
                    && record.errors.is_empty()
                    && record.abort_reason.is_none() =>
            {
                self.on_line(&format!("error: {error}"));
                record.startup_error = Some(error.message.clone());
            }
            _ => {}
        }
        record.finalize_at(&self.project, record::get_current_millis())
    }
}

impl Observer for Run {
    fn events_file(&self) -> PathBuf {
        self.lock_record().get_directory(&self.project).join(EVENTS)
    }

    fn on_line(&self, line: &str) {
        // A failed log write must not fail the run.
        let _ = (&self.log).write_all(format!("{line}\n").as_bytes());
    }

    fn redact_log(&self, redactor: &Redactor) {
        self.lock_record().redact_log(&self.project, redactor);
    }

    fn on_report(&self, report: &Report) -> Result<()> {
        let mut record = self.lock_record();
        record.add_report(&self.project, report)?;
        record.write_file(&self.project)
    }
}

/// Deletes old runs. Also recovers runs whose process died, while their traces still exist.
fn prune_runs(project: &Project) {
    for (age, id) in Record::list_ids(project).iter().enumerate() {
        let directory = Store::RUNS.get_path(project).join(id);
        let is_live =
            || Record::load_by_id(project, id).is_ok_and(|record| record.phase != Phase::Done);
        let expired = match age + 1 {
            MAX_RETAINED_RUNS.. => Some(directory.clone()),
            MAX_RUNS_WITH_FILES.. => Some(directory.join("files")).filter(|files| files.exists()),
            _ => None,
        };
        if (expired.is_some() || directory.join(EVENTS).exists())
            && !is_live()
            && let Some(Err(error)) = expired.map(std::fs::remove_dir_all)
        {
            tracing::warn!(?directory, %error, "cannot delete an expired run");
        }
    }
}
