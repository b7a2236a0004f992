//! The text of a narration: its segments, and what each asserts.

pub mod claim;
pub mod segment_kind;
pub mod words;

pub mod segment;
