//! Syncs each QA document's status with the latest run of its test, also when a build stops at that test.

use e2e_core::Result;
use e2e_engine::{NodeReport, Report, Request, State, Target};
use e2e_testgen::qa::is_status_outdated;

use crate::Workspace;

const TEST_RULE: &str = "test";
const QA_RULE: &str = "qa";

impl Workspace {
    /// Runs only `qa` for the existing documents that `report`'s test results contradict, and adds it to `report`.
    pub(crate) fn update_qa_statuses(&self, request: &Request, report: &mut Report) -> Result<()> {
        if request.frozen || request.skip.iter().any(|step| step.eq_ignore_ascii_case(QA_RULE)) {
            return Ok(());
        }
        let keys = self.list_outdated_keys(report);
        if keys.is_empty() {
            return Ok(());
        }
        let update = Request {
            targets: vec![Target::Rule(QA_RULE.into())],
            keys,
            only: true,
            // An explicitly requested step would also propose a new version of a hand-written document.
            is_status_query: true,
            jobs: request.jobs,
            ..Request::default()
        };
        let updated = self.engine.build(&update)?;
        report.model_calls += updated.model_calls;
        for mut node in updated.nodes.into_iter().filter(|node| node.rule == QA_RULE) {
            // The exit code stays the test's.
            if let Some(error) = node.error.take() {
                node.warnings.push(format!("its status is not updated: {}", error.message));
                node.state = State::Blocked;
            } else if node.millis.is_none() {
                continue;
            }
            match report.nodes.iter_mut().find(|it| it.rule == QA_RULE && it.key == node.key) {
                Some(blocked) => *blocked = node,
                None => report.nodes.push(node),
            }
        }
        Ok(())
    }

    fn list_outdated_keys(&self, report: &Report) -> Vec<String> {
        let is_evaluated = |node: &&NodeReport| {
            node.rule == QA_RULE && !matches!(node.state, State::Blocked | State::Cut)
        };
        let evaluated_keys: std::collections::HashSet<_> =
            report.nodes.iter().filter(is_evaluated).map(|node| &node.key).collect();
        let get_outdated_key = |test: &NodeReport| {
            let key = test.key.clone().filter(|_| !evaluated_keys.contains(&test.key))?;
            let markdown = self
                .project
                .read_text(&self.engine.spec().get_output_path(QA_RULE, &key))
                .ok()??;
            let has_passed = test.details.as_ref().is_some_and(|it| it["outcome"] == "passed");
            is_status_outdated(&markdown, has_passed).then_some(key)
        };
        let has_run = |node: &&NodeReport| {
            node.rule == TEST_RULE && matches!(node.state, State::Ran | State::Failed)
        };
        report.nodes.iter().filter(has_run).filter_map(get_outdated_key).collect()
    }
}
