//! What a GET of a URL would do. `npm/src/driver/request-classifier.ts` applies the same rules to requests, and both are
//! tested against `tests/fixtures/requests.json`.

use e2e_core::text::split_words;
use e2e_core::vocabulary::Category;
use url::Url;

use super::Effect;
use crate::{address, pattern};

/// A longer text is an article's slug or user input.
const MAX_COMMAND_WORDS: usize = 3;
/// `deleteitem` is a command, and `deleted` is not.
const MIN_NOUN_BYTES: usize = 3;

struct UrlParts {
    /// Decoded. Empty for a static file.
    segments: Vec<String>,
    parameters: Vec<(String, String)>,
}

impl UrlParts {
    fn from_url(url: &Url) -> Self {
        let local = address::to_relative(url);
        let paths = local.split('#').filter_map(|part| part.split('?').next());
        let decode = |segment: &str| {
            let pair = format!("v={}", segment.replace('&', "%26"));
            url::form_urlencoded::parse(pair.as_bytes()).map(|(_, value)| value).collect::<String>()
        };
        let segments = paths.flat_map(|path| path.split('/'));
        let mut segments =
            Vec::from_iter(segments.filter(|part| !["", "!"].contains(part)).map(decode));
        let static_file = pattern!(
            r"(?i)\.([cm]?[jt]sx?|vue|svelte|s?css|map|wasm|png|jpe?g|gif|svg|webp|avif|ico|woff2?|[ot]tf|mp[34]|webm)$"
        );
        // Rails serves actions as `/items/3/delete.js`.
        if segments.last().is_some_and(|last| static_file.is_match(last))
            && !pattern!(r"/[0-9]+/[^/.]+\.js$").is_match(url.path())
        {
            segments.clear();
        }
        let mut parameters = address::parse_query(url);
        // A value with a slash is a return address, which does not describe this request.
        parameters.retain(|(name, value)| {
            is_csrf_parameter(name) || (!value.contains('/') && value != "false")
        });
        Self { segments, parameters }
    }

    fn has_id(&self) -> bool {
        self.segments.iter().any(|segment| is_id(segment))
    }

    /// The parameters that do not search, sort, filter or paginate.
    fn list_non_read_parameters(&self) -> impl Iterator<Item = &(String, String)> {
        self.parameters.iter().filter(|(name, _)| !is_read_parameter(name))
    }

    fn list_command_values(&self) -> impl Iterator<Item = &String> {
        let pairs = self.parameters.iter();
        pairs.filter(|(name, _)| Category::CommandParameter.occurs_in(name)).map(|(_, value)| value)
    }

    /// The last word that says what is requested.
    fn find_command(&self) -> Option<&String> {
        let last_word = || self.segments.iter().rfind(|segment| !is_id(segment));
        self.list_command_values().next().or_else(last_word)
    }

    /// Whether a parameter other than an id or a command passes data.
    fn has_argument(&self) -> bool {
        self.list_non_read_parameters().any(|(name, _)| {
            !split_words(name).is_empty()
                && !is_id_parameter(name)
                && !Category::CommandParameter.occurs_in(name)
        })
    }
}

fn is_id(text: &str) -> bool {
    text.is_ascii() && address::is_id(text)
}

fn is_id_parameter(name: &str) -> bool {
    split_words(name).last().is_some_and(|word| word == "id")
}

fn is_csrf_parameter(name: &str) -> bool {
    pattern!("(?i)[cx]srf|^_token$|authenticity_token|wpnonce|sesskey|request(verification)?token")
        .is_match(name)
}

pub fn is_read_parameter(name: &str) -> bool {
    Category::ReadParameter.matches_start(name) || Category::Read.matches_start(name)
}

fn is_command(text: &&String) -> bool {
    text.split(['-', ' ']).count() <= MAX_COMMAND_WORDS
}

/// Whether `text` has a term of `category`, also as part of a word such as `deleteitem`.
fn has_verb(category: Category, text: &str) -> bool {
    let stems = Category::CommandStem.list_terms();
    let has_stem = |word: &String| {
        let is_stem = |stem: &&&str| {
            word.ends_with(**stem)
                || word.strip_prefix(**stem).is_some_and(|noun| noun.len() >= MIN_NOUN_BYTES)
        };
        stems.iter().find(is_stem).is_some_and(|stem| category.occurs_in(stem))
    };
    category.occurs_in(text) || split_words(text).iter().any(has_stem)
}

