//! Escaping of user text for Markdown.

use crate::text::collapse_to_line;

/// Collapses `text` to one line and escapes Markdown and HTML syntax.
pub fn escape_text(text: &str) -> String {
    let chars: Vec<char> = collapse_to_line(text).chars().collect();
    let mut escaped = String::new();
    for (index, &c) in chars.iter().enumerate() {
        let is_inside_word = index > 0
            && chars[index - 1].is_alphanumeric()
            && chars.get(index + 1).is_some_and(|next| next.is_alphanumeric());
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' if chars.get(index + 1) != Some(&' ') => escaped.push_str("&amp;"),
            '\\' | '`' | '*' | '[' | ']' | '|' | '~' => escaped.extend(['\\', c]),
            '_' if !is_inside_word => escaped.extend(['\\', c]),
            '#' | '-' | '+' | '=' if index == 0 => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// [`escape_text`] that also disables GitHub's mentions, issue references and math.
pub fn escape_github_text(text: &str) -> String {
    escape_text(text).replace('$', "\\$").replace('@', "@\u{200b}").replace('#', "#\u{200b}")
}

pub fn format_code_span(source: &str) -> String {
    let source = collapse_to_line(source);
    let longest_run = source.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let (fence, padding) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{padding}{source}{padding}{fence}")
}
