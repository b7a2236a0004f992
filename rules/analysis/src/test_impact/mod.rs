//! Test impact analysis: which tests a change can affect, and which routes no test covers.
//!
//! A test's coverage lists URLs, `pattern` maps URLs to routes, and `graph` maps routes to files. If any of these
//! mappings is missing or ambiguous, the test is selected.

#![expect(clippy::disallowed_methods, reason = "test selection is not an action")]

mod changes;
pub mod coverage;
mod graph;
mod implicit_imports;
mod load_time;
mod pattern;
mod router;
mod selection;
mod untraced;
mod walk;

use e2e_javascript::is_script;
pub use selection::select_tests;

/// `None` unless the text is a script that parses.
fn parse_script<T>(
    path: &str,
    text: &str,
    read: impl FnOnce(&oxc_ast::ast::Program) -> T,
) -> Option<T> {
    let name = if path.ends_with("ts") { "module.ts" } else { "module.tsx" };
    is_script(path).then(|| {
        e2e_javascript::parse(name, text.trim_start_matches(e2e_core::fs::BOM), read).ok()
    })?
}

fn read_text(root: &std::path::Path, path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(root.join(path)).ok()?).into_owned())
}

/// A file's name up to its first dot.
fn get_file_stem(path: &str) -> &str {
    crate::scan::paths::file_name(path).split('.').next().unwrap_or_default()
}
