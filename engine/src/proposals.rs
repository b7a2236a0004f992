//! Changes that are pending until `accept` or `keep`: a new version of an edited output, or an action's edit of any file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use e2e_core::{Digest, Error, Result, fs, version};
use serde::{Deserialize, Serialize};

use crate::graph::NodeId;
use crate::receipt::Layout;
use crate::session::Session;
use crate::staleness::{Db, Verdict};
use crate::{Engine, Job, Kind, NodeReport, Report, Request, State, Target};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProposalDecision {
    /// Apply the proposal, keeping a backup.
    Accept,
    /// Keep the file. An output is recorded as generated from the current inputs, and an edit as declined.
    Keep,
}

/// An edit that needs the user's review. A file has at most one pending edit.
#[derive(Debug, Clone)]
pub struct ProposedEdit {
    pub path: String,
    /// The text that the file must have when the edit is accepted.
    pub before: String,
    pub after: String,
    /// Where the engine keeps a unified diff while the edit is pending.
    pub diff_path: String,
    /// Identifies each change in the edit. After `keep`, [`Job::list_declined_changes`] includes them.
    pub change_ids: BTreeSet<Digest>,
}

#[derive(Default, Serialize, Deserialize)]
struct EditStore {
    version: u32,
    /// By the path of the file to edit.
    #[serde(alias = "waiting")]
    pending: BTreeMap<String, PendingEdit>,
    #[serde(default)]
    declined: BTreeSet<Digest>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PendingEdit {
    #[serde(default)]
    action: String,
    #[serde(alias = "tests")]
    subjects: BTreeSet<String>,
    before: Digest,
    after: String,
    #[serde(default)]
    diff_path: String,
    #[serde(default)]
    change_ids: BTreeSet<Digest>,
}

impl EditStore {
    /// Includes the edits in the legacy file, which [`Self::save`] then removes.
    fn open(root: &Path, layout: &Layout) -> Result<Self> {
        let read = |path: &str| -> Result<Self> {
            let json = fs::read(&root.join(path))?.unwrap_or_default();
            Ok(version::read_json(&json, path, FORMAT_VERSION)?.unwrap_or_default())
        };
        let mut store = Self { version: FORMAT_VERSION, ..read(&layout.edit_store())? };
        for (path, edit) in read(&layout.legacy_edit_store())?.pending {
            let diff_path = format!("{}/healing/{}.patch", layout.state, path.replace("../", ""));
            let edit = PendingEdit { action: "heal".into(), diff_path, ..edit };
            store.pending.entry(path).or_insert(edit);
        }
        Ok(store)
    }

    fn write_file(&self, root: &Path, layout: &Layout) -> Result<()> {
        let path = root.join(layout.edit_store());
        match self.pending.is_empty() && self.declined.is_empty() {
            true => fs::remove(&path)?,
            false => fs::write(&path, serde_json::json!(self).to_string())?,
        }
        fs::remove(&root.join(layout.legacy_edit_store()))
    }
}

impl Job {
    /// The [`ProposedEdit::change_ids`] of the edits that the user dropped with `keep`.
    pub fn list_declined_changes(&self) -> Result<BTreeSet<Digest>> {
        Ok(EditStore::open(&self.root, &self.layout)?.declined)
    }
}

impl Engine {
    /// The proposed text of each file that has a pending edit, by its path.
    pub fn list_proposed_edits(&self) -> Result<BTreeMap<String, String>> {
        let pending = EditStore::open(&self.root, &self.layout)?.pending;
        Ok(pending.into_iter().map(|(path, edit)| (path, edit.after)).collect())
    }

    /// Replaces the pending edits of each subject in `proposals`. The caller holds the lock.
    pub(crate) fn store_proposed_edits(
        &self,
        action: &str,
        proposals: BTreeMap<String, Vec<ProposedEdit>>,
    ) -> Result<()> {
        if proposals.is_empty() {
            return Ok(());
        }
        let mut store = EditStore::open(&self.root, &self.layout)?;
        let is_replaced = |_: &String, edit: &mut PendingEdit| {
            edit.action == action && edit.subjects.iter().any(|it| proposals.contains_key(it))
        };
        for (_, edit) in store.pending.extract_if(.., is_replaced) {
            fs::remove(&self.root.join(edit.diff_path))?;
        }
        for (subject, edits) in proposals {
            for ProposedEdit { path, before, after, diff_path, change_ids } in edits {
                let diff = similar::TextDiff::from_lines(&before, &after)
                    .unified_diff()
                    .header(&format!("a/{path}"), &format!("b/{path}"))
                    .to_string();
                fs::write(&self.root.join(&diff_path), diff)?;
                let same_edit = store.pending.remove(&path).filter(|edit| edit.after == after);
                let mut subjects = same_edit.map(|edit| edit.subjects).unwrap_or_default();
                subjects.insert(subject.clone());
                let (action, before) = (action.to_owned(), Digest::hash_content(before.as_bytes()));
                let edit = PendingEdit { action, subjects, before, after, diff_path, change_ids };
                store.pending.insert(path, edit);
            }
        }
        store.write_file(&self.root, &self.layout)
    }

