//! The engine loses no edit, stays within its resource limits and watches every source directory.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Outcome, Project, RECORDED_ORIGIN, list_files, wrap_recording};

const SCENARIO: &str = "e2e/tests/A-1/A-1.yaml";
const BUILD: &str = "build --skip test";

fn record_version(project: &Project, version: u32) {
    let statements = format!(
        "await page.goto('{RECORDED_ORIGIN}/');\nawait expect(page.getByText('Version {version}')).toBeVisible();"
    );
    project.write_recording("A-1", version, &wrap_recording(&statements));
}

fn run_with_memory_limit(project: &Project, arguments: &str) -> Outcome {
    let script = format!("ulimit -v 2000000; exec \"$0\" {arguments}");
    let mut command = Command::new("sh");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_e2e-ai")]).env_clear();
    // As on a machine with 16 cores.
    Outcome::from_command(command.env("RAYON_NUM_THREADS", "16").current_dir(&project.root))
}

#[test]
fn an_edit_saved_while_the_replacement_is_staged_is_kept() {
    for trial in 0..12 {
        let project = Project::new_bare();
        record_version(&project, 1);
        project.run_without_node(BUILD).assert_success();
        record_version(&project, 2);
        let edited = project.read(SCENARIO) + "# edited\n";
        project.write("saved.yaml", &edited);
        let directory = project.resolve_path("e2e/tests/A-1");
        let mut build = project.build_command(&Vec::from_iter(BUILD.split(' ')));
        let mut build = build.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        // A third entry is the staged file, which is created after the last hash of the destination.
        while directory.read_dir().unwrap().count() < 3 && build.try_wait().unwrap().is_none() {}
        // Editors save in place or by renaming.
        match trial % 2 {
            0 => std::fs::write(project.resolve_path(SCENARIO), &edited).unwrap(),
            _ => {
                std::fs::rename(project.resolve_path("saved.yaml"), project.resolve_path(SCENARIO))
                    .unwrap()
            }
        }
        build.wait().unwrap();
        assert_eq!(project.read(SCENARIO), edited, "trial {trial}");
        assert_eq!(list_files(&directory).len(), 2);
    }
}

#[test]
fn recovery_after_a_kill_preserves_the_staged_files_of_running_processes() {
    let project = Project::new_bare();
    record_version(&project, 1);
    let mut ended = Command::new("true").spawn().unwrap();
    ended.wait().unwrap();
    let in_use = format!("qa/.e2e-ai-{}-a.tmp", std::process::id());
    let [abandoned, displaced] =
        ["tmp", "swap"].map(|it| format!("qa/.e2e-ai-{}-a.{it}", ended.id()));
    project.write(&in_use, "").write(&abandoned, "").write(&displaced, "an edit");
    project.write(".e2e-ai/cache/build.lock", "held").run_without_node(BUILD).assert_success();
    assert_eq!([in_use, abandoned, displaced].map(|it| project.exists(&it)), [true, false, false]);
    let backups = list_files(&project.resolve_path(".e2e-ai/backups"));
    assert_eq!(std::fs::read_to_string(&backups[0]).unwrap(), "an edit");
}

#[test]
fn a_scan_runs_within_two_gigabytes_of_address_space() {
    let project = Project::new_bare();
    project.write("src/a.ts", "export const a = 1;\n");
    assert_eq!(run_with_memory_limit(&project, "scan --json").assert_success().json["parsed"], 1);
}

#[test]
fn a_file_over_the_size_limit_is_rejected_without_being_loaded() {
    let project = Project::new_bare();
    for (path, arguments) in [(SCENARIO, BUILD), (".e2e-ai/config.ts", "status")] {
        project.write(path, "");
        let file = std::fs::File::options().write(true).open(project.resolve_path(path)).unwrap();
        file.set_len(2100 << 20).unwrap();
        run_with_memory_limit(&project, arguments)
            .assert_exit_code(2)
            .assert_output_contains(&format!("{path} is larger than the limit of 8 MiB"));
    }
}

#[test]
fn the_cache_directory_setting_moves_the_store() {
    let [first, second] = [Project::new_bare(), Project::new_bare()];
    for project in [&first, &second] {
        project
            .write(".e2e-ai/config.ts", "export default { scanner: { cacheDir: 'ci cache' } };")
            .write("src/a.ts", "export const a = 1;\n");
    }
    first.write("ci cache/other.txt", "another tool's");
    assert_eq!(first.run("scan").assert_success().json["parsed"], 1);
    assert!(
        !first.run_git(&["status", "--porcelain", "--untracked-files"]).contains("cache/e2e-ai")
    );
    let mut copy = Command::new("cp");
    assert!(
        copy.arg("-R")
            .args([first.resolve_path("ci cache"), second.resolve_path("")])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(second.run("scan").assert_success().json["parsed"], 0);
    second.run("cache clear").assert_success();
    assert_eq!(second.run("scan").assert_success().json["parsed"], 1);
    assert!(second.exists("ci cache/other.txt"));
}

#[test]
fn derived_results_depend_on_the_release() {
    let project = Project::new_bare();
    project.write("src/a.ts", "export const a = 1;\n").run("build analyze").assert_success();
    let explained = project.run("explain analyze").assert_success();
    assert_eq!(explained.get_node("analyze")["recipe"]["release"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn watch_detects_edits_and_new_files_in_source_subdirectories() {
    let project = Project::new_bare();
    project.write("src/deep/er/a.ts", "export const first = 1;\n");
    let mut watch = project.build_command(&["build", "scan", "--watch"]);
    let mut watch = watch.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let (sender, builds) = mpsc::channel();
    let lines = BufReader::new(watch.stderr.take().unwrap()).lines().map_while(Result::ok);
    std::thread::spawn(move || {
        lines.filter(|line| line.starts_with("Watching")).try_for_each(|_| sender.send(()))
    });
    let wait_for_export = |name: &str| {
        let mut builds = std::iter::from_fn(|| builds.recv_timeout(Duration::from_secs(30)).ok());
        builds.any(|()| project.read(".e2e-ai/ast-scan.json").contains(name))
    };
    let mut is_found = wait_for_export("first");
    for (path, name) in [("src/deep/er/a.ts", "second"), ("src/new/er/b.ts", "third")] {
        // The events of the previous build have ended by then, so only this write can start the next.
        std::thread::sleep(Duration::from_millis(400));
        project.write(path, format!("export const {name} = 1;\n"));
        is_found = is_found && wait_for_export(name);
    }
    kill(Pid::from_raw(watch.id() as i32), Signal::SIGINT).unwrap();
    watch.wait().unwrap();
    assert!(is_found);
}
