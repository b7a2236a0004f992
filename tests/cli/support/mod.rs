//! A temporary project, commands that run the binary in it, and the apps under test.

#![allow(dead_code, reason = "each test module uses a different subset")]

mod app;
pub mod loopback;
mod outcome;
pub mod package;
pub mod trials;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use app::App;
pub use outcome::Outcome;

pub const RECORDED_ORIGIN: &str = "http://127.0.0.1:47311";

/// Resolves `path` against the root of this repository.
pub fn get_checkout_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Lists the files under `directory` recursively, sorted and without symlinks.
pub fn list_files(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let paths = paths.into_iter().filter(|path| !path.is_symlink());
    paths.flat_map(|path| if path.is_dir() { list_files(&path) } else { vec![path] }).collect()
}

/// Wraps `statements` in the import and test declaration that codegen emits.
pub fn wrap_recording(statements: &str) -> String {
    format!(
        "import {{ test, expect }} from '@playwright/test';\n\ntest('test', async ({{ page }}) => {{\n{statements}\n}});\n"
    )
}

pub struct Project {
    pub root: PathBuf,
    pub env: Vec<(String, String)>,
    _directory: tempfile::TempDir,
}

impl Project {
    /// A git repository with nothing installed. Its path has a space and an accent.
    pub fn new_bare() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let project = Self {
            root: directory.path().canonicalize().unwrap().join("café app"),
            env: Vec::new(),
            _directory: directory,
        };
        project
            .write("package.json", "{ \"private\": true }\n")
            .write(".gitignore", "node_modules\n");
        project.run_git(&["init", "--quiet", "--initial-branch=main"]);
        project
    }

    /// A project with the checkout's Playwright. Video is off, so that no test starts an encoder.
    pub fn new() -> Self {
        Self::with_modules("node_modules")
    }

    pub fn with_modules(modules: &str) -> Self {
        let project = Self::new_bare();
        std::os::unix::fs::symlink(
            get_checkout_path(modules),
            project.resolve_path("node_modules"),
        )
        .unwrap();
        project.write(".e2e-ai/config.ts", "export default { playwright: { video: false } };\n");
        project
    }

    #[must_use]
    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn resolve_path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.resolve_path(path).parent().unwrap()).unwrap();
        std::fs::write(self.resolve_path(path), content).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.resolve_path(path))
            .unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.resolve_path(path).exists()
    }

    pub fn remove(&self, path: &str) {
        std::fs::remove_file(self.resolve_path(path))
            .or_else(|_| std::fs::remove_dir_all(self.resolve_path(path)))
            .unwrap();
    }

    /// Copies the contents of `directory`, a path in the checkout, into the project.
    pub fn copy_from_checkout(&self, directory: &str) {
        let mut copy = Command::new("cp");
        assert!(
            copy.arg("-R")
                .arg(get_checkout_path(directory).join("."))
                .arg(&self.root)
                .status()
                .unwrap()
                .success()
        );
    }

    /// Replaces `from` with `to` in the file at `path`. Panics if `from` is absent.
    #[track_caller]
    pub fn replace_text(&self, path: &str, from: &str, to: &str) -> &Self {
        let text = self.read(path);
        assert!(text.contains(from), "{path} does not contain {from:?}:\n{text}");
        self.write(path, text.replace(from, to))
    }

    /// Writes `source` as recording `recording_number` of `key`.
    pub fn write_recording(&self, key: &str, recording_number: u32, source: &str) -> &Self {
        self.write(&format!(".e2e-ai/{key}/codegen-20270101-{recording_number:06}.ts"), source)
    }

    /// Writes the recording fixture `name` for `key`, with its origin replaced by `origin`.
    pub fn write_recording_fixture(&self, key: &str, name: &str, origin: &str) -> &Self {
        let source = std::fs::read_to_string(get_checkout_path(&format!(
            "tests/fixtures/recordings/{name}.spec.ts"
        )))
        .unwrap();
        self.write_recording(key, 1, &source.replace(RECORDED_ORIGIN, origin))
    }

    /// Builds a command for the binary that inherits no settings or API keys from the environment.
    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_e2e-ai"));
        let inherited_variables =
            ["PATH", "HOME", "TMPDIR", "PLAYWRIGHT_BROWSERS_PATH", "E2E_AI_CHROMIUM"];
        command.env_clear().envs(
            std::env::vars().filter(|(name, _)| inherited_variables.contains(&name.as_str())),
        );
        command
            .args(arguments)
            .env("E2E_AI_SCREENSHOTS", "off")
            .envs(self.env.iter().cloned())
            .current_dir(&self.root)
            .stdin(Stdio::null());
        command
    }

    /// Runs a command line, split at spaces, with `--json`.
    pub fn run(&self, line: &str) -> Outcome {
        Outcome::from_command(
            self.build_command(&line.split(' ').collect::<Vec<_>>()).arg("--json"),
        )
    }

    /// Runs a command line without `--json`.
    pub fn run_plain(&self, line: &str) -> Outcome {
        Outcome::from_command(&mut self.build_command(&line.split(' ').collect::<Vec<_>>()))
    }

    /// [`Self::run`] with no program on the PATH, which proves that the command starts none.
    pub fn run_without_node(&self, line: &str) -> Outcome {
        Outcome::from_command(
            self.build_command(&line.split(' ').collect::<Vec<_>>()).arg("--json").env("PATH", ""),
        )
    }

    #[track_caller]
    pub fn run_git(&self, arguments: &[&str]) -> String {
        let identity = [
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.test",
            "-c",
            "commit.gpgsign=false",
        ];
        let output = Command::new("git")
            .args(identity)
            .args(arguments)
            .current_dir(&self.root)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "git {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn commit_all(&self) -> &Self {
        self.run_git(&["add", "--all"]);
        self.run_git(&["commit", "--quiet", "--allow-empty", "--message", "Work"]);
        self
    }

    /// A clone at another path, checked out with CRLF line endings, with nothing installed.
    pub fn clone_with_crlf(&self) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap().join("elsewhere");
        self.run_git(&[
            "clone",
            "--quiet",
            "--config",
            "core.autocrlf=true",
            ".",
            root.to_str().unwrap(),
        ]);
        Self { root, env: Vec::new(), _directory: directory }
    }

    /// Returns the files that `git add --all` would stage and that contain `text`.
    pub fn find_committable_files_with(&self, text: &str) -> Vec<String> {
        let files = self.run_git(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
        let contains_text = |path: &&str| {
            std::fs::read(self.resolve_path(path))
                .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
        };
        files.split_terminator('\0').filter(contains_text).map(str::to_owned).collect()
    }
}
