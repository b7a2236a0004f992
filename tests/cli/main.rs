//! The real binary, against real Chromium, Playwright and git. One executable, so that it links once.

mod analyze;
mod authored;
mod capture;
mod defaults;
mod explore;
mod fault_injection;
mod formats;
mod fuzz;
mod goals;
mod graph;
mod heal;
mod heal_by_effect;
mod interruptions;
mod layout;
mod manual;
mod models;
mod narration;
mod outcomes;
mod package;
mod pipeline;
mod portability;
#[cfg(feature = "audio")]
mod recording;
mod replay;
mod scan;
mod scenarios;
mod setup;
mod suites;
mod support;
mod teams;
mod trackers;
#[cfg(feature = "audio")]
mod transcription;
mod triage;
mod worktree;
