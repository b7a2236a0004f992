//! `record` and `transcribe`, and the part of `run` that opens the recorder.

use std::io::{IsTerminal, stderr, stdin};

use e2e_ai::{Options, Workspace};
use e2e_core::{Error, Result, check_key, fs};
use e2e_engine::{Request, Target};
use e2e_project::is_issue_key;
use e2e_recorder::recording_session::RecordingSession;
use e2e_recorder::{RecordOptions, wav};

use super::build::execute_request;
use crate::cli::{Global, Mode, RecordArgs, StepArgs};
use crate::output::Output;

const DEFAULT_SESSION: &str = "session";

pub fn run_record(global: &Global, args: RecordArgs) -> Result<Output> {
    let project = global.open_workspace()?.project;
    let key = match (&global.key, args.name.as_deref().unwrap_or(DEFAULT_SESSION)) {
        (Some(key), _) => project.resolve_key(key)?,
        (None, name) if is_issue_key(name) || name.contains("://") => project.resolve_key(name)?,
        (None, name) => check_key(name).map(|()| name.to_owned())?,
    };
    // The recorder traces its own browser. An imported file needs a replay for that.
    let steps: &[&str] =
        if global.no_trace || args.import.is_none() { &["record"] } else { &["record", "replay"] };
    let record = RecordOptions {
        is_session: is_session(global, &key),
        import: args.import,
        is_signed_out: args.signed_out,
        saves_trace: !global.no_trace,
    };
    let workspace = global.create_workspace(
        project,
        Options { record, traces_recording: true, ..Options::default() },
    )?;
    let request = Request {
        rerun: steps.iter().map(|&step| step.into()).collect(),
        ..create_steps_request(steps, Some(key))
    };
    execute_request(global, &workspace, request, &Mode::default())
}

/// Makes `run` begin with a new recording, if `--from record` is set or the key has no recording, scenario or test.
pub fn prepare_recording(
    global: &Global,
    workspace: Workspace,
    request: &mut Request,
    mode: &Mode,
) -> Result<Workspace> {
    let is_requested =
        request.from.as_deref().is_some_and(|step| step.eq_ignore_ascii_case("record"));
    let key = match request.keys.as_slice() {
        [key] => key,
        _ if is_requested => {
            return Err(Error::input("`--from record` needs a key")
                .hint("Add one, as in `--key PROJ-101`."));
        }
        _ => return Ok(workspace),
    };
    let is_new = || {
        RecordingSession::find_newest(&workspace.project, key).is_none()
            && !workspace.has_scenario_or_test(key)
    };
    let is_interactive = stdin().is_terminal() && stderr().is_terminal() && !mode.is_frozen();
    if !(is_requested || (request.from.is_none() && is_interactive && is_new())) {
        return Ok(workspace);
    }
    let record = RecordOptions { is_session: is_session(global, key), ..RecordOptions::default() };
    request.rerun.push("record".into());
    request.skip.extend(global.no_trace.then(|| "replay".into()));
    global.create_workspace(workspace.project, Options { record, ..Options::default() })
}

fn is_session(global: &Global, key: &str) -> bool {
    global.key.is_none() && !is_issue_key(key)
}

