//! Reads the operation types and root fields of a GraphQL document.

use std::collections::BTreeSet;

use serde_json::Value;

#[derive(Default)]
pub(super) struct Document {
    pub has_mutation: bool,
    /// The name of each field that an operation selects, without its alias.
    pub root_fields: BTreeSet<String>,
}

/// `None` if `source` is not a GraphQL document.
pub(super) fn parse_document(source: &str) -> Option<Document> {
    let token_pattern =
        e2e_core::pattern!(r#"(?s)""".*?"""|"(?:[^"\\]|\\.)*"|#[^\n\r]*|[@$]?\w+|[^\s,]"#);
    let tokens = token_pattern.find_iter(source).map(|token| token.as_str());
    let mut tokens = tokens.filter(|token| !token.starts_with('#')).peekable();
    let mut document = Document::default();
    let (mut brace_depth, mut parenthesis_depth, mut definition) = (0usize, 0usize, None);
    while let Some(token) = tokens.next() {
        if definition.is_none() {
            if !matches!(token, "query" | "mutation" | "subscription" | "fragment" | "{") {
                return None;
            }
            definition = Some(token);
            document.has_mutation |= token == "mutation";
        }
        match token {
            "(" => parenthesis_depth += 1,
            ")" => parenthesis_depth = parenthesis_depth.checked_sub(1)?,
            _ if parenthesis_depth > 0 => {}
            "{" => brace_depth += 1,
            "}" => {
                brace_depth = brace_depth.checked_sub(1)?;
                definition = definition.filter(|_| brace_depth > 0);
            }
            // A string outside of arguments is JSON.
            _ if token.starts_with('"') => return None,
            _ if brace_depth == 1
                && definition != Some("fragment")
                && token.starts_with(char::is_alphabetic)
                && tokens.peek() != Some(&":") =>
            {
                document.root_fields.insert(token.to_owned());
            }
            _ => {}
        }
    }
    (definition.is_none() && !document.root_fields.is_empty()).then_some(document)
}

/// Whether `body` contains GraphQL operations, and no mutation.
pub(super) fn is_read(body: &str) -> bool {
    let is_query =
        |source: &str| parse_document(source).is_some_and(|document| !document.has_mutation);
    let is_read_operation = |operation: &Value| {
        // The WebSocket protocols wrap the operation in `payload`.
        operation["query"].as_str().or(operation["payload"]["query"].as_str()).is_some_and(is_query)
    };
    match serde_json::from_str(body) {
        Ok(Value::Array(batch)) => !batch.is_empty() && batch.iter().all(is_read_operation),
        Ok(operation) => is_read_operation(&operation),
        Err(_) => is_query(body),
    }
}
