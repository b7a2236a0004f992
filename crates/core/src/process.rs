//! Child processes and Ctrl-C. Each child leads a process group, so that terminating it terminates its descendants.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once, OnceLock, mpsc};
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

/// How long children get to clean up after Ctrl-C.
const GRACE_PERIOD: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_BUFFERED_LINES: usize = 200;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// Replaces [`ErrorKind::Interrupted`] as the exit status of a process that an interrupt terminates.
pub static INTERRUPT_ERROR_KIND: OnceLock<ErrorKind> = OnceLock::new();
static GROUPS: Mutex<Vec<u32>> = Mutex::new(Vec::new());

pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::SeqCst)
}

#[derive(Debug)]
pub struct ProcessOutput {
    pub status: ExitStatus,
    /// The process was terminated at its deadline.
    pub is_timed_out: bool,
    lines: VecDeque<String>,
}

impl ProcessOutput {
    /// The last lines of stdout and stderr together.
    pub fn get_last_lines(&self, count: usize) -> String {
        let lines = self.lines.iter().skip(self.lines.len().saturating_sub(count));
        lines.map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}

/// Runs `command` to completion, passing each line of its stdout and stderr to `on_line`.
pub fn run(command: &mut Command, on_line: impl FnMut(&str)) -> Result<ProcessOutput> {
    run_until(command, None, on_line)
}

/// As [`run`]. At the deadline the child is terminated as on Ctrl-C.
pub fn run_until(
    command: &mut Command,
    deadline: Option<Instant>,
    on_line: impl FnMut(&str),
) -> Result<ProcessOutput> {
    supervise_child(command, None, (&|| deadline, GRACE_PERIOD), on_line)
}

/// For a child that terminates its own children on Ctrl-C, and so has a longer grace period. Only stderr goes to
/// `on_line`. `cancelled_at` returns the time of cancellation, if any.
pub fn run_cancellable(
    command: &mut Command,
    stdout: std::fs::File,
    cancelled_at: &dyn Fn() -> Option<Instant>,
    on_line: impl FnMut(&str),
) -> Result<ProcessOutput> {
    supervise_child(command, Some(stdout), (cancelled_at, GRACE_PERIOD * 3 / 2), on_line)
}

fn supervise_child(
    command: &mut Command,
    stdout: Option<std::fs::File>,
    (deadline, grace_period): (&dyn Fn() -> Option<Instant>, Duration),
    mut on_line: impl FnMut(&str),
) -> Result<ProcessOutput> {
    let program = command.get_program().to_string_lossy().into_owned();
    let to_run_error = |error: std::io::Error| {
        Error::environment(format!("cannot run `{program}`: {error}"))
            .hint("Install it, and check that it is on the PATH.")
    };
    watch_for_interrupts();
    // Held until the child is listed, or an interrupt in between would not terminate it.
    let mut groups = lock_groups();
    if is_interrupted() {
        return Err(Error::interrupted());
    }
    let (reader, writer) = std::io::pipe().map_err(to_run_error)?;
    command.stdin(Stdio::null()).stdout(writer.try_clone().map_err(to_run_error)?).stderr(writer);
    stdout.map(|file| command.stdout(file));
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    log_start(command);
    let mut child = command.spawn().map_err(to_run_error)?;
    // `command` owns our copies of the pipe's write end, which would prevent EOF.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    groups.push(child.id());
    drop(groups);

    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(reader)
            .split(b'\n')
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    let mut lines = VecDeque::new();
    let mut is_timed_out = false;
    let status = loop {
        if let Some(overdue) =
            deadline().and_then(|time| Instant::now().checked_duration_since(time))
        {
            if overdue > grace_period {
                signal_group(child.id(), true);
                let _ = child.kill();
            } else if !is_timed_out {
                tracing::debug!(program, "terminating a child process: timed out or cancelled");
                signal_group(child.id(), false);
            }
            is_timed_out = true;
        }
        match receiver.recv_timeout(POLL_INTERVAL) {
            Ok(line) => {
                let line = String::from_utf8_lossy(&line).trim_end().to_owned();
                on_line(&line);
                if lines.len() == MAX_BUFFERED_LINES {
                    lines.pop_front();
                }
                lines.push_back(line);
            }
            Err(mpsc::RecvTimeoutError::Disconnected) => break child.wait(),
            // A server that the child left running may hold the pipe open.
            Err(mpsc::RecvTimeoutError::Timeout) => {
                if let Some(status) = child.try_wait().transpose() {
                    break status;
                }
            }
        }
    };
    lock_groups().retain(|&group| group != child.id());
    if is_interrupted() {
        signal_group(child.id(), true);
        return Err(Error::interrupted());
    }
    if is_timed_out {
        signal_group(child.id(), true);
    }
    Ok(ProcessOutput { status: status.map_err(to_run_error)?, is_timed_out, lines })
}

/// Logs the program only, because the arguments and the environment of `command` may contain secrets.
pub fn log_start(command: &Command) {
    tracing::debug!(program = ?command.get_program(), "starting a child process");
}

pub fn has_children() -> bool {
    !lock_groups().is_empty()
}

fn lock_groups() -> std::sync::MutexGuard<'static, Vec<u32>> {
    GROUPS.lock().expect("the mutex is not poisoned")
}

