//! Commits a fix on the remote's base branch, pushes it, and opens its pull request with `gh`.

use std::process::{Command, Output, Stdio};

use e2e_core::{Error, Result, fs};
use e2e_project::Project;
use e2e_project::git::Git;
use e2e_project::secrets::Redactor;
use serde_json::Value;

use super::PullRequest;

/// An exit code of `gh`.
const GH_AUTHENTICATION_REQUIRED: i32 = 4;

pub(super) struct Publisher<'a> {
    git: &'a Git,
    /// The tip of the base branch on the remote.
    parent: String,
    is_draft: bool,
    redactor: Redactor,
}

fn run_gh(git: &Git, arguments: &[&str]) -> Result<Output> {
    let mut command = Command::new("gh");
    command.args(arguments).current_dir(&git.directory).stdin(Stdio::null());
    command.envs([("GH_PROMPT_DISABLED", "1"), ("GH_NO_UPDATE_NOTIFIER", "1"), ("NO_COLOR", "1")]);
    e2e_core::process::log_start(&command);
    command.output().map_err(|error| {
        Error::environment(format!("cannot run `gh`: {error}"))
            .hint("Install it from https://cli.github.com, then run `gh auth login`.")
    })
}

impl<'a> Publisher<'a> {
    pub fn new(project: &Project, git: &'a Git, base: &str, is_draft: bool) -> Result<Self> {
        // `gh auth status` also fails for an expired account on an unrelated host.
        let repository = run_gh(git, &["repo", "view", "--json", "name"])?;
        if !repository.status.success() {
            let message = match repository.status.code() {
                Some(GH_AUTHENTICATION_REQUIRED) => "`gh` is not signed in".to_owned(),
                _ => format!(
                    "`gh` cannot read this repository: {}",
                    String::from_utf8_lossy(&repository.stderr).trim()
                ),
            };
            return Err(Error::environment(message)
                .hint("Run `gh auth login` for the repository's host, or set GH_TOKEN."));
        }
        let tracking = format!("refs/remotes/origin/{base}");
        git.run_for_text(&[
            "fetch",
            "--quiet",
            "origin",
            &format!("+refs/heads/{base}:{tracking}"),
        ])
        .map_err(|error| match error.message.contains("couldn't find remote ref") {
            true => Error::input(format!("origin has no branch {base}"))
                .hint("Push it, or name another with --base."),
            false => error,
        })?;
        Ok(Self {
            git,
            parent: git.run_for_text(&["rev-parse", &tracking])?,
            is_draft,
            redactor: Redactor::from_project(project)?,
        })
    }

    fn run_gh_checked(&self, arguments: &[&str]) -> Result<String> {
        let output = run_gh(self.git, arguments)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        match output.status.success() {
            true => Ok(text(&output.stdout)),
            false => Err(Error::environment(format!(
                "`gh {}` failed: {}",
                arguments[..2].join(" "),
                text(&output.stderr)
            ))),
        }
    }

    /// `start` is the commit that the fix was made on.
    pub fn publish_pull_request(&self, pull: &mut PullRequest, start: &str) -> Result<()> {
        let open = self.run_gh_checked(&[
            "pr",
            "list",
            "--state",
            "open",
            "--limit",
            "1000",
            "--base",
            &pull.base,
            "--json",
            "url,headRefName",
        ])?;
        let open: Vec<Value> = serde_json::from_str(&open).unwrap_or_default();
        if let Some(found) = open.iter().find(|other| {
            other["headRefName"].as_str().is_some_and(|head| head.starts_with(&pull.branch))
        }) {
            (pull.state, pull.url) = ("exists", found["url"].as_str().map(str::to_owned));
            return Ok(());
        }
        let commit = self.create_commit(pull, start)?;
        // The branch of a closed pull request is never overwritten.
        if !self
            .git
            .run_for_text(&["ls-remote", "origin", &format!("refs/heads/{}", pull.branch)])?
            .is_empty()
        {
            pull.branch = format!("{}-{}", pull.branch, &commit[..7]);
        }
        for label in &pull.labels {
            // This fails if the label exists. After any other failure, `pr create` fails too and reports the reason.
            let _ = self.run_gh_checked(&[
                "label",
                "create",
                "--description",
                "Opened by e2e-ai",
                "--",
                label,
            ]);
        }
        self.git.run_for_text(&[
            "push",
            "--quiet",
            "origin",
            &format!("{commit}:refs/heads/{}", pull.branch),
        ])?;
        let scratch = tempfile::tempdir()
            .map_err(|error| Error::io("create a directory in", std::env::temp_dir(), error))?;
        let body = scratch.path().join("body.md");
        fs::write(&body, &pull.body)?;
        let body = body.to_string_lossy();
        let mut create = vec![
            "pr",
            "create",
            "--title",
            &pull.title,
            "--body-file",
            &body,
            "--head",
            &pull.branch,
            "--base",
            &pull.base,
        ];
        create.extend(
            pull.labels
                .iter()
                .flat_map(|label| ["--label", label])
                .chain(self.is_draft.then_some("--draft")),
        );
        let url = self.run_gh_checked(&create).map_err(|error| {
            error.hint(format!(
                "The fix is pushed as {}. Open its pull request by hand, or try again.",
                pull.branch
            ))
        })?;
        (pull.state, pull.url) = ("opened", url.lines().last().map(str::to_owned));
        Ok(())
    }

    /// Commits only the edits, as a patch, so that unpushed commits stay private.
    fn create_commit(&self, pull: &PullRequest, start: &str) -> Result<String> {
        let files: Vec<&str> = pull.files.iter().map(String::as_str).collect();
        let fixed = self.git.build_tree(start, |git, _| {
            git.run_for_text(&[&["add", "--all", "--"][..], &files].concat())
        })?;
        let repository = Git::from_repository_root(&self.git.directory)?;
        let patch =
            repository.run_for_bytes(&["diff-tree", "--patch", "--binary", start, &fixed])?;
        let text = String::from_utf8_lossy(&patch);
        if text.lines().any(|line| line.starts_with('+') && self.redactor.redact_text(line) != line)
        {
            return Err(Error::input(format!(
                "the edit to {} contains a secret",
                files.join(", ")
            ))
            .hint("Read it from `process.env`."));
        }
        let tree = repository.build_tree(&self.parent, |git, scratch| {
            let file = scratch.join("fix.patch");
            fs::write(&file, &patch)?;
            git.run_for_text(&["apply", "--cached", "--whitespace=nowarn", &file.to_string_lossy()])
                .map_err(|_| {
                    Error::input(format!(
                        "the edit to {} does not apply to origin/{}",
                        files.join(", "),
                        pull.base
                    ))
                    .hint("Pull or push, so that the branch and origin agree on these files.")
                })
        })?;
        // A CI machine has no identity.
        match repository.run_for_text(&["var", "GIT_COMMITTER_IDENT"]) {
            Ok(_) => repository.run_for_text(&[
                "commit-tree",
                "-p",
                &self.parent,
                "-m",
                &pull.title,
                &tree,
            ]),
            Err(_) => repository.create_commit(&tree, Some(&self.parent), &pull.title),
        }
    }
}
