//! Signals during a browser run.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::loopback::{Response, Server};
use crate::support::{Project, wrap_recording};

/// Waits up to 60 s for processes running in `project` to exit, and returns the command lines of the rest.
fn list_remaining_processes(project: &Project) -> Vec<String> {
    let list_processes = || {
        let process_directories =
            std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let project_processes = process_directories.filter(|it| {
            it.join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(&project.root))
        });
        Vec::from_iter(
            project_processes.filter_map(|it| std::fs::read_to_string(it.join("cmdline")).ok()),
        )
    };
    (0..600)
        .take_while(|_| !list_processes().is_empty())
        .for_each(|_| std::thread::sleep(Duration::from_millis(100)));
    list_processes()
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_during_a_browser_run_leaves_no_process_and_no_modified_file() {
    let request_sender: Arc<Mutex<Option<mpsc::Sender<()>>>> = Arc::default();
    let shared_sender = request_sender.clone();
    let site = Server::start(move |_| match shared_sender.lock().unwrap().take() {
        Some(sender) => sender.send(()).map_or(Response::Drop, |()| Response::Hang),
        None => Response::new(200, "<h1>Up</h1>").with_header("content-type: text/html"),
    });
    let project = Project::new().with_env("BASE_URL", &site.url);
    let steps = "await page.goto('/');\nawait expect(page.getByRole('heading')).toHaveText('Up');";
    project.write_recording("A-1", 1, &wrap_recording(steps)).run("build").assert_success();
    project.commit_all();

    // A negative pid signals the process group, as a terminal does on Ctrl-C.
    let signals =
        [(Signal::SIGINT, -1), (Signal::SIGTERM, 1), (Signal::SIGKILL, 1), (Signal::SIGINT, 1)];
    let commands = ["build", "test", "heal"];
    let count = if std::env::var_os("E2E_AI_TRIALS").is_some() { 12 } else { 3 };
    for (command, (signal, pid_sign)) in
        commands.iter().cycle().zip(signals.iter().cycle()).take(count)
    {
        let (sender, request_receiver) = mpsc::channel();
        *request_sender.lock().unwrap() = Some(sender);
        project.run("cache clear").assert_success();
        project.remove("qa");
        let mut run = project.build_command(&[command]);
        let mut run =
            run.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        request_receiver.recv().unwrap();
        kill(Pid::from_raw(pid_sign * run.id() as i32), *signal).unwrap();
        let expected =
            (*signal != Signal::SIGKILL).then_some(if *command == "heal" { 1 } else { 130 });
        assert_eq!(run.wait().unwrap().code(), expected, "{command} {signal}");
        assert_eq!(list_remaining_processes(&project), [""; 0], "{command} {signal}");
        project.run_git(&["checkout", "qa"]);
        assert_eq!(project.run_git(&["diff"]), "", "{command} {signal}");
    }
    project.remove("qa");
    project.run("build").assert_success();
    assert_eq!(project.run_git(&["status", "--short"]), "");
}
