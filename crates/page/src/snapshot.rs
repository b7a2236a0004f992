//! DOM snapshots, which Playwright stores as differences from earlier ones.
//!
//! A node is a string, `[TAG, {attributes}, …children]`, or `[[d, i]]`: node `i`, counted in
//! post-order without references, of the snapshot `d` earlier in the same frame.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Dom;
use crate::dom::{Node, NodeKind};

/// Browsers themselves stop nesting at 512.
const MAX_DEPTH: usize = 2_000;
const MAX_NODES: usize = 2_000_000;
const TARGET_ATTRIBUTE: &str = "__playwright_target__";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Phase {
    Before,
    /// The element has been found, and is about to be acted on.
    Action,
    After,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RawSnapshot {
    call_id: String,
    /// `before@call@7` and the like, in traces that have no `phase`.
    #[serde(alias = "snapshotName", default)]
    phase: String,
    frame_id: String,
    frame_url: String,
    is_main_frame: bool,
    html: Box<RawValue>,
    /// Parsed on first use: a test has many snapshots, and few are read.
    #[serde(skip)]
    post_order: OnceCell<Vec<Rc<StoredNode>>>,
}

enum StoredNode {
    Text(String),
    Element { tag: String, attributes: Vec<(String, String)>, children: Vec<Rc<StoredNode>> },
    Reference { snapshot_offset: usize, index: usize },
}

#[derive(Default)]
pub struct Snapshots {
    by_frame: HashMap<String, Vec<RawSnapshot>>,
    by_call: HashMap<(String, Phase), Vec<(String, usize)>>,
}

impl Snapshots {
    pub fn add_snapshot(&mut self, snapshot: Option<RawSnapshot>) {
        let Some(snapshot) = snapshot else { return };
        let phase = match snapshot.phase.split('@').next() {
            Some("before") => Phase::Before,
            Some("after") => Phase::After,
            _ => Phase::Action,
        };
        let history = self.by_frame.entry(snapshot.frame_id.clone()).or_default();
        self.by_call
            .entry((snapshot.call_id.clone(), phase))
            .or_default()
            .push((snapshot.frame_id.clone(), history.len()));
        history.push(snapshot);
    }

    /// The URL of each snapshot's frame, and whether that is a main frame.
    pub fn urls(&self) -> impl Iterator<Item = (&str, bool)> {
        self.by_frame
            .values()
            .flatten()
            .map(|snapshot| (snapshot.frame_url.as_str(), snapshot.is_main_frame))
    }

    pub fn build_frames<'s>(
        &'s self,
        call: &str,
        phase: Phase,
        test_id_attribute: &'s str,
    ) -> impl Iterator<Item = Dom> + use<'s> {
        self.by_call.get(&(call.to_owned(), phase)).into_iter().flatten().filter_map(
            move |(frame, snapshot_index)| {
                let history = &self.by_frame[frame];
                let snapshot = &history[*snapshot_index];
                let mut dom =
                    Dom::new(&snapshot.frame_url, snapshot.is_main_frame, test_id_attribute);
                let builder = DomBuilder { history, call: &snapshot.call_id };
                builder.add_node(&mut dom, snapshot.nodes().last()?, *snapshot_index, None, 0)?;
                Some(dom)
            },
        )
    }
}

impl Dom {
    /// A page that was observed live, and described as a snapshot is.
    pub fn from_markup(url: &str, markup: &str, test_id_attribute: &str) -> Option<Self> {
        let (mut dom, nodes) = (Self::new(url, true, test_id_attribute), parse_post_order(markup));
        DomBuilder { history: &[], call: "" }.add_node(&mut dom, nodes.last()?, 0, None, 0)?;
        Some(dom)
    }
}

impl RawSnapshot {
    /// The root comes last, also when it is a reference.
    fn nodes(&self) -> &[Rc<StoredNode>] {
        self.post_order.get_or_init(|| parse_post_order(self.html.get()))
    }
}

fn parse_post_order(json: &str) -> Vec<Rc<StoredNode>> {
    let mut parser = serde_json::Deserializer::from_str(json);
    if measure_json_depth(json) <= MAX_DEPTH {
        parser.disable_recursion_limit();
    }
    let mut nodes = Vec::new();
    let root = store_node(Value::deserialize(&mut parser).unwrap_or_default(), &mut nodes);
    nodes.extend(root.filter(|root| matches!(**root, StoredNode::Reference { .. })));
    nodes
}

fn measure_json_depth(json: &str) -> usize {
    let (mut depth, mut max_depth, mut in_string, mut is_escaped) = (0usize, 0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if std::mem::take(&mut is_escaped) => {}
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        max_depth = max_depth.max(depth);
    }
    max_depth
}

fn store_node(value: Value, post_order: &mut Vec<Rc<StoredNode>>) -> Option<Rc<StoredNode>> {
    let node = match value {
        Value::String(text) => StoredNode::Text(text),
        Value::Array(parts) => {
            let mut parts = parts.into_iter();
            let tag = match parts.next()? {
                Value::String(tag) => tag.to_lowercase(),
                reference => {
                    return Some(Rc::new(StoredNode::Reference {
                        snapshot_offset: reference[0].as_u64()? as usize,
                        index: reference[1].as_u64()? as usize,
                    }));
                }
            };
            let attributes =
                serde_json::from_value::<serde_json::Map<_, _>>(parts.next().unwrap_or_default())
                    .unwrap_or_default();
            let attributes = attributes
                .into_iter()
                .map(|(name, value)| (name, value.as_str().unwrap_or_default().to_owned()))
                .collect();
            StoredNode::Element {
                tag,
                attributes,
                children: parts.filter_map(|child| store_node(child, post_order)).collect(),
            }
        }
        _ => return None,
    };
    post_order.push(Rc::new(node));
    post_order.last().cloned()
}

struct DomBuilder<'s> {
    history: &'s [RawSnapshot],
    call: &'s str,
}

impl DomBuilder<'_> {
    /// `None` when the snapshot is malformed or exceeds the limits. A partial DOM is not valid evidence.
    fn add_node(
        &self,
        dom: &mut Dom,
        node: &StoredNode,
        snapshot_index: usize,
        parent: Option<usize>,
        depth: usize,
    ) -> Option<()> {
        if depth > MAX_DEPTH || dom.nodes.len() > MAX_NODES {
            return None;
        }
        let id = dom.nodes.len();
        match node {
            &StoredNode::Reference { snapshot_offset, index } => {
                let referenced_index = snapshot_index.checked_sub(snapshot_offset)?;
                return self.add_node(
                    dom,
                    self.history.get(referenced_index)?.nodes().get(index)?,
                    referenced_index,
                    parent,
                    depth + 1,
                );
            }
            StoredNode::Text(text) => {
                dom.nodes.push(Node { kind: NodeKind::Text(text.clone()), parent, end: id + 1 })
            }
            StoredNode::Element { tag, attributes, children } => {
                // Older traces retain the target attributes of earlier calls, each with its call's id.
                if attributes.iter().any(|(name, call)| {
                    name == TARGET_ATTRIBUTE && (call.is_empty() || call == self.call)
                }) {
                    dom.targets.push(id);
                }
                dom.nodes.push(Node {
                    kind: NodeKind::Element { tag: tag.clone(), attributes: attributes.clone() },
                    parent,
                    end: id,
                });
                children.iter().try_for_each(|child| {
                    self.add_node(dom, child, snapshot_index, Some(id), depth + 1)
                })?;
                dom.nodes[id].end = dom.nodes.len();
            }
        }
        Some(())
    }
}
