//! Runs the items of a packed rule that have no result, on all cores.

use std::path::PathBuf;
use std::sync::Arc;

use e2e_core::{Digest, Error, Result, SharedCache, process};
use rayon::prelude::*;

use super::pack::{Pack, Segment};
use super::sync::PackSync;
use super::{BATCH_SIZE, ITEMS, Item, OUTPUTS, PackedResults, decode_index, encode_index};
use crate::graph::{NodeId, Origin};
use crate::manifest::Manifest;
use crate::spec::Pool;
use crate::staleness::BuildContext;
use crate::{Action, ActionResult, Job};

const MODEL_THREADS: usize = 4;

pub(crate) struct PackedJob {
    pub context: Arc<BuildContext>,
    pub node: NodeId,
    pub manifest: Manifest,
    pub pack_path: PathBuf,
    /// The indexes of the other rules that share the pack, whose results must not be evicted.
    pub sibling_indexes: Vec<Vec<u8>>,
    pub shared: Option<Arc<dyn SharedCache>>,
}

/// The data that the engine retains from a packed run besides its outputs.
#[derive(Debug)]
pub struct PackedRun {
    pub(crate) results: PackedResults,
    /// The digest of the files as read, which may be after their status was computed.
    pub(crate) files_digest: Option<Digest>,
}

/// The results of a contiguous range of items.
#[derive(Default)]
struct Batch {
    contents: Vec<Digest>,
    keys: Vec<Digest>,
    results: Vec<Digest>,
    sealed: Option<Vec<u8>>,
    /// The keys of the items that ran.
    new_keys: Vec<Digest>,
    model_calls: u32,
    warnings: Vec<String>,
    error: Option<Error>,
}

