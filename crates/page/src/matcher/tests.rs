//! The matcher on small pages. A `target` attribute marks the baseline element and the expected match.

use serde_json::{Value, json};

use super::*;

fn build_page(body: Value) -> Dom {
    Dom::from_markup(
        "http://app.test/",
        &json!(["HTML", {}, ["BODY", {}, body]]).to_string(),
        "data-testid",
    )
    .unwrap()
}

fn find_match(before: Value, current: Value) -> Option<String> {
    select_match(&build_page(before), &build_page(current))
}

fn select_match(before: &Dom, current: &Dom) -> Option<String> {
    let target = before.elements().find(|element| element.attribute("target").is_some()).unwrap();
    let ranking = TargetElement { has_effect: true, ..TargetElement::new(target, Usage::Act) }
        .rank_candidates(current, |_| true);
    Some(ranking.candidates()[ranking.selection.clone().ok()?.0].element.clone())
}

fn build_form(buttons: &[&str]) -> Value {
    let button = |(index, name): (usize, &&str)| {
        json!(["BUTTON", if index == 0 { json!({ "target": "" }) } else { json!({}) }, name])
    };
    Value::from_iter(
        [json!("FORM"), json!({ "id": "profile" })]
            .into_iter()
            .chain(buttons.iter().enumerate().map(button)),
    )
}

fn build_table(rows: &[&str], caption: &str) -> Value {
    let row = |name: &&str| {
        json!([
            "TR",
            {},
            ["TD", {}, name],
            [
                "TD",
                {},
                [
                    "BUTTON",
                    if *name == "Beta" { json!({ "target": "" }) } else { json!({}) },
                    caption
                ]
            ]
        ])
    };
    Value::from_iter([json!("TABLE"), json!({})].into_iter().chain(rows.iter().map(row)))
}

#[test]
fn a_renamed_control_is_found() {
    assert_eq!(
        find_match(build_form(&["Save", "Cancel"]), build_form(&["Create", "Cancel"])).unwrap(),
        "button \"Create\""
    );
}

#[test]
fn a_baseline_peer_is_never_selected() {
    assert_eq!(
        find_match(build_form(&["Save", "Save changes"]), build_form(&["Save changes"])),
        None
    );
}

#[test]
fn a_control_with_an_opposed_label_is_not_selected() {
    for name in ["Save as draft", "Delete", "Discard", "Save all"] {
        assert_eq!(find_match(build_form(&["Save"]), build_form(&[name])), None, "{name}");
    }
}

#[test]
fn a_match_must_belong_to_the_same_record() {
    let before = || build_table(&["Alpha", "Beta", "Gamma"], "Delete");
    assert_eq!(
        find_match(before(), build_table(&["Gamma", "Alpha", "Beta"], "Remove")).unwrap(),
        "button \"Remove\" in the \"Beta\" row"
    );
    assert_eq!(find_match(before(), build_table(&["Alpha", "Beta 2", "Gamma"], "Remove")), None);
}

#[test]
fn markup_identifies_a_control_that_its_name_does_not() {
    let items = r#"<i class="ui-item"></i>"#.repeat(30);
    for (before, current, expected) in [
        // An id keeps its rare word under a new prefix, and a menu's text names no row.
        (
            r##"<ul><li><a href="#" id="btn-sidemenu" target=""></a><ul><li>View</li></ul></li><li><a href="#"></a></li></ul>"##,
            format!(r##"{items}<p><a href="#" id="ui-header-sidemenu" title="Main"></a></p>"##),
            Some("link \"Main\""),
        ),
        (
            r#"<div class="import"><textarea id="clipboard-import" target=""></textarea></div>"#,
            r#"<div class="import"><textarea id="clipboard-import-text"></textarea></div>"#.into(),
            Some("unnamed textbox"),
        ),
        // Another control of the baseline has gained the target's id.
        (
            r#"<a href="/out">Leave</a><button id="submit" target="">Add</button>"#,
            r#"<button id="submit">Leave</button>"#.into(),
            None,
        ),
    ] {
        let found = select_match(&Dom::from_test_html(before), &Dom::from_test_html(&current));
        assert_eq!(found.as_deref(), expected, "{current}");
    }
}
