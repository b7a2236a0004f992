//! The files of one recording session. They share a timestamp, so a session without voice never gets an older wav.

use std::path::Path;

use e2e_core::fs;
use e2e_project::Project;
use jiff::civil::DateTime;

use crate::transcript::TranscriptSegment;

/// The earlier tools timestamped a wav and its recording separately, a moment apart.
const CLOCK_TOLERANCE_SECONDS: i64 = 60;
const TRANSCRIPT_SUFFIX: &str = "-transcript.json";

/// Paths are relative to the project's root.
#[derive(Debug, Clone)]
pub struct RecordingSession {
    pub directory: String,
    pub timestamp: String,
}

impl RecordingSession {
    /// A session whose files do not exist yet, and which sorts after all those in either directory.
    pub fn new(root: &Path, directory: &str, other_directory: &str) -> Self {
        let names = [directory, other_directory]
            .into_iter()
            .flat_map(|directory| fs::list_entry_names(&root.join(directory)));
        let latest = names.filter_map(|name| parse_timestamp(&name)).max();
        // The clock may have been set back, or a recording copied from a later time zone.
        let after_latest =
            latest.and_then(|latest| latest.checked_add(jiff::SignedDuration::from_secs(1)).ok());
        let now = jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now());
        let time = after_latest.filter(|&after| after > now).unwrap_or(now);
        Self {
            directory: directory.to_owned(),
            timestamp: time.strftime("%Y%m%d-%H%M%S").to_string(),
        }
    }

    /// The newest session of `key`, which is the one that the pipeline uses.
    pub fn find_newest(project: &Project, key: &str) -> Option<Self> {
        let paths = &project.config.paths;
        let sessions = [&paths.working_dir, &paths.recordings].into_iter().flat_map(|parent| {
            let names = fs::list_entry_names(&project.root.join(parent).join(key)).into_iter();
            let recordings = names.filter(|name| {
                name.to_lowercase().starts_with("codegen-") && name.to_lowercase().ends_with(".ts")
            });
            recordings.map(move |name| Self::from_code_path(&format!("{parent}/{key}/{name}")))
        });
        sessions.max_by_key(|session| session.timestamp.to_lowercase())
    }

    /// The newest wav of a key that has no recording.
    pub fn find_standalone_voice(project: &Project, key: &str) -> Option<String> {
        Self {
            directory: format!("{}/{key}", project.config.paths.working_dir),
            timestamp: String::new(),
        }
        .find_voice(&project.root)
    }

    pub fn from_code_path(code: &str) -> Self {
        let (directory, name) = code.rsplit_once('/').unwrap_or((".", code));
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        Self {
            directory: directory.to_owned(),
            timestamp: stem.split_once('-').map_or(stem, |(_, timestamp)| timestamp).to_owned(),
        }
    }

    pub fn code_path(&self) -> String {
        self.build_path("codegen", "ts")
    }

    pub fn voice_path(&self) -> String {
        self.build_path("voice", "wav")
    }

    pub fn times_path(&self) -> String {
        self.build_path("times", "json")
    }

    pub fn annotated_path(&self) -> String {
        self.build_path("annotated", "ts")
    }

    /// The browser's cookies and storage at the start of the session.
    pub fn storage_state_path(&self) -> String {
        self.build_path("sign-in", "json")
    }

    fn build_path(&self, kind: &str, extension: &str) -> String {
        format!("{}/{kind}-{}.{extension}", self.directory, self.timestamp)
    }

    pub fn find_voice(&self, root: &Path) -> Option<String> {
        self.find_file(root, |name| name.starts_with("voice") && name.ends_with(".wav"))
    }

    /// The path of the session's existing transcript, or else its default path.
    pub fn resolve_transcript_path(&self, project: &Project) -> String {
        let default_path = get_transcript_path(
            project,
            &self.find_voice(&project.root).unwrap_or_else(|| self.voice_path()),
        );
        let find_alternative =
            || self.find_file(&project.root, |name| name.ends_with(TRANSCRIPT_SUFFIX));
        if project.root.join(&default_path).exists() {
            default_path
        } else {
            find_alternative().unwrap_or(default_path)
        }
    }

    /// Whether there is a wav, a transcript or a voice comment.
    #[expect(clippy::disallowed_methods, reason = "it selects steps before the build")]
    pub fn is_narrated(&self, project: &Project) -> bool {
        let has_comment =
            |code: String| code.lines().any(|line| TranscriptSegment::from_comment(line).is_some());
        self.find_voice(&project.root).is_some()
            || project.root.join(self.resolve_transcript_path(project)).exists()
            || project.read_text(&self.code_path()).ok().flatten().is_some_and(has_comment)
    }

    fn find_file(&self, root: &Path, predicate: impl Fn(&str) -> bool) -> Option<String> {
        let in_directory = |directory: String| {
            fs::list_entry_names(&root.join(&directory))
                .into_iter()
                .map(move |name| (name, directory.clone()))
        };
        let files: Vec<_> = in_directory(self.directory.clone())
            .chain(in_directory(format!("{}/recordings", self.directory)))
            .collect();
        let list_timestamps = |kind: &str| -> Vec<DateTime> {
            files
                .iter()
                .filter(|(name, _)| name.to_lowercase().starts_with(kind))
                .filter_map(|(name, _)| parse_timestamp(name))
                .collect()
        };
        let (sessions, exact_timestamps, session_time) = (
            list_timestamps("codegen-"),
            list_timestamps("times-"),
            parse_timestamp(&self.timestamp),
        );
        let is_in_session = |name: &str| match (parse_timestamp(name), session_time) {
            (Some(time), Some(session_time)) if time == session_time => true,
            // Files that e2e-ai recorded have exactly the same timestamp.
            (time, session_time)
                if [time, session_time]
                    .iter()
                    .flatten()
                    .any(|time| exact_timestamps.contains(time)) =>
            {
                false
            }
            (Some(time), Some(session_time)) => {
                let distance = |session: &DateTime| time.duration_since(*session).abs();
                time.duration_since(session_time).as_secs() >= -CLOCK_TOLERANCE_SECONDS
                    && sessions.iter().all(|session| distance(session) >= distance(&session_time))
            }
            _ => name.contains(&self.timestamp) || sessions.len() <= 1,
        };
        let candidates =
            files.iter().filter(|(name, _)| predicate(&name.to_lowercase()) && is_in_session(name));
        candidates.max().map(|(name, directory)| format!("{directory}/{name}"))
    }
}

