//! Matches URL paths to routes, in the pattern syntax of any supported router.

use std::collections::BTreeMap;

use e2e_runs::test_coverage::{MASKED_SEGMENT, TestCoverage};

use crate::scan::model::Route;

#[derive(Debug, Clone, PartialEq)]
enum Part {
    Text(String),
    Any,
    /// An optional segment.
    Optional(Box<Part>),
    /// Zero or more remaining segments.
    Rest,
}

#[derive(Debug, Clone)]
pub struct Pattern(Vec<Part>);

fn split_segments(path: &str) -> Vec<&str> {
    path.split('/').filter(|segment| !segment.is_empty()).collect()
}

impl Pattern {
    pub fn from_route(route: &str) -> Self {
        let part = |segment: &str| match segment.contains([':', '$', '[', '{', '*']) {
            true => Part::Any,
            false => Part::Text(segment.to_lowercase()),
        };
        let parts =
            split_segments(route).into_iter().flat_map(|segment| match segment.strip_suffix('?') {
                _ if segment.starts_with("[...") => vec![Part::Any, Part::Rest],
                _ if segment.starts_with("[[...") || ["*", "$", "{$}"].contains(&segment) => {
                    vec![Part::Rest]
                }
                _ if segment.starts_with("{-") => vec![Part::Optional(Part::Any.into())],
                Some(optional) => vec![Part::Optional(part(optional).into())],
                None => vec![part(segment)],
            });
        Self(parts.collect())
    }

    /// A redacted or computed segment of `path` matches any pattern segment.
    pub fn matches_path(&self, path: &str) -> bool {
        let segments = split_segments(path);
        let matches_segment = |part: &Part, index: usize| {
            segments.get(index).is_some_and(|&segment| match part {
                Part::Text(text) => {
                    segment == MASKED_SEGMENT
                        || segment.contains('{')
                        || segment.to_lowercase() == *text
                }
                _ => true,
            })
        };
        // The possible numbers of segments that the parts so far have consumed.
        let mut consumed_counts = vec![0];
        for part in &self.0 {
            let advance = |&index: &usize| match part {
                Part::Rest => index..segments.len() + 1,
                Part::Optional(inner) => {
                    index..index + 1 + usize::from(matches_segment(inner, index))
                }
                _ => index + 1..index + 1 + usize::from(matches_segment(part, index)),
            };
            consumed_counts = consumed_counts.iter().flat_map(advance).collect();
            consumed_counts.sort_unstable();
            consumed_counts.dedup();
        }
        consumed_counts.contains(&segments.len())
    }

    fn is_catch_all(&self) -> bool {
        self.0.contains(&Part::Rest)
    }

    fn has_text(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Text(_)))
    }

    /// The router prefers the pattern with the higher rank.
    fn compute_rank(&self) -> Vec<u8> {
        let rank = |part: &Part| match part {
            Part::Text(_) => 4,
            Part::Any => 3,
            Part::Optional(_) => 1,
            Part::Rest => 0,
        };
        self.0.iter().map(rank).chain([2]).collect()
    }
}

pub struct Routes {
    pub all: Vec<Route>,
    patterns: Vec<Pattern>,
    /// Whether each route has a static segment after its base path.
    has_text: Vec<bool>,
}

/// The indices of the routes that one test reached.
#[derive(Default)]
pub struct MatchedRoutes<'v> {
    /// Each route that may have handled a request, with the request path.
    pub possible: BTreeMap<usize, &'v str>,
    /// The subset of `possible` that the router would select.
    pub certain: Vec<usize>,
    /// A page whose route is unknown, or is only the fallback, as each is when the scan lacks the app's base path.
    pub unmatched_page: Option<&'v str>,
}

impl Routes {
    pub fn new(all: Vec<Route>) -> Self {
        let patterns = all.iter().map(|route| Pattern::from_route(&route.path)).collect();
        let has_text =
            all.iter().map(|route| Pattern::from_route(route.relative_path()).has_text()).collect();
        Self { all, patterns, has_text }
    }

    /// The routes that can handle `method` and `path`. A catch-all page matches only if no better route does.
    pub fn find_matching_routes(&self, method: &str, path: &str) -> Vec<usize> {
        let accepts_method = |index: &usize| {
            self.all[*index]
                .method
                .as_deref()
                .is_none_or(|route_method| route_method == "handler" || route_method == method)
        };
        let mut candidates: Vec<usize> = (0..self.all.len())
            .filter(accepts_method)
            .filter(|&index| self.patterns[index].matches_path(path))
            .collect();
        let is_fallback = |index: &usize| {
            self.all[*index].method.is_none() && self.patterns[*index].is_catch_all()
        };
        let best = candidates
            .iter()
            .filter(|index| !is_fallback(index))
            .map(|&index| self.patterns[index].compute_rank())
            .max();
        if !path.contains([MASKED_SEGMENT.chars().next().unwrap_or_default(), '{']) {
            candidates.retain(|index| {
                !is_fallback(index) || Some(self.patterns[*index].compute_rank()) > best
            });
        }
        candidates
    }

    pub fn is_catch_all(&self, index: usize) -> bool {
        self.patterns[index].is_catch_all()
    }

