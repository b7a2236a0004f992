//! Seeded random trials, and mutations of text and JSON for fuzzing.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

/// Runs `default_count` trials, unless `E2E_AI_TRIALS` overrides the count.
pub fn run_trials<S: Strategy>(default_count: u32, inputs: S, trial: impl Fn(S::Value)) {
    let cases =
        std::env::var("E2E_AI_TRIALS").map_or(default_count, |count| count.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(cases.into()),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        trial(input);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

const EDGE_CASE_TOKENS: &[&str] = &[
    "",
    "0",
    "-1",
    "1e99",
    "4294967296",
    "18446744073709551616",
    "0.5",
    "null",
    "true",
    "[]",
    "{}",
    "é",
    "🙂",
    "İ",
    "\u{feff}",
    "\u{2028}",
    "\0",
    "\\",
    "\\ud800",
    "\r",
    "\n",
    "\t",
    "'",
    "\"",
    "`",
    "${",
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    "*",
    "?",
    "..",
    "../",
    "/",
    "{key}",
    ": ",
    "- ",
    "&a ",
    "*a",
    ",",
    ".",
    "=",
    "#",
];

#[derive(Debug, Clone)]
pub enum Mutation {
    Replace(Index, &'static str),
    Insert(Index, &'static str),
    Copy(Index, Index),
    DropLine(Index),
    RepeatLine(Index, Index),
}

pub fn generate_mutations(max_count: usize) -> impl Strategy<Value = Vec<Mutation>> {
    let (index, token) = (any::<Index>, || select(EDGE_CASE_TOKENS));
    let mutation = prop_oneof![
        3 => (index(), token()).prop_map(|(index, token)| Mutation::Replace(index, token)),
        1 => (index(), token()).prop_map(|(index, token)| Mutation::Insert(index, token)),
        3 => (index(), index()).prop_map(|(from, to)| Mutation::Copy(from, to)),
        1 => index().prop_map(Mutation::DropLine),
        1 => (index(), index()).prop_map(|(from, to)| Mutation::RepeatLine(from, to)),
    ];
    prop::collection::vec(mutation, 1..=max_count)
}

/// Most mutations change words and numbers, so that `text` still parses and exercises the code after the parser.
pub fn mutate_text(text: &str, mutations: &[Mutation]) -> String {
    mutations.iter().fold(text.to_owned(), |mut text, mutation| {
        let get_offset = |part: &str| part.as_ptr() as usize - text.as_ptr() as usize;
        let range = |part: &str| get_offset(part)..get_offset(part) + part.len();
        let words = text.split(|character: char| !character.is_alphanumeric());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).map(range).collect();
        let lines: Vec<_> = text.split_inclusive('\n').map(range).collect();
        let (range, replacement) = match mutation {
            _ if words.is_empty() => return text,
            Mutation::Replace(index, token) => (index.get(&words).clone(), *token),
            Mutation::Insert(index, token) => {
                (index.get(&words).end..index.get(&words).end, *token)
            }
            Mutation::Copy(from, to) => (to.get(&words).clone(), &text[from.get(&words).clone()]),
            Mutation::DropLine(index) => (index.get(&lines).clone(), ""),
            Mutation::RepeatLine(from, to) => {
                (to.get(&lines).end..to.get(&lines).end, &text[from.get(&lines).clone()])
            }
        };
        let replacement = replacement.to_owned();
        text.replace_range(range, &replacement);
        text
    })
}

/// The index of the target value, the index of the replacement, and the kind of mutation.
pub type JsonMutation = (Index, Index, u8);

/// Replaces one value, at any depth, with another value of `document` or an edge-case value, or removes it.
pub fn mutate_json(document: &mut Value, (target_index, source_index, kind): &JsonMutation) {
    fn collect_pointers(value: &Value, prefix: String, pointers: &mut Vec<String>) {
        let fields = value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, it)| (name.replace('~', "~0").replace('/', "~1"), it));
        let items = value.as_array().into_iter().flatten().enumerate();
        for (name, inner) in fields.chain(items.map(|(index, it)| (index.to_string(), it))) {
            collect_pointers(inner, format!("{prefix}/{name}"), pointers);
        }
        pointers.push(prefix);
    }
    let mut pointers = Vec::new();
    collect_pointers(document, String::new(), &mut pointers);
    let copy = document.pointer(source_index.get::<String>(&pointers)).unwrap().clone();
    let numbers = [
        json!(0),
        json!(1),
        json!(-1),
        json!(1e308),
        json!(-1e308),
        json!(u64::MAX),
        json!(u32::MAX),
    ];
    let value = document.pointer_mut(target_index.get::<String>(&pointers)).unwrap();
    match (kind % 4, value) {
        (0, value) => *value = copy,
        (1, Value::String(text)) => {
            text.truncate(text.floor_char_boundary(source_index.index(text.len() + 1)))
        }
        (2, Value::String(text)) => text.insert_str(
            text.floor_char_boundary(target_index.index(text.len() + 1)),
            source_index.get::<&str>(EDGE_CASE_TOKENS),
        ),
        (_, Value::String(text)) => *text = source_index.get(EDGE_CASE_TOKENS).to_string(),
        (_, value @ Value::Number(_)) => *value = source_index.get(&numbers).clone(),
        (_, Value::Bool(flag)) => *flag = !*flag,
        (1, Value::Array(items)) => items.truncate(source_index.index(items.len() + 1)),
        (2, Value::Array(items)) => {
            items.push(json!([[source_index.index(3), target_index.index(40)]]))
        }
        (_, Value::Object(fields)) if !fields.is_empty() => {
            fields.remove(&fields.keys().nth(source_index.index(fields.len())).unwrap().clone());
        }
        (_, value) => *value = Value::Null,
    }
}
