//! Which edited files fix which cause.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use e2e_core::{Error, Result};
use e2e_javascript::Resolver;
use e2e_playwright::report;
use e2e_project::Project;
use e2e_project::git::Git;
use e2e_runs::triage::{
    Category, Failure, Finding, Sanitizer, Triage, group_failures, is_test_code, render,
};
use e2e_runs::{Record, collect_imports};

use super::{FlaggedCause, Outcome, PullRequest, Request};

/// GitHub rejects a body of more than 65,536 characters.
const MAX_BODY_BYTES: usize = 60_000;
const MAX_TITLE_CHARS: usize = 100;

/// Each test's latest failure on the commit of the last run.
#[derive(Default)]
struct Failures {
    all: Vec<Failure>,
    /// By test id, the files that were edited already when it failed.
    edits: BTreeMap<String, BTreeMap<String, String>>,
    /// By test id, the edits with which it passed afterwards.
    passes: BTreeMap<String, BTreeMap<String, String>>,
}

impl Failures {
    /// A fix is verified by a separate run, so the failure is often in an earlier run.
    fn from_related_runs(project: &Project, last: &Record) -> Result<Self> {
        let mut found = Self::default();
        let is_related = |run: &Record| {
            run.commit == last.commit && run.get_test_root(project) == last.get_test_root(project)
        };
        for mut run in Record::load_finished(project).filter(is_related) {
            run.tests.retain(|test| !found.edits.contains_key(&test.result.id()));
            let failed: HashSet<String> = run
                .tests
                .iter()
                .filter(|test| test.has_failed())
                .map(|test| test.result.id())
                .collect();
            for test in run.tests.iter().filter(|test| {
                test.result.outcome == report::Outcome::Passed
                    && !failed.contains(&test.result.id())
            }) {
                found.passes.entry(test.result.id()).or_insert_with(|| run.edits.clone());
            }
            if failed.is_empty() && run.errors.is_empty() {
                continue;
            }
            for failure in Triage::explain_run(project, &run, None, false)?.failures {
                if !found.edits.contains_key(&failure.test_id) {
                    found.edits.insert(failure.test_id.clone(), run.edits.clone());
                    found.all.push(failure);
                }
            }
        }
        Ok(found)
    }

    fn list_for_cause(&self, cause: &Finding) -> Vec<&Failure> {
        self.all.iter().filter(|failure| cause.test_ids.contains(&failure.test_id)).collect()
    }
}

