//! Validates a value against the structure of a JSON Schema. Bounds and formats are left to the test's own validator.

use serde_json::Value;

/// A schema may refer to itself.
const MAX_DEPTH: usize = 64;

/// Returns the strings in `value` that `schema` does not constrain, which must therefore come from the page.
pub fn validate_value(value: &Value, schema: &Value) -> Result<Vec<String>, String> {
    Validator { root: schema }.validate_value(value, schema, "the answer", 0)
}

struct Validator<'s> {
    root: &'s Value,
}

fn is_of_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            name == "number"
                || (name == "integer" && number.as_f64().is_some_and(|it| it.fract() == 0.0))
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

impl Validator<'_> {
    fn validate_value(
        &self,
        value: &Value,
        schema: &Value,
        path: &str,
        depth: usize,
    ) -> Result<Vec<String>, String> {
        if depth > MAX_DEPTH || *schema == false {
            return Err(format!("{path} is not allowed"));
        }
        let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        let validate_child = |value: &Value, schema: &Value, path: &str| {
            self.validate_value(value, schema, path, depth + 1)
        };
        if let Some(target) =
            schema["$ref"].as_str().and_then(|it| self.root.pointer(it.strip_prefix('#')?))
        {
            return validate_child(value, target, path);
        }
        let allowed: Vec<&Value> = list("enum").chain(schema.get("const")).collect();
        if !allowed.is_empty() {
            return allowed
                .contains(&value)
                .then(Vec::new)
                .ok_or(format!("{path} is not one of the allowed values"));
        }
        let alternatives = list("anyOf")
            .chain(list("oneOf"))
            .map(|alternative| validate_child(value, alternative, path));
        if let Some(result) = alternatives.reduce(Result::or) {
            return result;
        }
        let types: Vec<&str> =
            list("type").filter_map(Value::as_str).chain(schema["type"].as_str()).collect();
        if !types.is_empty() && !types.iter().any(|name| is_of_type(value, name)) {
            return Err(format!("{path} must be of type {}", types.join(" or ")));
        }
        let parts: Result<Vec<_>, _> = match value {
            // A date or an address may be formatted differently than on the page.
            Value::String(text) if schema["format"].is_null() && !text.trim().is_empty() => {
                Ok(vec![vec![text.clone()]])
            }
            Value::Array(items) => {
                let item = |(index, item)| {
                    let subschema = schema["prefixItems"].get(index).unwrap_or(&schema["items"]);
                    validate_child(item, subschema, &format!("{path}[{index}]"))
                };
                items.iter().enumerate().map(item).collect()
            }
            Value::Object(fields) => {
                if let Some(name) =
                    list("required").filter_map(Value::as_str).find(|it| !fields.contains_key(*it))
                {
                    return Err(format!("{path} lacks `{name}`"));
                }
                let field = |(name, field): (&String, &Value)| {
                    let subschema =
                        schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                    validate_child(field, subschema, &format!("{path}.{name}"))
                };
                fields.iter().map(field).collect()
            }
            _ => Ok(Vec::new()),
        };
        Ok(parts?.concat())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::validate_value;

    #[test]
    fn errors_name_the_path_and_unconstrained_strings_are_returned() {
        let row = json!({ "type": "object", "required": ["name"], "additionalProperties": false, "properties": {
            "name": { "type": "string" }, "size": { "enum": ["S"] }, "count": { "anyOf": [{ "type": "integer" }, { "type": "null" }] },
        } });
        let schema =
            json!({ "type": "array", "items": { "$ref": "#/$defs/row" }, "$defs": { "row": row } });
        assert_eq!(
            validate_value(&json!([{ "name": "Mug", "size": "S", "count": null }]), &schema)
                .unwrap(),
            ["Mug"]
        );
        for (value, problem) in [
            (json!([{}]), "the answer[0] lacks `name`"),
            (json!([{ "name": 1 }]), "the answer[0].name must be of type string"),
            (json!([{ "name": "a", "more": 1 }]), "the answer[0].more is not allowed"),
        ] {
            assert_eq!(validate_value(&value, &schema).unwrap_err(), problem);
        }
        assert!(validate_value(&json!(1), &json!({ "$ref": "#" })).is_err());
    }
}
