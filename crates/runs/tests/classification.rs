//! Failure classification, on errors and on small synthetic traces.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use e2e_playwright::report::{Outcome, TestError, TestResult};
use e2e_playwright::trace::{Trace, summarize_trace};
use e2e_runs::triage::{Baseline, FailureCase, PassingTests, TraceDigest};
use regex::Regex;
use serde_json::{Value, json};

const ORIGIN: &str = "http://shop.test";
const SPEC: &str = "e2e/cart.spec.ts";
const MISSING: &str = "TimeoutError: locator.click: Timeout 5000ms exceeded.\nCall log:\n  - waiting for getByRole('button', { name: 'Save' })";

fn build_test(message: &str, file: &str, outcome: Outcome) -> TestResult {
    let error =
        TestError { message: message.into(), file: Some(file.into()), ..TestError::default() };
    TestResult { file: SPEC.into(), outcome, errors: vec![error], ..TestResult::default() }
}

/// Asserts each `(description, expected category, actual category)`, and lists all that differ.
fn assert_categories<'c>(results: impl IntoIterator<Item = (&'c str, &'c str, &'c str)>) {
    let mismatches = results.into_iter().filter(|(_, expected, actual)| expected != actual);
    assert_eq!(Vec::from_iter(mismatches), []);
}

#[test]
fn an_error_without_a_trace_is_classified_by_its_message() {
    let cases = [
        ("infra", SPEC, "Error: page.goto: net::ERR_CONNECTION_REFUSED at http://shop.test/"),
        ("infra", SPEC, "Error: locator.click: Target crashed"),
        ("infra", SPEC, "Error: Set E2E_SHOP_1_PASSWORD in the environment."),
        ("infra", SPEC, "Error: ADMIN_TOKEN is not set"),
        ("real-bug", SPEC, "AssertionError: expected 'USER_ID is required' to be 'Saved'"),
        ("infra", SPEC, "Error: ENOSPC: no space left on device, write"),
        (
            "test-authoring",
            SPEC,
            "Error: page.goto: Protocol error (Page.navigate): Cannot navigate to invalid URL",
        ),
        ("test-authoring", SPEC, "Error: Cannot find module './helpers'"),
        ("test-authoring", SPEC, "ReferenceError: cart is not defined"),
        ("test-authoring", "e2e/pages/cart.ts", "TypeError: page.clik is not a function"),
        (
            "real-bug",
            "src/cart.ts",
            "TypeError: Cannot read properties of undefined (reading 'id')",
        ),
        ("real-bug", SPEC, "AssertionError: expected 80 to be 90"),
        ("real-bug", SPEC, "AssertionError: expected 'ECONNREFUSED' to be 'ok'"),
        ("real-bug", SPEC, "AssertionError: expected 'The name is already used' to be 'Saved'"),
        (
            "real-bug",
            SPEC,
            "Error: expect(page).toHaveURL(expected) failed\n\nExpected: \"/done\"\nReceived: \"/cart\"",
        ),
        (
            "real-bug",
            SPEC,
            "Error: expect(received).toBe(expected)\n\nExpected: \"ok\"\nReceived: \"strict mode violation\"",
        ),
        (
            "snapshot",
            SPEC,
            "Error: expect(page).toHaveScreenshot(expected) failed\n\n  12 pixels are different.",
        ),
        (
            "snapshot",
            SPEC,
            "Error: the cart is unchanged\n\nexpect(page).toHaveScreenshot(expected) failed\n\n  12 pixels are different.",
        ),
        (
            "unknown",
            SPEC,
            "Error: locator.click: Error: strict mode violation: getByText('Save') resolved to 2 elements:",
        ),
        ("unknown", SPEC, "Test timeout of 30000ms exceeded."),
        ("unknown", SPEC, MISSING),
    ];
    assert_categories(cases.map(|(expected, file, message)| {
        let test = build_test(message, file, Outcome::Failed);
        (
            message,
            expected,
            FailureCase::read(&test, None, None).diagnose(&PassingTests::default()).category.name(),
        )
    }));
}

