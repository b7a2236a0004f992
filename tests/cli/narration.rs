//! The effect of narration on a scenario with no model, and the preservation of transcript edits.

use e2e_scenario::Scenario;

use crate::support::{Project, get_checkout_path, wrap_recording};

const SCENARIO: &str = "e2e/tests/A-1/A-1.yaml";
const TRANSCRIPT: &str = ".e2e-ai/A-1/voice-20270101-000001-transcript.json";
const ANNOTATED: &str = ".e2e-ai/A-1/annotated-20270101-000001.ts";
const SIGN_IN: &str = "await page.goto('http://127.0.0.1:9/');
await page.getByLabel('Email').fill('ada@example.test');
await page.getByLabel('Password').fill('Tr0ub4dor&3');
await page.getByRole('button', { name: 'Sign in' }).click();";

fn format_voice_comments(segments: &[&str]) -> String {
    segments.iter().map(|segment| format!("// [Voice 00:01 - 00:02] \"{segment}\"\n")).collect()
}

fn build_transcript(segments: &[&str]) -> String {
    let segment = |(start, text)| serde_json::json!({ "id": 0, "start": 3 * start, "end": 3 * start + 2, "text": text });
    serde_json::to_string_pretty(&(0..).zip(segments).map(segment).collect::<Vec<_>>()).unwrap()
}

#[test]
fn a_spoken_check_is_asserted_only_if_the_page_confirms_it() {
    let supported_claims = [
        "The total is ninety dollars",
        "The subtotal should be 100",
        "The shipping is $190",
        "The tax shows 4.50",
        "The quantity is two",
        "The cart has 2 items",
        "The city field should say Turin",
        "The plan is Pro",
        "The newsletter box is ticked",
        "The refund button is disabled",
        "The dialog should disappear",
        "It says thank you",
        "The order is placed",
        "I should see the checkout page",
    ];
    let unsupported_claims = [
        "The total is 100",
        "The total is not 90",
        "The shipping is 90",
        "The shipping is 15",
        "The tax is 4",
        "The gift wrap is 3",
        "The status is paid",
        "The discount is 90",
        "The refund button is enabled",
        "The total should disappear",
        "An email is sent to the customer",
    ];
    let page = get_checkout_path("tests/voice/claims.html");
    let project = Project::new();
    let statements = format!(
        "await page.goto('file://{}');\n{}await page.getByRole('button', {{ name: 'Place order' }}).click();",
        page.display(),
        format_voice_comments(
            &[
                &["Okay, now I'm placing my order.", "Hmm, this is slow."],
                &supported_claims[..],
                &unsupported_claims
            ]
            .concat()
        ),
    );
    project
        .write_recording("A-1", 1, &wrap_recording(&statements))
        .run("run --key A-1")
        .assert_success();

    let yaml = project.read(SCENARIO);
    let step = Scenario::parse(SCENARIO, &yaml).unwrap().steps.remove(1);
    assert_eq!(step.action, "Place the order");
    assert_eq!(step.manual, unsupported_claims, "{yaml}");
    assert!(
        !yaml.contains("slow")
            && supported_claims.iter().all(|segment| step.expected_result.contains(segment))
    );
    let test = project.read("e2e/tests/A-1/A-1.test.ts");
    for assertion in [
        r#"locator('th:text-is("Total") + td')).toHaveText('$90.00')"#,
        "getByTestId('tax')).toHaveText('$4.50')",
        "toBeHidden()",
    ] {
        assert!(test.contains(assertion), "{test}");
    }
    let document = project.read("qa/A-1.md");
    assert!(
        document.contains("**Status:** Verified") && document.contains("Manual Checks"),
        "{document}"
    );
}

#[test]
fn a_spoken_password_is_never_committed() {
    let project = Project::new_bare();
    let segments = [
        "I enter my email and then troubador three.",
        "Now I type the password, capital T roubadour and three.",
        "Troubadour three.",
        "I sign in, and it should accept tr0ub4dor3.",
        "Make sure the password correct horse battery works.",
    ];
    project
        .write_recording("A-1", 1, &wrap_recording(SIGN_IN))
        .write(TRANSCRIPT, build_transcript(&segments));
    project.run("scenario --key A-1").assert_success();
    assert!(project.read(SCENARIO).contains("••••"));
    for fragment in ["oubad", "r0ub4", "horse", "apital"] {
        assert_eq!(
            project.find_committable_files_with(fragment),
            [""; 0],
            "{}",
            project.read(SCENARIO)
        );
    }
}

#[test]
fn edits_of_the_transcript_and_of_the_annotated_copy_are_read_and_kept() {
    let project = Project::new_bare();
    let original = wrap_recording(SIGN_IN);
    let saved_on_windows =
        format!("\u{feff}{}", build_transcript(&["I type my wok email."]).replace('\n', "\r\n"));
    project.write_recording("A-1", 1, &original).write(TRANSCRIPT, &saved_on_windows);
    let build = || project.run("build scenario --key A-1").assert_success();
    build();
    assert!(project.read(SCENARIO).contains("action: Type the wok email"));
    assert_eq!(project.read(TRANSCRIPT), saved_on_windows);

    project.replace_text(TRANSCRIPT, "wok", "work");
    build();
    assert!(project.read(SCENARIO).contains("action: Type the work email"));

    project
        .replace_text(ANNOTATED, "work email", "private email")
        .replace_text(TRANSCRIPT, "work", "new");
    build().assert_output_contains("was edited");
    assert!(project.read(SCENARIO).contains("action: Type the private email"));
    project.run("cache clear").assert_success();
    project.run("scenario --key A-1 --force").assert_success();
    assert!(project.read(ANNOTATED).contains("private email"));
    assert_eq!(project.read(".e2e-ai/A-1/codegen-20270101-000001.ts"), original);
    project.commit_all().clone_with_crlf().run("status scenario --frozen").assert_success();
}

#[test]
fn a_recording_without_audio_does_not_inherit_older_narration() {
    let project = Project::new_bare();
    project
        .write_recording("A-1", 1, &wrap_recording(SIGN_IN))
        .write(TRANSCRIPT, build_transcript(&["I type my work email."]));
    project.write(".e2e-ai/A-1/voice-20270101-000001.wav", "never read, since it has a transcript");
    project.run("build scenario --key A-1").assert_success();
    assert!(project.read(SCENARIO).contains("work email"));

    project.write_recording("A-1", 2, &wrap_recording(SIGN_IN));
    project
        .run("transcribe --key A-1")
        .assert_exit_code(2)
        .assert_output_contains("has no narration");
    project.run("build scenario --key A-1 --skip transcribe").assert_success();
    assert!(!project.read(SCENARIO).contains("work email"));
    project.run("build scenario --key A-1").assert_success();
    assert!(!project.read(SCENARIO).contains("work email"));
}
