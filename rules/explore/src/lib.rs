//! From a running site to a reviewed, passing suite.
//!
//! The crawl (`crawl`, `writes`) performs each test in a browser as it composes it, and keeps only what passed.
//! The `stages` turn its record into documents and specs, review those, and run them.

mod address;
mod browser;
mod crawl;
mod field_secrets;
mod flow;
mod form;
mod locate;
mod safety;
pub mod site;
pub mod stages;
#[cfg(test)]
mod test_page;
mod view;
mod writes;

pub use address::parse_start_url;
pub use crawl::Crawl;

pub(crate) use e2e_core::pattern;

/// Whether `text` has one of the words in `list`.
pub(crate) fn contains_any_word(text: &str, list: &str) -> bool {
    e2e_core::text::is_any_listed(&e2e_core::text::split_words(text), list)
}
