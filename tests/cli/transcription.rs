//! `transcribe`: local Whisper, the hosted service, and bad input.

use std::process::Command;

use e2e_recorder::transcript::TranscriptSegment;
use e2e_recorder::wav;

use crate::support::{App, Outcome, Project, wrap_recording};

const WAV: &str = ".e2e-ai/A-1/voice-20270101-000001.wav";
const TRANSCRIPT: &str = ".e2e-ai/A-1/voice-20270101-000001-transcript.json";

/// The model is downloaded once, to the cache of the user who runs the tests.
pub fn with_tiny_whisper(mut project: Project) -> Project {
    let network = ["HF_ENDPOINT", "HTTPS_PROXY", "https_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"];
    project.env.extend(std::env::vars().filter(|(name, _)| network.contains(&name.as_str())));
    project.with_env("E2E_AI_WHISPER_MODEL", "tiny")
}

/// A wav in which each text begins at a multiple of 10 s, from 10 s on.
fn synthesize_narration(texts: &[&str]) -> Vec<u8> {
    let (file, mut samples) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
    for (index, text) in texts.iter().enumerate() {
        Outcome::from_command(
            Command::new("flite").args(["-voice", "rms", "-t", text, "-o"]).arg(file.path()),
        )
        .assert_success();
        samples.resize((index + 1) * 10 * wav::SAMPLE_RATE, 0);
        samples.extend(
            wav::read(file.path(), "speech")
                .unwrap()
                .into_iter()
                .skip_while(|sample| sample.abs() < 300),
        );
    }
    wav::encode_wav(&samples)
}

fn create_narrated_project(texts: &[&str]) -> Project {
    let project = Project::new_bare();
    let recording = wrap_recording(
        "await page.goto('/');\nawait page.getByRole('link', { name: 'Orders' }).click();",
    );
    project.write_recording("A-1", 1, &recording).write(WAV, synthesize_narration(texts));
    project
}

fn read_segments(project: &Project, path: &str) -> Vec<(f64, String)> {
    let segments: Vec<TranscriptSegment> = serde_json::from_str(&project.read(path)).unwrap();
    segments.into_iter().map(|segment| (segment.start.round(), segment.text)).collect()
}

#[test]
fn a_wav_of_any_format_is_transcribed_without_a_recording() {
    let project = with_tiny_whisper(Project::new_bare());
    project.write(
        "clean.wav",
        synthesize_narration(&["I open the list of orders.", "Check that the total is ninety."]),
    );
    let convert = [
        "-i",
        "clean.wav",
        "-ar",
        "44100",
        "-ac",
        "2",
        "-c:a",
        "pcm_s24le",
        "-af",
        "volume=0.05",
        "talk.WAV",
    ];
    Outcome::from_command(Command::new("ffmpeg").args(convert).current_dir(&project.root))
        .assert_success();
    project.run("transcribe talk.WAV").assert_success();
    let expected = [
        (10.0, "I open the list of orders.".to_owned()),
        (20.0, "Check that the total is 90.".to_owned()),
    ];
    assert_eq!(read_segments(&project, "e2e/transcripts/talk-transcript.json"), expected);
    assert!(
        project
            .read("e2e/transcripts/talk-transcript.md")
            .contains("| 00:20 - 00:21 | Check that the total is 90. |")
    );
    assert_eq!(project.find_committable_files_with("total is 90"), [""; 0]);
    project.run("transcribe talk.WAV").assert_all_fresh();
}

