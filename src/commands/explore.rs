//! `explore`: from a running site to a reviewed, passing suite.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use clap::Args;
use dialoguer::theme::ColorfulTheme;
use dialoguer::{Confirm, Input};
use e2e_ai::Options;
use e2e_ai::exploring::{self, Exploration, ExploreRequest};
use e2e_core::{Error, Result};
use e2e_engine::{Report, State};
use e2e_explore::site::Site;
use e2e_runs::triage::render::format_count;
use serde_json::json;

use crate::cli::Global;
use crate::output::{Output, sanitize_text};
use crate::table;

const MAX_DISPLAYED_APP_ERRORS: usize = 10;

#[derive(Debug, Args)]
pub struct ExploreArgs {
    /// The site's URL [default: explore.url, or the last one explored]
    url: Option<String>,
    /// Also fill in and submit forms, and test create, edit and validation flows. This changes the site's data
    #[arg(long)]
    allow_writes: bool,
    /// Run only the tests that match, such as @smoke
    #[arg(long, value_name = "PATTERN")]
    grep: Option<String>,
    /// Skip these stages: analyst, qa-planner, qa-engineer, qa-reviewer and qa-reporter
    #[arg(long, value_name = "STAGES", value_delimiter = ',')]
    skip: Vec<String>,
    /// Resume the last run without crawling again
    #[arg(long)]
    resume: bool,
    /// A requirements file to merge with the discovered requirements
    #[arg(long, value_name = "FILE")]
    requirements: Option<String>,
    /// A Playwright storage state file with a signed-in session
    #[arg(long, value_name = "FILE")]
    storage_state: Option<String>,
    /// Stop after this many pages [default: 100]
    #[arg(long, value_name = "N")]
    max_pages: Option<std::num::NonZeroUsize>,
    /// Work in this directory instead of the project's root
    #[arg(long, value_name = "DIR")]
    dir: Option<String>,
    /// Replace the project's Playwright config, keeping a backup
    #[arg(long)]
    force: bool,
    /// Open the documents when they are done
    #[arg(long)]
    open: bool,
    /// Overrides of explore.paths, for the npm package
    #[arg(long, value_name = "JSON", hide = true, value_parser = |text: &str| serde_json::from_str::<serde_json::Value>(text))]
    paths: Option<serde_json::Value>,
}

pub fn run(global: &Global, args: ExploreArgs) -> Result<Output> {
    let mut request = ExploreRequest {
        url: args.url,
        grep: args.grep,
        dir: args.dir,
        skip: args.skip,
        resume: args.resume,
        force: args.force,
        allow_writes: args.allow_writes,
        requirements: args.requirements,
        storage_state: args.storage_state,
        max_pages: args.max_pages.map(usize::from),
        paths: args.paths,
    };
    let mut project = request.apply_to_project(global.open_project()?)?;
    if !global.json && std::io::stdin().is_terminal() && std::io::stderr().is_terminal() {
        prompt_for_settings(&mut request, &project).map_err(|_| Error::interrupted())?;
        project = request.apply_to_project(global.open_project()?)?;
    }
    let should_open = args.open || project.config.explore.open;
    let mut exploration = exploring::explore_site(project, request.resume, |project| {
        global.create_workspace(project, Options::default())
    })?;
    if should_open && !open_documents(&exploration.documents) {
        exploration.warnings.push("No program was found to open the documents with.".into());
    }
    let mut output = table::create_output(
        &omit_per_page_nodes(&exploration.report, global.verbose),
        exploration.report.find_error_kind(false),
        global.view(),
    );
    output.warnings.extend(exploration.warnings.iter().cloned());
    output.text += &sanitize_text(
        &exploration
            .site
            .as_ref()
            .map(|site| format_overview(site, &exploration))
            .unwrap_or_default(),
    );
    output.json = json!(exploration);
    Ok(output)
}

fn prompt_for_settings(
    request: &mut ExploreRequest,
    project: &e2e_project::Project,
) -> dialoguer::Result<()> {
    let (theme, settings) = (ColorfulTheme::default(), &project.config.explore);
    if settings.url.is_none() {
        let is_url = |input: &String| {
            e2e_explore::parse_start_url(input).map(drop).map_err(|error| error.message)
        };
        request.url = Some(
            Input::with_theme(&theme)
                .with_prompt("Where does the site run?")
                .validate_with(is_url)
                .interact_text()?,
        );
        if settings.requirements.is_none() {
            let prompt = Input::<String>::with_theme(&theme)
                .with_prompt("A file with your own requirements (empty: none)");
            request.requirements = Some(prompt.allow_empty(true).interact_text()?)
                .filter(|path| !path.trim().is_empty());
        }
    }
    // A user who declined before has a config in the explore directory.
    let has_declined =
        project.root.join(settings.paths.resolve_path("playwright.config.ts")).exists();
    if let Some(path) = e2e_explore::stages::find_user_playwright_config(project)
        .filter(|_| !settings.force && !has_declined)
    {
        let prompt = format!("Replace {path} with a config for the new tests? They run either way");
        request.force =
            Confirm::with_theme(&theme).with_prompt(prompt).default(false).interact()?;
    }
    Ok(())
}

/// A site has hundreds of files, which are counted rather than listed.
fn omit_per_page_nodes(report: &Report, is_verbose: bool) -> Report {
    let mut report = report.clone();
    let needs_attention = |state| matches!(state, State::Failed | State::Proposed);
    report.nodes.retain(|node| is_verbose || needs_attention(node.state) || node.key.is_none());
    report
}

fn format_overview(site: &Site, exploration: &Exploration) -> String {
    let mut text = format!(
        "\n{} with {}.",
        format_count(site.pages.len(), "page"),
        format_count(site.test_count(), "test")
    );
    let specs = || exploration.report.nodes.iter().filter(|node| node.rule == "qa-engineer");
    if let Some((directory, _)) = specs().find_map(|node| node.outputs.first()?.rsplit_once('/')) {
        text += &format!(
            " Wrote {} of {} in {directory}.",
            specs().filter(|node| node.state == State::Ran).count(),
            format_count(specs().count(), "spec")
        );
    }
    text += if site.allows_writes {
        "\n"
    } else {
        " None submits a change; --allow-writes adds those that do.\n"
    };
    let app_errors = site.group_app_errors();
    for (app_error, pages) in app_errors.iter().take(MAX_DISPLAYED_APP_ERRORS) {
        let suffix =
            if pages.len() > 1 { format!(" and {} more", pages.len() - 1) } else { String::new() };
        text += &format!(
            "  {}: {} (on {}{suffix})\n",
            app_error.kind.name(),
            app_error.detail,
            pages[0]
        );
    }
    if app_errors.len() > MAX_DISPLAYED_APP_ERRORS {
        text += &format!(
            "  and {} more app errors, which requirements.md lists\n",
            app_errors.len() - MAX_DISPLAYED_APP_ERRORS
        );
    }
    text
}

/// Uses VS Code when run from its terminal, and otherwise the default application for Markdown.
fn open_documents(documents: &[String]) -> bool {
    let opener = match std::env::var("TERM_PROGRAM").as_deref() {
        Ok("vscode") => "code",
        _ if cfg!(target_os = "macos") => "open",
        _ if cfg!(windows) => "explorer",
        _ => "xdg-open",
    };
    documents.iter().all(|path| {
        Command::new(opener)
            .arg(path)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .is_ok()
    })
}
