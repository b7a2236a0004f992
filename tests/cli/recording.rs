//! `record`: real codegen, a file-backed microphone, and the files that remain after a failure.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use e2e_recorder::transcript::TranscriptSegment;
use e2e_recorder::wav;
use serde_json::{Value, json};

use crate::support::{App, Outcome, Project, get_checkout_path, wrap_recording};
use crate::transcription::with_tiny_whisper;

/// Lists the paths in `directory` whose names have `prefix` and `suffix`, oldest recording first.
fn list_matching_files(
    project: &Project,
    directory: &str,
    prefix: &str,
    suffix: &str,
) -> Vec<String> {
    let mut names = e2e_core::fs::list_entry_names(&project.resolve_path(directory));
    names.retain(|name| name.starts_with(prefix) && name.ends_with(suffix));
    names.sort();
    names.into_iter().map(|name| format!("{directory}/{name}")).collect()
}

/// Sets Playwright's internal variables for a headless recorder that exits once its page has loaded.
fn with_unattended_recorder(project: Project, app: &App) -> Project {
    let project =
        project.with_env("PWTEST_CLI_HEADLESS", "1").with_env("PWTEST_CLI_IS_UNDER_TEST", "1");
    project.with_env("PWTEST_CLI_EXIT_AFTER_TIMEOUT", "1").with_env("BASE_URL", &app.origin)
}

