//! `test` as library functions: from command-line arguments to a recorded run.

use e2e_core::Result;
use e2e_engine::{Request, Target};
use e2e_project::git::Git;
use e2e_runs::Record;
use e2e_runs::test_coverage::CoverageTable;
use e2e_test_runner::evidence::split_line;
use e2e_test_runner::{ListedTest, RunSuite, SuiteRequest};

use crate::Workspace;

impl Workspace {
    /// Sets `suite.filter.paths`, and returns the request for the nodes to build.
    ///
    /// A generated test's result is its key's evidence only when the whole file runs in place, in the
    /// default suite. Otherwise it runs as one more test of the `suite` node.
    pub fn create_suite_request(
        &self,
        arguments: &[String],
        key: Option<&str>,
        suite: &mut SuiteRequest,
    ) -> Result<Request> {
        suite.resolve_suite(&self.project)?;
        let is_plain = suite.suite.is_none()
            && suite.command.is_none()
            && suite.worktree.is_none()
            && !suite.filter.is_narrow()
            && arguments.iter().all(|path| split_line(path).1.is_none());
        if is_plain {
            let (request, selection) = self.create_test_request(arguments, key)?;
            suite.filter.paths = selection.paths;
            return Ok(request);
        }
        let generated = self.list_generated_tests();
        for arguments in arguments.iter().map(String::as_str).chain(key) {
            let (name, line) = split_line(arguments);
            let paths = match self.create_test_request(&[name.to_owned()], None) {
                Ok((_, selection)) if !selection.paths.is_empty() => selection.paths,
                Ok((request, _)) => {
                    request.keys.iter().map(|key| self.get_generated_test_path(key)).collect()
                }
                // The ref may have a file that is missing from this checkout.
                Err(_) if suite.worktree.is_some() => {
                    vec![self.project.resolve_argument_path(name)]
                }
                Err(error) => return Err(error),
            };
            suite.filter.paths.extend(paths.iter().map(|path| {
                format!("{path}{}", line.map(|line| format!(":{line}")).unwrap_or_default())
            }));
        }
        if suite.suite.is_none() {
            suite.generated = generated;
        }
        Ok(Request {
            only: true,
            rerun: vec!["suite".into()],
            targets: vec![Target::Rule("suite".into())],
            ..Request::default()
        })
    }

    /// Uploads a run's coverage and fingerprints to the shared cache. Those of uncommitted work are invalid elsewhere.
    pub fn share_run(&self, record: &Record) {
        // e2e-ai writes its own ignore files before the run, and no test depends on one.
        let has_no_edits = record.edits.keys().all(|path| path.ends_with(".gitignore"));
        // `edits` covers only the project's directory, as it was when the run began.
        let is_committed = || {
            has_no_edits
                && Git::new(record.get_test_root(&self.project))
                    .run_for_text(&["diff", "--quiet", "HEAD"])
                    .is_ok()
        };
        if self.project.shared.is_some()
            && !self.project.config.shared_cache.read_only
            && is_committed()
        {
            CoverageTable::upload_shared(&self.project, record);
            e2e_heal::share_fingerprints(
                &self.project,
                record.tests.iter().map(|test| &test.result),
            );
        }
    }

    fn get_generated_test_path(&self, key: &str) -> String {
        self.engine.spec().get_output_path("generate", key)
    }

    fn list_generated_tests(&self) -> Vec<String> {
        let tests =
            self.engine.list_keys().into_iter().map(|key| self.get_generated_test_path(&key));
        tests.filter(|path| self.project.root.join(path).is_file()).collect()
    }

    /// The tests that `test` would run.
    pub fn list_tests(
        &self,
        arguments: &[String],
        key: Option<&str>,
        suite: SuiteRequest,
    ) -> Result<Vec<ListedTest>> {
        self.create_listing_action(arguments, key, suite)?.list_tests()
    }

    pub(crate) fn create_listing_action(
        &self,
        arguments: &[String],
        key: Option<&str>,
        mut suite: SuiteRequest,
    ) -> Result<RunSuite> {
        let request = self.create_suite_request(arguments, key, &mut suite)?;
        if suite.suite.is_none() {
            suite.generated = self.list_generated_tests();
        }
        suite.filter.paths.extend(request.keys.iter().map(|key| self.get_generated_test_path(key)));
        let recorded_origin = e2e_scenario::read_recorded_origin;
        Ok(RunSuite {
            project: self.project.clone(),
            request: suite,
            reusable_runs: Default::default(),
            recorded_origin,
        })
    }
}
