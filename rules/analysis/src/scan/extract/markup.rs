//! Extracts headings, buttons, links and test ids from JSX elements.
//!
//! Design systems use similar names, so an element is classified by its tag suffix: `Dialog.Title`, `IconButton`.

use oxc_ast::ast::*;

use super::{FactExtractor, push_unique, text};
use crate::scan::surface::{GuardKind, Label, LabelKind, Link, Named};

/// An element's name and attributes.
#[derive(Clone, Copy)]
pub(super) struct Element<'r, 'a> {
    pub tag: &'a str,
    pub node: &'r JSXElement<'a>,
}

impl<'r, 'a> Element<'r, 'a> {
    pub fn find_attribute(self, name: &str) -> Option<&'r JSXAttribute<'a>> {
        self.iter_attributes()
            .find_map(|(attribute_name, attribute)| (attribute_name == name).then_some(attribute))
    }

    pub fn iter_attributes(self) -> impl Iterator<Item = (&'a str, &'r JSXAttribute<'a>)> {
        let attributes =
            self.node.opening_element.attributes.iter().filter_map(JSXAttributeItem::as_attribute);
        attributes.map(|attribute| (attribute.name.get_identifier().name.as_str(), attribute))
    }

    pub fn has_attribute(self, name: &str) -> bool {
        self.find_attribute(name).is_some()
    }

    /// The code between the braces of an attribute.
    pub fn get_expression(self, name: &str) -> Option<&'r Expression<'a>> {
        match self.find_attribute(name)?.value.as_ref()? {
            JSXAttributeValue::ExpressionContainer(container) => {
                container.expression.as_expression().map(Expression::get_inner_expression)
            }
            _ => None,
        }
    }

    pub fn get_string_attribute(self, name: &str) -> Option<&'a str> {
        self.find_attribute(name)?.value.as_ref()?.as_string_literal()?.value.as_str()
    }

    pub fn has_tag_suffix(self, suffixes: &[&str]) -> bool {
        suffixes.iter().any(|suffix| self.tag.ends_with(suffix))
    }
}

