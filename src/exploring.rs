//! `explore` as a library function: one build of the rules in `[group.explore]`.

use std::sync::Arc;

use e2e_core::{Error, Result, did_you_mean};
use e2e_engine::{Report, Request, State, Target};
use e2e_explore::site::Site;
use e2e_explore::stages::{
    find_user_playwright_config, preserve_user_requirements, write_if_changed,
};
use e2e_project::{Project, STATE_DIRECTORY, conventions};
use serde::Serialize;
use serde_json::{Value, json};

use crate::Workspace;

const ROOT_CONFIG: &str = "playwright.config.ts";

/// Overrides of the config's `explore` section. Relative paths start at the current directory.
#[derive(Debug, Clone, Default)]
pub struct ExploreRequest {
    pub url: Option<String>,
    pub grep: Option<String>,
    pub dir: Option<String>,
    pub skip: Vec<String>,
    pub resume: bool,
    /// Consent to replace the project's Playwright config. It replaces no edited spec.
    pub force: bool,
    pub allow_writes: bool,
    pub requirements: Option<String>,
    pub storage_state: Option<String>,
    pub max_pages: Option<usize>,
    /// Overrides of `explore.paths`, as an object.
    pub paths: Option<Value>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exploration {
    /// Whether the suite ran, now or on identical specs, and no test failed.
    pub passed: bool,
    pub stages: Vec<Stage>,
    pub site: Option<Site>,
    pub session_file: String,
    /// The documents to read, as absolute paths.
    pub documents: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Debug, Serialize)]
pub struct Stage {
    pub name: String,
    /// `done`, `skipped`, `failed` or `pending`.
    pub state: &'static str,
}

impl ExploreRequest {
    /// The project with these settings, rooted at `dir` if there is one.
    pub fn apply_to_project(&self, mut project: Project) -> Result<Project> {
        let resolve_path = |argument: &Option<String>, configured: &Option<String>| {
            argument
                .as_ref()
                .map(|path| project.cwd.join(path))
                .or(configured.as_ref().map(|path| project.root.join(path)))
        };
        let explore = &project.config.explore;
        let files = [
            resolve_path(&self.requirements, &explore.requirements),
            resolve_path(&self.storage_state, &explore.storage_state),
        ];
        if let Some(dir) = self.dir.as_ref().map(|dir| project.cwd.join(dir)) {
            std::fs::create_dir_all(dir.join(STATE_DIRECTORY))
                .map_err(|error| Error::io("create", &dir, error))?;
            project.root =
                e2e_core::fs::canonicalize(&dir).map_err(|error| Error::io("open", &dir, error))?;
            project.config.playwright.config = None;
        }
        let [requirements, storage_state] = files
            .map(|path| path.map(|path| project.resolve_argument_path(&path.to_string_lossy())));
        let explore = &mut project.config.explore;
        (explore.requirements, explore.storage_state) = (requirements, storage_state);
        explore.grep = self.grep.clone().or(explore.grep.take());
        explore.max_pages = self.max_pages.unwrap_or(explore.max_pages).max(1);
        explore.allow_writes |= self.allow_writes;
        explore.force |= self.force;
        if !self.skip.is_empty() {
            explore.skip.clone_from(&self.skip);
        }
        explore.skip = explore
            .skip
            .iter()
            .map(|name| name.trim().to_lowercase())
            .filter(|name| !name.is_empty())
            .collect();
        if let Some(Value::Object(overrides)) = &self.paths {
            let mut paths = json!(explore.paths);
            overrides.iter().for_each(|(name, value)| paths[name] = value.clone());
            explore.paths = serde_json::from_value(paths)
                .map_err(|error| Error::input(format!("`paths`: {error}")))?;
        }
        if explore.paths.base.starts_with(['/', '\\']) || explore.paths.base.starts_with("..") {
            return Err(Error::input("`explore.paths.base` is outside the project")
                .hint("Use --dir to work in another directory."));
        }
        let previous = Site::load_file(&project)?.map(|site| site.url);
        let config = &mut project.config;
        let url =
            self.url.clone().or(config.explore.url.take()).or(previous).or(config.base_url.clone());
        config.explore.url =
            url.map(|url| e2e_explore::parse_start_url(&url).map(String::from)).transpose()?;
        Ok(project)
    }
}