/// Converts HTML with an end tag for each element to a snapshot. The attribute `target` marks the call's element.
fn parse_html(html: &str) -> Value {
    let tokens = Regex::new(r"<(/?)(\w+)([^>]*)>|[^<]+").unwrap();
    let attributes = Regex::new(r"([\w-]+)(?:='([^']*)')?").unwrap();
    let mut stack = vec![json!(["HTML", {}])];
    for token in tokens.captures_iter(&format!("<body>{html}</body>")) {
        let node = match token.get(1).map(|slash| slash.is_empty()) {
            None => json!(token[0]),
            Some(false) => stack.pop().unwrap(),
            Some(true) => {
                let pairs = attributes.captures_iter(&token[3]).map(|pair| {
                    let name =
                        if &pair[1] == "target" { "__playwright_target__" } else { &pair[1] };
                    (name.to_owned(), pair.get(2).map_or("", |value| value.as_str()).to_owned())
                });
                stack.push(json!([token[2], BTreeMap::from_iter(pairs)]));
                continue;
            }
        };
        stack.last_mut().unwrap().as_array_mut().unwrap().push(node);
    }
    stack.remove(0)
}

const LOAD_TIME: u32 = 50;
const CLICK_TIME: u32 = 1100;
const HEADER: &str = "<header><a href='/'>Shop</a></header>";
const START_PAGE: &str = "<main><h1>Cart</h1><button target>Edit</button></main>";
const SAVE_BUTTON: &str = "<button id='save' target>Save</button>";

/// One run of a test that opens `/cart`, clicks "Edit", performs the step under test, and clicks "Print".
#[derive(Clone)]
struct Run {
    method: &'static str,
    params: Value,
    /// The error of the step under test.
    error: String,
    path: &'static str,
    /// The page at the step under test.
    body: String,
    /// The start time, status and JSON body for each method and URL.
    responses: BTreeMap<&'static str, (u32, i32, &'static str)>,
    events: Vec<Value>,
    outcome: Outcome,
}

