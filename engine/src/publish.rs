//! Writes results to disk, in an order that is crash-safe at every point.

mod merge;

use std::sync::Arc;
use std::time::Duration;

use e2e_core::{Digest, Error, ErrorKind, Result, fs};

use self::merge::BaseStore;
use crate::directory_cache::DirectoryCache;
use crate::graph::{NodeId, Origin};
use crate::manifest::Manifest;
use crate::receipt::Receipt;
use crate::session::Session;
use crate::spec::Kind;
use crate::staleness::{Cause, Db};
use crate::store::{Artifact, Record};
use crate::{ActionResult, FileRewrite, Job, NodeReport, State, packed, pattern};

impl Session<'_> {
    /// Completes a node with its action's result. Returns whether a revision changed its file.
    pub fn publish_result(
        &mut self,
        id: NodeId,
        job: Option<Job>,
        result: Result<ActionResult>,
        elapsed: Duration,
    ) -> bool {
        let mut report = self.describe_node(id, State::Ran);
        // The report is read after the run, so these reasons change to the past tense.
        match self.get_status(id).cause {
            Cause::MissingOutput => {
                report.reason = format!("{} was missing", self.get_output_path(id))
            }
            Cause::NoRecord => report.reason = "it had not run here".into(),
            Cause::OlderRecipe | Cause::Other => {}
        }
        report.millis = Some(elapsed.as_millis() as u64);
        let manifest = *self.get_status(id).manifest.clone().unwrap_or_default();
        let (mut record, mut has_revised) = (None, false);
        let published = result.and_then(|mut action_result| {
            let job = job.expect("a result comes with its job");
            self.model_calls += action_result.model_calls;
            report.summary = action_result.summary.take();
            report.details = action_result.details.take();
            report.warnings = std::mem::take(&mut action_result.warnings);
            self.check_inputs_unchanged(&job)?;
            has_revised = self.apply_rewrites(&action_result.rewrites)?;
            match self.context.get_rule(id).kind {
                Kind::Derived | Kind::Evidence => {
                    record = Some(self.publish_stored(
                        id,
                        job,
                        manifest,
                        &mut action_result,
                        &mut report,
                    )?)
                }
                Kind::Captured => self.publish_captured(id, &mut action_result, &mut report)?,
                Kind::Authored => {
                    self.publish_authored(id, job, manifest, &mut action_result, &mut report)?
                }
                Kind::Revision => {
                    has_revised |=
                        self.publish_revision(id, manifest, &mut action_result, &mut report)?;
                    self.adopt_rewritten_inputs(id, &action_result.rewrites)?;
                    report.is_noop = !has_revised && self.context.graph[id].trigger.is_none();
                }
            }
            let action = &self.context.get_rule(id).action;
            self.engine.store_proposed_edits(action, action_result.proposals)?;
            action_result.post_publish.map_or(Ok(()), |hook| hook.0())?;
            if !action_result.files.is_empty() {
                report.outputs = action_result.files;
            }
            action_result.failure.map_or(Ok(()), Err)
        });
        match published {
            Ok(()) => {}
            // The rule that it follows needs the same environment, and will report the error.
            Err(error)
                if error.kind == ErrorKind::Environment
                    && self.context.get_rule(id).follows.is_some() =>
            {
                (report.state, report.reason) = (State::Cut, error.message);
            }
            Err(error) => (report.state, report.error) = (State::Failed, Some(error)),
        }
        self.finish_node(id, report, record);
        has_revised
    }

    /// A result built from inputs that changed during the run must not be stored under their old digests.
    fn check_inputs_unchanged(&self, job: &Job) -> Result<()> {
        for input in job.inputs.iter().filter(|input| input.blob.is_none()) {
            if let Some(path) = &input.path
                && self.context.files.get_digest(path)? != Some(input.digest)
            {
                return Err(Error::input_changed(path));
            }
        }
        Ok(())
    }

    /// Writes all of the files or none. Several nodes may supply the same content.
    fn apply_rewrites(&mut self, files: &[FileRewrite]) -> Result<bool> {
        let mut pending = Vec::new();
        for file in files {
            match self.context.files.get_digest(&file.path)? {
                Some(current) if current == file.expected_digest => pending.push(file),
                Some(current) if current == Digest::hash_content(&file.bytes) => {}
                _ => return Err(Error::input_changed(&file.path)),
            }
        }
        for file in pending {
            self.back_up_file(&file.path)?;
            inject_crash("backup");
            self.write_authored(&file.path, Some(file.expected_digest), &file.bytes)?;
            inject_crash("file");
        }
        Ok(!files.is_empty())
    }

    fn publish_stored(
        &mut self,
        id: NodeId,
        job: Job,
        mut manifest: Manifest,
        action_result: &mut ActionResult,
        report: &mut NodeReport,
    ) -> Result<Arc<Record>> {
        if let Some(packed_run) = action_result.packed.take() {
            let items = manifest.inputs.entry(packed::ITEMS.into()).or_default();
            items.digest = packed_run.files_digest.or(items.digest);
            self.results.insert(id, packed_run.results);
        }
        let annotations = (&report.summary, &report.warnings, &report.details);
        let annotations = action_result
            .has_persistent_summary
            .then(|| serde_json::json!(annotations).to_string());
        let store = |(name, path): &(String, Option<String>)| match path {
            Some(path) if !self.context.get_rule(id).caches_content => {
                let digest = action_result
                    .take_parts(name)?
                    .map(|parts| self.context.files.write_and_cache(path, &parts));
                Ok(digest.transpose()?.map(|digest| Artifact { digest, blob: digest }))
            }
            _ => action_result
                .take_output(name)?
                .map(|bytes| self.store.blobs.put(&bytes))
                .transpose(),
        };
        let outputs = job.outputs.iter().map(store).collect::<Result<_>>()?;
        inject_crash("blob");
        let record = Arc::new(Record {
            key: manifest.compute_key(),
            manifest: serde_json::to_string(&manifest).expect("a manifest is plain data"),
            reads: job.reads.into_inner().expect("the mutex is not poisoned").into_iter().collect(),
            outputs,
            failed: action_result.failure.is_some(),
            annotations,
            qualifier: action_result.qualifier.take(),
            unix_seconds: jiff::Timestamp::now().as_second(),
        });
        self.materialize_record(id, &record, report)?;
        Ok(record)
    }

    /// Makes `record` the node's latest, and writes its files to disk. `false` when a blob is missing.
    fn materialize_record(
        &mut self,
        id: NodeId,
        record: &Arc<Record>,
        report: &mut NodeReport,
    ) -> Result<bool> {
        let context = self.context.clone();
        self.store.promote_record(&context.format_name(id), record.clone());
        self.has_new_evidence |= context.get_rule(id).kind == Kind::Evidence;
        report.outputs.clear();
        for port in 0..context.graph[id].outputs.len() {
            let Some(path) = context.graph[id].get_path(port) else { continue };
            let (artifact, existing) = (record.get_output(port), context.files.get_digest(path)?);
            let digest = artifact.map(|artifact| artifact.digest);
            report.outputs.extend(artifact.map(|_| path.to_owned()));
            if existing != digest {
                let bytes = match artifact.map(|artifact| self.store.blobs.get(artifact.blob)) {
                    Some(None) => return Ok(false),
                    bytes => bytes.flatten(),
                };
                let mut previous_digests = self
                    .db
                    .get_node_state(id)
                    .history
                    .iter()
                    .map(|record| record.get_output(port).map(|artifact| artifact.digest));
                if existing.is_some()
                    && context.get_rule(id).kind == Kind::Derived
                    && !previous_digests.any(|digest| digest == existing)
                {
                    report.backup = self.back_up_file(path)?;
                }
                let full_path = self.engine.root.join(path);
                match bytes {
                    None => fs::remove(&full_path)?,
                    Some(bytes)
                        if existing.is_some() && context.get_rule(id).kind == Kind::Derived =>
                    {
                        fs::write_if_unchanged(&full_path, existing, bytes)?
                    }
                    Some(bytes) => fs::write(&full_path, bytes)?,
                }
            }
            self.db.set_file(path, digest);
        }
        Ok(true)
    }

    /// Evidence is saved immediately: it is slow to produce, and a failure must persist after a crash.
    pub fn save_evidence(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_new_evidence) { self.store.save_records() } else { Ok(()) }
    }

    pub fn restore_node(&mut self, id: NodeId) {
        let record = self.get_status(id).record.clone().expect("there is a record to restore");
        let mut report = self.describe_node(id, State::Restored);
        match self.materialize_record(id, &record, &mut report) {
            Ok(true) => self.finish_node(id, report, Some(record)),
            Ok(false) => self.evict_record(id),
            Err(error) => self.fail_node(id, error),
        }
    }

    /// Evicts the node's current record, because its blobs are missing or corrupt.
    pub fn evict_record(&mut self, id: NodeId) {
        let name = self.context.format_name(id);
        if let Some(record) = self.get_status(id).record.clone() {
            self.store.remove_record(&name, &record);
        }
        let history = self.store.get_history(&name);
        self.db.update_node_state(id, |node_state| node_state.history = history);
        self.db.set_outcome(id, None);
    }

    pub fn fail_node(&mut self, id: NodeId, error: Error) {
        self.finish_node(
            id,
            NodeReport { error: Some(error), ..self.describe_node(id, State::Failed) },
            None,
        );
    }

    /// An interactive capture writes its own files incrementally, so that a crash keeps the recording.
    fn publish_captured(
        &mut self,
        id: NodeId,
        action_result: &mut ActionResult,
        report: &mut NodeReport,
    ) -> Result<()> {
        let (context, root) = (self.context.clone(), &self.engine.root);
        for (output, patterns) in
            context.get_rule(id).outputs.iter().zip(&context.graph[id].outputs)
        {
            if let Some(bytes) = action_result.take_output(&output.name)? {
                let timestamp = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string();
                fs::write_durably(&root.join(patterns[0].replace('*', &timestamp)), bytes)?;
            }
        }
        let paths: Vec<_> = context.graph[id]
            .outputs
            .iter()
            .map(|patterns| pattern::find_newest(&DirectoryCache::new(root), patterns))
            .collect();
        report.outputs = paths.iter().flatten().cloned().collect();
        for path in &report.outputs {
            self.db.set_file(path, context.files.get_digest(path)?);
        }
        self.db.update_node_state(id, |node_state| node_state.paths = paths);
        Ok(())
    }

    fn publish_authored(
        &mut self,
        id: NodeId,
        job: Job,
        mut manifest: Manifest,
        action_result: &mut ActionResult,
        report: &mut NodeReport,
    ) -> Result<()> {
        let path = self.get_output_path(id);
        manifest.inputs.retain(|label, input| {
            input.digest.is_some() || !action_result.unused_inputs.contains(&label.as_str())
        });
        let bytes = action_result
            .take_output(&job.outputs[0].0)?
            .ok_or_else(|| Error::failed("the step produced nothing"))?;
        let new = Receipt {
            notes: job.notes,
            ..Receipt::new(&path, Digest::hash_content(&bytes), manifest)
        };
        let (engine, validator) = (self.engine, action_result.merge_validator);
        let bases = BaseStore { root: &engine.root, layout: &engine.layout };
        let old_base = self.db.get_node_state(id).receipt.as_ref().map(|receipt| receipt.base);
        if validator.is_some() {
            bases.save_base(&bytes)?;
        }
        let new_base = new.base;
        match self.publish_content(id, new.clone(), &bytes, validator, report) {
            // The file was saved during the write, so it now gets a proposal.
            Err(error) if error.is_input_changed => {
                self.publish_content(id, new, &bytes, None, report)
            }
            result => result,
        }?;
        let unused_base = old_base.filter(|old| *old != new_base && report.proposal.is_none());
        unused_base.map_or(Ok(()), |digest| bases.remove_base(digest))
    }

    fn publish_content(
        &mut self,
        id: NodeId,
        new: Receipt,
        bytes: &[u8],
        merge_validator: Option<fn(&str) -> bool>,
        report: &mut NodeReport,
    ) -> Result<()> {
        let (context, path) = (self.context.clone(), self.get_output_path(id));
        let old = self.db.get_node_state(id).receipt.clone();
        // Hashed again, because a user may have saved the file while the step ran.
        let existing = self.context.files.get_digest(&path)?;
        let is_edited =
            existing.is_some_and(|content| old.as_ref().is_none_or(|old| old.generated != content));
        let force = self.context.get_rule_plan(id).force;
        match old {
            Some(old) if existing.is_some() && old.base == new.base && !(force && is_edited) => {
                report.summary = Some("its output is unchanged".into());
                self.commit_receipt(
                    id,
                    Receipt { inputs: new.inputs, recipe: new.recipe, output: new.output, ..*old },
                    None,
                )
            }
            _ if existing == Some(new.generated) => self.commit_receipt(id, new, None),
            old if is_edited && !force => {
                let bases = BaseStore { root: &self.engine.root, layout: &self.engine.layout };
                let merge = match (old, existing, merge_validator) {
                    (Some(old), Some(digest), Some(is_valid)) if old.output == path => {
                        bases.merge_file(&old, digest, bytes)?.filter(|merge| is_valid(&merge.text))
                    }
                    _ => None,
                };
                let bytes = merge.as_ref().map_or(bytes, |merge| merge.text.as_bytes());
                match merge.as_ref().map(|merge| merge.conflict_count) {
                    // The receipt has the digest without the edits, so the file still counts as edited.
                    Some(0) => {
                        report.summary = Some("merged with your edits".into());
                        report.backup = self.back_up_file(&path)?;
                        return self.commit_receipt(id, new, Some((existing, bytes)));
                    }
                    Some(count) => {
                        report.summary = Some(format!(
                            "conflicts with {count} of your edits, and keeps the others"
                        ))
                    }
                    None => {}
                }
                let (layout, rule, key) = (
                    &self.engine.layout,
                    &context.get_rule(id).name,
                    context.graph[id].key.as_deref(),
                );
                fs::remove(&self.engine.root.join(layout.get_proposal_receipt_path(rule, key)))?;
                fs::write(&self.engine.root.join(layout.get_proposal_path(rule, key)), bytes)?;
                (report.state, report.proposal) =
                    (State::Proposed, Some(layout.get_proposal_path(rule, key)));
                new.write(&self.engine.root.join(layout.get_proposal_receipt_path(rule, key)))
            }
            _ => {
                if existing.is_some() && (is_edited || force) {
                    report.backup = self.back_up_file(&path)?;
                }
                self.commit_receipt(id, new, Some((existing, bytes)))
            }
        }
    }

    fn publish_revision(
        &mut self,
        id: NodeId,
        manifest: Manifest,
        action_result: &mut ActionResult,
        report: &mut NodeReport,
    ) -> Result<bool> {
        let revised = self.context.graph[id].revises.expect("a revision has a subject");
        let path = self.get_output_path(revised);
        let before = self.db.get_file_digest(&path);
        let bytes = action_result
            .take_output("out")?
            .filter(|bytes| Some(Digest::hash_content(bytes)) != before);
        let receipt = self.db.get_node_state(revised).receipt.clone();
        let is_generated =
            receipt.as_ref().is_some_and(|receipt| Some(receipt.generated) == before);
        if bytes.is_some() && !is_generated {
            report.backup = self.back_up_file(&path)?;
        }
        // A triggered revision that changed nothing leaves the committed receipt as it is.
        let is_done = action_result.failure.is_none() && self.context.graph[id].trigger.is_none();
        match (receipt, &bytes) {
            (Some(mut receipt), _) if is_done || bytes.is_some() => {
                // An edited file keeps its old hash, so that it still counts as edited.
                if let (true, Some(bytes)) = (is_generated, &bytes) {
                    receipt.generated = Digest::hash_content(bytes);
                }
                receipt.revisions.insert(self.context.get_rule(id).name.clone(), manifest.recipe);
                action_result.notes.retain(|note| !receipt.notes.contains(note));
                receipt.notes.append(&mut action_result.notes);
                self.commit_receipt(
                    revised,
                    *receipt,
                    bytes.as_deref().map(|bytes| (before, bytes)),
                )?;
            }
            (_, Some(bytes)) => self.write_authored(&path, before, bytes)?,
            (_, None) => {}
        }
        Ok(bytes.is_some())
    }

    /// A revision may change an authored input together with the file that was generated from it. Each receipt that
    /// had the input's old digest gets the new one, so the input does not count as edited, nor the file as stale.
    fn adopt_rewritten_inputs(&mut self, id: NodeId, rewrites: &[FileRewrite]) -> Result<()> {
        let context = self.context.clone();
        let revised = context.graph[id].revises.expect("a revision has a subject");
        for edge in &context.graph[revised].inputs {
            let Origin::Node(producer, port) = edge.from else { continue };
            let path = context.graph[producer].get_path(port);
            let Some(rewrite) = rewrites.iter().find(|it| Some(&*it.path) == path) else {
                continue;
            };
            let (old, new) = (rewrite.expected_digest, Digest::hash_content(&rewrite.bytes));
            let receipt = self.db.get_node_state(producer).receipt.clone();
            if let Some(receipt) = receipt.filter(|receipt| receipt.generated == old) {
                self.commit_receipt(producer, Receipt { generated: new, ..*receipt }, None)?;
            }
            if let Some(mut receipt) = self.db.get_node_state(revised).receipt.clone()
                && let Some(input) = receipt.inputs.get_mut(&edge.label)
                && input.digest == Some(old)
            {
                input.digest = Some(new);
                self.commit_receipt(revised, *receipt, None)?;
            }
        }
        Ok(())
    }

    pub fn renew_receipt(&mut self, id: NodeId) {
        let inputs = self.get_status(id).manifest.clone().unwrap_or_default().inputs;
        let receipt =
            self.db.get_node_state(id).receipt.clone().expect("there is a receipt to renew");
        if let Err(error) = self.commit_receipt(id, Receipt { inputs, ..*receipt }, None) {
            self.fail_node(id, error);
        }
    }

    /// Publishes a receipt, which makes any proposal obsolete. `change` is the digest that its file must still have,
    /// and the file's new content.
    pub fn commit_receipt(
        &mut self,
        id: NodeId,
        receipt: Receipt,
        change: Option<(Option<Digest>, &[u8])>,
    ) -> Result<()> {
        let (context, layout, root) =
            (self.context.clone(), &self.engine.layout, &self.engine.root);
        let (rule, key) = (&context.get_rule(id).name, context.graph[id].key.as_deref());
        let draft = root.join(layout.get_draft_path(rule, key));
        if let Some((expected, bytes)) = change {
            receipt.write(&draft)?;
            inject_crash("record");
            self.write_authored(&self.get_output_path(id), expected, bytes)?;
            inject_crash("file");
        }
        if self.db.get_node_state(id).receipt.as_deref() != Some(&receipt) {
            self.aliases
                .encode_receipt(receipt.clone())?
                .write(&root.join(layout.get_receipt_path(rule, key)))?;
        }
        inject_crash("receipt");
        fs::remove(&draft)?;
        if self.db.get_node_state(id).proposal.is_some() {
            fs::remove(&root.join(layout.get_proposal_path(rule, key)))?;
            fs::remove(&root.join(layout.get_proposal_receipt_path(rule, key)))?;
        }
        self.db.update_node_state(id, |node_state| {
            (node_state.receipt, node_state.proposal) = (Some(Box::new(receipt)), None)
        });
        Ok(())
    }

    pub fn write_authored(
        &mut self,
        path: &str,
        expected: Option<Digest>,
        bytes: &[u8],
    ) -> Result<()> {
        fs::write_if_unchanged(&self.engine.root.join(path), expected, bytes).map_err(|error| {
            if error.is_input_changed { Error::input_changed(path) } else { error }
        })?;
        self.db.set_file(path, Some(Digest::hash_content(bytes)));
        Ok(())
    }

    pub fn back_up_file(&self, path: &str) -> Result<Option<String>> {
        self.engine.layout.back_up_file(&self.engine.root, path)
    }

    pub fn get_output_path(&self, id: NodeId) -> String {
        self.context.graph[id].get_path(0).expect("an authored node has a path").to_owned()
    }
}

/// Lets tests of a debug build abort the process between two steps of publishing.
fn inject_crash(step: &str) {
    if cfg!(debug_assertions)
        && std::env::var("E2E_AI_CRASH_AFTER").is_ok_and(|after| after == step)
    {
        std::process::abort();
    }
}
