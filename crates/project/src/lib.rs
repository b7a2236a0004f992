//! A project's root, configuration, secrets and conventions.

mod child_env;
pub mod config;
pub mod context;
pub mod conventions;
mod env;
pub mod git;
pub mod hosts;
pub mod ignores;
pub mod init;
mod key;
mod merging;
pub mod node;
pub mod playwright_config;
mod project;
mod redactor;
pub mod secrets;
mod store;

pub use config::Config;
pub use env::{Env, is_ci};
pub use key::is_issue_key;
pub use project::{GRAPH_FILE, Overrides, Project, STATE_DIRECTORY};
pub use store::Store;
