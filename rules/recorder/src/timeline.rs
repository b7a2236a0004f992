//! The time of each action. Codegen writes no times, so they come from polling its output file.

use std::ops::Range;

use e2e_core::{Error, Result};
use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffOp};

use crate::statements::{self, Statement, StatementKind};

const FORMAT_VERSION: u32 = 1;
/// Codegen writes its file this long after a change.
const WRITE_DELAY: f64 = 0.28;
/// Codegen delays a click this much longer, to detect a double click.
const CLICK_DELAY: f64 = 0.5;

#[derive(Debug, Serialize, Deserialize)]
pub struct Timeline {
    version: u32,
    actions: Vec<TimedAction>,
}

/// In seconds from the start of the wav.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct TimedAction {
    action: String,
    start: f64,
    end: f64,
    #[serde(skip)]
    arguments: String,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { version: FORMAT_VERSION, actions: Vec::new() }
    }
}

impl Timeline {
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        e2e_core::version::read_json(text.as_bytes(), name, FORMAT_VERSION)?.map_err(|error| {
            Error::input(format!("{name} is not a list of action times: {error}"))
                .hint("Delete it, and the narration is aligned by order and matching words.")
        })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("plain data") + "\n"
    }

    pub fn action_count(&self) -> usize {
        self.actions.len()
    }

    /// Records the actions of `source` at time `now`. A partially written file is ignored.
    pub fn update_from_source(&mut self, source: &str, now: f64) {
        if !source.trim_end().ends_with("\n});") {
            return;
        }
        let statements = statements::parse(source);
        let time_before = |delay: f64| ((now - delay).max(0.0) * 1000.0).round() / 1000.0;
        let mut actions: Vec<TimedAction> = Vec::new();
        for (statement, matched) in statements.iter().zip(self.match_statements(&statements)) {
            let mut timed = matched.cloned().unwrap_or_else(|| {
                let is_delayed =
                    matches!(statement.kind, StatementKind::Click | StatementKind::Navigation);
                let start = time_before(WRITE_DELAY + if is_delayed { CLICK_DELAY } else { 0.0 });
                let start = start.max(actions.last().map_or(0.0, |previous| previous.start));
                TimedAction {
                    action: statement.identity(),
                    start,
                    end: start,
                    arguments: statement.arguments.clone(),
                }
            });
            if timed.arguments != statement.arguments {
                timed.arguments.clone_from(&statement.arguments);
                timed.end = time_before(WRITE_DELAY).max(timed.start);
            }
            actions.push(timed);
        }
        self.actions = actions;
    }

    /// The time of each statement. One that was added or rewritten by hand falls between its neighbours.
    /// `None` if these are the times of another recording.
    pub fn get_times(&self, statements: &[Statement]) -> Option<Vec<Range<f64>>> {
        let matched = self.match_statements(statements);
        if matched.iter().flatten().count() * 2 < statements.len() {
            return None;
        }
        let time = |index: usize| {
            matched[index].map(|timed| timed.start..timed.end).unwrap_or_else(|| {
                let before =
                    matched[..index].iter().flatten().last().map_or(0.0, |timed| timed.end);
                let after =
                    matched[index..].iter().flatten().next().map_or(before, |timed| timed.start);
                before.midpoint(after)..before.midpoint(after)
            })
        };
        Some((0..statements.len()).map(time).collect())
    }

    fn match_statements(&self, statements: &[Statement]) -> Vec<Option<&TimedAction>> {
        let old: Vec<String> = self.actions.iter().map(|timed| timed.action.clone()).collect();
        let new: Vec<String> = statements.iter().map(Statement::identity).collect();
        // In a run of equal actions, the new one is the last. A diff may choose another, so match the prefix first.
        let common_prefix_length = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
        let mut found: Vec<_> = (0..new.len())
            .map(|index| self.actions.get(index).filter(|_| index < common_prefix_length))
            .collect();
        for change in similar::capture_diff_slices(
            Algorithm::Myers,
            &old[common_prefix_length..],
            &new[common_prefix_length..],
        ) {
            if let DiffOp::Equal { old_index, new_index, len } = change {
                (common_prefix_length..common_prefix_length + len).for_each(|index| {
                    found[new_index + index] = self.actions.get(old_index + index)
                });
            }
        }
        found
    }
}
