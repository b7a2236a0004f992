//! Checks that new code makes every call of the old code, and has no other effect on the app.

use e2e_core::text::is_listed;
use e2e_javascript::{Chain, Link};
use e2e_page::{Dom, Element};
use serde_json::Value;

use super::allowlist::{is_action, is_navigation};
use super::expand::Effect;

const ALLOWED_WAITS: &str = "waitFor waitForURL waitForLoadState waitForSelector";

/// An action whose locator differs from the recorded one. Only a run can show that both match the same element.
#[derive(Debug, PartialEq)]
pub struct LocatorMismatch {
    /// The index of the new statement that performs the action.
    pub statement_index: usize,
    /// The index among that statement's element actions.
    pub action_index: usize,
    pub recorded_locator: String,
}

/// `new` has the effects of each new statement. They may add waits and checks.
pub fn compare_effects(
    old: &[Effect],
    new: &[Vec<Effect>],
) -> Result<Vec<LocatorMismatch>, String> {
    let (mut old, mut mismatches) = (old.iter().peekable(), Vec::new());
    for (statement_index, effects) in new.iter().enumerate() {
        let mut action_index = 0;
        for effect in effects {
            let is_on_element = is_action(&effect.method)
                && !is_navigation(&effect.method)
                && effect.target.contains('(');
            let has_same_action = |old: &Effect| {
                is_on_element
                    && (&old.method, &old.arguments) == (&effect.method, &effect.arguments)
                    && is_provable(&old.target)
            };
            match old.next_if(|old| *old == effect || has_same_action(old)) {
                Some(old) if old != effect => mismatches.push(LocatorMismatch {
                    statement_index,
                    action_index,
                    recorded_locator: old.target.clone(),
                }),
                Some(_) => {}
                None if is_listed(ALLOWED_WAITS, &effect.method)
                    || effect.target.starts_with("expect(") => {}
                None => {
                    return Err(match old.next() {
                        Some(old) if old.method == effect.method && old.target == effect.target => {
                            format!("the new code changes the value in {old}")
                        }
                        Some(old) => {
                            format!("the test does {old}, and the new code does {effect} instead")
                        }
                        None => format!("the new code also does {effect}"),
                    });
                }
            }
            action_index += usize::from(is_on_element);
        }
    }
    old.next().map_or(Ok(mismatches), |missing| Err(format!("the new code omits {missing}")))
}

fn is_provable(locator: &str) -> bool {
    LocatorCall::parse(locator).is_some()
}

/// Whether `locator` matches the action's target element in `dom`, and no other.
pub fn matches_only_target(locator: &str, dom: &Dom) -> bool {
    LocatorCall::parse(locator).zip(dom.target()).is_some_and(|(call, target)| {
        dom.elements().filter(|&element| call.matches_element(element)).eq([target])
    })
}

/// A single-call locator, which can be evaluated against a DOM snapshot.
struct LocatorCall {
    method: String,
    subject: String,
    name: Option<String>,
    is_exact: bool,
}

impl LocatorCall {
    fn parse(locator: &str) -> Option<Self> {
        let parse_link = |link: &Link| {
            let (subject, options) = (
                link.get_string_argument(0)?,
                link.literal_arguments()?.get(1).cloned().unwrap_or_default(),
            );
            let is_known = |(name, value): (&String, &Value)| {
                name == "exact" || name == "name" && value.is_string()
            };
            let is_id = subject.strip_prefix('#').is_some_and(|id| {
                id.chars().all(|character| character.is_alphanumeric() || "-_".contains(character))
            });
            let is_supported =
                is_listed("getByRole getByLabel getByPlaceholder getByTestId", link.name)
                    || link.name == "locator" && is_id;
            (is_supported && options.as_object().into_iter().flatten().all(is_known)).then(|| {
                Self {
                    method: link.name.to_owned(),
                    subject,
                    name: options["name"].as_str().map(str::to_owned),
                    is_exact: options["exact"] == true,
                }
            })
        };
        let parsed = e2e_javascript::parse_expression(locator, |expression| {
            let chain = Chain::from_expression(expression)
                .filter(|chain| chain.root.name == "page" && chain.links.len() == 1)?;
            parse_link(chain.last())
        });
        parsed.flatten()
    }

    fn matches_element(&self, element: Element) -> bool {
        let matches_text = |text: &str, expected: &str| match self.is_exact {
            true => text == expected,
            false => text.to_lowercase().contains(&expected.to_lowercase()),
        };
        match self.method.as_str() {
            "getByRole" => {
                let role = if element.is_password() { Some("textbox") } else { element.role() };
                role == Some(&self.subject)
                    && !element.is_hidden()
                    && self.name.as_ref().is_none_or(|name| matches_text(&element.name(), name))
            }
            "getByLabel" => {
                is_listed("input select textarea", element.tag())
                    && matches_text(&element.name(), &self.subject)
            }
            "getByPlaceholder" => element
                .attribute("placeholder")
                .is_some_and(|text| matches_text(text, &self.subject)),
            "getByTestId" => element.test_id() == Some(&self.subject),
            _ => element.attribute("id") == self.subject.strip_prefix('#'),
        }
    }
}
