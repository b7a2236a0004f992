//! What default settings guarantee: no false pass, no lost edit, no leaked password and no unintended write.

mod assertions;
mod dialogs;
mod engine;
mod explore_writes;
mod passwords;
mod runner;
mod substitute_writes;
