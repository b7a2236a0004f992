//! JSON schemas from Rust types, in the subset that OpenAI, Anthropic and llama.cpp all enforce.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::de::DeserializeOwned;
use serde_json::Value;

const KEYWORDS: [&str; 6] = ["type", "properties", "items", "enum", "anyOf", "description"];

pub(crate) fn generate_schema<T: JsonSchema>() -> Value {
    let make_strict = |schema: &mut schemars::Schema| {
        let Some(object) = schema.as_object_mut() else { return };
        object.retain(|keyword, _| KEYWORDS.contains(&keyword.as_str()));
        if let Some(Value::Object(properties)) = object.get("properties") {
            let names: Value = properties.keys().cloned().collect();
            object.insert("required".into(), names);
            object.insert("additionalProperties".into(), false.into());
        }
    };
    let settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(make_strict));
    let settings = settings.with(|settings| {
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
    });
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Parses a model's `text`. Servers that ignore the schema tend to wrap the JSON in a code fence.
pub(crate) fn parse_answer<T: DeserializeOwned>(text: &str, schema: &Value) -> Result<T, String> {
    let json = text.find('{').zip(text.rfind('}')).and_then(|(start, end)| text.get(start..=end));
    let mut value = serde_json::from_str(json.unwrap_or(text))
        .map_err(|error| format!("it is not JSON: {error}"))?;
    normalize_enum_case(&mut value, schema);
    serde_path_to_error::deserialize(value)
        .map_err(|error| format!("it does not fit the schema: {error}"))
}

/// Anthropic does not guarantee the capitalisation of an enum's value.
fn normalize_enum_case(value: &mut Value, schema: &Value) {
    match value {
        Value::String(text) => {
            let allowed = schema["enum"].as_array().into_iter().flatten();
            let mut allowed = allowed.filter_map(Value::as_str);
            if let Some(exact) = allowed.find(|exact| exact.eq_ignore_ascii_case(text)) {
                exact.clone_into(text);
            }
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|item| normalize_enum_case(item, &schema["items"]));
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                normalize_enum_case(field, &schema["properties"][name]);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    #[serde(rename_all = "kebab-case")]
    enum Kind {
        HappyPath,
    }

    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Sample {
        title: Option<u32>,
        format: Vec<Kind>,
    }

    #[test]
    fn every_property_is_required_and_bounds_are_removed() {
        let expected = json!({
            "type": "object",
            "properties": {
                "title": { "type": ["integer", "null"] },
                "format": { "type": "array", "items": { "type": "string", "enum": ["happy-path"] } },
            },
            "required": ["title", "format"],
            "additionalProperties": false,
        });
        assert_eq!(generate_schema::<Sample>(), expected);
    }

    #[test]
    fn code_fence_and_enum_case_are_accepted_and_type_errors_have_a_path() {
        let read = |text| parse_answer::<Sample>(text, &generate_schema::<Sample>());
        let fenced = "```json\n{\"title\":1,\"format\":[\"Happy-Path\"]}\n```";
        assert_eq!(read(fenced), Ok(Sample { title: Some(1), format: vec![Kind::HappyPath] }));
        assert!(read("{\"format\":[3]}").unwrap_err().contains("format[0]"));
        assert!(read("} {").unwrap_err().contains("not JSON"));
    }
}
