//! Describes a substitute element to the write guard.

use e2e_core::vocabulary::Category;
use e2e_page::Element;
use e2e_page::matcher::fingerprint::Fingerprint;
use e2e_page::matcher::locator_hint::LocatorHint;
use e2e_page::matcher::words::Relation;
use e2e_page::request::Substitution;

use super::step::StepContext;

/// Whether `element` submits its label under a name that no other button shares, so that the label selects nothing.
fn sends_own_label(element: Element) -> bool {
    let (name, form) =
        (element.attribute("name"), element.ancestors().find(|it| it.tag() == "form"));
    let is_shared =
        |form: Element| form.descendants().any(|it| it != element && it.attribute("name") == name);
    element.input_type().is_some_and(|kind| kind == "submit")
        && name.is_some_and(|name| !Category::CommandParameter.occurs_in(name))
        && !form.is_some_and(is_shared)
}

impl StepContext<'_> {
    pub fn describe_substitute(&self, element: Element) -> Substitution {
        let found = element.fingerprint();
        let Some(target) = &self.target else {
            let hint = self
                .step
                .links
                .last()
                .and_then(|it| LocatorHint::from_call(&it.call, &self.step.method));
            return Substitution::new(
                hint.is_some_and(|hint| hint.is_name_of(found)),
                element.dom(),
            );
        };
        let old = &target.fingerprint;
        // A field is submitted under its `name` attribute, regardless of its label.
        let is_same_field =
            old.kind.is_field() && !old.field.is_empty() && old.field == found.field;
        let has_identity = old.find_shared_identity(found).is_some();
        // A name may move to a title, but a shared title alone does not make two controls one.
        let has_name = |named: &Fingerprint, other: &Fingerprint| {
            named.labels.first().is_some_and(|name| other.labels.contains(name))
        };
        let is_same = has_name(old, found)
            || has_name(found, old)
            || is_same_field
            || (old.labels.is_empty() && has_identity);
        let mut substitution = Substitution::new(is_same, element.dom());
        substitution.enters_text = self.step.enters_text();
        substitution.is_choice = !substitution.enters_text
            && (found.kind.is_field() || element.role() == Some("option"));
        substitution.is_in_record = !target.keys.is_empty();
        if let Some(name) =
            element.attribute("name").filter(|_| sends_own_label(element) && is_same)
        {
            substitution.input_names.insert(name.to_owned());
        }
        let is_same_button =
            old.field == found.field && old.compare_names(found) != Relation::Opposed;
        if sends_own_label(element) && sends_own_label(target.element) && is_same_button {
            substitution.renamed_value = Some((old.name.clone(), found.name.clone()));
        }
        substitution
    }
}
