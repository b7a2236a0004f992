//! The settings that a run passes to the `agent` fixture, and the annotations that the fixture returns.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::LazyLock;

use e2e_project::Project;
use e2e_project::config::{CacheMode, Goals, Llm};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Purpose;
use crate::report::TestResult;

pub const ANNOTATION: &str = "goal";
pub const STALE: &str = "REPLAY_STALE";
pub const STALE_HINT: &str =
    "Run the test without --strict-cache, then review and commit .e2e-ai/replays.";
const SETTINGS_VARIABLE: &str = "E2E_AI_RUN_SETTINGS";

/// The command's resolved settings, flags included, so that the fixture's process uses the same ones.
#[derive(Serialize, Deserialize)]
pub struct RunSettings {
    pub root: PathBuf,
    pub llm: Llm,
    pub goals: Goals,
}

impl RunSettings {
    /// `None` under plain Playwright.
    pub fn from_environment() -> Option<Self> {
        serde_json::from_str(&std::env::var(SETTINGS_VARIABLE).ok()?).ok()
    }
}

pub(crate) fn build_environment(
    project: &Project,
    purpose: Purpose,
) -> Vec<(&'static str, OsString)> {
    let mut goals = project.config.goals.clone();
    if purpose != Purpose::Evidence && goals.cache_mode() == CacheMode::ReadWrite {
        goals.cache = Some(CacheMode::ReadOnly);
    }
    let settings =
        RunSettings { root: project.root.clone(), llm: project.config.llm.clone(), goals };
    let program = std::env::current_exe().map(|path| ("E2E_AI_BINARY", path.into()));
    program.into_iter().chain([(SETTINGS_VARIABLE, json!(settings).to_string().into())]).collect()
}

pub fn is_stale(test: &TestResult) -> bool {
    test.goals.iter().any(|annotation| annotation.outcome == GoalOutcome::Stale)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GoalOutcome {
    Replayed,
    /// The matcher found the changed element, and the repair was verified.
    Repaired,
    /// The replay failed partway, and the model completed the goal.
    #[serde(rename = "handed-off")]
    ModelFallback,
    /// No replay was usable.
    Missed,
    /// Missed under `--strict-cache`.
    Stale,
    /// An assertion or an extraction, which has no replay.
    #[serde(rename = "judged")]
    Evaluated,
}

/// One step of the fixture.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GoalAnnotation {
    pub goal: String,
    pub outcome: GoalOutcome,
    /// Why it was not simply replayed, such as `target-not-found`.
    pub reason: Option<String>,
    pub model_calls: u32,
    pub detail: String,
}

impl GoalAnnotation {
    /// Reads what `Display` writes.
    pub fn parse(description: &str) -> Option<Self> {
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            let pattern =
                r"^([a-z-]+)(?: \(([a-z-]+)\))?(?:, (\d+) model calls?)?: (.*)\n?((?s).*)$";
            Regex::new(pattern).expect("the pattern is valid")
        });
        let parts = PATTERN.captures(description)?;
        Some(Self {
            outcome: serde_json::from_value(parts[1].into()).ok()?,
            reason: parts.get(2).map(|reason| reason.as_str().to_owned()),
            model_calls: parts.get(3).map_or(Ok(0), |count| count.as_str().parse()).ok()?,
            goal: parts[4].to_owned(),
            detail: parts[5].to_owned(),
        })
    }

    /// The warning to report, even if the test passed.
    pub fn warning(&self) -> Option<String> {
        (!self.detail.is_empty()).then(|| self.to_string())
    }
}

impl fmt::Display for GoalAnnotation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(json!(self.outcome).as_str().unwrap_or_default())?;
        self.reason.iter().try_for_each(|reason| write!(out, " ({reason})"))?;
        match self.model_calls {
            0 => {}
            1 => out.write_str(", 1 model call")?,
            count => write!(out, ", {count} model calls")?,
        }
        write!(out, ": {}", self.goal.replace('\n', " "))?;
        if self.detail.is_empty() { Ok(()) } else { write!(out, "\n{}", self.detail) }
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GoalCounts {
    pub replayed: usize,
    pub repaired: usize,

    #[serde(rename = "handedOff")]
    pub model_fallback: usize,
    pub missed: usize,
    pub model_calls: u32,
}

impl GoalCounts {
    pub fn from_tests<'t>(tests: impl IntoIterator<Item = &'t TestResult>) -> Self {
        let mut counts = Self::default();
        for annotation in tests.into_iter().flat_map(|test| &test.goals) {
            counts.model_calls += annotation.model_calls;
            match annotation.outcome {
                GoalOutcome::Replayed => counts.replayed += 1,
                GoalOutcome::Repaired => counts.repaired += 1,
                GoalOutcome::ModelFallback => counts.model_fallback += 1,
                GoalOutcome::Missed | GoalOutcome::Stale => counts.missed += 1,
                GoalOutcome::Evaluated => {}
            }
        }
        counts
    }

    /// `None` when no goal ran.
    pub fn format_summary(&self) -> Option<String> {
        let Self { replayed, repaired, model_fallback, missed, .. } = self;
        (replayed + repaired + model_fallback + missed > 0).then(|| {
            format!(
                "goals: {replayed} replayed, {repaired} repaired, {model_fallback} handed off, {missed} missed"
            )
        })
    }
}
