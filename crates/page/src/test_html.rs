//! Builds a snapshot from well-formed HTML, for tests that need no browser.

use regex::Regex;
use serde_json::{Value, json};

use crate::Dom;

impl Dom {
    /// Every element of `body` needs an end tag or `/>`, and attribute values need double quotes.
    pub fn from_test_html(body: &str) -> Self {
        let token_pattern = Regex::new(r"<(/?)(\w+)([^>]*)>|[^<]+").expect("the pattern is valid");
        let attribute_pattern =
            Regex::new(r#"([\w-]+)(?:="([^"]*)")?"#).expect("the pattern is valid");
        let mut stack: Vec<Vec<Value>> = vec![vec![json!("BODY"), json!({})]];
        for token in token_pattern.captures_iter(body) {
            let node = match token.get(2) {
                None => json!(token[0]),
                Some(_) if &token[1] == "/" => stack.pop().unwrap_or_default().into(),
                Some(tag) => {
                    let attributes = (attribute_pattern.captures_iter(&token[3])).map(|pair| {
                        (pair[1].to_owned(), json!(pair.get(2).map_or("", |it| it.as_str())))
                    });
                    let element = vec![
                        json!(tag.as_str().to_uppercase()),
                        Value::Object(attributes.collect()),
                    ];
                    if !token[3].ends_with('/') {
                        stack.push(element);
                        continue;
                    }
                    element.into()
                }
            };
            stack.last_mut().expect("each end tag has a start tag").push(node);
        }
        let markup = json!(["HTML", {}, stack[0]]).to_string();
        Self::from_markup("http://app.invalid/", &markup, "data-testid")
            .expect("the markup is valid")
    }
}
