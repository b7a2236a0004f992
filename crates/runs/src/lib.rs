//! Stored test runs, their baseline traces, what each test reached, and the diagnosis of failures.

pub mod background;
mod flakes;
mod history;
mod record;
mod reusable_runs;
mod run;
pub mod test_coverage;
pub mod triage;

pub mod coverage;
mod selection;

pub use flakes::Flake;
pub use history::History;
pub use record::{LAST_RUN, Phase, Record, RecordedTest, Status, WorktreeCheckout};
pub use reusable_runs::ReusableRuns;
pub use run::Run;
pub use selection::{AffectedSelection, collect_imports};