/// A key's transcripts go in its directory, and all others under `paths.transcripts`.
pub fn get_transcript_path(project: &Project, wav: &str) -> String {
    let paths = &project.config.paths;
    let key = wav
        .strip_prefix(&format!("{}/", paths.working_dir))
        .and_then(|relative| relative.split_once('/'));
    let session = wav
        .strip_prefix(&format!("{}/", paths.recordings))
        .and_then(|relative| relative.split_once('/'));
    let directory = match (key, session) {
        (Some((key, _)), _) => format!("{}/{key}", paths.working_dir),
        (_, Some((session, _))) => format!("{}/{session}", paths.transcripts),
        _ => paths.transcripts.clone(),
    };
    let stem = Path::new(wav).file_stem().unwrap_or_default().to_string_lossy();
    format!("{directory}/{stem}{TRANSCRIPT_SUFFIX}")
}

/// The date and time in a file's name, however it is punctuated.
fn parse_timestamp(path: &str) -> Option<DateTime> {
    let digits: String =
        path.rsplit('/').next()?.chars().filter(char::is_ascii_digit).take(14).collect();
    DateTime::strptime("%Y%m%d%H%M%S", &digits).ok().filter(|_| digits.len() == 14)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The wav of the first file's session.
    fn find_voice_in_files(names: &[&str]) -> Option<String> {
        let root = tempfile::tempdir().unwrap();
        names.iter().for_each(|name| fs::write(&root.path().join("K").join(name), "").unwrap());
        RecordingSession::from_code_path(&format!("K/{}", names[0]))
            .find_voice(root.path())
            .map(|path| path[2..].to_owned())
    }

    #[test]
    fn a_session_finds_its_wav() {
        for wav in
            ["voice-20260105-100000.wav", "recordings/voice-2026-01-05T09-59-58.WAV", "voice-1.wav"]
        {
            assert_eq!(
                find_voice_in_files(&["codegen-20260105-100000.ts", wav]).as_deref(),
                Some(wav)
            );
        }
    }

    #[test]
    fn a_session_ignores_the_wav_of_another_session() {
        let session = "codegen-20260105-100000.ts";
        for others in [
            &["codegen-20260105-095950.ts", "voice-20260105-095951.wav"][..],
            &["voice-20260104-100000.wav"],
            &["times-20260105-100000.json", "voice-20260105-095959.wav"],
            &["times-20260105-110000.json", "voice-20260105-110000.wav"],
            &["codegen-20260101-100000.ts", "voice-1.wav"],
        ] {
            assert_eq!(find_voice_in_files(&[&[session], others].concat()), None, "{others:?}");
        }
    }

    #[test]
    fn a_new_session_sorts_after_a_future_timestamp() {
        let root = tempfile::tempdir().unwrap();
        fs::write(&root.path().join("K/codegen-29991231-235959.ts"), "").unwrap();
        assert_eq!(
            RecordingSession::new(root.path(), "L", "K").code_path(),
            "L/codegen-30000101-000000.ts"
        );
    }
}
