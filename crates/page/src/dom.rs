//! A snapshot of one frame's DOM. It has no computed styles, so it detects only some hidden elements.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::matcher::fingerprint::FingerprintCache;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum NodeKind {
    Text(String),
    Element { tag: String, attributes: Vec<(String, String)> },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Node {
    pub kind: NodeKind,
    pub parent: Option<usize>,
    /// Nodes are in document order, so a node's subtree is the range from it to here.
    pub end: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dom {
    pub url: String,
    pub is_main_frame: bool,
    pub(crate) test_id_attribute: String,
    pub(crate) nodes: Vec<Node>,
    pub(crate) targets: Vec<usize>,
    #[serde(skip)]
    pub(crate) fingerprints: OnceLock<FingerprintCache>,
}

impl Dom {
    pub(crate) fn new(url: &str, is_main_frame: bool, test_id_attribute: &str) -> Self {
        Self {
            url: url.to_owned(),
            is_main_frame,
            test_id_attribute: test_id_attribute.to_owned(),
            nodes: Vec::new(),
            targets: Vec::new(),
            fingerprints: OnceLock::new(),
        }
    }

    /// The values of its password fields.
    pub fn passwords(&self) -> impl Iterator<Item = String> {
        let fields = self.elements().filter(|element| element.is_password());
        fields.filter_map(|field| field.attribute("__playwright_value_")).map(str::to_owned)
    }

    /// Removes field values, scripts, styles and the attributes that match `is_private`. Keeps structure and text.
    pub fn strip_private_content(&mut self, is_private: impl Fn(&str) -> bool) {
        self.fingerprints.take();
        let mut clear_until = 0;
        for (id, node) in self.nodes.iter_mut().enumerate() {
            match &mut node.kind {
                NodeKind::Text(text) if id < clear_until => text.clear(),
                NodeKind::Text(_) => {}
                NodeKind::Element { tag, attributes } => {
                    if ["script", "style", "textarea"].contains(&tag.as_str()) {
                        clear_until = clear_until.max(node.end);
                    }
                    let is_choice = |(name, kind): &(String, String)| {
                        name == "type"
                            && ["checkbox", "radio", "submit", "button"].contains(&kind.as_str())
                    };
                    let is_text_input = tag == "input" && !attributes.iter().any(is_choice);
                    attributes.retain(|(name, _)| match name.as_str() {
                        "value" => !is_text_input,
                        "__playwright_value_" | "content" | "d" | "src" | "srcset" | "srcdoc" => {
                            false
                        }
                        name => !is_private(name),
                    });
                }
            }
        }
    }

    /// The one element that the snapshot's call acted on or checked.
    pub fn target(&self) -> Option<Element<'_>> {
        match self.targets[..] {
            [id] => Some(Element { dom: self, id }),
            _ => None,
        }
    }

    /// Every element that the snapshot's call marked. A count or a list assertion marks several.
    pub fn targets(&self) -> impl Iterator<Item = Element<'_>> {
        self.targets.iter().map(|&id| Element { dom: self, id })
    }

    pub fn elements(&self) -> impl Iterator<Item = Element<'_>> {
        self.list_elements_in(0..self.nodes.len())
    }

    fn list_elements_in(&self, ids: std::ops::Range<usize>) -> impl Iterator<Item = Element<'_>> {
        ids.filter(|&id| matches!(self.nodes[id].kind, NodeKind::Element { .. }))
            .map(|id| Element { dom: self, id })
    }

    pub fn title(&self) -> Option<String> {
        let title = self.elements().find(|element| element.tag() == "title")?;
        Some(title.own_text()).filter(|text| !text.is_empty())
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Element<'d> {
    pub(crate) dom: &'d Dom,
    pub(crate) id: usize,
}

impl PartialEq for Element<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.dom, other.dom) && self.id == other.id
    }
}

impl<'d> Element<'d> {
    /// Its index among the nodes of its DOM, in document order.
    pub fn index(self) -> usize {
        self.id
    }