#[test]
fn a_narrated_recording_becomes_a_document_that_includes_the_narration() {
    let project = with_tiny_whisper(Project::new());
    let script = json!([
        { "say": "I add the first product.", "about": "Add mug" }, { "click": "mug" }, { "click": "mug" },
        { "terminal": "r" }, { "say": "Sorry, the telephone is ringing.", "wait": 1 }, { "terminal": "r" },
        { "say": "Now I enter the coupon code.", "about": "Coupon" }, { "type": "SAVE10", "into": "coupon" },
        { "click": "apply" },
        { "say": "Check that the total is ninety.", "about": "Apply", "wait": 1 },
        { "say": "The total should be one thousand.", "about": "Apply", "wait": 1 },
        { "click": "account" },
        { "say": "I type the password, orange tiger.", "about": "Password" }, { "type": "orangetiger7", "into": "password" },
        { "click": "join" },
    ]);
    let run = project.build_command(&["run", "--key", "shop-1"]);
    let mut tester = Command::new("node");
    tester
        .arg(get_checkout_path("tests/voice/tester.mjs"))
        .arg(script.to_string())
        .arg(run.get_program())
        .args(run.get_args());
    tester
        .env_clear()
        .envs(run.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(&project.root);
    let session = Outcome::from_command(&mut tester).assert_success().json;
    let terminal_output = session["output"].as_str().unwrap();
    assert!(session["status"] == 0 && terminal_output.contains("R resumes"), "{terminal_output}");

    let read_first_file = |prefix, suffix| {
        project.read(&list_matching_files(&project, ".e2e-ai/SHOP-1", prefix, suffix)[0])
    };
    let segments: Vec<TranscriptSegment> =
        serde_json::from_str(&read_first_file("voice-", "-transcript.json")).unwrap();
    let annotated = read_first_file("annotated-", ".ts");
    assert!(!annotated.contains("ringing"), "{annotated}");
    for spoken in
        session["remarks"].as_array().unwrap().iter().filter(|spoken| spoken["about"].is_string())
    {
        let is_on_time = |segment: &&TranscriptSegment| {
            (segment.start - spoken["start"].as_f64().unwrap()).abs() < 0.5
        };
        let segment = segments
            .iter()
            .find(is_on_time)
            .unwrap_or_else(|| panic!("{spoken} is not in {segments:?}"));
        let action = annotated
            .lines()
            .skip_while(|line| !line.contains(&segment.text))
            .find(|line| line.contains("await"));
        assert!(
            action.unwrap().contains(spoken["about"].as_str().unwrap()),
            "{spoken}\n{annotated}"
        );
    }

    let (test, document) =
        (project.read("e2e/tests/SHOP-1/SHOP-1.test.ts"), project.read("qa/SHOP-1.md"));
    assert!(test.contains("toHaveText('$90.00')"), "{test}");
    let manual = document.split("## Manual Checks").nth(1).unwrap_or_default().to_lowercase();
    assert!(manual.contains("total should be") && !manual.contains("total is 90"), "{document}");
    for narrated in ["**status:** verified", "the coupon code", "the total is 90"] {
        assert!(document.to_lowercase().contains(narrated), "{document}");
    }
    for secret in ["orangetiger7", "iger"] {
        assert_eq!(project.find_committable_files_with(secret), [""; 0]);
    }
    assert!(project.read(".e2e-ai/auth.json").contains(r#""name": "user""#));
}

#[test]
fn recordings_accumulate_and_keep_their_initial_storage_state() {
    let app = App::start_recorded();
    let project =
        with_unattended_recorder(Project::new(), &app).with_env("ALSA_CONFIG_PATH", "/dev/null");
    let cookie = json!({ "name": "user", "value": "s3ssion", "domain": "127.0.0.1", "path": "/" });
    project.write(".e2e-ai/auth.json", json!({ "cookies": [cookie], "origins": [] }).to_string());
    project.write_recording("A-1", 1, &wrap_recording("await page.goto('/old');"));

    let record =
        project.run("record --key a-1").assert_success().assert_output_contains("No microphone");
    assert!(!record.stderr.contains("ALSA lib"), "{}", record.stderr);
    let recordings = list_matching_files(&project, ".e2e-ai/A-1", "codegen-", ".ts");
    assert_eq!(
        (recordings.len(), &record.get_node("record")["outputs"]),
        (2, &json!([recordings[1]]))
    );
    assert!(
        project.read(&recordings[0]).contains("/old")
            && project.read(&recordings[1]).contains("sign-in-")
    );
    assert_eq!(list_matching_files(&project, ".e2e-ai/A-1", "voice-", ""), [""; 0]);
    assert!(
        project.exists("e2e/traces/A-1/recording.zip")
            && project.read(".e2e-ai/auth.json").contains("s3ssion")
    );
    assert_eq!(project.find_committable_files_with("s3ssion"), [""; 0]);
    assert!(!project.run_git(&["status", "--short", "--untracked-files=all"]).contains(".zip"));

    let no_voice_run =
        project.run("record my-session --no-voice --no-trace --signed-out").assert_success();
    assert!(
        !no_voice_run.stderr.contains("microphone") && !project.exists("e2e/traces/my-session")
    );
    let session = list_matching_files(&project, "e2e/recordings/my-session", "codegen-", ".ts");
    assert!(!project.read(&session[0]).contains("storageState"));
    project.run("scenario my-session").assert_success();
}

#[test]
fn a_recording_of_an_unreachable_app_does_not_supersede_an_earlier_one() {
    let app = App::start_recorded();
    let project = with_unattended_recorder(Project::new(), &app);
    drop(app);
    project.write_recording("A-1", 1, &wrap_recording("await page.goto('/old');"));
    project
        .run("run --key A-1 --from record --no-voice")
        .assert_exit_code(4)
        .assert_output_contains("does not answer");
    assert_eq!(
        list_matching_files(&project, ".e2e-ai/A-1", "", ""),
        [".e2e-ai/A-1/codegen-20270101-000001.ts"]
    );
}

#[test]
fn each_import_creates_a_new_recording() {
    let project = Project::new_bare();
    let source = wrap_recording("await page.goto('http://127.0.0.1:9/');");
    project.write("flow.spec.ts", &source).write("notes.txt", "no actions here");
    for _ in 0..2 {
        project.run("record --key A-1 --import flow.spec.ts --no-trace").assert_success();
    }
    project
        .run("record --key A-1 --import notes.txt")
        .assert_exit_code(2)
        .assert_output_contains("contains no Playwright actions");
    project
        .run("record --key A-1 --import missing.ts")
        .assert_exit_code(2)
        .assert_output_contains("cannot read missing.ts");
    let recordings = list_matching_files(&project, ".e2e-ai/A-1", "codegen-", ".ts");
    assert_eq!(
        recordings.iter().map(|recording| project.read(recording)).collect::<Vec<_>>(),
        [source.as_str(); 2]
    );
}

#[test]
fn the_wav_is_playable_after_a_kill() {
    let mut capture = Command::new(env!("CARGO_BIN_EXE_e2e-ai-audio"));
    capture.args(["capture", "voice.wav"]);
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("alsa.conf"), "pcm.!default { type null }").unwrap();
    capture.env("ALSA_CONFIG_PATH", directory.path().join("alsa.conf")).current_dir(&directory);
    let mut capture = capture.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut reports = BufReader::new(capture.stdout.take().unwrap()).lines();
    let seconds = |line: std::io::Result<String>| {
        serde_json::from_str::<Value>(&line.unwrap()).unwrap()["seconds"].as_f64().unwrap()
    };
    let reported = reports.by_ref().map(seconds).find(|&seconds| seconds > 0.5).unwrap();
    capture.kill().and_then(|()| capture.wait()).unwrap();
    let samples = wav::read(&directory.path().join("voice.wav"), "voice.wav").unwrap();
    assert!(samples.len() + 1 >= (reported * wav::SAMPLE_RATE as f64) as usize);
}

#[test]
#[cfg(target_os = "linux")]
fn only_the_audio_executable_links_alsa() {
    let libraries =
        |program| Outcome::from_command(Command::new("ldd").arg(program)).assert_success().stdout;
    assert!(libraries(env!("CARGO_BIN_EXE_e2e-ai-audio")).contains("libasound"));
    let main = libraries(env!("CARGO_BIN_EXE_e2e-ai"));
    assert!(!main.contains("libasound") && !main.contains("libstdc++"), "{main}");
}
