//! After a fatal syntax error the parser returns an empty program. This keeps the statements around the broken one.

const DECLARATION_PREFIXES: [&str; 11] = [
    "import ",
    "export ",
    "const ",
    "let ",
    "var ",
    "function ",
    "async function ",
    "class ",
    "type ",
    "interface ",
    "enum ",
];

/// Splits `source` before each unindented declaration, and joins the parts that parse alone.
pub(super) fn keep_parsable_statements<'a>(
    source: &'a str,
    can_parse: impl Fn(&'a str) -> bool,
) -> String {
    let line_starts = source.match_indices('\n').map(|(offset, _)| offset + 1);
    let boundaries = line_starts.filter(|&offset| {
        DECLARATION_PREFIXES.iter().any(|start| source[offset..].starts_with(start))
    });
    let mut parsable = String::new();
    let mut start = 0;
    for end in boundaries.chain([source.len()]) {
        if can_parse(&source[start..end]) {
            parsable.push_str(&source[start..end]);
            parsable.push('\n');
        }
        start = end;
    }
    parsable
}
