//! Threads with enough stack for recursive parsers.

use crate::{Error, Result};

/// Stack size for threads that run actions. It suffices for the deepest page or scenario that is accepted.
/// The JavaScript parser grows its own stack for each source.
pub const STACK_BYTES: usize = if cfg!(debug_assertions) { 16 << 20 } else { 8 << 20 };

/// Creates a pool with [`STACK_BYTES`] stacks. `count` defaults to one thread per core.
pub fn create_thread_pool(count: Option<usize>) -> Result<rayon::ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES);
    let pool = pool.num_threads(count.unwrap_or_default()).build();
    pool.map_err(|error| Error::environment(format!("cannot start threads: {error}")))
}
