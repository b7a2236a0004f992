//! The actions of a recording, read line by line: this also has to work on a file that codegen is still writing.

use std::sync::LazyLock;

use e2e_scenario::narration::words;
use regex::Regex;

static STRING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`\\]|\\.)*`"#).expect("valid")
});
static VERB: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\.(goto|click|dblclick|fill|type|pressSequentially|press|check|uncheck|selectOption|setInputFiles|to[A-Z]\w*)\(")
        .expect("valid")
});
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:name: |getBy(?:Label|Placeholder)\()['"]([\w &-]{2,40})['"]"#).expect("valid")
});

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatementKind {
    Navigation,
    Click,
    Fill,
    Key,
    Check,
    Select,
    Upload,
    Assertion,
    Other,
}

#[derive(Debug, Clone)]
pub struct Statement {
    /// Its first line, counted from 0.
    pub line: usize,
    pub kind: StatementKind,
    /// All that comes before the verb.
    pub target: String,
    pub verb: String,
    pub arguments: String,
}

impl Statement {
    /// The part that does not change while the user types. It contains no typed text, so no password.
    pub fn identity(&self) -> String {
        format!("{}.{}", self.target, self.verb).replace('"', "'")
    }

    /// The words of its string literals, except role names, which people rarely say.
    pub fn extract_words(&self) -> Vec<String> {
        let code = format!("{} {}", self.target, self.arguments);
        let literals = STRING
            .find_iter(&code)
            .filter(|literal| !code[..literal.start()].ends_with("getByRole("));
        literals.flat_map(|literal| words::split_words(literal.as_str())).collect()
    }

    /// The names of the controls that it uses.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        LABEL.captures_iter(&self.target).filter_map(|found| Some(found.get(1)?.as_str()))
    }
}

pub fn parse(source: &str) -> Vec<Statement> {
    let lines: Vec<&str> = source.lines().map(str::trim).collect();
    let is_statement_start = |line: &str| line.starts_with("await ");
    let mut statements = Vec::new();
    for (line, first) in lines
        .iter()
        .enumerate()
        .filter(|(_, line)| is_statement_start(line) && !line.contains("test.step("))
    {
        let mut code = first["await ".len()..].to_owned();
        // A formatter may have spread the statement over several lines.
        for next in lines[line + 1..]
            .iter()
            .take_while(|next| !is_statement_start(next) && !next.starts_with("//"))
        {
            if code.ends_with(';') {
                break;
            }
            code += next;
        }
        let outside_strings =
            STRING.replace_all(&code, |found: &regex::Captures| " ".repeat(found[0].len()));
        let call = VERB.find(&outside_strings).map_or(code.len()..code.len(), |call| call.range());
        let verb = code[call.clone()].trim_matches(['.', '(']);
        let kind = match verb {
            "goto" => StatementKind::Navigation,
            "click" | "dblclick" => StatementKind::Click,
            "fill" | "type" | "pressSequentially" => StatementKind::Fill,
            "press" => StatementKind::Key,
            "check" | "uncheck" => StatementKind::Check,
            "selectOption" => StatementKind::Select,
            "setInputFiles" => StatementKind::Upload,
            _ if code.starts_with("expect") => StatementKind::Assertion,
            _ => StatementKind::Other,
        };
        let (target, arguments) = (code[..call.start].to_owned(), code[call.end..].to_owned());
        statements.push(Statement { line, kind, target, verb: verb.to_owned(), arguments });
    }
    statements
}
