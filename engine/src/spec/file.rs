//! The schema of a graph file, and how one layer overrides another.

use e2e_core::version::Header;
use e2e_core::{Error, Result};
use indexmap::IndexMap;
use serde::Deserialize;

use super::{Glob, Groups, Kind, Pool};

const FORMAT_VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GraphFile {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    pub rule: IndexMap<String, RuleFields>,
    #[serde(default)]
    pub glob: IndexMap<String, Glob>,
    #[serde(default)]
    pub group: Groups,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
pub(super) struct RuleFields {
    pub about: String,
    pub kind: Kind,
    #[serde(rename = "in")]
    pub inputs: Vec<String>,
    pub context: Vec<String>,
    pub out: Option<Out>,
    pub foreach: Option<String>,
    pub revises: Option<String>,
    pub on: Option<String>,
    pub attempts: Option<u32>,
    pub produces: Option<String>,
    pub after: Vec<String>,
    pub follows: Option<String>,
    pub action: Option<String>,
    pub command: Option<Vec<String>>,
    pub env: Vec<String>,
    pub params: Vec<String>,
    pub values: Vec<String>,
    pub version: Option<u32>,
    pub pool: Pool,
    pub batch: bool,
    pub cache: Option<bool>,
    pub on_demand: bool,
    pub hint: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a path, or a table of named paths")]
pub(super) enum Out {
    One(String),
    Named(IndexMap<String, Paths>),
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Paths {
    One(String),
    Any(Vec<String>),
}

pub(super) fn merge_layers(layers: &[(&str, &str)]) -> Result<GraphFile> {
    if let [(name, text)] = layers {
        return read_layer(name, text);
    }
    let mut merged = toml::Table::new();
    for (name, text) in layers {
        // Each layer is checked alone first, while its errors still have a line number.
        read_layer(name, text)?;
        overlay_table(
            &mut merged,
            text.parse().map_err(|error| create_syntax_error(name, text, &error))?,
            2,
        );
    }
    merged.try_into().map_err(|error: toml::de::Error| Error::input(error.message()))
}

fn read_layer(name: &str, text: &str) -> Result<GraphFile> {
    toml::from_str::<Header>(text).unwrap_or_default().check_version(name, FORMAT_VERSION)?;
    toml::from_str(text).map_err(|error| create_syntax_error(name, text, &error))
}

/// Tables merge down to a rule's fields; each field is replaced whole.
fn overlay_table(base: &mut toml::Table, layer: toml::Table, depth: u8) {
    for (name, value) in layer {
        match (base.get_mut(&name), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(layer)) if depth > 0 => {
                overlay_table(base, layer, depth - 1)
            }
            (_, value) => drop(base.insert(name, value)),
        }
    }
}

fn create_syntax_error(name: &str, text: &str, error: &toml::de::Error) -> Error {
    let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or(text);
    Error::input(format!("{name}:{}: {}", before.matches('\n').count() + 1, error.message().trim()))
        .hint("Correct that line. docs/graph.md lists the fields of a rule.")
}
