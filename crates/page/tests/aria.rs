//! Roles and accessible names. Each case is `[role, name, …nodes]`, as Playwright computes them in Chromium.

use e2e_page::Dom;
use serde_json::{Value, json};

#[test]
fn each_target_has_the_role_and_name_that_playwright_computes() {
    let cases: Vec<Vec<Value>> = serde_json::from_str(include_str!("aria_cases.json")).unwrap();
    let find_mismatch = |case: &Vec<Value>| {
        let (expected, nodes) = case.split_at(2);
        let markup = json!([&[json!("body"), json!({})], nodes].concat()).to_string();
        let dom = Dom::from_markup("http://app.test/", &markup, "data-testid").unwrap();
        let target =
            dom.elements().find(|element| element.attribute("id") == Some("target")).unwrap();
        let actual = json!([target.role(), target.name()]);
        (actual != json!(expected)).then(|| format!("{actual} for {}", json!(case)))
    };
    let mismatches: Vec<String> = cases.iter().filter_map(find_mismatch).collect();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}
