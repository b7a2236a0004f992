//! Scans a React or TypeScript code base for modules, components, routes, and the testable elements of each screen.
//!
//! [`extract_facts`] turns one file into facts, and [`link_facts`] merges all files' facts into `ast-scan.json`.
//! Both are stateless: the engine does the caching.

pub mod actions;
mod catalog;
mod extract;
mod facts;
mod layout;
mod link;
pub mod model;
pub mod paths;
mod resolve;
mod routes;
pub mod surface;
mod tree;

use std::borrow::Cow;

pub use extract::{Dialect, extract_facts};
pub use facts::RequestKind;
pub use link::{LinkOutput, link_facts};
pub use tree::{Disk, Source};

/// Decodes lossily: invalid UTF-8 is nearly always in a comment or a string, so only that character is lost.
fn decode_source(bytes: &[u8]) -> Cow<'_, str> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match simdutf8::basic::from_utf8(bytes) {
        Ok(text) if memchr::memchr(b'\r', bytes).is_none() => Cow::Borrowed(text),
        _ => Cow::Owned(String::from_utf8_lossy(bytes).replace("\r\n", "\n")),
    }
}

/// A summary such as "2 files, 1 route", and the same counts as a JSON object. Each name is a plural.
pub fn summarize_counts(counts: &[(&str, usize)]) -> (Option<String>, Option<serde_json::Value>) {
    let phrase = |&(name, count): &(&str, usize)| {
        format!("{count} {}", if count == 1 { name.trim_end_matches('s') } else { name })
    };
    (
        Some(counts.iter().map(phrase).collect::<Vec<_>>().join(", ")),
        Some(counts.iter().copied().collect()),
    )
}
