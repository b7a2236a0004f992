//! The description of a substitute element that the write policy needs.

use std::collections::BTreeSet;

use crate::Dom;
use crate::matcher::fingerprint::ElementKind;

/// What the guard needs to know of the element that a repaired locator finds.
#[derive(Debug, Clone, Default)]
pub struct Substitution {
    pub has_expected_name: bool,
    pub input_names: BTreeSet<String>,
    /// Its effect is the text that it receives.
    pub enters_text: bool,
    /// It is a checkbox, a select or an option.
    pub is_choice: bool,
    /// It is in a row or a card, and so selects the record of a later step.
    pub is_in_record: bool,
    /// A value that it submits in place of the baseline's, such as the label of a submit input.
    pub renamed_value: Option<(String, String)>,
}

impl Substitution {
    pub fn new(has_expected_name: bool, page: &Dom) -> Self {
        let inputs = page.elements().filter(|element| {
            ElementKind::from_element(*element).is_field()
                && element.input_type().is_none_or(|kind| kind != "hidden")
        });
        let input_names = inputs.filter_map(|input| input.attribute("name")).map(str::to_owned);
        Self { has_expected_name, input_names: input_names.collect(), ..Self::default() }
    }
}