/// Installs a handler so that Ctrl-C or a termination signal terminates every child, and then this process.
pub fn watch_for_interrupts() {
    static WATCHER: Once = Once::new();
    WATCHER.call_once(|| {
        let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_io().build() else {
            return;
        };
        let Ok(interrupt) = runtime.block_on(async { listen_for_interrupt() }) else { return };
        std::thread::spawn(move || {
            runtime.block_on(interrupt);
            terminate_all();
        });
    });
}

/// The Ctrl-C handler. Call it on a separate thread, so that a build can unwind concurrently.
pub fn terminate_all() -> ! {
    INTERRUPTED.store(true, Ordering::SeqCst);
    lock_groups().iter().for_each(|&group| signal_group(group, false));
    let deadline = Instant::now() + GRACE_PERIOD;
    while !lock_groups().is_empty() && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
    lock_groups().iter().for_each(|&group| signal_group(group, true));
    // A build unwinds well within this delay; a CPU-bound action does not.
    std::thread::sleep(Duration::from_secs(2));
    let kind = INTERRUPT_ERROR_KIND.get().unwrap_or(&ErrorKind::Interrupted);
    std::process::exit(kind.exit_code().into());
}

#[cfg(unix)]
fn listen_for_interrupt() -> std::io::Result<impl Future<Output = ()> + use<>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => (), _ = hangup.recv() => () }
    })
}

#[cfg(windows)]
fn listen_for_interrupt() -> std::io::Result<impl Future<Output = ()> + use<>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}

#[cfg(unix)]
fn signal_group(group: u32, kill: bool) {
    use nix::sys::signal::{Signal, killpg};
    // An error means that the group has already exited.
    let _ = killpg(
        nix::unistd::Pid::from_raw(group as i32),
        if kill { Signal::SIGKILL } else { Signal::SIGINT },
    );
}

/// Windows sends Ctrl-C to every process on the console by itself. Any other signal kills the child's process tree.
#[cfg(windows)]
fn signal_group(group: u32, kill: bool) {
    if kill || !is_interrupted() {
        let _ = Command::new("taskkill").args(["/T", "/F", "/PID", &group.to_string()]).output();
    }
}

#[cfg(unix)]
pub fn is_running(process_id: u32) -> bool {
    let process_id = nix::unistd::Pid::from_raw(process_id as i32);
    nix::sys::signal::kill(process_id, None) != Err(nix::errno::Errno::ESRCH)
}

#[cfg(windows)]
pub fn is_running(process_id: u32) -> bool {
    let filter = format!("PID eq {process_id}");
    let listing = Command::new("tasklist").args(["/FI", &filter, "/FO", "CSV", "/NH"]).output();
    listing.map_or(true, |listing| listing.stdout.starts_with(b"\""))
}
