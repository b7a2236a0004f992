//! A text outline of a page snapshot, for a model: one line for each control and each piece of text.

use e2e_core::redaction::mask_credentials;
use e2e_core::text::is_listed;
use e2e_page::Element;
use e2e_page::matcher::fingerprint::ElementKind;
use serde_json::json;

use super::snapshot::{Frame, FrameElement, PageSnapshot, get_field_value};

const MAX_BYTES: usize = 80_000;
const MAX_TEXT_CHARS: usize = 600;
const MAX_OPTIONS: usize = 60;
const INLINE_TAGS: &str =
    "b i em strong span small code sup sub u mark abbr time br wbr s del ins kbd bdi";
const GROUP_ROLES: &str =
    "dialog alertdialog navigation form region row listitem menu tabpanel banner contentinfo table";
const STATE_ATTRIBUTES: [&str; 6] = [
    "aria-checked",
    "aria-selected",
    "aria-expanded",
    "aria-pressed",
    "aria-current",
    "aria-invalid",
];

#[derive(Default)]
pub struct Outline<'s> {
    pub text: String,
    /// The element of `[1]` comes first.
    pub elements: Vec<FrameElement<'s>>,
    /// The page exceeds `MAX_BYTES`.
    pub is_truncated: bool,
}

fn quote_text(text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let end = text.char_indices().nth(MAX_TEXT_CHARS).map(|(end, _)| end);
    json!(end.map_or(text.clone(), |end| format!("{}…", &text[..end]))).to_string()
}

fn get_visible_text(element: Element) -> String {
    let texts = element.texts().filter(|(owner, _)| owner.is_visible());
    texts.map(|(_, text)| text).collect::<Vec<_>>().join(" ")
}

fn is_checked(element: Element) -> bool {
    element.attribute("__playwright_checked_").is_some()
}

/// The text of such a label is already on its field's line.
fn is_label_of_visible_field(label: Element) -> bool {
    let is_field = |it: &Element| ElementKind::from_element(*it).is_field() && it.tag() != "option";
    let field = || match label.attribute("for") {
        Some(id) => label.dom().elements().find(|other| other.attribute("id") == Some(id)),
        None => label.descendants().find(is_field),
    };
    let is_named_by_label = |field: Element| {
        let names = ["aria-label", "aria-labelledby"].map(|name| field.attribute(name));
        field.is_visible() && names == [None, None] && !field.name().is_empty()
    };
    label.tag() == "label" && field().filter(is_field).is_some_and(is_named_by_label)
}

fn format_control(element: Element) -> String {
    let kind = ElementKind::from_element(element);
    let (name, text) = (element.name(), get_visible_text(element));
    let role_name = match kind {
        ElementKind::Password => "password field",
        _ => element.role().unwrap_or(element.tag()),
    };
    let mut line = format!(
        "{role_name} {}",
        quote_text(if name.is_empty() && !kind.is_field() { &text } else { &name })
    );
    if name.is_empty() && text.trim().is_empty() {
        let hints = ["name", "id", "class"].into_iter().filter_map(|name| element.attribute(name));
        line.extend(
            element
                .test_id()
                .into_iter()
                .chain(hints)
                .next()
                .map(|it| format!(" code={}", quote_text(it))),
        );
    }
    let options = || element.descendants().filter(|inner| inner.tag() == "option");
    if element.tag() == "select" {
        let names = |selected_only: bool| {
            let included = options()
                .filter(|it| !selected_only || it.attribute("__playwright_selected_").is_some());
            Vec::from_iter(included.take(MAX_OPTIONS).map(|it| quote_text(&it.spaced_text())))
                .join(", ")
        };
        line += &format!(" value={} options=[{}]", names(true), names(false));
    } else if matches!(kind, ElementKind::TextInput | ElementKind::Password) {
        let field_value =
            get_field_value(element).unwrap_or(if element.tag() == "input" { "" } else { &text });
        line += &format!(" value={}", quote_text(field_value));
        let special_type = element.input_type().filter(|kind| !is_listed("text password", kind));
        line.extend(special_type.map(|kind| format!(" type={kind}")));
    } else if kind == ElementKind::Checkable && element.tag() == "input" {
        line += if is_checked(element) { " checked" } else { " unchecked" };
    }
    let path = element.attribute("href").and_then(|href| href.split('?').next());
    line.extend(path.filter(|path| path.len() > 1).map(|path| format!(" to={}", quote_text(path))));
    for state in STATE_ATTRIBUTES {
        let value = element.attribute(state).filter(|value| value.chars().all(char::is_alphabetic));
        line.extend(value.map(|value| format!(" {}={value}", &state["aria-".len()..])));
    }
    line.extend(element.attribute("required").map(|_| " required"));
    line.extend((!element.is_enabled()).then_some(" disabled"));
    line
}

