//! The rules that take a run's record. A project's own rules can use their outputs as inputs.

#![expect(
    clippy::disallowed_methods,
    reason = "the input names a finished run, which never changes"
)]

use std::collections::BTreeMap;
use std::sync::Arc;

use e2e_core::Result;
use e2e_engine::{Action, ActionResult, Job};
use e2e_project::Project;
use e2e_runs::triage::{Triage, render};
use e2e_runs::{LAST_RUN, Record};
use serde_json::{Value, json};

use super::html::{Page, ProjectSections};
use super::{build_masked_triage, junit};

/// An input that only the `triage` command gives: the id of the one failure to explain, or a prefix of it.
pub const FAILURE_INPUT: &str = "failure";
/// An input that only the `report` command gives: [`ProjectSections`] as JSON.
pub const PROJECT_INPUT: &str = "project";

#[derive(Clone, Copy)]
pub(crate) enum ReportKind {
    Triage,
    Junit,
    Html,
}

pub(crate) struct ReportRun {
    pub project: Arc<Project>,
    pub kind: ReportKind,
}

impl Action for ReportRun {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let (project, result) = (&*self.project, ActionResult::default());
        let load_record = || {
            let bytes = job.read_bytes(LAST_RUN)?.unwrap_or_default();
            let run: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            Record::find_or_latest(project, run["id"].as_str())
        };
        Ok(match self.kind {
            ReportKind::Triage => {
                let (record, id_prefix) = (load_record()?, job.read_text(FAILURE_INPUT)?);
                let triage = Triage::from_record(project, &record, id_prefix.as_deref())?;
                let markdown = render::format_markdown(&triage);
                if id_prefix.is_none() {
                    e2e_core::fs::write(&record.get_triage_path(project), &markdown)?;
                }
                let summary = Some(render::format_summary(&triage));
                ActionResult { summary, has_persistent_summary: true, ..result }
                    .with_output("json", json!(triage).to_string())
                    .with_output("markdown", markdown)
            }
            ReportKind::Junit => {
                let record = load_record()?;
                let triage = build_masked_triage(project, &record)?;
                result.with_output("xml", junit::format_xml(&record, triage.as_ref()))
            }
            ReportKind::Html => {
                let record = job.get_input_path(LAST_RUN).map(|_| load_record()).transpose()?;
                let triage = record.as_ref().map(|record| build_masked_triage(project, record));
                let triage = triage.transpose()?.flatten();
                let sections = job.read_bytes(PROJECT_INPUT)?.unwrap_or_default();
                let sections: ProjectSections =
                    serde_json::from_slice(&sections).unwrap_or_default();
                let page = Page { root: &job.root, run: record.as_ref(), triage: triage.as_ref() };
                result.with_output("html", page.render_html(sections))
            }
        })
    }

    fn get_recipe(&self) -> BTreeMap<String, String> {
        [("redact".into(), self.project.config.redact.to_string())].into()
    }
}
