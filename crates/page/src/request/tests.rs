use super::Verdict::{Abort, Defer, Release, Stub};
use super::*;

const PAGE_URL: &str = "https://shop.test/";

/// `line` is `METHOD URL [BODY]`, with a URL relative to [`PAGE_URL`].
fn parse_request(line: &str) -> OutgoingRequest {
    let mut parts = line.splitn(3, ' ');
    let method = parts.next().unwrap().to_owned();
    let url = Url::parse(PAGE_URL).unwrap().join(parts.next().unwrap()).unwrap().into();
    let (body, page_url) = (parts.next().map(str::to_owned), PAGE_URL.into());
    OutgoingRequest { method, url, body, page_url, kind: "fetch".into(), ..Default::default() }
}

/// Action `n` has the window `n..n + 1`, and time -1 is the page load.
fn create_policy(requests: &[(i32, &str)]) -> WritePolicy {
    let mut record_ids = RecordIds::default();
    let list_url = Url::parse("https://shop.test/api/items").unwrap();
    record_ids.add_response(&list_url, r#"[{"id":3},{"id":4}]"#);
    let to_entry = |(time, line): &(i32, &str)| {
        (f64::from(*time), Signature::from_request(&parse_request(line)))
    };
    let requests = requests.iter().map(to_entry).collect();
    let records_socket_messages = true;
    WritePolicy::new(Baseline {
        requests,
        record_ids,
        records_socket_messages,
        ..Default::default()
    })
}

fn create_step(index: i32, has_expected_name: Option<bool>) -> PolicyStep {
    PolicyStep {
        baseline_window: Some(f64::from(index)..f64::from(index + 1)),
        substitute: has_expected_name.map(|has_expected_name| Substitute { has_expected_name }),
        ids_may_differ: false,
    }
}

#[test]
fn writes_are_classified() {
    for (line, expected) in [
        ("GET /items", false),
        ("GET /items/3?_method=DELETE", true),
        ("GET /graphql?query=mutation{remove}", true),
        ("POST /items {}", true),
        (r#"POST /graphql {"query":"query A { items(q: \"mutation\") { id } }"}"#, false),
        (r##"POST /graphql {"query":"# note\n{ items }"}"##, false),
        (r#"POST /graphql {"query":"query A { items } mutation B { remove }"}"#, true),
        (r#"POST /graphql [{"query":"{ items }"},{"query":"mutation { remove }"}]"#, true),
        (r#"POST /saved {"query":"query planner"}"#, true),
        (r#"PUT /saved {"query":"{ items }"}"#, true),
        ("SEND /socket 2", false),
        (r#"SEND /socket {"type":"ping"}"#, false),
        (
            r#"SEND /socket {"type":"subscribe","payload":{"query":"subscription { items }"}}"#,
            false,
        ),
        (r#"SEND /socket 42["remove",3]"#, true),
    ] {
        let request = parse_request(line);
        assert_eq!(
            is_write(&request.method, &request.url, request.body.as_deref()),
            expected,
            "{line}"
        );
    }
}

#[test]
fn sites_are_registrable_domains() {
    for (first_url, second_url, expected) in [
        ("https://www.shop.co.uk/", "https://api.shop.co.uk:8443/", true),
        ("https://shop.co.uk/", "https://ads.co.uk/", false),
        ("https://a.github.io/", "https://b.github.io/", false),
        ("http://10.0.0.1:3000/", "http://10.0.0.1:4000/", true),
        ("http://10.0.0.1/", "http://10.1.0.1/", false),
        ("http://localhost/", "http://10.0.0.1/", false),
        ("http://app.localhost/", "http://127.0.0.1:4000/", true),
        ("about:blank", "about:blank", false),
    ] {
        assert_eq!(is_same_site(first_url, second_url), expected, "{first_url} and {second_url}");
    }
}

#[test]
fn id_segments_are_recognized() {
    for segment in
        ["42", "ORD-42", "9f8e7d6c", "3f2b8c1e-0d4a-4b6f-9a7e-5c1d2e3f4a5b", "cus_N4x9QbT2mLp0"]
    {
        assert!(is_id_segment(segment), "{segment}");
    }
    for segment in ["", "v2", "oauth2", "3:delete", "disable2fa", "deadbeef", "削除"] {
        assert!(!is_id_segment(segment), "{segment}");
    }
}

#[test]
fn a_renamed_substitute_may_only_repeat_its_baseline_request() {
    let save = r#"POST /graphql {"query":"mutation A { save(id: 3) { id } }"}"#;
    for (baseline, actual, expected) in [
        ("POST /api/save a=1", "POST /api/v2/save a=1", Release),
        ("POST /api/save a=1", "POST /api/delete a=1", Abort),
        ("POST /住所/保存", "POST /住所/削除", Abort),
        ("PUT /items/3", "PUT /items/4", Abort),
        ("POST /items/3 a=1", "POST /items/3 a=1&_method=DELETE", Abort),
        ("POST /form action=save", "POST /form action=delete", Abort),
        ("POST /form?do=save", "POST /form?do=delete", Abort),
        ("POST /form a=1", "POST /form a=1&delete=1", Abort),
        ("POST /form a=1&save=1", "POST /form a=1", Abort),
        ("POST /form a=1&csrf_token=x", "POST /form a=1&csrf_token=y&note=", Release),
        (r#"POST /rpc {"type":"address/save"}"#, r#"POST /rpc {"type":"address/delete"}"#, Abort),
        (r#"POST /a {"at":1767225600000}"#, r#"POST /a {"at":1767225699999}"#, Release),
        (r#"POST /a {"ids":[3]}"#, r#"POST /a {"ids":[3,4]}"#, Abort),
        (r#"POST /a {"slug":"first-title"}"#, r#"POST /a {"slug":"other-name"}"#, Release),
        (save, r#"POST /graphql {"query":"mutation B { it: save(id: 3) { name } }"}"#, Release),
        (save, r#"POST /graphql {"query":"mutation A { save: remove(id: 3) { id } }"}"#, Abort),
        (save, r#"POST /graphql {"query":"mutation A { save(id: 4) { id } }"}"#, Abort),
        (save, r#"POST /graphql {"query":"{ items }"}"#, Release),
        (r#"SEND /ws 421["save",3]"#, r#"SEND /ws 427["save",3]"#, Release),
        (r#"SEND /ws 421["save",3]"#, r#"SEND /ws 421["delete",3]"#, Abort),
        ("SEND /ws \u{1}a", "SEND /ws \u{2}a", Abort),
        ("GET /items/3", "GET /items/3", Release),
        ("GET /items/3", "GET /items/3/entfernen", Abort),
        ("GET /items/3", "GET /assets/chunk.js", Release),
        ("POST /save", "POST /analytics/click", Stub),
        ("POST /save", "POST https://vendor.example/e", Stub),
        ("POST https://backend.example/save", "POST https://backend.example/drop", Abort),
        ("GET /items?save", "GET /items?delete", Abort),
        ("POST /save", "DELETE https://vendor.example/rows", Abort),
    ] {
        let mut policy = create_policy(&[(0, baseline)]);
        policy.add_input_value("First title", "Other name");
        policy.begin_step(create_step(0, Some(false)));
        assert_eq!(
            policy.decide_request(&parse_request(actual)),
            expected,
            "{baseline} and {actual}"
        );
        assert_eq!(policy.get_rejection().is_some(), expected == Abort, "{actual}");
    }
}

#[test]
fn a_created_record_may_have_a_new_id_but_not_a_known_one() {
    for (line, expected) in [("DELETE /api/items/9", Release), ("DELETE /api/items/4", Abort)] {
        let mut policy = create_policy(&[(0, "DELETE /api/items/3")]);
        policy.begin_step(PolicyStep { ids_may_differ: true, ..create_step(0, Some(true)) });
        assert_eq!(policy.decide_request(&parse_request(line)), expected, "{line}");
    }
}

#[test]
fn a_write_of_a_later_step_is_deferred_and_an_earlier_one_is_not_repeated() {
    let mut policy = create_policy(&[(0, "POST /add"), (2, "POST /pay")]);
    policy.begin_step(create_step(1, Some(false)));
    policy.add_history(&[parse_request("POST /add")]);
    assert_eq!(policy.decide_request(&parse_request("POST /pay")), Defer);
    assert!(policy.find_missing_write(&(2.0..3.0)).is_some());
    policy.begin_step(create_step(2, None));
    assert_eq!(policy.decide_request(&parse_request("POST /pay")), Release);
    assert!(policy.find_missing_write(&(2.0..3.0)).is_none());
    assert_eq!(policy.decide_request(&parse_request("POST /add")), Abort);
}

#[test]
fn background_requests_reject_nothing() {
    let mut policy = create_policy(&[(-1, "POST /sync since=1"), (0, "POST /save")]);
    policy.begin_step(create_step(0, Some(false)));
    assert_eq!(policy.decide_request(&parse_request("POST /sync since=7")), Release);
    let unknown = OutgoingRequest { is_timer_driven: true, ..parse_request("POST /presence") };
    assert_eq!(policy.decide_request(&unknown), Defer);
    assert_eq!(policy.get_rejection(), None);
}

#[test]
fn without_a_baseline_only_a_substitute_with_the_expected_name_may_write() {
    for (has_expected_name, expected) in [(true, Release), (false, Abort)] {
        let mut policy = WritePolicy::default();
        policy.begin_step(PolicyStep {
            baseline_window: None,
            ..create_step(0, Some(has_expected_name))
        });
        policy.begin_step(PolicyStep::default());
        assert_eq!(policy.decide_request(&parse_request("GET /items/3/entfernen")), expected);
        assert_eq!(policy.decide_request(&parse_request("POST /save")), expected);
    }
}

#[test]
fn a_query_route_names_a_read_and_no_change() {
    for route in
        ["/api/orders/search", "getOrders", "orders.list", "/orders/7/getStatus", "/job_status/"]
    {
        assert!(is_query_route(route), "{route}");
    }
    for route in [
        "/api/orders",
        "/orders/7/status",
        "updateStatus",
        "getOrCreateUser",
        "/delete/query",
        "/search/saved",
        "",
    ] {
        assert!(!is_query_route(route), "{route}");
    }
}

#[test]
fn a_write_is_compared_as_strictly_as_its_step_is_in_doubt() {
    use StepOrigin::*;
    let rename = "POST /form name=Ana&_save=1";
    // The first action has the origin and the name in the table. The third is the test's own.
    for (origin, has_expected_name, actual, expected) in [
        (InputRepair, false, "POST /form name=Ana&_save=1&added=1", Release),
        (InputRepair, false, "POST /form nickname=Ana&_save=1", Abort),
        (InputRepair, true, "POST /form full_name=Ana&_save=1", Release),
        (InputRepair, true, "POST /form _save=1", Abort),
        (InputRepair, false, "POST /users name=Ana", Abort),
        (Repair, true, "POST /users name=Ana", Release),
        (Repair, true, "DELETE /users/3", Abort),
        (Repair, true, "POST /form name=Ben&_save=1", Abort),
        (Repair, false, "POST /users name=Ana", Abort),
        (Repair, false, "POST /users/search name=Ana", Abort),
        (Repair, true, "POST /users/search name=Ana", Release),
    ] {
        let mut policy = create_policy(&[(2, rename)]);
        policy.add_input_value("Ana", "Ana");
        policy.begin_step_from(origin, create_step(0, Some(has_expected_name)));
        (1..=2).for_each(|index| policy.begin_step_from(Test, create_step(index, None)));
        assert_eq!(
            policy.decide_request(&parse_request(actual)),
            expected,
            "{origin:?} and {actual}"
        );
    }
}

#[test]
fn an_inserted_step_sends_only_what_is_owed_and_a_trial_sends_nothing() {
    for (actual, expected) in [
        ("POST /form _save=1&confirmed=1", Release),
        ("POST /form _copy=1", Abort),
        ("POST /later", Defer),
    ] {
        let mut policy = create_policy(&[(0, "POST /form _save=1"), (1, "POST /later")]);
        policy.begin_step_from(StepOrigin::Test, create_step(0, None));
        let trial = policy.begin_trial();
        assert_eq!(policy.decide_request(&parse_request(actual)), Abort);
        assert!(policy.end_trial(trial) && policy.get_rejection().is_none());
        let step = PolicyStep { baseline_window: Some(1.0..1.0), ..create_step(1, Some(true)) };
        policy.begin_step_from(StepOrigin::Insertion, step);
        assert_eq!(policy.decide_request(&parse_request(actual)), expected, "{actual}");
    }
}

#[test]
fn a_route_may_move_as_the_pages_own_requests_did() {
    for (loaded, actual, expected) in [
        ("GET /rest/orders/list", "POST /rest/orders/create", Release),
        ("GET /rest/preview/orders/list", "POST /rest/orders/create", Abort),
        ("GET /rest/trash/orders/list", "POST /rest/trash/orders/create", Abort),
        ("GET /rest/orders/list", "POST /rest/orders/copy", Abort),
    ] {
        let mut policy = create_policy(&[
            (-1, "GET /rest/preview/orders/list"),
            (0, "POST /rest/preview/orders/create"),
        ]);
        policy.add_history(&[parse_request(loaded)]);
        policy.begin_step_from(StepOrigin::Repair, create_step(0, Some(false)));
        assert_eq!(
            policy.decide_request(&parse_request(actual)),
            expected,
            "{loaded} and {actual}"
        );
    }
}

#[test]
fn a_start_up_request_of_an_earlier_run_may_follow_a_substitute() {
    let start_up = r#"POST /kernel/start {"autoRun":true}"#;
    let mut earlier = create_policy(&[]);
    earlier.add_history(&[OutgoingRequest { is_initial: true, ..parse_request(start_up) }]);
    for (source, expected) in [(&earlier, Release), (&create_policy(&[]), Abort)] {
        let mut policy = create_policy(&[(0, "POST /save")]);
        policy.add_earlier_run(source);
        policy.begin_step_from(StepOrigin::Repair, create_step(0, Some(false)));
        assert_eq!(policy.decide_request(&parse_request(start_up)), expected);
        assert_eq!(policy.has_aborted(), expected == Abort);
    }
}

#[test]
fn an_unedited_step_may_send_other_values_unless_a_substitute_could_have_chosen_them() {
    for (is_choice, actual, expected) in [
        (false, "POST /form size=large", Release),
        (false, "POST /form size=delete", Abort),
        (false, "POST /form other=0", Release),
        (true, "POST /form size=large", Abort),
        (true, "POST /form other=0", Abort),
    ] {
        let mut policy = create_policy(&[(1, "POST /form size=L")]);
        policy.add_substitution(&Substitution { is_choice, ..Substitution::default() });
        policy.begin_step_from(StepOrigin::Repair, create_step(0, Some(true)));
        policy.begin_step_from(StepOrigin::Test, create_step(1, None));
        assert_eq!(policy.decide_request(&parse_request(actual)), expected, "{actual}");
    }
}

#[test]
fn an_unedited_step_repeats_a_write_of_the_earlier_run_once() {
    let mut earlier = create_policy(&[]);
    earlier.add_history(&[parse_request("POST /drafts")]);
    let mut policy = create_policy(&[]);
    policy.add_earlier_run(&earlier);
    policy.begin_step_from(StepOrigin::Repair, create_step(0, Some(false)));
    policy.begin_step_from(StepOrigin::Test, create_step(1, None));
    let verdicts = [(); 2].map(|()| policy.decide_request(&parse_request("POST /drafts")));
    assert_eq!(verdicts, [Release, Abort]);
}

#[test]
fn a_substitute_with_its_old_name_may_send_what_an_unedited_step_shows_to_be_new() {
    let mut other_test = create_policy(&[(0, "POST /run"), (1, "PUT /notes/Soup")]);
    other_test.begin_step_from(StepOrigin::Test, create_step(0, None));
    other_test.add_history(&[parse_request("POST /queue")]);
    other_test.begin_step_from(StepOrigin::Test, create_step(1, None));
    other_test.add_history(&["PUT /notes/Soup", "DELETE /notes/Draft-of-Soup"].map(parse_request));
    let known = other_test.list_release_writes(&[]);
    for (baseline, has_expected_name, actual, expected, is_write_missing) in [
        ("POST /run", true, "POST /queue", Release, false),
        ("POST /run", false, "POST /queue", Abort, true),
        ("POST /run", true, "POST /flag", Abort, true),
        ("POST /run", true, "POST /queue do=delete", Abort, true),
        ("POST /queue do=run", true, "POST /queue do=stop", Abort, true),
        ("POST /save", true, "POST /queue", Release, true),
        ("PUT /notes/Tea", true, "DELETE /notes/Draft-of-Tea", Release, true),
        ("PUT /notes/Tea", true, "DELETE /notes/Draft-of-Milk", Abort, true),
        ("PUT /notes/Tea", true, "DELETE /notes/Tea", Abort, true),
    ] {
        let decide_with = |known: &[ReleaseWrite]| {
            let mut policy = create_policy(&[(0, baseline)]);
            policy.add_release_writes(known);
            policy.begin_step_from(StepOrigin::Repair, create_step(0, Some(has_expected_name)));
            (policy.decide_request(&parse_request(actual)), policy)
        };
        let (verdict, policy) = decide_with(&known);
        let result = (verdict, policy.find_missing_write(&(0.0..1.0)).is_some());
        assert_eq!(result, (expected, is_write_missing), "{baseline} and {actual}");
        assert_eq!(decide_with(&[]).1.is_rejection_explained(&known), expected == Release);
    }
}