/// The effect of navigating to `url`.
pub fn classify_url(url: &Url) -> Effect {
    let parts = UrlParts::from_url(url);
    let UrlParts { segments, parameters } = &parts;
    let parameter_texts = parts.list_non_read_parameters().flat_map(|(name, value)| [name, value]);
    let commands = Vec::from_iter(segments.iter().chain(parameter_texts).filter(is_command));
    // Front controllers route by `?page=logout`.
    let values = parameters.iter().map(|(_, value)| value).filter(|value| !value.contains(' '));
    let all_commands = Vec::from_iter(commands.iter().copied().chain(values.filter(is_command)));
    let has_any_verb = |category| all_commands.iter().any(|text| has_verb(category, text));
    if has_any_verb(Category::SignOut) {
        return Effect::SignsOut;
    }

    let is_password_form = !parts.has_id() && commands.iter().any(|text| is_password_text(text));
    let reverts = |text: &&String| match is_password_form {
        true => Category::Revert.occurs_in(&*pattern!("(?i)reset").replace(text, "")),
        false => Category::Revert.occurs_in(text),
    };
    // A word that can be a noun is a verb only where it applies to a record.
    let has_subject = parts.has_id() || parts.list_non_read_parameters().next().is_some();
    let names = parts
        .list_non_read_parameters()
        .filter(|(name, value)| is_id(value) && !is_id_parameter(name))
        .map(|(name, _)| name);
    let verbs =
        segments.iter().filter(|_| has_subject).chain(names).chain(parts.list_command_values());
    let verbs = Vec::from_iter(
        verbs.filter(|text| is_command(text) && !Category::Read.matches_start(text)),
    );
    if has_any_verb(Category::Delete)
        || commands.iter().any(|text| Category::DeleteAbbreviation.matches_start(text))
        || commands.iter().any(reverts)
        || verbs.iter().any(|text| Category::RevertOrNoun.matches_start(text))
    {
        return Effect::Destroys;
    }

    let is_oauth = parameters.iter().any(|(name, _)| name == "client_id");
    let has_token = parameters.iter().filter(|(_, value)| value != "true").any(|(name, _)| {
        is_csrf_parameter(name)
            || (!is_oauth && pattern!("(?i)token|nonce").is_match(name) && !is_read_parameter(name))
    });
    let texts = segments.iter().chain(parameters.iter().flat_map(|(name, value)| [name, value]));
    let words = Vec::from_iter(texts.filter(is_command).map(String::as_str)).join(" ");
    let is_change = has_token
        || (Category::Basket.occurs_in(&words) && Category::Add.occurs_in(&words))
        || commands.iter().any(|text| Category::Change.occurs_in(text))
        || verbs.iter().any(|text| Category::ChangeOrNoun.matches_start(text));
    if is_change { Effect::Changes } else { Effect::None }
}

/// "Reset password" leads to a form, and "Reset token" does not.
pub fn is_password_text(text: &str) -> bool {
    Category::Secret.occurs_in(text) && !pattern!("(?i)token|secret|key").is_match(text)
}

/// Whether `url` combines a record's id with a word that names neither a view nor a collection.
pub fn is_record_action(url: &Url) -> bool {
    let parts = UrlParts::from_url(url);
    let is_view_or_collection = |text: &str| {
        Category::Read.occurs_in(text) || pattern!(r"[^s]s(\.[a-zA-Z0-9_]+)?$").is_match(text)
    };
    let has_id_parameter = parts
        .list_non_read_parameters()
        .any(|(name, value)| is_id(value) && !split_words(name).is_empty());
    (parts.has_id() || has_id_parameter)
        && (parts.has_argument()
            || parts.find_command().is_some_and(|command| !is_view_or_collection(command)))
}

/// Whether `url` ends in a word such as `edit`, and passes no data.
pub fn is_view_url(url: &Url) -> bool {
    let parts = UrlParts::from_url(url);
    !parts.has_argument()
        && parts.find_command().is_some_and(|command| Category::Read.matches_start(command))
}

/// The ids in the path and the query.
pub fn list_ids(url: &Url) -> Vec<String> {
    let parts = UrlParts::from_url(url);
    let values = parts.list_non_read_parameters().map(|(_, value)| value);
    parts.segments.iter().chain(values).filter(|text| is_id(text)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn load_cases(section: &str) -> Vec<(Url, Value)> {
        let table: Value =
            serde_json::from_str(include_str!("../../../../tests/fixtures/requests.json")).unwrap();
        let base = Url::parse("http://site.test").unwrap();
        let cases = table[section].as_array().unwrap().iter().cloned();
        cases.map(|case| (base.join(case["url"].as_str().unwrap()).unwrap(), case)).collect()
    }

    #[test]
    fn writes_are_classified_as_the_shared_table_expects() {
        for (url, case) in load_cases("writes") {
            let (method, body) = (case["method"].as_str().unwrap(), case["body"].as_str());
            let is_write = e2e_page::request::is_write(method, url.as_str(), body);
            assert_eq!(is_write, case["isWrite"], "{case}");
        }
    }

    #[test]
    fn urls_are_classified_as_the_shared_table_expects() {
        for (url, case) in load_cases("urls") {
            let effect = format!("{:?}", classify_url(&url));
            assert!(
                effect.eq_ignore_ascii_case(case["effect"].as_str().unwrap()),
                "{case}: {effect}"
            );
            if let Some(expected) = case["isRecordAction"].as_bool() {
                assert_eq!(is_record_action(&url), expected, "{case}");
            }
        }
    }
}
