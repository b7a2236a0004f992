//! The specs' support files: their fixtures, and a Playwright config.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use e2e_core::{Digest, Result, fs};
use e2e_engine::{Action, ActionResult, Job};
use e2e_javascript::quote_string;
use e2e_playwright::driver::bundle_entry;
use e2e_project::Project;
use e2e_scenario::generate::indent_code;
use serde_json::json;

use crate::safety;
use crate::site::{AppErrorKind, Banner, PASSWORD, Site, USERNAME};

const FIXTURES: &str = include_str!("../../../../npm/src/entries/explore-fixtures.ts");
/// The first line of a config that `explore` wrote.
const CONFIG_HEADER: &str = "// Written by `e2e-ai explore`.";

const INHERITED_OPTIONS: &str = "const { httpCredentials, launchOptions = {}, ignoreHTTPSErrors = false, extraHTTPHeaders } = \
    { ...projectConfig.use, ...projectConfig.projects?.[0]?.use };\n";

/// The project's Playwright config, if `explore` did not write it.
#[expect(
    clippy::disallowed_methods,
    reason = "an edit of that config must not regenerate this one"
)]
pub fn find_user_playwright_config(project: &Project) -> Option<String> {
    e2e_project::conventions::playwright_config(project).filter(|path| {
        !project.read_text(path).ok().flatten().is_some_and(|text| text.contains(CONFIG_HEADER))
    })
}

/// `path` relative to the directory of the job's output.
fn get_relative_to_output(job: &Job, path: &str) -> String {
    let output = job.root.join(job.get_output_path("out").unwrap_or_default());
    fs::get_relative_path(
        output.parent().unwrap_or(Path::new("")),
        &fs::normalize_path(&job.root.join(path)),
    )
}

/// One line for each category.
fn render_vocabulary() -> String {
    let categories = safety::export_vocabulary().into_iter();
    let lines: String = categories.map(|(name, terms)| format!("  {name}: {terms},\n")).collect();
    format!("const vocabulary: Vocabulary = {{\n{lines}}};\n")
}

pub fn compute_filter_digest() -> String {
    format!("{:.12}", Digest::hash_parts([bundle_entry(FIXTURES), render_vocabulary()]).to_string())
}

pub struct Fixtures;

impl Action for Fixtures {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let site = Site::from_job(job)?;
        let known = site.app_errors.iter().filter(|app_error| {
            matches!(app_error.kind, AppErrorKind::PageError | AppErrorKind::FailedRequest)
        });
        let site_config = json!({
            "origins": site.origins,
            "readRequests": site.read_requests,
            "startAddress": site.get_start_address(),
            "storageState": site.storage_state.as_ref().map(|path| get_relative_to_output(job, path)),
            "usesHttpAuthentication": site.uses_http_authentication,
            "knownFaults": BTreeSet::from_iter(known.map(|app_error| &app_error.detail)),
        });
        let sign_in = match site.sign_in.is_empty() {
            true => "null as Routine | null".into(),
            false => {
                let steps: String =
                    site.sign_in.iter().map(|statement| indent_code(statement, 2)).collect();
                format!(
                    "async (page: Page) => {{\n  const {{ {USERNAME} = '', {PASSWORD} = '' }} = process.env;\n{steps}}}"
                )
            }
        };
        let banners: String = (site.banners.iter())
            .map(|Banner { trigger, button }| {
                format!(
                    "  await page.addLocatorHandler(page.{trigger}, () => page.{button}.click());\n"
                )
            })
            .collect();
        let substitute_declaration = |line: &str| match line.strip_prefix("declare const ") {
            Some(rest) if rest.starts_with("site") => {
                format!("const site: Site = {site_config:#};\n")
            }
            Some(rest) if rest.starts_with("dismissBanners") => {
                format!("const dismissBanners: Routine = async (page) => {{\n{banners}}};\n")
            }
            Some(rest) if rest.starts_with("vocabulary") => render_vocabulary(),
            Some(_) => format!("const signIn: Routine | null = {sign_in};\n"),
            None if line.contains("oxlint") => String::new(),
            None => line.to_owned(),
        };
        let source: String =
            bundle_entry(FIXTURES).split_inclusive('\n').map(substitute_declaration).collect();
        Ok(ActionResult::from_bytes(source.trim_end().to_owned() + "\n"))
    }
}

pub struct Config {
    pub project: Arc<Project>,
}

impl Action for Config {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let paths = &self.project.config.explore.paths;
        let format_path =
            |name: &str| quote_string(&get_relative_to_output(job, &paths.resolve_path(name)));
        let report = |name: &str| format_path(&format!("{}/{name}", paths.reports));
        // An import keeps the project's credentials out of this file.
        let user_config = find_user_playwright_config(&self.project)
            .filter(|path| job.get_output_path("out") != Some(path));
        let [import, inherited, inherited_options] =
            user_config.map_or_else(Default::default, |path| {
                let path = get_relative_to_output(job, &path);
                let specifier = if path.starts_with("../") { path } else { format!("./{path}") };
                [
                    format!("import projectConfig from {};\n", quote_string(&specifier)),
                    INHERITED_OPTIONS.to_owned(),
                    "httpCredentials, launchOptions, ignoreHTTPSErrors, extraHTTPHeaders, "
                        .to_owned(),
                ]
            });
        Ok(ActionResult::from_bytes(format!(
            "{CONFIG_HEADER} Edits are kept.
import {{ defineConfig, devices }} from '@playwright/test';
{import}
{inherited}const BROWSERS = {{ chromium: 'Desktop Chrome', firefox: 'Desktop Firefox', webkit: 'Desktop Safari' }};
// BROWSERS=chromium,firefox,webkit runs in all three.
const chosen = (process.env.BROWSERS ?? 'chromium').split(',');

export default defineConfig({{
  testDir: {},
  outputDir: {},
  // Tests that write would meet each other's records.
  workers: 1,
  timeout: 90_000,
  reporter: [
    ['list'],
    ['json', {{ outputFile: {} }}],
    ['junit', {{ outputFile: {} }}],
    ['html', {{ outputFolder: {}, open: 'never' }}],
  ],
  use: {{ {inherited_options}actionTimeout: 15_000, trace: 'retain-on-failure', screenshot: 'only-on-failure' }},
  projects: Object.entries(BROWSERS)
    .filter(([name]) => chosen.includes(name))
    .map(([name, device]) => ({{ name, use: devices[device] }})),
}});
",
            format_path(&paths.test_scripts),
            report("test-results/artifacts"),
            report("test-results/results.json"),
            report("test-results/results.xml"),
            report("playwright-report"),
        )))
    }
}
