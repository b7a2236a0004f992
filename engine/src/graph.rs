//! Expands the selected rules into nodes: one per rule and key.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use e2e_core::{Error, Result};
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use crate::pattern;
use crate::plan::Plan;
use crate::spec::{Kind, Rule, RuleId, Scope, Source, Spec};

pub(crate) type NodeId = NodeIndex;
pub(crate) type Listings = BTreeMap<String, Vec<String>>;

#[derive(Debug)]
pub(crate) struct Node {
    pub rule: RuleId,
    pub key: Option<Arc<str>>,
    /// For each of the rule's outputs, its paths or, for a capture, its search patterns.
    pub outputs: Vec<Vec<String>>,
    pub inputs: Vec<Edge>,
    pub gates: Vec<NodeId>,
    pub revises: Option<NodeId>,
    pub trigger: Option<NodeId>,
}

#[derive(Debug)]
pub(crate) struct Edge {
    pub label: String,
    pub from: Origin,
    pub is_optional: bool,
    pub is_context: bool,
}

#[derive(Debug)]
pub(crate) enum Origin {
    Node(NodeId, usize),
    File(String),
    /// A glob, by name.
    Set(String),
}

/// Nodes are numbered in dependency order.
pub(crate) struct Graph {
    nodes: DiGraph<Node, ()>,
    by_rule: Vec<Vec<NodeId>>,
    by_key: FxHashMap<(RuleId, Option<Arc<str>>), NodeId>,
}

impl Graph {
    pub fn from_plan(
        spec: &Spec,
        plan: &Plan,
        keys: &[String],
        listings: &Listings,
    ) -> Result<Self> {
        let mut graph = Graph {
            nodes: DiGraph::new(),
            by_rule: vec![Vec::new(); spec.rules.len()],
            by_key: FxHashMap::default(),
        };
        let to_shared_keys = |keys: &[String]| {
            keys.iter().map(|key| Some(Arc::from(key.as_str()))).collect::<Vec<_>>()
        };
        let keys = to_shared_keys(keys);
        for (id, rule) in
            spec.rules.iter().enumerate().filter(|&(id, _)| plan.rules[id].is_selected)
        {
            let keys = match &rule.scope {
                Scope::Single => vec![None],
                Scope::Keyed => keys.clone(),
                Scope::Each(glob) => to_shared_keys(&exclude_rule_outputs(rule, &listings[glob])),
            };
            for key in keys {
                let node = graph.create_node(spec, plan, id, key, listings);
                graph.add_node(node);
            }
        }
        graph.check_one_producer(spec)?;
        Ok(graph)
    }

    fn create_node(
        &self,
        spec: &Spec,
        plan: &Plan,
        id: RuleId,
        key: Option<Arc<str>>,
        listings: &Listings,
    ) -> Node {
        let rule = &spec.rules[id];
        let path =
            |pattern: &String| pattern::substitute_key(pattern, key.as_deref().unwrap_or_default());
        let mut outputs: Vec<Vec<String>> =
            rule.outputs.iter().map(|output| output.patterns.iter().map(path).collect()).collect();
        let mut bindings = plan.request.bind.iter();
        if let Some((.., path)) = bindings
            .find(|(name, bound, _)| *name == rule.name && bound.as_deref() == key.as_deref())
        {
            outputs[0] = vec![path.clone()];
        }
        let related = |other: RuleId| self.find_related_nodes(spec, rule, &key, other);

        let mut inputs = Vec::with_capacity(rule.inputs.len());
        for input in &rule.inputs {
            let edge = |from| Edge {
                label: input.label.clone(),
                from,
                is_optional: input.is_optional,
                is_context: input.is_context,
            };
            let member = |name: &str, from| Edge {
                label: format!("{}:{name}", input.label),
                is_optional: true,
                ..edge(from)
            };
            match &input.source {
                Source::File(pattern) => inputs.push(edge(Origin::File(path(pattern)))),
                Source::Set(glob) => inputs.push(edge(Origin::Set(glob.clone()))),
                Source::Glob(glob) => inputs.extend(
                    listings[glob]
                        .iter()
                        .filter(|path| !outputs.iter().flatten().any(|output| output == *path))
                        .map(|path| member(path, Origin::File(path.clone()))),
                ),
                &Source::Rule { rule: producer, port }
                    if is_fan_in(rule, &spec.rules[producer]) =>
                {
                    let get_key = |node: NodeId| self[node].key.as_deref().unwrap_or_default();
                    inputs.extend(
                        related(producer)
                            .into_iter()
                            .map(|node| member(get_key(node), Origin::Node(node, port))),
                    );
                }
                &Source::Rule { rule: producer, port } => {
                    inputs.push(edge(Origin::Node(related(producer)[0], port)))
                }
            }
        }
        Node {
            rule: id,
            outputs,
            inputs,
            gates: rule.gates.iter().flat_map(|&gate| related(gate)).collect(),
            revises: rule.revises.and_then(|revised| related(revised).pop()),
            trigger: rule.trigger.and_then(|trigger| related(trigger).pop()),
            key,
        }
    }

