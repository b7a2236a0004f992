//! The live page: commands to it, its content, and its network traffic.

pub mod guard;
mod load;
pub mod locate;
pub mod outline;
pub mod snapshot;
pub mod tab;
pub mod texts;
pub mod traffic;
