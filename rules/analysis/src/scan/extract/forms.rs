//! Forms, their fields, and the fields' validation rules.

use oxc_ast::ast::*;

use super::markup::Element;
use super::{FactExtractor, push_unique, text};
use crate::scan::surface::{Field, Form, LabelKind, Schema, THIS_PAGE};

/// Each suffix of a control's tag name, with the corresponding field kind.
const CONTROLS: [(&str, &str); 22] = [
    ("PasswordInput", "password"),
    ("NumberInput", "number"),
    ("CurrencyInput", "number"),
    ("DateInput", "date"),
    ("FileInput", "file"),
    ("SelectInput", "select"),
    ("BooleanInput", "checkbox"),
    ("Input", "text"),
    ("TextField", "text"),
    ("Textarea", "textarea"),
    ("TextArea", "textarea"),
    ("TextareaAutosize", "textarea"),
    ("Select", "select"),
    ("Combobox", "select"),
    ("Autocomplete", "select"),
    ("RadioGroup", "radio"),
    ("Checkbox", "checkbox"),
    ("Switch", "checkbox"),
    ("SwitchBox", "checkbox"),
    ("DatePicker", "date"),
    ("FileUpload", "file"),
    ("Dropdown", "select"),
];
const INPUT_TYPES: [&str; 15] = [
    "text",
    "email",
    "password",
    "number",
    "tel",
    "url",
    "search",
    "date",
    "datetime-local",
    "time",
    "checkbox",
    "radio",
    "file",
    "range",
    "color",
];

/// The current form and field, and labels that are not yet associated with a control.
#[derive(Default)]
pub(super) struct FormState<'a> {
    form: Option<Form<&'a str>>,
    has_declared_submit: bool,
    field: Option<Field<&'a str>>,
    last_label: Option<(&'a str, Option<&'a str>)>,
    /// Each `htmlFor` with its text.
    labels_for: Vec<(&'a str, &'a str)>,
    /// Each control's `id` with its field's name.
    ids: Vec<(&'a str, &'a str)>,
}

/// The `register("name", rules)` of react-hook-form or `getFieldProps("name")` of Formik, spread or passed.
fn find_registration<'r, 'a>(element: Element<'r, 'a>) -> Option<&'r CallExpression<'a>> {
    let spread = element
        .node
        .opening_element
        .attributes
        .iter()
        .filter_map(|attribute| Some(&attribute.as_spread()?.argument));
    spread.chain(element.get_expression("registration")).find_map(|value| match value {
        Expression::CallExpression(call) => {
            let name = text::get_last_name(&call.callee)?;
            matches!(name, "register" | "getFieldProps" | "getInputProps").then_some(&**call)
        }
        _ => None,
    })
}

fn get_control_kind(element: Element) -> Option<&'static str> {
    let kind = match element.tag {
        "input" => "text",
        "select" => "select",
        "textarea" => "textarea",
        // React Router's `Switch` has neither.
        "Switch" | "Dropdown" if element.node.opening_element.attributes.is_empty() => return None,
        tag => CONTROLS.iter().find(|(suffix, _)| tag.ends_with(suffix))?.1,
    };
    match element.get_string_attribute("type") {
        Some("hidden" | "submit" | "button" | "reset") => None,
        type_attribute => INPUT_TYPES
            .into_iter()
            .find(|input_type| Some(*input_type) == type_attribute)
            .or(Some(kind)),
    }
}

impl<'a> FactExtractor<'a> {
    pub(super) fn read_form_part(
        &mut self,
        element: Element<'_, 'a>,
        read_children: impl FnOnce(&mut Self),
    ) {
        let owner = self.current.owner;
        let has_submit_handler = || {
            element.has_attribute("onSubmit")
                || element.has_attribute("action")
                || element.has_attribute("onFinish")
        };
        let is_form =
            matches!(element.tag, "form" | "Form" | "Formik" | "SimpleForm" | "fetcher.Form")
                || (element.has_tag_suffix(&["Form"])
                    || element.get_string_attribute("component") == Some("form"))
                    && has_submit_handler();
        if is_form && !element.node.children.is_empty() && self.current.markup.form.is_none() {
            self.current.markup.form = Some(Form { owner, fields: Vec::new(), submit: None });
            self.current.markup.has_declared_submit = false;
            self.read_form_action(element);
            read_children(self);
            self.surface.forms.extend(self.current.markup.form.take());
        } else if element.tag == "label" || element.has_tag_suffix(&["Label"]) {
            self.read_label(element);
            read_children(self);
        } else if self.current.markup.field.is_some() {
            self.update_field(element);
            read_children(self);
        } else if is_field(element) {
            self.current.markup.field = Some(Field { owner, ..Field::default() });
            self.update_field(element);
            read_children(self);
            self.close_field(element);
        } else {
            if element.tag == "input" && element.get_string_attribute("type") == Some("submit") {
                self.record_submit_button(self.find_attribute_text(element, &["value"]), true);
            }
            read_children(self);
        }
    }

