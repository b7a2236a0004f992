//! `explore`.

use e2e_core::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Strings, flatten_strings};
use crate::mcp::call::{Call, CommandLine, Reply, check_project_paths};

/// Crawls a running site, writes a test plan and Playwright tests for it, runs them and reviews them. It takes minutes.
/// Use it only on a site that the user has named.
#[derive(Deserialize, JsonSchema, Default)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Explore {
    /// The site's URL. None means the config's, or the last one explored.
    url: Option<String>,
    /// Also submit forms, which changes the site's data. Ask the user first.
    allow_writes: bool,
    /// Run only the tests that match, such as @smoke.
    grep: Option<String>,
    /// Stages to skip: analyst, qa-planner, qa-engineer, qa-reviewer or qa-reporter.
    skip: Option<Strings>,
    /// Resume the last run without crawling again.
    resume: bool,
    /// A file with the user's own requirements.
    requirements: Option<String>,
    /// A Playwright storage state file with a signed-in session.
    storage_state: Option<String>,
    /// Stop after this many pages.
    max_pages: Option<u32>,
}

pub fn explore_site(call: &Call, explore: Explore) -> Result<Reply> {
    let line = CommandLine::new("explore")
        .with_flag("allow-writes", explore.allow_writes)
        .with_flag("resume", explore.resume)
        .with_option("grep", explore.grep)
        .with_option("skip", flatten_strings(explore.skip))
        .with_option("max-pages", explore.max_pages)
        .with_option("requirements", check_project_paths(explore.requirements)?)
        .with_option("storage-state", check_project_paths(explore.storage_state)?);
    let mut reply =
        super::building::prioritize_nodes(call.run_in_child(line.with_operands(explore.url))?);
    // The documents describe each page. Here those details would cause the results to be truncated.
    let pages = reply.document.pointer_mut("/site/pages").and_then(Value::as_array_mut);
    pages.into_iter().flatten().for_each(|page| *page = page["route"].take());
    let has_results = reply.document["stages"].is_array();
    Ok(reply.into_verdict(has_results))
}