    /// The nodes of `other` that the node of `rule` for `key` reads.
    fn find_related_nodes(
        &self,
        spec: &Spec,
        rule: &Rule,
        key: &Option<Arc<str>>,
        other: RuleId,
    ) -> Vec<NodeId> {
        if spec.rules[other].scope == rule.scope {
            Vec::from_iter(self.by_key.get(&(other, key.clone())).copied())
        } else {
            self.by_rule[other].clone()
        }
    }

    fn add_node(&mut self, node: Node) {
        let (rule, key) = (node.rule, node.key.clone());
        let upstream: Vec<NodeId> =
            node.producers().chain(node.gates.iter().copied()).chain(node.trigger).collect();
        let id = self.nodes.add_node(node);
        for producer in upstream {
            self.nodes.add_edge(producer, id, ());
        }
        self.by_rule[rule].push(id);
        self.by_key.insert((rule, key), id);
    }

    fn check_one_producer(&self, spec: &Spec) -> Result<()> {
        let mut producers = FxHashMap::default();
        for id in self.ids().filter(|&id| spec.rules[self[id].rule].kind != Kind::Captured) {
            for path in self[id].outputs.iter().flatten() {
                if let Some(first) = producers.insert(path, id) {
                    return Err(create_output_conflict_error(
                        &self.format_name(spec, first),
                        &self.format_name(spec, id),
                        path,
                    ));
                }
            }
        }
        Ok(())
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + ExactSizeIterator + use<> {
        self.nodes.node_indices()
    }

    pub fn find_node(&self, rule: RuleId, key: Option<&str>) -> Option<NodeId> {
        self.by_key.get(&(rule, key.map(Arc::from))).copied()
    }

    pub fn get_consumers(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.nodes.neighbors(id)
    }

    /// The node's name in reports and in the store: `qa PROJ-101`.
    pub fn format_name(&self, spec: &Spec, id: NodeId) -> String {
        let rule = &spec.rules[self[id].rule].name;
        self[id].key.as_ref().map_or_else(|| rule.clone(), |key| format!("{rule} {key}"))
    }
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl Node {
    pub fn producers(&self) -> impl Iterator<Item = NodeId> {
        self.inputs.iter().filter_map(|edge| match edge.from {
            Origin::Node(id, _) => Some(id),
            Origin::File(_) | Origin::Set(_) => None,
        })
    }

    pub fn get_path(&self, port: usize) -> Option<&str> {
        self.outputs[port].first().map(String::as_str)
    }
}

/// A rule whose outputs match its own glob would otherwise gain nodes after every build.
fn exclude_rule_outputs(rule: &Rule, items: &[String]) -> Vec<String> {
    let get_outputs =
        |item| rule.patterns().map(move |pattern| pattern::substitute_key(pattern, item));
    let outputs: rustc_hash::FxHashSet<String> =
        items.iter().map(String::as_str).flat_map(get_outputs).collect();
    items.iter().filter(|item| !outputs.contains(*item)).cloned().collect()
}

/// Whether each node of `consumer` reads every node of `producer`.
pub(crate) fn is_fan_in(consumer: &Rule, producer: &Rule) -> bool {
    producer.scope != Scope::Single && producer.scope != consumer.scope
}

pub(crate) fn create_output_conflict_error(first: &str, second: &str, path: &str) -> Error {
    Error::input(format!("rules `{first}` and `{second}` both write {path}"))
        .hint("Give one of them another `out`, or let one `revises` the other.")
}
