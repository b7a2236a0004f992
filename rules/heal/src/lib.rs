//! Repairing a test's broken locators, waits and steps, with proof.
//!
//! A run under a hook chooses the repairs (`probe`), guided by the baseline trace. `verdict` checks each choice by its
//! effect, and `attempts` backtracks from one that fails. A run of the patched sources then proves them (`proof`),
//! and only then is a file written. In every run, `guard` keeps a substitute element from sending what the baseline run did not.

mod action;
mod attempts;
mod case;
mod guard;
mod log;
mod navigation;
mod probe;
mod proof;
mod proof_run;
mod proposals;
mod repair_history;
mod replay;
mod scenario;
mod shared;
mod source;
mod suggestion;
mod verdict;
mod verifier;

pub use action::Heal;
pub use repair_history::RepairHistory;
pub use shared::share_fingerprints;

pub fn create_actions(heal: Heal) -> e2e_engine::NamedActions {
    vec![("heal", std::sync::Arc::new(heal))]
}
