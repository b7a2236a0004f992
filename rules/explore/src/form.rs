//! The forms of a page, with or without a `<form>`, and what each is for.

use e2e_core::vocabulary::{Category, has_any_term};
use e2e_page::Element;

use crate::safety::{self, Effect};
use crate::site::{FormSummary, Purpose};
use crate::view::{self, PageSnapshot};
use crate::{address, contains_any_word, pattern};

/// The maximum number of ancestors searched for the button of a field outside a `<form>`.
const MAX_ANCESTOR_DEPTH: usize = 6;

#[derive(Clone)]
pub struct Form<'v> {
    pub root: Element<'v>,
    pub fields: Vec<Element<'v>>,
    pub submit: Option<Element<'v>>,
    pub purpose: Purpose,
}

fn is_button(element: Element) -> bool {
    element.role() == Some("button")
        && !view::is_field(element)
        && view::is_visible(element)
        && !view::has_annotation(element, "tiny")
        && !element.is_declared_expander()
}

fn is_native_submit(button: Element) -> bool {
    let kind = button.attribute("type").map(str::to_lowercase);
    matches!((button.tag(), kind.as_deref()), ("button", None) | (_, Some("submit" | "image")))
}

/// The label and attributes that indicate the purpose of `field`.
pub fn collect_hints(field: Element) -> String {
    let attributes = ["placeholder", "autocomplete", "type"]
        .map(|name| field.attribute(name).unwrap_or_default());
    // In `user[email]` and `billing-city`, the first part names the form.
    let name = field.attribute("name").or(field.attribute("id")).unwrap_or_default();
    let last_part =
        name.rsplit(['[', '-', '.']).next().filter(|_| !field.name().is_empty()).unwrap_or(name);
    format!("{} {last_part} {}", field.name(), attributes.join(" "))
}

pub fn is_text(field: Element) -> bool {
    match field.input_type().as_deref() {
        Some(kind) => {
            matches!(kind, "text" | "search" | "email" | "url" | "tel")
                && field.attribute("readonly").is_none()
        }
        None => field.tag() == "textarea",
    }
}

pub fn is_required(field: Element) -> bool {
    let id = field.attribute("id");
    let label =
        || field.dom().elements().find(|label| id.is_some() && label.attribute("for") == id);
    field.attribute("required").is_some()
        || field.attribute("aria-required") == Some("true")
        || field.name().ends_with('*')
        || label().is_some_and(|label| {
            contains_any_word(label.attribute("class").unwrap_or_default(), "required")
        })
}

fn is_fillable(field: Element) -> bool {
    // A styled upload hides its input.
    let is_upload = || {
        field.input_type().as_deref() == Some("file")
            && field.ancestors().nth(1).is_some_and(view::is_visible)
    };
    view::is_field(field) && (view::is_usable(field) || is_upload())
}

