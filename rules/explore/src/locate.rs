//! Locators and checks for a snapshot's elements. Each locator has matched only its element in the live page.

use e2e_page::locator::{self, Candidate, LocatorOptions};
use e2e_page::{Element, Locator};
use e2e_scenario::generate::SourceRenderer;
use e2e_scenario::{Operation, outcome};
use serde_json::{Value, json};

use crate::address;
use crate::browser::{PageResult, Tab, UNIQUE};
use crate::view::{self, PageSnapshot};

/// Each costs a query of the live page if no better one is unique.
const MAX_CANDIDATES: usize = 30;

/// Locator sources, best first. `unique` is the value of the running test's `unique` fixture.
fn list_candidates(element: Element, unique: &str) -> Vec<String> {
    let known_texts = [unique.to_owned()];
    // An "Edit" button that is unique now is ambiguous once more rows exist.
    let row_key = view::find_row(element).and_then(view::get_row_key);
    let options = LocatorOptions {
        // A part of a name would also match records that are added later.
        prefers_exact: true,
        prefers_row: row_key.is_some_and(|key| !view::get_label(element).contains(&key)),
        known_texts: &known_texts,
        ..LocatorOptions::default()
    };
    let names = [UNIQUE.to_owned()];
    let string = |text: &str| {
        SourceRenderer { secrets: &names }
            .render_string(&text.replace(unique, &format!("${{{UNIQUE}}}")))
    };
    // The records of earlier tests, and words such as "today", are volatile only in a crawl.
    let is_stable = |candidate: &Candidate| {
        let calls = candidate.to_calls();
        let texts = calls.iter().filter_map(|call| {
            call.text().or(call.args.first()?.pointer("/has/chain/0/args/0"))?.as_str()
        });
        let mut texts = texts.filter(|text| text.chars().count() > 1);
        !candidate.is_volatile && texts.all(|text| view::is_stable(&text.replace(unique, "x")))
    };
    let format_source = |candidate: Candidate| {
        let calls = candidate.to_calls();
        Vec::from_iter(calls.iter().map(|call| call.format_source(&string))).join(".")
    };
    let mut candidates = locator::list_candidates(element, &options);
    // A row's exact filter is long, so it is only for rows that `hasText` does not distinguish.
    candidates.sort_by_cached_key(|it| (-it.score, it.to_source().contains("{ has: ")));
    candidates.into_iter().filter(is_stable).take(MAX_CANDIDATES).map(format_source).collect()
}

/// `elements` must belong to the tab's last snapshot.
pub fn find_locators(tab: &mut Tab, elements: &[Element]) -> Vec<Option<Locator>> {
    let choices: Vec<_> = elements
        .iter()
        .map(|element| {
            (view::get_element_number(*element), list_candidates(*element, tab.unique()))
        })
        .collect();
    let selections = tab.select_locators(&choices).into_iter().zip(&choices);
    selections.map(|(index, (_, sources))| Locator::parse(sources.get(index?)?).ok()).collect()
}

pub fn find_locator(tab: &mut Tab, element: Element) -> PageResult<Locator> {
    let found = find_locators(tab, &[element]).pop().flatten();
    found.ok_or_else(|| format!("no locator finds only \"{}\"", view::get_label(element)))
}

pub fn build_click(tab: &mut Tab, element: Element) -> PageResult<Operation> {
    Ok(build_operation("click", find_locator(tab, element)?))
}

pub fn build_operation(verb: &str, locator: Locator) -> Operation {
    Operation::new(verb, Some(locator), Value::Null)
}

pub fn build_visibility_checks(tab: &mut Tab, elements: &[Element]) -> Vec<Operation> {
    find_locators(tab, elements)
        .into_iter()
        .flatten()
        .map(|locator| build_operation("toBeVisible", locator))
        .collect()
}

pub fn build_text_check(view: &PageSnapshot, element: Element, text: &str) -> Operation {
    Operation { options: None, ..build_visible_text_check(view, element, text) }
}

pub fn build_visible_text_check(view: &PageSnapshot, element: Element, text: &str) -> Operation {
    outcome::build_text_check(&view.dom, Some(element), text)
}

pub fn build_absent_text_check(view: &PageSnapshot, text: &str) -> Operation {
    outcome::build_absent_text_check(&view.dom, text)
}

