//! Truncates a result to a size that suits a model's context, and reports what was omitted.

use serde_json::{Map, Value, json};

pub const MAX_BYTES: usize = 40_000;
/// The maximum entries in a list or an object and bytes in a string, from the loosest limits to the strictest.
const TRUNCATION_LIMITS: [(usize, usize); 8] = [
    (400, 24_000),
    (200, 8_000),
    (100, 4_000),
    (50, 2_000),
    (20, 1_000),
    (10, 500),
    (4, 300),
    (1, 100),
];
const MAX_LISTED_TRUNCATIONS: usize = 10;
/// An object with more fields than this is treated as a map, and may be truncated.
const MIN_FIELD_LIMIT: usize = 40;

/// Lists are truncated at the end, so a tool must put its most important entries first.
pub fn truncate_result(document: Value) -> Value {
    let is_within_limit = |value: &Value| value.to_string().len() <= MAX_BYTES;
    if is_within_limit(&document) {
        return document;
    }
    let attempts = TRUNCATION_LIMITS.into_iter().map(|limits| {
        let mut truncations = Vec::new();
        let mut truncated = truncate_value(&document, "", limits, &mut truncations);
        truncations.sort_by_key(|(path, ..)| path.len());
        let truncations = truncations
            .iter()
            .take(MAX_LISTED_TRUNCATIONS)
            .map(|(path, limit, total)| json!({ "path": path, "shown": limit, "total": total }));
        truncated["truncated"] = truncations.collect();
        truncated
    });
    attempts.into_iter().find(is_within_limit).unwrap_or_else(
        || json!({ "ok": document["ok"], "truncated": [{ "path": "", "shown": 0, "total": 1 }] }),
    )
}

fn truncate_value(
    value: &Value,
    path: &str,
    limits: (usize, usize),
    truncations: &mut Vec<(String, usize, usize)>,
) -> Value {
    let (entries, bytes) = limits;
    let mut record_truncation = |limit: usize, total: usize| {
        truncations.extend((limit < total).then(|| (path.to_owned(), limit, total)))
    };
    match value {
        Value::String(text) if text.len() > bytes => {
            record_truncation(bytes, text.len());
            format!("{}…", &text[..text.floor_char_boundary(bytes)]).into()
        }
        Value::Array(items) => {
            record_truncation(entries, items.len());
            let items = items.iter().take(entries).enumerate();
            items
                .map(|(index, item)| {
                    truncate_value(item, &format!("{path}/{index}"), limits, truncations)
                })
                .collect()
        }
        Value::Object(fields) => {
            record_truncation(entries.max(MIN_FIELD_LIMIT), fields.len());
            let fields = fields.iter().take(entries.max(MIN_FIELD_LIMIT));
            fields
                .map(|(name, field)| {
                    (
                        name.clone(),
                        truncate_value(field, &format!("{path}/{name}"), limits, truncations),
                    )
                })
                .collect::<Map<_, _>>()
                .into()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(10), ..Default::default() })]
        #[test]
        fn a_result_is_within_the_limit_and_reports_any_truncation(rows in 0usize..300, columns in 0usize..12, char_count in 0usize..400) {
            let document = json!({ "rows": vec![vec!["é\"".repeat(char_count); columns]; rows], "ok": false });
            let truncated = truncate_result(document.clone());
            prop_assert!(truncated.to_string().len() <= MAX_BYTES);
            prop_assert_eq!(&truncated["ok"], false);
            prop_assert_eq!(truncated == document, truncated["truncated"].is_null());
        }
    }
}
