//! Roles and accessible names, as far as markup decides them (WAI-ARIA, HTML-AAM and accname).

use super::Element;
use super::dom::collapse_whitespace;

const NAMED_BY_CONTENT: [&str; 18] = [
    "button",
    "cell",
    "checkbox",
    "columnheader",
    "gridcell",
    "heading",
    "link",
    "menuitem",
    "menuitemcheckbox",
    "menuitemradio",
    "option",
    "radio",
    "row",
    "rowheader",
    "switch",
    "tab",
    "tooltip",
    "treeitem",
];
/// Tags that format part of a word. A `span` is not among them, since a style sheet often makes it a flex item.
const INLINE_TAGS: [&str; 8] = ["b", "em", "mark", "s", "strong", "sub", "sup", "u"];

/// A run of text in a name, and whether it is certain to be part of it.
type NameSegment<'d> = (&'d str, bool);
const SEPARATOR: NameSegment = (" ", false);

impl<'d> Element<'d> {
    pub fn role(self) -> Option<&'d str> {
        if let Some(role) = self.attribute("role").and_then(|roles| roles.split_whitespace().next())
        {
            return (!matches!(role, "none" | "presentation" | "generic")).then_some(role);
        }
        let is_in_section = || {
            self.ancestors().any(|ancestor| {
                matches!(ancestor.tag(), "article" | "aside" | "main" | "nav" | "section")
            })
        };
        let is_named =
            || self.attribute("aria-label").or(self.attribute("aria-labelledby")).is_some();
        Some(match self.tag() {
            "a" | "area" if self.attribute("href").is_some() => "link",
            "button" => "button",
            "input" => return self.input_role(),
            "select"
                if self.attribute("multiple").is_some()
                    || self.attribute("size").and_then(|size| size.parse::<u32>().ok())
                        > Some(1) =>
            {
                "listbox"
            }
            "select" => "combobox",
            "textarea" => "textbox",
            "option" => "option",
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => "heading",
            "img" if self.attribute("alt") != Some("") => "img",
            "main" => "main",
            "nav" => "navigation",
            "aside" => "complementary",
            "header" if !is_in_section() => "banner",
            "footer" if !is_in_section() => "contentinfo",
            "form" if is_named() => "form",
            "section" if is_named() => "region",
            "dialog" => "dialog",
            "output" => "status",
            "table" => "table",
            "thead" | "tbody" | "tfoot" => "rowgroup",
            "tr" => "row",
            "td" if self.ancestors().any(|ancestor| {
                matches!(ancestor.attribute("role"), Some("grid" | "treegrid"))
            }) =>
            {
                "gridcell"
            }
            "td" => "cell",
            "ul" | "ol" | "menu" => "list",
            "li" => "listitem",
            _ => return None,
        })
    }

    fn input_role(self) -> Option<&'static str> {
        Some(match self.input_type()?.as_str() {
            "button" | "submit" | "reset" | "image" | "file" => "button",
            "checkbox" => "checkbox",
            "radio" => "radio",
            "range" => "slider",
            "number" => "spinbutton",
            "hidden" => return None,
            _ if self.attribute("list").is_some() => "combobox",
            "search" => "searchbox",
            _ => "textbox",
        })
    }

    pub fn heading_level(self) -> Option<u8> {
        let level = self.attribute("aria-level").or(self.tag().strip_prefix('h'))?;
        level.parse().ok().filter(|_| self.role() == Some("heading"))
    }

    /// The accessible name, with white space collapsed.
    pub fn name(self) -> String {
        collapse_whitespace(&String::from_iter(self.compute_name().iter().map(|(text, _)| *text)))
    }

    /// The text segments of the name, and whether each is certain to be part of it. Text in
    /// a nested element is not, since a style sheet may hide that element.
    pub(super) fn list_name_segments(self) -> Vec<NameSegment<'d>> {
        self.compute_name().into_iter().filter(|(text, _)| !text.trim().is_empty()).collect()
    }

    /// The content's text, with a separator wherever an element that is not inline starts or ends.
    fn compute_name_from_content(self) -> Vec<NameSegment<'d>> {
        let segments = self.list_text_segments(|descendant| match descendant.tag() {
            "input" | "select" | "textarea" => Some(""),
            "img" => descendant.attribute("alt"),
            _ => descendant.attribute("aria-label"),
        });
        let get_node = |id| Element { dom: self.dom, id };
        let is_inline = |node: Element| node.tag().is_empty() || INLINE_TAGS.contains(&node.tag());
        let find_block = |id| get_node(id).ancestors().find(|&node| !is_inline(node));
        let (mut name, mut previous_id) = (Vec::new(), None);
        for (text, id) in segments {
            let is_adjacent = previous_id.replace(id).is_some_and(|previous_id| {
                (previous_id..=id).map(get_node).all(is_inline)
                    && find_block(previous_id) == find_block(id)
            });
            name.extend((!is_adjacent).then_some(SEPARATOR));
            name.push((text, self.dom.nodes[id].parent == Some(self.id)));
        }
        name
    }

    fn compute_name(self) -> Vec<NameSegment<'d>> {
        let content = Self::compute_name_from_content;
        let attribute = |name| Vec::from_iter(self.attribute(name).map(|text| (text, true)));
        let labelled_by = || {
            let ids = self.attribute("aria-labelledby").unwrap_or_default().split_whitespace();
            ids.filter_map(|id| {
                self.dom.elements().find(|element| element.attribute("id") == Some(id))
            })
            .flat_map(|source| match source.attribute("aria-label") {
                Some(label) if !label.trim().is_empty() => vec![SEPARATOR, (label, true)],
                _ => content(source),
            })
            .collect()
        };
        let get_value_or = |default| vec![(self.attribute("value").unwrap_or(default), true)];
        let get_caption =
            |tag| self.children().find(|child| child.tag() == tag).map(content).unwrap_or_default();
        let native = || match (self.tag(), self.input_type().as_deref()) {
            (_, Some("button")) => attribute("value"),
            (_, Some("submit")) => get_value_or("Submit"),
            (_, Some("reset")) => get_value_or("Reset"),
            ("img", _) | (_, Some("image")) => attribute("alt"),
            ("fieldset", _) => get_caption("legend"),
            ("table", _) => get_caption("caption"),
            _ => self.labels().flat_map(content).collect(),
        };
        let name_from_content = || {
            if self.role().is_some_and(|role| NAMED_BY_CONTENT.contains(&role)) {
                content(self)
            } else {
                Vec::new()
            }
        };
        let sources: [&dyn Fn() -> Vec<NameSegment<'d>>; 6] = [
            &labelled_by,
            &|| attribute("aria-label"),
            &native,
            &name_from_content,
            &|| attribute("title"),
            &|| attribute("placeholder"),
        ];
        sources
            .into_iter()
            .map(|source| source())
            .find(|segments| segments.iter().any(|(text, _)| !text.trim().is_empty()))
            .unwrap_or_default()
    }

    /// The `<label>`s of a form control.
    pub(crate) fn labels(self) -> impl Iterator<Item = Element<'d>> {
        let is_control = |element: Element| {
            matches!(element.tag(), "input" | "select" | "textarea" | "button" | "output")
        };
        let labels = self
            .dom
            .elements()
            .take(if is_control(self) { usize::MAX } else { 0 })
            .filter(|element| element.tag() == "label");
        labels.filter(move |label| match label.attribute("for") {
            Some(id) => self.attribute("id") == Some(id),
            None => {
                label.contains(self)
                    && label.descendants().find(|&descendant| {
                        is_control(descendant) && !descendant.is_directly_hidden()
                    }) == Some(self)
            }
        })
    }
}
