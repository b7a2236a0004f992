//! Normalizes URLs to routes, and derives each page's file name.

use std::collections::BTreeSet;

use e2e_core::text::to_slug;
use e2e_core::vocabulary::Category;
use e2e_core::{Digest, Error, Result};
use url::{Position, Url};

use crate::pattern;

const ID: &str = ":id";
const MAX_NAME_CHARS: usize = 60;

/// Parses the user's `input`, whose scheme is optional.
pub fn parse_start_url(input: &str) -> Result<Url> {
    let input = input.trim();
    let is_local =
        pattern!(r"^(localhost|[0-9.]+|\[.*\])(:|/|$)|^[^/]+:[0-9]+(/|$)").is_match(input);
    let full = match input.contains("://") {
        true => input.to_owned(),
        false => format!("http{}://{input}", if is_local { "" } else { "s" }),
    };
    let is_web = |url: &Url| ["http", "https"].contains(&url.scheme()) && !input.starts_with('/');
    match Url::parse(&full).ok().filter(is_web) {
        Some(url) if url.password().is_some() || !url.username().is_empty() => Err(Error::input(
            "the URL contains a username or password, which would be written into the tests",
        )
        .hint("Remove them, and set `use.httpCredentials` in the Playwright config.")),
        Some(url) => Ok(url),
        None => Err(Error::input(format!("`{input}` is not the URL of a site"))
            .hint("Give one such as http://localhost:3000.")),
    }
}

/// The route that a single-page app keeps after `#/` or `#!`.
fn get_hash_route(url: &Url) -> Option<&str> {
    url.fragment().filter(|hash| hash.starts_with(['/', '!']))
}

/// `url` without its origin, and without its fragment unless that is a hash route.
pub fn to_relative(url: &Url) -> String {
    let hash = get_hash_route(url).map(|hash| format!("#{hash}")).unwrap_or_default();
    format!("{}{hash}", &url[Position::BeforePath..Position::AfterQuery])
}

pub fn parse_query(url: &Url) -> Vec<(String, String)> {
    let in_hash = get_hash_route(url).and_then(|hash| hash.split_once('?')).map(|(_, query)| query);
    let queries = url.query().into_iter().chain(in_hash);
    queries.flat_map(|query| url::form_urlencoded::parse(query.as_bytes()).into_owned()).collect()
}

/// Whether `segment` is an id for a crawl, which visits one page of each route. `e2e_page::request::is_id_segment` also
/// accepts `step-2` and `top-10-products`, whose pages the crawl would then skip.
pub fn is_id(segment: &str) -> bool {
    let digits = segment.bytes().filter(u8::is_ascii_digit).count();
    let is_encoded = segment.contains('%');
    pattern!(r"^[0-9][0-9_.,-]*(\.[a-z]{3,4})?$|^[0-9a-fA-F-]{16,}$").is_match(segment)
        || (!is_encoded
            && (digits >= 3 || (digits > 0 && pattern!("^[0-9a-zA-Z]{12,}$").is_match(segment))))
}

fn normalize_segments(url: &Url) -> Vec<String> {
    let hash = get_hash_route(url).and_then(|hash| hash.split('?').next()).unwrap_or_default();
    let inner = hash.trim_start_matches('!').split('/').filter(|part| !part.is_empty());
    let inner: Vec<&str> = inner.collect();
    let outer = url.path().split('/').filter(|part| !["", "index.html"].contains(part));
    let mut parts: Vec<String> = Vec::new();
    for part in outer.chain((!inner.is_empty()).then_some("#")).chain(inner) {
        let follows_id = parts.last().is_some_and(|last| last == ID);
        let is_month = follows_id && Category::Month.matches_whole(part);
        parts.push(if is_id(part) || is_month { ID } else { part }.to_owned());
    }
    parts
}

pub fn has_id(url: &Url) -> bool {
    normalize_segments(url).iter().any(|part| part == ID)
}

/// Tracks which segments identify a record, as in `/blog/:id`.
#[derive(Debug, Clone, Default)]
pub struct Routes {
    /// Each ends with a parameter.
    families: BTreeSet<Vec<String>>,
    static_routes: BTreeSet<Vec<String>>,
}

impl Routes {
    /// Registers a `route` from the app's source, whose parameters start with `:`, `[`, `$` or `*`.
    pub fn declare_route(&mut self, route: &str) {
        let mut parts = Vec::new();
        for part in route.split('/').filter(|part| !part.is_empty()) {
            let is_parameter = part.starts_with([':', '[', '$', '*']);
            parts.push(if is_parameter { ID } else { part }.to_owned());
            // A parameter at the root would match every page.
            let known = if is_parameter && parts.len() > 1 {
                &mut self.families
            } else {
                &mut self.static_routes
            };
            known.insert(parts.clone());
        }
    }

    /// Marks `route` as static, so that its siblings' parameter does not match it.
    pub fn add_static_route(&mut self, route: &str) {
        self.static_routes.insert(route.split('/').skip(1).map(String::from).collect());
    }

