//! Goal steps: the backend of the `agent` fixture, which only captures the page and performs actions.
//!
//! `act` implements the policy. It tries a goal's replay (`replays`), with heal's matcher and proof for changes,
//! then its literal instructions (`literal`), and only then a model (`solve`). `assertions` checks and reads a page.

mod act;
mod action_sequence;
mod assertions;
mod literal;
mod page;
mod replays;
mod schema_validation;
mod session;
mod solve;
mod values;
mod wire;

pub use session::serve_worker;
