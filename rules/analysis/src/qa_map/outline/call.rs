//! An API request together with the call chain from the component that sends it.

use e2e_core::text;

use crate::qa_map::words::extract_domain_words;
use crate::scan::surface::ApiCall;

/// A request. `via` is its call chain, starting with the name nearest to the component.
#[derive(Clone)]
pub struct Call<'s> {
    /// Empty, as is `url`, when the request is inferred only from a function name.
    pub method: &'s str,
    pub url: &'s str,
    pub is_read: bool,
    pub via: Vec<&'s str>,
}

impl<'s> Call<'s> {
    pub fn from_api_call(call: &'s ApiCall<String>, via: Vec<&'s str>) -> Self {
        let is_read = matches!(call.method.as_str(), "GET" | "HEAD" | "OPTIONS" | "QUERY")
            || call.member.as_deref() == Some("queryFn");
        Self {
            method: &call.method,
            url: call.url.split('?').next().unwrap_or_default(),
            is_read,
            via,
        }
    }

    pub fn text(&self) -> Option<String> {
        let without_host = self
            .url
            .strip_prefix('{')
            .and_then(|rest| rest.split_once("}/"))
            .map(|(_, path)| format!("/{path}"));
        (!self.url.is_empty())
            .then(|| format!("{} {}", self.method, without_host.as_deref().unwrap_or(self.url)))
    }

    /// `const { useLogin, useLogout } = configure(…)` links each name to every request. Only matching ones count.
    pub fn is_reachable(&self) -> bool {
        let Some(pattern) =
            self.via.iter().position(|name| name.starts_with('{')).filter(|&index| index > 0)
        else {
            return true;
        };
        let target_words =
            text::split_words(&format!("{} {}", self.via[pattern + 1..].join(" "), self.url));
        extract_domain_words(self.via[pattern - 1]).iter().all(|word| target_words.contains(word))
    }
}
