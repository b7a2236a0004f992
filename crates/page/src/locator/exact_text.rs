//! Locators for an assertion that a text is visible as a whole.

use e2e_javascript::quote_string;

use super::query::{Query, TextMatch, resolve_queries};
use super::{LocatorKind, LocatorOptions, list_candidates};
use crate::Element;
use crate::dom::collapse_whitespace;

impl Element<'_> {
    /// A locator for a check that the element shows `text`. It stops matching when that text grows, as from
    /// "Paid" to "Unpaid".
    pub fn find_exact_locator(self, text: &str) -> Option<String> {
        let by_text = self.format_exact_text(text)?;
        let known_texts = &[text.to_owned()];
        let candidates =
            list_candidates(self, &LocatorOptions { known_texts, ..Default::default() });
        let find_unique = |kind| {
            let mut unscoped = candidates.iter().filter(|it| it.kind == kind && it.scope.is_none());
            unscoped.find(|it| it.is_proven_unique(self))
        };
        match find_unique(LocatorKind::RoleAndName).map(|it| it.to_source()) {
            // CSS can add an icon to the accessible name, which is rare in a plain heading.
            Some(_)
                if self.heading_level().is_some()
                    && self.children().next().is_none()
                    && self.name() == text =>
            {
                Some(format!(
                    "getByRole('heading', {{ name: {}, exact: true }})",
                    quote_string(text)
                ))
            }
            Some(by_role) => Some(format!("{by_role}.filter({{ has: page.{by_text} }})")),
            None => {
                let query = Query::Text(TextMatch::new(text, true));
                (resolve_queries(self.dom, &[query]) == [self]).then_some(by_text)
            }
        }
    }

    /// A locator for the elements that have `text` as their whole text or, among other content, as a text node.
    fn format_exact_text(self, text: &str) -> Option<String> {
        // Playwright reads hidden text too.
        let has_hidden_text = self
            .descendants()
            .any(|descendant| descendant.is_hidden() && !descendant.own_text().is_empty());
        if text == self.text() && !has_hidden_text {
            return Some(format!("getByText({}, {{ exact: true }})", quote_string(text)));
        }
        let is_text_node = self.texts().any(|(_, node)| collapse_whitespace(node) == text);
        is_text_node.then(|| {
            format!("locator({})", quote_string(&format!("text={}", serde_json::json!(text))))
        })
    }
}
