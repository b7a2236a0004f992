//! One action or check. Verbs are Playwright's own method names, apart from `code`, `newPage` and `toSucceed`.

use e2e_page::Locator;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The type of the value after the verb in a scenario, which is the method's first argument in code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ArgumentKind {
    None,
    Text,
    /// One text or a list.
    TextList,
    Number,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Verb {
    pub name: &'static str,
    pub argument_kind: ArgumentKind,
    /// Acts on an element rather than on the page.
    pub needs_element: bool,
}

const fn element_verb(name: &'static str, argument_kind: ArgumentKind) -> Verb {
    Verb { name, argument_kind, needs_element: true }
}

const fn page_verb(name: &'static str, argument_kind: ArgumentKind) -> Verb {
    Verb { name, argument_kind, needs_element: false }
}

const VERBS: &[Verb] = &[
    page_verb("code", ArgumentKind::Text),
    page_verb("goto", ArgumentKind::Text),
    page_verb("newPage", ArgumentKind::Text),
    page_verb("reload", ArgumentKind::None),
    page_verb("goBack", ArgumentKind::None),
    page_verb("goForward", ArgumentKind::None),
    page_verb("close", ArgumentKind::None),
    element_verb("click", ArgumentKind::None),
    element_verb("dblclick", ArgumentKind::None),
    element_verb("tap", ArgumentKind::None),
    element_verb("hover", ArgumentKind::None),
    element_verb("check", ArgumentKind::None),
    element_verb("uncheck", ArgumentKind::None),
    element_verb("clear", ArgumentKind::None),
    element_verb("fill", ArgumentKind::Text),
    element_verb("pressSequentially", ArgumentKind::Text),
    element_verb("press", ArgumentKind::Text),
    element_verb("selectOption", ArgumentKind::TextList),
    element_verb("setInputFiles", ArgumentKind::TextList),
    page_verb("toHaveURL", ArgumentKind::Text),
    page_verb("toHaveTitle", ArgumentKind::Text),
    page_verb("toSucceed", ArgumentKind::Text),
    element_verb("toBeVisible", ArgumentKind::None),
    element_verb("toBeHidden", ArgumentKind::None),
    element_verb("toBeChecked", ArgumentKind::None),
    element_verb("toBeEmpty", ArgumentKind::None),
    element_verb("toBeEnabled", ArgumentKind::None),
    element_verb("toBeDisabled", ArgumentKind::None),
    element_verb("toBeFocused", ArgumentKind::None),
    element_verb("toContainText", ArgumentKind::Text),
    element_verb("toHaveText", ArgumentKind::Text),
    element_verb("toHaveValue", ArgumentKind::Text),
    element_verb("toHaveCount", ArgumentKind::Number),
    element_verb("toMatchAriaSnapshot", ArgumentKind::Text),
];

impl Verb {
    pub fn from_name(name: &str) -> Option<&'static Self> {
        VERBS.iter().find(|verb| verb.name == name)
    }

    pub(super) fn list_names() -> impl Iterator<Item = &'static str> {
        VERBS.iter().map(|verb| verb.name)
    }

    pub fn is_matcher(&self) -> bool {
        self.name.starts_with("to")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialog {
    Accept,
    Dismiss,
}

impl Dialog {
    pub fn name(self) -> &'static str {
        match self {
            Dialog::Accept => "accept",
            Dialog::Dismiss => "dismiss",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Operation {
    pub verb: &'static Verb,
    /// Null, a string, a list of strings, a number or an [`e2e_javascript::Regex`].
    pub value: Value,
    pub locator: Option<Locator>,
    /// The variable of the tab, when it is not `page`.
    pub page: Option<String>,
    /// The method's options, as Playwright names them.
    pub options: Option<Value>,
    pub is_negated: bool,
    /// The answer to a dialog that the action raises.
    pub dialog: Option<Dialog>,
    /// The variable for the tab that the action opens.
    pub opens: Option<String>,
    /// The variable for the download that the action starts.
    pub download: Option<String>,
    /// Uploads generated sample files with these names, instead of files on disk.
    pub is_sample: bool,
    /// The line of the code that it was read from, or 0.
    pub line: u32,
}

impl Operation {
    /// `verb` must be one of the known verbs.
    pub fn new(verb: &str, locator: Option<Locator>, value: impl Into<Value>) -> Self {
        Self {
            verb: Verb::from_name(verb).expect("the verb is in the table"),
            value: value.into(),
            locator,
            page: None,
            options: None,
            is_negated: false,
            dialog: None,
            opens: None,
            download: None,
            is_sample: false,
            line: 0,
        }
    }

    pub fn has_verb(&self, verbs: &[&str]) -> bool {
        verbs.contains(&self.verb.name)
    }

    /// The value, when it is one string. Otherwise empty.
    pub fn text(&self) -> &str {
        self.value.as_str().unwrap_or_default()
    }

    /// The strings of a value that is one or a list.
    pub fn texts(&self) -> Vec<&str> {
        self.value.as_array().map_or_else(
            || vec![self.text()],
            |items| items.iter().filter_map(Value::as_str).collect(),
        )
    }

    pub fn page(&self) -> &str {
        self.page.as_deref().unwrap_or("page")
    }

    pub fn is_check(&self) -> bool {
        let has_assertion = |code: &str| {
            ["expect(", "expect.poll(", "expect.soft(", "agent.assert(", "agent.waitFor("]
                .iter()
                .any(|call| code.contains(call))
        };
        self.verb.is_matcher() || (self.has_verb(&["code"]) && has_assertion(self.text()))
    }

    pub fn is_typing(&self) -> bool {
        self.has_verb(&["fill", "pressSequentially"])
    }

    /// Whether it raises a dialog, opens a tab or starts a download.
    pub fn has_signal(&self) -> bool {
        self.dialog.is_some() || self.opens.is_some() || self.download.is_some()
    }

    pub fn has_same_element(&self, other: &Self) -> bool {
        self.locator.is_some() && (&self.locator, &self.page) == (&other.locator, &other.page)
    }

    /// The name or text by which the locator identifies its element.
    pub fn element_name(&self) -> Option<String> {
        self.locator.as_ref()?.name()
    }

    pub fn role(&self) -> Option<&str> {
        self.locator.as_ref()?.role()
    }
}
