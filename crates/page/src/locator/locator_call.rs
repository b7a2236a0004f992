//! One call of a locator, in the form that is sent to the browser and stored in replays.

use e2e_javascript::{format_value, quote_string};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One call of a locator, such as `getByRole('button', { name: 'Save' })`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LocatorCall {
    pub method: String,
    pub args: Vec<Value>,
}

impl LocatorCall {
    pub fn new(method: &str, text: &str) -> Self {
        Self { method: method.into(), args: vec![text.into()] }
    }

    pub fn is_query(&self) -> bool {
        self.method == "locator" || self.method.starts_with("getBy")
    }

    pub fn role(&self) -> Option<&str> {
        self.args.first().filter(|_| self.method == "getByRole")?.as_str()
    }

    /// The text argument that this call matches elements by.
    pub fn text(&self) -> Option<&Value> {
        match self.method.as_str() {
            "getByRole" => self.args.get(1)?.get("name"),
            "getByTestId" | "nth" => None,
            "filter" | "locator" => self.args.last()?.get("hasText").or(self
                .args
                .first()
                .filter(|css| css.as_str().is_some_and(|css| css.contains("text")))),
            _ => self.args.first(),
        }
    }

    pub fn format_source(&self, quote_string: &dyn Fn(&str) -> String) -> String {
        // The argument of `filter({ has })` is itself a locator.
        let inner =
            self.args.first().map(|options| Vec::<Self>::deserialize(&options["has"]["chain"]));
        if let Some(Ok(inner)) = inner {
            let calls = Vec::from_iter(inner.iter().map(|call| call.format_source(quote_string)));
            return format!("{}({{ has: page.{} }})", self.method, calls.join("."));
        }
        let args: Vec<String> =
            self.args.iter().map(|value| format_value(value, quote_string)).collect();
        format!("{}({})", self.method, args.join(", "))
    }

    /// This call as a single selector string, for `page.click(selector)` and for constants.
    pub fn as_selector(&self) -> Option<Self> {
        let selector = match (self.role(), self.text()) {
            (Some(role), Some(name)) => format!("role={role}[name={name}]"),
            _ => return (self.method == "locator" && self.args.len() == 1).then(|| self.clone()),
        };
        Some(Self::new("locator", &selector))
    }
}

pub fn format_chain<'f>(calls: impl IntoIterator<Item = &'f LocatorCall>) -> String {
    calls.into_iter().map(|call| call.format_source(&quote_string)).collect::<Vec<_>>().join(".")
}