    /// Applies `decision` to the pending proposals of the request's targets.
    pub fn resolve_proposals(
        &self,
        request: &Request,
        decision: ProposalDecision,
    ) -> Result<Report> {
        let _lock = self.acquire_lock()?;
        let request = Request { allows_source_targets: true, ..request.clone() };
        let mut session = Session::open(self, &request, false)?;
        let mut nodes = session.resolve_edits(decision)?;
        let mut pending = session.scope.roots.clone();
        // A proposal for inputs that have changed again is out of date.
        pending.retain(|&id| {
            session.db.get_node_state(id).proposal.is_some()
                && matches!(session.get_status(id).verdict, Verdict::Proposed | Verdict::Wait(_))
        });
        for id in pending {
            nodes.push(session.resolve_output(id, decision)?);
        }
        if nodes.is_empty() {
            return Err(Error::input("no proposal is pending for those targets").hint(
                "`e2e-ai status` lists a build's proposals, and `e2e-ai heal` those for a changed page. If the inputs have changed again, each makes a new one.",
            ));
        }
        Ok(Report { nodes, ..Report::default() })
    }

    /// Whether `request` selects the file at `path`, for an edit that `action` proposed.
    fn is_selected(&self, request: &Request, action: &str, path: &str) -> bool {
        let is_target = |target: &Target| match target {
            Target::Path(target_path) => Path::new(path).starts_with(target_path),
            Target::Rule(name) => {
                self.spec.find_rule(name).is_ok_and(|id| self.spec.rules[id].action == action)
            }
        };
        let key = self.spec.find_producer(path).and_then(|(_, key)| key);
        (request.targets.is_empty() || request.targets.iter().any(is_target))
            && (request.keys.is_empty() || key.is_some_and(|key| request.keys.contains(&key)))
    }
}

impl Session<'_> {
    fn resolve_edits(&mut self, decision: ProposalDecision) -> Result<Vec<NodeReport>> {
        let (engine, request) = (self.engine, &self.context.plan.request);
        let mut store = EditStore::open(&engine.root, &engine.layout)?;
        let selected = Vec::from_iter(store.pending.extract_if(.., |path, edit| {
            let mut paths = edit.subjects.iter().chain([path]);
            paths.any(|path| engine.is_selected(request, &edit.action, path))
        }));
        for (path, edit) in selected.iter().filter(|_| decision == ProposalDecision::Accept) {
            if Digest::hash_file(&engine.root.join(path))? != Some(edit.before) {
                let error = Error::input(format!("{path} has changed since the proposal was made"));
                return Err(error.hint(format!(
                    "Run `e2e-ai {}` for a new one, or `e2e-ai keep` to drop it.",
                    edit.action
                )));
            }
        }
        let mut reports = Vec::new();
        for (path, edit) in selected {
            let reason = "the file was kept as it is".into();
            let mut report = NodeReport::new(&edit.action, Kind::Revision, State::Fresh, reason);
            if decision == ProposalDecision::Accept {
                (report.state, report.reason) = (State::Ran, "the proposal was accepted".into());
                report.backup = self.back_up_file(&path)?;
                self.write_authored(&path, Some(edit.before), edit.after.as_bytes())?;
                store.declined.retain(|id| !edit.change_ids.contains(id));
            } else {
                store.declined.extend(edit.change_ids);
            }
            fs::remove(&engine.root.join(edit.diff_path))?;
            reports.push(NodeReport { outputs: vec![path], ..report });
        }
        store.write_file(&engine.root, &engine.layout)?;
        Ok(reports)
    }

    /// Applies `decision` to the proposed version of an authored node's output.
    fn resolve_output(&mut self, id: NodeId, decision: ProposalDecision) -> Result<NodeReport> {
        let mut report = self.describe_node(id, State::Proposed);
        let (path, proposed) =
            (self.get_output_path(id), report.proposal.take().unwrap_or_default());
        let receipt =
            *self.db.get_node_state(id).proposal.clone().expect("there is a proposal to resolve");
        let bytes = match decision {
            ProposalDecision::Accept => {
                (report.state, report.reason) = (State::Ran, "the proposal was accepted".into());
                report.backup = self.back_up_file(&path)?;
                fs::read(&self.engine.root.join(proposed))?
            }
            ProposalDecision::Keep => {
                (report.state, report.reason) = (State::Fresh, "the edited file was kept".into());
                None
            }
        };
        self.commit_receipt(
            id,
            receipt,
            bytes.as_deref().map(|bytes| (self.db.get_file_digest(&path), bytes)),
        )?;
        Ok(report)
    }
}