/// `project` comes from [`ExploreRequest::apply_to_project`], and `open` creates its workspace.
pub fn explore_site(
    mut project: Project,
    resume: bool,
    open: impl FnOnce(Arc<Project>) -> Result<Workspace>,
) -> Result<Exploration> {
    let settings = project.config.explore.clone();
    if settings.url.is_none() {
        return Err(Error::input("there is no URL to explore").hint(
            "Run `e2e-ai explore http://localhost:3000`, or set `explore.url` in the config.",
        ));
    }
    if let Some(path) =
        settings.requirements.as_ref().filter(|path| !project.root.join(path).is_file())
    {
        return Err(Error::input(format!("there is no requirements file {path}"))
            .hint("Give the path of a Markdown or text file."));
    }
    let merged =
        settings.paths.resolve_path(&format!("{}/requirements.md", settings.paths.requirements));
    project.config.explore.requirements.take_if(|path| *path == merged);
    project
        .config
        .explore
        .requirements
        .iter()
        .try_for_each(|path| project.read_text(path).map(drop))?;
    let workspace = open(Arc::new(project))?;
    let (project, stages) = (&workspace.project, workspace.engine.spec().get_group("explore"));
    let stage_names = || stages.clone().map(|(name, _)| name);
    if let Some(name) = settings.skip.iter().find(|name| stage_names().all(|it| it != *name)) {
        return Err(Error::input(format!("there is no stage named `{name}`"))
            .hint(did_you_mean(name, stage_names())));
    }
    let is_enabled = |stage: &str| !settings.skip.iter().any(|skipped| skipped == stage);
    let moved = if is_enabled("analyst") { preserve_user_requirements(project)? } else { None };
    let mut warnings = Vec::from_iter(moved.map(|path| {
        format!("Your requirements.md is now {path}, and is merged into the new one.")
    }));
    let previous = Site::load_file(project)?;
    let is_current = previous.as_ref().is_some_and(|site| {
        Some(&site.url) == settings.url.as_ref() && (site.allows_writes || !settings.allow_writes)
    });
    match &previous {
        _ if is_enabled("analyst") => {}
        None => {
            return Err(Error::input(
                "the analyst is skipped, and there is no previous crawl to resume from",
            )
            .hint("Run it once without --skip analyst."));
        }
        Some(site) if Some(&site.url) != settings.url.as_ref() => {
            return Err(Error::input(format!(
                "the analyst is skipped, and the last crawl was of {}",
                site.url
            ))
            .hint("Omit either the URL or --skip analyst."));
        }
        Some(_) => {}
    }

    let list_rules = |is_included: bool| -> Vec<String> {
        let matching = stages.clone().filter(|(name, _)| is_enabled(name) == is_included);
        matching.flat_map(|(_, rules)| rules.to_vec()).collect()
    };
    let rules = list_rules(true);
    let mut request = Request {
        targets: Target::from_rules(&rules),
        skip: list_rules(false),
        // An explicitly requested rule would propose a new version of a hand-written file.
        is_status_query: true,
        ..Request::default()
    };
    request.rerun.extend((!(resume && is_current)).then(|| "crawl".into()));
    request.rerun.extend((!resume).then(|| "qa-reporter".into()));
    let has_user_config = find_user_playwright_config(project).is_some();
    if !has_user_config || settings.force {
        let path = conventions::playwright_config(project).unwrap_or(ROOT_CONFIG.into());
        request.bind.push(("qa-config".into(), None, path));
        request.forced_rules.extend(has_user_config.then(|| "qa-config".into()));
    }
    // A request with no targets would build everything.
    let mut report =
        if rules.is_empty() { Report::default() } else { workspace.build(&request)? };
    report.nodes.retain(|node| rules.contains(&node.rule) || node.state == State::Failed);

    let stage = |(name, rules): (&str, &[String])| {
        let states =
            || report.nodes.iter().filter(|node| rules.contains(&node.rule)).map(|node| node.state);
        let state = match () {
            _ if !is_enabled(name) => "skipped",
            _ if states().any(|state| state == State::Failed) => "failed",
            _ if states().next().is_none()
                || states().any(|state| matches!(state, State::Blocked | State::Stale)) =>
            {
                "pending"
            }
            _ => "done",
        };
        Stage { name: name.to_owned(), state }
    };
    let stages = Vec::from_iter(stages.map(stage));
    let site = Site::load_file(project)?
        .filter(|_| report.nodes.iter().all(|node| node.rule != "crawl" || node.error.is_none()));
    let session_file = settings.paths.resolve_path("session.json");
    if let Some(site) = &site {
        write_if_changed(
            project,
            &session_file,
            &format!("{:#}\n", json!({ "version": 1, "url": site.url, "stages": stages })),
        )?;
        warnings.extend(site.list_limitations());
        if site.allows_writes && !settings.allow_writes {
            warnings.push(
                "The tests tagged @writes did not run. Add --allow-writes to run them.".into(),
            );
        }
    }
    let site_nodes =
        report.nodes.iter().filter(|node| node.key.is_none() && node.state != State::Blocked);
    let documents = site_nodes
        .flat_map(|node| &node.outputs)
        .filter(|path| path.ends_with(".md"))
        .map(|path| project.root.join(path));
    Ok(Exploration {
        passed: stages.iter().any(|stage| stage.name == "qa-reporter" && stage.state == "done"),
        documents: documents
            .filter(|path| path.is_file())
            .map(|path| path.to_string_lossy().into_owned())
            .collect(),
        session_file: project.root.join(session_file).to_string_lossy().into_owned(),
        stages,
        site,
        warnings,
        report,
    })
}
