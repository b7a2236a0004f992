//! The destination of a link or a request, normalized to ignore differences between releases.

use std::collections::BTreeMap;

use e2e_core::text::is_listed;
use url::Url;

use super::words::{Words, extract_words};

const IGNORED_SEGMENTS: &str = "api v1 v2 v3 v4 index html php";

#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Route {
    /// The path, with the fragment if that is a path too.
    pub path: String,
    pub words: Words,
    /// The parts of the path that name a record.
    ids: Vec<String>,
    pub query: BTreeMap<String, String>,
}

impl Route {
    pub fn parse(url: &str) -> Self {
        Url::parse(url).map(|url| Self::from_url(&url)).unwrap_or_default()
    }

    /// `None` for a link with no destination, such as `#`.
    pub fn from_link(href: &str, page: &str) -> Option<Self> {
        let is_placeholder = href.is_empty() || (href.starts_with('#') && !href.contains('/'));
        let url = Url::parse(page).ok()?.join(href).ok()?;
        (!is_placeholder && url.has_host()).then(|| Self::from_url(&url))
    }

    fn from_url(url: &Url) -> Self {
        let fragment = url.fragment().filter(|fragment| fragment.contains('/'));
        let path = format!("{}{}", url.path(), fragment.unwrap_or_default());
        let (ids, names): (Vec<&str>, Vec<&str>) = path
            .split('/')
            .filter(|part| !is_listed(IGNORED_SEGMENTS, part))
            .partition(|part| part.contains(|c: char| c.is_ascii_digit()));
        let mut words = extract_words(&names.join(" "));
        words.retain(|word| !is_listed(IGNORED_SEGMENTS, word));
        Self {
            words,
            ids: ids.into_iter().map(str::to_owned).collect(),
            query: url.query_pairs().into_owned().collect(),
            path,
        }
    }

    /// Whether both are the same endpoint, possibly for different records.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        self.words == other.words && self.ids.len() == other.ids.len()
    }

    pub fn is_same_page(&self, other: &Self, ids_may_differ: bool) -> bool {
        // A random id changes when the data is seeded again.
        let is_random = |id: &String| id.len() >= 12 && id.contains(char::is_alphabetic);
        let has_same_ids = self
            .ids
            .iter()
            .zip(&other.ids)
            .all(|(a, b)| a == b || ids_may_differ || (is_random(a) && is_random(b)));
        self.has_shape_of(other) && self.has_query_of(other) && has_same_ids
    }

    pub fn has_ids_of(&self, other: &Self) -> bool {
        self.ids == other.ids
    }

    /// A release may add or remove a parameter, but may not change its value or replace it with another.
    pub fn has_query_of(&self, other: &Self) -> bool {
        let is_key_subset = |subset: &Self, superset: &Self| {
            subset.query.keys().all(|key| superset.query.contains_key(key))
        };
        (is_key_subset(self, other) || is_key_subset(other, self))
            && find_changed_field(&self.query, &other.query).is_none()
    }
}

/// The first field that both have and that differs. Tokens, times and URLs differ in every run.
pub fn find_changed_field<'f>(
    before: &'f BTreeMap<String, String>,
    after: &BTreeMap<String, String>,
) -> Option<&'f str> {
    const MAX_PLAIN_CHARS: usize = 24;
    const MAX_PLAIN_DIGITS: usize = 6;
    const VOLATILE: &str =
        "token csrf csrfmiddlewaretoken nonce time timestamp date version revision session";
    let is_plain = |value: &str| {
        value.len() <= MAX_PLAIN_CHARS
            && !value.contains(['/', ':'])
            && value.bytes().filter(u8::is_ascii_digit).count() <= MAX_PLAIN_DIGITS
    };
    let differs = |(key, old): &(&String, &String)| {
        let is_volatile = || extract_words(key).iter().any(|word| is_listed(VOLATILE, word));
        after
            .get(*key)
            .is_some_and(|new| new != *old && is_plain(old) && is_plain(new) && !is_volatile())
    };
    before.iter().find(differs).map(|(key, _)| key.as_str())
}
