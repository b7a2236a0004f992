//! Runs one rule's action outside a build, for a command that must answer while a build holds the project's lock.

use std::collections::BTreeMap;
use std::sync::Mutex;

use e2e_core::{Digest, Error, Result, fs};

use crate::job::JobInput;
use crate::store::Store;
use crate::{Engine, Job};

impl Engine {
    /// Runs `rule` on `inputs`, each a label with its content, and returns its outputs by name. Nothing is stored or
    /// published. An input that the rule does not declare is left out of a command's `{in}`.
    pub fn run_detached(
        &self,
        rule: &str,
        inputs: &[(&str, String)],
    ) -> Result<BTreeMap<String, Vec<u8>>> {
        let id = self.spec.find_rule(rule)?;
        let (rule, directory) = (&self.spec.rules[id], fs::create_temp_directory()?);
        let action = self.actions[id]
            .as_ref()
            .ok_or_else(|| Error::input(format!("rule `{}` has no `command`", rule.name)))?;
        let stage_input = |(index, (label, content)): (usize, &(&str, String))| {
            let path = directory.path().join(format!("{index}.json"));
            fs::write(&path, content)?;
            Ok(JobInput {
                label: label.to_string(),
                is_context: rule.inputs.iter().all(|input| input.label != *label),
                digest: Digest::hash_content(content.as_bytes()),
                path: Some(path.to_string_lossy().into_owned()),
                blob: None,
                results: None,
            })
        };
        let job = Job {
            root: self.root.clone(),
            rule: rule.name.clone(),
            key: None,
            is_named: true,
            is_frozen: false,
            is_edited: false,
            is_forced: false,
            attempt: 1,
            notes: Vec::new(),
            planned_rules: Vec::new(),
            name: rule.name.clone(),
            inputs: inputs.iter().enumerate().map(stage_input).collect::<Result<_>>()?,
            outputs: rule.outputs.iter().map(|output| (output.name.clone(), None)).collect(),
            trigger_outputs: Vec::new(),
            layout: self.layout.clone(),
            temp_root: directory.path().to_owned(),
            blobs: Store::new_empty(&self.store_directory).blobs,
            listener: self.listener.clone(),
            reads: Mutex::default(),
        };
        let mut result = action.run_batch(std::slice::from_ref(&job)).remove(0)?;
        let take_output = |(name, _): &(String, _)| {
            Ok((name.clone(), result.take_output(name)?.unwrap_or_default()))
        };
        job.outputs.iter().map(take_output).collect()
    }
}
