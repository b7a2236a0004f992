//! One pull request for each cause. Commits are built on a separate index, so the checkout is never modified.

#![expect(clippy::disallowed_methods, reason = "`pr` is not an action")]

mod plan;
mod publish;

use std::collections::BTreeSet;

use e2e_core::{Error, Result};
use e2e_project::Project;
use e2e_project::git::Git;
use e2e_runs::Record;
use e2e_runs::triage::{Category, Finding};
use serde::Serialize;

use self::publish::Publisher;
use crate::worktree::Worktree;

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub dry_run: bool,
    pub draft: bool,
    pub base: Option<String>,
    /// Only the causes whose ids have one of these prefixes.
    pub causes: Vec<String>,
    /// The files of the fix, relative to the root, in place of those that the tests import.
    pub files: Vec<String>,
    /// Overrides the category of `causes`.
    pub category: Option<Category>,
    /// The ids of the tests that heal repaired. That proves that their failures were of the test.
    pub healed_tests: BTreeSet<String>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PullRequest {
    /// More than one when their fixes share a file.
    pub causes: Vec<Finding>,
    pub title: String,
    pub body: String,
    pub branch: String,
    pub base: String,
    pub labels: Vec<String>,
    pub files: Vec<String>,
    /// `planned`, `opened`, `exists` or `failed`.
    pub state: &'static str,
    pub url: Option<String>,
    pub error: Option<Error>,
}

/// A cause that gets no pull request.
#[derive(Debug, Clone, Serialize)]
pub struct FlaggedCause {
    #[serde(flatten)]
    pub cause: Finding,
    pub reason: String,
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub pull_requests: Vec<PullRequest>,
    pub flagged: Vec<FlaggedCause>,
}

/// Uses the last run's worktree, if it had one, and the branch that it tested.
pub fn open_pull_requests(
    project: &Project,
    request: &Request,
    notify: &dyn Fn(&str),
) -> Result<Outcome> {
    let last =
        Record::load_finished(project).find(|run| !run.tests.is_empty() || !run.errors.is_empty());
    let last = last.ok_or_else(|| {
        Error::input("no test run is on record here, so there is nothing to fix")
            .hint("Run `e2e-ai test` first.")
    })?;
    let _lock = (last.worktree.is_some() && !request.dry_run)
        .then(|| Worktree::open_locked(project, notify))
        .transpose()?;
    let root = last.get_test_root(project);
    if !root.is_dir() {
        return Err(Error::input(format!(
            "the last run's worktree, {}, no longer exists",
            root.display()
        ))
        .hint("Run the tests again."));
    }
    reject_operation_in_progress(&Git::from_repository_root(root)?)?;
    let git = Git::new(root);
    // GitHub Actions checks out a pull request's merge commit, on no branch.
    let head_ref = || std::env::var("GITHUB_HEAD_REF").ok().filter(|name| !name.is_empty());
    let tested = match &last.worktree {
        Some(checkout) => checkout.branch.clone(),
        None => git.get_current_branch().or_else(head_ref),
    };
    let base = request.base.clone().or(tested).ok_or_else(|| {
        let reason = if last.worktree.is_some() {
            "the last run tested a tag or a commit"
        } else {
            "HEAD is detached"
        };
        Error::input(format!("{reason}, so a fix has no base branch")).hint("Name one with --base.")
    })?;
    require_origin(&git)?;
    let publisher = (!request.dry_run)
        .then(|| Publisher::new(project, &git, &base, request.draft))
        .transpose()?;
    let start = last.worktree.as_ref().map_or("HEAD", |checkout| &checkout.commit);
    let mut outcome = plan::plan_pull_requests(project, &last, start, &base, request)?;
    if let Some(publisher) = publisher {
        for pull in &mut outcome.pull_requests {
            if let Err(error) = publisher.publish_pull_request(pull, start) {
                (pull.state, pull.error) = ("failed", Some(error));
            }
        }
    }
    Ok(outcome)
}

pub fn require_origin(git: &Git) -> Result<()> {
    git.has_origin().then_some(()).ok_or_else(|| {
        Error::input("the repository has no remote named origin")
            .hint("Add it with `git remote add origin URL`.")
    })
}

fn reject_operation_in_progress(git: &Git) -> Result<()> {
    let operations = [
        ("rebase-merge", "rebase"),
        ("rebase-apply", "rebase"),
        ("MERGE_HEAD", "merge"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
    ];
    for (marker, name) in operations {
        if git.get_git_path(marker)?.exists() {
            return Err(Error::input(format!("a {name} is in progress"))
                .hint(format!("Finish it, or run `git {name} --abort`.")));
        }
    }
    Ok(())
}
