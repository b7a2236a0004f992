//! Shared utilities: errors, digests, file writes, child processes and text.

mod digest;
mod error;
pub mod fs;
pub mod markdown;
pub mod process;
pub mod redaction;
mod shared_cache;
pub mod text;
pub mod version;
pub mod vocabulary;

mod key;
mod progress;
mod threads;

pub use digest::Digest;
pub use error::{Error, ErrorKind, Result, did_you_mean, find_similar_name};
pub use key::check_key;
pub use progress::{ActionSummary, Progress};
pub use shared_cache::SharedCache;
pub use threads::{STACK_BYTES, create_thread_pool};
