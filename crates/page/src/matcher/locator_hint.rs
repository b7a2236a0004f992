//! Matching from a locator alone, for a test with no baseline run. The candidate must have the locator's words.

use serde_json::Value;

use super::fingerprint::{ElementKind, Fingerprint};
use super::words::{Relation, Words, classify_relation, is_padding, parse_label};
use super::{RankedElement, Ranking, Usage};
use crate::locator::locator_call::LocatorCall;
use crate::{Dom, Element};

/// The words and element kinds that a locator's last call implies.
pub struct LocatorHint {
    words: Words,
    /// The words are those of an id or a class, and not of a label.
    is_identifier: bool,
    kinds: Vec<ElementKind>,
}

impl LocatorHint {
    pub fn from_call(call: &LocatorCall, method: &str) -> Option<Self> {
        let first = call.args.first()?.as_str()?;
        let is_simple =
            |css: &str| css.contains(['#', '.']) && !css.contains([' ', '>', ':', '[', '/', '=']);
        let (text, is_identifier) = match call.method.as_str() {
            "getByRole" => (call.args.get(1)?.get("name").and_then(Value::as_str)?, false),
            "getByTestId" => (first, true),
            "locator" if is_simple(first) => {
                (first.trim_start_matches(char::is_alphanumeric), true)
            }
            "locator" => (first.strip_prefix("text=")?, false),
            _ => (first, false),
        };
        let kinds = match (method, call.role()) {
            ("fill" | "type" | "pressSequentially" | "clear", _)
            | (_, Some("textbox" | "searchbox")) => {
                vec![ElementKind::TextInput, ElementKind::Password]
            }
            ("check" | "uncheck" | "setChecked", _)
            | (_, Some("checkbox" | "switch" | "radio")) => vec![ElementKind::Checkable],
            ("selectOption", _) => vec![ElementKind::Select],
            ("setInputFiles", _) => vec![ElementKind::File],
            (_, Some("button" | "link" | "tab" | "menuitem")) | ("click" | "tap", None) => {
                vec![ElementKind::Clickable]
            }
            _ => return None,
        };
        Some(Self { words: parse_label(text), is_identifier, kinds })
    }

    /// Whether a `candidate` that [`Self::rank_candidates`] accepts has exactly the locator's words.
    pub fn is_name_of(&self, candidate: &Fingerprint) -> bool {
        self.is_identifier || candidate.labels.first() == Some(&self.words)
    }

    fn matches_fingerprint(&self, fingerprint: &Fingerprint, usage: Usage) -> bool {
        let strip_padding = |words: &Words| {
            words.iter().filter(|word| !is_padding(word)).cloned().collect::<Words>()
        };
        let min_relation = if usage == Usage::Act { Relation::Padded } else { Relation::Same };
        let mut identifiers = fingerprint.labels.iter().take(1).chain([
            &fingerprint.id,
            &fingerprint.test_id,
            &fingerprint.field,
        ]);
        match self.is_identifier {
            true => {
                usage == Usage::Act
                    && identifiers.any(|words| {
                        !strip_padding(words).is_empty()
                            && strip_padding(words) == strip_padding(&self.words)
                    })
            }
            false => identifiers.next().is_some_and(|name| {
                !fingerprint.labels.is_empty()
                    && classify_relation(&self.words, name) >= min_relation
            }),
        }
    }

    /// `is_in_scope` selects the elements that the rest of the locator can match.
    pub fn rank_candidates<'p>(
        &self,
        page: &'p Dom,
        usage: Usage,
        is_in_scope: impl Fn(Element<'p>) -> bool,
    ) -> Ranking<'p> {
        let ranked: Vec<RankedElement> = page
            .elements()
            .filter(|&element| {
                self.kinds.contains(&ElementKind::from_element(element))
                    && element.is_visible()
                    && is_in_scope(element)
            })
            .map(|element| RankedElement {
                element,
                fingerprint: element.fingerprint(),
                score: 1.0,
                exclusion_reason: None,
            })
            .filter(|candidate| self.matches_fingerprint(candidate.fingerprint, usage))
            .collect();
        let selection = match ranked.len() {
            0 => Err("no element matches the locator's text, and there is no baseline run to compare with".into()),
            1 => Ok((0, "it alone has the locator's words".into())),
            count => Err(format!("{count} elements match the locator's text, and there is no baseline run to distinguish them")),
        };
        Ranking { ranked, selection }
    }
}
