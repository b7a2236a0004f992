//! The tools. Each one's description is the comment on its arguments.

mod building;
mod exploring;
mod failures;
mod planning;
mod running;
mod setup;

use std::sync::Arc;

use e2e_core::{Error, Result, did_you_mean};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::call::{Call, Reply};

pub const INSTRUCTIONS: &str = include_str!("instructions.md");

/// A tool's side effects, from which the host decides whether to ask the user for permission.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    ReadOnly,
    /// Changes the project's settings, or ends a run. Doing it again changes nothing more.
    Idempotent,
    /// Drives the app, runs the project's commands, or edits files.
    Destructive,
    /// Adds branches and pull requests on GitHub.
    Additive,
}

type Handler = Arc<dyn Fn(&Call, JsonObject) -> Reply + Send + Sync>;

pub struct Definition {
    pub tool: Tool,
    pub handler: Handler,
}

pub fn list_definitions() -> Vec<Definition> {
    use Effect::*;
    vec![
        define_tool("e2e_ai_plan_workflow", ReadOnly, planning::plan_workflow),
        define_tool("e2e_ai_execute_step", Destructive, planning::execute_step),
        define_tool("e2e_ai_get_workflow_guide", ReadOnly, planning::get_guide),
        define_tool("e2e_ai_scan_codebase", ReadOnly, setup::scan_codebase),
        define_tool("e2e_ai_validate_context", ReadOnly, setup::validate_context),
        define_tool("e2e_ai_read_agent", ReadOnly, setup::read_agent),
        define_tool("e2e_ai_get_example", ReadOnly, setup::get_example),
        define_tool("init", Idempotent, setup::init_project),
        define_tool("run_e2e", Destructive, running::run),
        define_tool("run_status", ReadOnly, running::get_status),
        define_tool("stop_run", Idempotent, running::stop_run),
        define_tool("list_failures", ReadOnly, failures::list_failures),
        define_tool("get_failure_detail", ReadOnly, failures::get_failure_detail),
        define_tool("get_network_log", ReadOnly, failures::get_network_log),
        define_tool("get_console_log", ReadOnly, failures::get_console_log),
        define_tool("get_snapshot", ReadOnly, failures::get_snapshot),
        define_tool("get_changed_files", ReadOnly, running::list_changed_files),
        define_tool("triage", ReadOnly, failures::triage_run),
        define_tool("open_fix_pr", Additive, running::open_fix_pr),
        define_tool("build", Destructive, building::build),
        define_tool("status", ReadOnly, building::get_status),
        define_tool("explain", ReadOnly, building::explain_target),
        define_tool("heal", Destructive, building::heal_tests),
        define_tool("explore", Destructive, exploring::explore_site),
    ]
}

fn define_tool<A: DeserializeOwned + JsonSchema + 'static>(
    name: &'static str,
    effect: Effect,
    run: fn(&Call, A) -> Result<Reply>,
) -> Definition {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<A>().to_value();
    simplify_optionals(&mut schema);
    let Value::Object(mut schema) = schema else { unreachable!("arguments are a struct") };
    let description =
        ["$schema", "title", "description"].map(|field| schema.shift_remove(field))[2].take();
    schema.entry("properties").or_insert(json!({}));
    let description =
        description.as_ref().and_then(Value::as_str).unwrap_or_default().replace('\n', " ");
    let hints = ToolAnnotations::new()
        .read_only(effect == Effect::ReadOnly)
        .destructive(matches!(effect, Effect::Idempotent | Effect::Destructive))
        .idempotent(effect != Effect::Destructive)
        .open_world(matches!(effect, Effect::Destructive | Effect::Additive));
    let handler = move |call: &Call, arguments| {
        parse(name, arguments)
            .and_then(|arguments| run(call, arguments))
            .unwrap_or_else(Reply::from)
    };
    Definition {
        tool: Tool::new(name, description, schema)
            .with_annotations(hints)
            .with_raw_output_schema(build_result_schema()),
        handler: Arc::new(handler),
    }
}

/// Several hosts reject a list of types, and an omitted field is equivalent to `null`.
fn simplify_optionals(schema: &mut Value) {
    let Value::Object(fields) = schema else {
        return schema.as_array_mut().into_iter().flatten().for_each(simplify_optionals);
    };
    if let Some(Value::Array(kinds)) = fields.get("type")
        && let Some(kind) = kinds.first().cloned()
    {
        fields["type"] = kind;
    }
    fields.retain(|name, value| {
        !(name == "default" && value.is_null() || name == "format" && value.is_string())
    });
    if let Some(Value::Array(choices)) = fields.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
    }
    fields.values_mut().for_each(simplify_optionals);
}

fn build_result_schema() -> Arc<JsonObject> {
    let text = json!({ "type": "string" });
    let schema = json!({
        "type": "object",
        "properties": {
            "ok": { "type": "boolean" },
            "error": { "type": "object", "properties": { "fault": text, "message": text, "hint": text } },
            "truncated": { "type": "array", "description": "What the size limit omitted.", "items": { "type": "object" } },
        },
        "required": ["ok"],
    });
    Arc::new(serde_json::from_value(schema).expect("it is an object"))
}

fn parse<A: DeserializeOwned>(tool: &str, mut arguments: JsonObject) -> Result<A> {
    arguments.retain(|_, value| !value.is_null());
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let (path, problem) = (error.path().to_string(), error.inner().to_string());
        let mut names = problem.split('`').skip(1).step_by(2);
        match problem.starts_with("unknown field").then(|| names.next()).flatten() {
            Some(name) if problem.ends_with("no fields") => {
                Error::input(format!("{tool} has no argument `{name}`")).hint("It takes none.")
            }
            Some(name) => Error::input(format!("{tool} has no argument `{name}`"))
                .hint(did_you_mean(name, names)),
            None if path == "." => Error::input(format!("{tool}: {problem}"))
                .hint("Its input schema lists its arguments."),
            None => Error::input(format!("{tool}: `{path}`: {problem}"))
                .hint("Its input schema lists its arguments."),
        }
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Strings {
    Many(Vec<String>),
    One(String),
}

fn flatten_strings(strings: Option<Strings>) -> Vec<String> {
    match strings {
        Some(Strings::Many(values)) => values,
        Some(Strings::One(value)) => vec![value],
        None => Vec::new(),
    }
}
