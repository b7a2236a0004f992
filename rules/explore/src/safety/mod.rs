//! Classifies a control's effect by its label and URL. A control whose effect is uncertain is not used.

mod language;
pub mod navigation;
mod url_effect;

use e2e_core::text::{is_any_listed, split_words};
use e2e_core::vocabulary::Category;
use e2e_page::Element;
use serde_json::Value;
use url::Url;

pub use self::url_effect::classify_url;
use crate::{address, view};

/// A link in a menu or a list whose label has more words is a title, whatever verbs it contains.
const MAX_COMMAND_WORDS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    None,
    Changes,
    Destroys,
    SignsOut,
}

/// The `Vocabulary` of `npm/src/driver/request-classifier.ts`.
pub fn export_vocabulary() -> serde_json::Map<String, Value> {
    use Category::*;
    let categories = [
        SignOut,
        Delete,
        Revert,
        RevertOrNoun,
        Change,
        ChangeOrNoun,
        Read,
        ReadParameter,
        CommandParameter,
        DeleteAbbreviation,
        CommandStem,
        Basket,
        ReadMessage,
        WriteMessage,
        QueryRoute,
        QueryVerb,
        Telemetry,
        EventLog,
        Secret,
    ];
    let export = |category: Category| {
        let name = serde_json::json!(category).as_str().unwrap_or_default().to_owned();
        (name, category.list_terms().into())
    };
    categories.into_iter().map(export).collect()
}

/// The effect of a button whose label is `text`.
pub fn classify_text(text: &str) -> Effect {
    let words = split_words(text);
    let has_category = |category: Category| category.occurs_in(&words);
    let starts_with = |category: Category| category.matches_start(&words);
    let adds_to = words.first().is_some_and(|first| first == "add") && is_any_listed(&words, "to");
    match () {
        _ if has_category(Category::SignOut) => Effect::SignsOut,
        _ if has_category(Category::Delete) || has_category(Category::Revert) => Effect::Destroys,
        _ if starts_with(Category::RevertOrNoun) || text.contains('🗑') => Effect::Destroys,
        _ if has_category(Category::Change) || starts_with(Category::ChangeOrNoun) || adds_to => {
            Effect::Changes
        }
        _ => Effect::None,
    }
}

fn classify_link_label(label: &str, url: &Url, is_navigation: bool) -> Effect {
    let (effect, words) = (classify_text(label), split_words(label));
    let has_subject = address::has_id(url) || url.query().is_some();
    let is_password_form = !has_subject && url_effect::is_password_text(label);
    let verbs =
        Vec::from_iter(words.iter().filter(|word| !is_password_form || *word != "reset").cloned());
    let has_verb = [Category::Delete, Category::Revert, Category::Change]
        .into_iter()
        .any(|category| category.occurs_in(&verbs));
    match effect {
        Effect::SignsOut => effect,
        _ if is_navigation && words.len() > MAX_COMMAND_WORDS => Effect::None,
        _ if has_verb || has_subject || label.contains('🗑') => effect,
        // "Archive" alone is a page, and so is "Refund policy" in a menu.
        _ if words.len() == 1 || is_navigation || is_password_form => Effect::None,
        _ => effect,
    }
}

pub fn get_control_effect(control: Element) -> Effect {
    classify_control(control, false)
}

/// `is_navigation` is whether the page's structure shows `control` to be a menu item or a title.
fn classify_control(control: Element, is_navigation: bool) -> Effect {
    let name = control.name();
    let name = if name.is_empty() && control.role().is_none() { control.text() } else { name };
    let url = control.attribute("__e2e_href_").and_then(|href| Url::parse(href).ok());
    let url = url.filter(|_| {
        control
            .attribute("href")
            .is_some_and(|href| href != "#" && !href.starts_with("javascript:"))
    });
    let by_words = match &url {
        Some(url) => classify_link_label(&name, url, is_navigation),
        None => classify_text(&name),
    };
    let icon_candidates = [control].into_iter().chain(control.descendants().take(3));
    let has_icon = icon_candidates
        .filter_map(|part| part.attribute("class"))
        .any(|class| Category::DeleteIcon.occurs_in(class))
        || view::has_class(control, "danger destructive");
    let by_markup = control.attributes().filter_map(|(name, value)| match name {
        "hx-delete" => Some(Effect::Destroys),
        "data-method" | "data-turbo-method" if value.eq_ignore_ascii_case("delete") => {
            Some(Effect::Destroys)
        }
        "data-method" | "data-turbo-method" if value.eq_ignore_ascii_case("get") => None,
        "data-method" | "data-turbo-method" | "hx-post" | "hx-put" | "hx-patch"
        | "data-confirm" | "data-turbo-confirm" | "hx-confirm" => Some(Effect::Changes),
        "onclick" if value.contains("confirm(") => Some(Effect::Changes),
        _ => None,
    });
    let by_address = url.as_ref().map(classify_url);
    by_markup
        .chain(by_address)
        .chain(has_icon.then_some(Effect::Destroys))
        .fold(by_words, Effect::max)
}

/// Whether it deletes, rather than doing something else that is hard to undo.
pub fn is_delete_control(control: Element) -> bool {
    let words = format!("{} {}", control.name(), control.attribute("class").unwrap_or_default());
    Category::DeleteAction.occurs_in(&words) || words.contains('🗑')
}
