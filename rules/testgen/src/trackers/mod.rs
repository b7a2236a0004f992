//! Issues from Jira and Linear, and test cases for Zephyr Scale.

pub mod actions;
mod adf;
mod issue;
mod jira;
mod linear;
mod request;
pub mod zephyr;

pub use issue::{Issue, is_issue_key};
pub use jira::Jira;
pub use linear::Linear;
