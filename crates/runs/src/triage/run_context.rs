//! Evidence from outside a test's traces: the git diff, the other browsers, and previous runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use e2e_javascript::Resolver;
use e2e_playwright::report::{Outcome, TestResult};
use e2e_project::Project;
use e2e_project::git::Git;
use serde::{Deserialize, Serialize};

use crate::triage::classify::attempt::Attempt;

use crate::triage::classify::symptom::{Symptom, parse_locator};
use crate::triage::classify::{FailureCase, elements, is_test_code};
use crate::triage::diagnosis::{Category, Diagnosis};
use crate::{Record, collect_imports};

const MAX_LISTED_FILES: usize = 5;
/// The lines of more files than this are not searched.
const MAX_DIFFED_FILES: usize = 300;

#[derive(Debug, Clone, Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChangedFile {
    pub path: String,
    /// `app`, `test` or `config`.
    pub kind: String,
}

/// What changed between an earlier state and the run.
#[derive(Default)]
struct Changes {
    since: String,
    files: BTreeSet<String>,
    /// The removed and the added lines of each file of the app.
    lines: BTreeMap<String, (String, String)>,
}

pub struct RunContext<'r> {
    record: &'r Record,
    root: &'r Path,
    resolver: Resolver,
    /// Newest first, each with its tests' worst outcomes by id.
    previous_runs: Vec<(Record, HashMap<String, Outcome>)>,
    /// Keyed by the index in `previous_runs` of a test's last pass. `None` is the base branch.
    changes: HashMap<Option<usize>, Changes>,
}

fn classify_path(path: &str) -> &'static str {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_config = name.contains(".config.")
        || path.starts_with('.')
        || name.contains("lock")
        || name == "package.json";
    match () {
        () if is_config => "config",
        () if is_test_code(path) => "test",
        () => "app",
    }
}

impl ChangedFile {
    pub fn from_path(path: String) -> Self {
        Self { kind: classify_path(&path).into(), path }
    }
}

impl<'r> RunContext<'r> {
    pub fn from_record(project: &'r Project, record: &'r Record, failed: &[&TestResult]) -> Self {
        let outcomes = |mut run: Record| {
            let mut outcomes = HashMap::new();
            for test in std::mem::take(&mut run.tests) {
                let worst = outcomes.entry(test.result.id()).or_insert(test.result.outcome);
                *worst = test.result.outcome.max(*worst);
            }
            (run, outcomes)
        };
        let previous_runs =
            Record::load_finished(project).filter(|run| run.id < record.id).map(outcomes).collect();
        let root = record.get_test_root(project);
        let mut context = Self {
            record,
            root,
            resolver: Resolver::new(root),
            previous_runs,
            changes: HashMap::new(),
        };
        for pass in
            failed.iter().map(|test| context.find_last_pass(&test.id())).collect::<BTreeSet<_>>()
        {
            let changes =
                context.compute_changes(project, pass.map(|index| &context.previous_runs[index].0));
            context.changes.extend(changes.map(|changes| (pass, changes)));
        }
        context
    }

    fn find_last_pass(&self, id: &str) -> Option<usize> {
        self.previous_runs
            .iter()
            .position(|(_, outcomes)| outcomes.get(id) == Some(&Outcome::Passed))
    }

