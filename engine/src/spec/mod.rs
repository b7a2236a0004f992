//! The rules of a graph, checked and in dependency order.

mod file;
mod link;

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::{Error, Result, did_you_mean};
use indexmap::IndexMap;
use petgraph::graph::{DiGraph, NodeIndex};
use serde::{Deserialize, Serialize};

use crate::pattern;

pub(crate) type RuleId = usize;
/// Lists of rule names, by the group's name and then the list's.
type Groups = IndexMap<String, IndexMap<String, Vec<String>>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A function of its inputs, kept in the store.
    #[default]
    Derived,
    /// Written once by a rule, then owned by the user.
    Authored,
    /// Captured from an external source.
    Captured,
    /// A dated observation, which may be a failure.
    Evidence,
    /// A change to an authored file. Set by `revises`.
    #[serde(skip_deserializing)]
    Revision,
}

impl Kind {
    /// Whether results are kept in the store, so that receipts also record the node's source files.
    pub(crate) fn is_stored(self) -> bool {
        matches!(self, Kind::Derived | Kind::Evidence)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Pool {
    #[default]
    Cpu,
    Model,
    Browser,
    /// Needs a user and the terminal, so it runs exclusively and only on request.
    Console,
}

/// What a rule has one node for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Scope {
    Single,
    Keyed,
    Each(String),
}

#[derive(Debug, Clone)]
pub(crate) struct Output {
    pub name: String,
    /// Empty when the output is only in the store. Only a captured output has several.
    pub patterns: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Source {
    Rule {
        rule: RuleId,
        port: usize,
    },
    File(String),
    Glob(String),
    /// A glob as one value: the items of a packed rule.
    Set(String),
}

#[derive(Debug, Clone)]
pub(crate) struct Input {
    pub label: String,
    pub source: Source,
    pub is_optional: bool,
    /// Part of the recipe, so a change to it does not make an authored file stale.
    pub is_context: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Glob {
    /// The directory that patterns are relative to. It must exist.
    pub base: Option<String>,
    /// The error hint for when `base` does not exist.
    pub hint: Option<String>,
    /// Names that start with a dot and are still listed.
    #[serde(default)]
    pub hidden: Vec<String>,
    pub include: Vec<String>,
    #[serde(default)]
    pub exclude: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Rule {
    pub name: String,
    pub description: String,
    pub kind: Kind,
    pub(crate) scope: Scope,
    pub(crate) inputs: Vec<Input>,
    pub(crate) outputs: Vec<Output>,
    /// The part of the recipe that the graph file and the settings fix.
    pub(crate) recipe: BTreeMap<String, String>,
    /// Settings that count as inputs.
    pub(crate) values: Vec<(String, String)>,
    pub(crate) action: String,
    pub(crate) command: Option<Vec<String>>,
    pub(crate) pool: Pool,
    pub(crate) batch: bool,
    /// A `foreach` with no `out`. Its first input is its items.
    pub(crate) is_packed: bool,
    /// Without this, the store records an output's digest and not its bytes.
    pub(crate) caches_content: bool,
    pub(crate) revises: Option<RuleId>,
    /// The evidence whose failure starts this revision.
    pub(crate) trigger: Option<RuleId>,
    pub(crate) attempts: u32,
    /// Rules that must finish first if they are in the build: `after`, its globs' producers and its inputs' revisions.
    pub(crate) gates: Vec<RuleId>,
    /// The glob whose files this rule creates and removes.
    pub(crate) produced_glob: Option<String>,
    /// This rule is cut exactly when that one is, and a broken environment does not fail it.
    pub(crate) follows: Option<RuleId>,
    /// Part of a build without targets only once its output exists.
    pub(crate) on_demand: bool,
    /// The error hint for when this rule's output is needed and missing.
    pub(crate) hint: Option<String>,
}

#[derive(Debug)]
pub struct Spec {
    /// Producers come before their consumers.
    pub(crate) rules: Vec<Rule>,
    pub(crate) globs: IndexMap<String, Glob>,
    groups: Groups,
    /// Node `n` is rule `n`; an edge runs from producer to consumer.
    pub(crate) order: DiGraph<(), ()>,
}

impl Spec {
    /// Reads `(file name, text)` layers, each overriding single fields of those before it.
    /// `settings` fill the `{placeholders}` of paths, and are what `params` and `values` name.
    pub fn parse(layers: &[(&str, &str)], settings: &BTreeMap<String, String>) -> Result<Self> {
        let merged = file::merge_layers(layers)?;
        link::link_rules(merged, settings)
            .map_err(|error| error.with_location(layers.last().map_or("graph", |(name, _)| name)))
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The named lists of rules in `[group.NAME]`, in the order of the file.
    pub fn get_group(&self, name: &str) -> impl Iterator<Item = (&str, &[String])> + Clone {
        self.groups.get(name).into_iter().flatten().map(|(list, rules)| (&**list, &**rules))
    }

    /// The rules in the list `list` of `[group.NAME]`.
    pub fn get_group_rules(&self, name: &str, list: &str) -> &[String] {
        self.groups.get(name).and_then(|group| group.get(list)).map_or(&[], Vec::as_slice)
    }

    /// The path of the first output of the rule `name` for `key`. Empty if it has none.
    pub fn get_output_path(&self, name: &str, key: &str) -> String {
        let rule = self.rules.iter().find(|rule| rule.name == name);
        rule.and_then(|rule| rule.patterns().next()).unwrap_or_default().replace(pattern::KEY, key)
    }

    /// Pairs of producer and consumer.
    pub fn edges(&self) -> impl Iterator<Item = (&Rule, &Rule)> {
        self.rules.iter().flat_map(move |rule| {
            let upstream = BTreeSet::from_iter(rule.list_upstream());
            upstream.into_iter().map(move |id| (&self.rules[id], rule))
        })
    }

    pub(crate) fn find_rule(&self, name: &str) -> Result<RuleId> {
        self.rules.iter().position(|rule| rule.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::input(format!("there is no step named `{name}`"))
                .hint(did_you_mean(name, self.rules.iter().map(|rule| rule.name.as_str())))
        })
    }

    /// The rule that writes `path`, and the key that it writes it for.
    pub fn find_producer(&self, path: &str) -> Option<(&Rule, Option<String>)> {
        self.rules.iter().find_map(|rule| {
            let key = rule.patterns().find_map(|pattern| pattern::extract_key(pattern, path))?;
            Some((rule, (rule.scope == Scope::Keyed).then_some(key)))
        })
    }

    /// Where new input files may appear: the paths of authored, captured and source files.
    pub fn watched_patterns(&self) -> impl Iterator<Item = &str> {
        let owned = self.rules.iter().filter(|rule| !rule.kind.is_stored());
        let sources = self.rules.iter().flat_map(|rule| &rule.inputs).filter_map(|input| {
            match &input.source {
                Source::File(path) => Some(path.as_str()),
                _ => None,
            }
        });
        owned.flat_map(Rule::patterns).chain(sources)
    }

    pub(crate) fn has_consumers(&self, rule: RuleId) -> bool {
        self.order.neighbors(NodeIndex::new(rule)).next().is_some()
    }
}

impl Rule {
    /// The paths that the rule writes, with their `{key}` left in.
    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().flat_map(|output| output.patterns.iter().map(String::as_str))
    }

    pub(crate) fn list_producers(&self) -> impl Iterator<Item = RuleId> {
        self.inputs.iter().filter_map(|input| match input.source {
            Source::Rule { rule, .. } => Some(rule),
            _ => None,
        })
    }

    /// Every rule that this one may wait for directly.
    pub(crate) fn list_upstream(&self) -> impl Iterator<Item = RuleId> {
        self.list_producers().chain(self.trigger).chain(self.gates.iter().copied())
    }

    /// Whether the graph needs a node or an edge for each file of the glob.
    pub(crate) fn expands_glob(&self, glob: &str) -> bool {
        matches!(&self.scope, Scope::Each(each) if each == glob)
            || self
                .inputs
                .iter()
                .any(|input| matches!(&input.source, Source::Glob(read) if read == glob))
    }

    pub(crate) fn reads_glob(&self, glob: &str) -> bool {
        let is_item_set = |input: &Input| matches!(&input.source, Source::Set(set) if set == glob);
        self.expands_glob(glob) || self.inputs.iter().any(is_item_set)
    }

    pub fn is_interactive(&self) -> bool {
        self.pool == Pool::Console
    }
}