    pub fn match_coverage<'v>(&self, coverage: &'v TestCoverage) -> MatchedRoutes<'v> {
        let mut matched = MatchedRoutes::default();
        let pages = coverage.pages.iter().map(|path| ("GET", path, true));
        for (method, path, is_page) in pages
            .chain(coverage.requests.iter().map(|(method, path)| (method.as_str(), path, false)))
        {
            let mut candidates = self.find_matching_routes(method, path);
            // An image or a call to another server is no visit to `/:slug`.
            let has_static_segment = |&index: &usize| {
                self.has_text[index] || path.trim_end_matches('/') == self.all[index].base_path
            };
            candidates.retain(|index| {
                is_page || self.all[*index].method.is_some() || has_static_segment(index)
            });
            let best = candidates.iter().map(|&index| self.patterns[index].compute_rank()).max();
            let is_best_match = |index: &&usize| {
                Some(self.patterns[**index].compute_rank()) == best
                    && (is_page || self.all[**index].method.is_some())
            };
            // A redacted segment is far more likely an id than a name.
            let is_exact = |index: &&usize| {
                self.patterns[**index].matches_path(&path.replace(MASKED_SEGMENT, "\0"))
            };
            match path.contains(MASKED_SEGMENT) {
                true => matched.certain.extend(
                    candidates.iter().filter(is_exact).filter(|index| !self.is_catch_all(**index)),
                ),
                false => matched.certain.extend(candidates.iter().filter(is_best_match)),
            }
            if is_page && !candidates.iter().any(has_static_segment) {
                if candidates.iter().all(|&index| self.is_catch_all(index)) {
                    matched.unmatched_page = Some(path);
                }
                // `/:slug` may have matched a base path or a locale.
                candidates.extend(self.find_matching_routes(
                    method,
                    path[1..].find('/').map_or("/", |end| &path[end + 1..]),
                ));
            }
            matched.possible.extend(candidates.into_iter().map(|index| (index, path.as_str())));
        }
        matched
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn patterns_follow_the_syntax_of_each_router() {
        let cases = [
            ("/posts/[id]", "/Posts/7 /posts/*", "/posts /posts/7/edit"),
            ("/docs/[...path]", "/docs/a /docs/a/b", "/docs"),
            ("/docs/[[...path]]", "/docs /docs/a/b", "/"),
            ("/:lang?/about", "/about /de/about", "/de/at/about"),
            ("/users/:id/edit?", "/users/1 /users/1/edit", "/users/1/view"),
            ("/files/*", "/files /files/a/b", "/file"),
            ("/posts/$postId/{-$tab}", "/posts/1 /posts/1/a /posts/{id}", "/posts"),
            ("/", "/", "/a"),
        ];
        for (route, matching, non_matching) in cases {
            assert!(
                matching.split(' ').all(|path| Pattern::from_route(route).matches_path(path)),
                "{route}"
            );
            assert!(
                !non_matching.split(' ').any(|path| Pattern::from_route(route).matches_path(path)),
                "{route}"
            );
        }
    }

    #[test]
    fn a_page_that_matches_only_the_fallback_is_unmatched() {
        let route = |path: &str| Route { path: path.into(), ..Route::default() };
        let routes = Routes::new(["/*", "/posts/:id", "/posts/new"].map(route).into());
        let visit = |page: &str| TestCoverage {
            pages: [page.to_owned()].into(),
            ..TestCoverage::default()
        };
        let (new, with_base_path) = (visit("/posts/new"), visit("/app/posts/new"));
        let matched = routes.match_coverage(&new);
        assert_eq!(
            (Vec::from_iter(matched.possible.into_keys()), matched.certain, matched.unmatched_page),
            (vec![1, 2], vec![2], None)
        );
        assert_eq!(routes.match_coverage(&with_base_path).unmatched_page, Some("/app/posts/new"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(10), ..Default::default() })]
        #[test]
        fn a_route_matches_each_url_generated_from_it(parts in prop::collection::vec((0usize..5, "[a-z]{1,4}"), 0..40)) {
            let format_path = |forms: [&str; 5]| parts.iter().map(|(kind, word)| forms[*kind].replace('w', word)).collect::<String>();
            let route = Pattern::from_route(&format_path(["/w", "/[w]", "/:w?", "/$w", "/w?"]));
            prop_assert!(route.matches_path(&format_path(["/w", "/1", "", "/w", "/w"])));
        }
    }

    #[test]
    fn a_catch_all_under_a_base_path_is_still_only_the_fallback() {
        let route =
            |path: &str| Route { path: path.into(), base_path: "/shop".into(), ..Route::default() };
        let routes = Routes::new(["/shop", "/shop/cart", "/shop/*"].map(route).into());
        for (path, is_unknown) in [("/shop", false), ("/shop/cart", false), ("/shop/new", true)] {
            let visit = TestCoverage { pages: [path.to_owned()].into(), ..TestCoverage::default() };
            assert_eq!(
                routes.match_coverage(&visit).unmatched_page.is_some(),
                is_unknown,
                "{path}"
            );
        }
    }
}