fn find_root(field: Element<'_>) -> Element<'_> {
    let declared =
        field.ancestors().find(|ancestor| ancestor.tag() == "form" || ancestor.is_dialog());
    let is_submit = |inner: Element| {
        is_button(inner)
            && view::find_row(inner) == view::find_row(field)
            && safety::get_control_effect(inner) < Effect::Destroys
    };
    let with_button = || {
        field
            .ancestors()
            .take(MAX_ANCESTOR_DEPTH)
            .find(|ancestor| ancestor.descendants().any(is_submit))
    };
    match declared {
        Some(root) => root,
        None if Category::SearchField.occurs_in(&collect_hints(field)) => field,
        None => with_button().unwrap_or(field),
    }
}

fn find_submit(root: Element<'_>) -> Option<Element<'_>> {
    let id = root.attribute("id");
    let attached =
        root.dom().elements().filter(|button| id.is_some() && button.attribute("form") == id);
    // A dialog often keeps its buttons outside its form.
    let container = root.ancestors().find(|ancestor| ancestor.is_dialog()).unwrap_or(root);
    let buttons = container.descendants().chain(attached).filter(|button| {
        is_button(*button) && !Category::AuxiliaryButton.occurs_in(&view::get_label(*button))
    });
    buttons.min_by_key(|button| {
        let is_native = root.tag() == "form" && is_native_submit(*button);
        (
            safety::get_control_effect(*button) >= Effect::Destroys,
            !is_native,
            !Category::SubmitButton.occurs_in(&view::get_label(*button)),
        )
    })
}

impl<'v> Form<'v> {
    pub fn find_all(view: &'v PageSnapshot) -> Vec<Self> {
        let mut groups: Vec<(Element, Vec<Element>)> = Vec::new();
        for field in view.dom.elements().filter(|field| is_fillable(*field)) {
            let root = find_root(field);
            // A row's checkbox selects it, and a posted field with no name is auxiliary to another.
            let is_selector = field.role() == Some("checkbox")
                && field.ancestors().any(|ancestor| ancestor.tag() == "table");
            let is_posted =
                root.attribute("method").is_some_and(|method| method.eq_ignore_ascii_case("post"));
            if is_selector
                || (is_posted && field.attribute("name").is_none() && field.tag() == "input")
            {
                continue;
            }
            match groups.iter_mut().find(|(known, _)| *known == root) {
                Some((_, fields)) => fields.push(field),
                None => groups.push((root, vec![field])),
            }
        }
        let mut forms: Vec<Self> = groups
            .into_iter()
            .filter_map(|(root, fields)| Self::with_fields(view, root, fields))
            .collect();
        for button in view.visible_elements().filter(|button| is_button(*button)) {
            let form = button.ancestors().find(|ancestor| ancestor.tag() == "form");
            let is_assigned = forms.iter().any(|form| {
                form.submit == Some(button)
                    || (form.root.tag() == "form" && form.root.contains(button))
            });
            let (effect, name) = (safety::get_control_effect(button), view::get_label(button));
            let is_row_action = view::find_row(button).is_some() && Category::Add.occurs_in(&name);
            let has_effect = effect != Effect::None
                || is_row_action
                || (form.is_some() && is_native_submit(button));
            if has_effect
                && !is_assigned
                && effect != Effect::SignsOut
                && !name.is_empty()
                && !Category::InterfaceButton.occurs_in(&name)
            {
                let mut form = Self {
                    root: button,
                    fields: Vec::new(),
                    submit: Some(button),
                    purpose: Purpose::Action,
                };
                form.purpose = form.classify_purpose(view);
                forms.push(form);
            }
        }
        let mut keys = std::collections::BTreeSet::new();
        forms.retain(|form| !view::is_test_data(form.root) && keys.insert(form.key()));
        forms
    }

    fn with_fields(
        view: &PageSnapshot,
        root: Element<'v>,
        fields: Vec<Element<'v>>,
    ) -> Option<Self> {
        let mut form = Self { root, fields, submit: find_submit(root), purpose: Purpose::Create };
        form.purpose = form.classify_purpose(view);
        let needs_no_button =
            |field: &Element| is_text(*field) || field.input_type().as_deref() == Some("file");
        (form.submit.is_some() || matches!(&form.fields[..], [only] if needs_no_button(only)))
            .then_some(form)
    }

    fn classify_purpose(&self, view: &PageSnapshot) -> Purpose {
        let passwords = self.fields.iter().filter(|field| field.is_password()).count();
        let texts: Vec<Element> =
            self.fields.iter().copied().filter(|field| is_text(*field)).collect();
        let button = self.button_label();
        let dialog = self.root.ancestors().find(|ancestor| ancestor.is_dialog());
        let in_dialog = dialog
            .and_then(|dialog| dialog.descendants().find(|inner| inner.heading_level().is_some()));
        let heading = in_dialog.or(view.heading()).map(Element::name).unwrap_or_default();
        let page_context = format!(
            "{heading} {}",
            address::to_relative(&view.url).split('?').next().unwrap_or_default()
        );
        let is_sign_up = pattern!("(?i)sign ?up|regist|create|add|save|join").is_match(&button);
        let has_selectors = self.root.descendants().any(|inner| {
            inner.role() == Some("checkbox")
                && inner.ancestors().any(|ancestor| ancestor.tag() == "table")
        });
        let is_search = |field: &Element| {
            Category::SearchField.occurs_in(&collect_hints(*field))
                || field.role() == Some("searchbox")
        };
        let is_filled = texts.iter().any(|field| !view::get_value(*field).is_empty());
        let is_new =
            has_any_term(
                &[Category::Add, Category::New, Category::Create, Category::CopyAction],
                &page_context,
            ) || has_any_term(&[Category::Add, Category::Create, Category::CopyAction], &button);
        let is_account_page = is_new
            || Category::EditPage.occurs_in(&page_context)
            || has_any_term(&[Category::Update, Category::Revert, Category::WriteMessage], &button);
        match () {
            _ if passwords == 1 && texts.len() == 1 && !is_sign_up => Purpose::SignIn,
            _ if passwords == 0
                && texts.first().is_some_and(is_search)
                && !has_any_term(&[Category::Save, Category::Create], &button) =>
            {
                Purpose::Search
            }
            _ if self
                .submit
                .is_some_and(|submit| safety::get_control_effect(submit) >= Effect::Destroys)
                || safety::classify_text(&heading) >= Effect::Destroys
                || (has_selectors && texts.is_empty()) =>
            {
                Purpose::Risky
            }
            _ if self.has_only_secret_field() && !is_sign_up && !is_account_page => Purpose::SignIn,
            _ if passwords > 0 && texts.is_empty() => Purpose::Password,
            // A copy of an account would have its permissions.
            _ if passwords > 0 && Category::CopyAction.occurs_in(&page_context) => Purpose::Risky,
            _ if self.fields.is_empty() => Purpose::Action,
            _ if is_new => Purpose::Create,
            _ if (is_filled && has_any_term(&[Category::Save, Category::Update], &button))
                || (Category::EditPage.occurs_in(&page_context)
                    && !Category::Post.occurs_in(&button)) =>
            {
                Purpose::Edit
            }
            _ => Purpose::Create,
        }
    }

    /// Whether it asks for one password or token, and at most for checkboxes besides.
    pub fn has_only_secret_field(&self) -> bool {
        let fields = Vec::from_iter(self.fields.iter().filter(|it| it.role() != Some("checkbox")));
        matches!(fields[..], [&field] if view::get_value(field).is_empty()
            && (field.is_password() || (is_text(field) && Category::SecretStem.occurs_in(&collect_hints(field)))))
    }

    pub fn button_label(&self) -> String {
        self.submit.map(view::get_label).unwrap_or_default()
    }

    /// The form's display name.
    pub fn name(&self) -> String {
        if self.submit.is_none()
            && self.fields.iter().any(|field| !is_text(*field) && field.name().is_empty())
        {
            return "Upload".into();
        }
        self.submit.or(self.fields.first().copied()).map(view::get_label).unwrap_or_default()
    }

    /// Identifies the form in a later snapshot. A button that each row repeats has one key.
    pub fn key(&self) -> String {
        let row = view::find_row(self.root).and_then(view::get_row_key).unwrap_or_default();
        let fields: Vec<String> = self.fields.iter().map(|field| view::get_label(*field)).collect();
        format!("{}|{}", self.button_label(), fields.join("|")).replace(&row, "")
    }

    pub fn to_summary(&self) -> FormSummary {
        let list_labels = |required: bool| {
            let fields = self.fields.iter().filter(|field| !required || is_required(**field));
            e2e_core::text::remove_duplicates(
                fields.map(|field| view::get_label(*field)).filter(|name| view::is_stable(name)),
            )
        };
        FormSummary {
            purpose: self.purpose,
            button: self.button_label(),
            fields: list_labels(false),
            required: list_labels(true),
        }
    }
}
