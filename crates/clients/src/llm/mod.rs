//! Prompts, providers, and verified, cached answers.
//!
//! [`Models::query_model`] is the only entry point to a model. It takes the function that verifies the answer, so
//! no caller can use an unverified one. This crate is independent of tests and scenarios.

mod answer_cache;
mod prompt;
mod query;
mod schema;
mod selection;
mod wire;

pub use e2e_core::redaction::{MASK, contains_credential, mask_credentials, mask_json};
pub use prompt::{Agent, PROMPTS, Prompt};
pub use query::{Answer, Models, Usage, ValidationError};
pub use selection::{Provider, Service};
pub use wire::is_out_of_credit;
