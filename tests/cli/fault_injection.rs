//! Kills, a full disk and a corrupt cache lose no data, and the next build equals a clean one.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::Instant;

use proptest::prelude::*;
use proptest::sample::Index;

use crate::support::trials::run_trials;
use crate::support::{Outcome, Project, RECORDED_ORIGIN, list_files, wrap_recording};

const BUILD: &str = "build --skip test";
const KEY_COUNT: usize = 4;

type Files = BTreeMap<String, String>;

fn write_recordings(project: &Project, recording_number: u32) {
    for key in 1..=KEY_COUNT {
        let steps = format!(
            "await page.goto('{RECORDED_ORIGIN}/');\nawait expect(page.getByText('Take {recording_number}')).toBeVisible();"
        );
        project.write_recording(&format!("A-{key}"), recording_number, &wrap_recording(&steps));
    }
}

/// Reads every file that git would commit.
fn read_committable_files(project: &Project) -> Files {
    let listed = project.run_git(&["ls-files", "-z", "--others", "--exclude-standard"]);
    listed.split_terminator('\0').map(|path| (path.to_owned(), project.read(path))).collect()
}

/// Creates a project built from one recording, with a manual edit and a second recording that is not yet built.
fn create_stale_project() -> Project {
    let project = Project::new_bare();
    write_recordings(&project, 1);
    project.run_without_node(BUILD).assert_success();
    project.replace_text("e2e/tests/A-1/A-1.yaml", "Open the home page", "Open my page");
    // This edit conflicts with the second recording, and the next one is merged.
    project.replace_text("e2e/tests/A-1/A-1.yaml", "Take 1", "My take");
    project.replace_text("e2e/tests/A-2/A-2.yaml", "version: 1", "# Mine.\nversion: 1");
    write_recordings(&project, 2);
    project
}

/// Runs `inject_fault` on a stale project. Each file must then be old or new, and a rebuild must match a clean one.
fn assert_recovers<S: Strategy>(count: u32, inputs: S, inject_fault: impl Fn(&Project, S::Value)) {
    let clean = create_stale_project();
    let before = read_committable_files(&clean);
    clean.run_without_node(BUILD).assert_exit_code(3);
    let after = read_committable_files(&clean);
    run_trials(count, inputs, |input| {
        let project = create_stale_project();
        inject_fault(&project, input);
        let current = read_committable_files(&project);
        // A receipt also has a state between generating and refining.
        for (path, old) in before.iter().filter(|(path, _)| !path.contains("/lock/")) {
            assert!(
                current[path] == *old || current[path] == after[path],
                "{path}: {}",
                current[path]
            );
        }
        project.run_without_node(BUILD).assert_exit_code(3);
        assert_eq!(read_committable_files(&project), after);
    });
}

#[test]
fn a_build_recovers_from_a_kill_at_a_random_time() {
    let (timed_project, started) = (create_stale_project(), Instant::now());
    timed_project.run_without_node(BUILD);
    let build_duration = started.elapsed();
    assert_recovers(15, 0.0..1.0, |project, fraction| {
        let mut build = project.build_command(&Vec::from_iter(BUILD.split(' ')));
        let mut build = build.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(build_duration.mul_f64(fraction));
        build.kill().unwrap();
        build.wait().unwrap();
    });
}

#[test]
fn a_build_recovers_from_a_full_disk() {
    assert_recovers(4, 0..3, |project, blocks| {
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {BUILD}");
        let mut limited = Command::new("sh");
        limited.args(["-c", &script, env!("CARGO_BIN_EXE_e2e-ai")]).env_clear();
        let outcome = Outcome::from_command(limited.current_dir(&project.root));
        assert!(
            outcome.code > Some(0) && !outcome.stderr.contains("panicked"),
            "{}",
            outcome.stderr
        );
    });
}

#[test]
fn only_one_of_four_concurrent_builds_runs_steps() {
    assert_recovers(2, Just(()), |project, ()| {
        let build =
            || project.run_without_node(BUILD).assert_exit_code(3).list_rules_in_state("ran").len();
        let mut run_counts = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(build)).map(|build| build.join().unwrap())
        });
        run_counts.sort();
        assert!(run_counts[..3] == [0; 3] && run_counts[3] > 0, "{run_counts:?}");
    });
}

#[test]
fn a_build_recovers_from_flipped_bits_in_the_cache() {
    assert_recovers(6, any::<(Index, Index)>(), |project, (byte, bit)| {
        for path in list_files(&project.resolve_path(".e2e-ai/cache")) {
            let mut bytes = std::fs::read(&path).unwrap();
            if !bytes.is_empty() {
                *byte.get_mut(&mut bytes) ^= 1 << bit.index(8);
                std::fs::write(path, bytes).unwrap();
            }
        }
    });
}

#[test]
fn a_corrupt_cache_table_is_logged_only_with_verbose() {
    let project = Project::new_bare();
    write_recordings(&project, 1);
    project.run_without_node(BUILD).assert_success();
    let table = list_files(&project.root).into_iter().find(|path| path.ends_with("records-v1"));
    let table = project.root.join(table.unwrap());
    for (command, is_logged) in [("status", false), ("status --verbose", true)] {
        std::fs::write(&table, "corrupt").unwrap();
        let Outcome { stderr, json, .. } = project.run_without_node(command).assert_success();
        assert_eq!(json["ok"], true);
        assert_eq!(stderr.contains("corrupt or incompatible cache table"), is_logged, "{stderr}");
        assert!(stderr.lines().all(|line| line.contains(" e2e_")), "{stderr}");
    }
}
