//! The build loop: compute statuses, dispatch ready nodes, apply a batch of results, and repeat.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use e2e_core::{Error, Result, STACK_BYTES, process};
use rustc_hash::FxHashMap;
use tokio::task::JoinSet;

use crate::graph::{NodeId, Origin};
use crate::job::JobInput;
use crate::packed::PackedJob;
use crate::session::Session;
use crate::spec::{Kind, Pool};
use crate::staleness::{Db, InputValues, Value, Verdict};
use crate::{ActionResult, Event, Job, State};

const MODEL_SLOTS: usize = 4;
/// Evaluating a node is linear in its input count, so nodes with more inputs are deferred until the build is idle.
const WIDE_NODE_INPUTS: usize = 32;

/// How long an action without a child process gets to finish after an interrupt.
const INTERRUPT_GRACE: Duration = Duration::from_millis(100);

type TaskOutput = (Vec<Job>, Vec<Result<ActionResult>>, Duration);

pub(crate) fn build(session: &mut Session) -> Result<()> {
    let mut coordinator = Coordinator {
        demanded: vec![false; session.context.graph.ids().len()],
        to_evaluate: session.scope.roots.iter().copied().collect(),
        session,
        deferred: BTreeSet::new(),
        ready: BTreeMap::new(),
        running: FxHashMap::default(),
        attempts: FxHashMap::default(),
    };
    coordinator.evaluate_nodes()?;
    if coordinator.ready.is_empty() {
        return Ok(());
    }
    process::watch_for_interrupts();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .thread_stack_size(STACK_BYTES)
        .build();
    let runtime = runtime
        .map_err(|error| Error::environment(format!("cannot start worker threads: {error}")))?;
    let result = runtime.block_on(coordinator.run());
    // Dropping the runtime would wait for the actions that an interrupt abandoned.
    runtime.shutdown_background();
    result
}

struct Coordinator<'s, 'e> {
    session: &'s mut Session<'e>,
    /// Nodes that another node waits for.
    demanded: Vec<bool>,
    to_evaluate: BTreeSet<NodeId>,
    deferred: BTreeSet<NodeId>,
    /// By rule. No set is empty.
    ready: BTreeMap<usize, BTreeSet<NodeId>>,
    running: FxHashMap<tokio::task::Id, Vec<NodeId>>,
    attempts: FxHashMap<NodeId, u32>,
}

