//! A git worktree in which a ref is tested while the user keeps working in the main checkout.

#![expect(clippy::disallowed_methods, reason = "a run in a worktree is never reused")]

use std::fs::File;
use std::path::{Component, Path, PathBuf};

use e2e_core::{Digest, Error, Result, fs};
use e2e_project::config::{CopyDirs, LOCKFILES};
use e2e_project::git::{Git, unknown_ref_error};
use e2e_project::{Project, secrets};
use e2e_runs::WorktreeCheckout;

/// Ignored directories that are expensive to recreate in a fresh checkout: saved sign-ins and wallet profiles.
const DEFAULT_COPIED_DIRECTORIES: [&str; 2] = [".auth", ".cache-synpress"];

pub struct Worktree<'p> {
    project: &'p Project,
    checkout: Git,
    git: Git,
    _lock: File,
}

impl<'p> Worktree<'p> {
    /// Waits until no other run or `pr` uses the worktree.
    pub fn open_locked(project: &'p Project, notify: &dyn Fn(&str)) -> Result<Self> {
        let checkout = Git::from_repository_root(&project.root)?;
        let sibling_path = || PathBuf::from(format!("{}.e2e-ai-wt", checkout.directory.display()));
        let path = project
            .config
            .worktree
            .path
            .as_ref()
            .map_or_else(sibling_path, |path| fs::normalize_path(&project.root.join(path)));
        let path = fs::canonicalize(&path).unwrap_or(path);
        if checkout.directory.starts_with(&path) {
            return Err(Error::input(format!(
                "`worktree.path` is {}, which contains your own checkout",
                path.display()
            ))
            .hint("Set it to a sibling directory."));
        }
        let file = checkout
            .directory
            .join(checkout.run_for_text(&["rev-parse", "--git-common-dir"])?)
            .join("e2e-ai-worktree.lock");
        let lock = || {
            let lock = File::options().create(true).append(true).open(&file)?;
            if lock.try_lock().is_err() {
                notify("Waiting for another run in the worktree to finish.");
                lock.lock()?;
            }
            Ok::<_, std::io::Error>(lock)
        };
        let _lock = lock().map_err(|error| Error::io("lock", &file, error))?;
        Ok(Self { project, checkout, git: Git::new(&path), _lock })
    }

    /// Checks out `reference` in the worktree, and copies the ignored files that tests need.
    pub(crate) fn sync_to_ref(
        &self,
        reference: &str,
        notify: &dyn Fn(&str),
    ) -> Result<WorktreeCheckout> {
        let (reference, commit, branch) = self.resolve_ref(reference, notify)?;
        let worktree_branch = &self.project.config.worktree.branch;
        let synced = format!("refs/e2e-ai/synced/{worktree_branch}");
        let (path, last) = (&self.git.directory, self.checkout.resolve_commit(&synced));
        let unmanaged_error = |subject: String| {
            Error::input(format!("{subject} is not managed by e2e-ai, so it is not modified"))
                .hint("Set `worktree.path` and `worktree.branch` to unused names.")
        };
        if last.is_none()
            && self.checkout.resolve_commit(&format!("refs/heads/{worktree_branch}")).is_some()
        {
            return Err(unmanaged_error(format!("the branch {worktree_branch}")));
        }
        if fs::list_entry_names(path).is_empty() {
            // Unregisters a managed worktree whose directory was deleted.
            let _ = self.checkout.run_for_text(&["worktree", "remove", &path.to_string_lossy()]);
            self.checkout.run_for_text(&["update-ref", &synced, &commit])?;
            if let Some(tip) = self
                .checkout
                .resolve_commit(&format!("refs/heads/{worktree_branch}"))
                .filter(|tip| Some(tip) != last.as_ref())
            {
                self.save_edits(&tip, notify)?;
            }
            self.checkout.run_for_text(&[
                "worktree",
                "add",
                "--quiet",
                "-B",
                worktree_branch,
                &path.to_string_lossy(),
                &commit,
            ])?;
        } else {
            let is_managed = path.join(".git").is_file()
                && self.git.get_current_branch().as_ref() == Some(worktree_branch)
                && self.git.resolve_commit(&synced) == last;
            let Some(last) = last.filter(|_| is_managed) else {
                return Err(unmanaged_error(path.display().to_string()));
            };
            self.update_checkout(&last, &commit, notify)?;
            self.checkout.run_for_text(&["update-ref", &synced, &commit])?;
        }
        if path.join(".gitmodules").is_file() {
            self.git.run_for_text(&["submodule", "update", "--init", "--recursive"])?;
        }
        let root = fs::canonicalize(path)
            .map_err(|error| Error::io("open", path, error))?
            .join(fs::get_relative_path(&self.checkout.directory, &self.project.root));
        let root = fs::normalize_path(&root);
        if !root.is_dir() {
            return Err(Error::input(format!(
                "{reference} does not have this project's directory"
            ))
            .hint("Name a ref that does."));
        }
        self.copy_ignored_files()?;
        let subject = self.checkout.run_for_text(&[
            "show",
            "--no-patch",
            "--no-show-signature",
            "--format=%s",
            &commit,
        ])?;
        Ok(WorktreeCheckout { reference, commit, subject, branch, root })
    }

