//! The scenario model, its YAML, and its translation from and to test code.

pub mod generate;
pub mod literal;
mod model;
pub mod narration;
mod operation;
pub mod outcome;
pub mod page_events;
mod read;
pub mod repair;
pub mod statements;
pub mod wording;
mod write;

pub use model::{FORMAT_VERSION, Scenario, Step, read_recorded_origin};
pub use operation::{ArgumentKind, Dialog, Operation, Verb};
