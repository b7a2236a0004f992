//! The process environment, with the project's `.env` as a fallback.

#![expect(clippy::disallowed_methods, reason = "no key may depend on a secret")]

use std::collections::BTreeMap;
use std::path::Path;

use e2e_core::{Result, fs};

pub fn is_ci() -> bool {
    std::env::var("CI").is_ok_and(|value| is_enabled(&value))
}

pub(crate) fn is_enabled(value: &str) -> bool {
    !["", "0", "false"].contains(&value.trim().to_lowercase().as_str())
}

#[derive(Clone, Default)]
pub struct Env {
    file: BTreeMap<String, String>,
}

impl std::fmt::Debug for Env {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_set().entries(self.file.keys()).finish()
    }
}

impl Env {
    pub(crate) fn from_root(root: &Path) -> Result<Self> {
        // A Python virtual environment is often a directory of the same name.
        let text = if root.join(".env").is_dir() { None } else { fs::read_text(root, ".env")? };
        Ok(Self { file: parse(&text.unwrap_or_default()) })
    }

    /// The non-empty value of `name`. The process environment overrides `.env`.
    pub fn get(&self, name: &str) -> Option<String> {
        std::env::var(name)
            .ok()
            .into_iter()
            .chain(self.file.get(name).cloned())
            .find(|value| !value.is_empty())
    }

    /// The value of `name` as in `process.env`, even if it is empty.
    pub(crate) fn get_raw(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().or_else(|| self.file.get(name).cloned())
    }

    pub fn file_variables(&self) -> &BTreeMap<String, String> {
        &self.file
    }
}

/// Reads a `.env` as Node's dotenv does, so that both see the same values: `$` is not expanded,
/// a value may contain spaces, and a line that is not an assignment is skipped.
pub(crate) fn parse(text: &str) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (line, next_line) = rest.split_once(['\n', '\r']).unwrap_or((rest, ""));
        let assignment = split_assignment(line);
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        };
        let Some((name, value)) = assignment.filter(|(name, _)| is_name(name)) else {
            rest = next_line;
            continue;
        };
        let unquoted =
            || (value.split('#').next().unwrap_or_default().trim().to_owned(), next_line);
        let (value, after) =
            parse_quoted(&rest[line.len() - value.len()..]).unwrap_or_else(unquoted);
        variables.insert(name.to_owned(), value);
        rest = after;
    }
    variables
}

/// Splits `NAME=value` or `NAME: value`. A colon must directly follow the name, and precede whitespace.
fn split_assignment(line: &str) -> Option<(&str, &str)> {
    let index = line.find(['=', ':'])?;
    let (name, value) = (&line[..index], &line[index + 1..]);
    let is_valid = line[index..].starts_with('=')
        || (!name.ends_with(char::is_whitespace) && value.starts_with(char::is_whitespace));
    is_valid.then(|| (name.trim().trim_start_matches("export ").trim(), value.trim_start()))
}

/// A quoted value, which may span lines, and the text after its last line.
fn parse_quoted(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|c| "'\"`".contains(*c))?;
    let body = &text[1..];
    body.match_indices(quote).find_map(|(end, _)| {
        let (trailer, after) = body[end + 1..].split_once('\n').unwrap_or((&body[end + 1..], ""));
        let value = if quote == '"' {
            body[..end].replace("\\n", "\n").replace("\\r", "\r")
        } else {
            body[..end].to_owned()
        };
        trailer.trim().chars().next().is_none_or(|c| c == '#').then_some((value, after))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn parsing_matches_dotenv() {
        let text = "# note\nexport A = one two # why\nB='p#$x'\nC=\"l1\\nl2\" # why\nnonsense\nD=\"a\nb\"\nE=\nF=$A\nG: a=b\nH:x\nI=a: b\nJ : x";
        let parsed = super::parse(text);
        let pairs: Vec<_> =
            parsed.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        assert_eq!(
            pairs,
            [
                ("A", "one two"),
                ("B", "p#$x"),
                ("C", "l1\nl2"),
                ("D", "a\nb"),
                ("E", ""),
                ("F", "$A"),
                ("G", "a=b"),
                ("I", "a: b")
            ]
        );
    }
}