pub fn run_transcribe(global: &Global, args: &StepArgs) -> Result<Output> {
    let mut project = global.open_project()?;
    // An explicit `transcribe` overrides `voice.enabled`.
    project.config.voice.enabled = true;
    let is_path = |argument: &&str| {
        !argument.contains("://")
            && (argument.contains(['/', '\\'])
                || argument.to_lowercase().ends_with(".wav")
                || project.cwd.join(argument).is_file())
    };
    let path_argument = args.path.as_deref().filter(is_path);
    let file = path_argument.map(|argument| project.resolve_argument_path(argument));
    if let Some((argument, _)) =
        path_argument.zip(file.as_ref()).filter(|(_, file)| !project.root.join(file).is_file())
    {
        return Err(Error::input(format!("{argument} does not exist"))
            .hint("Give a wav file, or a key with --key."));
    }
    let key_argument = global.key.as_deref().or(args.path.as_deref().filter(|_| file.is_none()));
    let key = key_argument.map(|key| project.resolve_key(key)).transpose()?;

    let find_narration =
        |key: &String| RecordingSession::find_newest(&project, key)?.find_voice(&project.root);
    let (key, standalone_wav) = match (key, file) {
        (None, None) => {
            return Err(Error::input("`transcribe` needs a key or a wav file")
                .hint("Run `e2e-ai transcribe --key PROJ-101`."));
        }
        (None, Some(file)) => match file
            .split('/')
            .map(str::to_owned)
            .find(|directory| find_narration(directory).as_ref() == Some(&file))
        {
            Some(key) => (Some(key), None),
            None => (None, Some(file)),
        },
        (Some(key), file) => match (RecordingSession::find_newest(&project, &key), file) {
            (Some(recording), Some(file)) => {
                attach_narration(&project, &recording, &file).map(|()| (Some(key), None))?
            }
            (Some(recording), None) if recording.is_narrated(&project) => (Some(key), None),
            (Some(recording), None) => {
                return Err(create_narration_error(
                    &format!("the newest recording, {},", recording.code_path()),
                    &key,
                ));
            }
            (None, file) => (
                None,
                Some(
                    file.or_else(|| RecordingSession::find_standalone_voice(&project, &key))
                        .ok_or_else(|| create_narration_error(&key, &key))?,
                ),
            ),
        },
    };
    let workspace = global
        .create_workspace(project.into(), Options { standalone_wav, ..Options::default() })?;
    let request = match key {
        Some(_) => create_steps_request(
            workspace.engine.spec().get_group_rules("command", "transcribe"),
            key,
        ),
        None => create_steps_request(&["transcribe-file"], None),
    };
    execute_request(global, &workspace, request, &args.mode)
}

/// Copies a separately recorded wav `file` to a recording that has no narration.
fn attach_narration(
    project: &e2e_project::Project,
    recording: &RecordingSession,
    file: &str,
) -> Result<()> {
    let root = &project.root;
    match recording.find_voice(root) {
        Some(existing)
            if existing == file
                || fs::read(&root.join(&existing))? == fs::read(&root.join(file))? =>
        {
            Ok(())
        }
        Some(existing) => {
            Err(Error::input(format!("the newest recording already has a narration, {existing}"))
                .hint("Move that file first, or omit --key to get only the transcript."))
        }
        None => {
            wav::read(&root.join(file), file)?;
            std::fs::copy(root.join(file), root.join(recording.voice_path()))
                .map(drop)
                .map_err(|error| Error::io("write", recording.voice_path(), error))
        }
    }
}

fn create_narration_error(subject: &str, key: &str) -> Error {
    Error::input(format!("{subject} has no narration"))
        .hint(format!("Record one with `e2e-ai record --key {key}`, or add one with `e2e-ai transcribe FILE.wav --key {key}`."))
}

/// Lets the `scenario` step read a recording's transcript, and verify its statements against the app.
pub fn with_narration(workspace: &Workspace, mut request: Request) -> Request {
    let is_narrated = |key: &String| {
        RecordingSession::find_newest(&workspace.project, key)
            .is_some_and(|recording| recording.is_narrated(&workspace.project))
    };
    if request.bind.is_empty() && request.keys.iter().any(is_narrated) {
        request.targets.extend(Target::from_rules(
            workspace.engine.spec().get_group_rules("extra", "narration"),
        ));
    }
    request
}

fn create_steps_request(steps: &[impl AsRef<str>], key: Option<String>) -> Request {
    let targets = Target::from_rules(steps);
    Request { targets, keys: Vec::from_iter(key), only: true, ..Request::default() }
}