impl<'a> FactExtractor<'a> {
    pub(super) fn create_element<'r>(&self, node: &'r JSXElement<'a>) -> Element<'r, 'a> {
        Element { tag: self.get_source_text(&node.opening_element.name), node }
    }

    pub(super) fn get_attribute_value(
        &self,
        element: Element<'_, 'a>,
        name: &str,
    ) -> Option<&'a str> {
        element
            .get_string_attribute(name)
            .or_else(|| self.evaluate_string(element.get_expression(name)?))
    }

    /// The text of the first attribute in `names` that has user-visible text.
    pub(super) fn find_attribute_text(
        &self,
        element: Element<'_, 'a>,
        names: &[&str],
    ) -> Option<&'a str> {
        names.iter().find_map(|name| match element.get_string_attribute(name) {
            Some(quoted) => self.normalize_label(&html_escape::decode_html_entities(quoted)),
            None => self.extract_label(element.get_expression(name)?),
        })
    }

    pub(super) fn extract_caption(&self, element: Element<'_, 'a>) -> Option<&'a str> {
        self.extract_content(&element.node.children).or_else(|| {
            self.find_attribute_text(element, &["text", "label", "aria-label", "title"])
        })
    }

    pub(super) fn add_label(&mut self, kind: LabelKind, text: Option<&'a str>) {
        if let Some(text) = text {
            push_unique(&mut self.surface.labels, Label { owner: self.current.owner, kind, text });
        }
    }

    /// Reads an element, calling `read_children` for its attributes and children.
    pub(super) fn read_element(
        &mut self,
        node: &JSXElement<'a>,
        read_children: impl FnOnce(&mut Self),
    ) {
        let element = self.create_element(node);
        let owner = self.current.owner;
        for (name, _) in element.iter_attributes() {
            match name {
                "data-testid" | "data-test-id" | "data-test" | "data-cy" | "data-qa"
                | "data-test-subj" | "testId" | "testID" => {
                    if let Some(name) = self.get_attribute_value(element, name) {
                        push_unique(&mut self.surface.test_ids, Named { owner, name });
                    }
                }
                "href" | "to" if !matches!(element.tag, "link" | "use" | "image") => {
                    if let Some(to) = self.get_attribute_value(element, name) {
                        let text = self.extract_caption(element);
                        push_unique(&mut self.surface.links, Link { owner, to, text });
                    }
                }
                _ => {}
            }
        }
        if let "div" | "span" | "p" | "path" | "svg" | "li" | "g" = element.tag {
            return read_children(self);
        }
        self.read_route_element(element);
        self.read_router_element(element);
        self.read_labels(element);
        if let Some(kind) = GuardKind::from_name(element.tag) {
            let requirement_attributes =
                ["allowedRoles", "roles", "role", "permission", "permissions", "action"];
            match requirement_attributes.iter().find_map(|name| element.get_string_attribute(name))
            {
                Some(name) => self.add_guard(kind, name, None),
                None => self.add_guard(
                    kind,
                    element.tag,
                    requirement_attributes.iter().find_map(|name| element.get_expression(name)),
                ),
            }
        }
        self.read_form_part(element, read_children);
    }

    fn read_labels(&mut self, element: Element<'_, 'a>) {
        let tag = element.tag;
        let find_title =
            |reader: &Self| reader.find_attribute_text(element, &["title", "heading", "header"]);
        let is_typographic_heading = || {
            matches!(
                element.get_string_attribute("variant"),
                Some("h1" | "h2" | "h3" | "h4" | "h5")
            )
        };
        if matches!(tag, "h1" | "h2" | "h3" | "h4")
            || element.has_tag_suffix(&["Heading", "Title"])
            || tag == "Typography" && is_typographic_heading()
        {
            self.add_label(
                LabelKind::Heading,
                self.extract_content(&element.node.children).or_else(|| find_title(self)),
            );
        } else if tag == "button"
            || element.has_tag_suffix(&["Button", "MenuItem", "Menu.Item", "DialogAction"])
        {
            let is_submit = element.get_string_attribute("type") == Some("submit")
                || element.has_tag_suffix(&["SubmitButton", "SaveButton"])
                || element.get_string_attribute("htmlType") == Some("submit");
            let caption = self.extract_caption(element);
            self.add_label(if is_submit { LabelKind::Submit } else { LabelKind::Button }, caption);
            if element.get_string_attribute("type") != Some("button")
                && !element.has_attribute("onClick")
                || is_submit
            {
                self.record_submit_button(caption, is_submit);
            }
        } else if element.has_tag_suffix(&["Tab", "TabsTrigger", "Tabs.Trigger"]) {
            self.add_label(LabelKind::Tab, self.extract_caption(element));
        } else if tag == "th" || element.has_tag_suffix(&["TableHead", "HeaderCell"]) {
            self.add_label(LabelKind::Column, self.extract_content(&element.node.children));
        } else if tag.starts_with(char::is_uppercase)
            && ["title", "heading", "header"].iter().any(|name| element.has_attribute(name))
        {
            let kind = match () {
                () if tag.contains("Empty") || tag.starts_with("NoRe") => LabelKind::Empty,
                () if tag.contains("Confirm") || tag.contains("AlertModal") => LabelKind::Confirm,
                () if ["Dialog", "Modal", "Drawer", "Sheet", "Header", "Layout", "Page"]
                    .iter()
                    .any(|part| tag.contains(part)) =>
                {
                    LabelKind::Heading
                }
                () => return,
            };
            self.add_label(kind, find_title(self));
        }
    }

    /// Reads the `header` of a table's column definition.
    pub(super) fn read_column(&mut self, key: &PropertyKey<'a>, value: &Expression<'a>) {
        if let Some("header" | "headerName") = text::get_key_name(key) {
            self.add_label(
                LabelKind::Column,
                self.extract_label(text::get_returned_expression(value).unwrap_or(value)),
            );
        }
    }
}