pub(super) fn plan_pull_requests(
    project: &Project,
    last: &Record,
    start: &str,
    base: &str,
    request: &Request,
) -> Result<Outcome> {
    let (root, failures) =
        (last.get_test_root(project), Failures::from_related_runs(project, last)?);
    let (git, resolver) = (Git::new(root), Resolver::new(root));
    let (changed, edits) = (git.list_changed_since(start)?, git.hash_changed_files()?);
    let mut causes = group_failures(&failures.all);
    if let Some(id) =
        request.causes.iter().find(|id| !causes.iter().any(|cause| cause.id.starts_with(*id)))
    {
        return Err(Error::input(format!("there is no cause `{id}`"))
            .hint("`e2e-ai pr --dry-run` lists the causes."));
    }
    if let Some(path) = request.files.iter().find(|path| !changed.contains(path)) {
        return Err(Error::input(format!(
            "{path} has no uncommitted change in {}",
            root.display()
        ))
        .hint("Name the files of the fix."));
    }
    causes.retain(|cause| {
        request.causes.is_empty() || request.causes.iter().any(|id| cause.id.starts_with(id))
    });

    let mut outcome = Outcome::default();
    let mut groups: Vec<(Vec<Finding>, BTreeSet<String>)> = Vec::new();
    for mut cause in causes {
        let tests = failures.list_for_cause(&cause);
        let is_healed = cause.test_ids.iter().all(|id| request.healed_tests.contains(id));
        cause.category = match cause.category {
            Category::Unknown | Category::RealBug if is_healed => Category::Frontend,
            category => request.category.unwrap_or(category),
        };
        let imports = collect_imports(
            root,
            &resolver,
            &tests.iter().map(|test| test.file.as_str()).collect::<Vec<_>>(),
        );
        let is_fix = |path: &&String| {
            let is_test_file = is_test_code(path) || tests.iter().any(|test| test.file == **path);
            let is_newer = tests.iter().any(|test| {
                !edits.contains_key(*path)
                    || failures.edits[&test.test_id].get(*path) != edits.get(*path)
            });
            // A real bug is fixed in the app. Editing its test would only hide it.
            imports.contains(*path)
                && is_newer
                && is_test_file != (cause.category == Category::RealBug)
        };
        let mut files: BTreeSet<String> = match request.files.is_empty() {
            true => changed.iter().filter(is_fix).cloned().collect(),
            false => request.files.iter().cloned().collect(),
        };
        let reason = match cause.category {
            Category::Backend | Category::Infra | Category::Snapshot => "failures in this category are reported, but get no pull request".to_owned(),
            Category::Unknown => format!("its cause is not known; give your own verdict with `--cause {} --category NAME`", cause.id),
            Category::RealBug if files.is_empty() => format!("fix the app, then name the files with `--cause {} --file PATH`", cause.id),
            _ if files.is_empty() => "no file of its tests was edited since they failed; fix them, by hand or with `e2e-ai heal`".into(),
            _ => {
                files.extend(find_related_files(&files, &changed));
                let mut causes = vec![cause];
                // A file's edits cannot be split by cause, so causes that share one share a pull request.
                for (others, group_files) in groups.extract_if(.., |(_, group_files)| !group_files.is_disjoint(&files)).collect::<Vec<_>>() {
                    causes.splice(..0, others);
                    files.extend(group_files);
                }
                groups.push((causes, files));
                continue;
            }
        };
        outcome.flagged.push(FlaggedCause { cause, reason });
    }

    let sanitizer = Sanitizer::new(project, root)?;
    for (causes, files) in groups {
        let has_passed = |id: &String| {
            failures.passes.get(id).is_some_and(|passing_edits| {
                files.iter().all(|path| passing_edits.get(path) == edits.get(path))
            })
        };
        let is_verified = causes.iter().flat_map(|cause| &cause.test_ids).all(has_passed);
        let mut body = match is_verified {
            true => "Each test below passed in a later run that had this fix.\n\n",
            false => "**Not verified:** the tests below have not all passed with this fix.\n\n",
        }
        .to_owned();
        for cause in &causes {
            let section = render::format_finding(cause, &failures.list_for_cause(cause), &|text| {
                sanitizer.sanitize_text(text)
            });
            body += if body.len() + section.len() < MAX_BODY_BYTES {
                &section
            } else {
                "One more cause is omitted because of the size limit.\n\n"
            };
        }
        let more = if causes.len() > 1 {
            format!(" (and {} more)", causes.len() - 1)
        } else {
            String::new()
        };
        let cause: String = sanitizer
            .sanitize_text(&causes[0].cause)
            .chars()
            .filter(|c| !c.is_control())
            .take(MAX_TITLE_CHARS)
            .collect();
        outcome.pull_requests.push(PullRequest {
            title: format!("Fix {}: {cause}{more}", causes[0].category.name()),
            body,
            branch: format!("e2e-ai/fix-{}", causes[0].id),
            base: base.to_owned(),
            labels: vec![project.config.label.clone()],
            files: files.into_iter().collect(),
            causes,
            state: "planned",
            url: None,
            error: None,
        });
    }
    Ok(outcome)
}

/// The scenario and the receipts of each generated test, without which a clone would find it stale.
fn find_related_files(files: &BTreeSet<String>, changed: &[String]) -> Vec<String> {
    let get_related_paths = |file: &String| {
        let stem = file.strip_suffix(".test.ts")?;
        Some((
            format!("{stem}.yaml"),
            format!("{}/lock/{}/", e2e_project::STATE_DIRECTORY, stem.rsplit('/').next()?),
        ))
    };
    let related_paths: Vec<(String, String)> = files.iter().filter_map(get_related_paths).collect();
    let is_related = |path: &&String| {
        related_paths.iter().any(|(scenario, receipts)| {
            *path == scenario
                || ["scenario.json", "generate.json"]
                    .iter()
                    .any(|name| **path == format!("{receipts}{name}"))
        })
    };
    changed.iter().filter(is_related).cloned().collect()
}
