//! Checks a project's build prerequisites, without building.

use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use e2e_clients::agents::Agents;
use e2e_clients::llm::Agent;
use e2e_core::{Error, Result};
use e2e_playwright::browsers::Browsers;
use e2e_playwright::trace::Trace;
use e2e_playwright::{Installation, baseline_traces};
use e2e_project::config::Browser;
use e2e_project::{Project, config, context, node, playwright_config, secrets};
use serde::Serialize;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    /// `ok`, `note` or `failed`. A note does not stop a build.
    pub status: &'static str,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Check {
    pub fn from_required(name: &'static str, result: Result<String>) -> Self {
        match result {
            Ok(detail) => Self { name, status: "ok", detail, hint: None },
            Err(error) => Self { name, status: "failed", detail: error.message, hint: error.hint },
        }
    }

    pub fn from_optional(name: &'static str, result: Result<String>) -> Self {
        let status = if result.is_ok() { "ok" } else { "note" };
        Self { status, ..Self::from_required(name, result) }
    }
}

pub fn run_checks(project: &Project) -> Vec<Check> {
    let config = config::find_file(&project.root).unwrap_or("none, so the defaults apply");
    let mut checks = vec![
        Check::from_required("project", Ok(project.root.display().to_string())),
        Check::from_required("config", Ok(config.into())),
        Check::from_optional("context", check_context_file(project)),
        Check::from_required("node", get_node_version()),
    ];
    if node::find_executable().is_ok() {
        checks.extend(check_playwright(project));
    }
    checks.push(match &project.config.base_url {
        // The Playwright config may start the app itself.
        Some(url) => Check::from_optional("app", check_connection(url)),
        None => Check::from_required(
            "app",
            Ok("no base URL is set, so the Playwright config or the recording provides it".into()),
        ),
    });
    let trace = baseline_traces::find_latest(project).and_then(|path| Trace::open(&path).ok());
    checks.extend(trace.map(|trace| {
        let detail = "the latest passing trace has a known format";
        Check::from_optional("traces", trace.check_version().map(|()| detail.into()))
    }));
    checks.push(Check::from_required("model", check_model(project)));
    checks.push(Check::from_required("secrets", check_committed_secrets(project)));
    checks
}

fn check_context_file(project: &Project) -> Result<String> {
    let path = &project.config.context_file;
    let text = project.read_text(path)?.ok_or_else(|| {
        Error::input(format!("{path} does not exist")).hint("`e2e-ai init` writes it.")
    })?;
    match &context::find_missing_sections(&text)[..] {
        [] => Ok(path.clone()),
        missing => {
            Err(Error::input(format!("{path} is missing these headings: {}", missing.join(", ")))
                .hint("Add each as `## Heading`."))
        }
    }
}

/// Makes no call, since a call costs money.
fn check_model(project: &Project) -> Result<String> {
    let agents = Agents::new(project.clone().into())?;
    let Some(models) = agents.models() else {
        return Ok("none, so the built-in agents are used".into());
    };
    models.service().check_key()?;
    Agent::ALL.into_iter().try_for_each(|agent| models.load_prompt(agent).map(drop))?;
    Ok(format!(
        "{}, through {}",
        models.resolve_model(Agent::Scenario),
        models.service().provider.name()
    ))
}

fn get_node_version() -> Result<String> {
    let node = node::find_executable()?;
    let output = Command::new(&node)
        .arg("--version")
        .output()
        .map_err(|error| Error::io("run", &node, error))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn check_playwright(project: &Project) -> Vec<Check> {
    let found = Installation::from_project(project).and_then(|installation| {
        Ok((Browsers::prepare_links(project, &installation)?, installation))
    });
    let (browsers, installation) = match found {
        Ok(found) => found,
        Err(error) => return vec![Check::from_required("playwright", Err(error))],
    };
    let browser = match (&browsers.system_chromium, project.config.playwright.browser) {
        (_, other @ (Browser::Firefox | Browser::Webkit)) => {
            Ok(format!("{}, from `npx playwright install`", other.name()))
        }
        (Some(path), _) => {
            Ok(format!("{}, since Playwright's own is not installed", path.display()))
        }
        _ if browsers.has_bundled_chromium => Ok("Playwright's Chromium".into()),
        _ => Err(Browsers::create_missing_error()),
    };
    let no_video = || {
        Error::environment("ffmpeg is not installed, so tests record no video")
            .hint("Run `npx playwright install ffmpeg`.")
    };
    let (version, variants) = (&installation.version, playwright_config::list_variants(project));
    let config = match &installation.config {
        Some(path) => Ok(format!("{version} with {path}")),
        None if variants.is_empty() => Ok(format!("{version} with e2e-ai's defaults")),
        None => Err(Error::input(format!(
            "{version} with e2e-ai's defaults, not with {}",
            Vec::from_iter(variants).join(" or ")
        ))
        .hint("To use one, set `playwright.config` in .e2e-ai/config.ts.")),
    };
    vec![
        Check::from_optional("playwright", config),
        Check::from_required("browser", browser),
        Check::from_optional(
            "video",
            browsers.has_ffmpeg.then(|| "ffmpeg is available".into()).ok_or_else(no_video),
        ),
    ]
}

fn check_connection(base_url: &str) -> Result<String> {
    let url = url::Url::parse(base_url).map_err(|error| Error::input(error.to_string()))?;
    let origin = url.origin().ascii_serialization();
    let addresses = url.socket_addrs(|| None).unwrap_or_default();
    match addresses
        .iter()
        .any(|address| TcpStream::connect_timeout(address, CONNECT_TIMEOUT).is_ok())
    {
        true => Ok(format!("{origin} is reachable")),
        false => Err(Error::environment(format!("{origin} is not reachable"))
            .hint("Start the app, unless the Playwright config's `webServer` does.")),
    }
}

fn check_committed_secrets(project: &Project) -> Result<String> {
    let paths = &project.config.paths;
    let private_paths = [
        secrets::FILE.to_owned(),
        format!("{}/*/codegen-*", paths.working_dir),
        format!("{}/*.zip", paths.traces),
    ];
    let listed = Command::new("git")
        .args(["ls-files", "--"])
        .args(private_paths)
        .current_dir(&project.root)
        .output();
    match String::from_utf8_lossy(&listed.map(|output| output.stdout).unwrap_or_default())
        .lines()
        .next()
    {
        None => Ok("git tracks no recording, trace or secrets file".into()),
        Some(path) => {
            Err(Error::input(format!("git tracks {path}, which can contain typed passwords"))
                .hint("Remove it with `git rm --cached`."))
        }
    }
}
