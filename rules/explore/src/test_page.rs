//! Builds a [`View`] from well-formed HTML, with the annotations that the browser adds.

use serde_json::{Value, json};
use url::Url;

use crate::pattern;
use crate::view::PageSnapshot;

/// Every element of `body` needs an end tag or `/>`, and every attribute a quoted value.
pub fn parse_page(path: &str, language: &str, body: &str) -> PageSnapshot {
    let url = Url::parse(&format!("http://site.test{path}")).unwrap();
    let html = format!(r#"<html lang="{language}"><body>{body}</body></html>"#);
    let mut stack: Vec<Vec<Value>> = vec![Vec::new()];
    for (index, token) in pattern!(r"<(/?)(\w+)([^>]*)>|[^<]+").captures_iter(&html).enumerate() {
        let Some(tag) = token.get(2) else {
            stack.last_mut().unwrap().push(json!(token[0]));
            continue;
        };
        let is_end_tag = &token[1] == "/";
        if !is_end_tag {
            let mut attributes = json!({ "__e2e_shown_": "", "__e2e_number_": index.to_string() });
            for pair in pattern!(r#"([\w-]+)="([^"]*)""#).captures_iter(&token[3]) {
                attributes[&pair[1]] = json!(pair[2]);
                match &pair[1] {
                    "href" => {
                        attributes["__e2e_href_"] = json!(url.join(&pair[2]).unwrap().as_str())
                    }
                    "value" => {
                        attributes["__e2e_value_"] = json!(pair[2]);
                        attributes["__playwright_value_"] = json!(pair[2]);
                    }
                    _ => {}
                }
            }
            stack.push(vec![json!(tag.as_str().to_uppercase()), attributes]);
        }
        if is_end_tag || token[3].ends_with('/') {
            let element = stack.pop().unwrap();
            stack.last_mut().unwrap().push(element.into());
        }
    }
    let markup = stack[0][0].to_string();
    let state = json!({ "url": url.as_str(), "markup": markup, "testIdAttribute": "data-testid" });
    PageSnapshot::from_state(serde_json::from_value(state).unwrap()).unwrap()
}
