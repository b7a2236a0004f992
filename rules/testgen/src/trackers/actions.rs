//! The `issue`, `zephyr-case` and `zephyr` rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use e2e_core::{Error, Result};
use e2e_engine::{Action, ActionResult, Job};
use e2e_project::Project;
use e2e_project::config::{InputSource, OutputTarget};
use e2e_project::secrets::Redactor;

use crate::qa::Document;
use crate::trackers::zephyr::{Step, TestCase};
use crate::trackers::{Issue, Jira, Linear, is_issue_key};

pub struct FetchIssue {
    pub project: Arc<Project>,
}

impl Action for FetchIssue {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        if !is_issue_key(job.key()) {
            return Ok(ActionResult {
                summary: Some("this name is not an issue key".into()),
                ..ActionResult::default()
            });
        }
        let (config, key) = (&self.project.config, job.key());
        let get_variable = |name: &str| {
            let configured = match name {
                "JIRA_BASE_URL" => config.integrations.jira.base_url.clone(),
                "JIRA_CLOUD_ID" => config.integrations.jira.cloud_id.clone(),
                _ => None,
            };
            self.project.env.get(name).or(configured).map(|value| value.trim().to_owned())
        };
        let issue = match config.input_source {
            InputSource::Linear => Linear::new(get_variable)?.fetch_issue(key)?,
            _ => Jira::new(get_variable)?.fetch_issue(key)?,
        };
        let moved_warning = (issue.key != key).then(|| format!("{key} is now {}", issue.key));
        // An issue's text is copied into committed files, and may contain test credentials.
        let redactor = Redactor::from_project(&self.project)?;
        let issue = issue
            .map_text(|text| e2e_core::redaction::mask_credentials(&redactor.redact_text(text)));
        Ok(ActionResult {
            summary: Some(issue.title.clone()),
            warnings: Vec::from_iter(moved_warning),
            ..ActionResult::from_bytes(issue.to_json())
        })
    }

    fn is_enabled(&self) -> bool {
        self.project.config.input_source != InputSource::None
    }
}

/// Writes the JSON test case, derived from the test as the QA document is.
pub struct DescribeCase {
    pub project: Arc<Project>,
}

impl Action for DescribeCase {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let document = Document::from_job(job)?;
        let steps = document.cases.iter().flat_map(|case| {
            let title =
                if document.cases.len() > 1 { format!("{}: ", case.title) } else { String::new() };
            case.steps.iter().map(move |step| {
                let details: String =
                    step.details.iter().map(|detail| format!("\n• {detail}")).collect();
                (format!("{title}{}{details}", step.action), step.expected.clone())
            })
        });
        let manual =
            document.manual_checks.iter().map(|check| ("Check by hand".to_owned(), check.clone()));
        let steps = (1..).zip(steps.chain(manual));
        let case = TestCase {
            issue_key: document.key.clone(),
            issue_context: Issue::from_job(job)?.unwrap_or_default(),
            title: document.title.clone(),
            objective: document.description.clone(),
            precondition: document.preconditions.join("\n"),
            steps: steps
                .map(|(step_number, (description, expected_result))| Step {
                    step_number,
                    description,
                    expected_result,
                })
                .collect(),
        };
        Ok(ActionResult::from_bytes(case.to_json()))
    }

    fn is_enabled(&self) -> bool {
        self.project.config.output_target != OutputTarget::Markdown
    }
}

pub struct ExportCase {
    pub project: Arc<Project>,
}

impl Action for ExportCase {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let (path, bytes) = job.read_required_file("zephyr-case")?;
        let case: TestCase = serde_json::from_slice(&bytes).map_err(|error| {
            Error::input(format!("{path} is not a test case: {error}"))
                .hint("Delete it, and build again.")
        })?;
        Ok(ActionResult::from_bytes(
            case.to_xml(&self.project.config.integrations.zephyr.title_prefix),
        ))
    }

    fn get_recipe(&self) -> BTreeMap<String, String> {
        [("titlePrefix".to_owned(), self.project.config.integrations.zephyr.title_prefix.clone())]
            .into()
    }

    fn is_enabled(&self) -> bool {
        self.project.config.output_target != OutputTarget::Markdown
    }
}
