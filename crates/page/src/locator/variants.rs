//! Small edits of an existing locator call, and the conditions that an edit of a check's locator must keep.

use std::sync::LazyLock;

use e2e_core::text::is_listed;
use e2e_core::vocabulary::Category;
use regex::Regex;
use serde_json::{Value, json};

use super::locator_call::LocatorCall;
use super::volatility::is_generated_identifier;
use crate::matcher::words::{Words, compute_overlap, extract_words, parse_label};
use crate::{Dom, Element};

const MAX_RENAMES_PER_TOKEN: usize = 4;
const MAX_RENAMED_ANCESTORS: usize = 8;

/// A quoted string or a bracketed part, which is skipped, or else a class, an id, a tag or a combinator.
static CSS_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""[^"]*"|'[^']*'|\[[^\]]*\]|\([^)]*\)|::?[\w-]+|[.#]?[\w-]+|\s*>{1,2}\s*|\s+"#)
        .expect("the pattern is valid")
});

fn is_combinator(token: &str) -> bool {
    token.trim_matches([' ', '>']).is_empty()
}

fn list_classes(element: Element<'_>) -> impl Iterator<Item = &str> {
    element.attribute("class").unwrap_or_default().split_whitespace()
}

/// The classes and the id of `element`, as CSS.
fn list_css_names(element: Element) -> Vec<String> {
    let classes = list_classes(element).map(|class| format!(".{class}"));
    classes.chain(element.attribute("id").map(|id| format!("#{id}"))).collect()
}

fn with_option(call: &LocatorCall, name: &str, value: Option<Value>) -> LocatorCall {
    let mut options = call.args.get(1).and_then(Value::as_object).cloned().unwrap_or_default();
    match value {
        Some(value) => options.insert(name.into(), value),
        None => options.shift_remove(name),
    };
    let options = (!options.is_empty()).then_some(Value::Object(options));
    LocatorCall {
        method: call.method.clone(),
        args: call.args.iter().take(1).cloned().chain(options).collect(),
    }
}

/// `selector` with one class, id or attribute renamed, with a tag dropped, or without its leading parts.
fn list_css_variants(selector: &str, element: Element, baseline: Option<&Dom>) -> Vec<String> {
    let list_names = |page: &Dom| Words::from_iter(page.elements().flat_map(list_css_names));
    let (current_names, baseline_names) =
        (list_names(element.dom()), baseline.map(list_names).unwrap_or_default());
    let is_plain =
        |name: &String| name[1..].chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
    let mut new_names =
        Vec::from_iter(element.ancestors().take(MAX_RENAMED_ANCESTORS).flat_map(list_css_names));
    new_names.retain(|name| {
        is_plain(name) && !baseline_names.contains(name) && !is_generated_identifier(&name[1..])
    });
    let (mut variants, mut suffixes) = (Vec::new(), Vec::new());
    for token in CSS_TOKEN.find_iter(selector) {
        let (before, name, after) =
            (&selector[..token.start()], token.as_str(), &selector[token.end()..]);
        if is_combinator(name) {
            suffixes.push(after.to_owned());
        } else if name.starts_with(['.', '#']) && !current_names.contains(name) {
            let score = |new: &String| compute_overlap(&extract_words(name), &extract_words(new));
            new_names.sort_by(|a, b| score(b).total_cmp(&score(a)));
            let related =
                new_names.iter().filter(|new| score(new) > 0.0).take(MAX_RENAMES_PER_TOKEN);
            variants.extend(related.map(|new| format!("{before}{new}{after}")));
        } else if let Some((attribute, value)) =
            name.strip_prefix('[').and_then(|it| it.split_once('='))
        {
            let attributes =
                element.ancestors().take(MAX_RENAMED_ANCESTORS).flat_map(Element::attributes);
            let renamed = attributes.filter(|(other, text)| {
                *text == value.trim_matches(['"', '\'', ']'])
                    && *other != attribute
                    && other.starts_with("data-")
            });
            variants.extend(renamed.map(|(other, _)| format!("{before}[{other}={value}{after}")));
        } else if name.starts_with(char::is_alphabetic) && after.starts_with(['.', '#', '[']) {
            variants.push(format!("{before}{after}"));
        }
    }
    // A bare tag would match whatever the page gains.
    variants.extend(suffixes.into_iter().filter(|suffix| suffix.contains(['.', '#', '[', ':'])));
    variants
}

