//! Corrupt files give a result or an error, and never a crash.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{Cursor, Read, Write};

use e2e_page::locator::find_proven_locator;
use e2e_playwright::trace::Phase;
use e2e_scenario::Scenario;
use e2e_testgen::recording::Recording;
use proptest::prelude::any;
use proptest::sample::{Index, select};
use serde_json::Value;

use crate::support::trials::{
    JsonMutation, generate_mutations, mutate_json, mutate_text, run_trials,
};
use crate::support::{Outcome, Project, RECORDED_ORIGIN, get_checkout_path};

#[track_caller]
pub fn assert_no_crash(outcome: &Outcome, input: &str) {
    let output = format!("{}{}", outcome.stdout, outcome.stderr);
    let has_json_result = matches!(outcome.code, Some(0..=4)) && outcome.json.is_object();
    assert!(has_json_result && !output.contains("panicked"), "{output}\non this input:\n{input}");
}

fn read_fixture(path: &str) -> String {
    std::fs::read_to_string(get_checkout_path(path)).unwrap()
}

/// Runs builds with a mutated copy of one of `sources` at `path`.
fn fuzz_build(path: &str, sources: Vec<String>, prepare: impl Fn(&Project)) {
    let project = Project::new_bare();
    run_trials(40, (select(sources), generate_mutations(3)), |(source, mutations)| {
        for directory in [".e2e-ai", "e2e", "qa"].into_iter().filter(|path| project.exists(path)) {
            project.remove(directory);
        }
        prepare(&project);
        let text = mutate_text(&source, &mutations);
        assert_no_crash(&project.write(path, &text).run_without_node("build --skip test"), &text);
    });
}

fn write_form_recording(project: &Project) {
    project.write_recording_fixture("A-1", "form", RECORDED_ORIGIN);
}

#[test]
fn corrupt_recordings_cause_no_crash() {
    let names = ["form", "list-ariasnapshot", "popup-iframe-download-dialog"];
    let sources =
        names.map(|name| read_fixture(&format!("tests/fixtures/recordings/{name}.spec.ts")));
    fuzz_build(".e2e-ai/A-1/codegen-20270101-000001.ts", sources.into(), |_| ());
}

#[test]
fn corrupt_scenarios_cause_no_crash() {
    let source = read_fixture("tests/fixtures/format-1/e2e/tests/SHOP-101/SHOP-101.yaml");
    fuzz_build("e2e/tests/SHOP-101/SHOP-101.yaml", vec![source], |_| ());
}

#[test]
fn corrupt_configs_cause_no_crash() {
    fuzz_build(
        ".e2e-ai/config.ts",
        vec![read_fixture("tests/fixtures/format-1/.e2e-ai/config.ts")],
        write_form_recording,
    );
}

#[test]
fn corrupt_graphs_cause_no_crash() {
    let rules = read_fixture("graph.toml").split("\n\n").map(str::to_owned).collect();
    fuzz_build(".e2e-ai/graph.toml", rules, write_form_recording);
}

#[test]
fn corrupt_receipts_cause_no_crash() {
    for rule in ["scenario", "qa"] {
        let path = format!(".e2e-ai/lock/SHOP-101/{rule}.json");
        let source = read_fixture(&format!("tests/fixtures/format-1/{path}"));
        fuzz_build(&path, vec![source], |project| {
            project.copy_from_checkout("tests/fixtures/format-1")
        });
    }
}

/// Each recursive parser gets input that is nested far beyond its depth limit.
#[test]
fn deep_nesting_is_an_input_error() {
    let nested = |open: &str, close: &str| open.repeat(200_000) + &close.repeat(200_000);
    let (list, calls) = (nested("[", "]"), nested("f(", ")"));
    let recording = crate::support::wrap_recording(&format!("await page.goto({calls});"));
    for (path, text) in [
        (".e2e-ai/SHOP-101/codegen-20270201-000001.ts", recording),
        (".e2e-ai/config.ts", format!("export default {{ suites: {list} }};")),
        (".e2e-ai/graph.toml", format!("[rule.qa]\nin = {list}")),
        (".e2e-ai/lock/SHOP-101/qa.json", format!("{{\"notes\": {list}}}")),
        ("e2e/tests/SHOP-101/SHOP-101.yaml", format!("steps: {list}")),
    ] {
        let project = Project::new_bare();
        project.copy_from_checkout("tests/fixtures/format-1");
        project
            .write(path, text)
            .run_without_node("build --skip test")
            .assert_exit_code(2)
            .assert_output_contains(path);
    }
}

