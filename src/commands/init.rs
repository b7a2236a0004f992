//! `init`: a short wizard on a terminal, and the defaults anywhere else.

use std::io::IsTerminal;

use dialoguer::theme::ColorfulTheme;
use dialoguer::{Confirm, Input, MultiSelect, Select};
use e2e_core::{Error, Result};
use e2e_project::config::{self, Config, InputSource, OutputTarget, Provider};
use e2e_project::hosts::{HOSTS, Host};
use e2e_project::{Project, init};
use serde_json::{Map, Value, json};

use crate::cli::Global;
use crate::output::Output;

const LEGACY_CONFIG: &str = ".test-ez/config.json";

pub fn run(global: &Global, non_interactive: bool, mut hosts: Option<Vec<Host>>) -> Result<Output> {
    let mut project = global.open_project()?;
    // BASE_URL is specific to this shell, so it must not enter the committed config.
    let base_url = project.config.base_url.take().unwrap_or_default();
    let is_new = config::find_file(&project.root).is_none();
    let legacy_settings = if is_new { read_legacy_settings(&project)? } else { None };
    let can_prompt =
        !non_interactive && std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    if can_prompt && is_new {
        prompt_for_config(&mut project.config, base_url).map_err(|_| Error::interrupted())?;
        if hosts.is_none() {
            hosts = Some(prompt_for_hosts(&project).map_err(|_| Error::interrupted())?)
                .filter(|hosts| !hosts.is_empty());
        }
    }
    let mut written = init::init_project(&project, e2e_clients::llm::PROMPTS)?;
    if let Some(fields) = legacy_settings {
        config::set_fields(&project, &fields)?;
        written.push(init::FileStatus { path: LEGACY_CONFIG.into(), state: "read" });
    }
    if let Some(hosts) = hosts.as_mut().filter(|hosts| hosts.is_empty()) {
        hosts.extend(HOSTS.into_iter().filter(|host| host.is_used_in(&project)));
        hosts.extend(hosts.is_empty().then_some(HOSTS[0]));
    }
    for host in hosts.unwrap_or_default() {
        written.push(host.register_server(&project)?);
    }
    let lines: String =
        written.iter().map(|file| format!("{:>8} {}\n", file.state, file.path)).collect();
    let next_steps = "Check the set-up with `e2e-ai doctor`, then record a flow with `e2e-ai run --key PROJ-101`.";
    Ok(Output::new(
        format!("{lines}\n{next_steps}\n"),
        json!({ "root": project.root, "files": written }),
    ))
}

/// Reads test-ez's config, whose fields have the same meaning here. The file may contain comments.
fn read_legacy_settings(project: &Project) -> Result<Option<Map<String, Value>>> {
    let Some(text) = project.read_text(LEGACY_CONFIG)? else { return Ok(None) };
    let add_context =
        |error: Error| error.with_location(LEGACY_CONFIG).hint("Correct that file, or remove it.");
    let read = e2e_javascript::parse_expression(&format!("({text}\n)"), |parsed| {
        e2e_javascript::evaluate_literal(parsed.get_inner_expression())
    });
    match read.flatten() {
        Some(Value::Object(fields)) => {
            config::validate_fields(&fields).map(|()| Some(fields)).map_err(add_context)
        }
        _ => Err(add_context(Error::input("it is not a JSON object"))),
    }
}

fn prompt_for_hosts(project: &Project) -> dialoguer::Result<Vec<Host>> {
    let selected = MultiSelect::with_theme(&ColorfulTheme::default())
        .with_prompt("Register the MCP server with (space selects)")
        .items_checked(HOSTS.map(|host| (host.name, host.is_used_in(project))))
        .interact()?;
    Ok(selected.into_iter().map(|index| HOSTS[index]).collect())
}

fn prompt_for_config(config: &mut Config, base_url: String) -> dialoguer::Result<()> {
    fn select_option<T: Copy>(prompt: &str, choices: &[(&str, T)]) -> dialoguer::Result<T> {
        let labels = choices.iter().map(|(label, _)| label);
        Ok(choices[Select::with_theme(&ColorfulTheme::default())
            .with_prompt(prompt)
            .items(labels)
            .default(0)
            .interact()?]
        .1)
    }
    let theme = ColorfulTheme::default();
    let is_url = |text: &String| match text.is_empty()
        || url::Url::parse(text).is_ok_and(|url| url.scheme().starts_with("http"))
    {
        true => Ok(()),
        false => Err("Give a URL such as http://localhost:3000, or leave it empty."),
    };
    let prompt = Input::with_theme(&theme)
        .with_prompt("Where does the app run? (empty: use the Playwright config)");
    let url: String = prompt
        .with_initial_text(base_url)
        .allow_empty(true)
        .validate_with(is_url)
        .interact_text()?;
    config.base_url = Some(url).filter(|url| !url.is_empty());
    config.paths.tests = Input::with_theme(&theme)
        .with_prompt("Directory for scenarios and tests")
        .default(config.paths.tests.clone())
        .interact_text()?;
    config.input_source = select_option(
        "Issue tracker",
        &[
            ("None", InputSource::None),
            ("Jira", InputSource::Jira),
            ("Linear", InputSource::Linear),
        ],
    )?;
    let targets = [
        ("Markdown", OutputTarget::Markdown),
        ("Zephyr", OutputTarget::Zephyr),
        ("Both", OutputTarget::Both),
    ];
    config.output_target = select_option("QA documents", &targets)?;
    let providers = [
        ("Whichever has an API key, else none", None),
        ("None: the built-in agents", Some(Provider::Builtin)),
        ("OpenAI", Some(Provider::OpenAi)),
        ("Anthropic", Some(Provider::Anthropic)),
    ];
    config.llm.provider = select_option("Model", &providers)?;
    config.voice.enabled = Confirm::with_theme(&theme)
        .with_prompt("Record your voice too?")
        .default(true)
        .interact()?;
    Ok(())
}
