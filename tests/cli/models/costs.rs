//! No model answer is requested twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::mock_provider::{self, build_error};
use super::{
    SCENARIO, build_sign_up_recording, build_valid_answer, create_model_project,
    start_valid_provider, with_model,
};
use crate::support::Project;

const BUILD: &str = "build --skip test";

fn write_recordings(project: &Project, count: usize) {
    for number in 1..=count {
        project.write_recording(
            &format!("A-{number}"),
            1,
            &build_sign_up_recording("http://127.0.0.1:47311")
                .replace("Ada", &format!("Ada {number}")),
        );
    }
}

#[test]
fn a_rebuild_a_clone_and_another_model_make_no_call_over_200_tests() {
    let (active_count, max_concurrency) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let shared_max_concurrency = max_concurrency.clone();
    let server = mock_provider::start(move |prompt| {
        shared_max_concurrency
            .fetch_max(active_count.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        let answer = prompt.respond(build_valid_answer(prompt));
        active_count.fetch_sub(1, Ordering::SeqCst);
        answer
    });
    let project = create_model_project(&server);
    write_recordings(&project, 200);
    assert_eq!(
        project.run(&format!("{BUILD} --dry-run")).assert_success().json["plannedModelCalls"],
        400
    );
    assert!(server.take_requests().is_empty());
    assert_eq!(project.run(BUILD).assert_success().json["modelCalls"], 400);
    assert_eq!(server.take_requests().len(), 400);
    assert!(max_concurrency.load(Ordering::SeqCst) <= 4);

    assert!(project.run(BUILD).assert_success().list_rules_in_state("ran").is_empty());
    let other = project.run(&format!("{BUILD} --model gpt-6-luna")).assert_success();
    assert_eq!(
        (other.list_rules_in_state("ran").len(), other.get_reason("scenario")),
        (0, "older recipe: model changed")
    );
    let clone = with_model(project.commit_all().clone_with_crlf(), &server);
    assert!(clone.run(BUILD).assert_success().list_rules_in_state("ran").is_empty());
    assert_eq!(server.take_requests().len(), 0);

    project.run(&format!("{BUILD} --model gpt-6-luna --upgrade --key A-7")).assert_success();
    assert_eq!(server.take_requests().len(), 2);
}

#[test]
fn a_cached_answer_serves_a_forced_build_and_a_corrupt_one_is_requested_again() {
    let server = start_valid_provider();
    let project = create_model_project(&server);
    project.run("scenario --key A-1").assert_success();
    let first = project.read(SCENARIO);
    project.remove(SCENARIO);
    assert_eq!(project.run("scenario --key A-1 --force").assert_success().json["modelCalls"], 0);
    assert_eq!(project.read(SCENARIO), first);

    for entry in std::fs::read_dir(project.resolve_path(".e2e-ai/cache/answers-v1")).unwrap() {
        std::fs::write(entry.unwrap().path(), "{\"te").unwrap();
    }
    assert_eq!(project.run("scenario --key A-1 --force").assert_success().json["modelCalls"], 1);
}

#[test]
fn the_call_limit_and_an_exhausted_quota_stop_a_build_and_the_next_resumes() {
    let (has_credit, request_count) = (Arc::new(AtomicBool::new(false)), AtomicUsize::new(0));
    let shared_has_credit = has_credit.clone();
    let server = mock_provider::start(move |prompt| {
        match request_count.fetch_add(1, Ordering::SeqCst) < 8 || has_credit.load(Ordering::SeqCst)
        {
            true => prompt.respond(build_valid_answer(prompt)),
            false => build_error(429, "insufficient_quota", "", ""),
        }
    });
    let project = create_model_project(&server);
    write_recordings(&project, 10);
    let stopped = project
        .run(&format!("{BUILD} --max-calls 5"))
        .assert_exit_code(4)
        .assert_output_contains("limit of 5 model calls");
    assert_eq!((stopped.stderr.matches("error:").count(), server.take_requests().len()), (1, 5));

    assert_eq!(
        project
            .run(&format!("{BUILD} -j 1"))
            .assert_exit_code(4)
            .assert_output_contains("no quota left")
            .json["modelCalls"],
        3
    );
    assert_eq!(server.take_requests().len(), 4, "the build must stop after the first quota error");
    shared_has_credit.store(true, Ordering::SeqCst);
    assert_eq!(project.run(BUILD).assert_success().json["modelCalls"], 12);
}