    /// In lower case.
    pub fn tag(self) -> &'d str {
        match &self.dom.nodes[self.id].kind {
            NodeKind::Element { tag, .. } => tag,
            NodeKind::Text(_) => "",
        }
    }

    pub fn attribute(self, name: &str) -> Option<&'d str> {
        let NodeKind::Element { attributes, .. } = &self.dom.nodes[self.id].kind else {
            return None;
        };
        attributes.iter().find(|(attribute, _)| attribute == name).map(|(_, value)| value.as_str())
    }

    pub fn attributes(self) -> impl Iterator<Item = (&'d str, &'d str)> {
        let attributes = match &self.dom.nodes[self.id].kind {
            NodeKind::Element { attributes, .. } => &attributes[..],
            NodeKind::Text(_) => &[],
        };
        attributes.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn dom(self) -> &'d Dom {
        self.dom
    }

    /// From 0 at the start of the document to 1 at its end.
    pub fn position(self) -> f64 {
        self.id as f64 / self.dom.nodes.len() as f64
    }

    pub fn children(self) -> impl Iterator<Item = Element<'d>> {
        let (dom, end) = (self.dom, self.dom.nodes[self.id].end);
        let ids = std::iter::successors(Some(self.id + 1), move |&id| Some(dom.nodes.get(id)?.end));
        ids.take_while(move |&id| id < end).flat_map(move |id| dom.list_elements_in(id..id + 1))
    }

    /// The text of node `id` and its parent element, if it is renderable text.
    fn get_text_at(self, id: usize) -> Option<(Element<'d>, &'d str)> {
        let Node { kind: NodeKind::Text(text), parent, .. } = &self.dom.nodes[id] else {
            return None;
        };
        let owner = Element { dom: self.dom, id: (*parent)? };
        let is_code = matches!(owner.tag(), "script" | "style" | "noscript" | "title" | "textarea");
        (!is_code && !text.trim().is_empty()).then_some((owner, text))
    }

    /// Each run of text inside the element, hidden or not, with its parent element.
    pub fn texts(self) -> impl Iterator<Item = (Element<'d>, &'d str)> {
        (self.id + 1..self.dom.nodes[self.id].end).filter_map(move |id| self.get_text_at(id))
    }

    /// All the text inside the element, hidden or not, with a space between runs.
    pub fn spaced_text(self) -> String {
        collapse_whitespace(&self.texts().map(|(_, text)| text).collect::<Vec<_>>().join(" "))
    }

    /// The nearest runs of text on each side of the element.
    pub fn list_adjacent_texts(self, count: usize) -> impl Iterator<Item = &'d str> {
        let before = (0..self.id).rev().filter_map(move |id| self.get_text_at(id)).take(count);
        let after = (self.dom.nodes[self.id].end..self.dom.nodes.len())
            .filter_map(move |id| self.get_text_at(id));
        before.chain(after.take(count)).map(|(_, text)| text)
    }

    /// The lower-case `type` of an `<input>`.
    pub fn input_type(self) -> Option<String> {
        (self.tag() == "input").then(|| self.attribute("type").unwrap_or("text").to_lowercase())
    }

    /// Whether the field is for a password, even while it displays plain text.
    pub fn is_password(self) -> bool {
        self.input_type().is_some_and(|kind| kind == "password")
            || self.attribute("autocomplete").is_some_and(|kind| kind.ends_with("-password"))
            || self.attribute("style").is_some_and(|style| style.contains("text-security"))
    }

    pub fn test_id(self) -> Option<&'d str> {
        self.attribute(&self.dom.test_id_attribute)
    }

    /// The element itself, then its parent and so on.
    pub fn ancestors(self) -> impl Iterator<Item = Element<'d>> {
        std::iter::successors(Some(self), |element| {
            Some(Element { dom: element.dom, id: element.dom.nodes[element.id].parent? })
        })
    }

    pub fn descendants(self) -> impl Iterator<Item = Element<'d>> {
        self.dom.list_elements_in(self.id + 1..self.dom.nodes[self.id].end)
    }

    pub fn contains(self, other: Self) -> bool {
        (self.id..self.dom.nodes[self.id].end).contains(&other.id)
    }

    /// Playwright's `isVisible`, as observed in a live page. A trace does not record it, so there use [`Self::is_hidden`].
    pub fn is_visible(self) -> bool {
        self.attribute("__e2e_unseen_").is_none()
    }

    /// As observed in a live page.
    pub fn is_enabled(self) -> bool {
        self.attribute("__e2e_disabled_").is_none()
    }

    /// Whether the markup alone hides the element from people or from assistive technology.
    pub fn is_hidden(self) -> bool {
        // A closed `details` displays only its `summary`.
        let is_collapsed = |(child, parent): (Self, Self)| {
            parent.tag() == "details"
                && parent.attribute("open").is_none()
                && child.tag() != "summary"
        };
        self.ancestors().any(Self::is_directly_hidden)
            || self.ancestors().zip(self.ancestors().skip(1)).any(is_collapsed)
    }

    pub(crate) fn is_directly_hidden(self) -> bool {
        let style = self.attribute("style").unwrap_or_default().replace(' ', "");
        let is_shadow_root = self.attribute("__playwright_shadow_root_").is_some();
        matches!(self.tag(), "head" | "script" | "style" | "noscript")
            || (self.tag() == "template" && !is_shadow_root)
            || (self.tag() == "dialog"
                && self.attribute("open").is_none()
                && self.attribute("__playwright_dialog_open_").is_none())
            || self.attribute("hidden").is_some()
            || self.attribute("__e2e_undisplayed_").is_some()
            || self.attribute("aria-hidden") == Some("true")
            || self.input_type().is_some_and(|kind| kind == "hidden")
            || style.contains("display:none")
    }

    /// The text of the element's direct text children, with white space collapsed.
    pub fn own_text(self) -> String {
        let nodes = &self.dom.nodes[self.id + 1..self.dom.nodes[self.id].end];
        let texts =
            nodes.iter().filter(|node| node.parent == Some(self.id)).filter_map(|node| match &node
                .kind
            {
                NodeKind::Text(text) => Some(text.as_str()),
                NodeKind::Element { .. } => None,
            });
        collapse_whitespace(&texts.collect::<String>())
    }

    /// All the text inside the element that the markup does not hide.
    pub fn text(self) -> String {
        collapse_whitespace(
            &self.list_text_segments(|_| None).iter().map(|(text, _)| *text).collect::<String>(),
        )
    }

    /// Each run of text inside the element, with the index of its node. `get_replacement` may
    /// return text that replaces a descendant's content.
    pub(crate) fn list_text_segments(
        self,
        get_replacement: impl Fn(Element<'d>) -> Option<&'d str>,
    ) -> Vec<(&'d str, usize)> {
        let (mut segments, mut id) = (Vec::new(), self.id + 1);
        while id < self.dom.nodes[self.id].end {
            let (node, descendant) = (&self.dom.nodes[id], Element { dom: self.dom, id });
            let text = match &node.kind {
                NodeKind::Text(text) => Some(text.as_str()),
                NodeKind::Element { .. } if descendant.is_directly_hidden() => Some(""),
                NodeKind::Element { .. } => get_replacement(descendant),
            };
            segments.extend(text.map(|text| (text, id)));
            id = if text.is_some() { node.end } else { id + 1 };
        }
        segments
    }
}

pub(crate) fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_hides_an_element_and_its_descendants() {
        for (html, expected) in [
            ("<div>@</div>", false),
            ("<div hidden>@</div>", true),
            (r#"<div aria-hidden="true">@</div>"#, true),
            (r#"<div style="display: none"><p>@</p></div>"#, true),
            ("<dialog>@</dialog>", true),
            ("<dialog open>@</dialog>", false),
            ("<details><summary>More</summary><p>@</p></details>", true),
            ("<details><summary>@</summary></details>", false),
            ("<details open>@</details>", false),
        ] {
            let dom = Dom::from_test_html(&html.replace('@', "<button>Save</button>"));
            let button = dom.elements().find(|element| element.tag() == "button").unwrap();
            assert_eq!(button.is_hidden(), expected, "{html}");
        }
    }
}