/// Asserts that `error` is an input error and that its message contains `path`.
#[track_caller]
fn assert_names_file(error: &e2e_core::Error, path: &str, input: &str) {
    let is_input_error = error.kind == e2e_core::Error::input("").kind;
    assert!(is_input_error && error.message.contains(path), "{error:?}\non this input:\n{input}");
}

/// Writes `scenario` as YAML and parses that, which must succeed.
#[track_caller]
fn write_and_parse(scenario: &Scenario) -> Scenario {
    let yaml = scenario.to_yaml();
    Scenario::parse("written.yaml", &yaml).unwrap_or_else(|error| panic!("{error:?}\n{yaml}"))
}

/// Runs `case_count` mutated copies of `sources` in this process. `check` returns whether its input parsed.
fn fuzz_reader(case_count: u32, sources: Vec<String>, check: impl Fn(&str) -> bool) {
    let (parsed_count, rejected_count) = (Cell::new(0), Cell::new(0));
    run_trials(case_count, (select(sources), generate_mutations(4)), |(source, mutations)| {
        let is_parsed = check(&mutate_text(&source, &mutations));
        if is_parsed { &parsed_count } else { &rejected_count }.update(|count| count + 1);
    });
    // Mutations that a parser always accepts, or always rejects, leave half of it untested.
    let (parsed_count, rejected_count) = (parsed_count.get(), rejected_count.get());
    assert!(
        parsed_count.min(rejected_count) * 20 >= parsed_count + rejected_count,
        "{parsed_count} inputs were parsed and {rejected_count} rejected"
    );
}

#[test]
fn a_corrupt_recording_gives_a_parsable_scenario_or_an_error_with_its_path() {
    let sources = ["form", "list-ariasnapshot", "popup-iframe-download-dialog"]
        .map(|name| read_fixture(&format!("tests/fixtures/recordings/{name}.spec.ts")));
    fuzz_reader(1000, sources.into(), |input| {
        let parsed = Recording::parse("codegen.ts", input);
        let parsed = parsed.inspect_err(|error| assert_names_file(error, "codegen.ts", input));
        let Ok(mut recording) = parsed else { return false };
        // `const page = await popup` redeclares the parameter. The scenario's reader reports that.
        if recording.operations.iter().any(|it| it.opens.as_deref() == Some("page")) {
            return false;
        }
        e2e_testgen::recording::passwords::redact_passwords(&mut recording, "A-1", |_| None);
        let steps = vec![e2e_testgen::compose::groups::build_step(&recording.operations)];
        let scenario = Scenario { name: "Recorded".into(), steps, ..recording.setup };
        // The two differ in their operations' source lines, which are not written.
        let parsed = write_and_parse(&scenario);
        assert_eq!(parsed.to_yaml(), scenario.to_yaml(), "{input}");
        assert_eq!(parsed.operations().count(), scenario.operations().count(), "{input}");
        true
    });
}

#[test]
fn a_corrupt_scenario_round_trips_or_gives_an_error_with_its_path() {
    let source = read_fixture("tests/fixtures/format-1/e2e/tests/SHOP-101/SHOP-101.yaml");
    fuzz_reader(1500, vec![source], |input| {
        let parsed = Scenario::parse("A-1.yaml", input);
        let parsed = parsed.inspect_err(|error| assert_names_file(error, "A-1.yaml", input));
        let Ok(mut scenario) = parsed else { return false };
        // The writer states the current version, renumbers the steps, and derives their selectors.
        let mut written = Scenario { version: scenario.version, ..write_and_parse(&scenario) };
        for step in written.steps.iter_mut().chain(&mut scenario.steps) {
            (step.number, step.selector) = (None, None);
        }
        assert_eq!(written, scenario, "{input}");
        true
    });
}

