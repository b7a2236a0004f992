//! Generates a valid value for each field.

use std::collections::BTreeMap;

use e2e_core::vocabulary::Category;
use e2e_page::Element;

use crate::safety::{self, Effect};
use crate::{contains_any_word, form, view};

/// Marks what a test typed, and differs on each run.
pub const TOKEN: &str = "e2e${unique}";
const TOKEN_CHARS: usize = 12;
pub const EMAIL: &str = "e2e${unique}@example.com";

/// The entry of `values` for the label or the name of `field`.
pub fn find_configured_value<'c>(
    field: Element,
    values: &'c BTreeMap<String, String>,
) -> Option<&'c String> {
    let names = [view::get_label(field), field.attribute("name").unwrap_or_default().to_owned()];
    values
        .iter()
        .find(|(name, _)| names.iter().any(|field_name| field_name.eq_ignore_ascii_case(name)))
        .map(|(_, value)| value)
}

pub fn is_email(field: Element) -> bool {
    Category::Email.occurs_in(&form::collect_hints(field))
}

/// Whether `field` is a credential, or identifies a user or the site's address.
pub fn is_identity(field: Element) -> bool {
    field.is_password()
        || is_email(field)
        || Category::IdentityField.occurs_in(&form::collect_hints(field))
}

pub fn generate_text(field: Element) -> String {
    let hints = form::collect_hints(field);
    let has_hint = |category: Category| category.occurs_in(&hints);
    let bound = |name: &str| field.attribute(name).filter(|value| !value.is_empty());
    let number = |name: &str| bound(name).and_then(|value| value.parse::<f64>().ok());
    let default_value = match field.input_type().as_deref().unwrap_or_default() {
        _ if field.is_password() => "Zx7!${throwaway}",
        "number" | "range" => {
            let preferred: f64 = if has_hint(Category::PortHint) {
                8080.0
            } else if has_hint(Category::YearHint) {
                2030.0
            } else if has_hint(Category::AgeHint) {
                30.0
            } else {
                2.0
            };
            return preferred
                .max(number("min").unwrap_or(f64::MIN))
                .min(number("max").unwrap_or(f64::MAX))
                .to_string();
        }
        "date" => bound("min").or(bound("max")).unwrap_or(if has_hint(Category::BirthHint) {
            "1990-01-15"
        } else {
            "2035-01-15"
        }),
        "datetime-local" => "2035-01-15T10:30",
        "time" => "10:30",
        "month" => "2035-01",
        "week" => "2035-W03",
        "color" => "#336699",
        _ if is_email(field) => EMAIL,
        _ if has_hint(Category::UrlHint) => "https://example.com/e2e${unique}",
        _ if has_hint(Category::PhoneHint) => "2025550123",
        _ if has_hint(Category::HostHint) => "e2e${unique}.example.com",
        _ if has_hint(Category::PostalCodeHint) => "12345",
        _ if has_hint(Category::CardCodeHint) => "123",
        _ if has_hint(Category::CardHint) && has_hint(Category::NumberHint) => "4242424242424242",
        _ if has_hint(Category::ExpiryHint) => "12/35",
        _ if has_hint(Category::DateHint) => "2035-01-15",
        _ if has_hint(Category::TimeHint) => "10:30",
        _ if has_hint(Category::AmountHint)
            || matches!(bound("inputmode"), Some("numeric" | "decimal")) =>
        {
            "2"
        }
        _ if field.tag() != "input" => "Sample text for e2e${unique}",
        _ => TOKEN,
    };
    let length = default_value.replace(TOKEN, &"x".repeat(TOKEN_CHARS)).len();
    match (number("minlength").map(|min| min as usize), number("maxlength").map(|max| max as usize))
    {
        (_, Some(max)) if max < length && max >= TOKEN_CHARS => TOKEN.into(),
        (_, Some(max)) if max < length => "Sample".chars().take(max).collect(),
        (Some(min), _) if min >= length => {
            format!("{default_value}{}", "x".repeat((min - length + 2).min(1000)))
        }
        _ => default_value.into(),
    }
}

/// The first option of `select` that is enabled, stable and neither a placeholder nor destructive.
pub fn find_first_option(select: Element) -> Option<String> {
    let is_selectable = |option: &Element| {
        option.tag() == "option"
            && option.attribute("value") != Some("")
            && !view::has_annotation(*option, "disabled")
    };
    let mut names = select.descendants().filter(is_selectable).map(Element::spaced_text);
    names.find(|name| view::is_stable(name) && safety::classify_text(name) < Effect::Destroys)
}

/// The name of a sample file that the field accepts.
pub fn get_sample_file_name(field: Element, page_title: &str) -> String {
    let accepted = field.attribute("accept").unwrap_or_default();
    let hints = if accepted.is_empty() {
        format!("{} {page_title}", form::collect_hints(field))
    } else {
        accepted.to_owned()
    };
    let kinds = [("jpg jpeg", "jpg"), ("csv import", "csv"), ("pdf", "pdf"), ("json", "json")];
    let extension = kinds
        .iter()
        .find(|(words, _)| contains_any_word(&hints, words))
        .map_or("txt", |(_, extension)| extension);
    let extension = if Category::ImageHint.occurs_in(&hints) { "png" } else { extension };
    format!("e2eqsample.{extension}")
}
