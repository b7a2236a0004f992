//! The agents and their prompts. A project's copy of a prompt overrides the built-in one.

#![expect(clippy::disallowed_methods, reason = "a prompt is in the recipe")]

use std::path::Path;

use e2e_core::{Error, Result, did_you_mean, fs};
use serde::Deserialize;

macro_rules! embed {
    ($($file:literal),* $(,)?) => { &[$(($file, include_str!(concat!("../../../../agents/", $file)))),*] };
}

/// The file name and text of each built-in prompt, in the order of [`Agent::ALL`].
pub const PROMPTS: &[(&str, &str)] = embed![
    "0.init-agent.md",
    "1_1.transcript-agent.md",
    "1_2.scenario-agent.md",
    "2.playwright-generator-agent.md",
    "3.refactor-agent.md",
    "4.self-healing-agent.md",
    "5.qa-testcase-agent.md",
    "6_1.feature-analyzer-agent.md",
    "6_2.scenario-planner-agent.md",
    "7_1.goal-agent.md",
    "7_2.check-agent.md",
    "7_3.extract-agent.md",
    "8_1.analyst-agent.md",
    "8_2.qa-planner-agent.md",
    "8_3.qa-engineer-agent.md",
    "8_4.qa-reviewer-agent.md",
    "8_5.qa-reporter-agent.md",
];

const DEFAULT_MAX_TOKENS: u32 = 8000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Agent {
    Init,
    Transcript,
    Scenario,
    Generator,
    Refactor,
    SelfHealing,
    QaTestcase,
    FeatureAnalyzer,
    ScenarioPlanner,
    Goal,
    Check,
    Extract,
    Analyst,
    QaPlanner,
    QaEngineer,
    QaReviewer,
    QaReporter,
}

impl Agent {
    pub const ALL: [Agent; 17] = [
        Agent::Init,
        Agent::Transcript,
        Agent::Scenario,
        Agent::Generator,
        Agent::Refactor,
        Agent::SelfHealing,
        Agent::QaTestcase,
        Agent::FeatureAnalyzer,
        Agent::ScenarioPlanner,
        Agent::Goal,
        Agent::Check,
        Agent::Extract,
        Agent::Analyst,
        Agent::QaPlanner,
        Agent::QaEngineer,
        Agent::QaReviewer,
        Agent::QaReporter,
    ];

    /// Such as `scenario-agent`.
    pub fn name(self) -> &'static str {
        strip_name_affixes(PROMPTS[self as usize].0)
    }

    /// Accepts `name` with or without its number and `.md`.
    pub fn from_name(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|agent| agent.is_named(name)).ok_or_else(|| {
            Error::input(format!("there is no agent named `{name}`"))
                .hint(did_you_mean(name, Self::ALL.map(Self::name)))
        })
    }

    fn is_named(self, name: &str) -> bool {
        strip_name_affixes(&name.to_lowercase()) == self.name()
    }
}

fn strip_name_affixes(file: &str) -> &str {
    file.trim_start_matches(|character: char| !character.is_alphabetic()).trim_end_matches(".md")
}

#[derive(Debug, Clone, PartialEq)]
pub struct Prompt {
    pub body: String,
    pub model: Option<String>,
    pub max_tokens: u32,
    pub temperature: Option<f64>,
}

#[derive(Default, Deserialize)]
struct FrontMatter {
    model: Option<String>,
    max_tokens: Option<u32>,
    temperature: Option<f64>,
}

impl Prompt {
    /// The copy in `root/directory`, or else the built-in prompt.
    pub fn load_for_agent(root: &Path, directory: &str, agent: Agent) -> Result<Self> {
        let mut overrides = fs::list_entry_names(&root.join(directory));
        overrides.retain(|name| name.to_lowercase().ends_with(".md") && agent.is_named(name));
        overrides.retain(|name| !name.starts_with(['.', '#', '~']));
        overrides.sort();
        match &overrides[..] {
            [] => Self::parse(PROMPTS[agent as usize].1),
            [name] => {
                let path = format!("{directory}/{name}");
                let text = fs::read_text(root, &path)?.unwrap_or_default();
                Self::parse(&text).map_err(|error| error.with_location(path))
            }
            _ => Err(Error::input(format!(
                "{directory} contains several prompts for {}: {}",
                agent.name(),
                overrides.join(", ")
            ))
            .hint("Keep one of them.")),
        }
    }

    fn parse(text: &str) -> Result<Self> {
        let invalid = |reason: String| {
            Error::input(reason).hint("Fix the file, or delete it to use the built-in prompt.")
        };
        let is_fence = |line: &&str| line.trim_end() == "---";
        let lines: Vec<&str> = text.trim_start().lines().collect();
        let body_start = match lines.first().is_some_and(is_fence) {
            false => 0,
            true => {
                let end = lines[1..].iter().position(is_fence);
                end.ok_or_else(|| invalid("the front matter has no closing `---`".into()))? + 2
            }
        };
        let yaml = lines[..body_start.saturating_sub(1)].join("\n");
        let front_matter: FrontMatter = serde_yaml::from_str::<Option<_>>(&yaml)
            .map_err(|error| invalid(format!("the front matter is invalid: {error}")))?
            .unwrap_or_default();
        let body = lines[body_start..].join("\n").trim().to_owned();
        if body.is_empty() {
            return Err(invalid("the prompt is empty".into()));
        }
        Ok(Self {
            body,
            model: front_matter.model.filter(|model| !["", "default"].contains(&model.as_str())),
            max_tokens: front_matter.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
            temperature: front_matter.temperature,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load_prompt(files: &[(&str, &str)]) -> Result<Prompt> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::write(&root.path().join("agents").join(name), text).unwrap();
        }
        Prompt::load_for_agent(root.path(), "agents", Agent::Scenario)
    }

    #[test]
    fn each_built_in_prompt_names_its_agent_and_has_an_example() {
        for (agent, (_, text)) in Agent::ALL.into_iter().zip(PROMPTS) {
            assert!(text.contains(&format!("agent: {}", agent.name())));
            assert!(Prompt::parse(text).unwrap().body.contains("## Example"));
        }
    }

    #[test]
    fn override_applies_regardless_of_number_case_or_line_endings() {
        let clean = "---\nmodel: mine\nmax_tokens: 99\n---\nBe brief.\n---\nVery.\n";
        let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let expected = load_prompt(&[("scenario-agent.md", clean)]).unwrap();
        assert_eq!((expected.body.as_str(), expected.max_tokens), ("Be brief.\n---\nVery.", 99));
        assert_eq!(load_prompt(&[("07-Scenario-Agent.MD", &saved)]).unwrap(), expected);
        assert_eq!(load_prompt(&[("scenario-agent.md", "Plain.")]).unwrap().body, "Plain.");
        assert_eq!(
            load_prompt(&[("scenario-agent.md", "---\n---\nPlain.")]).unwrap().body,
            "Plain."
        );
    }

    #[test]
    fn invalid_or_duplicate_override_is_reported() {
        let message = |files| load_prompt(files).unwrap_err().message;
        assert!(message(&[("scenario-agent.md", "---\nmax_tokens: x\n---\nA")]).contains("line 2"));
        assert!(message(&[("scenario-agent.md", "---\nmodel: x\nA")]).contains("closing"));
        let duplicate_message =
            message(&[("scenario-agent.md", "A"), ("1_2.scenario-agent.md", "B")]);
        assert!(duplicate_message.contains("1_2.scenario-agent.md, scenario-agent.md"));
    }
}
