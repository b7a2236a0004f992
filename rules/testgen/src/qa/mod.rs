//! The `qa` rule: generates a test case document for QA review.
//!
//! Its steps are read from the test itself, so the document stays accurate when the user edits the test.

mod coverage;
pub mod markdown;
mod outline;
mod screenshots;
mod status;

use e2e_core::{Digest, Error, Result, fs};
use e2e_engine::{Action, ActionResult, FileRewrite, Job, PostPublishHook};
use e2e_playwright::Evidence;
use e2e_scenario::Scenario;
use e2e_scenario::generate::expand_prose_steps;
pub use outline::{Case, CaseStep};
pub(crate) use screenshots::list_missing_screenshots;
pub use status::is_status_outdated;

use crate::verify::{self, Fault, TestVerification};

const TEST_INPUT: &str = "generate";
const SCENARIO_INPUT: &str = "scenario";
const EVIDENCE_INPUT: &str = "test.summary";

/// The content of a QA document.
#[derive(Debug, Clone)]
pub struct Document {
    pub key: String,
    pub title: String,
    pub description: String,
    pub preconditions: Vec<String>,
    pub postconditions: Vec<Postcondition>,
    /// One for each test in the file.
    pub cases: Vec<Case>,
    pub manual_checks: Vec<String>,
    pub test_path: String,
    pub scenario_path: Option<String>,
    /// `None` when the current version of the test has not been run.
    pub evidence: Option<Evidence>,
    /// `None` when `verify` has not run for that evidence.
    pub verifications: Option<Vec<TestVerification>>,
}

#[derive(Debug, Clone)]
pub struct Postcondition {
    pub text: String,
    pub is_checked: bool,
}

fn get_screenshot_directory(job: &Job) -> Option<&str> {
    job.get_output_path("out")?.strip_suffix(".md")
}

pub struct Qa;

impl Action for Qa {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        Ok(Document::from_job(job)?.into_result(job))
    }
}

impl Document {
    pub fn from_job(job: &Job) -> Result<Self> {
        let (test_path, bytes) = job.read_required_file(TEST_INPUT)?;
        let source = fs::decode_text(bytes, test_path)?;
        let scenario_path = job.get_input_path(SCENARIO_INPUT);
        let mut scenario = scenario_path
            .zip(job.read_text(SCENARIO_INPUT)?)
            .map(|(path, text)| Scenario::parse(path, &text))
            .transpose()?
            .unwrap_or_default();
        expand_prose_steps(&mut scenario, false);
        let mut outline = outline::read(test_path, &source, &scenario)?;
        let names = screenshots::list_screenshot_names(&outline.cases);
        for (step, (_, name)) in outline.cases.iter_mut().flat_map(|it| &mut it.steps).zip(names) {
            let path = get_screenshot_directory(job).map(|it| format!("{it}/{name}"));
            step.screenshot = path.filter(|path| job.root.join(path).is_file());
        }
        let Some(first) = outline.cases.first() else {
            return Err(Error::input(format!("{test_path}:1: there is no test in the file"))
                .hint("Write one as `test('title', async ({ page }) => { … })`."));
        };

        let split_lines = |text: &str| {
            text.lines()
                .map(str::trim)
                .filter(|line| !line.is_empty())
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        let mut preconditions = split_lines(&scenario.precondition);
        if preconditions.is_empty() {
            preconditions.push("The application is running.".into());
        }
        preconditions.extend(outline.preconditions);
        let check_postcondition = |text: String| Postcondition {
            is_checked: outline.coverage.find_unchecked(&text, &[]).is_empty(),
            text,
        };
        let mut postconditions: Vec<Postcondition> =
            split_lines(&scenario.postcondition).into_iter().map(check_postcondition).collect();
        if postconditions.is_empty() {
            postconditions = outline
                .cases
                .iter()
                .filter_map(|case| {
                    let checked = case.steps.iter().rev().find_map(|step| step.checked.as_ref())?;
                    Some(Postcondition { text: format!("{checked}."), is_checked: true })
                })
                .collect();
        }
        let manual = scenario.steps.iter().enumerate().flat_map(|(index, step)| {
            step.manual.iter().map(move |check| format!("Step {}: {check}", index + 1))
        });
        Ok(Self {
            key: job.key().to_owned(),
            title: if scenario.name.is_empty() {
                first.title.clone()
            } else {
                scenario.name.clone()
            },
            description: scenario.description.clone(),
            preconditions,
            postconditions,
            manual_checks: manual.collect(),
            cases: outline.cases,
            test_path: test_path.to_owned(),
            scenario_path: scenario_path.map(str::to_owned),
            evidence: job
                .read_bytes(EVIDENCE_INPUT)?
                .and_then(|bytes| serde_json::from_slice(&bytes).ok()),
            verifications: job
                .read_bytes(verify::INPUT)?
                .and_then(|bytes| serde_json::from_slice(&bytes).ok()),
        })
    }

    fn list_faults(&self) -> impl Iterator<Item = &Fault> {
        self.verifications.iter().flatten().flat_map(|test| &test.faults)
    }

    /// Whether the test asserts anything, as far as its own file shows.
    pub fn is_checked(&self) -> bool {
        self.cases.iter().flat_map(|case| &case.steps).any(|step| step.checked.is_some())
    }

    pub fn into_result(self, job: &Job) -> ActionResult {
        let path = job.get_output_path("out").unwrap_or_default();
        let text = self.to_markdown(path);
        // An edited document gets the new version only as a proposal, so update its status to avoid a stale Verified.
        let update_edited = || {
            let bytes = job.read_previous_output("out").ok()??;
            let updated = self.update_status(std::str::from_utf8(&bytes).ok()?, &text)?;
            Some(FileRewrite {
                path: path.to_owned(),
                expected_digest: Digest::hash_content(&bytes),
                bytes: updated.into(),
            })
        };
        // An edited document may be kept, and still show the earlier screenshots.
        let directory = get_screenshot_directory(job).filter(|_| !job.is_edited);
        let post_publish =
            directory.map(|it| (job.root.join(it), text.clone())).map(|(directory, text)| {
                PostPublishHook(Box::new(move || {
                    screenshots::remove_unused_screenshots(&directory, &text)
                }))
            });
        ActionResult {
            post_publish,
            summary: Some(self.compute_status().0.to_lowercase()),
            rewrites: Vec::from_iter(job.is_edited.then(update_edited).flatten()),
            ..ActionResult::from_bytes(text)
        }
    }
}
