//! The scripts that a test runner loads. Their paths are stable, so Playwright transpiles them only once.

#![expect(clippy::disallowed_methods, reason = "installed tools are not inputs")]

use std::path::PathBuf;

use e2e_core::{Digest, Result, fs};
use e2e_project::Project;

pub const LIVE_REPORTER: &str = "entries/live-reporter.ts";
pub(crate) const CONFIG_REPORTER: &str = "entries/config-reporter.ts";
pub(crate) const SCHEDULE_REPORTER: &str = "entries/schedule-reporter.ts";
pub(crate) const CONFIG_EXTENDER: &str = "entries/runner-config.ts";

const FILES: [(&str, &str); 7] = [
    (SCHEDULE_REPORTER, include_str!("../../../npm/src/entries/schedule-reporter.ts")),
    (LIVE_REPORTER, include_str!("../../../npm/src/entries/live-reporter.ts")),
    (CONFIG_REPORTER, include_str!("../../../npm/src/entries/config-reporter.ts")),
    (CONFIG_EXTENDER, include_str!("../../../npm/src/entries/runner-config.ts")),
    ("entries/capture.ts", include_str!("../../../npm/src/entries/capture.ts")),
    (
        "driver/playwright-internals.ts",
        include_str!("../../../npm/src/driver/playwright-internals.ts"),
    ),
    // An ancestor's manifest would otherwise decide their module format.
    ("package.json", r#"{ "type": "commonjs" }"#),
];

/// Returns the scripts' directory, which is in the user's cache or, if that is read-only, in the project's.
pub fn install_scripts(project: &Project) -> Result<PathBuf> {
    let digest = Digest::hash_parts(FILES.map(|(_, source)| source));
    let install = |cache: PathBuf| {
        let directory = cache.join(format!("scripts/{digest}"));
        for (name, source) in FILES {
            let path = directory.join(name);
            if fs::read(&path)?.is_none_or(|existing| existing != source.as_bytes()) {
                fs::write(&path, source)?;
            }
        }
        Ok(directory)
    };
    install(project.get_user_cache_directory()).or_else(|_| install(project.get_cache_directory()))
}