    fn compute_changes(&self, project: &Project, pass: Option<&Record>) -> Option<Changes> {
        let (git, commit) = (Git::new(self.root), self.record.commit.as_ref()?);
        let (from, since) = match pass {
            Some(run) => (run.commit.clone()?, "it last passed".to_owned()),
            None => {
                let base = git.find_base_branch(project.config.base_branch.as_deref());
                let merge_base = [format!("origin/{base}"), base.clone()].iter().find_map(|name| {
                    git.run_for_text(&["merge-base", "--end-of-options", name, commit]).ok()
                });
                (merge_base?, base)
            }
        };
        let mut files = BTreeSet::new();
        if &from != commit {
            files.extend(
                git.run_for_paths(&[
                    "diff",
                    "--name-only",
                    "--no-renames",
                    "--relative",
                    "-z",
                    &from,
                    commit,
                    "--",
                ])
                .ok()?,
            );
        }
        let edits = self.record.edits.keys().chain(pass.iter().flat_map(|run| run.edits.keys()));
        files.extend(
            edits
                .filter(|path| {
                    pass.is_none_or(|run| run.edits.get(*path) != self.record.edits.get(*path))
                })
                .cloned(),
        );
        // The documents and scenarios that a build writes derive from a test, and change neither it nor the app.
        let paths = &project.config.paths;
        files.retain(|path| {
            let is_in = |directory: &str, end: &str| {
                Path::new(path).starts_with(directory) && path.ends_with(end)
            };
            !is_in(&paths.qa_output, ".md") && !is_in(&paths.tests, ".yaml")
        });
        let app_files: Vec<&str> = files
            .iter()
            .map(String::as_str)
            .filter(|path| classify_path(path) == "app")
            .take(MAX_DIFFED_FILES)
            .collect();
        let mut lines: BTreeMap<String, (String, String)> = BTreeMap::new();
        if !app_files.is_empty() {
            let diff =
                ["diff-index", "--patch", "--unified=0", "--no-prefix", "--relative", &from, "--"];
            let mut path = String::new();
            for line in
                git.run_for_text(&[&diff[..], &app_files].concat()).unwrap_or_default().lines()
            {
                match (line.strip_prefix("+++ "), line.split_at_checked(1)) {
                    (Some(name), _) => path = name.trim_end().to_owned(),
                    (_, Some(("-", text))) if !line.starts_with("--- ") => {
                        lines.entry(path.clone()).or_default().0 += text
                    }
                    (_, Some(("+", text))) => lines.entry(path.clone()).or_default().1 += text,
                    _ => {}
                }
            }
        }
        Some(Changes { since, files, lines })
    }

    pub fn changed_files(&self) -> BTreeSet<ChangedFile> {
        self.changes
            .values()
            .flat_map(|changes| &changes.files)
            .cloned()
            .map(ChangedFile::from_path)
            .collect()
    }

    /// Adds evidence. The category changes only where the traces were inconclusive.
    pub fn refine_diagnosis(&self, case: &FailureCase, mut diagnosis: Diagnosis) -> Diagnosis {
        let (test, id) = (case.test, case.test.id());
        let is_ruled_out = |line: &String| line.starts_with("ruled out");
        let ruled_out: Vec<String> =
            diagnosis.evidence.extract_if(.., |line| is_ruled_out(line)).collect();
        if let Some(changes) =
            self.changes.get(&self.find_last_pass(&id)).filter(|changes| !changes.files.is_empty())
        {
            diagnosis = match case.trace {
                Some(_) => refine_with_diff(case, diagnosis, changes),
                None => self.refine_with_imports(test, diagnosis, changes),
            };
        }
        let siblings = self.record.tests.iter().map(|other| &other.result).filter(|other| {
            other.title == test.title && other.file == test.file && other.project != test.project
        });
        let projects_with = |outcome: Outcome| {
            siblings
                .clone()
                .filter(|other| other.outcome == outcome)
                .map(|other| other.project.as_str())
                .collect::<BTreeSet<_>>()
        };
        match (
            Vec::from_iter(projects_with(Outcome::Passed)).join(", "),
            Vec::from_iter(projects_with(Outcome::Failed)).join(", "),
        ) {
            (passing, _) if !passing.is_empty() => {
                diagnosis.evidence.push(format!(
                    "it passed on {passing}, so the failure is browser-specific or intermittent"
                ));
                diagnosis.confidence = (diagnosis.confidence * 90.0).round() / 100.0;
            }
            (_, failing) if !failing.is_empty() => {
                diagnosis.evidence.push(format!("it fails on {failing} too"))
            }
            _ => {}
        }
        let is_same_code = |run: &Record| {
            run.commit.is_some()
                && (&run.commit, &run.edits) == (&self.record.commit, &self.record.edits)
        };
        let history = self
            .previous_runs
            .iter()
            .filter(|(run, _)| is_same_code(run))
            .filter_map(|(_, outcomes)| outcomes.get(&id));
        let passes: Vec<bool> = std::iter::once(false)
            .chain(
                history
                    .filter(|outcome| [Outcome::Passed, Outcome::Failed].contains(outcome))
                    .map(|outcome| *outcome == Outcome::Passed),
            )
            .collect();
        let transition_count = passes.windows(2).filter(|pair| pair[0] != pair[1]).count();
        if transition_count > 1 {
            let line = format!(
                "on this same code it alternated between passing and failing {transition_count} times in {} runs",
                passes.len()
            );
            // A server that recovers and fails again also has two transitions, so only an unexplained timeout is flaky.
            let is_timeout = test
                .main_error()
                .is_some_and(|error| Symptom::from_error(error) == Symptom::Timeout);
            if diagnosis.category == Category::Unknown && is_timeout && case.trace_errors.is_empty()
            {
                diagnosis = Diagnosis::new(
                    Category::Flaky,
                    0.6,
                    format!("“{}” times out now and then", test.title),
                )
                .with_evidence(diagnosis.evidence);
            }
            diagnosis.evidence.push(line);
        }
        diagnosis.with_evidence(ruled_out)
    }