impl Coordinator<'_, '_> {
    async fn run(&mut self) -> Result<()> {
        let mut tasks: JoinSet<TaskOutput> = JoinSet::new();
        loop {
            while let Some(nodes) = self.take_ready() {
                self.dispatch_nodes(nodes, &mut tasks);
                self.evaluate_nodes()?;
            }
            let can_abandon = self.can_abandon_tasks();
            let first = match tokio::time::timeout(INTERRUPT_GRACE, tasks.join_next_with_id()).await
            {
                Ok(Some(first)) => first,
                Err(_) if !can_abandon => continue,
                Ok(None) | Err(_) => break,
            };
            for joined in
                std::iter::once(first).chain(std::iter::from_fn(|| tasks.try_join_next_with_id()))
            {
                match joined {
                    Ok((task, (jobs, results, elapsed))) => {
                        let nodes = self.running.remove(&task).unwrap_or_default();
                        for ((id, job), result) in nodes.into_iter().zip(jobs).zip(results) {
                            self.complete_node(id, Some(job), result, elapsed);
                        }
                    }
                    Err(panic) => {
                        for id in self.running.remove(&panic.id()).unwrap_or_default() {
                            let error = Error::failed(format!("internal error: {panic}"))
                                .hint("Please report this as a bug.");
                            self.complete_node(id, None, Err(error), Duration::ZERO);
                        }
                    }
                }
            }
            self.session.save_evidence()?;
            self.evaluate_nodes()?;
        }
        if process::is_interrupted() { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// After an interrupt, an action that only computes has nothing to clean up. One with a browser or a console does.
    fn can_abandon_tasks(&self) -> bool {
        let get_pool = |nodes: &Vec<NodeId>| self.session.context.get_rule(nodes[0]).pool;
        process::is_interrupted()
            && !process::has_children()
            && self.running.values().all(|nodes| matches!(get_pool(nodes), Pool::Cpu | Pool::Model))
    }

    /// Evaluates every node that may have changed, and immediately handles those that need no worker.
    fn evaluate_nodes(&mut self) -> Result<()> {
        loop {
            let is_idle = self.running.is_empty() && self.ready.is_empty();
            let Some(id) = self
                .to_evaluate
                .pop_first()
                .or_else(|| is_idle.then(|| self.deferred.pop_first())?)
            else {
                return Ok(());
            };
            let session = &mut *self.session;
            if !is_idle && session.context.graph[id].inputs.len() > WIDE_NODE_INPUTS {
                self.deferred.insert(id);
                continue;
            }
            if !self.demanded[id.index()] && session.is_covered_root(id) {
                continue;
            }
            let is_authored =
                matches!(session.context.get_rule(id).kind, Kind::Authored | Kind::Revision);
            match session.get_status(id).verdict.clone() {
                Verdict::Wait(dependencies) => {
                    let newly_demanded = dependencies.into_iter().filter(|dependency| {
                        !std::mem::replace(&mut self.demanded[dependency.index()], true)
                    });
                    self.to_evaluate.extend(newly_demanded);
                    continue;
                }
                Verdict::Run if is_authored && session.context.plan.request.frozen => {
                    session.finish_node(id, session.describe_node(id, State::Stale), None);
                }
                Verdict::Run => {
                    if !self.running.values().any(|nodes| nodes.contains(&id)) {
                        self.ready.entry(session.context.graph[id].rule).or_default().insert(id);
                    }
                    continue;
                }
                Verdict::Restore => session.restore_node(id),
                Verdict::Renew => session.renew_receipt(id),
                _ => continue,
            }
            self.invalidate_node(id);
        }
    }

    /// Queues the node and everything downstream of it for re-evaluation.
    fn invalidate_node(&mut self, id: NodeId) {
        let mut stack = vec![id];
        while let Some(id) = stack.pop() {
            let is_required = self.demanded[id.index()] || self.session.scope.is_root(id);
            if !is_required || self.to_evaluate.insert(id) {
                stack.extend(self.session.context.graph.get_consumers(id));
            }
        }
    }

    /// The next node, or batch of nodes, that has a free slot.
    fn take_ready(&mut self) -> Option<Vec<NodeId>> {
        if process::is_interrupted() {
            return None;
        }
        let context = &self.session.context;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let jobs = context.plan.request.jobs;
        let count_running = |pool| {
            self.running.values().filter(|nodes| context.get_rule(nodes[0]).pool == pool).count()
        };
        let has_slot = |pool| match pool {
            _ if count_running(Pool::Console) > 0
                || jobs.is_some_and(|jobs| self.running.len() >= jobs) =>
            {
                false
            }
            Pool::Cpu => count_running(pool) < jobs.unwrap_or(cores),
            Pool::Model => count_running(pool) < jobs.unwrap_or(MODEL_SLOTS),
            Pool::Browser => count_running(pool) == 0,
            Pool::Console => self.running.is_empty(),
        };
        let rules = &context.spec.rules;
        let mut nodes = Vec::new();
        if let Some((_, ready)) = self
            .ready
            .iter_mut()
            .find(|(rule, _)| !rules[**rule].batch && has_slot(rules[**rule].pool))
        {
            nodes.extend(ready.pop_first());
        } else if self.running.is_empty() {
            // A batch starts only once nothing else could still add to it.
            let action = &rules[*self.ready.keys().next()?].action;
            for (_, ready) in
                self.ready.iter_mut().filter(|(rule, _)| rules[**rule].action == *action)
            {
                nodes.extend(std::mem::take(ready));
            }
        }
        self.ready.retain(|_, ready| !ready.is_empty());
        (!nodes.is_empty()).then_some(nodes)
    }

    fn dispatch_nodes(&mut self, nodes: Vec<NodeId>, tasks: &mut JoinSet<TaskOutput>) {
        let (nodes, jobs): (Vec<NodeId>, Vec<Job>) =
            nodes.into_iter().filter_map(|id| Some((id, self.create_job(id)?))).unzip();
        let Some(&first) = nodes.first() else { return };
        let (engine, context) = (self.session.engine, &self.session.context);
        let action = engine.actions[context.graph[first].rule]
            .clone()
            .expect("only a node with an action is dispatched");
        for job in &jobs {
            (engine.listener)(Event::Started {
                node: &job.name,
                is_interactive: context.get_rule(first).is_interactive(),
            });
        }
        let packed = context.get_rule(first).is_packed.then(|| PackedJob {
            context: context.clone(),
            node: first,
            manifest: *self.session.get_status(first).manifest.clone().unwrap_or_default(),
            pack_path: self.session.get_pack_path(first),
            sibling_indexes: self.session.load_sibling_indexes(first),
            shared: engine.shared.clone().filter(|_| action.shares_items()),
        });
        let task = tasks.spawn_blocking(move || {
            let started = Instant::now();
            let results = match packed {
                Some(packed) => vec![packed.run(&*action, &jobs[0])],
                None => action.run_batch(&jobs),
            };
            assert_eq!(results.len(), jobs.len(), "an action gives one result for each job");
            (jobs, results, started.elapsed())
        });
        self.running.insert(task.id(), nodes);
    }

    /// `None` when the node can no longer run, in which case it is re-evaluated.
    fn create_job(&mut self, id: NodeId) -> Option<Job> {
        if self.session.get_status(id).verdict != Verdict::Run {
            self.invalidate_node(id);
            return None;
        }
        let session = &*self.session;
        let (context, engine) = (&session.context, session.engine);
        let mut inputs = Vec::new();
        for (edge, value) in InputValues::from_node(&session.db, id).inputs {
            let Value::Present { digest, path, blob } = value else { continue };
            let mut results = None;
            if let (Some(blob), &Origin::Node(producer, port)) = (blob, &edge.from) {
                let is_cached = if context.get_rule(producer).is_packed && port == 0 {
                    results = session.load_results(producer, blob);
                    results.is_some()
                } else {
                    session.store.blobs.get(blob).is_some()
                };
                if !is_cached {
                    self.session.evict_record(producer);
                    self.invalidate_node(producer);
                    return None;
                }
            }
            inputs.push(JobInput {
                label: edge.label.clone(),
                is_context: edge.is_context,
                digest,
                path,
                blob,
                results,
            });
        }
        let output_node = context.graph[id].revises.unwrap_or(id);
        let list_outputs = |named: NodeId, located: NodeId| -> Vec<(String, Option<String>)> {
            let outputs = context.get_rule(named).outputs.iter().enumerate();
            let get_path = |port| context.graph[located].get_path(port).map(str::to_owned);
            outputs.map(|(port, output)| (output.name.clone(), get_path(port))).collect()
        };
        let trigger = context.graph[id].trigger;
        Some(Job {
            root: engine.root.clone(),
            rule: context.get_rule(id).name.clone(),
            key: context.graph[id].key.as_deref().map(str::to_owned),
            is_named: context.get_rule_plan(id).is_named,
            is_edited: !context.get_rule_plan(id).force
                && context.get_rule(id).kind == Kind::Authored
                && context.graph[id]
                    .get_path(0)
                    .and_then(|path| session.db.get_file_digest(path))
                    .is_some_and(|content| {
                        session
                            .db
                            .get_node_state(id)
                            .receipt
                            .as_ref()
                            .is_none_or(|receipt| receipt.generated != content)
                    }),
            is_frozen: context.plan.request.frozen,
            is_forced: context.get_rule_plan(id).force && context.get_rule_plan(id).is_named,
            attempt: *self.attempts.entry(id).and_modify(|attempt| *attempt += 1).or_insert(1),
            notes: session
                .db
                .get_node_state(output_node)
                .receipt
                .as_ref()
                .map(|receipt| receipt.notes.clone())
                .unwrap_or_default(),
            planned_rules: (context.plan.rules.iter().zip(&engine.spec.rules))
                .filter(|(plan, _)| output_node != id && plan.is_selected && plan.cut.is_none())
                .map(|(_, rule)| rule.name.clone())
                .collect(),
            name: context.format_name(id),
            inputs,
            outputs: list_outputs(id, output_node),
            trigger_outputs: trigger.map(|node| list_outputs(node, node)).unwrap_or_default(),
            layout: engine.layout.clone(),
            temp_root: engine.temp_directory(),
            blobs: session.store.blobs.clone(),
            listener: engine.listener.clone(),
            reads: Mutex::default(),
        })
    }

    fn complete_node(
        &mut self,
        id: NodeId,
        job: Option<Job>,
        result: Result<ActionResult>,
        elapsed: Duration,
    ) {
        let has_revised = self.session.publish_result(id, job, result, elapsed);
        let context = self.session.context.clone();
        if let (true, Some(trigger)) = (has_revised, context.graph[id].trigger) {
            self.reset_node(trigger);
        }
        if self.session.get_status(id).verdict == Verdict::Done(State::Failed) {
            for revision in context
                .graph
                .get_consumers(id)
                .filter(|&revision| context.graph[revision].trigger == Some(id))
            {
                if self.attempts.get(&revision).is_some_and(|&attempt_count| {
                    attempt_count < context.get_rule(revision).attempts
                }) {
                    self.reset_node(revision);
                }
            }
        }
        self.invalidate_node(id);
    }

    fn reset_node(&mut self, id: NodeId) {
        self.session.db.set_outcome(id, None);
        self.session.finished.remove(&id);
        self.demanded[id.index()] = true;
        self.invalidate_node(id);
    }
}
