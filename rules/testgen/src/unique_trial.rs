//! Settles which typed values need a unique suffix, with the first run of the generated test.
//!
//! Only the app knows whether it accepts a suffix, or a second record of the same name. A run that passes is the
//! `test` step's run, and one that the app rejects has saved nothing, so no write is sent twice.

use e2e_core::{Digest, Result, fs};
use e2e_engine::{ActionResult, FileRewrite, Job};
use e2e_playwright::report::Outcome;
use e2e_playwright::trace::{Phase, Trace};
use e2e_playwright::{FileRun, Invocation, Purpose, Runner, TestFile};
use e2e_runs::ReusableRuns;
use e2e_scenario::Scenario;
use e2e_scenario::generate::remove_unique_suffix;

use crate::generate::Generate;
use crate::recording::unique::{is_name, set_unique_values};
use crate::refine::Refine;
use crate::replay::is_error_message;
use crate::traffic::{get_typed_text, list_writes};

/// A scenario that this build generated, and whose unique values no run has confirmed.
pub struct UntriedScenario {
    pub path: String,
    pub digest: Digest,
    pub unique_values: Vec<String>,
}

pub struct UniqueTrial<'a> {
    pub job: &'a Job,
    pub refine: &'a Refine,
    pub reusable_runs: &'a ReusableRuns,
    pub test_path: &'a str,
}

impl UniqueTrial<'_> {
    /// Runs `source`. Returns the test and the scenario with other unique values, if only those pass.
    pub fn run(&self, untried: &UntriedScenario, source: &str) -> Result<Option<ActionResult>> {
        let bytes = self.job.read(&untried.path)?.unwrap_or_default();
        if Digest::hash_content(&bytes) != untried.digest {
            return Ok(None);
        }
        let scenario = Scenario::parse(&untried.path, &fs::decode_text(bytes, &untried.path)?)?;
        let run = self.run_test(source)?;
        let trace = run.worst_test().and_then(|test| test.find_attachment("trace"));
        let Some(trace) = trace.filter(|_| run.outcome() == Outcome::Failed) else {
            return Ok(None);
        };
        let rejected_values = list_rejected_values(&Trace::open(trace)?, &scenario);
        for values in list_alternatives(&untried.unique_values, &rejected_values) {
            let mut scenario = scenario.clone();
            set_unique_values(&mut scenario, &values);
            let yaml = scenario.to_yaml();
            let source = Generate::render_test(self.job, scenario, &untried.path, &yaml)?.0;
            let source = self.refine.apply_static_edits(self.test_path, &source)?;
            if self.run_test(&source)?.outcome() == Outcome::Passed {
                let (path, expected_digest) = (untried.path.clone(), untried.digest);
                return Ok(Some(ActionResult {
                    summary: Some("changed which values get a unique suffix".into()),
                    rewrites: vec![FileRewrite { path, expected_digest, bytes: yaml.into() }],
                    ..ActionResult::from_bytes(source)
                }));
            }
        }
        Ok(None)
    }

    fn run_test(&self, source: &str) -> Result<FileRun> {
        self.job.report_progress("running the test");
        let (runner, path) = (Runner::new(&self.refine.project)?, self.test_path);
        let is_published =
            self.job.read_required_file(crate::refine::INPUT)?.1 == source.as_bytes();
        let sibling =
            (!is_published).then(|| runner.create_sibling_file(path, source)).transpose()?;
        let run_path = sibling.as_ref().map_or(path, |sibling| &sibling.0).to_owned();
        let file = TestFile {
            imports: [run_path.clone()].into(),
            path: run_path,
            fallback_url: e2e_scenario::read_recorded_origin(runner.project, path),
        };
        let template = Invocation {
            purpose: Purpose::Evidence,
            output_directory: self.job.create_temp_directory()?,
            ..Invocation::default()
        };
        let run = runner.run_files(&[file], &template, &|_| ()).remove(0)?;
        // A copy's errors would name a file that no longer exists.
        if is_published || run.outcome().is_passing() {
            self.reusable_runs.insert(path, source, run.clone(), template.output_directory);
        }
        Ok(run)
    }
}

/// The recorded values of the form that the app or the page rejected. Empty if the run failed for another reason.
fn list_rejected_values(trace: &Trace, scenario: &Scenario) -> Vec<String> {
    let writes = list_writes(trace);
    let last_write = writes.last();
    let typed_values = Vec::from_iter(
        scenario.operations().filter(|it| it.is_typing()).map(|it| remove_unique_suffix(it.text())),
    );
    // The page may refuse to send a value that has a suffix.
    let is_unsent = |text: &&str| {
        let mut sent_inputs = writes.iter().flat_map(|write| &write.inputs);
        !typed_values.iter().any(|value| value == text)
            && !sent_inputs.any(|call| get_typed_text(call) == Some(text))
    };
    let later_calls = trace
        .calls
        .iter()
        .filter(|call| last_write.is_none_or(|write| call.start > write.request.start));
    let mut inputs = Vec::from_iter(later_calls.filter_map(get_typed_text).filter(is_unsent));
    if let Some(write) = last_write.filter(|_| inputs.is_empty()) {
        let last_page =
            trace.calls.iter().rev().find_map(|it| trace.get_main_frame(it, Phase::After));
        let shows_error = last_page.is_some_and(|dom| dom.elements().any(is_error_message));
        // After a write that was lost, a value with no suffix would find the recording's own record.
        if (400..500).contains(&write.request.status) || (write.request.status < 400 && shows_error)
        {
            inputs.extend(write.inputs.iter().filter_map(|call| get_typed_text(call)));
        }
    }
    let remove_digits = |text: &str| text.replace(|c: char| c.is_ascii_digit() || c == '+', "");
    typed_values
        .into_iter()
        .filter(|value| inputs.iter().any(|input| remove_digits(input) == remove_digits(value)))
        .collect()
}

/// With a suffix on the rejected form's first name and its email addresses, and then on none of its values.
fn list_alternatives(current: &[String], rejected: &[String]) -> Vec<Vec<String>> {
    let mut names = rejected.iter().filter(|value| is_name(value));
    let added = names.next().into_iter().chain(names.filter(|value| value.contains('@')));
    let extended = e2e_core::text::remove_duplicates(current.iter().chain(added).cloned());
    let reduced = Vec::from_iter(current.iter().filter(|it| !rejected.contains(it)).cloned());
    [extended, reduced].into_iter().filter(|values| values != current).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rejected_form_gets_more_suffixes_and_then_none() {
        let split = |text: &str| Vec::from_iter(text.split_whitespace().map(str::to_owned));
        for (current, rejected, expected) in [
            ("Mallet", "", &[][..]),
            ("SAVE10", "SAVE10", &[""]),
            ("", "12 ada Lovelace ada@example.test", &["ada ada@example.test"]),
            ("Mallet ada", "ada a@example.test", &["Mallet ada a@example.test", "Mallet"]),
        ] {
            let alternatives = list_alternatives(&split(current), &split(rejected));
            assert_eq!(Vec::from_iter(alternatives.iter().map(|it| it.join(" "))), expected);
        }
    }
}
