//! The project's config, conventions and prompts.

use e2e_clients::llm::{Agent, Prompt};
use e2e_core::{Result, fs};
use e2e_project::conventions::{self, Conventions};
use e2e_project::git::Git;
use e2e_project::secrets::Redactor;
use e2e_project::{Project, STATE_DIRECTORY, config, context};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::mcp::call::{Call, CommandLine, Reply, check_project_path};

const MAX_SAMPLES: usize = 2;
const MAX_SAMPLE_CHARS: usize = 4_000;

/// Without `set`, reports the environment, the suites that it finds and the config, and writes nothing. With `set`,
/// even an empty one, it sets the project up and saves those fields in the config.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Init {
    /// Fields of the config, such as { "baseBranch": "main", "suites": { "smoke": { "command": "npm run smoke" } } }.
    set: Option<Map<String, Value>>,
}

pub fn init_project(call: &Call, init: Init) -> Result<Reply> {
    let mut written = Value::Null;
    if let Some(fields) = init.set {
        let set = json!(fields);
        let directories = [&set["paths"], &set["explore"]["paths"]].into_iter();
        let directories = directories.filter_map(Value::as_object).flat_map(Map::values);
        let paths = directories.chain([
            &set["contextFile"],
            &set["scanner"]["scanDir"],
            &set["playwright"]["config"],
            &set["explore"]["requirements"],
            &set["explore"]["storageState"],
        ]);
        paths
            .filter_map(Value::as_str)
            .try_for_each(|path| check_project_path(path.into()).map(drop))?;
        config::validate_fields(&fields)?;
        written = call
            .run_in_process(CommandLine::new("init").with_flag("non-interactive", true))?
            .document["files"]
            .take();
        config::set_fields(&call.global.open_project()?, &fields)?;
    }
    let project = call.global.open_project()?;
    let git = Git::new(&project.root);
    let is_repository = Git::from_repository_root(&project.root).is_ok();
    let mut settings = json!(project.config);
    let redactor = Redactor::from_project(&project)?;
    e2e_core::redaction::mask_json(&mut settings, &|text| {
        e2e_core::redaction::mask_credentials(&redactor.redact_text(text))
    });
    Ok(Reply::from_document(json!({
        "root": project.root,
        "configFile": config::find_file(&project.root),
        "written": written,
        "environment": {
            "git": is_repository,
            "github": git.run_for_text(&["remote", "get-url", "origin"]).is_ok_and(|url| url.contains("github")),
            "gh": which::which("gh").is_ok(),
            "playwright": e2e_playwright::Installation::from_project(&project).ok().map(|found| found.version),
            "playwrightConfig": conventions::playwright_config(&project),
        },
        "suggested": {
            "baseBranch": is_repository.then(|| git.find_base_branch(None)),
            "suites": config::detect_suites(&project),
        },
        "config": settings,
    })))
}

/// How the project writes its tests: test files, configs, fixtures, helpers, path aliases and sample tests.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ScanCodebase {
    /// A package inside the project, instead of the project itself.
    project_root: Option<String>,
}

pub fn scan_codebase(call: &Call, scan: ScanCodebase) -> Result<Reply> {
    let project = match scan.project_root {
        Some(directory) => {
            Project::open(check_project_path(directory)?.as_ref(), &Default::default())?
        }
        None => call.global.open_project()?,
    };
    let (found, redactor) =
        (Conventions::from_project(&project), Redactor::from_project(&project)?);
    let sample = |path: &String| {
        let text = project
            .read_text(&check_project_path(project.root.join(path).to_string_lossy().into()).ok()?)
            .ok()??;
        let content: String = e2e_core::redaction::mask_credentials(&redactor.redact_text(&text))
            .chars()
            .take(MAX_SAMPLE_CHARS)
            .collect();
        Some(json!({ "path": path, "content": content }))
    };
    let mut configs = fs::list_entry_names(&project.root);
    configs.retain(|name| {
        ["vitest.config.", "vite.config.", "jest.config.", "tsconfig.", "jsconfig.", "package.json"]
            .iter()
            .any(|start| name.starts_with(start))
    });
    configs.extend(
        conventions::playwright_config(&project)
            .into_iter()
            .chain(config::find_file(&project.root).map(Into::into)),
    );
    configs.sort();
    Ok(Reply::from_document(json!({
        "root": project.root,
        "configFiles": configs,
        "pathAliases": context::read_path_aliases(&project),
        "samples": found.tests.iter().filter_map(sample).take(MAX_SAMPLES).collect::<Vec<_>>(),
        "fixtures": found.fixtures,
        "helpers": found.helpers,
        "locatorCounts": found.locator_counts,
        "testFiles": found.tests,
    })))
}

/// Checks that the text of a context.md has every required section.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValidateContext {
    /// The Markdown.
    content: String,
}

pub fn validate_context(_: &Call, text: ValidateContext) -> Result<Reply> {
    let missing = context::find_missing_sections(text.content.trim_start_matches(fs::BOM));
    Ok(Reply::from_document(
        json!({ "valid": missing.is_empty(), "missingSections": missing, "requiredSections": context::SECTIONS }),
    ))
}

/// An agent's system prompt and settings: the project's own copy, or else the built-in one.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadAgent {
    /// Such as scenario-agent or init-agent.
    agent_name: String,
}

pub fn read_agent(call: &Call, read: ReadAgent) -> Result<Reply> {
    let agent = Agent::from_name(&read.agent_name)?;
    let Prompt { body, model, max_tokens, temperature } = Prompt::load_for_agent(
        &call.global.open_project()?.root,
        &format!("{STATE_DIRECTORY}/agents"),
        agent,
    )?;
    Ok(Reply::from_document(
        json!({ "name": agent.name(), "systemPrompt": body, "config": { "model": model, "maxTokens": max_tokens, "temperature": temperature } }),
    ))
}

/// A context.md with every required section, drafted from this project's code.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Example {}

pub fn get_example(call: &Call, _: Example) -> Result<Reply> {
    let project = call.global.open_project()?;
    Ok(Reply::from_document(
        json!({ "path": project.config.context_file, "content": context::render_draft(&project, &Conventions::from_project(&project)) }),
    ))
}
