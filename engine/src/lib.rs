//! A content-hashed build engine for files that users also edit.
//!
//! [`Spec`] defines the rules, a [`Request`] selects and cuts them, and [`Engine::build`] runs stale
//! nodes through the [`Action`]s that the host registered. The engine is independent of what the
//! actions do.

mod aliases;
mod command;
mod coordinator;
mod describe;
mod detached;
mod directory_cache;
mod editable;
mod engine;
mod files;
mod git_index;
mod graph;
mod job;
mod listing;
mod lock;
mod manifest;
mod packed;
mod pattern;
mod plan;
mod proposals;
mod publish;
mod receipt;
mod report;
mod rounds;
mod scope;
mod session;
mod snapshot;
mod spec;
mod staleness;
mod store;
mod walk;

pub use editable::EditableFile;
pub use engine::Engine;
pub use job::{
    Action, ActionResult, Content, Event, FileRewrite, Job, NamedActions, PostPublishHook,
    read_temp_file,
};
pub use packed::{Item, PackedResults, encode_item_list};
pub use plan::{Request, Target};
pub use proposals::{ProposalDecision, ProposedEdit};
pub use report::{InputReport, NodeReport, Report, State};
pub use snapshot::Snapshot;
pub use spec::{Kind, Rule, Spec};
pub use store::{CacheEntry, CacheSize};
