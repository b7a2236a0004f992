//! Runs the `git` command. Nothing here modifies the index, the branch or the files of a checkout.

#![expect(clippy::disallowed_methods, reason = "only a run's record has these digests")]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use e2e_core::{Digest, Error, Result};

/// Keeps a command line under the 32,767 characters that Windows allows.
const PATHS_PER_COMMAND: usize = 100;

#[derive(Debug, Clone)]
pub struct Git {
    pub directory: PathBuf,
    /// A temporary index file, used instead of the checkout's.
    index: Option<PathBuf>,
}

impl Git {
    pub fn new(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), index: None }
    }

    /// Opens the root of the repository that contains `directory`.
    pub fn from_repository_root(directory: &Path) -> Result<Self> {
        let root = Self::new(directory).run_for_text(&["rev-parse", "--show-toplevel"]).map_err(
            |error| match error.message.contains("not a git repository") {
                true => Error::input(format!("{} is not in a git repository", directory.display()))
                    .hint("Run `git init` and commit, or run without the options that need git."),
                false => error,
            },
        )?;
        Ok(Self::new(
            &e2e_core::fs::canonicalize(&root).map_err(|error| Error::io("open", &root, error))?,
        ))
    }

    pub fn run_for_bytes(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let mut command = Command::new("git");
        command
            .args(["-c", "core.quotePath=false", "--literal-pathspecs"])
            .args(arguments)
            .current_dir(&self.directory)
            .stdin(Stdio::null());
        // A git hook that runs e2e-ai sets these to the user's checkout.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(name);
        }
        command.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0"), ("LC_ALL", "C")]);
        command.envs(self.index.iter().map(|index| ("GIT_INDEX_FILE", index)));
        e2e_core::process::log_start(&command);
        let output = command.output().map_err(|error| {
            Error::environment(format!("cannot run `git`: {error}"))
                .hint("Install it, and check that it is on the PATH.")
        })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(Error::environment(format!(
            "`git {}` failed: {}",
            arguments[0],
            String::from_utf8_lossy(&output.stderr).trim()
        )))
    }

    pub fn run_for_text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run_for_bytes(arguments)?).trim_end().to_owned())
    }

    /// Splits the output at NUL bytes, so `arguments` must include `-z`.
    pub fn run_for_paths(&self, arguments: &[&str]) -> Result<Vec<String>> {
        Ok(self.run_for_text(arguments)?.split_terminator('\0').map(str::to_owned).collect())
    }

    pub fn resolve_commit(&self, reference: &str) -> Option<String> {
        self.run_for_text(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{reference}^{{commit}}"),
        ])
        .ok()
    }

    /// `None` on a detached HEAD.
    pub fn get_current_branch(&self) -> Option<String> {
        self.run_for_text(&["symbolic-ref", "--quiet", "--short", "HEAD"]).ok()
    }

    pub fn has_origin(&self) -> bool {
        self.run_for_text(&["remote", "get-url", "origin"]).is_ok()
    }

    /// The configured branch, else the remote's default, else `main` or `master`.
    pub fn find_base_branch(&self, configured: Option<&str>) -> String {
        let remote_default = || {
            Some(
                self.run_for_text(&["symbolic-ref", "--short", "refs/remotes/origin/HEAD"])
                    .ok()?
                    .strip_prefix("origin/")?
                    .to_owned(),
            )
        };
        let exists = |name: &str| {
            self.resolve_commit(&format!("origin/{name}"))
                .or_else(|| self.resolve_commit(name))
                .is_some()
        };
        let fallback =
            || if !exists("main") && exists("master") { "master" } else { "main" }.to_owned();
        configured.map(str::to_owned).or_else(remote_default).unwrap_or_else(fallback)
    }

    /// The path of `name` inside this checkout's git directory.
    pub fn get_git_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.directory.join(self.run_for_text(&["rev-parse", "--git-path", name])?))
    }

    /// The files under `directory` that differ from `commit`, including untracked ones, relative to `directory`.
    pub fn list_changed_since(&self, commit: &str) -> Result<Vec<String>> {
        let mut paths = self.diff_paths(commit, &[])?;
        for path in self.diff_unchecked_paths(commit)? {
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
        paths.extend(self.run_for_paths(&["ls-files", "--others", "--exclude-standard", "-z"])?);
        paths.retain(|path| {
            !path.split('/').any(|part| part.starts_with(".e2e-ai-") || part == "node_modules")
        });
        Ok(paths)
    }

    fn diff_paths(&self, commit: &str, pathspecs: &[&str]) -> Result<Vec<String>> {
        let mut arguments = vec!["-c", "diff.autoRefreshIndex=false", "diff", "--numstat"];
        arguments.extend(["--no-renames", "--relative", "-z", commit, "--"]);
        arguments.extend(pathspecs);
        let get_path = |line: &String| line.splitn(3, '\t').last().unwrap_or_default().to_owned();
        Ok(self.run_for_paths(&arguments)?.iter().map(get_path).collect())
    }

    /// The changed files among those marked assume-unchanged or skip-worktree, which `git diff` does not read.
    fn diff_unchecked_paths(&self, commit: &str) -> Result<Vec<String>> {
        let entries = self.run_for_paths(&["ls-files", "-v", "-z"])?;
        let unchecked = entries.iter().filter_map(|entry| match entry.split_once(' ')? {
            ("h", path) => Some(path),
            // A file outside a sparse checkout is absent, but not deleted.
            ("S" | "s", path) => self.directory.join(path).symlink_metadata().ok().map(|_| path),
            _ => None,
        });
        let unchecked: Vec<&str> = unchecked.collect();
        if unchecked.is_empty() {
            return Ok(Vec::new());
        }
        // A new index has neither flag.
        self.with_temporary_index(commit, |git, _| {
            let chunks = unchecked.chunks(PATHS_PER_COMMAND);
            let changed = chunks.map(|paths| git.diff_paths(commit, paths));
            Ok(changed.collect::<Result<Vec<_>>>()?.concat())
        })
    }

    /// Each file that differs from HEAD, with the digest of its content.
    pub fn hash_changed_files(&self) -> Result<BTreeMap<String, String>> {
        let with_digest = |path: String| {
            let digest = self.hash_file(&path);
            (path, digest)
        };
        Ok(self.list_changed_since("HEAD")?.into_iter().map(with_digest).collect())
    }

    /// The digest that [`Self::hash_changed_files`] records for `path`.
    pub fn hash_file(&self, path: &str) -> String {
        let file = self.directory.join(path);
        if !file.is_symlink() && file.join(".git").exists() {
            let submodule = Self::new(&file);
            let state = (submodule.resolve_commit("HEAD"), submodule.hash_changed_files().ok());
            return Digest::hash_bytes(serde_json::json!(state).to_string()).to_string();
        }
        let hash = std::fs::File::open(file)
            .and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
        hash.map(|hash| Digest::from(hash).to_string()).unwrap_or_default()
    }

    /// The merge base of HEAD and `base`, which defaults to the base branch.
    pub fn find_fork_point(&self, base: Option<&str>, configured: Option<&str>) -> Result<String> {
        Self::from_repository_root(&self.directory)?;
        let name = base.map_or_else(|| self.find_base_branch(configured), str::to_owned);
        let mut references = [name.clone(), format!("origin/{name}")];
        references.rotate_left(base.is_none().into());
        let commit = references.iter().find_map(|reference| self.resolve_commit(reference));
        let fork = commit
            .as_ref()
            .and_then(|commit| self.run_for_text(&["merge-base", commit, "HEAD"]).ok());
        let is_shallow = || {
            self.run_for_text(&["rev-parse", "--is-shallow-repository"])
                .is_ok_and(|output| output == "true")
        };
        match (fork, commit) {
            (Some(fork), _) => Ok(fork),
            _ if is_shallow() => Err(Error::input(format!("this is a shallow clone, and its history does not reach `{name}`"))
                .hint("Run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, or give actions/checkout `fetch-depth: 0`.")),
            (None, Some(_)) => Err(Error::input(format!("`{name}` and HEAD have no commit in common")).hint("Name the branch that this one started from.")),
            (None, None) => Err(unknown_ref_error(&name)),
        }
    }

    /// Creates a commit with e2e-ai as its author, on no branch.
    pub fn create_commit(&self, tree: &str, parent: Option<&str>, message: &str) -> Result<String> {
        let mut arguments = vec!["-c", "user.name=e2e-ai", "-c", "user.email=e2e-ai@localhost"];
        arguments.extend(["commit-tree", "--no-gpg-sign", "-m", message, tree]);
        arguments.extend(parent.into_iter().flat_map(|parent| ["-p", parent]));
        self.run_for_text(&arguments)
    }

    /// The tree that results from applying `change` to a temporary index of `commit`.
    pub fn build_tree(
        &self,
        commit: &str,
        change: impl FnOnce(&Git, &Path) -> Result<String>,
    ) -> Result<String> {
        self.with_temporary_index(commit, |git, temp_directory| {
            change(git, temp_directory)?;
            git.run_for_text(&["write-tree"])
        })
    }

    /// Calls `operation` with an index that contains `commit`, and a temporary directory.
    fn with_temporary_index<T>(
        &self,
        commit: &str,
        operation: impl FnOnce(&Git, &Path) -> Result<T>,
    ) -> Result<T> {
        let temp_directory = e2e_core::fs::create_temp_directory()?;
        let staged = Self { index: Some(temp_directory.path().join("index")), ..self.clone() };
        staged.run_for_text(&["read-tree", commit])?;
        operation(&staged, temp_directory.path())
    }
}

pub fn unknown_ref_error(reference: &str) -> Error {
    Error::input(format!("there is no branch, tag or commit `{reference}`"))
        .hint("`git branch --all` lists the branches.")
}
