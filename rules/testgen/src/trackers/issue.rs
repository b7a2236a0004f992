//! The stored form of an issue, independent of its tracker.

use e2e_core::vocabulary::Category;
use e2e_core::{Error, Result};
use e2e_engine::Job;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Issue {
    pub version: u32,
    /// The current key, which differs from the requested one when the issue has moved.
    pub key: String,
    pub url: String,
    pub title: String,
    pub description: String,
    pub acceptance_criteria: Vec<String>,
    pub labels: Vec<String>,
    pub epic: Option<String>,
    pub priority: Option<String>,
}

/// Whether `name` has the format of an issue key. `PROJ-101` does, and `my-session` does not.
pub fn is_issue_key(name: &str) -> bool {
    name.split_once('-').is_some_and(|(project, number)| {
        let is_word =
            project.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
        is_word && !project.is_empty() && number.parse::<u64>().is_ok()
    })
}

impl Issue {
    /// The job's issue, if one was fetched.
    pub fn from_job(job: &Job) -> Result<Option<Self>> {
        job.get_input_path("issue")
            .zip(job.read_text("issue")?)
            .map(|(path, text)| Self::parse(&text, path))
            .transpose()
    }

    pub(crate) fn map_text(mut self, transform: impl Fn(&str) -> String) -> Self {
        let texts = [&mut self.title, &mut self.description]
            .into_iter()
            .chain(&mut self.acceptance_criteria);
        texts.for_each(|text| *text = transform(text));
        self
    }

    fn parse(text: &str, path: &str) -> Result<Self> {
        let hint = "Delete the file, and the next build fetches the issue again.";
        e2e_core::version::read_json(text.as_bytes(), path, VERSION)?
            .map_err(|error| Error::input(format!("{path} is not an issue: {error}")).hint(hint))
    }

    pub fn to_json(&self) -> String {
        let issue = Self { version: VERSION, ..self.clone() };
        serde_json::to_string_pretty(&issue).expect("an issue is plain data") + "\n"
    }

    /// Adds the criteria that the description lists under a heading of their own.
    pub(crate) fn with_listed_criteria(mut self, markup: Markup) -> Self {
        let mut lines = self.description.lines();
        let is_criteria_heading =
            |line: &&str| Category::CriteriaHeading.contains(&strip_markup(line).to_lowercase());
        if let Some(heading) = lines.find(is_criteria_heading) {
            // Markdown that was pasted into a wiki field.
            let is_pasted = markup == Markup::Wiki && heading.starts_with("##");
            let markup = if is_pasted { Markup::Markdown } else { markup };
            let section = lines.take_while(|line| !is_heading(line, markup));
            self.acceptance_criteria.extend(parse_criteria(section, markup));
        }
        self
    }
}

/// The syntax of a tracker's text. `# Notes` is a heading in Markdown, and a list item in wiki markup.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Markup {
    Markdown,
    Wiki,
    /// As [`crate::trackers::adf`] renders it, where each heading starts with `## `.
    Adf,
}

/// Struck text is a requirement that was withdrawn.
fn remove_struck_text(text: &str, markup: Markup) -> String {
    let is_struck_in_wiki = |inner: &str| !inner.starts_with([' ', '-']) && !inner.ends_with(' ');
    let wiki_inner = text.strip_prefix('-').and_then(|rest| rest.strip_suffix('-'));
    match markup {
        Markup::Markdown if text.matches("~~").count().is_multiple_of(2) => {
            text.split("~~").step_by(2).collect()
        }
        // Inside a line, hyphens are too often literal.
        Markup::Wiki if wiki_inner.is_some_and(is_struck_in_wiki) => String::new(),
        _ => text.to_owned(),
    }
}