pub fn build_url_check(pattern: String) -> Operation {
    Operation::new("toHaveURL", None, json!({ "regex": pattern }))
}

/// Checks that the browser is on the page of `view`: its URL and its heading.
pub fn build_page_checks(tab: &mut Tab, view: &PageSnapshot) -> Vec<Operation> {
    let heading = Vec::from_iter(view.heading());
    [
        vec![build_url_check(address::to_url_pattern(&view.url))],
        build_visibility_checks(tab, &heading),
    ]
    .concat()
}

/// Checks on up to `limit` of the texts.
pub fn build_text_checks(
    view: &PageSnapshot,
    elements: &[Element],
    limit: usize,
) -> Vec<Operation> {
    let mut seen = std::collections::BTreeSet::new();
    let phrases =
        elements.iter().filter_map(|element| Some((*element, view::find_stable_phrase(*element)?)));
    let phrases = phrases.filter(|(_, phrase)| seen.insert(phrase.clone()));
    phrases
        .take(limit)
        .map(|(element, phrase)| build_visible_text_check(view, element, &phrase))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_page::parse_page;

    fn find_target(view: &PageSnapshot) -> Element<'_> {
        view.visible_elements().find(|element| element.attribute("target") == Some("")).unwrap()
    }

    #[test]
    fn the_first_candidate_is_stable_across_new_records_and_runs() {
        let row = |name: &str, cell: &str| {
            format!("<table><tr><td>{name}</td><td>{cell}</td></tr></table>")
        };
        for (html, expected) in [
            (
                r#"<button target="">Save</button>"#.to_owned(),
                "getByRole('button', { name: 'Save', exact: true })",
            ),
            (
                r#"<button target="">保存</button>"#.to_owned(),
                "getByRole('button', { name: '保存', exact: true })",
            ),
            (
                r#"<button target="">It's</button>"#.to_owned(),
                r"getByRole('button', { name: 'It\'s', exact: true })",
            ),
            (
                r#"<label>Name * <input target=""/></label>"#.to_owned(),
                "getByRole('textbox', { name: 'Name' })",
            ),
            (
                r#"<label>PIN <input target="" type="password" value="hunter2"/></label>"#
                    .to_owned(),
                "getByLabel('PIN', { exact: true })",
            ),
            (
                r#"<button target="" data-testid="sync">Synced 10:42</button>"#.to_owned(),
                "getByTestId('sync')",
            ),
            (
                r#"<a target="" href="/a">e2eqabcdefg</a>"#.to_owned(),
                "getByRole('link', { name: `e2e${unique}`, exact: true })",
            ),
            (
                row("Emma", r#"<button target="">Edit</button>"#),
                "getByRole('row').filter({ hasText: 'Emma' }).getByRole('button', { name: 'Edit', exact: true })",
            ),
            (
                row(r#"<a target="" href="/1">Emma</a>"#, "New"),
                "getByRole('link', { name: 'Emma', exact: true })",
            ),
        ] {
            let view = parse_page("/", "en", &html);
            assert_eq!(list_candidates(find_target(&view), "qabcdefg")[0], expected, "{html}");
        }
    }

    #[test]
    fn no_candidate_contains_a_date_or_a_field_value() {
        for (html, excluded) in [
            (r#"<a target="" href="/report">Report of 2031-03-04</a>"#, "2031"),
            (r#"<input target="" name="key" value="hunter2"/>"#, "hunter2"),
            (r#"<input target="" type="password" value="hunter2"/>"#, "hunter2"),
        ] {
            let view = parse_page("/", "en", html);
            let sources = list_candidates(find_target(&view), "qabcdefg");
            assert!(!sources.is_empty() && !sources.concat().contains(excluded), "{sources:?}");
        }
    }

    #[test]
    fn a_text_check_uses_the_only_main_landmark_that_contains_the_text() {
        for (html, expected) in [
            (r#"<main><p target="">Paid</p></main>"#, "getByRole('main')"),
            (r#"<main/><p target="">Paid</p>"#, "locator('body')"),
            (r#"<main/><main><p target="">Paid</p></main>"#, "locator('body')"),
        ] {
            let view = parse_page("/", "en", html);
            let check = build_text_check(&view, find_target(&view), "Paid");
            assert_eq!(check.locator.unwrap().source(), expected, "{html}");
        }
    }
}