    /// A test with no browser depends on the app only through its imports, so they identify the breaking change.
    fn refine_with_imports(
        &self,
        test: &TestResult,
        mut diagnosis: Diagnosis,
        changes: &Changes,
    ) -> Diagnosis {
        let imports = collect_imports(self.root, &self.resolver, &[&test.file]);
        let (test_files, app_files): (Vec<&String>, Vec<&String>) = changes
            .files
            .intersection(&imports)
            .partition(|path| **path == test.file || is_test_code(path));
        let is_inconclusive = diagnosis.confidence <= 0.6
            && matches!(diagnosis.category, Category::RealBug | Category::Unknown);
        let since = &changes.since;
        match (test_files.first(), app_files.first()) {
            (Some(path), None) if is_inconclusive && self.find_last_pass(&test.id()).is_some() => {
                let cause =
                    format!("{path} changed since {since}, and the code that it tests did not");
                Diagnosis::new(Category::TestAuthoring, 0.75, cause)
                    .with_evidence(diagnosis.evidence)
            }
            (None, Some(path)) if is_inconclusive && diagnosis.category == Category::RealBug => {
                Diagnosis::new(
                    Category::RealBug,
                    0.85,
                    format!("{path} changed since {since}, and gives a wrong value"),
                )
                .with_evidence(diagnosis.evidence)
            }
            _ => {
                diagnosis.evidence.extend(
                    test_files
                        .iter()
                        .chain(&app_files)
                        .take(MAX_LISTED_FILES)
                        .map(|path| format!("{path} changed since {since}")),
                );
                diagnosis
            }
        }
    }
}

/// An edit is evidence only if its lines contain a text or a path that the diagnosis names.
fn refine_with_diff(case: &FailureCase, mut diagnosis: Diagnosis, changes: &Changes) -> Diagnosis {
    if diagnosis.category == Category::Unknown
        && !case.has_baseline()
        && let Some(renamed) = detect_rename_in_diff(case, changes)
    {
        return renamed.with_evidence(diagnosis.evidence);
    }
    let quoted = diagnosis.cause.split(['“', '”']).skip(1).step_by(2);
    let subjects: Vec<&str> = quoted
        .chain(diagnosis.cause.split(' ').filter(|word| word.starts_with('/')))
        .filter(|text| text.len() > 2)
        .collect();
    let related_changes = changes.lines.iter().filter_map(|(path, (removed, added))| {
        let subject = subjects
            .iter()
            .find(|subject| removed.contains(*subject) || added.contains(*subject))?;
        Some(format!("{path} changed since {}, on a line with “{subject}”", changes.since))
    });
    let related_changes: Vec<String> = related_changes.take(MAX_LISTED_FILES).collect();
    diagnosis.evidence.extend(related_changes);
    diagnosis
}

/// Without a baseline, the diff can show that a locator's text was replaced by the label of a control on the page.
fn detect_rename_in_diff(case: &FailureCase, changes: &Changes) -> Option<Diagnosis> {
    let error =
        case.test.main_error().filter(|error| Symptom::from_error(error) == Symptom::Missing)?;
    let failing = Attempt::from_failure(case.trace.as_ref()?, error);
    failing.step.filter(|step| step.method != "expect")?;
    let (locator, page) = (parse_locator(error)?, failing.get_page()?);
    let (name, role) = (locator.name()?, locator.role());
    let expected = name.as_str();
    changes
        .lines
        .iter()
        .filter(|(_, (removed, added))| removed.contains(expected) && !added.contains(expected))
        .find_map(|(path, (removed, added))| {
            let controls = page.elements().filter(|element| {
                element.is_control() && role.is_none_or(|role| element.role() == Some(role))
            });
            let replacement = controls
                .map(|element| (element, elements::get_label(element)))
                .find(|(_, label)| {
                    // The rest of the line is unchanged.
                    !label.is_empty()
                        && !removed.contains(label)
                        && removed.contains(&added.replace(label, expected))
                })?;
            Some(Diagnosis::new(
                Category::Frontend,
                0.75,
                format!("{path} changed “{expected}” to “{}”", replacement.1),
            ))
        })
}