#[test]
fn a_corrupt_graph_has_unique_rules_or_gives_an_error_with_its_path() {
    let project = Project::new_bare();
    let settings =
        e2e_project::Project::open(&project.root, &Default::default()).unwrap().list_settings();
    fuzz_reader(500, vec![read_fixture("graph.toml")], |input| {
        let parsed = e2e_engine::Spec::parse(&[("graph.toml", input)], &settings);
        let parsed = parsed.inspect_err(|error| assert_names_file(error, "graph.toml", input));
        let Ok(spec) = parsed else { return false };
        let names = BTreeSet::from_iter(spec.rules().iter().map(|rule| rule.name.to_lowercase()));
        assert_eq!(names.len(), spec.rules().len(), "{input}");
        true
    });
}

/// The lines of each of a trace's event files.
type Events = Vec<(String, Vec<Value>)>;

fn read_trace_events(trace: &std::path::Path) -> Events {
    let mut archive = zip::ZipArchive::new(std::fs::File::open(trace).unwrap()).unwrap();
    let names = archive.file_names().map(|name| name.unwrap().into_owned());
    let names: Vec<_> = names.filter(|name| !name.contains('/') && name != "test.trace").collect();
    let read = |name: String| {
        let mut text = String::new();
        archive.by_name(&name).unwrap().read_to_string(&mut text).unwrap();
        (name, text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    };
    names.into_iter().map(read).collect()
}

fn build_mutated_trace(mut events: Events, mutations: &[(Index, JsonMutation)]) -> Vec<u8> {
    let mut lines: Vec<_> = events.iter_mut().flat_map(|(_, lines)| lines).collect();
    mutations
        .iter()
        .for_each(|(line, mutation)| mutate_json(line.get_mut::<&mut Value>(&mut lines), mutation));
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, lines) in events {
        archive.start_file(name, stored).unwrap();
        archive
            .write_all(String::from_iter(lines.iter().map(|line| format!("{line}\n"))).as_bytes())
            .unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Passes mutated copies of the traces that `triage` lists to every trace consumer.
pub fn fuzz_traces(project: &Project, triage: &Outcome) {
    let opened = e2e_project::Project::open(&project.root, &Default::default()).unwrap();
    let record = e2e_runs::Record::find_or_latest(&opened, None).unwrap();
    let case = |failure: &Value| {
        let test = record.tests.iter().find(|test| failure["testId"] == test.result.id()).unwrap();
        let path = |name: &str| project.resolve_path(failure["files"][name].as_str().unwrap());
        (&test.result, ["trace", "green"].map(|name| read_trace_events(&path(name))))
    };
    let cases: Vec<_> = triage.json["failures"].as_array().unwrap().iter().map(case).collect();
    let mutations = || proptest::collection::vec(any::<(Index, JsonMutation)>(), 0..60);
    run_trials(
        20,
        (any::<Index>(), mutations(), mutations()),
        |(case, failing_mutations, baseline_mutations)| {
            let (test, [failing, baseline]) = case.get(&cases);
            project.write("../red.zip", build_mutated_trace(failing.clone(), &failing_mutations));
            project
                .write("../green.zip", build_mutated_trace(baseline.clone(), &baseline_mutations));
            let [failing, baseline] =
                ["../red.zip", "../green.zip"].map(|path| project.resolve_path(path));
            let case = e2e_runs::triage::FailureCase::read(test, Some(&failing), Some(&baseline));
            let _ = (case.diagnose(&Default::default()), case.passwords());
            for trace in case.trace.iter().chain(&case.baseline_trace) {
                e2e_playwright::trace::summarize_trace(trace);
                for page in
                    trace.calls.last().into_iter().flat_map(|it| trace.get_frames(it, Phase::After))
                {
                    page.elements().for_each(|element| {
                        drop(find_proven_locator(element, &Default::default()))
                    });
                }
            }
        },
    );
}
