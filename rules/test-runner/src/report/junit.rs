//! A run as JUnit XML, with one `testsuite` for each file and project.

use std::collections::BTreeMap;
use std::time::Duration;

use e2e_playwright::report::{Outcome, TestResult};
use e2e_runs::Record;
use e2e_runs::triage::{Failure, Triage};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};

/// `quick_junit` deletes tabs, so they pass through it as this character, which XML forbids.
const TAB_PLACEHOLDER: &str = "\u{fffe}";

/// Replaces the characters that XML 1.0 cannot represent, which `quick_junit` would delete or keep.
fn sanitize_text(text: &str) -> String {
    let is_illegal =
        |c: char| (c.is_control() && !"\n\t".contains(c)) || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.replace(is_illegal, "\u{fffd}").replace('\t', TAB_PLACEHOLDER)
}

fn with_message(mut status: TestCaseStatus, message: &str) -> TestCaseStatus {
    status.set_message(sanitize_text(message)).set_description("");
    status
}

fn format_description(failure: &Failure) -> String {
    let evidence = failure.diagnosis.evidence.join("\n");
    sanitize_text(
        format!("{}\n\n{evidence}\n\n{}", failure.error.message, failure.output).trim_end(),
    )
}

fn build_failure_status(kind: NonSuccessKind, failure: &Failure) -> TestCaseStatus {
    let mut status = with_message(TestCaseStatus::non_success(kind), &failure.diagnosis.cause);
    status.set_type(failure.diagnosis.category.name()).set_description(format_description(failure));
    status
}

fn build_status(test: &TestResult, failure: Option<&Failure>) -> TestCaseStatus {
    let non_success = |kind, message| with_message(TestCaseStatus::non_success(kind), message);
    match (test.outcome, failure) {
        _ if test.is_quarantined_failure() => {
            let terms = test.quarantine.as_deref().unwrap_or_default();
            let mut status =
                with_message(TestCaseStatus::skipped(), &format!("quarantined {terms}"));
            status.set_description(failure.map(format_description).unwrap_or_default());
            status
        }
        (Outcome::Flaky, Some(failure)) if !test.fails_run => {
            let mut rerun = TestRerun::new(NonSuccessKind::Failure);
            rerun
                .set_message(sanitize_text(&failure.diagnosis.cause))
                .set_type(failure.diagnosis.category.name())
                .set_description(format_description(failure));
            TestCaseStatus::Success { flaky_runs: vec![rerun] }
        }
        (Outcome::Failed | Outcome::Flaky, Some(failure)) => {
            build_failure_status(NonSuccessKind::Failure, failure)
        }
        (Outcome::Failed, None) => non_success(NonSuccessKind::Failure, "failed"),
        (Outcome::Flaky, None) if test.fails_run => non_success(NonSuccessKind::Failure, "flaky"),
        (Outcome::NotRun, _) => {
            non_success(NonSuccessKind::Error, "not run: the run ended before it")
        }
        (Outcome::Skipped, _) => with_message(TestCaseStatus::skipped(), "skipped"),
        _ => TestCaseStatus::success(),
    }
}

pub fn format_xml(record: &Record, triage: Option<&Triage>) -> String {
    let failures = triage.map_or(&[][..], |triage| &triage.failures);
    let failures_by_id: BTreeMap<&str, &Failure> =
        failures.iter().map(|it| (it.test_id.as_str(), it)).collect();
    let executed =
        record.tests.iter().map(|test| &test.result).map(|test| {
            (test, build_status(test, failures_by_id.get(test.id().as_str()).copied()))
        });
    let unaffected = record
        .unaffected_tests
        .iter()
        .map(|test| (test, with_message(TestCaseStatus::skipped(), super::UNAFFECTED_MESSAGE)));
    // Without a failing case, a JUnit consumer would treat a broken run as passing.
    let run_placeholder = TestResult {
        file: record.suite.clone(),
        title: "(the run)".into(),
        ..TestResult::default()
    };
    let run_error = super::describe_run_error(record)
        .map(|reason| with_message(TestCaseStatus::non_success(NonSuccessKind::Error), &reason));
    let global_errors = failures
        .iter()
        .take(record.errors.len())
        .map(|failure| build_failure_status(NonSuccessKind::Error, failure))
        .chain(run_error)
        .map(|status| (&run_placeholder, status));

    let mut suites = BTreeMap::new();
    for (test, status) in executed.chain(unaffected).chain(global_errors) {
        let TestResult { file, project, .. } = test;
        let name = if project.is_empty() { file.clone() } else { format!("[{project}] {file}") };
        let suite =
            suites.entry((file, project)).or_insert_with(|| TestSuite::new(sanitize_text(&name)));
        // An unaffected test has the duration of an earlier run, which must not count.
        let time = Duration::from_millis(if test.outcome == Outcome::NotRun {
            0
        } else {
            test.duration_ms
        });
        let mut case = TestCase::new(sanitize_text(&test.title), status);
        case.set_classname(sanitize_text(&name)).set_time(time);
        case.extra.insert("file".into(), sanitize_text(file).into());
        case.extra.insert("line".into(), test.line.to_string().into());
        suite.time = Some(suite.time.unwrap_or_default() + time);
        suite.add_test_case(case);
    }
    let mut report = Report::new(sanitize_text(&record.suite));
    report.set_time(suites.values().filter_map(|suite| suite.time).sum());
    report.add_test_suites(suites.into_values());
    report.to_string().expect("a write to memory cannot fail").replace(TAB_PLACEHOLDER, "&#9;")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(10), ..Default::default() })]
        #[test]
        fn any_title_round_trips_as_text(title in "[<>&\"'\\]\n\t\u{1b}\u{0}aé ]{0,30}") {
            let test = TestResult { title: title.clone(), ..TestResult::default() };
            let xml = format_xml(&Record { unaffected_tests: vec![test], ..Record::default() }, None);
            let document = roxmltree::Document::parse(&xml).unwrap();
            let case = document.descendants().find(|node| node.has_tag_name("testcase")).unwrap();
            prop_assert_eq!(case.attribute("name").unwrap(), title.replace(['\u{1b}', '\0'], "\u{fffd}"));
        }
    }
}