    fn resolve_ref(
        &self,
        requested: &str,
        notify: &dyn Fn(&str),
    ) -> Result<(String, String, Option<String>)> {
        let git = &self.checkout;
        if requested != "current"
            && git.has_origin()
            && let Err(error) = git.run_for_text(&["fetch", "--quiet", "origin"])
        {
            // A stale copy of the base could pass while the remote one is broken.
            if requested == "base" || requested.starts_with("origin/") {
                return Err(
                    error.hint("Check the connection, or name a local ref with --worktree.")
                );
            }
            notify("origin cannot be fetched, so the ref is looked up in this clone.");
        }
        let names = match requested {
            "current" => vec![git.get_current_branch().unwrap_or_else(|| "HEAD".into())],
            "base" => {
                let base = git.find_base_branch(self.project.config.base_branch.as_deref());
                vec![if git.has_origin() { format!("origin/{base}") } else { base }]
            }
            _ => vec![requested.to_owned(), format!("origin/{requested}")],
        };
        let (name, commit) = names
            .iter()
            .find_map(|name| Some((name, git.resolve_commit(name)?)))
            .ok_or_else(|| unknown_ref_error(&names[0]))?;
        let full =
            git.run_for_text(&["rev-parse", "--symbolic-full-name", name]).unwrap_or_default();
        let branch = full.strip_prefix("refs/heads/").or(full.strip_prefix("refs/remotes/origin/"));
        Ok((name.clone(), commit, branch.map(str::to_owned)))
    }

    /// Fixes are made in the worktree, so edits are kept if `commit` equals `last`, and saved to a ref otherwise.
    fn update_checkout(&self, last: &str, commit: &str, notify: &dyn Fn(&str)) -> Result<()> {
        let edited = self.git.list_changed_since(last)?;
        if last == commit {
            if let Some(first) = edited.first() {
                notify(&format!(
                    "The worktree keeps its edits to {} file(s), such as {first}.",
                    edited.len()
                ));
            }
            return Ok(());
        }
        if !edited.is_empty() {
            let tree = self.git.build_tree("HEAD", |git, _| git.run_for_text(&["add", "--all"]))?;
            self.save_edits(
                &self.git.create_commit(&tree, Some("HEAD"), "Edits in the worktree")?,
                notify,
            )?;
        }
        self.git.run_for_text(&["reset", "--quiet", "--hard", commit])?;
        self.git
            .run_for_text(&["clean", "--quiet", "--force", "-d", "--exclude=node_modules"])
            .map(drop)
    }

    fn save_edits(&self, commit: &str, notify: &dyn Fn(&str)) -> Result<()> {
        let name = format!("refs/e2e-ai/saved/{}", &commit[..12]);
        self.checkout.run_for_text(&["update-ref", &name, commit])?;
        notify(&format!("The worktree's edits are saved as {name}."));
        Ok(())
    }