/// The edits of `call` that might find `element`, smallest first. `baseline` is the page on which `call` worked.
pub fn list_variants(
    call: &LocatorCall,
    element: Element,
    baseline: Option<&Dom>,
) -> Vec<Vec<LocatorCall>> {
    let mut variants = Vec::new();
    let with_first = |text: &str| LocatorCall {
        args: [&[json!(text)], call.args.get(1..).unwrap_or_default()].concat(),
        ..call.clone()
    };
    if let Some(selector) =
        call.args.first().and_then(Value::as_str).filter(|_| call.method == "locator")
    {
        variants
            .extend(list_css_variants(selector, element, baseline).iter().map(|it| with_first(it)));
    } else if call.text().is_some() {
        let new_role = element.role().filter(|role| call.role().is_some_and(|old| old != *role));
        let mut call = new_role.map_or(call.clone(), with_first);
        if call.args.get(1).is_some_and(|options| options["level"].is_number()) {
            call = with_option(&call, "level", element.heading_level().map(Value::from));
        }
        variants.push(call.clone());
        if call.text().is_some_and(Value::is_string) {
            let is_exact = call.args.get(1).is_some_and(|options| options["exact"] == true);
            // A name that gained a value, as in "Size: L", is matched without it.
            let has_value = element.name().contains([':', '(', '：']);
            variants.extend(
                (has_value || !is_exact)
                    .then(|| with_option(&call, "exact", (!is_exact).then_some(true.into()))),
            );
        }
    }
    variants.into_iter().filter(|variant| variant != call).map(|variant| vec![variant]).collect()
}

/// The words that `call` finds its element by, if it has any.
fn get_text_words(call: &LocatorCall) -> Option<Words> {
    let text = call.text()?;
    let source = text.as_str().or(text["regex"].as_str()).unwrap_or_default();
    let is_css = call.method == "locator" && call.args.first() == Some(text);
    let in_css =
        || source.split(['"', '\'']).nth(1).or(source.split("text=").nth(1)).unwrap_or(source);
    Some(parse_label(if is_css { in_css() } else { source }))
}

/// Whether `new` asks for every text, state and position that `old` did. For a check of presence alone, `before` is
/// the baseline's element.
pub fn preserves_conditions(
    old: &[LocatorCall],
    new: &[LocatorCall],
    element: Element,
    before: Option<Element>,
    may_change_text: bool,
) -> bool {
    let new_source = json!(Vec::from_iter(new.iter().map(|call| &call.args))).to_string();
    let last_query = old.iter().rposition(LocatorCall::is_query);
    old.iter().enumerate().filter(|(_, call)| !new.contains(call)).all(|(index, call)| {
        let keeps_text = get_text_words(call).is_none_or(|words| {
            let is_regex = call.text().is_some_and(Value::is_object);
            let mut new_texts = new.iter().filter_map(get_text_words);
            (may_change_text && Some(index) == last_query)
                || new_texts
                    .any(|new| words.is_subset(&new) || (is_regex && !words.is_disjoint(&new)))
        });
        let mut options = call
            .args
            .iter()
            .filter_map(Value::as_object)
            .filter(|it| !it.contains_key("regex"))
            .flatten();
        let keeps_options = options.all(|(name, value)| {
            is_listed("name exact level hasText", name)
                || new
                    .iter()
                    .flat_map(|it| &it.args)
                    .any(|it| !value.is_null() && it[name] == *value)
        });
        let selector = call.args.first().and_then(Value::as_str).unwrap_or_default();
        let keeps_state = match call.method.as_str() {
            "locator" => keeps_css_state(selector, &new_source, element, before),
            "getByTestId" => element.is_control() || keeps_state_words(selector, &new_source),
            method => call.is_query() || method == "filter",
        };
        keeps_text && keeps_options && keeps_state
    })
}

fn keeps_state_words(selector: &str, new_source: &str) -> bool {
    let new_words = extract_words(new_source);
    extract_words(selector)
        .iter()
        .all(|word| !Category::ElementState.contains(word) || new_words.contains(word))
}