    /// Records a native POST form as a request.
    fn read_form_action(&mut self, element: Element<'_, 'a>) {
        if element
            .get_string_attribute("method")
            .is_some_and(|method| method.eq_ignore_ascii_case("post"))
            && let Some(url) = self
                .get_attribute_value(element, "action")
                .or((!element.has_attribute("onSubmit")).then_some(THIS_PAGE))
        {
            self.add_api_call("POST", url);
        }
    }

    /// Records a submit button of the current form. An explicit one (`is_declared`) overrides an implicit one.
    pub(super) fn record_submit_button(&mut self, caption: Option<&'a str>, is_declared: bool) {
        let state = &mut self.current.markup;
        if let Some(form) = &mut state.form
            && caption.is_some()
            && (is_declared || !state.has_declared_submit)
        {
            form.submit = caption;
            state.has_declared_submit = is_declared;
        }
    }

    fn read_label(&mut self, element: Element<'_, 'a>) {
        let Some(text) = self.extract_caption(element) else { return };
        let target = self
            .get_attribute_value(element, "htmlFor")
            .or_else(|| element.get_string_attribute("for"));
        self.add_label(LabelKind::Label, Some(text));
        let state = &mut self.current.markup;
        state.labels_for.extend(target.map(|target| (target, text)));
        match &mut state.field {
            Some(field) => {
                field.label = field.label.or(Some(text));
                field.rules.extend(element.has_attribute("optional").then_some("optional"));
            }
            None => state.last_label = Some((text, target)),
        }
    }

    /// Merges the attributes of `element` into the current field. A wrapper and its control each supply some.
    fn update_field(&mut self, element: Element<'_, 'a>) {
        let kind = get_control_kind(element);
        let Some(mut field) = self.current.markup.field.take() else { return };
        if kind.is_some() || field.name.is_none() && is_field(element) {
            let registered = find_registration(element);
            let name =
                registered.and_then(|call| self.evaluate_string(text::get_argument(call, 0)?));
            let name = name.or_else(|| {
                ["name", "source", "id"]
                    .iter()
                    .find_map(|key| self.get_attribute_value(element, key))
            });
            field.name = field.name.or(name);
            field.label =
                field.label.or_else(|| self.find_attribute_text(element, &["label", "aria-label"]));
            field.placeholder =
                field.placeholder.or_else(|| self.find_attribute_text(element, &["placeholder"]));
            if field.kind.is_empty() {
                field.kind = kind.or(element.get_string_attribute("type")).unwrap_or_default();
            }
            self.current.markup.ids.extend(self.get_attribute_value(element, "id").zip(field.name));
            for (name, attribute) in element.iter_attributes() {
                let limit = || {
                    element
                        .get_string_attribute(name)
                        .or_else(|| self.get_number_source(element.get_expression(name)?))
                };
                let is_enabled = attribute.value.is_none()
                    || element.get_expression(name).is_some_and(|value| !is_false(value));
                self.add_rule(&mut field.rules, name, is_enabled, limit);
            }
            let options = registered
                .and_then(|call| text::get_argument(call, 1))
                .or_else(|| element.get_expression("rules"));
            let objects = match options {
                Some(Expression::ArrayExpression(list)) => {
                    list.elements.iter().filter_map(|item| item.as_expression()).collect()
                }
                other => Vec::from_iter(other),
            };
            for (name, value) in
                objects.into_iter().filter_map(text::as_object).flat_map(text::iter_properties)
            {
                let value = text::find_property(value, "value").unwrap_or(value);
                self.add_rule(&mut field.rules, name, !is_false(value), || {
                    self.get_number_source(value)
                });
            }
        }
        self.current.markup.field = Some(field);
    }

