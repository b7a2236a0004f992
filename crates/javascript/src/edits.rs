//! Source edits that preserve every byte outside the edited spans.

use oxc_span::Span;

/// The 1-based line of a byte offset.
pub fn get_line_number(source: &str, offset: u32) -> usize {
    source.bytes().take(offset as usize).filter(|&byte| byte == b'\n').count() + 1
}

/// The leading whitespace of the line that contains `offset`.
pub fn get_indent(source: &str, offset: u32) -> &str {
    let line = &source[source[..offset as usize].rfind('\n').map_or(0, |newline| newline + 1)..];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

#[derive(Debug, Clone, Default)]
pub struct Edits(Vec<(Span, String)>);

impl Edits {
    /// `text` has LF line endings, which are converted to those of the file.
    pub fn replace(&mut self, span: Span, text: impl Into<String>) {
        self.0.push((span, text.into()));
    }

    pub fn insert(&mut self, offset: u32, text: impl Into<String>) {
        self.replace(Span::empty(offset), text);
    }

    /// Removes a statement, and its line when nothing else is on it.
    pub fn remove_statement(&mut self, source: &str, span: Span) {
        let (before, after) = (&source[..span.start as usize], &source[span.end as usize..]);
        let (trimmed_before, trimmed_after) =
            (before.trim_end_matches([' ', '\t']), after.trim_start_matches([' ', '\t', '\r']));
        let space_count = after.len() - after.trim_start_matches([' ', '\t']).len();
        match trimmed_before.ends_with('\n') && trimmed_after.starts_with('\n') {
            true => self.replace(
                Span::new(
                    trimmed_before.len() as u32,
                    (source.len() - trimmed_after.len() + 1) as u32,
                ),
                "",
            ),
            false => self.replace(Span::new(span.start, span.end + space_count as u32), ""),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// If two edits overlap, only the one that starts first is applied.
    pub fn apply(mut self, source: &str) -> String {
        let newline = if source.contains("\r\n") { "\r\n" } else { "\n" };
        self.0.sort_by_key(|(span, _)| (span.start, !span.is_empty(), std::cmp::Reverse(span.end)));
        let (mut edited, mut copied_length) = (String::with_capacity(source.len()), 0);
        for (span, text) in self.0 {
            if span.start as usize >= copied_length {
                edited.push_str(&source[copied_length..span.start as usize]);
                edited.push_str(&text.replace('\n', newline));
                copied_length = span.end as usize;
            }
        }
        edited + &source[copied_length..]
    }
}
