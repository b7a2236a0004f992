//! Clients of external services: HTTP with one retry policy, and language models.

pub mod agents;
pub mod http;
pub mod llm;
pub mod prose;