    fn get_number_source(&self, value: &Expression<'a>) -> Option<&'a str> {
        value.is_number().then(|| self.get_source_text(value))
    }

    fn add_rule(
        &self,
        rules: &mut Vec<&'a str>,
        name: &'a str,
        is_enabled: bool,
        limit: impl Fn() -> Option<&'a str>,
    ) {
        let rule = match name {
            "required" | "isRequired" if is_enabled => Some("required"),
            "pattern" => Some(name),
            "min" | "max" | "minLength" | "maxLength" => {
                limit().map(|limit| self.arena.alloc_concat_strs_array([name, " ", limit]))
            }
            _ => None,
        };
        rule.into_iter().for_each(|rule| push_unique(rules, rule));
    }

    fn close_field(&mut self, element: Element<'_, 'a>) {
        let id = self.get_attribute_value(element, "id");
        let state = &mut self.current.markup;
        let Some(mut field) = state.field.take() else { return };
        // Ignore a label whose `htmlFor` references another id.
        let preceding_label = state
            .last_label
            .take()
            .filter(|(_, target)| target.is_none() || id.is_none() || *target == id);
        field.label = field.label.or(preceding_label.map(|(text, _)| text));
        if field.kind.is_empty() {
            field.kind = "text";
        }
        if field.name.or(field.label).or(field.placeholder).is_some() {
            state
                .form
                .as_mut()
                .map_or(&mut self.surface.fields, |form| &mut form.fields)
                .push(field);
        }
    }

    /// Assigns each control the label whose `htmlFor` references it, regardless of the label's position.
    pub(super) fn finish_fields(&mut self) {
        let (owner, state) = (self.current.owner, &self.current.markup);
        if state.labels_for.is_empty() {
            return;
        }
        let labels: rustc_hash::FxHashMap<_, _> = state.labels_for.iter().copied().collect();
        let by_name: rustc_hash::FxHashMap<_, _> =
            state.ids.iter().filter_map(|(id, name)| Some((*name, *labels.get(id)?))).collect();
        let in_forms = self.surface.forms.iter_mut().rev().take_while(|form| form.owner == owner);
        let standalone =
            self.surface.fields.iter_mut().rev().take_while(|field| field.owner == owner);
        for field in in_forms
            .flat_map(|form| &mut form.fields)
            .chain(standalone)
            .filter(|field| field.kind != "radio")
        {
            field.label = field.name.and_then(|name| by_name.get(name).copied()).or(field.label);
        }
    }

    pub(super) fn read_schema(&mut self, object: &ObjectExpression<'a>) {
        let fields = text::iter_properties(object)
            .map(|(name, value)| (name, self.extract_schema_rules(value)));
        let fields: Vec<_> = fields.filter(|(_, rules)| !rules.is_empty()).collect();
        // A schema with only types describes a payload, and has no validation rules to test.
        if fields.iter().any(|(_, rules)| rules != &["optional"]) {
            self.surface.schemas.push(Schema { owner: self.current.owner, fields });
        }
    }

    fn extract_schema_rules(&self, mut value: &Expression<'a>) -> Vec<&'a str> {
        let mut steps = Vec::new();
        while let Expression::CallExpression(call) = value
            && let Expression::StaticMemberExpression(member) = &call.callee
        {
            steps.push((
                member.property.name.as_str(),
                text::get_argument(call, 0).and_then(|argument| self.get_number_source(argument)),
            ));
            value = &member.object;
        }
        let is_text = steps.iter().any(|(name, _)| *name == "string");
        let is_number = steps.iter().any(|(name, _)| *name == "number");
        let mut rules = Vec::new();
        for (name, limit) in steps.into_iter().rev() {
            match name {
                "optional" | "nullish" | "default" | "notRequired" => {
                    push_unique(&mut rules, "optional")
                }
                "required" | "nonempty" => push_unique(&mut rules, "required"),
                "email" | "url" => rules.extend([name, "required"]),
                "regex" | "matches" => push_unique(&mut rules, "pattern"),
                "min" if is_text && limit == Some("1") => push_unique(&mut rules, "required"),
                "min" if is_text => self.add_rule(&mut rules, "minLength", true, || limit),
                "max" if is_text => self.add_rule(&mut rules, "maxLength", true, || limit),
                "min" | "max" if is_number => self.add_rule(&mut rules, name, true, || limit),
                _ => {}
            }
        }
        if rules.contains(&"optional") {
            rules.retain(|rule| *rule != "required");
        }
        rules
    }
}

fn is_false(value: &Expression) -> bool {
    matches!(value, Expression::BooleanLiteral(flag) if !flag.value)
}

fn is_field(element: Element) -> bool {
    let is_wrapper = || {
        element.has_tag_suffix(&["Field", "Controller", "Form.Item", "FormItem"])
            || element.has_attribute("control")
    };
    get_control_kind(element).is_some()
        || element.has_attribute("name") && is_wrapper()
        || find_registration(element).is_some()
}