#[test]
fn the_hosted_service_receives_only_speech_and_only_once() {
    let service = App::start("tests/voice/services.mjs");
    let project =
        create_narrated_project(&["I open the list of orders to look at all of them.", "Good."])
            .with_env("OPENAI_BASE_URL", &format!("{}/v1", service.origin));
    project.write(".env", "OPENAI_API_KEY=sk-wrong\n");
    let rejected = project
        .run("transcribe --key A-1")
        .assert_exit_code(4)
        .assert_output_contains("Incorrect API key");
    assert!(!rejected.stdout.contains("sk-wrong") && !project.exists(TRANSCRIPT));

    project.write(".env", "OPENAI_API_KEY=sk-test\n");
    assert_eq!(project.run("transcribe --key A-1").assert_success().json["modelCalls"], 2);
    assert_eq!(
        read_segments(&project, TRANSCRIPT),
        [(10.0, "A long remark.".into()), (20.0, "A short | one.".into())]
    );
    assert!(
        project.read(".e2e-ai/A-1/annotated-20270101-000001.ts").contains("// [Voice 00:10 - 00:1")
    );

    project.replace_text(TRANSCRIPT, "long", "corrected").run("cache clear").assert_success();
    project.run(&format!("transcribe {WAV}")).assert_success();
    project.run("transcribe --key A-1 --provider builtin").assert_success();
    assert!(project.read(&TRANSCRIPT.replace(".json", ".md")).contains("A corrected remark."));
    let uploads: Vec<f64> = serde_json::from_str(&service.get("/")).unwrap();
    assert!(uploads.len() == 2 && uploads.iter().sum::<f64>() < 6.0, "{uploads:?}");

    let forced = project.run("transcribe --key A-1 --force").assert_success();
    let backup =
        forced.get_node("transcribe")["warnings"][0].as_str().unwrap().rsplit(' ').next().unwrap();
    assert!(
        project.read(backup).contains("corrected")
            && !project.read(TRANSCRIPT).contains("corrected")
    );
}

#[test]
fn invalid_audio_is_reported_and_preserved_and_silence_gives_no_text() {
    let project =
        create_narrated_project(&["Hello."]).with_env("E2E_AI_WHISPER_MODEL", "no model is needed");
    let silence = wav::encode_wav(&[0; 5 * wav::SAMPLE_RATE]);
    for (bytes, expected_message) in [
        (&[][..], "is empty"),
        (b"<html>", "is not a wav file"),
        (&silence[..9000], "is truncated"),
    ] {
        project
            .write(WAV, bytes)
            .run("transcribe --key A-1")
            .assert_exit_code(2)
            .assert_output_contains(expected_message);
        assert_eq!(std::fs::read(project.resolve_path(WAV)).unwrap(), bytes);
    }
    project
        .run("build scenario --key A-1")
        .assert_exit_code(2)
        .assert_output_contains("--no-voice");
    project.run("build scenario --key A-1 --no-voice").assert_success();

    project
        .write(WAV, silence)
        .run("transcribe --key A-1")
        .assert_success()
        .assert_output_contains("no speech was found");
    assert_eq!(read_segments(&project, TRANSCRIPT), []);
}

#[test]
fn an_unavailable_model_is_reported() {
    let (hub, cache) = (App::start("tests/voice/services.mjs"), tempfile::tempdir().unwrap());
    let project = create_narrated_project(&["Hello there."])
        .with_env("XDG_CACHE_HOME", cache.path().to_str().unwrap());
    project.write("half/model.safetensors", "").write("junk.bin", [7; 100]);
    for (settings, code, expected_message) in [
        (format!("HF_ENDPOINT={}/missing", hub.origin), 4, "404"),
        (format!("HF_ENDPOINT={}", hub.origin), 4, "wrong checksum"),
        ("E2E_AI_WHISPER_MODEL=huge".into(), 2, "no Whisper model at `huge`"),
        ("E2E_AI_WHISPER_MODEL=half".into(), 2, "config.json"),
        ("E2E_AI_WHISPER_MODEL=junk.bin".into(), 4, "is not a Whisper model"),
    ] {
        project
            .write(".env", settings)
            .run("transcribe --key A-1")
            .assert_exit_code(code)
            .assert_output_contains(expected_message);
        assert!(project.exists(WAV) && !project.exists(TRANSCRIPT));
    }

    let isolated_directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::hard_link(env!("CARGO_BIN_EXE_e2e-ai"), isolated_directory.path().join("e2e-ai"))
        .unwrap();
    let mut transcribe = Command::new(isolated_directory.path().join("e2e-ai"));
    transcribe.args(["transcribe", "--key", "A-1"]).env_clear().current_dir(&project.root);
    Outcome::from_command(&mut transcribe)
        .assert_exit_code(4)
        .assert_output_contains("e2e-ai-audio is neither beside e2e-ai nor on the PATH");
}
