//! One timed sentence of a transcript, and its form as a comment in a recording.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

pub static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?i)^\s*//\s*\[\s*voice\b\s*(?:([\d:.]+)\s*(?:[-–]\s*([\d:.]+))?)?\s*\]:?\s*(.*?)\s*$"#,
    )
    .expect("valid")
});

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TranscriptSegment {
    pub start: f64,
    pub end: f64,
    pub text: String,
}

impl TranscriptSegment {
    pub fn format_time_range(&self) -> String {
        let format_time =
            |seconds: f64| format!("{:02}:{:02}", seconds as u64 / 60, seconds as u64 % 60);
        format!("{} - {}", format_time(self.start), format_time(self.end))
    }

    /// JavaScript also ends a comment at U+2028, which is treated as whitespace here.
    pub fn to_single_line(&self) -> String {
        self.text
            .split(|c: char| c.is_whitespace() || c.is_control())
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Reads `// [Voice 00:03 - 00:05] "text"`, as written here or by hand.
    pub fn from_comment(line: &str) -> Option<Self> {
        let found = COMMENT.captures(line)?;
        let seconds = |group: usize| {
            let parts = found.get(group).map_or("", |time| time.as_str()).split(':');
            parts.fold(0.0, |total, part| total * 60.0 + part.parse().unwrap_or(0.0))
        };
        let text = found[3]
            .strip_prefix(['"', '“'])
            .and_then(|text| text.strip_suffix(['"', '”']))
            .unwrap_or(&found[3]);
        Some(TranscriptSegment {
            start: seconds(1),
            end: seconds(2).max(seconds(1)),
            text: text.to_owned(),
        })
    }
}
