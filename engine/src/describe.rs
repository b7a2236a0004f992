//! Converts node statuses into a report.

use crate::graph::NodeId;
use crate::manifest::READ_PREFIX;
use crate::session::Session;
use crate::spec::Kind;
use crate::staleness::{Cause, Db, InputValues, Value, Verdict, find_covering_receipt};
use crate::{InputReport, NodeReport, Report, State};

impl Session<'_> {
    /// A report on one node, with the reason from its current status.
    pub fn describe_node(&self, id: NodeId, state: State) -> NodeReport {
        let (rule, node) = (self.context.get_rule(id), &self.context.graph[id]);
        let outputs = match rule.kind {
            Kind::Captured => self.db.get_node_state(id).paths.iter().flatten().cloned().collect(),
            _ => {
                let outputs =
                    self.context.graph[node.revises.unwrap_or(id)].outputs.iter().enumerate();
                let record = self.get_status(id).record.as_ref();
                let was_produced = |&(port, _): &(usize, _)| {
                    record.is_none_or(|record| record.get_output(port).is_some())
                };
                outputs.filter(was_produced).flat_map(|(_, paths)| paths.clone()).collect()
            }
        };
        let record = self
            .get_status(id)
            .record
            .as_ref()
            .filter(|_| matches!(state, State::Fresh | State::Restored));
        let annotations =
            record.and_then(|record| serde_json::from_str(record.annotations.as_ref()?).ok());
        let (summary, warnings, details) = annotations.unwrap_or_default();
        NodeReport {
            key: node.key.as_deref().map(str::to_owned),
            outputs,
            summary,
            warnings,
            proposal: (state == State::Proposed)
                .then(|| self.engine.layout.get_proposal_path(&rule.name, node.key.as_deref())),
            details,
            has_older_recipe: self.get_status(id).cause == Cause::OlderRecipe,
            ..NodeReport::new(&rule.name, rule.kind, state, self.get_status(id).reason.clone())
        }
    }

    pub fn build_report(&mut self, with_inputs: bool) -> Report {
        let needed = self.find_needed_nodes();
        let mut ids: Vec<NodeId> =
            self.context.graph.ids().filter(|&id| self.scope.contains(id)).collect();
        // Nodes are numbered by rule, but the report is grouped by key.
        let mut first_of_key = rustc_hash::FxHashMap::default();
        for &id in &ids {
            first_of_key.entry(&self.context.graph[id].key).or_insert(id);
        }
        ids.sort_by_cached_key(|&id| first_of_key[&self.context.graph[id].key]);
        let mut finished = std::mem::take(&mut self.finished);
        let nodes = ids.into_iter().filter_map(|id| {
            let mut report = finished
                .remove(&id)
                .or_else(|| self.describe_unprocessed_node(id, needed[id.index()]))?;
            if with_inputs {
                self.add_inputs(id, &mut report);
            }
            Some(report)
        });
        Report { nodes: nodes.collect(), model_calls: self.model_calls, ..Report::default() }
    }

    /// Whether a root is skipped because a receipt covers it.
    pub fn is_covered_root(&self, id: NodeId) -> bool {
        self.context.get_rule(id).kind == Kind::Evidence
            && !self.context.is_requested(id)
            && self.get_status(id).verdict != Verdict::Restore
            && !self.get_status(id).is_resolved()
            && find_covering_receipt(&self.db, id).is_some()
    }

    /// For each node, whether continuing the build might have to process it.
    fn find_needed_nodes(&self) -> Vec<bool> {
        let mut needed = vec![false; self.context.graph.ids().len()];
        for id in self.context.graph.ids().rev().filter(|&id| self.scope.contains(id)) {
            needed[id.index()] |= self.scope.is_root(id) && !self.is_covered_root(id);
            if let (true, Verdict::Wait(dependencies)) =
                (needed[id.index()], &self.get_status(id).verdict)
            {
                let uncovered = self.context.graph[id]
                    .producers()
                    .filter(|&id| find_covering_receipt(&self.db, id).is_none());
                dependencies
                    .iter()
                    .copied()
                    .chain(uncovered)
                    .for_each(|id| needed[id.index()] = true);
            }
        }
        needed
    }

    /// `None` for a node that is omitted from the report.
    fn describe_unprocessed_node(&self, id: NodeId, is_needed: bool) -> Option<NodeReport> {
        let (rule, status) = (self.context.get_rule(id), self.get_status(id));
        let is_internal =
            rule.kind.is_stored() && rule.patterns().next().is_none() && !self.scope.is_root(id);
        let state = match &status.verdict {
            Verdict::Invalid(error) => {
                return Some(NodeReport {
                    error: Some(error.clone()),
                    ..self.describe_node(id, State::Failed)
                });
            }
            Verdict::Wait(_) | Verdict::Run | Verdict::Restore if is_needed => State::Stale,
            _ if is_internal => return None,
            Verdict::Absent(_) | Verdict::Done(_) => return None,
            Verdict::Fresh | Verdict::Renew => State::Fresh,
            Verdict::Cut => State::Cut,
            Verdict::Proposed => State::Proposed,
            Verdict::Blocked => State::Blocked,
            Verdict::Wait(_) | Verdict::Run | Verdict::Restore => {
                let verb = if rule.kind == Kind::Evidence { "verified" } else { "built" };
                let reason = format!(
                    "{verb} earlier, by the receipt of {}",
                    find_covering_receipt(&self.db, id)?
                );
                return Some(NodeReport { reason, ..self.describe_node(id, State::Fresh) });
            }
        };
        Some(self.describe_node(id, state))
    }

    fn add_inputs(&self, id: NodeId, report: &mut NodeReport) {
        let node_state = self.db.get_node_state(id);
        let record = self.get_status(id).record.as_ref().or(node_state.history.first());
        let (recorded, recipe) =
            match (&node_state.receipt, record.map(|record| record.parse_manifest())) {
                (Some(receipt), _) => (receipt.inputs.clone(), receipt.recipe.clone()),
                (None, Some(manifest)) => (manifest.inputs, manifest.recipe),
                (None, None) => Default::default(),
            };
        report.recipe = recipe;
        for (edge, value) in
            InputValues::from_node(&self.db, id).inputs.iter().filter(|(edge, _)| !edge.is_context)
        {
            let before = recorded.get(&edge.label).cloned().unwrap_or_default();
            let (current, path) = match value {
                Value::Present { digest, path, .. } => (Some(*digest), path.clone()),
                _ => (None, None),
            };
            let name = path.or(before.path).unwrap_or_else(|| edge.label.clone());
            report.inputs.push(InputReport { name, recorded: before.digest, current });
        }
        for (path, recorded) in record.iter().flat_map(|record| &record.reads) {
            let name = path
                .trim_start_matches(READ_PREFIX)
                .trim_end_matches(crate::files::EXISTS_SUFFIX)
                .to_owned();
            report.inputs.push(InputReport {
                name,
                recorded: *recorded,
                current: self.db.get_file_digest(path),
            });
        }
        report.inputs.retain(|input| input.recorded.or(input.current).is_some());
    }
}