    /// The route of `url`, such as `/items/:id`.
    pub fn normalize_url(&self, url: &Url) -> String {
        let mut parts: Vec<String> = Vec::new();
        for part in normalize_segments(url) {
            let append_segment = |last: &str| [&parts[..], &[last.to_owned()]].concat();
            let is_record = self.families.contains(&append_segment(ID))
                && !self.static_routes.contains(&append_segment(&part))
                && !["new", "add", "create"].contains(&part.as_str());
            parts.push(if is_record { ID.into() } else { part });
        }
        let is_routing_parameter = |(name, value): &(String, String)| {
            Category::RoutingParameter.contains(name) && !value.is_empty() && !is_id(value)
        };
        let parameters = parse_query(url).into_iter().filter(is_routing_parameter);
        let parameters: BTreeSet<String> =
            parameters.map(|(name, value)| format!("{name}={value}")).collect();
        let parameters = Vec::from_iter(parameters).join("&");
        format!("/{}{}{parameters}", parts.join("/"), if parameters.is_empty() { "" } else { "?" })
    }
}

/// The parameterized route that would match `route` and its siblings.
pub fn get_family_route(route: &str) -> Option<String> {
    let (parent, last) = route.rsplit_once('/')?;
    (!["", "/#"].contains(&parent) && last != ID && !route.contains('?'))
        .then(|| format!("{parent}/{ID}"))
}

/// Puts `/items/2` before `/items/10`, and an address with no query first.
pub fn get_sort_key(address: &str) -> (bool, usize, &str) {
    (address.contains('?'), address.len(), address)
}

/// One path segment. `is_used` returns whether another page has that name.
pub fn to_file_name(route: &str, is_used: impl Fn(&str) -> bool) -> String {
    let slug = to_slug(&percent_encoding::percent_decode_str(route).decode_utf8_lossy());
    let name: String = slug.chars().take(MAX_NAME_CHARS).collect();
    let name = if name.is_empty() { "home".into() } else { name };
    match is_used(&name) || slug.len() > name.len() || name.starts_with("failure-") {
        true => format!(
            "{}-{:.6}",
            name.replacen("failure-", "failure", 1),
            Digest::hash_bytes(route).to_string()
        ),
        false => name,
    }
}

/// A regular expression for this address with any ids, on any origin.
pub fn to_url_pattern(url: &Url) -> String {
    let address = to_relative(url);
    let path = address.split('?').next().unwrap_or_default().trim_end_matches('/');
    let part = |part: &str| match is_id(part) || crate::view::has_marker(part) {
        true => "[^/]+".into(),
        false => escape_regex(part),
    };
    let path = path.split('/').map(part).collect::<Vec<_>>().join(r"\/");
    format!(r"^[^/]+\/\/[^/]+{path}\/?([?#]|$)")
}

/// For a JavaScript regular expression.
pub fn escape_regex(text: &str) -> String {
    pattern!(r"[.*+?^${}()|\[\]\\/]").replace_all(text, r"\$0").into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn normalize_path(routes: &Routes, path: &str) -> String {
        routes.normalize_url(&Url::parse(&format!("http://site.test{path}")).unwrap())
    }

    #[test]
    fn ids_dates_and_filters_normalize_to_one_route() {
        for (path, expected) in [
            ("/items/1", "/items/:id"),
            ("/items/2/?sort=name#top", "/items/:id"),
            ("/u/3f2b8c1e-aaaa-4bbb-8ccc-0123456789ab/edit", "/u/:id/edit"),
            ("/calendar/2031/March", "/calendar/:id/:id"),
            ("/#/orders/7?tab=2", "/#/orders/:id"),
            ("/#/", "/"),
            ("/index.php?page=about&lang=en", "/index.php?page=about"),
            ("/list?page=2", "/list"),
            ("/caf%C3%A9%20menu", "/caf%C3%A9%20menu"),
        ] {
            assert_eq!(normalize_path(&Routes::default(), path), expected);
        }
    }

    #[test]
    fn a_declared_parameter_does_not_match_static_siblings() {
        let mut routes = Routes::default();
        ["/blog/[slug]", "/blog/archive", "/:anything"]
            .iter()
            .for_each(|it| routes.declare_route(it));
        assert_eq!(normalize_path(&routes, "/blog/first-post/edit"), "/blog/:id/edit");
        assert_eq!(normalize_path(&routes, "/blog/archive"), "/blog/archive");
        assert_eq!(normalize_path(&routes, "/about"), "/about");
    }

    #[test]
    fn a_start_url_may_omit_its_scheme_and_rejects_credentials() {
        assert_eq!(
            parse_start_url(" localhost:3000/a ").unwrap().as_str(),
            "http://localhost:3000/a"
        );
        assert_eq!(parse_start_url("Shop.test").unwrap().as_str(), "https://shop.test/");
        for input in ["", "/a", "file:///a", "not a url", "http://me:secret@shop.test"] {
            assert!(parse_start_url(input).is_err(), "{input}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_route_maps_to_one_valid_file_name(route in "(?s)(.|/|\\.\\.|%2F){0,90}", is_used: bool) {
            let name = to_file_name(&route, |_| is_used);
            prop_assert!(!name.is_empty() && name.len() < 250 && !name.contains(['/', '\\', '.', '{', '*']), "{name}");
        }
    }
}
