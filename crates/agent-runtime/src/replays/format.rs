//! The replay file format. It contains no origin, model or timestamp, so it is the same wherever it is recorded.

use std::collections::{BTreeMap, BTreeSet};

use e2e_page::Locator;
use e2e_page::locator::locator_call::LocatorCall;
use e2e_page::matcher::words::Words;
use e2e_scenario::Dialog;
use e2e_scenario::literal::ActionKind;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::wire::Viewport;

pub const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Replay {
    pub version: u32,
    /// This and the next three are for readers. The file's name is the key.
    pub test: String,
    pub project: String,
    pub goal: String,
    pub params: BTreeMap<String, String>,
    pub start: StartState,
    pub actions: Vec<Action>,
    pub end: EndState,
    /// Errors that the app already had when the check passed, and that therefore cannot explain a miss.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[serde(rename = "faults")]
    pub app_errors: BTreeSet<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StartState {
    pub page: String,
    pub viewport: Option<Viewport>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct EndState {
    pub page: String,
    /// At least one of these texts appeared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "shows")]
    pub visible_texts: Vec<String>,
    /// If no text appeared: a text that disappeared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "hides")]
    pub hidden_text: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    #[serde(rename = "do")]
    pub kind: ActionKind,
    /// A description of the target element.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[serde(rename = "on")]
    pub target_description: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dialog: Option<Dialog>,
    /// The index of the literal instruction that it executes. `None` for a model's action.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "part")]
    pub instruction_index: Option<usize>,
    pub page: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locator: Vec<LocatorCall>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "sends")]
    pub writes: Vec<RecordedWrite>,
    /// The documents and data that it loaded. `None` if they are unknown or too many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "leadsTo")]
    pub destination: Option<String>,
    /// A sample of the words that appeared, and of those that disappeared.
    #[serde(default, skip_serializing_if = "Words::is_empty")]
    #[serde(rename = "brings")]
    pub added_words: Words,
    #[serde(default, skip_serializing_if = "Words::is_empty")]
    #[serde(rename = "removes")]
    pub removed_words: Words,
    /// The element with its DOM context, for the matcher. Only a repair reads it.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[serde(rename = "scene")]
    pub dom_excerpt: Value,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RecordedWrite {
    pub method: String,

    #[serde(rename = "to")]
    pub location: String,
    /// Zero when there was no response.
    pub status: i32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, String>,
    /// The names of its other fields, whose values are not stored. `None` if they are unknown or too many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted: Option<BTreeSet<String>>,
}

impl Action {
    pub fn new(
        action_kind: ActionKind,
        value: Option<String>,
        dialog: Option<Dialog>,
        instruction_index: Option<usize>,
    ) -> Self {
        Self {
            kind: action_kind,
            target_description: String::new(),
            value,
            dialog,
            instruction_index,
            page: String::new(),
            locator: Vec::new(),
            writes: Vec::new(),
            reads: None,
            destination: None,
            added_words: Words::new(),
            removed_words: Words::new(),
            dom_excerpt: Value::Null,
        }
    }

    /// As in `fill textbox "Email" with "{email}"`.
    pub fn describe(&self) -> String {
        let action_kind = format!("{:?}", self.kind).to_lowercase();
        match (&self.value, self.kind, self.target_description.as_str()) {
            (None, _, target_description) => format!("{action_kind} {target_description}"),
            (Some(value), _, "") => format!("{action_kind} {value}"),
            (Some(value), ActionKind::Fill, target_description) => {
                format!("fill {target_description} with {}", json!(value))
            }
            (Some(value), _, target_description) => {
                format!("{action_kind} {} in {target_description}", json!(value))
            }
        }
    }

    /// The locator calls that select the element's frame.
    pub fn get_frame_locator(&self) -> &[LocatorCall] {
        let count = self.locator.iter().take_while(|it| it.method == "frameLocator").count();
        &self.locator[..count]
    }

    fn validate_fields(&self) -> Result<(), String> {
        let needs_value = matches!(
            self.kind,
            ActionKind::Fill | ActionKind::Select | ActionKind::Press | ActionKind::Goto
        );
        let needs_element = !matches!(self.kind, ActionKind::Press | ActionKind::Goto);
        if (needs_value && self.value.is_none()) || (needs_element && self.locator.is_empty()) {
            return Err(format!("the action `{}` is not complete", self.describe().trim()));
        }
        validate_locator_methods(&json!(self.locator))
    }
}

/// The fixture calls any method that a locator names, so a replay file must not be able to run arbitrary code.
fn validate_locator_methods(locator: &Value) -> Result<(), String> {
    match locator {
        Value::Array(items) => items.iter().try_for_each(validate_locator_methods),
        Value::Object(fields) => match fields.get("method") {
            Some(method) if !method.as_str().is_some_and(Locator::is_method) => {
                Err(format!("{method} is not a locator method"))
            }
            _ => fields.values().try_for_each(validate_locator_methods),
        },
        _ => Ok(()),
    }
}

impl Replay {
    /// The error completes "it cannot be read:".
    pub fn parse(text: &str) -> Result<Self, String> {
        let value: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if value["version"].as_u64().is_some_and(|version| version > VERSION.into()) {
            return Err(NEWER_VERSION_ERROR.into());
        }
        let replay = Self::deserialize(value).map_err(|error| error.to_string())?;
        if replay.actions.is_empty() {
            return Err("it has no actions".into());
        }
        replay.actions.iter().try_for_each(Action::validate_fields).map(|()| replay)
    }

    /// One field to a line, so that a change reads well in a diff.
    pub fn to_text(&self) -> String {
        fn format_object(object: &Value, indent: &str) -> String {
            let field = |(name, value): (&String, &Value)| {
                let text = match value.as_array().filter(|_| name == "actions") {
                    Some(actions) => {
                        let actions = actions.iter().map(|action| format_object(action, "    "));
                        format!("[\n    {}\n  ]", Vec::from_iter(actions).join(",\n    "))
                    }
                    None => value.to_string(),
                };
                format!("{indent}  \"{name}\": {text}")
            };
            let fields = object.as_object().into_iter().flatten().map(field);
            format!("{{\n{}\n{indent}}}", Vec::from_iter(fields).join(",\n"))
        }
        format_object(&json!(self), "") + "\n"
    }
}

pub const NEWER_VERSION_ERROR: &str = "a newer release of e2e-ai wrote it";