    fn copy_ignored_files(&self) -> Result<()> {
        let (settings, repository_root) = (&self.project.config.worktree, &self.checkout.directory);
        let (directories, has_built_in) = match &settings.copy_dirs {
            CopyDirs::Additional(directories) => (&directories[..], true),
            CopyDirs::BuiltIn(is_enabled) => (&[][..], *is_enabled),
        };
        let mut paths = self.checkout.run_for_paths(&[
            "ls-files",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
            "-z",
        ])?;
        paths.retain(|path| {
            let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or(path);
            match path.ends_with('/') {
                true => has_built_in && DEFAULT_COPIED_DIRECTORIES.contains(&name),
                false => {
                    name.starts_with(".env")
                        || path.contains(".auth/")
                        || path.contains(".e2e-ai/auth")
                        || path.ends_with(secrets::FILE)
                }
            }
        });
        for configured_path in settings.copy_files.iter().chain(directories) {
            let path = fs::get_relative_path(
                repository_root,
                &fs::normalize_path(&self.project.root.join(configured_path)),
            );
            if path.is_empty()
                || Path::new(&path)
                    .components()
                    .any(|part| part == Component::ParentDir || part.as_os_str() == ".git")
            {
                return Err(Error::input(format!("`{configured_path}` cannot be copied to the worktree")).hint("In `worktree.copyFiles` and `copyDirs`, name ignored paths inside the repository."));
            }
            paths.push(path);
        }
        // Files that the ref tracks must not be overwritten.
        let tracked = self.git.run_for_paths(
            &[
                &["ls-files", "-z", "--", ".git"][..],
                &paths.iter().map(String::as_str).collect::<Vec<_>>(),
            ]
            .concat(),
        )?;
        let tracked: Vec<PathBuf> =
            tracked.iter().map(|path| self.git.directory.join(path)).collect();
        paths.iter().try_for_each(|path| {
            copy_recursively(&repository_root.join(path), &self.git.directory.join(path), &tracked)
                .map_err(|error| Error::io("copy", path, error))
        })
    }

    /// Runs `install` in the lockfile's directory, unless the lockfile is unchanged since the last install.
    pub(crate) fn install_dependencies(
        &self,
        root: &Path,
        install: impl FnOnce(&str, &Path) -> Result<()>,
    ) -> Result<()> {
        let settings = &self.project.config.worktree;
        let repository_root = Git::from_repository_root(root)?.directory;
        let mut directories =
            root.ancestors().take_while(|directory| directory.starts_with(&repository_root));
        let found = directories.find_map(|directory| {
            LOCKFILES.iter().find_map(|(name, _, command)| {
                Some((directory, std::fs::read(directory.join(name)).ok()?, *command))
            })
        });
        let manifest = || {
            Some((
                root,
                std::fs::read(root.join("package.json")).ok()?,
                "npm install --no-package-lock",
            ))
        };
        let Some((directory, lockfile_content, default_command)) =
            found.or_else(manifest).filter(|_| settings.auto_npm_ci)
        else {
            return Ok(());
        };
        let command = settings.install_cmd.as_deref().unwrap_or(default_command);
        let stamp = self.git.get_git_path(&format!(
            "e2e-ai-installed-{}",
            Digest::hash_bytes(fs::get_relative_path(&repository_root, directory))
        ))?;
        let expected = Digest::hash_parts([&lockfile_content, command.as_bytes()]).to_string();
        let is_installed =
            ["node_modules", ".pnp.cjs"].iter().any(|name| directory.join(name).exists());
        if is_installed && fs::read(&stamp)?.is_some_and(|recorded| recorded == expected.as_bytes())
        {
            return Ok(());
        }
        fs::remove(&stamp)?;
        install(command, directory)?;
        fs::write(&stamp, expected)
    }
}

/// The standard library clones where the file system can, so a large directory is cheap to copy.
fn copy_recursively(from: &Path, to: &Path, tracked: &[PathBuf]) -> std::io::Result<()> {
    if from.is_dir() {
        if to.is_dir() && !tracked.iter().any(|path| path.starts_with(to)) {
            std::fs::remove_dir_all(to)?;
        }
        std::fs::create_dir_all(to)?;
        return std::fs::read_dir(from)?.try_for_each(|entry| {
            let entry = entry?;
            #[cfg(unix)]
            if entry.file_type()?.is_symlink() {
                return std::os::unix::fs::symlink(
                    entry.path().read_link()?,
                    to.join(entry.file_name()),
                )
                .or(Ok(()));
            }
            copy_recursively(&entry.path(), &to.join(entry.file_name()), tracked)
        });
    }
    if from.is_file() && !tracked.iter().any(|path| path == to) {
        std::fs::create_dir_all(to.parent().unwrap_or(to))?;
        let _ = std::fs::remove_file(to);
        std::fs::copy(from, to)?;
    }
    Ok(())
}
