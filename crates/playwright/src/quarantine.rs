//! The committed list of tests whose failures do not fail a run until a date.

#![expect(
    clippy::disallowed_methods,
    reason = "only commands read it, and actions get it as a value"
)]

use e2e_core::{Error, Result, fs};
use e2e_project::Project;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::report::{Outcome, TestResult};

pub const FILE: &str = ".e2e-ai/quarantine.json";
const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quarantine {
    #[serde(default)]
    version: u32,
    pub tests: Vec<QuarantineEntry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QuarantineEntry {
    pub file: String,
    pub title: String,
    /// `None` means every project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    pub reason: String,
    /// The last day on which it applies, in UTC.
    pub expires: Date,
}

impl QuarantineEntry {
    pub fn is_expired(&self) -> bool {
        self.expires < jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date()
    }

    pub fn matches_test(&self, test: &TestResult) -> bool {
        (&self.file, &self.title) == (&test.file, &test.title)
            && self.project.as_ref().is_none_or(|project| *project == test.project)
    }

    /// As in `until 2027-03-01: the coupon service is slow`.
    pub fn describe_terms(&self) -> String {
        let state = if self.is_expired() { "expired after" } else { "until" };
        format!("{state} {}: {}", self.expires, self.reason)
    }
}

impl Quarantine {
    pub fn load_file(project: &Project) -> Result<Self> {
        let text = project.read_text(FILE)?.unwrap_or_default();
        if text.trim().is_empty() { Ok(Self::default()) } else { Self::parse(&text) }
    }

    fn parse(text: &str) -> Result<Self> {
        let create_error = |cause: String| {
            Error::input(format!("{FILE} is invalid: {cause}")).hint(
                "Each of its `tests` needs `file`, `title`, `reason` and `expires`, as YYYY-MM-DD.",
            )
        };
        let mut quarantine: Self = e2e_core::version::read_json(text.as_bytes(), FILE, VERSION)?
            .map_err(|error| create_error(error.to_string()))?;
        for entry in &mut quarantine.tests {
            if entry.reason.trim().is_empty() {
                return Err(create_error(format!("“{}” has no reason", entry.title)));
            }
            entry.file = entry.file.replace('\\', "/").trim_start_matches("./").to_owned();
        }
        Ok(quarantine)
    }

    /// Adds `entry`, in place of any for the same test and project, and writes the file.
    pub fn add_entry(mut self, project: &Project, entry: QuarantineEntry) -> Result<()> {
        let get_key =
            |it: &QuarantineEntry| (it.file.clone(), it.title.clone(), it.project.clone());
        self.tests.retain(|other| get_key(other) != get_key(&entry));
        self.tests.push(entry);
        self.tests.sort_by_cached_key(get_key);
        let json = serde_json::json!(Self { version: VERSION, ..self });
        fs::write_durably(&project.root.join(FILE), format!("{json:#}\n"))
    }

    pub fn find_active_entry(&self, test: &TestResult) -> Option<&QuarantineEntry> {
        self.tests.iter().find(|entry| entry.matches_test(test) && !entry.is_expired())
    }

    /// Marks the quarantined tests that were executed. One that the run did not reach still fails it.
    pub fn mark_tests(&self, tests: &mut [TestResult]) {
        for test in
            tests.iter_mut().filter(|it| !matches!(it.outcome, Outcome::Skipped | Outcome::NotRun))
        {
            test.quarantine = self.find_active_entry(test).map(QuarantineEntry::describe_terms);
        }
    }

    /// Why the run fails whatever its tests do. `None` if no entry has expired.
    pub fn describe_expired_entries(&self) -> Option<String> {
        let expired = self.tests.iter().filter(|entry| entry.is_expired()).map(|entry| {
            format!(
                "the quarantine of {} › {} expired after {}",
                entry.file, entry.title, entry.expires
            )
        });
        Some(Vec::from_iter(expired).join("; ")).filter(|text| !text.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_entry(fields: &str) -> Result<Quarantine> {
        Quarantine::parse(&format!(
            r#"{{ "tests": [{{ "file": ".\\a.spec.ts", "title": "pays", {fields} }}] }}"#
        ))
    }

    #[test]
    fn an_entry_needs_a_reason_and_a_valid_date() {
        for (fields, expected) in [
            (r#""expires": "2999-01-01""#, "missing field `reason`"),
            (r#""reason": " ", "expires": "2999-01-01""#, "has no reason"),
            (r#""reason": "slow""#, "missing field `expires`"),
            (r#""reason": "slow", "expires": "2999-02-30""#, "line 1"),
            (
                r#""reason": "slow", "expires": "2999-01-01", "projects": []"#,
                "unknown field `projects`",
            ),
        ] {
            let message = parse_entry(fields).unwrap_err().message;
            assert!(message.starts_with(FILE) && message.contains(expected), "{message}");
        }
    }

    #[test]
    fn only_an_executed_test_with_an_active_entry_is_marked() {
        for (fields, outcome, is_marked) in [
            (r#""expires": "2999-01-01""#, Outcome::Failed, true),
            (r#""expires": "2999-01-01", "project": "webkit""#, Outcome::Passed, true),
            (r#""expires": "2999-01-01", "project": "firefox""#, Outcome::Failed, false),
            (r#""expires": "2999-01-01""#, Outcome::NotRun, false),
            (r#""expires": "2020-01-01""#, Outcome::Failed, false),
        ] {
            let [file, title, project] = ["a.spec.ts", "pays", "webkit"].map(String::from);
            let mut tests = [TestResult { file, title, project, outcome, ..TestResult::default() }];
            parse_entry(&format!(r#""reason": "slow", {fields}"#)).unwrap().mark_tests(&mut tests);
            assert_eq!(tests[0].quarantine.is_some(), is_marked, "{fields}");
        }
    }
}