/// One criterion for each item of a list, or else for each line. Gherkin's clauses stay together.
pub(crate) fn parse_criteria<'a>(
    lines: impl Iterator<Item = &'a str>,
    markup: Markup,
) -> Vec<String> {
    let (mut criteria, mut is_list) = (Vec::<String>::new(), false);
    for line in lines.filter(|line| !strip_markup(line).is_empty()) {
        let text = strip_list_marker(line);
        is_list |= text.is_some();
        let clause = strip_markup(text.unwrap_or(line).split(' ').next().unwrap_or_default());
        let is_clause = ["when", "then", "and", "but"].contains(&clause.to_lowercase().as_str());
        match criteria.last_mut() {
            Some(last) if text.is_none() && (is_clause || is_list && line.starts_with(' ')) => {
                *last = format!("{last} {}", line.trim());
            }
            _ if is_list && text.is_none() => break,
            _ => criteria.push(text.unwrap_or(line).trim().to_owned()),
        }
    }
    let current = criteria.iter().map(|text| remove_struck_text(text, markup).trim().to_owned());
    current.filter(|text| !text.is_empty()).collect()
}

/// The text of a list item, in Markdown or in Jira's wiki markup.
fn strip_list_marker(line: &str) -> Option<&str> {
    let (marker, text) = line.trim_start().split_once(' ')?;
    let is_number =
        marker.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u32>().is_ok());
    let checkboxes = ["[ ] ", "[x] ", "[X] "];
    let text = checkboxes.iter().find_map(|checkbox| text.strip_prefix(checkbox)).unwrap_or(text);
    (is_number || marker.chars().all(|character| "-*+#•".contains(character))).then_some(text)
}

fn strip_wiki_heading(line: &str) -> Option<&str> {
    line.strip_prefix('h')?.strip_prefix(['1', '2', '3', '4', '5', '6'])?.strip_prefix(". ")
}

fn is_heading(line: &str, markup: Markup) -> bool {
    let line = line.trim();
    let is_bold = line.starts_with('*') && line.trim_end_matches(':').ends_with('*');
    let has_heading_marker = match markup {
        Markup::Markdown => line.starts_with('#') && line.trim_start_matches('#').starts_with(' '),
        Markup::Adf => line.starts_with("## "),
        Markup::Wiki => false,
    };
    has_heading_marker
        || strip_wiki_heading(line).is_some()
        || is_bold && strip_list_marker(line).is_none()
}

fn strip_markup(line: &str) -> &str {
    strip_wiki_heading(line)
        .unwrap_or(line)
        .trim_matches(|character: char| !character.is_alphanumeric())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_criteria(description: &str, markup: Markup) -> Vec<String> {
        Issue { description: description.into(), ..Issue::default() }
            .with_listed_criteria(markup)
            .acceptance_criteria
    }

    #[test]
    fn criteria_are_found_in_markdown_wiki_markup_and_gherkin() {
        use Markup::{Markdown, Wiki};
        for (markup, description) in [
            (Markdown, "Intro\n\n## Acceptance criteria\n\n- [ ] One\n- [x] Two\n\n## Notes\n- No"),
            (Markdown, "# Acceptance criteria\n- One ~~or none~~\n1. ~~No~~\n- Two\n# Notes\n- No"),
            (Markdown, "**AC:**\n1. One\n2) Two\n\nSee the design."),
            (Wiki, "h2. Acceptance Criteria\r\n# One\r\n# Two\r\nh2. Notes\r\n* No"),
            (Wiki, "h2. Acceptance Criteria\n# One\n# -Not now-\n## Two"),
            (Wiki, "## Acceptance criteria\n- One\n- Two\n## Notes\n- No"),
            (Wiki, "*Acceptance criteria*\nOne\nTwo\n*Notes*\nNo"),
        ] {
            assert_eq!(find_criteria(description, markup), ["One", "Two"], "{description}");
        }
        assert_eq!(
            find_criteria("AC:\nGiven a\nWhen b\nThen c\nGiven d", Markdown),
            ["Given a When b Then c", "Given d"]
        );
        assert!(find_criteria("- One\n- Two", Markdown).is_empty());
    }
}
