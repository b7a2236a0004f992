//! What a model adds to each built-in step, and the code that verifies it.
//!
//! Each action here builds the built-in draft, requests small improvements, and applies those that
//! pass validation. With no provider, it runs only the built-in action.

mod code;
mod generator;
mod plan;
mod qa;
mod refactor;
mod scenario;
mod transcript;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use e2e_project::Project;

use self::code::helpers::Helpers;
pub use self::generator::GenerateTest;
pub use self::plan::count_model_calls;
pub use self::qa::WriteQa;
pub use self::refactor::RefineTest;
pub use self::scenario::ComposeScenario;
use crate::unique_trial::UntriedScenario;

/// What the `scenario`, `generate` and `refine` actions of one build share.
#[derive(Clone, Default)]
pub struct SharedState {
    helpers: Arc<OnceLock<Helpers>>,
    /// By key.
    untried_scenarios: Arc<Mutex<BTreeMap<String, UntriedScenario>>>,
    pub skips_tests: Arc<AtomicBool>,
}

impl SharedState {
    fn get_helpers(&self, project: &Project) -> &Helpers {
        self.helpers.get_or_init(|| Helpers::from_project(project))
    }
}
