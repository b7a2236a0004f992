//! The Atlassian Document Format, read as Markdown-like text.

use serde_json::Value;

use crate::trackers::issue::Markup;

/// Jira Data Center returns a string in wiki markup, which is not converted.
pub(crate) fn render_field(field: &Value) -> String {
    let text = field.as_str().map_or_else(|| render_node(field), |text| text.replace("\r\n", "\n"));
    text.trim().to_owned()
}

/// The markup that [`render_field`] returns for `field`.
pub(crate) fn detect_markup(field: &Value) -> Markup {
    if field.is_string() { Markup::Wiki } else { Markup::Adf }
}

fn is_strikethrough(node: &Value) -> bool {
    node["marks"].as_array().into_iter().flatten().any(|mark| mark["type"] == "strike")
}

/// `timestamp` is midnight UTC, in milliseconds.
fn format_date(timestamp: &Value) -> Option<String> {
    let milliseconds = timestamp.as_i64().or_else(|| timestamp.as_str()?.parse().ok())?;
    Some(jiff::Timestamp::from_millisecond(milliseconds).ok()?.strftime("%F").to_string())
}

fn render_node(node: &Value) -> String {
    let children = || node["content"].as_array().into_iter().flatten().map(render_node);
    let join_children = |separator: &str| children().collect::<Vec<_>>().join(separator);
    match node["type"].as_str().unwrap_or_default() {
        "text" if is_strikethrough(node) => String::new(),
        "date" => format_date(&node["attrs"]["timestamp"]).unwrap_or_default(),
        "expand" | "nestedExpand" => match node["attrs"]["title"].as_str().unwrap_or_default() {
            "" => join_children("\n\n"),
            title => format!("## {title}\n\n{}", join_children("\n\n")),
        },
        "text" => node["text"].as_str().unwrap_or_default().to_owned(),
        "hardBreak" => "\n".into(),
        "paragraph" => join_children(""),
        "heading" => format!("## {}", join_children("")),
        "codeBlock" => format!("```\n{}\n```", join_children("")),
        "listItem" | "blockTaskItem" => format!("- {}", join_children("\n").replace('\n', "\n  ")),
        "taskItem" | "decisionItem" => format!("- {}", join_children("")),
        "bulletList" | "orderedList" | "taskList" | "decisionList" | "table" => join_children("\n"),
        "tableRow" => join_children(" | ").replace('\n', " "),
        _ if node["content"].is_array() => join_children("\n\n"),
        // Mentions, emoji, statuses and cards.
        _ => {
            let label = ["text", "shortName", "url"]
                .into_iter()
                .find_map(|name| node["attrs"][name].as_str());
            label.unwrap_or_default().to_owned()
        }
    }
}