impl<'s> Outline<'s> {
    pub fn from_snapshot(snapshot: &'s PageSnapshot) -> Self {
        let mut outline = Self::default();
        for (index, frame) in snapshot.frames.iter().enumerate() {
            if index > 0 {
                outline.add_line(0, None, "frame:");
            }
            for body in frame.dom.elements().filter(|element| element.tag() == "body").take(1) {
                outline.visit_element(frame, body, index.min(1));
            }
        }
        // As the model will see it, so that its quotes can be found.
        outline.text = mask_credentials(&outline.text);
        outline
    }

    /// Whether the outline contains `quote`, ignoring whitespace and case.
    pub fn contains_text(&self, quote: &str) -> bool {
        let normalize = |text: &str| -> String {
            let characters = text
                .chars()
                .filter(|character| !character.is_whitespace() && !"\"\\".contains(*character));
            characters.flat_map(char::to_lowercase).collect()
        };
        let quoted_texts =
            self.text.lines().map(|line| line.find('"').map_or("", |offset| &line[offset..]));
        let quote = normalize(quote);
        !quote.is_empty()
            && [self.text.clone(), quoted_texts.collect()]
                .iter()
                .any(|text| normalize(text).contains(&quote))
    }

    fn add_line(&mut self, depth: usize, frame_element: Option<FrameElement<'s>>, line: &str) {
        self.is_truncated |= self.text.len() > MAX_BYTES;
        if !self.is_truncated {
            self.elements.extend(frame_element);
            let number =
                frame_element.map(|_| format!("[{}] ", self.elements.len())).unwrap_or_default();
            self.text += &format!("{:depth$}{number}{line}\n", "");
        }
    }

    fn visit_element(&mut self, frame: &'s Frame, element: Element<'s>, mut depth: usize) {
        if self.is_truncated || element.attribute("__e2e_undisplayed_").is_some() {
            return;
        }
        let (frame_element, role) =
            (Some(FrameElement { frame, element }), element.role().unwrap_or_default());
        let is_control =
            |element: Element| ElementKind::from_element(element) != ElementKind::Plain;
        let is_text =
            || element.descendants().all(|it| is_listed(INLINE_TAGS, it.tag()) && !is_control(it));
        let role_name = if role.is_empty() { "text" } else { role };
        if is_label_of_visible_field(element) {
            let controls = element.descendants().filter(|inner| is_control(*inner));
            return controls.for_each(|control| self.visit_element(frame, control, depth));
        } else if element.is_visible() && is_control(element) {
            self.add_line(depth, frame_element, &format_control(element));
            if element.tag() == "select" || !element.descendants().any(is_control) {
                return;
            }
        } else if element.is_visible() && element.tag() == "img" {
            let alt = element.attribute("alt").filter(|alt| !alt.is_empty());
            return alt.into_iter().for_each(|alt| {
                self.add_line(depth, frame_element, &format!("img {}", quote_text(alt)))
            });
        } else if is_text() {
            let text = Some(get_visible_text(element)).filter(|text| !text.is_empty());
            let label = element.attribute("aria-label").or(element.attribute("title"));
            let text = text.or(label.filter(|_| element.is_visible()).map(str::to_owned));
            return text.into_iter().for_each(|it| {
                self.add_line(depth, frame_element, &format!("{role_name} {}", quote_text(&it)))
            });
        } else if element.is_visible() {
            if is_listed(GROUP_ROLES, role)
                || is_listed("status alert heading", role)
                || element.tag() == "form"
            {
                let name =
                    element.attribute("aria-label").map(|name| format!(" {}", quote_text(name)));
                let role_name = if role.is_empty() { element.tag() } else { role };
                self.add_line(depth, None, &format!("{role_name}{}:", name.unwrap_or_default()));
                depth += 1;
            }
            let direct_text = element.own_text();
            if !direct_text.is_empty() {
                self.add_line(depth, frame_element, &format!("text {}", quote_text(&direct_text)));
            }
        }
        element.children().for_each(|child| self.visit_element(frame, child, depth));
    }
}
