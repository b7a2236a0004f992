//! A rule may produce the files of a glob, and so determine other rules' nodes. A build then has several rounds: each
//! runs what the unfinished producers cannot affect, and the next expands the graph again.

use std::collections::BTreeSet;
use std::sync::Arc;

use e2e_core::Result;

use crate::session::Session;
use crate::spec::{Rule, RuleId};
use crate::store::Record;
use crate::{Engine, NodeReport, Report, Request, coordinator};

/// A node that an earlier round finished, by its rule. Its report has its key.
type FinishedNode = (RuleId, NodeReport, Option<Arc<Record>>);

/// The caller holds the project's lock.
pub(crate) fn build_in_rounds(engine: &Engine, request: &Request) -> Result<Report> {
    let (mut finished, mut expanded_producers) = (Vec::new(), BTreeSet::new());
    let mut model_calls = 0;
    loop {
        let mut session = engine.open_session(request, true)?;
        session.model_calls = model_calls;
        session.restore_finished_nodes(finished);
        let has_deferred = session.defer_glob_readers(&mut expanded_producers);
        coordinator::build(&mut session).and(session.close())?;
        if !has_deferred {
            return Ok(session.into_report(false));
        }
        (finished, model_calls) = (session.take_finished_nodes(), session.model_calls);
    }
}

impl Session<'_> {
    /// Removes the roots that depend on a glob whose producer has yet to run, and makes that producer a root.
    /// Returns whether any rule was deferred. A rule in `expanded_producers` has had its round.
    fn defer_glob_readers(&mut self, expanded_producers: &mut BTreeSet<RuleId>) -> bool {
        let (context, rules) = (self.context.clone(), &self.engine.spec.rules);
        let pending_nodes = Vec::from_iter(context.graph.ids().filter(|&id| {
            context.get_rule(id).produced_glob.is_some()
                && !expanded_producers.contains(&context.graph[id].rule)
                && self.scope.contains(id)
                && !self.get_status(id).is_resolved()
        }));
        let pending = BTreeSet::from_iter(pending_nodes.iter().map(|&id| context.graph[id].rule));
        let mut deferred = BTreeSet::new();
        for (id, rule) in
            rules.iter().enumerate().filter(|(id, _)| context.plan.rules[*id].is_selected)
        {
            let reads_files = |producer: &Rule| {
                producer.produced_glob.as_ref().is_some_and(|glob| rule.reads_glob(glob))
            };
            if rule.list_upstream().any(|upstream| {
                deferred.contains(&upstream)
                    || pending.contains(&upstream) && reads_files(&rules[upstream])
            }) {
                deferred.insert(id);
            }
        }
        if deferred.is_empty() {
            return false;
        }
        expanded_producers.extend(pending.difference(&deferred));
        let roots = BTreeSet::from_iter(self.scope.roots.drain(..).chain(pending_nodes));
        self.scope
            .roots
            .extend(roots.iter().filter(|&&id| !deferred.contains(&context.graph[id].rule)));
        true
    }

    fn take_finished_nodes(&mut self) -> Vec<FinishedNode> {
        let finished = std::mem::take(&mut self.finished).into_iter();
        finished
            .map(|(id, report)| {
                (self.context.graph[id].rule, report, self.get_status(id).record.clone())
            })
            .collect()
    }

    fn restore_finished_nodes(&mut self, finished: Vec<FinishedNode>) {
        for (rule, report, record) in finished {
            if let Some(id) = self.context.graph.find_node(rule, report.key.as_deref()) {
                self.set_finished(id, report, record);
            }
        }
    }
}
