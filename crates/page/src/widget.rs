//! Recognizes dialogs and the controls that show more of a page.

use crate::Element;
use crate::matcher::fingerprint::ElementKind;
use crate::matcher::words::extract_words;

impl Element<'_> {
    pub fn is_control(self) -> bool {
        ElementKind::from_element(self) != ElementKind::Plain
    }

    pub fn is_dialog(self) -> bool {
        matches!(self.role(), Some("dialog" | "alertdialog"))
            || self.attribute("aria-modal") == Some("true")
    }

    fn has_popup(self) -> bool {
        self.tag() == "summary"
            || self.attribute("aria-expanded").is_some()
            || self.attribute("aria-haspopup").is_some_and(|kind| kind != "false")
    }

    /// Whether clicking it only shows or hides a menu or a section.
    pub fn is_opener(self) -> bool {
        self.has_popup()
            || self.attribute("class").is_some_and(|it| extract_words(it).contains("dropdown"))
    }

    /// An expander by a standard attribute, which a crawl may click. A class is no proof: `dropdown-item` may delete.
    pub fn is_declared_expander(self) -> bool {
        const ATTRIBUTES: [&str; 4] =
            ["data-toggle", "data-bs-toggle", "popovertarget", "commandfor"];
        self.has_popup()
            || self.role() == Some("tab")
            || self.attributes().any(|(name, _)| ATTRIBUTES.contains(&name))
    }

    /// An opener, a tab, or an element that toggles another by an attribute.
    pub fn is_expander(self) -> bool {
        self.is_declared_expander()
            || self.is_opener()
            || self.attributes().any(|(name, _)| name.ends_with("-toggle"))
    }

    /// Whether this expander declares that its content is shown.
    pub fn is_expanded(self) -> bool {
        ["aria-expanded", "aria-selected"].iter().any(|it| self.attribute(it) == Some("true"))
            || (self.tag() == "summary"
                && self.ancestors().nth(1).is_some_and(|it| it.attribute("open").is_some()))
    }
}
