//! What triage concludes about one failure.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Category {
    /// The server failed, timed out or violated its contract.
    Backend,
    /// The app threw, or gave a wrong value.
    RealBug,
    Infra,
    /// The app requires different steps than the test performs.
    FlowChange,
    /// A UI change broke a locator of a correct test.
    Frontend,
    TestAuthoring,
    Snapshot,
    Flaky,
    Unknown,
}

impl Category {
    pub fn name(self) -> &'static str {
        match self {
            Category::Backend => "backend",
            Category::RealBug => "real-bug",
            Category::Infra => "infra",
            Category::FlowChange => "flow-change",
            Category::Frontend => "frontend",
            Category::TestAuthoring => "test-authoring",
            Category::Snapshot => "snapshot",
            Category::Flaky => "flaky",
            Category::Unknown => "unknown",
        }
    }
}

impl std::str::FromStr for Category {
    type Err = serde_json::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(name.to_lowercase().into())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub category: Category,
    /// From 0 to 1. It ranks how direct the evidence is, and is not a measured probability.
    pub confidence: f64,
    /// One line. Failures with the same category and cause are one finding.
    pub cause: String,
    /// The cause first, then what supports it, then what was ruled out.
    pub evidence: Vec<String>,
    pub suggested_fix: String,
}

impl Diagnosis {
    pub(crate) fn new(category: Category, confidence: f64, cause: impl Into<String>) -> Self {
        let fix = match category {
            Category::Backend => "Fix the server, and do not change the test.",
            Category::RealBug => "Fix the app. Change the test only if this behaviour is intended.",
            Category::Infra => "Fix the environment, then run `e2e-ai test --last-failed`.",
            Category::FlowChange => {
                "If the new step is intended, add it to the test or record the flow again."
            }
            Category::Frontend => "Update the locator, by hand or with `e2e-ai heal`.",
            Category::TestAuthoring => "Correct the test.",
            Category::Snapshot => {
                "Review the diff. If it is intended, update the snapshot with the test runner."
            }
            Category::Flaky => {
                "Wait for the state that the step needs, then check with `e2e-ai test --last-failed --repeat-each`."
            }
            Category::Unknown => {
                "Read the error and the trace. A passing run of this test gives triage a baseline to compare with."
            }
        };
        let cause = cause.into();
        Self {
            category,
            confidence,
            evidence: vec![cause.clone()],
            cause,
            suggested_fix: fix.into(),
        }
    }

    pub(crate) fn with_evidence(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub(crate) fn with_fix(mut self, fix: impl Into<String>) -> Self {
        self.suggested_fix = fix.into();
        self
    }

    /// Masks secrets in every text.
    pub(crate) fn mask_secrets(&mut self, mask: impl Fn(&str) -> String) {
        let texts =
            [&mut self.cause, &mut self.suggested_fix].into_iter().chain(&mut self.evidence);
        texts.for_each(|text| *text = mask(text));
    }
}

/// Text from a page, on one line and short enough to quote.
pub(crate) fn format_excerpt(text: &str) -> String {
    const MAX_CHARS: usize = 160;
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(MAX_CHARS) {
        // A truncated word could be part of a secret, which the redactor would not match.
        Some((end, _)) => {
            format!("{}…", line[..end].rsplit_once(' ').map_or("", |(start, _)| start))
        }
        None => line,
    }
}
