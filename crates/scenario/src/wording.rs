//! English descriptions of operations.

use e2e_core::text::collapse_to_line;
use e2e_javascript::Regex;

use crate::generate::simplify_locator;
use crate::{Dialog, Operation};

const MAX_QUOTED_CHARS: usize = 80;

pub fn quote_text(text: &str) -> String {
    let text = collapse_to_line(text);
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("\"{}…\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}

/// `a`, `a and b`, `a, b and c`.
pub fn join_items(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [leading @ .., last] => format!("{} and {last}", leading.join(", ")),
    }
}

pub fn capitalize_first(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().map(|first| first.to_uppercase().chain(chars).collect()).unwrap_or_default()
}

/// The variable, when the whole of a value is a secret.
pub fn get_secret_name(operation: &Operation) -> Option<&str> {
    operation
        .text()
        .strip_prefix("${")?
        .strip_suffix('}')
        .filter(|name| e2e_javascript::is_identifier(name))
}

fn describe_value(operation: &Operation) -> String {
    match (Regex::from_value(&operation.value), get_secret_name(operation)) {
        (Some(regex), _) => format!("the pattern /{}/", regex.pattern),
        (_, Some(name))
            if name
                .trim_end_matches(|c: char| c == '_' || c.is_ascii_digit())
                .ends_with("_VALUE") =>
        {
            "the saved value".into()
        }
        (_, Some(_)) => "the password".into(),
        _ => join_items(&operation.texts().into_iter().map(quote_text).collect::<Vec<_>>()),
    }
}

pub fn describe_element(operation: &Operation) -> String {
    let Some(locator) = &operation.locator else { return "the page".into() };
    // A check's `first()` only makes it tolerate duplicates.
    let source = locator.source();
    let unindexed = source.strip_suffix(".first()").filter(|_| operation.is_check());
    let simplified =
        simplify_locator(locator).or_else(|| e2e_page::Locator::parse(unindexed?).ok());
    let locator = simplified.as_ref().unwrap_or(locator);
    let frame = locator
        .frame_name()
        .map(|name| format!(" in the {} frame", quote_text(&name)))
        .unwrap_or_default();
    let tab = if operation.page.is_some() && frame.is_empty() { " in the new tab" } else { "" };
    format!("{}{frame}{tab}", locator.describe())
}

/// An instruction, such as `click the "Save" button`.
pub fn describe_action(operation: &Operation) -> String {
    let (element, value) = (describe_element(operation), describe_value(operation));
    let is_right_click =
        operation.options.as_ref().is_some_and(|options| options["button"] == "right");
    let instruction = match operation.verb.name {
        "goto" if operation.text() == "/" => "open the home page".into(),
        "goto" => format!("open {}", operation.text()),
        "newPage" => "open a new tab".into(),
        "reload" => "reload the page".into(),
        "goBack" => "go back".into(),
        "goForward" => "go forward".into(),
        "close" => "close the tab".into(),
        "click" if is_right_click => format!("right-click {element}"),
        "dblclick" => format!("double-click {element}"),
        "hover" => format!("hover over {element}"),
        "check" if operation.role() == Some("radio") => format!("choose {element}"),
        "fill" if operation.text().is_empty() => format!("clear {element}"),
        "fill" | "pressSequentially" => format!("enter {value} in {element}"),
        "press" => format!("press {}", operation.text().replace("ControlOrMeta", "Ctrl")),
        "selectOption" => format!("select {value} in {element}"),
        "setInputFiles" if value.is_empty() => format!("remove the file from {element}"),
        "setInputFiles" => {
            let names = operation
                .texts()
                .into_iter()
                .map(|path| quote_text(path.rsplit('/').next().unwrap_or(path)));
            let field = operation
                .element_name()
                .map(|name| format!(" as {}", quote_text(&name)))
                .unwrap_or_default();
            format!("upload {}{field}", join_items(&names.collect::<Vec<_>>()))
        }
        "code" if let Some(goal) = extract_goal(operation) => goal,
        "code" if let Some(username) = extract_username(operation) => {
            format!("sign in as {}", quote_text(&username))
        }
        "code" => format!("run {}", describe_code(operation)),
        verb => format!("{verb} {element}"),
    };
    match operation.dialog {
        Some(Dialog::Accept) => format!("{instruction} and accept the dialog"),
        Some(Dialog::Dismiss) => format!("{instruction} and dismiss the dialog"),
        None => instruction,
    }
}

/// The username in a call such as `signIn(page, 'ada', PASSWORD)`.
fn extract_username(operation: &Operation) -> Option<String> {
    let call = operation.text().trim().strip_prefix("await ")?.trim_end_matches(';');
    let username = e2e_javascript::parse_expression(call, |expression| {
        let chain = e2e_javascript::Chain::from_expression(expression)?;
        let name = e2e_core::text::split_words(chain.root.name).join(" ");
        let is_sign_in = e2e_core::vocabulary::Category::SignIn.occurs_in(name.as_str());
        // The password is the third argument, so the second is not.
        chain.root.get_argument(2).filter(|_| is_sign_in)?;
        chain.root.get_string_argument(1)
    });
    username.flatten()
}

/// The text of a goal step. `None` if it may contain a quoted password.
fn extract_goal(operation: &Operation) -> Option<String> {
    let call = operation.text().trim().strip_prefix("await ")?.trim_end_matches(';');
    let text = e2e_javascript::parse_expression(call, |expression| {
        let chain = e2e_javascript::Chain::from_expression(expression)
            .filter(|chain| chain.root.name == "agent")?;
        Some(collapse_to_line(
            e2e_javascript::evaluate_literal(chain.links.first()?.get_argument(0)?)?.as_str()?,
        ))
    });
    text.flatten().filter(|text| !(text.to_lowercase().contains("password") && text.contains('"')))
}

/// Describes verbatim code by the function that it calls. Its strings are omitted, since any may be a password.
fn describe_code(operation: &Operation) -> String {
    let call = operation.text().split("await ").nth(1).unwrap_or(operation.text());
    let name: String =
        call.chars().take_while(|&c| c.is_alphanumeric() || "._$".contains(c)).collect();
    if call[name.len()..].starts_with('(') { format!("{name}()") } else { "the step's code".into() }
}

/// A statement of fact, such as `the "Save" button is visible`.
pub fn describe_check(operation: &Operation) -> String {
    let (element, value) = (describe_element(operation), describe_value(operation));
    let is_off =
        |name: &str| operation.options.as_ref().is_some_and(|options| options[name] == false);
    let is_negated =
        operation.is_negated != ["checked", "visible", "enabled"].into_iter().any(is_off);
    let verb = |positive: &'static str, negative: &'static str| {
        if is_negated { negative } else { positive }
    };
    match operation.verb.name {
        "toSucceed" => "the server accepts the request".into(),
        "toHaveURL" if let Some(path) = describe_url_pattern(operation) => {
            format!("the URL {} {path}", verb("is", "is not"))
        }
        "toHaveCount" if operation.value == 0 && !is_negated => format!("{element} is gone"),
        "toHaveURL" => format!(
            "the URL {} {}",
            verb("is", "is not"),
            if operation.value.is_string() { operation.text() } else { &value }
        ),
        "toHaveTitle" => format!("the page's title {} {value}", verb("is", "is not")),
        // A CSS selector is not meaningful to a reader, and text in an element is also text on the page.
        "toContainText"
            if !operation.is_negated
                && operation.locator.as_ref().is_some_and(|locator| locator.css().is_some())
                && element.ends_with(" element") =>
        {
            format!("the page shows {value}")
        }
        "toContainText" => format!("{element} {} {value}", verb("shows", "does not show")),
        "toHaveText" => format!("{element} {} {value}", verb("reads", "does not read")),
        "toHaveValue" => format!("{element} {} {value}", verb("holds", "does not hold")),
        "toHaveCount" => {
            format!("{element} {} {} times", verb("appears", "does not appear"), operation.value)
        }
        "toMatchAriaSnapshot" => {
            let names: Vec<String> = operation
                .text()
                .lines()
                .filter_map(|line| line.split('"').nth(1))
                .take(4)
                .map(quote_text)
                .collect();
            let content = if names.is_empty() {
                String::new()
            } else {
                format!(", with {}", join_items(&names))
            };
            format!("{element} {} the recorded structure{content}", verb("has", "does not have"))
        }
        "code" if let Some(statement) = extract_goal(operation) => statement,
        "code" => {
            collapse_to_line(operation.text().trim_start_matches("await ").trim_end_matches(';'))
        }
        matcher => format!(
            "{element} {} {}",
            verb("is", "is not"),
            matcher.trim_start_matches("toBe").to_lowercase()
        ),
    }
}

/// Such as `/tickets/<id>`, for a generated pattern that matches a path with ids.
fn describe_url_pattern(operation: &Operation) -> Option<String> {
    let pattern = Regex::from_value(&operation.value)?.pattern.strip_suffix("([?#]|$)")?;
    Some(pattern.trim_start_matches(r"^\w+:\/\/[^/]+").replace("[^/]+", "<id>").replace('\\', ""))
}

/// The checks as one sentence, or `None` when there are none.
pub fn describe_checks<'o>(checks: impl IntoIterator<Item = &'o Operation>) -> Option<String> {
    let mut checks = checks.into_iter().peekable();
    let starts_with_code = checks.peek()?.has_verb(&["code"]);
    let sentence = checks.map(describe_check).collect::<Vec<_>>().join("; ");
    Some(if starts_with_code { sentence } else { capitalize_first(&sentence) })
}
