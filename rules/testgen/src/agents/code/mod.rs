//! Checks on code that a model wrote.

pub mod allowlist;
pub mod equivalence;
pub mod expand;
pub mod helpers;
pub mod source;
