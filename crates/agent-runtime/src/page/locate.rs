//! Builds a locator for an element that can be used later without a page snapshot.

use e2e_core::Result;
use e2e_page::Element;
use e2e_page::locator::locator_call::LocatorCall;
use e2e_page::locator::{self, LocatorKind, LocatorOptions};
use e2e_page::matcher::record;
use e2e_page::matcher::words::{extract_words, is_destructive};
use e2e_project::secrets::MASK;
use serde_json::{Value, json};

use super::snapshot::FrameElement;
use super::tab::Tab;

const MAX_CANDIDATES: usize = 60;

pub fn build_call(method: &str, argument: Value) -> LocatorCall {
    LocatorCall { method: method.into(), args: vec![argument] }
}

/// Restricts `locator` to visible elements, which excludes, for example, a menu's duplicate for small screens.
pub fn filter_visible(locator: &[LocatorCall]) -> Vec<LocatorCall> {
    [locator, &[LocatorCall::new("locator", "visible=true")]].concat()
}

/// Whether `locator` identifies its element by text, id or attribute, and not just by structure or position.
pub fn is_descriptive(locator: &[LocatorCall]) -> bool {
    // A role alone does not distinguish a control from one that replaces it.
    let identifies_element = |last: &LocatorCall| {
        !matches!(LocatorKind::from_call(last), LocatorKind::SingularRole | LocatorKind::Class)
    };
    let is_in_page = locator.first().is_some_and(|first| first.method != "frameLocator");
    is_in_page && locator.last().is_some_and(|last| last.is_query() && identifies_element(last))
}

/// Candidate locators, best first. `goal` contains the words that the test depends on.
fn list_candidates(element: Element, goal: &str) -> Vec<Vec<LocatorCall>> {
    let is_in_goal = |text: &str| extract_words(text).is_subset(&extract_words(goal));
    let options = LocatorOptions {
        // A "Delete" that is unique now may belong to another record in a later run.
        prefers_row: record::find_keys(element).first().is_some_and(|key| {
            is_in_goal(key) || element.fingerprint().labels.iter().any(is_destructive)
        }),
        prefers_exact: true,
        known_texts: &[goal.to_owned()],
        ..LocatorOptions::default()
    };
    // "Save" must not match "Save as draft" once "Save" is removed, nor the row of "Ann" that of "Anna".
    let is_exact = |call: &LocatorCall| {
        call.text().is_none() || call.args.last().is_some_and(|options| options["exact"] == true)
    };
    let candidates =
        locator::list_candidates(element, &options).into_iter().map(|it| it.to_calls());
    candidates
        .filter(|calls| calls.iter().all(is_exact) && !json!(calls).to_string().contains(MASK))
        .take(MAX_CANDIDATES)
        .collect()
}

impl Tab<'_, '_> {
    /// `frame_element` must be from the latest snapshot. `None` if it has been removed since.
    pub fn build_locator(
        &mut self,
        frame_element: FrameElement,
    ) -> Result<Option<Vec<LocatorCall>>> {
        let element_index = frame_element.frame.get_element_index(frame_element.element) as i64;
        let mut positional_fallback = None;
        for candidate in
            list_candidates(frame_element.element, &self.values.format_for_display(&self.step.goal))
        {
            let locator = [&frame_element.frame.locator[..], &candidate].concat();
            let matched = self.resolve_indices(&filter_visible(&locator))?;
            if matched == [element_index] {
                return Ok(Some(locator));
            }
            let position = matched.iter().position(|matched| *matched == element_index);
            positional_fallback = positional_fallback.or(position.map(|position| {
                [filter_visible(&locator), vec![build_call("nth", position.into())]].concat()
            }));
        }
        Ok(positional_fallback)
    }
}

#[cfg(test)]
mod tests {
    use e2e_page::Dom;
    use e2e_page::locator::locator_call::format_chain;

    use super::*;

    const TARGET: &str = "__playwright_target__";

    fn list_locators(markup: &Value, goal: &str) -> Vec<Vec<LocatorCall>> {
        let page = json!(["html", {}, ["body", {}, markup]]).to_string();
        let dom = Dom::from_markup("http://app.invalid/", &page, "data-testid").unwrap();
        list_candidates(dom.target().unwrap(), goal)
    }

    fn build_table(label: &str) -> Value {
        let row = |name: &str, attributes: Value| {
            json!(["tr", {}, ["td", {}, name], ["td", {}, ["button", attributes, label]]])
        };
        json!([
            "table",
            {},
            ["tbody", {}, row("Ann", json!({ TARGET: "" })), row("Anna", json!({}))]
        ])
    }

    #[test]
    fn the_first_locator_is_exact_and_stable() {
        let button = |name: &str| format!("getByRole('button', {{ name: '{name}', exact: true }})");
        let row = "getByRole('row').filter({ has: page.getByText('Ann', { exact: true }) })";
        let basket = json!(["button", { TARGET: "", "id": "basket" }, "Basket (3)"]);
        let password =
            json!(["label", {}, "Türcode", ["input", { TARGET: "", "type": "password" }]]);
        for (markup, goal, expected) in [
            (json!(["button", { TARGET: "", "id": "save" }, "Save"]), "", button("Save")),
            (json!(["button", { TARGET: "" }, "住所を保存"]), "", button("住所を保存")),
            (basket.clone(), "open the basket", "locator('#basket')".into()),
            (basket, "click Basket (3)", button("Basket (3)")),
            (password, "", "getByLabel('Türcode', { exact: true })".into()),
            (
                json!(["div", { TARGET: "" }, "Finish"]),
                "",
                "getByText('Finish', { exact: true })".into(),
            ),
            (
                json!(["button", { TARGET: "", "data-testid": "close" }]),
                "",
                "getByTestId('close')".into(),
            ),
            (build_table("Open"), "open one", button("Open")),
            (build_table("Open"), "open Ann", format!("{row}.{}", button("Open"))),
            (build_table("Delete"), "delete one", format!("{row}.{}", button("Delete"))),
        ] {
            assert_eq!(format_chain(&list_locators(&markup, goal)[0]), expected, "{markup}");
        }
    }

    #[test]
    fn no_locator_has_masked_text() {
        let markup = json!(["button", { TARGET: "", "class": "copy" }, format!("Copy {MASK}")]);
        let sources = Vec::from_iter(list_locators(&markup, "").iter().map(format_chain));
        assert_eq!(sources, ["locator('.copy')", "locator('button')"]);
    }

    #[test]
    fn only_a_descriptive_locator_is_trusted() {
        let named = || LocatorCall::new("getByText", "Save");
        for (locator, expected) in [
            (vec![named()], true),
            (vec![LocatorCall::new("getByTestId", "save")], true),
            (vec![LocatorCall::new("locator", "#save")], true),
            (vec![LocatorCall::new("locator", "input[name=email]")], true),
            (vec![LocatorCall::new("locator", ".primary")], false),
            (vec![LocatorCall::new("getByRole", "button")], false),
            (vec![named(), build_call("nth", 1.into())], false),
            (vec![LocatorCall::new("frameLocator", "iframe"), named()], false),
            (vec![], false),
        ] {
            assert_eq!(is_descriptive(&locator), expected, "{}", format_chain(&locator));
        }
    }
}