impl Run {
    /// A run whose step under test clicks "Save", on a page with `content` in its toolbar.
    fn new(content: &str) -> Self {
        let responses = [
            ("GET /api/settings", (LOAD_TIME, 200, r#"{"theme":"dark","flags":{"beta":true}}"#)),
            ("GET /worker.js", (LOAD_TIME, -1, "")),
            ("GET http://ads.example/pixel", (LOAD_TIME, 200, "{}")),
            ("GET /api/cart", (CLICK_TIME, 200, r#"{"total":"30 EUR"}"#)),
        ];
        let run = Self {
            method: "click",
            params: json!({ "selector": r#"internal:role=button[name="Save"i]"# }),
            error: MISSING.into(),
            path: "/cart",
            body: String::new(),
            responses: responses.into(),
            events: Vec::new(),
            outcome: Outcome::Failed,
        };
        run.with_content(content)
    }

    fn with_content(self, content: &str) -> Self {
        let toolbar = format!("<div class='bar'><button>Share</button>{content}</div>");
        self.with_body(&format!(
            "{HEADER}<main><h1>Edit the cart</h1><p>Two items</p>{toolbar}</main>"
        ))
    }

    fn with_body(self, body: &str) -> Self {
        Self { body: body.into(), ..self }
    }

    fn with_suffix(self, html: &str) -> Self {
        Self { body: self.body.clone() + html, ..self }
    }

    fn with_error(self, error: &str) -> Self {
        Self { error: error.into(), ..self }
    }

    fn with_log(self, line: &str) -> Self {
        self.with_error(&format!(
            "{MISSING}\n  - locator resolved to <button>Save</button>\n  - {line}"
        ))
    }

    fn with_response(mut self, request: &'static str, status: i32, body: &'static str) -> Self {
        let time = self.responses.get(request).map_or(CLICK_TIME, |response| response.0);
        self.responses.insert(request, (time, status, body));
        self
    }

    fn with_event(mut self, method: &str, time: u32, message: &str) -> Self {
        let params = json!({ "message": message, "error": { "message": message } });
        self.events
            .push(json!({ "type": "event", "method": method, "time": time, "params": params }));
        self
    }

    fn write_trace(&self, path: &Path, has_failed: bool) {
        let mut events = self.events.clone();
        let mut add_call = |index: u32, method: &str, params: Value, route: &str, html: &str| {
            let (id, is_failed) = (index.to_string(), has_failed && index == 2);
            let (start, duration) = (index * 1000, if is_failed { 5000 } else { 200 });
            events.extend([
                json!({ "type": "before", "callId": id, "method": method, "params": params, "startTime": start }),
                json!({ "type": "after", "callId": id, "endTime": start + duration, "error": is_failed.then_some(json!({ "message": "Timeout" })) }),
                json!({ "type": "frame-snapshot", "snapshot": {
                    "callId": id, "phase": if is_failed { "after" } else { "action" }, "frameId": "main",
                    "isMainFrame": true, "frameUrl": format!("{ORIGIN}{route}"), "html": parse_html(html),
                } }),
            ]);
        };
        add_call(0, "goto", json!({ "url": format!("{ORIGIN}/cart") }), "/cart", "");
        add_call(
            1,
            "click",
            json!({ "selector": "text=Edit" }),
            "/cart",
            &format!("{HEADER}{START_PAGE}"),
        );
        add_call(2, self.method, self.params.clone(), self.path, &self.body);
        if !has_failed {
            add_call(
                3,
                "click",
                json!({ "selector": "text=Print" }),
                "/cart",
                "<h1>Receipt</h1><button target>Print</button>",
            );
        }
        let stacks = json!({ "files": [SPEC], "stacks": [["2", [[0, 1]]]] });
        let (mut requests, mut entries) = (Vec::new(), BTreeMap::new());
        for (request, (time, status, body)) in &self.responses {
            let (method, url) = request.split_once(' ').unwrap();
            let url = if url.starts_with('/') { format!("{ORIGIN}{url}") } else { url.into() };
            let name = format!("resources/{}", e2e_core::Digest::hash_bytes(body));
            requests.push(json!({ "snapshot": {
                "_monotonicTime": time, "time": 10, "request": { "method": method, "url": url },
                "response": { "status": status, "content": { "mimeType": "application/json", "_file": name } },
            } }));
            entries.insert(name, body.to_string());
        }
        for (name, lines) in
            [("0.trace", events), ("0.network", requests), ("0.stacks", vec![stacks])]
        {
            entries
                .insert(name.into(), String::from_iter(lines.iter().map(|it| format!("{it}\n"))));
        }
        let mut archive = zip::ZipWriter::new(std::fs::File::create(path).unwrap());
        for (name, text) in entries {
            archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            archive.write_all(text.as_bytes()).unwrap();
        }
        archive.finish().unwrap();
    }
}

fn build_shared_baseline(path: &Path) -> Option<Baseline> {
    let trace = Trace::open(path).unwrap();
    let mut summary = summarize_trace(&trace);
    let digest = TraceDigest::from_trace(&trace, &summary);
    for step in &mut summary.steps {
        step.page
            .iter_mut()
            .chain(&mut step.after)
            .for_each(|page| page.strip_private_content(|_| false));
        step.window.end = step.window.end.min(f64::MAX);
    }
    let mut entry = json!(summary);
    entry[TraceDigest::FIELD] = json!(digest);
    Baseline::from_shared_entry(entry.to_string().as_bytes())
}

/// Asserts that each run's `category: cause` starts as expected, with a local and with a shared baseline.
/// In the same run, another test passed although `GET /api/news` answered 500 and its page threw.
fn assert_diagnoses(baseline: &Run, cases: impl IntoIterator<Item = (&'static str, Run)>) {
    let directory = tempfile::tempdir().unwrap();
    let [failing_path, baseline_path, passing_path] =
        ["failing.zip", "baseline.zip", "passing.zip"].map(|name| directory.path().join(name));
    baseline.write_trace(&baseline_path, false);
    let passing = baseline.clone().with_response("GET /api/news", 500, "{}");
    passing.with_event("pageError", CLICK_TIME, "news is null").write_trace(&passing_path, false);
    let (passing_tests, mut mismatches) = (PassingTests::new([passing_path]), Vec::new());
    for (index, (expected, run)) in cases.into_iter().enumerate() {
        run.write_trace(&failing_path, true);
        let mut test = build_test(&run.error, SPEC, run.outcome);
        test.errors[0].line = Some(1);
        let local = FailureCase::read(&test, Some(&failing_path), Some(&baseline_path));
        let mut shared = FailureCase::read(&test, Some(&failing_path), None);
        shared.shared_baseline = build_shared_baseline(&baseline_path);
        for (source, case) in [("local", local), ("shared", shared)] {
            let diagnosis = case.diagnose(&passing_tests);
            let actual = format!("{}: {}", diagnosis.category.name(), diagnosis.cause);
            if !actual.starts_with(expected) {
                mismatches
                    .push(format!("case {index}, {source}: expected `{expected}`, got `{actual}`"));
            }
        }
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[test]
fn an_error_counts_only_with_a_link_to_the_failing_step() {
    const RENAMED: &str = "frontend: the button “Save” is now the button “Store”";
    const REMOVED: &str = "real-bug: the button “Save” does not appear on /cart";
    let (renamed, removed) = (|| Run::new("<button id='save'>Store</button>"), || Run::new(""));
    let flaky = || Run { outcome: Outcome::Flaky, ..removed() };
    let cases = [
        (RENAMED, renamed()),
        (RENAMED, renamed().with_response("GET http://ads.example/pixel", 500, "{}")),
        (RENAMED, renamed().with_response("GET /favicon.ico", 404, "")),
        (RENAMED, renamed().with_response("GET /api/settings", 200, r#"{"flags":[]}"#)),
        (RENAMED, renamed().with_response("GET /api/settings", 401, "{}")),
        (RENAMED, renamed().with_response("POST /api/usage", 500, "{}")),
        (RENAMED, renamed().with_event("pageError", LOAD_TIME, "chart is null")),
        (REMOVED, removed()),
        (REMOVED, removed().with_response("GET /api/settings", 200, r#"{"flags":[]}"#)),
        (REMOVED, removed().with_response("GET /api/news", 500, "{}")),
        (REMOVED, removed().with_response("GET /api/updates", -1, "")),
        (REMOVED, removed().with_event("pageError", CLICK_TIME, "news is null")),
        (
            "backend: GET /api/cart answered 500",
            renamed().with_response("GET /api/cart", 500, "{}"),
        ),
        (
            "backend: GET /api/cart answered 403",
            removed().with_response("GET /api/cart", 403, "{}"),
        ),
        ("backend: GET /api/cart did not answer", removed().with_response("GET /api/cart", -1, "")),
        (
            "backend: GET /api/v2/cart answered 500",
            removed().with_response("GET /api/v2/cart", 500, "{}"),
        ),
        (
            "backend: GET /api/cart no longer answers with",
            removed().with_response("GET /api/cart", 200, "<p>"),
        ),
        (
            "backend: GET /api/cart no longer sends `total`",
            removed().with_response("GET /api/cart", 200, "{}").with_event(
                "pageError",
                CLICK_TIME + 20,
                "total is undefined",
            ),
        ),
        (
            "real-bug: the page threw “cart is null”",
            removed().with_event("pageError", CLICK_TIME, "cart is null"),
        ),
        ("backend: GET /api/cart answered 500", flaky().with_response("GET /api/cart", 500, "{}")),
        ("flaky", flaky()),
    ];
    assert_diagnoses(&Run::new(SAVE_BUTTON), cases);
}

#[test]
fn a_missing_target_is_classified_by_what_became_of_it() {
    const MENU_BUTTON: &str = "<button aria-haspopup='menu' aria-expanded='false'>More</button>";
    const DIALOG: &str =
        "<div role='dialog' class='box'><h2>Terms</h2><button>Accept</button></div>";
    const START_PAGE: &str = "<main><h1>Cart</h1><button>Edit</button></main>";
    let replace_page = |body: &str| Run::new("").with_body(&format!("{HEADER}{body}"));
    let add_to_header = |html: &str| {
        let run = Run::new("");
        Run { body: run.body.replace("</header>", &format!("{html}</header>")), ..run }
    };
    let cases = [
        ("frontend: the button “Save” is now the button “保存”", Run::new("<button id='save'>保存</button>")),
        ("frontend: the button “Save” is now the button “Keep (2)”", Run::new("<button id='save'>Keep (2)</button>")),
        ("frontend: getByRole('button', { name: 'Save' }) no longer finds the link", Run::new("<a href='#'>Save</a>")),
        ("frontend", Run { path: "/basket", ..Run::new("<button id='save'>Store</button>") }),
        ("real-bug: the button “Save” now reads", Run::new("<button id='save'>Store undefined</button>")),
        ("real-bug: the button “Save” is hidden", Run::new("<button id='save'>Save</button>")),
        ("real-bug: the button “Save” does not appear", add_to_header(MENU_BUTTON)),
        ("real-bug: the button “Save” does not appear", add_to_header("<button aria-label='Help'></button>")),
        ("real-bug: the button “Save” does not appear", Run::new("<p role='alert'>10:42:07</p>")),
        ("flaky: the button “Save” appeared only", Run::new(SAVE_BUTTON).with_error(&format!("{MISSING}\n  - locator resolved to <button>"))),
        ("flaky: the button “Save” appeared only", Run::new("<button>Save</button>").with_error("Timeout\n  - waiting for getByText('Save')")),
        ("real-bug: the button “Save” is disabled", Run::new(SAVE_BUTTON).with_log("element is not enabled")),
        ("real-bug: the app says “Fehler”", Run::new("<p role='alert'>Fehler</p>")),
        (
            "real-bug: the app says “Try later”",
            replace_page("<div role='dialog'><p class='error'>Try later</p><button>OK</button></div>"),
        ),
        (
            "real-bug: the footer “Send feedback” covers the button “Save”",
            Run::new(SAVE_BUTTON)
                .with_suffix("<footer><button>Send feedback</button></footer>")
                .with_log("<button>Send feedback</button> from <footer>…</footer> subtree intercepts pointer events"),
        ),
        (
            "flow-change: the button “Save” is now in the “More” menu",
            Run::new(&format!("{MENU_BUTTON}<div role='menu' hidden><button role='menuitem'>Save</button></div>")),
        ),
        (
            "flow-change: the button “Save” is now in the “Extras” tab",
            Run::new("<a role='tab' aria-selected='false' aria-controls='p'>Extras</a><div id='p'><button>Save</button></div>"),
        ),
        (
            "flow-change: the button “Save” is now in the “Extras” section",
            Run::new("<details><summary>Extras</summary><button>Save</button></details>"),
        ),
        ("flow-change: the button “Save” is gone, and the “More” menu is", Run::new(MENU_BUTTON)),
        ("flow-change: the button “Edit” now opens the dialog “Terms”", replace_page(START_PAGE).with_suffix(DIALOG)),
        (
            "flow-change: the button “Edit” now opens the dialog “Terms”",
            Run::new(SAVE_BUTTON).with_suffix(DIALOG).with_log(r#"<div role="dialog" class="box">…</div> intercepts pointer events"#),
        ),
        (
            "flow-change: the button “Edit” now opens the browser dialog “Sure?”",
            replace_page(START_PAGE).with_event("dialog", CLICK_TIME, "Sure?"),
        ),
        (
            "flow-change: the button “Edit” now leads to “Choose a store” at /stores",
            Run { path: "/stores", ..replace_page("<h1>Choose a store</h1><button>Continue</button>") },
        ),
        (
            "flow-change: /cart now requires the textbox “Reason”",
            replace_page(START_PAGE).with_suffix("<input required aria-label='Reason'></input>"),
        ),
        (
            "flow-change: the step on the button “Save” is gone, and the page already has the button “Print”",
            replace_page("<h1>Receipt</h1><button>Print</button>"),
        ),
        ("unknown: the app asks the test to sign in", Run { path: "/login", ..replace_page("<input type='password'></input>") }),
    ];
    assert_diagnoses(&Run::new(SAVE_BUTTON), cases);
}

#[test]
fn a_container_that_the_baseline_marked_as_closed_is_not_a_new_menu() {
    let build_run = |content: &str| {
        let toggle = "<button aria-expanded='false' aria-controls='bar'>Navigation</button>";
        Run::new(&format!("{toggle}<div id='bar'>{content}</div>"))
    };
    let menu = "<button id='m' aria-expanded='false'>More</button><ul aria-labelledby='m'><li><button>Save</button></li></ul>";
    let cases = [
        ("frontend", build_run("<button id='save'>Store</button>")),
        ("real-bug", build_run(&menu.replace("<button>Save", "<button id='save'>Leave"))),
        ("flow-change: the button “Save” is now in the “More” menu", build_run(menu)),
    ];
    assert_diagnoses(&build_run(SAVE_BUTTON), cases);
}

#[test]
fn a_changed_select_is_classified_by_its_options_and_its_kind() {
    let build_run = |content: &str, log: &str| {
        let params = json!({ "selector": "#size", "options": [{ "valueOrLabel": "2" }] });
        let error = format!(
            "Error: locator.selectOption: {log}\nCall log:\n  - waiting for locator('#size')"
        );
        Run { method: "selectOption", params, error, ..Run::new(content) }
    };
    let build_select = |option: &str| {
        let select = format!("<select id='size' aria-label='Size' target>{option}</select>");
        build_run(
            &select,
            "Timeout\n  - locator resolved to <select>\n  - did not find some options",
        )
    };
    let cases = [
        (
            "frontend: the option “Large” of the combobox “Size” now has the value “6”",
            build_select("<option value='6'>Large</option>"),
        ),
        (
            "real-bug: the combobox “Size” has no option “Large”",
            build_select("<option value='1'>Small</option>"),
        ),
        (
            "flow-change: the combobox “Size” is now a <button>",
            build_run(
                "<button id='size' role='combobox' aria-label='Size' target></button>",
                "Error: Element is not a <select> element",
            ),
        ),
    ];
    assert_diagnoses(&build_select("<option value='2'>Large</option>"), cases);
}

#[test]
fn a_wrong_text_is_linked_to_the_field_that_it_displayed() {
    let build_run = |expected: &str, received: &str| {
        let error = format!(
            "Error: expect(locator).toHaveText(expected) failed\n\nLocator: locator('#total')\nExpected: \"{expected}\"\nReceived: \"{received}\""
        );
        let run = Run::new(&format!("<b id='total' target>{received}</b>"));
        Run { method: "expect", params: json!({ "selector": "#total" }), error, ..run }
    };
    let empty = || build_run("30 EUR", "");
    let cases = [
        (
            "backend: GET /api/cart no longer sends `total`",
            empty().with_response("GET /api/cart", 200, r#"{"sum":"30 EUR"}"#),
        ),
        ("real-bug", empty().with_response("GET /api/settings", 200, "{}")),
        (
            "real-bug",
            build_run("30 EUR", "40 EUR").with_response(
                "GET /api/cart",
                200,
                r#"{"total":"40 EUR"}"#,
            ),
        ),
        ("real-bug", build_run("30 EUR", "-30 EUR")),
        ("real-bug", build_run("Due 2027-01-02", "Due 2027-01-01")),
        ("test-authoring", build_run("Saved at 10:42:07", "Saved at 11:03:55")),
        ("frontend", build_run("Cart saved", "Cart Saved!")),
    ];
    assert_diagnoses(&build_run("30 EUR", "30 EUR"), cases);
}
