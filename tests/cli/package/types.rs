//! Generates `npm/src/package/types.ts` from the Rust types. `UPDATE_TYPES=1` writes it.

use e2e_analysis::qa_map::model::{Component, Feature, QaMap, Scenario, Workflow};
use e2e_analysis::qa_map::push::PushResult;
use e2e_project::Config;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::support::get_checkout_path;

const FILE: &str = "npm/src/package/types.ts";
const COMMAND: &str = "UPDATE_TYPES=1 cargo test --test cli package::types";

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    /// User input: any field may be omitted or null.
    Input,
    Output,
}

struct TypeWriter {
    root: Value,
    direction: Direction,
    /// Whether the QA map's nested types are referenced by their exported names instead of inlined.
    uses_exported_names: bool,
}

fn declare_interface<T: JsonSchema>(name: &str, direction: Direction) -> String {
    let settings = SchemaSettings::draft2020_12();
    let settings = if direction == Direction::Output { settings.for_serialize() } else { settings };
    let root = settings.into_generator().into_root_schema_for::<T>().to_value();
    let writer = TypeWriter { root, direction, uses_exported_names: name == "QAMapV2Payload" };
    format!("\nexport interface {name} {}\n", writer.format_type(&writer.root, "", false))
}

impl TypeWriter {
    /// With `is_sparse`, every field of an object may be absent.
    fn format_type(&self, schema: &Value, indent: &str, is_sparse: bool) -> String {
        let list = |key: &str| schema[key].as_array().into_iter().flatten();
        if let Some(pointer) = schema["$ref"].as_str() {
            let name = pointer.rsplit('/').next().unwrap();
            // The scanner omits a surface's empty lists.
            let is_sparse = name.starts_with("Surface");
            return match self.uses_exported_names {
                true => format!("{name}V2"),
                false => {
                    self.format_type(self.root.pointer(&pointer[1..]).unwrap(), indent, is_sparse)
                }
            };
        }
        let values = list("enum").chain(schema.get("const")).map(Value::to_string);
        let mut alternatives: Vec<String> = values.map(|value| value.replace('"', "'")).collect();
        alternatives.extend(
            list("anyOf").chain(list("oneOf")).map(|it| self.format_type(it, indent, false)),
        );
        if alternatives.is_empty() {
            let kinds = list("type").filter_map(Value::as_str).chain(schema["type"].as_str());
            alternatives
                .extend(kinds.map(|kind| self.format_json_type(kind, schema, indent, is_sparse)));
        }
        if alternatives.is_empty() { "unknown".into() } else { alternatives.join(" | ") }
    }

    fn format_json_type(
        &self,
        kind: &str,
        schema: &Value,
        indent: &str,
        is_sparse: bool,
    ) -> String {
        let inner = |schema: &Value| self.format_type(schema, indent, false);
        match (kind, schema["properties"].as_object(), schema["prefixItems"].as_array()) {
            ("integer", ..) => "number".into(),
            ("array", _, Some(items)) => {
                format!("[{}]", items.iter().map(inner).collect::<Vec<_>>().join(", "))
            }
            ("array", ..) => format!("Array<{}>", inner(&schema["items"])),
            ("object", None, _) => {
                format!("Record<string, {}>", inner(&schema["additionalProperties"]))
            }
            ("object", Some(fields), _) => {
                let required = schema["required"].as_array().cloned().unwrap_or_default();
                let field = |(name, field): (&String, &Value)| {
                    let is_optional = is_sparse || !required.contains(&name.as_str().into());
                    self.format_field(name, field, is_optional, &format!("{indent}  "))
                };
                format!("{{\n{}{indent}}}", fields.iter().map(field).collect::<String>())
            }
            _ => kind.into(),
        }
    }

    fn format_field(&self, name: &str, schema: &Value, is_optional: bool, indent: &str) -> String {
        let mut kind = self.format_type(schema, indent, false);
        if self.direction == Direction::Input {
            let pattern = if name == "keyPattern" { " | RegExp" } else { "" };
            kind = format!("{}{pattern} | null", kind.trim_end_matches(" | null"));
        }
        let doc_comment = schema["description"].as_str().map(|text| {
            format!("{indent}/** {} */\n", text.replace('\n', " ").replace("*/", "*\\/"))
        });
        let optional_marker = if is_optional { "?" } else { "" };
        format!("{}{indent}{name}{optional_marker}: {kind};\n", doc_comment.unwrap_or_default())
    }
}

#[test]
fn the_package_types_match_the_rust_types() {
    let source = [
        format!("// Generated from the Rust types by `{COMMAND}`.\n"),
        declare_interface::<Config>("E2eAiConfig", Direction::Input),
        declare_interface::<Config>("ResolvedConfig", Direction::Output),
        declare_interface::<e2e_analysis::scan::model::Scan>("ASTScanResult", Direction::Output),
        declare_interface::<QaMap>("QAMapV2Payload", Direction::Output),
        declare_interface::<Feature>("FeatureV2", Direction::Output),
        declare_interface::<Workflow>("WorkflowV2", Direction::Output),
        declare_interface::<Component>("ComponentV2", Direction::Output),
        declare_interface::<Scenario>("ScenarioV2", Direction::Output),
        declare_interface::<PushResult>("PushResult", Direction::Output),
    ]
    .concat();
    if std::env::var_os("UPDATE_TYPES").is_some() {
        std::fs::write(get_checkout_path(FILE), &source).unwrap();
    }
    let committed = std::fs::read_to_string(get_checkout_path(FILE)).unwrap().replace("\r\n", "\n");
    assert!(committed == source, "{FILE} is out of date. Run `{COMMAND}`.");
}