fn keeps_css_state(
    selector: &str,
    new_source: &str,
    element: Element,
    before: Option<Element>,
) -> bool {
    let tokens = Vec::from_iter(CSS_TOKEN.find_iter(selector).map(|token| token.as_str()));
    let is_text = |token: &&&str| {
        token.contains("text") || **token == ":visible" || token.starts_with(['(', '"', '\''])
    };
    let conditions = Vec::from_iter(tokens.iter().filter(|token| !is_text(token)).copied());
    let names = Words::from_iter(element.ancestors().flat_map(list_css_names));
    // In `.badge.paid`, a missing class beside one that still matches is a state, in any language.
    let loses_modifier = tokens.split(|token| is_combinator(token)).any(|compound| {
        let classes = || compound.iter().filter(|token| token.starts_with('.'));
        let is_lost = |class: &&&str| !names.contains(**class) && !new_source.contains(**class);
        let has_block =
            |class: &&str| class.split_once("--").is_some_and(|(block, _)| names.contains(block));
        classes()
            .filter(is_lost)
            .any(|class| has_block(class) || classes().any(|other| names.contains(*other)))
    });
    // So is a class that was removed with no replacement.
    let loses_class = before.is_some_and(|before| {
        let is_lost = |class: &str| {
            !list_classes(element).any(|it| it == class)
                && tokens.contains(&format!(".{class}").as_str())
        };
        list_classes(before).any(is_lost)
            && list_classes(element).all(|class| list_classes(before).any(|it| it == class))
            && element.test_id() == before.test_id()
    });
    let keeps_position = tokens.array_windows().all(|[name, argument]| {
        !name.starts_with(":nth") || new_source.contains(&format!("{name}{argument}"))
    });
    !loses_modifier
        && !loses_class
        && keeps_position
        && keeps_state_words(&conditions.join(" "), new_source)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Locator;
    use crate::locator::locator_call::format_chain;

    fn parse_calls(source: &str) -> Vec<LocatorCall> {
        Locator::parse(source).unwrap().to_calls()
    }

    fn find_target(page: &Dom) -> Element<'_> {
        page.elements().find(|element| element.attribute("target").is_some()).unwrap()
    }

    #[test]
    fn the_first_variant_is_the_smallest_edit() {
        for (old, html, expected) in [
            ("getByText('Save')", "<p target>Save</p>", "getByText('Save', { exact: true })"),
            (
                "getByRole('button', { name: /go/i })",
                r#"<a href="/" target>Go</a>"#,
                "getByRole('link', { name: /go/i })",
            ),
            (
                "getByLabel('Size', { exact: true })",
                r#"<input aria-label="Size: L" target/>"#,
                "getByLabel('Size')",
            ),
            (
                ".side-nav .item.active",
                r#"<nav class="main-nav"><a class="item active" target>A</a></nav>"#,
                "locator('.main-nav .item.active')",
            ),
            ("[data-qa=row]", r#"<p data-test="row" target>A</p>"#, "locator('[data-test=row]')"),
            ("h4#members", r#"<h3 id="members" target>A</h3>"#, "locator('#members')"),
        ] {
            let page = Dom::from_test_html(html);
            assert_eq!(
                format_chain(&list_variants(&parse_calls(old)[0], find_target(&page), None)[0]),
                expected
            );
        }
    }

    #[test]
    fn a_check_keeps_its_conditions() {
        let page = Dom::from_test_html(r#"<span class="badge offen" target>Order 7</span>"#);
        for (old, new, expected) in [
            (".label", "getByText('Order 7')", true),
            ("span:has-text('Order 7')", "getByText('Order 7')", true),
            ("getByText('Order 7')", ".badge", false),
            (".label.active", ".badge", false),
            (".badge.bezahlt", ".badge.offen", false),
            (".badge--bezahlt", ".badge", false),
            ("li:nth-child(2) span", ".badge", false),
            (
                "getByRole('tab', { name: 'Order 7', selected: true })",
                "getByText('Order 7')",
                false,
            ),
            ("locator('.label').first()", ".badge", false),
        ] {
            let is_preserved = preserves_conditions(
                &parse_calls(old),
                &parse_calls(new),
                find_target(&page),
                None,
                false,
            );
            assert_eq!(is_preserved, expected, "{old} as {new}");
        }
    }
}