impl PackedJob {
    pub fn run(mut self, action: &dyn Action, job: &Job) -> Result<ActionResult> {
        let (context, rule) = (&*self.context, self.context.get_rule(self.node));
        let files = match &context.graph[self.node].inputs[0].from {
            Origin::Set(glob) => Some(&*context.sets[glob]),
            _ => None,
        };
        let list =
            if files.is_some() { Vec::new() } else { job.read_bytes(ITEMS)?.unwrap_or_default() };
        let listed: Vec<(&str, &[u8])> = match files {
            Some(set) => set.files.iter().map(|file| (file.path.as_str(), &[][..])).collect(),
            None => postcard::from_bytes(&list)
                .map_err(|_| super::create_not_packed_error(&rule.name))?,
        };
        self.manifest.inputs.remove(ITEMS);
        let recipe = self.manifest.compute_key().to_bytes();
        let compute_key = |name: &str, content: Digest| {
            let mut hasher = blake3::Hasher::new();
            Digest::from(
                hasher
                    .update(&recipe)
                    .update(&content.to_bytes())
                    .update(action.get_item_key(name).as_bytes())
                    .finalize(),
            )
        };
        let should_reset = context.get_rule_plan(self.node).rerun
            || context.get_rule_plan(self.node).force && context.is_requested(self.node);
        let pack_sync = (self.shared.as_deref()).map(|cache| {
            PackSync::open(
                cache,
                self.manifest.compute_key(),
                &self.pack_path,
                &rule.name,
                should_reset,
            )
        });
        let mut pack =
            if should_reset { Pack::new_empty(self.pack_path) } else { Pack::open(self.pack_path) };

        let run_item =
            |index: usize, buffer: &mut Vec<u8>, segment: &mut Segment, batch: &mut Batch| {
                let (name, mut bytes) = listed[index];
                let known_digest = files.map_or_else(
                    || Some(Digest::hash_bytes(bytes)),
                    |set| set.digests.get(index).copied(),
                );
                let look_up = |content| {
                    let key = compute_key(name, content);
                    (content, key, pack.find_digest(key))
                };
                let mut cached = known_digest
                    .map(look_up)
                    .filter(|(.., result)| result.is_some() || files.is_none());
                if let (None, Some(set)) = (cached, files) {
                    cached = Some(look_up(context.files.read_listed(
                        name,
                        set.files[index].stamp,
                        buffer,
                    )?));
                    bytes = buffer;
                }
                let (content, key, result) = cached.expect("an item is either listed or read");
                let fetch = || {
                    let (digest, result) = pack_sync.as_ref()?.fetched.find_entry(key)?;
                    segment.add_entry(key, digest, result);
                    Some(digest)
                };
                let result = match result.or_else(fetch) {
                    Some(result) => result,
                    None if process::is_interrupted() => return Err(Error::interrupted()),
                    None => {
                        let mut action_result = action
                            .run_item(job, Item { name, bytes })
                            .map_err(|error| error.with_location(name))?;
                        let computed = action_result.take_output(OUTPUTS[0])?.unwrap_or_default();
                        let result = Digest::hash_bytes(&computed);
                        segment.add_entry(key, result, &computed);
                        batch.new_keys.push(key);
                        batch.model_calls += action_result.model_calls;
                        batch.warnings.append(&mut action_result.warnings);
                        result
                    }
                };
                batch.contents.push(content);
                batch.keys.push(key);
                batch.results.push(result);
                Ok(())
            };
        let size = if files.is_some() { BATCH_SIZE } else { 1 };
        let run_batch = |buffer: &mut Vec<u8>, start: usize| {
            let (mut batch, mut segment) = (Batch::default(), Segment::new());
            let mut items = start..listed.len().min(start + size);
            batch.error =
                items.try_for_each(|index| run_item(index, buffer, &mut segment, &mut batch)).err();
            Batch { sealed: segment.into_sealed(), ..batch }
        };
        let default_thread_count = (rule.pool == Pool::Model).then_some(MODEL_THREADS);
        let threads =
            e2e_core::create_thread_pool(context.plan.request.jobs.or(default_thread_count))?;
        let starts = (0..listed.len()).into_par_iter().step_by(size).with_max_len(1);
        let mut batches: Vec<Batch> =
            threads.install(|| starts.map_init(Vec::new, run_batch).collect());

        // Finished work is kept even when another item failed.
        let keys: Vec<Digest> = batches.iter().flat_map(|batch| &batch.keys).copied().collect();
        let sibling_results = self.sibling_indexes.iter().flat_map(|index| decode_index(index));
        let sibling_keys = sibling_results.filter_map(|(_, result)| pack.find_key(result));
        let retained_keys = Vec::from_iter(keys.iter().copied().chain(sibling_keys));
        pack.add_segments(
            batches.iter_mut().filter_map(|batch| batch.sealed.take()).collect(),
            &retained_keys,
        )?;
        let computed: Vec<Digest> =
            batches.iter().flat_map(|batch| &batch.new_keys).copied().collect();
        pack_sync.map_or(Ok(()), |pack_sync| pack_sync.upload_missing(&pack, &keys, &computed))?;
        batches.iter_mut().find_map(|batch| batch.error.take()).map_or(Ok(()), Err)?;

        let build_index = |digests: fn(&Batch) -> &Vec<Digest>| {
            let digests: Vec<Digest> = batches.iter().flat_map(digests).copied().collect();
            encode_index(listed.iter().map(|(name, _)| *name).zip(digests))
        };
        let (index, content_index) =
            (build_index(|batch| &batch.results), build_index(|batch| &batch.contents));
        let run_count = computed.len();
        Ok(ActionResult {
            summary: Some(format!("{run_count} of {} ran", listed.len())),
            details: Some(serde_json::json!({ "items": listed.len(), "ran": run_count })),
            model_calls: batches.iter().map(|batch| batch.model_calls).sum(),
            warnings: batches.iter().flat_map(|batch| batch.warnings.clone()).collect(),
            packed: Some(PackedRun {
                files_digest: files.map(|_| Digest::hash_bytes(&content_index)),
                results: PackedResults { pack: Arc::new(pack), index: Arc::new(index.clone()) },
            }),
            ..ActionResult::from_bytes(index).with_output(OUTPUTS[1], content_index)
        })
    }
}
