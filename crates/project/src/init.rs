//! Initializes a project. Existing files are never overwritten, so running it again is safe.

use e2e_core::{Result, fs};
use e2e_javascript::quote_string;
use serde::Serialize;

use crate::config::{self, Config};
use crate::conventions::Conventions;
use crate::{Project, STATE_DIRECTORY, context, ignores, playwright_config};

#[derive(Debug, Clone, Serialize)]
pub struct FileStatus {
    pub path: String,
    /// `created`, `updated`, `kept` or `read`.
    pub state: &'static str,
}

/// Writes the config from `project.config`, the `(file name, text)` prompts, `context.md` and the git-ignore rules.
pub fn init_project(project: &Project, prompts: &[(&str, &str)]) -> Result<Vec<FileStatus>> {
    let mut statuses = Vec::new();
    let mut create = |path: &str, text: &dyn Fn() -> String| {
        let exists = project.root.join(path).exists();
        statuses.push(FileStatus {
            path: path.to_owned(),
            state: if exists { "kept" } else { "created" },
        });
        if exists { Ok(()) } else { fs::write(&project.root.join(path), text()) }
    };
    create(config::find_file(&project.root).unwrap_or(config::FILE), &|| {
        render_config(
            &project.config,
            &(render_playwright_field(project) + &render_suites(project)),
        )
    })?;
    create(&project.config.context_file, &|| {
        context::render_draft(project, &Conventions::from_project(project))
    })?;
    let existing = fs::list_entry_names(&project.root.join(STATE_DIRECTORY).join("agents"));
    let normalize_name =
        |name: &str| name.trim_start_matches(|c: char| !c.is_alphabetic()).to_lowercase();
    for (name, text) in prompts {
        // A prompt file is matched by name, ignoring any numeric prefix that the user gave it.
        let name = existing
            .iter()
            .find(|file| normalize_name(file) == normalize_name(name))
            .map_or(*name, String::as_str);
        create(&format!("{STATE_DIRECTORY}/agents/{name}"), &|| text.to_string())?;
    }
    ignores::protect_state(project)?;
    statuses.push(FileStatus {
        path: ".gitignore".into(),
        state: if ignores::extend_root_gitignore(project)? { "updated" } else { "kept" },
    });
    Ok(statuses)
}

/// Saves the choice of a config with a nonstandard path, so that adding another cannot change it.
fn render_playwright_field(project: &Project) -> String {
    let config = playwright_config::find_nonstandard(project);
    config
        .map(|path| format!("\n  playwright: {{ config: {} }},\n", quote_string(&path)))
        .unwrap_or_default()
}

fn render_suites(project: &Project) -> String {
    let line = |(name, suite): (String, config::Suite)| {
        let runner = suite.runner.filter(|runner| *runner == config::TestRunner::Vitest);
        let fields = [
            runner.map(|_| "runner: 'vitest'".into()),
            suite.command.map(|command| format!("command: {}", quote_string(&command))),
        ];
        let fields = fields.into_iter().flatten().collect::<Vec<_>>().join(", ");
        format!(
            "    {}: {},\n",
            quote_string(&name),
            format!("{{ {fields} }}").replace("{  }", "{}")
        )
    };
    let suites = config::detect_suites(project);
    let default = (suites.contains_key("unit") && !suites.contains_key("main"))
        .then_some("  defaultSuite: 'unit',\n");
    match suites.into_iter().map(line).collect::<String>() {
        lines if lines.is_empty() => lines,
        lines => format!(
            "\n  // `e2e-ai test --suite NAME` runs one of these.\n  suites: {{\n{lines}  }},\n{}",
            default.unwrap_or_default()
        ),
    }
}

fn render_config(config: &Config, suites: &str) -> String {
    fn to_source(value: impl Serialize) -> String {
        e2e_javascript::format_value(
            &serde_json::to_value(value).expect("config is plain data"),
            &quote_string,
        )
    }
    format!(
        "import {{ defineConfig }} from 'e2e-ai/config';

export default defineConfig({{
  version: {version},

  // Where the app runs. BASE_URL beats this. With neither, the Playwright config decides.
  baseUrl: {base_url},

  inputSource: {input_source}, // 'jira', 'linear' or 'none'
  outputTarget: {output_target}, // 'markdown', 'zephyr' or 'both'

  llm: {{
    // 'openai', 'anthropic' or 'builtin'. With null, an API key in the environment decides.
    provider: {provider},
    model: null,
  }},

  paths: {{
    tests: {tests},
    traces: {traces},
    qaOutput: {qa},
  }},

  voice: {{ enabled: {voice} }},
{suites}}});
",
        version = config.version,
        base_url = to_source(&config.base_url),
        input_source = to_source(config.input_source),
        output_target = to_source(config.output_target),
        provider = to_source(config.llm.provider),
        tests = to_source(&config.paths.tests),
        traces = to_source(&config.paths.traces),
        qa = to_source(&config.paths.qa_output),
        voice = config.voice.enabled,
    )
}
